"""Imputation in a network with nonlinear equations, from posterior samples of each distinct row."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sepset import progress
from sepset._utils.array_types import Array
from sepset.errors import EvidenceError, ImpossibleEvidence, TooLarge
from sepset.inference.gaussian.imputation import find_weighted_mode
from sepset.network.hybrid_estimates import draw_samples
from sepset.network.hybrid_evidence import decode_row
from sepset.network.hybrid_prediction import MAX_ESTIMATED_ROWS
from sepset.network.network import Network

_SAMPLES_PER_ROW = 10_000  # a mean then has a standard error of about 1% of the posterior's deviation


class SampledImputer:
    """The interface of `HybridImputer`, for any network that can be sampled given evidence."""

    def __init__(self, network: Network[Any], targets: Sequence[int], memory_limit: float | None) -> None:
        self._network, self._memory_limit = network, memory_limit
        self._discrete_targets = [target for target in targets if network.nodes[target].states]
        self._impossible_rows: set[bytes] = set()

    def impute_rows(self, values: Array) -> Array:
        """Return `values` with the joint mode of the states, and the means, of samples with a fixed seed."""

        def estimate_row(row: Array, _: int) -> Array:
            samples = self._sample_row(row, _SAMPLES_PER_ROW, np.random.default_rng(0))
            estimate, states = samples.mean(axis=0), samples[:, self._discrete_targets]
            estimate[self._discrete_targets] = find_weighted_mode(states, np.ones(len(states)))
            return np.asarray(estimate[None])

        return self._fill_distinct_rows(values, 1, estimate_row)[:, 0]

    def draw_rows(self, values: Array, draw_count: int, generator: np.random.Generator) -> Array:
        """Return draws from the posterior of each row, as [row, draw, variable]."""

        def draw_row(row: Array, copy_count: int) -> Array:
            samples = self._sample_row(row, copy_count * draw_count, generator)
            return samples.reshape(copy_count, draw_count, -1)

        return self._fill_distinct_rows(values, draw_count, draw_row)

    def find_impossible_rows(self, values: Array) -> Array:
        """Return whether the sampler has proved each row to have density zero."""
        return np.array([row.tobytes() in self._impossible_rows for row in values])

    def _fill_distinct_rows(
        self, values: Array, draw_count: int, fill_row: Callable[[Array, int], Array]
    ) -> Array:
        """Return [row, draw, variable] from `fill_row(row, copy_count)`. A row that fails stays as it is."""
        copies: dict[bytes, list[int]] = {}
        for index, row in enumerate(values):
            copies.setdefault(row.tobytes(), []).append(index)
            if len(copies) > MAX_ESTIMATED_ROWS:
                raise TooLarge(
                    f"Over {MAX_ESTIMATED_ROWS:,} distinct incomplete rows need samples each, because of "
                    "nonlinear equations. Pass fewer rows, or convert the network with Network.discretize."
                )
        draws = values[:, None].repeat(draw_count, axis=1)
        for key, rows in progress.iterate_with_progress("Imputing rows", list(copies.items())):
            try:
                with progress.suppress_reports():
                    draws[rows, :, : len(self._network)] = fill_row(values[rows[0]], len(rows))
            except ImpossibleEvidence:
                self._impossible_rows.add(key)
            except EvidenceError:  # the caller reports the row
                break
        return draws

    def _sample_row(self, row: Array, count: int, generator: np.random.Generator) -> Array:
        """Return `count` samples given the observed cells of `row`, as [sample, variable]."""
        nodes = self._network.nodes
        frame = draw_samples(self._network, count, generator, decode_row(nodes, row), self._memory_limit)
        columns = [frame[node.name].array.codes if node.states else frame[node.name] for node in nodes]
        return np.array(columns, float).T
