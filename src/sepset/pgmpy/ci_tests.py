"""Conditional independence tests, by `sepset.independence_test`, on the rows complete for their columns.

pgmpy 1.1 has them as classes. The functions are those of `estimators.CITests`.
"""

from collections.abc import Iterable
from typing import Any

import sepset as ss
from sepset.learning.least_squares import PartialCorrelation
from sepset.pgmpy.bridge.frames import TrainingData, infer_data_kind, to_continuous_arguments, validate_frame
from sepset.pgmpy.bridge.names import NameMap, Variable
from sepset.pgmpy.bridge.unsupported import PartialApi, register_module, require_supported_value
from sepset.pgmpy.factors.discrete import to_list

__all__ = [
    "ChiSquare",
    "FisherZ",
    "GSq",
    "LogLikelihood",
    "Pearsonr",
    "PowerDivergence",
    "chi_square",
    "g_sq",
    "get_ci_test",
    "log_likelihood",
    "pearsonr",
    "power_divergence",
]

_ADVICE = "See the tests of sepset.independence_test."
_DEFAULT_TESTS = {"discrete": "chi_square", "continuous": "pearsonr", "mixed": "pillai"}


class _BaseCITest(PartialApi):
    """A test on `data`. Each run sets `statistic_` and `p_value_`."""

    _native_name: ss.IndependenceTestName

    def __init__(self, data: Any, use_cache: bool = True) -> None:
        self.data = validate_frame(data)

    def run_test(self, X: Variable, Y: Variable, Z: Iterable[Variable] = ()) -> tuple[float, float]:
        """Return the statistic and the p-value for the independence of `X` and `Y` given `Z`."""
        variables = [X, Y, *to_list(Z)]
        if len(set(variables)) < len(variables):
            raise ss.ModelError(f"X, Y and Z must be distinct variables, but they are {variables}.")
        self.statistic_, self.p_value_ = self._compute_statistic(variables)
        return self.statistic_, self.p_value_

    def is_independent(
        self, X: Variable, Y: Variable, Z: Iterable[Variable] = (), significance_level: float = 0.05
    ) -> bool:
        return bool(self.run_test(X, Y, Z)[1] >= significance_level)

    __call__ = is_independent

    def _compute_statistic(self, variables: list[Variable]) -> tuple[float, float]:
        """Return the statistic and the p-value for the first two `variables`, given the others."""
        raise NotImplementedError


class PowerDivergence(_BaseCITest):
    """Pearson's test or the likelihood-ratio test, with Yates's correction. A run also sets `dof_`."""

    def __init__(self, data: Any, lambda_: str | float = "cressie-read", use_cache: bool = True) -> None:
        require_supported_value("lambda_", lambda_, ["pearson", 1, "log-likelihood", 0], _ADVICE)
        super().__init__(data)
        self.lambda_ = lambda_
        self._native_name = "chi2-yates" if lambda_ in ("pearson", 1) else "g2-yates"

    def _compute_statistic(self, variables: list[Variable]) -> tuple[float, float]:
        data = TrainingData(self.data, variables=variables)
        x, y, *given = data.get_names(variables)
        statistic, self.dof_, p_value = ss.independence_test(
            x=x, y=y, given=given, test=self._native_name, **data.to_learner_arguments(variables)
        )
        return statistic, p_value


class ChiSquare(PowerDivergence):
    def __init__(self, data: Any, use_cache: bool = True) -> None:
        super().__init__(data, "pearson")


class LogLikelihood(PowerDivergence):
    def __init__(self, data: Any, use_cache: bool = True) -> None:
        super().__init__(data, "log-likelihood")


class GSq(LogLikelihood):
    pass


class FisherZ(_BaseCITest):
    """Fisher's z test of the partial correlation, which a run stores in `effect_size_` without its sign."""

    _native_name = "fisher-z"

    def _compute_statistic(self, variables: list[Variable]) -> tuple[float, float]:
        return self._compute_partial_correlation(variables).run_fisher_z_test()

    def _compute_partial_correlation(self, variables: list[Variable]) -> PartialCorrelation:
        values = to_continuous_arguments(self.data, NameMap(variables))["data"].dropna().to_numpy(float)
        if len(values) <= len(variables) + 1:
            raise ss.DataError(f"A test of {len(variables)} columns needs over {len(variables) + 1} rows.")
        correlation = PartialCorrelation.from_rows(values)
        self.effect_size_ = abs(correlation.value)
        return correlation


class Pearsonr(FisherZ):
    """Student's t test of the partial correlation, which is the statistic. A run also sets `dof_`."""

    def _compute_statistic(self, variables: list[Variable]) -> tuple[float, float]:
        correlation = self._compute_partial_correlation(variables)
        self.dof_ = correlation.degrees_of_freedom
        return correlation.value, correlation.run_t_test()


_TEST_CLASSES: dict[str, type[_BaseCITest]] = {
    "chi_square": ChiSquare,
    "g_sq": GSq,
    "log_likelihood": LogLikelihood,
    "fisher_z": FisherZ,
    "pearsonr": Pearsonr,
}


def get_ci_test(test: Any = None, data: Any = None, use_cache: bool = True) -> _BaseCITest:
    """Return a test object, from itself, its name or its function. The default depends on `data`."""
    if isinstance(test, _BaseCITest):
        return test
    if test in (chi_square, g_sq, log_likelihood, pearsonr):
        test = test.__name__
    name = _DEFAULT_TESTS[infer_data_kind(validate_frame(data))] if test is None else test
    require_supported_value("ci_test", name, [None, *_TEST_CLASSES], _ADVICE)
    return _TEST_CLASSES[name](data)


def power_divergence(
    X: Variable,
    Y: Variable,
    Z: Iterable[Variable],
    data: Any,
    boolean: bool = True,
    lambda_: str | float = "cressie-read",
    **options: Any,
) -> Any:
    """Return whether `X` and `Y` are independent given `Z`, at the `significance_level` in `options`.

    With `boolean=False`, return the statistic, the p-value and the degrees of freedom.
    """
    test = PowerDivergence(data, lambda_)
    if boolean:
        return test(X, Y, Z, options["significance_level"])
    return *test.run_test(X, Y, Z), test.dof_


def chi_square(
    X: Variable, Y: Variable, Z: Iterable[Variable], data: Any, boolean: bool = True, **options: Any
) -> Any:
    return power_divergence(X, Y, Z, data, boolean, "pearson", **options)


def g_sq(
    X: Variable, Y: Variable, Z: Iterable[Variable], data: Any, boolean: bool = True, **options: Any
) -> Any:
    return power_divergence(X, Y, Z, data, boolean, "log-likelihood", **options)


log_likelihood = g_sq


def pearsonr(
    X: Variable, Y: Variable, Z: Iterable[Variable], data: Any, boolean: bool = True, **options: Any
) -> Any:
    """Do as `power_divergence`, but with `boolean=False` return the partial correlation and the p-value."""
    test = Pearsonr(data)
    return test(X, Y, Z, options["significance_level"]) if boolean else test.run_test(X, Y, Z)


register_module(__name__)
