"""Bins: states that represent intervals of a numeric variable.

Each edge is the maximum of one bin. A bin that excludes its upper bound, such as `[18, 65)`, has the
float just below that bound as its edge. The first and last bins are open-ended, unless their labels are
intervals with finite bounds.

A node may instead list every edge, one more than its states. Those may ascend or descend, and each bin then
excludes its lower edge and includes its upper edge.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from math import inf, isfinite, nextafter
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.errors import ModelError

_BOUND_PATTERN = r"\s*([-+]?(?:inf|(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?))\s*"
_INTERVAL_PATTERN = rf"([(\[]){_BOUND_PATTERN},{_BOUND_PATTERN}([)\]])"
_BOUND_TOLERANCE = 5e-4  # `pandas.qcut` rounds the minimum and maximum of its input to 3 decimals


class BinInterval(NamedTuple):
    """A range of numbers, with whether each bound belongs to it."""

    low: float
    high: float
    includes_low: bool
    includes_high: bool


def parse_interval(label: str) -> BinInterval | None:
    """Parse a label such as `(18, 65]` or `[0.5, inf)`. Return None for any other string."""
    if not (match := re.fullmatch(_INTERVAL_PATTERN, label, re.ASCII)):
        return None
    return BinInterval(float(match[2]), float(match[3]), match[1] == "[", match[4] == "]")


def make_edge(upper_bound: float, *, inclusive: bool) -> float:
    """Return the edge of a bin that includes `upper_bound`, or that ends just below it."""
    return float(upper_bound) if inclusive else nextafter(upper_bound, -inf)


def infer_edges(labels: Sequence[str]) -> tuple[float, ...]:
    """Return the edges of `labels` that are adjacent intervals in ascending order, or else `()`."""
    intervals = [interval for label in labels if (interval := parse_interval(label))]
    if len(intervals) < len(labels) or not all(
        lower.low < lower.high == upper.low < upper.high and lower.includes_high != upper.includes_low
        for lower, upper in pairwise(intervals)
    ):
        return ()
    return tuple([make_edge(interval.high, inclusive=interval.includes_high) for interval in intervals[:-1]])


def get_outer_bounds(labels: Sequence[str]) -> tuple[float, float]:
    """Return the minimum number of the first bin and the maximum number of the last bin."""
    minimum, maximum = -inf, inf
    if (first := parse_interval(labels[0])) and isfinite(first.low):
        minimum = (
            first.low - _get_tolerance(first.low, first) if first.includes_low else nextafter(first.low, inf)
        )
    if (last := parse_interval(labels[-1])) and isfinite(last.high):
        maximum = (
            last.high + _get_tolerance(last.high, last) if last.includes_high else nextafter(last.high, -inf)
        )
    return minimum, maximum


def include_outer_edges(labels: Sequence[str], edges: Sequence[float]) -> Sequence[float]:
    """Return one more edge than there are bins: `edges`, between the outer bounds if it lacks them."""
    if len(edges) > len(labels):
        return edges
    minimum, maximum = get_outer_bounds(labels)
    return minimum, *edges, maximum


def find_bin_index(labels: Sequence[str], edges: Sequence[float], number: float) -> int | None:
    """Return the index of the bin that contains `number`, or None if it is outside the outer bounds."""
    if len(edges) > len(labels):
        index = int(find_bin_indices(labels, edges, np.array([number]))[0])
        return None if index < 0 else index
    index = bisect_left(edges, number)
    if 0 < index < len(edges):
        return index
    minimum, maximum = get_outer_bounds(labels)
    return index if minimum <= number <= maximum else None


def find_bin_indices(
    labels: Sequence[str], edges: Sequence[float], numbers: NDArray[np.float64]
) -> NDArray[np.intp]:
    """Apply `find_bin_index` to each of `numbers`, with -1 in place of None."""
    if len(edges) < len(labels):
        indices = np.searchsorted(edges, numbers)
        minimum, maximum = get_outer_bounds(labels)
        indices[(numbers < minimum) | (numbers > maximum)] = -1
        return indices
    is_descending = edges[0] > edges[-1]
    indices = np.searchsorted(edges[::-1] if is_descending else edges, numbers) - 1
    if is_descending:
        indices = len(labels) - 1 - indices
    indices[indices == len(labels)] = -1
    return indices


def _get_tolerance(bound: float, interval: BinInterval) -> float:
    """Return the possible rounding error in a `bound` of `interval`."""
    is_exact = interval.low.is_integer() and interval.high.is_integer()
    return 0.0 if is_exact else _BOUND_TOLERANCE * min(1.0, 10 * abs(bound))


def validate_edges(values: object, context: str) -> tuple[float, ...]:
    """Return `values` as finite, strictly ascending bin edges, or raise `ModelError`."""
    items = list(values) if isinstance(values, Iterable) and not isinstance(values, str | Mapping) else [None]
    try:
        edges = tuple([float(edge) for edge in items if isinstance(edge, Real) and isfinite(edge)])
    except OverflowError:
        edges = ()
    if len(edges) < len(items) or any(low >= high for low, high in pairwise(edges)):
        raise ModelError(
            f"{context}: the edges of the bins must be finite numbers in rising order, but got {values!r}. "
            "The outer bins are open-ended, so give the inner edges only."
        )
    return edges


def make_bin_labels(edges: Sequence[float]) -> tuple[str, ...]:
    """Return one label for each bin, such as `<=18`, `(18, 65]` and `>65`."""
    bounds = [format_edge(edge) for edge in edges]
    return (f"<={bounds[0]}", *(f"({low}, {high}]" for low, high in pairwise(bounds)), f">{bounds[-1]}")


def format_edge(number: float) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")  # adding zero turns -0.0 into 0.0
