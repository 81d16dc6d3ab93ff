"""Ranks a program's segments by the runs in its log."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pamelakit.screening.coding import Coded
from pamelakit.screening.estimation import Estimates, estimate
from pamelakit.screening.journal import Plan, Run, steadied
from pamelakit.screening.pilot import Pilot
from pamelakit.screening.terms import Array

_RESOLVED = 0.5  # of one thread's delay, which an effect's margin must be under
_SERIAL = 0.5  # seconds that one of delay costs
_WORTH_NAMING = 0.1  # of what the first segment accounts for
_COLUMNS = (
    "effect",
    "stderr",
    "significant",
    "p",
    "p_alone",
    "margin",
    "aliases",
    "delay",
    "per_second",
    "time",
    "worth",
    "worth_margin",
)


class Ranking(NamedTuple):
    """`blur` is the largest margin over the most that it may be, and `chief` the segments that are worth a cause."""

    coded: Coded
    estimates: Estimates
    scaling: pd.DataFrame
    blocks: int
    blur: float
    chief: list[str]


def ranking(plan: Plan, runs: list[Run], alpha: float) -> Ranking:
    """Only whole replicates count, which keeps the design orthogonal."""
    distinct = {(run.block, run.row): run for run in runs if run.row is not None}
    sizes = Counter(block for block, _ in distinct)
    runs = [run for run in distinct.values() if sizes[run.block] == len(plan.design)]
    names, pilot, blocks = list(plan.delays), plan.pilots[-1], len({run.block for run in runs})
    levels = np.array([plan.design[run.row or 0] for run in runs], int).reshape(len(runs), len(plan.design[0]))
    values = [
        *((0.0, delay) for delay in plan.delays.values()),
        *[(plan.sizes[0], plan.sizes[-1]) for _ in plan.sizes[1:]],
    ]
    times, block = np.zeros(len(runs)), np.array([run.block for run in runs], int)
    for rows in map(np.flatnonzero, (levels[:, -1] < 0, levels[:, -1] > 0) if plan.setting else [block >= 0]):
        times[rows] = steadied([runs[row] for row in rows])
    coded = Coded([*names, *filter(None, [plan.setting])], levels, values, times, block, [])
    if not runs:
        empty = pd.DataFrame(columns=_COLUMNS, dtype=float).astype({"significant": bool}).rename_axis("term")
        return Ranking(coded, Estimates(empty, {}, "none", None, []), pd.DataFrame(), 0, math.inf, [])
    found = estimate(coded, alpha)
    table, injected = found.table, np.array([run.injected for run in runs])

    def at(size: int) -> pd.DataFrame:
        """The segments' figures at one size of a scaling test, or at the only one."""
        rows = levels[:, -1] == (2 * size - 1) if plan.setting else np.ones(len(levels), bool)
        return _worths(plan.pilots[size], names, levels[rows, : len(names)], times[rows], injected[rows])

    own = at(len(plan.pilots) - 1)
    margin = table["margin"][names] * math.sqrt(len(plan.pilots))
    matters = own["per_second"] * own["delay"] > margin
    table = table.join(own.assign(worth_margin=margin * own["time"] / own["delay"])).reindex(
        [*table.index, *(name for name in plan.asked or () if name not in names)]
    )
    table = table.fillna({"significant": False, "aliases": ""}).astype({"significant": bool})
    matters &= own["worth"] > _WORTH_NAMING * own["per_second"] * own["time"]
    order = np.lexsort((-table["worth"].fillna(-np.inf), ~matters.reindex(table.index, fill_value=False)))
    worth = own["worth"][matters].sort_values(ascending=False, kind="stable")
    chief = list(worth.index[worth >= _WORTH_NAMING * worth.max()])
    units = pd.Series({name: delay * pilot.segments[name].peak for name, delay in plan.delays.items()})
    resolved = _RESOLVED / math.sqrt(len(plan.pilots))  # a scaling test compares two figures
    blur = float((margin / units).fillna(np.inf).max() / resolved) if blocks > 1 else math.inf
    scaling = _scaling(plan, at(0), own, matters, 2**0.5 * table["stderr"].max()) if plan.setting else pd.DataFrame()
    return Ranking(coded, found._replace(table=table.iloc[order]), scaling, blocks, blur, chief)


def _worths(pilot: Pilot, names: list[str], signs: Array, times: Array, injected: Array) -> pd.DataFrame:
    segments = {name: pilot.segments[name] for name in names if name in pilot.segments}
    found = pd.DataFrame({"delay": 2 * injected.mean(axis=0)}, names)
    found["per_second"] = 2 * times @ signs / len(signs) / found["delay"].where(found["delay"] > 0)
    found["time"] = [segments[name].time if name in segments else 0.0 for name in names]
    found["worth"] = found["per_second"] * found["time"]
    gross = found["worth"].clip(lower=0).fillna(0)
    # A region and other threads' work within it cannot both be critical, so it waits for that work.
    for name in found.index[found["per_second"] > _SERIAL].intersection(list(segments)):
        within = sum(gross.get(other, 0) * share for other, share in segments[name].encloses.items())
        found.loc[name, "worth"] = max(0, gross[name] - within)
    return found


def _scaling(plan: Plan, small: pd.DataFrame, large: pd.DataFrame, matters: Any, stderr: float) -> pd.DataFrame:
    """A segment stops the scaling if its worth falls less than half as far as it ideally would, by a standard error."""
    (low, high), before, after = plan.sizes, small["worth"], large["worth"]
    share = (1 + low / high) / 2
    error = stderr * np.hypot(share * (small["time"] / small["delay"]).fillna(0), large["time"] / large["delay"])
    stops = matters & (after - error > share * before.fillna(0))
    columns = {f"worth at {plan.setting} = {size:g}": worth for size, worth in ((low, before), (high, after))}
    is_clear = stops | ~matters | (after + error < share * before.fillna(0))
    table = pd.DataFrame(columns | {"stops_scaling": stops, "clear": is_clear}).rename_axis("region")
    return table.loc[after.sort_values(ascending=False, kind="stable").index]
