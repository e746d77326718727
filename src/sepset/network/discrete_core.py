"""Queries on a large discrete network with Gaussian leaves, which the discrete engine answers much faster.

The *core* of a hybrid network is its table nodes that have no other kind of ancestor. A *leaf* is a Gaussian
node whose parents are all in the core. Its posterior follows from that of its parents, and a number on a leaf
with one parent is a likelihood for that parent. Any other query is left to the hybrid engine.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sepset._utils.array_types import Array
from sepset.errors import ImpossibleEvidence
from sepset.inference.gaussian.engine import HybridEvidence
from sepset.inference.gaussian.mixture import build_mixture
from sepset.model.base_node import BaseNode
from sepset.model.expressions.distributions import Normal
from sepset.model.gaussian_node import GaussianNode
from sepset.model.node import Node
from sepset.network.evidence import Likelihood
from sepset.network.network import Network
from sepset.results.gaussian_mixture import GaussianMixture

_MIN_CORE_SIZE = 30  # the hybrid engine is as fast on a smaller core
_MAX_LOG_RATIO = 600.0  # of two likelihoods, so that neither underflows


def select_core_nodes(sorted_nodes: Iterable[BaseNode]) -> dict[str, Node]:
    """Return the nodes of the core by name. `sorted_nodes` is in topological order."""
    core: dict[str, Node] = {}
    for node in sorted_nodes:
        if isinstance(node, Node) and all(parent in core for parent in node.parents):
            core[node.name] = node
    return core


class DiscreteCore:
    """The core of a network with `nodes`. Its methods return None for a query that it cannot answer."""

    def __init__(self, nodes: Sequence[Any], core: dict[str, Node]) -> None:
        self._nodes, self._network = nodes, Network(core.values())
        self._leaves = {
            node.name: node
            for node in nodes
            if isinstance(node, GaussianNode) and all(parent in core for parent in node.parents)
        }

    @classmethod
    def from_nodes(cls, nodes: Sequence[Any], topological_order: Iterable[int]) -> DiscreteCore | None:
        """Return the core, or None if it is small."""
        core = select_core_nodes(map(nodes.__getitem__, topological_order))
        return cls(nodes, core) if len(core) >= _MIN_CORE_SIZE else None

    def _translate_evidence(self, evidence: HybridEvidence) -> tuple[dict[str, Any], float] | None:
        """Return equivalent findings on the core, and the logarithm of the factor that they omit."""
        states: dict[str, int] = {}
        log_weights: dict[str, Array] = {}
        for index in evidence.list_variables():
            node, value = self._nodes[index], evidence.values[index]
            if node.name in self._network:
                if math.isnan(value):
                    log_weights[node.name] = log_weights.get(node.name, 0) + evidence.log_weights[index]
                else:
                    states[node.name] = int(value)
            elif node.name in self._leaves and len(node.parents) == 1:
                with np.errstate(all="ignore"):  # a range or a zero deviation gives NaN
                    terms = Normal(node._weights[:, 0], node._deviations).compute_log_density(value)
                if not np.isfinite(terms).all():
                    return None
                log_weights[node.parents[0]] = log_weights.get(node.parents[0], 0) + terms
            else:
                return None
        findings: dict[str, Any] = {name: self._network[name].states[state] for name, state in states.items()}
        log_scale = 0.0
        for name, terms in log_weights.items():
            if name in states:
                log_scale += terms[states[name]]
            elif np.ptp(terms[terms > -np.inf]) <= _MAX_LOG_RATIO:
                findings[name] = Likelihood(np.exp(terms - terms.max()))
                log_scale += terms.max()
            else:
                return None
        return findings, float(log_scale)

    def compute_log_probability(self, evidence: HybridEvidence) -> float | None:
        translation = self._translate_evidence(evidence)
        return None if translation is None else self._network.log_probability(translation[0]) + translation[1]

    def compute_marginals(self, targets: Iterable[int], evidence: HybridEvidence) -> dict[str, Any] | None:
        """Return the posterior of each of `targets`, by name."""
        nodes = {index: self._nodes[index] for index in targets}
        is_supported = all(node.name in self._network or node.name in self._leaves for node in nodes.values())
        if not (is_supported and (translation := self._translate_evidence(evidence))):
            return None
        findings, names = translation[0], [node.name for node in nodes.values() if node.states]
        try:
            posteriors: dict[str, Any] = dict(
                self._network.marginals(findings, variables=names or self._network.variables[:1])
            )
        except ImpossibleEvidence:  # the hybrid engine names the conflict in terms of the user's findings
            return None
        for index, node in nodes.items():
            if not node.states:
                posteriors[node.name] = self._compute_leaf(node, evidence.values[index], findings)
        return {node.name: posteriors[node.name] for node in nodes.values()}

    def _compute_leaf(self, node: GaussianNode, value: float, findings: dict[str, Any]) -> GaussianMixture:
        weights, means, deviations = np.ones(1), node._weights, node._deviations
        if not math.isnan(value):
            means, deviations = np.full((1, 1), value), np.zeros(1)
        elif node.parents:
            weights = self._network.query(node.parents, findings).to_numpy().ravel()
        mixture = build_mixture(np.zeros((len(means), 0), np.intp), means, deviations[:, None, None] ** 2)
        return GaussianMixture._from_mixture(
            node.name, mixture._replace(weights=weights).select_components(weights > 0)
        )
