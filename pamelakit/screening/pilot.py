"""What recorded runs say of a program's segments: how often each runs, where, and for how long."""

import re
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from pamelakit.traces.calls import FLUSH, is_call, may_block
from pamelakit.traces.trace import Trace

LOCK = "lock "
_IN_C = r"thread (\d+)"
_MOST_SINGLED_OUT = 32  # a variable of the environment must hold those of all factors
_UNEVEN, _LONG, _MUCH_WAITING = 1.25, 0.01, 0.2  # of the quickest thread's visits; of the run; of the segment


class Thread(msgspec.Struct, frozen=True):
    """Its visits to one segment. `number` is that of a thread in C, and `name` that of one in Python."""

    rank: int
    number: int
    name: str
    visits: int
    time: float


class Segment(msgspec.Struct, frozen=True):
    """A region, or the inside of a lock. `time` is exclusive, over all threads; `lanes` run it at the same time."""

    time: float
    visits: int
    lanes: int
    peak: float  # the largest share of a delay that one thread, or one lane, gets
    waiting: float  # just after its visits
    is_lock: bool
    is_locked: bool  # mostly inside one
    busiest: Thread
    idlest: Thread
    slowest: list[Thread]  # if visits are longer on some threads than on others

    @property
    def ends_in_waiting(self) -> bool:
        return self.lanes > 1 and self.waiting > _MUCH_WAITING * self.time


class Pilot(msgspec.Struct, frozen=True):
    """`times` are those of runs with no recorder. `load` is the number of cores that the traced part kept busy."""

    duration: float
    times: list[float]
    load: float
    lanes: int
    ranks: int
    python_threads: bool
    marks_waits: bool
    segments: dict[str, Segment]

    @property
    def noise(self) -> float:
        """Of one run. Successive differences pass over a slow drift, and their median over a single slow run."""
        return float(np.median(np.abs(np.diff(self.times)))) / 0.954


def pilot_of(traces: list[Trace], times: list[float], load: float) -> Pilot:
    """A slow spell only ever adds time, so the quickest trace counts."""
    trace = min(traces, key=lambda each: each.duration)
    locations, regions, locks = trace.locations, trace.regions, trace.locks
    regions = regions[regions["region"] != FLUSH]
    lives = regions.groupby("location").agg({"start": "min", "end": "max"})
    in_python = locations[~locations["name"].str.fullmatch(_IN_C)]
    python_threads, marks_waits = bool(in_python["rank"].duplicated().any()), bool(len(locks) or len(trace.collectives))
    waiting = _waiting_after(regions, marks_waits and not python_threads)

    profile = trace.profile(by_location=True)
    profile = profile[[not is_call(name) and name != FLUSH for name in profile["region"]]]
    holds = locks.assign(
        region=LOCK + locks["lock"].astype(str), calls=1, exclusive=locks["released"] - locks["acquired"]
    )
    segments = {}
    for table, is_lock in ((profile, False), (holds, True)):
        for name, rows in table.groupby("region", observed=True):
            threads = _threads(rows.join(locations[["rank", "name"]], "location"))
            time, visits = sum(each.time for each in threads), sum(each.visits for each in threads)
            slowest = _slowest(threads) if time > _LONG * trace.duration else []
            lanes = _alive_at_once(lives[lives.index.isin(rows["location"])])
            peak = max(each.time / time if slowest else each.visits / visits for each in threads)
            is_locked = is_lock or _held(regions[regions["region"] == name], locks)
            waited = 0.0 if is_lock else float(waiting.get(name, 0))
            segments[str(name)] = Segment(
                time, visits, lanes, max(peak, 1 / lanes), waited, is_lock, is_locked, threads[-1], threads[0], slowest
            )
    ranks, lanes = locations["rank"].nunique(), _alive_at_once(lives)
    return Pilot(trace.duration, times, load, lanes, ranks, python_threads, marks_waits, segments)


def _threads(rows: pd.DataFrame) -> list[Thread]:
    """The idlest comes first. Those that follow one another under one name count as one."""
    totals: Any = rows.groupby(["rank", "name"], as_index=False)[["calls", "exclusive"]].sum().sort_values("exclusive")
    return [
        Thread(rank, int(number[1]) if (number := re.fullmatch(_IN_C, name)) else -1, name, calls, time)
        for rank, name, calls, time in totals.itertuples(index=False)
    ]


def _slowest(threads: list[Thread]) -> list[Thread]:
    ranked = sorted(threads, key=lambda each: -each.time / each.visits)
    is_uneven = ranked[0].time / ranked[0].visits > _UNEVEN * ranked[-1].time / ranked[-1].visits
    return ranked[:-1][:_MOST_SINGLED_OUT] if is_uneven else []


def _alive_at_once(lives: pd.DataFrame) -> int:
    first, last = np.sort(lives["start"]), np.sort(lives["end"])
    return int((np.arange(1, len(first) + 1) - np.searchsorted(last, first, "left")).max(initial=1))


def _held(visits: pd.DataFrame, locks: pd.DataFrame) -> bool:
    if locks.empty:
        return False
    starts = visits[["location", "start"]].astype({"location": int}).sort_values("start")
    held = locks.astype({"location": int}).sort_values("acquired")
    joined = pd.merge_asof(starts, held, left_on="start", right_on="acquired", by="location")
    return bool((joined["start"] < joined["released"]).mean() > 0.5)


def _waiting_after(regions: pd.DataFrame, is_marked: bool) -> "pd.Series[float]":
    """By region, the time in a blocking call after each visit. Where waits are not marked, any gap may be one."""
    calls = [name for name in regions["region"].unique() if is_call(name)]
    blocking = [name for name in calls if may_block(name) and not name.startswith(LOCK)]
    regions = regions[~regions["region"].isin(set(calls) - set(blocking))].sort_values(["location", "start"])
    following = regions.groupby("location")[["region", "start", "end"]].shift(-1)
    gaps = (following["start"] - regions["end"]).clip(lower=0) * (not is_marked)
    waits = (following["end"] - following["start"]).where(following["region"].isin(blocking), gaps)
    return waits.where(following["start"] >= regions["end"]).groupby(regions["region"], observed=True).sum()
