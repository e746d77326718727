"""Colors, and the styling that a user adds to a picture: strengths, labels and colors of arcs and nodes."""

from collections.abc import Iterable, Mapping
from math import inf
from typing import Any, NamedTuple

from sepset._utils.validation import validate_number
from sepset.analysis.arc_influence import ArcInfluence, ArcInfluences
from sepset.drawing.cards import NodeCard
from sepset.errors import ModelError
from sepset.graph.names import Arc
from sepset.learning.structure.bootstrap import ArcStrength, ArcStrengths

type Strengths = ArcStrengths | ArcInfluences | Mapping[Arc, float]

_LUMA_WEIGHTS, _MIN_LIGHT_LUMA = (0.299, 0.587, 0.114), 140


class Palette(NamedTuple):
    """The colors of a theme."""

    background: str
    card: str
    header: str
    border: str
    text: str
    muted_text: str
    arc: str
    track: str  # the unfilled part of a probability bar
    bar: str
    finding: str
    finding_header: str
    decision_header: str
    utility_header: str

    def get_header_color(self, card: NodeCard) -> str:
        if card.color or card.finding:
            return card.color or self.finding_header
        return {"decision": self.decision_header, "utility": self.utility_header}.get(card.shape, self.header)


THEMES = {
    "light": Palette(
        background="#ffffff", card="#ffffff", header="#f0f2f7", border="#b4bbc9", text="#1b2030",
        muted_text="#5c6578", arc="#7d879b", track="#e1e4ea", bar="#5578e6", finding="#96590a",
        finding_header="#fdf2dd", decision_header="#f1e6fa", utility_header="#dff2e6",
    ),
    "dark": Palette(
        background="#121419", card="#1c1f26", header="#252932", border="#565e6f", text="#e7e9ef",
        muted_text="#a0a8b8", arc="#838da0", track="#363c48", bar="#7494f5", finding="#f0b45a",
        finding_header="#382d1b", decision_header="#362a48", utility_header="#1e3a2c",
    ),
}  # fmt: skip


def parse_color(color: object, context: str) -> str:
    """Return a CSS color name or a hexadecimal color as "#rrggbb". `context` starts the error message."""
    import webcolors

    try:
        text = str(color)
        return str(webcolors.normalize_hex(text) if text.startswith("#") else webcolors.name_to_hex(text))
    except ValueError:
        raise ModelError(
            f'{context} must be a CSS color name such as "tomato", or "#rrggbb", but got {color!r}.'
        ) from None


def select_text_color(background: str) -> str:
    """Return a dark or a light color, whichever is legible on the "#rrggbb" `background`."""
    channels = bytes.fromhex(background[1:])
    luma = sum(weight * channel for weight, channel in zip(_LUMA_WEIGHTS, channels, strict=True))
    return THEMES["light"].text if luma >= _MIN_LIGHT_LUMA else "#ffffff"


def read_strengths(strengths: Strengths) -> tuple[dict[Arc, float], str]:
    """Return the strength of each arc, and a description of the measure for the legend."""
    if isinstance(strengths, Mapping):
        values = {
            arc: validate_number(value, f"strengths[{arc!r}]", -inf, inf, "()", error_type=ModelError)
            for arc, value in strengths.items()
        }
        return values, ""
    arcs: Iterable[ArcStrength | ArcInfluence] = strengths
    values = {(arc.parent, arc.child): arc.strength for arc in arcs}
    if isinstance(strengths, ArcInfluences):
        description = "strength of influence, from 0 to 1: how far the parent moves the child's distribution"
    else:
        description = (
            f"bootstrap support: the fraction of {strengths.resamples:,} resamples in which the two "
            "variables are adjacent"
        )
    return {(child, parent): value for (parent, child), value in values.items()} | values, description


def validate_style_mapping(mapping: Any, argument: str) -> Mapping[Any, Any]:
    """Return the dict or pandas series `mapping` as a mapping, which is empty for None."""
    if mapping is not None and not hasattr(mapping, "items"):
        raise ModelError(f"{argument} must be a dict, but got {mapping!r}.")
    return {} if mapping is None else dict(mapping.items())
