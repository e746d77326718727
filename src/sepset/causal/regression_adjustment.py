"""Back-door adjustment by regression models, for strata that are too small for their frequencies.

An *arm* is one setting of the treatments. In each arm, the outcome is regressed on the confounders, and the
predictions are averaged over all cases. The three estimators differ only in that regression:

- standardization (Robins, 1986) fits it as is;
- weighting (Hájek's estimator) has only an intercept, and weights each case by its inverse propensity;
- the doubly robust estimator has both the confounders and the weights (Robins, Sued, Lei-Gomez and Rotnitzky,
  2007). It is consistent if either model is correct and, unlike augmented weighting, stays within [0, 1].

The covariance is the sandwich estimate for both models together, with residuals corrected for leverage.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from sepset._utils.array_types import Array
from sepset._utils.memory import require_memory
from sepset.causal.overlap import ArmOverlap, check_overlap
from sepset.learning.moments import GroupedColumns, summarize_columns
from sepset.learning.parameters.gaussian import estimate_gaussian
from sepset.learning.parameters.logistic import fit_logistic
from sepset.learning.preprocessing.column_options import are_frequency_weights
from sepset.tables.executors import IN_MEMORY_EXECUTOR, Partitions

_MIN_CASES_PER_TERM = 20  # in the smallest arm, for a model to get nonlinear terms
_MAX_TERMS = 60  # beyond which a model gets no more nonlinear terms
_MAX_SPLINE_KNOTS = 7
_MAX_LEVERAGE = 0.75
_MIN_EIGENVALUE = 1e-10  # of an information matrix, relative to the largest


class AdjustmentData(NamedTuple):
    """Complete cases. A column has integer codes if it is discrete, and floats if it is continuous.

    Attributes:
        outcome: The outcome's column.
        state_count: The number of its states, or 0 if it is continuous.
        arms: Each case's arm, numbered from 0. Every arm has cases.
        confounders: The column of each confounder.
        weights: Each case's positive weight.
    """

    outcome: Array
    state_count: int
    arms: Array
    confounders: Sequence[Array]
    weights: Array


class AdjustedMeans(NamedTuple):
    """The outcome's probabilities, or its mean, in some arms.

    Attributes:
        values: [arm, state].
        covariance: That of the flattened `values`.
        overlap: The diagnostics of each arm.
        is_absent: [arm, state]. Whether no case has that outcome, which makes `covariance` far too small.
    """

    values: Array
    covariance: Array
    overlap: list[ArmOverlap]
    is_absent: Array


class _Regression:
    """A fitted linear or multinomial logistic regression, with the derivatives that the sandwich needs.

    Attributes:
        design: [case, term], with the intercept first.
        predictions, residuals: [case, state], with one state for a linear regression.
        weights: Each case's weight in the fit, which is 0 for a case that is only predicted.
    """

    def __init__(self, design: Array, response: Array, state_count: int, weights: Array) -> None:
        self.design, self.weights, self._is_linear = design, weights, not state_count or design.shape[1] == 1
        rows = np.flatnonzero(weights)
        columns, groups = list(design.T[1:].take(rows, axis=1)), np.zeros(len(rows), np.intp)
        actual = np.eye(state_count)[response] if state_count else response[:, None]
        if design.shape[1] == 1:
            self.predictions = design * np.average(actual, axis=0, weights=weights)
        elif not state_count:
            moments = summarize_columns([*columns, response[rows]], groups, 1, weights[rows])
            self.predictions = design @ estimate_gaussian(moments).weights.T
        else:
            cases = GroupedColumns(columns, response[rows], state_count, weights[rows])
            model = fit_logistic(
                Partitions(IN_MEMORY_EXECUTOR, [[cases]]), summarize_columns(*cases), state_count
            )
            self.predictions = softmax(design @ model.weights[0], axis=1)
        self.residuals = actual - self.predictions
        self.inverse_information = np.linalg.pinv(
            self.sum_derivatives(weights, design), _MIN_EIGENVALUE, hermitian=True
        )

    def sum_derivatives(self, weights: Array, terms: Array) -> Array:
        """Return the weighted sum of `terms` times the derivative of the predictions by the parameters.

        The shape is [(state, column of `terms`), (state, term)].
        """
        weighted, state_count = terms * weights[:, None], self.predictions.shape[1]
        if self._is_linear:
            return np.kron(np.eye(state_count), weighted.T @ self.design)
        total = -_multiply_rows(self.predictions, weighted).T @ _multiply_rows(self.predictions, self.design)
        blocks = total.reshape(state_count, terms.shape[1], state_count, -1)
        for state, probabilities in enumerate(self.predictions.T):
            blocks[state, :, state] += (weighted * probabilities[:, None]).T @ self.design
        return np.asarray(total)

    def compute_scores(self) -> Array:
        """Return each case's unweighted gradient of the log-likelihood, as [case, (state, term)]."""
        return _multiply_rows(self.residuals, self.design)

    def compute_leverages(self) -> Array:
        """Return each case's leverage for a unit of weight, averaged over the free states."""
        state_count, term_count = self.predictions.shape[1], self.design.shape[1]
        blocks = self.inverse_information.reshape(state_count, term_count, state_count, term_count)
        if self._is_linear:
            return np.asarray(np.vecdot(self.design @ blocks[0, :, 0], self.design))
        products = _multiply_rows(self.predictions, self.design)
        traces = -np.vecdot(products @ self.inverse_information, products)
        for state, probabilities in enumerate(self.predictions.T):
            traces += probabilities * np.vecdot(self.design @ blocks[state, :, state], self.design)
        return np.asarray(traces / max(state_count - 1, 1))


def _multiply_rows(first: Array, second: Array) -> Array:
    """Return the Kronecker product of each pair of rows."""
    return np.asarray((first[:, :, None] * second[:, None]).reshape(len(first), -1))


def estimate_adjusted_means(
    data: AdjustmentData, arm_labels: dict[int, str], estimator: str
) -> AdjustedMeans:
    """Estimate the outcome in the arms that are the keys of `arm_labels`, or raise if they lack overlap."""
    is_frequency = are_frequency_weights(data.weights)
    # Survey weights are scaled to the effective sample size, against which the priors are weighed.
    weights = (
        data.weights if is_frequency else data.weights * data.weights.sum() / (data.weights @ data.weights)
    )
    case_weights = np.ones(len(weights)) if is_frequency else weights
    arm_sizes, shares = np.bincount(data.arms, weights), weights / weights.sum()
    terms, main_count = _build_terms(
        data.confounders, weights, arm_sizes[list(arm_labels)].min(), max(data.state_count, len(arm_sizes))
    )
    design = np.column_stack([np.ones(len(weights)), *terms])
    propensity = _Regression(design, data.arms, len(arm_sizes), weights)
    propensity_scores = propensity.compute_scores()
    values, influences, overlap = [], [], []
    for arm, label in arm_labels.items():
        is_in_arm, propensities = data.arms == arm, propensity.predictions[:, arm]
        overlap.append(
            check_overlap(
                label, is_in_arm, propensities, design[:, 1 : 1 + main_count], weights, case_weights
            )
        )
        factors = is_in_arm.astype(float)
        if estimator != "standardization":
            factors[is_in_arm] = 1 / propensities[is_in_arm]
            factors *= arm_sizes[arm] / (factors @ weights)
        model = _Regression(
            design[:, :1] if estimator == "weighting" else design,
            data.outcome,
            data.state_count,
            factors * weights,
        )
        values.append(shares @ model.predictions)
        # The influence of each case on the estimate, for a unit of its weight.
        gradient = model.sum_derivatives(shares, design[:, :1])
        influence = factors[:, None] * (model.compute_scores() @ (model.inverse_information @ gradient.T))
        correction = 0.0
        if estimator != "standardization":  # the propensities are estimated too
            cross_derivatives = propensity_scores.T @ (weights[:, None] * influence)
            correction = propensity_scores @ (propensity.inverse_information @ cross_derivatives)
        leverages = (factors * case_weights * model.compute_leverages()).clip(0, _MAX_LEVERAGE)
        influence = influence / (1 - leverages[:, None]) - correction
        influences.append(influence + (model.predictions - values[-1]) / weights.sum())
    scaled = np.hstack(influences) * np.sqrt(weights * case_weights)[:, None]
    is_absent = [~np.isin(range(data.state_count), data.outcome[data.arms == arm]) for arm in arm_labels]
    return AdjustedMeans(np.array(values), scaled.T @ scaled, overlap, np.array(is_absent))


def _build_terms(
    confounders: Sequence[Array], weights: Array, min_arm_size: float, state_count: int
) -> tuple[list[Array], int]:
    """Return the standardized terms of both models, and the number of main effects, which come first.

    Splines of the numbers, and then products of two confounders, are added if the cases suffice.
    """
    levels = [None if column.dtype.kind == "f" else np.unique(column)[1:] for column in confounders]
    main_count = sum(1 if codes is None else len(codes) for codes in levels)
    max_count = int(min(min_arm_size / _MIN_CASES_PER_TERM, _MAX_TERMS))
    parameter_count = (1 + max(main_count, max_count)) * state_count
    advice = "Use fewer rows, or merge states of the confounders."
    require_memory(
        40.0 * parameter_count * (len(weights) + parameter_count), None, "The regressions need", advice
    )

    def standardize(column: Array) -> Array:
        centered = column - column[0]  # exactly zero for a constant
        centered = centered - np.average(centered, weights=weights)
        return np.asarray(centered / (np.sqrt(np.average(centered**2, weights=weights)) or 1.0))

    main_effects = [
        [standardize(column)] if codes is None else [standardize(1.0 * (column == code)) for code in codes]
        for column, codes in zip(confounders, levels, strict=True)
    ]
    terms = [term for effects in main_effects for term in effects]
    numbers = [effects[0] for effects, codes in zip(main_effects, levels, strict=True) if codes is None]
    knot_count = min(2 + (max_count - main_count) // max(len(numbers), 1), _MAX_SPLINE_KNOTS)
    for column in numbers if knot_count > 2 else ():
        terms += map(standardize, _build_spline_terms(column, weights, knot_count))
    pairs = list(combinations(main_effects, 2))
    if len(terms) + sum(len(first) * len(second) for first, second in pairs) <= max_count:
        terms += [standardize(left * right) for first, second in pairs for left in first for right in second]
    return terms, main_count


def _build_spline_terms(column: Array, weights: Array, knot_count: int) -> list[Array]:
    """Return the nonlinear terms of a natural cubic spline with knots at quantiles of `column`."""
    levels = np.linspace(0.05, 0.95, knot_count)
    *knots, last = np.unique(np.quantile(column, levels, weights=weights, method="inverted_cdf"))
    tail = (column - last).clip(min=0) ** 3
    cubics = [((column - knot).clip(min=0) ** 3 - tail) / (last - knot) for knot in knots]
    return [cubic - cubics[-1] for cubic in cubics[:-1]]
