"""Incremental serialisation of pandas frames as CSV, TSV or Parquet.

Delimited text is assembled from preformatted distinct values. For 100,000 rows of 40 categoricals this is
five times as fast as `pyarrow.csv`, and the time of `sepset sample` depends on it.
"""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset._utils.lazy_imports import pa, pd
from sepset._utils.warning_reports import warn_caller
from sepset.errors import DataError, format_names
from sepset.tables.datasets import MAX_BYTE_STATE_COUNT
from sepset.tables.values import is_formula

_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^\s|\s$')  # some spreadsheets split at semicolons and tabs
_MAX_SLICE_STRINGS = 2**19
_MAX_SLICE_CELLS = 2**23
_CELLS_PER_BLOCK = 2**18
_MAX_FRAGMENTS = 2**16
_MIN_USES_PER_FRAGMENT = 16  # on average, to amortise its construction


def escape_spreadsheet_formulas(labels: Iterable[str], *, warn: bool = True) -> dict[str, str]:
    """Map each label that a spreadsheet would evaluate as a formula to its escaped form."""
    escapes = {label: f"'{label}" for label in labels if is_formula(label)}
    if escapes and warn:
        warn_caller(
            f"A spreadsheet would run {format_names(escapes)} as a formula, so an apostrophe is put in "
            "front. For the exact text, use --raw."
        )
    return escapes


def quote_cell(cell: str, separator: str = ",") -> str:
    """Return `cell` with CSV quoting, if it needs any."""
    return '"' + cell.replace('"', '""') + '"' if separator in cell or _NEEDS_QUOTES.search(cell) else cell


def iterate_delimited_text(
    frames: Iterable[pd.DataFrame], separator: str = ",", raw: bool = False
) -> Iterator[str]:
    """Yield the header, then blocks of complete lines. Formulas are escaped unless `raw` is true."""
    has_warned = False

    def format_cells(texts: list[str]) -> list[str]:
        nonlocal has_warned
        escapes = {} if raw else escape_spreadsheet_formulas(texts, warn=not has_warned)
        has_warned |= bool(escapes)
        return [quote_cell(escapes.get(text, text), separator) for text in texts]

    for index, frame in enumerate(_iterate_slices(frames)):
        if not index:
            yield separator.join(format_cells(list(map(str, frame.columns)))) + "\n"
        column_keys, column_texts = [], []
        for _, column in frame.items():
            keys, values = _factorize_series(column)
            texts = list(map(str, values.tolist()))
            is_numeric = values.dtype.kind in "iuf" and np.isfinite(values.to_numpy()).all()
            texts = texts if is_numeric and separator not in "+-.e" else format_cells(texts)
            has_nulls = keys.min(initial=0) < 0
            column_keys.append(np.add(keys, 1, dtype=np.int32) if has_nulls else keys)
            column_texts.append(["", *texts] if has_nulls else texts)
        yield from _iterate_line_blocks(column_keys, column_texts, separator)


def _iterate_slices(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Yield slices of bounded size, since strings take many times the memory of codes."""
    for frame in frames:
        string_column_count = max(sum(not _is_small_categorical(dtype) for dtype in frame.dtypes), 1)
        step = max(min(_MAX_SLICE_STRINGS // string_column_count, _MAX_SLICE_CELLS // len(frame.columns)), 1)
        for start in range(0, max(len(frame), 1), step):
            yield frame.iloc[start : start + step]


def _is_small_categorical(dtype: object) -> bool:
    return isinstance(dtype, pd.CategoricalDtype) and len(dtype.categories) <= MAX_BYTE_STATE_COUNT


def _factorize_series(column: Any) -> tuple[NDArray[Any], Any]:
    """Return each cell's key (-1 for null) and the distinct values."""
    if _is_small_categorical(column.dtype):
        return column.array.codes, column.array.categories
    arrow_type = getattr(column.dtype, "pyarrow_dtype", None)
    if arrow_type is not None and arrow_type.num_fields:  # lists and structs are not hashable
        cells = pa.array(column.array).to_pylist()
        column = pd.Series([None if cell is None else str(cell) for cell in cells], dtype=object)
    elif str(arrow_type) == "float":  # a direct cast from float32 would turn 0.1 into 0.10000000149
        numbers = pa.array(column.array).cast(pa.string()).cast(pa.float64())
        column = pd.Series(numbers.to_numpy(zero_copy_only=False))
    keys, values = column.factorize()
    return keys, values


def _iterate_line_blocks(
    keys: Sequence[NDArray[np.integer[Any]]], texts: Sequence[Sequence[str]], separator: str
) -> Iterator[str]:
    """Yield blocks of lines whose cells are `texts[column][keys[column][row]]`.

    Adjacent columns are grouped, and each combination of a group's values is joined in advance into a
    fragment. A line is then one lookup for each group.
    """
    row_count, endings = len(keys[0]), [separator] * (len(texts) - 1) + ["\n"]
    cells = [[text + end for text in column] for column, end in zip(texts, endings, strict=True)]
    max_combinations = min(_MAX_FRAGMENTS // len(cells), row_count // _MIN_USES_PER_FRAGMENT, 1024)
    groups = _group_columns(list(map(len, cells)), max_combinations)
    fragments: list[str] = []
    fragment_indices = np.empty((len(groups), row_count), np.int32)
    for indices, (start, stop) in zip(fragment_indices, groups, strict=True):
        indices[:] = keys[start]
        for column in range(start + 1, stop):
            indices *= len(cells[column])
            indices += keys[column]
        indices += len(fragments)
        fragments += map("".join, product(*cells[start:stop]))
    lookup_table, step = np.array(fragments, object), max(_CELLS_PER_BLOCK // len(cells), 1)
    for start in range(0, row_count, step):
        yield "".join(lookup_table[fragment_indices[:, start : start + step].T.ravel()].tolist())


def _group_columns(value_counts: Sequence[int], max_combinations: int) -> list[tuple[int, int]]:
    """Return (start, stop) ranges: single columns, or groups with at most `max_combinations` of values."""
    starts, combination_count = [0], 1
    for column, value_count in enumerate(value_counts):
        combination_count *= value_count
        if column and combination_count > max_combinations:
            starts.append(column)
            combination_count = value_count
    return list(pairwise([*starts, len(value_counts)]))


def iterate_parquet_bytes(frames: Iterable[pd.DataFrame], categoricals: bool = False) -> Iterator[bytes]:
    """Yield the bytes of one Parquet file that holds one or more `frames`.

    If `categoricals` is true, the file records which columns are categorical; otherwise they read as strings.
    """
    import pyarrow.parquet as pq

    sink, writer = io.BytesIO(), None
    try:
        for frame in frames:
            table = pa.table({str(name): pa.array(cells, from_pandas=True) for name, cells in frame.items()})
            if writer is None:
                schema = pa.schema([(field.name, _widen_type(field.type)) for field in table.schema])
                names = [field.name for field in schema if not pa.types.is_floating(field.type)]
                writer = pq.ParquetWriter(
                    sink, schema, store_schema=categoricals, use_dictionary=names, write_page_checksum=True
                )
            writer.write_table(table.cast(writer.schema))
            yield sink.getvalue()
            sink.truncate(sink.seek(0))  # Arrow tracks the file offset itself
    except pa.ArrowException as error:
        raise DataError(f"The rows cannot be written as Parquet ({str(error).splitlines()[0]}).") from None
    finally:
        if writer is not None:
            writer.close()
    yield sink.getvalue()


def _widen_type(arrow_type: Any) -> Any:
    """Return a type that also fits later frames, which may have more categories or fill an empty column."""
    if pa.types.is_dictionary(arrow_type):
        return pa.dictionary(pa.int32(), _widen_type(arrow_type.value_type))
    return pa.string() if arrow_type in (pa.null(), pa.large_string()) else arrow_type
