"""Multivariate Gaussian mixtures, their conditioning on ranges, and expectations of a softmax over them.

Within a component, independent ranges make the variables a linear function of independent truncated standard
normals, plus Gaussian noise. Integrals over a truncated normal use Gauss-Legendre quadrature on the interval
that holds its mass, relative to its mode. Unlike the closed forms, that neither underflows nor cancels in a
far tail or a narrow range.
"""

import math
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.memory import require_memory
from sepset.inference.gaussian.givens_elimination import CANCELLATION_TOLERANCE

QUADRATURE_ORDER = 64
_NEGLIGIBLE_LOG_DENSITY = 40.0  # a density this far below its maximum adds under 1e-17
MAX_INDEPENDENT_CORRELATION = 1e-12
_LOGIT_BREAKPOINTS = np.array([-40.0, -8.0, 0.0, 8.0, 40.0])  # a sigmoid is smooth enough between these


class Mixture(NamedTuple):
    """A mixture in which the variables are `means + loadings @ truncated + noise` in each component.

    Attributes:
        weights: [component]. Positive, with a sum of 1.
        states: [component, discrete variable]. The state indices that go with each component.
        means: [component, variable].
        covariances: [component, variable, variable]. Those of the Gaussian noise.
        loadings: [component, variable, range].
        lows, highs: [component, range]. The bounds of the independent truncated standard normals.
    """

    weights: Array
    states: Array
    means: Array
    covariances: Array
    loadings: Array
    lows: Array
    highs: Array

    def select_components(self, selection: Array) -> Mixture:
        """Return the mixture of the components that `selection` indexes, with the weights normalized."""
        mixture = Mixture(*[field[selection] for field in self])
        return mixture._replace(weights=mixture.weights / mixture.weights.sum())

    def select_variables(self, indices: list[int]) -> Mixture:
        """Return the marginal of the continuous variables at `indices`."""
        return self._replace(
            means=self.means[:, indices],
            covariances=self.covariances[:, indices][:, :, indices],
            loadings=self.loadings[:, indices],
        )

    def compute_component_moments(self) -> tuple[Array, Array]:
        """Return the mean vector and the covariance matrix of each component."""
        if not self.loadings.any():
            return self.means, self.covariances
        quadrature = build_quadrature(self.lows, self.highs)
        shifts = (quadrature.weights * quadrature.offsets).sum(-1)
        variances = (quadrature.weights * (quadrature.offsets - shifts[..., None]) ** 2).sum(-1)
        return (
            self.means + np.matvec(self.loadings, quadrature.modes + shifts),
            self.covariances + (self.loadings * variances[:, None]) @ self.loadings.mT,
        )

    def compute_moments(self) -> tuple[Array, Array]:
        """Return the mean vector and the covariance matrix of the mixture."""
        means, covariances = self.compute_component_moments()
        origin = means[self.weights.argmax()]  # so that equal means give a variance of exactly 0
        mean = origin + self.weights @ (means - origin)
        deviations = means - mean
        return mean, np.tensordot(self.weights, covariances, 1) + (self.weights * deviations.T) @ deviations


def build_mixture(states: Array, means: Array, covariances: Array) -> Mixture:
    """Return a mixture of Gaussians that are not truncated, with equal weights."""
    count, no_bounds = len(means), np.zeros((len(means), 0))
    loadings = np.zeros((*means.shape, 0))
    return Mixture(np.full(count, 1 / count), states, means, covariances, loadings, no_bounds, no_bounds)


def exponentiate_weights(mixture: Mixture) -> Mixture:
    """Return the possible components of a `mixture` whose weights are logarithms."""
    weights = np.exp(mixture.weights - mixture.weights.max())
    return mixture._replace(weights=weights).select_components(weights > 0)


class Quadrature(NamedTuple):
    """A rule for expectations over truncated standard normals, whose nodes are `modes + offsets`."""

    modes: Array  # [...]
    offsets: Array  # [..., node]
    weights: Array  # [..., node], with a sum of 1, or of 0 for an empty interval
    log_masses: Array  # [...]: the log probability of each interval


@cache
def _get_legendre_rule() -> tuple[Array, Array]:
    """Return the Gauss-Legendre nodes and weights for the interval from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(QUADRATURE_ORDER)
    return (nodes + 1) / 2, weights / 2


def build_quadrature(lows: Array, highs: Array, breakpoints: Array | None = None) -> Quadrature:
    """Build the rule for each interval, with a separate panel between any two `breakpoints[..., point]`."""
    panel_count = 1 if breakpoints is None else breakpoints.shape[-1] + 1
    required_bytes = 32 * QUADRATURE_ORDER * panel_count * lows.size
    require_memory(required_bytes, None, "The integrals over the mixture need", 'Use method="sample".')
    with np.errstate(all="ignore"):
        modes = np.nan_to_num(np.clip(0, lows, highs), posinf=1e300, neginf=-1e300)
        max_score = np.hypot(modes, math.sqrt(2 * _NEGLIGIBLE_LOG_DENSITY))
        radius = 2 * _NEGLIGIBLE_LOG_DENSITY / (max_score + abs(modes))  # max_score - |modes|, stably
        edges = np.clip(np.stack([lows - modes, highs - modes], -1), -radius[..., None], radius[..., None])
        if breakpoints is not None:
            inner_edges = np.clip(breakpoints - modes[..., None], edges[..., :1], edges[..., 1:])
            edges = np.sort(np.concatenate([edges, inner_edges], -1))
        nodes, node_weights = _get_legendre_rule()
        widths, shape = np.diff(edges).clip(0)[..., None], (*modes.shape, panel_count * QUADRATURE_ORDER)
        offsets = (edges[..., :-1, None] + widths * nodes).reshape(shape)
        weights = (widths * node_weights).reshape(shape) * np.exp(-offsets * (modes[..., None] + offsets / 2))
        totals = weights.sum(-1)
        log_masses = np.minimum(np.log(totals) - (modes**2 + math.log(2 * math.pi)) / 2, 0)
        return Quadrature(modes, offsets, weights / np.where(totals, totals, 1)[..., None], log_masses)


def standardize_ranges(means: Array, deviations: Array, bounds: Array) -> tuple[Array, Array, Array]:
    """Return the standard scores of the low and the high `bounds`, and the log probability between them.

    A variable with a deviation of 0 gets infinite scores, and a probability of 0 or 1.
    """
    is_random = deviations > 0
    with np.errstate(all="ignore"):
        lows, highs = np.where(is_random, (bounds - means) / deviations, [[-np.inf], [np.inf]])
    is_inside = abs(np.clip(means, *bounds) - means) <= CANCELLATION_TOLERANCE * abs(means)
    certain_logs = np.where(is_inside, 0, -np.inf)
    return lows, highs, np.where(is_random, build_quadrature(lows, highs).log_masses, certain_logs)


def truncate_mixture(mixture: Mixture, loadings: Array, lows: Array, highs: Array) -> Mixture:
    """Truncate independent standard normals, whose covariances with the variables are `loadings`."""
    variances = np.diagonal(mixture.covariances, axis1=1, axis2=2)
    loadings = np.where(loadings**2 > MAX_INDEPENDENT_CORRELATION**2 * variances[..., None], loadings, 0)
    covariances = mixture.covariances - loadings @ loadings.mT
    has_noise = np.diagonal(covariances, axis1=1, axis2=2) > CANCELLATION_TOLERANCE * variances
    covariances *= has_noise[:, :, None] & has_noise[:, None]
    return mixture._replace(covariances=covariances, loadings=loadings, lows=lows, highs=highs)


def integrate_softmax(mixture: Mixture, terms: Array) -> Array | None:
    """Return each component's expected softmax of linear logits, or None if that needs too many integrals.

    `terms[component, term, state]` holds the intercepts, and then the coefficients of the variables. In each
    component, the logits may vary along one line: by noise or by one range or, with two states, by both.
    """
    slopes, state_count = terms[:, 1:].mT, terms.shape[2]
    variances, directions = np.linalg.eigh(slopes @ mixture.covariances @ slopes.mT)
    variances[variances <= CANCELLATION_TOLERANCE * variances[:, -1:]] = 0
    # The logits are linear in independent standard normals, the *sources*. The last ones are truncated.
    sources = np.concatenate([directions * np.sqrt(variances)[:, None], slopes @ mixture.loadings], -1)
    infinities = np.full(variances.shape, np.inf)
    lows, highs = np.hstack([-infinities, mixture.lows]), np.hstack([infinities, mixture.highs])
    is_active = sources.any(1)
    depth = is_active.sum(1).max()
    if is_active[:, state_count:].sum(1).max() > 1 or (depth > 1 and state_count > 2):
        return None
    components, columns = np.arange(len(sources)), np.argsort(~is_active, kind="stable")
    first, second = np.array(list(combinations(range(state_count), 2))).T
    rate_gaps = sources[:, first] - sources[:, second]
    logits, weights = (terms[:, 0] + np.matvec(slopes, mixture.means))[:, None], np.ones((len(terms), 1))
    for level in reversed(range(depth)):  # each level replaces every point by the nodes of a quadrature
        column = columns[:, level]
        # The integral over the noise, which is innermost, widens the sigmoid that the outer one sees.
        widths = np.maximum(level * abs(rate_gaps[components, 0, columns[:, 0]]), 1)[:, None, None, None]
        with np.errstate(all="ignore"):  # where two logits cross, and nearby
            gaps = (logits[..., second] - logits[..., first])[..., None] + widths * _LOGIT_BREAKPOINTS
            breakpoints = np.nan_to_num(gaps / rate_gaps[components, :, column][:, None, :, None])
        quadrature = build_quadrature(
            np.broadcast_to(lows[components, column, None], weights.shape),
            np.broadcast_to(highs[components, column, None], weights.shape),
            breakpoints.reshape(*weights.shape, -1),
        )
        scores = quadrature.modes[..., None] + quadrature.offsets
        logits = logits[:, :, None] + scores[..., None] * sources[components, :, column][:, None, None]
        logits = logits.reshape(len(sources), -1, state_count)
        weights = (weights[..., None] * quadrature.weights).reshape(len(sources), -1)
    logits = np.ascontiguousarray(logits.mT)  # NumPy reduces a short last axis slowly
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return np.asarray(np.matvec(odds, weights / odds.sum(1)))
