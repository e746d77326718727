"""Checks of a fitted Gaussian node's assumptions: that its residuals are normal, and its mean is linear.

A departure is reported if it is both large and statistically clear, so neither a small table nor a huge one
gives false alarms.
"""

from collections.abc import Iterator, Mapping
from math import sqrt

import numpy as np

from sepset._utils.array_types import FloatArray
from sepset.errors import format_names
from sepset.learning.moments import select_request_rows
from sepset.learning.parameters.gaussian import GaussianRegression
from sepset.learning.parameters.hybrid import HybridStructure, RegressionEstimate
from sepset.tables.datasets import thin_rows

_CHECKED_ROW_COUNT = 2000
_MIN_ROW_COUNT = 20
_MIN_Z_SCORE = 5.0
_MAX_SKEWNESS = 1.0
_MIN_EXCESS_KURTOSIS, _MAX_EXCESS_KURTOSIS = -1.0, 2.5  # a uniform distribution has -1.2, a Laplace one 3
_MAX_CURVATURE_FRACTION = 0.05  # of the residual variance, that a cubic in one parent explains
# A smaller spread of the standardized residuals means that `std` is at its minimum.
_MAX_EXACT_RESIDUAL = 0.01


def describe_residuals(
    structure: HybridStructure, estimates: Mapping[int, RegressionEstimate]
) -> dict[str, str]:
    """Return a remark for each Gaussian node that does not suit its column, by name."""
    cases, remarks = thin_rows(structure.cases, _CHECKED_ROW_COUNT), {}
    for index, (model, moments, _) in estimates.items():
        request = structure.families.requests[index]
        columns, groups, _, weights = select_request_rows(cases, request)
        if not isinstance(model, GaussianRegression) or len(groups) < _MIN_ROW_COUNT:
            continue
        weights = np.ones(len(groups)) if weights is None else weights
        residuals, weights = model.compute_residuals(columns, groups), weights / weights.sum()
        residuals -= weights @ residuals
        if (deviation := sqrt(weights @ residuals**2)) < _MAX_EXACT_RESIDUAL:
            is_constant = not moments.pool_groups().scatter[0, -1, -1]
            findings = ["constant" if is_constant else "an exact function of its parents"]
        else:
            residuals /= deviation
            findings = list(_describe_shape(residuals, weights))
            centered = np.array(columns) - moments.means[groups].T
            parents = zip(request.continuous, centered[:-1], strict=False)
            if curved := [
                cases.variables[parent] for parent, x in parents if _is_curved(x, residuals, weights)
            ]:
                findings.append(f"not linear in {format_names(curved)}")
        if findings:
            remarks[cases.variables[index]] = "; ".join(findings)
    return remarks


def _describe_shape(residuals: FloatArray, weights: FloatArray) -> Iterator[str]:
    """Test the skewness and kurtosis of standardized `residuals`, whose `weights` sum to 1."""
    cubes, inverse_size = residuals * residuals * residuals, float(weights @ weights)
    skewness, kurtosis = float(weights @ cubes), float(weights @ (cubes * residuals)) - 3
    if abs(skewness) > max(_MAX_SKEWNESS, _MIN_Z_SCORE * sqrt(6 * inverse_size)):
        yield "residuals far from normal: skewed"
    elif abs(kurtosis) > _MIN_Z_SCORE * sqrt(24 * inverse_size):
        if kurtosis > _MAX_EXCESS_KURTOSIS:
            yield "residuals far from normal: heavy tails or outliers"
        elif kurtosis < _MIN_EXCESS_KURTOSIS:
            yield "residuals far from normal: flat, or with several peaks"


def _is_curved(parent: FloatArray, residuals: FloatArray, weights: FloatArray) -> bool:
    """Return whether a cubic in the centred `parent` explains much of the standardized `residuals`."""
    parent = parent / (np.abs(parent).max() or 1.0)
    design = np.array([np.ones(len(parent)), parent, parent * parent, parent * parent * parent])
    products = design @ (weights * residuals)
    explained = products @ np.linalg.lstsq((design * weights) @ design.T, products)[0]
    return bool(explained > max(_MAX_CURVATURE_FRACTION, _MIN_Z_SCORE**2 * float(weights @ weights)))
