"""Structure learning for dynamic networks, by an ordinary search over a table of lagged windows.

Each row of that table is one step with the `max_lag` steps before it (Friedman, Murphy and Russell, 1998).
The lagged copies get no parents, so the search maximises the score of a step given its past.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.memory import require_memory
from sepset._utils.validation import validate_integer
from sepset._utils.warning_reports import warn_caller
from sepset.errors import DataError, ModelError, format_names
from sepset.graph import Dag
from sepset.graph.names import Arc, validate_known_names
from sepset.learning.learners import (
    check_options_apply,
    check_sample_size_is_used,
    find_graph,
    list_binned_columns,
)
from sepset.learning.options import LearnOptions, Options, SearchOptions, keep_numbers_by_default
from sepset.learning.structure.constraints import Constraints
from sepset.model.cpds.table import format_count
from sepset.tables.datasets import EncodedTable
from sepset.temporal.baum_welch import DynamicGraph, fit_sequences, get_prior_model
from sepset.temporal.dynamic_network import DynamicNetwork
from sepset.temporal.lags import MAX_LAG, LaggedVariable
from sepset.temporal.sequence_dataset import SequenceDataset, encode_sequences, split_sequence_options
from sepset.temporal.timeline import SequenceLayout, describe_key_like_variables

_MIN_COMPLETE_FRACTION = 0.5  # of the windows, for the incomplete ones to be skipped instead of imputed
_MIN_DUPLICATE_CORRELATION = 1 - 1e-10
_WINDOW_BYTES_PER_CODE, _WINDOW_BYTES_PER_NUMBER = 4, 24  # with the search's copies


class DynamicSearchOptions(SearchOptions, SequenceLayout, total=False):
    """The keywords of `learn_dynamic_structure`: `SearchOptions` without `weights` and `interventions`.

    Attributes:
        sequence, time, every: As in `SequenceOptions`.
        required, forbidden, start: Arcs, whose parent may have a lag. ("X", "Y") is within a step.
        tiers: Groups of variables, which order the arcs within a step.
        max_parents: The maximum number of parents of a variable, at all lags together.
    """


class DynamicLearnOptions(LearnOptions, SequenceLayout, total=False):
    """The keywords of `learn_dynamic`: those of `DynamicSearchOptions` and of `SequenceOptions`.

    Attributes:
        sequence, time, every, prior: As in `SequenceOptions`.
    """


def learn_dynamic_structure(data: Any, *, max_lag: int = 1, **options: Unpack[DynamicSearchOptions]) -> Dag:
    """Learn the arcs within a step and across steps from one or many sequences.

    Numeric columns stay numbers unless `bins` or `continuous` says otherwise. One `SepsetWarning` names any
    columns, sequences and steps that were left out.

    Args:
        data: A file or frame with a row for each step; a list of steps, each a dict; or a list of sequences.
        max_lag: The longest lag to consider.
        **options: `sequence`, `time` and `every`; `method`, `score`, `equivalent_sample_size`, `required`,
            `forbidden`, `tiers`, `max_parents`, `seconds`, `start`, `alpha`, `test`, `max_given` and `seed`;
            and `ignore`, `states`, `bins`, `continuous` and `missing`. See `DynamicSearchOptions`.

    Returns:
        A graph for `fit_dynamic`, with arcs such as `("X[t-2]", "Y")`. Its `unsettled` arcs are those within
        a step whose direction the data does not determine.

    Raises:
        DataError: If the data cannot be encoded, or has too few runs of `max_lag` + 1 consecutive steps.
        ModelError: If an option is invalid, or the constraints conflict.
        TooLarge: If the search does not fit in memory.

    Example:
        >>> noise = np.random.default_rng(0).normal(size=(2, 300))
        >>> data = pd.DataFrame({"X": noise[0], "Y": np.roll(noise[0], 2) + noise[1]})
        >>> ss.learn_dynamic_structure(data, max_lag=3).arcs
        (('X[t-2]', 'Y'),)
    """
    settings, layout = split_sequence_options(options, DynamicSearchOptions)
    check_sample_size_is_used(settings)
    search = DynamicSearch(settings, max_lag)
    sequences = search.encode_data(data, keep_numbers_by_default(settings), layout)
    dag, notes = search.find_graph(sequences)
    if sentences := (*sequences.dataset.omission_notes, *notes):
        warn_caller(" ".join(sentences))
    return dag


def learn_dynamic(data: Any, *, max_lag: int = 1, **options: Unpack[DynamicLearnOptions]) -> DynamicNetwork:
    """Learn the graph and the tables of a dynamic network from one or many sequences.

    It is `learn_dynamic_structure` followed by `fit_dynamic`, with numeric columns binned for both.

    Args:
        data: A file or frame with a row for each step; a list of steps, each a dict; or a list of sequences.
        max_lag: The longest lag to consider.
        **options: The options of both functions; see `DynamicLearnOptions`.

    Returns:
        The network. Its `report` names the unsettled arcs, and what the search left out.

    Raises:
        DataError: If the data cannot be encoded, or has too few runs of `max_lag` + 1 consecutive steps.
        ModelError: If an option is invalid, or the constraints conflict.
        TooLarge: If the search or the tables do not fit in memory.

    Example:
        >>> data = pd.DataFrame({"Light": ["on", "on", "off", "off"] * 30})
        >>> ss.learn_dynamic(data, max_lag=2)["Light"].parents
        ('Light[t-2]',)
    """
    settings, layout = split_sequence_options(options, DynamicLearnOptions)
    search = DynamicSearch(settings, max_lag)
    sequences = search.encode_data(data, settings, layout)
    dag, notes = search.find_graph(sequences)
    model = fit_sequences(
        DynamicGraph.from_structure(dag, None), sequences, settings | layout | {"max_lag": max_lag}
    )
    assert model.report is not None
    report = replace(
        model.report,
        search=f"lags up to {max_lag}",
        settled=tuple([arc for arc in dag.arcs if arc not in dag.unsettled]),
        unsettled=tuple(dag.unsettled),
        notes=(*model.report.notes, *notes),
    )
    return model.replace(report=report)


class DynamicSearch:
    """A search with validated `settings`, which can run on several datasets, such as folds."""

    def __init__(self, settings: Options, max_lag: int) -> None:
        check_options_apply(settings)
        self._settings, self._max_lag = settings, validate_integer(max_lag, "max_lag", error_type=ModelError)
        if self._max_lag > MAX_LAG:
            raise ModelError(f"max_lag is {max_lag:,}, and the longest lag is {MAX_LAG:,}.")
        self._constraints = Constraints(
            **{
                key: settings[key]
                for key in ("required", "forbidden", "tiers", "max_parents")
                if key in settings
            }
        )
        self._start_arcs: Sequence[Arc] = Dag(getattr(settings.get("start"), "arcs", ())).arcs
        for parent, child in (*self._constraints.required, *self._start_arcs):
            if LaggedVariable.parse(child).lag:
                raise ModelError(f"The arc {parent} -> {child} must end in the current step.")
            if LaggedVariable.parse(parent).lag > self._max_lag:
                raise ModelError(f"The arc {parent} -> {child} is longer than max_lag, which is {max_lag}.")

    def encode_data(
        self, data: Any, settings: Options, layout: SequenceLayout, **encoding_options: Any
    ) -> SequenceDataset:
        required = _get_variables(self._constraints.required)
        if prior_model := get_prior_model(settings):
            encoding_options["known_nodes"] = prior_model.nodes
        sequences = encode_sequences(data, settings, layout, required_columns=required, **encoding_options)
        if names := [name for name in sequences.dataset.cases.variables if LaggedVariable.parse(name).lag]:
            raise DataError(
                f"The columns {format_names(names)} are named like lags, which the search adds itself. "
                "Rename them, or pass them as ignore=."
            )
        return sequences

    def find_graph(self, sequences: SequenceDataset) -> tuple[Dag, list[str]]:
        """Return the graph, whose first variables are those of `sequences`, and notes on what was omitted."""
        steps, constraints = sequences.build_step_table(), self._constraints
        constrained = _get_variables([*constraints.required, *constraints.forbidden, *self._start_arcs])
        copies = _find_duplicates(
            steps, {*constrained, *(name for tier in constraints.tiers for name in tier)}
        )
        searched = [index for index, name in enumerate(steps.variables) if name not in copies]
        distinct = steps.select_variables(searched)
        static = _find_static_variables(distinct, sequences.timeline.is_start).difference(constrained)
        windows, notes = _build_windows(distinct, sequences, static, self._max_lag)
        notes += describe_key_like_variables(sequences.timeline, steps.variables)
        past = [name for name in windows.variables if name in static or LaggedVariable.parse(name).lag]
        # Imputation needs the arcs among the lagged copies, which are dropped afterwards.
        needs_past = not windows.is_complete and self._settings.get("method") != "pc"
        constraints = self._build_constraints(sequences, windows.variables, past, needs_past)
        settings = dict(self._settings)
        if "start" in settings:
            settings["start"] = Dag(self._start_arcs, windows.variables)
        result = find_graph(windows, settings, constraints)

        current = set(windows.variables).difference(past)
        arcs = [(parent, child) for parent, child in result.dag.arcs if child in current]
        unsettled = [(parent, child) for parent, child in result.unsettled if current >= {parent, child}]
        unsettled += [(original, name) for name, original in copies.items()]
        arcs += [(original, name) for name, original in copies.items()]
        static_names = [name for name in past if name in static]
        arcs += [(LaggedVariable(name, 1).name, name) for name in static_names]
        notes += [
            f"Column {name!r} duplicates {original!r}, so it was left out of the search and made its child."
            for name, original in copies.items()
        ]
        if static_names:
            notes.append(
                f"Constant within each sequence, so only their own past is a parent of "
                f"{format_names(static_names)}."
            )
        lagged = sorted({parent for parent, _ in arcs}.difference(steps.variables))
        dag = Dag(arcs, [*steps.variables, *lagged], unsettled, list_binned_columns(sequences.dataset))
        return dag, [*notes, *result.notes]

    def _build_constraints(
        self, sequences: SequenceDataset, names: Sequence[str], past: Sequence[str], needs_past: bool
    ) -> Constraints:
        """Return the constraints on the columns `names`, where no arc leads from the present to `past`."""
        constraints, dataset, known = self._constraints, sequences.dataset, set(names)
        mentioned = [*constraints.forbidden, *constraints.tiers]
        validate_known_names(_get_variables(mentioned), dict.fromkeys(dataset.column_names))
        forbidden = [arc for arc in constraints.forbidden if known.issuperset(arc)]
        tiers = [[name for name in tier if name in known] for tier in constraints.tiers]
        if needs_past:
            current = known.difference(past)
            forbidden += [(parent, child) for parent in names if parent in current for child in past]
        roots = () if needs_past else past
        return Constraints(constraints.required, forbidden, tiers, constraints.max_parents, roots)


def _get_variables(groups: Iterable[Iterable[str]]) -> list[str]:
    """Return the variables that `groups` of names mention, at any lag."""
    return list(dict.fromkeys(LaggedVariable.parse(name).variable for group in groups for name in group))


def _find_duplicates(steps: EncodedTable, constrained: Collection[str]) -> dict[str, str]:
    """Map each column outside `constrained` that relabels or rescales an earlier one to that column.

    No score can choose between such columns or their lags, so the arcs would be split between them.
    """
    duplicates: dict[str, str] = {}
    candidates: dict[bytes, list[int]] = {}
    for index, codes in enumerate(steps.codes):
        if index in steps.numbers:
            key, values = b"numbers" + codes.tobytes(), steps.numbers[index][codes != steps.missing_code]
            is_informative = len(values) > 2 and np.ptp(values) > 0
        else:
            labels, first_rows, inverse = np.unique(codes, return_index=True, return_inverse=True)
            ranks = np.where(labels == steps.missing_code, labels, first_rows.argsort().argsort()).astype(
                codes.dtype
            )
            key, is_informative = ranks[inverse].tobytes(), 1 < len(labels) < len(codes) / 2
        if is_informative:
            candidates.setdefault(key, []).append(index)
    for first, *others in filter(lambda indices: len(indices) > 1, candidates.values()):
        indices, originals = [first, *others], [0] * (len(others) + 1)
        if first in steps.numbers:
            columns = [steps.numbers[index][steps.codes[first] != steps.missing_code] for index in indices]
            originals = (abs(np.corrcoef(columns)) > _MIN_DUPLICATE_CORRELATION).argmax(axis=1).tolist()
        for index, original in zip(indices, originals, strict=True):
            if index != indices[original] and (name := steps.variables[index]) not in constrained:
                duplicates[name] = steps.variables[indices[original]]
    return duplicates


def _find_static_variables(steps: EncodedTable, is_start: Array) -> set[str]:
    """Return the variables that differ between sequences, but never within one."""
    starts, static = np.flatnonzero(is_start), set()
    for index, name in enumerate(steps.variables if len(starts) > 1 else ()):
        is_observed = steps.codes[index] != steps.missing_code
        values = (
            steps.numbers[index]
            if index in steps.numbers
            else np.where(is_observed, steps.codes[index], np.nan)
        )
        lows, highs = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        if not (lows < highs).any() and np.fmin.reduce(lows) < np.fmax.reduce(highs):
            static.add(name)
    return static


def _build_windows(
    steps: EncodedTable, sequences: SequenceDataset, static: Collection[str], max_lag: int
) -> tuple[EncodedTable, list[str]]:
    """Return the table of windows, with the current step first, and notes on the steps that it omits."""
    timeline, notes = sequences.timeline, []
    if short_count := int(np.count_nonzero(timeline.lengths <= max_lag)):
        notes.append(f"Left out {format_count(short_count, 'sequence')} of no more steps than max_lag.")
    rows = np.flatnonzero(timeline.step_indices >= max_lag)

    def select_windows(is_valid: Array) -> Array:
        invalid_counts = np.concatenate([[0], np.cumsum(~is_valid)])
        valid_rows: Array = rows[invalid_counts[rows + 1] == invalid_counts[rows - max_lag]]
        return valid_rows

    is_observed = steps.codes != steps.missing_code
    gapless_rows = select_windows(is_observed.any(axis=0))
    complete_rows = select_windows(is_observed.all(axis=0))
    is_mostly_complete = len(complete_rows) >= _MIN_COMPLETE_FRACTION * len(gapless_rows)
    selected = complete_rows if is_mostly_complete else gapless_rows
    if len(selected) < 2:
        raise DataError(
            f"With max_lag={max_lag}, learning needs at least 2 steps that directly follow {max_lag} "
            f"observed ones in their sequence, and the data has {len(selected)}. Lower max_lag, or check "
            "sequence=, time= and every=."
        )
    if len(selected) < len(rows):
        notes.append(
            f"Left out {len(rows) - len(selected):,} of {len(rows):,} steps, for a "
            f"{'missing cell' if len(selected) < len(gapless_rows) else 'gap'} within max_lag steps."
        )
    members = [
        (index, lag)
        for lag in range(max_lag + 1)
        for index, name in enumerate(steps.variables)
        if not (lag and name in static)
    ]
    cell_bytes = _WINDOW_BYTES_PER_NUMBER if steps.numbers else _WINDOW_BYTES_PER_CODE
    subject = f"A table of {len(members):,} lagged columns needs"
    require_memory(cell_bytes * len(members) * len(selected), None, subject, "Lower max_lag.")
    if len(selected) < len(members):
        notes.append(
            f"There are more candidate parents ({len(members) - 1:,}) than steps ({len(selected):,}), so "
            "some arcs may be due to chance."
        )
    windows = replace(
        steps,
        variables=tuple([LaggedVariable(steps.variables[index], lag).name for index, lag in members]),
        states=tuple([steps.states[index] for index, _ in members]),
        codes=np.stack([steps.codes[index, selected - lag] for index, lag in members]),
        numbers={
            column: steps.numbers[index][selected - lag]
            for column, (index, lag) in enumerate(members)
            if index in steps.numbers
        },
    )
    return windows, notes
