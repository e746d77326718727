"""The fields that a dynamic network adds to, or replaces in, the API's `model`."""

from typing import Any

from sepset.temporal.dynamic_network import DynamicNetwork
from sepset.temporal.lags import parse_parents
from sepset.workbench.temporal import template


def serialize_dynamic_fields(
    network: DynamicNetwork, template_variables: list[dict[str, Any]]
) -> dict[str, Any]:
    """Serialise `network`, given the serialised nodes of its template, the regular ones first."""
    return {
        "variables": [
            variable | {"size": template.compute_card_size(node)}
            for variable, node in zip(template_variables, network.nodes, strict=False)
        ],
        "parameters": network.free_parameters,
        "report": str(network.report) if network.report else None,
        "temporal": {
            "static": network.static,
            "terminal": network.terminal,
            "aliases": template_variables[len(network) :],
            "tables": [
                {"variable": entry.node.name, "alias": entry.alias, "kind": entry.kind, "step": entry.step}
                for entry in template.iterate_definitions(network)
            ],
            "arcs": _list_temporal_arcs(network),
            "max_steps": template.MAX_STEP_COUNT,
        },
    }


def _list_temporal_arcs(network: DynamicNetwork) -> list[dict[str, Any]]:
    """List the pairs of variables with a lagged arc. Lag 0 is an arc that the regular node lacks."""
    lags: dict[tuple[str, str], set[int]] = {}
    for entry in template.iterate_definitions(network):
        child = entry.node.name
        for parent, lag in parse_parents(entry.node.parents, network):
            if lag or parent not in network[child].parents:
                lags.setdefault((parent, child), set()).add(lag)
    return [{"parent": parent, "child": child, "lags": sorted(lags[parent, child])} for parent, child in lags]
