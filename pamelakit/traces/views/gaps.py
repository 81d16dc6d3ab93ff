"""What each location does in the gaps between its events, as a timeline shows it and as a tooltip tells it."""

import math

import numpy as np

from pamelakit._util.markup import rounded
from pamelakit.plots.timelines import time_unit
from pamelakit.traces.events.calls import SHARED_LOCK, Link
from pamelakit.traces.events.table import NONE, Array, EventTable, rows
from pamelakit.traces.retiming.activity import names_of


class Gaps:
    """The gap after each event of a trace.

    Attributes
    ----------
    names : array of int
        The innermost region's place in the trace's names, or NONE if the location is idle or outside every region.
    is_wait : array of bool
        Whether it is a wait that no call stands for, as in a simulation.
    """

    def __init__(self, events: EventTable) -> None:
        self.events = events
        self.names = _names_of_gaps(events)
        self.is_wait = _bare_waits(events)
        if events.simulated:
            # A process that has ended its own branch has nothing to do until the others end, just as they have not.
            links = events.links
            self.names[links.target[np.isin(links.kind, (Link.FORK, Link.JOIN))] - 1] = NONE

    def label(self, number: int) -> str:
        """Return the name of a location."""
        location = self.events.locations[number]
        ranks = self.events.ranks
        if (ranks == location.rank).sum() == 1:
            return f"rank {location.rank}"
        thread = location.name or f"thread {location.thread}"
        if ranks[0] == ranks[-1]:
            return thread
        return f"rank {location.rank}, {thread}"

    def describe(self, location: int, time: float) -> list[str]:
        """Return lines that say what a location does at a time, and from when until when."""
        events = self.events
        first, stop = events.bounds[location : location + 2]
        event = first + int(np.searchsorted(events.time[first:stop], time, "right")) - 1
        where = self.label(location)
        if not first <= event < stop - 1 or self.names[event] == NONE:
            return [f"{where}: {'idle' if events.simulated else 'in no region'}"]
        name = events.names[self.names[event]]
        region = events.inside[event]
        start, end = events.time[event : event + 2]
        if self.is_wait[event]:
            name = f"{self._kind_of_wait(event)}, in {name}"
        elif region != NONE and not events.simulated:  # A simulated process's region also spans its branches' work.
            start = events.time[events.regions.enter[region]]
            end = events.time[events.regions.leave[region]]
        return [f"{where}: {name}", interval_text(start, end)]

    def _kind_of_wait(self, event: int) -> str:
        events = self.events
        locks = events.locks.lock[events.locks.acquired == event + 1]
        if len(locks):
            return f"queueing for {events.names[locks[0]].removeprefix(SHARED_LOCK).partition(' #')[0]}"
        if (events.messages.received == event + 1).any():
            return "waiting for a message"
        return "waiting"


def interval_text(start: float, end: float) -> str:
    """Return a time's length and its ends, with enough digits to tell the ends apart."""
    unit, per_second = time_unit(end - start)
    length = f"{rounded((end - start) * per_second)} {unit}"
    digits = 3
    if 0 < end - start < end:
        digits += int(math.log10(end / (end - start)))
    unit, per_second = time_unit(end)
    return f"{length}, from {start * per_second:.{digits}g} to {end * per_second:.{digits}g} {unit}"


def _names_of_gaps(events: EventTable) -> Array:
    """Return the name of the innermost region after each event, or NONE.

    A simulated branch is still in the process that forked it.
    """
    names = names_of(events, events.inside)
    if not events.simulated:
        return names
    forks = rows(events.links, events.links.kind == Link.FORK)
    fork = np.zeros(len(names), int)
    fork[forks.target] = forks.source
    branch_start = np.zeros(len(names), int)
    branch_start[forks.target] = forks.target
    fork = fork[np.maximum.accumulate(branch_start)]
    in_branch = np.append((branch_start[1:] == 0) & (np.diff(events.location) == 0), False)
    while True:  # Each pass hands names down one level of nested forks.
        inherits = in_branch & (names == NONE) & (names[fork] != NONE)
        if not inherits.any():
            return names
        names[inherits] = names[fork[inherits]]


def _bare_waits(events: EventTable) -> Array:
    """Return whether the gap after each event is a wait that no call stands for, as in a simulation."""
    messages = events.messages
    locks = events.locks
    ends = (
        messages.received[(messages.posted == messages.received - 1) & (messages.posted != messages.sent)],
        locks.acquired[locks.requested == locks.acquired - 1],
        events.links.target[events.links.kind != Link.FLOW],
    )
    is_wait = np.zeros(len(events.time), bool)
    is_wait[np.concatenate(ends) - 1] = True
    is_bare: Array = is_wait & ~events.calls[events.inside]
    return is_bare
