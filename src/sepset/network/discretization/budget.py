"""The number of bins that each variable can have, so that the tables and exact inference stay small."""

import heapq
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from sepset._utils.array_types import Array
from sepset.errors import TooLarge, format_names

MIN_BINS = 8
_MAX_TABLE_ENTRIES = 2**22  # in all tables, unless a network needs more for `_USEFUL_BINS`
_MAX_CLIQUE_ENTRIES = 2**28  # likewise, in all cliques
_USEFUL_BINS = 24
_MAX_EXCESS = 8  # the factor by which a network may exceed those limits
_LEAF_FACTOR = 3.0  # a variable without children is in one table only, so its bins cost less


def allocate_bins(
    families: Mapping[str, Sequence[str]], cardinalities: Mapping[str, int], max_bins: int
) -> dict[str, int]:
    """Return the number of bins of each variable that has no entry in `cardinalities`.

    Args:
        families: The parents of each variable.
        cardinalities: The number of states of each variable for which that is fixed.
        max_bins: The maximum for any variable.

    Raises:
        TooLarge: If `MIN_BINS` each are too many.
    """
    indices = {name: index for index, name in enumerate(families)}
    is_free = np.array([name not in cardinalities for name in families])
    has_children = {parent for parents in families.values() for parent in parents}
    log_fixed = np.log([cardinalities.get(name, 1) for name in families])
    tables = [[name, *parents] for name, parents in families.items()]
    cliques = _find_cliques(tables)
    scopes = [scope for scope in [*tables, *cliques] if not all(name in cardinalities for name in scope)]
    table_count = sum(not all(name in cardinalities for name in scope) for scope in tables)
    scope_indices = np.arange(len(scopes)).repeat(list(map(len, scopes)))
    members = np.array([indices[name] for scope in scopes for name in scope], int)
    limits = np.where(np.arange(len(scopes)) < table_count, _MAX_TABLE_ENTRIES, _MAX_CLIQUE_ENTRIES)
    free_counts = np.bincount(scope_indices, is_free[members])

    def compute_load(log_bins: Array) -> Array:
        """Return the size of each scope as a fraction of its limit."""
        log_sizes = np.bincount(scope_indices, np.where(is_free, log_bins, log_fixed)[members])
        return np.asarray(np.exp(log_sizes.clip(max=600)) / limits)

    min_bins = min(MIN_BINS, max_bins)
    if (loads := compute_load(np.full(len(families), np.log(min_bins)))).sum() > _MAX_EXCESS:
        scope = scopes[loads.argmax()]
        raise TooLarge(
            f"The network is too large or too densely connected to discretize. With {min_bins} bins for "
            f"each variable, inference needs about {loads @ limits:.1g} table entries, the most for the "
            f"{len(scope)} variables {format_names(sorted(scope))}. Query the original network instead.",
            8.0 * float(loads @ limits),
            8.0 * _MAX_EXCESS * _MAX_CLIQUE_ENTRIES,
        )
    # Every scope gets the same share of its limit, which is lowered until the total fits.
    bonus = np.log(
        [1 if name in has_children or name in cardinalities else _LEAF_FACTOR for name in families]
    )
    log_limits = np.log(limits) - np.bincount(scope_indices, (log_fixed + bonus)[members])
    for log_share in np.arange(np.log(_MAX_EXCESS), -60, -0.1):
        log_bins = np.full(len(families), np.inf)
        np.minimum.at(log_bins, members, ((log_limits + log_share) / free_counts)[scope_indices])
        log_bins = (log_bins + bonus).clip(np.log(min_bins), np.log(max_bins))
        is_coarse = log_bins[is_free].min(initial=np.inf) < np.log(min(_USEFUL_BINS, max_bins))
        if compute_load(log_bins).sum() <= (_MAX_EXCESS if is_coarse else 1.1):
            break
    return {name: round(np.exp(log_bins[index])) for name, index in indices.items() if is_free[index]}


def _find_cliques(scopes: Sequence[Collection[str]]) -> list[list[str]]:
    """Return the cliques of a min-fill elimination of the graph that joins the members of each scope."""
    neighbors: dict[str, set[str]] = {name: set() for scope in scopes for name in scope}
    for scope in scopes:
        for name in scope:
            neighbors[name].update(other for other in scope if other != name)

    def compute_cost(name: str) -> tuple[int, int, str]:
        adjacent = neighbors[name]
        if len(adjacent) > 40:  # too large a clique, whatever its fill
            return len(adjacent) ** 2, len(adjacent), name
        return sum(len(adjacent - neighbors[other]) - 1 for other in adjacent), len(adjacent), name

    costs = {name: compute_cost(name) for name in neighbors}
    heap, cliques = sorted(costs.values()), []
    while heap:
        cost = heapq.heappop(heap)
        if costs.get(name := cost[-1]) != cost:
            continue
        del costs[name]
        adjacent = neighbors.pop(name)
        cliques.append([name, *sorted(adjacent)])
        for other in adjacent:
            neighbors[other] |= adjacent - {other}
            neighbors[other].remove(name)
        for other in adjacent:
            costs[other] = compute_cost(other)
            heapq.heappush(heap, costs[other])
    return cliques
