"""pgmpy's mutable graphs: `DAG`, `PDAG` and `UndirectedGraph`.

`MutableGraph` has the methods that pgmpy's classes inherit from NetworkX. NetworkX's functions accept it too,
since they read a graph through these attributes. A `DAG` delegates independence queries to a `sepset.Dag`,
which it caches until the next edit.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from importlib import import_module
from itertools import combinations
from typing import TYPE_CHECKING, Any, Protocol, Self

import sepset as ss
from sepset.errors import ModelError, format_names
from sepset.graph.traversal import find_reachable
from sepset.pgmpy.bridge.names import NameMap, Variable, describe_unknown_variable, sort_values
from sepset.pgmpy.bridge.unsupported import (
    PartialApi,
    register_module,
    reject_extra_arguments,
    require_supported_value,
)
from sepset.pgmpy.independencies import Independencies

if TYPE_CHECKING:
    from sepset.pgmpy.models import DiscreteBayesianNetwork


Attributes = dict[str, Any]
_STRENGTH_ADVICE = "Use sepset.arc_influences and sepset.draw."
_LAYOUTS = ("circular", "kamada_kawai", "planar", "random", "shell", "spectral", "spiral", "spring")
Edge = tuple[Variable, Variable]
Adjacency = dict[Variable, dict[Variable, Attributes]]


class _GraphView(Mapping[Any, Attributes], Set[Any]):
    """A live view. It is callable, so that both `graph.nodes` and `graph.nodes()` work."""

    def __init__(self, graph: MutableGraph) -> None:
        self._graph = graph

    @classmethod
    def _from_iterable(cls, items: Iterable[Any]) -> set[Any]:
        return set(items)

    def __eq__(self, other: object) -> bool:
        return Set.__eq__(self, other)

    def __str__(self) -> str:
        return str(list(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self})"

    @abstractmethod
    def __call__(self, *, data: bool | str, default: Any) -> Any: ...

    def data(self, data: bool | str = True, default: Any = None) -> Any:
        return self(data=data, default=default)


class NodeView(_GraphView):
    def __call__(self, data: bool | str = False, default: Any = None) -> Any:
        return (
            self
            if data is False
            else [(node, _select_attributes(attributes, data, default)) for node, attributes in self.items()]
        )

    def __getitem__(self, node: Variable) -> Attributes:
        return self._graph._node[node]

    def __iter__(self) -> Iterator[Variable]:
        return iter(self._graph._node)

    def __len__(self) -> int:
        return len(self._graph._node)

    def __repr__(self) -> str:
        return f"NodeView({tuple(self)})"


class OutEdgeView(_GraphView):
    def __call__(self, nbunch: Any = None, data: bool | str = False, default: Any = None) -> Any:
        if nbunch is None and data is False:
            return self
        edges = self._iterate_edges_at(self._graph.nbunch_iter(nbunch))
        return (
            list(edges)
            if data is False
            else [(*edge, _select_attributes(self[edge], data, default)) for edge in edges]
        )

    def __getitem__(self, edge: Edge) -> Attributes:
        return self._graph._succ[edge[0]][edge[1]]

    def __iter__(self) -> Iterator[Edge]:
        return self._iterate_edges_at(self._graph)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _iterate_edges_at(self, nodes: Iterable[Variable]) -> Iterator[Edge]:
        visited = set()
        for tail in nodes:
            yield from ((tail, head) for head in self._graph._succ[tail] if head not in visited)
            if not self._graph.is_directed():
                visited.add(tail)


class InEdgeView(OutEdgeView):
    def _iterate_edges_at(self, nodes: Iterable[Variable]) -> Iterator[Edge]:
        return ((tail, head) for head in nodes for tail in self._graph._pred[head])


def _select_attributes(attributes: Attributes, data: Any, default: Any) -> Any:
    return attributes if data is True else attributes.get(data, default)


class DegreeView:
    def __init__(self, nodes: Iterable[Variable], degree: Callable[[Variable], int]) -> None:
        self._degrees = {node: degree(node) for node in nodes}

    def __call__(self, nbunch: Any = None) -> Any:
        if isinstance(nbunch, Hashable) and nbunch in self._degrees:
            return self[nbunch]
        return self if nbunch is None else DegreeView(nbunch, self.__getitem__)

    def __getitem__(self, node: Variable) -> int:
        return self._degrees[node]

    def __iter__(self) -> Iterator[tuple[Variable, int]]:
        return iter(self._degrees.items())

    def __repr__(self) -> str:
        return str(list(self))


class MutableGraph(PartialApi):
    """A graph, directed unless a subclass overrides `is_directed`. Nodes and edges keep insertion order."""

    def __init__(self, ebunch: Any = None) -> None:
        self.graph: Attributes = {}
        self._node: dict[Variable, Attributes] = {}
        self._succ: Adjacency = {}
        self._pred: Adjacency = {} if self.is_directed() else self._succ
        self._invalidate_caches()
        if hasattr(ebunch, "nodes"):
            self.add_nodes_from(ebunch.nodes())
            ebunch = ebunch.edges()
        elif isinstance(ebunch, dict):
            self.add_nodes_from(ebunch)
            ebunch = [(node, child) for node, children in ebunch.items() for child in children]
        self.add_edges_from(() if ebunch is None else ebunch)

    def _invalidate_caches(self) -> None:
        """Discard derived data. Called at every edit, for subclasses to override."""

    # Edits

    def add_node(self, node: Variable, weight: Any = None, **attributes: Any) -> None:
        if node not in self._node:
            self._node[node], self._succ[node], self._pred[node] = {}, {}, {}
            self._invalidate_caches()
        self._node[node].update(attributes if weight is None else attributes | {"weight": weight})

    def add_nodes_from(self, nodes: Iterable[Variable], weights: Any = None, **attributes: Any) -> None:
        items = list(nodes)
        for item, weight in zip(items, _broadcast_weights(weights, items), strict=True):
            has_attributes = isinstance(item, tuple) and len(item) == 2 and isinstance(item[1], dict)
            node, node_attributes = item if has_attributes else (item, {})
            self.add_node(node, **{"weight": weight} | attributes | node_attributes)

    def add_edge(self, u: Variable, v: Variable, weight: Any = None) -> None:
        self.add_nodes_from((u, v))
        self._pred[v][u] = self._succ[u].setdefault(v, {})
        if weight is not None:
            self._succ[u][v].update(weight if isinstance(weight, dict) else {"weight": weight})
        self._invalidate_caches()

    def add_edges_from(self, ebunch: Iterable[Sequence[Any]], weights: Any = None) -> None:
        edges = list(ebunch)
        for edge, weight in zip(edges, _broadcast_weights(weights, edges), strict=True):
            is_unordered = self.is_directed() and isinstance(edge, Set)
            if (
                isinstance(edge, str)
                or is_unordered
                or not hasattr(edge, "__len__")
                or len(edge) not in (2, 3)
            ):
                raise ModelError(f"An edge is a pair such as ('A', 'B'), but got {edge!r}.")
            self.add_edge(edge[0], edge[1], edge[2] if len(edge) == 3 else weight)

    def remove_edge(self, u: Variable, v: Variable) -> None:
        if not self.has_edge(u, v):
            raise ModelError(f"There is no edge from {u!r} to {v!r}.")
        del self._succ[u][v]
        self._pred[v].pop(u, None)
        self._invalidate_caches()

    def remove_edges_from(self, ebunch: Iterable[Sequence[Any]]) -> None:
        for u, v, *_ in list(ebunch):
            if self.has_edge(u, v):
                self.remove_edge(u, v)

    def remove_node(self, node: Variable) -> None:
        self.remove_edges_from([*self.in_edges(self._require_node(node)), *self.edges(node)])
        del self._node[node], self._succ[node]
        self._pred.pop(node, None)
        self._invalidate_caches()

    def remove_nodes_from(self, nodes: Iterable[Variable]) -> None:
        for node in [node for node in nodes if node in self]:
            self.remove_node(node)

    def _copy_structure(self) -> Self:
        """Return a graph of this class with the same nodes and edges, and their attributes."""
        duplicate = object.__new__(type(self))
        MutableGraph.__init__(duplicate)
        duplicate.graph.update(self.graph)
        for node, attributes in self._node.items():
            MutableGraph.add_node(duplicate, node, **attributes)
            duplicate._succ[node] = {
                child: dict(edge_attributes) for child, edge_attributes in self._succ[node].items()
            }
        for node, parents in self._pred.items():
            duplicate._pred[node] = {parent: duplicate._succ[parent][node] for parent in parents}
        return duplicate

    # Accessors

    nodes = property(NodeView)
    edges = out_edges = property(OutEdgeView)
    in_edges = property(InEdgeView)
    adj = succ = _adj = property(lambda self: self._succ)
    pred = property(lambda self: self._pred)

    @property
    def name(self) -> str:
        return str(self.graph.get("name", ""))

    @name.setter
    def name(self, name: str) -> None:
        self.graph["name"] = name

    @property
    def in_degree(self) -> DegreeView:
        return DegreeView(self, lambda node: len(self._pred[node]))

    @property
    def out_degree(self) -> DegreeView:
        return DegreeView(self, lambda node: len(self._succ[node]))

    @property
    def degree(self) -> DegreeView:
        return DegreeView(self, lambda node: len(self[node]) + self.is_directed() * len(self._pred[node]))

    def predecessors(self, node: Variable) -> Iterator[Variable]:
        return iter(self._pred[self._require_node(node)])

    def successors(self, node: Variable) -> Iterator[Variable]:
        return iter(self[node])

    neighbors = successors

    def adjacency(self) -> Iterator[tuple[Variable, dict[Variable, Attributes]]]:
        return iter(self._succ.items())

    def nbunch_iter(self, nbunch: Any = None) -> Iterator[Variable]:
        return iter(self) if nbunch is None else filter(self.has_node, self._to_node_list(nbunch))

    def has_node(self, node: object) -> bool:
        try:
            return node in self._node
        except TypeError:
            return False

    def has_edge(self, u: Variable, v: Variable) -> bool:
        return v in self._succ.get(u, ())

    has_successor = has_edge

    def has_predecessor(self, u: Variable, v: Variable) -> bool:
        return self.has_edge(v, u)

    def get_edge_data(self, u: Variable, v: Variable, default: Any = None) -> Any:
        return self._succ.get(u, {}).get(v, default)

    def number_of_nodes(self) -> int:
        return len(self._node)

    def number_of_edges(self, u: Variable = None, v: Variable = None) -> int:
        return self.size() if u is None else int(self.has_edge(u, v))

    def size(self) -> int:
        return len(self.edges)

    __contains__, __len__, order = has_node, number_of_nodes, number_of_nodes

    def is_directed(self) -> bool:
        return True

    def is_multigraph(self) -> bool:
        return False

    def __iter__(self) -> Iterator[Variable]:
        return iter(self._node)

    def __getitem__(self, node: Variable) -> dict[Variable, Attributes]:
        return self._succ[self._require_node(node)]

    def __str__(self) -> str:
        named = f" named {self.name!r}" if self.name else ""
        return f"{type(self).__name__}{named} with {len(self)} nodes and {self.size()} edges"

    def to_graphviz(self, plot_edge_strength: bool = False) -> Any:
        """Return the nodes and edges as a `pygraphviz.AGraph`."""
        from pygraphviz import AGraph

        require_supported_value("plot_edge_strength", plot_edge_strength, [False], _STRENGTH_ADVICE)
        graph, name_map = AGraph(directed=self.is_directed()), NameMap(self._node)
        graph.add_nodes_from(name_map.variables)
        graph.add_edges_from(name_map.to_native_arcs(self.edges))
        return graph

    def _require_node(self, node: Variable) -> Variable:
        if node not in self:
            raise ModelError(describe_unknown_variable(node, self))
        return node

    def _to_node_list(self, nodes: Any) -> list[Variable]:
        """Return one node or a collection of nodes as a list. A tuple is one node if the graph has it."""
        if nodes in self or isinstance(nodes, str):
            return [nodes]
        return [] if nodes is None else list(nodes) if isinstance(nodes, Iterable) else [nodes]


def _broadcast_weights(weights: Any, items: Sequence[Any]) -> Sequence[Any]:
    """Return one weight for each of `items`, which is None for all if `weights` is None."""
    if weights is not None and len(weights) != len(items):
        raise ModelError(f"Give one weight for each of the {len(items)} items, not {len(weights)}.")
    return [None] * len(items) if weights is None else list(weights)


__all__ = ["DAG", "PDAG", "UndirectedGraph"]


class UndirectedGraph(MutableGraph):
    def is_directed(self) -> bool:
        return False

    def copy(self) -> Self:
        return self._copy_structure()


class DAG(MutableGraph):
    """A directed graph that rejects any edge that would close a cycle. `latents` are never observed."""

    def __init__(self, ebunch: Any = None, latents: Iterable[Variable] | None = None, **others: Any) -> None:
        roles = [name for name, value in others.items() if value]
        reject_extra_arguments(
            roles, "The functions of sepset.causal take the exposure and outcome with each query."
        )
        self.latents = set(() if latents is None else latents)
        super().__init__(ebunch)

    def _invalidate_caches(self) -> None:
        self._structure: tuple[ss.Dag, NameMap] | None = None

    def _get_native_graph(self) -> tuple[ss.Dag, NameMap]:
        if self._structure is None:
            name_map = NameMap(self._node)
            parents = {
                name_map.get_name(node): name_map.get_names(predecessors)
                for node, predecessors in self._pred.items()
            }
            self._structure = ss.Dag.from_parents(parents), name_map
        return self._structure

    def to_native(self) -> Any:
        """Return the graph as a `sepset.Dag`."""
        return self._get_native_graph()[0]

    # Edits

    def add_node(self, node: Variable, weight: Any = None, latent: bool = False, **attributes: Any) -> None:
        super().add_node(node, weight, **attributes)
        if latent:
            self.latents.add(node)

    def add_nodes_from(
        self, nodes: Iterable[Variable], weights: Any = None, latent: Any = False, **attributes: Any
    ) -> None:
        items = list(nodes)
        super().add_nodes_from(items, weights, **attributes)
        latent_flags = latent if isinstance(latent, Iterable) else [latent] * len(items)
        self.latents.update(node for node, is_latent in zip(items, latent_flags, strict=True) if is_latent)

    def add_edge(self, u: Variable, v: Variable, weight: Any = None) -> None:
        if u == v or (self._pred.get(u) and v in self and u in find_reachable([v], self._succ.__getitem__)):
            raise ModelError(f"The edge from {u!r} to {v!r} would close a cycle, and a DAG can have none.")
        super().add_edge(u, v, weight)

    def remove_node(self, node: Variable) -> None:
        super().remove_node(node)
        self.latents.discard(node)

    def copy(self) -> Self:
        duplicate = self._copy_structure()
        duplicate.latents = set(self.latents)
        return duplicate

    def do(self, nodes: Any, inplace: bool = False) -> Self:
        """Return the graph without the edges into `nodes`."""
        edges = self.in_edges([self._require_node(node) for node in self._to_node_list(nodes)])
        graph = self if inplace else self.copy()
        graph.remove_edges_from(edges)
        return graph

    def fit(self, data: Any, *arguments: Any, **options: Any) -> DiscreteBayesianNetwork:
        """Return a new network with this graph, fitted to `data`. See `DiscreteBayesianNetwork.fit`."""
        from sepset.pgmpy.models import DiscreteBayesianNetwork

        return DiscreteBayesianNetwork(self, self.latents).fit(data, *arguments, **options)

    def to_daft(
        self,
        node_pos: str | Mapping[Variable, Sequence[float]] = "circular",
        latex: bool = True,
        pgm_params: Mapping[str, Any] | None = None,
        edge_params: Mapping[Edge, Attributes] | None = None,
        node_params: Mapping[Variable, Attributes] | None = None,
        plot_edge_strength: bool = False,
    ) -> Any:
        """Return a `daft.PGM`. It needs daft-pgm, and NetworkX if `node_pos` is the name of a layout."""
        require_supported_value("plot_edge_strength", plot_edge_strength, [False], _STRENGTH_ADVICE)
        figure, positions = import_module("daft").PGM(**pgm_params or {}), node_pos
        if isinstance(positions, str):
            if positions not in _LAYOUTS:
                raise ModelError(
                    f"node_pos must be a dict or one of {format_names(_LAYOUTS)}, not {node_pos!r}."
                )
            networkx = import_module("networkx")
            positions = getattr(networkx, f"{positions}_layout")(networkx.DiGraph(self))
        if missing := [node for node in self if node not in positions]:
            raise ModelError(f"node_pos has no position for {format_names(missing)}.")
        for node in self:
            options = {"observed": node not in self.latents} | (node_params or {}).get(node, {})
            figure.add_node(node, f"${node}$" if latex else f"{node}", *positions[node], **options)
        for edge in self.edges:
            figure.add_edge(*edge, **(edge_params or {}).get(edge, {}))
        return figure

    # Parents, children and ancestors

    @property
    def observed(self) -> set[Variable]:
        return set(self) - self.latents

    def get_parents(self, node: Variable) -> list[Variable]:
        return list(self.predecessors(node))

    def get_children(self, node: Variable) -> list[Variable]:
        return list(self.successors(node))

    def get_roots(self) -> list[Variable]:
        return [node for node in self if not self._pred[node]]

    def get_leaves(self) -> list[Variable]:
        return [node for node in self if not self._succ[node]]

    def get_ancestors(self, nodes: Any) -> set[Variable]:
        """Return `nodes` and their ancestors."""
        (dag, name_map), node_list = self._get_native_graph(), self._to_node_list(nodes)
        return {*node_list, *name_map.get_variables(dag.ancestors(name_map.get_names(node_list)))}

    def get_markov_blanket(self, node: Variable) -> list[Variable]:
        dag, name_map = self._get_native_graph()
        return name_map.get_variables(dag.markov_blanket(name_map.get_name(node)))

    def subgraph(self, nodes: Iterable[Variable]) -> DAG:
        selected = set(nodes)
        graph = DAG(self, self.latents)
        graph.remove_nodes_from([node for node in self if node not in selected])
        return graph

    def get_ancestral_graph(self, nodes: Any) -> DAG:
        return self.subgraph(self.get_ancestors(nodes))

    def to_undirected(self) -> UndirectedGraph:
        return UndirectedGraph(self)

    def moralize(self) -> UndirectedGraph:
        (dag, name_map), moral = self._get_native_graph(), self.to_undirected()
        moral.add_edges_from(name_map.to_pgmpy_edges(dag.moral_graph().edges))
        return moral

    # Independence

    def active_trail_nodes(self, variables: Any, observed: Any = None, include_latents: bool = False) -> Any:
        """Return the unobserved nodes that are d-connected to each of `variables`, itself included."""
        (dag, name_map), observed_nodes = self._get_native_graph(), self._to_node_list(observed)
        names, connected = name_map.get_names(observed_nodes), {}
        for start in self._to_node_list(variables):
            name = name_map.get_name(start)
            reached = (
                set() if name in names else set(name_map.get_variables([name, *dag.d_connected(name, names)]))
            )
            connected[start] = reached if include_latents else reached - self.latents
        return connected

    def is_dconnected(
        self, start: Variable, end: Variable, observed: Any = None, include_latents: bool = False
    ) -> bool:
        """Return whether `start` and `end` are d-connected. `include_latents` has no effect."""
        return self._require_node(end) in DAG.active_trail_nodes(self, [start], observed, True)[start]

    is_active_trail = is_dconnected

    def minimal_dseparator(
        self, start: Variable, end: Variable, include_latents: bool = False
    ) -> set[Variable] | None:
        """Return a minimal d-separator, from the parents of `start` and `end` if possible, or None."""
        dag, name_map = self._get_native_graph()
        ends = name_map.get_names([start, end])
        if self.has_edge(start, end) or self.has_edge(end, start):
            raise ModelError(f"Nothing separates {start!r} from {end!r}, since an edge joins them.")
        excluded = {start, end, *(() if include_latents else self.latents)}
        for pool in [*self._pred[start], *self._pred[end]], self:
            candidates = name_map.get_names(dict.fromkeys(node for node in pool if node not in excluded))
            if (separator := dag.minimal_separator(*ends, among=candidates)) is not None:
                return set(name_map.get_variables(separator))
        return None

    def get_independencies(self, latex: bool = False, include_latents: bool = False) -> Any:
        """Return an assertion, with one minimal separator, for each pair that can be d-separated."""
        independencies = Independencies()
        for x, y in combinations(sort_values(set(self) - (set() if include_latents else self.latents)), 2):
            adjacent = self.has_edge(x, y) or self.has_edge(y, x)
            if not adjacent and (separator := self.minimal_dseparator(x, y, include_latents)) is not None:
                independencies.add_assertions([[x], [y], separator])
        return independencies.latex_string() if latex else independencies

    def local_independencies(self, variables: Any) -> Independencies:
        dag, name_map = self._get_native_graph()
        names = name_map.get_names(sort_values(self._to_node_list(variables)))
        return Independencies(
            *(
                map(name_map.get_variables, assertion)
                for name in names
                for assertion in dag.local_independencies(name)
            )
        )

    def get_immoralities(self) -> dict[Variable, list[Edge]]:
        """Return, for each node, the pairs of its parents that are not adjacent."""
        dag, name_map = self._get_native_graph()
        pairs: dict[Variable, list[Edge]] = {node: [] for node in self}
        for one, child, other in map(name_map.get_variables, dag.v_structures()):
            pairs[child].append(tuple(sort_values([one, other])))
        return pairs

    def is_iequivalent(self, model: DAG) -> bool:
        if not isinstance(model, DAG):
            raise TypeError(f"A graph can be equivalent only to a DAG, not to a {type(model).__name__}.")
        return self._get_native_graph()[0].is_equivalent(model._get_native_graph()[0])

    def to_pdag(self) -> PDAG:
        dag, name_map = self._get_native_graph()
        return PDAG._from_native(dag.cpdag(), name_map, self.latents)

    def _get_comparison_key(self) -> tuple[frozenset[Any], ...]:
        return frozenset(self), frozenset(self.edges), frozenset(self.latents)

    def __eq__(self, other: object) -> bool:
        """Compare only the graphs, even of networks, as pgmpy does."""
        return isinstance(other, DAG) and self._get_comparison_key() == other._get_comparison_key()

    def __hash__(self) -> int:
        return hash(self._get_comparison_key())


class _Cpd(Protocol):
    @property
    def variable(self) -> Variable: ...

    @property
    def _variables(self) -> Sequence[Variable]: ...

    def copy(self) -> Self: ...


class ParameterizedDAG[Cpd: _Cpd](DAG):
    """The base of the networks: a graph with a list of CPDs, which are instances of `_cpd_class`."""

    _cpd_class: type[Cpd]

    def __init__(self, ebunch: Any = None, latents: Iterable[Variable] | None = None, **others: Any) -> None:
        self.cpds: list[Cpd] = []
        super().__init__(ebunch, latents, **others)

    def copy(self) -> Self:
        duplicate = super().copy()
        duplicate.cpds = [cpd.copy() for cpd in self.cpds]
        return duplicate

    def add_cpds(self, *cpds: Any) -> None:
        """Add `cpds`. Each replaces any earlier CPD of its variable."""
        indices = {cpd.variable: index for index, cpd in enumerate(self.cpds)}
        for cpd in cpds:
            if not isinstance(cpd, self._cpd_class):
                raise ModelError(
                    f"add_cpds takes each {self._cpd_class.__name__} as an argument, but got {cpd!r}."
                )
            if unknown := [variable for variable in cpd._variables if variable not in self]:
                raise ModelError(
                    f"The CPD of {cpd.variable!r} names {format_names(unknown)}: not in the model."
                )
            index = indices.setdefault(cpd.variable, len(self.cpds))
            self.cpds[index : index + 1] = [cpd]

    def get_cpds(self, node: Variable = None) -> Any:
        """Return the list of all CPDs, or the CPD of `node`, which is None if it has none."""
        if node is None:
            return self.cpds
        self._require_node(node)
        return next((cpd for cpd in self.cpds if cpd._variables[0] == node), None)

    def remove_cpds(self, *cpds: Any) -> None:
        """Remove `cpds`, each given as a CPD or as its variable."""
        for cpd in cpds:
            stored = self._require_cpd(cpd.variable if isinstance(cpd, self._cpd_class) else cpd)
            if isinstance(cpd, self._cpd_class) and cpd is not stored and cpd != stored:
                raise ModelError(f"The model has another CPD for {cpd.variable!r}. Remove that by name.")
            self.cpds[:] = [other for other in self.cpds if other is not stored]

    def _require_cpd(self, node: Variable) -> Cpd:
        if not isinstance(cpd := self.get_cpds(node), self._cpd_class):
            raise ModelError(f"No CPD is associated with {node!r}. Use add_cpds or fit.")
        return cpd

    def _check_cpds_exist(self, variables_with_cpd: Container[Variable]) -> None:
        if missing := [node for node in self if node not in variables_with_cpd]:
            raise ModelError(f"No CPD is associated with {format_names(missing)}. Use add_cpds or fit.")

    def _check_evidence(self, node: Variable, evidence: Sequence[Variable]) -> None:
        """Raise `ModelError` unless `evidence`, that of the CPD of `node`, is the node's parents."""
        if set(evidence) != (parents := self._pred[node]).keys():
            raise ModelError(
                f"The CPD of {node!r} has the evidence [{format_names(evidence)}], but its parents "
                f"in the graph are [{format_names(parents)}]. Make them the same."
            )


class PDAG(MutableGraph):
    """A partially directed acyclic graph. `edges` lists an undirected edge in both directions."""

    def __init__(
        self,
        directed_ebunch: Iterable[Edge] = (),
        undirected_ebunch: Iterable[Edge] = (),
        latents: Iterable[Variable] = (),
    ) -> None:
        super().__init__(
            [*directed_ebunch, *(edge for u, v in undirected_ebunch for edge in ((u, v), (v, u)))]
        )
        self.latents = set(latents)

    @classmethod
    def _from_native(cls, pdag: ss.Pdag, name_map: NameMap, latents: Iterable[Variable] = ()) -> Self:
        graph = cls(latents=latents)
        graph.add_nodes_from(name_map.get_variables(pdag.variables))
        graph.add_edges_from(
            name_map.to_pgmpy_edges([*pdag.arcs, *pdag.edges, *((b, a) for a, b in pdag.edges)])
        )
        return graph

    @property
    def directed_edges(self) -> set[Edge]:
        return {(u, v) for u, v in self.edges if not self.has_edge(v, u)}

    @property
    def undirected_edges(self) -> set[Edge]:
        return {tuple(sort_values([u, v])) for u, v in self.edges if self.has_edge(v, u)}

    def has_directed_edge(self, u: Variable, v: Variable) -> bool:
        return self.has_edge(u, v) and not self.has_edge(v, u)

    def has_undirected_edge(self, u: Variable, v: Variable) -> bool:
        return self.has_edge(u, v) and self.has_edge(v, u)

    def to_native(self) -> ss.Pdag:
        name_map = NameMap(self._node)
        return ss.Pdag(
            name_map.to_native_arcs(self.directed_edges),
            name_map.to_native_arcs(self.undirected_edges),
            name_map.variables,
        )

    def to_dag(self) -> DAG:
        """Return a DAG that orients the undirected edges, with no new v-structure if that is possible."""
        dag = DAG(latents=self.latents)
        dag.add_nodes_from(self)
        dag.add_edges_from(NameMap(self._node).to_pgmpy_edges(self.to_native().to_dag().arcs))
        return dag

    def copy(self) -> Self:
        duplicate = self._copy_structure()
        duplicate.latents = set(self.latents)
        return duplicate

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PDAG) and (self.nodes, self.edges) == (other.nodes, other.edges)


register_module(__name__, "DAG", "PDAG", "UndirectedGraph")
