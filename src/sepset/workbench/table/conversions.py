"""The creation of a node of each kind, and the choice and the preview of a conversion between kinds."""

from collections.abc import Sequence
from math import prod
from typing import Any, Literal

import numpy as np

from sepset.errors import ModelError
from sepset.formats.json import GATE_TYPES
from sepset.model import Node, cpd_conversion
from sepset.model.base_node import BaseNode
from sepset.model.cpds.noisy import NoisyGate
from sepset.model.cpds.table import describe_row
from sepset.model.equation_node import EquationNode
from sepset.model.gaussian_node import GaussianNode
from sepset.network import Network, node_conversion
from sepset.network.definition import NetworkDefinition
from sepset.workbench.node_kinds import get_node_kind, get_variable_type

type NodeKind = Literal[
    "table",
    "noisy-or",
    "noisy-and",
    "noisy-max",
    "deterministic",
    "k-out-of-n",
    "logistic",
    "gaussian",
    "equation",
    "utility",
]
type _Model = NetworkDefinition[Any]

_CONTINUOUS_KINDS = ("gaussian", "equation")
_MAX_COMPARED_GATE_ENTRIES = 1_000_000


def create_node(name: str, states: Sequence[str], kind: NodeKind = "table") -> BaseNode:
    """Return a node without parents: standard normal, or as close to uniform as `kind` allows."""
    if kind in _CONTINUOUS_KINDS:
        if states:
            raise ModelError(f"A node of the kind {kind!r} is a number, so `states` must be empty.")
        return GaussianNode(name) if kind == "gaussian" else EquationNode(name, "Normal(0, 1)")
    node = Node(name, states, [1 / len(states) for _ in states])
    return node if kind == "table" else convert_node(Network([node]), name, kind, None)


def prepare_child[M: _Model](network: M, parent: str, child: str) -> M:
    """Return `network` with a `child` that can take `parent`. A continuous one makes a table logistic."""
    node = network[child]
    if not isinstance(node, Node) or get_variable_type(network[parent]._discrete_view) != "continuous":
        return network
    if node.gate or not node.table.all():
        raise ModelError(
            f"{parent!r} is continuous, so {child!r} must be logistic, which would change its probabilities. "
            f"Change the kind of {child!r} first, or make {parent!r} an equation with bins."
        )
    return network.with_nodes(node_conversion.convert_to_logistic(network, node))


def convert_node(network: _Model, variable: str, kind: NodeKind, order: list[str] | None) -> BaseNode:
    """Return the node converted to `kind`. `order` lists a noisy gate's states from absent to most severe."""
    node: BaseNode = network[variable]
    if get_node_kind(node) == kind and not order:
        return node
    variable_type = get_variable_type(node)
    if variable_type == "utility" and kind in ("utility", "equation"):
        return node_conversion.convert_utility(node, network._get_parent_states(node))
    if kind == "utility" or variable_type != ("continuous" if kind in _CONTINUOUS_KINDS else "discrete"):
        raise ModelError(f"{variable!r} has the type {variable_type!r}, so it cannot have the kind {kind!r}.")
    if isinstance(node, EquationNode):
        return node_conversion.convert_to_gaussian(node)
    if isinstance(node, GaussianNode):
        return node_conversion.convert_to_equation(node)
    source = node_conversion.to_table_node(node)
    if kind == "table":
        return source.replace(table=source.table, parents=source.parents, counts=source.counts)
    if kind == "deterministic":
        return cpd_conversion.convert_to_deterministic(source)
    if kind == "logistic":
        return node_conversion.convert_to_logistic(network, source)
    if kind == "k-out-of-n":
        return node_conversion.convert_to_k_out_of_n(network, source)
    return node_conversion.fit_noisy_gate(network, source, GATE_TYPES[kind], order)


def describe_conversion(network: _Model, converted: BaseNode) -> str | None:
    """Describe the largest change that `converted` makes to a probability, or return None if none changes."""
    if network[converted.name] is converted or not converted.states:
        return None
    node, parent_states = (
        node_conversion.to_table_node(network[converted.name]),
        network._get_parent_states(converted),
    )
    summary = f"This changes the probabilities of {node.name}."
    if (
        isinstance(node.gate, NoisyGate)
        and isinstance(converted, Node)
        and isinstance(converted.gate, NoisyGate)
    ):
        # A gate keeps its parameters, so its distribution depends only on the order of its levels.
        old, new = (cpd_conversion.get_gate_levels(each, parent_states) for each in (node, converted))
        if old.severity_order == new.severity_order:
            return None
    is_wide = prod(map(len, parent_states.values())) * len(node.states) > _MAX_COMPARED_GATE_ENTRIES
    if is_wide and node.gate and getattr(converted, "gate", None):
        return summary
    before, after = node.table.ravel(), node_conversion.expand_table(network, converted).ravel()
    index = int(np.abs(after - before).argmax())
    if abs(after[index] - before[index]) <= node_conversion.PROBABILITY_TOLERANCE:
        return None
    row, column = divmod(index, len(node.states))
    return (
        f"{summary} The largest change is in {describe_row(parent_states, row)}, where "
        f"{node.states[column]} goes from {before[index]:.9g} to {after[index]:.9g}."
    )
