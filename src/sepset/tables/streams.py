"""Tables that are read in chunks: large files, directories, glob patterns and Dask frames."""

from __future__ import annotations

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import IO, TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from sepset._utils.files import get_file_name
from sepset._utils.lazy_imports import pd
from sepset._utils.warning_reports import warn_caller
from sepset.tables.executors import LOCAL_EXECUTOR, Executor, Partitions, identity
from sepset.tables.source import is_path, is_read_from_file, open_frame

if TYPE_CHECKING:
    from sepset.tables.reading import Chunk

type HeaderOption = bool | Literal["auto"] | Sequence[str]
type DecimalMark = Literal[".", ","]
type File = str | os.PathLike[str] | IO[bytes]
type ChunkReader = Callable[[], Chunk]
"""A picklable function that reads one chunk in the process that calls it."""

NETICA_NOTE = "Read as a Netica case file: * is missing, NumCases holds weights and IDnum is an identifier."


class TableStream(ABC):
    """A table that is read one chunk at a time.

    Attributes:
        executor: The executor that reads and processes the chunks.
        chunk_count: The number of chunks, or 0 if it is not yet known.
        paths: The table's files.
        notes: The assumptions made in reading them so far.
    """

    executor: Executor = LOCAL_EXECUTOR
    chunk_count = 0
    paths: Sequence[str] = ()
    notes: tuple[str, ...] = ()

    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """The column names."""

    @abstractmethod
    def iterate_readers(self, names: list[str]) -> Iterator[ChunkReader]:
        """Yield at least one reader of the columns `names`. The chunks have the rows of `read_table`."""

    def iterate_verbatim_readers(self) -> Iterator[ChunkReader]:
        """Yield readers of all columns, whose chunks are those of `read_chunks`, for copying to an output."""
        return self.iterate_readers(self.columns)

    def map_chunks[Result](
        self, function: Callable[..., Result], names: list[str], *arguments: Any
    ) -> Partitions[Result]:
        """Store `function(frame, *arguments)` as a partition, for each chunk of the columns `names`."""
        calls = ((reader, function, *arguments) for reader in self.iterate_readers(names))
        return self.executor.store_results(_apply_to_chunk, calls, "Reading rows", self.chunk_count)

    def iterate_results[Result](
        self, function: Callable[..., Result], names: list[str], *arguments: Any, task_name: str
    ) -> Iterator[Result]:
        """Yield `function(frame, *arguments)` for each chunk of the columns `names`."""
        calls = ((reader, function, *arguments) for reader in self.iterate_readers(names))
        return self.executor.run_calls(_apply_to_chunk, calls, task_name, self.chunk_count)


def _apply_to_chunk[Result](reader: ChunkReader, function: Callable[..., Result], *arguments: Any) -> Result:
    return function(reader().frame, *arguments)


class TableOptions(TypedDict, total=False):
    """The keyword arguments of `read_table`, which documents their defaults.

    Attributes:
        separator: The character between cells, or its name.
        encoding: The name of a text encoding.
        decimal: The decimal mark.
        header: Whether the first row holds the column names, or the names themselves.
        skip: The number of lines above the table.
        skip_footer: The number of non-empty rows below the table.
        keep_empty_rows: Whether to keep the rows whose cells are all empty.
        sheet: A workbook's sheet, by name or by number from 1.
        max_bytes: The maximum size of the decompressed content.
    """

    separator: str | None
    encoding: str | None
    decimal: DecimalMark | None
    header: HeaderOption
    skip: int | None
    skip_footer: int | None
    keep_empty_rows: bool
    sheet: str | int | None
    max_bytes: int


@dataclass(frozen=True)
class TableScan:
    """A table that has not been read yet, as `scan_table` returns it.

    Attributes:
        path: A file, directory, glob pattern or binary stream.
        options: Keyword arguments for `read_table`.
        scheduler: A Dask client or a scheduler's address, or None to work on this machine.

    Example:
        >>> ss.scan_table("cases.csv", separator=";").options
        {'separator': ';'}
    """

    path: File
    options: Mapping[str, Any]
    scheduler: Any = None


def scan_table(path: File, *, scheduler: Any = None, **options: Unpack[TableOptions]) -> TableScan:
    """Describe a table for any function that takes data to read in chunks.

    Nothing is read yet. A plain path is read in the same way; use this to add options or a cluster.

    Args:
        path: A file, a directory, or a glob pattern such as "logs/*.parquet".
        scheduler: A Dask client or a scheduler's address. Its workers then process the chunks.
        **options: The `TableOptions` of `read_table`: `separator`, `encoding`, `decimal`, `header`,
            `skip`, `skip_footer`, `keep_empty_rows`, `sheet` and `max_bytes`.

    Returns:
        A value to pass as the `data` argument.

    Raises:
        DataError: If an option has an invalid value.

    Example:
        >>> ss.example("asia").sample(100, seed=0).to_csv("cases.txt", sep=":", index=False)
        >>> scan = ss.scan_table("cases.txt", separator=":")
        >>> ss.fit([("smoke", "lung")], scan).report.rows
        100
    """
    from sepset.tables.reading.options import ReaderOptions

    ReaderOptions(**options)  # validates them
    return TableScan(path, options, scheduler)


def is_dask_frame(data: object) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


def get_executor(scheduler: Any) -> Executor:
    """Return an executor for a Dask `scheduler`, or the local executor if it is None."""
    if scheduler is None:
        return LOCAL_EXECUTOR
    from sepset.tables.executors.cluster import connect_to_cluster

    return connect_to_cluster(scheduler)


def open_data(data: Any, *, warn: bool = True, keep_empty_rows: bool = False) -> Any:
    """Return a frame for an in-memory frame or a small file, and a `TableStream` for other tables.

    Args:
        data: A frame, path, `TableScan` or `TableStream`.
        warn: Whether to warn of the assumptions made in reading a file. False if the caller reports them.
        keep_empty_rows: The default for that option of `read_table`.
    """
    if not (is_path(data) or isinstance(data, TableScan)):
        return open_stream(data) if is_dask_frame(data) else data
    from sepset.tables.reading import read_cells
    from sepset.tables.reading.files import is_small_file

    scan = TableScan(data, {}) if is_path(data) else data
    scan = replace(scan, options={"keep_empty_rows": keep_empty_rows, **scan.options})
    is_small = scan.scheduler is None and is_path(scan.path) and is_small_file(get_file_name(scan.path))
    table = read_cells(scan.path, **scan.options) if is_small else open_stream(scan)
    if warn:
        warn_reading_notes(table)
    return table


def open_stream(data: Any) -> TableStream:
    """Return any table as a stream, regardless of its size."""
    if isinstance(data, TableStream):
        return data
    if is_path(data) or isinstance(data, TableScan):
        from sepset.tables.reading.files import open_files

        scan = TableScan(data, {}) if is_path(data) else data
        return open_files(scan.path, scan.options, get_executor(scan.scheduler))
    from sepset.tables.frame_streams import DaskFrameStream, InMemoryFrameStream

    return DaskFrameStream(data) if is_dask_frame(data) else InMemoryFrameStream(data)


def list_columns(table: Any) -> list[str]:
    """Return the column names of a frame or stream from `open_data`."""
    return table.columns if isinstance(table, TableStream) else list(open_frame(table)[1])


def get_reading_notes(table: Any) -> Sequence[str]:
    """Return the assumptions made in reading a frame or stream. This parses a stream of text files."""
    if isinstance(table, TableStream):
        return table.notes if table.columns else ()
    return table.attrs["sepset"].get("notes", ()) if is_read_from_file(table) else ()


def warn_reading_notes(table: Any) -> None:
    """Issue the reading notes of `table` as one `SepsetWarning`."""
    if notes := get_reading_notes(table):
        warn_caller(" ".join(notes))


def collect_stream(stream: TableStream) -> pd.DataFrame:
    """Read all of `stream` into one frame."""
    from sepset.tables.reading.api import concatenate_frames
    from sepset.tables.reading.provenance import attach_provenance

    frame = concatenate_frames(
        list(stream.iterate_results(identity, stream.columns, task_name="Reading rows"))
    )
    if stream.paths:
        attach_provenance(frame, os.path.commonpath(stream.paths), stream.notes)
    return frame
