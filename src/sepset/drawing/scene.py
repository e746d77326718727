"""`Scene`, the format-independent content and geometry of a picture, and its construction from each model."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, Literal, NamedTuple

from sepset.analysis.arc_influence import arc_influences
from sepset.decision.diagram import InfluenceDiagram
from sepset.drawing import layout
from sepset.drawing.cards import CardBuilder, NodeCard, build_label_card
from sepset.drawing.labels import format_number
from sepset.drawing.layout import Point, Size
from sepset.drawing.styles import Strengths, parse_color, read_strengths
from sepset.errors import ModelError, TooLarge, suggest_choices
from sepset.graph import Dag
from sepset.graph.names import Arc
from sepset.graph.pag import EdgeSymbol, Pag
from sepset.graph.pag_orientation import EdgeMark
from sepset.graph.pdag import Pdag
from sepset.model.base_node import BaseNode
from sepset.network import Network
from sepset.network.evidence import Evidence
from sepset.results import Marginals
from sepset.temporal.dynamic_network import DynamicNetwork
from sepset.temporal.lags import format_unrolled_name

type EdgeKind = Literal[
    "arc",
    "unsettled",  # an arc of undetermined direction
    "cut",  # by an intervention
    "information",  # an arc into a decision
    "edge",  # undirected
    "bidirected",  # this and the next two are a PAG's
    "partially-directed",
    "nondirected",
]

MAX_VARIABLES, MAX_ARCS = 5000, 25_000
_MIN_THICKNESS, _MAX_THICKNESS = 1.25, 7
_MAX_CONSECUTIVE_SLICES = 5
_TIME_SLICE_GAP, _STATIC_GAP = 110, 100
_EDGE_MARKS: dict[EdgeKind, tuple[EdgeMark, EdgeMark]] = {
    "edge": ("tail", "tail"),
    "bidirected": ("arrow", "arrow"),
    "partially-directed": ("circle", "arrow"),
    "nondirected": ("circle", "circle"),
}
_EDGE_LEGENDS = {
    "unsettled": "A dashed arc could point either way: the data does not settle it.",
    "cut": "A dotted arc is cut by an intervention.",
    "information": "A dashed arc shows what is known when the decision is made.",
}
_PAG_EDGE_KINDS: dict[EdgeSymbol, EdgeKind] = {
    "-->": "arc",
    "<->": "bidirected",
    "o->": "partially-directed",
    "o-o": "nondirected",
}
_PAG_LEGEND = (
    "An arrowhead at a variable: it does not cause the other end.",
    "A plain end: it causes the other end, perhaps indirectly.",
    "A circle: the data leaves that open.",
    "Two arrowheads: hidden causes link the two variables.",
)


class BoundingBox(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float


class SceneEdge(NamedTuple):
    """A line between two cards. An edge without a direction has its ends in either order."""

    parent: str
    child: str
    kind: EdgeKind = "arc"
    strength: float = 0.0  # from 0 to 1
    label: str = ""
    color: str = ""  # the user's, as "#rrggbb"

    @property
    def marks(self) -> tuple[EdgeMark, EdgeMark]:
        """The marks at the ends of `parent` and of `child`."""
        return _EDGE_MARKS.get(self.kind, ("tail", "arrow"))

    @property
    def thickness(self) -> float:
        return _MIN_THICKNESS + (0 if self.kind == "cut" else _MAX_THICKNESS - _MIN_THICKNESS) * self.strength


class NodeGroup(NamedTuple):
    """A labeled outline around some variables."""

    label: str
    members: tuple[str, ...]


class Scene(NamedTuple):
    """What a picture of a graph shows. `cards` and `centers` are keyed by variable name."""

    cards: Mapping[str, NodeCard]
    centers: Mapping[str, Point]
    edges: tuple[SceneEdge, ...]
    groups: tuple[NodeGroup, ...] = ()
    legend: tuple[str, ...] = ()

    def get_bounding_box(self, name: str) -> BoundingBox:
        (x, y), (width, height) = self.centers[name], self.cards[name].size
        return BoundingBox(x - width / 2, y - height / 2, x + width / 2, y + height / 2)


class DrawOptions(NamedTuple):
    """The arguments of `draw` that determine a scene."""

    evidence: Evidence | None = None
    do: Evidence | None = None
    posteriors: bool | Marginals = False
    strengths: bool | Strengths = False
    titles: bool = True
    arc_labels: bool | Mapping[Arc, str | float] = False
    arc_colors: Mapping[Arc, str] = {}
    node_colors: Mapping[str, str] = {}
    caption: str = ""


def build_graph_scene(graph: Dag | Pdag | Pag, options: DrawOptions) -> Scene:
    if options.evidence or options.do or options.posteriors is not False or options.strengths is True:
        raise ModelError(
            "A graph has no probabilities, so evidence=, do=, posteriors= and strengths=True do not apply. "
            "Draw a Network, such as the result of ss.fit(dag, data)."
        )
    if isinstance(graph, Pag):
        edges = [SceneEdge(a, b, _PAG_EDGE_KINDS[symbol]) for a, symbol, b in graph.edges]
    else:
        unsettled = set(graph.unsettled if isinstance(graph, Dag) else ())
        edges = [SceneEdge(*arc, "unsettled" if arc in unsettled else "arc") for arc in graph.arcs]
        edges += [SceneEdge(*edge, "edge") for edge in (graph.edges if isinstance(graph, Pdag) else ())]
    _check_size(len(graph.variables), len(edges))
    cards = {name: build_label_card(name) for name in graph.variables}
    dag = graph if isinstance(graph, Dag) else _orient_for_layout(graph.variables, edges)
    centers = layout.compute_layered_layout(dag, _get_card_sizes(cards))
    legend = _PAG_LEGEND if isinstance(graph, Pag) and edges else ()
    return _apply_styles(Scene(cards, centers, tuple(edges), legend=legend), options, None)


def build_network_scene(net: Network[Any] | InfluenceDiagram, options: DrawOptions) -> Scene:
    unsettled = net.report.unsettled if isinstance(net, Network) and net.report else ()
    scene = _build_unpositioned_scene(net, _get_node_labels(net.nodes, options), unsettled, options)
    sizes = _get_card_sizes(scene.cards)
    centers = layout.resolve_positions(net, sizes) if len(net) else {}
    if any(node.position for node in net.nodes):
        centers = layout.adjust_saved_positions(centers, sizes)
    return _apply_styles(scene._replace(centers=centers), options, net)


def build_dynamic_scene(model: DynamicNetwork, options: DrawOptions) -> Scene:
    """Show the slices up to the first regular one side by side, between the static and terminal variables."""
    steps, untimed = select_drawn_steps(model), {*model.static, *model.terminal}
    net = model.unroll(steps[-1] + 1)
    temporal = [name for name in model if name not in untimed]
    titles = _get_node_labels(model.nodes, options)
    labels = {name: titles[name] for name in untimed} | {
        format_unrolled_name(name, step): format_unrolled_name(titles[name], step)
        for name in temporal
        for step in steps
    }
    scene = _build_unpositioned_scene(net, labels, (), options)

    sizes = _get_card_sizes(scene.cards)
    slice_sizes = {name: sizes[format_unrolled_name(name, steps[-1])] for name in temporal}
    slice_centers, (slice_width, slice_height) = _compute_slice_layout(model, slice_sizes)
    pitch = slice_width + _TIME_SLICE_GAP
    centers = {
        format_unrolled_name(name, step): (x + column * pitch, y)
        for name, (x, y) in slice_centers.items()
        for column, step in enumerate(steps)
    }
    last_left = (len(steps) - 1) * pitch
    static_centers, (width, height) = _compute_slice_layout(
        model, {name: sizes[name] for name in model.static}
    )
    indent = (last_left + slice_width - width) / 2
    centers |= {name: (x + indent, y - height - _STATIC_GAP) for name, (x, y) in static_centers.items()}
    terminal_centers, (width, _) = _compute_slice_layout(
        model, {name: sizes[name] for name in model.terminal}
    )
    indent = last_left + (slice_width - width) / 2
    centers |= {
        name: (x + indent, y + slice_height + _STATIC_GAP) for name, (x, y) in terminal_centers.items()
    }
    step_labels = {step: f"Step {step}" for step in steps} | {0: "First step", steps[-1]: "Each later step"}
    groups = [
        NodeGroup(label, tuple(format_unrolled_name(name, step) for name in temporal))
        for step, label in (step_labels.items() if temporal else ())
    ]
    return _apply_styles(scene._replace(centers=centers, groups=tuple(groups)), options, net)


def select_drawn_steps(model: DynamicNetwork) -> list[int]:
    """Return all steps up to the first regular one if they are few, or else those that it depends on."""
    last_step = model._schedule.steady_step
    if last_step < _MAX_CONSECUTIVE_SLICES:
        return list(range(last_step + 1))
    first_changes = [step for step, _ in model._schedule.phases[:_MAX_CONSECUTIVE_SLICES]]
    lags = [parent.lag for parent in model._lagged_parents if parent.lag <= last_step]
    return sorted({*first_changes, last_step, *(last_step - lag for lag in lags)})


def _compute_slice_layout(model: DynamicNetwork, sizes: Mapping[str, Size]) -> tuple[dict[str, Point], Size]:
    """Lay out the variables in `sizes` with the top left corner at (0, 0). Return centers and total size."""
    dag = Dag.from_parents({name: [p for p in model[name].parents if p in sizes] for name in sizes})
    centers = layout.compute_layered_layout(dag, sizes)
    left = min((x - sizes[name][0] / 2 for name, (x, _) in centers.items()), default=0)
    top = min((y - sizes[name][1] / 2 for name, (_, y) in centers.items()), default=0)
    centers = {name: (x - left, y - top) for name, (x, y) in centers.items()}
    width = max((x + sizes[name][0] / 2 for name, (x, _) in centers.items()), default=0)
    height = max((y + sizes[name][1] / 2 for name, (_, y) in centers.items()), default=0)
    return centers, (width, height)


def _build_unpositioned_scene(
    net: Network[Any] | InfluenceDiagram,
    labels: Mapping[str, str],
    unsettled: Iterable[Arc],
    options: DrawOptions,
) -> Scene:
    """Build the cards and edges of the variables in `labels`. A shared label gets the name appended."""
    arcs = [(parent, child) for parent, child in net.dag.arcs if parent in labels and child in labels]
    _check_size(len(labels), len(arcs))
    builder = CardBuilder(net, options.evidence, options.do, options.posteriors, options.titles)
    label_counts = Counter(labels.values())
    labels = {
        name: f"{label} ({name})" if label_counts[label] > 1 and label != name else label
        for name, label in labels.items()
    }
    cards = {
        node.name: builder.build_card(node, labels[node.name]) for node in net.nodes if node.name in labels
    }
    unsettled, interventions = set(unsettled), options.do or {}

    def get_kind(arc: Arc) -> EdgeKind:
        if cards[arc[1]].shape == "decision":
            return "information"
        return "cut" if arc[1] in interventions else "unsettled" if arc in unsettled else "arc"

    edges = tuple(SceneEdge(*arc, get_kind(arc)) for arc in arcs)
    return Scene(cards, {}, edges, legend=tuple(builder.legend))


def _apply_styles(scene: Scene, options: DrawOptions, model: Network[Any] | InfluenceDiagram | None) -> Scene:
    """Add the strengths, labels and colors in `options`, and complete the legend."""
    kinds = {edge.kind for edge in scene.edges}
    legend = [*scene.legend, *(line for kind, line in _EDGE_LEGENDS.items() if kind in kinds)]
    strengths: Mapping[Arc, float] = {}
    if (source := options.strengths) is True:
        if not isinstance(model, Network) or not model.is_discrete:
            raise ModelError(
                "strengths=True needs a discrete network. Pass the result of ss.bootstrap or a dict of "
                "numbers by arc, or convert the network with Network.discretize."
            )
        source = arc_influences(model)
    if source is not False:
        strengths, description = read_strengths(source)
        if isinstance(source, Mapping):
            strengths = _match_edges(strengths, scene, "strengths")
        if description or not options.caption:
            subject = "Arc widths and numbers" if options.arc_labels is True else "Arc widths"
            legend.append(f"{subject} show {description or 'the given strengths'}.")
    full_strength = max([1.0, *map(abs, strengths.values())])
    labels: Mapping[Arc, Any] = strengths if options.arc_labels is True else {}
    if not isinstance(options.arc_labels, bool):
        labels = _match_edges(options.arc_labels, scene, "arc_labels")
    colors = {arc: parse_color(color, f"arc_colors[{arc!r}]") for arc, color in options.arc_colors.items()}
    colors = _match_edges(colors, scene, "arc_colors")
    edges = [
        edge._replace(
            strength=abs(strengths.get(arc := (edge.parent, edge.child), 0.0)) / full_strength,
            label=_format_arc_label(labels.get(arc, "")),
            color=colors.get(arc, ""),
        )
        for edge in scene.edges
    ]
    cards = dict(scene.cards)
    for name, color in options.node_colors.items():
        if name not in cards:
            raise ModelError(f"node_colors: there is no variable {name!r}. {suggest_choices(name, cards)}")
        cards[name] = cards[name]._replace(color=parse_color(color, f"node_colors[{name!r}]"))
    legend += options.caption.splitlines()
    return scene._replace(cards=cards, edges=tuple(edges), legend=tuple(legend))


def _match_edges[T](values: Mapping[Arc, T], scene: Scene, argument: str) -> dict[Arc, T]:
    """Key `values` by the ends of the scene's edges. An edge with equal marks matches in either order."""
    if not values:
        return {}
    arcs = {(e.child, e.parent): (e.parent, e.child) for e in scene.edges if e.marks[0] == e.marks[1]}
    arcs |= {(edge.parent, edge.child): (edge.parent, edge.child) for edge in scene.edges}
    for key in values:
        if key not in arcs:
            raise ModelError(f"{argument}: {key!r} is not a (parent, child) arc of the picture.")
    return {arcs[key]: value for key, value in values.items()}


def _format_arc_label(label: Any) -> str:
    if not isinstance(label, Real):
        return str(label)
    number = float(label)
    return f"{number:.2f}" if 0.1 <= abs(number) <= 1 else format_number(number, digits=2 + (abs(number) > 1))


def _orient_for_layout(variables: Sequence[str], edges: Sequence[SceneEdge]) -> Dag:
    """Return a DAG with the skeleton of `edges`, and with their directions if those are acyclic."""
    arcs = [(edge.parent, edge.child) for edge in edges if edge.marks[0] != edge.marks[1]]
    try:
        order: Sequence[str] = Dag(arcs, variables).topological_order
    except ModelError:  # independence tests on noisy data can imply a cycle
        order = variables
    ranks = {name: index for index, name in enumerate(order)}
    return Dag([(a, b) if ranks[a] < ranks[b] else (b, a) for a, b, *_ in edges], variables)


def _get_node_labels(nodes: Iterable[BaseNode], options: DrawOptions) -> dict[str, str]:
    return {node.name: node.title if options.titles and node.title else node.name for node in nodes}


def _get_card_sizes(cards: Mapping[str, NodeCard]) -> dict[str, Size]:
    return {name: card.size for name, card in cards.items()}


def _check_size(variable_count: int, arc_count: int) -> None:
    if variable_count > MAX_VARIABLES or arc_count > MAX_ARCS:
        raise TooLarge(
            f"The graph has {variable_count:,} variables and {arc_count:,} arcs, and a picture holds "
            f"{MAX_VARIABLES:,} variables and {MAX_ARCS:,} arcs. Draw a subgraph, as in "
            "ss.draw(net.dag.without_variables([...]))."
        )
