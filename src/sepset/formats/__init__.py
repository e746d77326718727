"""Load and save model files: BIF, XMLBIF, Hugin NET, GeNIe XDSL, Netica DNE, MSBN DSC, UAI, Ergo, JSON, xlsx.

Each format has one module, which `registry` imports on first use. Its `read(text)` returns a
`registry.ParsedFile`. If the format is writable, its `write(network, notes)` yields chunks of text and
appends a note about anything that it omits. Notes reach the user as `SepsetWarning`. `xlsx` reads and
yields bytes instead of text.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import sepset as ss
from sepset._utils.files import get_file_name
from sepset._utils.garbage_collection import pause_garbage_collection
from sepset._utils.validation import validate_choice
from sepset._utils.warning_reports import warn_caller
from sepset.errors import FormatError, ModelError, TooLarge
from sepset.formats import files, registry
from sepset.formats.files import MAX_BYTES, File
from sepset.formats.registry import ParsedDiagram, ParsedDynamicNetwork, ParsedFile
from sepset.network import Network
from sepset.network.definition import NetworkDefinition

__all__ = ["load", "load_diagram", "load_dynamic", "load_evidence", "save"]

type AnyModel = Network[Any] | ss.DynamicNetwork | ss.InfluenceDiagram


def load(
    file: File, format: str | None = None, *, encoding: str | None = None, max_bytes: int = MAX_BYTES
) -> Network[Any]:
    """Read a network from a model file, which may be gzipped.

    Findings saved in the file are stored in `Network.cases`, and are not applied.

    Args:
        file: A path, or a file open for reading in text or binary mode.
        format: "bif", "xmlbif", "net", "xdsl", "dne", "dsc", "uai", "erg", "json" or "xlsx". By default it
            is detected from the extension, or else from the content. For XDSL or UAI written by aGrUM, append
            "-agrum" or "-standard" to select the parent order.
        encoding: The text encoding. By default, the one that the file declares, or else the detected one.
        max_bytes: The maximum size of the file after decompression.

    Returns:
        The network, with the annotations that the file holds.

    Raises:
        FormatError: If the file is malformed, exceeds `max_bytes`, or is not a Bayesian network. An
            influence diagram requires `load_diagram`, and a dynamic network `load_dynamic`.

    Warns:
        SepsetWarning: For each assumption made in reading, such as that a table holds weights.

    Example:
        >>> ss.save(ss.example("asia"), "asia.bif")
        >>> ss.load("asia.bif")["xray"].parents
        ('either',)
    """
    return _load(file, format, encoding, max_bytes, lambda parsed_file: parsed_file.build_network())


def load_diagram(
    file: File,
    format: str | None = None,
    *,
    recall: ss.Recall | None = None,
    encoding: str | None = None,
    max_bytes: int = MAX_BYTES,
) -> ss.InfluenceDiagram:
    """Read an influence diagram from a model file, which may be gzipped.

    A dynamic GeNIe model is unrolled for its number of slices, with names such as `Treat[0]`. Saved policies
    are not read.

    Args:
        file: A path, or a file open for reading in text or binary mode.
        format: "xdsl", "net", "dne", "xmlbif" or "json". By default it is detected as in `load`.
        recall: "perfect" or "limited". By default, the recall that sepset saved in the file, or else the one
            that the format's own tool assumes: perfect for XDSL and DNE, and limited for XMLBIF. NET is
            limited, unless UnBBayes or an early Hugin wrote the file.
        encoding: The text encoding. By default, the one that the file declares, or else the detected one.
        max_bytes: The maximum size of the file after decompression.

    Returns:
        The diagram, with the annotations that the file holds.

    Raises:
        FormatError: If the file is malformed, exceeds `max_bytes`, or has no decision or utility node.
        ModelError: If `recall` is unknown.

    Warns:
        SepsetWarning: For each assumption made in reading.

    Example:
        >>> bet = ss.DecisionNode("Bet", ["no", "yes"])
        >>> ss.save(ss.InfluenceDiagram([bet, ss.UtilityNode("Gain", [0, 5], ["Bet"])]), "bet.xdsl")
        >>> ss.load_diagram("bet.xdsl").decisions
        ('Bet',)
    """
    if recall is not None:
        validate_choice(recall, "recall", ("perfect", "limited"), ModelError)
    return _load(file, format, encoding, max_bytes, partial(_build_diagram, recall=recall))


def load_dynamic(
    file: File, format: str | None = None, *, encoding: str | None = None, max_bytes: int = MAX_BYTES
) -> ss.DynamicNetwork:
    """Read a dynamic Bayesian network or Markov chain from a model file, which may be gzipped.

    Args:
        file: A path, or a file open for reading in text or binary mode.
        format: "json", "xdsl" or "net". By default it is detected from the extension or the content.
        encoding: The text encoding. By default, the one that the file declares, or else the detected one.
        max_bytes: The maximum size of the file after decompression.

    Returns:
        The dynamic network, which is a `MarkovChain` if it was saved as one.

    Raises:
        FormatError: If the file is malformed, exceeds `max_bytes`, holds an ordinary network, or needs more
            than two time slices.

    Example:
        >>> chain = ss.MarkovChain(["dry", "wet"], [[0.9, 0.1], [0.5, 0.5]], "dry")
        >>> ss.save(chain, "weather.json")
        >>> ss.load_dynamic("weather.json") == chain
        True
    """
    return _load(file, format, encoding, max_bytes, _build_dynamic)


def load_any(
    file: File, format: str | None, encoding: str | None, max_bytes: int, recall: ss.Recall | None = None
) -> AnyModel:
    """Read whichever kind of model `file` holds. The arguments are those of `load_diagram`."""

    def build_model(parsed_file: ParsedFile) -> AnyModel:
        is_diagram = isinstance(parsed_file, ParsedDiagram)
        return _build_diagram(parsed_file, recall) if is_diagram else _build_any(parsed_file)

    return _load(file, format, encoding, max_bytes, build_model)


def load_evidence(file: File, network: Network) -> dict[str, str]:
    """Read a UAI or Ergo evidence file.

    Args:
        file: A path, or a file open for reading in text or binary mode.
        network: The network whose variables and states the file refers to by index.

    Returns:
        The observed state of each variable in the file, by name.

    Raises:
        FormatError: If the file is malformed, an index is out of range, or two findings conflict.

    Example:
        >>> import io
        >>> network = ss.Network([ss.Node("Rain", ["no", "yes"], [0.8, 0.2])])
        >>> ss.load_evidence(io.StringIO("1  0 1"), network)
        {'Rain': 'yes'}
    """
    from sepset.formats.uai import read_evidence

    try:
        return read_evidence(files.read_text(file, None, MAX_BYTES, []), network)
    except FormatError as error:
        raise FormatError(_add_file_name(get_file_name(file), error)) from None


def save(
    network: Network[Any] | ss.InfluenceDiagram | ss.DynamicNetwork, file: File, format: str | None = None
) -> None:
    """Write a network to a model file. The write is atomic: on failure, an existing file is unchanged.

    Args:
        network: The model to save. JSON holds any. NET and XDSL hold influence diagrams and Gaussian nodes,
            and XDSL also equation nodes and dynamic networks.
        file: A path, gzipped if it ends in `.gz`, or a file open for writing in text or binary mode.
        format: "json", "bif", "xmlbif", "net", "xdsl", "uai" or "xlsx". By default, that of the extension.

    Raises:
        FormatError: If the format is unknown, is read-only, or cannot hold this kind of network.
        TooLarge: If the format needs the full table of a gate with too many parents, or the tables do not
            fit in a workbook.

    Warns:
        SepsetWarning: For anything that is omitted because the format cannot hold it.

    Example:
        >>> network = ss.example("asia")
        >>> ss.save(network, "asia.xdsl.gz")
        >>> ss.load("asia.xdsl.gz") == network
        True
    """
    if not isinstance(network, NetworkDefinition) and not isinstance(network, ss.DynamicNetwork):
        raise TypeError(f"save takes the network and then the file, but got {type(network).__name__} first.")
    name = get_file_name(file)
    format = registry.select_output_format(format, name)
    if not isinstance(network, NetworkDefinition) and format not in registry.list_output_formats(network):
        raise FormatError(
            "A dynamic network can be saved only as JSON or XDSL. For another format, unroll it first."
        )
    registry.check_node_types(network.nodes, format)
    notes: list[str] = []
    write_chunks = files.write_binary if format == "xlsx" else files.write_text
    write_chunks(file, registry.import_format(format).write(network, notes))
    learning_data = {
        "the counts that an update needs": any(
            getattr(node, "counts", None) is not None for node in network.nodes
        ),
        "the report of how it was learned": network.report is not None,
        "the report of its discretization": getattr(network, "discretization", None) is not None,
    }
    if format != "json" and (omitted := [item for item, is_present in learning_data.items() if is_present]):
        notes.append(f"Only JSON holds everything, so this file leaves out {' and '.join(omitted)}.")
    for note in notes:
        warn_caller(_add_file_name(name, note))


def _load[Model](
    file: File, format: str | None, encoding: str | None, max_bytes: int, build: Callable[[ParsedFile], Model]
) -> Model:
    """Parse `file`, call `build` on the result, and issue the notes as warnings."""
    name = get_file_name(file)
    notes: list[str] = []
    try:
        if format is None:
            registry.check_extension(name)
        content = files.read_content(file, encoding, max_bytes, notes)
        with pause_garbage_collection():
            parsed_file = registry.parse_content(content, format, name, max_bytes)
            model = build(parsed_file)
            notes += parsed_file.notes
            del parsed_file  # otherwise the next collection would scan it
    except (FormatError, ModelError, TooLarge) as error:
        raise FormatError(_add_file_name(name, error)) from None
    for note in notes:
        warn_caller(_add_file_name(name, note))
    return model


def _build_any(parsed_file: ParsedFile) -> Network | ss.DynamicNetwork:
    if isinstance(parsed_file, ParsedDynamicNetwork):
        return parsed_file.build_dynamic_network()
    return parsed_file.build_network()


def _build_diagram(parsed_file: ParsedFile, recall: ss.Recall | None) -> ss.InfluenceDiagram:
    if isinstance(parsed_file, ParsedDiagram):
        return parsed_file.build_diagram(recall)
    reader = "load" if isinstance(_build_any(parsed_file), Network) else "load_dynamic"
    raise FormatError(f"The file has no decision or utility node. Read it with {reader}.")


def _build_dynamic(parsed_file: ParsedFile) -> ss.DynamicNetwork:
    if isinstance(model := _build_any(parsed_file), Network):
        raise FormatError("This is an ordinary network, with no time slices. Read it with load.")
    return model


def _add_file_name(name: str, message: object) -> str:
    return f"{name}: {message}" if name else str(message)
