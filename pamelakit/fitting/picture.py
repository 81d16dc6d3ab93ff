"""Draws a fit's runs, curves and bands."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pamelakit.errors import PamelaError
from pamelakit.fitting.decisions.metrics import EFFICIENCY, TIME, Metric, converted
from pamelakit.fitting.fit_set import FitSet
from pamelakit.fitting.machine_fit import MachineFit
from pamelakit.plots import drawing
from pamelakit.plots.curves import MOST_PANELS, overlay, side_by_side
from pamelakit.plots.scales import spaced
from pamelakit.plots.series import Panel, Spread
from pamelakit.prediction.points import Array, Values

if TYPE_CHECKING:
    from pamelakit.plots.types import Axes, Picture

_BEYOND_THE_RUNS = 8  # times the largest x; a judgement, which shows the forecast and leaves the runs legible


class _Curve(NamedTuple):
    """The points of one curve, and the rows of the observations that belong to it."""

    title: str
    rows: list[int]
    points: Values


def draw(fits: FitSet, ax: "Axes | None", x: str | None, metric: Metric) -> "Picture | Axes":
    """Draw all the curves in `ax` and return it, or else return a figure with a panel for each."""
    first = fits.first
    columns = first.observed.settings
    x = x or _likeliest_axis(columns)
    if x not in columns:
        message = f"The runs have no column {x!r} to plot against."
        raise PamelaError(message, f"They have: {', '.join(columns) or 'none'}.")
    panels = []
    y_labels = []
    for label, fit in fits.by_label.items():
        names_limits = ax is None and fit.unfitted.has_resources
        for curve in _curves(label, fit, x):
            panel = _panel(fit, curve, x, names_limits)
            y_label = "time (s)"
            if metric.name != TIME:
                panel, y_label = converted(panel, fit, _with_runs(fit, curve, x), x, metric, fits.scaling)
            panels.append(panel)
            y_labels.append(y_label)

    x_label = first.unfitted.parameters[x].label
    y_label = " or ".join(dict.fromkeys(y_labels))
    is_logarithmic = False if metric.name == EFFICIENCY else None
    if ax is not None:
        return drawing.draw(overlay(panels, x_label, y_label, is_logarithmic), ax)
    if len(panels) > MOST_PANELS:
        raise PamelaError(
            f"There are {len(panels)} curves, and only {MOST_PANELS} fit side by side.",
            "Plot one machine, with fit[machine].plot(), or all in your own axes, with fit.plot(ax).",
        )
    return drawing.draw(side_by_side(panels, x_label, y_label, is_logarithmic))


def _likeliest_axis(columns: Mapping[str, Array]) -> str:
    """Return P if it varies, or else the column with the most values."""

    def merit(name: str) -> tuple[bool, bool, int]:
        count = len(set(columns[name]))
        return count > 1, name == "P", count

    return max(columns, key=merit, default="")


def _curves(label: str, fit: MachineFit, x: str) -> Iterator[_Curve]:
    """Yield a curve along x for each combination of the other columns that was run."""
    settings = fit.observed.settings
    others = [name for name in fit.observed.varying if name != x]
    rows_by_combination: dict[tuple[float, ...], list[int]] = {}
    for row in range(len(fit.observed.time)):
        combination = tuple(settings[name][row] for name in others)
        rows_by_combination.setdefault(combination, []).append(row)

    if len(rows_by_combination) == len(fit.observed.time) > 1:
        # The other columns move with x, so the curve can only follow the runs.
        rows = np.argsort(settings[x]).tolist()
        yield _Curve(label, rows, {name: column[rows] for name, column in settings.items()})
        return
    along = spaced(settings[x].min(), settings[x].max() * _BEYOND_THE_RUNS, fit.unfitted.parameters[x].count)
    for combination, rows in rows_by_combination.items():
        fixed = dict(zip(others, combination, strict=True))
        parts = [label, *(f"{name} = {value:g}" for name, value in fixed.items())]
        yield _Curve(", ".join(filter(None, parts)), rows, {x: along, **fixed})


def _with_runs(fit: MachineFit, curve: _Curve, x: str) -> dict[str, Array]:
    """Return the points of the curve, and then those of its runs."""
    size = len(curve.points[x])
    settings = fit.observed.settings
    return {name: np.append(np.broadcast_to(at, size), settings[name][curve.rows]) for name, at in curve.points.items()}


def _panel(fit: MachineFit, curve: _Curve, x: str, names_limits: bool) -> Panel:
    """Return what is drawn for one curve. A fault at some of its points only leaves a gap."""
    forecast = fit.predict(curve.points)
    if forecast.fault and np.isnan(forecast.time).all():
        raise forecast.fault
    observed = fit.observed
    rows = curve.rows
    return Panel(
        curve.title,
        curve.points[x],
        forecast.time,
        limits=list(fit.bottleneck(curve.points)) if names_limits else (),
        band=(forecast.low, forecast.high),
        measured=Spread(
            observed.settings[x][rows], observed.time[rows], observed.fastest[rows], observed.slowest[rows]
        ),
        errors=fit.errors[rows],
    )
