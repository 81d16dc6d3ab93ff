"""Sums a trace up as a run of a study."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.language.operations import COMMUNICATION_REGIONS
from pamelakit.measurements import whole_runs
from pamelakit.measurements.windows import WHOLE, Timing, Window, timing
from pamelakit.notes import Note, of_kind
from pamelakit.profiles.counts import NO_REGION
from pamelakit.studies.calls import is_collective, is_send
from pamelakit.studies.note_kinds import StudyNote
from pamelakit.studies.run import RANKS, Run, Useful
from pamelakit.tables.table import in_context
from pamelakit.traces.diagnosis.analysis import diagnose
from pamelakit.traces.events.arrays import starts
from pamelakit.traces.events.calls import FLUSH, Link, Operation, mpi_name
from pamelakit.traces.events.note_kinds import TraceNote
from pamelakit.traces.events.table import NONE, Array, EventTable
from pamelakit.traces.losses import calls_mpi
from pamelakit.traces.retiming.activity import names_of

_CPU_TIME = "Work is CPU time, so that ranks could share cores. Run times and the time in MPI were not measured."
_NOTABLE_SHARE = 0.01  # This is the default of `Trace.diagnose`.


def run_of_trace(name: str, events: EventTable, source: Callable[[], EventTable], window: Window) -> Run:
    """Return the run in a trace, with P as its only parameter. `source` gives the same trace again."""
    if window is None and events.format == "paraver":
        window = WHOLE  # BSC's tools take the whole trace too, so their users cut it to what matters.
    if gap := whole_runs.gap_in(events, window):
        remedy = "Give the files of all the ranks of a run that finished, or leave the run out."
        if not gap.is_certain:
            remedy += f" If nothing of the run is missing, pass window={WHOLE!r}."
        raise PamelaError(f"{name} is only a part of a run. {gap.reason}", remedy)
    whole_runs.require_own_cores(name, events)
    try:
        timed = timing(events, window)
    except PamelaError as error:
        raise in_context(error, name) from None
    counts = _Counts(timed)
    regions = counts.regions()
    messages, sizes = counts.traffic()
    time = timed.time
    notes = whole_runs.doubts_on_time(events)
    if events.cpu_time:
        # Such a trace is the run on an ideal network, and no clock measured its length or its waits.
        time = math.nan
        regions.loc[regions["mpi"], ["time", "slowest"]] = math.nan
        notes += (Note(StudyNote.CPU_TIME, _CPU_TIME),)
    return Run(
        name=name,
        parameters={RANKS: counts.ranks},
        time=time,
        work=float(regions["time"][~regions["mpi"]].sum()),
        messages=messages,
        bytes=sizes,
        collectives=counts.collectives(),
        regions=regions,
        source=source,
        window=window,
        threads=int(np.unique(events.ranks, return_counts=True)[1].max()),
        is_cpu_time=events.cpu_time,
        notes=notes,
    )


def useful_of_trace(run: Run) -> Useful:
    """Return what the trace's diagnosis makes its efficiencies from. They are unknown where it cannot tell them."""
    assert run.source is not None
    timed = timing(run.source(), run.window)
    events = timed.events
    if timed.time <= 0:
        return Useful()
    analysis = diagnose(events, _NOTABLE_SHARE, timed.start, timed.end)
    if math.isnan(analysis.efficiency["load_balance"]):
        return Useful()
    counts = {}
    if run.window == WHOLE and not events.replayed:
        counts = dict(events.useful_counts)
    return Useful(
        total=float(analysis.useful.sum()),
        mean=float(analysis.useful.mean()),
        most=float(analysis.useful.max()),
        ideal=float(analysis.useful.max()) / analysis.efficiency["serialization"],
        **counts,
    )


def _is_mpi(is_simulated: bool, name: str) -> bool:
    return bool(mpi_name(name)) or (is_simulated and name in COMMUNICATION_REGIONS)


class _Counts:
    """The sums over the stretch of a trace that counts as its run. A rank's times are those of its first thread."""

    def __init__(self, timed: Timing) -> None:
        events = timed.events
        self._events = events
        _, self._rank_of = np.unique(events.ranks, return_inverse=True)
        self.ranks = int(self._rank_of.max()) + 1
        self._is_first_thread = np.array([location.thread == 0 for location in events.locations])

        first, last = timed.bounds[events.location].T
        self._is_inside = (first <= events.time) & (events.time <= last)
        self._is_mpi = events.named(partial(_is_mpi, events.simulated))
        # A rank may work before the last one has started, but to wait for that one is part of start-up.
        since = np.where(self._is_mpi[events.around], np.clip(timed.start, first, last), first)
        previous = np.append(0, events.time[:-1])
        self._gaps = np.clip(events.time, since, last) - np.clip(previous, since, last)
        self._gaps[starts(events.location)] = 0
        self._gaps[events.links.target[events.links.kind == Link.FORK]] = 0  # Until it is forked, a thread is idle.
        # A region that only touches the stretch, as MPI_Init does, lies outside it.
        enter = events.regions.enter
        leave = events.regions.leave
        is_before = (events.time[enter] < first[enter]) & (events.time[leave] <= first[enter])
        is_after = (events.time[leave] > last[enter]) & (events.time[enter] >= last[enter])
        self._is_visited = ~(is_before | is_after)

    def regions(self) -> pd.DataFrame:
        """Return the table that `Run.regions` describes, with the most time first."""
        events = self._events
        # The last row is for the code outside all regions, which NONE indexes.
        names = [*events.names, NO_REGION]
        seconds = np.zeros((len(names), self.ranks))
        counted = self._is_first_thread[events.location]
        cells = (names_of(events, events.around)[counted], self._rank_of[events.location[counted]])
        np.add.at(seconds, cells, self._gaps[counted])

        visits = self._is_visited & counted[events.regions.enter]
        calls = np.bincount(events.regions.name[visits], minlength=len(names)).astype(float)
        is_mpi = np.zeros(len(names), bool)
        is_mpi[events.regions.name] = self._is_mpi[:-1]
        table = pd.DataFrame(
            {
                "time": seconds.mean(axis=1),
                "slowest": seconds.max(axis=1),
                "calls": calls / self.ranks,
                "bytes": self._bytes_by_name() / self.ranks,
                "mpi": is_mpi,
            },
            pd.Index(names, name="region"),
        )
        # The tracer's flushes are no part of the program, and compensation has left them empty.
        is_called = (table["calls"] > 0) & (table.index != FLUSH)
        table = table[is_called | (table["time"] > 0)]
        table = table.assign(calls=table["calls"].where(table["calls"] > 0))
        return table.sort_values("time", ascending=False, kind="stable")

    def _bytes_by_name(self) -> Array:
        """Return the bytes that the calls of each name sent or gave to a collective, or NaN where some are unknown."""
        events = self._events
        totals = np.zeros(len(events.names) + 1)
        messages = events.messages
        calls = events.collectives
        for event, sizes in ((messages.sent, messages.bytes), (calls.entered, calls.bytes)):
            is_inside = self._is_inside[event]
            event = event[is_inside]
            # A record is the call's own entry, its exit, or an event between the two.
            region = np.where(events.calls[events.inside[event]], events.inside[event], events.around[event])
            np.add.at(totals, names_of(events, region), np.where(sizes == NONE, np.nan, sizes)[is_inside])
        totals[[events.names.index(name) for name in self._calls_without_records()]] = np.nan
        return totals

    def _calls_without_records(self) -> list[str]:
        notes = of_kind(self._events.notes, TraceNote.CALLS_WITHOUT_RECORDS)
        return [name for note in notes for name in note.about if name in self._events.names]

    def _shows_communication(self) -> bool:
        """Return whether a lack of messages means that none were sent, and not that the tracer ignores them."""
        events = self._events
        has_records = len(events.messages.sent) > 0 or len(events.collectives.left) > 0
        if events.simulated:  # A machine's operation, such as a halo, stands for messages that are not in the trace.
            return not events.named(COMMUNICATION_REGIONS.__contains__).any()
        return self.ranks == 1 or has_records or calls_mpi(events)

    def traffic(self) -> tuple[float, float]:
        """Return the number of point-to-point messages, and their bytes."""
        if not self._shows_communication() or any(map(is_send, self._calls_without_records())):
            return math.nan, math.nan
        messages = self._events.messages
        sizes = messages.bytes[self._is_inside[messages.sent]]
        if (sizes == NONE).any():
            return len(sizes), math.nan
        return len(sizes), float(sizes.sum(dtype=float))

    def collectives(self) -> float:
        """Return the first rank's calls of collectives. A tracer may have only records of them, or only regions."""
        if not self._shows_communication():
            return math.nan
        events = self._events
        calls = events.collectives
        is_first_rank = self._rank_of[events.location] == 0
        records = (is_first_rank & self._is_inside)[calls.entered] & (calls.operation != Operation.OTHER)
        regions = is_first_rank[events.regions.enter] & self._is_visited & events.named(is_collective)[:-1]
        return float(max(records.sum(), regions.sum()))
