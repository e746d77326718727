"""The `compare` method of the API."""

import pytest

import sepset as ss
from tests.workbench.client import ApiError, Client


def compare_scenarios(client, targets, *scenarios, **options):
    return client("compare", targets=targets, scenarios=scenarios, **options)["scenarios"]


def test_observation_differs_from_intervention(client):
    results = compare_scenarios(
        client, ["Intelligence"], {}, {"evidence": {"SAT": "high"}}, {"do": {"SAT": "high"}}
    )
    actual = [result["values"]["Intelligence"][1] for result in results]
    assert actual == pytest.approx([0.3, 0.3 * 0.8 / (0.3 * 0.8 + 0.7 * 0.05), 0.3])
    assert [result["estimated"] for result in results] == [[]] * 3


def test_failed_scenario_does_not_affect_the_others():
    impossible, unknown, valid = compare_scenarios(
        Client("asia"),
        ["smoke"],
        {"evidence": {"either": "no"}, "do": {"lung": "yes"}},
        {"evidence": {"lung": "maybe"}},
        {},
    )
    assert impossible["error"]["type"] == "ImpossibleEvidence"
    assert impossible["error"]["findings"] == ["lung", "either"]
    assert unknown["error"]["message"].startswith("'lung' has no state 'maybe'")
    assert valid["values"] == {"smoke": pytest.approx([0.5, 0.5])}


def test_continuous_target_has_mean_and_std():
    nodes = [ss.GaussianNode("X"), ss.EquationNode("Y", "X + Normal(0, 1)")]
    observed, forced = compare_scenarios(
        Client(ss.Network(nodes)), ["X"], {"evidence": {"Y": 2}}, {"do": {"Y": 2}}
    )
    assert observed["values"]["X"] == pytest.approx([1, 0.5**0.5])
    assert forced["values"]["X"] == pytest.approx([0, 1])


def test_sampled_targets_are_listed_as_estimated(client):
    (result,) = compare_scenarios(client, ["SAT"], {}, sample=True)
    assert result["estimated"] == ["SAT"]
    assert result["values"]["SAT"] == pytest.approx([0.725, 0.275], abs=0.05)


def test_rejects_unknown_target_and_too_many_scenarios(client):
    with pytest.raises(ApiError, match="no variable 'Sat'"):
        compare_scenarios(client, ["Sat"], {})
    with pytest.raises(ApiError, match=r"400 .* <= 50"):
        compare_scenarios(client, ["SAT"], *[{}] * 51)


def test_diagram_has_the_expected_utility_of_each_scenario():
    diagram = ss.InfluenceDiagram(
        [
            ss.Node("Oil", ["dry", "wet"], [0.6, 0.4]),
            ss.DecisionNode("Drill", ["no", "yes"]),
            ss.UtilityNode("Payoff", [[0, -70], [0, 200]], parents=["Oil", "Drill"]),
        ]
    )
    results = compare_scenarios(
        Client(diagram), ["Drill", "Payoff"], {}, {"evidence": {"Oil": "dry"}}, {"do": {"Drill": "no"}}
    )
    assert [result["expected_utility"] for result in results] == pytest.approx([38, 0, 0])
    assert [result["values"]["Drill"] for result in results] == [[0, 1], [1, 0], [1, 0]]
    assert results[0]["values"]["Payoff"] == pytest.approx([38])
