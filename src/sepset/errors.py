"""The error and warning types, and helpers that format their messages."""

from collections.abc import Iterable, Sequence

_MAX_LISTED_NAMES = 12


class SepsetError(Exception):
    """Base class of every error that sepset raises for invalid input or an infeasible job."""


class ModelError(SepsetError, ValueError):
    """A network, node, graph or factor is malformed, or has no variable of the given name."""


class EvidenceError(SepsetError, ValueError):
    """A query names an unknown variable or state, or is malformed."""


class ImpossibleEvidence(EvidenceError):
    """The evidence has probability zero.

    Attributes:
        findings: A minimal set of observed variables whose findings cannot occur together.
        interventions: The variables set by `Network.do` that take part in the conflict.
    """

    def __init__(self, message: str, findings: Sequence[str] = (), interventions: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.findings = tuple(findings)
        self.interventions = tuple(interventions)


class TooLarge(SepsetError):
    """A job would exceed a limit on memory, time or size.

    Attributes:
        needed: What the job needs, in bytes if the limit is on memory, or None if that is unknown.
        limit: What the job may use, in the same unit, or None.
    """

    def __init__(self, message: str, needed: float | None = None, limit: float | None = None) -> None:
        super().__init__(message)
        self.needed = needed
        self.limit = limit


class FormatError(SepsetError, ValueError):
    """A model file is malformed, or holds a kind of model that is not supported."""


class DataError(SepsetError, ValueError):
    """A data table, or an option for reading or learning from one, is invalid."""


class NotIdentifiable(SepsetError):
    """The graph does not determine the causal effect."""


class SepsetWarning(UserWarning):
    """The job succeeded, with an assumption or limitation that the user should check."""


def format_names(names: Iterable[object]) -> str:
    """Quote `names` for a message, truncating a long list."""
    quoted = [repr(name) for name in names]
    omitted_count = len(quoted) - _MAX_LISTED_NAMES
    return ", ".join(quoted[:_MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def suggest_choices(unknown_name: object, choices: Iterable[str]) -> str:
    """Return the end of a message about `unknown_name`: the nearest match, then the valid `choices`."""
    from difflib import get_close_matches

    valid = list(choices)
    by_folded = {choice.casefold(): choice for choice in reversed(valid)}
    nearest = get_close_matches(str(unknown_name).strip().casefold(), by_folded, n=1, cutoff=0.5)
    hint = f"Did you mean {by_folded[nearest[0]]!r}? " if nearest else ""
    return f"{hint}Choose from {format_names(valid)}." if valid else "There are none to choose from."


def describe_unknown_variable(name: object, variables: Iterable[str]) -> str:
    """Return the message for a `name` that is not among `variables`."""
    return f"There is no variable {name!r}. {suggest_choices(name, variables)}"


def format_bytes(count: float) -> str:
    """Format a number of bytes in powers of 1,000, as in "1.5 GB"."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} PB"
