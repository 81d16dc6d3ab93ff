"""A tab's result that has a chart in it."""

from collections.abc import Sequence

from pamelakit.notebook.charts.live_chart import LiveChart
from pamelakit.notebook.controls import parts
from pamelakit.notebook.tabs.base import ResultPane
from pamelakit.plots.chart import Chart


class ChartPane(ResultPane):
    """A result pane whose text is followed by a live chart, and then by more text."""

    def __init__(self) -> None:
        super().__init__()
        self._chart = LiveChart()
        self._below = parts.prose()
        self.children = [*self.children, self._chart, self._below]

    def show(
        self,
        headline: str,
        html: str,
        problems: Sequence[str] = (),
        *,
        chart: Chart | None = None,
        subject: object = None,
        below: str = "",
    ) -> None:
        """Show a current result. The chart keeps its zoom for as long as `subject` stays the same."""
        if chart and not html:
            html = "<span></span>"  # A pane with no text would take itself for empty when it fades.
        super().show(headline, html, problems)
        self._chart.show(chart, subject)
        self._below.value = below
        self._below.remove_class(parts.STALE)

    def fade(self, status: str) -> None:
        """Mark the result as out of date."""
        super().fade(status)
        self._chart.fade()
        self._below.add_class(parts.STALE)
