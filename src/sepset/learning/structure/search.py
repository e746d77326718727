"""Structure search on encoded cases: validates the options, builds a score or test, and runs an algorithm."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import get_args

from sepset._utils.deadline import Deadline
from sepset._utils.memory import require_memory
from sepset._utils.validation import validate_choice, validate_limit
from sepset.errors import DataError, ModelError, format_names
from sepset.graph import Dag
from sepset.graph.names import Arc, validate_known_names
from sepset.learning.design_matrix import DesignMatrix
from sepset.learning.independence_tests.contingency import select_observational_rows
from sepset.learning.independence_tests.selection import create_tester
from sepset.learning.options import StructureMethod
from sepset.learning.scores import LocalScore, compute_tolerance
from sepset.learning.scores.discrete import validate_score
from sepset.learning.scores.selection import create_score
from sepset.learning.search_limits import MEMORY_ADVICE, SearchClock, SearchTimeoutError
from sepset.learning.structure.chow_liu import find_chow_liu_forest, find_tan_parents
from sepset.learning.structure.constraints import (
    MAX_PARENTS,
    Constraints,
    IndexedConstraints,
    index_constraints,
)
from sepset.learning.structure.exact import MAX_EXACT_VARIABLES, find_optimal_graph
from sepset.learning.structure.hill_climbing import HillClimber
from sepset.learning.structure.order_search import search_orders
from sepset.learning.structure.pc import PcResult, run_pc
from sepset.learning.structure.threshold_arcs import find_threshold_arcs
from sepset.learning.sufficient_statistics import build_requests, deduplicate_rows, get_parent_indices
from sepset.tables.datasets import EncodedDataset, PartitionedTable

METHODS = get_args(StructureMethod.__value__)
LOCAL_METHODS = ("order", "hc", "tabu")
_MIN_VARIABLES_TO_DEDUPLICATE = 25  # hill climbing over fewer can be faster than sorting the rows
_MIN_LOG_BAYES_FACTOR = math.log(20)  # "strong" evidence (Kass and Raftery, 1995)
_MIN_CASES_PER_PARENT = 2  # in addition to the logarithm of the variable count
_NO_CONSTRAINTS = Constraints()

# The memory model. A search's peak bytes per ordered pair of variables:
_PAIR_BYTES = {"hc": 28, "tabu": 28, "order": 28, "exact": 28, "chow-liu": 48, "tan": 72, "pc": 64}
_PARTITIONED_PAIR_BYTES = 300  # a local search over partitions caches each score in a dict
_SCATTER_PAIR_BYTES = 16
_CACHE_BYTES = {"tabu": (25e3, 26e6), "order": (250e3, 240e6)}  # per variable, and the maximum
_SCRATCH_BYTES = 16e6  # one batch of requests, its results, and the counting buffers


@dataclass(frozen=True)
class StructureSearchResult:
    """A learned graph.

    Attributes:
        timed_out: Whether the time limit ended the search.
        notes: Sentences for a report.
        fixed_arcs: The arcs whose direction an intervention or a constraint determines.
        arbitrary_arcs: The arcs that PC's tests or the score did not direct, even if the graph compels them.
    """

    dag: Dag
    timed_out: bool = False
    notes: tuple[str, ...] = ()
    fixed_arcs: frozenset[Arc] = field(default=frozenset(), repr=False)
    arbitrary_arcs: frozenset[Arc] = field(default=frozenset(), repr=False)

    @cached_property
    def unsettled(self) -> tuple[Arc, ...]:
        """The arcs whose direction the data, the interventions and the constraints do not determine."""
        cpdag = self.dag.cpdag()
        if extra_arcs := self.fixed_arcs.difference(cpdag.arcs):
            cpdag = cpdag.with_directions(extra_arcs).with_meek_rules()
        compelled_arcs = set(cpdag.arcs) - (self.arbitrary_arcs - self.fixed_arcs)
        return tuple(arc for arc in self.dag.arcs if arc not in compelled_arcs)


def search_structure(
    cases: EncodedDataset,
    *,
    method: str = "order",
    score: str | None = None,
    equivalent_sample_size: float = 1.0,
    constraints: Constraints = _NO_CONSTRAINTS,
    seconds: float | None = None,
    seed: int = 0,
    start: Dag | None = None,
    alpha: float | None = None,
    test: str | None = None,
    max_given: int | None = None,
    design: DesignMatrix | None = None,
) -> StructureSearchResult:
    """Learn a DAG over all the variables. `SearchOptions` documents the options, and `create_score` `design`.

    Only "pc" accepts missing cells. `seconds` excludes compilation. The result scores no less than `start`.
    """
    validate_choice(method, "method", METHODS, ModelError)
    validate_limit(seconds, "seconds", ModelError)
    validate_score("bic" if score is None else score, equivalent_sample_size)
    if not (names := cases.variables):
        raise DataError("There are no columns to learn from.")
    require_search_memory(cases, method, constraints.max_parents)
    indexed_constraints, clock = index_constraints(constraints, names), SearchClock(seconds)
    notes: tuple[str, ...] = ()
    arbitrary_arcs: frozenset[Arc] = frozenset()
    if method == "pc":
        observational = select_observational_rows(cases)
        tester = create_tester(deduplicate_rows(observational), test, clock)
        parents, arbitrary_arcs, notes = run_pc(
            tester, names, indexed_constraints, alpha, max_given
        ).build_dag()
        if observational is not cases:
            notes += (f"PC used only the {observational.row_count:,} rows with no intervention.",)
    else:
        is_short = method == "chow-liu" or (method == "hc" and len(names) < _MIN_VARIABLES_TO_DEDUPLICATE)
        rows = cases if is_short else deduplicate_rows(cases)
        family_count = _estimate_family_count(len(names), method)
        local_score = create_score(rows, score, equivalent_sample_size, family_count, clock, design=design)
        parents = _build_start_graph(cases, indexed_constraints, start if method in LOCAL_METHODS else None)
        limits = _limit_parents(cases, indexed_constraints, parents)
        if method in LOCAL_METHODS:
            search = partial(run_local_search, local_score, limits, parents, method, int(seed))
            parents = local_score.run_search(search)
        elif method == "exact":
            parents = find_optimal_graph(local_score, limits)
        else:
            parents = find_chow_liu_forest(local_score, limits, names)
        if max(map(len, parents)) == limits.max_parents < indexed_constraints.max_parents:
            notes += (
                f"With {cases.total_weight:g} cases of {len(names):,} variables, no variable was given more "
                f"than {limits.max_parents} parents, so arcs may be missing.",
            )
        with suppress(SearchTimeoutError):
            notes += _describe_degenerate_variables(local_score, names, parents)
    clock.finish_task()
    if clock.timed_out:
        notes += (describe_timeout(seconds),)
    is_unconstrained = constraints == _NO_CONSTRAINTS and not cases.has_interventions
    fixed_arcs = frozenset() if is_unconstrained else _find_fixed_arcs(cases, indexed_constraints, parents)
    dag = _build_dag(names, list(map(sorted, parents)))
    return StructureSearchResult(dag, clock.timed_out, notes, fixed_arcs, arbitrary_arcs)


def add_threshold_arcs(
    result: StructureSearchResult,
    cases: EncodedDataset,
    binned: Sequence[int],
    constraints: Constraints | None,
    deadline: Deadline,
) -> StructureSearchResult:
    """Add the arcs of `find_threshold_arcs`. They settle no direction, since no reversal is scored."""
    names, limits = cases.variables, index_constraints(constraints or _NO_CONSTRAINTS, cases.variables)
    parents = get_parent_indices(result.dag, names)
    arcs = find_threshold_arcs(cases, parents, binned, limits, deadline)
    is_fixed = {(names[parent], names[child]): not limits.allowed[parent, child] for parent, child in arcs}
    for parent, child in arcs:
        parents[child] = sorted([*parents[child], parent])
    result = replace(
        result,
        dag=_build_dag(names, parents),
        fixed_arcs=result.fixed_arcs.union(arc for arc in is_fixed if is_fixed[arc]),
        arbitrary_arcs=frozenset([*result.unsettled, *is_fixed]),
    )
    if deadline.has_expired:
        return replace(result, timed_out=True, notes=(*result.notes, describe_timeout(deadline.seconds)))
    return result


def search_equivalence_class(
    cases: EncodedDataset,
    *,
    alpha: float | None = None,
    test: str | None = None,
    constraints: Constraints = _NO_CONSTRAINTS,
    max_given: int | None = None,
) -> PcResult:
    """Run PC on the rows without interventions, leaving conflicts unresolved. `max_parents` is not used."""
    require_search_memory(cases, "pc")
    indexed_constraints = index_constraints(constraints, cases.variables)
    tester = create_tester(deduplicate_rows(select_observational_rows(cases)), test)
    return run_pc(tester, cases.variables, indexed_constraints, alpha, max_given).build_result()


def find_tan_structure(cases: EncodedDataset, target: str) -> Dag:
    """Learn a tree-augmented naive Bayes graph. Each pair uses the rows complete for it and for `target`."""
    names = cases.variables
    validate_known_names([target], names)
    require_search_memory(cases, "tan")
    tester = create_tester(cases, None if cases.continuous_indices else "g2-bnlearn")
    tolerance = compute_tolerance(cases.total_weight)
    return _build_dag(names, find_tan_parents(tester, len(names), names.index(target), tolerance))


def run_local_search(
    score: LocalScore, constraints: IndexedConstraints, parents: list[list[int]], method: str, seed: int
) -> list[list[int]]:
    """Improve the graph `parents` by one of `LOCAL_METHODS`. A timeout gives the best graph so far."""
    if method != "hc":
        score.enable_cache()
    climber = HillClimber(score, constraints, parents)
    with suppress(SearchTimeoutError):
        climber.initialize_gains()
        climber.run_hill_climbing()
        if method == "tabu":
            climber.run_tabu_search()
        elif method == "order":
            search_orders(climber, seed)
    return climber.parents


def _limit_parents(
    cases: EncodedDataset, constraints: IndexedConstraints, start: list[list[int]]
) -> IndexedConstraints:
    """Limit the parents to what the cases support: enough of many predictors fit any few rows by chance."""
    if not cases.continuous_indices:
        return constraints
    supported_count = int(cases.total_weight / (math.log(len(cases.variables)) + _MIN_CASES_PER_PARENT))
    max_parents = max(supported_count, *map(len, start))
    return constraints._replace(max_parents=min(max_parents, constraints.max_parents))


def _describe_degenerate_variables(
    score: LocalScore, names: tuple[str, ...], parents: list[list[int]]
) -> tuple[str, ...]:
    """Return a sentence for any continuous variables that are constant, and one for any exact fits."""
    notes = []
    constant, determined = ([names[index] for index in group] for group in score.find_degenerate(parents))
    if constant:
        notes.append(f"Constant, so left without arcs: {format_names(constant)}.")
    if determined:
        notes.append(
            f"Determined exactly by their parents: {format_names(determined)}. The data cannot tell which "
            "members of such a family the other arcs belong to."
        )
    return tuple(notes)


def describe_timeout(seconds: float | None) -> str:
    return f"The search was stopped after {seconds:g} s, so a better graph may exist."


def require_search_memory(cases: EncodedDataset, method: str, max_parents: int | None = None) -> None:
    """Raise `TooLarge` unless the memory of `estimate_search_bytes` is available."""
    subject = f"Learning a graph over {len(cases.variables):,} variables needs"
    require_memory(estimate_search_bytes(cases, method, max_parents), None, subject, MEMORY_ADVICE)


def estimate_search_bytes(cases: EncodedDataset, method: str, max_parents: int | None) -> float:
    """Return an upper bound on the memory of a search. `method` can be "tan"."""
    variable_count, pair_bytes = len(cases.variables), _PAIR_BYTES[method]
    if isinstance(cases, PartitionedTable) and method in LOCAL_METHODS:
        pair_bytes += _PARTITIONED_PAIR_BYTES
    if cases.continuous_indices:
        pair_bytes += _SCATTER_PAIR_BYTES
    bytes_per_variable, max_cache_bytes = _CACHE_BYTES.get(method, (0, 0))
    cache_bytes = min(bytes_per_variable * variable_count, max_cache_bytes)
    size_bytes = _SCRATCH_BYTES + pair_bytes * variable_count**2 + cache_bytes
    if method == "exact" and variable_count <= MAX_EXACT_VARIABLES:  # `find_optimal_graph` rejects more
        max_parents = MAX_PARENTS if max_parents is None else max_parents
        max_frontier = math.comb(variable_count - 1, min(max_parents, (variable_count - 1) // 2))
        size_bytes += (4 * variable_count + 24) * 2**variable_count + 36 * variable_count * max_frontier
    return size_bytes


def _estimate_family_count(variable_count: int, method: str) -> float:
    """Estimate how many families a search scores."""
    extra_per_variable = {
        "order": 40 * min(variable_count, 30),
        "tabu": 100,
        "exact": 2 ** min(variable_count, 30),
    }
    return float(variable_count * (2 * variable_count + extra_per_variable.get(method, 0)))


def _build_dag(names: tuple[str, ...], parents: list[list[int]]) -> Dag:
    return Dag.from_parents({name: [names[i] for i in parents[child]] for child, name in enumerate(names)})


def _build_start_graph(
    cases: EncodedDataset, constraints: IndexedConstraints, start: Dag | None
) -> list[list[int]]:
    """Return the required parents and those in `start`, without the arcs of variables with one state."""
    parents, names, cardinalities = constraints.list_required_parents(), cases.variables, cases.cardinalities
    if start is None:
        return parents
    for child, start_parents in enumerate(get_parent_indices(start, names)):
        for parent in start_parents:
            if not constraints.allowed[child, parent]:
                raise ModelError(
                    f"The starting graph has the arc {names[parent]} -> {names[child]}, "
                    "which the constraints forbid."
                )
        varying = [parent for parent in start_parents if min(cardinalities[parent], cardinalities[child]) > 1]
        parents[child] = sorted({*parents[child], *varying})
        if len(parents[child]) > constraints.max_parents:
            raise ModelError(
                f"{names[child]!r} starts with {len(parents[child])} parents, "
                f"but the limit is {constraints.max_parents}."
            )
    try:
        _build_dag(names, parents)
    except ModelError as error:
        raise ModelError(f"The starting graph conflicts with the required arcs. {error}") from None
    return parents


def _find_fixed_arcs(
    cases: EncodedDataset, constraints: IndexedConstraints, parents: list[list[int]]
) -> frozenset[Arc]:
    """Return the arcs that the constraints direct, and those whose direction the interventions support."""
    names = cases.variables
    arcs = [(parent, child) for child, node_parents in enumerate(parents) for parent in node_parents]
    log_bayes_factors = [0.0] * len(arcs)
    if arcs and cases.has_interventions and cases.is_complete:
        log_bayes_factors = _compute_direction_evidence(cases, arcs, parents)
    return frozenset(
        (names[parent], names[child])
        for index, (parent, child) in enumerate(arcs)
        if constraints.required[child, parent]
        or not constraints.allowed[parent, child]
        or log_bayes_factors[index] >= _MIN_LOG_BAYES_FACTOR
    )


def _compute_direction_evidence(
    cases: EncodedDataset, arcs: list[tuple[int, int]], parents: list[list[int]]
) -> list[float]:
    """Return the log Bayes factor of each arc against its reversal, given the other parents of its child.

    BDeu and Gaussian BIC are score equivalent, so the result is 0 unless some rows intervene on the arc's
    variables.
    """
    families = []
    for parent, child in arcs:
        others = [index for index in parents[child] if index != parent]
        families += [(parent, *others), (child, parent, *others), (child, *others), (parent, child, *others)]
    score = create_score(cases, "bic" if cases.continuous_indices else "bdeu", 1.0, len(families))
    scores = score.score_families(build_requests(families))
    return [a + b - c - d for a, b, c, d in scores.reshape(-1, 4).tolist()]
