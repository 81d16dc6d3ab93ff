"""A lesson in JupyterLab, and the things that a student does with it."""

import ast
import base64
import math
import re

import nbformat
from playwright.sync_api import expect

from tests.helpers.browser import BrowserExplorer
from tests.helpers.charts import BrowserChart
from tests.lessons import figures, notebooks

_NOTEBOOK = "jupyterapp.shell.currentWidget"
_HAS_ENDED = f"""() => {{
  const cells = [...{_NOTEBOOK}.model.cells].filter((cell) => cell.type === "code");
  const hasFailed = (cell) => cell.outputs.length && cell.outputs.get(cell.outputs.length - 1).type === "error";
  return cells.every((cell) => cell.executionCount !== null) || cells.some(hasFailed);
}}"""
_CLOSE_ALL = """async () => {
  for (const tab of [...jupyterapp.shell.widgets("main")]) {
    await tab.sessionContext?.shutdown();
    tab.dispose();
  }
}"""
# Playwright passes one string far faster than a list of bytes.
_BASE64 = """async image => {
  const reader = new FileReader();
  reader.readAsDataURL(await (await fetch(image.src)).blob());
  await new Promise((resolve) => (reader.onload = resolve));
  return reader.result.split(",")[1];
}"""
_NUMBERED = re.compile(r"^\d+\. (.*(?:\n +.*)*)", re.M)


def _one_line(text):
    return " ".join(text.split())


def close_all(page):
    page.evaluate(_CLOSE_ALL)


class OpenLesson:
    """A lesson that has been opened. `untaken` lists the steps under its "Try it" that no test has taken yet."""

    def __init__(self, page, name, lesson):
        self.page = page
        self.lesson = lesson
        page.evaluate("async path => void await jupyterapp.commands.execute('docmanager:open', {path})", name)
        self.cells = page.locator(".jp-Notebook:visible .jp-Cell")
        expect(self.cells).to_have_count(len(lesson.cells))
        self.covered_at_first = self.covered()
        self.untaken = []
        for cell in lesson.cells:
            for part in cell.source.split("**Try it.**")[1:]:
                steps = _NUMBERED.findall(part) or [part.partition("\n\n")[0]]
                self.untaken += map(_one_line, steps)

    def run_all(self):
        """Choose Run All, and return the notebook once that has ended."""
        idle = self.page.locator("#jp-main-statusbar").get_by_text("| Idle")
        idle.wait_for()
        self.page.locator(".lm-MenuBar-itemLabel:text-is('Run')").click()
        self.page.locator(".lm-Menu-item[data-command='runmenu:run-all']").click()
        self.page.wait_for_function(_HAS_ENDED, polling=200)
        idle.wait_for()
        return self.as_saved()

    def as_saved(self):
        """Return the notebook as it would be saved now."""
        return nbformat.reads(self.page.evaluate(f"{_NOTEBOOK}.model.toString()"), as_version=4)

    def covered(self):
        """Return the indices of the cells whose contents cannot be seen."""
        is_unseen = "cells => cells.map((cell) => getComputedStyle(cell.lastElementChild).opacity === '0')"
        return [index for index, unseen in enumerate(self.cells.evaluate_all(is_unseen)) if unseen]

    def step(self, words):
        """Count the next step as taken. It must have these words."""
        assert words in self.untaken.pop(0)

    def says(self, words):
        """Check that the lesson makes this claim, so that a test cannot go on checking an old one."""
        assert words in _one_line(notebooks.prose(self.lesson))

    def explorer(self):
        return LessonExplorer(self.cells.filter(has=self.page.locator(".widget-tab-contents")))

    def sliders(self):
        (index,) = (index for index, cell in enumerate(self.lesson.cells) if "\nSliders(" in f"\n{cell.source}")
        return LessonSliders(self, index)


def _drag(slider, share):
    """Drag a slider's handle to this share of the way along its track."""
    mouse = slider.page.mouse
    slider.locator(".noUi-handle").hover()
    track = slider.locator(".noUi-base").bounding_box()
    mouse.down()
    mouse.move(track["x"] + share * track["width"], track["y"] + track["height"] / 2, steps=2)
    mouse.up()


class LessonExplorer(BrowserExplorer):
    """A lesson's explorer. Where each machine has a slider of one name, `panel` is that machine's position."""

    def __init__(self, cell):
        self.cell = cell.locator(".jp-OutputArea").first
        self.tab = self.cell.locator(".widget-tab-contents > :visible")
        self.chart = BrowserChart(self.tab, "curves")

    def _control(self, name, panel):
        label = self.cell.page.locator(f"label:text-is('{name}')")
        return self.cell.locator(".widget-hbox:has(> .widget-slider)", has=label).nth(panel)

    def value(self, name, panel=0):
        return float(self._control(name, panel).locator("input").input_value())

    def enter(self, name, text):
        box = self._control(name, 0).locator("input")
        box.fill(text)
        box.press("Enter")

    def drag(self, name, value, ends, panel=0):
        """Drag a slider to about this value. It is logarithmic if its `ends` are more than ten times apart."""
        low, high = ends
        share = (value - low) / (high - low)
        if low > 0 and high > 10 * low:
            share = math.log(value / low, high / low)
        _drag(self._control(name, panel), share)

    def press(self, name):
        self.tab.get_by_role("button", name=name, exact=True).click()

    def wait_until(self, condition, panel=0):
        """Return every panel's data, once this panel has its bold line and meets the condition."""

        def is_met(chart):
            return "predicted" in chart.panels[panel].marks and condition(chart.panels[panel])

        return self.chart.wait_until(is_met).panels


class LessonSliders:
    """A lesson's own `Sliders`. Its plot is read from the summary in the picture that the page shows."""

    def __init__(self, lesson, index):
        self._lesson = lesson
        self._index = index
        self._cell = lesson.cells.nth(index)
        self._image = self._cell.locator("img.widget-image")
        call = ast.parse(lesson.lesson.cells[index].source).body[-1].value
        self.choices = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}

    def plot(self):
        return figures.summary_in(base64.b64decode(self._image.evaluate(_BASE64)))[0]

    def drag(self, name, value):
        """Drag a slider to another of its values, and return the new plot."""
        values = self.choices[name]
        before = self._image.get_attribute("src")
        label = self._cell.page.locator(f"label:text-is('{name}')")
        slider = self._cell.locator(".widget-slider", has=label)
        _drag(slider, values.index(value) / (len(values) - 1))
        expect(slider.locator(".widget-readout")).to_have_text(str(value))
        expect(self._image).not_to_have_attribute("src", before)
        return self.plot()

    def wait_until_saved(self):
        """Wait until the notebook holds the picture that is on the screen, as it must for a viewer with no kernel."""
        saved = f"{_NOTEBOOK}.model.cells.get({self._index}).outputs.get(0).data['image/png']"
        self._cell.page.wait_for_function(f"png => {saved} === png", arg=self._image.evaluate(_BASE64))
