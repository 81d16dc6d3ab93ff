"""The charts of traces: timelines, profiles and communication matrices."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from pamelakit.plots.chart import (
    INK,
    PAPER,
    Arrows,
    Axis,
    Bars,
    Cells,
    Chart,
    Image,
    Key,
    Line,
    Mark,
    Plot,
    Range,
    Style,
    colour_keys,
    rows_axis,
    rows_height,
)
from pamelakit.plots.series import Array

# Work is cool and communication is warm, a contrast that colour-blind readers keep.
WORK = ("#0072b2", "#009e73", "#56b4e9", "#99dcc4", "#aa77b0", "#332288")
CALLS = ("#d55e00", "#e69f00", "#882255", "#ee8899", "#ddcc55")
OTHER_WORK = "#a9b3bd"
OTHER_CALLS = "#7a3b10"
WAITING = "#fbe3cf"
_WAIT_STATE = "#fff200"
_CRITICAL_PATH = Style(INK, 1.6)
_AROUND_THE_PATH = Style(PAPER, 3.2)
_MESSAGE = Style(INK, 0.6, opacity=0.8)
# It runs from yellow to blue, and leaves out the darkest quarter of viridis, which would not show on a dark page.
_TRAFFIC = tuple(to_hex(colour) for colour in colormaps["viridis"](np.linspace(1, 0.25, 64)))

COLUMNS = 1100  # of a static timeline's image, which is a little under one for each of the picture's pixels
_PIXEL_ROWS = 384  # of that image, which its locations share
_GOLDEN_RATIO = 0.6180339887  # Its multiples, modulo 1, are spread evenly and never repeat.

# These are judgements of what stays legible.
_ROW_HEIGHT = 24  # CSS pixels, as the next two are
_TALLEST_TIMELINE = 340
_MATRIX_SIDE = 380
_LEVELS_WITHOUT_DITHER = 16
_LOGARITHMIC_TRAFFIC_RATIO = 100


class Timeline(NamedTuple):
    """One run, or the part of it that is in view. A location's place counts from 0 at the top of the whole run."""

    title: str
    caption: str
    locations: int  # how many the whole run has
    places: range  # those in view, which the rows of `shares` divide among them
    labels: Mapping[int, str]  # by place, of the first location in each row
    window: Range  # the seconds in view, which the columns of `shares` divide among them
    shares: Array  # the fraction of the time, shaped (colours, rows, columns)
    arrows: Array  # a row (time, place, time, place) for each message
    waits: Array | None = None  # the fraction of the time in wait states, shaped (rows, columns)
    path: Array | None = None  # a row (time, place) for each corner of the critical path


def timelines(parts: Sequence[Timeline], legend: Sequence[tuple[str, str]], whole: Range) -> Chart:
    """Return timelines one above the other, over the `whole` seconds. `legend` has each share's name and colour."""
    unit, per_second = time_unit(whole[1])
    x_axis = Axis(f"time ({unit})", (whole[0] * per_second, whole[1] * per_second), unit=unit, factor=per_second)
    colours = [colour for _, colour in legend]
    plots = [_timeline_plot(timeline, colours, x_axis) for timeline in parts]

    keys = colour_keys(legend)
    first = parts[0]
    if first.waits is not None and first.waits.any():
        keys.append(Key("wait state", "patch", Style(_WAIT_STATE)))
    if first.path is not None and first.path.any():
        keys.append(Key("critical path", "line", _CRITICAL_PATH))
    return Chart("timeline", plots, keys, shared="x")


def time_unit(seconds: float) -> tuple[str, float]:
    """Return the largest unit in which this time is at least 1, and how many of it make a second."""
    for unit, per_second in (("s", 1), ("ms", 1e3), ("µs", 1e6)):
        if seconds * per_second >= 1:
            return unit, per_second
    return "ns", 1e9


def _timeline_plot(timeline: Timeline, colours: Sequence[str], x_axis: Axis) -> Plot:
    """Return one timeline's image, with its messages and its critical path."""
    per_second = x_axis.factor
    across = (timeline.window[0] * per_second, timeline.window[1] * per_second)
    down = (timeline.places.start - 0.5, timeline.places.stop - 0.5)
    pixels = _pixels(timeline.shares, timeline.waits)
    marks: list[Mark] = [Image("regions", pixels, [*colours, PAPER, _WAIT_STATE], across, down)]
    if len(timeline.arrows):
        sent, sender, received, receiver = timeline.arrows.T
        marks.append(Arrows("messages", sent * per_second, sender, received * per_second, receiver, _MESSAGE))
    if timeline.path is not None:
        times, places = timeline.path.T
        marks.append(Line("", times * per_second, places, _AROUND_THE_PATH))
        marks.append(Line("critical path", times * per_second, places, _CRITICAL_PATH))
    y_axis = Axis("", (timeline.locations - 0.5, -0.5), names=timeline.labels)
    height = min(_TALLEST_TIMELINE, rows_height(timeline.locations + 1, _ROW_HEIGHT))
    return Plot(timeline.title, timeline.caption, x_axis, y_axis, marks, height)


def _pixels(shares: Array, waits: Array | None) -> Array:
    """Return a timeline's image, in which each location is a band of several rows of pixels.

    A pixel is the position of a share. The next two values stand for a blank and for a wait state.

    Colours that share a column are stacked in proportion to their time. Sampling one moment would alias, and mixing
    them would give a colour that is not in the legend. Each row of a band has a threshold between 0 and 1, and takes
    the first colour at which the cumulative share reaches it. A thin band has few thresholds, so they are dithered
    from column to column, and a small share still shows in its due number of pixels.
    """
    blank, rows, columns = shares.shape
    height = max(3, min(40, _PIXEL_ROWS // rows))
    gap = height // 10  # between bands
    if height > 5:
        gap += 1
    top = gap // 2
    levels = height - gap

    scatter = np.arange(1, columns + 1) * _GOLDEN_RATIO % 1
    dither = 0.5 if levels >= _LEVELS_WITHOUT_DITHER else scatter
    thresholds = ((np.arange(levels)[:, None] + dither) / levels)[None]
    index = np.full((rows, height, columns), blank, np.uint8)
    index[:, top : top + levels] = sum(cumulative[:, None] < thresholds for cumulative in shares.cumsum(axis=0))

    if waits is not None:  # Wait states are a stripe along the middle of the band, dithered in the same way.
        middle = top + (levels - 1) / 2
        in_stripe = np.abs(np.arange(height) - middle) <= max(0.5, levels / 5)
        is_waiting = waits[:, None] > 0.01 + 0.98 * scatter
        index[is_waiting & in_stripe[:, None]] = blank + 1
    return index.reshape(-1, columns)


def profiles(names: Sequence[str], colours: Sequence[str], series: Sequence[tuple[str, Array]]) -> Chart:
    """Return a bar for each name in each series, which is a title and seconds. Of two series, the first is hollow."""
    longest = max(float(times.max(initial=0)) for _, times in series) or 1
    unit, per_second = time_unit(longest)
    thickness = 0.8 / len(series)
    marks = []
    for number, (title, times) in enumerate(series):
        rows = np.arange(len(names)) - 0.4 + thickness * (number + 0.5)
        marks.append(
            Bars(title, times * per_second, rows, colours, 0.9 * thickness, is_hollow=number < len(series) - 1)
        )
    caption = ""
    if len(series) > 1:
        caption = f"hollow: {series[0][0]}, filled: {series[1][0]}"
    x_axis = Axis(f"exclusive time, summed over locations ({unit})", (0, 1.05 * longest * per_second), unit=unit)
    height = rows_height(len(names), _ROW_HEIGHT + 8 * (len(series) - 1))
    plot = Plot("Profile", caption, x_axis, rows_axis(names), marks, height)
    return Chart("profile", [plot], width=770, can_zoom=False)


def matrices(parts: Sequence[tuple[str, Array, int]], label: str) -> Chart:
    """Return communication matrices on one scale of colour. A pair with no traffic is blank.

    Each is given as a title, its cells, and the number of ranks that they cover.
    """
    traffic = np.concatenate([cells[cells > 0] for _, cells, _ in parts])
    scale = _colour_scale(traffic, label)
    plots = []
    for position, (title, cells, ranks) in enumerate(parts):
        extent = (-0.5, ranks - 0.5)
        has_colour_bar = len(traffic) > 0 and position == len(parts) - 1
        mark = Cells(label, np.where(cells > 0, cells, np.nan), extent, scale, _TRAFFIC, has_colour_bar)
        x_axis = Axis("receiving rank", extent, is_whole=True)
        y_axis = Axis("sending rank", (extent[1], extent[0]), is_whole=True)
        plots.append(Plot(title, "" if cells.any() else "no messages", x_axis, y_axis, [mark], _MATRIX_SIDE))
    return Chart("messages", plots, width=100 + _MATRIX_SIDE * len(parts), columns=2)


def _colour_scale(traffic: Array, label: str) -> Axis:
    if not len(traffic):
        return Axis(label, (0, 1))
    if traffic.max() > _LOGARITHMIC_TRAFFIC_RATIO * traffic.min():
        return Axis(label, (float(traffic.min()), float(traffic.max())), base=10)
    return Axis(label, (0, float(traffic.max())))
