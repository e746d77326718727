"""Through the API: learning with constraints, refitting, validating, scoring and imputing."""

import io

import numpy as np
import pandas as pd
import pytest

import sepset as ss
from sepset.workbench.api import table_scoring
from tests.workbench.client import ApiError, Client

STUDENT = ss.example("student")
CASES = STUDENT.sample(400, seed=0)
HOURS = np.random.default_rng(0).normal(10 + 5 * (CASES["Difficulty"] == "hard"), 2).round(1)
MIXED_CASES = CASES[["Difficulty", "Grade"]].assign(Hours=HOURS)


def upload_table(client, table, name="cases.csv"):
    text = table if isinstance(table, str) else table.to_csv(index=False)
    return client("upload", text.encode(), name=name)["upload"]


def learn_client(table=CASES, required=STUDENT.dag.arcs, **arguments):
    client = Client()
    client.send_change("learn", upload=upload_table(client, table), required=required, **arguments)
    return client


def get_statuses(client):
    return {variable["name"]: variable["status"] for variable in client("model")["data"]["variables"]}


def assert_is_fitted(client, variable, table=CASES):
    node = client.network[variable]
    family = [*node.parents, variable]
    states = {name: client.network[name].states for name in family}
    dag = ss.Dag([(parent, variable) for parent in node.parents], family)
    np.testing.assert_allclose(node.table, ss.fit(dag, table, states=states, prior="auto")[variable].table)
    assert get_statuses(client)[variable] == "fitted"


def read_download(download, **options):
    return pd.read_csv(io.StringIO(download["text"]), **options)


def test_learning_obeys_constraints_and_column_choices():
    table = MIXED_CASES.assign(Hours=np.where(np.arange(400) < 7, -99, HOURS))
    choices = {"continuous": ["Hours"], "column_missing": {"Hours": ["-99"]}}
    search = {"forbidden": [["Difficulty", "Grade"]], "tiers": [["Difficulty"], ["Grade", "Hours"]]}
    client = learn_client(table, None, choices=choices, **search)
    assert client.network["Hours"].parents == ("Difficulty",)
    assert client.network["Hours"].intercept == pytest.approx([10, 15], abs=0.5)
    assert "Difficulty" not in client.network["Grade"].parents
    data = client("model")["data"]
    assert (data["choices"], data["search"], data["rows"]) == (choices, search, 400)


def test_invalid_choice_is_reported_while_the_others_apply(client):
    response = client(
        "columns",
        upload=upload_table(client, MIXED_CASES),
        choices={"continuous": ["Grade"], "bins": {"Hours": 3, "Absent": 2}},
        required=[["Grade", "Hours"], ["Hours", "Grade"], ["Difficulty", "Hours"]],
        tiers=[["Grade"]],
    )
    assert [column["states"] for column in response["columns"]] == [2, 3, 3]
    problems = {(problem["field"], problem["key"]): problem["message"] for problem in response["problems"]}
    assert set(problems) == {("column", "Grade"), ("column", "Absent"), ("tiers", None), ("required", 1)}
    assert "cycle" in problems["required", 1]


def test_column_preview_has_the_bins_of_the_learned_network():
    client = learn_client(MIXED_CASES, None)
    columns = client("columns", upload=client("model")["data"]["upload"])["columns"]
    assert tuple(columns[2]["labels"]) == client.network["Hours"].states


def test_attached_table_outlives_later_uploads():
    client = learn_client()
    for _ in range(3):
        upload_table(client, "a\n1\n")
    model = client.send_change("learn", upload=client("model")["data"]["upload"], choices={"ignore": ["SAT"]})
    assert len(model["variables"]) == 4


@pytest.mark.parametrize(
    ("edit", "refitted"),
    [
        ({"op": "remove_arc", "parent": "Intelligence", "child": "Grade"}, ["Grade"]),
        ({"op": "add_arc", "parent": "SAT", "child": "Letter"}, ["Letter"]),
        ({"op": "reverse_arc", "parent": "Intelligence", "child": "SAT"}, ["Intelligence", "SAT"]),
        ({"op": "remove_variable", "variable": "Intelligence"}, ["Grade", "SAT"]),
    ],
)
def test_structural_edit_refits_in_the_same_undo_step(edit, refitted):
    client = learn_client()
    learned = client.network
    assert client.apply_edit(**edit)["notes"] == [f"Refitted to cases.csv: {', '.join(refitted)}."]
    for variable in refitted:
        assert_is_fitted(client, variable)
    assert client.network["Difficulty"] is learned["Difficulty"]
    client.send_change("undo")
    assert client.network == learned


def test_deleting_any_arc_of_titanic_preserves_the_share_of_women(shared):
    client = learn_client(
        (shared / "tables" / "titanic_train.csv").read_text(),
        [["Fare", "Sex"]],
        choices={"ignore": ["Age", "Cabin", "Embarked"]},
    )
    for parent in client.network["Sex"].parents:
        client.apply_edit("remove_arc", parent=parent, child="Sex")
        assert client.network.query("Sex")["female"] == pytest.approx(314 / 891, abs=0.02)


def test_refit_follows_renamed_and_reordered_labels():
    client = learn_client()
    edits = [
        {"op": "rename_variable", "variable": "SAT", "name": "Exam"},
        {"op": "rename_variable", "variable": "Letter", "name": "SAT"},
        *(
            {"op": "rename_state", "variable": "Exam", "state": state, "name": name}
            for state, name in [("low", "swap"), ("high", "low"), ("swap", "high")]
        ),
        {"op": "order_states", "variable": "Grade", "states": ["C", "A", "B"]},
        {"op": "add_arc", "parent": "Exam", "child": "SAT"},
    ]
    client.send_change("edit", edits=edits)
    renamed = CASES.assign(Exam=CASES["SAT"].map({"low": "high", "high": "low"}), SAT=CASES["Letter"])
    assert_is_fitted(client, "SAT", renamed)


@pytest.mark.parametrize("is_reordered", [False, True])
def test_refit_follows_edited_bins(is_reordered):
    client = learn_client(
        MIXED_CASES, [["Difficulty", "Hours"]], choices={"bins": {"Hours": 2}}, max_parents=1
    )
    low, high = client.network["Hours"].states
    share = (client.network["Hours"].bins[0] >= HOURS).mean()
    client.apply_edit("rename_state", variable="Hours", state=low, name="few")
    if is_reordered:
        client.apply_edit("order_states", variable="Hours", states=[high, "few"])
    client.apply_edit("remove_arc", parent="Difficulty", child="Hours")
    assert get_statuses(client)["Hours"] == "fitted"
    assert client.network.query("Hours")["few"] == pytest.approx(share, abs=0.005)


def test_gaussian_node_is_refitted():
    client = learn_client(
        MIXED_CASES, [["Difficulty", "Hours"]], choices={"continuous": ["Hours"]}, max_parents=1
    )
    client.apply_edit("remove_arc", parent="Difficulty", child="Hours")
    node = client.network["Hours"]
    assert (node.intercept, node.std) == pytest.approx((HOURS.mean(), HOURS.std(ddof=1)))


def test_refit_with_missing_cells_uses_the_other_columns():
    table = CASES.assign(SAT=CASES["SAT"].where((CASES["Intelligence"] == "low") | (CASES.index % 4 == 0)))
    client = learn_client(
        table.assign(Copy=CASES["SAT"]), [["Intelligence", "SAT"], ["SAT", "Copy"]], max_parents=1
    )
    client.apply_edit("remove_arc", parent="Intelligence", child="SAT")
    assert client.network.query("SAT")["high"] == pytest.approx((CASES["SAT"] == "high").mean(), abs=0.01)


@pytest.mark.parametrize(
    "edit",
    [
        {"op": "set_rows", "variable": "Grade", "rows": {0: [0.1, 0.1, 0.8]}},
        {"op": "remove_arc", "parent": "Difficulty", "child": "Grade", "given": "hard"},
    ],
)
def test_edited_node_is_replaced_only_by_an_explicit_refit(edit):
    client = learn_client()
    client.apply_edit(**edit)
    marginal = client.network.query("Grade")
    (note,) = client.apply_edit("remove_arc", parent="Intelligence", child="Grade")["notes"]
    assert note == "Not refitted, to keep your edits to the parameters: Grade."
    assert client.network.query("Grade").allclose(marginal)
    client.send_change("refit", variables=["Grade"])
    assert_is_fitted(client, "Grade")


def test_node_is_refitted_once_its_parent_without_a_column_is_removed():
    client = learn_client()
    client.apply_edit("add_variable", name="Luck", states=["bad", "good"])
    assert "no column" in client.apply_edit("add_arc", parent="Luck", child="SAT")["notes"][0]
    with pytest.raises(ApiError, match=r"422 .*Cannot refit 'SAT'"):
        client.send_change("refit", variables=["SAT"])
    client.apply_edit("remove_variable", variable="Luck")
    assert_is_fitted(client, "SAT")


@pytest.mark.parametrize(
    "edit",
    [
        {"op": "remove_variable", "variable": "Intelligence"},
        {"op": "remove_arc", "parent": "Intelligence", "child": "SAT"},
    ],
)
def test_deletion_without_data_preserves_marginals_unless_a_state_is_given(client, edit):
    client.apply_edit(**edit)
    assert client.network["SAT"].table == pytest.approx([0.725, 0.275])
    client.send_change("undo")
    client.apply_edit(**edit, given="high")
    assert client.network["SAT"].table == pytest.approx([0.2, 0.8])


def test_attaching_changes_nothing_and_recognises_fitted_nodes():
    saved = ss.fit(STUDENT.dag, CASES, prior="auto").with_table("Difficulty", [0.5, 0.5])
    client = Client(saved)
    model = client.send_change("attach", upload=upload_table(client, CASES.rename(columns=str.lower)))
    assert (client.network, model["saved"], model["edition"]) == (saved, True, 1)
    assert get_statuses(client) == dict.fromkeys(STUDENT, "fitted") | {"Difficulty": "unfitted"}
    client.send_change("attach", upload=upload_table(client, CASES[:200]))
    assert set(get_statuses(client).values()) == {"unfitted"}
    assert client.send_change("detach")["data"] is None
    assert client.send_change("undo")["data"]["rows"] == 200


@pytest.mark.parametrize(
    ("text", "message"), [("a,b\nx,y\nz,w\n", "No column of"), ("Grade,SAT\nA,low\nF,low\n", "line 3: 'F'")]
)
def test_table_that_does_not_match_is_rejected(client, text, message):
    with pytest.raises(ApiError, match=f"422 .*{message}"):
        client.send_change("attach", upload=upload_table(client, text))
    assert client("status")["revision"] == 1


@pytest.mark.parametrize("training", ["structure", "parameters", "none"])
def test_validation_matches_the_library(training):
    client = learn_client(required=[["Grade", "Letter"]])
    options = {
        "structure": {"required": [("Grade", "Letter")]},
        "parameters": {"structure": client.network},
        "none": {"model": client.network},
    }[training]
    expected = ss.evaluate(CASES.astype(str), "Letter", **options).predictions
    client.apply_edit("rename_variable", variable="Letter", name="Reference")
    client.apply_edit("rename_state", variable="Reference", state="weak", name="poor")
    result = client("evaluate", target="Reference", training=training)
    actual = result["accuracy"], result["baseline"], result["auc"], result["folds"]
    assert actual == pytest.approx(
        (expected.accuracy, expected.baseline, expected.auc, 5 * (training != "none"))
    )
    (curves,) = result["curves"]
    assert curves["state"] == "poor"
    assert np.trapezoid(*np.transpose(curves["roc"])[::-1]) == pytest.approx(expected.auc, abs=0.005)
    assert sum(group["cases"] for group in curves["calibration"]) == 400


@pytest.mark.parametrize("training", ["structure", "parameters", "none"])
@pytest.mark.parametrize("continuous", [[], ["Hours"]])
def test_numeric_target_has_an_error_and_a_baseline(training, continuous):
    client = learn_client(MIXED_CASES, [["Difficulty", "Hours"]], choices={"continuous": continuous})
    result = client("evaluate", target="Hours", training=training, folds=2)
    assert (result["rmse"], result["baseline_rmse"]) == pytest.approx((2, HOURS.std()), rel=0.1)
    assert len(result["points"]) == 400 * len(continuous)


def test_bootstrap_repeats_the_search_under_current_names():
    search = {"required": [], "forbidden": [["Grade", "Letter"], ["Letter", "Grade"]]}
    client = learn_client(**search)
    client.apply_edit("rename_variable", variable="Letter", name="Reference")
    renamed = CASES.astype(str).rename(columns={"Letter": "Reference"})
    expected = ss.bootstrap(renamed, 3, forbidden=[("Grade", "Reference"), ("Reference", "Grade")])
    assert client("bootstrap", resamples=3)["arcs"] == list(expected.to_dict()["arcs"])


def test_scoring_copies_cells_and_escapes_formulas(client):
    upload = upload_table(client, "note;grade;SAT\n=1+1;C;high\n0,50;;\n", "new cases.csv")
    download = client("predict", target="Intelligence", upload=upload)
    scored = read_download(download, sep=";")
    assert download["name"] == "new cases scored.csv"
    assert scored["note"].tolist() == ["'=1+1", "0,50"]
    assert scored["predicted Intelligence"].tolist() == ["high", "low"]
    assert scored["P(Intelligence=high)"].tolist() == pytest.approx([0.578313, 0.3], abs=1e-6)
    assert "apostrophe" in download["notes"][0]
    assert "'Difficulty', 'Letter'" in download["notes"][1]


def test_unknown_values_can_count_as_missing(client):
    upload = upload_table(client, "Grade,SAT\nF,high\nA,low\n")
    with pytest.raises(ApiError, match="line 2: 'F' is not one of its states"):
        client("predict", target="Intelligence", upload=upload)
    scored = read_download(client("predict", target="Intelligence", upload=upload, unknown="missing"))
    assert scored["P(Intelligence=high)"][0] == pytest.approx(0.24 / 0.275)
    client.send_change("attach", upload=upload, unknown="missing")
    assert client("evaluate", target="Grade", training="none")["cases"] == 1
    assert client("impute")["text"] == "Grade,SAT\nA,high\nA,low\n"


def test_scoring_reads_the_original_names_after_renaming():
    client = learn_client()
    expected = client.network.predict_proba(CASES[:5], "Letter")["strong"].tolist()
    client.apply_edit("rename_variable", variable="Grade", name="Mark")
    client.apply_edit("rename_state", variable="Mark", state="A", name="top")
    for source in {}, {"upload": upload_table(client, CASES[:5])}:
        scored = read_download(client("predict", target="Letter", **source))
        assert scored["P(Letter=strong)"][:5].tolist() == pytest.approx(expected)


def test_imputation_fills_cells_in_the_vocabulary_of_the_table(client, monkeypatch):
    monkeypatch.setattr(table_scoring, "_IMPUTED_ROWS_PER_STEP", 2)
    text = "id,Intelligence,SAT\n@a,high,-9\nb,low,\nc,high,high\n"
    client.send_change("attach", upload=upload_table(client, text), choices={"missing": ["-9"]})
    client.apply_edit("rename_state", variable="SAT", state="high", name="top")
    download = client("impute")
    assert download["text"] == "id,Intelligence,SAT\n'@a,high,high\nb,low,low\nc,high,high\n"
    assert "Cells filled: 2." in download["notes"]


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("evaluate", {"target": "SAT"}),
        ("bootstrap", {}),
        ("predict", {"target": "SAT"}),
        ("impute", {}),
        ("refit", {"revision": 2, "variables": ["SAT"]}),
    ],
)
def test_job_needs_a_table_and_stops_when_cancelled(client, method, arguments, monkeypatch):
    client.apply_edit("arrange")
    with pytest.raises(ApiError, match=r"422 .*No data table"):
        client(method, **arguments)
    client = learn_client()
    job = client.session.jobs["job"]
    record_progress = job.record_progress

    def cancel_after_start(*report):
        record_progress(*report)
        job.cancelled = True

    monkeypatch.setattr(job, "record_progress", cancel_after_start)
    with pytest.raises(ApiError, match="409 Cancelled"):
        client(method, job="job", **arguments)
    assert client("status")["revision"] == 2


def test_discretized_variable_no_longer_counts_as_fitted():
    client = learn_client(MIXED_CASES, [("Difficulty", "Hours")], choices={"continuous": ["Hours"]})
    client.send_change("discretize", max_bins=8)
    assert get_statuses(client) == {"Difficulty": "fitted", "Grade": "fitted", "Hours": "unfitted"}
