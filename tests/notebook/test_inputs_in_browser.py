"""Uploads and the layout of the controls, as a user meets them."""

import json

import pytest
from playwright.sync_api import expect

from tests.helpers.browser import BrowserExplorer, run_notebook
from tests.helpers.explorers import AMDAHL
from tests.helpers.paths import STORED

pytestmark = pytest.mark.slow

GRID = """%%pamela grid --machine cluster --machine bus
numeric parameter P = 16 in 1..256
numeric parameter stride = 512 in 505..520
process main = par (p = 0, P - 1) vector(p, ceil(16384 / P), 1, stride)"""
# anywidget waits two seconds for a widget's script. With this it waits for none, as if the page were very busy.
BUSY_PAGE = """const timeout = AbortSignal.timeout;
AbortSignal.timeout = time => timeout.call(AbortSignal, time === 2000 ? 0 : time);"""
FITS = """cell => [...cell.querySelectorAll(".jupyter-widgets :is(button, select, input)")].every(
    control => control.getBoundingClientRect().right <= Math.min(innerWidth, cell.getBoundingClientRect().right))"""


def upload_timings(explorer, folder):
    """A table over the limit, and then a small one twice under one name."""
    file = folder / "runs.csv"
    file.write_bytes(b"0" * 30_000_000)
    explorer.upload("Upload timings", file)
    explorer.shows("That is 30 MB, and an upload can have up to 20 MB", "too-large")
    for count in (4, 5):
        file.write_text("P,time\n" + "".join(f"{P},{8 / P}\n" for P in range(1, count + 1)))
        explorer.upload("Upload timings", file)
        explorer.shows(f"From runs.csv: {count} runs")
    explorer.lacks("30 MB")


def upload_traces(explorer, folder):
    """A trace of 30 MB, whose duration shows that its end arrived, and then a small folder."""
    event = {"ph": "X", "name": "a", "pid": 0, "tid": 0, "dur": 1000, "args": {"padding": "x" * 10_000}}
    file = folder / "large.json"
    file.write_text(json.dumps([event | {"ts": 1000 * step} for step in range(3000)]))
    explorer.turn("Trace")
    explorer.upload("Upload trace", file)
    explorer.shows("large.json (uploaded): Measured trace of 3 s")
    explorer.upload("Upload folder", STORED / "recording-1")
    explorer.shows("recording-1 (uploaded): Measured trace of 82.28 ms", "folder")


def try_a_path_again(explorer, folder):
    box = explorer.tab.get_by_placeholder("file or folder")
    box.fill("late.csv")
    box.press("Enter")
    explorer.shows("late.csv does not exist")
    (folder / "late.csv").write_text("rank;region;start;end\n0;solve;0;1,500\n")
    box.press("Enter")
    explorer.shows("Which decimal mark does the file use?")
    explorer.dropdown("decimal mark").select_option(index=0)
    explorer.shows("late.csv: Measured trace of 1.5 s", "trace-hint")


def check_the_layout(explorer, page):
    """The plot starts near the top, every track can be dragged, and no control sticks out of a narrow window."""
    page.set_viewport_size({"width": 1280, "height": 720})
    tracks = explorer.cell.locator(".noUi-base:visible")
    expect(tracks).to_have_count(2)
    assert explorer.tab.bounding_box()["y"] - explorer.cell.bounding_box()["y"] < 150
    explorer.cell.get_by_role("button", name="machine sliders").first.click()
    expect(tracks.nth(2)).to_be_visible()
    for width in (1280, 640):
        page.set_viewport_size({"width": width, "height": 720})
        page.wait_for_function(FITS, arg=explorer.cell.element_handle())
        assert min(tracks.evaluate_all("tracks => tracks.map(track => track.offsetWidth)")) >= 60


def test_uploads_questions_and_layout(page, lab, tmp_path):
    (folder := tmp_path / "lessons" / "inputs").mkdir()
    page.add_init_script(BUSY_PAGE)
    run_notebook(page, lab, folder, f"%%pamela amdahl\n{AMDAHL}", GRID)
    explorer = BrowserExplorer(page, "amdahl")
    expect(explorer.tab.locator("canvas").first).to_be_visible()
    upload_timings(explorer, tmp_path)
    upload_traces(explorer, tmp_path)
    try_a_path_again(explorer, folder)
    check_the_layout(BrowserExplorer(page, "grid"), page)

    page.get_by_role("menuitem", name="Kernel", exact=True).click()
    page.locator(".lm-Menu-item[data-command='kernelmenu:shutdown']").click()
    page.get_by_text("No Kernel").first.wait_for(state="attached")
    expect(explorer.cell.locator(".pamelakit-saved-view")).to_be_attached()
    expect(explorer.tab.get_by_role("button", name="Upload trace")).to_have_count(0)
