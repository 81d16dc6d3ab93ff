"""Ranks a program's segments by the runs in its log.

A segment's `per_second` is the run time that one second of delay there costs. Its `worth` is that times its own time:
the seconds of the run that it accounts for.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from pamelakit.screening.coding import CodedRuns
from pamelakit.screening.estimation import Estimates, estimate
from pamelakit.screening.experiment_log import Plan, Run, steadied_times
from pamelakit.screening.pilot import Pilot
from pamelakit.screening.terms import Array

# A thread's delay costs all of itself on the critical path, and nothing off it. These two lie half way between.
_WIDEST_MARGIN = 0.5  # of a conclusive effect, as a share of one thread's delay
_SERIAL_COST = 0.5  # the `per_second` above which a segment is taken to be serial
# A judgement. A worth is passed over if it is under this share of the largest, or of what it would be if the work of
# other threads within the segment were counted.
_LEAST_SHARE = 0.1
_LEAST_SHARE_OF_RUN = 0.01  # It is a judgement of the smallest gain that anyone would optimise for.
# A judgement, which trades a missed problem against a needless remark. A segment is suspected of waiting inside if it
# fills this share of the run, and no worth accounts for that.
_MUCH_UNEXPLAINED = 0.4
_COLUMNS = (
    *("effect", "stderr", "significant", "matters", "p", "p_alone", "margin", "aliases"),
    *("delay", "per_second", "time", "worth", "worth_margin"),
)


class Ranking(NamedTuple):
    """The analysis of the design's runs so far."""

    coded: CodedRuns
    estimates: Estimates  # whose table has the segments that matter first, by their worth
    scaling: pd.DataFrame  # which is empty but in a scaling test
    blocks: int  # the whole replicates
    relative_margin: float  # the largest margin over the most that it may be
    chief: list[str]  # the segments that are worth naming, the first first
    waits_inside: str | None = None  # the segment that fills much of the run, though nothing accounts for that

    @property
    def is_conclusive(self) -> bool:
        return self.relative_margin <= 1


def ranking(plan: Plan, runs: list[Run], alpha: float) -> Ranking:
    """Return the effects and the worths of the segments."""
    runs = _whole_replicates(plan, runs)
    coded = _coded(plan, runs)
    if not runs:
        empty = pd.DataFrame(columns=_COLUMNS, dtype=float).rename_axis("term")
        empty = empty.astype({"significant": bool, "matters": bool})
        return Ranking(coded, Estimates(empty, "none", None, []), pd.DataFrame(), 0, math.inf, [])

    estimates = estimate(coded, alpha)
    names = list(plan.delays)
    injected = np.array([run.injected for run in runs])
    by_size = [
        _worths(pilot, names, coded.levels[rows, : len(names)], coded.response[rows], injected[rows])
        for pilot, rows in zip(plan.pilots, _rows_by_size(plan, coded.levels), strict=True)
    ]
    worths = by_size[-1]
    # At one size of a scaling test, an effect rests on half of the runs.
    margin = estimates.table["margin"][names] * math.sqrt(len(plan.pilots))
    is_significant = worths["per_second"] * worths["delay"] > margin
    is_own_work = worths["worth"] > _LEAST_SHARE * worths["per_second"] * worths["time"]
    matters = is_significant & is_own_work & (worths["worth"] >= _LEAST_SHARE_OF_RUN * plan.pilot.duration)

    table = estimates.table.join(worths.assign(worth_margin=margin * worths["time"] / worths["delay"]))
    never_ran = [name for name in plan.asked or () if name not in names]
    table = table.reindex([*table.index, *never_ran])
    table = table.fillna({"significant": False, "aliases": ""}).astype({"significant": bool})
    table.insert(_COLUMNS.index("matters"), "matters", matters.reindex(table.index, fill_value=False))
    order = np.lexsort((-table["worth"].fillna(-np.inf), ~table["matters"]))

    worth = worths["worth"][matters].sort_values(ascending=False, kind="stable")
    chief = list(worth.index[worth >= _LEAST_SHARE * worth.max()])
    scaling = pd.DataFrame()
    if plan.setting:
        scaling = _scaling(plan, by_size[0], worths, matters, 2**0.5 * table["stderr"].max())
    blocks = len({run.block for run in runs})
    waits_inside, unexplained = _most_unexplained(plan, table["worth"])
    relative_margin = math.inf
    if blocks > 1:
        relative_margin = _relative_margin(plan, margin)
        if waits_inside:
            # Noise that lowers a worth also leaves time unexplained, so that time must be well beyond the margin.
            worth_margin = float(table["worth_margin"][waits_inside])
            relative_margin = max(relative_margin, worth_margin / (_WIDEST_MARGIN * unexplained))
    estimates = estimates._replace(table=table.iloc[order])
    return Ranking(coded, estimates, scaling, blocks, relative_margin, chief, waits_inside)


def _whole_replicates(plan: Plan, runs: list[Run]) -> list[Run]:
    """Return the runs of the blocks that have every row of the design. Only those keep it orthogonal."""
    distinct = {(run.block, run.row): run for run in runs if run.row is not None}
    rows_in_block = Counter(block for block, _ in distinct)
    return [run for run in distinct.values() if rows_in_block[run.block] == len(plan.design)]


def _coded(plan: Plan, runs: list[Run]) -> CodedRuns:
    """Return the runs with each delay as a factor, and then the size of any scaling test."""
    names = list(plan.delays)
    values = [(0.0, delay) for delay in plan.delays.values()]
    if plan.setting:
        names.append(plan.setting)
        values.append((plan.sizes[0], plan.sizes[1]))
    levels = np.array([plan.design[run.row or 0] for run in runs], int).reshape(len(runs), len(names))
    times = np.zeros(len(runs))
    for rows in _rows_by_size(plan, levels):  # Start-up may well differ between the sizes.
        times[rows] = steadied_times([runs[row] for row in rows])
    return CodedRuns(names, levels, values, times, np.array([run.block for run in runs], int), [])


def _rows_by_size(plan: Plan, levels: Array) -> list[Array]:
    """Return the numbers of the runs at the size of each pilot."""
    if plan.setting:
        return [np.flatnonzero(levels[:, -1] < 0), np.flatnonzero(levels[:, -1] > 0)]
    return [np.arange(len(levels))]


def _relative_margin(plan: Plan, margin: "pd.Series[float]") -> float:
    units = pd.Series({name: plan.delay_of_one_thread(name) for name in plan.delays})
    widest = _WIDEST_MARGIN / math.sqrt(len(plan.pilots))  # A scaling test compares two figures.
    return float((margin / units).fillna(np.inf).max() / widest)


def _most_unexplained(plan: Plan, worth: "pd.Series[float]") -> tuple[str | None, float]:
    """Return any segment that fills much more of the run than the worths explain, and the seconds that are left."""
    pilot = plan.pilot
    worth = worth.clip(lower=0)
    unexplained = {
        name: segment.time * segment.peak_share - worth[name]
        for name, segment in pilot.segments.items()
        if name in plan.delays
    }
    name = max(unexplained, key=unexplained.__getitem__)
    seconds = float(min(unexplained[name], pilot.duration - worth.sum()))
    if seconds > _MUCH_UNEXPLAINED * pilot.duration:
        return name, seconds
    return None, 0.0


def _worths(pilot: Pilot, names: list[str], signs: Array, times: Array, injected: Array) -> pd.DataFrame:
    """Return each segment's `delay`, `per_second`, `time` and `worth`, from the runs at one size."""
    segments = {name: pilot.segments[name] for name in names if name in pilot.segments}
    table = pd.DataFrame({"delay": 2 * injected.mean(axis=0)}, names)  # A delay is on in half of the runs.
    effects = 2 * times @ signs / len(signs)
    table["per_second"] = effects / table["delay"].where(table["delay"] > 0)
    table["time"] = [segments[name].time if name in segments else 0.0 for name in names]
    table["worth"] = table["per_second"] * table["time"]
    gross = table["worth"].clip(lower=0).fillna(0)
    # A region and other threads' work within it cannot both be critical, so it waits for that work.
    for name, segment in segments.items():
        if table["per_second"][name] > _SERIAL_COST:
            within = sum(gross.get(other, 0) * share for other, share in segment.encloses.items())
            table.loc[name, "worth"] = max(0, gross[name] - within)
    return table


def _scaling(
    plan: Plan, small: pd.DataFrame, large: pd.DataFrame, matters: "pd.Series[bool]", stderr: float
) -> pd.DataFrame:
    """Return each segment's worth at both sizes, and whether it stops the scaling.

    It does if its worth falls less than half as far as it ideally would, by a standard error or more.
    """
    low, high = plan.sizes
    half_way = (1 + low / high) / 2
    limit = half_way * small["worth"].fillna(0)
    error = stderr * np.hypot(half_way * (small["time"] / small["delay"]).fillna(0), large["time"] / large["delay"])
    stops = matters & (large["worth"] - error > limit)
    scales = large["worth"] + error < limit
    columns = {
        f"worth at {plan.setting} = {low:g}": small["worth"],
        f"worth at {plan.setting} = {high:g}": large["worth"],
        "stops_scaling": stops,
        "clear": stops | scales | ~matters,
    }
    order = large["worth"].sort_values(ascending=False, kind="stable").index
    return pd.DataFrame(columns).rename_axis("region").loc[order]
