"""Exact samples from the posterior of a hybrid network.

The ancestors of the evidence are sampled in reverse elimination order, each given its separator: first the
discrete variables, then the continuous ones. All other variables are sampled forwards, given their parents.
A variable with a range is eliminated last in its component, and so is drawn from a truncated normal.

A logistic ancestor of the evidence with an unobserved continuous parent is first drawn without its table.
The sample is then accepted with the omitted probability, which keeps it exact.
"""

from typing import Any

import numpy as np

from sepset import progress
from sepset._utils.array_types import Array
from sepset.errors import TooLarge, format_names
from sepset.inference import layout as L
from sepset.inference.gaussian import buckets as B
from sepset.inference.gaussian import givens_elimination as G
from sepset.inference.gaussian.engine import (
    PROBABILITY_OPTIONS,
    HybridEngine,
    HybridEvidence,
    HybridOptions,
    UnobservedPredictorError,
)
from sepset.inference.gaussian.log_elimination import CONDITIONAL_FIELDS
from sepset.inference.gaussian.posterior import ComponentRanges, Propagation
from sepset.model.cpds.table import compute_row_index

_PROPOSAL_CELLS = 2**21  # in one batch
_MAX_FREE_PROPOSALS = 100  # for each sample; the cells of any further ones count towards the next limit
_MAX_REJECTED_CELLS = 2**27


def sample_hybrid_posterior(
    engine: HybridEngine,
    evidence: HybridEvidence,
    count: int,
    generator: np.random.Generator,
    options: HybridOptions,
) -> list[Array]:
    """Return `count` draws of each variable: floats, or state indices."""
    network, integrated = engine.network, list[int]()
    while True:
        try:
            propagation = engine.propagate(
                evidence, (), PROBABILITY_OPTIONS | L.RETAIN_TABLES, options, integrated
            )
            break
        except UnobservedPredictorError as error:
            integrated.append(error.variable)
    if not (integrated and count):
        return _draw_variables(propagation, evidence, count, generator)

    batches, accepted_count, proposal_count = [], 0, 0
    max_size = max(_PROPOSAL_CELLS // len(network.nodes), 1)
    while accepted_count < count:
        progress.report("Sampling", accepted_count, count)
        size = min(max(2 * count, proposal_count), max_size)
        draws, log_probabilities = _draw_variables(propagation, evidence, size, generator), np.zeros(size)
        for variable in integrated:
            node, family = network.nodes[variable], network.flat_network.families[variable]
            values = {name: draws[parent] for name, parent in zip(node.parents, family, strict=False)}
            log_probabilities += node._compute_log_probabilities(values)[np.arange(size), draws[variable]]
        is_accepted = generator.random(size) < np.exp(log_probabilities)
        batches.append([column[is_accepted] for column in draws])
        accepted_count, proposal_count = accepted_count + int(is_accepted.sum()), proposal_count + size
        expected_rejections = (proposal_count / (accepted_count + 3) - _MAX_FREE_PROPOSALS) * count
        if accepted_count < count and expected_rejections * len(draws) > _MAX_REJECTED_CELLS:
            names = format_names(network.nodes[variable].name for variable in integrated)
            raise TooLarge(
                f"Exact sampling would take too long: the logistic nodes {names} accepted {accepted_count:,} "
                f"of {proposal_count:,} draws. Observe their parents, or sample from Network.discretize."
            )
    return [np.concatenate(parts)[:count] for parts in zip(*batches, strict=True)]


def _draw_variables(
    propagation: Propagation, evidence: HybridEvidence, count: int, generator: np.random.Generator
) -> list[Array]:
    """Return `count` draws of each variable, given the tables that `propagation` includes."""
    network, flat = propagation.network, propagation.network.flat_network
    draws: dict[int, Array] = {}
    for variable in np.flatnonzero(~np.isnan(evidence.values)).tolist():
        dtype = np.float64 if network.is_continuous[variable] else np.int32
        draws[variable] = np.full(count, evidence.values[variable], dtype)

    def compute_configurations(scope: list[int]) -> Any:
        return compute_row_index(map(draws.__getitem__, scope), map(flat.cardinalities.__getitem__, scope))

    ints = propagation.ints
    for variable in ints[ints[B.DISCRETE_ORDER] :][: ints[B.DISCRETE_COUNT]][::-1].tolist():
        rows = compute_configurations(propagation.get_scope(variable, B.MESSAGE_FACTOR))
        draws[variable] = _draw_states(_read_conditional(propagation, variable), rows, count, generator)
    for variable in ints[ints[B.CONTINUOUS_ORDER] :][: ints[B.CONTINUOUS_COUNT]][::-1].tolist():
        root, rows = propagation.get_record(variable)[B.ROOT], propagation.get_rows(variable)
        if variable == root:  # the other variables of its component follow it
            configurations = compute_configurations(propagation.get_scope(root, B.COMPONENT_FACTOR))
        if variable in evidence.ranges:
            scores = _draw_truncated_scores(
                propagation.ranges[root], variable, configurations, count, generator
            )
            values = rows[configurations, G.MEAN] + np.sqrt(rows[configurations, G.VARIANCE]) * scores
            draws[variable] = values.clip(*evidence.ranges[variable])
            continue
        deviations = np.sqrt(rows[configurations, G.NOISE_VARIANCE])
        draws[variable] = rows[configurations, G.CONSTANT] + deviations * generator.standard_normal(count)
        for column, member in enumerate(propagation.get_scope(variable, B.MESSAGE_FACTOR), G.COEFFICIENTS):
            draws[variable] -= rows[configurations, column] * draws[member]

    for variable in flat.topological_order:
        if variable in draws:
            continue
        parents, kind = list(flat.families[variable][:-1]), network.node_records[variable, B.KIND]
        if kind == B.TABLE_NODE:
            table = flat.get_table(variable).reshape(-1, flat.cardinalities[variable])
            draws[variable] = _draw_states(table, compute_configurations(parents), count, generator)
            continue
        node = network.nodes[variable]
        values = {name: draws[parent] for name, parent in zip(node.parents, parents, strict=True)}
        if kind == B.GAUSSIAN_NODE:
            means, deviations = node._compute_moments(values)
            draws[variable] = means + deviations * generator.standard_normal(count)
        else:
            table = np.exp(np.atleast_2d(node._compute_log_probabilities(values)))
            draws[variable] = _draw_states(table, slice(None), count, generator)
    return [draws[variable] for variable in range(len(network.nodes))]


def _draw_truncated_scores(
    ranges: ComponentRanges, variable: int, configurations: Any, count: int, generator: np.random.Generator
) -> Array:
    """Draw the standard score of a `variable` with a range, in each of `configurations`."""
    from scipy.stats import truncnorm

    entries = configurations, ranges.variables.index(variable)
    uniforms = generator.uniform(np.finfo(float).tiny, 1, count)
    return np.asarray(truncnorm.ppf(uniforms, ranges.lows[entries], ranges.highs[entries]))


def _read_conditional(propagation: Propagation, variable: int) -> Array:
    """Return the probabilities [separator configuration, state] of a free discrete `variable`."""
    record = propagation.get_record(variable)
    state_count = propagation.network.flat_network.cardinalities[variable]
    size = record[B.MESSAGE_FACTOR + B.ENTRY_COUNT] * state_count * CONDITIONAL_FIELDS
    entries = propagation.floats[record[B.ADDRESS] :][:size].reshape(-1, state_count, CONDITIONAL_FIELDS)
    return np.exp(np.where(entries[..., B.ATOMS] == 0, entries[..., B.LOG], -np.inf))


def _draw_states(table: Array, rows: Any, count: int, generator: np.random.Generator) -> Array:
    """Draw `count` states, each from its row of the weights `table[row, state]`."""
    cumulative = table.cumsum(axis=1)
    thresholds, states = generator.random(count) * cumulative[rows, -1], np.zeros(count, np.int32)
    for bounds in cumulative.T[:-1]:
        states += bounds[rows] <= thresholds
    return states
