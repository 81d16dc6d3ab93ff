"""Repairs the ranks' clocks, so that nothing is received before it is sent.

Offsets come first, then drift if offsets are not enough. Last, single events are moved later, as in Rabenseifner's
controlled logical clock.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pamelakit._util.wording import counted, seconds
from pamelakit.notes import Note
from pamelakit.traces.events.calls import mpi_name
from pamelakit.traces.events.note_kinds import TraceNote
from pamelakit.traces.events.table import Array, EventTable, rows
from pamelakit.traces.retiming import offsets
from pamelakit.traces.retiming.clock_constraints import ClockConstraints
from pamelakit.traces.retiming.dependencies import Dependencies, Kind, certain, regions_called
from pamelakit.traces.retiming.graph import Graph
from pamelakit.traces.retiming.named_collectives import with_named_collectives
from pamelakit.traces.retiming.note_kinds import RetimingNote

# These values are judgements.
_DRIFT_ROUNDS = 3  # Each round starts from the last one's clocks, and costs a pass over all records.
_DRIFT_PENALTY = 2  # A guess with drift has more freedom, so it must be this many times better to be preferred.
_CATCHING_UP = 0.01  # The share of each later gap that takes back an event's move. More would distort those gaps.
_FAR_APART = 10  # Times the longest rank's span. Nearer ranks may be parts of one run that were traced in turn.
_ROUNDING_STEPS = 8  # The units in the last place by which sums of times may be out.
_VISIBLE_MOVE = 100  # Times the rounding error. A smaller move is not worth a sentence.


def repaired(events: EventTable, doubtful: Array, reviewed: bool) -> EventTable:
    """Return the trace with clocks that agree with its records, and with notes on what was done or is suspected.

    A `doubtful` message may be matched wrongly, so it gives way to the others. A `reviewed` trace has been through
    this before, and is changed only if it breaks causality.
    """
    if not reviewed:
        events = with_named_collectives(events, ranks_are_apart=bool(_apart_notes(events)))
    if _breaks_causality(events):
        return _made_causal(events, doubtful)
    if reviewed:
        return events
    if _apart_notes(events) and any(map(mpi_name, events.names)):
        return _started_together(events)
    if any(math.isnan(location.clock_uncertainty) for location in events.locations):
        return _with_notes(events, _suspicions(events))
    return events


def _with_notes(events: EventTable, notes: Iterable[Note]) -> EventTable:
    return replace(events, notes=tuple(dict.fromkeys((*events.notes, *notes))))


def _violations(events: EventTable, edges: Dependencies) -> Array:
    """Return the seconds by which each edge that runs backwards in time does so."""
    time = events.time
    if len(edges.hubs):
        time = np.append(time, edges.hubs)
    excess: Array = time[edges.source] - time[edges.target]
    return excess[excess > 0]


def _breaks_causality(events: EventTable) -> bool:
    return len(_violations(events, certain(events))) > 0


def _made_causal(events: EventTable, doubtful: Array) -> EventTable:
    """Align the clocks by the records that are sure, and leave out the messages that still run backwards."""
    sure = replace(events, messages=rows(events.messages, ~doubtful))
    if not len(certain(sure).source):
        sure = events
    if _breaks_causality(sure):
        sure = _aligned(sure)
    is_possible = sure.time[events.messages.sent] <= sure.time[events.messages.received]
    events = replace(sure, messages=rows(events.messages, is_possible))
    if not is_possible.all():
        count = int((~is_possible).sum())
        text = (
            f"{counted(count, 'message', 'is', 'are')} left out, "
            "because no shift of the clocks puts the receive after the send. "
            "Records are probably missing."
        )
        events = _with_notes(events, [Note(RetimingNote.IMPOSSIBLE_MESSAGES, text, amount=count)])
    return _with_notes(events, _apart_notes(events))


def _apart_notes(events: EventTable) -> list[Note]:
    """Return a note if one rank starts after another has ended.

    The ranks of an MPI program are all alive at some moment. Other processes may just follow each other, so they get
    the note only if the pause is longer than any of them.
    """
    first, last = offsets.spans(events)
    pause = np.nanmax(first, initial=-np.inf) - np.nanmin(last, initial=np.inf)
    if not pause > 0:
        return []
    is_mpi = len(regions_called(events, "init", "init_thread", "finalize")) > 0
    if not is_mpi and pause <= np.nanmax(last - first):
        return []
    text = f"One rank starts {seconds(pause)} after another has ended. If clocks differ, the duration is wrong."
    return [Note(TraceNote.RANKS_APART, text)]


def _started_together(events: EventTable) -> EventTable:
    """Line up MPI ranks that no record ties together, at their exits from MPI_Init or else at their first events."""
    clock = offsets.clock_of(events)
    start, last = offsets.spans(events)
    are_far_apart = np.nanmax(start) - np.nanmin(last) > _FAR_APART * np.nanmax(last - start)
    init_exits = events.regions.leave[regions_called(events, "init", "init_thread")]
    init_clocks = clock[events.location[init_exits]]
    if len(np.unique(init_clocks)) == len(start):
        start[init_clocks] = events.time[init_exits]
        landmark = "their exits from MPI_Init"
    elif are_far_apart:
        landmark = "their first events"
    else:
        return _with_notes(events, _apart_notes(events))

    shift = np.nan_to_num(start[np.isfinite(start)][0] - start)[clock]
    moved = replace(events, time=events.time + shift[events.location])
    if _breaks_causality(moved):
        return _with_notes(events, _apart_notes(events))
    uncertainty = np.where(clock == 0, 0.0, math.inf)
    locations = tuple(
        location._replace(clock_shift=float(shift[number]), clock_uncertainty=float(uncertainty[number]))
        for number, location in enumerate(events.locations)
    )
    text = (
        "One rank starts after another has ended, so their clocks differ. "
        f"The clocks were lined up at {landmark}, by shifts of up to {seconds(np.abs(shift).max())}."
    )
    return _with_notes(replace(moved, locations=locations), [Note(RetimingNote.CLOCKS_LINED_UP, text)])


def _suspicions(events: EventTable) -> list[Note]:
    """Return a note if the clocks look wrong, although the trace is consistent and is left alone."""
    if notes := _apart_notes(events):
        return notes
    skew = offsets.evident_skew(events)
    if not skew:
        return []
    text = (
        f"Ranks leave their collectives up to {seconds(skew, 2)} apart, so their clocks may differ by that much. "
        "Nothing is received before it is sent, so the times are unchanged."
    )
    return [Note(RetimingNote.CLOCKS_MAY_DIFFER, text)]


def _aligned(raw: EventTable) -> EventTable:
    """Return a trace that breaks causality with its clocks repaired, and a note that tells each step."""
    edges = certain(raw)
    excess = _violations(raw, edges)
    sentences = [
        f"{counted(len(excess), 'event')} came before a cause, such as a receive before its send, "
        f"by up to {seconds(excess.max())}."
    ]

    events, has_drift = _shifted(_without_cycles(raw, edges))
    change = events.time - raw.time
    first_event = np.minimum(events.bounds[:-1], len(events.time) - 1)
    shift = np.where(np.diff(events.bounds) > 0, change[first_event], 0)
    largest_shift = np.abs(change).max()
    if largest_shift and has_drift:
        sentences.append(f"Clocks were shifted by up to {seconds(largest_shift)}, and corrected for drift.")
    elif largest_shift:
        sentences.append(f"Clocks were shifted by up to {seconds(largest_shift)}.")

    events, largest_move = _with_events_moved(events)
    if largest_move > _VISIBLE_MOVE * _precision(raw):
        sentences.append(f"Single events were moved later, by up to {seconds(largest_move)}.")

    uncertainty = ClockConstraints(events, _precision(raw)).uncertainty() + 2 * largest_move
    locations = []
    for location, moved, clock in zip(events.locations, shift.tolist(), offsets.clock_of(events), strict=True):
        total = location.clock_shift + moved
        locations.append(location._replace(clock_shift=total, clock_uncertainty=float(uncertainty[clock])))
    return _with_notes(replace(events, locations=tuple(locations)), [_repair_note(sentences, uncertainty)])


def _repair_note(steps: list[str], uncertainty: Array) -> Note:
    """Return the note of a repair: a sentence for each of its steps, and then the uncertainty that is left."""
    text = " ".join(steps)
    is_bounded = np.isfinite(uncertainty)
    if is_bounded.sum() > 1 or is_bounded.all():
        text += (
            f" If the clocks ran steadily, the remaining uncertainty is {seconds(uncertainty[is_bounded].max(), 2)}."
        )
    if is_bounded.all():
        return Note(RetimingNote.CLOCKS_REPAIRED, text)
    count = int((~is_bounded).sum())
    text += (
        f" {counted(count, 'rank', 'has', 'have')} no messages both to and from the first rank, so "
        "the difference between their clocks has no bound."
    )
    return Note(TraceNote.CLOCKS_UNBOUNDED, text, amount=count)


def _without_cycles(events: EventTable, edges: Dependencies) -> EventTable:
    """Leave out the messages and collectives that wait for each other in a circle, which no clocks could explain."""
    is_cyclic = Graph(events, edges).cyclic
    is_kept = np.ones(len(events.messages.sent), bool)
    is_kept[edges.row[is_cyclic & np.isin(edges.kind, (Kind.MESSAGE, Kind.HANDSHAKE))]] = False
    events = replace(events, messages=rows(events.messages, is_kept))

    circular = edges.row[is_cyclic & np.isin(edges.kind, (Kind.COLLECTIVE, Kind.BROADCAST))]
    if not len(circular):
        return events
    calls = events.collectives
    calls = rows(calls, ~np.isin(calls.instance, calls.instance[circular]))
    calls = calls._replace(instance=np.unique(calls.instance, return_inverse=True)[1])
    note = Note(RetimingNote.CIRCULAR_COLLECTIVES, "Collectives that wait for each other in a cycle are left out.")
    return _with_notes(replace(events, collectives=calls), [note])


def _precision(events: EventTable) -> float:
    return _ROUNDING_STEPS * float(np.spacing(np.abs(events.time).max()))


def _shifted(events: EventTable) -> tuple[EventTable, bool]:
    """Return the trace with each clock corrected, and whether the correction includes drift.

    It is the nearest to the best guess that breaks no constraint, or else the guess that breaks them least.
    """
    precision = _precision(events)
    tried = []
    for attempt in range(1 + _DRIFT_ROUNDS):
        has_drift = attempt > 0
        events = replace(events, time=offsets.aligned(events, drift=has_drift))
        shift, is_exact = ClockConstraints(events, precision).least_shift()
        events = replace(events, time=events.time + shift[offsets.clock_of(events)][events.location])
        if is_exact:
            return events, has_drift
        badness = _violations(events, certain(events)).sum()
        if has_drift:
            badness *= _DRIFT_PENALTY
        tried.append((badness, events, has_drift))
    _, events, has_drift = min(tried, key=lambda each: each[0])
    return events, has_drift


def _with_events_moved(events: EventTable) -> tuple[EventTable, float]:
    """Move each event that still precedes a cause to the time of that cause. Also return the largest move."""
    edges = certain(events)
    if not len(_violations(events, edges)):
        return events, 0.0
    graph = Graph(events, edges)
    step = np.diff(events.time, prepend=0) * (1 - _CATCHING_UP)
    time = graph.settled(graph.retimed(step, np.zeros(len(edges.source)), not_earlier=True))
    return replace(events, time=time), float((time - events.time).max())
