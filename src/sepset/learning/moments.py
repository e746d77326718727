"""Moments: the sufficient statistics of continuous variables, by configuration of discrete ones.

A dataset holds a continuous variable as a column of floats, `EncodedTable.numbers`. `compute_moments` reduces
such columns to a count, a mean and a scatter matrix (the sum of centred cross-products) for each group of
rows. Raw sums of squares would lose the variance of a column with mean 1e9 and deviation 1. So the sums are
of differences from a row of the group, and partitions merge by the update of Chan, Golub and LeVeque (1979).

As in `sufficient_statistics`, a row is skipped if a member is missing or the child was intervened on.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset._utils.array_types import FloatArray
from sepset._utils.memory import require_memory
from sepset._utils.threads import run_in_parallel
from sepset.jit import inline, kernel
from sepset.jit.primitives import (
    LANES,
    Floats,
    Int32s,
    add_product,
    allocate_aligned,
    load,
    offset_pointer,
    splat,
    store,
)
from sepset.tables.datasets import EncodedDataset, EncodedTable

_BLOCK_ROWS = 2**12  # a block of a few columns fits in the CPU cache
_MIN_KERNEL_ROWS, _KERNEL_NS_PER_CELL = 2**17, 10  # fewer rows are sorted faster than machine code is loaded
_MAX_KERNEL_GROUPS = 256  # with more, a block would be mostly gaps
_TILE_ROWS, _KERNEL_BLOCK_ROWS, _TASK_ROWS = 2**8, 2**13, 2**18  # a tile fits in the first-level cache
_MAX_CANCELLATION = 100  # the factor by which centring may magnify the rounding error of a sum of squares
_MIN_SHARED_ROWS, _MAX_SHARED_GROUPS = 2**14, 32  # for several requests to share one pass
_PEAK_COPY_COUNT = 4  # of the scatter matrices, during a merge


class Moments(NamedTuple):
    """The weighted moments of some columns, in each group of rows. An empty group's are all zero.

    Attributes:
        counts: Shape (groups,). The total weight of the rows.
        means: Shape (groups, columns).
        scatter: Shape (groups, columns, columns). The covariance matrix times the count.
    """

    counts: FloatArray
    means: FloatArray
    scatter: FloatArray

    @classmethod
    def create_empty(cls, group_count: int, column_count: int) -> Moments:
        shape = group_count, column_count, column_count
        return cls(np.zeros(shape[:1]), np.zeros(shape[:2]), np.zeros(shape))

    def merge(self, other: Moments) -> Moments:
        """Return the moments of the rows of both operands, group by group."""
        counts, differences = self.counts + other.counts, other.means - self.means
        fractions = np.divide(other.counts, counts, out=np.zeros_like(counts), where=counts > 0)
        scaled = differences * np.sqrt(self.counts * fractions)[:, None]
        scatter = self.scatter + other.scatter + scaled[:, :, None] * scaled[:, None, :]
        return Moments(counts, self.means + differences * fractions[:, None], scatter)

    def pool_groups(self) -> Moments:
        """Return the moments of all the rows, as one group."""
        count, origin = self.counts.sum(keepdims=True), self.means[self.counts.argmax()]
        offsets = self.means - origin  # exactly zero for a constant column
        mean_offset = self.counts @ offsets / (count[0] or 1.0)
        scaled = (offsets - mean_offset) * np.sqrt(self.counts)[:, None]
        return Moments(
            count, (origin + mean_offset)[None], (self.scatter.sum(axis=0) + scaled.T @ scaled)[None]
        )

    def select_columns(self, positions: Sequence[int]) -> Moments:
        """Return the moments of the columns at `positions`, in that order."""
        indices = np.array(positions, np.intp)
        return Moments(self.counts, self.means[:, indices], self.scatter[:, indices[:, None], indices])


class MomentRequest(NamedTuple):
    """The variables of one `Moments`, as indices of a dataset's variables.

    Attributes:
        continuous: The columns.
        discrete: The variables whose configurations are the groups, with the last changing fastest.
        child: The variable whose intervened rows are skipped, if any.
    """

    continuous: Sequence[int]
    discrete: Sequence[int] = ()
    child: int | None = None

    def count_groups(self, cases: EncodedDataset) -> int:
        return math.prod(len(cases.states[member]) for member in self.discrete)


def compute_moments(cases: EncodedDataset, requests: Sequence[MomentRequest]) -> list[Moments]:
    """Return the moments of each request, from one pass over the partitions."""
    size_bytes = sum(
        8 * request.count_groups(cases) * (len(request.continuous) + 1) ** 2 for request in requests
    )
    advice = "Use fewer continuous variables, or give them fewer discrete parents."
    require_memory(_PEAK_COPY_COUNT * size_bytes, None, "The covariance matrices need", advice)
    moments: list[Moments] = cases.partitions.map_reduce(
        _compute_partition_moments, requests, combine=merge_moment_lists, task_name="Summing moments"
    )
    return moments


def merge_moment_lists(first: Sequence[Moments], second: Sequence[Moments]) -> list[Moments]:
    return list(map(Moments.merge, first, second, strict=True))


def _compute_partition_moments(cases: EncodedTable, requests: Sequence[MomentRequest]) -> list[Moments]:
    if cases.row_count < _MIN_SHARED_ROWS or cases.intervened is not None or not cases.is_complete:
        return [summarize_columns(*select_request_rows(cases, request)) for request in requests]
    results = []
    for union, batch in _batch_requests(cases, requests):
        moments = summarize_columns(*select_request_rows(cases, union))
        results += [_marginalize_moments(cases, moments, union, request) for request in batch]
    return results


def _batch_requests(
    cases: EncodedTable, requests: Sequence[MomentRequest]
) -> list[tuple[MomentRequest, list[MomentRequest]]]:
    """Join consecutive requests for the same rows, wherever one pass over their union is cheaper."""
    batches: list[tuple[MomentRequest, list[MomentRequest]]] = []
    for request in requests:
        previous, batch = batches[-1] if batches else (request, [])
        union = MomentRequest(
            list(dict.fromkeys([*previous.continuous, *request.continuous])),
            list(dict.fromkeys([*previous.discrete, *request.discrete])),
        )
        costs = list(map(_estimate_row_cost_ns, (union, previous, request)))
        if batch and costs[0] < costs[1] + costs[2] and union.count_groups(cases) <= _MAX_SHARED_GROUPS:
            batches[-1] = union, [*batch, request]
        else:
            batches.append((request, [request]))
    return batches


def _estimate_row_cost_ns(request: MomentRequest) -> float:
    width = len(request.continuous)
    return 2 + 1.5 * width + 0.08 * width**2 + (4 + width if request.discrete else 0)


def _marginalize_moments(
    cases: EncodedTable, moments: Moments, union: MomentRequest, request: MomentRequest
) -> Moments:
    """Return the moments of `request`, given those of `union`, which has all its members."""
    if union is request:
        return moments
    moments = moments.select_columns(list(map(union.continuous.index, request.continuous)))
    if not union.discrete:
        return moments
    groups = np.arange(len(moments.counts)).reshape([len(cases.states[member]) for member in union.discrete])
    groups = np.moveaxis(
        groups, list(map(union.discrete.index, request.discrete)), range(len(request.discrete))
    )
    pooled = [
        Moments(*(array[merged] for array in moments)).pool_groups()
        for merged in groups.reshape(request.count_groups(cases), -1)
    ]
    return Moments(*map(np.concatenate, zip(*pooled, strict=True)))


class GroupedColumns(NamedTuple):
    """Complete rows with positive weight. `groups` has each row's group, and None weights are all 1."""

    columns: Sequence[FloatArray]
    groups: NDArray[np.integer[Any]]
    group_count: int
    weights: FloatArray | None


def find_request_rows(cases: EncodedTable, request: MomentRequest) -> NDArray[np.intp] | slice:
    """Return the indices of the rows that count for `request`, or a slice if all do."""
    masks = [
        cases.codes[member] != cases.missing_code
        for member in (*request.continuous, *request.discrete)
        if cases.codes[member].max(initial=0) == cases.missing_code
    ]
    if cases.intervened is not None and request.child is not None:
        masks.append(~cases.intervened[request.child])
    if (weights := cases.weights) is not None and not weights.all():
        masks.append(weights > 0)
    return np.flatnonzero(reduce(np.logical_and, masks)) if masks else slice(None)


def select_request_rows(cases: EncodedTable, request: MomentRequest) -> GroupedColumns:
    """Return the rows that count for `request`. Their numbers are not copied if all do."""
    rows, group_count, weights = find_request_rows(cases, request), request.count_groups(cases), cases.weights
    groups = np.zeros(cases.row_count, np.min_scalar_type(group_count))
    for member in request.discrete:
        groups *= len(cases.states[member])
        groups += cases.codes[member]
    columns = [cases.numbers[member][rows] for member in request.continuous]
    return GroupedColumns(columns, groups[rows], group_count, None if weights is None else weights[rows])


def summarize_columns(
    columns: Sequence[FloatArray], groups: NDArray[Any], group_count: int, weights: FloatArray | None
) -> Moments:
    """Return the moments of rows in memory. The arguments are the fields of `GroupedColumns`."""
    rows = GroupedColumns(columns, groups, group_count, weights)
    origins = np.full((group_count, len(columns)), np.nan)
    moments = _sum_about_origins(rows, origins)
    squared_offsets = moments.counts[:, None] * (moments.means - origins) ** 2
    if (squared_offsets > _MAX_CANCELLATION * np.einsum("gii->gi", moments.scatter)).any():
        return _sum_about_origins(rows, moments.means)  # a group's first row was an outlier
    return moments


def _sum_about_origins(rows: GroupedColumns, origins: FloatArray) -> Moments:
    """Sum the products of the differences from `origins[group, column]`, and centre the sums.

    An origin of NaN is set to its group's first row, so a constant column has a scatter of exactly zero.
    """
    width = len(rows.columns)
    # The differences end with a 1, so the last row of their products holds their sums and the count.
    products = np.zeros((rows.group_count, width + 1, width + 1))
    if not width:
        products[:, 0, 0] = np.bincount(rows.groups, rows.weights, rows.group_count)
    elif rows.group_count == 1:
        _add_products(rows.columns, rows.weights, origins[0], products[0])
    elif len(rows.groups) >= _MIN_KERNEL_ROWS and width < LANES and rows.group_count <= _MAX_KERNEL_GROUPS:
        _add_products_by_kernel(rows, origins, products)
    else:
        order, sizes = rows.groups.argsort(kind="stable"), np.bincount(rows.groups)
        for group, stop in zip(
            np.flatnonzero(sizes).tolist(), sizes.cumsum()[sizes > 0].tolist(), strict=True
        ):
            indices = order[stop - sizes[group] : stop]
            weights = None if rows.weights is None else rows.weights[indices]
            _add_products(
                [column[indices] for column in rows.columns], weights, origins[group], products[group]
            )
    counts, sums = products[:, -1, -1], products[:, :-1, -1]
    offsets = sums / np.where(counts > 0, counts, 1.0)[:, None]
    scatter = products[:, :-1, :-1] - sums[:, :, None] * offsets[:, None]
    return Moments(counts, np.where(counts[:, None] > 0, origins + offsets, 0.0), (scatter + scatter.mT) / 2)


def _add_products(
    columns: Sequence[FloatArray], weights: FloatArray | None, origin: FloatArray, products: FloatArray
) -> None:
    """Add one group's products, except the last row's sums, which repeat the last column's."""
    row_count = len(columns[0])
    if row_count and math.isnan(origin[0]):
        origin[:] = [column[0] for column in columns]
    buffer = np.ones((len(products), min(_BLOCK_ROWS, row_count)))
    for start in range(0, row_count, _BLOCK_ROWS):
        rows, block = slice(start, start + _BLOCK_ROWS), buffer[:, : row_count - start]
        for column, value, out in zip(columns, origin.tolist(), block, strict=False):
            np.subtract(column[rows], value, out)
        # Operands of different shapes avoid BLAS's symmetric product, which is slower for a few columns.
        products[:-1] += (block[:-1] if weights is None else block[:-1] * weights[rows]) @ block.T
    products[-1, -1] += row_count if weights is None else weights.sum()


def _add_products_by_kernel(rows: GroupedColumns, origins: FloatArray, products: FloatArray) -> None:
    """Add the products of all groups in parallel, without a sort of all rows, which would take longer."""
    columns, groups, group_count, weights = rows
    size, row_count = len(columns) + 1, len(groups)
    accumulate = accumulate_products.select_implementation(_KERNEL_NS_PER_CELL * size * row_count)
    pending = np.isnan(origins[:, 0])
    for stop in (_BLOCK_ROWS, row_count):  # the first rows usually contain every group
        if pending.any():
            present, first_rows = np.unique(groups[:stop], return_index=True)
            present, first_rows = present[pending[present]], first_rows[pending[present]]
            origins[present], pending[present] = (
                np.transpose([column[first_rows] for column in columns]),
                False,
            )
    pairs = np.tril_indices(size)
    sums = np.empty((-(-row_count // _TASK_ROWS), group_count, len(pairs[0])))

    def sum_task_rows(task: int) -> None:
        totals = allocate_aligned(np.zeros, sums[task].size * LANES, np.float64)
        stride, stop = _KERNEL_BLOCK_ROWS + (group_count + 1) * LANES, min((task + 1) * _TASK_ROWS, row_count)
        values, arranged = allocate_aligned(np.zeros, 2 * (size + 2) * stride, np.float64).reshape(
            2, -1, stride
        )
        values[size - 1] = arranged[size - 1] = 1.0
        positions, ends = np.empty(stride, np.int32), np.empty(group_count, np.int32)
        for start in range(task * _TASK_ROWS, stop, _KERNEL_BLOCK_ROWS):
            block = slice(start, min(start + _KERNEL_BLOCK_ROWS, stop))
            count, block_groups = block.stop - start, groups[block].astype(np.int32)
            for column, out in zip(columns if weights is None else [*columns, weights], values, strict=False):
                out[:count] = column[block]
            accumulate(
                values,
                block_groups,
                count,
                size,
                group_count,
                origins,
                stride,
                arranged,
                positions,
                ends,
                totals,
            )
        sums[task] = totals.reshape(group_count, -1, LANES).sum(axis=2)

    run_in_parallel(sum_task_rows, len(sums))
    products[:, *pairs] = products.mT[:, *pairs] = sums.sum(axis=0)


@inline
def _add_tile_products(arranged: Floats, stride: int, size: int, row_count: int, totals: Floats) -> None:
    """Add the weighted products of the first `row_count` rows of `arranged`, rounded up to whole lanes."""
    weights, weighted = offset_pointer(arranged, size * stride), offset_pointer(arranged, (size + 1) * stride)
    offset = 0
    for column in range(size):
        for row in range(0, row_count, LANES):
            store(
                weighted,
                row,
                add_product(splat(0.0), load(weights, row), load(arranged, column * stride + row)),
            )
        for other in range(column + 1):
            total = load(totals, offset)
            for row in range(0, row_count, LANES):
                total = add_product(total, load(weighted, row), load(arranged, other * stride + row))
            store(totals, offset, total)
            offset += LANES


@kernel
def accumulate_products(
    values: Floats,
    groups: Int32s,
    row_count: int,
    size: int,
    group_count: int,
    origins: Floats,
    stride: int,
    arranged: Floats,
    positions: Int32s,
    ends: Int32s,
    totals: Floats,
) -> None:
    """Add the weighted products of each row's differences from its origin to the totals of its group.

    A counting sort makes each group's rows contiguous, from a multiple of LANES. The gaps have weight 0.

    Args:
        values: float64 (size, stride), in. The columns, then the weights.
        groups: int32 (row_count,), in.
        origins: float64 (group_count, size - 1), in.
        arranged: float64 (size + 2, stride), scratch and finite. The sorted differences, ones (in), the
            sorted weights, and a product of the weights.
        positions: int32 (row_count,), scratch. Each row's position in `arranged`.
        ends: int32 (group_count,), scratch. The position after each group's last row.
        totals: float64 (group_count, size * (size + 1) / 2, LANES), in/out. The lower triangle, by rows.
    """
    width = size - 1
    for row in range(stride):
        arranged[size * stride + row] = 0.0
    for group in range(group_count):
        ends[group] = 0
    for row in range(row_count):
        ends[groups[row]] += 1
    start = 0
    for group in range(group_count):
        ends[group], start = start, (start + ends[group] + LANES - 1) & -LANES
    for row in range(row_count):
        positions[row] = ends[groups[row]]
        ends[groups[row]] += 1
        arranged[size * stride + positions[row]] = values[width * stride + row]
    for column in range(width):
        for row in range(row_count):
            origin = origins[groups[row] * width + column]
            arranged[column * stride + positions[row]] = values[column * stride + row] - origin
    start = 0
    for group in range(group_count):
        group_totals = offset_pointer(totals, group * size * (size + 1) // 2 * LANES)
        for row in range(start, ends[group], _TILE_ROWS):
            _add_tile_products(
                offset_pointer(arranged, row), stride, size, min(_TILE_ROWS, ends[group] - row), group_totals
            )
        start = (ends[group] + LANES - 1) & -LANES
