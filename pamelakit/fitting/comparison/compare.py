"""Finds how much the time changed, overall and by size and region, and reaches a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtr, chdtri, stdtrit

from pamelakit._util.wording import counted, percent, some
from pamelakit.errors import DeclinedError, PamelaError
from pamelakit.fitting.comparison.disturbed import are_disturbed, stopped_early
from pamelakit.fitting.comparison.estimates import Changes, Estimate
from pamelakit.fitting.comparison.note_kinds import ComparisonNote
from pamelakit.fitting.comparison.pairing import Pairs, paired
from pamelakit.fitting.comparison.sides import Side
from pamelakit.fitting.lurking import codes
from pamelakit.measurements.regions import EXCLUSIVE
from pamelakit.measurements.rounding import ROUNDING_DEVIATION, rounding_step
from pamelakit.notes import Note, Notes, ranked
from pamelakit.prediction.points import Array

Verdict = Literal["faster", "slower", "can't tell"]
FASTER: Verdict = "faster"
SLOWER: Verdict = "slower"
UNDECIDED: Verdict = "can't tell"
WHOLE_RUN = "(whole run)"
RESULTS = ["before", "after", "change", "low", "high", "verdict"]

# These are judgements.
_MOST_CELLS = 2000
_MOST_REGIONS = 50
_LEAST_SHARE = 0.01  # A region is compared if it has this share of some run.
_SMALLEST_CHANGE_OF_INTEREST = 0.01  # Runs are counted to show a change of at least this size,
_POWER = 0.9  # with this chance.
_CONFIDENCE_IN_THE_NOISE = 0.8
_USUAL_NOISE = 0.03  # It stands in where nothing shows the noise, only to count the runs that are needed.
_MOST_RUNS_ADVISED = 100_000
_CHANCE_OF_UNEQUAL_DISTURBANCE = 0.01  # Below this, the slow runs of one side are taken to be the program's own.
_FLOAT_ERROR = 1e-9  # in log time


class Criteria(NamedTuple):
    """When a change counts."""

    alpha: float  # the chance that an interval misses the truth
    tolerance: float  # the relative change that does not matter
    noise: float | None  # the relative standard deviation of one run, if it is known

    def judged(self, estimate: Estimate, tests: int = 1) -> tuple[float, float, float, Verdict]:
        """Return the relative change, its interval and the verdict. So many `tests` share the chance of an error."""
        low, high = np.expm1(np.minimum(estimate.interval(self.alpha / tests), 700)).tolist()
        verdict = UNDECIDED
        if low > self.tolerance:
            verdict = SLOWER
        elif high < -self.tolerance:
            verdict = FASTER
        return math.expm1(estimate.value), low, high, verdict


class Scaling(NamedTuple):
    """By what share the ratio of the times grows with each doubling of a count of processors."""

    processors: str
    change: float
    low: float
    high: float
    verdict: Verdict


@dataclass(frozen=True, eq=False, kw_only=True)
class Findings:
    """The data behind a `Comparison`, whose docstring describes them."""

    measure: str
    criteria: Criteria
    keys: list[str]  # the columns in which paired runs agree
    runs: tuple[int, int]
    lacks_sizes: bool  # whether some runs before have no like after
    change: float
    interval: tuple[float, float]
    overall_verdict: Verdict
    verdict: Verdict
    sizes: pd.DataFrame  # the keys and the RESULTS of each cell
    regions: pd.DataFrame  # `region` and the RESULTS
    regions_by_size: pd.DataFrame
    scaling: Scaling | None
    runs_needed: int | None
    change_sought: float  # what so many runs would show
    notes: Notes


def compare(before: Side, after: Side, on: Sequence[str] | None, criteria: Criteria) -> Findings:
    """Return what changed from one side to the other."""
    _require_one_measure(before, after)
    if on is None and before.parameters is not None and set(before.parameters) == set(after.parameters or ()):
        on = before.parameters
    pairs = paired(before.settings, after.settings, on)
    if len(pairs.cells) > _MOST_CELLS:
        message = f"The runs have more than {_MOST_CELLS:,} different settings, which is the limit."
        raise DeclinedError(message, "Compare fewer runs, or pass the columns that matter as `on`.")
    cells = pairs.cells.rename(columns={name: f"{name}_" for name in RESULTS})
    notes = [*before.notes, *after.notes, *pairs.notes]
    all_rows = (
        _finished_rows(before, pairs.before, "before", notes),
        _finished_rows(after, pairs.after, "after", notes),
    )
    everything = _changes(before.totals, after.totals, all_rows, None)
    rows = _undisturbed_rows(all_rows, everything, notes)
    changes = _changes(before.totals, after.totals, rows, criteria.noise)
    if changes.counts.sum() < everything.counts.sum():
        changes = replace(changes, disturbed_noise=everything.noise, runs_made=everything.counts)
    if changes.rests_on_scatter:
        text = "There are hardly any repeats, so the noise is estimated from how the change varies from size to size."
        notes.append(Note(ComparisonNote.NO_REPEATS, text))

    change, low, high, overall = criteria.judged(changes.overall())
    sizes = cells.join(_by_cell(changes, criteria, tests=len(cells)))
    sizes["runs_before"], sizes["runs_after"] = changes.counts
    found_at_sizes = set(sizes["verdict"]) - {UNDECIDED}
    verdict = overall
    if overall == UNDECIDED and len(found_at_sizes) == 1:
        verdict = found_at_sizes.pop()

    sought = max(abs(change), criteria.tolerance + _SMALLEST_CHANGE_OF_INTEREST)
    scaling = _scaling(changes, pairs, criteria)
    if changes.rests_on_scatter and scaling and scaling.verdict != UNDECIDED:
        # The changes at the two ends may cancel overall. What repeats would show is the larger of them.
        sought = max(sought, sizes["change"].abs().max())
    is_within_tolerance = -criteria.tolerance <= low and high <= criteria.tolerance
    is_settled = verdict != UNDECIDED or len(found_at_sizes) > 1 or is_within_tolerance
    regions, regions_by_size = _by_region(before, after, rows, cells, criteria, notes)
    return Findings(
        measure=before.measure,
        criteria=criteria,
        keys=list(cells.columns),
        runs=tuple(changes.counts.sum(axis=1).tolist()),
        lacks_sizes=bool((pairs.before < 0).any()),
        change=change,
        interval=(low, high),
        overall_verdict=overall,
        verdict=verdict,
        sizes=sizes,
        regions=regions,
        regions_by_size=regions_by_size,
        scaling=scaling,
        runs_needed=None if is_settled else _runs_needed(changes, sought, criteria),
        change_sought=sought,
        notes=ranked(notes),
    )


def _require_one_measure(before: Side, after: Side) -> None:
    if before.measure != after.measure:
        message = f"One side has the {before.measure} and the other the {after.measure}, which cannot be compared."
        raise PamelaError(message, "Measure both sides in the same way.")
    if before.region_metric and after.region_metric and before.region_metric != after.region_metric:
        message = f"The regions' times are {before.region_metric} on one side, and {after.region_metric} on the other."
        raise PamelaError(message, "Read both with pk.read_measurements(…, metric='exclusive').")


_Rows = tuple[list[Array], list[Array]]  # for each side, the rows of each cell


def _finished_rows(side: Side, cells: Array, name: str, notes: list[Note]) -> list[Array]:
    """Return the rows of each cell. A run that stopped early is left out, since it would hide any real change."""
    times = side.totals.to_numpy(float)
    all_rows = [np.flatnonzero(cells == cell) for cell in range(cells.max() + 1)]
    finished = [rows[~stopped_early(times[rows])] for rows in all_rows]
    count = sum(map(len, all_rows)) - sum(map(len, finished))
    if count:
        runs = counted(count, "run")
        text = f"{runs} {name} the change took far less than the usual time, as failed runs do. Such runs are left out."
        notes.append(Note(ComparisonNote.STOPPED_EARLY, text, amount=count))
    return finished


def _undisturbed_rows(all_rows: _Rows, changes: Changes, notes: list[Note]) -> _Rows:
    """Return the rows to compare. Slow runs stay if one side has far more of them, for then they are the change."""
    # Rounded times differ by whole steps, which are no disturbance.
    masks = are_disturbed(changes.before, changes.after, changes.rounding)
    counts = [int(np.concatenate(side).sum()) for side in masks]
    if not sum(counts):
        return all_rows

    words = f"{counts[0]:,} before and {counts[1]:,} after"
    shares = changes.counts.sum(axis=1) / changes.counts.sum()
    if 2 * bdtr(counts, sum(counts), shares).min() < _CHANCE_OF_UNEQUAL_DISTURBANCE:
        text = f"Some runs are unusually slow: {words}. They are kept, as one side has too many for chance."
        notes.append(Note(ComparisonNote.UNEQUAL_DISTURBANCE, text, amount=sum(counts)))
        return all_rows
    text = f"Runs that are far slower than comparable ones are left out: {words}."
    notes.append(Note(ComparisonNote.DISTURBED_RUNS, text, amount=sum(counts)))
    kept_old, kept_new = (
        [rows[~mask] for rows, mask in zip(side, marks, strict=True)]
        for side, marks in zip(all_rows, masks, strict=True)
    )
    return kept_old, kept_new


def _changes(before: "pd.Series[float]", after: "pd.Series[float]", rows: _Rows, noise: float | None) -> Changes:
    old = [before.to_numpy(float)[each] for each in rows[0]]
    new = [after.to_numpy(float)[each] for each in rows[1]]
    step = rounding_step(np.concatenate([*old, *new]))
    typical = np.array([np.append(*cell).mean() for cell in zip(old, new, strict=True)])
    rounding = np.maximum(ROUNDING_DEVIATION * step / typical, _FLOAT_ERROR)
    return Changes([np.log(times) for times in old], [np.log(times) for times in new], rounding, noise)


def _by_cell(changes: Changes, criteria: Criteria, tests: int) -> pd.DataFrame:
    """Return the RESULTS for each cell."""
    times = np.exp(changes.means).T
    rows = [(*times[cell], *criteria.judged(changes.in_cell(cell), tests)) for cell in range(len(times))]
    return pd.DataFrame(rows, columns=RESULTS)


def _scaling(changes: Changes, pairs: Pairs, criteria: Criteria) -> Scaling | None:
    """Return the trend of the change along the count of processors. It is None if only one count was run."""
    if pairs.processors is None:
        return None
    cells = pairs.cells
    others = [name for name in cells if name != pairs.processors]
    along = np.log2(cells[pairs.processors].to_numpy(float))
    slope = changes.slope(along, codes(cells, others))
    if slope is None:  # The other settings move with the count, as the problem size does in weak scaling.
        labels = [name for name in others if not pd.api.types.is_numeric_dtype(cells[name])]
        slope = changes.slope(along, codes(cells, labels))
    if slope is None:
        return None
    # The tolerance is for the whole range of counts, and the slope for one doubling.
    per_doubling = criteria._replace(tolerance=criteria.tolerance / max(1, np.ptp(along)))
    return Scaling(pairs.processors, *per_doubling.judged(slope))


def _runs_needed(changes: Changes, sought: float, criteria: Criteria) -> int:
    """Return how many runs in each cell, on each side, would most likely show the change that is sought."""
    cells = len(changes.values)
    noise = changes.noise
    if math.isnan(noise):
        noise = _USUAL_NOISE
    elif criteria.noise is None:  # A few runs may agree by luck, so an upper limit of their noise is used.
        known_from = cells - 1 if changes.rests_on_scatter else changes.spare_runs
        noise *= math.sqrt(known_from / chdtri(known_from, _CONFIDENCE_IN_THE_NOISE))
    runs = np.arange(changes.counts.min() + 1, _MOST_RUNS_ADVISED + changes.counts.min())
    runs = np.unique(np.geomspace(runs[0], runs[-1], 400).round().astype(int))
    freedom = 2 * cells * (runs - 1)
    quantiles = stdtrit(freedom, 1 - criteria.alpha / 2) + stdtrit(freedom, _POWER)
    is_enough = quantiles * noise * np.sqrt(2 / (runs * cells)) <= math.log1p(sought) - math.log1p(criteria.tolerance)
    return int(runs[is_enough].min(initial=runs[-1]))


def _by_region(
    before: Side, after: Side, rows: _Rows, cells: pd.DataFrame, criteria: Criteria, notes: list[Note]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each chief region's change over all the cells, with the most time gained or lost first, and in each."""
    names = _chief_regions(before, after, notes)
    criteria = criteria._replace(noise=None)  # A region is noisier than the whole run.
    overall: list[tuple[object, ...]] = []
    by_size = []
    lopsided = []
    doubted = []
    unmarked = _share_no_longer_marked(before, after)
    for name in names:
        times = [side.regions.get(name, pd.Series(0.0, side.regions.index)) for side in (before, after)]
        # Only times above 0 have a ratio.
        positive = [[each[time.to_numpy()[each] > 0] for each in side] for time, side in zip(times, rows, strict=True)]
        usable = [cell for cell in range(len(cells)) if len(positive[0][cell]) and len(positive[1][cell])]
        if not usable:
            old, new = (time.iloc[np.concatenate(side)].mean() for time, side in zip(times, rows, strict=True))
            if old > 0 or new > 0:
                overall.append((name, old, new, math.inf if new > old else -1.0, math.nan, math.nan, UNDECIDED))
                lopsided.append(name)
            continue
        kept = ([positive[0][cell] for cell in usable], [positive[1][cell] for cell in usable])
        changes = _changes(times[0], times[1], kept, None)
        change, low, high, verdict = criteria.judged(changes.overall(), len(names))
        each_cell = _by_cell(changes, criteria, tests=len(names) * len(cells)).set_axis(usable)
        # The time of a region that only one side marks lies in its caller on the other.
        share = (times[0] / before.totals).mean()
        if (verdict == SLOWER and low * share < unmarked) or (verdict == FASTER and high * share > unmarked):
            each_cell["verdict"] = each_cell["verdict"].replace(verdict, UNDECIDED)
            verdict = UNDECIDED
            doubted.append(name)
        overall.append((name, *np.exp(changes.means.mean(axis=1)), change, low, high, verdict))
        by_size.append(cells.loc[usable].assign(region=name).join(each_cell))
    if lopsided:
        notes.append(Note(ComparisonNote.REGIONS_DIFFER, f"Only one side has {some(lopsided)}.", about=lopsided))
    if doubted:
        text = f"{some(doubted)} may have changed only by the time of regions that one side does not mark."
        notes.append(Note(ComparisonNote.REGIONS_DIFFER, text, about=doubted))
    table = pd.DataFrame(overall, columns=["region", *RESULTS])
    order = np.argsort(-(table["after"] - table["before"]).abs().to_numpy(float), kind="stable")
    return table.iloc[order].reset_index(drop=True), pd.concat(by_size) if by_size else pd.DataFrame()


def _share_no_longer_marked(before: Side, after: Side) -> float:
    """Return the share of a run in regions that only the side before has, less that in those only after.

    It is 0 unless the regions' times are exclusive, since no other time moves when a region goes unmarked.
    """
    if EXCLUSIVE not in (before.region_metric, after.region_metric):
        return 0
    shares = []
    for side, other in ((before, after), (after, before)):
        own = side.regions.drop(columns=other.regions.columns, errors="ignore")
        shares.append((own.sum(axis=1) / side.totals).mean())
    return float(shares[0] - shares[1])


def _chief_regions(before: Side, after: Side, notes: list[Note]) -> list[str]:
    """Return the regions with the largest shares of a run. There are none unless both sides have regions."""
    if before.regions.empty or after.regions.empty:
        return []
    shares = pd.concat([side.regions.div(side.totals, axis=0) for side in (before, after)]).max()
    chief = shares[shares >= _LEAST_SHARE].nlargest(_MOST_REGIONS)
    if len(chief) < len(shares):
        least = percent(shares.drop(chief.index).max())
        text = f"{counted(len(shares) - len(chief), 'region', 'is', 'are')} left out, with at most {least} of any run."
        notes.append(Note(ComparisonNote.MINOR_REGIONS, text))
    return list(chief.index)
