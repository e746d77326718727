"""In headless Chromium: a double-click, or a key held down, is one action."""

from playwright.sync_api import expect

import sepset as ss
from tests.workbench.client import make_untitled_example


def click_slowly_twice(ui, control, wait_for_first_action):
    """A double-click whose second click arrives after the page has reacted to the first."""
    control.hover()
    mouse = ui.page.mouse
    mouse.down()
    mouse.up()
    wait_for_first_action()
    mouse.down(click_count=2)
    mouse.up(click_count=2)


def wait_for_queued_edits(ui):
    """Changes are sent in order, so the response to this one follows all earlier responses."""
    ui.get_button("Arrange").click()
    expect(ui.get_button("Undo")).to_have_attribute("title", "Undo arrange")


def open_state_editor(open_workbench):
    ui = open_workbench(ss.Network([ss.Node("V", ["a", "b", "c", "d"], [0.25] * 4, position=(500, 500))]))
    ui.get_card_header("V").click()
    ui.get_button("Edit the states").click()
    return ui


def test_double_click_on_a_test_result_enters_one_finding(open_workbench):
    ui = open_workbench("asia")
    ui.select_tab("Diagnose")
    result = ui.get_section("Best next tests").locator(".results button").first
    label = result.get_attribute("aria-label")
    click_slowly_twice(ui, result, lambda: expect(result).not_to_have_attribute("aria-label", label))
    expect(ui.page.locator(".findings-bar .chips li")).to_have_count(1)


def test_double_click_deletes_one_state(open_workbench):
    ui = open_state_editor(open_workbench)
    button = ui.get_button("Delete the state a")
    click_slowly_twice(ui, button, lambda: expect(button).to_have_count(0))
    wait_for_queued_edits(ui)
    assert ui.session.network["V"].states == ("b", "c", "d")


def test_held_enter_key_deletes_one_state(open_workbench):
    ui = open_state_editor(open_workbench)
    ui.get_button("Delete the state a").focus()
    ui.page.keyboard.down("Enter")
    expect(ui.get_button("Delete the state b")).to_be_focused()
    ui.page.keyboard.down("Enter")
    ui.page.keyboard.up("Enter")
    wait_for_queued_edits(ui)
    assert ui.session.network["V"].states == ("b", "c", "d")


def test_edit_repeated_before_its_response_is_sent_once(open_workbench):
    ui = open_state_editor(open_workbench)
    ui.get_button("Delete the state a").evaluate("button => { button.click(); button.click(); }")
    wait_for_queued_edits(ui)
    assert ui.session.network["V"].states == ("b", "c", "d")
    expect(ui.page.get_by_role("alert")).to_have_count(0)


def test_double_click_on_a_state_observes_it(open_workbench):
    ui = open_workbench("student")
    ui.get_state_button("Grade = C").dblclick()
    ui.expect_probability("Intelligence = high", "7.9%")


def test_double_click_on_a_menu_item_does_not_reach_the_canvas(open_workbench):
    ui = open_workbench("student")
    ui.get_button("View").click()
    ui.page.get_by_role("menu").get_by_text("Dark").dblclick()
    expect(ui.page.locator(".sepset")).to_have_attribute("data-theme", "dark")
    expect(ui.dialog).to_have_count(0)
    expect(ui.page.locator(".drawer")).to_have_count(0)


def test_held_shortcut_acts_once_and_a_held_letter_still_types(open_workbench):
    ui = open_workbench(make_untitled_example("student"))
    keyboard = ui.page.keyboard
    for key in "ddnnn":
        keyboard.down(key)
    expect(ui.dialog.get_by_label("Name")).to_have_value("")
    for key in "aaa":
        keyboard.down(key)
    expect(ui.dialog.get_by_label("Name")).to_have_value("aaa")
    keyboard.press("Escape")
    expect(ui.get_button("Do")).to_have_attribute("aria-pressed", "true")


def test_double_click_on_undo_undoes_twice(open_workbench):
    ui = open_workbench("student")
    for finding in ("Grade = C", "SAT = high"):
        ui.get_state_button(finding).click()
    expect(ui.get_button("Undo")).to_have_attribute("title", "Undo the finding on SAT score")
    ui.get_button("Undo").dblclick()
    expect(ui.get_button("Undo")).to_be_disabled()
    ui.expect_probability("Intelligence = high", "30.0%")
