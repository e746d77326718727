"""Edge orientation in a partial ancestral graph: the rules of FCI, as completed by Zhang (2008).

An arrowhead at b says that b is not an ancestor of the edge's other end, a tail says that it is, and a circle
leaves it open. In the comments, `*` stands for any mark. Rules 5 to 7 apply only under selection bias, which
is assumed absent; rules 1 to 4 and 8 to 10 are then complete.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, partial
from itertools import combinations
from typing import Final, Literal

from sepset.graph.traversal import find_reachable

type EdgeMark = Literal["tail", "arrow", "circle"]
type SeparatorLookup = Callable[[int, int], Collection[int] | None]
"""Returns a set that separates two non-adjacent variables, or None if no such set is known."""

TAIL: Final = "tail"
ARROW: Final = "arrow"
CIRCLE: Final = "circle"


class PagOrienter:
    """Orients the edges of a skeleton, given as the `neighbours` of each variable.

    Only a circle is ever replaced, so the earlier of two contradictory marks prevails. No tail is placed
    that would make a variable its own ancestor, or an ancestor of one that an arrowhead rules out.

    Attributes:
        marks: `marks[a][b]` is the mark at b's end of the edge between a and b.
    """

    def __init__(self, neighbours: Sequence[Iterable[int]], get_separator: SeparatorLookup) -> None:
        self.marks: list[dict[int, EdgeMark]] = [dict.fromkeys(group, CIRCLE) for group in neighbours]
        self._get_separator = get_separator
        self._parents: list[set[int]] = [set() for _ in neighbours]
        self._children: list[set[int]] = [set() for _ in neighbours]
        self._has_changed = False
        self._list_continuations = cache(self._find_continuations)
        self._descendants: dict[tuple[int, int], set[int]] = {}  # for one pass of the tail rules

    def list_colliders(self) -> list[tuple[int, int, int]]:
        """Return each unshielded triple (a, middle, b) whose middle is not in the separator of a and b."""
        return [
            (a, middle, b)
            for middle, neighbours in enumerate(self.marks)
            for a, b in combinations(neighbours, 2)
            if b not in self.marks[a]
            and (separator := self._get_separator(a, b)) is not None
            and middle not in separator
        ]

    def orient_colliders(self, colliders: list[tuple[int, int, int]]) -> None:
        """Orient each triple (a, middle, b) as a *-> middle <-* b."""
        for a, middle, b in colliders:
            self.place_arrowhead(a, middle)
            self.place_arrowhead(b, middle)

    def place_arrowhead(self, a: int, b: int) -> None:
        """Orient a *-o b as a *-> b."""
        if self.marks[a][b] == CIRCLE:
            self.marks[a][b], self._has_changed = ARROW, True

    def orient_arc(self, a: int, b: int) -> None:
        """Orient a o-* b as a -> b, unless that contradicts the marks so far."""
        marks = self.marks
        if marks[b][a] != CIRCLE:
            return
        ancestors = find_reachable([a], self._parents.__getitem__)
        for descendant in find_reachable([b], self._children.__getitem__):
            if any(marks[descendant][other] == ARROW for other in marks[descendant].keys() & ancestors):
                return
        marks[b][a], marks[a][b], self._has_changed = TAIL, ARROW, True
        self._parents[b].add(a)
        self._children[a].add(b)

    def apply_rules(self) -> None:
        """Apply the rules until none changes a mark. The colliders must already have their arrowheads."""
        rules = (self._apply_local_rules, self._apply_discriminating_path_rule, self._apply_tail_rules)
        rule_index = 0
        while rule_index < len(rules):  # the cheaper rules are exhausted first
            self._has_changed, self._descendants = False, {}
            for a, neighbours in enumerate(self.marks):
                for b in neighbours:
                    if self.marks[b][a] == CIRCLE:
                        rules[rule_index](a, b)
            rule_index = 0 if self._has_changed else rule_index + 1

    def _is_noncollider(self, a: int, middle: int, b: int) -> bool:
        """Return whether a *-* middle *-* b is unshielded and known not to be a collider."""
        return a != b and b not in self.marks[a] and middle in (self._get_separator(a, b) or ())

    def _find_continuations(self, a: int, middle: int) -> list[int]:
        """Return each b that makes a *-* middle *-* b an unshielded non-collider."""
        return [b for b in self.marks[middle] if self._is_noncollider(a, middle, b)]

    # Each of the following applies to an edge a o-* b.

    def _apply_local_rules(self, a: int, b: int) -> None:
        marks, parents = self.marks, self._parents
        if not (into_a := [c for c in marks[a] if marks[c][a] == ARROW]):
            return
        # 2: b -> c *-> a, or b *-> c -> a
        if any(b in parents[c] or (c in parents[a] and marks[b].get(c) == ARROW) for c in into_a):
            self.place_arrowhead(b, a)
        # 1: c *-> a o-* b, with c and b not adjacent
        elif any(self._is_noncollider(c, a, b) for c in into_a):
            self.orient_arc(a, b)
        # 3: c *-> a <-* d and c *-o b o-* d, with c and d not adjacent
        elif any(
            self._is_noncollider(c, b, d)
            for c, d in combinations([c for c in into_a if marks[c].get(b) == CIRCLE], 2)
        ):
            self.place_arrowhead(b, a)

    def _apply_discriminating_path_rule(self, a: int, b: int) -> None:
        """Rule 4: in a path d *-> c <-> ... <-* a o-* b, each collider is a parent of b, but d is not."""
        marks, parents = self.marks, self._parents[b]
        # Breadth-first, with each collider's first one on the path, since a short path is the most reliable.
        pending = deque((c, c) for c in marks[a] if c in parents and marks[a][c] == ARROW)
        visited = {a, b, *(c for c, _ in pending)}
        while pending:
            collider, first = pending.popleft()
            for d in marks[collider]:
                if d in visited or marks[d][collider] != ARROW:
                    continue
                if d in parents and marks[collider][d] == ARROW:
                    visited.add(d)
                    pending.append((d, first))
                elif b not in marks[d] and (separator := self._get_separator(d, b)) is not None:
                    if a in separator:
                        self.orient_arc(a, b)
                    else:
                        for tail, head in (first, a), (b, a), (a, b):
                            self.place_arrowhead(tail, head)
                    return

    def _apply_tail_rules(self, a: int, b: int) -> None:
        marks, parents = self.marks, self._parents[b]
        if marks[a][b] != ARROW:
            return
        # 8: a -> c -> b
        if not self._children[a].isdisjoint(parents):
            self.orient_arc(a, b)
            return
        if not (steps := [c for c in marks[a] if c != b and marks[c][a] != ARROW]):
            return
        find_descendants = partial(self._find_possible_descendants, a)
        # 9: an uncovered, possibly directed path a, c, ..., b, with c and b not adjacent
        # 10: such paths a, c, ... and a, d, ... to two parents of b, with c and d not adjacent
        if any(self._is_noncollider(c, a, b) and b in find_descendants(c) for c in steps) or any(
            self._is_noncollider(c, a, d) and find_descendants(c) & parents and find_descendants(d) & parents
            for c, d in combinations(steps if len(parents) > 1 else (), 2)
        ):
            self.orient_arc(a, b)

    def _find_possible_descendants(self, start: int, step: int) -> set[int]:
        """Return the ends of the uncovered paths start, step, ... in which no arrowhead points back."""
        marks = self.marks

        def get_next_edges(edge: tuple[int, int]) -> list[tuple[int, int]]:
            a, b = edge
            return [(b, c) for c in self._list_continuations(a, b) if marks[c][b] != ARROW]

        if (start, step) not in self._descendants:
            self._descendants[start, step] = {
                end for _, end in find_reachable([(start, step)], get_next_edges)
            }
        return self._descendants[start, step]
