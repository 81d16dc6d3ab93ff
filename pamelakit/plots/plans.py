"""A plan's time, efficiency and cost against the size, with its limits and its choice."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from pamelakit.plots.colours import machine_colours
from pamelakit.plots.drawing import apply_axis
from pamelakit.plots.layout import add_legend, add_title, several_axes, shortened
from pamelakit.plots.picture import Picture
from pamelakit.plots.scales import scales_of
from pamelakit.plots.series import Panel

_PANEL_INCHES = 3.6
_WIDEST_RANGE = 2  # A judgement: a range that reaches further than this factor leaves the picture.
_MOST_LEGEND_COLUMNS = 6
_MEASURED = {"marker": "o", "ms": 5.5, "ls": ""}
_FORECAST = {"marker": "o", "ms": 5.5, "ls": "", "mfc": "white"}
_BEST = {"marker": "o", "ms": 14, "ls": "", "mfc": "none", "mew": 1.5}


class Quantity(NamedTuple):
    """One panel: its title, the columns of its middle, low and high values, and any limit with its name."""

    title: str
    columns: tuple[str, ...]
    limit: float | None
    limit_name: str
    from_zero: bool = False
    unit: float = 1  # what the values and the limit are divided by


class Choices(NamedTuple):
    """One machine's sizes, and the row of the best."""

    label: str
    table: pd.DataFrame
    best: int | None


def draw(series: Sequence[Choices], x: str, quantities: Sequence[Quantity], ax: Axes | None) -> Picture | Axes:
    """Draw a panel for each quantity. The caller's axes get only the first that has a limit."""
    if ax is not None:
        quantities = sorted(quantities, key=lambda quantity: quantity.limit is None)[:1]
    result, panels = several_axes(ax, len(quantities), (_PANEL_INCHES * len(quantities), 3.3), in_a_row=True)
    colours = machine_colours(each.label for each in series)
    for axes, quantity in zip(panels, quantities, strict=True):
        _set_scales(axes, series, x, quantity)
        for each, colour in zip(series, colours, strict=True):
            _draw_sizes(axes, each, x, quantity, colour)
        if quantity.limit is not None:
            axes.axhline(quantity.limit / quantity.unit, color="0.2", lw=1, ls=(0, (4, 3)))
        axes.set_xlabel(x, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.92")
        axes.set_axisbelow(True)
        add_title(axes, quantity.title, "" if quantity.limit is None else f"dashed: {quantity.limit_name}")

    handles = [Line2D([], [], color="0.3", **style) for style in (_MEASURED, _FORECAST, _BEST)]  # type: ignore[arg-type]
    entries = list(zip([*handles, Patch(color="0.85")], ["measured", "forecast", "best", "90% range"], strict=True))
    if len(series) > 1:
        entries += [(Patch(color=colour), shortened(each.label)) for each, colour in zip(series, colours, strict=True)]
    style = {"loc": "outside lower center", "ncols": min(len(entries), _MOST_LEGEND_COLUMNS)} if ax is None else {}
    add_legend(result, [handle for handle, _ in entries], [label for _, label in entries], **style)
    return result


def _set_scales(axes: Axes, series: Sequence[Choices], x: str, quantity: Quantity) -> None:
    """Make room for every middle value, for the limit, and for the ranges unless they are very wide."""
    panels = []
    for each in series:
        sizes = each.table[x].to_numpy(float)
        middle, low, high = each.table[list(quantity.columns)].to_numpy(float).T / quantity.unit
        panels.append(Panel("", sizes, np.maximum(low, middle / _WIDEST_RANGE), path=middle))
        panels.append(Panel("", sizes, np.minimum(high, middle * _WIDEST_RANGE)))
        if quantity.limit is not None:
            panels.append(Panel("", sizes[:1], np.array([quantity.limit / quantity.unit])))
    x_scale, y_scale = scales_of(panels, False if quantity.from_zero else None)
    apply_axis(x_scale.axis(), axes.xaxis)
    apply_axis(y_scale._replace(padding=(0.05, 0.08)).axis(), axes.yaxis)


def _draw_sizes(axes: Axes, choices: Choices, x: str, quantity: Quantity, colour: str) -> None:
    table = choices.table.sort_values(x)
    middle, low, high = quantity.columns
    table[[middle, low, high]] /= quantity.unit
    bottom, top = axes.get_ylim()
    axes.fill_between(
        table[x], table[low].clip(bottom, top), table[high].clip(bottom, top), color=colour, alpha=0.15, lw=0
    )
    axes.plot(table[x], table[middle], color=colour, lw=1.5)
    marked = [(table[table["measured"]], _MEASURED), (table[~table["measured"]], _FORECAST)]
    if choices.best is not None:
        marked.append((table.loc[[choices.best]], _BEST))
    for rows, style in marked:
        axes.plot(rows[x], rows[middle], color=colour, **style)  # type: ignore[arg-type]
