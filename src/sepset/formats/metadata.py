"""Names and annotations in other tools' formats: native properties, valid identifiers, and extras.

An invalid annotation is dropped on reading, since it affects no probability.

Whatever a format cannot hold is written to one property of the network, the extras, so that a save and a load
return the same network. The extras are JSON, percent-encoded so that every tool can parse the property:

    {"name": ..., "description": ..., "cases": ..., "variables": [identifier, ...], "diagram": ...,
     "nodes": {identifier: {"name": ..., "states": {identifier: label}, "order": [identifier, ...],
                            "noisy_or": true, "noisy_and": true, "stand_ins": {annotation: value},
                            "values_of": [the identifiers that "bins" or "value_type" describe],
                            "expression": [as written, original], "title": ..., and the other annotations}}}

Every entry is optional, and is keyed by the identifiers in the file. If another tool renames, reorders or
removes something, the stale entries are ignored, and no label is applied to the wrong state.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count, takewhile
from math import dist, isfinite
from typing import Any, NamedTuple, cast

from sepset.errors import FormatError, ModelError
from sepset.formats.builder import UNNAMED_NETWORK, NetworkBuilder
from sepset.model import Node, NoisyAnd, NoisyMax, NoisyOr
from sepset.model.annotations import ANNOTATION_NAMES, validate_annotations
from sepset.model.base_node import BaseNode
from sepset.model.cpds.table import Table
from sepset.model.labels import validate_states, validate_variable_name
from sepset.network.definition import NetworkDefinition

EXTRAS_PROPERTY = "sepset"  # the name of the network property that holds the extras
MAX_STRING_LENGTH = 8_000  # in BIF and NET; aGrUM crashes on a string of 16,384 characters
ROLE_BY_DIAGNOSIS_TYPE = {
    "target": "fault",
    "fault": "fault",
    "observation": "observation",
    "auxiliary": "auxiliary",
}

_SYMBOL_NAMES = {"<=": "_le_", ">=": "_ge_", "<": "_lt_", ">": "_gt_", "+": "_plus_", "~": "_not_"}


def parse_position(text: str) -> tuple[float, float] | None:
    """Parse `(x, y)`, `(x y)` or the box `left top right bottom` as a point. Return None if invalid."""
    try:
        numbers = list(map(float, text.replace(",", " ").strip("() \t\n").split()))
    except ValueError:
        return None
    if len(numbers) == 4:
        numbers = [(numbers[0] + numbers[2]) / 2, (numbers[1] + numbers[3]) / 2]
    return (numbers[0], numbers[1]) if len(numbers) == 2 and isfinite(numbers[0] + numbers[1]) else None


def parse_cost(text: str) -> float | None:
    """Return `text` as a finite, non-negative number, or None."""
    try:
        value = float(text)
    except ValueError:
        return None
    return value if value >= 0 and isfinite(value) else None


def split_property(text: str) -> tuple[str, str]:
    """Split a BIF or XMLBIF property, `key = value` or `key value`, into its lower-case key and value."""
    key, _, value = text.partition("=")
    words = key.split()
    if len(words) != 1 or not value:
        *words, value = text.split(None, 1) if len(words) > 1 else (key.strip(), "")
    return words[0].lower(), value.strip()


def read_network_properties(builder: NetworkBuilder, properties: Iterable[str]) -> None:
    values = dict(map(split_property, properties))
    builder.extras = join_extras(values)
    builder.description = values.get("description") or values.get("comment") or values.get("detailed", "")


def split_extras(extras: str) -> dict[str, str]:
    """Split `extras` into properties `sepset`, `sepset_2`, ... of at most `MAX_STRING_LENGTH` characters."""
    chunks = [extras[start : start + MAX_STRING_LENGTH] for start in range(0, len(extras), MAX_STRING_LENGTH)]
    return dict(zip(_iterate_extras_keys(), chunks, strict=False))


def join_extras(values: Mapping[str, str], unquote: Callable[[str], str] = str) -> str:
    """Invert `split_extras`, applying `unquote` to each value."""
    return "".join([unquote(values[key]) for key in takewhile(values.__contains__, _iterate_extras_keys())])


def _iterate_extras_keys() -> Iterator[str]:
    yield EXTRAS_PROPERTY
    yield from (f"{EXTRAS_PROPERTY}_{number}" for number in count(2))


def read_variable_properties(builder: NetworkBuilder, name: str, properties: Iterable[str]) -> None:
    for key, value in map(split_property, properties):
        if key == "position":
            builder.set_annotation(name, "position", parse_position(value))
        elif key in ("label", "title"):
            builder.set_annotation(name, "title", value)
        elif key in ("description", "comment"):
            builder.set_annotation(name, "description", value)
        elif key == "cost":
            builder.set_annotation(name, "cost", parse_cost(value))
        elif key == "observed":
            builder.add_finding(name, value)
        elif key == "fault" and value in builder.states[name]:
            builder.set_annotation(name, "faults", (value,))
        elif key == "hypothesis" and value == "true":
            builder.set_annotation(name, "role", "fault")
        elif key == "observable" and value == "true" and "role" not in builder.annotations.get(name, ()):
            builder.set_annotation(name, "role", "observation")


def to_properties(values: dict[str, object]) -> list[tuple[str, str]]:
    """Return the non-empty `values` as the key-value pairs of BIF or XMLBIF properties."""
    return [("label" if key == "title" else key, str(value)) for key, value in values.items() if value]


class FormatRules(NamedTuple):
    """The identifiers and annotations that a format can hold."""

    is_valid_name: Callable[[str], object]
    is_valid_state: Callable[[str], object]
    forbidden_characters: str  # the printable characters that a title or description may not contain
    annotations: tuple[str, ...]  # those that have a native field
    allows_line_breaks: bool = False  # whether a description may have several lines
    has_integer_positions: bool = False
    max_text_length: int | None = None  # of a title or description


def is_plain_text(text: str) -> bool:
    return text.isprintable() and text == text.strip()


def make_identifier_predicate(pattern: str, keywords: str) -> Callable[[str], object]:
    matches, reserved = re.compile(pattern).fullmatch, frozenset(keywords.split())
    return lambda text: matches(text) and text not in reserved


class EncodedMetadata:
    """The names and annotations of a network, adapted to `rules`. Valid names are unchanged.

    For an influence diagram, `diagram_entry` is what `diagrams.adapt_diagram` returned for the extras.

    Attributes:
        name: The identifier of the network.
        description: Its description, without the characters that the format forbids.
        names: The identifier of each variable.
        states: For each variable, the identifier of each state.
        annotations: For each variable, the values of the format's native fields.
    """

    def __init__(
        self,
        network: NetworkDefinition[Any],
        rules: FormatRules,
        diagram_entry: Mapping[str, Any] | None = None,
    ) -> None:
        require_variables(network)
        self._rules = rules
        self.names = dict(
            zip(
                network.variables, _make_identifiers(network.variables, rules.is_valid_name, "v"), strict=True
            )
        )
        encoded = {
            states: _make_identifiers(states, rules.is_valid_state, "s")
            for states in {node.states for node in network.nodes}
        }
        self.states = {
            node.name: dict(zip(node.states, encoded[node.states], strict=True)) for node in network.nodes
        }
        self.name = _make_identifiers([network.name or UNNAMED_NETWORK], rules.is_valid_state, "network")[0]
        self.description = self._sanitize_text(network.description, rules.allows_line_breaks)
        self._extras: dict[str, Any] = {}
        self.annotations = {node.name: self._encode_annotations(node) for node in network.nodes}
        if network.name and (network.name != self.name or self.name == UNNAMED_NETWORK):
            self._extras["name"] = network.name
        if network.description != self.description:
            self._extras["description"] = network.description
        if network.cases:
            self._extras["cases"] = {
                name: {
                    self.names[variable]: self.states[variable].get(state, state)
                    for variable, state in case.items()
                }
                for name, case in network.cases.items()
            }
        if diagram_entry:
            self._extras["diagram"] = diagram_entry

    def add_extras(self, variable: str, **entries: object) -> None:
        """Add `entries` to the extras of `variable`."""
        self._get_node_extras(variable).update(entries)

    def add_placeholder(self, variable: str, field: str, value: object) -> None:
        """Set an annotation that the format requires but the node lacks. `restore_model` removes it."""
        self.annotations[variable][field] = value
        self._get_node_extras(variable).setdefault("stand_ins", {})[field] = value

    def record_variable_order(self) -> None:
        """Add the order of the variables to the extras, for a writer that changes it."""
        self._extras["variables"] = list(self.names.values())

    def encode_extras(self) -> str:
        """Return the value of the extras property, or "" if there are no extras."""
        return _encode_extras(self._extras) if self._extras else ""

    def get_parent_identifiers(self, node: BaseNode) -> list[str]:
        return [self.names[parent] for parent in node.parents]

    def _get_node_extras(self, variable: str) -> dict[str, Any]:
        entry: dict[str, Any] = self._extras.setdefault("nodes", {}).setdefault(self.names[variable], {})
        return entry

    def _sanitize_text(self, text: str, allows_line_breaks: bool) -> str:
        """Truncate `text` to the format's limit, and replace its forbidden characters with spaces."""
        forbidden_characters = self._rules.forbidden_characters
        characters = (
            character
            if (character.isprintable() and character not in forbidden_characters)
            or (character == "\n" and allows_line_breaks)
            else " "
            for character in text[: self._rules.max_text_length]
        )
        return "".join(characters).strip()

    def _encode_annotations(self, node: BaseNode) -> dict[str, Any]:
        """Return the native annotations of `node`, and add the inexact ones to the extras."""
        identifier, states = self.names[node.name], self.states[node.name]
        original = node.annotations
        if not states:
            original.pop("bins", None)  # of an equation node, which has them in its own element
        if faults := original.get("faults"):
            original["faults"] = [states[state] for state in faults]
        if titles := original.get("state_titles"):
            original["state_titles"] = {states[state]: title for state, title in titles.items()}
        native = {field: original[field] for field in self._rules.annotations if field in original}
        if node.description:
            native["description"] = self._sanitize_text(node.description, self._rules.allows_line_breaks)
        if node.position and self._rules.has_integer_positions:
            native["position"] = tuple(round(max(-1e9, min(1e9, value))) for value in node.position)
        native["title"] = self._sanitize_text(node.title or node.name, False)
        for field in "title", "description":
            if native.get(field) in ("", identifier):  # readers discard these values
                del native[field]
        extras = {field: value for field, value in original.items() if native.get(field) != value}
        if "bins" in original or "value_type" in original:
            extras["values_of"] = list(states.values())
        if identifier != node.name:
            extras["name"] = node.name
        if "title" in native and not node.title:
            extras["stand_ins"] = {"title": native["title"]}
        if changed := {encoded: state for state, encoded in states.items() if encoded != state}:
            extras["states"] = changed
        if extras:
            self.add_extras(node.name, **extras)
        return native


def require_variables(network: NetworkDefinition[Any]) -> None:
    if not network.nodes:
        raise FormatError("Only the JSON format can hold a network without variables.")


def _make_identifiers(texts: Sequence[str], is_allowed: Callable[[str], object], prefix: str) -> list[str]:
    """Return a unique identifier for each of `texts` that satisfies `is_allowed`.

    Generated identifiers differ by more than letter case, which some tools ignore.
    """
    used = {text.lower() for text in texts if is_allowed(text)}
    suffix_counts: Counter[str] = Counter()
    identifiers = []
    for index, text in enumerate(texts):
        identifier = text
        if not is_allowed(text):
            identifier = stem = _make_stem(text, is_allowed, prefix) or f"{prefix}{index}"
            while identifier.lower() in used:
                suffix_counts[stem] += 1
                identifier = f"{stem}_{suffix_counts[stem] + 1}"
            used.add(identifier.lower())
        identifiers.append(identifier)
    return identifiers


def _make_stem(text: str, is_allowed: Callable[[str], object], prefix: str) -> str:
    """Return an identifier resembling `text`, in its own script if `is_allowed` accepts that, or ""."""
    for symbol, word in _SYMBOL_NAMES.items():
        text = text.replace(symbol, word)
    unaccented = "".join(
        character for character in unicodedata.normalize("NFKD", text) if not unicodedata.combining(character)
    )
    for words in re.findall(r"[^\W_]+", text), re.findall("[A-Za-z0-9]+", unaccented):
        for stem in "_".join(words), "_".join([prefix, *words]):
            if words and is_allowed(stem):
                return stem
    return ""


def _encode_extras(extras: Mapping[str, Any]) -> str:
    import json  # slow to import, and most files have no extras
    from urllib.parse import quote

    text = quote(json.dumps(extras, separators=(",", ":"), default=dict), safe=":")
    # pgmpy parses these words as the start of a BIF block, even inside a string.
    return text.replace("variable", "%76ariable").replace("probability", "%70robability")


def restore_model[Model](
    builder: NetworkBuilder, tables: dict[str, Table], constructor: Callable[..., Model]
) -> Model:
    """Complete `builder.build_model` from the parsed `tables`, with the extras applied."""
    import json
    from binascii import a2b_qp

    try:
        # Quoted-printable is percent-encoding with "=" for "%", and its decoder is far faster than `unquote`.
        extras = json.loads(a2b_qp(builder.extras.replace("=", "=3D").replace("%", "=")))
        return _apply_extras(builder, tables, extras, constructor)
    except FormatError, ModelError:
        raise
    except ValueError, TypeError, AttributeError, LookupError, RecursionError, OverflowError:
        raise FormatError(
            f"The network's `{EXTRAS_PROPERTY}` property is malformed. Remove it to read the rest."
        ) from None


def _apply_extras[Model](
    builder: NetworkBuilder,
    tables: dict[str, Table],
    extras: dict[str, Any],
    constructor: Callable[..., Model],
) -> Model:
    node_extras = extras.get("nodes", {})
    entries = {key: node_extras.get(key, {}) for key in builder.states}
    names = {key: validate_variable_name(entry.get("name", key)) for key, entry in entries.items()}
    if len(set(names.values())) < len(names):
        raise ValueError("two variables would share a name")
    states = {names[key]: _restore_states(builder.states[key], key, entry) for key, entry in entries.items()}

    def map_labels(key: str) -> dict[str, str]:
        return dict(zip(builder.states[key], states[names[key]], strict=True)) if key in names else {}

    order = {key: index for index, key in enumerate(extras.get("variables", ()))}
    nodes, reordered = [], []
    for key in sorted(entries, key=lambda key: order.get(key, len(order))):
        entry = entries[key]
        parents = tuple([names[other] for other in builder.parents[key]])
        if not entry:
            nodes.append(builder.build_node(key, key, tables, states, parents))
            continue
        label_by_identifier = map_labels(key)
        builder.annotations[key] = _restore_annotations(
            builder.annotations.get(key, {}), entry, names[key], label_by_identifier
        )
        node = builder.build_node(key, names[key], tables, states, parents, entry)
        nodes.append(node)
        if (
            isinstance(node, Node)
            and isinstance(node.gate, NoisyMax)
            and sorted(entry.get("order", ())) == sorted(label_by_identifier)
        ):
            reordered.append(_restore_gate(node, node.gate, entry, label_by_identifier))

    def restore_finding(key: str, value: object) -> object:
        is_number = isinstance(value, float) and key in names and not builder.states[key]
        return value if is_number else map_labels(key).get(str(value))

    cases = {
        case: {
            names[key]: restored
            for key, value in findings.items()
            if (restored := restore_finding(key, value)) is not None
        }
        for case, findings in (builder.cases | extras.get("cases", {})).items()
    }
    name, description = extras.get("name", builder.name), extras.get("description", builder.description)
    saved = {"saved": extras.get("diagram")} if builder.diagram_kinds else {}
    model: Any = constructor(nodes, name=name, description=description, cases=cases, **saved)
    return cast("Model", model.with_nodes(*reordered) if reordered else model)


def _restore_states(identifiers: tuple[str, ...], key: str, entry: dict[str, Any]) -> tuple[str, ...]:
    if "states" not in entry:
        return identifiers
    return validate_states([entry["states"].get(state, state) for state in identifiers], repr(key))


def _restore_annotations(
    native: dict[str, Any], entry: dict[str, Any], name: str, labels: dict[str, str]
) -> dict[str, Any]:
    """Merge the `native` annotations with the extras `entry`. `labels` maps identifiers to states."""
    restored = {field: entry[field] for field in ANNOTATION_NAMES if field in entry}
    for field, value in entry.get("stand_ins", {}).items():
        if native.get(field) == (tuple(value) if field == "position" else value):
            del native[field]
    if not restored and ("states" not in entry or not native):
        return native
    if "position" in native and "position" in restored and dist(native["position"], restored["position"]) > 1:
        del restored["position"]  # another tool moved the node by more than rounding could
    merged = native | restored
    if entry.get("values_of") != list(labels):
        merged["bins"], merged["value_type"] = native.get("bins"), None
    merged["faults"] = [labels[state] for state in merged.get("faults", ()) if state in labels]
    titles = merged.get("state_titles", {})
    merged["state_titles"] = {labels[state]: titles[state] for state in titles if state in labels}
    return validate_annotations(name, tuple(labels.values()), merged)


def _restore_gate(node: Node, gate: NoisyMax, entry: dict[str, Any], labels: dict[str, str]) -> Node:
    """Restore the state order and gate type of `node`, which XDSL stores as a reordered noisy-MAX."""
    states = [labels[state] for state in entry["order"]]
    if not ((entry.get("noisy_or") or entry.get("noisy_and")) and len(states) == 2 and gate.leak):
        return node.replace(states=states, table=gate._reorder_states(node.states, states))
    strengths = {
        parent: {state: row[0] for state, row in rows.items()} for parent, rows in gate.strengths.items()
    }
    gate_type, present = (NoisyOr, node.states[0]) if entry.get("noisy_or") else (NoisyAnd, node.states[1])
    return node.replace(states=states, table=gate_type(strengths, gate.leak[0], present=present))
