"""Adds what the slots of one recorded thread say to the builder. `formats.slots` describes each record."""

import numpy as np

from pamelakit.traces.building.builder import CALL_END, TraceBuilder
from pamelakit.traces.events.arrays import translated
from pamelakit.traces.events.calls import Link, Operation
from pamelakit.traces.events.table import NONE, Array
from pamelakit.traces.formats import slots
from pamelakit.traces.formats.recorded.thread import Thread
from pamelakit.traces.formats.threads import Teams, add_locks


def name_codes(builder: TraceBuilder, keys: Array, names: dict[int, str]) -> Array:
    """Return the builder's code for the name that each key stands for."""
    codes = {key: builder.name(names.get(key, "(name lost)")) for key in np.unique(keys).tolist()}
    return translated(keys, codes)


def add_records(builder: TraceBuilder, thread: Thread, event_of: Array, names: dict[int, str]) -> None:
    """Add a thread's messages, collectives and locks. `event_of` has the builder's event for each slot, or NONE."""
    _add_sends(builder, thread, event_of)
    _add_receives(builder, thread, event_of)
    _add_collectives(builder, thread, event_of)
    locking = np.flatnonzero(np.isin(thread.kind, (slots.ACQUIRE, slots.RELEASE)))
    steps = np.where(thread.kind[locking] == slots.ACQUIRE, 1, -1)
    add_locks(builder, event_of[locking], steps, name_codes(builder, thread.value[locking], names))


def add_teams(teams: Teams, thread: Thread, location: int, event_of: Array, time: Array) -> None:
    """Add a thread's forks, joins and barriers. `time` has the seconds of each of its events."""
    for kind, link, add in (
        (slots.FORK, Link.FORK, teams.source),
        (slots.START, Link.FORK, teams.target),
        (slots.FINISH, Link.JOIN, teams.source),
        (slots.JOIN, Link.JOIN, teams.target),
    ):
        for slot in thread.where(kind).tolist():
            add(link, (thread.process, int(thread.value[slot])), int(event_of[slot]))
    # A MEET ends a wait that began with the event before it.
    for before in np.flatnonzero(thread.kind[thread.events[1:]] == slots.MEET).tolist():
        entered, left = event_of[thread.events[before : before + 2]].tolist()
        key = (thread.process, thread.value[thread.events[before + 1]])
        teams.meeting(key, location, entered, left, time[before], time[before + 1])


def _add_sends(builder: TraceBuilder, thread: Thread, event_of: Array) -> None:
    """Add the sends that were not cancelled. The value of a COMPLETE or a CANCEL is the slot of its send."""
    value = thread.value
    completions = thread.where(slots.COMPLETE)
    completed = np.full(len(value), NONE)
    completed[_slots_referred_to(thread, completions)] = event_of[completions]
    sends = thread.where(slots.SEND, data=1)
    sends = sends[~np.isin(sends, value[thread.where(slots.CANCEL)])]
    builder.sends(
        sent=event_of[sends],
        to_rank=value[sends] >> 2,
        communicator=thread.second[sends + 1],
        tag=value[sends + 1],
        size=np.where(thread.kind[sends + 2] == slots.DATA, thread.second[sends + 2], NONE),
        completed=np.where(value[sends] & slots.NON_BLOCKING, completed[sends], CALL_END),
        synchronous=value[sends] & slots.SYNCHRONOUS,
    )


def _add_receives(builder: TraceBuilder, thread: Thread, event_of: Array) -> None:
    """Add the receives. They have the sizes of messages, which few sends do."""
    receives = thread.where(slots.RECEIVE, data=2)
    builder.receives(
        received=event_of[receives],
        from_rank=thread.value[receives],
        communicator=thread.second[receives + 1],
        tag=thread.value[receives + 1],
        size=thread.second[receives + 2],
        posted=event_of[_slots_referred_to(thread, receives + 2)],
    )


def _add_collectives(builder: TraceBuilder, thread: Thread, event_of: Array) -> None:
    """Add the collectives, each of which is recorded as it ends."""
    ends = thread.where(slots.COLLECTIVE, data=2)
    entered = event_of[_slots_referred_to(thread, ends + 2)]
    member, operation = np.divmod(thread.value[ends], 256)
    if (entered == NONE).any() or (operation >= len(Operation)).any():
        raise thread.corrupt()
    builder.collectives(
        entered=entered,
        left=event_of[ends],
        operation=operation,
        communicator=thread.second[ends + 1],
        member=member,
        root=thread.value[ends + 1],
        size=thread.second[ends + 2],
    )


def _slots_referred_to(thread: Thread, referring: Array) -> Array:
    """Return the values of these slots, each of which must be the number of another."""
    referred: Array = thread.value[referring]
    if ((referred < 0) | (referred >= len(thread.value))).any():
        raise thread.corrupt()
    return referred
