"""Approximate queries: validation of their options, dispatch to an algorithm, and labelling of estimates."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.random_state import Seed, validate_seed
from sepset._utils.validation import validate_choice, validate_integer, validate_limit, validate_number
from sepset.errors import EvidenceError, TooLarge, format_names
from sepset.inference.approximate.gibbs_sampling import run_gibbs_sampling
from sepset.inference.approximate.importance_sampling import run_importance_sampling
from sepset.inference.approximate.likelihood_weighting import run_likelihood_weighting
from sepset.inference.approximate.loopy_belief_propagation import compute_loopy_marginals
from sepset.inference.approximate.particles import SampleEstimate, ZeroWeightError
from sepset.inference.approximate.problem import (
    EstimationProblem,
    SamplingBudget,
    ZeroProbabilityError,
    mark_relevant_tables,
)
from sepset.inference.engine import is_proved_impossible
from sepset.model.factor import check_axis_count
from sepset.network.options import APPROXIMATE_METHODS, AUTO, EXACT_METHODS
from sepset.network.session import InferenceSession
from sepset.results.estimates import (
    EstimatedDistribution,
    EstimateDiagnostics,
    EstimatedMarginals,
    EstimatedNumber,
)

_SAMPLERS = {
    "sample": run_importance_sampling,
    "likelihood-weighting": run_likelihood_weighting,
    "gibbs": run_gibbs_sampling,
}
_DEFAULT_SECONDS = 1.0
_MAX_BUDGET = 1e18  # seconds or samples
_MAX_JOINT_ENTRIES = 10**6


class EstimationOptions(NamedTuple):
    """The validated options of an approximate query. `is_preview` is an option of `PosteriorSampler`."""

    method: str
    memory_limit: float | None
    seconds: float | None
    samples: int | None
    seed: Seed
    is_preview: bool = False

    def build_budget(self) -> SamplingBudget:
        """Create the budget, which starts its clock."""
        return SamplingBudget(self.seconds, self.samples, np.random.SeedSequence(validate_seed(self.seed)))


def validate_options(
    method: str,
    order: object,
    memory_limit: float | None,
    seconds: float | None,
    samples: int | None,
    seed: Seed,
) -> EstimationOptions | None:
    """Return the options of an approximate `method`, or None for an exact one.

    Raises:
        EvidenceError: If an option is invalid, or does not apply to `method`.
    """
    validate_choice(method, "method", (*EXACT_METHODS, *APPROXIMATE_METHODS))
    if seconds is not None:
        seconds = validate_number(seconds, "seconds", upper=_MAX_BUDGET)
    inapplicable: dict[str, object]
    if method in EXACT_METHODS:
        is_forced = method != AUTO or order is not None
        inapplicable = {"seconds": seconds if is_forced else None, "samples": samples, "seed": seed}
        reason = "is exact. To estimate, use method 'sample'"
    elif method == "loopy":
        inapplicable = {"order": order, "memory_limit": memory_limit, "samples": samples, "seed": seed}
        reason = "takes only seconds"
    else:
        inapplicable, reason = {"order": order}, "chooses its own order"
    if names := [name for name, value in inapplicable.items() if value is not None]:
        raise EvidenceError(f"{format_names(names)} cannot go with method {method!r}, which {reason}.")
    if method in EXACT_METHODS:
        return None
    if samples is not None:
        if seconds is not None:
            raise EvidenceError("Give seconds or samples, not both. Only samples make a result reproducible.")
        is_integral_float = (
            isinstance(samples, float | np.floating) and float(samples).is_integer()
        )  # as in 1e6
        samples = validate_integer(
            int(samples) if is_integral_float else samples, "samples", maximum=int(_MAX_BUDGET)
        )
    elif seconds is None and method != "loopy":
        seconds = _DEFAULT_SECONDS
    return EstimationOptions(method, validate_limit(memory_limit, "memory_limit"), seconds, samples, seed)


def estimate_distribution(
    session: InferenceSession, variables: object, evidence: object, options: EstimationOptions
) -> EstimatedDistribution:
    """Estimate the posterior of one variable, or the joint posterior of several."""
    query, names, states = session.build_query(variables)
    is_joint = len(names) > 1
    if is_joint:
        if options.method == "loopy":
            raise EvidenceError("Method 'loopy' estimates only marginals. For a joint, use method 'sample'.")
        check_joint_size(names, states)
    estimate = _estimate_posterior(session, query.targets or (), evidence, options, is_joint)
    return EstimatedDistribution._from_arrays(names, states, *estimate)


def check_joint_size(names: Sequence[str], states: Sequence[Sequence[str]]) -> None:
    """Raise `TooLarge` if the joint of the variables `names`, which have `states`, cannot be estimated."""
    check_axis_count(len(names))
    if (entry_count := math.prod(map(len, states))) > _MAX_JOINT_ENTRIES:
        raise TooLarge(
            f"The joint of {format_names(names)} has {entry_count:,} entries, and an estimate may have "
            f"{_MAX_JOINT_ENTRIES:,}. Query fewer variables, or their marginals."
        )


def estimate_marginals(
    session: InferenceSession, variables: object, evidence: object, options: EstimationOptions
) -> EstimatedMarginals:
    """Estimate the posterior of each of `variables`, or of every variable if that is None."""
    query, layout = session.build_marginals_query(variables)
    targets = range(len(session.variables)) if query.targets is None else query.targets
    return EstimatedMarginals(
        layout, *_estimate_posterior(session, targets, evidence, options, is_joint=False)
    )


def estimate_log_probability(
    session: InferenceSession, evidence: object, options: EstimationOptions
) -> EstimatedNumber:
    """Estimate log P(evidence) from the mean weight of the samples."""
    if options.method in ("gibbs", "loopy"):
        raise EvidenceError(
            f"Method {options.method!r} cannot estimate the probability of the evidence. Use method 'sample'."
        )
    budget = options.build_budget()
    encoded, _, scale_factors = session.encode_evidence(evidence)
    try:
        with budget.exclude_loading(mark_relevant_tables):
            problem = EstimationProblem(session.flat_network, encoded, np.arange(0), keep_all_evidence=True)
        estimate = _run_sampler(session, problem, options, budget)
    except ZeroProbabilityError:
        return EstimatedNumber(-math.inf, 0.0, EstimateDiagnostics(options.method, 0, 0.0), is_log=True)
    log_probability = min(estimate.log_probability + math.fsum(map(math.log, scale_factors)), 0.0)
    diagnostics = _build_diagnostics(session, estimate, options.method)
    return EstimatedNumber(log_probability, estimate.log_probability_error, diagnostics, is_log=True)


def _estimate_posterior(
    session: InferenceSession,
    targets: Sequence[int],
    evidence: object,
    options: EstimationOptions,
    is_joint: bool,
) -> tuple[Array, Array | None, EstimateDiagnostics]:
    """Return the estimated probabilities, their standard errors if the method has any, and diagnostics."""
    budget, encoded = options.build_budget(), session.encode_evidence(evidence)[0]
    try:
        with budget.exclude_loading(mark_relevant_tables):
            problem = EstimationProblem(
                session.flat_network,
                encoded,
                np.array(targets, np.int64),
                joint=is_joint,
                keep_all_evidence=False,
            )
        if options.method == "loopy":
            values, beliefs = compute_loopy_marginals(problem, budget)
            diagnostics = EstimateDiagnostics(
                "loopy", iterations=beliefs.iteration_count, messages_converged=beliefs.converged
            )
            return values, None, diagnostics
        estimate = _run_sampler(session, problem, options, budget)
    except ZeroProbabilityError:
        raise session.build_impossible_error(encoded, options.memory_limit) from None
    return estimate.values, estimate.errors, _build_diagnostics(session, estimate, options.method)


def _run_sampler(
    session: InferenceSession, problem: EstimationProblem, options: EstimationOptions, budget: SamplingBudget
) -> SampleEstimate:
    try:
        return _SAMPLERS[options.method](problem, budget, options.memory_limit)
    except ZeroWeightError as error:
        if is_proved_impossible(session.engine, problem.evidence, options.memory_limit):
            raise ZeroProbabilityError from None
        remedy = (
            "Use method 'sample'"
            if options.method == "likelihood-weighting"
            else "Give it more seconds or samples"
        )
        raise EvidenceError(
            f"None of {error.sample_count:,} samples agrees with the evidence, which is very unlikely or "
            f"impossible. {remedy}, or retract a finding."
        ) from None


def _build_diagnostics(
    session: InferenceSession, estimate: SampleEstimate, method: str
) -> EstimateDiagnostics:
    diagnostics = EstimateDiagnostics(method, estimate.sample_count, estimate.ess, estimate.r_hat)
    if estimate.missed_mode is None:
        return diagnostics
    flat_network, states = session.flat_network, estimate.missed_mode  # indices among all variables' states
    missed_mode = [
        (
            session.variables[variable],
            session.nodes[variable].states[state - flat_network.first_states[variable]],
        )
        for variable, state in zip(
            flat_network.state_variables[states].tolist(), states.tolist(), strict=True
        )
        if variable < len(session.variables)
    ]
    return diagnostics._replace(missed_mode=tuple(missed_mode))
