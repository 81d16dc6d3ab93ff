"""A plan's time, efficiency and cost against the size, with its limits and its choice."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pamelakit.plots.chart import Axis, Band, Chart, Key, Line, Mark, Plot, Points, Rule, Style, colour_keys
from pamelakit.plots.colours import machine_colours
from pamelakit.plots.scales import scales_of
from pamelakit.plots.series import Panel

_PANEL_WIDTH = 320  # CSS pixels
_PANEL_HEIGHT = 230
_WIDEST_RANGE = 2  # A judgement: a range that reaches further than this factor leaves the picture.
_GREY = "#4d4d4d"
_MEASURED = Style(_GREY, marker="dot", size=5.5)
_FORECAST = Style(_GREY, marker="ring", size=5.5)
_BEST = Style(_GREY, marker="halo", size=14)
_RANGE = Style(_GREY, opacity=0.15)
_LIMIT = Style(_GREY, dashes=(4, 3))


class Quantity(NamedTuple):
    """One panel: its title, the columns of its middle, low and high values, and any limit with its name."""

    title: str
    columns: tuple[str, ...]
    limit: float | None
    limit_name: str
    is_share: bool = False  # If so, its axis starts at zero and shows percentages.
    unit: str = ""
    size_of_unit: float = 1  # what the values and the limit are divided by


class Choices(NamedTuple):
    """One machine's sizes, and the row of the best."""

    label: str
    table: pd.DataFrame
    best: int | None


def plan_chart(series: Sequence[Choices], x: str, quantities: Sequence[Quantity]) -> Chart:
    """Return a panel for each quantity."""
    colours = machine_colours(each.label for each in series)
    plots = []
    for quantity in quantities:
        marks: list[Mark] = []
        for each, colour in zip(series, colours, strict=True):
            prefix = f"{each.label}, " if len(series) > 1 else ""
            marks += _marks(each, x, quantity, colour, prefix)
        caption = ""
        if quantity.limit is not None:
            marks.append(Rule(quantity.limit_name, "y", quantity.limit / quantity.size_of_unit, _LIMIT))
            caption = f"dashed: {quantity.limit_name}"
        title = f"{quantity.title} ({quantity.unit})" if quantity.unit else quantity.title
        plots.append(Plot(title, caption, *_axes(series, x, quantity), marks, _PANEL_HEIGHT))

    legend = [
        Key("measured", "marker", _MEASURED),
        Key("forecast", "marker", _FORECAST),
        Key("best", "marker", _BEST),
        Key("90% range", "patch", _RANGE),
    ]
    if all(each.table["low"].isna().all() for each in series):  # A plan from a model alone has no runs or ranges.
        legend = [Key("forecast", "marker", _FORECAST), Key("best", "marker", _BEST)]
    if len(series) > 1:
        legend += colour_keys((each.label, colour) for each, colour in zip(series, colours, strict=True))
    return Chart("plan", plots, legend, width=_PANEL_WIDTH * len(plots), columns=len(plots), shared="x")


def _axes(series: Sequence[Choices], x: str, quantity: Quantity) -> tuple[Axis, Axis]:
    """Make room for every middle value, for the limit, and for the ranges unless they are very wide."""
    panels = []
    for each in series:
        sizes = each.table[x].to_numpy(float)
        middle, low, high = each.table[list(quantity.columns)].to_numpy(float).T / quantity.size_of_unit
        panels.append(Panel("", sizes, np.maximum(low, middle / _WIDEST_RANGE), path=middle))
        panels.append(Panel("", sizes, np.minimum(high, middle * _WIDEST_RANGE)))
        if quantity.limit is not None:
            panels.append(Panel("", sizes[:1], np.array([quantity.limit / quantity.size_of_unit])))
    x_scale, y_scale = scales_of(panels, False if quantity.is_share else None)
    y_axis = y_scale._replace(padding=(0.05, 0.08)).axis()
    return x_scale.axis(x), replace(y_axis, unit=quantity.unit, is_percent=quantity.is_share)


def _marks(choices: Choices, x: str, quantity: Quantity, colour: str, prefix: str) -> list[Mark]:
    table = choices.table.sort_values(x)
    sizes = table[x].to_numpy(float)
    middle, low, high = table[list(quantity.columns)].to_numpy(float).T / quantity.size_of_unit
    marks: list[Mark] = [
        Band(f"{prefix}90% range", sizes, low, high, replace(_RANGE, colour=colour)),
        Line("", sizes, middle, Style(colour, width=1.5)),
    ]
    is_measured = table["measured"].to_numpy(bool)
    groups = [("measured", is_measured, _MEASURED), ("forecast", ~is_measured, _FORECAST)]
    groups.append(("best", table.index == choices.best, _BEST))
    for name, rows, style in groups:
        marks.append(Points(prefix + name, sizes[rows], middle[rows], replace(style, colour=colour)))
    return marks
