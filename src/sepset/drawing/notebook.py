"""Rich display in notebooks: SVG for graphs, and HTML tables for nodes and results.

Display runs no inference, and its output has no script. The HTML inherits the page's colors, so it is legible
in both light and dark themes.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import islice, product
from math import prod
from typing import Any

import numpy as np

from sepset._utils.text import (
    TextBar,
    format_omitted_count,
    format_significant,
    join_truncated,
    record_tables,
)
from sepset.analysis.sensitivity import Tornado
from sepset.decision.diagram import InfluenceDiagram
from sepset.drawing.cards import GATE_NAMES
from sepset.drawing.density import build_density_plot
from sepset.drawing.labels import escape_markup, truncate_text
from sepset.drawing.picture import draw
from sepset.drawing.scene import BoundingBox, select_drawn_steps
from sepset.drawing.styles import THEMES
from sepset.drawing.svg import render_density_plot, render_text
from sepset.graph import Dag
from sepset.graph.pag import Pag
from sepset.graph.pdag import Pdag
from sepset.model import Deterministic, KOutOfN, Node, NoisyAnd, NoisyMax, NoisyOr
from sepset.model.base_node import BaseNode
from sepset.model.decision_node import DecisionNode
from sepset.model.equation_node import EquationNode
from sepset.model.gaussian_node import GaussianNode
from sepset.model.logistic_node import LogisticNode
from sepset.model.regression_node import RegressionNode
from sepset.model.utility_node import UtilityNode
from sepset.network import Network
from sepset.results.continuous import ContinuousDistribution, HybridMarginals
from sepset.temporal.dynamic_network import DynamicNetwork

_MAX_INLINE_VARIABLES, _MAX_INLINE_ARCS = 60, 200  # a larger picture is illegible at the width of a cell
_MAX_TITLE_EMS = 40
_MAX_TABLE_ROWS, _MAX_TABLE_STATES = 64, 24
_MAX_LISTED_ITEMS = 10
_MAX_NOTE_CHARACTERS = 600
_ACCENT_RGB = "77,134,232"
_BAR_WIDTH = 120
_CELL_STYLE = "padding:2px 10px;font-variant-numeric:tabular-nums"
_MAX_PLOTS, _PLOT_WIDTH, _PLOT_HEIGHT = 12, 220, 90
_PLOT_PALETTE = THEMES["light"]._replace(
    bar=f"rgb({_ACCENT_RGB})", border="gray", text="currentColor", muted_text="currentColor"
)

type _GraphicalModel = Network[Any] | InfluenceDiagram | DynamicNetwork | Dag | Pdag | Pag
type _Cell = str | float  # a float is a probability, which is shaded by its value
type _ProbabilityRow = tuple[Sequence[str], Iterable[float]]  # labels, then probabilities


def build_mime_bundle(subject: object) -> dict[str, str]:
    """Return the representations of `subject` by MIME type. The notebook adds its `repr` as plain text."""
    if isinstance(subject, BaseNode):
        return {"text/html": _render_node(subject)}
    if isinstance(subject, Tornado) and subject:
        return {"image/svg+xml": draw(subject).to_svg()}
    if isinstance(subject, ContinuousDistribution):
        return {"text/html": _render_repr(subject) + _render_plots([subject])}
    if isinstance(subject, HybridMarginals):
        return {"text/html": _render_repr(subject) + _render_plots(islice(subject.values(), _MAX_TABLE_ROWS))}
    if not isinstance(subject, Network | InfluenceDiagram | DynamicNetwork | Dag | Pdag | Pag):
        return {"text/html": _render_repr(subject)}
    node_count, edge_count = _count_nodes_and_edges(subject)
    if not node_count:
        return {}
    if node_count <= _MAX_INLINE_VARIABLES and edge_count <= _MAX_INLINE_ARCS:
        title = truncate_text(getattr(subject, "name", ""), _MAX_TITLE_EMS, 1)
        return {"image/svg+xml": draw(subject, title=title).to_svg()}
    return {"text/html": _render_summary(subject)}


def _count_nodes_and_edges(model: _GraphicalModel) -> tuple[int, int]:
    """Return upper bounds on the nodes and edges in the picture of `model`."""
    if isinstance(model, Dag | Pdag | Pag):
        return len(model.variables), len(getattr(model, "arcs", ())) + len(getattr(model, "edges", ()))
    step_count = len(select_drawn_steps(model)) if isinstance(model, DynamicNetwork) else 1
    return step_count * len(model), step_count * sum(len(node.parents) for node in model.nodes)


def _render_summary(model: _GraphicalModel) -> str:
    advice = _render_note(
        "It is too large to draw in a cell. ss.draw(...).save('picture.svg') draws it whole."
    )
    if isinstance(model, Dag | Pdag | Pag):
        return _render_container(_render_line(repr(model).strip("<>"), bold=True), advice)
    nodes = model.nodes[:_MAX_LISTED_ITEMS]
    rows = [
        (node.name, _join_names(node.states) or f"({_get_node_kind(node)})", _join_names(node.parents))
        for node in nodes
    ]
    return _render_container(
        _render_line(f"{model._format_summary()}, {model.free_parameters:,} free parameters", bold=True),
        _render_note(model.description),
        _render_table(("variable", "states", "parents"), rows),
        _render_omitted_count(len(model) - len(rows), "variables"),
        advice,
    )


def _render_repr(result: object) -> str:
    """Render `repr(result)` with its text tables replaced by HTML tables, so that the two cannot disagree."""
    with record_tables() as tables:
        remaining = repr(result)
    parts = []
    for table_text, (headings, *rows), right_aligned in tables:
        before, match, after = remaining.partition(table_text)
        if match:
            parts += [*map(_render_line, before.split("\n")), _render_table(headings, rows, right_aligned)]
            remaining = after
    return _render_container(*parts, *map(_render_line, remaining.split("\n")))


def _render_plots(posteriors: Iterable[object]) -> str:
    """Render the densities of the first continuous variables in `posteriors`, side by side."""
    continuous = (posterior for posterior in posteriors if isinstance(posterior, ContinuousDistribution))
    images = []
    for posterior in islice(continuous, _MAX_PLOTS):
        if plot := build_density_plot(posterior):
            name = truncate_text(posterior.variable, _PLOT_WIDTH - 20, 12)
            area = BoundingBox(4, 20, _PLOT_WIDTH - 16, _PLOT_HEIGHT - 4)
            content = render_text(4, 14, name, _PLOT_PALETTE.text)
            content += "".join(render_density_plot(plot, area, _PLOT_PALETTE))
            images.append(f'<svg width="{_PLOT_WIDTH}" height="{_PLOT_HEIGHT}" role="img">{content}</svg>')
    return _render_container(*images) if images else ""


def _get_node_kind(node: BaseNode) -> str:
    return GATE_NAMES.get(type(node.gate), "") if isinstance(node, Node) else node._KIND


def _render_node(node: BaseNode) -> str:
    """Render a node's CPT with labeled rows, or whatever else defines it."""
    heading = node.name + (f": {node.title}" if node.title not in ("", node.name) else "")
    if kind := _get_node_kind(node):
        heading += f" ({kind})"
    parts: Iterable[str] = ()
    match node:
        case Node():
            parts = _render_discrete_node(node)
        case RegressionNode():
            parts = _render_regression(node)
        case EquationNode():
            parts = _render_equation(node)
        case DecisionNode():
            parts = _render_decision(node)
    return _render_container(_render_line(heading, bold=True), _render_note(node.description), *parts)


def _render_discrete_node(node: Node) -> Iterable[str]:
    match node.gate:
        case NoisyOr() | NoisyAnd():
            return _render_binary_gate(node.name, node.gate)
        case NoisyMax():
            return _render_noisy_max(node, node.gate)
        case Deterministic():
            return _render_deterministic_gate(node, node.gate)
        case KOutOfN():
            return _render_k_out_of_n(node, node.gate)
        case None if node._generator:
            return [_render_note(f"A function of {_join_names(node.parents)}. A network builds its table.")]
    return _render_cpt(node)


def _render_regression(node: RegressionNode) -> Iterator[str]:
    """Render a row of parameters for each configuration of the discrete parents, and each logistic state."""
    is_utility = isinstance(node, UtilityNode)
    headings = ["utility" if is_utility else "intercept", *(f"× {name}" for name in node.continuous_parents)]
    parameters = [node.intercept, *node.coefficients.values()]
    if isinstance(node, GaussianNode):
        headings.append("std")
        parameters.append(node.std)
    label_columns = [(parent, node._row_states.get(parent, ())) for parent in node.discrete_parents]
    if not all(states for _, states in label_columns):
        yield _render_note(f"It depends on {_join_names(node.parents)}. In a model, its rows are listed.")
        return
    shape = (*node._row_shape, *node._entry_shape)
    if isinstance(node, LogisticNode):
        label_columns.append((node.name, node.states[1:]))
    columns = [np.broadcast_to(value, shape).flat for value in parameters[:_MAX_TABLE_STATES]]
    configurations = islice(product(*(states for _, states in label_columns)), _MAX_TABLE_ROWS)
    rows = [
        (*labels, *(format_significant(column[index]) for column in columns))
        for index, labels in enumerate(configurations)
    ]
    headings = [*(name for name, _ in label_columns), *headings[:_MAX_TABLE_STATES]]
    yield _render_table(headings, rows, range(len(label_columns), len(headings)))
    yield _render_omitted_count(prod(shape) - len(rows), "rows")
    yield _render_omitted_count(len(parameters) - len(columns), "columns")
    if isinstance(node, LogisticNode):
        yield _render_note(f"A row gives the log-odds of its state against {node.states[0]}.")


def _render_equation(node: EquationNode) -> Iterator[str]:
    yield f"<code>{_render_note(f'{node.name} = {node.expression}')}</code>"
    if node.bins:
        yield _render_note(f"Bin edges: {_join_names([*map(format_significant, node.bins)])}")
    if node.bounds:
        yield _render_note("Draws outside {:g} to {:g} are rejected.".format(*node.bounds))


def _render_decision(node: DecisionNode) -> Iterator[str]:
    yield _render_line(f"Options: {_join_names(node.states)}")
    if node.parents:
        yield _render_line(f"Known when deciding: {_join_names(node.parents)}")
    if node.forbidden is not None:
        yield _render_note("Some options are forbidden in some cases: see its attribute forbidden.")


def _render_cpt(node: Node) -> Iterator[str]:
    if (named_rows := node._named_rows) is not None:
        return _render_probability_rows(node.parents, node.states, named_rows.items(), len(named_rows))
    *shape, _ = node.table.shape
    parent_states = node._parent_states  # None until the node is in a network
    labels = [
        parent_states[parent] if parent_states else [f"#{index + 1}" for index in range(size)]
        for parent, size in zip(node.parents, shape, strict=True)
    ]
    rows = zip(product(*labels), node.table.reshape(-1, len(node.states)), strict=True)
    return _render_probability_rows(node.parents, node.states, rows, prod(shape))


def _render_binary_gate(name: str, gate: NoisyOr | NoisyAnd) -> Iterator[str]:
    verb = "causes" if isinstance(gate, NoisyOr) else "prevents"
    effect = f"{name}={gate.present}" if gate.present else name
    rows = [(("(leak)", ""), [gate.leak]), *((cause, [strength]) for cause, strength in _list_causes(gate))]
    heading = f"chance that it alone {verb} {effect}"
    return _render_probability_rows(("parent", "state"), [heading], rows, len(rows))


def _render_noisy_max(node: Node, gate: NoisyMax) -> Iterator[str]:
    rows = [*([(("(leak)", ""), gate.leak)] if gate.leak else []), *_list_causes(gate)]
    yield from _render_probability_rows(("parent", "state"), node.states, rows, len(rows))
    order = _join_names(gate.order or node.states)
    yield _render_note(
        f"A row is what that cause does alone. The most severe effect prevails, in the order {order}."
    )


def _list_causes(gate: NoisyOr | NoisyAnd | NoisyMax) -> list[tuple[tuple[str, str], Any]]:
    """Return ((parent, state), strength) for each cause."""
    return [
        ((parent, state), strength)
        for parent, strengths in gate.strengths.items()
        for state, strength in strengths.items()
    ]


def _render_k_out_of_n(node: Node, gate: KOutOfN) -> Iterator[str]:
    yield _render_note(
        f"{node.states[-1]} if at least {gate.k:,} of the {len(gate.parents):,} parents are active."
    )
    rows = [(parent, _join_names(gate.active_states[parent])) for parent in gate.parents[:_MAX_TABLE_ROWS]]
    yield _render_table(("parent", "active states"), rows)
    yield _render_omitted_count(len(gate.parents) - len(rows), "rows")


def _render_deterministic_gate(node: Node, gate: Deterministic) -> Iterator[str]:
    if node._parent_states is None:
        yield _render_note(f"A function of {_join_names(gate.parents)}. In a network, its rows are listed.")
        return
    pairs = zip(product(*node._parent_states.values()), gate.outcomes, strict=True)
    rows = [(*labels, outcome) for labels, outcome in islice(pairs, _MAX_TABLE_ROWS)]
    yield _render_table((*node.parents, node.name), rows)
    yield _render_omitted_count(len(gate.outcomes) - len(rows), "rows")


def _render_probability_rows(
    label_headings: Sequence[str], states: Sequence[str], rows: Iterable[_ProbabilityRow], row_count: int
) -> Iterator[str]:
    cells: list[Sequence[_Cell]] = [
        (*map(str, labels), *map(float, islice(probabilities, _MAX_TABLE_STATES)))
        for labels, probabilities in islice(rows, _MAX_TABLE_ROWS)
    ]
    headings = (*label_headings, *states[:_MAX_TABLE_STATES])
    yield _render_table(headings, cells, range(len(label_headings), len(headings)))
    yield _render_omitted_count(row_count - len(cells), "rows")
    yield _render_omitted_count(len(states) - _MAX_TABLE_STATES, "states")


def _render_container(*parts: str) -> str:
    # The classes stop MathJax from parsing the text between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">{"".join(parts)}</div>'


def _render_line(text: str, *, bold: bool = False, muted: bool = False) -> str:
    style = "margin:3px 0;white-space:pre-wrap" + ";font-weight:bold" * bold + ";opacity:0.75" * muted
    return f'<div style="{style}">{escape_markup(text)}</div>' if text else ""


def _render_note(text: str) -> str:
    text = " ".join(text.split())
    suffix = "…" if len(text) > _MAX_NOTE_CHARACTERS else ""
    return _render_line(text[:_MAX_NOTE_CHARACTERS] + suffix, muted=True)


def _render_omitted_count(count: int, noun: str) -> str:
    return _render_note(f"{format_omitted_count(count)} {noun}") if count > 0 else ""


def _join_names(names: Sequence[str]) -> str:
    return join_truncated(names, _MAX_LISTED_ITEMS)


def _render_table(
    headings: Sequence[str], rows: Iterable[Sequence[_Cell]], right_aligned: Container[int] = ()
) -> str:
    def render_row(tag: str, cells: Sequence[_Cell]) -> str:
        content = "".join(_render_cell(tag, cell, i in right_aligned) for i, cell in enumerate(cells))
        return f"<tr>{content}</tr>"

    body = "".join(render_row("td", cells) for cells in rows)
    return (
        '<table style="border-collapse:collapse;color:inherit;margin:4px 0">'
        f"<thead>{render_row('th', headings)}</thead><tbody>{body}</tbody></table>"
    )


def _render_cell(tag: str, cell: _Cell, is_right_aligned: bool) -> str:
    style = f"{_CELL_STYLE};text-align:{'right' if is_right_aligned else 'left'}"
    if isinstance(cell, TextBar):
        bar = f'<div style="width:{100 * cell.share:.1f}%;height:10px;background:rgb({_ACCENT_RGB})"></div>'
        content = f'<div style="width:{_BAR_WIDTH}px;background:rgba(128,128,128,0.2)">{bar}</div>'
    elif isinstance(cell, str):
        content = escape_markup(cell)
    else:
        style += f";background:rgba({_ACCENT_RGB},{0.45 * cell:.2f})"
        content = format_significant(cell)
    return f'<{tag} style="{style}">{content}</{tag}>'
