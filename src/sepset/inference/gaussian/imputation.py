"""Imputation in a hybrid network, by the chain rule: one batch of posteriors for each variable in turn.

Rows are arrays `values[row, variable]` of numbers and state indices, with NaN in a missing cell. Discrete
variables come first, so that each continuous one is then normal.

The exact engine fails in a row where a logistic node has a missing continuous parent. Such a row gets
importance sampling. The proposal is the exact posterior of the *relaxed* network, whose logistic nodes are
uniform, so a weight is a product of logistic probabilities. The particles are randomized Sobol points.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from sepset import progress
from sepset._utils.array_types import Array
from sepset._utils.lazy_imports import special
from sepset.inference.gaussian.engine import HybridEngine, HybridOptions
from sepset.inference.gaussian.hybrid_network import HybridNetwork
from sepset.model.logistic_node import LogisticNode
from sepset.model.node import make_uniform_node

_BLOCK_CELLS = 2**18  # rows, times particles, times variables
_BEAM_WIDTH = 64
_MIN_PARTICLES, _MAX_PARTICLES, _PARTICLE_GROWTH_FACTOR = 2**8, 2**17, 8
_MIN_EFFECTIVE_PARTICLES = 50
_MIN_UNIFORM = 2.0**-53  # so that a normal quantile is finite


class HybridImputer:
    """Fills the cells of `targets`, and sums out other variables. A cell that it cannot fill stays NaN."""

    def __init__(self, engine: HybridEngine, targets: Sequence[int], memory_limit: float | None) -> None:
        self._engine, self._options = engine, HybridOptions(memory_limit)
        self._nodes, self._is_continuous = engine.network.nodes, engine.network.is_continuous
        self._targets = list(targets)
        self._discrete_targets = [target for target in targets if not self._is_continuous[target]]
        self._continuous_targets = [target for target in targets if self._is_continuous[target]]
        self._order = sorted(range(len(self._nodes)), key=self._is_continuous.__getitem__)

    def impute_rows(self, values: Array) -> Array:
        """Return `values` with the jointly most probable states, and the posterior means."""
        completed = values.copy()
        lacks_state = np.isnan(values[:, self._discrete_targets]).any(axis=1)
        for rows in _iterate_blocks(np.flatnonzero(lacks_state), values.shape[1]):
            completed[rows] = self._find_best_states(values[rows])
        for target in self._continuous_targets:
            rows = np.flatnonzero(np.isnan(values[:, target]))
            completed[rows, target] = self._compute_posteriors(self._engine, values[rows], target)[:, 0]
        is_pending = np.isnan(completed[:, self._targets]).any(axis=1)
        generator = np.random.default_rng(0)
        for rows, particles, weights in self._iterate_particles(values, is_pending, 0, generator):
            estimates = np.vecmat(weights, particles)
            for estimate, states, row_weights in zip(
                estimates, particles[..., self._discrete_targets], weights, strict=True
            ):
                estimate[self._discrete_targets] = find_weighted_mode(states, row_weights)
            completed[rows] = np.where(np.isnan(completed[rows]), estimates, completed[rows])
        return completed

    def draw_rows(self, values: Array, draw_count: int, generator: np.random.Generator) -> Array:
        """Return independent draws from the posterior of each row, as [row, draw, variable]."""
        draws = np.empty((len(values), draw_count, values.shape[1]))
        for rows in _iterate_blocks(np.arange(len(values)), draws[:1].size):
            uniforms = generator.random((len(rows), draw_count, self._count_missing(values[rows]).max()))
            draws[rows] = self._draw_particles(self._engine, values[rows], uniforms)
        is_pending = np.isnan(draws[..., self._targets]).any(axis=(1, 2))
        for rows, particles, weights in self._iterate_particles(
            values, is_pending, 4 * draw_count, generator
        ):
            for row, row_particles, row_weights in zip(rows, particles, weights, strict=True):
                draws[row] = generator.choice(row_particles, draw_count, p=row_weights)
        return draws

    def find_impossible_rows(self, values: Array) -> Array:
        """Return whether each row has density zero."""
        return np.asarray(self._run_engine(self._relax_engine(values)[0], values, None)[:, 0] == -np.inf)

    def _count_missing(self, values: Array) -> Array:
        return np.asarray(np.isnan(values[:, : len(self._nodes)]).sum(axis=1))

    def _run_engine(self, engine: HybridEngine, values: Array, target: int | None) -> Array:
        def fill_rows(block: Array, rows: slice) -> None:
            block[:] = values[rows]

        return engine.predict_rows(fill_rows, len(values), target, self._options, with_std=True)

    def _compute_posteriors(self, engine: HybridEngine, values: Array, target: int) -> Array:
        """Return each row's probabilities, or its mean and deviation. They are NaN if the engine fails."""
        outputs = self._run_engine(engine, values, target)
        return np.where(outputs[:, :1] > -np.inf, outputs[:, 1:], np.nan)

    def _find_best_states(self, values: Array) -> Array:
        """Search greedily, and then widely in the rows where another assignment could be more probable."""
        best, probabilities = self._run_beam_search(values, 1, np.zeros(len(values)))
        rows = np.flatnonzero((probabilities > 0) & (probabilities < 0.5))
        alternatives, new_probabilities = self._run_beam_search(
            values[rows], _BEAM_WIDTH, probabilities[rows]
        )
        best[rows[new_probabilities > 0]] = alternatives[new_probabilities > 0]
        return best

    def _run_beam_search(self, values: Array, width: int, bounds: Array) -> tuple[Array, Array]:
        """Return each row's best assignment with a probability above its bound, and that probability or 0.

        The result is optimal unless over `width` partial assignments of a row exceed its bound.
        """
        rows, prefixes, probabilities = np.arange(len(values)), values, np.ones(len(values))
        for target in self._discrete_targets:
            is_missing = np.isnan(prefixes[:, target])
            if not is_missing.any():
                continue
            joint = self._compute_posteriors(self._engine, prefixes[is_missing], target)
            joint *= probabilities[is_missing, None]
            parents, states = np.nonzero(joint > bounds[rows[is_missing], None])
            sources = np.append(np.flatnonzero(is_missing)[parents], np.flatnonzero(~is_missing))
            probabilities = np.append(joint[parents, states], probabilities[~is_missing])
            states = np.append(states, prefixes[~is_missing, target])
            order = np.lexsort((-probabilities, rows[sources]))
            rows = rows[sources[order]]
            is_in_beam = np.arange(len(rows)) - rows.searchsorted(rows) < width
            rows, order = rows[is_in_beam], order[is_in_beam]
            prefixes, probabilities = prefixes[sources[order]], probabilities[order]
            prefixes[:, target] = states[order]
        rows, firsts = np.unique(rows, return_index=True)
        best, best_probabilities = values.copy(), np.zeros(len(values))
        best[rows], best_probabilities[rows] = prefixes[firsts], probabilities[firsts]
        return best, best_probabilities

    def _draw_particles(self, engine: HybridEngine, values: Array, uniforms: Array) -> Array:
        """Return [row, particle, variable]. A row's missing cell i uses `uniforms[row, particle, i]`."""
        particles = values[:, None].repeat(uniforms.shape[1], axis=1)
        evidence, drawn_counts = particles.copy(), np.zeros(len(values), np.intp)
        for variable in self._order:
            rows = np.flatnonzero(np.isnan(values[:, variable]))
            if not len(rows):
                continue
            # All particles of a row have the same posterior until one of its cells is drawn.
            is_first = drawn_counts[rows] == 0
            shared = self._compute_posteriors(engine, values[rows[is_first]], variable)
            posteriors = np.empty((len(rows), uniforms.shape[1], shared.shape[1]))
            posteriors[is_first] = shared[:, None]
            posteriors[~is_first] = self._compute_posteriors(
                engine, evidence[rows[~is_first]].reshape(-1, values.shape[1]), variable
            ).reshape(-1, *posteriors.shape[1:])
            variates = uniforms[rows, :, drawn_counts[rows]].clip(min=_MIN_UNIFORM)
            drawn_counts[rows] += 1
            if self._is_continuous[variable]:
                draws = posteriors[..., 0] + posteriors[..., 1] * special.ndtri(variates)
                particles[rows, :, variable] = draws
                # A determined value adds no information, and its rounding could make the row impossible.
                evidence[rows, :, variable] = np.where(posteriors[..., 1] > 0, draws, np.nan)
            else:
                cdfs = posteriors.cumsum(axis=-1)
                states = (cdfs < variates[..., None] * cdfs[..., -1:]).sum(axis=-1)
                draws = np.where(np.isnan(cdfs[..., 0]), np.nan, states)
                particles[rows, :, variable] = evidence[rows, :, variable] = draws
        return particles

    def _relax_engine(self, values: Array) -> tuple[HybridEngine, list[int]]:
        """Return the engine of the relaxed network, and the logistic nodes that it makes uniform."""
        network, nodes = self._engine.network, list(self._nodes)
        indices = {node.name: index for index, node in enumerate(nodes)}
        is_incomplete = np.isnan(values).any(axis=0)
        relaxed = [
            variable
            for variable, node in enumerate(nodes)
            if isinstance(node, LogisticNode)
            and any(is_incomplete[indices[parent]] for parent in node.continuous_parents)
        ]
        for variable in relaxed:
            nodes[variable] = make_uniform_node(nodes[variable].name, nodes[variable].states)
        order = [variable for variable in network.flat_network.topological_order if variable < len(nodes)]
        return HybridEngine(HybridNetwork(nodes, indices, order)), relaxed

    def _iterate_particles(
        self, values: Array, is_pending: Array, min_count: int, generator: np.random.Generator
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Yield pending rows, their particles and normalized weights. Omit rows with degenerate weights."""
        pending = np.flatnonzero(is_pending)
        if not len(pending):
            return
        from scipy.stats import qmc

        engine, relaxed = self._relax_engine(values[pending])
        pending = pending[self._run_engine(engine, values[pending], None)[:, 0] > -np.inf]
        count = min(1 << (max(min_count, _MIN_PARTICLES) - 1).bit_length(), _MAX_PARTICLES)
        while len(pending):
            dimension = self._count_missing(values[pending]).max()
            points, degenerate = qmc.Sobol(dimension, rng=generator).random(count), []
            for rows in _iterate_blocks(pending, count * values.shape[1]):
                uniforms = points[None].repeat(len(rows), axis=0)
                if min_count:  # a random shift makes the draws of different rows independent
                    uniforms = (uniforms + generator.random((len(rows), 1, dimension))) % 1
                particles = self._draw_particles(engine, values[rows], uniforms)
                weights = self._compute_weights(particles, relaxed)
                is_reliable = np.vecdot(weights, weights) < 1 / _MIN_EFFECTIVE_PARTICLES
                yield rows[is_reliable], particles[is_reliable], weights[is_reliable]
                degenerate.append(rows[~is_reliable])
            if count == _MAX_PARTICLES:
                return
            pending, count = np.concatenate(degenerate), min(count * _PARTICLE_GROWTH_FACTOR, _MAX_PARTICLES)

    def _compute_weights(self, particles: Array, relaxed: Sequence[int]) -> Array:
        """Return the normalized weights [row, particle], or NaN in a row with an incomplete particle."""
        families = self._engine.network.flat_network.families
        log_weights = 0 * particles[..., : len(self._nodes)].sum(axis=-1)
        for variable in relaxed:
            node = self._nodes[variable]
            *parents, states = (
                np.nan_to_num(particles[..., member]).astype(
                    float if self._is_continuous[member] else np.intp
                )
                for member in families[variable]
            )
            logs = node._compute_log_probabilities(dict(zip(node.parents, parents, strict=True)))
            log_weights += np.take_along_axis(logs, states[..., None], axis=-1)[..., 0]
        weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _iterate_blocks(rows: Array, cells_per_row: int) -> Iterator[Array]:
    size = max(_BLOCK_CELLS // max(cells_per_row, 1), 1)
    for start in progress.iterate_with_progress("Imputing rows", range(0, len(rows), size)):
        yield rows[start : start + size]


def find_weighted_mode(states: Array, weights: Array) -> Array:
    """Return the row of `states[particle, variable]` whose copies have the greatest total weight."""
    states = states.astype(np.int32)
    is_varying = (states != states[0]).any(axis=0)
    if not is_varying.any():
        return np.asarray(states[0])
    varying = np.ascontiguousarray(states[:, is_varying])
    groups = np.unique(varying.view(f"V{varying[0].nbytes}").ravel(), return_inverse=True)[1]
    return np.asarray(states[np.bincount(groups, weights)[groups].argmax()])
