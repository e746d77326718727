"""The conversion of a network's node to another class or gate: exactly if possible, or else approximately.

`model.cpd_conversion` has the conversions that need only the node and the states of its parents.
"""

from collections.abc import Sequence
from functools import partial
from itertools import compress, permutations
from typing import Any

import numpy as np

from sepset.errors import ModelError, format_names
from sepset.model import KOutOfN, Node, cpd_conversion
from sepset.model.base_node import BaseNode
from sepset.model.cpds.noisy import NoisyGate
from sepset.model.cpds.table import ParentStates, Table
from sepset.model.equation_node import EquationNode
from sepset.model.expressions.syntax import Call, Expression, StateLabel, Variable, format_expression
from sepset.model.gaussian_node import GaussianNode
from sepset.model.labels import get_state_index
from sepset.model.logistic_node import LogisticNode
from sepset.model.regression_expressions import build_row_expressions
from sepset.model.utility_node import EquationUtilityNode, UtilityNode
from sepset.network.definition import NetworkDefinition

type _Model = NetworkDefinition[Any]

_MIN_LOGISTIC_PROBABILITY = 1e-6  # replaces a zero, whose log-odds are infinite
PROBABILITY_TOLERANCE = 1e-9
_MAX_PERMUTED_STATES = 4
_MIN_ERROR_RATIO = 10  # by which another severity order must fit better than the one inferred from labels


def expand_table(network: _Model, node: BaseNode) -> Table:
    """Return the full table of `node`, which need not be bound. The cost is independent of `network`."""
    return to_table_node(node._bind(network._get_parent_states(node))).table


def fit_noisy_gate(network: _Model, node: Node, gate_type: type[Any], order: list[str] | None) -> Node:
    """Return `node` as a noisy gate whose states have the severity `order`, absent first.

    If `order` is None, a gate keeps its order, and a table gets one that reproduces its probabilities.
    """
    indices = [
        get_state_index(state, node.name, node.states, "order")
        for state in order or cpd_conversion.infer_severity_order(node)
    ]
    if sorted(indices) != list(range(len(node.states))):
        raise ModelError(f"The order must list each state of {node.name!r} once, absent first.")
    convert = partial(cpd_conversion.convert_to_noisy, node, gate_type, network._get_parent_states(node))
    default = convert(indices)
    if order or isinstance(node.gate, NoisyGate):
        return default

    def compute_error(candidate: Node) -> float:
        return float(np.abs(expand_table(network, candidate) - node.table).max())

    if (default_error := compute_error(default)) <= PROBABILITY_TOLERANCE:
        return default
    orders = permutations(indices) if len(indices) <= _MAX_PERMUTED_STATES else [indices[::-1]]
    best = min(map(convert, orders), key=compute_error)
    return best if compute_error(best) * _MIN_ERROR_RATIO < default_error else default


def convert_to_logistic(network: _Model, node: Node) -> LogisticNode:
    """Return the logistic node whose intercepts are the log-odds of the rows of `node`."""
    if binned := [parent for parent in node.parents if not network[parent].states]:
        raise ModelError(
            f"{node.name!r} has a row for each bin of {format_names(binned)}, which a logistic node cannot "
            "keep. Delete that arc first."
        )
    logarithms = np.log(np.where(node.table > 0, node.table, _MIN_LOGISTIC_PROBABILITY))
    log_odds = logarithms[..., 1:] - logarithms[..., :1]
    intercept = log_odds[..., 0] if len(node.states) == 2 else log_odds
    return LogisticNode(node.name, node.states, intercept, parents=node.parents, **node.annotations)


def to_table_node(node: BaseNode) -> Node:
    """Return a bound discrete `node` as a `Node`. A logistic one must have no continuous parent."""
    if isinstance(node, Node):
        return node
    assert isinstance(node, LogisticNode)
    if node.continuous_parents:
        raise ModelError(
            f"{node.name!r} has the continuous parents {format_names(node.continuous_parents)}, so it has no "
            "table. Delete those arcs first, or discretise the network."
        )
    indices = dict(zip(node.parents, np.indices(node._row_shape), strict=True))
    table = np.exp(node._compute_log_probabilities(indices))
    return Node(node.name, node.states, table, node.parents, **node.annotations)._bind(node._row_states)


def convert_to_k_out_of_n(network: _Model, node: Node) -> Node:
    """Return `node` as a k-out-of-n gate. A table or a gate that equals one becomes that one."""
    if len(node.states) != 2:
        raise ModelError(f"A k-out-of-n gate needs two states, but {node.name!r} has {len(node.states)}.")
    parent_states = network._get_parent_states(node)

    def select_active_states(effects: Sequence[Table]) -> dict[str, list[str]]:
        """Select the states of each parent that raise the probability of the last state."""
        return {
            parent: list(compress(states, effect > effect.min() + PROBABILITY_TOLERANCE))
            for (parent, states), effect in zip(parent_states.items(), effects, strict=True)
        }

    if isinstance(node.gate, NoisyGate):  # it may be too wide to expand
        order, rows = cpd_conversion.get_gate_levels(node, parent_states)
        ends = np.cumsum([len(states) for states in parent_states.values()], dtype=int)
        active_states = select_active_states(np.split(rows[1:, list(order).index(1)], ends)[:-1])
        k = min(1, len(parent_states)) if order[1] == 1 else len(parent_states)
        return node.replace(table=KOutOfN(k, active_states))
    outcomes = node.table[..., 1]
    if np.ptp(outcomes):
        active_states = select_active_states(
            [
                np.moveaxis(outcomes, axis, 0).reshape(size, -1).mean(1)
                for axis, size in enumerate(outcomes.shape)
            ]
        )
        gates = [KOutOfN(k, active_states) for k in range(1, len(parent_states) + 1)]
        return node.replace(
            table=min(
                gates, key=lambda gate: abs(gate._build_table(node.states, parent_states) - node.table).sum()
            )
        )
    active_states = {
        name: _guess_active_state(network[name], states) for name, states in parent_states.items()
    }
    return node.replace(table=KOutOfN(min(1, len(parent_states)), active_states))


def _guess_active_state(parent: BaseNode, states: tuple[str, ...]) -> list[str]:
    return [(cpd_conversion.infer_severity_order(parent) if isinstance(parent, Node) else states)[-1]]


def convert_to_equation(node: GaussianNode) -> EquationNode:
    """Return the equation that equals the bound `node`. It selects a row by the labels of the states."""
    rows: list[Expression] = build_row_expressions(node)
    for parent in reversed(node.discrete_parents):
        labels = list(map(StateLabel, node._row_states[parent]))
        groups = [rows[start : start + len(labels)] for start in range(0, len(rows), len(labels))]
        rows = [
            Call(
                "Switch",
                (Variable(parent), *(term for pair in zip(labels, group, strict=True) for term in pair)),
            )
            if len(set(group)) > 1
            else group[0]
            for group in groups
        ]
    return EquationNode(node.name, format_expression(rows[0]), parents=node.parents, **node.annotations)


def convert_to_gaussian(node: EquationNode) -> GaussianNode:
    """Return the Gaussian node that equals the bound `node`."""
    if node.bins or node.bounds:
        raise ModelError(f"A Gaussian node has no bins or bounds. Clear those of {node.name!r} first.")
    if node._gaussian_form is None:
        raise ModelError(
            f"The equation of {node.name!r} is not linear in its continuous parents with normal noise, as "
            "2 * X + Normal(0, 1) is, so no Gaussian node equals it."
        )
    return node._gaussian_form


def convert_utility(node: Any, parent_states: ParentStates) -> BaseNode:
    """Convert between a table and an equation. A table is a Gaussian regression whose deviation is 0."""
    if isinstance(node, UtilityNode):
        regression = GaussianNode(node.name, node.table, node.weights, 0, node.discrete_parents)
        expression = convert_to_equation(regression._bind(parent_states)).expression
        return EquationUtilityNode(node.name, expression, parents=node.parents, **node.annotations)
    if (linear := node._gaussian_form) is None:
        raise ModelError(
            f"The equation of {node.name!r} is not a weighted sum of utilities, or has too many rows, so it "
            "cannot become a table."
        )
    return UtilityNode(
        node.name, linear.intercept, linear.discrete_parents, weights=linear.coefficients, **node.annotations
    )
