"""The choice of a tester by the name of its test and the types of the variables."""

from typing import get_args

from sepset._utils.validation import validate_choice
from sepset._utils.warning_reports import warn_caller
from sepset.errors import DataError, ModelError
from sepset.graph.names import Names, validate_independence_query
from sepset.learning.design_matrix import NO_CURVES, DesignMatrix, find_curves
from sepset.learning.independence_tests import IndependenceTest, IndependenceTester
from sepset.learning.independence_tests.contingency import ContingencyTester, select_observational_rows
from sepset.learning.independence_tests.regression import RegressionTester
from sepset.learning.options import CONTINUOUS_TESTS, IndependenceTestName
from sepset.learning.search_limits import SearchClock
from sepset.learning.sufficient_statistics import build_requests
from sepset.learning.variable_types import require_continuous_variables, require_discrete_variables
from sepset.tables.datasets import EncodedDataset

TESTS = get_args(IndependenceTestName.__value__)


def resolve_test(cases: EncodedDataset, test: str | None) -> str:
    """Return `test`, or the default for `cases` if it is None. Raise `ModelError` unless it suits them."""
    if test is None or test == "regression":
        return "regression" if cases.continuous_indices else "g2"
    if validate_choice(test, "test", TESTS, ModelError) in CONTINUOUS_TESTS:
        require_continuous_variables(cases, "test", test)
    else:
        require_discrete_variables(cases, "test", test)
    return test


def create_tester(
    cases: EncodedDataset, test: str | None, clock: SearchClock | None = None, *, is_single: bool = False
) -> IndependenceTester:
    """Create the tester of `test`. `is_single` says that the only test has all the variables of `cases`."""
    if (test := resolve_test(cases, test)) not in CONTINUOUS_TESTS:
        return ContingencyTester(cases, test, clock)
    if not cases.total_weight > 0:
        raise DataError("There are no cases to test.")
    curves = (
        find_curves(cases, includes_discrete=True, is_joint=is_single) if test == "regression" else NO_CURVES
    )
    design = DesignMatrix(cases, curves, clock or SearchClock())
    return RegressionTester(design, is_fisher_z=test == "fisher-z")


def run_independence_test(
    cases: EncodedDataset, x: str, y: str, given: Names = (), test: str | None = None
) -> IndependenceTest:
    """Test whether `x` is independent of `y` given `given`, on the rows without interventions."""
    sides = validate_independence_query(cases.variables, x, y, given=given)
    if len(sides[0]) > 1 or len(sides[1]) > 1:
        raise ModelError("A test compares one variable with one other: `x` and `y` must be single names.")
    members = [cases.variables.index(name) for side in sides for name in side]
    tester = create_tester(select_observational_rows(cases).select_variables(members), test, is_single=True)
    tester.expect_tests(10 * len(members))  # a single test shares no counting work with others
    statistics, degrees, p_values, is_underpowered = tester.run_tests(build_requests([range(len(members))]))
    if is_underpowered[0]:
        warn_caller(
            f"There are too few rows to test {x!r} against {y!r} with much power, so a large p-value is not "
            "evidence of independence. Use more rows, fewer states or fewer `given` variables."
        )
    return IndependenceTest(float(statistics[0]), int(degrees[0]), float(p_values[0]))
