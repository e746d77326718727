"""Fast causal inference (FCI; Spirtes, Meek and Richardson, 1995): structure learning with hidden causes.

1. PC's skeleton phase removes each edge whose ends are independent given some of their neighbours.
2. With hidden variables, a separating set may also need variables that only a collider path reaches: the
   *possible d-separators*. The edges that have such paths are tested again.
3. The constraints and the unshielded colliders place arrowheads, and `PagOrienter` completes the marks.

Variables are indexed by sorted name, so the result is independent of the column order.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import batched, chain, combinations, compress, islice

import numpy as np
from numpy.typing import NDArray

from sepset._utils.array_types import FloatArray
from sepset.errors import format_names
from sepset.graph.pag import Pag
from sepset.graph.pag_orientation import ARROW, EdgeMark, PagOrienter
from sepset.graph.traversal import find_reachable
from sepset.learning.independence_tests import IndependenceTester
from sepset.learning.search_limits import SearchTimeoutError, require_record_memory
from sepset.learning.structure.constraints import IndexedConstraints, to_adjacency_lists
from sepset.learning.structure.pc import find_skeleton, select_alpha, sort_by_name
from sepset.learning.sufficient_statistics import build_requests

MAX_SUBSETS_PER_EDGE = 2**12
_SUBSETS_PER_BATCH = 2**8
_REQUIRED_ALPHA, _FORBIDDEN_ALPHA = 0.05, 0.001  # the levels at which tests contradict a constraint


def run_fci(
    tester: IndependenceTester,
    variables: tuple[str, ...],
    constraints: IndexedConstraints,
    alpha: float | None = None,
    max_given: int | None = None,
) -> tuple[Pag, tuple[str, ...]]:
    """Return the PAG and notes. `tester` and `constraints` index `variables`. See `select_alpha`."""
    columns, constraints = sort_by_name(variables, constraints)
    skeleton = find_skeleton(tester, columns, constraints, alpha, max_given)
    search = PagSearch(tester, columns, constraints, skeleton.is_adjacent, select_alpha(tester, alpha, 0))
    search.is_separated, search.separating_sets = skeleton.is_separated, skeleton.separating_sets
    names = sorted(variables)
    notes: list[str] = []
    with suppress(SearchTimeoutError):
        set_alpha = select_alpha(tester, alpha, 2)
        is_truncated = skeleton.is_truncated & skeleton.is_truncated.T  # these edges are reported below
        pairs = [[a, b] for a, b in search.list_removable_edges() if not is_truncated[a, b]]
        if incomplete := _test_possible_d_separators(search, pairs, set_alpha, max_given):
            edges = format_names(f"{names[a]} - {names[b]}" for a, b in incomplete)
            notes.append(
                f"FCI tested only the smallest {MAX_SUBSETS_PER_EDGE:,} conditioning sets for {edges}, "
                "so these edges may be spurious."
            )
    marks = search.orient_edges().marks
    notes += skeleton.describe_truncation(names)
    return Pag._from_marks(marks, names, variables), (*notes, *search.describe_contradictions(marks, names))


class PagSearch:
    """A skeleton that tests thin out, with its separating sets. Variable i is the tester's `columns[i]`.

    Attributes:
        is_separated: The pairs that a test found independent.
        separating_sets: The set that separated each such pair `(low, high)`, unless it is empty.
        is_removable: The edges that are not required.
    """

    def __init__(
        self,
        tester: IndependenceTester,
        columns: NDArray[np.intp],
        constraints: IndexedConstraints,
        is_adjacent: NDArray[np.bool_],
        collider_alpha: float,
    ) -> None:
        degrees = is_adjacent.sum(axis=1)
        require_record_memory(int((degrees * (degrees + 1)).sum()) // 2, "possible v-structures")
        self.tester, self.is_adjacent, self.is_separated = tester, is_adjacent, np.zeros_like(is_adjacent)
        self.separating_sets: dict[tuple[int, int], list[int]] = {}
        self.is_removable = ~(constraints.required | constraints.required.T)
        self._columns, self._constraints, self._collider_alpha = columns.tolist(), constraints, collider_alpha

    def get_separator(self, a: int, b: int) -> Collection[int] | None:
        """Return the separating set of a non-adjacent pair, or None if a constraint spared it a test."""
        return self.separating_sets.get((min(a, b), max(a, b)), ()) if self.is_separated[a, b] else None

    def list_removable_edges(self) -> list[list[int]]:
        edges: list[list[int]] = np.argwhere(np.triu(self.is_adjacent & self.is_removable)).tolist()
        return edges

    def remove_edge(self, a: int, b: int, separator: Iterable[int]) -> None:
        """Record that `separator` separates `a` from `b`, which is the greater."""
        self.is_adjacent[a, b] = self.is_adjacent[b, a] = False
        self.is_separated[a, b] = self.is_separated[b, a] = True
        self.separating_sets[a, b] = list(separator)

    def compute_p_values(self, tests: Sequence[Sequence[int]], alpha: float) -> FloatArray:
        """Return the p-value of each test `(a, b, *given)`. One that is far below `alpha` is approximate."""
        if not tests:
            return np.empty(0)
        self.tester.expect_tests(len(tests))
        requests = build_requests([[self._columns[member] for member in test] for test in tests])
        return self.tester.run_tests(requests, alpha).p_values

    def orient_colliders(self) -> tuple[PagOrienter, list[tuple[int, int, int]]]:
        """Return the skeleton with the marks of the constraints and unshielded colliders, and the latter.

        As in PC, a collider that rests on a test must make its ends dependent when it joins their separator.
        """
        orienter = PagOrienter(to_adjacency_lists(self.is_adjacent), self.get_separator)
        colliders = orienter.list_colliders()
        tested = [(a, middle, b) for a, middle, b in colliders if self.is_separated[a, b]]
        with suppress(SearchTimeoutError):
            tests = [(a, b, middle, *(self.get_separator(a, b) or ())) for a, middle, b in tested]
            alpha = self._collider_alpha
            unconfirmed = set(compress(tested, self.compute_p_values(tests, alpha) > alpha))
            colliders = [triple for triple in colliders if triple not in unconfirmed]
        for child, parent in np.argwhere(self._constraints.required).tolist():
            orienter.orient_arc(parent, child)
        for child, parent in np.argwhere(self.is_adjacent & ~self._constraints.allowed).tolist():
            orienter.place_arrowhead(child, parent)
        orienter.orient_colliders(colliders)
        return orienter, colliders

    def orient_edges(self) -> PagOrienter:
        """Return the skeleton with all the marks that can be inferred."""
        orienter, _ = self.orient_colliders()
        orienter.apply_rules()
        return orienter

    def describe_contradictions(self, marks: list[dict[int, EdgeMark]], names: list[str]) -> list[str]:
        """Return a sentence for required edges that look spurious, and one for forbidden ones that do not.

        A pair counts as dependent if it is so both marginally and given its possible parents in `marks`.
        """
        allowed, notes = self._constraints.allowed, []
        pairs = np.argwhere(np.triu(~(self.is_removable & (allowed | allowed.T)), 1)).tolist()
        tests: list[tuple[int, ...]] = []
        for a, b in pairs:
            parents = {c for end in (a, b) for c, mark in marks[end].items() if mark != ARROW}
            tests += [(a, b), (a, b, *sorted(parents - {a, b}))]
        with suppress(SearchTimeoutError):
            alpha = _FORBIDDEN_ALPHA / max(len(pairs), 1)
            p_values = self.compute_p_values(tests, alpha).reshape(-1, 2).max(axis=1)
            is_required = np.array([not self.is_removable[a, b] for a, b in pairs], np.bool_)
            labels = [f"{names[a]} - {names[b]}" for a, b in pairs]
            if edges := format_names(compress(labels, is_required & (p_values > _REQUIRED_ALPHA))):
                notes.append(f"The tests find no direct dependence for {edges}; the required arcs were kept.")
            if edges := format_names(compress(labels, ~is_required & (p_values < alpha))):
                notes.append(
                    f"The tests find a dependence for {edges}, which the constraints left out, so nearby "
                    "edges and marks may be wrong."
                )
        return notes


def iterate_subsets(members: Sequence[int], max_size: int) -> Iterator[tuple[int, ...]]:
    """Yield the subsets of at most `max_size` of `members`, smallest first."""
    return chain.from_iterable(combinations(members, size) for size in range(max_size + 1))


def _test_possible_d_separators(
    search: PagSearch, edges: list[list[int]], alpha: float, max_given: int | None
) -> list[tuple[int, int]]:
    """Remove those `edges` that some possible d-separators separate. Return those not fully tested."""
    separators = _PossibleDSeparators(*search.orient_colliders())
    clock, incomplete = search.tester.clock, []
    clock.begin_task("Testing possible d-separators", len(edges))
    for a, b in edges:
        clock.done += 1
        clock.check_deadline()
        end, members = separators.find_members(a, b)
        subsets = (
            subset
            for subset in iterate_subsets(members, len(members) if max_given is None else max_given)
            if not separators.are_neighbours(end, subset)  # the skeleton phase has tested those
        )
        for batch in batched(islice(subsets, MAX_SUBSETS_PER_EDGE), _SUBSETS_PER_BATCH, strict=False):
            is_independent = search.compute_p_values([(a, b, *subset) for subset in batch], alpha) > alpha
            if is_independent.any():
                search.remove_edge(a, b, batch[is_independent.argmax()])
                break
        else:
            if next(subsets, None) is not None:
                incomplete.append((a, b))
    return incomplete


class _PossibleDSeparators:
    """Finds the variables that may be needed to separate the ends of an edge.

    If any set separates a and b, then so do the variables that a reaches by a collider path among the
    ancestors of a and b (Spirtes, Glymour and Scheines, 2000), and likewise for b. If no set of neighbours
    does, neither of a and b is an ancestor of the other, and each reaches a variable that is no neighbour.
    """

    def __init__(self, orienter: PagOrienter, colliders: list[tuple[int, int, int]]) -> None:
        self._marks, self._colliders = orienter.marks, {*colliders, *(triple[::-1] for triple in colliders)}
        self._possible_parents = [
            [other for other, mark in neighbours.items() if mark != ARROW] for neighbours in orienter.marks
        ]

    def are_neighbours(self, variable: int, others: Sequence[int]) -> bool:
        return all(other in self._marks[variable] for other in others)

    def find_members(self, a: int, b: int) -> tuple[int, list[int]]:
        """Return the end that has fewer possible d-separators, and those. They are empty if not needed."""
        candidates = []
        for end, other in (a, b), (b, a):
            members = self._find_collider_path_ends(end, other)
            if self.are_neighbours(end, members):
                return end, []
            candidates.append((len(members), end, members))
        return min(candidates)[1:]

    def _find_collider_path_ends(self, end: int, other: int) -> list[int]:
        marks = self._marks

        def find_possible_ancestors(variable: int, excluded: int) -> set[int]:
            get_parents = self._possible_parents.__getitem__
            return find_reachable([variable], lambda node: () if node == excluded else get_parents(node))

        def get_next_edges(edge: tuple[int, int]) -> list[tuple[int, int]]:
            previous, middle = edge
            if previous == end and middle not in other_ancestors:  # its arrowhead rules out those of `end`
                return []
            return [
                (middle, node)
                for node in marks[middle]
                if node in ancestors
                and (node in marks[previous] or (previous, middle, node) in self._colliders)
            ]

        other_ancestors = find_possible_ancestors(other, end)
        ancestors = (other_ancestors | find_possible_ancestors(end, other)) - {end, other}
        first_edges = [(end, node) for node in marks[end] if node in ancestors]
        return sorted({node for _, node in find_reachable(first_edges, get_next_edges)})
