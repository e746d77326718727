"""A chunk of a data table as distinct values and keys, packed so that it is cheap to spill."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset._utils.lazy_imports import pa, pd
from sepset.learning.preprocessing.column_types import (
    count_value_cells,
    has_declared_categories,
)
from sepset.tables.executors import sizes
from sepset.tables.factorization import (
    FactorizedColumn,
    Keys,
    allocate_pooled_array,
    factorize_column,
    get_declared_order,
    select_key_dtype,
)
from sepset.tables.source import FrameSource, has_file_categories, open_frame
from sepset.tables.values import convert_to_numbers, is_null

_BLOCK_CELLS = 120_000  # temporary arrays of this size reuse heap memory, and so cause no page faults
_NUMBER_LIKE_PATTERN = r"^[\x00- ]*[-+]?(inf|infinity|[\d.]+(e[-+]?\d+)?)[\x00- ]*$"


class _BitPackedKeys(NamedTuple):
    """Keys minus `min_key`, in 1, 2 or 4 bits each. For most columns this takes a quarter of the space.

    The rows are cut into `8 // bit_width` equal runs. Byte `i` of `words` holds the `i`-th key of every run.
    """

    words: NDArray[np.uint64]
    bit_width: int
    min_key: int
    row_count: int

    @classmethod
    def pack(cls, keys: Keys, min_key: int, bit_width: int) -> _BitPackedKeys:
        padded = allocate_pooled_array(len(keys) + -len(keys) % 64, np.int8)
        padded[len(keys) :] = 0
        np.subtract(keys, min_key, out=padded[: len(keys)])
        words, *later_runs = padded.view(np.uint64).reshape(8 // bit_width, -1)
        for index, run in enumerate(later_runs, 1):
            words |= np.left_shift(run, np.uint64(index * bit_width), out=run)
        return cls(words.copy(), bit_width, min_key, len(keys))

    def unpack(self) -> Keys:
        shifts = np.arange(0, 8, self.bit_width, dtype=np.uint64)[:, None]
        keys = allocate_pooled_array(len(shifts) * self.words.nbytes, np.int8)
        np.right_shift(self.words, shifts, out=keys.view(np.uint64).reshape(len(shifts), -1))
        keys &= (1 << self.bit_width) - 1
        if self.min_key:
            keys += self.min_key
        return keys[: self.row_count]


class PackedColumn(NamedTuple):
    """A `FactorizedColumn` of one chunk, in compact form.

    Attributes:
        packed_values: The distinct values: a list or, if there are many, a NumPy or Arrow array.
        cell_counts: The number of cells that hold each value.
        parsed_numbers: `convert_to_numbers` of the values, if they are an Arrow array.
        is_ordered: The result of `get_declared_order`.
        is_declared: The result of `has_declared_categories`.
    """

    packed_keys: Keys | _BitPackedKeys
    packed_values: Any
    cell_counts: NDArray[np.int64]
    parsed_numbers: NDArray[np.float64] | None
    is_ordered: bool | None
    is_declared: bool

    @property
    def keys(self) -> Keys:
        return self.packed_keys.unpack() if isinstance(self.packed_keys, _BitPackedKeys) else self.packed_keys

    @property
    def values(self) -> Sequence[object]:
        values = self.packed_values
        return values.to_pylist() if hasattr(values, "to_pylist") else values  # type: ignore[no-any-return]

    def to_numbers(self) -> NDArray[np.float64]:
        """Return a new array with each distinct value as a float, or NaN."""
        numbers = self.parsed_numbers
        return convert_to_numbers(self.packed_values) if numbers is None else numbers.copy()

    def unpack(self) -> FactorizedColumn:
        return FactorizedColumn(self.keys, self.values)


class FactorizedChunk(NamedTuple):
    source: FrameSource
    columns: dict[str, PackedColumn]


def factorize_chunk(frame: pd.DataFrame, column_by_variable: Mapping[str, str]) -> FactorizedChunk:
    """Factorize the named columns of a chunk. The result holds no reference to the frame's cells."""
    source, arrays = open_frame(frame)
    is_from_file = source.file_frame is not None
    columns = {name: _pack_column(arrays[key], is_from_file) for name, key in column_by_variable.items()}
    file_frame = frame.iloc[:, :0].copy() if is_from_file else None
    return FactorizedChunk(replace(source, file_frame=file_frame), columns)


def _pack_column(array: Any, is_from_file: bool) -> PackedColumn:
    if (timestamps := _pack_timestamps(array)) is not None:
        return timestamps
    keys, values = factorize_column("pandas", array, ())
    keys = keys.astype(select_key_dtype(len(values)), copy=False)
    blocks = np.array_split(keys, len(keys) // max(_BLOCK_CELLS, len(values)) + 1)
    cell_counts = reduce(np.add, (count_value_cells(FactorizedColumn(block, values)) for block in blocks))
    min_key = -1 if cell_counts.sum() < len(keys) else 0
    bit_width = next((bits for bits in (1, 2, 4) if len(values) - min_key <= 1 << bits and len(keys)), None)
    packed_keys = keys if bit_width is None else _BitPackedKeys.pack(keys, min_key, bit_width)
    is_ordered = get_declared_order("pandas", array)
    is_declared = has_declared_categories(is_ordered, values, is_from_file or has_file_categories(array))
    packed_values, numbers = _pack_values(values)
    return PackedColumn(packed_keys, packed_values, cell_counts, numbers, is_ordered, is_declared)


def _pack_values(values: Sequence[object]) -> tuple[Any, NDArray[np.float64] | None]:
    """Return `packed_values` and `parsed_numbers` for a `PackedColumn`."""
    has_few_values = len(values) <= sizes.MAX_LISTED_VALUES
    if isinstance(values, np.ndarray):
        return values.tolist() if has_few_values else values, None
    if has_few_values:
        return values, None
    types = set(map(type, values))
    if types == {int} and (integers := np.array(values)).dtype.kind in "iu":
        return integers, None
    if all(issubclass(value_type, float | np.floating) for value_type in types):
        return convert_to_numbers(values), None

    import pyarrow.compute as pc

    # Type inference and state labels need only the strings of the values.
    if types != {str}:
        values = [None if is_null(value) else str(value) for value in values]
    strings, numbers = pa.array(values, pa.large_string()), np.full(len(values), np.nan)
    is_number_like = pc.match_substring_regex(strings, _NUMBER_LIKE_PATTERN, ignore_case=True)
    candidates = strings.filter(is_number_like).to_pylist()
    numbers[pc.indices_nonzero(is_number_like).to_numpy()] = convert_to_numbers(candidates)
    return strings, numbers


def _pack_timestamps(array: Any) -> PackedColumn | None:
    """Pack many distinct timestamps as pandas prints them, without an object for each. Else return None."""
    if not (isinstance(array.dtype, np.dtype) and array.dtype.kind == "M"):
        return None
    keys, times = pd.factorize(np.asarray(array))
    if len(times) <= sizes.MAX_LISTED_VALUES:
        return None

    import pyarrow.compute as pc

    strings = pa.array(times if times.dtype == "M8[ns]" else times.astype("M8[us]")).cast(pa.large_string())
    strings = pc.replace_substring_regex(strings, r"\.0+$|(\.\d{6})000$", r"\1")
    cell_counts, numbers = np.bincount(keys + 1)[1:], np.full(len(times), np.nan)
    return PackedColumn(keys.astype(select_key_dtype(len(times))), strings, cell_counts, numbers, None, False)
