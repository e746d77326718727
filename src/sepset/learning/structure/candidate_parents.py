"""The candidate parents to which a pass of order search is restricted, and parent sets as masks over them."""

import math

import numpy as np
from numpy.typing import NDArray

from sepset._utils.threads import run_in_parallel
from sepset.learning.structure.hill_climbing import HillClimber

MAX_CANDIDATES = 60
MAX_KEYED_CANDIDATES = 40  # without a linear model, the key of a score has the child too
NOT_A_CANDIDATE = 255
_PAIRS_PER_BLOCK = 2**16
_MAX_GAIN_LEVEL = 2**38


class CandidateParents:
    """The candidate parents of each variable, and the conversions between parent lists and masks.

    Attributes:
        arrays: The `candidates`, `ranks` and `neighbors` of `repair_order`.
    """

    def __init__(self, climber: HillClimber, base_count: int) -> None:
        variable_count = climber.score.variable_count
        self._candidates, self.counts = _select_candidates(climber, base_count)
        self._ranks = np.full((variable_count, variable_count), NOT_A_CANDIDATE, np.uint8)
        children, ranks = np.nonzero(np.arange(MAX_CANDIDATES) < self.counts[:, None])
        self._ranks[children, self._candidates[children, ranks]] = ranks
        is_candidate = self._ranks != NOT_A_CANDIDATE
        pairs = np.flatnonzero(is_candidate | is_candidate.T | np.eye(variable_count, dtype=np.bool_))
        offsets = np.searchsorted(pairs, np.arange(variable_count + 1) * variable_count)
        neighbors = np.append(len(offsets) + offsets, pairs % variable_count)
        self.arrays = self._candidates, self._ranks, neighbors
        self.required_masks = self.encode_masks(climber.constraints.list_required_parents())

    def encode_masks(self, parents: list[list[int]]) -> list[int]:
        return [
            sum(1 << self._ranks.item(child, parent) for parent in node_parents)
            for child, node_parents in enumerate(parents)
        ]

    def decode_mask(self, child: int, mask: int) -> list[int]:
        return [self._candidates.item(child, rank) for rank in range(mask.bit_length()) if mask >> rank & 1]

    def find_predecessors(self, positions: NDArray[np.intp]) -> NDArray[np.int64]:
        """Return the mask of the candidates that precede each variable."""
        is_earlier = positions[self._candidates] < positions[:, None]
        masks: NDArray[np.int64] = is_earlier @ (1 << np.arange(MAX_CANDIDATES))
        return masks & (1 << self.counts) - 1


def _select_candidates(climber: HillClimber, base_count: int) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Return the candidate parents of each variable, best first, and how many it has.

    Its Markov blanket comes first, and then the variables with the highest gain in either direction.
    """
    variable_count = climber.score.variable_count
    priority = np.zeros((variable_count, variable_count), np.int8)
    for child, node_parents in enumerate(climber.parents):
        for parent in node_parents:
            priority[parent, child], priority[child, parent] = 2, 3
            for spouse in node_parents:
                priority[parent, spouse] = priority[parent, spouse] or 1
            # Reversing an arc of a triangle can give the child the parents of its parent.
            if climber.score.linear_model and not set(node_parents).isdisjoint(climber.parents[parent]):
                for grandparent in climber.parents[parent]:
                    priority[child, grandparent] = priority[child, grandparent] or 1
    is_eligible = climber.is_optional | climber.constraints.required
    priority[~is_eligible] = -1
    candidates = np.zeros((variable_count, MAX_CANDIDATES), np.int32)
    step = max(_PAIRS_PER_BLOCK // variable_count, 1)
    width = min(variable_count, MAX_CANDIDATES)

    def rank_block(block: int) -> None:
        rows = slice(block * step, (block + 1) * step)
        # Rounded, so that the last bit of a logarithm cannot change the ranking.
        max_gains = np.maximum(climber.max_gains[rows], climber.max_gains.T[rows])
        # One integer key sorts by priority, then gain, then index, so only the best need a full sort.
        levels = np.rint(max_gains / (1000 * climber.score.tolerance)).clip(-_MAX_GAIN_LEVEL, _MAX_GAIN_LEVEL)
        keys = -(levels + priority[rows] * (4.0 * _MAX_GAIN_LEVEL)).astype(np.int64) * variable_count
        keys += np.arange(variable_count)
        keys.partition(width - 1)
        candidates[rows, :width] = np.sort(keys[:, :width]) % variable_count

    run_in_parallel(rank_block, math.ceil(variable_count / step))
    counts = np.clip(
        (priority > 0).sum(axis=1) + base_count // 4, base_count, max(base_count, MAX_KEYED_CANDIDATES)
    )
    return candidates, np.minimum(counts, is_eligible.sum(axis=1))
