"""The chart of predicted and measured curves, with a panel for each machine."""

import math
from collections.abc import Sequence
from itertools import groupby

import numpy as np
from msgspec.structs import replace

from pamelakit._util.markup import rounded
from pamelakit.plots.chart import (
    INK,
    Axis,
    Band,
    Chart,
    Key,
    Line,
    Mark,
    Piece,
    Plot,
    Points,
    Rule,
    Strip,
    Style,
    key_of,
)
from pamelakit.plots.colours import machine_colours
from pamelakit.plots.scales import scales_of
from pamelakit.plots.series import Array, Panel, Spread

MOST_PANELS = 12  # one for each colour of the palette

# These are judgements of what fits in a notebook's cell. Sizes are in CSS pixels.
_MOST_COLUMNS = 4
_PANEL_WIDTH = 310
_PANEL_HEIGHT = 270
_WIDEST = 960

_GREY = "#595959"
_REFERENCE = Style(_GREY, 1.1, dashes=(3, 3))
_CURSOR = Style("#808080", 0.8, dashes=(1, 1.65))
_SIMULATED = Style(INK, marker="cross", size=4.5)
_LEGEND_ORDER = (
    "predicted",
    "without contention",
    "lower bound",
    "upper bound",
    "ideal",
    "90% band",
    "simulated",
    "measured, with range",
    "slider's value",
)

# The strip along the foot of a panel names what limits the time.
_STRIP_SHADES = ("#ffd9a0", "#cfe3f5", "#e6d0ee", "#cdebd9")
_FIXED_SHADES = {"critical path": "#e8e8e8", "unknown": "#fff6c8"}
_STRIP_HEIGHT = 0.075  # of the panel


def side_by_side(
    panels: Sequence[Panel], x_label: str, y_label: str, is_logarithmic: bool | None = None, steady: bool = False
) -> Chart:
    """Return a chart of the panels, on shared axes.

    The data chooses the scale of y if `is_logarithmic` is None. A `steady` y ends at round values.
    """
    x_axis, y_axis = _axes(panels, x_label, y_label, is_logarithmic, steady)
    shades: dict[str, str] = {}
    plots = []
    for panel, colour in _with_colours(panels):
        marks = _marks(panel, colour)
        if len(panel.limits):
            marks.append(_strip(panel, x_axis, shades))
        plots.append(Plot(panel.title, _error_caption(panel.errors), x_axis, y_axis, marks, _PANEL_HEIGHT))
    columns = math.ceil(len(panels) / math.ceil(len(panels) / _MOST_COLUMNS))
    width = min(_WIDEST, _PANEL_WIDTH * (columns + 1))
    return Chart("curves", plots, _legend(plots), width, _MOST_COLUMNS, shared="xy")


def overlay(panels: Sequence[Panel], x_label: str, y_label: str, is_logarithmic: bool | None = None) -> Chart:
    """Return a chart with all the panels' marks in one, each in its machine's colour."""
    x_axis, y_axis = _axes(panels, x_label, y_label, is_logarithmic, steady=False)
    marks: list[Mark] = []
    legend = []
    for panel, colour in _with_colours(panels):
        marks += _marks(panel, colour)
        legend.append(Key(panel.title or "model", "line", Style(colour, 2)))
    plot = Plot("", "", x_axis, y_axis, marks, _PANEL_HEIGHT)
    return Chart("curves", [plot], [*legend, *(key for key in _legend([plot]) if key.name != "predicted")])


def _with_colours(panels: Sequence[Panel]) -> list[tuple[Panel, str]]:
    return list(zip(panels, machine_colours(panel.title for panel in panels), strict=True))


def _axes(
    panels: Sequence[Panel], x_label: str, y_label: str, is_logarithmic: bool | None, steady: bool
) -> tuple[Axis, Axis]:
    x_scale, y_scale = scales_of(panels, is_logarithmic, steady)
    return x_scale.axis(x_label), y_scale.axis(y_label)


def _marks(panel: Panel, colour: str) -> list[Mark]:
    """Return a panel's marks, from the bottom up."""
    marks: list[Mark] = []
    if panel.bound is not None and panel.upper is not None:
        marks.append(Band("", panel.x, panel.bound, panel.upper, Style("#808080", opacity=0.12)))
    if panel.band:
        marks.append(Band("90% band", panel.x, *panel.band, Style(colour, opacity=0.18)))
    marks += _lines(panel, colour)
    if panel.cursor is not None:
        marks.append(Rule("slider's value", "x", panel.cursor, _CURSOR))
    if panel.measured:
        marks.append(_points("measured, with range", panel.measured, Style(colour, marker="ring", size=6.5)))
    if panel.simulated:  # A cross fits inside a ring, so both show where they agree.
        marks.append(_points("simulated", panel.simulated, _SIMULATED))
    return marks


def _lines(panel: Panel, colour: str) -> list[Line]:
    fastest = "lower bound"
    slowest = "upper bound"
    if panel.is_rate:  # The least time gives the greatest speed-up.
        fastest, slowest = slowest, fastest
    curves = (
        ("predicted", panel.time, Style(colour, 2)),
        ("without contention", panel.path, _REFERENCE),
        (fastest, panel.bound, Style(colour, 1.1, dashes=(1, 1.5))),
        (slowest, panel.upper, Style(colour, 0.7)),
        ("ideal", panel.ideal, _REFERENCE),
    )
    lines = []
    for name, values, style in curves:
        if len(panel.x) == 1 and style is not _REFERENCE:  # A line through one point would not show.
            style = replace(style, marker="dash", size=30)
        if values is not None:
            lines.append(Line(name, panel.x, values, style))
    return lines


def _points(name: str, spread: Spread, style: Style) -> Points:
    return Points(name, spread.x, spread.middle, style, spread.low, spread.high)


def _legend(plots: Sequence[Plot]) -> list[Key]:
    """Return one legend for all panels. It is grey, because colour stands for the machine."""
    marks = {mark.name: mark for plot in plots for mark in plot.marks if isinstance(mark, Line | Band | Points | Rule)}
    return [key_of(marks[name], _GREY) for name in _LEGEND_ORDER if name in marks]


def _strip(panel: Panel, x_axis: Axis, shades: dict[str, str]) -> Strip:
    """Return the strip that names what limits the time.

    `shades` has the colour of each limit that an earlier panel has named, and gains this panel's.
    """
    x = panel.x.astype(float)
    # A limit gives way half way between two points.
    middles = np.sqrt(x[1:]) * np.sqrt(x[:-1]) if x_axis.base else (x[1:] + x[:-1]) / 2
    edges = [x_axis.limits[0], *middles.tolist(), x_axis.limits[1]]
    pieces = []
    start = 0
    for limit, run in groupby(map(str, panel.limits)):
        end = start + len(list(run))
        if limit:
            labels = (f"limit: {limit}", limit, limit.split()[-1])
            pieces.append(Piece(limit, edges[start], edges[end], _shade_of(limit, shades), labels))
        start = end
    return Strip("limit", pieces, _STRIP_HEIGHT)


def _shade_of(limit: str, shades: dict[str, str]) -> str:
    if limit in _FIXED_SHADES:
        return _FIXED_SHADES[limit]
    return shades.setdefault(limit, _STRIP_SHADES[len(shades) % len(_STRIP_SHADES)])


def _error_caption(errors: Array | None) -> str:
    """Return the median and the worst of the relative errors in words, or "" if none is known."""
    if errors is None:
        return ""
    errors = errors[np.isfinite(errors)]
    if not len(errors):
        return ""
    median = np.median(np.abs(errors))
    worst = errors[np.abs(errors).argmax()]
    return f"error: median {_error_text(median, '.0%')}, worst {_error_text(worst, '+z.0%')}"


def _error_text(error: float, percent_format: str) -> str:
    if error < 10:
        return format(error, percent_format)
    return f"×{rounded(1 + error, 2)}"  # Thousands of per cent are hard to read.
