"""Reads posteriors from the workspace of the hybrid kernel, whose layout `buckets` describes."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.memory import require_memory
from sepset.inference.gaussian import buckets as B
from sepset.inference.gaussian import givens_elimination as G
from sepset.inference.gaussian.hybrid_network import HybridNetwork
from sepset.inference.gaussian.mixture import Mixture, build_mixture, exponentiate_weights, truncate_mixture


class ComponentRanges(NamedTuple):
    """The ranges in one component, on variables that are independent and are eliminated last.

    Attributes:
        variables: The variables that have the ranges.
        lows, highs: [configuration, range]. The bounds, as standard scores of those variables.
        loadings: A cache of each variable's covariances with the standard scores, in the same shape.
    """

    variables: list[int]
    lows: Array
    highs: Array
    loadings: dict[int, Array]


_NO_RANGES: Mapping[int, ComponentRanges] = MappingProxyType({})


class Propagation:
    """The workspace after one row of evidence.

    Rows with the same pattern of findings have the same layout. `read_components` accepts several such rows,
    along a leading axis of `values` and `floats`.

    Attributes:
        ints: Empty in a result of `dense_conditioning`, which has only the marginals.
        ranges: The ranges by the root of their component. They are in the weights of all configurations, but
            not in the rows and the marginals of that component's variables.
    """

    __slots__ = ("floats", "ints", "network", "ranges", "values")

    def __init__(self, network: HybridNetwork, values: Array, ints: Array, floats: Array) -> None:
        self.network, self.values, self.ints, self.floats = network, values, ints, floats
        self.ranges = _NO_RANGES

    def get_record(self, variable: int) -> Array:
        return self.ints[B.locate_record(variable) : B.locate_record(variable + 1)]

    def get_scope(self, variable: int, factor: int) -> list[int]:
        """Return the scope of one of the three factors in the record of `variable`."""
        start, size = self.get_record(variable)[factor + B.SCOPE : factor + B.SCOPE_SIZE + 1].tolist()
        return list(self.ints[start : start + size].tolist())

    def get_marginal(self, variable: int) -> Array:
        """Return the posterior of a marginal target: its probabilities, or its mean and deviation."""
        return self.floats[B.MARGINALS :][self.network.flat_network.get_state_slice(variable)]

    def get_rows(self, variable: int) -> Array:
        """Return the row of a free continuous `variable` for each configuration of its component."""
        record = self.get_record(variable)
        root_record = self.get_record(record[B.ROOT])
        count, size = root_record[B.COMPONENT_FACTOR + B.ENTRY_COUNT], root_record[B.BLOCK_SIZE]
        start, width = record[B.ADDRESS], G.COEFFICIENTS + 2 * record[B.MESSAGE_FACTOR + B.SCOPE_SIZE]
        blocks = self.floats[..., root_record[B.BLOCKS] :][..., : count * size]
        return blocks.reshape(-1, size)[:, start : start + width]

    def get_log_posteriors(self, node: int) -> Array:
        """Return the LOG and the ATOMS of the posterior of each configuration of the component of `node`."""
        address, count = self.get_record(self.get_record(node)[B.ROOT])[B.COMPONENT_FACTOR + B.TABLE :][:2]
        entries = self.floats[..., address : address + count * B.ENTRY_FIELDS]
        return entries.reshape(-1, B.ENTRY_FIELDS)[:, B.POSTERIOR :]

    def is_truncated(self, variable: int) -> bool:
        """Return whether the target `variable` is in a component with ranges."""
        is_free = self.network.is_continuous[variable] and math.isnan(self.values[variable])
        return is_free and self.get_record(variable)[B.ROOT] in self.ranges

    def _compute_loadings(self, ranges: ComponentRanges, variable: int) -> Array:
        """Return `ranges.loadings` of `variable`, by back substitution along its path to the root."""
        if not math.isnan(self.values[variable]):
            return np.zeros_like(ranges.lows)
        path, ancestor = [], variable
        while ancestor not in ranges.loadings:
            path.append(ancestor)
            ancestor = int(self.get_record(ancestor)[B.MESSAGE_FACTOR + B.BUCKET])
        for ancestor in reversed(path):
            rows, loadings = self.get_rows(ancestor), np.zeros_like(ranges.lows)
            for column, member in enumerate(self.get_scope(ancestor, B.MESSAGE_FACTOR), G.COEFFICIENTS):
                loadings -= rows[:, column, None] * ranges.loadings[member]
            ranges.loadings[ancestor] = loadings
        return ranges.loadings[variable]

    def read_components(self, node: int, continuous: Sequence[int], discrete: Sequence[int]) -> Mixture:
        """Return the joint posterior of some members of the family of `node`, with *log* weights.

        It has a component for every configuration, even an impossible one, of each row in turn.
        """
        root, (logs, atoms) = self.get_record(node)[B.ROOT], self.get_log_posteriors(node).T
        count, size = len(logs), len(continuous)
        required_bytes = 32.0 * count * (size**2 + len(discrete))
        require_memory(required_bytes, None, "The joint posterior needs", "Query fewer variables.")

        values = np.atleast_2d(self.values)
        stride, columns = count // len(values), {variable: column for column, variable in enumerate(discrete)}
        states = np.fmax(values[:, list(discrete)], 0).astype(np.intp).repeat(stride, 0)  # 0 for NaN
        means, covariances = values[:, list(continuous)].repeat(stride, 0), np.zeros((count, size, size))
        for variable in self.get_scope(root, B.COMPONENT_FACTOR):
            cardinality = self.network.flat_network.cardinalities[variable]
            stride //= cardinality
            if variable in columns:
                states[:, columns[variable]] = np.arange(count) // stride % cardinality

        columns = {variable: column for column, variable in enumerate(continuous)}
        for variable, column in columns.items():
            if math.isnan(values[0, variable]):
                rows, separator = self.get_rows(variable), self.get_scope(variable, B.MESSAGE_FACTOR)
                means[:, column], covariances[:, column, column] = rows[:, G.MEAN], rows[:, G.VARIANCE]
                positions = [position for position, member in enumerate(separator) if member in columns]
                others = [columns[separator[position]] for position in positions]
                shared = rows[:, G.COEFFICIENTS + len(separator) :][:, positions]
                covariances[:, column, others] = covariances[:, others, column] = shared
        mixture = build_mixture(states, means, covariances)._replace(
            weights=np.where(atoms == 0, logs, -np.inf)
        )
        if size and (ranges := self.ranges.get(root)):
            loadings = np.stack([self._compute_loadings(ranges, variable) for variable in continuous], axis=1)
            mixture = truncate_mixture(mixture, loadings, ranges.lows, ranges.highs)
        return mixture

    def read_marginal_mixture(self, variable: int) -> Mixture:
        """Return the posterior of a continuous marginal target."""
        if not (len(self.ints) and math.isnan(self.values[variable])):
            mean, deviation = self.get_marginal(variable)
            return build_mixture(np.zeros((1, 0), np.intp), np.array([[mean]]), np.array([[[deviation**2]]]))
        return exponentiate_weights(self.read_components(variable, [variable], []))
