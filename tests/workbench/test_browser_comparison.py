"""The Compare panel, in a browser."""

import csv

import pytest

import sepset as ss
from tests.workbench.client import make_untitled_example

expect = pytest.importorskip("playwright.sync_api").expect


def get_row(ui, label):
    return ui.panel.get_by_role("row").filter(has=ui.page.get_by_role("rowheader", name=label, exact=True))


def test_compares_observation_with_intervention_and_retains_pins(open_workbench):
    ui = open_workbench(make_untitled_example("student"))
    ui.get_card_header("Intelligence").click()
    ui.get_state_button("SAT = high").click()
    ui.select_tab("Compare")
    ui.get_button("Observed against forced").click()
    expect(get_row(ui, "high").locator(".value")).to_have_text(["30.0%", "87.3%", "30.0%"])
    expect(get_row(ui, "high").locator(".difference")).to_have_text(["+57.3", "±0"])
    ui.panel.get_by_label("Differences from").select_option("Observed")
    expect(get_row(ui, "high").locator(".difference")).to_have_text(["−57.3", "−57.3"])

    ui.submit_field("Name of the pin", "=Bright")
    ui.get_button("Retract all").click()
    ui.page.reload()
    ui.select_tab("Compare")
    expect(get_row(ui, "high").locator(".value")).to_have_text(["30.0%", "87.3%"])
    with ui.page.expect_download() as download:
        ui.get_button("Download the comparison").click()
    header, _, high = csv.reader(download.value.path().read_text("utf-8-sig").splitlines())
    assert header == ["Variable", "State", "Prior", "'=Bright", "'=Bright − Prior"]
    assert list(map(float, high[2:])) == pytest.approx([0.3, 0.24 / 0.275, 0.24 / 0.275 - 0.3])

    ui.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    ui.get_button("Copy the comparison").click()
    expect(ui.page.get_by_text("Copied the comparison.")).to_be_visible()
    assert ui.page.evaluate("navigator.clipboard.readText()").splitlines()[0].split("\t") == header
    ui.get_button("Put =Bright on the canvas").click()
    ui.expect_probability("Intelligence = high", "87.3%")


def test_marks_an_impossible_case_and_an_estimated_continuous_target(open_workbench):
    nodes = [
        ss.Node("Switch", ["off", "on", "broken"], [0.5, 0.5, 0]),
        ss.GaussianNode("X", intercept=[0, 4, 0], parents=["Switch"]),
        ss.EquationNode("Y", "X^3 + Normal(0, 1)"),
    ]
    ui = open_workbench(ss.Network(nodes, cases={"Broken": {"Switch": "broken"}, "On": {"Switch": "on"}}))
    ui.get_card_header("X").click()
    ui.select_tab("Compare")
    expect(get_row(ui, "mean").get_by_role("cell")).to_have_text(["2", "–", "4+2"])
    expect(ui.panel.get_by_role("columnheader", name="Broken")).to_contain_text("impossible")
    ui.panel.get_by_role("checkbox", name="Broken").uncheck()
    ui.panel.get_by_role("checkbox", name="Prior").uncheck()
    ui.panel.get_by_label("Target to add").select_option("Y")
    ui.get_button("Add target").click()
    ui.get_button("Remove the target X").click()
    expect(get_row(ui, "mean").locator(".value")).to_contain_text(["≈7"])  # 4^3 + 3 * 4 = 76


def test_compares_the_expected_utility_of_a_diagram(open_workbench):
    nodes = [
        ss.Node("Oil", ["dry", "wet"], [0.6, 0.4]),
        ss.DecisionNode("Drill", ["no", "yes"]),
        ss.UtilityNode("Payoff", [[0, -70], [0, 200]], parents=["Oil", "Drill"]),
    ]
    ui = open_workbench(ss.InfluenceDiagram(nodes))
    ui.get_state_button("Oil = dry").click()
    ui.select_tab("Compare")
    expect(get_row(ui, "expected").get_by_role("cell")).to_have_text(["38", "0−38"])
    expect(get_row(ui, "yes").locator(".value")).to_have_text(["100.0%", "0.0%"])
