"""`Pag`: a partial ancestral graph, which shows what independencies reveal despite hidden causes."""

from collections.abc import Iterable
from typing import Any, Literal

from sepset._utils.notebook_display import NotebookDisplayable
from sepset._utils.text import escape_unprintable
from sepset.errors import ModelError, format_names
from sepset.graph.dag import Dag
from sepset.graph.names import Names, to_stable_tuple, validate_known_names, validate_new_names
from sepset.graph.pag_orientation import ARROW, CIRCLE, TAIL, EdgeMark, PagOrienter
from sepset.graph.traversal import find_reachable

type EdgeSymbol = Literal["-->", "<->", "o->", "o-o"]
type PagEdge = tuple[str, EdgeSymbol, str]

_MARKS: dict[EdgeSymbol, tuple[EdgeMark, EdgeMark]] = {
    "-->": (TAIL, ARROW),
    "<->": (ARROW, ARROW),
    "o->": (CIRCLE, ARROW),
    "o-o": (CIRCLE, CIRCLE),
}
_SYMBOLS = {marks: symbol for symbol, marks in _MARKS.items()}
_MEANINGS = {
    "-->": "{a} causes {b}, perhaps indirectly, and {b} does not cause {a}. "
    "A hidden common cause is not ruled out by this mark.",
    "<->": "Neither of {a} and {b} causes the other: hidden causes link them.",
    "o->": "{b} does not cause {a}. Either {a} causes {b}, or hidden causes link them, or both.",
    "o-o": "{a} and {b} are linked, but the cause is open: it may be either one, or a hidden variable.",
    None: "Neither of {a} and {b} directly causes the other, and no hidden variable directly causes both. "
    "Either may still affect the other through other variables.",
}
_MAX_EDGES_SHOWN = 20


class Pag(NotebookDisplayable):
    """An immutable partial ancestral graph (PAG): what all the causal graphs that fit the data share.

    Those graphs may have hidden variables. An edge has a mark at each end. An arrowhead says that the
    variable does not cause the other end, a tail says that it does, and a circle leaves it open.

    Args:
        edges: Triples such as `("A", "o->", "B")`, whose symbol is "-->", "<->", "o->" or "o-o".
        variables: All the variables in order. By default, those of `edges` in order of first mention.
        binned: The numeric columns that were binned to learn the graph. They do not affect equality.

    Raises:
        ModelError: If an edge is invalid, or two variables are joined twice.

    Example:
        >>> print(ss.Pag([("A", "o->", "B"), ("B", "-->", "C")]))
        Pag: 3 variables, 2 edges
          A o-> B
          B --> C
    """

    __slots__ = ("_binned", "_marks")

    def __init__(
        self,
        edges: Iterable[PagEdge] = (),
        variables: Iterable[str] | None = None,
        binned: Iterable[str] = (),
    ) -> None:
        self._binned = tuple(binned)
        edges = to_stable_tuple(edges, "the edges")
        for edge in edges:
            if not (isinstance(edge, tuple | list) and len(edge) == 3 and edge[1] in list(_MARKS)):
                raise ModelError(
                    f"Each edge must be (name, symbol, name) with a symbol of {format_names(_MARKS)}, "
                    f"not {edge!r}."
                )
        if variables is None:
            variables = dict.fromkeys(name for a, _, b in edges for name in (a, b))
        self._marks: dict[str, dict[str, EdgeMark]] = {name: {} for name in validate_new_names(variables)}
        for a, symbol, b in edges:
            if self.get_mark(a, b) or a == b:
                raise ModelError(f"The edge {a} {symbol} {b} is a loop, or joins its ends a second time.")
            self._marks[b][a], self._marks[a][b] = _MARKS[symbol]

    @classmethod
    def _from_marks(cls, marks: list[dict[int, EdgeMark]], names: Iterable[str], order: Iterable[str]) -> Pag:
        """Build a graph from `PagOrienter.marks`, which index `names`, with its variables in `order`."""
        pag, names = cls((), order), list(names)
        for name, neighbours in zip(names, marks, strict=True):
            pag._marks[name] = {names[other]: mark for other, mark in neighbours.items()}
        return pag

    @classmethod
    def from_dag(cls, dag: Dag, hidden: Names = ()) -> Pag:
        """Find what unlimited data could reveal about a causal graph in which some variables are hidden.

        Args:
            dag: The causal graph.
            hidden: The variables that are never observed, in addition to `dag.hidden`.

        Returns:
            The PAG over the other variables.

        Raises:
            ModelError: If a hidden variable is unknown.

        Example:
            >>> dag = ss.Dag([("A", "B"), ("U", "B"), ("U", "C"), ("D", "C")])
            >>> ss.Pag.from_dag(dag, hidden="U").edges
            (('A', 'o->', 'B'), ('B', '<->', 'C'), ('D', 'o->', 'C'))
        """
        latent = {*validate_known_names(hidden, dag), *dag.hidden}
        names = [name for name in dag if name not in latent]
        indices = {name: index for index, name in enumerate(names)}
        ancestors = [{indices[node] for node in dag.ancestors(name) if node in indices} for name in names]

        def get_separator(a: int, b: int) -> set[int]:
            """Return the set that separates a and b if any set does (Richardson and Spirtes, 2002)."""
            return (ancestors[a] | ancestors[b]) - {a, b}

        moral_graph = dag.moral_graph()
        neighbours: list[list[int]] = [[] for _ in names]
        for a, name in enumerate(names):
            candidates = find_reachable(
                moral_graph.neighbours(name),
                lambda node: moral_graph.neighbours(node) if node in latent else (),
            )
            for b in sorted(indices[other] for other in candidates - latent):
                if a < b and not dag.d_separated(name, names[b], [names[c] for c in get_separator(a, b)]):
                    neighbours[a].append(b)
                    neighbours[b].append(a)
        orienter = PagOrienter(neighbours, get_separator)
        orienter.orient_colliders(orienter.list_colliders())
        orienter.apply_rules()
        return cls._from_marks(orienter.marks, names, names)

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the variables."""
        return tuple(self._marks)

    @property
    def binned(self) -> tuple[str, ...]:
        """The numeric columns that were binned to learn this graph, instead of being kept as numbers."""
        return self._binned

    @property
    def edges(self) -> tuple[PagEdge, ...]:
        """Each edge once, as (name, symbol, name), in the order of `variables`."""
        indices = {name: index for index, name in enumerate(self._marks)}
        return tuple(
            self._get_edge(a, b)
            for a, neighbours in self._marks.items()
            for b in sorted(neighbours, key=indices.__getitem__)
            if indices[a] < indices[b]
        )

    def _get_edge(self, a: str, b: str) -> PagEdge:
        """Return the edge between two adjacent variables, with its ends in the order of its symbol."""
        marks = self._marks[b][a], self._marks[a][b]
        return (a, _SYMBOLS[marks], b) if marks in _SYMBOLS else (b, _SYMBOLS[marks[::-1]], a)

    def get_mark(self, a: str, b: str) -> EdgeMark | None:
        """Return the mark at `b`'s end of the edge between `a` and `b`.

        Args:
            a: The name of a variable.
            b: The name of another variable.

        Returns:
            "tail", "arrow" or "circle"; or None if the two are not adjacent.

        Raises:
            ModelError: If a variable is unknown.

        Example:
            >>> pag = ss.Pag([("A", "o->", "B")])
            >>> pag.get_mark("A", "B"), pag.get_mark("B", "A")
            ('arrow', 'circle')
        """
        validate_known_names([a, b], self._marks)
        return self._marks[a].get(b)

    def describe_edge(self, a: str, b: str) -> str:
        """Say in words what the edge between two variables, or its absence, does and does not claim.

        Args:
            a: The name of a variable.
            b: The name of another variable.

        Returns:
            One or two sentences.

        Raises:
            ModelError: If a variable is unknown.

        Example:
            >>> ss.Pag([("A", "o->", "B")]).describe_edge("B", "A")
            'B does not cause A. Either A causes B, or hidden causes link them, or both.'
        """
        a, symbol, b = self._get_edge(a, b) if self.get_mark(a, b) else (a, None, b)
        return _MEANINGS[symbol].format(a=a, b=b)

    def describe(self) -> str:
        """Say in words what every edge does and does not claim.

        Returns:
            One line for each edge.

        Example:
            >>> ss.Pag([("A", "<->", "B")]).describe()
            'A <-> B: Neither of A and B causes the other: hidden causes link them.'
        """
        lines = [f"{a} {symbol} {b}: {self.describe_edge(a, b)}" for a, symbol, b in self.edges]
        return "\n".join(map(escape_unprintable, lines))

    def to_dict(self) -> dict[str, Any]:
        """Convert the graph to JSON-compatible values.

        Returns:
            The `edges` and the `variables`.

        Example:
            >>> ss.Pag([("A", "o->", "B")]).to_dict()
            {'edges': [['A', 'o->', 'B']], 'variables': ['A', 'B']}
        """
        return {"edges": list(map(list, self.edges)), "variables": list(self._marks)}

    def __eq__(self, other: object) -> bool:
        return self._marks == other._marks if isinstance(other, Pag) else NotImplemented

    def __hash__(self) -> int:
        return hash(frozenset(self._marks))

    def __reduce__(self) -> tuple[type[Pag], tuple[object, ...]]:
        return type(self), (self.edges, self.variables, self._binned)

    def __str__(self) -> str:
        edges = self.edges
        lines = [f"Pag: {len(self._marks):,} variables, {len(edges):,} edge{'s' * (len(edges) != 1)}"]
        return "\n".join(map(escape_unprintable, lines + [f"  {' '.join(edge)}" for edge in edges]))

    def __repr__(self) -> str:
        edges, variables = list(self.edges), list(self._marks)
        if max(len(variables), len(edges)) > _MAX_EDGES_SHOWN:
            return f"<Pag of {len(variables):,} variables and {len(edges):,} edges>"
        return f"Pag({edges=}, {variables=})"
