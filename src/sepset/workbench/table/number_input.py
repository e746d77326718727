"""Parsing of real numbers as people type them, singly or in a list."""

import math
import re
import unicodedata

from sepset.errors import ModelError

_NUMBER = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?"
NUMBER_PATTERN = re.compile(rf"({_NUMBER})\s*(?:(%)|/\s*({_NUMBER}))?", re.ASCII)
THOUSANDS_PATTERN = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")


def parse_number(text: float | str) -> float:
    """Parse a number such as -0.3, 0,3, 30% or 3/10. Return NaN if `text` is not one."""
    if not isinstance(text, str):
        return text
    if not (match := NUMBER_PATTERN.fullmatch(_normalize_text(text))):
        return math.nan
    numerator, denominator = (float(part.replace(",", ".")) for part in (match[1], match[3] or "1"))
    if match[2]:
        return float(f"{numerator / 100:.15g}")  # remove the rounding error of the division
    return numerator / denominator if denominator else math.nan


def parse_finite_number(text: float | str) -> float:
    """Like `parse_number`, but raise `ModelError` if `text` is invalid, or is ambiguous as "1,000" is."""
    if isinstance(text, str) and THOUSANDS_PATTERN.fullmatch(_normalize_text(text)):
        raise ModelError(f"The comma in {text!r} may be a thousands separator. Remove it, or use a point.")
    if not math.isfinite(number := parse_number(text)):
        subject = "An empty cell" if text == "" else repr(text)
        raise ModelError(f"{subject} is not a number, such as -2.5, 1e6 or 1/3.")
    return number


def split_numbers(text: str) -> list[str]:
    """Split a list at semicolons, spaces or commas. In "0,5; 1,5" and "0,5 1,5" a comma is a decimal mark."""
    has_separators = re.search(r"[;\s]", text := text.strip())
    return [item for item in re.split(r"\s*;\s*|\s*,\s+|\s+" if has_separators else ",", text) if item]


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").strip()
