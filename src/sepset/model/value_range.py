"""Range evidence: the finding that a numeric variable lies between two bounds."""

from collections.abc import Sequence
from math import inf, isclose
from typing import Any

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.validation import validate_number
from sepset.errors import EvidenceError, format_names
from sepset.model.bins import find_bin_index, format_edge, include_outer_edges
from sepset.model.immutable import ImmutableValue
from sepset.model.labels import parse_typed_states

type Finding = int | float | Range | Array  # a state index, a number, a range, or a weight for each state


class Range(ImmutableValue):
    """The finding that a variable lies from `low` to `high`, both included.

    Use it as a value in the evidence of any query, for a continuous variable, one with bins, or one whose
    states are numbers. A bin that the range covers in part counts in proportion to the covered width.

    Args:
        low: The lower bound, or None for no bound. The attribute is then -inf.
        high: The upper bound, or None for no bound. The attribute is then inf.

    Raises:
        EvidenceError: If a bound is not a number, or `low` exceeds `high`.

    Example:
        >>> net = ss.Network([ss.Node("Children", [0, 1, 2, 3], [0.4, 0.3, 0.2, 0.1])])
        >>> round(net.probability({"Children": ss.Range(2, None)}), 6)
        0.3
    """

    low: float
    high: float

    def __init__(self, low: float | None = None, high: float | None = None) -> None:
        low = -inf if low is None else validate_number(low, "The low bound of a range", -inf, inf, "[)")
        high = inf if high is None else validate_number(high, "The high bound of a range", -inf, inf, "(]")
        if low > high:
            raise EvidenceError(f"A range needs low <= high, but got low={low:g} and high={high:g}.")
        vars(self).update(low=low, high=high)

    def _get_arguments(self) -> dict[str, Any]:
        return {"low": self.low, "high": self.high}

    def __hash__(self) -> int:
        return hash((self.low, self.high))

    def __repr__(self) -> str:
        bounds = ["None" if abs(bound) == inf else format_edge(bound) for bound in (self.low, self.high)]
        return f"Range({', '.join(bounds)})"

    def _compute_state_weights(self, variable: str, states: Sequence[str], edges: Sequence[float]) -> Array:
        """Return the fraction of each state of a discrete variable that lies in the range."""
        if edges:
            weights = self._compute_bin_weights(variable, states, edges)
        elif (parsed := parse_typed_states(states, "float")) is not None:
            numbers = np.array(parsed)
            weights = ((self.low <= numbers) & (numbers <= self.high)).astype(float)
        else:
            raise EvidenceError(
                f"{self!r} needs a numeric variable, but the states of {variable!r} are "
                f"{format_names(states)}. Use a set of states."
            )
        if not weights.any():
            raise EvidenceError(
                f"No state of {variable!r} is in {self!r}. Its states are {format_names(states)}."
            )
        return weights

    def _compute_bin_weights(self, variable: str, states: Sequence[str], edges: Sequence[float]) -> Array:
        weights = np.zeros(len(states))
        if self.low == self.high:
            if (point_index := find_bin_index(states, edges, self.low)) is not None:
                weights[point_index] = 1
            return weights
        edges = include_outer_edges(states, edges)
        lows, highs = np.minimum(edges[:-1], edges[1:]), np.maximum(edges[:-1], edges[1:])
        # An edge may be the float just below a bound, so a sliver of that width is no overlap.
        overlaps = np.nextafter(np.minimum(highs, self.high), -inf) > np.maximum(lows, self.low)
        is_cut = overlaps & ((np.nextafter(lows, inf) < self.low) | (self.high < highs))
        weights[overlaps] = 1
        for index in np.flatnonzero(is_cut).tolist():
            if (atom := parse_atom(states[index], lows[index], highs[index])) is not None:
                weights[index] = self.low <= atom <= self.high
                continue
            low, high = lows[index], highs[index]
            if high - low < inf:
                weights[index] = (min(high, self.high) - max(low, self.low)) / (high - low)
            elif overlaps.sum() > 1:  # within one bin, a range means that bin, as a number does
                raise EvidenceError(
                    f"{self!r} covers an unknown fraction of the unbounded bin {states[index]!r} of "
                    f"{variable!r}. Move that bound to the bin's edge, or remove it."
                )
        return weights


def parse_atom(label: str, low: float, high: float) -> float | None:
    """Return the only value of a bin, if its label is the number at its center, as `discretize` writes it."""
    numbers: Any = parse_typed_states([label], "float")
    is_narrow = high - low <= max(1, 1e-9 * abs(high))
    return numbers[0] if numbers and is_narrow and isclose(numbers[0], (low + high) / 2) else None
