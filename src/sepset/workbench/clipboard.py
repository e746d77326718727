"""Copying and pasting of variables, as text that any workbench can read.

The text is a JSON object. Its `model` is a model file that holds the copied nodes, and a parentless
placeholder for each of their external parents: those outside the selection. `variables` names the former.
"""

import io
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import count
from math import dist
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from sepset.analysis.parent_averaging import average_out_parent, build_marginal_nodes
from sepset.decision.diagram import InfluenceDiagram
from sepset.drawing import layout
from sepset.errors import TooLarge, format_bytes, format_names
from sepset.formats import AnyModel, load_any
from sepset.formats.files import MAX_BYTES
from sepset.model.base_node import BaseNode
from sepset.network import Network
from sepset.temporal.dynamic_network import DynamicNetwork
from sepset.workbench.decisions.edits import insert_nodes
from sepset.workbench.document import Snapshot, StaticModel
from sepset.workbench.errors import RequestError
from sepset.workbench.storage import serialize_network
from sepset.workbench.temporal import clipboard as temporal_clipboard
from sepset.workbench.temporal.edits import remove_variable as remove_dynamic_variable
from sepset.workbench.temporal.edits import select_operation

_MAX_TEXT_BYTES = 24_000_000  # so that a request can hold it, with escapes
_NAME_SUFFIX, _TITLE_SUFFIX = re.compile(r"(?<=.)_[0-9]{1,3}$"), re.compile(r" \([0-9]+\)$")


class _Envelope(msgspec.Struct, tag_field="format", tag="sepset-variables"):
    variables: Annotated[list[str], msgspec.Meta(min_length=1)]
    model: dict[str, Any]


class PasteResult(NamedTuple):
    snapshot: Snapshot
    variables: list[str]
    notes: list[str]


def copy_variables(snapshot: Snapshot, variables: Collection[str]) -> str:
    """Return the clipboard text for `variables`."""
    model = snapshot.to_model()
    names = {model[name].name for name in variables}
    fragment = (
        temporal_clipboard.extract_variables(model, names)
        if isinstance(model, DynamicNetwork)
        else _extract_variables(model, names)
    )
    ordered_names = [name for name in model.variables if name in names]
    envelope = _Envelope(ordered_names, json.loads(serialize_network(fragment, "json")[0]))
    if len(text := json.dumps(msgspec.to_builtins(envelope), separators=(",", ":"))) > _MAX_TEXT_BYTES:
        raise TooLarge(
            f"The copy would take {format_bytes(len(text))}, and the limit is "
            f"{format_bytes(_MAX_TEXT_BYTES)}. Select fewer variables."
        )
    return text


def _extract_variables(network: StaticModel, names: set[str]) -> StaticModel:
    nodes = [node for node in network.nodes if node.name in names]
    external = network.dag.in_order({parent for node in nodes for parent in node.parents} - names)
    return _assemble_model([*nodes, *build_marginal_nodes(network, external)])


def _assemble_model(nodes: list[Any]) -> StaticModel:
    return Network(nodes) if all(node._IS_CHANCE for node in nodes) else InfluenceDiagram(nodes)


def paste_variables(snapshot: Snapshot, text: str, center: layout.Point | None) -> PasteResult:
    """Add the variables in `text`, near `center` or else near their original positions."""
    model = snapshot.model
    fragment, names = _read_fragment(text, is_dynamic=snapshot.dynamic is not None)
    fragment, notes = _resolve_external_parents(fragment, names, model)
    new_names = _choose_unique_labels(names, names, set(model.variables), _NAME_SUFFIX, "{}_{}")
    old_titles = [fragment.model[name].title for name in names]
    used_titles = {node.title for node in model.nodes} - {""}
    titles = _choose_unique_labels(names, old_titles, used_titles, _TITLE_SUFFIX, "{} ({})")
    points = _find_positions(snapshot, fragment, names, center)
    if snapshot.dynamic is not None and fragment.dynamic is not None:
        merged = temporal_clipboard.insert_variables(snapshot.dynamic, fragment.dynamic, new_names, titles)
        result = snapshot.with_dynamic(merged)
    else:
        renamed = fragment.network.renamed(new_names)
        nodes = [renamed[new_names[name]].replace(title=titles[name]) for name in names]
        result = snapshot.with_network(insert_nodes(snapshot.network, nodes))
    positions = {**snapshot.positions, **dict(zip(new_names.values(), points, strict=True))}
    return PasteResult(replace(result, positions=positions), list(new_names.values()), notes)


def _read_fragment(text: str, *, is_dynamic: bool) -> tuple[Snapshot, list[str]]:
    """Return the model in `text`, as a dynamic or a static one, and its variables except placeholders."""
    try:
        envelope = msgspec.convert(json.loads(text), _Envelope)
        stream = io.StringIO(json.dumps(envelope.model))
    except ValueError, msgspec.ValidationError, RecursionError:
        raise RequestError("The clipboard holds no variables, or an incomplete copy of them.") from None
    model = load_any(stream, "json", None, MAX_BYTES)
    if not isinstance(model, DynamicNetwork):
        model = temporal_clipboard.convert_to_dynamic(model.nodes) if is_dynamic else model
    elif not is_dynamic:
        model = temporal_clipboard.convert_to_static(model)
    positions = {node.name: node.position or (0, 0) for node in model.nodes}
    names = list({model[name].name: None for name in envelope.variables})
    return Snapshot.from_positions(model, positions, "", False, ()), names


def _resolve_external_parents(
    fragment: Snapshot, names: list[str], target: AnyModel
) -> tuple[Snapshot, list[str]]:
    """Retain each external parent that `target` has too, and delete the others. Return notes on both."""
    retained, missing, copied = [], [], set(names)
    for parent in [node for node in fragment.model.nodes if node.name not in copied]:
        name = parent.name
        if name in target and _is_compatible_parent(parent, target[name]):
            retained.append(target[name].title or name)
            if (states := target[name].states) != parent.states:
                fragment = select_operation(fragment, "order_states")(fragment, variable=name, states=states)
        else:
            missing.append(name)
    if fragment.dynamic is None:
        fragment = fragment.with_network(_average_out_roots(fragment.network, set(missing)))
    else:
        for name in missing:
            fragment = remove_dynamic_variable(fragment, name)
    notes = [f"The arcs from {format_names(retained)} were kept."] if retained else []
    if missing:
        notes.append(
            f"The arcs from {format_names(missing)} were deleted, since this network has no variable with "
            "the same name and states."
        )
    return fragment, notes


def _average_out_roots(network: StaticModel, roots: set[str]) -> StaticModel:
    """Return `network` without `roots`. Each child is averaged among its ancestors only, for speed."""

    def average_node(node: BaseNode) -> BaseNode:
        if parents := [parent for parent in node.parents if parent in roots]:
            ancestors = [network[name] for name in network.dag.ancestors(node.name)]
            for parent in parents:
                node = average_out_parent(_assemble_model([*ancestors, node]), parent, node.name)
        return node

    return _assemble_model([average_node(node) for node in network.nodes if node.name not in roots])


def _is_compatible_parent(placeholder: BaseNode, node: BaseNode) -> bool:
    """Return whether `node` can replace `placeholder` as a parent."""
    if placeholder.states or node.states:
        return set(placeholder.states) == set(node.states)
    bins = placeholder.annotations.get("bins")
    return placeholder._IS_CHANCE == node._IS_CHANCE and bins in (None, node.annotations.get("bins"))


def _choose_unique_labels(
    names: list[str], labels: list[str], used: set[str], suffix: re.Pattern[str], template: str
) -> dict[str, str]:
    """Map each of `names` to its label. One that is `used` gets the next free number as its `suffix`."""
    result, reserved = {}, used.union(labels)
    numbers: defaultdict[str, Iterator[int]] = defaultdict(lambda: count(2))  # by stem
    for name, label in zip(names, labels, strict=True):
        stem, unique = suffix.sub("", label), label
        while label in used and unique in reserved:
            unique = template.format(stem, next(numbers[stem]))
        reserved.add(unique)
        result[name] = unique
    return result


def _find_positions(
    snapshot: Snapshot, fragment: Snapshot, names: list[str], center: layout.Point | None
) -> list[layout.Point]:
    """Move the copies as one block, down or to the right, to the nearest area that no card occupies."""
    sizes, copy_sizes = snapshot.compute_card_sizes(), fragment.compute_card_sizes()
    points = np.array([fragment.positions[name] for name in names], float).clip(-1e9, 1e9)
    half_sizes = np.array([copy_sizes[name] for name in names]) / 2
    low, high = (points - half_sizes).min(axis=0), (points + half_sizes).max(axis=0)
    (x, y), (width, height) = center or (low + high) / 2, high - low
    below = layout.find_free_position((x, y), (width, height), snapshot.positions, sizes)
    beside = layout.find_free_position(
        (y, x), (height, width), _swap_axes(snapshot.positions), _swap_axes(sizes)
    )[::-1]
    offset = min(beside, below, key=lambda point: dist(point, (x, y))) - (low + high) / 2
    return list(map(tuple, (points + offset).tolist()))


def _swap_axes(pairs: Mapping[str, layout.Point]) -> dict[str, layout.Point]:
    return {name: (y, x) for name, (x, y) in pairs.items()}
