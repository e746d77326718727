"""The influence diagram (Howard and Matheson, 1984): chance, decision and utility nodes."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Literal, Self, get_args

from sepset._utils.array_types import Array
from sepset._utils.notebook_display import NotebookDisplayable
from sepset._utils.text import escape_unprintable, format_columns, format_omitted_count
from sepset._utils.validation import validate_choice
from sepset.decision.session import DecisionSession
from sepset.decision.strategy import Strategy
from sepset.decision.thresholds import DecisionThresholds, find_thresholds
from sepset.decision.value_of_information import compute_information_value
from sepset.errors import EvidenceError, ModelError, TooLarge, suggest_choices
from sepset.inference.decision.solver import Solution
from sepset.model.base_node import BaseNode
from sepset.model.decision_node import DecisionNode
from sepset.model.equation_node import EquationNode
from sepset.model.intervention import Interventions
from sepset.model.node import Node
from sepset.model.utility_node import BaseUtilityNode
from sepset.network.definition import NetworkDefinition, format_factor
from sepset.network.evidence import Evidence, to_evidence_mapping

type Recall = Literal["perfect", "limited"]

_MAX_PRINTED_NODES = 40


class InfluenceDiagram(NetworkDefinition[Any], NotebookDisplayable):
    """A decision problem: a Bayesian network with decision and utility nodes.

    A diagram is immutable, and has the edits of a `Network`, such as `with_nodes` and `with_arc`. Its total
    utility is the sum of the utility nodes that have no children.

    Args:
        nodes: The `Node`, `DecisionNode` and utility nodes, in any order.
        recall: With "perfect", a decision knows its parents, every earlier decision and all that those knew.
            With "limited", it knows only its parents: a limited-memory influence diagram (LIMID).
        name: The diagram's name.
        description: Free text.
        cases: Saved evidence by name, as `{name: {variable: state}}`.

    Raises:
        ModelError: If a parent is missing, a table does not match its parents, there is a cycle, a chance
            node is not discrete, or a utility node has a child that is not one.

    Example:
        >>> diagram = ss.InfluenceDiagram([
        ...     ss.Node("Oil", ["dry", "wet"], [0.6, 0.4]),
        ...     ss.DecisionNode("Drill", ["no", "yes"]),
        ...     ss.UtilityNode("Payoff", [[0, -70], [0, 200]], parents=["Oil", "Drill"]),
        ... ])
        >>> diagram.decisions
        ('Drill',)
    """

    recall: Recall

    def __init__(
        self,
        nodes: Iterable[BaseNode],
        *,
        recall: Recall = "perfect",
        name: str = "",
        description: str = "",
        cases: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        vars(self)["recall"] = validate_choice(recall, "recall", get_args(Recall.__value__), ModelError)
        super().__init__(nodes, name=name, description=description, cases=cases)

    @cached_property
    def decisions(self) -> tuple[str, ...]:
        """The names of the decision nodes, in topological order."""
        return tuple([name for name in self._topological_order if isinstance(self[name], DecisionNode)])

    @cached_property
    def utilities(self) -> tuple[str, ...]:
        """The names of the utility nodes."""
        return tuple([node.name for node in self.nodes if isinstance(node, BaseUtilityNode)])

    def optimize_strategy(self, evidence: Evidence | None = None) -> Strategy:
        """Find the strategy with the maximum expected utility.

        The result is exact under perfect recall, and for a LIMID that is soluble or small enough to search.
        Otherwise it is a local optimum, with `exact` false and an `upper_bound`.

        Args:
            evidence: What is known before any open decision: findings on chance variables, as for
                `Network.query`, and the option of each decision that is already taken.

        Returns:
            The strategy, with its `expected_utility` given the evidence, and its `policies`.

        Raises:
            EvidenceError: If the evidence is invalid or impossible, takes a forbidden option, or is on a
                descendant of an open decision.
            ModelError: If, under perfect recall, two decisions are unordered and their order matters.
            TooLarge: If a policy or an intermediate table is too large.

        Example:
            >>> diagram = ss.load_example_diagram("umbrella")
            >>> strategy = diagram.optimize_strategy({"Forecast": "rainy"})
            >>> strategy.policies["Umbrella"][()], round(strategy.expected_utility, 2)
            ('take', 66.32)
        """
        session = self._session
        encoded = None if evidence is None else session.encode_evidence(evidence)
        return Strategy(self, encoded, session.solve(encoded))

    def compute_expected_utilities(self, decision: str, evidence: Evidence | None = None) -> dict[str, float]:
        """Compute the expected utility of committing to each option, with the other decisions optimized.

        What the decision observes counts only if it is in `evidence`. For every situation at once, see
        `Policy.to_frame`.

        Args:
            decision: The decision's name.
            evidence: As for `optimize_strategy`. It must include the parents on which `forbidden` depends.

        Returns:
            The expected total utility by option. Forbidden options are left out.

        Raises:
            EvidenceError: As for `optimize_strategy`, or if the evidence already takes `decision`.
            ModelError: If `decision` is not a decision node.
            TooLarge: If the other decisions cannot be optimized exactly.

        Example:
            >>> diagram = ss.load_example_diagram("umbrella")
            >>> utilities = diagram.compute_expected_utilities("Umbrella")
            >>> {option: round(utility, 6) for option, utility in utilities.items()}
            {'leave': 70.0, 'take': 63.0}
        """
        solutions = self._solve_options(decision, evidence)
        return {option: solution.expected_utility for option, solution in solutions.items()}

    def compute_information_value(
        self, variable: str | Node | Iterable[str | Node], decision: str, evidence: Evidence | None = None
    ) -> float:
        """Compute the gain in expected utility from observing a variable before a decision.

        For the uncertain quantity itself, this is the expected value of perfect information. For a noisy
        test of it, it is the expected value of sample information.

        Args:
            variable: The name of a variable, or a new `Node` that describes a test. A list of them is
                observed together.
            decision: The decision's name. Under perfect recall, later decisions remember the observation.
            evidence: As for `optimize_strategy`.

        Returns:
            The gain, in units of total utility. It is never negative.

        Raises:
            EvidenceError: As for `optimize_strategy`, or if the evidence already takes `decision`.
            ModelError: If `variable` is unknown, a utility or a descendant of `decision`.
            TooLarge: If the diagram cannot be solved exactly, with and without the observation.

        Example:
            >>> diagram = ss.load_example_diagram("umbrella")
            >>> round(diagram.compute_information_value("Weather", "Umbrella"), 6)
            9.8
        """
        return compute_information_value(self, variable, decision, evidence)

    def find_thresholds(
        self,
        decision: str,
        parameter: str | Mapping[str, Any],
        given: Mapping[str, Any] | None = None,
        *,
        evidence: Evidence | None = None,
    ) -> DecisionThresholds:
        """Find the values of one probability or utility at which a decision's best option changes.

        The best option is that of `compute_expected_utilities`, so the other decisions adapt to each value.

        Args:
            decision: The decision's name.
            parameter: `{variable: state}` for a probability, whose row's other entries keep their ratios, or
                the name of a `UtilityNode` for an entry of its table.
            given: The state of each parent of that node, which selects the row or the entry.
            evidence: As for `optimize_strategy`.

        Returns:
            The thresholds in ascending order, each with the best option on either side.

        Raises:
            EvidenceError: As for `compute_expected_utilities`.
            ModelError: If `parameter` and `given` do not name one entry, or the utility enters an expression.
            TooLarge: If the other decisions cannot be optimized exactly.

        Example:
            >>> diagram = ss.load_example_diagram("umbrella")
            >>> print(diagram.find_thresholds("Umbrella", {"Weather": "rain"}))
            At P(Weather=rain) = 0.3, the best option of Umbrella is leave
            threshold  best below  best above
            0.3636364  leave       take
        """
        return find_thresholds(self, decision, parameter, given, evidence)

    def with_arc(self, parent: str, child: str) -> Self:
        """Return a copy with one more arc, and the same probabilities and utilities.

        An arc into a decision is an observation. An arc from one utility to another has the weight 1.

        Args:
            parent: The variable at the tail of the arc.
            child: The variable at the head of the arc.

        Returns:
            The new diagram.

        Raises:
            ModelError: If a variable is unknown, or the arc already exists, would make a cycle, or leads
                from a utility to a node that is not one.
            TooLarge: If the child's table would exceed 2**26 entries.

        Example:
            >>> ss.load_example_diagram("umbrella").with_arc("Weather", "Umbrella")["Umbrella"].parents
            ('Forecast', 'Weather')
        """
        if parent in self.utilities and self[child].states:
            raise ModelError(
                f"An arc from the utility {parent!r} can lead only to another utility, but {child!r} is a "
                f"{_get_kind(self[child])} node."
            )
        return super().with_arc(parent, child)

    def do(self, interventions: Interventions) -> Self:
        """Return the diagram after an intervention: each variable is set externally and loses its parents.

        Under perfect recall, two decisions that were ordered only through such a variable gain an arc, so
        that the later one still remembers the earlier.

        Args:
            interventions: For each variable, a state or a distribution, as for `Network.do`.

        Returns:
            The mutilated diagram.

        Raises:
            EvidenceError: If a variable or a state is unknown, or the variable is a utility.

        Example:
            >>> ss.load_example_diagram("oil_wildcatter").do({"Reading": "open"})["Drill"].parents
            ('Reading', 'Test')
        """
        diagram = super().do(interventions)
        decisions = diagram.decisions if self.recall == "perfect" else ()
        for later in [name for name in self.decisions if name in decisions]:
            predecessors = set(self.dag.ancestors(later)).intersection(decisions)
            while forgotten := predecessors.difference(diagram.dag.ancestors(later)):
                diagram = diagram.with_arc(max(forgotten, key=self.decisions.index), later)
        return diagram

    @cached_property
    def _session(self) -> DecisionSession:
        nodes = [self[name] for name in self._topological_order]
        return DecisionSession(nodes, has_perfect_recall=self.recall == "perfect")

    @cached_property
    def _informed_diagrams(self) -> dict[Any, InfluenceDiagram]:
        """This diagram with extra information arcs, by observations and decision."""
        return {}

    def _find_requisite_observations(self) -> dict[str, tuple[str, ...]]:
        """Return what each decision's policy depends on, remembered observations included."""
        return self._session.find_requisite_observations()

    def _build_additive_utilities(self) -> list[tuple[tuple[str, ...], Array]]:
        """Return the total utility as tables that add, each with its chance and decision parents."""
        return self._session.build_additive_utilities()

    def _get_open_decision(self, name: str, evidence: Evidence | None) -> DecisionNode:
        if not (name in self and isinstance(node := self[name], DecisionNode)):
            raise ModelError(f"There is no decision {name!r}. {suggest_choices(name, self.decisions)}")
        if name in to_evidence_mapping(evidence):
            raise EvidenceError(f"The decision {name!r} is already taken. Remove it from the evidence.")
        return node

    def _solve_exactly(self, evidence: Evidence | None) -> Solution:
        """Return the optimum, for an analysis that a local optimum would make wrong."""
        solution = self._session.solve(self._session.encode_evidence(evidence))
        if not solution.plan.is_exact:
            raise TooLarge(
                "This analysis compares exact optima, but the LIMID is neither soluble nor small enough to "
                "search. Take some decisions in the evidence, or compare the results of optimize_strategy, "
                "which have upper bounds."
            )
        return solution

    def _solve_options(self, decision: str, evidence: Evidence | None) -> dict[str, Solution]:
        """Return the optimum after each option of `decision` that the evidence allows."""
        options, session = self._get_open_decision(decision, evidence).states, self._session
        evidence, variable = to_evidence_mapping(evidence), session.indices[decision]
        encoded = session.encode_evidence(evidence)
        session.validate_evidence_order(encoded)
        states = encoded.states if encoded else {}
        return {
            option: self._solve_exactly({**evidence, decision: option})
            for index, option in enumerate(options)
            if not session.is_forbidden(variable, {**states, variable: index})
        }

    def factorization(self) -> str:
        """Write the distribution of the chance variables, given the decisions, as a product of conditionals.

        Returns:
            The equation, with one factor for each chance variable.

        Example:
            >>> ss.load_example_diagram("oil_wildcatter").factorization()
            'P(Oil, Reading | Test, Drill) = P(Oil) P(Reading | Test, Oil)'
        """
        nodes = [node for node in self.nodes if isinstance(node, Node)]
        scope = " | ".join(filter(None, [", ".join(node.name for node in nodes), ", ".join(self.decisions)]))
        return f"P({scope}) = " + (" ".join(map(format_factor, nodes)) or "1")

    def __str__(self) -> str:
        rows = [
            (node.name, _get_kind(node), ", ".join(node.parents)) for node in self.nodes[:_MAX_PRINTED_NODES]
        ]
        lines = [
            escape_unprintable(f"{self._format_summary()}, {self.recall} recall"),
            format_columns([("node", "kind", "parents"), *rows]),
        ]
        if len(rows) < len(self):
            lines.append(format_omitted_count(len(self) - len(rows)))
        return "\n".join(lines)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, InfluenceDiagram):
            return NotImplemented
        return self.recall == other.recall and super().__eq__(other)

    def __hash__(self) -> int:
        return super().__hash__()

    def _check_node_types(self) -> None:
        utilities = set(self.utilities)
        for node in self.nodes:
            if node.name in utilities:
                continue
            if utility := next((parent for parent in node.parents if parent in utilities), None):
                advice = "use an EquationUtilityNode" if isinstance(node, EquationNode) else "remove that arc"
                raise ModelError(
                    f"Node {node.name!r} is a child of the utility node {utility!r}. Only another "
                    f"utility node can be: {advice}."
                )
            if not isinstance(node, Node | DecisionNode):
                raise ModelError(
                    f"Node {node.name!r} has the type {type(node).__name__}, but the chance nodes of an "
                    "influence diagram must be discrete. Bin them with Network.discretize first."
                )

    def _get_arguments(self) -> dict[str, Any]:
        return {field: getattr(self, field) for field in ("nodes", "recall", "name", "description", "cases")}


def _get_kind(node: BaseNode) -> str:
    return "chance" if isinstance(node, Node) else "decision" if node.states else "utility"
