"""The builder in which readers collect a network, and which validates it.

Readers pass each table as unparsed text. All tables are parsed and normalized together, because one NumPy
call per node would dominate the time to load a file of small tables.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from math import inf, isnan, nan, prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import sepset as ss
from sepset.errors import FormatError, ModelError, format_bytes, format_names, suggest_choices
from sepset.formats.numeric_text import InvalidNumberError, parse_numbers
from sepset.formats.registry import ParsedDiagram
from sepset.model import Deterministic, Gate
from sepset.model.base_node import BaseNode
from sepset.model.bins import make_edge
from sepset.model.cpds.table import (
    MAX_PARENTS,
    ROW_SUM_TOLERANCE,
    InvalidRowError,
    ParentStates,
    Table,
    describe_row,
    find_unexplained_rows,
    format_large_integer,
    normalize_rows,
)
from sepset.model.labels import validate_parents, validate_states
from sepset.model.node import assemble_node
from sepset.network import Network

# Layouts of a table with parents A, B and child X. The last variable listed changes fastest.
CHILD_FASTEST = "A B X"
CHILD_SLOWEST = "X A B"
FIRST_PARENT_FASTEST = "B A X"
DELIMITED_ROWS = "A B X;"  # with a semicolon after each row
AMBIGUOUS_PARENT_ORDER = "A B X or B A X"  # accepted only where both give the same table
_TRANSPOSED_LAYOUTS = (CHILD_SLOWEST, FIRST_PARENT_FASTEST)

SAVED_CASE = "saved"
UNNAMED_NETWORK = "unknown"  # the placeholder that several tools write for a network without a name
MAX_EXPANSION_BYTES = 2**25  # per file, of text generated from default rows, inheritance and similar syntax

# Called with the states of the node and of its parents, after their original labels have been restored.
GateFactory = Callable[[tuple[str, ...], ParentStates], Gate]


class NodeContext(NamedTuple):
    """The argument of a node factory. Names and labels are the original ones, where the extras have them."""

    name: str
    parents: tuple[str, ...]
    states: ParentStates  # of every variable
    annotations: dict[str, Any]
    extras: Mapping[str, Any]  # the node's entry; see `metadata`


class NetworkBuilder:
    """Collects the variables, tables and annotations of one file, and builds the `Network`.

    A reader calls `declare_variable` for every variable, and then for each one `set_parents` followed by
    `set_table`, `set_uniform_table`, `set_gate`, `set_outcomes` or `set_node_factory`. A `location` is
    whatever identifies a position to the reader, such as an offset or an XML element.

    Args:
        find_line: Converts a `location`, and text `near` it, to a line number. It is called only for errors.
        weights: Whether to normalize rows that do not sum to 1, instead of rejecting them.
    """

    def __init__(self, find_line: Callable[[Any, str], int], *, weights: bool = False) -> None:
        self.name = ""
        self.description = ""
        self.extras = ""  # the encoded extras property; see `metadata`
        self.states: dict[str, tuple[str, ...]] = {}
        self.parents: dict[str, tuple[str, ...]] = {}
        self.annotations: dict[str, dict[str, Any]] = {}
        self.cases: dict[str, dict[str, str]] = {}
        self.notes: list[str] = []
        self.diagram_kinds: dict[str, str] = {}  # "decision" or "utility", for each such node
        # The labels of a numeric variable's intervals, which index the rows of its children's tables.
        self.interval_labels: dict[str, tuple[str, ...]] = {}
        self.finish_network: Callable[[Network[Any]], Network[Any]] | None = None  # an optional last step
        self.parent_order_advice = ""  # how to resolve AMBIGUOUS_PARENT_ORDER
        self._uniform_names: list[str] = []  # of nodes with a row that the file leaves undefined
        self._unexplained_names: list[str] = []  # of nodes with a row sum that rounding cannot explain
        self._find_line = find_line
        self._expansion_bytes = 0
        self._allows_weights = weights
        self._locations: dict[str, Any] = {}
        self._tables: list[tuple[str, list[int], int, str]] = []  # name, shape, size and layout
        self._table_data: list[Any] = []  # text fragments, or else an array for each table
        self._row_texts: dict[str, Any] = {}  # the text of each table that is DELIMITED_ROWS, for errors
        self._group_sizes: list[int] = []  # the expected entry count of each table or delimited row
        self._gate_factories: dict[str, GateFactory] = {}
        self._node_factories: dict[str, Callable[[NodeContext], BaseNode]] = {}

    def make_error(self, location: Any, cause: str, near: str = "") -> FormatError:
        return FormatError(f"line {self._find_line(location, near)}: {cause}")

    def make_unsupported_node_error(self, location: Any, name: str, kind: str) -> FormatError:
        """Return the error for a node of a `kind` that cannot be read from this format."""
        cause = f"{name!r} is a node of the kind {kind.lower()!r}, which cannot be read from this format."
        return self.make_error(location, cause)

    def make_node_error(self, name: str, cause: str) -> FormatError:
        """Return an error at the definition of the declared variable `name`."""
        return self.make_error(self._locations[name], cause)

    def make_unknown_syntax_error(self, location: Any, syntax: str, owner: str) -> FormatError:
        """Return the error for unknown `syntax` in `owner`, such as "the element <weights>"."""
        cause = f"{owner} has {syntax}, which is unknown and could change the meaning of the network."
        return self.make_error(location, f"{cause} If it does not, remove it from the file.")

    def make_dynamic_network_error(self, location: Any, reason: str) -> FormatError:
        cause = f"{reason}, so this is a dynamic network, which cannot be read from this format."
        return self.make_error(location, f"{cause} Unroll it, and load the result.")

    def reserve_expansion(self, size_bytes: int, location: Any, subject: str) -> None:
        """Count `size_bytes` against `MAX_EXPANSION_BYTES`, before generating that much text."""
        self._expansion_bytes += size_bytes
        if self._expansion_bytes > MAX_EXPANSION_BYTES:
            limit = format_bytes(MAX_EXPANSION_BYTES)
            raise self.make_error(
                location,
                f"{subject} is too large: shorthand syntax in a file may expand to {limit} in total.",
            )

    def declare_variable(self, name: str, states: tuple[str, ...], location: Any) -> None:
        if name in self.states or not name:
            cause = f"the variable {name!r} is declared twice." if name else "a variable has no name."
            raise self.make_error(location, f"{cause} Give each a unique name.")
        if not states or "" in states or len(set(states)) < len(states):
            if any(states) or not states:
                self._validate_names(location, validate_states, states, name)
            states = make_index_labels(len(states))  # GeNIe allows states without labels
        self.states[name] = states
        self._locations[name] = location

    def declare_numeric_variable(self, name: str, location: Any) -> None:
        """Declare a variable without states: a continuous variable or a utility."""
        self.declare_variable(name, ("placeholder",), location)
        self.states[name] = ()

    def declare_interval_variable(
        self, name: str, states: tuple[str, ...], bounds: Sequence[str], separator: str, location: Any
    ) -> None:
        """Declare a variable whose states are the intervals between `bounds`, so that it accepts a number.

        If `states` has no labels, or numeric ones, each label is two bounds joined by `separator`.
        """
        edges = make_bin_edges(list(map(parse_number, bounds))) if len(bounds) > 1 else None
        if edges is None or len(states) not in (0, len(bounds) - 1):
            cause = f"the interval bounds of {name!r} must be numbers in ascending or descending order"
            raise self.make_error(location, f"{cause}, one more than its states.")
        if not all(state and isnan(parse_number(state)) for state in states or [""]):
            states = tuple(map(separator.join, pairwise(bounds)))
        self.declare_variable(name, states, location)
        self.set_annotation(name, "bins", edges or None)

    def set_annotation(self, name: str, field: str, value: object) -> None:
        """Store an annotation, in the form that `Node` stores it, unless it is empty or repeats `name`."""
        if value is not None and value != "" and (value != name or field == "role"):
            self.annotations.setdefault(name, {})[field] = value

    def add_finding(self, name: str, state: str, case: str = SAVED_CASE) -> None:
        """Add a finding to a saved `case`, or add a note if `state` is not a state of `name`."""
        if state in self.states.get(name, ()):
            self.cases.setdefault(case, {})[name] = state
        else:
            self.notes.append(
                f"Left out the saved finding {name}={state!r}, which is not one state of a variable."
            )

    def set_parents(self, name: str, parents: tuple[str, ...], location: Any) -> list[tuple[str, ...]]:
        """Record the parents of the declared variable `name`, and return their states."""
        states = self.states
        try:
            states[name]
            parent_states = [states[parent] for parent in parents]
        except KeyError as error:
            unknown = error.args[0]
            subject = (
                f"there is a table for {name!r}"
                if unknown == name
                else f"{name!r} has the parent {unknown!r}"
            )
            raise self.make_error(
                location, f"{subject}, which is not declared. {suggest_choices(unknown, states)}"
            ) from None
        if name in self.parents:
            raise self.make_error(location, f"{name!r} has a second table. Keep one.")
        if name in parents:
            raise self.make_error(location, f"{name!r} is its own parent, which makes a cycle.")
        if len(set(parents)) < len(parents):
            self._validate_names(location, validate_parents, parents, name)
        self.parents[name] = parents
        self._locations[name] = location
        return list(map(self._get_row_labels, parents)) if self.interval_labels else parent_states

    def _get_row_labels(self, parent: str) -> tuple[str, ...]:
        return self.states[parent] or self.interval_labels.get(parent, ())

    def get_parent_shape(self, name: str) -> list[int]:
        """Return the cardinalities of the parents of `name`, which must be discrete."""
        if 0 in (shape := [len(self.states[parent]) for parent in self.parents[name]]):
            raise self._make_numeric_parent_error(name)
        return shape

    def set_table(
        self,
        name: str,
        parent_states: Sequence[tuple[str, ...]],
        numbers: str | Table,
        layout: str = CHILD_FASTEST,
    ) -> None:
        """Store the table of `name`. Within one file, `numbers` is always text or always a flat array."""
        if len(parent_states) > MAX_PARENTS:
            raise self.make_error(
                self._locations[name], f"the table of {name!r} has more than {MAX_PARENTS} parents."
            )
        shape = [len(states) for states in parent_states]
        row_count, state_count = prod(shape), len(self.states[name])
        if not row_count:
            raise self._make_numeric_parent_error(name)
        shape.append(state_count)
        self._tables.append((name, shape, row_count * state_count, layout))
        if layout is DELIMITED_ROWS:
            self._group_sizes += [state_count] * row_count
            self._row_texts[name] = numbers
            self._table_data.append(numbers)
        else:
            self._group_sizes.append(row_count * state_count)
            self._table_data += (numbers.replace(";", "?"), ";") if isinstance(numbers, str) else (numbers,)

    def set_uniform_table(self, name: str, parent_states: Sequence[tuple[str, ...]]) -> None:
        """Define a variable that has no table in the file, which Hugin and Netica treat as uniform."""
        state_count = len(self.states[name])
        entry, entry_count = f"{1 / state_count!r} ", prod(map(len, parent_states)) * state_count
        self.reserve_expansion(
            len(entry) * entry_count, self._locations[name], f"the uniform table of {name!r}"
        )
        self.set_table(name, parent_states, entry * entry_count)
        self.record_uniform_rows(name)

    def record_uniform_rows(self, name: str) -> None:
        """Include `name` in the warning about undefined rows."""
        self._uniform_names.append(name)

    def set_gate(self, name: str, factory: GateFactory) -> None:
        self._gate_factories[name] = factory

    def set_node_factory(self, name: str, factory: Callable[[NodeContext], BaseNode]) -> None:
        """Define `name` as a node that has neither a table of probabilities nor a gate."""
        self._node_factories[name] = factory

    def set_outcomes(self, name: str, outcomes: list[str]) -> None:
        """Make `name` deterministic. `outcomes` has one state for each row that its table would have."""
        index_by_state = {state: index for index, state in enumerate(self.states[name])}
        if unknown := next((outcome for outcome in outcomes if outcome not in index_by_state), None):
            cause = f"the outcome {unknown!r} is not a state of {name!r}."
            raise self.make_error(
                self._locations[name], f"{cause} {suggest_choices(unknown, index_by_state)}"
            )
        self.set_gate(
            name,
            lambda states, parents: Deterministic(
                [*parents], [states[index_by_state[outcome]] for outcome in outcomes]
            ),
        )

    def parse_node_numbers(self, name: str, text: str) -> tuple[Table, list[int]]:
        """Apply `parse_numbers` to `text`, which belongs to `name`."""
        try:
            return parse_numbers(text)
        except InvalidNumberError as error:
            raise self._make_number_error(name, error) from None

    def parse_gate_parameters(self, name: str, text: str, row_count: int) -> Table:
        """Parse `row_count` rows of a noisy gate. The gate validates them as distributions."""
        state_count = len(self.states[name])
        values, counts = self.parse_node_numbers(name, text)
        if len(values) != row_count * state_count or any(count != state_count for count in counts):
            raise self.make_error(
                self._locations[name],
                f"the gate of {name!r} needs {row_count} rows of {state_count} numbers.",
            )
        table = values.reshape(row_count, state_count)
        sums = table.sum(axis=1)
        if (abs(sums - 1) <= ROW_SUM_TOLERANCE).all() and find_unexplained_rows(values, state_count).any():
            self._unexplained_names.append(name)
            table /= sums[:, None]
        return table

    def to_parsed_file(self, format_recall: ss.Recall) -> NetworkBuilder | ParsedDiagram:
        """Return the result of a reader. `format_recall` is how the format's own tool reads decisions."""
        if not self.diagram_kinds:
            return self
        from sepset.formats.diagrams import build_diagram

        name, kind = next(iter(self.diagram_kinds.items()))
        reason = str(self.make_node_error(name, f"{name!r} is a {kind} node"))
        return ParsedDiagram(reason, self.notes, partial(build_diagram, self, format_recall))

    def build_network(self) -> Network[Any]:
        """Validate the collected definitions, complete `notes`, and return the network."""
        network = self.build_model(Network if self._node_factories else Network._from_bound_nodes)
        return self.finish_network(network) if self.finish_network else network

    def build_model[Model](self, constructor: Callable[..., Model]) -> Model:
        """Build the nodes, and call `constructor` with them and `name`, `description` and `cases`."""
        if self.name == UNNAMED_NETWORK:
            self.name = ""
        if not self.states:
            raise FormatError(
                "The file declares no variables. Check that it is complete, and in this format."
            )
        if len(self.parents) < len(self.states):
            name = next(name for name in self.states if name not in self.parents)
            raise self.make_error(
                self._locations[name], f"{name!r} has no table. Add one, or check that the file is complete."
            )
        tables = self._build_tables() if self._tables else {}
        if self._uniform_names:
            self.notes.append(
                "The file gives no probabilities for some or all rows of "
                f"{format_names(self._uniform_names)}. Those rows are uniform, as in Hugin and Netica."
            )
        if self._unexplained_names:
            self.notes.append(describe_unexplained_rows(self._unexplained_names))
        if self.extras:
            from sepset.formats.metadata import restore_model

            return restore_model(self, tables, constructor)
        nodes = [self.build_node(name, name, tables, self.states, self.parents[name]) for name in self.states]
        return constructor(nodes, name=self.name, description=self.description, cases=self.cases or None)

    def build_node(
        self,
        key: str,
        name: str,
        tables: dict[str, Table],
        states: ParentStates,
        parents: tuple[str, ...],
        extras: Mapping[str, Any] | None = None,
    ) -> BaseNode:
        """Build the node whose identifier in the file is `key`, with its restored `name` and `states`."""
        fields = self.annotations.get(key) or {}
        if key in tables:
            fields["table"], fields["_parent_states"] = tables[key], states
            return assemble_node(name, states[name], parents, fields)
        if factory := self._node_factories.get(key):
            try:
                return factory(NodeContext(name, parents, states, fields, extras or {}))
            except ModelError as error:
                raise self.make_node_error(key, str(error)) from None
        parent_states = {
            parent: states[parent] or self._get_row_labels(parent_key)
            for parent, parent_key in zip(parents, self.parents[key], strict=True)
        }
        if not all(parent_states.values()):
            raise self._make_numeric_parent_error(key)
        try:
            fields["gate"] = self._gate_factories[key](states[name], parent_states)
            return assemble_node(name, states[name], parents, fields)._bind(parent_states)
        except ModelError as error:
            raise self.make_error(self._locations[key], f"in the gate of {key!r}: {error}") from None

    def _make_numeric_parent_error(self, name: str) -> FormatError:
        parent = next(parent for parent in self.parents[name] if not self.states[parent])
        cause = f"{name!r} has a table, but its parent {parent!r} has neither states nor ascending intervals."
        return self.make_node_error(name, cause)

    def _validate_names(
        self, location: Any, validate: Callable[[object, str], object], names: object, name: str
    ) -> None:
        """Call `validate` on `names`, and add the line number to its error."""
        try:
            validate(names, repr(name))
        except ModelError as error:
            raise self.make_error(location, str(error)) from None

    def _build_tables(self) -> dict[str, Table]:
        """Return the normalized table of each variable, as read-only views of one array."""
        values, start = self._parse_values(), 0
        widths = set()
        for name, shape, size, layout in self._tables:
            if layout in _TRANSPOSED_LAYOUTS and len(shape) > 1:
                _transpose_to_child_fastest(values[start : start + size], shape, layout)
            elif layout is AMBIGUOUS_PARENT_ORDER and len(shape) > 2:
                self._check_parent_order(name, values[start : start + size], shape)
            widths.add(shape[-1])
            start += size
        self._normalize_tables(values, widths)
        values.setflags(write=False)  # the tables share its memory, and inherit its flag
        tables, start = {}, 0
        for name, shape, size, _ in self._tables:
            tables[name] = values[start : start + size].reshape(shape)
            start += size
        return tables

    def _check_parent_order(self, name: str, values: Table, shape: list[int]) -> None:
        """Raise `FormatError` unless both parent orders give the same table."""
        transposed = values.copy()
        _transpose_to_child_fastest(transposed, shape, FIRST_PARENT_FASTEST)
        if not np.array_equal(values, transposed, equal_nan=True):
            cause = f"the table of {name!r} depends on whether its first or last parent changes fastest."
            raise self.make_error(self._locations[name], f"{cause} {self.parent_order_advice}")

    def _normalize_tables(self, values: Table, widths: set[int]) -> None:
        row_widths: int | NDArray[np.intp] = max(widths)
        if len(widths) > 1:
            row_widths = np.array([shape[-1] for _, shape, _, _ in self._tables]).repeat(
                self._get_row_counts()
            )
        try:
            normalize_rows(values, row_widths, check_digits=True)
        except InvalidRowError:
            self._normalize_irregular_rows(values, np.broadcast_to(row_widths, sum(self._get_row_counts())))

    def _normalize_irregular_rows(self, values: Table, widths: NDArray[np.intp]) -> None:
        """Normalize weights, zero rows and sums that rounding cannot explain, with notes."""
        if self._allows_weights:
            is_zero = ~np.logical_or.reduceat(values != 0, widths.cumsum() - widths)
            values[is_zero.repeat(widths)] = (1 / widths[is_zero]).repeat(widths[is_zero])
            self._uniform_names += self._get_table_names(is_zero)
        original = values.clip(min=0)
        try:
            is_weighted = normalize_rows(values, widths, weights=self._allows_weights)
        except InvalidRowError as error:
            raise self._make_row_error(
                *_locate_in_segments(self._get_row_counts(), error.row), error.cause
            ) from None
        is_unexplained = find_unexplained_rows(original, widths)
        if is_weighted is not None:
            is_unexplained &= ~is_weighted
            names = format_names(self._get_table_names(is_weighted))
            self.notes.append(f"Rows of {names} do not sum to 1. They were read as weights, and normalised.")
        self._unexplained_names += self._get_table_names(is_unexplained)

    def _get_table_names(self, row_mask: NDArray[np.bool_]) -> list[str]:
        """Return the names of the tables that have a row in `row_mask`."""
        counts = self._get_row_counts()
        table_mask = np.logical_or.reduceat(row_mask, np.cumsum(counts) - counts)
        return [name for (name, *_), is_marked in zip(self._tables, table_mask, strict=True) if is_marked]

    def _get_row_counts(self) -> list[int]:
        return [size // shape[-1] for _, shape, size, _ in self._tables]

    def _parse_values(self) -> Table:
        """Return the concatenated entries of all tables, after validating their counts."""
        expected = self._group_sizes
        if isinstance(self._table_data[0], str):
            try:
                values, actual = parse_numbers(*self._table_data)
            except InvalidNumberError as error:
                raise self._make_number_error(
                    self._tables[self._locate_group(error.group)[0]][0], error
                ) from None
        else:
            values, actual = np.concatenate(self._table_data), [len(table) for table in self._table_data]
        if actual != expected:
            group_index = next(index for index, count in enumerate(expected) if actual[index] != count)
            index, row = self._locate_group(group_index)
            name, _, _, layout = self._tables[index]
            expected_count = format_large_integer(expected[group_index])
            cause = f"has {actual[group_index]:,} numbers, but the states require {expected_count}."
            if layout is DELIMITED_ROWS:
                raise self._make_row_error(index, row, cause)
            raise self.make_error(self._locations[name], f"the table of {name!r} {cause}")
        return values

    def _locate_group(self, position: int) -> tuple[int, int]:
        """Return the table index and the row of the semicolon-terminated group at `position`."""
        tables = zip(self._tables, self._get_row_counts(), strict=True)
        return _locate_in_segments(
            [count if layout is DELIMITED_ROWS else 1 for (*_, layout), count in tables], position
        )

    def _make_number_error(self, name: str, error: InvalidNumberError) -> FormatError:
        cause = f"the table of {name!r} holds {error.token!r}, which is not a number."
        return self.make_error(self._locations[name], cause, error.token)

    def _make_row_error(self, index: int, row: int, cause: str) -> FormatError:
        name, _, _, layout = self._tables[index]
        row_description = describe_row(
            {parent: self._get_row_labels(parent) for parent in self.parents[name]}, row
        )
        near = self._row_texts[name].split(";")[row].strip() + ";" if layout is DELIMITED_ROWS else ""
        return self.make_error(
            self._locations[name], f"in the table of {name!r}, {row_description} {cause}", near
        )


def describe_unexplained_rows(names: Sequence[str]) -> str:
    return (
        f"Rows of {format_names(names)} do not sum to 1, and rounding to the digits given cannot explain it. "
        "They were normalised: check them for a typing error."
    )


def make_index_labels(count: int) -> tuple[str, ...]:
    """Return the labels "0", "1", ... for variables or states that have no names."""
    return tuple([f"{index}" for index in range(count)])


def parse_number(text: str) -> float:
    """Return `text` as a float, or NaN if it is not a number."""
    try:
        return float(text)
    except ValueError:
        return nan


def make_bin_edges(bounds: Sequence[float]) -> tuple[float, ...] | None:
    """Return `Node.bins` for the intervals between `bounds`, or None if `bounds` is not monotonic.

    In NET, DNE and XDSL an interval includes its lower bound, and the highest also includes its upper bound.
    Two equal bounds make a point interval, whose value the adjacent intervals exclude.
    """
    is_descending = bounds[0] > bounds[-1]
    ascending = bounds[::-1] if is_descending else bounds
    edges = [make_edge(ascending[0], inclusive=False)]
    edges += [make_edge(high, inclusive=low == high) for low, high in pairwise(ascending[:-1])]
    edges.append(ascending[-1])
    if not all(low < high for low, high in pairwise(edges)):
        return None
    if not is_descending and (edges[0], edges[-1]) == (-inf, inf):
        return tuple(edges[1:-1])
    edges[0], edges[-1] = max(edges[0], -sys.float_info.max), min(edges[-1], sys.float_info.max)
    return tuple(edges[::-1] if is_descending else edges)


def select_agrum_layout(
    builder: NetworkBuilder, format: str, has_signature: bool, dialect: str | None
) -> str:
    """Return the table layout of a UAI or XDSL file. `dialect` is "agrum", "standard" or None.

    aGrUM writes both formats with the first parent fastest, contrary to their specifications. It also reads
    them that way, so a file that it only loaded and saved has its signature but the standard order.
    """
    if dialect == "agrum":
        return FIRST_PARENT_FASTEST
    if dialect is not None or not has_signature:
        return CHILD_FASTEST
    builder.parent_order_advice = (
        f"aGrUM wrote this file, and uses both. Pass format='{format}-agrum' if the network was built or "
        f"learned in aGrUM, or loaded from another format. Pass format='{format}-standard' if aGrUM only "
        f"loaded another tool's {format.upper()} file and saved it again."
    )
    return AMBIGUOUS_PARENT_ORDER


def _transpose_to_child_fastest(values: Table, shape: list[int], layout: str) -> None:
    """Reorder one table's `values` in place, from `layout` to `CHILD_FASTEST`."""
    if layout is CHILD_SLOWEST:
        values[:] = values.reshape(shape[-1], -1).T.flatten()
    else:
        values[:] = values.reshape(*shape[-2::-1], -1).transpose(*range(len(shape) - 2, -1, -1), -1).flatten()


def _locate_in_segments(counts: list[int], position: int) -> tuple[int, int]:
    """Return the index of the segment that contains `position`, and the offset within it."""
    index = int(np.cumsum(counts).searchsorted(position, side="right"))
    return index, position - sum(counts[:index])
