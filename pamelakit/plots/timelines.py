"""Timelines, profiles and communication matrices."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm, Normalize, to_rgb
from matplotlib.patheffects import withStroke
from matplotlib.ticker import EngFormatter, MaxNLocator

from pamelakit.plots.panels import key, panels, short, titled
from pamelakit.plots.series import Array

# Work is cool and communication is warm, a contrast that colour-blind readers keep.
WORK = ("#0072b2", "#009e73", "#56b4e9", "#99dcc4", "#aa77b0", "#332288")
CALLS = ("#d55e00", "#e69f00", "#882255", "#ee8899", "#ddcc55")
OTHER_WORK, OTHER_CALLS, WAITING = "#a9b3bd", "#7a3b10", "#fbe3cf"
_WAIT_STATE, _PATH = "#fff200", "black"
COLUMNS = 1100  # a little under one for each pixel
_PIXEL_ROWS = 384
_GOLDEN = 0.6180339887


class Timeline(NamedTuple):
    """`shares` has, for each colour, row and column, the fraction of the time. An arrow is (x, row, x, row)."""

    title: str
    labels: Sequence[str]
    shares: Array
    arrows: Array
    caption: str
    waits: Array | None = None  # like one colour of `shares`
    path: Array | None = None  # (x, row)


def timelines(
    parts: Sequence[Timeline], legend: Sequence[tuple[str, str]], window: tuple[float, float], ax: Any
) -> Any:
    """One above the other, on one scale of time."""
    heights = [min(3.4, 0.5 + 0.28 * len(panel.labels)) for panel in parts]
    across = 6 if max((len(name) for name, _ in legend), default=0) < 17 else 3
    size = (10, sum(heights) + 0.35 * len(parts) + 0.6 + 0.2 * -(-len(legend) // across))
    result, all_axes = panels(ax, len(parts), size, False, sharex=True, height_ratios=heights)
    unit, scale = next((pair for pair in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if window[1] * pair[1] >= 1), ("ns", 1e9))
    for axes, panel in zip(all_axes, parts, strict=True):
        rows, (start, end) = len(panel.labels), np.multiply(window, scale)
        image = _pixels(panel.shares, [colour for _, colour in legend], panel.waits)
        axes.imshow(image, extent=(start, end, rows - 0.5, -0.5), aspect="auto", interpolation="antialiased")
        if len(panel.arrows):
            x, y, to_x, to_y = (panel.arrows * (scale, 1, scale, 1)).T
            style: dict[str, Any] = {
                "width": 0.0008,
                "headwidth": 6,
                "headlength": 8,
                "headaxislength": 7,
                "alpha": 0.8,
            }
            axes.quiver(x, y, to_x - x, to_y - y, angles="xy", scale_units="xy", scale=1, **style)
        if panel.path is not None:
            outline = [withStroke(linewidth=3.2, foreground="white")]
            axes.plot(panel.path[:, 0] * scale, panel.path[:, 1], color=_PATH, linewidth=1.6, path_effects=outline)
        axes.set(xlim=(start, end), ylim=(rows - 0.5, -0.5))
        ticks = range(0, rows, -(-rows // 16))
        axes.set_yticks(ticks, [short(panel.labels[row], 24) for row in ticks], parse_math=False)
        axes.tick_params(axis="y", length=0)
        axes.spines[["top", "right", "left"]].set_visible(False)
        titled(axes, panel.title, panel.caption)
    all_axes[-1].set_xlabel(f"time ({unit})")
    marks = [("wait state", _WAIT_STATE, parts[0].waits), ("critical path", _PATH, parts[0].path)]
    legend = [*legend, *((name, colour) for name, colour, shown in marks if shown is not None and shown.any())]
    if legend and ax is None:
        key(result, legend, loc="outside lower center", ncols=across)
    elif legend:
        key(ax, legend, loc="upper left", bbox_to_anchor=(1, 1))
    return result


def _pixels(shares: Array, colours: Sequence[str], waits: Array | None) -> Array:
    """Colours that share a column are stacked in proportion. Sampling one moment would alias, and mixing makes mud."""
    _, rows, columns = shares.shape
    height = max(3, min(40, _PIXEL_ROWS // rows))
    margin = height // 10 + (height > 5)
    levels = height - margin
    scatter = np.arange(1, columns + 1) * _GOLDEN % 1
    dither = 0.5 if levels >= 16 else scatter
    thresholds = ((np.arange(levels)[:, None] + dither) / levels)[None]
    index = np.full((rows, height, columns), len(colours))
    index[:, margin // 2 : margin // 2 + levels] = sum(below[:, None] < thresholds for below in shares.cumsum(axis=0))
    if waits is not None:
        band = np.abs(np.arange(height) - (margin // 2 + (levels - 1) / 2)) <= max(0.5, levels / 5)
        index[(waits[:, None] > 0.01 + 0.98 * scatter) & band[:, None]] = -1
    return np.array([to_rgb(colour) for colour in (*colours, "white", _WAIT_STATE)])[index.reshape(-1, columns)]


def profiles(names: Sequence[str], colours: Sequence[str], series: Sequence[tuple[str, Array]], ax: Any) -> Any:
    """A bar for each name. Of two series the first is hollow."""
    result, (axes,) = panels(ax, 1, (8, 1.1 + 0.2 * (1 + len(series) / 2) * max(1, len(names))), False)
    thickness = 0.8 / len(series)
    for number, (_, values) in enumerate(series):
        rows = np.arange(len(names)) - 0.4 + thickness * (number + 0.5)
        hollow = number < len(series) - 1
        axes.barh(rows, values, thickness * 0.9, color="white" if hollow else colours, edgecolor=colours or None)
    axes.set_yticks(range(len(names)), [short(name, 44) for name in names], parse_math=False)
    axes.set(ylim=(max(1, len(names)) - 0.5, -0.5), xlabel="exclusive time, summed over locations")
    axes.xaxis.set_major_formatter(EngFormatter("s"))
    axes.spines[["top", "right"]].set_visible(False)
    titled(axes, "Profile", f"hollow: {series[0][0]}     filled: {series[1][0]}" if len(series) > 1 else "")
    return result


def matrices(parts: Sequence[tuple[str, Array, int]], label: str, ax: Any) -> Any:
    """Each has a title, cells, and the number of ranks that they cover. A pair with no traffic is white."""
    result, all_axes = panels(ax, len(parts), (1.3 + 4 * len(parts), 4.3), True)
    positive = np.concatenate([cells[cells > 0] for _, cells, _ in parts])
    low, high = (positive.min(), positive.max()) if len(positive) else (1, 1)
    norm = LogNorm(low, high) if high > 100 * low else Normalize(0, high)
    for axes, (title, cells, ranks) in zip(all_axes, parts, strict=True):
        extent = (-0.5, ranks - 0.5, ranks - 0.5, -0.5)
        image = axes.imshow(
            np.ma.masked_equal(cells, 0), colormaps["viridis_r"], norm, extent=extent, interpolation="nearest"
        )
        axes.set(xlabel="receiving rank", ylabel="sending rank")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        titled(axes, title, "" if cells.any() else "no messages")
    if len(positive):
        all_axes[-1].figure.colorbar(
            image, ax=all_axes if ax is None else ax, label=label, format=EngFormatter(), shrink=0.85
        )
    return result
