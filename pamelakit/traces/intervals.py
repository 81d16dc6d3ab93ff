"""Gives an order to regions and instants that come with times alone."""

import numpy as np

from pamelakit.traces.arrays import last_where, next_where, paired, stable_order
from pamelakit.traces.log import Array


def as_events(location: Array, start: Array, end: Array) -> tuple[Array, Array, Array, Array]:
    """The events' locations and times in order, and each interval's entry and exit among them.

    Of two that start together the longer is outside, and of two that are equal, the first.
    """
    count = len(start)
    rows = np.argsort(paired(start, -end), kind="stable")
    rows = rows[stable_order(location[rows])]
    empty = start[rows] == end[rows]
    # At one time exits come first, the innermost leading. An empty region's exit follows its own entry.
    entries = np.column_stack([rows, rows + count])[np.column_stack([np.ones(count, bool), empty])]
    events = np.concatenate([rows[~empty][::-1] + count, entries])
    del rows, entries
    time, places = np.concatenate([start, end]), np.tile(location, 2)
    events = events[np.argsort(time[events], kind="stable")]
    events = events[stable_order(places[events])]
    position = np.empty(2 * count, np.int64)
    position[events] = np.arange(2 * count)
    return places[events], time[events], position[:count], position[count:]


def places_of(instants: Array, arriving: Array, events: Array, in_call: Array) -> Array:
    """Before which event each instant goes. Both are pairs of location and time.

    Among simultaneous events an arrival goes first and a departure last, but inside a call if there is one.
    """
    first, last = np.searchsorted(events, instants, "left"), np.searchsorted(events, instants, "right")
    in_call = np.append(False, in_call)
    earliest, latest = next_where(in_call)[first], last_where(in_call)[last]
    return np.where(arriving, np.where(earliest <= last, earliest, first), np.where(latest >= first, latest, last))
