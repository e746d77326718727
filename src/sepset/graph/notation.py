"""Graphs as text: bnlearn's model strings, dagitty's notation, and Graphviz's DOT.

dagitty's notation derives from DOT, so one parser reads both. It adds the arrows `<-` and `<->`, and the
attribute `latent`. The attributes that reverse or remove an arrowhead are applied, and others are ignored.
"""

import re
from collections.abc import Iterator
from itertools import product
from typing import Literal, NamedTuple, get_args

from sepset._utils.validation import validate_choice
from sepset.errors import FormatError, ModelError, format_names
from sepset.graph.dag import Dag
from sepset.graph.names import Arc

type GraphNotation = Literal["bnlearn", "dagitty", "dot"]
type _Attributes = dict[str, str]

MAX_DEPTH = 64
MAX_ARCS = 5_000_000
_FAMILY_PATTERN = re.compile(r"\s*\[([^\[\]|:]+)(?:\|([^\[\]|]+))?\]\s*")
_QUOTED_MODEL_STRING_PATTERN = re.compile(r'\s*(?:\[1\] )?"(\[[^"]*\])"\s*')  # as R prints it
_TOKEN_PATTERN = re.compile(
    r"""\s+ | //[^\n]* | /\*.*?\*/ | \#[^\n]*
    | (?P<arrow> [<@]-[>@]? | -[>@-] )
    | (?P<name> [\w.]+ | (?<![\w.]) -[\d.]+ )
    | "(?P<string> (?:[^"\\]|\\.)*+ )"
    | (?P<symbol> . )""",
    re.VERBOSE | re.DOTALL,
)
_GRAPH_TYPES = ("dag", "digraph", "graph", "mag", "pag", "pdag")
_DEFAULT_STATEMENTS = ("graph", "node", "edge")
_HIDDEN_ATTRIBUTES = ("latent", "unobserved", "l", "u")
_FALSE_VALUES = ("false", "no", "0")
_ARROW_BY_HEADS = {(False, True): "->", (True, False): "<-", (True, True): "<->", (False, False): "--"}


def parse_graph(text: str) -> Dag:
    """Parse `text` in any of the notations."""
    if not isinstance(text, str) or not (text := text.removeprefix("\ufeff")).strip():
        raise FormatError(f"A graph is text such as '[A][B|A]' or 'dag {{ A -> B }}', but got {text!r}.")
    if quoted := _QUOTED_MODEL_STRING_PATTERN.fullmatch(text):
        return _parse_model_string(quoted[1])
    if text.lstrip().startswith("["):
        return _parse_model_string(text)
    return _DotParser(text).parse_graph()


def format_graph(dag: Dag, notation: GraphNotation) -> str:
    """Write `dag` in `notation`."""
    if validate_choice(notation, "notation", get_args(GraphNotation.__value__), ModelError) == "bnlearn":
        if invalid := [name for name in dag if name != name.strip() or not set(name).isdisjoint("[]|:")]:
            raise FormatError(
                f"A model string cannot hold the names {format_names(invalid)}. Use 'dagitty' or 'dot'."
            )
        families = ((name, ":".join(dag.parents(name))) for name in dag.topological_order)
        return "".join(f"[{name}|{parents}]" if parents else f"[{name}]" for name, parents in families)
    quoted = {name: '"' + re.sub(r'["\\]', r"\\\g<0>", name) + '"' for name in dag}
    hidden, keyword = set(dag.hidden), "dag" if notation == "dagitty" else "digraph"
    attribute = " [latent]" if notation == "dagitty" else " [latent=true, style=dashed]"
    lines = [quoted[name] + attribute * (name in hidden) for name in dag]
    lines += [f"{quoted[parent]} -> {quoted[child]}" for parent, child in dag.arcs]
    return "\n".join([f"{keyword} {{", *(f"  {line}" for line in lines), "}"])


def _build_error(text: str, offset: int, message: str) -> FormatError:
    line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    return FormatError(f"Line {line}, column {column} of the graph: {message}")


def _parse_model_string(text: str) -> Dag:
    parents: dict[str, list[str]] = {}
    offset = 0
    while offset < len(text):
        if not (match := _FAMILY_PATTERN.match(text, offset)):
            raise _build_error(text, offset, "expected [child] or [child|parent:parent].")
        if (name := match[1].strip()) in parents:
            raise _build_error(text, offset, f"{name!r} is defined a second time.")
        parents[name] = [parent.strip() for parent in match[2].split(":")] if match[2] else []
        offset = match.end()
    return Dag.from_parents(parents)


class _DotToken(NamedTuple):
    kind: str  # a group of `_TOKEN_PATTERN`, or "end"
    text: str
    offset: int

    @property
    def is_name(self) -> bool:
        return self.kind in ("name", "string")


def _iterate_tokens(text: str) -> Iterator[_DotToken]:
    for match in _TOKEN_PATTERN.finditer(text):
        if match.lastgroup == "string":
            yield _DotToken("string", re.sub(r'\\(["\\])|\\\n', r"\1", match["string"]), match.start())
        elif match.lastgroup:
            yield _DotToken(match.lastgroup, match[0], match.start())
    yield from [_DotToken("end", "", len(text))] * 4  # as many as the parser looks ahead


def _is_marked_hidden(attributes: _Attributes) -> bool:
    return any(attributes.get(key, "false").lower() not in _FALSE_VALUES for key in _HIDDEN_ATTRIBUTES)


def _resolve_arrow(attributes: _Attributes) -> str:
    """Return the arrow that DOT draws for a `->` with `attributes`, or "--" if it has no direction."""
    direction = attributes.get("dir", "forward")
    tail = attributes.get("arrowtail", "normal") if direction in ("back", "both") else "none"
    head = attributes.get("arrowhead", "normal") if direction not in ("back", "none") else "none"
    if "odot" in (tail, head):  # the circle of a PAG leaves the direction open
        return "--"
    return _ARROW_BY_HEADS[tail != "none", head != "none"]


class _DotParser:
    """A recursive-descent parser of DOT and dagitty."""

    def __init__(self, text: str) -> None:
        self._text, self._tokens, self._index = text, list(_iterate_tokens(text)), 0
        self._arcs: list[Arc] = []
        self._bidirected: list[Arc] = []
        self._hidden: dict[str, None] = {}
        self._edge_defaults: _Attributes = {}  # from `edge [...]`, until the enclosing braces end

    def parse_graph(self) -> Dag:
        """Parse `digraph name { statements }`, where all but the statements is optional."""
        self._accept("strict")
        self._skip_heading(_GRAPH_TYPES)
        variables = self._parse_statements(0)
        if self._peek().kind != "end":
            raise self._build_unexpected_error("a name")
        return Dag(self._arcs, variables, hidden=self._hidden).with_hidden_causes(self._bidirected)

    def _peek(self, distance: int = 0) -> _DotToken:
        return self._tokens[self._index + distance]

    def _is_next(self, *texts: str, distance: int = 0) -> bool:
        token = self._peek(distance)
        return token.kind != "string" and token.text.lower() in texts

    def _accept(self, *texts: str) -> bool:
        is_present = self._is_next(*texts)
        self._index += is_present
        return is_present

    def _build_unexpected_error(self, expected: str) -> FormatError:
        token = self._peek()
        actual = "the end" if token.kind == "end" else repr(token.text)
        advice = " Put a name with a hyphen in double quotes." if token.text == "-" else ""
        return _build_error(self._text, token.offset, f"expected {expected}, but got {actual}.{advice}")

    def _skip_heading(self, keywords: tuple[str, ...]) -> None:
        """Skip one of `keywords` and an optional name, if a brace follows them."""
        if self._is_next(*keywords):
            length = 1 + self._peek(1).is_name
            self._index += length * self._is_next("{", distance=length)

    def _parse_name(self) -> str:
        if not (token := self._peek()).is_name:
            raise self._build_unexpected_error("a name")
        self._index += 1
        return token.text

    def _parse_statements(self, depth: int) -> dict[str, None]:
        """Parse up to a closing brace or the end, and return the variables mentioned."""
        variables: dict[str, None] = {}
        outer_defaults = self._edge_defaults
        while not self._is_next("}", ""):
            if self._is_next(*_DEFAULT_STATEMENTS) and self._is_next("[", distance=1):
                keyword, attributes = self._parse_name(), self._parse_attributes()
                if keyword.lower() == "edge":
                    self._edge_defaults = self._edge_defaults | attributes
            elif self._is_next("=", distance=1):
                self._parse_attribute()
            elif not self._accept(";", ","):
                variables |= self._parse_chain(depth)
                if not depth:
                    self._require_separator()
        self._edge_defaults = outer_defaults
        return variables

    def _require_separator(self) -> None:
        """Reject a name directly after another outside braces, where the two may be the words of one name."""
        previous, token = self._peek(-1), self._peek()
        if token.is_name and previous.text != "]" and "\n" not in self._text[previous.offset : token.offset]:
            cause = f"{token.text!r} directly follows {previous.text!r}."
            advice = "Put a name with spaces in double quotes, or separate statements with ';'."
            raise _build_error(self._text, token.offset, f"{cause} {advice}")

    def _parse_chain(self, depth: int) -> dict[str, None]:
        """Parse operands that arrows join, and their attributes. Return the variables mentioned."""
        tails = self._parse_operand(depth)
        variables, links = dict(tails), []
        while (arrow := self._peek()).kind == "arrow":
            self._index += 1
            heads = self._parse_operand(depth)
            links.append((arrow, tails, heads))
            variables |= (tails := heads)
        attributes = self._parse_attributes()
        if not links and _is_marked_hidden(attributes):
            self._hidden |= variables
        for arrow, tails, heads in links:
            symbol = _resolve_arrow(self._edge_defaults | attributes) if arrow.text == "->" else arrow.text
            if symbol not in ("->", "<-", "<->"):
                raise _build_error(self._text, arrow.offset, "the edge has no direction. Use ->, <- or <->.")
            if len(self._arcs) + len(self._bidirected) + len(tails) * len(heads) > MAX_ARCS:
                raise _build_error(self._text, arrow.offset, f"there are more than {MAX_ARCS:,} arcs.")
            pairs = product(heads, tails) if symbol == "<-" else product(tails, heads)
            (self._bidirected if symbol == "<->" else self._arcs).extend(pairs)
        return variables

    def _parse_operand(self, depth: int) -> dict[str, None]:
        """Parse a name, with any port, or a group in braces."""
        self._skip_heading(("subgraph",))
        if not self._is_next("{"):
            name = self._parse_name()
            while self._accept(":"):
                self._parse_name()
            return {name: None}
        if depth == MAX_DEPTH:
            raise _build_error(self._text, self._peek().offset, f"braces nest more than {MAX_DEPTH} deep.")
        self._index += 1
        variables = self._parse_statements(depth + 1)
        if not self._accept("}"):
            raise self._build_unexpected_error("'}'")
        return variables

    def _parse_attributes(self) -> _Attributes:
        attributes = []
        while self._accept("["):
            while not self._accept("]"):
                attributes.append(self._parse_attribute())
                self._accept(",", ";")
        return dict(attributes)

    def _parse_attribute(self) -> tuple[str, str]:
        """Parse `key`, `key=value` or `key=<HTML>`."""
        key = self._parse_name()
        if not self._accept("="):
            return key, ""
        if not self._is_next("<"):
            return key, self._parse_name()
        depth = 0
        while (token := self._peek()).kind != "end":
            self._index += 1
            depth += 0 if token.kind == "string" else token.text.count("<") - token.text.count(">")
            if not depth:
                return key, ""
        raise self._build_unexpected_error("'>'")
