"""The names by which the API identifies a node's class and the form of its distribution."""

from math import isfinite
from typing import Any, Literal

from sepset.drawing.layout import MAX_CARD_ROWS
from sepset.formats.json import GATE_TYPES
from sepset.model.base_node import BaseNode
from sepset.model.cpds.k_out_of_n import KOutOfN
from sepset.model.decision_node import DecisionNode
from sepset.model.equation_node import EquationNode
from sepset.model.gaussian_node import GaussianNode
from sepset.model.logistic_node import LogisticNode
from sepset.model.node import Node
from sepset.model.utility_node import BaseUtilityNode
from sepset.workbench.continuous.equations import format_equation_fields

type VariableType = Literal["discrete", "continuous", "decision", "utility"]

_GATE_KINDS: dict[type, str] = {gate_type: kind for kind, gate_type in GATE_TYPES.items()}
_NODE_KINDS: dict[type, str] = {
    GaussianNode: "gaussian",
    LogisticNode: "logistic",
    EquationNode: "equation",
    DecisionNode: "decision",
    BaseUtilityNode: "utility",
}


def get_variable_type(node: BaseNode) -> VariableType:
    if node._IS_CHANCE:
        return "discrete" if node.states else "continuous"
    return "decision" if isinstance(node, DecisionNode) else "utility"


def get_node_kind(node: BaseNode) -> str:
    """Return the name of the node's gate type, "table" for a `Node` without one, or that of its class."""
    if isinstance(node, Node):
        return _GATE_KINDS.get(type(node.gate), "table")
    return next(kind for node_type, kind in _NODE_KINDS.items() if isinstance(node, node_type))


def serialize_definition(node: BaseNode) -> dict[str, Any] | None:
    """Return the parameters of an equation or a k-out-of-n gate, which have no grid."""
    if isinstance(node, EquationNode):
        return {"fields": format_equation_fields(node), "bin_labels": node._discrete_view.states}
    if isinstance(gate := getattr(node, "gate", None), KOutOfN):
        return {"k": gate.k, "active_states": list(gate.active_states.values())}
    return None


def is_numeric(node: BaseNode) -> bool:
    """Return whether a number or a range is valid evidence: the values are continuous, binned or numbers."""
    annotations = node.annotations
    return (
        get_variable_type(node) == "continuous"
        or "bins" in annotations
        or annotations.get("value_type") in ("integer", "float")
    )


def has_density(node: BaseNode) -> bool:
    """Return whether the node's card is a plot: it is continuous, or has too many finite bins to list."""
    if not node.states:
        return node._IS_CHANCE
    edges: tuple[float, ...] = getattr(node, "bins", ())
    return len(edges) > len(node.states) > MAX_CARD_ROWS and isfinite(edges[0] - edges[-1])
