"""Netica's equations, translated to expressions and, for a node with states, converted to a table.

An equation is `X (parents) = value` or `p (X | parents) = probability`. A discrete variable stands for its
level, and so does the name of a state. A distribution is a density whose first argument is the node. It is
translated to a `Density` call around the random term of the same distribution.

Like Netica, `compute_table` averages over points that are uniform in the intervals of the discretized
variables. The points are a Kronecker sequence instead of random, so loading is deterministic, and a density
is integrated exactly over the node's own interval.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sepset._utils.array_types import Array
from sepset.errors import ModelError, format_names, suggest_choices
from sepset.formats.inlining import inline_function
from sepset.formats.tokenizer import C_COMMENT_PATTERN
from sepset.model.cpds.table import describe_row
from sepset.model.expressions.conditional import build_conditional
from sepset.model.expressions.distributions import is_random
from sepset.model.expressions.evaluation import Scope, evaluate_expression, split_branches, take_rows
from sepset.model.expressions.functions import SELECTORS
from sepset.model.expressions.parser import build_call, parse_expression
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
    substitute_variables,
)

_MIN_POINT_COUNT, _MAX_POINT_COUNT = 64, 4096  # in each cell of a table
_TARGET_EVALUATION_COUNT = 1 << 20
_BLOCK_SIZE = 1 << 16
_LEVEL_TOLERANCE = 1e-6  # Netica stores single precision

_HEADER_PATTERN = r"\s*(\w+)\s*(?:\(([\w\s,|]*)\))?\s*=(?!=)"
_REFERENCE_PATTERN = r"#\w+|\b[^\W\d]\w*--[^\W\d]\w*"  # `#2`, `#Color` and `red--Color`
_TRUTH_VALUES = dict.fromkeys(["true", "yes", "on", "present"], 1.0) | dict.fromkeys(
    ["false", "no", "off", "absent"], 0.0
)
_CONSTANTS = _TRUTH_VALUES | {"pi": math.pi, "deg": math.pi / 180, "infinity": math.inf}
# The functions that have the same arguments in sepset, by their names in Netica.
_RENAMED_FUNCTIONS = {
    **{
        name: name
        for name in ("abs", "sqrt", "exp", "log2", "log10", "floor", "ceil", "round", "sign", "erf")
    },
    **{name: name for name in ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")},
    **{name: name for name in ("min", "max", "not", "and", "or", "xor", "if")},
    "neg": "Negate",
    "log": "Ln",
    "integer": "Truncate",
    "factorial": "Fact",
    "loggamma": "GammaLn",
    "plus": "+",
    "mult": "*",
    "div": "/",
    "power": "^",
    "equal": "=",
    "not_equal": "<>",
    "less": "<",
    "less_eq": "<=",
    "greater": ">",
    "greater_eq": ">=",
    "select0": "Choose",
}
# The other functions with a fixed argument count, in terms of their arguments a, b, c, d and e.
_FUNCTION_TEMPLATES = {
    "minus": "a - b",
    "mod": "a - b * Truncate(a / b)",
    "frac": "a - Truncate(a)",
    "atan2": "Atan2(b, a)",
    "roundto": "a * Round(b / a)",
    "clip": "Trim(c, a, b)",
    "rect": "And(b <= a, a <= c)",
    "approx_eq": "Abs(a - b) <= 2e-5 * Max(Abs(a), Abs(b))",
    "eqnear": "Abs(b - c) <= a * Max(Abs(b), Abs(c))",
    "erfc": "1 - Erf(a)",
    "logfactorial": "GammaLn(a + 1)",
    "binomial": "Combin(a, b)",
}
# The functions of any number of arguments: each returns a template, given the names of the arguments.
_VARIADIC_TEMPLATES: dict[str, Callable[[list[str]], str]] = {
    "avg": lambda x: f"({' + '.join(x)}) / {len(x)}",
    "mag": lambda x: f"Sqrt(SumSq({', '.join(x)}))",
    "increasing": " < ".join,
    "increasing_eq": " <= ".join,
    "member": lambda x: f"Or({', '.join(f'{x[0]} = {other}' for other in x[1:])})",
    "select1": lambda x: f"Choose({x[0]} - 1, {', '.join(x[1:])})",
    "argmin0": lambda x: _format_arg_extremum("Min", x, 0),
    "argmin1": lambda x: _format_arg_extremum("Min", x, 1),
    "argmax0": lambda x: _format_arg_extremum("Max", x, 0),
    "argmax1": lambda x: _format_arg_extremum("Max", x, 1),
    "DiscUniformDist": lambda x: f"And({x[1]} <= {x[0]}, {x[0]} <= {x[-1]}) / ({x[-1]} - {x[1]} + 1)",
    "NoisyOrDist": lambda x: f"Abs(({x[0]} <> 0) - {_format_inhibitions(x, '<>')})",
    "NoisyAndDist": lambda x: f"Abs(({x[0]} = 0) - {_format_inhibitions(x, '=')})",
}
# The densities, in terms of their arguments after the first.
_DENSITY_TEMPLATES = {
    **{
        f"{name}Dist": f"{name}(a, b)"
        for name in ("Uniform", "Normal", "Lognormal", "Gamma", "Beta", "Binomial")
    },
    **{f"{name}Dist": f"{name}(a)" for name in ("Bernoulli", "Exponential", "Poisson")},
    "WeibullDist": "Weibull(b, a)",
    "ChiSquareDist": "Gamma(a / 2, 2)",
    "TriangularDist": "Triangular(a - b, a, a + b)",
    "Triangular3Dist": "Triangular(a - b, a, a + c)",
    "TriangularEnd3Dist": "Triangular(b, a, c)",
    "Beta4Dist": "c + (d - c) * Beta(a, b)",
    "SingleDist": "a",
}
_DENSITY = "Density"  # wraps the random expression whose density a call stands for


class NeticaDomain(NamedTuple):
    """The values of a Netica node. A continuous node that is not discretized has no `states`."""

    states: tuple[str, ...]
    levels: tuple[float, ...]  # one for each state or none, or if `is_continuous` the bounds of the states
    is_continuous: bool

    def list_values(self) -> list[float]:
        """Return the number that each state stands for. An interval stands for its midpoint."""
        if self.is_continuous:
            return [(low + high) / 2 for low, high in pairwise(self.list_finite_bounds())]
        if self.levels:
            return list(self.levels)
        truth_values = [_TRUTH_VALUES.get(state.lower(), -1.0) for state in self.states]
        return truth_values if sorted(truth_values) == [0, 1] else list(map(float, range(len(self.states))))

    def list_finite_bounds(self) -> list[float]:
        """Return the bounds of the intervals, where an infinite one is as wide as its neighbor."""
        bounds = list(self.levels)
        for end, step in ((0, 1), (-1, -1)) if bounds else ():
            if math.isinf(bounds[end]):
                inner = bounds[end + step] if math.isfinite(bounds[end + step]) else 0.0
                width = abs(bounds[end + 2 * step] - inner) if len(bounds) > 2 else 0.0
                bounds[end] = inner + math.copysign(width if 0 < width < math.inf else 1, bounds[end])
        return bounds


class NeticaEquation:
    """The parsed equation `source` of the node `name`.

    Args:
        source: The equation, with its left-hand side.
        name: The name of the node.
        inputs: The parents, by the names that they have in the equation.
        domains: The domain of each node, including the constant nodes.
        constants: The value of each constant node that has one.

    Attributes:
        is_probabilistic: Whether the equation gives a probability or density, instead of a value.

    Raises:
        ModelError: If the equation is invalid. The methods raise it too.
    """

    def __init__(
        self,
        source: str,
        name: str,
        inputs: Mapping[str, str],
        domains: Mapping[str, NeticaDomain],
        constants: Mapping[str, float],
    ) -> None:
        self._name, self._domains, self._constants = name, domains, constants
        self._parents = list(inputs.values())
        source = re.sub(C_COMMENT_PATTERN, " ", source, flags=re.DOTALL)
        header = re.match(_HEADER_PATTERN, source)
        subject = header and (header[2] or "").partition("|")[0].strip()
        self.is_probabilistic = bool(header and header[1] in ("p", "P") and subject == name)
        if not header or not (self.is_probabilistic or header[1] == name):
            raise ModelError(
                f"the equation of {name!r} must start with `{name} (...) =` or `p ({name} | ...) =`."
            )
        self._variables = {**inputs, name: name} if self.is_probabilistic else inputs
        self._source = re.sub(_REFERENCE_PATTERN, r"`\g<0>`", source[header.end() :].strip().rstrip(";"))
        with locate_errors(f"Node {name!r}", self._source):
            tree = parse_expression(
                self._source, call_builder=lambda *call: Call(call[0], tuple(call[1]), call[2])
            )
            self._tree = self._translate_term(tree, None if self.is_probabilistic else name)

    def count_evaluations(self) -> tuple[int, int]:
        """Return the number of cells that `compute_table` evaluates, and the number of points in each."""
        cell_count = math.prod(len(self._domains[name].states) for name in self._list_axes())
        is_integrated = bool(self._list_integrated_variables())
        point_count = min(max(_TARGET_EVALUATION_COUNT // cell_count, _MIN_POINT_COUNT), _MAX_POINT_COUNT)
        return cell_count, point_count if is_integrated else 1

    def compute_table(self) -> Array:
        """Return the array `[row, state]` of probabilities, or for a node without states its mean by row."""
        domain = self._domains[self._name]
        if not self.is_probabilistic:
            means = self._average_cells(
                self._encode_states if domain.states else lambda values: values[:, None]
            )
            if not domain.states:
                return means.ravel()
        elif not domain.states:
            raise ModelError(f"the equation of {self._name!r} must give a value, and not a probability.")
        else:
            means = self._average_cells(lambda values: values[:, None]).reshape(-1, len(domain.states))
            if domain.is_continuous:
                means *= _compute_widths(domain)
        totals = means.sum(axis=1, keepdims=True)
        if (is_invalid := (totals[:, 0] <= 0) | (means < -_LEVEL_TOLERANCE).any(axis=1)).any():
            parent_states = {parent: self._domains[parent].states for parent in self._parents}
            cause = (
                "a negative probability, or 0 for every state"
                if self.is_probabilistic
                else "no state's value"
            )
            row = describe_row(parent_states, int(is_invalid.argmax()))
            raise ModelError(f"the equation of {self._name!r} gives {cause} in {row}.")
        table: Array = means.clip(min=0) / totals
        return table

    def build_expression(self) -> Expression:
        """Return the expression of a continuous node, in which each density has become a random term."""
        with locate_errors(f"Node {self._name!r}", self._source):
            tree = self._extract_draws(self._tree) if self.is_probabilistic else self._tree
            if self._name in list_variables(tree):
                raise ExpressionError("the node must occur only as the first argument of a density.")
            replacements: dict[str, Expression] = {}
            for parent in self._parents:
                replacements[_format_index_name(parent)] = Call("Index", (Variable(parent),))
                if self._domains[parent].states:
                    replacements[parent] = self._build_parent_value(parent, tree)
            return substitute_variables(tree, replacements)

    # Translation

    def _translate_term(self, term: Expression, owner: str | None) -> Expression:
        """Translate `term`, in which the name of a state refers to the node `owner` if it can."""
        if isinstance(term, Variable):
            return self._translate_name(term, owner)
        if not isinstance(term, Call):
            return term
        function, position = term.function, term.position
        function = {"%": "mod", "=": "equal", "<>": "not_equal"}.get(function, function)
        if function in COMPARISONS or function in ("equal", "not_equal", "member"):
            arguments = self._translate_compared_terms(term.arguments)
        else:
            is_selector = function in ("If", "if", "select0", "select1")
            arguments = [
                self._translate_term(argument, owner if is_selector and index else None)
                for index, argument in enumerate(term.arguments)
            ]
        if function in ("AsState", "select0") and arguments and isinstance(first := arguments[0], Variable):
            domain = self._domains.get(first.name)
            if domain and domain.states and (function == "AsState" or not domain.levels):
                arguments[0] = Variable(_format_index_name(first.name), first.position)
        if function == "AsState" and owner and len(arguments) == 1:
            return Call("Choose", (*arguments, *map(Number, self._domains[owner].list_values())), position)
        return self._translate_call(function, arguments, position)

    def _translate_compared_terms(self, terms: Sequence[Expression]) -> list[Expression]:
        """Translate the operands of a comparison. A variable and its states are compared by index."""
        names = [term.name if isinstance(term, Variable) else "" for term in terms]
        subject = next((name for name in names if self._get_node(name)), "")
        if owner := self._get_node(subject):
            indices = [self._find_state_index(name, owner) for name in names]
            if subject in self._variables and all(
                index is not None or name == subject for name, index in zip(names, indices, strict=True)
            ):
                variable = Variable(_format_index_name(owner))
                return [variable if index is None else Number(float(index)) for index in indices]
        return [self._translate_term(term, owner) for term in terms]

    def _get_node(self, name: str) -> str | None:
        """Return the node with states that `name` refers to in the equation, if there is one."""
        node = self._variables.get(name) or (name if name in self._constants else None)
        return node if node and self._domains[node].states else None

    def _find_state_index(self, reference: str, owner: str) -> int | None:
        """Return the index in `owner` of a `reference` such as `red`, `red--Color` or `#2`, or None."""
        states, label = self._domains[owner].states, reference.partition("--")[0]
        if re.fullmatch("#[0-9]{1,9}", label) and int(label[1:]) < len(states):
            return int(label[1:])
        return states.index(label) if label in states and reference not in self._variables else None

    def _translate_name(self, variable: Variable, owner: str | None) -> Expression:
        name, position = variable.name, variable.position
        label, _, qualifier = name.partition("--")
        if name in self._variables:
            return Variable(self._variables[name], position)
        if name[0] == "#" and name[1:] in self._variables and (node := self._get_node(name[1:])):
            return Variable(_format_index_name(node), position)
        if qualifier and label in self._variables:  # a subtraction of a negated term
            return Call(
                "+", (Variable(self._variables[label]), self._translate_name(Variable(qualifier), None))
            )
        for nodes in [self._variables.get(qualifier, qualifier) or owner], self._variables.values():
            values = {
                self._domains[node].list_values()[index]
                for node in nodes
                if node
                and node in self._domains
                and (index := self._find_state_index(name, node)) is not None
            }
            if len(values) == 1:
                return Number(values.pop(), position)
            if values:
                raise ExpressionError(f"several nodes have the state {name!r}. Write {name}--Node.", position)
            if (value := self._constants.get(name, _CONSTANTS.get(name.lower()))) is not None:
                return Number(value, position)
        cause = f"{name!r} is not a parent, a state, or a constant that has a value."
        raise ExpressionError(
            f"{cause} {suggest_choices(name, [*self._variables, *self._constants])}", position
        )

    def _translate_call(self, function: str, arguments: list[Expression], position: int) -> Expression:
        if function in ("If", "And", "Or", "Not", "Negate") or not function.isidentifier():  # operators
            return build_call(function, arguments, position)
        if function in _RENAMED_FUNCTIONS:
            return build_call(_RENAMED_FUNCTIONS[function], arguments, position)
        if function in _FUNCTION_TEMPLATES:
            return _fill_template(function, _FUNCTION_TEMPLATES[function], arguments, position)
        if function in _DENSITY_TEMPLATES:
            if not self.is_probabilistic or arguments[:1] != [Variable(self._name)]:
                cause = f"{function} must be in an equation `p ({self._name} | ...) =`, with the node as its"
                raise ExpressionError(f"{cause} first argument.", position)
            draw = _fill_template(function, _DENSITY_TEMPLATES[function], arguments[1:], position)
            return Call(_DENSITY, (draw,), position)
        if function in _VARIADIC_TEMPLATES and len(arguments) > 1:
            names = [f"x{index}" for index in range(len(arguments))]
            template = parse_expression(_VARIADIC_TEMPLATES[function](names))
            return inline_function(function, template, dict(zip(names, arguments, strict=True)), position)
        cause = f"the function {function!r}, with {len(arguments)} arguments, is not supported."
        raise ExpressionError(f"{cause} Fill in the table in Netica, and save the file again.", position)

    def _extract_draws(self, term: Expression) -> Expression:
        """Replace a density, or each branch that is one, with its random term."""
        if isinstance(term, Call) and term.function == _DENSITY:
            return term.arguments[0]
        if isinstance(term, Call) and term.function in SELECTORS and not is_random(term.arguments[0]):
            return Call(term.function, (term.arguments[0], *map(self._extract_draws, term.arguments[1:])))
        cause = "a node without `levels` needs one density, such as NormalDist, in each branch."
        raise ExpressionError(f"{cause} Discretize the node in Netica.", term.position)

    def _build_parent_value(self, parent: str, tree: Expression) -> Expression:
        """Return the value of a `parent` with states. That of an interval is uniform within it."""
        domain, index = self._domains[parent], Call("Index", (Variable(parent),))
        if not domain.is_continuous:
            return Call("Choose", (index, *map(Number, domain.list_values())))
        if sum(term == Variable(parent) for term in iterate_subexpressions(tree)) > 1:
            raise ExpressionError(f"the discretized {parent!r} occurs twice. Discretize this node in Netica.")
        intervals = map(sorted, pairwise(domain.list_finite_bounds()))
        return Call("Choose", (index, *(Call("Uniform", tuple(map(Number, pair))) for pair in intervals)))

    # Conversion to a table

    def _list_axes(self) -> list[str]:
        axes = [*self._parents, self._name] if self.is_probabilistic else self._parents
        if names := [name for name in axes if not self._domains[name].states]:
            raise ModelError(f"the table of {self._name!r} needs `levels` for {format_names(names)}.")
        return axes

    def _list_integrated_variables(self) -> list[str]:
        variables = list_variables(self._tree)
        return [name for name in self._list_axes() if self._domains[name].is_continuous and name in variables]

    def _average_cells(self, encode: Callable[[Array], Array]) -> Array:
        """Return the mean of `encode(values)`, an array `[point, column]`, over the points of each cell."""
        cell_count, point_count = self.count_evaluations()
        names = self._list_integrated_variables()
        offsets = dict(zip(names, _build_unit_points(point_count, len(names)), strict=True))
        blocks, step = [], max(1, _BLOCK_SIZE // point_count // max(1, len(self._domains[self._name].states)))
        for start in range(0, cell_count, step):
            cells = np.arange(start, min(start + step, cell_count))
            values, remainder = {}, cells.repeat(point_count)
            for name in reversed(self._list_axes()):
                domain = self._domains[name]
                remainder, indices = np.divmod(remainder, len(domain.states))
                values[_format_index_name(name)] = indices
                if name in offsets:
                    bounds = np.array(domain.list_finite_bounds())
                    values[name] = bounds[indices] + np.diff(bounds)[indices] * np.tile(
                        offsets[name], len(cells)
                    )
                else:
                    values[name] = np.take(domain.list_values(), indices)
            scope = Scope(values, len(remainder))
            with locate_errors(f"Node {self._name!r}", self._source):
                results = self._evaluate_term(self._tree, scope)
            blocks.append(encode(results).reshape(len(cells), point_count, -1).mean(axis=1))
        return np.concatenate(blocks)

    def _evaluate_term(self, term: Expression, scope: Scope) -> Array:
        """Return the value of `term` in each row of `scope`. It may contain densities."""
        result = np.empty(scope.row_count)
        if not isinstance(term, Call) or not any(map(_is_density, iterate_subexpressions(term))):
            result[:] = evaluate_expression(term, scope)
        elif term.function == _DENSITY:
            result[:] = self._evaluate_density(term.arguments[0], scope)
        elif term.function in SELECTORS and not any(
            map(_is_density, iterate_subexpressions(term.arguments[0]))
        ):
            for branch, rows in split_branches(term, scope):
                result[... if rows is None else rows] = self._evaluate_term(branch, scope.select_rows(rows))
        else:
            values = {str(index): self._evaluate_term(x, scope) for index, x in enumerate(term.arguments)}
            call = Call(term.function, tuple(map(Variable, values)), term.position)
            result[:] = evaluate_expression(call, Scope(values, scope.row_count))
        return result

    def _evaluate_density(self, draw: Expression, scope: Scope) -> Any:
        """Return the density of `draw` at the node's level, or its mean density over the node's interval."""
        domain, distribution = self._domains[self._name], build_conditional(draw, scope)
        indices = take_rows(scope.values[_format_index_name(self._name)], scope.rows)
        if not domain.is_continuous:
            return np.exp(distribution.compute_density(np.take(domain.list_values(), indices))[0])
        low, high, includes_high = (array[indices] for array in _list_intervals(domain))
        closed, half_open = (
            distribution.compute_probability(low, high, includes_high=x) for x in (True, False)
        )
        return np.where(includes_high, closed, half_open) / _compute_widths(domain)[indices]

    def _encode_states(self, values: Array) -> Array:
        """Return the array `[point, state]` that is true for the state that has each of `values`, if any."""
        domain = self._domains[self._name]
        if not domain.is_continuous:
            is_equal: Array = np.isclose(values[:, None], domain.list_values(), _LEVEL_TOLERANCE, 1e-12)
            is_equal &= is_equal.cumsum(axis=1) == 1
            return is_equal
        low, high, includes_high = _list_intervals(domain)
        is_inside = (low <= values[:, None]) & (values[:, None] < high)
        is_point = (low == high) & (values[:, None] == low)
        is_top = includes_high & (values[:, None] == high)
        is_member: Array = np.where(is_point.any(axis=1, keepdims=True), is_point, is_inside | is_top)
        return is_member


def _is_density(term: Expression) -> bool:
    return isinstance(term, Call) and term.function == _DENSITY


def _format_index_name(name: str) -> str:
    """Return the name of the variable that holds the state index of the node `name`."""
    return f"#{name}"


def _list_intervals(domain: NeticaDomain) -> tuple[Array, Array, Array]:
    """Return each interval's lower and upper bound, and whether it includes the upper one."""
    low, high = np.sort(list(pairwise(domain.levels))).T
    return low, high, (high == high.max()) | (low == high)


def _compute_widths(domain: NeticaDomain) -> Array:
    """Return the finite width of each interval. A point has width 1, so that its density is a probability."""
    widths: Array = np.abs(np.diff(domain.list_finite_bounds()))
    widths[widths == 0] = 1.0
    return widths


def _format_arg_extremum(function: str, names: list[str], start: int) -> str:
    cases = ", ".join(f"{name}, {index}" for index, name in enumerate(names, start))
    return f"Switch({function}({', '.join(names)}), {cases})"


def _format_inhibitions(names: list[str], comparison: str) -> str:
    """Return the probability that no cause acts, for the arguments `effect, leak, cause, strength, ...`."""
    if len(names) % 2:
        raise ExpressionError("a noisy gate needs the node, a leak, and a probability after each cause.")
    pairs = zip(names[2::2], names[3::2], strict=True)
    return " * ".join([f"(1 - {names[1]})", *(f"(1 - ({x} {comparison} 0) * {p})" for x, p in pairs)])


@cache
def _parse_template(template: str) -> Expression:
    return parse_expression(template)


def _fill_template(
    function: str, template: str, arguments: Sequence[Expression], position: int
) -> Expression:
    tree = _parse_template(template)
    names = sorted(list_variables(tree))
    if len(arguments) != len(names):
        raise ExpressionError(f"{function} has the wrong number of arguments.", position)
    return inline_function(function, tree, dict(zip(names, arguments, strict=True)), position)


def _build_unit_points(count: int, dimension: int) -> Array:
    """Return the array `[axis, point]` of a low-discrepancy set in the unit cube.

    The first axis is a regular grid. The others are the Kronecker sequence of the generalized golden ratio.
    """
    ratio = 2.0
    for _ in range(32):  # converges to the root of x^dimension = x + 1
        ratio = (1 + ratio) ** (1 / max(dimension, 2))
    steps = np.array([ratio**-axis if axis else 1 / count for axis in range(dimension)])
    points: Array = np.outer(steps, np.arange(count) + 0.5) % 1
    return points
