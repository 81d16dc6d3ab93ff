"""The Diagnosis that `Trace.diagnose` gives."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, overload

import pandas as pd

from pamelakit._util import markup
from pamelakit._util.wording import percent, seconds
from pamelakit.notes import Notes, as_html, as_lines
from pamelakit.traces.events.places import Places

if TYPE_CHECKING:
    from pamelakit.plots.chart import Chart
    from pamelakit.plots.types import Axes, Picture
    from pamelakit.traces.diagnosis.analysis import Analysis

_ROWS_SHOWN = 8
_WIDEST_CELL = 80  # characters
_SMALLEST_CAUSE_SHOWN = 0.001  # of the waiting


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """Who waits in a trace, where and for what, with the critical path and the efficiencies.

    Times are in seconds. Each use of a table makes a new DataFrame.

    Attributes
    ----------
    analysis : Analysis
        Internal data, whose layout may change between versions.
    """

    analysis: "Analysis"

    @property
    def summary(self) -> str:
        """The largest findings as sentences, and what the trace can't tell."""
        return self.analysis.summary

    @property
    def complete(self) -> bool:
        """Whether the trace shows all of the run's waiting."""
        return self.analysis.complete

    @property
    def notes(self) -> Notes:
        """The trace's notes, and whatever distorts the answer, with the most serious first."""
        return self.analysis.notes

    @property
    def verdict(self) -> Literal["found", "nothing found", "can't tell"]:
        """One of "found", "nothing found" and "can't tell". A missing rank or core always gives the last."""
        is_doubtful = self.analysis.lacks_ranks or self.analysis.events.shared_cores
        if len(self.analysis.findings) and not is_doubtful:
            return "found"
        if self.complete:
            return "nothing found"
        return "can't tell"

    @property
    def findings(self) -> pd.DataFrame:
        """A row for each property, location, region and caller, with the most time first."""
        return self.analysis.findings.copy()

    @property
    def causes(self) -> pd.DataFrame:
        """A row for each region and location that caused waiting, with the most time first."""
        return self.analysis.causes.copy()

    @property
    def waits(self) -> pd.DataFrame:
        """A row for each single wait, with its property, its times and the location that it waited for."""
        return self.analysis.waits.copy()

    @property
    def efficiency(self) -> "pd.Series[float]":
        """The POP efficiencies, from 0 to 1. An efficiency is NaN if the trace does not show it."""
        return pd.Series(self.analysis.efficiency, name="efficiency")

    @property
    def critical_path(self) -> pd.DataFrame:
        """A row for each region on the critical path. Their times add up to the duration."""
        return self.analysis.critical_path.copy()

    @overload
    def plot(
        self,
        ax: None = None,
        *,
        start: float | None = None,
        end: float | None = None,
        locations: Iterable[int] | None = None,
    ) -> "Picture": ...

    @overload
    def plot(
        self,
        ax: "Axes",
        *,
        start: float | None = None,
        end: float | None = None,
        locations: Iterable[int] | None = None,
    ) -> "Axes": ...

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        start: float | None = None,
        end: float | None = None,
        locations: Iterable[int] | None = None,
    ) -> "Picture | Axes":
        """Draw the timeline, with the waits and the critical path marked.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is made.
        start, end : float, optional
            The seconds to show. By default they are those that were diagnosed.
        locations : iterable of int, optional
            The locations to show. By default all are shown.

        Returns
        -------
        matplotlib.figure.Figure or matplotlib.axes.Axes
            The new figure, or `ax` if it was given.

        Raises
        ------
        PamelaError
            If there is no time from `start` to `end`, or the trace has no such location.
        """
        from pamelakit.plots.drawing import draw  # matplotlib is slow to import

        return draw(marked_timeline(self, start, end, locations), ax)

    def __repr__(self) -> str:
        return "\n".join([*summary_lines(self), *as_lines(self.notes)])

    def _repr_html_(self) -> str:
        lines = summary_lines(self)
        tables = short_tables(self)
        return markup.report(lines, as_html(self.notes), self.plot(), "timeline with the waits marked", tables)


def marked_timeline(
    diagnosis: Diagnosis, start: float | None = None, end: float | None = None, locations: Iterable[int] | None = None
) -> "Chart":
    """Return the chart that `Diagnosis.plot` draws."""
    from pamelakit.traces.views.timelines import Marks, Timelines  # matplotlib is slow to import

    analysis = diagnosis.analysis
    waits = analysis.waits[analysis.waits["property"] != "wrong_order"]
    location, kind, wait_start, wait_end = (waits[name].to_numpy() for name in ("location", "property", "start", "end"))
    marks = Marks(location, kind, wait_start, wait_end, analysis.path)
    if start is None:
        start = analysis.start
    if end is None and analysis.end > 0:
        end = analysis.end
    return Timelines([(analysis.events.title, analysis.events)], start, end, locations, marks).chart()


def summary_lines(diagnosis: Diagnosis) -> list[str]:
    """Return the lines that every display of a diagnosis starts with: its summary and its efficiencies."""
    shown = {name: _percent_if_known(value) for name, value in diagnosis.analysis.efficiency.items()}
    efficiencies = (
        "Parallel efficiency {parallel}: load balance {load_balance}, communication {communication} "
        "(serialization {serialization}, transfer {transfer})".format(**shown)
    )
    return [*diagnosis.summary.split("\n"), efficiencies]


def _percent_if_known(share: float) -> str:
    return "unknown" if math.isnan(share) else percent(share)


def short_tables(diagnosis: Diagnosis) -> list[markup.Titled]:
    """Return the first rows of the findings, the causes and the critical path, leaving out a table with none."""
    analysis = diagnosis.analysis
    places = Places(analysis.events)
    findings = [
        [row.property, places.of([row.location]), row.region, seconds(row.time), percent(row.share), row.cause]
        for row in analysis.findings.head(_ROWS_SHOWN).to_records()
    ]
    causes = [
        [row.region, places.of([row.location]), seconds(row.time), percent(row.share), seconds(row.direct)]
        for row in analysis.causes[analysis.causes["share"] >= _SMALLEST_CAUSE_SHOWN].head(_ROWS_SHOWN).to_records()
    ]
    path = [
        [row.region, seconds(row.time), percent(row.share), places.of([row.location]), seconds(row.imbalance)]
        for row in analysis.critical_path.head(_ROWS_SHOWN).to_records()
    ]
    tables = []
    for title, whole, header, rows in (
        ("Findings", analysis.findings, ["property", "location", "region", "time", "share", "cause"], findings),
        ("Causes", analysis.causes, ["region", "location", "waiting caused", "share", "directly"], causes),
        ("Critical path", analysis.critical_path, ["region", "time", "share", "most on", "imbalance"], path),
    ):
        if not rows:
            continue
        caption = title
        if len(whole) > len(rows):
            caption += f", the first {len(rows)} of {len(whole):,}"
        cells = [[markup.one_line(cell, " ")[:_WIDEST_CELL] for cell in row] for row in rows]
        tables.append((caption, header, cells))
    return tables
