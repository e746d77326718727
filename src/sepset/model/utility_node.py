"""The utility nodes of an influence diagram. Those without children add up to the total utility.

`UtilityNode` holds a table over chance and decision parents, and may add other utilities with weights, as
GeNIe's `mau` node does. `EquationUtilityNode` combines utilities by any expression, as GeNIe's `maux` does.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from sepset.errors import EvidenceError, ModelError
from sepset.model.annotations import validate_annotations
from sepset.model.base_node import BaseNode
from sepset.model.cpds.table import ParentStates
from sepset.model.equation_node import EquationNode
from sepset.model.expressions.distributions import list_random_terms
from sepset.model.expressions.syntax import ExpressionError
from sepset.model.labels import validate_variable_name
from sepset.model.regression_node import ParameterLike, RegressionNode


class BaseUtilityNode(BaseNode):
    """A real function of its parents, which can be neither observed nor set."""

    _KIND = "utility"
    _IS_CHANCE = False

    def _intervene(self, value: Any) -> NoReturn:
        self._resolve_finding(value)

    def _resolve_finding(self, value: object) -> NoReturn:
        raise EvidenceError(f"{self.name!r} is a utility node, so it cannot be observed or set to {value!r}.")


class UtilityNode(BaseUtilityNode, RegressionNode):
    """A payoff in an `InfluenceDiagram`: `table` at its parents' states, plus a weighted sum of utilities.

    A node is immutable: use `replace` to get a modified copy.

    Args:
        name: The utility's name.
        table: One finite number for each configuration of `parents`: an array with an axis for each, or a
            dict or pandas series keyed by their states. A single number applies to all. Costs are negative.
        parents: The chance and decision nodes on which the utility depends.
        weights: The weight of each utility node that this one includes. Those nodes then count only through
            their children. A weight is one number, or depends on `parents` as `table` does.
        title: A name for display.
        description: Free text.
        position: The (x, y) coordinates on a canvas, with y increasing downwards.

    Attributes:
        table: A float or a read-only array, once the node is in a diagram.
        weights: The weights by utility node, in the same form.
        discrete_parents: The chance and decision parents. The keys of `weights` follow them in `parents`.

    Raises:
        ModelError: If a number is not finite, or `table` does not match `parents`.

    Example:
        >>> ss.UtilityNode("Payoff", [[0, -70], [0, 200]], parents=["Oil", "Drill"])
        <UtilityNode 'Payoff', parents=['Oil', 'Drill']>
        >>> ss.UtilityNode("Total", weights={"Payoff": 1, "Pollution": -2.5})
        <UtilityNode 'Total', parents=['Payoff', 'Pollution']>
    """

    table: Any

    _PARAMETER_NAMES = ("table",)  # the regression's intercept; its coefficients are `weights`

    def __init__(
        self,
        name: str,
        table: ParameterLike = 0.0,
        parents: Sequence[str] = (),
        *,
        weights: Mapping[str, ParameterLike] | None = None,
        title: str = "",
        description: str = "",
        position: Sequence[float] | None = None,
    ) -> None:
        fields = vars(self)
        fields["name"] = name = validate_variable_name(name)
        self._set_regression(parents, weights, table=table)
        fields.update(intercept=self.table)
        annotations = {"title": title, "description": description, "position": position}
        fields |= validate_annotations(name, (), annotations)

    @property
    def weights(self) -> Mapping[str, Any]:
        """The weight of each utility node that this one includes."""
        return self.coefficients

    def _get_arguments(self) -> dict[str, Any]:
        arguments = {"name": self.name, "table": self.table, "parents": self.discrete_parents}
        return arguments | {"weights": self.weights} | self.annotations

    def _replace_arguments(self, **changes: Any) -> Self:
        keywords = {"intercept": "table", "coefficients": "weights"}
        return super()._replace_arguments(**{keywords.get(key, key): changes[key] for key in changes})

    def _bind(self, parent_states: ParentStates) -> Self:
        for parent, states in parent_states.items():
            if bool(states) == (parent in self.weights):
                kind, argument = ("is not", "parents") if states else ("is", "weights")
                raise ModelError(
                    f"Utility {self.name!r}: {parent!r} {kind} a utility node. Name it in `{argument}`."
                )
        return super()._bind(parent_states)

    def _with_parent(self, parent: BaseNode) -> Self:
        if isinstance(parent, BaseUtilityNode):  # it now counts only through this node, so 0 would drop it
            return self.replace(weights={**self.weights, parent.name: 1.0})
        return super()._with_parent(parent)

    def _expand_parameter(self, parameter: Any) -> Any:
        """Return `table` or a weight as an array with an axis for each discrete parent."""
        return np.broadcast_to(parameter, self._row_shape)


class EquationUtilityNode(BaseUtilityNode, EquationNode):
    """A utility that is an expression over other utilities, and over chance and decision variables.

    The expression applies to each outcome, inside the expectation. So a concave function of a monetary
    utility models risk aversion. The language is that of `EquationNode`, without random terms.

    Args:
        name: The utility's name.
        expression: The definition, which names the parents. The utility nodes among them then count only
            through their children.
        parents: Parents to list first, which the expression need not use. The attribute lists all parents.
        title: A name for display.
        description: Free text.
        position: The (x, y) coordinates on a canvas, with y increasing downwards.

    Raises:
        ModelError: If the expression is invalid or random. The message gives the position.

    Example:
        >>> ss.EquationUtilityNode("Satisfaction", "1 - Exp(-Payoff / 100)").parents
        ('Payoff',)
    """

    def __init__(
        self,
        name: str,
        expression: str | float,
        *,
        parents: Sequence[str] = (),
        title: str = "",
        description: str = "",
        position: Sequence[float] | None = None,
    ) -> None:
        super().__init__(
            name, expression, parents=parents, title=title, description=description, position=position
        )
        with self._locate_errors():
            if terms := list_random_terms(self._tree):
                message = f"{terms[0].function} is random, but a utility is not. Use a chance node."
                raise ExpressionError(message, terms[0].position)

    def _get_arguments(self) -> dict[str, Any]:
        return {"name": self.name, "expression": self.expression, "parents": self.parents} | self.annotations
