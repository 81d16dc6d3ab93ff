"""Draws a `Chart` with matplotlib, for `plot()`, saved notebooks and reports."""

import math
from collections.abc import Sequence
from typing import Any, overload

import numpy as np
from matplotlib import axis as matplotlib_axis
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm, Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from pamelakit._util.markup import rounded
from pamelakit.plots import chart as charts
from pamelakit.plots.chart import PAPER, Axis, Chart, Key, Plot, Style
from pamelakit.plots.layout import add_legend, add_title, several_axes, shortened
from pamelakit.plots.picture import CSS_PIXELS_PER_INCH, Picture
from pamelakit.plots.series import Array

# These are judgements of what fits and stays legible. Sizes are in CSS pixels.
_TITLE_HEIGHT = 22
_LEGEND_ROW_HEIGHT = 20
_LEGEND_SAMPLE_WIDTH = 52  # with the gaps around it
_LETTER_WIDTH = 6.4
_AXIS_WIDTH = 60
_ROW_LABEL_HEIGHT = 15
_LONGEST_ROW_LABEL = 44  # characters
_FAR_OFF = 1000  # Any nearer, and a band that is cut off there would change its slope.
_FEW_DECADES = 250  # A logarithmic axis whose ends have a lower ratio has ticks at 2 and 5 too.

_MARKERS: dict[str, dict[str, Any]] = {
    "": {},
    "dot": {"marker": "o"},
    "ring": {"marker": "o", "markerfacecolor": PAPER, "markeredgewidth": 1.5},
    "halo": {"marker": "o", "markerfacecolor": "none", "markeredgewidth": 1.5},
    "cross": {"marker": "x", "markeredgewidth": 1.2},
    "dash": {"marker": "_", "markeredgewidth": 1.5},
}


@overload
def draw(chart: Chart, ax: None = None) -> Picture: ...


@overload
def draw(chart: Chart, ax: Axes | None) -> Picture | Axes: ...


def draw(chart: Chart, ax: Axes | None = None) -> Picture | Axes:
    """Return a new picture of the chart, or else draw its one or two panels in the caller's axes and return those."""
    if ax is None:
        return _new_picture(chart)
    _, all_axes = several_axes(ax, len(chart.plots), (0, 0), in_a_row=chart.columns > 1)
    for axes, plot in zip(all_axes, chart.plots, strict=True):
        _draw_plot(axes, plot, axes.bbox.width / axes.figure.dpi * CSS_PIXELS_PER_INCH)
        add_title(axes, plot.title, plot.caption)
    if any(isinstance(mark, charts.Image) for mark in chart.plots[0].marks):  # An image leaves no room inside.
        _add_legend(ax, chart.legend, loc="upper left", bbox_to_anchor=(1, 1))
    else:
        _add_legend(ax, chart.legend)
    return ax


def _new_picture(chart: Chart) -> Picture:
    rows = math.ceil(len(chart.plots) / chart.columns)
    columns = math.ceil(len(chart.plots) / rows)
    has_two_line_titles = chart.columns > 1 and any(plot.caption for plot in chart.plots)
    title_height = _TITLE_HEIGHT * (1 + has_two_line_titles)
    heights = [plot.height + title_height for plot in chart.plots[::columns]]
    legend_columns, legend_rows = _legend_shape(chart)
    size = np.array([chart.width, sum(heights) + legend_rows * _LEGEND_ROW_HEIGHT]) / CSS_PIXELS_PER_INCH
    picture = Picture(figsize=tuple(size), layout="constrained")
    grid = picture.add_gridspec(rows, columns, height_ratios=heights)

    panel_width = (chart.width - _AXIS_WIDTH) / columns
    for position, plot in enumerate(chart.plots):
        row, column = divmod(position, columns)
        axes = picture.add_subplot(grid[row, column])
        _draw_plot(axes, plot, panel_width)
        if has_two_line_titles:
            _add_two_line_title(axes, plot, panel_width)
        else:
            add_title(axes, plot.title, plot.caption)
        if "y" in chart.shared and column > 0:
            axes.set_ylabel("")
            axes.tick_params(labelleft=False)
        if "x" in chart.shared and chart.columns == 1 and row < rows - 1:
            axes.set_xlabel("")
            axes.tick_params(labelbottom=False)
    _add_legend(picture, chart.legend, loc="outside lower center", ncols=legend_columns, columnspacing=1.2)
    return picture


def _add_two_line_title(axes: Axes, plot: Plot, width: float) -> None:
    title = shortened(plot.title, int(width / (1.2 * _LETTER_WIDTH)))  # Bold letters are wider.
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold", parse_math=False, pad=16, y=1)
    style: dict[str, Any] = {"fontsize": 8, "color": "0.3", "parse_math": False, "in_layout": False}
    axes.annotate(plot.caption, (0, 1), (0, 4), xycoords="axes fraction", textcoords="offset points", **style)


# Legends


def _legend_shape(chart: Chart) -> tuple[int, int]:
    """Return the columns and the rows of a legend that is no wider than the chart."""
    widths = [_LEGEND_SAMPLE_WIDTH + _LETTER_WIDTH * len(shortened(key.name)) for key in chart.legend]
    for rows in range(1, len(widths) + 1):
        columns = math.ceil(len(widths) / rows)
        if sum(column.max() for column in np.array_split(widths, columns)) <= chart.width:
            return columns, rows
    return 1, len(widths)


def _add_legend(owner: Figure | Axes, keys: Sequence[Key], **place: Any) -> None:
    if keys:
        add_legend(owner, [_sample(key) for key in keys], [shortened(key.name) for key in keys], **place)


def _sample(key: Key) -> Artist:
    if key.shape == "patch":
        return Patch(color=key.style.colour, alpha=key.style.opacity, linewidth=0)
    if key.shape == "upright":
        return Line2D([], [], color=key.style.colour, linestyle="", marker="|", markersize=10)
    sample = Line2D([], [], **_line_style(key.style))
    if key.shape == "marker":
        sample.set_linestyle("")
    return sample


# Axes


def _draw_plot(axes: Axes, plot: Plot, width: float) -> None:
    """Draw one panel but for its title. Its `width` decides which labels fit."""
    for depth, mark in enumerate(plot.marks):
        _draw_mark(axes, mark, plot, width, zorder=2 + depth / len(plot.marks))
    _apply_axis(plot.x, axes.xaxis)
    _apply_axis(plot.y, axes.yaxis)
    if plot.y.names is not None:
        _name_rows(axes, plot)
    axes.tick_params(labelsize=8.5)
    axes.spines[["top", "right"]].set_visible(any(isinstance(mark, charts.Cells) for mark in plot.marks))
    axes.set_axisbelow(True)


def _apply_axis(axis: Axis, target: matplotlib_axis.Axis) -> None:
    """Give a matplotlib axis this scale, with its label, ticks and grid."""
    axes = target.axes
    name = "x" if target is axes.xaxis else "y"
    axes.set(**{f"{name}lim": axis.limits})  # The present limits may be negative, which a logarithm refuses.
    if axis.base:
        getattr(axes, f"set_{name}scale")("log", nonpositive="mask")
        multiples = [1]
        if axis.base == 10 and max(axis.limits) < _FEW_DECADES * min(axis.limits):
            multiples = [1, 2, 5]
        target.set_major_locator(LogLocator(axis.base, subs=multiples, numticks=7))
        target.set_minor_locator(NullLocator())
    elif axis.is_whole:
        target.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    target.set_major_formatter(_formatter(axis))
    target.set_label_text(axis.label, parse_math=False)
    if axis.has_grid:
        target.grid(color="0.92")


def _formatter(axis: Axis) -> FuncFormatter:
    def label(value: float, _position: int) -> str:
        if value < 0 and not axis.is_signed:
            return ""
        if axis.is_percent:
            return format(100 * value, "+z.6g" if axis.is_signed else ".6g") + "%"
        if float(rounded(value, 6)) != float(f"{value:.12g}") and not axis.base:  # A deep zoom needs more digits.
            return f"{value:.12g}"
        return rounded(value, 6)

    return FuncFormatter(label)


def _name_rows(axes: Axes, plot: Plot) -> None:
    """Label as many of the visible rows as fit."""
    names = plot.y.names or {}
    rows = [row for row in names if min(plot.y.limits) <= row <= max(plot.y.limits)]
    stride = max(1, math.ceil(len(rows) * _ROW_LABEL_HEIGHT / plot.height))
    rows = rows[::stride]
    axes.set_yticks(rows, [shortened(names[row], _LONGEST_ROW_LABEL) for row in rows], parse_math=False)
    axes.tick_params(axis="y", length=0)


# Marks


def _draw_mark(axes: Axes, mark: charts.Mark, plot: Plot, width: float, zorder: float) -> None:
    match mark:
        case charts.Line():
            axes.plot(mark.x, mark.y, zorder=zorder, **_line_style(mark.style))
        case charts.Band():
            low = _within_reach(mark.low, plot.y)
            high = _within_reach(mark.high, plot.y)
            axes.fill_between(mark.x, low, high, color=mark.style.colour, alpha=mark.style.opacity, lw=0, zorder=zorder)
        case charts.Points():
            _draw_points(axes, mark, plot, zorder)
        case charts.Rule():
            draw_rule = axes.axvline if mark.axis == "x" else axes.axhline
            draw_rule(mark.value, zorder=zorder, **_line_style(mark.style))
        case charts.Bars():
            _draw_bars(axes, mark, zorder)
        case charts.Strip():
            _draw_strip(axes, mark, plot.x, width, zorder)
        case charts.Arrows():
            _draw_arrows(axes, mark, zorder)
        case charts.Image():
            # matplotlib rounds down after resampling. Without the half step, a flat colour would flicker between two
            # values, and the PNG file would be many times as large.
            palette = np.array([to_rgb(colour) for colour in mark.palette]) + 0.5 / 255
            colours = palette.clip(max=1)[mark.pixels]
            extent = (*mark.x, mark.y[1], mark.y[0])
            axes.imshow(colours, extent=extent, aspect="auto", interpolation="antialiased", zorder=zorder)
        case charts.Cells():
            _draw_cells(axes, mark)


def _line_style(style: Style) -> dict[str, Any]:
    options = {"color": style.colour, "linewidth": style.width, "alpha": style.opacity, "markersize": style.size}
    if style.dashes:
        options["linestyle"] = (0, style.dashes)
    return options | _MARKERS[style.marker]


def _within_reach(values: Array, axis: Axis) -> Array:
    """Return the ends of ranges. One that is infinite, or 0 on a logarithmic axis, is moved far off the axis."""
    low, high = sorted(axis.limits)
    if axis.base:
        return np.asarray(np.clip(values, low / _FAR_OFF, high * _FAR_OFF))
    return np.asarray(np.clip(values, low - _FAR_OFF * (high - low), high + _FAR_OFF * (high - low)))


def _draw_points(axes: Axes, points: charts.Points, plot: Plot, zorder: float) -> None:
    if points.low is not None and points.high is not None:
        style: dict[str, Any] = {"colors": points.style.colour, "linewidth": points.style.width, "zorder": zorder}
        if points.along == "y":
            axes.vlines(points.x, _within_reach(points.low, plot.y), _within_reach(points.high, plot.y), **style)
        else:
            axes.hlines(points.y, _within_reach(points.low, plot.x), _within_reach(points.high, plot.x), **style)
    (markers,) = axes.plot(points.x, points.y, zorder=zorder, **_line_style(points.style))
    markers.set_linestyle("")


def _draw_bars(axes: Axes, bars: charts.Bars, zorder: float) -> None:
    colours = list(bars.colours) or None
    fill = PAPER if bars.is_hollow else colours
    drawn = axes.barh(bars.y, bars.x, bars.thickness, color=fill, edgecolor=colours, zorder=zorder)
    if bars.labels:
        axes.bar_label(drawn, bars.labels, padding=3, fontsize=8.5, parse_math=False)


def _draw_strip(axes: Axes, strip: charts.Strip, x: Axis, width: float, zorder: float) -> None:
    """Shade the visible part of each piece, and give it the first label that fits there."""
    forward, back = (np.log, np.exp) if x.base else (np.asarray, np.asarray)
    whole = np.ptp(forward(x.limits))
    for piece in strip.pieces:
        ends = np.clip([piece.left, piece.right], *x.limits)
        axes.axvspan(ends[0], ends[1], 0, strip.height, color=piece.colour, linewidth=0, zorder=zorder - 1)
        room = np.ptp(forward(ends)) / whole * width
        fitting = [label for label in piece.labels if len(label) * 0.95 * _LETTER_WIDTH <= room]
        if fitting:
            middle = float(back(forward(ends).mean()))
            style: dict[str, Any] = {"ha": "center", "va": "center", "size": 7.5, "parse_math": False}
            axes.text(middle, strip.height / 2, fitting[0], transform=axes.get_xaxis_transform(), **style)


def _draw_arrows(axes: Axes, arrows: charts.Arrows, zorder: float) -> None:
    shape: dict[str, Any] = {"width": 0.0008, "headwidth": 6, "headlength": 8, "headaxislength": 7}
    style: dict[str, Any] = {"color": arrows.style.colour, "alpha": arrows.style.opacity, "zorder": zorder}
    across = arrows.to_x - arrows.x
    down = arrows.to_y - arrows.y
    axes.quiver(arrows.x, arrows.y, across, down, angles="xy", scale_units="xy", scale=1, **shape, **style)


def _draw_cells(axes: Axes, cells: charts.Cells) -> None:
    norm = LogNorm(*cells.scale.limits) if cells.scale.base else Normalize(*cells.scale.limits)
    extent = (*cells.extent, cells.extent[1], cells.extent[0])
    colours = ListedColormap(list(cells.palette))
    image = axes.imshow(np.ma.masked_invalid(cells.values), colours, norm, extent=extent, interpolation="nearest")
    if cells.has_colour_bar:
        bar = axes.figure.colorbar(image, axes.inset_axes((1.04, 0, 0.04, 1)), format=_formatter(cells.scale))
        bar.set_label(cells.scale.label)
        bar.ax.tick_params(labelsize=8.5)
