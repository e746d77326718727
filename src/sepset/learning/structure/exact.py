"""Exact search by dynamic programming over subsets of the variables (Silander and Myllymäki, 2006).

Subsets are bit masks. The first phase finds each variable's best parents within every subset of the others.
In the second, the best graph over a subset is the maximum over the choice of its sink.
"""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset import progress
from sepset._utils.array_types import FloatArray
from sepset.errors import TooLarge
from sepset.learning.scores import LocalScore
from sepset.learning.search_limits import SearchTimeoutError
from sepset.learning.structure.constraints import MAX_SEARCHED_CELLS, IndexedConstraints
from sepset.learning.sufficient_statistics import build_requests, stack_requests

MAX_EXACT_VARIABLES = 22
_MAX_LEVEL_WORK = 2e12  # cells plus rows for the parent sets of one size, which takes tens of minutes
_FAMILIES_PER_BATCH = 2**15


def find_optimal_graph(score: LocalScore, constraints: IndexedConstraints) -> list[list[int]]:
    """Return the parents in the highest-scoring graph.

    Families are scored in order of size. After a timeout, the result is optimal over those scored so far.
    """
    variable_count = score.variable_count
    if variable_count > MAX_EXACT_VARIABLES:
        raise TooLarge(
            f"Exact search takes at most {MAX_EXACT_VARIABLES} variables, and there are {variable_count}. "
            'Use method="order", or leave some columns out.'
        )
    try:
        lattices = [_ParentSetLattice(score, constraints, child) for child in range(variable_count)]
    except SearchTimeoutError:
        return constraints.list_required_parents()
    with suppress(SearchTimeoutError):
        for _ in range(constraints.max_parents):
            work = sum(lattice.expand_frontier() for lattice in lattices)
            if work > _MAX_LEVEL_WORK and not score.clock.has_time_limit:
                raise TooLarge(
                    "Exact search has too many sets of parents to score. "
                    'Set max_parents or seconds, or use method="order".'
                )
            score.clock.begin_task("Scoring every family", variable_count)
            for lattice in lattices:
                lattice.score_frontier()
                score.clock.done += 1
    for lattice in lattices:
        lattice.propagate_to_supersets()

    subset_scores = _compute_subset_scores([lattice.best_scores for lattice in lattices])
    parents: list[list[int]] = [[] for _ in range(variable_count)]
    remaining = 2**variable_count - 1
    while remaining:
        sink = next(
            variable
            for variable in range(variable_count - 1, -1, -1)
            if remaining >> variable & 1
            and subset_scores[remaining ^ 1 << variable]
            + lattices[variable].best_scores[_remove_bit(remaining, variable)]
            >= subset_scores[remaining] - score.tolerance
        )
        parents[sink] = lattices[sink].find_best_parents(_remove_bit(remaining, sink))
        remaining ^= 1 << sink
    return parents


def _remove_bit[Masks: (int, NDArray[Any])](masks: Masks, variable: int) -> Masks:
    """Delete the bit of `variable` from `masks`, shifting the higher bits down."""
    result: Masks = masks >> (variable + 1) << variable | masks & ((1 << variable) - 1)
    return result


def _compute_subset_scores(family_scores: list[FloatArray]) -> FloatArray:
    """Return the score of the best graph over each subset, given each variable's `best_scores`."""
    sizes = np.bitwise_count(np.arange(2 ** len(family_scores), dtype=np.int32))
    subset_scores = np.full(len(sizes), -np.inf)
    subset_scores[0] = 0
    for size in range(len(family_scores)):
        progress.report("Ordering the variables", size, len(family_scores))
        subsets = np.flatnonzero(sizes == size)
        for sink, sink_scores in enumerate(family_scores):
            without_sink = subsets[subsets >> sink & 1 == 0]
            with_sink = without_sink | 1 << sink
            subset_scores[with_sink] = np.maximum(
                subset_scores[with_sink],
                subset_scores[without_sink] + sink_scores[_remove_bit(without_sink, sink)],
            )
    return subset_scores


class _ParentSetLattice:
    """The parent sets of one variable, as masks over the others. `best_scores` is the maximum within each."""

    def __init__(self, score: LocalScore, constraints: IndexedConstraints, child: int) -> None:
        self._score, self._child = score, child
        self._others = np.delete(np.arange(score.variable_count), child)
        required = np.flatnonzero(constraints.required[child, self._others])
        self._required = self._others[required].tolist()
        self._optional = np.flatnonzero(
            constraints.find_optional_arcs(score.cardinalities)[child, self._others]
        )
        self._max_added = constraints.max_parents - len(required)
        # The frontier: the sets of the current size that have not been pruned.
        self._masks = np.array([(1 << required).sum()])
        self._added = np.empty((1, 0), np.int8)
        self._stratum_counts = np.array([score.cardinalities[self._required].prod(dtype=np.float64)])
        self.best_scores = np.full(2 ** len(self._others), -np.inf)
        self.best_scores[self._masks] = score.score_families(build_requests([(child, *self._required)]))
        largest_family = build_requests([(child, *self._required, *self._others[self._optional].tolist())])
        self._max_likelihood = score.score_families(largest_family, likelihood=True)[
            0
        ]  # a bound for every parent set

    def expand_frontier(self) -> float:
        """Extend each frontier set by one parent, and return the work of scoring the new frontier.

        A set and its supersets are pruned if the maximum likelihood minus its penalty does not exceed the
        score of a subset (de Campos and Ji, 2011).
        """
        score, depth = self._score, self._added.shape[1]
        score.clock.check_deadline()
        last_added = self._added[:, -1:] if depth else np.full((1, 1), -1)
        source, new_parents = np.nonzero((self._optional > last_added) & (depth < self._max_added))
        new_parents = self._optional[new_parents]
        masks = self._masks[source] | 1 << new_parents
        added = np.column_stack([self._added[source], new_parents.astype(np.int8)])
        stratum_counts = self._stratum_counts[source] * score.cardinalities[self._others[new_parents]]
        state_count = score.cardinalities[self._child]
        subset_scores = np.full(len(masks), -np.inf)
        is_viable = stratum_counts * state_count <= MAX_SEARCHED_CELLS
        for member in added.T:
            member_scores = self.best_scores[masks ^ 1 << member.astype(np.int64)]
            subset_scores = np.maximum(subset_scores, member_scores)
            is_viable = is_viable & (member_scores > -np.inf)
        is_viable &= (
            self._max_likelihood - score.penalty * stratum_counts * (state_count - 1)
            > subset_scores + score.tolerance
        )
        self._masks = masks[is_viable]
        self._added = added[is_viable]
        self._stratum_counts = stratum_counts[is_viable]
        self._subset_scores = subset_scores[is_viable]
        return float((self._stratum_counts * state_count + score.row_count).sum())

    def score_frontier(self) -> None:
        for start in range(0, len(self._masks), _FAMILIES_PER_BATCH):
            batch = slice(start, start + _FAMILIES_PER_BATCH)
            added, subset_scores = self._others[self._added[batch].T], self._subset_scores[batch]
            scores = self._score.score_families(
                stack_requests(np.full(len(subset_scores), self._child), *self._required, *added)
            )
            self.best_scores[self._masks[batch]] = np.where(
                scores > subset_scores + self._score.tolerance, scores, subset_scores
            )

    def propagate_to_supersets(self) -> None:
        """Make each entry of `best_scores` the maximum over its subsets, which fills in the pruned sets."""
        for bit in range(len(self._others)):
            halves = self.best_scores.reshape(-1, 2, 2**bit)
            np.maximum(halves[:, 1], halves[:, 0], out=halves[:, 1])

    def find_best_parents(self, mask: int) -> list[int]:
        """Return a minimal subset of `mask` that attains its best score, as variable indices."""
        for bit in range(len(self._others) - 1, -1, -1):
            if self.best_scores[mask & ~(1 << bit)] >= self.best_scores[mask] - self._score.tolerance:
                mask &= ~(1 << bit)
        return [int(other) for bit, other in enumerate(self._others) if mask >> bit & 1]
