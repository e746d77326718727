"""Posterior distributions, joint and marginal, and their printed form."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepset._utils.lazy_imports import pd
from sepset._utils.notebook_display import NotebookDisplayable
from sepset._utils.text import draw_bar, format_columns, format_omitted_count, format_probability
from sepset._utils.validation import validate_integer
from sepset.errors import EvidenceError, ModelError, describe_unknown_variable
from sepset.model.factor import Factor, FactorValues
from sepset.model.node import Node

type _Indices = NDArray[np.intp]  # of entries in a flattened distribution

_MAX_PRINTED_ENTRIES = 32
_MAX_PRINTED_MARGINAL_ROWS = 60
_MAX_PRINTED_MARGINAL_STATES = 12
_MAX_INDIVIDUAL_QUERIES = 10


class _ExactResult:
    """The error attributes of an exact result, so that code can treat estimates and exact results alike."""

    __slots__ = ()
    exact = True
    _values: FactorValues

    @property
    def stderr(self) -> FactorValues | None:
        """The standard errors, in the shape of `to_numpy()`: all zero for an exact result."""
        return self._values * 0

    @property
    def ess(self) -> float | None:
        """The effective sample size: None for an exact result."""
        return None


class Distribution(_ExactResult, Factor):
    """A `Factor` that sums to 1, as returned by `Network.query`. It prints as a table with bars.

    Index it by a state, or by a tuple of states if it has several variables. Its `exact` is True, except in
    the subclass `EstimatedDistribution`.

    Args:
        states: The state labels of each variable, in the order of the axes.
        values: The probabilities, with one axis for each variable.

    Raises:
        ModelError: If `values` does not match `states`, or does not sum to 1.

    Example:
        >>> ss.Distribution({"Coin": ["heads", "tails"]}, [0.25, 0.75])["tails"]
        0.75
    """

    __slots__ = ()

    def __init__(self, states: Mapping[str, Iterable[object]], values: ArrayLike) -> None:
        super().__init__(states, values)
        if abs(self.total() - 1) > 1e-9:
            raise ModelError(f"A distribution sums to 1, not {self.total()}. For weights, use a Factor.")

    def to_dict(self) -> dict[str | tuple[str, ...], float]:
        """Convert the distribution to a dict.

        Returns:
            The probability of each state, or of each tuple of states if there are several variables.

        Example:
            >>> ss.example("student").query("Difficulty").to_dict()
            {'easy': 0.6, 'hard': 0.4}
        """
        return dict(self.items())

    def ranked(self, count: int | None = None) -> Ranking:
        """Sort the states by descending probability. Ties keep their order.

        Args:
            count: The number of states to return; by default, all.

        Returns:
            A tuple of (state, probability) pairs, which prints as a table.

        Raises:
            EvidenceError: If `count` is not a non-negative integer.

        Example:
            >>> list(ss.example("student").query("Difficulty").ranked(1))
            [('easy', 0.6)]
        """
        return Ranking(self, None if count is None else validate_integer(count, "count", minimum=0))

    def __repr__(self) -> str:
        return _append_diagnostics(format_entries(self, None), self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Distribution._from_valid_array, (self._variables, self._states, self._values)


class Ranking(tuple[tuple[str | tuple[str, ...], float], ...], NotebookDisplayable):
    """The result of `Distribution.ranked`: a tuple of (state, probability) pairs that prints as a table."""

    _distribution: Distribution

    def __new__(cls, distribution: Distribution, count: int | None) -> Self:
        indices = _find_largest_entries(distribution, count)
        keys = [
            labels[0] if len(labels) == 1 else labels for labels in _get_entry_labels(distribution, indices)
        ]
        ranking = super().__new__(cls, zip(keys, distribution._values.take(indices).tolist(), strict=True))
        ranking._distribution = distribution
        return ranking

    def __repr__(self) -> str:
        return _append_diagnostics(format_entries(self._distribution, len(self)), self._distribution)

    def __reduce__(self) -> tuple[Any, ...]:
        return Ranking, (self._distribution, len(self))


class NamedStates(NamedTuple):
    """A variable's name and state labels: all that `Marginals` needs of a node."""

    name: str
    states: tuple[str, ...]


class MarginalsLayout(NamedTuple):
    """The layout of a flat array that holds the marginals of several variables, one after another.

    Attributes:
        indices: The index of each variable, by name.
        nodes: The name and the states of each variable.
        state_offsets: The offset in the array of each variable's first state.
    """

    indices: Mapping[str, int]
    nodes: Sequence[Node | NamedStates]
    state_offsets: list[int]

    @classmethod
    def from_nodes(cls, nodes: Sequence[Node | NamedStates]) -> MarginalsLayout:
        indices = {node.name: index for index, node in enumerate(nodes)}
        return cls(indices, nodes, list(accumulate([len(node.states) for node in nodes], initial=0)))


class Marginals(_ExactResult, NotebookDisplayable, Mapping[str, Distribution]):
    """A read-only mapping from each variable to its `Distribution`, as returned by `Network.marginals`.

    Attributes:
        exact: True, except in the subclass `EstimatedMarginals`.

    Example:
        >>> marginals = ss.example("student").marginals()
        >>> len(marginals), marginals["Difficulty"]["hard"]
        (5, 0.4)
    """

    __slots__ = ("_layout", "_values")

    def __init__(self, layout: MarginalsLayout, values: FactorValues) -> None:
        self._layout = layout
        self._values = values

    def __getitem__(self, variable: str) -> Distribution:
        node, entries = self._locate_variable(variable)
        return Distribution._from_valid_array((node.name,), (node.states,), self._values[entries])

    def _locate_variable(self, variable: str) -> tuple[Node | NamedStates, slice]:
        indices, nodes, state_offsets = self._layout
        if variable not in self:
            raise EvidenceError(describe_unknown_variable(variable, indices))
        node, offset = nodes[indices[variable]], state_offsets[indices[variable]]
        return node, slice(offset, offset + len(node.states))

    def get(self, variable: str, default: Any = None) -> Any:
        """Look up a variable that may be absent.

        Args:
            variable: The variable's name.
            default: The result for an absent variable.

        Returns:
            The variable's `Distribution`, or `default`.

        Example:
            >>> ss.example("student").marginals().get("Age", "absent")
            'absent'
        """
        return self[variable] if variable in self else default

    def __contains__(self, variable: object) -> bool:
        return isinstance(variable, str) and variable in self._layout.indices

    def __iter__(self) -> Iterator[str]:
        return iter(self._layout.indices)

    def __len__(self) -> int:
        return len(self._layout.nodes)

    def to_numpy(self) -> FactorValues:
        """Convert the marginals to an array.

        Returns:
            A new one-dimensional array with the probabilities of each variable's states, in order.

        Example:
            >>> ss.example("student").marginals(variables=["Difficulty", "Intelligence"]).to_numpy()
            array([0.6, 0.4, 0.7, 0.3])
        """
        return self._values.copy()

    def to_dict(self) -> dict[str, dict[str, float]]:
        """Convert the marginals to JSON-compatible values.

        Returns:
            A dict of the form `{variable: {state: probability}}`.

        Example:
            >>> ss.example("student").marginals(variables="Difficulty").to_dict()
            {'Difficulty': {'easy': 0.6, 'hard': 0.4}}
        """
        values = iter(self._values.tolist())
        return {node.name: {state: next(values) for state in node.states} for node in self._layout.nodes}

    def to_pandas(self) -> pd.Series:
        """Convert the marginals to a pandas series.

        Returns:
            The probabilities, indexed by variable and state.

        Example:
            >>> float(ss.example("student").marginals().to_pandas()["Difficulty", "hard"])
            0.4
        """
        pairs = [(node.name, state) for node in self._layout.nodes for state in node.states]
        index = pd.MultiIndex.from_tuples(pairs, names=["variable", "state"])
        return pd.Series(self.to_numpy(), index=index, name="probability")

    def __repr__(self) -> str:
        return _append_diagnostics(format_marginals(self, self), self)

    def __reduce__(self) -> tuple[Any, ...]:
        nodes = [NamedStates(node.name, node.states) for node in self._layout.nodes]  # without their tables
        return Marginals, (self._layout._replace(nodes=nodes), self._values)


class DeferredMarginals(Marginals):
    """Marginals of which only those in `eager` are computed before they are accessed.

    The first few others come from `compute_marginal`. After that, `compute_all` computes all values at once.
    """

    __slots__ = ("_all_values", "_compute_all", "_compute_marginal", "_eager", "_query_count")

    def __init__(
        self,
        layout: MarginalsLayout,
        eager: Marginals,
        compute_marginal: Callable[[str], Distribution],
        compute_all: Callable[[], FactorValues],
    ) -> None:
        self._layout, self._eager = layout, eager
        self._compute_marginal, self._compute_all = compute_marginal, compute_all
        self._all_values: FactorValues | None = None
        self._query_count = 0

    @property
    def _values(self) -> FactorValues:  # type: ignore[override]
        if self._all_values is None:
            self._all_values = self._compute_all()
        return self._all_values

    def __getitem__(self, variable: str) -> Distribution:
        if variable in self._eager:
            return self._eager[variable]
        self._query_count += 1
        if self._all_values is None and self._query_count <= _MAX_INDIVIDUAL_QUERIES and variable in self:
            return self._compute_marginal(variable)
        return super().__getitem__(variable)


def format_entries(distribution: Distribution, count: int | None) -> str:
    """Format the `count` most probable entries as a table. With None, format all unless there are many."""
    indices = (
        _select_entries(distribution, _MAX_PRINTED_ENTRIES)
        if count is None
        else _find_largest_entries(distribution, count)
    )
    rows = [(*distribution.variables, *_get_headings(distribution)), *_format_rows(distribution, indices)]
    table = format_columns(rows, right_aligned=[len(distribution.variables)])
    if omitted_count := distribution._values.size - len(indices):
        remainder = _format_remainder(distribution, indices)
        return f"{table}\n{format_omitted_count(omitted_count)}, together {remainder}"
    return table


def format_marginals(marginals: Mapping[str, Distribution], result: Distribution | Marginals) -> str:
    """Format `marginals` as one table, with the headings that suit `result`, which may be an estimate."""
    rows: list[tuple[str, ...]] = [("variable", "state", *_get_headings(result))]
    footer = ""
    for index, (variable, distribution) in enumerate(marginals.items()):
        if len(rows) > _MAX_PRINTED_MARGINAL_ROWS:
            footer = f"\n{format_omitted_count(len(marginals) - index)} variables"
            break
        indices = _select_entries(distribution, _MAX_PRINTED_MARGINAL_STATES)
        state_rows = _format_rows(distribution, indices)
        if omitted_count := distribution._values.size - len(indices):
            padding = [""] * (len(state_rows[0]) - 2)
            state_rows.append(
                (format_omitted_count(omitted_count), _format_remainder(distribution, indices), *padding)
            )
        rows += [("" if line else variable, *row) for line, row in enumerate(state_rows)]
    return format_columns(rows, right_aligned=[2]) + footer


def _append_diagnostics(table: str, result: Distribution | Marginals) -> str:
    """Return `table`, followed by the diagnostics of `result` if that is an estimate."""
    diagnostics = getattr(result, "run", None)
    return table if diagnostics is None else f"{table}\n{diagnostics}"


def _select_entries(distribution: Distribution, max_count: int) -> _Indices:
    """Return all indices in order, or those of the `max_count` largest entries if there are more."""
    size = distribution._values.size
    return np.arange(size) if size <= max_count else _find_largest_entries(distribution, max_count)


def _find_largest_entries(distribution: Distribution, count: int | None) -> _Indices:
    """Return the indices of the `count` largest entries, in descending order. Ties keep their order."""
    values = distribution._values.ravel()
    threshold = np.partition(values, -count)[-count] if count and count < values.size else 0
    candidates = np.flatnonzero(values >= threshold)
    return candidates[np.argsort(-values[candidates], kind="stable")[:count]]


def _get_entry_labels(distribution: Distribution, indices: _Indices) -> list[tuple[str, ...]]:
    if not distribution.variables:
        return [()] * len(indices)
    axes = zip(distribution._states, np.unravel_index(indices, distribution.shape), strict=True)
    columns = [[states[index] for index in axis_indices.tolist()] for states, axis_indices in axes]
    return list(zip(*columns, strict=True))


def _get_headings(result: Distribution | Marginals) -> tuple[str, ...]:
    if result.exact:
        return "probability", ""
    return ("estimate", "") if result.stderr is None else ("estimate", "stderr", "")


def _format_rows(distribution: Distribution, indices: _Indices) -> list[tuple[str, ...]]:
    """Return the cells for each of `indices`: its labels, probability, standard error if any, and bar."""
    errors = None if distribution.exact else distribution.stderr
    values = distribution._values.take(indices).tolist()
    is_degenerate = np.count_nonzero(distribution._values) == 1 and (errors is None or not errors.any())
    columns = [[format_probability(value, certain=bool(is_degenerate and value > 0)) for value in values]]
    if errors is not None:
        columns.append([f"{error:.1e}" if error else "0" for error in errors.take(indices).tolist()])
    rows = zip(_get_entry_labels(distribution, indices), *columns, map(draw_bar, values), strict=True)
    return [(*labels, *cells) for labels, *cells in rows]


def _format_remainder(distribution: Distribution, indices: _Indices) -> str:
    """Format the sum of the entries outside `indices`. Subtraction from 1 would lose a tiny remainder."""
    return format_probability(float(np.delete(distribution._values, indices).sum()), certain=not len(indices))
