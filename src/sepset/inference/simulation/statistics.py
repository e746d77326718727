"""Self-normalized estimates from weighted batches, with standard errors by the delta method.

The errors come from the variation between independent *units*. A unit is a row, or a whole batch if its rows
are correlated, as the particles of one sequential Monte Carlo run are.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sepset._utils.array_types import Array
from sepset.model.expressions.functions import Numbers

_MIN_UNSCALED_SPREAD = 1e-100


class WeightedBatch(NamedTuple):
    """The rows of positive weight among `draw_count` draws.

    Attributes:
        values: For each variable, a number or an array over the rows.
        row_count: The number of rows.
        weights: The weight of each row, divided by `exp(log_scale)`, or None if all those are 1.
        is_correlated: Whether the batch is one unit.
        log_penalty: The density penalties that `log_scale` includes: see `steps.DENSITY_PENALTY`.
    """

    values: Mapping[str, Numbers]
    row_count: int
    draw_count: int
    weights: Array | None = None
    log_scale: float = 0.0
    is_correlated: bool = False
    log_penalty: float = 0.0

    def get_column(self, variable: str) -> Array:
        """Return the value of `variable` in each row."""
        return np.broadcast_to(self.values[variable], self.row_count)

    def sum_weights(self) -> tuple[float, float]:
        """Return the sum of `weights`, and the sum of the squared weights of the batch's units."""
        if self.weights is None:
            total = squares = float(self.row_count)
        else:
            total, squares = float(self.weights.sum()), _sum_products(self.weights, self.weights)
        return total, total**2 if self.is_correlated else squares


def compute_log_mean(log_weights: Array) -> float:
    maximum = float(log_weights.max())
    return maximum + math.log(np.exp(log_weights - maximum).mean()) if maximum > -math.inf else maximum


def compute_ess(log_weights: Array) -> float:
    """Return Kish's effective sample size."""
    if (maximum := log_weights.max(initial=-np.inf)) == -np.inf:
        return 0.0
    weights = np.exp(log_weights - maximum)
    return float(weights.sum() ** 2 / _sum_products(weights, weights))


def sum_log_weights(log_weights: Array, groups: Array, group_count: int) -> Array:
    """Return the log of the total weight in each group. `groups` has the group index of each row."""
    maxima = np.full(group_count, np.finfo(float).min)
    np.maximum.at(maxima, groups, log_weights)
    with np.errstate(divide="ignore"):
        return np.asarray(
            maxima + np.log(np.bincount(groups, np.exp(log_weights - maxima[groups]), group_count))
        )


def resample_systematically(log_weights: Array, count: int, generator: np.random.Generator) -> Array:
    """Return `count` ascending indices, each within 1 of its expected number of occurrences."""
    cumulative = np.exp(log_weights - log_weights.max()).cumsum()
    points = (np.arange(count) + (1 - generator.random())) / count
    indices: Array = np.searchsorted(cumulative / cumulative[-1], points)
    return indices


def _sum_products(first: Array, second: Array) -> float:
    return float(np.einsum("i,i->", first, second))  # `dot` would wake the threads of BLAS


class WeightTotals:
    """The sums of the weights of batches.

    Attributes:
        draw_count: The number of draws, including those of weight 0.
        unit_count: The number of independent units.
    """

    def __init__(self) -> None:
        self.draw_count = self.unit_count = 0
        self._log_penalties: list[float] = []
        self._max_weights: list[float] = []
        self._sums: list[tuple[float, float, float]] = []  # log scale, weights, squared weights of units

    def add_batch(self, batch: WeightedBatch) -> None:
        total, squares = batch.sum_weights()
        self._sums.append((batch.log_scale if total else -math.inf, total, squares))
        self._max_weights.append(1.0 if batch.weights is None else float(batch.weights.max()))
        self._log_penalties.append(batch.log_penalty)
        self.draw_count += batch.draw_count
        self.unit_count += 1 if batch.is_correlated else batch.draw_count

    def compute_factors(self) -> Array:
        """Return the factor of each batch that makes all the weights sum to 1."""
        log_scales, totals, _ = np.transpose(self._sums)
        scales: Array = np.exp(log_scales - log_scales.max())
        return scales / _sum_products(scales, totals)

    def compute_ess(self) -> float:
        """Return the effective number of units, which is 0 if every weight is."""
        _, totals, squares = np.transpose(self._sums)
        return 1 / _sum_products(self.compute_factors() ** 2, squares) if totals.any() else 0.0

    def compute_resolution(self) -> float:
        """Return the largest share of the weight that one row has."""
        return float((self.compute_factors() * self._max_weights).max())

    def estimate_log_mean(self) -> tuple[float, float]:
        """Return the log of the mean weight, and its standard error."""
        log_scales = np.array([log_scale for log_scale, _, _ in self._sums])
        log_mean = log_scales.max() - math.log(self.compute_factors().max() * self.draw_count)
        relative_variance = max(self.unit_count / self.compute_ess() - 1, 0) / max(self.unit_count - 1, 1)
        return float(log_mean) + self._log_penalties[log_scales.argmax()], math.sqrt(relative_variance)


class _MeanStatistics:
    """The weighted mean of a vector of features, and its standard error.

    For each batch, `_sums` has the sums over units of a, a², a·w and w², where w is the unit's weight and a
    is its weighted features.
    """

    def __init__(self) -> None:
        self._sums: list[Array] = []

    def _add_sums(self, batch: WeightedBatch, linear: Array, quadratic: Array, mixed: Array) -> None:
        total, squares = batch.sum_weights()
        if batch.is_correlated:
            quadratic, mixed = linear**2, linear * total
        self._sums.append(np.array([linear, quadratic, mixed, np.full(len(linear), squares)]))

    def _estimate_means(self, totals: WeightTotals) -> tuple[Array, Array]:
        sums, factors = np.array(self._sums), totals.compute_factors()
        means = factors @ sums[:, 0]
        quadratic, mixed, squares = np.tensordot(factors**2, sums[:, 1:], 1)
        ess = totals.compute_ess()
        variances = np.maximum(quadratic - 2 * means * mixed + means**2 * squares, 0) * ess / max(ess - 1, 1)
        return means, np.sqrt(variances)


class StateStatistics(_MeanStatistics):
    """The joint distribution of the discrete `variables`, which have `cardinalities`."""

    def __init__(
        self, variables: Sequence[str], cardinalities: Sequence[int], constants: Mapping[str, float]
    ) -> None:
        """`constants` has the states of the variables that batches omit."""
        super().__init__()
        self._constants = constants
        self._variables, self._cardinalities = variables, cardinalities

    def add_batch(self, batch: WeightedBatch) -> None:
        values = {name: self._constants.get(name, batch.values.get(name)) for name in self._variables}
        columns = [
            np.broadcast_to(np.asarray(values[name], np.intp), batch.row_count) for name in self._variables
        ]
        codes = columns[0] if len(columns) == 1 else np.ravel_multi_index(columns, self._cardinalities)
        state_count, weights = math.prod(self._cardinalities), batch.weights
        linear = np.bincount(codes, weights, state_count).astype(float)
        quadratic = linear if weights is None else np.bincount(codes, weights * weights, state_count)
        self._add_sums(batch, linear, quadratic, quadratic)

    def estimate_probabilities(self, totals: WeightTotals) -> tuple[Array, Array]:
        """Return the probabilities and their standard errors. A state that no row has is uncertain too."""
        probabilities, errors = self._estimate_means(totals)
        errors = np.minimum(np.hypot(errors, totals.compute_resolution()), 0.5)
        return probabilities / probabilities.sum(), errors


class MomentStatistics(_MeanStatistics):
    """The mean and the deviation of a continuous variable, and its first `max_retained_count` rows or so."""

    def __init__(self, variable: str, max_retained_count: int) -> None:
        super().__init__()
        self._variable, self._remaining_count = variable, max_retained_count
        self._shift: float | None = None  # a typical value, subtracted to avoid cancellation
        self._scale = 1.0  # divides offsets from `_shift` whose squares would underflow
        self._retained: list[tuple[Array, Array | None]] = []

    def add_batch(self, batch: WeightedBatch) -> None:
        values, weights = batch.get_column(self._variable), batch.weights
        if self._shift is None and batch.row_count:
            self._shift = float(values[0 if weights is None else weights.argmax()])
            if 0 < (spread := float(np.ptp(values))) < _MIN_UNSCALED_SPREAD:
                self._scale = spread
        if self._remaining_count > 0 or batch.is_correlated:
            self._retained.append((values, weights))
            self._remaining_count -= batch.row_count
        offsets = values - (self._shift or 0.0)
        if self._scale != 1:
            offsets /= self._scale
        weighted = offsets if weights is None else offsets * weights
        linear = np.array([weighted.sum(), _sum_products(weighted, offsets)])
        if weights is None:
            quadratic, mixed = linear[1], linear[0]
        else:
            quadratic, mixed = _sum_products(weighted, weighted), _sum_products(weighted, weights)
        self._add_sums(batch, linear, np.array([quadratic, 0.0]), np.array([mixed, 0.0]))

    def estimate_moments(self, totals: WeightTotals) -> tuple[float, float, float]:
        """Return the mean, the standard deviation, and the standard error of the mean."""
        (offset, square), (error, _) = self._estimate_means(totals)
        std, scale = math.sqrt(max(square - offset**2, 0)), self._scale
        return (self._shift or 0.0) + offset * scale, std * scale, float(error) * scale

    def list_retained_rows(self, totals: WeightTotals) -> list[tuple[Array, Array | None, float]]:
        """Return the values, the weights and the weights' factor of each retained batch."""
        return [
            (*rows, factor)
            for rows, factor in zip(self._retained, totals.compute_factors().tolist(), strict=False)
        ]
