"""Requisite observations, and the order in which policies can be optimized (Lauritzen and Nilsson, 2001).

An observation is *requisite* if it is d-connected to a utility that descends from the decision, given the
decision and its other observations. A decision is *extremal* if no other open policy affects those utilities
given what it observes. Its policy can then be optimized on its own, and a diagram is *soluble* if that
disposes of every decision in turn, as it always does under perfect recall.

An optimized decision and its descendants are replaced by one utility over its requisite observations, so each
run of Bayes-ball (Shachter, 1998) stays local. No-forgetting arcs are a predicate, and are never stored.
"""

from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import chain, islice, pairwise, product
from math import log2
from typing import NamedTuple

from sepset.inference.decision.problem import (
    AmbiguousOrderError,
    DecisionProblem,
    DownstreamEvidenceError,
    EvidencePattern,
    PolicyTooLargeError,
    Scope,
)

MAX_POLICY_ENTRIES = 2**24
MAX_DECISION_ORDERS = 120  # orders of unordered decisions that are solved and compared
_MAX_SEARCH_BITS = 24.0  # log2 of the number of policy combinations that can be enumerated
_MAX_SEARCH_CANDIDATES = 100  # choosing the decisions to enumerate tests every candidate in each round

type _Predicate = Callable[[int], bool]


class PolicyStep(NamedTuple):
    """A decision, its requisite observations, and the utility terms that no earlier step depends on."""

    decision: int
    observations: Scope
    utilities: Scope = ()


class Schedule(NamedTuple):
    """The open decisions, each list in the order of optimization.

    Attributes:
        extremal: Those that backward induction solves, whatever the other policies are.
        coupled: The others. It is empty for a soluble diagram.
        enumerated: Decisions of `coupled` whose policies, once fixed, make the rest soluble in the order of
            `coupled`. It is empty if they have too many policies.
    """

    extremal: tuple[PolicyStep, ...]
    coupled: tuple[PolicyStep, ...] = ()
    enumerated: frozenset[int] = frozenset()


class _DecisionGraph:
    """The graph of a problem given an evidence pattern, from which decisions are eliminated.

    The nodes are the variables, the utility terms, and then auxiliary nodes. A finding has no children. A
    constraint on a decision's options is a utility, which makes the constraint's parents requisite.
    """

    def __init__(self, problem: DecisionProblem, pattern: EvidencePattern) -> None:
        self.problem, self.hard = problem, pattern.hard
        self.open_decisions = {decision: None for decision in problem.decisions if decision not in self.hard}
        self.parents: list[list[int]] = []
        self.children: list[dict[int, None]] = [{} for _ in problem.parents]  # ordered sets
        taken = self.hard.intersection(problem.decisions)
        for variable, parents in enumerate(problem.parents):
            self._add_node(() if variable in taken else parents)
        scopes = [term.scope for term in problem.utilities]
        scopes += [problem.conditionals[decision].scope for decision in self.open_decisions]
        self.utilities = set(map(self._add_node, scopes))
        self.findings = {*self.hard, *(self._add_node([variable]) for variable in pattern.soft)}

    def _add_node(self, parents: Iterable[int]) -> int:
        node = len(self.parents)
        self.parents.append([parent for parent in parents if parent not in self.hard])
        if node == len(self.children):
            self.children.append({})
        for parent in self.parents[node]:
            self.children[parent][node] = None
        return node

    def _run_bayes_ball(
        self, sources: Iterable[int], is_observed: _Predicate
    ) -> Iterator[tuple[int, bool, bool]]:
        """Yield each visit, nearest first: the node, whether it is observed, and whether the ball goes up."""
        queue = deque([(source, True) for source in sources])
        passed_up: set[int] = set()
        passed_down: set[int] = set()
        while queue:
            node, is_from_child = queue.popleft()
            is_known = node in self.findings or is_observed(node)
            yield node, is_known, is_known != is_from_child
            if is_known != is_from_child and node not in passed_up:
                passed_up.add(node)
                queue += [(parent, True) for parent in self.parents[node]]
            if not is_known and node not in passed_down:
                passed_down.add(node)
                queue += [(child, False) for child in self.children[node]]

    def find_components(self) -> dict[int, int]:
        """Return, for each node, the first node of its connected component."""
        components: dict[int, int] = {}
        for start in range(len(self.parents)):
            stack = [start]
            while stack:
                if (node := stack.pop()) not in components:
                    components[node] = start
                    stack += *self.parents[node], *self.children[node]
        return components

    def _remove_non_requisite_arcs(self) -> None:
        """Remove information arcs until every one is requisite, which gives the minimal LIMID."""
        order = [*self.problem.topological_order, *range(len(self.problem.parents), len(self.parents))]
        has_changed = True
        while has_changed:
            has_changed = False
            utility_bits: dict[int, int] = {}  # the utilities that descend from each node, as a bit set
            for node in reversed(order):
                bits = 1 << (node - len(self.problem.parents)) if node in self.utilities else 0
                for child in self.children[node]:
                    bits |= utility_bits[child]
                utility_bits[node] = bits
                for parent in list(self.parents[node]) if node in self.open_decisions else ():
                    others = {node, *self.parents[node]} - {parent}
                    visits = self._run_bayes_ball([parent], others.__contains__)
                    if not any(
                        utility_bits.get(other, 0) & bits for other, is_known, _ in visits if not is_known
                    ):
                        self.parents[node].remove(parent)
                        del self.children[parent][node]
                        has_changed = True

    def eliminate_decision(self, decision: int, is_observed: _Predicate | None) -> PolicyStep | int:
        """Eliminate `decision` if it is extremal. Otherwise return an open decision on which it relies.

        If `is_observed` is None, it observes all its non-descendants.
        """
        descendants, queue = {decision}, [decision]
        for node in queue:
            for child in self.children[node]:
                if child in self.open_decisions:
                    return child
                if child not in descendants:
                    descendants.add(child)
                    queue.append(child)

        def is_known(node: int) -> bool:
            return node == decision or (node not in descendants and (not is_observed or is_observed(node)))

        utilities = [node for node in queue if node in self.utilities]
        requisite = set()
        for node, is_requisite, is_table_requisite in self._run_bayes_ball(utilities, is_known):
            if is_table_requisite and node in self.open_decisions:
                return node
            if is_requisite and node not in self.findings:
                requisite.add(node)
        step = self.build_step(decision, requisite - {decision})
        for node in queue:
            for parent in self.parents[node]:
                del self.children[parent][node]
        del self.open_decisions[decision]
        self.utilities.add(self._add_node(step.observations))
        terms = [node - len(self.problem.parents) for node in utilities]
        return step._replace(utilities=tuple([term for term in terms if term < len(self.problem.utilities)]))

    def build_step(self, decision: int, observations: Iterable[int]) -> PolicyStep:
        """Return a step with remembered `observations` before the drawn ones, if its policy is in bounds."""
        positions = {parent: index for index, parent in enumerate(self.problem.parents[decision])}
        scope = tuple(sorted(observations, key=lambda variable: (positions.get(variable, -1), variable)))
        if self._count_bits((*scope, decision)) > log2(MAX_POLICY_ENTRIES) + 1e-9:
            raise PolicyTooLargeError(decision, scope)
        return PolicyStep(decision, scope)

    def _count_bits(self, scope: Iterable[int]) -> float:
        return sum([log2(self.problem.cardinalities[variable]) for variable in scope])

    def count_policy_bits(self, decision: int) -> float:
        """Return log2 of the number of policies of `decision` over its parents."""
        return float(2 ** min(self._count_bits(self.parents[decision]), 64) * self._count_bits([decision]))

    def eliminate_extremal_decisions(self) -> tuple[list[PolicyStep], set[int]]:
        """Eliminate LIMID decisions while any is extremal. Also return those on which the others rely."""
        steps: list[PolicyStep] = []
        while True:
            results = [
                self.eliminate_decision(decision, set(self.parents[decision]).__contains__)
                for decision in reversed(list(self.open_decisions))
            ]
            new_steps = [result for result in results if isinstance(result, PolicyStep)]
            if not new_steps:
                return steps, {result for result in results if isinstance(result, int)}
            steps += new_steps

    def reduce_limid(self) -> tuple[list[PolicyStep], set[int]]:
        """Like `eliminate_extremal_decisions`, but also remove the other decisions' non-requisite arcs."""
        steps, _ = self.eliminate_extremal_decisions()  # first, since testing every arc is slower
        self._remove_non_requisite_arcs()
        new_steps, candidates = self.eliminate_extremal_decisions()
        return steps + new_steps, candidates


def find_schedules(problem: DecisionProblem, pattern: EvidencePattern) -> dict[Schedule, Scope]:
    """Return one schedule or, if the order of the decisions may matter, several, each with its order."""
    reject_downstream_evidence(problem, pattern)
    if problem.has_perfect_recall:
        return _PartialOrder(problem, pattern).find_schedules()
    return {_schedule_limid(_DecisionGraph(problem, pattern)): ()}


def find_relaxed_schedule(problem: DecisionProblem, pattern: EvidencePattern) -> Schedule:
    """Make a LIMID soluble by letting decisions observe more, which gives an upper bound on its optimum."""
    graph = _DecisionGraph(problem, pattern)
    steps, _ = graph.reduce_limid()
    for decision in reversed(list(graph.open_decisions)):
        result = graph.eliminate_decision(decision, set(graph.parents[decision]).__contains__)
        step = result if isinstance(result, PolicyStep) else graph.eliminate_decision(decision, None)
        assert isinstance(step, PolicyStep)
        steps.append(step)
    return Schedule(tuple(steps))


def _schedule_limid(graph: _DecisionGraph) -> Schedule:
    extremal, candidates = graph.reduce_limid()
    coupled = [graph.build_step(decision, graph.parents[decision]) for decision in graph.open_decisions]
    inexact_schedule = Schedule(tuple(extremal), tuple(reversed(coupled)))
    if len(coupled) > _MAX_SEARCH_CANDIDATES:
        return inexact_schedule
    steps, enumerated, search_bits = [], set(), 0.0
    while graph.open_decisions:
        decision = min(sorted(candidates), key=graph.count_policy_bits)
        search_bits += graph.count_policy_bits(decision)
        if search_bits > _MAX_SEARCH_BITS:
            return inexact_schedule
        enumerated.add(decision)
        del graph.open_decisions[decision]  # it is now a chance variable
        new_steps, candidates = graph.eliminate_extremal_decisions()
        steps += [graph.build_step(decision, graph.parents[decision]), *new_steps]
    return Schedule(tuple(extremal), tuple(steps), frozenset(enumerated))


def reject_downstream_evidence(problem: DecisionProblem, pattern: EvidencePattern) -> None:
    """Raise if the strategy could change the probability of the evidence."""
    decisions = set(problem.decisions)
    open_ancestors: dict[int, int] = {}  # one open decision among each variable's ancestors
    for variable in problem.topological_order if any(pattern) else ():
        if variable in decisions:
            if variable not in pattern.hard:
                open_ancestors[variable] = variable
        elif parents := [parent for parent in problem.parents[variable] if parent in open_ancestors]:
            open_ancestors[variable] = open_ancestors[parents[0]]
            if variable in pattern.hard or variable in pattern.soft:
                raise DownstreamEvidenceError(variable, open_ancestors[variable])


class _PartialOrder:
    """The order that directed paths impose on the decisions, under perfect recall.

    A *stage* is a minimal run of decisions that all follow those before it and precede those after it. The
    order within a stage cannot matter if each decision, when offered all that any order could let it know,
    needs only what every order lets it know. Otherwise the orders are enumerated.

    Attributes:
        bits: A bit for each decision, by its position in `problem.decisions`.
        ancestors: For each variable, the bits of the decisions among itself and its ancestors.
        observers: For each variable, the bits of the decisions among itself and its children.
    """

    def __init__(self, problem: DecisionProblem, pattern: EvidencePattern) -> None:
        self.problem, self.pattern = problem, pattern
        self.bits = {decision: 1 << position for position, decision in enumerate(problem.decisions)}
        self.ancestors, self.observers = dict(self.bits), dict(self.bits)
        for variable in problem.topological_order:
            bits = self.bits.get(variable, 0)
            for parent in problem.parents[variable]:
                bits |= self.ancestors[parent]
                if variable in self.bits:
                    self.observers[parent] = self.observers.get(parent, 0) | self.bits[variable]
            self.ancestors[variable] = bits

    def find_schedules(self) -> dict[Schedule, Scope]:
        """Return the distinct schedules of the orders that may differ in value."""
        stages = self._split_stages()
        if len(stages) == len(self.bits):
            return {self._eliminate_stages(stages): ()}
        try:
            schedule = self._eliminate_stages(stages)
            ambiguous = self._find_ambiguous_decisions(schedule)
            ambiguous.update(*map(self._find_possible_observers, stages))
        except PolicyTooLargeError:
            # This raises again if a policy is too large even for a single order.
            self._eliminate_stages([(decision,) for decision in self.bits])
            ambiguous = set(self.bits)
        if not ambiguous:
            return {schedule: ()}
        stage_orders = [
            [stage] if ambiguous.isdisjoint(stage) else self._list_orders(stage) for stage in stages
        ]
        orders = [tuple(chain(*parts)) for parts in islice(product(*stage_orders), MAX_DECISION_ORDERS + 1)]
        if len(orders) > MAX_DECISION_ORDERS:
            raise AmbiguousOrderError(self._find_unordered_pair(ambiguous), is_proven=False)
        return {self._eliminate_stages([(decision,) for decision in order]): order for order in orders}

    def _split_stages(self) -> list[Scope]:
        decisions, starts, common_ancestors = self.problem.decisions, [], -1
        for position in reversed(range(len(decisions))):
            common_ancestors &= self.ancestors[decisions[position]]
            if not ~common_ancestors & (self.bits[decisions[position]] - 1):
                starts.append(position)
        return [tuple(decisions[start:end]) for start, end in pairwise([*starts[::-1], len(decisions)])]

    def _eliminate_stages(self, stages: list[Scope]) -> Schedule:
        """Eliminate the decisions from last to first. Each observes all that its stage or an earlier does."""
        first_stages: dict[int, int] = {}  # the stage in which each variable becomes known
        for index, stage in enumerate(stages):
            for decision in stage:
                for variable in (*self.problem.parents[decision], decision):
                    first_stages.setdefault(variable, index)
        graph, steps = _DecisionGraph(self.problem, self.pattern), []
        known = set(first_stages)
        for index, stage in reversed(list(enumerate(stages))):
            for decision in reversed(stage):
                if decision in graph.open_decisions:
                    step = graph.eliminate_decision(decision, known.__contains__)
                    assert isinstance(step, PolicyStep)
                    steps.append(step)
            for decision in stage:
                family = (*self.problem.parents[decision], decision)
                known.difference_update([variable for variable in family if first_stages[variable] == index])
        return Schedule(tuple(steps))

    def _find_ambiguous_decisions(self, schedule: Schedule) -> set[int]:
        """Return the decisions that need an observation which some order hides from them.

        An unordered decision counts as known if all that it needs is known, since it can be predicted.
        """
        observations = {step.decision: step.observations for step in schedule.extremal}
        ambiguous = set()
        for decision, requisite in observations.items():
            queue = list(requisite)
            for variable in queue:
                if not self._is_always_known(variable, decision):
                    if variable not in observations:
                        ambiguous.add(decision)
                        break
                    queue += [other for other in observations[variable] if other not in queue]
        return ambiguous

    def _is_always_known(self, variable: int, decision: int) -> bool:
        return bool(self.observers.get(variable, 0) & self.ancestors[decision])

    def _find_possible_observers(self, stage: Scope) -> set[int]:
        """Return the decisions that some order lets observe a relevant consequence of another in `stage`.

        `_eliminate_stages` cannot detect those, since it removes a decision's descendants along with it.
        """
        stage_bits = sum(map(self.bits.__getitem__, stage))
        observed = {parent for decision in stage for parent in self.problem.parents[decision]}
        pairs = [
            (variable, decision)
            for variable in observed.difference(self.bits)
            if self.ancestors[variable] & stage_bits
            for decision in stage
            if not (
                self._is_always_known(variable, decision) or self.ancestors[variable] & self.bits[decision]
            )
        ]
        if not pairs:
            return set()
        # Given what the whole stage knows, the connected components are independent problems.
        known = [v for v in self.observers if all(self._is_always_known(v, decision) for decision in stage)]
        known = [variable for variable in known if variable not in stage]
        graph = _DecisionGraph(self.problem, self.pattern._replace(hard=self.pattern.hard.union(known)))
        components = graph.find_components()
        return {
            decision
            for variable, decision in pairs
            if decision in self.pattern.hard or components[variable] == components[decision]
        }

    def _list_orders(self, stage: Scope) -> list[Scope]:
        """List the linear extensions of `stage`, stopping just past the limit."""
        if len(stage) > MAX_DECISION_ORDERS:  # a stage has at least as many orders as decisions
            return [stage] * (MAX_DECISION_ORDERS + 1)
        return list(islice(self._iterate_orders(stage), MAX_DECISION_ORDERS + 1))

    def _iterate_orders(self, decisions: Scope) -> Iterator[Scope]:
        if not decisions:
            yield ()
        remaining_bits = sum(map(self.bits.__getitem__, decisions))
        for first in decisions:
            if self.ancestors[first] & remaining_bits == self.bits[first]:
                for rest in self._iterate_orders(tuple([other for other in decisions if other != first])):
                    yield first, *rest

    def _find_unordered_pair(self, candidates: Container[int]) -> Scope:
        return next(
            (first, second)
            for second in self.bits
            for first in self.bits
            if (first in candidates or second in candidates)
            and self.bits[first] < self.bits[second]
            and not self.bits[first] & self.ancestors[second]
        )
