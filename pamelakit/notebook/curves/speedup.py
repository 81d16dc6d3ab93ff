"""Turns panels of times into panels of speed-up or efficiency, all from one baseline."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pamelakit._util.markup import rounded
from pamelakit.notebook.notes import ExplorerNote
from pamelakit.notebook.numerals import in_full
from pamelakit.notebook.panels.workload import Workload
from pamelakit.notes import Note
from pamelakit.plots.series import Array, Panel, Spread

METRICS = ("time", "speed-up", "efficiency")


class TimedPanel(NamedTuple):
    """A panel of times, and the work at each of its x. The cursor is the sliders' own point."""

    panel: Panel
    workload: Workload
    work: Array
    cursor_time: float
    cursor_work: float


class View(NamedTuple):
    """What to draw: the panels, the label of their y axis, and the notes on each."""

    panels: list[Panel]
    label: str
    notes: list[list[Note]]
    at_cursors: Sequence[float] = ()  # each panel's speed-up or efficiency at the sliders' own point


def baseline_of(panels: Sequence[Panel]) -> float | None:
    """Return the x that every panel's speed-up is relative to, or None if no x will do.

    It is the smallest x that all panels have measured. Failing that, it lies within the runs of as many as possible.
    With no runs it is 1, or else the smallest x at which the curves are known.
    """
    measured = [panel.measured.x[panel.measured.x > 0] for panel in panels if panel.measured]
    measured = [xs for xs in measured if len(xs)]
    if measured:
        return _measured_baseline(measured)
    return _predicted_baseline(panels)


def _measured_baseline(measured: Sequence[Array]) -> float:
    def merit(x: float) -> tuple[int, int, float]:
        panels_around = sum(xs.min() <= x <= xs.max() for xs in measured)
        panels_at = sum(x in xs for xs in measured)
        return panels_around, panels_at, -x

    return float(max(np.unique(np.concatenate(measured)), key=merit))


def _predicted_baseline(panels: Sequence[Panel]) -> float | None:
    known = [set(panel.x[(panel.x > 0) & (_time_or_bound(panel) > 0)].tolist()) for panel in panels]

    def merit(x: float) -> tuple[int, bool, float]:
        return sum(x in xs for xs in known), x == 1, -x

    return max(set().union(*known), key=merit, default=None)


def _time_or_bound(panel: Panel) -> Array:
    """Return the time, or the bound where it is still being worked out. It will be known wherever its bound is."""
    if panel.bound is None:
        return panel.time
    return np.asarray(np.fmax(panel.time, panel.bound))


def view_of(timed: Sequence[TimedPanel], metric: str, x: str | None) -> View:
    """Return the "speed-up" or the "efficiency". Each series is compared with its own time at the baseline."""
    baseline = baseline_of([each.panel for each in timed]) or 1.0
    converters = [_Converter(each, metric, x or "x", baseline) for each in timed]
    panels = [converter.panel() for converter in converters]
    label = _label(metric, [each.workload for each in timed])
    return View(panels, label, [each.notes for each in converters], [each.at_cursor() for each in converters])


def _label(metric: str, workloads: list[Workload]) -> str:
    if not any(workload.powers for workload in workloads):
        return metric
    if metric == "efficiency" and all(workload.is_weak for workload in workloads):
        return "weak-scaling efficiency"
    return f"scaled {metric}"


class _Converter:
    """Converts one panel. Speed-up is the rate of work over that at the baseline.

    With fixed work, that is the ratio of the times.
    """

    def __init__(self, timed: TimedPanel, metric: str, x: str, baseline: float) -> None:
        self.notes: list[Note] = []
        self._timed = timed
        self._metric = metric
        self._baseline = baseline
        self._where = f"{x} = {in_full(baseline)}"
        self._is_defined = metric != "efficiency" or timed.workload.has_efficiency
        if not self._is_defined:
            text = f"There is no efficiency along {x}, which does not count processors. Choose an x axis that does."
            self.notes.append(Note(ExplorerNote.METRIC_UNKNOWN, text))
            return
        if baseline != 1:
            self.notes.append(Note(ExplorerNote.BASELINE, f"The {metric} is relative to {self._where}."))
        if timed.workload.powers:
            self.notes.append(_note_on_growing_work(timed.workload, x))

    def panel(self) -> Panel:
        """Return the converted panel, and add to `notes`."""
        panel = self._timed.panel
        reference = self._at_baseline(panel.x, panel.time)
        if not self._at_baseline(panel.x, _time_or_bound(panel)) > 0:
            text = f"The model gives no time at {self._where}, so it has no {self._metric}."
            self.notes.append(Note(ExplorerNote.METRIC_UNKNOWN, text))

        def curve(times: Array | None) -> Array | None:
            if times is None:
                return None
            return self._converted(panel.x, times, reference)

        measured = panel.measured
        if measured:
            measured = self._points(measured, self._measured_reference(measured))
        simulated = panel.simulated
        if simulated:
            simulated = self._points(simulated, self._simulated_reference(simulated))
        return replace(
            panel,
            time=self._converted(panel.x, panel.time, reference),
            path=curve(panel.path),
            bound=curve(panel.bound),
            upper=curve(panel.upper),
            band=None,  # A band of times says nothing of how the times at two points vary together.
            measured=measured,
            simulated=simulated,
            is_rate=True,
        )

    def at_cursor(self) -> float:
        """Return the metric at the sliders' own point, or NaN if it is unknown."""
        panel = self._timed.panel
        if panel.cursor is None:
            return np.nan
        x, work, time = np.array([[panel.cursor], [self._timed.cursor_work], [self._timed.cursor_time]], float)
        return float(self._metric_of(x, work, time, self._at_baseline(panel.x, panel.time))[0])

    def _at_baseline(self, xs: Array, values: Array) -> float:
        """Return the value at the baseline, or NaN if that is not one of `xs`."""
        found = values[xs == self._baseline]
        if not len(found):
            return np.nan
        return float(found[0])

    def _measured_reference(self, points: Spread) -> float:
        """Return the measured time at the baseline, which is interpolated if need be.

        The model is never asked, since a measured speed-up must not change with the sliders.
        """
        if self._baseline in points.x:
            return self._at_baseline(points.x, points.middle)
        usable = (points.x > 0) & (points.middle > 0)
        xs = points.x[usable]
        times = points.middle[usable]
        below = xs[xs < self._baseline]
        above = xs[xs > self._baseline]
        if not len(below) or not len(above):
            text = (
                f"The measured {self._metric} is unknown, since there is no run at {self._where} or on both sides "
                "of it. Add such a run, or explore this machine alone."
            )
            self.notes.append(Note(ExplorerNote.METRIC_UNKNOWN, text))
            return np.nan
        text = (
            f"There is no run at {self._where}, so its time is interpolated between the runs at "
            f"{rounded(below.max(), 6)} and {rounded(above.min(), 6)}."
        )
        self.notes.append(Note(ExplorerNote.INTERPOLATED_BASELINE, text))
        return float(np.exp(np.interp(np.log(self._baseline), np.log(xs), np.log(times))))

    def _simulated_reference(self, points: Spread) -> float:
        if (points.x > self._baseline).any() and self._baseline not in points.x:
            text = f"The simulated points lack {self._where}, so they are not drawn. Press Simulate again."
            self.notes.append(Note(ExplorerNote.METRIC_UNKNOWN, text))
        return self._at_baseline(points.x, points.middle)

    def _points(self, points: Spread, reference: float) -> Spread:
        return Spread(
            points.x,
            middle=self._converted(points.x, points.middle, reference),
            low=self._converted(points.x, points.high, reference),  # The longest time gives the lowest speed-up.
            high=self._converted(points.x, points.low, reference),
        )

    def _converted(self, xs: Array, times: Array, reference: float) -> Array:
        """Return the metric for these times, given the time at the baseline. It is NaN where it is unknown."""
        work = np.interp(xs, self._timed.panel.x, self._timed.work)
        return self._metric_of(xs, work, times, reference)

    def _metric_of(self, xs: Array, work: Array, times: Array, reference: float) -> Array:
        if not self._is_defined:
            return np.full(len(xs), np.nan)
        with np.errstate(all="ignore"):
            growth = work / self._at_baseline(self._timed.panel.x, self._timed.work)
            values = growth * reference / times
            if self._metric == "efficiency":
                values = values * self._baseline / xs
        return np.where(np.isfinite(values) & (reference > 0), values, np.nan)


def _note_on_growing_work(workload: Workload, x: str) -> Note:
    """Return what speed-up and efficiency mean where the work changes along the axis."""
    if workload.is_weak:
        return Note(
            ExplorerNote.SCALED_WORK,
            f"The work grows in step with {x}, which is weak scaling. The efficiency is the baseline's time over the "
            f"time, and the scaled speed-up is that times the growth of {x}.",
        )
    if np.isnan(list(workload.powers.values())).any():
        names = ", ".join(workload.powers)
        return Note(
            ExplorerNote.METRIC_UNKNOWN,
            f"Speed-up and efficiency are unknown, since the model does not tell how the work grows with {names}.",
        )
    work = " ".join(name if power == 1 else f"{name}^{power:g}" for name, power in workload.powers.items())
    return Note(
        ExplorerNote.SCALED_WORK,
        f"The work grows as {work}, and not in step with {x}, so the scaling is neither strong nor weak. The scaled "
        "speed-up is the work done in a second, over that at the baseline.",
    )
