"""The distinct values of a column and their counts, merged over the chunks.

A column with too many distinct values to list keeps a sample of them, and `HighCardinalityProfile` counts
them by their hashes.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset._utils.array_types import FloatArray
from sepset._utils.lazy_imports import pd
from sepset.learning.preprocessing.column_types import (
    PROBED_VALUE_COUNT,
    ColumnProfile,
    Markers,
    are_integers,
    sum_value_weights,
)
from sepset.learning.preprocessing.streaming.chunks import FactorizedChunk, PackedColumn
from sepset.tables.executors import Partitions, sizes
from sepset.tables.factorization import (
    FactorizedColumn,
)
from sepset.tables.values import MISSING_MARKERS, convert_to_number, convert_to_numbers, is_null

_Hashes = NDArray[np.uint64]

_NUMBERS, _STRINGS = range(2)  # the kinds of value, as indices
_MAX_EXACT_INTEGER = 2.0**53  # of a float64


class ValueCounts(NamedTuple):
    """The distinct values of a column, in the order that factorizing the entire column would give.

    Attributes:
        cell_counts: The number of cells that hold each value.
        weights: The total weight of those cells.
        is_ordered: As in `PackedColumn`, as is `is_declared`.
        markers: The user's missing-value markers.
        max_value_count: The most values to list.
        is_truncated: Whether there were more values. `values` then holds the leading ones, a number and
            a string if there are any, and every possible marker. Only the markers have complete counts.
    """

    values: list[Any]
    cell_counts: NDArray[np.int64]
    weights: FloatArray
    is_ordered: bool | None
    is_declared: bool
    markers: Markers
    max_value_count: int
    is_truncated: bool = False

    def select_values(self, indices: list[int]) -> ValueCounts:
        values: Any = self.values
        values = values[indices].tolist() if isinstance(values, np.ndarray) else [values[i] for i in indices]
        cell_counts, weights = self.cell_counts[indices], self.weights[indices]
        return self._replace(values=values, cell_counts=cell_counts, weights=weights)

    def truncate_values(self, indices: NDArray[np.intp], numbers: FloatArray) -> ValueCounts:
        """Keep the sample of `indices` that `is_truncated` describes. `numbers` has each value as a float."""
        numbers = numbers[indices]
        is_marker = np.isin(numbers, convert_to_numbers(self.markers))
        selected = {*indices[:PROBED_VALUE_COUNT].tolist(), *indices[is_marker].tolist()}
        selected.update(indices[np.isfinite(numbers) & ~is_marker][:1].tolist())
        has_string = False
        for index in indices[np.isnan(numbers)].tolist():
            string = "" if is_null(value := self.values[index]) else str(value).strip()
            may_be_missing = not string or string.lower() in MISSING_MARKERS or string in self.markers
            if may_be_missing or not has_string:
                selected.add(index)
                has_string |= not may_be_missing
        return self.select_values(sorted(selected))._replace(is_truncated=True)


ValueCountsByColumn = dict[str, ValueCounts]


def count_chunk_values(
    chunk: FactorizedChunk, weights: FloatArray | None, markers: Mapping[str, Markers], max_value_count: int
) -> ValueCountsByColumn:
    """Count the values of each column in `markers`. An empty chunk gives none: its dtypes are arbitrary."""
    if not chunk.source.row_count:
        return {}
    return {
        name: _count_values(chunk.columns[name], weights, markers[name], max_value_count) for name in markers
    }


def _count_values(
    column: PackedColumn, row_weights: FloatArray | None, markers: Markers, max_value_count: int
) -> ValueCounts:
    cell_counts = column.cell_counts
    values: Any = column.values
    if row_weights is None:
        weights = cell_counts.astype(np.float64)
    else:
        weights = sum_value_weights(FactorizedColumn(column.keys, values), row_weights)
    counts = ValueCounts(
        values, cell_counts, weights, column.is_ordered, column.is_declared, markers, max_value_count
    )
    present = np.flatnonzero((cell_counts > 0) | column.is_declared)
    if len(present) <= max_value_count:
        return counts.select_values(present.tolist())
    return counts.truncate_values(present, column.to_numbers())


def merge_chunk_values(first: ValueCountsByColumn, second: ValueCountsByColumn) -> ValueCountsByColumn:
    if not (first and second):
        return first or second
    return {name: _merge_value_counts(counts, second[name]) for name, counts in first.items()}


def _merge_value_counts(first: ValueCounts, second: ValueCounts) -> ValueCounts:
    if not (first.values and second.values):  # the dtype of an all-missing chunk is arbitrary
        return first if first.values else second
    is_categorical = None not in (first.is_ordered, second.is_ordered)
    merged = first._replace(
        is_ordered=(first.is_ordered and second.is_ordered) if is_categorical else None,
        is_declared=first.is_declared and second.is_declared,
        is_truncated=first.is_truncated or second.is_truncated,
    )
    first_keys, second_keys = make_value_keys(first.values), make_value_keys(second.values)
    if first_keys == second_keys:
        return merged._replace(
            cell_counts=first.cell_counts + second.cell_counts, weights=first.weights + second.weights
        )
    values = dict(zip(first_keys + second_keys, first.values + second.values, strict=True))
    order = list(values)
    if is_categorical:  # the union of different categories is sorted and unordered
        merged = merged._replace(is_ordered=False)
        with suppress(TypeError):
            order = sorted(order, key=values.__getitem__)
    index_by_key = {key: index for index, key in enumerate(order)}
    indices = np.array([index_by_key[key] for key in first_keys + second_keys], np.intp)
    merged = merged._replace(
        values=[values[key] for key in order],
        cell_counts=np.bincount(indices, np.append(first.cell_counts, second.cell_counts)).astype(np.int64),
        weights=np.bincount(indices, np.append(first.weights, second.weights)).astype(np.float64),
    )
    if len(order) <= merged.max_value_count:
        return merged
    return merged.truncate_values(np.arange(len(order)), convert_to_numbers(merged.values))


def make_value_keys(values: Sequence[object]) -> list[object]:
    """Return a dict key for each value, such that True differs from 1 and unhashable values are accepted."""
    return [value if type(value) in (str, int) else _make_value_key(value) for value in values]


def _make_value_key(value: object) -> object:
    if type(value) is float and value == value:
        return value
    if is_null(value):
        return None
    if isinstance(value, float | np.floating):
        return convert_to_number(value)
    return int(value) if isinstance(value, np.integer) else (type(value), str(value))


class _ColumnSummary(NamedTuple):
    """Statistics of the observed cells in one or more chunks of a column."""

    cell_count: int
    total_weight: float
    string_cell_count: int
    hash_counts: tuple[int, int]  # by kind; a value is counted once for each chunk that holds it
    minimum: float
    maximum: float
    is_integer: bool

    def merge(self, other: _ColumnSummary) -> _ColumnSummary:
        return _ColumnSummary(
            self.cell_count + other.cell_count,
            self.total_weight + other.total_weight,
            self.string_cell_count + other.string_cell_count,
            (self.hash_counts[0] + other.hash_counts[0], self.hash_counts[1] + other.hash_counts[1]),
            min(self.minimum, other.minimum),
            max(self.maximum, other.maximum),
            self.is_integer and other.is_integer,
        )


class _HashedColumn(NamedTuple):
    summary: _ColumnSummary
    hashes: tuple[_Hashes, _Hashes]  # by kind, the sorted hashes of one chunk's distinct values


class HighCardinalityProfile(ColumnProfile):
    """The profile of a column with truncated `ValueCounts`. A pass over the chunks supplies the counts.

    Distinct values are counted by 64-bit hashes, which never collide for numbers. With 100 million strings,
    the count is one too low in about one column of 3,700.
    """

    def __init__(
        self,
        counts: ValueCounts,
        markers: Markers | None,
        is_declared: bool,
        chunks: Partitions[FactorizedChunk],
        name: str,
        frequency_weights: Partitions[FloatArray] | None,
    ) -> None:
        super().__init__(counts.values, counts.cell_counts, None, markers, is_declared)
        self._hashed = chunks.map(
            _hash_column, name, self.markers, frequency_weights, task_name="Profiling a column"
        )
        self._summary: _ColumnSummary = self._hashed.map_reduce(_get_summary, combine=_ColumnSummary.merge)
        self.observed_cell_count = self._summary.cell_count
        self._total_frequency = max(self._summary.cell_count, self._summary.total_weight)

    @cached_property
    def distinct_count(self) -> int:
        return self._count_distinct(_NUMBERS) + self._distinct_string_count

    @cached_property
    def _distinct_string_count(self) -> int:
        return self._count_distinct(_STRINGS)

    @property
    def state_count(self) -> int:
        return self.distinct_count

    @property
    def string_cell_count(self) -> int:
        return self._summary.string_cell_count

    @property
    def _integer_range(self) -> float | None:
        return self._summary.maximum - self._summary.minimum if self._summary.is_integer else None

    @property
    def _max_magnitude(self) -> float:
        return max(self._summary.maximum, -self._summary.minimum)

    @property
    def _is_unique(self) -> bool:
        return sum(self._summary.hash_counts) == self._total_frequency and super()._is_unique

    def _count_distinct(self, kind: int) -> int:
        """Count the distinct hashes of one kind, with one pass per range of hashes to bound the memory."""
        range_count = -(-self._summary.hash_counts[kind] // sizes.MAX_COMPARED_VALUES)
        return sum(
            self._hashed.map_reduce(
                _select_hash_range, kind, index, range_count, combine=list.__add__, finalize=_count_hashes
            )
            for index in range(range_count)
        )


def _hash_column(
    chunk: FactorizedChunk, name: str, markers: Markers, weights: FloatArray | None
) -> _HashedColumn:
    packed = chunk.columns[name]
    column = packed.unpack()
    profile = ColumnProfile(column.values, packed.cell_counts, None, markers, False, packed.to_numbers())

    def hash_values(indices: NDArray[np.intp]) -> _Hashes:
        """Hash numbers as floats where that is exact, since chunks may differ in dtype."""
        floats = profile.numbers[indices] + 0.0  # turns -0.0 into 0.0
        is_string = ~(np.abs(floats) < _MAX_EXACT_INTEGER)
        if not isinstance(column.values, np.ndarray):
            is_string |= np.array([isinstance(column.values[i], str) for i in indices.tolist()], np.bool_)
        strings = np.array([str(column.values[i]) for i in indices[is_string].tolist()], object)
        hash_array = pd.util.hash_array
        return np.sort(np.append(hash_array(floats[~is_string]), hash_array(strings, categorize=False)))

    is_number = ~np.isnan(profile.numbers)
    numbers = profile.numbers[is_number]
    number_hashes = hash_values(np.flatnonzero(is_number))
    string_hashes = hash_values(np.flatnonzero(profile.is_present & ~is_number))
    summary = _ColumnSummary(
        profile.observed_cell_count,
        0.0 if weights is None else float(sum_value_weights(column, weights)[profile.is_present].sum()),
        profile.string_cell_count,
        (len(number_hashes), len(string_hashes)),
        float(numbers.min(initial=np.inf)),
        float(numbers.max(initial=-np.inf)),
        are_integers(numbers),
    )
    return _HashedColumn(summary, (number_hashes, string_hashes))


def _get_summary(column: _HashedColumn) -> _ColumnSummary:
    return column.summary


def _select_hash_range(column: _HashedColumn, kind: int, index: int, range_count: int) -> list[_Hashes]:
    hashes = column.hashes[kind]
    low, high = np.uint64(2**64 * index // range_count), np.uint64(2**64 * (index + 1) // range_count - 1)
    return [hashes[hashes.searchsorted(low) : hashes.searchsorted(high, "right")].copy()]


def _count_hashes(runs: list[_Hashes]) -> int:
    hashes = np.concatenate(runs)
    hashes.sort()
    return int(np.count_nonzero(hashes[1:] != hashes[:-1])) + bool(len(hashes))
