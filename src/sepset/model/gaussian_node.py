"""The continuous node of a conditional linear Gaussian network (Lauritzen and Wermuth, 1989)."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from sepset._utils.array_types import Array
from sepset.errors import ModelError
from sepset.model.annotations import NodeRole, validate_annotations
from sepset.model.immutable import FrozenDict
from sepset.model.labels import resolve_evidence_number, validate_variable_name
from sepset.model.regression_node import ParameterLike, RegressionNode

NUMBER_TYPES = frozenset([float, int, np.float64])


class GaussianNode(RegressionNode):
    """A continuous variable that is normal, with a mean that is linear in its continuous parents.

    The intercept, each coefficient and `std` are each one number, or are given by row of the discrete
    parents: as an array with an axis for each, or as a dict keyed by their states. A node is immutable: use
    `replace` to get a modified copy. Each argument is also an attribute.

    Args:
        name: The variable's name: any non-empty string.
        intercept: The mean when every continuous parent is 0.
        coefficients: The coefficient of each continuous parent, by name.
        std: The standard deviation given the parents. With 0, the node is a function of its parents.
        parents: The names of the discrete parents. The attribute also lists the continuous ones, last.
        title: A name for display.
        description: Free text.
        position: The (x, y) coordinates on a canvas, with y increasing downwards.
        role: The node's role in diagnosis: "fault", "observation" or "auxiliary".
        cost: The cost of observing the node.
        missing: Values that mark an unobserved cell in a data table, such as -99.

    Raises:
        ModelError: If a parameter is not finite, `std` is negative, or the rows do not match `parents`.

    Example:
        >>> net = ss.Network([
        ...     ss.Node("Sex", ["female", "male"], [0.5, 0.5]),
        ...     ss.GaussianNode("Height", intercept={"female": 165, "male": 178}, std=7, parents=["Sex"]),
        ...     ss.GaussianNode("Weight", intercept=-100, coefficients={"Height": 1.0}, std=8),
        ... ])
        >>> net["Height"].intercept
        array([165., 178.])
    """

    _KIND = "Gaussian"

    std: Any

    _PARAMETER_NAMES = ("intercept", "std")

    def __init__(
        self,
        name: str,
        intercept: ParameterLike = 0.0,
        coefficients: Mapping[str, ParameterLike] | None = None,
        std: ParameterLike = 1.0,
        parents: Sequence[str] = (),
        *,
        title: str = "",
        description: str = "",
        position: Sequence[float] | None = None,
        role: NodeRole | None = None,
        cost: float | None = None,
        missing: Iterable[object] | None = None,
    ) -> None:
        fields = vars(self)
        fields["name"] = name = validate_variable_name(name)
        if not (
            type(parents) is tuple and not parents and self._try_set_numbers(intercept, coefficients, std)
        ):
            self._set_regression(parents, coefficients, intercept=intercept, std=std)
            deviations = list(self.std.values()) if isinstance(self.std, dict) else self.std
            if (min_std := np.min(deviations, initial=0)) < 0:
                raise ModelError(
                    f"Node {name!r}: std is {min_std:g}, but a standard deviation cannot be negative."
                )
        if (
            position is None
            and role is None
            and cost is None
            and missing is None
            and title == "" == description
        ):
            return  # the common case of a large network
        annotations = {"title": title, "description": description, "position": position}
        fields |= validate_annotations(
            name, (), annotations | {"role": role, "cost": cost, "missing": missing}
        )

    def _try_set_numbers(self, intercept: Any, coefficients: Any, std: Any) -> bool:
        """Store the parameters if each is one valid number: a fast path of `_set_regression`."""
        if coefficients is None:
            coefficients = {}
        if type(coefficients) is not dict or self.name in coefficients:
            return False
        numbers = {}
        for parent, value in coefficients.items():
            if not (
                type(value) in NUMBER_TYPES and -1e300 < value < 1e300 and type(parent) is str and parent
            ):
                return False
            numbers[parent] = float(value)
        if type(intercept) not in NUMBER_TYPES or type(std) not in NUMBER_TYPES:
            return False
        if not (-1e300 < intercept < 1e300 and 0 <= std < 1e300):
            return False
        fields = vars(self)
        fields["intercept"] = float(intercept)
        fields["std"] = float(std)
        fields["coefficients"] = FrozenDict(numbers)
        fields["parents"] = fields["continuous_parents"] = tuple(numbers)
        return True

    @cached_property
    def _weights(self) -> Array:
        """The array `[row, term]` of the intercept and the coefficients."""
        return self._stack_terms()

    @cached_property
    def _deviations(self) -> Array:
        """The standard deviation in each row."""
        return self._expand_rows(self.std)

    def _compute_moments(self, values: Mapping[str, Array]) -> tuple[Any, Any]:
        """Return the mean and the deviation given the parents' `values`: state indices or numbers."""
        means = self._compute_linear_predictor(self._weights, values)
        return means, self._deviations[self._find_rows(values)]

    def _intervene(self, value: Any) -> Self:
        return self.replace(intercept=self._resolve_finding(value), coefficients=None, std=0.0, parents=())

    def _resolve_finding(self, value: object) -> float:
        return resolve_evidence_number(self.name, value)
