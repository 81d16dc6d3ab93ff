"""JupyterLab in Chromium. conftest.py offers the fixtures to every test."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE = 120_000  # ms
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false"},
}
QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def lab(tmp_path):
    """The address of a JupyterLab that `pamelakit lab` has started on loopback."""
    with started_lab(tmp_path) as address:
        yield address


@contextmanager
def started_lab(tmp_path, *options):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token = secrets.token_hex()
    for plugin, values in SETTINGS.items():
        settings = tmp_path / "JUPYTERLAB_SETTINGS_DIR" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        settings.parent.mkdir(parents=True)
        settings.write_text(json.dumps(values))
    folders = (
        "JUPYTER_CONFIG_DIR",
        "JUPYTER_DATA_DIR",
        "JUPYTERLAB_SETTINGS_DIR",
        "JUPYTERLAB_WORKSPACES_DIR",
        "IPYTHONDIR",
    )
    # The address and the permission for root are left to `pamelakit lab`, so that the tests meet what users do.
    command = [
        *(sys.executable, "-c", "import pamelakit.cli; pamelakit.cli.main()", "lab", tmp_path / "lessons"),
        *("--no-browser", f"--port={port}", f"--IdentityProvider.token={token}"),
        *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        *options,
    ]
    server = subprocess.Popen(
        command, env=os.environ | {name: str(tmp_path / name) for name in folders}, start_new_session=True
    )
    try:
        for _ in range(240):
            with suppress(OSError), build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/api", timeout=5):
                break
            time.sleep(0.25)
        yield f"http://127.0.0.1:{port}/?token={token}"
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


@pytest.fixture
def page():
    with opened_page() as page:
        yield page


@contextmanager
def opened_page():
    if not CHROMIUM:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET_BROWSER)
        page = browser.new_page(viewport={"width": 1420, "height": 1300})
        page.set_default_timeout(PATIENCE)
        expect.set_options(timeout=PATIENCE)
        yield page
        browser.close()


def run_all(page):
    page.get_by_text("| Idle").wait_for()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu-item[data-command='runmenu:run-all']").click()


def run_notebook(page, lab, folder, *sources):
    """Writes a notebook of these cells in a folder among the lessons, opens it, and runs it."""
    cells = [nbformat.v4.new_code_cell(source) for source in ("%load_ext pamelakit", *sources)]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), folder / "test.ipynb")
    page.goto(lab.replace("/?", f"/lab/tree/{folder.name}/test.ipynb?"))
    run_all(page)


class BrowserExplorer:
    """The explorer in the browser."""

    def __init__(self, page, name):
        self.cell = page.locator(".jp-CodeCell", has_text=f"%%pamela {name}").locator(".jp-OutputArea")
        self.tab = self.cell.locator(".widget-tab-contents > :visible")

    def turn(self, title):
        self.cell.locator(".lm-TabBar-tab", has_text=title).click()

    def upload(self, button, files):
        with self.cell.page.expect_file_chooser() as chooser:
            self.tab.get_by_role("button", name=button).click()
        chooser.value.set_files(files)

    def dropdown(self, name):
        return self.tab.locator(".widget-dropdown", has=self.cell.page.locator(f"label:text-is('{name}')")).locator(
            "select"
        )

    def each_value(self, name):
        """Chooses each in turn, and ends where it began."""
        dropdown = self.dropdown(name)
        values, start = dropdown.locator("option").all_inner_texts(), dropdown.evaluate("box => box.selectedIndex")
        for value in values[start + 1 :] + values[: start + 1]:
            dropdown.select_option(label=value)
            yield value.replace("\xa0", " ")

    def lacks(self, words):
        expect(self.cell).not_to_contain_text(words)

    def shows(self, words, picture=None):
        expect(self.cell).to_contain_text(words)
        expect(self.tab.locator(".pamelakit-stale")).to_have_count(0)
        self.lacks("itself failed")
        if picture and (folder := os.environ.get("PAMELAKIT_SCREENSHOTS")):
            self.cell.screenshot(path=Path(folder, f"{picture}.png"))
