"""Where a model's time goes: bars for one point, or stacked areas along a parameter."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.colors import to_hex, to_rgb

from pamelakit._util.markup import rounded
from pamelakit._util.wording import percent, seconds
from pamelakit.plots.chart import (
    Axis,
    Band,
    Bars,
    Chart,
    Key,
    Mark,
    Plot,
    Rule,
    Style,
    colour_keys,
    rows_axis,
    rows_height,
)
from pamelakit.plots.colours import PALETTE
from pamelakit.plots.scales import scales_of
from pamelakit.plots.series import Array, Panel

Name = tuple[str, str]  # a part, and what limits it or ""

_COLOURS = [colour for colour in PALETTE if colour not in ("#000000", "#777777")]
_MOST_PARTS = 7  # More cannot be told apart, so the smaller ones share a band.
_REST = ("the rest", "#cccccc")
_PALEST = 0.6  # the share of white in the last of a part's bands
_ROW_HEIGHT = 27  # CSS pixels
_AREAS_HEIGHT = 230
_ROOM = 1.12  # for the labels beyond the longest bar


def _bands(names: Sequence[Name], times: Array, is_steady: bool = False) -> tuple[list[tuple[str, str]], Array]:
    """Return the label and colour of each band, and its times. A part has a colour, and each of its limits a shade.

    The largest part comes first. But parts that a slider changes must keep their colours, so `is_steady` goes by name.
    """
    shares = times / np.maximum(times.sum(axis=0), np.finfo(float).tiny)
    parts = list(dict.fromkeys(names[row][0] for row in np.argsort(-shares.max(axis=1), kind="stable")))
    if is_steady:
        parts[:_MOST_PARTS] = sorted(parts[:_MOST_PARTS])
    entries = []
    bands = []
    for part, colour in zip(parts[:_MOST_PARTS], _COLOURS, strict=False):
        rows = [row for row, name in enumerate(names) if name[0] == part]
        for row, white in zip(rows, np.linspace(0, _PALEST, len(rows)), strict=True):
            limit = names[row][1]
            entries.append(
                (f"{part} ({limit})" if limit else part, to_hex(np.add(np.multiply(to_rgb(colour), 1 - white), white)))
            )
            bands.append(times[row])
    if len(parts) > _MOST_PARTS:
        entries.append(_REST)
        bands.append(times[[part in parts[_MOST_PARTS:] for part, _ in names]].sum(axis=0))
    return entries, np.array(bands)


def bars(names: Sequence[Name], times: Array) -> Chart:
    """Return a bar for each part's seconds."""
    entries, bands = _bands(names, times[:, None])
    lengths = bands[:, 0]
    shares = [f"{share:.1%}" for share in lengths / times.sum()]
    marks = [Bars("time", lengths, np.arange(len(entries)), [colour for _, colour in entries], labels=shares)]
    x_axis = Axis("seconds", (0, _ROOM * float(lengths.max())), unit="s")
    y_axis = rows_axis([label for label, _ in entries])
    plot = Plot("Time by part", "", x_axis, y_axis, marks, rows_height(len(entries), _ROW_HEIGHT))
    return Chart("breakdown", [plot], width=670, can_zoom=False)


def areas(names: Sequence[Name], times: Array, name: str, x: Array, cursor: float | None = None) -> Chart:
    """Return the parts' seconds stacked, with an upright line at any `cursor`. `times` is shaped (names, x).

    The time may fall by decades, which hides the parts at one end. So a second panel has their shares.
    """
    entries, bands = _bands(names, times, is_steady=cursor is not None)
    totals = bands.sum(axis=0)
    shares = bands / np.maximum(totals, np.finfo(float).tiny)
    x_scale, y_scale = scales_of([Panel("", x, totals)], is_logarithmic=False, steady=True)
    x_axis = x_scale._replace(padding=(0, 0)).axis(name)
    panels = [
        ("Seconds", bands, Axis("", (0, y_scale.high), unit="s")),
        ("Share of the time", shares, Axis("", (0, 1), is_percent=True)),
    ]
    legend = colour_keys(entries)
    upright = []
    if cursor is not None:
        upright.append(Rule("slider", "x", cursor, Style()))
        legend.append(Key("slider's value", "upright", Style()))
    plots = []
    for title, heights, y_axis in panels:
        tops = heights.cumsum(axis=0)
        marks: list[Mark] = []
        for (label, colour), height, top in zip(entries, heights, tops, strict=True):
            marks.append(Band(label, x, top - height, top, Style(colour)))
        plots.append(Plot(title, "", x_axis, y_axis, [*marks, *upright], _AREAS_HEIGHT))
    describe = partial(_tooltip, [label for label, _ in entries], bands, name, x)
    return Chart("breakdown", plots, legend, columns=2, shared="x", describe=describe)


def _tooltip(labels: list[str], bands: Array, name: str, x: Array, _position: int, at: float, _y: float) -> list[str]:
    """Return each part's own time at the nearest x, from the top down. The ends of its band would be sums."""
    nearest = int(np.abs(x - at).argmin())
    times = bands[:, nearest]
    lines = [f"{name} = {rounded(x[nearest], 6)}"]
    for label, time in reversed(list(zip(labels, times, strict=True))):
        if time > 0:
            lines.append(f"{label}: {seconds(time)}, {percent(round(time / times.sum(), 6))}")
    return lines
