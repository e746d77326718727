"""The template of a dynamic network: a static network that holds each of its tables once.

It has the regular nodes, a uniform placeholder for each lagged parent such as `Rain[t-1]`, and the initial
and overriding nodes under aliases such as `Rain[t=0]`. Grids, drafts and edits therefore treat every table of
a dynamic network like that of a static one. The template's joint distribution has no meaning.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from sepset.drawing import layout
from sepset.errors import ModelError
from sepset.model import Node
from sepset.model.node import make_uniform_node
from sepset.network import Network
from sepset.network.definition import NetworkDefinition
from sepset.temporal.dynamic_network import DynamicNetwork
from sepset.temporal.lags import LaggedVariable, get_max_lag, parse_parents, parse_unrolled_name

MAX_STEP_COUNT = 1000
_PLOT_HEIGHT = 56
_LOOP_WIDTH = 56  # the horizontal space that the layout reserves for a card's self-loop


class Definition(NamedTuple):
    """One table of a variable.

    Attributes:
        alias: Its name in the template.
        step: The first step that uses it.
    """

    alias: str
    node: Node
    step: int
    kind: Literal["regular", "initial", "override"]


def get_order(node: Node, network: DynamicNetwork) -> int:
    """Return the longest lag among the parents of `node`."""
    return get_max_lag(parse_parents(node.parents, network))


def iterate_definitions(network: DynamicNetwork) -> Iterator[Definition]:
    """Yield the regular nodes, then the initial ones, and then the overrides."""
    has_initial = {node.name for node in network.initial}
    for node in network.nodes:
        yield Definition(node.name, node, max(get_order(node, network), node.name in has_initial), "regular")
    for node in network.initial:
        step = get_order(node, network)
        yield Definition(f"{node.name}[t={step}]", node, step, "initial")
    for step, nodes in network.overrides.items():
        for node in nodes:
            yield Definition(f"{node.name}[only t={step}]", node, step, "override")


def list_aliases(network: DynamicNetwork, variable: str) -> list[str]:
    """List the template's nodes that stand for `variable`: its definitions and its lagged placeholders."""
    name = network[variable].name
    return [entry.alias for entry in iterate_definitions(network) if entry.node.name == name] + [
        parent.name for parent in network._lagged_parents if parent.variable == name
    ]


def extend_renaming(network: DynamicNetwork, names: Mapping[str, str]) -> dict[str, str]:
    """Return the new `names` of some variables, together with those of their lagged parents."""
    return dict(names) | {
        parent.name: LaggedVariable(names[parent.variable], parent.lag).name
        for parent in network._lagged_parents
        if parent.variable in names
    }


def build_template(network: DynamicNetwork) -> Network:
    """Build the template. Raise `ModelError` if a variable's name is also the key of another's finding."""
    for name in network:
        if (parsed := parse_unrolled_name(name)) and parsed[0] in network:
            raise ModelError(
                f"The name {name!r} would also mean {parsed[0]!r} at step {parsed[1]}. Choose another."
            )
    nodes = [rename_node(entry.node, entry.alias) for entry in iterate_definitions(network)]
    for parent in network._lagged_parents:
        source = network[parent.variable]
        title = source.title and LaggedVariable(source.title, parent.lag).name
        placeholder = make_uniform_node(parent.name, source.states)
        nodes.append(placeholder.replace(title=title, state_titles=source.state_titles))
    return Network(nodes, name=network.name, description=network.description)


def apply_template(network: DynamicNetwork, template: NetworkDefinition[Any]) -> DynamicNetwork:
    """Return `network` with the nodes and the annotations of an edited `template`."""
    return map_definitions(
        network,
        lambda entry: rename_node(template[entry.alias], entry.node.name),
        name=template.name,
        description=template.description,
    )


def map_definitions(
    network: DynamicNetwork, transform: Callable[[Definition], Node | None], **changes: Any
) -> DynamicNetwork:
    """Rebuild `network` with `transform` applied to each definition, and with the constructor's `changes`.

    A definition that maps to None is removed. The report is retained only if no distribution changes.
    """
    groups: dict[str, list[Node]] = {"regular": [], "initial": []}
    overrides: dict[int, list[Node]] = {}
    report = network.report
    for entry in iterate_definitions(network):
        node = transform(entry)
        if report and (node is None or not entry.node._has_same_distribution(node)):
            report = None
        if node is not None:
            group = overrides.setdefault(entry.step, []) if entry.kind == "override" else groups[entry.kind]
            group.append(node)
    arguments = DynamicNetwork._get_arguments(network)  # a Markov chain's constructor has other parameters
    arguments.update(nodes=groups["regular"], initial=groups["initial"], overrides=overrides, report=report)
    return DynamicNetwork(**arguments | changes)


def store_positions(network: DynamicNetwork, positions: Mapping[str, layout.Point]) -> DynamicNetwork:
    return map_definitions(network, lambda entry: entry.node.replace(position=positions[entry.node.name]))


def compute_card_size(node: Node) -> layout.Size:
    """Return the size of a card with a plot above its probability bars."""
    width, height = layout.compute_card_size(node)
    return width, height + _PLOT_HEIGHT


def compute_layout_sizes(network: DynamicNetwork) -> dict[str, layout.Size]:
    """Return the space that each card needs, with its self-loop if it has one."""
    sizes = {}
    for node in network.nodes:
        width, height = compute_card_size(node)
        has_loop = any(parent.variable == node.name for parent in parse_parents(node.parents, network))
        sizes[node.name] = width + 2 * _LOOP_WIDTH * has_loop, height
    return sizes


def resolve_positions(network: DynamicNetwork, *, allow_overlap: bool = False) -> dict[str, layout.Point]:
    """Return each variable's saved position, or a computed one that follows the arcs within a step."""
    nodes = []
    for node in network.nodes:  # the layout reads only positions and arcs, so one state suffices
        parents = [parent for parent in node.parents if parent in network]
        nodes.append(
            Node(node.name, ["0"], np.ones([1] * (len(parents) + 1)), parents, position=node.position)
        )
    return layout.resolve_positions(
        Network(nodes), compute_layout_sizes(network), allow_overlap=allow_overlap
    )


def rename_node(node: Node, name: str) -> Node:
    return node if node.name == name else node._rename_variables({node.name: name})
