"""In headless Chromium: the learning dialog, and the Data panel."""

from threading import Event

import pytest
from playwright.sync_api import expect

import sepset as ss
from tests.workbench.client import make_untitled_example
from tests.workbench.test_attached_data import CASES, MIXED_CASES, learn_client


def choose_file(ui, button, name, text):
    with ui.page.expect_file_chooser() as chooser:
        ui.get_button(button).click()
    chooser.value.set_files({"name": name, "mimeType": "text/csv", "buffer": text.encode()})


def delete_arc(ui, parent, child):
    ui.select_tab("Inspect")
    ui.get_card_header(child).click()
    ui.get_button(f"Delete the arc from {parent}").click()


def test_settings_survive_an_invalid_choice_a_reload_and_a_rerun(open_workbench):
    ui = open_workbench(ss.Network([]))
    ui.drop_file("cases.csv", MIXED_CASES.to_csv(index=False) + "easy,A,-99\n")
    get_field = ui.dialog.get_by_label
    get_field("Use of Hours").select_option("Continuous")
    ui.submit_field("Missing markers of Hours", "-99")
    get_field("Use of Grade").select_option("Continuous")
    expect(ui.dialog.get_by_role("row").nth(2).get_by_role("alert")).to_be_visible()
    expect(ui.dialog.get_by_role("row").nth(3)).to_contain_text("A continuous variable")
    expect(ui.get_button("Learn")).to_be_disabled()
    get_field("Use of Grade").select_option("Automatic")
    ui.get_button("Forbid both ways").click()
    get_field("Arc to").select_option("Hours")
    ui.get_button("Require").click()
    get_field("Tier of Hours").select_option("1")
    get_field("Tier of Difficulty").select_option("2")
    expect(ui.dialog.get_by_role("alert")).to_contain_text("points from tier 2 back into tier 1")

    ui.page.reload()
    ui.select_menu_item("File", "Learn again")
    get_field("Tier of Hours").select_option("3")
    expect(ui.dialog.get_by_role("listitem")).to_have_count(3)
    ui.get_button("Learn").click()
    expect(ui.canvas.locator(".card")).to_have_count(3)
    network = ui.session.network
    assert (network["Hours"].parents, network["Hours"].missing) == (("Difficulty",), ("-99",))
    assert "Difficulty" not in network["Grade"].parents

    other_tab = ui.page.context.new_page()
    other_tab.goto(ui.page.url)
    other_tab.get_by_role("tab", name="Data").click()
    other_tab.get_by_role("button", name="Learn again…").click()
    other_tab.get_by_role("button", name="Continue without saving").click()
    expect(other_tab.get_by_label("Use of Hours")).to_have_value("continuous")


def test_edit_refits_unless_the_table_was_edited(open_workbench):
    client = learn_client()
    client.apply_edit("set_rows", variable="SAT", rows={0: [0.5, 0.5], 1: [0.5, 0.5]})
    ui = open_workbench(client.session)
    delete_arc(ui, "Grade", "Letter")
    expect(ui.page.get_by_text("Refitted to cases.csv: Letter.")).to_be_visible()
    delete_arc(ui, "Intelligence", "SAT")
    expect(ui.page.get_by_text("to keep your edits to the parameters: SAT.")).to_be_visible()
    ui.expect_probability("SAT = high", "50.0%")
    ui.select_tab("Data")
    expect(ui.get_section("Data")).to_contain_text("Edited by hand")
    ui.get_button("Refit").click()
    ui.get_button("Refit all").click()
    expect(ui.get_section("Data")).to_contain_text("Fitted to it: 5 variables")
    assert ui.session.network["SAT"].table[0] == pytest.approx((CASES["SAT"] == "high").mean(), abs=0.01)


def test_attached_table_is_validated_and_bootstrapped(open_workbench):
    ui = open_workbench(make_untitled_example("student"))
    ui.select_tab("Data")
    choose_file(ui, "Attach a table…", "cases.csv", CASES.to_csv(index=False))
    ui.get_button("Attach").click()
    ui.panel.get_by_label("Variable to predict").select_option("Letter")
    expect(ui.get_section("Validation")).to_contain_text("tested as it is")
    ui.get_button("Validate").click()
    expected = ss.evaluate(CASES, "Letter", model=ss.example("student")).predictions
    expect(ui.get_section("Validation").locator(".ranked .value")).to_have_text(
        [f"{100 * value + 1e-9:.1f}%" for value in (expected.accuracy, expected.baseline)]
    )
    expect(ui.panel.get_by_role("figure")).to_contain_text(["ROC curve", "Calibration"])

    ui.panel.get_by_label("Resamples").select_option("20")
    ui.get_button("Bootstrap").click()
    legend = ui.page.get_by_role("note", name="Arc legend")
    expect(legend).to_contain_text("the share of 20 resamples")
    expect(ui.page.locator(".arc text")).to_have_count(4)
    ui.get_button("Show influence").click()
    expect(legend).to_contain_text("how much the parent moves its child")
    expect(ui.page.locator(".arc text")).to_have_count(0)


def test_table_is_scored_and_imputed(open_workbench):
    ui = open_workbench(make_untitled_example("student"))
    ui.select_tab("Data")
    ui.panel.get_by_label("Variable to predict").select_option("Intelligence")
    for button, expected in [("Score…", "'=1+1,C,,low,0.92"), ("Impute…", "'=1+1,C,low\n")]:
        with ui.page.expect_download() as download:
            choose_file(ui, button, "new.csv", "note,Grade,SAT\n=1+1,C,\nb,A,high\n")
        assert expected in download.value.path().read_text()


def test_slow_jobs_show_progress_and_can_be_cancelled(open_workbench, monkeypatch, request):
    ui, has_stopped = open_workbench(learn_client().session), Event()
    request.addfinalizer(has_stopped.set)

    def report_until_cancelled(*_, **__):
        try:
            while not has_stopped.wait(0.01):
                ss.progress.report("Working", 1, 4)
        finally:
            has_stopped.set()

    def cancel_job():
        expect(ui.page.get_by_role("progressbar")).to_have_attribute("value", "0.25")
        expect(ui.page.get_by_text("Compiling")).to_have_count(0)
        ui.get_button("Cancel").click()
        assert has_stopped.wait(30)
        expect(ui.page.get_by_role("progressbar")).to_have_count(0)
        has_stopped.clear()

    monkeypatch.setattr("sepset.learning.structure.bootstrap.count_resampled_arcs", report_until_cancelled)
    monkeypatch.setattr(ss, "fit", report_until_cancelled)
    ui.select_tab("Data")
    ui.get_button("Bootstrap").click()
    cancel_job()
    delete_arc(ui, "Grade", "Letter")
    cancel_job()
    assert ui.session.network["Letter"].parents == ("Grade",)
