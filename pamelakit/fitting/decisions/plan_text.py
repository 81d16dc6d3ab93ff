"""A plan in sentences, and as a table of text."""

import math
from collections.abc import Callable

import numpy as np

from pamelakit._util import markup
from pamelakit._util.wording import counted, duration, durations_like, figure, percent
from pamelakit.fitting.decisions.limits import node_hours
from pamelakit.fitting.decisions.note_kinds import DecisionNote
from pamelakit.fitting.decisions.plan import POSSIBLY, UNKNOWN, MachinePlan, Request
from pamelakit.fitting.decisions.scaling import SCALED, STRONG, WEAK
from pamelakit.fitting.decisions.sizes import described

_ROWS_SHOWN = 40
_SCALINGS = {STRONG: "Strong scaling", WEAK: "Weak scaling", SCALED: "Scaling with a changing problem"}


def sentences(plan: MachinePlan, request: Request) -> list[str]:
    """Return the choice, any doubt about it, and the run to make next."""
    limits = request.limits.phrases()
    if plan.best is None:
        lines = [f"No size meets {_and(list(limits.values()))}, {_extent(plan)}.", *_nearest_misses(plan, limits)]
        possible = plan.table.index[plan.table["meets"] == POSSIBLY]
        if len(possible):
            lines.append(f"{_size(plan, possible[0])} possibly does, since a limit lies within its range.")
    else:
        condition = f"that meets {_and(list(limits.values()))}" if limits else "of these"
        lines = [
            f"Choose {_size(plan, plan.best)}, the {plan.prefer} size {condition}.",
            _outlook(plan, plan.best, request.runs),
        ]
        if plan.safest is None:
            lines.append("A limit lies within its range, and no size is sure to meet them all.")
        elif plan.safest != plan.best:
            lines.append(f"A limit lies within its range. {_size(plan, plan.safest)} is the safe choice.")
    if plan.is_model_alone:
        lines.append("These times come from the model alone. No timed run has tested them, so their error is unknown.")
    if plan.next_run is not None:
        lines.append(_next_run(plan, plan.next_run))
    return lines


def _and(phrases: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def _extent(plan: MachinePlan) -> str:
    """Return which sizes were tried, since one beyond them may still meet the limits."""
    counts = plan.points[plan.x]
    if counts.min() == counts.max():
        return f"but only {plan.x} = {counts[0]:.10g} was considered"
    return f"from {plan.x} = {counts.min():.10g} to {counts.max():.10g}"


def _cost(plan: MachinePlan, hours: float) -> str:
    """Return a cost, with its condition if nothing showed what the size counts."""
    if any(note.kind == DecisionNote.ASSUMED_NODES for note in plan.notes):
        return f"{node_hours(hours)} if {plan.x} counts nodes"
    return node_hours(hours)


def _size(plan: MachinePlan, row: int) -> str:
    return described({name: plan.points[name][row] for name in (plan.x, *plan.moving)})


def _outlook(plan: MachinePlan, row: int, runs: float) -> str:
    """Return what a size takes and costs, and where that is known from."""
    figures = plan.table.iloc[row]
    subject = "A run takes" if runs == 1 else f"{runs:,.10g} runs take"
    words = f"{subject} {_with_range(plan, _durations(plan), figures['time'], figures['low'], figures['high'])}"
    if not math.isnan(figures["nodes"]):
        words += f" on {counted(figures['nodes'], 'node')}, which is {_cost(plan, figures['node_hours'])},"
    words += f" at an efficiency of {percent(figures['efficiency'])}."
    if plan.is_model_alone:
        return words
    source = "measured" if figures["measured"] else "a forecast"
    return f"{words} The time is {source}."


def _nearest_misses(plan: MachinePlan, limits: dict[str, str]) -> list[str]:
    """Return, for each limit, the best that any size does. Sizes that meet all the other limits come first."""
    table = plan.table
    lines = []
    for name in limits:
        is_known = (table["meets"] != UNKNOWN).to_numpy()
        meets_others = np.all([is_known, *(plan.meets_each[other] for other in limits if other != name)], axis=0)
        if meets_others.any():
            rows = table[meets_others]
            others = [words for other, words in limits.items() if other != name]
            start = f"With {_and(others)}, the" if others else "The"
        elif is_known.any() and not plan.meets_each[name].any():
            rows = table[is_known]
            start = "The"
        else:
            continue
        if name == "efficiency":
            row = rows.index[int(rows["credible_efficiency"].argmax())]
            words = f"highest efficiency is {percent(rows['credible_efficiency'].max())}"
        elif name == "deadline":
            row = rows.index[int(rows["time"].argmin())]
            words = f"shortest time is {duration(rows['time'].min())}"
        else:
            row = rows.index[int(rows["node_hours"].argmin())]
            words = f"lowest cost is {_cost(plan, rows['node_hours'].min())}"
        lines.append(f"{start} {words}, at {_size(plan, row)}.")
    return lines


def _next_run(plan: MachinePlan, row: int) -> str:
    run = "Another run" if plan.table["measured"].iloc[row] else "A run"
    if plan.is_model_alone:
        return f"{run} at {_size(plan, row)} would test the choice."
    if plan.next_run_decides:
        return f"{run} at {_size(plan, row)} would be the most useful, since it could change the choice."
    return f"{run} at {_size(plan, row)} would confirm the choice, since its time is only a forecast."


def _durations(plan: MachinePlan) -> Callable[[float], str]:
    """Return a function that gives a plan's times in one unit: that of the choice, or else of a middling size."""
    times = plan.table["time"]
    return durations_like(times.median() if plan.best is None else times[plan.best])


def _with_range(plan: MachinePlan, words: Callable[[float], str], middle: float, low: float, high: float) -> str:
    """Return a figure, and its range in brackets unless both ends read alike."""
    if math.isnan(middle):
        return "unknown"
    if plan.is_model_alone:
        return words(middle)
    if not math.isfinite(high) or not low > 0:
        return f"{words(middle)} (range unknown)"
    if words(low) == words(high):
        return words(middle)
    number, _, unit = words(low).partition(" ")
    if unit and words(middle).endswith(f" {unit}") and words(high).endswith(f" {unit}"):
        return f"{words(middle)} ({number} to {words(high).removesuffix(f' {unit}')})"
    return f"{words(middle)} ({words(low)} to {words(high)})"


def table(label: str, plan: MachinePlan, request: Request) -> markup.Titled:
    """Return the table under a title that says what its figures mean. A long one shows the rows around the choice."""
    start = max(0, min((plan.best or 0) - _ROWS_SHOWN // 2, len(plan.table) - _ROWS_SHOWN))
    shown = plan.table.iloc[start : start + _ROWS_SHOWN]
    columns = {name: [f"{plan.points[name][row]:.10g}" for row in shown.index] for name in (plan.x, *plan.moving)}

    def with_ranges(words: Callable[[float], str], *names: str) -> list[str]:
        return [_with_range(plan, words, *figures) for figures in shown[list(names)].to_numpy()]

    has_nodes = shown["nodes"].notna().any()
    if has_nodes and not shown["nodes"].equals(shown[plan.x]):
        columns["nodes"] = [f"{count:.10g}".replace("nan", "unknown") for count in shown["nodes"]]
    columns["time"] = with_ranges(_durations(plan), "time", "low", "high")
    columns["speed-up"] = with_ranges(figure, "speedup", "speedup_low", "speedup_high")
    columns["efficiency"] = with_ranges(percent, "efficiency", "efficiency_low", "efficiency_high")
    if has_nodes:
        columns["node-hours"] = with_ranges(figure, "node_hours", "node_hours_low", "node_hours_high")
    if not plan.is_model_alone:
        columns["from"] = ["runs" if is_measured else "fit" for is_measured in shown["measured"]]
    if request.limits.phrases():
        columns["meets"] = [f"{meets}, best" if row == plan.best else meets for row, meets in shown["meets"].items()]

    title = _SCALINGS[plan.scaling]
    if label:
        title += f" on {label}"
    fixed = {name: column[0] for name, column in plan.points.items() if name not in (plan.x, *plan.moving)}
    if fixed:
        title += f" at {described(fixed)}"
    title += f", relative to {plan.x} = {plan.baseline:.10g}"
    if plan.is_model_alone:
        title += ", from the model alone"
    else:
        title += ", with 90% ranges"
    if request.runs != 1:
        title += f", for {request.runs:,.10g} runs"
    if len(shown) < len(plan.table):
        title += f", in {len(shown)} of {len(plan.table):,} rows"
    return title, list(columns), [list(row) for row in zip(*columns.values(), strict=True)]
