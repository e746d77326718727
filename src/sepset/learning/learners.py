"""The public functions that learn a graph, or a whole network, from a data table."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Unpack

import sepset as ss
from sepset._utils.deadline import Deadline
from sepset._utils.validation import validate_choice, validate_limit, validate_number
from sepset._utils.warning_reports import warn_caller
from sepset.errors import DataError, ModelError, format_names
from sepset.graph import Dag
from sepset.graph.names import Arc, Names
from sepset.learning.design_matrix import DesignMatrix
from sepset.learning.independence_tests.selection import resolve_test
from sepset.learning.options import (
    ColumnOptions,
    IndependenceTestName,
    LearnOptions,
    Options,
    SearchOptions,
    apply_learn_defaults,
    get_seed,
    keep_numbers_by_default,
    validate_options,
)
from sepset.learning.preprocessing.dataset import Dataset
from sepset.learning.preprocessing.encoding import encode_dataset
from sepset.learning.scores.selection import resolve_score
from sepset.learning.structure.constraints import Constraints
from sepset.learning.structure.pc import PcResult
from sepset.learning.structure.search import (
    LOCAL_METHODS,
    METHODS,
    StructureSearchResult,
    add_threshold_arcs,
    find_tan_structure,
    require_search_memory,
    search_equivalence_class,
    search_structure,
)
from sepset.tables.datasets import EncodedDataset
from sepset.tables.streams import open_data

_CONSTRAINT_OPTIONS = ("required", "forbidden", "tiers", "max_parents")
_METHODS_BY_OPTION = {
    "alpha": ("pc",),
    "test": ("pc",),
    "max_given": ("pc",),
    "start": LOCAL_METHODS,
    "score": tuple(method for method in METHODS if method != "pc"),
}
_SEARCH_OPTIONS = ("method", "equivalent_sample_size", "seconds", *_METHODS_BY_OPTION)
_METHOD_NAMES = {
    "order": "order search",
    "hc": "hill climbing",
    "tabu": "tabu search",
    "exact": "exact search",
}


def learn_structure(data: Any, **options: Unpack[SearchOptions]) -> Dag:
    """Learn a directed acyclic graph over the columns of a data table.

    Measurements stay continuous unless `bins` or `continuous` says otherwise. Score-based methods handle
    missing cells by structural EM. An excluded or determined column, or a timeout, gives a `SepsetWarning`.

    Args:
        data: A DataFrame, a file path, or any other data that `learn` accepts.
        **options: `SearchOptions`: method, score, equivalent_sample_size, required, forbidden, tiers,
            max_parents, seconds, start, alpha, test, max_given and seed; and its `ColumnOptions`: ignore,
            states, bins, continuous, missing, weights and interventions.

    Returns:
        The graph. Its `unsettled` arcs are those whose direction the data does not determine, and `binned`
        names the numeric columns that were binned.

    Raises:
        DataError: If the data cannot be read or encoded.
        ModelError: If an option is invalid or has no effect with `method`, or the constraints conflict.
        TooLarge: If the search does not fit in memory.

    Example:
        >>> student = ss.example("student")
        >>> ss.learn_structure(student.sample(3000, seed=0)).is_equivalent(student.dag)
        True
    """
    settings = keep_numbers_by_default(validate_options(options, SearchOptions))
    check_sample_size_is_used(settings)
    dataset, constraints = prepare_search(data, settings)
    search_result = find_graph(dataset.cases, settings, constraints)
    warn_about_dataset(dataset, search_result.notes)
    return Dag(
        search_result.dag.arcs,
        search_result.dag.variables,
        search_result.unsettled,
        list_binned_columns(dataset),
    )


def learn(data: Any, **options: Unpack[LearnOptions]) -> ss.Network:
    """Learn the graph and the conditional probability tables of a network from a data table.

    It is `learn_structure` on binned columns, followed by `fit` with `prior="auto"`. The default search also
    adds arcs from a binned variable whose effect is a threshold.

    Args:
        data: A data table with a column per variable, such as a DataFrame or the path of a CSV file.
        **options: `LearnOptions`. For the search: method, score, required, forbidden, tiers, max_parents,
            seconds, start, alpha, test and max_given. For the tables: prior, restarts, max_iterations and
            tolerance. For both: equivalent_sample_size and seed. For the columns: ignore, states, bins,
            continuous, missing, weights and interventions.

    Returns:
        The network. Its `report` describes the columns, the search and the fit.

    Raises:
        DataError: If the data cannot be read or encoded.
        ModelError: If an option is invalid or has no effect with `method`, or the constraints conflict.
        TooLarge: If the search or the tables do not fit in memory.

    Example:
        >>> net = ss.learn(ss.example("student").sample(3000, seed=0))
        >>> net.dag.parents("Letter")
        ('Grade',)
    """
    from sepset.learning.parameters import fitting, priors

    settings = apply_learn_defaults(validate_options(options, LearnOptions))
    prior_network = priors.get_prior_network(settings)
    table = open_data(data, warn=False)  # the report has the reader's notes
    dataset, constraints = prepare_search(
        table, settings, known_nodes=prior_network.nodes if prior_network else ()
    )
    search_result = find_network_graph(dataset.cases, settings, constraints, dataset.binned_indices)
    dag, unsettled = search_result.dag, set(search_result.unsettled)
    return fitting.fit_dataset(
        dag,
        dataset,
        settings,
        search=_describe_search(dataset.cases, settings),
        settled=tuple([arc for arc in dag.arcs if arc not in unsettled]),
        unsettled=search_result.unsettled,
        isolated=tuple([name for name in dag if not dag.parents(name) and not dag.children(name)]),
        notes=search_result.notes + _describe_untiered_variables(dag, constraints),
    )


def pc(
    data: Any,
    *,
    alpha: float | None = None,
    test: IndependenceTestName | None = None,
    required: Iterable[Arc] = (),
    forbidden: Iterable[Arc] = (),
    tiers: Iterable[Names] = (),
    max_given: int | None = None,
    **options: Unpack[ColumnOptions],
) -> PcResult:
    """Learn a partially directed graph by the PC-stable algorithm.

    Each test uses the rows that are complete for its variables and have no intervention. For a `Dag`, use
    `learn_structure(data, method="pc")`.

    Args:
        data: A DataFrame, a file path, or any other data that `learn` accepts.
        alpha: The significance level of each test. By default it falls with the number of variables, from
            0.05 to 0.0001, and is 0.1 given two or more. For a test that reproduces another library, it is
            0.05.
        test: The test of independence, as in `independence_test`.
        required: (parent, child) arcs that the graph must have.
        forbidden: Arcs that it must not have.
        tiers: Two or more groups of variables, earliest first. No arc points into an earlier tier.
        max_given: The maximum size of a conditioning set; unlimited by default.
        **options: `ColumnOptions`: ignore, states, bins, continuous, missing, weights and interventions.

    Returns:
        The graph, its conflicting edges, and the set that separated each non-adjacent pair.

    Raises:
        DataError: If the data cannot be encoded, or every row has an intervention.
        ModelError: If an argument is invalid, or the constraints conflict.
        TooLarge: If the search does not fit in memory.

    Example:
        >>> student = ss.example("student")
        >>> ss.pc(student.sample(3000, seed=0)).pdag == student.dag.cpdag()
        True
    """
    constraint_options = {"required": required, "forbidden": forbidden, "tiers": tiers}
    settings = keep_numbers_by_default(validate_options(options, ColumnOptions) | {"test": test})
    dataset, constraints = prepare_search(data, settings | constraint_options | {"method": "pc"})
    result = search_equivalence_class(
        dataset.cases, alpha=alpha, test=test, constraints=constraints or Constraints(), max_given=max_given
    )
    warn_about_dataset(dataset, result.describe_underpowered_tests())
    return replace(result, binned=list_binned_columns(dataset))


def tan_structure(data: Any, target: str, **options: Unpack[ColumnOptions]) -> Dag:
    """Learn the graph of a tree-augmented naive Bayes (TAN) classifier.

    Args:
        data: A DataFrame, a file path, or any other data that `learn` accepts.
        target: The class column.
        **options: `ColumnOptions`: ignore, states, bins, continuous, missing, weights and interventions.

    Returns:
        A graph in which `target` is a parent of all other variables, which form a Chow-Liu tree given it.

    Raises:
        DataError: If the data cannot be encoded, or has no column `target`.
        TooLarge: If the search does not fit in memory.

    Example:
        >>> ss.tan_structure(ss.example("student").sample(500, seed=0), "Grade").children("Grade")
        ('Difficulty', 'Intelligence', 'SAT', 'Letter')
    """
    dataset = encode_dataset(
        data, keep_numbers_by_default(validate_options(options, ColumnOptions)), target=target
    )
    warn_about_dataset(dataset)
    dag = find_tan_structure(dataset.cases, target)
    return Dag(dag.arcs, dag.variables, binned=list_binned_columns(dataset))


def prepare_search(
    data: object, options: Options, **encoding_options: Any
) -> tuple[Dataset, Constraints | None]:
    """Validate the search options, and return the encoded data and the constraints on its variables."""
    check_options_apply(options)
    if options.keys().isdisjoint(_CONSTRAINT_OPTIONS):
        return encode_dataset(data, options, **encoding_options), None
    constraints = Constraints(**{name: options[name] for name in _CONSTRAINT_OPTIONS if name in options})
    if constraints.tiers and sum(map(bool, constraints.tiers)) < 2:
        raise ModelError(
            "`tiers` needs at least two non-empty tiers: it rules out arcs into an earlier tier, and a "
            "variable in no tier is unconstrained. List the later variables as a second tier."
        )
    dataset = encode_dataset(
        data,
        options,
        required_columns=[name for arc in constraints.required for name in arc],
        **encoding_options,
    )
    excluded = dataset.excluded_columns.keys()
    forbidden = [arc for arc in constraints.forbidden if excluded.isdisjoint(arc)]
    tiers = [[name for name in tier if name not in excluded] for tier in constraints.tiers]
    return dataset, Constraints(constraints.required, forbidden, tiers, constraints.max_parents)


def check_options_apply(options: Options) -> None:
    """Reject an option that the selected method would ignore."""
    method = validate_choice(options.get("method", "order"), "method", METHODS, ModelError)
    for name, methods in _METHODS_BY_OPTION.items():
        if name in options and method not in methods:
            raise ModelError(
                f"`{name}` has no effect with method {method!r}. "
                f"Omit it, or use method {format_names(methods)}."
            )


def check_sample_size_is_used(options: Options) -> None:
    """Reject `equivalent_sample_size` in a call that fits no tables, unless the score has a prior."""
    if "equivalent_sample_size" in options and options.get("score") not in ("bdeu", "bge"):
        raise ModelError('`equivalent_sample_size` has no effect here without score="bdeu" or "bge".')


def _describe_untiered_variables(dag: Dag, constraints: Constraints | None) -> tuple[str, ...]:
    tiered = {name for tier in constraints.tiers for name in tier} if constraints else set()
    untiered = [name for name in dag if name not in tiered]
    if not (tiered and untiered):
        return ()
    return (f"In no tier, so unconstrained by `tiers`: {format_names(untiered)}.",)


def find_graph(
    cases: EncodedDataset,
    options: Options,
    constraints: Constraints | None,
    design: DesignMatrix | None = None,
) -> StructureSearchResult:
    """Run the search that `options` selects, inside structural EM if the cases need it."""
    settings = {name: options[name] for name in _SEARCH_OPTIONS if name in options}
    if "seed" in options:
        settings["seed"] = get_seed(options)
    if constraints is not None:
        settings["constraints"] = constraints
    if not _needs_structural_em(cases, options):
        return search_structure(cases, design=design, **settings)

    from sepset.learning.structure.structural_em import run_structural_em

    require_search_memory(cases, options.get("method", "order"), options.get("max_parents"))

    def search_completed(
        completed: EncodedDataset, start: Dag | None, seconds: float | None
    ) -> StructureSearchResult:
        overrides: dict[str, Any] = {"start": start or options.get("start"), "seconds": seconds}
        return search_structure(completed, **(settings | overrides))

    seconds = (
        validate_number(options["seconds"], "seconds", error_type=DataError) if "seconds" in options else None
    )
    score = resolve_score(cases, options.get("score"))
    sample_size = options.get("equivalent_sample_size", 1.0)
    return run_structural_em(cases, search_completed, score, sample_size, seconds, get_seed(options))


def find_network_graph(
    cases: EncodedDataset, options: Options, constraints: Constraints | None, binned: Sequence[int]
) -> StructureSearchResult:
    """Run the search of `learn`: `find_graph` and then, for a local search on "cbic", threshold arcs."""
    deadline = Deadline(validate_limit(options.get("seconds"), "seconds", ModelError))
    result = find_graph(cases, options, constraints)
    is_local = options.get("method", "order") in LOCAL_METHODS
    if not (binned and is_local) or result.timed_out or resolve_score(cases, options.get("score")) != "cbic":
        return result
    return add_threshold_arcs(result, cases, binned, constraints, deadline)


def _needs_structural_em(cases: EncodedDataset, options: Options) -> bool:
    """Return whether to impute. PC tests the available rows: imputation would overstate significance."""
    return options.get("method") != "pc" and not cases.is_complete


def list_binned_columns(dataset: Dataset) -> tuple[str, ...]:
    return tuple(variable.name for variable in dataset.variables if variable.bins)


def warn_about_dataset(dataset: Dataset, notes: tuple[str, ...] = ()) -> None:
    """Issue the dataset's notes and `notes` as one warning, for a result that has no report."""
    if sentences := dataset.omission_notes + dataset.weight_notes + notes:
        warn_caller(" ".join(sentences))


def _describe_search(cases: EncodedDataset, options: Options) -> str:
    method = options.get("method", "order")
    if method == "pc":
        level = f" at {options['alpha']:g}" if "alpha" in options else ""
        return f"PC with {resolve_test(cases, options.get('test'))} tests{level}"
    name = (
        "Chow-Liu"
        if method == "chow-liu"
        else f"{_METHOD_NAMES[method]} on {resolve_score(cases, options.get('score')).upper()}"
    )
    return f"{name}, with structural EM" if _needs_structural_em(cases, options) else name
