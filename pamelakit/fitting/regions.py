"""Fits a model to the times of its regions too, as far as it is plain what each of them measures.

A region that is named like a process is compared with that process's slice of the model. Each is one more dataset that
shares the unknowns. Any region whose time could be something other than its slice's is left out, with the reason.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pamelakit._util.wording import some
from pamelakit._util.workers import Progress
from pamelakit.errors import DeclinedError, PamelaError
from pamelakit.fitting import observations
from pamelakit.fitting.least_squares import LeastSquaresFit
from pamelakit.fitting.machine_fit import POOR_FIT
from pamelakit.fitting.note_kinds import FitNote
from pamelakit.fitting.slices import Timer, called_within, sliced
from pamelakit.fitting.solving import Dataset, fit_together
from pamelakit.language import syntax as ast
from pamelakit.language.holding import written_name
from pamelakit.language.operations import COMMUNICATION_REGIONS, MACHINE_OPERATIONS
from pamelakit.language.parameters import Parameter
from pamelakit.measurements.regions import EXCLUSIVE, INCLUSIVE, region_times, stated_metric, uneven_regions
from pamelakit.notes import Note
from pamelakit.prediction.engines import formulas_if_any
from pamelakit.prediction.points import Points
from pamelakit.prediction.predictor import Predictor
from pamelakit.prediction.settings import Settings

_DOUBT = 0.05  # A judgement: a region is left out if more than this share of its time may belong elsewhere.
_STANDARD_ERRORS = 3  # by which simulated means may differ by chance


class Reading(NamedTuple):
    """How the regions' times are to be read. `metric` is None if nobody has said."""

    metric: str | None
    uneven: frozenset[str]


def reading_of(runs: pd.DataFrame, regions: object) -> Reading | None:
    """Return how to read the regions, given the argument `regions` of a fit, or None if they are not wanted."""
    if regions is False:
        return None
    if (
        regions is not None
        and regions is not True
        and not (isinstance(regions, str) and regions in (INCLUSIVE, EXCLUSIVE))
    ):
        raise PamelaError(f"`regions` cannot be {repr(regions)[:40]}.", "Use 'inclusive', 'exclusive' or False.")
    stated = stated_metric(runs)
    if isinstance(regions, str) and stated not in (None, regions):
        message = f"The regions' times were read as {stated}, and not as {regions}."
        raise PamelaError(message, f"Leave out regions=, or read the runs with metric={regions!r}.")
    return Reading(regions if isinstance(regions, str) else stated, uneven_regions(runs))


@dataclass
class Series:
    """One series' whole runs, the regions that are fitted with them, and why each other one is not."""

    whole: Dataset
    regions: dict[str, tuple[Timer, Dataset]]
    left_out: dict[str, str]
    metric: str = INCLUSIVE

    def leave_out(self, name: str, reason: str) -> None:
        """Stop using a region."""
        del self.regions[name]
        self.left_out[name] = reason


def with_regions(whole: Dataset, runs: pd.DataFrame, unknowns: list[Parameter], reading: Reading | None) -> Series:
    """Return a series with those of its regions that can be used, as far as that shows before it is fitted."""
    series = Series(whole, {}, {})
    times = region_times(runs)
    if reading is None or not len(times.columns):
        return series
    tree = whole.model.tree
    processes = _processes(tree)
    matched = _matched(list(times.columns), list(processes))
    # Inclusive times count nested regions twice, so together they exceed a run that they cover.
    is_in_doubt = reading.metric is None and bool((times.sum(axis=1) <= runs["time"] * (1 + _DOUBT)).all())
    if is_in_doubt:
        _require_no_nesting(list(times.columns), matched, processes, tree)
    series.metric = reading.metric or INCLUSIVE
    communicates = any(_communicates(node) for node in ast.reachable_nodes(tree, tree["main"]))
    messages = [name for name in times.columns if name not in matched and _is_communication(name)]
    # An exclusive time lacks that of the regions below it, which the model may count as the process's own.
    strangers = times.drop(columns=[*matched, *(messages if communicates else ())])
    forks = [node for node in ast.reachable_nodes(tree, tree["main"]) if isinstance(node, ast.Parallel)]
    overlapping = called_within(tree, list(forks))
    for region, process in matched.items():
        if process == "main":
            continue
        timer = Timer(process)
        if series.metric == EXCLUSIVE:
            timer = Timer(process, tuple(matched.values()), bool(messages))
        may_omit_work = (strangers.sum(axis=1) > _DOUBT * times[region]).any()
        if ast.synchronises(tree):
            series.left_out[region] = "the model waits at conditions or channels, which could be in any region"
        elif process in overlapping:
            series.left_out[region] = "the model runs it in parallel with other work"
        elif region in reading.uneven:
            series.left_out[region] = "the ranks spent unequal times in it, so their mean is not its duration"
        elif (times[region] > runs["time"] * (1 + _DOUBT)).any():
            series.left_out[region] = "it takes longer than the whole run"
        elif series.metric == EXCLUSIVE and may_omit_work:
            unknown = some(strangers.columns)
            series.left_out[region] = f"its exclusive time may omit that of {unknown}, which the model lacks"
        elif is_in_doubt and may_omit_work:
            unknown = some(strangers.columns)
            series.left_out[region] = f"it may omit that of {unknown}. If it does not, pass regions='inclusive'"
        elif dataset := _dataset(whole, timer, runs.assign(time=times[region]), unknowns):
            series.regions[region] = timer, dataset
        else:
            series.left_out[region] = "its times do not depend on the unknowns"
    return series


def _processes(tree: ast.Program) -> dict[str, list[ast.Node]]:
    """Return the declarations of the program's processes that a run may reach, by their written names."""
    found = {"main": tree["main"]}
    pending = ["main"]
    while pending:
        for use in ast.references(tree[pending.pop()]):
            if not use.operation and use.name not in found and isinstance(tree.get(use.name), ast.Process):
                found[use.name] = tree[use.name]
                pending.append(use.name)
    processes: dict[str, list[ast.Node]] = {}
    for name, declaration in found.items():
        processes.setdefault(written_name(name), []).append(declaration)
    return processes


def _matched(regions: list[str], processes: list[str]) -> dict[str, str]:
    """Return the process of each region that has one. Letter case counts only where it tells names apart."""
    matched = {}
    for process in processes:
        alike = [region for region in regions if region.casefold() == process.casefold()]
        if process in regions:
            matched[process] = process
        elif len(alike) == 1 and sum(other.casefold() == process.casefold() for other in processes) == 1:
            matched[alike[0]] = process
    return {region: matched[region] for region in regions if region in matched}


def _communicates(node: ast.Node) -> bool:
    return isinstance(node, ast.Reference) and bool(node.operation) and MACHINE_OPERATIONS[node.operation].communicates


def _is_communication(region: str) -> bool:
    return region.upper().startswith("MPI_") or region in COMMUNICATION_REGIONS


def _require_no_nesting(
    regions: list[str], matched: dict[str, str], processes: dict[str, list[ast.Node]], tree: ast.Program
) -> None:
    """Refuse regions that lie within others in the model, for runs whose times may be inclusive or exclusive."""
    has_messages = any(_is_communication(name) for name in regions if name not in matched)
    for region, process in matched.items():
        nodes = [node for part in processes[process] for node in ast.reachable_nodes(tree, part)]
        below = called_within(tree, processes[process]) - {process}
        inner = [other for other in matched if matched[other] in below]
        if inner or (has_messages and any(map(_communicates, nodes))):
            message = f"The runs do not say whether the time of {region!r} includes that of the regions within it."
            raise PamelaError(message, "Pass regions='inclusive' or regions='exclusive', or regions=False for totals.")


def _dataset(whole: Dataset, timer: Timer, runs: pd.DataFrame, unknowns: list[Parameter]) -> Dataset | None:
    """Return a region's slice with its runs, or None if they cannot bear on the unknowns."""
    model = sliced(whole.model, timer)
    columns = list(whole.observed.settings)
    runs = runs.loc[runs["time"].to_numpy() > 0, [*columns, "time"]]
    if runs.empty or not any(unknown.name in model.used_parameters for unknown in unknowns):
        return None
    if formulas := formulas_if_any(model):
        # A relative error needs a time in the model too, which a collective of one rank lacks.
        guess = {unknown.name: float(unknown.setting or unknown.high or 1) for unknown in unknowns}
        with suppress(DeclinedError):
            bound = formulas.time.or_nan({name: runs[name].to_numpy() for name in columns} | guess)
            runs = runs[np.broadcast_to(bound != 0, len(runs))]
    return None if runs.empty else Dataset(model, observations.observe(runs, columns, model.is_random))


def fit_with_regions(
    all_series: list[Series], unknowns: list[Parameter], method: str, progress: Progress
) -> list[LeastSquaresFit]:
    """Return a fit for each series, all with the same values. It is repeated without any region that proves unfit."""
    while True:
        used = [(series, name) for series in all_series for name in series.regions]
        datasets = [series.whole for series in all_series] + [series.regions[name][1] for series, name in used]
        fits = fit_together(datasets, unknowns, method, progress, max(map(_times_counted, all_series)))
        of_regions = fits[len(all_series) :]
        entangled = [
            (series, name) for series, name in used if not _stands_alone(series, name, fits[0].values, method, progress)
        ]
        for series, name in entangled:
            series.leave_out(name, "the model's other work changes how long it takes")
        misses = [np.abs(fit.errors).max() if fit.is_poor else 0 for fit in of_regions]
        if not entangled and max(misses, default=0) <= POOR_FIT:
            return [_with_notes(fit, series) for fit, series in zip(fits, all_series, strict=False)]
        if not entangled:
            series, name = used[int(np.argmax(misses))]
            series.leave_out(name, f"the model misses its time by {max(misses):.0%}, so either of them may be wrong")


def _times_counted(series: Series) -> int:
    """Return at most how many observations hold one second of a run, and so share its noise."""
    if series.metric == EXCLUSIVE:
        return 1 + bool(series.regions)
    tree = series.whole.model.tree
    processes = _processes(tree)
    names = [timer.name for timer, _ in series.regions.values()]
    holds = [{name, *called_within(tree, processes[name])} for name in names]
    return 1 + max((sum(name in inside for inside in holds) for name in names), default=0)


def _stands_alone(series: Series, region: str, values: dict[str, float], method: str, progress: Progress) -> bool:
    """Return whether the region's slice and the rest add up to the whole run, as they do if they never interfere."""
    timer, dataset = series.regions[region]
    model = series.whole.model
    nodes = ast.reachable_nodes(model.tree, model.tree["main"])
    forks = [node for node in nodes if isinstance(node, ast.Loop) and node.kind == "par"]
    # A timer that no branch of a fork starts or stops sees whole forks, which nothing else runs beside.
    may_switch = {timer.name, *timer.pauses_in} & called_within(model.tree, list(forks))
    if not may_switch and not timer.pauses_to_communicate:
        return True
    points = Points(dataset.observed.settings | values, len(dataset.observed.time))
    predictions = [
        Predictor(each, method, Settings(progress=progress.tick)).predict(points)
        for each in (model, dataset.model, sliced(model, timer, timed=False))
    ]
    whole, alone, rest = (prediction.time for prediction in predictions)
    noise = sum(np.nan_to_num(prediction.standard_error) * prediction.time for prediction in predictions)
    return bool((np.abs(whole - rest - alone) <= _DOUBT * alone + _STANDARD_ERRORS * noise).all())


def _with_notes(fit: LeastSquaresFit, series: Series) -> LeastSquaresFit:
    observed = replace(fit.observed, notes=(*fit.observed.notes, *_notes(series)), regions=tuple(series.regions))
    return replace(fit, observed=observed)


def _notes(series: Series) -> Iterator[Note]:
    if series.regions:
        text = f"The {series.metric} times of {some(series.regions)} were fitted too."
        yield Note(FitNote.REGIONS_USED, text, about=series.regions)
    for reason in dict.fromkeys(series.left_out.values()):
        names = [name for name in series.left_out if series.left_out[name] == reason]
        subject = "The time of" if len(names) == 1 else "The time of each of"
        yield Note(FitNote.REGION_LEFT_OUT, f"{subject} {some(names)} is left out, since {reason}.", about=names)
