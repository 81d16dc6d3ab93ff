"""What recorded runs say of a program's segments: how often each runs, where, and for how long."""

import re

import msgspec
import numpy as np
import pandas as pd

from pamelakit.traces.calls import FLUSH, is_call
from pamelakit.traces.trace import Trace

LOCK = "lock "


class Thread(msgspec.Struct, frozen=True):
    """`number` is that of a thread in C, and `name` that of one in Python."""

    rank: int
    number: int
    name: str
    visits: int


class Segment(msgspec.Struct, frozen=True):
    """A region, or the inside of a lock. `time` is exclusive, over all threads; `lanes` run it at the same time."""

    time: float
    visits: int
    most_visits: int  # of one thread, or of one lane
    lanes: int
    is_lock: bool
    is_locked: bool  # mostly inside one
    busiest: Thread
    idlest: Thread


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


def _alive_at_once(spans: pd.DataFrame) -> int:
    """Of the locations, each from its first visit to its last."""
    first, last = np.sort(spans["start"]), np.sort(spans["end"])
    return max(1, int((np.arange(1, len(first) + 1) - np.searchsorted(last, first, "left")).max(initial=1)))


def _held(visits: pd.DataFrame, locks: pd.DataFrame) -> bool:
    if locks.empty:
        return False
    starts = visits[["location", "start"]].astype({"location": int}).sort_values("start")
    held = locks.astype({"location": int}).sort_values("acquired")
    joined = pd.merge_asof(starts, held, left_on="start", right_on="acquired", by="location")
    return bool((joined["start"] < joined["released"]).mean() > 0.5)


def segments_of(trace: Trace) -> dict[str, Segment]:
    locations, regions, locks = trace.locations, trace.regions, trace.locks
    profile = trace.profile(by_location=True)
    profile = profile[[not is_call(name) and name != FLUSH for name in profile["region"]]]
    holds = locks.assign(
        region=LOCK + locks["lock"].astype(str), calls=1, exclusive=locks["released"] - locks["acquired"]
    )
    holds = holds.groupby(["region", "location"], as_index=False)[["calls", "exclusive"]].sum()
    spans = regions.groupby("location").agg({"start": "min", "end": "max"})

    def thread(row: "pd.Series[float]") -> Thread:
        rank, name = (locations[column].iloc[int(row["location"])] for column in ("rank", "name"))
        number = re.fullmatch(r"thread (\d+)", name)
        return Thread(int(rank), int(number[1]) if number else 0, name, int(row["calls"]))

    segments = {}
    for table, is_lock in ((profile, False), (holds, True)):
        for name, rows in table.groupby("region"):
            rows = rows.sort_values("exclusive", kind="stable")
            lanes, visits = _alive_at_once(spans[spans.index.isin(rows["location"])]), int(rows["calls"].sum())
            segments[str(name)] = Segment(
                float(rows["exclusive"].sum()),
                visits,
                max(int(rows["calls"].max()), visits // lanes),
                lanes,
                is_lock,
                is_lock or _held(regions[regions["region"] == name], locks),
                thread(rows.iloc[-1]),
                thread(rows.iloc[0]),
            )
    return segments


def pilot_of(traces: list[Trace], times: list[float], load: float) -> Pilot:
    """A slow spell only ever adds time, so the quickest trace counts."""
    trace = min(traces, key=lambda each: each.duration)
    locations, working = trace.locations, trace.regions.groupby("location").agg({"start": "min", "end": "max"})
    in_python = locations[~locations["name"].str.fullmatch(r"thread \d+")]
    return Pilot(
        trace.duration,
        times,
        load,
        _alive_at_once(working),
        locations["rank"].nunique(),
        bool(in_python["rank"].duplicated().any()),
        bool(len(trace.locks) or len(trace.collectives)) or in_python.empty,
        segments_of(trace),
    )
