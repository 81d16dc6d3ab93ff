"""Finds the work in a recording whose clocks are the CPU times of its threads."""

import numpy as np

from pamelakit._util.wording import percent
from pamelakit.errors import PamelaError
from pamelakit.notes import Note
from pamelakit.traces.building.builder import ENTER
from pamelakit.traces.events.note_kinds import TraceNote
from pamelakit.traces.events.table import Array
from pamelakit.traces.formats import slots
from pamelakit.traces.formats.recorded.callers import open_regions
from pamelakit.traces.formats.recorded.thread import Thread

NOTE = Note(
    TraceNote.CPU_TIME,
    "These are not measured run times. Only the work was measured, as CPU time outside MPI. The waits are those with a "
    "core for each rank, on a network that takes no time unless the trace is replayed on a machine.",
)

_NANOSECOND = 1e-9
# These are judgements. Threads may do this share of the work unseen, which is less than the work varies between runs.
_MOST_IN_OTHER_THREADS = 0.05
_IDLE_THREADS = 0.01  # The seconds that MPI's own threads, and idle pools of threads, may use in each process.
_IDLE_IN_PYTHON = 5e-6  # The most seconds that a round of a bare loop takes in Python, with cold caches.


def uses_cpu_time(threads: list[Thread]) -> bool:
    """Return whether the files have CPU times. Refuse a mixture of clocks."""
    kinds = {thread.uses_cpu_time for thread in threads}
    if len(kinds) > 1:
        raise PamelaError(
            f"Some files in {threads[0].path.parent} have CPU times, and others have wall times.",
            "Compile the program again with the present pamelakit.h, and keep each run in a folder of its own.",
        )
    return True in kinds


def work_before(time: Array, step: Array, is_idle: Array, cost: Array) -> Array:
    """Return the program's own seconds in the gap before each event of a location.

    `is_idle` says which events enter or leave a call or a flush, and `cost` is what recording each event took.
    """
    is_in_call = open_regions(np.where(is_idle, step, 0)) > 0
    gap = np.diff(time, prepend=time[:1]) - np.nan_to_num(cost)
    work: Array = np.where(np.append(False, is_in_call[:-1]), 0, np.maximum(gap, 0))
    return work


def without_spinning(work: Array, step: Array, is_poll: Array, has_slept: Array) -> Array:
    """Return the work with none between a poll that found nothing and the next poll, where the thread only waited.

    The recorder of compiled calls has made each such loop one call already, so this is for mpi4py.
    """
    enters_poll = is_poll & (step == ENTER)
    follows_empty_poll = np.append([False, False], enters_poll[:-2] & is_poll[1:-1])[: len(work)]
    longest = np.where(has_slept, slots.CPU_AROUND_SLEEP * _NANOSECOND, _IDLE_IN_PYTHON)
    return np.where(enters_poll & follows_empty_poll & (work < longest), 0, work)


def require_one_thread(processes: list[list[Thread]], works: list[list[float]]) -> None:
    """Refuse a run in which threads shared the work. `works` has the seconds of each location of each process.

    With too few cores, CPU time does not show which parts would have run side by side.
    """
    work = sum(map(max, works))
    others = 0.0
    for process, seconds in zip(processes, works, strict=True):
        # A thread that makes no calls has no file, but the one that started MPI states what all the others used.
        stated = [nanoseconds for thread in process for _, nanoseconds in thread.pairs(slots.OTHER_THREADS)]
        unseen = max(stated, default=0) * _NANOSECOND
        others += max(0, max(unseen, sum(seconds) - max(seconds)) - _IDLE_THREADS)
    if others > _MOST_IN_OTHER_THREADS * work:
        raise PamelaError(
            f"Extra threads used {percent(others / (others + work))} of the program's CPU time. "
            "CPU time cannot show how they would run side by side.",
            "Run one thread in each rank, as with OMP_NUM_THREADS=1. Or record without cpu_time, with a core for each "
            "thread.",
        )
