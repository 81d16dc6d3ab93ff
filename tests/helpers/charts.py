"""Reading a live chart by its data, from Python or from the page in the browser. Both give a `ChartData`.

For example, `chart_data(explorer).panels[0].marks["predicted"]["y"]` has the first panel's predicted times.
"""

import json
import time
from typing import NamedTuple

import numpy as np
from playwright.sync_api import expect

from pamelakit.notebook.charts import LiveChart
from tests.helpers.explorers import parts


class AxisData(NamedTuple):
    label: str
    limits: tuple[float, float]  # those in view
    base: int  # 0 for a linear scale
    names: list[str]  # of the rows, if it has any


class PanelData(NamedTuple):
    title: str
    caption: str
    x: AxisData
    y: AxisData
    marks: dict[str, dict]  # Each named mark's fields, as in plots/chart.py, with numbers in arrays.

    def value(self, name, x):
        """Return a mark's y at one of its points."""
        mark = self.marks[name]
        (row,) = np.flatnonzero(np.isclose(mark["x"], x, rtol=1e-9, atol=0))
        return mark["y"][row]


class ChartData(NamedTuple):
    name: str
    panels: list[PanelData]
    legend: list[str]


def live_charts(widget, name=None):
    """Return the charts inside a widget that show something, or those with a name such as "timeline"."""
    return [each for each in parts(widget, LiveChart) if each.chart and name in (None, each.chart.name)]


def all_shown(widget):
    """Return all that the browser is told of the charts inside a widget, for comparing two, with numbers rounded."""
    return [
        json.loads(each.chart_json, parse_float=lambda text: float(f"{float(text):.8g}"))
        for each in live_charts(widget)
    ]


def chart_data(widget, name=None):
    """Return what the first such chart inside a widget shows."""
    live = live_charts(widget, name)[0]
    chart = live.chart.zoomed(live.zoom)

    def axis(each):
        return AxisData(each.label, tuple(each.limits), each.base, list((each.names or {}).values()))

    panels = []
    for plot in chart.plots:
        marks = {mark.name: {field: getattr(mark, field) for field in mark.__struct_fields__} for mark in plot.marks}
        marks.pop("", None)
        panels.append(PanelData(plot.title, plot.caption, axis(plot.x), axis(plot.y), marks))
    return ChartData(chart.name, panels, [key.name for key in chart.legend])


# The limits, and the x and y of lines and points, are read from Bokeh's own models, so they are what is drawn.
_READ = """root => {
  const view = root.chartView;
  const axis = (each) => [each.label, each.limits, each.base, Object.values(each.names ?? {})];
  const panels = view.panels.map((panel) => {
    const marks = panel.plot.marks.filter((mark) => mark.name).map(({ pixels, ...mark }) => {
      const drawn = panel.figure.renderers.find((renderer) => renderer.name === mark.name).data_source.data;
      if (pixels) mark.pixels = { shape: drawn.image[0].shape, text: [...drawn.image[0]].join() };
      if (["line", "points"].includes(mark.kind)) Object.assign(mark, { x: [...drawn.x], y: [...drawn.y] });
      return mark;
    });
    return [panel.title.textContent, panel.caption.textContent, axis(panel.view.x), axis(panel.view.y), marks];
  });
  return [root.ariaLabel, panels, [...view.legend.children].map((key) => key.textContent)];
}"""
_IS_DRAWN = "root => root.chartView.panels.length > 0 && !root.chartView.isBusy"
_PLACE = """(root, [position, x, y]) => {
  const panel = root.chartView.panels[position];
  const { x_scale, y_scale, bbox } = panel.figureView.frame;
  const corner = panel.canvas.getBoundingClientRect();
  return [corner.left + x_scale.compute(x), corner.top + (y === null ? bbox.vcenter : y_scale.compute(y))];
}"""


class BrowserChart:
    """The first visible chart within a locator, or the first with a name such as "curves" or "timeline"."""

    def __init__(self, within, name=None):
        selector = f".pamelakit-chart[aria-label='{name}']" if name else ".pamelakit-chart"
        self.root = within.locator(f"{selector}:visible").first
        self.page = self.root.page
        self.tooltip = self.page.locator(".pamelakit-tooltip")

    def data(self):
        """Wait until it is drawn, and return what it shows."""
        self.page.wait_for_function(_IS_DRAWN, arg=self.root.element_handle())
        name, panels, legend = self.root.evaluate(_READ)
        return ChartData(name, [_panel(*panel) for panel in panels], legend)

    def wait_until(self, condition, seconds=120):
        """Return its data once that meets a condition. The kernel's answer to an action may be slow to come."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            data = self.data()
            if condition(data):
                return data
            self.page.wait_for_timeout(100)
        raise AssertionError(f"The chart never met the condition. It shows {data}.")

    def place(self, x, y=None, panel=0):
        """Return the place in the window of a point, which by default is half way up."""
        self.data()
        self.root.locator(".pamelakit-canvas").nth(panel).scroll_into_view_if_needed()
        return self.root.evaluate(_PLACE, [panel, x, y])

    def hover(self, x, y=None, panel=0):
        """Point at a point, and return the lines of the tooltip."""
        place = self.place(x, y, panel)
        self.page.mouse.move(0, 0)
        expect(self.tooltip).to_have_count(0)
        self.page.mouse.move(*place)
        return self.tooltip.inner_text().split("\n")

    def drag(self, start, end, panel=0):
        """Drag from one point to another. Each is (x, y), or (x,) for half way up."""
        self.page.mouse.move(*self.place(*start, panel=panel))
        target = self.place(*end, panel=panel)
        self.page.mouse.down()
        self.page.mouse.move(*target, steps=4)
        self.page.mouse.up()

    def press(self, name):
        self.root.get_by_role("button", name=name, exact=True).click()


def _panel(title, caption, x, y, marks):
    for mark in marks:
        for field in {"x", "y", "low", "high", "to_x", "to_y", "values"} & mark.keys():
            if mark[field] is not None:
                mark[field] = np.array(mark[field], float)
        if "pixels" in mark:
            mark["pixels"] = np.array(mark["pixels"]["text"].split(","), np.uint8).reshape(mark["pixels"]["shape"])
    axes = [AxisData(label, tuple(limits), base, names) for label, limits, base, names in (x, y)]
    return PanelData(title, caption, *axes, {mark["name"]: mark for mark in marks})
