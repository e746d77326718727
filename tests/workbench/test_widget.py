import json
from queue import Queue

import pytest
from playwright.sync_api import expect

import sepset as ss
from tests.workbench import pages

# A minimal notebook host for an anywidget: it synchronises traits and forwards messages.
HOST_SCRIPT = """async ([source, traits]) => {
  const listeners = new Map();
  const emit = (event, value) => [...(listeners.get(event) ?? [])].forEach((listener) => listener(value));
  const model = {
    get: (name) => traits[name],
    set(name, value) { traits[name] = value; emit(`change:${name}`); },
    save_changes: () => setFindings(traits.findings),
    send: async (message) => emit("msg:custom", await toPython(message)),
    on: (event, listener) => listeners.set(event, (listeners.get(event) ?? new Set()).add(listener)),
    off: (event, listener) => listeners.get(event).delete(listener),
  };
  window.fromPython = (latest) => Object.entries(latest).forEach((trait) => model.set(...trait));
  const { default: widget } = await import(`data:text/javascript,${encodeURIComponent(source)}`);
  widget.render({ model, el: document.body });
}"""


def get_traits(widget):
    return widget.get_state(["height", "revision", "findings"])


def test_widget_synchronizes_python_and_canvas(open_page, monkeypatch):
    widget, replies = ss.Workbench(ss.example("student"), {"Grade": "C"}), Queue()
    monkeypatch.setattr(widget, "send", replies.put)

    def to_python(message):
        widget._handle_custom_msg(json.loads(json.dumps(message)), [])
        return replies.get(timeout=60)

    page = open_page()
    page.expose_function("toPython", to_python)
    page.expose_function("setFindings", lambda findings: widget.set_state({"findings": findings}))
    page.evaluate(HOST_SCRIPT, [widget._esm, get_traits(widget)])
    ui = pages.WorkbenchPage(page, None)
    ui.expect_probability("Intelligence = high", "7.9%")
    ui.get_state_button("SAT = high").click()
    ui.expect_probability("Intelligence = high", "57.8%")
    assert widget.evidence == {"Grade": "C", "SAT": "high"}

    ui.open_table(widget.network["Intelligence"].title or "Intelligence", 2)
    ui.type_cells("0", "1")
    ui.expect_probability("Intelligence = high", "100.0%")
    assert widget.network["Intelligence"].table.tolist() == [0, 1]

    # This host is not a secure context, so it has no system clipboard.
    ui.get_card_header(widget.network["SAT"].title or "SAT").click(button="right")
    page.get_by_role("menuitem", name="Copy", exact=True).click()
    page.keyboard.press("Control+v")
    expect(page.get_by_text("Added 1 variable.")).to_be_visible()
    assert widget.network["SAT_2"].parents == ("Intelligence",)

    widget.network = ss.example("asia")
    widget.evidence, widget.do = {"xray": ss.Likelihood([1, 0])}, {"tub": "no"}
    page.evaluate("traits => fromPython(traits)", get_traits(widget))
    probability = widget.network.do(widget.do).query("lung", widget.evidence)["yes"]
    ui.expect_probability("lung = yes", f"{probability:.1%}")
    expect(page.get_by_role("list", name="Findings").get_by_role("listitem")).to_have_count(2)


def test_widget_accepts_every_evidence_form(built_bundle):
    widget = ss.Workbench(ss.example("six_binary"), {"A": 1, "B": {0}, "C": ss.Likelihood({1: 3, 0: 1})})
    assert widget.evidence == {"A": "1", "B": ss.Likelihood([1, 0]), "C": ss.Likelihood([1, 3])}
    widget.do = {"A": 0}
    assert (widget.do, list(widget.evidence)) == ({"A": "0"}, ["B", "C"])
    with pytest.raises(ss.EvidenceError, match="no variable 'Z'"):
        widget.evidence = {"Z": 1}
    with pytest.raises(ss.ModelError, match=r"ss\.load"):
        ss.Workbench("model.bif")


def test_widget_takes_and_returns_an_influence_diagram(built_bundle):
    widget = ss.Workbench(ss.load_example_diagram("oil_wildcatter"), {"Test": "no"})
    assert widget.network.optimize_strategy(widget.evidence).expected_utility == pytest.approx(20)
