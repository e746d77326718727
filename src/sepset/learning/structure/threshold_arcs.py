"""Arcs from a binned variable whose effect is a threshold: local structure (Friedman and Goldszmidt, 1996).

A search charges an arc for a distribution per bin in every row of the child's CPT, so it misses an effect
such as that of childhood on survival. Here each row of the child's CPT is instead either left whole or split
in two at one edge of the parent. The Bayes factor of the arc averages over the edges and over those choices,
with cell-wise BIC as the log marginal likelihood of a row. The prior odds of an arc are those of that score.

Only contingency tables are read, so the result does not depend on how the cases are partitioned.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import log, prod

import numpy as np

from sepset._utils.array_types import FloatArray
from sepset._utils.deadline import Deadline
from sepset.graph.traversal import find_reachable
from sepset.learning.scores import compute_penalties, compute_tolerance
from sepset.learning.scores.discrete import compute_cbic_terms
from sepset.learning.structure.constraints import IndexedConstraints
from sepset.learning.sufficient_statistics import count_families
from sepset.tables.datasets import EncodedDataset

type _Family = tuple[int, ...]  # the binned candidate, the current parents, and the child

_MAX_TABLE_CELLS = 2**12
_MAX_BATCH_CELLS = 2**21  # counted in one pass over the cases


def find_threshold_arcs(
    cases: EncodedDataset,
    parents: Sequence[Sequence[int]],
    binned: Sequence[int],
    constraints: IndexedConstraints,
    deadline: Deadline,
) -> list[tuple[int, int]]:
    """Return the (parent, child) arcs from `binned` to add to the graph `parents`, at most one per child.

    A candidate is scored on the cases that are complete for its family. Its CPT may not have more entries
    than there are cases. Once `deadline` has expired, no more candidates are scored.
    """
    cardinalities = cases.cardinalities
    penalties = compute_penalties("cbic", cases.total_weight, len(cardinalities))
    tolerance, candidates = compute_tolerance(cases.total_weight), []
    for families in _iterate_batches(cases, parents, binned, constraints):
        if deadline.has_expired:
            break
        tables_by_shape = defaultdict(list)
        for family, table in zip(families, count_families(cases, families), strict=True):
            tables_by_shape[len(table), table.size, table.shape[-1]].append((family, table))
        for (bin_count, _, state_count), group in tables_by_shape.items():
            counts = np.concatenate([table for _, table in group], axis=None)
            counts = counts.reshape(len(group), bin_count, -1, state_count)
            gains = compute_log_bayes_factors(counts, penalties.parameter) - penalties.arc
            candidates += [
                (-round(gains[index] / tolerance), group[index][0][0], group[index][0][-1])
                for index in np.flatnonzero(gains > tolerance).tolist()
            ]
    added_parents: dict[int, int] = {}

    def get_parents(child: int) -> Sequence[int]:
        return [*parents[child], added_parents[child]] if child in added_parents else parents[child]

    for _, parent, child in sorted(candidates):
        if child not in added_parents and child not in find_reachable([parent], get_parents):
            added_parents[child] = parent
    return [(parent, child) for child, parent in added_parents.items()]


def compute_log_bayes_factors(counts: FloatArray, parameter_penalty: float) -> FloatArray:
    """Return the evidence for a threshold in each table of `counts[table, bin, row, state]`."""
    cumulative = counts.cumsum(axis=1)
    below, whole = cumulative[:, :-1], cumulative[:, -1:]
    row_gains = _score_rows(below) + _score_rows(np.maximum(whole - below, 0)) - _score_rows(whole)
    row_gains -= parameter_penalty * (counts.shape[-1] - 1) * whole.any(axis=-1)
    edge_gains = (np.logaddexp(row_gains, 0) - log(2)).sum(axis=-1)
    log_factors: FloatArray = np.logaddexp.reduce(edge_gains, axis=-1) - log(edge_gains.shape[-1])
    return log_factors


def _score_rows(counts: FloatArray) -> FloatArray:
    scores: FloatArray = compute_cbic_terms(counts).sum(axis=-1) - compute_cbic_terms(counts.sum(axis=-1))
    return scores


def _iterate_batches(
    cases: EncodedDataset,
    parents: Sequence[Sequence[int]],
    binned: Sequence[int],
    constraints: IndexedConstraints,
) -> Iterator[list[_Family]]:
    """Yield the families of the arcs that the constraints and the size of the CPT allow."""
    cardinalities, max_cells = cases.cardinalities, min(cases.total_weight, _MAX_TABLE_CELLS)
    batch: list[_Family] = []
    batch_cells = 0
    for child, child_parents in enumerate(parents):
        if len(child_parents) >= constraints.max_parents or cardinalities[child] < 2:
            continue
        family, is_allowed = (*child_parents, child), constraints.allowed[child].tolist()
        family_cells = prod(cardinalities[member] for member in family)
        for parent in binned:
            cell_count = family_cells * cardinalities[parent]
            if is_allowed[parent] and parent not in family and family_cells < cell_count <= max_cells:
                batch.append((parent, *family))
                batch_cells += cell_count
                if batch_cells >= _MAX_BATCH_CELLS:
                    yield batch
                    batch, batch_cells = [], 0
    if batch:
        yield batch
