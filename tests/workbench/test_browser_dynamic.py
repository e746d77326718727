"""Dynamic networks in the browser. The figures are those of Russell and Norvig's umbrella world."""

from playwright.sync_api import expect

import sepset as ss
from sepset.workbench.storage import serialize_network


def get_model(ui):
    return ui.session.document.version.snapshot.to_model()


def test_filter_smooth_and_unroll(open_workbench):
    ui = open_workbench("student")
    ui.drop_file("world.xdsl", serialize_network(ss.load_example_dynamic("umbrella_world"), "xdsl")[0])
    expect(ui.canvas.get_by_role("img", name="Rain over 10 steps")).to_be_visible()
    expect(ui.page.locator(".arc.temporal")).to_have_text("t−1")
    ui.get_state_button("Umbrella[0] = yes").click()
    ui.expect_probability("Rain[0] = yes", "81.8%")
    ui.page.get_by_label("Current step").press("ArrowRight")
    ui.get_state_button("Umbrella[1] = yes").click()
    ui.expect_probability("Rain[1] = yes", "88.3%")
    ui.submit_field("Steps", "1")
    expect(ui.page.get_by_role("alert")).to_contain_text("finding at step 1")
    ui.submit_field("Steps", "2")
    rain_line = ui.get_card("Rain").locator("polyline").last
    expect(rain_line).to_have_attribute("points", "0,18.2 1,11.7")
    ui.get_button("Smooth").click()
    expect(rain_line).to_have_attribute("points", "0,11.7 1,11.7")

    ui.get_card_header("Rain").click()
    beliefs = ui.get_section("Beliefs over time")
    beliefs.get_by_role("button", name="Rain[0] = no: 11.7%").click()
    expect(beliefs.get_by_role("button", name="Rain[1] = yes: 65.9%")).to_be_visible()
    ui.get_button("Undo").click()

    ui.select_tab("Explain")
    expect(ui.panel).to_contain_text("needs a static network")
    ui.panel.get_by_role("button", name="Unroll").click()
    expect(ui.page.locator(".card")).to_have_count(4)
    ui.expect_probability("Rain[0] = yes", "88.3%")
    expect(ui.panel).not_to_contain_text("needs a static network")
    ui.get_button("Undo").click()
    expect(rain_line).to_have_attribute("points", "0,11.7 1,11.7")
    ui.page.reload()
    expect(rain_line).to_have_attribute("points", "0,11.7 1,11.7")


def test_edit_tables_names_and_arcs(open_workbench):
    ui = open_workbench(ss.load_example_dynamic("umbrella_world"))
    ui.open_table("Rain", 4)
    ui.type_cells("1", "0")
    ui.get_button("Step 0").click()
    expect(ui.cells).to_have_count(2)
    ui.type_cells("0.2", "0.8")
    ui.expect_probability("Rain[0] = yes", "80.0%")
    ui.get_button("Next step").click()
    ui.expect_probability("Rain[1] = yes", "56.0%")

    ui.get_state_button("Rain[1] = yes").click()
    ui.submit_field("Name", "Storm")
    ui.expect_probability("Storm[1] = yes", "100.0%")
    ui.submit_field("New parent", "Umbrella[t-2]")
    expect(ui.page.locator(".arc.temporal")).to_have_text(["t−1", "t−2"])
    ui.page.reload()
    ui.page.get_by_role("list", name="Findings").get_by_role("button", name="Storm[1]", exact=True).click()
    ui.expect_probability("Storm[1] = yes", "100.0%")
    assert get_model(ui)["Storm"].parents == ("Storm[t-1]", "Umbrella[t-2]")
    assert get_model(ui).initial[0].table.tolist() == [0.2, 0.8]

    ui.page.locator(".arc.temporal rect").last.click()
    ui.get_button("Delete the arc").click()
    expect(ui.page.get_by_text("Storm is averaged over Umbrella[t-2].")).to_be_visible()
    expect(ui.page.locator(".arc.temporal")).to_have_text(["t−1"])
