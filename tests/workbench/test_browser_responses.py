"""In headless Chromium: panels render unusual responses correctly, and a failing panel is isolated."""

import pytest
from playwright.sync_api import expect

import sepset as ss

ASIA = ss.example("asia")


def transform_responses(ui, method, transform):
    def handle_route(route):
        route.fulfill(json=transform(route.fetch().json()))

    ui.page.route(f"**/api/{method}", handle_route)


def replace_floats(value, replacement):
    if isinstance(value, dict):
        return {key: replace_floats(item, replacement) for key, item in value.items()}
    if isinstance(value, list):
        return [replace_floats(item, replacement) for item in value]
    return replacement if isinstance(value, float) else value


def test_zero_cost_test_ranks_first_per_cost(open_workbench):
    ui = open_workbench(ASIA.with_nodes(ASIA["xray"].replace(cost=0), ASIA["dysp"].replace(cost=5)))
    ui.select_tab("Diagnose")
    ui.get_button("Per cost").click()
    first = ui.get_section("Best next tests").locator(".item").first
    expect(first).to_contain_text("bits, free")
    expect(first.get_by_role("button", name="Observe Positive chest X-ray = yes")).to_be_visible()


@pytest.mark.parametrize("replacement", ["inf", None])
def test_analysis_panels_render_non_finite_numbers(open_workbench, replacement):
    ui = open_workbench(ASIA)
    for method in ("faults", "tests", "impacts", "conflict", "tornado", "suggest"):
        transform_responses(ui, method, lambda response: replace_floats(response, replacement))
    for finding in ("xray = yes", "dysp = yes"):
        ui.get_state_button(finding).click()
    for tab in ("Diagnose", "Explain", "Tune"):
        ui.select_tab(tab)
        if tab == "Tune":
            ui.submit_field("Percent", "99.9")
        expect(ui.panel.locator(".answer[aria-busy=false]")).to_have_count(2)
        expect(ui.panel.get_by_role("alert")).to_have_count(0)
        expect(ui.panel).not_to_contain_text("NaN")
    ui.page.unroute_all(behavior="ignoreErrors")


def test_panels_render_single_state_network(open_workbench):
    ui = open_workbench(ss.Network([ss.Node("V", ["only"], [1.0])]))
    ui.get_state_button("V = only").click()
    for tab in ("Evidence", "Diagnose", "Explain", "Tune", "Check", "Inspect"):
        ui.select_tab(tab)
        expect(ui.panel.locator(".section").first).to_be_visible()
        expect(ui.panel.locator(".working")).to_have_count(0)
        expect(ui.panel).not_to_contain_text("in sepset")


def test_malformed_response_affects_only_one_section(open_workbench):
    ui = open_workbench(ASIA)
    transform_responses(ui, "tests", lambda response: {})
    ui.select_tab("Diagnose")
    expect(ui.get_section("Best next tests").get_by_role("alert")).to_contain_text("could not be shown")
    expect(ui.get_section("Differential").locator(".ranked")).to_have_count(2)
    ui.page.unroute_all(behavior="wait")
    ui.get_state_button("xray = yes").click()
    ui.expect_probability("lung = yes", "48.9%")
    expect(ui.get_section("Best next tests").locator(".item").first).to_be_visible()


def test_intervention_is_named_in_conflict_and_not_ranked_as_fault(open_workbench):
    ui = open_workbench(ASIA)
    ui.get_button("Do").click()
    ui.get_state_button("lung = yes").click()
    ui.expect_probability("either = yes", "100.0%")
    ui.select_tab("Diagnose")
    expect(ui.get_section("Differential")).to_contain_text("them: 'Recent visit to Asia', 'Smoker'.")
    ui.get_button("Observe").click()
    ui.get_state_button("either = no").click()
    expect(ui.page.locator(".inference-status")).to_contain_text("do(Lung cancer=yes) and Lung cancer or tub")
    expect(ui.canvas.locator(".card[data-finding=clash]")).to_have_count(2)


def test_likelihood_in_percent_gives_a_probability_below_one(open_workbench):
    ui = open_workbench("student")
    ui.get_card_header("SAT score").click()
    ui.get_button("Likelihood").click()
    for index, weight in enumerate(["80", "20"]):
        ui.panel.locator("input[name=weight]").nth(index).fill(weight)
    ui.get_button("Apply the likelihood").click()
    expect(ui.page.get_by_label("Probability of the evidence")).to_have_text("P(evidence) = 0.793750")


def test_truncated_state_labels_stay_distinct_on_canvas_and_in_export(open_workbench):
    states = [f"Fracture of the upper {side} femur with some displacement" for side in ("left", "right")]
    nodes = [
        ss.Node("Injury", states, [0.5, 0.5]),
        ss.Node("Trip", ["NoVisit", "Visit"], [0.5, 0.5], state_titles={"NoVisit": "F3", "Visit": "F4"}),
    ]
    ui = open_workbench(ss.Network(nodes))
    for state, side in zip(states, ("left", "right"), strict=True):
        name = ui.get_state_button(f"Injury = {state}").locator(".name")
        suffix = name.locator("span").last
        expect(suffix).to_have_text(f"{side} femur with some displacement")
        assert suffix.bounding_box()["width"] > name.bounding_box()["width"] / 2
    with ui.page.expect_download() as download:
        ui.select_menu_item("File", "SVG picture")
    svg = download.value.path().read_text(encoding="utf-8")
    assert all(f">{label}<" in svg for label in ("…left…", "…right…", "NoVisit", "Visit"))
