"""An uploaded data table, and the settings with which a network is learned from it."""

import io
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from sepset._utils.lazy_imports import pd

_MAX_DECOMPRESSED_BYTES = 1_000_000_000
_CACHED_FRAME_COUNT = 2  # so that the undo history retains only the bytes of older tables

type ArcList = Annotated[list[tuple[str, str]], Meta(max_length=1000)]
type Tiers = Annotated[list[list[str]], Meta(max_length=100)]
type _Markers = Annotated[list[str], Meta(max_length=100)]


class ReadingArguments(Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """Keyword arguments of `ss.read_table`."""

    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int | None = None
    skip_footer: int | None = None
    sheet: str | None = None


class ColumnChoices(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """How columns become variables.

    Attributes:
        ignore: The columns to exclude.
        bins: By column, a bin count, or false for a state per value.
        continuous: The columns that stay numbers.
        missing: The markers of a missing cell in every column, which replace the usual ones.
        column_missing: Further markers, by column.
    """

    ignore: list[str] = []
    bins: dict[str, Annotated[int, Meta(ge=2)] | bool] = {}
    continuous: list[str] = []
    missing: _Markers | None = None
    column_missing: dict[str, _Markers] = {}

    def get_markers(self, column: str) -> list[str] | None:
        """Return the markers of `column`, or None for the usual ones."""
        if column not in self.column_missing:
            return self.missing
        return [*(self.missing or ()), *self.column_missing[column]]

    def build_options(self, columns: list[str]) -> dict[str, Any]:
        """Return the keyword arguments of `ss.learn` for a table with `columns`."""
        markers = {name: self.get_markers(name) for name in (*columns, *self.column_missing)}
        by_column = {name: values for name, values in markers.items() if values is not None}
        options = {"ignore": self.ignore, "bins": self.bins, "continuous": self.continuous}
        missing = {"missing": by_column if self.column_missing else self.missing} if by_column else {}
        return {name: value for name, value in options.items() if value} | missing


class SearchArguments(Struct, omit_defaults=True):
    """The keyword arguments of `ss.learn` that control the search for a graph."""

    method: str | None = None
    score: str | None = None
    max_parents: int | None = None
    seconds: float | None = None
    required: ArcList | None = None
    forbidden: ArcList | None = None
    tiers: Tiers | None = None


@dataclass(frozen=True)
class DataTable:
    """The upload `key` as it is read with `reading`. `name` is a label, and is never used as a path."""

    key: str
    name: str
    content: bytes = field(compare=False, repr=False)
    reading: ReadingArguments

    @property
    def frame(self) -> pd.DataFrame:
        """The cells, which callers must not modify."""
        return _read_frame(self)

    @property
    def reader_options(self) -> dict[str, Any]:
        return {"max_bytes": _MAX_DECOMPRESSED_BYTES, **to_keywords(self.reading)}

    def open_stream(self) -> io.BytesIO:
        stream = io.BytesIO(self.content)
        stream.name = self.name
        return stream


@lru_cache(_CACHED_FRAME_COUNT)
def _read_frame(table: DataTable) -> pd.DataFrame:
    from sepset.tables.reading import read_cells

    return read_cells(table.open_stream(), **table.reader_options)


def to_keywords(arguments: Struct) -> dict[str, Any]:
    """Return the fields of `arguments` that differ from their defaults."""
    keywords: dict[str, Any] = msgspec.to_builtins(arguments)
    return keywords
