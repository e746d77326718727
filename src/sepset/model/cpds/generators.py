"""Rules that generate a full table once the parents' states are known: functions, expressions, ranked nodes.

A network stores only the table, so it saves as data in every format.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any, Literal

import numpy as np

import sepset as ss
from sepset._utils.lazy_imports import special
from sepset._utils.validation import validate_choice, validate_number
from sepset.errors import ModelError
from sepset.model.alignment import align_array
from sepset.model.cpds.table import ParentStates, Table, describe_row, validate_distribution
from sepset.model.immutable import FrozenDict, ImmutableValue
from sepset.model.labels import get_state_index, validate_mapping, validate_parents

type RankedFunction = Literal["mean", "min", "max"]


class TableGenerator(ImmutableValue, ABC):
    """The base class of rules that name a node's parents, and are replaced by a table in a network."""

    parents: tuple[str, ...]

    @abstractmethod
    def _build_table(self, node: ss.Node, parent_states: ParentStates) -> Table:
        """Return the table of `node`, with an axis for each parent and one for its states."""

    def __hash__(self) -> int:
        return hash(self.parents)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{key}={value!r}" for key, value in self._get_arguments().items())
        return f"{type(self).__name__}({arguments})"


class FunctionTable(TableGenerator):
    """Calls `function` with the label of each parent's state. It returns a state or a distribution."""

    function: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], parents: tuple[str, ...]) -> None:
        vars(self).update(function=function, parents=parents)

    def _get_arguments(self) -> dict[str, Any]:
        return {"function": self.function, "parents": self.parents}

    def _build_table(self, node: ss.Node, parent_states: ParentStates) -> Table:
        name, states = node.name, node.states
        table = np.zeros((*map(len, parent_states.values()), len(states)))
        rows = table.reshape(-1, len(states))
        state_indices = dict(zip(states, range(len(states)), strict=True))
        for index, labels in enumerate(product(*parent_states.values())):
            try:
                result = self.function(*labels)
            except Exception as error:
                error.add_note(f"In the function of {name!r}, for {describe_row(parent_states, index)}.")
                raise
            if isinstance(result, str) and result in state_indices:
                rows[index, state_indices[result]] = 1
                continue
            context = f"Node {name!r}: the function's result in {describe_row(parent_states, index)}"
            if isinstance(result, Mapping):
                result = dict.fromkeys(states, 0.0) | {
                    states[get_state_index(label, name, states, context)]: result[label] for label in result
                }
            elif np.ndim(result) == 0:
                rows[index, get_state_index(result, name, states, context)] = 1
                continue
            row = validate_distribution(align_array(result, {name: states}, context), context)
            if len(row) != len(states):
                raise ModelError(
                    f"{context} has {len(row)} numbers. Give one for each of {len(states)} states."
                )
            rows[index] = row
        return table


class Ranked(TableGenerator):
    """The table of a ranked node, from a weight for each parent (Fenton, Neil and Caballero, 2007).

    Pass it as the `table` of a `Node`. The states of the node and of each parent, in order, divide [0, 1]
    into equal intervals. The node is a normal distribution truncated to [0, 1], whose mean is a weighted
    function of the midpoints of its parents' intervals. A network stores the resulting table.

    Args:
        weights: A nonzero weight for each parent. A negative one reverses the order of that parent's states.
        spread: The standard deviation before truncation, on the scale from 0 to 1.
        function: "mean" is the weighted mean. "min" and "max" take the extreme, over the parents, of the
            mean in which that parent has its weight and the others have weight 1. So weights of 1 give the
            mean, and large weights approach the minimum or the maximum.

    Raises:
        ModelError: If a weight is zero or not finite, `spread` is not positive, or `function` is unknown.

    Example:
        >>> levels = ["low", "medium", "high"]
        >>> causes = [ss.Node(name, levels, [0.2, 0.5, 0.3]) for name in ("Skill", "Effort")]
        >>> quality = ss.Node("Quality", levels, ss.Ranked({"Skill": 3, "Effort": 1}, spread=0.1))
        >>> ss.Network([*causes, quality])["Quality"].table[2, 0].round(3)
        array([0. , 0.5, 0.5])
    """

    weights: Mapping[str, float]
    spread: float
    function: RankedFunction

    def __init__(
        self, weights: Mapping[str, float], spread: float, function: RankedFunction = "mean"
    ) -> None:
        parents = validate_parents(list(validate_mapping(weights, "Ranked", "{parent: weight}")), "Ranked")
        validated = {
            parent: validate_number(
                weights[parent], f"The weight of {parent!r}", -np.inf, error_type=ModelError
            )
            for parent in parents
        }
        if not (validated and all(validated.values())):
            raise ModelError(f"Ranked needs at least one parent, and no weight of 0, but got {weights!r}.")
        validate_choice(function, "function", ("mean", "min", "max"), error_type=ModelError)
        spread = validate_number(spread, "spread", error_type=ModelError)
        vars(self).update(parents=parents, weights=FrozenDict(validated), spread=spread, function=function)

    def _get_arguments(self) -> dict[str, Any]:
        return {"weights": self.weights, "spread": self.spread, "function": self.function}

    def _build_table(self, node: ss.Node, parent_states: ParentStates) -> Table:
        weights = [abs(weight) for weight in self.weights.values()]
        midpoints = np.ix_(
            *[
                ((np.arange(len(labels)) + 0.5) / len(labels))[:: 1 if self.weights[parent] > 0 else -1]
                for parent, labels in parent_states.items()
            ]
        )
        terms: Sequence[tuple[float, Any]] = list(zip(weights, midpoints, strict=True))
        means: Any = sum(weight * values for weight, values in terms) / sum(weights)
        if self.function != "mean":
            total, select = sum(midpoints), np.minimum if self.function == "min" else np.maximum
            for index, (weight, values) in enumerate(terms):
                candidates = (total + (weight - 1) * values) / (weight + len(terms) - 1)
                means = select(means, candidates) if index else candidates
        scores = (np.linspace(0, 1, len(node.states) + 1) - means[..., None]) / (self.spread * np.sqrt(2))
        lower, upper = scores[..., :-1], scores[..., 1:]
        # Far from the mean, a difference of `erfc` keeps the digits that one of `erf` would cancel.
        is_in_tail = (lower > 1) | (upper < -1)
        masses = np.where(
            is_in_tail,
            np.abs(special.erfc(np.abs(lower)) - special.erfc(np.abs(upper))),
            special.erf(upper) - special.erf(lower),
        )
        table: Table = masses / masses.sum(axis=-1, keepdims=True)
        return table
