"""Reading a table at once or in chunks. The format is detected from the content, not the file name."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any, Unpack

from sepset import progress
from sepset._utils.files import get_file_name
from sepset._utils.lazy_imports import pd
from sepset.errors import DataError
from sepset.tables.reading.cells import TextColumn, build_frame, concatenate_rows
from sepset.tables.reading.decoding import iterate_byte_blocks
from sepset.tables.reading.delimited import open_delimited
from sepset.tables.reading.numeric_columns import convert_numeric_columns
from sepset.tables.reading.options import MAX_BYTES, ReaderOptions
from sepset.tables.reading.parquet import ParquetBatch, ParquetReader, is_parquet, open_parquet
from sepset.tables.reading.paths import is_multi_file_path, read_head
from sepset.tables.reading.provenance import attach_provenance
from sepset.tables.reading.text_table import TextTableReader
from sepset.tables.source import is_path
from sepset.tables.streams import (
    DecimalMark,
    File,
    HeaderOption,
    TableOptions,
    TableScan,
    collect_stream,
    open_stream,
)

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    path: File,
    *,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: DecimalMark | None = None,
    header: HeaderOption = "auto",
    skip: int | None = None,
    skip_footer: int | None = None,
    keep_empty_rows: bool = False,
    sheet: str | int | None = None,
    max_bytes: int = MAX_BYTES,
) -> pd.DataFrame:
    r"""Read delimited text, ARFF, a workbook or Parquet, optionally gzipped.

    Args:
        path: A file's path, a directory or pattern of files with the same columns, or a binary stream.
        separator: One character, or "tab", "space", "comma", "semicolon" or "bar". By default, the one that
            gives the most regular table. A run of spaces counts as one.
        encoding: The name of a text encoding. By default it is detected.
        decimal: The decimal mark. By default it is inferred from each column's numbers.
        header: Whether the first row holds the column names, or the names for a table without a header.
        skip: The number of lines above the table. By default titles are detected.
        skip_footer: The number of non-empty rows below the table. By default notes and totals are detected.
        keep_empty_rows: Whether to keep the rows whose cells are all empty. Those at the end of the table
            are kept only with `skip_footer=0`.
        sheet: A workbook's sheet, by name or by number from 1. By default the first that holds a table.
        max_bytes: The maximum size of the decompressed content.

    Returns:
        A frame in which a column of numbers has a numeric dtype, and any other is a categorical of trimmed
        strings. Numbers stay strings if they may be labels: `007`, `1` beside `1.0`, or a few codes beside a
        marker such as `NA`, which the model or the learner interprets. Parquet columns keep their types.
        `frame.attrs["sepset"]["notes"]` lists the assumptions.

    Raises:
        DataError: If the file is empty, malformed, ambiguous or too large. The message names the line.

    Example:
        >>> import io
        >>> ss.read_table(io.BytesIO(b"smoker;weight\nyes;61,5\n")).to_dict("list")
        {'smoker': ['yes'], 'weight': [61.5]}
    """
    options = ReaderOptions(
        separator, encoding, decimal, header, skip, skip_footer, keep_empty_rows, sheet, max_bytes
    )
    frame, is_text = _read_frame(path, options)
    return convert_numeric_columns(frame) if is_text else frame


def read_cells(path: File, **options: Unpack[TableOptions]) -> pd.DataFrame:
    """Do as `read_table`, but keep the numbers of a text table or workbook as categoricals of strings."""
    return _read_frame(path, ReaderOptions(**options))[0]


def _read_frame(path: File, options: ReaderOptions) -> tuple[pd.DataFrame, bool]:
    """Return the cells of a table, and whether its format is one without column types."""
    if is_path(path) and is_multi_file_path(get_file_name(path)):
        stream = open_stream(TableScan(path, vars(options)))
        return collect_stream(stream), not any(is_parquet(read_head(name)) for name in stream.paths[:1])
    notes: list[str] = []
    with open_reader(path, options, notes) as reader:
        if isinstance(reader, ParquetReader):
            frame = concatenate_frames([chunk.frame for chunk in iterate_parquet_chunks(reader, "")])
            attach_provenance(frame, get_file_name(path), notes)
            return frame, False
        rows = reader.record_rows(concatenate_rows(list(reader.iterate_cases(notes))), notes)
        frame = reader.create_builder(notes).build_frame(rows)
    empty_lines = () if options.keep_empty_rows else reader.empty_lines
    attach_provenance(frame, get_file_name(path), notes, rows.lines, empty_lines)
    return frame, True


type _Frame = pd.DataFrame  # a dataclass evaluates its annotations, which would import pandas


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive rows of a file, indexed by their positions in it.

    Attributes:
        frame: The cells as `read_table` returns them, except that numbers in text are strings too.
        written: The same cells verbatim, for copying to an output.
        separator: The file's separator, if it is delimited text.
    """

    frame: _Frame
    written: _Frame
    separator: str | None


def read_chunks(path: File, **options: Unpack[TableOptions]) -> Iterator[Chunk]:
    """Read one file in bounded memory, keeping empty rows and empty columns without a heading.

    Args:
        path: A file's path or a binary stream.
        **options: The keywords of `read_table`; see `TableOptions`.

    Yields:
        At least one chunk. A workbook is a single chunk.
    """
    notes: list[str] = []
    name, first_row = get_file_name(path), 0
    options.setdefault("keep_empty_rows", True)
    with open_reader(path, ReaderOptions(**options), notes) as reader:
        if isinstance(reader, ParquetReader):
            yield from iterate_parquet_chunks(reader, name)
            return
        for rows in reader.iterate_cases(notes):
            reader.record_rows(rows, notes)
            frame = reader.create_builder(notes, keep_unused=True).build_frame(rows, first_row)
            attach_provenance(frame, name, notes, rows.lines)
            cells = map(TextColumn.to_categorical, rows.columns)
            written = dict(zip(reader.layout.names, cells, strict=True))
            yield Chunk(frame, build_frame(written, first_row, len(frame)), reader.separator)
            first_row += len(frame)


def iterate_parquet_chunks(reader: ParquetReader, name: str) -> Iterator[Chunk]:
    for span in reader.list_spans():
        for batch in reader.iterate_batches(span, reader.types):
            yield build_parquet_chunk(batch, name)
            progress.report("Reading rows", batch.first_row + batch.row_count, reader.row_count)


def build_parquet_chunk(batch: ParquetBatch, name: str) -> Chunk:
    frame = build_frame(batch.cells, batch.first_row, batch.row_count)
    attach_provenance(frame, name, ())
    return Chunk(frame, build_frame(batch.written, batch.first_row, batch.row_count), None)


@contextmanager
def add_file_name(name: str) -> Iterator[None]:
    """Prefix `name` to the message of any `DataError` in the block."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{name}: {error}" if name else str(error)) from None


@contextmanager
def open_reader(
    file: File, options: ReaderOptions, notes: list[str]
) -> Iterator[TextTableReader | ParquetReader]:
    """Provide the reader for the format of `file`."""
    name = get_file_name(file)
    with add_file_name(name), closing(iterate_byte_blocks(file, options)) as content, ExitStack() as stack:
        head = next(content, b"")
        blocks = chain([head], content)
        if head.startswith(_WORKBOOK_SIGNATURES):
            from sepset.tables.reading.workbook import read_workbook

            layout, rows = read_workbook(b"".join(blocks), options, notes)
            yield TextTableReader(layout, None, iter([rows]), options)
        elif options.sheet is not None:
            raise DataError("Only a workbook has sheets, so omit sheet=.")
        elif not is_parquet(head):
            layout, separator, chunks = open_delimited(blocks, name, options, notes)
            yield TextTableReader(layout, separator, stack.enter_context(closing(chunks)), options)
        elif is_path(file) and is_parquet(read_head(name)):
            yield stack.enter_context(open_parquet(name))
        else:  # Parquet needs random access, so a pipe or a gzipped file is copied first
            copy = stack.enter_context(tempfile.TemporaryFile(prefix="sepset-"))
            copy.writelines(blocks)
            yield stack.enter_context(open_parquet(copy))


def concatenate_frames(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate chunks. A categorical's categories are sorted, unless they are equal in all chunks."""
    if len(frames) == 1:
        return frames[0]
    columns = {str(name): _concatenate_series([frame[name] for frame in frames]) for name in frames[0]}
    return build_frame(columns, 0, sum(map(len, frames)))


def _concatenate_series(chunks: list[pd.Series]) -> Any:
    if not isinstance(chunks[0].dtype, pd.CategoricalDtype):
        return pd.concat(chunks, ignore_index=True)
    nonempty = [chunk.cat for chunk in chunks if len(chunk.cat.categories)]
    is_uniform = bool(nonempty) and all(chunk.categories.equals(nonempty[0].categories) for chunk in nonempty)
    cells = pd.api.types.union_categoricals(chunks, sort_categories=not is_uniform, ignore_order=True)
    return cells.as_ordered() if is_uniform and all(chunk.ordered for chunk in nonempty) else cells
