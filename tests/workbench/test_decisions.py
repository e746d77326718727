"""Influence diagrams through the workbench's API.

The oil wildcatter's figures are those of Raiffa (1968): 22.5 with the test, 20 without, and 55 with perfect
information.
"""

import json
from contextlib import closing

import numpy as np
import pytest

import sepset as ss
from sepset.cli.commands.models import _create_session
from sepset.cli.options import DEFAULT_MODEL_INPUT
from sepset.workbench.recovery import RecoveryStore
from sepset.workbench.storage import ModelFile
from tests.decision.diagrams import build_pig_breeding, build_random_diagram
from tests.workbench.client import ApiError, Client

OIL = ss.load_example_diagram("oil_wildcatter")


@pytest.fixture
def oil():
    return Client(OIL)


def get_strategy(client, **findings):
    return client("query", **findings)["strategy"]


def build_unordered_diagram():
    """Return a diagram in which the later of two decisions could use what the earlier one observes."""
    return ss.InfluenceDiagram(
        [
            ss.Node("Coin", ["heads", "tails"], [0.5, 0.5]),
            ss.DecisionNode("Peek", ["no", "yes"], ["Coin"]),
            ss.DecisionNode("Guess", ["heads", "tails"]),
            ss.UtilityNode("Prize", np.eye(2), ["Coin", "Guess"]),
        ]
    )


def test_query_gives_the_published_solution(oil):
    response = oil("query")
    strategy = response["strategy"]
    assert strategy["expected_utility"] == pytest.approx(22.5)
    assert strategy["utilities"] == pytest.approx({"Fee": -10, "Payoff": 32.5})
    assert (strategy["upper_bound"], strategy["problems"]) == (None, [])
    assert strategy["decisions"]["Test"] == {
        "utilities": pytest.approx([20, 22.5]),
        "forbidden": [],
        "best": ["yes"],
    }
    assert strategy["decisions"]["Drill"]["utilities"] == pytest.approx([0, 20])
    assert response["marginals"]["Reading"] == pytest.approx([0.24, 0.35, 0.41, 0])
    assert response["marginals"]["Drill"] == pytest.approx([0.41, 0.59])


def test_fixed_decision_and_finding_condition_the_strategy(oil):
    response = oil("query", evidence={"Test": "yes", "Reading": "closed"})
    decisions = response["strategy"]["decisions"]
    assert decisions["Drill"]["utilities"] == pytest.approx([-10, 77.5])
    assert decisions["Test"] == {"utilities": [None, pytest.approx(77.5)], "forbidden": [], "best": []}
    assert np.exp(response["log_probability"]) == pytest.approx(0.24)
    assert get_strategy(oil, do={"Test": "no"}) == get_strategy(oil, evidence={"Test": "no"})
    assert get_strategy(oil, do={"Oil": "soaking"})["expected_utility"] == pytest.approx(200)


def test_finding_on_a_consequence_of_an_open_decision_is_explained(oil):
    with pytest.raises(ApiError, match="Click the option of") as caught:
        oil("query", evidence={"Reading": "closed"})
    assert caught.value.error["findings"] == ["Reading"]


def test_impossible_findings_are_named(oil):
    with pytest.raises(ApiError, match="ImpossibleEvidence") as caught:
        oil("query", evidence={"Test": "no", "Reading": "closed"})
    assert set(caught.value.error["findings"]) == {"Test", "Reading"}


def test_policy_omits_impossible_rows_and_is_paginated(oil):
    policy = oil("policy", decision="Drill")
    assert (policy["observations"], policy["matching"], policy["impossible"]) == (["Test", "Reading"], 4, 4)
    assert [(*row["labels"], row["choice"]) for row in policy["rows"]] == [
        ("no", "none", "yes"),
        ("yes", "closed", "yes"),
        ("yes", "open", "yes"),
        ("yes", "diffuse", "no"),
    ]
    (row,) = oil("policy", decision="Drill", where={"Test": "yes"}, start=2, count=5)["rows"]
    assert (row["probability"], *row["utilities"]) == pytest.approx((0.41, -10, -10 - 12.5 / 0.41))
    with pytest.raises(ApiError, match="is fixed"):
        oil("policy", decision="Drill", evidence={"Drill": "no"})


def test_information_value_is_net_of_cost(oil):
    oil.apply_edit("describe_variable", variable="Oil", cost=5, role="fault")
    ranking = oil("information", decision="Drill", evidence={"Test": "no"})
    assert ranking["tests"] == [
        {"variable": "Oil", "value": pytest.approx(35), "cost": 5, "net_value": pytest.approx(30)}
    ]
    assert ranking["known"] == ["Reading"]
    ranking = oil("information", decision="Test")
    assert (ranking["tests"][0]["value"], ranking["consequences"]) == (pytest.approx(32.5), ["Reading"])


def test_diagram_is_built_from_an_empty_canvas():
    client = Client(ss.Network([]))
    client.apply_edit("add_variable", name="Oil", states=["dry", "wet"])
    assert client.apply_edit("add_decision", name="Drill", states=["no", "yes"])["recall"] == "perfect"
    response = client("query")
    assert "no utility yet" in response["strategy"]["problems"][0]
    assert (response["strategy"]["expected_utility"], list(response["marginals"])) == (None, ["Oil"])
    client.apply_edit("add_utility", name="Payoff")
    assert "No utility depends on" in get_strategy(client)["problems"][0]
    client.apply_edit("add_arc", parent="Oil", child="Payoff")
    client.apply_edit("add_arc", parent="Drill", child="Payoff")
    rows = client("paste", variable="Payoff", text="0\n-70\n0\n1,2e2")["rows"]
    client.apply_edit("set_rows", variable="Payoff", rows=rows)
    assert get_strategy(client)["expected_utility"] == pytest.approx(25)
    client.apply_edit("remove_variable", variable="Payoff")
    assert client.apply_edit("remove_variable", variable="Drill")["recall"] is None
    assert type(client.network) is ss.Network


def test_unordered_decisions_are_reported_until_an_arc_or_limited_recall_resolves_them():
    client = Client(build_unordered_diagram())
    response = client("query")
    assert "are unordered" in response["strategy"]["problems"][0]
    assert list(response["marginals"]) == ["Coin"]
    with pytest.raises(ApiError, match="IncompleteDiagram"):
        client("policy", decision="Guess")
    assert "<svg" in client("export", format="svg")["text"]
    client.apply_edit("set_recall", recall="limited")
    assert get_strategy(client)["expected_utility"] == pytest.approx(0.5)
    client.send_change("undo")
    client.apply_edit("add_arc", parent="Peek", child="Guess")
    assert get_strategy(client)["expected_utility"] == pytest.approx(1)


def test_forbidden_option_changes_the_strategy_and_cannot_be_fixed(oil):
    assert [row["values"] for row in oil("table", variable="Drill")["rows"]] == [[1, 1]] * 4
    oil.apply_edit("set_rows", variable="Drill", rows={3: [None, 0]})  # no drilling without a reading
    strategy = get_strategy(oil)
    assert strategy["decisions"]["Test"]["utilities"] == pytest.approx([0, 22.5])
    assert strategy["decisions"]["Drill"] == {"utilities": [0, None], "forbidden": [], "best": []}
    evidence = {"Test": "no", "Reading": "none"}
    assert get_strategy(oil, evidence=evidence)["decisions"]["Drill"]["forbidden"] == ["yes"]
    with pytest.raises(ApiError, match="is forbidden"):
        oil("query", evidence=evidence | {"Drill": "yes"})
    with pytest.raises(ApiError, match="only in some situations"):
        oil("query", evidence={"Drill": "yes"})
    with pytest.raises(ApiError, match="at least one"):
        oil.apply_edit("set_rows", variable="Drill", rows={3: [0, None]})
    with pytest.raises(ApiError, match="1 to allow"):
        oil.apply_edit("set_rows", variable="Drill", rows={0: [0.5, 0.5]})


def test_combined_utility_starts_as_a_sum_and_converts_to_an_equation_and_back(oil):
    oil.apply_edit("add_utility", name="Total")
    oil.apply_edit("add_arc", parent="Fee", child="Total")
    oil.apply_edit("add_arc", parent="Payoff", child="Total")
    assert get_strategy(oil)["utilities"]["Total"] == pytest.approx(22.5)
    oil.apply_edit("set_rows", variable="Total", rows={0: [1, 0.5, None]})
    for variable in ["Total", "Payoff"]:
        for kind in ["equation", "utility"]:
            assert oil("preview_kind", variable=variable, kind=kind)["change"] is None
            oil.apply_edit("set_kind", variable=variable, kind=kind)
            assert get_strategy(oil)["expected_utility"] == pytest.approx(1 - 5 + 32.5)


@pytest.mark.parametrize(
    "edit",
    [
        {"op": "rename_variable", "variable": "Drill", "name": "Bore"},
        {"op": "rename_variable", "variable": "Payoff", "name": "Profit"},
        {"op": "rename_state", "variable": "Drill", "state": "yes", "name": "bore"},
        {"op": "order_states", "variable": "Test", "states": ["yes", "no"]},
        {"op": "order_states", "variable": "Oil", "states": ["wet", "soaking", "dry"]},
        {"op": "add_state", "variable": "Drill", "state": "later"},
        {"op": "add_state", "variable": "Oil", "state": "gas"},
        {"op": "remove_state", "variable": "Test", "state": "no"},
        {"op": "add_arc", "parent": "Test", "child": "Payoff"},
        {"op": "add_arc", "parent": "Test", "child": "Drill"},
        {"op": "describe_variable", "variable": "Fee", "title": "Cost of the test"},
        {"op": "add_case", "name": "Tested", "evidence": {"Test": "yes"}},
        {"op": "arrange"},
        {"op": "spread_positions"},
    ],
    ids=lambda edit: edit["op"],
)
def test_edit_preserves_the_maximum_expected_utility(oil, edit):
    oil.apply_edit(**edit)
    assert get_strategy(oil)["expected_utility"] == pytest.approx(22.5)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"op": "add_arc", "parent": "Fee", "child": "Drill"}, "utility"),
        ({"op": "add_arc", "parent": "Fee", "child": "Oil"}, "utility"),
        ({"op": "add_arc", "parent": "Drill", "child": "Test"}, "cycle"),
        ({"op": "add_state", "variable": "Fee", "state": "x"}, "states"),
        ({"op": "set_kind", "variable": "Drill", "kind": "noisy-or"}, "decision"),
        ({"op": "set_kind", "variable": "Fee", "kind": "gaussian"}, "utility"),
        ({"op": "set_type", "variable": "Fee", "type": "decision"}, "utility"),
        ({"op": "describe_variable", "variable": "Drill", "cost": 1}, "cost"),
        ({"op": "add_decision", "name": "Oil", "states": ["a"]}, "already"),
    ],
)
def test_invalid_edit_is_refused_with_its_cause(oil, edit, cause):
    with pytest.raises(ApiError, match=f"^422 .*{cause}"):
        oil.apply_edit(**edit)
    assert oil.network == OIL


def test_chance_variable_converts_to_a_decision_and_back(client):
    client.apply_edit("set_type", variable="SAT", type="decision")
    assert (client.network.decisions, client.network["SAT"].parents) == (("SAT",), ("Intelligence",))
    client.apply_edit("set_type", variable="SAT", type="discrete")
    assert client("query")["marginals"]["SAT"] == pytest.approx([0.5, 0.5])


def test_analyses_use_the_strategy_only_where_it_cannot_change(oil):
    assert oil("mpe")["assignment"] == {"Oil": "dry", "Test": "yes", "Reading": "diffuse", "Drill": "no"}
    with pytest.raises(ApiError, match="depends on the open decision"):
        oil("tornado", variable="Reading", state="closed")
    evidence = {"Test": "yes", "Reading": "closed"}
    impacts = oil("impacts", variable="Oil", state="dry", evidence=evidence)
    assert impacts["probability"] == pytest.approx(0.05 / 0.24)
    assert [impact["variable"] for impact in impacts["impacts"]] == ["Reading"]
    swings = oil("tornado", variable="Oil", state="dry", evidence=evidence)["swings"]
    assert {swing["variable"] for swing in swings} == {"Oil", "Reading"}
    assert {arc["child"] for arc in oil("strengths")["arcs"]} == {"Reading"}
    assert oil("check")["counts"] == {"zeros": 1}
    assert oil("trail", x="Oil", y="Drill")["separated"] is False
    assert oil("trail", x="Oil", y="Drill", evidence={"Drill": "no"})["separated"] is True


@pytest.mark.parametrize("format", ["json", "xdsl", "net"])
def test_exported_diagram_opens_with_the_same_solution(client, format):
    client.send_change("example", name="oil_wildcatter")
    text = client("export", format=format)["text"]
    client.send_change("open", upload=client("upload", text.encode(), name=f"oil.{format}")["upload"])
    assert get_strategy(client)["expected_utility"] == pytest.approx(22.5)


def test_serve_opens_a_diagram_from_a_file_or_the_examples(tmp_path):
    ss.save(OIL, tmp_path / "oil.xdsl")
    for model in ["oil_wildcatter", str(tmp_path / "oil.xdsl")]:
        with closing(_create_session(model, DEFAULT_MODEL_INPUT)) as session:
            assert session.network.decisions == ("Test", "Drill")


def test_incomplete_diagram_is_recovered_and_saved(tmp_path):
    path = tmp_path / "model.json"

    def start_client():
        return Client(ss.Network([]), file=ModelFile(str(path)), recovery=RecoveryStore(str(path)))

    first = start_client()
    first.apply_edit("add_decision", name="Drill", states=["no", "yes"])
    first.apply_edit("set_recall", recall="limited")
    first.session.close()
    second = start_client()
    second.send_change("save")
    second.session.close()
    saved = ss.load_diagram(path)
    assert (saved.decisions, saved.recall) == (("Drill",), "limited")


def test_local_optimum_has_a_bound_and_no_value_of_information():
    client = Client(diagram := build_pig_breeding(20))
    strategy = get_strategy(client)
    assert strategy["expected_utility"] < strategy["upper_bound"]
    assert client("options")["decisions"] == {}
    with pytest.raises(ApiError, match="local optimum"):
        client("information", decision=diagram.decisions[0])


def test_nonlinear_utility_and_its_operands_have_expected_values():
    square = ss.EquationUtilityNode("Square", "(Fee + Payoff)^2")
    strategy = get_strategy(Client(OIL.with_nodes(square)), evidence={"Test": "no", "Drill": "yes"})
    expected = {"Fee": 0, "Payoff": 20, "Square": 0.5 * 70**2 + 0.3 * 50**2 + 0.2 * 200**2}
    assert strategy["utilities"] == pytest.approx(expected)


def test_undefined_equation_is_reported_and_editing_goes_on(oil):
    oil.apply_edit("set_kind", variable="Payoff", kind="equation")
    oil.apply_edit("set_equation", variable="Payoff", expression="Log(Fee)")
    response = oil("query")
    assert "Payoff" in response["strategy"]["problems"][0]
    assert response["marginals"] == {"Oil": pytest.approx([0.5, 0.3, 0.2])}
    with pytest.raises(ApiError, match="not a weighted sum"):
        oil.apply_edit("set_kind", variable="Payoff", kind="utility")


def test_real_files_have_their_recorded_expected_utility(client, shared):
    directory = shared / "extended_models"
    entries = json.loads((directory / "manifest.json").read_text("utf-8"))
    for entry in [entry for entry in entries if entry["kind"] == "decision"]:
        path = directory / entry["file"]
        client.send_change("open", upload=client("upload", path.read_bytes(), name=path.name)["upload"])
        if len(client.network) <= 10:  # the kernels are interpreted here
            assert get_strategy(client)["expected_utility"] == pytest.approx(entry["meu"]), path.name


@pytest.mark.parametrize("seed", range(12))
def test_option_shows_the_maximum_that_fixing_it_gives(seed):
    diagram = build_random_diagram(np.random.default_rng(seed), "perfect", is_ordered=True)
    client = Client(diagram)
    strategy = get_strategy(client)
    assert sum(strategy["utilities"].values()) == pytest.approx(strategy["expected_utility"], abs=1e-9)
    for decision, comparison in client("options")["decisions"].items():
        for option, utility in zip(diagram[decision].states, comparison["utilities"], strict=True):
            if utility is None:
                with pytest.raises(ApiError, match=r"forbidden|allowed only"):
                    client("query", evidence={decision: option})
            else:
                fixed = get_strategy(client, evidence={decision: option})
                assert sum(fixed["utilities"].values()) == pytest.approx(utility, abs=1e-9)
