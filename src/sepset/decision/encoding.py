"""Converts the nodes of a diagram to a `DecisionProblem`, whose utility terms simply add.

Weights distribute over sums, so they are multiplied into the terms. An expression is not linear, so it
becomes one table over everything that its operands depend on. Where that would be large, an operand is first
replaced by a deterministic chance variable that has a state for each of its distinct values.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from sepset._utils.array_types import Array
from sepset.errors import ModelError
from sepset.inference.decision.problem import DecisionProblem, Potential, Scope
from sepset.inference.gate_decomposition import flatten_network
from sepset.model.cpds.table import check_table_size
from sepset.model.decision_node import DecisionNode
from sepset.model.expressions.evaluation import Scope as ExpressionScope
from sepset.model.expressions.evaluation import evaluate_expression
from sepset.model.node import Node, assemble_node
from sepset.model.utility_node import EquationUtilityNode, UtilityNode

MAX_UTILITY = 1e200  # in magnitude, so that no sum weighted by the solver's mantissas overflows
_MAX_INLINED_ENTRIES = 4096
_MAX_VALUE_TABLE_ENTRIES = 2**20

type _Utility = UtilityNode | EquationUtilityNode


class DiagramEncoder:
    """Assigns an index to each chance and decision variable, and builds the problem.

    Attributes:
        nodes: The node of each variable, in topological order. A decision is a uniform root.
        indices: The index of each variable by name. The problem's auxiliary variables follow these.
    """

    def __init__(self, nodes: Sequence[Any]) -> None:
        """Encode bound `nodes`, which are in topological order."""
        self._utilities: dict[str, _Utility] = {}
        self._decisions: list[DecisionNode] = []
        self.nodes: list[Node] = []
        for node in nodes:
            if isinstance(node, UtilityNode | EquationUtilityNode):
                self._utilities[node.name] = node
            elif isinstance(node, DecisionNode):
                self._decisions.append(node)
                uniform = np.full(len(node.states), 1 / len(node.states))
                self.nodes.append(assemble_node(node.name, node.states, (), {"table": uniform}))
            else:
                self.nodes.append(node)
        self.indices = {node.name: index for index, node in enumerate(self.nodes)}

    def build_problem(self, *, has_perfect_recall: bool, adds_variables: bool = True) -> DecisionProblem:
        """Return the problem. Without `adds_variables`, its utilities name only the user's variables."""
        network = flatten_network(self.nodes, self.indices, range(len(self.nodes)))
        conditionals = [
            Potential(tuple(family), network.get_table(variable))
            for variable, family in enumerate(network.families)
        ]
        problem = DecisionProblem(
            cardinalities=network.cardinalities,
            parents=[conditional.scope[:-1] for conditional in conditionals],
            conditionals=conditionals,
            topological_order=list(network.topological_order),
            decisions=[self.indices[node.name] for node in self._decisions],
            utilities=[],
            has_perfect_recall=has_perfect_recall,
        )
        for decision, node in zip(problem.decisions, self._decisions, strict=True):
            problem.parents[decision] = tuple([self.indices[parent] for parent in node.parents])
            if node.forbidden is not None:
                scope, allowed = _drop_constant_axes(problem.parents[decision], ~node.forbidden)
                uniform = allowed / allowed.sum(axis=-1, keepdims=True)
                conditionals[decision] = Potential((*scope, decision), uniform)
        expander = _UtilityExpander(problem, self._utilities, self.indices, adds_variables)
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            problem.utilities.extend(expander.list_terms())
        return problem


class _UtilityExpander:
    """Expands utility nodes, given in topological order, and appends any value variables to the problem."""

    def __init__(
        self,
        problem: DecisionProblem,
        utilities: dict[str, _Utility],
        indices: dict[str, int],
        adds_variables: bool,
    ) -> None:
        self._problem, self._utilities, self._indices = problem, utilities, indices
        self._adds_variables = adds_variables
        self._values: dict[str, Potential] = {}

    def list_terms(self) -> list[Potential]:
        """Return terms whose sum is the total utility."""
        self._evaluate_expressions()
        operands = {parent for node in self._utilities.values() for parent in node.parents}
        # For each node, the weights with which it enters the total, summed by scope.
        multipliers: dict[str, dict[Scope, Array]] = {name: {} for name in self._utilities}
        terms = []
        for name, node in reversed(self._utilities.items()):
            if isinstance(node, UtilityNode):
                value, weights = self._get_parameter(node, node.table), node.weights
            else:
                value, weights = self._values[name], {}
            if name not in operands and not weights:
                terms.append(_validate_magnitude(name, value))
                continue
            for item in multipliers[name].items() if name in operands else [((), np.ones(()))]:
                multiplier = Potential(*item)
                if value.table.any():
                    terms.append(_validate_magnitude(name, self._multiply(name, multiplier, value)))
                for parent, weight in weights.items():
                    scope, table = self._multiply(name, multiplier, self._get_parameter(node, weight))
                    multipliers[parent][scope] = multipliers[parent].get(scope, 0) + table
        return terms[::-1]

    def _get_parameter(self, node: Any, parameter: Any) -> Potential:
        """Return the table or a weight of `node`. One that all rows share has an empty scope."""
        scope = tuple([self._indices[parent] for parent in node.discrete_parents])
        return Potential(scope if np.ndim(parameter) else (), np.asarray(parameter))

    def _multiply(self, name: str, *factors: Potential) -> Potential:
        return self._combine(name, factors, lambda tables: reduce(np.multiply, tables))

    def _combine(
        self, name: str, operands: Sequence[Potential], function: Callable[[list[Array]], Any]
    ) -> Potential:
        """Apply `function` to the flattened tables of `operands`, over the union of their scopes."""
        scope = _merge_scopes(operands)
        shape = [self._problem.cardinalities[variable] for variable in scope]
        check_table_size(f"Utility {name!r}", [*shape, len(operands)])
        result = function([np.broadcast_to(operand.align_to(scope), shape).ravel() for operand in operands])
        return Potential(scope, np.broadcast_to(result, prod(shape)).reshape(shape))

    def _evaluate_expressions(self) -> None:
        """Set `_values` for each expression, and for the utilities that are its ancestors."""
        required: set[str] = set()
        for name, node in reversed(self._utilities.items()):
            if name in required or isinstance(node, EquationUtilityNode):
                required.update((name, *node.parents))
        for name, node in self._utilities.items():
            if name in required:
                self._values[name] = self._evaluate_utility(node)

    def _evaluate_utility(self, node: _Utility) -> Potential:
        cardinalities = self._problem.cardinalities
        inputs = [self._values[parent] for parent in node.parents if parent in self._values]
        if (
            self._adds_variables
            and prod([cardinalities[v] for v in _merge_scopes(inputs)]) > _MAX_INLINED_ENTRIES
        ):
            for parent in filter(self._values.__contains__, node.parents):
                self._values[parent] = self._compress_values(self._values[parent])
        if isinstance(node, UtilityNode):
            operands = [self._get_parameter(node, node.table)]
            for parent, weight in node.weights.items():
                operands += self._get_parameter(node, weight), self._values[parent]
            return self._combine(
                node.name,
                operands,
                lambda tables: sum(map(np.multiply, tables[1::2], tables[2::2], strict=True), tables[0]),
            )

        def evaluate_node(tables: list[Array]) -> Any:
            scope = ExpressionScope(
                dict(zip(node.parents, tables, strict=True)), len(tables[0]) if tables else 1
            )
            with node._locate_errors():
                return evaluate_expression(node._bound_tree, scope)

        operands = [
            self._values.get(parent) or Potential((v := self._indices[parent],), np.arange(cardinalities[v]))
            for parent in node.parents
        ]
        return self._combine(node.name, operands, evaluate_node)

    def _compress_values(self, utility: Potential) -> Potential:
        """Return `utility` over a new variable for its value, if its values repeat."""
        values, value_indices = np.unique(utility.table, return_inverse=True)
        size, problem = utility.table.size, self._problem
        if len(values) == size or size * len(values) > _MAX_VALUE_TABLE_ENTRIES:
            return utility
        variable = len(problem.cardinalities)
        problem.cardinalities.append(len(values))
        problem.parents.append(utility.scope)
        problem.conditionals.append(Potential((*utility.scope, variable), np.eye(len(values))[value_indices]))
        problem.topological_order.append(variable)
        return Potential((variable,), values)


def _merge_scopes(potentials: Iterable[Potential]) -> Scope:
    return tuple(sorted({variable for potential in potentials for variable in potential.scope}))


def _drop_constant_axes(scope: Scope, table: Array) -> tuple[Scope, Array]:
    """Remove those of the leading axes `scope` along which `table` does not change."""
    for axis in reversed(range(len(scope))):
        if (table == table.take([0], axis)).all():
            scope, table = scope[:axis] + scope[axis + 1 :], table.take(0, axis)
    return scope, table


def _validate_magnitude(name: str, term: Potential) -> Potential:
    if not np.abs(term.table).max() <= MAX_UTILITY:
        raise ModelError(
            f"Utility {name!r} exceeds {MAX_UTILITY:g} in magnitude. Rescale it or, to rule out an option, "
            "use the `forbidden` argument of DecisionNode."
        )
    return term
