"""The ROC curves and the calibration plot of an `Evaluation`, side by side in one SVG document."""

from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np

from sepset._utils.array_types import FloatArray
from sepset.drawing.labels import measure_text
from sepset.drawing.scene import BoundingBox
from sepset.drawing.styles import Palette
from sepset.drawing.svg import SvgDocument, build_document, render_circle, render_text
from sepset.errors import ModelError
from sepset.learning.evaluation.metrics import Predictions
from sepset.learning.evaluation.result import Evaluation

_PANEL_SIZE, _PANEL_GAP, _AXIS_MARGIN = 260, 80, 50
_FONT_SIZE, _KEY_LINE_HEIGHT = 12, 18
_TICK_COUNT = 6
_RISK_LIMITS = (0.05, 0.1, 0.25, 0.5, 1.0)  # of the calibration plot's axes, for a rare event
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # of Okabe and Ito
_DASHES = ("none", "6 3", "2 2")  # distinguish the states that share a color


class _Panel(NamedTuple):
    """A square plot whose left edge is at `left`, with both axes from 0 to `limit`."""

    left: float
    limit: float

    def to_pixels(self, x: FloatArray, y: FloatArray) -> FloatArray:
        """Return the points, of shape (points, 2)."""
        scale = _PANEL_SIZE / self.limit
        return np.column_stack([self.left + x * scale, _PANEL_SIZE - y * scale]).round(1)

    def render_axes(self, title: str, x_label: str, y_label: str, palette: Palette) -> Iterator[str]:
        """Render the grid, the diagonal and the labels."""
        left, size, middle = self.left, _PANEL_SIZE, _PANEL_SIZE / 2
        for fraction in np.linspace(0, 1, _TICK_COUNT).tolist():
            x, y, label = left + size * fraction, size * (1 - fraction), f"{fraction * self.limit:.2g}"
            yield f'<path d="M{x:.1f},0v{size}M{left},{y:.1f}h{size}" stroke="{palette.track}"/>'
            yield render_text(x, size + 16, label, palette.muted_text, _FONT_SIZE, anchor="middle")
            yield render_text(left - 6, y + 4, label, palette.muted_text, _FONT_SIZE, anchor="end")
        stroke = f'stroke="{palette.muted_text}" stroke-dasharray="4 4"'
        yield f'<path d="M{left},{size}l{size},-{size}" {stroke}/>'
        yield render_text(left + middle, -10, title, palette.text, _FONT_SIZE, bold=True, anchor="middle")
        yield render_text(left + middle, size + 34, x_label, palette.text, _FONT_SIZE, anchor="middle")
        text = render_text(0, 0, y_label, palette.text, _FONT_SIZE, anchor="middle")
        yield f'<g transform="translate({left - 38},{middle}) rotate(-90)">{text}</g>'


def validate_evaluation(evaluation: Evaluation) -> Predictions:
    """Return the predictions, or raise an error that says why they have no curves."""
    if not isinstance(evaluation.predictions, Predictions):
        raise ModelError("ROC and calibration curves need a discrete target. Pass one to ss.evaluate.")
    evaluation._require_histograms()
    return evaluation.predictions


def render_evaluation(evaluation: Evaluation, palette: Palette, heading: str) -> SvgDocument:
    """Render a ROC curve and the deciles of risk for each state that has them, with a key below."""
    predictions, histograms = validate_evaluation(evaluation), evaluation._require_histograms()
    groups = {state: item.compute_risk_groups(evaluation.repeats) for state, item in histograms.items()}
    max_risk = min(max(max(group.high.max(), group.predicted.max()) for group in groups.values()), 1)
    roc_panel = _Panel(0, 1)
    risk_panel = _Panel(_PANEL_SIZE + _PANEL_GAP, next(limit for limit in _RISK_LIMITS if limit >= max_risk))
    slope = predictions.calibration_slope
    risk_title = "Calibration" if slope is None else f"Calibration: slope {slope:.2f}"
    elements = [
        *roc_panel.render_axes(
            f"ROC: AUC {predictions.auc:.3f}", "false positive rate", "true positive rate", palette
        ),
        *risk_panel.render_axes(risk_title, "predicted risk", "observed rate", palette),
    ]
    right, bottom = risk_panel.left + _PANEL_SIZE + 10, _PANEL_SIZE + 44
    styles = cycle([(color, dash) for dash in _DASHES for color in _COLORS])
    for (state, histogram), (color, dash) in zip(histograms.items(), styles, strict=False):
        curve, group = histogram.compute_roc_curve(), groups[state]
        stroke = f'fill="none" stroke="{color}" stroke-width="1.8" stroke-dasharray="{dash}"'
        points = risk_panel.to_pixels(group.predicted, group.observed)
        elements += [
            _render_line(roc_panel.to_pixels(curve.false_positive_rate, curve.true_positive_rate), stroke),
            _render_line(points, stroke),
        ]
        lows, highs = (
            risk_panel.to_pixels(group.predicted, bound)[:, 1] for bound in (group.low, group.high)
        )
        for (x, y), low, high in zip(points, lows, highs, strict=True):
            elements.append(f'<path d="M{x},{low}V{high}" stroke="{color}" opacity="0.6"/>')
            elements.append(render_circle((x, y), 3, color))
        bottom, label = bottom + _KEY_LINE_HEIGHT, f"{predictions.target} = {state}: AUC {curve.area:.3f}"
        right = max(right, 28 + measure_text(label, _FONT_SIZE))
        elements.append(f'<path d="M0,{bottom - 4}h22" {stroke}/>')
        elements.append(render_text(28, bottom, label, palette.text, _FONT_SIZE))
    subject = f"{evaluation.folds}-fold cross-validation" if evaluation.folds else "A fitted network"
    legend = f"{subject} on {predictions.cases:,.0f} cases. Points are deciles of risk, with 95% intervals."
    alt_text = heading or f"ROC and calibration of the predictions of {predictions.target}"
    bounds = BoundingBox(-_AXIS_MARGIN, -24, right, bottom)
    return build_document(elements, bounds, palette, alt_text=alt_text, heading=heading, legend=[legend])


def _render_line(points: FloatArray, attributes: str) -> str:
    """Render a polyline with at most one point in each pixel, so that its size is bounded."""
    is_new_pixel = np.diff(np.floor(points), axis=0, prepend=np.inf).any(axis=1)
    coordinates = " ".join(f"{x},{y}" for x, y in points[is_new_pixel].tolist())
    return f'<polyline points="{coordinates}" {attributes}/>'
