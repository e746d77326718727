"""Influence diagrams in a browser. The oil wildcatter's figures are those of Raiffa (1968)."""

import re

import pytest

import sepset as ss
from tests.decision.diagrams import build_pig_breeding
from tests.workbench.pages import expect

OIL = ss.load_example_diagram("oil_wildcatter")


def expect_maximum(workbench, text):
    expect(workbench.page.locator(".expected-utility strong")).to_have_text(text)


def get_notices(workbench):
    return workbench.page.locator(".inference-status")


def add_node(workbench, type, name, x, y):
    workbench.page.locator(".react-flow__pane").dblclick(position={"x": x, "y": y})
    workbench.dialog.get_by_label("Type").select_option(label=type)
    workbench.dialog.get_by_label("Name").fill(name)
    workbench.page.keyboard.press("Enter")
    expect(workbench.get_card(name)).to_be_focused()


@pytest.fixture
def oil(open_workbench):
    workbench = open_workbench(OIL)
    expect_maximum(workbench, "22.5")
    return workbench


def test_cards_show_the_strategy_and_follow_fixed_options_and_findings(oil):
    expect(oil.get_state_button("Test = yes")).to_have_accessible_name(re.compile("utility 22.5, the best"))
    oil.expect_probability("Test = no", "EU 20")
    oil.expect_probability("Reading = closed", "24.0%")
    expect(oil.get_card("Payoff").locator(".value")).to_have_text("32.5")
    expect(oil.page.locator(".arc.information")).to_have_count(1)

    oil.get_state_button("Reading = closed").click()
    expect(get_notices(oil)).to_contain_text("depends on the open decision")
    expect(oil.get_card("Reading").locator(".card")).to_have_attribute("data-finding", "clash")
    oil.get_state_button("Test = yes").click()
    expect_maximum(oil, "77.5")
    oil.expect_probability("Drill = no", "EU \N{MINUS SIGN}10")
    oil.expect_probability("Oil = soaking", "41.7%")


def test_drawer_shows_the_policy_and_forbids_an_option(oil):
    oil.get_card_header("Drill").dblclick()
    choices = oil.page.get_by_role("table", name="Policy").locator(".choice")
    expect(choices).to_have_text(["yes", "yes", "yes", "no"])
    oil.get_button("Allowed options").click()
    oil.page.get_by_label("Allow yes given open").click()
    expect_maximum(oil, "20")
    expect(oil.page.get_by_label("Allow no given open")).to_be_disabled()
    oil.get_button("Policy").click()
    expect(choices).to_have_text(["yes", "yes", "no", "no"])


def test_panels_rank_information_or_say_why_not(oil):
    oil.get_card_header("Oil").click()
    oil.submit_field("Cost to observe", "2.5")
    oil.select_tab("Diagnose")
    ranking = oil.get_section("Value of information")
    expect(ranking.locator(".ranked .value")).to_have_text("30")
    oil.get_state_button("Test = no").click()
    expect(ranking.get_by_label("Before the decision")).to_have_value("Drill")
    expect(ranking.locator(".ranked .value")).to_have_text("32.5")
    oil.get_state_button("Test = no").click()
    oil.select_tab("Tune")
    oil.panel.get_by_label("Variable", exact=True).select_option("Reading")
    expect(oil.panel).to_contain_text("depends on the open decision")


def test_diagram_is_built_on_the_canvas(open_workbench):
    workbench = open_workbench(ss.Network([ss.Node("Oil", ["dry", "wet"], [0.5, 0.5])]))
    add_node(workbench, "Decision", "Drill", 150, 150)
    expect(get_notices(workbench)).to_contain_text("no utility yet")
    add_node(workbench, "Utility", "Payoff", 200, 620)
    workbench.drag_arc("Oil", "Payoff")
    workbench.drag_arc("Drill", "Payoff")
    workbench.open_table("Payoff", 4)
    workbench.paste_text("0\n-70\n0\n120")
    expect_maximum(workbench, "25")

    workbench.get_card_header("Drill").click()
    workbench.get_button("Edit the options").click()
    workbench.submit_field("New option", "later")
    workbench.expect_probability("Drill = later", "EU 25")
    workbench.page.locator(".react-flow__pane").click(position={"x": 900, "y": 60})
    workbench.page.get_by_label("Recall of a decision").select_option("limited")
    expect(workbench.get_button("Undo")).to_have_attribute("title", "Undo set recall")
    assert workbench.session.network.recall == "limited"


def test_utilities_are_combined_by_weights_or_an_equation(open_workbench):
    workbench = open_workbench(OIL.with_nodes(ss.UtilityNode("Total", weights={"Fee": 1, "Payoff": 1})))
    workbench.open_table("Total", 3)
    workbench.type_cells("-2.5")
    expect_maximum(workbench, "20")
    workbench.page.get_by_label("Kind", exact=True).select_option(label="Equation")
    workbench.page.locator(".drawer textarea").fill("Fee + 2 * Payoff")
    workbench.page.keyboard.press("Enter")
    expect_maximum(workbench, "55")


def test_long_policy_is_paginated_and_options_load_after_the_strategy(open_workbench):
    diagram = build_pig_breeding(4, "perfect")
    workbench, first, last = open_workbench(diagram), diagram.decisions[0], diagram.decisions[-1]
    workbench.page.keyboard.press("/")
    workbench.page.keyboard.type(last)
    workbench.page.keyboard.press("Enter")
    expect(workbench.get_card(last).locator(".value").first).to_contain_text("EU")
    workbench.get_card_header(last).dblclick()
    workbench.get_button("Later rows").click()
    rows = workbench.page.get_by_role("table", name="Policy").locator("tbody tr")
    expect(rows).to_have_count(2**7 - 100)
    workbench.page.locator(".drawer").get_by_label(first, exact=True).select_option(index=1)
    expect(rows).to_have_count(2**6)


def test_local_optimum_is_marked(open_workbench):
    workbench = open_workbench(build_pig_breeding(20))
    expect_maximum(workbench, re.compile("^≥ "))
    expect(get_notices(workbench)).to_contain_text("local optimum")
