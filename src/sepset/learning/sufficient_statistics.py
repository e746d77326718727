"""Sufficient statistics: the layer that reduces rows of data to counts.

Counts add over partitions, so the same learners serve data in memory, in files and on a cluster. Parameter
estimation, scores, independence tests and causal estimation all count through this module. `moments` has
the counterpart for continuous variables.

`count_families` returns contingency tables. A search needs only a score or a test statistic of each table, so
`ContingencyCounter` counts a batch of requests and reduces each table while it is still in the CPU cache.

A row is skipped for a family if a member is missing, or if the child was intervened on. For the latter, each
intervened variable has a second, masked column, in which the intervened cells are missing. The variable is
read from its masked column when it is the child.

Counters, scores and tests exchange `Requests`: an int32 array of shape (request_count, width), in which each
row is `[size, member_1, ..., member_size]` and then padding. The members are variable indices. For a score,
they are the child and then its parents. For an independence test, they are x, y and the conditioning set.
"""

import math
from _thread import get_ident
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset._utils.array_types import FloatArray
from sepset._utils.memory import get_memory_allowance, require_memory
from sepset._utils.threads import get_thread_count, run_in_parallel
from sepset.errors import DataError, ModelError, TooLarge, format_bytes, format_names, suggest_choices
from sepset.graph import Dag
from sepset.jit.primitives import allocate_aligned
from sepset.learning import contingency_tables
from sepset.learning.contingency_tables import (
    CARDINALITY,
    CHILD_COLUMN,
    FIRST_PLANE,
    HAS_MISSING,
    HIGH_BYTES,
    MAX_DENSE_CELLS,
    NO_PLANES,
    NOT_COUNTED,
    BitPlanes,
    pack_bit_planes,
)
from sepset.learning.search_limits import SearchClock, SearchTimeoutError
from sepset.tables.datasets import (
    MAX_BYTE_STATE_COUNT,
    EncodedDataset,
    EncodedTable,
    PartitionedTable,
    StateCodes,
    concatenate_tables,
    get_missing_code,
)
from sepset.tables.executors import sizes

type Requests = NDArray[np.int32]


def build_requests(families: Sequence[Sequence[int]], width: int = 0) -> Requests:
    """Pack `families`, each listed child first. `width` defaults to the smallest that holds them all."""
    width = width or max(map(len, families), default=0) + 1
    rows = [[len(family), *family] + [0] * (width - 1 - len(family)) for family in families]
    return np.array(rows, np.int32).reshape(-1, width)


def stack_requests(*members: NDArray[np.integer[Any]] | int) -> Requests:
    """Build requests of equal size from a column per member. An integer is repeated in every request."""
    requests = np.empty((np.size(members[0]), len(members) + 1), np.int32)
    for column, values in enumerate((len(members), *members)):
        requests[:, column] = values
    return requests


def get_parent_indices(dag: Dag, variables: Sequence[str]) -> list[list[int]]:
    """Return the parents of each of `variables`, as indices. A variable that `dag` lacks has none."""
    if not isinstance(dag, Dag):
        raise ModelError(f"Give the graph as a Dag, not as a {type(dag).__name__}.")
    indices = {name: index for index, name in enumerate(variables)}
    if absent := [name for name in dag if name not in indices]:
        raise DataError(
            f"The data has no column for {format_names(absent)}. {suggest_choices(absent[0], variables)}"
        )
    return [[indices[parent] for parent in dag.parents(name)] if name in dag else [] for name in variables]


_MIN_ROWS_TO_DEDUPLICATE = 2**15
_PROBE_STRIDE = 16
_SORT_BYTES_PER_ROW = 48
_MAX_DISTINCT_FRACTION = 0.85  # of the probed rows; the fraction in the full table is much smaller


def compute_row_keys(columns: Iterable[StateCodes], row_count: int) -> NDArray[np.int64]:
    """Return an integer key per row. Keys are equal only for equal rows, and sort lexicographically."""
    keys, key_bound = np.zeros(row_count, np.int64), 1
    digits, base = np.zeros(row_count, np.uint16), 1  # columns are first combined in 16 bits
    for column in (*columns, None):
        radix = 2**16 if column is None else int(column.max(initial=0)) + 1
        if base * radix >= 2**16:
            if key_bound * base >= 2**63:
                keys, key_bound = np.unique(keys, return_inverse=True)[1], row_count
            keys *= base
            keys += digits
            digits[:], base, key_bound = 0, 1, key_bound * base
        if column is not None:
            digits *= radix % 2**16  # the digits are 0 if the radix is 2**16
            digits += column
            base *= radix
    return keys


def sum_over_equal_rows(
    codes: StateCodes, *weights: FloatArray | None
) -> tuple[StateCodes, list[FloatArray]]:
    """Return the sorted distinct rows of `codes[variable, row]`, and their totals of each of `weights`.

    None is a weight of 1 per row.
    """
    keys = compute_row_keys(codes, codes.shape[1])
    if (max_key := keys.max(initial=0)) < len(keys):  # the keys can index an array, which avoids sorting
        rows = np.full(max_key + 1, -1)
        rows[keys] = np.arange(len(keys))
        used_keys = np.flatnonzero(rows >= 0)
        totals = [count_cells(keys, values, 0)[used_keys] for values in weights]
        return codes.take(rows[used_keys], axis=1), totals
    order = keys.argsort()
    keys.sort()
    is_first = np.ones(len(keys), np.bool_)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    del keys  # the arrays below reuse its memory, which avoids page faults
    starts = np.flatnonzero(is_first)
    totals = [
        np.diff(starts, append=len(order)).astype(np.float64)
        if values is None
        else np.add.reduceat(values[order], starts)
        for values in weights
    ]
    return codes.take(order[starts], axis=1), totals


def merge_equal_rows(cases: EncodedTable) -> EncodedTable:
    """Return the distinct rows, each with the total weight of its copies. Interventions are dropped."""
    codes, (weights,) = sum_over_equal_rows(cases.codes, cases.weights)
    return EncodedTable(cases.variables, cases.states, codes, weights)


def deduplicate_rows(cases: EncodedDataset) -> EncodedDataset:
    """Merge equal rows if a sample has enough duplicates to speed up a search and the sort fits in memory."""
    if (
        not isinstance(cases, EncodedTable)
        or cases.row_count < _MIN_ROWS_TO_DEDUPLICATE
        or cases.is_weighted
        or cases.has_interventions
        or cases.numbers
    ):
        return cases
    byte_count = cases.codes.size + _SORT_BYTES_PER_ROW * cases.row_count
    if byte_count > get_memory_allowance(byte_count, None):
        return cases
    probed = np.ascontiguousarray(cases.codes[:, ::_PROBE_STRIDE])
    keys = np.sort(compute_row_keys(probed, probed.shape[1]))
    return merge_equal_rows(cases) if np.mean(keys[1:] != keys[:-1]) < _MAX_DISTINCT_FRACTION else cases


_MAX_TABLE_CELLS = 2**28
# Work is measured in rows times families. The fixed cost of a family is that of `_OVERHEAD_ROWS` rows.
_OVERHEAD_ROWS = 1500
_MIN_PARALLEL_WORK = 4 * 10**6
_MAX_TASK_WORK = 10**8
_ROW_COUNTING_SLOWDOWN = 16  # relative to counting with bit planes
_BIT_COUNTING_NS_PER_ROW, _ROW_COUNTING_NS_PER_ROW = 0.03, 1.0


def count_families(cases: EncodedDataset, families: Sequence[Sequence[int]]) -> list[FloatArray]:
    """Return the contingency table of each family, with an axis per member.

    A family lists indices of `cases.variables`, with the child last.
    """
    cardinalities = cases.cardinalities
    shapes = [[cardinalities[member] for member in family] for family in families]
    for family, shape in zip(families, shapes, strict=True):
        if not family or min(family) < 0:
            raise IndexError(f"A family must be one or more variable indices, but got {family!r}.")
        if 0 in shape:
            _require_discrete(cases, family)
        if (cell_count := math.prod(shape)) > _MAX_TABLE_CELLS:
            raise TooLarge(
                f"The table of {cases.variables[family[-1]]!r} given its {len(family) - 1} parents would "
                f"take {format_bytes(8 * cell_count)}. Give it fewer parents, or merge some states.",
                8 * cell_count,
                8 * _MAX_TABLE_CELLS,
            )
    if max(cardinalities, default=0) == 1 and cases.is_complete and not cases.has_interventions:
        # Every variable has one state, as in the skeleton of a Gaussian network.
        return [np.full(shape, cases.total_weight) for shape in shapes]
    requests = build_requests([family[::-1] for family in families])
    tables = cases.partitions.map_reduce(_count_partition, requests, task_name="Counting")
    return [table.reshape(shape) for table, shape in zip(tables, shapes, strict=True)]


def _require_discrete(cases: EncodedDataset, members: Sequence[int]) -> None:
    if names := [cases.variables[index] for index in cases.continuous_indices if index in members]:
        raise DataError(
            f"This needs discrete variables, but got the continuous {format_names(names)}. "
            "Pass continuous=False to bin them."
        )


def _count_partition(cases: EncodedTable, requests: Requests) -> list[FloatArray]:
    cost_ns = cases.row_count * int(requests[:, 0].sum()) / 2
    return ContingencyCounter(pack_cases(cases), cost_ns).count_tables(requests.copy())


def count_cells(cell_indices: NDArray[np.int64], weights: FloatArray | None, cell_count: int) -> FloatArray:
    """Return a flat table with the total weight of each cell, given the cell index of each row."""
    return np.bincount(cell_indices, weights, cell_count).astype(np.float64, copy=False)


class TableStatistic(NamedTuple):
    """A kernel that reduces each contingency table to numbers, each a constant plus a sum over strata.

    The additive form lets a table that is too large to allocate be reduced a few strata at a time.

    The kernel takes `arguments` and then:
        scratch: float64 (scratch_size,), scratch. It is zero at first, and persists between calls.
        tables: float64 (cells,), in. The flat tables of the batch, in which the first member varies fastest.
        offsets: int64 (stop - first + 1,), in. The table of request `first + i` starts at `offsets[i]`.
        requests, width: int32 (request_count, width), in.
        first, stop: The range of requests to reduce.
        results: float64 (request_count, output_count), out.

    Attributes:
        arguments: The kernel's first arguments. They start with the cardinalities.
        leading_count: A stratum is a configuration of all members after this many.
    """

    kernel: Callable[..., Any]
    arguments: tuple[Any, ...]
    leading_count: int
    output_count: int = 1
    scratch_size: int = 0

    def reduce_tables(self, tables: FloatArray, offsets: NDArray[np.int64], requests: Requests) -> FloatArray:
        """Return the results of all `requests`, with shape (request_count, output_count)."""
        request_count, width = requests.shape
        results, scratch = np.empty(request_count * self.output_count), np.zeros(self.scratch_size)
        self.kernel(*self.arguments, scratch, tables, offsets, requests, width, 0, request_count, results)
        return results.reshape(request_count, self.output_count)


class PackedCases(NamedTuple):
    """Cases in the layout that `contingency_tables.count_batch` reads and documents."""

    columns: NDArray[np.int64]
    codes: NDArray[np.uint8]
    masked_codes: NDArray[np.uint8]
    row_count: int
    weights: FloatArray | None
    planes: BitPlanes


def pack_cases(cases: EncodedTable) -> PackedCases:
    """Build the column descriptors, masked columns and bit planes. A continuous variable has one state."""
    for index, labels in enumerate(cases.states):
        if not labels and index not in cases.numbers:
            raise DataError(f"{cases.variables[index]!r} has no states: its column is empty.")
    codes, variable_count = np.ascontiguousarray(cases.codes), len(cases.variables)
    weights = None if cases.weights is None else np.ascontiguousarray(cases.weights, np.float64)
    intervened_variables, masked_codes = _mask_intervened_cells(cases)
    cardinalities = np.array(cases.cardinalities, np.int64).clip(min=1)
    cardinalities = np.concatenate([cardinalities, cardinalities[intervened_variables]])
    columns = np.zeros((len(cardinalities), contingency_tables.COLUMN_FIELD_COUNT), np.int64)
    columns[:, CARDINALITY] = cardinalities
    columns[:, HAS_MISSING] = 1
    columns[:variable_count, HAS_MISSING] = codes.max(axis=1, initial=0) == cases.missing_code
    columns[:, CHILD_COLUMN] = np.arange(len(columns))
    columns[intervened_variables, CHILD_COLUMN] = np.arange(variable_count, len(columns))
    low_bytes, masked_bytes = codes.astype(np.uint8, copy=False), masked_codes.astype(np.uint8, copy=False)
    columns[:, FIRST_PLANE], planes = pack_bit_planes([low_bytes, masked_bytes], cardinalities, weights)
    if codes.itemsize > 1:
        is_wide = cardinalities > MAX_BYTE_STATE_COUNT
        columns[is_wide, HIGH_BYTES] = len(masked_bytes) + np.arange(is_wide.sum())
        wide_codes = np.vstack([codes[is_wide[:variable_count]], masked_codes[is_wide[variable_count:]]])
        masked_bytes = np.vstack([masked_bytes, (wide_codes >> 8).astype(np.uint8)])
    return PackedCases(columns, low_bytes, masked_bytes, cases.row_count, weights, planes)


def _mask_intervened_cells(cases: EncodedTable) -> tuple[NDArray[np.intp], StateCodes]:
    """Return the variables that were intervened on in any row, and their masked columns."""
    if cases.intervened is None:
        return np.empty(0, np.intp), np.empty((0, cases.row_count), np.uint8)
    variables = np.flatnonzero(cases.intervened.any(axis=1))
    masked_codes = np.ascontiguousarray(cases.codes[variables])
    masked_codes[cases.intervened[variables]] = cases.missing_code
    return variables, masked_codes


class _CountingScratch(NamedTuple):
    """One thread's buffers, in the order in which `count_batch` takes them."""

    words: NDArray[np.int64]
    rows: NDArray[np.int32]
    uses_planes: NDArray[np.uint8]
    tables: FloatArray
    offsets: NDArray[np.int64]


class ContingencyCounter:
    """Counts requests over cases in memory. Counting replaces a request's child by its masked column.

    `cost_ns` is the estimated cost of all the work, which decides whether to load machine code.
    `cardinalities` covers the variables and then their masked columns.
    """

    def __init__(self, data: PackedCases, cost_ns: float, clock: SearchClock | None = None) -> None:
        columns, self._codes, self._masked_codes, self.row_count, self._weights, planes = data
        self._high_byte_rows = columns[:, HIGH_BYTES]
        self.variable_count, self.clock = len(self._codes), clock or SearchClock()
        self.total_weight = float(self.row_count if self._weights is None else self._weights.sum())
        self.has_interventions = len(columns) > self.variable_count
        self.cardinalities = columns[:, CARDINALITY].copy()
        self.has_missing = columns[: self.variable_count, HAS_MISSING] == 1
        self._kernel_arguments = (
            *(columns, self._codes, self._masked_codes, self.variable_count, self.row_count),
            *((np.empty(0), False) if self._weights is None else (self._weights, True)),
            *(*planes, len(planes.bits), np.full(planes.block_count * len(planes.bits), NOT_COUNTED)),
        )
        self._scratch_by_thread: dict[int, _CountingScratch] = {}
        work_per_request = self.row_count * (1 if planes.block_count else _ROW_COUNTING_SLOWDOWN)
        self.min_parallel_requests = _MIN_PARALLEL_WORK / (work_per_request + _OVERHEAD_ROWS)
        unpacked_fraction = int(np.count_nonzero(columns[:, FIRST_PLANE] == NO_PLANES)) / max(len(columns), 1)
        row_cost_ns = _BIT_COUNTING_NS_PER_ROW + unpacked_fraction * _ROW_COUNTING_NS_PER_ROW
        self.family_cost_ns = 20 + self.row_count * row_cost_ns
        self.expect_work(cost_ns)

    def expect_work(self, cost_ns: float) -> None:
        """Load the machine code of the counting kernel, if `cost_ns` of further work justifies it."""
        self._count_batch = self.clock.load_kernel(contingency_tables.counting_kernel, cost_ns)

    def get_kernel_arguments(self) -> tuple[Any, ...]:
        """Return the arguments of `count_batch` that precede `requests`, with this thread's buffers."""
        return *self._kernel_arguments, *self._get_scratch()

    def bind_statistic(
        self, statistic: TableStatistic, requests: Requests, results: FloatArray
    ) -> Callable[[int], None]:
        """Return a function of `n` that writes the statistic of the first `n` requests to `results`.

        A search calls it thousands of times, and rewrites `requests` between the calls.
        """
        check_deadline, width = self.clock.check_deadline, requests.shape[1]
        kernel, arguments, _, output_count, scratch_size = statistic

        def bind_thread_buffers() -> Callable[[int, int], None]:
            scratch = self._get_scratch()
            count_batch = partial(self._count_batch, *self.get_kernel_arguments(), requests, width)
            reduce_batch = partial(kernel, *arguments, np.zeros(scratch_size), *scratch[-2:], requests, width)

            def compute_range(first: int, stop: int) -> None:
                while first < stop:
                    check_deadline()
                    batch_stop = count_batch(first, stop)
                    if batch_stop > first:
                        reduce_batch(first, batch_stop, results)
                        first = batch_stop
                    else:
                        outputs = slice(first * output_count, (first + 1) * output_count)
                        results[outputs] = self._compute_sparse_statistic(statistic, requests[first])
                        first += 1

            return compute_range

        compute_serially = bind_thread_buffers()

        def fill_results(request_count: int) -> None:
            if request_count < self.min_parallel_requests:
                compute_serially(0, request_count)
            else:
                self._run_in_tasks(lambda first, stop: bind_thread_buffers()(first, stop), request_count)

        return fill_results

    def compute_statistic(self, statistic: TableStatistic, requests: Requests) -> FloatArray:
        """Return `statistic.output_count` consecutive results per request."""
        results = np.empty(len(requests) * statistic.output_count)
        self.bind_statistic(statistic, requests.copy(), results)(len(requests))
        return results

    def count_tables(self, requests: Requests) -> list[FloatArray]:
        """Return the flat table of each request, in which the first member varies fastest."""
        tables, width = [np.empty(0)] * len(requests), requests.shape[1]

        def count_range(first: int, stop: int) -> None:
            scratch = self._get_scratch()
            while first < stop:
                batch_stop = self._count_batch(
                    *self._kernel_arguments, *scratch, requests, width, first, stop
                )
                for index in range(batch_stop - first):
                    tables[first + index] = scratch.tables[slice(*scratch.offsets[index : index + 2])].copy()
                if batch_stop == first:  # the table exceeds MAX_DENSE_CELLS
                    columns, cardinalities, weights = self._select_complete_rows(requests[first])
                    cell_indices = np.ravel_multi_index(columns[::-1], cardinalities[::-1])
                    tables[first] = count_cells(cell_indices, weights, math.prod(cardinalities))
                first = max(batch_stop, first + 1)

        if len(requests) < self.min_parallel_requests:
            count_range(0, len(requests))
        else:
            self._run_in_tasks(count_range, len(requests))
        return tables

    def _run_in_tasks(self, run_range: Callable[[int, int], None], request_count: int) -> None:
        task_count = min(2 * get_thread_count(), 2 * int(request_count / self.min_parallel_requests))
        size = math.ceil(request_count / task_count)
        size = max(1, min(size, _MAX_TASK_WORK // max(self.row_count, 1)))
        run_in_parallel(
            lambda index: run_range(index * size, min(request_count, (index + 1) * size)),
            math.ceil(request_count / size),
        )

    def _get_scratch(self) -> _CountingScratch:
        if (thread := get_ident()) not in self._scratch_by_thread:
            self._scratch_by_thread[thread] = _CountingScratch(
                allocate_aligned(np.empty, contingency_tables.WORD_SCRATCH_SIZE, np.int64),
                np.empty(contingency_tables.ROW_SCRATCH_SIZE, np.int32),
                np.empty(contingency_tables.BATCH_CELLS + 1, np.uint8),
                np.empty(MAX_DENSE_CELLS + 1),
                np.empty(contingency_tables.BATCH_CELLS + 2, np.int64),
            )
        return self._scratch_by_thread[thread]

    def _compute_sparse_statistic(self, statistic: TableStatistic, request: Requests) -> FloatArray:
        """Reduce a table that exceeds `MAX_DENSE_CELLS`, by counting only the strata that occur."""

        def reduce_block(table: FloatArray) -> FloatArray:
            return statistic.reduce_tables(table, np.array([0, len(table)], np.int64), request[None]).ravel()

        constant = reduce_block(np.empty(0))
        blocks = self._iterate_strata_blocks(request, statistic.leading_count)
        return constant + sum(reduce_block(block) - constant for block in blocks)

    def _iterate_strata_blocks(self, request: Requests, leading_count: int) -> Iterator[FloatArray]:
        """Yield the counts of the strata that occur, in blocks of `MAX_DENSE_CELLS` cells or one stratum."""
        columns, cardinalities, weights = self._select_complete_rows(request)
        keys = compute_row_keys(columns[leading_count:], len(columns[0]))
        strata, stratum_indices = np.unique(keys, return_inverse=True)
        shape = len(strata), *cardinalities[:leading_count][::-1]
        stratum_size, cell_count = math.prod(shape[1:]), math.prod(shape)
        cell_indices = np.ravel_multi_index((stratum_indices, *columns[:leading_count][::-1]), shape)
        order = np.argsort(cell_indices, kind="stable")
        cell_indices, block_size = cell_indices[order], max(MAX_DENSE_CELLS // stratum_size, 1) * stratum_size
        subject = f"A contingency table with {stratum_size:,} cells in each stratum needs"
        require_memory(16 * block_size, None, subject, "Merge some states, or ignore one of its columns.")
        for start in range(0, cell_count, block_size):
            self.clock.check_deadline()
            rows = slice(*np.searchsorted(cell_indices, [start, start + block_size]))
            block_weights = None if weights is None else weights[order[rows]]
            yield count_cells(cell_indices[rows] - start, block_weights, min(block_size, cell_count - start))

    def _select_complete_rows(
        self, request: Requests
    ) -> tuple[list[StateCodes], list[int], FloatArray | None]:
        """Return the codes and cardinality of each member, and the weights, where no member is missing."""
        members = request[1 : request[0] + 1].tolist()
        columns = list(map(self._read_column, members))
        is_complete = np.ones(self.row_count, np.bool_)
        for column in columns:
            is_complete &= column != get_missing_code(column)
        weights = None if self._weights is None else self._weights[is_complete]
        return [column[is_complete] for column in columns], self.cardinalities[members].tolist(), weights

    def _read_column(self, column: int) -> StateCodes:
        first_masked = self.variable_count
        codes: StateCodes = (
            self._codes[column] if column < first_masked else self._masked_codes[column - first_masked]
        )
        if self.cardinalities[column] > MAX_BYTE_STATE_COUNT:
            codes = codes + np.uint16(256) * self._masked_codes[self._high_byte_rows[column]]
        return codes


type _FamilyKey = tuple[int, ...]  # the child, then the sorted parents

_CELLS_PER_PASS = 2**21
# A speculative run stops at either limit, by when it has diverged too far from the real search.
_MAX_PENDING_FAMILIES = 2**15
_MAX_PLACEHOLDER_CALLS = 200
_PLACEHOLDER_SCORE_PER_CASE = -1e4  # far below any real score, but finite, so that gains can be computed


def create_counter(
    cases: EncodedDataset, clock: SearchClock | None, allow_continuous: bool = False
) -> ContingencyCounter | PartitionedCounter:
    """Create the counter that suits `cases`. Call its `expect_work` before counting.

    With `allow_continuous`, the caller undertakes to request only the discrete variables.
    """
    if not allow_continuous:
        _require_discrete(cases, range(len(cases.variables)))
    if isinstance(cases, PartitionedTable):
        return PartitionedCounter(cases, clock)
    return ContingencyCounter(pack_cases(cases), 0.0, clock)


class PartitionedCounter:
    """Computes statistics as `ContingencyCounter` does, where each batch costs a pass over the partitions.

    A local search makes thousands of small requests, each of which depends on the previous scores. To batch
    them, the search is run speculatively: a family that is not cached is recorded as pending, and gets a very
    low placeholder score. One pass then counts all pending families, and the search restarts. Each run is
    correct for at least one more step than the last, and a run without placeholders is exact.
    """

    family_cost_ns = 0.0  # counting runs on the partitions

    def __init__(self, cases: PartitionedTable, clock: SearchClock | None) -> None:
        self._cases, self.clock = cases, clock or SearchClock()
        self.variable_count, self.row_count = len(cases.variables), cases.row_count
        self.total_weight, self.has_interventions = cases.total_weight, cases.has_interventions
        self.cardinalities = np.array(cases.cardinalities, np.int64).clip(min=1)
        self.has_missing = cases.missing_counts > 0
        self._packed = cases.partitions.map(pack_cases, task_name="Packing rows")
        self._batched_statistic: TableStatistic | None = None
        self._cached_scores: dict[_FamilyKey, float] = {}
        self._pending_families: dict[_FamilyKey, list[int]] = {}
        self._placeholder_calls = 0

    def expect_work(self, cost_ns: float) -> None:
        """Do nothing: whether to load machine code is decided per partition."""

    def run_with_batched_scores[Result](
        self, statistic: TableStatistic, search: Callable[[], Result]
    ) -> Result:
        """Repeat `search` until it needs no placeholder for `statistic`, and return its result.

        `search` must be deterministic, and must return its best result so far on `SearchTimeoutError`.
        """
        self._batched_statistic = statistic
        previous_results: list[Result] = []
        try:
            while True:
                self._placeholder_calls = 0
                result = search()
                if self.clock.timed_out:  # this run may have been stopped at its first step
                    return previous_results[0] if previous_results else result
                if not self._pending_families:
                    return result
                previous_results = [result]
                try:
                    self._score_pending_families(statistic)
                except SearchTimeoutError:
                    return result
        finally:
            self._batched_statistic, self._cached_scores, self._pending_families = None, {}, {}

    def bind_statistic(
        self, statistic: TableStatistic, requests: Requests, results: FloatArray
    ) -> Callable[[int], None]:
        """Return a function of `n` that writes results or placeholders for the first `n` requests."""

        def fill_results(request_count: int) -> None:
            if statistic is not self._batched_statistic:
                results[:request_count] = self._compute_uncached(statistic, requests[:request_count])
                return
            self.clock.check_deadline()
            results[:request_count] = scores = self._lookup_scores(requests[:request_count])
            if (is_pending := np.isnan(scores)).any():
                results[:request_count][is_pending] = _PLACEHOLDER_SCORE_PER_CASE * (self.total_weight + 1)
                self._placeholder_calls += 1
                if (
                    self._placeholder_calls > _MAX_PLACEHOLDER_CALLS
                    or len(self._pending_families) > _MAX_PENDING_FAMILIES
                ):
                    raise SearchTimeoutError

        return fill_results

    def compute_statistic(self, statistic: TableStatistic, requests: Requests) -> FloatArray:
        """Return exact results. A cache miss stops a speculative run that has already used a placeholder."""
        if statistic is not self._batched_statistic:
            return self._compute_uncached(statistic, requests)
        results = self._lookup_scores(requests)
        if np.isnan(results).any():
            if self._placeholder_calls:
                raise SearchTimeoutError
            self._score_pending_families(statistic)
            return self._lookup_scores(requests)
        return results

    def _lookup_scores(self, requests: Requests) -> FloatArray:
        """Return the cached scores. A family that is not cached gets NaN, and becomes pending."""
        results, width = [], int(requests[:, 0].max(initial=0)) + 1
        for request in requests[:, :width].tolist():
            key = (request[1], *sorted(request[2 : request[0] + 1]))
            if (score := self._cached_scores.get(key)) is None:
                self._pending_families.setdefault(key, request[1 : request[0] + 1])
            results.append(math.nan if score is None else score)
        return np.array(results)

    def _score_pending_families(self, statistic: TableStatistic) -> None:
        families = self._pending_families
        keys = sorted(families, key=lambda key: (len(key), families[key]))  # so that requests share prefixes
        results = self._compute_uncached(statistic, build_requests([families[key] for key in keys]))
        self._cached_scores.update(zip(keys, results.tolist(), strict=True))
        families.clear()

    def _compute_uncached(self, statistic: TableStatistic, requests: Requests) -> FloatArray:
        results = np.empty((len(requests), statistic.output_count))
        members = np.where(np.arange(1, requests.shape[1]) <= requests[:, :1], requests[:, 1:], -1)
        cell_counts = np.append(self.cardinalities, 1.0)[members].prod(axis=1)
        for index in np.flatnonzero(cell_counts > MAX_DENSE_CELLS):
            family = members[index, : requests[index, 0]].tolist()
            results[index] = self._compute_sparse_statistic(statistic, family, cell_counts[index])
        dense = np.flatnonzero(cell_counts <= MAX_DENSE_CELLS)
        pass_indices = cell_counts[dense].cumsum() // _CELLS_PER_PASS
        for batch in np.split(dense, np.flatnonzero(np.diff(pass_indices)) + 1) if len(dense) else ():
            self.clock.check_deadline()
            tables = np.array(
                self._packed.map_reduce(_count_flat_tables, requests[batch], task_name="Counting")
            )
            offsets = np.append(0, cell_counts[batch].cumsum()).astype(np.int64)
            results[batch] = statistic.reduce_tables(tables, offsets, requests[batch])
        return results.ravel()

    def _compute_sparse_statistic(
        self, statistic: TableStatistic, family: list[int], cell_count: float
    ) -> FloatArray:
        """Reduce a table that exceeds `MAX_DENSE_CELLS` from its distinct rows, some strata per pass."""
        request = build_requests([range(len(family))])
        statistic = statistic._replace(arguments=(self.cardinalities[family], *statistic.arguments[1:]))

        def reduce_rows(cases: EncodedTable) -> FloatArray:
            counter = ContingencyCounter(pack_cases(cases), 10.0 * cases.row_count, self.clock)
            return counter.compute_statistic(statistic, request)

        bucket_count = math.ceil(min(cell_count, self.row_count) / sizes.MAX_COMPARED_VALUES)
        total = np.zeros(statistic.output_count)
        for bucket in range(bucket_count):
            self.clock.check_deadline()
            arguments = family, statistic.leading_count, bucket, bucket_count
            rows = self._cases.partitions.map_reduce(
                _select_distinct_rows, *arguments, combine=_merge_distinct_rows
            )
            # The statistic's constant term is included for the first bucket only.
            constant = reduce_rows(rows.select_rows(np.empty(0, np.intp))) if bucket else 0.0
            total += reduce_rows(rows) - constant
        return total


def _count_flat_tables(data: PackedCases, requests: Requests) -> FloatArray:
    counter = ContingencyCounter(data, data.row_count * len(requests) / 10)
    return np.concatenate(counter.count_tables(requests.copy()))


def _select_distinct_rows(
    cases: EncodedTable, family: list[int], leading_count: int, bucket: int, bucket_count: int
) -> EncodedTable:
    """Return the weighted distinct rows that count for `family` and whose stratum hashes to `bucket`."""
    cases, stratum_hashes = cases.select_variables(family), np.zeros(cases.row_count, np.uint32)
    for codes in cases.codes[leading_count:]:
        stratum_hashes = (stratum_hashes + codes) * np.uint32(2654435761)  # Knuth's multiplicative hash
    is_selected = ((stratum_hashes >> 8) % bucket_count == bucket) & (cases.codes != cases.missing_code).all(
        axis=0
    )
    if cases.intervened is not None:
        is_selected &= ~cases.intervened[0]
    return merge_equal_rows(cases.select_rows(np.flatnonzero(is_selected)))


def _merge_distinct_rows(*tables: EncodedTable) -> EncodedTable:
    return merge_equal_rows(concatenate_tables(*tables))
