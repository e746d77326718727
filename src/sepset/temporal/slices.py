"""The slices of a dynamic network: which definition each variable has at each step.

A definition is one of the model's nodes: a regular, an initial or an overriding one. Its order is its longest
lag. At a step without an override, a variable has its definition of the highest order that does not reach
back before step 0, as in GeNIe. Steps with the same definitions share a slice.

For inference, a lag of k becomes a chain of k - 1 delay variables, each of which stores the previous state of
the one before. That gives an equivalent first-order network (Murphy, 2002).
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sepset._utils.memory import require_memory
from sepset.model.node import Node, make_uniform_node
from sepset.network import Network
from sepset.temporal.lags import LaggedVariable, Parents

_DELAY_BYTES_PER_ENTRY = 64  # the copies of a delay variable's table in one slice and its passes


class SliceSchedule(NamedTuple):
    """The definitions in force at each step.

    Attributes:
        slices: For each slice, the index of each variable's definition. Only step 0 has the first slice.
        phases: The runs of steps that have one slice, in order: each run's first step, and its slice.
    """

    slices: Sequence[tuple[int, ...]]
    phases: Sequence[tuple[int, int]]

    @classmethod
    def from_definitions(
        cls, starts: Sequence[Mapping[int, int]], overrides: Mapping[int, Mapping[int, int]]
    ) -> SliceSchedule:
        """Build the schedule from `starts[variable][first step]` and `overrides[step][variable]`."""
        changes: dict[int, dict[int, int]] = {step: {} for step in (1, *overrides)}
        changes |= {step + 1: {} for step in overrides}
        for variable, definitions in enumerate(starts):
            for step, definition in definitions.items():
                changes.setdefault(step, {})[variable] = definition
        current: dict[int, int] = {}
        slice_indices: dict[tuple[bool, tuple[int, ...]], int] = {}
        phases: list[tuple[int, int]] = []
        for step in sorted(changes):
            current |= changes[step]
            key = step > 0, tuple({**current, **overrides.get(step, {})}.values())
            slice_index = slice_indices.setdefault(key, len(slice_indices))
            if not phases or phases[-1][1] != slice_index:
                phases.append((step, slice_index))
        return cls([definitions for _, definitions in slice_indices], phases)

    @property
    def steady_step(self) -> int:
        """The first step, after step 0, from which the slice no longer changes."""
        return self.phases[-1][0]

    def get_slice_index(self, step: int) -> int:
        return self.phases[bisect_left(self.phases, (step + 1,)) - 1][1]


class FirstOrderForm(NamedTuple):
    """Slices whose parents are at most one step back. The delay variables follow the model's.

    Attributes:
        networks: The slices. In a transition slice, a placeholder for each of `lagged` comes last.
        names: The variables' names for messages, such as `Rain[t-1]` for the delay variable of Rain.
        lagged: The index of each variable that is a parent in the next step.
        delays: For the index of each delay variable, that of the variable whose previous state it stores.
    """

    networks: Sequence[Network]
    names: Sequence[str]
    lagged: Sequence[int]
    delays: Mapping[int, int]


def convert_to_first_order(networks: Sequence[Network], lagged_parents: Parents) -> FirstOrderForm:
    """Add delay variables to slices that have a placeholder for each of `lagged_parents`, in that order."""
    initial, names = networks[0], list(networks[0].variables)
    if all(parent.lag == 1 for parent in lagged_parents):
        return FirstOrderForm(networks, names, [initial._index[name] for name, _ in lagged_parents], {})
    max_lags = dict(sorted(lagged_parents, key=lambda parent: parent.lag))
    entry_count = sum((lag - 1) * len(initial[name].states) ** 2 for name, lag in max_lags.items())
    required_bytes = _DELAY_BYTES_PER_ENTRY * entry_count * len(networks)
    require_memory(required_bytes, None, "The lagged variables need", "Use shorter lags or fewer states.")
    lagged, delays, placeholders, initial_delays, transition_delays = [], {}, [], [], []
    for variable, max_lag in max_lags.items():
        states, source = initial[variable].states, initial._index[variable]
        identity = np.eye(len(states))
        for lag in range(1, max_lag + 1):
            name = LaggedVariable(variable, lag).name
            placeholders.append(make_uniform_node(name, states))
            lagged.append(source)
            if lag < max_lag:
                delays[len(names)], source = source, len(names)
                names.append(name)
                delay_name = f"{name}[stored][t-1]"  # no variable's name may end in [t-1]
                initial_delays.append(Node(delay_name, states, identity[0]))
                transition_delays.append(Node(delay_name, states, identity, [name]))
    slices = [Network([*initial.nodes, *initial_delays])]
    slices += [
        Network([*net.nodes[: len(initial)], *transition_delays, *placeholders]) for net in networks[1:]
    ]
    return FirstOrderForm(slices, names, lagged, delays)
