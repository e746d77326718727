"""Keeping a network's parameters fitted to its attached table while its structure is edited.

A node that was fitted to the table is refitted when its parents change. Any other change to its parameters
marks it as edited, and then only an explicit refit replaces them.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

import sepset as ss
from sepset._utils.warning_reports import collect_warnings
from sepset.errors import ModelError, SepsetError, TooLarge, format_names
from sepset.model import Node
from sepset.model.gaussian_node import GaussianNode
from sepset.model.logistic_node import LogisticNode
from sepset.model.regression_node import RegressionNode
from sepset.network import Network
from sepset.workbench.document import Snapshot, StaticModel, require_static
from sepset.workbench.errors import RequestError
from sepset.workbench.learning.attachment import Attachment

_STRUCTURAL_OPERATIONS = frozenset(
    ["add_arc", "remove_arc", "reverse_arc", "remove_variable", "remove_variables"]
)
_LABEL_OPERATIONS = frozenset(
    ["rename_variable", "rename_state", "order_states", "add_state", "remove_state"]
)
_EXACT_TOLERANCE, _EM_TOLERANCE = 1e-9, 2e-3  # within which parameters count as fitted to the table


def track_edit(before: Snapshot, after: Snapshot, operation: str, arguments: Mapping[str, Any]) -> Snapshot:
    """Return `after` with its attachment updated for the edit `operation`, which was applied to `before`."""
    attachment, old, new = before.attachment, before.network, after.network
    if attachment is None or new is old:
        return after
    if operation == "rename_variable":
        attachment = attachment.with_renamed_variable(arguments["variable"], arguments["name"])
    elif operation == "rename_state" and (binding := attachment.bindings.get(arguments["variable"])):
        binding = binding.with_renamed_state(arguments["state"], arguments["name"])
        attachment = attachment.with_bindings({arguments["variable"]: binding})
    if operation not in _LABEL_OPERATIONS:
        changed = _list_changed_nodes(old, new)
        from_table = {*attachment.list_variables("fitted"), *attachment.list_variables("stale")}
        # `given` asks for particular rows, and a reversal mixes the parameters of both of its nodes.
        is_refitted = operation in _STRUCTURAL_OPERATIONS and arguments.get("given") is None
        is_refitted &= operation != "reverse_arc" or from_table.issuperset(changed)
        attachment = attachment.with_status(
            from_table.intersection(changed), "stale" if is_refitted else "edited"
        )
    return replace(after, attachment=attachment.bind_variables(new))


def _list_changed_nodes(old: StaticModel, new: StaticModel) -> list[str]:
    return [
        node.name
        for node in new.nodes
        if node.name in old and node is not old[node.name] and not node._has_same_distribution(old[node.name])
    ]


def refit_after_edits(
    before: Snapshot, after: Snapshot, operations: Collection[str]
) -> tuple[Snapshot, list[str]]:
    """Refit the stale nodes if `operations` changed the graph. Return the result, and notes for the user."""
    attachment, network = after.attachment, after.network
    if attachment is None or _STRUCTURAL_OPERATIONS.isdisjoint(operations):
        return after, []
    changed, notes = set(_list_changed_nodes(before.network, network)), []
    previously_edited = before.attachment.list_variables("edited") if before.attachment else []
    if edited := [name for name in previously_edited if name in changed]:
        notes.append(f"Not refitted, to keep your edits to the parameters: {_join_labels(network, edited)}.")
    stale, fittable = attachment.list_variables("stale"), list_fittable_variables(network, attachment)
    if unfittable := [name for name in stale if name in changed and name not in fittable]:
        notes.append(f"Not refitted, because a parent has no column: {_join_labels(network, unfittable)}.")
    if names := [name for name in fittable if name in stale]:
        try:
            refitted, warning_notes = refit_nodes(after, names)
            summary = f"Refitted to {attachment.table.name}: {_join_labels(network, names)}."
            return refitted, [summary, *warning_notes, *notes]
        except RequestError:  # a cancellation abandons the edit too
            raise
        except SepsetError as error:
            notes.append(f"Could not refit {_join_labels(network, names)}. {error}")
    return after, notes


def _join_labels(network: StaticModel, variables: list[str]) -> str:
    return ", ".join(network[name].title or name for name in variables)


def refit_nodes(snapshot: Snapshot, variables: Collection[str]) -> tuple[Snapshot, list[str]]:
    """Return `snapshot` with the parameters of `variables` fitted to its attached table, and any warnings."""
    attachment, network = require_attachment(snapshot), snapshot.network
    fittable = set(list_fittable_variables(network, attachment))
    if unfittable := [name for name in variables if network[name].name not in fittable]:
        raise ModelError(
            f"Cannot refit {format_names(unfittable)}: a node and each of its parents must have a column, "
            "and be a table, a gate, or a Gaussian or logistic node."
        )
    with collect_warnings() as notes:
        fitted = _fit_families(network, attachment, variables)
    refitted = snapshot.with_network(network.with_nodes(*(fitted[name] for name in variables)))
    return replace(refitted, attachment=attachment.with_status(variables, "fitted")), notes


def require_attachment(snapshot: Snapshot) -> Attachment:
    require_static(snapshot.model)
    if snapshot.attachment is None:
        raise RequestError("No data table is attached to the network. Attach one first.")
    return snapshot.attachment


def list_observed_variables(network: StaticModel, attachment: Attachment) -> list[str]:
    """List the nodes that have a likelihood, and a column with an observed cell."""
    return [
        node.name
        for node in network.nodes
        if isinstance(node, Node | GaussianNode | LogisticNode)
        and (binding := attachment.bindings.get(node.name))
        and binding.column not in attachment.empty_columns
    ]


def list_fittable_variables(network: StaticModel, attachment: Attachment) -> list[str]:
    """List the observed variables whose parents are observed too."""
    observed = dict.fromkeys(list_observed_variables(network, attachment))
    return [name for name in observed if all(parent in observed for parent in network[name].parents)]


def find_fitted_variables(network: StaticModel, attachment: Attachment) -> list[str]:
    """List the nodes that a refit would not change, as in a network that was learned, saved and reopened."""
    candidates = [
        name
        for name in list_fittable_variables(network, attachment)
        if isinstance(node := network[name], RegressionNode) or node.counts is not None
    ]
    if not candidates:
        return []
    fitted = _fit_families(network, attachment, candidates)
    tolerance = _EM_TOLERANCE if fitted.report and fitted.report.convergence else _EXACT_TOLERANCE
    return [name for name in candidates if _are_parameters_close(network[name], fitted[name], tolerance)]


def _are_parameters_close(node: Any, fitted: Any, tolerance: float) -> bool:
    if type(node) is not type(fitted) or node.parents != fitted.parents:
        return False
    if isinstance(node, Node):
        return np.allclose(node.table, fitted.table, 0, tolerance)
    pairs = [
        (node._stack_terms(), fitted._stack_terms()),
        (getattr(node, "std", 0), getattr(fitted, "std", 0)),
    ]
    return all(np.allclose(first, second, tolerance, tolerance) for first, second in pairs)


def _fit_families(network: StaticModel, attachment: Attachment, variables: Collection[str]) -> Network[Any]:
    """Return a network that includes `variables`, fitted as `ss.learn` would fit them.

    If their families have no missing cell, the other columns are irrelevant. Otherwise EM uses them all.
    """
    from sepset.learning.parameters.fitting import encode_for_structure

    members = network.dag.in_order(
        {*variables, *(name for key in variables for name in network[key].parents)}
    )
    template, frame = _build_template(network, members, variables), attachment.build_frame(network, members)
    if not encode_for_structure(template, frame, {})[1].cases.is_complete:
        observed = list_observed_variables(network, attachment)
        complete_template = _build_template(network, observed, list_fittable_variables(network, attachment))
        try:
            return ss.fit(complete_template, attachment.build_frame(network, observed), prior="auto")
        except TooLarge:  # inference in the whole network is infeasible
            pass
    return ss.fit(template, frame, prior="auto")


def _build_template(
    network: StaticModel, members: Collection[str], children: Collection[str]
) -> Network[Any]:
    """Return a network of `members`, in which only `children` keep their parents."""

    def make_root(node: Any) -> Node | GaussianNode:
        if not node.states:
            return GaussianNode(node.name, **node.annotations)
        return Node(
            node.name, node.states, np.full(len(node.states), 1 / len(node.states)), **node.annotations
        )

    children = set(children)
    return Network([network[name] if name in children else make_root(network[name]) for name in members])
