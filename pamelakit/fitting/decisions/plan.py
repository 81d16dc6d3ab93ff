"""Works out what each size would take and cost, chooses the best under some limits, and names the next run to make."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from pamelakit._util.wording import percent
from pamelakit.errors import PamelaError
from pamelakit.fitting.decisions import sizes
from pamelakit.fitting.decisions.limits import Limits, checked_limits
from pamelakit.fitting.decisions.model_alone import ModelAlone
from pamelakit.fitting.decisions.note_kinds import DecisionNote
from pamelakit.fitting.decisions.scaling import (
    SECONDS_IN_AN_HOUR,
    STRONG,
    nodes_at,
    processors_at,
    require_scaling,
    whole_nodes,
    work_at,
)
from pamelakit.fitting.decisions.sizes import Columns
from pamelakit.fitting.decisions.speedup_ranges import speedup_margins
from pamelakit.fitting.decisions.times import Times, comparable_runs, has_runs, times_at
from pamelakit.fitting.fit_set import FitSet
from pamelakit.fitting.machine_fit import MachineFit
from pamelakit.fitting.problem import TINY
from pamelakit.fitting.uncertainty import LEVEL
from pamelakit.notes import Note, Notes, ranked
from pamelakit.prediction.points import Array

FASTEST = "fastest"
CHEAPEST = "cheapest"
LARGEST = "largest"
PREFERENCES = (FASTEST, CHEAPEST, LARGEST)

# Whether a size meets the limits, over the whole range of its time or only at the middle.
YES = "yes"
PROBABLY = "probably"
POSSIBLY = "possibly"
NO = "no"
UNKNOWN = "unknown"

COLUMNS = ["nodes", "time", "low", "high", "speedup", "efficiency", "node_hours", "measured"]
RANGES = [f"{name}_{end}" for name in ("speedup", "efficiency", "node_hours") for end in ("low", "high")]

_DOUBLINGS_BEYOND_THE_RUNS = 3  # as far as a fit's plot goes
_NOTABLE_MISS = 0.05  # A judgement: a curve that misses a run by more would suggest another efficiency.
_SAME_COST = 0.02  # A judgement: costs whose logarithms are closer than this count as equal.
_TIE_DIGITS = 4  # Logarithms that agree to so many decimals are equal, but for the precision of a fit.
_ROUNDING = 1e-6  # A time that passes a limit by this share meets it, but for the precision of a fit.


class Request(NamedTuple):
    """What the user asked for. `Fit.plan` describes each part."""

    values: Mapping[str, object]
    limits: Limits
    per_node: object
    runs: float
    scaling: str | None
    baseline: float | None
    prefer: str | None


@dataclass(frozen=True, eq=False)
class MachinePlan:
    """The plan for one series of runs."""

    x: str  # the parameter that counts processors
    table: pd.DataFrame  # with x, the COLUMNS, the RANGES, `credible_efficiency` and `meets`
    points: Columns  # the parameters in each row of the table
    meets_each: dict[str, Array]  # by the name of a limit, whether each row meets it
    scaling: str
    baseline: float
    prefer: str
    best: int | None  # These three are rows of the table.
    safest: int | None  # the best of those that meet the limits over their whole range
    next_run: int | None
    next_run_decides: bool  # whether its result could change the choice, and not only confirm it
    is_model_alone: bool  # whether no run bears on the times, which then have no ranges
    notes: Notes

    @property
    def moving(self) -> list[str]:
        """The other parameters that change from row to row, as the problem size does in weak scaling."""
        return [name for name, column in self.points.items() if name != self.x and len(set(column)) > 1]

    def size_in(self, row: int | None) -> float | None:
        """Return x in a row as a plain number, or None for no row."""
        if row is None:
            return None
        size: float = self.points[self.x][row].item()
        return size


def checked_request(
    values: Mapping[str, object],
    *,
    efficiency: object,
    deadline: object,
    budget: object,
    per_node: object,
    runs: object,
    scaling: str | None,
    baseline: object,
    prefer: object,
) -> Request:
    """Return the arguments of `Fit.plan` or `Model.plan` as a Request, or refuse one that cannot be meant."""
    require_scaling(scaling)
    return Request(
        values=values,
        limits=checked_limits(efficiency, deadline, budget),
        per_node=per_node,
        runs=sizes.positive_number("runs", runs, "Give how many runs the campaign has, such as 200."),
        scaling=scaling,
        baseline=None if baseline is None else sizes.positive_number("baseline", baseline, "Give a size, such as 1."),
        prefer=_checked_preference(prefer),
    )


def _checked_preference(prefer: object) -> str | None:
    """Return the argument `prefer`, or refuse an unknown one."""
    if not isinstance(prefer, str | None) or prefer not in (None, *PREFERENCES):
        raise PamelaError(f"prefer cannot be {prefer!r}.", f"Use one of {', '.join(PREFERENCES)}, or leave it out.")
    return prefer


def plan(fits: FitSet, fit: MachineFit, request: Request) -> MachinePlan:
    """Return the plan for one machine. `fit` is one of `fits`, or what `fits.on` gave."""
    notes: list[Note] = []
    given = sizes.checked_columns(fit, request.values)
    x = sizes.count_of_processors(fit, given)
    if x is None:
        raise PamelaError("The model has no parameter that counts processors.", "A plan needs one, such as P.")
    fits, fit = sizes.opened(fits, fit, [x, *given])
    given = _with_sizes(fit, given, x)
    asked = len(given[x])
    points = _with_references(fits, fit, given, x, request.baseline, notes)
    times = times_at(fits, fit, points, x)
    work = work_at(fit, points, x, request.scaling, fits.scaling, notes)
    nodes = whole_nodes(nodes_at(fit, points, x, request.per_node, notes))
    _require_answerable(points, x, times, nodes, request.limits)

    is_model_alone = isinstance(fit, ModelAlone)
    margins = np.full((2, len(times.time)), np.nan)
    if not is_model_alone:
        margins = speedup_margins(fits, fit, points, x, times)
    table = _table(points, x, times, margins, work.amounts, nodes, request.runs).iloc[:asked].copy()
    slack = _slack(table, request.limits)
    if is_model_alone:  # With no ranges, the model's own figure is both the worst case and the best.
        slack = {name: each[[1, 1, 1]] for name, each in slack.items()}
    chance = _judge(table, slack)
    prefer = request.prefer or _usual_preference(work.scaling, request.limits)
    ranking = _ranking(table, processors_at(points, x)[:asked], prefer)
    meets = table["meets"].to_numpy()
    best = next((row for row in ranking if meets[row] in (YES, PROBABLY)), None)
    next_run = _deciding_run(table, ranking, chance, best)
    next_run_decides = next_run is not None
    if next_run is None and best is not None:
        if not table["measured"][best]:
            next_run = best
        elif prefer == FASTEST:
            next_run = _faster_rival(table, best)
            next_run_decides = next_run is not None
    notes += _notes_on_times(points, x, times)
    notes += _notes_on_recovery(table, x, request.limits)
    if not is_model_alone and not has_runs(fits, fit):
        text = "This machine has no runs, so the ranges allow for the error of moving a fit to another machine."
        notes.append(Note(DecisionNote.NO_RUNS_THERE, text))
        notes += fit.unfitted.machine_notes
    return MachinePlan(
        x=x,
        table=table,
        points={name: column[:asked] for name, column in points.items()},
        meets_each={name: each[1] >= -_ROUNDING for name, each in slack.items()},
        scaling=work.scaling,
        baseline=points[x][-1].item(),
        prefer=prefer,
        best=best,
        safest=next((row for row in ranking if meets[row] == YES), None),
        next_run=next_run,
        next_run_decides=next_run_decides,
        is_model_alone=is_model_alone,
        notes=ranked(notes),
    )


def _with_sizes(fit: MachineFit, given: Columns, x: str) -> Columns:
    """Return the given values. If they lack x, it gets the measured sizes and a few doublings beyond them."""
    if x in given:
        if not given[x].all():
            raise PamelaError(f"A run needs more than {x} = 0.", "Leave that size out.")
        return given
    if isinstance(fit, ModelAlone):
        raise PamelaError("A model has no runs to take the sizes from.", f"List them, as in {x}=[32, 64, 128].")
    for name, column in given.items():
        if len(column) > 1:
            raise PamelaError(f"{name} has several values, and {x} has none.", f"Give a value of {x} for each.")
    measured = np.unique(sizes.measured_values(fit, x))
    measured = measured[measured > 0]
    counts = np.append(measured, measured[-1] * 2 ** np.arange(1, _DOUBLINGS_BEYOND_THE_RUNS + 1))
    return {x: sizes.whole_if_possible(counts)} | {name: column.repeat(len(counts)) for name, column in given.items()}


def _with_references(
    fits: FitSet, fit: MachineFit, given: Columns, x: str, baseline: float | None, notes: list[Note]
) -> Columns:
    """Return the complete points, and after them the largest run of the same problem and then the baseline.

    By default the baseline is the smallest run of the same problem. If the user's sizes change with x, or depart from
    those that changed with it in the runs, only the user's own points say what the problem is, so it is one of those.
    """
    moving = [name for name, column in given.items() if name != x and len(set(column)) > 1]
    row = int(given[x].argmin())
    following = sizes.followers(fit, x)
    # Another machine's smallest run may be only a part of a node here.
    alike = []
    if not moving and not given.keys() & set(following) and has_runs(fits, fit):
        measured = sizes.measured_values(fit, x)
        others = sizes.completed(fit, given, x, [])
        is_alike = comparable_runs(fit, others, row, but=[x, *following]) & (measured > 0)
        alike = list(measured[is_alike]) or list(measured[measured > 0])
    if baseline is None:
        baseline = min(alike, default=given[x][row])
    elif moving:
        if baseline not in given[x]:
            message = f"{moving[0]} is unknown at the baseline, {x} = {baseline:g}."
            raise PamelaError(message, f"Choose one of the given values of {x} as the baseline.")
        row = int(np.argmax(given[x] == baseline))
    extended = {name: np.append(column, [column[row]] * 2) for name, column in given.items()}
    extended[x] = sizes.whole_if_possible(np.append(given[x], [max(alike, default=baseline), baseline]))
    return sizes.completed(fit, extended, x, notes)


def _require_answerable(points: Columns, x: str, times: Times, nodes: Array, limits: Limits) -> None:
    if limits.budget is not None and np.isnan(nodes).any():
        message = f"A budget is in node-hours, and nothing says how many of {x} fit on a node."
        raise PamelaError(message, "Give that as per_node, as in per_node=128.")
    if not times.time[-1] > 0:
        message = f"The model gives no time at {x} = {points[x][-1]:g}, which is the baseline of the speed-up."
        raise PamelaError(message, "Choose another size with baseline=.")


def _table(
    points: Columns, x: str, times: Times, margins: Array, work: Array, nodes: Array, runs: float
) -> pd.DataFrame:
    """Return a row for each point. The last is the baseline."""
    with np.errstate(all="ignore"):
        time = np.where(times.time > 0, times.time, np.nan)
        speedup = time[-1] / time * work / work[-1]
        speedup_low = speedup * np.exp(-margins[0])
        speedup_high = speedup * np.exp(margins[1])
    processors = processors_at(points, x)
    growth = processors / processors[-1]
    hours = nodes * runs / SECONDS_IN_AN_HOUR
    columns = {
        x: points[x],
        "nodes": nodes,
        "time": time * runs,
        "low": times.low * runs,
        "high": times.high * runs,
        "speedup": speedup,
        "efficiency": speedup / growth,
        "node_hours": time * hours,
        "measured": times.is_measured,
        "speedup_low": speedup_low,
        "speedup_high": speedup_high,
        "efficiency_low": speedup_low / growth,
        "efficiency_high": speedup_high / growth,
        "node_hours_low": times.low * hours,
        "node_hours_high": times.high * hours,
        "credible_efficiency": _credible(speedup / growth, processors, times.is_measured),
    }
    return pd.DataFrame(columns)


def _slack(table: pd.DataFrame, limits: Limits) -> dict[str, Array]:
    """Return by how much each size is within each limit, in logarithms: at worst, at the middle and at best."""
    ratios = {}
    with np.errstate(all="ignore"):
        if limits.efficiency is not None:
            efficiencies = table[["efficiency_low", "credible_efficiency", "efficiency_high"]].to_numpy(copy=True)
            efficiencies[:, 0] = efficiencies[:, :2].min(axis=1)
            ratios["efficiency"] = efficiencies / limits.efficiency
        if limits.deadline is not None:
            ratios["deadline"] = limits.deadline / table[["high", "time", "low"]].to_numpy()
        if limits.budget is not None:
            ratios["budget"] = limits.budget / table[["node_hours_high", "node_hours", "node_hours_low"]].to_numpy()
        return {name: np.log(each).T for name, each in ratios.items()}


def _credible(efficiency: Array, processors: Array, is_measured: Array) -> Array:
    """Return the efficiencies. They seldom recover, so a curve cannot promise more than the largest run showed."""
    if not is_measured.any():
        return efficiency
    largest = np.where(is_measured, processors, 0).argmax()
    return np.where(processors > processors[largest], np.minimum(efficiency, efficiency[largest]), efficiency)


def _judge(table: pd.DataFrame, slack: Mapping[str, Array]) -> Array:
    """Add the column `meets` to the table, and return the chance that each size meets all the limits."""
    # Every limit caps the time of a run, so the tightest one decides.
    worst, middle, best = np.min([np.full((3, len(table)), np.inf), *slack.values()], axis=0) + _ROUNDING
    conditions = [table["time"].isna(), worst >= 0, middle >= 0, best >= 0]
    table["meets"] = np.select(conditions, [UNKNOWN, YES, PROBABLY, POSSIBLY], NO)
    with np.errstate(all="ignore"):
        margin = np.where(middle >= 0, middle - worst, best - middle)
        chance: Array = ndtr(middle / margin * ndtri((1 + LEVEL) / 2))
    return chance


def _usual_preference(scaling: str, limits: Limits) -> str:
    """Return what people want under these limits. A deadline says what is fast enough, which leaves the cost."""
    if scaling != STRONG:
        return LARGEST
    if limits.deadline is not None:
        return CHEAPEST
    return FASTEST


def _ranking(table: pd.DataFrame, counts: Array, prefer: str) -> list[int]:
    """Return the rows, with the one that the user would like best first. `counts` has each row's processors."""
    time = np.log(table["time"].to_numpy()).round(_TIE_DIGITS)
    credible_time = table["time"] * table["efficiency"] / table["credible_efficiency"]
    paid_for = counts if table["nodes"].isna().any() else table["nodes"]
    cost = np.log(credible_time * paid_for).to_numpy()
    meets = table["meets"].isin([YES, PROBABLY]).to_numpy()
    if meets.any():  # Noise should not choose among sizes that cost the same, so the smallest of them wins.
        cost = np.trunc((cost - cost[meets].min()) / _SAME_COST)
    keys = {FASTEST: (counts, time), CHEAPEST: (counts, cost), LARGEST: (time, -counts)}  # The last key comes first.
    rows: list[int] = np.lexsort(keys[prefer]).tolist()
    return rows


def _deciding_run(table: pd.DataFrame, ranking: list[int], chance: Array, best: int | None) -> int | None:
    """Return the row whose run is likeliest to change the choice, or None if none could within its range.

    Those are the chosen size, which may fail the limits, and the better ones, which may meet them. A size that has not
    been run comes before a repeat.
    """
    contenders = ranking if best is None else ranking[: ranking.index(best) + 1]
    doubtful = [row for row in contenders if table["meets"].iloc[row] in (PROBABLY, POSSIBLY)]
    return min(doubtful, key=lambda row: (table["measured"].iloc[row], abs(chance[row] - 0.5)), default=None)


def _faster_rival(table: pd.DataFrame, best: int) -> int | None:
    """Return the row of the forecast that is likeliest to prove faster than the choice, or None if none could."""
    best_time = table["time"][best]
    rivals = table[~table["measured"] & ~table["meets"].isin([NO, UNKNOWN]) & (table["low"] < best_time)]
    if rivals.empty:
        return None
    shortfall = np.log(rivals["time"] / best_time) / np.log(rivals["time"] / rivals["low"].clip(lower=TINY))
    return int(shortfall.idxmin())


def _notes_on_recovery(table: pd.DataFrame, x: str, limits: Limits) -> list[Note]:
    """Explain a size whose forecast efficiency is within the limit, and which is not taken to meet it."""
    if limits.efficiency is None:
        return []
    least = limits.efficiency * (1 - _ROUNDING)
    doubted = table[(table["efficiency"] >= least) & (table["credible_efficiency"] < least)]
    if doubted.empty:
        return []
    first = doubted.iloc[0]
    text = (
        f"The curve gives an efficiency of {percent(first['efficiency'])} at {x} = {first[x]:g}, but the largest run "
        f"shows {percent(first['credible_efficiency'])}. Efficiency seldom recovers, so the choice follows that run."
    )
    return [Note(DecisionNote.CURVE_OVERRULED, text)]


def _notes_on_times(points: Columns, x: str, times: Times) -> list[Note]:
    notes = []
    unknown = points[x][~(times.time > 0)]
    if len(unknown):
        reason = times.fault.message if times.fault else "The model gives 0 there."
        text = f"The time is unknown at {x} = {', '.join(f'{at:g}' for at in unknown[:5])}. {reason}"
        notes.append(Note(DecisionNote.UNKNOWN_TIME, text, amount=len(unknown)))
    misses = np.nan_to_num(np.abs(times.curve[times.is_measured] / times.time[times.is_measured] - 1))
    if len(misses) and misses.max() > _NOTABLE_MISS:
        at = points[x][times.is_measured][misses.argmax()]
        text = f"The plan uses the runs, which the curve misses by up to {percent(misses.max())}, at {x} = {at:g}."
        notes.append(Note(DecisionNote.CURVE_OVERRULED, text))
    return notes
