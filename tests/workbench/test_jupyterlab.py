"""A smoke test of the widget in a real JupyterLab, with a real kernel."""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from importlib.util import find_spec

import pytest
from playwright.sync_api import expect

from tests.workbench.conftest import require_dependency
from tests.workbench.pages import WorkbenchPage

STARTUP_TIMEOUT_SECONDS = 120
CELLS = [
    'import sepset as ss\nbench = ss.Workbench(ss.example("sprinkler"), height=420)\nbench',
    'print(bench.evidence, bench.network["Cloudy"].table.tolist())\nbench.evidence = {"Cloudy": "yes"}',
]
OPTIONS = [
    *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--ServerApp.port_retries=0"),
    # These three turn off every request that JupyterLab makes to another host.
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
PAGE_CONFIG = {
    "buildCheck": False,
    "disabledExtensions": {"@jupyterlab/apputils-extension:announcements": True},
}


@pytest.fixture
def notebook_url(tmp_path):
    """The URL of a notebook with `CELLS`, in a JupyterLab that ignores the user's configuration."""
    require_dependency(find_spec("jupyterlab"), "JupyterLab is not installed: pip install jupyterlab")
    cell_fields = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    notebook = {
        "cells": [{"source": source, **cell_fields} for source in CELLS],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        "nbformat": 4,
        "nbformat_minor": 4,
    }
    (tmp_path / "smoke.ipynb").write_text(json.dumps(notebook))
    config_directory = tmp_path / "JUPYTER_CONFIG_DIR" / "labconfig"
    config_directory.mkdir(parents=True)
    (config_directory / "page_config.json").write_text(json.dumps(PAGE_CONFIG))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    token = secrets.token_hex(16)
    directories = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    environment = os.environ | {name: str(tmp_path / name) for name in directories} | {"JUPYTER_TOKEN": token}
    command = [sys.executable, "-m", "jupyterlab", f"--port={port}", *OPTIONS]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL) as server:
        try:
            wait_until_started(server, tmp_path / "JUPYTER_RUNTIME_DIR")
            yield f"http://127.0.0.1:{port}/lab/tree/smoke.ipynb?token={token}"
        finally:
            server.terminate()  # JupyterLab then stops its kernels


def wait_until_started(server, runtime_directory):
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while not any(runtime_directory.glob("jpserver-*.json")):
        assert server.poll() is None, "JupyterLab exited during startup"
        assert time.monotonic() < deadline, "JupyterLab did not start"
        time.sleep(0.05)


def test_widget_round_trip(notebook_url, open_page):
    page = open_page()
    page.goto(notebook_url)
    cells = page.locator(".jp-CodeCell")

    def run_cell(index):
        cells.nth(index).locator(".cm-content").click()
        page.keyboard.press("ControlOrMeta+Enter")

    expect(page.get_by_text("(ipykernel) | Idle")).to_be_attached(timeout=1000 * STARTUP_TIMEOUT_SECONDS)
    run_cell(0)
    ui = WorkbenchPage(page, None)
    ui.get_state_button("WetGrass = yes").click()
    ui.expect_probability("Rain = yes", "70.8%")
    page.keyboard.type("dd")  # this would delete the cell if it reached the notebook
    ui.get_card_header("Cloudy").click(button="right")
    page.get_by_role("menuitem", name="Edit the definition").click()  # JupyterLab's own menu must not open
    expect(ui.cells).to_have_count(2)
    ui.type_cells("0.25", "0.75")
    expect(ui.get_button("Undo")).to_have_attribute("title", "Undo set rows")

    run_cell(1)
    expect(cells.nth(1).locator(".jp-OutputArea-output")).to_have_text("{'WetGrass': 'yes'} [0.25, 0.75]")
    ui.expect_probability("Rain = yes", "80.0%")
    expect(cells).to_have_count(len(CELLS))
