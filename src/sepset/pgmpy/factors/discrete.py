"""pgmpy's mutable `DiscreteFactor` and `TabularCPD`. `sepset.Factor` does the algebra.

Operations modify the factor unless `inplace=False`.

A program can write into `cpd.values` at any time, through an earlier reference. So a CPD takes a
snapshot when it first exposes a mutable attribute, and compares itself with the snapshot before each query.
A CPD whose attributes were never read needs no comparison.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, product
from math import prod
from numbers import Integral, Real
from shutil import get_terminal_size
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

import sepset as ss
from sepset._utils.lazy_imports import pd
from sepset._utils.text import escape_unprintable, measure_width
from sepset.errors import format_names
from sepset.model.alignment import has_labels
from sepset.pgmpy.bridge.names import (
    NameMap,
    StateNames,
    Variable,
    align_values,
    collect_pairs,
    contains_labels,
    describe_unknown_variable,
    make_unknown_state_error,
    sort_values,
)
from sepset.pgmpy.bridge.unsupported import PartialApi, register_module

Values = NDArray[np.float64]
COLUMN_SUM_TOLERANCE = 0.01001  # the deviation from 1 that pgmpy accepts
_ELLIPSIS = "..."


class _FactorTable(PartialApi):
    """A factor's storage and accessors.

    `values` has an axis for each of `variables`. States are 0, 1, ... unless `state_names` gives others.
    All three are mutable, so each method that exposes one calls `_watch_for_edits` first.
    """

    _variables: list[Variable]
    _shape: tuple[int, ...]
    _values: Values
    _state_names: dict[Variable, list[Any]]

    def __init__(
        self,
        variables: Iterable[Variable],
        cardinality: Iterable[int],
        values: ArrayLike,
        state_names: StateNames | None = None,
    ) -> None:
        self._variables = _to_ordered_list(variables)
        self._shape = _list_cardinalities(cardinality, self._variables)
        if len(set(self._variables)) < len(self._variables):
            raise ss.ModelError(f"A variable appears twice among {format_names(self._variables)}.")
        if not isinstance(state_names or {}, Mapping):
            raise ss.ModelError(f"state_names maps each variable to its states, but got {state_names!r}.")
        declared_states = state_names or {}
        if len(self._shape) == len(self._variables):
            self._state_names = {
                variable: _to_ordered_list(declared_states.get(variable, range(size)))
                for variable, size in zip(self._variables, self._shape, strict=True)
            }
            self._validate_states()
            values = align_values(values, self._state_names)
        array = np.array(values, dtype=np.float64, order="C")  # so that every reshaping is a view
        if len(self._shape) != len(self._variables) or array.size != prod(self._shape):
            raise ss.ModelError(
                f"The variables {format_names(self._variables)}, of cardinality {list(self._shape)}, "
                f"do not fit {array.size} values. Give a cardinality for each, and a value for each "
                "combination."
            )
        self._values = array.reshape(self._shape)

    @classmethod
    def _from_parts(cls, states: dict[Variable, list[Any]], values: Values) -> Self:
        """Wrap `states` and `values` without copying or validating them."""
        table = object.__new__(cls)
        table._variables, table._state_names = list(states), states
        table._shape, table._values = values.shape, values
        return table

    def _validate_states(self) -> None:
        for variable, size in zip(self._variables, self._shape, strict=True):
            states = self._state_names.get(variable, ())
            if not len(states) == len(set(states)) == size:
                raise ss.ModelError(f"{variable!r} needs {size} distinct state names, but has {states!r}.")

    def _watch_for_edits(self) -> None:
        """Prepare to detect edits, before a mutable attribute is exposed. `TabularCPD` overrides this."""

    @property
    def values(self) -> Values:
        self._watch_for_edits()
        return self._values

    @values.setter
    def values(self, values: ArrayLike) -> None:
        self._watch_for_edits()
        self._values = np.asarray(align_values(values, self._copy_states()), dtype=np.float64)

    @property
    def variables(self) -> list[Variable]:
        self._watch_for_edits()
        return self._variables

    @variables.setter
    def variables(self, variables: Iterable[Variable]) -> None:
        self._watch_for_edits()
        self._variables = to_list(variables)

    @property
    def state_names(self) -> dict[Variable, list[Any]]:
        self._watch_for_edits()
        return self._state_names

    @state_names.setter
    def state_names(self, state_names: dict[Variable, list[Any]]) -> None:
        self._watch_for_edits()
        self._state_names = state_names

    @property
    def cardinality(self) -> NDArray[np.int_]:
        return np.array(self._shape, dtype=int)

    @property
    def no_to_name(self) -> dict[Variable, dict[int, Any]]:
        return {variable: dict(enumerate(states)) for variable, states in self._copy_states().items()}

    @property
    def name_to_no(self) -> dict[Variable, dict[Any, int]]:
        return {
            variable: {state: index for index, state in enumerate(states)}
            for variable, states in self._copy_states().items()
        }

    def scope(self) -> list[Variable]:
        return list(self._variables)

    def get_cardinality(self, variables: Iterable[Variable]) -> dict[Variable, int]:
        return {variable: len(self._get_variable_states(variable)) for variable in to_list(variables)}

    def get_state_names(self, var: Variable, state_no: int) -> Any:
        return self._get_variable_states(var)[state_no]

    def get_state_no(self, var: Variable, state_name: Any) -> int:
        if state_name not in (states := self._get_variable_states(var)):
            raise make_unknown_state_error(var, state_name, states)
        return states.index(state_name)

    def get_value(self, /, **states: Any) -> Any:
        return self._get_array()[self._resolve_indices(states)]

    def set_value(self, value: float, /, **states: Any) -> None:
        self.values.flat[np.ravel_multi_index(self._resolve_indices(states), self._shape)] = value

    def assignment(self, index: Iterable[int]) -> list[list[tuple[Variable, Any]]]:
        """Return the (variable, state) pairs at each position of `index` in the flattened values."""
        positions = list(index)
        if any(not 0 <= position < prod(self._shape) for position in positions):
            raise IndexError(f"The positions run from 0 to {prod(self._shape) - 1}, but got {positions}.")
        return [
            [
                (variable, self._state_names[variable][state_index])
                for variable, state_index in zip(
                    self._variables, np.unravel_index(position, self._shape), strict=True
                )
            ]
            for position in positions
        ]

    def copy(self) -> Self:
        return self._from_parts(self._copy_states(), self._get_array().copy())

    def __copy__(self) -> Self:
        return self.copy()  # a shallow copy could modify the values undetected

    def to_native(self) -> ss.Factor:
        """Return the factor as a `sepset.Factor`."""
        return self._to_native_with(NameMap(self._variables, self._state_names))

    def _to_native_with(self, name_map: NameMap) -> ss.Factor:
        states = {
            name_map.names[variable]: [name_map.labels[variable][state] for state in state_names]
            for variable, state_names in self._copy_states().items()
        }
        return ss.Factor(states, self._get_array())

    def _get_array(self) -> Values:
        if self._values.size != prod(self._shape):
            raise ss.ModelError(
                f"The values over {format_names(self._variables)} need shape {self._shape}, "
                f"not {self._values.shape}."
            )
        return self._values.reshape(self._shape)

    def _copy_states(self) -> dict[Variable, list[Any]]:
        return {variable: list(self._state_names[variable]) for variable in self._variables}

    def _get_variable_states(self, variable: Variable) -> Sequence[Any]:
        if variable not in self._variables:
            raise ss.ModelError(describe_unknown_variable(variable, self._variables))
        return self._state_names[variable]

    def _resolve_state_index(self, variable: Variable, state: Any) -> int:
        """Return the index of `state`. If every state is a string, an integer is taken as an index."""
        states = self._get_variable_states(variable)
        is_position = isinstance(state, Integral) and not isinstance(state, bool)
        if is_position and 0 <= state < len(states) and all(isinstance(name, str) for name in states):
            return int(state)
        return self.get_state_no(variable, state)

    def _resolve_indices(self, states: Mapping[Variable, Any]) -> tuple[int, ...]:
        indices = {variable: self._resolve_state_index(variable, state) for variable, state in states.items()}
        if len(indices) < len(self._variables):
            raise ss.EvidenceError(f"Give a state for each of {format_names(self._variables)}.")
        return tuple([indices[variable] for variable in self._variables])

    def _format_state_combinations(self, variables: Sequence[Variable]) -> list[tuple[str, ...]]:
        """Return every combination of the states of `variables`, each state written as `A(yes)`."""
        return list(
            product(
                *([f"{variable}({state})" for state in self._state_names[variable]] for variable in variables)
            )
        )

    def _format_cardinalities(self) -> list[str]:
        return [f"{variable}:{size}" for variable, size in zip(self._variables, self._shape, strict=True)]

    def __str__(self) -> str:
        names = list(map(str, self._variables))
        cells = zip(
            self._format_state_combinations(self._variables), self._values.ravel().tolist(), strict=True
        )
        rows = [(*names, f"phi({','.join(names)})"), *((*labels, f"{value:.4f}") for labels, value in cells)]
        return _format_grid(list(zip(*rows, strict=True)), heading=True)

    def __repr__(self) -> str:
        return (
            f"<DiscreteFactor representing phi({', '.join(self._format_cardinalities())}) at {id(self):#x}>"
        )


def _to_ordered_list(items: Iterable[Any]) -> list[Any]:
    """Return `items` as a list, and reject a set, because their order determines the layout of the values."""
    if isinstance(items, set | frozenset) and len(items) > 1:
        raise ss.ModelError(
            f"The order of {format_names(sort_values(items))} matters, so give a list, not a set."
        )
    return to_list(items)


def _list_cardinalities(cardinality: Any, variables: Sequence[Variable]) -> tuple[int, ...]:
    """Return the cardinality of each of `variables`, from a list in their order or from labelled input."""
    if has_labels(cardinality):
        cardinality = align_values(cardinality, {"cardinality": variables})
    return tuple(map(int, _to_ordered_list(cardinality)))


def to_list(items: Iterable[Any]) -> list[Any]:
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise TypeError(f"Expected a list, such as [{items!r}], but got {items!r}.")
    return list(items)


class State(NamedTuple):
    var: Variable
    state: Any


class DiscreteFactor(_FactorTable):
    """A mutable table of weights. Axes are matched by variable, and entries by state."""

    __array_ufunc__ = None  # otherwise a NumPy number times a factor would be an array
    _deferred: tuple[Sequence[Values], Callable[[], ss.Factor]] | None = None

    @classmethod
    def _from_marginals(
        cls,
        states: dict[Variable, list[Any]],
        marginals: Sequence[Values],
        compute_joint: Callable[[], ss.Factor],
    ) -> Self:
        """Return a factor that is indexed from `marginals`, until the first use of its values."""
        factor = object.__new__(cls)
        factor._variables, factor._state_names = list(states), states
        factor._shape, factor._deferred = tuple(map(len, marginals)), (marginals, compute_joint)
        return factor

    @cached_property
    def _values(self) -> Values:  # type: ignore[override]
        assert self._deferred is not None
        return self._deferred[1]().to_numpy()

    def marginalize(self, variables: Iterable[Variable], inplace: bool = True) -> Any:
        return self._remove_variables(variables, ss.Factor.sum_out, inplace)

    def maximize(self, variables: Iterable[Variable], inplace: bool = True) -> Any:
        return self._remove_variables(variables, ss.Factor.max_out, inplace)

    def reduce(
        self, values: Iterable[tuple[Variable, Any]], inplace: bool = True, show_warnings: bool = True
    ) -> Any:
        """Keep the entries that agree with the (variable, state) pairs in `values`."""
        pairs = to_list(values)
        if not all(isinstance(pair, tuple | list) for pair in pairs):
            raise TypeError(f"Expected a list of (variable, state) pairs, but got {values!r}.")
        states = collect_pairs(
            (variable, self.get_state_names(variable, self._resolve_state_index(variable, state)))
            for variable, state in pairs
        )
        findings = self._make_name_map().to_native_findings(states)
        return self._remove_variables(states, lambda factor, _: factor.condition(findings), inplace)

    def normalize(self, inplace: bool = True) -> Any:
        return self._apply_result(self._copy_states(), self.to_native().normalize().to_numpy(), inplace)

    def product(self, phi1: DiscreteFactor | float, inplace: bool = True) -> Any:
        states, left, right = self._pair_with(phi1)
        return self._apply_result(states, (left * right).to_numpy(), inplace)

    def sum(self, phi1: DiscreteFactor | float, inplace: bool = True) -> Any:
        states, left, right = self._pair_with(phi1)
        return self._apply_result(states, (left + right).to_numpy(), inplace)

    def divide(self, phi1: DiscreteFactor | float, inplace: bool = True) -> Any:
        """Divide by `phi1`, with 0 / 0 defined as 0."""
        states, left, right = self._pair_with(phi1)
        if extra := list(states)[len(self._variables) :]:
            raise ss.ModelError(f"The divisor has {format_names(extra)}, which the dividend lacks.")
        return self._apply_result(states, (left / right).to_numpy(), inplace)

    def identity_factor(self) -> DiscreteFactor:
        return DiscreteFactor._from_parts(self._copy_states(), np.ones(self._shape))

    def sample(self, n: int, seed: int | None = None) -> pd.DataFrame:
        from sepset.pgmpy.bridge.frames import build_frame, decode_column

        weights = self.to_native().normalize().to_numpy().ravel()
        indices = np.unravel_index(
            np.random.default_rng(seed).choice(len(weights), n, p=weights), self._shape
        )
        return build_frame(
            self._variables, map(decode_column, self._copy_states().values(), indices, strict=True)
        )

    def __mul__(self, other: DiscreteFactor | float) -> Any:
        return self.product(other, inplace=False)

    def __add__(self, other: DiscreteFactor | float) -> Any:
        return self.sum(other, inplace=False)

    def __truediv__(self, other: DiscreteFactor | float) -> Any:
        return self.divide(other, inplace=False)

    __rmul__, __radd__ = __mul__, __add__

    def __getitem__(self, variable: Variable) -> DiscreteFactor:
        """Return the marginal of `variable`. In early versions of pgmpy, a query returned a dict of them."""
        if self._deferred is None or "_values" in vars(self):
            return self._compute_marginal([variable])
        states = {variable: list(self._get_variable_states(variable))}
        return DiscreteFactor._from_parts(states, self._deferred[0][self._variables.index(variable)].copy())

    __iter__ = None

    def __eq__(self, other: object, atol: float = 1e-8) -> bool:
        if not isinstance(other, DiscreteFactor) or self._get_scope_key() != other._get_scope_key():
            return False
        name_map = self._make_name_map()
        return self._to_native_with(name_map).allclose(other._to_native_with(name_map), rtol=1e-5, atol=atol)

    def __hash__(self) -> int:
        return hash(self._get_scope_key())

    def _get_scope_key(self) -> frozenset[tuple[Variable, frozenset[Any]]]:
        return frozenset((variable, frozenset(states)) for variable, states in self._copy_states().items())

    def _make_name_map(self) -> NameMap:
        return NameMap(self._variables, self._state_names)

    def _compute_marginal(self, variables: Iterable[Variable]) -> DiscreteFactor:
        """Return the marginal over `variables`, with the axes in that order."""
        name_map = self._make_name_map()
        states = {variable: list(self._get_variable_states(variable)) for variable in to_list(variables)}
        return DiscreteFactor._from_parts(
            states, self._to_native_with(name_map).marginal(name_map.get_names(states)).to_numpy()
        )

    def _remove_variables(
        self,
        variables: Iterable[Variable],
        operation: Callable[[ss.Factor, list[str]], ss.Factor],
        inplace: bool,
    ) -> Self | None:
        name_map, removed = self._make_name_map(), to_list(variables)
        values = operation(self._to_native_with(name_map), name_map.get_names(removed)).to_numpy()
        return self._apply_result(
            {variable: states for variable, states in self._copy_states().items() if variable not in removed},
            values,
            inplace,
        )

    def _apply_result(self, states: dict[Variable, list[Any]], values: Values, inplace: bool) -> Self | None:
        """Store `states` and `values` in this factor if `inplace`, or else return a new factor."""
        values = np.asarray(values)
        if not inplace:
            return self._from_parts(states, values)
        self.variables, self.state_names, self.values = list(states), states, values
        self._shape = values.shape
        return None

    def _pair_with(self, other: object) -> tuple[dict[Variable, list[Any]], ss.Factor, ss.Factor]:
        """Return the combined states of both operands, and each as a native factor with shared names."""
        if isinstance(other, Real):
            other = DiscreteFactor([], [], float(other))
        if not isinstance(other, DiscreteFactor):
            raise TypeError(f"Expected a factor or a number, but got {other!r}.")
        left, right = self._copy_states(), other._copy_states()
        for variable in left.keys() & right.keys():
            left[variable], right[variable] = reconcile_states(variable, left[variable], right[variable])
        states = left | right | left
        name_map = NameMap(states, states)
        first = _FactorTable._from_parts(left, self._get_array())
        second = _FactorTable._from_parts(right, other._get_array())
        return states, first._to_native_with(name_map), second._to_native_with(name_map)


def reconcile_states(variable: Variable, left: list[Any], right: list[Any]) -> tuple[list[Any], list[Any]]:
    """Return both operands' states of `variable`. Default states 0, 1, ... adopt the other's names."""
    if set(left) == set(right):
        return left, right
    for unnamed, named in (left, right), (right, left):
        if unnamed == list(range(len(named))) and all(isinstance(state, str) for state in named):
            return named, named
    raise ss.ModelError(
        f"The states of {variable!r} disagree: ({format_names(left)}) against ({format_names(right)})."
    )


class TabularCPD(DiscreteFactor):
    """The conditional probability table P(variable | evidence).

    `values` has a row for each state, and a column for each parent configuration, with the last parent
    varying fastest.
    """

    _snapshot: tuple[bytes | None, list[Variable], dict[Variable, list[Any]]] | None = None
    _edit_count = 0  # the number of edits detected
    _node: ss.Node | None = None  # the native node that it came from, until it is edited

    def __init__(
        self,
        variable: Variable,
        variable_card: int,
        values: ArrayLike,
        evidence: Iterable[Variable] | None = None,
        evidence_card: Iterable[int] | None = None,
        state_names: StateNames | None = None,
    ) -> None:
        if not isinstance(variable_card, Integral):
            raise TypeError(f"variable_card is the number of states of {variable!r}, not {variable_card!r}.")
        parents = [] if evidence is None else _to_ordered_list(evidence)
        cardinalities = () if evidence_card is None else _list_cardinalities(evidence_card, parents)
        if len(parents) != len(cardinalities):
            raise ss.ModelError(f"The CPD of {variable!r} needs an evidence_card for each of its evidence.")
        shape = int(variable_card), int(prod(cardinalities))
        if contains_labels(values):
            factor = DiscreteFactor(
                [variable, *parents], [variable_card, *cardinalities], values, state_names
            )
            values = factor._values.reshape(shape)
        array = np.asarray(values, dtype=np.float64)
        if array.ndim != 2:
            raise TypeError(f"The values of {variable!r} must be a list of rows, of shape {shape}.")
        # Early versions of pgmpy accepted a prior as one row, which is unambiguous.
        if array.shape != shape and (parents or array.shape != shape[::-1]):
            raise ss.ModelError(
                f"The values of {variable!r} must have shape {shape}, not {array.shape}: a row for each of "
                "its states, and a column for each combination of its parents' states."
            )
        if (array < 0).any():
            raise ss.ModelError(f"The CPD of {variable!r} holds {array.min():g}, which is not a probability.")
        super().__init__([variable, *parents], [variable_card, *cardinalities], array, state_names)

    @classmethod
    def _from_node(cls, node: ss.Node, states: StateNames) -> Self:
        cpd = object.__new__(cls)
        cpd._node, cpd._variables = node, [node.name, *node.parents]
        cpd._state_names = {name: list(states[name]) for name in cpd._variables}
        cpd._shape = tuple(map(len, cpd._state_names.values()))
        return cpd

    @cached_property
    def _values(self) -> Values:  # type: ignore[override]
        """The native node's table, fetched on demand, since a large gate's table may not fit in memory."""
        assert self._node is not None
        values = np.moveaxis(self._node.table, -1, 0).copy()
        if self._snapshot:
            self._snapshot = values.tobytes(), *self._snapshot[1:]
        return values

    def _serialize_values(self) -> bytes | None:
        return self._values.tobytes() if self._node is None or "_values" in vars(self) else None

    def _watch_for_edits(self) -> None:
        if self._snapshot is None:
            states = {variable: names[:] for variable, names in self._state_names.items()}
            self._snapshot = self._serialize_values(), list(self._variables), states

    def _detect_edits(self) -> int:
        """Compare the CPD with its snapshot, and return the number of edits detected so far."""
        if self._snapshot and self._snapshot != (
            self._serialize_values(),
            self._variables,
            self._state_names,
        ):
            _ = self._values  # fetch the table before the node is discarded
            self._snapshot, self._node, self._edit_count = None, None, self._edit_count + 1
            self._watch_for_edits()
        return self._edit_count

    @property
    def variable(self) -> Variable:
        return self._variables[0]

    @property
    def variable_card(self) -> int:
        return self._shape[0]

    def get_evidence(self) -> list[Variable]:
        """Return the parents in reverse order, as pgmpy does."""
        return self._variables[:0:-1]

    def get_values(self) -> Values:
        self._watch_for_edits()
        return self._get_matrix()

    def _get_matrix(self) -> Values:
        return self._get_array().reshape(self._shape[0], -1)

    def is_valid_cpd(self) -> bool:
        return bool((np.abs(self._get_matrix().sum(axis=0) - 1) <= COLUMN_SUM_TOLERANCE).all())

    def normalize(self, inplace: bool = True) -> Any:
        """Make each column sum to 1."""
        factor = self.to_native()
        return self._apply_result(
            self._copy_states(), factor.normalize(factor.variables[0]).to_numpy(), inplace
        )

    def product(self, phi1: DiscreteFactor | float, inplace: bool = True) -> Any:
        """Multiply by `phi1`. The product with another factor is an unnormalised `DiscreteFactor`."""
        returns_factor = isinstance(phi1, DiscreteFactor) and not inplace
        return DiscreteFactor.product(self.to_factor() if returns_factor else self, phi1, inplace)

    def _remove_variables(
        self,
        variables: Iterable[Variable],
        operation: Callable[[ss.Factor, list[str]], ss.Factor],
        inplace: bool,
    ) -> Self | None:
        if self.variable in (removed := to_list(variables)):
            raise ss.ModelError(f"A CPD cannot remove its own variable, {self.variable!r}. Use to_factor().")
        if operation is ss.Factor.max_out:
            return super()._remove_variables(removed, operation, inplace)
        return super()._remove_variables(
            removed, lambda factor, names: operation(factor, names).normalize(factor.variables[0]), inplace
        )

    def reorder_parents(self, new_order: Iterable[Variable], inplace: bool = True) -> Values:
        """Return the values with the parents in `new_order`."""
        order = [self.variable, *_to_ordered_list(new_order)]
        if len(order) != len(self._variables) or set(order) != set(self._variables):
            raise ss.ModelError(f"The new order must list the parents, {format_names(self._variables[1:])}.")
        reordered = self._compute_marginal(order)
        if inplace:
            self._apply_result(reordered._copy_states(), reordered._values, inplace)
        return self.get_values() if inplace else reordered._values.reshape(self._shape[0], -1)

    def copy(self) -> Self:
        self._detect_edits()
        return super().copy() if self._node is None else self._from_node(self._node, self._state_names)

    def to_factor(self) -> DiscreteFactor:
        return DiscreteFactor._from_parts(self._copy_states(), self._get_array().copy())

    def to_dataframe(self) -> pd.DataFrame:
        """Return a frame with a row for each parent configuration, and a column for each state."""
        index = pd.MultiIndex.from_product(list(self._copy_states().values()), names=self._variables)
        entries = pd.Series(self._values.flatten(), index)
        return entries.unstack(0) if len(self._variables) > 1 else entries.to_frame().T

    def to_csv(self, filename: str) -> None:
        """Write the printed table as CSV, with spreadsheet formulas escaped by an apostrophe."""
        from sepset.formats.files import write_text
        from sepset.tables.writing import escape_spreadsheet_formulas, quote_cell

        rows = list(zip(*self._format_columns(), strict=True))
        escaped = escape_spreadsheet_formulas((cell for row in rows for cell in row), warn=False)
        write_text(
            filename, (",".join(quote_cell(escaped.get(cell, cell)) for cell in row) + "\n" for row in rows)
        )

    def _format_columns(self) -> list[list[str]]:
        parents = self._variables[1:]
        first = [*map(str, parents), *(cell for (cell,) in self._format_state_combinations([self.variable]))]
        others = zip(self._format_state_combinations(parents), self._get_matrix().T.tolist(), strict=True)
        return [first, *([*cells, *map(repr, numbers)] for cells, numbers in others)]

    def _format_table(self, *, fit: bool) -> str:
        columns = self._format_columns()
        if len(self._variables) == 1:
            columns[1] = _align_decimal_points(self._values.ravel().tolist())
        return _format_grid(columns, fit=fit)

    def _truncate_strtable(self, cdf_str: str) -> str:
        """Fit the printed table `cdf_str` to the terminal. Programs replace this method to print it whole."""
        is_too_wide = len(cdf_str.partition("\n")[0]) > get_terminal_size().columns
        return self._format_table(fit=True) if is_too_wide else cdf_str

    def __str__(self) -> str:
        return self._truncate_strtable(self._format_table(fit=False))

    def __repr__(self) -> str:
        child, *parents = self._format_cardinalities()
        condition = f" | {', '.join(parents)}" if parents else ""
        return f"<TabularCPD representing P({child}{condition}) at {id(self):#x}>"

    @classmethod
    def get_uniform(
        cls,
        variable: Variable,
        evidence: Iterable[Variable] | None = None,
        cardinality: Mapping[Variable, int] | None = None,
        state_names: StateNames | None = None,
        seed: int | None = None,
    ) -> Self:
        """Return a uniform CPD. Each variable has two states unless `cardinality` is given."""
        parents = [] if evidence is None else to_list(evidence)
        if cardinality is not None and (
            missing := [member for member in (variable, *parents) if member not in cardinality]
        ):
            raise ss.ModelError(f"The cardinality leaves out {format_names(missing)}.")
        state_count, *parent_cardinalities = (
            2 if cardinality is None else cardinality[member] for member in (variable, *parents)
        )
        return cls(
            variable,
            state_count,
            np.full((state_count, prod(parent_cardinalities)), 1 / state_count),
            parents,
            parent_cardinalities,
            state_names,
        )

    @classmethod
    def get_random(
        cls,
        variable: Variable,
        evidence: Iterable[Variable] | None = None,
        cardinality: Mapping[Variable, int] | None = None,
        state_names: StateNames | None = None,
        seed: int | None = None,
    ) -> Self:
        uniform = cls.get_uniform(variable, evidence, cardinality, state_names)
        weights = cls._from_parts(uniform._copy_states(), np.random.default_rng(seed).random(uniform._shape))
        return weights.normalize(inplace=False)  # type: ignore[no-any-return]


def _format_grid(columns: Sequence[Sequence[str]], *, heading: bool = False, fit: bool = False) -> str:
    """Return `columns` as a grid, laid out as pgmpy prints it.

    With `heading`, the first row is a header and the last column is right-aligned. With `fit`, middle
    columns are elided to fit the terminal.
    """
    cells = [[escape_unprintable(cell) for cell in column] for column in columns]
    widths = [max(measure_width(column[0]) + 2 * heading, *map(measure_width, column)) for column in cells]
    terminal_width = get_terminal_size().columns
    if fit and sum(widths) + 3 * len(widths) + 1 > terminal_width:
        half_width = terminal_width // 2 - 3
        left = sum(edge < half_width for edge in accumulate(width + 3 for width in widths))
        right = len(widths) - sum(
            edge + 1 < half_width for edge in accumulate(width + 3 for width in widths[::-1])
        )
        cells[left:right], widths[left:right] = [[_ELLIPSIS] * len(cells[0])], [len(_ELLIPSIS)]

    def format_rule(mark: str) -> str:
        return "+" + "+".join(mark * (width + 2) for width in widths) + "+"

    lines = [row_rule := format_rule("-")]
    for row_index, row in enumerate(zip(*cells, strict=True)):
        padded = [cell + " " * (width - measure_width(cell)) for cell, width in zip(row, widths, strict=True)]
        if heading:
            padded[-1] = " " * (widths[-1] - measure_width(row[-1])) + row[-1]
        lines += [f"| {' | '.join(padded)} |", format_rule("=") if heading and not row_index else row_rule]
    return "\n".join(lines)


def _align_decimal_points(numbers: Sequence[float]) -> list[str]:
    """Format `numbers` with six significant digits, padded so that the decimal points line up."""
    texts = [f"{number:g}" for number in numbers]
    integer_widths = [len(text.partition("." if "." in text else "e")[0]) for text in texts]
    return [
        " " * (max(integer_widths) - width) + text for text, width in zip(texts, integer_widths, strict=True)
    ]


__all__ = ["DiscreteFactor", "State", "TabularCPD"]

register_module(__name__, "CPD", "DiscreteFactor")
