"""Pointing at the charts, zooming them, and seeing them in a narrow window and a dark theme, all in one visit."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.helpers.browser import BrowserExplorer, run_notebook
from tests.helpers.charts import BrowserChart

pytestmark = pytest.mark.slow

MARKUP = "$$a_1$$<b>"
RUNS = f"""import pandas as pd
rows = [(name, P, 1 + 64 / P) for name in ("bus", "{MARKUP}", "c", "d") for P in (1, 4, 16)]
runs = pd.DataFrame(rows, columns=["machine", "P", "time"])"""
# Its time is 1 + work / P. Each rank's timeline has 4,000 regions, which is several to a pixel.
MODEL = """%%pamela job --x P --measured runs
numeric parameter P = 2 in 1..64
numeric parameter work = 64 in 1..1000
process solve = delay(work / P / 2000)
process pack = delay(1 / 2000)
process main = par (p = 1, P) seq (step = 1, 2000) { solve ; pack }"""


def type_in(explorer, name, value):
    box = explorer.cell.locator(f".widget-hbox:has(> .widget-slider label:text-is('{name}')) input").first
    box.fill(str(value))
    box.press("Enter")


def keep_picture(chart, name):
    if folder := os.environ.get("PAMELAKIT_SCREENSHOTS"):
        chart.root.screenshot(path=Path(folder, f"{name}.png"))


def point_at_the_curves(chart):
    assert [panel.title for panel in chart.data().panels] == ["bus", MARKUP, "c", "d"]
    lines = chart.hover(4, panel=1)
    assert lines[:2] == ["P = 4", "predicted: 17 s"]
    assert {"measured, with range: 17 s", "limit: critical path"} <= set(lines)


def zoom_the_curves(explorer, chart):
    whole = chart.data().panels[0].x.limits
    chart.drag((2, 40), (16, 3), panel=1)
    zoomed = chart.wait_until(lambda data: data.panels[3].x.limits != whole).panels[3]
    assert [*zoomed.x.limits, *zoomed.y.limits] == pytest.approx([2, 16, 3, 40], rel=0.06)

    type_in(explorer, "work", 128)
    moved = chart.wait_until(lambda data: data.panels[0].value("predicted", 4) == pytest.approx(33)).panels[0]
    assert (moved.x, moved.y) == (zoomed.x, zoomed.y)

    chart.press("pan")
    chart.drag((8,), (4,))
    chart.wait_until(lambda data: data.panels[0].x.limits == pytest.approx((4, 32), rel=0.1))
    chart.press("reset zoom")
    chart.wait_until(lambda data: data.panels[0].x.limits == whole)


def turn_the_wheel(page, chart):
    whole = chart.data().panels[0].x.limits
    page.mouse.move(*chart.place(8))
    page.keyboard.down("Control")
    page.mouse.wheel(0, -120)
    page.keyboard.up("Control")
    chart.wait_until(lambda data: whole[0] < data.panels[0].x.limits[0] < data.panels[0].x.limits[1] < whole[1])
    page.mouse.dblclick(*chart.place(8))
    chart.wait_until(lambda data: data.panels[0].x.limits == whole)

    top = chart.root.bounding_box()["y"]
    page.mouse.wheel(0, 60)
    page.wait_for_function(
        "([root, top]) => root.getBoundingClientRect().top < top", arg=[chart.root.element_handle(), top]
    )
    assert chart.data().panels[0].x.limits == whole


def zoom_the_timeline(explorer):
    type_in(explorer, "P", 2)
    explorer.turn("Simulation")
    chart = BrowserChart(explorer.tab, "timeline")
    pack = chart.wait_until(lambda data: len(data.panels[0].y.names) == 2).legend.index("pack")

    def packs_in_view(data):
        """Count the stretches in which `pack` fills the first rank's band from top to bottom."""
        pixels = data.panels[0].marks["regions"]["pixels"]
        is_full = (pixels[5:35] == pack).all(axis=0)
        return np.count_nonzero(np.diff(is_full.astype(int), prepend=0) == 1)

    assert packs_in_view(chart.data()) == 0
    chart.drag((13,), (14.3,))
    chart.wait_until(lambda data: np.ptp(data.panels[0].marks["regions"]["x"]) < 2)
    # A step takes 32.5 ms, so three end in this window.
    chart.drag((13.5,), (13.6,))
    chart.wait_until(lambda data: packs_in_view(data) == 3)
    assert chart.hover(13.53, 1) == ["rank 1: solve", "32 ms, from 13.52 to 13.552 s"]
    keep_picture(chart, "zoomed-timeline")
    explorer.turn("Curves")


def darken(page, chart):
    """The machine `bus` is black in the light theme."""

    def share_of_light_pixels():
        picture = chart.root.locator(".pamelakit-canvas").first.screenshot()
        return np.mean(np.asarray(Image.open(io.BytesIO(picture)).convert("L")) > 200)

    assert share_of_light_pixels() > 0.8
    page.get_by_role("menuitem", name="Settings").click()
    page.locator(".lm-Menu-itemLabel", has_text="Theme").first.click()
    page.locator(".lm-Menu-itemLabel:text-is('JupyterLab Dark')").click()
    expect(page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    colour = """root => root.chartView.panels[0].figure.renderers
        .find((renderer) => renderer.name === "predicted").glyph.line_color.value"""
    chart.wait_until(lambda _: chart.root.evaluate(colour) > "#c")
    assert 0.003 < share_of_light_pixels() < 0.2
    keep_picture(chart, "dark")


def narrow(page, chart):
    page.set_viewport_size({"width": 640, "height": 900})
    canvases = chart.root.locator(".pamelakit-canvas")
    chart.wait_until(lambda _: canvases.last.bounding_box()["y"] > canvases.first.bounding_box()["y"])
    for box in (canvas.bounding_box() for canvas in canvases.all()):
        assert box["width"] > 175 and box["height"] > 250 and box["x"] + box["width"] <= 640
    keep_picture(chart, "narrow")


def test_the_charts_answer_the_pointer_and_follow_the_page(page, lab, tmp_path):
    faults = []
    page.on("pageerror", lambda error: "blob:" in error.stack and faults.append(error.stack))
    page.set_viewport_size({"width": 1420, "height": 800})
    (folder := tmp_path / "lessons" / "charts").mkdir()
    run_notebook(page, lab, folder, RUNS, MODEL)
    explorer = BrowserExplorer(page, "job")
    chart = BrowserChart(explorer.tab, "curves")

    point_at_the_curves(chart)
    zoom_the_curves(explorer, chart)
    turn_the_wheel(page, chart)
    zoom_the_timeline(explorer)
    darken(page, chart)
    narrow(page, chart)
    assert faults == []
