"""An influence diagram under the findings of the canvas: its strategy, or what is missing to solve it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from math import isclose
from typing import Any, NamedTuple

import numpy as np

import sepset as ss
from sepset import progress
from sepset.decision.utility_values import MAX_COMPARED_DECISIONS, compute_utility_values
from sepset.errors import EvidenceError, ModelError, SepsetError, TooLarge, format_names
from sepset.model.expressions.syntax import list_variables
from sepset.results.serialization import to_json_value
from sepset.workbench.advice import restate_message
from sepset.workbench.errors import RequestError

# Decisions times nodes. Above it, comparing the options would delay the response to a click.
_MAX_INLINE_COMPARISON_COST = 64
_TIE_TOLERANCE = 1e-12  # relative to the largest expected utility


class IncompleteDiagramError(RequestError):
    """The diagram has no strategy until it is edited."""

    type_name = "IncompleteDiagram"


class DecisionEvidenceError(RequestError):
    """The findings contradict the order of the decisions, or a forbidden option. `findings` names them."""

    type_name = "EvidenceError"


class OptionComparison(NamedTuple):
    """The options of one decision.

    Attributes:
        utilities: For each option, the maximum expected utility after fixing it, or None if there is none.
        forbidden: The options that the findings rule out.
        best: The options with the highest utility. Empty unless every allowed option has one.
    """

    utilities: list[float | None]
    forbidden: list[str]
    best: list[str]


class DecisionQuery:
    """A diagram with evidence and interventions. An intervention on a decision fixes its option.

    The properties raise `DecisionEvidenceError` if a finding is on a descendant of an open decision, or fixes
    an option that may be forbidden.

    Attributes:
        diagram: The diagram after the interventions on chance variables.
        evidence: The findings on chance variables, and the option of each fixed decision.
        fixed_options: The option of each fixed decision.
        chance_evidence: The other findings.
    """

    def __init__(
        self, diagram: ss.InfluenceDiagram, evidence: Mapping[str, Any], do: Mapping[str, Any] | None
    ) -> None:
        decisions, do = set(diagram.decisions), do or {}
        chance_do = {name: state for name, state in do.items() if name not in decisions}
        self.diagram = diagram.do(chance_do) if chance_do else diagram
        self.evidence = {**evidence, **{name: do[name] for name in do if name in decisions}}
        self.fixed_options = {name: value for name, value in self.evidence.items() if name in decisions}
        self.chance_evidence = {name: value for name, value in evidence.items() if name not in decisions}

    @cached_property
    def strategy(self) -> ss.Strategy:
        """The optimal strategy. Raises `IncompleteDiagramError` if the diagram does not define one."""
        self._reject_observed_consequences()
        if not self.diagram.utilities:
            raise IncompleteDiagramError(
                "The diagram has no utility yet, so no option is better than another. Add a utility, and "
                "draw arcs into it from what it depends on."
            )
        try:
            self.diagram._session.encode_evidence(self.evidence)  # raises if a finding is invalid
            self._reject_forbidden_options()
            return self.diagram.optimize_strategy(self.evidence)
        except (ModelError, TooLarge) as error:  # such as unordered decisions, or an undefined equation
            raise IncompleteDiagramError(restate_message(str(error))) from None

    @property
    def has_strategy(self) -> bool:
        try:
            return self.strategy is not None
        except IncompleteDiagramError:
            return False

    @cached_property
    def strategy_network(self) -> ss.Network:
        """The network in which each decision follows `strategy`. Query it with `chance_evidence`."""
        return self.strategy.to_network() if self.open_ancestors else self.chance_network

    def select_known_variables(self, variables: list[str] | None) -> tuple[ss.Network, list[str]]:
        """Return a network, and those of `variables` (by default, all) whose marginals it gives."""
        names = [
            name for name in (self.diagram if variables is None else variables) if self.diagram[name].states
        ]
        if self.has_strategy:
            return self.strategy_network, names
        return self.chance_network, [name for name in names if name not in self.open_ancestors]

    @cached_property
    def chance_network(self) -> ss.Network:
        """The network in which each open decision is uniform. It is right outside `open_ancestors`."""
        self._reject_observed_consequences()
        network = build_chance_network(self.diagram)
        return network.do(self.fixed_options) if self.fixed_options else network

    @cached_property
    def open_ancestors(self) -> dict[str, str]:
        """For each variable that depends on the strategy, an open decision that is it or its ancestor."""
        ancestors = {name: name for name in self.diagram.decisions if name not in self.fixed_options}
        for name in self.diagram._topological_order:
            parents = [parent for parent in self.diagram[name].parents if parent in ancestors]
            if parents and name not in self.fixed_options:
                ancestors.setdefault(name, ancestors[parents[0]])
        return ancestors

    def require_independence_of_strategy(self, variable: str) -> None:
        """Reject an analysis of `variable` that varies findings or parameters, if the strategy could too."""
        if not isinstance(self.diagram[variable], ss.Node):
            raise RequestError(f"{variable!r} is not a chance variable. Choose another target.")
        if decision := self.open_ancestors.get(variable):
            raise RequestError(
                f"{variable!r} depends on the open decision {decision!r}, whose best policy can change with "
                f"any finding or probability. Click an option of {decision!r}, or choose another target."
            )

    def build_graph(self) -> ss.Dag:
        """Return the graph without arcs into fixed decisions, and with those that a policy remembers."""
        parents = {node.name: node.parents for node in self.diagram.nodes}
        parents |= dict.fromkeys(self.fixed_options, ())
        with suppress(SepsetError):
            for name, policy in self.strategy.policies.items():
                parents[name] = tuple(dict.fromkeys(parents[name] + policy.observations))
        return ss.Dag.from_parents(parents)

    def compare_options(self, decision: str) -> OptionComparison:
        """Solve the diagram with `decision` fixed at each of its options in turn."""
        options, utilities, forbidden = self.diagram[decision].states, {}, []
        if fixed_option := self.fixed_options.get(decision):
            utilities[fixed_option] = self.strategy.expected_utility
        # A finding on a consequence of the fixed option says nothing about what another option would yield.
        other_options = [] if self._has_observed_consequence(decision) else options
        for option in [option for option in other_options if option not in utilities]:
            progress.report("Comparing the options", 0, 0)
            evidence = {**self.evidence, decision: option}
            with suppress(EvidenceError, ModelError, TooLarge):
                if self._is_forbidden(decision, evidence):
                    forbidden.append(option)
                else:
                    utilities[option] = self.diagram._solve_exactly(evidence).expected_utility
        best = []
        if len(utilities) + len(forbidden) == len(options):
            maximum, tolerance = max(utilities.values()), _TIE_TOLERANCE * max(map(abs, utilities.values()))
            best = [key for key, value in utilities.items() if isclose(value, maximum, abs_tol=tolerance)]
        return OptionComparison([utilities.get(option) for option in options], forbidden, best)

    def _reject_observed_consequences(self) -> None:
        for variable in self.chance_evidence:
            if decision := self.open_ancestors.get(variable):
                raise DecisionEvidenceError(
                    f"{variable!r} cannot be known yet, since it depends on the open decision {decision!r}. "
                    f"Click the option of {decision!r} that was taken, or retract the finding.",
                    findings=[variable],
                )

    def _reject_forbidden_options(self) -> None:
        for decision, option in self.fixed_options.items():
            subject = f"The option {option!r} of {decision!r}"
            try:
                if not self._is_forbidden(decision, self.evidence):
                    continue
                message = f"{subject} is forbidden given the findings. Click another option."
            except EvidenceError:
                unknown = [name for name in self.diagram[decision].parents if name not in self.evidence]
                message = (
                    f"{subject} is allowed only in some situations. Click a state of "
                    f"{format_names(unknown or self.diagram[decision].parents)}, or retract the option."
                )
            raise DecisionEvidenceError(message, findings=[decision])

    def _is_forbidden(self, decision: str, evidence: Mapping[str, Any]) -> bool:
        """Return whether `evidence` forbids its own option. Raise `EvidenceError` if that is undetermined."""
        if self.diagram[decision].forbidden is None:
            return False
        session = self.diagram._session
        encoded = session.encode_evidence(evidence)
        assert encoded is not None
        return session.is_forbidden(session.indices[decision], encoded.states)

    def _has_observed_consequence(self, decision: str) -> bool:
        if decision not in self.fixed_options or not self.chance_evidence:
            return False
        evidence = {name: value for name, value in self.evidence.items() if name != decision}
        return (
            not DecisionQuery(self.diagram, evidence, None)
            .open_ancestors.keys()
            .isdisjoint(self.chance_evidence)
        )


def serialize_strategy(query: DecisionQuery) -> dict[str, Any]:
    """Return the field `strategy` of the response to `query`. Without a strategy, `problems` says why."""
    try:
        strategy = query.strategy
    except IncompleteDiagramError as error:
        return {
            "expected_utility": None,
            "upper_bound": None,
            "utilities": {},
            "decisions": {},
            "problems": [str(error)],
        }
    diagram = query.diagram
    is_small = len(diagram.decisions) * len(diagram) <= _MAX_INLINE_COMPARISON_COST
    return {
        "expected_utility": strategy.expected_utility,
        "upper_bound": None if strategy.exact else to_json_value(strategy.upper_bound),
        "utilities": compute_utility_values(diagram, query.strategy_network, query.chance_evidence),
        "decisions": serialize_options(query) if is_small else None,
        "problems": list(_list_unfinished_parts(diagram)),
    }


def serialize_options(query: DecisionQuery) -> dict[str, Any]:
    """Return the `OptionComparison` of each decision, or none if the optimum is only local."""
    decisions = query.diagram.decisions
    if not query.strategy.exact or len(decisions) > MAX_COMPARED_DECISIONS:
        return {}
    return {name: query.compare_options(name)._asdict() for name in decisions}


def build_chance_network(diagram: ss.InfluenceDiagram) -> ss.Network:
    """Return the network of the chance variables, in which each decision is a uniform root."""
    nodes = [
        node if isinstance(node, ss.Node) else ss.Node(node.name, node.states, np.full(count, 1 / count))
        for node in diagram.nodes
        if (count := len(node.states))
    ]
    return ss.Network(nodes, cases=diagram.cases)


def _list_unfinished_parts(diagram: ss.InfluenceDiagram) -> Iterator[str]:
    """Describe each decision that affects no utility, and each utility that an expression ignores."""
    effective = set(diagram.utilities)
    for name in reversed(diagram._topological_order):
        if name in effective:
            effective.update(diagram[name].parents)
    if ineffective := [name for name in diagram.decisions if name not in effective]:
        yield (
            f"No utility depends on {format_names(ineffective)} yet, so all options tie. Draw an arc from "
            "there to a utility."
        )
    for node in diagram.nodes:
        if isinstance(node, ss.EquationUtilityNode):
            unused = set(node.parents).intersection(diagram.utilities).difference(list_variables(node._tree))
            if unused:
                yield f"The equation of {node.name!r} does not use {format_names(sorted(unused))} yet."
