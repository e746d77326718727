"""Lagged variables, and the only code that parses or formats names such as `Rain[t-1]` and `Rain[3]`."""

import re
from collections.abc import Container, Iterable
from typing import NamedTuple

MAX_LAG = 1000
_LAGGED_NAME = re.compile(r"(.*)\[t-([1-9][0-9]{0,8})\]", re.DOTALL)
_UNROLLED_NAME = re.compile(r"(.*)\[(0|[1-9][0-9]{0,8})\]", re.DOTALL)


class LaggedVariable(NamedTuple):
    """A variable as it was `lag` steps earlier. Lag 0 is the current step."""

    variable: str
    lag: int

    @classmethod
    def parse(cls, name: str, variables: Container[str] = ()) -> LaggedVariable:
        """Parse a parent's name. One of `variables` has lag 0, even if it is named like `Rain[t-2]`."""
        match = None if name in variables else _LAGGED_NAME.fullmatch(name)
        return cls(match[1], int(match[2])) if match else cls(name, 0)

    @property
    def name(self) -> str:
        """The name that `parse` reads, such as `Rain[t-1]`."""
        return f"{self.variable}[t-{self.lag}]" if self.lag else self.variable


type Parents = tuple[LaggedVariable, ...]


def parse_parents(names: Iterable[str], variables: Container[str]) -> Parents:
    return tuple([LaggedVariable.parse(name, variables) for name in names])


def get_max_lag(parents: Iterable[LaggedVariable]) -> int:
    return max((parent.lag for parent in parents), default=0)


def format_unrolled_name(variable: str, step: int) -> str:
    """Return the name of `variable` at `step` in an unrolled network, such as `Rain[3]`."""
    return f"{variable}[{step}]"


def parse_unrolled_name(name: str) -> tuple[str, int] | None:
    """Return the variable and the step of a name such as `Rain[3]`, or None if it has no step."""
    match = _UNROLLED_NAME.fullmatch(name)
    return (match[1], int(match[2])) if match else None
