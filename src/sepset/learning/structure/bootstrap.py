"""Arc confidence by the bootstrap (Friedman, Goldszmidt and Wyner, 1999), and model averaging."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from operator import attrgetter
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from sepset._utils import text
from sepset._utils.lazy_imports import pd
from sepset._utils.notebook_display import NotebookDisplayable
from sepset._utils.validation import validate_integer, validate_number
from sepset.errors import DataError
from sepset.graph import Dag
from sepset.graph.names import Arc, validate_known_names
from sepset.graph.traversal import find_reachable
from sepset.learning.learners import (
    check_sample_size_is_used,
    find_network_graph,
    list_binned_columns,
    prepare_search,
    warn_about_dataset,
)
from sepset.learning.options import (
    Options,
    SearchOptions,
    get_seed,
    keep_numbers_by_default,
    validate_options,
)
from sepset.learning.preprocessing.dataset import Dataset, map_over_dataset
from sepset.learning.structure.constraints import Constraints
from sepset.learning.structure.search import StructureSearchResult, estimate_search_bytes
from sepset.tables.datasets import (
    EncodedDataset,
    EncodedTable,
    allocate_row_array,
    is_small_dataset,
    split_by_partition,
)

_ROWS_PER_DRAW = 2**22
_MAX_DISPLAYED_ARCS = 40
_MIN_CLEAR_DIRECTION = 0.6  # a lower `direction` is close to chance
_MIN_SETTLED_DIRECTION = 0.75  # halfway between no preference and unanimity


@dataclass(frozen=True)
class ArcStrength:
    """The bootstrap support for one arc.

    Attributes:
        parent: The tail of the arc.
        child: The head of the arc.
        strength: The fraction of the resamples in whose graph the two variables are adjacent.
        direction: The fraction of those with the arc from `parent` to `child`. An arc that could point either
            way counts as half, so 0.5 means that the data does not determine the direction.

    Example:
        >>> data = ss.example("student").sample(3000, seed=0)
        >>> ss.bootstrap(data, 3)["Grade", "Letter"]
        ArcStrength(parent='Grade', child='Letter', strength=1.0, direction=1.0)
    """

    parent: str
    child: str
    strength: float
    direction: float


@dataclass(frozen=True, repr=False)
class ArcStrengths(NotebookDisplayable):
    """The bootstrap support for each pair of variables. `strengths[parent, child]` gives its `ArcStrength`.

    Attributes:
        variables: The names of the variables.
        arcs: Each pair that is adjacent in any resample, strongest first, in its more frequent direction.
        resamples: The number of resamples.
        binned: The numeric columns that were binned.

    Example:
        >>> strengths = ss.bootstrap(ss.example("student").sample(3000, seed=0), 3)
        >>> strengths["Intelligence", "SAT"].direction
        0.5
    """

    variables: tuple[str, ...]
    arcs: tuple[ArcStrength, ...]
    resamples: int
    binned: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[ArcStrength]:
        return iter(self.arcs)

    def __len__(self) -> int:
        return len(self.arcs)

    def __getitem__(self, pair: Arc) -> ArcStrength:
        parent, child = pair
        validate_known_names(pair, self.variables)
        for arc in self.arcs:
            if (arc.parent, arc.child) == (parent, child):
                return arc
            if (arc.child, arc.parent) == (parent, child):
                return ArcStrength(parent, child, arc.strength, 1 - arc.direction)
        return ArcStrength(parent, child, 0.0, 0.5)

    def averaged(self, threshold: float = 0.5) -> Dag:
        """Build the graph of the strong arcs. Pass it to `fit` for the averaged network.

        Arcs are added by descending `direction`. One that would create a cycle is reversed, or omitted if no
        resample supports the reverse. One without a clear direction is directed to avoid a new v-structure.

        Args:
            threshold: The minimum `strength` of an arc.

        Returns:
            The graph. Its `unsettled` arcs are those with a `direction` below 0.75.

        Raises:
            DataError: If `threshold` is not above 0 and at most 1.

        Example:
            >>> student = ss.example("student")
            >>> ss.bootstrap(student.sample(3000, seed=0), 3).averaged().is_equivalent(student.dag)
            True
        """
        validate_number(threshold, "threshold", 0, 1, "(]", DataError)
        pending = [arc for arc in self.arcs if arc.strength >= threshold]
        pending.sort(key=lambda arc: -arc.direction)
        settled = {(arc.parent, arc.child) for arc in pending if arc.direction >= _MIN_SETTLED_DIRECTION}
        adjacent_pairs = {frozenset((arc.parent, arc.child)) for arc in pending}
        parents: dict[str, list[str]] = {name: [] for name in self.variables}

        def creates_v_structure(parent: str, child: str) -> bool:
            return any(frozenset((parent, other)) not in adjacent_pairs for other in parents[child])

        while pending:
            # Among unclear arcs, prefer one that touches a variable with a parent, to direct them as a tree.
            arc = pending[0]
            if arc.direction < _MIN_CLEAR_DIRECTION:
                arc = next((other for other in pending if parents[other.parent] or parents[other.child]), arc)
            pending.remove(arc)
            parent, child = arc.parent, arc.child
            if (
                arc.direction < _MIN_CLEAR_DIRECTION
                and creates_v_structure(parent, child)
                and not creates_v_structure(child, parent)
            ):
                parent, child = child, parent
            if child in find_reachable([parent], parents.__getitem__):
                if arc.direction == 1:  # the constraints may forbid the reverse
                    continue
                parent, child = child, parent
            parents[child].append(parent)
        arcs = [(parent, child) for child in self.variables for parent in parents[child]]
        return Dag(arcs, self.variables, set(arcs) - settled, self.binned)

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to JSON-compatible values.

        Returns:
            The attributes by name, with each arc as a dict.

        Example:
            >>> ss.bootstrap(ss.example("student").sample(300, seed=0), 2).to_dict()["resamples"]
            2
        """
        return asdict(self)

    def to_pandas(self) -> pd.DataFrame:
        """Convert `arcs` to a DataFrame.

        Returns:
            A row per arc, with the attributes of `ArcStrength` as columns.

        Example:
            >>> list(ss.bootstrap(ss.example("student").sample(300, seed=0), 2).to_pandas())
            ['parent', 'child', 'strength', 'direction']
        """
        return pd.DataFrame(map(asdict, self.arcs), columns=[field.name for field in fields(ArcStrength)])

    def __repr__(self) -> str:
        rows = [(arc.parent, arc.child, f"{arc.strength:.2f}", f"{arc.direction:.2f}") for arc in self.arcs]
        table = text.format_columns(
            [("parent", "child", "strength", "direction"), *rows[:_MAX_DISPLAYED_ARCS]], right_aligned=[2, 3]
        )
        omitted_count = len(rows) - _MAX_DISPLAYED_ARCS
        return f"{table}\n{text.format_omitted_count(omitted_count)}" if omitted_count > 0 else table


def bootstrap(data: Any, resamples: int = 100, **options: Unpack[SearchOptions]) -> ArcStrengths:
    """Learn a graph from each of many bootstrap resamples, and count how often each arc appears.

    Args:
        data: A DataFrame, a file path, or any other data that `learn` accepts.
        resamples: The number of resamples.
        **options: The `SearchOptions` of `learn_structure`: method, score, equivalent_sample_size, required,
            forbidden, tiers, max_parents, seconds, start, alpha, test, max_given, seed, ignore, states, bins,
            continuous, missing, weights and interventions. Bins are chosen once, and `seconds` limits each
            search.

    Returns:
        The strength and direction of each arc.

    Raises:
        DataError: If `resamples` is not a positive integer, or the data cannot be encoded.
        ModelError: If an option is invalid, or has no effect with `method`.
        TooLarge: If a search does not fit in memory.

    Example:
        >>> strengths = ss.bootstrap(ss.example("student").sample(3000, seed=0), 3)
        >>> strengths["Grade", "Letter"].strength
        1.0
    """
    settings = keep_numbers_by_default(validate_options(options, SearchOptions))
    check_sample_size_is_used(settings)
    resamples = validate_integer(resamples, "resamples", error_type=DataError)
    dataset, constraints = prepare_search(data, settings)
    strengths, notes = count_resampled_arcs(dataset, settings, constraints, resamples)
    warn_about_dataset(dataset, notes)
    return strengths


def count_resampled_arcs(
    dataset: Dataset,
    settings: Options,
    constraints: Constraints | None,
    resamples: int,
    binned: Sequence[int] = (),
) -> tuple[ArcStrengths, tuple[str, ...]]:
    """Return the strengths, and notes. As in `learn`, the variables in `binned` may get threshold arcs."""
    generator = np.random.default_rng(get_seed(settings))
    half_votes: Counter[Arc] = Counter()
    timeout_count = 0
    search = partial(_search_resample, options=settings, constraints=constraints, binned=binned)
    draws = _draw_resamples(dataset.cases, generator, resamples)
    search_bytes = estimate_search_bytes(
        dataset.cases, settings.get("method", "order"), settings.get("max_parents")
    )
    for result in map_over_dataset(dataset, search, draws, "Resampling", resamples, search_bytes):
        unsettled = set(result.unsettled)
        half_votes.update(result.dag.arcs)
        half_votes.update(arc[::-1] if arc in unsettled else arc for arc in result.dag.arcs)
        timeout_count += result.timed_out
    notes = (f"{timeout_count} of the {resamples} searches ran out of time.",) if timeout_count else ()

    indices = {name: index for index, name in enumerate(dataset.cases.variables)}
    arcs = []
    for (parent, child), forward in half_votes.items():
        backward = half_votes[child, parent]
        if (forward, indices[child]) > (backward, indices[parent]):
            total = forward + backward
            arcs.append(ArcStrength(parent, child, total / (2 * resamples), forward / total))
    arcs.sort(key=lambda arc: (-arc.strength, indices[arc.parent], indices[arc.child]))
    return ArcStrengths(dataset.cases.variables, tuple(arcs), resamples, list_binned_columns(dataset)), notes


def _draw_resamples(
    cases: EncodedDataset, generator: np.random.Generator, resamples: int
) -> Iterator[NDArray[Any]]:
    """Yield resamples with replacement, as new weights, row indices (small data) or row multiplicities.

    A row of weight 10 is ten cases, which are drawn independently.
    """
    row_count = cases.row_count
    if cases.is_weighted:
        weights = np.concatenate(list(cases.partitions.iterate_results(attrgetter("row_weights"))))
        total = cases.total_weight
        draw_count = max(round(total), int(np.count_nonzero(weights)))  # at least one per weighted row
        for _ in range(resamples):
            yield generator.multinomial(draw_count, weights / total) * (total / draw_count)
        return
    for _ in range(resamples):
        if is_small_dataset(cases):
            yield generator.integers(row_count, size=row_count)
            continue
        multiplicities = allocate_row_array(row_count, np.uint8)
        for start in range(0, row_count, _ROWS_PER_DRAW):
            rows = generator.integers(row_count, size=min(_ROWS_PER_DRAW, row_count - start))
            np.add.at(multiplicities, rows, np.uint8(1))
        yield multiplicities


def _search_resample(
    dataset: Dataset,
    resample: NDArray[Any],
    options: Options,
    constraints: Constraints | None,
    binned: Sequence[int],
) -> StructureSearchResult:
    cases = dataset.cases
    if cases.is_weighted:
        cases = cases.map_partitions(_replace_weights, split_by_partition(resample, cases.partition_lengths))
    elif is_small_dataset(cases):
        cases = cases.collect_rows().select_rows(resample)
    else:
        cases = cases.map_partitions(_repeat_rows, split_by_partition(resample, cases.partition_lengths))
    return find_network_graph(cases, options, constraints, binned)


def _replace_weights(cases: EncodedTable, weights: NDArray[np.float64]) -> EncodedTable:
    return replace(cases, weights=weights)


def _repeat_rows(cases: EncodedTable, multiplicities: NDArray[np.uint8]) -> EncodedTable:
    return cases.select_rows(np.arange(cases.row_count).repeat(multiplicities))
