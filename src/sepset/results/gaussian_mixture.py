"""Exact posteriors of continuous variables: mixtures of Gaussians, which a `Range` may truncate."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.lazy_imports import special
from sepset.errors import (
    EvidenceError,
)
from sepset.inference.gaussian.buckets import MARGINALS
from sepset.inference.gaussian.mixture import QUADRATURE_ORDER, Mixture, build_quadrature
from sepset.inference.gaussian.posterior import Propagation
from sepset.results.continuous import ContinuousDistribution, HybridMarginals
from sepset.results.distributions import Distribution, MarginalsLayout

_CHUNK_ITEMS = 2**18  # points times components
_MAX_SCALAR_ITEMS = 512  # up to this size, `math` costs less in all than importing SciPy
_MERGE_DECIMALS = 10  # components whose moments agree to this, in units of the mixture's std, are equal
_NOISE_BREAKPOINTS = np.array([-8.5, 8.5])  # in deviations: a normal cdf is constant outside them
_SIGN_MASK = np.iinfo(np.int64).max


class MixtureComponent(NamedTuple):
    """One component of a `GaussianMixture`. It is Gaussian unless the evidence has a `Range`.

    Attributes:
        weight: Its posterior probability.
        mean: Its mean.
        std: Its standard deviation.

    Example:
        >>> ss.Network([ss.GaussianNode("X", 1, std=2)]).query("X").components
        (MixtureComponent(weight=1.0, mean=1.0, std=2.0),)
    """

    weight: float
    mean: float
    std: float


class GaussianMixture(ContinuousDistribution):
    """The exact posterior of a continuous variable, with a component for each case of its discrete causes.

    Args:
        variable: The variable's name.
        mean: The mean.
        std: The standard deviation.
        build_mixture: Returns the components. It is called only if more than the moments are read.

    Example:
        >>> net = ss.Network([
        ...     ss.Node("Sex", ["female", "male"], [0.5, 0.5]),
        ...     ss.GaussianNode("Height", intercept=[165, 178], std=[6, 7], parents=["Sex"]),
        ... ])
        >>> [component.mean for component in net.query("Height").components]
        [165.0, 178.0]
    """

    def __init__(self, variable: str, mean: float, std: float, build_mixture: Callable[[], Mixture]) -> None:
        self.variable, self.mean, self.std, self._build_mixture = variable, mean, std, build_mixture

    @classmethod
    def _from_mixture(cls, variable: str, mixture: Mixture) -> GaussianMixture:
        mean, covariance = mixture.compute_moments()
        return cls(variable, mean.item(), math.sqrt(covariance.item()), lambda: mixture)

    @cached_property
    def _mixture(self) -> Mixture:
        return self._build_mixture()

    @cached_property
    def components(self) -> tuple[MixtureComponent, ...]:
        """The distinct components of positive weight, in ascending order of mean."""
        means, covariances = self._mixture.compute_component_moments()
        moments = np.column_stack([means[:, 0], np.sqrt(covariances[:, 0, 0])])
        keys = ((moments - [self.mean, 0]) / (self.std or 1)).round(_MERGE_DECIMALS) + 0.0
        _, indices, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        weights = np.bincount(groups, self._mixture.weights)
        return tuple(map(MixtureComponent, weights.tolist(), *moments[indices].T.tolist(), strict=True))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, GaussianMixture):
            return NotImplemented
        return (self.variable, self.components) == (other.variable, other.components)

    def __hash__(self) -> int:
        return hash(self.variable)

    def __repr__(self) -> str:
        count = len(self.components)
        return super().__repr__() + (f"\nA mixture of {count:,} components" if count > 1 else "")

    def __reduce__(self) -> tuple[Any, ...]:
        return GaussianMixture._from_mixture, (self.variable, self._mixture)

    @cached_property
    def _parameters(self) -> tuple[Array, Array, Array, Array, Array]:
        """For each component, the terms of `mean + loading * truncated + deviation * normal`.

        They are the mean, the deviation, the non-negative loading, and the two bounds of `truncated`.
        """
        mixture = self._mixture
        means, deviations = mixture.means[:, 0], np.sqrt(mixture.covariances[:, 0, 0])
        loadings = mixture.loadings[:, 0]
        if not loadings.size:  # the evidence has no range
            highs = np.full(len(means), np.inf)
            return means, deviations, np.zeros(len(means)), -highs, highs
        if np.count_nonzero(loadings, axis=1).max() > 1:
            raise EvidenceError(
                f"{self.variable!r} depends on several variables that have a Range, so only its mean and std "
                'are exact. For an estimate of its distribution, use method="sample".'
            )
        is_active, loading = loadings != 0, loadings.sum(1)
        lows = mixture.lows.max(1, where=is_active, initial=-np.inf)
        highs = mixture.highs.min(1, where=is_active, initial=np.inf)
        lows, highs = np.where(loading < 0, -highs, lows), np.where(loading < 0, -lows, highs)
        return means, deviations, abs(loading), lows, highs

    @property
    def _is_normal(self) -> bool:
        """Whether there is one component, which no range truncates."""
        return len(self._mixture.weights) == 1 and not self._mixture.loadings.any()

    @property
    def _has_density(self) -> bool:
        """Whether no value has positive probability."""
        _, deviations, loadings, _, _ = self._parameters
        return bool((deviations + loadings).all())

    def _average_components(self, evaluate: Callable[[Array], Array], points: Array) -> Array:
        """Average `evaluate(points[:, None] - means)`, which has a column for each component, by weight."""
        means, _, loadings, _, _ = self._parameters
        item_count = len(points) * len(means) * (QUADRATURE_ORDER if loadings.any() else 1)
        points, chunk_count = points.clip(-1e300, 1e300), min(item_count // _CHUNK_ITEMS, len(points)) + 1
        chunks = np.array_split(points, chunk_count) if chunk_count > 1 else [points]
        with np.errstate(all="ignore"):
            return np.concatenate(
                [evaluate(chunk[:, None] - means) @ self._mixture.weights for chunk in chunks]
            )

    def _compute_cdf(self, points: Array) -> Array:
        _, deviations, loadings, lows, highs = self._parameters

        def evaluate_cdfs(distances: Array) -> Array:
            gaussian = np.where(deviations > 0, _compute_normal_cdf(distances / deviations), distances >= 0)
            if not loadings.any():
                return gaussian
            noise_bounds = distances[..., None] + deviations[:, None] * _NOISE_BREAKPOINTS
            breakpoints = noise_bounds / loadings[:, None]
            all_lows, all_highs, _ = np.broadcast_arrays(lows, highs, distances)
            quadrature = build_quadrature(all_lows, all_highs, np.nan_to_num(breakpoints))
            mode_distances = distances - loadings * quadrature.modes
            gaps = mode_distances[..., None] - loadings[:, None] * quadrature.offsets
            terms = np.where(
                deviations[:, None] > 0, _compute_normal_cdf(gaps / deviations[:, None]), gaps >= 0
            )
            return np.where(loadings > 0, (quadrature.weights * terms).sum(-1), gaussian)

        return np.where(
            points >= self._support[1], 1.0, self._average_components(evaluate_cdfs, points).clip(0, 1)
        )

    def _compute_pdf(self, points: Array) -> Array:
        _, deviations, loadings, lows, highs = self._parameters
        scales = np.hypot(deviations, loadings)

        def evaluate_densities(distances: Array) -> Array:
            scores = distances / scales
            log_densities = -(scores**2) / 2 - np.log(scales * math.sqrt(2 * math.pi))
            if loadings.any():  # Bayes' rule: multiply by P(range | point) / P(range)
                centres, spreads = scores * (loadings / scales), deviations / scales
                log_masses = np.where(
                    deviations > 0,
                    build_quadrature((lows - centres) / spreads, (highs - centres) / spreads).log_masses,
                    np.where((lows <= centres) & (centres <= highs), 0, -np.inf),
                )
                log_densities += np.where(
                    loadings > 0, log_masses - build_quadrature(lows, highs).log_masses, 0
                )
            elif scales.all():
                return np.exp(log_densities)
            densities = np.nan_to_num(np.exp(log_densities), nan=0.0)
            return np.where(scales > 0, densities, np.where(distances == 0, np.inf, 0))

        return self._average_components(evaluate_densities, points)

    @cached_property
    def _support(self) -> tuple[float, float]:
        """The smallest and the largest possible value."""
        means, deviations, loadings, lows, highs = self._parameters
        if deviations.any():
            return -math.inf, math.inf
        minima, maxima = means + loadings * np.where(loadings > 0, [lows, highs], 0)
        return minima.min(), maxima.max()

    def _compute_quantiles(self, probabilities: Array) -> Array:
        if self._is_normal:
            scores = _compute_normal_quantiles(probabilities) if self.std else 0 * probabilities
            return np.asarray(self.mean + self.std * scores)
        # Bisect on the floats' bit patterns, which ends at the exact point of a jump in 64 steps.
        lows, highs = (
            _reorder_bits(np.full(len(probabilities), bound).view(np.int64)) for bound in self._support
        )
        thresholds = probabilities * (1 - 1e-15)  # the weights are rounded
        lows, highs = lows - 1, np.where(probabilities > 0, highs, lows)
        while (is_open := (lows + 1 < highs) & (probabilities < 1)).any():
            middles = np.where(is_open, (lows >> 1) + (highs >> 1) + (lows & highs & 1), highs)
            is_reached = self._compute_cdf(_reorder_bits(middles).view(np.float64)) >= thresholds
            lows, highs = np.where(is_reached, lows, middles), np.where(is_reached, middles, highs)
        return _reorder_bits(highs).view(np.float64)


class PropagatedMarginals(HybridMarginals):
    """The marginals of all variables, read on access from the workspace of one propagation."""

    __slots__ = ("_propagation",)

    def __init__(self, layout: MarginalsLayout, propagation: Propagation) -> None:
        self._layout, self._variables, self._propagation, self.run = layout, layout.indices, propagation, None

    @property
    def _values(self) -> Array:  # type: ignore[override]
        state_count = self._propagation.network.flat_network.visible_state_count
        return self._propagation.floats[MARGINALS : MARGINALS + state_count]

    def __getitem__(self, variable: str) -> Any:
        indices, nodes, state_offsets = self._layout
        if type(variable) is not str or (index := indices.get(variable)) is None:
            index = indices[self._validate_variable(variable)]
        floats = self._propagation.floats
        start = MARGINALS + state_offsets[index]
        states = nodes[index].states
        if states:
            return Distribution._from_valid_array((variable,), (states,), floats[start : start + len(states)])
        build_mixture = partial(self._propagation.read_marginal_mixture, index)
        return GaussianMixture(variable, floats.item(start), floats.item(start + 1), build_mixture)

    def _build_dict(self) -> dict[str, dict[str, float]]:
        values = iter(self._values.tolist())
        return {
            node.name: {key: next(values) for key in node.states or ("mean", "std")}
            for node in self._layout.nodes
        }


def _compute_normal_cdf(scores: Array) -> Any:
    """Return the standard normal distribution function. Only a large array imports SciPy."""
    if scores.size <= _MAX_SCALAR_ITEMS:
        arguments = (scores / -math.sqrt(2)).ravel().tolist()
        return np.fromiter(map(math.erfc, arguments), np.float64, scores.size).reshape(scores.shape) / 2
    return special.ndtr(scores)


def _compute_normal_quantiles(probabilities: Array) -> Any:
    """Return the standard normal quantiles of a vector. Only a large one imports SciPy."""
    if probabilities.size <= _MAX_SCALAR_ITEMS and ((probabilities > 0) & (probabilities < 1)).all():
        from statistics import NormalDist

        return np.array([*map(NormalDist().inv_cdf, probabilities.tolist())])
    return special.ndtri(probabilities)


def _reorder_bits(bits: Array) -> Array:
    """Map the bit patterns of floats to integers in the floats' order. The function is its own inverse."""
    return np.where(bits < 0, bits ^ _SIGN_MASK, bits)
