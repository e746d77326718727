"""The joint posterior of several variables that include a continuous one, estimated from weighted samples."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sepset._utils.array_types import Array
from sepset.results.continuous_joint import ContinuousJoint
from sepset.results.distributions import Distribution
from sepset.results.empirical_distribution import EmpiricalDistribution
from sepset.results.estimates import EstimateDiagnostics, EstimatedResult


class EmpiricalJoint(EstimatedResult, ContinuousJoint):
    """A `ContinuousJoint` with standard errors, as returned by `Network.query` when it samples.

    `mean` and `std` use every sample. The correlations use those that an `EmpiricalDistribution` retains.

    Args:
        marginals: The estimate of each queried variable, in order. All must come from the same samples.
        discrete: The estimated joint of the discrete variables.
        run: The diagnostics of those samples.

    Attributes:
        stderr: The standard error of each entry of `mean`.
        exact: False.
        run: The `EstimateDiagnostics`.

    Example:
        >>> net = ss.Network([ss.EquationNode("X", "Uniform(0, 1)"), ss.EquationNode("Y", "X^2")])
        >>> net.query(["X", "Y"], samples=10_000, seed=0).correlation.round(2).tolist()
        [[1.0, 0.97], [0.97, 1.0]]
    """

    def __init__(
        self, marginals: Mapping[str, Any], discrete: Distribution, run: EstimateDiagnostics
    ) -> None:
        continuous = [item for item in marginals.values() if isinstance(item, EmpiricalDistribution)]
        means, deviations, self.stderr = np.transpose(
            [(item.mean, item.std, item.stderr) for item in continuous]
        )
        covariance = _estimate_correlation(continuous) * np.outer(deviations, deviations)
        super().__init__(list(marginals), [item.variable for item in continuous], means, covariance)
        self._marginals, self._discrete, self.run = marginals, discrete, run

    @property
    def discrete(self) -> Distribution:
        """The estimated joint posterior of the discrete variables."""
        return self._discrete

    def _build_marginal(self, variable: str) -> Any:
        return self._marginals[variable]

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self.run}"


def _estimate_correlation(marginals: Sequence[EmpiricalDistribution]) -> Array:
    """Return the correlation matrix of the retained samples. A constant is uncorrelated with the others."""
    correlation = np.eye(len(marginals))
    indices = [index for index, marginal in enumerate(marginals) if marginal.std > 0]
    if len(indices) > 1:
        varying = [marginals[index] for index in indices]
        scores = [(item._concatenate_values() - item.mean) / item.std for item in varying]
        covariance = np.cov(scores, aweights=varying[0]._concatenate_weights(), ddof=0)
        scales = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), np.inf))
        correlation[np.ix_(indices, indices)] = (covariance / scales / scales[:, None]).clip(-1, 1)
        np.fill_diagonal(correlation, 1)
    return correlation
