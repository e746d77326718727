"""The distribution of the total utility under a strategy, by one upward pass over the join tree.

Each table is a sparse list of *outcomes*: a configuration, a partial sum of utilities, and its probability.
A product joins two lists on their shared variables, and then merges the outcomes that have become equal.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.memory import require_memory
from sepset.errors import TooLarge
from sepset.inference.decision.problem import Scope
from sepset.inference.decision.solver import Solution
from sepset.model.cpds.table import compute_row_index

MAX_OUTCOMES = 2**23
_MERGE_TOLERANCE = 1e-12  # relative; sums that differ by less are the same sum in another order


class _Outcomes(NamedTuple):
    states: dict[int, Array]  # by variable
    utilities: Array
    log_probabilities: Array

    def encode_states(self, variables: Sequence[int], cardinalities: Sequence[int]) -> Array:
        """Return one integer for each outcome's configuration of `variables`."""
        keys = compute_row_index(
            map(self.states.__getitem__, variables), map(cardinalities.__getitem__, variables)
        )
        return np.broadcast_to(keys, len(self.utilities))


def compute_risk_profile(solution: Solution) -> tuple[Array, Array]:
    """Return the possible total utilities in ascending order, and their probabilities."""
    plan, tree = solution.plan, solution.plan.tree
    inputs = solution.inputs.copy()
    for decision, policy in plan.policies.items():
        is_chosen = plan.get_choices(solution, decision)[:, None] == np.arange(policy.option_count)
        plan.get_leaf_table(inputs, policy.leaf)[:] = is_chosen.ravel()
    magnitudes = np.abs(inputs[plan.leaf_starts[plan.first_utility] :])
    min_magnitude = magnitudes.min(initial=magnitudes.max(), where=magnitudes > 0)

    tables: dict[int, _Outcomes] = {}
    for node, scope in enumerate(tree.scopes):
        if node in tree.children:
            left, right = map(tables.pop, tree.children[node])
            joined = _join_outcomes(left, right, tree.cardinalities)
            tables[node] = _merge_outcomes(joined, scope, tree.cardinalities, min_magnitude)
            continue
        table, is_utility = plan.get_leaf_table(inputs, node), node >= plan.first_utility
        entries = np.arange(len(table)) if is_utility else np.flatnonzero(table)
        indices = np.unravel_index(entries, [tree.cardinalities[member] for member in scope]) if scope else ()
        states, zeros = dict(zip(scope, indices, strict=True)), np.zeros(len(entries))
        tables[node] = _Outcomes(states, *((table, zeros) if is_utility else (zeros, np.log(table[entries]))))
    _, utilities, log_probabilities = tables[tree.root]
    with np.errstate(under="ignore"):
        weights = np.exp(log_probabilities - log_probabilities.max())
        return utilities, weights / weights.sum()


def _join_outcomes(left: _Outcomes, right: _Outcomes, cardinalities: Sequence[int]) -> _Outcomes:
    shared = [variable for variable in left.states if variable in right.states]
    left_keys, right_keys = (side.encode_states(shared, cardinalities) for side in (left, right))
    order = right_keys.argsort(kind="stable")
    starts = right_keys.searchsorted(left_keys, "left", order)
    counts = right_keys.searchsorted(left_keys, "right", order) - starts
    if (outcome_count := int(counts.sum())) > MAX_OUTCOMES:
        raise TooLarge(
            f"The risk profile has {outcome_count:,} partial outcomes, and the limit is {MAX_OUTCOMES:,}. "
            "Round the utilities, or sample from Strategy.to_network()."
        )
    size_bytes = 8 * outcome_count * (len(left.states | right.states) + 10)
    require_memory(size_bytes, None, "The risk profile needs", "Round the utilities.")
    left_rows = np.arange(len(counts)).repeat(counts)
    right_rows = order[np.arange(outcome_count) + (starts + counts - counts.cumsum())[left_rows]]
    states = {variable: column[left_rows] for variable, column in left.states.items()}
    states |= {
        variable: column[right_rows] for variable, column in right.states.items() if variable not in shared
    }
    return _Outcomes(
        states,
        left.utilities[left_rows] + right.utilities[right_rows],
        left.log_probabilities[left_rows] + right.log_probabilities[right_rows],
    )


def _merge_outcomes(
    outcomes: _Outcomes, scope: Scope, cardinalities: Sequence[int], min_magnitude: float
) -> _Outcomes:
    """Sum out the variables outside `scope`. Near zero, the tolerance is relative to `min_magnitude`."""
    keys = outcomes.encode_states(scope, cardinalities)
    order = np.lexsort((outcomes.utilities, keys))
    keys, utilities = keys[order], outcomes.utilities[order]
    tolerances = _MERGE_TOLERANCE * np.maximum(np.abs(utilities[1:]), min_magnitude)
    is_new = (keys[1:] != keys[:-1]) | (utilities[1:] - utilities[:-1] > tolerances)
    starts = np.flatnonzero(np.concatenate([[True], is_new]))
    with np.errstate(under="ignore"):
        log_probabilities = np.logaddexp.reduceat(outcomes.log_probabilities[order], starts)
    states = {variable: outcomes.states[variable][order[starts]] for variable in scope}
    return _Outcomes(states, utilities[starts], log_probabilities)
