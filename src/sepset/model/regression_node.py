"""The base of the nodes whose distribution depends on a linear function of their continuous parents.

Such a node has one regression for each *row*: each configuration of its discrete parents. A *parameter* (the
intercept, one coefficient, or a deviation) is either shared by all rows or given by row, as a table is.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from math import isfinite, prod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from sepset._utils.array_types import Array
from sepset.errors import ModelError, format_names
from sepset.model.alignment import has_labels, read_entries
from sepset.model.base_node import BaseNode
from sepset.model.cpds.table import (
    ParentStates,
    check_table_size,
    compute_row_index,
    make_read_only,
    order_rows,
    validate_row_key,
)
from sepset.model.immutable import FrozenDict
from sepset.model.labels import validate_mapping, validate_parents

type ParameterLike = ArrayLike | Mapping[Any, Any]


class RegressionNode(BaseNode):
    """A node with an intercept, and a coefficient for each continuous parent.

    A stored parameter is a float, or a read-only array with an axis for each discrete parent (unless it is
    shared) followed by the axes of `_entry_shape`. Until the node is in a network, it may also be a dict
    of entries keyed by tuples of the parents' states.

    Attributes:
        intercept: The constant term.
        coefficients: The coefficient of each continuous parent.
        discrete_parents: The parents that select the row.
        continuous_parents: The keys of `coefficients`. They follow `discrete_parents` in `parents`.
        missing: Values that mark an unobserved cell in a data table.
    """

    intercept: Any
    coefficients: Mapping[str, Any]
    discrete_parents: tuple[str, ...] = ()
    continuous_parents: tuple[str, ...]
    missing: tuple[str, ...] = ()

    _PARAMETER_NAMES: ClassVar[tuple[str, ...]] = ("intercept",)  # the parameters other than `coefficients`
    _entry_shape: tuple[int, ...] = ()  # the shape of a parameter's value in one row
    _row_states: ParentStates = FrozenDict({})  # the states of `discrete_parents`, set by `_bind`

    def _set_regression(
        self, parents: Sequence[str], coefficients: Mapping[str, ParameterLike] | None, **parameters: object
    ) -> None:
        """Validate and store the constructor's arguments. `name` and `states` must be set."""
        fields, context = vars(self), f"Node {self.name!r}"
        if coefficients is None:
            coefficients = {}
        if type(coefficients) is not dict:
            if has_labels(coefficients) and hasattr(coefficients, "to_dict"):
                coefficients = coefficients.to_dict()
            validate_mapping(coefficients, f"{context}: coefficients", "{parent: coefficient}")
        continuous = validate_parents(list(coefficients), context)
        discrete = tuple([name for name in validate_parents(parents, context) if name not in coefficients])
        fields.update(parents=discrete + continuous, discrete_parents=discrete, continuous_parents=continuous)
        self._reject_self_loop()
        fields |= self._map_parameters(self._read_parameter, parameters | {"coefficients": coefficients})

    @property
    def free_parameters(self) -> int:
        """The number of independent parameters. One that all rows share counts once."""
        parameters = [*(getattr(self, name) for name in self._PARAMETER_NAMES), *self.coefficients.values()]
        entry_size = prod(self._entry_shape)
        return sum(
            len(value) * entry_size if isinstance(value, dict) else max(np.size(value), entry_size)
            for value in parameters
        )

    def _get_arguments(self) -> dict[str, Any]:
        parameters = {name: getattr(self, name) for name in (*self._PARAMETER_NAMES, "coefficients")}
        return {"name": self.name, "parents": self.discrete_parents} | parameters | self.annotations

    # The regression as arrays. These require a bound node.

    @cached_property
    def _row_shape(self) -> tuple[int, ...]:
        return tuple([len(self._row_states[parent]) for parent in self.discrete_parents])

    def _expand_rows(self, parameter: Any) -> Array:
        """Return `parameter` as an array `[row, *entry]`, in which the last parent changes fastest."""
        expanded = np.broadcast_to(parameter, self._row_shape + self._entry_shape)
        return expanded.reshape(-1, *self._entry_shape)

    def _stack_terms(self) -> Array:
        """Return an array `[row, term, *entry]`: the intercept is term 0, and the coefficients follow."""
        terms = [self.intercept, *self.coefficients.values()]
        if not (self.discrete_parents or self._entry_shape):
            return np.array([terms])
        return np.stack(list(map(self._expand_rows, terms)), axis=1)

    def _find_rows(self, values: Mapping[str, Array]) -> Any:
        """Return the row for each set of state indices in `values`, or 0 without discrete parents."""
        return compute_row_index([values[parent] for parent in self.discrete_parents], self._row_shape)

    def _compute_linear_predictor(self, weights: Array, values: Mapping[str, Array]) -> Any:
        """Apply `weights[row, term, ...]` to the parents' `values`, which broadcast against each other."""
        rows, new_axes = self._find_rows(values), (..., *[None] * (weights.ndim - 2))
        predictor = weights[:, 0].take(rows, axis=0)
        for term, parent in enumerate(self.continuous_parents, 1):
            predictor = predictor + weights[:, term].take(rows, axis=0) * np.asarray(values[parent])[new_axes]
        return predictor

    # Validation of the parameters

    def _map_parameters(
        self, transform: Callable[[Any, str], Any], parameters: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Apply `transform(value, subject)` to each parameter. `subject` names it in an error message."""
        parameters = parameters or vars(self)
        coefficients = {
            str(parent): transform(value, f"the coefficient of {parent!r}")
            for parent, value in parameters["coefficients"].items()
        }
        transformed = {name: transform(parameters[name], name) for name in self._PARAMETER_NAMES}
        return transformed | {"coefficients": FrozenDict(coefficients)}

    def _read_parameter(self, value: Any, subject: str) -> Any:
        """Return the user's `value` in the form that a node stores."""
        if (isinstance(value, float) and isfinite(value)) or (type(value) is int and abs(value) < 1e300):
            return float(value)
        context, parents = f"Node {self.name!r}: {subject}", self.discrete_parents
        if not parents:
            return self._read_entry(value, context)
        rows = value if isinstance(value, Mapping) else read_entries(value, parents, context)
        if rows is None:
            numbers = to_finite_numbers(value, context)
            if np.ndim(numbers) not in (0, len(self._entry_shape), len(parents) + len(self._entry_shape)):
                raise ModelError(
                    f"{context} has shape {np.shape(numbers)}. Give one number, or an array with an axis for "
                    f"each discrete parent ({format_names(parents)})."
                )
            return numbers
        entries = {
            validate_row_key(key, parents, context): self._read_entry(entry, f"{context} for {key!r}")
            for key, entry in rows.items()
        }
        if len(entries) < len(rows):
            raise ModelError(f"{context} gives a row twice. Keep one.")
        return entries

    def _read_entry(self, value: Any, context: str) -> Any:
        """Return a parameter's `value` in one row, as a float or an array of `_entry_shape`."""
        entry = None if has_labels(value) else to_finite_numbers(value, context)
        if entry is None or np.shape(entry) not in ((), self._entry_shape):
            expected = f"a list of {self._entry_shape[0]} numbers" if self._entry_shape else "one number"
            advice = "" if self.discrete_parents else " To give it by row, list the discrete `parents`."
            raise ModelError(f"{context} must be {expected}, but got {value!r}.{advice}")
        return entry

    # The interface of `BaseNode`

    def _bind(self, parent_states: ParentStates) -> Self:
        if not (self.discrete_parents or any(parent_states.values())):
            return self
        context = f"Node {self.name!r}"
        for parent, states in parent_states.items():
            if states and parent in self.coefficients:
                raise ModelError(
                    f"{context} has a coefficient for {parent!r}, which is discrete. "
                    "List it in `parents`, and give the parameters by row."
                )
            if not states and parent not in self.coefficients:
                raise ModelError(
                    f"{context}: its parent {parent!r} is continuous. Name it in `coefficients`."
                )
        row_states = {parent: parent_states[parent] for parent in self.discrete_parents}
        if row_states == self._row_states:
            return self
        shape = (*map(len, row_states.values()), *self._entry_shape)
        check_table_size(context, (*shape, len(self.coefficients) + 1))

        def bind_parameter(value: Any, subject: str) -> Any:
            if isinstance(value, dict):
                rows = order_rows(value, row_states, f"{context}: {subject}")
                return np.reshape([np.broadcast_to(row, self._entry_shape) for row in rows], shape)
            if np.shape(value) not in ((), self._entry_shape, shape):
                raise ModelError(
                    f"{context}: {subject} has shape {np.shape(value)}, but the states of "
                    f"{format_names(row_states)} call for {shape}."
                )
            return value

        node = self._replace_arguments(**self._map_parameters(bind_parameter))
        vars(node)["_row_states"] = row_states
        return node

    def _has_same_distribution(self, other: BaseNode) -> bool:
        if not isinstance(other, type(self)):
            return False
        if (self.name, self.states, self.discrete_parents, self.continuous_parents) != (
            (other.name, other.states, other.discrete_parents, other.continuous_parents)
        ):
            return False
        pairs = [(getattr(self, name), getattr(other, name)) for name in self._PARAMETER_NAMES]
        pairs += zip(self.coefficients.values(), other.coefficients.values(), strict=True)
        return all(_are_equal(*pair) for pair in pairs)

    def _rename_parents(self, new_names: Mapping[str, str]) -> dict[str, Any]:
        coefficients = {new_names.get(parent, parent): value for parent, value in self.coefficients.items()}
        return super()._rename_parents(new_names) | {"coefficients": coefficients}

    def _with_parent(self, parent: BaseNode) -> Self:
        if not parent.states:
            return self.replace(coefficients={**self.coefficients, parent.name: 0.0})
        axis = len(self.discrete_parents)
        return self._transform_rows(
            lambda array: np.expand_dims(array, axis).repeat(len(parent.states), axis),
            parents=[*self.discrete_parents, parent.name],
        )

    def _without_parent(self, parent: str, state: str | None, parent_states: ParentStates) -> Self:
        if parent in self.coefficients:  # `state` is then a number, by default 0
            coefficients = dict(self.coefficients)
            shift = coefficients.pop(parent) * float(state or 0)
            return self.replace(intercept=self.intercept + shift, coefficients=coefficients)
        index = 0 if state is None else parent_states[parent].index(state)
        axis = self.discrete_parents.index(parent)
        return self._transform_rows(
            lambda array: array.take(index, axis),
            parents=[name for name in self.discrete_parents if name != parent],
        )

    def _with_parent_states(self, parent: BaseNode, parent_states: ParentStates) -> Self:
        if parent.name in self.coefficients or not parent.states:
            return self  # `_bind` rejects a parent that has changed between discrete and continuous
        axis = self.discrete_parents.index(parent.name)
        return self._transform_rows(
            lambda array: array.take(self._find_old_state_indices(parent, parent_states), axis)
        )

    def _transform_rows(self, transform: Callable[[Array], Array], **changes: Any) -> Self:
        """Return a copy with `changes`, and with `transform` applied to each parameter given by row."""
        shared_ndim = len(self._entry_shape)
        parameters = self._map_parameters(
            lambda value, _: transform(value) if np.ndim(value) > shared_ndim else value
        )
        return self.replace(**parameters, **changes)


def to_finite_numbers(value: object, context: str) -> Any:
    """Return `value` as a float or a read-only float array, or raise `ModelError`."""
    try:
        array = np.asarray(value)
        numbers = np.array(array, np.float64) if array.dtype.kind in "iufO" else None
    except TypeError, ValueError, OverflowError:
        numbers = None
    if numbers is None or not np.isfinite(numbers).all():
        expected = (
            "hold finite numbers" if isinstance(value, list | tuple | np.ndarray) else "be a finite number"
        )
        raise ModelError(f"{context} must {expected}, but got {value!r}.")
    return make_read_only(numbers) if numbers.ndim else float(numbers)


def _are_equal(first: Any, second: Any) -> bool:
    """Compare two stored parameters. A shared value equals an array that repeats it in every row."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_are_equal(first[key], second[key]) for key in first)
    if isinstance(first, dict) or isinstance(second, dict):
        return False
    if np.ndim(first) == np.ndim(second):
        return np.array_equal(first, second)
    return bool(np.all(first == second))
