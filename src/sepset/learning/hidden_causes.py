"""`learn_pag`: structure learning that allows for hidden common causes."""

from typing import Any, Unpack, get_args

from sepset._utils.validation import validate_choice, validate_integer, validate_limit
from sepset.errors import ModelError, format_names
from sepset.graph.pag import Pag
from sepset.learning.independence_tests import validate_alpha
from sepset.learning.independence_tests.contingency import select_observational_rows
from sepset.learning.independence_tests.regression import RegressionTester
from sepset.learning.independence_tests.selection import create_tester
from sepset.learning.learners import (
    check_sample_size_is_used,
    find_graph,
    list_binned_columns,
    prepare_search,
    warn_about_dataset,
)
from sepset.learning.options import PagMethod, PagOptions, keep_numbers_by_default, validate_options
from sepset.learning.search_limits import SearchClock
from sepset.learning.structure.constraints import Constraints, index_constraints
from sepset.learning.structure.fci import run_fci
from sepset.learning.structure.gfci import run_gfci
from sepset.learning.structure.search import describe_timeout, require_search_memory
from sepset.learning.sufficient_statistics import deduplicate_rows

_TEST_OPTIONS = ("alpha", "test", "max_given")
_SCORE_OPTIONS = ("score", "equivalent_sample_size", "max_parents", "start")
_SEARCH_TIME_FRACTION = 0.8  # of `seconds`, for the order search


def learn_pag(data: Any, **options: Unpack[PagOptions]) -> Pag:
    """Learn what a data table reveals about causes and effects, when some causes may be hidden.

    It assumes that the rows were not selected by the values of the variables, and that no variable causes
    itself through others. Rows with an intervention are not used. A constraint that the tests contradict
    still holds, and gives a `SepsetWarning`.

    Args:
        data: A DataFrame, a file path, or any other data that `learn` accepts.
        **options: `PagOptions`. `method` is "order" (the default), which corrects the result of an order
            search by tests and makes fewer errors, or "fci", which uses tests alone. For the tests: alpha,
            test and max_given. For the order search: score, equivalent_sample_size, max_parents, start and
            seed. For both: required, forbidden, tiers and seconds. For the columns: ignore, states, bins,
            continuous, missing, weights and interventions.

    Returns:
        The partial ancestral graph. A forbidden arc from A to B puts an arrowhead at A on any edge between
        them, and a required arc is an edge A --> B.

    Raises:
        DataError: If the data cannot be read or encoded.
        ModelError: If an option is invalid or has no effect with `method`, or the constraints conflict.
        TooLarge: If the search does not fit in memory.

    Example:
        >>> rows = ss.example("student").sample(3000, seed=0).drop(columns="Intelligence")
        >>> ss.learn_pag(rows).edges
        (('Difficulty', 'o->', 'Grade'), ('SAT', 'o->', 'Grade'), ('Grade', '-->', 'Letter'))
    """
    settings = keep_numbers_by_default(validate_options(options, PagOptions))
    method = validate_choice(
        settings.pop("method", "order"), "method", get_args(PagMethod.__value__), ModelError
    )
    if method == "fci" and (unused := [name for name in _SCORE_OPTIONS if name in settings]):
        raise ModelError(f"`{unused[0]}` has no effect with method 'fci'. Omit it, or use method 'order'.")
    check_sample_size_is_used(settings)
    alpha, test, max_given = (settings.pop(name, None) for name in _TEST_OPTIONS)
    if alpha is not None:
        validate_alpha(alpha)
    if max_given is not None:
        validate_integer(max_given, "max_given", 0, error_type=ModelError)
    seconds = validate_limit(settings.get("seconds"), "seconds", ModelError)

    dataset, constraints = prepare_search(data, settings)
    cases = select_observational_rows(dataset.cases)
    require_search_memory(cases, "pc")
    indexed_constraints = index_constraints(constraints or Constraints(), cases.variables)
    clock = SearchClock(seconds)
    tester = create_tester(deduplicate_rows(cases), test, clock)
    if method == "fci":
        pag, notes = run_fci(tester, cases.variables, indexed_constraints, alpha, max_given)
    else:
        if seconds is not None:
            settings["seconds"] = _SEARCH_TIME_FRACTION * seconds
        # With a discrete variable or Fisher's z, the tests and the score screen for different curves.
        has_same_curves = not any(cases.states) and test != "fisher-z"
        design = tester.design if isinstance(tester, RegressionTester) and has_same_curves else None
        start = find_graph(cases, settings, constraints, design)
        pag, contradictions = run_gfci(tester, start.dag, indexed_constraints, alpha, max_given)
        search_timeout = describe_timeout(settings["seconds"]) if start.timed_out else None
        notes = (*(note for note in start.notes if note != search_timeout), *contradictions)
        clock.timed_out |= start.timed_out
    clock.finish_task()
    if constant := [
        name for name, states in zip(cases.variables, cases.states, strict=True) if len(states) == 1
    ]:
        notes += (f"Constant, so left without edges: {format_names(constant)}.",)
    warn_about_dataset(dataset, (*notes, describe_timeout(seconds)) if clock.timed_out else notes)
    return Pag(pag.edges, pag.variables, list_binned_columns(dataset))
