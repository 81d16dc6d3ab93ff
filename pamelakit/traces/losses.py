"""Whether a trace lacks part of its run, such as a rank's file or the other ends of its messages.

A trace keeps what its reader left out only in its notes, which are also what is stored with it.
"""

import numpy as np

from pamelakit._util.wording import counted
from pamelakit.notes import Notes, of_kind
from pamelakit.traces.events.calls import mpi_name
from pamelakit.traces.events.note_kinds import TraceNote
from pamelakit.traces.events.table import EventTable

_LOST_FILES = (TraceNote.FILES_MISSING, TraceNote.RANKS_MISSING)

# It is a judgement that this share of the records may lack a partner for good reason, as when they were cancelled.
STRAY_SHARE = 0.01


def certain_loss(events: EventTable) -> str:
    """Return a sentence that proves the trace to be only a part of its run, or an empty string."""
    stated = of_kind(events.notes, *_LOST_FILES, TraceNote.UNFINISHED_RECORDING)
    if stated:
        return stated[0]
    ranks = np.unique(events.ranks)
    if len(ranks) == 1 and ranks[0] > 0 and calls_mpi(events):
        return f"It has only rank {ranks[0]}."
    return ""


def truncations(events: EventTable) -> Notes:
    """Return the notes which say that the trace ends before its run did."""
    return of_kind(events.notes, TraceNote.TRUNCATED)


def is_one_rank_of_several(events: EventTable) -> bool:
    """Return whether the trace has a single rank, whose messages or collectives involve others."""
    has_peers = of_kind(
        events.notes, TraceNote.UNMATCHED_MESSAGES, TraceNote.SHORT_COLLECTIVES, TraceNote.ABSENT_PARTNER
    )
    return bool(has_peers) and len(np.unique(events.ranks)) == 1


def missing_ranks(events: EventTable) -> str:
    """Say why some of the run's ranks or threads seem to be missing from the trace, or return an empty string."""
    if events.simulated:
        return ""
    if of_kind(events.notes, *_LOST_FILES, TraceNote.RANKS_WITHOUT_REGIONS):
        return "the files of some ranks or threads are missing"
    if _skips_a_rank(events):
        return "its ranks skip a number, so a rank's file may be missing"
    if of_kind(events.notes, TraceNote.ABSENT_MEMBER):
        return "its collectives continue long after their last member has entered, so a rank's file may be missing"
    if of_kind(events.notes, TraceNote.ABSENT_PARTNER):
        return "some of its calls have no partner, so a rank's file may be missing"
    unmatched = _amount(events, TraceNote.UNMATCHED_MESSAGES)
    if unmatched > STRAY_SHARE * len(events.messages.sent):
        return f"it has only one end of {counted(unmatched, 'message')}, so a rank's file may be missing"
    return ""


def missing_records(events: EventTable) -> str:
    """Say why the trace seems to lack any part of its run, or return an empty string."""
    if reason := missing_ranks(events):
        return reason
    if len(events.locations) > 1 and truncations(events):
        return "some of its records are cut short"
    faulty = _amount(events, TraceNote.SHORT_COLLECTIVES, TraceNote.MISMATCHED_COLLECTIVES)
    if faulty > STRAY_SHARE * len(np.unique(events.collectives.instance)):
        return "some of its collectives lack the records of some members"
    return ""


def _skips_a_rank(events: EventTable) -> bool:
    """Return whether the ranks that have events leave a gap in MPI's numbering, which starts from 0.

    Numbers that start high or lie far apart are not MPI's, but those of processes.
    """
    if not calls_mpi(events):
        return False
    calls = events.collectives
    has_collectives = len(calls.left) > 0
    present = np.unique(events.ranks[np.diff(events.bounds) > 0])
    if not has_collectives and present[0] > 1:
        return False
    if has_collectives and present[0] > 0 and calls.member.min() > 0:
        return True
    return bool(len(present) <= present[-1] - present[0] < 2 * len(present))


def calls_mpi(events: EventTable) -> bool:
    """Return whether any region is a call of MPI."""
    return bool(events.named(lambda name: bool(mpi_name(name))).any())


def _amount(events: EventTable, *kinds: TraceNote) -> int:
    """Return how many records the notes of these kinds concern."""
    return sum(note.amount or 0 for note in of_kind(events.notes, *kinds))
