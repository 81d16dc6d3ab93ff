"""Matches sends with receives, and the members' calls of each collective, as MPI does: by their order."""

from typing import NamedTuple

import numpy as np

from pamelakit._util.wording import counted
from pamelakit.notes import Note
from pamelakit.traces.events.arrays import (
    combined,
    in_order_of_time,
    position_in_run,
    running_max,
    stable_order,
    starts,
)
from pamelakit.traces.events.note_kinds import TraceNote
from pamelakit.traces.events.table import NONE, Array, Collectives, Messages, rows

_CONSEQUENCE = "Unmatched messages are left out. Other messages with the same ranks and tag may be paired wrongly."


class Sends(NamedTuple):
    """The sending ends of messages. `sent` and `completed` are events, and `rank` is the destination."""

    sent: Array
    completed: Array
    rank: Array
    communicator: Array
    tag: Array
    bytes: Array
    synchronous: Array


class Receives(NamedTuple):
    """The receiving ends of messages. `received` and `posted` are events, and `rank` is the source."""

    received: Array
    posted: Array
    rank: Array
    communicator: Array
    tag: Array
    bytes: Array


def messages(
    sends: Sends, receives: Receives, ranks: Array, location: Array, time: Array, notes: list[Note]
) -> tuple[Messages, Array]:
    """Return the messages whose two ends match, and which of them are in doubt.

    A channel is a source, a destination, a communicator and a tag. MPI's messages do not overtake each other, so the
    n-th send on a channel belongs to its n-th receive. If a channel has too few sends, any of them may be the one that
    is missing, so all its messages are in doubt.

    `ranks` has the rank of each location, and `location` has that of each event.
    """
    count = len(sends.sent)
    channel = combined(
        np.concatenate([ranks[location[sends.sent]], receives.rank]),
        np.concatenate([sends.rank, ranks[location[receives.received]]]),
        np.concatenate([sends.communicator, receives.communicator]),
        np.concatenate([sends.tag, receives.tag]),
    )
    send = _in_order(channel[:count], sends.sent, time)
    receive = _in_order(channel[count:], receives.posted, time)
    outgoing = channel[:count][send]
    incoming = channel[count:][receive]
    if np.array_equal(outgoing, incoming):
        doubtful = np.zeros(count, bool)
    else:
        partner = np.searchsorted(outgoing, incoming) + position_in_run(incoming)
        found = partner < np.searchsorted(outgoing, incoming, "right")
        doubtful = np.isin(incoming[found], incoming[~found])
        send = send[partner[found]]
        receive = receive[found]
    notes += unmatched_notes(len(outgoing) - len(send), len(incoming) - len(receive), _CONSEQUENCE)

    bytes_sent = sends.bytes[send]
    bytes_received = receives.bytes[receive]
    shrunken = int(((bytes_received < bytes_sent) & (bytes_received != NONE)).sum())
    if shrunken:
        text = f"{counted(shrunken, 'message')} arrived smaller than sent, so records may be missing."
        notes.append(Note(TraceNote.SHRUNKEN_MESSAGES, text, amount=shrunken))
    matched = Messages(
        sent=sends.sent[send],
        received=receives.received[receive],
        posted=receives.posted[receive],
        completed=sends.completed[send],
        bytes=np.where(bytes_sent == NONE, bytes_received, bytes_sent),
        tag=sends.tag[send],
        communicator=sends.communicator[send],
        synchronous=sends.synchronous[send],
        sender=np.full(len(send), NONE, np.int32),
        receiver=np.full(len(send), NONE, np.int32),
    )
    return matched, doubtful


def unmatched_notes(sends: int, receives: int, consequence: str) -> list[Note]:
    """Return the notes on so many sends and receives that lack their other end. Each ends with the `consequence`."""
    notes = []
    if sends:
        text = f"{counted(sends, 'send', 'has', 'have')} no matching receive. {consequence}"
        notes.append(Note(TraceNote.UNMATCHED_MESSAGES, text, amount=sends))
    if receives:
        text = f"{counted(receives, 'receive', 'has', 'have')} no matching send. {consequence}"
        notes.append(Note(TraceNote.UNMATCHED_MESSAGES, text, amount=receives))
    return notes


def collectives(calls: Collectives, time: Array, notes: list[Note]) -> Collectives:
    """Return the calls in order of instance and member, with the instances numbered from 0.

    The n-th calls of a communicator's members are one instance, unless the calls state their instances. If the members
    of an instance disagree on the operation, a record is missing and the count is off from there on. So that instance
    and the later ones of its communicator are left out. An instance that was stated is left out alone.
    """
    caller = combined(calls.communicator, calls.member)
    order = _in_order(caller, calls.entered, time)
    calls = rows(calls, order)
    is_stated = calls.instance != NONE
    turn = np.where(is_stated, calls.instance, position_in_run(caller[order]))
    series = np.where(is_stated, NONE, calls.communicator)  # The instances that are counted together share this.
    key = combined(series, turn, calls.communicator)

    order = stable_order(key)
    order = order[np.argsort(combined(key[order], calls.member[order]), kind="stable")]
    calls = rows(calls, order)
    series = series[order]
    is_stated = is_stated[order]
    is_first = starts(key[order])
    instance = np.cumsum(is_first) - 1

    disagrees = np.bincount(instance, starts(calls.operation) & ~is_first)[instance] > 0
    is_left_out = np.where(is_stated, disagrees, running_max(series, disagrees) > 0)
    left_out = int(is_left_out.sum())
    if left_out:
        text = (
            f"{counted(left_out, 'collective call', 'is', 'are')} left out, because the members of a "
            "communicator disagree on the operation. Records are probably missing."
        )
        notes.append(Note(TraceNote.MISMATCHED_COLLECTIVES, text, amount=left_out))

    members = np.bincount(instance)[instance]
    is_short = ~is_left_out & ~is_stated & (members < running_max(series, members))
    short = int((is_first & is_short).sum())
    if short:
        text = f"{counted(short, 'collective', 'lacks', 'lack')} the records of some members."
        notes.append(Note(TraceNote.SHORT_COLLECTIVES, text, amount=short))
    return rows(calls, ~is_left_out)._replace(instance=np.cumsum(is_first[~is_left_out]) - 1)


def _in_order(channel: Array, event: Array, time: Array) -> Array:
    """Return the rows in order of channel, time and event. Time counts first, since a rank may have several threads."""
    return in_order_of_time(np.argsort(event, kind="stable"), channel, time[event])
