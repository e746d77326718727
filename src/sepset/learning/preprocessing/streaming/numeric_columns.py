"""The bins of a numeric column in chunks, found by histogram refinement.

Each pass subdivides the histogram's bins that may affect an edge, until each of those holds a single value.
The edges then equal those from sorting the entire column.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset._utils.array_types import FloatArray
from sepset.learning.preprocessing.binning import (
    BinEdges,
    Binning,
    BinningResult,
    find_bin_edges,
    find_bins_to_refine,
    get_supervisor,
)
from sepset.learning.preprocessing.column_types import (
    Markers,
)
from sepset.learning.preprocessing.dataset import (
    Dataset,
    NumericColumn,
    compute_training_weights,
)
from sepset.learning.preprocessing.streaming.chunks import FactorizedChunk
from sepset.model.bins import make_bin_labels
from sepset.tables.datasets import (
    EncodedTable,
    PartitionedTable,
    StateCodes,
    split_by_partition,
)
from sepset.tables.executors import Partitions
from sepset.tables.values import convert_to_numbers

_NEW_ENTRIES_PER_PASS = 2**15  # histogram bins times classes
_MAX_SUBDIVISIONS = 4096  # of one histogram bin in one pass


class StreamedNumericColumn(NamedTuple):
    """A numeric column in chunks. `sample` holds some of its distinct values, or all if they are few."""

    name: str
    markers: Markers
    rule: Binning | BinEdges
    sample: FloatArray

    def read_chunk(self, chunk: FactorizedChunk) -> NumericColumn:
        column = chunk.columns[self.name]
        numbers = column.to_numbers()
        numbers[np.isin(numbers, convert_to_numbers(self.markers))] = np.nan
        return NumericColumn(column.keys, numbers, self.rule)

    def with_edges(self, edges: BinEdges) -> StreamedNumericColumn:
        """Return the column with fixed `edges` and without the sample, so that it is cheap to send."""
        return self._replace(rule=edges, sample=np.empty(0))

    def find_edges(
        self,
        chunks: Partitions[FactorizedChunk],
        weights: Partitions[FloatArray] | None,
        classes: Partitions[StateCodes] | None,
        class_count: int,
    ) -> BinningResult:
        if not isinstance(self.rule, Binning):
            return BinningResult(self.rule)
        boundaries = np.unique(self.sample[np.isfinite(self.sample)])
        arguments = self.with_edges(()), weights, classes, class_count
        while True:
            minima, maxima, counts = chunks.map_reduce(
                _build_histogram, *arguments, boundaries, combine=_Histogram.merge, task_name="Choosing bins"
            )
            has_weight = counts.any(axis=1)
            if not has_weight.any():
                return BinningResult((float(boundaries[0]),))
            minima, maxima, counts = minima[has_weight], maxima[has_weight], counts[has_weight]
            coarse = find_bins_to_refine(self.rule, counts, minima < maxima)
            if not len(coarse):
                return find_bin_edges(self.rule, maxima, counts)
            step_count = min(max(_NEW_ENTRIES_PER_PASS // (len(coarse) * class_count), 2), _MAX_SUBDIVISIONS)
            boundaries = np.union1d(boundaries, _split_ranges(minima[coarse], maxima[coarse], step_count))


class _Histogram(NamedTuple):
    """Bin `i` holds the values in `(boundaries[i - 1], boundaries[i]]`."""

    minima: FloatArray
    maxima: FloatArray
    counts: FloatArray  # by bin and class

    def merge(self, other: _Histogram) -> _Histogram:
        minima, maxima = np.minimum(self.minima, other.minima), np.maximum(self.maxima, other.maxima)
        return _Histogram(minima, maxima, self.counts + other.counts)


def _build_histogram(
    chunk: FactorizedChunk,
    column: StreamedNumericColumn,
    weights: FloatArray | None,
    classes: StateCodes | None,
    class_count: int,
    boundaries: FloatArray,
) -> _Histogram:
    values, counts = column.read_chunk(chunk).compute_histogram(weights, classes)
    has_weight = counts.any(axis=1)
    values, counts, size = values[has_weight], counts[has_weight], len(boundaries) + 1
    histogram = _Histogram(np.full(size, np.inf), np.full(size, -np.inf), np.zeros((size, class_count)))
    offsets = np.concatenate([[0], values.searchsorted(boundaries, "right"), [len(values)]])
    occupied = np.flatnonzero(np.diff(offsets))
    if len(occupied):
        histogram.minima[occupied] = values[offsets[occupied]]
        histogram.maxima[occupied] = values[offsets[occupied + 1] - 1]
        histogram.counts[occupied, : counts.shape[1]] = np.add.reduceat(counts, offsets[occupied])
    return histogram


def _split_ranges(minima: FloatArray, maxima: FloatArray, step_count: int) -> FloatArray:
    """Return boundaries that isolate both ends of each range, and divide its representable floats evenly.

    Equal steps in value would take a hundred passes to separate one huge outlier from the other values.
    """
    first, last = _map_bits_to_ranks(minima.view(np.int64)), _map_bits_to_ranks(maxima.view(np.int64))
    steps = np.maximum(last // step_count - first // step_count, 1)
    ranks = np.minimum(first[:, None] + steps[:, None] * np.arange(step_count), last[:, None] - 1)
    return _map_bits_to_ranks(np.append(ranks, last - 1)).view(np.float64)


def _map_bits_to_ranks(bits: NDArray[np.int64]) -> NDArray[np.int64]:
    """Map the bits of floats to integers in the same order, with one rank for ±0. It is its own inverse."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)


@dataclass(frozen=True, eq=False, kw_only=True)
class StreamedDataset(Dataset):
    """A partitioned dataset that keeps its `chunks`, so that each fold can bin `streamed_columns` again."""

    streamed_columns: Mapping[int, StreamedNumericColumn]
    chunks: Partitions[FactorizedChunk]

    def collect_in_memory(self) -> Dataset:
        columns = {}
        for index, column in self.streamed_columns.items():
            numbers = np.concatenate(list(self.chunks.iterate_results(_read_row_numbers, column)))
            columns[index] = NumericColumn(np.arange(len(numbers)), numbers, column.rule)
        cases = self.cases.collect_rows()
        fields = self.variables, self.source, self.column_names, self.excluded_columns
        return Dataset(cases, *fields, columns, self.target_numbers)

    def rebin_from_rows(self, is_training: NDArray[np.bool_]) -> Dataset:
        cases, variables, binned_columns = self.cases, list(self.variables), {}
        masks = split_by_partition(is_training, cases.partition_lengths)
        weights = cases.partitions.map(compute_training_weights, masks)
        for index, column in self.streamed_columns.items():
            classes, class_count = None, 1
            if supervisor := get_supervisor(column.rule):
                class_index = cases.variables.index(supervisor)
                classes = cases.partitions.map(_copy_codes, class_index)
                class_count = cases.cardinalities[class_index]
            edges = column.find_edges(self.chunks, weights, classes, class_count).edges
            variables[index] = variables[index]._replace(states=make_bin_labels(edges), bins=edges)
            binned_columns[index] = column.with_edges(edges)
        states = tuple(variable.states for variable in variables)
        partitions = cases.partitions.map(_rebin_partition, self.chunks, binned_columns, states)
        rebinned = PartitionedTable(cases.variables, states, partitions)
        return Dataset(rebinned, tuple(variables), self.source, self.column_names, self.excluded_columns)


def _read_row_numbers(chunk: FactorizedChunk, column: StreamedNumericColumn) -> FloatArray:
    keys, numbers, _ = column.read_chunk(chunk)
    row_numbers: FloatArray = np.append(numbers, np.nan)[keys]
    return row_numbers


def _copy_codes(cases: EncodedTable, variable: int) -> StateCodes:
    return np.array(cases.codes[variable])


def _rebin_partition(
    cases: EncodedTable,
    chunk: FactorizedChunk,
    columns: Mapping[int, StreamedNumericColumn],
    states: tuple[tuple[str, ...], ...],
) -> EncodedTable:
    codes = cases.codes.copy()
    for index, column in columns.items():
        column.read_chunk(chunk).discretize(None, None, codes[index])
    return replace(cases, states=states, codes=codes)
