import inspect
import io
import math
import re
from pathlib import Path

import pytest

import sepset as ss
from sepset.formats.registry import WRITABLE_TEXT_FORMATS
from sepset.workbench import api, document
from sepset.workbench.edits import EDIT_OPERATIONS
from tests.workbench.client import ApiError, Client


def test_query_matches_published_probabilities(client):
    response = client("query", evidence={"Grade": "C", "SAT": "high"})
    assert response["marginals"]["Intelligence"][1] == pytest.approx(0.578313, abs=1e-6)
    assert math.exp(response["log_probability"]) == pytest.approx(0.03818)
    forced = client("query", do={"Grade": "C"}, variables=["Intelligence", "Letter"])["marginals"]
    assert forced == {"Intelligence": pytest.approx([0.7, 0.3]), "Letter": pytest.approx([0.99, 0.01])}
    soft = client("query", evidence={"Difficulty": {"likelihood": [1, 3]}, "Grade": ["A", "B", "C"]})
    assert soft["marginals"]["Difficulty"] == pytest.approx([1 / 3, 2 / 3])


def test_impossible_evidence_lists_conflicting_findings():
    client = Client("asia")
    with pytest.raises(ApiError, match="422 ImpossibleEvidence") as raised:
        client("query", evidence={"either": "no", "lung": "yes", "bronc": "yes"})
    assert raised.value.error["findings"] == ["lung", "either"]


def test_d_connection_depends_on_evidence_and_interventions(client):
    def list_connected(**arguments):
        return client("influences", variable="Difficulty", **arguments)["connected"]

    assert list_connected() == ["Grade", "Letter"]
    assert list_connected(evidence={"Grade": "A"}) == ["Intelligence", "Grade", "SAT"]
    assert list_connected(evidence={"Grade": {"likelihood": [1, 2, 3]}}) == [
        "Intelligence",
        "Grade",
        "SAT",
        "Letter",
    ]
    assert list_connected(do={"Grade": "A"}) == []
    assert client("trail", x="Difficulty", y="SAT", evidence={"SAT": "low"})["separated"]
    active = client("trail", x="Difficulty", y="SAT", evidence={"Letter": "weak"})
    assert active["trails"][0]["variables"] == ["Difficulty", "Grade", "Intelligence", "SAT"]


@pytest.mark.parametrize("do", [{}, {"Rain": "yes"}])
@pytest.mark.parametrize("kind", ["table", "noisy-or", "noisy-and", "noisy-max"])
def test_applied_suggestion_satisfies_its_bound(kind, do):
    client = Client("sprinkler")
    client.apply_edit("set_kind", variable="WetGrass", kind=kind)
    probability = client("query", do=do)["marginals"]["WetGrass"][1]
    bound = probability - 0.01
    suggestions = client("suggest", variable="WetGrass", state="yes", at_most=bound, do=do)["suggestions"]
    assert "WetGrass" in {suggestion["variable"] for suggestion in suggestions}
    for suggestion in suggestions:
        client.apply_edit(
            "set_parameter",
            value=suggestion["new_value"],
            **{k: suggestion[k] for k in ("variable", "state", "given")},
        )
        assert bound - 1e-9 < client("query", do=do)["marginals"]["WetGrass"][1] <= bound
        client.send_change("undo")


def test_edit_batch_is_atomic_and_one_undo_step(client):
    job = {"op": "add_variable", "name": "Job", "states": ["no", "yes"]}
    with pytest.raises(ApiError, match="cycle"):
        client.send_change("edit", edits=[job, {"op": "add_arc", "parent": "Letter", "child": "Difficulty"}])
    assert (client.network, client("status")["revision"]) == (ss.example("student"), 1)
    client.send_change("edit", edits=[job, {"op": "add_arc", "parent": "Letter", "child": "Job"}])
    assert client.send_change("undo")["saved"]
    assert "Job" not in client.network
    assert not client.send_change("redo")["saved"]
    assert client.network["Job"].parents == ("Letter",)
    with pytest.raises(ApiError, match="nothing to redo"):
        client.send_change("redo")


def test_move_preserves_cached_plans_and_is_saved(client):
    query_network = client.network
    model = client.apply_edit("move", positions={"SAT": [1000, -20]})
    assert client.network is query_network
    assert (model["revision"], model["edition"]) == (2, 1)
    saved = ss.load(io.StringIO(client.send_change("save")["download"]["text"]))
    assert Client(saved)("model")["positions"] == model["positions"]


@pytest.mark.parametrize("format", WRITABLE_TEXT_FORMATS)
def test_export_and_upload_round_trip(client, format):
    file = client("export", format=format)
    upload = client("upload", file["text"].encode(), name=file["name"])
    client.send_change("new")
    assert not upload["is_table"]
    assert len(client.send_change("open", upload=upload["upload"])["variables"]) == 5
    assert list(client("query")["marginals"].values())[-1][1] == pytest.approx(0.502336)
    assert bool(file["notes"]) == (format == "uai")


def test_column_report_applies_binning_choices(client):
    text = "size;kind\n" + "".join(
        f"{index},5;{'NA' if index == 3 else 'ab'[index % 2]}\n" for index in range(60)
    )
    upload = client("upload", text.encode(), name="Cases.CSV")
    assert upload["is_table"]
    size, kind = client("columns", upload=upload["upload"], choices={"bins": {"size": 3}})["columns"]
    assert (size["use"], size["states"], size["first"]) == ("binned", 3, ["0.5", "1.5", "2.5"])
    assert (kind["labels"], kind["missing"]) == (["a", "b"], 1)


def test_job_cancelled_before_start_changes_nothing(client):
    upload = client("upload", b"a,b\nx,y\nz,w\n", name="cases.csv")["upload"]
    client("cancel", job="job-1")
    with pytest.raises(ApiError, match="409 Cancelled"):
        client.send_change("learn", upload=upload, job="job-1")
    assert client("status")["revision"] == 1


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("qeury", {}, "404 .* Did you mean 'query'"),
        ("query", {"evidnce": {}}, "400 .* unknown field `evidnce`"),
        ("query", {"evidence": {"Grade": True}}, "400 .*evidence"),
        ("query", {"evidence": {"Grde": "A"}}, "422 .* Did you mean 'Grade'"),
        ("query", {"evidence": {"SAT": {"likelihood": [math.nan, 1]}}}, "422 .* finite"),
        ("influences", {"variable": "SAT", "evidence": {"x": "y"}}, "422 .* 'x'"),
        ("trail", {"x": "SAT", "y": "SAT"}, "422 .*SAT"),
        ("edit", {"edits": [{"op": "arrange"}]}, "400 .* `revision`"),
        ("edit", {"revision": 7, "edits": [{"op": "arrange"}]}, "409 .* changed elsewhere"),
        ("edit", {"revision": 1, "edits": [{}]}, "400 .* no op"),
        ("edit", {"revision": 1, "edits": [{"op": "move", "positions": {"SAT": [math.nan, 0]}}]}, "400"),
        (
            "edit",
            {"revision": 1, "edits": [{"op": "add_variable", "name": "A", "states": []}]},
            "422 .*no states",
        ),
        (
            "edit",
            {"revision": 1, "edits": [{"op": "set_kind", "variable": "Grade", "kind": "noisy-or"}]},
            "two states",
        ),
        ("open", {"revision": 1, "upload": "model.json"}, "422 .* has expired"),
        ("example", {"revision": 1, "name": "../x"}, "422 .* no example"),
        ("export", {"format": "dne"}, "422 .* only be read"),
    ],
)
def test_invalid_request_reports_status_and_cause(client, method, arguments, message):
    with pytest.raises(ApiError, match=message):
        client(method, **arguments)
    assert client("status")["revision"] == 1


def test_rejects_network_above_variable_limit(client, monkeypatch):
    monkeypatch.setattr(document, "MAX_VARIABLE_COUNT", 5)
    with pytest.raises(ApiError, match=r"TooLarge.* limit is 5"):
        client.apply_edit("add_variable", name="Job", states=["no"])


def test_docs_list_every_method_and_edit_with_its_arguments():
    page = (Path(__file__).parents[2] / "docs" / "workbench-api.md").read_text(encoding="utf-8")
    for name, function in (api.METHODS | EDIT_OPERATIONS).items():
        row = re.search(rf"^\| `{name}` \|.*", page, re.MULTILINE)[0]
        row = row.replace("*findings*", "`evidence`, `do`")
        assert [
            argument
            for argument in list(inspect.signature(function).parameters)[1:]
            if f"`{argument}`" not in row
        ] == []


def test_intervened_variable_is_excluded_from_ranked_tests():
    ranked = Client("asia")("tests", targets=["lung"], do={"smoke": "yes"})["tests"]
    expected = ss.rank_tests(ss.example("asia").do({"smoke": "yes"}), "lung")
    bits = {test.variable: test.bits for test in expected if test.variable != "smoke"}
    assert {test["variable"]: test["bits"] for test in ranked} == pytest.approx(bits)
