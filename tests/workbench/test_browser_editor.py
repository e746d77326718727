"""The clipboard, the context menu, alignment, titles, Save As, reloading and exports, in a browser."""

import pytest

import sepset as ss
from sepset.workbench.storage import ModelFile
from tests.workbench.client import Client, make_untitled_example

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def workbench(open_workbench):
    return open_workbench(make_untitled_example("student"))


def select_context_item(workbench, target, item):
    target.click(button="right")
    workbench.page.get_by_role("menuitem", name=item, exact=True).click()


def test_copy_cut_and_paste_between_networks(workbench, open_workbench):
    page = workbench.page
    workbench.get_card_header("Grade").click()
    workbench.get_card_header("Letter").click(modifiers=["Shift"])
    page.keyboard.press("Control+c")
    page.keyboard.press("Control+v")
    expect(workbench.get_card("Grade_2")).to_be_focused()
    assert workbench.session.network["Letter_2"].parents == ("Grade_2",)
    page.keyboard.press("Control+x")
    expect(page.locator(".card")).to_have_count(5)

    other = open_workbench(ss.Network([]))
    other.page.keyboard.press("Control+v")
    other.expect_probability("Letter_2 = strong", "50.2%")
    other.page.keyboard.press("Control+a")
    other.page.keyboard.press("Control+d")
    expect(other.get_card("Letter_3")).to_be_attached()
    other.page.keyboard.press("Control+z")
    expect(other.page.locator(".card")).to_have_count(2)


def test_text_fields_and_cells_keep_their_own_clipboard(workbench):
    keyboard = workbench.page.keyboard
    workbench.open_table("SAT", 4)
    workbench.page.get_by_label("Name", exact=True).focus()
    keyboard.press("Control+a")
    keyboard.press("Control+c")
    workbench.page.get_by_label("Description").focus()
    keyboard.press("Control+v")
    expect(workbench.page.get_by_label("Description")).to_have_value("SAT")
    workbench.cells.first.focus()
    keyboard.press("Control+a")
    workbench.paste_text("INTELLIGENCE\thigh\tlow\nHigh\t90%\t40%\nLow\t10%\t60%\nTotal\t100%\t100%")
    workbench.expect_probability("SAT = high", "55.0%")
    expect(workbench.page.locator(".react-flow__node.selected")).to_have_count(1)


def test_context_menus_of_arc_node_and_canvas(workbench):
    page = workbench.page
    box = page.locator(".arc .hit-area").last.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, button="right")
    page.get_by_role("menuitem", name="Reverse the arc").click()
    expect(page.get_by_text("The arc is now Letter → Grade. Added Intelligence → Letter")).to_be_visible()
    workbench.expect_probability("Letter = strong", "50.2%")

    workbench.get_card("SAT").focus()
    page.keyboard.press("Shift+F10")
    expect(page.get_by_role("menuitem", name="Inspect")).to_be_focused()
    page.keyboard.press("Escape")
    expect(workbench.get_card("SAT")).to_be_focused()
    select_context_item(workbench, workbench.get_card_header("SAT"), "Copy")
    page.locator(".react-flow__pane").click(button="right", position={"x": 100, "y": 20})
    page.get_by_role("menuitem", name="Paste").click()
    expect(workbench.get_card("SAT_2")).to_be_focused()


def test_rectangle_selects_and_menu_aligns(workbench):
    page, pane = workbench.page, workbench.page.locator(".react-flow__pane").bounding_box()
    page.keyboard.down("Shift")
    page.mouse.move(pane["x"] + 5, pane["y"] + 5)
    page.mouse.down()
    page.mouse.move(pane["x"] + pane["width"] - 45, pane["y"] + pane["height"] - 5, steps=3)
    page.mouse.up()
    page.keyboard.up("Shift")
    expect(page.locator(".react-flow__node.selected")).to_have_count(5)
    with page.expect_response("**/api/edit"):
        select_context_item(workbench, page.locator(".react-flow__nodesselection-rect"), "Align left")
    assert len({x for x, _ in workbench.session.document.version.snapshot.positions.values()}) == 1


def test_state_title_is_edited_and_shown(workbench):
    workbench.open_table("SAT", 4)
    workbench.get_button("Edit the states").click()
    workbench.submit_field("Title of the state high", "Over 1400")
    expect(workbench.get_card("SAT")).to_contain_text("Over 1400")
    expect(workbench.page.get_by_role("columnheader", name="Over 1400")).to_be_visible()
    workbench.get_card("SAT").get_by_text("Over 1400").click()
    expect(workbench.page.get_by_role("main").locator(".chips")).to_contain_text("Over 1400")


def test_save_as_then_reload(open_workbench, tmp_path):
    path, copy = tmp_path / "model.json", tmp_path / "copy.json"
    ss.save(make_untitled_example("student"), path)
    copy.write_text("{}")
    workbench = open_workbench(Client(ss.load(path), file=ModelFile(str(path))).session)
    workbench.select_menu_item("File", "Save as…")
    workbench.submit_field("File name", "../copy")
    expect(workbench.dialog).to_contain_text("without a directory")
    workbench.submit_field("File name", "copy")
    workbench.get_button("Overwrite the file").click()
    expect(workbench.page.get_by_role("heading", level=1)).to_have_text("copy")
    ss.save(ss.load(copy).without_node("SAT"), copy)
    workbench.select_menu_item("File", "Reload copy.json from disk")
    expect(workbench.page.locator(".card")).to_have_count(4)
    workbench.get_button("Undo").click()
    expect(workbench.page.locator(".card")).to_have_count(5)


def test_binary_exports_download_and_workbook_reopens(workbench):
    page = workbench.page
    for item, signature in [("PNG picture", b"\x89PNG"), ("PDF picture", b"%PDF"), ("Excel workbook", b"PK")]:
        with page.expect_download() as download:
            workbench.select_menu_item("File", item)
        content = download.value.path().read_bytes()
        assert content.startswith(signature)
    with page.expect_file_chooser() as chooser:
        workbench.select_menu_item("File", "Open a model…")
    chooser.value.set_files({"name": "filled.xlsx", "mimeType": "application/zip", "buffer": content})
    expect(page.get_by_role("heading", level=1)).to_have_text("filled")
    workbench.expect_probability("SAT = high", "27.5%")
