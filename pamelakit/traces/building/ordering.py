"""Puts a builder's events and regions in order, and mends what does not pair."""

from typing import NamedTuple

import numpy as np

from pamelakit._util.wording import counted, seconds, some
from pamelakit.errors import PamelaError
from pamelakit.notes import Note
from pamelakit.traces.building import intervals, nesting
from pamelakit.traces.building.builder import TraceBuilder
from pamelakit.traces.events.arrays import joined, paired, running_max, runs_backwards, stable_order
from pamelakit.traces.events.calls import is_call
from pamelakit.traces.events.note_kinds import TraceNote
from pamelakit.traces.events.table import NONE, Array, Regions, regions_named

_LATEST_TIME = 1e12  # seconds, or some 30,000 years. Only a corrupt file has such a time.


class Timeline(NamedTuple):
    """Events in their final order. The first four fields are those of an `EventTable`."""

    location: Array
    time: Array
    inside: Array
    regions: Regions
    position: Array  # the final number of each of the builder's events


class _Events:
    """The columns of events that are in order, while more are inserted among them.

    `position` has the row of each of the builder's events. For an instant that has no row yet, it means nothing.
    """

    def __init__(self, location: Array, time: Array, position: Array) -> None:
        self.location = location
        self.time = time
        self.position = position

    def insert(self, before: Array, location: Array, time: Array) -> tuple[Array, Array]:
        """Insert an event before each of these rows. Return the new rows of the old events, and of the new ones."""
        added = np.empty(len(before), np.int64)
        order = np.argsort(before, kind="stable")
        added[order] = before[order] + np.arange(len(before))
        is_old = np.ones(len(self.time) + len(before), bool)
        is_old[added] = False
        moved = np.flatnonzero(is_old)
        self.location = _merged(self.location, is_old, location, added)
        self.time = _merged(self.time, is_old, time, added)
        self.position = np.append(moved, 0).take(self.position, mode="clip")
        return moved, added


def _merged(old: Array, is_old: Array, new: Array, new_rows: Array) -> Array:
    column = np.empty(len(is_old), old.dtype)
    column[is_old] = old
    column[new_rows] = new
    return column


def ordered(builder: TraceBuilder, renumbered: Array) -> Timeline:
    """Return all the builder's events and regions in order. `renumbered` has the final number of each location.

    Events that the reader gave in order keep that order. Intervals are then merged in by their times. Instants come
    last, because the place of one among simultaneous events depends on the calls that are open there.
    """
    location, time, step, name = builder.take("events")
    if (renumbered != np.arange(len(renumbered))).any():
        location = renumbered[location]
    _require_finite(time)
    instants, arriving = builder.take("instants")
    moments = paired(location[instants], time[instants])
    location[instants] = len(renumbered)  # This sorts them to the end, where they are cut off.

    position: Array = np.arange(len(time), dtype=np.int32)
    if len(instants) or (location[1:] < location[:-1]).any():
        order = stable_order(location)
        position[order] = position.copy()
        order = order[: len(order) - len(instants)]
        location, time, step, name = (column[order] for column in (location, time, step, name))
        del order
    events = _Events(location, _never_backwards(location, time, builder.notes), position)
    del location, time, position

    nested = None
    if not builder.has("regions") and not builder.has("intervals"):
        nested = nesting.well_nested(events.location, step, name)
    regions, inside = nested or _mended_regions(builder, renumbered, events, step, name)
    del step, name

    if len(instants):
        in_call = regions_named(tuple(builder.names), regions, is_call)[inside]
        before = intervals.places_of(moments, arriving, paired(events.location, events.time), in_call)
        order = np.lexsort((arriving, moments.imag, moments.real, before))
        before = before[order]
        moments = moments[order]
        inside = np.insert(inside, before, np.append(NONE, inside)[before])
        moved, added = events.insert(before, moments.real, moments.imag)
        events.position[instants[order]] = added
        regions = regions._replace(enter=moved[regions.enter], leave=moved[regions.leave])
    return Timeline(events.location, events.time, inside, regions, events.position)


def _mended_regions(
    builder: TraceBuilder, renumbered: Array, events: _Events, step: Array, name: Array
) -> tuple[Regions, Array]:
    """Return regions of every origin, and the innermost after each event. Their missing events are inserted."""
    names = tuple(builder.names)
    enter, leave, unclosed = _paired_steps(events.location, step, name, names, builder.notes)
    stated_enter, stated_leave, stated_name = builder.take("regions")
    name = joined(name[enter], stated_name, name[unclosed])
    enter = joined(enter, events.position[stated_enter], unclosed)
    leave = joined(leave, events.position[stated_leave])

    if len(unclosed):
        # They end after the last event of their location, in reverse order of entry so that they nest.
        ends = np.searchsorted(events.location, events.location[unclosed], "right")[::-1]
        moved, added = events.insert(ends, events.location[ends - 1], events.time[ends - 1])
        enter = moved[enter]
        leave = np.concatenate([moved[leave], added[::-1]])

    if builder.has("intervals"):
        new, interval_name = _interval_events(builder, renumbered)
        name = joined(name, interval_name)
        if len(events.time):
            before = np.searchsorted(paired(events.location, events.time), paired(new.location, new.time), "right")
            moved, added = events.insert(before, new.location, new.time)
            enter = np.append(moved[enter], added[new.enter])
            leave = np.append(moved[leave], added[new.leave])
        else:
            events.location, events.time, enter, leave = new
        del new

    order = _order_of_entry(events.location, enter, leave)
    enter, leave, name = (column[order] for column in (enter, leave, name))
    depth, inside, outlasting = nesting.nest(events.location, enter, leave)
    if len(outlasting):
        overlapping = [names[code] for code in np.unique(name[outlasting])]
        text = (
            f"{counted(len(outlasting), 'region', 'overlaps', 'overlap')} another without nesting in it "
            f"({some(overlapping)}). The shared time counts for the region that was entered last."
        )
        builder.notes.append(Note(TraceNote.OVERLAPPING_REGIONS, text, amount=len(outlasting)))
    return Regions(enter, leave, name, depth), inside


def _interval_events(builder: TraceBuilder, renumbered: Array) -> tuple[intervals.IntervalEvents, Array]:
    """Return the entries and exits of the builder's intervals, and each interval's name."""
    location, name, start, end = builder.take("intervals")
    _require_finite(start)
    _require_finite(end)
    if (end < start).any():
        raise PamelaError("A region ends before it starts.", "Check the trace's times.")
    return intervals.as_events(renumbered[location], start, end, builder.precision), name


def _order_of_entry(location: Array, enter: Array, leave: Array) -> Array:
    """Return the order that sorts regions by their entries, or refuse regions that cannot be."""
    region_entered = np.full(len(location), NONE, np.int32)
    region_entered[enter] = np.arange(len(enter), dtype=np.int32)
    order: Array = region_entered[region_entered != NONE]
    share_an_entry = len(order) != len(enter)
    if share_an_entry or (location[enter] != location[leave]).any() or (leave <= enter).any():
        raise PamelaError("The trace's regions contradict the order of its events.", "The file is corrupt.")
    return order


def _require_finite(times: Array) -> None:
    if len(times) and not -_LATEST_TIME < times.min() <= times.max() < _LATEST_TIME:
        raise PamelaError("The trace has a time that is not a finite number of seconds.", "The file is corrupt.")


def _never_backwards(location: Array, time: Array, notes: list[Note]) -> Array:
    """Return the times, with any event that is earlier than the one before it moved to that one's time."""
    if not runs_backwards(location, time):
        return time
    mended = running_max(location, time)
    moved = int((mended > time).sum())
    text = (
        f"A clock ran backwards, by up to {seconds((mended - time).max())}. "
        f"{counted(moved, 'event', 'was', 'were')} moved later to keep the order."
    )
    notes.append(Note(TraceNote.CLOCK_RAN_BACKWARDS, text, amount=moved))
    return mended


def _paired_steps(
    location: Array, step: Array, name: Array, names: tuple[str, ...], notes: list[Note]
) -> tuple[Array, Array, Array]:
    """Return the entries that have an exit, their exits, and the entries that have none. `step` is used up."""
    enter, leave = nesting.pair(location, step, name)
    step[enter] = 0
    step[leave] = 0
    unclosed = np.flatnonzero(step > 0)
    unopened = np.flatnonzero(step < 0)
    if len(unclosed):
        notes.append(unclosed_note([names[code] for code in name[unclosed]]))
    if len(unopened):
        notes.append(unopened_note([names[code] for code in name[unopened]]))
    return enter, leave, unclosed


def unclosed_note(names: list[str]) -> Note:
    """Return the note on entries that have no exit, given the name of each."""
    regions = counted(len(names), "unclosed region", "was", "were")
    text = f"{regions} ended at the last event of the location ({some(names)})."
    return Note(TraceNote.UNCLOSED_REGIONS, text, amount=len(names))


def unopened_note(names: list[str]) -> Note:
    """Return the note on exits that have no entry, given the name of each."""
    text = (
        f"{counted(len(names), 'unmatched exit', 'was', 'were')} ignored, "
        f"because no entry was recorded ({some(names)})."
    )
    return Note(TraceNote.UNMATCHED_EXITS, text, amount=len(names))
