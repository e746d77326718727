"""The equation node: a numeric variable that an expression defines in terms of its parents."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import product
from numbers import Real
from typing import Any, Self

import numpy as np

from sepset.errors import ModelError
from sepset.model.annotations import NodeRole, validate_annotations
from sepset.model.base_node import BaseNode
from sepset.model.bins import make_bin_labels, validate_edges
from sepset.model.cpds.table import ParentStates
from sepset.model.expressions.binding import bind_expression, fix_variable, preserve_state_values
from sepset.model.expressions.evaluation import Scope, evaluate_expression, fold_constants, validate_constants
from sepset.model.expressions.linear_form import find_linear_form
from sepset.model.expressions.parser import parse_expression
from sepset.model.expressions.syntax import (
    Expression,
    Number,
    format_expression,
    iterate_subexpressions,
    list_variables,
    locate_errors,
    rename_variables,
)
from sepset.model.gaussian_node import GaussianNode
from sepset.model.labels import resolve_evidence_number, validate_parents, validate_variable_name
from sepset.model.node import make_uniform_node

_MAX_GAUSSIAN_ROWS = 4096


class EquationNode(BaseNode):
    """A numeric variable that is a function of its parents and of independent random terms.

    The expression names the parents. It has arithmetic, comparisons, `If`, `Choose` and `Switch`, the usual
    functions, and distributions such as `Normal(mean, std)`. States go in quotes, and a name that is not an
    identifier goes in backticks. A node is immutable: use `replace` to get a modified copy. Each argument
    is also an attribute.

    Args:
        name: The variable's name: any non-empty string.
        expression: The definition, as a string or a number.
        parents: Parents to list first, which the expression need not use. The attribute lists all parents.
        bins: Ascending edges that cut the values into intervals, one more than there are edges. Each edge
            is the maximum of its interval. A `Node` can then be a child, with a row for each interval.
        bounds: `(low, high)`, either of which may be None. A draw of the whole network is rejected if this
            variable is outside them, which also shifts its ancestors. To clip a value instead, use `Trim`.
        title: A name for display.
        description: Free text.
        position: The (x, y) coordinates on a canvas, with y increasing downwards.
        role: The node's role in diagnosis: "fault", "observation" or "auxiliary".
        cost: The cost of observing the node.
        missing: Values that mark an unobserved cell in a data table, such as -99.

    Raises:
        ModelError: If the expression, `bins` or `bounds` is invalid. The message gives the position in the
            expression.

    Example:
        >>> loss = ss.EquationNode("Loss", "If(Fire = 'yes', Lognormal(8, 1), 0)")
        >>> ss.Network([ss.Node("Fire", ["no", "yes"], [0.9, 0.1]), loss])["Loss"].parents
        ('Fire',)
    """

    _KIND = "equation"

    expression: str
    bins: tuple[float, ...] = ()
    bounds: tuple[float, float] | None = None
    role: NodeRole | None = None
    cost: float | None = None
    missing: tuple[str, ...] = ()

    _tree: Expression  # as parsed
    _bound_tree: Expression  # in terms of state indices, with constants folded; set by `_bind`
    _parent_states: ParentStates | None = None  # set by `_bind`

    def __init__(
        self,
        name: str,
        expression: str | float,
        *,
        parents: Sequence[str] = (),
        bins: Iterable[float] | None = None,
        bounds: Sequence[float | None] | None = None,
        title: str = "",
        description: str = "",
        position: Sequence[float] | None = None,
        role: NodeRole | None = None,
        cost: float | None = None,
        missing: Iterable[object] | None = None,
    ) -> None:
        fields = vars(self)
        fields["name"] = name = validate_variable_name(name)
        context = f"Node {name!r}"
        if isinstance(expression, Real) and math.isfinite(expression):
            expression = format_expression(Number(float(expression)))
        if not isinstance(expression, str):
            raise ModelError(
                f"{context}: the expression must be a string or a finite number, not {expression!r}."
            )
        fields["expression"] = expression
        with self._locate_errors():
            fields["_tree"] = parse_expression(expression)
        fields["parents"] = tuple(
            dict.fromkeys(validate_parents(parents, context) + list_variables(self._tree))
        )
        if name in self.parents and expression.partition("=")[0].strip(" `") == name:
            raise ModelError(f"{context}: give only the right side of the equation, without '{name} ='.")
        self._reject_self_loop()
        if bins is not None and (edges := validate_edges(bins, context)):
            fields["bins"] = edges
        if bounds is not None:
            fields["bounds"] = _validate_bounds(bounds, context)
        annotations = {"title": title, "description": description, "position": position}
        fields |= validate_annotations(
            name, (), annotations | {"role": role, "cost": cost, "missing": missing}
        )

    @property
    def free_parameters(self) -> int:
        """The count of the numbers in the expression."""
        return sum(isinstance(term, Number) for term in iterate_subexpressions(self._tree))

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some of the constructor's arguments changed.

        A new `expression` determines the parents anew, unless `parents` is also given.

        Args:
            **changes: Any arguments of `EquationNode`.

        Returns:
            The new node.

        Raises:
            ModelError: If the resulting arguments are invalid.

        Example:
            >>> ss.EquationNode("Y", "2 * X").replace(expression="Exp(Z)").parents
            ('Z',)
        """
        if "expression" in changes:
            changes.setdefault("parents", ())
        return self._replace_arguments(**changes)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} = {self.expression}>"

    def _get_arguments(self) -> dict[str, Any]:
        fields = ("name", "expression", "parents", "bounds")
        return {field: getattr(self, field) for field in fields} | self.annotations

    def _locate_errors(self) -> AbstractContextManager[None]:
        """Return a context in which an error of the expression names this node and the position."""
        return locate_errors(f"Node {self.name!r}", self.expression)

    @cached_property
    def _gaussian_form(self) -> GaussianNode | None:
        """An equivalent unbound node, if this one is linear-normal given its discrete parents."""
        assert self._parent_states is not None
        shape = {name: len(states) for name, states in self._parent_states.items() if states}
        if self.bounds or math.prod(shape.values()) > _MAX_GAUSSIAN_ROWS:
            return None
        continuous_parents = [name for name in self.parents if name not in shape]
        rows = []
        for indices in product(*map(range, shape.values())):
            form = find_linear_form(fold_constants(self._bound_tree, dict(zip(shape, indices, strict=True))))
            if form is None:
                return None
            rows.append(
                [form.intercept, form.std, *(form.coefficients.get(name, 0) for name in continuous_parents)]
            )
        if not np.isfinite(rows).all():
            return None
        intercept, std, *slopes = np.transpose(rows).reshape(-1, *shape.values())
        coefficients = dict(zip(continuous_parents, slopes, strict=True))
        annotations = {field: value for field, value in self.annotations.items() if field != "bins"}
        return GaussianNode(self.name, intercept, coefficients, std, list(shape), **annotations)

    # The interface of `BaseNode`

    @property
    def _discrete_view(self) -> BaseNode:
        if not self.bins:
            return self
        return make_uniform_node(self.name, make_bin_labels(self.bins), bins=self.bins)

    def _bind(self, parent_states: ParentStates) -> Self:
        if parent_states == self._parent_states:
            return self
        with self._locate_errors():
            tree = fold_constants(bind_expression(self._tree, parent_states))
            validate_constants(tree)
            if isinstance(tree, Number):
                evaluate_expression(tree, Scope({}))  # rejects infinity, which is valid only as an argument
        node = object.__new__(type(self))
        vars(node).update(vars(self), _bound_tree=tree, _parent_states=parent_states)
        vars(node).pop("_gaussian_form", None)
        return node

    def _has_same_distribution(self, other: BaseNode) -> bool:
        fields = ("name", "parents", "_tree", "bins", "bounds")
        return type(other) is type(self) and all(getattr(self, key) == getattr(other, key) for key in fields)

    def _rename_parents(self, new_names: Mapping[str, str]) -> dict[str, Any]:
        tree = rename_variables(self._tree, new_names)
        expression = self.expression if tree == self._tree else format_expression(tree)
        return super()._rename_parents(new_names) | {"expression": expression}

    def _with_parent(self, parent: BaseNode) -> Self:
        return self.replace(parents=[*self.parents, parent.name])

    def _without_parent(self, parent: str, state: str | None, parent_states: ParentStates) -> Self:
        states = parent_states[parent]
        value = states.index(state or states[0]) if states else float(state or 0)
        tree = fix_variable(self._tree, parent, value, parent_states)
        expression = self.expression if tree == self._tree else format_expression(tree)
        return self.replace(expression=expression, parents=[name for name in self.parents if name != parent])

    def _with_parent_states(self, parent: BaseNode, parent_states: ParentStates) -> Self:
        old_states = parent_states[parent.name]
        if not (old_states and parent.states and set(parent.states) <= set(old_states)):
            return self  # `_bind` rejects a quoted state that no longer exists
        return self._remap_parent_states(parent, list(map(old_states.index, parent.states)), parent_states)

    def _remap_parent_states(
        self, parent: BaseNode, old_indices: Sequence[int], parent_states: ParentStates
    ) -> Self:
        """Return the node for a `parent` whose states stand for those at `old_indices` in `parent_states`."""
        tree = preserve_state_values(self._tree, parent.name, parent.states, old_indices, parent_states)
        return (
            self
            if tree == self._tree
            else self.replace(expression=format_expression(tree), parents=self.parents)
        )

    def _intervene(self, value: Any) -> Self:
        return self.replace(expression=self._resolve_finding(value), bounds=None)

    def _resolve_finding(self, value: object) -> float:
        return resolve_evidence_number(self.name, value)


def _validate_bounds(bounds: Any, context: str) -> tuple[float, float] | None:
    """Return `bounds` as two floats, or None if neither is finite."""
    is_pair = isinstance(bounds, list | tuple | np.ndarray) and len(bounds) == 2
    if is_pair and all(bound is None or isinstance(bound, Real) for bound in bounds):
        low = -math.inf if bounds[0] is None else float(bounds[0])
        high = math.inf if bounds[1] is None else float(bounds[1])
        if low <= high and low < math.inf and high > -math.inf:
            return (low, high) if math.isfinite(low) or math.isfinite(high) else None
    raise ModelError(f"{context}: bounds must be (low, high) with low <= high, but got {bounds!r}.")
