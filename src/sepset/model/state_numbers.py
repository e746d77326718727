"""The number that each state of a discrete variable stands for, so that its posterior has a mean."""

from typing import Any

import numpy as np

from sepset._utils.array_types import Array
from sepset.model.bins import include_outer_edges
from sepset.model.labels import parse_typed_states
from sepset.model.learning_report import Report


def compute_state_numbers(node: Any, report: Report | None) -> Array | None:
    """Return a number for each state of `node`, or None if the node has neither bins nor numeric states.

    A bin stands for the mean of its training numbers if `report` has that, and otherwise for its midpoint,
    which is infinite for an unbounded bin.
    """
    if not node.bins:
        numbers = parse_typed_states(node.states, "float")
        return None if numbers is None else np.array(numbers, np.float64)
    if report is not None and len(means := report.bin_means.get(node.name, ())) == len(node.states):
        return np.array(means)
    edges = np.array(include_outer_edges(node.states, node.bins))
    return np.asarray(edges[:-1] / 2 + edges[1:] / 2)
