"""Approximates a run as it would have been without instrumentation, after Sarukkai and Malony (1993).

Each entry to a region and each exit is charged an overhead, which is taken out of the gap before it. The dependency
graph then gives every event a new time, so that a wait for another location's overhead goes too. The same is done
with the least and the most that the trace allows, and those two durations are the ends of the interval.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pamelakit._util.wording import counted, seconds
from pamelakit.errors import PamelaError
from pamelakit.notes import Note
from pamelakit.traces.events.arrays import last_where, running_max, starts
from pamelakit.traces.events.table import Array, EventTable
from pamelakit.traces.retiming.costs import Costs, readings
from pamelakit.traces.retiming.dependencies import presumed
from pamelakit.traces.retiming.graph import Graph
from pamelakit.traces.retiming.note_kinds import RetimingNote
from pamelakit.traces.retiming.notes import WORTH_A_NOTE, of_compensation

Overhead: TypeAlias = float | Iterable[float] | Mapping[int, float] | None

_NOTHING_LEFT = 1e-6  # A compensated run that is shorter than this share of the measured one is only rounding error.
# How many events' overhead the short gaps may pass on to later ones. This is a judgement: a larger value suits a
# coarser clock, and a smaller one keeps an overhead that is too high from eating into distant work.
_MAX_DEBT = 64
_MAX_OVERHEAD = 1e12  # In seconds. It only keeps infinities and overflows out of the sums.
_REMEDY = "Give the seconds that each entry to a region or exit costs: one number, or one for each location."


def compensated(events: EventTable, overhead: Overhead) -> EventTable:
    """Return the events with the times that they would have had untraced.

    `overhead` replaces what the recorder measured, on the locations that it names.
    """
    overheads, uncertainty = _overheads(events, overhead)
    mean_charge = _mean_charges(events, overheads)
    charge = mean_charge
    if overhead is None:
        charge = mean_charge * _pace(events)
    removed = _affordable(events, charge, mean_charge)

    most_removed = least_removed = removed
    if uncertainty.any():
        error = np.where(mean_charge > 0, uncertainty[events.location], 0)
        most_removed = removed + error  # It is not limited to nearby gaps, since it may have lengthened a wait.
        least_removed = _affordable(events, np.maximum(charge - error, 0), mean_charge)

    edges = presumed(events)
    graph = Graph(events, edges)
    is_flush = events.flushes[events.around]

    def retimed(costs: Costs, removed: Array) -> Array:
        """Return the times with `removed` taken from the gap before each event, and from each edge that ends there."""
        removed_from_edge = np.append(removed, np.zeros(len(edges.hubs)))[edges.target]
        step = np.where(is_flush, 0, costs.step) - removed
        # A gap that is shorter than its overhead passes the rest on, so times run backwards until they are settled.
        time = graph.settled(graph.retimed(step, costs.edge - removed_from_edge))
        start: float = time.min(initial=math.inf)
        return time - start

    likely, shortest, longest = readings(events, edges, overheads[:, 1])
    extremes = [retimed(shortest, most_removed), retimed(longest, least_removed)]
    result = events.approximated(retimed(likely, removed), extremes)

    removed_by_location = np.bincount(events.location, removed, len(events.locations))
    notes = [
        *events.notes,
        *of_compensation(events, result, edges, removed_by_location),
        *_overcharge_notes(events, result.duration, charge - removed),
        *_cycle_notes(graph),
    ]
    locations = tuple(
        location._replace(overhead=0.0, call_overhead=math.nan, overhead_uncertainty=math.nan)
        for location in events.locations
    )
    return replace(result, locations=locations, notes=tuple(notes))


def _overcharge_notes(events: EventTable, duration: float, unpaid: Array) -> list[Note]:
    """Return a note if the overhead cannot be true. `unpaid` is the part of each event's that fitted in no gap."""
    excess = np.bincount(events.location, unpaid).max(initial=0)
    if excess > WORTH_A_NOTE * duration:
        text = f"The overhead is too high: on one location, {seconds(excess)} of it did not fit between events."
    elif events.duration > 0 and duration <= _NOTHING_LEFT * events.duration:
        text = "The overhead is too high: it leaves nothing of the run."
    else:
        return []
    return [Note(RetimingNote.OVERHEAD_TOO_HIGH, text)]


def _cycle_notes(graph: Graph) -> list[Note]:
    count = int(graph.cyclic.sum())
    if not count:
        return []
    text = f"{counted(count, 'wait', 'was', 'were')} ignored, to break a cycle of events that wait for each other."
    return [Note(RetimingNote.CIRCULAR_WAITS, text, amount=count)]


def _overheads(events: EventTable, overhead: Overhead) -> tuple[Array, Array]:
    """Return each location's overheads of a region and of a call, and their uncertainty. A given one has none."""
    table = events.overheads
    uncertainty = np.array([location.overhead_uncertainty for location in events.locations], float)
    uncertainty = np.where(np.isfinite(uncertainty), np.abs(uncertainty), 0)
    count = len(events.locations)
    for location, value in _by_location(overhead, count):
        if location not in range(count):
            raise PamelaError(f"The trace has no location {location!r}.", f"Its locations are 0 to {count - 1}.")
        is_number = isinstance(value, float | int | np.floating | np.integer | Fraction) and not isinstance(value, bool)
        if not is_number or not 0 <= value < _MAX_OVERHEAD:
            raise PamelaError(f"An overhead cannot be {repr(value)[:40]}.", _REMEDY)
        table[int(location)] = value
        uncertainty[int(location)] = 0
    return table, uncertainty


def _by_location(overhead: Overhead, count: int) -> list[tuple[Any, Any]]:
    """Return the user's overhead as pairs of a location and its seconds, neither of which is checked yet."""
    if overhead is None:
        return []
    if isinstance(overhead, Mapping | pd.Series):
        return list(overhead.items())
    if isinstance(overhead, str) or not np.iterable(overhead):
        return [(location, overhead) for location in range(count)]
    pairs = list(enumerate(overhead))
    if len(pairs) != count:
        raise PamelaError(f"There are {len(pairs):,} overheads for {counted(count, 'location')}.", _REMEDY)
    return pairs


def _mean_charges(events: EventTable, overheads: Array) -> Array:
    """Return the overhead in the gap before each event, if each costs its location's mean."""
    regions = events.regions
    location = events.location[regions.enter]
    per_event = np.where(events.calls[:-1], overheads[location, 1], overheads[location, 0])
    per_event[events.flushes[:-1]] = 0
    is_unknown = np.isnan(per_event)
    if is_unknown.any():
        where = "this trace" if np.isnan(overheads).all() else f"location {location[is_unknown][0]}"
        raise PamelaError(f"No overhead was recorded for {where}.", f"{_REMEDY} Write trace.compensate(overhead=2e-7).")
    charge = np.zeros(len(events.time))
    charge[regions.enter] = per_event
    charge[regions.leave] = per_event
    charge[starts(events.location)] = 0  # A location's first event has no gap before it.
    return charge


def _pace(events: EventTable) -> Array:
    """Return each event's overhead as a multiple of its location's mean.

    A machine's speed varies, and overheads vary with it. The mean alone would leave waits where there were none.
    """
    stated = np.full(len(events.time), np.nan)
    stated[starts(events.location)] = 1
    stated[events.paces.event] = np.abs(events.paces.thousandths) / 1000
    return stated[last_where(~np.isnan(stated))]


def _affordable(events: EventTable, charge: Array, mean_charge: Array) -> Array:
    """Return the part of each event's charge that can be taken from the gaps near it.

    A gap that is shorter than its charge leaves a debt, which later gaps pay. An overhead lies next to its event,
    so any debt beyond `_MAX_DEBT` overheads is written off, and does not eat into work that is far away.
    """
    shortfall = np.where(starts(events.location), 0, charge - np.diff(events.time, prepend=0))
    largest_charge = np.zeros(len(events.locations))
    np.maximum.at(largest_charge, events.location, mean_charge)
    limits = _MAX_DEBT * largest_charge

    # With no limit, the debt is the rise of the running total above its lowest point so far. That needs no loop, and
    # shows the few locations where the limit is reached.
    total = np.cumsum(shortfall)
    unlimited_debt = total + running_max(events.location, -total)
    affordable = charge.copy()
    for location in np.unique(events.location[unlimited_debt > limits[events.location]]):
        own = slice(events.bounds[location], events.bounds[location + 1])
        affordable[own] -= _written_off(shortfall[own], float(limits[location]))
    return affordable


def _written_off(shortfalls: Array, limit: float) -> Array:
    """Return the debt beyond `limit` at each of one location's events."""
    debts = []
    debt = 0.0
    for shortfall in shortfalls.tolist():
        debt = min(max(debt, 0), limit) + shortfall
        debts.append(debt)
    excess: Array = np.array(debts) - limit
    return excess.clip(min=0)
