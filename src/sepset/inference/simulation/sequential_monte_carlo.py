"""Sequential Monte Carlo over the noise of a program (Del Moral, Doucet and Jasra, 2006).

Particles start from the wide prior, so that they reach rare events. Stages first lower a threshold on the
violation of the findings to 0, as subset simulation does (Au and Beck, 2001). They then raise the exponent of
the remaining ratio between the posterior and the wide prior from 0 to 1. Each stage reweights, resamples, and
applies Metropolis moves.

A discrete configuration that is improbable at one stage may dominate the posterior, and moves seldom find it
again. So resampling is stratified: the leading improbable configurations keep a share of the particles, at
correspondingly lower weights.

A first run chooses the stages and tunes the moves. Later runs repeat those, so that they are independent and
their weights are unbiased.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sepset._utils.array_types import Array
from sepset.inference.simulation.program import SimulationProgram
from sepset.inference.simulation.proposals import (
    Ellipsoid,
    compute_squared_norms,
    compute_wide_log_ratio,
    draw_wide_prior,
    fit_ellipsoid,
)
from sepset.inference.simulation.statistics import (
    compute_ess,
    compute_log_mean,
    resample_systematically,
    sum_log_weights,
)

_MAX_STAGE_COUNT = 400
_MAX_STALLED_STAGES = 3
_SURVIVAL_FRACTION = 0.3  # of the particles, at each violation threshold
_ESS_FRACTION = 0.5  # at each increase of the exponent
_BISECTION_STEPS = 16
_MAX_SWEEP_COUNT = 8  # in a stage; a sweep applies each kind of move once
_MAX_CORRELATION = 0.5  # between a coordinate before and after a stage's moves
_TARGET_ACCEPTANCE = 0.3
_ARCHIVE_SIZE = 512
_MAX_STRATUM_COUNT = 32
_RESERVED_FRACTION = 0.5  # of the particles, shared equally among the strata
_MOVE_KIND_COUNT = 3
_FULL_STEP_FRACTION = 0.1


class Particles(NamedTuple):
    """Rows of noise, `[coordinate, row]`, with their scores.

    Attributes:
        log_wide: The log density of the wide prior, up to a constant.
        log_ratios: The log of the unnormalized posterior over the wide prior, apart from any violation.
        configurations: A hash of the discrete choices.
        log_weights: The log of each particle's weight. Their mean estimates the stage's normalizing constant.
    """

    noise: Array
    log_wide: Array
    log_ratios: Array
    violations: Array
    configurations: Array
    log_weights: Array

    def select_rows(self, rows: Array) -> Particles:
        return Particles(*(array.take(rows, axis=-1) for array in self))


def concatenate_particles(blocks: Sequence[Particles]) -> Particles:
    return Particles(*(np.concatenate(arrays, axis=-1) for arrays in zip(*blocks, strict=True)))


@dataclass
class _Stage:
    """An intermediate distribution, and the moves that leave it invariant.

    Attributes:
        rare_configurations: The ascending configurations that are strata 1, 2, ... All others are stratum 0.
        archive: Particles of the first run in order of stratum, whose differences are proposed as steps.
        archive_offsets: The first index of each stratum in `archive`, and then the length of `archive`.
        step_sizes: One for each move, cycling through the kinds of move.
    """

    max_violation: float
    exponent: float
    rare_configurations: Array = field(default_factory=lambda: np.empty(0, np.int64))
    ellipsoid: Ellipsoid = field(init=False)
    archive: Array = field(init=False)
    archive_offsets: Array = field(init=False)
    step_sizes: list[float] = field(default_factory=list)

    @property
    def stratum_count(self) -> int:
        return len(self.rare_configurations) + 1

    def find_strata(self, particles: Particles) -> Array:
        if self.stratum_count == 1:
            return np.zeros(len(particles.configurations), np.intp)
        indices = np.searchsorted(self.rare_configurations, particles.configurations)
        return np.where(
            self.rare_configurations.take(indices, mode="clip") == particles.configurations, indices + 1, 0
        )

    def compute_log_increments(self, particles: Particles, previous_exponent: float) -> Array:
        increments = (self.exponent - previous_exponent) * particles.log_ratios
        return np.where(particles.violations <= self.max_violation, increments, -np.inf)


class SequentialMonteCarlo:
    """The sampler of one program. `check_limits` is called before each move, and may raise."""

    def __init__(
        self, program: SimulationProgram, generator: np.random.Generator, check_limits: Callable[[], None]
    ) -> None:
        self._program, self._generator, self._check_limits = program, generator, check_limits
        self._stages: list[_Stage] = []

    def draw_particles(self, count: int) -> Particles:
        """Draw from the wide prior."""
        return self._score_noise(draw_wide_prior(len(self._program.noise_keys), count, self._generator))

    def tune_stages(self, particles: Particles) -> Particles | None:
        """Choose the stages, starting from `draw_particles`. Return the last particles, or None if stuck."""
        self._stages, step_sizes = [], [0.5] * _MOVE_KIND_COUNT
        stage, stalled_count = _Stage(math.inf, 0.0), 0
        while stage.exponent < 1:
            previous, stage = stage, _choose_stage(particles, stage)
            stalled_count = stalled_count + 1 if stage.max_violation == previous.max_violation > 0 else 0
            if stalled_count > _MAX_STALLED_STAGES or len(self._stages) == _MAX_STAGE_COUNT:
                return None
            log_weights = particles.log_weights + stage.compute_log_increments(particles, previous.exponent)
            stage.rare_configurations = _select_rare_configurations(particles.configurations, log_weights)
            particles = self._resample_particles(particles, log_weights, stage)
            start, strata = particles.noise, stage.find_strata(particles)
            rows = np.argsort(strata, kind="stable")[:: max(len(strata) // _ARCHIVE_SIZE, 1)]
            stage.ellipsoid, stage.archive = fit_ellipsoid(start), start[:, rows]
            stage.archive_offsets = np.searchsorted(strata[rows], np.arange(stage.stratum_count + 1))
            for _ in range(_MAX_SWEEP_COUNT):
                for kind, step_size in enumerate(step_sizes):
                    stage.step_sizes.append(step_size)
                    particles, acceptance = self._move_particles(particles, stage, kind, step_size)
                    step_sizes[kind] = min(1.0, step_size * math.exp(2 * (acceptance - _TARGET_ACCEPTANCE)))
                if _compute_max_correlation(start, particles.noise) < _MAX_CORRELATION:
                    break
            self._stages.append(stage)
        return particles

    def extend_particles(self, particles: Particles, generation_count: int) -> Particles:
        """Return the tuned `particles` and further generations, each moved from the last."""
        generations = [particles]
        while len(generations) < generation_count:
            generations.append(self._repeat_moves(generations[-1], self._stages[-1]))
        return concatenate_particles(generations)

    def run_stages(self, count: int) -> Particles:
        """Repeat the tuned stages with `count` new particles."""
        particles, exponent = self.draw_particles(count), 0.0
        for stage in self._stages:
            log_weights = particles.log_weights + stage.compute_log_increments(particles, exponent)
            if log_weights.max() == -math.inf:
                return particles._replace(log_weights=log_weights)
            particles = self._repeat_moves(self._resample_particles(particles, log_weights, stage), stage)
            exponent = stage.exponent
        return particles

    def _repeat_moves(self, particles: Particles, stage: _Stage) -> Particles:
        for index, step_size in enumerate(stage.step_sizes):
            particles = self._move_particles(particles, stage, index % _MOVE_KIND_COUNT, step_size)[0]
        return particles

    def _score_noise(self, noise: Array) -> Particles:
        batch, wide_log_ratio = self._program.simulate_noise(noise), compute_wide_log_ratio(noise)
        log_wide = wide_log_ratio - compute_squared_norms(noise) / 2
        log_ratios = batch.log_weights - wide_log_ratio
        assert batch.configurations is not None
        return Particles(
            noise, log_wide, log_ratios, batch.violations, batch.configurations, np.zeros(batch.row_count)
        )

    def _resample_particles(self, particles: Particles, log_weights: Array, stage: _Stage) -> Particles:
        """Resample so that each stratum has a minimum share, and give the weights that keep its mass."""
        strata = stage.find_strata(particles)
        log_masses = sum_log_weights(log_weights, strata, stage.stratum_count)
        log_floor = np.logaddexp.reduce(log_masses) + math.log(_RESERVED_FRACTION / stage.stratum_count)
        log_boosts = np.where(log_masses > -np.inf, np.maximum(log_floor - log_masses, 0), 0)[strata]
        rows = resample_systematically(log_weights + log_boosts, len(strata), self._generator)
        new_log_weights = compute_log_mean(log_weights + log_boosts) - log_boosts
        return particles._replace(log_weights=new_log_weights).select_rows(rows)

    def _move_particles(
        self, particles: Particles, stage: _Stage, kind: int, step_size: float
    ) -> tuple[Particles, float]:
        """Apply one Metropolis-Hastings move within strata. Return the particles and the acceptance rate."""
        self._check_limits()
        strata = stage.find_strata(particles)
        noise, log_correction = self._propose_noise(particles.noise, strata, stage, kind, step_size)
        proposed = self._score_noise(noise)._replace(log_weights=particles.log_weights)
        log_odds = stage.compute_log_increments(proposed, 0.0) - stage.exponent * particles.log_ratios
        log_odds += proposed.log_wide - particles.log_wide + log_correction
        is_accepted = -self._generator.standard_exponential(len(log_odds)) < log_odds
        is_accepted &= stage.find_strata(proposed) == strata
        merged = (np.where(is_accepted, new, old) for new, old in zip(proposed, particles, strict=True))
        return Particles(*merged), float(is_accepted.mean())

    def _propose_noise(
        self, noise: Array, strata: Array, stage: _Stage, kind: int, step_size: float
    ) -> tuple[Array, Array | float]:
        """Return proposed noise, and the log of the reverse proposal's density over the forward one's."""
        generator, (dimension, count) = self._generator, noise.shape
        if kind == 0:  # preconditioned Crank-Nicolson (Cotter et al., 2013), around the fitted Gaussian
            old = stage.ellipsoid.standardize_noise(noise)
            new = math.sqrt(1 - step_size**2) * old + step_size * generator.standard_normal(noise.shape)
            log_correction = (compute_squared_norms(new) - compute_squared_norms(old)) / 2
            return stage.ellipsoid.restore_noise(new), log_correction
        if kind == 1:  # differential evolution (ter Braak, 2006); a full step can jump between modes
            starts, sizes = stage.archive_offsets[strata], np.diff(stage.archive_offsets)[strata]
            pairs = starts + (generator.random((2, count)) * sizes).astype(np.intp)
            first, second = stage.archive.take(pairs, axis=1, mode="clip").swapaxes(0, 1)
            is_full_step = generator.random(count) < _FULL_STEP_FRACTION
            factors = np.where(is_full_step, 1.0, step_size ** generator.uniform(0.5, 1.5, count))
            return noise + factors * (first - second), 0.0
        # Redraw a random subset of the coordinates from the prior, which suits discrete choices.
        is_redrawn = np.asarray(generator.random((dimension, count)) < step_size / 2)
        is_redrawn[generator.integers(dimension, size=count), np.arange(count)] = True
        proposed = noise.copy()
        proposed[is_redrawn] = generator.standard_normal(np.count_nonzero(is_redrawn))
        return proposed, (compute_squared_norms(proposed) - compute_squared_norms(noise)) / 2


def _choose_stage(particles: Particles, previous: _Stage) -> _Stage:
    """Return the most distant stage for which the weights of `particles` are balanced within strata."""
    if previous.max_violation > 0:
        closer = np.sort(particles.violations[particles.violations < previous.max_violation])
        rank = min(len(closer) - 1, int(_SURVIVAL_FRACTION * len(particles.violations)))
        return _Stage(float(closer[rank]) if len(closer) else previous.max_violation, 0.0)
    strata, remainder = previous.find_strata(particles), 1 - previous.exponent
    log_sizes = np.log(np.bincount(strata)[strata])

    def is_balanced(increase: float) -> bool:
        increments = increase * particles.log_ratios
        log_means = sum_log_weights(increments, strata, previous.stratum_count)[strata] - log_sizes
        return compute_ess(increments - log_means) >= _ESS_FRACTION * len(strata)

    if is_balanced(remainder):
        return _Stage(0.0, 1.0)
    low, high = math.log(np.finfo(float).tiny), math.log(remainder)  # the log of the exponent's increase
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        low, high = (middle, high) if is_balanced(math.exp(middle)) else (low, middle)
    return _Stage(0.0, previous.exponent + math.exp(low))


def _select_rare_configurations(configurations: Array, log_weights: Array) -> Array:
    """Return, of the most probable configurations, those that resampling would give too few particles."""
    distinct, groups = np.unique(configurations, return_inverse=True)
    log_masses = sum_log_weights(log_weights, groups, len(distinct))
    heaviest = np.argsort(-log_masses)[: min(_MAX_STRATUM_COUNT, np.isfinite(log_masses).sum())]
    log_floor = np.logaddexp.reduce(log_masses) + math.log(_RESERVED_FRACTION / len(heaviest))
    return np.asarray(np.sort(distinct[heaviest[log_masses[heaviest] < log_floor]]))


def _compute_max_correlation(before: Array, after: Array) -> float:
    """Return the largest correlation of a coordinate. One that is constant counts as fully correlated."""
    before, after = (noise - noise.mean(axis=1, keepdims=True) for noise in (before, after))
    scales = np.sqrt(compute_squared_norms(before.T) * compute_squared_norms(after.T))
    products = np.einsum("ij,ij->i", before, after)
    return float(np.divide(products, scales, out=np.ones(len(scales)), where=scales > 0).max())
