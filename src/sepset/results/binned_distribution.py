"""The posterior of a variable with bins, read as a continuous distribution."""

from collections.abc import Sequence

import numpy as np

from sepset._utils.array_types import Array
from sepset.model.value_range import parse_atom
from sepset.results.continuous import ContinuousDistribution


class BinnedDistribution(ContinuousDistribution):
    """A distribution that is uniform within each bin. A bin that stands for one number is an atom.

    Args:
        variable: The variable's name.
        states: The label of each bin.
        edges: The finite edges, ascending or descending: one more than there are states.
        probabilities: The probability of each bin.
    """

    def __init__(
        self, variable: str, states: Sequence[str], edges: Sequence[float], probabilities: Sequence[float]
    ) -> None:
        lows, highs = np.minimum(edges[:-1], edges[1:]), np.maximum(edges[:-1], edges[1:])
        for index, label in enumerate(states):
            if label[0] not in "([<>" and (atom := parse_atom(label, lows[index], highs[index])) is not None:
                lows[index] = highs[index] = atom
        order = np.lexsort((highs, lows))
        self._lows, self._highs, self._weights = lows[order], highs[order], np.array(probabilities)[order]
        self._widths, centers = self._highs - self._lows, (self._lows + self._highs) / 2
        mean = self._weights @ centers
        super().__init__(
            variable, mean, np.sqrt(self._weights @ ((centers - mean) ** 2 + self._widths**2 / 12))
        )

    def _compute_cdf(self, points: Array) -> Array:
        offsets = points[:, None] - self._lows
        fractions = np.divide(offsets, self._widths, out=1.0 * (offsets >= 0), where=self._widths > 0)
        probabilities: Array = fractions.clip(0, 1) @ self._weights
        return probabilities

    def _compute_pdf(self, points: Array) -> Array:
        is_atom = self._widths == 0
        heights = np.append(self._weights[~is_atom] / self._widths[~is_atom], 0.0)
        densities = heights[np.searchsorted(self._highs[~is_atom], points)] * (points >= self._lows[0])
        return np.where(np.isin(points, self._lows[is_atom & (self._weights > 0)]), np.inf, densities)

    def _compute_quantiles(self, probabilities: Array) -> Array:
        support = np.flatnonzero(self._weights)
        cumulative = self._weights[support].cumsum()
        ranks = np.searchsorted(cumulative, probabilities).clip(max=len(support) - 1)
        bins = support[ranks]
        excess = ((cumulative[ranks] - probabilities) / self._weights[bins]).clip(0, 1)
        quantiles: Array = self._highs[bins] - excess * self._widths[bins]
        return quantiles
