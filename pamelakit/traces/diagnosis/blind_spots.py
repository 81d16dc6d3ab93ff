"""Finds what a trace cannot tell about waiting."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pamelakit._util.wording import percent, some
from pamelakit.traces.events.calls import UNRECORDED, Link, is_call, mpi_name
from pamelakit.traces.events.table import Array, EventTable
from pamelakit.traces.losses import missing_records
from pamelakit.traces.retiming.activity import TeamVisits, gaps
from pamelakit.traces.retiming.dependencies import Dependencies
from pamelakit.traces.retiming.unrecorded import empty_polls, unexplained_calls

# These values are judgements.
_CLEAR_PAUSES = 0.05  # The share of the duration that a thread's gaps must fill to be taken for its idle time.
_WORTH_NAMING = 20  # A call is named unless another hides this many times as much.


class BlindSpot(NamedTuple):
    """Something that the trace can't tell, and why.

    `seconds` is the most that it hides on a location, if that is known. If it `hides_work`, the trace does not show
    how much useful time some locations had.
    """

    what: str
    why: str
    seconds: float = 0
    hides_work: bool = False

    def __str__(self) -> str:
        return f"This trace can't tell {self.what}: {self.why}."


def blind_spots(
    events: EventTable, edges: Dependencies, teams: TeamVisits, useful: Array, workers: Array, least: float
) -> Iterator[BlindSpot]:
    """Yield the trace's blind spots, but for those that hide less than `least` seconds on every location."""
    if reason := missing_records(events):
        yield BlindSpot("everything that its ranks waited for", reason, math.inf, hides_work=True)
    if events.shared_cores:
        why = "they took turns on too few cores. Record again with cpu_time=True"
        yield BlindSpot("how its ranks would run with a core each", why, math.inf, hides_work=True)
    if workers.sum() < 2:
        return
    yield from _unrecorded_stretches(events, least)
    yield from _calls_without_records(events, edges, least)
    yield from _messages_outside_calls(events, least)
    if not events.simulated:
        yield from _unconnected_ranks(events, workers)
        yield from _unconnected_threads(events, teams, useful, workers)


def _unrecorded_stretches(events: EventTable, least: float) -> Iterator[BlindSpot]:
    is_unrecorded = events.named(UNRECORDED.__eq__)[events.around]
    most = np.bincount(events.location, np.where(is_unrecorded, gaps(events), 0)).max()
    if most > least:
        what = f"what happened in up to {percent(most / events.duration)} of the run"
        yield BlindSpot(what, "the tracer was off, or dropped its events", most, hides_work=True)


def _calls_without_records(events: EventTable, edges: Dependencies, least: float) -> Iterator[BlindSpot]:
    """Yield a blind spot if much time goes in calls that may have waited for anyone."""
    regions = events.regions
    calls = np.append(unexplained_calls(events, edges), empty_polls(events, edges))
    lengths = events.time[regions.leave[calls]] - events.time[regions.enter[calls]]
    most = np.bincount(events.location[regions.enter[calls]], lengths).max(initial=0)
    if most > least:
        by_name = np.bincount(regions.name[calls], lengths)
        codes = [code for code in np.argsort(-by_name) if by_name[code] > by_name.max() / _WORTH_NAMING]
        names = some(events.names[code] for code in codes)
        what = f"whom {names} waited for, in up to {percent(most / events.duration)} of the run"
        yield BlindSpot(what, "there are no message records for those calls, or they name no root", most)


def _messages_outside_calls(events: EventTable, least: float) -> Iterator[BlindSpot]:
    """Yield a blind spot for the messages whose receives have no start, so that waiting looks like work."""
    messages = events.messages
    has_no_start = ~events.calls[events.around[messages.received]] & (messages.posted == messages.received)
    if has_no_start.any():
        arrivals = np.unique(messages.received[has_no_start])
        most = np.bincount(events.location[arrivals], gaps(events)[arrivals]).max()
        what = f"who waited for {has_no_start.sum():,} of its messages"
        yield BlindSpot(what, "they arrive outside any call", hides_work=most > least)


def _unconnected_ranks(events: EventTable, workers: Array) -> Iterator[BlindSpot]:
    """Yield a blind spot if there are several ranks, and nothing shows how they deal with each other."""
    if len(set(events.ranks[workers])) < 2 or len(events.messages.sent):
        return
    if events.named(lambda name: "MPI_" in name.upper()).any():
        return
    meeting_ranks = events.ranks[events.location[np.append(events.collectives.left, events.locks.acquired)]]
    if len(set(meeting_ranks)) < 2:
        why = "it has no message records, and no MPI calls"
        yield BlindSpot("whether ranks waited for each other", why, hides_work=not _marks_waiting(events))


def _unconnected_threads(events: EventTable, teams: TeamVisits, useful: Array, workers: Array) -> Iterator[BlindSpot]:
    """Yield a blind spot if a rank has several threads, and nothing shows how they deal with each other."""
    ranks = events.ranks[workers]
    if len(set(ranks)) == len(ranks) or len(teams.fork) or len(events.locks.lock):
        return
    calls = events.collectives
    memberships = set(zip(calls.instance, events.ranks[events.location[calls.left]], strict=True))
    if len(memberships) < len(calls.left):  # Two threads of one rank meet in a collective.
        return
    shows_idle_time = _marks_waiting(events) or _threads_pause(events, useful, workers)
    why = "it records no locks, barriers or teams"
    yield BlindSpot("whether threads waited for each other", why, hides_work=not shows_idle_time)


def _marks_waiting(events: EventTable) -> bool:
    """Return whether the tracer marks waiting outside MPI, as with a region named Idle, though not what it is for."""
    return bool(events.named(lambda name: is_call(name) and not mpi_name(name)).any())


def _threads_pause(events: EventTable, useful: Array, workers: Array) -> bool:
    """Return whether a further thread, such as a GPU's stream, shows its idle time as gaps between its regions."""
    further = np.flatnonzero(workers & np.array([location.thread > 0 for location in events.locations]))
    lifetime = events.time[events.bounds[further + 1] - 1] - events.time[events.bounds[further]]
    is_launched = np.isin(further, events.location[events.links.target[events.links.kind == Link.FLOW]])
    return bool((is_launched | (lifetime - useful[further] > _CLEAR_PAUSES * events.duration)).any())
