"""Convert between probability tables and decimal text, exactly to the last bit.

In the text, numbers are separated by white space, commas or parentheses, and a semicolon ends a group.

Nearly every probability is written like 0, 0.25 or 2.5e-07. In long text these forms are parsed with array
arithmetic, eight digits at a time (SIMD within a register; Lemire, 2021), and `float` parses any other token.
With `np.fromstring` or `np.fromiter` instead, large XMLBIF and XDSL files take about 1.5 times as long to
load, which misses the target in benchmarks/results/loading.md.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset.errors import FormatError, TooLarge, format_names
from sepset.model import KOutOfN, Node
from sepset.model.cpds.table import MAX_PARENTS, MAX_TABLE_ENTRIES, Table, format_large_integer
from sepset.network.definition import NetworkDefinition

_Bytes = NDArray[np.uint8]
_Indices = NDArray[np.intp]
_Integers = NDArray[np.int64]
_Mask = NDArray[np.bool_]

_MIN_VECTORIZED_LENGTH = 5_000  # characters; shorter text is faster with `np.fromiter`
_CHUNK_LENGTH = 200_000  # characters, so that the temporary arrays fit in the CPU cache
_GROUP_END = 1
# Separators become spaces. Control characters, and the underscore that `float` would accept, become invalid.
_REPLACEMENTS = (
    dict.fromkeys([*range(32), ord("_")], ord("?"))
    | dict.fromkeys(b"\t\n\r\f\v,()", ord(" "))
    | {ord(";"): _GROUP_END}
)
_TRANSLATION_TABLE = bytes(_REPLACEMENTS.get(byte, byte) for byte in range(256))
_MAX_DECIMALS = 24
_PADDING = " " * _MAX_DECIMALS  # allows fixed-width reads that end in the first token
_POWERS_OF_TEN = 10 ** np.arange(19, dtype=np.int64)

_FORMAT_BLOCK_ENTRIES = 1 << 16
_MIN_BULK_FORMAT_ENTRIES = 2**15  # which repays the import of msgspec


class InvalidNumberError(Exception):
    """The `token` at character `offset` is not a number. `group` counts the semicolons before it."""

    def __init__(self, token: str, offset: int, group: int) -> None:
        self.token = token
        self.offset = offset
        self.group = group


def parse_numbers(*texts: str) -> tuple[Table, list[int]]:
    """Parse the concatenation of `texts`, with the same results as `float`.

    Returns:
        All the numbers, and the count in each semicolon-terminated group.

    Raises:
        InvalidNumberError: For the first invalid token.
    """
    try:
        if sum(map(len, texts)) >= _MIN_VECTORIZED_LENGTH:
            return _parse_vectorized(texts)
        tokens, counts = [], []
        for group in _normalize_separators("".join(texts)).split(b"\x01"):
            group_tokens = group.split()
            tokens += group_tokens
            counts.append(len(group_tokens))
        return np.fromiter(tokens, float, len(tokens)), counts[:-1]
    except ValueError:
        raise _find_invalid_number("".join(texts)) from None


def _normalize_separators(text: str) -> bytes:
    return text.encode("ascii", "replace").translate(_TRANSLATION_TABLE)


def _find_invalid_number(text: str) -> InvalidNumberError:
    data = _normalize_separators(text)
    for token in re.finditer(rb"[^ \x01]+", data):
        try:
            float(token[0])
        except ValueError:
            break
    return InvalidNumberError(
        text[token.start() : token.end()][:40], token.start(), data.count(_GROUP_END, 0, token.start())
    )


def _parse_vectorized(texts: Sequence[str]) -> tuple[Table, list[int]]:
    values, group_ends = [], [np.zeros(1, dtype=np.intp)]
    count = 0
    for chunk in map(_normalize_separators, _iterate_chunks(texts)):
        chars = np.frombuffer(chunk, dtype=np.uint8)
        is_token = chars > 32
        edges = (is_token[1:] != is_token[:-1]).nonzero()[0]
        starts = edges[::2] + 1
        values.append(_convert_tokens(chunk, starts, edges[1::2] + 1))
        group_ends.append(starts.searchsorted((chars == _GROUP_END).nonzero()[0]) + count)
        count += len(starts)
    return np.concatenate(values), np.diff(np.concatenate(group_ends)).tolist()


def _iterate_chunks(texts: Sequence[str]) -> Iterator[str]:
    """Yield `texts` in padded chunks of about `_CHUNK_LENGTH`, split only at separators."""
    find_separator = re.compile(r"[ \t\n,;]").search
    pending, capacity = [_PADDING], _CHUNK_LENGTH
    for text in texts:
        start = 0
        while len(text) - start > capacity and (separator := find_separator(text, start + capacity)):
            yield "".join([*pending, text[start : separator.start()], " "])
            pending, capacity, start = [_PADDING], _CHUNK_LENGTH, separator.start()
        pending.append(text[start:])
        capacity -= len(text) - start
    yield "".join([*pending, " "])


def _convert_tokens(chunk: bytes, starts: _Indices, stops: _Indices) -> Table:
    """Return the value of each token `chunk[start:stop]`. Raise `ValueError` for an invalid one."""
    chars = np.frombuffer(chunk, dtype=np.uint8)
    leading_digits = chars.take(starts) - ord("0")
    values = leading_digits.astype(np.float64)
    needs_fallback = leading_digits > 9
    multi_character = (stops - starts > 1).nonzero()[0]
    values[multi_character], is_unsupported = _convert_fractions(
        chunk,
        leading_digits.take(multi_character),
        starts.take(multi_character) + 1,
        stops.take(multi_character),
    )
    needs_fallback[multi_character[is_unsupported]] = True
    fallback_indices = needs_fallback.nonzero()[0]
    spans = zip(starts[fallback_indices].tolist(), stops[fallback_indices].tolist(), strict=True)
    values[fallback_indices] = [float(chunk[start:stop]) for start, stop in spans]
    return values


def _convert_fractions(
    chunk: bytes, leading_digits: _Bytes, points: _Indices, ends: _Indices
) -> tuple[Table, _Mask]:
    """Convert the tokens of several characters. `points` indexes the second character of each.

    Returns:
        The values, and a mask of the tokens that must be parsed with `float` instead.
    """
    chars = np.frombuffer(chunk, dtype=np.uint8)
    with_exponent, exponents = _parse_exponents(chars, ends)
    ends[with_exponent] -= 4
    has_point = chars.take(points) == ord(".")
    powers = ends - points - has_point
    integers, is_unsupported = _parse_significands(chunk, leading_digits, ends, powers)
    is_unsupported |= ~has_point & (points != ends)
    powers[with_exponent] += exponents
    values = integers / _POWERS_OF_TEN.take(
        powers, mode="clip"
    )  # correctly rounded if both operands are exact
    inexact = (((integers > 2**53) | (powers >= len(_POWERS_OF_TEN))) & ~is_unsupported).nonzero()[0]
    if len(inexact):
        values[inexact], is_unsupported[inexact] = _divide_by_powers_of_ten(
            integers.take(inexact), powers.take(inexact)
        )
    return values, is_unsupported


def _parse_exponents(chars: _Bytes, ends: _Indices) -> tuple[_Indices, _Bytes]:
    """Return the indices of the tokens that end like `e-07`, and their absolute exponents."""
    signed = (chars.take(ends - 3) == ord("-")).nonzero()[0]
    letter, tens, ones = chars.take(ends.take(signed) - [[4], [2], [1]])
    tens -= ord("0")
    ones -= ord("0")
    is_exponent = (letter | 32 == ord("e")) & (tens < 10) & (ones < 10)
    return signed[is_exponent], (tens * 10 + ones)[is_exponent]


def _parse_significands(
    chunk: bytes, leading_digits: _Bytes, ends: _Indices, decimals: _Indices
) -> tuple[_Integers, _Mask]:
    """Return each token's digits as an integer, and a mask of those invalid or above 10**18."""
    integers, is_unsupported = _parse_digits(chunk, ends, decimals, 1)
    integers += leading_digits * _POWERS_OF_TEN.take(decimals, mode="clip")
    long_indices = (decimals > 8).nonzero()[0]
    if len(long_indices):
        decimals = decimals.take(long_indices)
        words, has_non_digit = _parse_digits(chunk, ends.take(long_indices) - 8, decimals - 8, 2)
        high, middle = words[::2], words[1::2]
        integers[long_indices] += high * 10**16 + middle * 10**8
        too_long = (
            (high >= 100)
            | (decimals > _MAX_DECIMALS)
            | ((decimals > 17) & (leading_digits.take(long_indices) > 0))
        )
        is_unsupported[long_indices[has_non_digit[::2] | has_non_digit[1::2] | too_long]] = True
    return integers, is_unsupported


def _parse_digits(chunk: bytes, ends: _Indices, counts: _Indices, width: int) -> tuple[_Integers, _Mask]:
    """Parse the `counts` digits before each of `ends` as `width` integers of eight digits.

    Returns:
        The integers, most significant first, and a mask of those that contain a non-digit.
    """
    size = 8 * width
    windows = np.ndarray((len(chunk) - size + 1,), dtype=f"V{size}", buffer=chunk, strides=(1,))
    words = windows[ends - size].view("<u8")
    words ^= 0x3030303030303030
    words &= _get_suffix_masks(size).take(counts, mode="clip").view("<u8")
    is_unsupported = ((words + 0x7676767676767676) | words) & 0x8080808080808080 != 0
    # Combine adjacent digits into groups of 2, 4 and 8. The first character is the least significant byte.
    for bits, scale, mask in (
        (8, 10, 0x00FF00FF00FF00FF),
        (16, 100, 0x0000FFFF0000FFFF),
        (32, 10_000, 0xFFFFFFFF),
    ):
        words *= (scale << bits) + 1
        words >>= bits
        words &= mask
    return words.view("<i8"), is_unsupported


@cache
def _get_suffix_masks(size: int) -> NDArray[np.void]:
    """Return the bit masks that select the last 0, 1, ..., `size` of `size` bytes."""
    return np.array([bytes(size - count) + b"\xff" * count for count in range(size + 1)], dtype=f"V{size}")


def _divide_by_powers_of_ten(integers: _Integers, powers: _Indices) -> tuple[Table, _Mask]:
    """Return `integers / 10**powers` correctly rounded, and a mask of the uncertain results.

    Both factors are split into high and low parts. The product of the high parts is exact, and the rounding
    errors of the other terms total less than 2**-74 of the result. If adding and subtracting a larger error
    bound give the same float, the true value rounds to it too.
    """
    scale_high, scale_low = (part.take(powers) for part in _get_reciprocal_powers())
    high = integers.astype(np.float32).astype(np.float64)
    low = integers - high.astype(np.int64)
    product = high * scale_high
    correction = high * scale_low + low * (scale_high + scale_low)
    error_bound = product * 2.0**-70
    values = product + (correction + error_bound)
    return values, values != product + (correction - error_bound)


@cache
def _get_reciprocal_powers() -> tuple[Table, Table]:
    """Return the leading 26 bits of 1, 0.1, 0.01, ..., and the remainder of each."""
    highs, lows = [], []
    for power in range(_MAX_DECIMALS + 100):
        divisor = 10**power
        unit = 2 ** (divisor.bit_length() + 25)
        high, remainder = divmod(unit, divisor)
        highs.append(high / unit)
        lows.append(remainder / (unit * divisor))
    return np.array(highs), np.array(lows)


def strip_comments(comment_pattern: str, text: str) -> str:
    """Remove the matches of `comment_pattern` from `text`, preserving line breaks."""
    return re.sub(comment_pattern, lambda comment: " " + "\n" * comment[0].count("\n"), text, flags=re.DOTALL)


class NumberStream:
    """Reads the numbers of a UAI or Ergo file in sequence. `subject` names an item in error messages.

    Attributes:
        position: The index of the next number.
        size: The total count of numbers.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self.position = 0
        try:
            self._values = parse_numbers(text.replace(";", "?"))[0]
        except InvalidNumberError as error:
            token = text[error.offset :][: len(error.token)]
            line = text.count("\n", 0, error.offset) + 1
            raise FormatError(f"line {line}: expected a number, but found {token!r}.") from None
        self.size = len(self._values)

    def find_line(self, position: int, near: str = "") -> int:
        tokens = re.finditer(r"[^\s,()]+", self._text)
        token = next(islice(tokens, position, None), None)
        return self._text.count("\n", 0, token.start() if token else len(self._text.rstrip())) + 1

    def make_error(self, position: int, cause: str) -> FormatError:
        return FormatError(f"line {self.find_line(position)}: {cause}")

    def read_numbers(self, count: int, subject: str) -> Table:
        start = self.position
        self.position += count
        if self.position > self.size:
            raise self.make_error(
                self.size, f"the file ends within {subject}. It is truncated, or a count is wrong."
            )
        return self._values[start : self.position]

    def read_integers(self, count: int, subject: str, minimum: int, maximum: int) -> list[int]:
        integers: list[int] = []
        for value in self.read_numbers(count, subject).tolist():
            if not (minimum <= value <= maximum and value.is_integer()):
                cause = f"{subject} holds {value:g}, but must hold an integer from {minimum} to {maximum}."
                raise self.make_error(self.position - count + len(integers), cause)
            integers.append(int(value))
        return integers

    def read_counted_numbers(self, subject: str) -> Table:
        """Read a count, and return that many numbers."""
        count = self.read_count(subject)
        self.position += count
        return self._values[self.position - count : self.position]

    def read_indices(self, subject: str, variable_count: int) -> list[int]:
        """Read a count, and return that many variable indices."""
        return self.read_integers(self.read_count(subject), subject, 0, variable_count - 1)

    def read_count(self, subject: str) -> int:
        """Read a count. It cannot exceed the remaining numbers, which bounds the memory allocated for it."""
        if (remaining_count := self.size - self.position) > 0:
            value = self._values.item(self.position)
            if 0.0 <= value < remaining_count and value.is_integer():
                self.position += 1
                return int(value)
        value = self.read_numbers(1, subject).item()
        cause = f"{subject} cannot have {value:g} entries. The count is wrong, or the file is truncated."
        raise self.make_error(self.position - 1, cause)

    def read_cardinalities(self) -> list[int]:
        """Read the variable count and the cardinality of each, with which both formats start."""
        cardinalities = self.read_integers(
            self.read_count("the list of variables"), "the list of state counts", 1, self.size
        )
        if sum(cardinalities) > self.size:
            raise self.make_error(1, "the file is too short for tables over this many states.")
        return cardinalities

    def require_end(self) -> None:
        if self.position < self.size:
            raise self.make_error(
                self.position, "unexpected numbers after the last counted item. Check the counts."
            )


def format_rows(node: Node, separator: str, format_number: Callable[[float], str] = repr) -> Iterator[str]:
    """Yield each row of the table of `node` as text, with the last parent changing fastest."""
    table = node.table.reshape(-1, len(node.states))
    step = _FORMAT_BLOCK_ENTRIES // len(node.states) + 1
    for start in range(0, len(table), step):
        rows = (table[start : start + step] + 0.0).tolist()  # adding zero turns -0.0 into 0.0
        if format_number is repr and table.size >= _MIN_BULK_FORMAT_ENTRIES:
            import msgspec  # it finds the same digits as `repr`, several times faster

            text = msgspec.json.encode(rows).decode()
            yield from (row.replace(",", separator) for row in text[2:-2].split("],["))
        else:
            yield from (separator.join(map(format_number, row)) for row in rows)


def check_gate_expansion(
    network: NetworkDefinition[Any], gate_nodes: Sequence[Node], cause: str, formats: str
) -> None:
    """Raise `TooLarge` if the tables of `gate_nodes` would together exceed the limit for one.

    The message gives the `cause` of the expansion, and suggests `formats` instead.
    """
    sizes = [prod(len(network[name].states) for name in (*node.parents, node.name)) for node in gate_nodes]
    if sum(sizes) > MAX_TABLE_ENTRIES or any(len(node.parents) > MAX_PARENTS for node in gate_nodes):
        largest = gate_nodes[sizes.index(max(sizes))]
        raise TooLarge(
            f"{cause}, and the full tables would hold {format_large_integer(sum(sizes))} entries, the most "
            f"for {largest.name!r} with its {len(largest.parents):,} parents. The limits are "
            f"{MAX_TABLE_ENTRIES:,} entries and {MAX_PARENTS} parents. Save the network as {formats}.",
            8.0 * min(sum(sizes), 10**300),
            8.0 * MAX_TABLE_ENTRIES,
        )


def report_expanded_gates(network: NetworkDefinition[Any], format: str, notes: list[str]) -> None:
    """Check that every gate can be written as a table, and add a note that names the gates."""
    if gate_nodes := [node for node in network.nodes if isinstance(node, Node) and node.gate]:
        fits_xdsl = not any(isinstance(node.gate, KOutOfN) for node in gate_nodes)
        check_gate_expansion(
            network, gate_nodes, f"{format} has no gates", "JSON or XDSL" if fits_xdsl else "JSON"
        )
        names = [node.name for node in gate_nodes]
        notes.append(
            f"{format} has no gates, so the parameters of {format_names(names)} were left out, and their "
            f"full tables written instead. {'JSON and XDSL keep' if fits_xdsl else 'JSON keeps'} gates."
        )
