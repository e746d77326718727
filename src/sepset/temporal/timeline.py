"""Timelines: the sequence, step and time of each row, and how they are read from a table's key columns.

`build_timeline` groups the rows by the sequence column and orders them by the time column. `TimeColumn`
parses numbers or dates and infers the step length. Ambiguous input is rejected.
"""

from __future__ import annotations

import re
import sys
import warnings
from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypedDict

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.lazy_imports import pd
from sepset._utils.warning_reports import warn_caller
from sepset.errors import DataError, suggest_choices
from sepset.graph.names import make_unused_name
from sepset.tables.factorization import FactorizedColumn, factorize_column
from sepset.tables.source import FrameSource, get_column_names, load_frame, open_frame
from sepset.tables.values import convert_to_numbers, is_null
from sepset.temporal.wide_layout import find_step_columns, stack_step_columns

INDEX_BYTES_PER_STEP = 64.0  # the arrays that give each step its sequence, index and slice

# Columns with these names are not used unless the caller names them, but are checked against the row order.
_TIME_NAMES = frozenset(
    ["t", "time", "timestep", "time_step", "timestamp", "date", "datetime", "day", "period"]
)
_SEQUENCE_NAMES = frozenset(
    ["id", "seq", "series", "subject", "patient", "episode", "session", "run", "trial"]
)

_MAX_SKIPPED_STEPS = 10_000_000
_STEP_TOLERANCE = 1e-4  # as a fraction of a step, since times such as 0.1 are rounded
_MAX_STEPS_PER_MEDIAN_GAP = 10  # beyond this, the shortest gap is more probably an error than one step
_COMPACT_DATE_PATTERN = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_TIME_ZONE_PATTERN = r"(?<=:\d\d)(\.\d+)?\s*(?:Z|UTC|[-+]\d\d(?::?\d\d)?)$"
_ROLLOVER_VALUES = (12, 23, 52, 53, 59)  # the last month, hour, week and minute
_MONTHS_PER_UNIT = {"month": 1, "months": 1, "M": 1, "year": 12, "years": 12, "Y": 12}
_PANDAS_UNITS = {"d": "D", "w": "W", "week": "W", "weeks": "W", "H": "h"}
_DAY = np.timedelta64(1, "D")


class SequenceLayout(TypedDict, total=False):
    """The options that say how a table holds sequences. `TemporalQueryOptions` describes them."""

    sequence: str | None
    time: str | None
    every: object


class TimeAxis(NamedTuple):
    """The mapping from steps to times. Each array has an entry for each sequence.

    Attributes:
        origins: The time of step 0.
        step_length: A number or a `timedelta64`.
        days_of_month: The day of the month, if `origins` are months.
        times_of_day: The time since midnight, if `origins` are days or months.
    """

    origins: Array
    step_length: Any
    days_of_month: Array | None = None
    times_of_day: Array | None = None
    is_utc: bool = False

    def compute_times(self, sequence_indices: Array, steps: Array) -> Any:
        times = self.origins[sequence_indices] + steps * self.step_length
        if times.dtype.kind == "f":  # so that three steps of 0.1 give 0.3
            return times.round(9 - int(np.log10(self.step_length)))
        if self.days_of_month is not None:
            times = _compute_date_in_month(times, self.days_of_month[sequence_indices])
        if self.times_of_day is not None and self.times_of_day.any():
            times = times + self.times_of_day[sequence_indices]
        return pd.DatetimeIndex(times, tz="UTC") if self.is_utc else times


@dataclass(frozen=True, eq=False)
class Timeline:
    """Concatenated sequences with `lengths` rows each. `offset` is the step number of their first rows."""

    lengths: Array
    sequence_column: str | None = None
    sequence_labels: Sequence[object] = ()
    time_column: str | None = None
    time_axis: TimeAxis | None = None
    offset: Array | int = 0

    @classmethod
    def from_length(cls, length: int, offset: int = 0) -> Timeline:
        """Return the timeline of one sequence."""
        return cls(np.array([length]), offset=offset)

    @cached_property
    def step_count(self) -> int:
        return int(self.lengths.sum())

    @cached_property
    def sequence_indices(self) -> Array:
        """The sequence of each row."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def step_indices(self) -> Array:
        """The index of each row within its sequence."""
        first_rows: Array = self.lengths.cumsum() - self.lengths
        return np.arange(self.step_count) - first_rows[self.sequence_indices]

    @property
    def is_start(self) -> Array:
        """Whether each row is the first of its sequence."""
        return self.step_indices == 0  # type: ignore[no-any-return]

    def build_keys(self, rows: Any = slice(None)) -> dict[str, Array]:
        """Return the columns that identify `rows`: the sequence, if it has a column, and the step or time."""
        indices, column = self.sequence_indices[rows], self.sequence_column
        steps = self.step_indices[rows] + np.broadcast_to(self.offset, self.lengths.shape)[indices]
        keys = {} if column is None else {column: np.fromiter(self.sequence_labels, object)[indices]}
        if self.time_column is None or self.time_axis is None:
            return keys | {"step" if column != "step" else "step number": steps}
        return keys | {self.time_column: self.time_axis.compute_times(indices, steps)}

    def build_index(self) -> pd.Index[Any]:
        keys = self.build_keys()
        levels = [pd.Index(list(key) if key.dtype == object else key) for key in keys.values()]
        index = pd.MultiIndex.from_arrays(levels, names=list(keys))
        return index if len(keys) > 1 else index.get_level_values(0)

    def describe_row(self, row: int) -> str:
        """Return the step of `row` as an error message names it."""
        keys = [f"{column} {values[0]}" for column, values in self.build_keys([row]).items()]
        if self.time_axis is None:
            keys[-1] += " (counting from 0)"
        return " of ".join(reversed(keys))


def build_timeline(
    frame: Any, source: FrameSource, layout: SequenceLayout, variables: Collection[str]
) -> tuple[Timeline, Array]:
    """Return the timeline of a table, and the timeline row of each table row."""
    is_sequence_explicit = layout.get("sequence") is not None
    sequence, time = find_key_columns(layout, frame, variables)
    if layout.get("every") is not None and time is None:
        raise DataError("every= is the gap between the values of a time column. Name that with time=.")
    if sequence is not None and sequence == time:
        raise DataError(f"Column {time!r} cannot be both the sequence and the time.")
    sequence_indices: Array = np.zeros(source.row_count, np.int64)
    labels: list[object] = []
    if sequence is not None:
        sequence_indices, labels = _index_sequences(_read_key_column(frame, source, sequence, "sequence"))
        is_row_number = len(labels) == source.row_count > 1 and time != get_key_names(variables)[1]
        if is_row_number and not is_sequence_explicit:
            raise DataError(
                f"Column {sequence!r} has a different value in every row, so each row would be a separate "
                f"sequence. If it orders the rows, pass time={sequence!r}. Otherwise drop it."
            )
    used_columns = [*variables, sequence, time]
    has_time = time is not None
    has_sequence = sequence is not None
    check_unused_columns(frame, source, sequence_indices, used_columns, has_time, has_sequence)
    if not has_sequence and not has_time:
        return _build_consecutive_timeline(source)
    if time is None or not source.row_count:
        rows = np.empty(source.row_count, np.int64)
        rows[np.argsort(sequence_indices, kind="stable")] = np.arange(source.row_count)
        return Timeline(
            np.bincount(sequence_indices, minlength=int(not has_sequence)), sequence, labels
        ), rows
    column = _read_key_column(frame, source, time, "time")
    times = TimeColumn(time, column, sequence_indices, source.describe_row)
    time_axis, lengths, rows = times.assign_steps(layout.get("every"))
    return Timeline(lengths, sequence, labels, time, time_axis), rows


def get_key_names(variables: Collection[str]) -> tuple[str, str]:
    """Return the names of the sequence and step columns that `sample` writes, which no variable has."""
    return make_unused_name("sequence", variables, "_"), make_unused_name("step", variables, "_")


def find_key_columns(
    layout: SequenceLayout, frame: Any, variables: Collection[str]
) -> tuple[str | None, str | None]:
    """Return the sequence and time columns: those in `layout`, or by default those that `sample` writes."""
    sequence, time = layout.get("sequence"), layout.get("time")
    if sequence is None or time is None:
        sequence_key, step_key = keys = get_key_names(variables)
        source, columns = open_frame(frame, keys)
        explicit_names = {str(name).strip().casefold() for name in (sequence, time)}
        available = {*columns, *(() if source.index is None else source.index.names)} - explicit_names
        if sequence is None and sequence_key in available:
            sequence = sequence_key
        if time is None and step_key in available:
            time = step_key
    return sequence, time


def is_frame(data: object) -> bool:
    return hasattr(type(data), "columns")


def convert_to_frame(data: Any, variables: Sequence[str], layout: SequenceLayout) -> Any:
    """Return a file or frame as a frame with a row for each step, and lists as they are.

    A one-variable model's pandas Series is a frame if its index may define the steps. `variables` is empty
    if they are not known yet.
    """
    if "pandas" in sys.modules and isinstance(data, pd.Series) and len(variables) == 1:
        has_keys = any(data.index.names) or isinstance(data.index, pd.DatetimeIndex | pd.PeriodIndex)
        return data.to_frame(variables[0]) if has_keys else data
    if "pandas" in sys.modules and isinstance(data, pd.Series) and not variables and data.name is not None:
        return data.to_frame()
    data = load_frame(data)
    if not is_frame(data) or layout.get("time") is not None:
        return data
    if not (step_columns := find_step_columns(get_column_names(data), variables)):
        return data
    sequence, time = find_key_columns(layout, data, variables)
    if time is not None:
        return data
    stacked = stack_step_columns(data, step_columns, sequence, *get_key_names(variables))
    if stacked is not data and not variables and len(step_columns) == 1:
        (name,) = step_columns
        _warn(
            f"Each row was read as a sequence, with {name + '_1'!r} as the second step of {name!r}. If the "
            "rows are steps, rename that column or pass time=."
        )
    return stacked


def describe_key_like_variables(timeline: Timeline, variables: Collection[str]) -> list[str]:
    """Return a sentence for each variable that is named like a key column that the timeline lacks."""
    notes = []
    for name in variables:
        if timeline.time_column is None and name.casefold() in _TIME_NAMES:
            notes.append(f"Column {name!r} became a variable. If it orders the rows, pass time={name!r}.")
        elif timeline.sequence_column is None and _is_sequence_name(name.casefold()):
            notes.append(f"Column {name!r} became a variable. If it groups the rows, pass sequence={name!r}.")
    return notes


def _is_sequence_name(folded_name: str) -> bool:
    return folded_name in _SEQUENCE_NAMES or folded_name.endswith("_id")


def check_unused_columns(
    frame: Any,
    source: FrameSource,
    sequence_indices: Array,
    used_columns: Collection[str | None],
    has_time: bool,
    has_sequence: bool,
) -> None:
    """Raise or warn if a column or index outside `used_columns` contradicts the order of the rows."""
    used_names, index = {str(name).strip().casefold() for name in used_columns}, source.index
    index_names = [] if index is None else [str(name) for name in index.names if name is not None]
    for name in [*get_column_names(frame), *index_names]:
        if (folded := name.strip().casefold()) in used_names:
            continue
        is_time = not has_time and folded in _TIME_NAMES
        if not is_time and (has_sequence or not _is_sequence_name(folded)):
            continue
        try:
            column = _read_key_column(frame, source, name, "key")
        except DataError:
            continue  # a column with empty cells cannot be a key
        if is_time:
            _check_time_order(f"Column {name!r}", name, column, source, sequence_indices)
        elif 1 < (group_count := len(_index_sequences(column)[1])) < source.row_count:
            _warn(
                f"Column {name!r} is not used, so its {group_count:,} groups of rows form one sequence. "
                f"If each is a sequence, pass sequence={name!r}. Otherwise drop the column."
            )
    is_date_index = type(index).__name__ in ("DatetimeIndex", "PeriodIndex") and not index.hasnans
    if not has_time and is_date_index and str(index.name).strip().casefold() not in _TIME_NAMES:
        times = factorize_column("pandas", index.array, ())
        _check_time_order("The index", index.name, times, source, sequence_indices)


def _check_time_order(
    subject: str, name: str | None, times: FactorizedColumn, source: FrameSource, sequence_indices: Array
) -> None:
    if source.row_count < 2:
        return
    try:
        gaps, rows = TimeColumn(subject, times, sequence_indices, source.describe_row).compute_gaps()
    except DataError:
        return  # the values are not times
    option = "name the index and pass that name as time=" if name is None else f"pass time={name!r}"
    if (is_earlier := gaps < 0).any():
        raise DataError(
            f"{subject}, {source.describe_row(int(rows[is_earlier].min()))}: the time is earlier than in the "
            f"row before. To order the rows by it, {option}, and sequence= if there are several sequences. "
            "To keep the order of the rows, drop it."
        )
    if len(gaps) and gaps.max() >= 1.5 * gaps.min():
        _warn(
            f"{subject} is not used, so the rows are consecutive steps although their times are unevenly "
            f"spaced. To count each skipped time as a step, {option}. Otherwise drop it."
        )


def _warn(message: str) -> None:
    warn_caller(message)


def _index_sequences(column: FactorizedColumn) -> tuple[Array, list[object]]:
    """Return each row's sequence, numbered by first appearance, and the labels. 7, 7.0 and "7 " are equal."""
    keys, first_rows = np.unique(column.keys, return_index=True)
    index_by_text: dict[str, int] = {}
    labels: list[object] = []
    index_by_key = np.zeros(len(column.values), np.int64)
    for key in keys[np.argsort(first_rows)].tolist():
        label = column.values[key]
        text = str(int(label) if isinstance(label, float) and label.is_integer() else label).strip()
        index_by_key[key] = index_by_text.setdefault(text, len(labels))
        if len(labels) < len(index_by_text):
            labels.append(label)
    return index_by_key[column.keys], labels


def _build_consecutive_timeline(source: FrameSource) -> tuple[Timeline, Array]:
    """Treat the rows as consecutive steps, restoring the rows of empty cells that a file's reader omits."""
    rows, frame = np.arange(source.row_count), source.file_frame
    if frame is None:
        return Timeline.from_length(source.row_count), rows
    from sepset.tables.reading.paths import is_multi_file_path
    from sepset.tables.reading.provenance import get_empty_row_positions, get_path, line_of

    if is_multi_file_path(get_path(frame)):
        raise DataError(
            f"{get_path(frame)} matches several files, which may be one sequence or many. Name a column "
            "that identifies the steps, with sequence= or time=, or give one file."
        )
    if (empty_rows := get_empty_row_positions(frame)) is None:
        return Timeline.from_length(source.row_count), rows
    rows += empty_rows.searchsorted(rows, "right")

    def is_after_blank_line(row: int) -> bool:
        return bool((line_of(frame, row) or 0) - (line_of(frame, 0) or 0) > rows[row] - rows[0])

    if frame.shape[1] == 1 and (row := bisect_left(range(len(rows)), True, key=is_after_blank_line)) < len(
        rows
    ):
        raise DataError(
            f"There is a blank line before {source.describe_row(row)}, which in a table of one column may or "
            "may not be a step. Write NA for a step at which nothing was observed, or remove the line."
        )
    return Timeline.from_length(source.row_count + len(empty_rows)), rows


def _read_key_column(frame: Any, source: FrameSource, name: str, role: str) -> FactorizedColumn:
    """Read the column or index level `name`, which must have no empty cell. Messages call it `role`."""
    columns = open_frame(frame, [str(name)])[1]
    if not columns and source.index is not None and name in source.index.names:
        columns = open_frame(source.index.to_frame(index=False), [str(name)])[1]
    if not columns:
        suggestion = suggest_choices(name, open_frame(frame)[1])
        raise DataError(f"There is no column {name!r} for the {role}. {suggestion}")
    column = factorize_column(source.library, columns[str(name)], ())
    is_empty = np.array([*(is_null(value) or value == "" for value in column.values), True])[column.keys]
    if is_empty.any():
        location = source.describe_row(int(is_empty.argmax()))
        raise DataError(f"Column {name!r}, {location}: the {role} is empty. Fill it in.")
    return column


class TimeColumn:
    """A table's column of numbers or dates. `describe_row` names a row in error messages.

    The parsing methods return a provisional `TimeAxis`, whose `origins` hold the time of every row.
    """

    def __init__(
        self, name: str, column: FactorizedColumn, sequence_indices: Array, describe_row: Callable[[int], str]
    ) -> None:
        self._name, self._sequence_indices, self._describe_row = name, sequence_indices, describe_row
        used_keys, self._keys = np.unique(column.keys, return_inverse=True)
        self._values: Sequence[object] = [column.values[key] for key in used_keys.tolist()]

    def assign_steps(self, every: object) -> tuple[TimeAxis, Array, Array]:
        """Return the time axis, the length of each sequence, and the timeline row of each table row."""
        axis = self._parse_as_numbers(every) or self._parse_as_dates(every)
        order = np.lexsort((axis.origins, self._sequence_indices))
        times, is_start = axis.origins[order], np.diff(self._sequence_indices[order], prepend=-1) > 0
        gaps, gap_rows = np.diff(times)[~is_start[1:]], order[~is_start]
        if not gaps.all():
            is_clock_time = times.dtype.kind == "M" and axis.times_of_day is None
            advice = " If the clocks went back, add the offset, as in 02:30+01:00." if is_clock_time else ""
            raise self._build_error(
                gap_rows[gaps.argmin()],
                "another row has the same time. If there are several sequences, name their column with "
                f"sequence=.{advice}",
            )
        step_length = axis.step_length
        if step_length is None:
            step_length = self._infer_step_length(times[~is_start], gaps, gap_rows)
        increments = np.ones(len(times), np.int64)
        increments[~is_start] = self._count_steps(gaps, step_length, gap_rows)
        rows = np.empty_like(increments)
        rows[order] = increments.cumsum() - 1
        lengths = np.diff(rows[order][is_start], append=rows.max() + 1)
        return axis._replace(origins=times[is_start], step_length=step_length), lengths, rows

    def compute_gaps(self) -> tuple[Array, Array]:
        """Return the time since the previous row of the same sequence, and the rows that have one."""
        times = (self._parse_as_numbers(None) or self._parse_as_dates(None)).origins
        order = np.argsort(self._sequence_indices, kind="stable")
        has_previous = np.diff(self._sequence_indices[order]) == 0
        return np.diff(times[order])[has_previous].astype(np.float64), order[1:][has_previous]

    def _build_error(self, row: Any, cause: str) -> DataError:
        return DataError(f"Column {self._name!r}, {self._describe_row(int(row))}: {cause}")

    def _get_text(self, row: Any) -> str:
        return str(self._values[self._keys[row]])

    def _reject_invalid_times(self, is_invalid: Array) -> None:
        if is_invalid.any():
            raise self._build_error(
                row := is_invalid.argmax(),
                f"{self._get_text(row)!r} is not a time. Use numbers throughout, or dates in one format, "
                "such as 2024-03-31 or 2024-03-31 14:30.",
            )

    def _parse_as_numbers(self, every: object) -> TimeAxis | None:
        """Return None if the first time is not a number, or all are dates such as 20240331."""
        numbers, step = convert_to_numbers(self._values), float(convert_to_numbers([every])[0])
        is_invalid = ~np.isfinite(numbers[self._keys])
        if is_invalid[0]:
            return None
        self._reject_invalid_times(is_invalid)
        if not (numbers % 1).any() and abs(numbers).max() < 2**62:
            numbers = numbers.astype(np.int64)
            if np.isnan(step) and all(re.fullmatch(_COMPACT_DATE_PATTERN, str(number)) for number in numbers):
                self._values = numbers.tolist()
                return None
            if abs(numbers).max() > 2**53:  # such as nanoseconds, whose last digits a float loses
                with suppress(ValueError):
                    numbers = np.array([int(str(value)) for value in self._values])
        if every is not None and not 0 < step < 2**62:
            raise DataError(f"For these times, every= must be a number above zero, but got {every!r}.")
        step_length = int(step) if step.is_integer() else step
        return TimeAxis(numbers[self._keys], None if every is None else step_length)

    def _parse_as_dates(self, every: object) -> TimeAxis:
        """Use the coarsest unit that fits the dates, since months and days vary in length."""
        local, utc = self._parse_timestamps()
        indices = self._sequence_indices
        first_rows = np.unique(indices, return_index=True)[1]
        step_length = None if every is None else _parse_duration(every)
        dates = local.astype("M8[D]")
        times_of_day = (local - dates)[first_rows]
        is_daily = local - dates == times_of_day[indices]

        months = dates.astype("M8[M]")
        days, is_month_end = np.zeros(len(first_rows), np.int64), np.ones(len(first_rows), bool)
        np.maximum.at(days, indices, (dates - months).astype(np.int64) + 1)
        np.logical_and.at(is_month_end, indices, dates == _compute_date_in_month(months, 31))
        days[is_month_end] = 31
        is_monthly = is_daily & (dates == _compute_date_in_month(months, days[indices]))
        appears_monthly = is_monthly.all() and len(first_rows) < len(indices)
        if appears_monthly if step_length is None else step_length.dtype == "m8[M]":
            if not is_monthly.all():
                raise self._build_error(
                    row := is_monthly.argmin(),
                    f"{self._get_text(row)!r} is on another day of the month, or at another hour, than the "
                    "rest of its sequence. For steps of months, write only the month, as in 2024-03.",
                )
            return TimeAxis(months, step_length, days, times_of_day)
        if is_daily.all() and (step_length is None or step_length.dtype == _DAY.dtype):
            return TimeAxis(dates, step_length, None, times_of_day)
        has_offset_change = bool((local - utc != local[0] - utc[0]).any())
        return TimeAxis(utc if has_offset_change else local, step_length, is_utc=has_offset_change)

    def _parse_timestamps(self) -> tuple[Array, Array]:
        """Return each row's local time and UTC time, in the one format that parses the most values."""
        texts = pd.Series([str(value).strip() for value in self._values], dtype=object)
        local_texts = texts.str.replace(_TIME_ZONE_PATTERN, r"\1", regex=True)
        has_zone, first_key = (local_texts != texts).to_numpy()[self._keys], self._keys[0]
        candidates = {"ISO8601": _parse_dates(local_texts, "ISO8601")}
        if np.isnat(candidates["ISO8601"][first_key]):
            formats = _infer_date_formats(local_texts[first_key])
            candidates |= {date_format: _parse_dates(local_texts, date_format) for date_format in formats}
        # A failure on the first row counts twice, so that an error names a row that differs from the first.
        best_format, *other_formats = sorted(
            candidates,
            key=lambda name: np.isnat(candidates[name]).sum() + np.isnat(candidates[name][first_key]),
        )
        local = utc = candidates[best_format][self._keys]
        if has_zone.any():
            zoned_format = best_format if best_format == "ISO8601" else f"{best_format}%z"
            utc = _parse_dates(texts, zoned_format)[self._keys]
        self._reject_invalid_times(np.isnat(local) | np.isnat(utc))
        if (differs := has_zone != has_zone[0]).any():
            raise self._build_error(
                row := differs.argmax(),
                f"only one of {self._get_text(row)!r} and {self._get_text(0)!r} has a time zone. Give a time "
                "zone for all of the times, or for none.",
            )
        for alternative in (candidates[date_format][self._keys] for date_format in other_formats):
            if not np.isnat(alternative).any() and (differs := alternative != local).any():
                raise self._build_error(
                    row := differs.argmax(),
                    f"{self._get_text(row)!r} may be {local[row].astype('M8[D]')} or "
                    f"{alternative[row].astype('M8[D]')}, and no other row resolves the ambiguity. Write the "
                    "dates with the year first.",
                )
        return local, utc

    def _infer_step_length(self, times: Array, gaps: Array, rows: Array) -> Any:
        """Return the default for `every`. `times` and `rows` are those at the end of each gap."""
        if gaps.dtype.kind == "m":
            if not len(gaps):
                return np.ones(1, gaps.dtype)[0]
            min_gap, median_gap = gaps.min(), np.sort(gaps)[len(gaps) // 2]
            if median_gap > _MAX_STEPS_PER_MEDIAN_GAP * min_gap:
                raise self._build_error(
                    rows[gaps.argmin()],
                    f"the time is {_format_duration(min_gap)} after the previous one, but the median gap is "
                    f"{_format_duration(median_gap)}, so the step length is ambiguous. Correct the row, or "
                    "pass the step length as every=.",
                )
            return min_gap
        if len(gaps) and abs(gaps.min() - 1) > _STEP_TOLERANCE:
            raise DataError(
                f"The times in column {self._name!r} are at least {gaps.min():g} apart, so the step length "
                f"is ambiguous. Pass every={gaps.min():g} if that is one step, or else the step length."
            )
        is_rollover = (gaps > 1) & (times % 100 <= 1) & np.isin((times - gaps) % 100, _ROLLOVER_VALUES)
        if is_rollover.any() and (times % 100 < 60).all():
            index = is_rollover.argmax()
            raise self._build_error(
                rows[index],
                f"{times[index]} follows {times[index] - gaps[index]}, as if the digits were a date or a "
                "time of day. If so, write them as in 2024-03 or 2024-03-31 14:30. If not, pass every=1.",
            )
        return 1

    def _count_steps(self, gaps: Array, step_length: Any, rows: Array) -> Array:
        """Return the integer number of steps in each gap."""
        steps = gaps / step_length
        if len(gaps) and steps.sum() - len(gaps) > _MAX_SKIPPED_STEPS:
            raise self._build_error(
                rows[steps.argmax()],
                f"the time is {steps.max():,.0f} steps of {_format_duration(step_length)} after the previous "
                f"one, and at most {_MAX_SKIPPED_STEPS:,} can be skipped in total. Correct it, or pass a "
                "longer step as every=.",
            )
        step_counts: Array = np.maximum(steps.round(), 1)
        if (is_fractional := abs(steps - step_counts) > _STEP_TOLERANCE).any():
            raise self._build_error(
                rows[is_fractional.argmax()],
                f"the time is {steps[is_fractional][0]:g} steps of {_format_duration(step_length)} after the "
                "previous one. Round the times, or pass the step length as every=. To treat the rows as "
                "consecutive steps, omit time= and drop the column.",
            )
        return step_counts


def _parse_dates(texts: pd.Series[str], date_format: str) -> Array:
    """Return `datetime64` values, in UTC where a text has an offset, and NaT where it does not match."""
    dates = pd.to_datetime(texts, format=date_format, errors="coerce", utc=True)
    return dates.dt.tz_localize(None).to_numpy()


def _infer_date_formats(text: str) -> list[str]:
    """Return the formats with a four-digit year that fit `text`. If the year is first, the month is next."""
    from pandas.tseries.api import guess_datetime_format

    with warnings.catch_warnings(action="ignore"):  # pandas warns if `text` contradicts `dayfirst`
        formats = [guess_datetime_format(text, dayfirst=is_day_first) or "" for is_day_first in (False, True)]
    formats = [guess for guess in formats[: 1 if formats[0].startswith("%Y") else 2] if "%Y" in guess]
    return [guess.replace("%B", code) for guess in formats for code in ("%B", "%b")]  # "May" fits both


def _compute_date_in_month(months: Array, day: Array | int) -> Array:
    """Return that day of each month, or the last day of a shorter month."""
    next_months = (months + np.timedelta64(1, "M")).astype("M8[D]")
    return np.minimum(months.astype("M8[D]") + day * _DAY, next_months) - _DAY  # type: ignore[no-any-return]


def _parse_duration(every: Any) -> Any:
    """Return `every` as a `timedelta64`, in months or days if it is an integer number of them."""
    duration = every
    if isinstance(every, str) and (match := re.fullmatch(r"\s*(\d{0,6})\s*([A-Za-z]+)\s*", every)):
        count, unit = int(match[1] or 1), match[2]
        if unit == "m":
            raise DataError(f"every={every!r} is ambiguous. Write '{count}min' or '{count}month'.")
        if unit in _MONTHS_PER_UNIT and count:
            return np.timedelta64(count * _MONTHS_PER_UNIT[unit], "M")
        duration = f"{count}{_PANDAS_UNITS.get(unit, unit)}"
    with suppress(ValueError):
        if np.isnan(convert_to_numbers([every])[0]) and (length := pd.Timedelta(duration)) > pd.Timedelta(0):
            return length.days * _DAY if length == length.floor("D") else length.to_timedelta64()
    raise DataError(
        "For these times, every= must be a length of time, such as '15min', '1 day' or '3 months', but got "
        f"{every!r}."
    )


def _format_duration(duration: Any) -> str:
    """Format a number, or a `timedelta64` in the largest unit that divides it."""
    if isinstance(duration, np.timedelta64) and duration.dtype != "m8[M]":
        conversions = [duration.astype(f"m8[{unit}]") for unit in ("D", "h", "m", "s", "ms")]
        duration = next((converted for converted in conversions if converted == duration), duration)
    return re.sub(r"^(1 \w+)s$", r"\1", str(duration))
