"""The inference session of a network with equation nodes, whose default method estimates where it must."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

from sepset._utils.lazy_imports import pd
from sepset._utils.random_state import Seed
from sepset.errors import EvidenceError, ImpossibleEvidence, TooLarge
from sepset.model.base_node import BaseNode
from sepset.model.equation_node import EquationNode
from sepset.model.gaussian_node import GaussianNode
from sepset.model.node import Node, make_uniform_node
from sepset.network.evidence import to_evidence_mapping
from sepset.network.hybrid_session import HybridSession, QueryKeywords
from sepset.network.network import Network
from sepset.network.options import AUTO


def create_hybrid_session(network: Network[Any]) -> HybridSession:
    has_equations = any(isinstance(node, EquationNode) for node in network.nodes)
    return EquationSession(network) if has_equations else HybridSession(network)


class EquationSession(HybridSession):
    """A `HybridSession` that samples, unless a query is exact and involves only linear-normal equations.

    Attributes:
        inexact_variables: The nonlinear equations and their descendants, or all variables if one has bounds.
        exact_session: The session in which each of those is an isolated placeholder. They are barren in a
            query that names none of them, so its answer there is exact.
    """

    def __init__(self, network: Network[Any]) -> None:
        self.inexact_variables = _find_inexact_variables(network)
        nodes = tuple([_convert_node(network, node, self.inexact_variables) for node in network.nodes])
        super().__init__(network, None if self.inexact_variables else nodes)
        self._exact_session = HybridSession(network, nodes)

    @property
    def exact_session(self) -> HybridSession:
        return self._exact_session

    def compute_distribution(self, variables: Any, evidence: Any, keywords: QueryKeywords) -> Any:
        names = self.encoder.get_variable_names(variables, "the query")
        return self._run_query(HybridSession.compute_distribution, (names, evidence), names, keywords)

    def compute_marginals(self, variables: Any, evidence: Any, keywords: QueryKeywords) -> Any:
        names = None if variables is None else self.encoder.get_variable_names(variables, "the variables")
        targets = self.variables if names is None else names
        return self._run_query(HybridSession.compute_marginals, (names, evidence), targets, keywords)

    def compute_log_probability(self, evidence: Any, keywords: QueryKeywords) -> Any:
        return self._run_query(HybridSession.compute_log_probability, (evidence,), (), keywords)

    def build_impossible_error(self, *arguments: Any) -> ImpossibleEvidence:
        return self.exact_session.build_impossible_error(*arguments)

    def draw_samples(self, count: int, seed: Seed, evidence: Any, memory_limit: float | None) -> pd.DataFrame:
        from sepset.network.hybrid_estimates import draw_samples

        if self.has_exact_engine and evidence is not None:
            with suppress_inexactness():
                return super().draw_samples(count, seed, evidence, memory_limit)
        return draw_samples(self.network, count, seed, evidence, memory_limit)

    def _run_query(
        self,
        query: Callable[..., Any],
        arguments: tuple[Any, ...],
        targets: Sequence[str],
        keywords: QueryKeywords,
    ) -> Any:
        """Call a `query` method of `HybridSession`. The last of its `arguments` is the evidence."""
        method, order, _, *budget = keywords
        is_exact = self.inexact_variables.isdisjoint([*targets, *to_evidence_mapping(arguments[-1])])
        if method != AUTO or order is not None:
            return query(self.exact_session if is_exact else self, *arguments, keywords)
        if is_exact and all(value is None for value in budget):
            with suppress_inexactness():
                return query(self.exact_session, *arguments, keywords)
        return query(self, *arguments, ("sample", *keywords[1:]))


@contextmanager
def suppress_inexactness() -> Iterator[None]:
    """Suppress the exact engine's rejection of a query. The sampler raises again for invalid arguments."""
    try:
        yield
    except ImpossibleEvidence:
        raise
    except EvidenceError, TooLarge:
        pass


def _find_inexact_variables(network: Network[Any]) -> frozenset[str]:
    if any(getattr(node, "bounds", None) for node in network.nodes):  # they condition the other variables
        return frozenset(network.variables)
    names: set[str] = set()
    for node in map(network.__getitem__, network._topological_order):
        reads_bins = isinstance(node, Node) and not all(network[parent].states for parent in node.parents)
        if (
            reads_bins
            or not names.isdisjoint(node.parents)
            or (isinstance(node, EquationNode) and node._gaussian_form is None)
        ):
            names.add(node.name)
    return frozenset(names)


def _convert_node(network: Network[Any], node: Any, inexact_variables: frozenset[str]) -> BaseNode:
    """Return `node` for the exact engine: a linear equation becomes a Gaussian node."""
    if node.name in inexact_variables:
        placeholder = make_uniform_node(node.name, node.states) if node.states else GaussianNode(node.name)
        return placeholder._bind({})
    if isinstance(node, EquationNode) and node._gaussian_form is not None:
        return node._gaussian_form._bind(network._get_parent_states(node))
    return cast("BaseNode", node)
