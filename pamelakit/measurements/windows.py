"""The stretch of a trace that counts as its run time."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import TypeAlias

import numpy as np
import pandas as pd

from pamelakit._util.wording import seconds
from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.traces.events.calls import set_up_step
from pamelakit.traces.events.table import Array, EventTable
from pamelakit.traces.retiming.compensation import compensated
from pamelakit.traces.views.profile import by_region

WHOLE = "whole"
Window: TypeAlias = str | tuple[float | None, float | None] | None
_FORMS = "Give 'whole', the name of a region, or a start and an end in seconds, of which one may be None."


@dataclass(frozen=True, eq=False)
class Timing:
    """A trace's run time. `events` is what was timed, so it is compensated if any overhead was left out."""

    events: EventTable
    start: float
    end: float
    bounds: Array  # a row for each location, with the times between which its regions count

    @property
    def time(self) -> float:
        """The run time in seconds."""
        return self.end - self.start

    def profile(self) -> pd.DataFrame:
        """Return each location's time in each region, without the regions that lie outside the window."""
        events = self.events
        first, last = self.bounds[events.location].T
        clipped = replace(events, time=np.clip(events.time, first, last))
        within = by_region(clipped, by_location=True)
        enter = events.regions.enter
        leave = events.regions.leave
        before = (events.time[enter] < first[enter]) & (events.time[leave] <= first[enter])
        after = (events.time[leave] > last[enter]) & (events.time[enter] >= last[enter])
        names = [events.names[code] for code in np.unique(events.regions.name[~(before | after)])]
        return within[within["region"].isin(names)]


def checked_window(window: object) -> Window:
    """Return the user's window, or refuse one that has none of its forms."""
    if window is None or isinstance(window, str):
        return window
    if isinstance(window, tuple | list) and len(window) == 2 and all(map(_is_a_bound, window)):
        return window[0], window[1]
    raise PamelaError(f"The window cannot be {repr(window)[:40]}.", _FORMS)


def _is_a_bound(value: object) -> bool:
    if value is None:
        return True
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < math.inf


def typed_window(text: str) -> Window:
    """Read a window from a text box or a command line, where seconds are written as '0.5:2', '0.5:' or ':2'."""
    text = text.strip()
    try:
        start, end = (float(part) if part.strip() else None for part in text.split(":"))
    except ValueError:
        return text or None
    return start, end


def timing(events: EventTable, window: Window = None) -> Timing:
    """Time a trace. Any window but the whole leaves out the overhead that the trace records."""
    if window == WHOLE:
        return _between(events, 0.0, events.duration)
    timed = _without_overhead(events)
    if window is None:
        bounds = _between_start_up_and_shut_down(timed)
        # Until the last rank has started, the others can only run ahead and then wait for it.
        start, end = bounds.max(axis=0)
        return Timing(timed, float(start), float(end), bounds)
    if isinstance(window, str):
        return _between(timed, *_span_of_region(timed, window))
    return _between(timed, *_retimed_span(events, timed, *window))


def _between(events: EventTable, start: float, end: float) -> Timing:
    """Return the timing of a window that is the same on every location."""
    return Timing(events, start, end, np.tile([start, end], (len(events.locations), 1)))


def _without_overhead(events: EventTable) -> EventTable:
    """Return the trace compensated for the overhead and the buffer flushes that it records, if there are any."""
    flushes = events.flushes[:-1]
    has_flushed = (events.time[events.regions.leave[flushes]] > events.time[events.regions.enter[flushes]]).any()
    is_compensated = events.interval is not None and not events.replayed
    has_overhead = (events.overheads > 0).any() or (has_flushed and not is_compensated)
    if not has_overhead:
        return events
    unrecorded = np.flatnonzero(np.isnan(events.overheads).any(axis=1)).tolist()
    return compensated(events, dict.fromkeys(unrecorded, 0.0) or None)


def _between_start_up_and_shut_down(events: EventTable) -> Array:
    """Return, for each location, when its rank left MPI_Init and when it entered MPI_Finalize.

    For a rank that made no such calls, the start of the trace and the rank's last event serve.
    """
    ranks, rank_of = np.unique(events.ranks, return_inverse=True)

    def moments(step: str, candidates: Array, choose: np.ufunc) -> Array:
        """Return one of the candidates' times in each rank's calls of a step, or NaN if it made none."""
        found = np.full(len(ranks), np.nan)
        rows = candidates[events.named(lambda name: set_up_step(name) == step)[:-1]]
        choose.at(found, rank_of[events.location[rows]], events.time[rows])
        return found

    started = moments("init", events.regions.leave, np.fmax)
    ended = moments("finalize", events.regions.enter, np.fmin)
    # A library may open and close sessions in mid-run, so only the outermost ones stand in for those calls.
    started = np.where(np.isnan(started), moments("session_init", events.regions.leave, np.fmin), started)
    ended = np.where(np.isnan(ended), moments("session_finalize", events.regions.enter, np.fmax), ended)
    last_event = np.zeros(len(ranks))
    np.maximum.at(last_event, rank_of[events.location], events.time)
    started = np.nan_to_num(started)
    ended = np.fmin(ended, last_event)
    return np.column_stack([started, np.maximum(started, ended)])[rank_of]


def _span_of_region(events: EventTable, name: str) -> tuple[float, float]:
    """Return the times of the first entry to a region and of the last exit, on any location."""
    visits = events.named(lambda other: other == name)[:-1]
    if not visits.any():
        raise PamelaError(f"It has no region {name!r} to use as the window.", did_you_mean(name, events.names, _FORMS))
    start = events.time[events.regions.enter[visits]].min()
    end = events.time[events.regions.leave[visits]].max()
    return float(start), float(end)


def _retimed_span(given: EventTable, timed: EventTable, start: float | None, end: float | None) -> tuple[float, float]:
    """Carry a span from the clock of the trace that was `given` to that of its compensated form."""
    start = start or 0.0
    if end is None or end > given.duration:
        end = given.duration
    if start >= end:
        message = f"The window covers none of the trace, which lasts {seconds(given.duration, 4)}."
        raise PamelaError(message, "Give a start in seconds that is before both the window's end and the trace's end.")
    if timed is given:
        return start, end
    return _retimed_moment(given, timed, start), _retimed_moment(given, timed, end)


def _retimed_moment(given: EventTable, timed: EventTable, moment: float) -> float:
    """Return a moment's compensated time. The run has got as far as the location that lost least to the overhead."""
    latest = 0.0
    for first, stop in pairwise(timed.bounds):
        if stop > first and given.time[first] <= moment:
            latest = max(latest, float(np.interp(moment, given.time[first:stop], timed.time[first:stop])))
    return latest
