"""Signs in a trace's calls that they involve a rank which the trace lacks.

CSV and Chrome JSON need not state how many ranks a run had. If the last rank is lost with all its messages, the rest
look like a whole run, but for calls that have no partner or that wait for no one.
"""

import re
from typing import NamedTuple

import numpy as np

from pamelakit._util.wording import counted, percent
from pamelakit.notes import Note, of_kind
from pamelakit.traces.events.arrays import starts
from pamelakit.traces.events.calls import Link, Operation, mpi_name
from pamelakit.traces.events.note_kinds import TraceNote
from pamelakit.traces.events.table import NONE, Array, EventTable
from pamelakit.traces.losses import STRAY_SHARE, calls_mpi

# Calls, as `mpi_name` gives them.
_SENDS = r"i?[srb]?send|i?sendrecv(_replace)?"
_RECEIVES = r"i?recv|i?sendrecv(_replace)?"
_BLOCKING = r"[sr]?send|recv|sendrecv(_replace)?"
_WAITS = r"wait(all|any|some)?"
_UNCOUNTABLE = r"start(all)?|i?mrecv|cancel"  # With these, the number of calls does not give that of messages.

# These are judgements. Each leans towards taking a trace for whole, since one that is not gets no verdict at all.
_SMALL_BYTES = 2**10
_SLOWEST_SMALL_CALL = 0.01  # the seconds that a call of that size may take, once all who take part are there
_SLOWEST_EMPTY_CALL = 1e-4  # the seconds that a call with no partner may take, as with MPI_PROC_NULL
_SLOW_FACTOR = 2  # A call is slow if it takes so many times as long as the usual slow ones of other ranks.
_USUAL_SLOW = 0.95  # the quantile that stands for those
_USUAL_FAST = 0.1  # the quantile that stands for receives whose message was there already
# The shares of the run that unexplained waiting must reach on some location.
_SHARE_IN_COLLECTIVES = 0.5
_SHARE_ON_ONE_RANK = 0.25
_SHARE_WITHOUT_PARTNER = 0.05


class _Ends(NamedTuple):
    """The events of each message, those within one rank included."""

    sent: Array
    received: Array
    posted: Array
    bytes: Array


def signs_of_absent_ranks(events: EventTable) -> list[Note]:
    """Return a note for each sign that the trace lacks a rank."""
    if not calls_mpi(events):
        return []
    notes = []
    share = _waiting_in_collectives(events)
    if share > _SHARE_IN_COLLECTIVES:
        text = (
            f"Barriers or small collectives continue for {percent(share)} of the run after their last "
            "member has entered. They may be waiting for a rank that is not in the trace."
        )
        notes.append(Note(TraceNote.ABSENT_MEMBER, text))
    if not of_kind(events.notes, TraceNote.UNMATCHED_MESSAGES) and (sign := _calls_without_partner(events)):
        notes.append(Note(TraceNote.ABSENT_PARTNER, f"{sign}. A rank may be missing from the trace."))
    return notes


def _waiting_in_collectives(events: EventTable) -> float:
    """Return the share of the run for which small collectives go on after their last member has come."""
    calls = events.collectives
    if not len(calls.left):
        return _waiting_in_barrier_regions(events)
    first_rows = np.flatnonzero(starts(calls.instance))
    is_small = (calls.operation == Operation.BARRIER) | ((calls.bytes >= 0) & (calls.bytes <= _SMALL_BYTES))
    is_blocking = calls.left == calls.entered + 1
    last_entry = np.maximum.reduceat(events.time[calls.entered], first_rows)
    first_exit = np.minimum.reduceat(events.time[calls.left], first_rows)
    lasted = first_exit - last_entry
    is_unexplained = np.logical_and.reduceat(is_small & is_blocking, first_rows) & (lasted > _SLOWEST_SMALL_CALL)
    return _largest_share(events, calls.left, np.where(is_unexplained, lasted, 0)[calls.instance])


def _waiting_in_barrier_regions(events: EventTable) -> float:
    """Do the same by the regions of barriers, if the locations that have any have equally many."""
    is_barrier = _are_calls(events, "barrier")
    enter = events.regions.enter[is_barrier]
    leave = events.regions.leave[is_barrier]
    _, counts = np.unique(events.location[enter], return_counts=True)
    if not len(counts) or np.ptp(counts):
        return 0
    last_entry = events.time[enter].reshape(len(counts), -1).max(axis=0)
    first_exit = events.time[leave].reshape(len(counts), -1).min(axis=0)
    lasted = first_exit - last_entry
    return _largest_share(events, enter[: len(lasted)], np.where(lasted > _SLOWEST_SMALL_CALL, lasted, 0))


def _calls_without_partner(events: EventTable) -> str:
    """Return a clause that says how sends or receives show a missing partner, or an empty string.

    A call to MPI_PROC_NULL rightly has no message. But such calls come at both edges of a grid, with as many sends as
    receives, and they return at once. So calls that have no message are a sign only if they differ from that.
    """
    ranks, rank_of = np.unique(events.ranks, return_inverse=True)
    regions = events.regions
    ends = _message_ends(events)
    if len(ranks) == 1 and not len(ends.sent):
        return _waiting_alone(events)
    if _are_calls(events, _UNCOUNTABLE).any():
        return ""

    def count_by_rank(where: Array) -> Array:
        return np.bincount(rank_of[events.location[where]], minlength=len(ranks))

    sent = count_by_rank(ends.sent)
    received = count_by_rank(ends.received)
    sends = np.maximum(count_by_rank(regions.enter[_are_calls(events, _SENDS)]), sent)
    receives = np.maximum(count_by_rank(regions.enter[_are_calls(events, _RECEIVES)]), received)
    tolerated = STRAY_SHARE * max(sends.sum(), receives.sum())
    if sends.any() and receives.any() and abs(sends.sum() - receives.sum()) > tolerated:
        return f"The ranks make {counted(int(sends.sum()), 'send')} and {counted(int(receives.sum()), 'receive')}"

    # If the tracer records no message at all for some kind of call, a call without one shows nothing.
    never_recorded = [name for note in of_kind(events.notes, TraceNote.CALLS_WITHOUT_RECORDS) for name in note.about]
    if not len(ends.sent) or any(re.fullmatch(f"{_SENDS}|{_RECEIVES}", mpi_name(name)) for name in never_recorded):
        return ""
    unpartnered = sends - sent + receives - received
    if unpartnered.sum() <= tolerated:
        return ""
    calls = f"{int(unpartnered.sum()):,} of the sends and receives"
    if np.count_nonzero(unpartnered) == 1:
        return (
            f"{calls} of rank {ranks[unpartnered.argmax()]} have no message, "
            "although all those of the other ranks have one"
        )
    is_suspect = (unpartnered > 0)[rank_of[events.location[regions.enter]]]
    if _take_real_time(events, ends, is_suspect):
        return f"{calls} have no message, but take as long as real transfers"
    return ""


def _waiting_alone(events: EventTable) -> str:
    """Return a clause if the only rank spends much of the run in calls that wait for a partner."""
    is_waiting = _are_calls(events, f"{_BLOCKING}|{_WAITS}")
    enter = events.regions.enter[is_waiting]
    lasted = events.time[events.regions.leave[is_waiting]] - events.time[enter]
    share = _largest_share(events, enter, np.where(lasted > _SLOWEST_EMPTY_CALL, lasted, 0))
    if share > _SHARE_ON_ONE_RANK:
        return f"The only rank spends {percent(share)} of the run sending and receiving"
    return ""


def _take_real_time(events: EventTable, ends: _Ends, is_suspect: Array) -> bool:
    """Return whether calls last as if they had a partner. The suspect regions are on ranks that lack some messages."""
    regions = events.regions
    start = events.time[regions.enter]
    end = events.time[regions.leave]
    # For each region: when its last known partner came, and the bytes of its messages. A last row takes NONE.
    partner_came = np.full(len(start) + 1, -np.inf)
    size = np.zeros(len(start) + 1)
    for region, partner in ((events.around[ends.received], ends.sent), (events.inside[ends.sent], ends.posted)):
        np.maximum.at(partner_came, region, events.time[partner])
        np.add.at(size, region, np.where(ends.bytes == NONE, np.inf, ends.bytes))
    has_message = np.isfinite(partner_came[:-1])

    is_receive = _are_calls(events, "recv")
    empty = (end - start)[is_receive & ~has_message]
    real = (end - start)[is_receive & has_message]
    if len(empty) and len(real) and np.median(empty) >= np.quantile(real, _USUAL_FAST) > 0:
        return True

    unexplained = end - np.maximum(start, partner_came[:-1])
    is_blocking = _are_calls(events, _BLOCKING)
    may_wait = is_blocking | _are_calls(events, _WAITS)
    allowed = np.where(has_message & (size[:-1] <= _SMALL_BYTES), _SLOWEST_SMALL_CALL, np.inf)
    for name in np.unique(regions.name[may_wait & ~is_suspect]):
        usual = np.quantile(unexplained[(regions.name == name) & ~is_suspect], _USUAL_SLOW)
        allowed[regions.name == name] = max(_SLOW_FACTOR * usual, _SLOWEST_EMPTY_CALL)
    allowed[is_blocking & ~has_message] = _SLOWEST_EMPTY_CALL
    is_slow = may_wait & is_suspect & (unexplained > allowed)
    return _largest_share(events, regions.enter[is_slow], unexplained[is_slow]) > _SHARE_WITHOUT_PARTNER


def _message_ends(events: EventTable) -> _Ends:
    """Return the messages, and the flows that start in an MPI call, which are a rank's messages to itself."""
    messages = events.messages
    links = events.links
    in_mpi = events.named(lambda name: bool(mpi_name(name)))
    is_own = (links.kind == Link.FLOW) & in_mpi[events.inside[links.source]]
    return _Ends(
        sent=np.append(messages.sent, links.source[is_own]),
        received=np.append(messages.received, links.target[is_own]),
        posted=np.append(messages.posted, links.target[is_own]),
        bytes=np.append(messages.bytes, np.full(is_own.sum(), NONE)),
    )


def _are_calls(events: EventTable, pattern: str) -> Array:
    """Return whether each region is an MPI call whose name fits a pattern."""
    return events.named(lambda name: bool(re.fullmatch(pattern, mpi_name(name))))[:-1]


def _largest_share(events: EventTable, where: Array, seconds: Array) -> float:
    """Return the largest share of the run that these seconds add up to on a location. `where` has an event for each."""
    most = np.bincount(events.location[where], seconds).max(initial=0)
    if not most:
        return 0
    return float(most / events.duration)
