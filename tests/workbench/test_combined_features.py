"""API methods of one feature, applied to the models of another."""

import numpy as np
import pandas as pd
import pytest

import sepset as ss
from sepset import progress
from sepset.examples import load_any_example
from sepset.formats.registry import WRITABLE_FORMATS
from tests.workbench.client import ApiError, Client


def upload_frame(client, frame):
    return client("upload", content=frame.to_csv(index=False).encode(), name="cases.csv")["upload"]


@pytest.mark.parametrize(
    "name", ["student", "blood_pressure", "pump_plant", "oil_wildcatter", "machine_wear"]
)
def test_formats_are_those_that_export_accepts(name):
    client = Client(load_any_example(name))
    formats = client("model")["formats"]
    for format in WRITABLE_FORMATS:
        if format in formats:
            assert client("export", format=format)["name"].endswith(format)
        else:
            with pytest.raises(ApiError, match="FormatError"):
                client("export", format=format)


@pytest.mark.parametrize(
    ("kind", "states"), [("logistic", ["no", "yes"]), ("gaussian", []), ("equation", [])]
)
def test_diagram_refuses_a_node_without_a_table(kind, states):
    source, diagram = Client(), Client(load_any_example("oil_wildcatter"))
    source.apply_edit("add_variable", name="X", states=states, kind=kind)
    text = source("copy_variables", variables=["X"])["text"]
    expected = "need a table or a gate for every chance variable, which is not true of 'X'"
    with pytest.raises(ApiError, match=expected):
        diagram.apply_edit("add_variable", name="X", states=states, kind=kind)
    with pytest.raises(ApiError, match=expected):
        diagram.send_change("paste_variables", text=text)


def test_scoring_marks_estimates_and_validation_names_the_equation():
    client = Client("pump_plant")
    frame = pd.DataFrame({"Pump1": ["ok", "failed"], "Power": ["ok", None]})
    client.send_change("attach", upload=upload_frame(client, frame))
    notes = client("predict", target="Loss")["notes"]
    assert "Results that involve 'Loss' are estimates by sampling." in notes
    assert "The largest standard error is" in notes[-1]
    assert "estimates" not in str(client("predict", target="Plant")["notes"])
    client.send_change("attach", upload=upload_frame(client, frame.assign(Rate=[3.5, None])))
    assert "Results that involve 'Rate' are estimates by sampling." in client("impute")["notes"]
    with pytest.raises(ApiError, match=r"is an equation, .* Discretise the network first\.$"):
        client("evaluate", target="Pump1", training="none")


def test_bootstrap_supports_the_threshold_arcs_of_learn():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"Age": generator.uniform(0, 80, 600), "Sex": generator.choice(["f", "m"], 600)})
    frame["Deck"] = generator.choice(["A", "B", "C"], 600)
    chance = np.where((frame["Sex"] == "f") | (frame["Age"] < 8), 0.95, 0.4) - 0.3 * (frame["Deck"] == "C")
    frame["Saved"] = generator.random(600) < chance
    client = Client()
    client.send_change("learn", upload=upload_frame(client, frame))
    assert ("Age", "Saved") in client.network.dag.arcs
    arcs = client("bootstrap", resamples=4)["arcs"]
    assert {"Age", "Saved"} in [{arc["parent"], arc["child"]} for arc in arcs if arc["strength"] >= 0.5]


def test_bootstrap_reports_one_task_with_rising_progress():
    reports = []
    frame = ss.example("student").sample(100, seed=0)
    with progress.listening(lambda *report: reports.append(report)):
        ss.bootstrap(frame, 3)
    tasks, done, _ = zip(*reports[[task for task, *_ in reports].index("Resampling") :], strict=True)
    assert set(tasks) == {"Resampling"}
    assert (np.diff(np.floor(done)) >= 0).all()


def test_utility_table_takes_the_layout_of_genie():
    client = Client(load_any_example("oil_wildcatter"))
    text = "oil\tDRY\t\twet\t\tsoaking\t\nDrill\tno\tyes\tno\tyes\tno\tyes\nValue\t0\t-81\t1\t61\t2\t201.5"
    client.apply_edit(
        "set_rows", variable="Payoff", rows=client("paste", variable="Payoff", text=text)["rows"]
    )
    assert client.network["Payoff"].table.tolist() == [[0, -81], [1, 61], [2, 201.5]]
