"""The discrete node: a variable with finitely many states, and its distribution given its parents."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sepset._utils.lazy_imports import pd
from sepset.errors import ModelError, format_names
from sepset.model.alignment import align_array, align_nested_rows, has_labels, read_entries
from sepset.model.annotations import ANNOTATION_NAMES, NodeRole, validate_annotations
from sepset.model.base_node import BaseNode
from sepset.model.bins import infer_edges
from sepset.model.cpds.gate import Gate
from sepset.model.cpds.generators import FunctionTable, Ranked, TableGenerator
from sepset.model.cpds.table import (
    InvalidRowError,
    ParentStates,
    Table,
    check_table_size,
    make_read_only,
    normalize_rows,
    order_rows,
    to_float_array,
    validate_distribution,
    validate_row_key,
)
from sepset.model.immutable import FrozenDict
from sepset.model.intervention import build_intervention_row
from sepset.model.labels import (
    ValueType,
    is_interval,
    parse_typed_states,
    resolve_evidence_state,
    validate_parents,
    validate_states,
    validate_variable_name,
)

type TableLike = ArrayLike | Mapping[Any, Any] | Gate | TableGenerator | Callable[..., Any]

_MAX_PRINTED_ENTRIES = 8


class Node(BaseNode):
    """A discrete variable and its conditional probability table (CPT).

    A node is immutable: use `replace` to get a modified copy. Each argument is also an attribute.

    Args:
        name: The variable's name: any non-empty string.
        states: The state labels, in order. Numbers and booleans are converted to strings.
        table: The distribution given the parents, in one of these forms:

            - an array with one axis for each parent, in order, and a last axis for `states`;
            - a dict of rows, keyed by the parent's state, or by a tuple of states for several parents;
            - a pandas series or frame, or a `Factor`, which is aligned by its labels;
            - a gate: `NoisyOr`, `NoisyAnd`, `NoisyMax`, `KOutOfN` or `Deterministic`;
            - a rule, which a network replaces by its table: `Ranked`; an expression, such as
              "If(A + B > 9, 'high', 'low')", which names the parents itself; or a function that takes the
              label of each parent's state and returns a state or a row.

            A row, including the only row of a node without parents, may be a dict by state. Each row
            must sum to 1, up to the rounding of its digits.
        parents: The parents' names. Omit it for a gate, which names the parents itself.
        title: A name for display.
        description: Free text.
        position: The (x, y) coordinates on a canvas, with y increasing downwards.
        role: The node's role in diagnosis: "fault", "observation" or "auxiliary".
        cost: The cost of observing the node.
        faults: The states that count as faults.
        state_titles: Names for display, by state.
        bins: Ascending edges that make each state a range of numbers, where an edge is the maximum of its
            bin. Evidence and data may then hold raw numbers. With both outer edges, they may also descend.
        value_type: "integer", "float" or "boolean", if the labels are such values. `Network.predict` then
            returns that type.
        missing: Values that mark an unobserved cell in a data table, such as -99.
        counts: The Dirichlet counts of the table, in its shape: the observed counts plus the prior's
            pseudo-counts. Equality ignores them.
        inferred: The part of `counts` that EM inferred from incomplete rows, in the same shape.

    Raises:
        ModelError: If a row is not a distribution, the table does not match `states` and `parents`, or an
            annotation is invalid.

    Example:
        >>> flu = ss.Node("Flu", ["no", "yes"], [0.9, 0.1])
        >>> cough = ss.Node("Cough", ["no", "yes"], {"no": [0.8, 0.2], "yes": [0.1, 0.9]}, parents=["Flu"])
        >>> ss.Network([flu, cough])["Cough"].table
        array([[0.8, 0.2],
               [0.1, 0.9]])
    """

    _KIND = "table"

    gate: Gate | None = None
    role: NodeRole | None = None
    cost: float | None = None
    faults: tuple[str, ...] = ()
    state_titles: Mapping[str, str] = FrozenDict({})
    bins: tuple[float, ...] = ()
    value_type: ValueType | None = None
    missing: tuple[str, ...] = ()
    counts: Table | None = None
    inferred: Table | None = None

    # Rows keyed by the parents' states, which `_bind` converts to an array.
    _named_rows: Mapping[tuple[Any, ...], tuple[float, ...]] | None = None
    # A rule, which `_bind` converts to an array.
    _generator: TableGenerator | None = None
    # Set by `_bind`. For a node without a gate, it may also hold the states of other variables.
    _parent_states: ParentStates | None = None

    def __init__(
        self,
        name: str,
        states: Iterable[object],
        table: TableLike,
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
        counts: ArrayLike | None = None,
        inferred: ArrayLike | None = None,
    ) -> None:
        fields = vars(self)
        fields["name"] = name = validate_variable_name(name)
        context = f"Node {name!r}"
        fields["states"] = validate_states(states, context)
        if bins is None and self.states[0].startswith(("(", "[")) and any(map(is_interval, states)):
            bins = infer_edges(self.states)
        fields["parents"] = validate_parents(parents, context)
        self._set_distribution(table, context)
        self._reject_self_loop()
        values = (title, description, position, role, cost, faults, state_titles, bins, value_type, missing)
        fields |= validate_annotations(name, self.states, dict(zip(ANNOTATION_NAMES, values, strict=True)))
        if counts is not None:
            fields["counts"] = self._validate_counts(counts, context)
        if inferred is not None:
            if counts is None:
                raise ModelError(f"{context}: `inferred` is a part of the counts. Give `counts` too.")
            fields["inferred"] = self._validate_counts(inferred, context)

    @cached_property
    def table(self) -> Table:
        """The read-only CPT, with one axis for each parent and a last axis for the states.

        A gate is expanded on first access, which raises `TooLarge` above 2**26 entries.
        """
        parent_states = self._parent_states
        if self.gate is None or parent_states is None:
            raise ModelError(
                f"The table of {self.name!r} depends on its parents' states. "
                f"Put the node in a network, and read net[{self.name!r}].table."
            )
        check_table_size(f"Node {self.name!r}", [*map(len, parent_states.values()), len(self.states)])
        return make_read_only(self.gate._build_table(self.states, parent_states))

    @property
    def free_parameters(self) -> int:
        """The number of independent parameters. Each row of a table has one fewer than there are states."""
        if self.gate is not None:
            return self.gate._count_free_parameters(self.states)
        row_count = prod(self.table.shape[:-1]) if self._named_rows is None else len(self._named_rows)
        return row_count * (len(self.states) - 1)

    @property
    def typed_states(self) -> tuple[Any, ...]:
        """The states as values of `value_type`, or as strings if that is None."""
        return tuple(parse_typed_states(self.states, self.value_type) or self.states)

    def to_pandas(self) -> pd.DataFrame:
        """Convert the CPT to a data frame, which `Node` and `Network.with_table` accept as a table.

        Returns:
            A frame with a column for each state, and an index level for each parent. A node without parents
            has one row, labelled "probability". A gate is expanded.

        Raises:
            ModelError: If the node has parents and is in no network, so that their states are unknown.
            TooLarge: If a gate's table has more than 2**26 entries.

        Example:
            >>> float(ss.example("asia")["xray"].to_pandas().loc["yes", "yes"])
            0.98
        """
        rows, parent_states = self.table.reshape(-1, len(self.states)), self._parent_states or {}
        if not parent_states.keys() >= set(self.parents):
            raise ModelError(
                f"The rows of {self.name!r} are labelled by its parents' states. "
                f"Put the node in a network, and call net[{self.name!r}].to_pandas()."
            )
        levels = [pd.Index(parent_states[parent], name=parent) for parent in self.parents]
        levels = levels or [pd.Index(["probability"])]
        index = pd.MultiIndex.from_product(levels) if len(levels) > 1 else levels[0]
        return pd.DataFrame(rows, index, pd.Index(self.states, name=self.name), copy=True)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some of the constructor's arguments changed.

        A new `table` drops `counts`. New `states` drop `bins` and `value_type` if those no longer apply.

        Args:
            **changes: Any arguments of `Node`.

        Returns:
            The new node.

        Raises:
            ModelError: If the resulting arguments are invalid.

        Example:
            >>> flu = ss.Node("Flu", ["no", "yes"], [0.9, 0.1])
            >>> flu.replace(table=[0.7, 0.3], title="Influenza").table
            array([0.7, 0.3])
        """
        if "table" in changes:
            changes.setdefault("counts", None)
        counts: Any = changes.get("counts", self.counts)
        if self.inferred is not None and np.shape(counts) != self.inferred.shape:
            changes.setdefault("inferred", None)
        if "states" in changes:
            states = changes["states"] = validate_states(changes["states"], f"Node {self.name!r}")
            if self.bins and (
                len(states) != len(self.states)
                or any(
                    new != old and new in self.states for new, old in zip(states, self.states, strict=True)
                )
            ):
                changes.setdefault("bins", None)
            if parse_typed_states(states, self.value_type) is None:
                changes.setdefault("value_type", None)
        if isinstance(changes.get("table", self.gate), Gate | Ranked):
            changes.setdefault("parents", ())
        return self._replace_arguments(**changes)

    def __repr__(self) -> str:
        parents = f", parents={list(self.parents)}" if self.parents else ""
        gate = f", {type(self.gate).__name__}" if self.gate else ""
        return f"<Node {self.name!r}, states={list(self.states)}{parents}{gate}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return (*super().__reduce__(), {"_parent_states": self._parent_states} if self.gate else None)

    def _get_arguments(self) -> dict[str, Any]:
        rule = self.gate or self._generator
        return {
            "name": self.name,
            "states": self.states,
            "table": rule or (self.table if self._named_rows is None else self._named_rows),
            "parents": self.parents,
            "counts": self.counts,
            "inferred": self.inferred,
        } | self.annotations

    # Validation of the constructor's arguments

    def _set_distribution(self, table: TableLike, context: str) -> None:
        fields = vars(self)
        if callable(table):
            table = FunctionTable(table, self.parents)
        elif isinstance(table, str):
            from sepset.model.cpds.expression_table import ExpressionTable

            table = ExpressionTable(table, self.parents, context)
            fields["parents"] = table.parents
        if isinstance(table, Gate | TableGenerator):
            if self.parents and self.parents != table.parents:
                raise ModelError(
                    f"{context}: its gate names the parents {format_names(table.parents)}. "
                    "Leave out `parents`."
                )
            fields["gate" if isinstance(table, Gate) else "_generator"] = table
            fields["parents"] = table.parents
        elif (named_rows := self._read_rows(table, context)) is None:
            array = align_nested_rows(table, self.name, self.states, context)
            fields["table"] = self._validate_table(array, context)
        elif self.parents:
            fields["_named_rows"] = self._validate_rows(named_rows, context)
        else:
            fields["table"] = self._validate_table(self._validate_rows(named_rows, context)[()], context)

    def _read_rows(self, table: object, context: str) -> Mapping[Any, Any] | None:
        """Return the rows of `table` keyed by the parents' states, or None if it has no labels."""
        if isinstance(table, Mapping):
            return table if self.parents or () in table else {(): table}
        entries = read_entries(table, [*self.parents, self.name], f"{context}: the table")
        if entries is None:
            return None
        rows: dict[Any, dict[Any, Any]] = {} if self.parents else {(): {}}
        for key, value in entries.items():
            rows.setdefault(key[:-1], {})[key[-1]] = value
        return rows

    def _validate_rows(self, rows: Mapping[Any, Any], context: str) -> dict[Any, tuple[float, ...]]:
        validated = {}
        for key, row in rows.items():
            configuration = validate_row_key(key, self.parents, context)
            row_context = f"{context}: the row for {key!r}" if configuration else f"{context}: the row"
            if configuration in validated:
                raise ModelError(f"{row_context} is given twice. Keep one.")
            if has_labels(row):
                row = align_array(row, {self.name: self.states}, row_context)
            row = validated[configuration] = validate_distribution(row, row_context)
            if len(row) != len(self.states):
                raise ModelError(
                    f"{row_context} has {len(row)} numbers. Give one for each of {format_names(self.states)}."
                )
        return validated

    def _validate_table(self, values: ArrayLike, context: str) -> Table:
        table, parents = to_float_array(values, context), self.parents
        if table.ndim != len(parents) + 1 or table.shape[-1] != len(self.states) or not table.size:
            axes = (
                f"an axis for each parent ({format_names(parents)}), then"
                if parents
                else "no parents, so only"
            )
            raise ModelError(
                f"{context}: the table has shape {table.shape}. "
                f"It must have {axes} an axis for its {len(self.states)} states."
            )
        try:
            normalize_rows(table.reshape(-1), len(self.states), check_digits=True)
        except InvalidRowError as error:
            index = list(map(int, np.unravel_index(error.row, table.shape[:-1]))) if parents else []
            row = f"row {index} (over {format_names(parents)})" if index else "the row"
            raise ModelError(f"{context}: {row}, {_format_row(values, index)}, {error.cause}") from None
        return make_read_only(table)

    def _validate_counts(self, values: ArrayLike, context: str) -> Table:
        subject = f"{context}: the counts"
        if self.parents and has_labels(values):
            raise ModelError(f"{subject} have labels, which need the parents' states. Give them as an array.")
        counts = to_float_array(align_array(values, {self.name: self.states}, subject), subject)
        if "table" not in vars(self) or counts.shape != self.table.shape:
            raise ModelError(f"{context}: counts need a table that is an array, and must have its shape.")
        if not (np.isfinite(counts).all() and counts.min() >= 0):
            raise ModelError(f"{subject} must be finite numbers, zero or more.")
        return make_read_only(counts)

    # The interface of `BaseNode`

    def _bind(self, parent_states: ParentStates) -> Self:
        if () in parent_states.values():
            for parent, states in parent_states.items():
                self._require_discrete_parent(parent, states)
        if self.gate is not None:
            if parent_states == self._parent_states:
                return self
            gate = self.gate._bind(self.name, self.states, parent_states)
            return self._with_fields(self.annotations | {"gate": gate, "_parent_states": parent_states})
        context = f"Node {self.name!r}"
        shape = (*map(len, parent_states.values()), len(self.states))
        if self._generator is not None:
            check_table_size(context, shape)
            table = self._generator._build_table(self, parent_states)
            return self._replace_arguments(table=table)._bind(parent_states)
        if self._named_rows is not None:
            rows = order_rows(self._named_rows, parent_states, context)
            check_table_size(context, shape)
            return self._replace_arguments(table=np.reshape(rows, shape))._bind(parent_states)
        if self.table.shape != shape:
            raise ModelError(
                f"{context}: the table has shape {self.table.shape}, but the states of "
                f"{format_names([*self.parents, self.name])} call for {shape}. "
                "Give one row for each combination."
            )
        # A table uses its parents' states only for display, so the first binding avoids a copy of the node.
        fields = vars(self)
        if (
            not parent_states
            or parent_states.items() <= fields.setdefault("_parent_states", parent_states).items()
        ):
            return self
        return self._with_fields(fields | {"_parent_states": parent_states})

    def _view_parent(self, parent: BaseNode) -> BaseNode:
        return parent._discrete_view

    def _require_discrete_parent(self, parent: str, states: tuple[str, ...]) -> None:
        if not states:
            raise ModelError(
                f"Node {self.name!r} has a table, but its parent {parent!r} is continuous. "
                f"Make {self.name!r} a LogisticNode, or make the parent an EquationNode with bins."
            )

    def _with_fields(self, fields: dict[str, Any]) -> Self:
        return assemble_node(self.name, self.states, self.parents, fields)  # type: ignore[return-value]

    def _has_same_distribution(self, other: BaseNode) -> bool:
        if not isinstance(other, Node):
            return False
        if (self.name, self.states, self.parents) != (other.name, other.states, other.parents):
            return False
        table, other_table = self._get_arguments()["table"], other._get_arguments()["table"]
        if type(table) is not type(other_table):
            return False
        return (
            np.array_equal(table, other_table)
            if isinstance(table, np.ndarray)
            else bool(table == other_table)
        )

    def _rename_parents(self, new_names: Mapping[str, str]) -> dict[str, Any]:
        return (
            {"table": self.gate._rename_parents(new_names)}
            if self.gate
            else super()._rename_parents(new_names)
        )

    def _with_parent(self, parent: BaseNode) -> Self:
        self._require_discrete_parent(parent.name, parent.states)
        if self.gate:
            return self.replace(table=self.gate._with_parent(parent.name, parent.states))
        shape = (*self.table.shape[:-1], len(parent.states), len(self.states))
        check_table_size(f"Node {self.name!r}", shape)
        table = np.broadcast_to(self.table[..., None, :], shape)
        return self.replace(table=table, parents=[*self.parents, parent.name])

    def _without_parent(self, parent: str, state: str | None, parent_states: ParentStates) -> Self:
        if self.gate:
            return self.replace(table=self.gate._without_parent(parent, state, self.states, parent_states))
        index = 0 if state is None else parent_states[parent].index(state)
        remaining = [name for name in self.parents if name != parent]
        return self.replace(parents=remaining, **self._select_rows(parent, index))

    def _with_parent_states(self, parent: BaseNode, parent_states: ParentStates) -> Self:
        self._require_discrete_parent(parent.name, parent.states)
        old_indices = self._find_old_state_indices(parent, parent_states)
        if self.gate:
            return self.replace(
                table=self.gate._with_parent_states(parent.name, parent.states, parent_states)
            )
        return self.replace(**self._select_rows(parent.name, old_indices))

    def _intervene(self, value: Any) -> Self:
        return self.replace(
            table=build_intervention_row(self.name, self.states, value, self.bins), parents=()
        )

    def _resolve_finding(self, value: object) -> str:
        return self.states[resolve_evidence_state(self.name, self.states, value, self.bins)]

    def _select_rows(self, parent: str, state_indices: int | list[int]) -> dict[str, Table | None]:
        """Return the arguments of `replace` that restrict the table and counts to some states of `parent`."""
        axis = self.parents.index(parent)
        counts = self._transform_counts(lambda array: array.take(state_indices, axis=axis))
        return {"table": self.table.take(state_indices, axis=axis), **counts}

    def _transform_counts(self, transform: Callable[[Table], Table]) -> dict[str, Table | None]:
        """Return the arguments `counts` and `inferred` of `replace`, with `transform` applied to each."""
        arrays = {"counts": self.counts, "inferred": self.inferred}
        return {field: None if array is None else transform(array) for field, array in arrays.items()}


def make_uniform_node(name: str, states: Sequence[str], **annotations: Any) -> Node:
    """Return a parentless node with a uniform distribution."""
    return Node(name, states, np.full(len(states), 1 / len(states)), **annotations)


def assemble_node(
    name: str, states: tuple[str, ...], parents: tuple[str, ...], fields: dict[str, Any]
) -> Node:
    """Create a node from values that are already validated.

    `fields` holds the table or the gate, and any other attributes. It becomes the node's `__dict__`.
    """
    node = object.__new__(Node)
    fields["name"], fields["states"], fields["parents"] = name, states, parents
    object.__setattr__(node, "__dict__", fields)
    return node


def _format_row(table: ArrayLike, index: list[int]) -> str:
    row = np.asarray(table, dtype=float)[tuple(index)]
    entries = ", ".join(f"{value:g}" for value in row[:_MAX_PRINTED_ENTRIES])
    return f"[{entries}, ...]" if len(row) > _MAX_PRINTED_ENTRIES else f"[{entries}]"
