"""The edit operations of influence diagrams.

A network becomes a diagram with its first decision or utility. `Snapshot.with_network` reverses that when the
last one is removed.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

import sepset as ss
from sepset.errors import ModelError, format_names
from sepset.model.base_node import BaseNode
from sepset.model.cpds.table import Table, check_table_size
from sepset.network.definition import NetworkDefinition
from sepset.workbench.document import Snapshot, StaticModel

_DECISION_ANNOTATIONS = ("title", "description", "position", "state_titles")


def to_diagram(network: StaticModel) -> ss.InfluenceDiagram:
    """Return `network` as a diagram, which can take decision and utility nodes."""
    if isinstance(network, ss.InfluenceDiagram):
        return network
    _require_tables(network.nodes)
    return ss.InfluenceDiagram(
        network.nodes, name=network.name, description=network.description, cases=network.cases
    )


def insert_nodes(network: StaticModel, nodes: Sequence[BaseNode]) -> StaticModel:
    """Return `network` with `nodes`. It becomes a diagram if any is a decision or a utility."""
    if isinstance(network, ss.InfluenceDiagram) or not all(node._IS_CHANCE for node in nodes):
        _require_tables(nodes)
        network = to_diagram(network)
    return network.with_nodes(*nodes)


def _require_tables(nodes: Sequence[BaseNode]) -> None:
    if names := [node.name for node in nodes if node._IS_CHANCE and not isinstance(node, ss.Node)]:
        raise ModelError(
            "Decisions and utilities need a table or a gate for every chance variable, which is not true of "
            f"{format_names(names)}."
        )


def set_type(snapshot: Snapshot, variable: str, type: Literal["discrete", "decision"]) -> Snapshot:
    """Convert between a decision and a chance variable, with the same states and arcs.

    A former decision is uniform over the options that each row allows.
    """
    diagram = to_diagram(snapshot.network)
    node = diagram[variable]
    if not node.states:
        raise ModelError(f"{variable!r} is a utility, which has no states to keep.")
    if isinstance(node, ss.DecisionNode) == (type == "decision"):
        return snapshot
    annotations = {key: value for key, value in node.annotations.items() if key in _DECISION_ANNOTATIONS}
    converted: BaseNode
    if type == "decision":
        converted = ss.DecisionNode(variable, node.states, node.parents, **annotations)
    else:
        allowed = build_allowed_mask(diagram, node)
        table = allowed / allowed.sum(axis=-1, keepdims=True)
        converted = ss.Node(variable, node.states, table, node.parents, **annotations)
    return snapshot.with_network(diagram.with_nodes(converted))


def set_recall(snapshot: Snapshot, recall: Literal["perfect", "limited"]) -> Snapshot:
    if not isinstance(snapshot.network, ss.InfluenceDiagram):
        raise ModelError("Only an influence diagram has recall. Add a decision first.")
    return snapshot.with_network(snapshot.network.replace(recall=recall))


def build_allowed_mask(diagram: NetworkDefinition[Any], node: ss.DecisionNode) -> Table:
    """Return 1 for an allowed option and 0 for a forbidden one, with an axis for each parent."""
    shape = [*map(len, diagram._get_parent_states(node).values()), len(node.states)]
    check_table_size(f"Decision {node.name!r}", shape)
    return np.ones(shape) if node.forbidden is None else np.where(node.forbidden, 0.0, 1.0)
