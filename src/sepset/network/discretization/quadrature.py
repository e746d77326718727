"""The table of an equation: its conditional distribution, averaged over each combination of parent bins.

Each bin is divided into cells, and the equation is linearized in each combination of cells. A deterministic
value is then a sum of two uniform variables, so that even a narrow bin of the result gets its share. A normal
value has such a sum as its mean. Any other value has its exact distribution at the cell's mean.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.lazy_imports import special
from sepset.model.expressions.conditional import build_conditional
from sepset.model.expressions.distributions import (
    DISTRIBUTIONS,
    complete_tails,
    compute_bin_masses,
    is_random,
)
from sepset.model.expressions.evaluation import (
    Scope,
    evaluate_expression,
    list_branches,
    list_selector_inputs,
)
from sepset.model.expressions.functions import FUNCTIONS, SELECTORS
from sepset.model.expressions.syntax import Call, Expression, Number, Variable
from sepset.network.discretization.decomposition import Equation
from sepset.network.discretization.grid import Grid

_MAX_CELLS_PER_BIN = 16
_MIN_DETERMINISTIC_CELLS = 2
_INTERVAL_COST = 12  # of one cell of a deterministic equation, in evaluations of a cumulative distribution
_BLOCK_ENTRIES = 2**17
_PILOT_LEVELS = 61


class Marginal(NamedTuple):
    """A variable's bins, and the probability of each."""

    grid: Grid
    masses: Array


class Integral(NamedTuple):
    """The result of `Quadrature.integrate`.

    Attributes:
        table: The CPT, as [row, state]. The outer bins include what lies beyond them.
        overflow: The probabilities below and above the grid, as [row, 2].
        undefined: The probability, in each row, that the equation has no value. `table` excludes it.
        hull: The minimum and the maximum value.
    """

    table: Array
    overflow: Array
    undefined: Array
    hull: tuple[float, float]


class Quadrature:
    """The cells of an equation's parents. Their arrays are flat, and the cells of one row are adjacent.

    Args:
        equation: The equation.
        parents: The prior marginal of each of its parents, which shapes the density within a bin.
        max_cell_count: The number of cells to aim for, in all rows together.

    Attributes:
        row_masses: The probability of each row, if the parents were independent.
        is_random: Whether the equation has a random term.
    """

    def __init__(self, equation: Equation, parents: Sequence[Marginal], max_cell_count: float) -> None:
        self._equation, self._expression = equation, equation.expressions[0]
        self.is_random = is_random(self._expression)
        self.row_masses = reduce(np.multiply.outer, [parent.masses for parent in parents], np.ones(1)).ravel()
        self._varying = [
            name for name, parent in zip(equation.parents, parents, strict=True) if not parent.grid.is_exact
        ]
        count = (max_cell_count / len(self.row_masses)) ** (1 / max(len(self._varying), 1))
        min_count = _MIN_DETERMINISTIC_CELLS if equation.is_numeric and not self.is_random else 1
        count = int(np.clip(count, min_count, _MAX_CELLS_PER_BIN))
        cells = [grid.subdivide(masses, 1 if grid.is_exact else count) for grid, masses in parents]
        self._cells_per_row = count ** len(self._varying)
        self._size = len(self.row_masses) * self._cells_per_row
        indices = np.indices([len(grid) for grid, _ in parents]).reshape(
            len(parents), len(self.row_masses), 1
        )
        offsets = iter(np.indices([count] * len(self._varying)).reshape(-1, 1, self._cells_per_row))
        self._lows, self._highs, self._means, self._weights = {}, {}, {}, np.ones(self._size)
        for name, parent_cells, bins in zip(equation.parents, cells, indices, strict=True):
            flat = (
                bins * count + next(offsets) if name in self._varying else bins.repeat(self._cells_per_row, 1)
            ).ravel()
            self._lows[name], self._highs[name], self._means[name], weights = (
                array.take(flat) for array in parent_cells
            )
            self._weights *= weights
        self._integer_parents = {
            name for name, (grid, _) in zip(equation.parents, parents, strict=True) if grid.is_integer
        }
        self._centers = {
            name: means if name in self._integer_parents else (self._lows[name] + self._highs[name]) / 2
            for name, means in self._means.items()
        }

    @property
    def is_exhaustive(self) -> bool:
        """Whether `sample_values` returns every possible value."""
        return not (self.is_random or self._varying)

    @staticmethod
    def get_cell_cost(equation: Equation, bin_count: int) -> int:
        """Return the work for one cell, in evaluations of a cumulative distribution."""
        return bin_count if is_random(equation.expressions[0]) else _INTERVAL_COST

    def _evaluate(self, values: Mapping[str, Array], score: float = 0.0) -> Array:
        result = evaluate_quantile(self._expression, values, score)
        if self.is_random and np.isinf(result).any():
            # A singularity at this one quantile has probability 0, as for Ln(Abs(Normal(0, 1))).
            below, above = (
                evaluate_quantile(self._expression, values, score + step) for step in (-1e-12, 1e-12)
            )
            result = np.where(np.isinf(result) & np.isfinite(below), above, result)
        return np.broadcast_to(result, self._size)

    def sample_values(self, max_score: float) -> tuple[Array, Array, Array]:
        """Return values of the equation, their probabilities, and whether each is an atom.

        The random term takes its quantiles for normal scores up to `max_score`. A value is an atom if it does
        not change when that score and the continuous parents change slightly.
        """
        scores = np.linspace(-max_score, max_score, _PILOT_LEVELS) if self.is_random else np.zeros(1)
        scores += np.pi / 1000  # so that no round parameter makes every value an integer
        shifted = dict(self._centers)
        for axis, name in enumerate(self._varying):
            offsets = (self._highs[name] - shifted[name]) / (2 + axis) ** 0.7
            shifted[name] = shifted[name] + (np.ceil(offsets) if name in self._integer_parents else offsets)
        values, others = (
            np.broadcast_to(
                evaluate_quantile(self._expression, points, scores[:, None] + step), (len(scores), self._size)
            )
            for points, step in [(shifted, 0.0), (self._centers, 0.01)]
        )
        is_atom = values == others
        weights = np.outer(
            np.exp(-0.5 * scores**2), self.row_masses.repeat(self._cells_per_row) * self._weights
        )
        is_defined = np.isfinite(values)
        if not is_defined.any():
            self.raise_undefined()
        return values[is_defined], weights[is_defined] / weights.sum(), is_atom[is_defined]

    def has_other_values(self, grid: Grid) -> bool:
        """Return whether a deterministic equation takes a value that the exact `grid` lacks."""
        if self.is_random or not self._varying:
            return False
        values = self._evaluate(self._centers)
        atoms = grid.atoms[np.searchsorted(grid.edges[1:-1], values)]
        return bool((np.isfinite(values) & ~np.isclose(values, atoms, rtol=1e-9, atol=0)).any())

    def raise_undefined(self) -> None:
        """Raise the error for a cell in which the equation is undefined, with the position of its cause."""
        scope = Scope(
            self._means, self._size, lambda call, distribution, scope: distribution.transform_normal(0.0)
        )
        with self._equation.locate_errors():
            evaluate_expression(self._expression, scope)
            evaluate_expression(self._expression, Scope(self._means, self._size, np.random.default_rng(0)))

    def integrate_logistic(self) -> Array:
        """Return the table of a logistic node, as [row, state]."""
        logits = [
            evaluate_quantile(expression, self._means, 0.0) for expression in self._equation.expressions
        ]
        probabilities = special.softmax(
            np.stack(np.broadcast_arrays(*logits, self._weights)[:-1], -1), axis=1
        )
        weighted = probabilities * self._weights[:, None]
        return np.asarray(weighted.reshape(-1, self._cells_per_row, len(logits)).sum(axis=1))

    @np.errstate(all="ignore")
    def integrate(self, grid: Grid, max_score: float) -> Integral:
        """Return the table over `grid`. The hull reaches the quantiles for the normal score `max_score`."""
        centers, major, minor = self._linearize(grid.is_exact)
        is_defined = np.isfinite(centers)
        lows, highs = centers - (major + minor) / 2, centers + (major + minor) / 2
        masses = np.zeros((len(self.row_masses), len(grid) + 2))  # the outer columns hold the overflow
        is_interval, minima, maxima = is_defined, lows, highs
        if self.is_random:
            quantiles = np.array(
                [self._evaluate(self._means, score) for score in (-max_score, 0, 1, max_score)]
            )
            is_defined = is_defined & np.isfinite(quantiles[1])
            is_interval = self._add_random_cells(
                masses, grid, is_defined, quantiles, max_score, centers, major, minor
            )
            minima, maxima = (
                np.fmin(np.fmin.reduce(quantiles), lows),
                np.fmax(np.fmax.reduce(quantiles), highs),
            )
        self._add_trapezoids(masses, grid, is_interval, lows, major, minor)

        overflow, table = masses[:, [0, -1]], masses[:, 1:-1]
        table[:, 0] += overflow[:, 0]
        table[:, -1] += overflow[:, 1]
        totals = table.sum(axis=1)
        table[totals == 0, len(grid) // 2] = 1
        table = table / np.where(totals > 0, totals, 1)[:, None]
        undefined = (self._weights * ~is_defined).reshape(-1, self._cells_per_row).sum(axis=1)
        hull = minima[is_defined].min(initial=np.inf), maxima[is_defined].max(initial=-np.inf)
        return Integral(table, overflow, undefined, hull)

    def _add_random_cells(
        self,
        masses: Array,
        grid: Grid,
        mask: Array,
        quantiles: Array,
        max_score: float,
        centers: Array,
        major: Array,
        minor: Array,
    ) -> Array:
        """Add the cells in `mask`, and return a mask of those left out because their noise is too narrow.

        `quantiles` has each cell's values at the normal scores `-max_score`, 0, 1 and `max_score`. The last
        three arguments are the result of `_linearize`.
        """
        low, median, above, high = quantiles
        std = above - median
        residuals = np.maximum(
            np.abs(high - median - max_score * std), np.abs(median - low - max_score * std)
        )
        is_normal = mask & (residuals < 1e-6 * np.abs(std))
        is_narrow = mask & ~is_normal & (np.fmax.reduce(quantiles) - np.fmin.reduce(quantiles) <= major)
        deviations = np.hypot(std, minor / np.sqrt(12))
        is_wide = major > 2 * deviations
        self._add_normals(
            masses, grid, is_normal & ~is_wide, median, np.hypot(deviations, major / np.sqrt(12))
        )
        self._add_smoothed_uniforms(masses, grid, is_normal & is_wide, centers, deviations, major)
        self._add_conditionals(masses, grid, mask & ~is_normal & ~is_narrow)
        return np.asarray(is_narrow)

    def _linearize(self, is_exact: bool) -> tuple[Array, Array, Array]:
        """Return the median at each cell's center, and its larger and smaller change along a parent."""
        values = self._evaluate(self._centers)
        centers, major, minor = values.copy(), *np.zeros((2, self._size))
        for name in [] if is_exact else self._varying:
            low, high = (
                self._evaluate(self._centers | {name: bounds[name]}) for bounds in (self._lows, self._highs)
            )
            change, curvature = high - low, high + low - 2 * values
            is_smooth = np.abs(curvature) < 0.75 * np.abs(change)  # false across a jump, and for NaN
            centers += np.where(is_smooth, curvature / 2, 0)
            if len(self._varying) > 1:  # with one parent, the cells must tile the range without gaps
                spans, offsets = self._highs[name] - self._lows[name], self._means[name] - self._centers[name]
                centers += np.where(is_smooth, change * offsets / spans, 0)
            width = np.where(is_smooth, np.abs(change), 0)
            major, minor = np.maximum(major, width), minor + np.minimum(major, width)
        return centers, np.maximum(major, minor), np.minimum(major, minor)

    def _add_trapezoids(
        self, masses: Array, grid: Grid, mask: Array, lows: Array, major: Array, minor: Array
    ) -> None:
        """Add the cells in `mask`: each is `lows` plus uniform variables of widths `major` and `minor`."""
        cells = np.flatnonzero(mask)
        lows, major, minor, weights = lows[cells], major[cells], minor[cells], self._weights[cells]
        first = np.searchsorted(grid.edges, lows)
        counts = np.searchsorted(grid.edges, lows + major + minor) - first  # of the edges that cut each cell
        cut_cells = np.arange(len(cells)).repeat(counts)
        columns = np.arange(len(cut_cells)) + (first - counts.cumsum() + counts)[cut_cells]
        offsets, major, minor = grid.edges[columns] - lows[cut_cells], major[cut_cells], minor[cut_cells]
        distances = np.minimum(offsets, major + minor - offsets).clip(0)  # from the nearer end
        tails = np.where(distances < minor, distances**2 / (2 * minor), distances - minor / 2) / major
        below = np.where(distances == offsets, tails, 1 - tails)
        previous = np.where(np.diff(cut_cells, prepend=-1) == 0, np.roll(below, 1), 0)
        last = np.where(counts > 0, np.append(0.0, below)[counts.cumsum()], 0)
        row_starts = cells // self._cells_per_row * masses.shape[1]
        np.add.at(
            masses.reshape(-1),
            row_starts[cut_cells] + columns,
            (below - previous).clip(0) * weights[cut_cells],
        )
        np.add.at(masses.reshape(-1), row_starts + first + counts, (1 - last) * weights)

    def _add_normals(self, masses: Array, grid: Grid, mask: Array, means: Array, deviations: Array) -> None:
        for cells in _split_cells(mask, len(grid)):
            offsets = grid.edges - means[cells, None]
            tails = special.ndtr(-np.abs(offsets) / deviations[cells, None])
            self._add_tails(masses, cells, *complete_tails(tails, offsets >= 0))

    def _add_smoothed_uniforms(
        self, masses: Array, grid: Grid, mask: Array, centers: Array, deviations: Array, widths: Array
    ) -> None:
        """Add the cells in `mask`: each is a uniform variable of `widths`, plus normal noise."""
        for cells in _split_cells(mask, len(grid)):
            offsets = grid.edges - centers[cells, None]
            std = deviations[cells, None]
            width = widths[cells, None]
            upper, lower = (
                _integrate_normal_cdf((side * width - np.abs(offsets)) / std) for side in (0.5, -0.5)
            )
            self._add_tails(masses, cells, *complete_tails((upper - lower) * std / width, offsets >= 0))

    def _add_conditionals(self, masses: Array, grid: Grid, mask: Array) -> None:
        edges = grid.edges
        for cells in _split_cells(mask, len(grid)):
            values = {name: means[cells].repeat(len(edges)) for name, means in self._means.items()}
            with self._equation.locate_errors():
                conditional = build_conditional(self._expression, Scope(values, len(cells) * len(edges)))
            below, above = conditional.compute_tails(np.tile(edges, len(cells)))
            self._add_tails(masses, cells, below.reshape(len(cells), -1), above.reshape(len(cells), -1))

    def _add_tails(self, masses: Array, cells: Array, below: Array, above: Array) -> None:
        """Add to `masses` the ascending `cells`, from their probabilities `below` and `above` each edge."""
        inner = compute_bin_masses(below, above)
        shares = np.hstack([below[:, :1], inner, above[:, -1:]]).clip(0) * self._weights[cells, None]
        rows, starts = np.unique(cells // self._cells_per_row, return_index=True)
        masses[rows] += shares if len(rows) == len(cells) else np.add.reduceat(shares, starts)


def _integrate_normal_cdf(scores: Array) -> Any:
    """Return the integral of the standard normal distribution function from -inf to each of `scores`."""
    return scores * special.ndtr(scores) + np.exp(-0.5 * scores**2) / np.sqrt(2 * np.pi)


def _split_cells(mask: Array, bin_count: int) -> list[Array]:
    """Return the indices of `mask` in blocks whose arrays [cell, bin] fit in the processor's cache."""
    cells, block_size = np.flatnonzero(mask), _BLOCK_ENTRIES // bin_count + 1
    return [cells[start : start + block_size] for start in range(0, len(cells), block_size)]


@np.errstate(all="ignore")
def evaluate_quantile(expression: Expression, values: Mapping[str, Array], score: Any) -> Any:
    """Evaluate `expression` with each random term at its quantile for the normal `score`.

    Unlike `evaluate_expression`, it gives NaN for an undefined value, since that cell may be impossible.
    """
    if not isinstance(expression, Call):
        assert isinstance(expression, Number | Variable)
        return np.float64(expression.value) if isinstance(expression, Number) else values[expression.name]
    function = expression.function
    operands = list_selector_inputs(expression) if function in SELECTORS else expression.arguments
    arguments = [evaluate_quantile(operand, values, score) for operand in operands]
    is_defined = ~np.isnan(sum(arguments, 0.0))
    if function in SELECTORS:
        branches = [evaluate_quantile(branch, values, score) for branch in list_branches(expression)]
        indices = FUNCTIONS[function].compute(*arguments, *[len(branches) - 1] * (function == "Choose"))
        if not any(map(np.ndim, branches)):
            result = np.take(branches, indices)
        else:
            result = np.select([indices == index for index in range(len(branches))], branches)
    elif function in DISTRIBUTIONS:
        is_defined = is_defined & DISTRIBUTIONS[function](*arguments).is_valid
        shape = np.broadcast_shapes(*map(np.shape, [*arguments, score]))
        result, mask = np.full(shape, np.nan), np.broadcast_to(is_defined, shape)
        if mask.any():
            *valid, scores = (
                np.broadcast_to(x, shape)[mask] if np.ndim(x) else np.float64(x) for x in [*arguments, score]
            )
            result[mask] = DISTRIBUTIONS[function](*valid).transform_normal(scores)
    else:
        result = FUNCTIONS[function].compute(*arguments)
        is_defined = is_defined | (function in ("And", "Or"))  # they short-circuit
    return np.where(is_defined, result, np.nan)[()]
