"""The parameters of a node as a grid with labelled rows, for a table, a noisy gate or a regression."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset.errors import ModelError, suggest_choices
from sepset.model import Node, NoisyAnd, NoisyMax, cpd_conversion
from sepset.model.base_node import BaseNode
from sepset.model.cpds.noisy import GateLevels, NoisyGate
from sepset.model.cpds.table import Table
from sepset.model.decision_node import DecisionNode
from sepset.model.equation_node import EquationNode
from sepset.model.labels import get_state_index
from sepset.model.regression_node import RegressionNode
from sepset.network.definition import NetworkDefinition
from sepset.workbench.continuous.equations import EQUATION_FIELDS
from sepset.workbench.decisions.edits import build_allowed_mask
from sepset.workbench.node_kinds import get_node_kind

_LEAK_LABEL = "(leak)"


def list_columns(node: BaseNode) -> tuple[str, ...]:
    """List the labels of the columns of the node's grid."""
    if isinstance(node, RegressionNode):
        return _list_regression_columns(node)
    if isinstance(node, EquationNode):
        return EQUATION_FIELDS
    if not (isinstance(node, Node) and isinstance(node.gate, NoisyGate)):
        return node.states
    order = cpd_conversion.infer_severity_order(node)
    if isinstance(node.gate, NoisyMax):
        return order
    return order[:1] if isinstance(node.gate, NoisyAnd) else order[1:]


def _list_regression_columns(node: RegressionNode) -> tuple[str, ...]:
    terms = ["intercept" if node._IS_CHANCE else "utility"]
    terms += [f"\N{MULTIPLICATION SIGN} {parent}" for parent in node.continuous_parents]
    if node.states:
        return tuple(f"{state}: {term}" for state in node.states[1:] for term in terms)
    return (*terms, *node._PARAMETER_NAMES[1:])


def compute_digest(network: NetworkDefinition[Any], node: BaseNode) -> str:
    """Return a hash that changes whenever a row or a column of the node's grid changes its meaning."""
    if (kind := get_node_kind(node)) in ("equation", "k-out-of-n"):
        return kind  # these have no rows
    gate = getattr(node, "gate", None)
    is_noisy, is_noisy_max = isinstance(gate, NoisyGate), isinstance(gate, NoisyMax)
    signature = ascii((is_noisy, is_noisy_max, list_columns(node), network._get_parent_states(node)))
    return hashlib.sha256(signature.encode()).hexdigest()[:16]


def create_grid(network: NetworkDefinition[Any], variable: str) -> Grid:
    node = network[variable]
    if isinstance(node, DecisionNode):
        return _DecisionGrid(network, node)
    if isinstance(node, RegressionNode):
        return _RegressionGrid(network, node)
    if not isinstance(node, Node):
        raise ModelError(f"{variable!r} has no table of parameters.")
    return _GateGrid(network, node) if isinstance(node.gate, NoisyGate) else _TableGrid(network, node)


class Grid(ABC):
    """The editable parameters of one node.

    Attributes:
        headings: The names of the label columns, which identify a row.
        columns: The names of the value columns, which are states of the node or terms of its regression.
        values: The parameters, of shape (row count, len(columns)).
        rows_sum_to_one: Whether each row is a distribution.
        holds_probabilities: Whether each value is a probability. Otherwise it is any real number.
    """

    headings: tuple[str, ...]
    values: Table
    rows_sum_to_one = holds_probabilities = True

    def __init__(self, network: NetworkDefinition[Any], node: Any) -> None:
        self.node = node
        self.parent_states = network._get_parent_states(node)
        self.columns = list_columns(node)
        self.digest = compute_digest(network, node)

    @abstractmethod
    def get_row_labels(self, row: int) -> list[str]:
        """Return the label of `row` under each heading."""

    @abstractmethod
    def find_row_by_labels(self, labels: list[str]) -> int:
        """Return the index of the row that has `labels`."""

    @abstractmethod
    def find_row_by_parents(self, assignment: Mapping[str, str]) -> int:
        """Return the index of the row for an `assignment` of states to parents."""

    @abstractmethod
    def build_node(self, values: Table) -> BaseNode:
        """Return the node with `values` as its parameters."""

    def filter_rows(self, where: Mapping[str, str]) -> NDArray[np.intp]:
        """Return the indices of the rows in which each parent in `where` has the given state."""
        if where:
            raise ModelError("Only the rows of a table can be filtered.")
        return np.arange(len(self.values))

    def describe_row(self, row: int) -> str:
        """Return the name of `row`, as the subject of an error message."""
        assignment = ", ".join(map("{} = {}".format, self.headings, self.get_row_labels(row), strict=True))
        return f"The row for {assignment}" if assignment else "The row"


class _CombinationGrid(Grid):
    """One row for each combination of the states of the discrete parents."""

    def __init__(self, network: NetworkDefinition[Any], node: BaseNode) -> None:
        super().__init__(network, node)
        self.parent_states = {parent: states for parent, states in self.parent_states.items() if states}
        self.headings = tuple(self.parent_states)
        self._parent_shape = tuple(map(len, self.parent_states.values()))

    def get_row_labels(self, row: int) -> list[str]:
        indices = np.unravel_index(row, self._parent_shape) if self._parent_shape else ()
        return [states[index] for states, index in zip(self.parent_states.values(), indices, strict=True)]

    def find_row_by_labels(self, labels: list[str]) -> int:
        row = 0
        for label, (parent, states) in zip(labels, self.parent_states.items(), strict=True):
            row = row * len(states) + get_state_index(label, parent, states, "A row's labels")
        return row

    def find_row_by_parents(self, assignment: Mapping[str, str]) -> int:
        if assignment.keys() != self.parent_states.keys():
            raise ModelError(f"A row of {self.node.name!r} needs exactly one state for each parent.")
        return self.find_row_by_labels([assignment[parent] for parent in self.headings])

    def filter_rows(self, where: Mapping[str, str]) -> NDArray[np.intp]:
        index: list[Any] = [slice(None)] * len(self.headings)
        for parent, state in where.items():
            if parent not in self.headings:
                raise ModelError(f"There is no parent {parent!r}. {suggest_choices(parent, self.headings)}")
            states = self.parent_states[parent]
            index[self.headings.index(parent)] = get_state_index(state, parent, states, "where")
        return np.ravel(np.arange(len(self.values)).reshape(self._parent_shape)[tuple(index)])


class _TableGrid(_CombinationGrid):
    def __init__(self, network: NetworkDefinition[Any], node: Node) -> None:
        super().__init__(network, node)
        self.values = node.table.reshape(-1, len(self.columns))

    def build_node(self, values: Table) -> BaseNode:
        table = values.reshape(self.node.table.shape)
        is_edited = (table != self.node.table).any(axis=-1, keepdims=True)
        # An edited row keeps its total count, and the other rows keep their counts.
        changes = {
            field: np.where(is_edited, table * counts.sum(axis=-1, keepdims=True), counts)
            for field, counts in [("counts", self.node.counts), ("inferred", self.node.inferred)]
            if counts is not None
        }
        return cpd_conversion.replace_table(self.node, table, **changes)


class _RegressionGrid(_CombinationGrid):
    """The intercept and the coefficients, for each state after the first if there are states, then `std`."""

    rows_sum_to_one = holds_probabilities = False

    def __init__(self, network: NetworkDefinition[Any], node: RegressionNode) -> None:
        super().__init__(network, node)
        terms = node._stack_terms()
        by_state = terms.reshape(*terms.shape[:2], -1).swapaxes(1, 2).reshape(len(terms), -1)
        others = [node._expand_rows(getattr(node, name)) for name in node._PARAMETER_NAMES[1:]]
        self.values = np.column_stack([by_state, *others])

    def build_node(self, values: Table) -> BaseNode:
        node: RegressionNode = self.node
        other_names = node._PARAMETER_NAMES[1:]
        terms, others = np.hsplit(values, [values.shape[1] - len(other_names)])
        terms = terms.reshape(len(values), -1, 1 + len(node.continuous_parents))
        intercept, *coefficients = map(self._to_parameter, np.moveaxis(terms, 2, 0))
        return node.replace(
            intercept=intercept,
            coefficients=dict(zip(node.continuous_parents, coefficients, strict=True)),
            **dict(zip(other_names, map(self._to_parameter, others.T), strict=True)),
        )

    def _to_parameter(self, rows: Table) -> Table:
        """Return a parameter from its value in each row. One that is the same in all rows is shared."""
        entry_shape = self.node._entry_shape
        is_shared = (rows == rows[0]).all()
        return rows[0].reshape(entry_shape) if is_shared else rows.reshape(self._parent_shape + entry_shape)


class _DecisionGrid(_CombinationGrid):
    """1 for an option that the row allows, and 0 for one that it forbids."""

    rows_sum_to_one = holds_probabilities = False

    def __init__(self, network: NetworkDefinition[Any], node: DecisionNode) -> None:
        super().__init__(network, node)
        self.values = build_allowed_mask(network, node).reshape(-1, len(self.columns))

    def build_node(self, values: Table) -> BaseNode:
        node: DecisionNode = self.node
        if not np.isin(values, (0, 1)).all():
            raise ModelError(f"A cell of {node.name!r} holds 1 to allow its option, or 0 to forbid it.")
        return node.replace(forbidden=(values == 0).reshape(*self._parent_shape, -1))


class _GateGrid(Grid):
    """One row for the leak, and then one for each state of each parent."""

    headings = ("Cause", "State")

    def __init__(self, network: NetworkDefinition[Any], node: Node) -> None:
        super().__init__(network, node)
        self._severity_order, rows = cpd_conversion.get_gate_levels(node, self.parent_states)
        self._row_labels = [
            [_LEAK_LABEL, ""],
            *([parent, state] for parent, states in self.parent_states.items() for state in states),
        ]
        self.rows_sum_to_one = isinstance(node.gate, NoisyMax)
        self.values = rows if self.rows_sum_to_one else rows[:, 1:]

    def get_row_labels(self, row: int) -> list[str]:
        return self._row_labels[row]

    def find_row_by_labels(self, labels: list[str]) -> int:
        if labels not in self._row_labels:
            raise ModelError(f"The gate has no row for {labels[0]} = {labels[1]}.")
        return self._row_labels.index(labels)

    def find_row_by_parents(self, assignment: Mapping[str, str]) -> int:
        if len(assignment) > 1:
            raise ModelError("A row of a gate names one cause, or none for the leak.")
        return self.find_row_by_labels(list(*assignment.items())) if assignment else 0

    def describe_row(self, row: int) -> str:
        return "The row for {} = {}".format(*self._row_labels[row]) if row else "The leak"

    def build_node(self, values: Table) -> BaseNode:
        node: Node = self.node
        rows = values if self.rows_sum_to_one else np.hstack([1 - values, values])
        levels = GateLevels(self._severity_order, rows)
        gate = cpd_conversion.build_noisy_gate(type(node.gate), node.states, self.parent_states, levels)
        return node.replace(table=gate)
