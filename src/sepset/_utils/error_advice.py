"""`TooLarge` errors whose message is a cause followed by replaceable advice.

The engine advises the options of `Network.query`. A caller with other options replaces that advice, through
`use_error_advice` or `replace_advice`. The outermost caller's advice is the one that the user sees.
"""

import re
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, cast

from sepset.errors import TooLarge

RAISE_MEMORY_LIMIT_ADVICE = "If the machine has the memory, raise memory_limit= (--memory-limit)."
ADD_EVIDENCE_ADVICE = f"Observe more, which shrinks the tables. {RAISE_MEMORY_LIMIT_ADVICE}"
SIMPLIFY_GRAPH_ADVICE = "Use a graph with fewer arcs or states, or fill in more of the cells."


def replace_phrases(message: str, replacements: Mapping[str, str]) -> str:
    """Apply each regular expression of `replacements` in turn, to restate `message` for another interface."""
    for pattern, replacement in replacements.items():
        message = re.sub(pattern, replacement, message)
    return message


def build_too_large_error(cause: str, advice: str, needed: float | None, allowed: float | None) -> TooLarge:
    """Build an error whose `advice` a caller can replace. `needed` and `allowed` are in bytes."""
    return attach_cause(TooLarge(f"{cause} {advice}", needed, allowed), cause)


def attach_cause(error: TooLarge, cause: str) -> TooLarge:
    """Record the part of `error`'s message that precedes the advice."""
    vars(error)["_cause"] = cause  # not a subclass, since users and the workbench see the name of the type
    return error


def replace_advice(error: TooLarge, advice: str) -> TooLarge:
    """Return `error` with `advice` after its cause, or unchanged if it has no recorded cause."""
    cause = getattr(error, "_cause", None)
    return error if cause is None else build_too_large_error(cause, advice, error.needed, error.limit)


def use_error_advice[Function: Callable[..., Any]](advice: str) -> Callable[[Function], Function]:
    """Return a decorator that applies `replace_advice` to each `TooLarge` that a function raises."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def call_with_advice(*arguments: Any, **keywords: Any) -> Any:
            try:
                return function(*arguments, **keywords)
            except TooLarge as error:
                raise replace_advice(error, advice) from None

        return cast("Function", call_with_advice)

    return decorate


def restrict_error_advice[Function: Callable[..., Any]](function: Function) -> Function:
    """Decorate a function that takes evidence and `memory_limit`, but neither `method` nor `seconds`."""
    return use_error_advice(ADD_EVIDENCE_ADVICE)(function)
