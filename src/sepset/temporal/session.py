"""Translation between a dynamic network's names and labels and the temporal engine's indices and arrays."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

import sepset as ss
from sepset._utils.array_types import Array
from sepset._utils.lazy_imports import pd
from sepset._utils.memory import require_memory
from sepset._utils.random_state import Seed, validate_seed
from sepset._utils.text import escape_unprintable
from sepset._utils.validation import validate_limit
from sepset.errors import DataError, EvidenceError, ImpossibleEvidence, TooLarge, format_names
from sepset.inference.query import FIRST_SOFT_CELL, EncodedSequences, ImpossibleStepError
from sepset.learning.options import validate_options
from sepset.model.labels import find_state_index
from sepset.network.evidence import Evidence, is_missing_value, to_evidence_mapping
from sepset.network.options import UnknownPolicy
from sepset.network.session import InferenceSession
from sepset.tables.column_matching import check_absent_variables
from sepset.tables.result_frames import build_categorical_frame
from sepset.tables.source import get_column_names
from sepset.tables.state_encoding import EMPTY, CellFormat, encode_frame
from sepset.temporal.results import Beliefs, Trajectory
from sepset.temporal.slices import convert_to_first_order
from sepset.temporal.timeline import (
    INDEX_BYTES_PER_STEP,
    SequenceLayout,
    Timeline,
    build_timeline,
    convert_to_frame,
    get_key_names,
    is_frame,
)
from sepset.temporal.window_forecast import forecast_from_window, is_window_faster

_MAX_CACHED_FINDINGS = 4096
_CACHEABLE_TYPES = (str, int, bool)


class TemporalQueryOptions(SequenceLayout, total=False):
    """The keyword options of a dynamic network's queries. The first three apply to evidence in a table.

    Attributes:
        sequence: The column that identifies each row's sequence. By default, a column named `sequence`.
        time: The column of numbers or dates that orders the rows. By default, a column named `step`; without
            one, rows are consecutive steps. A skipped time is a step at which nothing was observed.
        every: The time between steps, such as 5 or "15min": by default 1, or the shortest gap between dates.
        unknown: What a cell that is not a state means: an "error" (default), or a "missing" value.
        memory_limit: In bytes; half of the free memory by default.
    """

    unknown: UnknownPolicy
    memory_limit: float | None


class TemporalSession:
    """Answers the queries of one `DynamicNetwork`, through the `InferenceSession` of each slice."""

    def __init__(self, model: ss.DynamicNetwork) -> None:
        initial, indices = model._slices[0], model._slices[0]._index
        self._model, self._networks, self._lagged_parents = model, model._slices, model._lagged_parents
        self._nodes, self._variables, self._schedule = initial.nodes, initial.variables, model._schedule
        self.terminal = [indices[name] for name in model.terminal]
        self.encoder = SequenceEncoder(initial._session)
        self.form = form = convert_to_first_order(model._slices, model._lagged_parents)
        interface = set(model.interface)
        self.engine = form.networks[0]._session.create_temporal_engine(
            [network._session for network in form.networks[1:]],
            form.names,
            model._schedule.phases,
            lagged=form.lagged,
            delays=form.delays,
            static=[indices[name] for name in model.static],
            unlinked=[indices[name] for name in model.static if name not in interface],
        )

    def get_targets(self, variables: str | Iterable[str] | None) -> tuple[int, ...]:
        """Return the indices of `variables`, or of all variables, in increasing order."""
        if variables is None:
            return tuple(range(len(self._variables)))
        if not (
            targets := self._networks[0]._session.encoder.get_variable_indices(variables, "the variables")
        ):
            raise EvidenceError("variables is empty. Name at least one variable, or pass None for all.")
        return tuple(sorted(targets))

    def get_states(self, targets: Iterable[int]) -> dict[str, tuple[str, ...]]:
        return {self._variables[target]: self._nodes[target].states for target in targets}

    def compute_beliefs(
        self,
        evidence: object,
        variables: str | Iterable[str] | None,
        options: TemporalQueryOptions,
        *,
        smooth: bool,
    ) -> Beliefs:
        timeline, sequences, memory_limit = self._encode_evidence(evidence, options)
        targets = self.get_targets(variables)
        self.require_belief_memory(timeline.step_count, targets, memory_limit)
        task_name = "Smoothing" if smooth else "Filtering"
        recursion = self.engine.create_recursion(sequences, task_name, memory_limit)
        compute = recursion.compute_smoothed_marginals if smooth else recursion.compute_filtered_marginals
        with self._translate_errors(timeline, sequences):
            marginals = compute(targets)
        return Beliefs(self.get_states(targets), timeline, marginals, recursion.log_total)

    def forecast(
        self,
        step_count: int,
        evidence: object,
        variables: str | Iterable[str] | None,
        options: TemporalQueryOptions,
    ) -> Beliefs:
        timeline, sequences, memory_limit = self._encode_evidence(evidence, options)
        targets = self.get_targets(variables)
        self.reject_terminal_findings(sequences.observed, "A forecast")
        self.require_belief_memory(step_count * len(timeline.lengths), targets, memory_limit)
        future = replace(
            timeline, lengths=np.full_like(timeline.lengths, step_count), offset=timeline.lengths
        )
        if is_window_faster(self._model, timeline, step_count):
            with suppress(TooLarge), self._translate_errors(timeline, sequences):
                forecast = forecast_from_window(
                    self._model, timeline, sequences, targets, step_count, memory_limit
                )
                if forecast is not None:
                    recursion = self.engine.create_recursion(sequences, "Forecasting", memory_limit)
                    return Beliefs(
                        self.get_states(targets), future, forecast, recursion.compute_log_likelihood()
                    )
        extended, is_added = _append_empty_steps(timeline, sequences, step_count, memory_limit)
        recursion = self.engine.create_recursion(extended, "Forecasting", memory_limit)
        with self._translate_errors(replace(timeline, lengths=timeline.lengths + step_count), extended):
            marginals = recursion.compute_filtered_marginals(targets, is_added)
        return Beliefs(self.get_states(targets), future, marginals, recursion.log_total)

    def compute_log_likelihood(self, evidence: object, options: TemporalQueryOptions) -> float:
        _, sequences, memory_limit = self._encode_evidence(evidence, options)
        return self.engine.compute_log_likelihood(sequences, memory_limit)

    def find_most_probable_path(
        self, evidence: object, variables: str | Iterable[str] | None, options: TemporalQueryOptions
    ) -> Trajectory:
        timeline, sequences, memory_limit = self._encode_evidence(evidence, options)
        targets = self.get_targets(variables)
        if terminal := [target for target in targets if target in self.terminal]:
            if variables is not None:
                raise EvidenceError(
                    f"A path has a state at each step, so it cannot include the terminal "
                    f"{format_names(self.get_states(terminal))}. Use smooth, or unroll(steps).map(...)."
                )
            targets = tuple([target for target in targets if target not in terminal])
        _require_result_memory(timeline.step_count, len(self.form.names), memory_limit)
        interface = self.engine.find_interface(sequences, memory_limit)
        if omitted := [v for v in interface if v not in targets and v not in self.form.delays]:
            raise EvidenceError(
                f"A path must include {format_names(self.get_states(omitted))}, since summing out an "
                "interface variable would couple all the steps. For a few steps, use unroll(steps).map(...)."
            )
        with self._translate_errors(timeline, sequences):
            path, log_probability = self.engine.find_most_probable_path(sequences, targets, memory_limit)
        return Trajectory(self.get_states(targets), timeline, path, log_probability)

    def sample(
        self,
        step_count: int,
        sequence_count: int | None,
        seed: Seed,
        evidence: object,
        options: TemporalQueryOptions,
    ) -> pd.DataFrame:
        count, generator = sequence_count or 1, np.random.default_rng(validate_seed(seed))
        timeline, sequences, memory_limit = self._encode_evidence(evidence, options)
        if len(timeline.lengths) != 1 or timeline.step_count > step_count:
            raise EvidenceError(
                f"The evidence for a sample must be one sequence, of {step_count:,} steps at most."
            )
        _require_result_memory(step_count * count, len(self.form.names), memory_limit)
        if sequences.observed:
            added_count = step_count - timeline.step_count
            sequences, _ = _append_empty_steps(timeline, sequences, added_count, memory_limit)
            timeline = replace(timeline, lengths=np.array([step_count]))
            self._move_terminal_findings(timeline, sequences)
            with self._translate_errors(timeline, sequences):
                codes = self.engine.sample_posterior(sequences, count, generator, memory_limit)
        else:
            codes = self.engine.sample_prior(step_count, count, generator)
        for variable in self.terminal:
            codes[variable] = codes[variable, step_count - 1 :: step_count].repeat(step_count)
        frame = build_categorical_frame(self.get_states(self.get_targets(None)), codes[: len(self._nodes)])
        if sequence_count:
            sequence_key, step_key = get_key_names(self._variables)
            frame.insert(0, sequence_key, np.repeat(np.arange(count), step_count))
            frame.insert(1, step_key, np.tile(np.arange(step_count), count))
        return frame

    def require_belief_memory(
        self, step_count: int, targets: Iterable[int], memory_limit: float | None
    ) -> None:
        state_count = sum(len(self._nodes[target].states) for target in targets)
        advice = "Ask for fewer steps or variables, or use a tracker."
        _require_result_memory(step_count, state_count, memory_limit, advice)

    def reject_terminal_findings(self, observed: Iterable[int], subject: str) -> None:
        if names := format_names(self.get_states(sorted(set(observed).intersection(self.terminal)))):
            raise EvidenceError(
                f"{subject} continues a sequence, so it takes no evidence on the terminal {names}. Omit it."
            )

    def build_impossible_error(
        self, timeline: Timeline, sequences: EncodedSequences, row: int
    ) -> ImpossibleEvidence:
        """Build the error for `row`, with a minimal conflict if it and its parents' rows contain one."""
        step = int(timeline.step_indices[row] + timeline.offset)
        findings = self._decode_findings(sequences, row)
        evidence = dict(findings)
        for parent in self._lagged_parents:
            if parent.lag <= timeline.step_indices[row]:
                past = self._decode_findings(sequences, row - parent.lag)
                evidence |= {parent.name: past[parent.variable]} if parent.variable in past else {}
        subject = f"The evidence at {timeline.describe_row(row)}"
        network = self._networks[self._schedule.get_slice_index(step)]
        if network.log_probability(evidence) == -math.inf:
            encoded = network._session.encode_evidence(evidence)[0]
            error = network._session.build_impossible_error(encoded, None, subject)
        else:
            descriptions = [
                f"{name}={value}" if isinstance(value, str) else f"the finding on {name}"
                for name, value in findings.items()
            ]
            message = (
                f"{subject} is impossible: the earlier steps rule out {' with '.join(descriptions)}. "
                "Retract a finding, or correct the zeros in the tables."
            )
            error = ImpossibleEvidence(escape_unprintable(message), list(findings))
        vars(error)["step"] = step
        return error

    @contextmanager
    def _translate_errors(self, timeline: Timeline, sequences: EncodedSequences) -> Iterator[None]:
        try:
            yield
        except ImpossibleStepError as error:
            raise self.build_impossible_error(timeline, sequences, error.row) from None

    def _encode_evidence(
        self, evidence: object, options: TemporalQueryOptions
    ) -> tuple[Timeline, EncodedSequences, float | None]:
        """Return the evidence's timeline and cells, and the validated memory limit."""
        layout: Any = validate_options(options, TemporalQueryOptions)
        unknown = layout.pop("unknown", "error")
        memory_limit = validate_limit(layout.pop("memory_limit", None), "memory_limit")
        evidence = convert_to_frame(evidence, self._variables, layout)
        if is_frame(evidence):
            timeline, sequences = self.encoder.encode_table(evidence, layout, unknown, memory_limit)
        elif layout:
            raise EvidenceError(
                f"{next(iter(layout))}= is for evidence in a table. A list is one sequence, in order."
            )
        else:
            steps = [] if evidence is None else to_step_list(evidence)
            timeline, sequences = self.encoder.encode_list(steps, memory_limit)
        self._move_terminal_findings(timeline, sequences)
        return timeline, sequences, memory_limit

    def _move_terminal_findings(self, timeline: Timeline, sequences: EncodedSequences) -> None:
        """Move the finding on a terminal variable, which any step may hold, to the last step, in place."""
        for variable in self.terminal:
            if variable not in sequences.observed:
                continue
            cells = sequences.cells[:, sequences.observed.index(variable)]
            rows = np.flatnonzero(cells != EMPTY)
            findings, last_rows = cells[rows], timeline.lengths.cumsum()[timeline.sequence_indices[rows]] - 1
            cells[rows], cells[last_rows] = EMPTY, findings
            if (differs := cells[last_rows] != findings).any():
                raise EvidenceError(
                    f"{self._variables[variable]!r} is terminal, so a sequence has one finding on it, but "
                    f"the one at {timeline.describe_row(int(rows[differs][0]))} differs from another."
                )

    def _decode_findings(self, sequences: EncodedSequences, row: int) -> dict[str, str | set[str]]:
        """Return one row's findings, with each soft finding reduced to the set of states that it allows."""
        findings: dict[str, str | set[str]] = {}
        for variable, cell in zip(sequences.observed, sequences.cells[row].tolist(), strict=True):
            node = self._nodes[variable]
            if cell > EMPTY:
                findings[node.name] = node.states[cell]
            elif cell < EMPTY:
                weights = sequences.soft_weights[FIRST_SOFT_CELL - cell :][: len(node.states)]
                findings[node.name] = {node.states[state] for state in np.flatnonzero(weights)}
        return findings


class SequenceEncoder:
    """Encodes evidence over time as `EncodedSequences`. With one variable, a step may be just its finding."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        # From a name, a value's type and the value, to a variable and its state.
        self._cached_findings: dict[tuple[object, type, object], tuple[int, int]] = {}

    def encode_list(self, steps: list[Any], memory_limit: float | None) -> tuple[Timeline, EncodedSequences]:
        timeline = Timeline.from_length(len(steps))
        findings: list[int] = []
        soft_weights: list[float] = []
        log_scale = 0.0
        for row, step in enumerate(steps):
            try:
                log_scale += self.encode_step(step, row, findings, soft_weights)
            except EvidenceError as error:
                raise EvidenceError(f"At {timeline.describe_row(row)}: {error}") from None
        rows, variables, values = np.array(findings, np.int64).reshape(-1, 3).T
        observed = np.flatnonzero(np.bincount(variables))
        cells = _allocate_cells(len(steps), len(observed), memory_limit)
        cells[rows, observed.searchsorted(variables)] = values
        sequences = EncodedSequences(timeline.is_start, tuple(observed.tolist()), cells)
        return timeline, sequences._replace(soft_weights=np.array(soft_weights), log_scale=log_scale)

    def encode_step(self, step: object, row: int, findings: list[int], soft_weights: list[float]) -> float:
        """Append each finding's row, variable and cell to `findings`, and return the step's `log_scale`."""
        log_scale, cache = 0.0, self._cached_findings
        for name, value in (step if type(step) is dict else self.convert_to_mapping(step)).items():
            value_type = type(value)
            is_cacheable = value_type in _CACHEABLE_TYPES or issubclass(value_type, np.generic)
            if is_cacheable and (finding := cache.get((name, value_type, value))):
                findings += (row, *finding)
                continue
            variable = self._session.encoder.get_variable_index(name)
            if is_missing_value(value):
                continue
            states, weights, scale_factors = self._session.resolve_findings({name: value})
            if variable in states:
                findings += (row, variable, states[variable])
                if is_cacheable and len(cache) < _MAX_CACHED_FINDINGS:
                    cache[name, value_type, value] = variable, states[variable]
            else:
                findings += (row, variable, FIRST_SOFT_CELL - len(soft_weights))
                soft_weights += weights[variable].tolist()
                log_scale += sum(map(math.log, scale_factors))
        return log_scale

    def encode_table(
        self, frame: object, layout: SequenceLayout, unknown: UnknownPolicy, memory_limit: float | None
    ) -> tuple[Timeline, EncodedSequences]:
        session = self._session
        formats = {node.name: CellFormat(node.bins, node.missing) for node in session.nodes}
        table = encode_frame(frame, session.states, find_state_index, unknown=unknown, cell_formats=formats)
        if not table.variables:
            raise DataError(
                "No column of the table holds evidence. Name its columns after the variables: "
                f"{format_names(session.variables)}."
            )
        timeline, rows = build_timeline(frame, table.source, layout, session.variables)
        key_columns = [key for key in (timeline.sequence_column, timeline.time_column) if key]
        check_absent_variables(get_column_names(frame), session.variables, reserved_columns=key_columns)
        columns = np.flatnonzero(table.codes.max(axis=1, initial=EMPTY) > EMPTY).tolist()
        cells = _allocate_cells(timeline.step_count, len(columns), memory_limit)
        cells[rows] = table.codes[columns].T
        observed = tuple([session.encoder.get_variable_index(table.variables[column]) for column in columns])
        return timeline, EncodedSequences(timeline.is_start, observed, cells)

    def convert_to_mapping(self, step: object) -> Evidence:
        if is_missing_value(step):
            return {}
        variables = self._session.variables
        if len(variables) == 1 and not isinstance(step, Mapping) and getattr(step, "ndim", 0) != 1:
            return {variables[0]: step}
        return to_evidence_mapping(step)


def to_step_list(evidence: object) -> list[Any]:
    if isinstance(evidence, Mapping | Set | bytes) or not isinstance(evidence, Iterable):
        raise EvidenceError(
            "Evidence over time is a table, or a list with an item for each step, as in "
            f"[{{'Umbrella': 'yes'}}, {{}}, {{'Umbrella': 'no'}}], but got a {type(evidence).__name__}."
        )
    return list(evidence)


def _append_empty_steps(
    timeline: Timeline, sequences: EncodedSequences, step_count: int, memory_limit: float | None
) -> tuple[EncodedSequences, Array]:
    """Return `sequences` with `step_count` empty steps after each, and a mask of the added rows."""
    row_count = timeline.step_count + step_count * len(timeline.lengths)
    cells = _allocate_cells(row_count, len(sequences.observed), memory_limit)
    extended = Timeline(timeline.lengths + step_count)
    is_added = extended.step_indices >= timeline.lengths[extended.sequence_indices]
    cells[~is_added] = sequences.cells
    return sequences._replace(is_start=extended.is_start, cells=cells), is_added


def _allocate_cells(step_count: int, column_count: int, memory_limit: float | None) -> Array:
    """Return empty cells, or raise `TooLarge` if they and their timeline exceed `memory_limit` bytes."""
    require_memory(
        min(step_count, 10**100) * (4.0 * column_count + INDEX_BYTES_PER_STEP),
        memory_limit,
        f"The evidence for {step_count:,} steps needs",
        "Use fewer steps, a larger every=, or a tracker.",
    )
    return np.full((step_count, column_count), EMPTY, np.int32)


def _require_result_memory(
    step_count: int, column_count: int, memory_limit: float | None, advice: str = "Ask for fewer steps."
) -> None:
    required_bytes = min(step_count, 10**100) * (8 * column_count + INDEX_BYTES_PER_STEP)
    require_memory(required_bytes, memory_limit, f"The results for {step_count:,} steps need", advice)
