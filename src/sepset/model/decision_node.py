"""The decision node of an influence diagram: a variable whose state the decision maker chooses."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sepset.errors import ModelError, format_names
from sepset.model.annotations import validate_annotations
from sepset.model.base_node import BaseNode
from sepset.model.cpds.table import (
    ParentStates,
    check_table_size,
    describe_row,
    make_read_only,
    order_rows,
    validate_row_key,
)
from sepset.model.immutable import FrozenDict
from sepset.model.labels import (
    get_state_index,
    resolve_evidence_state,
    validate_parents,
    validate_states,
    validate_variable_name,
)
from sepset.model.node import Node, make_uniform_node


class DecisionNode(BaseNode):
    """A choice among options, in an `InfluenceDiagram`. Its parents are what is known when it is made.

    A node is immutable: use `replace` to get a modified copy. Each argument is also an attribute.

    Args:
        name: The decision's name.
        states: The labels of the options. Of several that are equally good, the first is chosen.
        parents: The chance variables and the earlier decisions that are observed.
        forbidden: The options that are unavailable in some configurations of the parents: a dict of lists
            of options, keyed by the parent's state (or by a tuple of states for several parents), or a
            boolean array with an axis for each parent and a last axis for the options. Without parents,
            a list of options. In a diagram, the attribute is that array, or None if nothing is forbidden.
        title: A name for display.
        description: Free text.
        position: The (x, y) coordinates on a canvas, with y increasing downwards.
        state_titles: Names for display, by option.

    Raises:
        ModelError: If an argument is invalid, or a configuration forbids every option.

    Example:
        >>> ss.DecisionNode("Retest", ["no", "yes"], ["Test"], forbidden={"no": ["yes"]})
        <DecisionNode 'Retest', states=['no', 'yes'], parents=['Test']>
    """

    forbidden: Any = None
    state_titles: Mapping[str, str] = FrozenDict({})

    _KIND = "decision"
    _IS_CHANCE = False

    def __init__(
        self,
        name: str,
        states: Iterable[object],
        parents: Sequence[str] = (),
        *,
        forbidden: ArrayLike | Mapping[Any, Any] | None = None,
        title: str = "",
        description: str = "",
        position: Sequence[float] | None = None,
        state_titles: Mapping[Any, str] | None = None,
    ) -> None:
        fields = vars(self)
        fields["name"] = name = validate_variable_name(name)
        context = f"Decision {name!r}"
        fields.update(states=validate_states(states, context), parents=validate_parents(parents, context))
        self._reject_self_loop()
        annotations = {"title": title, "description": description, "position": position}
        fields |= validate_annotations(name, self.states, annotations | {"state_titles": state_titles})
        if forbidden is not None:
            fields["forbidden"] = self._read_forbidden(forbidden, f"{context}: forbidden")

    @property
    def free_parameters(self) -> int:
        """Zero, since a decision has no distribution."""
        return 0

    def _get_arguments(self) -> dict[str, Any]:
        fields = ("name", "states", "parents", "forbidden")
        return {field: getattr(self, field) for field in fields} | self.annotations

    def _read_forbidden(self, forbidden: Any, context: str) -> Any:
        """Return a boolean array, a dict of options by tuple of states, or None if nothing is forbidden."""
        options = [forbidden] if isinstance(forbidden, str) else forbidden
        is_list = isinstance(options, list | tuple | Set) and all(isinstance(item, str) for item in options)
        if is_list and not self.parents:
            forbidden = {(): options}
        if isinstance(forbidden, Mapping):
            rows = {}
            for key, options in forbidden.items():
                is_single = isinstance(options, str) or not isinstance(options, Iterable)
                indices = {
                    get_state_index(option, self.name, self.states, context)
                    for option in ([options] if is_single else options)
                }
                row_key = validate_row_key(key, self.parents, context)
                rows[row_key] = tuple([self.states[index] for index in sorted(indices)])
            return rows if any(rows.values()) else None
        try:
            mask = np.array(forbidden)
        except ValueError:
            mask = np.empty(0)
        if mask.dtype != bool or mask.ndim != len(self.parents) + 1:
            raise ModelError(
                f"{context} must be a dict of options by the parents' states, or a boolean array with an "
                f"axis for each of {format_names([*self.parents, self.name])}."
            )
        return make_read_only(mask) if mask.any() else None

    # The interface of `BaseNode`

    def _bind(self, parent_states: ParentStates) -> Self:
        if self.forbidden is None:
            return self
        context = f"Decision {self.name!r}: forbidden"
        shape = (*map(len, parent_states.values()), len(self.states))
        if isinstance(self.forbidden, dict):
            check_table_size(context, shape)
            masks = {
                key: [state in options for state in self.states] for key, options in self.forbidden.items()
            }
            rows = order_rows(masks, parent_states, context, [False] * len(self.states))
            return self.replace(forbidden=np.reshape(rows, shape))._bind(parent_states)
        if self.forbidden.shape != shape:
            raise ModelError(
                f"{context} has shape {self.forbidden.shape}, but the states of "
                f"{format_names([*self.parents, self.name])} call for {shape}."
            )
        if (has_no_option := self.forbidden.all(axis=-1)).any():
            row = describe_row(parent_states, int(has_no_option.argmax()))
            raise ModelError(f"{context} excludes every option in {row}. Allow at least one.")
        return self

    def _has_same_distribution(self, other: BaseNode) -> bool:
        return (
            isinstance(other, DecisionNode)
            and (self.name, self.states, self.parents) == (other.name, other.states, other.parents)
            and np.array_equal(self.forbidden, other.forbidden)
        )

    def _with_parent(self, parent: BaseNode) -> Self:
        mask = None if self.forbidden is None else self.forbidden[..., None, :].repeat(len(parent.states), -2)
        return self.replace(parents=[*self.parents, parent.name], forbidden=mask)

    def _without_parent(self, parent: str, state: str | None, parent_states: ParentStates) -> Self:
        index = 0 if state is None else parent_states[parent].index(state)
        mask = None if self.forbidden is None else self.forbidden.take(index, self.parents.index(parent))
        return self.replace(parents=[name for name in self.parents if name != parent], forbidden=mask)

    def _with_parent_states(self, parent: BaseNode, parent_states: ParentStates) -> Self:
        if self.forbidden is None:
            return self
        indices = self._find_old_state_indices(parent, parent_states)
        return self.replace(forbidden=self.forbidden.take(indices, self.parents.index(parent.name)))

    def _intervene(self, value: Any) -> Node:
        return make_uniform_node(self.name, self.states, **self.annotations)._intervene(value)

    def _resolve_finding(self, value: object) -> str:
        return self.states[resolve_evidence_state(self.name, self.states, value)]
