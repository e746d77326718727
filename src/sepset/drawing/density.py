"""Reduces the posterior of a continuous variable to a small plot: a curve, and a stem for each atom.

The curve comes from differences of the distribution function, so no narrow peak falls between its points.
"""

from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from sepset._utils.array_types import Array
from sepset.drawing.labels import format_number, format_percentage
from sepset.errors import EvidenceError
from sepset.results.continuous import ContinuousDistribution
from sepset.results.gaussian_mixture import GaussianMixture

_INTERVAL_COUNT = 60
_TAIL_PROBABILITIES = (2e-3, 1e-6)  # left out on each side; the second if one atom has nearly all the mass
_NORMAL_RADIUS = -NormalDist().inv_cdf(_TAIL_PROBABILITIES[0])
_GRID_RADIUS, _GRID_CELL_COUNT = 6, 300  # the radius is in standard deviations
_GRID_FRACTIONS = np.linspace(0, 1, _GRID_CELL_COUNT + 1)
_INTERVAL_FRACTIONS = np.linspace(0, 1, _INTERVAL_COUNT + 1)
_ATOM_PROBE_LEVELS = np.linspace(0, 1, 1001)
_MAX_ATOMS_WITH_LABEL = 3
_MAX_STEMS, _MIN_CROWDED_STEM_MASS = 200, 0.02  # with more atoms, the lighter ones are merged into the curve
_SMOOTHING_KERNEL = np.array([1, 2, 3, 2, 1]) / 9


class DensityPlot(NamedTuple):
    """A plot in the unit square. The curve and the stems are each scaled to a maximum height of 1."""

    heights: tuple[float, ...]  # of equal intervals; empty if the variable has only atoms
    stems: tuple[tuple[float, float], ...]  # the x and the height of each atom
    bounds: tuple[float, float]  # the values at the two ends
    atom_label: str  # such as "90.0% at 0"

    @property
    def axis_labels(self) -> tuple[str, str]:
        low, high = self.bounds
        return format_number(low, (high - low) / 10), format_number(high, (high - low) / 10)


def build_density_plot(distribution: ContinuousDistribution) -> DensityPlot | None:
    """Return the plot, or None if the variable is constant or only its moments are known."""
    if not distribution.std:
        return None
    if isinstance(distribution, GaussianMixture) and distribution._is_normal:
        return _build_normal_plot(distribution.mean, distribution.std)
    try:
        if isinstance(distribution, GaussianMixture) and (plot := _build_smooth_plot(distribution)):
            return plot
        for tail in _TAIL_PROBABILITIES:
            low, high = distribution.quantile([tail, 1 - tail]).tolist()
            if low < high:
                break
        else:
            return None
    except EvidenceError:  # the variable depends on several ranges
        return None
    atoms, has_curve = _find_atoms(distribution, low, high)
    masses = distribution.cdf(atoms) - distribution.cdf(np.nextafter(atoms, -np.inf)) if len(atoms) else atoms
    is_drawn = masses > _MIN_CROWDED_STEM_MASS * (len(atoms) > _MAX_STEMS)
    has_curve |= len(atoms) > _MAX_STEMS
    atoms, masses = atoms[is_drawn], masses[is_drawn]
    edges = np.linspace(low, high, _INTERVAL_COUNT + 1)
    atom_cdf = np.append(0, masses.cumsum())[np.searchsorted(atoms, edges, "right")]
    heights = np.diff(distribution.cdf(edges) - atom_cdf).clip(0)
    if not distribution.exact:
        heights = np.convolve(np.pad(heights, 2, "symmetric"), _SMOOTHING_KERNEL, "valid")
    atom_label = ""
    if 0 < len(atoms) <= _MAX_ATOMS_WITH_LABEL:
        atom_label = f"{format_percentage(masses.max())} at {format_number(atoms[masses.argmax()])}"
    stems = np.column_stack([(atoms - low) / (high - low), masses / masses.max(initial=0)])
    return DensityPlot(
        tuple((heights / heights.max()).tolist()) if has_curve and heights.any() else (),
        tuple(map(tuple, stems.tolist())),
        (low, high),
        atom_label,
    )


def _build_normal_plot(mean: float, std: float) -> DensityPlot | None:
    low, high = mean - _NORMAL_RADIUS * std, mean + _NORMAL_RADIUS * std
    return DensityPlot(_compute_normal_heights(), (), (low, high), "") if low < high else None


@cache
def _compute_normal_heights() -> tuple[float, ...]:
    edges = np.linspace(-_NORMAL_RADIUS, _NORMAL_RADIUS, _INTERVAL_COUNT + 1)
    masses = np.diff(list(map(NormalDist().cdf, edges)))
    return tuple((masses / masses.max()).tolist())


def _build_smooth_plot(mixture: GaussianMixture) -> DensityPlot | None:
    """Integrate the density on a grid, which is many times faster than the exact quantiles.

    Return None if there are atoms, or the grid misses a narrow peak or a distant component.
    """
    if not mixture._has_density:
        return None
    radius, (minimum, maximum) = _GRID_RADIUS * mixture.std, mixture._support
    start, end = max(mixture.mean - radius, minimum), min(mixture.mean + radius, maximum)
    edges = start + (end - start) * _GRID_FRACTIONS
    masses = mixture._compute_pdf((edges[:-1] + edges[1:]) / 2) * (edges[1:] - edges[:-1])
    cdf = np.cumulative_sum(masses, include_initial=True)
    tail = _TAIL_PROBABILITIES[0]
    if not abs(cdf[-1] - 1) < tail / 4:
        return None
    low, high = np.interp([tail, 1 - tail], cdf / cdf[-1], edges).tolist()
    heights = np.diff(np.interp(low + (high - low) * _INTERVAL_FRACTIONS, edges, cdf))
    return DensityPlot(tuple((heights / heights.max()).tolist()), (), (low, high), "")


def _find_atoms(distribution: ContinuousDistribution, low: float, high: float) -> tuple[Array, bool]:
    """Return the ascending atoms from `low` to `high`, and whether there is also a density."""
    if isinstance(distribution, GaussianMixture):
        _, values, deviations = np.transpose(distribution.components)
        is_atom = deviations == 0
    else:
        values = np.append([low, high], distribution.quantile(_ATOM_PROBE_LEVELS).clip(low, high))
        is_atom = np.isinf(distribution.pdf(values))
    return np.unique(values[is_atom & (low <= values) & (values <= high)]), not is_atom.all()
