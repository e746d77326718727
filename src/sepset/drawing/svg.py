"""Renders a scene or a tornado diagram as SVG.

The output has no script, style sheet or element id, so it can be embedded in any page. Lengths are in pixels.
"""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import starmap
from math import ceil
from typing import NamedTuple

from sepset._utils.text import format_omitted_count, format_significant
from sepset.analysis.sensitivity import Swing, Tornado
from sepset.drawing.cards import (
    HEXAGON_INSET,
    NAME_FONT_SIZE,
    PADDING,
    PLOT_HEIGHT,
    SUMMARY_HEIGHT,
    NodeCard,
    StateRow,
    wrap_node_label,
)
from sepset.drawing.density import DensityPlot
from sepset.drawing.edge_routing import CIRCLE_RADIUS, EdgeRoute, position_labels, route_edges
from sepset.drawing.labels import disambiguate_labels, escape_markup, measure_text, truncate_text, wrap_text
from sepset.drawing.layout import HEADER_HEIGHT, ROW_HEIGHT, Point
from sepset.drawing.scene import BoundingBox, Scene, SceneEdge
from sepset.drawing.styles import Palette, select_text_color

FONTS = "Helvetica, Arial, 'Liberation Sans', Arimo, Roboto, 'Noto Sans', 'DejaVu Sans', sans-serif"
_CJK = re.compile("[\u2e80-\ud7af]")
_HEADING_FONT_SIZE, _FONT_SIZE, _SMALL_FONT_SIZE, _TAG_FONT_SIZE = 16, 12, 11, 10
_MARGIN, _HEADING_HEIGHT, _LEGEND_LINE_HEIGHT = 20, 32, 17
_MIN_LEGEND_WIDTH = 420

# Scenes
_CORNER_RADIUS, _CHECK_MARK_WIDTH, _BAR_HEIGHT = 7, 14, 5
_CORNER_RADII = {"box": _CORNER_RADIUS, "chance": 14, "decision": 0}
_TAG_HEIGHT, _MAX_TAG_WIDTH = 14, 180
_AXIS_LABEL_HEIGHT = 13
_DASH_PATTERNS = {"unsettled": "{dash:.3g} {gap:.3g}", "information": "{dash:.3g} {gap:.3g}", "cut": "1.5 4"}
_MARK_SYMBOLS = {"tail": ("", ""), "arrow": ("←", "→"), "circle": ("o", "o")}  # at the start, and at the end
_GROUP_MARGIN, _GROUP_FOOTER_HEIGHT = 18, 18

# Tornado diagrams, whose columns are the label, the parameter's range, and the plot between two values
_MAX_SWINGS = 20
_SWING_ROW_HEIGHT, _SWING_BAR_HEIGHT, _VALUE_GAP = 30, 16, 6
_MAX_LABEL_WIDTH, _RANGE_WIDTH, _VALUE_WIDTH, _PLOT_WIDTH = 380, 130, 76, 300


class SvgDocument(NamedTuple):
    svg: str
    width: int
    height: int


def build_document(
    elements: Iterable[str],
    bounds: BoundingBox,
    palette: Palette,
    *,
    alt_text: str = "",
    heading: str = "",
    legend: Sequence[str] = (),
) -> SvgDocument:
    """Wrap `elements`, which lie within `bounds`, in a document with a heading above and a legend below."""
    left, top, right, bottom = bounds
    captions = []
    if heading:
        top -= _HEADING_HEIGHT
        right = max(right, left + measure_text(heading, _HEADING_FONT_SIZE, bold=True))
        baseline = top + _HEADING_FONT_SIZE - 2
        captions.append(render_text(left, baseline, heading, palette.text, _HEADING_FONT_SIZE, bold=True))
    bottom += _LEGEND_LINE_HEIGHT / 2 if legend else 0
    for line in _wrap_legend(legend, max(right - left, _MIN_LEGEND_WIDTH)):
        bottom += _LEGEND_LINE_HEIGHT
        right = max(right, left + measure_text(line, _SMALL_FONT_SIZE))
        captions.append(render_text(left, bottom, line, palette.muted_text, _SMALL_FONT_SIZE))
    left, top = round(left - _MARGIN), round(top - _MARGIN)
    width, height = ceil(right + _MARGIN - left), ceil(bottom + _MARGIN - top)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="{left} {top} {width} {height}" font-family="{FONTS}" role="img" '
        f'aria-label="{escape_markup(alt_text)}">',
        _render_rectangle(left, top, width, height, palette.background),
        *elements,
        *captions,
        "</svg>\n",
    ]
    return SvgDocument("\n".join(lines), width, height)


def _wrap_legend(lines: Iterable[str], max_width: float) -> Iterator[str]:
    for line in lines:
        width = measure_text(line, _SMALL_FONT_SIZE)
        yield from textwrap.wrap(line, int(len(line) * max_width / width)) if width > max_width else [line]


def render_text(
    x: float,
    y: float,
    text: str,
    color: str,
    size: float = _FONT_SIZE,
    *,
    bold: bool = False,
    anchor: str = "",
) -> str:
    """Render `text` with its baseline at `y`. `anchor` is "middle" or "end" if it does not start at `x`."""
    attributes = f'x="{x:.1f}" y="{y:.1f}" font-size="{size}" fill="{color}"'
    attributes += (' font-weight="bold"' if bold else "") + (f' text-anchor="{anchor}"' if anchor else "")
    attributes += ' class="cjk"' if _CJK.search(text) else ""  # selects a font when rendering to PNG
    return f"<text {attributes}>{escape_markup(text)}</text>"


def _render_rectangle(
    x: float, y: float, width: float, height: float, fill: str, radius: float = 0, stroke: str = ""
) -> str:
    optional = (f' rx="{radius}"' if radius else "") + (f" {stroke}" if stroke else "")
    return (
        f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{fill}"{optional}/>'
    )


def _render_polygon(corners: Iterable[Point], fill: str, attributes: str = "") -> str:
    return f'<polygon points="{" ".join(map(_format_point, corners))}" fill="{fill}" {attributes}/>'


def render_circle(center: Point, radius: float, fill: str, stroke: str = "") -> str:
    return f'<circle cx="{center[0]:.1f}" cy="{center[1]:.1f}" r="{radius}" fill="{fill}" {stroke}/>'


def _format_stroke(color: str, width: float = 1) -> str:
    return f'stroke="{color}" stroke-width="{width:.3g}"'


def _format_point(point: Point) -> str:
    return f"{point[0]:.1f},{point[1]:.1f}"


def _merge_bounds(boxes: Iterable[BoundingBox], margin: float = 0) -> BoundingBox:
    lefts, tops, rights, bottoms = zip(*([*boxes] or [BoundingBox(0, 0, 0, 0)]), strict=True)
    return BoundingBox(min(lefts) - margin, min(tops) - margin, max(rights) + margin, max(bottoms) + margin)


def render_scene(scene: Scene, palette: Palette, heading: str) -> SvgDocument:
    """Render the groups, then the edges, then the cards on top."""
    elements, boxes = [], []
    for group in scene.groups:
        left, top, right, bottom = _merge_bounds(map(scene.get_bounding_box, group.members), _GROUP_MARGIN)
        bottom += _GROUP_FOOTER_HEIGHT
        right = max(right, left + measure_text(group.label, _FONT_SIZE) + 2 * PADDING)
        stroke = _format_stroke(palette.track, 2)
        elements.append(
            _render_rectangle(left, top, right - left, bottom - top, "none", _CORNER_RADIUS, stroke)
        )
        elements.append(render_text(left + PADDING, bottom - PADDING, group.label, palette.muted_text))
        boxes.append(BoundingBox(left, top, right, bottom))
    routes = list(route_edges(scene))
    for edge, route in zip(scene.edges, routes, strict=True):
        elements.append(_render_edge(edge, route, palette))
        boxes.append(route.bounds)
    for text, box in _position_edge_labels(scene, routes):
        elements.append(_render_edge_label(text, box, palette))
        boxes.append(box)
    labels = [card.label for card in scene.cards.values()]
    labels = disambiguate_labels(labels, lambda label: tuple(wrap_node_label(label)))
    for (name, card), label in zip(scene.cards.items(), labels, strict=True):
        box = scene.get_bounding_box(name)
        tooltip = name if card.label == name else f"{card.label} ({name})"
        content = "".join(_render_card(card._replace(label=label), box, palette))
        elements.append(f'<g class="variable"><title>{escape_markup(tooltip)}</title>{content}</g>')
        boxes += [box, *(_compute_tag_bounds(tag, box) for tag in (card.finding, card.gate) if tag)]
    legend = [*_iterate_card_legends(scene), *scene.legend]
    alt_text = f"{heading or 'A graph'}: {len(scene.cards):,} variables and {len(scene.edges):,} links"
    bounds = _merge_bounds(boxes)
    return build_document(elements, bounds, palette, alt_text=alt_text, heading=heading, legend=legend)


def _iterate_card_legends(scene: Scene) -> Iterator[str]:
    if any(row.prior is not None for card in scene.cards.values() for row in card.rows):
        yield "The tick on a bar marks the prior."
    if plots := [card.plot for card in scene.cards.values() if card.plot]:
        yield "A curve is a density, with its mean ± standard deviation."
    if any(plot.stems for plot in plots):
        yield "A stem is a single value that has positive probability."


def _render_edge(edge: SceneEdge, route: EdgeRoute, palette: Palette) -> str:
    width, color = edge.thickness, edge.color or palette.arc
    dashes = _DASH_PATTERNS.get(edge.kind, "").format(dash=4 + width, gap=3 + width / 2)
    stroke = _format_stroke(color, width) + (f' stroke-dasharray="{dashes}"' if dashes else "")
    content = '<path d="M{}C{} {} {}" fill="none" {}/>'.format(*map(_format_point, route.curve), stroke)
    fill = palette.background if edge.kind in ("unsettled", "cut") else color
    for arrowhead in route.arrowheads:
        content += _render_polygon(arrowhead, fill, _format_stroke(color))
    for center in route.circles:
        content += render_circle(center, CIRCLE_RADIUS, palette.background, _format_stroke(color, 1.5))
    start, end = _MARK_SYMBOLS[edge.marks[0]][0], _MARK_SYMBOLS[edge.marks[1]][1]
    symbol = start + ("" if end == "→" else "–") + end
    tooltip = f"{edge.parent} {symbol.replace('←→', '↔')} {edge.child}"
    return f'<g class="{edge.kind}"><title>{escape_markup(tooltip)}</title>{content}</g>'


def _position_edge_labels(scene: Scene, routes: Sequence[EdgeRoute]) -> Iterator[tuple[str, BoundingBox]]:
    indices = [index for index, edge in enumerate(scene.edges) if edge.label]
    texts = [truncate_text(scene.edges[index].label, _MAX_TAG_WIDTH, _SMALL_FONT_SIZE) for index in indices]
    sizes = [(measure_text(text, _SMALL_FONT_SIZE) + 6, _TAG_HEIGHT) for text in texts]
    centers = position_labels([routes[index] for index in indices], sizes, scene)
    for text, (width, height), (x, y) in zip(texts, sizes, centers, strict=True):
        yield text, BoundingBox(x - width / 2, y - height / 2, x + width / 2, y + height / 2)


def _render_edge_label(text: str, box: BoundingBox, palette: Palette) -> str:
    left, top, right, bottom = box
    background = _render_rectangle(left, top, right - left, bottom - top, palette.background, 4)
    label = render_text((left + right) / 2, bottom - 3, text, palette.text, _SMALL_FONT_SIZE, anchor="middle")
    return f'<g class="arc-label">{background}{label}</g>'


def _render_card(card: NodeCard, box: BoundingBox, palette: Palette) -> Iterator[str]:
    stroke = _format_stroke(palette.finding, 2.5) if card.finding else _format_stroke(palette.border)
    yield _render_outline(card, box, palette.get_header_color(card))
    if card.has_body:
        yield from _render_card_body(card, box, palette)
    yield _render_outline(card, box, "none", stroke)
    yield from _render_card_label(card, box, select_text_color(card.color) if card.color else palette.text)
    if card.finding:
        yield from _render_tag(card.finding, box, palette.finding, palette.background)
    elif card.gate:
        yield from _render_tag(card.gate, box, palette.track, palette.muted_text)


def _render_outline(card: NodeCard, box: BoundingBox, fill: str, stroke: str = "") -> str:
    left, top, right, bottom = box
    if card.shape != "utility":
        return _render_rectangle(left, top, *card.size, fill, _CORNER_RADII[card.shape], stroke)
    inner_left, inner_right, middle = left + HEXAGON_INSET, right - HEXAGON_INSET, (top + bottom) / 2
    upper = [(left, middle), (inner_left, top), (inner_right, top)]
    return _render_polygon(
        [*upper, (right, middle), (inner_right, bottom), (inner_left, bottom)], fill, stroke
    )


def _render_card_body(card: NodeCard, box: BoundingBox, palette: Palette) -> Iterator[str]:
    left, top, (width, height) = box.left, box.top + HEADER_HEIGHT, card.size
    radius = _CORNER_RADII[card.shape]
    yield _render_rectangle(left, top, width, radius, palette.card)  # square top corners
    yield _render_rectangle(left, top, width, height - HEADER_HEIGHT, palette.card, radius)
    body_palette = palette._replace(bar=palette.finding) if card.finding else palette
    if card.summary:
        yield render_text(left + PADDING, top + 18, card.summary, palette.text, bold=card.summary[0] == "=")
        if card.plot:
            area = BoundingBox(
                left + PADDING, top + ROW_HEIGHT, box.right - PADDING, top + ROW_HEIGHT + PLOT_HEIGHT
            )
            yield from render_density_plot(card.plot, area, body_palette)
        return
    for index, row in enumerate(_disambiguate_rows(card.rows, box)):
        yield from _render_state_row(row, box, top + index * ROW_HEIGHT, body_palette)
    if card.remainder_row:
        muted = palette._replace(text=palette.muted_text, bar=palette.border)
        yield from _render_state_row(card.remainder_row, box, top + len(card.rows) * ROW_HEIGHT, muted)


def render_density_plot(plot: DensityPlot, area: BoundingBox, palette: Palette) -> Iterator[str]:
    """Render the curve and the stems in `area`, with the labels of the axis along its bottom."""
    left, right, top, axis = area.left, area.right, area.top + 2, area.bottom - _AXIS_LABEL_HEIGHT

    def to_point(x: float, height: float) -> Point:
        return left + x * (right - left), axis - height * (axis - top)

    if count := len(plot.heights):
        curve = [to_point((index + 0.5) / count, height) for index, height in enumerate(plot.heights)]
        curve = [(left, curve[0][1]), *curve, (right, curve[-1][1])]
        yield _render_polygon([(left, axis), *curve, (right, axis)], palette.bar, 'fill-opacity="0.25"')
        points, stroke = " ".join(map(_format_point, curve)), _format_stroke(palette.bar, 1.5)
        yield f'<polyline points="{points}" fill="none" stroke-linejoin="round" {stroke}/>'
    yield _render_rectangle(left, axis, right - left, 1, palette.border)
    for x, y in starmap(to_point, plot.stems):
        yield _render_rectangle(x - 0.75, y, 1.5, axis - y, palette.bar)
        yield render_circle((x, y), 2.2, palette.bar)
    baseline, color = area.bottom - 1, palette.muted_text
    yield render_text(left, baseline, plot.axis_labels[0], color, _TAG_FONT_SIZE)
    yield render_text(right, baseline, plot.axis_labels[1], color, _TAG_FONT_SIZE, anchor="end")
    free_width = right - left - 2 * max(measure_text(label, _TAG_FONT_SIZE) for label in plot.axis_labels)
    if 0 < measure_text(plot.atom_label, _TAG_FONT_SIZE) < free_width:
        yield render_text(
            (left + right) / 2, baseline, plot.atom_label, color, _TAG_FONT_SIZE, anchor="middle"
        )


def _render_card_label(card: NodeCard, box: BoundingBox, color: str) -> Iterator[str]:
    """Render the label in the header of a card with a body, or else centered, above any summary."""
    size = NAME_FONT_SIZE
    if card.has_body:
        max_width = card.size[0] - 2 * PADDING
        size = size if measure_text(card.label, size, bold=True) <= max_width else _SMALL_FONT_SIZE
        lines = wrap_text(card.label, max_width, size, bold=True)
        x, anchor, height = box.left + PADDING, "", float(HEADER_HEIGHT)
    else:
        lines = wrap_node_label(card.label)
        x, anchor = (box.left + box.right) / 2, "middle"
        height = card.size[1] - SUMMARY_HEIGHT * bool(card.summary)
    line_height = size + 2
    baseline = box.top + height / 2 + 0.36 * size - line_height * (len(lines) - 1) / 2
    for index, line in enumerate(lines):
        yield render_text(x, baseline + index * line_height, line, color, size, bold=True, anchor=anchor)
    if card.summary and not card.has_body:
        yield render_text(x, box.bottom - 11, card.summary, color, size, anchor=anchor)


def _disambiguate_rows(rows: Sequence[StateRow], box: BoundingBox) -> list[StateRow]:
    """Abbreviate labels that would be equal when truncated to the width of the narrowest row."""
    width = min(_get_label_width(row, box) for row in rows)
    bold = any(row.is_selected for row in rows)
    labels = [row.label for row in rows]
    labels = disambiguate_labels(labels, lambda label: truncate_text(label, width, _FONT_SIZE, bold))
    return [row._replace(label=label) for row, label in zip(rows, labels, strict=True)]


def _get_label_width(row: StateRow, box: BoundingBox) -> float:
    value_width = measure_text(row.formatted_value, _FONT_SIZE, row.is_selected)
    return box.right - box.left - (2 * PADDING + _CHECK_MARK_WIDTH * row.is_selected + value_width + 4)


def _render_state_row(row: StateRow, box: BoundingBox, top: float, palette: Palette) -> Iterator[str]:
    left, right, baseline = box.left + PADDING, box.right - PADDING, top + 15
    width, bar_top, bold = right - left, baseline + 4, row.is_selected
    if row.is_selected:  # a check mark
        stroke = _format_stroke(palette.finding, 2)
        yield f'<path d="M{_format_point((left + 1, top + 11))}l3,3l6,-7" fill="none" {stroke}/>'
    label = truncate_text(row.label, _get_label_width(row, box), _FONT_SIZE, bold)
    yield render_text(left + _CHECK_MARK_WIDTH * row.is_selected, baseline, label, palette.text, bold=bold)
    yield render_text(right, baseline, row.formatted_value, palette.text, bold=bold, anchor="end")
    yield _render_rectangle(left, bar_top, width, _BAR_HEIGHT, palette.track, 1.5)
    if row.probability * width >= 0.1:
        yield _render_rectangle(left, bar_top, row.probability * width, _BAR_HEIGHT, palette.bar, 1.5)
    if row.prior is not None:
        tick_left = left + row.prior * (width - 1.5)
        yield _render_rectangle(tick_left, bar_top - 1.5, 1.5, _BAR_HEIGHT + 3, palette.text)


def _compute_tag_bounds(text: str, box: BoundingBox) -> BoundingBox:
    """Position a tag on the card's bottom edge, since on the top edge it would hide arrowheads."""
    width = min(measure_text(text, _TAG_FONT_SIZE, bold=True), _MAX_TAG_WIDTH) + PADDING
    right, bottom = box.right - 4, box.bottom + _TAG_HEIGHT - 3
    return BoundingBox(right - width, bottom - _TAG_HEIGHT, right, bottom)


def _render_tag(text: str, box: BoundingBox, fill: str, color: str) -> Iterator[str]:
    left, top, right, bottom = _compute_tag_bounds(text, box)
    yield _render_rectangle(left, top, right - left, bottom - top, fill, 4)
    text = truncate_text(text, _MAX_TAG_WIDTH, _TAG_FONT_SIZE, bold=True)
    yield render_text(
        (left + right) / 2, bottom - 3.5, text, color, _TAG_FONT_SIZE, bold=True, anchor="middle"
    )


def render_tornado(tornado: Tornado, palette: Palette, heading: str) -> SvgDocument:
    """Render two bars for each parameter, from the current posterior to those at the ends of its range."""
    swings, current = list(tornado[:_MAX_SWINGS]), tornado.probability
    posteriors = [current, *(posterior for swing in swings for posterior in (swing.at_low, swing.at_high))]
    minimum, span = min(posteriors), max(posteriors) - min(posteriors) or 1
    labels = [swing.label for swing in swings]
    label_width = min(
        max((measure_text(label, _FONT_SIZE) for label in labels), default=0) + 1, _MAX_LABEL_WIDTH
    )
    plot_left, bottom = label_width + _RANGE_WIDTH + _VALUE_WIDTH, _SWING_ROW_HEIGHT * len(swings)

    def to_x(posterior: float) -> float:
        return plot_left + _PLOT_WIDTH * (posterior - minimum) / span

    labels = disambiguate_labels(labels, lambda label: tuple(wrap_text(label, label_width, _FONT_SIZE)))
    elements: list[str] = []
    for index, (swing, label) in enumerate(zip(swings, labels, strict=True)):
        elements += _render_swing(
            swing, label, index * _SWING_ROW_HEIGHT, label_width, current, to_x, palette
        )
    if swings:
        elements += [
            _render_rectangle(to_x(current) - 0.5, -2, 1, bottom + 2, palette.text),
            render_text(
                to_x(current), -8, format_significant(current, 4), palette.text, bold=True, anchor="middle"
            ),
            render_text(0, -8, "parameter", palette.text, bold=True),
            render_text(label_width + _RANGE_WIDTH, -8, "its range", palette.text, bold=True, anchor="end"),
        ]
    legend = [format_omitted_count(len(tornado) - len(swings))] if len(tornado) > len(swings) else []
    legend += [tornado._format_title()] if heading else []
    legend.append(
        tornado.note
        or "A solid bar is where the posterior goes as the parameter rises, and a hollow one as it falls."
    )
    bounds = BoundingBox(0, -_SWING_ROW_HEIGHT, plot_left + _PLOT_WIDTH + _VALUE_WIDTH, bottom)
    heading = heading or tornado._format_title()
    return build_document(elements, bounds, palette, alt_text=heading, heading=heading, legend=legend)


def _render_swing(
    swing: Swing,
    label: str,
    top: float,
    label_width: float,
    current: float,
    to_x: Callable[[float], float],
    palette: Palette,
) -> Iterator[str]:
    baseline, bar_top = top + _SWING_ROW_HEIGHT / 2 + 4, top + (_SWING_ROW_HEIGHT - _SWING_BAR_HEIGHT) / 2
    lines = wrap_text(label, label_width, _FONT_SIZE)
    for index, line in enumerate(lines):
        yield render_text(0, baseline + (_FONT_SIZE + 1) * (index - (len(lines) - 1) / 2), line, palette.text)
    range_text = f"{format_significant(swing.low, 3)} to {format_significant(swing.high, 3)}"
    yield render_text(label_width + _RANGE_WIDTH, baseline, range_text, palette.muted_text, anchor="end")
    stroke = _format_stroke(palette.bar, 1.5)
    for posterior, fill in ((swing.at_low, palette.background), (swing.at_high, palette.bar)):
        left, right = sorted([to_x(current), to_x(posterior)])
        yield _render_rectangle(left, bar_top, right - left, _SWING_BAR_HEIGHT, fill, stroke=stroke)
    lower, upper = sorted([swing.at_low, swing.at_high])
    yield render_text(
        to_x(lower) - _VALUE_GAP, baseline, format_significant(lower, 4), palette.text, anchor="end"
    )
    yield render_text(to_x(upper) + _VALUE_GAP, baseline, format_significant(upper, 4), palette.text)
