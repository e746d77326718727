"""Conversion between kinds keeps the probabilities where it can, and reports the change where it cannot."""

import numpy as np
import pytest
from playwright.sync_api import expect

import sepset as ss
from tests.workbench.client import Client


def make_causes():
    return [ss.Node(name, ["no", "yes"], [0.5, 0.5]) for name in ("a", "b")]


def make_noisy_or_table():
    """Return a network in which `Pump` is a table equal to a noisy-OR for its first state."""
    survival = 0.9 * np.outer([1, 0.2], [1, 0.4])
    table = np.stack([1 - survival, survival], axis=-1)
    return ss.Network([*make_causes(), ss.Node("Pump", ["broken", "working"], table, ["a", "b"])])


@pytest.mark.parametrize("state_count", [2, 3, 4])
@pytest.mark.parametrize("seed", range(3))
def test_gate_to_table_round_trips_for_any_state_order(state_count, seed):
    generator = np.random.default_rng(seed)
    states = [f"s{index}" for index in range(state_count)]
    leak, first, second = generator.dirichlet(np.ones(state_count), 3)
    gate = ss.NoisyMax(
        {"a": {"yes": first}, "b": {"no": second}}, leak, generator.permutation(states).tolist()
    )
    client = Client(ss.Network([*make_causes(), ss.Node("e", states, gate)]))
    expected = client.network["e"].table
    for kind in ["noisy-max", "noisy-or", "noisy-and"] if state_count == 2 else ["noisy-max"]:
        assert client("preview_kind", variable="e", kind="table")["change"] is None
        client.apply_edit("set_kind", variable="e", kind="table")
        assert client("preview_kind", variable="e", kind=kind)["change"] is None
        client.apply_edit("set_kind", variable="e", kind=kind)
        assert client.network["e"].table == pytest.approx(expected, abs=1e-9)


def test_conversion_preview_reports_largest_change(client):
    change = client("preview_kind", variable="SAT", kind="deterministic")["change"]
    assert "Intelligence='high'" in change
    assert "from 0.2 to 0" in change
    assert client("status")["revision"] == 1


def test_conversion_preview_does_not_expand_wide_gate():
    causes = [ss.Node(f"c{index}", ["no", "yes"], [0.9, 0.1]) for index in range(80)]
    effect = ss.Node("e", ["no", "yes"], ss.NoisyOr({cause.name: {"yes": 0.5} for cause in causes}))
    client = Client(ss.Network([*causes, effect]))
    assert client("preview_kind", variable="e", kind="noisy-max")["change"] is None
    assert "changes the probabilities" in client("preview_kind", variable="e", kind="noisy-and")["change"]


def test_lossless_conversion_needs_no_confirmation(open_workbench):
    ui = open_workbench(make_noisy_or_table())
    ui.expect_probability("Pump = broken", "62.2%")
    ui.open_table("Pump", 8)
    ui.page.get_by_label("Kind").select_option("Noisy-OR")
    expect(ui.page.get_by_label("broken given a, yes")).to_have_value("0.8")
    expect(ui.page.get_by_label("broken given b, yes")).to_have_value("0.6")
    assert ui.session.network["Pump"].table == pytest.approx(make_noisy_or_table()["Pump"].table)

    ui.page.get_by_label("Effect").select_option("working")
    expect(ui.dialog).to_contain_text("This changes the probabilities of Pump")
    ui.get_button("Cancel").click()
    expect(ui.page.get_by_label("Effect")).to_have_value("broken")
    assert ui.session.document.version.revision == 2


def test_lossy_conversion_needs_enter_and_confirmation(open_workbench):
    ui = open_workbench(make_noisy_or_table())
    ui.open_table("Pump", 8)
    expect(ui.cells.first).to_be_focused()
    select = ui.page.get_by_label("Kind")
    for _ in range(4):
        select.press("ArrowDown")
    expect(select).to_have_value("deterministic")
    select.press("Enter")
    expect(ui.dialog).to_contain_text("The largest change")
    assert ui.session.document.version.revision == 1
    ui.get_button("Convert").click()
    ui.expect_probability("Pump = broken", "75.0%")


def test_edits_preserve_a_k_out_of_n_gate_that_is_too_large_for_a_table():
    parts = [ss.Node(f"p{index}", ["ok", "failed"], [0.9, 0.1]) for index in range(40)]
    gate = ss.KOutOfN(3, {part.name: "failed" for part in parts})
    client = Client(ss.Network([*parts, ss.Node("System", ["up", "down"], gate)]))
    expected = client.network.query("System")["down"]
    assert client("model")["variables"][-1]["kind"] == "k-out-of-n"
    for operation, arguments in [
        ("order_states", {"variable": "System", "states": ["down", "up"]}),
        ("order_states", {"variable": "p0", "states": ["failed", "ok"]}),
        ("rename_state", {"variable": "p1", "state": "ok", "name": "working"}),
        ("rename_variable", {"variable": "p2", "name": "pump"}),
        ("describe_variable", {"variable": "System", "title": "Plant"}),
    ]:
        client.apply_edit(operation, **arguments)
        assert isinstance(client.network["System"].gate, ss.KOutOfN)
        assert client.network.query("System")["down"] == pytest.approx(expected)


@pytest.mark.parametrize("variables", [["Grade", "Intelligence"], ["Intelligence", "Grade", "Grade"]])
def test_remove_variables_keeps_the_marginals_of_the_others(variables):
    original = ss.example("student").replace(cases={"Case": {"Grade": "C", "SAT": "high"}})
    client = Client(original)
    model = client.apply_edit("remove_variables", variables=variables)
    assert set(client.network) == set(model["positions"]) == {"Difficulty", "SAT", "Letter"}
    assert not client.network.dag.arcs
    assert client.network.cases == {"Case": {"SAT": "high"}}
    for name in client.network:
        assert client.network.query(name).to_numpy() == pytest.approx(original.query(name).to_numpy())


@pytest.mark.parametrize(
    "model",
    [
        ss.example("pump_plant"),
        ss.load_example_diagram("oil_wildcatter"),
        ss.load_example_dynamic("machine_wear"),
    ],
    ids=["equations", "diagram", "dynamic"],
)
def test_remove_variables_applies_to_every_kind_of_model(model):
    names = list(model)
    for removed in names[:2], names[1::2], names[1:]:
        response = Client(model).apply_edit("remove_variables", variables=removed)
        assert {variable["name"] for variable in response["variables"]} == set(names) - set(removed)
