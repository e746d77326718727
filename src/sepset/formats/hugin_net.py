"""NET, the format of Hugin, which SamIam, UnBBayes, bnlearn and aGrUM also write.

Table rows are weights, which need not sum to 1. A continuous node has one `normal(mean, variance)` for each
configuration of its discrete parents. In a dynamic network, a temporal clone is the copy of a
variable, its master, in the previous time slice.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, batched, chain, pairwise
from math import isfinite, isnan, prod
from operator import mul
from typing import Any

import numpy as np

import sepset as ss
from sepset.errors import FormatError, format_names
from sepset.formats.builder import NetworkBuilder, make_index_labels, parse_number
from sepset.formats.metadata import (
    MAX_STRING_LENGTH,
    ROLE_BY_DIAGNOSIS_TYPE,
    EncodedMetadata,
    FormatRules,
    join_extras,
    make_identifier_predicate,
    parse_position,
    split_extras,
)
from sepset.formats.node_factories import set_decision, set_gaussian, set_utility
from sepset.formats.numeric_text import format_rows, report_expanded_gates
from sepset.formats.registry import ParsedDynamicNetwork, ParsedFile
from sepset.formats.tokenizer import Block, BlockTree, compile_token_pattern
from sepset.model import Node
from sepset.model.base_node import BaseNode
from sepset.network import Network

_TOKEN_PATTERN = compile_token_pattern(r"%[^\n]*")
_UNSUPPORTED_KINDS = ("function", "instance")
_UNIQUE_KEYS = ("states", "data", "subtype", "state_values")
_NODE_PATTERN = re.compile(r"(?:discrete\s+)?node\s+(\S.*)", re.DOTALL)
_OTHER_NODE_PATTERN = r"(?s)(?:discrete\s+)?(continuous\s+node|decision|utility)\s+(\S.*)"
# Attributes of UnBBayes and of early versions of Hugin, which assume that a decision forgets nothing.
_PERFECT_RECALL_PATTERN = r"\b(?:tree|UnBBayes_\w+|HRUNTIME_\w+)\s*="
_NORMAL_PATTERN = r"(?i)normal\s*\(([^(),]*),([^(),]*)\)"
# One term of a mean: signs, and then a number, a name, or their product in either order.
_NUMBER_PATTERN = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_TERM_PATTERN = (
    rf"([-+\s]*+)(?:({_NUMBER_PATTERN})(?:\s*\*\s*(\w+))?|(\w+)(?:\s*\*\s*([-+]?{_NUMBER_PATTERN}))?)\s*"
)
_NAME_TOKEN_PATTERN = re.compile(r"(?:[^\s,(]++|\([^()]*+\)|\()++")  # `Q(x,y)` is one token
_MAX_NAME_TOKENS = 16
_FIELDS_WITHOUT_PROBABILITIES = {"experience", "fading", "model_nodes", "model_data", "samples_per_interval"}
# Up to version 0.3, sepset wrote screen coordinates, in this exact layout and without `node_size`.
_LEGACY_HEADER_PATTERN = (
    r'net\n\{\n  name = ".*";\n(?:  (?:HR_Desc|sepset\w*) = ".*";\n)*+\}\n\nnode \w+\n\{\n  states'
)

_KEYWORDS = (
    "net class node discrete continuous decision utility function temporal instance potential data normal "
    "states label position name node_size ID"
)
_KEYWORD_BY_NODE_TYPE = {
    "GaussianNode": "continuous node",
    "DecisionNode": "decision",
    "UtilityNode": "utility",
}
_RULES = FormatRules(
    is_valid_name=make_identifier_predicate("[A-Za-z_][A-Za-z0-9_]*", _KEYWORDS),
    is_valid_state=lambda text: text.isprintable() and '"' not in text and "\\" not in text,
    forbidden_characters='"\\',
    annotations=("position",),
    allows_line_breaks=True,
    has_integer_positions=True,
    max_text_length=MAX_STRING_LENGTH,
)


def read(text: str) -> ParsedFile:
    """Parse the text of a NET file."""
    source = BlockTree(text, _TOKEN_PATTERN)
    builder = NetworkBuilder(source.find_line, weights=True)
    blocks = source.blocks
    if blocks and blocks[0].head.startswith("class"):
        if len(blocks) > 1:
            raise source.make_error(
                blocks[1].offset, "the file holds several classes. Export one flat network from Hugin."
            )
        builder.name = source.parse_string(blocks[0].head[len("class") :])
        _read_header(source, builder, blocks[0])
        blocks = blocks[0].children
    header = ""
    potentials, clones = [], []
    for block in blocks:
        head, _, children, offset = block
        if children:
            raise source.make_error(
                children[0].offset, "did not expect a block here. Check the lines above for a missing `}`."
            )
        if head.startswith("potential"):
            potentials.append(block)
        elif node := _NODE_PATTERN.match(head):
            _read_node(source, builder, _parse_name(source, node[1]), block)
        elif node := re.match(_OTHER_NODE_PATTERN, head):
            name = _parse_name(source, node[2])
            _read_node(source, builder, name, block, has_states=node[1] == "decision")
            if node[1] in ("decision", "utility"):
                builder.diagram_kinds[name] = node[1]
        elif (words := head.split())[:1] == ["temporal"]:
            clones.append(block)
        elif words == ["net"]:
            _read_header(source, builder, block)
            header = block.body
        else:
            raise _make_block_error(source, builder, words, offset)
    if builder.annotations:
        _convert_positions(builder, text, header)
    masters = dict([_read_clone(source, builder, block) for block in clones])
    generated_names = [key for block in potentials if (key := _read_potential(source, builder, block))]
    if generated_names:
        builder.notes.append(
            f"The tables of {format_names(generated_names)} come from expressions, which were not evaluated. "
            "The saved numbers were read: compile the network in Hugin before saving, so that they are "
            "current."
        )
    for name, kind in builder.diagram_kinds.items():
        if kind == "decision":
            builder.parents.setdefault(name, ())
            set_decision(builder, name)
    if not clones:
        return builder.to_parsed_file("perfect" if re.search(_PERFECT_RECALL_PATTERN, header) else "limited")
    if builder.diagram_kinds or not all(builder.states.values()):
        raise builder.make_dynamic_network_error(
            clones[0].offset, "a temporal clone is in a model with continuous, decision or utility nodes"
        )
    reason = str(builder.make_error(clones[0].offset, "there is a temporal clone"))
    return ParsedDynamicNetwork(
        reason, builder.notes, lambda: _build_dynamic_network(builder.build_network(), masters)
    )


def _convert_positions(builder: NetworkBuilder, text: str, header: str) -> None:
    """Convert positions to screen coordinates. `header` is the body of the `net` block in `text`."""
    if "HR_Grid_" in header:  # Hugin's editor omits the position of a node at the origin
        names = [name for name in builder.states if "position" not in builder.annotations.get(name, ())]
        if len(names) == 1 < len(builder.states):
            builder.set_annotation(names[0], "position", (0.0, 0.0))
    is_legacy = re.match(_LEGACY_HEADER_PATTERN, text) and "\n{\n  data =\n    (" in text
    is_unbbayes = re.search(r"\b(?:tree|UnBBayes_\w+)\s*=", header)
    if not is_legacy and not is_unbbayes:  # in Hugin and SamIam, y increases upwards
        for annotations in builder.annotations.values():
            if position := annotations.get("position"):
                annotations["position"] = position[0], 0.0 - position[1]


def _parse_name(source: BlockTree, text: str) -> str:
    name = text.strip()
    return name if name.isidentifier() else source.parse_string(" ".join(name.split()))


def _split_parents(source: BlockTree, builder: NetworkBuilder, text: str, offset: int) -> tuple[str, ...]:
    """Split a list of names, which may contain parentheses, commas and (from aGrUM) unquoted spaces."""
    tokens = text.split()
    if all(map(builder.states.__contains__, tokens)):
        return tuple(tokens)
    tokens = [_parse_name(source, token) for token in _NAME_TOKEN_PATTERN.findall(text)]
    # For each prefix of `tokens`, the start indices of the declared names that can end it.
    starts: list[list[int]] = [[0]]
    for stop in range(1, len(tokens) + 1):
        candidates = range(max(stop - _MAX_NAME_TOKENS, 0), stop)
        starts.append([i for i in candidates if starts[i] and " ".join(tokens[i:stop]) in builder.states])
    names, stop = [], len(tokens)
    while stop and starts[stop]:
        if len(starts[stop]) > 1:
            raise source.make_error(
                offset, f"the parents {source.format_excerpt(text)} are ambiguous. Quote each name."
            )
        names.append(" ".join(tokens[starts[stop][0] : stop]))
        stop = starts[stop][0]
    return tuple(names[::-1] or tokens)


def _read_clone(source: BlockTree, builder: NetworkBuilder, block: Block) -> tuple[str, str]:
    """Declare a temporal clone, and return its name and its master's."""
    clone, _, master = map(str.strip, block.head.removeprefix("temporal").partition(":"))
    if master not in builder.states:
        raise source.make_error(
            block.offset, f"the dynamic network has a clone of {master!r}, which is not a node."
        )
    if states := builder.states[master]:
        builder.declare_variable(clone, states, block.offset)
    else:
        builder.declare_numeric_variable(clone, block.offset)
    return clone, master


def _make_block_error(source: BlockTree, builder: NetworkBuilder, words: list[str], offset: int) -> Exception:
    """Return the error for an unexpected block whose head consists of `words`."""
    for kind, name in pairwise(word for word in words if word != "node"):
        if kind in _UNSUPPORTED_KINDS:
            return builder.make_unsupported_node_error(offset, name.rstrip(":"), kind)
    return source.make_error(
        offset, f"expected `net`, `node` or `potential` at {source.format_excerpt(' '.join(words))}."
    )


def _read_header(source: BlockTree, builder: NetworkBuilder, block: Block) -> None:
    fields = source.parse_fields(block, ())
    builder.name = source.parse_string(fields.get("name", "")) or builder.name
    builder.description = source.parse_string(fields.get("HR_Desc", ""))
    builder.extras = join_extras(fields, source.parse_string)


def _read_node(
    source: BlockTree, builder: NetworkBuilder, name: str, block: Block, *, has_states: bool = True
) -> None:
    fields = source.parse_fields(block, _UNIQUE_KEYS)
    states = source.parse_list(fields.get("states", ""), block.offset)
    if not has_states:
        if any(states) and len(states) > 1:
            raise source.make_error(block.offset, f"{name!r} is continuous or a utility, but has `states`.")
        builder.declare_numeric_variable(name, block.offset)
    elif "subtype" in fields or not any(states):
        _declare_typed_variable(source, builder, name, states, fields, block.offset)
    else:
        builder.declare_variable(name, states, block.offset)
    if "label" in fields:
        builder.set_annotation(name, "title", source.parse_string(fields["label"]))
    if "position" in fields:
        builder.set_annotation(name, "position", parse_position(fields["position"]))
    if "HR_Desc" in fields:
        builder.set_annotation(name, "description", source.parse_string(fields["HR_Desc"]))
    if kind := fields.get("diagnosistype") or fields.get("DSLxEXTRA_DEFINITIONxDIAGNOSIS_TYPE"):
        builder.set_annotation(name, "role", ROLE_BY_DIAGNOSIS_TYPE.get(source.parse_string(kind).lower()))


def _declare_typed_variable(
    source: BlockTree,
    builder: NetworkBuilder,
    name: str,
    states: tuple[str, ...],
    fields: dict[str, str],
    offset: int,
) -> None:
    """Declare a variable whose states are numbers, intervals or truth values, and may have empty labels."""
    subtype = fields.get("subtype", "").strip()
    values = source.parse_list(fields.get("state_values", ""), offset)
    if subtype not in ("", "label", "boolean", "number", "interval"):
        raise source.make_error(offset, f"{name!r} has the unknown subtype {source.format_excerpt(subtype)}.")
    if values and subtype == "interval":
        builder.declare_interval_variable(name, states, values, " - ", offset)
        return
    if values and (subtype == "number" or not any(states)):
        if len(states) not in (0, len(values)):
            raise source.make_error(
                offset, f"{name!r} has {len(states)} states, but {len(values)} `state_values`."
            )
        numbers = map(parse_number, states)
        # Hugin ignores these labels, so a numeric one that differs from its value is stale.
        if not any(states) or any(
            not isnan(number) and number != parse_number(value)
            for number, value in zip(numbers, values, strict=True)
        ):
            states = values
    elif not any(states):
        states = (
            ("false", "true")
            if subtype == "boolean" and len(states) in (0, 2)
            else make_index_labels(len(states))
        )
    builder.declare_variable(name, states, offset)


def _read_potential(source: BlockTree, builder: NetworkBuilder, block: Block) -> str | None:
    """Read one table. Return its variable's name if Hugin generates the table from expressions."""
    head, _, _, offset = block
    signature = head[len("potential") :].strip()
    child, _, parents = signature[1:-1].partition("|")
    name = _parse_name(source, child)
    if (
        signature[:1] != "("
        or signature[-1:] != ")"
        or (name not in builder.states and len(child.split()) != 1)
    ):
        raise source.make_error(offset, f"expected `potential ( X | A B )` at {source.format_excerpt(head)}.")
    parent_states = builder.set_parents(name, _split_parents(source, builder, parents, offset), offset)
    fields = source.parse_fields(block, _UNIQUE_KEYS)
    has_expressions = "model_data" in fields and bool(fields["model_data"].strip("(), \t\n"))
    if (kind := builder.diagram_kinds.get(name)) == "decision":  # its table is a starting policy
        return None
    if kind == "utility" and "data" in fields:
        set_utility(builder, name, builder.parse_node_numbers(name, fields["data"])[0])
    elif not builder.states[name] and not kind:
        _read_regression(source, builder, name, fields.get("data", ""), offset)
    elif "data" in fields:
        builder.set_table(name, parent_states, source.validate_nesting(fields["data"], offset))
    elif kind or has_expressions or fields.keys() - _FIELDS_WITHOUT_PROBABILITIES:
        cause = "is given only as an expression" if has_expressions else "has no `data`"
        raise source.make_error(
            offset, f"the table of {name!r} {cause}. Save the network with its tables filled in."
        )
    else:
        builder.set_uniform_table(name, parent_states)
    return name if has_expressions else None


def _read_regression(source: BlockTree, builder: NetworkBuilder, name: str, data: str, offset: int) -> None:
    """Define the continuous node `name` from `data`, its list of `normal(mean, variance)`."""
    parents = builder.parents[name]
    continuous_parents = [parent for parent in parents if not builder.states[parent]]
    term_indices = {parent: index for index, parent in enumerate([None, *continuous_parents])}
    row_count = prod(len(builder.states[parent]) or 1 for parent in parents)
    rows = re.findall(_NORMAL_PATTERN, data)
    if len(rows) != row_count or re.sub(_NORMAL_PATTERN, "", data).strip("(), \t\n"):
        cause = f"the `data` of the continuous node {name!r} must be one `normal(mean, variance)` for each of"
        raise source.make_error(offset, f"{cause} the {row_count:,} configurations of its discrete parents.")
    builder.reserve_expansion(row_count * len(term_indices), offset, f"the regression of {name!r}")
    weights = np.zeros((row_count, len(term_indices)))
    term_pattern = re.compile(_TERM_PATTERN)
    for row, (mean, _) in enumerate(rows):
        position = 0
        while not position or position < len(mean):
            term = term_pattern.match(mean, position)
            if not term or (position and not term[1]) or (term[3] or term[4]) not in term_indices:
                cause = f"the mean {source.format_excerpt(mean)} of {name!r} must be a sum of numbers and"
                raise source.make_error(offset, f"{cause} multiples of its continuous parents.", mean)
            value = (-1) ** term[1].count("-") * float(term[2] or term[5] or 1)
            weights[row, term_indices[term[3] or term[4]]] += value
            position = term.end()
    for _, variance in rows:
        if not parse_number(variance) >= 0:
            cause = f"the variance {source.format_excerpt(variance)} of {name!r} must be a number, 0 or more."
            raise source.make_error(offset, cause, variance)
    set_gaussian(builder, name, weights, np.sqrt([float(variance) for _, variance in rows]))


def _build_dynamic_network(network: Network, masters: dict[str, str]) -> ss.DynamicNetwork:
    """Replace the clones in `network` with lagged parents. `masters` maps each to its variable.

    The tables of the clones become those of the initial time slice.
    """
    from sepset.temporal.lags import LaggedVariable

    for clone in masters:
        if current_parents := [parent for parent in network[clone].parents if parent not in masters]:
            raise FormatError(
                f"The temporal clone {clone!r} has the parent {current_parents[0]!r}, which comes after it."
            )
    lagged_names = {clone: LaggedVariable(master, 1).name for clone, master in masters.items()}
    return ss.DynamicNetwork(
        [node._rename_variables(lagged_names) for node in network.nodes if node.name not in masters],
        [network[clone]._rename_variables(masters) for clone in masters],
        name=network.name,
        description=network.description,
    )


def write(network: Network[Any] | ss.InfluenceDiagram, notes: list[str]) -> Iterator[str]:
    """Yield the text of a NET file for a network or diagram, and append to `notes` what it omits."""
    diagram_entry = None
    if not isinstance(network, Network):
        from sepset.formats.diagrams import adapt_diagram

        network, diagram_entry = adapt_diagram(network, "NET", "limited", _is_utility_table, notes)
    metadata = EncodedMetadata(network, _RULES, diagram_entry)
    report_expanded_gates(network, "NET", notes)
    yield (
        "net\n{\n  node_size = (80 40);\n"
        + _format_string_fields(
            name=metadata.name, HR_Desc=metadata.description, **split_extras(metadata.encode_extras())
        )
        + "}\n"
    )
    for node in network.nodes:
        annotations = metadata.annotations[node.name]
        states = " ".join(f'"{state}"' for state in metadata.states[node.name].values())
        yield f"\n{_KEYWORD_BY_NODE_TYPE.get(type(node).__name__, 'node')} {metadata.names[node.name]}\n{{\n"
        if node.states:
            yield f"  states = ({states});\n"
        yield _format_string_fields(
            label=annotations.get("title", ""), HR_Desc=annotations.get("description", "")
        )
        if "position" in annotations:
            x, y = annotations["position"]
            yield f"  position = ({x} {-y});\n"  # Hugin's y axis points upwards
        yield "}\n"
    for node in network.nodes:
        condition = f" | {' '.join(metadata.get_parent_identifiers(node))}" if node.parents else ""
        yield f"\npotential ({metadata.names[node.name]}{condition})\n{{\n"
        if (data := _format_data(node, metadata)) is not None:
            yield from chain(["  data ="], data, [";\n"])
        yield "}\n"


def _is_utility_table(_: ss.InfluenceDiagram, node: BaseNode) -> bool:
    return isinstance(node, ss.UtilityNode) and not node.weights


def _format_data(node: BaseNode, metadata: EncodedMetadata) -> Iterator[str] | None:
    """Return the chunks of the `data` in the potential of `node`, or None for a decision."""
    if isinstance(node, Node):
        return _format_nested_rows(format_rows(node, " "), node.table.shape[:-1])
    if isinstance(node, ss.GaussianNode):
        return _format_regression(node, metadata)
    if isinstance(node, ss.UtilityNode):
        return _format_nested_entries(
            list(map(repr, node._expand_rows(node.table).tolist())), node._row_shape
        )
    return None


def _format_string_fields(**values: str) -> str:
    escaped = {key: value.replace("\n", "\\n") for key, value in values.items() if value}
    return "".join(f'  {key} = "{value}";\n' for key, value in escaped.items())


def _format_regression(node: ss.GaussianNode, metadata: EncodedMetadata) -> Iterator[str]:
    names = [metadata.names[parent] for parent in node.continuous_parents]
    rows = []
    for (intercept, *coefficients), std in zip(
        node._weights.tolist(), node._deviations.tolist(), strict=True
    ):
        if not isfinite(std * std):
            raise FormatError(f"The variance of {node.name!r}, which NET stores, overflows. Save it as JSON.")
        terms = "".join(
            f" {'-' if value < 0 else '+'} {abs(value)!r} * {name}"
            for value, name in zip(coefficients, names, strict=True)
        )
        rows.append(f"normal ({intercept!r}{terms}, {std * std!r})")
    return _format_nested_entries(rows, node._row_shape)


def _format_nested_entries(entries: list[str], shape: Sequence[int]) -> Iterator[str]:
    """Yield an array of `shape` that has one of `entries` for each configuration of the parents."""
    if not shape:
        return iter([f" {entries[0]}"])
    return _format_nested_rows(map(" ".join, batched(entries, shape[-1], strict=True)), shape[:-1])


def _format_nested_rows(rows: Iterable[str], shape: Sequence[int]) -> Iterator[str]:
    """Yield one of `rows` per line, with one level of parentheses for it and for each axis of `shape`."""
    spans = list(accumulate(reversed(shape), mul, initial=1))
    opening = len(spans)
    for count, row in enumerate(rows, 1):
        closing = sum(count % span == 0 for span in spans)
        yield f"\n    {'(' * opening:>{len(spans)}}{row}{')' * closing}"
        opening = closing
