"""Distributions over the noise of a program. Arrays of noise are `[coordinate, row]`.

Log densities are relative to the prior, which is standard normal.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sepset._utils.array_types import Array
from sepset.inference.log_factors import log_sum_exp
from sepset.inference.simulation.statistics import sum_log_weights

_WIDE_SCALE = 4.0
_WIDE_COORDINATE_COUNT = 1.5  # expected in each row
_MAX_WIDE_FRACTION = 0.4
_DEFENSIVE_FRACTION = 0.05
_MAX_COVARIANCE_DIMENSION = 256  # above it, coordinates are fitted independently
_MIN_DEGREES_OF_FREEDOM = 5
_CLUSTERING_ITERATIONS = 8
_MIN_COMPONENT_MASS = 1e-8
_MAX_COMPONENT_COUNT = 32
_RELATIVE_RIDGE = 1e-12


def draw_wide_prior(dimension: int, row_count: int, generator: np.random.Generator) -> Array:
    """Draw from the *wide prior*, in which a few random coordinates of each row are scaled up.

    It reaches events of probability 1e-12, and is nowhere less than a fifth of the prior.
    """
    noise = generator.standard_normal((dimension, row_count))
    noise[generator.random(noise.shape) < _get_wide_fraction(dimension)] *= _WIDE_SCALE
    return noise


def compute_wide_log_ratio(noise: Array) -> Array:
    """Return the log of the wide prior's density over the prior's."""
    fraction = _get_wide_fraction(len(noise))
    exponents = np.square(noise) * (0.5 - 0.5 / _WIDE_SCALE**2)
    terms = exponents + np.log(fraction / _WIDE_SCALE + (1 - fraction) * np.exp(-exponents))
    log_ratio: Array = terms.sum(axis=0)
    return log_ratio


def compute_squared_norms(noise: Array) -> Array:
    norms: Array = np.einsum("ij,ij->j", noise, noise)
    return norms


def _get_wide_fraction(dimension: int) -> float:
    return min(_MAX_WIDE_FRACTION, _WIDE_COORDINATE_COUNT / max(dimension, 1))


class Ellipsoid(NamedTuple):
    """An affine map from standardized coordinates to noise.

    Attributes:
        center: The mean, `[coordinate, 1]`.
        scales: The standard deviation along each axis, `[axis, 1]`.
        axes: The orthonormal axes as columns, or None for the coordinate axes.
    """

    center: Array
    scales: Array
    axes: Array | None

    def standardize_noise(self, noise: Array) -> Array:
        offsets = noise - self.center
        return np.asarray((offsets if self.axes is None else self.axes.T @ offsets) / self.scales)

    def restore_noise(self, standardized: Array) -> Array:
        offsets = standardized * self.scales
        return np.asarray(self.center + (offsets if self.axes is None else self.axes @ offsets))


def fit_ellipsoid(noise: Array) -> Ellipsoid:
    """Return the map that gives `noise` a mean of 0 and the identity as covariance."""
    center = noise.mean(axis=1, keepdims=True)
    offsets, axes = noise - center, None
    if len(noise) > _MAX_COVARIANCE_DIMENSION:
        variances = offsets.var(axis=1)
    else:
        variances, axes = np.linalg.eigh(offsets @ offsets.T / noise.shape[1])
    ridge = _RELATIVE_RIDGE * (variances.max() or 1.0)
    return Ellipsoid(center, np.sqrt(np.maximum(variances, ridge))[:, None], axes)


class MixtureProposal:
    """A mixture of multivariate t distributions, with the wide prior as a defensive component.

    The heavy tails and the defensive component (Hesterberg, 1995) bound the importance weights.
    """

    def __init__(self, clusters: Sequence[Array], weights: Array | None = None) -> None:
        """Fit a component to each of `clusters`. `weights` are by default their sizes."""
        self._ellipsoids = [fit_ellipsoid(cluster) for cluster in clusters]
        weights = np.array([cluster.shape[1] for cluster in clusters]) if weights is None else weights
        self._fractions = (1 - _DEFENSIVE_FRACTION) * weights / weights.sum()
        self._dimension = len(clusters[0])
        self._degrees_of_freedom = max(_MIN_DEGREES_OF_FREEDOM, 2 * self._dimension)

    def draw_noise(self, row_count: int, generator: np.random.Generator) -> Array:
        *counts, wide_count = generator.multinomial(row_count, [*self._fractions, _DEFENSIVE_FRACTION])
        blocks = [draw_wide_prior(self._dimension, wide_count, generator)]
        for ellipsoid, count in zip(self._ellipsoids, counts, strict=True):
            radii = np.sqrt(self._degrees_of_freedom / generator.chisquare(self._degrees_of_freedom, count))
            blocks.append(
                ellipsoid.restore_noise(generator.standard_normal((self._dimension, count)) * radii)
            )
        return np.concatenate(blocks, axis=1)

    def compute_log_ratio(self, noise: Array) -> Array:
        """Return the log of this density over the prior's."""
        defensive = math.log(_DEFENSIVE_FRACTION) + compute_wide_log_ratio(noise)
        return log_sum_exp(np.vstack([self.compute_component_ratios(noise), defensive]))

    def compute_component_ratios(self, noise: Array) -> Array:
        """Return the log of each weighted component's density over the prior's: `[component, row]`."""
        degrees, dimension = self._degrees_of_freedom, self._dimension
        exponent = (degrees + dimension) / 2
        constant = math.lgamma(exponent) - math.lgamma(degrees / 2) - dimension / 2 * math.log(degrees / 2)
        ratios = [
            math.log(fraction)
            - np.log(ellipsoid.scales).sum()
            - exponent * np.log1p(compute_squared_norms(ellipsoid.standardize_noise(noise)) / degrees)
            for ellipsoid, fraction in zip(self._ellipsoids, self._fractions, strict=True)
        ]
        return np.asarray(ratios + (constant + compute_squared_norms(noise) / 2))


def fit_mixture(noise: Array, component_count: int, generator: np.random.Generator) -> MixtureProposal:
    """Fit up to `component_count` components to `noise`, by k-means++ seeding and hard EM."""
    if component_count == 1:
        return MixtureProposal([noise])
    distances = [compute_squared_norms(noise - noise[:, generator.integers(noise.shape[1]), None])]
    while len(distances) < component_count and (nearest := np.min(distances, axis=0)).any():
        seed_index = generator.choice(len(nearest), p=nearest / nearest.sum())
        distances.append(compute_squared_norms(noise - noise[:, seed_index, None]))
    labels = np.argmin(distances, axis=0)
    for _ in range(_CLUSTERING_ITERATIONS):
        large_labels = np.flatnonzero(np.bincount(labels) >= _get_min_cluster_size(noise))
        proposal = MixtureProposal([noise[:, labels == label] for label in large_labels] or [noise])
        labels = proposal.compute_component_ratios(noise).argmax(axis=0)
    return proposal


def fit_stratified_mixture(noise: Array, configurations: Array, log_weights: Array) -> MixtureProposal | None:
    """Fit a component to each frequent discrete configuration, and one to the others if they are enough.

    The components' weights are flatter than their masses. Return None if no configuration is distinguished.
    """
    _, groups, sizes = np.unique(configurations, return_inverse=True, return_counts=True)
    log_masses = sum_log_weights(log_weights, groups, len(sizes))
    masses = np.exp(log_masses - np.logaddexp.reduce(log_masses))
    is_relevant, min_size = masses > _MIN_COMPONENT_MASS, _get_min_cluster_size(noise)
    frequent = [
        group
        for group in np.argsort(-masses)[:_MAX_COMPONENT_COUNT]
        if is_relevant[group] and sizes[group] >= min_size
    ]
    others = np.setdiff1d(np.flatnonzero(is_relevant), frequent)
    members = [[group] for group in frequent] + ([others] if sizes[others].sum() >= min_size else [])
    if len(members) < 2:
        return None
    cluster_masses = np.array([masses[indices].sum() for indices in members])
    weights = cluster_masses + 0.25 * np.cbrt(cluster_masses) / np.cbrt(cluster_masses).sum()
    return MixtureProposal([noise[:, np.isin(groups, indices)] for indices in members], weights)


def _get_min_cluster_size(noise: Array) -> int:
    return 5 * (len(noise) + 1)
