"""The parts of copying and pasting that are specific to a dynamic network."""

from collections.abc import Collection, Mapping

from sepset.errors import ModelError, format_names
from sepset.model import Node
from sepset.model.base_node import BaseNode
from sepset.model.node import make_uniform_node
from sepset.network import Network
from sepset.temporal.dynamic_network import DynamicNetwork
from sepset.temporal.lags import LaggedVariable
from sepset.workbench.temporal.template import (
    Definition,
    extend_renaming,
    iterate_definitions,
    map_definitions,
)


def extract_variables(network: DynamicNetwork, names: Collection[str]) -> DynamicNetwork:
    """Return the network of all definitions of `names`, with a uniform node for each external parent."""
    members = set(names).union(
        LaggedVariable.parse(parent, network).variable
        for entry in iterate_definitions(network)
        if entry.node.name in names
        for parent in entry.node.parents
    )

    def select_node(entry: Definition) -> Node | None:
        if (name := entry.node.name) in names:
            return entry.node
        is_placeholder = name in members and entry.kind == "regular"
        return make_uniform_node(name, entry.node.states) if is_placeholder else None

    static, terminal = (
        [*filter(members.__contains__, group)] for group in (network.static, network.terminal)
    )
    return map_definitions(network, select_node, static=static, terminal=terminal, report=None)


def convert_to_static(fragment: DynamicNetwork) -> Network:
    """Return `fragment` as an ordinary network, or raise if its tables depend on time."""
    if fragment._lagged_parents or fragment.initial or fragment.overrides:
        raise ModelError(
            "The copied variables have temporal arcs or initial tables, so they need a dynamic network. "
            "Unroll their network, and copy them again."
        )
    return Network(fragment.nodes)


def convert_to_dynamic(nodes: Collection[BaseNode]) -> DynamicNetwork:
    if names := [node.name for node in nodes if not isinstance(node, Node)]:
        raise ModelError(f"A dynamic network needs a table or a gate for each of {format_names(names)}.")
    return DynamicNetwork([node for node in nodes if isinstance(node, Node)])


def insert_variables(
    network: DynamicNetwork, fragment: DynamicNetwork, names: Mapping[str, str], titles: Mapping[str, str]
) -> DynamicNetwork:
    """Add the variables of `fragment` that are keys of `names`, with those new names and `titles`."""
    renaming = extend_renaming(fragment, names)

    def copy_nodes(nodes: Collection[Node]) -> list[Node]:
        selected = [node.replace(title=titles[node.name]) for node in nodes if node.name in names]
        return [node._rename_variables(renaming) for node in selected]

    overrides = {
        step: [*network.overrides.get(step, ()), *copy_nodes(fragment.overrides.get(step, ()))]
        for step in sorted({*network.overrides, *fragment.overrides})
    }
    return map_definitions(
        network,
        lambda entry: entry.node,
        nodes=[*network.nodes, *copy_nodes(fragment.nodes)],
        initial=[*network.initial, *copy_nodes(fragment.initial)],
        overrides=overrides,
        static=[*network.static, *(names[name] for name in fragment.static if name in names)],
        terminal=[*network.terminal, *(names[name] for name in fragment.terminal if name in names)],
        report=None,
    )
