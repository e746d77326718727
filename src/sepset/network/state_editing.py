"""Adding, removing, renaming and reordering the states of a variable.

Every parameter that still applies is preserved, in the variable's node and in its children.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset.errors import ModelError, format_names
from sepset.model import Deterministic, KOutOfN, Node, NoisyMax
from sepset.model.base_node import BaseNode
from sepset.model.cpd_conversion import build_noisy_gate, replace_table
from sepset.model.cpds.noisy import GateLevels, NoisyGate
from sepset.model.cpds.table import ParentStates, Table, check_table_size
from sepset.model.decision_node import DecisionNode
from sepset.model.equation_node import EquationNode
from sepset.model.labels import get_state_index, validate_states
from sepset.model.logistic_node import LogisticNode
from sepset.model.regression_node import RegressionNode
from sepset.network.definition import NetworkDefinition

type _AnyModel = NetworkDefinition[Any]
type _SourceIndices = Sequence[int | None]  # for each new state, its old index, or None if it was added

_NEW_STATE_LOG_ODDS = float(np.log(1e-9))


def with_state[M: _AnyModel](network: M, variable: str, state: str) -> M:
    """Return `network` with a new last `state` of probability zero.

    Its rows in a child's table are uniform. It is inactive in a noisy gate, and a deterministic, regression
    or utility child treats it like the preceding state. It adds nothing to a decision's `forbidden`. In a
    logistic node, which has no zeros, its odds against the first state are 1e-9.
    """
    states = network[variable].states
    return _replace_states(network, variable, [*states, state], [*range(len(states)), None])


def without_state[M: _AnyModel](network: M, variable: str, state: str) -> M:
    """Return `network` without `state`. Each row is renormalized, or made uniform if nothing remains."""
    states = network[variable].states
    removed_index = get_state_index(state, variable, states, "The state to remove")
    sources = [index for index in range(len(states)) if index != removed_index]
    return _replace_states(network, variable, [states[index] for index in sources], sources)


def with_renamed_state[M: _AnyModel](network: M, variable: str, state: str, name: str) -> M:
    """Return `network` with `state` relabelled as `name`."""
    states = list(network[variable].states)
    states[get_state_index(state, variable, states, "The state to rename")] = name
    return _replace_states(network, variable, states, range(len(states)))


def with_state_order[M: _AnyModel](network: M, variable: str, order: Sequence[str]) -> M:
    """Return `network` with the same distribution, and the states of `variable` in `order`."""
    states = network[variable].states
    if sorted(order) != sorted(states):
        raise ModelError(f"The order must list each state of {variable!r} once: {format_names(states)}.")
    return _replace_states(network, variable, order, [states.index(state) for state in order])


def with_bins[M: _AnyModel](network: M, variable: str, edges: Sequence[float]) -> M:
    """Return `network` with new bin `edges` for the equation `variable`.

    In a child's table or gate, a new bin takes the parameters of the old bin that contains its center.
    """
    old_node = network[variable]
    node = old_node.replace(bins=edges)
    children = [network[name] for name in network.dag.children(variable) if isinstance(network[name], Node)]
    if not children:
        return network.with_nodes(node)
    if not node.bins:
        raise ModelError(
            f"The bins of {variable!r} select the rows of {format_names(child.name for child in children)}. "
            "Keep at least one edge, or delete those arcs."
        )
    centers = [
        node.bins[0],
        *np.convolve(node.bins, [0.5, 0.5], "full")[1:-1],
        np.nextafter(node.bins[-1], np.inf),
    ]
    sources = np.searchsorted(old_node.bins, centers).tolist()
    old_states, view = old_node._discrete_view.states, node._discrete_view
    old_labels = {state: old_states[source] for state, source in zip(view.states, sources, strict=True)}

    def remap_child(child: Node) -> BaseNode:
        if isinstance(gate := child.gate, NoisyGate):
            old = gate.strengths[variable]
            by_state = {state: old[label] for state, label in old_labels.items() if label in old}
            return child.replace(
                table=gate._replace_arguments(strengths={**gate.strengths, variable: by_state})
            )
        if isinstance(gate, KOutOfN):
            active = [state for state, label in old_labels.items() if label in gate.active_states[variable]]
            return child.replace(table=gate._with_active_states(variable, active))
        return _remap_child(child.replace(counts=None, inferred=None), {}, view, sources, {})

    return network.with_nodes(node, *map(remap_child, children))


def _replace_states[M: _AnyModel](
    network: M, variable: str, labels: Sequence[str], sources: _SourceIndices
) -> M:
    node = network[variable]
    if not node.states:
        raise ModelError(f"{variable!r} is a number, and has no states to edit.")
    states = validate_states(labels, f"Node {variable!r}")
    new_labels = {
        node.states[source]: state
        for state, source in zip(states, sources, strict=True)
        if source is not None
    }
    new_nodes = {variable: _remap_node(node, network._get_parent_states(node), states, sources, new_labels)}
    for child in network.dag.children(variable):
        new_nodes[child] = _remap_child(
            network[child],
            network._get_parent_states(network[child]),
            new_nodes[variable],
            sources,
            new_labels,
        )
    cases = {
        name: {
            key: new_labels[state] if key == variable else state
            for key, state in case.items()
            if key != variable or state in new_labels
        }
        for name, case in network.cases.items()
    }
    return network.replace(nodes=[new_nodes.get(name, network[name]) for name in network], cases=cases)


def _remap_node(
    node: Node | DecisionNode | LogisticNode,
    parent_states: ParentStates,
    states: tuple[str, ...],
    sources: _SourceIndices,
    new_labels: dict[str, str],
) -> BaseNode:
    """Return `node` with the new `states`. `new_labels` maps each old state that remains to its new label."""
    changes: dict[str, Any] = {
        "states": states,
        "state_titles": {
            new_labels[old]: title for old, title in node.state_titles.items() if old in new_labels
        },
    }
    if isinstance(node, DecisionNode):
        return node.replace(forbidden=_remap_forbidden(node, sources, -1), **changes)
    changes["faults"] = [new_labels[state] for state in node.faults if state in new_labels]
    if isinstance(node, LogisticNode):
        return node.replace(**_remap_log_odds(node, sources), **changes)
    if isinstance(node.gate, NoisyGate):
        old_order, rows = node.gate._get_levels(node.states, parent_states)
        retained_levels = [level for level, old_index in enumerate(old_order) if old_index in sources]
        added_indices = [index for index, source in enumerate(sources) if source is None]  # the most severe
        order = [sources.index(old_order[level]) for level in retained_levels] + added_indices
        rows = _take_with_fill(rows, [*retained_levels, *[None] * len(added_indices)], -1)
        if len(retained_levels) < len(old_order):
            rows = _renormalize_rows(rows, np.eye(1, len(order))[0])
        gate_type = type(node.gate) if len(states) == 2 else NoisyMax
        gate = build_noisy_gate(
            gate_type, states, parent_states, GateLevels(order, rows), node.gate.strengths
        )
        return node.replace(table=gate, **changes)
    if isinstance(node.gate, KOutOfN) and list(sources) == [0, 1]:
        return node.replace(**changes)
    if isinstance(vote := node.gate, KOutOfN) and list(sources) == [1, 0] and vote.k:
        # Under k active parents is the same as over n - k inactive ones.
        inactive_states = {
            parent: [label for label in labels if label not in vote.active_states[parent]]
            for parent, labels in parent_states.items()
        }
        return node.replace(table=KOutOfN(len(vote.parents) - vote.k + 1, inactive_states), **changes)
    table = _take_with_fill(node.table, sources, -1)
    if len(states) < len(node.states):
        table = _renormalize_rows(table, np.full(len(states), 1 / len(states)))
    counts = node._transform_counts(lambda array: _take_with_fill(array, sources, -1))
    return replace_table(node, table, **counts, **changes)


def _remap_log_odds(node: LogisticNode, sources: _SourceIndices) -> dict[str, Any]:
    """Return the parameters of `node` against its new first state. The odds between old states are kept."""

    def remap_parameter(value: Any, subject: str) -> Any:
        row_shape = np.shape(value)[: max(np.ndim(value) - len(node._entry_shape), 0)]
        entries = np.broadcast_to(value, row_shape + node._entry_shape).reshape(*row_shape, -1)
        fill_value = _NEW_STATE_LOG_ODDS if subject == "intercept" else 0.0
        logits = _take_with_fill(np.insert(entries, 0, 0.0, axis=-1), sources, -1, fill_value)
        log_odds = logits[..., 1:] - logits[..., :1]
        return log_odds[..., 0] if len(sources) == 2 else log_odds

    return node._map_parameters(remap_parameter)


def _remap_child(
    node: Any,
    parent_states: ParentStates,
    new_parent: BaseNode,
    sources: _SourceIndices,
    new_labels: dict[str, str],
) -> BaseNode:
    """Return `node`, whose parents have `parent_states`, adapted to the states of `new_parent`."""
    parent, axis = new_parent.name, node.parents.index(new_parent.name)
    old_indices = [len(new_labels) - 1 if source is None else source for source in sources]
    if isinstance(node, DecisionNode):
        return node.replace(forbidden=_remap_forbidden(node, sources, axis))
    if isinstance(node, RegressionNode):
        return node._transform_rows(lambda array: array.take(old_indices, axis))
    if isinstance(node, EquationNode):
        equation = node._remap_parent_states(new_parent, old_indices, parent_states)
        try:
            return equation._bind({**parent_states, parent: new_parent.states})
        except ModelError:
            removed = [state for state in parent_states[parent] if state not in new_labels]
            if not removed:
                raise
            raise ModelError(
                f"The equation of {node.name!r} needs the state {format_names(removed)} of {parent!r}. "
                "Edit the equation first."
            ) from None
    assert isinstance(node, Node)
    if isinstance(node.gate, NoisyGate):
        strengths = node.gate.strengths
        by_state = {new_labels[old]: value for old, value in strengths[parent].items() if old in new_labels}
        return node.replace(table=node.gate._replace_arguments(strengths={**strengths, parent: by_state}))
    if isinstance(node.gate, KOutOfN):
        labels = [new_labels[old] for old in node.gate.active_states[parent] if old in new_labels]
        return node.replace(table=node.gate._with_active_states(parent, labels))
    if isinstance(node.gate, Deterministic):
        sources = old_indices
    shape = node.table.shape
    check_table_size(f"Node {node.name!r}", [*shape[:axis], len(sources), *shape[axis + 1 :]])
    counts = node._transform_counts(lambda array: _take_with_fill(array, sources, axis))
    return replace_table(node, _take_with_fill(node.table, sources, axis, 1 / len(node.states)), **counts)


def _remap_forbidden(node: DecisionNode, sources: _SourceIndices, axis: int) -> Table | None:
    return None if node.forbidden is None else _take_with_fill(node.forbidden, sources, axis, False)


def _take_with_fill(table: Table, sources: _SourceIndices, axis: int, fill_value: float = 0.0) -> Table:
    result = table.take([source or 0 for source in sources], axis=axis)
    np.moveaxis(result, axis, 0)[[source is None for source in sources]] = fill_value
    return result


def _renormalize_rows(rows: Table, default_row: Table) -> Table:
    """Normalize `rows` along the last axis. A row of zeros becomes `default_row`."""
    sums = rows.sum(axis=-1, keepdims=True)
    return np.where(sums > 0, rows / np.where(sums > 0, sums, 1), default_row)
