"""Removal of a parent by averaging over it, which changes the joint distribution as little as possible.

The child gets P(child | other parents) of the original network. That minimises the Kullback-Leibler
divergence from the original, and for a table it preserves the child's marginal. A node with a parametric
form keeps that form, and so gets an approximation of this conditional.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from math import prod
from typing import Any

import numpy as np

from sepset._utils.array_types import Array
from sepset.errors import EvidenceError, TooLarge
from sepset.graph import Dag
from sepset.model import KOutOfN, Node
from sepset.model.base_node import BaseNode
from sepset.model.bins import find_bin_indices
from sepset.model.cpd_conversion import convert_to_deterministic
from sepset.model.cpds.noisy import GateLevels, NoisyGate
from sepset.model.decision_node import DecisionNode
from sepset.model.gaussian_node import GaussianNode
from sepset.model.logistic_node import LogisticNode
from sepset.model.node import make_uniform_node
from sepset.model.utility_node import UtilityNode
from sepset.network import Network
from sepset.network.definition import NetworkDefinition

_SAMPLE_COUNT = 50_000
_MEMORY_LIMIT_BYTES = 2**27  # above it, sampling is faster than exact inference
_MAX_EXACT_GAUSSIAN_ROWS = 1024

type _Model = NetworkDefinition[Any]


def average_out_parent(model: _Model, parent: str, child: str) -> Any:
    """Return the node `child` without `parent`, averaged over that parent's distribution.

    A decision counts as uniform. The result is exact where inference is feasible, and is otherwise estimated
    from a seeded sample, as it always is for a logistic node. A noisy gate absorbs the cause into its leak.
    An equation or a k-out-of-n gate gets the parent's mean or its most probable state.
    """
    node: Any = model[child]
    if parent not in node.parents or isinstance(node, DecisionNode) or not _has_distribution(model[parent]):
        return model.without_arc(parent, child)[child]
    if isinstance(node, GaussianNode | LogisticNode):
        return _project_regression(_build_ancestral_network(model, [child]), node, parent)
    if isinstance(node, UtilityNode):
        weights = _compute_parent_weights(model, node, node.discrete_parents, parent)
        axis = node.discrete_parents.index(parent)
        remaining = [name for name in node.discrete_parents if name != parent]
        return node._transform_rows(lambda array: (array * weights).sum(axis), parents=remaining)
    if isinstance(node, Node) and isinstance(node.gate, NoisyGate):
        return _absorb_into_leak(model, node, parent)
    if isinstance(node, Node) and not (isinstance(node.gate, KOutOfN) and len(node.parents) > 1):
        with suppress(TooLarge):  # a gate may be too wide to expand
            return _average_table(model, node, parent)
    return model.without_arc(parent, child, given=_find_typical_value(model, parent))[child]


def build_marginal_nodes(model: _Model, variables: Sequence[str]) -> list[BaseNode]:
    """Return parentless nodes with the marginals of `variables`, over which a child can be averaged.

    A continuous variable becomes normal with the same mean and variance or, if it has bins, constant at its
    mean. A utility becomes 0.
    """
    names = [name for name in variables if _has_distribution(model[name])]
    network = _build_ancestral_network(model, names)
    options = _get_exact_options(network)
    try:
        marginals: Any = network.marginals(variables=names, **options) if names else {}
    except TooLarge, EvidenceError:
        marginals = network.marginals(variables=names, method="sample", seed=0)

    def build_node(node: BaseNode) -> BaseNode:
        if not _has_distribution(node):
            return UtilityNode(node.name, 0)
        marginal = marginals[node.name]
        if node.states:
            return Node(node.name, node.states, marginal.to_numpy())
        if node._discrete_view.states:
            return node._intervene(marginal.mean)
        return GaussianNode(node.name, marginal.mean, std=marginal.std)

    return [build_node(model[name]) for name in variables]


def _get_exact_options(network: Network[Any]) -> dict[str, Any]:
    """Return query keywords with which an inexact query raises, instead of sampling without a seed."""
    return {"method": "auto" if network.is_discrete else "elimination", "memory_limit": _MEMORY_LIMIT_BYTES}


def _has_distribution(node: BaseNode) -> bool:
    return node._IS_CHANCE or isinstance(node, DecisionNode)


def _build_ancestral_network(model: _Model, variables: list[str]) -> Network[Any]:
    """Return the network of `variables` and their ancestors, in which each decision is uniform."""
    nodes = map(model.__getitem__, model.dag.in_order({*variables, *model.dag.ancestors(variables)}))
    return Network(
        make_uniform_node(node.name, node.states) if isinstance(node, DecisionNode) else node
        for node in nodes
    )


def _compute_joint(model: _Model, node: BaseNode, parents: tuple[str, ...]) -> Array:
    """Return the joint distribution of some `parents` of `node`, over the states that `node` sees."""
    network = _build_ancestral_network(model, list(parents))
    if all(network[name].states for name in parents):
        with suppress(TooLarge, EvidenceError):
            return network.query(parents, **_get_exact_options(network)).to_numpy()
    sample = network.sample(_SAMPLE_COUNT, seed=0)
    views: list[Any] = [node._view_parent(network[name]) for name in parents]
    codes = [
        sample[name].cat.codes.to_numpy()
        if network[name].states
        else find_bin_indices(view.states, view.bins, sample[name].to_numpy())
        for name, view in zip(parents, views, strict=True)
    ]
    counts = np.zeros([len(view.states) for view in views])
    np.add.at(counts, tuple(codes), 1)
    return counts / _SAMPLE_COUNT


def _compute_parent_weights(model: _Model, node: BaseNode, parents: tuple[str, ...], parent: str) -> Array:
    """Return P(parent | other parents) with an axis for each, or P(parent) where those are impossible."""
    joint, axis = _compute_joint(model, node, parents), parents.index(parent)
    marginal = joint.sum(tuple(other for other in range(joint.ndim) if other != axis), keepdims=True)
    totals = joint.sum(axis, keepdims=True)
    weights = np.broadcast_to(marginal, joint.shape).copy()
    np.divide(joint, totals, out=weights, where=totals > 0)
    return weights


def _average_table(model: _Model, node: Node, parent: str) -> Node:
    table, axis = node.table, node.parents.index(parent)
    if np.ptp(table, axis).any():
        table = (table * _compute_parent_weights(model, node, node.parents, parent)[..., None]).sum(axis)
    else:
        table = np.asarray(table.take(0, axis))
    averaged = node.replace(table=table, parents=[name for name in node.parents if name != parent])
    is_deterministic = node.gate is not None and np.isin(table, (0, 1)).all()
    return convert_to_deterministic(averaged) if is_deterministic else averaged


def _absorb_into_leak(model: _Model, node: Node, parent: str) -> Node:
    """Return the gate whose leak is the mean, over the states of `parent`, of the leak with that cause."""
    parent_states = model._get_parent_states(node)
    remaining = {name: states for name, states in parent_states.items() if name != parent}
    gates: list[Any] = [
        node._without_parent(parent, state, parent_states).gate for state in parent_states[parent]
    ]
    leaks = [gate._get_levels(node.states, remaining).rows[0] for gate in gates]
    order, rows = gates[0]._get_levels(node.states, remaining)
    rows[0] = np.minimum(_compute_joint(model, node, (parent,)) @ leaks, 1.0)
    return node.replace(table=gates[0]._with_levels(GateLevels(order, rows), remaining))


def _find_typical_value(model: _Model, variable: str) -> str | float:
    """Return the mean of a continuous variable, or the most probable state of a discrete one."""
    network = _build_ancestral_network(model, [variable])
    if states := network[variable].states:
        return str(states[_compute_joint(model, network[variable], (variable,)).argmax()])
    with suppress(TooLarge, EvidenceError):
        marginal: Any = network.query(variable, **_get_exact_options(network))
        return float(marginal.mean)
    return float(network.sample(_SAMPLE_COUNT, seed=0)[variable].mean())


def _project_regression(network: Network[Any], node: GaussianNode | LogisticNode, parent: str) -> Any:
    """Return the regression of `node` on its other parents, under the distribution of `network`."""
    discrete = [name for name in node.discrete_parents if name != parent]
    continuous = [name for name in node.continuous_parents if name != parent]
    if parent in node.coefficients and not np.any(node.coefficients[parent]):
        return network.without_arc(parent, node.name)[node.name]
    row_count = prod(len(network[name].states) for name in discrete)
    if isinstance(node, GaussianNode) and row_count <= _MAX_EXACT_GAUSSIAN_ROWS:
        with suppress(TooLarge, EvidenceError):
            return _project_gaussian(network, node, discrete, continuous)

    from sepset.learning.parameters.fitting import fit

    family = [*discrete, *continuous, node.name]
    fitted = fit(
        Dag([(name, node.name) for name in family[:-1]], family),
        network.sample(_SAMPLE_COUNT, seed=0)[family],
        continuous=[name for name in family if not network[name].states],
    )
    return fitted[node.name].replace(**node.annotations)


def _project_gaussian(
    network: Network[Any], node: GaussianNode, discrete: list[str], continuous: list[str]
) -> GaussianNode:
    """Solve the normal equations of each row from exact moments. An impossible row raises `EvidenceError`."""
    rows = []
    for states in product(*(network[name].states for name in discrete)):
        evidence = dict(zip(discrete, states, strict=True))
        joint: Any = network.query([*continuous, node.name], evidence, **_get_exact_options(network))
        means = np.atleast_1d(joint.mean)
        covariance = joint.covariance if continuous else np.array([[joint.variance]])
        # On unscaled covariances, `lstsq` would discard a parent whose unit makes its variance small.
        scales = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))[:-1]
        correlation = covariance[:-1, :-1] / scales / scales[:, None]
        slopes = np.linalg.lstsq(correlation, covariance[:-1, -1] / scales)[0] / scales
        variance = max(covariance[-1, -1] - slopes @ covariance[:-1, -1], 0.0)
        rows.append([means[-1] - slopes @ means[:-1], np.sqrt(variance), *slopes])
    shape = [len(network[name].states) for name in discrete]
    intercept, std, *coefficients = np.transpose(rows).reshape(-1, *shape)
    return node.replace(
        intercept=intercept,
        std=std,
        coefficients=dict(zip(continuous, coefficients, strict=True)),
        parents=discrete,
    )
