"""Pareto, half-normal and interaction plots. The first is a chart, and the others are drawn with matplotlib."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from pamelakit._util.markup import rounded
from pamelakit.plots.chart import Axis, Bars, Chart, Line, Mark, Plot, Style, colour_keys, rows_axis, rows_height
from pamelakit.plots.layout import add_colour_legend, add_title, one_axes, shortened
from pamelakit.plots.picture import Picture
from pamelakit.plots.series import Array

_RAISES = "#d55e00"
_LOWERS = "#0072b2"
_NOISE = "#a9b3bd"
# These are judgements of how much stays legible.
_MOST_BARS = 20
_MOST_LABELS = 10
_ROW_HEIGHT = 23  # CSS pixels


class Effects(NamedTuple):
    """The effects of an experiment, with the largest first. `margin` is the largest that noise would give."""

    names: Sequence[str]
    effect: Array
    margin: Array
    significant: Array
    stderr: Array

    @property
    def colours(self) -> list[str]:
        """The colour of each, which tells whether it raises the response, lowers it, or is within the noise."""
        by_sign = np.where(self.effect > 0, _RAISES, _LOWERS)
        return [str(colour) for colour in np.where(self.significant, by_sign, _NOISE)]


def pareto(effects: Effects, response: str, label: str = "") -> Chart:
    """Return a bar for the size of each effect. `label` replaces the usual one of the x axis."""
    count = min(len(effects.names), _MOST_BARS)
    rows = np.arange(count)
    sizes = np.abs(effects.effect[:count])
    colours = effects.colours[:count]
    marks: list[Mark] = [Bars("size of the effect", sizes, rows, colours)]

    remarks = []
    margin = effects.margin[:count]
    if (margin > 0).any():
        ends = np.column_stack([rows - 0.5, rows + 0.5, np.full(count, np.nan)])  # A NaN breaks the line.
        marks.append(Line("", margin.repeat(3), ends.ravel(), Style()))
        remarks.append("line: the most that noise would give")
    if count < len(effects.names):
        remarks.append(f"{count} of {len(effects.names)}")

    lengths = np.append(sizes, margin)
    longest = float(lengths[np.isfinite(lengths)].max(initial=0)) or 1
    x_axis = Axis(label or f"size of the effect on {shortened(response)}", (0, 1.05 * longest))
    height = rows_height(count, _ROW_HEIGHT)
    plot = Plot("Effects", "; ".join(remarks), x_axis, rows_axis(effects.names[:count]), marks, height)
    return Chart("effects", [plot], colour_keys(_meanings(colours, response)), width=670, can_zoom=False)


def _meanings(colours: Sequence[str], response: str) -> list[tuple[str, str]]:
    """Return the entries of a legend for those colours that are used."""
    meanings = {_RAISES: f"raises {response}", _LOWERS: f"lowers {response}", _NOISE: "within the noise"}
    return [(meaning, colour) for colour, meaning in meanings.items() if colour in colours]


def half_normal(effects: Effects, response: str, ax: Axes | None) -> Picture | Axes:
    """Draw the sizes of the effects against half-normal quantiles. Those that are only noise lie on a line."""
    result, axes = one_axes(ax, (6, 4.2))
    count = len(effects.names)
    sizes = np.abs(effects.effect)
    quantiles = stats.halfnorm.ppf((count - np.arange(count) - 0.5) / max(count, 1))
    axes.scatter(sizes, quantiles, 26, effects.colours, zorder=3, clip_on=False)

    caption = ""
    if (effects.stderr > 0).any():
        axes.axline((0, 0), slope=1 / np.median(effects.stderr), color="0.4", linewidth=1)
        caption = "line: where noise would lie"

    for row in np.flatnonzero(effects.significant)[:_MOST_LABELS]:
        offset = 6
        alignment = "left"
        if sizes[row] > 0.7 * sizes.max():  # On the right, the label would run off the axes.
            offset = -6
            alignment = "right"
        point = (sizes[row], quantiles[row])
        label = axes.annotate(shortened(effects.names[row]), point, (offset, 0), textcoords="offset points")
        label.set(ha=alignment, va="center", fontsize=8.5, parse_math=False)
    axes.set(xlim=(0, None), ylim=(0, None), ylabel="half-normal quantile")
    axes.set_xlabel(f"size of the effect on {shortened(response)}", parse_math=False)
    add_title(axes, "Effects", caption)
    axes.spines[["top", "right"]].set_visible(False)
    if count:
        add_colour_legend(axes, _meanings(effects.colours, response), loc="lower right")
    return result


def interaction(
    factors: Sequence[tuple[str, object, object]], means: Array, response: str, ax: Axes | None
) -> Picture | Axes:
    """Draw the mean response at the four settings of two factors, each given as its name, low level and high level.

    The first factor runs along the x axis and picks the row of `means`. The second has a line for each level.
    """
    result, axes = one_axes(ax, (5, 3.6))
    x_name, *x_levels = factors[0]
    line_name, *line_levels = factors[1]
    entries = []
    for column, level, colour, marker in zip(means.T, line_levels, (_LOWERS, _RAISES), "os", strict=True):
        axes.plot([0, 1], column, marker=marker, color=colour)
        entries.append((f"{shortened(line_name, 20)}: {_level_label(level)}", colour))
    axes.set_xticks([0, 1], [_level_label(level) for level in x_levels], parse_math=False)
    axes.set_xlim(-0.15, 1.15)
    axes.set_xlabel(shortened(x_name), parse_math=False)
    axes.set_ylabel(f"mean {shortened(response)}", parse_math=False)
    add_title(axes, "Interaction", "parallel lines mean none")
    axes.spines[["top", "right"]].set_visible(False)
    add_colour_legend(axes, entries)
    return result


def _level_label(level: object) -> str:
    if isinstance(level, float):
        return rounded(level, 4)
    return shortened(str(level))
