"""Joint posteriors that include a continuous variable: their common interface."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.lazy_imports import pd
from sepset._utils.notebook_display import NotebookDisplayable
from sepset._utils.text import format_columns
from sepset.errors import EvidenceError, describe_unknown_variable
from sepset.results.continuous import format_mean
from sepset.results.distributions import Distribution
from sepset.results.serialization import to_json_value

_MAX_PRINTED_CORRELATIONS = 8


class ContinuousJoint(NotebookDisplayable):
    """The joint posterior of several variables, of which at least one is continuous.

    Index it by a variable's name for that variable's marginal.

    Args:
        variables: The queried variables, in order.
        continuous_variables: The continuous ones.
        mean: The mean vector.
        covariance: The covariance matrix.

    Attributes:
        variables: The queried variables, in order.
        continuous_variables: The continuous ones, which are the axes of `mean`, `std` and `covariance`.
        mean: The mean vector.
        covariance: The covariance matrix.
        exact: False if the posterior was estimated by sampling.

    Example:
        >>> net = ss.Network([ss.GaussianNode("X", 1), ss.GaussianNode("Y", 3, {"X": 0.5})])
        >>> net.query(["X", "Y"]).mean.round(6).tolist()
        [1.0, 3.5]
    """

    exact = True

    def __init__(
        self, variables: Sequence[str], continuous_variables: Sequence[str], mean: Array, covariance: Array
    ) -> None:
        self.variables, self.continuous_variables = tuple(variables), tuple(continuous_variables)
        self.mean, self.covariance = mean, covariance

    @property
    def std(self) -> Array:
        """The standard deviation of each continuous variable."""
        return np.sqrt(self.covariance.diagonal())

    @property
    def correlation(self) -> Array:
        """The correlation matrix. A constant is uncorrelated with every other variable."""
        scales = np.where(self.std > 0, self.std, np.inf)
        correlation: Array = (self.covariance / scales / scales[:, None]).clip(-1, 1)
        np.fill_diagonal(correlation, 1)
        return correlation

    @property
    @abstractmethod
    def discrete(self) -> Distribution:
        """The joint posterior of the discrete variables."""

    def __getitem__(self, variable: str) -> Any:
        if variable not in self.variables:
            raise EvidenceError(describe_unknown_variable(variable, self.variables))
        return self._build_marginal(variable)

    @abstractmethod
    def _build_marginal(self, variable: str) -> Any:
        """Return the posterior of one of `variables`."""

    def to_dict(self) -> dict[str, Any]:
        """Convert the moments to JSON-compatible values.

        Returns:
            The continuous "variables", and their "mean" and "covariance".

        Example:
            >>> net = ss.Network([ss.GaussianNode("X", 1), ss.GaussianNode("Y", 3)])
            >>> net.query(["X", "Y"]).to_dict()["variables"]
            ['X', 'Y']
        """
        fields = {"variables": self.continuous_variables, "mean": self.mean, "covariance": self.covariance}
        return dict(to_json_value(fields))

    def to_pandas(self) -> pd.DataFrame:
        """Convert the covariance matrix to a pandas frame.

        Returns:
            A frame with a row and a column for each continuous variable.

        Example:
            >>> net = ss.Network([ss.GaussianNode("X", std=2), ss.GaussianNode("Y", 3, {"X": 0.5})])
            >>> round(float(net.query(["X", "Y"]).to_pandas().loc["X", "Y"]), 6)
            2.0
        """
        names = list(self.continuous_variables)
        return pd.DataFrame(self.covariance, index=names, columns=names, copy=True)

    def __repr__(self) -> str:
        names = self.continuous_variables
        columns = names if 1 < len(names) <= _MAX_PRINTED_CORRELATIONS else ()
        rows = [("variable", "mean", "std", *[f"corr({name})" for name in columns])]
        for name, mean, std, correlations in zip(names, self.mean, self.std, self.correlation, strict=True):
            cells = [f"{value:z.4f}" for value in correlations[: len(columns)]]
            rows.append((name, format_mean(mean, std), format_mean(std, 0), *cells))
        table = format_columns(rows, right_aligned=range(1, len(rows[0])))
        return f"{self.discrete!r}\n\n{table}" if len(names) < len(self.variables) else table
