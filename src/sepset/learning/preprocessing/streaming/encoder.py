"""`StreamEncoder`: decides what each column of a stream becomes, and encodes its chunks."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sepset._utils.array_types import FloatArray
from sepset.errors import DataError
from sepset.learning.preprocessing.binning import (
    BinEdges,
    BinningResult,
    get_supervisor,
)
from sepset.learning.preprocessing.column_options import (
    get_column,
    list_referenced_columns,
    read_interventions,
    read_weights,
    require_positive_weight,
    validate_row_values,
)
from sepset.learning.preprocessing.column_types import (
    ColumnProfile,
    ColumnVariable,
    Markers,
    count_value_cells,
    has_declared_categories,
)
from sepset.learning.preprocessing.dataset import (
    Dataset,
    NumericColumn,
    summarize_weights,
)
from sepset.learning.preprocessing.encoding import (
    NO_ROWS_MESSAGE,
    DatasetEncoder,
    encode_known_variable,
    fill_zero_weight_rows,
    mark_missing_numbers,
    mask_zero_weight_keys,
)
from sepset.learning.preprocessing.streaming.chunks import FactorizedChunk, factorize_chunk
from sepset.learning.preprocessing.streaming.numeric_columns import StreamedDataset, StreamedNumericColumn
from sepset.learning.preprocessing.streaming.value_counts import (
    HighCardinalityProfile,
    ValueCountsByColumn,
    count_chunk_values,
    make_value_keys,
    merge_chunk_values,
)
from sepset.tables.datasets import (
    WIDE_MISSING,
    EncodedTable,
    PartitionedTable,
    PartitionSummary,
    StateCodes,
    allocate_row_array,
    get_missing_code,
    get_row_bytes,
    is_small_dataset,
    repartition_rows,
    select_state_dtype,
    split_by_partition,
)
from sepset.tables.executors import Partitions, PerPartition, sizes
from sepset.tables.factorization import (
    FactorizedColumn,
    map_keys,
)
from sepset.tables.number_encoding import encode_numbers
from sepset.tables.source import FrameSource
from sepset.tables.state_encoding import EMPTY
from sepset.tables.streams import TableStream

_MAX_UNMERGED_PARTITIONS = 256  # more small partitions than this, as from many small files, are merged


class _KnownStates(NamedTuple):
    """The encoding of a column whose states are given. `advice` is as for `encode_known_variable`."""

    name: str
    variable: ColumnVariable
    advice: str | None


class _InferredStates(NamedTuple):
    """The encoding of a column whose states were inferred: a code for each key from `make_value_keys`."""

    name: str
    code_by_key: Mapping[object, int]


class _ContinuousValues(NamedTuple):
    """The encoding of a continuous variable's column. `markers` and `advice` are as for `encode_numbers`."""

    name: str
    markers: Markers
    advice: str | None

    def read_chunk(self, chunk: FactorizedChunk) -> FloatArray:
        column = chunk.columns[self.name].unpack()
        return encode_numbers(chunk.source, self.name, column, self.markers, self.advice)


# None is for a hidden variable.
_ColumnEncoding = _KnownStates | _InferredStates | _ContinuousValues | StreamedNumericColumn | None


@dataclass(frozen=True, eq=False)
class _StreamSource(FrameSource):
    stream_notes: tuple[str, ...] = ()

    @property
    def notes(self) -> tuple[str, ...]:
        return self.stream_notes


class StreamEncoder(DatasetEncoder):
    """Presents each distinct value to `DatasetEncoder` as one row, and records the code that it receives."""

    def _open(self, data: TableStream) -> None:
        self._stream, self.columns = data, {name: name for name in data.columns}
        self._encodings: dict[str, _ColumnEncoding] = {}
        self._streamed_columns: dict[str, StreamedNumericColumn] = {}
        self._chunk_weights: Partitions[FloatArray] | None = None
        self._has_frequency_weights = False

    def _read_weights(self, option: object) -> None:
        if isinstance(option, str):  # the weights themselves are read by `_scan_rows`
            get_column(option, self.columns, "the weights")

    def _scan_rows(self) -> None:
        weights = self.options.get("weights")
        names = [name for name in self.variables if name not in self.hidden]
        referenced = list_referenced_columns(weights, self.options.get("interventions"))
        columns = {name: self.columns[name] for name in [*names, *referenced]}
        chunks = self._chunks = self._stream.map_chunks(factorize_chunk, list(columns.values()), columns)
        lengths, are_from_file = zip(*chunks.iterate_results(_describe_chunk), strict=True)
        if not any(lengths):
            raise DataError(NO_ROWS_MESSAGE)
        self._chunk_lengths = list(lengths)
        self.is_from_file = next(flag for length, flag in zip(lengths, are_from_file, strict=True) if length)
        self.source = _StreamSource("pandas", sum(lengths), stream_notes=self._stream.notes)
        if weights is not None:
            self._chunk_weights = chunks.map(_read_chunk_weights, self._split_option(weights, "the weights"))
            positive_count, is_fractional = self._chunk_weights.map_reduce(summarize_weights)
            require_positive_weight(weights, positive_count > 0)
            self._has_frequency_weights = not is_fractional
            self.has_zero_weights = positive_count < sum(lengths)
            if self.has_zero_weights:
                self._chunks = chunks.map(_mask_zero_weight_rows, self._chunk_weights, names)
        markers = {}
        for name in names:
            variable = self.settings.get_variable(name)
            markers[name] = variable.missing if variable else self.settings.get_markers(name) or ()
        self._value_counts = self._count_column_values(markers, sizes.MAX_LISTED_VALUES)

    def _count_column_values(
        self, markers: Mapping[str, Markers], max_value_count: int
    ) -> ValueCountsByColumn:
        counts: ValueCountsByColumn = self._chunks.map_reduce(
            count_chunk_values, self._chunk_weights, markers, max_value_count, combine=merge_chunk_values
        )
        return counts

    def _split_option(self, option: object, purpose: str) -> PerPartition:
        """Return a row option for each chunk: the same column name, or the chunk's slice of the values."""
        if isinstance(option, str):
            return PerPartition([option] * len(self._chunks))
        return split_by_partition(validate_row_values(option, self.source, purpose), self._chunk_lengths)

    def _split_interventions(self) -> PerPartition | None:
        option = self.options.get("interventions")
        if not isinstance(option, Mapping):
            return None if option is None else self._split_option(option, "the interventions")
        flags = {name: self._split_option(option[name], f"the interventions on {name!r}") for name in option}
        return PerPartition(
            [{name: flags[name].handles[index] for name in flags} for index in range(len(self._chunks))]
        )

    def _allocate_codes(self, variable_count: int, dtype: DTypeLike) -> StateCodes:
        return np.empty((variable_count, 0), np.uint16)  # `_encode_chunk` selects the type of the rows

    def _encode_column(self, name: str, out: StateCodes) -> ColumnVariable | None:
        if name in self.hidden:
            self._encodings[name] = None
            return super()._encode_column(name, out)
        column = self._factorize(name, ())[0]
        codes = np.empty(len(column.keys), np.uint16)
        variable = super()._encode_column(name, codes)
        if variable is not None and name not in self._encodings:
            keys = make_value_keys([column.values[key] for key in column.keys.tolist() if key >= 0])
            self._encodings[name] = _InferredStates(name, dict(zip(keys, codes.tolist(), strict=False)))
        return variable

    def _encode_as_states(
        self, name: str, column: FactorizedColumn, profile: ColumnProfile, out: StateCodes
    ) -> ColumnVariable | None:
        if not (counts := self._value_counts[name]).is_truncated:
            return super()._encode_as_states(name, column, profile, out)
        # The profile has shown that the values are few enough to be states, so one more pass lists them all.
        self._value_counts |= self._count_column_values({name: counts.markers}, sys.maxsize)
        out[:] = 0  # any state, so that the column does not appear empty
        return self._encode_column(name, out)

    def _factorize(self, name: str, states: object) -> tuple[FactorizedColumn, bool | None, bool]:
        counts = self._value_counts[name]
        keys = np.flatnonzero(counts.cell_counts) if counts.cell_counts.any() else np.full(1, -1)
        is_declared = counts.is_declared and has_declared_categories(
            counts.is_ordered, counts.values, self.is_from_file
        )
        return FactorizedColumn(keys, counts.values), counts.is_ordered, is_declared

    def _try_fast_path(self, name: str, column: FactorizedColumn, is_declared: bool, out: StateCodes) -> None:
        return None  # it would take the distinct values for the rows

    def _try_native_floats(self, name: str, variable: ColumnVariable | None, out: StateCodes) -> bool:
        return False

    def _encode_continuous(self, variable: ColumnVariable, column: FactorizedColumn, out: StateCodes) -> None:
        name = variable.name
        self._encodings[name] = _ContinuousValues(name, variable.missing, self._advice)
        try:
            super()._encode_continuous(variable, column, out)
        except DataError:
            list(self._chunks.iterate_results(_validate_chunk_column, self._encodings[name]))
            raise

    def _profile_column(
        self, name: str, column: FactorizedColumn, markers: Markers | None, is_declared: bool
    ) -> ColumnProfile:
        counts = self._value_counts[name]
        if counts.is_truncated:
            weights = self._chunk_weights if self._has_frequency_weights else None
            return HighCardinalityProfile(counts, markers, is_declared, self._chunks, name, weights)
        frequencies = counts.weights if self._has_frequency_weights else None
        return ColumnProfile(counts.values, counts.cell_counts, frequencies, markers, is_declared)

    def _encode_known(
        self, variable: ColumnVariable, column: FactorizedColumn, advice: str | None, out: StateCodes
    ) -> NDArray[np.intp]:
        encoding = self._encodings[variable.name] = _KnownStates(variable.name, variable, advice)
        try:
            return super()._encode_known(variable, column, advice, out)
        except DataError:
            list(self._chunks.iterate_results(_validate_chunk_column, encoding))
            raise

    def _discretize(self, name: str, column: NumericColumn, out: StateCodes) -> BinningResult:
        markers = self._value_counts[name].markers
        streamed = StreamedNumericColumn(name, markers, column.rule, column.numbers)
        classes, class_count = None, 1
        if supervisor := get_supervisor(column.rule):
            class_count = len(self._encode_supervisor(supervisor)[0])
            classes = self._chunks.map(_encode_chunk_column, self._encodings[supervisor])
        result = streamed.find_edges(self._chunks, self._chunk_weights, classes, class_count)
        self._encodings[name], self._streamed_columns[name] = streamed.with_edges(result.edges), streamed
        out[:] = 0  # any state, so that the column does not appear empty
        return result

    def _sum_by_bin(self, name: str, column: NumericColumn, edges: BinEdges) -> tuple[FloatArray, FloatArray]:
        streamed = self._streamed_columns[name].with_edges(edges)
        weights, sums = self._chunks.map_reduce(_sum_chunk_by_bin, streamed, edges, self._chunk_weights)
        return weights, sums

    def _read_raw_numbers(self, variable: ColumnVariable) -> FloatArray:
        numbers, offset = allocate_row_array(self.source.row_count, np.float64), 0
        for values in self._chunks.iterate_results(_read_chunk_numbers, variable):
            numbers[offset : offset + len(values)] = values
            offset += len(values)
        return numbers

    def _build_dataset(self, variables: tuple[ColumnVariable, ...], codes: StateCodes) -> Dataset:
        names = tuple(variable.name for variable in variables)
        states = tuple(variable.states for variable in variables)
        encodings, weights = [self._encodings[name] for name in names], self._chunk_weights
        arguments = names, states, encodings, weights, self._split_interventions(), list(self.columns)
        if "interventions" in self.options or self.allow_rebinning or self.has_zero_weights:
            summaries = None
            partitions = self._chunks.map(_encode_chunk, *arguments, task_name="Encoding rows")
        else:
            summaries = list(self._chunks.iterate_results(_summarize_chunk, encodings, weights))
            partitions = self._chunks.map_lazily(_encode_chunk, *arguments)
        cases = PartitionedTable(names, states, partitions, summaries)
        fields = cases, variables, self.source, tuple(self.columns), self.excluded_columns
        streamed = {
            names.index(name): self._streamed_columns[name] for name in self.numeric_columns if name in names
        }
        dataset = Dataset(*fields)
        if streamed:
            dataset = StreamedDataset(*fields, streamed_columns=streamed, chunks=self._chunks)
        if is_small_dataset(cases) and not partitions.executor.is_remote:
            return dataset.collect_in_memory()
        partition_rows = max(sizes.PARTITION_CELLS // get_row_bytes(cases), 1)
        if not streamed and len(partitions) > max(
            _MAX_UNMERGED_PARTITIONS, 8 * cases.row_count // partition_rows
        ):
            merged = repartition_rows(cases, partition_rows)
            return replace(dataset, cases=PartitionedTable(names, states, merged))
        return dataset


def _describe_chunk(chunk: FactorizedChunk) -> tuple[int, bool]:
    """Return the number of rows, and whether they were read from a file."""
    return chunk.source.row_count, chunk.source.file_frame is not None


def _sum_chunk_by_bin(
    chunk: FactorizedChunk, column: StreamedNumericColumn, edges: BinEdges, weights: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    return column.read_chunk(chunk).sum_by_bin(edges, weights)


def _read_chunk_numbers(chunk: FactorizedChunk, variable: ColumnVariable) -> FloatArray:
    return _ContinuousValues(variable.name, variable.missing, None).read_chunk(chunk)


def _unpack_referenced_columns(chunk: FactorizedChunk, option: object) -> dict[str, FactorizedColumn]:
    return {name: chunk.columns[name].unpack() for name in list_referenced_columns(option)}


def _read_chunk_weights(chunk: FactorizedChunk, option: object) -> FloatArray:
    return read_weights(option, chunk.source, _unpack_referenced_columns(chunk, option))


def _mask_zero_weight_rows(chunk: FactorizedChunk, weights: FloatArray, names: list[str]) -> FactorizedChunk:
    """Return `chunk` with null in the columns `names` of each row of weight 0."""
    columns = dict(chunk.columns)
    for name in names:
        masked = mask_zero_weight_keys(
            FactorizedColumn(columns[name].keys, columns[name].packed_values), weights
        )
        columns[name] = columns[name]._replace(packed_keys=masked.keys, cell_counts=count_value_cells(masked))
    return chunk._replace(columns=columns)


def _validate_chunk_column(chunk: FactorizedChunk, encoding: _ColumnEncoding) -> None:
    """Raise the `DataError` for an unknown value with its file and row, which only the chunk knows."""
    _encode_chunk_column(chunk, encoding)


def _encode_chunk_column(
    chunk: FactorizedChunk, encoding: _ColumnEncoding, out: StateCodes | None = None
) -> StateCodes:
    out = np.empty(chunk.source.row_count, np.uint16) if out is None else out
    if encoding is None:
        out[:] = get_missing_code(out)
    elif isinstance(encoding, StreamedNumericColumn):
        encoding.read_chunk(chunk).discretize(None, None, out)
    elif isinstance(encoding, _ContinuousValues):
        mark_missing_numbers(encoding.read_chunk(chunk), out)
    elif isinstance(encoding, _KnownStates):
        column = chunk.columns[encoding.name].unpack()
        encode_known_variable(encoding.variable, column, chunk.source, encoding.advice, out)
    else:
        column = chunk.columns[encoding.name].unpack()
        value_codes = [encoding.code_by_key.get(key, EMPTY) for key in make_value_keys(column.values)]
        map_keys(np.array(value_codes, np.intp), column.keys, out)
    return out


def _summarize_chunk(
    chunk: FactorizedChunk, encodings: list[_ColumnEncoding], weights: FloatArray | None
) -> PartitionSummary:
    """Count a chunk's missing cells by encoding only its distinct values, which also validates them."""
    row_count = chunk.source.row_count
    missing_counts = np.full(len(encodings), row_count)
    for index, encoding in enumerate(encodings):
        if encoding is None:
            continue
        column = chunk.columns[encoding.name]
        keys = np.flatnonzero(column.cell_counts)
        distinct_rows = FactorizedChunk(
            FrameSource("pandas", len(keys)), {encoding.name: column._replace(packed_keys=keys)}
        )
        try:
            is_observed = _encode_chunk_column(distinct_rows, encoding) != WIDE_MISSING
        except DataError:
            _validate_chunk_column(chunk, encoding)
            raise
        missing_counts[index] -= column.cell_counts[keys[is_observed]].sum()
    total_weight = float(row_count if weights is None else weights.sum())
    return PartitionSummary(row_count, total_weight, missing_counts, weights is not None, False)


def _encode_chunk(
    chunk: FactorizedChunk,
    names: tuple[str, ...],
    states: tuple[tuple[str, ...], ...],
    encodings: list[_ColumnEncoding],
    weights: FloatArray | None,
    interventions: object,
    column_names: list[str],
) -> EncodedTable:
    codes = np.empty((len(names), chunk.source.row_count), select_state_dtype(map(len, states)))
    is_forced = None
    numbers = {}
    for index, (encoding, out) in enumerate(zip(encodings, codes, strict=True)):
        if states[index]:
            _encode_chunk_column(chunk, encoding, out)
            continue
        numbers[index] = (
            encoding.read_chunk(chunk)
            if isinstance(encoding, _ContinuousValues)
            else np.full(len(out), np.nan)
        )
        mark_missing_numbers(numbers[index], out)
    fill_zero_weight_rows(codes, numbers, weights, [encoding is None for encoding in encodings])
    if interventions is not None:
        columns = dict.fromkeys(column_names) | _unpack_referenced_columns(chunk, interventions)
        is_forced = read_interventions(interventions, chunk.source, columns, names, codes)
    return EncodedTable(names, states, codes, weights, is_forced, numbers)
