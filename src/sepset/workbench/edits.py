"""The operations of the API's `edit` method, each a function from one snapshot to the next.

`EDIT_OPERATIONS` maps each `op` to its function. The parameters after `snapshot` are the operation's JSON
arguments, so their names are part of the API.
"""

from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from math import prod
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType

from sepset.analysis.parent_averaging import average_out_parent
from sepset.drawing import layout
from sepset.errors import ModelError, TooLarge, suggest_choices
from sepset.model import KOutOfN
from sepset.model.base_node import BaseNode
from sepset.model.cpds.table import format_large_integer
from sepset.model.decision_node import DecisionNode
from sepset.model.labels import get_state_index
from sepset.model.utility_node import UtilityNode
from sepset.network import state_editing
from sepset.workbench.continuous.equations import EquationText, apply_equation
from sepset.workbench.decisions import edits as decision_edits
from sepset.workbench.document import Snapshot
from sepset.workbench.errors import ConflictError
from sepset.workbench.table.conversions import NodeKind, convert_node, create_node, prepare_child
from sepset.workbench.table.grid import create_grid
from sepset.workbench.table.grid_input import BalanceMode, CellRows, apply_rows

type _Coordinate = Annotated[float, Meta(ge=-1e9, le=1e9)]
type BoundedPoint = tuple[_Coordinate, _Coordinate]

_MAX_REVERSED_ENTRIES = 1_000_000  # every change is also written to the recovery record


# Variables, states and arcs


def add_variable(
    snapshot: Snapshot,
    name: str,
    states: list[str],
    position: BoundedPoint = (0, 0),
    kind: NodeKind = "table",
) -> Snapshot:
    return _insert_node(snapshot, create_node(name, states, kind), position)


def add_decision(
    snapshot: Snapshot, name: str, states: list[str], position: BoundedPoint = (0, 0)
) -> Snapshot:
    return _insert_node(snapshot, DecisionNode(name, states), position)


def add_utility(snapshot: Snapshot, name: str, position: BoundedPoint = (0, 0)) -> Snapshot:
    return _insert_node(snapshot, UtilityNode(name), position)


def _insert_node(snapshot: Snapshot, node: BaseNode, position: BoundedPoint) -> Snapshot:
    check_unused_name(snapshot.network, node.name)
    network = decision_edits.insert_nodes(snapshot.network, [node])
    position = layout.find_free_position(
        position, layout.compute_card_size(node), snapshot.positions, snapshot.compute_card_sizes()
    )
    positions = {**snapshot.positions, node.name: position}
    return replace(snapshot, network=network, positions=positions)


def remove_variable(snapshot: Snapshot, variable: str, given: str | float | None = None) -> Snapshot:
    """Remove `variable`. Its children are averaged over it, or keep their parameters for `given`."""
    if given is None:
        return remove_variables(snapshot, [variable])
    edited = snapshot.with_network(snapshot.network.without_node(variable, given=given))
    return replace(edited, positions=omit_keys(snapshot.positions, [variable]))


def remove_variables(snapshot: Snapshot, variables: list[str]) -> Snapshot:
    """Remove `variables`. Only their remaining children are averaged, so the others cost no inference."""
    network, dag = snapshot.network, snapshot.network.dag
    removed = dict.fromkeys(network[variable].name for variable in variables)
    for variable in removed:
        if children := [child for child in dag.children(variable) if child not in removed]:
            network = network.with_nodes(
                *(average_out_parent(network, variable, child) for child in children)
            )
    network = network.replace(
        nodes=[node for node in network.nodes if node.name not in removed],
        cases={name: omit_keys(case, removed) for name, case in network.cases.items()},
    )
    return replace(snapshot.with_network(network), positions=omit_keys(snapshot.positions, removed))


def omit_keys[Value](mapping: Mapping[str, Value], keys: Container[str]) -> dict[str, Value]:
    return {key: value for key, value in mapping.items() if key not in keys}


def rename_variable(snapshot: Snapshot, variable: str, name: str) -> Snapshot:
    if name != variable:
        check_unused_name(snapshot.network, name)

    def map_name(old_name: str) -> str:
        return name if old_name == variable else old_name

    return replace(
        snapshot,
        network=snapshot.network.renamed({variable: name}),
        positions={map_name(old_name): position for old_name, position in snapshot.positions.items()},
        unsettled_arcs=tuple((map_name(tail), map_name(head)) for tail, head in snapshot.unsettled_arcs),
    )


def set_variable_annotations(
    snapshot: Snapshot,
    variable: str,
    title: str | UnsetType = UNSET,
    description: str | UnsetType = UNSET,
    role: str | UnsetType | None = UNSET,
    cost: float | UnsetType | None = UNSET,
    faults: list[str] | UnsetType = UNSET,
    state_titles: dict[str, str] | UnsetType = UNSET,
) -> Snapshot:
    """Set the annotations that are given. A state that `state_titles` omits keeps its title."""
    changes = _drop_unset(title=title, description=description, role=role, cost=cost, faults=faults)
    if not snapshot.network[variable]._IS_CHANCE and changes.keys() & {"role", "cost", "faults"}:
        raise ModelError(f"{variable!r} is not a chance variable, so it has no role, cost or faults.")
    if state_titles is not UNSET:
        if not snapshot.network[variable].states:
            raise ModelError(f"{variable!r} has no states, so it takes no `state_titles`.")
        changes["state_titles"] = {**snapshot.network[variable].state_titles, **state_titles}
    return _replace_node(snapshot, snapshot.network[variable].replace(**changes))


def add_state(snapshot: Snapshot, variable: str, state: str) -> Snapshot:
    return snapshot.with_network(state_editing.with_state(snapshot.network, variable, state))


def remove_state(snapshot: Snapshot, variable: str, state: str) -> Snapshot:
    return snapshot.with_network(state_editing.without_state(snapshot.network, variable, state))


def rename_state(snapshot: Snapshot, variable: str, state: str, name: str) -> Snapshot:
    return snapshot.with_network(state_editing.with_renamed_state(snapshot.network, variable, state, name))


def order_states(snapshot: Snapshot, variable: str, states: list[str]) -> Snapshot:
    return snapshot.with_network(state_editing.with_state_order(snapshot.network, variable, states))


def add_arc(snapshot: Snapshot, parent: str, child: str) -> Snapshot:
    return snapshot.with_network(prepare_child(snapshot.network, parent, child).with_arc(parent, child))


def remove_arc(snapshot: Snapshot, parent: str, child: str, given: str | float | None = None) -> Snapshot:
    """Remove an arc. `child` is averaged over `parent`, or keeps its parameters for the value `given`."""
    if given is None:
        return _replace_node(snapshot, average_out_parent(snapshot.network, parent, child))
    return snapshot.with_network(snapshot.network.without_arc(parent, child, given=given))


def reverse_arc(snapshot: Snapshot, parent: str, child: str) -> Snapshot:
    network = snapshot.network
    family = {parent, child, *network[parent].parents, *network[child].parents}
    entry_count = prod(len(network[name]._discrete_view.states) or 1 for name in family)
    if parent in network[child].parents and entry_count > _MAX_REVERSED_ENTRIES:
        raise TooLarge(
            f"Cannot reverse the arc {parent} -> {child}: {parent} would inherit the parents of {child}, and "
            f"its table would have {format_large_integer(entry_count)} entries. The workbench's limit is "
            f"{_MAX_REVERSED_ENTRIES:,}."
        )
    return snapshot.with_network(network.with_reversed_arc(parent, child))


def check_unused_name(network: Container[str], name: str) -> None:
    if name in network:
        raise ModelError(f"There is already a variable {name!r}. Choose another name.")


def _drop_unset(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not UNSET}


def _replace_node(snapshot: Snapshot, node: BaseNode) -> Snapshot:
    return snapshot.with_network(snapshot.network.with_nodes(node))


# Parameters and node kinds


def set_rows(
    snapshot: Snapshot,
    variable: str,
    rows: CellRows,
    balance: BalanceMode = "refuse",
    digest: str | None = None,
) -> Snapshot:
    grid = create_grid(snapshot.network, variable)
    if digest not in (None, grid.digest):
        raise ConflictError(
            f"The rows or columns of {variable!r} have changed since these numbers were typed.",
            reason="digest",
        )
    return _replace_node(snapshot, grid.build_node(apply_rows(grid, rows, balance)))


def set_parameter(
    snapshot: Snapshot, variable: str, state: str, given: dict[str, str], value: float
) -> Snapshot:
    """Set one parameter, identified as in `ss.suggest`. The rest of its row is scaled proportionally."""
    grid = create_grid(snapshot.network, variable)
    column = get_state_index(state, variable, grid.columns, "The parameter")
    row = [value if index == column else None for index in range(len(grid.columns))]
    return set_rows(snapshot, variable, {grid.find_row_by_parents(given): row}, "complete")


def set_kind(snapshot: Snapshot, variable: str, kind: NodeKind, order: list[str] | None = None) -> Snapshot:
    return _replace_node(snapshot, convert_node(snapshot.network, variable, kind, order))


def set_equation(
    snapshot: Snapshot,
    variable: str,
    expression: EquationText = None,
    bins: EquationText = None,
    low: EquationText = None,
    high: EquationText = None,
) -> Snapshot:
    return snapshot.with_network(apply_equation(snapshot.network, variable, [expression, bins, low, high]))


def set_k_out_of_n(
    snapshot: Snapshot, variable: str, k: int | None = None, active_states: dict[str, list[str]] | None = None
) -> Snapshot:
    """Change `k`, and the active states of some parents."""
    node = snapshot.network[variable]
    if not isinstance(gate := getattr(node, "gate", None), KOutOfN):
        raise ModelError(f"{variable!r} is not a k-out-of-n gate.")
    gate = KOutOfN(gate.k if k is None else k, {**gate.active_states, **(active_states or {})})
    return _replace_node(snapshot, node.replace(table=gate))


# Layout


def move_nodes(snapshot: Snapshot, positions: dict[str, BoundedPoint]) -> Snapshot:
    # Indexing the network rejects unknown names.
    moved = {snapshot.network[name].name: position for name, position in positions.items()}
    return replace(snapshot, positions={**snapshot.positions, **moved})


def apply_layered_layout(snapshot: Snapshot) -> Snapshot:
    positions = layout.compute_layered_layout(snapshot.network.dag, snapshot.compute_card_sizes())
    return replace(snapshot, positions=positions)


def resolve_overlaps(snapshot: Snapshot) -> Snapshot:
    return replace(snapshot, positions=layout.resolve_positions(snapshot.to_network()))


# Annotations of the network


def set_network_annotations(
    snapshot: Snapshot, name: str | UnsetType = UNSET, description: str | UnsetType = UNSET
) -> Snapshot:
    network = snapshot.network.replace(**_drop_unset(name=name, description=description))
    return replace(snapshot, network=network, title=snapshot.title if name is UNSET else name)


def add_case(
    snapshot: Snapshot, name: Annotated[str, Meta(min_length=1)], evidence: dict[str, str | float]
) -> Snapshot:
    network = snapshot.network
    if name in network.cases:
        raise ModelError(f"There is already a case {name!r}. Choose another name, or remove that case first.")
    return snapshot.with_network(network.replace(cases={**network.cases, name: evidence}))


def remove_case(snapshot: Snapshot, name: str) -> Snapshot:
    cases = dict(snapshot.network.cases)
    if cases.pop(name, None) is None:
        raise ModelError(f"There is no case {name!r}. {suggest_choices(name, cases)}")
    return snapshot.with_network(snapshot.network.replace(cases=cases))


EDIT_OPERATIONS: dict[str, Callable[..., Snapshot]] = {
    "add_variable": add_variable,
    "add_decision": add_decision,
    "add_utility": add_utility,
    "set_type": decision_edits.set_type,
    "set_recall": decision_edits.set_recall,
    "remove_variable": remove_variable,
    "remove_variables": remove_variables,
    "rename_variable": rename_variable,
    "describe_variable": set_variable_annotations,
    "add_state": add_state,
    "remove_state": remove_state,
    "rename_state": rename_state,
    "order_states": order_states,
    "add_arc": add_arc,
    "remove_arc": remove_arc,
    "reverse_arc": reverse_arc,
    "set_rows": set_rows,
    "set_parameter": set_parameter,
    "set_kind": set_kind,
    "set_equation": set_equation,
    "set_k_out_of_n": set_k_out_of_n,
    "move": move_nodes,
    "arrange": apply_layered_layout,
    "spread_positions": resolve_overlaps,
    "describe_network": set_network_annotations,
    "add_case": add_case,
    "remove_case": remove_case,
}
