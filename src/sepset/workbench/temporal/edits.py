"""The operations of the API's `edit` method on a dynamic network.

An operation on one table, or on the states of a variable, is that of a static network applied to the
template. Those that change the structure are written here, with the same arguments as in `workbench.edits`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce, wraps
from typing import Annotated, Any

from msgspec import Meta

from sepset.analysis.parent_averaging import average_out_parent
from sepset.drawing import layout
from sepset.errors import ModelError, TooLarge, suggest_choices
from sepset.model import Node
from sepset.model.node import make_uniform_node
from sepset.temporal.dynamic_network import DynamicNetwork
from sepset.temporal.lags import LaggedVariable, format_unrolled_name
from sepset.workbench import edits
from sepset.workbench.document import MAX_VARIABLE_COUNT, Snapshot, StaticModel
from sepset.workbench.errors import NeedsUnrollingError
from sepset.workbench.table.conversions import NodeKind, create_node
from sepset.workbench.temporal import template
from sepset.workbench.temporal.template import Definition, get_order, map_definitions

type _Operation = Callable[..., Snapshot]

_SLICE_GAP = 80
_AVERAGING_STEP_OFFSET = 20  # by which most networks are close to their stationary distribution


def _get_dynamic(snapshot: Snapshot) -> DynamicNetwork:
    assert snapshot.dynamic is not None
    return snapshot.dynamic


def _adapt_to_template(operation: _Operation, *, is_for_all_aliases: bool = False) -> _Operation:
    """Adapt a static network's `operation`. With `is_for_all_aliases`, it is repeated for each of them."""

    @wraps(operation)
    def apply_operation(snapshot: Snapshot, **arguments: Any) -> Snapshot:
        network, edited = _get_dynamic(snapshot), replace(snapshot, dynamic=None)
        if is_for_all_aliases:
            for alias in template.list_aliases(network, arguments["variable"]):
                edited = operation(edited, **arguments | {"variable": alias})
        else:
            if "variable" in arguments and LaggedVariable.parse(arguments["variable"], network).lag:
                raise ModelError(f"{arguments['variable']!r} is a lagged parent, which has no table.")
            edited = operation(edited, **arguments)
        return edited.with_dynamic(template.apply_template(network, edited.network))

    return apply_operation


# Variables


def add_variable(
    snapshot: Snapshot,
    name: str,
    states: list[str],
    position: edits.BoundedPoint = (0, 0),
    kind: NodeKind = "table",
) -> Snapshot:
    network = _get_dynamic(snapshot)
    edits.check_unused_name(snapshot.network, name)
    node = create_node(name, states, kind)
    if not isinstance(node, Node):
        raise ModelError(
            f"A dynamic network holds only discrete variables, so none can be of the kind {kind!r}."
        )
    position = layout.find_free_position(
        position, template.compute_card_size(node), snapshot.positions, snapshot.compute_card_sizes()
    )
    network = map_definitions(network, lambda entry: entry.node, nodes=[*network.nodes, node], report=None)
    return replace(snapshot.with_dynamic(network), positions={**snapshot.positions, name: position})


def remove_variable(snapshot: Snapshot, variable: str, given: str | None = None) -> Snapshot:
    """Remove `variable`. Its children are averaged over it, or keep their rows for the state `given`."""
    network, edited = _get_dynamic(snapshot), snapshot.network
    aliases = template.list_aliases(network, variable)
    if given is None:
        edited = _average_out_parents(
            network, edited, aliases, [name for name in edited if name not in aliases]
        )
    for alias in aliases:
        edited = edited.without_node(alias, given=given)
    nodes = {node.name: node for node in edited.nodes}
    changes = {
        field: [name for name in getattr(network, field) if name != variable]
        for field in ("static", "terminal")
    }
    result = snapshot.with_dynamic(_drop_unused_definitions(network, nodes, **changes))
    return replace(result, positions=edits.omit_keys(snapshot.positions, [variable]))


def remove_variables(snapshot: Snapshot, variables: list[str]) -> Snapshot:
    return reduce(remove_variable, dict.fromkeys(variables), snapshot)


def rename_variable(snapshot: Snapshot, variable: str, name: str) -> Snapshot:
    network = _get_dynamic(snapshot)
    if name != variable:
        edits.check_unused_name(snapshot.network, name)
    names = template.extend_renaming(network, {network[variable].name: name})
    renamed = map_definitions(
        network,
        lambda entry: entry.node._rename_variables(names),
        static=[names.get(other, other) for other in network.static],
        terminal=[names.get(other, other) for other in network.terminal],
    )
    positions = {names.get(other, other): position for other, position in snapshot.positions.items()}
    return replace(snapshot.with_dynamic(renamed), positions=positions)


# Arcs


def add_arc(snapshot: Snapshot, parent: str, child: str) -> Snapshot:
    """Add an arc, whose `parent` may have a lag. The distribution is unchanged at every step."""
    network = _get_dynamic(snapshot)
    regular, (variable, lag) = network[child], LaggedVariable.parse(parent, network)
    if parent in regular.parents:
        raise ModelError(f"The arc {parent} -> {child} is already in the network.")
    source = make_uniform_node(parent, network[variable].states)
    initial = list(network.initial)
    first_regular_step = next(
        entry.step for entry in template.iterate_definitions(network) if entry.alias == child
    )
    if lag > first_regular_step:  # the steps before `lag` lack the parent, so they retain the present node
        if get_order(regular, network) < first_regular_step:
            raise ModelError(
                f"{child!r} has separate tables for step 0 and for later steps, and no lagged parent. "
                "Add an arc with lag 1 first."
            )
        initial.append(regular)

    def extend_node(node: Node, first_step: int) -> Node:
        is_extended = node.name == child and first_step >= lag and parent not in node.parents
        return node._with_parent(source) if is_extended else node

    extended = map_definitions(
        network,
        lambda entry: extend_node(entry.node, lag) if entry.kind == "regular" else entry.node,
        initial=[extend_node(node, get_order(node, network)) for node in initial],
    )
    return snapshot.with_dynamic(extended)


def remove_arc(snapshot: Snapshot, parent: str, child: str, given: str | None = None) -> Snapshot:
    """Remove an arc from each table of `child`, by averaging or by keeping the rows for `given`."""
    network, edited = _get_dynamic(snapshot), snapshot.network
    aliases = [alias for alias in template.list_aliases(network, child) if parent in edited[alias].parents]
    if not aliases:
        raise ModelError(
            f"There is no arc {parent} -> {child}. {suggest_choices(parent, edited[child].parents)}"
        )
    if given is None:
        edited = _average_out_parents(network, edited, [parent], aliases)
    else:
        for alias in aliases:
            edited = edited.without_arc(parent, alias, given=given)
    return snapshot.with_dynamic(
        _drop_unused_definitions(network, {node.name: node for node in edited.nodes})
    )


def _average_out_parents(
    network: DynamicNetwork, edited: StaticModel, parents: list[str], aliases: list[str]
) -> StaticModel:
    """Return the template `edited`, in which the nodes `aliases` are averaged over those of `parents`.

    A parent's distribution depends on the step. A regular node, which serves all later steps, is averaged at
    a late one, and any other node at its first.
    """
    without_overrides = map_definitions(
        network, lambda entry: None if entry.kind == "override" else entry.node
    )
    for alias, node, step, kind in template.iterate_definitions(network):
        if alias not in aliases or set(node.parents).isdisjoint(parents):
            continue
        step += _AVERAGING_STEP_OFFSET if kind == "regular" else 0
        unrolled = (network if kind == "override" else without_overrides).unroll(step + 1)
        child = node.name if node.name in unrolled else format_unrolled_name(node.name, step)
        names = dict(zip(unrolled[child].parents, node.parents, strict=True))
        for unrolled_parent, parent in names.items():
            if parent in parents:
                unrolled = unrolled.with_nodes(average_out_parent(unrolled, unrolled_parent, child))
        averaged = unrolled[child]._rename_variables(names | {child: alias})
        edited = edited.with_nodes(
            edited[alias].replace(table=averaged.gate or averaged.table, parents=averaged.parents)
        )
    return edited


def _drop_unused_definitions(
    network: DynamicNetwork, nodes: dict[str, Node], **changes: Any
) -> DynamicNetwork:
    """Rebuild `network` from the template's `nodes`, some of which have lost parents or were removed.

    If a variable's node has lost its longest lag, it replaces the initial nodes with lags as long as its own,
    since each step uses the node with the longest lags that exist.
    """
    shortened = [
        (entry.node.name, entry.step, order)
        for entry in template.iterate_definitions(network)
        if entry.kind != "override"
        and entry.alias in nodes
        and (order := get_order(nodes[entry.alias], network)) < get_order(entry.node, network)
    ]

    def select_node(entry: Definition) -> Node | None:
        node = nodes.get(entry.alias)
        if node is None or (
            entry.kind == "initial"
            and any(
                name == entry.node.name and step > entry.step and order <= get_order(node, network)
                for name, step, order in shortened
            )
        ):
            return None
        return template.rename_node(node, entry.node.name)

    return map_definitions(network, select_node, **changes)


# Layout


def move_nodes(snapshot: Snapshot, positions: dict[str, edits.BoundedPoint]) -> Snapshot:
    network = _get_dynamic(snapshot)  # indexing it rejects the template's aliases
    return edits.move_nodes(snapshot, {network[name].name: point for name, point in positions.items()})


def apply_layered_layout(snapshot: Snapshot) -> Snapshot:
    network = map_definitions(_get_dynamic(snapshot), lambda entry: entry.node.replace(position=None))
    return replace(snapshot, positions=template.resolve_positions(network))


def resolve_overlaps(snapshot: Snapshot) -> Snapshot:
    network = template.store_positions(_get_dynamic(snapshot), snapshot.positions)
    return replace(snapshot, positions=template.resolve_positions(network))


def unroll_network(
    snapshot: Snapshot, steps: Annotated[int, Meta(ge=1, le=template.MAX_STEP_COUNT)]
) -> Snapshot:
    """Replace the network with a static one, with the steps from left to right.

    The result starts a lineage, so that saving it never overwrites a file of the dynamic network.
    """
    network = _get_dynamic(snapshot)
    repeated = [name for name in network if name not in network.static and name not in network.terminal]
    if (variable_count := len(network) + (steps - 1) * len(repeated)) > MAX_VARIABLE_COUNT:
        raise TooLarge(
            f"Unrolling {steps:,} steps would make {variable_count:,} variables, and the workbench's "
            f"limit is {MAX_VARIABLE_COUNT:,}. Unroll fewer steps."
        )
    # Static variables occupy the column before step 0, and terminal ones the column after the last step.
    columns = dict.fromkeys(network.static, -1) | dict.fromkeys(network.terminal, steps)
    copies = [(name, name, column) for name, column in columns.items()]
    copies += [(format_unrolled_name(name, step), name, step) for name in repeated for step in range(steps)]
    xs = [x for x, _ in snapshot.positions.values()]
    column_width = max(xs) - min(xs) + layout.CARD_WIDTH + _SLICE_GAP
    positions = {
        copy: (snapshot.positions[name][0] + column * column_width, snapshot.positions[name][1])
        for copy, name, column in copies
    }
    title = f"{snapshot.title or network.name} unrolled".strip()
    return Snapshot(network.unroll(steps), positions, title)


DYNAMIC_OPERATIONS: dict[str, _Operation] = {
    **{
        name: _adapt_to_template(edits.EDIT_OPERATIONS[name])
        for name in ("set_rows", "set_kind", "set_k_out_of_n", "describe_network")
    },
    **{
        name: _adapt_to_template(edits.EDIT_OPERATIONS[name], is_for_all_aliases=True)
        for name in ("describe_variable", "add_state", "remove_state", "rename_state", "order_states")
    },
    "add_variable": add_variable,
    "remove_variable": remove_variable,
    "remove_variables": remove_variables,
    "rename_variable": rename_variable,
    "add_arc": add_arc,
    "remove_arc": remove_arc,
    "move": move_nodes,
    "arrange": apply_layered_layout,
    "spread_positions": resolve_overlaps,
    "unroll": unroll_network,
}


def select_operation(snapshot: Snapshot, name: str) -> _Operation:
    """Return the function of the op `name` for the kind of network in `snapshot`."""
    if snapshot.dynamic is None:
        if name not in edits.EDIT_OPERATIONS:
            raise ModelError(f"The op {name!r} needs a dynamic network.")
        return edits.EDIT_OPERATIONS[name]
    if name not in DYNAMIC_OPERATIONS:
        raise NeedsUnrollingError
    return DYNAMIC_OPERATIONS[name]
