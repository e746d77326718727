"""The nodes of a diagram: validation, edits, forbidden options and combined utilities."""

import math
import pickle

import numpy as np
import pytest

import sepset as ss

OIL = ss.load_example_diagram("oil_wildcatter")
UMBRELLA = ss.load_example_diagram("umbrella")
BITS = ["a", "b"]


@pytest.mark.parametrize(
    ("build_node", "message"),
    [
        (lambda: ss.UtilityNode("U", [0, math.nan], ["Test"]), "'U'.*finite"),
        (lambda: ss.UtilityNode("U", {"no": 0, "yes": -math.inf}, ["Test"]), "'U'.*finite"),
        (lambda: ss.UtilityNode("U", [0, -1e308], ["Test"]), "'U' exceeds.*forbidden"),
        (lambda: ss.UtilityNode("U", [0, 1, 2], ["Test"]), r"'U'.*shape \(3,\)"),
        (lambda: ss.UtilityNode("U", [0, 1], ["Fee"]), "'Fee' is a utility node. Name it in `weights`"),
        (lambda: ss.UtilityNode("U", weights={"Test": 2}), "'Test' is not a utility node"),
        (lambda: ss.Node("C", BITS, [[1, 0]], ["Fee"]), "'C' is a child of the utility node 'Fee'"),
        (lambda: ss.DecisionNode("C", BITS, ["Fee"]), "'C' is a child of the utility node 'Fee'"),
        (lambda: ss.GaussianNode("G"), "'G' has the type GaussianNode.*discretize"),
        (lambda: ss.EquationNode("C", "2 * Fee"), "child of the utility node 'Fee'.*EquationUtilityNode"),
        (
            lambda: ss.DecisionNode("D", BITS, ["Test"], forbidden={"no": BITS}),
            "every option in the row for Test='no'",
        ),
        (lambda: ss.DecisionNode("D", BITS, ["Test"], forbidden={"no": "c"}), "no state 'c'"),
        (lambda: ss.DecisionNode("D", BITS, ["Test"], forbidden=[[0, 1], [0, 0]]), "boolean array"),
        (lambda: ss.EquationUtilityNode("E", "Fee + Normal(0, 1)"), "'E', at position 7.*random"),
        (lambda: ss.EquationUtilityNode("E", "Payoff / Fee"), "'E', at position.*division by zero"),
    ],
)
def test_rejects_invalid_node(build_node, message):
    with pytest.raises(ss.ModelError, match=message):
        OIL.with_nodes(build_node()).optimize_strategy()


def test_network_rejects_decision_nodes():
    with pytest.raises(ss.ModelError, match=r"'Test'.*InfluenceDiagram"):
        ss.Network(OIL.nodes)


def test_prints_the_kind_of_each_node():
    assert "Umbrella  decision  Forecast\nComfort   utility   Weather, Umbrella" in str(UMBRELLA)


def test_edits_keep_recall_and_semantics():
    diagram = OIL.replace(recall="limited").with_nodes(
        ss.DecisionNode("Drill", ["no", "yes"], ["Reading"], forbidden={"closed": "yes"}),
        ss.UtilityNode("Net", weights={"Fee": 0.5, "Payoff": 1}),
        ss.EquationUtilityNode("Double", "2 * Net"),
    )
    assert diagram == pickle.loads(pickle.dumps(diagram)) != diagram.replace(recall="perfect")
    edited = diagram.renamed({"Net": "Profit", "Reading": "R", "Fee": "F"}).with_arc("Test", "Drill")
    edited = edited.with_nodes(ss.Node("Oil", ["soaking", "dry", "wet"], [0.2, 0.5, 0.3]))
    assert edited.recall == "limited"
    assert edited.optimize_strategy().expected_utility == pytest.approx(40)
    assert OIL.without_node("Fee").optimize_strategy().expected_utility == pytest.approx(32.5)
    assert OIL.do({"Test": "no"}).optimize_strategy().expected_utility == pytest.approx(20)


@pytest.mark.parametrize("forbidden", ["b", ["b"], {"b"}, [False, True]])
def test_decision_without_parents_accepts_a_list_of_forbidden_options(forbidden):
    diagram = ss.InfluenceDiagram(
        [ss.DecisionNode("D", BITS, forbidden=forbidden), ss.UtilityNode("U", [1, 2], ["D"])]
    )
    assert diagram.compute_expected_utilities("D") == {"a": 1}


def test_forbidden_option_is_never_chosen_or_taken():
    diagram = UMBRELLA.with_nodes(UMBRELLA["Umbrella"].replace(forbidden={"rainy": "take"}))
    assert dict(diagram.optimize_strategy().policies["Umbrella"]) == {"sunny": "leave", "rainy": "leave"}
    assert list(diagram.compute_expected_utilities("Umbrella", {"Forecast": "rainy"})) == ["leave"]
    with pytest.raises(ss.EvidenceError, match="'take' of 'Umbrella' is forbidden"):
        diagram.optimize_strategy({"Forecast": "rainy", "Umbrella": "take"})
    with pytest.raises(ss.EvidenceError, match="depends on 'Forecast'"):
        diagram.compute_expected_utilities("Umbrella")


def test_nested_weights_with_a_decision_parent():
    diagram = OIL.with_nodes(
        ss.UtilityNode("Taxed", weights={"Payoff": {"no": 0.5, "yes": 1}}, parents=["Test"]),
        ss.UtilityNode("Total", 1, weights={"Taxed": 2, "Fee": 3, "Payoff": 1}),
    )
    assert diagram.compute_expected_utilities("Test") == pytest.approx({"no": 41, "yes": 1 + 3 * 32.5 - 30})
    assert sum(table.max() for _, table in diagram._build_additive_utilities()) > 600


def test_expression_applies_inside_the_expectation():
    diagram = OIL.with_nodes(
        ss.UtilityNode("Net", weights={"Fee": 1, "Payoff": 1}),
        ss.EquationUtilityNode("U", "-Exp(-Net / 100)"),
    )
    drill = -np.exp([0.7, -0.5, -2]) @ [0.5, 0.3, 0.2]
    assert diagram.compute_expected_utilities("Drill", {"Test": "no"}) == pytest.approx(
        {"no": -1, "yes": drill}
    )


def test_nested_expressions_over_many_variables():
    nodes = [
        ss.DecisionNode("D", BITS),
        ss.EquationUtilityNode("Top", "If(D = 'a', 5, G0 * G1 * G2 * G3 * G4)"),
    ]
    for group in range(5):
        names = [f"{group}_{index}" for index in range(8)]
        nodes += [ss.Node(f"X{name}", BITS, [0.75, 0.25]) for name in names]
        nodes += [ss.UtilityNode(f"U{name}", [0, 1], [f"X{name}"]) for name in names]
        nodes.append(ss.UtilityNode(f"G{group}", weights={f"U{name}": 1 for name in names}))
    strategy = ss.InfluenceDiagram(nodes).optimize_strategy()
    assert strategy.policies["D"].get_expected_utilities() == pytest.approx({"a": 5, "b": 2**5})


def test_policy_lookup_and_frame():
    policy = OIL.optimize_strategy().policies["Drill"]
    assert policy.observations == ("Test", "Reading") == OIL._find_requisite_observations()["Drill"]
    assert ("yes", "open") in policy
    assert "open" not in policy
    with pytest.raises(ss.EvidenceError, match="a state for each of 'Test', 'Reading'"):
        policy[{"Reading": "open"}]
    row = policy.to_frame().loc["yes", "closed"]
    assert row.tolist() == ["yes", False, pytest.approx(0.24), pytest.approx(-10), pytest.approx(77.5)]
    assert len(OIL.optimize_strategy().policies["Test"].to_frame()) == 1


def test_intervention_between_decisions_keeps_the_later_one_informed():
    diagram = ss.InfluenceDiagram(
        [
            ss.Node("Coin", ["heads", "tails"], [0.5, 0.5]),
            ss.DecisionNode("First", ["a", "b"], ["Coin"]),
            ss.Node("Signal", ["x", "y"], [[0.5, 0.5], [0.5, 0.5]], ["First"]),
            ss.DecisionNode("Guess", ["heads", "tails"], ["Signal"]),
            ss.UtilityNode("Prize", np.eye(2), ["Coin", "Guess"]),
        ]
    )
    assert diagram.do({"Signal": "x"}).optimize_strategy().expected_utility == pytest.approx(1)
    assert diagram.replace(recall="limited").do({"Signal": "x"})["Guess"].parents == ("Signal",)


def test_a_truncated_policy_lists_its_most_probable_configurations():
    signal = ss.Node("Signal", ["never", "seldom", "rarely", "often"], [0, 0.3, 0.1, 0.6])
    act = ss.DecisionNode("Act", ["no", "yes"], parents=["Signal"])
    gain = ss.UtilityNode("Gain", [[0, 1], [1, 0], [0, 1], [1, 0]], ["Signal", "Act"])
    policy = ss.InfluenceDiagram([signal, act, gain]).optimize_strategy().policies["Act"]
    rows = [line.split()[:2] for line in policy.to_text(2).splitlines()[2:]]
    assert rows == [["seldom", "no"], ["often", "no"], ["...", "and"]]
