"""The gain from changed parameters or from another machine, over all the fits that the runs allow."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from pamelakit._util.wording import factor_range
from pamelakit.errors import PamelaError
from pamelakit.fitting.borrowing import BorrowingFit
from pamelakit.fitting.decisions import sizes
from pamelakit.fitting.decisions.measurement import deciding_measurement
from pamelakit.fitting.decisions.moving import moved
from pamelakit.fitting.decisions.note_kinds import DecisionNote
from pamelakit.fitting.decisions.plausible import Case, Gain, gain
from pamelakit.fitting.decisions.sizes import Columns
from pamelakit.fitting.decisions.times import Times, has_runs, times_at
from pamelakit.fitting.fit_set import FitSet
from pamelakit.fitting.machine_fit import Forecast, MachineFit
from pamelakit.fitting.machines import have_one_text
from pamelakit.language.parameters import require_known
from pamelakit.notes import Note
from pamelakit.prediction.points import Array

RESULTS = ("speedup", "low", "high", "time", "new_time", "time_low", "time_high")
# A judgement: a range whose ends are further apart than this gives no one figure, and is worth another measurement.
WIDE_RANGE = 1.15


class Outcome(NamedTuple):
    """What a change does to one series of runs."""

    table: pd.DataFrame  # with the parameters of each point, and the RESULTS
    headline: int  # the row that the summary speaks of
    target: str  # the name of the other machine, or ""
    advice: str  # the measurement that would narrow a wide range, or ""
    notes: list[Note]


class _Range(NamedTuple):
    middle: Array
    low: Array
    high: Array


def checked_factors(changes: Mapping[str, object]) -> dict[str, float]:
    """Return the factor for each parameter, or refuse one that is no number from 0 up."""
    factors = {}
    for name, factor in changes.items():
        if isinstance(factor, int | float) and not isinstance(factor, bool) and factor == 0:
            factors[name] = 0.0
        else:
            remedy = "Give a factor, such as 2 for twice as much or 0.5 for half."
            factors[name] = sizes.positive_number(f"The factor for {name}", factor, remedy)
    return factors


def what_if(
    fits: FitSet, label: str, factors: Mapping[str, float], machine: object, values: Mapping[str, object]
) -> Outcome:
    """Return the gain for one series. `machine` is None, a label, or what `FitSet.on` takes."""
    notes: list[Note] = []
    fit = fits.by_label[label]
    given = sizes.checked_columns(fit, values) or _measured_points(fit)
    x = sizes.count_of_processors(fit, given)
    points = sizes.completed(fit, given, x, notes)

    target_name, target_fits, target = "", fits, fit
    if machine is not None:
        target_name, target_fits, target = moved(fits, label, machine)
    _require_parameters(target, factors, notes)
    is_one_model = target is fit or _is_a_variant(fit, target_fits, target)
    fits, fit = sizes.opened(fits, fit, points)
    target_fits, target = sizes.opened(target_fits, target, [*_known_to(target, points), *factors])
    times = times_at(fits, fit, points, x)

    if is_one_model:
        found = gain(Case(fit, {}), Case(target, factors), points)
        speedup = _allowing_for_other_mechanisms(fit, found, factors, points, times)
        if machine is None and factors.keys() <= points.keys() & fit.observed.settings.keys():
            speedup = _as_measured(speedup, times, times_at(fits, fit, _changed(points, factors), x))
    else:
        there = _known_to(target, points)
        found = gain(Case(target, {}), Case(target, factors), there)
        move = _ratio_of(times, times_at(target_fits, target, there, x))
        speedup = _Range(move.middle * found.middle, move.low * found.low, move.high * found.high)

    widest = _row_to_advise_on(speedup, points, x)
    point = {name: float(column[widest]) for name, column in points.items()}
    if not is_one_model and not has_runs(target_fits, target):
        notes.append(_note_on_a_new_machine(target_name, gain(Case(fit, {}), Case(target, factors), points), widest))
        notes += target.unfitted.machine_notes
    advice = ""
    if speedup.high[widest] > WIDE_RANGE * speedup.low[widest]:
        if is_one_model and factors.keys() & points.keys():
            changed = {name: value * factors.get(name, 1) for name, value in point.items()}
            advice = (
                f"Runs at {sizes.described(point)} and at {sizes.described(changed)}, with a few repeats, would decide."
            )
        elif is_one_model:
            rivals = np.array([found.lowest_fit[widest], found.highest_fit[widest]])
            advice = deciding_measurement(fit, rivals, point, x)
        else:
            advice = f"Runs on both machines at {sizes.described(point)}, with a few repeats, would decide."
        if widest != headline_row(points, x):
            advice = (
                f"At {sizes.described(point)} it is {factor_range(speedup.low[widest], speedup.high[widest])}. {advice}"
            )

    with np.errstate(divide="ignore"):
        results = (*speedup, times.time, times.time / speedup.middle, times.low, times.high)
    settings = {f"{name}_" if name in RESULTS else name: column for name, column in points.items()}
    table = pd.DataFrame(settings | dict(zip(RESULTS, results, strict=True)))
    return Outcome(table, headline_row(points, x), target_name, advice, notes)


def headline_row(points: Columns, x: str | None) -> int:
    """Return the row that the summary speaks of: the largest size, or else the last."""
    if x is not None and x in points:
        return int(points[x].argmax())
    return len(next(iter(points.values()))) - 1


def _row_to_advise_on(speedup: _Range, points: Columns, x: str | None) -> int:
    """Return the summary's row if its range is wide, and otherwise the row with the widest."""
    widths = np.nan_to_num(speedup.high / np.maximum(speedup.low, 1e-300))
    row = headline_row(points, x)
    if widths[row] > WIDE_RANGE:
        return row
    return int(widths.argmax())


def _changed(points: Columns, factors: Mapping[str, float]) -> Columns:
    return {name: column * factors.get(name, 1) for name, column in points.items()}


def _as_measured(by_the_fit: _Range, before: Times, after: Times) -> _Range:
    """Return the gains, with that of the runs wherever the change leads from one measured setting to another."""
    is_measured = before.is_measured & after.is_measured & (before.time != after.time)
    return _Range(*np.where(is_measured, _ratio_of(before, after), by_the_fit))


def _measured_points(fit: MachineFit) -> Columns:
    """Return the settings of the runs, which are what is asked about if no values are given."""
    settings = fit.observed.settings
    if not settings:
        raise PamelaError("The runs have no parameters to vary.", "Give the value of one, as in P=16.")
    return {name: settings[name] for name in fit.observed.varying or settings}


def _known_to(fit: MachineFit, points: Columns) -> Columns:
    return {name: column for name, column in points.items() if name in fit.unfitted.parameters}


def _is_a_variant(fit: MachineFit, target_fits: FitSet, target: MachineFit) -> bool:
    """Tell whether the other machine is this one with other values, so that it brings no errors of its own."""
    if has_runs(target_fits, target) or isinstance(target, BorrowingFit):
        return False
    return have_one_text(fit.unfitted, target.unfitted)


def _require_parameters(fit: MachineFit, factors: Mapping[str, float], notes: list[Note]) -> None:
    """Refuse a change to what is no parameter or has no value, and note one that can have no effect."""
    model = fit.unfitted
    try:
        require_known(factors, model.parameters)
    except PamelaError as error:
        if fit.heading:
            error.remedy += " A discovered model has no hardware parameters. To get them, fit a program on a machine."
        raise
    for name in factors:
        if sizes.setting_of(fit, name) is None and name not in fit.observed.settings:
            raise PamelaError(f"The parameter '{name}' has no value to multiply.", "Bind it before you fit the model.")
        if name not in model.used_parameters:
            text = f"The model never uses {name}, so it cannot show a gain from it."
            notes.append(Note(DecisionNote.UNUSED_PARAMETER, text, about=[name]))


def _ratio_of(before: Times, after: Times) -> _Range:
    """Return the ratio of two independent times, whose errors add in quadrature."""
    for times in (before, after):
        if times.fault:
            raise times.fault
    old_below, old_above = before.margins
    new_below, new_above = after.margins
    ratio = before.time / after.time
    low = ratio * np.exp(-np.hypot(old_below, new_above))
    return _Range(ratio, low, ratio * np.exp(np.hypot(old_above, new_below)))


def _allowing_for_other_mechanisms(
    fit: MachineFit, found: Gain, factors: Mapping[str, float], points: Columns, times: Times
) -> _Range:
    """Return the range of the gain. That of a discovered model also spans the terms which its formula leaves out."""
    if not fit.heading:
        return _Range(found.middle, found.low, found.high)
    band = _known(fit.predict(points))
    variables = {name: factor for name, factor in factors.items() if name not in fit.values and factor != 1}
    if variables:  # The change leads to other runs, which have a band of their own.
        moved = _known(fit.predict(Case(fit, variables).points(points).values))
        below = np.hypot(np.log(band.time / band.low), np.log(moved.high / moved.time))
        above = np.hypot(np.log(band.high / band.time), np.log(moved.time / moved.low))
        low = found.middle * np.exp(-below)
        high = found.middle * np.exp(above)
    else:  # Any time that the band has beyond the formula's may be left as it is by the change.
        with np.errstate(all="ignore"):
            saved = band.time - band.time / found.middle
            low = high = np.maximum(band.high, times.time) / (np.maximum(band.high, times.time) - saved)
    return _Range(found.middle, np.fmin(found.low, low), np.fmax(found.high, high))


def _known(forecast: Forecast) -> Forecast:
    """Return a forecast, or refuse one with an unknown time, from which no gain follows."""
    if forecast.fault:
        raise forecast.fault
    return forecast


def _note_on_a_new_machine(name: str, by_the_model: Gain, row: int) -> Note:
    exact = factor_range(by_the_model.low[row], by_the_model.high[row])
    text = (
        f"There are no runs on {name}, so the range allows for the error of moving a fit to another machine. If the "
        f"model were exact on both, the speed-up would be {exact}."
    )
    return Note(DecisionNote.NO_RUNS_THERE, text)
