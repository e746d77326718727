"""Markov chains, which are dynamic networks with one variable, and their stationary distributions.

The stationary distribution is unique if the chain has exactly one closed communicating class. It is computed
by state reduction (Grassmann, Taksar and Heyman, 1985), which never subtracts. Even tiny probabilities keep
nearly full precision, whereas a linear solver or an eigensolver loses them if the chain is weakly coupled.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Unpack

import numpy as np

import sepset as ss
from sepset import progress
from sepset._utils.array_types import Array
from sepset.errors import DataError, ModelError, format_names
from sepset.model.cpds.table import Table
from sepset.model.labels import find_state_index
from sepset.model.learning_report import Report
from sepset.model.node import Node, TableLike, make_uniform_node
from sepset.results import Distribution
from sepset.temporal.dynamic_network import DynamicNetwork
from sepset.temporal.lags import LaggedVariable

_DEFAULT_VARIABLE = "State"
_MAX_LISTED_CLASSES = 4


class MarkovChain(DynamicNetwork):
    """An immutable Markov chain: one variable, whose state depends only on its previous state.

    It has all the queries of a `DynamicNetwork`, and its evidence may be a list of states.

    Args:
        states: The labels, in order.
        transitions: P(next state | state), with a row for each current state: a square array, a data frame,
            or a dict of rows by state.
        initial: The probabilities at the first step, or the certain state. Uniform by default.
        variable: The variable's name.
        name: The chain's name.
        description: Free text.
        report: How the chain was fitted. It is ignored in comparisons.

    Raises:
        ModelError: If a row is not a distribution over the states.

    Example:
        >>> ss.MarkovChain(["sun", "rain"], [[0.9, 0.1], [0.5, 0.5]], initial="sun")
        <MarkovChain: State, over 'sun', 'rain'>
    """

    def __init__(
        self,
        states: Iterable[object],
        transitions: TableLike,
        initial: Any = None,
        *,
        variable: str = _DEFAULT_VARIABLE,
        name: str = "",
        description: str = "",
        report: Report | None = None,
    ) -> None:
        node = Node(variable, states, transitions, [LaggedVariable(variable, 1).name])
        _check_row_order(transitions, node.states)
        initial = make_uniform_node(variable, node.states) if initial is None else initial
        super().__init__([node], {variable: initial}, name=name, description=description, report=report)

    @classmethod
    def _from_network(cls, network: DynamicNetwork) -> MarkovChain:
        """Return the same model as a chain, keeping its nodes' annotations and counts."""
        node = network.nodes[0]
        if len(network) != 1 or node.parents != (LaggedVariable(node.name, 1).name,) or network.overrides:
            raise ModelError("A Markov chain has one variable, whose only parent is itself one step earlier.")
        chain = object.__new__(cls)
        DynamicNetwork.__init__(chain, **DynamicNetwork._get_arguments(network))
        return chain

    @classmethod
    def fit(
        cls, data: Any, variable: str = _DEFAULT_VARIABLE, **options: Unpack[ss.SequenceOptions]
    ) -> MarkovChain:
        """Estimate a chain from sequences of states.

        Args:
            data: A list of states, a list of such lists, or a file or frame with a row for each step.
            variable: The variable's name, which for a table is also the column to read.
            **options: The `SequenceOptions` of `fit_dynamic`, such as `sequence`, `time`, `every` and
                `prior`. Numbers are states unless `bins` is given.

        Returns:
            The fitted chain, with a `report`.

        Raises:
            DataError: If the data has no rows, or no column `variable`.

        Example:
            >>> ss.MarkovChain.fit([["a", "a", "b"], ["b", "a"]], prior="mle").transitions.tolist()
            [[0.5, 0.5], [1.0, 0.0]]
        """
        if not isinstance(variable, str):
            raise DataError(f"variable must be the name of a column, but got {variable!r}.")
        if options.get("bins") is None:
            options["bins"] = False
        arc = LaggedVariable(variable, 1).name, variable
        return cls._from_network(ss.fit_dynamic([arc], data, **options))

    @property
    def variable(self) -> str:
        """The variable's name."""
        return self.variables[0]

    @property
    def states(self) -> tuple[str, ...]:
        """The state labels, in order."""
        return self.nodes[0].states

    @property
    def transitions(self) -> Table:
        """The read-only transition probabilities, from the row's state to the column's."""
        return self.nodes[0].table

    @property
    def closed_classes(self) -> tuple[tuple[str, ...], ...]:
        """The sets of states that all reach one another, and that the chain never leaves."""
        classes = _find_closed_classes(self.transitions)
        return tuple([tuple([self.states[index] for index in indices]) for indices in classes])

    def stationary(self) -> Distribution:
        """Compute the stationary distribution: the long-run fraction of time spent in each state.

        A periodic chain has one too, although its forecasts do not converge to it.

        Returns:
            The distribution that one step leaves unchanged.

        Raises:
            ModelError: If there are several `closed_classes`, so that the distribution is not unique.

        Example:
            >>> round(ss.MarkovChain(["sun", "rain"], [[0.9, 0.1], [0.5, 0.5]]).stationary()["sun"], 3)
            0.833
        """
        recurrent, *other_classes = _find_closed_classes(self.transitions)
        if other_classes:
            examples = [f"{{{format_names(states)}}}" for states in self.closed_classes[:_MAX_LISTED_CLASSES]]
            raise ModelError(
                f"The chain has no single stationary distribution, since it has {len(other_classes) + 1:,} "
                f"closed classes of states, such as {' and '.join(examples)}. The long run depends on the "
                "initial state: use forecast, or make a chain of one of its closed_classes."
            )
        probabilities = np.zeros(len(self.states))
        probabilities[recurrent] = _solve_stationary(self.transitions[np.ix_(recurrent, recurrent)])
        return Distribution._from_valid_array(self.variables, (self.states,), probabilities)

    def _replace_arguments(self, **changes: Any) -> Any:
        if changes.keys() <= {"name", "description", "report", "initial"}:
            if "initial" in changes:
                changes["initial"] = {self.variable: changes["initial"]}
            return self._from_network(DynamicNetwork(**self._get_arguments() | changes))
        fields = "states", "transitions", "variable", "name", "description"
        arguments: dict[str, Any] = {field: getattr(self, field) for field in fields}
        arguments["initial"] = self.initial[0].table
        return MarkovChain(**arguments | changes)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_network, (DynamicNetwork(**self._get_arguments()),)

    def _format_summary(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        return f"MarkovChain{name}: {self.variable}, over {format_names(self.states)}"


def _check_row_order(frame: Any, states: tuple[str, ...]) -> None:
    """Reject a square frame whose unlabelled rows could follow either its columns or `states`."""
    has_row_labels = hasattr(frame, "iloc") and type(frame.index).__name__ != "RangeIndex"
    if not hasattr(frame, "columns") or has_row_labels or len(frame.columns) != len(states):
        return
    indices = [find_state_index(states, column) for column in getattr(frame, "column_names", frame.columns)]
    if None not in indices and indices != list(range(len(states))):
        raise ModelError(
            "transitions has no row labels, and its columns are not in the order of states. "
            "Label its rows, or list the states in the order of its rows and columns."
        )


def _find_closed_classes(transitions: Array) -> list[Array]:
    """Return the state indices of each strongly connected component that no transition leaves."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    components = connected_components(csr_array(transitions), connection="strong")[1]
    has_exit = ((transitions > 0) & (components[:, None] != components)).any(axis=1)
    transient = set(components[has_exit].tolist())
    labels = dict.fromkeys(components.tolist())
    return [np.flatnonzero(components == label) for label in labels if label not in transient]


def _solve_stationary(transitions: Array) -> Array:
    """Return the stationary distribution of an irreducible chain, in log space if necessary."""
    try:
        with np.errstate(under="raise", over="raise"):
            weights = _reduce_states(transitions.copy(), 0.0, 1.0, np.add, np.multiply, np.divide)
            weights /= weights.sum()
    except FloatingPointError:
        with np.errstate(divide="ignore", under="ignore"):
            log_weights = _reduce_states(np.log(transitions), -np.inf, 0.0, np.logaddexp, np.add, np.subtract)
            weights = np.exp(log_weights - log_weights.max())
            weights /= weights.sum()
    return weights


def _reduce_states(
    matrix: Array, zero: float, one: float, add: np.ufunc, multiply: np.ufunc, divide: np.ufunc
) -> Array:
    """Run state reduction on `matrix` in place, in the given arithmetic, and return unnormalised weights."""
    last_states = range(len(matrix) - 1, 0, -1)
    for last in progress.iterate_with_progress("Finding the stationary distribution", last_states):
        incoming, outgoing = matrix[:last, last], matrix[last, :last]
        divide(incoming, add.reduce(outgoing), out=incoming)
        # Skip leading zeros, so that a banded chain such as a queue costs only its bandwidth.
        first_row, first_column = int((incoming != zero).argmax()), int((outgoing != zero).argmax())
        block = matrix[first_row:last, first_column:last]
        add(block, multiply.outer(incoming[first_row:], outgoing[first_column:]), out=block)
    weights = np.full(len(matrix), one)
    for state in range(1, len(matrix)):
        weights[state] = add.reduce(multiply(weights[:state], matrix[:state, state]))
    return weights
