"""The model files that the workbench saves and reloads, and the serialisation of networks."""

import gzip
import hashlib
import io
import ntpath
import os
import re
from collections.abc import Collection
from pathlib import Path

from sepset._utils.warning_reports import collect_warnings
from sepset.errors import FormatError, SepsetError, format_names
from sepset.formats import AnyModel, files, load_any, registry, save
from sepset.workbench.errors import ConflictError, RequestError

_REWRITE_LOSS = "The file is rewritten without any colours, fonts, submodels or comments from another tool."
_DATA_TABLE_EXTENSION = re.compile(r"(?i)\.(csv|tsv|tab|txt|dat|data|xls[xmb]?|ods|parquet|pq)(\.gz)?$")
_MAX_FILE_NAME_BYTES = 200
_FILE_NAME_PATTERN = re.compile(r'[^./\\:*?"<>|][^/\\:*?"<>|]*')


def serialize_network(network: AnyModel, format: str) -> tuple[str, list[str]]:
    """Return the text of a model file, and a message for each thing that `format` cannot represent."""
    stream = io.StringIO()
    with collect_warnings() as losses:
        save(network, stream, format)
    return stream.getvalue(), losses


def serialize_workbook(network: AnyModel) -> tuple[bytes, list[str]]:
    """Return the content of an .xlsx file, and a message for each thing that it cannot represent."""
    stream = io.BytesIO()
    with collect_warnings() as losses:
        save(network, stream, "xlsx")
    return stream.getvalue(), losses


def get_file_stem(path: str) -> str:
    """Return the file's name without its directory, its extension or a `.gz` suffix."""
    return Path(path.removesuffix(".gz")).stem


def is_data_table_name(path: str) -> bool:
    """Return whether `path` has the extension of a data table."""
    return bool(_DATA_TABLE_EXTENSION.search(path))


def is_data_table(name: str, content: bytes) -> bool:
    """Return whether the file `name` has the extension of a data table, and is not a network's workbook."""
    if name.lower().endswith(".xlsx"):
        return not registry.import_format("xlsx").is_network_workbook(content, files.MAX_BYTES)
    return is_data_table_name(name)


def validate_file_name(name: str) -> str:
    """Return the format of a model file `name`. Raise unless it is a plain name without a directory."""
    is_plain = name.isprintable() and _FILE_NAME_PATTERN.fullmatch(name) and not ntpath.isreserved(name)
    if not is_plain or len(name.encode()) > _MAX_FILE_NAME_BYTES:
        raise RequestError(
            f"Cannot save as {name!r}. Use a file name of at most {_MAX_FILE_NAME_BYTES} bytes without a "
            'directory, a leading dot, a device name or any of / \\ : * ? " < > |.'
        )
    if name.lower().endswith(".gz") or (format := _find_writable_format(name, None)) is None:
        extensions = format_names(f".{format}" for format in registry.WRITABLE_TEXT_FORMATS)
        raise RequestError(f"Cannot save as {name!r}. Its extension must be one of {extensions}.")
    return format


def is_written_by_sepset(network: AnyModel, name: str, content: bytes, format: str | None = None) -> bool:
    """Return whether sepset wrote the file `name`, whose positions are then in the canvas's scale.

    That holds for sepset's JSON, and for any other format if saving `network` reproduces `content`.
    """
    try:
        format = _find_writable_format(name, format)
        if format is None or format == "json" or not any(node.position for node in network.nodes):
            return format == "json"
        expected = serialize_network(network, format)[0].encode()
        with gzip.open(io.BytesIO(content)) if name.endswith(".gz") else io.BytesIO(content) as stream:
            return stream.read(len(expected) + 1) == expected
    except SepsetError, OSError:
        return False


def _find_writable_format(path: str, format: str | None) -> str | None:
    try:
        selected = registry.select_output_format(format, path)
        return selected if selected in registry.WRITABLE_TEXT_FORMATS else None
    except FormatError:
        return None


class ModelFile:
    """A model file, which may not exist yet.

    Attributes:
        format: The format in which it is written, or None if its format is read-only.
        fingerprint: The SHA-256 of its content when last read or written, or None if it did not exist.
    """

    def __init__(
        self,
        path: str,
        format: str | None = None,
        encoding: str | None = None,
        max_bytes: int = files.MAX_BYTES,
    ) -> None:
        self._input_format, self._encoding, self._max_bytes = format, encoding, max_bytes
        self.path = Path(path).absolute()
        self.format = _find_writable_format(path, format)
        self.fingerprint = self._compute_fingerprint()
        self._written_fingerprint: str | None = None
        self._accepted_losses: set[str] = set()

    @property
    def was_written(self) -> bool:
        return self._written_fingerprint is not None

    def is_written_by_sepset(self, network: AnyModel) -> bool:
        if self.fingerprint is None:
            return False
        return is_written_by_sepset(network, self.path.name, self.path.read_bytes(), self.format)

    def read_network(self) -> tuple[AnyModel, bool]:
        """Return the file's current model and whether sepset wrote it, and update `fingerprint`."""
        if (fingerprint := self._compute_fingerprint()) is None:  # first, so that a later change is detected
            raise RequestError(f"There is no file {self.path} to reload.")
        encoding = "utf-8" if fingerprint == self._written_fingerprint else self._encoding
        network = load_any(self.path, self._input_format, encoding, self._max_bytes)
        self._update_fingerprint(fingerprint)
        return network, self.is_written_by_sepset(network)

    def match_upload(self, name: str, content: bytes) -> bool:
        """Return whether an upload has this file's name and content. If so, update `fingerprint`."""
        fingerprint = hashlib.sha256(content).hexdigest()
        has_same_name = name in (self.path.name, self.path.resolve().name)
        if not has_same_name or fingerprint != self._compute_fingerprint():
            return False
        self._update_fingerprint(fingerprint)
        return True

    def _update_fingerprint(self, fingerprint: str) -> None:
        if fingerprint != self.fingerprint:
            self._accepted_losses.clear()  # another program may have added content that saving would lose
        self.fingerprint = fingerprint

    def write_network(
        self, network: AnyModel, accept: Collection[str], expected_fingerprint: str | None
    ) -> list[str]:
        """Save `network`, and return a message for each thing that the format cannot represent.

        Raises:
            ConflictError: If the file does not have `expected_fingerprint` (reason "changed"), or saving
                would lose information (reason "lossy"), and `accept` does not contain that reason.
        """
        assert self.format is not None
        name, fingerprint = self.path.name, self._compute_fingerprint()
        if fingerprint not in (expected_fingerprint, None) and "changed" not in accept:
            cause = (
                "saving another version" if fingerprint == self._written_fingerprint else "another program"
            )
            raise ConflictError(
                f"{name} already exists. Saving would replace it."
                if expected_fingerprint is None
                else f"{name} has been changed by {cause} since it was opened. "
                "Saving would overwrite those changes.",
                reason="changed",
            )
        text, format_losses = serialize_network(network, self.format)
        rewrites_foreign_file = self.format != "json" and None not in (fingerprint, expected_fingerprint)
        losses = [*format_losses, _REWRITE_LOSS] if rewrites_foreign_file else format_losses
        if not self._accepted_losses.issuperset(losses) and "lossy" not in accept:
            raise ConflictError(f"Saving as {name} loses information. {' '.join(losses)}", reason="lossy")
        files.write_text(self.path, [text])
        self.fingerprint = self._written_fingerprint = self._compute_fingerprint()
        self._accepted_losses.update(losses, [_REWRITE_LOSS])
        return format_losses

    def _compute_fingerprint(self) -> str | None:
        if not os.path.isfile(self.path):
            return None
        with self.path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
