"""Sequences that are ready for learning: an encoded data table, and the step of each of its rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.lazy_imports import pd
from sepset.errors import DataError
from sepset.inference.query import EncodedSequences
from sepset.learning.options import validate_options
from sepset.learning.preprocessing.dataset import Dataset
from sepset.learning.preprocessing.encoding import encode_dataset
from sepset.network.evidence import is_missing_value
from sepset.tables.datasets import EncodedTable, get_missing_code
from sepset.tables.source import get_column_names, load_frame, open_frame
from sepset.tables.state_encoding import EMPTY
from sepset.temporal.session import to_step_list
from sepset.temporal.timeline import (
    SequenceLayout,
    Timeline,
    build_timeline,
    check_unused_columns,
    convert_to_frame,
    find_key_columns,
    get_key_names,
    is_frame,
)

_SOFT_FINDING_TYPES = frozenset(["Likelihood", "set", "frozenset", "list"])


class SequenceDataset(NamedTuple):
    """An encoded data table in memory, with its `timeline` and the timeline row of each of its `rows`."""

    dataset: Dataset
    timeline: Timeline
    rows: Array

    def build_step_table(self) -> EncodedTable:
        """Return a table with a row for each step of the timeline, which is missing at a skipped time."""
        cases = self.dataset.cases.collect_rows()
        numbers = {index: np.full(self.timeline.step_count, np.nan) for index in cases.numbers}
        for index, values in cases.numbers.items():
            numbers[index][self.rows] = values
        return replace(cases, codes=self.build_codes(), numbers=numbers)

    def build_codes(self, static: Sequence[str] = (), terminal: Sequence[str] = ()) -> Array:
        """Return the states as variables by steps.

        The one state that a sequence has for a `static` variable is at every step, and that for a `terminal`
        variable is at the last.
        """
        cases, timeline = self.dataset.cases.collect_rows(), self.timeline
        codes = np.full((len(cases.codes), timeline.step_count), cases.missing_code, cases.codes.dtype)
        codes[:, self.rows] = cases.codes
        for name in (*static, *terminal):
            index = cases.variables.index(name)
            subject = f"{name!r} is {'static' if name in static else 'terminal'}"
            _fill_constant_states(subject, cases.states[index], codes[index], timeline)
            if name in terminal:
                codes[index, ~np.roll(timeline.is_start, -1)] = cases.missing_code
        return codes

    def get_prefix_mask(self, lengths: Array) -> Array:
        """Return whether each step is among the first `lengths` of its sequence."""
        mask: Array = self.timeline.step_indices < lengths[self.timeline.sequence_indices]
        return mask

    def rebin_from_prefixes(self, lengths: Array) -> SequenceDataset:
        """Return all steps, with bins that are chosen from the first `lengths` steps of each sequence."""
        return self._replace(dataset=self.dataset.rebin_from_rows(self.get_prefix_mask(lengths)[self.rows]))

    def select_prefixes(self, lengths: Array) -> SequenceDataset:
        """Return the first `lengths` steps of each sequence, without the sequences of length 0."""
        is_selected = self.get_prefix_mask(lengths)
        table_rows = np.flatnonzero(is_selected[self.rows])
        dataset = replace(self.dataset, cases=self.dataset.cases.collect_rows().select_rows(table_rows))
        rows = (is_selected.cumsum() - 1)[self.rows[table_rows]]
        return SequenceDataset(dataset, Timeline(lengths[lengths > 0]), rows)


def split_sequence_options(options: Mapping[str, Any], options_type: Any) -> tuple[dict[str, Any], Any]:
    """Validate `options`, and return those for learning and those of `SequenceLayout`."""
    settings = validate_options(options, options_type)
    for option in "weights", "interventions":
        if option in settings:
            raise DataError(f"Sequences take no {option}, since their rows are not independent cases.")
    return settings, {key: settings.pop(key) for key in SequenceLayout.__optional_keys__ if key in settings}


def encode_sequences(
    data: Any,
    settings: Mapping[str, Any],
    layout: SequenceLayout,
    variables: Sequence[str] | None = None,
    **encoding_options: Any,
) -> SequenceDataset:
    """Encode a table or lists of steps. By default, the `variables` are the columns other than the keys."""
    names = variables or ()
    data = convert_to_frame(load_frame(data, warn=False), names, layout)
    frame, timeline = (data, None) if is_frame(data) else _convert_lists(data, names, layout)
    if variables is None:
        keys = {str(key).strip().casefold() for key in find_key_columns(layout, frame, ()) if key is not None}
        ignored = settings.get("ignore", ())
        ignored = [ignored] if isinstance(ignored, str) else list(ignored)
        ignored += [name for name in get_column_names(frame) if name.strip().casefold() in keys]
        settings = {**settings, "ignore": ignored}
    dataset = encode_dataset(frame, settings, variables, **encoding_options).collect_in_memory()
    if timeline is not None:
        return SequenceDataset(dataset, timeline, np.arange(timeline.step_count))
    return SequenceDataset(dataset, *build_timeline(frame, dataset.source, layout, dataset.cases.variables))


def _convert_lists(
    data: Any, variables: Sequence[str], layout: SequenceLayout
) -> tuple[pd.DataFrame, Timeline | None]:
    """Return lists of steps as one frame, with its timeline unless a sequence or step field defines that."""
    import narwhals as nw

    if layout:
        raise DataError(
            f"{next(iter(layout))}= is for one table that holds all the sequences, not for lists."
        )

    def is_sequence(item: object) -> bool:
        return isinstance(item, Iterable) and not isinstance(item, str | Mapping)

    def to_record(step: object) -> Mapping[Any, Any]:
        if isinstance(step, Mapping) or is_missing_value(step):
            return step if isinstance(step, Mapping) else {}
        if len(variables) != 1 or is_sequence(step):
            example = {variables[0] if variables else "Rain": "yes"}
            raise DataError(f"Each step maps variables to states, as in {example}, but got {step!r}.")
        return {variables[0]: step}

    def iterate_steps(sequence: Any) -> Any:
        if not is_frame(sequence := convert_to_frame(sequence, variables, layout)):
            return sequence
        if isinstance(sequence, pd.DataFrame) and set(sequence.index.names) - {None, *sequence.columns}:
            sequence = sequence.reset_index()
        return nw.from_native(sequence).lazy().collect().iter_rows(named=True)

    items = to_step_list(data)
    sequences = [
        list(map(to_record, iterate_steps(item)))
        for item in (items if all(map(is_sequence, items)) else [items])
    ]
    records = [record for sequence in sequences for record in sequence]
    names = dict.fromkeys(name for record in records for name in record)
    columns = {name: pd.Series([record.get(name) for record in records], dtype=object) for name in names}
    for name, column in columns.items():
        if soft_types := {value_type.__name__ for value_type in set(map(type, column))} & _SOFT_FINDING_TYPES:
            raise DataError(
                f"Fitting takes one state or a gap for each variable, but {name!r} has a {min(soft_types)}."
            )
    timeline = Timeline(np.array([len(sequence) for sequence in sequences if sequence], np.int64))
    frame, indices = pd.DataFrame(columns), timeline.sequence_indices
    sequence_key, step_key = get_key_names(variables)
    if sequence_key not in frame and step_key not in frame:
        source = open_frame(frame, ())[0]
        check_unused_columns(frame, source, indices, variables, has_time=False, has_sequence=True)
        return frame, timeline
    if len(sequences) > 1:
        labels = frame[sequence_key] if sequence_key in frame else [""] * len(frame)
        frame[sequence_key] = [f"{index} {label}" for index, label in zip(indices, labels, strict=True)]
    return frame, None


def _fill_constant_states(subject: str, states: Sequence[str], codes: Array, timeline: Timeline) -> None:
    """Copy a state that any step of a sequence records to all of its steps, in place."""
    sequence_codes = np.minimum.reduceat(codes, np.flatnonzero(timeline.is_start))[timeline.sequence_indices]
    if (differs := (codes != sequence_codes) & (codes != get_missing_code(codes))).any():
        row = int(differs.argmax())
        raise DataError(
            f"{subject}, but it is {states[codes[row]]!r} at "
            f"{timeline.describe_row(row)}, and {states[sequence_codes[row]]!r} elsewhere in that "
            "sequence. Correct the data, or make it a changing variable."
        )
    codes[:] = sequence_codes


def to_encoded_sequences(codes: Array, is_start: Array) -> EncodedSequences:
    """Return the result of `SequenceDataset.build_codes` as the temporal engine reads it."""
    observed = np.flatnonzero(codes.min(axis=1) < get_missing_code(codes))
    cells = codes[observed].T.astype(np.int32, order="C")
    cells[cells == get_missing_code(codes)] = EMPTY
    return EncodedSequences(is_start, tuple(observed.tolist()), cells)
