"""The probability distributions of the expression language, with GeNIe's names and parameters.

An instance holds parameters, each a float or an array with one entry for each row, and its methods broadcast.
Both tails of a cumulative distribution are computed separately, so that each keeps its relative precision.
"""

import math
import sys
from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np

from sepset._utils.lazy_imports import special
from sepset.model.expressions.functions import Numbers
from sepset.model.expressions.syntax import Call, Expression, iterate_subexpressions

type Tails = tuple[Numbers, Numbers]  # the probabilities below and above a value, which sum to 1

_LOG_SQRT_TAU = 0.5 * math.log(math.tau)
_MAX_COUNT = 1e15
_MAX_SCORE = 40.0  # a normal tail underflows beyond it


class ParametricDistribution(ABC):
    """A distribution with given parameters.

    Only `draw_samples` and the quantile methods are defined where `is_degenerate` is true. The other methods
    may raise floating-point warnings outside the support, which their caller suppresses.

    Attributes:
        parameters: The names of the arguments, for messages.
        requirement: The condition that `is_valid` tests, for messages.
        is_discrete: Whether the values are integers, so that the density is a probability.
    """

    parameters: ClassVar[str]
    requirement: ClassVar[str]
    argument_counts: ClassVar[range] = range(2, 3)
    is_discrete: ClassVar[bool] = False

    def __init__(self, *arguments: Numbers) -> None:
        self.arguments = arguments

    @property
    @abstractmethod
    def is_valid(self) -> Numbers:
        """Whether the parameters are in range."""

    @property
    def is_degenerate(self) -> Numbers:
        """Whether a continuous distribution has zero width, and so is a point mass at its median."""
        return False

    @abstractmethod
    def compute_log_density(self, x: Numbers) -> Numbers:
        """Return the log density at `x`, which must be an integer if the distribution is discrete."""

    @abstractmethod
    def compute_tails(self, x: Numbers) -> Tails:
        """Return P(X <= x) and P(X > x). `x` must have no fractional part if `is_discrete`."""

    @abstractmethod
    def compute_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        """Return the least x with P(X <= x) >= `lower`. `upper` is 1 - `lower`, to full precision."""

    def transform_normal(self, z: Numbers) -> Numbers:
        """Return the quantile that corresponds to the standard normal quantile `z`."""
        return self.compute_quantile(*_compute_normal_tails(z))

    def draw_samples(self, generator: np.random.Generator, count: int) -> Numbers:
        lower = generator.random(count)
        return self.compute_quantile(lower, 1 - lower)


def _compute_normal_tails(z: Numbers) -> Tails:
    return complete_tails(special.ndtr(-np.abs(z)), z >= 0)


def complete_tails(tail: Numbers, is_upper: Numbers) -> Tails:
    """Return both tails, given the upper one where `is_upper` is true and the lower one elsewhere."""
    return np.where(is_upper, 1 - tail, tail), np.where(is_upper, tail, 1 - tail)


def compute_bin_masses(below: Numbers, above: Numbers) -> Numbers:
    """Return the mass between adjacent edges on the last axis, from the smaller of the tails at each edge."""
    return np.where(below[..., 1:] < 0.5, np.diff(below), -np.diff(above))


def _restrict_support(is_inside: Numbers, log_density: Numbers) -> Numbers:
    return np.where(is_inside, log_density, -np.inf)


class Normal(ParametricDistribution):
    parameters = "mean, std"
    requirement = "std >= 0"

    @property
    def is_valid(self) -> Numbers:
        return self.arguments[1] >= 0

    @property
    def is_degenerate(self) -> Numbers:
        return self.arguments[1] == 0

    def compute_log_density(self, x: Numbers) -> Numbers:
        mean, std = self.arguments
        return -0.5 * np.square((x - mean) / std) - (np.log(std) + _LOG_SQRT_TAU)

    def compute_tails(self, x: Numbers) -> Tails:
        mean, std = self.arguments
        return _compute_normal_tails((x - mean) / std)

    def compute_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        return self.transform_normal(np.copysign(special.ndtri(np.minimum(lower, upper)), lower - upper))

    def transform_normal(self, z: Numbers) -> Numbers:
        mean, std = self.arguments
        return z * std + mean

    def draw_samples(self, generator: np.random.Generator, count: int) -> Numbers:
        return self.transform_normal(generator.standard_normal(count))


class Lognormal(Normal):
    """The exponential of a normal variable with this mean and standard deviation."""

    def compute_log_density(self, x: Numbers) -> Numbers:
        logarithm = np.log(x)
        return _restrict_support(x > 0, super().compute_log_density(logarithm) - logarithm)

    def compute_tails(self, x: Numbers) -> Tails:
        return super().compute_tails(np.log(np.maximum(x, 0)))

    def transform_normal(self, z: Numbers) -> Numbers:
        return np.exp(super().transform_normal(z))


class TruncNormal(ParametricDistribution):
    """A normal variable, conditioned on an interval."""

    parameters = "mean, std, low, [high]"
    requirement = "std > 0 and low < high"
    argument_counts = range(3, 5)

    def __init__(self, mean: Numbers, std: Numbers, low: Numbers, high: Numbers = math.inf) -> None:
        super().__init__(mean, std, low, high)

    @property
    def is_valid(self) -> Numbers:
        _, std, low, high = self.arguments
        return (std > 0) & (low < high)

    def compute_log_mass(self, low: Numbers, high: Numbers) -> Numbers:
        """Return the log probability of an interval before truncation, from the nearer tail."""
        mean, std, *_ = self.arguments
        start, end = (low - mean) / std, (high - mean) / std
        larger = special.log_ndtr(np.where(start > 0, -start, end))
        smaller = special.log_ndtr(np.where(start > 0, -end, start))
        with np.errstate(divide="ignore", invalid="ignore"):
            return _restrict_support(low < high, larger + np.log(-np.expm1(smaller - larger)))

    def compute_log_density(self, x: Numbers) -> Numbers:
        mean, std, low, high = self.arguments
        log_density = Normal(mean, std).compute_log_density(x) - self.compute_log_mass(low, high)
        return _restrict_support((low <= x) & (x <= high), log_density)

    def compute_tails(self, x: Numbers) -> Tails:
        *_, low, high = self.arguments
        x, log_mass = np.clip(x, low, high), self.compute_log_mass(low, high)
        lower, upper = self.compute_log_mass(low, x), self.compute_log_mass(x, high)
        return np.exp(lower - log_mass), np.exp(upper - log_mass)

    def compute_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        mean, std, low, high = self.arguments
        start, end = (low - mean) / std, (high - mean) / std
        # Phi(z) = upper * Phi(start) + lower * Phi(end), and likewise for -z. The smaller one is inverted.
        with np.errstate(divide="ignore"):
            log_lower, log_upper = np.log(lower), np.log(upper)
        below = np.logaddexp(log_upper + special.log_ndtr(start), log_lower + special.log_ndtr(end))
        above = np.logaddexp(log_upper + special.log_ndtr(-start), log_lower + special.log_ndtr(-end))
        z = np.copysign(special.ndtri_exp(np.minimum(below, above)), below - above)
        return np.clip(mean + std * z, low, high)


class Uniform(ParametricDistribution):
    parameters = "low, high"
    requirement = "low <= high"

    @property
    def is_valid(self) -> Numbers:
        return self.arguments[0] <= self.arguments[-1]

    @property
    def is_degenerate(self) -> Numbers:
        return self.arguments[0] == self.arguments[-1]

    def compute_log_density(self, x: Numbers) -> Numbers:
        low, high = self.arguments
        return _restrict_support((low <= x) & (x <= high), -np.log(high - low))

    def compute_tails(self, x: Numbers) -> Tails:
        low, high = self.arguments
        return np.clip((x - low) / (high - low), 0, 1), np.clip((high - x) / (high - low), 0, 1)

    def compute_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        low, high = self.arguments
        return lower * (high - low) + low

    def draw_samples(self, generator: np.random.Generator, count: int) -> Numbers:
        return self.compute_quantile(generator.random(count), None)


class Triangular(ParametricDistribution):
    parameters = "low, mode, high"
    requirement = "low <= mode <= high"
    argument_counts = range(3, 4)

    @property
    def is_valid(self) -> Numbers:
        low, mode, high = self.arguments
        return (low <= mode) & (mode <= high)

    @property
    def is_degenerate(self) -> Numbers:
        return self.arguments[0] == self.arguments[-1]

    def compute_log_density(self, x: Numbers) -> Numbers:
        low, mode, high = self.arguments
        height = np.where(
            x < mode, (x - low) / (mode - low), np.where(x > mode, (high - x) / (high - mode), 1)
        )
        return np.log(2 * np.maximum(height, 0) / (high - low))

    def compute_tails(self, x: Numbers) -> Tails:
        low, mode, high = self.arguments
        x = np.clip(x, low, high)
        is_rising = (x < mode) | (mode == high)
        tail = np.where(is_rising, (x - low) ** 2 / (mode - low), (high - x) ** 2 / (high - mode)) / (
            high - low
        )
        return complete_tails(tail, np.logical_not(is_rising))

    def compute_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        low, mode, high = self.arguments
        rising = low + np.sqrt(lower * ((high - low) * (mode - low)))
        return np.where(rising < mode, rising, high - np.sqrt(upper * ((high - low) * (high - mode))))

    def draw_samples(self, generator: np.random.Generator, count: int) -> Numbers:
        if np.any(self.is_degenerate):
            return super().draw_samples(generator, count)
        low, mode, high = self.arguments
        return generator.triangular(low, mode, high, count)


class _PositiveParameterDistribution(ParametricDistribution):
    requirement = "parameters above 0"

    @property
    def is_valid(self) -> Numbers:
        return (self.arguments[0] > 0) & (self.arguments[-1] > 0)


class Weibull(_PositiveParameterDistribution):
    parameters = "scale, shape"

    def compute_log_density(self, x: Numbers) -> Numbers:
        scale, shape = self.arguments
        log_density = np.log(shape / scale) + special.xlogy(shape - 1, x / scale) - np.power(x / scale, shape)
        return _restrict_support(x >= 0, log_density)

    def compute_tails(self, x: Numbers) -> Tails:
        scale, shape = self.arguments
        return Exponential(1.0).compute_tails(np.power(np.maximum(x, 0) / scale, shape))

    def compute_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        scale, shape = self.arguments
        return scale * Exponential(1.0).compute_quantile(lower, upper) ** (1 / shape)

    def draw_samples(self, generator: np.random.Generator, count: int) -> Numbers:
        scale, shape = self.arguments
        return scale * generator.standard_exponential(count) ** (1 / shape)


class Exponential(_PositiveParameterDistribution):
    parameters = "rate"
    requirement = "rate > 0"
    argument_counts = range(1, 2)

    def compute_log_density(self, x: Numbers) -> Numbers:
        (rate,) = self.arguments
        return _restrict_support(x >= 0, np.log(rate) - rate * x)

    def compute_tails(self, x: Numbers) -> Tails:
        exponent = -self.arguments[0] * np.maximum(x, 0)
        return -np.expm1(exponent), np.exp(exponent)

    def compute_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        with np.errstate(divide="ignore"):
            return -np.where(lower < upper, np.log1p(-lower), np.log(upper)) / self.arguments[0]

    def draw_samples(self, generator: np.random.Generator, count: int) -> Numbers:
        return generator.standard_exponential(count) / self.arguments[0]


class Gamma(_PositiveParameterDistribution):
    parameters = "shape, scale"

    def compute_log_density(self, x: Numbers) -> Numbers:
        shape, scale = self.arguments
        log_density = special.xlogy(shape - 1, x / scale) - x / scale - special.gammaln(shape) - np.log(scale)
        return _restrict_support(x >= 0, log_density)

    def compute_tails(self, x: Numbers) -> Tails:
        shape, scale = self.arguments
        x = np.maximum(x, 0) / scale
        return special.gammainc(shape, x), special.gammaincc(shape, x)

    def compute_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        shape, scale = self.arguments
        quantiles = np.empty(np.broadcast(shape, lower).shape)
        special.gammaincinv(shape, lower, out=quantiles, where=lower < upper)
        special.gammainccinv(shape, upper, out=quantiles, where=lower >= upper)
        return quantiles * scale

    def draw_samples(self, generator: np.random.Generator, count: int) -> Numbers:
        shape, scale = self.arguments
        return generator.standard_gamma(shape, count) * scale


class Beta(_PositiveParameterDistribution):
    parameters = "a, b"

    def compute_log_density(self, x: Numbers) -> Numbers:
        a, b = self.arguments
        log_density = special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)
        return _restrict_support((x >= 0) & (x <= 1), log_density)

    def compute_tails(self, x: Numbers) -> Tails:
        a, b = self.arguments
        x = np.clip(x, 0, 1)
        return special.betainc(a, b, x), special.betainc(b, a, 1 - x)

    def compute_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        a, b = self.arguments
        is_lower = lower < upper
        quantiles = special.betaincinv(
            np.where(is_lower, a, b), np.where(is_lower, b, a), np.minimum(lower, upper)
        )
        return np.where(is_lower, quantiles, 1 - quantiles)

    def draw_samples(self, generator: np.random.Generator, count: int) -> Numbers:
        a, b = self.arguments
        return generator.beta(a, b, count)


class _CountDistribution(ParametricDistribution):
    is_discrete = True

    @property
    @abstractmethod
    def _cumulants(self) -> tuple[Numbers, Numbers, Numbers]:
        """The mean, the variance, and the third cumulant over the variance."""

    def compute_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        """Start from the Cornish-Fisher estimate, bracket the quantile with growing steps, then bisect."""
        shape = np.broadcast(lower, *self.arguments).shape
        lower, upper, *arguments = (
            np.broadcast_to(x, shape).ravel() for x in (lower, upper, *self.arguments)
        )
        mean, variance, skew = type(self)(*arguments)._cumulants
        z = Normal(0.0, 1.0).compute_quantile(lower, upper).clip(-_MAX_SCORE, _MAX_SCORE)
        with np.errstate(invalid="ignore"):  # the sampler passes invalid parameters in rows that it rejects
            estimate = mean + np.sqrt(variance) * z + skew * np.minimum(z * z - 1, 4 * np.abs(z)) / 6
        counts = np.nan_to_num(np.rint(estimate)).clip(0, 2 * _MAX_COUNT)
        low, high = np.full(len(counts), -1.0), np.full(len(counts), np.inf)  # the quantile is in (low, high]
        rows, step = np.arange(len(counts)), 1.0
        while len(rows):
            below, above = type(self)(*[x[rows] for x in arguments]).compute_tails(counts)
            is_short = np.where(lower[rows] < upper[rows], below < lower[rows], above > upper[rows])
            is_short &= counts < 2 * _MAX_COUNT
            low[rows[is_short]], high[rows[~is_short]] = counts[is_short], counts[~is_short]
            middle = np.floor((low[rows] + high[rows]) / 2)
            counts = np.where(is_short, np.minimum(counts + step, middle), np.maximum(counts - step, middle))
            is_open = high[rows] - low[rows] > 1
            rows, counts, step = rows[is_open], counts[is_open], 2 * step
        return high.reshape(shape)


class Binomial(_CountDistribution):
    parameters = "n, p"
    requirement = "an integer n >= 0 and 0 <= p <= 1"

    @property
    def is_valid(self) -> Numbers:
        n, p = self.arguments
        return (n >= 0) & (n <= _MAX_COUNT) & (n == np.rint(n)) & (p >= 0) & (p <= 1)

    @property
    def _cumulants(self) -> tuple[Numbers, Numbers, Numbers]:
        n, p = self.arguments
        return n * p, n * p * (1 - p), 1 - 2 * p

    def compute_log_density(self, x: Numbers) -> Numbers:
        n, p = self.arguments
        log_count = -np.log1p(n) - special.betaln(n - x + 1, x + 1)
        return _restrict_support(
            (x >= 0) & (x <= n), log_count + special.xlogy(x, p) + special.xlog1py(n - x, -p)
        )

    def compute_tails(self, x: Numbers) -> Tails:
        n, p = self.arguments
        is_inside = (x >= 0) & (x < n)
        a, b = np.where(is_inside, x + 1, 1), np.where(is_inside, n - x, 1)
        is_above_mean = a > n * p  # only the smaller tail is computed
        tail = special.betainc(*[np.where(is_above_mean, *pair) for pair in ((a, b), (b, a), (p, 1 - p))])
        lower, upper = complete_tails(tail, is_above_mean)
        return np.where(is_inside, lower, x >= n), np.where(is_inside, upper, x < 0)

    def draw_samples(self, generator: np.random.Generator, count: int) -> Numbers:
        n, p = self.arguments
        return generator.binomial(np.asarray(n, np.int64), p, count).astype(float)


class Bernoulli(ParametricDistribution):
    is_discrete = True
    parameters = "p"
    requirement = "0 <= p <= 1"
    argument_counts = range(1, 2)

    @property
    def is_valid(self) -> Numbers:
        return (self.arguments[0] >= 0) & (self.arguments[0] <= 1)

    def compute_log_density(self, x: Numbers) -> Numbers:
        (p,) = self.arguments
        return np.where(x == 1, np.log(p), _restrict_support(x == 0, np.log1p(-p)))

    def compute_tails(self, x: Numbers) -> Tails:
        upper = np.where(x < 0, 1.0, np.where(x < 1, self.arguments[0], 0.0))
        return 1 - upper, upper

    def compute_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        (p,) = self.arguments
        return np.asarray((upper < p) | (p == 1), float)

    def draw_samples(self, generator: np.random.Generator, count: int) -> Numbers:
        return (generator.random(count) < self.arguments[0]).astype(float)


class Poisson(_CountDistribution):
    parameters = "mean"
    requirement = f"0 <= mean <= {_MAX_COUNT:g}"
    argument_counts = range(1, 2)

    @property
    def is_valid(self) -> Numbers:
        return (self.arguments[0] >= 0) & (self.arguments[0] <= _MAX_COUNT)

    @property
    def _cumulants(self) -> tuple[Numbers, Numbers, Numbers]:
        return self.arguments[0], self.arguments[0], 1.0

    def compute_log_density(self, x: Numbers) -> Numbers:
        (mean,) = self.arguments
        return _restrict_support(x >= 0, special.xlogy(x, mean) - mean - special.gammaln(x + 1))

    def compute_tails(self, x: Numbers) -> Tails:
        (mean,) = self.arguments
        shape, mean = np.broadcast_arrays(x + 1, mean)
        tail, is_above_mean = np.empty(shape.shape), shape > mean  # only the smaller tail is computed
        for compute_tail, mask in ((special.gammainc, is_above_mean), (special.gammaincc, ~is_above_mean)):
            tail[mask] = compute_tail(shape[mask], mean[mask])
        lower, upper = complete_tails(tail, is_above_mean)
        return np.where(x < 0, 0.0, lower), np.where(x < 0, 1.0, upper)

    def draw_samples(self, generator: np.random.Generator, count: int) -> Numbers:
        return generator.poisson(self.arguments[0], count).astype(float)


class CustomPDF(ParametricDistribution):
    """A density that is linear between points. The heights need not be normalized."""

    parameters = "x1, ..., xn, height1, ..., heightn"
    requirement = "ascending x, and heights >= 0 that enclose a positive area"
    argument_counts = range(4, sys.maxsize, 2)

    @cached_property
    def _segments(self) -> Numbers:
        """The start, width, first height, last height and area of each segment: [5, ..., segment]."""
        arguments = np.stack(np.broadcast_arrays(*self.arguments), axis=-1)
        edges, heights = np.split(arguments, [(len(self.arguments) + 1) // 2], axis=-1)
        widths = np.diff(edges)
        first, last = heights[..., : widths.shape[-1]], heights[..., -widths.shape[-1] :]
        return np.stack([edges[..., :-1], widths, first, last, widths * (first + last) / 2])

    @property
    def is_valid(self) -> Numbers:
        return (self._segments[1:] >= 0).all(axis=(0, -1)) & (self._segments[-1].sum(axis=-1) > 0)

    def _select_segment(self, boundaries: Numbers, value: Numbers) -> Numbers:
        """Return the start, width, first height, slope, area before and area after, of one segment a row.

        It is the last segment whose entry in `boundaries` is at most `value`. The total area is scaled to 1.
        """
        start, width, first, last, area = self._segments
        total = area.sum(axis=-1, keepdims=True)
        slope = (last - first) / np.where(width > 0, width, 1)
        before, after = area.cumsum(axis=-1) - area, area[..., ::-1].cumsum(axis=-1)[..., ::-1] - area
        fields = np.stack([start, width, first / total, slope / total, before / total, after / total])
        index = (boundaries[..., 1:] <= np.expand_dims(value, -1)).sum(axis=-1)
        return fields[:, index] if fields.ndim == 2 else fields[:, np.arange(fields.shape[1]), index]

    def compute_log_density(self, x: Numbers) -> Numbers:
        start, width, height, slope, _, _ = self._select_segment(self._segments[0], x)
        log_density = np.log(np.maximum(height + slope * (x - start), 0))
        return _restrict_support((x >= start) & (x - start <= width), log_density)

    def compute_tails(self, x: Numbers) -> Tails:
        start, width, height, slope, before, after = self._select_segment(self._segments[0], x)
        offset = np.clip(x - start, 0, width)
        lower = before + offset * (height + slope * offset / 2)
        return lower, after + (width - offset) * (height + slope * (width + offset) / 2)

    def compute_quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        area = self._segments[-1]
        boundaries = (area.cumsum(axis=-1) - area) / area.sum(axis=-1, keepdims=True)
        start, width, height, slope, before, _ = self._select_segment(boundaries, lower)
        remainder = lower - before
        denominator = height + np.sqrt(np.maximum(height * height + 2 * slope * remainder, 0))
        return start + np.clip(2 * remainder / np.where(denominator > 0, denominator, 1), 0, width)


class Steps(CustomPDF):
    """A density that is constant between edges. The heights need not be normalized."""

    parameters = "x0, ..., xn, height1, ..., heightn"
    argument_counts = range(3, sys.maxsize, 2)


DISTRIBUTIONS: dict[str, type[ParametricDistribution]] = {
    distribution.__name__: distribution
    for distribution in (
        *(Normal, Lognormal, TruncNormal, Uniform, Triangular, Exponential, Weibull, Gamma, Beta),
        *(Bernoulli, Binomial, Poisson, CustomPDF, Steps),
    )
}


def list_random_terms(expression: Expression) -> list[Call]:
    """Return the calls of distributions in `expression`. Each is an independent draw."""
    terms = iterate_subexpressions(expression)
    return [term for term in terms if isinstance(term, Call) and term.function in DISTRIBUTIONS]


def is_random(expression: Expression) -> bool:
    """Return whether `expression` calls a distribution."""
    return isinstance(expression, Call) and (
        expression.function in DISTRIBUTIONS or any(map(is_random, expression.arguments))
    )
