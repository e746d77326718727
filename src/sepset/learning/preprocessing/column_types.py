"""Column type inference: whether a column is discrete, continuous, or unusable (an identifier, free text).

The rules apply when neither the options nor a model give a column's states. They read only the column's
distinct values and their frequencies, so a streamed table gets the same result as a frame in memory.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.errors import format_names
from sepset.model.bins import format_edge, parse_interval
from sepset.model.labels import parse_typed_states
from sepset.tables.datasets import MAX_BYTE_STATE_COUNT, MAX_STATE_COUNT, StateCodes
from sepset.tables.factorization import FactorizedColumn, map_keys
from sepset.tables.number_encoding import MAX_MAGNITUDE
from sepset.tables.state_encoding import EMPTY
from sepset.tables.values import (
    MISSING_MARKERS,
    UNAMBIGUOUS_MISSING_MARKERS,
    convert_to_number,
    convert_to_numbers,
    fold_word_case,
    is_null,
)

Markers = tuple[str, ...]  # the strings that denote a missing cell

PROBED_VALUE_COUNT = 1000  # the leading distinct values that are checked for zero-padded codes
_MAX_NUMERIC_STATES = 12  # a numeric column with more distinct values is binned
_MAX_TYPICAL_STATES = 20  # a column with more is reported, or excluded if its values are mostly distinct
_MAX_CODE_RANGE = 32  # repeated integers within a smaller range may be codes, so "auto" keeps them discrete
_MIN_ROWS_FOR_UNIQUENESS = 10  # fewer values can all differ by chance
_MIN_CELLS_PER_STATE = 10  # on average, for undeclared states beyond `MAX_BYTE_STATE_COUNT`
_INFINITY_SPELLINGS = ("inf", "infinity")
_MIDNIGHT_SUFFIX = " 00:00:00"
_DATE_PATTERN = r"(\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4})($|[ T]\d\d?:)"
_IDENTIFIER_NAME_PATTERN = r"(?i:(^|[\W_])id)$|[a-z](Id|ID)$"


class ColumnVariable(NamedTuple):
    """The variable that a column becomes. A continuous one has no states.

    `remark` and `bin_means` are for the report; the other fields are as on `Node`.
    """

    name: str
    states: tuple[str, ...]
    bins: tuple[float, ...] = ()
    value_type: str | None = None
    missing: Markers = ()
    remark: str = ""
    bin_means: tuple[float, ...] = ()


class ColumnProfile:
    """The distinct values of a column, classified as numbers, strings and missing-value markers.

    Args:
        values: The distinct values.
        cell_counts: The number of cells that hold each value.
        frequencies: The total weight of those cells, if the rows have frequency weights.
        markers: The user's missing-value markers, or None for the defaults.
        is_declared: Whether `values` are declared categories, which are states even if no cell holds them.
        numbers: `convert_to_numbers(values)`, if the caller has it. It is modified.

    Attributes:
        numbers: Each value as a float, or NaN if it is a string or missing.
        is_present: Whether each value occurs or is declared, and does not denote a missing cell.
        observed_cell_count: The number of cells that are not missing.
    """

    def __init__(
        self,
        values: Sequence[object],
        cell_counts: NDArray[np.int64],
        frequencies: NDArray[np.float64] | None,
        markers: Markers | None,
        is_declared: bool,
        numbers: NDArray[np.float64] | None = None,
    ) -> None:
        self._values, self._cell_counts, self._is_declared = values, cell_counts, is_declared
        self.numbers = convert_to_numbers(values) if numbers is None else numbers
        self.is_present = (cell_counts > 0) | is_declared

        non_numeric = np.flatnonzero(np.isnan(self.numbers) & self.is_present).tolist()
        strings = {i: "" if is_null(values[i]) else str(values[i]).strip() for i in non_numeric}
        self.is_present[[i for i, string in strings.items() if not string]] = False
        strings = {i: string for i, string in strings.items() if string}
        self._marker_indices = self._find_marker_indices(strings, markers)
        self.is_present[self._marker_indices] = False
        self._strings = {i: string for i, string in strings.items() if self.is_present[i]}
        self.numbers[~self.is_present] = np.nan

        self.observed_cell_count = int(cell_counts[self.is_present].sum())
        # A row with frequency weight n is treated as n repeated rows, also for n = 0.
        self._frequencies = cell_counts if frequencies is None else frequencies
        self._total_frequency = float(self._frequencies[self.is_present].sum())
        self._merged_spellings: list[str] = []
        if not is_declared:
            self._unify_spellings()

    def _find_marker_indices(self, strings: dict[int, str], markers: Markers | None) -> list[int]:
        if markers is not None:
            is_numeric_marker = np.isin(self.numbers, list(map(convert_to_number, markers))) & self.is_present
            string_markers = [i for i, string in strings.items() if string in markers]
            return string_markers + np.flatnonzero(is_numeric_marker).tolist()
        if self._is_declared:
            return []
        has_numbers = self.is_present.sum() > len(strings)
        is_numeric = has_numbers and all(string.lower() in MISSING_MARKERS for string in strings.values())
        default_markers = MISSING_MARKERS if is_numeric else UNAMBIGUOUS_MISSING_MARKERS
        return [i for i, string in strings.items() if string.lower() in default_markers]

    def _unify_spellings(self) -> None:
        """Give each word its most frequent letter case, and drop the time if every date is at midnight."""
        strings = self._strings
        if len(set(map(str.lower, strings.values()))) < len(strings):
            frequencies: Counter[str] = Counter()
            for i, string in strings.items():
                frequencies[string] += self._frequencies[i]
            # If case is significant in one spelling, it is in all: aBc keeps ABC and abc apart.
            case_sensitive = {word.lower() for word in frequencies if fold_word_case(word) != word.lower()}
            ranked = sorted(
                (count, word) for word, count in frequencies.items() if word.lower() not in case_sensitive
            )
            preferred = {word.lower(): word for _, word in ranked}
            strings.update({i: preferred.get(string.lower(), string) for i, string in strings.items()})
            self._merged_spellings = sorted(frequencies.keys() - strings.values())
        if all(
            isinstance(self._values[i], datetime) and string.endswith(_MIDNIGHT_SUFFIX)
            for i, string in strings.items()
        ):
            self._strings = {i: string.removesuffix(_MIDNIGHT_SUFFIX) for i, string in strings.items()}

    @cached_property
    def distinct_count(self) -> int:
        """The number of distinct values with a positive frequency."""
        return int(np.count_nonzero(self._frequencies[self.is_present]))

    @cached_property
    def _distinct_string_count(self) -> int:
        return len(self._strings)

    @property
    def state_count(self) -> int:
        """The number of states that the column would have as a discrete variable."""
        return int(self.is_present.sum())

    @property
    def string_cell_count(self) -> int:
        return int(self._cell_counts[list(self._strings)].sum())

    @property
    def markers(self) -> Markers:
        """The values that were read as missing-value markers."""
        return tuple(str(self._values[i]).strip() for i in self._marker_indices)

    @property
    def first_string(self) -> str:
        return next(iter(self._strings.values()))

    @property
    def is_numeric(self) -> bool:
        return not self._strings

    @property
    def is_continuous(self) -> bool:
        if not self.is_numeric or self._has_padded_codes:
            return False
        if self._is_declared:
            return self._is_mostly_distinct or (self._has_many_states and self._integer_range is None)
        return self._has_many_states or self.distinct_count > _MAX_NUMERIC_STATES or self._is_unique

    def should_keep_numbers(self, mode: bool | Literal["auto"]) -> bool:
        """Return whether the column becomes a continuous variable, given the option `continuous`."""
        if not mode or not self.is_numeric or self._has_padded_codes:
            return False
        integer_range, is_repeated = self._integer_range, self.distinct_count <= self._total_frequency / 2
        if mode == "auto":
            may_be_codes = integer_range is not None and integer_range < _MAX_CODE_RANGE and is_repeated
            return self.is_continuous and not may_be_codes and self._max_magnitude <= MAX_MAGNITUDE
        if self.is_continuous or self._is_declared:
            return self.is_continuous
        # A constant column is a number too: as a variable with one state, it would reject any other value.
        return not integer_range or (not is_repeated and self.distinct_count > 2)

    @property
    def _max_magnitude(self) -> float:
        return float(np.abs(self.numbers[self.is_present]).max(initial=0))

    @property
    def exceeds_state_limit(self) -> bool:
        return self.state_count > MAX_STATE_COUNT

    @property
    def _has_many_states(self) -> bool:
        return bool(self.is_present.sum() > MAX_BYTE_STATE_COUNT)

    @property
    def _is_mostly_distinct(self) -> bool:
        return bool(self.distinct_count > max(_MAX_TYPICAL_STATES, self._total_frequency / 2))

    @property
    def _is_unique(self) -> bool:
        return bool(self.distinct_count == self._total_frequency >= _MIN_ROWS_FOR_UNIQUENESS)

    @property
    def _integer_range(self) -> float | None:
        """The maximum minus the minimum, or None unless all numbers are integers."""
        numbers = self.numbers[self.is_present]
        return float(np.ptp(numbers)) if are_integers(numbers) else None

    @property
    def _has_padded_codes(self) -> bool:
        return any(map(_is_padded_code, self._values[:PROBED_VALUE_COUNT]))

    @property
    def _has_stray_strings(self) -> bool:
        """Whether the column would be binned but for a few strings."""
        string_count, count = self._distinct_string_count, self.distinct_count
        is_mostly_numeric = 0 < string_count < count / 5 and count - string_count > _MAX_NUMERIC_STATES
        return is_mostly_numeric and not self._is_declared and not self._has_padded_codes

    def _describe_mixed_types(self) -> str:
        return f"numbers mixed with text such as {self.first_string!r}; correct that, or list it in missing="

    def find_exclusion_reason(self, name: str) -> str:
        """Return why the column `name` is unsuitable as a variable, or "" if it is suitable."""
        cell_count = self.observed_cell_count
        if self.is_continuous:
            if (integer_range := self._integer_range) is None:
                return ""
            max_step = 1.5 if cell_count > _MAX_TYPICAL_STATES else 1  # a few ages can all differ by chance
            is_row_number = integer_range < max_step * cell_count and self._is_unique
            return "an identifier" if is_row_number or re.search(_IDENTIFIER_NAME_PATTERN, name) else ""
        if self._has_stray_strings and self.distinct_count > _MAX_TYPICAL_STATES:
            return self._describe_mixed_types()
        are_dates = bool(self._strings and re.match(_DATE_PATTERN, self.first_string))
        has_identifier_name = bool(re.search(_IDENTIFIER_NAME_PATTERN, name))
        is_sparse = self._total_frequency < _MIN_CELLS_PER_STATE * self.distinct_count
        if not (
            self._is_mostly_distinct
            or (self._is_unique and not self._is_declared)
            # As states, dates would make the network reject every later row.
            or (are_dates and self.distinct_count > _MAX_TYPICAL_STATES and not self._is_declared)
            or (self._has_many_states and (has_identifier_name or (is_sparse and not self._is_declared)))
        ):
            return ""
        if 0 < self.string_cell_count < cell_count / 10:
            return self._describe_mixed_types()
        if are_dates:
            kind = "dates"
        elif self.distinct_count > self._total_frequency / 2:
            kind = "an identifier or free text"
        else:
            kind = "an identifier" if has_identifier_name else "too many states"
        return f"{kind} ({self.distinct_count:,} distinct values in {cell_count:,} cells)"

    def describe_markers(self) -> list[str]:
        """Return remarks on how the values that resemble missing-value markers were read."""
        as_missing = sorted(compress(self.markers, self._cell_counts[self._marker_indices]))
        as_states = sorted(string for string in self._strings.values() if string.lower() in MISSING_MARKERS)
        readings = (as_missing, "missing"), (as_states, "a state")
        return [f"{format_names(values)} read as {meaning}" for values, meaning in readings if values]

    def describe_states(self, states: tuple[str, ...]) -> list[str]:
        """Return remarks on what may be unexpected in `states`, which come from `build_states`."""
        remarks = ["constant, and kept"] if len(states) == 1 else []
        if self._has_stray_strings:
            remarks.append(f"{len(states)} states, for it has {self._describe_mixed_types()}")
        elif len(states) > _MAX_TYPICAL_STATES:
            remarks.append(f"{len(states)} states")
        spelling_counts = Counter(state.lower() for state in states)
        if variants := [state for state in states if spelling_counts[state.lower()] > 1]:
            remarks.append(f"{format_names(variants)} kept apart; to merge them, give them one letter case")
        if self._merged_spellings:
            remarks.append(
                f"{format_names(self._merged_spellings)} merged with the same in another letter case"
            )
        number_labels = map(_format_number, compress(self._values, ~np.isnan(self.numbers)))
        if merged := sorted(set(number_labels).difference(states)):
            remarks.append(f"{format_names(merged)} merged with an equal number")
        return remarks

    def build_states(self, is_from_file: bool) -> tuple[tuple[str, ...], NDArray[np.intp], str | None]:
        """Return the state labels, the state index of each value (or `EMPTY`), and the `value_type`.

        Declared categories keep their order. Otherwise numbers come first, by value, then strings, and then
        intervals by their bounds. Numeric strings have a numeric `value_type` only if `is_from_file`.
        """
        indices = np.flatnonzero(self.is_present).tolist()
        labels = {i: self._strings.get(i) or _format_number(self._values[i]) for i in indices}
        sort_keys: dict[int, tuple[Any, ...]] = {
            i: (1, parse_interval(label) or (), label) if i in self._strings else (0, Decimal(label))
            for i, label in labels.items()
        }
        # Of several labels for one number, the first in alphabetical order is kept.
        label_by_key = {sort_keys[i]: labels[i] for i in sorted(labels, key=labels.__getitem__, reverse=True)}
        order = list(dict.fromkeys(sort_keys.values())) if self._is_declared else sorted(label_by_key)
        state_by_key = {key: state for state, key in enumerate(order)}
        value_codes = np.full(len(self._values), EMPTY, np.intp)
        value_codes[indices] = [state_by_key[sort_keys[i]] for i in indices]
        states = tuple(label_by_key[key] for key in order)
        value_type = _infer_value_type(states, [self._values[i] for i in indices], is_from_file)
        return states, value_codes, value_type


def _format_number(value: object) -> str:
    """Return a number's own spelling, except that 1.0 becomes 1."""
    string = str(value).strip()
    return format_edge(float(string)) if re.fullmatch(r"-?\d{1,15}\.0*", string) else string


def _infer_value_type(states: tuple[str, ...], values: list[object], is_from_file: bool) -> str | None:
    if all(isinstance(value, bool | np.bool_) for value in values):
        return "boolean"
    has_strings = not is_from_file and any(isinstance(value, str) for value in values)
    if has_strings or any(map(_is_padded_code, states)):
        return None
    return next((kind for kind in ("integer", "float") if parse_typed_states(states, kind)), None)


def _is_padded_code(value: object) -> bool:
    """Return whether `value` is digits with a leading zero, such as a postcode, and so not a quantity."""
    return isinstance(value, str) and len(value) > 1 and value[0] == "0" and value.isdecimal()


def are_measurements(numbers: NDArray[np.float64]) -> bool:
    """Return whether the leading cells show that `should_keep_numbers` holds, if no number is too large."""
    leading = set(numbers[: _MAX_NUMERIC_STATES + 1].tolist())  # these usually decide, ten times faster
    if len(leading) > _MAX_NUMERIC_STATES and math.isfinite(total := sum(leading)) and total % 1:
        return True
    probed = numbers[:PROBED_VALUE_COUNT]
    distinct = np.unique(probed[np.isfinite(probed)])
    return len(distinct) > _MAX_NUMERIC_STATES and not are_integers(distinct)


def are_integers(numbers: NDArray[np.float64]) -> bool:
    return bool(np.isfinite(numbers).all() and (numbers == numbers.round()).all())


def has_declared_categories(is_ordered: bool | None, categories: Sequence[Any], is_from_file: bool) -> bool:
    """Return whether a column is a categorical that the user made, as opposed to the file reader.

    `is_ordered` is None for a column that is not categorical. After a conversion to another frame library,
    many numeric strings in alphabetical order still identify the reader's categories.
    """
    if is_ordered is None or is_ordered:
        return bool(is_ordered)
    if not (is_from_file or len(categories) > _MAX_TYPICAL_STATES) or not set(map(type, categories)) <= {str}:
        return True
    if list(categories) != sorted(categories):
        return True
    return not is_from_file and int(np.isfinite(convert_to_numbers(categories)).sum()) <= _MAX_TYPICAL_STATES


def count_value_cells(column: FactorizedColumn) -> NDArray[np.int64]:
    """Return the number of cells that hold each distinct value."""
    keys, value_count = column.keys, len(column.values)
    if keys.itemsize == 1 and value_count <= _MAX_NUMERIC_STATES:  # one comparison is 20 times faster
        return np.array([np.count_nonzero(keys == key) for key in range(value_count)], np.int64)
    return np.bincount(np.add(keys, 1, dtype=np.intp), minlength=value_count + 1)[1:]


def sum_value_weights(column: FactorizedColumn, weights: NDArray[np.float64] | None) -> NDArray[np.float64]:
    """Return the total weight of the cells that hold each distinct value."""
    shifted_keys = np.add(column.keys, 1, dtype=np.intp)
    return np.bincount(shifted_keys, weights, len(column.values) + 1)[1:].astype(np.float64, copy=False)


def encode_simple_column(
    name: str, column: FactorizedColumn, is_declared: bool, out: StateCodes
) -> ColumnVariable | None:
    """Encode a column of a few ordinary words or integers into `out`, or return None if it is not one.

    This is a fast path, with the same result as a `ColumnProfile`.
    """
    keys = column.keys
    has_many_values = len(column.values) > _MAX_TYPICAL_STATES
    if not 1 < len(column.values) <= (MAX_BYTE_STATE_COUNT if is_declared else _MIN_ROWS_FOR_UNIQUENESS - 1):
        return None
    if has_many_values and 2 * len(column.values) > np.count_nonzero(keys >= 0):  # possibly an identifier
        return None
    values: list[Any] = list(column.values)
    types = set(map(type, values))
    is_integer = types == {int} and max(map(abs, values)) < 10**18
    if not (is_integer or (types == {str} and _are_clean_labels(values, is_declared))):
        return None
    if not is_declared and keys.itemsize == 1:  # one-byte keys may come with values that no cell holds
        key_bytes = keys.tobytes()
        if not all(key in key_bytes for key in range(len(values))):
            return None
    order = values if is_declared else sorted(values)
    if order == values:
        out[:] = keys
    else:
        map_keys(np.array([order.index(value) for value in values]), keys, out)
    remark = f"{len(order)} states" if has_many_values else ""
    return ColumnVariable(name, tuple(map(str, order)), (), "integer" if is_integer else None, (), remark)


def _are_clean_labels(strings: list[str], is_declared: bool) -> bool:
    """Return whether `strings` are stripped, distinct in lower case, not markers, and declared or words."""
    folded = set(map(str.lower, strings))
    if len(folded) < len(strings) or "" in folded or not MISSING_MARKERS.isdisjoint(folded):
        return False
    are_words = is_declared or (
        all(string[0].isalpha() for string in strings) and folded.isdisjoint(_INFINITY_SPELLINGS)
    )
    return are_words and list(map(str.strip, strings)) == strings
