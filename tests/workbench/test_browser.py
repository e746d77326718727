"""End-to-end workflows in headless Chromium."""

from threading import Event

import pytest
from playwright.sync_api import expect

import sepset as ss
from sepset.workbench.session import Session
from sepset.workbench.storage import ModelFile
from tests.workbench.client import make_untitled_example
from tests.workbench.pages import WorkbenchPage


def test_build_save_and_reload_student_network(open_workbench, tmp_path):
    path = tmp_path / "student.json"
    ui = open_workbench(Session(ss.Network([]), file=ModelFile(str(path))))
    ui.page.get_by_role("button", name="Build one").click()
    ui.dialog.get_by_label("States").fill("easy, hard")
    ui.submit_field("Name", "Difficulty")
    expect(ui.get_card("Difficulty")).to_be_focused()
    ui.page.keyboard.press("f")
    ui.add_variable("Intelligence", "low, high", 850, 120)
    ui.add_variable("Grade", "A, B, C", 200, 150)
    ui.add_variable("SAT", "low, high", 850, 620)
    ui.add_variable("Letter", "weak, strong", 200, 620)
    for count, arc in enumerate(
        ["Intelligence Grade", "Difficulty Grade", "Intelligence SAT", "Grade Letter"]
    ):
        ui.drag_arc(*arc.split())
        expect(ui.page.locator(".arc")).to_have_count(count + 1)
    ui.get_button("Arrange").click()
    expect(ui.get_button("Undo")).to_have_attribute("title", "Undo arrange")

    ui.open_table("Difficulty", 2)
    ui.type_cells("0.6", "40%")
    ui.open_table("Intelligence", 2)
    ui.type_cells("7", "3")
    ui.get_button("Normalise").click()
    ui.open_table("Grade", 12)
    ui.paste_text("0,3\t0,4\t0,3\r\n0,05\t0,25\t0,7\r\n0,9\t0,08\t0,02\r\n0,5\t0,3\t0,2\r\n")
    ui.expect_probability("Grade = A", "36.2%")
    ui.open_table("SAT", 4)
    ui.type_cells(".95", ".05", ".2", ".8")
    ui.open_table("Letter", 6)
    ui.type_cells("1/10", ".9", ".4", ".6", ".99")
    ui.get_button("Adjust the rest").click()
    ui.expect_probability("Letter = strong", "50.2%")
    ui.get_button("Close the table").click()

    for finding, target, expected in [
        ("Intelligence = low", "Letter = strong", "38.9%"),
        ("Intelligence = low", "Letter = strong", "50.2%"),
        ("Grade = B", "Intelligence = high", "17.5%"),
        ("Grade = C", "Intelligence = high", "7.9%"),
        ("Difficulty = hard", "Intelligence = high", "10.9%"),
        ("Difficulty = hard", "Intelligence = high", "7.9%"),
        ("SAT = high", "Intelligence = high", "57.8%"),
    ]:
        ui.get_state_button(finding).click()
        ui.expect_probability(target, expected)
    expect(ui.get_state_button("Difficulty = hard")).to_have_accessible_name(
        "Difficulty = hard: 76.0%, prior 40.0%"
    )

    ui.select_tab("Evidence")
    ui.submit_field("Name of the new case", "George")
    ui.page.keyboard.press("Control+s")
    expect(ui.page.get_by_text("Saved to")).to_be_visible()
    saved = ss.load(path)
    for node in ss.example("student").nodes:
        assert saved[node.name].table == pytest.approx(node.table)
    assert saved["Grade"].position[1] < saved["Letter"].position[1]

    ui.page.reload()
    ui.expect_probability("Intelligence = high", "57.8%")
    reopened = open_workbench(saved)
    reopened.expect_probability("Intelligence = high", "30.0%")
    reopened.select_tab("Evidence")
    reopened.panel.get_by_text("George").click()
    reopened.expect_probability("Intelligence = high", "57.8%")


def test_diagnose_explain_and_tune(open_workbench):
    network = make_untitled_example("asia")
    ui = open_workbench(network)
    ui.select_tab("Diagnose")
    ui.page.get_by_role("combobox", name="Diagnose").select_option("lung")
    expect(ui.get_section("Differential")).to_contain_text("yes5.5%")
    best = ss.rank_tests(network, "lung")[0]
    expect(ui.get_section("Best next tests").locator(".item").first).to_contain_text(
        f"{best.variable}{best.bits:.4f}"
    )
    ui.get_button("Observe xray = yes").click()
    expect(ui.get_section("Differential")).to_contain_text("yes48.9%")

    ui.select_tab("Explain")
    ui.panel.get_by_label("Variable").select_option("lung")
    ui.panel.get_by_label("State").select_option("yes")
    expect(ui.get_section("Impact of each finding")).to_contain_text("xray = yes5.5% →48.9%")

    ui.select_tab("Tune")
    expect(ui.get_section("Sensitivity").locator(".swing").first).to_be_visible()
    ui.submit_field("Percent", "70")
    ui.page.get_by_role("button", name="Apply P(").first.click()
    ui.expect_probability("lung = yes", "70.0%")
    expect(ui.get_section("Suggested changes")).to_contain_text("already")
    ui.get_button("Undo").click()
    ui.expect_probability("lung = yes", "48.9%")

    ui.select_tab("Check")
    expect(ui.get_section("Model check").locator(".item")).to_have_count(len(ss.check_model(network)))
    ui.select_tab("Evidence")
    ui.get_button("Show the explanation").click()
    expect(ui.get_state_button("lung = yes")).to_have_accessible_name(
        "lung = yes: 48.9%, prior 5.5%, in the likeliest explanation"
    )


def test_conflicts_interventions_likelihoods_and_trails(open_workbench):
    ui = open_workbench(make_untitled_example("asia"))
    for finding in ["either = no", "lung = yes", "bronc = yes"]:
        ui.get_state_button(finding).click()
    expect(ui.page.get_by_role("alert")).to_contain_text("lung=yes and either=no cannot occur together")
    expect(ui.canvas.locator(".card", has_text="clashes").locator(".card-head")).to_have_text(
        ["lung", "either"]
    )
    ui.expect_probability("xray = yes", "–")

    ui.get_button("Retract all").click()
    ui.get_button("Do").click()
    ui.get_state_button("lung = yes").click()
    ui.expect_probability("xray = yes", "98.0%")
    ui.expect_probability("smoke = yes", "50.0%")
    expect(ui.page.locator(".arc.cut")).to_have_count(1)
    ui.get_button("Retract lung").click()

    ui.get_card_header("tub").click()
    expect(ui.canvas.locator("[data-mark=blanket] .card-head")).to_have_text(["asia", "lung", "either"])
    ui.get_card_header("smoke").click(modifiers=["Shift"])
    expect(ui.get_section("Trail")).to_contain_text("d-separated")
    ui.get_card_header("xray").click()
    ui.get_button("Likelihood").click()
    ui.submit_field("yes", "4")
    ui.expect_probability("xray = yes", "33.1%")
    ui.get_card_header("tub").click()
    ui.get_card_header("smoke").click(modifiers=["Shift"])
    expect(ui.get_section("Trail")).to_contain_text("tub → either ← lung ← smoke")


def test_learn_from_a_dropped_table(open_workbench):
    cases = ss.example("sprinkler").sample(600, seed=1).assign(id=range(600))
    ui = open_workbench(ss.Network([]))
    ui.drop_file("garden.csv", cases.to_csv(index=False, sep=";"))
    expect(ui.dialog).to_contain_text("600 rows and 5 columns")
    expect(ui.dialog.get_by_role("row").last).to_contain_text("left out")
    ui.dialog.get_by_label("Use of Sprinkler").select_option("Leave out")
    expect(ui.dialog.locator(".left-out")).to_have_count(2)
    ui.get_button("Learn").click()
    expect(ui.canvas.locator(".card-head")).to_have_text(["Cloudy", "Rain", "WetGrass"])
    learned = ss.learn(cases, ignore=["Sprinkler"])
    assert ui.session.network == learned
    assert learned.report.unsettled
    expect(ui.page.locator(".arc.unsettled")).to_have_count(len(learned.report.unsettled))
    expect(ui.page.locator(".arc .line[stroke-width='1.25']")).to_have_count(0)


def test_table_reading_advice_names_the_dialog_field(open_workbench):
    ui = open_workbench("student")
    ui.drop_file("cases.csv", "a,b\nx,y\na,b\nz,w\n")
    expect(ui.dialog).to_contain_text("set “First row” to data if the file has none.")
    ui.submit_field("Lines to skip", "two")
    expect(ui.dialog).to_contain_text("Give a whole number.")
    ui.submit_field("Lines to skip", "2")
    expect(ui.dialog).to_contain_text("1 row and 2 columns")


def test_learning_shows_progress_and_can_be_cancelled(open_workbench, monkeypatch):
    stopped = Event()

    def report_until_cancelled(*_, **__):
        try:
            while not stopped.wait(0.01):
                ss.progress.report("Searching", 1, 4)
        finally:
            stopped.set()

    monkeypatch.setattr(ss, "learn", report_until_cancelled)
    ui = open_workbench("student")
    ui.drop_file("cases.csv", "a,b\n" + "x,y\nz,w\n" * 10)
    ui.get_button("Learn").click()
    expect(ui.dialog.get_by_role("progressbar")).to_have_attribute("value", "0.25")
    ui.get_button("Cancel").click()
    assert stopped.wait(30)
    assert ui.session.document.version.revision == 1


def test_keyboard_only_editing(open_workbench):
    ui = open_workbench(make_untitled_example("student"))
    keyboard = ui.page.keyboard

    def find_variable(name):
        keyboard.press("/")
        keyboard.type(name)
        keyboard.press("Enter")
        expect(ui.get_card(name)).to_be_focused()

    find_variable("Grade")
    before = ui.session.document.version.snapshot.positions["Grade"]
    keyboard.press("ArrowRight")
    expect(ui.get_button("Undo")).to_be_enabled()
    assert ui.session.document.version.snapshot.positions["Grade"] == (before[0] + 5, before[1])
    for key in ["Tab", "Tab", "Space"]:
        keyboard.press(key)
    ui.expect_probability("Intelligence = high", "17.5%")

    find_variable("SAT")
    keyboard.press("t")
    expect(ui.cells.first).to_be_focused()
    ui.type_cells(".5", ".5", ".5", ".5")
    ui.expect_probability("SAT = high", "50.0%")
    keyboard.press("Escape")
    expect(ui.get_card("SAT")).to_be_focused()
    keyboard.press("Delete")
    expect(ui.get_card("SAT")).to_have_count(0)
    keyboard.press("Control+z")
    ui.expect_probability("SAT = high", "50.0%")

    keyboard.press("n")
    keyboard.type("Job")
    keyboard.press("Enter")
    expect(ui.get_card("Job")).to_be_focused()
    ui.submit_field("New parent", "Letter")
    expect(ui.page.locator(".arc")).to_have_count(5)


def test_state_and_gate_edits_preserve_parameters_and_findings(open_workbench):
    ui = open_workbench(make_untitled_example("sprinkler"))
    ui.get_state_button("Rain = yes").click()
    ui.get_card_header("Rain").click()
    ui.submit_field("Name", "Storm")
    ui.get_button("Edit the states").click()
    ui.submit_field("Name of the state yes", "heavy")
    ui.submit_field("New state", "light")
    ui.expect_probability("Storm = light", "0.0%")
    ui.expect_probability("Cloudy = yes", "80.0%")

    ui.open_table("WetGrass", 12)
    ui.page.get_by_label("Kind").select_option("Noisy-OR")
    ui.get_button("Convert").click()
    expect(ui.page.get_by_label("yes given Sprinkler, yes")).to_have_value("0.9")
    ui.submit_field("yes given Storm, heavy", "0")
    ui.expect_probability("WetGrass = yes", "16.2%")
    assert isinstance(ui.session.network["WetGrass"].gate, ss.NoisyOr)


def test_moving_copying_and_deleting_with_the_mouse(open_workbench):
    ui = open_workbench(make_untitled_example("student"))
    page, mouse = ui.page, ui.page.mouse
    x, y = ui.session.document.version.snapshot.positions["Letter"]
    box = ui.get_card_header("Letter").bounding_box()
    mouse.move(box["x"] + 50, box["y"] + 10)
    mouse.down()
    mouse.move(box["x"] - 70, box["y"] + 10, steps=20)
    mouse.up()
    expect(ui.get_button("Undo")).to_have_attribute("title", "Undo move")
    assert ui.session.document.version.snapshot.positions["Letter"] == pytest.approx((x - 100, y), abs=10)

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    ui.open_table("SAT", 4)
    ui.get_button("Copy the rows").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == "Intelligence\tlow\thigh\nlow\t0.95\t0.05\nhigh\t0.2\t0.8"
    ui.get_button("Close the table").click()
    expect(ui.get_card("SAT")).to_be_focused()

    box = page.locator(".arc .line").nth(2).bounding_box()
    mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.get_by_label("Without the arc, SAT").select_option("high")
    ui.get_button("Delete the arc").click()
    ui.expect_probability("SAT = high", "80.0%")


def test_rejected_edit_preserves_input_and_network(open_workbench):
    ui = open_workbench(make_untitled_example("student"))
    ui.drag_arc("Letter", "Difficulty")
    expect(ui.page.get_by_role("alert")).to_contain_text("cycle")
    ui.open_table("SAT", 4)
    ui.submit_field("Name", "Grade")
    expect(ui.get_section("Variable")).to_contain_text("already a variable 'Grade'")
    ui.type_cells("0.5")
    expect(ui.page.locator(".draft-bar")).to_contain_text("Intelligence = low sums to 0.55")
    ui.page.once("dialog", lambda warning: warning.accept())
    ui.page.reload()
    ui.open_table("SAT", 4)
    expect(ui.cells.first).to_have_value("0.5")
    ui.get_button("Discard").click()
    expect(ui.cells.first).to_have_value("0.95")
    assert ui.session.document.version.revision == 1


def test_concurrent_tab_and_file_changes_are_not_overwritten(open_workbench, open_page, tmp_path):
    ss.save(make_untitled_example("student"), path := tmp_path / "model.json")
    first = open_workbench(Session(ss.load(path), file=ModelFile(str(path))))
    page = open_page()
    page.route("**/api/status", lambda route: route.fulfill(json={"revision": 1}))  # hide new revisions
    page.goto(first.page.url)
    second = WorkbenchPage(page, first.session)
    first.submit_field("Name", "first")
    expect(first.page.get_by_role("heading", level=1)).to_have_text("first")
    second.submit_field("Name", "second")
    expect(second.get_section("Network")).to_contain_text("changed elsewhere")
    page.unroute("**/api/status")
    expect(page.get_by_role("heading", level=1)).to_have_text("first")

    ss.save(ss.example("asia"), path)
    first.get_button("Save").click()
    expect(first.dialog).to_contain_text("changed by another program")
    assert ss.load(path).name == "asia"
    first.get_button("Overwrite the file").click()
    expect(first.page.get_by_text("Saved to")).to_be_visible()
    assert ss.load(path).name == "first"


def test_slow_response_does_not_block_or_overwrite_newer_one(open_workbench, monkeypatch):
    release, done, marginals = Event(), Event(), ss.Network.marginals

    def compute_with_delay(self, evidence, **options):
        if "Grade" in evidence:
            release.wait(60)
            done.set()
        return marginals(self, evidence, **options)

    monkeypatch.setattr(ss.Network, "marginals", compute_with_delay)
    ui = open_workbench(make_untitled_example("student"))
    ui.get_state_button("Grade = C").click()
    expect(ui.page.get_by_text("Computing…")).to_be_visible()
    ui.get_button("Retract Grade").click()
    ui.get_state_button("Intelligence = low").click()
    ui.expect_probability("Letter = strong", "38.9%")
    release.set()
    assert done.wait(30)
    ui.page.wait_for_timeout(300)  # let the stale response arrive
    ui.expect_probability("Letter = strong", "38.9%")


def test_too_large_query_offers_fallbacks(open_workbench, monkeypatch):
    marginals = ss.Network.marginals

    def reject_all_marginals(self, evidence, variables, **options):
        if variables is None and not options:
            raise ss.TooLarge("It needs 9.5 TB. Raise memory_limit=.")
        return marginals(
            self, evidence, variables=variables, **(options and {"method": "sample", "samples": 50})
        )

    monkeypatch.setattr(ss.Network, "marginals", reject_all_marginals)
    ui = open_workbench(make_untitled_example("student"))
    expect(ui.page.get_by_role("alert")).to_contain_text("9.5 TB.Compute only")
    ui.get_button("Compute only the selected variables").click()
    ui.get_card_header("Letter").click()
    ui.expect_probability("Letter = strong", "50.2%")
    ui.expect_probability("SAT = high", "–")
    ui.get_button("Estimate by sampling").click()
    expect(ui.get_state_button("SAT = high")).to_contain_text("≈")


def test_names_are_escaped_in_page_and_exports(open_workbench):
    names = [
        "<script>window.hacked=1</script>",
        '<img src=x onerror="window.hacked=1">',
        "__proto__",
        "年龄 'a\"]",
    ]
    nodes = [
        ss.Node(name, [*names, "2", "1"], [0.5, 0.1, 0.1, 0.1, 0.1, 0.1], description=name) for name in names
    ]
    ui = open_workbench(ss.Network(nodes, name=names[0]).with_arc(names[2], names[3]))
    expect(ui.canvas.locator(".card-head")).to_have_text(names)
    for name in names:
        ui.get_state_button(f"{name} = {name}").click()
        ui.expect_probability(f"{name} = {name}", "100.0%")
    ui.drag_arc(names[0], names[3])
    expect(ui.page.locator(".arc")).to_have_count(2)
    assert ui.page.evaluate("window.hacked") is None
    with ui.page.expect_download() as download:
        ui.select_menu_item("File", "SVG picture")
    assert download.value.suggested_filename == "script_window_hacked_1_script.svg"
    svg = download.value.path().read_text(encoding="utf-8")
    assert "&lt;script" in svg
    assert "<script" not in svg


def test_large_network_is_searched_and_shows_the_top_states(open_workbench):
    weights = [index / 1953 for index in range(63)]
    fault = ss.Node("Fault", [f"d{index}" for index in range(63)], weights)
    symptoms = [ss.Node(f"F{index}", ["no", "yes"], [0.5, 0.5]) for index in range(150)]
    ui = open_workbench(
        ss.Network([fault, *symptoms]).with_arc("Fault", "F0").with_arc("F1", "F0").with_arc("F2", "F0")
    )
    expect(ui.page.get_by_role("img", name="Minimap")).to_be_visible()
    ui.get_button("Find").click()
    ui.submit_field("Name or state", "d17")
    expect(ui.get_card("Fault")).to_be_focused()
    expect(ui.get_card("Fault").locator(".state .name")).to_have_text(["d62", "d61", "d60", "d59", "d58"])
    assert ui.canvas.locator(".card").count() < 60
    ui.get_state_button("Fault = d60").click()
    ui.expect_probability("Fault = d60", "100.0%")
    expect(ui.get_card("Fault").locator(".state .name").nth(2)).to_have_text("d60")

    ui.get_section("Arcs").get_by_role("button", name="F0").click()
    ui.get_button("Edit the table").click()
    expect(ui.page.locator(".drawer")).to_contain_text("Rows 1–100 of 252")
    ui.page.locator(".grid").get_by_label("Fault").select_option("d40")
    expect(ui.cells).to_have_count(8)
    ui.paste_text("1 0\n1 0")
    expect(ui.get_button("Undo")).to_have_attribute("title", "Undo set rows")
    assert ui.session.network["F0"].table[40, :, :, 0].tolist() == [[1, 1], [0.5, 0.5]]

    ui.select_menu_item("View", "Compact nodes")
    ui.get_button("Find").click()
    ui.submit_field("Name or state", "fault")
    expect(ui.get_card("Fault").locator(".state .name")).to_have_text(["d60"])
