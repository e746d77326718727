"""The PC algorithm (Spirtes and Glymour, 1991), in its order-independent form (Colombo and Maathuis, 2014).

The skeleton phase removes each edge whose ends are conditionally independent. Level k tests each adjacent
pair given every k neighbours of either end, using the neighbours at the start of the level. A set of two or
more is skipped if its table exceeds the tester's `max_degrees_of_freedom`: such a test would separate almost
any pair, and there are exponentially many. A separator must block another path between the two ends, so the
variables that lie on no cycle take part in no conditional test. The neighbours that depend most on an end are
the likeliest separators, so their sets come first, and level k stops after 2^(16 - k) sets for each end. That
is every set for up to 12 neighbours, and it bounds the time that a hub takes. Above a mean degree of 12, the
limit falls with the square of that degree.

The orientation phase directs an unshielded triple a - c - b as the collider a -> c <- b if c is not in the
set that separated a and b, and then applies Meek's rules. On a finite sample, colliders can conflict. A
`PcResult` resolves that by the first two of these rules, and a DAG by all four:

1. The constraints hold.
2. Colliders are applied in order of the evidence for them. One that would reverse an arc or create a cycle is
   skipped.
3. The other edges are directed without a cycle and, where possible, without a new v-structure.
4. A variable with too many parents keeps those whose highest p-value is lowest.

Both phases index the variables by sorted name, so the result is independent of the column order.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset._utils.array_types import FloatArray
from sepset._utils.validation import validate_integer
from sepset.errors import ModelError, format_names
from sepset.graph.names import Arc
from sepset.graph.orientation_rules import apply_meek_rules, has_ancestor, orient_remaining_edges
from sepset.graph.pdag import Pdag
from sepset.jit import kernel
from sepset.jit.primitives import Bytes, Floats, Int32s, Ints, offset_pointer
from sepset.learning.independence_tests import IndependenceTester, validate_alpha
from sepset.learning.search_limits import SearchTimeoutError, require_record_memory
from sepset.learning.structure.constraints import IndexedConstraints, to_adjacency_lists
from sepset.learning.sufficient_statistics import Requests, build_requests, stack_requests

_TESTS_PER_BATCH = 2**16
_MAX_SUBSETS = 2**16  # for each end of an edge; it is halved at each level
_MAX_EXHAUSTIVE_DEGREE, _MIN_REDUCED_SUBSETS = 12, 64
_LISTING_NS = 50
_EDGES_PER_VARIABLE_ON_TIMEOUT = 3
_DUPLICATE_TOLERANCE = 1e-10
_MIN_P_VALUE = 1e-300
_CONVENTIONAL_ALPHA = 0.05
_MIN_ALPHA = 1e-4
_LARGE_SET_ALPHA = 0.1


def run_pc(
    tester: IndependenceTester,
    variables: tuple[str, ...],
    constraints: IndexedConstraints,
    alpha: float | None = None,
    max_given: int | None = None,
) -> EdgeOrienter:
    """Run PC's tests at the levels of `select_alpha`, given at most `max_given` variables.

    `tester` and `constraints` index `variables`. The result builds a `PcResult` or a DAG.
    """
    order, constraints = sort_by_name(variables, constraints)
    skeleton = find_skeleton(tester, order, constraints, alpha, max_given)
    orienter = EdgeOrienter(skeleton, constraints, variables)
    if tester.is_calibrated:
        with suppress(SearchTimeoutError):
            orienter.confirm_colliders(tester, order, select_alpha(tester, alpha, 0))
    return orienter


def select_alpha(tester: IndependenceTester, alpha: float | None, set_size: int) -> float:
    """Return the significance level for conditioning sets of `set_size`: `alpha`, unless that is None.

    Most false edges survive a single test among many pairs, so the default for the smallest sets falls with
    the number of variables. Most true edges are lost to one of the many larger sets, so theirs is lenient.
    """
    if alpha is not None:
        return validate_alpha(alpha)
    if not tester.is_calibrated:
        return _CONVENTIONAL_ALPHA
    if set_size > 1:
        return _LARGE_SET_ALPHA
    return min(max(tester.false_neighbour_rate / len(tester.cardinalities), _MIN_ALPHA), _CONVENTIONAL_ALPHA)


def sort_by_name(
    variables: tuple[str, ...], constraints: IndexedConstraints
) -> tuple[NDArray[np.intp], IndexedConstraints]:
    """Return the column of each variable in order of name, and `constraints` indexed in that order."""
    order = np.array(_argsort_names(variables), np.intp)
    allowed, required, max_parents = constraints
    return order, IndexedConstraints(allowed[order][:, order], required[order][:, order], max_parents)


class Skeleton(NamedTuple):
    """The result of the skeleton phase. Matrices are symmetric unless noted.

    Attributes:
        is_separated: The pairs that a test found independent. A forbidden pair is not tested.
        strengths: Minus the logarithm of each pair's highest p-value; infinite if it was not tested.
        separating_sets: The set that separated each pair `(low, high)`, unless it is empty.
        is_underpowered: Above the diagonal only, the pairs that a test with too few rows separated.
        is_truncated: At `[end, other]`, whether some sets of the neighbours of `end` were over the limit.
    """

    is_adjacent: NDArray[np.bool_]
    is_separated: NDArray[np.bool_]
    strengths: FloatArray
    separating_sets: dict[tuple[int, int], list[int]]
    is_underpowered: NDArray[np.bool_]
    is_truncated: NDArray[np.bool_]

    def describe_truncation(self, names: list[str]) -> tuple[str, ...]:
        """Return a sentence if any edge has untried sets at both ends. `names` is sorted."""
        is_incomplete = self.is_adjacent & self.is_truncated & self.is_truncated.T
        if not (count := np.count_nonzero(is_incomplete) // 2):
            return ()
        return (
            f"The graph is too dense to test every conditioning set for {count:,} edges, among "
            f"{format_names(compress(names, is_incomplete.any(axis=0)))}, so they may be spurious. A "
            "score-based method has no such limit.",
        )


def find_skeleton(
    tester: IndependenceTester,
    columns: NDArray[np.intp],
    constraints: IndexedConstraints,
    alpha: float | None,
    max_given: int | None = None,
) -> Skeleton:
    """Run the skeleton phase. Variable i of `constraints` and of the result is the tester's `columns[i]`.

    After a timeout, each variable keeps only its strongest few edges among those tested.
    """
    if max_given is not None:
        validate_integer(max_given, "max_given", 0, error_type=ModelError)
    select_alpha(tester, alpha, 0)  # validates it even if there is no pair to test
    is_adjacent = np.ascontiguousarray(constraints.allowed | constraints.allowed.T)
    is_separated, is_underpowered, is_truncated = np.zeros((3, *is_adjacent.shape), np.bool_)
    strengths = np.full(is_adjacent.shape, np.inf)
    skeleton = Skeleton(is_adjacent, is_separated, strengths, {}, is_underpowered, is_truncated)
    is_removable = np.ascontiguousarray(~(constraints.required | constraints.required.T))
    max_level = _MAX_SUBSETS.bit_length() - 1 if tester.is_calibrated else len(columns)
    try:
        for level in range((max_level if max_given is None else min(max_level, max_given)) + 1):
            if level >= is_adjacent.sum(axis=1).max():
                break
            if level == 1:
                require_record_memory(int(np.count_nonzero(is_adjacent)) // 2, "dependent pairs")
                if tester.max_degrees_of_freedom < math.inf:  # the default tests with discrete variables
                    _detach_duplicates(skeleton, is_removable, tester, columns)
            level_alpha, candidates = select_alpha(tester, alpha, level), is_adjacent.copy()
            if level and tester.is_calibrated:
                is_on_cycle = _find_two_core(~is_separated)  # an untested pair may be dependent too
                candidates &= is_on_cycle & is_on_cycle[:, None]
            if candidates.any():
                _SkeletonLevel(skeleton, candidates, level, tester, columns).remove_edges(
                    is_removable, level_alpha
                )
    except SearchTimeoutError:
        tested = is_adjacent & np.isfinite(skeleton.strengths)
        ranks = np.argsort(np.where(tested, -skeleton.strengths, np.inf), kind="stable").argsort()
        is_adjacent &= ~is_removable | tested & (np.minimum(ranks, ranks.T) < _EDGES_PER_VARIABLE_ON_TIMEOUT)
    return skeleton


def _detach_duplicates(
    skeleton: Skeleton, is_removable: NDArray[np.bool_], tester: IndependenceTester, columns: NDArray[np.intp]
) -> None:
    """Leave a variable that repeats an earlier one adjacent to that one only.

    Each of the two separates the other from everything, so the tests would remove all the edges of both.
    A pair is a duplicate if its statistic is that of either variable against itself.
    """
    is_adjacent, is_separated, _, separating_sets, *_ = skeleton
    maxima = tester.run_tests(stack_requests(columns, columns), _CONVENTIONAL_ALPHA).statistics
    pairs = np.argwhere(np.triu(is_adjacent))
    pairs = pairs[np.isclose(maxima[pairs[:, 0]], maxima[pairs[:, 1]], rtol=_DUPLICATE_TOLERANCE)]
    if not len(pairs):
        return
    statistics = tester.run_tests(stack_requests(*columns[pairs.T]), _CONVENTIONAL_ALPHA).statistics
    is_duplicate = np.isclose(statistics, maxima[pairs[:, 0]], rtol=_DUPLICATE_TOLERANCE)
    for original, duplicate in pairs[is_duplicate].tolist():
        if not is_adjacent[original, duplicate]:  # both repeat an earlier variable
            continue
        for other in np.flatnonzero(is_adjacent[duplicate] & is_removable[duplicate]).tolist():
            if other != original:
                is_adjacent[duplicate, other] = is_adjacent[other, duplicate] = False
                is_separated[duplicate, other] = is_separated[other, duplicate] = True
                separating_sets[min(duplicate, other), max(duplicate, other)] = [original]


def _find_two_core(is_linked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark the variables that remain after repeatedly removing leaves. The diagonal must be true."""
    degrees, remains = is_linked.sum(axis=1) - 1, np.ones(len(is_linked), np.bool_)
    while (is_leaf := remains & (degrees < 2)).any():
        remains &= ~is_leaf
        degrees -= is_linked[is_leaf].sum(axis=0)
    return remains


@kernel
def list_tests(
    entries: Ints,
    entry_count: int,
    step: int,
    ends: Ints,
    others: Ints,
    starts: Ints,
    is_candidate: Bytes,
    priorities: Ints,
    columns: Ints,
    cardinalities: Floats,
    variable_count: int,
    max_degrees_of_freedom: float,
    set_size: int,
    subsets: Int32s,
    requests: Int32s,
    sources: Ints,
) -> int:
    """Write the tests of each of `entries` given its next `step` subsets, and return their number.

    An entry is one end of an edge. Its subsets are of the other entries of that end, in colexicographic
    order, so the first entries are exhausted first and consecutive requests share a prefix.

    Args:
        entries: int64 (entry_count,), in.
        ends, others: int64 (all entries,), in. The variables of each entry, sorted by `ends`.
        starts: int64 (variable_count + 1,), in. The first entry of each end.
        is_candidate: uint8 (variable_count, variable_count), in. Whether a pair has entries.
        priorities: int64 (variable_count,), in. A set of common neighbours is tested from the lower only.
        columns: int64 (variable_count,), in. The tester's index of each variable.
        cardinalities: float64 (variable_count,), in. A table over `max_degrees_of_freedom` is skipped.
        subsets: int32 (all entries, set_size), in/out. Increasing positions among the end's other entries.
            The last is beyond them once the subsets are exhausted.
        requests: int32 (entry_count * step, set_size + 3), out. See `Requests`.
        sources: int64 (entry_count * step,), out. The entry of each request.
    """
    test_count = 0
    for index in range(entry_count):
        entry = entries[index]
        end, other, subset = ends[entry], others[entry], offset_pointer(subsets, entry * set_size)
        for _ in range(step):
            if set_size > 0 and subset[set_size - 1] >= starts[end + 1] - starts[end] - 1:
                break
            request = offset_pointer(requests, test_count * (set_size + 3))
            request[0], request[1], request[2] = set_size + 2, columns[end], columns[other]
            degrees = (cardinalities[end] - 1) * (cardinalities[other] - 1)
            is_new = priorities[end] < priorities[other]
            for position in range(set_size):
                neighbour_entry = starts[end] + subset[position]
                member = others[neighbour_entry + (neighbour_entry >= entry)]
                request[set_size + 2 - position] = columns[member]
                degrees *= cardinalities[member]
                is_new |= is_candidate[other * variable_count + member] == 0
            sources[test_count] = entry
            test_count += is_new and degrees <= max_degrees_of_freedom
            for position in range(set_size):
                subset[position] += 1
                if position == set_size - 1 or subset[position] < subset[position + 1]:
                    break
                subset[position] = position
    return test_count


def _compute_subset_limit(set_size: int, mean_degree: float) -> int:
    """Return the maximum number of conditioning sets of `set_size` for each end of an edge."""
    limit = _MAX_SUBSETS >> set_size
    if set_size == 1:
        return limit
    return min(limit, max(int(limit * (_MAX_EXHAUSTIVE_DEGREE / mean_degree) ** 2), _MIN_REDUCED_SUBSETS))


class _SkeletonLevel:
    """The tests of the edges `candidates` given `set_size` neighbours, which also are among those edges."""

    def __init__(
        self,
        skeleton: Skeleton,
        candidates: NDArray[np.bool_],
        set_size: int,
        tester: IndependenceTester,
        columns: NDArray[np.intp],
    ) -> None:
        self._skeleton, self._set_size, self._tester, self._columns = skeleton, set_size, tester, columns
        self._candidates, self._variables = candidates, np.argsort(columns)
        self._cardinalities = tester.cardinalities[columns].astype(np.float64)
        self._max_degrees_of_freedom = float(tester.max_degrees_of_freedom if set_size > 1 else math.inf)
        cells = np.flatnonzero(candidates if set_size else np.triu(candidates))
        self._ends, self._others = np.divmod(cells, len(columns))
        self._starts = self._ends.searchsorted(np.arange(len(columns) + 1))
        self._priorities, self._max_subsets = np.arange(len(columns)), math.inf
        if set_size and tester.is_calibrated:
            self._others = self._others[np.lexsort((-skeleton.strengths.take(cells), self._ends))]
            self._priorities += np.diff(self._starts) * len(columns)
            self._max_subsets = _compute_subset_limit(set_size, len(cells) / len(columns))
        self._subsets = np.tile(np.arange(set_size, dtype=np.int32), (len(cells), 1))

    def remove_edges(self, is_removable: NDArray[np.bool_], alpha: float) -> None:
        tester, ends, others, set_size = self._tester, self._ends, self._others, self._set_size
        cells, neighbour_counts = ends * len(is_removable) + others, np.diff(self._starts)[ends] - 1
        active = np.flatnonzero(is_removable.take(cells) & (neighbour_counts >= set_size))
        if self._max_degrees_of_freedom < math.inf:  # drop the entries whose smallest table is too large
            states = self._cardinalities
            sorted_states = states[others[np.lexsort((states[others], ends))]]
            strata = sorted_states[self._starts[ends[active]] + np.arange(set_size)[:, None]].prod(axis=0)
            degrees = (states[ends[active]] - 1) * (states[others[active]] - 1) * strata
            active = active[degrees <= self._max_degrees_of_freedom]
        tester.expect_tests(len(active) * (4 if set_size else 1))
        tester.clock.begin_task(f"Testing pairs given {set_size}", len(active))
        # Most pairs are separated by one of their first subsets, so the subsets per round grow geometrically.
        subset_count, step = 0, 1 if set_size < 2 else 3
        while len(active) and (step := int(min(step, self._max_subsets - subset_count))):
            tester.clock.done = tester.clock.total - len(active)
            if step > 8:
                tester.expect_tests(len(active) * step)
            for start in range(0, len(active), _TESTS_PER_BATCH // step):
                self._test_subsets(active[start : start + _TESTS_PER_BATCH // step], step, alpha)
            if not set_size:
                return
            has_subsets = self._subsets[active, -1] < neighbour_counts[active]
            active = active[has_subsets & self._skeleton.is_adjacent.take(cells[active])]
            subset_count, step = subset_count + step, min(3 * step, _TESTS_PER_BATCH)
        self._skeleton.is_truncated.put(cells[active], True)

    def _list_tests(self, entries: NDArray[np.intp], step: int) -> tuple[Requests, NDArray[np.intp]]:
        """Return the `requests` and `sources` of `list_tests`."""
        sources = np.empty(len(entries) * step, np.intp)
        requests = np.empty((len(sources), self._set_size + 3), np.int32)
        test_count = self._tester.clock.load_kernel(list_tests, len(sources) * _LISTING_NS)(
            *(entries, len(entries), step, self._ends, self._others, self._starts),
            *(self._candidates.view(np.uint8), self._priorities, self._columns, self._cardinalities),
            *(len(self._columns), self._max_degrees_of_freedom, self._set_size, self._subsets),
            *(requests, sources),
        )
        return requests[:test_count], sources[:test_count]

    def _test_subsets(self, entries: NDArray[np.intp], step: int, alpha: float) -> None:
        """Test each entry given its next `step` subsets, and update the skeleton."""
        is_adjacent, is_separated, strengths, separating_sets, underpowered, _ = self._skeleton
        requests, sources = self._list_tests(entries, step)
        if not len(requests):
            self._tester.clock.check_deadline()
            return
        statistics, degrees, p_values, is_underpowered = self._tester.run_tests(requests, alpha)
        # Where the p-value underflows, the statistic extends the ranking. Rounding makes ties reproducible.
        excess = (p_values < _MIN_P_VALUE) * (statistics - degrees) / 2
        test_strengths = (excess - np.log(np.maximum(p_values, _MIN_P_VALUE))).round(6)
        ends, others = self._ends[sources], self._others[sources]
        for rows, columns in (ends, others), (others, ends):
            np.minimum.at(strengths.reshape(-1), rows * len(strengths) + columns, test_strengths)
        # If the conditioning set determines either end, a Yates test has no degrees of freedom.
        is_valid = (degrees > 0) | (self._set_size == 0 or self._tester.is_calibrated)
        independent = np.flatnonzero((p_values > alpha) & is_valid)
        ends, others = ends[independent], others[independent]
        low, high = np.minimum(ends, others), np.maximum(ends, others)
        is_adjacent[low, high] = is_adjacent[high, low] = False
        is_separated[low, high] = is_separated[high, low] = True
        underpowered[low[is_underpowered[independent]], high[is_underpowered[independent]]] = True
        if self._set_size:  # in reverse, so that the first set to separate a pair is kept
            members = self._variables[requests[independent[::-1], :2:-1]].tolist()
            pairs = zip(low[::-1].tolist(), high[::-1].tolist(), strict=True)
            separating_sets |= {
                pair: given for pair, given in zip(pairs, members, strict=True) if pair not in separating_sets
            }


@dataclass(frozen=True, eq=False)
class PcResult:
    """The partially directed graph that the PC algorithm found, with the tests behind it.

    Attributes:
        pdag: The graph. It has no directed cycle, and it satisfies the constraints.
        conflicts: The edges that the tests and constraints direct both ways, or into a cycle. In `pdag`, the
            constraints and then the clearest v-structures decide. An edge that the constraints allow in
            neither direction is absent from it.
        binned: The numeric columns that were binned.

    Example:
        >>> result = ss.pc(ss.example("student").sample(3000, seed=0))
        >>> result.pdag.edges
        (('Intelligence', 'SAT'),)
        >>> result.separating_sets["Grade", "SAT"]
        ('Intelligence',)
    """

    pdag: Pdag
    conflicts: tuple[Arc, ...]
    _skeleton: Skeleton = field(repr=False)
    binned: tuple[str, ...] = field(default=(), repr=False)

    @property
    def skeleton(self) -> Pdag:
        """The undirected graph of all adjacencies."""
        pdag = self.pdag
        return Pdag(edges=pdag.arcs + pdag.edges + self.conflicts, variables=pdag.variables)

    @cached_property
    def separating_sets(self) -> dict[Arc, tuple[str, ...]]:
        """The conditioning set that separated each independent pair, with names in column order."""
        names, indexed_sets = self.pdag.variables, self._skeleton.separating_sets
        require_record_memory(int(np.count_nonzero(self._skeleton.is_separated)) // 2, "separating sets")
        order = _argsort_names(names)
        ranks = np.argsort(order).tolist()
        separating_sets = {}
        for a, b in np.argwhere(np.triu(self._skeleton.is_separated[np.ix_(ranks, ranks)])).tolist():
            members = indexed_sets.get((min(ranks[a], ranks[b]), max(ranks[a], ranks[b])), ())
            separating_sets[names[a], names[b]] = tuple(names[i] for i in sorted(order[j] for j in members))
        return separating_sets

    @cached_property
    def underpowered(self) -> tuple[Arc, ...]:
        """The pairs that a test with too few rows separated, which may still be dependent."""
        names, matrix = sorted(self.pdag.variables), self._skeleton.is_underpowered
        require_record_memory(int(np.count_nonzero(matrix)), "underpowered pairs")
        pairs = [(names[a], names[b]) for a, b in np.argwhere(matrix).tolist()]
        return Pdag(edges=pairs, variables=self.pdag.variables).edges

    def describe_underpowered_tests(self) -> tuple[str, ...]:
        """Summarise `underpowered`, and the edges that had too many conditioning sets to test.

        Returns:
            A sentence for each of the two that occurred, for a warning or report.

        Example:
            >>> ss.pc(ss.example("student").sample(3000, seed=0)).describe_underpowered_tests()
            ()
        """
        truncation = self._skeleton.describe_truncation(sorted(self.pdag.variables))
        if not (count := np.count_nonzero(matrix := self._skeleton.is_underpowered)):
            return truncation
        names = compress(sorted(self.pdag.variables), matrix.any(axis=0) | matrix.any(axis=1))
        return (
            f"PC had too few rows for {count:,} of the pairs that it separated, among {format_names(names)}.",
            *truncation,
        )

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to JSON-compatible values.

        Returns:
            The `variables`, `arcs` and `edges` of `pdag`; and `conflicts`, `underpowered` and
            `separating_sets`.

        Example:
            >>> ss.pc(ss.example("student").sample(3000, seed=0)).to_dict()["edges"]
            [['Intelligence', 'SAT']]
        """
        pdag = self.pdag
        pairs = {
            "arcs": pdag.arcs,
            "edges": pdag.edges,
            "conflicts": self.conflicts,
            "underpowered": self.underpowered,
        }
        sets = [{"x": x, "y": y, "given": list(given)} for (x, y), given in self.separating_sets.items()]
        pair_lists = {name: list(map(list, pair_list)) for name, pair_list in pairs.items()}
        return {"variables": list(pdag.variables), **pair_lists, "separating_sets": sets}


def _argsort_names(names: tuple[str, ...]) -> list[int]:
    """Return the indices that sort `names`."""
    return sorted(range(len(names)), key=names.__getitem__)


class EdgeOrienter:
    """The orientation phase. `variables` is in column order; the other arguments index the sorted names."""

    def __init__(
        self, skeleton: Skeleton, constraints: IndexedConstraints, variables: tuple[str, ...]
    ) -> None:
        self._skeleton, self._constraints = skeleton, constraints
        self._variables, self._names = variables, sorted(variables)
        is_adjacent, is_separated, strengths, separating_sets, *_ = skeleton
        degrees = is_adjacent.sum(axis=1)
        require_record_memory(int((degrees * (degrees + 1)).sum()) // 2, "possible v-structures")
        self._neighbours = to_adjacency_lists(is_adjacent)
        is_one_way = is_adjacent & ~constraints.allowed.T & ~constraints.required & ~constraints.required.T
        # Edges with one allowed direction can form a cycle, whose weakest arc is then dropped.
        self._fixed_arcs = {(parent, child) for child, parent in np.argwhere(constraints.required).tolist()}
        self._dropped_arcs: set[tuple[int, int]] = set()
        parents = self._list_parents(self._fixed_arcs)
        strongest_first = np.argsort(-strengths[is_one_way], kind="stable")
        for child, parent in np.argwhere(is_one_way)[strongest_first].tolist():
            if has_ancestor(parents, [parent], child):
                self._dropped_arcs.add((parent, child))
                self._neighbours[parent].remove(child)
                self._neighbours[child].remove(parent)
            else:
                self._fixed_arcs.add((parent, child))
                parents[child].add(parent)
        self._colliders = sorted(
            (
                (a, child, b)
                for child, neighbours in enumerate(self._neighbours)
                for a, b in combinations(neighbours, 2)
                if is_separated[a, b] and child not in separating_sets.get((a, b), ())
            ),
            key=lambda collider: strengths[collider[0], collider[2]],
        )

    def confirm_colliders(self, tester: IndependenceTester, columns: NDArray[np.intp], alpha: float) -> None:
        """Keep a -> c <- b only if adding c to the set that separated a and b makes them dependent.

        A weakly dependent pair can be separated without c merely because the test lacks power. The colliders
        that remain are sorted by both tests.
        """
        if not self._colliders:
            return
        separating_sets, column_indices = self._skeleton.separating_sets, columns.tolist()
        families = [
            [column_indices[variable] for variable in (a, b, child, *separating_sets.get((a, b), ()))]
            for a, child, b in self._colliders
        ]
        p_values = tester.run_tests(build_requests(families)).p_values
        # A separation by chance has a modest p-value, and the child then adds little dependence.
        a, _, b = np.array(self._colliders).T
        ranking_keys = self._skeleton.strengths[a, b] - np.log1p(-np.log(np.maximum(p_values, _MIN_P_VALUE)))
        order = np.argsort(ranking_keys.round(6), kind="stable")
        self._colliders = [self._colliders[index] for index in order[p_values[order] <= alpha]]

    def _list_parents(self, arcs: set[tuple[int, int]]) -> list[set[int]]:
        parents: list[set[int]] = [set() for _ in self._names]
        for parent, child in arcs:
            parents[child].add(parent)
        return parents

    def _apply_colliders(self) -> tuple[list[set[int]], list[set[int]]]:
        """Return the parents and the undirected neighbours after rules 1 and 2 of the module docstring."""
        parents, undirected = self._list_parents(self._fixed_arcs), list(map(set, self._neighbours))
        for parent, child in self._fixed_arcs:
            undirected[parent].discard(child)
            undirected[child].discard(parent)
        for a, child, b in self._colliders:
            if {a, b} <= parents[child] | undirected[child] and not has_ancestor(parents, [a, b], child):
                parents[child] |= {a, b}
                undirected[child] -= {a, b}
                undirected[a].discard(child)
                undirected[b].discard(child)
        return parents, undirected

    def build_result(self) -> PcResult:
        """Apply the constraints, the colliders and Meek's rules, and list the conflicts among them."""
        names, (parents, undirected) = self._names, self._apply_colliders()
        overruled = {
            (parent, child)
            for a, child, b in self._colliders
            for parent in (a, b)
            if parent not in parents[child] and has_ancestor(parents, [parent], child)
        }
        conflicts = apply_meek_rules(dict(enumerate(parents)), dict(enumerate(undirected))).conflicts
        arcs = [(names[a], name) for name, members in zip(names, parents, strict=True) for a in members]
        edges = [(names[a], names[b]) for a, members in enumerate(undirected) for b in members if a < b]
        contested = [(names[a], names[b]) for a, b in conflicts | overruled | self._dropped_arcs]
        return PcResult(
            Pdag(arcs, edges, self._variables),
            Pdag(edges=contested, variables=self._variables).edges if contested else (),
            self._skeleton,
        )

    def build_dag(self) -> tuple[list[list[int]], frozenset[Arc], tuple[str, ...]]:
        """Return a DAG's parents by column index, its arcs that the tests did not direct, and notes."""
        sorted_parents, result, names = self._resolve_parents(), self.build_result(), self._names
        order = _argsort_names(self._variables)
        parents = [[order[parent] for parent in sorted_parents[rank]] for rank in np.argsort(order)]
        arcs = {
            (names[a], name) for name, members in zip(names, sorted_parents, strict=True) for a in members
        }
        notes = *self._describe_conflicts(sorted_parents), *result.describe_underpowered_tests()
        contested = {arc for pair in result.conflicts for arc in (pair, pair[::-1])}
        return parents, frozenset(arcs - (set(result.pdag.arcs) - contested)), notes

    def _resolve_parents(self) -> list[list[int]]:
        """Direct every edge, by the rules in the module docstring."""
        parents, undirected = self._apply_colliders()
        orient_remaining_edges(parents, undirected)
        strengths = np.where(self._constraints.required, np.inf, self._skeleton.strengths)
        return [
            sorted(sorted(members), key=strengths[child].item, reverse=True)[: self._constraints.max_parents]
            for child, members in enumerate(parents)
        ]

    def _describe_conflicts(self, parents: list[list[int]]) -> list[str]:
        """Describe where the DAG with these `parents` differs from the results of the tests."""
        dag_colliders = {
            (a, child, b)
            for child, node_parents in enumerate(parents)
            for a, b in combinations(sorted(node_parents), 2)
            if self._skeleton.is_separated[a, b]
        }
        sentences = []
        if differing := {self._names[child] for _, child, _ in dag_colliders ^ set(self._colliders)}:
            sentences.append(
                f"PC's tests conflict about the directions at {format_names(sorted(differing))}; "
                "the constraints and the clearest v-structures prevailed."
            )
        if dropped_count := int(self._skeleton.is_adjacent.sum()) // 2 - sum(map(len, parents)):
            sentences.append(f"To meet the constraints, {dropped_count} of PC's edges were removed.")
        return sentences
