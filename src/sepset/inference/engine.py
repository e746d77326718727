"""The exact inference engine of one network, and the diagnosis of impossible evidence.

The engine takes a program from its cache or plans one, and runs it on the evidence.
"""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable
from contextlib import AbstractContextManager

from sepset import progress
from sepset._utils.array_types import Array
from sepset._utils.deadline import Deadline
from sepset.errors import TooLarge
from sepset.inference.discrete.dense import EXTENDED_RANGE_MEMORY_FACTOR, require_feasible
from sepset.inference.discrete.program_cache import ProgramCache
from sepset.inference.flat_network import FlatNetwork
from sepset.inference.planning.cost_model import ExtendedRangeMemoryError, build_timeout_error
from sepset.inference.planning.mpe_selection import MpeSelector
from sepset.inference.planning.planner import Planner
from sepset.inference.planning.program_selection import (
    SingleUseProgram,
    plan_single_use,
    plan_within_time_limit,
)
from sepset.inference.query import (
    EXPLANATION,
    MOST_PROBABLE_EXPLANATION,
    POSSIBILITY,
    EncodedEvidence,
    Query,
    compute_roles,
    decode_evidence,
    encode_evidence,
)
from sepset.jit import get_loading_seconds

_MAP_TIME_LIMIT_NS = 2e8  # low: summing before maximizing can make an easy problem expensive
_MAX_POSSIBILITY_CHECK_NS = 2e9
_MAX_CONFLICT_SEARCH_WORK = 1e6  # the size of the conflict times the number of findings


def enforce_time_limit(seconds: float | None) -> AbstractContextManager[None]:
    """Raise `TooLarge` at the first report of unfinished work after `seconds`, excluding compilation."""
    deadline, initial_loading_seconds = Deadline(seconds), get_loading_seconds()

    def check_deadline(_: str, done: float, total: float) -> None:
        if done < total and deadline.remaining_seconds < initial_loading_seconds - get_loading_seconds():
            raise build_timeout_error(deadline.seconds)

    return progress._add_listener(check_deadline)


class Engine:
    """Answers exact queries on `flat_network`. It is safe to share between threads."""

    requires_gate_pruning = False  # see `gate_pruning.GatedEngine`

    def __init__(self, flat_network: FlatNetwork) -> None:
        self.flat_network = flat_network
        self.planner = Planner(flat_network)
        self.program_cache = ProgramCache(self.planner)
        self.mpe_selector = MpeSelector(self.planner)

    def answer_query(
        self,
        query: Query,
        evidence: EncodedEvidence,
        observed: Iterable[Hashable],
        memory_limit: float | None,
        seconds: float | None = None,
    ) -> Array | None:
        """Return the result of `query`, or None if `evidence` is impossible.

        `observed` identifies the variables that have findings, by any keys: it only selects a cached
        program. A time limit, `seconds`, bypasses the cache.
        """
        cache = self.program_cache
        entry = cache.entries.get(query) or cache.get_entry(query)
        program = entry.pinned_program
        if seconds is not None:
            return self._answer_within_time_limit(query, evidence, memory_limit, seconds)
        if program is None or memory_limit is not None:
            pattern = (frozenset(observed), evidence.soft_variables)
            program = entry.specialized_programs.get(pattern)
            if program is None or (memory_limit is not None and program.required_bytes > memory_limit):
                program = cache.select_program(entry, pattern, evidence, memory_limit, self.plan_query)
        try:
            return program.run(evidence, memory_limit)
        except ExtendedRangeMemoryError as error:
            reduced_limit = (error.limit or 0) / EXTENDED_RANGE_MEMORY_FACTOR
        return self.plan_query(query, evidence, reduced_limit).run(evidence, memory_limit)

    def _answer_within_time_limit(
        self, query: Query, evidence: EncodedEvidence, memory_limit: float | None, seconds: float
    ) -> Array | None:
        with enforce_time_limit(seconds):
            try:
                return self.plan_query(query, evidence, memory_limit, seconds).run(evidence, memory_limit)
            except ExtendedRangeMemoryError as error:
                reduced_limit = (error.limit or 0) / EXTENDED_RANGE_MEMORY_FACTOR
            return self.plan_query(query, evidence, reduced_limit, seconds).run(evidence, memory_limit)

    def plan_query(
        self,
        query: Query,
        evidence: EncodedEvidence,
        memory_limit: float | None,
        seconds: float | None = None,
        can_simplify: bool = True,
    ) -> SingleUseProgram:
        """Plan a single-use program for the pattern of `evidence`.

        Pass False for `can_simplify` to run it on many rows, since each would need its own simplification.

        Raises:
            TooLarge: If no program is within the limits. Also for a slow explanation, so that the caller
                can use branch and bound.
        """
        roles = compute_roles(self.flat_network, evidence)
        program: SingleUseProgram | None
        if query == MOST_PROBABLE_EXPLANATION:
            program = self.mpe_selector.plan_program(roles, memory_limit)
        elif query.kind == EXPLANATION:
            program = plan_within_time_limit(self.planner, query, roles, memory_limit, _MAP_TIME_LIMIT_NS)
        else:
            program = plan_single_use(
                self.planner, query, roles, memory_limit, seconds, evidence if can_simplify else None
            )
        return require_feasible(program, memory_limit)


def is_proved_impossible(engine: Engine, evidence: EncodedEvidence, memory_limit: float | None) -> bool:
    """Return whether P(`evidence`) is 0. Return False if the check is too expensive."""
    try:
        program = engine.plan_query(Query(POSSIBILITY), evidence, memory_limit)
        return program.cost_ns < _MAX_POSSIBILITY_CHECK_NS and program.run(evidence, memory_limit) is None
    except TooLarge:
        return False


def find_minimal_conflict(engine: Engine, evidence: EncodedEvidence, memory_limit: float | None) -> list[int]:
    """Return the variables of a minimal impossible subset of `evidence`, which must be impossible.

    The result is always impossible, but may not be minimal if it has thousands of findings, or if a subset
    is too expensive to check (fewer findings can need larger tables).
    """
    network = engine.flat_network
    states, weights = decode_evidence(network, evidence)

    def is_impossible(variables: list[int]) -> bool:
        subset = encode_evidence(
            network,
            {variable: states[variable] for variable in variables if variable in states},
            {variable: weights[variable] for variable in variables if variable in weights},
        )
        return is_proved_impossible(engine, subset, memory_limit)

    # In topological order a short prefix has few ancestors, so it is cheap to check.
    candidates = sorted([*states, *weights], key=network.ranks.__getitem__)
    return minimize_conflict(candidates, is_impossible, _MAX_CONFLICT_SEARCH_WORK / max(len(candidates), 1))


def minimize_conflict(
    candidates: list[int], is_impossible: Callable[[list[int]], bool], max_conflict_size: float
) -> list[int]:
    """Return a subset of the impossible `candidates` that is minimal, unless it exceeds `max_conflict_size`.

    Each round bisects for the shortest prefix of the candidates that is impossible together with the
    conflict so far. The last finding of that prefix must belong to the conflict.
    """
    conflict: list[int] = []
    needed_last_candidate = False
    while candidates:
        if len(conflict) > max_conflict_size:
            return conflict + candidates
        length = len(candidates)
        # An effect with all of its many causes absent needs every candidate: confirm that in one check.
        if not needed_last_candidate or is_impossible(conflict + candidates[:-1]):
            length = bisect_left(
                range(length), True, key=lambda end: is_impossible(conflict + candidates[:end])
            )
        if length == 0:
            break
        needed_last_candidate = length == len(candidates)
        conflict.append(candidates[length - 1])
        candidates = candidates[: length - 1]
    return conflict
