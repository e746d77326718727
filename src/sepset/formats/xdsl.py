"""XDSL, the format of GeNIe and SMILE. Of the other tools' formats, only this one is written with gates.

Submodels only group nodes on the canvas, so they are flattened. `xdsl_dynamic` reads the temporal plate,
and `xdsl_equations` translates expressions.
"""

from collections.abc import Iterator
from functools import partial
from html import escape
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

import sepset as ss
from sepset.errors import FormatError, format_names
from sepset.formats.builder import NetworkBuilder, select_agrum_layout
from sepset.formats.metadata import (
    EXTRAS_PROPERTY,
    ROLE_BY_DIAGNOSIS_TYPE,
    EncodedMetadata,
    FormatRules,
    parse_cost,
    parse_position,
)
from sepset.formats.node_factories import set_decision, set_utility, set_weighted_utility
from sepset.formats.numeric_text import check_gate_expansion, format_rows
from sepset.formats.registry import ParsedFile
from sepset.formats.xml_document import XmlDocument, find_unknown_child, get_text
from sepset.model import Deterministic, KOutOfN, Node, NoisyAnd, NoisyMax, NoisyOr
from sepset.model.base_node import BaseNode
from sepset.model.cpd_conversion import convert_to_deterministic
from sepset.model.cpds.table import ParentStates, Table
from sepset.model.immutable import FrozenDict
from sepset.network import Network
from sepset.network.definition import NetworkDefinition

_NUMBERS_TAG = {"cpt": "probabilities", "deterministic": "resultingstates", "noisymax": "parameters"}
_DIAGRAM_KINDS = {"decision": "decision", "utility": "utility", "mau": "utility", "maux": "utility"}
_SECTION_TAGS = {"properties", "nodes", "dynamic", "observationcost", "cases", "functions", "extensions"}
_COMMON_TAGS = {"state", "parents", "property", "intervals", "pointvalues"}
_CHILD_TAGS = {
    "cpt": _COMMON_TAGS | {"probabilities"},
    "deterministic": _COMMON_TAGS | {"resultingstates"},
    "noisymax": _COMMON_TAGS | {"strengths", "parameters"},
    "decision": _COMMON_TAGS,
    "utility": {"parents", "property", "utilities"},
    "mau": {"parents", "property", "weights"},
    "maux": {"parents", "property", "expression"},
    "equation": {"parents", "property", "definition", "discretization"},
}
_DEFINITION_ATTRIBUTES = frozenset(["lower", "upper"])
_NODE_ATTRIBUTES = frozenset(["id", "target", "ranked", "mandatory", "diagtype", "dynamic", "order"])
_STATE_ATTRIBUTES = frozenset(["id", "label", "target", "default", "fault"])

_DIAGNOSIS_ATTRIBUTES = {
    "fault": ' diagtype="target"',
    "observation": ' diagtype="observation" ranked="true"',
    "auxiliary": ' diagtype="auxiliary"',
}
_CANVAS_ANNOTATIONS = {"title", "description", "position"}
_HALF_WIDTH, _HALF_HEIGHT = 48, 20


def read(text: str, dialect: str | None = None) -> ParsedFile:
    """Parse the text of an XDSL file. For `dialect`, see `select_agrum_layout`."""
    document = XmlDocument(text)
    root = document.root
    builder = NetworkBuilder(document.find_line)
    if root.tag != "smile":
        raise builder.make_error(root, f"expected <smile>, but found <{root.tag}>.")
    if (section := find_unknown_child(root, _SECTION_TAGS)) is not None:
        raise builder.make_unknown_syntax_error(section, f"the element <{section.tag}>", "<smile>")
    nodes = [node for group in root.findall("nodes") for node in group]
    entries = [entry for group in root.findall("dynamic") for entry in group]
    for element in *nodes, *entries:
        _validate_node_element(builder, element)
    genie = next(root.iter("genie"), None)
    is_agrum = genie is not None and genie.get("app", "").startswith("aGrUM")
    layout = select_agrum_layout(builder, "xdsl", is_agrum, dialect)
    is_dynamic = bool(entries) or any(node.get("dynamic") for node in nodes)
    has_only_tables = all(element.tag in _NUMBERS_TAG for element in (*nodes, *entries))
    if has_only_tables:
        for node in nodes:
            _declare_node(builder, node, node.get("id", ""))
        for node in nodes:
            _define_node(
                builder, layout, node, node.get("id", ""), tuple(node.findtext("parents", "").split())
            )
    else:
        _read_mixed_nodes(builder, layout, root, is_dynamic)
    builder.name = root.get("id", "")
    for section in root:
        if section.tag == "properties":
            builder.extras = next(
                (get_text(entry) for entry in section if entry.get("id") == EXTRAS_PROPERTY), ""
            )
        elif section.tag == "observationcost":
            _read_costs(builder, section)
        elif section.tag == "cases":
            _read_cases(builder, section)
    if genie is not None:
        _read_canvas(builder, genie)
    if is_dynamic and has_only_tables:
        from sepset.formats.xdsl_dynamic import TemporalPlate, read_dynamic_network

        plate = TemporalPlate(builder, root)
        return read_dynamic_network(builder, plate, partial(_define_node, builder, layout))
    return builder.to_parsed_file("perfect")


def _read_mixed_nodes(builder: NetworkBuilder, layout: str, root: Element, is_dynamic: bool) -> None:
    """Read the nodes of a diagram or of a network with equations. A dynamic model is unrolled."""
    from sepset.formats.xdsl_equations import EquationReader

    equations = EquationReader(builder, root)
    nodes = list(_iterate_mixed_nodes(builder, root, is_dynamic))
    for name, declaration, _, _, _ in nodes:
        if kind := _DIAGRAM_KINDS.get(declaration.tag):
            builder.diagram_kinds[name] = kind
        if kind == "utility":
            builder.declare_numeric_variable(name, declaration)
        elif declaration.tag == "equation":
            equations.declare_equation(declaration, name)
        else:
            _declare_node(builder, declaration, name)
    for name, declaration, element, identifiers, parents in nodes:
        if _DIAGRAM_KINDS.get(element.tag) != builder.diagram_kinds.get(name) or (
            (element.tag == "equation") != (declaration.tag == "equation")
        ):
            cause = f"{name!r} is a <{declaration.tag}>, but its entry in <dynamic> is a <{element.tag}>."
            raise builder.make_error(element, cause)
        if element.tag in _NUMBERS_TAG:
            _define_node(builder, layout, element, name, parents)
            continue
        builder.set_parents(name, parents, element)
        if element.tag == "equation":
            equations.define_equation(element, name, identifiers)
        elif element.tag == "maux":
            equations.define_utility(element, name, identifiers)
        elif element.tag == "decision":
            set_decision(builder, name)
        else:
            text = " ".join(map(get_text, [*element.findall("utilities"), *element.findall("weights")]))
            set_numbers = set_utility if element.tag == "utility" else set_weighted_utility
            set_numbers(builder, name, builder.parse_node_numbers(name, text)[0])


def _iterate_mixed_nodes(
    builder: NetworkBuilder, root: Element, is_dynamic: bool
) -> Iterator[tuple[str, Element, Element, tuple[str, ...], tuple[str, ...]]]:
    """Yield each node's name, its declaring and defining elements, and its parents' identifiers and names."""
    if is_dynamic:
        from sepset.formats.xdsl_dynamic import TemporalPlate

        for name, declaration, definition, parents in TemporalPlate(builder, root).iterate_unrolled_nodes():
            identifiers = tuple([parent.variable for parent in parents])
            yield name, declaration, definition, identifiers, tuple(parents.values())
    else:
        for node in root.iterfind("nodes/*"):
            identifiers = tuple(node.findtext("parents", "").split())
            yield node.get("id", ""), node, node, identifiers, identifiers


def _validate_node_element(builder: NetworkBuilder, node: Element) -> None:
    """Raise `FormatError` if `node` has an unsupported type, attribute or child element."""
    name = node.get("id", "")
    if node.tag not in _CHILD_TAGS:
        if node.tag == "noisyadder":
            cause = f"{name!r} is a noisy adder, which cannot be read. Make it a general node in GeNIe."
            raise builder.make_error(node, cause)
        raise builder.make_unsupported_node_error(node, name, node.tag)
    known_tags = _CHILD_TAGS[node.tag]
    if not _NODE_ATTRIBUTES.issuperset(node.attrib):
        raise _make_attribute_error(builder, node, _NODE_ATTRIBUTES, name)
    for child in node:
        if child.tag == "state":
            if not _STATE_ATTRIBUTES.issuperset(child.attrib):
                raise _make_attribute_error(builder, child, _STATE_ATTRIBUTES, name)
        elif child.tag not in known_tags:
            raise builder.make_unknown_syntax_error(child, f"the element <{child.tag}>", repr(name))
        elif child.attrib and child.tag != "property":
            known_attributes = _DEFINITION_ATTRIBUTES if child.tag == "definition" else frozenset()
            if not known_attributes.issuperset(child.attrib):
                raise _make_attribute_error(builder, child, known_attributes, name)
        if len(child) and child.tag != "discretization":
            raise builder.make_unknown_syntax_error(child[0], f"the element <{child[0].tag}>", repr(name))


def _make_attribute_error(
    builder: NetworkBuilder, element: Element, known_attributes: frozenset[str], name: str
) -> FormatError:
    attribute = min(element.attrib.keys() - known_attributes)
    return builder.make_unknown_syntax_error(
        element, f"the attribute {attribute!r} on <{element.tag}>", repr(name)
    )


def _declare_node(builder: NetworkBuilder, node: Element, name: str) -> None:
    elements = node.findall("state")
    states = tuple([state.get("id", "") for state in elements])
    if (bounds := node.findtext("intervals")) is not None:
        builder.declare_interval_variable(name, states, bounds.split(), " to ", node)
    elif not any(states) and (values := node.findtext("pointvalues")) is not None:
        if len(values.split()) != len(states) or node.tag == "deterministic":
            cause = f"{name!r} has <pointvalues> that cannot be matched to its states or outcomes."
            raise builder.make_error(node, f"{cause} Give its states identifiers in GeNIe.")
        builder.declare_variable(name, tuple(values.split()), node)
    else:
        builder.declare_variable(name, states, node)
    if kind := node.get("diagtype"):
        builder.set_annotation(name, "role", ROLE_BY_DIAGNOSIS_TYPE.get(kind))
    for state in elements:
        if state.get("fault") or state.get("label"):
            _read_state_annotations(builder, name, elements)
            break


def _read_state_annotations(builder: NetworkBuilder, name: str, elements: list[Element]) -> None:
    faults, titles = [], {}
    for label, state in zip(builder.states[name], elements, strict=True):
        if state.get("fault") in ("true", "1"):
            faults.append(label)
        if title := state.get("label"):
            titles[label] = title
    if faults:
        builder.set_annotation(name, "faults", tuple(faults))
    if titles:
        builder.set_annotation(name, "state_titles", FrozenDict(titles))


def _define_node(
    builder: NetworkBuilder, layout: str, node: Element, name: str, parents: tuple[str, ...]
) -> None:
    parent_states = builder.set_parents(name, parents, node)
    elements = node.findall(_NUMBERS_TAG[node.tag])
    if len(elements) != 1:
        raise builder.make_error(node, f"{name!r} needs exactly one <{_NUMBERS_TAG[node.tag]}>.")
    text = elements[0].text or ""
    if node.tag == "cpt":
        builder.set_table(name, parent_states, text, layout)
    elif node.tag == "deterministic":
        builder.set_outcomes(name, text.split())
    else:
        orders = _parse_strength_orders(builder, node, [len(states) for states in parent_states])
        rows = builder.parse_gate_parameters(name, text, 1 + sum(map(len, orders)))
        builder.set_gate(name, partial(_build_noisy_max, orders, rows))


def _parse_strength_orders(
    builder: NetworkBuilder, node: Element, cardinalities: list[int]
) -> list[list[int]]:
    """Return each parent's state indices in the order of the parameter rows: strongest first."""
    tokens = node.findtext("strengths", "").split() or [
        str(state) for cardinality in cardinalities for state in range(cardinality)
    ]
    orders, start = [], 0
    for cardinality in cardinalities:
        order = tokens[start : start + cardinality]
        if len(tokens) != sum(cardinalities) or set(order) != set(map(str, range(cardinality))):
            raise builder.make_error(
                node, f"the <strengths> of {node.get('id')!r} must list each parent's states once."
            )
        orders.append(list(map(int, order)))
        start += cardinality
    return orders


def _build_noisy_max(
    orders: list[list[int]], table: Table, states: tuple[str, ...], parents: ParentStates
) -> NoisyMax:
    """Build the gate whose last state is "absent", and whose leak is the last row of `table`."""
    rows = iter(table.tolist())
    inactive = [0.0] * (len(states) - 1) + [1.0]
    strengths = {
        parent: {labels[index]: row for index, row in zip(order, rows, strict=False) if row != inactive}
        for (parent, labels), order in zip(parents.items(), orders, strict=True)
    }
    return NoisyMax(strengths, next(rows), states[::-1])


def _read_costs(builder: NetworkBuilder, section: Element) -> None:
    for entry in section:
        name = entry.get("id", "")
        value = parse_cost(entry.findtext("cost", ""))
        if name in builder.states and value is not None:
            builder.set_annotation(name, "cost", value)
        else:
            builder.notes.append(f"Left out the observation cost of {name!r}, which is not a single number.")


def _read_cases(builder: NetworkBuilder, section: Element) -> None:
    for number, case in enumerate(section, 1):
        name = case.get("name") or f"case {number}"
        if name in builder.cases:
            name = f"{name} ({number})"
        builder.cases[name] = {}
        for finding in case.findall("evidence"):
            builder.add_finding(finding.get("node", ""), finding.get("state", ""), name)


def _read_canvas(builder: NetworkBuilder, genie: Element) -> None:
    builder.name = genie.get("name") or builder.name
    builder.description = _read_comment(genie)
    for node in genie.iter("node"):
        if (name := node.get("id", "")) in builder.states:
            builder.set_annotation(name, "title", node.findtext("name", "").strip())
            builder.set_annotation(name, "description", _read_comment(node))
            if position := node.findtext("position"):
                builder.set_annotation(name, "position", parse_position(position))


def _read_comment(element: Element) -> str:
    return element.findtext("comment", "").strip().replace("\\n", "\n")


def _is_identifier(text: str) -> bool:
    return text[:1].isalpha() and text.replace("_", "").isalnum()


_RULES = FormatRules(
    _is_identifier,
    _is_identifier,
    forbidden_characters="\\",
    annotations=("position", "role", "faults", "cost"),
    allows_line_breaks=True,
    has_integer_positions=True,
)


def write(network: Network[Any] | ss.InfluenceDiagram | ss.DynamicNetwork, notes: list[str]) -> Iterator[str]:
    """Yield the text of an XDSL file for any kind of model, and append to `notes` what it omits."""
    if not isinstance(network, NetworkDefinition):
        from sepset.formats.xdsl_dynamic import write_dynamic_network

        yield from write_dynamic_network(network, notes, write)
        return
    diagram_entry = None
    if not isinstance(network, Network):
        from sepset.formats.diagrams import adapt_diagram

        network, diagram_entry = adapt_diagram(network, "XDSL", "perfect", _is_genie_utility, notes)
    metadata = EncodedMetadata(network, _RULES, diagram_entry)
    expressions = {node.name: node.expression for node in network.nodes if hasattr(node, "expression")}
    network = _convert_to_genie_gates(_convert_counting_gates(network, notes), metadata, notes)
    nodes = network.nodes
    if constants := [node.name for node in nodes if len(node.states) == 1]:
        notes.append(
            f"GeNIe may reject this file: its schema needs a second state in {format_names(constants)}."
        )
    if network._topological_order != network.variables:
        nodes = tuple([network[name] for name in network._topological_order])
        metadata.record_variable_order()
    canvas_nodes = [node for node in nodes if metadata.annotations[node.name].keys() & _CANVAS_ANNOTATIONS]
    for index, node in enumerate(canvas_nodes):
        if not node.position:
            metadata.add_placeholder(node.name, "position", (80 + 140 * (index % 8), 60 + 80 * (index // 8)))
    # These elements are formatted first, since an expression adds to the extras.
    elements = {
        node.name: _format_other_node(node, metadata, expressions.get(node.name))
        for node in nodes
        if not isinstance(node, Node)
    }
    rejection = ' rejectoutliers="true"' if any(getattr(node, "bounds", None) for node in nodes) else ""
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f'<smile version="1.0" id="{metadata.name}" numsamples="10000"{rejection}>\n'
    if extras := metadata.encode_extras():
        yield f'\t<properties>\n\t\t<property id="{EXTRAS_PROPERTY}">{extras}</property>\n\t</properties>\n'
    yield "\t<nodes>\n"
    for node in nodes:
        yield from (
            [elements[node.name]] if node.name in elements else _format_definition(network, node, metadata)
        )
    yield "\t</nodes>\n"
    if nodes_with_cost := [node for node in nodes if getattr(node, "cost", None) is not None]:
        yield "\t<observationcost>\n"
        for node in nodes_with_cost:
            yield f'\t\t<node id="{metadata.names[node.name]}">\n'
            yield _format_element("cost", repr(node.cost), 3)
            yield "\t\t</node>\n"
        yield "\t</observationcost>\n"
    yield f'\t<extensions>\n\t\t<genie version="1.0" app="sepset" name="{metadata.name}">\n'
    yield _format_comment(metadata.description, 3)
    for node in canvas_nodes:
        yield _format_canvas_node(node, metadata)
    yield "\t\t</genie>\n\t</extensions>\n</smile>\n"


def _is_genie_utility(diagram: ss.InfluenceDiagram, node: BaseNode) -> bool:
    """Return whether `node` is a table, or combines utilities as a `mau` or a `maux` can."""
    if isinstance(node, ss.UtilityNode):
        has_only_decisions = all(isinstance(diagram[name], ss.DecisionNode) for name in node.discrete_parents)
        return not node.weights or (has_only_decisions and not np.any(node.table))
    return not any(diagram[parent].states for parent in node.parents)


def _convert_counting_gates[Model: NetworkDefinition[Any]](network: Model, notes: list[str]) -> Model:
    """Replace each `KOutOfN` gate with a deterministic node."""
    nodes = [node for node in network.nodes if isinstance(getattr(node, "gate", None), KOutOfN)]
    if not nodes:
        return network
    check_gate_expansion(network, nodes, "XDSL has no k-out-of-n gate", "JSON")
    notes.append(
        f"XDSL has no k-out-of-n gate, so {format_names(node.name for node in nodes)} were written as "
        "deterministic nodes. JSON keeps every gate."
    )
    return network.with_nodes(*map(convert_to_deterministic, nodes))


def _convert_to_genie_gates[Model: NetworkDefinition[Any]](
    network: Model, metadata: EncodedMetadata, notes: list[str]
) -> Model:
    """Convert each noisy gate to a noisy-MAX with states from most severe to absent.

    A gate is expanded to a table if one of its parents has no inactive state.
    """
    reordered, expanded = [], []
    for node in network.nodes:
        if not isinstance(node, Node):
            continue
        gate = node.gate.as_noisy_max(node.states) if isinstance(node.gate, NoisyOr | NoisyAnd) else node.gate
        if not isinstance(gate, NoisyMax):
            continue
        states = (gate.order or node.states)[::-1]
        gate = gate._reorder_states(node.states, states)
        if not all(_rank_states_by_strength(network[parent], gate) for parent in node.parents):
            expanded.append(node)
        elif states != node.states or not isinstance(node.gate, NoisyMax):
            order = list(metadata.states[node.name].values())
            metadata.add_extras(node.name, order=order, noisy_or=isinstance(node.gate, NoisyOr))
            if isinstance(node.gate, NoisyAnd):
                metadata.add_extras(node.name, noisy_and=True)
            reordered.append(node.replace(states=states, table=gate))
    if expanded:
        check_gate_expansion(network, expanded, "XDSL needs each cause to have an inactive state", "JSON")
        expanded = [node.replace(table=node.table, parents=node.parents) for node in expanded]
        notes.append(
            "XDSL needs each cause of a gate to have an inactive state, so the parameters of "
            f"{format_names(node.name for node in expanded)} were left out, and their full tables written "
            "instead. JSON keeps every gate."
        )
        network = network.with_nodes(*expanded)  # first, so that their rows follow any reordered parent
    return network.with_nodes(*reordered) if reordered else network


def _rank_states_by_strength(parent: BaseNode, gate: NoisyMax) -> list[tuple[int, tuple[float, ...]]]:
    """Return the index and row of each state of `parent`, strongest first.

    The list is empty if no state is inactive.
    """
    inactive = (0.0,) * (len(gate.order or ()) - 1) + (1.0,)
    strengths = [gate.strengths[parent.name].get(state, inactive) for state in parent._discrete_view.states]
    ranked = sorted(enumerate(strengths), key=lambda item: (item[1] == inactive, item[1][-1]))
    return ranked if inactive in strengths else []


def _format_definition(
    network: NetworkDefinition[Any], node: Node, metadata: EncodedMetadata
) -> Iterator[str]:
    gate, states = node.gate, metadata.states[node.name]
    tag = "cpt" if gate is None else "deterministic" if isinstance(gate, Deterministic) else "noisymax"
    role = _DIAGNOSIS_ATTRIBUTES.get(metadata.annotations[node.name].get("role", ""), "")
    yield f'\t\t<{tag} id="{metadata.names[node.name]}"{role}>\n'
    for state in node.states:
        error = ' fault="true"' if state in node.faults else ""
        yield f'\t\t\t<state id="{states[state]}"{error} />\n'
    if node.parents:
        yield _format_element("parents", " ".join(metadata.get_parent_identifiers(node)), 3)
    if isinstance(gate, Deterministic):
        yield _format_element("resultingstates", " ".join([states[outcome] for outcome in gate.outcomes]), 3)
    elif isinstance(gate, NoisyMax):
        ranked = [item for parent in node.parents for item in _rank_states_by_strength(network[parent], gate)]
        parameters = [*(value for _, row in ranked for value in row), *(gate.leak or ())]
        yield _format_element("strengths", " ".join([str(index) for index, _ in ranked]), 3)
        yield _format_element("parameters", " ".join(map(repr, parameters)), 3)
    else:
        yield _format_element("probabilities", " ".join(format_rows(node, " ")), 3)
    yield f"\t\t</{tag}>\n"


def _format_other_node(node: BaseNode, metadata: EncodedMetadata, expression: str | None) -> str:
    """Return the element of a decision, utility, Gaussian or equation node.

    `expression`, which is added to the extras, is that of `node` before any parent's states were reordered.
    """
    from sepset.formats.xdsl_equations import format_equation, translate_node
    from sepset.model.utility_node import BaseUtilityNode

    identifier = metadata.names[node.name]
    if isinstance(node, ss.DecisionNode):
        tag, content = "decision", ""
    elif isinstance(node, ss.UtilityNode):
        terms = node._stack_terms()
        tag, child, values = (
            ("mau", "weights", terms[:, 1:]) if node.weights else ("utility", "utilities", terms)
        )
        content = _format_element(child, " ".join(map(repr, values.ravel().tolist())), 3)
    else:
        source = translate_node(node, metadata.names)
        if expression:
            metadata.add_extras(node.name, expression=(source, expression))
        if isinstance(node, BaseUtilityNode):
            tag, content = "maux", _format_element("expression", source, 3)
        else:
            tag, content = "equation", format_equation(node, identifier, source)
    role = _DIAGNOSIS_ATTRIBUTES.get(metadata.annotations[node.name].get("role", ""), "")
    states = "".join([f'\t\t\t<state id="{state}" />\n' for state in metadata.states[node.name].values()])
    parents = (
        _format_element("parents", " ".join(metadata.get_parent_identifiers(node)), 3) if node.parents else ""
    )
    return f'\t\t<{tag} id="{identifier}"{role}>\n{states}{parents}{content}\t\t</{tag}>\n'


def _format_canvas_node(node: BaseNode, metadata: EncodedMetadata) -> str:
    name, annotations = metadata.names[node.name], metadata.annotations[node.name]
    x, y = annotations["position"]
    position = _format_element(
        "position", f"{x - _HALF_WIDTH} {y - _HALF_HEIGHT} {x + _HALF_WIDTH} {y + _HALF_HEIGHT}", 4
    )
    return (
        f'\t\t\t<node id="{name}">\n{_format_element("name", annotations.get("title", name), 4)}'
        '\t\t\t\t<interior color="ffffff" />\n\t\t\t\t<outline color="000000" />\n'
        '\t\t\t\t<font color="000000" name="Arial" size="10" />\n'
        f"{position}{_format_comment(annotations.get('description', ''), 4)}\t\t\t</node>\n"
    )


def _format_comment(text: str, depth: int) -> str:
    return _format_element("comment", text.replace("\n", "\\n"), depth) if text else ""


def _format_element(tag: str, text: str, depth: int) -> str:
    return "\t" * depth + f"<{tag}>{escape(text, quote=False)}</{tag}>\n"
