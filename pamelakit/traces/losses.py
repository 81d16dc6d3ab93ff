"""Whether a trace lacks part of its run, such as a rank's file or the other ends of its messages."""

import re

import numpy as np

from pamelakit.traces.calls import mpi_name
from pamelakit.traces.log import Log
from pamelakit.wording import counted

# A trace keeps what its reader left out only in its notes, which are also what is stored with it.
_UNMATCHED = re.compile(r"([\d,]+) (?:sends?|receives?) ha(?:s|ve) no matching")
_LOST_FILE = re.compile(r"event files? (?:is|are) missing|ranks are here")
_CUT = re.compile(r"(?:is|are) truncated|the end of the run is missing")
_SHORT_COLLECTIVES = re.compile(r"([\d,]+) collectives? lacks? the records|([\d,]+) collective calls? \w+ left out")
_STRAY = 0.01  # of the records. Fewer may lack a partner for good reason, as when they were cancelled.


def missing_ranks(log: Log) -> str:
    """Say why some of the run's ranks or threads seem to be missing from the trace, or return an empty string."""
    if log.simulated:
        return ""
    if _noted(log, _LOST_FILE):
        return "the files of some ranks or threads are missing"
    if _skips_a_rank(log):
        return "its ranks skip a number, as when a rank's file is missing"
    unmatched = _count(log, _UNMATCHED)
    if unmatched > _STRAY * len(log.messages.sent):
        return f"it has only one end of {counted(unmatched, 'message')}, as when a rank's file is missing"
    return ""


def missing_records(log: Log) -> str:
    """Say why the trace seems to lack any part of its run, or return an empty string."""
    if reason := missing_ranks(log):
        return reason
    if len(log.locations) > 1 and _noted(log, _CUT):
        return "some of its records are cut short"
    if _count(log, _SHORT_COLLECTIVES) > _STRAY * len(np.unique(log.collectives.instance)):
        return "some of its collectives lack the records of some members"
    return ""


def _skips_a_rank(log: Log) -> bool:
    """MPI numbers its ranks from 0. Numbers that lie far apart are not MPI's, but those of processes."""
    calls, present = log.collectives, np.unique(log.ranks[np.diff(log.bounds) > 0])
    if not len(calls.left) or not log.named(lambda name: bool(mpi_name(name))).any():
        return False
    lacks_the_first = present[0] > 0 and calls.member.min() > 0
    return bool(lacks_the_first or len(present) <= present[-1] - present[0] < 2 * len(present))


def _noted(log: Log, pattern: re.Pattern[str]) -> bool:
    return any(pattern.search(note) for note in log.notes)


def _count(log: Log, pattern: re.Pattern[str]) -> int:
    found = filter(None, map(pattern.match, log.notes))
    return sum(int(match[match.lastindex or 1].replace(",", "")) for match in found)
