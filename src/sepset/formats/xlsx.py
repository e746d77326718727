"""Workbooks that a domain expert can fill in. XlsxWriter writes them, and python-calamine reads them.

The sheet "Variables" has a row for each variable, with its states, parents and annotations, and the name of
the sheet that holds its CPT. That sheet has a column for each parent and each state. The optional sheet
"Network" holds the name, description and cases. Rows and columns are found by label, never by position.
"""

import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import count, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from sepset.errors import DataError, FormatError, ModelError, TooLarge, format_names, suggest_choices
from sepset.formats.label_index import TOTAL_LABELS, LabelIndex, fold_label
from sepset.formats.numeric_text import report_expanded_gates
from sepset.model import Node
from sepset.model.annotations import ANNOTATION_NAMES
from sepset.model.cpds.table import InvalidRowError, ParentStates, Table, describe_row, normalize_rows
from sepset.model.labels import validate_states
from sepset.network import Network
from sepset.tables.reading.options import ReaderOptions
from sepset.tables.reading.workbook import format_cell, load_sheet, open_workbook, read_merged_cells

type _Cell = str | float | None

_VARIABLES_SHEET, _NETWORK_SHEET = "Variables", "Network"
_FIELD_COLUMNS = ("Order", "Variable", "Sheet", "Title", "Description", "X", "Y", "Annotations")
_REQUIRED_COLUMNS = ("Variable", "State 1")
_NETWORK_COLUMNS = ("Name", "Description", "Cases")
_NUMBER_PATTERN = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d{1,3})?)\s*(%?)")

_MAX_WRITTEN_CELLS = 2_000_000  # so that the file unpacks to less than the default `max_bytes`
_MAX_READ_CELLS = 10_000_000
_MAX_STATES = 16_000  # a sheet has 16,384 columns
_MAX_CELL_LENGTH, _MAX_SHEET_NAME_LENGTH = 32_767, 31  # Excel's


# Text in cells


def _needs_quotes(text: str) -> bool:
    """Return whether `text` would change in a cell. XlsxWriter takes text in `<r>` tags for XML."""
    is_plain = text == text.strip() and text.replace("\n", "").isprintable() and not text.startswith("<r>")
    return not is_plain or _read_text(text) != text


def _read_text(cell: object) -> str:
    """Return a cell's text without outer whitespace. A JSON string is decoded if it needed its quotes."""
    text = format_cell(cell).strip()
    if text.startswith('"'):
        with suppress(ValueError):
            if _needs_quotes(decoded := json.loads(text)):
                return str(decoded)
    return text


def _parse_number(cell: object) -> float | None:
    """Return the value of a numeric cell, or of text such as "0,25" or "25%". Otherwise return None."""
    if isinstance(cell, float | int) and not isinstance(cell, bool):
        return float(cell)
    if not isinstance(cell, str) or not (match := _NUMBER_PATTERN.fullmatch(cell.strip())):
        return None
    number = float(match[1].replace(",", "."))
    return _convert_percentage(number) if match[2] else number


def _convert_percentage(number: float) -> float:
    """Divide by 100 in decimal, so that 7% is exactly the float 0.07."""
    return float(Decimal(f"{number:.15g}") / 100)


def _list_table_headers(parents: Iterable[str], states: Sequence[str]) -> list[str]:
    """Return the column labels of a CPT's sheet. A parent that is named like a state gets a suffix."""
    folded_states = set(map(fold_label, states))
    return [
        *(f"{name} (parent)" if fold_label(name) in folded_states else name for name in parents),
        *states,
    ]


# Reading


class _CellIndex(LabelIndex):
    """A `LabelIndex` that looks up cells of any type."""

    def find_index(self, cell: object) -> int | None:
        return self.find_text(_read_text(cell))


class _Sheet:
    """The non-empty rows of a sheet, by zero-based row index."""

    def __init__(self, name: str, cells: list[list[Any]]) -> None:
        self.name, self.header_row = name, 0
        self.rows = {index: row for index, row in enumerate(cells) if row.count("") < len(row)}

    def build_error(self, cause: str, row: int, *columns: int) -> FormatError:
        """Return an error that is located at the cell, or the range of cells, in `row` and `columns`."""
        cells = ":".join(
            f"{_format_column(column)}{row + 1}" for column in sorted({min(columns), max(columns)})
        )
        return FormatError(f"sheet {self.name!r}, cell{'s' * (':' in cells)} {cells}: {cause}")

    def remove_header(self, labels: Sequence[str], required: Sequence[str]) -> dict[str, int]:
        """Remove the rows up to the first that has all `required` labels. Return the column of each label."""
        label_index, best_row, best_columns = _CellIndex(labels), 0, dict[str, int]()
        for row, cells in self.rows.items():
            matches = [
                (labels[index], column)
                for column, cell in enumerate(cells)
                if (index := label_index.find_index(cell)) is not None
            ]
            columns = dict(matches)
            if all(label in columns for label in required):
                for label, column in matches:
                    if columns[label] != column:
                        raise self.build_error(f"two columns are labelled {label!r}. Keep one.", row, column)
                self.rows = {index: cells for index, cells in self.rows.items() if index > row}
                self.header_row = row
                return columns
            if len(columns) > len(best_columns):
                best_row, best_columns = row, columns
        absent = format_names([label for label in required if label not in best_columns])
        cause = f"the header has no column for {absent}. Add it, or correct its label."
        raise self.build_error(cause, best_row, *(best_columns.values() or [0]))


def _format_column(index: int) -> str:
    """Return the letters of the column with the zero-based `index`."""
    return (_format_column(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


class _Record:
    """One row of the sheet "Variables", or of the sheet "Network"."""

    def __init__(self, sheet: _Sheet, row: int, columns: Mapping[str, int]) -> None:
        self._sheet, self._row, self._columns = sheet, row, columns

    def build_error(self, label: str, cause: object) -> FormatError:
        columns = [self._columns[label]] if label in self._columns else self._columns.values()
        return self._sheet.build_error(str(cause), self._row, *columns)

    def _get_cell(self, label: str) -> object:
        return self._sheet.rows[self._row][self._columns[label]] if label in self._columns else ""

    def read_text(self, label: str) -> str:
        return _read_text(self._get_cell(label))

    def read_number(self, label: str) -> float | None:
        if (number := _parse_number(self._get_cell(label))) is None and (text := self.read_text(label)):
            raise self.build_error(label, f"{label} must be a number, but is {text!r}.")
        return number

    def read_list(self, prefix: str) -> dict[str, str]:
        """Return the non-empty cells of numbered columns, such as "State 1", by label and in order."""
        labels = sorted(
            (label for label in self._columns if label.startswith(prefix)),
            key=lambda label: (len(label), label),
        )
        return {label: text for label in labels if (text := self.read_text(label))}

    def read_object(self, label: str) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(self.read_text(label) or "{}"), dict):
                return value
        raise self.build_error(label, f"{label} must be a JSON object, or empty.")


class _ParsedWorkbook:
    """A `ParsedFile` for a workbook."""

    def __init__(self, data: bytes, max_bytes: int) -> None:
        self.notes: list[str] = []
        self._data, self._max_bytes, self._cell_count = data, max_bytes, 0
        self._table_sheet_names: set[str] = set()

    def build_network(self) -> Network:
        try:
            with open_workbook(self._data, ReaderOptions(max_bytes=self._max_bytes)) as (self._book, _):
                self._sheet_index = _CellIndex(self._book.sheet_names)
                return Network(self._read_nodes(), **self._read_network_fields())
        except DataError as error:
            raise FormatError(str(error)) from None

    def has_variables_header(self) -> bool:
        with (
            suppress(DataError, FormatError),
            open_workbook(self._data, ReaderOptions(max_bytes=self._max_bytes)) as (self._book, _),
        ):
            self._sheet_index = _CellIndex(self._book.sheet_names)
            sheet = self._read_sheet(_VARIABLES_SHEET)
            return sheet is not None and bool(sheet.remove_header(_REQUIRED_COLUMNS, _REQUIRED_COLUMNS))
        return False

    def _read_sheet(self, name: str) -> _Sheet | None:
        if (index := self._sheet_index.find_index(name)) is None:
            return None
        sheet = load_sheet(self._book, name := self._sheet_index.labels[index])
        self._cell_count += prod(last_index + 1 for last_index in sheet.end or ())
        if self._cell_count > _MAX_READ_CELLS:
            raise FormatError(
                f"sheet {name!r}: the sheets span more than the limit of {_MAX_READ_CELLS:,} cells. "
                "Delete any cells far from the tables."
            )
        return _Sheet(name, read_merged_cells(sheet))

    def _read_network_fields(self) -> dict[str, Any]:
        if (sheet := self._read_sheet(_NETWORK_SHEET)) is None or sheet.name in self._table_sheet_names:
            return {}
        columns = sheet.remove_header(_NETWORK_COLUMNS, ["Name"])
        if not sheet.rows:
            return {}
        row = _Record(sheet, min(sheet.rows), columns)
        cases = row.read_object("Cases") or None
        return {"name": row.read_text("Name"), "description": row.read_text("Description"), "cases": cases}

    def _read_variable_rows(self) -> dict[str, _Record]:
        """Return the row of each variable, sorted by the column "Order". Rows without an order come last."""
        if (sheet := self._read_sheet(_VARIABLES_SHEET)) is None:
            raise FormatError(
                f"The workbook has no sheet {_VARIABLES_SHEET!r}, so it is not a network. "
                "Save any network as .xlsx for a template. To read a table of cases, use read_table."
            )
        numbers = range(1, max(map(len, sheet.rows.values()), default=0) + 2)
        labels = [
            *_FIELD_COLUMNS,
            *(f"{prefix} {number}" for prefix in ("State", "Parent") for number in numbers),
        ]
        columns = sheet.remove_header(labels, _REQUIRED_COLUMNS)
        rows: dict[str, _Record] = {}
        for row in (_Record(sheet, index, columns) for index in sheet.rows):
            name = row.read_text("Variable")
            if not name and row.read_list("State"):
                raise row.build_error("Variable", "the cell is empty. Enter the variable's name.")
            if name in rows:
                raise row.build_error("Variable", f"{name!r} is listed twice. Keep one row.")
            if name:
                rows[name] = row
        if not rows:
            raise FormatError(f"sheet {sheet.name!r} lists no variable.")
        orders = {name: row.read_number("Order") for name, row in rows.items()}
        return dict(sorted(rows.items(), key=lambda item: (orders[item[0]] is None, orders[item[0]] or 0)))

    def _read_nodes(self) -> list[Node]:
        rows, states, nodes = self._read_variable_rows(), {}, []
        for name, row in rows.items():
            try:
                states[name] = validate_states(list(row.read_list("State").values()), repr(name))
            except ModelError as error:
                raise row.build_error("State 1", error) from None
        variable_index = _CellIndex(list(rows))
        for name, row in rows.items():
            parent_states = {}
            for label, text in row.read_list("Parent").items():
                if (index := variable_index.find_index(text)) is None:
                    raise row.build_error(
                        label, f"there is no variable {text!r}. {suggest_choices(text, rows)}"
                    )
                parent_states[variable_index.labels[index]] = states[variable_index.labels[index]]
            if (sheet := self._read_sheet(sheet_name := row.read_text("Sheet") or name)) is None:
                suggestion = suggest_choices(sheet_name, self._sheet_index.labels)
                raise row.build_error("Sheet", f"there is no sheet {sheet_name!r}. {suggestion}")
            self._table_sheet_names.add(sheet.name)
            table = _read_table(sheet, states[name], parent_states)
            try:
                nodes.append(Node(name, states[name], table, list(parent_states), **_read_annotations(row)))
            except ModelError as error:
                raise row.build_error("Variable", error) from None
        return nodes


def read(data: bytes, max_bytes: int) -> _ParsedWorkbook:
    """Open the workbook `data`, which may unpack to at most `max_bytes`."""
    return _ParsedWorkbook(data, max_bytes)


def is_network_workbook(data: bytes, max_bytes: int) -> bool:
    """Return whether the workbook `data` has the sheet "Variables" with its header, unlike a data table."""
    return _ParsedWorkbook(data, max_bytes).has_variables_header()


def _read_annotations(row: _Record) -> dict[str, Any]:
    annotations = row.read_object("Annotations")
    for key in annotations.keys() - ANNOTATION_NAMES:
        raise row.build_error("Annotations", f"unknown key {key!r}. {suggest_choices(key, ANNOTATION_NAMES)}")
    position = row.read_number("X"), row.read_number("Y")
    return annotations | {
        "title": row.read_text("Title"),
        "description": row.read_text("Description"),
        "position": None if position == (None, None) else position,
    }


class _ParentColumn(NamedTuple):
    name: str
    states: _CellIndex
    column: int


def _find_row_index(
    sheet: _Sheet, row: int, parents: Sequence[_ParentColumn], has_numbers: bool
) -> int | None:
    """Return the row of the CPT that `row` of the sheet labels, or None if it holds a comment or totals."""
    cells, row_index = sheet.rows[row], 0
    for name, states, column in parents:
        if (index := states.find_index(cells[column])) is None:
            is_total = any(fold_label(str(cells[parent.column])) in TOTAL_LABELS for parent in parents)
            if is_total or not has_numbers:
                return None
            label = _read_text(cells[column])
            cause = f"{name!r} has no state {label!r}." if label else f"the state of {name!r} is empty."
            raise sheet.build_error(f"{cause} {suggest_choices(label, states.labels)}", row, column)
        row_index = row_index * len(states.labels) + index
    return row_index


def _read_table(sheet: _Sheet, states: tuple[str, ...], parent_states: ParentStates) -> Table:
    """Read a CPT. Other columns, such as totals or comments, are ignored: each row must sum to 1 without."""
    headers = _list_table_headers(parent_states, states)
    columns = list(map(sheet.remove_header(headers, headers).__getitem__, headers))
    parent_columns, state_columns = columns[: len(parent_states)], columns[len(parent_states) :]
    parents = [
        _ParentColumn(name, _CellIndex(parent_states[name]), column)
        for name, column in zip(parent_states, parent_columns, strict=True)
    ]
    # By index in the CPT: the row in the sheet, and its numbers.
    rows: dict[int, tuple[int, list[float]]] = {}
    for row, cells in sheet.rows.items():
        numbers = [_parse_number(cells[column]) for column in state_columns]
        has_numbers = numbers.count(None) < len(numbers)
        if (row_index := _find_row_index(sheet, row, parents, has_numbers)) is None:
            continue
        if row_index not in rows:
            rows[row_index] = row, _validate_numbers(sheet, row, state_columns, numbers)
        elif has_numbers:
            first_row = rows[row_index][0] + 1
            cause = f"{describe_row(parent_states, row_index)} is also in row {first_row}. Keep one."
            raise sheet.build_error(cause, row, *columns)
    shape = [*map(len, parent_states.values()), len(states)]
    if len(rows) < prod(shape[:-1]):
        absent = describe_row(parent_states, next(index for index in count() if index not in rows))
        next_row = max((row for row, _ in rows.values()), default=sheet.header_row) + 1
        raise sheet.build_error(f"{absent} is missing. Add it to the table.", next_row, *columns)
    values = np.array([rows[index][1] for index in range(len(rows))]).reshape(-1)
    try:
        normalize_rows(values, len(states), check_digits=True)
    except InvalidRowError as error:
        cause = f"{describe_row(parent_states, error.row)} {error.cause}"
        raise sheet.build_error(cause, rows[error.row][0], *state_columns) from None
    return values.reshape(shape)


def _validate_numbers(
    sheet: _Sheet, row: int, columns: Sequence[int], numbers: Sequence[float | None]
) -> list[float]:
    """Return the `numbers` in `columns` of `row` as fractions. A row that sums to 100 holds percentages."""
    values = []
    for column, number in zip(columns, numbers, strict=True):
        if number is None:
            text = _read_text(sheet.rows[row][column])
            cause = (
                f"{text!r} is not a number"
                if text
                else "the cell is empty, or a formula without a stored value"
            )
            raise sheet.build_error(f"{cause}. Enter a probability, such as 0.25 or 25%.", row, column)
        values.append(number)
    return list(map(_convert_percentage, values)) if abs(sum(values) - 100) <= 0.1 else values


# Writing


class _ExactFloat(float):
    """A float that XlsxWriter writes in full. It formats others with 16 digits, and some need 17."""

    def __format__(self, format_spec: str) -> str:
        return repr(self).upper().removesuffix(".0")


def write(network: Network, notes: list[str]) -> Iterator[bytes]:
    """Yield the workbook for `network`, with gates expanded to tables."""
    from xlsxwriter import Workbook

    report_expanded_gates(network, "XLSX", notes)
    _check_size(network)
    book = Workbook(stream := io.BytesIO(), {"in_memory": True})
    formats = {
        "header": book.add_format({"num_format": "@", "bold": True, "bottom": 1, "bg_color": "#E8ECF1"}),
        "text": book.add_format({"num_format": "@"}),  # so that editing a cell does not make it a formula
    }
    invalid_row_format = book.add_format({"bg_color": "#FFC7CE"})
    sheet_names = _assign_sheet_names(network.variables)
    _write_sheet(book, formats, _VARIABLES_SHEET, _iterate_variable_rows(network, sheet_names))
    fields = [network.name, network.description, _encode_object(network.cases)]
    _write_sheet(book, formats, _NETWORK_SHEET, [_NETWORK_COLUMNS, fields])
    for node, sheet_name in zip(network.nodes, sheet_names, strict=True):
        keys = product(*(network[parent].states for parent in node.parents))
        table = node.table.reshape(-1, len(node.states)).tolist()
        headers = _list_table_headers(node.parents, node.states)
        rows: list[Sequence[Any]] = [
            headers,
            *([*key, *row] for key, row in zip(keys, table, strict=True)),
        ]
        sheet = _write_sheet(book, formats, sheet_name, rows)
        first, last = len(node.parents), len(headers) - 1
        criteria = f"=ABS(SUM(${_format_column(first)}2:${_format_column(last)}2)-1)>0.001"
        rule = {"type": "formula", "criteria": criteria, "format": invalid_row_format}
        sheet.conditional_format(1, first, len(table), last, rule)
    book.close()
    yield stream.getvalue()


def _check_size(network: Network) -> None:
    cell_count = 0
    for node in network.nodes:
        row_count = prod(len(network[parent].states) for parent in node.parents)
        cell_count += row_count * (len(node.parents) + len(node.states))
        if cell_count > _MAX_WRITTEN_CELLS or len(node.states) > _MAX_STATES:
            raise TooLarge(
                f"The table of {node.name!r} does not fit in a workbook. The limits are "
                f"{_MAX_WRITTEN_CELLS:,} cells in all, and {_MAX_STATES:,} states. Save the network as JSON.",
                8.0 * cell_count,
                8.0 * _MAX_WRITTEN_CELLS,
            )


def _assign_sheet_names(variables: Iterable[str]) -> list[str]:
    """Return a valid sheet name for each variable. The names differ in more than their letter case."""
    used = set(map(fold_label, (_VARIABLES_SHEET, _NETWORK_SHEET, "History")))  # Excel reserves the last
    names = []
    for variable in variables:
        name = stem = (
            re.sub(r"[^\w .,()+-]|[^\0-\uffff]", "_", variable)[:_MAX_SHEET_NAME_LENGTH].strip() or "_"
        )
        numbers = count(2)
        while fold_label(name) in used:
            suffix = f" ({next(numbers)})"
            name = stem[: _MAX_SHEET_NAME_LENGTH - len(suffix)] + suffix
        used.add(fold_label(name))
        names.append(name)
    return names


def _iterate_variable_rows(network: Network, sheet_names: Sequence[str]) -> Iterator[list[_Cell]]:
    state_count = max((len(node.states) for node in network.nodes), default=1)
    parent_count = max([1, *(len(node.parents) for node in network.nodes)])
    yield [
        *_FIELD_COLUMNS[:2],
        *(f"State {number + 1}" for number in range(state_count)),
        *(f"Parent {number + 1}" for number in range(parent_count)),
        *_FIELD_COLUMNS[2:],
    ]
    for order, (node, sheet_name) in enumerate(zip(network.nodes, sheet_names, strict=True), 1):
        others = {
            key: value
            for key, value in node.annotations.items()
            if key not in ("title", "description", "position")
        }
        yield [
            order,
            node.name,
            *node.states,
            *[None] * (state_count - len(node.states)),
            *node.parents,
            *[None] * (parent_count - len(node.parents)),
            sheet_name,
            node.title,
            node.description,
            *(node.position or (None, None)),
            _encode_object(others),
        ]


def _encode_object(value: Mapping[str, Any]) -> str:
    return json.dumps(value, ensure_ascii=False, default=dict) if value else ""


def _write_sheet(book: Any, formats: Mapping[str, Any], name: str, rows: Iterable[Sequence[_Cell]]) -> Any:
    """Add a sheet whose first row is a header. A string is always stored as text, never as a formula."""
    sheet = book.add_worksheet(name)
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            if isinstance(cell, int | float):
                sheet.write_number(row, column, _ExactFloat(cell))
            elif cell:
                text = json.dumps(cell) if _needs_quotes(cell) else cell
                if len(text) > _MAX_CELL_LENGTH:
                    raise FormatError(
                        f"A cell holds at most {_MAX_CELL_LENGTH:,} characters, but {text[:40]!r}... has "
                        f"{len(text):,}. Save the network as JSON."
                    )
                sheet.write_string(row, column, text, formats["text" if row else "header"])
    sheet.freeze_panes(1, 0)
    sheet.autofit(300)  # the maximum column width, in pixels
    return sheet
