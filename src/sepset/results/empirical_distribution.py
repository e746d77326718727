"""The posterior of a continuous variable, estimated from weighted samples."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepset._utils.array_types import Array
from sepset.results.continuous import ContinuousDistribution
from sepset.results.estimates import Z_SCORE_95, EstimateDiagnostics, EstimatedResult

type SampleBlock = tuple[Array, Array | None, float]  # values, their weights or None, and a factor of those

_MIN_ATOM_ROWS = 10  # of one value, for it to count as having positive probability
_DENSITY_WINDOW_FACTOR = 0.5


class EmpiricalDistribution(EstimatedResult, ContinuousDistribution):  # type: ignore[override]
    """A `ContinuousDistribution` with standard errors, as returned by `Network.query` when it samples.

    `mean` and `std` use every sample. `cdf`, `pdf` and `quantile` use those that were retained, which are all
    of them unless that would take too much memory. `pdf` is a local average, and so is slightly smoothed.

    Attributes:
        stderr: The standard error of `mean`.
        exact: False.
        run: The `EstimateDiagnostics`.

    Example:
        >>> x = ss.Network([ss.EquationNode("X", "Uniform(0, 10)")]).query("X", samples=10_000, seed=0)
        >>> x.exact, round(x.mean), round(x.stderr, 2)
        (False, 5, 0.03)
    """

    run: EstimateDiagnostics
    _blocks: Sequence[SampleBlock]
    _is_correlated: bool  # whether the independent units are blocks rather than rows

    @classmethod
    def _from_samples(
        cls,
        variable: str,
        moments: tuple[float, float, float],
        blocks: Sequence[SampleBlock],
        is_correlated: bool,
        run: EstimateDiagnostics,
    ) -> EmpiricalDistribution:
        """`moments` is the mean, the standard deviation and the standard error."""
        estimate = cls(variable, *moments[:2])
        estimate.stderr, estimate.run = moments[2], run
        estimate._blocks, estimate._is_correlated = blocks, is_correlated
        return estimate

    def interval(self) -> tuple[float, float]:
        """Compute a 95% confidence interval for `mean`. For a range of the variable itself, use `quantile`.

        Returns:
            The lower and the upper bound.

        Example:
            >>> x = ss.Network([ss.EquationNode("X", "Uniform(0, 10)")]).query("X", samples=10_000, seed=0)
            >>> lower, upper = x.interval()
            >>> lower < 5 < upper
            True
        """
        return self.mean - Z_SCORE_95 * self.stderr, self.mean + Z_SCORE_95 * self.stderr

    def compute_cdf_stderr(self, x: ArrayLike) -> Any:
        """Compute the standard error of `cdf(x)`.

        Args:
            x: A number, or an array of numbers.

        Returns:
            A float, or an array in the shape of `x`.

        Raises:
            EvidenceError: If `x` is not numeric, or is NaN.

        Example:
            >>> x = ss.Network([ss.EquationNode("X", "Uniform(0, 10)")]).query("X", samples=10_000, seed=0)
            >>> round(x.compute_cdf_stderr(5), 3)
            0.005
        """
        probabilities = np.asarray(self.cdf(x))
        (values, weights), order = self._sorted_rows, np.argsort(self._concatenate_values())
        ends = np.searchsorted(values, np.asarray(x, float).ravel(), "right")
        sizes = [len(block[0]) for block in self._blocks]
        units = np.repeat(np.arange(len(sizes)), sizes)[order] if self._is_correlated else order
        variances = [
            np.square(np.bincount(units, weights * ((np.arange(len(values)) < end) - probability))).sum()
            for end, probability in zip(ends, probabilities.ravel(), strict=True)
        ]
        # A value beyond every sample still has an uncertain probability, unless the variable is constant.
        resolution = np.square(weights).sum() if len(values) > 1 else 0.0
        errors = np.hypot(np.sqrt(variances), resolution).reshape(probabilities.shape)
        return errors if errors.ndim else float(errors)

    def _concatenate_values(self) -> Array:
        return np.concatenate([values for values, _, _ in self._blocks])

    def _concatenate_weights(self) -> Array:
        return np.concatenate(
            [
                np.full(len(values), factor) if weights is None else factor * weights
                for values, weights, factor in self._blocks
            ]
        )

    @cached_property
    def _sorted_rows(self) -> tuple[Array, Array]:
        """The ascending values, and their weights, which sum to 1."""
        values = self._concatenate_values()
        if all(weights is None and factor == self._blocks[0][2] for _, weights, factor in self._blocks):
            values.sort()  # several times as fast as `argsort`
            return values, np.broadcast_to(1 / len(values), len(values))
        weights, order = self._concatenate_weights(), np.argsort(values)
        return values[order], weights[order] / weights.sum()

    @cached_property
    def _cumulative_weights(self) -> Array:
        """The total weight of the first 0, 1, ... sorted rows."""
        cumulative = np.append(0.0, self._sorted_rows[1].cumsum())
        normalized: Array = cumulative / cumulative[-1]
        return normalized

    def _compute_cdf(self, points: Array) -> Array:
        return self._cumulative_weights[np.searchsorted(self._sorted_rows[0], points, "right")]

    def _compute_quantiles(self, probabilities: Array) -> Array:
        return self._sorted_rows[0][np.searchsorted(self._cumulative_weights[1:], probabilities)]

    def _compute_pdf(self, points: Array) -> Array:
        """Divide the weight of the nearest rows on each side by the width that they span."""
        values, cumulative = self._sorted_rows[0], self._cumulative_weights[1:]
        if len(self._atoms):
            is_continuous = ~self._find_atoms(values)
            values, cumulative = values[is_continuous], self._sorted_rows[1][is_continuous].cumsum()
        densities = np.zeros(len(points))
        if len(values) > 1:
            ranks = np.searchsorted(values, points)
            radii = np.ceil(
                _DENSITY_WINDOW_FACTOR * (np.minimum(ranks, len(values) - ranks) + 1) ** 0.75
            ).astype(int)
            low, high = np.clip([ranks - radii - 1, ranks + radii], 0, len(values) - 1)
            widths = values[high] - values[low]
            is_inside = (values[0] <= points) & (points <= values[-1]) & (widths > 0)
            np.divide(cumulative[high] - cumulative[low], widths, out=densities, where=is_inside)
        return np.where(self._find_atoms(points), np.inf, densities)

    @cached_property
    def _atoms(self) -> Array:
        """The ascending values that have positive probability."""
        values = self._sorted_rows[0]
        # Resampling repeats a value within a block, so an atom must fill more than that.
        min_count = max(len(block[0]) for block in self._blocks) // 10 if self._is_correlated else 0
        run_ends = values[min(max(min_count, _MIN_ATOM_ROWS), len(values)) - 1 :]
        return np.unique(run_ends[run_ends == values[: len(run_ends)]])

    def _find_atoms(self, points: Array) -> Array:
        """Return whether each of `points` has positive probability."""
        return np.isin(points, self._atoms)
