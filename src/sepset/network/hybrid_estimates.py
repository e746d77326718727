"""Estimates and samples for networks that are not discrete: options, budgets, and labelling of results."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from sepset import progress
from sepset._utils.deadline import Deadline
from sepset._utils.lazy_imports import pd
from sepset._utils.random_state import Seed, validate_seed
from sepset._utils.text import escape_unprintable
from sepset.errors import EvidenceError, ImpossibleEvidence, TooLarge, format_names
from sepset.inference.approximate.problem import ZeroProbabilityError
from sepset.inference.simulation.program import SimulationProgram, compile_programs
from sepset.inference.simulation.sampler import NoAgreementError, PosteriorSampler
from sepset.inference.simulation.statistics import MomentStatistics, StateStatistics, WeightTotals
from sepset.model.value_range import Finding, Range
from sepset.network.approximate import EstimationOptions, check_joint_size
from sepset.network.discrete_core import select_core_nodes
from sepset.network.evidence import Likelihood
from sepset.network.hybrid_evidence import format_findings, parse_findings
from sepset.network.impossible_evidence import describe_conflict, join_findings
from sepset.network.network import Network
from sepset.network.sampling import build_hybrid_frame, require_sample_memory, validate_sample_arguments
from sepset.results.continuous import HybridMarginals
from sepset.results.distributions import Distribution
from sepset.results.empirical_distribution import EmpiricalDistribution
from sepset.results.empirical_joint import EmpiricalJoint
from sepset.results.estimates import EstimatedDistribution, EstimateDiagnostics, EstimatedNumber
from sepset.tables.state_encoding import select_code_dtype

_MAX_RETAINED_BYTES = 256e6  # of samples, for `cdf` and `quantile`
_MAX_MINIMIZED_CONFLICT = 100


def estimate_distribution(
    network: Network[Any], variables: object, evidence: object, options: EstimationOptions
) -> Any:
    """Estimate the posterior of one variable, or the joint posterior of several."""
    names = network._hybrid_session.encoder.get_variable_names(variables, "the query")
    if not names:
        raise EvidenceError("A query needs at least one variable. For all of them, use marginals().")
    discrete = tuple([name for name in names if network[name].states])
    if len(discrete) > 1:
        check_joint_size(discrete, [network[name].states for name in discrete])
    if len(names) in (1, len(discrete)):
        return _estimate_posteriors(network, [tuple(names)], evidence, options, joint=True)[0]
    groups = [*((name,) for name in names), *([discrete] if discrete else [])]
    estimates = _estimate_posteriors(network, groups, evidence, options, joint=True)
    marginals = dict(zip(names, estimates, strict=False))
    discrete_joint = estimates[-1] if discrete else Distribution._from_valid_array((), (), np.ones(()))
    return EmpiricalJoint(marginals, discrete_joint, _select_weakest([item.run for item in estimates]))


def estimate_marginals(
    network: Network[Any], variables: object, evidence: object, options: EstimationOptions
) -> HybridMarginals:
    """Estimate the posterior of each of `variables`, or of every variable if that is None."""
    encoder = network._hybrid_session.encoder
    requested = set(network if variables is None else encoder.get_variable_names(variables, "the variables"))
    names = [name for name in network if name in requested]
    estimates = _estimate_posteriors(network, [(name,) for name in names], evidence, options)
    by_name = dict(zip(names, estimates, strict=True))
    return HybridMarginals(by_name, by_name.__getitem__, _select_weakest([item.run for item in estimates]))


def estimate_log_probability(
    network: Network[Any], evidence: object, options: EstimationOptions
) -> EstimatedNumber:
    """Estimate the log of the probability or density of `evidence`, given that all bounds hold."""
    findings = parse_findings(network, evidence)
    programs, _ = _compile_network(network, (), findings)
    bounds_programs, _ = _compile_network(network, (), {})
    if not findings:
        programs = bounds_programs = []
    budget = _Budget(options, len(programs) + len(bounds_programs))
    log_probability, variance, runs = 0.0, 0.0, []
    try:
        for sign, signed_programs, signed_findings in ((-1, bounds_programs, {}), (1, programs, findings)):
            with _explain_failure(network, signed_findings):
                for program in signed_programs:
                    totals, run = budget.accumulate_statistics(budget.build_sampler(program), [])
                    log_mean, error = totals.estimate_log_mean()
                    log_probability, variance = log_probability + sign * log_mean, variance + error**2
                    runs.append(run)
    except ImpossibleEvidence as impossibility:
        if not impossibility.findings:
            raise
        return EstimatedNumber(-math.inf, 0.0, EstimateDiagnostics("sample", 0, 0.0), is_log=True)
    is_density = any(isinstance(finding, float) for finding in findings.values())
    log_probability = log_probability if is_density else min(log_probability, 0.0)
    return EstimatedNumber(log_probability, math.sqrt(variance), _select_weakest(runs), True, is_density)


def draw_samples(
    network: Network[Any], count: int, seed: Seed, evidence: object, memory_limit: float | None
) -> pd.DataFrame:
    """Implement `Network.sample`."""
    count, seed_sequence = validate_sample_arguments(count, seed)
    findings, generator = parse_findings(network, evidence), np.random.default_rng(seed_sequence)
    programs, constants = _compile_network(network, network.variables, findings)
    # The rows from which a posterior is resampled are held too, about four for each row of the result.
    cell_count = len(network) + 4 * sum(len(program.evidence_steps) for program in programs)
    require_sample_memory(count, 8.0 * cell_count, memory_limit)
    columns = {
        node.name: np.empty(count, select_code_dtype([len(node.states)]) if node.states else float)
        for node in network.nodes
    }
    for name in constants.keys() & columns.keys():
        columns[name][:] = constants[name]
    with _explain_failure(network, findings):
        for program in programs:
            names = [name for name in program.variables if name in columns and name not in constants]
            sampler, start = PosteriorSampler(program, generator, Deadline(), memory_limit), 0
            for values, row_count in sampler.draw_rows(count):
                for name in names:
                    columns[name][start : start + row_count] = values[name]
                start += row_count
                progress.report("Sampling", start, count)
    return build_hybrid_frame(network.nodes, columns.values())


class _Budget:
    """The random generator of a query, and its samples or seconds, which `program_count` programs share."""

    def __init__(self, options: EstimationOptions, program_count: int) -> None:
        if options.method != "sample":
            raise EvidenceError(f"Method {options.method!r} needs a discrete network. Use method 'sample'.")
        self._options, self._remaining_count = options, program_count
        self._generator = np.random.default_rng(validate_seed(options.seed))
        self._deadline = Deadline(options.seconds)

    def build_sampler(
        self, program: SimulationProgram, *, feasibility_only: bool = False
    ) -> PosteriorSampler:
        return PosteriorSampler(
            program,
            self._generator,
            self._deadline,
            self._options.memory_limit,
            feasibility_only=feasibility_only,
            is_preview=self._options.is_preview,
        )

    def accumulate_statistics(
        self, sampler: PosteriorSampler, statistics: Collection[MomentStatistics | StateStatistics]
    ) -> tuple[WeightTotals, EstimateDiagnostics]:
        """Spend one program's share on batches of `sampler`, and add them to `statistics`."""
        sample_count, totals = self._options.samples, WeightTotals()
        deadline = Deadline(self._deadline.remaining_seconds / self._remaining_count)
        if sample_count is None and self._options.seconds is None:
            sample_count = sampler.compute_default_count(self._remaining_count)
        for batch in sampler.iterate_batches(sample_count and sample_count * sampler.draw_factor, deadline):
            for accumulator in (totals, *statistics):
                accumulator.add_batch(batch)
        self._remaining_count -= self._options.seconds is not None
        return totals, EstimateDiagnostics("sample", totals.draw_count, sampler.validate_weights(totals))


def _estimate_posteriors(
    network: Network[Any],
    groups: Sequence[tuple[str, ...]],
    evidence: object,
    options: EstimationOptions,
    *,
    joint: bool = False,
) -> list[Any]:
    """Estimate the posterior of each of `groups`: one variable or, if `joint`, also several discrete ones.

    If `joint`, all estimates come from the same samples.
    """
    findings, targets = parse_findings(network, evidence), [name for group in groups for name in group]
    programs, constants = _compile_network(network, targets, findings, joint=joint)
    program_indices = {name: index for index, program in enumerate(programs) for name in program.variables}
    groups_by_program: dict[int, list[tuple[str, ...]]] = {}
    for group in groups:
        if unknown := [name for name in group if name not in constants]:
            groups_by_program.setdefault(program_indices[unknown[0]], []).append(group)
    budget = _Budget(options, len(groups_by_program))
    continuous_count = sum(not network[name].states for name in targets if name not in constants)
    retained_bytes = min(_MAX_RETAINED_BYTES, (options.memory_limit or math.inf) / 4)
    max_retained_count = int(retained_bytes / 8 / (continuous_count + 1))
    estimates = {}
    with _explain_failure(network, findings):
        samplers = [
            budget.build_sampler(program, feasibility_only=index not in groups_by_program)
            for index, program in enumerate(programs)
        ]
        for index, program_groups in groups_by_program.items():
            statistics = {
                group: StateStatistics(group, [len(network[name].states) for name in group], constants)
                if network[group[0]].states
                else MomentStatistics(group[0], max_retained_count)
                for group in program_groups
            }
            totals, run = budget.accumulate_statistics(samplers[index], statistics.values())
            for group, accumulator in statistics.items():
                estimates[group] = _label_estimate(network, group, accumulator, totals, run)
    run = _select_weakest([estimate.run for estimate in estimates.values()])
    return [
        estimates[group] if group in estimates else _label_constant(network, group, constants, run)
        for group in groups
    ]


def _label_estimate(
    network: Network[Any],
    names: tuple[str, ...],
    statistics: MomentStatistics | StateStatistics,
    totals: WeightTotals,
    run: EstimateDiagnostics,
) -> Any:
    if isinstance(statistics, StateStatistics):
        states = tuple([network[name].states for name in names])
        return EstimatedDistribution._from_arrays(
            names, states, *statistics.estimate_probabilities(totals), run
        )
    moments = statistics.estimate_moments(totals)
    if not np.isfinite(moments).all():
        raise EvidenceError(f"The variance of {names[0]!r} overflows the range of a float. Rescale it.")
    is_correlated = totals.unit_count < totals.draw_count
    return EmpiricalDistribution._from_samples(
        names[0], moments, statistics.list_retained_rows(totals), is_correlated, run
    )


def _label_constant(
    network: Network[Any], names: tuple[str, ...], constants: Mapping[str, float], run: EstimateDiagnostics
) -> Any:
    states = tuple([network[name].states for name in names])
    if not states[0]:
        value = constants[names[0]]
        return EmpiricalDistribution._from_samples(
            names[0], (value, 0.0, 0.0), [(np.array([value]), None, 1.0)], False, run
        )
    probabilities = np.zeros([len(labels) for labels in states])
    probabilities[tuple([int(constants[name]) for name in names])] = 1
    return EstimatedDistribution._from_arrays(names, states, probabilities, np.zeros_like(probabilities), run)


def _select_weakest(runs: Sequence[EstimateDiagnostics]) -> EstimateDiagnostics:
    """Return the run with the least effective sample size. A result that needs no sampling has infinity."""
    return min(runs, key=lambda run: run.ess or 0.0, default=EstimateDiagnostics("sample", 1, math.inf))


def _compile_network(
    network: Network[Any], targets: Collection[str], findings: Mapping[str, Finding], *, joint: bool = False
) -> tuple[list[SimulationProgram], dict[str, float]]:
    return compile_programs(
        [network[name] for name in network._topological_order], targets, findings, joint=joint
    )


# Evidence that no draw satisfies


@contextmanager
def _explain_failure(network: Network[Any], findings: Mapping[str, Finding]) -> Iterator[None]:
    """Turn the sampler's failure to satisfy `findings` into an error that names them."""
    try:
        yield
    except ZeroProbabilityError:
        conflict = dict(findings)
        for name in list(findings)[:_MAX_MINIMIZED_CONFLICT]:
            subset = {key: finding for key, finding in conflict.items() if key != name}
            if _is_proved_impossible(network, subset):
                conflict = subset
        message = f"The evidence is impossible: {describe_conflict(_format_conditions(network, conflict))}."
        interventions = sorted(
            network._intervened & {name for key in conflict for name in (key, *network[key].parents)}
        )
        raise ImpossibleEvidence(message, list(conflict), interventions) from None
    except NoAgreementError:
        _check_discrete_findings(network, findings)
        raise EvidenceError(
            f"No sample agrees with {join_findings(_format_conditions(network, findings))}, which is "
            "impossible or very unlikely. Retract or widen a finding."
        ) from None


def _is_proved_impossible(network: Network[Any], findings: Mapping[str, Finding]) -> bool:
    generator = np.random.default_rng(0)
    programs, _ = _compile_network(network, (), findings)
    return any(
        not program.noise_keys and program.simulate_prior(1, generator).violations for program in programs
    )


def _check_discrete_findings(network: Network[Any], findings: Mapping[str, Finding]) -> None:
    """Raise `ImpossibleEvidence` if the findings conflict within the discrete core of `network`."""
    nodes = select_core_nodes(map(network.__getitem__, network._topological_order))
    evidence = {
        name: Likelihood(finding) if isinstance(finding, np.ndarray) else nodes[name].states[int(finding)]
        for name, finding in findings.items()
        if name in nodes and not isinstance(finding, Range)
    }
    if evidence:
        with suppress(TooLarge):
            Network(nodes.values()).query(next(iter(evidence)), evidence)


def _format_conditions(network: Network[Any], findings: Mapping[str, Finding]) -> list[str]:
    """Return a printable term for each finding, and one for the nodes' bounds."""
    terms = format_findings(network, findings)
    if bounded := [node.name for node in network.nodes if getattr(node, "bounds", None)]:
        terms.append(f"the bounds of {format_names(bounded)}")
    return list(map(escape_unprintable, terms))
