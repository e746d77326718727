"""Integration of logistic nodes over their unobserved continuous parents (Lerner, Segal and Koller, 2001).

The kernel omits the tables of these nodes, and computes the joint posterior of their families: a Gaussian
mixture in which each component fixes all their discrete members. A component's weight is then multiplied by
the expected product of the omitted probabilities.

That expectation has one dimension for each independent direction in which the log-odds vary. The integrand is
log-concave and analytic, so the trapezoidal rule on a ball around its mode converges geometrically (Trefethen
and Weideman, 2014), with an error that is relative even far in a tail.
"""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sepset._utils.array_types import Array
from sepset.inference.gaussian.givens_elimination import CANCELLATION_TOLERANCE
from sepset.inference.gaussian.mixture import MAX_INDEPENDENT_CORRELATION, Mixture, integrate_softmax
from sepset.model.logistic_node import LogisticNode

_LOG_TOLERANCES = {0: 30.0, 1: 30.0, 2: 25.0}  # the relative error is about exp(-value), by dimension
_HIGH_DIMENSION_LOG_TOLERANCE = 15.0
_MAX_POINT_COUNT = 2**19
_BLOCK_CELLS = 2**16
_MAX_MODE_DISTANCE = 0.5  # of the center of the ball, in standard deviations
_MAX_NEWTON_ITERATIONS = 100
_NEWTON_STEP_SIZES = 0.5 ** np.arange(24)
_MIN_ABSOLUTE_PROBABILITY = 1e-12  # the absolute error of `integrate_softmax`


class LogisticFactor(NamedTuple):
    """One logistic node in each component of a mixture.

    Attributes:
        terms: [component, term, state]. The intercepts, then the coefficients of the mixture's variables.
        states: [component]. The node's state.
    """

    terms: Array
    states: Array

    @classmethod
    def from_node(cls, node: LogisticNode, mixture: Mixture, columns: Mapping[str, int]) -> LogisticFactor:
        """`columns` has each variable's position among the mixture's variables of the same kind."""
        rows = node._find_rows({name: mixture.states[:, columns[name]] for name in node.discrete_parents})
        terms = np.zeros((len(mixture.means), 1 + mixture.means.shape[1], len(node.states)))
        terms[:, [0, *[1 + columns[name] for name in node.continuous_parents]]] = node._weights[rows]
        return cls(terms, mixture.states[:, columns[node.name]])

    def compute_odds_terms(self) -> Array:
        """Return the `terms` of the log-odds of each other state against the node's state."""
        state_count = self.terms.shape[2]
        rotation = (self.states[:, None, None] + np.arange(state_count)) % state_count
        terms = np.take_along_axis(self.terms, rotation, 2)
        return np.asarray(terms[:, :, 1:] - terms[:, :, :1])


def find_dependent_variables(factors: Sequence[LogisticFactor], mixture: Mixture) -> Array:
    """Return whether each variable of `mixture` is correlated with any log-odds, and so not Gaussian."""
    covariances = mixture.covariances + mixture.loadings @ mixture.loadings.mT
    slopes = np.concatenate([factor.terms[:, 1:] for factor in factors], 2)
    deviations = np.sqrt(np.einsum("nii->ni", covariances))
    scales = deviations[:, :, None] * np.vecmat(deviations, abs(slopes))[:, None]
    return np.asarray((abs(covariances @ slopes) > MAX_INDEPENDENT_CORRELATION * scales).any((0, 2)))


def integrate_factors(factors: Sequence[LogisticFactor], mixture: Mixture) -> tuple[Array, Array] | None:
    """Return each component's log expectation of the product of `factors`, and its means under that product.

    The means are NaN if they are not available. Return None if no rule reaches its tolerance.
    """
    log_masses, means = np.zeros(len(mixture.means)), mixture.means.copy()
    for group in _group_factors(factors, mixture):
        is_truncated = any((factor.terms[:, 1:].mT @ mixture.loadings).any() for factor in group)
        if not is_truncated and (result := _integrate_group(group, mixture)):
            log_masses += result[0]
            means += result[1]
            continue
        # Only Gauss-Legendre panels can follow the bound of a range, or a sigmoid that is nearly a step.
        probabilities = None if len(group) > 1 else integrate_softmax(mixture, group[0].terms)
        if probabilities is None:
            return None
        probabilities = probabilities[np.arange(len(means)), group[0].states]
        if not probabilities.max() >= _MIN_ABSOLUTE_PROBABILITY:
            return None
        with np.errstate(divide="ignore"):
            log_masses += np.log(probabilities)
        means[:, find_dependent_variables(group, mixture)] = np.nan
    return log_masses, means


def _group_factors(factors: Sequence[LogisticFactor], mixture: Mixture) -> list[list[LogisticFactor]]:
    """Partition `factors` into groups whose parents are independent in every component."""
    if len(factors) == 1:
        return [list(factors)]
    is_correlated = (mixture.covariances + mixture.loadings @ mixture.loadings.mT).any(0)
    groups: list[tuple[Array, list[LogisticFactor]]] = []  # each with a mask of its parents
    for factor in factors:
        is_parent, members, others = factor.terms[:, 1:].any((0, 2)), [factor], []
        is_linked = is_correlated @ is_parent
        for mask, group in groups:
            if mask @ is_linked:
                is_parent, members = is_parent | mask, group + members
            else:
                others.append((mask, group))
        groups = [*others, (is_parent, members)]
    return [group for _, group in groups]


class _Integrand(NamedTuple):
    """The density of standard normal *scores*, times the probabilities of some logistic nodes.

    Attributes:
        offsets: [component, odds]. The log-odds of `compute_odds_terms` at a score of 0, node after node.
        loadings: [component, odds, dimension]. Their derivatives by the scores.
        sizes: The number of log-odds of each node.
    """

    offsets: Array
    loadings: Array
    sizes: Sequence[int]

    def select_components(self, selection: Array | slice) -> _Integrand:
        return _Integrand(self.offsets[selection], self.loadings[selection], self.sizes)

    def compute_log_odds(self, scores: Array) -> Array:
        """Return the array [component, odds, point] for `scores[component, dimension, point]`."""
        return np.asarray(self.offsets[:, :, None] + np.einsum("nkd,ndp->nkp", self.loadings, scores))

    def compute_surprisals(self, log_odds: Array) -> Array:
        """Return the negative log probability of each node's state, as [component, node, point]."""
        surprisals = []
        for part in np.split(log_odds, np.cumsum(self.sizes)[:-1], 1):
            maxima = part.max(1, initial=0)
            surprisals.append(maxima + np.log(np.exp(-maxima) + np.exp(part - maxima[:, None]).sum(1)))
        return np.stack(surprisals, 1)

    def compute_logarithms(self, scores: Array) -> Array:
        """Return the logarithm as [component, point], without the constant of the normal density."""
        surprisals = self.compute_surprisals(self.compute_log_odds(scores))
        return np.asarray(-surprisals.sum(1) - np.einsum("ndp,ndp->np", scores, scores) / 2)

    def find_modes(self) -> Array | None:
        """Return scores [component, dimension] near the maximum, by Newton's method with a line search."""
        count, _, dimension = self.loadings.shape
        modes, pending = np.zeros((count, dimension)), np.arange(count)
        for _ in range(_MAX_NEWTON_ITERATIONS):
            integrand = self.select_components(pending)
            log_odds = integrand.compute_log_odds(modes[pending, :, None])
            probabilities = np.exp(log_odds - self.compute_surprisals(log_odds).repeat(self.sizes, 1))
            weighted = probabilities * integrand.loadings
            gradients = -modes[pending] - weighted.sum(1)
            # The curvature is at least 1, so the norm of the gradient bounds the distance to the mode.
            is_far = np.vecdot(gradients, gradients) > _MAX_MODE_DISTANCE**2
            if not is_far.any():
                return modes
            pending, integrand = pending[is_far], integrand.select_components(is_far)
            weighted = weighted[is_far]
            by_node = np.add.reduceat(weighted, np.cumsum(self.sizes) - self.sizes, 1)
            hessians = np.eye(dimension) + weighted.mT @ integrand.loadings - by_node.mT @ by_node
            steps = np.linalg.solve(hessians, gradients[is_far, :, None]) * _NEWTON_STEP_SIZES
            best = integrand.compute_logarithms(modes[pending, :, None] + steps).argmax(1)
            modes[pending] += steps[np.arange(len(pending)), :, best]
        return None

    def integrate(self, points: Array, log_volume: float) -> tuple[Array, Array] | None:
        """Return the log integral and the mean scores on a `_build_grid`, or None without a mode."""
        if (scores := self.find_modes()) is None:
            return None
        log_masses = np.empty(len(scores))
        block_size = max(_BLOCK_CELLS // (points.shape[1] * sum(self.sizes)), 1)
        for start in range(0, len(scores), block_size):
            block = slice(start, start + block_size)
            logarithms = self.select_components(block).compute_logarithms(scores[block, :, None] + points)
            maxima = logarithms.max(1)
            weights = np.exp(logarithms - maxima[:, None])
            totals = weights.sum(1)
            log_masses[block] = maxima + np.log(totals) + log_volume
            scores[block] += weights @ points.T / totals[:, None]
        return log_masses, scores


def _integrate_group(factors: Sequence[LogisticFactor], mixture: Mixture) -> tuple[Array, Array] | None:
    """Return each component's log expectation and the shift of its means, or None if there is no rule."""
    terms = np.concatenate([factor.compute_odds_terms() for factor in factors], 2).mT
    slopes, deviations = terms[:, :, 1:], np.sqrt(np.einsum("nii->ni", mixture.covariances))
    # Factorizing correlations, rather than covariances, keeps the rank independent of the variables' units.
    is_free = deviations.any(0)
    scales = np.where(deviations, deviations, 1)[:, is_free, None]
    correlations = mixture.covariances[:, is_free][:, :, is_free] / scales / scales.mT
    variances, directions = np.linalg.eigh(correlations)
    roots = scales * directions * np.sqrt(np.where(variances > CANCELLATION_TOLERANCE, variances, 0))[:, None]
    loadings = slopes[:, :, is_free] @ roots
    squared_slopes, axes = np.linalg.eigh(loadings.mT @ loadings)
    is_active = (squared_slopes > CANCELLATION_TOLERANCE * squared_slopes[:, -1:]).any(0)
    axes, sizes = axes[:, :, is_active], [factor.terms.shape[2] - 1 for factor in factors]
    integrand = _Integrand(terms[:, :, 0] + np.matvec(slopes, mixture.means), loadings @ axes, sizes)

    # The difference of two log-odds may be steeper than either. Rounding up lets similar calls share a grid.
    max_slopes = np.sqrt(min(max(sizes), 2) * squared_slopes[:, is_active].max(0))
    if not (np.isfinite(integrand.offsets).all() and (max_slopes < _MAX_POINT_COUNT).all()):
        return None
    if not (grid := _build_grid(tuple((np.ceil(4 * max_slopes) / 4).tolist()))):
        return None
    # The rows of a batch often share an integrand.
    keys = np.hstack([integrand.offsets, integrand.loadings.reshape(len(terms), -1)])
    keys = np.ascontiguousarray(keys).view(f"V{8 * keys.shape[1]}").ravel()
    _, distinct, inverse = np.unique(keys, return_index=True, return_inverse=True)
    if not (result := integrand.select_components(distinct).integrate(*grid)):
        return None
    shifts = np.zeros_like(mixture.means)
    shifts[:, is_free] = np.matvec(roots @ axes, result[1][inverse])
    return result[0][inverse], shifts


@lru_cache(maxsize=8)
def _build_grid(max_slopes: tuple[float, ...]) -> tuple[Array, float] | None:
    """Return the `points[dimension, point]` of the rule and their log weight, or None if there are too many.

    `max_slopes` bounds the derivative of the log-odds along each axis. The nearest pole of a sigmoid with
    that slope is at an imaginary distance of pi / slope, which determines the step.
    """
    log_tolerance = _LOG_TOLERANCES.get(len(max_slopes), _HIGH_DIMENSION_LOG_TOLERANCE)
    max_score = math.sqrt(2 * log_tolerance)
    radius, points, log_volume = max_score + _MAX_MODE_DISTANCE, np.zeros((0, 1)), 0.0
    for slope in max_slopes:
        distance = min(math.pi / slope, max_score)
        step = 2 * math.pi * distance / (log_tolerance + distance**2 / 2)
        step_counts = (np.sqrt((radius**2 - (points**2).sum(0)).clip(0)) / step).astype(np.intp)
        sizes = 2 * step_counts + 1
        if sizes.sum() > _MAX_POINT_COUNT:
            return None
        indices = np.arange(sizes.sum()) - (sizes.cumsum() - step_counts - 1).repeat(sizes)
        points = np.vstack([points.repeat(sizes, 1), step * indices])
        log_volume += math.log(step / math.sqrt(2 * math.pi))
    return points, log_volume
