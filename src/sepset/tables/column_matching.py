"""Matching of column names to variables, and detection of misnamed columns."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import combinations

from sepset._utils.warning_reports import warn_caller
from sepset.errors import DataError, format_names

_PREDICTION_COLUMN_PATTERN = r"(new )*(predicted .+|P\(.+=.*\))"  # added by `write_predictions`
_WORD_BOUNDARY_PATTERN = (
    r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=[A-Z]{2})(?=[a-z])"
    r"|(?<=\d)(?=\D)|(?<=\D)(?=\d)"
)
_MAX_WORD_COUNT = 12
_MAX_NAME_LENGTH = 200
_MIN_ABBREVIATION_LENGTH = 3
_MIN_TYPO_LENGTH = 4


def check_unique_names(names: Iterable[Hashable]) -> None:
    """Raise `DataError` if two column names are equal as strings."""
    if duplicates := [name for name, count in Counter(map(str, names)).items() if count > 1]:
        raise DataError(
            f"More than one column is named {format_names(duplicates)}. Drop or rename the copies."
        )


def match_columns(names: Collection[Hashable], variables: Collection[str]) -> dict[str, Hashable]:
    """Map variables to column names: by exact match, or else ignoring letter case and surrounding spaces."""
    unmatched = {str(name): name for name in names}
    if len(unmatched) < len(names):
        check_unique_names(names)
    matches = {variable: unmatched.pop(variable) for variable in variables if variable in unmatched}
    if not unmatched:
        return matches

    column_groups = _group_by_folded_name(unmatched)
    for key, absent in _group_by_folded_name(name for name in variables if name not in matches).items():
        columns = column_groups.get(key, [])
        if len(columns) == len(absent) == 1:
            matches[absent[0]] = unmatched[columns[0]]
        elif columns:
            raise DataError(
                f"Cannot tell how the columns {format_names(columns)} match the variables "
                f"{format_names(absent)}: they differ only by letter case or spaces. "
                "Give each column its variable's exact name."
            )
    return {variable: matches[variable] for variable in variables if variable in matches}


def _group_by_folded_name(names: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[name.strip().casefold()].append(name)
    return groups


def check_absent_variables(
    column_names: Collection[Hashable],
    variables: Collection[str],
    *,
    optional_variables: Collection[str] = (),
    reserved_columns: Collection[Hashable] = (),
) -> list[str]:
    """Return the variables that have no column.

    Args:
        column_names: The table's columns.
        variables: The network's variables.
        optional_variables: Variables that need no column, such as the target of a prediction.
        reserved_columns: Columns with another purpose, such as weights or time stamps.

    Raises:
        DataError: If the name of an unused column nearly matches a variable that has no column.
    """
    matched = match_columns(column_names, variables)
    absent = [name for name in variables if name not in matched and name not in optional_variables]
    if absent and len(matched) < len(column_names):
        used = {*matched.values(), *reserved_columns}
        unused = tuple([str(name) for name in column_names if name not in used])
        if near_match := _find_near_match(tuple(absent), unused):
            variable, column = near_match
            raise DataError(
                f"The table has no column for the variable {variable!r}, but has an unused column "
                f"{column!r}. Rename that column to {variable!r}. If {variable!r} is meant to be "
                f"unobserved, drop the column {column!r} or add an empty column {variable!r}."
            )
    return absent


def warn_absent_variables(absent: Sequence[str]) -> None:
    """Issue one warning that names the `absent` variables."""
    if absent:
        warn_caller(f"The table has no column for {format_names(absent)}, which counted as unobserved.")


@lru_cache(maxsize=16)
def _find_near_match(variables: tuple[str, ...], columns: tuple[str, ...]) -> tuple[str, str] | None:
    """Return a variable and a column whose names differ by extra words or by a one-letter typo.

    Names are compared through hash keys, so the time is linear in their number.
    """
    by_name: dict[str, str] = {}
    by_phrase: dict[str, str] = {}
    by_typo_key: dict[tuple[str, str], str] = {}
    for column in reversed(columns):
        if not re.fullmatch(_PREDICTION_COLUMN_PATTERN, column):
            words = _split_words(column)
            if len(name := "".join(words)) >= _MIN_ABBREVIATION_LENGTH:
                by_name[name] = column
            by_phrase.update(dict.fromkeys(_list_phrases(words), column))
            by_typo_key.update(dict.fromkeys(_list_typo_keys(words), column))
    for variable in variables:
        words = _split_words(variable)
        name = "".join(words)
        for candidate in (
            by_phrase.get(name),
            *map(by_typo_key.get, _list_typo_keys(words)),
            *map(by_name.get, _list_phrases(words)),
        ):
            if candidate is not None:
                return variable, candidate
    return None


def _split_words(name: str) -> list[str]:
    """Split at punctuation, digits and changes of letter case. The words are lower case, without accents."""
    decomposed = unicodedata.normalize("NFKD", name[:_MAX_NAME_LENGTH])
    unaccented = "".join([character for character in decomposed if not unicodedata.combining(character)])
    return [word.casefold() for word in re.split(_WORD_BOUNDARY_PATTERN, unaccented) if word]


def _list_phrases(words: list[str]) -> Iterable[str]:
    """Return each run of adjacent words, joined, except for runs that are only digits."""
    spans = combinations(range(min(len(words), _MAX_WORD_COUNT) + 1), 2)
    phrases = ["".join(words), *("".join(words[start:stop]) for start, stop in spans)]
    return [phrase for phrase in phrases if phrase and not phrase.isdecimal()]


def _list_typo_keys(words: list[str]) -> Iterable[tuple[str, str]]:
    """Return the name's letters and their one-letter deletions, each with the parts that must be equal.

    Those are the initial, the numbers and the one-letter words, so that `height`, `dose1` and `gene_a` are
    not typos of `weight`, `dose2` and `gene_b`.
    """
    letters = "".join([word for word in words if not word.isdecimal()])
    if len(letters) < _MIN_TYPO_LENGTH - 1:
        return []
    signature = " ".join([letters[0], *(word for word in words if word.isdecimal() or len(word) == 1)])
    indices = range(1, len(letters) if len(letters) >= _MIN_TYPO_LENGTH else 0)
    return [(letters, signature), *((letters[:index] + letters[index + 1 :], signature) for index in indices)]
