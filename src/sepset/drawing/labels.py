"""The text in pictures: state labels, escaping, measuring, truncating and wrapping. Widths are in pixels."""

import html
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import accumulate, takewhile
from math import floor, log10

from sepset._utils.text import UNSAFE_CHARACTERS, measure_width
from sepset.model.base_node import BaseNode

_GENIE_STATE_CODE = re.compile(r"F\d+")
_INVALID_XML_CHARACTERS = re.compile(f"{UNSAFE_CHARACTERS}|[\ufffe\uffff]")
# After a separator or a CJK character, or within camelCase.
_LINE_BREAKS = re.compile(r"(?<=[ _/\-\u2e80-\ud7af])(?=\S)|(?<=[a-z])(?=[A-Z])")
_TOKENS = re.compile(r"[^\W_]+|.", re.DOTALL)
_MAX_PERCENT_DECIMALS = 5
_MAX_MEASURED_CHARACTERS = 400  # more than any box holds

# Advance widths in ems. The viewer chooses the font, so these slightly overestimate Helvetica's.
_ADVANCES = {
    **dict.fromkeys("fijlrtI!|.,:;'()[]/\\- ", 0.32),
    **dict.fromkeys("ABCDEFGHKLNOPQRSTUVXYZ&w", 0.72),
    **dict.fromkeys("mMW@%…", 0.93),
}
_DEFAULT_ADVANCE, _WIDE_ADVANCE, _BOLD_FACTOR = 0.57, 1.0, 1.07


def get_state_labels(node: BaseNode) -> Sequence[str]:
    """Return the state titles, or the state names if the titles are GeNIe's generated codes or not unique."""
    titles = node.annotations.get("state_titles", {})
    labels = [titles.get(state, state) for state in node.states]
    are_generated = all(map(_GENIE_STATE_CODE.fullmatch, titles.values()))
    return node.states if are_generated or len(set(labels)) < len(labels) else labels


def escape_control_characters(text: str) -> str:
    """Replace each character that cannot be displayed by an escape sequence such as `\\n`."""
    return _INVALID_XML_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def escape_markup(text: str) -> str:
    """Escape `text` for the content of an XML or HTML element, or for a quoted attribute."""
    return html.escape(escape_control_characters(text))


def format_percentage(probability: float) -> str:
    """Format with one decimal or, near 0 and 1, with two significant digits of the distance from there."""
    if 0 < probability < 0.0095:
        return f"{100 * probability:.2g}%".replace("e-0", "e-")
    if not 1e-12 < 1 - probability < 0.0095:
        return f"{100 * probability:.1f}%"
    decimals = 1 - floor(log10(100 * (1 - probability)))
    if decimals > _MAX_PERCENT_DECIMALS:
        return f">99.{'9' * (_MAX_PERCENT_DECIMALS - 1)}%"
    return f"{100 * probability:.{decimals}f}".rstrip("0").rstrip(".") + "%"


def format_number(value: float, scale: float = 0, *, digits: int = 3) -> str:
    """Format to `digits` significant digits or, given a `scale`, to the second significant digit of that."""
    if scale and value:
        value = round(value, 1 - floor(log10(scale)))
        digits = 15
    if 10**digits <= abs(value) < 1e7:  # an integer is shorter than its scientific notation
        return f"{value:.0f}"
    text = f"{value + 0.0:.{digits}g}"
    if abs(value) >= 1e7:
        mantissa, _, exponent = f"{value:.{digits - 1}e}".partition("e")
        text = min(text, f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}", key=len)
    return text.replace("e-0", "e-")


def measure_text(text: str, font_size: float, bold: bool = False) -> float:
    """Estimate the width of `text`."""
    return sum(map(_get_advance, escape_control_characters(text))) * font_size * (_BOLD_FACTOR if bold else 1)


def truncate_text(text: str, max_width: float, font_size: float, bold: bool = False) -> str:
    """Fit `text` into `max_width` by eliding its middle, since names often differ only in their suffix."""
    text = escape_control_characters(text)
    if measure_text(text[:_MAX_MEASURED_CHARACTERS], font_size, bold) <= max_width:
        return text
    max_ems = max_width / font_size / (_BOLD_FACTOR if bold else 1) - _get_advance("…")
    prefix = text[: _count_fitting_characters(text, 0.65 * max_ems)]
    suffix_length = _count_fitting_characters(text[::-1], max_ems - measure_text(prefix, 1))
    return f"{prefix}…{text[len(text) - suffix_length :]}"


def wrap_text(text: str, max_width: float, font_size: float, bold: bool = False) -> list[str]:
    """Split `text` into at most two lines, between words if the second line then needs no truncation."""
    text = escape_control_characters(text)
    max_length = _count_fitting_characters(text, max_width / font_size / (_BOLD_FACTOR if bold else 1))
    if max_length == len(text):
        return [text]
    breaks = [
        match.start()
        for match in _LINE_BREAKS.finditer(text[: max_length + 1])
        if measure_text(text[match.start() : _MAX_MEASURED_CHARACTERS], font_size, bold) <= max_width
    ]
    # Prefer a space, and then the most balanced lines.
    split = min(breaks, key=lambda i: (text[i - 1] != " ", abs(2 * i - len(text))), default=max_length)
    return [text[:split].rstrip(), truncate_text(text[split:], max_width, font_size, bold)]


def _count_fitting_characters(text: str, max_ems: float) -> int:
    return bisect_right(list(accumulate(map(_get_advance, text[:_MAX_MEASURED_CHARACTERS]))), max_ems)


def _get_advance(character: str) -> float:
    if character.isascii() or character in _ADVANCES:
        return _ADVANCES.get(character, _DEFAULT_ADVANCE)
    narrow_advance = _ADVANCES["A"] if character.isupper() else _DEFAULT_ADVANCE + 0.03
    return (0, narrow_advance, _WIDE_ADVANCE)[measure_width(character)]  # by terminal columns


def disambiguate_labels(labels: Sequence[str], truncate: Callable[[str], Hashable]) -> list[str]:
    """Return `labels`, abbreviating the different ones that `truncate` would map to the same text."""
    labels = [escape_control_characters(label) for label in labels]
    groups = defaultdict(list)
    for label in dict.fromkeys(labels):
        groups[truncate(label)].append(label)
    used = set(groups)
    replacements: dict[str, str] = {}
    for group in groups.values():
        if len(group) == 1:
            continue
        for candidates in _iterate_abbreviations(group, first_number=len(replacements) + 1):
            truncated = set(map(truncate, candidates))
            if len(truncated) == len(group) and used.isdisjoint(truncated):
                break
        used |= truncated
        replacements |= dict(zip(group, candidates, strict=True))
    return [replacements.get(label, label) for label in labels]


def _iterate_abbreviations(labels: list[str], first_number: int) -> Iterator[list[str]]:
    """Yield `labels` without their common leading and trailing words, then characters, then numbered."""
    yield _elide_common_affixes([_TOKENS.findall(label) for label in labels])
    yield _elide_common_affixes([list(label) for label in labels])
    yield [f"({number}) {label}" for number, label in enumerate(labels, first_number)]


def _count_common_prefix(token_lists: list[list[str]]) -> int:
    return sum(takewhile(bool, (len(set(tokens)) == 1 for tokens in zip(*token_lists, strict=False))))


def _elide_common_affixes(token_lists: list[list[str]]) -> list[str]:
    # The shortest label keeps a token, so that none becomes a bare ellipsis.
    max_elided = max(min(map(len, token_lists)) - 1, 0)
    prefix_length = min(_count_common_prefix(token_lists), max_elided)
    reversed_lists = [tokens[::-1] for tokens in token_lists]
    suffix_length = min(_count_common_prefix(reversed_lists), max_elided - prefix_length)
    start, end = "…" * bool(prefix_length), "…" * bool(suffix_length)
    return [
        start + "".join(tokens[prefix_length : len(tokens) - suffix_length]) + end for tokens in token_lists
    ]
