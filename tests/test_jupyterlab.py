"""The first lesson, as a user meets it. PAMELAKIT_SCREENSHOT names a file to keep a picture of the explorer in."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE = 120_000  # ms
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false"},
}
QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def lab(tmp_path):
    """The address of a JupyterLab that `pamelakit lab` has started on loopback."""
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
    command = [
        *(sys.executable, "-c", "import pamelakit.cli; pamelakit.cli.main()", "lab", tmp_path / "lessons"),
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", f"--IdentityProvider.token={token}"),
        *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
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
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)
        page = browser.new_page(viewport={"width": 1420, "height": 1300})
        page.set_default_timeout(PATIENCE)
        expect.set_options(timeout=PATIENCE)
        yield page
        browser.close()


def test_the_first_lesson_runs_and_a_slider_changes_the_plot(page, lab):
    page.goto(lab)
    page.get_by_text("| Idle").wait_for()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu-item[data-command='runmenu:run-all']").click()

    cell = page.locator(".jp-CodeCell", has_text="%%pamela sbli")
    plot = cell.locator("img.widget-image")
    expect(cell.locator(".widget-htmlmath mjx-container")).to_be_visible()
    expect(plot).to_be_visible()

    def pixels():
        return plot.evaluate("async image => [...new Uint8Array(await (await fetch(image.src)).arrayBuffer())].join()")

    def changes_the_plot(action):
        address, before = plot.get_attribute("src"), pixels()
        action()
        expect(plot).not_to_have_attribute("src", address)
        return pixels() != before

    def drag():
        handle = cell.locator(".widget-slider", has_text="t_point").first.locator(".noUi-handle")
        handle.hover()
        box = handle.bounding_box()
        page.mouse.down()
        page.mouse.move(box["x"] + 30, box["y"] + box["height"] / 2)
        page.mouse.up()

    page.get_by_text("| Idle").wait_for()
    assert changes_the_plot(drag)
    cell.get_by_role("button", name="Fit").click()
    expect(cell).to_contain_text("csd3-skylake: The data cannot determine t_halo")
    page.get_by_text("| Idle").wait_for()
    assert changes_the_plot(cell.get_by_role("button", name="Simulate").click)
    expect(cell.get_by_role("button", name="Simulate")).to_be_enabled(timeout=120_000)
    expect(cell).to_contain_text("archer: The data cannot determine t_halo")  # the dragged slider has kept its fit
    assert page.locator(".jp-OutputArea [data-mime-type='application/vnd.jupyter.stderr']").count() == 0
    if path := os.environ.get("PAMELAKIT_SCREENSHOT"):
        cell.screenshot(path=path)
