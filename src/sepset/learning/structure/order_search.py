"""Iterated local search over orders of the variables, which is the default structure learner.

Given an order, each variable can choose its parents among its predecessors without creating a cycle. Moving
one variable can reverse many arcs at once, which escapes the local optima of hill climbing. The search starts
from a hill-climbed graph and reinserts each variable at its best position. It then repeatedly perturbs the
order and repairs it by reinsertion, and accepts the result unless it is worse.

Reinsertion is from BOSS (Andrews et al., arXiv 2310.17679), warm-started parents and the iterated search from
FLOP (Wienöbst et al., arXiv 2510.04970), and the perturbation is GRaSP's tuck (Lam et al., 2022).
The module `order_moves` implements them.

A perturbation has a local effect, so a large graph is split into regions, which threads search independently
from a common graph. After each epoch their improvements are merged. The regions depend only on the graph, so
the result does not depend on the thread count.

Continuous data reveals denser graphs than discrete data, and hill climbing ends further from them. Its search
is adaptive: it selects new candidates until a pass gains little, and moves across ties as FLOP does.
"""

import heapq
import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sepset._utils.threads import run_in_parallel
from sepset.graph.traversal import find_reachable, sort_topologically
from sepset.learning.search_limits import SearchTimeoutError
from sepset.learning.structure.candidate_parents import MAX_CANDIDATES, CandidateParents
from sepset.learning.structure.hill_climbing import HillClimber
from sepset.learning.structure.order_moves import RegionSearch

_ROUNDS_PER_VARIABLE = 5
_MIN_ROUNDS, _MAX_ROUNDS = 100, 5000
_MAX_WORK_PER_PAIR = 2200  # cells counted in total; reached only by graphs with large families
_MIN_REGION_VARIABLES = 64
_MAX_REGIONS = 4  # regions share no cache, so eight would double the counting
_EPOCHS_PER_PASS = 8
_MAX_REQUESTED_CANDIDATES = 16  # in an adaptive pass without a linear model
_MAX_CHEAP_VARIABLES = 25  # with a linear model, rounds on so few take microseconds
_MIN_ADAPTIVE_ROUNDS, _MAX_ADAPTIVE_PASSES = 24, 16
_MAX_GAIN_TO_PERTURB, _MIN_GAIN_TO_CONTINUE = 2.0, 0.02  # of a pass, per variable


class _Pass(NamedTuple):
    """One pass of the search. Each pass selects new candidates."""

    candidate_count: int  # a variable with a large Markov blanket gets more
    round_count: int
    total_rounds: int  # of all passes, for progress reports
    is_adaptive: bool = False  # whether it moves across ties, and perturbs where the graph has triangles


def _iterate_fixed_passes(climber: HillClimber) -> Iterator[_Pass]:
    """Yield passes that cost about ten times as much as hill climbing, or less where fixed costs dominate."""
    score, variable_count = climber.score, climber.score.variable_count
    climbing_cost = variable_count**2 * (max(score.row_count, int(score.total_weight)) + 500)
    round_count = min(max(_ROUNDS_PER_VARIABLE * variable_count, _MIN_ROUNDS), _MAX_ROUNDS)
    if climbing_cost < 10**6:
        yield _Pass(10, round_count, round_count)
        return
    round_count = int(score.search_effort * round_count)
    if climbing_cost >= 2 * 10**6:
        climber.run_tabu_search()
    yield from [_Pass(min(max(variable_count // 3, 12), 24), round_count, 2 * round_count)] * 2


def _iterate_adaptive_passes(climber: HillClimber) -> Iterator[_Pass]:
    """Yield passes that only reinsert while that gains much, and then perturb until one gains little."""
    variable_count, round_count = climber.score.variable_count, 0
    candidate_count = MAX_CANDIDATES if climber.score.linear_model else _MAX_REQUESTED_CANDIDATES
    max_rounds = min(_MIN_ADAPTIVE_ROUNDS + variable_count**2 // 150, 2 * variable_count, _MAX_ROUNDS // 4)
    if climber.score.linear_model and variable_count <= _MAX_CHEAP_VARIABLES:
        max_rounds = _MIN_ROUNDS
    for _ in range(_MAX_ADAPTIVE_PASSES):
        initial_score = climber.scores.sum()
        yield _Pass(candidate_count, round_count, 3 * max_rounds, True)
        gain_per_variable = (climber.scores.sum() - initial_score) / variable_count
        if round_count and gain_per_variable < _MIN_GAIN_TO_CONTINUE:
            return
        if gain_per_variable < _MAX_GAIN_TO_PERTURB:
            round_count = max_rounds


def search_orders(climber: HillClimber, seed: int) -> None:
    """Improve the graph of `climber`, which must be a local optimum."""
    score, first_round = climber.score, 0
    passes = _iterate_fixed_passes if math.isinf(score.arc_cost) else _iterate_adaptive_passes
    remaining_work = _MAX_WORK_PER_PAIR * max(score.variable_count, 22) ** 2
    for pass_index, settings in enumerate(passes(climber)):
        search = _IteratedOrderSearch(climber, settings, f"{seed} {pass_index}")
        score.clock.begin_task("Searching orders", settings.total_rounds)
        try:
            remaining_work -= search.run_rounds(first_round, settings.round_count, remaining_work)
        finally:
            climber.parents = search.parents
        first_round += settings.round_count
        climber.set_graph(climber.parents)
        climber.run_hill_climbing()  # over all arcs, including those that are not candidates
        if remaining_work <= 0:
            break


class _IteratedOrderSearch:
    """One pass of the search, with fixed candidates, from the current graph of `climber`.

    Attributes:
        parents: The best graph so far.
    """

    def __init__(self, climber: HillClimber, settings: _Pass, seed: str) -> None:
        self._score, self.parents, self._scores = climber.score, list(climber.parents), climber.scores.copy()
        self._candidates = candidates = CandidateParents(climber, settings.candidate_count)
        regions = _split_into_regions(self.parents, _MAX_REGIONS if settings.round_count else 1)
        self._searches = [
            RegionSearch(climber, candidates, region, len(regions), f"{seed} {index}" if index else seed)
            for index, region in enumerate(regions)
        ]
        self._masks = np.array(candidates.encode_masks(self.parents))
        self._restart_regions(sort_topologically(dict(enumerate(self.parents))))  # type: ignore[arg-type]
        for search in self._searches:
            search.reset_region()
            if settings.is_adaptive:
                search.focus_on_triangles(self.parents)

    def run_rounds(self, first_round: int, round_count: int, max_work: int) -> int:
        """Perturb and repair `round_count` times, or until the work exceeds `max_work`. Return the work."""
        searches, clock = self._searches, self._score.clock
        epoch_count = _EPOCHS_PER_PASS if len(searches) > 1 else 1
        epoch_rounds, clock.done = round_count // (epoch_count * len(searches)), first_round
        try:
            for _ in range(epoch_count):
                for search in searches:
                    search.max_work = max_work // len(searches)
                run_in_parallel(
                    lambda index: searches[index].run_rounds(epoch_rounds),
                    len(searches),
                    max_threads=None if self._score.is_thread_safe else 1,
                )
                self._merge_regions()
                if any(search.timed_out for search in searches):
                    raise SearchTimeoutError
        finally:
            for search in searches:
                search.max_work = -1  # after Ctrl-C, this stops the other threads
        return sum(search.work for search in searches)

    def _merge_regions(self) -> None:
        """Apply the regions' changes, best first, unless one would lower the score or create a cycle."""
        parents, scores, tolerance = self.parents, self._scores, self._score.tolerance
        if len(self._searches) == 1:
            masks = self._searches[0].accepted_masks.tolist()
            self.parents = list(map(self._candidates.decode_mask, range(len(masks)), masks, strict=True))
            return
        changes = [
            (search, change, round(float((search.accepted_scores - scores)[list(change)].sum()) / tolerance))
            for search in self._searches
            for change in self._iterate_changes(search)
        ]
        for search, change, _ in sorted(changes, key=lambda item: -item[2]):
            children, new_scores = list(change), search.accepted_scores
            if (new_scores[children] - scores[children]).sum() > -tolerance and _is_acyclic(parents, change):
                scores[children], self._masks[children] = (
                    new_scores[children],
                    search.accepted_masks[children],
                )
                for child, child_parents in change.items():
                    parents[child] = child_parents
            else:
                search.mark_dirty(children)
        positions = np.empty(len(parents), np.int64)
        for search in self._searches:
            positions[search.region] = search.accepted_positions[search.region]
        self._restart_regions(_sort_by_priority(parents, positions.tolist()))

    def _iterate_changes(self, search: RegionSearch) -> Iterator[dict[int, list[int]]]:
        """Yield the new parents by child, for each connected group of the families that `search` changed."""
        masks, decode_mask = search.accepted_masks, self._candidates.decode_mask
        children = np.flatnonzero(masks != self._masks).tolist()
        new_parents = {child: decode_mask(child, masks.item(child)) for child in children}
        arcs = [(parent, child) for child in children for parent in self.parents[child] + new_parents[child]]
        for group in _iterate_components(children, [arc for arc in arcs if arc[0] in new_parents]):
            yield {child: new_parents[child] for child in group}

    def _restart_regions(self, order: list[int]) -> None:
        positions = np.argsort(order)
        state = np.array([order, positions, self._masks, self._candidates.find_predecessors(positions)])
        for search in self._searches:
            search.set_state(state, self._scores)


def _split_into_regions(parents: list[list[int]], max_regions: int) -> list[list[int]]:
    """Split the variables into a power of two of regions, with few arcs between them and equal work."""
    children = [child for child, node_parents in enumerate(parents) if node_parents]
    region_count = 1 << min(len(children) // _MIN_REGION_VARIABLES, max_regions).bit_length() >> 1
    if region_count < 2:
        return [list(range(len(parents)))]
    arcs = [(parent, child) for child in children for parent in parents[child]]
    order = [variable for group in _iterate_components(range(len(parents)), arcs) for variable in group]
    child_indices = [index for index, variable in enumerate(order) if parents[variable]]
    starts = [child_indices[index * len(children) // region_count] for index in range(1, region_count)]
    return [order[start:stop] for start, stop in pairwise([0, *starts, len(order)])]


def _iterate_components(variables: Iterable[int], edges: list[tuple[int, int]]) -> Iterator[list[int]]:
    """Yield the variables of each connected component, in depth-first order."""
    unvisited: dict[int, list[int]] = {variable: [] for variable in variables}
    for first, second in edges:
        unvisited[first].append(second)
        unvisited[second].append(first)
    for root in list(unvisited):
        component, stack = [], [root]
        while stack:
            if (variable := stack.pop()) in unvisited:
                component.append(variable)
                stack += unvisited.pop(variable)
        if component:
            yield component


def _is_acyclic(parents: list[list[int]], change: dict[int, list[int]]) -> bool:
    """Return whether the DAG `parents` stays acyclic with the parent lists of `change`."""

    def get_parents(child: int) -> list[int]:
        return change.get(child, parents[child])

    return all(child not in find_reachable(change[child], get_parents) for child in change)


def _sort_by_priority(parents: list[list[int]], priorities: list[int]) -> list[int]:
    """Return the topological order that always continues with the lowest of `priorities`."""
    children: list[list[int]] = [[] for _ in parents]
    for child, node_parents in enumerate(parents):
        for parent in node_parents:
            children[parent].append(child)
    order, remaining_counts = [], list(map(len, parents))
    ready = sorted(
        (priorities[variable], variable) for variable, count in enumerate(remaining_counts) if not count
    )
    while ready:
        order.append(heapq.heappop(ready)[1])
        for child in children[order[-1]]:
            remaining_counts[child] -= 1
            if not remaining_counts[child]:
                heapq.heappush(ready, (priorities[child], child))
    return order
