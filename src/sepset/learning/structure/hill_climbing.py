"""Hill climbing and tabu search (Glover, 1989) over DAGs.

Each step adds, removes or reverses the arc that raises the score most. The gain of every move is stored, so a
step rescores only the neighbours of the one or two families that it changed. Tabu search continues past a
local optimum: it excludes the most recently changed pairs, and returns the best graph that it visits.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.jit import inline, kernel, routine
from sepset.jit.primitives import Bytes, Floats, Int32s, Ints, offset_pointer
from sepset.learning.scores import LocalScore
from sepset.learning.structure.constraints import MAX_PARENTS, MAX_SEARCHED_CELLS, IndexedConstraints
from sepset.learning.sufficient_statistics import build_requests

REQUEST_WIDTH = MAX_PARENTS + 2
_TABU_TENURE = 10
_MAX_NON_IMPROVING_MOVES = 100
_ADD, _REMOVE, _REVERSE = range(3)
_NO_MOVE = _ANY_CHILD = -1
_PENDING_COUNT, _LAST_PARENT, _LAST_CHILD = range(3)  # the fields of `status`


class _SearchGraph(NamedTuple):
    """The current graph and the gains of its moves. Matrices are indexed `[child, parent]`.

    Attributes:
        families: int32 (variable_count, REQUEST_WIDTH). The family of each variable, as a request.
        is_parent: uint8 (variable_count, variable_count).
        scores: float64 (variable_count,). The local score of each family.
        gains: float64 (variable_count, variable_count). The gain of toggling the arc; -inf if it is excluded.
        gain_bounds: float64 (2, variable_count). An upper bound on the gains of each child's legal toggles,
            and then the highest gain from reversing an arc into it, which is inf if it must be recomputed.
        closes_cycle: uint8 (variable_count, variable_count). A cache of the additions that are known to
            create a cycle. The diagonal flags the rows that have an entry.
    """

    variable_count: int
    families: Int32s
    is_parent: Bytes
    scores: Floats
    gains: Floats
    gain_bounds: Floats
    closes_cycle: Bytes


@routine
def _list_ancestors(families: Int32s, origin: int, end: int, is_visited: Ints, queue: Ints) -> int:
    """Write `end` and its ancestors to `queue`, and return their count.

    Return 0 instead if there is a directed path of two or more arcs from `origin` to `end`.

    Args:
        families: in. See `_SearchGraph`.
        is_visited: int64 (variable_count,), scratch. All zero on entry and on return.
        queue: int64 (variable_count,), out.
    """
    queue[0] = end
    head, tail, has_path = 0, 1, False
    while head < tail and not has_path:
        family = offset_pointer(families, queue[head] * REQUEST_WIDTH)
        for member in range(2, family[0] + 1):
            parent = family[member]
            if parent == origin:
                has_path |= head > 0
            elif is_visited[parent] == 0:
                is_visited[parent] = 1
                queue[tail] = parent
                tail += 1
        head += 1
    for index in range(tail):
        is_visited[queue[index]] = 0
    return 0 if has_path else tail


@routine
def _find_best_move(
    graph: _SearchGraph, scratch: Ints, tolerance: float, is_tabu: Bytes, deficit: float, min_gain: float
) -> int:
    """Return the best legal move that gains more than `min_gain`, or `_NO_MOVE`.

    A move is `(kind * variable_count + parent) * variable_count + child`, and the lowest wins a tie. A tabu
    pair is legal only if it gains more than `deficit` (the aspiration criterion). `scratch` and `is_tabu` are
    those of `apply_best_move`.
    """
    variable_count, families, is_parent, _, gains, gain_bounds, closes_cycle = graph
    best_gain, best_move, first_child = min_gain, _NO_MOVE, 0
    for child in range(variable_count):  # start at the highest bound, which prunes most others
        first_child = child if gain_bounds[child] > gain_bounds[first_child] else first_child
    for position in range(first_child, first_child + variable_count):
        child = position if position < variable_count else position - variable_count
        family = offset_pointer(families, child * REQUEST_WIDTH)
        parent_count = family[0] - 1
        if gain_bounds[child] >= best_gain - tolerance:  # tighten the bound, whose arc may now be illegal
            max_gain = -math.inf
            for parent in range(variable_count):
                cell = child * variable_count + parent
                if (
                    gains[cell] > max_gain
                    and closes_cycle[cell] == 0
                    and is_parent[parent * variable_count + child] == 0
                ):
                    max_gain = gains[cell]
            gain_bounds[child] = max_gain
        if gain_bounds[variable_count + child] == math.inf:
            max_gain = -math.inf
            for member in range(2, family[0] + 1):
                parent = family[member]
                gain = gains[child * variable_count + parent] + gains[parent * variable_count + child]
                max_gain = gain if gain > max_gain else max_gain
            gain_bounds[variable_count + child] = max_gain
        for option in range(
            0 if gain_bounds[variable_count + child] >= best_gain - tolerance else parent_count,
            parent_count + (variable_count if gain_bounds[child] >= best_gain - tolerance else 0),
        ):
            # The options are the reversal of each parent's arc, and then the toggle of each variable's.
            parent = family[option + 2] if option < parent_count else option - parent_count
            cell, reverse_cell = child * variable_count + parent, parent * variable_count + child
            gain = gains[cell]
            if option < parent_count:
                gain += gains[reverse_cell]
            if gain < best_gain - tolerance:
                continue
            kind = _REVERSE if option < parent_count else _REMOVE * is_parent[cell]
            move = (kind * variable_count + parent) * variable_count + child
            is_legal = (gain > best_gain + tolerance) | (move < best_move)
            is_legal &= (is_tabu[cell] == 0) | (gain > deficit + tolerance)
            is_legal &= (is_parent[reverse_cell] | closes_cycle[cell]) == 0
            if is_legal and kind != _REMOVE:
                origin, queue = parent if kind == _REVERSE else child, offset_pointer(scratch, variable_count)
                is_legal = _list_ancestors(families, origin, parent + child - origin, scratch, queue) > 0
                if kind == _ADD and not is_legal:
                    closes_cycle[cell] = closes_cycle[child * variable_count + child] = 1
            if is_legal:
                best_gain, best_move = gain, move
    return best_move


@inline
def _write_toggled_family(family: Int32s, parent: int, result: Int32s) -> None:
    """Write the request `family`, with `parent` added or removed, to `result`, which may be `family`."""
    member_count, length = family[0], 0
    for member in range(1, member_count + 1):
        result[length + 1] = variable = family[member]
        length += variable != parent
    if length == member_count:
        length += 1
        result[length] = parent
    result[0] = length


@routine
def _toggle_arc(graph: _SearchGraph, child: int, parent: int, scratch: Ints) -> None:
    """Add or remove an arc of `graph`. `scratch` is that of `apply_best_move`."""
    variable_count, families, is_parent, scores, gains, gain_bounds, closes_cycle = graph
    _write_toggled_family(
        offset_pointer(families, child * REQUEST_WIDTH),
        parent,
        offset_pointer(families, child * REQUEST_WIDTH),
    )
    scores[child] += gains[child * variable_count + parent]
    is_parent[child * variable_count + parent] ^= 1
    if is_parent[child * variable_count + parent] == 0:  # a removal invalidates the ancestors' cached cycles
        gain_bounds[parent] = math.inf
        for index in range(
            _list_ancestors(families, child, parent, scratch, offset_pointer(scratch, variable_count))
        ):
            row = scratch[variable_count + index]
            if closes_cycle[row * variable_count + row] != 0:
                gain_bounds[row] = math.inf
                for cell in range(row * variable_count, (row + 1) * variable_count):
                    closes_cycle[cell] = 0


@kernel
def apply_best_move(
    variable_count: int,
    families: Int32s,
    is_parent: Bytes,
    scores: Floats,
    gains: Floats,
    gain_bounds: Floats,
    closes_cycle: Bytes,
    max_gains: Floats,
    is_optional: Bytes,
    cardinalities: Ints,
    max_parents: int,
    penalty: float,
    tolerance: float,
    is_tabu: Bytes,
    scratch: Ints,
    status: Ints,
    requests: Int32s,
    request_arcs: Ints,
    request_scores: Floats,
    child: int,
    deficit: float,
    min_gain: float,
) -> int:
    """Store the pending scores, apply the best move, and request the neighbours of the changed families.

    A neighbour of a family differs by one parent. It is not requested if its penalty alone is below the
    current score. If `child` is not `_ANY_CHILD`, no move is made, and its neighbours are requested.

    Args:
        families, is_parent, scores, gains, gain_bounds, closes_cycle: in/out. See `_SearchGraph`.
        max_gains: float64 (variable_count, variable_count), in/out. The running maximum of `gains`.
        is_optional: uint8 (variable_count, variable_count), in. The arcs that may be added or removed.
        cardinalities: int64 (variable_count,), in.
        is_tabu: uint8 (variable_count, variable_count), in.
        scratch: int64 (2, variable_count), scratch. The first row must be zero.
        status: int64 (3,), in/out. The number of pending requests, and the arc of the last move.
        requests: int32 (2 * variable_count, REQUEST_WIDTH), out.
        request_arcs: int64 (2 * variable_count, 2), in/out. Each request's child and offset in `gains`.
        request_scores: float64 (2 * variable_count,), in. The scores of the previous call's requests.
        deficit: How far the current score is below the best one so far.
        min_gain: The gain that a move must exceed.

    Returns:
        The number of requests, or `_NO_MOVE`.
    """
    for index in range(status[_PENDING_COUNT]):
        scored_child, cell = request_arcs[2 * index], request_arcs[2 * index + 1]
        gains[cell] = gain = request_scores[index] - scores[scored_child]
        gain_bounds[scored_child] = gain if gain > gain_bounds[scored_child] else gain_bounds[scored_child]
        max_gains[cell] = gain if gain > max_gains[cell] else max_gains[cell]
    status[_PENDING_COUNT] = request_count = 0

    graph = _SearchGraph(variable_count, families, is_parent, scores, gains, gain_bounds, closes_cycle)
    parent, changed_count, makes_move = child, 1, child == _ANY_CHILD
    if makes_move:
        move = _find_best_move(graph, scratch, tolerance, is_tabu, deficit, min_gain)
        if move == _NO_MOVE:
            return _NO_MOVE
        status[_LAST_PARENT] = parent = move // variable_count % variable_count
        status[_LAST_CHILD] = child = move % variable_count
        changed_count += move // (variable_count * variable_count) == _REVERSE
    for _ in range(changed_count):
        if makes_move:
            _toggle_arc(graph, child, parent, scratch)
        family, stratum_count = offset_pointer(families, child * REQUEST_WIDTH), 1.0
        for member in range(2, family[0] + 1):
            stratum_count *= cardinalities[family[member]]
        gain_bounds[child], gain_bounds[variable_count + child] = -math.inf, math.inf
        for other in range(variable_count):
            if is_parent[other * variable_count + child] != 0:
                gain_bounds[variable_count + other] = math.inf
        for option in range(variable_count + family[0] - 1):  # additions first: they share a prefix
            candidate = option if option < variable_count else family[option - variable_count + 2]
            cell, new_stratum_count = (
                child * variable_count + candidate,
                stratum_count * cardinalities[candidate],
            )
            gains[cell] = -math.inf
            can_add = (family[0] <= max_parents) & (
                new_stratum_count * cardinalities[child] <= MAX_SEARCHED_CELLS
            )
            can_add &= (-penalty * new_stratum_count * (cardinalities[child] - 1) > scores[child]) & (
                is_parent[cell] == 0
            )
            if (is_optional[cell] != 0) & (can_add | (option >= variable_count)):
                _write_toggled_family(
                    family, candidate, offset_pointer(requests, request_count * REQUEST_WIDTH)
                )
                request_arcs[2 * request_count], request_arcs[2 * request_count + 1] = child, cell
                request_count += 1
        child, parent = parent, child
    status[_PENDING_COUNT] = request_count
    return request_count


def _extract_parents(families: NDArray[np.int32]) -> list[list[int]]:
    return [family[2 : family[0] + 1] for family in families.tolist()]


class HillClimber:
    """The state of a local search. `parents` is a legal graph after every call, even after a timeout.

    `max_gains[child, parent]` is the highest gain that the arc has had. Order search ranks by it.
    """

    def __init__(
        self, score: LocalScore, constraints: IndexedConstraints, parents: Sequence[Sequence[int]]
    ) -> None:
        self.score, self.constraints = score, constraints
        self.parents = [list(node_parents) for node_parents in parents]
        self.is_optional = constraints.find_optional_arcs(score.cardinalities)

    def initialize_gains(self) -> None:
        """Score every move from the initial graph. Call this before the other methods."""
        score, variable_count = self.score, self.score.variable_count
        self.scores, gains = score.compute_pair_gains(self.is_optional & (self.constraints.max_parents > 0))
        self.max_gains = gains.copy()
        self._gain_bounds = np.stack([gains.max(axis=1), np.full(variable_count, math.inf)])
        self._status = np.zeros(3, np.int64)
        self._families = np.zeros((variable_count, REQUEST_WIDTH), np.int32)
        self._families[:, 0], self._families[:, 1] = 1, np.arange(variable_count)
        self._is_parent, self._is_tabu, self._closes_cycle = np.zeros(
            (3, variable_count, variable_count), np.uint8
        )
        requests = np.empty((2 * variable_count, REQUEST_WIDTH), np.int32)
        request_scores = np.empty(2 * variable_count)
        self._apply_best_move = score.bind_kernel(
            apply_best_move,
            *(
                variable_count,
                self._families,
                self._is_parent,
                self.scores,
                gains,
                self._gain_bounds,
                self._closes_cycle,
            ),
            *(
                self.max_gains,
                self.is_optional.view(np.uint8),
                score.cardinalities,
                self.constraints.max_parents,
            ),
            *(
                score.penalty,
                score.tolerance,
                self._is_tabu,
                np.zeros(2 * variable_count, np.int64),
                self._status,
            ),
            *(requests, np.empty(4 * variable_count, np.int64), request_scores),
        )
        self._fill_scores = score.bind_requests(requests, request_scores)
        if any(self.parents):
            self.set_graph(self.parents)

    def set_graph(self, parents: Sequence[Sequence[int]]) -> None:
        """Replace the current graph, and rescore the families that differ."""
        self.parents = [sorted(node_parents) for node_parents in parents]
        self._apply_pending_scores()
        previous_parents = _extract_parents(self._families)
        families = [(child, *node_parents) for child, node_parents in enumerate(self.parents)]
        self._families[:] = build_requests(families, REQUEST_WIDTH)
        changed = [
            families[variable]
            for variable, node_parents in enumerate(self.parents)
            if node_parents != sorted(previous_parents[variable])
        ]
        if changed:
            self._gain_bounds.fill(math.inf)
            self._closes_cycle.fill(0)
            for (child, *node_parents), score in zip(
                changed, self.score.score_families(build_requests(changed)), strict=True
            ):
                self.scores[child] = score
                self._is_parent[child] = 0
                self._is_parent[child, node_parents] = 1
                self._fill_scores(self._apply_best_move(child, 0.0, 0.0))
            self._apply_pending_scores()

    def _apply_pending_scores(self) -> None:
        """Store the pending scores without a move: no gain exceeds a `min_gain` of infinity."""
        self._apply_best_move(_ANY_CHILD, 0.0, math.inf)

    def run_hill_climbing(self) -> None:
        """Apply the best move until the graph is a local optimum."""
        clock = self.score.clock
        clock.begin_task("Hill climbing", 1.5 * self.score.variable_count)  # the typical number of moves
        try:
            while (request_count := self._apply_best_move(_ANY_CHILD, 0.0, 0.0)) != _NO_MOVE:
                self._fill_scores(request_count)
                clock.done += 1
        finally:
            self.parents = _extract_parents(self._families)

    def run_tabu_search(self) -> None:
        """Run tabu search from the current graph, and end at the best graph visited."""
        variable_count, clock = self.score.variable_count, self.score.clock
        best_families = self._families.copy()
        best_scores = self.scores.copy()
        deficit = 0.0
        non_improving_moves = 0
        tabu_list: list[tuple[int, int]] = []
        clock.begin_task("Tabu search", _MAX_NON_IMPROVING_MOVES)
        try:
            while (
                non_improving_moves < _MAX_NON_IMPROVING_MOVES
                and (request_count := self._apply_best_move(_ANY_CHILD, deficit, -1e300)) != _NO_MOVE
            ):
                self._fill_scores(request_count)
                tabu_list.append((self._status.item(_LAST_PARENT), self._status.item(_LAST_CHILD)))
                self._is_tabu[tabu_list[-1]] = self._is_tabu[tabu_list[-1][::-1]] = 1
                if len(tabu_list) > min(_TABU_TENURE, variable_count - 1):
                    pair = tabu_list.pop(0)
                    self._is_tabu[pair] = self._is_tabu[pair[::-1]] = 0
                clock.done = non_improving_moves = non_improving_moves + 1
                deficit = float((best_scores - self.scores).sum())
                if deficit < -self.score.tolerance:
                    best_families = self._families.copy()
                    best_scores = self.scores.copy()
                    deficit = 0.0
                    non_improving_moves = 0
        finally:
            self.parents = _extract_parents(best_families)
        self._is_tabu[:] = 0
        self.set_graph(self.parents)
