"""The expected value of each utility node under a strategy, also of one that counts through another."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from sepset.decision.diagram import InfluenceDiagram
from sepset.errors import TooLarge
from sepset.model.utility_node import UtilityNode
from sepset.network.evidence import Evidence
from sepset.network.network import Network
from sepset.results.distributions import Distribution

# For a display of every option's expected utility. Each needs its own solution, so the time is quadratic.
MAX_COMPARED_DECISIONS = 50


def compute_utility_values(
    diagram: InfluenceDiagram, network: Network, evidence: Evidence | None
) -> dict[str, float]:
    """Return each utility's expectation in a strategy's `network`, except those too large to compute."""
    values: dict[str, float] = {}
    marginals = _compute_parent_marginals(diagram, network, evidence)
    for name in diagram._topological_order:
        with suppress(TooLarge):
            if not (node := diagram[name]).states:
                values[name] = _compute_expectation(diagram, node, network, evidence, marginals, values)
    return {name: values[name] for name in diagram.utilities if name in values}


def _compute_parent_marginals(
    diagram: InfluenceDiagram, network: Network, evidence: Evidence | None
) -> Mapping[str, Distribution]:
    """Return the marginal of each variable that is a utility's only discrete parent, from one query."""
    scopes = [node.discrete_parents for node in diagram.nodes if isinstance(node, UtilityNode)]
    if names := list(dict.fromkeys([scope[0] for scope in scopes if len(scope) == 1])):
        with suppress(TooLarge):
            return network.marginals(evidence, variables=names)
    return {}


def _compute_expectation(
    diagram: InfluenceDiagram,
    utility: Any,
    network: Network,
    evidence: Evidence | None,
    marginals: Mapping[str, Distribution],
    values: Mapping[str, float],
) -> float:
    """Return the expectation of `utility`, given the `values` of the utilities that precede it."""
    if isinstance(utility, UtilityNode) and all(
        parent in values and not np.ndim(weight) for parent, weight in utility.weights.items()
    ):
        constant, scope = utility.table, utility.discrete_parents
        if np.ndim(constant):
            is_known = len(scope) == 1 and scope[0] in marginals
            distribution = marginals[scope[0]] if is_known else network.query(scope, evidence)
            constant = np.vdot(distribution.to_numpy(), constant)
        return float(constant + sum(weight * values[parent] for parent, weight in utility.weights.items()))
    # It is not linear in its operands. A diagram without decisions evaluates it without a joint table.
    operands = [diagram[name] for name in diagram.dag.ancestors(utility.name) if name not in network]
    return InfluenceDiagram([*network.nodes, *operands, utility]).optimize_strategy(evidence).expected_utility
