"""`sepset solve`, and the other commands on influence diagrams. The oil figures are Raiffa's."""

import json

import pytest

import sepset as ss


def test_solve_prints_expected_utility_and_policies(sepset):
    lines = sepset("solve", "umbrella").out.splitlines()
    assert lines[0] == f"Expected utility: {0.7 * (0.8 * 100 + 0.2 * 60) + 0.3 * 0.8 * 70:g}"
    assert [line.split()[:2] for line in lines[-2:]] == [["sunny", "leave"], ["rainy", "take"]]


def test_json_has_each_analysis(sepset):
    analyses = "--options", "Test", "--risk-profile", "--information", "Drill", "--cost", "Oil=5"
    answer = sepset("solve", "oil_wildcatter", "Test", *analyses, "--json").json
    assert answer["expected_utility"] == pytest.approx(22.5)
    assert list(answer["policies"]) == ["Test"]
    assert answer["options"]["Test"] == pytest.approx({"no": 20, "yes": 22.5})
    outcomes = {item["utility"]: item["probability"] for item in answer["risk_profile"]["outcomes"]}
    assert outcomes == pytest.approx({-80: 0.2, -10: 0.41, 40: 0.21, 190: 0.18})
    assert answer["information"]["Drill"] == [
        pytest.approx({"variable": "Oil", "value": 55 - 22.5, "cost": 5, "net_value": 27.5})
    ]
    output = sepset("solve", "oil_wildcatter", *analyses).out
    for heading in "Committing to an option of Test", "Total utility", "Value of information before Drill":
        assert heading in output


def test_evidence_includes_decisions_taken(sepset):
    answer = sepset("solve", "oil_wildcatter", "-e", "Test=yes,Reading=closed", "--json").json
    assert answer["expected_utility"] == pytest.approx(77.5)
    assert list(answer["policies"]) == ["Drill"]


def test_recall_replaces_that_of_the_file(sepset):
    nodes = [
        ss.Node("Coin", ["a", "b"], [0.5, 0.5]),
        ss.DecisionNode("Look", ["only"], ["Coin"]),
        ss.DecisionNode("Guess", ["a", "b"], ["Look"]),
        ss.UtilityNode("Prize", [[1, 0], [0, 1]], ["Coin", "Guess"]),
    ]
    ss.save(ss.InfluenceDiagram(nodes), "game.json")
    assert sepset("solve", "game.json", "--json").json["expected_utility"] == 1
    assert sepset("solve", "game.json", "--recall", "limited", "--json").json["expected_utility"] == 0.5


def test_output_is_network_of_strategy(sepset):
    assert sepset("solve", "umbrella", "-o", "best.json").status == 0
    assert sepset("query", "best.json", "--json").json["Umbrella"]["take"] == pytest.approx(0.38)


def test_convert_and_info_accept_diagram(sepset):
    assert sepset("convert", "oil_wildcatter", "oil.xdsl").status == 0
    assert json.loads(sepset("solve", "oil.xdsl", "--json").out)["expected_utility"] == pytest.approx(22.5)
    record = sepset("info", "oil.xdsl", "--json").json
    assert (record["recall"], record["variables"]["Fee"]["kind"]) == ("perfect", "utility")
    assert "decision" in sepset("info", "oil.xdsl").out


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["solve", "asia"], 1, "use 'sepset query'"),
        (["query", "umbrella"], 1, "Use 'sepset solve'"),
        (["solve", "umbrella", "Umbrela"], 1, "Did you mean 'Umbrella'"),
        (["solve", "oil_wildcatter", "-e", "Reading=open"], 1, "cannot be known yet"),
        (["solve", "umbrella", "--cost", "Weather=1"], 2, "--information"),
    ],
)
def test_rejects_invalid_arguments(sepset, arguments, status, message):
    result = sepset(*arguments)
    assert (result.status, result.out) == (status, "")
    assert message in result.err


def test_every_listed_example_loads(sepset):
    examples = sepset("examples", "--json").json
    assert {item["kind"] for item in examples} == {"network", "diagram", "dynamic"}
    for item in examples:
        assert len(sepset("info", item["name"], "--json").json["variables"]) == item["variables"]
        assert item["name"] in sepset("examples").out


def test_draw_accepts_diagram(sepset, tmp_path):
    assert "Fine weather" in sepset("draw", "umbrella", "--posteriors", "--caption", "Fine weather").out
    assert sepset("draw", "umbrella", "-o", "umbrella.pdf").status == 0
    assert (tmp_path / "umbrella.pdf").read_bytes().startswith(b"%PDF")
