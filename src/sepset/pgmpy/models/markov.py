"""pgmpy's Markov networks, which are queried as equivalent Bayesian networks.

Each variable becomes a uniform root, and each factor an observed binary child of its variables, whose
likelihood is proportional to the factor.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from math import log
from typing import Any, Self

import numpy as np

import sepset as ss
from sepset.errors import format_names
from sepset.pgmpy.base import UndirectedGraph
from sepset.pgmpy.bridge.names import Variable
from sepset.pgmpy.factors.discrete import DiscreteFactor, TabularCPD, reconcile_states
from sepset.pgmpy.independencies import Independencies
from sepset.pgmpy.models.discrete import DiscreteBayesianNetwork, TranslatedNetwork


class TranslatedMarkovNetwork(TranslatedNetwork):
    """The equivalent Bayesian network of a Markov network. All evidence includes the factors' nodes."""

    def __init__(self, states: dict[Variable, list[Any]], factors: Sequence[DiscreteFactor]) -> None:
        graph = DiscreteBayesianNetwork()
        graph.add_nodes_from(states)
        cpds = [
            TabularCPD._from_parts({variable: names}, np.full(len(names), 1 / len(names)))
            for variable, names in states.items()
        ]
        self._log_scale = sum(log(len(names)) for names in states.values())
        indicators = [f"<factor {index}>" for index in range(len(factors))]
        for indicator, factor in zip(indicators, factors, strict=True):
            scope = {variable: states[variable] for variable in factor._variables}
            weights = (DiscreteFactor._from_parts(scope, np.ones(factor._shape)) * factor)._values
            if not (scale := weights.max()):
                raise ss.ModelError(f"The factor over {format_names(scope)} is zero everywhere.")
            self._log_scale += log(scale)
            graph.add_node(indicator)
            graph.add_edges_from((variable, indicator) for variable in scope)
            likelihood = weights / scale
            cpds.append(
                TabularCPD._from_parts({indicator: [0, 1], **scope}, np.stack([1 - likelihood, likelihood]))
            )
        super().__init__(graph, cpds)
        self._factor_findings = self.to_native_findings(dict.fromkeys(indicators, 1))
        self.states = states

    def to_native_evidence(
        self, hard: Mapping[Variable, Any] | None, virtual: Iterable[DiscreteFactor] | None = None
    ) -> dict[str, Any]:
        return super().to_native_evidence(hard, virtual) | self._factor_findings

    def to_pgmpy_states(self, assignment: Mapping[str, str]) -> dict[Variable, Any]:
        return super().to_pgmpy_states(
            {name: label for name, label in assignment.items() if name not in self._factor_findings}
        )

    def compute_total_weight(self, findings: Mapping[str, Any]) -> float:
        """Return the sum of the product of the factors, over the assignments that agree with `findings`."""
        return float(np.exp(self.network.log_probability(findings) + self._log_scale))


class DiscreteMarkovNetwork(UndirectedGraph):
    """An undirected graph with a list of `DiscreteFactor`. Both can be edited at any time."""

    def __init__(self, ebunch: Any = None, latents: Iterable[Variable] = ()) -> None:
        self.factors: list[DiscreteFactor] = []
        self.latents = set(latents)
        super().__init__(ebunch)

    def _invalidate_caches(self) -> None:
        self._translation: tuple[object, TranslatedMarkovNetwork] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_translation": None}

    def _get_translation(self) -> TranslatedMarkovNetwork:
        contents = [
            (list(factor._copy_states().items()), factor._values.tobytes()) for factor in self.factors
        ]
        if self._translation is None or self._translation[0] != contents:
            states = self.states
            if missing := [node for node in self if node not in states]:
                raise ss.ModelError(f"No factor is associated with {format_names(missing)}. Use add_factors.")
            for factor in self.factors:
                for u, v in combinations(map(self._require_node, factor._variables), 2):
                    if not self.has_edge(u, v):
                        raise ss.ModelError(f"A factor has both {u!r} and {v!r}, but no edge joins them.")
            ordered_states = {node: states[node] for node in self}
            self._translation = contents, TranslatedMarkovNetwork(ordered_states, self.factors)
        return self._translation[1]

    def check_model(self) -> bool:
        """Return True if the graph and factors are consistent, and otherwise raise `ModelError`."""
        self._get_translation()
        return True

    def add_edge(self, u: Variable, v: Variable, weight: Any = None) -> None:
        if u == v:
            raise ss.ModelError(f"An edge cannot join {u!r} to itself.")
        super().add_edge(u, v, weight)

    def add_factors(self, *factors: DiscreteFactor) -> None:
        for factor in factors:
            if not isinstance(factor, DiscreteFactor):
                raise ss.ModelError(f"add_factors takes each factor as an argument, but got {factor!r}.")
            for variable in factor._variables:
                self._require_node(variable)
            self.factors.append(factor)

    def get_factors(self, node: Variable = None) -> list[DiscreteFactor]:
        """Return all the factors, or those that have `node`."""
        if node is None:
            return self.factors
        self._require_node(node)
        return [factor for factor in self.factors if node in factor._variables]

    def remove_factors(self, *factors: DiscreteFactor) -> None:
        for factor in factors:
            self.factors.remove(factor)

    @property
    def states(self) -> dict[Variable, list[Any]]:
        states: dict[Variable, list[Any]] = {}
        for factor in self.factors:
            for variable, names in factor._copy_states().items():
                states[variable] = reconcile_states(variable, states.get(variable, names), names)[0]
        return states

    def get_cardinality(self, node: Variable = None) -> Any:
        cardinalities = defaultdict(int, {variable: len(names) for variable, names in self.states.items()})
        return cardinalities if node is None else cardinalities[self._require_node(node)]

    def get_partition_function(self) -> float:
        model = self._get_translation()
        return model.compute_total_weight(model.to_native_evidence(None))

    def markov_blanket(self, node: Variable) -> Iterator[Variable]:
        return self.neighbors(node)

    def get_local_independencies(self, latex: bool = False) -> Any:
        """Return, for each node, that it is independent of the other nodes given its neighbours."""
        independencies = Independencies()
        for node in self:
            if others := set(self) - {node, *self[node]}:
                independencies.add_assertions([[node], others, list(self[node])])
        return independencies.latex_string() if latex else independencies

    def copy(self) -> Self:
        duplicate = super().copy()
        duplicate.factors, duplicate.latents = [factor.copy() for factor in self.factors], set(self.latents)
        return duplicate


class MarkovNetwork(DiscreteMarkovNetwork):
    """The name of `DiscreteMarkovNetwork` in pgmpy 0.1."""


class MarkovModel(MarkovNetwork):
    """The earliest name of `MarkovNetwork`."""
