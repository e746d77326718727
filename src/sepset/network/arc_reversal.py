"""Arc reversal by Bayes' theorem, which preserves the joint distribution.

Each of the two nodes inherits the other's parents. Their joint distribution given those parents is then
factorised in the opposite order: for tables as in Shachter (1986), and for linear Gaussian nodes as in
Shachter and Kenley (1989).
"""

from math import prod
from typing import Any

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.memory import require_memory
from sepset.errors import ModelError, suggest_choices
from sepset.model import Node
from sepset.model.base_node import BaseNode
from sepset.model.cpds.table import ParentStates, check_table_size
from sepset.model.gaussian_node import GaussianNode
from sepset.network.definition import NetworkDefinition

_TEMPORARY_BYTES_PER_ENTRY = 32


def build_reversed_nodes(network: NetworkDefinition[Any], parent: str, child: str) -> tuple[Any, Any]:
    """Return the nodes `parent` and `child` after the reversal of their arc."""
    tail, head = network[parent], network[child]
    if parent not in head.parents:
        raise ModelError(f"There is no arc {parent} -> {child}. {suggest_choices(parent, head.parents)}")
    context = f"Cannot reverse the arc {parent} -> {child}"
    descendants = set(network.dag.descendants(parent))
    if intermediate := next((name for name in head.parents if name in descendants), None):
        raise ModelError(
            f"{context}: {parent} also leads to {child} through {intermediate}, so there would be a cycle."
        )
    parent_states = {**network._get_parent_states(tail), **network._get_parent_states(head)}
    row_states = {name: states for name, states in parent_states.items() if states and name != parent}
    if isinstance(tail, Node) and isinstance(head, Node):
        entry_shape = len(head.states), len(tail.states)
        reverse_nodes: Any = _reverse_tables
    elif isinstance(tail, GaussianNode) and isinstance(head, GaussianNode):
        entry_shape, reverse_nodes = (2, len(parent_states) - len(row_states) + 1), _reverse_regressions
    else:
        raise ModelError(
            f"{context}: the joint distribution is preserved only between two discrete chance nodes with "
            "tables or gates, or between two Gaussian nodes. Remove the arc and add the opposite one instead."
        )
    shape = (*map(len, row_states.values()), *entry_shape)
    check_table_size(f"{context}, since {parent} would inherit the parents of {child}", shape)
    require_memory(_TEMPORARY_BYTES_PER_ENTRY * prod(shape), None, "The reversal needs", "Use fewer parents.")
    nodes: tuple[BaseNode, BaseNode] = reverse_nodes(tail, head, row_states)
    return nodes


def _broadcast_axes(array: Any, axes: tuple[str, ...], states: ParentStates) -> Array:
    """Return a number, or an array with the named `axes`, as a view with an axis for each key of `states`."""
    if np.ndim(array):
        ordered = array.transpose([axes.index(name) for name in states if name in axes])
        array = ordered[tuple(slice(None) if name in axes else None for name in states)]
    return np.broadcast_to(array, tuple(map(len, states.values())))


def _reverse_tables(tail: Node, head: Node, row_states: ParentStates) -> tuple[Node, Node]:
    """Where a state of `head` is impossible, Bayes' theorem is undefined, and `tail` keeps its old row."""
    states = {**row_states, head.name: head.states, tail.name: tail.states}
    prior, likelihood = (
        _broadcast_axes(node.table, (*node.parents, node.name), states) for node in (tail, head)
    )
    joint = prior * likelihood
    marginal = joint.sum(axis=-1, keepdims=True)
    posterior = np.divide(joint, marginal, out=prior.copy(), where=marginal > 0)
    return (
        tail.replace(table=posterior, parents=[*row_states, head.name]),
        head.replace(table=marginal[..., 0].clip(max=1), parents=list(row_states)),
    )


def _reverse_regressions(
    tail: GaussianNode, head: GaussianNode, row_states: ParentStates
) -> tuple[GaussianNode, GaussianNode]:
    regressors = [name for name in {**tail.coefficients, **head.coefficients} if name != tail.name]

    def expand_parameters(node: GaussianNode, *parameters: Any) -> Array:
        """Return the array `[parameter, *row]`."""
        return np.array([_broadcast_axes(value, node.discrete_parents, row_states) for value in parameters])

    tail_terms, head_terms = (
        expand_parameters(node, node.intercept, *(node.coefficients.get(name, 0) for name in regressors))
        for node in (tail, head)
    )
    (tail_std,) = expand_parameters(tail, tail.std)
    head_std, slope = expand_parameters(head, head.std, head.coefficients[tail.name])
    marginal_terms, marginal_std = head_terms + slope * tail_terms, np.hypot(head_std, slope * tail_std)
    divisor = np.where(marginal_std > 0, marginal_std, 1)  # a constant `head` says nothing about `tail`
    gain = (slope * tail_std / divisor) * (tail_std / divisor)
    posterior_std = np.where(marginal_std > 0, tail_std * (head_std / divisor), tail_std)

    def build_node(node: GaussianNode, terms: list[Array], names: list[str], std: Array) -> GaussianNode:
        coefficients = dict(zip(names, terms[1:], strict=True))
        return node.replace(intercept=terms[0], coefficients=coefficients, std=std, parents=list(row_states))

    posterior_terms = [*(tail_terms - gain * marginal_terms), gain]
    return (
        build_node(tail, posterior_terms, [*regressors, head.name], posterior_std),
        build_node(head, list(marginal_terms), regressors, marginal_std),
    )
