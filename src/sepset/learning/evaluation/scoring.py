"""A fitted network's log-likelihoods and predictions for held-out rows, summed over partitions."""

from collections.abc import Sequence
from dataclasses import replace
from math import sqrt
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sepset._utils.array_types import FloatArray
from sepset.learning.evaluation.hybrid_scoring import HybridScorer
from sepset.learning.evaluation.metrics import (
    ContinuousPredictions,
    MetricTotals,
    PredictedRows,
    Predictions,
    accumulate_metrics,
    compute_metrics,
)
from sepset.learning.moments import Moments, summarize_columns
from sepset.learning.parameters.expectation_maximization import compute_row_log_likelihoods, get_observed_mask
from sepset.learning.parameters.maximum_likelihood import Families
from sepset.learning.parameters.noisy_gates import add_link_variables
from sepset.learning.preprocessing.dataset import Dataset
from sepset.model.cpds.table import Table
from sepset.model.state_numbers import compute_state_numbers
from sepset.network import Network
from sepset.network.session import InferenceSession
from sepset.tables.datasets import (
    EncodedDataset,
    EncodedTable,
    split_by_partition,
)
from sepset.tables.executors import PerPartition, add_elementwise

_MAX_BLOCK_ENTRIES = 2**20  # rows times target states, in one block of posteriors


class ScoreTotals(NamedTuple):
    """Sums over the rows with positive weight."""

    total_weight: float
    log_likelihood: float
    impossible_count: int
    metrics: list[MetricTotals]  # empty without a discrete target; `add_elementwise` applies either way
    squared_error: float  # of a numeric target's posterior mean; NaN if an unbounded bin has no mean
    predicted_rows: list[PredictedRows]  # in blocks; empty if they are not stored

    def merge(self, other: ScoreTotals) -> ScoreTotals:
        """Return the totals of the rows of both."""
        sums = add_elementwise(self._replace(predicted_rows=[]), other._replace(predicted_rows=[]))
        return ScoreTotals._make([*sums[:-1], self.predicted_rows + other.predicted_rows])


class _RowScorer(Protocol):
    """A network's answers for the rows of a table."""

    def compute_log_likelihoods(self, cases: EncodedTable) -> FloatArray:
        """Return the log probability, or density, of each row's observed cells."""

    def predict_target(self, cases: EncodedTable, target: int) -> FloatArray:
        """Return the posterior of `target` given each row's other cells.

        That is `probabilities[row, state]`, which are 0 in an impossible row; or for a continuous target the
        means, which are inf in one. The target's codes in `cases` may be overwritten.
        """


class DiscreteScorer(NamedTuple):
    """The `_RowScorer` of a discrete network's factors, which include the links of its gates."""

    families: Families
    tables: Sequence[Table]

    def compute_log_likelihoods(self, cases: EncodedTable) -> FloatArray:
        return compute_row_log_likelihoods(self._add_links(cases), self.families, self.tables)

    def predict_target(self, cases: EncodedTable, target: int) -> FloatArray:
        cases, columns = self._add_links(cases), []
        states, rows = np.arange(cases.cardinalities[target]), np.arange(cases.row_count)
        step = max(_MAX_BLOCK_ENTRIES // max(cases.codes.size, 1), 1)  # states for each copy of the rows
        for block in np.split(states, range(step, len(states), step)):
            copies = cases.select_rows(np.tile(rows, len(block))) if step > 1 else cases
            copies.codes[target] = block.repeat(len(rows))
            log_likelihoods = compute_row_log_likelihoods(copies, self.families, self.tables)
            columns.append(log_likelihoods.reshape(len(block), len(rows)).T)
        log_joints = np.hstack(columns)
        maxima = log_joints.max(axis=1, keepdims=True)
        joints: FloatArray = np.exp(log_joints - np.where(np.isfinite(maxima), maxima, 0))
        return joints / np.maximum(joints.sum(axis=1, keepdims=True), 1)

    def _add_links(self, cases: EncodedTable) -> EncodedTable:
        cardinalities = [table.shape[-1] for table in self.tables[len(cases.variables) :]]
        linked: EncodedTable = add_link_variables(cases, cardinalities)
        return linked


def score_network(
    cases: EncodedDataset,
    model: Network[Any],
    target: int | None,
    state_numbers: FloatArray | None,
    raw_numbers: FloatArray | None,
    positions: NDArray[np.intp] | None,
) -> ScoreTotals:
    """Score all rows. `raw_numbers` has the number in each row of a binned target.

    The individual predictions are stored if `positions` has each row's position in the data table.
    """
    scorer = (
        DiscreteScorer(*model._session.list_factors()) if model.is_discrete else HybridScorer(model, cases)
    )
    arguments = (
        scorer,
        target,
        state_numbers,
        split_numbers(raw_numbers, cases),
        split_numbers(positions, cases),
    )
    totals: ScoreTotals = cases.partitions.map_reduce(
        _score_partition, *arguments, combine=ScoreTotals.merge, task_name="Scoring rows"
    )
    return totals


def _score_partition(
    cases: EncodedTable,
    scorer: _RowScorer,
    target: int | None,
    state_numbers: FloatArray | None,
    raw_numbers: FloatArray | None,
    positions: NDArray[np.intp] | None,
) -> ScoreTotals:
    weights, squared_error, predicted_rows = cases.row_weights, 0.0, []
    metrics: list[MetricTotals] = []
    if target is not None:
        rows = np.flatnonzero(get_observed_mask(cases, target) & (weights > 0))
        numbers = _get_target_numbers(cases, target, state_numbers, raw_numbers)
        if state_numbers is not None and not np.isfinite(state_numbers).all():
            state_numbers, numbers, squared_error = None, None, np.nan
        step = _MAX_BLOCK_ENTRIES // (cases.cardinalities[target] or 1)
        for block in np.split(rows, range(step, len(rows), step)):
            means = posteriors = scorer.predict_target(cases.select_rows(block), target)
            if cases.states[target]:
                metrics = [
                    accumulate_metrics(cases.codes[target, block], posteriors, weights[block], *metrics)
                ]
            if state_numbers is not None:
                means = np.where(posteriors.any(axis=1), posteriors @ state_numbers, np.inf)
            if numbers is not None:
                with np.errstate(over="ignore"):
                    squared_error += float(np.nansum((means - numbers[block]) ** 2 * weights[block]))
            if positions is not None:
                missing = np.full(len(block), np.nan)
                predicted_rows.append(
                    PredictedRows(
                        positions[block],
                        weights[block],
                        cases.codes[target, block],
                        InferenceSession.round_posteriors(np.ascontiguousarray(posteriors))
                        if cases.states[target]
                        else np.empty((len(block), 0)),
                        *((missing, missing) if numbers is None else (numbers[block], means)),
                    )
                )
    if not weights.all():
        cases, weights = filter_rows(cases, weights > 0), weights[weights > 0]
    log_likelihoods = scorer.compute_log_likelihoods(cases)
    return ScoreTotals(
        total_weight=float(weights.sum()),
        log_likelihood=float((log_likelihoods * weights).sum()),
        impossible_count=int(np.isinf(log_likelihoods).sum()),
        metrics=metrics,
        squared_error=squared_error,
        predicted_rows=predicted_rows,
    )


def split_numbers(numbers: NDArray[Any] | None, cases: EncodedDataset) -> PerPartition | None:
    return None if numbers is None else split_by_partition(numbers, cases.partition_lengths)


def filter_rows(cases: EncodedTable, mask: NDArray[np.bool_]) -> EncodedTable:
    """Return the rows in `mask` that have a positive weight."""
    return cases.select_rows(np.flatnonzero(mask if cases.weights is None else mask & (cases.weights > 0)))


def _get_target_numbers(
    cases: EncodedTable, target: int, state_numbers: FloatArray | None, raw_numbers: FloatArray | None
) -> FloatArray | None:
    """Return the target's number in each row where it is observed, or None if it is not numeric."""
    if raw_numbers is not None or state_numbers is None:
        return cases.numbers.get(target, raw_numbers)
    return np.asarray(state_numbers.take(cases.codes[target], mode="clip"))


def _summarize_target(
    cases: EncodedTable, target: int, state_numbers: FloatArray | None, raw_numbers: FloatArray | None
) -> Moments:
    """Return the moments of the numbers whose errors `_score_partition` sums."""
    numbers = _get_target_numbers(cases, target, state_numbers, raw_numbers)
    assert numbers is not None
    is_scored = get_observed_mask(cases, target) & (cases.row_weights > 0) & np.isfinite(numbers)
    groups = np.zeros(np.count_nonzero(is_scored), np.uint8)
    return summarize_columns([numbers[is_scored]], groups, 1, cases.row_weights[is_scored])


def build_predictions(
    dataset: Dataset, target: int, totals: ScoreTotals, rows: PredictedRows | None, repeats: int
) -> Predictions | ContinuousPredictions:
    """Return the target's metrics. `totals` covers each row `repeats` times, but a case is counted once."""
    cases, variable = dataset.cases, dataset.variables[target]
    state_numbers = compute_state_numbers(variable, None) if variable.states else None
    predictions = None
    if variable.states:
        mean_totals = MetricTotals._make(total / repeats for total in totals.metrics[0])
        predictions = compute_metrics(variable.name, variable.states, mean_totals, rows)
        if state_numbers is None:
            return predictions
    arguments = target, state_numbers, split_numbers(dataset.target_numbers, cases)
    moments: Moments = cases.partitions.map_reduce(_summarize_target, *arguments, combine=Moments.merge)
    weight, errors = moments.counts.item(), {}
    if weight and not np.isnan(totals.squared_error):
        errors = {
            "rmse": sqrt(totals.squared_error / repeats / weight),
            "baseline_rmse": sqrt(moments.scatter.item() / weight),
        }
    if predictions is None:
        return ContinuousPredictions(variable.name, weight, **errors)
    return replace(predictions, rmse=errors.get("rmse"), baseline_rmse=errors.get("baseline_rmse"))
