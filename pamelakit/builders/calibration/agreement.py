"""Checks tables against one another and against the machine, and sets aside those that are severalfold out."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import median_high

import numpy as np
from numpy.typing import ArrayLike

from pamelakit._util import markup
from pamelakit.builders.calibration import routes
from pamelakit.builders.calibration.messages import ROUTE_FIGURES
from pamelakit.builders.calibration.notes import NoteCollector, cite
from pamelakit.builders.calibration.quality import measured_by, on_ranks, subject_of
from pamelakit.builders.calibration.regression import SMALLEST_RATIO, relative_errors
from pamelakit.builders.calibration.results import (
    LONG_MESSAGE,
    SEVERALFOLD,
    Collective,
    Curve,
    Messages,
    route_parameter,
)
from pamelakit.builders.calibration.values import ParameterValues
from pamelakit.errors import PamelaError

_FEWEST_SIZES = 3  # in a part of a curve that is judged alone, so that one spike cannot condemn a table


def without_outliers(curves: Sequence[Curve], notes: NoteCollector) -> list[Curve]:
    """Return the curves that agree with most other runs of the same benchmark. Refuse if there is no majority."""
    repeats: dict[Hashable, list[Curve]] = defaultdict(list)
    for curve in curves:
        repeats[_experiment(curve)].append(curve)
    outliers: list[Curve] = []
    for group in repeats.values():
        factors = _factors_from_typical(group)
        odd = [(curve, factor) for curve, factor in zip(group, factors, strict=True) if factor > SEVERALFOLD]
        # Cores that share a cache are far closer than most. In a tie the slower run is the typical one, and is kept.
        is_within_node = isinstance(group[0], Messages) and group[0].local
        if len(odd) == len(group) or (2 * len(odd) >= len(group) and not is_within_node):
            raise PamelaError(
                f"Runs of {_described(group[0])} differ by a factor of {markup.rounded(max(factors), 2)}, so one "
                f"machine cannot match them all. They are in {cite(curve.file for curve in group)}.",
                _advice(group[0]),
            )
        for curve, factor in odd:
            reason = f"which differs from the other runs by a factor of {markup.rounded(factor, 2)}"
            notes.add(f"Set aside a run of {_described(curve)}, {reason}.", curve.file)
            outliers.append(curve)
    return [curve for curve in curves if curve not in outliers]


def worst_misses(
    curves: Sequence[Curve], figures: ParameterValues, fixed: ParameterValues, notes: NoteCollector
) -> list[Curve]:
    """Note and return the curves to leave out of the next fit.

    A bad table pulls the fit away from good ones, so those that are missed by far less than it get another chance.
    """
    factors = [(curve, _miss(curve, figures)) for curve in curves if not _is_overridden(curve, fixed)]
    worst = max((factor for _, factor in factors), default=1)
    missed = []
    for curve, factor in factors:
        if factor > max(SEVERALFOLD, worst / 2):
            _note_miss(curve, factor, notes)
            missed.append(curve)
    return missed


def require_majority(given: Sequence[Curve], remaining: Sequence[Curve], missed: Sequence[Curve]) -> None:
    """Refuse if half of a benchmark's tables have been set aside, as then the others are no more likely to be right."""
    for curve in missed:
        tables = [other for other in given if subject_of(other) == subject_of(curve)]
        kept = [other for other in remaining if subject_of(other) == subject_of(curve)]
        if len(tables) > 1 and 2 * len(kept) <= len(tables):
            remedy = _advice(curve)
        elif not remaining:
            remedy = "Run that benchmark again on idle nodes, or leave it out."
        else:
            continue
        raise PamelaError(
            f"The run of {_described(curve)} in {cite([curve.file])} differs from the best-fitting machine by a "
            f"factor of over {SEVERALFOLD}. Too few other runs agree with each other to set it aside as an outlier.",
            remedy,
        )


def note_unused(
    curves: Sequence[Curve], fitted: Sequence[Curve], figures: ParameterValues, notes: NoteCollector
) -> None:
    """Note the tables that gave way to better ones, if the machine misses them severalfold."""
    for curve in curves:
        if isinstance(curve, Messages) and curve not in fitted:
            factor = _miss(curve, figures)
            if factor > SEVERALFOLD:
                _note_miss(curve, factor, notes)


def _experiment(curve: Curve) -> Hashable:
    """Return a key that is equal for runs that should have the same times."""
    if isinstance(curve, Collective):
        return curve.name, curve.ranks, curve.per_node
    assert isinstance(curve, Messages)
    if curve.by_nccl:  # It gives each pair fewer channels in a larger job.
        return curve.local, curve.job, curve.per_node
    return curve.local, curve.streamed, curve.roughness


def _factors_from_typical(group: Sequence[Curve]) -> list[float]:
    """Return the factor by which each curve differs from the group's median time at each size."""
    timings = [_comparable_times(curve) for curve in group]
    by_size = defaultdict(list)
    for timing in timings:
        for size, time in timing.items():
            by_size[size].append(time)
    typical = {size: median_high(times) for size, times in by_size.items()}
    factors = []
    for timing in timings:
        ratios = [time / typical[size] for size, time in timing.items()]
        factors.append(_factor_from_one(ratios or [1]))
    return factors


def _comparable_times(curve: Curve) -> dict[int, float]:
    """Return the times by size. Only the long messages of a stream are used, so only those are compared."""
    times = dict(zip(curve.sizes, curve.times, strict=True))
    if isinstance(curve, Messages) and curve.streamed:
        return {size: time for size, time in times.items() if size >= LONG_MESSAGE}
    return times


def _miss(curve: Curve, figures: ParameterValues) -> float:
    """Return the factor by which the machine misses the curve. A stream is judged by its peak alone."""
    if not (isinstance(curve, Messages) and curve.streamed):
        return _factor_from_one(relative_errors(curve, figures) + 1)
    if not curve.has_long_messages:
        return 1
    return _factor_from_one([curve.peak_bandwidth / figures[route_parameter("bandwidth", curve.local)].value])


def _factor_from_one(ratios: ArrayLike) -> float:
    """Return how far ratios, in order of size, are from 1: over all of them, or in their first or last third.

    The thirds catch a table that is right in its latency and wrong in its bandwidth, or the reverse. Two thirds
    of their sizes must be that far out, as a real machine may stall at its last few.
    """
    errors = np.abs(np.log(np.maximum(ratios, SMALLEST_RATIO)))
    third = max(len(errors) // 3, _FEWEST_SIZES)
    at_ends = [np.quantile(part, 1 / 3) for part in (errors[:third], errors[-third:])]
    return float(np.exp(max(np.median(errors), *at_ends)))


def _is_overridden(curve: Curve, fixed: ParameterValues) -> bool:
    """Return whether the user has replaced one of a ping-pong's figures, so that the machine misses it on purpose."""
    return isinstance(curve, Messages) and any(route_parameter(name, curve.local) in fixed for name in ROUTE_FIGURES)


def _note_miss(curve: Curve, factor: float, notes: NoteCollector) -> None:
    reason = f"which differs from the fitted machine by a factor of {markup.rounded(factor, 2)}"
    about = measured_by(curve) if curve.by_nccl else []  # One log of nccl-tests often has every collective.
    notes.add(f"Set aside a run of {_described(curve)}, {reason}.", curve.file, about=about)


def _described(curve: Curve) -> str:
    if isinstance(curve, Messages) and curve.streamed:
        return f"bandwidth {routes.in_words(curve)}"
    return subject_of(curve) + on_ranks(curve)


def _advice(curve: Curve) -> str:
    """Return what to do about runs of this benchmark that disagree."""
    other_machine = "Leave out runs that were disturbed, or that used another network or MPI library."
    if isinstance(curve, Messages):
        return f"{other_machine} The runs may instead have been placed differently. {routes.ADVICE}"
    return (
        f"{other_machine} If the runs were instead placed differently, check cores, and give ranks and ranks_per_node "
        "for each file, as in ranks={'FILE': N} or --ranks FILE=N. If one log holds several jobs, save each as a "
        "file."
    )
