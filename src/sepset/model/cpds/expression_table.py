"""The table of a discrete node that an expression defines in terms of its parents' states."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset.errors import ModelError, format_names
from sepset.model.cpds.generators import TableGenerator
from sepset.model.cpds.table import ParentStates, Table, describe_row
from sepset.model.expressions.binding import bind_expression, parse_state_values
from sepset.model.expressions.conditional import build_conditional, find_pivots
from sepset.model.expressions.distributions import compute_bin_masses, is_random, list_random_terms
from sepset.model.expressions.evaluation import Scope, fold_constants, list_selector_inputs, split_branches
from sepset.model.expressions.functions import SELECTORS
from sepset.model.expressions.parser import parse_expression
from sepset.model.expressions.syntax import Call, Expression, ExpressionError, list_variables, locate_errors
from sepset.model.node import Node

_MAX_UNASSIGNED_PROBABILITY = 1e-9


class ExpressionTable(TableGenerator):
    """An expression whose value is a quoted state, the number that a state stands for, or a number in a bin.

    Each branch, and each condition of `If`, may have one random term. `parents` precede
    the variables that it names.
    """

    expression: str

    def __init__(self, expression: str, parents: tuple[str, ...], context: str) -> None:
        with locate_errors(context, expression):
            names = list_variables(parse_expression(expression))
        vars(self).update(expression=expression, parents=tuple(dict.fromkeys(parents + names)))

    def _get_arguments(self) -> dict[str, Any]:
        return {"expression": self.expression, "parents": self.parents, "context": ""}

    def _build_table(self, node: Node, parent_states: ParentStates) -> Table:
        context, shape = f"Node {node.name!r}", [*map(len, parent_states.values())]
        indices = np.indices(shape).reshape(len(shape), int(np.prod(shape)))
        scope = Scope(dict(zip(parent_states, indices, strict=True)), indices.shape[1])
        with locate_errors(context, self.expression):
            tree = parse_expression(self.expression)
            try:
                tree = bind_expression(tree, parent_states)
                values = parse_state_values(node.states)
                edges = node.bins
            except ExpressionError:  # it returns quoted states, which become their indices
                tree = bind_expression(tree, parent_states, node.states)
                values, edges = list(range(len(node.states))), ()
            rows = _compute_rows(fold_constants(tree), scope, values, edges)
        totals = rows.sum(axis=1)
        if 1 - totals[row := int(totals.argmin())] > _MAX_UNASSIGNED_PROBABILITY:
            raise ModelError(
                f"{context}: in {describe_row(parent_states, row)}, the value of {self.expression!r} "
                f"is none of the states {format_names(node.states)} with probability "
                f"{1 - totals[row]:.3g}. Add states or bins."
            )
        table: Table = (rows / totals[:, None]).reshape(*shape, -1)
        return table


def _compute_rows(tree: Expression, scope: Scope, values: Sequence[float], edges: Sequence[float]) -> Table:
    """Return the probability of each of `values`, or of each bin if there are `edges`, as [row, state]."""
    rows = np.empty((scope.row_count, len(values)))
    if isinstance(tree, Call) and tree.function in SELECTORS and is_random(tree):
        if not any(map(is_random, list_selector_inputs(tree))):
            for branch, indices in split_branches(tree, scope):
                rows[... if indices is None else indices] = _compute_rows(
                    branch, scope.select_rows(indices), values, edges
                )
            return rows
        if tree.function == "If":
            condition, *branches = tree.arguments
            if_true, if_false = (_compute_rows(branch, scope, values, edges) for branch in branches)
            false_probability = _compute_rows(condition, scope, (0.0,), ())
            return np.asarray((1 - false_probability) * if_true + false_probability * if_false)
    if len(terms := list_random_terms(tree)) > len(find_pivots(tree) or terms):
        message = "a table allows one random term in each branch. Make the others nodes."
        raise ExpressionError(message, terms[-1].position)
    conditional = build_conditional(tree, scope)
    if not edges:
        for index, value in enumerate(values):
            rows[:, index] = conditional.compute_probability(value, value)
        return rows
    edges = edges if len(edges) > len(values) else (-np.inf, *edges, np.inf)
    below, above = np.empty((2, scope.row_count, len(edges)))
    for index, edge in enumerate(edges):
        below[:, index], above[:, index] = conditional.compute_tails(edge)
    return np.asarray(np.abs(compute_bin_masses(below, above)))
