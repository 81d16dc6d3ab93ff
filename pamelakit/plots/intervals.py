"""Figures with their intervals, one to a row: the gains of a what-if, and the changes of a comparison."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from pamelakit.plots.chart import Axis, Chart, Line, Mark, Plot, Points, Rule, Style, rows_axis, rows_height
from pamelakit.plots.scales import LINEAR, Scale
from pamelakit.plots.series import Array

_SLOWER = "#d55e00"
_FASTER = "#0072b2"
_UNDECIDED = "#77828c"
# These are judgements of what stays legible.
_MOST_ROWS = 24
_NO_CHANGE = 1e-3
_FURTHEST_CHANGE = 1.5  # times the largest change, or 100%. A longer interval leaves the picture.
_FURTHEST_GAIN = 100
_PADDING = (0.05, 0.05)
_ROW_HEIGHT = 25  # CSS pixels
_WIDTHS = {1: 670, 2: 960}  # by the number of panels


class Intervals(NamedTuple):
    """A name for each row, and its figure with the two ends of its interval, which may be NaN."""

    names: Sequence[str]
    middle: Array
    low: Array
    high: Array


class _Meaning(NamedTuple):
    """What the figures are. An interval that lies wholly below or above `neutral` has that side's colour."""

    name: str
    neutral: float
    below: str
    above: str


_GAIN = _Meaning("speed-up", 1, _SLOWER, _FASTER)
_CHANGE = _Meaning("change", 0, _FASTER, _SLOWER)


def gains(speedups: Intervals) -> Chart:
    """Return a chart of speed-ups, of which 1 is no gain."""
    plot = _plot(speedups, "Speed-up", "with its 90% interval", _GAIN, _FURTHEST_GAIN)
    return Chart("speed-up", [plot], width=_WIDTHS[1], can_zoom=False)


def changes(groups: dict[str, Intervals], caption: str) -> Chart:
    """Return a chart of relative changes in time, with a panel for each of one or two groups, under its title."""
    plots = []
    for title, group in groups.items():
        furthest = _FURTHEST_CHANGE * group.middle[np.isfinite(group.middle)].max(initial=1)
        plot = _plot(group, title, caption, _CHANGE, furthest)
        plots.append(replace(plot, x=replace(plot.x, is_percent=True, is_signed=True)))
    height = max(plot.height for plot in plots)
    plots = [replace(plot, height=height) for plot in plots]
    return Chart("changes", plots, width=_WIDTHS[len(plots)], columns=len(plots), can_zoom=False)


def _plot(rows: Intervals, title: str, caption: str, meaning: _Meaning, furthest: float) -> Plot:
    """Return a panel of the first rows, whose axis ends at `furthest` at the latest."""
    count = min(len(rows.names), _MOST_ROWS)
    if count < len(rows.names):
        caption = f"the first {count} of {len(rows.names):,}, {caption}"
    middle, low, high = (np.asarray(each[:count], float) for each in (rows.middle, rows.low, rows.high))
    is_below = high < meaning.neutral - _NO_CHANGE
    is_above = low > meaning.neutral + _NO_CHANGE
    colours = np.select([is_below, is_above], [meaning.below, meaning.above], _UNDECIDED)

    shown = np.concatenate([[meaning.neutral], middle, low, np.minimum(high, furthest)])
    shown = shown[np.isfinite(shown)]
    x_axis: Axis = Scale(float(shown.min()), float(shown.max()), LINEAR, _PADDING).axis(meaning.name)
    marks: list[Mark] = [Rule("", "x", meaning.neutral, Style())]
    for colour in dict.fromkeys(colours.tolist()):
        (own,) = np.nonzero(colours == colour)
        # A browser draws no error bar to infinity, so a thin line runs to the edge. A NaN breaks the line.
        ends = np.column_stack([low[own], np.minimum(high[own], x_axis.limits[1]), np.full(len(own), np.nan)])
        marks.append(Line("", ends.ravel(), own.repeat(3), Style(colour)))
        style = Style(colour, width=2.5, marker="dot", size=7)
        marks.append(Points(meaning.name, middle[own], own, style, low[own], high[own], along="x"))
    height = rows_height(max(count, 2), _ROW_HEIGHT)
    return Plot(title, caption, x_axis, rows_axis(rows.names[:count]), marks, height)
