"""The solution of an influence diagram, with labels: a strategy, its policies and its risk profile."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, product
from math import isnan, prod
from typing import Any, NamedTuple

import numpy as np

import sepset as ss
from sepset._utils.array_types import Array
from sepset._utils.lazy_imports import pd
from sepset._utils.notebook_display import NotebookDisplayable
from sepset._utils.text import escape_unprintable, format_columns, format_omitted_count, format_probability
from sepset.errors import EvidenceError, format_names
from sepset.inference.decision.risk_profile import compute_risk_profile
from sepset.inference.decision.solver import DecisionEvidence, PolicyValues, Solution
from sepset.model.immutable import FrozenDict
from sepset.model.labels import resolve_evidence_state
from sepset.model.node import Node
from sepset.network.network import Network
from sepset.results.record_list import RecordList

_MAX_PRINTED_ROWS = 20
_MAX_PRINTED_POLICIES = 10


def format_utility(value: float) -> str:
    """Format a utility to seven significant digits."""
    return f"{value + 0.0:.7g}"


class Strategy(NotebookDisplayable):
    """A policy for each open decision: the result of `InfluenceDiagram.optimize_strategy`.

    Attributes:
        diagram: The diagram that was solved.

    Example:
        >>> strategy = ss.load_example_diagram("umbrella").optimize_strategy()
        >>> round(strategy.expected_utility, 6), strategy.policies["Umbrella"]["rainy"]
        (81.2, 'take')
    """

    def __init__(
        self, diagram: ss.InfluenceDiagram, evidence: DecisionEvidence | None, solution: Solution
    ) -> None:
        self.diagram, self._evidence, self._solution = diagram, evidence, solution

    @property
    def expected_utility(self) -> float:
        """The expected total utility of following the strategy, given the evidence."""
        return self._solution.expected_utility

    @property
    def exact(self) -> bool:
        """Whether the strategy is proven optimal. If not, no change to a single policy improves it."""
        return self._solution.plan.is_exact

    @cached_property
    def upper_bound(self) -> float:
        """A value that no strategy exceeds. If the strategy is `exact`, it is `expected_utility`."""
        if self.exact:
            return self.expected_utility
        bound = self.diagram._session.get_solver(self._evidence).compute_upper_bound(self._evidence)
        return max(bound, self.expected_utility)

    @cached_property
    def policies(self) -> Mapping[str, Policy]:
        """The `Policy` of each decision that the evidence leaves open, in topological order."""
        nodes = self.diagram._session.nodes
        return FrozenDict({nodes[index].name: Policy(self, index) for index in self._solution.plan.policies})

    @cached_property
    def _policy_values(self) -> dict[int, PolicyValues]:
        return self._solution.plan.evaluate_policies(self._solution)

    def compute_risk_profile(self) -> RiskProfile:
        """Compute the distribution of the total utility under this strategy, given the evidence.

        Returns:
            Each possible total, in ascending order, with its probability.

        Raises:
            TooLarge: If there are too many distinct totals to list.

        Example:
            >>> profile = ss.load_example_diagram("umbrella").optimize_strategy().compute_risk_profile()
            >>> [outcome.utility for outcome in profile]
            [0.0, 60.0, 70.0, 100.0]
        """
        utilities, probabilities = compute_risk_profile(self._solution)
        cumulative = probabilities.cumsum()
        columns = utilities + 0.0, probabilities, cumulative / cumulative[-1]
        return RiskProfile(list(map(UtilityOutcome, *[column.tolist() for column in columns], strict=True)))

    def to_network(self) -> Network:
        """Convert the diagram to the Bayesian network in which every decision follows this strategy.

        A decision becomes a deterministic node over its requisite observations, and a decision that was
        already taken becomes a constant. Utility nodes are left out. Pass the evidence to each query again.

        Returns:
            The network of the chance and decision variables.

        Example:
            >>> net = ss.load_example_diagram("umbrella").optimize_strategy().to_network()
            >>> round(net.query("Umbrella")["take"], 6)
            0.38
        """
        diagram, nodes = self.diagram, []
        for node in diagram.nodes:
            if policy := self.policies.get(node.name):
                table = np.eye(len(node.states))[policy.choices]
                nodes.append(Node(node.name, node.states, table, policy.observations, **node.annotations))
            elif isinstance(node, Node):
                nodes.append(node)
            elif node.states and self._evidence:
                option = self._evidence.states[diagram._session.indices[node.name]]
                nodes.append(node._intervene(node.states[option]))
        return Network(nodes, name=diagram.name, description=diagram.description)

    def to_dict(self) -> dict[str, Any]:
        """Convert the strategy to JSON-compatible values.

        Returns:
            A dict with `expected_utility`, `exact`, `upper_bound`, and each policy's `to_dict` by name.

        Example:
            >>> list(ss.load_example_diagram("umbrella").optimize_strategy().to_dict()["policies"])
            ['Umbrella']
        """
        fields = {name: getattr(self, name) for name in ("expected_utility", "exact", "upper_bound")}
        return fields | {"policies": {name: policy.to_dict() for name, policy in self.policies.items()}}

    def _format_title(self) -> str:
        title = f"Expected utility: {format_utility(self.expected_utility)}"
        if not self.exact:
            title += f" (a local optimum; no strategy exceeds {format_utility(self.upper_bound)})"
        return title

    def __repr__(self) -> str:
        parts = [self._format_title(), *map(repr, islice(self.policies.values(), _MAX_PRINTED_POLICIES))]
        if len(self.policies) > _MAX_PRINTED_POLICIES:
            parts.append(format_omitted_count(len(self.policies) - _MAX_PRINTED_POLICIES))
        return "\n\n".join(parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return _solve_diagram, (self.diagram, self._evidence)  # solving is deterministic


def _solve_diagram(diagram: ss.InfluenceDiagram, evidence: DecisionEvidence | None) -> Strategy:
    return Strategy(diagram, evidence, diagram._session.solve(evidence))


class Policy(NotebookDisplayable, Mapping[Any, str]):
    """The option to choose in each configuration of a decision's requisite observations.

    Index it by a tuple of states in the order of `observations`, by one state if there is one observation,
    or by a dict of states by variable, which may hold other variables too. With no observations, use `()`.
    Of several equally good options, an exact policy holds the first.

    Attributes:
        decision: The decision's name.
        options: Its options.
        observations: The variables that the choice depends on. Those with a known state are left out.
        choices: The index of the chosen option, as a read-only array with an axis for each observation.

    Example:
        >>> policy = ss.load_example_diagram("umbrella").optimize_strategy().policies["Umbrella"]
        >>> policy["sunny"], policy[{"Forecast": "rainy"}]
        ('leave', 'take')
    """

    def __init__(self, strategy: Strategy, decision: int) -> None:
        nodes, plan = strategy.diagram._session.nodes, strategy._solution.plan
        self._strategy, self._decision = strategy, decision
        self._observed_nodes = [nodes[variable] for variable in plan.observations[decision]]
        self.decision, self.options = nodes[decision].name, nodes[decision].states
        self.observations = tuple([node.name for node in self._observed_nodes])
        shape = [len(node.states) for node in self._observed_nodes]
        self.choices: Array = plan.get_choices(strategy._solution, decision).reshape(shape)
        self.choices.setflags(write=False)

    @property
    def _values(self) -> PolicyValues:
        return self._strategy._policy_values[self._decision]

    def get_expected_utilities(self, configuration: Any = ()) -> dict[str, float]:
        """Return the expected total utility of each option, if the other decisions follow the strategy.

        Args:
            configuration: The observed states, as for indexing.

        Returns:
            The utilities by option. Forbidden options are left out, and all are if no strategy can lead
            to `configuration`.

        Raises:
            EvidenceError: If `configuration` lacks an observation, or has an unknown state.

        Example:
            >>> policy = ss.load_example_diagram("umbrella").optimize_strategy().policies["Umbrella"]
            >>> round(policy.get_expected_utilities("rainy")["leave"], 2)
            36.84
        """
        return self._get_row_utilities(self._find_row(configuration))

    def get_best_options(self, configuration: Any = ()) -> tuple[str, ...]:
        """Return the chosen option and any that tie with it, up to rounding error.

        Args:
            configuration: The observed states, as for indexing.

        Returns:
            The options, in their order.

        Raises:
            EvidenceError: If `configuration` lacks an observation, or has an unknown state.

        Example:
            >>> policy = ss.load_example_diagram("umbrella").optimize_strategy().policies["Umbrella"]
            >>> policy.get_best_options("rainy")
            ('take',)
        """
        return self._get_row_best_options(self._find_row(configuration))

    def to_frame(self) -> pd.DataFrame:
        """Convert the policy to a data frame.

        Returns:
            A frame indexed by the observations. Its columns are "choice", "is_tied", "probability" (of the
            configuration, under the strategy), and "EU(option)" for each option's expected utility, which is
            missing where the option is forbidden or the configuration is impossible.

        Example:
            >>> policy = ss.load_example_diagram("umbrella").optimize_strategy().policies["Umbrella"]
            >>> list(policy.to_frame().columns)
            ['choice', 'is_tied', 'probability', 'EU(leave)', 'EU(take)']
        """
        utilities, is_best, probabilities = self._values
        columns = {
            "choice": np.array(self.options, object)[self.choices.ravel()],
            "is_tied": is_best.sum(axis=1) > 1,
            "probability": probabilities,
        } | {f"EU({option})": column for option, column in zip(self.options, utilities.T, strict=True)}
        index: Any = None
        if states := [node.states for node in self._observed_nodes]:
            index = pd.MultiIndex.from_product(states, names=self.observations)
            index = index.get_level_values(0) if len(states) == 1 else index
        return pd.DataFrame(columns, index=index, copy=True)

    def to_dict(self) -> dict[str, Any]:
        """Convert the policy to JSON-compatible values.

        Returns:
            A dict with `decision`, `options`, `observations` and `rows`. Each row has its `states`,
            `probability`, `choice`, `best_options` and `expected_utilities`.

        Example:
            >>> policy = ss.load_example_diagram("umbrella").optimize_strategy().policies["Umbrella"]
            >>> policy.to_dict()["rows"][0]["choice"]
            'leave'
        """
        rows = [
            {
                "states": list(configuration),
                "probability": self._values.probabilities.item(row),
                "choice": self.options[self.choices.item(row)],
                "best_options": list(self._get_row_best_options(row)),
                "expected_utilities": self._get_row_utilities(row),
            }
            for row, configuration in enumerate(self._iterate_configurations())
        ]
        fields = {"options": list(self.options), "observations": list(self.observations), "rows": rows}
        return {"decision": self.decision, **fields}

    def to_text(self, max_rows: int | None = None) -> str:
        """Format the policy as a table, with each option's expected utility and any ties.

        Args:
            max_rows: The number of most probable configurations to list, in their order; by default, all.

        Returns:
            The table, under a title.

        Example:
            >>> print(ss.load_example_diagram("umbrella").optimize_strategy().policies["Umbrella"].to_text())
            Policy for Umbrella
            Forecast  choice  probability  EU(leave)  EU(take)
            sunny     leave      0.620000   90.32258  60.96774
            rainy     take       0.380000   36.84211  66.31579
        """
        rows = [[*self.observations, "choice", "probability", *[f"EU({option})" for option in self.options]]]
        shape = [len(node.states) for node in self._observed_nodes]
        for row in np.sort(np.argsort(-self._values.probabilities, kind="stable")[:max_rows]).tolist():
            indices = zip(self._observed_nodes, np.unravel_index(row, shape), strict=True)
            configuration = [node.states[index] for node, index in indices]
            utilities, choice = self._get_row_utilities(row), self.options[self.choices.item(row)]
            if not utilities:
                choice = "(impossible)"
            elif ties := [option for option in self._get_row_best_options(row) if option != choice]:
                choice += f" (tied with {', '.join(ties)})"
            probability = self._values.probabilities.item(row)
            cells = [format_utility(utilities[key]) if key in utilities else "-" for key in self.options]
            rows.append(
                [*configuration, choice, format_probability(probability, certain=probability == 1), *cells]
            )
        lines = [
            escape_unprintable(f"Policy for {self.decision}"),
            format_columns(rows, range(len(self.observations) + 1, len(rows[0]))),
        ]
        if omitted_count := len(self) + 1 - len(rows):
            lines.append(format_omitted_count(omitted_count))
        return "\n".join(lines)

    def __getitem__(self, configuration: Any) -> str:
        return self.options[int(self.choices.item(self._find_row(configuration)))]

    def get(self, key: Any, default: Any = None) -> Any:
        """Return the option for a configuration, or a default if the policy has no such configuration.

        Args:
            key: The observed states, as for indexing.
            default: The result for an invalid `key`.

        Returns:
            The option, or `default`.

        Example:
            >>> policy = ss.load_example_diagram("umbrella").optimize_strategy().policies["Umbrella"]
            >>> policy.get("foggy", "take")
            'take'
        """
        try:
            return self[key]
        except EvidenceError:
            return default

    def __contains__(self, key: object) -> bool:
        return self.get(key) is not None

    def __iter__(self) -> Iterator[Any]:
        if len(self.observations) == 1:
            return iter(self._observed_nodes[0].states)
        return self._iterate_configurations()

    def __len__(self) -> int:
        return prod(self.choices.shape)

    def __repr__(self) -> str:
        return self.to_text(_MAX_PRINTED_ROWS)

    def __reduce__(self) -> tuple[Any, ...]:
        return Policy, (self._strategy, self._decision)

    def _iterate_configurations(self) -> Iterator[tuple[str, ...]]:
        return product(*[node.states for node in self._observed_nodes])

    def _find_row(self, configuration: Any) -> int:
        if isinstance(configuration, Mapping):
            states = tuple([configuration[name] for name in self.observations if name in configuration])
        else:
            states = configuration if isinstance(configuration, tuple) else (configuration,)
        if len(states) != len(self.observations):
            expected = f"a state for each of {format_names(self.observations)}" if self.observations else "()"
            raise EvidenceError(
                f"Index the policy of {self.decision!r} by {expected}, or by a dict that includes all its "
                f"requisite observations, not by {configuration!r}."
            )
        row = 0
        for node, state in zip(self._observed_nodes, states, strict=True):
            row = row * len(node.states) + resolve_evidence_state(node.name, node.states, state, node.bins)
        return row

    def _get_row_utilities(self, row: int) -> dict[str, float]:
        pairs = zip(self.options, self._values.utilities[row].tolist(), strict=True)
        return {option: utility for option, utility in pairs if not isnan(utility)}

    def _get_row_best_options(self, row: int) -> tuple[str, ...]:
        return tuple([self.options[option] for option in np.flatnonzero(self._values.is_best[row])])


class UtilityOutcome(NamedTuple):
    """A possible total utility: an item of `RiskProfile`.

    Attributes:
        utility: The total.
        probability: Its probability.
        cumulative: The probability of this total or a lower one.

    Example:
        >>> ss.load_example_diagram("umbrella").optimize_strategy().compute_risk_profile()[0]
        UtilityOutcome(utility=0.0, probability=0.0..., cumulative=0.0...)
    """

    utility: float
    probability: float
    cumulative: float


class RiskProfile(RecordList[UtilityOutcome]):
    """The distribution of the total utility: a `UtilityOutcome` for each total, lowest first.

    Attributes:
        mean: The expected utility.
        std: The standard deviation of the total utility.

    Example:
        >>> round(ss.load_example_diagram("umbrella").optimize_strategy().compute_risk_profile().std, 1)
        26.2
    """

    _record_type, _records_key, _right_aligned_columns = UtilityOutcome, "outcomes", (0, 1, 2)
    _headings = ("utility", "probability", "cumulative")

    def __init__(self, items: Sequence[UtilityOutcome]) -> None:
        super().__init__(items)
        utilities, probabilities, _ = np.transpose(items)
        self.mean = float(probabilities @ utilities)
        self.std = float(np.hypot.reduce(np.sqrt(probabilities) * (utilities - self.mean), initial=0))

    def _format_title(self) -> str:
        return f"Total utility: mean {format_utility(self.mean)}, std {format_utility(self.std)}"

    def _format_cells(self, item: UtilityOutcome) -> Sequence[str]:
        probabilities = [format_probability(value, certain=value == 1) for value in item[1:]]
        return format_utility(item.utility), *probabilities
