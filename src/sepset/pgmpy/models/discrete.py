"""pgmpy's discrete Bayesian networks.

A model is translated to a `sepset.Network` at its first query, and again after any edit to its graph or CPDs.
"""

from __future__ import annotations

import os
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import is_
from typing import TYPE_CHECKING, Any, Self

import numpy as np

import sepset as ss
from sepset._utils.lazy_imports import pd
from sepset.model.cpds.table import describe_unexplained_sum, find_unexplained_rows
from sepset.model.labels import infer_value_type
from sepset.pgmpy.base import ParameterizedDAG
from sepset.pgmpy.bridge.names import NameMap, StateNames, Variable
from sepset.pgmpy.bridge.unsupported import reject_extra_arguments, require_supported_value
from sepset.pgmpy.factors.discrete import COLUMN_SUM_TOLERANCE, DiscreteFactor, TabularCPD
from sepset.pgmpy.independencies import Independencies

if TYPE_CHECKING:
    from sepset.pgmpy.models.markov import DiscreteMarkovNetwork

_FORMATS = ("bif", "xmlbif", "net", "xdsl", "uai")


class CpdTranslation(NameMap):
    """The base of a model's native form, which is valid until a CPD is edited or replaced."""

    states: dict[Variable, list[Any]]

    def _record_cpds(self, cpds: Sequence[TabularCPD]) -> None:
        self._cpds, self._edit_counts = list(cpds), [cpd._detect_edits() for cpd in cpds]

    def is_current(self, cpds: Sequence[TabularCPD]) -> bool:
        """Return whether `cpds` are the translated objects, with unchanged contents."""
        edit_counts = [cpd._edit_count if cpd._snapshot is None else cpd._detect_edits() for cpd in cpds]
        return edit_counts == self._edit_counts and all(map(is_, cpds, self._cpds, strict=True))


class TranslatedNetwork(CpdTranslation):
    """A model as a native `network`, with the name mapping. The constructor does pgmpy's `check_model`."""

    layout: Any = None  # the prediction layout of the most recent frame

    def __init__(self, graph: ParameterizedDAG[TabularCPD], cpds: Sequence[TabularCPD]) -> None:
        self._record_cpds(cpds)
        tables = {cpd.variable: cpd for cpd in reversed(cpds)}
        graph._check_cpds_exist(tables)
        for node in graph:
            tables[node]._validate_states()
        self.states = {node: list(tables[node]._state_names[node]) for node in graph}
        super().__init__(self.states, self.states)
        for node in graph:
            graph._check_evidence(node, tables[node]._variables[1:])
        nodes = [self._translate_cpd(tables[node]) for node in graph]
        self.network = ss.Network(nodes, name=graph.name)

    def _translate_cpd(self, cpd: TabularCPD) -> ss.Node:
        variable, *evidence = cpd._variables
        for parent in evidence:
            if list(cpd._state_names[parent]) != self.states[parent]:
                raise ss.ModelError(
                    f"The CPD of {variable!r} gives {parent!r} the states {cpd._state_names[parent]}, but "
                    f"its own CPD has {self.states[parent]}. Give both the same cardinality and state_names."
                )
        name, labels = self.names[variable], tuple(self.labels[variable].values())
        names, node = tuple(self.get_names(evidence)), cpd._node
        if node is not None and (node.name, node.states, node.parents) == (name, labels, names):
            return node
        totals = cpd._get_matrix().sum(axis=0)
        if not (is_normalized := np.abs(totals - 1) <= COLUMN_SUM_TOLERANCE).all():
            column = is_normalized.argmin()
            raise ss.ModelError(
                f"Column {column} of the CPD of {variable!r} sums to {totals[column]:g}. "
                "Make each column sum to 1."
            )
        table = np.moveaxis(cpd._get_array(), 0, -1)
        if np.abs(totals - 1).max() > 1e-4:  # `Node` rescales smaller errors, but pgmpy accepts more
            if (is_unexplained := find_unexplained_rows(table.ravel(), len(labels))).any():
                column = is_unexplained.argmax()
                raise ss.ModelError(
                    f"Column {column} of the CPD of {variable!r} {describe_unexplained_sum(totals[column])}"
                )
            table = table / table.sum(axis=-1, keepdims=True)
        return ss.Node(name, labels, table, names, value_type=infer_value_type(self.states[variable]))

    def get_factor_weights(self, factor: object) -> tuple[Variable, Any]:
        """Return the variable of a one-variable `factor`, and its values in the model's state order."""
        if not isinstance(factor, DiscreteFactor) or len(factor._variables) != 1:
            raise ss.EvidenceError(f"Expected a TabularCPD or factor of one variable, but got {factor!r}.")
        variable = factor._variables[0]
        self.get_name(variable)
        states = list(self.states[variable])
        return variable, (
            DiscreteFactor._from_parts({variable: states}, np.ones(len(states))) * factor
        )._values

    def to_native_evidence(
        self, hard: Mapping[Variable, Any] | None, virtual: Iterable[DiscreteFactor] | None = None
    ) -> dict[str, Any]:
        """Combine `hard` and `virtual` evidence. Several findings on one variable are multiplied."""
        findings = {} if hard is None else self.to_native_findings(hard)
        for variable, weights in map(self.get_factor_weights, virtual or ()):
            name = self.names[variable]
            if isinstance(earlier := findings.get(name), str):
                weights = weights * [label == earlier for label in self.labels[variable].values()]
            elif earlier is not None:
                weights = weights * earlier.weights
            if not weights.any():
                raise ss.ImpossibleEvidence(f"The evidence rules out every state of {variable!r}.", [name])
            findings[name] = ss.Likelihood(weights)
        return findings

    def to_pgmpy_factor(self, variables: Iterable[Variable], factor: ss.Factor) -> DiscreteFactor:
        states = self.states
        return DiscreteFactor._from_parts(
            {variable: states[variable][:] for variable in variables}, factor.to_numpy()
        )


class TabularModel[Translation: CpdTranslation](ParameterizedDAG[TabularCPD]):
    """The base of the networks of `TabularCPD`, which cache their native form until the next edit."""

    _cpd_class = TabularCPD

    @abstractmethod
    def _build_translation(self) -> Translation:
        """Validate the graph and the CPDs, and translate them."""

    def _invalidate_caches(self) -> None:
        super()._invalidate_caches()
        self._translation: Translation | None = None

    def _get_translation(self) -> Translation:
        translation = self._translation
        if translation is None or not translation.is_current(self.cpds):
            translation = self._translation = self._build_translation()
        return translation

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_structure": None, "_translation": None}

    def check_model(self) -> bool:
        """Return True if the graph and CPDs are consistent, and otherwise raise `ModelError`."""
        self._get_translation()
        return True


class DiscreteBayesianNetwork(TabularModel[TranslatedNetwork]):
    """A graph with a `TabularCPD` for each node. Both can be edited at any time."""

    _predicts_with_evidence_columns = True

    # The native network

    def _build_translation(self) -> TranslatedNetwork:
        return TranslatedNetwork(self, self.cpds)

    def to_native(self) -> ss.Network:
        """Return the current model as a `sepset.Network`. Names and states become strings."""
        network = self._get_translation().network
        cases = {
            name: {
                key: state for key, state in case.items() if key in network and state in network[key].states
            }
            for name, case in self.graph.get("cases", {}).items()
        }
        metadata = {"name": self.name, "description": self.graph.get("description", ""), "cases": cases}
        is_same = all(getattr(network, field) == value for field, value in metadata.items())
        return network if is_same else network.replace(**metadata)

    @classmethod
    def from_native(cls, network: ss.Network, state_name_type: Callable[[str], Any] | None = None) -> Self:
        """Return a model of `network`. A node keeps its gate and annotations until its CPD is edited.

        Each state is `state_name_type(label)`, or by default has the node's `value_type`.
        """
        if not isinstance(network, ss.Network):
            raise TypeError(f"Expected a sepset.Network, but got a {type(network).__name__}.")
        if not network.is_discrete:
            raise ss.ModelError(
                f"{cls.__name__} needs a discrete network. Convert this one with Network.discretize, or use "
                "LinearGaussianBayesianNetwork."
            )
        states = {
            node.name: list(map(state_name_type, node.states)) if state_name_type else node.typed_states
            for node in network.nodes
        }
        model = cls()
        model.graph.update(name=network.name, description=network.description, cases=network.cases)
        model.add_nodes_from(network.variables)
        model.add_edges_from(network.dag.arcs)
        model.cpds = [TabularCPD._from_node(node, states) for node in network.nodes]
        return model

    def to_markov_model(self) -> DiscreteMarkovNetwork:
        """Return the moral graph, with each CPD as a factor."""
        from sepset.pgmpy.models.markov import DiscreteMarkovNetwork

        model = DiscreteMarkovNetwork(self.moralize())
        model.add_factors(*(cpd.to_factor() for cpd in self.cpds))
        return model

    # CPDs

    def get_cardinality(self, node: Variable = None) -> Any:
        if node is None:
            return defaultdict(int, {cpd.variable: cpd.variable_card for cpd in self.cpds})
        return self._require_cpd(node).variable_card

    @property
    def states(self) -> dict[Variable, list[Any]]:
        return {variable: states for cpd in self.cpds for variable, states in cpd._copy_states().items()}

    def get_random_cpds(
        self, n_states: Any = None, inplace: bool = False, seed: int | None = None
    ) -> list[TabularCPD] | None:
        """Draw random CPDs. `n_states` is an integer or a dict by node. Default: random, from 1 to 4."""
        if n_states is None:
            rng = np.random.default_rng(seed)
            n_states = {node: int(rng.integers(1, 5)) for node in self}
        cardinalities = n_states if isinstance(n_states, Mapping) else dict.fromkeys(self, n_states)
        cpds = [
            TabularCPD.get_random(node, self.get_parents(node), cardinalities, seed=seed) for node in self
        ]
        if not inplace:
            return cpds
        self.add_cpds(*cpds)
        return None

    # Edits

    def add_edge(self, u: Variable, v: Variable, weight: Any = None, w: Any = None) -> None:
        super().add_edge(u, v, weight if w is None else w)

    def remove_nodes_from(self, nodes: Iterable[Variable]) -> None:
        super().remove_nodes_from([self._require_node(node) for node in nodes])

    def remove_node(self, node: Variable) -> None:
        """Remove `node`. As in pgmpy, each child's columns are averaged over the node's states."""
        super().remove_node(node)
        self.cpds[:] = [cpd for cpd in self.cpds if cpd.variable != node]
        for cpd in self.cpds:
            if node in cpd._variables:
                cpd.marginalize([node])

    def do(self, nodes: Any, inplace: bool = False) -> Self:
        """Return the model without the edges into `nodes`, whose CPDs become the mean of their columns."""
        node_list = self._to_node_list(nodes)
        model = super().do(node_list, inplace)
        for cpd in model.cpds:
            if cpd.variable in node_list:
                cpd.marginalize(cpd.get_evidence())
        return model

    # Learning

    def fit(
        self,
        data: Any,
        estimator: Any = None,
        sample_weight: Any = None,
        state_names: StateNames | None = None,
        **options: Any,
    ) -> Self:
        """Estimate every CPD, in place, and return the model.

        Args:
            estimator: An object from `parameter_estimator`, or a class from `estimators`, whose
                `get_parameters` then gets the `options`. By default, maximum likelihood.
        """
        from sepset.pgmpy.parameter_estimator import estimate_cpds

        if (
            isinstance(sample_weight, Mapping) and state_names is None
        ):  # the position of `state_names` in pgmpy 0.1
            sample_weight, state_names = None, sample_weight
        self.add_cpds(*estimate_cpds(self, data, estimator, sample_weight, state_names, options))
        return self

    def fit_update(self, data: Any, n_prev_samples: float | None = None, n_jobs: int = 1) -> None:
        """Update the CPDs with `data`. Each column weighs `n_prev_samples`, by default `len(data)`."""
        from sepset.pgmpy.estimators import BayesianEstimator

        estimator = BayesianEstimator(self, data, state_names=self._get_translation().states)
        prior_size = len(data) if n_prev_samples is None else n_prev_samples
        pseudo_counts = {
            node: prior_size
            * self._require_cpd(node).reorder_parents(estimator._get_sorted_parents(node), inplace=False)
            for node in self
        }
        self.add_cpds(*estimator.get_parameters("dirichlet", pseudo_counts=pseudo_counts))

    # Queries

    def predict(
        self,
        data: Any,
        algo: Any = None,
        stochastic: bool = False,
        n_jobs: int = -1,
        seed: int | None = None,
        **others: Any,
    ) -> pd.DataFrame:
        """Return the rows sorted by index, completed with the MAP states of their unobserved variables."""
        from sepset.pgmpy.bridge.frames import EvidenceRows
        from sepset.pgmpy.inference import BeliefPropagation, VariableElimination
        from sepset.pgmpy.sampling import make_generator

        advice = "Use net.map on each row. model.to_native() gives the network."
        require_supported_value("algo", algo, [None, VariableElimination, BeliefPropagation], advice)
        reject_extra_arguments(others.keys() - {"elimination_order"}, advice)
        rng = make_generator(seed) if stochastic else None
        frame = EvidenceRows(self._get_translation(), data).predict_states(
            rng, self._predicts_with_evidence_columns
        )
        is_in_order = not self._predicts_with_evidence_columns or frame.index.is_monotonic_increasing
        return frame if is_in_order else frame.sort_index(kind="stable")

    def predict_probability(self, data: Any) -> pd.DataFrame:
        """Return a column named `variable_state` for each state of each variable that `data` lacks."""
        from sepset.pgmpy.bridge.frames import EvidenceRows

        return EvidenceRows(self._get_translation(), data).predict_probabilities()

    def get_state_probability(self, states: Mapping[Variable, Any]) -> float:
        model = self._get_translation()
        return model.network.probability(model.to_native_findings(states))

    def simulate(self, n_samples: int = 10, *arguments: Any, **options: Any) -> pd.DataFrame:
        """Draw exact, independent samples. See `sampling.simulate` for the arguments."""
        from sepset.pgmpy.sampling import simulate

        return simulate(self, n_samples, *arguments, **options)

    # Files

    def save(self, filename: str | os.PathLike[str], filetype: str = "bif") -> None:
        """Save the model. The extension of `filename` overrides `filetype`."""
        ss.save(self.to_native(), filename, _resolve_format(filename, filetype))

    @classmethod
    def load(
        cls,
        filename: str | os.PathLike[str],
        filetype: str = "bif",
        state_name_type: Callable[[str], Any] = str,
        **others: Any,
    ) -> Self:
        reject_extra_arguments(others, "See the options of sepset.load.")
        format = _resolve_format(filename, filetype)
        return cls._from_loaded_network(ss.load(filename, format), format, state_name_type)

    @classmethod
    def _from_loaded_network(
        cls, network: ss.Network, format: str, state_name_type: Callable[[str], Any]
    ) -> Self:
        if format == "uai":  # UAI has no names, so use those that pgmpy generates
            return cls.from_native(network.renamed({name: f"var_{name}" for name in network.variables}), int)
        model = cls.from_native(network, state_name_type)
        if format == "bif":  # pgmpy sorts these, and programs index them by position
            model.cpds.sort(key=lambda cpd: cpd.variable)
        return model


def _resolve_format(filename: str | os.PathLike[str], filetype: str) -> str:
    extension = os.fspath(filename).lower().removesuffix(".gz").rpartition(".")[2]
    return extension if extension in _FORMATS else filetype


class BayesianNetwork(DiscreteBayesianNetwork):
    """The class of pgmpy 0.1. Its `predict` returns only the new columns, and keeps the row order."""

    _predicts_with_evidence_columns = False


class BayesianModel(BayesianNetwork):
    """The earliest name of `BayesianNetwork`."""


class NaiveBayes(DiscreteBayesianNetwork):
    """A network in which one variable is the only parent of all the others."""

    _predicts_with_evidence_columns = False  # as in pgmpy 0.1, since it cannot predict in 1.1
    dependent: Variable = None

    def __init__(
        self, feature_vars: Iterable[Variable] | None = None, dependent_var: Variable = None
    ) -> None:
        self.dependent = dependent_var
        features = [] if feature_vars is None else list(feature_vars)
        if features and dependent_var is None:
            raise ss.ModelError("feature_vars needs a dependent_var, which is the parent of each feature.")
        super().__init__([(dependent_var, feature) for feature in features])

    @property
    def features(self) -> set[Variable]:
        return set(self) - {self.dependent}

    def add_edge(self, u: Variable, v: Variable, weight: Any = None, w: Any = None) -> None:
        if self.dependent is not None and u != self.dependent:
            raise ss.ModelError(f"Every edge of this model starts at {self.dependent!r}, not at {u!r}.")
        super().add_edge(u, v, weight, w)
        self.dependent = u

    def copy(self) -> Self:
        duplicate = super().copy()
        duplicate.dependent = self.dependent
        return duplicate

    def active_trail_nodes(self, start: Variable, observed: Any = None) -> Any:  # type: ignore[override]
        """Return a set of nodes, where other networks return a dict of sets."""
        return super().active_trail_nodes([start], observed)[start]

    def local_independencies(self, variables: Any) -> Independencies:
        """Return the local independencies in the order of `variables`."""
        per_node = map(super().local_independencies, ([node] for node in self._to_node_list(variables)))
        return Independencies(
            *(assertion for independencies in per_node for assertion in independencies.get_assertions())
        )

    def fit(  # type: ignore[override]
        self, data: Any, parent_node: Variable = None, estimator: Any = None, **options: Any
    ) -> Self:
        """Make every other column a feature of `parent_node`, and estimate the tables."""
        parent = self.dependent if parent_node is None else parent_node
        if parent is None or parent not in data.columns:
            raise ss.DataError(f"parent_node must name the column to predict, but it is {parent!r}.")
        self.add_edges_from((parent, column) for column in data.columns if column != parent)
        return super().fit(data, estimator, **options)
