"""Chooses an experiment's factors, design and delays from its pilots."""

import math

from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.recording.delays import Delay
from pamelakit.screening import placement
from pamelakit.screening.designs import design
from pamelakit.screening.experiment_log import Plan
from pamelakit.screening.pilot import LOCK, Pilot, Segment, Thread
from pamelakit.tables.table import listed
from pamelakit.traces.events.calls import is_call
from pamelakit.traces.formats import slots

MOST_FACTORS = 32  # They take 64 runs at resolution IV.
_MOST_FACTORS_AT_V = 5  # They take 16 runs, and one more would take 32.

# The sizes of delays are judgements. A larger delay shows through the noise in fewer runs, but is more likely to move
# the critical path, and so to overstate a region that is not on it. Shares are of the time between the marks.
_LEAST_SHARE = 0.06  # of one thread's delay in one region
_MOST_SHARE = 0.2
_MOST_SHARE_TOGETHER = 0.8  # of its delays in all regions
_MOST_GROWTH = 3  # of those two limits, where most of a run lies outside its marks
_AIMED_RUNS = 32
_AIMED_STANDARD_ERRORS = 14  # in one thread's delay, after those runs
_SHORTEST_DELAY = 1e-6  # seconds

_PREEMPTED_VISIT = 3  # A visit this many times the pilot's longest probably lost its core, and is delayed no further.
_BUSY_LOAD = 0.6  # cores. A program that uses less mostly sleeps or waits.
_PARALLEL_LOAD = 1.3  # cores for each rank. Python's threads reach this only if their work frees the global lock.


def chosen_regions(pilot: Pilot, asked: list[str] | None, notes: list[str]) -> list[str]:
    """Return the segments to delay: those asked for that ran, or else the longest."""
    segments = pilot.segments
    if calls := [name for name in asked or () if is_call(name) and name not in segments]:
        raise PamelaError(
            f"{listed(calls)} cannot be screened, because a region with such a name counts as waiting.",
            "Rename the region. If it is a lock, mark it as one.",
        )
    if pilot.irregular:
        notes.append(f"Only some of the pilot's runs had {listed(pilot.irregular)}, so those figures are rough.")

    if asked is not None:
        names = [name for name in asked if name in segments]
        if not names:
            remedy = did_you_mean(asked[0], segments, f"The pilot ran {listed(list(segments)) or 'no regions'}.")
            raise PamelaError(f"{listed(asked)} never ran.", remedy)
        return names

    # A lock that only one thread takes holds nobody up.
    names = [name for name, segment in segments.items() if not segment.is_lock or segment.threads > 1]
    if not names:
        raise PamelaError("The program marks no regions.", "Mark its code with pk.region, or with pamelakit.h.")
    names.sort(key=lambda name: -segments[name].time)
    if left_out := names[MOST_FACTORS:]:
        notes.append(f"Only the {MOST_FACTORS} longest regions are screened, and not {listed(left_out)}.")
    return names[:MOST_FACTORS]


def design_rows(regions: int, is_scaling_test: bool) -> list[list[int]]:
    """Return the design. A scaling test makes every run at both sizes, so no interaction with the size has an alias."""
    resolution = 5 if regions <= _MOST_FACTORS_AT_V else 4
    rows: list[list[int]] = design(regions, resolution).to_numpy().tolist()
    if is_scaling_test:
        return [[*row, size] for size in (-1, 1) for row in rows]
    return rows


def delay_sizes(pilot: Pilot, names: list[str], runs: int, share: float | None) -> dict[str, float]:
    """Return each segment's delay over all its threads, so that the busiest gets the same `share` of the run in each.

    With no share, one is chosen that stands out from the pilot's noise in a design of so many runs.
    """
    if not share:
        duration = pilot.duration or 1
        # After n runs, an effect's standard error is 2 / sqrt(n) times the noise. A design is run at least twice.
        needed = _AIMED_STANDARD_ERRORS * 2 * pilot.noise / math.sqrt(max(2 * runs, _AIMED_RUNS)) / duration
        most = min(_MOST_SHARE, _MOST_SHARE_TOGETHER / len(names)) * min(pilot.wall_time / duration, _MOST_GROWTH)
        share = min(max(needed, _LEAST_SHARE), most)
    of_busiest = max(share * pilot.duration, _SHORTEST_DELAY)
    return {name: of_busiest / pilot.segments[name].peak_share for name in names}


def should_spin(pilot: Pilot) -> bool:
    """Return whether a delay should keep a core busy. It should be like the program's own work."""
    if pilot.python_threads and pilot.load > _PARALLEL_LOAD * pilot.ranks:
        return False  # Spinning would hold Python's global lock, where the work does not.
    return pilot.load > _BUSY_LOAD


def delays_for(plan: Plan, pilot: Pilot, switched_on: list[bool], place: str | None) -> list[Delay]:
    """Return the delays of one run, at the size of this pilot. `place` is None in a run of the design.

    Those that are off are listed too, so that looking them up costs the same in every run.
    """
    delays = []
    for factor, (name, seconds) in enumerate(plan.delays.items()):
        is_on = switched_on[factor]
        segment = pilot.segments.get(name) or plan.pilot.segments[name]
        if segment.is_lock and not (is_on and place == placement.OUTSIDE):
            off = Delay(factor, slots.ACQUIRE, slots.name_id(name.removeprefix(LOCK).encode()))
        else:
            # Asking for a lock enters a region with the segment's name, so a delay there falls outside the lock.
            off = Delay(factor, slots.ENTER, slots.name_id(name.encode()))

        if segment.longest_visit and not place:
            timed = off._replace(longest=round(_PREEMPTED_VISIT * 1e9 * segment.longest_visit))
            if is_on:
                timed = timed._replace(picoseconds=round(1e6 * seconds / segment.time))  # for each microsecond
            delays.append(timed)
            continue
        delays.append(off)
        if is_on:
            delays += _fixed_delays(off, seconds, segment, place, pilot.ranks)
    return delays


def _fixed_delays(off: Delay, seconds: float, segment: Segment, place: str | None, ranks: int) -> list[Delay]:
    """Return delays at the start of each visit, which override the one that is `off` on the threads that they name."""
    if place == placement.TURNS:
        off = off._replace(turns=segment.threads, threads=max(1, segment.threads // ranks))
    delays = []
    for thread, share in _shares_per_visit(segment, place):
        delay = off._replace(picoseconds=round(1e12 * seconds * share))
        if thread:
            delay = delay._replace(rank=thread.rank, number=thread.number, label=slots.name_id(thread.name.encode()))
        delays.append(delay)
    return delays


def _shares_per_visit(segment: Segment, place: str | None) -> list[tuple[Thread | None, float]]:
    """Return the share of a delay that each visit gets: on any thread (None), and then on particular ones."""
    if place == placement.NOWHERE:
        return [(None, 0.0)]
    if place == placement.BUSIEST:
        return [(segment.busiest, segment.peak_share / segment.busiest.visits)]
    if place == placement.IDLEST:
        return [(segment.idlest, segment.peak_share / segment.idlest.visits)]
    if place:
        return [(None, segment.peak_share * segment.threads / segment.visits)]
    # A thread's share follows its time there, so that the effect is that of the whole segment being slower.
    singled_out = [(thread, thread.time / segment.time / thread.visits) for thread in segment.slowest]
    other_share = max(0.0, 1 - sum(thread.visits * share for thread, share in singled_out))
    other_visits = segment.visits - sum(thread.visits for thread in segment.slowest)
    return [(None, other_share / other_visits), *singled_out]
