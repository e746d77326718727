"""The editing of an equation node: its fields as text, and errors that give a field and a position."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from msgspec import Meta

from sepset.errors import ModelError, describe_unknown_variable
from sepset.model.bins import format_edge
from sepset.model.equation_node import EquationNode
from sepset.model.expressions.distributions import DISTRIBUTIONS
from sepset.model.expressions.functions import FUNCTIONS
from sepset.model.expressions.parser import parse_expression
from sepset.model.expressions.syntax import ExpressionError, Variable, iterate_subexpressions, list_variables
from sepset.network import state_editing
from sepset.network.definition import NetworkDefinition
from sepset.workbench.errors import RequestError
from sepset.workbench.table.number_input import parse_finite_number, split_numbers

type EquationField = Literal["expression", "bins", "low", "high"]
type EquationText = Annotated[str, Meta(max_length=1_000_000)] | None

EQUATION_FIELDS = ("expression", "bins", "low", "high")
_INTERNAL_FUNCTIONS = ("Negate",)


class BadEquationError(RequestError):
    """`field` is invalid. `position` is the offset of the cause in an expression, in code points, or None."""

    type_name = "BadEquation"


def format_equation_fields(node: EquationNode) -> list[str]:
    """Return the text of each of `EQUATION_FIELDS`."""
    bounds = ["" if math.isinf(bound) else format_edge(bound) for bound in node.bounds or (math.inf,) * 2]
    return [node.expression, "; ".join(map(format_edge, node.bins)), *bounds]


def list_functions() -> list[dict[str, Any]]:
    """List the `name` and the `parameters` of each distribution, and then of each function."""
    return [
        {"name": name, "parameters": signatures[name].parameters, "random": signatures is DISTRIBUTIONS}
        for signatures in (DISTRIBUTIONS, FUNCTIONS)
        for name in sorted(signatures)
        if name.isidentifier() and name not in _INTERNAL_FUNCTIONS
    ]


def apply_equation[M: NetworkDefinition[Any]](network: M, variable: str, fields: Sequence[str | None]) -> M:
    """Return `network` with new `EQUATION_FIELDS` for `variable`. A field that is None is unchanged.

    The parents are the variables that the expression names, and those that the old one had without naming.
    """
    node = network[variable]
    if not isinstance(node, EquationNode):
        raise ModelError(f"{variable!r} is not an equation.")
    expression, bins, low, high = (
        old if new is None else new for old, new in zip(format_equation_fields(node), fields, strict=True)
    )
    with _attribute_errors("low"):
        low_bound = parse_finite_number(low) if low.strip() else -math.inf
    with _attribute_errors("high"):
        high_bound = parse_finite_number(high) if high.strip() else math.inf
        if low_bound > high_bound:
            raise ModelError(f"The upper bound, {high}, is below the lower bound, {low}.")
    with _attribute_errors("expression"):
        names = _validate_names(network, variable, expression)
        dropped = set(list_variables(node._tree)).difference(names)
        changes = {"bounds": (low_bound, high_bound)} if node._IS_CHANCE else {}
        parents = [parent for parent in node.parents if parent not in dropped]
        network = network.with_nodes(node.replace(expression=expression, parents=parents, **changes))
    with _attribute_errors("bins"):
        edges = [parse_finite_number(text) for text in split_numbers(bins)]
        if edges != sorted(set(edges)):
            raise ModelError("The edges of the bins must be in rising order, with none repeated.")
        return network if tuple(edges) == node.bins else state_editing.with_bins(network, variable, edges)


def _validate_names(network: NetworkDefinition[Any], variable: str, expression: str) -> tuple[str, ...]:
    """Return the variables that `expression` names, or raise at the first that cannot be a parent."""
    tree, descendants = parse_expression(expression), set(network.dag.descendants([variable]))
    for term in iterate_subexpressions(tree):
        if not isinstance(term, Variable):
            continue
        if term.name == variable:
            message = f"{variable!r} cannot depend on itself. Give only the right side of the equation."
        elif term.name in descendants:
            message = f"{term.name!r} depends on {variable!r}, so using it here would make a cycle."
        elif term.name not in network:
            choices = [name for name in network if name != variable and name not in descendants]
            message = describe_unknown_variable(term.name, choices)
        else:
            continue
        raise ExpressionError(message, term.position)
    return list_variables(tree)


@contextmanager
def _attribute_errors(field: EquationField) -> Iterator[None]:
    """Turn a `ModelError` into a `BadEquationError` of `field`."""
    try:
        yield
    except ModelError as error:
        # A node reports an `ExpressionError` as a `ModelError`, with the position in its text.
        cause = error.__context__ if isinstance(error.__context__, ExpressionError) else error
        message = str(cause)
        raise BadEquationError(
            message[:1].upper() + message[1:], field=field, position=getattr(cause, "position", None)
        ) from None
