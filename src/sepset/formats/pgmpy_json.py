"""The JSON form of pgmpy's linear Gaussian networks. Only `sepset.pgmpy` writes it.

`cpds` maps each variable to its `parents`, its `coefficients` by name with `(Intercept)`, and its `variance`.
Each number is in a list of one item, as R's jsonlite writes it.
"""

from collections.abc import Sequence
from math import sqrt
from typing import Any

import sepset as ss
from sepset.errors import FormatError, format_names
from sepset.graph.names import Arc

_INTERCEPT = "(Intercept)"


def build_network(document: dict[str, Any]) -> ss.Network[Any]:
    """Build the network of a parsed `document` that has `cpds`."""
    cpds = document["cpds"]
    if not isinstance(cpds, dict) or not cpds:
        raise FormatError('"cpds" must be an object with an entry for each variable.')
    names = _read_names(document.get("nodes", list(cpds)), '"nodes"')
    if unmatched := set(names).symmetric_difference(cpds):
        raise FormatError(f'{format_names(sorted(unmatched))} must be in both "nodes" and "cpds".')
    network = ss.Network([_build_node(name, cpds[name]) for name in names])
    if not isinstance(arcs := document.get("arcs", []), list):
        raise FormatError('"arcs" must be a list of pairs of names.')
    if unmatched_arcs := {tuple(_read_names(arc, "An arc")) for arc in arcs}.difference(network.dag.arcs):
        raise FormatError(f'The arc {" -> ".join(min(unmatched_arcs))} has no coefficient in "cpds".')
    return network


def build_document(network: ss.Network[Any], arcs: Sequence[Arc]) -> dict[str, Any]:
    """Build the document of a `network` of Gaussian nodes, with its `arcs` in the order to write them."""
    cpds = {
        node.name: {
            "coefficients": {_INTERCEPT: [node.intercept]}
            | {parent: [value] for parent, value in node.coefficients.items()},
            "variance": [node.std**2],
            "parents": node.parents,
        }
        for node in network.nodes
    }
    return {"nodes": network.variables, "arcs": arcs, "cpds": cpds}


def _build_node(name: str, cpd: object) -> ss.GaussianNode:
    owner = f"Node {name!r}"
    if not isinstance(cpd, dict) or not isinstance(cpd.get("coefficients"), dict) or "variance" not in cpd:
        raise FormatError(f'{owner} needs "coefficients", by name, and a "variance".')
    numbers = {key: _read_number(value, f"{owner}: {key!r}") for key, value in cpd["coefficients"].items()}
    parents = _read_names(cpd.get("parents", []), f'{owner}: "parents"')
    if unmatched := set(numbers).symmetric_difference([_INTERCEPT, *parents]):
        raise FormatError(
            f'{owner}: "coefficients" must have {_INTERCEPT} and each of "parents", and nothing else. '
            f"Check {format_names(sorted(unmatched))}."
        )
    if (variance := _read_number(cpd["variance"], f"{owner}: the variance")) < 0:
        raise FormatError(f"{owner}: the variance is {variance}, which is negative.")
    coefficients = {parent: numbers[parent] for parent in parents}
    return ss.GaussianNode(name, numbers[_INTERCEPT], coefficients, sqrt(variance))


def _read_names(value: object, subject: str) -> list[str]:
    names = [value] if isinstance(value, str) else value  # jsonlite can unbox a list of one item
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise FormatError(f"{subject} must be a list of names, but is {value!r:.60}.")
    return names


def _read_number(value: Any, subject: str) -> float:
    number = value[0] if isinstance(value, list) and len(value) == 1 else value
    if type(number) not in (int, float) or not abs(number) < 1e308:
        raise FormatError(f"{subject} must be one finite number, but is {value!r:.60}.")
    return float(number)
