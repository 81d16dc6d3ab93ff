"""What the runs in an experiment's log say of the program."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pamelakit.screening import placement
from pamelakit.screening.coding import Coded
from pamelakit.screening.estimation import Estimates, estimate
from pamelakit.screening.journal import Journal, Plan, Run
from pamelakit.screening.result import Screening
from pamelakit.tables.table import listed
from pamelakit.traces.places import quoted
from pamelakit.traces.wording import counted, percent, seconds

MOST_EXPLAINED = 4
_RESOLVED = 0.5  # of one thread's delay, which an effect's margin must be under
_CROWDED = 0.08  # of the time in delays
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
    times, block = np.array([run.time for run in runs]), np.array([run.block for run in runs], int)
    coded = Coded([*names, *filter(None, [plan.setting])], levels, values, times, block, [])
    if not runs:
        empty = pd.DataFrame(columns=_COLUMNS, dtype=float).astype({"significant": bool}).rename_axis("term")
        return Ranking(coded, Estimates(empty, {}, "none", None, []), pd.DataFrame(), 0, math.inf, [])
    found = estimate(coded, alpha)
    table, injected = found.table, np.array([run.injected for run in runs])

    def at(size: int) -> pd.DataFrame:
        """The segments' figures at one size of a scaling test, or at the only one."""
        rows = levels[:, -1] == (2 * size - 1) if plan.setting else np.ones(len(levels), bool)
        signs, segments = levels[rows, : len(names)], plan.pilots[size].segments
        delay, effect = 2 * injected[rows].mean(axis=0), 2 * times[rows] @ signs / len(signs)
        time = np.array([segments[name].time if name in segments else 0.0 for name in names])
        per_second = np.divide(effect, delay, out=np.full(len(names), np.nan), where=delay > 0)
        return pd.DataFrame({"delay": delay, "per_second": per_second, "time": time, "worth": per_second * time}, names)

    own = at(len(plan.pilots) - 1)
    margin = table["margin"][names] * math.sqrt(len(plan.pilots))
    matters = own["per_second"] * own["delay"] > margin
    table = table.join(own.assign(worth_margin=margin * own["time"] / own["delay"])).reindex(
        [*table.index, *(name for name in plan.asked or () if name not in names)]
    )
    table = table.fillna({"significant": False, "aliases": ""}).astype({"significant": bool})
    order = np.lexsort((-table["worth"].fillna(-np.inf), ~matters.reindex(table.index, fill_value=False)))
    worth = own["worth"][matters].sort_values(ascending=False, kind="stable")
    chief = list(worth.index[worth >= _WORTH_NAMING * worth.max()])
    units = pd.Series({name: delay * pilot.segments[name].peak for name, delay in plan.delays.items()})
    blur = float((margin / units).fillna(np.inf).max() / _RESOLVED) if blocks > 1 else math.inf
    scaling = _scaling(plan, at(0), own, matters, 2**0.5 * table["stderr"].max()) if plan.setting else pd.DataFrame()
    return Ranking(coded, found._replace(table=table.iloc[order]), scaling, blocks, blur, chief)


def _scaling(plan: Plan, small: pd.DataFrame, large: pd.DataFrame, matters: Any, stderr: float) -> pd.DataFrame:
    """A segment stops the scaling if its worth falls less than half as far as it ideally would, by a standard error."""
    (low, high), before, after = plan.sizes, small["worth"], large["worth"]
    share = (1 + low / high) / 2
    error = stderr * np.hypot(share * (small["time"] / small["delay"]).fillna(0), large["time"] / large["delay"])
    stops = matters & (after - error > share * before.fillna(0))
    columns = {f"worth at {plan.setting} = {size:g}": worth for size, worth in ((low, before), (high, after))}
    table = pd.DataFrame(columns | {"stops_scaling": stops}).rename_axis("region")
    return table.loc[after.sort_values(ascending=False, kind="stable").index]


def causes(plan: Plan, runs: list[Run], chief: list[str], alpha: float) -> dict[str, placement.Cause]:
    explained = chief[:MOST_EXPLAINED] if plan.pilots[-1].lanes > 1 else []
    return {region: placement.cause_of(plan, region, runs, alpha) for region in explained}


def report(journal: Journal, alpha: float, notes: tuple[str, ...] = ()) -> Screening:
    plan, ranks = journal.plan, ranking(journal.plan, journal.runs, alpha)
    placed = {run.region for run in journal.runs}
    found = {
        name: cause
        for name, cause in causes(plan, journal.runs, ranks.chief, alpha).items()
        if name in placed or not cause.blur
    }
    lines, needed = list(_findings(plan, ranks, found)), None
    if ranks.blur > 1:
        blocks = max(math.ceil(ranks.blocks * ranks.blur**2), ranks.blocks + 1) if ranks.blur < math.inf else 2
        needed = blocks * len(plan.design)
        lines.insert(
            0,
            f"Inconclusive after {len(ranks.coded.response):,} runs: {'about' if ranks.blocks > 1 else 'at least'} "
            f"{needed:,} would settle it. Resume with repeats={blocks} and log={str(journal.path)!r}.",
        )
    elif not lines:
        lines = ["No marked region holds the program back."]
    runs = pd.DataFrame(ranks.coded.levels, columns=ranks.coded.names)
    spare = (name + "_" * (name in runs) for name in ("block", "time"))
    runs = runs.assign(**dict(zip(spare, (ranks.coded.blocks, ranks.coded.response), strict=True)))
    table = pd.DataFrame(
        [cause[:2] for cause in found.values()], pd.Index(list(found), name="region"), ["cause", "evidence"]
    )
    notes = (*notes, *_disturbances(journal), *_never_ran(plan, ranks), *plan.notes, *ranks.estimates.notes)
    return Screening(
        "\n".join(lines),
        notes,
        runs,
        ranks.coded,
        ranks.estimates,
        "time (s)",
        not needed,
        needed,
        journal.path,
        table,
        ranks.scaling,
    )


def _findings(plan: Plan, ranks: Ranking, found: dict[str, placement.Cause]) -> Iterator[str]:
    table, duration = ranks.estimates.table, plan.pilots[-1].duration
    for number, name in enumerate(ranks.chief[:MOST_EXPLAINED]):
        worth, cause = float(table["worth"][name]), found.get(name)
        because = f" The cause is {cause.cause}." if cause and cause.cause in placement.PROBLEMS else ""
        segment = plan.pilots[-1].segments[name]
        # If the threads take turns to be slow, the visits that count are longer than the mean.
        about = "at least" if segment.ends_in_waiting and not segment.slowest else "about"
        yield (
            f"{'Then' if number else 'Optimise'} {quoted(name)}: it accounts for {about} {seconds(worth, 2)}, or "
            f"{percent(min(worth / duration, 1))} of the run, and a second of delay there costs "
            f"{table['per_second'][name]:.2f} s.{because}"
        )
    if ranks.chief and ranks.blur <= 1:
        longest = table.loc[str(table["time"].idxmax())]
        if longest["worth"] < table["worth"][ranks.chief[0]] / 2:
            costs = f"a second of delay there costs {longest['per_second']:.2f} s"
            yield f"A profile would put {quoted(str(longest.name))} first, but {costs}."
    if plan.setting and ranks.blocks:
        stops = [quoted(name) for name in ranks.chief if ranks.scaling["stops_scaling"][name]]
        span = f"from {plan.setting} = {plan.sizes[0]:g} to {plan.sizes[1]:g}"
        yield (
            f"What stops the scaling {span}: {', '.join(stops)}."
            if stops
            else f"No chief region stops the scaling {span}."
        )


def _disturbances(journal: Journal) -> Iterator[str]:
    if discarded := sum(run.discarded is not None for run in journal.runs):
        yield f"{counted(discarded, 'run', 'was', 'were')} made again, for being far too slow."
    stalled, injected = sum(run.stalled for run in journal.runs), sum(sum(run.injected) for run in journal.runs)
    if stalled > _CROWDED * (stalled + injected):
        core = "a core, or for Python's global lock" if journal.plan.pilots[-1].python_threads else "a core"
        yield (
            f"Threads spent {percent(stalled / (stalled + injected))} of their delays waiting for {core}. That makes "
            "parallel work look serial, so use a quiet machine with a core for each."
        )


def _never_ran(plan: Plan, ranks: Ranking) -> Iterator[str]:
    table = ranks.estimates.table
    if unseen := [name for name in plan.asked or () if name not in plan.delays]:
        yield f"{listed(unseen)} never ran in the pilot, and so could not be screened."
    if unreached := [name for name in plan.delays if ranks.blocks and not table["delay"][name] > 0]:
        yield f"{listed(unreached)} ran in the pilot, but never in the experiment."
