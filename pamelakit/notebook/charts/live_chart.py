"""The widget that shows a chart, and lets the user point at it and zoom in."""

import threading
import zlib
from collections.abc import Iterable
from typing import Any

import ipywidgets as widgets
import msgspec
import numpy as np
import traitlets

from pamelakit.notebook.charts.scripts import STATIC, shared_scripts
from pamelakit.notebook.controls import parts
from pamelakit.notebook.controls.scripted import ScriptedWidget, script
from pamelakit.plots.chart import Chart
from pamelakit.plots.drawing import draw
from pamelakit.plots.picture import Picture
from pamelakit.plots.timelines import COLUMNS

_MOST_COLUMNS = 2000  # A judgement: more would slow each zoom, for detail that the eye cannot see.


class LiveChart(ScriptedWidget):
    """A chart in the browser. Each change reaches it as one message. It takes no room while it is empty.

    Attributes
    ----------
    chart : Chart or None
        What it shows, with the detail that the zoom calls for.
    zoom : dict
        The range of each axis that the user has zoomed, as in `plots.chart.Zoom`. It can be set.
    """

    _esm = script(STATIC / "loader.js")
    _css = (STATIC / "chart.css").read_text("utf-8")

    scripts = traitlets.Instance(widgets.Widget).tag(sync=True, **widgets.widget_serialization)
    chart_json = traitlets.Unicode("null").tag(sync=True)
    zoom = traitlets.Dict().tag(sync=True)
    columns = traitlets.Int(COLUMNS).tag(sync=True)  # the pixels across a timeline, which the browser reports

    def __init__(self) -> None:
        self.chart: Chart | None = None
        self._whole: Chart | None = None
        self._subject: object = None
        self._lock = threading.RLock()  # The user zooms in one thread, and results arrive in another.
        super().__init__(scripts=shared_scripts(), layout=widgets.Layout(width="100%", min_width="0"))
        self.observe(lambda _: self._add_detail(), ["zoom", "columns"])
        self.on_msg(self._answer)

    def show(self, chart: Chart | None, subject: object = None) -> None:
        """Show a current chart, or nothing. The user's zoom is kept while `subject` and the axes stay the same."""
        if chart:
            axes = {(axis.quantity, axis.base) for plot in chart.plots for axis in (plot.x, plot.y)}
            subject = (subject, chart.name, axes)
        with self._lock, self.hold_sync():
            self.remove_class(parts.STALE)
            if chart is self._whole:
                return
            if chart and subject != self._subject:
                self._whole = None  # The old chart needs no new detail.
                self._subject = subject
                self.zoom = {}
            self._whole = chart
            self._publish(self._detailed())

    def fade(self) -> None:
        """Mark the chart as out of date, until the next is shown."""
        self.add_class(parts.STALE)

    def picture(self) -> Picture | None:
        """Return a matplotlib picture of what it shows now, zoom included, or None if it is empty."""
        with self._lock:
            chart = self.chart
            zoom = dict(self.zoom)
        if chart is None:
            return None
        if chart.in_detail and self.columns != COLUMNS:  # The picture is not as wide as the browser's window.
            chart = chart.in_detail(zoom, COLUMNS)
        return draw(chart.zoomed(zoom))

    def close(self) -> None:
        """Close the widget, and let go of the chart, which may hold a large trace."""
        self.chart = None
        self._whole = None
        super().close()

    def _detailed(self) -> Chart | None:
        whole = self._whole
        if whole and whole.in_detail and (self.zoom or self.columns != COLUMNS):
            return whole.in_detail(self.zoom, min(max(self.columns, 1), _MOST_COLUMNS))
        return whole

    def _add_detail(self) -> None:
        with self._lock:
            if self._whole and self._whole.in_detail:
                self._publish(self._detailed())

    def _publish(self, chart: Chart | None) -> None:
        self.chart = chart
        self.chart_json = msgspec.json.encode(chart, enc_hook=_plain).decode()

    def _answer(self, _widget: object, question: dict[str, Any], _buffers: object) -> None:
        """Tell the browser what lies under the pointer, in a chart of which it has only the pixels."""
        chart = self.chart
        lines = []
        if chart and chart.describe and question["position"] < len(chart.plots):
            lines = chart.describe(question["position"], question["x"], question["y"])
        self.send({"question": question["id"], "lines": lines})


def on_zoom(roots: Iterable[widgets.Widget], action: parts.Action) -> None:
    """Take an action whenever the zoom changes in any chart inside these widgets."""
    for widget in roots:
        if isinstance(widget, LiveChart):
            widget.observe(lambda _: action(), "zoom")
        on_zoom(getattr(widget, "children", ()), action)


def _plain(value: Any) -> Any:
    """Return what JSON holds for an array, a NumPy scalar, a note or a function."""
    if isinstance(value, np.ndarray) and value.dtype == np.uint8:  # An image has long runs of one colour.
        return {"shape": value.shape, "compressed": zlib.compress(value.tobytes(), 1)}
    if isinstance(value, np.ndarray) and value.dtype == float and np.isinf(value).any():
        # JSON would make an infinite end NaN, which leaves a gap. The largest float stands for it.
        return np.nan_to_num(value, nan=np.nan).tolist()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, str):
        return str(value)
    return callable(value)  # The browser needs to know only that it can ask.
