"""The terms through which variables enter a regression, and their moments.

A continuous variable is one term. A discrete one has an indicator for each state after the first. A *curved*
variable is one on which some other depends in a mainly non-linear way, as in Y = X² + noise. As a predictor,
it also has the square and the cube of its standardised value.
Only curved variables get these, so linear data loses no power and no speed.

Term v is the first term of variable v. Its others are `basis_starts[v]` up to `basis_starts[v + 1]`.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset._utils.array_types import FloatArray
from sepset._utils.memory import require_memory
from sepset.learning.cholesky import NO_TERM, fit_nested_regressions
from sepset.learning.moments import (
    MomentRequest,
    Moments,
    merge_moment_lists,
    select_request_rows,
    summarize_columns,
)
from sepset.learning.search_limits import MEMORY_ADVICE, SearchClock
from sepset.learning.sufficient_statistics import build_requests
from sepset.tables.datasets import (
    EncodedDataset,
    EncodedTable,
    is_small_dataset,
    thin_rows,
)

type Scales = Mapping[int, tuple[float, float]]  # the mean and the standard deviation, by curved variable

_BASIS_TERM_COUNT = 2
_MAX_BASIS_DEVIATIONS = 5.0  # values are clipped, so that an outlier does not dominate its powers
_MAX_SCREENED_DEVIATIONS = 2.0  # both sides of the screen are clipped, so that outliers make no curve
_MAX_SCREENED_ROWS = 5000
_QUICK_SCREENED_ROWS = 1000  # this many complete rows estimate `_MIN_CURVATURE` to within about 0.03
_MIN_SCREENED_CASES = 20
_SCREENING_ALPHA = 0.005  # the probability of any curved variable in linear Gaussian data
# With skewed noise, a linear effect is mildly curved in reverse. So the powers must explain this fraction of
# the variance, and a multiple of what the linear term does. A single test can be more sensitive.
_MIN_CURVATURE = 0.15
_MIN_CURVATURE_RATIO, _MIN_JOINT_CURVATURE_RATIO = 2.0, 0.5
_MIN_INDICATOR_CURVATURE_RATIO = 4.0  # a middle state is a curve of any variable whose mean it shifts
_PAIRS_PER_BLOCK, _CELLS_PER_BLOCK = 2**20, 2**15
_MAX_PASS_BYTES, _MAX_CACHE_BYTES = 2**24, 2**26
_MAX_PASS_CELLS = 2**24  # in memory, this bounds the time between checks of the deadline
_PEAK_COPY_COUNT = 5


class Curves(NamedTuple):
    """The curved variables, and each dependence on one, as `predictor * variable_count + response`."""

    scales: Scales
    pairs: NDArray[np.int64]


NO_CURVES = Curves({}, np.empty(0, np.int64))


def _compute_powers(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    clipped = values.clip(-_MAX_BASIS_DEVIATIONS, _MAX_BASIS_DEVIATIONS)
    return (squares := clipped * clipped), squares * clipped


def _build_terms(
    values: NDArray[Any], state_count: int, scale: tuple[float, float] | None
) -> list[FloatArray]:
    """Return the column of each term of a variable, from its state indices or its numbers."""
    if state_count:
        return [(values == state).astype(np.float64) for state in range(1, max(state_count, 2))]
    return [values, *_compute_powers((values - scale[0]) / scale[1])] if scale else [values]


class _WeightedRows:
    """The rows that `find_curves` screens, for some columns. A missing cell has a weight of 0."""

    def __init__(self, sample: EncodedTable, variables: list[int]) -> None:
        self._is_missing = None if sample.is_complete else sample.codes[variables] == sample.missing_code
        weights = sample.row_weights[None]
        if self._is_missing is not None:
            weights = weights * ~self._is_missing
        self._weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        self._single_weights = self._weights.astype(np.float32)
        self._roots = np.sqrt(self._single_weights)

    def standardize_columns(
        self, columns: list[FloatArray], out: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Write the z-scores to `out`, with 0 for a missing cell. Return the means and the deviations."""
        values = np.array(columns)
        if self._is_missing is not None:
            values[self._is_missing] = 0.0
        values -= (means := np.vecdot(values, self._weights))[:, None]
        if self._is_missing is not None:
            values[self._is_missing] = 0.0
        deviations = np.sqrt(np.vecdot(values * values, self._weights))
        values *= 1 / np.where(deviations > 1e-14 * np.abs(means), deviations, np.inf)[:, None]
        out[:] = values
        return means, deviations

    def orthonormalize_columns(self, columns: FloatArray, *earlier: FloatArray) -> FloatArray:
        """Centre each column in place, remove its components along `earlier`, and scale it to unit length."""
        columns -= np.vecdot(columns, self._single_weights)[:, None]
        columns *= self._roots
        lengths = np.vecdot(columns, columns)
        min_lengths = 1e-6 * lengths + 1e-30
        for basis in earlier:
            columns -= np.vecdot(columns, basis)[:, None] * basis
        if earlier:
            lengths = np.vecdot(columns, columns)
        columns *= ((lengths > min_lengths) / np.sqrt(lengths + min_lengths))[:, None]
        return columns


def find_curves(cases: EncodedDataset, *, includes_discrete: bool = False, is_joint: bool = False) -> Curves:
    """Find the continuous variables whose powers explain significantly more of another than a line does.

    It screens evenly spaced rows, in single precision.

    Args:
        includes_discrete: Whether the other variable may be discrete.
        is_joint: Whether to screen the residual of each variable given all the others too, since their
            effects can hide a curve. It suits a few variables.
    """
    is_quick = not (is_joint or cases.is_weighted) and cases.is_complete
    sample = thin_rows(cases, _QUICK_SCREENED_ROWS if is_quick else _MAX_SCREENED_ROWS)
    variables = sample.continuous_indices
    if (case_count := sample.total_weight) < _MIN_SCREENED_CASES or not variables:
        return NO_CURVES
    predictor_count, columns = len(variables), [sample.numbers[variable] for variable in variables]
    indicator_slices = []
    for variable in range(len(sample.variables) if includes_discrete else 0):
        if sample.states[variable]:
            columns += (terms := _build_terms(sample.codes[variable], len(sample.states[variable]), None))
            indicator_slices.append(slice(len(variables), len(columns)))
            variables += [variable] * len(terms)
    # bases[power, column] is orthonormal to the column's lower powers. Each block of columns stays in cache.
    bases = np.empty((3, len(columns), sample.row_count), np.float32)
    means, deviations = np.empty((2, len(columns)))
    step = len(columns) if is_joint else max(_CELLS_PER_BLOCK // sample.row_count, 1)
    response_sets, rows = [bases[0]], None
    for start in range(0, len(columns), step):
        block = slice(start, start + step)
        if rows is None or not sample.is_complete:
            rows = _WeightedRows(sample, variables[block])
        values, squares, cubes = bases[:, block]
        means[block], deviations[block] = rows.standardize_columns(columns[block], values)
        if is_joint:
            linear = rows.orthonormalize_columns(values.copy())
            precision = np.linalg.inv(linear @ linear.T + 1e-4 * np.eye(len(values)))
            residuals = precision @ values / np.sqrt(precision.diagonal())[:, None]
            residuals[predictor_count:] = 0  # the residual of an indicator is always curved
            residuals = residuals.clip(-_MAX_SCREENED_DEVIATIONS, _MAX_SCREENED_DEVIATIONS)
            response_sets.append(rows.orthonormalize_columns(residuals))
        values.clip(-_MAX_SCREENED_DEVIATIONS, _MAX_SCREENED_DEVIATIONS, out=values)
        np.multiply(np.square(values, out=squares), values, out=cubes)
        for power in range(3):
            rows.orthonormalize_columns(*bases[power::-1, block])
    # The F test of the two powers, with Bonferroni's correction, rejects above this partial R².
    test_count = predictor_count * len(columns) * len(response_sets)
    min_fraction = 1 - (_SCREENING_ALPHA / test_count) ** (2 / (case_count - 4))
    min_ratio = _MIN_JOINT_CURVATURE_RATIO if is_joint else _MIN_CURVATURE_RATIO
    min_fraction = max(min_fraction, 0.0 if is_joint else _MIN_CURVATURE)
    scales, pairs, step = {}, [NO_CURVES.pairs], max(_PAIRS_PER_BLOCK // len(columns), 1)
    for responses in response_sets:
        for start in range(0, predictor_count, step):
            block = slice(start, min(start + step, predictor_count))
            linear, square, cube = (np.square(basis[block] @ responses.T) for basis in bases)
            min_curvatures = min_ratio * linear
            for indicators in indicator_slices:
                total = linear[:, indicators].sum(axis=1, keepdims=True)
                min_curvatures[:, indicators] = _MIN_INDICATOR_CURVATURE_RATIO * total
            is_curve = square + cube > np.maximum(min_curvatures, min_fraction * (1 - linear))
            np.fill_diagonal(is_curve[:, block], False)
            for index in (start + np.flatnonzero(is_curve.any(axis=1))).tolist():
                scales[variables[index]] = means.item(index), deviations.item(index)
                pairs.append(
                    variables[index] * len(cases.variables) + np.array(variables)[is_curve[index - start]]
                )
    return Curves(scales, np.concatenate(pairs))


def _summarize_partition(
    cases: EncodedTable, requests: Sequence[MomentRequest], scales: Scales
) -> list[Moments]:
    """Return the moments of the terms of each request's `continuous`, which may have discrete variables."""
    results, cases = [], replace(cases, numbers={**dict(enumerate(cases.codes)), **cases.numbers})
    for request in requests:
        values, groups, group_count, weights = select_request_rows(cases, request)
        terms = [
            _build_terms(column, len(cases.states[variable]), scales.get(variable))
            for variable, column in zip(request.continuous, values, strict=True)
        ]
        columns = [first for first, *_ in terms] + [column for _, *others in terms for column in others]
        results.append(summarize_columns(columns, groups, group_count, weights))
    return results


class Strata(NamedTuple):
    """The rows that a regression uses, and how it splits them.

    Attributes:
        discrete: The variables whose configurations each get their own regression.
        incomplete: The other members that have missing cells.
        child: The variable whose intervened rows are skipped, if it has any.
    """

    discrete: tuple[int, ...] = ()
    incomplete: tuple[int, ...] = ()
    child: int | None = None


class TermMoments(NamedTuple):
    """The moments of the terms of some variables, in each stratum that has rows.

    Attributes:
        positions: The index in `moments` of each term. Its last entry maps `NO_TERM` to itself.
    """

    variables: frozenset[int]
    positions: NDArray[np.int32]
    moments: Moments


def _find_intervened(cases: EncodedTable) -> NDArray[np.bool_]:
    return np.zeros(len(cases.codes), np.bool_) if cases.intervened is None else cases.intervened.any(axis=1)


class DesignMatrix:
    """The terms of the variables of `cases`, with a cache of their moments."""

    def __init__(self, cases: EncodedDataset, curves: Curves, clock: SearchClock) -> None:
        self.cases = cases = cases.collect_rows() if is_small_dataset(cases) else cases  # saves round trips
        self.curves, self.clock = curves, clock
        self.state_counts = np.array(cases.cardinalities, np.int64)
        self.is_discrete = self.state_counts > 0
        self.term_counts = np.maximum(self.state_counts - 1, 1)
        self.term_counts[list(curves.scales)] += _BASIS_TERM_COUNT
        variable_count = len(self.state_counts)
        self.basis_starts = np.cumsum([variable_count, *self.term_counts - 1])
        offsets = np.arange(self.term_counts.max())
        terms = np.where(
            offsets < self.term_counts[:, None], self.basis_starts[:-1, None] + offsets - 1, NO_TERM
        )
        terms[:, 0] = np.arange(variable_count)
        self._terms = np.vstack([terms, np.full_like(offsets, NO_TERM)]).astype(np.int32)
        self._is_incomplete = np.append(cases.missing_counts > 0, False)
        self._is_intervened = np.zeros(variable_count, np.bool_)
        if cases.has_interventions:
            self._is_intervened = cases.partitions.map_reduce(_find_intervened, combine=np.logical_or)
        # Whether every variable is one continuous term, and every regression uses all rows.
        self.is_linear_gaussian = not (
            curves.scales or self.is_discrete.any() or self._is_incomplete.any() or self._is_intervened.any()
        )
        self._cache: dict[Strata, TermMoments] = {}
        self._cache_bytes = 0

    def with_clock(self, clock: SearchClock) -> DesignMatrix:
        """Return a copy that has another time limit, and shares the cache."""
        design = copy(self)
        design.clock = clock
        return design

    def list_terms(self, members: NDArray[np.int32]) -> NDArray[np.int32]:
        """Replace each variable in each row of `members` with its terms. `NO_TERM` is padding in both."""
        width = self.term_counts[members[members != NO_TERM]].max(initial=1)
        return self._terms[members, :width].reshape(len(members), members.shape[1] * width)

    def split_members(self, members: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Return the continuous and the discrete `members`, each with `NO_TERM` in place of the others."""
        is_discrete = self.is_discrete[members]
        return np.where(is_discrete, NO_TERM, members), np.where(is_discrete, members, NO_TERM)

    def compute_scatter(self) -> FloatArray:
        """Return the scatter matrix of all terms. The cases must be complete."""
        variables, result = frozenset(range(len(self.state_counts))), self._cache.get(Strata())
        if result is None or result.variables != variables:
            [result] = self._compute_moments([(Strata(), variables)])
        return np.ascontiguousarray(result.moments.scatter[0])

    def iterate_groups(
        self, regressed: NDArray[np.int32], discrete: NDArray[np.int32]
    ) -> Iterator[tuple[NDArray[np.intp], TermMoments]]:
        """Group regressions by their `Strata`, and yield the indices and the moments of each group.

        Args:
            regressed: For each regression, the child and the other variables whose terms it needs.
            discrete: The variables that split its rows. Both arrays are padded with `NO_TERM`.
        """
        incomplete = np.where(self._is_incomplete[regressed], regressed, NO_TERM)
        children = np.where(self._is_intervened[regressed[:, :1]], regressed[:, :1], NO_TERM)
        keys = np.hstack([np.sort(discrete), np.sort(incomplete), children])
        order, split = np.arange(len(keys)), discrete.shape[1]
        if (is_used := (keys != keys[:1]).any(axis=0)).any():
            order = np.lexsort(keys.T[is_used])
        starts = np.flatnonzero(np.diff(keys[:, is_used][order], axis=0).any(axis=1)) + 1
        pending: list[tuple[Strata, frozenset[int]]] = []
        pending_indices, pending_bytes, pending_cells = [], 0, 0
        for indices in np.split(order, starts) if len(order) else ():
            *key, child = keys[indices[0]].tolist()
            split_by, required = (tuple(filter(NO_TERM.__ne__, part)) for part in (key[:split], key[split:]))
            strata = Strata(split_by, required, None if child == NO_TERM else child)
            variables = frozenset(np.flatnonzero(np.bincount(regressed[indices].ravel() + 1)[1:]).tolist())
            if cached := self._cache.get(strata):
                if variables <= cached.variables:
                    yield indices, cached
                    continue
                variables |= cached.variables
            pending.append((strata, variables))
            pending_indices.append(indices)
            pending_bytes += self._estimate_bytes(strata, variables)
            pending_cells += len(variables) * self.cases.row_count * isinstance(self.cases, EncodedTable)
            if pending_bytes > _MAX_PASS_BYTES or pending_cells > _MAX_PASS_CELLS:
                self.clock.check_deadline()
                yield from zip(pending_indices, self._compute_moments(pending), strict=True)
                pending, pending_indices, pending_bytes, pending_cells = [], [], 0, 0
        if pending:
            yield from zip(pending_indices, self._compute_moments(pending), strict=True)

    def find_degenerate(self, parents: list[list[int]]) -> tuple[list[int], list[int]]:
        """Return the continuous variables that are constant, and the others that `parents` fit exactly."""
        children = np.flatnonzero(~self.is_discrete)
        members = get_members(build_requests([(child, *parents[child]) for child in children.tolist()]))
        regressed, discrete = self.split_members(members)
        terms = np.hstack([regressed[:, :1], self.list_terms(regressed[:, 1:])])
        is_constant, is_determined = np.zeros((2, len(children)), np.bool_)
        for indices, (_, positions, moments) in self.iterate_groups(regressed, discrete):
            fits = fit_nested_regressions(moments.scatter, positions[terms[indices]], 1, SearchClock())
            is_determined[indices] = ~fits.full_residuals.any(axis=0) & bool(len(moments.counts))
            is_constant[indices] = ~fits.reduced_residuals.any(axis=0) & (len(moments.counts) == 1)
        return children[is_constant].tolist(), children[is_determined & ~is_constant].tolist()

    def _estimate_bytes(self, strata: Strata, variables: frozenset[int]) -> int:
        stratum_count = math.prod(self.state_counts[list(strata.discrete)].tolist())
        return 8 * int(stratum_count) * (int(self.term_counts[list(variables)].sum()) + 1) ** 2

    def _compute_moments(self, groups: list[tuple[Strata, frozenset[int]]]) -> list[TermMoments]:
        """Compute and cache the moments of each group, in one pass over the rows."""
        if (size_bytes := sum(self._estimate_bytes(*group) for group in groups)) > _MAX_PASS_BYTES:
            require_memory(_PEAK_COPY_COUNT * size_bytes, None, "The covariance matrices need", MEMORY_ADVICE)
        requests = [
            MomentRequest(sorted(members), strata.discrete, strata.child) for strata, members in groups
        ]
        summaries = self.cases.partitions.map_reduce(
            _summarize_partition, requests, self.curves.scales, combine=merge_moment_lists
        )
        if self._cache_bytes > _MAX_CACHE_BYTES:
            self._cache, self._cache_bytes = {}, 0
        for (strata, variables), request, moments in zip(groups, requests, summaries, strict=True):
            terms = self._terms[request.continuous]
            terms = np.append(terms[:, 0], terms[:, 1:][terms[:, 1:] != NO_TERM])
            positions = np.full(self.basis_starts[-1] + 1, NO_TERM, np.int32)
            positions[terms] = np.arange(len(terms))
            if not moments.counts.all():
                moments = Moments(*(array[moments.counts > 0] for array in moments))
            self._cache[strata] = TermMoments(variables, positions, moments)
            self._cache_bytes += moments.scatter.nbytes + positions.nbytes
        return [self._cache[strata] for strata, _ in groups]


def get_members(requests: NDArray[np.int32]) -> NDArray[np.int32]:
    """Return the members of each request, padded with `NO_TERM` to the size of the largest."""
    width = int(requests[:, 0].max(initial=1))
    if requests[:, 0].min(initial=width) == width:
        return requests[:, 1 : width + 1].copy()
    return np.where(np.arange(width) < requests[:, :1], requests[:, 1 : width + 1], np.int32(NO_TERM))
