"""Statistics of single regressions, from the rows themselves. They reproduce those of pgmpy.

The structure searches fit many regressions from one scatter matrix instead: see `cholesky`.
"""

from math import log, tau
from typing import NamedTuple

import numpy as np

from sepset._utils.array_types import FloatArray
from sepset._utils.lazy_imports import special

_MIN_RESIDUAL_FRACTION = 1e-24  # of the total sum of squares, so that an exact fit has a finite likelihood


def _compute_residuals(responses: FloatArray, predictors: FloatArray) -> FloatArray:
    """Regress centred `responses` on centred `predictors[row, column]`."""
    return responses - predictors @ np.linalg.lstsq(predictors, responses)[0]


class PartialCorrelation(NamedTuple):
    """The signed correlation of two columns given others, with the residual degrees of freedom."""

    value: float
    degrees_of_freedom: int

    @classmethod
    def from_rows(cls, values: FloatArray) -> PartialCorrelation:
        """Correlate the first two columns of `values[row, column]`, given the others."""
        pair, conditions = np.hsplit(values - values.mean(axis=0), [2])
        correlations = np.asarray(np.corrcoef(_compute_residuals(pair, conditions).T))
        return cls(float(correlations[0, 1]), len(values) - values.shape[1])

    def run_fisher_z_test(self) -> tuple[float, float]:
        """Return the signed z statistic and its two-sided p-value."""
        statistic = float(np.arctanh(self.value) * np.sqrt(self.degrees_of_freedom - 1))
        return statistic, float(2 * special.ndtr(-abs(statistic)))

    def run_t_test(self) -> float:
        """Return the two-sided p-value of Student's t test."""
        return float(special.betainc(self.degrees_of_freedom / 2, 0.5, 1 - self.value**2))


def compute_normal_log_likelihood(values: FloatArray, predictor_count: int, ddof: int) -> float:
    """Return the log density of the last columns of `values[row, column]` given the first `predictor_count`.

    Each column is regressed on all earlier ones, and its variance divides by the row count less `ddof`. With
    too few rows for a covariance matrix, the identity is used.
    """
    total, (row_count, column_count), centered = 0.0, values.shape, values - values.mean(axis=0)
    for index in range(predictor_count, column_count):
        response = centered[:, index]
        if row_count <= column_count:
            total -= (row_count * log(tau) + response @ response) / 2
            continue
        residuals, degrees = _compute_residuals(response, centered[:, :index]), row_count - ddof
        squares = max(residuals @ residuals, _MIN_RESIDUAL_FRACTION * (response @ response or 1))
        total -= (row_count * log(tau * squares / degrees) + degrees) / 2
    return total
