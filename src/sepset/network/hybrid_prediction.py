"""Queries on every row of a frame, for a network that is not discrete.

A row is exact unless its target or one of its cells is a nonlinear equation or descends from one, or its
logistic nodes need a quadrature in too many dimensions. Such rows are estimated by the sampler, one by one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from sepset import progress
from sepset._utils.array_types import Array
from sepset._utils.warning_reports import warn_caller
from sepset.errors import EvidenceError, ImpossibleEvidence, TooLarge, format_names
from sepset.inference.gaussian.engine import (
    HybridEvidence,
    HybridOptions,
    UnobservedPredictorError,
    ZeroDensityError,
)
from sepset.network.hybrid_evidence import decode_row
from sepset.network.hybrid_session import HybridSession
from sepset.tables import EMPTY, EncodedFrame, FrameSource
from sepset.tables.factorization import factorize_column
from sepset.tables.number_encoding import MAX_MAGNITUDE, encode_numbers, get_native_floats

_PATTERN_CHUNK_ROWS = 2**14
MAX_ESTIMATED_ROWS = 2_000
_SAMPLES_PER_ROW = 20_000
_MAX_ROUNDING_ERROR = 1e-9


def _encode_number_column(source: FrameSource, node: Any, column: Any, unknown: str) -> Array:
    """Return the cells of the continuous `node`'s column from `open_frame` as floats, with NaN if empty."""
    numbers = None if node.missing else get_native_floats(source.library, column)
    if numbers is not None and not (np.abs(numbers) > MAX_MAGNITUDE).any():
        return numbers
    advice = 'unknown="missing"' if unknown == "error" else None
    return encode_numbers(
        source, node.name, factorize_column(source.library, column, ()), node.missing, advice
    )


class HybridBatch:
    """The evidence in each row of a frame: `table` has its discrete columns, `number_columns` the rest."""

    def __init__(
        self,
        session: HybridSession,
        table: EncodedFrame,
        number_columns: dict[str, Any],
        unknown: str,
        memory_limit: float | None,
    ) -> None:
        self._session, self._engine = session, session.exact_session.engine
        self._source, self._options = table.source, HybridOptions(memory_limit)
        get_index = session.encoder.get_variable_index
        self._codes = dict(zip(map(get_index, table.variables), table.codes, strict=True))
        self._numbers = {
            get_index(name): _encode_number_column(table.source, session.network[name], column, unknown)
            for name, column in number_columns.items()
        }

    def fill_rows(self, values: Array, rows: slice | Array) -> None:
        for variable, codes in self._codes.items():
            values[:, variable] = np.where(codes[rows] == EMPTY, np.nan, codes[rows])
        for variable, numbers in self._numbers.items():
            values[:, variable] = numbers[rows]

    def encode_row(self, row: int) -> HybridEvidence:
        """Return the evidence of one row."""
        values = self._engine.unobserved_values.copy()
        self.fill_rows(values[None], slice(row, row + 1))
        return HybridEvidence(values, {}, {})

    def compute_log_probabilities(self) -> Array:
        """Return the log probability or density of each row."""
        return self._compute_outputs(None)[:, 0]

    def compute_posteriors(self, target: int) -> tuple[Array, Array]:
        """Return the mean or the probabilities of `target` in each row, and whether the row is possible."""
        outputs = self._compute_outputs(target)
        is_possible = outputs[:, 0] > -np.inf
        return np.where(is_possible[:, None], outputs[:, 1:], np.nan), is_possible

    def _compute_outputs(self, target: int | None) -> Array:
        """Return the result of `predict_rows`, completed for the rows that the kernel cannot answer."""
        outputs = self._engine.predict_rows(self.fill_rows, self._source.row_count, target, self._options)
        is_nonlinear = self._find_nonlinear_rows(target)
        pending = np.flatnonzero(np.isnan(outputs[:, 0]) & ~is_nonlinear)
        for start in range(0, len(pending), _PATTERN_CHUNK_ROWS):
            rows = pending[start : start + _PATTERN_CHUNK_ROWS]
            values = np.full((len(rows), len(self._engine.unobserved_values)), np.nan)
            self.fill_rows(values, rows)
            patterns: dict[bytes, list[int]] = {}
            for position, is_empty in enumerate(np.isnan(values)):
                patterns.setdefault(is_empty.tobytes(), []).append(position)
            for positions in patterns.values():
                progress.report("Integrating rows", start + positions[0], len(pending))
                outputs[rows[positions]] = self._integrate_rows(rows[positions], values[positions], target)
        is_estimated = is_nonlinear | np.isnan(outputs[:, 0])
        if is_nonlinear.any():
            names = format_names(sorted(self._session.inexact_variables))
            self._estimate_rows(outputs, is_estimated, target, f"nonlinear equations ({names})")
        elif is_estimated.any():
            self._estimate_rows(outputs, is_estimated, target, "logistic nodes with too many empty parents")
        return outputs

    def _integrate_rows(self, rows: Array, values: Array, target: int | None) -> Array:
        """Return the outputs of `rows`, which have the same empty cells, or NaN if they need an estimate."""
        shape = len(rows), self._engine.count_outputs(target)
        try:
            with self._locate_errors(int(rows[0])):
                evidence = [HybridEvidence(row_values, {}, {}) for row_values in values]
                return self._engine.integrate_rows(evidence, target, self._options)
        except UnobservedPredictorError:
            return np.full(shape, np.nan)
        except (ZeroDensityError, EvidenceError, TooLarge) as error:
            if half := len(rows) // 2:  # bisect, to find the rows that fail
                parts = np.s_[:half, half:]
                return np.vstack([self._integrate_rows(rows[part], values[part], target) for part in parts])
            if isinstance(error, ZeroDensityError):
                return np.full(shape, -np.inf)
            raise

    def _find_nonlinear_rows(self, target: int | None) -> Array:
        """Return whether each row names an inexact variable, as the target or in a cell."""
        is_inexact = [name in self._session.inexact_variables for name in self._session.variables]
        is_nonlinear = np.full(self._source.row_count, target is not None and is_inexact[target])
        for variable, column in (self._codes | self._numbers).items():
            if is_inexact[variable]:
                is_nonlinear |= column != EMPTY if variable in self._codes else ~np.isnan(column)
        return is_nonlinear

    def _estimate_rows(self, outputs: Array, is_estimated: Array, target: int | None, cause: str) -> None:
        """Overwrite the selected rows of `outputs` with estimates, and warn of the standard error."""
        rows_by_evidence: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(is_estimated).tolist():
            rows_by_evidence.setdefault(self.encode_row(row).values.tobytes(), []).append(row)
            if len(rows_by_evidence) > MAX_ESTIMATED_ROWS:
                raise TooLarge(
                    f"Over {MAX_ESTIMATED_ROWS:,} distinct rows need an estimate each, because they involve "
                    f"{cause}. Drop those columns, pass fewer rows, or convert the network with "
                    "Network.discretize."
                )
        max_stderr = 0.0
        for index, rows in enumerate(rows_by_evidence.values()):
            progress.report("Estimating rows", index, len(rows_by_evidence))
            try:
                with self._locate_errors(rows[0]):
                    outputs[rows], stderr = self._estimate_row(rows[0], target)
                max_stderr = max(max_stderr, stderr)
            except ImpossibleEvidence:
                outputs[rows] = -np.inf
        if max_stderr > _MAX_ROUNDING_ERROR:
            warn_caller(
                f"{is_estimated.sum():,} of {len(outputs):,} rows are estimates by sampling, because they "
                f"involve {cause}. The largest standard error is {max_stderr:.2g}."
            )

    def _estimate_row(self, row: int, target: int | None) -> tuple[Any, float]:
        """Return the output of one row and its largest standard error. The seed is fixed."""
        session = self._session
        evidence = decode_row(session.nodes, self.encode_row(row).values)
        keywords = ("sample", None, self._options.memory_limit, None, _SAMPLES_PER_ROW, 0)
        if target is None:
            log_probability = session.compute_log_probability(evidence, keywords)
            return float(log_probability), log_probability.stderr
        posterior = session.compute_distribution(session.variables[target], evidence, keywords)
        if session.nodes[target].states:
            return [0, *posterior.to_numpy()], float(np.max(posterior.stderr))
        return [0, posterior.mean], posterior.stderr

    @contextmanager
    def _locate_errors(self, row: int) -> Iterator[None]:
        """Add the position of `row` to the message of an error."""
        try:
            yield
        except (EvidenceError, TooLarge) as error:
            error.args = (f"In {self._source.describe_row(row)}: {error}",)
            raise
