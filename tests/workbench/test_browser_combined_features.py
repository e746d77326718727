"""In headless Chromium: saving, reloading and pins, after an edit changes the kind of model."""

from playwright.sync_api import expect

import sepset as ss
from sepset.workbench.storage import ModelFile
from tests.workbench.client import Client


def test_decision_in_a_bif_file_is_saved_in_another_format(open_workbench, tmp_path):
    path = tmp_path / "student.bif"
    ss.save(ss.example("student"), path)
    client = Client(ss.load(path), file=ModelFile(str(path)))
    client.apply_edit("add_decision", name="Hire", states=["no", "yes"])
    ui = open_workbench(client.session)
    ui.get_button("Add variable").click()
    expect(ui.dialog.get_by_role("option")).to_have_text(
        ["Chance variable", "k-out-of-n gate", "Decision", "Utility"]
    )
    ui.page.keyboard.press("Escape")
    ui.get_button("Save").click()
    expect(ui.dialog.get_by_label("File name")).to_have_value("student.json")
    expect(ui.dialog.get_by_role("option")).to_have_text(["sepset JSON", "Hugin NET", "GeNIe XDSL"])
    ui.dialog.get_by_role("button", name="Save").click()
    expect(ui.dialog).to_be_hidden()
    assert "Hire" in ss.load_diagram(tmp_path / "student.json")


def test_pins_survive_a_reload_from_disk_and_a_visit_to_another_network(open_workbench, tmp_path):
    path = tmp_path / "student.json"
    ss.save(ss.example("student"), path)
    ui = open_workbench(Client(ss.load(path), file=ModelFile(str(path))).session)
    ui.get_state_button("Grade = A").click()
    expect(ui.get_button("Undo")).to_have_attribute("title", "Undo the finding on Grade in the course")
    ui.select_tab("Compare")
    ui.get_button("Pin the findings").click()
    ui.select_menu_item("File", "Reload student.json")
    expect(ui.page.get_by_text("Reloaded student.json")).to_be_visible()
    expect(ui.get_button("Unpin Pin 1")).to_be_visible()
    ui.select_menu_item("File", "sprinkler")
    expect(ui.page.get_by_role("heading", name="sprinkler")).to_be_visible()
    ui.select_tab("Compare")
    expect(ui.get_button("Unpin Pin 1")).to_be_hidden()
    ui.get_button("Undo").click()
    expect(ui.get_button("Unpin Pin 1")).to_be_visible()


def test_draft_of_an_initial_table_opens_with_the_page(open_workbench):
    client = Client(ss.load_example_dynamic("umbrella_world"))
    draft = {"digest": client("table", variable="Rain[t=0]")["digest"], "rows": {0: ["0.9", None]}}
    client("set_draft", opening=client("status")["opening"], variable="Rain[t=0]", **draft)
    expect(open_workbench(client.session).cells.first).to_have_value("0.9")
