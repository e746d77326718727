"""pgmpy's mutable linear Gaussian network, which each call translates to a network of `GaussianNode`."""

import io
import json
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from graphlib import TopologicalSorter
from numbers import Real
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np

import sepset as ss
from sepset._utils.lazy_imports import pd
from sepset.errors import format_names
from sepset.formats.files import write_text
from sepset.formats.pgmpy_json import build_document
from sepset.model.joint_normal import compute_conditional_means, compute_joint_moments
from sepset.pgmpy.base import DAG, ParameterizedDAG
from sepset.pgmpy.bridge.names import NameMap, Variable
from sepset.pgmpy.factors.continuous import LinearGaussianCPD

_MAX_DENSE_NODES = 1000


class LinearGaussianBayesianNetwork(ParameterizedDAG[LinearGaussianCPD]):
    """A graph with a `LinearGaussianCPD` for each node. Both can be edited at any time."""

    _cpd_class = LinearGaussianCPD
    _network: ss.Network[Any] | None = None  # the latest translation, which holds the cached plans

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_structure": None, "_network": None}

    # The native network

    def _invalidate_caches(self) -> None:
        super()._invalidate_caches()
        vars(self).pop("_sorted_nodes", None)

    @cached_property
    def _sorted_nodes(self) -> list[Variable]:
        return _sort_topologically(self)

    def _get_name_map(self) -> NameMap:
        return self._get_native_graph()[1]

    def to_native(self) -> ss.Network[Any]:
        """Return the current model as a `sepset.Network`. Names become strings."""
        self.check_model()
        cpds, name_map = {cpd.variable: cpd for cpd in self.cpds}, self._get_name_map()
        self._check_cpds_exist(cpds)
        nodes = tuple(cpds[node]._to_node(name_map) for node in self)
        if self._network is None or self._network.nodes != nodes:
            self._network = ss.Network(nodes)
        return self._network

    @classmethod
    def from_native(cls, network: ss.Network[Any]) -> Self:
        """Return a model of `network`, all of whose nodes must be `GaussianNode`."""
        if others := [node.name for node in network.nodes if not isinstance(node, ss.GaussianNode)]:
            raise ss.ModelError(f"{cls.__name__} has only Gaussian nodes, unlike {format_names(others)}.")
        model = cls()
        model.add_nodes_from(network.variables)
        model.add_edges_from(network.dag.arcs)
        name_map = model._get_name_map()
        model.cpds = [
            LinearGaussianCPD._from_node(node, node.name, list(node.parents), name_map)
            for node in network.nodes
        ]
        return model

    def check_model(self) -> bool:
        """Return True if each CPD has its node's parents as evidence, and otherwise raise `ModelError`."""
        for cpd in self.cpds:
            if cpd.variable in self:
                self._check_evidence(cpd.variable, cpd.evidence)
        return True

    def get_cardinality(self, node: Variable = None) -> NoReturn:
        raise ss.ModelError("Cardinality is not defined for continuous variables.")

    # Random models

    def get_random_cpds(
        self, loc: float = 0, scale: float = 1, inplace: bool = False, seed: int | None = None
    ) -> list[LinearGaussianCPD] | None:
        """Return a random CPD for each node or, with `inplace`, add them."""
        generator = np.random.default_rng(seed)
        cpds = [
            LinearGaussianCPD.get_random(
                node, self.get_parents(node), loc, scale, int(generator.integers(2**31))
            )
            for node in self
        ]
        if not inplace:
            return cpds
        self.add_cpds(*cpds)
        return None

    @classmethod
    def get_random(
        cls,
        n_nodes: int = 5,
        n_edges: int | None = None,
        edge_prob: float | None = None,
        node_names: Sequence[Variable] | None = None,
        latents: bool = False,
        loc: float = 0,
        scale: float = 1,
        seed: int | None = None,
    ) -> Self:
        """Return a model with a random graph and random CPDs. A seed gives the same model as in pgmpy."""
        names = [f"X_{index}" for index in range(n_nodes)] if node_names is None else list(node_names)
        if len(names) != n_nodes:
            raise ss.ModelError(f"node_names has {len(names)} names, but n_nodes is {n_nodes}.")
        generator = np.random.default_rng(seed)
        generator.shuffle(names)
        model = cls()
        model.add_nodes_from(names)
        model.add_edges_from(
            (names[tail], names[head]) for tail, head in _draw_edges(n_nodes, n_edges, edge_prob, generator)
        )
        if latents:
            model.latents = {names[index] for index in generator.choice(n_nodes, generator.integers(n_nodes))}
        model.get_random_cpds(loc, scale, inplace=True, seed=seed)
        return model

    # Learning and inference

    def fit(self, data: Any, estimator: Any = None) -> Self:  # type: ignore[override]
        """Estimate every CPD, in place, and return the model. `estimator` is a `LinearGaussianMLE`."""
        from sepset.pgmpy.parameter_estimator import GaussianParameterEstimator, LinearGaussianMLE

        if not isinstance(estimator, GaussianParameterEstimator | None):
            raise TypeError(
                f"estimator must be an object such as LinearGaussianMLE(), but got {estimator!r}."
            )
        self.add_cpds(*(estimator or LinearGaussianMLE()).fit(self, data).parameters_)
        return self

    def to_joint_gaussian(self) -> tuple[Any, Any]:
        """Return the mean and the covariance, in the order of `networkx.topological_sort`."""
        nodes, cpds = self._sorted_nodes, {cpd.variable: cpd for cpd in self.cpds}
        if self.check_model() and len(nodes) <= _MAX_DENSE_NODES and cpds.keys() >= set(nodes):
            with suppress(TypeError, ValueError):  # the translation below names the invalid parameter
                return _compute_prior_moments([cpds[node] for node in nodes])
        return _compute_moments(self.to_native(), self._get_name_map().get_names(nodes))

    def log_likelihood(self, data: Any) -> float:
        """Return the total log density of the rows, which need a column for each node."""
        from sepset.pgmpy.bridge.frames import select_native_columns

        return float(
            np.sum(self.to_native().log_likelihood(select_native_columns(data, self._get_name_map())))
        )

    def predict_probability(self, data: Any) -> tuple[list[Variable], Any, Any]:
        """Return the nodes that have no column, their posterior means by row, and their covariance."""
        means, network, name_map = self.predict(data), self.to_native(), self._get_name_map()
        # The covariance does not depend on the observed values, and the prior means are always possible.
        priors: Any = network.marginals()
        evidence = {name: priors[name].mean for node, name in name_map.names.items() if node in data.columns}
        _, covariance = _compute_moments(network, name_map.get_names(means.columns), evidence)
        return list(means.columns), means.to_numpy(copy=True), covariance

    def predict(self, data: Any) -> pd.DataFrame:
        """Return the posterior mean, in each row, of each node that has no column."""
        from sepset.pgmpy.bridge.frames import select_native_columns, validate_frame

        network, name_map, columns = self.to_native(), self._get_name_map(), validate_frame(data).columns
        if not (absent := [node for node in self._sorted_nodes if node not in columns]):
            raise ss.DataError("The data has a column for every node. Leave out those to predict.")
        frame = select_native_columns(data, name_map, [node for node in self if node in columns])
        means = _predict_means(network, frame, name_map.get_names(absent))
        return pd.DataFrame(means, data.index, pd.Index(absent, tupleize_cols=False))

    def simulate(
        self,
        n_samples: int = 1000,
        do: Mapping[Variable, float] | None = None,
        evidence: Mapping[Variable, float] | None = None,
        virtual_intervention: Iterable[LinearGaussianCPD] | None = None,
        include_latents: bool = False,
        seed: int | None = None,
        missing_prob: Mapping[Variable, float] | None = None,
    ) -> pd.DataFrame:
        """Draw exact samples. `missing_prob` is the probability that each cell of a column is set to NaN."""
        do, evidence, name_map = do or {}, evidence or {}, self._get_name_map()
        if shared := [node for node in do if node in evidence]:
            raise ss.EvidenceError(f"{format_names(shared)} cannot be in both do and evidence.")
        replacements = [*(virtual_intervention or ())]
        replacements += [LinearGaussianCPD(node, [value], 0) for node, value in do.items()]
        nodes = {cpd.variable: cpd._to_node(name_map) for cpd in replacements}
        findings = {name_map.get_name(node): value for node, value in evidence.items()}
        generator = np.random.default_rng(seed)
        network = self.to_native().with_nodes(*nodes.values())
        samples = network.sample(n_samples, evidence=findings or None, seed=generator)
        graph = DAG(self).do(list(nodes))
        graph.remove_nodes_from(do)  # pgmpy puts their columns last
        columns = [
            node for node in (*_sort_topologically(graph), *do) if include_latents or node not in self.latents
        ]
        frame = samples[name_map.get_names(columns)].set_axis(pd.Index(columns, tupleize_cols=False), axis=1)
        if not isinstance(missing_prob, Mapping | None):
            raise ss.ModelError(f"missing_prob must be a dict, but got {missing_prob!r}.")
        for node, probability in (missing_prob or {}).items():
            if node not in columns or not (isinstance(probability, Real) and 0 <= float(probability) <= 1):
                raise ss.ModelError(
                    f"missing_prob maps sampled nodes to probabilities, but has {node!r}: {probability!r}."
                )
            frame[node] = frame[node].mask(generator.random(n_samples) < probability)
        return frame

    # Files

    def save(self, filename: str | os.PathLike[str]) -> None:
        """Write pgmpy's JSON format, atomically. Names become strings."""
        document = build_document(self.to_native(), self._get_name_map().to_native_arcs(self.edges))
        write_text(os.fspath(filename), [json.dumps(document, indent=4)])

    @classmethod
    def load(cls, filename: Any) -> Self:
        """Read pgmpy's JSON format from a path or an open file."""
        content = filename.read() if hasattr(filename, "read") else Path(filename).read_bytes()
        stream = io.StringIO(content) if isinstance(content, str) else io.BytesIO(content)
        loaded = cls.from_native(ss.load(stream, "json"))
        model = cls(json.loads(content).get("arcs"))  # pgmpy orders the nodes by their first arc
        model.add_nodes_from(loaded)
        model.add_edges_from(loaded.edges)
        model.cpds = loaded.cpds
        return model

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LinearGaussianBayesianNetwork) or not super().__eq__(other):
            return False
        return {cpd.variable: cpd for cpd in self.cpds} == {cpd.variable: cpd for cpd in other.cpds}

    __hash__ = DAG.__hash__


def _sort_topologically(graph: DAG) -> list[Variable]:
    """Return the nodes in NetworkX's order, on which the axes of pgmpy's arrays depend."""
    sorter: TopologicalSorter[Variable] = TopologicalSorter(dict.fromkeys(graph, ()))
    for parent, child in graph.edges:
        sorter.add(child, parent)
    return list(sorter.static_order())


def _compute_moments(
    network: ss.Network[Any], names: list[str], evidence: Mapping[str, float] | None = None
) -> tuple[Any, Any]:
    """Return the posterior mean vector and covariance matrix of `names`."""
    posterior: Any = network.query(names, evidence)
    covariance = posterior.covariance if len(names) > 1 else posterior.variance
    return np.array(posterior.mean, ndmin=1), np.array(covariance, ndmin=2)


def _compute_prior_moments(cpds: Sequence[LinearGaussianCPD]) -> tuple[Any, Any]:
    """Return the mean and covariance of `cpds`, which are in topological order.

    This takes less time than the translation to a native network. An invalid parameter raises `ValueError`.
    """
    indices = {cpd.variable: index for index, cpd in enumerate(cpds)}
    equations = [(index, map(indices.__getitem__, cpd.evidence), cpd.beta) for index, cpd in enumerate(cpds)]
    deviations = [float(cpd.std) for cpd in cpds]
    mean, covariance = compute_joint_moments(equations, deviations)
    if not (
        min(deviations, default=0) >= 0
        and np.isfinite(mean).all()
        and np.isfinite(covariance.diagonal()).all()
    ):
        raise ValueError("A standard deviation is negative, or a moment is not finite.")
    return mean, covariance


def _predict_means(network: ss.Network[Any], frame: pd.DataFrame, targets: list[str]) -> Any:
    """Return the posterior means `[row, target]`.

    For complete rows, one regression serves all the targets. `Network.predict` takes a pass for each, but it
    also handles empty or invalid cells, exact linear dependence, and networks too large for a covariance.
    """
    values, count = frame.to_numpy(), frame.shape[1]
    if count and len(network) <= _MAX_DENSE_NODES and values.dtype.kind in "fi" and np.isfinite(values).all():
        mean, covariance = _compute_moments(network, [*frame.columns, *targets])
        if (means := compute_conditional_means(mean, covariance, values)) is not None:
            return means
    frame = frame.reindex(columns=network.variables)
    with warnings.catch_warnings(action="ignore", category=ss.SepsetWarning):  # about the empty columns
        return np.column_stack([network.predict(frame, name) for name in targets])


def _draw_edges(
    node_count: int, edge_count: int | None, probability: float | None, generator: np.random.Generator
) -> list[list[int]]:
    """Return the sorted edges of a random DAG, using `generator` as pgmpy does."""
    if edge_count is None:
        probability = 0.5 if probability is None else probability
        adjacency = generator.choice(2, (node_count, node_count), p=[1 - probability, probability])
        return list(np.argwhere(np.triu(adjacency, 1)).tolist())
    pairs = np.column_stack(np.triu_indices(node_count, 1))
    if probability is not None or not 0 <= edge_count <= len(pairs):
        raise ss.ModelError(f"Give either edge_prob, or n_edges from 0 to {len(pairs)}.")
    order = generator.permutation(node_count)
    return sorted(order[pairs[generator.choice(len(pairs), edge_count, replace=False)]].tolist())
