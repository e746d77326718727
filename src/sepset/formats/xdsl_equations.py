"""The expressions of XDSL: `equation` nodes, and the `maux` nodes that combine utilities.

GeNIe's language is nearly a subset of sepset's. It differs in the precedence of a sign and of `^`, and in
that a discrete parent always stands for its state index (or its point value), even if its labels are numbers
or booleans. A file that sepset wrote has each original expression in its extras, beside the translation, and
that is used as long as the translation is unchanged.
"""

import re
import sys
from collections.abc import Mapping, Sequence
from html import escape
from itertools import pairwise
from math import inf, isfinite, isinf, isnan, prod
from typing import Any
from xml.etree.ElementTree import Element

import sepset as ss
from sepset.errors import FormatError, ModelError, suggest_choices
from sepset.formats.builder import NetworkBuilder, NodeContext, parse_number
from sepset.formats.inlining import inline_function
from sepset.formats.node_factories import build_annotated_node, convert_linear_equations
from sepset.formats.xml_document import get_text
from sepset.model.bins import make_bin_labels
from sepset.model.expressions.binding import parse_state_values
from sepset.model.expressions.parser import build_call, parse_expression
from sepset.model.expressions.syntax import (
    COMPARISONS,
    Call,
    Expression,
    ExpressionError,
    Number,
    StateLabel,
    Variable,
    format_expression,
    locate_errors,
    rename_variables,
    transform_expression,
)
from sepset.model.regression_expressions import build_row_expressions
from sepset.model.utility_node import EquationUtilityNode

# The functions that GeNIe lacks, by name and argument count, in terms of their arguments x and y.
_GENIE_EQUIVALENTS = {
    ("Not", 1): "x = 0",
    ("Log", 1): "Ln(x)",
    ("Log2", 1): "Log(x, 2)",
    ("Logistic", 1): "1 / (1 + Exp(-x))",
    ("Logit", 1): "-Ln(1 / x - 1)",
    ("Index", 1): "x",
    ("Floor", 1): "Truncate(x) - (x < Truncate(x))",
    ("Ceil", 1): "Truncate(x) + (x > Truncate(x))",
    ("%", 2): "x - y * (Truncate(x / y) - (x / y < Truncate(x / y)))",
}
_FUNCTION_PATTERN = r"(?s)(\w+)\s*\(([\w\s,]*)\)\s*=(.*)"


class EquationReader:
    """Reads the elements of the XDSL document `root` that have expressions into `builder`."""

    def __init__(self, builder: NetworkBuilder, root: Element) -> None:
        self._builder = builder
        self._rejects_outliers = root.get("rejectoutliers") in ("true", "1")
        self._declarations = {node.get("id", ""): node for node in root.iterfind("nodes/*")}
        self._edges: dict[str, list[float]] = {}
        self._saved_expressions: dict[str, str] = {}  # the originals of the nodes that sepset saved
        self._functions: dict[str, tuple[list[str], Expression]] = {}  # the parameters and body of each
        for element in root.iterfind("functions//*"):
            if text := get_text(element):
                self._define_function(element, text)
        builder.finish_network = self._finish_network

    def _define_function(self, element: Element, text: str) -> None:
        """Store the custom function `name(x, y)=expression`, which may call the earlier ones."""
        if not (match := re.fullmatch(_FUNCTION_PATTERN, text)):
            raise self._builder.make_error(element, "a custom function must be `name(x, y)=expression`.")
        parameters = re.findall(r"\w+", match[2])
        try:
            with locate_errors(f"Function {match[1]!r}", match[3]):
                self._functions[match[1]] = parameters, parse_expression(match[3], "genie", self._build_call)
        except ModelError as error:
            raise self._builder.make_error(element, str(error)) from None

    def _build_call(self, name: str, arguments: Sequence[Expression], position: int) -> Expression:
        """Build a call of a built-in function, or inline a custom one."""
        if name not in self._functions:
            return build_call(name, arguments, position)
        parameters, body = self._functions[name]
        if len(arguments) != len(parameters):
            raise ExpressionError(
                f"{name} takes {len(parameters)} arguments, not {len(arguments)}.", position
            )
        return inline_function(name, body, dict(zip(parameters, arguments, strict=True)), position)

    def _finish_network(self, network: ss.Network[Any]) -> ss.Network[Any]:
        # Restoring the state order of a gate rewrites its children, but their originals have that order.
        rewritten = [
            network[name].replace(expression=expression, parents=network[name].parents)
            for name, expression in self._saved_expressions.items()
            if network[name].expression != expression
        ]
        network = network.with_nodes(*rewritten) if rewritten else network
        return convert_linear_equations(network, self._saved_expressions)

    def declare_equation(self, element: Element, name: str) -> None:
        """Declare an `equation` node. Its outer intervals are open-ended, so they take any outlier."""
        self._builder.declare_numeric_variable(name, element)
        intervals = element.iterfind("discretization/interval")
        edges = [parse_number(interval.get("upper", "")) for interval in intervals][:-1]
        if edges and all(low < high for low, high in pairwise([-inf, *edges, inf])):
            self._edges[name] = edges
            self._builder.interval_labels[name] = make_bin_labels(edges)

    def define_equation(self, element: Element, name: str, identifiers: Sequence[str]) -> None:
        """Define an `equation` node. `identifiers` are the names of its parents in its expression."""
        definitions = element.findall("definition")
        target, _, source = get_text(definitions[0]).partition("=") if len(definitions) == 1 else ("", "", "")
        if target.strip() != element.get("id"):
            cause = f"{name!r} needs exactly one <definition>, of the form `{element.get('id')}=expression`."
            raise self._builder.make_error(element, cause)
        bounds = (
            parse_number(definitions[0].get("lower", "-inf")),
            parse_number(definitions[0].get("upper", "inf")),
        )
        if self._rejects_outliers and any(map(isnan, bounds)):
            raise self._builder.make_error(element, f"the `lower` and `upper` of {name!r} must be numbers.")

        def build_node(context: NodeContext) -> ss.EquationNode:
            if expression := _get_saved_expression(context, source):
                self._saved_expressions[context.name] = expression
            return build_annotated_node(
                ss.EquationNode,
                context,
                expression or format_expression(self._translate_source(source, name, identifiers, context)),
                parents=context.parents,
                bins=self._edges.get(name),
                bounds=bounds if self._rejects_outliers else None,
            )

        self._builder.set_node_factory(name, build_node)

    def define_utility(self, element: Element, name: str, identifiers: Sequence[str]) -> None:
        """Define a `maux` node, which has one expression for each configuration of its decision parents."""
        builder, sources = self._builder, list(map(get_text, element.findall("expression")))
        row_count = prod(len(builder.states[parent]) or 1 for parent in builder.parents[name])
        if len(sources) != row_count:
            cause = (
                f"{name!r} has {len(sources)} <expression> elements, but its parents require {row_count:,}."
            )
            raise builder.make_error(element, cause)

        def build_node(context: NodeContext) -> EquationUtilityNode:
            rows = [self._translate_source(source, name, identifiers, context) for source in sources]
            selectors = {
                Call("Index", (Variable(parent),)): len(states)
                for parent in context.parents
                if (states := context.states[parent])
            }
            expression = _get_saved_expression(context, sources[0]) or format_expression(
                _select_row(rows, selectors)
            )
            return build_annotated_node(EquationUtilityNode, context, expression, parents=context.parents)

        builder.set_node_factory(name, build_node)

    def _translate_source(
        self, source: str, key: str, identifiers: Sequence[str], context: NodeContext
    ) -> Expression:
        """Parse the GeNIe expression of the node `key`, in terms of the names and labels of `context`."""
        parents = dict(
            zip(identifiers, zip(self._builder.parents[key], context.parents, strict=True), strict=True)
        )

        def get_parent(variable: Variable) -> tuple[str, str]:
            if identifiers.count(variable.name) != 1:
                cause = f"{variable.name!r} must be exactly one of the <parents>."
                raise ExpressionError(f"{cause} {suggest_choices(variable.name, parents)}", variable.position)
            return parents[variable.name]

        def translate_term(term: Expression, is_compared: bool = False) -> Expression:
            if isinstance(term, Variable):
                name = get_parent(term)[1]
                return self._translate_variable(term, name, context.states[name], is_compared)
            if not isinstance(term, Call):
                return term
            operands = term.arguments
            subject = next((operand for operand in operands if isinstance(operand, Variable)), None)
            if subject is None or not any(isinstance(operand, StateLabel) for operand in operands):
                is_pair = term.function in COMPARISONS and all(isinstance(x, Variable) for x in operands)
                return Call(term.function, tuple([translate_term(x, is_pair) for x in operands]))
            parent_key, name = get_parent(subject)
            labels = dict(zip(self._builder.states[parent_key], context.states[name], strict=True))
            arguments = [
                Variable(name)
                if operand is subject
                else StateLabel(labels.get(operand.label, operand.label))
                if isinstance(operand, StateLabel)
                else translate_term(operand)
                for operand in operands
            ]
            return Call(term.function, tuple(arguments))

        with locate_errors(f"Node {key!r}", source):
            return translate_term(parse_expression(source, "genie", self._build_call))

    def _translate_variable(
        self, variable: Variable, name: str, states: Sequence[str], is_compared: bool
    ) -> Expression:
        """Return the number that `variable`, whose restored name is `name`, stands for in GeNIe."""
        if not states:
            return Variable(name)
        declaration, index = self._declarations[variable.name], Call("Index", (Variable(name),))
        if declaration.find("intervals") is not None:
            cause = f"{variable.name!r} has <intervals>, so it has no single value. Compare it with a state."
            raise ExpressionError(cause, variable.position)
        if (text := declaration.findtext("pointvalues")) is not None:
            values = list(map(parse_number, text.split()))
            if len(values) != len(states) or not all(map(isfinite, values)):
                cause = f"{variable.name!r} needs one number in <pointvalues> for each state."
                raise ExpressionError(cause, variable.position)
            return Call("Choose", (index, *map(Number, values)))
        is_index = parse_state_values(states) == list(range(len(states)))
        return Variable(name) if is_index and not is_compared else index


def _get_saved_expression(context: NodeContext, source: str) -> str | None:
    """Return the original expression in the extras, unless another tool has changed its translation."""
    translation, expression = context.extras.get("expression", ("", None))
    return expression if "".join(translation.split()) == "".join(source.split()) else None


def _select_row(rows: Sequence[Expression], selectors: Mapping[Any, int]) -> Expression:
    """Return nested `Choose` calls that select one of `rows`, given each index and its cardinality."""
    for selector, cardinality in reversed(list(selectors.items())):
        groups = [rows[start : start + cardinality] for start in range(0, len(rows), cardinality)]
        rows = [group[0] if len(set(group)) == 1 else Call("Choose", (selector, *group)) for group in groups]
    return rows[0]


def translate_node(node: Any, identifiers: Mapping[str, str]) -> str:
    """Return the GeNIe expression of a Gaussian, equation or equation utility node."""
    tree = _build_regression_tree(node) if isinstance(node, ss.GaussianNode) else node._bound_tree
    try:
        with locate_errors(f"Node {node.name!r}", getattr(node, "expression", "")):
            source = format_expression(transform_expression(rename_variables(tree, identifiers), _to_genie))
            parse_expression(source, "genie")
    except ModelError as error:
        raise FormatError(f"XDSL cannot hold this expression, so save the model as JSON. {error}") from None
    return source


def _build_regression_tree(node: ss.GaussianNode) -> Expression:
    rows = build_row_expressions(node)
    return _select_row(rows, dict(zip(map(Variable, node.discrete_parents), node._row_shape, strict=True)))


def _to_genie(term: Expression) -> Expression:
    """Rewrite `term` if GeNIe lacks its function. Its arguments are already rewritten."""
    if isinstance(term, Number) and isinf(term.value):
        return Number(sys.float_info.max if term.value > 0 else -sys.float_info.max)
    if not isinstance(term, Call) or not (
        source := _GENIE_EQUIVALENTS.get((term.function, len(term.arguments)))
    ):
        return term
    arguments = dict(zip("xy", term.arguments, strict=False))
    return inline_function(term.function, parse_expression(source), arguments, term.position)


def format_equation(node: Any, identifier: str, source: str) -> str:
    """Return the `<definition>` and `<discretization>` of a Gaussian or equation node."""
    bounds, bins = getattr(node, "bounds", None), getattr(node, "bins", ())
    low, high = bounds or (-inf, inf)
    if bins and not low < bins[0] <= bins[-1] < high:
        raise FormatError(
            f"XDSL needs the `bins` of {node.name!r} to be inside its `bounds`. Save it as JSON."
        )
    attributes = f' lower="{low!r}" upper="{high!r}"' if bounds or bins else ""
    text = f"\t\t\t<definition{attributes}>{identifier}={escape(source, quote=False)}</definition>\n"
    if bins:
        intervals = "".join([f'\t\t\t\t<interval upper="{edge!r}" />\n' for edge in (*bins, high)])
        text += f"\t\t\t<discretization>\n{intervals}\t\t\t</discretization>\n"
    return text
