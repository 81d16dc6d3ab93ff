"""From a breakdown to a saved report, as a user clicks through them.

PAMELAKIT_SCREENSHOTS names a folder to keep a picture of each tab in.
"""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.helpers.browser import BrowserExplorer, run_notebook
from tests.helpers.charts import BrowserChart
from tests.helpers.workbench import AFTER, BEFORE, write_study

pytestmark = pytest.mark.slow

CELL = """%%pamela app
numeric parameter P = 16 in 1..1024
numeric parameter work in 1..1000
numeric parameter share = 0.01 in 0.001..1
process solve = delay(work / P)
process gather = delay(share * P)
process main = solve ; gather"""


def type_in(explorer, label, text):
    box = explorer.tab.get_by_label(label, exact=True).last
    box.fill(text)
    box.press("Enter")


def assert_the_titles_fit(explorer):
    right_edge = explorer.cell.evaluate("cell => cell.getBoundingClientRect().right")
    for label in explorer.cell.locator(".lm-TabBar-tabLabel").all():
        assert label.evaluate("label => label.scrollWidth <= label.clientWidth")
        assert label.evaluate("label => label.getBoundingClientRect().right") <= right_edge


def test_from_a_study_to_a_downloaded_report(page, lab, tmp_path):
    folder = tmp_path / "lessons" / "case"
    write_study(folder / "runs")
    BEFORE.to_csv(folder / "before.csv", index=False)
    AFTER.to_csv(tmp_path / "after.csv", index=False)
    page.set_viewport_size({"width": 1280, "height": 1300})
    run_notebook(page, lab, folder, CELL)
    explorer = BrowserExplorer(page, "app")

    explorer.turn("Plan")
    explorer.shows("Upload timings in the Curves tab")
    assert_the_titles_fit(explorer)
    titles = explorer.cell.locator(".lm-TabBar-tab")
    assert titles.first.bounding_box()["y"] == pytest.approx(titles.last.bounding_box()["y"], abs=5)

    explorer.turn("Study")
    explorer.dropdown("study").select_option(label="runs")
    type_in(explorer, "at P =", "1024")
    explorer.shows("At P = 1024, the forecast of the run time is 10.3 s.")
    assert "gather: 10.24 s" in BrowserChart(explorer.tab, "regions").hover(1024)
    explorer.shows("Regions at P = 1024", "study")
    explorer.dropdown("show").select_option(label="efficiencies")
    BrowserChart(explorer.tab, "efficiencies").data()
    explorer.shows("the global efficiency is 96%", "efficiencies")
    explorer.dropdown("show").select_option(label="model")
    explorer.shows("%%pamela program", "study-model")
    explorer.tab.get_by_role("button", name="Use as runs").click()
    explorer.shows("From the study runs: 4 runs.")

    explorer.turn("Plan")
    explorer.tab.get_by_role("button", name="Fit").click()
    type_in(explorer, "least efficiency", "70%")
    explorer.dropdown("what if").select_option(label="share")
    explorer.shows("Choose P = 32,")  # The efficiency is 86% there, and 61% at 64.
    assert "best: 2.32 s" in BrowserChart(explorer.tab, "plan").hover(32)
    explorer.shows("With share × 2", "plan")

    explorer.turn("Breakdown")
    assert "solve: 4 s, 96%" in BrowserChart(explorer.tab, "breakdown").hover(16)
    explorer.shows("At P = 16, solve takes most: 96% of 4.16 s.", "breakdown")

    explorer.turn("Compare")
    explorer.dropdown("before").select_option(label="before.csv")
    with page.expect_file_chooser() as chooser:
        explorer.tab.get_by_role("button", name="Upload files").last.click()
    chooser.value.set_files(tmp_path / "after.csv")
    assert BrowserChart(explorer.tab, "changes").hover(0.1, 2) == ["P = 16", "change: +18.6% (+14.3% to +23.1%)"]
    explorer.shows("Slower: the run time changed by +9.0%", "compare")

    explorer.turn("Report")
    explorer.tab.get_by_role("button", name="Save").click()
    explorer.shows("The report is saved as", "report")
    with page.expect_download() as download:
        explorer.tab.get_by_role("link", name="Download it").click()
    report = Path(download.value.path()).read_text("utf-8")
    assert report == (folder / "report.html").read_text("utf-8")
    assert all(f"<h3>{name}</h3>" in report for name in ("Plan", "What-if", "Comparison", "Fit", "Study", "Breakdown"))

    page.keyboard.press("Control+b")  # A narrow window has no room for the file browser.
    page.set_viewport_size({"width": 640, "height": 2000})
    explorer.turn("Plan")
    expect(explorer.tab).to_contain_text("With share × 2")
    BrowserChart(explorer.tab, "plan").data()
    explorer.shows("Choose P = 32,", "plan-narrow")
    assert_the_titles_fit(explorer)
