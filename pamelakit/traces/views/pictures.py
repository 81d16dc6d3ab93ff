"""Chooses the chart of one or two traces, and reduces them to the bars of a profile or the cells of a matrix."""

import math
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.plots import timelines as plots
from pamelakit.plots.chart import Chart
from pamelakit.traces.events.table import NONE, EventTable
from pamelakit.traces.views import profile
from pamelakit.traces.views.colours import main_colours, minor_colour
from pamelakit.traces.views.timelines import Panels, Timelines

_KINDS = ("timeline", "profile", "matrix")
# These are judgements of what can be read in a figure of the usual size.
_MOST_BARS = 15
_MOST_CELLS = 256  # along each side


def titled(events: EventTable, other: EventTable | None) -> Panels:
    """Return a trace with its title, after the one that it is shown beside."""
    if other is None:
        return [(events.title, events)]
    if other.title == events.title:
        return [("The other", other), ("This trace", events)]
    return [(other.title, other), (events.title, events)]


def chart_of(
    panels: Panels,
    kind: str,
    start: float | None = None,
    end: float | None = None,
    locations: Iterable[int] | None = None,
) -> Chart:
    """Return a chart of this kind, with a panel for each trace."""
    if kind not in _KINDS:
        raise PamelaError(f"There is no plot {kind!r}.", did_you_mean(str(kind), _KINDS, f"Use one of {_KINDS}."))
    if kind == "timeline":
        return Timelines(panels, start, end, locations).chart()
    if any(choice is not None for choice in (start, end, locations)):
        raise PamelaError(f"A {kind} always covers the whole trace.", "Leave out start, end and locations.")
    if kind == "profile":
        return _profiles(panels)
    return _matrices(panels)


def _profiles(panels: Panels) -> Chart:
    """Return the exclusive times of the regions that take longest."""
    tables = [profile.by_region(events).set_index("region")["exclusive"] for _, events in panels]
    totals = tables[0].add(tables[-1], fill_value=0).sort_values(ascending=False, kind="stable")
    names = list(totals.index[:_MOST_BARS])
    colours = main_colours(dict(zip(totals.index, totals, strict=True)))
    series = []
    for (title, _), table in zip(panels, tables, strict=True):
        series.append((title, table.reindex(names, fill_value=0).to_numpy()))
    return plots.profiles(names, [colours.get(name, minor_colour(name)) for name in names], series)


def _matrices(panels: Panels) -> Chart:
    """Return the bytes between ranks, or else the messages if some sizes are not known or none is more than 0."""
    has_sizes = all((events.messages.bytes != NONE).all() and events.messages.bytes.any() for _, events in panels)
    matrices = []
    for title, events in panels:
        messages = events.messages
        ranks = int(events.ranks.max()) + 1
        block = math.ceil(ranks / _MOST_CELLS)
        side = math.ceil(ranks / block)
        cells = np.zeros((side, side))
        pairs = (events.ranks[messages.sender] // block, events.ranks[messages.receiver] // block)
        np.add.at(cells, pairs, messages.bytes if has_sizes else 1)
        caption = title
        if block > 1:
            caption += f", in blocks of {block} ranks"
        matrices.append((caption, cells, side * block))
    unit = "bytes" if has_sizes else "messages"

    def describe(position: int, x: float, y: float) -> list[str]:
        _, cells, ranks = matrices[position]
        block = ranks // len(cells)
        row = math.floor(y + 0.5) // block
        column = math.floor(x + 0.5) // block
        if not (0 <= row < len(cells) and 0 <= column < len(cells)):
            return []
        count = int(panels[position][1].ranks.max()) + 1
        pair = f"from {_ranks_in(row, block, count)} to {_ranks_in(column, block, count)}"
        return [pair, f"{unit}: {cells[row, column]:,.0f}"]

    return replace(plots.matrices(matrices, unit), describe=describe)


def _ranks_in(cell: int, block: int, ranks: int) -> str:
    first = cell * block
    last = min(first + block, ranks) - 1
    if first == last:
        return f"rank {first}"
    return f"ranks {first}–{last}"
