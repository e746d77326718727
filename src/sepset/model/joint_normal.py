"""A linear Gaussian network as one multivariate normal: a mean vector and a dense covariance matrix."""

from collections.abc import Iterable, Sequence

import numpy as np

from sepset._utils.array_types import Array

# A variable, its parents, and its weights: the intercept and then a coefficient for each parent.
type LinearEquation = tuple[int, Iterable[int], Sequence[float] | Array]

_MIN_CORRELATION_EIGENVALUE = 1e-6


def compute_joint_moments(
    equations: Iterable[LinearEquation], deviations: Sequence[float]
) -> tuple[Array, Array]:
    """Return the mean and the covariance, by forward substitution. They are not finite after an overflow.

    Args:
        equations: The equation of each variable, in topological order.
        deviations: The standard deviation of each variable's noise, by index.
    """
    # Each row writes a variable in terms of the standard normal noises and, in the last column, a constant.
    # The last row is the constant 1, which the intercepts multiply.
    loadings = np.diag([*deviations, 1.0])
    with np.errstate(all="ignore"):
        for variable, parents, weights in equations:
            loadings[variable] += np.dot(weights, loadings.take([-1, *parents], 0))
        return loadings[:-1, -1].copy(), loadings[:-1, :-1] @ loadings[:-1, :-1].T


def compute_conditional_means(mean: Array, covariance: Array, values: Array) -> Array | None:
    """Return the means `[row, variable]` of the last variables, given `values[row, variable]` of the first.

    Return None if the first variables are nearly linearly dependent.
    """
    count = values.shape[1]
    if not (scales := np.sqrt(covariance.diagonal()[:count])).all():
        return None
    scaled = covariance[:count] / scales[:, None]
    correlation = scaled[:, :count] / scales
    if np.linalg.eigvalsh(correlation)[0] <= _MIN_CORRELATION_EIGENVALUE:
        return None
    slopes = np.linalg.solve(correlation, scaled[:, count:]) / scales[:, None]
    means: Array = mean[count:] + (values - mean[:count]) @ slopes
    return means
