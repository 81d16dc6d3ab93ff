"""Predicts a run in which regions take more or less time, or on another network."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pamelakit._util.wording import percent, seconds
from pamelakit.notes import Note, ranked
from pamelakit.traces.events import places
from pamelakit.traces.events.table import Array, EventTable
from pamelakit.traces.retiming.activity import TeamVisits, communicating
from pamelakit.traces.retiming.costs import readings
from pamelakit.traces.retiming.dependencies import Dependencies, presumed
from pamelakit.traces.retiming.graph import Graph
from pamelakit.traces.retiming.network import Network, Rewiring
from pamelakit.traces.retiming.note_kinds import RetimingNote
from pamelakit.traces.retiming.notes import UNSEEN_TRANSFERS, WORTH_A_NOTE, of_interval, of_retiming, stated_duration
from pamelakit.traces.retiming.paths import Paths
from pamelakit.traces.retiming.polling import Polls
from pamelakit.traces.retiming.rendezvous import with_guessed_ends
from pamelakit.traces.retiming.scaling import Scale, checked_scale, factors, scaled
from pamelakit.traces.retiming.service_order import Reordering, reordering
from pamelakit.traces.retiming.transfers import with_hidden_transfers


class _Retiming(NamedTuple):
    times: list[Array]  # The best guess is first.
    notes: list[Note]
    step: Array  # before each event, as it was measured
    graph: Graph | None  # unless the transfers are another machine's


def replayed(measured: EventTable, scale: Scale | None, network: Network | None) -> EventTable:
    """Return the run with these changes, or the same table if there are none.

    It is retimed under each reading of the costs that the trace allows, and its interval spans their durations.
    """
    scale = checked_scale(scale)
    polls = Polls(measured)
    events = polls.events
    teams = TeamVisits.of(events)
    factor = factors(events, teams, scale)
    if network is None and (factor == 1).all():
        return measured

    edges = presumed(events)
    retiming = _retimed(events, edges, factor, network)
    time, *others = retiming.times
    notes = retiming.notes
    if retiming.graph is not None:
        paths = Paths(events, edges, retiming.graph.cyclic[: len(edges.source)], teams)
        change = retiming.step * factor - retiming.step
        notes += _new_critical_path(paths, replace(events, time=time), teams, change, scale)
    as_rendezvous = with_guessed_ends(events)
    if as_rendezvous is not None:
        others += _retimed(as_rendezvous, presumed(as_rendezvous), factor, network).times

    result = replace(events.approximated(time, others), replayed=True)
    work = np.where(communicating(events)[events.around], 0, retiming.step)
    common_factor = factor
    if any(isinstance(key, tuple) for key in scale):
        common_factor = factors(events, teams, {key: scale[key] for key in scale if isinstance(key, str)})
    result, interval_notes = _widened(result, reordering(events, edges, time, work * factor, work * common_factor))
    notes = [
        _summary(events, result),
        *notes,
        *interval_notes,
        *of_retiming(events, result, edges),
        *polls.notes(WORTH_A_NOTE * events.duration),
        *events.notes,
    ]
    return replace(result, time=polls.restored(time), notes=ranked(notes))


def _retimed(events: EventTable, edges: Dependencies, factor: Array, network: Network | None) -> _Retiming:
    """Retime the trace under each reading of its costs."""
    no_overhead = np.zeros(len(events.locations))
    all_edges, measured = with_hidden_transfers(events, edges, readings(events, edges, no_overhead))
    is_call = communicating(events)[events.around]
    best, *bounds = (scaled(all_edges, costs, factor, is_call) for costs in measured)
    step = measured[0].step
    if network:
        rewiring = Rewiring(events, all_edges, network, factor)
        return _Retiming(rewiring.times(best, bounds), rewiring.notes, step, None)
    graph = Graph(events, all_edges)
    return _Retiming([graph.settled(graph.retimed(*costs)) for costs in (best, *bounds)], [], step, graph)


def _widened(result: EventTable, other_order: Reordering) -> tuple[EventTable, Iterator[Note]]:
    """Let the interval allow for another order of service. Also return the note on its chief doubt."""
    low, high = result.interval or (result.duration, result.duration)
    result = replace(result, interval=(max(low - other_order.shorter, 0.0), high + other_order.longer))
    if other_order.shorter + other_order.longer <= high - low:
        return result, of_interval(result, RetimingNote.WIDE_INTERVAL, UNSEEN_TRANSFERS)
    reason = (
        f"The replay keeps the measured order, but {places.Places(result).of(other_order.servers)} may serve whoever "
        "asks first, as in a task farm"
    )
    return result, of_interval(result, RetimingNote.SERVICE_ORDER, reason)


def _summary(before: EventTable, after: EventTable) -> Note:
    text = f"Replay changes the duration from {stated_duration(before)} to {stated_duration(after)}."
    return Note(RetimingNote.REPLAYED, text)


def _new_critical_path(old: Paths, after: EventTable, teams: TeamVisits, change: Array, scale: Scale) -> Iterator[Note]:
    """Yield a note if the run takes longer than its old critical path would. `change` is that of each step."""
    before = old.events.duration
    old_path = old.critical()
    old_change = float(change[old_path].sum())
    if after.duration - before - old_change <= WORTH_A_NOTE * min(before, after.duration):
        return
    edges = presumed(after)
    new = Paths(after, edges, Graph(after, edges).cyclic, teams)
    new_path = new.critical()
    fresh = np.setdiff1d(new_path, old_path)
    if not len(fresh):
        return

    # Each path's length is linear in the share of the change that is made, so the two cross at one point.
    new_change = float(change[new_path].sum())
    share = 0.0
    if new_change > old_change:
        share = min(max((before - after.duration + new_change) / (new_change - old_change), 0), 1)
    changed = set(scale.values()) - {1}
    if len(changed) == 1:
        when = f"a factor of about {1 + share * (min(changed) - 1):.2g}"
    else:
        when = f"{percent(share)} of the change"
    yield Note(
        RetimingNote.NEW_CRITICAL_PATH,
        f"At {when}, the critical path moves to {_chief_place(new, fresh)}. "
        f"The old path would take {seconds(before + old_change, 4)}.",
    )


def _chief_place(paths: Paths, stretch: Array) -> str:
    """Name the region with most of these events' time, and the locations with at least half as much as any."""
    events = paths.events
    spent = pd.DataFrame(
        {"label": paths.label[stretch], "location": events.location[stretch], "time": paths.own[stretch]}
    )
    label = spent.groupby("label")["time"].sum().idxmax()
    by_location = spent[spent["label"] == label].groupby("location")["time"].sum()
    locations = by_location.index[by_location >= by_location.max() / 2]
    return f"{places.quoted(places.regions(events, np.array([label]))[0])} on {places.Places(events).of(locations)}"
