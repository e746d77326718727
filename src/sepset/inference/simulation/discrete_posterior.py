"""Exact posterior draws for findings whose ancestors all have tables, by the discrete engine.

Importance sampling is poor at such findings as the top event of a fault tree, which needs several rare
failures at once. A finding on a continuous variable that depends only on such ancestors, such as the loss
that the top event causes, is tabulated as a likelihood.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from sepset._utils.array_types import Array
from sepset.errors import TooLarge
from sepset.inference.approximate.problem import ZeroProbabilityError
from sepset.inference.discrete.sampling import sample_posterior
from sepset.inference.engine import Engine
from sepset.inference.flat_network import FlatNetwork
from sepset.inference.query import EVIDENCE_PROBABILITY, encode_evidence
from sepset.inference.simulation.program import SimulationProgram
from sepset.inference.simulation.steps import (
    DENSITY_PENALTY,
    Batch,
    DensityStep,
    DiscreteStep,
    RangeLikelihoodStep,
    Step,
)

_MAX_COST_NS = 2e8
_MAX_LIKELIHOOD_AXES = 16
_MAX_LIKELIHOOD_ENTRIES = 2**16
_MAX_LOG_RATIO = 500.0


class DiscretePosterior:
    """The posterior of `steps`, which must have tables, given their findings and `constants`.

    Attributes:
        log_probability: The log probability of the findings.

    Raises:
        TooLarge: If exact inference is too expensive.
        ZeroProbabilityError: If the findings are impossible.
    """

    def __init__(
        self, steps: Sequence[DiscreteStep], constants: Mapping[str, float], memory_limit: float | None
    ) -> None:
        self._indices = indices = {step.name: index for index, step in enumerate(steps)}
        families = [
            [indices[name] for name in step.parents if name not in constants] + [indices[step.name]]
            for step in steps
        ]
        tables = [
            np.asarray(step.distribution)[
                tuple([int(constants[name]) if name in constants else slice(None) for name in step.parents])
            ]
            for step in steps
        ]
        self._network, self._memory_limit = FlatNetwork(families, tables, range(len(steps))), memory_limit
        likelihoods = {indices[step.name]: step.likelihood for step in steps if step.likelihood is not None}
        self._evidence = encode_evidence(self._network, {}, likelihoods)
        program = Engine(self._network).plan_query(EVIDENCE_PROBABILITY, self._evidence, memory_limit)
        if program.cost_ns > _MAX_COST_NS:
            raise TooLarge("Exact inference is too slow to repeat for each batch.")
        if (result := program.run(self._evidence, memory_limit)) is None:
            raise ZeroProbabilityError
        mantissa, exponent = result.tolist()
        self.log_probability = math.log(mantissa) + exponent * math.log(2)

    def draw_states(self, row_count: int, generator: np.random.Generator) -> dict[str, Array]:
        seed = np.random.SeedSequence(int(generator.integers(2**63)))
        states = sample_posterior(self._network, row_count, seed, self._evidence, self._memory_limit)
        assert states is not None
        return dict(zip(self._indices, states, strict=True))


def build_discrete_posterior(
    program: SimulationProgram, memory_limit: float | None
) -> DiscretePosterior | None:
    """Return the posterior of the program's evidence steps, or None if exact inference does not apply."""
    steps: dict[str, DiscreteStep] = {}
    log_scale = 0.0
    for step in program.evidence_steps:
        if isinstance(step, DiscreteStep) and isinstance(step.distribution, np.ndarray):
            steps[step.name] = step
        elif tabulated := _tabulate_finding(step, steps, program.constants):
            steps[tabulated[0].name] = tabulated[0]
            log_scale += tabulated[1]
        else:
            return None
    try:
        posterior = DiscretePosterior(list(steps.values()), program.constants, memory_limit)
    except TooLarge:
        return None
    posterior.log_probability += log_scale
    return posterior


def _tabulate_finding(
    step: Step, discrete_steps: Mapping[str, DiscreteStep], constants: Mapping[str, float]
) -> tuple[DiscreteStep, float] | None:
    """Return an observed binary step in proportion to the likelihood of `step`, and the log of the factor.

    Return None unless that likelihood is a function of a few `discrete_steps`, within the range of a float.
    """
    parents = [name for name in step.inputs if name not in constants]
    if not isinstance(step, DensityStep | RangeLikelihoodStep) or step.noise_keys:
        return None
    if (isinstance(step, DensityStep) and step.atoms_only) or not discrete_steps.keys() >= set(parents):
        return None
    shape = [np.asarray(discrete_steps[name].distribution).shape[-1] for name in parents]
    if (row_count := math.prod(shape)) > _MAX_LIKELIHOOD_ENTRIES or len(shape) > _MAX_LIKELIHOOD_AXES:
        return None
    batch = Batch(row_count, {}, constants)
    batch.values.update(zip(parents, np.indices(shape).reshape(len(shape), row_count), strict=True))
    with np.errstate(all="ignore"):
        step.run(batch)
    log_weights = batch.compute_log_likelihoods()
    log_scale, is_possible = log_weights.max(), log_weights > -np.inf
    if np.any(batch.scope.is_undefined) or not np.isfinite(log_scale):
        return None
    if log_scale - log_weights[is_possible].min() > _MAX_LOG_RATIO:  # as between an atom and a density
        return None
    weights = np.exp(log_weights - log_scale).reshape(shape)
    table = np.stack([1 - weights, weights], axis=-1)
    density_count = np.broadcast_to(batch.density_counts, row_count)[log_weights.argmax()]
    observation = DiscreteStep(f"{step.name}\0finding", parents, table, np.array([0.0, 1.0]))
    return observation, float(log_scale + DENSITY_PENALTY * density_count)
