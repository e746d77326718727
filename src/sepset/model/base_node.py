"""The interface that every node type implements, and on which a network's graph operations depend."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Self

from sepset._utils.notebook_display import NotebookDisplayable
from sepset.errors import ModelError, format_names
from sepset.model.annotations import ANNOTATION_NAMES
from sepset.model.cpds.table import ParentStates
from sepset.model.immutable import ImmutableValue


class BaseNode(ImmutableValue, NotebookDisplayable):
    """A named variable with parents and annotations. A subclass adds its distribution given the parents.

    The class does not derive from `ABC`, whose slower `isinstance` would run for every node of a network.

    Attributes:
        name: The variable's name.
        parents: The parents' names.
        states: The labels of the variable's states. Empty if it is not discrete.
        title: A name for display.
        description: Free text.
        position: The (x, y) coordinates on a canvas, or None.
    """

    name: str
    parents: tuple[str, ...]
    states: tuple[str, ...] = ()
    title: str = ""
    description: str = ""
    position: tuple[float, float] | None = None

    _KIND = ""  # the word for the class in a listing, such as "Gaussian"
    _IS_CHANCE = True  # false for the decisions and utilities of an influence diagram

    @property
    def annotations(self) -> dict[str, Any]:
        """The annotations that are set, such as `title` and `position`, as keyword arguments."""
        fields = vars(self)
        return {field: fields[field] for field in ANNOTATION_NAMES if field in fields}

    @property
    @abstractmethod
    def free_parameters(self) -> int:
        """The number of independent parameters of the node's distribution."""

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some of the constructor's arguments changed.

        Args:
            **changes: Any arguments of the node's class.

        Returns:
            The new node.

        Raises:
            ModelError: If the resulting arguments are invalid.

        Example:
            >>> ss.GaussianNode("Height", intercept=170, std=8).replace(std=6).std
            6.0
        """
        return self._replace_arguments(**changes)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, BaseNode):
            return NotImplemented
        return self._has_same_distribution(other) and self.annotations == other.annotations

    def __hash__(self) -> int:
        return hash((self.name, self.states, self.parents))

    def __repr__(self) -> str:
        states = f", states={list(self.states)}" if self.states else ""
        parents = f", parents={list(self.parents)}" if self.parents else ""
        return f"<{type(self).__name__} {self.name!r}{states}{parents}>"

    @property
    def _discrete_view(self) -> BaseNode:
        """The node as a table reads it. A continuous node with bins has a state for each."""
        return self

    def _view_parent(self, parent: BaseNode) -> BaseNode:
        """Return `parent` as this node reads it: itself, or its `_discrete_view`."""
        return parent

    def _reject_self_loop(self) -> None:
        if (name := self.name) in self.parents:
            raise ModelError(
                f"Node {name!r} is its own parent, which makes a cycle: {name} -> {name}. Remove that arc."
            )

    def _rename_variables(self, new_names: Mapping[str, str]) -> Self:
        """Return the node with its name and its parents' names mapped through `new_names`."""
        if self.name not in new_names and new_names.keys().isdisjoint(self.parents):
            return self
        return self.replace(name=new_names.get(self.name, self.name), **self._rename_parents(new_names))

    def _rename_parents(self, new_names: Mapping[str, str]) -> dict[str, Any]:
        """Return the arguments of `replace` that rename the parents."""
        return {"parents": [new_names.get(parent, parent) for parent in self.parents]}

    @abstractmethod
    def _bind(self, parent_states: ParentStates) -> Self:
        """Return the node, validated for a network in which its parents have `parent_states`.

        The methods below that take `parent_states` require a bound node.
        """

    @abstractmethod
    def _has_same_distribution(self, other: BaseNode) -> bool:
        """Return whether `other` is equal apart from its annotations."""

    @abstractmethod
    def _with_parent(self, parent: BaseNode) -> Self:
        """Return the node with a new last parent, on which its distribution does not depend."""

    @abstractmethod
    def _without_parent(self, parent: str, state: str | None, parent_states: ParentStates) -> Self:
        """Return the node with `parent` fixed at `state`. None selects the node type's default."""

    @abstractmethod
    def _with_parent_states(self, parent: BaseNode, parent_states: ParentStates) -> Self:
        """Return the node adapted to `parent`, whose states differ from those in `parent_states`."""

    def _find_old_state_indices(self, parent: BaseNode, parent_states: ParentStates) -> list[int]:
        """Return the index in `parent_states` of each state of `parent`. Raise if a state is new."""
        old_states = parent_states[parent.name]
        if added := [state for state in parent.states if state not in old_states]:
            raise ModelError(
                f"Node {self.name!r} has no probabilities for the new states {format_names(added)} of "
                f"{parent.name!r}. Pass a new {self.name!r} in the same call."
            )
        return list(map(old_states.index, parent.states))

    @abstractmethod
    def _intervene(self, value: Any) -> BaseNode:
        """Return the node without parents, set to `value` by an intervention."""

    @abstractmethod
    def _resolve_finding(self, value: object) -> str | float:
        """Return the canonical form of the observed `value`, or raise `EvidenceError`."""
