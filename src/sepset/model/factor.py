"""`Factor`: a table of non-negative weights whose axes carry names, and the algebra on such tables.

A conditional probability table, a joint distribution and a message are all factors. Exact inference is three
operations on them: multiply, condition on the evidence, and sum (or maximize) out the rest.

    P(A | B=b)  is  (prior_of_a * b_given_a).condition({"B": b}).normalize()

Axes are matched by variable and entries by label, so the order of neither matters.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sepset._utils import text
from sepset._utils.lazy_imports import pd
from sepset._utils.notebook_display import NotebookDisplayable
from sepset.errors import (
    EvidenceError,
    ModelError,
    TooLarge,
    describe_unknown_variable,
    format_bytes,
    format_names,
)
from sepset.graph.names import Names, validate_known_names, validate_new_names
from sepset.model.alignment import align_array
from sepset.model.labels import resolve_evidence_state, validate_states

type FactorValues = NDArray[np.float64]

_DEFAULT_MEMORY_LIMIT_BYTES = 10**9
_MAX_AXES = 64  # NumPy's limit
_MAX_DISPLAYED_ROWS = 32


class Factor(NotebookDisplayable):
    """An immutable table of finite, non-negative weights, with one labelled axis per variable.

    Every operation returns a new factor. `*`, `+` and `/` accept a factor or a number. An entry is read by
    label: `f["yes"]`, `f["yes", "no"]` in axis order, or `f[{"A": "yes", "B": "no"}]`.

    Args:
        states: Each variable's state labels, in axis order.
        values: An array of that shape, or a flat one with the last variable changing fastest. A series, data
            frame, mapping or factor is aligned by its labels.

    Raises:
        ModelError: If `states` is invalid, or `values` has the wrong shape or a negative or non-finite entry.
        TooLarge: If there are more than 64 variables.

    Example:
        >>> factor = ss.Factor({"A": ["a0", "a1"], "B": ["b0", "b1"]}, [[1, 2], [3, 4]])
        >>> factor["a1", "b0"]
        3.0
        >>> (factor * 2).total()
        20.0
    """

    __slots__ = ("_states", "_values", "_variables")
    __array_ufunc__ = None  # otherwise `np.float64(2) * factor` would return an ndarray

    _variables: tuple[str, ...]
    _states: tuple[tuple[str, ...], ...]
    _values: FactorValues

    def __init__(self, states: Mapping[str, Iterable[object]], values: ArrayLike) -> None:
        if not isinstance(states, Mapping):
            raise ModelError(f"A factor takes a mapping from each variable to its states, not {states!r}.")
        self._variables = validate_new_names(states)
        self._states = tuple(validate_states(labels, f"Variable {name!r}") for name, labels in states.items())
        values = align_array(values, self.states, "The argument `values`")
        self._values = _as_array(values, self._variables, tuple(map(len, self._states)))
        invalid = ~(np.isfinite(self._values) & (self._values >= 0))
        if invalid.any():
            raise ModelError(
                f"A factor's values must be finite and not negative, but it has "
                f"{self._values[invalid][0]} at {self._describe_first_entry(invalid)}."
            )

    @classmethod
    def _from_valid_array(
        cls, variables: tuple[str, ...], states: tuple[tuple[str, ...], ...], values: FactorValues
    ) -> Self:
        """Wrap `values` without validation or a copy. The caller must not modify it afterwards."""
        factor = cls.__new__(cls)
        factor._variables, factor._states, factor._values = variables, states, values
        return factor

    # Reading

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables, in axis order."""
        return self._variables

    @property
    def states(self) -> Mapping[str, tuple[str, ...]]:
        """The labels along each variable's axis."""
        return dict(zip(self._variables, self._states, strict=True))

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of states of each variable, in axis order."""
        return self._values.shape

    def __getitem__(self, key: object) -> float:
        """Return the entry for a label, a tuple of labels in axis order, or a mapping from variables."""
        if type(key) is str and len(self._states) == 1 and key in self._states[0]:
            return self._values.item(self._states[0].index(key))
        if isinstance(key, tuple):
            labels = key
        elif isinstance(key, Mapping):
            self._check_variables(key)
            labels = tuple(key[variable] for variable in self._variables if variable in key)
        else:
            labels = (key,)
        if len(labels) != len(self._variables):
            raise EvidenceError(
                f"A key needs one state for each of ({format_names(self._variables)}), not {key!r}."
            )
        return self._values.item(
            tuple(map(resolve_evidence_state, self._variables, self._states, labels, strict=True))
        )

    def __iter__(self) -> Iterator[str | tuple[str, ...]]:
        """Iterate over the keys: labels if there is one variable, otherwise tuples of labels."""
        return iter(self._states[0]) if len(self._states) == 1 else itertools.product(*self._states)

    def items(self) -> Iterator[tuple[str | tuple[str, ...], float]]:
        """Iterate over the entries, with the last variable changing fastest.

        Returns:
            Pairs of a key and its value. A key is a label if there is one variable, else a tuple of labels.

        Example:
            >>> list(ss.Factor({"A": ["a0", "a1"]}, [1, 3]).items())
            [('a0', 1.0), ('a1', 3.0)]
        """
        return zip(self, map(float, self._values.ravel()), strict=True)

    def total(self) -> float:
        """Sum all the entries.

        Returns:
            The sum.

        Raises:
            ModelError: If the sum overflows.

        Example:
            >>> factor = ss.Factor({"A": ["a0", "a1"], "B": ["b0", "b1"]}, [[1, 2], [3, 4]])
            >>> factor.total()
            10.0
        """
        return self.sum_out(self._variables)[()]

    def to_numpy(self) -> FactorValues:
        """Copy the values to a NumPy array.

        Returns:
            A float64 array with one axis per variable.

        Example:
            >>> factor = ss.Factor({"A": ["a0", "a1"], "B": ["b0", "b1"]}, [[1, 2], [3, 4]])
            >>> factor.to_numpy().tolist()
            [[1.0, 2.0], [3.0, 4.0]]
        """
        return self._values.copy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("A factor is immutable, so its values cannot be converted with copy=False.")
        return np.array(self._values, dtype=dtype)

    def to_pandas(self) -> pd.Series:
        """Copy the values to a pandas series.

        Returns:
            A float series indexed by label, with one index level per variable.

        Example:
            >>> factor = ss.Factor({"A": ["a0", "a1"], "B": ["b0", "b1"]}, [[1, 2], [3, 4]])
            >>> float(factor.to_pandas()["a1", "b0"])
            3.0
        """
        index: pd.Index[Any] | None = None
        if len(self._variables) == 1:
            index = pd.Index(self._states[0], name=self._variables[0])
        elif self._variables:
            index = pd.MultiIndex.from_product(self._states, names=self._variables)
        return pd.Series(self._values.flatten(), index=index)

    # Algebra

    def product(self, other: Factor, *, memory_limit: float = _DEFAULT_MEMORY_LIMIT_BYTES) -> Factor:
        """Multiply by another factor, as `self * other` does.

        Args:
            other: The other factor. Axes are matched by variable, and entries by label.
            memory_limit: The maximum size of the result, in bytes.

        Returns:
            A factor over this factor's variables, followed by those that only `other` has.

        Raises:
            TypeError: If `other` is not a factor.
            ModelError: If a shared variable has different states in the two, or the product overflows.
            TooLarge: If the result exceeds `memory_limit` or 64 variables.

        Example:
            >>> factor = ss.Factor({"A": ["a0", "a1"], "B": ["b0", "b1"]}, [[1, 2], [3, 4]])
            >>> factor.product(ss.Factor({"B": ["b1", "b0"]}, [10, 0])).to_numpy().tolist()
            [[0.0, 20.0], [0.0, 40.0]]
        """
        if not isinstance(other, Factor):
            raise TypeError(f"A factor's product takes another factor, not {type(other).__name__}.")
        return self._combine(other, np.multiply, "product", memory_limit)

    def __mul__(self, other: Factor | float) -> Factor:
        return self.product(_as_factor(other)) if isinstance(other, Factor | Real) else NotImplemented

    def __add__(self, other: Factor | float) -> Factor:
        if not isinstance(other, Factor | Real):
            return NotImplemented
        return self._combine(_as_factor(other), np.add, "sum")

    __rmul__ = __mul__  # with these, `math.prod(factors)` and `sum(factors)` work
    __radd__ = __add__

    def __truediv__(self, other: Factor | float) -> Factor:
        """Divide with 0 / 0 = 0, so that dividing a product by one of its factors preserves its zeros."""
        if not isinstance(other, Factor | Real):
            return NotImplemented
        divisor = _as_factor(other)
        undefined = self._combine(divisor, lambda x, y: x * (y == 0), "quotient")
        if undefined._values.any():
            raise ModelError(
                f"Cannot divide by zero at {undefined._describe_first_entry(undefined._values > 0)}. "
                "A divisor may be zero only where the dividend is zero too."
            )
        return self._combine(divisor, lambda x, y: x / np.where(y, y, 1), "quotient")

    def _combine(
        self,
        other: Factor,
        operation: Callable[[FactorValues, FactorValues], ArrayLike],
        operation_name: str,
        memory_limit: float = _DEFAULT_MEMORY_LIMIT_BYTES,
    ) -> Factor:
        """Apply `operation` elementwise, over this factor's axes and then those that only `other` has."""
        states = dict(self.states)
        for variable, other_labels in other.states.items():
            if set(states.setdefault(variable, other_labels)) != set(other_labels):
                raise ModelError(
                    f"The factors disagree about the states of {variable!r}: "
                    f"({format_names(states[variable])}) against ({format_names(other_labels)})."
                )
        _check_size(states, operation_name, memory_limit)
        with np.errstate(over="ignore", under="ignore"):
            values = _check_finite(operation(self._align_to(states), other._align_to(states)), operation_name)
        return Factor._from_valid_array(tuple(states), tuple(states.values()), values)

    def sum_out(self, variables: Names) -> Factor:
        """Eliminate variables by summing over their states.

        Args:
            variables: One variable or several.

        Returns:
            A factor over the remaining variables.

        Raises:
            ModelError: If a variable is unknown, or a sum overflows.

        Example:
            >>> factor = ss.Factor({"A": ["a0", "a1"], "B": ["b0", "b1"]}, [[1, 2], [3, 4]])
            >>> factor.sum_out("B").to_numpy().tolist()
            [3.0, 7.0]
        """
        axes = self._get_axes(variables)
        with np.errstate(over="ignore"):
            return self._without_axes(axes, _check_finite(self._values.sum(axis=axes), "sum"))

    def max_out(self, variables: Names) -> Factor:
        """Eliminate variables by maximizing over their states.

        Args:
            variables: One variable or several.

        Returns:
            A factor over the remaining variables.

        Raises:
            ModelError: If a variable is unknown.

        Example:
            >>> factor = ss.Factor({"A": ["a0", "a1"], "B": ["b0", "b1"]}, [[1, 2], [3, 4]])
            >>> factor.max_out("B").to_numpy().tolist()
            [2.0, 4.0]
        """
        axes = self._get_axes(variables)
        return self._without_axes(axes, self._values.max(axis=axes))

    def marginal(self, variables: Names) -> Factor:
        """Sum out all but the given variables.

        Args:
            variables: One variable or several, in the axis order of the result.

        Returns:
            A factor over `variables`, not normalized.

        Raises:
            ModelError: If a variable is unknown, or a sum overflows.

        Example:
            >>> factor = ss.Factor({"A": ["a0", "a1"], "B": ["b0", "b1"]}, [[1, 2], [3, 4]])
            >>> factor.marginal("B").to_numpy().tolist()
            [4.0, 6.0]
        """
        retained = validate_known_names(variables, self._variables)
        return self.sum_out([name for name in self._variables if name not in retained]).reorder(retained)

    def condition(self, evidence: Mapping[str, object]) -> Factor:
        """Select the entries that agree with the evidence.

        Args:
            evidence: A label or a set of labels for each observed variable. A label removes the axis. A set
                retains it, and sets the entries of the other states to 0.

        Returns:
            The conditioned factor, not normalized.

        Raises:
            EvidenceError: If `evidence` is not a mapping, or has an unknown variable or state.

        Example:
            >>> factor = ss.Factor({"A": ["a0", "a1"], "B": ["b0", "b1"]}, [[1, 2], [3, 4]])
            >>> factor.condition({"A": "a1"}).to_numpy().tolist()
            [3.0, 4.0]
        """
        if not isinstance(evidence, Mapping):
            raise EvidenceError(f"Evidence maps each variable to a state, but this is {evidence!r}.")
        self._check_variables(evidence)
        index: list[int | slice] = [slice(None)] * len(self._variables)
        masks = []
        for axis, (variable, states) in enumerate(self.states.items()):
            if variable not in evidence:
                continue
            finding = evidence[variable]
            if isinstance(finding, Set):
                mask = np.zeros(len(states))
                mask[
                    [resolve_evidence_state(variable, states, label) for label in sorted(finding, key=str)]
                ] = 1
                masks.append(Factor._from_valid_array((variable,), (states,), mask))
            else:
                index[axis] = resolve_evidence_state(variable, states, finding)
        fixed_axes = [axis for axis, entry in enumerate(index) if isinstance(entry, int)]
        result = self._without_axes(fixed_axes, np.array(self._values[tuple(index)]))
        for mask_factor in masks:
            result = result.product(mask_factor, memory_limit=math.inf)
        return result

    def normalize(self, variables: Names | None = None) -> Factor:
        """Scale the entries to sum to 1.

        Args:
            variables: The variables to normalize over, for each assignment of the others. By default, all.

        Returns:
            The joint distribution, or the distribution of `variables` conditional on the others.

        Raises:
            ModelError: If a variable is unknown, or the entries to normalize are all 0.

        Example:
            >>> factor = ss.Factor({"A": ["a0", "a1"], "B": ["b0", "b1"]}, [[1, 2], [3, 4]])
            >>> factor.normalize()["a1", "b1"]
            0.4
            >>> factor.normalize("A")["a1", "b0"]
            0.75
        """
        axes = self._get_axes(self._variables if variables is None else variables)
        largest = self._values.max(axis=axes, keepdims=True)
        if not largest.all():
            maxima = self._without_axes(axes, largest.squeeze(axes))
            location = (
                f" with {maxima._describe_first_entry(maxima._values == 0)}" if maxima._variables else ""
            )
            raise ModelError(f"Cannot normalise: every entry{location} is zero.")
        # Scaling by a power of two is exact, and stops huge weights from summing to infinity.
        scaled = np.ldexp(self._values, -np.frexp(largest)[1])
        values = np.asarray(scaled / scaled.sum(axis=axes, keepdims=True))
        return Factor._from_valid_array(self._variables, self._states, values)

    def reorder(self, variables: Names) -> Factor:
        """Permute the axes.

        Args:
            variables: All the variables, in their new order.

        Returns:
            An equal factor with its axes in that order.

        Raises:
            ModelError: If a variable is unknown or missing.

        Example:
            >>> factor = ss.Factor({"A": ["a0", "a1"], "B": ["b0", "b1"]}, [[1, 2], [3, 4]])
            >>> factor.reorder(["B", "A"]).to_numpy().tolist()
            [[1.0, 3.0], [2.0, 4.0]]
        """
        axes = self._get_axes(variables)
        if missing := [name for axis, name in enumerate(self._variables) if axis not in axes]:
            raise ModelError(
                f"The new order leaves out {format_names(missing)}. To drop a variable, sum it out."
            )
        return self._with_axes(axes, self._values.transpose(axes))

    # Comparing and printing

    def __eq__(self, other: object) -> bool:
        """Return whether every assignment has exactly the same weight, in any order of axes and states."""
        return self.allclose(other, rtol=0) if isinstance(other, Factor) else NotImplemented

    def allclose(self, other: Factor, *, rtol: float = 1e-9, atol: float = 0.0) -> bool:
        """Compare with another factor within a tolerance, in any order of axes and states.

        Args:
            other: The other factor.
            rtol: The relative tolerance, as in `numpy.allclose`.
            atol: The absolute tolerance.

        Returns:
            Whether both have the same variables and states, and all their entries are close.

        Example:
            >>> factor = ss.Factor({"A": ["a0", "a1"], "B": ["b0", "b1"]}, [[1, 2], [3, 4]])
            >>> factor.allclose(factor * (1 + 1e-12))
            True
        """
        if self._get_scope() != other._get_scope():
            return False
        return bool(np.allclose(self._values, other._align_to(self.states), rtol=rtol, atol=atol))

    def __hash__(self) -> int:
        return hash(self._get_scope())

    def __repr__(self) -> str:
        entries = zip(itertools.product(*self._states), self._values.ravel(), strict=True)
        rows = [(*self._variables, "value")]
        rows += [
            (*labels, f"{value:.6g}") for labels, value in itertools.islice(entries, _MAX_DISPLAYED_ROWS)
        ]
        omitted_count = self._values.size - _MAX_DISPLAYED_ROWS
        return text.format_columns(rows) + (
            f"\n{text.format_omitted_count(omitted_count)}" if omitted_count > 0 else ""
        )

    # Axes

    def _get_axes(self, variables: Names) -> tuple[int, ...]:
        return tuple(map(self._variables.index, validate_known_names(variables, self._variables)))

    def _with_axes(self, axes: Sequence[int], values: ArrayLike) -> Factor:
        variables = tuple(self._variables[axis] for axis in axes)
        return Factor._from_valid_array(
            variables, tuple(self._states[axis] for axis in axes), np.asarray(values)
        )

    def _without_axes(self, axes: Sequence[int], values: ArrayLike) -> Factor:
        return self._with_axes([axis for axis in range(len(self._variables)) if axis not in axes], values)

    def _align_to(self, states: Mapping[str, tuple[str, ...]]) -> FactorValues:
        """Return the values in the axis and state order of `states`, with length 1 on the added axes."""
        values = self._values
        for axis, (variable, labels) in enumerate(self.states.items()):
            if labels != states[variable]:
                position = {label: i for i, label in enumerate(labels)}
                values = values.take([position[label] for label in states[variable]], axis=axis)
        values = values.transpose([self._variables.index(name) for name in states if name in self._variables])
        return values.reshape(
            [len(labels) if name in self._variables else 1 for name, labels in states.items()]
        )

    def _get_scope(self) -> frozenset[tuple[str, frozenset[str]]]:
        return frozenset((variable, frozenset(labels)) for variable, labels in self.states.items())

    def _describe_first_entry(self, mask: NDArray[np.bool_]) -> str:
        index = np.unravel_index(np.argmax(mask), self.shape)
        coordinates = zip(self._variables, self._states, index, strict=True)
        return ", ".join(f"{variable}={labels[i]}" for variable, labels, i in coordinates) or "its only entry"

    def _check_variables(self, assignment: Iterable[object]) -> None:
        for name in assignment:
            if name not in self._variables:
                raise EvidenceError(describe_unknown_variable(name, self._variables))


def _as_factor(operand: Factor | float) -> Factor:
    return operand if isinstance(operand, Factor) else Factor({}, operand)


def _as_array(values: ArrayLike, variables: tuple[str, ...], shape: tuple[int, ...]) -> FactorValues:
    try:
        raw = np.asarray(values)
        # Objects may be fractions or large integers; strings and complex numbers must not be coerced.
        array = raw.astype(np.float64, casting="unsafe" if raw.dtype == object else "same_kind")
    except TypeError, ValueError, OverflowError:
        raise ModelError("A factor's values must be a rectangular array of real numbers.") from None
    if array.shape not in (shape, (math.prod(shape),)):
        raise ModelError(
            f"The states of ({format_names(variables)}) need values of shape {shape}, not {array.shape}."
        )
    check_axis_count(len(shape))
    return array.reshape(shape)


def check_axis_count(axis_count: int) -> None:
    if axis_count > _MAX_AXES:
        raise TooLarge(f"A factor can have {_MAX_AXES} variables, not {axis_count}.", axis_count, _MAX_AXES)


def _check_size(states: Mapping[str, tuple[str, ...]], operation_name: str, memory_limit: float) -> None:
    check_axis_count(len(states))
    required_bytes = 8 * math.prod(map(len, states.values()))
    if required_bytes > memory_limit:
        advice = ", or call product() with a higher memory_limit" if operation_name == "product" else ""
        raise TooLarge(
            f"The {operation_name} over {format_names(states)} needs {format_bytes(required_bytes)}, "
            f"and the limit is {format_bytes(memory_limit)}. Sum out or condition first{advice}.",
            required_bytes,
            memory_limit,
        )


def _check_finite(values: ArrayLike, operation: str) -> FactorValues:
    array = np.asarray(values)
    if np.isinf(array.max()):
        raise ModelError(f"The {operation} overflows a 64-bit float. Normalise the factors first.")
    return array
