"""Rewriting of Gaussian, logistic and equation nodes as equations with few inputs.

A table grows exponentially with its continuous inputs, so a larger expression is split into auxiliary
variables, as in the binary factorization of Neil, Chen and Fenton (2012). Each resulting expression has at
most one random term in each branch, and a known cumulative distribution.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from math import prod
from typing import Any, NamedTuple

import numpy as np

from sepset.graph.names import make_unused_name
from sepset.model.equation_node import EquationNode
from sepset.model.expressions.conditional import build_conditional, is_invertible
from sepset.model.expressions.distributions import DISTRIBUTIONS, is_random, list_random_terms
from sepset.model.expressions.evaluation import Scope, list_branches, list_selector_inputs
from sepset.model.expressions.functions import SELECTORS
from sepset.model.expressions.linear_form import find_linear_form
from sepset.model.expressions.syntax import (
    COMPARISONS,
    Call,
    Expression,
    ExpressionError,
    Number,
    Variable,
    iterate_subexpressions,
    list_variables,
    locate_errors,
    transform_expression,
)
from sepset.model.gaussian_node import GaussianNode
from sepset.model.logistic_node import LogisticNode
from sepset.model.node import Node
from sepset.model.regression_expressions import build_gaussian_expression, build_predictor
from sepset.network.network import Network

type _Guard = Callable[[Expression], Expression]

_MAX_CONTINUOUS_INPUTS = 2
_MAX_DISCRETE_ROWS = (4096, 64, 16)  # by the number of continuous inputs
_ASSOCIATIVE_FUNCTIONS = frozenset(["+", "Sum", "*", "Min", "Max", "And", "Or"])
_POSITIVE_FUNCTIONS = frozenset(["Abs", "Exp", "Lognormal", "Exponential", "Weibull", "Gamma", "Beta"])
_NEGLIGIBLE_TAIL = 1e-14
_ZERO = Number(0.0)


class Equation(NamedTuple):
    """The definition of one variable that needs a table.

    Attributes:
        name: The variable's name.
        source: The node that the equation defines, or is an auxiliary part of.
        expressions: The bound expression of the value or, for a logistic node, of each state's log-odds.
        parents: The variables in `expressions`.
    """

    name: str
    source: GaussianNode | LogisticNode | EquationNode
    expressions: tuple[Expression, ...]
    parents: tuple[str, ...]

    @property
    def is_auxiliary(self) -> bool:
        """Whether the variable is not in the original network."""
        return self.name != self.source.name

    @property
    def is_numeric(self) -> bool:
        """Whether the variable needs bins, as all but logistic nodes do."""
        return len(self.expressions) == 1

    def locate_errors(self) -> AbstractContextManager[None]:
        """Return a context in which an error of the expressions names the node and the position."""
        return locate_errors(f"Node {self.source.name!r}", getattr(self.source, "expression", ""))

    def iterate_thresholds(self) -> Iterator[tuple[str, float]]:
        """Yield each parent and value at which a comparison, `Min`, `Max`, `Abs` or `Trim` switches."""
        for call in iterate_subexpressions(self.expressions[0]):
            if isinstance(call, Call) and call.function in (*COMPARISONS, "Min", "Max", "Abs", "Trim"):
                first, *others = call.arguments
                for other in others or [_ZERO]:
                    yield from _iterate_linear_roots(Call("+", (first, Call("Negate", (other,)))))

    def iterate_poles(self) -> Iterator[tuple[str, float]]:
        """Yield each parent and value at which a divisor is 0."""
        for divisor in _iterate_divisors(self.expressions[0]):
            yield from _iterate_linear_roots(divisor)


def _iterate_divisors(expression: Expression) -> Iterator[Expression]:
    """Yield each divisor in `expression`, and each base of a negative power."""
    for term in iterate_subexpressions(expression):
        match term:
            case Call("/", (_, divisor)):
                yield divisor
            case Call("^", (base, Number(power))) if power < 0:
                yield base


def _iterate_sign_dependent_operands(expression: Expression) -> Iterator[Expression]:
    """Yield each operand of a function that is undefined below 0, or is not monotone across 0.

    `quadrature` finds the range of a value from a few quantiles of its random term, so it needs a function
    that is monotone, or that has its extremum at the median.
    """
    yield from _iterate_divisors(expression)
    for term in iterate_subexpressions(expression):
        match term:
            case Call("Abs", (Call("Normal", (Number(0), _)),)):
                pass
            case Call("^", (Call("Normal", (Number(0), _)), Number(power))) if power % 2 == 0:
                pass
            case Call("^", (base, Number(power))) if power % 2 != 1:
                yield base
            case Call("Abs" | "Sqrt" | "Ln" | "Log" | "Log2" | "Log10", (operand, *_)):
                yield operand


def _may_change_sign(term: Expression) -> bool:
    """Return False if the random `term` is known to be on one side of 0, apart from a negligible tail."""
    if isinstance(term, Call) and term.function in _POSITIVE_FUNCTIONS:
        return False
    if not list_variables(term):
        with suppress(ExpressionError):
            conditional = build_conditional(term, Scope({}))
            negative, positive = (
                conditional.compute_tails(0, inclusive=False)[0],
                conditional.compute_tails(0)[1],
            )
            return bool(np.minimum(negative, positive) > _NEGLIGIBLE_TAIL)
    return True


def _iterate_linear_roots(expression: Expression) -> Iterator[tuple[str, float]]:
    """If `expression` is linear in one variable, yield that variable and the value that makes it 0."""
    form = find_linear_form(expression)
    if form and not form.std and len(form.coefficients) == 1:
        yield from [(name, -form.intercept / slope) for name, slope in form.coefficients.items() if slope]


def decompose_network(network: Network[Any], *, extracts_divisors: bool = False) -> list[Node | Equation]:
    """Return the discrete nodes and the equations of the others, with parents before their children.

    With `extracts_divisors`, every random divisor becomes a variable, so that its bins can resolve the pole.
    """
    decomposer = _Decomposer(network, extracts_divisors)
    for name in network._topological_order:
        decomposer.add_node(network[name])
    return decomposer.definitions


class _Decomposer:
    """Collects the definitions. A `guard` wraps an expression in the branches that it was taken from."""

    def __init__(self, network: Network[Any], extracts_divisors: bool) -> None:
        self._extracts_divisors = extracts_divisors
        self.definitions: list[Node | Equation] = []
        self._cardinalities = {node.name: len(node.states) for node in network.nodes}  # 0 if continuous
        self._auxiliary_count = 0
        self._functions: dict[Expression, Expression] = {}  # the definition of each deterministic equation

    def add_node(self, node: Any) -> None:
        if isinstance(node, Node):
            self.definitions.append(node)
            return
        self._source, self._auxiliary_count = node, 0
        if isinstance(node, LogisticNode):
            predictors = [build_predictor(node, weights) for weights in np.moveaxis(node._weights, 2, 0)]
            expressions = [self._reduce(predictor, _apply_no_guard) for predictor in predictors]
            if len(node.continuous_parents) > max(_MAX_CONTINUOUS_INPUTS, len(node.states) - 1):
                expressions = [self._extract(expression, _apply_no_guard) for expression in expressions]
            else:
                del self.definitions[len(self.definitions) - self._auxiliary_count :]
                expressions = predictors
        elif isinstance(node, GaussianNode):
            expressions = [self._reduce(build_gaussian_expression(node), _apply_no_guard)]
        else:
            tree = transform_expression(node._bound_tree, self._preserve_ties)
            if not is_random(tree):
                self._functions[Variable(node.name)] = tree
            expressions = [self._reduce(tree, _apply_no_guard)]
        self._add_equation(node.name, expressions)

    def _preserve_ties(self, term: Expression) -> Expression:
        """Rewrite a comparison of `Min(a, b)` with `a` as one of `Min(0, b - a)` with 0, and likewise `Max`.

        The two sides are equal with positive probability, but would not be if each had its own bins.
        """
        if not (isinstance(term, Call) and term.function in COMPARISONS):
            return term
        for index, (side, operand) in enumerate([term.arguments, term.arguments[::-1]]):
            extremum = self._functions.get(side, side) if isinstance(side, Variable) else side
            if not (isinstance(extremum, Call) and extremum.function in ("Min", "Max")):
                continue
            others = tuple([argument for argument in extremum.arguments if argument != operand])
            is_tied = 0 < len(others) < len(extremum.arguments) and not is_random(operand)
            if is_tied and self._count_inputs(operand)[0]:
                remainder = Call(extremum.function, others) if others[1:] else others[0]
                difference = Call("+", (remainder, Call("Negate", (operand,))))
                sides = Call(extremum.function, (_ZERO, difference)), _ZERO
                return Call(term.function, sides[::-1] if index else sides, term.position)
        return term

    def _add_equation(self, name: str, expressions: Sequence[Expression]) -> None:
        parents = list_variables(Call("+", tuple(expressions)))
        self.definitions.append(Equation(name, self._source, tuple(expressions), parents))

    def _extract(self, expression: Expression, guard: _Guard, cardinality: int = 0) -> Expression:
        """Define an auxiliary variable as `expression`, and return a reference to it."""
        if not isinstance(expression, Call):
            return expression
        self._auxiliary_count += 1
        name = make_unused_name(f"{self._source.name}[part {self._auxiliary_count}]", self._cardinalities)
        self._cardinalities[name] = cardinality
        self._add_equation(name, [guard(expression)])
        return Variable(name, expression.position)

    def _count_inputs(self, expression: Expression) -> tuple[int, int]:
        """Return the number of continuous variables, and of configurations of the discrete ones."""
        cardinalities = [self._cardinalities[name] for name in list_variables(expression)]
        return cardinalities.count(0), prod(filter(None, cardinalities))

    def _is_small(self, expression: Expression) -> bool:
        """Return whether `expression` needs no auxiliary variable."""
        continuous_count, row_count = self._count_inputs(expression)
        has_count_term = any(
            DISTRIBUTIONS[term.function].is_discrete for term in list_random_terms(expression)
        )
        return (
            continuous_count <= _MAX_CONTINUOUS_INPUTS
            and row_count <= _MAX_DISCRETE_ROWS[continuous_count]
            and _count_draws(expression) <= 1
            and (not has_count_term or _is_count(expression))
            and is_invertible(expression)
            and not any(
                is_random(term) and _may_change_sign(term)
                for term in _iterate_sign_dependent_operands(expression)
            )
            and not (self._extracts_divisors and any(map(is_random, _iterate_divisors(expression))))
        )

    def _reduce(self, expression: Expression, guard: _Guard) -> Expression:
        """Return an equivalent of `expression` that is small, or as small as it can be."""
        if not isinstance(expression, Call) or self._is_small(expression):
            return expression
        if expression.function in SELECTORS:
            return self._reduce_selector(expression, guard)
        arguments = [self._reduce(argument, guard) for argument in expression.arguments]
        return self._combine(expression.function, arguments, expression.position, guard)

    def _combine(
        self, function: str, arguments: list[Expression], position: int, guard: _Guard
    ) -> Expression:
        """Apply `function` to reduced `arguments`: in a balanced tree of pairs, if it is associative."""
        queue = deque(arguments)
        while len(queue) > 2 and function in _ASSOCIATIVE_FUNCTIONS:
            queue.append(self._combine(function, [queue.popleft(), queue.popleft()], position, guard))
        operands = list(queue)
        sizes = [
            (self._count_inputs(operand)[0] + 2 * is_random(operand), self._count_inputs(operand)[1])
            for operand in operands
        ]
        for index in sorted(range(len(operands)), key=sizes.__getitem__, reverse=True):
            if self._is_small(Call(function, tuple(operands))):
                break
            if is_random(operands[index]) or len(list_variables(operands[index])) > 1:
                operands[index] = self._extract(operands[index], guard)
        return Call(function, tuple(operands), position)

    def _reduce_selector(self, call: Call, guard: _Guard) -> Expression:
        """Rewrite `If`, `Choose` or `Switch` as a sum of terms, each 0 outside one branch."""
        branches, position = list_branches(call), call.position
        numbers = [Number(float(index)) for index in range(len(branches))]
        inputs = [self._reduce(call.arguments[0], guard)]
        if call.function == "Switch":
            keys = [self._reduce(key, guard) for key in call.arguments[1:-1:2]]
            inputs += [item for pair in zip(keys, numbers, strict=False) for item in pair] + numbers[-1:]
        else:
            inputs += numbers
        index = self._combine(call.function, inputs, position, guard)
        continuous_count, row_count = self._count_inputs(index)
        if continuous_count or is_random(index) or row_count > _MAX_DISCRETE_ROWS[-1]:
            index = self._extract(index, guard, len(branches))

        def make_guard(number: Number) -> _Guard:
            return lambda branch: Call("If", (Call("=", (index, number)), branch, _ZERO), position)

        def reduce_branch(branch: Expression, number: Number) -> Expression:
            return self._reduce(branch, lambda part: guard(make_guard(number)(part)))

        reduced = list(map(reduce_branch, branches, numbers, strict=True))
        if call.function == "Choose":  # its index is out of range for the default branch
            reduced = reduced[:-1]
        selection = Call("Choose", (index, *reduced), position)
        terms = [
            make_guard(number)(branch)
            for number, branch in zip(numbers, reduced, strict=False)
            if branch != _ZERO
        ]
        return (
            selection
            if len(terms) < 2 or self._is_small(selection)
            else self._combine("+", terms, position, guard)
        )


def _apply_no_guard(expression: Expression) -> Expression:
    return expression


def _count_draws(expression: Expression) -> int:
    """Return the maximum number of random terms in one evaluation. One that selects a branch counts twice."""
    if not isinstance(expression, Call):
        return 0
    if expression.function in SELECTORS:
        is_random_choice = any(map(is_random, list_selector_inputs(expression)))
        return 2 * is_random_choice + max(map(_count_draws, list_branches(expression)))
    return (expression.function in DISTRIBUTIONS) + sum(map(_count_draws, expression.arguments))


def _is_count(expression: Expression) -> bool:
    """Return whether each branch is an integer or a draw from a discrete distribution."""
    if not isinstance(expression, Call):
        return isinstance(expression, Number) and expression.value.is_integer()
    if expression.function in SELECTORS:
        return all(map(_is_count, list_branches(expression)))
    return expression.function in DISTRIBUTIONS and DISTRIBUTIONS[expression.function].is_discrete
