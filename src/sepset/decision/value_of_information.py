"""The value of information in a decision problem (Howard, 1966): the gain in expected utility from an arc.

A ranking is myopic: each test is valued as if it were the only further observation.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import sepset as ss
from sepset.decision.strategy import format_utility
from sepset.errors import EvidenceError, ModelError, describe_unknown_variable, format_names
from sepset.model.node import Node
from sepset.network.evidence import Evidence, to_evidence_mapping
from sepset.progress import iterate_with_progress
from sepset.results.record_list import RecordList

_ZERO_TOLERANCE = 1e-12  # relative to the magnitude of the utilities
_MAX_CACHED_DIAGRAMS = 64


class ValuedTest(NamedTuple):
    """An observation and its worth for a decision: an item of `ValuedTests`.

    Attributes:
        variable: The variable.
        value: The gain in expected utility from observing it before the decision.
        cost: The cost of observing it, in units of utility; 0 if it has none.
        net_value: `value` less `cost`.

    Example:
        >>> ss.rank_tests(ss.load_example_diagram("umbrella"), "Umbrella", costs={"Weather": 4})[0]
        ValuedTest(variable='Weather', value=..., cost=4.0, net_value=...)
    """

    variable: str
    value: float
    cost: float
    net_value: float


class ValuedTests(RecordList[ValuedTest]):
    """The result of `rank_tests` for a diagram: a `ValuedTest` for each candidate, highest net value first.

    Attributes:
        decision: The decision before which a test would be observed.

    Example:
        >>> ss.rank_tests(ss.load_example_diagram("umbrella")).decision
        'Umbrella'
    """

    _record_type, _records_key, _right_aligned_columns = ValuedTest, "tests", (1, 2, 3)
    _headings = ("test", "value", "cost", "net value")

    def __init__(self, items: Sequence[ValuedTest], decision: str) -> None:
        is_worthwhile = any(item.net_value > 0 for item in items)
        super().__init__(items, "" if is_worthwhile else "No single test is worth more than its cost.")
        self.decision = decision

    def _format_title(self) -> str:
        return f"Value of information before {self.decision}"

    def _format_cells(self, item: ValuedTest) -> Sequence[str]:
        return item.variable, *map(format_utility, item[1:])


def compute_information_value(
    diagram: ss.InfluenceDiagram, observations: Any, decision: str, evidence: Evidence | None
) -> float:
    """Implement `InfluenceDiagram.compute_information_value`."""
    diagram._get_open_decision(decision, evidence)
    is_single = isinstance(observations, str) or not isinstance(observations, Iterable)
    items = (observations,) if is_single else tuple(observations)
    for item in items:
        if not isinstance(item, str | Node):
            raise ModelError(f"An observation is the name of a variable or a new Node, but got {item!r}.")
    cache = diagram._informed_diagrams  # it holds their plans
    if (informed := cache.get((items, decision))) is None:
        if len(cache) >= _MAX_CACHED_DIAGRAMS:
            cache.clear()
        informed = cache[items, decision] = _add_information_arcs(diagram, items, decision)
    before, after = diagram._solve_exactly(evidence), informed._solve_exactly(evidence)
    gain = after.expected_utility - before.expected_utility
    return gain if gain > _ZERO_TOLERANCE * (before.magnitude + after.magnitude) else 0.0


def _add_information_arcs(
    diagram: ss.InfluenceDiagram, observations: Sequence[str | Node], decision: str
) -> ss.InfluenceDiagram:
    new_nodes = [item for item in observations if isinstance(item, Node)]
    for node in new_nodes:
        if node.name in diagram and diagram[node.name] != node:
            raise ModelError(
                f"The diagram already has a different {node.name!r}. Give the test another name."
            )
    if new_nodes:
        diagram = diagram.with_nodes(*new_nodes)
    descendants, decision_node = {decision, *diagram.dag.descendants(decision)}, diagram[decision]
    for item in observations:
        node = diagram[item if isinstance(item, str) else item.name]
        if not node.states:
            raise ModelError(f"{node.name!r} is a utility node, which cannot be observed. Name its parents.")
        if node.name in descendants:
            raise ModelError(
                f"{node.name!r} cannot be known before the decision {decision!r}, since it is a descendant "
                "of it. Name a variable that the decision does not affect."
            )
        if node.name not in decision_node.parents:
            decision_node = decision_node._with_parent(node)
    return diagram.with_nodes(decision_node)


def rank_tests_by_value(
    diagram: ss.InfluenceDiagram,
    decision: Any,
    evidence: Evidence | None,
    tests: Any,
    costs: Mapping[str, float | None],
) -> ValuedTests:
    """Implement `rank_tests` for a diagram."""
    evidence = to_evidence_mapping(evidence)
    if decision is None:
        open_decisions = [name for name in diagram.decisions if name not in evidence]
        if len(open_decisions) != 1:
            raise ModelError(
                "Name the decision that the tests would precede, as `target`. The open decisions are: "
                f"{format_names(open_decisions) or 'none'}."
            )
        decision = open_decisions[0]
    parents = diagram._get_open_decision(decision, evidence).parents
    diagram._solve_exactly(evidence)  # validates the evidence even if there is no test
    if tests is None:
        excluded = {*diagram.dag.descendants(decision), *parents}
        nodes = [node for node in diagram.nodes if isinstance(node, Node)]
        observations = [node for node in nodes if node.role == "observation"]
        unmarked = [node for node in nodes if not (node.role or node.faults)]
        tests = [node.name for node in observations or unmarked if node.name not in excluded]
    tests = [tests] if isinstance(tests, str) or not isinstance(tests, Iterable) else list(tests)
    nodes = [test if isinstance(test, Node) else diagram[test] for test in tests]
    test_costs = {node.name: getattr(node, "cost", None) for node in nodes}
    for name in costs.keys() - test_costs.keys() - set(diagram):
        raise EvidenceError(describe_unknown_variable(name, diagram))
    test_costs |= costs
    items = []
    for test, node in zip(iterate_with_progress("Valuing the tests", tests), nodes, strict=True):
        if node.name not in evidence:
            value, cost = compute_information_value(diagram, test, decision, evidence), test_costs[node.name]
            items.append(ValuedTest(node.name, value, cost or 0.0, value - (cost or 0.0)))
    # Rounding error must not break ties.
    return ValuedTests(sorted(items, key=lambda item: -float(f"{item.net_value:.10e}")), decision)
