"""Short forecasts from a fully observed recent past, without a distribution over the interface.

If the static variables are known, and each lagged variable is observed as far back as its longest lag, then
the earlier steps are irrelevant. The next steps are unrolled below that window and queried as an ordinary
network, whose cost depends on its treewidth and not on the joint states of all the lags.
"""

from __future__ import annotations

import numpy as np

import sepset as ss
from sepset._utils.array_types import Array
from sepset.inference.query import EncodedSequences
from sepset.model.node import make_uniform_node
from sepset.network import Network
from sepset.temporal.lags import format_unrolled_name
from sepset.temporal.timeline import Timeline

_MAX_FORECAST_STEPS = 100
_MIN_RECURSION_ENTRIES = 2**22  # interface states times steps in one sequence; fewer take milliseconds


def is_window_faster(model: ss.DynamicNetwork, timeline: Timeline, step_count: int) -> bool:
    """Return whether to try `forecast_from_window` before the forward recursion."""
    state_count = model._count_lagged_states(model)
    length = timeline.step_count // max(len(timeline.lengths), 1) + step_count
    return step_count <= _MAX_FORECAST_STEPS and state_count * length >= _MIN_RECURSION_ENTRIES


def forecast_from_window(
    model: ss.DynamicNetwork,
    timeline: Timeline,
    sequences: EncodedSequences,
    targets: tuple[int, ...],
    step_count: int,
    memory_limit: float | None,
) -> Array | None:
    """Return the marginals of `targets` as steps by states, or None if a window has an unknown state."""
    columns = {model.variables[variable]: column for column, variable in enumerate(sequences.observed)}
    static, target_names = set(model.static), [model.variables[target] for target in targets]
    changing = [name for name in model if name not in static]
    networks: dict[int, Network] = {}
    rows = []
    for length, end in zip(timeline.lengths.tolist(), timeline.lengths.cumsum().tolist(), strict=True):
        first_step = min(length, model._schedule.steady_step)  # all later windows are alike
        cells = sequences.cells[end - length : end]
        window = {name: (name, cells[:, columns[name]].max(initial=-1)) for name in static & columns.keys()}
        for name, max_lag in model._max_lags.items():
            for lag in range(1, min(max_lag, length) + 1):
                cell = cells[-lag, columns[name]] if name in columns else -1
                window[format_unrolled_name(name, first_step - lag)] = name, cell
        if not static <= window.keys() or any(cell < 0 for _, cell in window.values()):
            return None
        steps = range(first_step, first_step + step_count)
        if first_step not in networks:
            nodes = [make_uniform_node(key, model[name].states) for key, (name, _) in window.items()]
            nodes += model._copy_steps(steps, changing)
            networks[first_step] = Network(nodes)
        evidence = {key: model[name].states[cell] for key, (name, cell) in window.items()}
        keys = [
            name if name in static else format_unrolled_name(name, step)
            for step in steps
            for name in target_names
        ]
        marginals = networks[first_step].marginals(
            evidence, variables=list(dict.fromkeys(keys)), memory_limit=memory_limit
        )
        rows += [marginals[key].to_numpy() for key in keys]
    return np.concatenate(rows).reshape(step_count * len(timeline.lengths), -1) if rows else None
