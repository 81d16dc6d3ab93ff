"""A saved notebook shows each explorer's last view: in JupyterLab with no kernel, and in an export to HTML."""

import base64
import subprocess
import sys

import nbformat
import pytest
from playwright.sync_api import expect

from tests.helpers.browser import BrowserExplorer, run_notebook
from tests.helpers.explorers import AMDAHL, RUNS

pytestmark = pytest.mark.slow

FITTED = "serial = 0.5, work = 64"


def command(page, menu, name):
    page.get_by_role("menuitem", name=menu, exact=True).click()
    page.locator(f".lm-Menu-item[data-command='{name}']").click()


def save_until(page, path, words):
    """Saves the notebook until its explorer's output has these words, and returns that output."""
    for _ in range(240):
        page.keyboard.press("Control+s")
        page.wait_for_timeout(500)
        outputs = nbformat.read(path, 4).cells[1].outputs
        if outputs and words in outputs[0].data.get("text/html", ""):
            (output,) = outputs
            return output
    raise AssertionError(f"The saved view never had {words!r}.")


def test_the_last_view_outlives_a_rerun_a_reload_and_the_kernel(page, lab, tmp_path):
    (folder := tmp_path / "lessons" / "saved").mkdir()
    path = folder / "test.ipynb"
    RUNS[RUNS["machine"] == "new"].to_csv(folder / "runs.csv", index=False)
    run_notebook(page, lab, folder, f"%%pamela amdahl --measured runs.csv\n{AMDAHL}")
    explorer = BrowserExplorer(page, "amdahl")
    fit = explorer.cell.get_by_role("button", name="Fit")
    fit.evaluate("button => button.dataset.original = 'yes'")
    fit.click()
    save_until(page, path, FITTED)
    expect(fit).to_have_attribute("data-original", "yes")  # The widget was not built again.

    page.locator(".jp-CodeCell .cm-content", has_text="%%pamela").click()
    page.keyboard.press("Control+Enter")
    explorer.shows("has kept your values of serial and work")
    explorer.dropdown("show").select_option(label="efficiency")
    explorer.cell.get_by_role("button", name="Show code").click()
    explorer.shows("view.metric = 'efficiency'")
    save_until(page, path, "show: efficiency")

    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    explorer.dropdown("show").select_option(label="speed-up")
    output = save_until(page, path, "show: speed-up")
    assert FITTED in output.data["text/html"]
    assert output.data["image/png"].strip() in output.data["text/html"]
    assert base64.b64decode(output.data["image/png"]).startswith(b"\x89PNG")

    command(page, "Kernel", "kernelmenu:shutdown")
    page.get_by_text("No Kernel").first.wait_for()
    saved = explorer.cell.locator(".pamelakit-saved-view")
    expect(saved.get_by_text("show: speed-up")).to_be_visible()
    expect(explorer.cell.get_by_role("button", name="Fit")).to_have_count(0)
    page.keyboard.press("Control+s")
    page.reload()
    expect(saved).to_contain_text(FITTED)
    # JupyterLab starts a new kernel, and then gives up looking for the widget in it.
    expect(explorer.cell.locator(".jp-OutputArea-output.jupyter-widgets")).to_be_attached()
    expect(saved.get_by_alt_text("chart")).to_be_visible()
    expect(saved.locator("mjx-container").first).to_be_visible()
    explorer.lacks("model not found")

    export = [sys.executable, "-m", "nbconvert", "--to=html", "--stdout", path]
    html = subprocess.run(export, capture_output=True, text=True, check=True).stdout
    assert FITTED in html
    assert output.data["image/png"].strip() in html
