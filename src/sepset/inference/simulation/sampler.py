"""Weighted draws from the posterior of a simulation program, by the simplest method that is reliable.

1. *Likelihood weighting*, if its weights are balanced. Their second moment is also estimated under the wide
   prior, which exposes a rare region of high likelihood that the prior's draws miss.
2. *Exact sampling*, if the findings have only discrete ancestors.
3. *Adaptive importance sampling*, from a mixture fitted to the particles of sequential Monte Carlo. Its
   weights' second moment is also estimated on held-out particles, which exposes a region that it misses.
4. Independent runs of *sequential Monte Carlo*, if no mixture fits.
"""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from sepset import progress
from sepset._utils.array_types import Array
from sepset._utils.deadline import Deadline
from sepset._utils.memory import require_memory
from sepset.errors import EvidenceError, TooLarge
from sepset.inference.approximate.problem import ZeroProbabilityError
from sepset.inference.simulation.discrete_posterior import DiscretePosterior, build_discrete_posterior
from sepset.inference.simulation.program import SimulationProgram
from sepset.inference.simulation.proposals import (
    MixtureProposal,
    compute_wide_log_ratio,
    fit_mixture,
    fit_stratified_mixture,
)
from sepset.inference.simulation.sequential_monte_carlo import (
    Particles,
    SequentialMonteCarlo,
    concatenate_particles,
)
from sepset.inference.simulation.statistics import (
    WeightedBatch,
    WeightTotals,
    compute_ess,
    compute_log_mean,
    resample_systematically,
)
from sepset.inference.simulation.steps import DENSITY_PENALTY, Batch, make_density_error
from sepset.model.expressions.evaluation import take_rows

_MIN_RUN_COUNT = 24  # of sequential Monte Carlo, whose errors come from the variance between runs
_PILOT_ROW_COUNT = 4096
_SEARCH_ROW_COUNT = 2**16  # of a second attempt to satisfy the findings
_MAX_BATCH_ROWS = 2**15
_MIN_BATCH_ROWS = 2**9
_MAX_BATCH_CELLS = 2**24
_MAX_ADAPTATION_CELLS = 2e10  # about a minute; counted, so that a seed determines the outcome
_MAX_RUN_PARTICLES = 2048
_NOISE_COPY_COUNT = 10  # arrays of the noise's size that a move holds
_MAX_PRIOR_INEFFICIENCY = 10.0  # draws for each effective sample
_MIN_PREVIEW_ESS = 16  # of the pilot
_MAX_MIXTURE_INEFFICIENCY = 100.0
_SUFFICIENT_INEFFICIENCY = 2.0
_MAX_GENERATION_COUNT = 6
_MAX_STRATIFIED_INEFFICIENCY = 20.0
_COMPONENT_COUNTS = (1, 4, 16)
_MIN_PARTICLES_PER_PARAMETER = 20  # for each component and coordinate
_MIN_EFFECTIVE_RUNS = 8
_MIN_EFFECTIVE_DRAWS = 30
_DEFAULT_CELL_COUNT = 2e7
_DEFAULT_COUNT_RANGE = (20_000, 1_000_000)
_NEGLIGIBLE_WEIGHT = 1e-3  # relative to a typical one


class PosteriorSampler:
    """Generates weighted batches for `program`. The constructor chooses the method, within `deadline`.

    Attributes:
        method: "forward" without findings, "constant" if their likelihood is constant, or one of the above.
        batch_size: The largest number of rows to draw at once.
        draw_factor: The number by which to multiply a sample count, to offset a preview's inefficiency.

    Raises:
        ZeroProbabilityError: If the findings are proved impossible.
        EvidenceError: If no draw satisfies the findings, or `deadline` expires first.
    """

    method: Literal[
        "forward",
        "constant",
        "likelihood weighting",
        "exact sampling",
        "importance sampling",
        "sequential Monte Carlo",
    ]

    def __init__(
        self,
        program: SimulationProgram,
        generator: np.random.Generator,
        deadline: Deadline,
        memory_limit: float | None,
        *,
        feasibility_only: bool = False,
        is_preview: bool = False,
    ) -> None:
        """With `feasibility_only`, stop as soon as a draw satisfies the findings.

        With `is_preview`, keep likelihood weighting while it is usable at all, since adapting can take
        seconds. The result is then more likely to miss a mode, so the caller must refine it.
        """
        self.draw_factor = 1
        self.program, self._generator, self._deadline = program, generator, deadline
        self._memory_limit = memory_limit
        self._cell_count = len(program.variables) + _NOISE_COPY_COUNT * len(program.noise_keys)
        max_cells = min(_MAX_BATCH_CELLS, (memory_limit or math.inf) / 32)
        self.batch_size = int(np.clip(max_cells / self._cell_count, _MIN_BATCH_ROWS, _MAX_BATCH_ROWS))
        self._require_memory(self.batch_size)
        self._particle_sampler = SequentialMonteCarlo(program, generator, self._check_limits)
        self._remaining_adaptation_cells = _MAX_ADAPTATION_CELLS if deadline.seconds == math.inf else math.inf
        self._proposal: MixtureProposal | None = None
        self._discrete_posterior: DiscretePosterior | None = None
        self.method = "likelihood weighting"
        if not program.evidence_steps:
            self.method = "forward"
        elif program.noise_keys:
            self._choose_method(feasibility_only, is_preview)
        elif program.simulate_prior(1, generator).violations:
            raise ZeroProbabilityError
        else:
            self.method = "constant"
        self._remaining_adaptation_cells = math.inf

    def iterate_batches(self, sample_count: int | None, deadline: Deadline) -> Iterator[WeightedBatch]:
        """Yield batches of all the program's variables until `sample_count` draws or `deadline`."""
        is_sequential = self.method == "sequential Monte Carlo"
        remaining_count, size = sample_count or math.inf, self.batch_size
        if is_sequential:
            size = int(
                np.clip(remaining_count / _MIN_RUN_COUNT, _MIN_BATCH_ROWS, min(size, _MAX_RUN_PARTICLES))
            )
            size = _MIN_BATCH_ROWS if deadline.seconds < math.inf else size
        batch_count, draw_count = 0, size if deadline.seconds == math.inf else min(size, _PILOT_ROW_COUNT)
        while batch_count < (_MIN_RUN_COUNT if is_sequential else 1) or (
            remaining_count > 0 and not deadline.has_expired
        ):
            progress.report(
                "Sampling",
                max(deadline.elapsed_fraction, 1 - remaining_count / sample_count if sample_count else 0),
                1,
            )
            batch = self._draw_batch(
                size if is_sequential else int(min(draw_count, remaining_count)), _NEGLIGIBLE_WEIGHT
            )
            if batch.row_count:
                batch = batch._replace(
                    values=self.program.simulate_forward(batch.values, batch.row_count, self._generator)
                )
            yield batch
            remaining_count -= batch.draw_count
            if batch_count + 1 == _MIN_RUN_COUNT:  # an estimate now exists, so a further run may finish
                self._deadline = Deadline()
            batch_count, draw_count = batch_count + 1, min(2 * draw_count, size)

    def compute_default_count(self, program_count: int) -> int:
        """Return a number of draws at which `program_count` small programs take under a second."""
        if self.method == "sequential Monte Carlo":
            return _MIN_RUN_COUNT * _MIN_BATCH_ROWS
        count = np.clip(_DEFAULT_CELL_COUNT / self._cell_count / program_count, *_DEFAULT_COUNT_RANGE)
        return int(float(f"{count:.0e}"))  # one significant digit

    def validate_weights(self, totals: WeightTotals) -> float:
        """Return the effective sample size of `totals`, or raise if too few draws carry its weight."""
        if not (ess := totals.compute_ess()):
            raise NoAgreementError
        if self.method == "sequential Monte Carlo":
            is_degenerate = ess < _MIN_EFFECTIVE_RUNS
        else:
            is_degenerate = ess < min(_MIN_EFFECTIVE_DRAWS, totals.draw_count / _MAX_MIXTURE_INEFFICIENCY)
        if is_degenerate:
            raise EvidenceError(
                f"The weights of {self.method} are concentrated on {ess:.1f} of {totals.unit_count:,} "
                "independent draws, so no estimate is reliable. The evidence is too unlikely, or has too "
                "many unknowns. Raise samples, or retract a finding."
            )
        return ess

    def draw_rows(self, count: int) -> Iterator[tuple[dict[str, Array], int]]:
        """Yield `count` unweighted rows in batches, as the values of all variables and the row count.

        Under findings, they are resampled from at least twice as many effective draws.
        """
        values = {} if self.method == "forward" else self._resample_rows(count)
        for start in range(0, count, self.batch_size):
            row_count = min(self.batch_size, count - start)
            selected = {name: column[start : start + row_count] for name, column in values.items()}
            yield self.program.simulate_forward(selected, row_count, self._generator), row_count

    def _resample_rows(self, count: int) -> dict[str, Array]:
        if self.method in ("constant", "exact sampling"):  # all rows have the same weight
            columns = self._draw_batch(max(count, 1) if self._discrete_posterior else 1, 0.0).values
            return {name: np.broadcast_to(column, max(count, 1)) for name, column in columns.items()}
        is_sequential = self.method == "sequential Monte Carlo"
        size = min(self.batch_size, _MAX_RUN_PARTICLES if is_sequential else max(2 * count, _PILOT_ROW_COUNT))
        batches: list[WeightedBatch] = []
        log_weights: list[Array] = []
        log_total = log_squares = -math.inf
        while not batches or 2 * log_total - log_squares < math.log(max(2 * count, _PILOT_ROW_COUNT)):
            progress.report("Sampling", 0, 1)
            if (batch := self._draw_batch(size, 1.0)).row_count:
                batches.append(batch)
                weights = np.ones(batch.row_count) if batch.weights is None else batch.weights
                log_weights.append(np.log(weights) + batch.log_scale)
                log_total = np.logaddexp(log_total, math.log(weights.sum()) + batch.log_scale)
                log_squares = np.logaddexp(
                    log_squares, math.log(np.square(weights).sum()) + 2 * batch.log_scale
                )
        rows = resample_systematically(np.concatenate(log_weights), count, self._generator)
        self._generator.shuffle(rows)
        return {
            name: np.concatenate([batch.get_column(name) for batch in batches])[rows]
            for name in batches[0].values
        }

    # Drawing

    def _draw_batch(self, draw_count: int, min_relative_weight: float) -> WeightedBatch:
        """Draw the evidence steps, and thin the rows below `min_relative_weight` times a typical weight."""
        if self.method == "forward":
            return WeightedBatch({}, draw_count, draw_count)
        if posterior := self._discrete_posterior:
            states = posterior.draw_states(draw_count, self._generator)
            return WeightedBatch(states, draw_count, draw_count, None, posterior.log_probability)
        is_sequential = self.method == "sequential Monte Carlo"
        if is_sequential:
            particles = self._particle_sampler.run_stages(draw_count)
            batch, log_weights = self.program.simulate_noise(particles.noise), particles.log_weights
        elif self._proposal is None:
            batch = self.program.simulate_prior(draw_count, self._generator)
            log_weights = batch.compute_log_likelihoods()
        else:
            batch, log_weights = self._weight_noise(
                self._proposal, self._proposal.draw_noise(draw_count, self._generator)
            )
        best_row = int(log_weights.argmax())
        if (log_scale := float(log_weights[best_row])) == -math.inf:
            return WeightedBatch(
                dict.fromkeys(self.program.variables, 0), 0, draw_count, None, 0.0, is_sequential
            )
        log_penalty = DENSITY_PENALTY * int(np.broadcast_to(batch.density_counts, draw_count)[best_row])
        # Rejection control (Liu, Chen and Wong, 1998) keeps the estimate unbiased.
        weights = np.exp(log_weights - log_scale)
        threshold = min_relative_weight * np.square(weights).sum() / weights.sum()
        rows = np.flatnonzero(weights > threshold * self._generator.random(draw_count))
        values = {name: take_rows(column, rows) for name, column in batch.values.items()}
        return WeightedBatch(
            values,
            len(rows),
            draw_count,
            np.maximum(weights[rows], threshold),
            log_scale,
            is_sequential,
            log_penalty,
        )

    def _weight_noise(self, proposal: MixtureProposal, noise: Array) -> tuple[Batch, Array]:
        batch = self.program.simulate_noise(noise)
        return batch, batch.compute_log_likelihoods() - proposal.compute_log_ratio(noise)

    # The choice of a method

    def _choose_method(self, feasibility_only: bool, is_preview: bool) -> None:
        self._require_memory(_PILOT_ROW_COUNT)
        log_weights = self.program.simulate_prior(_PILOT_ROW_COUNT, self._generator).compute_log_likelihoods()
        if feasibility_only and log_weights.max() > -math.inf:
            return
        if is_preview and (ess := compute_ess(log_weights)) >= _MIN_PREVIEW_ESS:
            self.draw_factor = math.ceil(_PILOT_ROW_COUNT / ess / _MAX_PRIOR_INEFFICIENCY)
            return
        start = self._particle_sampler.draw_particles(_PILOT_ROW_COUNT)
        if compute_ess(log_weights) * _MAX_PRIOR_INEFFICIENCY > _PILOT_ROW_COUNT:
            log_squares = 2 * start.log_ratios + compute_wide_log_ratio(start.noise)
            log_square = compute_log_mean(np.where(start.violations == 0, log_squares, -np.inf))
            if log_square - 2 * compute_log_mean(log_weights) < math.log(_MAX_PRIOR_INEFFICIENCY):
                return
        self._discrete_posterior = build_discrete_posterior(self.program, self._memory_limit)
        if self._discrete_posterior:
            self.method = "exact sampling"
            return
        particles = self._particle_sampler.tune_stages(start) or self._search_particles()
        if not feasibility_only:
            # A covariance matrix needs more particles than it has entries.
            generation_count = min(
                1 + len(particles.noise) ** 2 // (_PILOT_ROW_COUNT // 4), _MAX_GENERATION_COUNT
            )
            self._proposal = self._fit_proposal(
                self._particle_sampler.extend_particles(particles, generation_count)
            )
            self.method = "sequential Monte Carlo" if self._proposal is None else "importance sampling"

    def _search_particles(self) -> Particles:
        """Tune the stages again, from the best of many more draws."""
        batches = []
        for _ in range(_SEARCH_ROW_COUNT // _PILOT_ROW_COUNT):
            self._check_limits()
            particles = self._particle_sampler.draw_particles(_PILOT_ROW_COUNT)
            rows = np.argsort(particles.violations)[: _PILOT_ROW_COUNT**2 // _SEARCH_ROW_COUNT]
            batches.append(particles.select_rows(rows))
        if (result := self._particle_sampler.tune_stages(concatenate_particles(batches))) is not None:
            return result
        for step in self.program.unsolved_steps:
            raise make_density_error(step.name, step.value)
        raise NoAgreementError

    def _fit_proposal(self, particles: Particles) -> MixtureProposal | None:
        """Return the most efficient mixture for `particles`, or None if none is efficient."""
        training, held_out = (
            particles.select_rows(np.arange(start, len(particles.log_weights), 2)) for start in (0, 1)
        )
        rows = resample_systematically(held_out.log_weights, _PILOT_ROW_COUNT // 2, self._generator)
        posterior_noise = held_out.noise[:, rows]
        best_proposal, min_inefficiency = None, _MAX_MIXTURE_INEFFICIENCY
        # A component for each configuration is preferred, since it also covers the improbable ones.
        if proposal := fit_stratified_mixture(
            particles.noise, particles.configurations, particles.log_weights
        ):
            inefficiency = self._measure_inefficiency(proposal, posterior_noise)
            if inefficiency < min(min_inefficiency, _MAX_STRATIFIED_INEFFICIENCY):
                return proposal
            if inefficiency < min_inefficiency:
                best_proposal, min_inefficiency = proposal, inefficiency
        row_count = len(training.log_weights)
        noise = training.noise[:, resample_systematically(training.log_weights, row_count, self._generator)]
        for component_count in _COMPONENT_COUNTS:
            has_enough_rows = row_count >= _MIN_PARTICLES_PER_PARAMETER * component_count * len(noise)
            if min_inefficiency < _SUFFICIENT_INEFFICIENCY or not (has_enough_rows or component_count == 1):
                break
            proposal = fit_mixture(noise, component_count, self._generator)
            if (inefficiency := self._measure_inefficiency(proposal, posterior_noise)) < min_inefficiency:
                best_proposal, min_inefficiency = proposal, inefficiency
        return best_proposal

    def _measure_inefficiency(self, proposal: MixtureProposal, posterior_noise: Array) -> float:
        """Return the draws for each effective sample: the larger of its two estimates."""
        self._check_limits()
        log_weights = self._weight_noise(proposal, proposal.draw_noise(_PILOT_ROW_COUNT, self._generator))[1]
        if not (ess := compute_ess(log_weights)):
            return math.inf
        posterior_log_mean = compute_log_mean(self._weight_noise(proposal, posterior_noise)[1])
        with np.errstate(over="ignore"):
            return max(
                _PILOT_ROW_COUNT / ess, float(np.exp(posterior_log_mean - compute_log_mean(log_weights)))
            )

    def _check_limits(self) -> None:
        progress.report("Adapting to the evidence", 0, 1)
        self._remaining_adaptation_cells -= self._cell_count * _PILOT_ROW_COUNT
        if self._remaining_adaptation_cells < 0:
            raise TooLarge(
                f"The evidence couples {len(self.program.noise_keys):,} random choices, too many for "
                "the sampler to adapt to by default. Give it a time limit with seconds=, or use discretize."
            )
        if self._deadline.has_expired:
            raise EvidenceError(
                f"The evidence is too unlikely for the sampler to adapt to it in {self._deadline.seconds:g} "
                "seconds. Give it more seconds, or give samples instead."
            )

    def _require_memory(self, row_count: int) -> None:
        advice = "Query fewer variables, or raise memory_limit."
        require_memory(8 * self._cell_count * row_count, self._memory_limit, "Sampling needs", advice)


class NoAgreementError(Exception):
    """No draw satisfies the findings, which have not been proved impossible."""
