"""The metrics of a target's predictions, with scikit-learn's definitions.

Most are computed from weighted sums, which add over blocks of rows, partitions and folds. The AUC and the
calibration slope need the individual predictions, and are computed on first use.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset._utils.array_types import FloatArray
from sepset._utils.memory import require_memory
from sepset.learning.evaluation.curves import RiskHistogram, fit_calibration_slope
from sepset.network.prediction import find_most_probable_states
from sepset.tables.datasets import StateCodes
from sepset.tables.executors import add_elementwise

MAX_STORED_PREDICTIONS = 2**24  # rows times repeats times target states
_CONFUSION_BYTES_PER_ENTRY = 32  # the matrices of two folds, the total, and their sum
_CALIBRATION_BIN_COUNT = 10


class PredictedRows(NamedTuple):
    """The individual predictions of a target. Each array has an item for each prediction.

    Attributes:
        positions: The row's position in the data table.
        weights: Its weight, which is positive.
        actual: The index of its actual state.
        posteriors: Shape (predictions, states). 0 in an impossible row; no columns for a continuous target.
        values: The target's actual number, or NaN.
        means: Its posterior mean, or NaN.
    """

    positions: NDArray[np.intp]
    weights: FloatArray
    actual: StateCodes
    posteriors: FloatArray
    values: FloatArray
    means: FloatArray


@dataclass(frozen=True)
class CalibrationBin:
    """The predictions whose probability lies in one range: a point of a reliability diagram.

    Attributes:
        low: The lower bound of the range.
        high: The upper bound of the range.
        cases: The total weight of the rows.
        confidence: The mean probability of the predicted state.
        accuracy: The fraction of correct predictions. For a calibrated model it is close to `confidence`.

    Example:
        >>> model = ss.Network([ss.Node("Coin", ["heads", "tails"], [0.75, 0.25])])
        >>> result = ss.evaluate(pd.DataFrame({"Coin": ["heads", "tails"]}), "Coin", model=model)
        >>> [(round(item.confidence, 2), item.accuracy) for item in result.predictions.calibration]
        [(0.75, 0.5)]
    """

    low: float
    high: float
    cases: float
    confidence: float
    accuracy: float


@dataclass(frozen=True, eq=False)
class Predictions:
    """Classification metrics for a target that was predicted from the other cells of each row.

    Attributes:
        target: The predicted variable.
        states: Its states.
        cases: The total weight of the rows in which the target was observed and not forced. All means are
            over these rows.
        accuracy: The fraction in which the most probable state was the actual one.
        baseline: The accuracy of always predicting the most frequent state.
        log_loss: The mean negative log probability of the actual state.
        brier: As scikit-learn's `brier_score_loss`. For two states, the mean squared error of one state's
            probability, from 0 to 1. For more, the sum of that over the states, from 0 to 2.
        confusion: The confusion matrix `confusion[actual, predicted]`, in cases.
        calibration: A `CalibrationBin` for each tenth of the probability range that holds a prediction.
        unpredicted: The weight of the rows whose other cells were impossible. They count as wrong, with
            probability 0.
        rmse: For a target with bins or numeric states, the root mean squared error of its posterior mean, in
            which a bin stands for the mean of its training numbers. None if the cells are not numbers, or
            an unbounded bin has no such mean.
        baseline_rmse: That of always predicting the mean.

    Example:
        >>> model = ss.Network([ss.Node("Coin", ["heads", "tails"], [0.75, 0.25])])
        >>> result = ss.evaluate(pd.DataFrame({"Coin": ["heads", "tails"]}), "Coin", model=model)
        >>> result.predictions.accuracy, round(result.predictions.brier, 4)
        (0.5, 0.3125)
    """

    target: str
    states: tuple[str, ...]
    cases: float
    accuracy: float
    baseline: float
    log_loss: float
    brier: float
    confusion: FloatArray
    calibration: tuple[CalibrationBin, ...]
    unpredicted: float
    rmse: float | None = None
    baseline_rmse: float | None = None
    _rows: PredictedRows | None = field(default=None, repr=False)

    @cached_property
    def _histograms(self) -> dict[str, RiskHistogram]:
        """By state, the histogram of its risk: the second of two states, or each of more that occurs."""
        if (rows := self._rows) is None or len(present := np.flatnonzero(np.bincount(rows.actual))) < 2:
            return {}
        return {
            self.states[state]: RiskHistogram.from_rows(
                rows.posteriors[:, state], rows.actual == state, rows.weights
            )
            for state in present[1 if len(self.states) == 2 else 0 :]
        }

    @cached_property
    def auc(self) -> float | None:
        """The area under the ROC curve; with more than two states, the mean of each against the others.

        It is None if only one state occurs, or there are too many predictions to store.
        """
        areas = [histogram.compute_roc_curve().area for histogram in self._histograms.values()]
        return sum(areas) / len(areas) if areas else None

    @cached_property
    def calibration_slope(self) -> float | None:
        """The slope of the actual log-odds in the predicted ones: below 1 if those are too extreme.

        It is None if `auc` is, or if the predictions are constant or separate the states perfectly.
        """
        rows = self._rows
        return None if rows is None else fit_calibration_slope(rows.actual, rows.posteriors, rows.weights)

    @property
    def calibration_error(self) -> float:
        """The expected calibration error: the mean absolute difference of confidence and accuracy."""
        errors = [item.cases * abs(item.confidence - item.accuracy) for item in self.calibration]
        return sum(errors) / self.cases


@dataclass(frozen=True)
class ContinuousPredictions:
    """Regression metrics for a continuous target that was predicted from the other cells of each row.

    Attributes:
        target: The predicted variable.
        cases: The total weight of the rows in which the target was observed and not forced.
        rmse: The root mean squared error of the target's posterior mean in those rows; inf if the other cells
            of one were impossible.
        baseline_rmse: That of always predicting their mean.

    Example:
        >>> model = ss.Network([ss.GaussianNode("Height", intercept=170, std=8)])
        >>> ss.evaluate(pd.DataFrame({"Height": [170.0, 178.0]}), "Height", model=model).predictions
        ContinuousPredictions(target='Height', cases=2.0, rmse=5.656..., baseline_rmse=4.0)
    """

    target: str
    cases: float
    rmse: float
    baseline_rmse: float


class MetricTotals(NamedTuple):
    """Weighted sums over predictions. `compute_metrics` converts them to the means in `Predictions`."""

    actual: FloatArray  # by state
    correct: float
    log_loss: float
    brier: float
    confusion: FloatArray
    calibration: FloatArray  # three rows (cases, confidence, correct), by calibration bin
    unpredicted: float


def accumulate_metrics(
    actual: StateCodes, posteriors: FloatArray, weights: FloatArray, previous: MetricTotals | None = None
) -> MetricTotals:
    """Sum the metrics of `posteriors[row, state]`, which is 0 in an impossible row. Weights are positive.

    The result includes `previous`, whose confusion matrix it updates in place, since that can be large.
    """
    state_count = posteriors.shape[1]
    predicted, is_possible = find_most_probable_states(posteriors), posteriors.any(axis=1)
    is_correct, confidence = is_possible & (predicted == actual), posteriors.max(axis=1)
    actual_probabilities = posteriors[np.arange(len(actual)), actual]
    predicted_weights = weights * is_possible
    subject = f"The confusion matrix of a target with {state_count:,} states needs"
    require_memory(
        _CONFUSION_BYTES_PER_ENTRY * state_count**2, None, subject, "Merge some states, or omit it."
    )
    confusion = np.zeros((state_count, state_count)) if previous is None else previous.confusion
    np.add.at(confusion.reshape(-1), actual.astype(np.intp) * state_count + predicted, predicted_weights)
    bins = np.minimum((confidence * _CALIBRATION_BIN_COUNT).astype(np.intp), _CALIBRATION_BIN_COUNT - 1)
    calibration = [
        np.bincount(bins, predicted_weights * factor, _CALIBRATION_BIN_COUNT)
        for factor in (1, confidence, is_correct)
    ]
    with np.errstate(divide="ignore"):
        log_loss = -float(np.log(actual_probabilities) @ weights)
    totals = MetricTotals(
        actual=np.bincount(actual, weights, state_count).astype(np.float64),
        correct=float(is_correct @ weights),
        log_loss=log_loss,
        brier=float(((posteriors**2).sum(axis=1) - 2 * actual_probabilities + 1) @ weights),
        confusion=np.empty(0),
        calibration=np.array(calibration),
        unpredicted=float(weights[~is_possible].sum()),
    )
    if previous is not None:
        totals = add_elementwise(previous._replace(confusion=totals.confusion), totals)
    return totals._replace(confusion=confusion)


def compute_metrics(
    target: str, states: tuple[str, ...], totals: MetricTotals, rows: PredictedRows | None
) -> Predictions:
    total_weight, bin_count = float(totals.actual.sum()), _CALIBRATION_BIN_COUNT
    return Predictions(
        target=target,
        states=states,
        cases=total_weight,
        accuracy=min(totals.correct / total_weight, 1.0),
        baseline=float(totals.actual.max()) / total_weight,
        log_loss=totals.log_loss / total_weight,
        brier=totals.brier / total_weight / (2 if len(states) == 2 else 1),
        confusion=totals.confusion,
        calibration=tuple(
            CalibrationBin(
                index / bin_count, (index + 1) / bin_count, cases, confidence / cases, correct / cases
            )
            for index, (cases, confidence, correct) in enumerate(totals.calibration.T.tolist())
            if cases
        ),
        unpredicted=totals.unpredicted,
        _rows=rows,
    )
