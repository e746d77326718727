"""Linear regression of a continuous variable on its continuous parents, in each row of its discrete parents.

The estimate is least squares with the unbiased variance, wherever that is defined. With p parents it takes
p + 2 cases. A row with fewer is padded with pseudo-cases from the pooled data of all rows, and the pooled
data with pseudo-cases in which the columns are independent, which is ridge regression. Collinear parents get
the solution that is nearest to the pooled one, in standardized units.
"""

from collections.abc import Sequence
from math import log, pi
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset._utils.array_types import FloatArray
from sepset.learning.moments import Moments

LOG_ROOT_TWO_PI = log(2 * pi) / 2
_MIN_RELATIVE_DEVIATION = 1e-6  # of the column's own deviation, so that a duplicate has a finite density
_MIN_EIGENVALUE = 1e-12  # of the parents' correlation matrix; a smaller one is rounding error


class GaussianRegression(NamedTuple):
    """The parameters of a `GaussianNode`. Its columns are the continuous parents and then the child.

    Attributes:
        weights: Shape (rows, 1 + parents). The intercept and the coefficients.
        deviations: Shape (rows,). All are positive.
    """

    weights: FloatArray
    deviations: FloatArray

    @property
    def residual_weights(self) -> FloatArray:
        """The derivative of the standardized residual by each column, with shape (rows, columns)."""
        return np.column_stack([-self.weights[:, 1:], np.ones(len(self.weights))]) / self.deviations[:, None]

    def compute_residuals(self, columns: Sequence[FloatArray], groups: NDArray[Any]) -> FloatArray:
        """Return the standardized residual of each case, whose row is in `groups`."""
        residuals = columns[-1] - self.weights[:, 0].take(groups)
        for coefficients, column in zip(self.weights.T[1:], columns[:-1], strict=True):
            residuals -= coefficients.take(groups) * column
        return residuals / self.deviations.take(groups)

    def compute_log_densities(self, columns: Sequence[FloatArray], groups: NDArray[Any]) -> FloatArray:
        log_scales = np.log(self.deviations) + LOG_ROOT_TWO_PI
        return np.asarray(-(self.compute_residuals(columns, groups) ** 2) / 2 - log_scales.take(groups))

    def compute_log_likelihood(self, moments: Moments) -> float:
        """Return the sum of `compute_log_densities` over the cases that `moments` summarizes."""
        rows, weights = np.arange(len(self.weights)), self.residual_weights
        squares = np.einsum("gi,gij,gj->g", weights, moments.scatter, weights).clip(min=0)
        log_densities = self.compute_log_densities(list(moments.means.T), rows)
        return float(np.dot(moments.counts, log_densities) - squares.sum() / 2)


def estimate_gaussian(moments: Moments, is_unbiased: bool = True) -> GaussianRegression:
    """Regress the last column of `moments` on the others. Unless `is_unbiased`, variances divide by n."""
    pooled = moments.pool_groups()
    covariance = pooled.scatter / (pooled.counts[0] or 1.0)
    scale = float(np.sqrt(covariance[0, -1, -1])) or 1.0
    min_deviation = max(_MIN_RELATIVE_DEVIATION * scale, 4 * float(np.spacing(abs(pooled.means[0, -1]))))
    independent = covariance * np.eye(pooled.means.shape[1])
    fallback = GaussianRegression(np.zeros(pooled.means.shape), np.zeros(1))
    regression = _solve_rows(pooled, pooled.means, independent, fallback, min_deviation, is_unbiased)
    if len(moments.counts) == 1:
        return regression
    padded, _ = add_pseudo_cases(pooled, pooled.means, independent)
    covariance = padded.scatter / padded.counts[0]
    return _solve_rows(moments, pooled.means, covariance, regression, min_deviation, is_unbiased)


def add_pseudo_cases(
    moments: Moments, mean: FloatArray, covariance: FloatArray
) -> tuple[Moments, FloatArray]:
    """Return `moments` with at least p + 2 cases in each row, and the number of pseudo-cases in each."""
    pseudo_counts = (moments.means.shape[1] + 1 - moments.counts).clip(min=0)
    if not pseudo_counts.any():
        return moments, pseudo_counts
    pseudo_cases = Moments(pseudo_counts, mean, pseudo_counts[:, None, None] * covariance)
    return moments.merge(pseudo_cases), pseudo_counts


def _solve_rows(
    moments: Moments,
    prior_mean: FloatArray,
    prior_covariance: FloatArray,
    fallback: GaussianRegression,
    min_deviation: float,
    is_unbiased: bool,
) -> GaussianRegression:
    """Solve the normal equations. `fallback` has one row, and supplies what the cases leave undetermined."""
    (_, means, scatter), pseudo_counts = add_pseudo_cases(moments, prior_mean, prior_covariance)
    gram, products, slopes = scatter[:, :-1, :-1], scatter[:, :-1, -1], fallback.weights[0, 1:]
    scales = np.sqrt(np.einsum("gii->gi", gram))
    scales[scales == 0] = 1.0
    eigenvalues, eigenvectors = np.linalg.eigh(gram / scales[:, :, None] / scales[:, None, :])
    is_determined = eigenvalues > _MIN_EIGENVALUE
    coordinates = np.vecmat((products - gram @ slopes) / scales, eigenvectors)
    coordinates *= is_determined / eigenvalues.clip(min=_MIN_EIGENVALUE)
    slopes = slopes + np.matvec(eigenvectors, coordinates) / scales
    intercepts = means[:, -1] - np.vecdot(slopes, means[:, :-1])

    squares = scatter[:, -1, -1] + np.vecdot(slopes, np.matvec(gram, slopes) - 2 * products)
    fitted_count = 1 + is_determined.sum(axis=1) if is_unbiased else 0
    degrees = (moments.counts - fitted_count).clip(min=0) + pseudo_counts
    # An exact fit in one row is usually a tie among a few cases, so it gets one case of the pooled variance.
    is_exact = squares <= degrees * min_deviation**2
    variances = np.where(is_exact, fallback.deviations**2 / (degrees + 1), squares / degrees)
    return GaussianRegression(
        np.column_stack([intercepts, slopes]), np.sqrt(variances).clip(min=min_deviation)
    )
