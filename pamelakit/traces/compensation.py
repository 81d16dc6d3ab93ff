"""Approximates a run as it would have been without instrumentation, after Sarukkai and Malony (1993)."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import accumulate
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.traces.arrays import running_max, starts
from pamelakit.traces.calls import FLUSH, is_polling, may_block
from pamelakit.traces.costs import Costs, readings
from pamelakit.traces.dependencies import Dependencies, Kind, presumed
from pamelakit.traces.graph import Graph
from pamelakit.traces.log import Array, Log
from pamelakit.traces.wording import counted, seconds, some

Overhead = float | Iterable[float] | Mapping[int, float] | None

_MOST_DEBT = 64  # overheads that short gaps may pass on to later ones
_WORTH_A_NOTE = 0.01  # of the duration
_HOW = "Give the seconds that each entry to a region or exit costs: one number, or one for each location."


def compensated(log: Log, overhead: Overhead) -> Log:
    flushing = np.append(np.array([name == FLUSH for name in log.names], bool)[log.regions.name], False)
    charged = _charges(log, _overheads(log, overhead), flushing)
    cost = _affordable(log, charged)
    flushed = np.append(False, flushing[log.inside])[:-1]
    edges = presumed(log)
    graph = Graph(log, edges)

    def run(costs: Costs) -> Array:
        """A gap shorter than its overhead passes the rest on, so times may run backwards until they are settled."""
        arrival = np.append(cost, np.zeros(len(edges.hubs)))[edges.target]
        time = graph.settled(graph.retimed(np.where(flushed, 0, costs.step) - cost, costs.edge - arrival))
        return time - time.min(initial=math.inf)  # type: ignore[no-any-return]

    time, *others = map(run, readings(log, edges))
    duration, *ends = (float(each.max(initial=0)) for each in (time, *others))
    low, high = min(duration, *ends), max(duration, *ends)
    if log.interval:  # it was approximated before
        before = log.time.max(initial=0)
        low, high = max(0.0, low + log.interval[0] - before), high + log.interval[1] - before
    notes = [f"Compensation took the duration from {seconds(log.time.max(initial=0), 4)} to {seconds(duration, 4)}."]
    if high - low > _WORTH_A_NOTE * duration:
        notes.append(
            "The trace does not show how long some messages take, or whether their senders wait, so the duration may "
            f"be from {seconds(low, 4)} to {seconds(high, 4)}."
        )
    if (excess := np.bincount(log.location, charged - cost).max(initial=0)) > _WORTH_A_NOTE * duration:
        notes.append(f"The overhead is too high: on one location, {seconds(excess)} of it did not fit between events.")
    if cyclic := int(graph.cyclic.sum()):
        notes.append(f"{counted(cyclic, 'wait', 'was', 'were')} ignored, for depending on each other in a circle.")
    notes += _unseen_waits(replace(log, time=time), edges, duration)
    locations = tuple(location._replace(overhead=0.0, call_overhead=math.nan) for location in log.locations)
    return replace(log, time=time, locations=locations, notes=(*log.notes, *notes), interval=(low, high))


def _overheads(log: Log, overhead: Overhead) -> Array:
    """For each location, of a region and of a call."""
    count = len(log.locations)
    table = np.array([(location.overhead, location.call_overhead) for location in log.locations], float).reshape(-1, 2)
    given: dict[Any, Any]
    if isinstance(overhead, Mapping | pd.Series):
        given = dict(overhead.items())
    elif np.iterable(overhead) and not isinstance(overhead, str):
        given = dict(enumerate(overhead))
        if len(given) != count:
            raise PamelaError(f"There are {len(given):,} overheads for {counted(count, 'location')}.", _HOW)
    else:
        given = {} if overhead is None else dict.fromkeys(range(count), overhead)
    for location, value in given.items():
        if location not in range(count):
            raise PamelaError(f"The trace has no location {location!r}.", f"Its locations are 0 to {count - 1}.")
        if not isinstance(value, Real) or isinstance(value, bool) or not 0 <= float(value) < 1e12:
            raise PamelaError(f"An overhead cannot be {value!r}.", _HOW)
        table[int(location)] = value
    table[:, 1] = np.where(np.isnan(table[:, 1]), table[:, 0], table[:, 1])
    return table


def _charges(log: Log, overheads: Array, flushing: Array) -> Array:
    """The overhead in the gap before each event."""
    regions = log.regions
    location = log.location[regions.enter]
    each = np.where(flushing[:-1], 0, overheads[location, log.calls[:-1].astype(int)])
    if np.isnan(each).any():
        where = "this trace" if np.isnan(overheads).all() else f"location {location[np.isnan(each)][0]}"
        raise PamelaError(f"No overhead was recorded for {where}.", f"{_HOW} Write trace.compensate(overhead=2e-7).")
    charged = np.zeros(len(log.time))
    charged[regions.enter] = charged[regions.leave] = each
    charged[starts(log.location)] = 0
    return charged


def _affordable(log: Log, charged: Array) -> Array:
    """An overhead lies next to its event. So one that is too high must not eat into work that is far away."""
    shortfall = np.where(starts(log.location), 0, charged - np.diff(log.time, prepend=0))
    total = np.cumsum(shortfall)
    largest = np.zeros(len(log.locations))
    np.maximum.at(largest, log.location, charged)
    cost, limits = charged.copy(), _MOST_DEBT * largest
    for location in np.unique(log.location[total + running_max(log.location, -total) > limits[log.location]]):
        events, limit = slice(*log.bounds[location : location + 2]), float(limits[location])
        debts = accumulate(shortfall[events].tolist(), lambda debt, more: min(max(debt, 0), limit) + more)  # noqa: B023
        cost[events] -= np.maximum(np.fromiter(debts, float) - limit, 0)
    return cost


def _unseen_waits(log: Log, edges: Dependencies, duration: float) -> Iterator[str]:
    """Waiting that no record explains stays as long as it was."""
    if len(np.unique(log.location)) < 2:
        return
    if not np.isin(edges.kind, (Kind.IMPLIED, Kind.GATHERING), invert=True).any():
        yield "The trace records no waiting between locations, so each is compensated alone, and waits count as work."
        return
    recorded = np.zeros(len(log.time) + 1, int)
    for events in (log.messages.sent, log.messages.received, log.messages.completed, log.collectives.left):
        recorded[events] = 1
    recorded[edges.target[edges.target < len(log.time)]] = recorded[log.locks.acquired] = 1
    regions, so_far = log.regions, np.cumsum(recorded)
    bare = so_far[regions.leave] == so_far[regions.enter]
    blocks = np.array(list(map(may_block, log.names)), bool)
    blind = np.flatnonzero(bare & blocks[regions.name])
    spent = np.bincount(log.location[regions.enter[blind]], (log.time[regions.leave] - log.time[regions.enter])[blind])
    if spent.max(initial=0) > _WORTH_A_NOTE * duration:
        names = some(log.names[code] for code in np.unique(regions.name[blind]))
        yield f"No record says what {names} waited for, so up to {seconds(spent.max())} of waiting counts as work."
    polls = bare & np.array(list(map(is_polling, log.names)), bool)[regions.name]
    if polls.sum() > max(10, len(log.messages.sent)):
        yield f"The program polls ({counted(int(polls.sum()), 'call')} found nothing), and that waiting counts as work."
