"""Search, the findings bar, labels, marks on states, and the layout of the page, in a browser."""

import re

import pytest

import sepset as ss
from tests.workbench.client import make_untitled_example

expect = pytest.importorskip("playwright.sync_api").expect


def make_titled_network():
    return ss.Network(
        [
            ss.Node("D1", ["Healthy", "Nodular_sclerosis"], [0.5, 0.5], title="Disease", role="fault"),
            ss.Node(
                "T1",
                ["s0", "s1", "s2"],
                [[0.9, 0.1, 0], [0, 1, 0]],
                ["D1"],
                title="Biopsy",
                state_titles={"s0": "Clear", "s1": "Banded", "s2": "Lost"},
            ),
        ]
    )


def test_search_shows_the_matching_state_and_panels_keep_their_state(open_workbench):
    ui = open_workbench(make_titled_network())
    ui.select_tab("Tune")
    ui.submit_field("Percent", "90")
    ui.select_tab("Check")
    ui.get_button("Find").click()
    ui.page.keyboard.type("sclerosis nodular")
    expect(ui.dialog.get_by_role("option").locator("mark")).to_have_text(["Nodular_sclerosis"])
    ui.page.keyboard.press("Enter")
    expect(ui.get_card("Disease")).to_be_focused()
    expect(ui.get_section("Model check")).to_contain_text("Biopsy is never 'Lost'")
    ui.get_button("Side panel").click()
    ui.get_button("Side panel").click()
    ui.select_tab("Tune")
    expect(ui.panel.get_by_label("Percent")).to_have_value("90%")


def test_marks_impossible_states_and_reports_a_conflict_with_labels(open_workbench):
    ui = open_workbench(make_titled_network())
    ui.select_tab("Diagnose")
    marks = ui.canvas.locator("[data-impossible=true] .name")
    expect(marks).to_have_text(["Lost"])
    expect(ui.panel.locator("[data-impossible=true]")).to_have_text(["Lost"])
    ui.panel.get_by_role("button", name="Clear").click()
    expect(marks).to_have_text(["Nodular_sclerosis"])
    ui.get_card("Biopsy").get_by_text("Banded").hover()
    expect(marks).to_have_text(["Nodular_sclerosis", "Lost"])
    ui.get_card("Disease").get_by_text("Nodular_sclerosis").click()
    expect(ui.page.locator(".inference-status")).to_contain_text("Disease=Nodular_sclerosis and Biopsy=Clear")


def test_counts_hidden_findings_and_reaches_save_and_panels_at_390_px(open_workbench):
    ui = open_workbench(make_untitled_example("student"))
    for finding in ["SAT = high", "Difficulty = hard", "Intelligence = high", "Grade = A"]:
        ui.get_state_button(finding).click()
    ui.page.set_viewport_size({"width": 390, "height": 844})
    more = ui.page.get_by_role("button", name=re.compile(r"^\d more$"))
    text, hidden_count = more.evaluate(
        "button => [button.textContent, button.parentElement.querySelectorAll('li[inert]').length]"
    )
    assert text == f"{hidden_count} more"
    more.click()
    ui.get_section("All findings").get_by_role("button", name="Retract SAT").click()
    expect(ui.get_state_button("SAT = high")).to_have_attribute("aria-pressed", "false")
    for control in [*ui.page.locator(".top-bar button").all(), *ui.page.get_by_role("tab").all()]:
        expect(control).to_be_in_viewport(ratio=0.99)


def test_table_drawer_does_not_hide_its_node(open_workbench):
    states = [f"s{index}" for index in range(30)]
    nodes = [
        ss.Node("Parent", states, [1 / 30] * 30),
        ss.Node("Middle", ["no", "yes"], [[0.5, 0.5]] * 30, ["Parent"]),
        ss.Node("Child", ["no", "yes"], [[0.5, 0.5]] * 2, ["Middle"]),
    ]
    ui = open_workbench(ss.Network(nodes))
    ui.open_table("Child", 4)
    expect(ui.get_card("Child")).to_be_in_viewport(ratio=0.99)
    ui.get_card_header("Middle").click()  # its longer table makes the drawer taller
    expect(ui.cells).to_have_count(60)
    ui.page.set_viewport_size({"width": 1400, "height": 520})
    expect(ui.get_card("Middle")).to_be_in_viewport(ratio=0.99)


def test_marks_only_sampled_priors_and_posteriors_as_estimates(open_workbench):
    nodes = [
        ss.Node("Coin", ["heads", "tails"], [0.5, 0.5]),
        ss.GaussianNode("X"),
        ss.EquationNode("Y", "X^3 + Normal(0, 1)", bins=[0]),
        ss.Node("Alarm", ["off", "on"], [[0.9, 0.1], [0.2, 0.8]], ["Y"]),
    ]
    ui = open_workbench(ss.Network(nodes))
    ui.get_state_button("Coin = heads").click()
    expect(ui.get_state_button("Alarm = on")).to_have_text(re.compile(r"^on≈[\d.]+ →≈[\d.]+%$"))
    expect(ui.get_state_button("Coin = tails")).to_have_text("tails50.0 →0.0%")


def test_card_outside_the_viewport_is_current_when_it_returns(open_workbench):
    states = ["no", "yes"]
    nodes = [ss.Node("X0", states, [0.5, 0.5], position=(0, 0))]
    nodes += [
        ss.Node(
            f"X{index}",
            states,
            [[0.9, 0.1], [0.2, 0.8]],
            ["X0"],
            position=(250 * (index % 10), 400 * (index // 10)),
        )
        for index in range(1, 30)
    ]
    ui = open_workbench(ss.Network(nodes))
    ui.expect_probability("X29 = yes", "45.0%")
    ui.page.keyboard.press("/")
    ui.submit_field("Name or state", "X0")
    expect(ui.get_state_button("X29 = yes")).to_have_count(0)
    ui.get_state_button("X0 = yes").click()
    ui.expect_probability("X1 = yes", "80.0%")
    ui.get_button("Fit the view").click()
    ui.expect_probability("X29 = yes", "80.0%")
