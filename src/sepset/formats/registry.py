"""Select a format from an argument, a file extension or the content, and import its module on first use."""

import re
from collections.abc import Callable, Iterable
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import sepset as ss
from sepset.errors import FormatError, format_names, suggest_choices
from sepset.model import Node
from sepset.model.base_node import BaseNode
from sepset.network import Network
from sepset.network.definition import NetworkDefinition


class ParsedFile(Protocol):
    """The result of a format's `read`. `notes` is complete once `build_network` has returned."""

    @property
    def notes(self) -> list[str]: ...

    def build_network(self) -> Network: ...


# An alias is evaluated lazily. `NamedTuple` would evaluate the annotation, and import `sepset.temporal`.
type _DynamicNetworkFactory = Callable[[], ss.DynamicNetwork]
type _DiagramFactory = Callable[[ss.Recall | None], ss.InfluenceDiagram]

READABLE_FORMATS = ("bif", "xmlbif", "net", "xdsl", "dne", "dsc", "uai", "erg", "json", "xlsx")
WRITABLE_TEXT_FORMATS = ("json", "bif", "xmlbif", "net", "xdsl", "uai")
WRITABLE_FORMATS = (*WRITABLE_TEXT_FORMATS, "xlsx")

_DYNAMIC_FORMATS = ("json", "xdsl")
_DIAGRAM_NODE_TYPES = ("DecisionNode", "UtilityNode", "EquationUtilityNode")
# The node classes, other than `Node`, that a writer accepts. JSON accepts all.
_WRITABLE_NODE_TYPES = {
    "net": ("GaussianNode", *_DIAGRAM_NODE_TYPES),
    "xdsl": ("GaussianNode", "EquationNode", *_DIAGRAM_NODE_TYPES),
}
_MODULE_NAMES = {"net": "hugin_net", "dne": "netica_dne", "erg": "ergo"}  # where they differ from the format
_FORMAT_BY_EXTENSION = {name: name for name in READABLE_FORMATS} | {
    "xml": "xmlbif",
    "bifxml": "xmlbif",
    "xbif": "xmlbif",
    "hugin": "net",
    "oobn": "net",
    "dnet": "dne",
    "ergo": "erg",
}
_DIALECTS = ("uai-agrum", "uai-standard", "xdsl-agrum", "xdsl-standard")
_ERROR_BY_UNREADABLE_EXTENSION = {
    "neta": "Netica's binary format cannot be read. Save the network from Netica as .dne.",
    "hkb": "Hugin's binary format cannot be read. Save the network from Hugin as .net.",
    "dsl": "GeNIe's old DSL format cannot be read. Save the network from GeNIe as .xdsl.",
}
# Tried in order on the first `_DETECTION_LENGTH` characters, if the extension does not determine the format.
_SIGNATURES = {
    "json": r"\A\s*\{",
    "dne": r"^[ \t]*bnet\s+\w",
    "dsc": r"^[ \t]*(belief|diagnostic|trouble)\s+network\b",
    "bif": r"^[ \t]*(network|variable)\b[^{\n]*\s?\{",
    "net": r"^[ \t]*(net|class[ \t]+\w+|(((discrete|continuous)[ \t]+)?node|decision|utility)[ \t]+\w+)\s*\{",
    "uai": r"^[ \t]*(BAYES|MARKOV)\b",
    "erg": r"/\*\s*Probabilities\s*\*/",
}
_DETECTION_LENGTH = 1 << 16


class ParsedDynamicNetwork(NamedTuple):
    """A `ParsedFile` that holds a dynamic network."""

    reason: str  # the syntax that marks the file as dynamic, for the error message
    notes: list[str]
    build_dynamic_network: _DynamicNetworkFactory

    def build_network(self) -> Network:
        raise FormatError(f"{self.reason}, so this is a dynamic network. Read it with load_dynamic.")


class ParsedDiagram(NamedTuple):
    """A `ParsedFile` that holds an influence diagram."""

    reason: str  # the syntax that marks the file as a diagram, for the error message
    notes: list[str]
    build_diagram: _DiagramFactory  # takes the recall, or None for that of the file

    def build_network(self) -> Network:
        raise FormatError(f"{self.reason}, so this is an influence diagram. Read it with load_diagram.")


def check_extension(name: str) -> None:
    """Raise `FormatError` if the extension of `name` belongs to a known format that has no reader."""
    if message := _ERROR_BY_UNREADABLE_EXTENSION.get(_get_extension(name)):
        raise FormatError(message)


def parse_content(content: str | bytes, format: str | None, name: str, max_bytes: int) -> ParsedFile:
    """Parse `content` as `format`, or else as the format detected from it and the file's `name`.

    Bytes are a workbook, which may unpack to at most `max_bytes`.
    """
    if isinstance(content, bytes):
        if format is not None and _normalize_format(format.partition("-")[0]) != "xlsx":
            raise FormatError(f"The file is a workbook or a ZIP archive, not {format.upper()} text.")
        parsed_file: ParsedFile = import_format("xlsx").read(content, max_bytes)
    elif format in _DIALECTS:
        format, _, dialect = format.partition("-")
        parsed_file = import_format(format).read(content, dialect)
    else:
        format = _detect_format(name, content) if format is None else _normalize_format(format)
        if format == "xlsx":
            raise FormatError("The file is text, not a workbook. If it is a model, pass format=.")
        parsed_file = import_format(format).read(content)
    return parsed_file


def select_output_format(format: str | None, name: str) -> str:
    """Return the member of `WRITABLE_FORMATS` given by `format`, or else by the extension of `name`."""
    selected = _FORMAT_BY_EXTENSION.get(_get_extension(name)) if format is None else _normalize_format(format)
    if selected not in WRITABLE_FORMATS:
        cause = (
            f"{selected.upper()} files can only be read" if selected else f"The name {name!r} gives no format"
        )
        raise FormatError(
            f"{cause}. Use one of these as the extension or as format=: {format_names(WRITABLE_FORMATS)}."
        )
    return selected


def list_output_formats(model: NetworkDefinition[Any] | ss.DynamicNetwork) -> list[str]:
    """List the members of `WRITABLE_FORMATS` that can hold this kind of model, and each of its nodes."""
    node_types = {type(node).__name__ for node in model.nodes if not isinstance(node, Node)}
    return [
        format
        for format in (WRITABLE_FORMATS if isinstance(model, NetworkDefinition) else _DYNAMIC_FORMATS)
        if format == "json" or node_types.issubset(_WRITABLE_NODE_TYPES.get(format, ()))
    ]


def check_node_types(nodes: Iterable[BaseNode], format: str) -> None:
    """Raise `FormatError` if `format` cannot hold one of `nodes`."""
    for node in () if format == "json" else nodes:
        node_type = type(node).__name__
        if not isinstance(node, Node) and node_type not in _WRITABLE_NODE_TYPES.get(format, ()):
            formats = ["json", *(name for name, types in _WRITABLE_NODE_TYPES.items() if node_type in types)]
            *others, last = map(str.upper, formats)
            choices = f"{', '.join(others)} or {last}" if others else last
            advice = "" if node_type in _DIAGRAM_NODE_TYPES else ", or call Network.discretize first"
            raise FormatError(
                f"{format.upper()} cannot hold the {node_type} {node.name!r}. "
                f"Save the model as {choices}{advice}."
            )


def import_format(format: str) -> ModuleType:
    """Import the module of a member of `READABLE_FORMATS`."""
    return import_module(f"sepset.formats.{_MODULE_NAMES.get(format, format)}")


def _normalize_format(format: str) -> str:
    """Return the member of `READABLE_FORMATS` for a format or extension in any letter case."""
    format_name = _FORMAT_BY_EXTENSION.get(_get_extension(f".{format}"))
    if format_name is None:
        raise FormatError(f"Unknown format {format!r}. {suggest_choices(format, READABLE_FORMATS)}")
    return format_name


def _get_extension(name: str) -> str:
    _, dot, extension = name.lower().removesuffix(".gz").rpartition(".")
    return extension if dot else ""


def _detect_format(name: str, text: str) -> str:
    extension = _get_extension(name)
    if text[:256].lstrip()[:1] == "<":  # some tools, such as Weka, give XML files the extension .bif
        return "xdsl" if text.find("<smile", 0, _DETECTION_LENGTH) >= 0 else "xmlbif"
    if extension in _FORMAT_BY_EXTENSION and extension != "xml":
        return _FORMAT_BY_EXTENSION[extension]
    for format, signature in _SIGNATURES.items():
        if re.search(signature, text[:_DETECTION_LENGTH], re.MULTILINE):
            return format
    raise FormatError(
        f"This is not a model file of a known kind. "
        f"If it is one of {format_names(READABLE_FORMATS)}, pass format=."
    )
