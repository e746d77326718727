"""Discretization of a numeric column by quantiles, equal widths or MDL (Fayyad and Irani, 1993).

Every method reads a histogram: `counts[value, class]`, the weight of each distinct value in increasing order.
Unsupervised methods have one class. An edge is the inclusive upper bound of a bin, and is rounded to a short
decimal.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import log
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from sepset._utils.array_types import FloatArray
from sepset._utils.validation import validate_choice, validate_integer
from sepset.errors import DataError
from sepset.model.bins import validate_edges
from sepset.tables.datasets import MAX_BYTE_STATE_COUNT

BinEdges = tuple[float, ...]
type BinningMethod = Literal["quantile", "tails", "width", "mdl"]
type BinRule = Binning | BinningMethod | int | Sequence[float]

_DEFAULT_BIN_COUNT, _DEFAULT_TAILS_BIN_COUNT = 4, 5
_MAX_EVEN_RATIO = 1.3  # quantile bins are uneven if the largest exceeds the mean by more than this factor
_ROUNDING_TOLERANCE = 1e-3  # the fraction of a bin's weight, or of its width, that rounding an edge may move


@dataclass(frozen=True)
class Binning:
    """A rule that discretizes a numeric column, for the option `bins`.

    Args:
        method: "quantile" gives bins of equal weight, and a very frequent value a bin by itself. "tails"
            does the same, but with less weight in the outer bins. "width" gives equal ranges. "mdl" gives the
            cuts that are most informative about `target`, by Fayyad and Irani's minimum description length
            criterion.
        count: The number of bins, which ties can lower; 4 by default, or 5 for "tails". For "mdl" it is an
            upper limit.
        target: The column that supervises "mdl". The default is the target of the call, if it has one.

    Raises:
        DataError: If `method` is unknown, or `count` is not an integer from 2 to 255.

    Example:
        >>> frame = pd.DataFrame({"Age": [20, 30, 45, 60]})
        >>> ss.fit(ss.Dag([], ["Age"]), frame, bins={"Age": ss.Binning("width", 2)})["Age"].states
        ('<=40', '>40')
    """

    method: BinningMethod = "quantile"
    count: int | None = None
    target: str | None = None

    def __post_init__(self) -> None:
        validate_choice(self.method, "binning method", get_args(BinningMethod.__value__), DataError)
        if self.count is not None and _validate_bin_count(self.count) > MAX_BYTE_STATE_COUNT:
            raise DataError(f"A column can have at most {MAX_BYTE_STATE_COUNT} bins, but got {self.count}.")


class BinningResult(NamedTuple):
    """The `edges` of a column's bins, and whether ties kept quantile bins from having equal weights."""

    edges: BinEdges
    is_uneven: bool = False


def _validate_bin_count(count: object) -> int:
    return validate_integer(count, "The number of bins", 2, error_type=DataError)


def parse_bin_rule(rule: object, target: str | None) -> Binning | BinEdges | None:
    """Return a value of the option `bins` as a `Binning`, as fixed edges, or as None for no binning."""
    if isinstance(rule, bool):
        return Binning() if rule else None
    if isinstance(rule, str):
        rule = Binning(rule)  # type: ignore[arg-type]
    elif isinstance(rule, Iterable):
        edges = validate_edges(rule, "bins")
        if not 0 < len(edges) < MAX_BYTE_STATE_COUNT:
            raise DataError(f"bins needs from 1 to {MAX_BYTE_STATE_COUNT - 1} edges, but got {len(edges)}.")
        return edges
    if not isinstance(rule, Binning):
        return Binning(count=_validate_bin_count(rule))
    if rule.method != "mdl" or rule.target is not None:
        return rule
    if target is None:
        raise DataError('MDL bins need a column to supervise them: pass bins=Binning("mdl", target=NAME).')
    return Binning("mdl", rule.count, target)


def get_supervisor(rule: Binning | BinEdges) -> str | None:
    """Return the name of the class column if `rule` is supervised."""
    return rule.target if isinstance(rule, Binning) and rule.method == "mdl" else None


def find_bin_edges(rule: Binning, values: FloatArray, counts: FloatArray) -> BinningResult:
    """Return at least one edge for the histogram `counts` of finite, increasing `values`."""
    has_weight = counts.any(axis=1)
    if has_weight.sum() < 2:  # possible in a training fold; every edge is then equally good
        return BinningResult((float(values[has_weight.argmax()]),), rule.method == "quantile")
    values, counts = values[has_weight], counts[has_weight]
    bin_count = rule.count or _DEFAULT_BIN_COUNT
    if rule.method == "quantile":
        return _find_quantile_edges(values, counts.sum(axis=1), bin_count)
    if rule.method == "tails":
        weights = _emphasize_tails(counts.sum(axis=1))
        return BinningResult(
            _find_quantile_edges(values, weights, rule.count or _DEFAULT_TAILS_BIN_COUNT).edges
        )
    if rule.method == "width":
        width = values[-1] / bin_count - values[0] / bin_count
        margin = width * _ROUNDING_TOLERANCE
        exact_edges = values[0] + width * np.arange(1, bin_count)
        edges = [_round_edge(edge, edge - margin, edge + margin) for edge in exact_edges]
    else:
        splits = _iterate_mdl_splits(counts, rule.count or MAX_BYTE_STATE_COUNT)
        gaps = [(values[split.cut - 1], values[split.cut]) for split in splits if split.is_accepted]
        edges = [
            _round_edge(low / 2 + high / 2, 0.75 * low + high / 4, low / 4 + 0.75 * high)
            for low, high in gaps
        ]
    return BinningResult(tuple(sorted(set(edges))))


def compute_bin_means(edges: BinEdges, weights: FloatArray, sums: FloatArray) -> tuple[float, ...]:
    """Return each bin's mean, or () if a sum overflowed. An empty bin gets its midpoint, or its only edge.

    The means are rounded, so that they do not depend on the order of the sums.
    """
    bounds = np.array(edges if len(edges) > len(weights) else [edges[0], *edges, edges[-1]])
    means = np.divide(sums, weights, out=bounds[:-1] / 2 + bounds[1:] / 2, where=weights > 0)
    return tuple(float(f"{mean:.12g}") for mean in means) if np.isfinite(means).all() else ()


def find_bins_to_refine(
    rule: Binning, counts: FloatArray, has_several_values: NDArray[np.bool_]
) -> NDArray[np.intp]:
    """Return the bins of a coarse histogram that hold several values and on which an edge may depend."""
    affects_edge = np.zeros(len(counts), np.bool_)
    if rule.method == "width" or len(counts) < 2:
        affects_edge[[0, -1]] = True
    elif rule.method == "quantile":
        indices = _find_quantile_indices(counts.sum(axis=1), rule.count or _DEFAULT_BIN_COUNT)
        affects_edge[[*indices.ravel(), -1]] = True
    elif rule.method == "tails":
        indices = _find_quantile_indices(
            _emphasize_tails(counts.sum(axis=1)), rule.count or _DEFAULT_TAILS_BIN_COUNT
        )
        affects_edge[[*indices.ravel(), -1]] = True
    else:
        for start, end, cut, _ in _iterate_mdl_splits(counts, rule.count or MAX_BYTE_STATE_COUNT):
            affects_edge[start:end] |= _can_contain_better_cut(counts[start:end])
            affects_edge[cut - 1 : min(cut + 1, end)] = True
    return np.flatnonzero(affects_edge & has_several_values)


def _round_edge(exact: float, low: float, high: float) -> float:
    """Return a number in [`low`, `high`) with few significant digits, near `exact` or the midpoint."""
    for digit_count in range(1, 17):
        for candidate in exact, low / 2 + high / 2:
            if low <= (rounded := float(f"{candidate:.{digit_count}g}")) < high:
                return rounded
    return float(exact)


def _emphasize_tails(weights: FloatArray) -> FloatArray:
    """Return weights whose quantile p is the quantile sin²(πp/2) of `weights`.

    Five bins then hold 10%, 25%, 31%, 25% and 10%. That is close to the grouping that loses least of a
    normal variable's variance (Cox, 1957).
    """
    cumulative = weights.cumsum()
    emphasized: FloatArray = np.diff(np.arcsin(np.sqrt(cumulative / cumulative[-1])), prepend=0)
    return emphasized


def _find_quantile_edges(values: FloatArray, weights: FloatArray, bin_count: int) -> BinningResult:
    indices = _find_quantile_indices(weights, bin_count)
    edges = {_round_edge(values[top], values[low], values[high]) for top, low, high in indices}
    bin_weights = np.add.reduceat(weights, np.append(0, indices[:, 0] + 1))
    is_uneven = bin_weights.max() > _MAX_EVEN_RATIO * bin_weights.mean()
    return BinningResult(tuple(sorted(edges)), bool(is_uneven))


def _find_quantile_indices(weights: FloatArray, bin_count: int) -> NDArray[np.intp]:
    """Return three value indices per edge: the top of its bin, and the bounds within which it may be rounded.

    A value that spans more than one quantile gets a bin by itself. The values on either side of it divide the
    other bins in proportion to their weights.
    """
    last = len(weights) - 1
    if bin_count < 2 or last < 1:
        return np.empty((0, 3), np.intp)
    cdf = weights.cumsum() / weights.sum()
    tops = np.searchsorted(cdf, np.arange(1, bin_count) / bin_count - 1e-12).clip(max=last)
    if bin_count == 2:
        tops = tops.clip(max=last - 1)
    repeated = tops[tops == np.append(tops[1:], last)]
    if not len(repeated):
        margin = _ROUNDING_TOLERANCE / bin_count
        lows = np.searchsorted(cdf, cdf[tops] - margin)
        highs = np.searchsorted(cdf, cdf[tops] + margin, side="right").clip(max=last)
        return np.stack([tops, lows, highs], axis=1)

    tied = int(repeated[0])
    below, above = weights[:tied], weights[tied + 1 :]
    bins_below = round((bin_count - 1) * below.sum() / (below.sum() + above.sum()))
    if 0 < tied < last:
        bins_below = min(max(bins_below, 1), bin_count - 2)
    borders = [(top, top, top + 1) for top in (tied - 1, tied) if 0 <= top < last]
    return np.concatenate(
        [
            _find_quantile_indices(below, bins_below),
            np.array(borders, np.intp),
            _find_quantile_indices(above, bin_count - 1 - bins_below) + tied + 1,
        ]
    )


class _MdlSplit(NamedTuple):
    """The values `start:end`, whose minimum-entropy cut lies just below the value at index `cut`."""

    start: int
    end: int
    cut: int
    is_accepted: bool


def _iterate_mdl_splits(counts: FloatArray, max_bins: int) -> Iterator[_MdlSplit]:
    """Split breadth first. The first cut is accepted even if it fails the criterion, to give two bins."""
    queue, cut_count = [(0, len(counts))], 0
    while queue and cut_count < max_bins - 1:
        start, end = queue.pop(0)
        if end - start < 2:
            yield _MdlSplit(start, end, start + 1, False)
            continue
        offset, meets_criterion = _find_best_cut(counts[start:end])
        split = _MdlSplit(start, end, start + offset, meets_criterion or not cut_count)
        yield split
        cut_count += split.is_accepted
        if meets_criterion:
            queue += [(start, split.cut), (split.cut, end)]


def _find_best_cut(counts: FloatArray) -> tuple[int, bool]:
    """Return the number of values below the minimum-entropy cut, and whether it meets the MDL criterion."""
    cumulative = counts.cumsum(axis=0)
    total, below = cumulative[-1], cumulative[:-1]
    best = int((_compute_total_entropy(below) + _compute_total_entropy(total - below)).argmin())
    subsets = np.stack([total, below[best], total - below[best]])
    entropies, sizes = _compute_total_entropy(subsets), subsets.sum(axis=1)
    class_counts = np.count_nonzero(subsets, axis=1)
    terms = class_counts * entropies / np.maximum(sizes, 1e-300)
    cost = log(max(sizes[0] - 1, 1)) + log(3 ** int(class_counts[0]) - 2) - terms[0] + terms[1:].sum()
    return best + 1, bool(entropies[0] - entropies[1:].sum() > cost)


def _can_contain_better_cut(counts: FloatArray) -> NDArray[np.bool_]:
    """Return, per coarse bin, whether a cut inside it could have lower entropy than any cut between bins."""
    cumulative = counts.cumsum(axis=0)
    before, after = cumulative - counts, cumulative[-1] - cumulative
    best = (_compute_total_entropy(cumulative) + _compute_total_entropy(after))[:-1].min(initial=np.inf)
    # The entropy is a convex function of the weight below the cut, bounded below by its tangent, minus one
    # convex function per class, which is largest when all of the bin's weight of that class is on one side.
    halves = counts.sum(axis=1) / 2
    lower_weight, upper_weight = before.sum(axis=1) + halves, after.sum(axis=1) + halves
    slope = np.log(lower_weight / upper_weight)
    tangent = _compute_x_log_x(lower_weight) + _compute_x_log_x(upper_weight) - slope * halves
    all_above = -_compute_x_log_x(before) - _compute_x_log_x(after + counts)
    all_below = slope[:, None] * counts - _compute_x_log_x(before + counts) - _compute_x_log_x(after)
    lower_bound: FloatArray = np.maximum(
        tangent + np.minimum(all_above, all_below).sum(axis=1),
        _compute_total_entropy(before) + _compute_total_entropy(after),
    )
    return lower_bound < float(best) * (1 + 1e-13)


def _compute_x_log_x(counts: FloatArray) -> FloatArray:
    products: FloatArray = counts * np.log(np.maximum(counts, 1e-300))
    return products


def _compute_total_entropy(counts: FloatArray) -> FloatArray:
    """Return the class entropy of each row of `counts` in nats, multiplied by the row's total."""
    totals = counts.sum(axis=1, keepdims=True)
    ratios = np.divide(totals, counts, out=np.ones_like(counts), where=counts > 0)
    entropies: FloatArray = (counts * np.log(ratios)).sum(axis=1)
    return entropies
