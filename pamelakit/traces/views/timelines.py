"""Reduces traces to timelines: for each pixel, the share of its time that each region takes.

The cost of drawing then depends on the size of the picture, and not on the number of events.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from pamelakit.errors import PamelaError
from pamelakit.plots import timelines as plots
from pamelakit.plots.chart import Chart, Zoom
from pamelakit.traces.events.table import NONE, Array, EventTable
from pamelakit.traces.retiming.notes import stated_duration
from pamelakit.traces.views.colours import communicates, main_colours
from pamelakit.traces.views.gaps import Gaps, interval_text

Panels = Sequence[tuple[str, EventTable]]  # each trace with its title
Window = tuple[float, float]

# These are judgements of what can be read in a figure of the usual size.
_MOST_ROWS = 128
_MOST_ARROWS = 200
_SAMPLED_ARROWS = 100
_MOST_ARROWS_BESIDE_PATH = 60
_MOST_TURNS = 200  # of the critical path
_LEAST_SHARE = 1e-6  # of a pixel, for a colour to be in the legend. Less is rounding.


class Marks(NamedTuple):
    """The waits to mark, and a row for each event on the critical path, with its time and its location."""

    location: Array
    kind: Array  # the name of each wait state
    start: Array
    end: Array
    path: Array


class Timelines:
    """Traces' timelines on one scale and in the same colours, from which any part can be charted in detail.

    `marks` are for a single trace.
    """

    def __init__(
        self,
        panels: Panels,
        start: float | None,
        end: float | None,
        locations: Iterable[int] | None,
        marks: Marks | None = None,
    ) -> None:
        self._panels = panels
        self._whole = _checked_window(panels, start, end)
        if isinstance(locations, Iterable):
            locations = list(locations)  # Each trace goes through them.
        self._chosen = [_checked_locations(events, locations) for _, events in panels]
        self._gaps = [Gaps(events) for _, events in panels]
        self._marks = marks
        self._totals = _totals(self._rasters({}, plots.COLUMNS))

    def chart(self, zoom: Zoom | None = None, columns: int = plots.COLUMNS) -> Chart:
        """Return the chart, in which the zoomed part alone is filled in, with so many columns of pixels."""
        rasters = self._rasters(zoom or {}, columns)
        colours = main_colours(self._totals, _totals(rasters))
        legend = [
            *colours.items(),
            ("other work", plots.OTHER_WORK),
            ("other calls", plots.OTHER_CALLS),
            ("waiting", plots.WAITING),
        ]
        shares = [raster.shares(_legend_entries(raster.events, list(colours)), len(legend)) for raster in rasters]
        used = np.flatnonzero(sum(each.max(axis=(1, 2)) for each in shares) > _LEAST_SHARE)

        timelines = []
        for (title, events), raster, each in zip(self._panels, rasters, shares, strict=True):
            heading = f"{title}: {stated_duration(events)}"
            if raster.window[0] > 0 or raster.window[1] < events.duration:
                heading += " in all"
            timelines.append(raster.timeline(heading, each[used]))
        if self._marks:
            timelines = [rasters[0].marked(timelines[0], self._marks)]
        chart = plots.timelines(timelines, [legend[entry] for entry in used], self._whole)
        if self._marks:
            chart = replace(chart, name="diagnosis")
        return replace(chart, in_detail=self.chart, describe=self._describe)

    def _rasters(self, zoom: Zoom, columns: int) -> list["_Raster"]:
        start, end = zoom.get("x", self._whole)
        if not start < end:
            start, end = self._whole
        rasters = []
        for position, (gaps, chosen) in enumerate(zip(self._gaps, self._chosen, strict=True)):
            ends = zoom.get(f"y{position}", (0, len(chosen)))
            first, last = np.clip(np.floor(np.sort(ends) + 0.5), 0, len(chosen) - 1).astype(int).tolist()
            rasters.append(_Raster(gaps, chosen, range(first, last + 1), (start, end), columns))
        return rasters

    def _describe(self, position: int, x: float, y: float) -> list[str]:
        """Return the tooltip for a point of a panel."""
        chosen = self._chosen[position]
        place = math.floor(y + 0.5)
        time = x / plots.time_unit(self._whole[1])[1]
        if not 0 <= place < len(chosen) or not 0 <= time <= self._panels[position][1].duration:
            return []
        lines = self._gaps[position].describe(chosen[place], time)
        marks = self._marks
        if marks:
            for wait in np.flatnonzero((marks.location == chosen[place]) & (marks.start <= time) & (time < marks.end)):
                kind = marks.kind[wait].replace("_", " ")
                lines.append(f"{kind}: {interval_text(marks.start[wait], marks.end[wait])}")
        return lines


def _totals(rasters: Sequence["_Raster"]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for raster in rasters:
        for name, total in raster.totals().items():
            totals[name] += total
    return totals


def _checked_window(panels: Panels, start: float | None, end: float | None) -> Window:
    if start is None:
        start = 0
    if end is None:
        end = max(events.duration for _, events in panels) or 1
    if not all(isinstance(time, Real) for time in (start, end)) or not -math.inf < start < end < math.inf:
        raise PamelaError(f"There is no time from {start} to {end}.", "Give seconds, with start before end.")
    return float(start), float(end)


def _checked_locations(events: EventTable, locations: Iterable[int] | int | None) -> Array:
    """Return the locations to show, each once."""
    known = range(len(events.locations))
    if locations is None:
        locations = known
    wanted = list(locations) if isinstance(locations, Iterable) else [locations]
    if not wanted or not all(isinstance(location, Integral) and int(location) in known for location in wanted):
        raise PamelaError("`locations` must name some of the trace's.", f"They are 0 to {len(known) - 1}.")
    return np.array(list(dict.fromkeys(wanted)), int)


def _legend_entries(events: EventTable, coloured: list[str]) -> Array:
    """Return the place in the legend of each of the trace's names. A last entry, for NONE, is that of waiting."""
    own_entry = {name: entry for entry, name in enumerate(coloured)}
    other_work, other_calls, waiting = range(len(coloured), len(coloured) + 3)
    entries = []
    for name in events.names:
        if name in own_entry:
            entries.append(own_entry[name])
        elif communicates(name):
            entries.append(other_calls)
        else:
            entries.append(other_work)
    return np.array([*entries, waiting])


class _Raster:
    """The gaps between one trace's events that show in a picture, placed in its rows and columns."""

    def __init__(self, gaps: Gaps, chosen: Array, places: range, window: Window, columns: int) -> None:
        events = gaps.events
        self.events = events
        self.window = window
        self._gaps = gaps
        self._chosen = chosen
        self._places = places
        self._width = columns
        self._rows = min(len(places), _MOST_ROWS)
        self._row_of_place = np.arange(len(places)) * self._rows // len(places)
        self._place_of = np.full(len(events.locations), NONE)  # by location, as the next is
        self._place_of[chosen] = np.arange(len(chosen))
        self._row_of = np.full(len(events.locations), NONE)
        self._row_of[chosen[places.start : places.stop]] = self._row_of_place

        x = self._columns(events.time)
        shown = np.flatnonzero(x[1:] > x[:-1])
        shown = shown[(gaps.names[shown] != NONE) & (self._row_of[events.location[shown]] != NONE)]
        self._start = x[shown]
        self._end = x[shown + 1]
        self._row = self._row_of[events.location[shown]]
        self._name = np.where(gaps.is_wait[shown], NONE, gaps.names[shown])

    def totals(self) -> dict[str, float]:
        """Return the columns that each region fills, summed over the locations."""
        names = self.events.names
        widths = np.bincount(self._name + 1, self._end - self._start, len(names) + 1)
        return {names[code]: float(widths[code + 1]) for code in np.flatnonzero(np.bincount(self.events.regions.name))}

    def shares(self, colour_of: Array, colours: int) -> Array:
        """Return each colour's share of each pixel, shaped (colours, rows, columns). `colour_of` goes by name."""
        return self._coverage(colour_of[self._name] * self._rows + self._row, self._start, self._end, colours)

    def timeline(self, title: str, shares: Array) -> plots.Timeline:
        """Return the timeline of these shares, with its rows' labels and its messages."""
        remarks = self._crowding()
        arrows = self._arrows()
        if len(arrows) > _MOST_ARROWS:
            remarks.append(f"{_SAMPLED_ARROWS} of {len(arrows):,} messages shown")
            # They are drawn at random, since a stride could fall in step with the program.
            arrows = np.random.default_rng(0).choice(arrows, _SAMPLED_ARROWS, replace=False)
        firsts = self._places.start + np.searchsorted(self._row_of_place, np.arange(self._rows))
        labels = {place: self._gaps.label(self._chosen[place]) for place in firsts.tolist()}
        caption = ", ".join(remarks)
        return plots.Timeline(title, caption, len(self._chosen), self._places, labels, self.window, shares, arrows)

    def marked(self, timeline: plots.Timeline, marks: Marks) -> plots.Timeline:
        """Add the waits, and the critical path if it has few enough turns to follow. It displaces many messages."""
        shown = self._row_of[marks.location] != NONE
        row = self._row_of[marks.location[shown]]
        waits = self._coverage(row, self._columns(marks.start[shown]), self._columns(marks.end[shown]), 1)
        timeline = timeline._replace(waits=waits[0])
        corners = self._corners(marks.path)
        if len(corners) > 2 * _MOST_TURNS:
            return timeline
        if len(timeline.arrows) > _MOST_ARROWS_BESIDE_PATH:
            timeline = timeline._replace(arrows=timeline.arrows[:0], caption=", ".join(self._crowding()))
        return timeline._replace(path=corners)

    def _columns(self, time: Array) -> Array:
        start, end = self.window
        x: Array = (np.clip(time, start, end) - start) / (end - start) * self._width
        return x

    def _coverage(self, line: Array, start: Array, end: Array, colours: int) -> Array:
        """Return how much of each pixel these stretches cover. A `line` is one row of one colour.

        A stretch is a step up at its start and a step down at its end. Each step is split between its column and the
        next, so that a running sum along the line is exact.
        """
        width = self._width + 2
        size = colours * self._rows * width
        steps = np.zeros(size)
        for x, sign in ((start, 1), (end, -1)):
            column = line * width + x.astype(int)
            fraction = x % 1
            steps += sign * (np.bincount(column, 1 - fraction, size) + np.bincount(column + 1, fraction, size))
        locations_in_row = np.bincount(self._row_of_place)[:, None]
        coverage: Array = steps.reshape(colours, self._rows, width).cumsum(axis=2)[:, :, :-2] / locations_in_row
        return coverage

    def _arrows(self) -> Array:
        """Return the time and the place of both ends of each message that shows."""
        messages = self.events.messages
        sent = self.events.time[messages.sent]
        received = self.events.time[messages.received]
        source = self._place_of[messages.sender]
        target = self._place_of[messages.receiver]
        shows = (sent <= self.window[1]) & (received >= self.window[0]) & (source != NONE) & (target != NONE)
        shows &= (self._row_of[messages.sender] != NONE) | (self._row_of[messages.receiver] != NONE)
        return np.column_stack([sent[shows], source[shows], received[shows], target[shows]])

    def _corners(self, path: Array) -> Array:
        """Return the time and place of each point at which the path enters or leaves a row. A hidden row is NaN."""
        time = path[:, 0]
        place = self._place_of[path[:, 1].astype(int)]
        outside = NONE - 1  # It differs from every place, so both ends of the path are corners.
        corners = np.flatnonzero((place != np.append(outside, place)[:-1]) | (place != np.append(place, outside)[1:]))
        first, last = np.searchsorted(time[corners], self.window)
        corners = corners[max(0, first - 1) : last + 1]
        return np.column_stack([time[corners], np.where(place[corners] == NONE, np.nan, place[corners])])

    def _crowding(self) -> list[str]:
        if self._rows == len(self._places):
            return []
        return [f"about {len(self._places) / self._rows:.2g} locations a row"]
