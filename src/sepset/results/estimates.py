"""Approximate results, with their standard errors and diagnostics."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from sepset._utils.lazy_imports import pd
from sepset.errors import EvidenceError
from sepset.model.factor import Factor, FactorValues
from sepset.results.distributions import Distribution, Marginals, MarginalsLayout

Z_SCORE_95 = 1.959964
_MIN_RELIABLE_ESS = 100
_MAX_CONVERGED_R_HAT = 1.1
_MAX_PRINTED_STATES = 5


class EstimateDiagnostics(NamedTuple):
    """How an estimate was computed, available as its `run`. A field is None if it does not apply.

    Attributes:
        method: The name of the algorithm.
        samples: The number of samples drawn.
        ess: The effective sample size: the number of exact samples that would be as accurate.
        r_hat: For Gibbs sampling, the largest split R-hat. It is near 1 if the chains agree, and infinite if
            they never move.
        iterations: For loopy belief propagation, the number of iterations.
        messages_converged: For loopy belief propagation, whether the messages stopped changing.
        missed_mode: The (variable, state) pairs of a mode that the samples may have missed. It is empty if
            the mode was detected but not located.

    Example:
        >>> run = ss.example("student").query("Grade", method="sample", samples=1000, seed=0).run
        >>> run.method, run.samples
        ('sample', 1000)
    """

    method: str
    samples: int | None = None
    ess: float | None = None
    r_hat: float | None = None
    iterations: int | None = None
    messages_converged: bool | None = None
    missed_mode: tuple[tuple[str, str], ...] | None = None

    @property
    def converged(self) -> bool | None:
        """Whether loopy messages converged, or Gibbs chains have an R-hat of at most 1.1."""
        return self.messages_converged if self.r_hat is None else self.r_hat <= _MAX_CONVERGED_R_HAT

    def __str__(self) -> str:
        if self.ess is None:
            outcome = "converged" if self.messages_converged else "DID NOT CONVERGE"
            return (
                f"Estimate by loopy propagation, which {outcome} in {self.iterations:,} iterations. "
                "Its error is unknown."
            )
        if not self.samples:
            return "The evidence was proved impossible without sampling."
        summary = f"Estimate by method {self.method}: {self.samples:,} samples, {self.ess:,.0f} effective."
        if self.r_hat is not None:
            summary += f" R-hat {self.r_hat:.3f}."
        if self.missed_mode is not None:
            states = ", ".join(map("=".join, self.missed_mode[:_MAX_PRINTED_STATES]))
            return (
                f"{summary}\nThe samples may have missed a mode{states and f' at {states}'}, so the errors "
                "are widened to cover it. A higher memory_limit, or more seconds or samples, may resolve it."
            )
        if self.converged is False:
            return (
                f"{summary}\nThe chains did not mix, so it rests on where they began. Prefer method sample."
            )
        if self.ess < _MIN_RELIABLE_ESS:
            return f"{summary}\nWith so few, the standard errors are unreliable. Increase seconds or samples."
        return summary


class EstimatedResult:
    """The diagnostic attributes of every estimate."""

    __slots__ = ()
    exact = False
    run: EstimateDiagnostics

    @property
    def method(self) -> str:
        """The name of the algorithm."""
        return self.run.method

    @property
    def samples(self) -> int | None:
        """The number of samples, or None for loopy belief propagation."""
        return self.run.samples

    @property
    def ess(self) -> float | None:
        """The effective sample size, or None for loopy belief propagation."""
        return self.run.ess

    @property
    def r_hat(self) -> float | None:
        """For Gibbs sampling, the largest split R-hat of any state."""
        return self.run.r_hat

    @property
    def iterations(self) -> int | None:
        """For loopy belief propagation, the number of iterations."""
        return self.run.iterations

    @property
    def converged(self) -> bool | None:
        """Whether loopy messages converged, or Gibbs chains have an R-hat of at most 1.1."""
        return self.run.converged


class EstimatedNumber(EstimatedResult, float):
    """A float with a standard error: a sampler's result for `Network.probability` or `log_probability`.

    Attributes:
        exact: False.
        run: The `EstimateDiagnostics`.

    Example:
        >>> net = ss.example("student")
        >>> estimate = net.probability({"SAT": "high"}, method="likelihood-weighting", samples=2000, seed=0)
        >>> abs(estimate - 0.275) < 4 * estimate.stderr
        True
    """

    def __new__(
        cls,
        log_probability: float,
        log_error: float,
        run: EstimateDiagnostics,
        is_log: bool,
        is_density: bool = False,
    ) -> Self:
        return super().__new__(cls, log_probability if is_log else math.exp(log_probability))

    def __init__(
        self,
        log_probability: float,
        log_error: float,
        run: EstimateDiagnostics,
        is_log: bool,
        is_density: bool = False,
    ) -> None:
        self._is_density = is_density
        self._log_probability = log_probability
        self._log_error = log_error
        self.run = run
        self._is_log = is_log

    @property
    def stderr(self) -> float:
        """The standard error of this number."""
        return self._log_error if self._is_log else self._log_error * self

    def interval(self) -> tuple[float, float]:
        """Compute a 95% confidence interval, which is symmetric in log space unless it reaches probability 1.

        Returns:
            The lower and the upper bound, on the same scale as this number.

        Example:
            >>> net = ss.example("student")
            >>> p = net.probability({"SAT": "high"}, method="likelihood-weighting", samples=2000, seed=0)
            >>> lower, upper = p.interval()
            >>> lower < p < upper
            True
        """
        half_width = Z_SCORE_95 * self._log_error
        lower, upper = self._log_probability - half_width, self._log_probability + half_width
        upper = upper if self._is_density else min(upper, 0.0)
        return (lower, upper) if self._is_log else (math.exp(lower), math.exp(upper))

    def exp(self) -> EstimatedNumber:
        """Convert an estimated log-probability to a probability, without sampling again.

        Returns:
            The estimated probability, with its standard error.

        Example:
            >>> net = ss.example("student")
            >>> round(net.log_probability({"SAT": "high"}, method="sample", samples=1000, seed=0).exp(), 3)
            0.275
        """
        return EstimatedNumber(self._log_probability, self._log_error, self.run, False, self._is_density)

    def __repr__(self) -> str:
        return f"{float(self):.9g} (an estimate, with standard error {self.stderr:.2g})"

    def __reduce__(self) -> tuple[Any, ...]:
        return EstimatedNumber, (
            self._log_probability,
            self._log_error,
            self.run,
            self._is_log,
            self._is_density,
        )


class _EstimatedTable(EstimatedResult):
    """The standard errors and confidence intervals of an array of estimated probabilities."""

    __slots__ = ()
    _values: FactorValues
    _errors: FactorValues | None
    to_pandas: Callable[[], Any]

    @property
    def stderr(self) -> FactorValues | None:
        """The standard errors, in the shape of `to_numpy()`, or None for loopy belief propagation."""
        return None if self._errors is None else self._errors.copy()

    def summary(self) -> pd.DataFrame:
        """Tabulate the estimates with their standard errors and 95% confidence intervals.

        Returns:
            A frame indexed like `to_pandas()`. For loopy belief propagation it has only "probability".

        Example:
            >>> estimate = ss.example("student").query("Grade", method="sample", samples=1000, seed=0)
            >>> list(estimate.summary().columns)
            ['probability', 'stderr', 'lower', 'upper']
        """
        frame: pd.DataFrame = self.to_pandas().to_frame("probability")
        if self._errors is not None:
            frame["stderr"] = self._errors.ravel()
            frame["lower"], frame["upper"] = (bound.ravel() for bound in self._compute_interval())
        return frame

    def _compute_interval(self) -> tuple[FactorValues, FactorValues]:
        if self._errors is None:
            raise EvidenceError("Loopy propagation gives no error estimate. For one, use method='sample'.")
        half_widths = Z_SCORE_95 * self._errors
        return np.maximum(self._values - half_widths, 0), np.minimum(self._values + half_widths, 1)


class EstimatedDistribution(_EstimatedTable, Distribution):
    """A `Distribution` with standard errors, as returned by `Network.query` with an approximate method.

    Attributes:
        exact: False.
        run: The `EstimateDiagnostics`.

    Example:
        >>> estimate = ss.example("student").query("Grade", method="sample", samples=1000, seed=0)
        >>> estimate.exact, estimate.samples, estimate.stderr.shape
        (False, 1000, (3,))
    """

    __slots__ = ("_errors", "run")

    @classmethod
    def _from_arrays(
        cls,
        variables: tuple[str, ...],
        states: tuple[tuple[str, ...], ...],
        values: FactorValues,
        errors: FactorValues | None,
        run: EstimateDiagnostics,
    ) -> Self:
        shape = [len(labels) for labels in states]
        estimate = cls._from_valid_array(variables, states, values.reshape(shape))
        estimate._errors, estimate.run = None if errors is None else errors.reshape(shape), run
        return estimate

    def interval(self, *states: object) -> tuple[Any, Any]:
        """Compute 95% confidence intervals, for one entry or for all.

        Args:
            *states: One state for each variable, to select an entry. Omit them for all entries.

        Returns:
            The lower and the upper bound: two numbers, or two arrays in the shape of `to_numpy()`.

        Raises:
            EvidenceError: If a state is unknown, or the method is "loopy", which has no error estimate.

        Example:
            >>> estimate = ss.example("student").query("SAT", method="sample", samples=1000, seed=0)
            >>> lower, upper = estimate.interval("high")
            >>> lower <= estimate["high"] <= upper
            True
        """
        bounds = self._compute_interval()
        if not states:
            return bounds
        key = states[0] if len(states) == 1 else states
        lower, upper = (
            Factor._from_valid_array(self._variables, self._states, bound)[key] for bound in bounds
        )
        return lower, upper

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_arrays, (self._variables, self._states, self._values, self._errors, self.run)


class EstimatedMarginals(_EstimatedTable, Marginals):
    """`Marginals` with standard errors, as returned by `Network.marginals` with an approximate method.

    Attributes:
        exact: False.
        run: The `EstimateDiagnostics`.

    Example:
        >>> estimates = ss.example("student").marginals(method="sample", samples=1000, seed=0)
        >>> estimates["Grade"].stderr.shape
        (3,)
    """

    __slots__ = ("_errors", "run")

    def __init__(
        self,
        layout: MarginalsLayout,
        values: FactorValues,
        errors: FactorValues | None,
        run: EstimateDiagnostics,
    ) -> None:
        super().__init__(layout, values)
        self._errors, self.run = errors, run

    def __getitem__(self, variable: str) -> EstimatedDistribution:
        node, entries = self._locate_variable(variable)
        errors = None if self._errors is None else self._errors[entries]
        return EstimatedDistribution._from_arrays(
            (node.name,), (node.states,), self._values[entries], errors, self.run
        )

    def interval(self) -> tuple[FactorValues, FactorValues]:
        """Compute the 95% confidence interval of every probability.

        Returns:
            The lower and the upper bounds, as two arrays in the shape of `to_numpy()`.

        Raises:
            EvidenceError: If the method is "loopy", which has no error estimate.

        Example:
            >>> estimates = ss.example("student").marginals(method="sample", samples=1000, seed=0)
            >>> lower, upper = estimates.interval()
            >>> bool((lower <= upper).all())
            True
        """
        return self._compute_interval()

    def __reduce__(self) -> tuple[Any, ...]:
        return EstimatedMarginals, (*super().__reduce__()[1], self._errors, self.run)
