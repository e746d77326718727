"""The scores of discrete data: cell-wise BIC, BIC, AIC, BDeu and K2, as natural logarithms.

With k free parameters and n cases, BIC (Schwarz, 1978) is the log-likelihood minus k log(n) / 2, and AIC
(Akaike, 1974) is the log-likelihood minus k. The others are log marginal likelihoods under Dirichlet priors:
BDeu (Buntine, 1991) divides the equivalent sample size evenly among the cells of each table, and K2 (Cooper
and Herskovits, 1992) has a pseudo-count of 1 per cell.

BIC charges each parameter as if all n cases had estimated it, so it misses arcs whose CPT has rare or
impossible entries. Cell-wise BIC ("cbic") charges each cell of a family's table log(1 + c count) / 2, and
refunds the same function of each row's total. If no probability is zero, that differs from BIC's penalty by a
bounded amount, so the score is consistent. It also charges a constant for each free parameter, and
log(variables) for each arc.

The score of a family is thus a function of its set of variables minus the same function of its parents, so
Markov-equivalent graphs tie. The charge is concave and 0 for an empty cell, so a refund never exceeds its
row's charges, and the penalty per parameter alone is a valid bound for pruning.
"""

import math
from collections.abc import Callable
from functools import cache
from hashlib import shake_128
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from sepset._utils.array_types import FloatArray
from sepset._utils.validation import validate_choice, validate_number
from sepset.errors import DataError, ModelError, format_names
from sepset.jit import inline, kernel, routine
from sepset.jit.primitives import Bytes, Floats, Int32s, Ints, offset_pointer
from sepset.learning.contingency_tables import count_batch
from sepset.learning.options import ScoreName
from sepset.learning.scores import LocalScore, compute_penalties, compute_tolerance
from sepset.learning.search_limits import SearchClock
from sepset.learning.sufficient_statistics import (
    PartitionedCounter,
    Requests,
    TableStatistic,
    create_counter,
)
from sepset.tables.datasets import EncodedDataset

SCORES = get_args(ScoreName.__value__)
_LIKELIHOOD, _CELL_PENALIZED, _BDEU, _K2 = range(4)  # the Bayesian kinds are last
_CELL_COUNT_SCALE = 32.0  # c above
_CBIC_SEARCH_EFFORT = 0.3  # its rounds cost more, and further rounds find no more accurate graphs
_X_LOG_X_TABLE_SIZE = 2**13
_MIN_CACHED_COST_NS = 50  # a cheaper family is counted about as fast as it is looked up
_SEARCH_NS_PER_FAMILY = 25  # the cost of the search itself, without counting


@cache
def get_x_log_x_table() -> FloatArray:
    counts = np.arange(_X_LOG_X_TABLE_SIZE, dtype=np.float64)
    return counts * np.log(np.maximum(counts, 1))


@inline
def compute_x_log_x(table: Floats, count: float) -> float:
    """Return `count * log(count)`, or 0 for 0. `table` is the result of `get_x_log_x_table`."""
    index = int(count)
    return table[index] if count < _X_LOG_X_TABLE_SIZE and index == count else count * math.log(count)


def compute_cbic_terms(counts: FloatArray) -> FloatArray:
    """Return `count * log(count)`, less the charge of cell-wise BIC, for each of `counts`."""
    terms: FloatArray = counts * np.log(np.maximum(counts, 1e-300)) - np.log1p(_CELL_COUNT_SCALE * counts) / 2
    return terms


@cache
def _get_penalized_term_table() -> FloatArray:
    return compute_cbic_terms(np.arange(_X_LOG_X_TABLE_SIZE, dtype=np.float64))


@inline
def _compute_count_term(table: Floats, count: float, is_penalized: bool) -> float:
    """Return `count * log(count)`, less the cell's charge if `is_penalized`. `table` has it for integers."""
    index = int(count)
    if count < _X_LOG_X_TABLE_SIZE and index == count:
        return table[index]
    return count * math.log(count) - (math.log(1 + _CELL_COUNT_SCALE * count) / 2 if is_penalized else 0.0)


@routine
def score_batch(
    cardinalities: Ints,
    term_table: Floats,
    kind: int,
    penalty: float,
    arc_penalty: float,
    sample_size: float,
    _scratch: Floats,
    tables: Floats,
    offsets: Ints,
    requests: Int32s,
    width: int,
    first: int,
    stop: int,
    scores: Floats,
) -> None:
    """Score the table of each request. This is a `TableStatistic` kernel, which documents the last arguments.

    Args:
        cardinalities: int64 (column_count,), in.
        term_table: float64 (_X_LOG_X_TABLE_SIZE,), in. The table of `_compute_count_term`.
        kind: _LIKELIHOOD, _BDEU, _K2 or _CELL_PENALIZED.
        penalty: Subtracted per free parameter.
        arc_penalty: Subtracted per parent.
        sample_size: BDeu's equivalent sample size.
        scores: float64 (request_count,), out.
    """
    is_bayesian, is_penalized = kind >= _BDEU, kind == _CELL_PENALIZED
    for index in range(first, stop):
        request = offset_pointer(requests, index * width)
        state_count, stratum_count = cardinalities[request[1]], 1.0
        for member in range(2, request[0] + 1):
            stratum_count *= cardinalities[request[member]]
        prior = sample_size / (stratum_count * state_count) if kind == _BDEU else 1.0
        cell_log_gamma = row_log_gamma = score = 0.0
        if is_bayesian:
            cell_log_gamma, row_log_gamma = math.lgamma(prior), math.lgamma(prior * state_count)
        row_start = offsets[index - first]
        while row_start < offsets[index - first + 1]:
            total = 0.0
            for cell in range(row_start, row_start + state_count):
                count = tables[cell]
                total += count
                if not is_bayesian:
                    score += _compute_count_term(term_table, count, is_penalized)
                elif count > 0:
                    score += math.lgamma(prior + count) - cell_log_gamma
            if not is_bayesian:
                score -= _compute_count_term(term_table, total, is_penalized)
            elif total > 0:
                score -= math.lgamma(prior * state_count + total) - row_log_gamma
            row_start += state_count
        scores[index] = score - penalty * stratum_count * (state_count - 1) - arc_penalty * (request[0] - 1)


scoring_kernel = kernel(score_batch)


def validate_score(score: str, equivalent_sample_size: float) -> None:
    validate_choice(score, "score", SCORES, ModelError)
    validate_number(equivalent_sample_size, "equivalent_sample_size", error_type=ModelError)


class DiscreteScore(LocalScore):
    """A discrete score of complete cases. `family_count` estimates how many families will be scored."""

    def __init__(
        self,
        cases: EncodedDataset,
        score: str,
        equivalent_sample_size: float,
        family_count: float,
        clock: SearchClock | None = None,
        allow_continuous: bool = False,
    ) -> None:
        validate_score(score, equivalent_sample_size)
        self._counter = counter = create_counter(cases, clock, allow_continuous)
        if not counter.total_weight > 0:
            raise DataError("There are no cases to learn from.")
        if counter.has_missing.any():
            names = format_names(cases.variables[index] for index in np.flatnonzero(counter.has_missing))
            raise DataError(f"A score needs complete cases, but there are missing cells in {names}.")
        # All kernels share one estimate, because one that stayed interpreted would dominate the run time.
        self.cost_ns = family_count * max(counter.family_cost_ns, _SEARCH_NS_PER_FAMILY)
        counter.expect_work(self.cost_ns)
        self.clock, self.row_count, self.total_weight = counter.clock, counter.row_count, counter.total_weight
        self.cardinalities = counter.cardinalities[: counter.variable_count]
        self.penalty, arc_penalty = compute_penalties(score, self.total_weight, self.variable_count)
        self.search_effort = _CBIC_SEARCH_EFFORT if score == "cbic" else 1.0
        self.tolerance = compute_tolerance(self.total_weight + equivalent_sample_size)
        self.is_symmetric = score != "k2" and not counter.has_interventions
        self.is_thread_safe = not isinstance(counter, PartitionedCounter)
        typical_cell_count = (sum(self.cardinalities.tolist()) / max(self.variable_count, 1)) ** 3
        function = self.clock.load_kernel(
            scoring_kernel, max(self.cost_ns, family_count * typical_cell_count / 2)
        )
        kind = {"bdeu": _BDEU, "k2": _K2, "cbic": _CELL_PENALIZED}.get(score, _LIKELIHOOD)
        terms = _get_penalized_term_table() if kind == _CELL_PENALIZED else get_x_log_x_table()
        arguments = terms, kind, self.penalty, arc_penalty, float(equivalent_sample_size)
        self._score = TableStatistic(function, (counter.cardinalities, *arguments), 1)
        likelihood_arguments = get_x_log_x_table(), _LIKELIHOOD, 0.0, 0.0, 1.0
        self._likelihood = TableStatistic(function, (counter.cardinalities, *likelihood_arguments), 1)
        self._cache = _allocate_cache(0, 0)

    def score_families(self, requests: Requests, *, likelihood: bool = False) -> FloatArray:
        return self._counter.compute_statistic(self._likelihood if likelihood else self._score, requests)

    def bind_requests(
        self, requests: Requests, scores: FloatArray, is_concurrent: bool = False
    ) -> Callable[[int], None]:
        counter, cache = self._counter, _allocate_cache(0, 0) if is_concurrent else self._cache
        if isinstance(counter, PartitionedCounter):
            return counter.bind_statistic(self._score, requests, scores)
        missed_requests, missed_scores = np.empty_like(requests), np.empty_like(scores)
        miss_records = np.empty(_MISS_FIELD_COUNT * len(requests), np.int64)
        buffers = requests, requests.shape[1], scores, miss_records, missed_requests, missed_scores
        run_kernel = self.bind_kernel(
            score_requests, *counter.get_kernel_arguments(), *self._score.arguments, *cache, *buffers
        )
        score_missed = counter.bind_statistic(self._score, missed_requests, missed_scores)
        check_deadline, max_misses = self.clock.check_deadline, math.ceil(counter.min_parallel_requests) - 1

        def fill_scores(request_count: int) -> None:
            check_deadline()
            if miss_count := run_kernel(request_count, max_misses, 0):
                score_missed(miss_count)
                run_kernel(0, 0, miss_count)

        return fill_scores

    def enable_cache(self) -> None:
        # `PartitionedCounter` has a separate cache, which excludes its placeholder scores.
        counter = self._counter
        if not isinstance(counter, PartitionedCounter) and counter.family_cost_ns > _MIN_CACHED_COST_NS:
            capacity = 1 << (_SLOTS_PER_VARIABLE * self.variable_count).bit_length() - 1
            self._cache = _allocate_cache(self.variable_count, min(capacity, _MAX_SLOTS))

    def run_search[Result](self, search: Callable[[], Result]) -> Result:
        if isinstance(self._counter, PartitionedCounter):
            return self._counter.run_with_batched_scores(self._score, search)
        return search()


_SLOTS_PER_VARIABLE = 1024
_MAX_SLOTS = 2**20
_MAX_BATCHES_PER_CALL = 8  # bounds the time between checks of the deadline
_REQUEST_INDEX, _FIRST_HASH, _SECOND_HASH = range(3)  # the fields of a miss record
_MISS_FIELD_COUNT = 3


@routine
def lookup_scores(
    capacity: int,
    slot_hashes: Ints,
    slot_scores: Floats,
    miss_records: Ints,
    scores: Floats,
    hash_terms: Ints,
    requests: Int32s,
    width: int,
    missed_requests: Int32s,
    request_count: int,
) -> int:
    """Write the cached scores, copy the other requests to `missed_requests`, and return their count.

    Args:
        capacity: The number of slots: a power of two, or 0 for no cache.
        slot_hashes: int64 (capacity, 2), in. The key of the family in each slot.
        slot_scores: float64 (capacity,), in.
        miss_records: int64 (request_count, _MISS_FIELD_COUNT), out. The index and key of each miss.
        scores: float64 (request_count,), out. Written for the hits only.
        hash_terms: int64 (variable_count, 4), in. Two terms as a parent, then two as the child.
        requests: int32 (request_count, width), in.
        missed_requests: int32 (request_count, width), out.
    """
    miss_count = 0
    for index in range(request_count):
        request = offset_pointer(requests, index * width)
        first_hash = second_hash = 0
        for member in range(1, request[0] + 1 if capacity != 0 else 0):
            terms = offset_pointer(hash_terms, 4 * request[member] + 2 * (member == 1))
            first_hash += terms[0]
            second_hash += terms[1]
        slot = first_hash & (capacity - 1)
        if capacity != 0 and slot_hashes[2 * slot] == first_hash and slot_hashes[2 * slot + 1] == second_hash:
            scores[index] = slot_scores[slot]
        else:
            miss_record = offset_pointer(miss_records, _MISS_FIELD_COUNT * miss_count)
            miss_record[_REQUEST_INDEX], miss_record[_FIRST_HASH], miss_record[_SECOND_HASH] = (
                index,
                first_hash,
                second_hash,
            )
            for member in range(request[0] + 1):
                missed_requests[miss_count * width + member] = request[member]
            miss_count += 1
    return miss_count


@routine
def store_scores(
    capacity: int,
    slot_hashes: Ints,
    slot_scores: Floats,
    miss_records: Ints,
    scores: Floats,
    missed_scores: Floats,
    miss_count: int,
) -> None:
    """Write the scores of the misses to the cache and to `scores`.

    Args:
        slot_hashes: int64 (capacity, 2), out.
        slot_scores: float64 (capacity,), out.
        miss_records: int64 (miss_count, _MISS_FIELD_COUNT), in. From `lookup_scores`.
        scores: float64 (request_count,), out.
        missed_scores: float64 (miss_count,), in.
    """
    for miss in range(miss_count):
        miss_record = offset_pointer(miss_records, _MISS_FIELD_COUNT * miss)
        scores[miss_record[_REQUEST_INDEX]] = missed_scores[miss]
        if capacity != 0:
            slot = miss_record[_FIRST_HASH] & (capacity - 1)
            slot_hashes[2 * slot], slot_hashes[2 * slot + 1] = (
                miss_record[_FIRST_HASH],
                miss_record[_SECOND_HASH],
            )
            slot_scores[slot] = missed_scores[miss]


@kernel
def score_requests(
    columns: Ints, codes: Bytes, masked_codes: Bytes, variable_count: int, row_count: int, weights: Floats,
    is_weighted: bool, planes: Ints, block_count: int, block_bounds: Ints, block_weights: Floats,
    plane_count: int, plane_totals: Ints, word_scratch: Ints, row_scratch: Int32s, uses_planes: Bytes,
    tables: Floats, offsets: Ints,
    cardinalities: Ints, term_table: Floats, kind: int, penalty: float, arc_penalty: float,
    sample_size: float, capacity: int, slot_hashes: Ints, slot_scores: Floats, hash_terms: Ints,
    requests: Int32s, width: int, scores: Floats,
    miss_records: Ints, missed_requests: Int32s, missed_scores: Floats,
    request_count: int, max_misses: int, scored_count: int,
) -> int:  # fmt: skip
    """Look up, count, score and cache the requests in one call, so that a search seldom holds the GIL.

    The arrays are those of `count_batch`, `score_batch`, `lookup_scores` and `store_scores`.

    Args:
        max_misses: More cache misses than this are left to the caller, which can use several threads.
        scored_count: The number of `missed_scores` that the caller has computed, to be stored.

    Returns:
        0 if `scores` is complete. Otherwise, the number of `missed_requests` for the caller to score.
    """
    if scored_count == 0:
        miss_count = lookup_scores(
            capacity, slot_hashes, slot_scores, miss_records, scores, hash_terms, requests, width,
            missed_requests, request_count,
        )  # fmt: skip
        batch_count = 0
        while scored_count < miss_count:
            if miss_count > max_misses or batch_count == _MAX_BATCHES_PER_CALL:
                return miss_count
            stop = count_batch(
                columns, codes, masked_codes, variable_count, row_count, weights, is_weighted, planes,
                block_count, block_bounds, block_weights, plane_count, plane_totals, word_scratch,
                row_scratch, uses_planes, tables, offsets, missed_requests, width, scored_count, miss_count,
            )  # fmt: skip
            score_batch(
                cardinalities, term_table, kind, penalty, arc_penalty, sample_size, tables, tables, offsets,
                missed_requests, width, scored_count, stop, missed_scores,
            )  # fmt: skip
            scored_count, batch_count = stop, batch_count + 1
    store_scores(capacity, slot_hashes, slot_scores, miss_records, scores, missed_scores, scored_count)
    return 0


def _allocate_cache(
    variable_count: int, capacity: int
) -> tuple[int, NDArray[np.int64], FloatArray, NDArray[np.int64]]:
    """Return an empty direct-mapped score cache: `capacity`, `slot_hashes`, `slot_scores` and `hash_terms`.

    The key of a family is two sums of pseudo-random terms, one term per member, so it is independent of the
    order of the parents. The sums have 114 bits together, so the probability of a collision is negligible.
    """
    hash_terms = np.frombuffer(shake_128().digest(32 * variable_count), "<i8") & 2**57 - 1
    return capacity, np.zeros(2 * capacity, np.int64), np.empty(capacity), hash_terms
