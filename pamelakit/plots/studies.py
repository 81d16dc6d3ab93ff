"""A study's regions and efficiencies, over its number of ranks or another parameter."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from pamelakit.plots.chart import INK, Band, Chart, Line, Mark, Plot, Points, Rule, Style, key_of
from pamelakit.plots.colours import PALETTE
from pamelakit.plots.scales import LINEAR, Scale
from pamelakit.plots.series import Array

_COLOURS = [INK, *(colour for colour in PALETTE if colour != INK)]  # The first line is the whole.
_WIDTH = 770  # CSS pixels
_HEIGHT = 290
_SMALLEST_SHOWN = 0.01  # of the whole's least time. Lower values would squash the rest.
_PADDING = (0.04, 0.04)
_ROOM = 1.1  # the factor by which a logarithmic axis passes its values, so that it has a range even for one value


class Curve(NamedTuple):
    """A law's values along the axis, and the values that were measured."""

    name: str
    law: Array
    measured: Array


def regions(name: str, x: Array, measured_x: Array, curves: Sequence[Curve], caption: str) -> Chart:
    """Return a chart with each curve's runs as dots and its law as a line. What lies beyond the runs is shaded."""
    times = np.concatenate([values for curve in curves for values in (curve.law, curve.measured)])
    times = times[(times >= _SMALLEST_SHOWN * curves[0].law.min()) & (times > 0)]
    if not len(times):
        times = np.ones(1)
    y_axis = Scale(times.min() / _ROOM, times.max() * _ROOM, 10, _PADDING).axis("a rank's time (s)")
    x_axis = Scale(x[0], x[-1], 2, _PADDING).axis(name)

    beyond = np.array([measured_x.max(initial=x[0]), x[-1]], float)
    bottom, top = y_axis.limits
    marks: list[Mark] = [Band("", beyond, np.full(2, bottom), np.full(2, top), Style(opacity=0.05))]
    legend = []
    has_repeats = len(np.unique(measured_x)) < len(measured_x)
    for curve, colour in zip(curves, _COLOURS, strict=False):
        law = Line(curve.name, x, np.where(curve.law > 0, curve.law, np.nan), Style(colour, width=1.5))
        label = "" if has_repeats else f"{curve.name}, measured"  # A tooltip would give only one of the repeats.
        runs = Points(label, measured_x, curve.measured, Style(colour, marker="dot", size=4))
        marks += [law, runs]
        legend.append(key_of(law))
    caption = "; ".join(filter(None, [caption, "dots are runs, lines are laws"]))
    return Chart("regions", [Plot("Time by region", caption, x_axis, y_axis, marks, _HEIGHT)], legend, _WIDTH)


def efficiencies(ranks: Array, lines: Mapping[str, Array], caption: str) -> Chart:
    """Return a chart with a line for each efficiency."""
    marks: list[Mark] = [Rule("", "y", 1, Style(opacity=0.2))]
    legend = []
    for (name, values), colour in zip(lines.items(), _COLOURS, strict=False):
        line = Line(name, ranks, values, Style(colour, width=1.5))
        marks += [line, Points("", ranks, values, Style(colour, marker="dot", size=4))]
        legend.append(key_of(line))
    shown = np.concatenate([[1.0], *lines.values()])
    shown = shown[np.isfinite(shown)]
    y_axis = replace(Scale(shown.min(), shown.max(), LINEAR, _PADDING).axis(), is_percent=True)
    x_axis = Scale(ranks.min() / _ROOM, ranks.max() * _ROOM, 2, (0, 0)).axis("P")
    return Chart("efficiencies", [Plot("Efficiencies", caption, x_axis, y_axis, marks, _HEIGHT)], legend, _WIDTH)
