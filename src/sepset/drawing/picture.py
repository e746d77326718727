"""`draw`, and the `Picture` that it returns, with its export to SVG, PNG, PDF and DOT."""

import os
from collections.abc import Mapping
from functools import cache, cached_property
from math import sqrt
from typing import Any, Literal

from sepset._utils.validation import validate_choice, validate_number
from sepset.analysis.arc_influence import ArcInfluences
from sepset.analysis.sensitivity import Tornado
from sepset.decision.diagram import InfluenceDiagram
from sepset.drawing.dot import render_dot
from sepset.drawing.evaluation_curves import render_evaluation, validate_evaluation
from sepset.drawing.scene import (
    BoundingBox,
    DrawOptions,
    Scene,
    build_dynamic_scene,
    build_graph_scene,
    build_network_scene,
)
from sepset.drawing.styles import THEMES, validate_style_mapping
from sepset.drawing.svg import FONTS, SvgDocument, build_document, render_scene, render_text, render_tornado
from sepset.errors import FormatError, ModelError, TooLarge
from sepset.graph import Dag
from sepset.graph.names import Arc
from sepset.graph.pag import Pag
from sepset.graph.pdag import Pdag
from sepset.learning.evaluation.result import Evaluation
from sepset.learning.structure.bootstrap import ArcStrengths
from sepset.network import Network
from sepset.network.evidence import Evidence
from sepset.results import Marginals
from sepset.temporal.dynamic_network import DynamicNetwork

type PictureFormat = Literal["svg", "png", "pdf", "dot"]
type Theme = Literal["light", "dark"]

_FORMATS: dict[str, PictureFormat] = {"svg": "svg", "png": "png", "pdf": "pdf", "dot": "dot", "gv": "dot"}
_MAX_PIXELS, _DEFAULT_MAX_PIXELS = 80_000_000, 25_000_000
_DEFAULT_SCALE, _MIN_LEGIBLE_SCALE = 2.0, 0.6
# Without this, resvg falls back on the first font that has the characters, whatever its style and weight.
_CJK_STYLE = f".cjk {{ font-family: 'Noto Sans CJK SC', 'PingFang SC', 'Microsoft YaHei', {FONTS} }}"
# A page of the image's size. The SVG is passed as data, so none of its text is parsed as Typst markup.
_PDF_TEMPLATE = b"""#set document(date: none)
#set page(width: auto, height: auto, margin: 0pt)
#image(bytes(sys.inputs.svg), format: "svg", width: float(sys.inputs.width) * 0.75pt)
"""


class Picture:
    """The result of `draw`. A notebook displays it, and `save` writes it to a file.

    Attributes:
        size: The width and height of the SVG, in pixels.

    Example:
        >>> picture = ss.draw(ss.Dag([("Rain", "Wet")]))
        >>> width, height = picture.size
        >>> height > width
        True
    """

    def __init__(self, subject: Scene | Tornado | Evaluation, title: str, theme: Theme) -> None:
        self._subject, self._title, self._palette = subject, title, THEMES[theme]

    @cached_property
    def _document(self) -> SvgDocument:
        if isinstance(self._subject, Tornado):
            return render_tornado(self._subject, self._palette, self._title)
        if isinstance(self._subject, Evaluation):
            return render_evaluation(self._subject, self._palette, self._title)
        return render_scene(self._subject, self._palette, self._title)

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the SVG, in pixels."""
        return self._document.width, self._document.height

    def to_svg(self) -> str:
        """Render the picture as SVG.

        Returns:
            A standalone SVG document without scripts or style sheets, which can be embedded in HTML.

        Example:
            >>> ss.draw(ss.Dag([("Rain", "Wet")])).to_svg()[:4]
            '<svg'
        """
        return self._document.svg

    def to_png(self, scale: float | None = None) -> bytes:
        """Render the picture as PNG, with the fonts installed on this machine.

        Args:
            scale: PNG pixels for each SVG pixel. The default is 2, or less for a very large picture.

        Returns:
            The contents of a PNG file.

        Raises:
            FormatError: If `scale` is not a positive number, or no font is installed.
            TooLarge: If the image would have more than 80 million pixels.

        Example:
            >>> ss.draw(ss.Dag([("Rain", "Wet")])).to_png(scale=1)[1:4]
            b'PNG'
        """
        width, height = self.size
        if scale is None:
            scale = min(_DEFAULT_SCALE, max(sqrt(_DEFAULT_MAX_PIXELS / (width * height)), _MIN_LEGIBLE_SCALE))
        scale = validate_number(scale, "scale", error_type=FormatError)
        if scale > (max_scale := sqrt(_MAX_PIXELS / (width * height))):
            raise TooLarge(
                f"At scale {scale:g} the PNG would be {scale * width:,.0f} by {scale * height:,.0f} pixels, "
                f"and the limit is {_MAX_PIXELS:,} in total. Save it as SVG, or pass "
                f"scale={0.95 * max_scale:.2g}."
            )
        if not _has_fonts():
            raise FormatError(
                "This machine has no font for the text of a PNG. Install one, such as DejaVu Sans or "
                "Liberation Sans, or save the picture as SVG."
            )
        return _render_pixels(self._document, max(scale, 1 / min(width, height)))

    def to_pdf(self) -> bytes:
        """Render the picture as a vector PDF of one page of its own size, with its fonts embedded.

        Returns:
            The contents of a PDF file.

        Raises:
            FormatError: If the extra `sepset[pdf]` is not installed.

        Example:
            >>> ss.draw(ss.Dag([("Rain", "Wet")])).to_pdf()[:4]
            b'%PDF'
        """
        try:
            import typst
        except ImportError:
            raise FormatError(
                "PDF output needs the typst package: pip install 'sepset[pdf]'. Or save the picture as SVG."
            ) from None
        inputs = {"svg": self.to_svg(), "width": str(self.size[0])}
        pdf: Any = typst.compile(_PDF_TEMPLATE, format="pdf", sys_inputs=inputs)
        return bytes(pdf)

    def to_dot(self) -> str:
        """Render the picture in Graphviz's DOT language.

        Returns:
            DOT source. `dot` computes a new layout for it, and `neato -n` keeps this picture's positions.

        Raises:
            FormatError: If the picture is a tornado diagram or an evaluation.

        Example:
            >>> '"Rain" -> "Wet"' in ss.draw(ss.Dag([("Rain", "Wet")])).to_dot()
            True
        """
        if not isinstance(self._subject, Scene):
            raise FormatError(
                "DOT describes graphs. Save a tornado diagram or an evaluation as SVG, PNG or PDF."
            )
        return render_dot(self._subject, self._palette, self._title)

    def save(
        self, path: str | os.PathLike[str], format: PictureFormat | None = None, *, scale: float | None = None
    ) -> None:
        """Write the picture to a file atomically: after an error, an existing file is unchanged.

        Args:
            path: The file to write.
            format: "svg", "png", "pdf" or "dot". By default, the extension of `path`; .gv also means DOT.
            scale: As for `to_png`. Other formats ignore it.

        Raises:
            FormatError: If the format is unknown or cannot represent this picture.
            TooLarge: If a PNG would have more than 80 million pixels.

        Example:
            >>> ss.draw(ss.example("asia")).save("asia.svg")
        """
        from sepset.formats.files import write_bytes

        write_bytes(os.fspath(path), [self._encode(resolve_picture_format(path, format), scale)])

    def _encode(self, format: PictureFormat, scale: float | None) -> bytes:
        if format in ("svg", "dot"):
            return (self.to_svg() if format == "svg" else self.to_dot()).encode()
        return self.to_png(scale) if format == "png" else self.to_pdf()

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def __repr__(self) -> str:
        return "<Picture, {:,} by {:,} pixels>".format(*self.size)


def resolve_picture_format(path: str | os.PathLike[str], format: str | None = None) -> PictureFormat:
    """Return `format` or, by default, the format that the extension of `path` names."""
    extension = (format or os.path.splitext(path)[1].removeprefix(".")).lower()
    if extension not in _FORMATS:
        subject = f"the format {format!r}" if format else repr(os.fspath(path))
        raise FormatError(f"A picture is saved as .svg, .png, .pdf or .dot, and {subject} is none of those.")
    return _FORMATS[extension]


def _render_pixels(document: SvgDocument, scale: float) -> bytes:
    import resvg_py

    return resvg_py.svg_to_bytes(svg_string=document.svg, zoom=scale, style_sheet=_CJK_STYLE)


@cache
def _has_fonts() -> bool:
    """Test whether a letter changes the rendered image. Without a font, resvg silently omits all text."""
    palette, bounds = THEMES["light"], BoundingBox(0, 0, 1, 1)
    blank, letter = (
        build_document([render_text(0, 0, text, palette.text)], bounds, palette) for text in ("", "A")
    )
    return _render_pixels(blank, 1.0) != _render_pixels(letter, 1.0)


def draw(
    model: Network[Any] | InfluenceDiagram | DynamicNetwork | Dag | Pdag | Pag | Tornado | Evaluation,
    evidence: Evidence | None = None,
    *,
    do: Evidence | None = None,
    posteriors: bool | Marginals | None = None,
    strengths: bool | ArcStrengths | ArcInfluences | Mapping[Arc, float] = False,
    arc_labels: bool | Mapping[Arc, str | float] = False,
    arc_colors: Mapping[Arc, str] | None = None,
    node_colors: Mapping[str, str] | None = None,
    titles: bool = True,
    title: str = "",
    caption: str = "",
    theme: Theme = "light",
) -> Picture:
    """Draw a network, an influence diagram, a graph, a dynamic network, a tornado or an evaluation.

    Args:
        model: A `Network`, `InfluenceDiagram`, `DynamicNetwork`, `Dag`, `Pdag` or `Pag`; the `tornado()`
            of a sensitivity analysis; or an `Evaluation`, for its ROC and calibration curves.
        evidence: The findings to mark and condition on. For a dynamic network, each names a time step, as in
            `{"Rain[1]": "yes"}`.
        do: Interventions, as for `Network.do`.
        posteriors: Whether to show probability bars, density curves and expected utilities; by default, only
            with `evidence` or `do`. Or precomputed `Marginals` to show, such as those of a few variables.
        strengths: Whether an arc's width shows the parent's influence on the child, by `arc_influences`. Or
            the result of `arc_influences` or `bootstrap`, or a number for each `(parent, child)`. The
            widest arc stands for a magnitude of 1, or for the largest one if that is more.
        arc_labels: Whether each arc shows its strength as a number, which implies `strengths=True` unless
            others are given. Or a string or a number for each `(parent, child)`.
        arc_colors: A CSS color name or "#rrggbb" for each `(parent, child)`.
        node_colors: Such a color for each variable.
        titles: Whether variables and states that have titles show them in place of their names.
        title: A heading above the picture.
        caption: Text below the picture, after the legend.
        theme: "light" or "dark".

    Returns:
        A `Picture`, which a notebook displays and `Picture.save` writes as SVG, PNG, PDF or DOT.

    Raises:
        ModelError: If `model` cannot be drawn, or an option is invalid or does not apply to it.
        EvidenceError: If `evidence`, `do` or `posteriors` does not match the network.
        TooLarge: If there are more than 5,000 variables or 25,000 arcs.

    Example:
        >>> picture = ss.draw(ss.example("student"), {"Grade": "C", "SAT": "high"})
        >>> "57.8%" in picture.to_svg()  # P(Intelligence = high | evidence)
        True
    """
    validate_choice(theme, "theme", THEMES, ModelError)
    if posteriors is None:
        posteriors = evidence is not None or do is not None
    if not isinstance(posteriors, bool | Marginals):
        raise ModelError(f"posteriors must be a bool or the result of net.marginals, but got {posteriors!r}.")
    if not isinstance(strengths, bool | ArcStrengths | ArcInfluences):
        if not hasattr(strengths, "items"):
            raise ModelError(
                f"strengths must be a bool, the result of ss.bootstrap or a dict, but got {strengths!r}."
            )
        strengths = validate_style_mapping(strengths, "strengths")
    options = DrawOptions(
        evidence,
        do,
        posteriors,
        True if strengths is False and arc_labels is True else strengths,
        titles,
        arc_labels if isinstance(arc_labels, bool) else validate_style_mapping(arc_labels, "arc_labels"),
        validate_style_mapping(arc_colors, "arc_colors"),
        validate_style_mapping(node_colors, "node_colors"),
        str(caption),
    )
    subject: Scene | Tornado | Evaluation
    match model:
        case Network() | InfluenceDiagram():
            subject = build_network_scene(model, options)
        case DynamicNetwork():
            subject = build_dynamic_scene(model, options)
        case Dag() | Pdag() | Pag():
            subject = build_graph_scene(model, options)
        case Tornado() if options == DrawOptions():
            subject = model
        case Tornado():
            raise ModelError(
                "A tornado diagram takes only title= and theme=. Pass evidence to ss.sensitivity."
            )
        case Evaluation() if options == DrawOptions():
            validate_evaluation(subject := model)
        case Evaluation():
            raise ModelError("The curves of an evaluation take only title= and theme=.")
        case _:
            raise ModelError(
                f"model must be a network, a graph, an evaluation or a sensitivity's tornado(), but got a "
                f"{type(model).__name__}. For a file, use ss.load first."
            )
    return Picture(subject, str(title), theme)
