"""In headless Chromium: typed values are applied, retained or reported, and never silently discarded."""

import pytest
from playwright.sync_api import expect

import sepset as ss
from sepset.workbench.session import Session
from sepset.workbench.storage import ModelFile
from tests.workbench.client import Client, make_untitled_example


def export_network(ui):
    with ui.page.expect_download() as download:
        ui.select_menu_item("File", "sepset JSON")
    return ss.load(download.value.path(), "json")


def type_invalid_row(ui, label, text):
    ui.page.get_by_label(label, exact=True).fill(text)
    ui.page.keyboard.press("Enter")
    expect(ui.get_button("Normalise")).to_be_visible()


def test_tab_out_of_the_last_cell_applies_the_row(open_workbench):
    ui = open_workbench(make_untitled_example("student"))
    ui.open_table("Difficulty", 2)
    ui.cells.first.focus()
    ui.page.keyboard.type("0.25")
    ui.page.keyboard.press("Tab")
    expect(ui.page.locator(".grid .sum")).to_contain_text("sums to 0.65")
    ui.page.keyboard.type("0.75")
    expect(ui.page.locator(".grid .sum")).to_be_empty()
    ui.page.keyboard.press("Tab")
    ui.expect_probability("Difficulty = hard", "75.0%")
    assert export_network(ui)["Difficulty"].table.tolist() == [0.25, 0.75]


def test_save_waits_for_a_paste_that_is_in_flight(open_workbench, tmp_path):
    ui = open_workbench(
        Session(make_untitled_example("student"), file=ModelFile(str(path := tmp_path / "model.json")))
    )
    ui.open_table("SAT", 4)
    held_routes = []
    ui.page.route("**/api/paste", lambda route: held_routes.append(route))
    ui.paste_text("0.5\t0.5\n0.25\t0.75")
    ui.page.keyboard.press("Control+s")
    ui.page.unroute("**/api/paste")
    expect(ui.page.get_by_text("Saved to")).to_be_visible()
    assert ss.load(path)["SAT"].table.tolist() == [[0.5, 0.5], [0.25, 0.75]]


def test_save_and_export_ask_before_omitting_an_invalid_row(open_workbench, tmp_path):
    ui = open_workbench(
        Session(make_untitled_example("student"), file=ModelFile(str(path := tmp_path / "model.json")))
    )
    ui.open_table("SAT", 4)
    type_invalid_row(ui, "low given low", "0.5")
    ui.get_button("Close the table").click()
    expect(ui.page.locator(".unsaved")).to_be_visible()
    ui.get_button("Save").click()
    expect(ui.dialog).to_contain_text("The changes typed in SAT are not applied")
    assert not path.exists()
    ui.get_button("Show the changes").click()
    expect(ui.cells.first).to_have_value("0.5")

    ui.select_menu_item("File", "sepset JSON")
    with ui.page.expect_download() as download:
        ui.get_button("Export without them").click()
    assert ss.load(download.value.path(), "json")["SAT"].table[0].tolist() == [0.95, 0.05]
    expect(ui.cells.first).to_have_value("0.5")


def test_copying_rows_includes_typed_numbers(open_workbench):
    ui = open_workbench(make_untitled_example("student"))
    ui.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    ui.open_table("SAT", 4)
    type_invalid_row(ui, "low given low", "0.5")
    ui.get_button("Copy the rows").click()
    expect(ui.page.get_by_text("Copied")).to_be_visible()
    assert "low\t0.5\t0.05" in ui.page.evaluate("navigator.clipboard.readText()")


def test_typed_rows_follow_a_renamed_parent(open_workbench):
    ui = open_workbench(make_untitled_example("student"))
    ui.open_table("SAT", 4)
    type_invalid_row(ui, "low given low", "0.5")
    ui.get_card_header("Intelligence").click()
    ui.submit_field("Name", "Aptitude")
    expect(ui.get_card("Aptitude")).to_be_visible()
    ui.open_table("SAT", 4)
    expect(ui.cells.first).to_have_value("0.5")
    ui.submit_field("high given low", "0.5")
    ui.expect_probability("SAT = high", "59.0%")


@pytest.mark.parametrize(
    ("edit", "expected_labels"),
    [
        (
            {"op": "rename_state", "variable": "Intelligence", "state": "low", "name": "x"},
            ["A given x, hard"],
        ),
        ({"op": "rename_state", "variable": "Grade", "state": "A", "name": "top"}, ["top given low, hard"]),
        ({"op": "order_states", "variable": "Difficulty", "states": ["hard", "easy"]}, ["A given low, hard"]),
        ({"op": "order_states", "variable": "Grade", "states": ["C", "B", "A"]}, ["A given low, hard"]),
        ({"op": "add_state", "variable": "Difficulty", "state": "extreme"}, ["A given low, hard"]),
        (
            {"op": "add_arc", "parent": "SAT", "child": "Grade"},
            ["A given low, hard, low", "A given low, hard, high"],
        ),
    ],
)
def test_typed_cells_keep_their_labels_through_structural_edits(open_workbench, edit, expected_labels):
    client = Client(make_untitled_example("student"))
    ui = open_workbench(client.session)
    ui.open_table("Grade", 12)
    type_invalid_row(ui, "A given low, hard", "0.125")
    client.apply_edit(**edit)
    expect(ui.get_button("Undo")).to_be_enabled()
    typed_cells = ui.page.locator(".grid input[data-untouched=false]")
    expect(typed_cells).to_have_count(len(expected_labels))
    for index, label in enumerate(expected_labels):
        expect(typed_cells.nth(index)).to_have_accessible_name(label)
        expect(typed_cells.nth(index)).to_have_value("0.125")
        expect(typed_cells.nth(index)).to_be_editable()


def test_typed_gate_parameters_follow_reordered_parent_states(open_workbench):
    client = Client(make_untitled_example("sprinkler"))
    client.apply_edit("set_kind", variable="WetGrass", kind="noisy-or")
    ui = open_workbench(client.session)
    ui.open_table("WetGrass", 5)
    ui.submit_field("yes given Rain, yes", "7")
    expect(ui.get_button("Discard")).to_be_visible()
    client.apply_edit("order_states", variable="Rain", states=["yes", "no"])
    expect(ui.cells.last).to_have_accessible_name("yes given Rain, no")
    expect(ui.page.get_by_label("yes given Rain, yes")).to_have_value("7")


def test_undo_restores_the_typed_rows_of_a_deleted_variable(open_workbench):
    ui = open_workbench(make_untitled_example("student"))
    ui.open_table("SAT", 4)
    type_invalid_row(ui, "low given low", "0.5")
    ui.get_button("Delete the variable").click()
    expect(ui.get_card("SAT")).to_have_count(0)
    ui.get_button("Undo").click()
    ui.open_table("SAT", 4)
    expect(ui.cells.first).to_have_value("0.5")


@pytest.mark.parametrize("focus_arc_again", [False, True])
def test_delete_key_retains_the_selected_rows_of_an_arc(open_workbench, focus_arc_again):
    ui = open_workbench(make_untitled_example("student"))
    box = ui.page.locator(".arc .line").nth(2).bounding_box()
    midpoint = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    ui.page.mouse.click(*midpoint)
    select = ui.page.get_by_label("Without the arc, SAT")
    select.focus()
    select.select_option("high")
    if focus_arc_again:
        ui.page.mouse.click(*midpoint)
    ui.page.keyboard.press("Delete")
    ui.expect_probability("SAT = high", "80.0%")
    expect(ui.page.get_by_text("SAT keeps its rows for Intelligence = high.")).to_be_visible()


def test_transposed_paste_is_reported(open_workbench):
    ui = open_workbench(make_untitled_example("student"))
    ui.open_table("SAT", 4)
    ui.paste_text("0.1\t0.9\n0.2\t0.8")
    ui.expect_probability("SAT = high", "87.0%")
    expect(ui.page.get_by_text("transposed")).to_have_count(0)
    ui.paste_text("0.1\t0.3\n0.9\t0.7")
    expect(ui.page.get_by_text("The pasted block was transposed")).to_be_visible()
    ui.expect_probability("SAT = high", "84.0%")
