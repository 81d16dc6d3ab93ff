"""Finds why a segment holds a parallel program back, by putting the same delay in different places.

Each thread that is delayed gets the same seconds, and a place's cost is in units of those. Parallel work costs 1 when
all threads are delayed, and serial work costs the number of threads.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from pamelakit._util.markup import rounded
from pamelakit._util.wording import seconds
from pamelakit.screening.experiment_log import Plan, Run
from pamelakit.screening.noise import Noise
from pamelakit.screening.pilot import Pilot, Segment

# The places, as a log stores them.
NOWHERE = "nowhere"
ALL = "all"
BUSIEST = "busiest"
IDLEST = "idlest"
TURNS = "turns"
OUTSIDE = "outside"
_PHRASES = {
    ALL: "on all threads",
    BUSIEST: "on the busiest alone",
    IDLEST: "on the idlest alone",
    TURNS: "on each in turn",
    OUTSIDE: "just outside the lock",
}

# The causes, as users read them.
CONTENTION = "contention"
SERIAL = "too little parallelism"
IMBALANCE = "load imbalance"
SYNCHRONISATION = "synchronisation"
PROBLEMS = (CONTENTION, SERIAL, IMBALANCE, SYNCHRONISATION)
UNSETTLED = "inconclusive"
NO_PROBLEM = "parallel work"

_LEAST_DIFFERENCE = (
    0.5  # between two costs. The costs that tell causes apart differ by 1 or more, and this is half way.
)
# These two are judgements, which allow for the scatter of a pilot and of the delays.
_UNEVEN_LOAD = 1.25  # the busiest thread's time over the mean
_DELIVERY_TOLERANCE = 0.5  # A place's cost counts only if its delay was within this share of the planned one.


class Cause(NamedTuple):
    """The verdict on one segment."""

    cause: str
    evidence: str
    relative_margin: float = (
        0  # the margin of a comparison over the most that it may be. Above 1, more runs are needed.
    )


def places(plan: Plan, region: str) -> list[str]:
    """Return the places to try for a segment. There are none if only one thread runs it."""
    segment = plan.pilot.segments[region]
    if segment.threads < 2:
        return []
    if segment.is_lock:
        return [NOWHERE, ALL, OUTSIDE]
    wanted = [NOWHERE, ALL, BUSIEST, IDLEST]
    if segment.idlest.visits >= segment.threads:
        wanted.append(TURNS)
    return wanted


def cause_of(plan: Plan, region: str, runs: list[Run], alpha: float) -> Cause:
    """Return what the runs so far show about the segment."""
    wanted = places(plan, region)
    if not wanted:
        return Cause(SERIAL, f"Only one of the {plan.pilot.threads} threads runs it at a time.")
    factor = list(plan.delays).index(region)
    rows = [(run.block, run.place, run.inside, run.injected[factor]) for run in runs if run.region == region]
    table = pd.DataFrame(rows, columns=["block", "place", "time", "injected"])
    times = table.pivot_table("time", "block", "place").reindex(columns=wanted).dropna()
    if len(times) < 2:
        return Cause(UNSETTLED, "There are too few runs to compare the places for its delay.", math.inf)

    segment = plan.pilot.segments[region]
    unit = plan.delay_of_one_thread(region)
    delayed_threads = pd.Series({place: 1 if place in (BUSIEST, IDLEST) else segment.threads for place in wanted[1:]})
    delivered = (table.groupby("place")["injected"].mean() / unit / delayed_threads).dropna()
    delivered = delivered[(delivered - 1).abs() < _DELIVERY_TOLERANCE]
    costs = ((times.mean() - times[NOWHERE].mean()) / unit / delivered).dropna()
    margin = _margin(times, unit, alpha)

    shown = ", ".join(f"{rounded(costs[place], 2)} {_PHRASES[place]}" for place in wanted if place in costs)
    evidence = (
        f"The seconds added by one second of delay are {shown} (± {rounded(margin, 1)}, {segment.threads} threads)."
    )
    return _verdict(plan.pilot, segment, costs, margin, evidence)


def _margin(times: pd.DataFrame, unit: float, alpha: float) -> float:
    """Return the margin of a difference between two places' costs, by a two-way analysis of blocks and places."""
    block_count, place_count = times.shape
    place_means = times.mean().to_numpy()
    block_means = times.mean(axis=1).to_numpy()[:, None]
    residuals = times.to_numpy() - place_means - block_means + place_means.mean()
    freedom = (block_count - 1) * (place_count - 1)
    stderr = math.sqrt(2 * np.square(residuals).sum() / freedom / block_count) / unit
    return Noise(stderr, place_count - 1, freedom).critical_t(alpha) * stderr


def _verdict(pilot: Pilot, segment: Segment, costs: "pd.Series[float]", margin: float, evidence: str) -> Cause:
    """Return the first cause whose sign the costs show. A place without a cost shows nothing."""

    def cost(place: str) -> float:
        return float(costs.get(place, math.nan))

    def exceeds(difference: float, least: float = _LEAST_DIFFERENCE) -> bool:
        return difference > max(least, _LEAST_DIFFERENCE, margin)

    half_way_to_serial = (segment.threads - 1) / 2
    if exceeds(cost(ALL) - cost(OUTSIDE)) or exceeds(cost(ALL) - 1, half_way_to_serial):
        # The threads' delays add up. If the program marks no waits, a lock may well be the reason.
        if segment.is_locked or not pilot.marks_waits:
            return Cause(CONTENTION, evidence)
        return Cause(SERIAL, evidence)
    unevenness = cost(BUSIEST) - cost(IDLEST)
    if exceeds(unevenness):
        # The runs are judged after every block, so noise alone would often pass one margin at some point.
        if unevenness < 2 * margin:
            return Cause(UNSETTLED, evidence, 2 * margin / unevenness)
        return Cause(IMBALANCE, evidence)
    if margin > _LEAST_DIFFERENCE or ALL not in costs:
        return Cause(UNSETTLED, evidence, margin / _LEAST_DIFFERENCE)

    if BUSIEST not in costs or IDLEST not in costs:
        load = segment.peak_share * segment.threads
        evidence += (
            " The threads could not be delayed separately, "
            f"but in the pilot the busiest had {load:.2g} times the mean work."
        )
        if load > _UNEVEN_LOAD:
            return Cause(IMBALANCE, evidence)
        return Cause(NO_PROBLEM, evidence)

    # Threads that meet pass each other's delays on, or else absorb one thread's while they wait for another.
    passes_on = exceeds(cost(TURNS) - cost(ALL), half_way_to_serial)
    absorbs = cost(ALL) - (cost(BUSIEST) + cost(IDLEST)) / 2 > _LEAST_DIFFERENCE / 2
    if segment.ends_in_waiting and (passes_on or absorbs):
        waiting = seconds(segment.waiting / segment.threads, 2)
        return Cause(SYNCHRONISATION, f"{evidence} After the region, each thread waits {waiting} in all.")
    if passes_on:
        evidence += " The threads run in step, but wait little."
    return Cause(NO_PROBLEM, evidence)
