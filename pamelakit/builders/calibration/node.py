"""Chooses among several runs that measure one figure of a node: its flop rate, or a memory bandwidth."""

from collections.abc import Callable, Sequence
from statistics import median, median_high
from typing import TypeVar

from pamelakit._util import markup
from pamelakit.builders.calibration.notes import NoteCollector, cite, cores_in_words
from pamelakit.builders.calibration.results import SEVERALFOLD, Flops, Triad
from pamelakit.builders.calibration.values import ParameterValue, rounded

_USUAL_SPREAD = 1.25  # between the fastest and the slowest of repeated runs. It is a judgement.

Run = TypeVar("Run", Flops, Triad)


def busiest(runs: Sequence[Run], cores: int, notes: NoteCollector) -> list[Run]:
    """Return the runs that kept the most cores busy.

    Threads that share a core slow one another, so a run with more threads than cores counts only if none fills a node.
    """
    is_filled = any(run.busy_cores == cores for run in runs)
    usable = []
    for run in runs:
        if run.busy_cores <= cores:
            usable.append(run)
        elif is_filled:
            notes.ignore("runs with more threads than a node has cores", run.file)
        else:
            notes.add(
                f"A run had {run.busy_cores} threads on {cores_in_words(cores)}, so its rate may be low.", run.file
            )
            usable.append(run)
    most = max(run.busy_cores for run in usable)
    return [run for run in usable if run.busy_cores == most]


def median_rate(
    name: str, source: str, runs: Sequence[Run], rate_of: Callable[[Run], float], notes: NoteCollector
) -> ParameterValue:
    """Return the figure of this name as the median of the runs, without any that are severalfold from the rest."""
    # A run that was set up badly is slow, so of two that are far apart the faster one counts.
    typical = median_high(map(rate_of, runs))
    rates = []
    files = []
    for run in runs:
        if is_far_out(rate_of(run) / typical):
            note_far_out(name, run, rate_of(run) / typical, notes)
        else:
            rates.append(rate_of(run))
            files.append(run.file)
    if max(rates) > _USUAL_SPREAD * min(rates):
        span = f"from {markup.rounded(min(rates) / 1e9)}e9 to {markup.rounded(max(rates) / 1e9)}e9"
        notes.add(f"{name} is the median of runs that disagree, {span}.", *files)
    return ParameterValue(rounded(median(rates)), f"from {source}, in {cite(files)}")


def is_far_out(ratio: float) -> bool:
    return not 1 / SEVERALFOLD <= ratio <= SEVERALFOLD


def note_far_out(name: str, run: Flops | Triad, ratio: float, notes: NoteCollector) -> None:
    notes.add(f"Set aside a run whose {name} is {markup.rounded(ratio, 2)} times that of the other runs.", run.file)
