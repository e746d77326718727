"""The logistic (softmax) node: a discrete child of continuous parents."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sepset._utils.array_types import Array
from sepset.errors import ModelError
from sepset.model.alignment import align_array, has_labels
from sepset.model.annotations import ANNOTATION_NAMES, NodeRole, validate_annotations
from sepset.model.immutable import FrozenDict
from sepset.model.intervention import build_intervention_row
from sepset.model.labels import (
    ValueType,
    parse_typed_states,
    resolve_evidence_state,
    validate_states,
    validate_variable_name,
)
from sepset.model.node import Node
from sepset.model.regression_node import ParameterLike, RegressionNode, to_finite_numbers


class LogisticNode(RegressionNode):
    """A discrete variable whose log-odds against its first state are linear in its continuous parents.

    With two states, the intercept and each coefficient are one number. With more, each is a list with a
    number for each state after the first, or a dict by state. Either may be given by row of the discrete
    parents, as for a `GaussianNode`. A node is immutable, and each argument is also an attribute.

    Args:
        name: The variable's name: any non-empty string.
        states: The state labels, in order: at least two.
        intercept: The log-odds when every continuous parent is 0.
        coefficients: The change in the log-odds for one unit of each continuous parent, by name.
        parents: The names of the discrete parents. The attribute also lists the continuous ones, last.
        title: A name for display.
        description: Free text.
        position: The (x, y) coordinates on a canvas, with y increasing downwards.
        role: The node's role in diagnosis: "fault", "observation" or "auxiliary".
        cost: The cost of observing the node.
        faults: The states that count as faults.
        state_titles: Names for display, by state.
        bins: Edges that make each state a range of numbers, as for a `Node`.
        value_type: "integer", "float" or "boolean", if the labels are such values.
        missing: Values that mark an unobserved cell in a data table, such as -99.

    Raises:
        ModelError: If a parameter is not finite, or does not match `states` and `parents`.

    Example:
        >>> ss.LogisticNode("Disease", ["no", "yes"], intercept=-5, coefficients={"Age": 0.08})
        <LogisticNode 'Disease', states=['no', 'yes'], parents=['Age']>
    """

    _KIND = "logistic"

    faults: tuple[str, ...] = ()
    state_titles: Mapping[str, str] = FrozenDict({})
    bins: tuple[float, ...] = ()
    value_type: ValueType | None = None

    def __init__(
        self,
        name: str,
        states: Iterable[object],
        intercept: ParameterLike = 0.0,
        coefficients: Mapping[str, ParameterLike] | None = None,
        parents: Sequence[str] = (),
        *,
        title: str = "",
        description: str = "",
        position: Sequence[float] | None = None,
        role: NodeRole | None = None,
        cost: float | None = None,
        faults: Iterable[object] | None = None,
        state_titles: Mapping[Any, str] | None = None,
        bins: Iterable[float] | None = None,
        value_type: ValueType | None = None,
        missing: Iterable[object] | None = None,
    ) -> None:
        fields = vars(self)
        fields["name"] = name = validate_variable_name(name)
        fields["states"] = labels = validate_states(states, f"Node {name!r}")
        if len(labels) < 2:
            raise ModelError(f"Node {name!r}: a logistic node needs at least two states.")
        fields["_entry_shape"] = (len(labels) - 1,) if len(labels) > 2 else ()
        self._set_regression(parents, coefficients, intercept=intercept)
        values = (title, description, position, role, cost, faults, state_titles, bins, value_type, missing)
        fields |= validate_annotations(name, labels, dict(zip(ANNOTATION_NAMES, values, strict=True)))

    @property
    def typed_states(self) -> tuple[Any, ...]:
        """The states as values of `value_type`, or as strings if that is None."""
        return tuple(parse_typed_states(self.states, self.value_type) or self.states)

    def _get_arguments(self) -> dict[str, Any]:
        return super()._get_arguments() | {"states": self.states}

    def _read_entry(self, value: Any, context: str) -> Any:
        if has_labels(value):  # by state, where an omitted state has 0
            numbers = to_finite_numbers(align_array(value, {self.name: self.states}, context, 0.0), context)
            value = np.reshape(numbers[1:] - numbers[0], self._entry_shape)
        return super()._read_entry(value, context)

    @cached_property
    def _weights(self) -> Array:
        """The array `[row, term, state]` of the intercept and the coefficients, 0 for the first state."""
        terms = self._stack_terms()
        return np.insert(terms.reshape(*terms.shape[:2], -1), 0, 0.0, axis=2)

    def _compute_log_probabilities(self, values: Mapping[str, Array]) -> Array:
        """Return the array `[..., state]` given the parents' `values`: state indices or numbers."""
        # NumPy reduces a short axis many times faster if it is the outermost in memory.
        logits: Array = np.asfortranarray(self._compute_linear_predictor(self._weights, values))
        logits = logits - logits.max(axis=-1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(axis=-1, keepdims=True))
        return logits

    def _intervene(self, value: Any) -> Node:
        row = build_intervention_row(self.name, self.states, value, self.bins)
        return Node(self.name, self.states, row, **self.annotations)

    def _resolve_finding(self, value: object) -> str:
        return self.states[resolve_evidence_state(self.name, self.states, value, self.bins)]
