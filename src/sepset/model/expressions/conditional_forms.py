"""Distributions on the rows of a scope, and the functions of them from which `conditional` builds others.

A distribution may have *atoms*: values of positive probability, as in a constant branch or under `Max`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sepset._utils.array_types import Array
from sepset.model.expressions.distributions import (
    ParametricDistribution,
    Tails,
)
from sepset.model.expressions.evaluation import (
    take_rows,
)
from sepset.model.expressions.functions import Numbers

_RELATIVE_TOLERANCE = 1e-12  # a value this close to an atom is taken to be the atom


class Density(NamedTuple):
    """The log of a probability where `is_atom` is true, and of a density elsewhere."""

    log_value: Numbers
    is_atom: Numbers


class ConditionalDistribution(ABC):
    """One distribution for each row of a scope. `y` is a number, or has one entry for each row."""

    def compute_density(self, y: Numbers) -> Density:
        """Return the log density at `y`, or the log probability where `y` is an atom."""
        with np.errstate(all="ignore"):
            return self._compute_density(np.asarray(y, float))

    def compute_tails(self, y: Numbers, *, inclusive: bool = True) -> Tails:
        """Return P(Y <= y) and P(Y > y), or P(Y < y) and P(Y >= y) if not `inclusive`."""
        with np.errstate(all="ignore"):
            return self._compute_tails(np.asarray(y, float), inclusive)

    def compute_probability(self, low: Numbers, high: Numbers, *, includes_high: bool = True) -> Numbers:
        """Return P(low <= Y <= high), from the tail in which that is more precise."""
        below_low, above_low = self.compute_tails(low, inclusive=False)
        below_high, above_high = self.compute_tails(high, inclusive=includes_high)
        return np.maximum(np.where(below_high < above_low, below_high - below_low, above_low - above_high), 0)

    @abstractmethod
    def _compute_density(self, y: Numbers) -> Density: ...

    @abstractmethod
    def _compute_tails(self, y: Numbers, inclusive: bool) -> Tails: ...


def is_close(first: Numbers, second: Numbers) -> Numbers:
    """Return whether two values are equal up to rounding."""
    return np.abs(first - second) <= _RELATIVE_TOLERANCE * np.minimum(np.abs(first), np.abs(second))


class MonotoneFunction(NamedTuple):
    """The inverse x(y) of a function, and log |dx/dy|. Both also take the function's other operand.

    Beyond the function's range, the inverse is infinite.
    """

    invert: Callable[[Numbers, Numbers], Numbers]
    compute_log_slope: Callable[[Numbers, Numbers], Numbers]


def _is_integer(y: Numbers) -> Numbers:
    return np.abs(y - np.rint(y)) <= _RELATIVE_TOLERANCE * np.maximum(np.abs(y), 1)


def _choose_pair(condition: Numbers, if_true: Tails, if_false: Tails) -> Tails:
    return np.where(condition, if_true[0], if_false[0]), np.where(condition, if_true[1], if_false[1])


@dataclass
class PointMass(ConditionalDistribution):
    """A constant in each row."""

    value: Numbers

    def _compute_density(self, y: Numbers) -> Density:
        return Density(np.where(is_close(y, self.value), 0.0, -np.inf), True)

    def _compute_tails(self, y: Numbers, inclusive: bool) -> Tails:
        lower = np.where(is_close(y, self.value), inclusive, self.value < y).astype(float)
        return lower, 1 - lower


@dataclass
class Parametric(ConditionalDistribution):
    """A named distribution, which must not be degenerate."""

    distribution: ParametricDistribution

    def _compute_density(self, y: Numbers) -> Density:
        if not self.distribution.is_discrete:
            return Density(self.distribution.compute_log_density(y), False)
        log_probability = self.distribution.compute_log_density(np.rint(y))
        return Density(np.where(_is_integer(y), log_probability, -np.inf), True)

    def _compute_tails(self, y: Numbers, inclusive: bool) -> Tails:
        if self.distribution.is_discrete:
            y = np.where(_is_integer(y), np.rint(y) - (not inclusive), np.floor(y))
        return self.distribution.compute_tails(y)


@dataclass
class Selection(ConditionalDistribution):
    """One of two distributions, which are both defined on all rows."""

    condition: Numbers
    if_true: ConditionalDistribution
    if_false: ConditionalDistribution

    def _compute_density(self, y: Numbers) -> Density:
        densities = self.if_true._compute_density(y), self.if_false._compute_density(y)
        return Density(*_choose_pair(self.condition, *densities))

    def _compute_tails(self, y: Numbers, inclusive: bool) -> Tails:
        tails = self.if_true._compute_tails(y, inclusive), self.if_false._compute_tails(y, inclusive)
        return _choose_pair(self.condition, *tails)


@dataclass
class Branches(ConditionalDistribution):
    """Distributions on disjoint sets of rows."""

    parts: list[tuple[ConditionalDistribution, Array | None]]
    row_count: int

    def _compute_density(self, y: Numbers) -> Density:
        log_value, is_atom = np.empty(self.row_count), np.empty(self.row_count, bool)
        for part, rows in self.parts:
            log_value[rows], is_atom[rows] = part._compute_density(take_rows(y, rows))
        return Density(log_value, is_atom)

    def _compute_tails(self, y: Numbers, inclusive: bool) -> Tails:
        lower, upper = np.empty((2, self.row_count))
        for part, rows in self.parts:
            lower[rows], upper[rows] = part._compute_tails(take_rows(y, rows), inclusive)
        return lower, upper


@dataclass
class Transformed(ConditionalDistribution):
    """A strictly monotone function of `inner`."""

    inner: ConditionalDistribution
    function: MonotoneFunction
    operand: Numbers
    is_decreasing: Numbers = False

    def _compute_density(self, y: Numbers) -> Density:
        x = self.function.invert(y, self.operand)
        log_value, is_atom = self.inner._compute_density(x)
        log_slope = np.where(is_atom, 0.0, self.function.compute_log_slope(y, self.operand))
        is_possible = np.isfinite(x) & (log_value > -np.inf)
        return Density(np.where(is_possible, log_value + log_slope, -np.inf), is_atom)

    def _compute_tails(self, y: Numbers, inclusive: bool) -> Tails:
        x = self.function.invert(y, self.operand)
        if not np.any(self.is_decreasing):
            return self.inner._compute_tails(x, inclusive)
        upper, lower = self.inner._compute_tails(x, not inclusive)
        if np.all(self.is_decreasing):
            return lower, upper
        return _choose_pair(self.is_decreasing, (lower, upper), self.inner._compute_tails(x, inclusive))


class Reciprocal(Transformed):
    """1 / `inner`, which decreases on each side of 0."""

    def _compute_tails(self, y: Numbers, inclusive: bool) -> Tails:
        negative, positive = self.inner._compute_tails(np.float64(0), True)
        below, above = self.inner._compute_tails(1 / (y + 0.0), not inclusive)
        tails = (negative - below, positive + below), (negative + above, below - negative)
        lower, upper = _choose_pair(y < 0, *tails)
        return np.clip(lower, 0, 1), np.clip(upper, 0, 1)


@dataclass
class Folded(ConditionalDistribution):
    """The absolute value of `inner`."""

    inner: ConditionalDistribution

    def _compute_density(self, y: Numbers) -> Density:
        sides = self.inner._compute_density(y), self.inner._compute_density(-y)
        right, left = (np.where(side.is_atom, side.log_value, -np.inf) for side in sides)
        log_mass = np.where(y == 0, right, np.logaddexp(right, left))
        log_value = np.where(log_mass > -np.inf, log_mass, np.logaddexp(*(side.log_value for side in sides)))
        return Density(np.where(y < 0, -np.inf, log_value), log_mass > -np.inf)

    def _compute_tails(self, y: Numbers, inclusive: bool) -> Tails:
        below_right, above_right = self.inner._compute_tails(y, inclusive)
        below_left, above_left = self.inner._compute_tails(-y, not inclusive)
        lower = np.where(below_right < above_left, below_right - below_left, above_left - above_right)
        return np.maximum(lower, 0), np.minimum(above_right + below_left, 1)


@dataclass
class Censored(ConditionalDistribution):
    """The maximum of `inner` and `bound`."""

    inner: ConditionalDistribution
    bound: Numbers

    def _compute_density(self, y: Numbers) -> Density:
        mass = self.inner._compute_tails(np.asarray(self.bound), True)[0]
        log_value, is_atom = self.inner._compute_density(y)
        density = np.where(y < self.bound, -np.inf, log_value), is_atom
        return Density(*_choose_pair(is_close(y, self.bound) & (mass > 0), (np.log(mass), True), density))

    def _compute_tails(self, y: Numbers, inclusive: bool) -> Tails:
        is_below_bound = np.where(is_close(y, self.bound), not inclusive, y < self.bound)
        return _choose_pair(is_below_bound, (0.0, 1.0), self.inner._compute_tails(y, inclusive))


@dataclass
class Floored(ConditionalDistribution):
    """`inner`, rounded down to an integer."""

    inner: ConditionalDistribution

    def _compute_density(self, y: Numbers) -> Density:
        mass = self.inner.compute_probability(np.rint(y), np.rint(y) + 1, includes_high=False)
        return Density(np.where(_is_integer(y), np.log(mass), -np.inf), True)

    def _compute_tails(self, y: Numbers, inclusive: bool) -> Tails:
        end = np.where(_is_integer(y), np.rint(y) + inclusive, np.ceil(y))
        return self.inner._compute_tails(end, False)
