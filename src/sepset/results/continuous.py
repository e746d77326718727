"""Posteriors of continuous variables: their common interface, and the marginals of a hybrid network."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepset._utils.array_types import Array
from sepset._utils.lazy_imports import pd
from sepset._utils.notebook_display import NotebookDisplayable
from sepset._utils.text import format_columns, format_omitted_count
from sepset.errors import EvidenceError, describe_unknown_variable
from sepset.results.distributions import Distribution, Marginals, format_marginals

_MAX_PRINTED_VARIABLES = 60
_SIGNIFICANT_DIGITS = 6


class ContinuousDistribution(NotebookDisplayable):
    """The posterior of one continuous variable, as returned by `Network.query`.

    Attributes:
        variable: The variable's name.
        mean: The posterior mean.
        std: The posterior standard deviation.
        exact: False if the distribution was estimated by sampling.
        stderr: The standard error of `mean`: 0 for an exact result.
        ess: The effective sample size: None for an exact result.

    Args:
        variable: The variable's name.
        mean: The mean.
        std: The standard deviation.

    Example:
        >>> height = ss.Network([ss.GaussianNode("Height", 170, std=10)]).query("Height")
        >>> height.mean, height.std, height.cdf(170)
        (170.0, 10.0, 0.5)
    """

    exact = True
    stderr = 0.0
    ess: float | None = None

    def __init__(self, variable: str, mean: float, std: float) -> None:
        self.variable, self.mean, self.std = variable, float(mean), float(std)

    @property
    def variance(self) -> float:
        """The square of `std`."""
        return self.std**2

    def cdf(self, x: ArrayLike) -> Any:
        """Compute the probability that the variable is at most `x`.

        Args:
            x: A number, or an array of numbers.

        Returns:
            A float, or an array in the shape of `x`.

        Raises:
            EvidenceError: If `x` is not numeric, or is NaN.

        Example:
            >>> round(ss.Network([ss.GaussianNode("X")]).query("X").cdf(1.96), 3)
            0.975
        """
        return _apply_elementwise(self._compute_cdf, x, "x must be a number", -np.inf, np.inf)

    def pdf(self, x: ArrayLike) -> Any:
        """Compute the probability density at `x`. It is infinite at a value that has positive probability.

        Args:
            x: A number, or an array of numbers.

        Returns:
            A float, or an array in the shape of `x`.

        Raises:
            EvidenceError: If `x` is not numeric, or is NaN.

        Example:
            >>> round(ss.Network([ss.GaussianNode("X")]).query("X").pdf(0), 4)
            0.3989
        """
        return _apply_elementwise(self._compute_pdf, x, "x must be a number", -np.inf, np.inf)

    def quantile(self, q: ArrayLike) -> Any:
        """Compute the smallest value at which `cdf` reaches `q`.

        Args:
            q: A probability, or an array of probabilities.

        Returns:
            A float, or an array in the shape of `q`.

        Raises:
            EvidenceError: If `q` is not between 0 and 1.

        Example:
            >>> ss.Network([ss.GaussianNode("X")]).query("X").quantile([0.025, 0.975]).round(2)
            array([-1.96,  1.96])
        """
        return _apply_elementwise(self._compute_quantiles, q, "q must be a probability from 0 to 1", 0, 1)

    def to_dict(self) -> dict[str, float]:
        """Convert the moments to a dict.

        Returns:
            The "mean" and the "std".

        Example:
            >>> ss.Network([ss.GaussianNode("X", 1, std=2)]).query("X").to_dict()
            {'mean': 1.0, 'std': 2.0}
        """
        return {"mean": self.mean, "std": self.std}

    def to_pandas(self) -> pd.Series:
        """Convert the moments to a pandas series.

        Returns:
            The items of `to_dict`, in a series named after the variable.

        Example:
            >>> float(ss.Network([ss.GaussianNode("X", 1, std=2)]).query("X").to_pandas()["std"])
            2.0
        """
        return pd.Series(self.to_dict(), name=self.variable)

    def __repr__(self) -> str:
        table, diagnostics = format_moments([self]), getattr(self, "run", None)
        return table if diagnostics is None else f"{table}\n{diagnostics}"

    @abstractmethod
    def _compute_cdf(self, points: Array) -> Array:
        """Return the distribution function at each item of the one-dimensional array `points`."""

    @abstractmethod
    def _compute_pdf(self, points: Array) -> Array:
        """Return the density at each item of the one-dimensional array `points`."""

    @abstractmethod
    def _compute_quantiles(self, probabilities: Array) -> Array:
        """Return the quantile for each item of the one-dimensional array `probabilities`."""


class HybridMarginals(Marginals):
    """The `Marginals` of a network with continuous variables, each of which has a `ContinuousDistribution`.

    In `to_dict`, `to_pandas` and `to_numpy`, a continuous variable has "mean" and "std" in place of states.

    Args:
        variables: The variables' names, in order.
        build_distribution: Returns the posterior of a variable. It is called on access.
        run: The diagnostics of an estimate, or None for an exact result.

    Example:
        >>> net = ss.Network([ss.Node("Coin", ["heads", "tails"], [0.5, 0.5]), ss.GaussianNode("X", 3)])
        >>> net.marginals().to_dict()
        {'Coin': {'heads': 0.5, 'tails': 0.5}, 'X': {'mean': 3.0, 'std': 1.0}}
    """

    __slots__ = ("_build_distribution", "_variables", "run")

    def __init__(
        self, variables: Collection[str], build_distribution: Callable[[str], Any], run: Any = None
    ) -> None:
        self._variables = variables
        self._build_distribution = build_distribution
        self.run = run

    @property
    def exact(self) -> bool:  # type: ignore[override]
        """False if the marginals were estimated by sampling."""
        return self.run is None

    @property
    def _values(self) -> Array:  # type: ignore[override]
        return np.array([value for entries in self.to_dict().values() for value in entries.values()])

    def __getitem__(self, variable: str) -> Any:
        return self._build_distribution(self._validate_variable(variable))

    def _validate_variable(self, variable: str) -> str:
        if variable not in self:
            raise EvidenceError(describe_unknown_variable(variable, self))
        return variable

    def __contains__(self, variable: object) -> bool:
        return isinstance(variable, str) and variable in self._variables

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def to_dict(self) -> dict[str, dict[str, float]]:
        """Convert the marginals to JSON-compatible values.

        Returns:
            For each variable, the probability of each state, or the "mean" and the "std".

        Example:
            >>> ss.Network([ss.GaussianNode("X", 3)]).marginals().to_dict()
            {'X': {'mean': 3.0, 'std': 1.0}}
        """
        return self._build_dict()

    def _build_dict(self) -> dict[str, dict[str, float]]:
        return {variable: self[variable].to_dict() for variable in self}

    def to_pandas(self) -> pd.Series:
        """Convert the marginals to a pandas series.

        Returns:
            The values of `to_dict`, indexed by variable and by state, "mean" or "std".

        Example:
            >>> float(ss.Network([ss.GaussianNode("X", 3)]).marginals().to_pandas()["X", "mean"])
            3.0
        """
        by_variable = self.to_dict()
        values = {(name, key): value for name in by_variable for key, value in by_variable[name].items()}
        index = pd.MultiIndex.from_tuples(list(values), names=["variable", "state"])
        return pd.Series(list(values.values()), index=index, name="value")

    def __repr__(self) -> str:
        printed = {variable: self[variable] for variable in islice(self, _MAX_PRINTED_VARIABLES)}
        discrete = {name: item for name, item in printed.items() if isinstance(item, Distribution)}
        continuous = [item for name, item in printed.items() if name not in discrete]
        tables = [format_marginals(discrete, next(iter(discrete.values())))] if discrete else []
        if continuous:
            tables.append(format_moments(continuous))
        lines = ["\n\n".join(tables)]
        if len(self) > len(printed):
            lines.append(f"{format_omitted_count(len(self) - len(printed))} variables")
        return "\n".join(lines if self.run is None else [*lines, str(self.run)])

    def __reduce__(self) -> tuple[Any, ...]:
        distributions = dict(self)
        return HybridMarginals, (distributions, distributions.__getitem__, self.run)


def format_moments(distributions: Collection[ContinuousDistribution]) -> str:
    """Format a table of means and standard deviations, with standard errors if any is an estimate."""
    rows = [
        (item.variable, format_mean(item.mean, item.std), format_mean(item.std, 0), f"{item.stderr:.1e}")
        for item in distributions
    ]
    column_count = 3 if all(item.exact for item in distributions) else 4
    rows.insert(0, ("variable", "mean", "std", "stderr"))
    return format_columns([row[:column_count] for row in rows], right_aligned=[1, 2, 3])


def format_mean(mean: float, std: float) -> str:
    """Format `mean` to six significant digits, or to enough of them to resolve a hundredth of `std`."""
    ratio = abs(mean) / std if std > 0 else 0.0
    if 0 < ratio < 1e-12:  # a rounding error around 0
        return "0"
    digits = int(min(np.log10(ratio) + 4, 15)) if ratio > 1 else 0
    return f"{mean + 0.0:.{max(digits, _SIGNIFICANT_DIGITS)}g}"


def _apply_elementwise(
    function: Callable[[Array], Array], argument: ArrayLike, requirement: str, lower: float, upper: float
) -> Any:
    """Apply `function` to the flattened `argument`, whose items must be from `lower` to `upper`."""
    try:
        array = np.asarray(argument, np.float64)
    except TypeError, ValueError:
        array = np.array(np.nan)
    if not ((array >= lower) & (array <= upper)).all():
        raise EvidenceError(f"{requirement}, or an array of them, but got {argument!r}.")
    result = function(array.ravel()).reshape(array.shape)
    return result if result.ndim else float(result)
