"""Layered graph layout (Sugiyama, Tagawa and Toda, 1981), and the adjustment of saved positions.

Graphviz's `dot` puts parents above children with few crossings. Its result can be a hundred times wider than
tall, so wide layers are then wrapped into several rows. A position is the center of a node's box, in pixels,
with y increasing downward.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from math import inf, sqrt
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset._utils.array_types import Array

if TYPE_CHECKING:
    from sepset.graph import Dag
    from sepset.model.base_node import BaseNode
    from sepset.network.definition import NetworkDefinition

Point = tuple[float, float]
Size = tuple[float, float]  # width, height

CARD_WIDTH, HEADER_HEIGHT, ROW_HEIGHT, FOOTER_HEIGHT = 200, 32, 24, 6
MAX_CARD_ROWS = 6  # with more states, a card shows the five most probable and the sum of the others
DENSITY_CARD_SIZE = CARD_WIDTH, HEADER_HEIGHT + 4 * ROW_HEIGHT + FOOTER_HEIGHT

_HORIZONTAL_GAP, _VERTICAL_GAP, _MIN_GAP = 32.0, 56.0, 16.0
_POINTS_PER_INCH = 72
_TARGET_ASPECT_RATIO = 0.9  # assumes full layers, so the actual result is wider
_MAX_UNWRAPPED_WIDTH = 2400.0
# Graphviz cannot be interrupted, and takes minutes once the arcs span this many layers in total.
_MAX_CROSSED_LAYERS = 8000
_MAX_SCALE_FACTOR = 3.0
_MAX_OVERLAP_FRACTION = 0.25  # if more boxes overlap, the positions were chosen for smaller boxes
_ARC_CLEARANCE = 50
_SHRINK_THRESHOLD = 0.4  # saved positions are scaled down if this factor still leaves `_ARC_CLEARANCE`
_MAX_LOOSENING = 1.4  # they are scaled up by at most this to leave room for arcs and tags

_graphviz_lock = Lock()  # Graphviz has global state


def compute_card_size(node: BaseNode) -> Size:
    """Return the size of a box with a probability bar for each state, a density plot or a utility."""
    if node._IS_CHANCE and not node.states:
        return DENSITY_CARD_SIZE
    row_count = min(len(node.states), MAX_CARD_ROWS) or 1
    return CARD_WIDTH, HEADER_HEIGHT + ROW_HEIGHT * row_count + FOOTER_HEIGHT


def resolve_positions(
    network: NetworkDefinition[Any], sizes: Mapping[str, Size] | None = None, *, allow_overlap: bool = False
) -> dict[str, Point]:
    """Return every node's position: its saved one if it has one, and otherwise a computed one.

    Args:
        sizes: The size of each node's box; `compute_card_size` by default.
        allow_overlap: Keep saved positions even if many boxes overlap, instead of scaling them up.
    """
    sizes = sizes or {node.name: compute_card_size(node) for node in network.nodes}
    positions = {node.name: node.position for node in network.nodes if node.position is not None}
    if allow_overlap and len(positions) == len(network) and set(positions.values()) != {(0, 0)}:
        return positions
    if 2 * len(set(positions.values())) <= len(network):  # some tools write (0, 0) for every node
        return compute_layered_layout(network.dag, sizes)
    if not allow_overlap:
        positions = _expand_crowded_positions(positions, sizes)
    for name in network.dag.topological_order:
        if name not in positions:  # put it below its parents or, if it has none, below all nodes
            anchors = [positions[parent] for parent in network.dag.parents(name)] or [*positions.values()]
            start = sum(x for x, _ in anchors) / len(anchors), max(y for _, y in anchors)
            positions[name] = find_free_position(start, sizes[name], positions, sizes)
    return {name: positions[name] for name in network.variables}


def compute_layered_layout(dag: Dag, sizes: Mapping[str, Size]) -> dict[str, Point]:
    """Return positions at which every arc points downward and no two boxes overlap."""
    if not len(dag):
        return {}
    depths: dict[str, int] = {}
    for name in dag.topological_order:
        depths[name] = 1 + max((depths[parent] for parent in dag.parents(name)), default=0)
    if len(dag) + sum(depths[child] - depths[parent] for parent, child in dag.arcs) <= _MAX_CROSSED_LAYERS:
        positions = _wrap_layers(_run_graphviz_layout(dag, sizes), sizes)
    else:
        positions = _wrap_layers(_compute_barycenter_layout(dag, sizes, depths), sizes)
    return {name: positions[name] for name in dag}


def adjust_saved_positions(positions: Mapping[str, Point], sizes: Mapping[str, Size]) -> dict[str, Point]:
    """Adapt saved positions to a static picture: rescale sparse or tight ones, and separate overlaps."""
    centers, boxes = np.array([*positions.values()], float), np.array([sizes[name] for name in positions])
    if (scale := _compute_separation_factors(centers, boxes + _ARC_CLEARANCE).max()) <= _SHRINK_THRESHOLD:
        centers *= scale
    elif scale > 1:
        scale = _compute_separation_factors(centers, boxes + 2 * _MIN_GAP).max()
        centers *= scale if 1 < scale <= _MAX_LOOSENING else 1
    adjusted = {name: (x, y) for name, (x, y) in zip(positions, centers.tolist(), strict=True)}
    for index, name in enumerate(positions):
        overlaps = abs(centers[:index] - centers[index]) < (boxes[:index] + boxes[index]) / 2
        if (overlaps[:, 0] & overlaps[:, 1]).any():
            centers[index] = adjusted[name] = find_free_position(adjusted[name], sizes[name], adjusted, sizes)
    return adjusted


def find_free_position(
    start: Point, size: Size, positions: Mapping[str, Point], sizes: Mapping[str, Size]
) -> Point:
    """Return the first position at or below `start` where a box of `size` overlaps none at `positions`."""
    x, y = start
    blocked_intervals = []
    for name, (other_x, other_y) in positions.items():
        if abs(other_x - x) < (sizes[name][0] + size[0]) / 2 + _MIN_GAP:
            min_distance = (sizes[name][1] + size[1]) / 2 + _MIN_GAP
            blocked_intervals.append((other_y - min_distance, other_y + min_distance))
    for top, bottom in sorted(blocked_intervals):
        if top < y < bottom:
            y = bottom
    return x, y


def _run_graphviz_layout(dag: Dag, sizes: Mapping[str, Size]) -> dict[str, Point]:
    from pygraphviz import AGraph

    # Graphviz receives numeric ids, so no variable name can be parsed as DOT syntax.
    ids = {name: str(index) for index, name in enumerate(dag)}
    iteration_limits = {"nslimit": 5, "mclimit": 0.5} if len(dag) > 200 else {}
    with _graphviz_lock:
        graph = AGraph(directed=True)
        graph.graph_attr.update(
            splines="none",
            nodesep=_HORIZONTAL_GAP / _POINTS_PER_INCH,
            ranksep=_VERTICAL_GAP / _POINTS_PER_INCH,
            **iteration_limits,
        )
        graph.node_attr.update(shape="box", fixedsize="true", label="")
        for name in dag:
            width, height = sizes[name]
            graph.add_node(ids[name], width=width / _POINTS_PER_INCH, height=height / _POINTS_PER_INCH)
        graph.add_edges_from((ids[parent], ids[child]) for parent, child in dag.arcs)
        graph.layout("dot")
        coordinates = {name: graph.get_node(ids[name]).attr["pos"].split(",") for name in dag}
        graph.close()
    return {name: (float(x), -float(y)) for name, (x, y) in coordinates.items()}


def _compute_barycenter_layout(
    dag: Dag, sizes: Mapping[str, Size], depths: Mapping[str, int]
) -> dict[str, Point]:
    """Sort each layer by the mean x of a node's parents, and give all layers one width. y is the depth."""
    layers = defaultdict(list)
    for name in dag:
        layers[depths[name]].append(name)
    width = max(sum(sizes[name][0] + _HORIZONTAL_GAP for name in layer) for layer in layers.values())
    positions: dict[str, Point] = {}

    def compute_barycenter(name: str) -> float:
        return sum(positions[parent][0] for parent in dag.parents(name)) / (len(dag.parents(name)) or 1)

    for depth, layer in sorted(layers.items()):
        layer.sort(key=compute_barycenter)
        positions |= {name: (width * (index + 0.5) / len(layer), depth) for index, name in enumerate(layer)}
    return positions


def _wrap_layers(layered: Mapping[str, Point], sizes: Mapping[str, Size]) -> dict[str, Point]:
    """Compress a wide layout horizontally, and split each layer into as many rows as its boxes then need."""
    layers = defaultdict(list)
    for name in sorted(layered, key=lambda name: layered[name][::-1]):
        layers[layered[name][1]].append(name)
    left = min(x for x, _ in layered.values())
    width = max(x for x, _ in layered.values()) - left
    height = sum(max(sizes[name][1] for name in layer) + _VERTICAL_GAP for layer in layers.values())
    compression = max(1.0, sqrt(width / height / _TARGET_ASPECT_RATIO)) if width > _MAX_UNWRAPPED_WIDTH else 1

    positions: dict[str, Point] = {}
    top = 0.0
    for layer in layers.values():
        rows: list[dict[str, float]] = []  # the x of each node
        row_ends: list[float] = []
        for name in layer:
            x, half_width = (layered[name][0] - left) / compression, sizes[name][0] / 2
            # First fit. A small shift to the right is preferred to a new row.
            index = next((i for i, end in enumerate(row_ends) if end <= x - half_width / 2), len(rows))
            if index == len(rows):
                rows.append({})
                row_ends.append(-inf)
            x = rows[index][name] = max(x, row_ends[index] + half_width)
            row_ends[index] = x + half_width + _MIN_GAP
        for row in rows:
            row_height = max(sizes[name][1] for name in row)
            positions |= {name: (float(round(x)), top + row_height / 2) for name, x in row.items()}
            top += row_height + _VERTICAL_GAP / 2
        top += _VERTICAL_GAP / 2
    return positions


def _expand_crowded_positions(positions: dict[str, Point], sizes: Mapping[str, Size]) -> dict[str, Point]:
    """Scale up positions that were chosen for small icons, and move down the boxes that still overlap."""
    centers, boxes = np.array(list(positions.values())), np.array([sizes[name] for name in positions])
    overlap_count = (_compute_separation_factors(centers, boxes) > 1).sum()
    if overlap_count <= max(2, _MAX_OVERLAP_FRACTION * len(positions)):
        return positions
    factors = _compute_separation_factors(centers, boxes + _HORIZONTAL_GAP)
    scale = float(np.clip(np.quantile(factors, 0.75), 1, _MAX_SCALE_FACTOR))
    expanded: dict[str, Point] = {}
    for name, (x, y) in sorted(positions.items(), key=lambda item: item[1][::-1]):
        start = float(round(x * scale)), float(round(y * scale))
        expanded[name] = find_free_position(start, sizes[name], expanded, sizes)
    return expanded


def _compute_separation_factors(centers: Array, boxes: Array) -> Array:
    """Return, for each box, the smallest factor on all `centers` at which it overlaps no other box."""
    factors = np.zeros(len(centers))
    # Separate arrays for x and y, because NumPy is slow along an axis of length 2.
    (xs, ys), (half_widths, half_heights) = centers.T.copy(), boxes.T / 2
    for index, (x, y, dx, dy) in enumerate(zip(xs, ys, half_widths, half_heights, strict=True)):
        distances = np.maximum(abs(xs - x) / (half_widths + dx), abs(ys - y) / (half_heights + dy))
        distances[index] = np.inf
        factors[index] = 1 / max(distances.min(), 1e-3)
    return factors
