"""Arcs written as text, such as `X->Y, X<-Z->Y, Y<->W`.

Chains are separated by commas, semicolons or line breaks. A name is a known column, text in double quotes,
or unquoted words, and may end in a lag such as `[t-2]`. Any other punctuation is rejected, since it may be
a mistyped arrow.
"""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable
from itertools import pairwise
from typing import NamedTuple

import sepset as ss
from sepset.cli.console import STANDARD_STREAM, UsageError
from sepset.cli.options import ModelInput
from sepset.graph.names import Arc, list_endpoints

_ARROWS = ("<->", "->", "<-")
_DELIMITER = re.compile(r"<->|->|<-|[,;\n]|\Z")
_QUOTED_NAME = re.compile(r'"((?:[^"]|"")+)"[^\S\n]*')
_UNQUOTED_NAME = re.compile(r"\w+(?:(?:[-.']| +)\w+)*'*")
_LAG_SUFFIX = re.compile(r"\[t-[0-9]+\]\Z")
_PAG_EDGE = re.compile(r"\s(o->|-->|o-o\s)|<-o(?=\s+\w)")
_MAX_LAG_SUFFIX_LENGTH = len("[t-1000]")
_SPACES = re.compile(r"[^\S\n]*")


class _ArcToken(NamedTuple):
    """A name, and the arrow or separator after it. `is_literal` is true for a quoted or column name."""

    name: str
    is_literal: bool
    delimiter: str


def parse_arcs(texts: Iterable[str], columns: Collection[str]) -> list[Arc]:
    """Return the (parent, child) pairs of `texts`, and reject `<->`."""
    arcs: list[Arc] = []
    for text in texts:
        directed, bidirected = _parse_chains(text, columns)
        for first, second in bidirected:
            raise UsageError(
                f"'{first}<->{second}' means a hidden common cause, which only identify and effect accept. "
                f"Name the cause, as in '{first}<-U->{second}', or write each direction as its own arc."
            )
        arcs += directed
    return arcs


def load_any_structure(
    text: str, columns: Collection[str], model_input: ModelInput
) -> ss.Dag | ss.Network | ss.DynamicNetwork:
    """Do as `load_structure`, but accept the file of a dynamic network too."""
    is_file = not _is_arc_list(text) and (text == STANDARD_STREAM or os.path.exists(text))
    return model_input.load_model(text) if is_file else load_structure(text, columns, model_input)


def is_dynamic_structure(graph: object, columns: Collection[str]) -> bool:
    """Return whether `graph` is a dynamic network, or has a lagged variable that is not a column."""
    if isinstance(graph, ss.Dag):
        return any(_LAG_SUFFIX.search(name) and name not in columns for name in graph)
    return hasattr(graph, "unroll")


def load_structure(text: str, columns: Collection[str], model_input: ModelInput) -> ss.Dag | ss.Network:
    """Return the graph of the arcs in `text`, or else the model that it names."""
    if _is_arc_list(text):
        return ss.Dag(parse_arcs([text], columns))
    if text.endswith("-") and text != STANDARD_STREAM and not os.path.exists(text):
        raise UsageError(f"The shell took the > after {text!r} as a redirection. Put the arcs in quotes.")
    return model_input.load_network(text)


def load_causal_graph(text: str, columns: Collection[str], model_input: ModelInput) -> ss.Dag | ss.Network:
    """Do as `load_structure`, and add a hidden variable `U(X,Y)` for each `X<->Y`."""
    if not _is_arc_list(text):
        return load_structure(text, columns, model_input)
    arcs, bidirected = _parse_chains(text, columns)
    return ss.Dag(arcs, list_endpoints([*arcs, *bidirected])).with_hidden_causes(bidirected)


def _is_arc_list(text: str) -> bool:
    return any(arrow in text for arrow in _ARROWS) and not os.path.exists(text)


def _parse_chains(text: str, columns: Collection[str]) -> tuple[list[Arc], list[Arc]]:
    """Return the directed arcs, and the pairs that `<->` joins."""
    tokens = [_ArcToken("", False, ","), *_tokenize(text, columns)]
    names = {token.name for token in tokens}
    directed, bidirected = [], []
    for previous, token in pairwise(tokens):
        edge = _PAG_EDGE.search(previous.delimiter + token.name + token.delimiter)
        if edge and not token.is_literal:
            raise UsageError(
                f"{edge[0].strip()} is an edge of a partial ancestral graph, which stands for many graphs. "
                "Choose one: write 'A->B' for a cause, 'A<->B' for a hidden common cause, or both."
            )
        arrow_count = (previous.delimiter in _ARROWS) + (token.delimiter in _ARROWS)
        if bool(token.name) != bool(arrow_count) or not text.strip():
            raise UsageError(
                f"{token.name or text!r} is not an arc. Write one in quotes, as in 'Smoking->Cancer'."
            )
        if token.name and not token.is_literal:
            # A final sign, as in `Rh-`, is part of a name where it cannot be part of an arrow.
            has_sign = token.name.endswith(("+", "-")) and token.delimiter not in _ARROWS
            stem = token.name[:-1] if has_sign and token.name[:-1] not in names else token.name
            _validate_unquoted_name(_LAG_SUFFIX.sub("", stem), names, is_inside_chain=arrow_count == 2)
        pair = previous.name, token.name
        if previous.delimiter == "<->":
            if previous.name == token.name:
                raise UsageError(f"<-> needs two different variables, but has {token.name!r} on both sides.")
            bidirected.append(pair)
        elif previous.delimiter in _ARROWS:
            directed.append(pair if previous.delimiter == "->" else pair[::-1])
    return directed, bidirected


def _tokenize(text: str, columns: Collection[str]) -> list[_ArcToken]:
    max_column_length = max(map(len, columns), default=0) + _MAX_LAG_SUFFIX_LENGTH
    tokens: list[_ArcToken] = []
    start = 0
    while not tokens or tokens[-1].delimiter:
        token, start = _read_token(text, start, columns, max_column_length)
        tokens.append(token)
    return tokens


def _read_token(text: str, start: int, columns: Collection[str], max_length: int) -> tuple[_ArcToken, int]:
    """Return the token at `start`, and the index after it. A column name may contain delimiters."""
    start = next(_SPACES.finditer(text, start)).end()
    candidates: list[tuple[_ArcToken, int]] = []
    for delimiter in _DELIMITER.finditer(text, start):
        name = text[start : delimiter.start()].rstrip()
        if candidates and len(name) > max_length:
            break
        is_column = name in columns or _LAG_SUFFIX.sub("", name) in columns
        candidates.append((_ArcToken(name, is_column, delimiter[0]), delimiter.end()))
    if column_candidates := [candidate for candidate in candidates if candidate[0].is_literal]:
        return column_candidates[-1]
    if (quoted := _QUOTED_NAME.match(text, start)) and (
        next_delimiter := _DELIMITER.match(text, quoted.end())
    ):
        return _ArcToken(quoted[1].replace('""', '"'), True, next_delimiter[0]), next_delimiter.end()
    return candidates[0]


def _validate_unquoted_name(name: str, names: Collection[str], *, is_inside_chain: bool) -> None:
    advice = f'If it is one name, put it in double quotes: "{name}".'
    without_marks = "".join(char for char in name if not unicodedata.category(char).startswith("M"))
    if not _UNQUOTED_NAME.fullmatch(without_marks):
        raise UsageError(
            f"{name!r} has punctuation that is not an arrow (->, <- or <->) or a comma. {advice}"
        )
    for separator in re.finditer(r" +|[-.]", name):
        known_count = (name[: separator.start()] in names) + (name[separator.end() :] in names)
        if known_count == 2 or (known_count and is_inside_chain and separator[0].isspace()):
            raise UsageError(f"{name!r} may be two variables with no comma or arrow between them. {advice}")
