"""A study's regions and efficiencies, over its number of ranks or another parameter."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter

from pamelakit.plots.colours import PALETTE
from pamelakit.plots.drawing import apply_axis
from pamelakit.plots.layout import add_legend, add_title, one_axes, shortened
from pamelakit.plots.picture import Picture
from pamelakit.plots.scales import Scale
from pamelakit.plots.series import Array

_COLOURS = ["#000000", *(colour for colour in PALETTE if colour != "#000000")]  # The first line is the whole.
_INCHES = (8, 3.8)
_SMALLEST_SHOWN = 0.01  # of the whole's least time. Lower values would squash the rest.
_PADDING = (0.04, 0.04)


class Curve(NamedTuple):
    """A law's values along the axis, and the values that were measured."""

    name: str
    law: Array
    measured: Array


def regions(
    name: str, x: Array, measured_x: Array, curves: Sequence[Curve], caption: str, ax: Axes | None
) -> Picture | Axes:
    """Draw each curve's runs as dots and its law as a line. What lies beyond the runs is shaded."""
    result, axes = one_axes(ax, _INCHES)
    handles = []
    for curve, colour in zip(curves, _COLOURS, strict=False):
        handles += axes.plot(x, np.where(curve.law > 0, curve.law, np.nan), color=colour, linewidth=1.5)
        axes.plot(measured_x, curve.measured, "o", color=colour, markersize=4)
    axes.axvspan(measured_x.max(initial=x[0]), x[-1], color="0.95", zorder=0)

    times = np.concatenate([values for curve in curves for values in (curve.law, curve.measured)])
    times = times[times >= _SMALLEST_SHOWN * curves[0].law.min()]
    if times.any():
        apply_axis(Scale(times[times > 0].min() / 1.1, times.max() * 1.1, 10, _PADDING).axis(), axes.yaxis)
    apply_axis(Scale(x[0], x[-1], 2, _PADDING).axis(), axes.xaxis)
    axes.set_xlabel(name, parse_math=False)
    axes.set_ylabel("a rank's seconds")
    add_title(axes, "Time by region", "; ".join(filter(None, [caption, "dots are runs, lines are laws"])))
    _finish(result, axes, handles, [curve.name for curve in curves])
    return result


def efficiencies(ranks: Array, lines: Mapping[str, Array], caption: str, ax: Axes | None) -> Picture | Axes:
    """Draw a line for each efficiency."""
    result, axes = one_axes(ax, _INCHES)
    handles = []
    for values, colour in zip(lines.values(), _COLOURS, strict=False):
        handles += axes.plot(ranks, values, "o-", color=colour, linewidth=1.5, markersize=4)
    axes.axhline(1, color="0.8", linewidth=0.8, zorder=0)
    axes.set_xscale("log")
    axes.set_xticks(ranks, [f"{count:,}" for count in ranks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel("P")
    add_title(axes, "Efficiencies", caption)
    _finish(result, axes, handles, list(lines))
    return result


def _finish(result: Picture | Axes, axes: Axes, handles: Sequence[Artist], labels: list[str]) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    place = "outside right center" if isinstance(result, Picture) else "best"
    add_legend(result, handles, [shortened(label) for label in labels], loc=place)
