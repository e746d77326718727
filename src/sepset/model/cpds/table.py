"""Conditional probability tables (CPTs): row validation, size limits, and rows keyed by parent states.

A row that sums to 1 within float64 rounding is kept bit for bit. A row within `ROW_SUM_TOLERANCE` of 1 is
normalized if the rounding of its digits explains the difference. For example, three times 0.3333 is a rounded
distribution, but `[0.9999, 0.001]` is a typing error: no distribution rounds to those digits. A small
negative residue of float32 arithmetic becomes zero. Any other row is rejected.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from math import floor, inf, log10, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset.errors import ModelError, TooLarge, format_bytes, format_names
from sepset.model.labels import get_state_index

Table = NDArray[np.float64]
type ParentStates = Mapping[str, tuple[str, ...]]  # the states of each parent, in the order of the axes

ROW_SUM_TOLERANCE = 1e-3
MAX_TABLE_ENTRIES = 2**26  # for a table expanded from a compact form: 537 MB
MAX_PARENTS = 63  # NumPy arrays have at most 64 axes

_FLOAT64_SUM_TOLERANCE = 1e-13
_MIN_NEGATIVE_RESIDUE = -1e-6
_MAX_WEIGHT = 1e290  # so that a row's sum cannot overflow
_FLOAT32_EPSILON = 2.0**-23
_FLOAT32_DIGITS = 4  # with more significant digits, a computed float32 would often be taken for a typed one
_FLOAT64_DIGITS = 12  # significant digits that remain exact after a few operations, such as 1 - 0.3333
_MAX_TYPED_DIGITS = 7  # an entry with more significant digits was computed
_MIN_ROUNDED_DIGITS = 3  # an entry with fewer, such as 0.5, may have lost trailing zeros
_COMPUTED_ERROR = 5e-5  # the error of an entry in a float32 softmax over large logits


class InvalidRowError(Exception):
    """The row at index `row` is invalid. The caller, which can name the row, raises the public error."""

    def __init__(self, row: int, cause: str) -> None:
        self.row = row
        self.cause = cause


def normalize_rows(
    values: Table, widths: int | NDArray[np.intp], *, weights: bool = False, check_digits: bool = False
) -> NDArray[np.bool_] | None:
    """Validate and normalize concatenated rows in place. They may come from many tables.

    Args:
        values: The entries of all rows, as a one-dimensional array.
        widths: The length of every row, or of each.
        weights: Whether to normalize any row with a positive sum, instead of rejecting it.
        check_digits: Whether to reject a row within `ROW_SUM_TOLERANCE` unless rounding explains its sum.

    Returns:
        A mask of the rows that only `weights` made valid, or None if there are none.

    Raises:
        InvalidRowError: For the first invalid row.
    """
    starts = np.arange(0, len(values), widths) if isinstance(widths, int) else widths.cumsum() - widths
    min_value, max_value = _find_min_max(values)
    if not (min_value >= _MIN_NEGATIVE_RESIDUE and max_value < _MAX_WEIGHT):  # NaN fails both comparisons
        entry = int(np.argmin((values >= _MIN_NEGATIVE_RESIDUE) & (values < _MAX_WEIGHT)))
        row = int(np.searchsorted(starts, entry, side="right")) - 1
        raise InvalidRowError(
            row, f"holds {values[entry]:g}, which is not a probability. Use numbers from 0 to 1."
        )
    if min_value < 0:
        np.maximum(values, 0.0, out=values)
    sums = np.add.reduceat(values, starts)
    min_sum, max_sum = _find_min_max(sums)
    max_error = max(1.0 - min_sum, max_sum - 1.0)
    if max_error <= _FLOAT64_SUM_TOLERANCE:
        return None
    errors = np.abs(sums - 1.0)
    exceeds_tolerance = None
    if max_error > ROW_SUM_TOLERANCE + _FLOAT64_SUM_TOLERANCE:
        exceeds_tolerance = errors > ROW_SUM_TOLERANCE + _FLOAT64_SUM_TOLERANCE
        is_rejected = sums == 0 if weights else exceeds_tolerance
        if is_rejected.any():
            row = int(is_rejected.argmax())
            raise InvalidRowError(
                row, f"sums to {sums[row]:.6g}. Make it sum to 1, within {ROW_SUM_TOLERANCE}."
            )
    if (
        check_digits
        and not weights
        and not (isinstance(widths, int) and _is_coarsely_rounded(values, max_error / widths))
        and (is_unexplained := find_unexplained_rows(values, widths)).any()
    ):
        row = int(is_unexplained.argmax())
        raise InvalidRowError(row, describe_unexplained_sum(sums[row]))
    sums[errors <= _FLOAT64_SUM_TOLERANCE] = 1.0
    values /= sums.repeat(widths)
    return exceeds_tolerance


def _find_min_max(values: Table) -> tuple[float, float]:
    """Return the minimum and maximum. On a small array, `min` and `max` are several times slower."""
    return values.item(values.argmin()), values.item(values.argmax())


def describe_unexplained_sum(total: float) -> str:
    return f"sums to {total:.9g}, which rounding to the digits given cannot explain. Make it sum to 1."


def find_unexplained_rows(values: Table, widths: int | NDArray[np.intp]) -> NDArray[np.bool_]:
    """Mark the rows whose sum differs from 1 by more than decimal or floating-point rounding allows.

    Args:
        values: The finite entries of concatenated rows, not yet normalized.
        widths: The length of every row, or of each.
    """
    if isinstance(widths, int):
        widths = np.full(len(values) // widths, widths)
    errors = np.abs(np.add.reduceat(values, widths.cumsum() - widths) - 1.0) - widths * _FLOAT32_EPSILON
    is_unexplained: NDArray[np.bool_] = errors > 0
    if is_unexplained.any():
        values, widths, errors = (
            values[is_unexplained.repeat(widths)],
            widths[is_unexplained],
            errors[is_unexplained],
        )
        if _is_coarsely_rounded(values, float((errors / widths).max())):
            return np.zeros_like(is_unexplained)
        is_unexplained[is_unexplained] = errors > _compute_error_bounds(values, widths)
    return is_unexplained


def _is_coarsely_rounded(values: Table, entry_error: float) -> bool:
    """Return whether all `values` have so few decimals that rounding can cause `entry_error` in each.

    This is a sufficient condition for `_compute_error_bounds` to explain a row, and is much faster.
    """
    if entry_error <= _FLOAT32_EPSILON:
        return True
    decimals = floor(-log10(2 * entry_error))
    return decimals > 0 and not np.count_nonzero(values.round(decimals) != values)


def _compute_error_bounds(values: Table, widths: NDArray[np.intp]) -> Table:
    """Return the largest error in each row's sum that rounding its entries could have caused."""
    starts = widths.cumsum() - widths
    is_zero = values < 1e-30
    values = np.where(is_zero, 1.0, values.clip(max=1e30))
    exponents = np.floor(np.log10(values)) + 1  # 0 for 0.1 to 0.999..., -1 for 0.01 to 0.0999...
    digits = _count_significant_digits(values, exponents)
    is_typed = ~is_zero & (digits <= _MAX_TYPED_DIGITS)
    decimals = digits - exponents

    # A short entry is padded to the row's decimals or to its significant digits, whichever is coarser.
    row_decimals = np.maximum.reduceat(np.where(is_zero, 0, decimals), starts).repeat(widths)
    row_digits = np.maximum.reduceat(np.where(is_zero, 0, digits), starts).repeat(widths)
    padded = np.minimum(row_decimals, np.maximum(row_digits, _MIN_ROUNDED_DIGITS) - exponents.clip(max=0))
    decimals = np.where(is_zero, row_decimals, np.where(digits < _MIN_ROUNDED_DIGITS, padded, decimals))
    bounds = np.where(is_typed | is_zero, 0.5 * 10.0**-decimals, _COMPUTED_ERROR)
    return np.add.reduceat(bounds, starts)


def _count_significant_digits(values: Table, exponents: Table) -> NDArray[np.intp]:
    """Return the length of each value's shortest decimal form, up to `_FLOAT64_DIGITS`."""
    scaled = values * 10.0 ** (_FLOAT64_DIGITS - exponents)
    mantissas = np.rint(scaled)
    shortened = mantissas.round(_FLOAT32_DIGITS - _FLOAT64_DIGITS)
    is_float32 = (values.astype(np.float32) == values) & (
        abs(shortened - scaled) <= scaled * _FLOAT32_EPSILON
    )
    mantissas = np.where(is_float32, shortened, mantissas)
    # Count trailing zeros by bisection. A quotient of these integers is whole only if the division is exact.
    digits = np.full(len(values), _FLOAT64_DIGITS)
    for zero_count in (8, 4, 2, 1):
        quotients = mantissas / 10**zero_count
        is_divisible = quotients == np.rint(quotients)
        np.copyto(mantissas, quotients, where=is_divisible)
        digits -= zero_count * is_divisible
    return digits


def to_float_array(values: object, context: str) -> Table:
    """Return a C-contiguous float64 copy of `values`, or raise `ModelError`."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "biufO":
            return np.array(array, dtype=np.float64, order="C")
    except TypeError, ValueError, OverflowError:
        pass
    raise ModelError(f"{context}: probabilities must be real numbers, in rows of equal length.")


def validate_distribution(values: object, context: str) -> tuple[float, ...]:
    """Return `values` as one normalized row. `context` names it, as in "Node 'Flu': the leak"."""
    # A gate revalidates its rows at every edit, and NumPy's overhead would dominate for so few numbers.
    entries: tuple[float, ...] = tuple(values) if isinstance(values, tuple | list) else ()
    if (
        set(map(type, entries)) == {float}
        and min(entries) >= 0
        and abs(sum(entries) - 1) <= _FLOAT64_SUM_TOLERANCE
    ):
        return entries
    row = to_float_array(values, context)
    if row.ndim != 1 or not row.size:
        raise ModelError(f"{context} must be a list with one probability for each state.")
    try:
        normalize_rows(row, row.size, check_digits=True)
    except InvalidRowError as error:
        raise ModelError(f"{context} {error.cause}") from None
    return tuple(row.tolist())


def make_read_only(table: Table) -> Table:
    """Return a view of `table` that cannot be made writable. There must be no other reference to `table`."""
    table.setflags(write=False)
    return table.view()


def check_table_size(context: str, shape: Sequence[int]) -> None:
    """Raise `TooLarge` if a table of `shape` exceeds `MAX_TABLE_ENTRIES` or `MAX_PARENTS`."""
    entry_count = prod(shape)
    if entry_count > MAX_TABLE_ENTRIES or len(shape) > MAX_PARENTS + 1:
        raise TooLarge(
            f"{context}: a full table over its {len(shape) - 1} parents would hold "
            f"{format_large_integer(entry_count)} entries. The limits are {MAX_TABLE_ENTRIES:,} entries "
            f"({format_bytes(8 * MAX_TABLE_ENTRIES)}) and {MAX_PARENTS} parents. "
            "Use fewer parents, or work with the parameters of a noisy gate.",
            8.0 * entry_count if entry_count < 10**300 else inf,
            8.0 * MAX_TABLE_ENTRIES,
        )


def format_large_integer(count: int) -> str:
    """Format an integer of any size. `str` raises for integers of more than 4,300 digits."""
    if count < 10**15:
        return f"{count:,}"
    exponent, fraction = divmod(log10(count), 1)
    digits, carry = f"{10**fraction:.1e}".split("e")
    return f"about {digits}e{int(exponent) + int(carry)}"


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or the plural of `noun`, as in "1,024 rows"."""
    return f"{format_large_integer(count)} {noun}{'' if count == 1 else 's'}"


def compute_row_index(state_indices: Iterable[Any], cardinalities: Iterable[int]) -> Any:
    """Return the row of a configuration, in which the last variable changes fastest, or 0 for no variables.

    The `state_indices` may be arrays, which broadcast. Unlike `np.ravel_multi_index`, it checks no bounds.
    """
    row: Any = 0
    for index, cardinality in zip(state_indices, cardinalities, strict=True):
        row = row * cardinality + np.asarray(index, np.intp)
    return row


def describe_row(parent_states: ParentStates, row: int) -> str:
    """Name the row at index `row` by its parents' states, as in "the row for Flu='yes'"."""
    conditions = []
    for parent, states in reversed(list(parent_states.items())):
        row, state = divmod(row, len(states))
        conditions.append(f"{parent}={states[state]!r}")
    return "the row for " + ", ".join(reversed(conditions)) if conditions else "the row"


def validate_row_key(key: object, parents: Sequence[str], context: str) -> tuple[Any, ...]:
    """Return the `key` of a row as a tuple with one state for each of `parents`."""
    states = key if isinstance(key, tuple) else (key,)
    if len(states) != len(parents):
        expected = (
            f"one state for each of {format_names(parents)}" if parents else "parents, and none are given"
        )
        raise ModelError(f"{context}: the row key {key!r} needs {expected}.")
    return states


def order_rows[Row](
    rows: Mapping[tuple[Any, ...], Row], parent_states: ParentStates, context: str, default: Row | None = None
) -> list[Row]:
    """List `rows`, keyed by parent states, with the last parent changing fastest.

    `default` fills the rows that are omitted. Without it, every row is required.
    """
    rows_by_index: dict[tuple[int, ...], Row] = {}
    for key, row in rows.items():
        pairs = zip(key, parent_states.items(), strict=True)
        index = tuple([get_state_index(value, parent, states, context) for value, (parent, states) in pairs])
        if index in rows_by_index:
            raise ModelError(f"{context} gives the row for {key!r} twice. Keep one.")
        rows_by_index[index] = row
    ordered: list[Row] = []
    for index in product(*[range(len(states)) for states in parent_states.values()]):
        next_row = rows_by_index.get(index, default)
        if next_row is None:
            raise ModelError(f"{context} lacks {describe_row(parent_states, len(ordered))}. Give every row.")
        ordered.append(next_row)
    return ordered
