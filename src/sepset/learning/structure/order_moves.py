"""The moves of order search, reinsertion and the tuck, as kernels with the class that owns their arrays.

Each variable has a short list of candidate parents, so a parent set is a bit mask over that list. The kernels
read scores from a cache only. A move that misses the cache writes requests and is abandoned; the caller
scores the requests and calls the kernel again, which retries the move. A Gaussian score is much
cheaper than that round trip, so the kernel computes it from the score's `LinearModel` instead.
"""

import math
import zlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.jit import inline, kernel, routine
from sepset.jit.primitives import Bytes, Floats, Int32s, Ints, offset_pointer, popcount
from sepset.learning.cholesky import allocate_factors, set_term
from sepset.learning.scores import LinearModel
from sepset.learning.scores.gaussian import score_factor, set_parent
from sepset.learning.search_limits import SearchTimeoutError
from sepset.learning.structure.candidate_parents import (
    MAX_CANDIDATES,
    MAX_KEYED_CANDIDATES,
    NOT_A_CANDIDATE,
    CandidateParents,
)
from sepset.learning.structure.constraints import MAX_PARENTS, MAX_SEARCHED_CELLS
from sepset.learning.structure.hill_climbing import REQUEST_WIDTH, HillClimber

_CACHE_SLOTS_PER_CANDIDATE = 64
_MAX_CACHE_SLOTS = 2**23
_MAX_SLOTS_PER_CHILD = 2**10
_MAX_LOST_ARCS = 5  # a reinsertion seldom recovers from a greater loss, in units of `LocalScore.arc_cost`
_MIN_PERTURBATION_WEIGHT = 0.02  # relative to one triangle
_MAX_REQUESTS = 512
_MAX_FACTORS = 256  # a power of two; variables with the same remainder share a Cholesky factor
_MAX_REGRESSIONS_PER_CALL = 200_000  # bounds the time between checks of the deadline
_PAUSED = -1
_NO_LINEAR_MODEL = LinearModel(np.empty(0), 0, np.empty(0, np.int64), np.empty(0), 0.0)

# The rows of `table`. The first four are the current state, and the next four are the last accepted state.
# _PARENTS, _PREDECESSORS and _REQUIRED are masks over the variable's candidates.
_ORDER, _POSITION, _PARENTS, _PREDECESSORS = range(4)
_STATE_ROWS = 4
_REQUIRED, _CANDIDATE_COUNT = 8, 9
_IS_STALE = 10  # its predecessors may have changed since its parents were optimised
_IS_DIRTY = 11  # a family that it belongs to has changed since it was reinserted
_OTHER_PARENTS, _MOVER_PARENTS = 12, 13  # its parents and the moving variable's, once that has passed it
_IS_MARKED = 14
_POSITION_BITS, _SORTED_POSITIONS = 15, 16  # the scratch and the result of `_sort_neighbor_positions`
_REGION = 17  # the variables at which a perturbation may start, repeated to fill the row
_INTEGER_ROWS = 18
# The rows of `scores`: the local scores of _PARENTS, the accepted state, _OTHER_PARENTS and _MOVER_PARENTS.
_SCORE, _ACCEPTED_SCORE, _OTHER_SCORE, _MOVER_SCORE = range(4)
_FLOAT_ROWS = 4

# The fields of `status`. _CURSOR is the next variable to reinsert, and _WORK is the cost so far, in cells
# or in regressions. _TIE_MOVES is the number of further reinsertions that may leave the score unchanged.
_REQUEST_COUNT, _MISS_COUNT, _RANDOM_STATE, _ANY_STALE, _CURSOR, _WORK, _TIE_MOVES = range(7)
_STATUS_FIELD_COUNT = 7
_RANDOM_MODULUS = 2**31 - 1
_MAX_TUCKS = 4
_UNSHARED_COUNTING_COST = 3  # relative cost of a request that removes a parent, and so shares no prefix
_MAX_CHARGED_CELLS = 400  # counting a larger table takes about the same time

# Each variable's row of `memos` has two direct-mapped tables of earlier calls of `_optimize_parents`.
# A rejection is (parents, the candidates that do not improve them by an addition or a swap).
# An optimum is (parents, predecessors, new predecessors, resulting parents, their score).
_REJECTION_COUNT, _OPTIMUM_COUNT = 8, 64
_MEMO_ROW_SIZE = 2 * _REJECTION_COUNT + 5 * _OPTIMUM_COUNT


class _ParentSetCache(NamedTuple):
    """An open-addressing hash table of scores, and the requests for its misses. See `repair_order`."""

    capacity: int
    keys: Ints
    values: Floats
    memos: Ints
    memo_scores: Floats
    status: Ints
    requests: Int32s
    slots: Ints
    candidates: Int32s
    cardinalities: Ints
    max_parents: int
    penalty: float
    tolerance: float
    model: LinearModel
    factors: Floats
    factor_size: int


class _OrderState(NamedTuple):
    """The order, parents and scores of the search. `repair_order` documents the arrays."""

    variable_count: int
    table: Ints
    scores: Floats
    candidates: Int32s
    ranks: Bytes
    neighbors: Ints


@inline
def _find_lowest_bit(mask: int) -> int:
    return popcount((mask & -mask) - 1)


@inline
def _hash_mask(mask: int) -> int:
    """Return a non-negative hash of `mask`, which has at most 62 bits."""
    mixed = ((mask & 0xFFFFFF) * 87178291199 + (mask >> 24) * 16769023) >> 13
    return mixed ^ mixed >> 17


@inline
def _draw_integer(status: Ints, bound: int) -> int:
    """Return a pseudo-random integer below `bound`, from the MINSTD generator (Park and Miller, 1988)."""
    status[_RANDOM_STATE] = status[_RANDOM_STATE] * 48271 % _RANDOM_MODULUS
    return status[_RANDOM_STATE] * bound >> 31


@inline
def _get_candidate_bit(ranks: Bytes, variable_count: int, child: int, parent: int) -> int:
    """Return the bit of `parent` in the masks of `child`, or 0 if it is not a candidate."""
    rank = ranks[child * variable_count + parent]
    return 0 if rank == NOT_A_CANDIDATE else 1 << rank


@inline
def _write_request(cache: _ParentSetCache, child: int, parents: int, added: int) -> float:
    """Write a family as the next request, and return its cell count. `added` is last, to share a prefix."""
    request = offset_pointer(cache.requests, cache.status[_REQUEST_COUNT] * REQUEST_WIDTH)
    length, cell_count = 1, float(cache.cardinalities[child])
    while parents != 0:
        rank = _find_lowest_bit(parents if parents == added else parents & ~added)
        parents ^= 1 << rank
        length += 1
        request[length] = cache.candidates[child * MAX_CANDIDATES + rank]
        cell_count *= cache.cardinalities[request[length]]
    request[0], request[1] = length, child
    return cell_count


@routine
def _score_regression(cache: _ParentSetCache, child: int, parents: int, added: int) -> float:
    """Return the score of the mask `parents` under `cache.model`. `added` is last, to share a prefix."""
    model, parent_count, term_count = cache.model, popcount(parents), 0
    if parent_count > cache.max_parents:
        return -math.inf
    slot = 2 * (child * cache.capacity + (_hash_mask(parents) & cache.capacity - 1))
    if cache.keys[slot] == parents + 1:
        return cache.values[slot + 1]
    cache.keys[slot] = parents + 1
    cache.status[_WORK] += 1
    factor = offset_pointer(cache.factors, (child & _MAX_FACTORS - 1) * cache.factor_size)
    set_term(model.scatter, model.size, factor, 0, child)
    while parents != 0:
        rank = _find_lowest_bit(parents if parents == added else parents & ~added)
        parents ^= 1 << rank
        term_count = set_parent(model, factor, term_count, cache.candidates[child * MAX_CANDIDATES + rank])
    cache.values[slot + 1] = score = score_factor(model, factor, term_count, parent_count)
    return score


@inline
def _lookup_score(
    cache: _ParentSetCache, child: int, parents: int, removed: int, added: int, min_score: float
) -> float:
    """Return the score of `parents` without the bit `removed` and with the bit `added`. Either may be 0.

    A cache miss gives NaN. A family that exceeds a limit, or cannot score above `min_score`, gives -inf.
    """
    parents ^= removed ^ added
    if cache.model.size != 0:
        return _score_regression(cache, child, parents, added)
    key = (child + 1) << MAX_KEYED_CANDIDATES | parents
    slot = 2 * (_hash_mask(key) & (cache.capacity - 1))
    while cache.keys[slot] != key and cache.keys[slot] != 0:
        slot = (slot + 2) & (2 * cache.capacity - 1)
    if cache.keys[slot] == key:
        value = cache.values[slot + 1]
        cache.status[_MISS_COUNT] += value != value
        return value
    if popcount(parents) > cache.max_parents:
        return -math.inf
    cell_count = _write_request(cache, child, parents, added)
    if added != 0 and (
        cell_count > MAX_SEARCHED_CELLS
        or -cache.penalty * (cell_count - cell_count / cache.cardinalities[child]) <= min_score
    ):
        return -math.inf
    cache.status[_MISS_COUNT] += 1
    if cache.status[_REQUEST_COUNT] < _MAX_REQUESTS:
        cache.keys[slot], cache.values[slot + 1] = key, math.nan
        cache.slots[cache.status[_REQUEST_COUNT]] = slot + 1
        cache.status[_REQUEST_COUNT] += 1
        work = int(cell_count) if cell_count < _MAX_CHARGED_CELLS else _MAX_CHARGED_CELLS
        cache.status[_WORK] += work * (1 if removed == 0 else _UNSHARED_COUNTING_COST)
    return math.nan


@routine
def _optimize_parents(
    cache: _ParentSetCache,
    child: int,
    parents: int,
    score: float,
    required: int,
    predecessors: int,
    new_predecessors: int,
) -> tuple[int, float]:
    """Return the improved parent mask of `child` within `predecessors`, and its score.

    One of `new_predecessors` may be added, or replace a parent. If that raises the score, or a parent is no
    longer a predecessor, parents are added and removed greedily. After a cache miss, the result is invalid.
    """
    initial_misses = cache.status[_MISS_COUNT]
    tries_all_moves = parents & ~predecessors != 0
    rejection = offset_pointer(
        cache.memos, child * _MEMO_ROW_SIZE + 2 * (_hash_mask(parents) % _REJECTION_COUNT)
    )
    rejected = rejection[1] if rejection[0] == parents else 0
    if not tries_all_moves and new_predecessors & ~parents & ~rejected == 0:
        return parents, score
    way = _hash_mask(parents + 3 * predecessors + new_predecessors) % _OPTIMUM_COUNT
    offset = child * _MEMO_ROW_SIZE + 2 * _REJECTION_COUNT + 5 * way
    optimum, initial_parents = offset_pointer(cache.memos, offset), parents
    if optimum[0] == parents and optimum[1] == predecessors and optimum[2] == new_predecessors:
        return optimum[3], cache.memo_scores[offset + 4]
    if tries_all_moves:
        parents, score = parents & predecessors, -math.inf
    while True:
        best_parents, best_score = parents, score
        # Each loop starts with no bit, and then takes each bit of its mask.
        removable, removed = parents & ~required, 0
        swappable = new_predecessors if cache.model.size == 0 or popcount(parents) >= cache.max_parents else 0
        while True:
            addable = swappable if removed != 0 else predecessors if tries_all_moves else new_predecessors
            addable, added = addable & ~parents, 0
            while True:
                if added != 0 or (tries_all_moves if removed != 0 else score == -math.inf):
                    new_score = _lookup_score(cache, child, parents, removed, added, score)
                    if new_score > best_score + cache.tolerance:
                        best_parents, best_score = parents ^ removed ^ added, new_score
                if addable == 0:
                    break
                added = addable & -addable
                addable ^= added
            if removable == 0:
                break
            removed = removable & -removable
            removable ^= removed
        if cache.status[_MISS_COUNT] != initial_misses:
            return parents, best_score
        if best_parents == parents:
            break
        parents, score, tries_all_moves = best_parents, best_score, True
    if initial_misses != 0:  # `score` may be the invalid result of an earlier call
        return parents, best_score
    if tries_all_moves:
        optimum[0], optimum[1], optimum[2] = initial_parents, predecessors, new_predecessors
        optimum[3], cache.memo_scores[offset + 4] = parents, best_score
    else:
        rejection[0], rejection[1] = parents, rejected | new_predecessors
    return parents, best_score


@routine
def _set_parents(state: _OrderState, child: int, parents: int, score: float) -> None:
    """Set the parents of `child`. If they change, mark the child and its old and new parents as dirty."""
    is_dirty, current_parents = (
        offset_pointer(state.table, _IS_DIRTY * state.variable_count),
        offset_pointer(state.table, _PARENTS * state.variable_count),
    )
    if parents != current_parents[child]:
        is_dirty[child] = 1
        affected = parents | current_parents[child]
        while affected != 0:
            is_dirty[state.candidates[child * MAX_CANDIDATES + _find_lowest_bit(affected)]] = 1
            affected &= affected - 1
    current_parents[child], state.scores[child] = parents, score


@inline
def _optimize_stale_parents(cache: _ParentSetCache, state: _OrderState) -> None:
    """Update the predecessors and parents of each stale variable. One that misses the cache stays stale."""
    variable_count, table, scores, candidates, _, _ = state
    position, parents, predecessors = (
        offset_pointer(table, _POSITION * variable_count),
        offset_pointer(table, _PARENTS * variable_count),
        offset_pointer(table, _PREDECESSORS * variable_count),
    )
    for child in range(variable_count):
        if table[_IS_STALE * variable_count + child] != 0:
            current_predecessors, initial_misses = 0, cache.status[_MISS_COUNT]
            for rank in range(table[_CANDIDATE_COUNT * variable_count + child]):
                current_predecessors |= (
                    position[candidates[child * MAX_CANDIDATES + rank]] < position[child]
                ) << rank
            required, new_predecessors = (
                table[_REQUIRED * variable_count + child],
                current_predecessors & ~predecessors[child],
            )
            new_parents, score = _optimize_parents(
                cache, child, parents[child], scores[child], required, current_predecessors, new_predecessors
            )
            if cache.status[_MISS_COUNT] == initial_misses:
                _set_parents(state, child, new_parents, score)
                predecessors[child], table[_IS_STALE * variable_count + child] = current_predecessors, 0


@inline
def _sort_neighbor_positions(state: _OrderState, variable: int) -> int:
    """Write the sorted positions of `variable` and its neighbours, and return how many precede it."""
    variable_count, table, _, _, _, neighbors = state
    position = offset_pointer(table, _POSITION * variable_count)
    bits = offset_pointer(table, _POSITION_BITS * variable_count)  # 32 to a word; zero between calls
    for entry in range(neighbors[variable], neighbors[variable + 1]):
        index = position[neighbors[entry]]
        bits[index >> 5] |= 1 << (index & 31)
    count = earlier_count = 0
    for word in range((variable_count + 31) >> 5):
        mask, bits[word] = bits[word], 0
        while mask != 0:
            table[_SORTED_POSITIONS * variable_count + count] = index = 32 * word + _find_lowest_bit(mask)
            count += 1
            earlier_count += index < position[variable]
            mask &= mask - 1
    return earlier_count


@inline
def _find_best_position(
    cache: _ParentSetCache, state: _OrderState, mover: int, max_loss: float, accepts_ties: bool
) -> tuple[int, float]:
    """Return the best position for `mover` and its gain, by adjacent swaps, which change two families each.

    It stops in each direction once the score has fallen by `max_loss`. With `accepts_ties` and no gain, the
    result is a random other position with the same score, if there is one.
    """
    variable_count, table, scores, _, ranks, neighbors = state
    parents, predecessors, required = (
        offset_pointer(table, _PARENTS * variable_count),
        offset_pointer(table, _PREDECESSORS * variable_count),
        offset_pointer(table, _REQUIRED * variable_count),
    )
    target, best_gain, tie_count = table[_POSITION * variable_count + mover], 0.0, 0
    origin, entry_count = _sort_neighbor_positions(state, mover), neighbors[mover + 1] - neighbors[mover]
    for side in range(2):
        step = 2 * side - 1
        mover_parents, mover_score, mover_predecessors, others_gain, entry = (
            parents[mover],
            scores[mover],
            predecessors[mover],
            0.0,
            origin,
        )
        while 0 <= entry + step < entry_count:  # passing any other variable changes no family
            entry += step
            index = table[_SORTED_POSITIONS * variable_count + entry]
            other = table[_ORDER * variable_count + index]
            other_bit, mover_bit = (
                _get_candidate_bit(ranks, variable_count, mover, other),
                _get_candidate_bit(ranks, variable_count, other, mover),
            )
            if (other_bit & required[mover]) | (mover_bit & required[other]) != 0:
                break
            mover_predecessors ^= other_bit
            if other_bit & (mover_predecessors | mover_parents) != 0:
                mover_parents, mover_score = _optimize_parents(
                    cache,
                    mover,
                    mover_parents,
                    mover_score,
                    required[mover],
                    mover_predecessors,
                    other_bit & mover_predecessors,
                )
            other_parents, other_score, other_predecessors = (
                parents[other],
                scores[other],
                predecessors[other] ^ mover_bit,
            )
            if mover_bit & (other_predecessors | other_parents) != 0:
                other_parents, other_score = _optimize_parents(
                    cache,
                    other,
                    other_parents,
                    other_score,
                    required[other],
                    other_predecessors,
                    mover_bit & other_predecessors,
                )
            table[_OTHER_PARENTS * variable_count + other], scores[_OTHER_SCORE * variable_count + other] = (
                other_parents,
                other_score,
            )
            table[_MOVER_PARENTS * variable_count + other], scores[_MOVER_SCORE * variable_count + other] = (
                mover_parents,
                mover_score,
            )
            others_gain += other_score - scores[other]
            gain = others_gain + mover_score - scores[mover]
            if gain > best_gain + cache.tolerance:
                best_gain, target, tie_count = gain, index, 1
            elif accepts_ties and gain > best_gain - cache.tolerance:
                tie_count += 1
                target = index if _draw_integer(cache.status, tie_count) == 0 else target
            elif gain < -max_loss:
                break
    return target, best_gain


@inline
def _move_variable(state: _OrderState, mover: int, target: int) -> None:
    """Move `mover` to position `target`, with the parents that `_find_best_position` recorded."""
    variable_count, table, scores, _, ranks, _ = state
    order, position, predecessors = (
        offset_pointer(table, _ORDER * variable_count),
        offset_pointer(table, _POSITION * variable_count),
        offset_pointer(table, _PREDECESSORS * variable_count),
    )
    index, last_passed = position[mover], order[target]
    step = 1 if target > index else -1
    while index != target:
        other = order[index + step]
        other_bit, mover_bit = (
            _get_candidate_bit(ranks, variable_count, mover, other),
            _get_candidate_bit(ranks, variable_count, other, mover),
        )
        if other_bit | mover_bit != 0:
            predecessors[mover] ^= other_bit
            predecessors[other] ^= mover_bit
            _set_parents(
                state,
                other,
                table[_OTHER_PARENTS * variable_count + other],
                scores[_OTHER_SCORE * variable_count + other],
            )
        order[index], position[other] = other, index
        index += step
    order[target], position[mover] = mover, target
    _set_parents(
        state,
        mover,
        table[_MOVER_PARENTS * variable_count + last_passed],
        scores[_MOVER_SCORE * variable_count + last_passed],
    )


@inline
def _accept_or_revert(state: _OrderState, tolerance: float) -> None:
    """Accept the current state unless it scores below the accepted state, which is then restored."""
    variable_count, table, scores, _, _, _ = state
    gain = 0.0
    for child in range(variable_count):
        gain += scores[_SCORE * variable_count + child] - scores[_ACCEPTED_SCORE * variable_count + child]
    source = 0 if gain > -tolerance else 1
    for index in range(_STATE_ROWS * variable_count):
        table[(1 - source) * _STATE_ROWS * variable_count + index] = table[
            source * _STATE_ROWS * variable_count + index
        ]
    for child in range(variable_count):
        scores[(1 - source) * variable_count + child] = scores[source * variable_count + child]


@kernel
def repair_order(
    variable_count: int,
    table: Ints,
    candidates: Int32s,
    ranks: Bytes,
    neighbors: Ints,
    status: Ints,
    scores: Floats,
    cardinalities: Ints,
    max_parents: int,
    penalty: float,
    tolerance: float,
    requests: Int32s,
    slots: Ints,
    request_scores: Floats,
    scatter: Floats,
    size: int,
    basis_starts: Ints,
    coefficients: Floats,
    arc_penalty: float,
    factors: Floats,
    factor_size: int,
    max_loss: float,
    capacity: int,
    keys: Ints,
    values: Floats,
    memos: Ints,
    memo_scores: Floats,
) -> int:
    """Optimise the stale variables' parents, then reinsert the dirty variables, until done or a cache miss.

    Args:
        table: int64 (_INTEGER_ROWS, variable_count), in/out.
        candidates: int32 (variable_count, MAX_CANDIDATES), in. The candidate parents of each variable.
        ranks: uint8 (variable_count, variable_count), in. For `[child, parent]`, the index of the parent
            among the child's candidates, or NOT_A_CANDIDATE.
        neighbors: int64 (variable_count + 1 + entries,), in. `neighbors[neighbors[v] : neighbors[v + 1]]`
            lists v, its candidates, and the variables that have v as a candidate.
        status: int64 (_STATUS_FIELD_COUNT,), in/out.
        scores: float64 (_FLOAT_ROWS, variable_count), in/out.
        cardinalities: int64 (variable_count,), in.
        requests: int32 (_MAX_REQUESTS + 1, REQUEST_WIDTH), out.
        slots: int64 (_MAX_REQUESTS,), in/out. The offset in `values` of each request's score.
        request_scores: float64 (_MAX_REQUESTS,), in. The scores of the previous call's requests.
        scatter, basis_starts, coefficients: in. See `LinearModel`. A `size` of 0 means that there is none.
        factors: float64 (at most _MAX_FACTORS, factor_size), in/out. From `allocate_factors`.
        max_loss: See `_find_best_position`.
        capacity: The number of cache slots, a power of two.
        keys, values: int64 and float64 views of one array (capacity, 2), in/out. A slot has the child and
            parent mask, or 0 if it is empty, and then the score, or NaN while it is pending. With a
            linear model, each child has its own direct-mapped table, whose keys are the masks plus 1.
        memos, memo_scores: int64 and float64 views of one array (variable_count, _MEMO_ROW_SIZE), in/out.
            It is initially zero.

    Returns:
        The number of requests. If it is 0, the repair is complete, and has been accepted or reverted.
        `_PAUSED` asks for another call, after the caller has checked the deadline.
    """
    cache = _ParentSetCache(
        capacity,
        keys,
        values,
        memos,
        memo_scores,
        status,
        requests,
        slots,
        candidates,
        cardinalities,
        max_parents,
        penalty,
        tolerance,
        LinearModel(scatter, size, basis_starts, coefficients, arc_penalty),
        factors,
        factor_size,
    )
    state = _OrderState(variable_count, table, scores, candidates, ranks, neighbors)
    for index in range(status[_REQUEST_COUNT]):
        values[slots[index]] = request_scores[index]
    status[_REQUEST_COUNT] = status[_MISS_COUNT] = 0
    if status[_ANY_STALE] != 0:
        _optimize_stale_parents(cache, state)
        if status[_MISS_COUNT] != 0:
            return status[_REQUEST_COUNT]
        status[_ANY_STALE] = 0

    unmoved_count, initial_work = 0, status[_WORK]
    while unmoved_count < variable_count:
        if status[_WORK] > initial_work + _MAX_REGRESSIONS_PER_CALL:
            return _PAUSED
        mover = status[_CURSOR]
        unmoved_count += 1
        if table[_IS_DIRTY * variable_count + mover] != 0:
            accepts_ties = status[_TIE_MOVES] > 0
            target, gain = _find_best_position(cache, state, mover, max_loss, accepts_ties)
            if status[_MISS_COUNT] != 0:
                return status[_REQUEST_COUNT]
            if target != table[_POSITION * variable_count + mover]:
                _move_variable(state, mover, target)
                unmoved_count = 0
                status[_TIE_MOVES] -= accepts_ties and gain == 0
            table[_IS_DIRTY * variable_count + mover] = 0
        status[_CURSOR] = mover + 1 if mover + 1 < variable_count else 0
    _accept_or_revert(state, tolerance)
    return 0


@kernel
def perturb_order(
    variable_count: int, table: Ints, candidates: Int32s, ranks: Bytes, neighbors: Ints, status: Ints
) -> None:
    """Tuck a few nearby arcs at random: the child and its ancestors move to just before the parent.

    The arrays are those of `repair_order`: `table` and `status` are in/out, and the others are in.
    """
    order, position, parents = (
        table,
        offset_pointer(table, _POSITION * variable_count),
        offset_pointer(table, _PARENTS * variable_count),
    )
    is_marked, deferred = (
        offset_pointer(table, _IS_MARKED * variable_count),
        offset_pointer(table, _MOVER_PARENTS * variable_count),
    )
    child = table[_REGION * variable_count + _draw_integer(status, variable_count)]
    for _ in range(1 + _draw_integer(status, _MAX_TUCKS)):
        for _ in range(variable_count):
            if parents[child] != 0:
                break
            child = table[_REGION * variable_count + _draw_integer(status, variable_count)]
        if parents[child] == 0:
            return
        mask = parents[child]
        for _ in range(_draw_integer(status, popcount(mask))):
            mask &= mask - 1
        parent = candidates[child * MAX_CANDIDATES + _find_lowest_bit(mask)]
        low, high = position[parent], position[child]
        is_legal = True
        for index in range(low, high + 1):
            is_marked[order[index]] = index == high
        for step in range(high - low):
            variable = order[high - step]
            if is_marked[variable] == 0:
                continue
            mask = parents[variable]
            is_legal &= (
                mask
                & table[_REQUIRED * variable_count + variable]
                & _get_candidate_bit(ranks, variable_count, variable, parent)
                == 0
            )
            while mask != 0:
                ancestor = candidates[variable * MAX_CANDIDATES + _find_lowest_bit(mask)]
                is_marked[ancestor] |= (
                    position[ancestor] < high - step
                )  # an earlier tuck can invalidate the arc
                mask &= mask - 1
        is_marked[parent] = 0
        if is_legal:
            front, deferred_count = low, 0
            for index in range(low, high + 1):
                variable = order[index]
                if is_marked[variable] != 0:
                    for entry in range(neighbors[variable], neighbors[variable + 1]):
                        table[_IS_STALE * variable_count + neighbors[entry]] = 1
                order[front] = deferred[deferred_count] = variable
                front += is_marked[variable]
                deferred_count += 1 - is_marked[variable]
            for index in range(low, high + 1):
                if index >= front:
                    order[index] = deferred[index - front]
                position[order[index]] = index
            status[_ANY_STALE] = 1
        candidate_count = table[_CANDIDATE_COUNT * variable_count + child]
        child = candidates[
            child * MAX_CANDIDATES + _draw_integer(status, candidate_count if candidate_count < 6 else 6)
        ]


class RegionSearch:
    """The arrays of the kernels, for perturbations that start in `region`, one of `region_count`.

    Attributes:
        accepted_masks, accepted_positions, accepted_scores: Views of the last accepted state.
        max_work: No round starts after `work` exceeds this.
    """

    def __init__(
        self,
        climber: HillClimber,
        candidates: CandidateParents,
        region: list[int],
        region_count: int,
        seed: str,
    ) -> None:
        self.region, self.max_work, self.timed_out = region, 0, False
        self._score = score = climber.score
        self._table = table = np.zeros((_INTEGER_ROWS, score.variable_count), np.int64)
        table[_REQUIRED], table[_CANDIDATE_COUNT] = candidates.required_masks, candidates.counts
        table[_REGION] = np.resize(region, score.variable_count)
        self._scores = np.zeros((_FLOAT_ROWS, score.variable_count))
        self.accepted_masks = table[_STATE_ROWS + _PARENTS]
        self.accepted_positions = table[_STATE_ROWS + _POSITION]
        self.accepted_scores = self._scores[_ACCEPTED_SCORE]
        self._status = np.zeros(_STATUS_FIELD_COUNT, np.int64)
        self._status[_RANDOM_STATE] = zlib.crc32(seed.encode()) % (_RANDOM_MODULUS - 1) + 1

        self._requests = np.empty((_MAX_REQUESTS + 1, REQUEST_WIDTH), np.int32)
        self._request_scores, self._is_concurrent = np.empty(_MAX_REQUESTS), region_count > 1
        state = score.variable_count, table, *candidates.arrays, self._status
        limits = score.cardinalities, climber.constraints.max_parents, score.penalty, score.tolerance
        buffers = self._requests, np.empty(_MAX_REQUESTS, np.int64), self._request_scores
        self._perturb = score.bind_kernel(perturb_order, *state)
        factor_count = min(score.variable_count, _MAX_FACTORS) if score.linear_model else 0
        factors = allocate_factors(factor_count, MAX_PARENTS * score.max_terms_per_parent)
        regressions = (
            *(score.linear_model or _NO_LINEAR_MODEL),
            factors,
            factors.shape[1],
            _MAX_LOST_ARCS * score.arc_cost,
        )
        self._repair = score.bind_kernel(repair_order, *state, self._scores, *limits, *buffers, *regressions)
        self._memos = np.zeros((score.variable_count, _MEMO_ROW_SIZE), np.int64)
        self._table_count = score.variable_count if score.linear_model else 1
        self._max_capacity = _MAX_CACHE_SLOTS >> (region_count * self._table_count - 1).bit_length()
        if score.linear_model:
            self._max_capacity = min(self._max_capacity, _MAX_SLOTS_PER_CHILD)
        expected_entries = _CACHE_SLOTS_PER_CANDIDATE * int(candidates.counts.sum()) // region_count
        self._reset_cache(1 << max(expected_entries, 8 * _MAX_REQUESTS).bit_length())

    @property
    def work(self) -> int:
        return self._status.item(_WORK)

    def set_state(self, state: NDArray[np.int64], scores: NDArray[np.float64]) -> None:
        """Set the current and the accepted state to the `_STATE_ROWS` rows of `state`."""
        self._table[:_STATE_ROWS] = self._table[_STATE_ROWS : 2 * _STATE_ROWS] = state
        self._scores[_SCORE] = self._scores[_ACCEPTED_SCORE] = scores

    def reset_region(self) -> None:
        """Make the next repair optimise the parents and the position of each variable in the region."""
        self._table[_PREDECESSORS, self.region] = self._table[_PARENTS, self.region]
        self._table[_IS_STALE, self.region] = self._status[_ANY_STALE] = 1
        self.mark_dirty(self.region)

    def focus_on_triangles(self, parents: list[list[int]]) -> None:
        """Allow moves across ties, and start perturbations in proportion to the arcs among the parents.

        A wrong order shows as extra arcs that join the parents of a variable.
        """
        self._status[_TIE_MOVES] = len(self.region)
        counts = [
            sum(len(set(parents[child]).intersection(parents[parent])) for parent in parents[child])
            for child in self.region
        ]
        totals = np.cumsum(np.add(counts, _MIN_PERTURBATION_WEIGHT))
        quantiles = (np.arange(len(parents)) + 0.5) / len(parents) * totals[-1]
        self._table[_REGION] = np.take(self.region, totals.searchsorted(quantiles))

    def mark_dirty(self, variables: list[int]) -> None:
        self._table[_IS_DIRTY, variables] = 1

    def run_rounds(self, round_count: int) -> None:
        """Repair the order, and then perturb and repair it `round_count` times, or until a timeout."""
        clock = self._score.clock
        fill_scores = self._score.bind_requests(self._requests, self._request_scores, self._is_concurrent)
        try:
            for round_index in range(round_count + 1):
                if self.work > self.max_work:
                    break
                clock.check_deadline()
                if round_index:
                    self._perturb()
                    clock.done += 1
                while request_count := self._repair_with_cache():
                    if request_count == _PAUSED:
                        clock.check_deadline()
                        continue
                    self._entry_count += request_count
                    if self._entry_count > 0.7 * self._capacity:  # refilling costs less than the work so far
                        self._reset_cache(4 * self._capacity)
                    else:
                        fill_scores(request_count)
        except SearchTimeoutError:
            self.timed_out = True

    def _reset_cache(self, capacity: int) -> None:
        self._capacity, self._entry_count = min(capacity, self._max_capacity), 0
        self._status[_REQUEST_COUNT] = 0
        keys, memos = np.zeros(2 * self._capacity * self._table_count, np.int64), self._memos
        cache = self._capacity, keys, keys.view(np.float64), memos, memos.view(np.float64)
        self._repair_with_cache: Callable[[], int] = partial(self._repair, *cache)
