"""The link between a network and a data table: which column each variable has, and how its cells read.

Variables and states can be renamed while the table stays as it is. So each binding records the column's
original states, and a frame is translated into the network's current names before the library sees it.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from sepset._utils.lazy_imports import pd
from sepset.model.labels import find_state_index
from sepset.network.definition import NetworkDefinition
from sepset.network.options import UnknownPolicy
from sepset.tables.column_matching import match_columns
from sepset.tables.factorization import factorize_column
from sepset.tables.state_encoding import EMPTY, CellFormat, encode_values
from sepset.tables.values import convert_to_numbers, matches_marker
from sepset.workbench.learning.data_table import ColumnChoices, DataTable, SearchArguments

type FitStatus = Literal["fitted", "stale", "edited", "unfitted"]


@dataclass(frozen=True)
class ColumnBinding:
    """The column of one variable.

    Attributes:
        column: The column's name.
        states: The variable's states when it was bound, which the cells match.
        cell_format: Its bins at that time, and the column's missing markers.
        labels: The current name of each of `states`, or None if another state has taken that name.
        status: The origin of the node's parameters. "fitted" is the table. So is "stale", but the parents
            have changed since. "edited" was fitted and then changed by hand, and "unfitted" never was.
        bin_rule: The rule that chose the bins from this column, or None if they were given.
    """

    column: str
    states: tuple[str, ...]
    cell_format: CellFormat
    labels: tuple[str | None, ...]
    status: FitStatus = "unfitted"
    bin_rule: Any = None

    @classmethod
    def from_node(cls, node: Any, column: str, markers: Collection[str] = ()) -> ColumnBinding:
        bins, missing = get_cell_format(node)
        return cls(column, node.states, CellFormat(bins, tuple({*missing, *markers})), node.states)

    def with_renamed_state(self, state: str, name: str) -> ColumnBinding:
        labels = (name if label == state else None if label == name else label for label in self.labels)
        return replace(self, labels=tuple(labels))

    def has_bins_of(self, node: Any) -> bool:
        """Return whether `node` still has the bins of the column, and so can read its numbers."""
        bins = get_cell_format(node).bins
        return bool(bins) and bins == self.cell_format.bins and node.states == self.labels

    def translate_cells(self, cells: pd.Series[Any], node: Any) -> pd.Series[Any]:
        """Return `cells` as `node` reads them. A removed state is missing, and an unknown value is kept."""
        bins, markers = get_cell_format(node)
        has_same_format = bins == self.cell_format.bins and set(markers) == set(self.cell_format.missing)
        if has_same_format and node.states == self.labels == self.states:
            return cells
        keys, values = factorize_column("pandas", cells.array, self.states)
        if not node.states or self.has_bins_of(node):
            labels = dict(zip(self.states, self.labels, strict=True))
            translated = [
                None if matches_marker(value, self.cell_format.missing) else labels.get(str(value), value)
                for value in values
            ]
        else:
            codes = encode_values(values, self.states, self.cell_format, find_state_index).tolist()
            current = [label if label in node.states else None for label in self.labels]
            translated = [
                current[code] if code >= 0 else None if code == EMPTY else value
                for code, value in zip(codes, values, strict=True)
            ]
        return pd.Series(np.array([*translated, None], object)[keys], cells.index, object)

    def restore_cells(self, cells: pd.Series[Any]) -> pd.Series[Any]:
        """Return `cells` with each renamed state under its name in the table."""
        originals = dict(zip(self.labels, self.states, strict=True))
        return cells.astype(object).map(lambda cell: originals.get(cell, cell))


def _drop_unknown_values(cells: pd.Series[Any], node: Any) -> pd.Series[Any]:
    """Return `cells` with a missing cell for each value that `node` cannot take."""
    keys, values = factorize_column("pandas", cells.array, node.states)
    if node.states:
        is_known = encode_values(values, node.states, get_cell_format(node), find_state_index) >= 0
    else:
        is_known = np.isfinite(convert_to_numbers(values))
    return cells.where(np.append(is_known, False)[keys])


def get_cell_format(node: Any) -> CellFormat:
    return CellFormat(getattr(node, "bins", ()) if node.states else (), getattr(node, "missing", ()))


@dataclass(frozen=True, eq=False)
class Attachment:
    """A data table that is attached to a network.

    Attributes:
        columns: The names of the table's columns.
        bindings: By variable, its column. A variable without a column is absent.
        search: The arguments with which the network's graph was learned from the table, or None if it was
            not. They name columns.
        empty_columns: Columns without an observed cell, from which nothing can be fitted.
        unknown: Whether a value that its variable cannot take is an error or a missing cell.
    """

    table: DataTable
    choices: ColumnChoices
    columns: tuple[str, ...]
    row_count: int
    bindings: Mapping[str, ColumnBinding] = field(default_factory=dict)
    search: SearchArguments | None = None
    empty_columns: frozenset[str] = frozenset()
    unknown: UnknownPolicy = "error"

    @classmethod
    def from_table(cls, table: DataTable, choices: ColumnChoices) -> Attachment:
        """Return an attachment without bindings."""
        return cls(table, choices, tuple(table.frame.columns), len(table.frame))

    def with_bindings(self, changes: Mapping[str, ColumnBinding]) -> Attachment:
        return replace(self, bindings={**self.bindings, **changes})

    def with_status(self, variables: Collection[str], status: FitStatus) -> Attachment:
        return self.with_bindings({name: replace(self.bindings[name], status=status) for name in variables})

    def with_renamed_variable(self, variable: str, name: str) -> Attachment:
        bindings = {name if key == variable else key: binding for key, binding in self.bindings.items()}
        return replace(self, bindings=bindings)

    def bind_variables(self, network: NetworkDefinition[Any]) -> Attachment:
        """Drop the bindings of removed variables, and match unbound variables to unused columns by name."""
        bindings = {name: binding for name, binding in self.bindings.items() if name in network}
        unused = set(self.columns).difference(binding.column for binding in bindings.values())
        unbound = [node.name for node in network.nodes if node.name not in bindings]
        new_columns = {name: str(column) for name, column in match_columns(unused, unbound).items()}
        for name, binding in bindings.items():
            if bool(binding.states) != bool(network[name].states):  # it became continuous, or discrete
                new_columns[name] = binding.column
        for name, column in new_columns.items():
            markers = self.choices.get_markers(column) or ()
            bindings[name] = ColumnBinding.from_node(network[name], column, markers)
        return replace(self, bindings=bindings)

    def list_variables(self, status: FitStatus) -> list[str]:
        return [name for name, binding in self.bindings.items() if binding.status == status]

    def build_frame(
        self, network: NetworkDefinition[Any], variables: Collection[str], frame: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Return a column for each of `variables`, in the network's names. `frame` defaults to the table."""
        source = self.table.frame if frame is None else frame
        columns = {
            name: binding.translate_cells(source[binding.column], network[name])
            for name in variables
            for binding in [self.bindings[name]]
        }
        if self.unknown == "missing":
            columns = {name: _drop_unknown_values(cells, network[name]) for name, cells in columns.items()}
        result = pd.DataFrame(columns, source.index, copy=False)
        result.attrs = source.attrs  # the line numbers, for error messages
        return result
