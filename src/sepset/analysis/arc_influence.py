"""The strength of each parent's influence on its child.

The *strength* of an arc compares the pairs of rows in the child's CPT that differ only in that parent's
state. Their distance is Euclidean, divided by sqrt(2) so that it lies in [0, 1]; for a binary child it is the
change in either probability. The strength is the root mean square distance, with each parent's states
weighted by its marginal. For a noisy gate the mean factorizes over the causes, so it is exact without
expanding the CPT.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from sepset._utils import text
from sepset._utils.array_types import Array
from sepset._utils.error_advice import RAISE_MEMORY_LIMIT_ADVICE, replace_advice
from sepset.analysis.evidence_context import validate_network
from sepset.errors import TooLarge
from sepset.model import Node
from sepset.model.cpds.k_out_of_n import KOutOfN
from sepset.model.cpds.noisy import NoisyGate
from sepset.network import Network
from sepset.progress import iterate_with_progress
from sepset.results.record_list import RecordList


class ArcInfluence(NamedTuple):
    """The strength of one arc: an item of `ArcInfluences`.

    Attributes:
        parent: The tail of the arc.
        child: The head of the arc.
        strength: From 0, if the child's CPT does not depend on the parent, to 1, if each parent state
            determines a different child state.

    Example:
        >>> arc = ss.arc_influences(ss.example("student"))[0]
        >>> arc.parent, arc.child, round(arc.strength, 2)
        ('Intelligence', 'SAT', 0.75)
    """

    parent: str
    child: str
    strength: float


class ArcInfluences(RecordList[ArcInfluence]):
    """The result of `arc_influences`: an `ArcInfluence` for each arc, strongest first.

    Attributes:
        note: Why the list is empty, if it is.

    Example:
        >>> len(ss.arc_influences(ss.example("student")))
        4
    """

    _record_type, _records_key = ArcInfluence, "arcs"
    _headings, _right_aligned_columns = ("parent", "child", "strength", ""), (2,)

    def _format_cells(self, item: ArcInfluence) -> Sequence[str]:
        return item.parent, item.child, f"{item.strength:.4f}", text.draw_bar(item.strength)


def arc_influences(
    net: Network, *, weighted: bool = True, memory_limit: float | None = None
) -> ArcInfluences:
    """Measure how much each arc's parent changes the distribution of its child, from 0 to 1.

    This uses only the CPTs. For the support that data gives to an arc, see `bootstrap`.

    Args:
        net: The network.
        weighted: Whether to weight each parent's states by its marginal. If false, the weights are uniform
            and no inference is needed.
        memory_limit: The maximum working memory, in bytes.

    Returns:
        The arcs, strongest first.

    Raises:
        TooLarge: If `weighted` is true and the marginals need more memory than the limit.

    Example:
        >>> [(arc.parent, arc.child) for arc in ss.arc_influences(ss.example("student"))[:2]]
        [('Intelligence', 'SAT'), ('Grade', 'Letter')]
    """
    weights = _compute_parent_weights(validate_network(net), weighted, memory_limit)
    # P(two independent draws differ). The form 1 - sum(p^2) would lose a rare state to cancellation.
    impurities = {name: 2 * float(row[1:] @ row.cumsum()[:-1]) for name, row in weights.items()}
    items = []
    for node in iterate_with_progress("Measuring arcs", [node for node in net.nodes if node.parents]):
        parent_weights = [weights[parent] for parent in node.parents]
        if isinstance(node.gate, NoisyGate):
            rows = node.gate._get_levels(node.states, net._get_parent_states(node)).rows
            variances = _compute_gate_variances(rows, parent_weights).tolist()
        elif isinstance(node.gate, KOutOfN):
            masks = node.gate._list_active_masks(net._get_parent_states(node))
            variances = _iterate_k_out_of_n_variances(node.gate.k, masks, parent_weights)
        else:
            variances = _iterate_table_variances(node, parent_weights)
        for parent, variance in zip(node.parents, variances, strict=True):
            mean_square = variance / impurities[parent] if impurities[parent] else 0.0
            items.append(ArcInfluence(parent, node.name, min(max(mean_square, 0.0), 1.0) ** 0.5))
    items.sort(key=lambda item: -round(item.strength, 12))
    return ArcInfluences(items, "" if items else "The network has no arcs.")


def _compute_parent_weights(net: Network, weighted: bool, memory_limit: float | None) -> Mapping[str, Array]:
    parents = list(dict.fromkeys(parent for node in net.nodes for parent in node.parents))
    if not (weighted and parents):
        return {name: np.full(len(net[name].states), 1 / len(net[name].states)) for name in parents}
    try:
        marginals = net.marginals(variables=parents, memory_limit=memory_limit)
    except TooLarge as error:
        advice = "With weighted=False (--unweighted), no inference is needed."
        raise replace_advice(error, f"{RAISE_MEMORY_LIMIT_ADVICE} {advice}") from None
    return {name: marginal.to_numpy() for name, marginal in marginals.items()}


def _iterate_table_variances(node: Node, parent_weights: Sequence[Array]) -> Iterator[float]:
    """Yield, for each parent, the mean squared distance of the CPT rows from their mean over its states."""
    for axis, weights in enumerate(parent_weights):
        rows = np.moveaxis(node.table, axis, 0).reshape(len(weights), -1, len(node.states))
        others = [*parent_weights[:axis], *parent_weights[axis + 1 :]]
        context_weights = reduce(np.multiply.outer, others, np.ones(())).ravel()
        deviations = rows - rows[weights.argmax()]  # so that equal rows give exactly 0
        deviations -= np.tensordot(weights, deviations, 1)
        yield float(weights @ np.square(deviations).sum(axis=-1) @ context_weights)


def _iterate_k_out_of_n_variances(
    k: int, active_masks: Sequence[Array], parent_weights: Sequence[Array]
) -> Iterator[float]:
    """Compute `_iterate_table_variances` for `KOutOfN`. A parent matters if k - 1 others are active."""
    probabilities = [
        (weights[~mask].sum(), weights[mask].sum())
        for mask, weights in zip(active_masks, parent_weights, strict=True)
    ]
    prefixes, suffixes = (  # distributions of the number of active parents, below k
        list(accumulate(order, lambda counts, pair: np.convolve(counts, pair)[:k], initial=np.eye(1, k)[0]))
        if k
        else [np.empty(0)] * (len(order) + 1)
        for order in (probabilities, probabilities[::-1])
    )
    for index, (inactive, active) in enumerate(probabilities):
        yield float(2 * inactive * active * prefixes[index] @ suffixes[-2 - index][::-1])


def _compute_gate_variances(rows: Array, parent_weights: Sequence[Array]) -> Array:
    """Compute `_iterate_table_variances` for a gate. `rows` has the leak, then each state of each parent.

    P(level <= k) is a product C_k G_k, of the cumulative probability for this cause and that for all other
    sources. A CPT entry is C_k G_k - C_(k-1) G_(k-1), so its variance needs only the second moments of each
    factor: of each level with itself, and with the adjacent level.
    """
    row_weights = np.concatenate([[1.0], *parent_weights])[:, None]
    row_counts, level_count = np.array([1, *map(len, parent_weights)]), rows.shape[1]
    starts = row_counts.cumsum() - row_counts
    cumulative = rows.cumsum(axis=1)
    cumulative[:, -1] = 1

    def compute_means(values: Array) -> Array:
        return np.add.reduceat(row_weights * values, starts)

    def compute_second_moments(values: Array) -> Array:
        return compute_means(np.hstack([values * values, values[:, 1:] * values[:, :-1]]))

    modes = starts + np.array([0, *(weights.argmax() for weights in parent_weights)])
    deviations = cumulative - np.repeat(cumulative[modes], row_counts, axis=0)
    deviations -= np.repeat(compute_means(deviations), row_counts, axis=0)
    moments = compute_second_moments(cumulative)
    prefix_products = moments[:-1].cumprod(axis=0)
    suffix_products = np.vstack([np.ones(2 * level_count - 1), moments[:1:-1]]).cumprod(axis=0)[::-1]
    coefficients = np.repeat([2.0, -2.0], [level_count, level_count - 1])
    terms = compute_second_moments(deviations)[1:] * prefix_products * suffix_products
    return np.asarray(terms @ coefficients)
