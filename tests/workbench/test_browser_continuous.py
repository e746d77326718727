import re

from playwright.sync_api import expect

import sepset as ss


def get_value_field(ui, name):
    return ui.get_card(name).get_by_label(f"Value of {name}")


def enter_value(ui, name, text):
    get_value_field(ui, name).fill(text)
    ui.page.keyboard.press("Enter")


def expect_moments(ui, name, text):
    expect(ui.get_card(name).locator(".moments .value")).to_have_text(text)


def open_editor(ui, name):
    ui.get_card_header(name).dblclick()
    expect(ui.page.locator(".drawer h2")).to_have_text(name)
    return ui.page.locator(".drawer")


def test_numbers_and_ranges_are_typed_saved_as_a_case_and_forced(open_workbench):
    ui = open_workbench("blood_pressure")
    expect_moments(ui, "Height", "171.5 ± 9.2")
    for text, finding in [("> 180", ss.Range(180, None)), ("160..170", ss.Range(160, 170)), ("170,5", 170.5)]:
        enter_value(ui, "Height", text)
        ui.expect_probability(
            "Sex = male", f"{ui.session.network.query('Sex', {'Height': finding})['male']:.1%}"
        )
    expect_moments(ui, "Weight", "75.5 ± 10")
    expect(ui.get_card("Weight").locator(".prior")).to_have_text("76.5 ± 14 →")
    expect(ui.get_card("Weight").locator(".prior-curve, .posterior-curve")).to_have_count(2)
    expect(ui.page.get_by_label("Probability of the evidence")).to_contain_text("a density")
    enter_value(ui, "Age", "1,000")
    expect(ui.get_card("Age").get_by_role("alert")).to_contain_text("thousands separator")
    ui.page.keyboard.press("Escape")

    ui.select_tab("Evidence")
    ui.submit_field("Name of the new case", "Average")
    expect(ui.panel.locator(".case")).to_contain_text("Average")
    assert ui.session.network.cases == {"Average": {"Height": 170.5}}
    ui.get_button("Do").click()
    enter_value(ui, "Height", "190")
    ui.expect_probability("Sex = male", "50.0%")
    ui.page.reload()
    expect_moments(ui, "Weight", "95 ± 10")
    enter_value(ui, "Height", "")
    expect_moments(ui, "Weight", "76.5 ± 14")


def test_plot_picks_a_number_or_a_range(open_workbench):
    ui = open_workbench("blood_pressure")
    plot, field = ui.get_card("Age").get_by_role("img", name="Density"), get_value_field(ui, "Age")
    plot.click()
    expect(field).to_have_value("50")
    plot.click()
    expect(field).to_have_value("")
    plot.hover()
    box = plot.bounding_box()
    ui.page.mouse.down()
    ui.page.mouse.move(box["x"] + box["width"] + 20, box["y"], steps=3)
    ui.page.mouse.up()
    expect(field).to_have_value("≥ 50")
    expect_moments(ui, "Age", "59.6 ± 7.2")  # the half-normal distribution
    ui.get_state_button("Stroke = yes").click()
    expect_moments(ui, "Pressure", re.compile("^≈"))
    ui.expect_probability("Sex = male", re.compile(r"^\d"))


def test_gaussian_and_logistic_nodes_are_created_and_edited(open_workbench):
    ui = open_workbench(ss.Network([ss.Node("Alarm", ["off", "on"], [0.5, 0.5])]))
    ui.page.locator(".react-flow__pane").dblclick(position={"x": 150, "y": 100})
    ui.dialog.get_by_label("Type").select_option("gaussian")
    ui.dialog.get_by_label("Name").fill("Heat")
    ui.page.keyboard.press("Enter")
    ui.open_table("Heat", 2)
    ui.type_cells("-20", "-1")
    expect(ui.page.locator(".draft-bar")).to_contain_text("cannot be negative")
    ui.type_cells("-20", "2,5")
    expect_moments(ui, "Heat", "-20 ± 2.5")
    ui.drag_arc("Heat", "Alarm")
    expect(ui.get_card_header("Alarm")).to_contain_text("logit")
    ui.open_table("Alarm", 2)
    ui.type_cells("1", "0.1")
    enter_value(ui, "Heat", "-30")
    ui.expect_probability("Alarm = on", "11.9%")  # 1 / (1 + e^2)


def test_equation_marks_errors_completes_names_and_keeps_its_draft(open_workbench):
    ui = open_workbench("pump_plant")
    expect_moments(ui, "Loss", re.compile("^≈"))
    ui.expect_probability("Cooling = failed", "10.4%")
    drawer = open_editor(ui, "Rate")
    expression = drawer.get_by_label("Expression of Rate")
    expect(expression).to_be_focused()
    expect(drawer.get_by_role("option", name="Gamma(shape, scale)")).to_be_attached()
    ui.page.keyboard.type("2 + Powr")
    expect(drawer.locator("mark")).to_have_text("Powr")
    expect(drawer.get_by_role("alert")).to_contain_text("no variable 'Powr'")
    with ui.page.expect_response(
        lambda response: "Powr *" in (response.request.post_data or "") and "set_draft" in response.url
    ):
        ui.page.keyboard.type(" *")
    ui.page.reload()
    expect(expression).to_have_value("2 + Powr *")

    expression.fill("")
    for text in ["if", "powe", " = 'f"]:
        ui.page.keyboard.type(text)
        ui.page.keyboard.press("Tab")
    ui.page.keyboard.type(", 7, 7)")
    expect(drawer.locator(".draft-bar")).to_contain_text("Parents: Power.")
    ui.page.keyboard.press("Enter")
    expect_moments(ui, "Rate", "7")
    assert ui.session.network["Rate"].expression == "If(Power = 'failed', 7, 7)"
    drawer.get_by_label("Bin edges").fill("5; 10")
    ui.page.keyboard.press("Enter")
    expect(drawer.get_by_role("button", name="Apply")).to_have_count(0)
    assert ui.session.network["Rate"].bins == (5, 10)


def test_k_out_of_n_gate_is_edited_and_the_network_discretised(open_workbench):
    ui = open_workbench("pump_plant")
    drawer = open_editor(ui, "Cooling")
    drawer.get_by_label("k", exact=True).select_option("3")
    ui.expect_probability("Cooling = failed", "0.8%")
    drawer.get_by_role("group", name="Pump1").get_by_label("ok").click()
    ui.expect_probability("Cooling = failed", "4.0%")

    enter_value(ui, "Loss", "> 0")
    ui.expect_probability("Plant = failed", "≈100.0%")
    ui.select_tab("Explain")
    ui.panel.get_by_label("Bins for each variable").select_option("32")
    ui.get_button("Discretise").click()
    expect(ui.get_section("Target")).to_be_visible()
    assert ui.session.network.is_discrete
    expect(ui.get_section("Impact of each finding").locator(".name")).to_have_text("Loss > 0")
    expect(ui.get_section("Target").get_by_label("Variable")).not_to_have_value("Loss")
    enter_value(ui, "Rate", "3..4")
    expect_moments(ui, "Rate", re.compile(r"^3\.4\d ± 0\.2\d"))
    for _ in range(2):
        ui.page.get_by_role("button", name="Undo").click()
    expect(ui.get_button("Discretise")).to_be_visible()
