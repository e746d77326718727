"""The exact joint posterior of several variables, of which at least one is continuous."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sepset._utils.array_types import Array
from sepset.errors import (
    EvidenceError,
    ImpossibleEvidence,
    format_names,
    suggest_choices,
)
from sepset.inference.gaussian.mixture import Mixture
from sepset.model.labels import resolve_evidence_state
from sepset.results.continuous_joint import ContinuousJoint
from sepset.results.distributions import Distribution
from sepset.results.gaussian_mixture import GaussianMixture
from sepset.results.serialization import to_json_value


class JointComponent(NamedTuple):
    """One component of a `JointMixture`. It is Gaussian unless the evidence has a `Range`.

    Attributes:
        weight: Its posterior probability.
        states: The state of each queried discrete variable.
        mean: Its mean vector.
        covariance: Its covariance matrix.

    Example:
        >>> net = ss.Network([ss.Node("Coin", ["heads", "tails"], [0.5, 0.5]), ss.GaussianNode("X")])
        >>> net.query(["Coin", "X"]).components[0].states
        {'Coin': 'heads'}
    """

    weight: float
    states: dict[str, str]
    mean: Array
    covariance: Array


class JointMixture(ContinuousJoint):
    """An exact `ContinuousJoint`: a mixture of multivariate Gaussians, which a `Range` may truncate.

    Args:
        variables: The queried variables, in order.
        states: The state labels of the discrete ones, in the same order.
        mixture: The components.

    Example:
        >>> net = ss.Network([ss.GaussianNode("X", 1, std=2), ss.GaussianNode("Y", 3, {"X": 0.5})])
        >>> net.query(["X", "Y"]).covariance.round(6).tolist()
        [[4.0, 2.0], [2.0, 2.0]]
    """

    def __init__(
        self, variables: Sequence[str], states: Mapping[str, tuple[str, ...]], mixture: Mixture
    ) -> None:
        continuous_variables = [name for name in variables if name not in states]
        super().__init__(variables, continuous_variables, *mixture.compute_moments())
        self._states, self._mixture = states, mixture

    @property
    def discrete(self) -> Distribution:
        """The joint posterior of the discrete variables."""
        return build_discrete_distribution(self._states, self._mixture.states, self._mixture.weights)

    @property
    def components(self) -> tuple[JointComponent, ...]:
        """The components of positive weight. Discrete causes that were not queried also separate them."""
        states = [
            {name: labels[index] for (name, labels), index in zip(self._states.items(), row, strict=True)}
            for row in self._mixture.states.tolist()
        ]
        means, covariances = self._mixture.compute_component_moments()
        return tuple(
            map(JointComponent, self._mixture.weights.tolist(), states, means, covariances, strict=True)
        )

    def _build_marginal(self, variable: str) -> Any:
        mixture = self._mixture
        if variable in self._states:
            states = mixture.states[:, [list(self._states).index(variable)]]
            return build_discrete_distribution({variable: self._states[variable]}, states, mixture.weights)
        index = self.continuous_variables.index(variable)
        return GaussianMixture._from_mixture(variable, mixture.select_variables([index]))

    def select_states(self, states: Mapping[str, object]) -> JointMixture:
        """Condition on states of the queried discrete variables.

        Args:
            states: A state for each of some discrete variables.

        Returns:
            The joint posterior of the same variables, given `states`.

        Raises:
            EvidenceError: If a variable is not among the queried discrete ones, or a state is unknown.
            ImpossibleEvidence: If `states` has probability zero.

        Example:
            >>> net = ss.Network([
            ...     ss.Node("Sex", ["female", "male"], [0.5, 0.5]),
            ...     ss.GaussianNode("Height", intercept=[165, 178], std=7, parents=["Sex"]),
            ... ])
            >>> net.query(["Sex", "Height"]).select_states({"Sex": "male"})["Height"].mean
            178.0
        """
        is_selected = np.ones(len(self._mixture.weights), bool)
        for name, state in states.items():
            if name not in self._states:
                raise EvidenceError(
                    f"There is no discrete variable {name!r}. {suggest_choices(name, self._states)}"
                )
            column = self._mixture.states[:, list(self._states).index(name)]
            is_selected &= column == resolve_evidence_state(name, self._states[name], state, ())
        if not is_selected.any():
            raise ImpossibleEvidence(
                f"The states of {format_names(states)} are impossible: {states!r}.", list(states)
            )
        return JointMixture(self.variables, self._states, self._mixture.select_components(is_selected))

    def to_dict(self) -> dict[str, Any]:
        """Convert the posterior to JSON-compatible values.

        Returns:
            The continuous "variables", their "mean" and "covariance", and the "components".

        Example:
            >>> net = ss.Network([ss.GaussianNode("X", 1), ss.GaussianNode("Y", 3)])
            >>> net.query(["X", "Y"]).to_dict()["mean"]
            [1.0, 3.0]
        """
        return super().to_dict() | {"components": to_json_value(self.components)}

    def __repr__(self) -> str:
        count = len(self._mixture.weights)
        return super().__repr__() + (f"\nA mixture of {count:,} components" if count > 1 else "")


def build_discrete_distribution(
    labels: Mapping[str, tuple[str, ...]], states: Array, weights: Array
) -> Distribution:
    """Return the distribution that gives the configurations `states[component, variable]` their `weights`."""
    shape = tuple(map(len, labels.values()))
    indices = np.ravel_multi_index(tuple(states.T), shape) if shape else np.zeros(len(weights), np.intp)
    values = np.bincount(indices, weights, math.prod(shape)).reshape(shape)
    return Distribution._from_valid_array(tuple(labels), tuple(labels.values()), values / values.sum())
