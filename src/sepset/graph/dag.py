"""`Dag`: a directed acyclic graph, the structure of a Bayesian network."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module
from itertools import combinations, islice
from typing import Any

import sepset as ss
from sepset._utils.lazy_imports import pd
from sepset._utils.notebook_display import NotebookDisplayable
from sepset._utils.validation import validate_integer
from sepset.errors import ModelError, suggest_choices
from sepset.graph.names import (
    Arc,
    Names,
    build_unknown_variable_error,
    list_endpoints,
    make_unused_name,
    to_stable_tuple,
    validate_arcs,
    validate_disjoint_sets,
    validate_independence_query,
    validate_known_names,
    validate_new_names,
)
from sepset.graph.traversal import find_reachable, sort_topologically

_MAX_ARCS_SHOWN = 20
_ARC_COLUMNS = (("parent", "child"), ("from", "to"), ("source", "target"))


class Dag(NotebookDisplayable):
    """An immutable directed acyclic graph over named variables.

    Graphs with the same variables and arcs are equal, whatever their order. A method that returns a set
    of variables returns a tuple in the order of `variables`.

    Args:
        arcs: (parent, child) pairs.
        variables: All the variables in order, including any without arcs. By default, those of `arcs` in
            order of first mention.
        unsettled: The arcs whose direction is arbitrary. They do not affect equality.
        binned: The numeric columns that were binned to learn the graph. They do not affect equality.
        hidden: The variables that are never observed. The causal calls add them to their own `hidden`. They
            do not affect equality.

    Raises:
        ModelError: If the arcs form a cycle, or a name is invalid, repeated or missing from `variables`.

    Example:
        >>> dag = ss.Dag([("A", "B"), ("B", "C")])
        >>> dag.variables
        ('A', 'B', 'C')
    """

    __slots__ = (
        "_arcs",
        "_binned",
        "_children",
        "_hidden",
        "_indices",
        "_order",
        "_parents",
        "_unsettled",
        "_variables",
    )
    _unsettled: tuple[Arc, ...]
    _binned: tuple[str, ...]
    _hidden: tuple[str, ...]

    def __init__(
        self,
        arcs: Iterable[Arc] = (),
        variables: Iterable[str] | None = None,
        unsettled: Iterable[Arc] = (),
        binned: Iterable[str] = (),
        hidden: Names = (),
    ) -> None:
        pairs = validate_arcs(arcs)
        if variables is None:
            variables = list_endpoints(pairs)
        parents: dict[str, list[str]] = {name: [] for name in validate_new_names(variables)}
        for parent, child in pairs:
            if child not in parents:
                raise _build_unknown_endpoint_error(parent, child, child, parents)
            parents[child].append(parent)
        self._initialize(parents, pairs)
        self._binned = tuple(binned)
        if hidden:
            self._hidden = validate_known_names(hidden, parents)
        if unsettled:
            unsettled_arcs = self._validate_existing_arcs(unsettled)
            self._unsettled = tuple(arc for arc in pairs if arc in unsettled_arcs)

    @classmethod
    def from_parents(cls, parents: Mapping[str, Iterable[str]]) -> Dag:
        """Build a graph from each variable's parents.

        Args:
            parents: A mapping from every variable, roots included, to its parents.

        Returns:
            The graph, with its variables in the order of the keys.

        Raises:
            ModelError: If the arcs form a cycle, or a parent is repeated or is not a key.

        Example:
            >>> ss.Dag.from_parents({"A": [], "B": ["A"]}).arcs
            (('A', 'B'),)
        """
        if not isinstance(parents, Mapping):
            raise ModelError(
                f"Give a mapping from each variable to its parents, not a {type(parents).__name__}."
            )
        validate_new_names(parents)
        dag = cls.__new__(cls)
        dag._initialize(parents, None)
        return dag

    def _initialize(self, parents: Mapping[str, Iterable[str]], arcs: tuple[Arc, ...] | None) -> None:
        self._parents = {name: to_stable_tuple(names, "parents") for name, names in parents.items()}
        children: dict[str, list[str]] = {name: [] for name in parents}
        for child, names in self._parents.items():
            for parent in names:
                if not isinstance(parent, str) or (siblings := children.get(parent)) is None:
                    raise _build_unknown_endpoint_error(parent, child, parent, parents)
                if siblings and siblings[-1] is child:
                    raise ModelError(f"{child!r} lists its parent {parent!r} twice.")
                siblings.append(child)
        self._children = {name: tuple(names) for name, names in children.items()}
        self._variables = tuple(parents)
        self._indices = {name: index for index, name in enumerate(parents)}
        self._order = sort_topologically(self._parents)
        self._arcs = arcs
        self._unsettled = self._binned = self._hidden = ()

    # Structure

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the variables."""
        return self._variables

    @property
    def arcs(self) -> tuple[Arc, ...]:
        """The (parent, child) pairs, in the order given."""
        if self._arcs is None:
            self._arcs = tuple((parent, child) for child, names in self._parents.items() for parent in names)
        return self._arcs

    @property
    def unsettled(self) -> tuple[Arc, ...]:
        """The arcs of a learned graph whose direction the data does not determine. They are drawn dashed."""
        return self._unsettled

    @property
    def binned(self) -> tuple[str, ...]:
        """The numeric columns that were binned to learn this graph, instead of being kept as numbers."""
        return self._binned

    @property
    def hidden(self) -> tuple[str, ...]:
        """The variables that are never observed, such as those that `with_hidden_causes` adds."""
        return self._hidden

    @property
    def topological_order(self) -> tuple[str, ...]:
        """The variables, parents before children. It equals `variables` if that order is topological."""
        return self._order

    def parents(self, variable: str) -> tuple[str, ...]:
        """Return the parents of a variable.

        Args:
            variable: The name of a variable.

        Returns:
            The parents, in the order in which their arcs were given.

        Raises:
            ModelError: If a variable is unknown.

        Example:
            >>> dag = ss.Dag([("A", "C"), ("B", "C")])
            >>> dag.parents("C")
            ('A', 'B')
        """
        try:
            return self._parents[variable]
        except KeyError, TypeError:
            raise build_unknown_variable_error(variable, self._variables) from None

    def children(self, variable: str) -> tuple[str, ...]:
        """Return the children of a variable.

        Args:
            variable: The name of a variable.

        Returns:
            The children, in the order of the graph's variables.

        Raises:
            ModelError: If a variable is unknown.

        Example:
            >>> dag = ss.Dag([("A", "B"), ("B", "C")])
            >>> dag.children("A")
            ('B',)
        """
        try:
            return self._children[variable]
        except KeyError, TypeError:
            raise build_unknown_variable_error(variable, self._variables) from None

    def ancestors(self, variables: Names) -> tuple[str, ...]:
        """Find the variables with a directed path of one or more arcs to any of `variables`.

        Args:
            variables: A variable, or a collection of variables.

        Returns:
            The ancestors, in the order of the graph's variables.

        Raises:
            ModelError: If a variable is unknown.

        Example:
            >>> dag = ss.Dag([("A", "B"), ("B", "C")])
            >>> dag.ancestors("C")
            ('A', 'B')
        """
        return self._find_strictly_reachable(variables, self._parents.__getitem__)

    def descendants(self, variables: Names) -> tuple[str, ...]:
        """Find the variables with a directed path of one or more arcs from any of `variables`.

        Args:
            variables: A variable, or a collection of variables.

        Returns:
            The descendants, in the order of the graph's variables.

        Raises:
            ModelError: If a variable is unknown.

        Example:
            >>> dag = ss.Dag([("A", "B"), ("B", "C")])
            >>> dag.descendants("A")
            ('B', 'C')
        """
        return self._find_strictly_reachable(variables, self._children.__getitem__)

    def _find_strictly_reachable(
        self, variables: Names, get_neighbours: Callable[[str], tuple[str, ...]]
    ) -> tuple[str, ...]:
        neighbours = {
            neighbour for name in validate_known_names(variables, self) for neighbour in get_neighbours(name)
        }
        return self.in_order(find_reachable(neighbours, get_neighbours))

    def in_order(self, variables: Iterable[str]) -> tuple[str, ...]:
        """Sort names into the order of the graph's variables.

        Args:
            variables: A collection of variables.

        Returns:
            The sorted names.

        Raises:
            ModelError: If a variable is unknown.

        Example:
            >>> dag = ss.Dag([("A", "B"), ("B", "C")])
            >>> dag.in_order({"C", "A"})
            ('A', 'C')
        """
        try:
            return tuple(sorted(variables, key=self._indices.__getitem__))
        except KeyError as error:
            raise build_unknown_variable_error(error.args[0], self._variables) from None

    # Independence

    def d_separated(self, x: Names, y: Names, given: Names | None = ()) -> bool:
        """Test whether the graph implies that `x` is independent of `y` given `given`, in linear time.

        Args:
            x: A variable, or a collection of variables.
            y: Another variable or collection.
            given: The observed variables.

        Returns:
            True if every trail between `x` and `y` is blocked.

        Raises:
            ModelError: If a variable is unknown, `x` or `y` is empty, or the sets overlap.

        Example:
            >>> dag = ss.Dag([("A", "B"), ("B", "C")])
            >>> dag.d_separated("A", "C"), dag.d_separated("A", "C", given="B")
            (False, True)
        """
        from sepset.graph.d_separation import find_shortest_active_trail

        return find_shortest_active_trail(self, *validate_independence_query(self, x, y, given=given)) is None

    def d_connected(self, x: Names, given: Names | None = ()) -> tuple[str, ...]:
        """Find the variables that an active trail connects to `x`.

        Args:
            x: A variable, or a collection of variables.
            given: The observed variables.

        Returns:
            Those variables, except `x` and `given`, in the order of the graph's variables.

        Raises:
            ModelError: If a variable is unknown, or the sets overlap.

        Example:
            >>> dag = ss.Dag([("A", "C"), ("B", "C")])
            >>> dag.d_connected("A", given="C")
            ('B',)
        """
        from sepset.graph.d_separation import find_d_connected

        x, given = validate_disjoint_sets(self, x=x, given=given).values()
        return self.in_order(find_d_connected(self, x, given).difference(x, given))

    def explain_separation(
        self, x: Names, y: Names, given: Names | None = (), *, limit: int = 10
    ) -> ss.Separation:
        """Test d-separation, and report the trails that decide the result.

        Args:
            x: A variable, or a collection of variables.
            y: Another variable or collection.
            given: The observed variables.
            limit: The maximum number of blocked trails to list.

        Returns:
            A `Separation` with one shortest active trail, or with the blocked trails.

        Raises:
            ModelError: If a variable is unknown, `x` or `y` is empty, or the sets overlap, or `limit` is not
                a non-negative integer.

        Example:
            >>> dag = ss.Dag([("A", "B"), ("B", "C")])
            >>> print(dag.explain_separation("A", "C", given="B").trails[0])
            A -> B -> C
              chain at B: blocked, as it is observed
        """
        from sepset.graph.trails import explain_d_separation

        x, y, given = validate_independence_query(self, x, y, given=given)
        return explain_d_separation(self, x, y, given, validate_list_limit(limit))

    def minimal_separator(
        self, x: Names, y: Names, *, include: Names = (), among: Names | None = None
    ) -> tuple[str, ...] | None:
        """Find a minimal set that d-separates `x` from `y`, in linear time.

        Minimal means that no member outside `include` can be removed. A smaller separator may exist.

        Args:
            x: A variable, or a collection of variables.
            y: Another variable or collection.
            include: Variables that a separator must contain.
            among: The candidates for its other members. By default, all variables.

        Returns:
            The separator, which is `()` if nothing needs to be observed, or None if there is none.

        Raises:
            ModelError: If a variable is unknown, `x` or `y` is empty, or the sets overlap.

        Example:
            >>> dag = ss.Dag([("A", "B"), ("B", "C")])
            >>> dag.minimal_separator("A", "C")
            ('B',)
        """
        return next(self.minimal_separators(x, y, include=include, among=among), None)

    def minimal_separators(
        self, x: Names, y: Names, *, include: Names = (), among: Names | None = None, limit: int | None = None
    ) -> Iterator[tuple[str, ...]]:
        """Enumerate the minimal sets that d-separate `x` from `y`.

        Args:
            x: A variable, or a collection of variables.
            y: Another variable or collection.
            include: Variables that a separator must contain.
            among: The candidates for its other members. By default, all variables.
            limit: The maximum number of separators, or None for all.

        Returns:
            A lazy iterator, since there can be exponentially many.

        Raises:
            ModelError: If a variable is unknown, `x` or `y` is empty, or the sets overlap, or `limit` is not
                a non-negative integer.

        Example:
            >>> dag = ss.Dag([("A", "B"), ("B", "C"), ("C", "D")])
            >>> list(dag.minimal_separators("A", "D"))
            [('B',), ('C',)]
        """
        from sepset.graph.d_separation import SeparatorSearch

        search = SeparatorSearch(self, *validate_independence_query(self, x, y, include=include))
        separators = search.iterate_minimal_separators(
            self._variables if among is None else validate_known_names(among, self)
        )
        return separators if limit is None else islice(separators, validate_list_limit(limit))

    def is_minimal_separator(self, x: Names, y: Names, given: Names, *, include: Names = ()) -> bool:
        """Test whether `given` is a minimal set that d-separates `x` from `y`.

        Args:
            x: A variable, or a collection of variables.
            y: Another variable or collection.
            given: The candidate separator.
            include: Variables that a separator must contain.

        Returns:
            True if `given` is a separator that contains `include`, and no proper subset of it is.

        Raises:
            ModelError: If a variable is unknown, `x` or `y` is empty, or the sets overlap.

        Example:
            >>> dag = ss.Dag([("A", "B"), ("B", "C")])
            >>> dag.is_minimal_separator("A", "C", "B")
            True
        """
        from sepset.graph.d_separation import SeparatorSearch

        x, y, given = validate_independence_query(self, x, y, given=given)
        return SeparatorSearch(self, x, y, validate_known_names(include, self)).is_minimal(given)

    def markov_blanket(self, variables: Names) -> tuple[str, ...]:
        """Find the Markov blanket, given which `variables` are independent of all other variables.

        Args:
            variables: A variable, or a collection of variables.

        Returns:
            Their parents, children and children's other parents, in the order of the graph's variables.

        Raises:
            ModelError: If a variable is unknown.

        Example:
            >>> dag = ss.Dag([("A", "C"), ("B", "C")])
            >>> dag.markov_blanket("A")
            ('C', 'B')
        """
        targets = validate_known_names(variables, self)
        heads = {*targets, *(child for name in targets for child in self._children[name])}
        return self.in_order(heads.union(*map(self.parents, heads)).difference(targets))

    def local_independencies(self, variables: Names | None = None) -> Iterator[ss.Independence]:
        """State that each variable is independent of its non-descendants given its parents.

        Args:
            variables: A variable, or a collection of variables. By default, all.

        Returns:
            An iterator with an `Independence` for each variable that has non-descendants besides its
            parents.

        Raises:
            ModelError: If a variable is unknown.

        Example:
            >>> dag = ss.Dag([("A", "B"), ("B", "C")])
            >>> print(*dag.local_independencies())
            C is independent of A given B
        """
        from sepset.graph.d_separation import iterate_local_independencies

        return iterate_local_independencies(
            self, self._variables if variables is None else validate_known_names(variables, self)
        )

    def moral_graph(self) -> ss.Pdag:
        """Build the undirected graph that connects each variable to its parents, and those to each other.

        Returns:
            A `Pdag` with undirected edges only.

        Example:
            >>> dag = ss.Dag([("A", "C"), ("B", "C")])
            >>> dag.moral_graph().neighbours("A")
            ('C', 'B')
        """
        neighbours: dict[str, set[str]] = {name: set() for name in self}
        for child, parents in self._parents.items():
            family = {child, *parents}
            for member in family:
                neighbours[member] |= family
        edges = [(a, b) for a in self for b in neighbours[a] if a < b]
        return ss.Pdag(edges=edges, variables=self._variables)

    # Equivalence

    def v_structures(self) -> tuple[tuple[str, str, str], ...]:
        """Find the colliders whose two parents are not adjacent.

        Returns:
            A triple `(a, child, b)` for each v-structure `a -> child <- b`.

        Example:
            >>> dag = ss.Dag([("A", "C"), ("B", "C")])
            >>> dag.v_structures()
            (('A', 'C', 'B'),)
        """
        parents = {name: set(names) for name, names in self._parents.items()}
        return tuple(
            (a, child, b)
            for child in self
            for a, b in combinations(self.in_order(parents[child]), 2)
            if a not in parents[b] and b not in parents[a]
        )

    def cpdag(self) -> ss.Pdag:
        """Build the completed partially directed graph of this graph's Markov equivalence class.

        Returns:
            A `Pdag` with an arc where all graphs of the class agree, and an undirected edge elsewhere.

        Example:
            >>> dag = ss.Dag([("A", "B"), ("B", "C")])
            >>> dag.cpdag().edges
            (('A', 'B'), ('B', 'C'))
        """
        from sepset.graph.orientation_rules import find_compelled_parents

        compelled = find_compelled_parents(self)
        arcs = [(parent, child) for parent, child in self.arcs if parent in compelled[child]]
        edges = [(parent, child) for parent, child in self.arcs if parent not in compelled[child]]
        return ss.Pdag(arcs, edges, self._variables)

    def is_equivalent(self, other: Dag) -> bool:
        """Test Markov equivalence.

        Args:
            other: Another graph.

        Returns:
            True if the graphs have the same variables and imply the same independencies.

        Raises:
            ModelError: If `other` is not a `Dag`.

        Example:
            >>> ss.Dag([("A", "B")]).is_equivalent(ss.Dag([("B", "A")]))
            True
        """
        if not isinstance(other, Dag):
            raise ModelError(f"A graph can be equivalent only to a Dag, not to a {type(other).__name__}.")
        return self.cpdag() == other.cpdag()

    # Edits

    def with_variables(self, variables: Names) -> Dag:
        """Add variables without arcs.

        Args:
            variables: A new name, or a collection of new names.

        Returns:
            A new graph.

        Raises:
            ModelError: If a name is invalid or already present.

        Example:
            >>> dag = ss.Dag([("A", "B"), ("B", "C")])
            >>> dag.with_variables("D").variables
            ('A', 'B', 'C', 'D')
        """
        added = validate_new_names([variables] if isinstance(variables, str) else variables)
        return Dag(self.arcs, self._variables + added, self._unsettled)

    def without_variables(self, variables: Names) -> Dag:
        """Remove variables and their arcs.

        Args:
            variables: A variable, or a collection of variables.

        Returns:
            A new graph.

        Raises:
            ModelError: If a variable is unknown.

        Example:
            >>> dag = ss.Dag([("A", "B"), ("B", "C")])
            >>> dag.without_variables("C").arcs
            (('A', 'B'),)
        """
        removed = set(validate_known_names(variables, self))
        remaining = [name for name in self._variables if name not in removed]
        return self._replace_arcs([arc for arc in self.arcs if removed.isdisjoint(arc)], remaining)

    def with_arcs(self, arcs: Iterable[Arc]) -> Dag:
        """Add arcs between existing variables.

        Args:
            arcs: (parent, child) pairs.

        Returns:
            A new graph.

        Raises:
            ModelError: If a variable is unknown, or the arcs would form a cycle.

        Example:
            >>> dag = ss.Dag([("A", "B"), ("B", "C")])
            >>> dag.with_arcs([("A", "C")]).parents("C")
            ('B', 'A')
        """
        return Dag(self.arcs + validate_arcs(arcs), self._variables, self._unsettled)

    def without_arcs(self, arcs: Iterable[Arc]) -> Dag:
        """Remove arcs, keeping every variable.

        Args:
            arcs: (parent, child) pairs.

        Returns:
            A new graph.

        Raises:
            ModelError: If an arc is not in the graph.

        Example:
            >>> dag = ss.Dag([("A", "B"), ("B", "C")])
            >>> dag.without_arcs([("A", "B")]).arcs
            (('B', 'C'),)
        """
        removed = self._validate_existing_arcs(arcs)
        return self._replace_arcs([arc for arc in self.arcs if arc not in removed], self._variables)

    def with_reversed_arcs(self, arcs: Iterable[Arc]) -> Dag:
        """Reverse arcs.

        Args:
            arcs: (parent, child) pairs, in their current direction.

        Returns:
            A new graph.

        Raises:
            ModelError: If an arc is not in the graph, or the result would have a cycle.

        Example:
            >>> dag = ss.Dag([("A", "B"), ("B", "C")])
            >>> dag.with_reversed_arcs([("A", "B")]).children("B")
            ('A', 'C')
        """
        reversed_arcs = self._validate_existing_arcs(arcs)
        return self._replace_arcs(
            [arc[::-1] if arc in reversed_arcs else arc for arc in self.arcs], self._variables
        )

    def with_hidden_causes(self, pairs: Iterable[Arc]) -> Dag:
        """Return a copy with a hidden common cause for each bidirected arc X <-> Y.

        Args:
            pairs: The pairs of variables. The cause of X and Y is named `U(X,Y)`.

        Returns:
            The new graph, whose `hidden` lists the causes.

        Raises:
            ModelError: If a variable is unknown, or is paired with itself.

        Example:
            >>> ss.Dag([("X", "Y")]).with_hidden_causes([("X", "Y")]).parents("Y")
            ('X', 'U(X,Y)')
        """
        arcs, variables, hidden = list(self.arcs), dict.fromkeys(self), list(self._hidden)
        for first, second in dict.fromkeys(tuple(sorted(pair)) for pair in validate_arcs(pairs)):
            if len(validate_known_names((first, second), self)) < 2:
                raise ModelError(f"A bidirected arc needs two different variables, but has {first!r} twice.")
            cause = make_unused_name(f"U({first},{second})", variables)
            variables[cause] = None
            hidden.append(cause)
            arcs += [(cause, first), (cause, second)]
        return Dag(arcs, variables, self._unsettled, self._binned, hidden)

    def _replace_arcs(self, arcs: list[Arc], variables: Iterable[str]) -> Dag:
        """Return a graph with `arcs` and `variables`, preserving `unsettled` and `hidden`."""
        variables = tuple(variables)
        unsettled = set(self._unsettled).intersection(arcs) if self._unsettled else ()
        return Dag(arcs, variables, unsettled, hidden=[name for name in self._hidden if name in variables])

    def _validate_existing_arcs(self, arcs: Iterable[Arc]) -> set[Arc]:
        pairs, present = validate_arcs(arcs), set(self.arcs)
        for parent, child in pairs:
            if (parent, child) not in present:
                validate_known_names((parent, child), self)
                hint = f" There is {child} -> {parent}." if (child, parent) in present else ""
                raise ModelError(f"There is no arc {parent} -> {child}.{hint}")
        return set(pairs)

    # Exchange with other tools

    @classmethod
    def from_text(cls, text: str) -> Dag:
        """Read a graph from a bnlearn model string, dagitty's notation or DOT.

        Args:
            text: The graph, such as "[A][B|A]", "dag { A -> B }" or "A -> B <- C".

        Returns:
            The graph. Its `hidden` holds the variables marked `latent`, and a cause for each `<->`.

        Raises:
            FormatError: If the syntax is invalid or an edge is undirected. It gives the line and column.
            ModelError: If the arcs form a cycle.

        Example:
            >>> ss.Dag.from_text("[A][B|A]") == ss.Dag.from_text("dag { A -> B }")
            True
        """
        from sepset.graph.notation import parse_graph

        return parse_graph(text)

    def to_text(self, notation: ss.GraphNotation = "bnlearn") -> str:
        """Write the graph as text that `from_text` and other tools read.

        Args:
            notation: "bnlearn" for a model string, which does not mark `hidden`; "dagitty"; or "dot".

        Returns:
            The text.

        Raises:
            FormatError: If a model string cannot hold a name, as when it has a colon.

        Example:
            >>> ss.Dag([("A", "C"), ("B", "C")]).to_text()
            '[A][B][C|A:B]'
        """
        from sepset.graph.notation import format_graph

        return format_graph(self, notation)

    @classmethod
    def from_networkx(cls, graph: Any) -> Dag:
        """Convert a directed NetworkX graph.

        Args:
            graph: The graph. Its nodes are converted to strings, and a node whose attribute `hidden` is true
                is hidden.

        Returns:
            The graph, with the variables in the same order.

        Raises:
            ModelError: If `graph` is undirected or has a cycle, or two nodes have the same string.

        Example:
            >>> import networkx
            >>> ss.Dag.from_networkx(networkx.DiGraph([(1, 2)])).arcs
            (('1', '2'),)
        """
        if not (hasattr(graph, "is_directed") and graph.is_directed()):
            raise ModelError(f"Expected a directed NetworkX graph, but got a {type(graph).__name__}.")
        arcs = [(str(parent), str(child)) for parent, child in graph.edges()]
        hidden = [str(node) for node, is_hidden in graph.nodes(data="hidden") if is_hidden]
        return cls(arcs, list(map(str, graph)), hidden=hidden)

    def to_networkx(self) -> Any:
        """Convert the graph for NetworkX, which must be installed.

        Returns:
            A `networkx.DiGraph`, in which a hidden variable has the attribute `hidden`.

        Example:
            >>> list(ss.Dag([("A", "B")]).to_networkx().edges)
            [('A', 'B')]
        """
        graph = import_module("networkx").DiGraph()
        graph.add_nodes_from(self._variables)
        graph.add_nodes_from(self._hidden, hidden=True)
        graph.add_edges_from(self.arcs)
        return graph

    @classmethod
    def from_pandas(cls, frame: Any, variables: Iterable[str] | None = None) -> Dag:
        """Build a graph from a data frame with a row for each arc.

        Args:
            frame: A pandas or Polars frame with the columns parent and child, from and to, or source and
                target, in any letter case. Values are converted to trimmed strings, and empty rows skipped.
            variables: All the variables in order, including any without arcs.

        Returns:
            The graph.

        Raises:
            ModelError: If the columns are not found, a row has one empty cell, or the arcs form a cycle.

        Example:
            >>> ss.Dag.from_pandas(pd.DataFrame({"to": ["B"], "from": ["A"]})).arcs
            (('A', 'B'),)
        """
        columns = {str(name).strip().lower(): name for name in getattr(frame, "columns", ())}
        keys = next((pair for pair in _ARC_COLUMNS if columns.keys() >= set(pair)), None)
        if keys is None:
            expected = ", or ".join(map(" and ".join, _ARC_COLUMNS))
            raise ModelError(f"A frame of arcs needs the columns {expected}, but has {list(columns)}.")
        arcs = []
        for number, pair in enumerate(zip(*(frame[columns[key]] for key in keys), strict=True), 1):
            parent, child = map(_format_cell, pair)
            if parent and child:
                arcs.append((parent, child))
            elif parent or child:
                raise ModelError(f"Row {number} of the arcs has an empty cell.")
        return cls(arcs, variables)

    def to_pandas(self) -> pd.DataFrame:
        """List the arcs as a data frame.

        Returns:
            A row for each arc, with the columns parent and child.

        Example:
            >>> ss.Dag([("A", "B")]).to_pandas()
              parent child
            0      A     B
        """
        return pd.DataFrame(list(self.arcs), columns=list(_ARC_COLUMNS[0]))

    # Container and value protocols

    def __len__(self) -> int:
        return len(self._variables)

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __contains__(self, variable: object) -> bool:
        return isinstance(variable, str) and variable in self._parents

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Dag):
            return NotImplemented
        return self._parents.keys() == other._parents.keys() and set(self.arcs) == set(other.arcs)

    def __hash__(self) -> int:
        return hash((frozenset(self._variables), frozenset(self.arcs)))

    def __reduce__(self) -> tuple[type[Dag], tuple[object, ...]]:
        return type(self), (self.arcs, self._variables, self._unsettled, self._binned, self._hidden)

    def __repr__(self) -> str:
        if max(len(self.arcs), len(self)) > _MAX_ARCS_SHOWN:
            return f"<Dag of {len(self):,} variables and {len(self.arcs):,} arcs>"
        return f"Dag({list(self.arcs)}, variables={list(self._variables)})"


def validate_list_limit(limit: int) -> int:
    """Validate `limit`, the maximum length of a listing."""
    return validate_integer(limit, "limit", minimum=0, error_type=ModelError)


def _build_unknown_endpoint_error(
    parent: object, child: str, unknown_name: object, known: Iterable[str]
) -> ModelError:
    return ModelError(
        f"{child!r} has the parent {parent!r}, but there is no variable {unknown_name!r}. "
        f"{suggest_choices(unknown_name, known)}"
    )


def _format_cell(cell: Any) -> str:
    """Return the name in a cell, or "" for null. pandas reads integers as floats if a row is empty."""
    if pd.isna(cell):
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
