"""`DecisionSession`: translates a diagram's evidence to indices and its solver's errors to names."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NoReturn

import numpy as np

from sepset._utils.array_types import Array
from sepset.decision.encoding import DiagramEncoder
from sepset.errors import (
    EvidenceError,
    ImpossibleEvidence,
    ModelError,
    TooLarge,
    describe_unknown_variable,
    format_names,
)
from sepset.inference.decision.problem import (
    AmbiguousOrderError,
    DownstreamEvidenceError,
    EvidencePattern,
    PolicyTooLargeError,
)
from sepset.inference.decision.requisite import (
    MAX_DECISION_ORDERS,
    MAX_POLICY_ENTRIES,
    find_schedules,
    reject_downstream_evidence,
)
from sepset.inference.decision.solver import DecisionEvidence, DecisionSolver, Solution
from sepset.model.cpds.table import format_large_integer
from sepset.model.utility_node import BaseUtilityNode
from sepset.network.evidence import Evidence, normalize_finding, to_evidence_mapping
from sepset.network.network import Network

_MAX_CACHED_PATTERNS, _MAX_CACHE_BYTES = 64, 256e6
_NO_FINDINGS = EvidencePattern()
_SOLVER_ERRORS = (AmbiguousOrderError, DownstreamEvidenceError, PolicyTooLargeError)


class DecisionSession:
    """The solver's view of one diagram. It caches a plan for each recent evidence pattern, and no answer.

    Attributes:
        nodes: The node of each chance and decision variable, by index. A decision is a uniform root.
        indices: Their indices by name.
        problem: The diagram as arrays.
    """

    def __init__(self, nodes: Sequence[Any], *, has_perfect_recall: bool) -> None:
        """Encode bound `nodes`, which are in topological order."""
        self._encoder = encoder = DiagramEncoder(nodes)
        self.nodes, self.indices = encoder.nodes, encoder.indices
        self.problem = encoder.build_problem(has_perfect_recall=has_perfect_recall)
        self._utilities = {node.name: node for node in nodes if isinstance(node, BaseUtilityNode)}
        self._decisions = frozenset(self.problem.decisions)
        self._constrained_decisions = [
            self.indices[node.name] for node in nodes if getattr(node, "forbidden", None) is not None
        ]
        self._solvers: dict[EvidencePattern, DecisionSolver] = {}

    def get_names(self, variables: Sequence[int]) -> tuple[str, ...]:
        """Return the names of `variables`."""
        return tuple([self.nodes[variable].name for variable in variables])

    def encode_evidence(self, evidence: Evidence | None) -> DecisionEvidence | None:
        """Return `evidence` by index, or None if it is empty."""
        states: dict[int, int] = {}
        weights: dict[int, Array] = {}
        for name, value in to_evidence_mapping(evidence).items():
            if (variable := self.indices.get(name)) is None:
                if name in self._utilities:
                    self._utilities[name]._resolve_finding(value)
                raise EvidenceError(describe_unknown_variable(name, self.indices))
            node = self.nodes[variable]
            if type(value) is str and value in node.states:
                states[variable] = node.states.index(value)
            elif isinstance(finding := normalize_finding(node, value), str):
                states[variable] = node.states.index(finding)
            elif variable in self._decisions:
                raise EvidenceError(
                    f"The evidence on the decision {name!r} must be the option that was taken, but got "
                    f"{value!r}. To rule out options, use the `forbidden` argument of DecisionNode."
                )
            else:
                weights[variable] = np.array(finding)
        return DecisionEvidence(states, weights) if states or weights else None

    def solve(self, evidence: DecisionEvidence | None) -> Solution:
        """Return the best strategy found."""
        try:
            solution = self.get_solver(evidence).solve(evidence)
        except _SOLVER_ERRORS as error:
            raise self._translate_error(error) from None
        if evidence is not None:
            for decision in self._constrained_decisions:
                if decision in evidence.states and self.is_forbidden(decision, evidence.states):
                    node = self.nodes[decision]
                    raise EvidenceError(
                        f"The option {node.states[evidence.states[decision]]!r} of {node.name!r} is "
                        "forbidden given the evidence. Choose another."
                    )
            if solution.magnitude < 0:
                self._reject_impossible_evidence(evidence)
        return solution

    def get_solver(self, evidence: DecisionEvidence | None) -> DecisionSolver:
        """Return the solver for the pattern of `evidence`, which is planned on first use."""
        # A plain tuple equals the pattern, and is faster to construct.
        key: Any = _NO_FINDINGS if evidence is None else (frozenset(evidence[0]), frozenset(evidence[1]))
        if (solver := self._solvers.get(key)) is None:
            solver = DecisionSolver(self.problem, pattern := EvidencePattern(*key))
            # The cache is replaced and never changed, so that threads need no lock.
            solvers = [*self._solvers.items(), (pattern, solver)][-_MAX_CACHED_PATTERNS:]
            while len(solvers) > 1 and sum([item.size_bytes for _, item in solvers]) > _MAX_CACHE_BYTES:
                del solvers[0]
            self._solvers = dict(solvers)
        return solver

    def validate_evidence_order(self, evidence: DecisionEvidence | None) -> None:
        """Raise `EvidenceError` if a finding is on a descendant of an open decision."""
        try:
            reject_downstream_evidence(self.problem, EvidencePattern(*map(frozenset, evidence or ())))
        except DownstreamEvidenceError as error:
            raise self._translate_error(error) from None

    def is_forbidden(self, decision: int, states: Mapping[int, int]) -> bool:
        """Return whether `states` forbid the option that they give `decision`, or raise if that is open."""
        conditional = self.problem.conditionals[decision]
        if len(conditional.scope) == 1:
            return not conditional.table[states[decision]]
        weights = conditional.select_states(states)
        if weights.any() and not weights.all():
            node = self.nodes[decision]
            unknown = self.get_names([variable for variable in conditional.scope if variable not in states])
            raise EvidenceError(
                f"Whether the option {node.states[states[decision]]!r} of {node.name!r} is allowed depends "
                f"on {format_names(unknown)}. Add that to the evidence."
            )
        return not weights.any()

    def find_requisite_observations(self) -> dict[str, tuple[str, ...]]:
        """Return what each decision's policy depends on without evidence, from the graph alone."""
        try:
            schedule, *others = find_schedules(self.problem, _NO_FINDINGS)
        except _SOLVER_ERRORS as error:
            raise self._translate_error(error) from None
        if others:
            self.solve(None)  # raises if the order matters
        steps = sorted(schedule.extremal + schedule.coupled)
        return {self.nodes[step.decision].name: self.get_names(step.observations) for step in steps}

    def build_additive_utilities(self) -> list[tuple[tuple[str, ...], Array]]:
        """Return the parents and the table of each term of the total utility."""
        problem = self._encoder.build_problem(has_perfect_recall=False, adds_variables=False)
        return [(self.get_names(scope), table) for scope, table in problem.utilities]

    def _reject_impossible_evidence(self, evidence: DecisionEvidence) -> NoReturn:
        findings: dict[int, Any] = {v: self.nodes[v].states[state] for v, state in evidence.states.items()}
        for variable, weights in evidence.weights.items():
            findings[variable] = {self.nodes[variable].states[state] for state in np.flatnonzero(weights)}
        names = self.get_names(list(findings))
        # The network's query raises an error that names a minimal conflict.
        Network(self.nodes).query(names[0], dict(zip(names, findings.values(), strict=True)))
        raise ImpossibleEvidence("The evidence is impossible.", names)

    def _translate_error(self, error: Exception) -> Exception:
        if isinstance(error, DownstreamEvidenceError):
            variable, decision = self.get_names([error.variable, error.decision])
            return EvidenceError(
                f"The evidence on {variable!r} cannot be known yet, since it is a descendant of the open "
                f"decision {decision!r}. Add the option that was taken for {decision!r} to the evidence."
            )
        if isinstance(error, PolicyTooLargeError):
            family = (*error.observations, error.decision)
            entry_count = format_large_integer(prod([len(self.nodes[member].states) for member in family]))
            advice = "Use recall='limited' and draw" if self.problem.has_perfect_recall else "Draw"
            return TooLarge(
                f"The policy of {self.nodes[error.decision].name!r} depends on "
                f"{format_names(self.get_names(error.observations))}, so it would hold {entry_count} "
                f"entries. The limit is {MAX_POLICY_ENTRIES:,}. {advice} fewer arcs into the decision."
            )
        assert isinstance(error, AmbiguousOrderError)
        first, second = self.get_names(sorted(error.decisions))
        consequence = (
            "and the order changes the expected utility"
            if error.is_proven
            else f"which may matter, and there are over {MAX_DECISION_ORDERS} orders to compare"
        )
        return ModelError(
            f"The decisions {first!r} and {second!r} are unordered, {consequence}. Draw an arc from the "
            "earlier to the later, or use recall='limited'."
        )
