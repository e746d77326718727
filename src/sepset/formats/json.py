"""The native JSON format, which holds everything in a network. `network.schema.json` defines it.

Every version up to `VERSION` is read. Each only adds to the previous one, so one reader serves all.
The writer puts one field, table row or cause on each line, so that diffs are small.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import partial
from itertools import chain
from json import JSONEncoder
from math import isfinite, prod
from types import UnionType
from typing import Any, Literal, NamedTuple, TypeAliasType, get_args, get_origin, get_type_hints

import sepset as ss
from sepset._utils.validation import validate_integer
from sepset.errors import FormatError, ModelError, suggest_choices
from sepset.formats.builder import describe_unexplained_rows
from sepset.formats.node_factories import list_annotation_names
from sepset.formats.numeric_text import format_rows
from sepset.formats.registry import ParsedDiagram, ParsedDynamicNetwork, ParsedFile
from sepset.model import Deterministic, Gate, KOutOfN, Node, NoisyAnd, NoisyMax, NoisyOr
from sepset.model.annotations import ANNOTATION_NAMES
from sepset.model.base_node import BaseNode
from sepset.model.cpds.table import (
    MAX_PARENTS,
    ROW_SUM_TOLERANCE,
    Table,
    format_large_integer,
    to_float_array,
)
from sepset.model.discretization_report import DiscretizationReport
from sepset.model.labels import validate_variable_name
from sepset.model.learning_report import Report
from sepset.network import Network
from sepset.network.definition import NetworkDefinition

FORMAT = "sepset"
VERSION = 3
DYNAMIC, CHAIN, DIAGRAM = KINDS = "dynamic", "chain", "diagram"
GATE_TYPES: dict[str, type[Gate]] = {
    "noisy-or": NoisyOr,
    "noisy-and": NoisyAnd,
    "noisy-max": NoisyMax,
    "k-out-of-n": KOutOfN,
    "deterministic": Deterministic,
}

_NUMBER_TYPES = (int, float)
_TYPE_DESCRIPTIONS = {
    str: "text",
    int: "an integer",
    list: "a list",
    dict: "an object",
    (int, float, list): "a number or a list",
}
_COMMON_FIELDS = {
    "format": str,
    "version": _NUMBER_TYPES,
    "name": str,
    "description": str,
    "nodes": list,
    "report": dict,
}
_NETWORK_FIELDS = _COMMON_FIELDS | {"cases": dict, "discretization": dict}
_DIAGRAM_FIELDS = {key: value for key, value in _COMMON_FIELDS.items() if key != "report"} | {
    "cases": dict,
    "kind": str,
    "recall": str,
}
_DYNAMIC_FIELDS = (
    _COMMON_FIELDS | {"kind": str} | dict.fromkeys(["static", "terminal", "initial", "overrides"], list)
)
_OVERRIDE_FIELDS = {"steps": list, "nodes": list}
_ARRAY_FIELDS = ("table", "counts", "inferred")
_NODE_FIELDS = {"name": str, "states": list, "parents": list, "gate": dict} | dict.fromkeys(
    _ARRAY_FIELDS, list
)
_GATE_FIELDS: dict[str, dict[str, Any]] = {
    "noisy-or": {"type": str, "strengths": dict, "leak": _NUMBER_TYPES, "present": str},
    "noisy-and": {"type": str, "strengths": dict, "leak": _NUMBER_TYPES, "present": str},
    "noisy-max": {"type": str, "strengths": dict, "leak": list, "order": list},
    "k-out-of-n": {"type": str, "k": int, "active_states": dict},
    "deterministic": {"type": str, "outcomes": list},
}

_PARAMETER_TYPES = (*_NUMBER_TYPES, list)
_EXPRESSION_FIELDS = {"parents": list, "expression": str}
_REGRESSION_FIELDS = {"parents": list, "intercept": _PARAMETER_TYPES, "coefficients": dict}


class _NodeSchema(NamedTuple):
    """The entry of a node that has a "type". Its fields are the arguments of the node's class."""

    class_name: str  # in `sepset`, which imports the class on first use
    field_types: dict[str, Any]
    required: tuple[str, ...]


_NODE_SCHEMAS = {
    "gaussian": _NodeSchema(
        "GaussianNode", _REGRESSION_FIELDS | {"std": _PARAMETER_TYPES}, ("intercept", "std")
    ),
    "logistic": _NodeSchema("LogisticNode", _REGRESSION_FIELDS | {"states": list}, ("states", "intercept")),
    "equation": _NodeSchema("EquationNode", _EXPRESSION_FIELDS | {"bounds": list}, ("expression",)),
    "decision": _NodeSchema(
        "DecisionNode", {"states": list, "parents": list, "forbidden": list}, ("states",)
    ),
    "utility": _NodeSchema(
        "UtilityNode", {"table": _PARAMETER_TYPES, "parents": list, "weights": dict}, ("table",)
    ),
    "equation-utility": _NodeSchema("EquationUtilityNode", _EXPRESSION_FIELDS, ("expression",)),
}
_TYPE_BY_CLASS_NAME = {schema.class_name: name for name, schema in _NODE_SCHEMAS.items()}

_encode_inline = JSONEncoder(
    ensure_ascii=False, default=lambda value: value.tolist() if hasattr(value, "tolist") else dict(value)
).encode


class _ParsedDocument:
    """A `ParsedFile` for a JSON document that holds an ordinary network."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.notes: list[str] = []
        self._document = document

    def build_network(self) -> Network[Any]:
        if "format" not in self._document:
            from sepset.formats.pgmpy_json import build_network

            return build_network(self._document)
        document = _validate_object(self._document, "The network", _NETWORK_FIELDS, ("nodes",))
        return Network(_read_nodes(document, self.notes), **_read_network_fields(document))


def read(text: str) -> ParsedFile:
    """Parse the text of a JSON file, and validate its format, version and kind."""
    try:
        document = json.loads(text, object_pairs_hook=_build_unique_dict)
    except json.JSONDecodeError as error:
        raise FormatError(f"line {error.lineno}: the JSON is malformed or truncated ({error.msg}).") from None
    except RecursionError:
        raise FormatError("The JSON is nested too deeply to be a network.") from None
    except ValueError as error:  # a repeated key, or an integer of thousands of digits
        raise FormatError(str(error)) from None
    if isinstance(document, dict) and "cpds" in document and "format" not in document:
        return _ParsedDocument(document)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise FormatError(f'This JSON is not a sepset network: it lacks "format": "{FORMAT}".')
    version = document.get("version")
    if not isinstance(version, _NUMBER_TYPES) or not (version >= 1 and version % 1 == 0):
        raise FormatError(f'The "version" must be an integer, such as {VERSION}.')
    if version > VERSION:
        raise FormatError(
            f"The file has version {version} of the format, and this release reads {VERSION}. Upgrade sepset."
        )
    if "kind" not in document:
        return _ParsedDocument(document)
    if document["kind"] not in KINDS:
        raise FormatError(f"Unknown kind {document['kind']!r}. {suggest_choices(document['kind'], KINDS)}")
    notes: list[str] = []
    reason = f'The file has "kind": "{document["kind"]}"'
    if document["kind"] == DIAGRAM:
        return ParsedDiagram(reason, notes, partial(_build_diagram, document, notes))
    return ParsedDynamicNetwork(reason, notes, partial(_build_dynamic_network, document, notes))


def _read_nodes(document: dict[str, Any], notes: list[str]) -> list[Any]:
    entries = _validate_node_entries(document["nodes"])
    return _make_nodes(entries, {entry["name"]: _count_states(entry) for entry in entries}, notes)


def _build_diagram(
    document: dict[str, Any], notes: list[str], recall: ss.Recall | None
) -> ss.InfluenceDiagram:
    _validate_object(document, "The diagram", _DIAGRAM_FIELDS, ("nodes", "recall"))
    nodes = _read_nodes(document, notes)
    return ss.InfluenceDiagram(nodes, recall=recall or document["recall"], **_read_network_fields(document))


def _build_dynamic_network(document: dict[str, Any], notes: list[str]) -> ss.DynamicNetwork:
    from sepset.temporal.lags import LaggedVariable

    _validate_object(document, "The dynamic network", _DYNAMIC_FIELDS, ("nodes",))
    regular_entries = _validate_node_entries(document["nodes"])
    state_counts = {entry["name"]: _count_states(entry) for entry in regular_entries}

    def make_nodes(items: list[Any]) -> list[Node]:
        entries = _validate_node_entries(items)
        names = {name for entry in entries for name in entry.get("parents", ()) if isinstance(name, str)}
        variables = {name: LaggedVariable.parse(name, state_counts).variable for name in names}
        lagged = {name: state_counts[other] for name, other in variables.items() if other in state_counts}
        return _make_nodes(entries, state_counts | lagged, notes)

    overrides: dict[int, list[Node]] = {}
    for item in document.get("overrides", ()):
        group = _validate_object(item, "An override", _OVERRIDE_FIELDS, tuple(_OVERRIDE_FIELDS))
        nodes = make_nodes(group["nodes"])
        for step in group["steps"]:
            step = validate_integer(step, 'each of "steps"', 0, error_type=FormatError)
            overrides.setdefault(step, []).extend(nodes)
    network = ss.DynamicNetwork(
        make_nodes(regular_entries),
        make_nodes(document.get("initial", [])),
        static=list(map(validate_variable_name, document.get("static", ()))),
        terminal=list(map(validate_variable_name, document.get("terminal", ()))),
        overrides=overrides,
        **_read_network_fields(document),
    )
    return ss.MarkovChain._from_network(network) if document["kind"] == CHAIN else network


def _validate_node_entries(items: list[Any]) -> list[dict[str, Any]]:
    field_types = _NODE_FIELDS | dict.fromkeys(ANNOTATION_NAMES, object)
    return [
        _validate_typed_entry(entry, _describe_entry(entry, index))
        if isinstance(entry, dict) and "type" in entry
        else _validate_object(entry, _describe_entry(entry, index), field_types, ("name", "states"))
        for index, entry in enumerate(items)
    ]


def _validate_typed_entry(entry: dict[str, Any], owner: str) -> dict[str, Any]:
    if not isinstance(kind := entry["type"], str) or kind not in _NODE_SCHEMAS:
        raise FormatError(f"{owner}: unknown type {kind!r}. {suggest_choices(kind, _NODE_SCHEMAS)}")
    schema = _NODE_SCHEMAS[kind]
    annotations = dict.fromkeys(list_annotation_names(getattr(ss, schema.class_name)), object)
    field_types = annotations | {"name": str, "type": str} | schema.field_types
    return _validate_object(entry, owner, field_types, ("name", *schema.required))


def _count_states(entry: dict[str, Any]) -> int:
    """Return the number of states of the node `entry`, or of bins if it is continuous."""
    if "states" not in entry and isinstance(bins := entry.get("bins"), list):
        return len(bins) + 1
    return len(entry.get("states", ()))


def _read_network_fields(document: dict[str, Any]) -> dict[str, Any]:
    """Return the constructor arguments other than the nodes."""
    arguments: dict[str, Any] = {
        key: document[key] for key in ("name", "description", "cases") if key in document
    }
    if "report" in document:
        arguments["report"] = _read_report(document["report"])
    if "discretization" in document:
        arguments["discretization"] = _convert_value(
            DiscretizationReport, document["discretization"], "discretization"
        )
    return arguments


def _build_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict, or raise `ValueError` for a repeated key."""
    entries = dict(pairs)
    if len(entries) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"An object has the key {repeated!r} twice. Keep one.")
    return entries


def _describe_entry(entry: object, index: int) -> str:
    return (
        f"Node {entry['name']!r}"
        if isinstance(entry, dict) and "name" in entry
        else f"Node number {index + 1}"
    )


def _validate_object(
    entry: object, owner: str, field_types: dict[str, Any], required: tuple[str, ...]
) -> dict[str, Any]:
    """Return `entry` if it is an object whose fields match `field_types` and include `required`.

    An unknown field is rejected: it is either a typing error, or data that this release would silently lose.
    """
    if not isinstance(entry, dict):
        raise FormatError(f"{owner} must be a JSON object.")
    for key, value in entry.items():
        if key not in field_types:
            raise FormatError(f"{owner} has the unknown field {key!r}. {suggest_choices(key, field_types)}")
        if not isinstance(value, field_types[key]):
            raise FormatError(
                f"{owner}: {key!r} must be {_TYPE_DESCRIPTIONS.get(field_types[key], 'a number')}."
            )
    for key in required:
        if key not in entry:
            raise FormatError(f"{owner} lacks the field {key!r}.")
    return entry


def _make_nodes(entries: list[dict[str, Any]], cardinalities: dict[str, int], notes: list[str]) -> list[Any]:
    """Build the nodes. A row sum that rounding cannot explain, which `Node` rejects, only adds a note."""
    nodes, unexplained_names = [], []
    for entry in entries:
        try:
            nodes.append(_build_node(entry, cardinalities))
        except ModelError, FormatError:
            normalized = {key: _normalize_rows(entry[key], 3) for key in ("table", "gate") if key in entry}
            nodes.append(_build_node(entry | normalized, cardinalities))  # raises again for any other cause
            unexplained_names.append(entry["name"])
    if unexplained_names:
        notes.append(describe_unexplained_rows(unexplained_names))
    return nodes


def _normalize_rows(value: Any, max_depth: int) -> Any:
    """Copy `value`, normalizing each nested list that sums to 1 within `ROW_SUM_TOLERANCE`."""
    if max_depth < 0 or not isinstance(value, dict | list):
        return value
    if isinstance(value, dict):
        return {key: _normalize_rows(item, max_depth - 1) for key, item in value.items()}
    if all(type(item) in _NUMBER_TYPES and abs(item) < 2 for item in value):
        total = sum(value)
        return [item / total for item in value] if abs(total - 1) <= ROW_SUM_TOLERANCE + 1e-13 else value
    return [_normalize_rows(item, max_depth - 1) for item in value]


def _build_node(entry: dict[str, Any], cardinalities: dict[str, int]) -> BaseNode:
    if "type" in entry:
        arguments = dict(entry)
        node: BaseNode = getattr(ss, _NODE_SCHEMAS[arguments.pop("type")].class_name)(**arguments)
        return node
    name, parents = entry["name"], entry.get("parents", [])
    owner = f"Node {name!r}"
    for parent in parents:
        if not isinstance(parent, str) or parent not in cardinalities:
            raise FormatError(
                f"{owner} has the parent {parent!r}, which is not a node. "
                f"{suggest_choices(parent, cardinalities)}"
            )
    if ("table" in entry) == ("gate" in entry):
        raise FormatError(f"{owner} needs either a 'table' or a 'gate'.")
    annotations = {key: entry[key] for key in ANNOTATION_NAMES if key in entry}
    if "gate" in entry:
        if "counts" in entry or "inferred" in entry:
            raise FormatError(f"{owner} has 'counts', which go with a 'table' and not with a 'gate'.")
        return Node(name, entry["states"], _build_gate(entry["gate"], parents, owner), **annotations)
    shape = [cardinalities[parent] for parent in parents]
    if 0 in shape:
        cause = (
            f"{owner} has a table, but its parent {parents[shape.index(0)]!r} has neither states nor bins."
        )
        raise FormatError(cause)
    arrays: dict[str, Any] = {
        key: _build_array(entry[key], shape, len(entry["states"]), owner, key)
        for key in _ARRAY_FIELDS
        if key in entry
    }
    return Node(name, entry["states"], parents=parents, **arrays, **annotations)


def _build_array(items: list[Any], shape: list[int], state_count: int, owner: str, field: str) -> Table:
    rows = to_float_array(items, owner)
    if rows.shape != (prod(shape), state_count) or len(shape) > MAX_PARENTS or not _has_only_numbers(items):
        expected = f"{format_large_integer(prod(shape))} rows of {state_count} numbers"
        raise FormatError(
            f"{owner}: the {field} must be a list of {expected}, one for each combination of parents."
        )
    return rows.reshape(*shape, state_count)


def _has_only_numbers(rows: list[list[object]]) -> bool:
    return set(map(type, chain.from_iterable(rows))) <= set(_NUMBER_TYPES)


def _build_gate(entry: dict[str, Any], parents: list[str], owner: str) -> Gate:
    kind = entry.get("type")
    if not isinstance(kind, str) or kind not in GATE_TYPES:
        raise FormatError(f"{owner}: unknown gate type {kind!r}. {suggest_choices(kind, GATE_TYPES)}")
    fields = _GATE_FIELDS[kind]
    arguments = dict(_validate_object(entry, f"{owner}: the gate", fields, tuple(fields)))
    del arguments["type"]
    key = "active_states" if kind == "k-out-of-n" else "strengths"
    if kind == "deterministic":
        arguments["parents"] = parents
    elif sorted(arguments[key]) == sorted(parents):  # JSON keys are unordered
        arguments[key] = {parent: arguments[key][parent] for parent in parents}
    else:
        raise FormatError(f"{owner}: the gate's {key} must have one entry for each of the node's parents.")
    try:
        return GATE_TYPES[kind](**arguments)
    except ModelError as error:
        raise FormatError(f"{owner}: {error}") from None


def _read_report(entry: dict[str, Any]) -> Report:
    """Rebuild a report from the result of its `to_dict`."""
    report: Report = _convert_value(Report, entry, "report")
    if report.cases <= 0:
        raise FormatError("report.cases must be above zero.")
    return report


def _convert_value(annotation: Any, value: Any, field_path: str) -> Any:
    """Convert the JSON `value` to the type `annotation`. `field_path` names it in errors."""
    if annotation is Any:
        return value
    if isinstance(annotation, TypeAliasType):
        annotation = annotation.__value__
    origin, type_arguments = get_origin(annotation), get_args(annotation)
    if origin is UnionType:
        return None if value is None else _convert_value(type_arguments[0], value, field_path)
    if is_dataclass(annotation) and isinstance(value, dict):
        return _convert_dataclass(annotation, value, field_path)
    if origin is Mapping and isinstance(value, dict):
        return {
            key: _convert_value(type_arguments[1], item, f"{field_path}.{key}") for key, item in value.items()
        }
    if (
        origin is tuple
        and isinstance(value, list)
        and (type_arguments[-1] is ... or len(type_arguments) == len(value))
    ):
        return tuple([_convert_value(type_arguments[0], item, field_path) for item in value])
    if annotation is float and type(value) in (int, float) and abs(value) < 1e308 and isfinite(value):
        return float(value)
    if (
        value in type_arguments
        if origin is Literal
        else (annotation is not float and type(value) is annotation)
    ):
        return value
    raise FormatError(f"{field_path} cannot be {value!r:.60}. Correct it, or remove the report.")


def _convert_dataclass(annotation: Any, entry: dict[str, Any], field_path: str) -> Any:
    all_hints = get_type_hints(annotation)
    hints = {field.name: all_hints[field.name] for field in fields(annotation)}
    for key in entry:
        if key not in hints:
            raise FormatError(f"{field_path} has the unknown field {key!r}. {suggest_choices(key, hints)}")
    for field in fields(annotation):
        if field.name not in entry and field.default is field.default_factory is MISSING:
            raise FormatError(f"{field_path} lacks the field {field.name!r}.")
    return annotation(
        **{key: _convert_value(hints[key], value, f"{field_path}.{key}") for key, value in entry.items()}
    )


def write(network: Network[Any] | ss.InfluenceDiagram | ss.DynamicNetwork, notes: list[str]) -> Iterator[str]:
    """Yield the document for `network`, in the current version. Nothing is omitted, so there are no notes."""
    header: dict[str, Any] = {"format": FORMAT, "version": VERSION}
    if not isinstance(network, NetworkDefinition):
        header |= {
            "kind": CHAIN if isinstance(network, ss.MarkovChain) else DYNAMIC,
            "static": network.static,
            "terminal": network.terminal,
        }
    elif not isinstance(network, Network):
        header |= {"kind": DIAGRAM, "recall": network.recall}
    header |= {"name": network.name, "description": network.description}
    fields = _format_fields({key: value for key, value in header.items() if value})
    fields.append(_format_block('"nodes": [', map(_format_node, network.nodes), "]", 1))
    if isinstance(network, NetworkDefinition):
        if network.cases:
            fields.append(_format_block('"cases": {', _format_fields(network.cases), "}", 1))
        if network.discretization:
            entries = _format_fields(network.discretization.to_dict())
            fields.append(_format_block('"discretization": {', entries, "}", 1))
    else:
        if network.initial:
            fields.append(_format_block('"initial": [', map(_format_node, network.initial), "]", 1))
        if network.overrides:
            fields.append(_format_block('"overrides": [', _format_overrides(network.overrides), "]", 1))
    if network.report is not None:
        fields.append(_format_report(network.report.to_dict()))
    return _format_block("{", fields, "}\n", 0)


def _format_overrides(overrides: Mapping[int, tuple[Node, ...]]) -> Iterator[Iterator[str]]:
    """Yield an object for each group of steps that have the same nodes."""
    steps_by_nodes: dict[tuple[Node, ...], list[int]] = {}
    for step, nodes in overrides.items():
        steps_by_nodes.setdefault(nodes, []).append(step)
    for nodes, steps in steps_by_nodes.items():
        definitions = _format_block('"nodes": [', map(_format_node, nodes), "]", 1)
        indented = (chunk.replace("\n", "\n    ") for chunk in definitions)
        yield _format_block("{", [*_format_fields({"steps": steps}), indented], "}", 2)


def _format_typed_node(node: BaseNode) -> Iterator[str]:
    header: dict[str, Any] = {"name": node.name, "type": _TYPE_BY_CLASS_NAME[type(node).__name__]}
    fields = []
    for key, value in (header | node._get_arguments()).items():
        if key == "bounds" and value:  # JSON has no infinity
            fields += _format_fields({key: [bound if isfinite(bound) else None for bound in value]})
        elif getattr(value, "ndim", 0) > 1:
            fields.append(_format_block(f'"{key}": [', ([_encode_inline(row)] for row in value), "]", 3))
        elif isinstance(value, Mapping) and value:
            fields.append(_format_block(f'"{key}": {{', _format_fields(value), "}", 3))
        elif value is not None and not (isinstance(value, tuple | Mapping) and not value):
            fields += _format_fields({key: value})
    return _format_block("{", fields, "}", 2)


def _format_node(node: BaseNode) -> Iterator[str]:
    if not isinstance(node, Node):
        return _format_typed_node(node)
    parents = {"parents": node.parents} if node.parents else {}
    fields = _format_fields({"name": node.name, "states": node.states} | parents | node.annotations)
    if node.gate:
        fields.append(_format_gate(node.gate))
    else:
        fields.append(_format_block('"table": [', ([f"[{row}]"] for row in format_rows(node, ", ")), "]", 3))
    for key, array in ("counts", node.counts), ("inferred", node.inferred):
        if array is not None:
            counts = array.reshape(-1, len(node.states))
            fields.append(
                _format_block(f'"{key}": [', ([_encode_inline(row.tolist())] for row in counts), "]", 3)
            )
    return _format_block("{", fields, "}", 2)


def _format_report(report: dict[str, Any]) -> Iterator[str]:
    columns = _format_block(
        '"columns": [', ([_encode_inline(column)] for column in report.pop("columns")), "]", 2
    )
    non_empty = {key: value for key, value in report.items() if value or value == 0}
    return _format_block('"report": {', [*_format_fields(non_empty), columns], "}", 1)


def _format_gate(gate: Gate) -> Iterator[str]:
    fields = _format_fields(
        {"type": next(name for name, kind in GATE_TYPES.items() if isinstance(gate, kind))}
    )
    for key, value in gate._get_arguments().items():
        if key in ("strengths", "active_states"):
            fields.append(_format_block(f'"{key}": {{', _format_fields(value), "}", 4))
        elif key == "outcomes":
            fields.append(
                _format_block('"outcomes": [', ([_encode_inline(outcome)] for outcome in value), "]", 4)
            )
        elif key != "parents" and value is not None:
            fields += _format_fields({key: value})
    return _format_block('"gate": {', fields, "}", 3)


def _format_fields(values: Mapping[str, Any]) -> list[Iterable[str]]:
    return [[f"{_encode_inline(key)}: {_encode_inline(value)}"] for key, value in values.items()]


def _format_block(opening: str, items: Iterable[Iterable[str]], closing: str, depth: int) -> Iterator[str]:
    """Yield a list or object indented to `depth`. Each of `items` yields the chunks of one entry."""
    indent = "\n" + "  " * depth
    yield opening
    for index, item in enumerate(items):
        yield f",{indent}  " if index else f"{indent}  "
        yield from item
    yield indent + closing
