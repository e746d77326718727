"""Neither saving nor a server crash loses work."""

import os
import stat
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

import sepset as ss
from sepset.workbench.recovery import RecoveryStore
from sepset.workbench.storage import ModelFile
from tests.workbench.client import ApiError, Client, start_client


@pytest.fixture
def path(tmp_path):
    ss.save(ss.example("student"), tmp_path / "model.json")
    return tmp_path / "model.json"


def test_edits_are_recovered_after_server_is_killed(path, state_directory, built_bundle):
    @contextmanager
    def run_server():
        command = [sys.executable, "-m", "sepset", "serve", path.name]
        with subprocess.Popen(command, cwd=path.parent, stdout=subprocess.PIPE, text=True) as server:
            try:
                origin, token = server.stdout.readline().split()[-1].split("/?token=")
                with httpx.Client(
                    base_url=f"{origin}/api/", params={"token": token}, trust_env=False, timeout=60
                ) as http:
                    yield lambda method, **arguments: http.post(method, json=arguments).json()
            finally:
                server.kill()

    edits = [{"op": "remove_variable", "variable": "SAT"}, {"op": "move", "positions": {"Grade": [7, 900]}}]
    with run_server() as call:
        call("edit", revision=1, edits=edits)
    assert "SAT" in ss.load(path)
    assert os.name != "posix" or stat.S_IMODE((state_directory / "recovery").stat().st_mode) == 0o700
    with run_server() as call:
        model = call("model")
        assert "recovered" in model["notes"][0]
        assert call("save", revision=model["revision"])["saved"]
    assert "SAT" not in ss.load(path)
    assert ss.load(path)["Grade"].position == (7, 900)
    assert not list((state_directory / "recovery").iterdir())


def test_concurrent_servers_have_separate_recovery_records(path):
    first = start_client(path)
    first.apply_edit("describe_network", name="first")
    second = start_client(path)
    assert second.network.name == "student"
    second.apply_edit("describe_network", name="second")
    first.session.close()
    second.session.close()
    third, fourth = start_client(path), start_client(path)
    assert {third.network.name, fourth.network.name} == {"first", "second"}


def test_recovered_edits_do_not_overwrite_modified_file(path):
    first = start_client(path)
    first.apply_edit("describe_network", name="edited")
    first.session.close()
    ss.save(ss.example("asia"), path)
    second = start_client(path)
    with pytest.raises(ApiError, match=r"409.* changed by another program"):
        second.send_change("save")
    assert second.send_change("undo")["name"] == "asia"


def test_corrupt_record_is_renamed_and_file_opens(path, state_directory):
    first = start_client(path)
    first.apply_edit("arrange")
    first.session.close()
    next(state_directory.rglob("model.json")).write_text("{")
    assert "cannot be read" in start_client(path)("model")["notes"][0]
    assert len(list(state_directory.rglob("damaged-*/model.json"))) == 1


def test_unwritable_state_directory_gives_warning(path, state_directory):
    state_directory.write_text("a file, not a directory")
    assert "Save often" in start_client(path).apply_edit("arrange")["warning"]


def test_other_network_does_not_overwrite_file(path):
    client = start_client(path)
    client.send_change("example", name="asia")
    assert client.send_change("save")["download"]["name"] == "asia.json"
    assert ss.load(path) == ss.example("student")
    assert client.send_change("undo")["file"] == str(path)


def test_unedited_example_creates_no_record(path):
    first = start_client(path)
    assert first.send_change("example", name="asia")["saved"]
    first.session.close()
    assert start_client(path).network.name == "student"


def test_new_file_belongs_to_first_saved_network(tmp_path):
    client = Client(file=ModelFile(str(path := tmp_path / "new.json")))
    client.send_change("example", name="asia")
    client.send_change("save")
    client.send_change("undo")
    assert "download" in client.send_change("save")
    assert ss.load(path).name == "asia"


def test_lossy_save_needs_confirmation(tmp_path):
    ss.save(ss.example("sprinkler"), path := tmp_path / "model.bif.gz")
    client = start_client(path)
    with pytest.raises(ApiError, match=r"409.* colours"):
        client.send_change("save")
    client.send_change("save", accept=["lossy"])
    client.send_change("save")
    client.apply_edit("set_kind", variable="WetGrass", kind="noisy-or")
    with pytest.raises(ApiError, match=r"409.*WetGrass"):
        client.send_change("save")
    assert not client("status")["saved"]


def test_read_only_format_is_saved_as_download(tmp_path):
    (path := tmp_path / "model.dne").write_text("original content")
    assert Client(file=ModelFile(str(path))).send_change("save")["download"]["name"] == "student.json"
    assert path.read_text() == "original content"


def test_download_of_unedited_network_creates_no_record():
    first = Client(recovery=RecoveryStore("student"))
    first.send_change("save")
    first.session.close()
    assert not Client(recovery=RecoveryStore("student"))("model")["notes"]


def test_unsettled_arcs_persist_until_structure_changes():
    learned = ss.learn(ss.example("sprinkler").sample(600, seed=1)[["Cloudy", "Rain"]])
    first = Client(learned, recovery=RecoveryStore(""))
    first.apply_edit("set_rows", variable="Rain", rows={0: [0.5, 0.5]})
    first.apply_edit("rename_variable", variable="Rain", name="Storm")
    first.session.close()
    second = Client(recovery=RecoveryStore(""))
    [arc] = second("model")["unsettled"]
    assert sorted(arc) == ["Cloudy", "Storm"]
    second.apply_edit("add_variable", name="Wind", states=["no", "yes"])
    assert second.apply_edit("add_arc", parent="Wind", child=arc[1])["unsettled"] == []
