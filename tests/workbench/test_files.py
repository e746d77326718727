"""Save As, reloading, exports and uploaded workbooks."""

import base64
import io
import sys

import pandas as pd
import pytest

import sepset as ss
from tests.workbench.client import ApiError, Client, start_client


@pytest.fixture
def path(tmp_path):
    (tmp_path / "models").mkdir()
    ss.save(ss.example("student"), tmp_path / "models" / "model.json")
    return tmp_path / "models" / "model.json"


def add_variable(client, name):
    client.apply_edit("add_variable", name=name, states=["no", "yes"])


def test_later_saves_write_the_new_file(path):
    client, original = start_client(path), path.read_bytes()
    add_variable(client, "A")
    model = client.send_change("save", name="second draft.xdsl")
    assert (model["title"], model["saved"]) == ("second draft", True)
    add_variable(client, "B")
    assert client.send_change("save")["file"] == str(path.with_name("second draft.xdsl"))
    assert ss.load(path.with_name("second draft.xdsl")).variables[-2:] == ("A", "B")
    assert path.read_bytes() == original


def test_save_as_asks_before_replacing_any_other_file(path):
    client = start_client(path)
    client.send_change("save", name="copy.json")
    path.with_name("other.json").write_text("{}")
    for name in ["other.json", "model.json"]:
        with pytest.raises(ApiError, match=f"409 Conflict: {name} already exists"):
            client.send_change("save", name=name)
    assert path.with_name("other.json").read_text() == "{}"
    assert client("model")["save_name"] == "copy.json"
    client.send_change("save", name="other.json", accept=["changed"])
    assert len(ss.load(path.with_name("other.json"))) == 5


@pytest.mark.parametrize(
    "name",
    [
        "",
        "../a.json",
        "b/a.json",
        "b\\a.json",
        ".a.json",
        "a\0.json",
        "a\ud800.json",
        "nul.json",
        "a.py",
        "a",
    ],
    ids=ascii,
)
def test_save_as_takes_only_plain_model_file_names(path, name):
    with pytest.raises(ApiError, match=r"Cannot save as|400"):
        start_client(path).send_change("save", name=name, accept=["changed"])
    assert list(path.parent.parent.rglob("*.json")) == [path]


def test_save_as_and_reload_follow_no_link(path):
    client, outside = start_client(path), path.parent.with_name("outside.json")
    ss.save(ss.example("asia"), outside)
    client.send_change("save", name="link.json")
    path.with_name("link.json").unlink()
    path.with_name("link.json").symlink_to(outside)
    for method, arguments in [("save", {"accept": ["changed"]}), ("reload", {})]:
        with pytest.raises(ApiError, match="is a link"):
            client.send_change(method, **arguments)
    assert ss.load(outside) == ss.example("asia")


def test_network_whose_file_was_replaced_becomes_unsaved(path):
    client = start_client(path)
    client.send_change("example", name="asia")
    client.send_change("save", name="model.json", accept=["changed"])
    assert not client.send_change("undo")["saved"]


def test_edits_after_save_as_are_recovered_for_the_new_file(path):
    client = start_client(path)
    client.send_change("save", name="copy.json")
    add_variable(client, "A")
    client.session.close()
    client = start_client(path)
    (record,) = client("model")["recovery_records"]
    assert (record["title"], "A" in client.network) == ("copy.json", False)
    client.send_change("restore_record", key=record["key"])
    client.send_change("save")
    assert ("A" in ss.load(path.with_name("copy.json")), "A" in ss.load(path)) == (True, False)


def test_save_as_without_a_file_names_the_downloads(client):
    client.send_change("save", name="mine.xdsl")
    download = client.send_change("save")["download"]
    assert (download["name"], len(ss.load(io.StringIO(download["text"])))) == ("mine.xdsl", 5)
    add_variable(client, "A")
    with pytest.raises(ApiError, match="loses information"):
        client.send_change("save", name="mine.uai")
    assert not client("status")["saved"]


def test_reload_keeps_unsaved_edits_in_history_and_on_disk(path):
    client = start_client(path)
    add_variable(client, "A")
    ss.save(ss.example("asia"), path)
    model = client.send_change("reload")
    assert (model["saved"], len(model["recovery_records"]), len(client.network)) == (True, 1, 8)
    client.send_change("save")
    assert not client.send_change("undo")["saved"]
    assert "A" in client.network
    with pytest.raises(ApiError, match="has been changed"):
        client.send_change("save")


def test_failed_reload_changes_nothing(path, client):
    with pytest.raises(ApiError, match="no file to reload"):
        client.send_change("reload")
    client = start_client(path)
    path.write_text("{")
    with pytest.raises(ApiError, match="malformed"):
        client.send_change("reload")
    with pytest.raises(ApiError, match="has been changed"):
        client.send_change("save")
    assert client("model")["undo"] is None


def test_pictures_show_state_titles(client):
    model = client.apply_edit("describe_variable", variable="SAT", state_titles={"high": "Over <1400>"})
    (variable,) = [entry for entry in model["variables"] if entry["name"] == "SAT"]
    assert (variable["state_labels"], variable["state_titles"]) == (
        ["low", "Over <1400>"],
        ["", "Over <1400>"],
    )
    assert "Over &lt;1400&gt;" in client("export", format="svg")["text"]
    for format, signature in [("png", b"\x89PNG"), ("pdf", b"%PDF")]:
        assert base64.b64decode(client("export", format=format)["base64"]).startswith(signature)


def test_pdf_export_names_the_missing_extra(client, monkeypatch):
    monkeypatch.setitem(sys.modules, "typst", None)
    with pytest.raises(ApiError, match=r"pip install 'sepset\[pdf\]'"):
        client("export", format="pdf")


def test_uploaded_workbook_is_a_network_or_a_table(client):
    content = base64.b64decode(client("export", format="xlsx")["base64"])
    target = Client(ss.Network([]))
    upload = target("upload", content, name="student.XLSX")
    target.send_change("open", upload=upload["upload"])
    assert not upload["is_table"]
    assert target.network["Grade"].table.tolist() == client.network["Grade"].table.tolist()
    stream = io.BytesIO()
    pd.DataFrame({"Variable": ["a"], "Meaning": ["b"]}).to_excel(stream, sheet_name="Variables")
    for table in [stream.getvalue(), b"damaged"]:
        assert target("upload", table, name="cases.xlsx")["is_table"]


def test_reverse_arc_is_one_step_and_refuses_huge_table(client):
    assert client.apply_edit("reverse_arc", parent="Difficulty", child="Grade")["undo"] == "reverse arc"
    assert client.network["Difficulty"].parents == ("Intelligence", "Grade")
    causes = [ss.Node(f"c{index}", ["no", "yes"], [0.9, 0.1]) for index in range(20)]
    effect = ss.Node("e", ["no", "yes"], ss.NoisyOr({cause.name: {"yes": 0.5} for cause in causes}))
    with pytest.raises(ApiError, match="2,097,152 entries"):
        Client(ss.Network([*causes, effect])).apply_edit("reverse_arc", parent="c0", child="e")
