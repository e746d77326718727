"""Variable names and state labels: their validation, and the matching of a user's value to a state.

Labels are strings, and an exact match takes precedence. Otherwise `1`, `1.0` and `"1"` all match the state
labelled 1 (never the state at index 1), and `True` matches the state labelled true, in any letter case.
A date matches its midnight, and a pandas `Interval` matches the state with the same bounds.

Throughout `sepset.model`, the parameter `context` is the prefix of an error message, such as "Node 'Flu'".
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from math import inf, isfinite, isnan, nextafter
from numbers import Real
from typing import Literal

import numpy as np

from sepset.errors import EvidenceError, ModelError, format_names, suggest_choices
from sepset.model.bins import find_bin_index, parse_interval

type ValueType = Literal["integer", "float", "boolean"]

_NUMBER_PATTERN = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?"
_DATETIME_PATTERN = r"(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d:\d\d))?"
# `pd.read_csv` gives NaN for these labels.
_CSV_NAN_LABELS = ("None", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan")

# Checked for every arc of a network. Concrete types come first, because abstract ones are slow to test.
_LABEL_TYPES = (str, Real, np.bool_)
_NUMBER_TYPES = (float, Real)
_MAPPING_TYPES = (dict, Mapping)
_LIST_TYPES = (list, tuple)


class DefaultLabel(int):
    """An entry of a default pandas index (0, 1, ...), which denotes the state at that index."""

    __slots__ = ()


def is_interval(value: object) -> bool:
    """Return whether `value` is a `pandas.Interval`, without importing pandas."""
    return type(value).__name__ == "Interval" and hasattr(value, "closed")


def validate_variable_name(name: object) -> str:
    if not isinstance(name, str) or not name:
        raise ModelError(f"A variable's name must be a non-empty string, but got {name!r}.")
    return str(name)


def validate_label(value: object, context: str) -> str:
    """Return `value` as a state label."""
    if not (isinstance(value, _LABEL_TYPES) or is_interval(value)) or value == "":
        raise ModelError(f"{context}: {value!r} cannot label a state. Use a string, a number or a boolean.")
    return str(value)


def validate_states(states: object, context: str) -> tuple[str, ...]:
    """Return `states` as a non-empty tuple of distinct labels."""
    items = _to_ordered_iterable(states)
    if items is None:
        raise ModelError(f"{context}: give the states as a list, such as ['no', 'yes'], not {states!r}.")
    labels = tuple([validate_label(state, context) for state in items])
    if not labels:
        raise ModelError(f"{context} has no states. Give it at least one.")
    _reject_duplicates(labels, "state", context)
    return labels


def validate_parents(parents: object, context: str) -> tuple[str, ...]:
    """Return `parents`, which may be a single name, as a tuple of distinct names."""
    items = [parents] if isinstance(parents, str) else _to_ordered_iterable(parents)
    if items is None:
        raise ModelError(f"{context}: give the parents as a list of names, in the order of the table's axes.")
    names = tuple([validate_variable_name(parent) for parent in items])
    _reject_duplicates(names, "parent", context)
    return names


def validate_mapping(value: object, context: str, example: str) -> Mapping[object, object]:
    if not isinstance(value, _MAPPING_TYPES):
        raise ModelError(f"{context}: expected a dict such as {example}, but got {value!r}.")
    return value


def _to_ordered_iterable(value: object) -> Iterable[object] | None:
    """Return `value`, or None if iterating over it would fail, lose its order or ignore part of it."""
    if isinstance(value, _LIST_TYPES):
        return value
    return (
        value if isinstance(value, Iterable) and not isinstance(value, str | bytes | Set | Mapping) else None
    )


def _reject_duplicates(names: tuple[str, ...], noun: str, context: str) -> None:
    if len(set(names)) < len(names):
        duplicate = Counter(names).most_common(1)[0][0]
        raise ModelError(f"{context} lists the {noun} {duplicate!r} more than once. Names must be unique.")


def find_state_index(states: Sequence[str], value: object) -> int | None:
    """Return the index of the state that `value` matches, or None if there is no unique match."""
    if isinstance(value, str) and value in states:
        return states.index(value)
    if not (isinstance(value, _LABEL_TYPES) or is_interval(value)):
        return None
    label = str(value)
    if label in states:
        return states.index(label)
    canonical = _canonicalize_label(label)
    matches = [index for index, state in enumerate(states) if _canonicalize_label(state) == canonical]
    return matches[0] if canonical is not None and len(matches) == 1 else None


def get_state_index(value: object, variable: str, states: Sequence[str], context: str) -> int:
    """Return the index of the state that `value` matches in a model definition, or raise `ModelError`."""
    if type(value) is DefaultLabel:
        return _resolve_default_label(value, variable, states, context)
    index = find_state_index(states, value)
    if index is None and isinstance(value, float) and isnan(value):
        matches = [index for index, state in enumerate(states) if state in _CSV_NAN_LABELS]
        index = matches[0] if len(matches) == 1 else None
    if index is None:
        raise ModelError(f"{context}: {variable!r} has no state {value!r}. {suggest_choices(value, states)}")
    return index


def resolve_evidence_state(
    variable: str, states: Sequence[str], value: object, bins: Sequence[float] = ()
) -> int:
    """Return the index of the state that the observed `value` matches, or raise `EvidenceError`.

    Given the edges `bins`, a number or an interval matches the bin that contains it.
    """
    index = find_state_index(states, value)
    if index is None and bins and (bounds := _get_bounds(value)):
        index, last_index = (find_bin_index(states, bins, bound) for bound in bounds)
        if index is None or index != last_index:
            raise EvidenceError(
                f"No bin of {variable!r} contains {value}. The bins are {format_names(states)}."
            )
    if index is None:
        hint = " A number is also accepted." if bins else ""
        raise EvidenceError(f"{variable!r} has no state {value!r}. {suggest_choices(value, states)}{hint}")
    return index


def resolve_evidence_number(variable: str, value: object) -> float:
    """Return the observed `value` of a continuous variable as a float, or raise `EvidenceError`."""
    is_number = isinstance(value, _NUMBER_TYPES) and not isinstance(value, bool)
    if is_number or re.fullmatch(_NUMBER_PATTERN, str(value).strip(), re.ASCII):
        number = float(str(value) if isinstance(value, int) else value)  # type: ignore[arg-type]
        if isfinite(number):
            return number
    raise EvidenceError(f"{variable!r} is continuous, so it takes a finite number, but got {value!r}.")


def _resolve_default_label(number: int, variable: str, states: Sequence[str], context: str) -> int:
    if number >= len(states):
        raise ModelError(f"{context} has more entries than {variable!r} has states: {format_names(states)}.")
    if find_state_index(states, number) not in (None, number) and all(
        find_state_index(states, index) is not None for index in range(len(states))
    ):
        raise ModelError(
            f"{context}: a default index could mean positions or labels, since the states of {variable!r} "
            f"are {format_names(states)}. Pass .to_numpy() for positions, or .to_dict() for labels."
        )
    return int(number)


def _get_bounds(value: object) -> tuple[float, float] | None:
    """Return the minimum and maximum of a number or a pandas interval, or None for any other value."""
    label = str(value)
    if is_interval(value) and (interval := parse_interval(label)):
        low, high, includes_low, includes_high = interval
        return low if includes_low else nextafter(low, inf), high if includes_high else nextafter(high, -inf)
    return (float(label), float(label)) if re.fullmatch(_NUMBER_PATTERN, label, re.ASCII) else None


def _canonicalize_label(label: str) -> object:
    """Return a value that is equal for all spellings of a number, boolean, date or interval, else None."""
    if label.lower() in ("true", "false"):
        return label.lower()
    if re.fullmatch(_NUMBER_PATTERN, label, re.ASCII):
        from decimal import Decimal

        return Decimal(label)
    if match := re.fullmatch(_DATETIME_PATTERN, label, re.ASCII):
        return match.groups("00:00:00")
    return parse_interval(label) if label.endswith((")", "]")) else None


def parse_typed_states(states: Sequence[str], value_type: str | None) -> list[object] | None:
    """Parse the labels `states` as values of `value_type`. Return None unless all of them are valid."""
    if value_type == "boolean":
        lowered = [state.lower() for state in states]
        return [state == "true" for state in lowered] if set(lowered) <= {"true", "false"} else None
    if value_type == "integer" and all(re.fullmatch(r"[+-]?\d{1,19}", state, re.ASCII) for state in states):
        return list(map(int, states)) if all(abs(int(state)) < 2**63 for state in states) else None
    if value_type == "float" and all(re.fullmatch(_NUMBER_PATTERN, state, re.ASCII) for state in states):
        return list(map(float, states)) if len(set(map(float, states))) == len(states) else None
    return None


def infer_value_type(values: Collection[object]) -> ValueType | None:
    """Return the common type of `values`, if `parse_typed_states` can restore them from their labels."""
    if all(isinstance(value, bool | np.bool_) for value in values):
        return "boolean"
    if all(
        (type(value) is int or isinstance(value, np.integer)) and abs(int(value)) < 2**63 for value in values
    ):
        return "integer"
    if all(isinstance(value, float | np.floating) and isfinite(value) for value in values):
        return "float"
    return None
