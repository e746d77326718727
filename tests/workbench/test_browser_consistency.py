"""In headless Chromium: displayed values match the network, and user input is never lost."""

from playwright.sync_api import expect

import sepset as ss
from sepset.workbench.session import Session
from sepset.workbench.storage import ModelFile
from tests.workbench.client import Client, make_untitled_example


def test_marginals_of_newer_revision_are_not_shown_on_stale_states(open_workbench):
    client = Client(make_untitled_example("student"))
    ui = open_workbench(client.session)
    ui.expect_probability("Intelligence = high", "30.0%")
    held_routes = []
    ui.page.route("**/api/status", lambda route: held_routes.append(route))
    client.apply_edit("order_states", variable="Intelligence", states=["high", "low"])
    ui.get_state_button("Grade = C").click()
    expect(ui.page.get_by_text("Computing…")).to_be_visible()
    ui.expect_probability("Intelligence = high", "30.0%")
    ui.page.unroute("**/api/status")
    ui.expect_probability("Intelligence = high", "7.9%")


def test_findings_track_renames_across_undo_and_tabs(open_workbench):
    client = Client(make_untitled_example("student"))
    ui = open_workbench(client.session)
    ui.get_state_button("Grade = C").click()
    ui.get_card_header("Grade").click()
    ui.submit_field("Name", "Mark")
    ui.expect_probability("Mark = C", "100.0%")
    ui.get_button("Undo").click()
    ui.expect_probability("Grade = C", "100.0%")
    client.apply_edit("rename_state", variable="Grade", state="C", name="fail")
    ui.expect_probability("Grade = fail", "100.0%")


def test_drafts_are_discarded_only_on_request(open_workbench, tmp_path):
    path = tmp_path / "model.json"
    ui = open_workbench(Session(make_untitled_example("student"), file=ModelFile(str(path))))
    ui.open_table("SAT", 4)
    ui.paste_text("0.5\t0.6\n0.1\t0.9")
    expect(ui.get_button("Normalise")).to_be_visible()
    ui.select_menu_item("File", "New network")
    expect(ui.dialog).to_contain_text("unsaved changes")
    ui.get_button("Close").click()
    ui.cells.first.press("Escape")
    ui.expect_probability("SAT = high", "30.5%")

    ui.submit_field("Cost to observe", "1,000")
    expect(ui.get_section("Details")).to_contain_text("thousands")
    ui.select_menu_item("File", "New network")
    ui.get_button("Save first").click()
    expect(ui.page.locator(".welcome")).to_be_visible()
    assert ss.load(path)["SAT"].table.tolist() == [[0.95, 0.05], [0.1, 0.9]]


def test_long_chain_opens_with_clickable_states(open_workbench):
    for length in (16, 90):
        nodes = [ss.Node("v0", ["no", "yes"], [0.5, 0.5], position=(0, 0))]
        nodes += [
            ss.Node(f"v{i}", ["no", "yes"], [[0.9, 0.1], [0.3, 0.7]], [f"v{i - 1}"], position=(0, 160 * i))
            for i in range(1, length)
        ]
        ui = open_workbench(ss.Network(nodes))
        ui.get_card("v1").get_by_text("yes").click()
        ui.expect_probability("v2 = yes", "70.0%")


def test_deleting_an_arc_averages_over_the_parent(open_workbench):
    ui = open_workbench("student")
    ui.get_card_header("SAT score").click()
    ui.get_button("Delete the arc from Intelligence").click()
    expect(ui.page.get_by_text("SAT score is averaged over Intelligence of the student.")).to_be_visible()
    ui.expect_probability("SAT = high", "27.5%")
    ui.submit_field("New parent", "Grade in the course")
    expect(ui.get_button("Delete the arc from Grade")).to_be_visible()


def test_double_click_on_empty_canvas_adds_variable(open_workbench):
    ui = open_workbench(ss.Network([]))
    ui.page.mouse.dblclick(200, 200)
    ui.submit_field("Name", "Age")
    ui.expect_probability("Age = yes", "50.0%")


def test_rapid_keyboard_input_builds_student_network(open_workbench):
    ui = open_workbench(ss.Network([]))
    keyboard = ui.page.keyboard
    for node in ss.example("student").nodes:
        keyboard.type(f"n{node.name}")
        keyboard.press("Tab")
        keyboard.type(", ".join(node.states) + "\n")
        for parent in node.parents:
            expect(ui.get_card(node.name)).to_be_focused()
            keyboard.type(f"p{parent}\n")
            expect(ui.get_button(f"Delete the arc from {parent}")).to_be_visible()
            keyboard.press("Escape")
        expect(ui.get_card(node.name)).to_be_focused()
        keyboard.press("t")
        expect(ui.cells.first).to_be_focused()
        keyboard.type("".join(f"{value}\n" for value in node.table.ravel()))
        keyboard.press("Escape")  # while the last row is still in flight
        expect(ui.get_card(node.name)).to_be_focused()
    ui.expect_probability("Letter = strong", "50.2%")


def test_tornado_supports_relative_spread(open_workbench):
    ui = open_workbench("student")
    ui.select_tab("Tune")
    ui.panel.get_by_label("How far each number may be off").select_option("20%")
    expect(ui.panel.locator(".swing .value")).to_have_text(["52.0%", "68.0%"])
