"""The distribution of a random expression, given the values of its variables.

An expression is *invertible* if, in each branch, one random term (the *pivot*) reaches the result through
functions that can be inverted: `X^3 + Normal(0, 1)`, `Max(0, 2 * Lognormal(a, b) - 1)` or
`If(D = 'yes', Gamma(2, 1), 0)`. Its density and cumulative distribution then follow by a change of variables.
Any other random term is drawn from the scope's sampler, which makes the results unbiased estimates.
"""

import math
from collections.abc import Mapping
from enum import Flag, auto
from functools import reduce
from operator import or_

import numpy as np

from sepset.model.expressions.conditional_forms import (
    Branches,
    Censored,
    ConditionalDistribution,
    Floored,
    Folded,
    MonotoneFunction,
    Parametric,
    PointMass,
    Reciprocal,
    Selection,
    Transformed,
)
from sepset.model.expressions.distributions import (
    DISTRIBUTIONS,
    Bernoulli,
    ParametricDistribution,
    is_random,
)
from sepset.model.expressions.evaluation import (
    Scope,
    build_distribution,
    evaluate_operands,
    list_branches,
    list_selector_inputs,
    split_branches,
    take_rows,
)
from sepset.model.expressions.functions import FUNCTIONS, SELECTORS, Numbers
from sepset.model.expressions.syntax import (
    COMPARISONS,
    Call,
    Expression,
    ExpressionError,
    Number,
    Variable,
    list_variables,
)

MAX_UNDEFINED_PROBABILITY = 1e-4  # an expression that is undefined more often is an error
_INTEGER_FUNCTIONS = {*COMPARISONS, "And", "Or", "Xor", "Not", "Sign", "Floor", "Ceil", "Round", "Truncate"}


class ValueKind(Flag):
    """The parts that a distribution may have."""

    ATOM = auto()
    DENSITY = auto()  # which `build_conditional` computes
    INHERITED_DENSITY = auto()  # of a variable or a drawn term, which `build_conditional` treats as an atom


def classify_value(expression: Expression, variable_kinds: Mapping[str, ValueKind]) -> ValueKind:
    """Return the parts that the distribution of `expression` may have. An unlisted variable is discrete."""
    if isinstance(expression, Variable):
        return _inherit_density(variable_kinds.get(expression.name, ValueKind.ATOM))
    if not isinstance(expression, Call) or expression.function in _INTEGER_FUNCTIONS:
        return ValueKind.ATOM
    function, arguments = expression.function, expression.arguments
    if function in DISTRIBUTIONS:
        if DISTRIBUTIONS[function].is_discrete:
            return ValueKind.ATOM
        if function in ("Normal", "Lognormal") and _may_be_zero(arguments[1], ValueKind.DENSITY):
            return ValueKind.DENSITY | _inherit_density(classify_value(arguments[0], variable_kinds))
        return ValueKind.DENSITY
    operands = list_branches(expression) if function in SELECTORS else arguments
    kinds = [classify_value(operand, variable_kinds) for operand in operands]
    result = reduce(or_, kinds) if kinds else ValueKind.ATOM
    if function in SELECTORS:
        return result
    if function not in ("Max", "Min", "Trim"):
        has_zero = function in ("*", "/") and any(map(_may_be_zero, operands, kinds, strict=True))
        if ValueKind.DENSITY in kinds:
            return ValueKind.DENSITY | ValueKind.ATOM if has_zero else ValueKind.DENSITY
        if not (has_zero or all(ValueKind.ATOM in kind for kind in kinds)):
            result &= ~ValueKind.ATOM
    has_drawn_density = sum(ValueKind.DENSITY in kind for kind in kinds) > 1
    return result | ValueKind.INHERITED_DENSITY if has_drawn_density else result


def find_pivots(expression: Expression) -> list[Call] | None:
    """Return the pivot of each random branch of the bound `expression`, or None if it is not invertible."""
    if not (isinstance(expression, Call) and is_random(expression)):
        return []
    if expression.function in DISTRIBUTIONS:
        return [expression]
    if expression.function in SELECTORS:
        by_branch = [find_pivots(branch) for branch in list_branches(expression)]
        return None if None in by_branch else [pivot for pivots in by_branch for pivot in pivots or ()]
    return _select_argument(_expand_call(expression))[1]


def is_invertible(expression: Expression) -> bool:
    """Return whether `build_conditional` accepts the bound `expression`."""
    return find_pivots(expression) is not None


def build_conditional(expression: Expression, scope: Scope) -> ConditionalDistribution:
    """Return the distribution of the bound `expression` in each row of `scope`.

    Raises:
        ExpressionError: If the expression is undefined in a row, or is not invertible, or has a random term
            other than the pivot while `scope` has no sampler.
    """
    if not (isinstance(expression, Call) and is_random(expression)):
        return PointMass(*evaluate_operands([expression], scope))
    if expression.function in DISTRIBUTIONS:
        return wrap_distribution(build_distribution(expression, scope))
    if expression.function in SELECTORS:
        branches = split_branches(expression, scope)
        parts = [(build_conditional(branch, scope.select_rows(rows)), rows) for branch, rows in branches]
        return parts[0][0] if len(parts) == 1 else Branches(parts, scope.row_count)
    call = _expand_call(expression)
    pivot, pivots = _select_argument(call)
    if pivots is None:
        raise ExpressionError(f"{expression.function} of a random term has no known density.", call.position)
    operand = _combine_other_operands(call, pivot, scope)
    inner = build_conditional(call.arguments[pivot], scope)
    needs_positive = call.function == "Ln" or (call.function == "SignedPower" and operand % 1)
    if needs_positive and scope.is_undefined is None:
        probability = np.mean(inner.compute_tails(0, inclusive=False)[0])
        if probability > MAX_UNDEFINED_PROBABILITY:
            message = (
                f"the value is undefined, since an operand is negative with probability {probability:.2g}."
            )
            raise ExpressionError(message, call.position)
    return _apply_function(call.function, inner, operand, pivot)


def wrap_distribution(distribution: ParametricDistribution) -> ConditionalDistribution:
    """Return `distribution` with its atoms, including those at which its width is zero."""
    if not np.any(distribution.is_degenerate):
        return Parametric(distribution)
    median = PointMass(distribution.compute_quantile(0.5, 0.5))
    return Selection(distribution.is_degenerate, median, Parametric(distribution))


def is_solvable(
    expression: Expression, name: str, variable_kinds: Mapping[str, ValueKind], *, allows_atoms: bool = True
) -> bool:
    """Return whether all the density of `expression` comes from a solution for the variable `name`.

    Where the value does not depend on `name`, as in a constant branch, it must be an atom. `allows_atoms` is
    False inside a function whose other operands would spread that atom into a density.
    """
    if name not in list_variables(expression):
        return allows_atoms and classify_value(expression, variable_kinds) == ValueKind.ATOM
    if not isinstance(expression, Call):
        return True
    if expression.function in SELECTORS:
        return not any(name in list_variables(term) for term in list_selector_inputs(expression)) and all(
            is_solvable(branch, name, variable_kinds, allows_atoms=allows_atoms)
            for branch in list_branches(expression)
        )
    call = _expand_call(expression)
    others = [argument for argument in call.arguments if name not in list_variables(argument)]
    if len(others) != len(call.arguments) - 1 or call.function not in _SOLVABLE_FUNCTIONS:
        return False
    kinds = [classify_value(argument, variable_kinds) for argument in others]
    are_others_atoms = all(kind == ValueKind.ATOM for kind in kinds)
    if call.function in ("Max", "Min") and not (allows_atoms and are_others_atoms):
        return False
    if call.function == "*" and not allows_atoms and any(map(_may_be_zero, others, kinds, strict=True)):
        return False
    operand = call.arguments[_find_variable(call, name)]
    return is_solvable(operand, name, variable_kinds, allows_atoms=allows_atoms and are_others_atoms)


def solve_equation(
    expression: Expression, name: str, y: Numbers, scope: Scope, uniform: Numbers
) -> tuple[Numbers, Numbers]:
    """Return a value x of the variable `name` at which `expression` is `y`, and the log of its weight.

    The weight is |dx/dy| times the number of solutions, or 0 if there is no isolated solution. The binary
    digits of `uniform` choose among the solutions.
    """
    if name not in list_variables(expression):
        return 0.0, -np.inf
    if not isinstance(expression, Call):
        return y, 0.0
    if expression.function in SELECTORS:
        solutions, log_weights = np.empty((2, scope.row_count))
        for branch, rows in split_branches(expression, scope):
            arguments = take_rows(y, rows), scope.select_rows(rows), take_rows(uniform, rows)
            solutions[rows], log_weights[rows] = solve_equation(branch, name, *arguments)
        return solutions, log_weights
    call = _expand_call(expression)
    index = _find_variable(call, name)
    operand = _combine_other_operands(call, index, scope)
    with np.errstate(all="ignore"):
        if call.function == "Abs":
            x, log_slope = np.where(uniform < 0.5, y, -y), np.where(y < 0, -np.inf, math.log(2))
            uniform = 2 * uniform % 1
        elif call.function in ("Max", "Min"):
            x, log_slope = y, np.where((y > operand) == (call.function == "Max"), 0.0, -np.inf)
        else:
            function = _MONOTONE_FUNCTIONS[call.function]
            x, log_slope = function.invert(y, operand), function.compute_log_slope(y, operand)
        has_solution = np.isfinite(x) & (log_slope > -np.inf)
        solution, log_weight = solve_equation(
            call.arguments[index], name, np.where(has_solution, x, 1.0), scope, uniform
        )
        return solution, np.where(has_solution & (log_weight > -np.inf), log_weight + log_slope, -np.inf)


# Reduction of a call to a primitive function of its pivot


def _invert_logistic(y: Numbers, _: Numbers) -> Numbers:
    return FUNCTIONS["Logit"].compute(np.clip(y, 0, 1))


_MONOTONE_FUNCTIONS = {
    "+": MonotoneFunction(np.subtract, lambda y, _: 0.0),
    "*": MonotoneFunction(np.divide, lambda y, factor: -np.log(np.abs(factor))),
    "Exp": MonotoneFunction(lambda y, _: np.log(np.maximum(y, 0)), lambda y, _: -np.log(y)),
    "Ln": MonotoneFunction(lambda y, _: np.exp(y), lambda y, _: y),
    "Logistic": MonotoneFunction(_invert_logistic, lambda y, _: -np.log(y * (1 - y))),
    "Tanh": MonotoneFunction(lambda y, _: np.arctanh(np.clip(y, -1, 1)), lambda y, _: -np.log1p(-y * y)),
    "SignedPower": MonotoneFunction(
        lambda y, power: np.copysign(np.abs(y) ** (1 / power), y),
        lambda y, power: np.log(np.abs(y) ** (1 / power - 1) / power),
    ),
    "Reciprocal": MonotoneFunction(lambda y, _: np.divide(1, y), lambda y, _: -2 * np.log(np.abs(y))),
}
_SOLVABLE_FUNCTIONS = {*_MONOTONE_FUNCTIONS, "Abs", "Max", "Min"}
_INVERTIBLE_FUNCTIONS = {*_SOLVABLE_FUNCTIONS, "Floor", "<", "<=", ">", ">="}


def _expand_call(call: Call) -> Call:
    """Rewrite `call` so that its outermost function is one of `_INVERTIBLE_FUNCTIONS`, if possible."""

    def apply(function: str, *arguments: Expression | float) -> Call:
        operands = [Number(item) if isinstance(item, int | float) else item for item in arguments]
        return Call(function, tuple(operands), call.position)

    match call.function, call.arguments:
        case "Sum", terms:
            return apply("+", *terms)
        case "Negate", (x,):
            return apply("*", x, -1)
        case "/", (Number(1), x):
            return apply("Reciprocal", x)
        case "/", (x, y):
            return apply("*", x, apply("/", 1, y))
        case "Sqrt", (x,):
            return apply("SignedPower", x, 0.5)
        case "^", (x, Number(power)) if power < 0:
            return apply("Reciprocal", apply("^", x, -power))
        case "^", (x, Number(power)) if power > 0:
            return apply("SignedPower", x if power % 2 else apply("Abs", x), power)
        case "^", (Number(base), x) if base > 0:
            return apply("Exp", apply("*", x, math.log(base)))
        case "Pow10", (x,):
            return apply("Exp", apply("*", x, math.log(10)))
        case "Log", (x,):
            return apply("Ln", x)
        case "Log10" | "Log2", (x,):
            return apply("*", apply("Ln", x), 1 / math.log(int(call.function[3:])))
        case "Log", (x, base):
            return apply("*", apply("Ln", x), apply("/", 1, apply("Ln", base)))
        case "Trim", (x, low, high):
            return apply("Min", apply("Max", x, low), high)
        case "Ceil", (x,):
            return apply("*", apply("Floor", apply("Negate", x)), -1)
        case "Round", (x,) if classify_value(x, {}) == ValueKind.DENSITY:  # a tie then has probability 0
            return apply("Floor", apply("+", x, 0.5))
    return call


def _inherit_density(kind: ValueKind) -> ValueKind:
    return kind & ~ValueKind.DENSITY | ValueKind.INHERITED_DENSITY if ValueKind.DENSITY in kind else kind


def _may_be_zero(expression: Expression, kind: ValueKind) -> bool:
    """Return whether 0 may be an atom of `expression`. `kind` decides, unless constants do."""
    if isinstance(expression, Call) and expression.function in SELECTORS:
        return any(_may_be_zero(branch, kind) for branch in list_branches(expression))
    return expression.value == 0 if isinstance(expression, Number) else ValueKind.ATOM in kind


def _select_argument(call: Call) -> tuple[int, list[Call] | None]:
    """Return the index and the pivots of the random argument to invert: the smoothest invertible one."""
    if call.function in _INVERTIBLE_FUNCTIONS:
        kinds = {index: classify_value(x, {}) for index, x in enumerate(call.arguments) if is_random(x)}
        ranks = {index: (kind == ValueKind.DENSITY, kind != ValueKind.ATOM) for index, kind in kinds.items()}
        for index in sorted(ranks, key=ranks.__getitem__, reverse=True):
            if (
                ranks[index] == max(ranks.values())
                and (pivots := find_pivots(call.arguments[index])) is not None
            ):
                return index, pivots
    return 0, None


def _find_variable(call: Call, name: str) -> int:
    return next(index for index, argument in enumerate(call.arguments) if name in list_variables(argument))


def _combine_other_operands(call: Call, pivot: int, scope: Scope) -> Numbers:
    """Evaluate the arguments other than `pivot` as one operand: their sum for `+`, and so on."""
    others = call.arguments[:pivot] + call.arguments[pivot + 1 :]
    if not others:
        return {"+": 0.0, "Max": -math.inf, "Min": math.inf}.get(call.function, 1.0)
    combined = others[0] if len(others) == 1 else Call(call.function, others, call.position)
    return evaluate_operands([combined], scope)[0]


def _apply_function(
    function: str, inner: ConditionalDistribution, operand: Numbers, pivot: int
) -> ConditionalDistribution:
    """Return the distribution of `function` of `operand` and `inner`, the argument at index `pivot`."""
    match function:
        case "*":
            scaled = Transformed(inner, _MONOTONE_FUNCTIONS["*"], operand, is_decreasing=operand < 0)
            return Selection(operand == 0, PointMass(0.0), scaled) if np.any(operand == 0) else scaled
        case "Reciprocal":
            return Reciprocal(inner, _MONOTONE_FUNCTIONS[function], operand)
        case "Abs":
            return Folded(inner)
        case "Floor":
            return Floored(inner)
        case "Max":
            return Censored(inner, operand)
        case "Min":
            negated = Censored(_apply_function("*", inner, -1.0, 0), -operand)
            return _apply_function("*", negated, -1.0, 0)
        case "<" | "<=" | ">" | ">=":
            is_below = function.startswith("<") != bool(pivot)
            below, above = inner.compute_tails(operand, inclusive=function.endswith("=") == is_below)
            return Parametric(Bernoulli(below if is_below else above))
    return Transformed(inner, _MONOTONE_FUNCTIONS[function], operand)
