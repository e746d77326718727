"""The options that several commands share: models, sizes, output paths and lists of names.

A name may contain `,` or `=`, so the known names determine where an argument is split.
"""

import errno
import os
import re
import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeIs

from cyclopts import Group, Parameter, Token

import sepset as ss
from sepset.cli.console import STANDARD_STREAM, UsageError, translate_format_errors
from sepset.errors import EvidenceError, FormatError, format_names, suggest_choices
from sepset.formats import AnyModel, load_any, registry
from sepset.formats.files import MAX_BYTES, is_input_file

_SIZE_PREFIXES = "kmgt"
_SIZE_PATTERN = rf"\s*((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{{1,2}})?)\s*(?:([{_SIZE_PREFIXES}])(i?))?b?\s*"


def _parse_integer(_: object, tokens: Sequence[Token]) -> int:
    """Parse a non-negative integer. Accept 1e6, and reject 2.5, which Cyclopts would round."""
    match = re.fullmatch(r"([0-9]{1,80})(?:[eE]([0-9]{1,2}))?", tokens[0].value.replace("_", ""))
    if not match:
        raise ValueError("Expected a non-negative integer.")
    return int(match[1] + "0" * int(match[2] or 0))


def _validate_nonempty_path(_: object, path: str) -> None:
    if not path:
        raise ValueError("Give a file's name, or - for standard output.")


INTEGER = Parameter(metavar="N", converter=_parse_integer)
Output = Annotated[str, Parameter(metavar="FILE", validator=_validate_nonempty_path)]
Model = Annotated[str, Parameter(help="A model file, an example's name, or - for standard input.")]
AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON, at full precision.")]
MemoryLimit = Annotated[
    float | None,
    Parameter(
        metavar="SIZE",
        converter=lambda _, tokens: parse_byte_count(tokens[0].value),
        help="Reject a job that needs more memory than this, such as 2GB. Default: half of the free memory.",
    ),
]


def parse_byte_count(size: str | None) -> float | None:
    """Return the number of bytes in a `size` such as 2GB, 512MiB or 1e9."""
    if size is None:
        return None
    match = re.fullmatch(_SIZE_PATTERN, size.lower(), re.ASCII)
    if not match or not 0 < float(match[1]) < 1e100:
        raise UsageError(f"{size!r} is not a size above zero, such as 500MB or 2GB.")
    number, prefix, is_binary = match.groups()
    exponent = _SIZE_PREFIXES.index(prefix) + 1 if prefix else 0
    return float(number) * (1024.0 if is_binary else 1000.0) ** exponent


@Parameter(name="*", group=Group("Reading the model", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class ModelInput:
    format: Annotated[
        str | None,
        Parameter(
            name="--from",
            metavar="FORMAT",
            help=f"{', '.join(registry.READABLE_FORMATS)}. Default: detected.",
        ),
    ] = None
    encoding: Annotated[
        str | None, Parameter(metavar="NAME", help="The encoding, if it is neither Unicode nor Latin-1.")
    ] = None
    max_bytes: Annotated[
        str | None, Parameter(metavar="SIZE", help="The maximum size of the file after decompression.")
    ] = None

    def parse_max_bytes(self) -> int:
        return int(parse_byte_count(self.max_bytes) or MAX_BYTES)

    def load_network(self, model: str) -> ss.Network[Any]:
        """Load `model`, and raise `FormatError` if it is a dynamic network or an influence diagram."""
        if not isinstance(net := self.load_model(model), ss.Network):
            raise FormatError(
                f"{model} is a dynamic network. Use 'sepset track', or make an ordinary network of it with "
                "'sepset convert --unroll'."
            )
        return net

    def load_model(self, model: str) -> ss.Network[Any] | ss.DynamicNetwork:
        """Load `model`, and raise `FormatError` if it is an influence diagram."""
        if is_diagram(net := self.load_any_model(model)):
            raise FormatError(
                f"{model} is an influence diagram. Use 'sepset solve', whose -o saves the network that "
                "follows the best strategy."
            )
        return net

    def load_any_model(self, model: str, recall: ss.Recall | None = None) -> AnyModel:
        """Load `model` from a file, standard input or the examples. A file takes precedence.

        `recall` replaces that of an influence diagram.
        """
        max_bytes = self.parse_max_bytes()
        if model != STANDARD_STREAM and not os.path.isfile(model):
            if model in ss.examples.DIAGRAM_EXAMPLES:
                diagram = ss.load_example_diagram(model)
                return diagram.replace(recall=recall or diagram.recall)
            if model in ss.examples.ALL_EXAMPLES:
                return ss.examples.load_any_example(model)
            if not os.path.lexists(model) and not os.path.dirname(model):
                examples = suggest_choices(model, ss.examples.ALL_EXAMPLES)
                raise FormatError(f"There is no file {model!r}, and no example of that name. {examples}")
        with translate_format_errors(format="--from", encoding="--encoding", max_bytes="--max-bytes"):
            file = sys.stdin.buffer if model == STANDARD_STREAM else model
            try:
                return load_any(file, self.format, self.encoding, max_bytes, recall)
            except FormatError as error:
                from sepset.workbench.storage import is_data_table_name

                if self.format is None and is_data_table_name(model):
                    error.args = (f"{error} If it is a data table, 'sepset learn' makes a model of it.",)
                raise


DEFAULT_MODEL_INPUT = ModelInput()


def is_diagram(model: object) -> TypeIs[ss.InfluenceDiagram]:
    """Return whether `model` is an influence diagram, without importing the solver."""
    return hasattr(model, "optimize_strategy")


Names = Annotated[tuple[str, ...], Parameter(metavar="A,B,...", allow_leading_hyphen=True)]


def parse_variable_names(known_names: Container[str], arguments: Iterable[str]) -> list[str]:
    """Return the names in `arguments`. An argument that is not a known name is split at commas."""
    return [name for text in arguments for name in _split_names(known_names, text)]


def _split_names(known_names: Container[str], text: str) -> Iterator[str]:
    for part in [text] if text in known_names else text.split(","):
        yield part if part in known_names else part.strip()


def split_commas(text: str) -> list[str]:
    """Split a list of names for which no known names are available."""
    return [part.strip() for part in text.split(",")]


def collect_assignments[T](pairs: Iterable[tuple[str, T]], option: str) -> dict[str, T]:
    """Return the values of a repeated `option` by name, and reject two different values for one name."""
    values: dict[str, T] = {}
    for name, value in pairs:
        if values.setdefault(name, value) != value:
            subject = f" for {name!r}" if name else ""
            raise UsageError(f"{option} is given twice{subject}, with different values. Keep one.")
    return values


def list_assignment_splits(text: str) -> list[tuple[str, str]]:
    """Return each way to split `text` as NAME=VALUE, the shortest name first."""
    return [(text[: sign.start()], text[sign.end() :]) for sign in re.finditer("=", text)]


def split_assignments(known_names: Container[str], text: str) -> list[str]:
    """Split `A=x,y,B=z` into `A=x,y` and `B=z`: only at a comma before an assignment or comparison."""

    def is_assignment(candidate: str) -> bool:
        names = (candidate[: sign.start()] for sign in re.finditer("[=<>]", candidate))
        return any(name in known_names or name.strip() in known_names for name in names)

    first, *rest = text.split(",")
    assignments = [first]
    for part in rest:
        if is_assignment(part) and is_assignment(assignments[-1]):
            assignments.append(part)
        else:
            assignments[-1] += f",{part}"
    return assignments


def parse_costs(known_names: Container[str], texts: Iterable[str]) -> dict[str, float] | None:
    """Parse the NAME=NUMBER arguments of --cost, or return None if there are none."""
    pairs = []
    for text in texts:
        name, sign, number = text.rpartition("=")
        try:
            pairs.append((name if name in known_names else name.strip(), float(number if sign else "")))
        except ValueError:
            raise EvidenceError(f"A cost is written NAME=NUMBER, as in XRay=50, not {text!r}.") from None
    return collect_assignments(pairs, "--cost") or None


Top = Annotated[
    int | None,
    INTEGER,
    Parameter(help="The number of rows to print, or 0 for all. Default: 20, or all in JSON."),
]


ModelOutput = Annotated[
    str | None, Parameter(alias="-o", metavar="FILE", help="The file to save the model in. JSON is lossless.")
]


def validate_output_path(output: str, *inputs: str) -> None:
    """Reject an `output` that is one of `inputs` or whose directory is missing, before a long job starts."""
    if is_input_file(output, inputs):
        raise UsageError(f"The output {output!r} is also an input. Give it another name.")
    if not os.path.isdir(os.path.dirname(output) or "."):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.path.dirname(output))


def validate_model_output_path(output: str | None, input_path: str) -> None:
    """Apply `validate_output_path`, and reject an extension that is not a writable model format."""
    if output is not None:
        validate_output_path(output, input_path)
        try:
            registry.select_output_format(None, output)
        except ss.FormatError:
            extensions = format_names(f".{name}" for name in registry.WRITABLE_FORMATS)
            raise UsageError(
                f"A model cannot be saved as {output!r}. End its name with one of {extensions}."
            ) from None
