"""Parsing and validation of the cells that a user enters in a grid."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from sepset.errors import ModelError
from sepset.model.cpds.table import InvalidRowError, Table, normalize_rows
from sepset.workbench.errors import BadRowsError
from sepset.workbench.table.grid import Grid
from sepset.workbench.table.number_input import (
    NUMBER_PATTERN,
    THOUSANDS_PATTERN,
    parse_finite_number,
    parse_number,
)

type Cell = float | str | None  # None keeps the current value
type CellRows = Mapping[int, Sequence[Cell]]  # by row index
type BalanceMode = Literal["exact", "refuse", "normalise", "complete"]

_MAX_REPORTED_ROWS = 500
_EXACT_SUM_TOLERANCE = 1e-12


def is_number(cell: str) -> bool:
    """Return whether `cell` has the syntax of a number, whatever its sign."""
    return bool(NUMBER_PATTERN.fullmatch(unicodedata.normalize("NFKC", cell).strip()))


def parse_cell(cell: float | str) -> float:
    """Parse a non-negative number such as 0.3, 0,3, 30% or 3/10."""
    value = parse_number(cell)
    if not 0 <= value < 1e100:
        description = "an empty cell" if cell == "" else repr(cell)
        raise InvalidRowError(0, f"holds {description}. Use a number from 0 to 1, such as 0.3, 30% or 3/10.")
    return value


def apply_rows(grid: Grid, rows: CellRows, balance: BalanceMode) -> Table:
    """Return a copy of `grid.values` with `rows` applied, or raise `BadRowsError`.

    `balance` selects the treatment of a row whose sum is not 1: "exact" rejects it, "refuse" rejects it
    unless it is within the library's tolerance, "normalise" scales it, and "complete" scales its None cells.
    """
    values, problems = grid.values.copy(), []
    for index, cells in rows.items():
        if not 0 <= index < len(values) or len(cells) != len(grid.columns):
            raise ModelError(
                f"The grid has {len(values):,} rows, indexed from 0, of {len(grid.columns)} cells."
            )
        row, total = values[index], None
        try:
            if not grid.holds_probabilities:
                _fill_real_row(row, cells, grid.columns)
                continue
            row[:] = [old if cell is None else parse_cell(cell) for old, cell in zip(row, cells, strict=True)]
            if row.max() > 1 and (ambiguous := list(filter(THOUSANDS_PATTERN.fullmatch, map(str, cells)))):
                raise InvalidRowError(
                    0, f"holds {ambiguous[0]!r}, whose comma may be a thousands separator. Remove it."
                )
            total = float(row.sum())
            if not grid.rows_sum_to_one:
                if total > 1:
                    raise InvalidRowError(0, f"holds {total:g}. Use a number from 0 to 1.")
                continue
            if balance == "exact" and abs(total - 1) > _EXACT_SUM_TOLERANCE:
                raise InvalidRowError(0, f"sums to {total:.12g}. Make it sum to 1.")
            if balance == "complete":
                _scale_free_cells(row, np.array([cell is None for cell in cells]))
            normalize_rows(row, len(row), weights=balance == "normalise", check_digits=True)
        except InvalidRowError as error:
            message = f"{grid.describe_row(index)} {error.cause}"
            problems.append({"index": index, "sum": total, "problem": message})
    if problems:
        suffix = f" Other invalid rows: {len(problems) - 1:,}." if len(problems) > 1 else ""
        raise BadRowsError(f"{problems[0]['problem']}{suffix}", rows=problems[:_MAX_REPORTED_ROWS])
    return values


def _fill_real_row(row: Table, cells: Sequence[Cell], columns: Sequence[str]) -> None:
    """Write the parameters of a regression into `row`."""
    for index, (cell, column) in enumerate(zip(cells, columns, strict=True)):
        try:
            row[index] = row[index] if cell is None else parse_finite_number(cell)
        except ModelError as error:
            raise InvalidRowError(0, f"is invalid in the column {column!r}. {error}") from None
        if column == "std" and row[index] < 0:
            raise InvalidRowError(0, f"holds {cell}, but a standard deviation cannot be negative.")


def _scale_free_cells(row: Table, is_free: NDArray[np.bool_]) -> None:
    """Scale the free cells in place so that `row` sums to 1, unless the others already exceed 1."""
    remainder = 1 - row[~is_free].sum()
    if is_free.any() and remainder > -_EXACT_SUM_TOLERANCE:
        weights = row[is_free] if row[is_free].any() else np.ones(is_free.sum())
        row[is_free] = max(remainder, 0) * weights / weights.sum()
