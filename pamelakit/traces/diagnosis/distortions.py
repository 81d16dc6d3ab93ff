"""The notes on what distorts a diagnosis, such as the start of MPI or the tracer's own cost."""

import math
from collections.abc import Iterator

import numpy as np

from pamelakit._util.wording import percent, seconds
from pamelakit.notes import Note, NoteKind, Severity
from pamelakit.traces.events.calls import starts_mpi
from pamelakit.traces.events.table import EventTable, rows
from pamelakit.traces.retiming.activity import gaps

# The share of the duration from which a distortion gets a note. It is a judgement: less moves no efficiency by much.
_DISTORTING = 0.05


class DiagnosisNote(NoteKind):
    """The kinds of note that a diagnosis adds to its trace's."""

    START_UP = "start-up", Severity.CAUTION
    COLLECTIVES_OUTSIDE_CALLS = "collectives-outside-calls", Severity.CAUTION
    TRACING_COST = "tracing-cost", Severity.CAUTION


def distortions(events: EventTable, offset: float) -> Iterator[Note]:
    """Yield a note for each distortion. `offset` is where these times start in the trace."""
    least = _DISTORTING * events.duration
    start_up = start_up_time(events)
    if start_up > least:
        ready = offset + events.time[events.regions.leave[events.named(starts_mpi)[:-1]]].max()
        yield Note(
            DiagnosisNote.START_UP,
            f"Starting MPI takes {percent(start_up / events.duration)} of the run, and counts against the "
            f"efficiencies. To leave it out, use diagnose(start={math.ceil(ready * 1e6) / 1e6:.6f}).",
        )
    outside_calls = _collective_time_outside_calls(events)
    if outside_calls > least:
        yield Note(
            DiagnosisNote.COLLECTIVES_OUTSIDE_CALLS,
            f"Up to {seconds(outside_calls)} of collectives is outside any MPI call, so it counts as useful time. "
            "Give their regions MPI's names, such as MPI_Allreduce.",
        )
    cost = _tracing_cost(events)
    if cost > least:
        yield Note(
            DiagnosisNote.TRACING_COST,
            f"Tracing itself took up to {seconds(cost)} on one thread, which can make other threads wait. "
            "Diagnose trace.compensate() instead.",
        )


def start_up_time(events: EventTable) -> float:
    """Return the most seconds that a rank takes to be launched and to start MPI."""
    regions = rows(events.regions, events.named(starts_mpi)[:-1])
    launched = events.time[events.bounds[events.location[regions.enter]]]
    return float((launched + events.time[regions.leave] - events.time[regions.enter]).max(initial=0))


def _collective_time_outside_calls(events: EventTable) -> float:
    """Return the most seconds that a location spends in collectives whose regions are not named as calls."""
    if events.simulated:
        return 0.0
    calls = rows(events.collectives, ~events.calls[events.around[events.collectives.left]])
    lengths = events.time[calls.left] - events.time[calls.entered]
    return float(np.bincount(events.location[calls.left], lengths).max(initial=0))


def _tracing_cost(events: EventTable) -> float:
    """Return the most seconds that a location spends on the tracer's overheads and flushes."""
    regions = events.regions
    count = len(events.locations)
    location = events.location[regions.enter]
    of_region, of_call = np.nan_to_num(events.overheads).T
    overhead = np.where(events.calls[:-1], of_call[location], of_region[location])
    in_window = (events.time[regions.leave] > 0) & (events.time[regions.enter] < events.duration)
    stamps = np.bincount(location[in_window], 2 * overhead[in_window], count)
    flushes = np.bincount(events.location, np.where(events.flushes[events.around], gaps(events), 0), count)
    return float((stamps + flushes).max(initial=0))
