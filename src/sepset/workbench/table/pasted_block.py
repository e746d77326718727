"""Alignment of a block of cells, pasted from a spreadsheet or from GeNIe, with the rows of a grid.

A block has a line for each row of the grid, and optionally a header, label columns and totals. GeNIe's
layout is the transpose of that. Both orientations are read, and the one with more valid rows is selected.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from math import isclose, nan
from typing import Any, NamedTuple

from sepset.drawing.labels import get_state_labels
from sepset.errors import format_names, suggest_choices
from sepset.formats.label_index import TOTAL_LABELS, LabelIndex, fold_label
from sepset.model.cpds.noisy import NoisyGate
from sepset.model.cpds.table import InvalidRowError
from sepset.model.utility_node import UtilityNode
from sepset.network.definition import NetworkDefinition
from sepset.workbench.errors import RequestError
from sepset.workbench.table.grid import Grid
from sepset.workbench.table.grid_input import is_number, parse_cell

type _Line = Sequence[str]
type _Rows = dict[int, list[str | None]]  # by row index. None leaves a cell unchanged

_GENIE_UTILITY_HEADING = "Value"
_MAX_CELL_COUNT = 1_000_000
_ROUNDED_SUM_TOLERANCE = 0.011  # relative, for probabilities that were rounded to two decimals


class PastedBlock(NamedTuple):
    rows: _Rows
    notes: list[str]


class _BlockReading(NamedTuple):
    """One interpretation of a block."""

    rows: _Rows
    has_header: bool
    has_row_labels: bool
    notes: list[str]


def align_pasted_text(
    network: NetworkDefinition[Any], grid: Grid, text: str, target_rows: Sequence[int], first_column: int
) -> PastedBlock:
    """Map the cells of pasted `text` to `target_rows` of `grid`, starting at `first_column`.

    If the text has a header or row labels, they determine the columns or rows instead.
    """
    lines = _split_cells(text)
    reader = _BlockReader(network, grid, target_rows, first_column)
    if not (block := [line for line in lines if any(line)]):
        raise RequestError("There is nothing to paste.")
    transposed_block = list(zip_longest(*block, fillvalue=""))
    upright, upright_error = reader.select_reading(lines)
    transposed, transposed_error = reader.select_reading(transposed_block)
    has_text = any(cell and not is_number(cell) for line in block for cell in line)
    if transposed and not reader.is_plausible_transpose(transposed, has_text):
        transposed = None
    if upright and transposed:
        advantage = reader.score_reading(transposed) - reader.score_reading(upright)
        is_fully_labelled = has_text and transposed.has_header and transposed.has_row_labels
        if not advantage and is_fully_labelled and _to_numbers(upright.rows) != _to_numbers(transposed.rows):
            raise RequestError(
                f"The pasted block is ambiguous: its labels fit {grid.node.name} both across and down, and "
                "its sums do not show whether a row or a column is a distribution. Paste the numbers without "
                "labels, with one line for each row of the table."
            )
        transposed = transposed if advantage > 0 else None
    if transposed:
        note = "The pasted block was transposed: each of its columns was read as one row."
        return PastedBlock(transposed.rows, [note, *transposed.notes])
    if upright:
        return PastedBlock(upright.rows, upright.notes)
    is_transposed = reader.count_headings(transposed_block) > reader.count_headings(block)
    raise RequestError((is_transposed and transposed_error) or upright_error)


def _split_cells(text: str) -> list[_Line]:
    """Split `text` at tabs, as spreadsheets write it, or else at semicolons, commas or spaces."""
    text = text.removeprefix("\ufeff")
    # Any other comma is a decimal comma.
    is_comma_separated = "," in text and re.search(r"\.|,[^,\s;]*,|,[^\W\d]|[^\W\d],", text)
    delimiter = "\t" if "\t" in text else ";" if ";" in text else "," if is_comma_separated else None
    try:
        lines = (
            list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True))
            if delimiter
            else [re.split(r",?\s+(?![\s%])", line.strip()) for line in text.splitlines()]
        )
    except csv.Error as error:
        raise RequestError(f"The pasted text is not a block of cells: {error}.") from None
    if len(lines) * max(map(len, lines), default=0) > _MAX_CELL_COUNT:
        raise RequestError(f"A pasted block can have at most {_MAX_CELL_COUNT:,} cells. Paste it in parts.")
    return [[cell.strip() for cell in line] for line in lines]


def _to_number(cell: str | None) -> float:
    try:
        return parse_cell(cell or "")
    except InvalidRowError:
        return nan


def _to_numbers(rows: _Rows) -> dict[int, list[str]]:
    """Return `rows` in a form that is equal for equal numbers, however they are written."""
    return {index: [repr(_to_number(cell)) for cell in cells] for index, cells in rows.items()}


def _has_sum(cells: Sequence[str | None], total: float) -> bool:
    return isclose(sum(map(_to_number, cells)), total, rel_tol=_ROUNDED_SUM_TOLERANCE)


def _is_total_label(cell: str) -> bool:
    return fold_label(cell).removesuffix(":") in (*TOTAL_LABELS, "σ", "∑")


def _index_labels(names: Sequence[str], titles: Sequence[str]) -> LabelIndex:
    return LabelIndex(names, titles, [name.replace("_", " ") for name in names])


class _BlockReader:
    """Reads blocks that have one line for each row of `grid`."""

    def __init__(
        self, network: NetworkDefinition[Any], grid: Grid, target_rows: Sequence[int], first_column: int
    ) -> None:
        def index_states(name: str, states: Sequence[str]) -> LabelIndex:
            titles = dict(zip(network[name].states, get_state_labels(network[name]), strict=True))
            return _index_labels(states, [titles.get(state, state) for state in states])

        def index_variables(names: Sequence[str]) -> LabelIndex:
            return _index_labels(names, [(name in network and network[name].title) or name for name in names])

        self._grid, self._target_rows, self._first_column = grid, target_rows, first_column
        self._width = len(grid.columns)
        self._columns = index_states(grid.node.name, grid.columns)
        if isinstance(grid.node, UtilityNode):
            self._columns = _index_labels(grid.columns, [_GENIE_UTILITY_HEADING, *grid.columns[1:]])
        self._headings = index_variables(grid.headings)
        self._parents = index_variables(list(grid.parent_states))
        self._states = {name: index_states(name, states) for name, states in grid.parent_states.items()}

    # The choice among readings

    def select_reading(self, lines: Sequence[_Line]) -> tuple[_BlockReading | None, str]:
        """Return the best reading of `lines`, if there is one, and the first error message."""
        readings, messages = [], []
        for candidate, notes in self._list_candidates(lines):
            try:
                reading = self._read_lines(candidate)
                readings.append(reading._replace(notes=reading.notes + notes))
            except RequestError as error:
                messages.append(str(error))
        return max(readings, key=self.score_reading, default=None), next(iter(messages), "")

    def _list_candidates(self, lines: Sequence[_Line]) -> Iterator[tuple[Sequence[_Line], list[str]]]:
        """Yield `lines` and, if their last column may hold unlabelled totals, the lines without it."""
        yield lines, []
        numeric = [line[-self._width - 1 :] for line in lines if line and is_number(line[-1])]
        are_totals = [
            len(line) > self._width and _has_sum(line[:-1], _to_number(line[-1])) for line in numeric
        ]
        if self._grid.rows_sum_to_one and numeric and all(are_totals):
            length = max(map(len, lines)) - 1
            yield [line[:length] for line in lines], ["The pasted totals were left out."]

    def score_reading(self, reading: _BlockReading) -> float:
        """Return the fraction of rows that are valid, as probabilities or as percentages."""
        rows = reading.rows.values()
        if self._grid.rows_sum_to_one:
            return sum(_has_sum(row, 1) or _has_sum(row, 100) for row in rows) / len(rows)
        return sum(all(is_number(cell or "") for cell in row) for row in rows) / len(rows)

    def is_plausible_transpose(self, reading: _BlockReading, has_text: bool) -> bool:
        """Return whether labels, or else sums, indicate that the `reading` of a transposed block is meant."""
        if has_text and (reading.has_header or reading.has_row_labels):
            return True
        if not self._grid.rows_sum_to_one or any(None in row for row in reading.rows.values()):
            return False
        # In a grid of several rows, a single column holds the probabilities of one state.
        return len(self._grid.values) == 1 or (len(reading.rows) > 1 and self.score_reading(reading) == 1)

    def count_headings(self, lines: Sequence[_Line]) -> int:
        """Return the largest number of distinct column and parent names on one line."""
        return max(
            sum(len({*map(index.find_text, texts)} - {None}) for index in (self._columns, self._headings))
            for line in lines
            for texts in [[cell for cell in line if cell and not is_number(cell)]]
        )

    # One reading

    def _read_lines(self, lines: Sequence[_Line]) -> _BlockReading:
        header, lines = self._split_header(lines)
        lines = [line for line in lines if not self._is_totals_line(line)]
        cells_by_column = list(zip_longest(header, *lines, fillvalue=""))
        used = [index for index, cells in enumerate(cells_by_column) if any(cells[1:])]
        if not used:
            raise RequestError("The pasted block has headings, but no numbers.")
        header, *lines = [[*line, *[""] * (len(cells_by_column) - len(line))] for line in (header, *lines)]
        label_count, notes = len(self._grid.headings), []
        value_indices: Sequence[int | None]
        if has_header := any(header):
            value_indices = self._find_value_columns(header)
            others = [index for index in used if index not in value_indices]
            label_indices, ignored = self._find_label_columns(header, others)
            notes = [f"The pasted cells under {format_names(ignored)} were left out."] if ignored else []
        elif label_count and len(used) == label_count + self._width:
            label_indices, value_indices = used[:label_count], used[label_count:]
        else:
            label_indices, indices = [], range(used[0], used[-1] + 1)
            self._check_size(lines, len(indices), self._width - self._first_column)
            value_indices = [*[None] * self._first_column, *indices, *[None] * self._width][: self._width]
        values = [[None if index is None else line[index] for index in value_indices] for line in lines]
        if label_indices:
            rows = self._align_by_labels([[line[index] for index in label_indices] for line in lines], values)
        else:
            self._check_size(values, self._width, self._width)
            rows = self._align_by_position(values)
        _reject_text(list(rows.values()))
        return _BlockReading(rows, has_header, bool(label_indices), notes)

    def _split_header(self, lines: Sequence[_Line]) -> tuple[_Line, Sequence[_Line]]:
        """Return the header, which is empty if there is none, and the lines below it or below any titles."""
        start, partial_header = 0, None
        has_several_columns = any(sum(map(bool, line)) > 1 for line in lines)
        for index, line in enumerate(lines):
            if self._is_header(line, lines, index):
                return line, lines[index + 1 :]
            if any(map(is_number, line)):
                break
            cell_count = sum(map(bool, line))
            if (cell_count == 1 and has_several_columns) or (
                start and not cell_count
            ):  # a title, or below one
                start = index + 1
            elif any(self._headings.find_text(cell) is not None for cell in line):
                partial_header = line
        if partial_header:
            indices = self._find_value_columns(partial_header)
            absent = [name for name, index in zip(self._grid.columns, indices, strict=True) if index is None]
            raise RequestError(f"The pasted block has no heading for {format_names(absent)}.")
        return [], lines[start:] if start < len(lines) else lines

    def _is_header(self, line: _Line, lines: Sequence[_Line], index: int) -> bool:
        """Return whether `line`, which has `index` in `lines`, names every column.

        Numeric states such as 0 and 1 are ambiguous. They count as a header only beside text or a blank cell,
        or if the lines below are as many as the grid's rows.
        """
        if None in self._find_value_columns(line):
            return False
        return not all(map(is_number, line)) or sum(map(any, lines[index + 1 :])) == len(self._grid.values)

    def _find_value_columns(self, header: _Line) -> list[int | None]:
        """Return the index in `header` of each of the grid's columns. A repeated name counts where last."""
        indices = {self._columns.find_text(cell): index for index, cell in enumerate(header) if cell}
        return [indices.get(column) for column in range(self._width)]

    def _find_label_columns(self, header: _Line, indices: list[int]) -> tuple[list[int], list[str]]:
        """Return the column among `indices` for each heading, and the names of the ignored columns."""
        columns: dict[int, int] = {}  # by the index of the heading
        unnamed = []
        for index in indices:
            if (heading := self._headings.find_text(header[index])) is not None and heading not in columns:
                columns[heading] = index
            elif heading is not None or self._columns.find_text(header[index]) is not None:
                raise RequestError(f"The pasted block has the heading {header[index]!r} twice. Keep one.")
            elif not _is_total_label(header[index]):
                unnamed.append(index)
        headings = self._grid.headings
        missing = [heading for heading in range(len(headings)) if heading not in columns]
        names = [header[index] for index in unnamed if header[index]]
        if not missing or not (columns or unnamed):
            return [columns[heading] for heading in sorted(columns)], names
        # A single unknown name is a caption. With more, the order of the columns would be a guess.
        if len(unnamed) != len(missing) or (names and len(missing) > 1):
            unknown = f" It has {format_names(names)}, which the table does not." if names else ""
            absent = format_names([headings[heading] for heading in missing])
            raise RequestError(f"The pasted block has no heading for {absent}.{unknown}")
        columns |= zip(missing, unnamed, strict=True)
        return [columns[heading] for heading in sorted(columns)], []

    def _is_totals_line(self, line: _Line) -> bool:
        label = next(filter(None, line), "")
        indices = (self._parents, *self._states.values())
        return _is_total_label(label) and all(index.find_text(label) is None for index in indices)

    def _check_size(self, lines: Sequence[Sequence[str | None]], width: int, max_width: int) -> None:
        height = sum(map(any, lines))
        if height > len(self._target_rows) or width > max_width:
            raise RequestError(
                f"The pasted block is {height:,} by {width:,}, but from this cell the grid is only "
                f"{len(self._target_rows):,} by {max_width:,}. Headings must name all of the columns "
                f"{format_names(self._grid.columns)}."
            )

    def _align_by_position(self, values: list[list[str | None]]) -> _Rows:
        """Skip one target row for each blank line. If the rows are too few, blank lines are separators."""
        offsets = [offset for offset, cells in enumerate(values) if any(cells)]
        fits = not offsets or offsets[-1] < len(self._target_rows)
        return {
            self._target_rows[offset if fits else rank]: values[offset] for rank, offset in enumerate(offsets)
        }

    def _align_by_labels(self, labels: list[list[str]], values: list[list[str | None]]) -> _Rows:
        """Find each line's row. A blank label repeats the one above, as in a merged cell."""
        rows: _Rows = {}
        current = [""] * len(self._grid.headings)
        for line_labels, cells in zip(labels, values, strict=True):
            current = [label or above for label, above in zip(line_labels, current, strict=True)]
            if not any(cells):
                continue
            try:
                row = self._find_row(current)
            except RequestError:
                if any(is_number(cell or "") for cell in cells):
                    raise
                continue  # units, remarks or a repeated header
            if row in rows:
                raise RequestError(f"Two rows with the same labels were pasted: {format_names(current)}.")
            rows[row] = cells
        return rows

    def _find_row(self, labels: list[str]) -> int:
        if not isinstance(getattr(self._grid.node, "gate", None), NoisyGate):
            pairs = zip(self._grid.headings, labels, strict=True)
            return self._grid.find_row_by_labels([self._resolve_state(*pair) for pair in pairs])
        if self._parents.find_text(labels[0]) is None and fold_label(labels[0]).strip("()") == "leak":
            return self._grid.find_row_by_parents({})
        cause = _resolve_label(self._parents, labels[0], f"a cause of {self._grid.node.name}")
        return self._grid.find_row_by_parents({cause: self._resolve_state(cause, labels[1])})

    def _resolve_state(self, parent: str, text: str) -> str:
        return _resolve_label(self._states[parent], text, f"a state of {parent}")


def _resolve_label(index: LabelIndex, text: str, description: str) -> str:
    if (position := index.find_text(text)) is None:
        suggestion = suggest_choices(text, index.labels)
        raise RequestError(f"The pasted label {text!r} is not {description}. {suggestion}")
    return index.labels[position]


def _reject_text(rows: list[list[str | None]]) -> None:
    """Raise if a whole row or column is text, which means unrecognised labels and not a mistyped number."""
    if not rows:
        raise RequestError("The pasted block has headings, but no numbers.")
    for cells in (*rows, *(zip(*rows, strict=True) if len(rows) > 1 else ())):
        if (texts := [cell for cell in cells if cell]) and not any(map(is_number, texts)):
            raise RequestError(
                f"The pasted cells {format_names(texts)} are not numbers, and not a complete set of this "
                "table's headings or labels."
            )
