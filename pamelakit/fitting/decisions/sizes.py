"""Settles which runs a question is about, from the values that were given and from the runs that were fitted."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from numbers import Real

import numpy as np

from pamelakit.errors import DeclinedError, PamelaError
from pamelakit.fitting import column_names, ranks
from pamelakit.fitting.decisions.note_kinds import DecisionNote
from pamelakit.fitting.fit_set import FitSet
from pamelakit.fitting.machine_fit import MachineFit
from pamelakit.language.parameters import checked_value, require_known
from pamelakit.notes import Note
from pamelakit.prediction.points import Array

Columns = dict[str, Array]  # for each parameter, a flat array with a value for each point

MOST_POINTS = 10_000  # A judgement: each may be evaluated for a thousand fits.
_POWER_LAW_TOLERANCE = 0.05  # in the logarithm of a size. It is a judgement, which lets rounded sizes pass.


def positive_number(name: str, value: object, remedy: str) -> float:
    """Return an argument as a float, or refuse it unless it is a finite number above 0."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 1e-300 < value < 1e300:  # type: ignore[operator]
        raise PamelaError(f"{name} cannot be {repr(value)[:40]}.", remedy)
    return float(value)


def checked_columns(fit: MachineFit, values: Mapping[str, object]) -> Columns:
    """Return the user's numbers and lists as arrays of one length."""
    parameters = fit.unfitted.parameters
    require_known(values, parameters)
    lists = {name: _as_list(name, value) for name, value in values.items()}
    lengths = {len(each) for each in lists.values()}
    if len(lengths - {1}) > 1:
        raise PamelaError("The lists of values differ in length.", "Give one value, or one for each point.")
    columns = {}
    for name, each in lists.items():
        numbers = np.array([float(checked_value(parameters[name], value)) for value in each])
        columns[name] = np.resize(whole_if_possible(numbers), max(lengths))
    return columns


def _as_list(name: str, value: object) -> list[object]:
    if isinstance(value, str) or not np.iterable(value):
        return [value]
    assert isinstance(value, Iterable)
    values = [each for each, _ in zip(value, range(MOST_POINTS + 1), strict=False)]
    if not values:
        raise PamelaError(f"The list of values for {name} is empty.", "Give at least one.")
    if len(values) > MOST_POINTS:
        raise DeclinedError(f"{name} has more than {MOST_POINTS:,} values, which is the limit.", "Give fewer.")
    return values


def whole_if_possible(numbers: Array) -> Array:
    """Return the numbers as integers if they all are, so that a table shows 8 and not 8.0."""
    if (numbers % 1 == 0).all() and numbers.max() < 2**53:
        return numbers.astype(np.int64)
    return numbers


def count_of_processors(fit: MachineFit, given: Columns) -> str | None:
    """Return the parameter that counts processes, nodes or the like, or None if there seems to be none."""
    model = fit.unfitted
    listed = [name for name, column in given.items() if len(set(column)) > 1]
    left_open = [name for name in fit.observed.varying if name not in given]
    named = [*listed, *given, *fit.observed.varying]
    usual = [ranks.process_parameter(model), "P", "p"]
    # One value of `threads`, with the ranks left open, asks about the ranks.
    chosen = {follower for name in given for follower in followers(fit, name)}
    for names in (listed, [name for name in left_open if name not in chosen], named):
        counts = [name for name in usual if name and name in names]
        counts += [name for name in names if _counts_processors(name)]
        if counts:
            return counts[0]
    for name in (*usual, *named):
        if name and name in model.used_parameters and not _is_an_amount_of_work(name):
            return name
    return None


def _counts_processors(name: str) -> bool:
    is_per_node = "per" in column_names.words(name).split()
    return column_names.counts_parallelism(name) and not is_per_node


def _is_an_amount_of_work(name: str) -> bool:
    return column_names.matches(column_names.PROBLEM_SIZE, name) or column_names.matches(column_names.STEPS, name)


def opened(fits: FitSet, fit: MachineFit, names: Collection[str]) -> tuple[FitSet, MachineFit]:
    """Return the set and its fit, with these parameters open to new values. A bound value becomes a default."""
    model = fit.unfitted
    bound = {name: model.parameters[name].value for name in names if model.parameters[name].value is not None}
    if not bound:
        return fits, fit
    freed = replace(fit, unfitted=model.unbound(bound).with_defaults(bound))
    by_label = {label: freed if own is fit else own for label, own in fits.by_label.items()}
    return replace(fits, by_label=by_label), freed


def setting_of(fit: MachineFit, name: str) -> float | None:
    """Return the value that a parameter has unless another is given: the fitted one, the bound one or the default."""
    if name in fit.values:
        return fit.values[name]
    setting = fit.unfitted.parameters[name].setting
    if setting is None:
        return None
    return float(setting)


def measured_values(fit: MachineFit, name: str) -> Array:
    """Return a parameter's value at each observation, whether or not the runs had a column for it."""
    if name in fit.observed.settings:
        return fit.observed.settings[name]
    return np.full(len(fit.observed.time), setting_of(fit, name), float)


def followers(fit: MachineFit, x: str) -> list[str]:
    """Return the columns of the runs that change only together with x, as the problem size does in weak scaling."""
    if x not in fit.observed.varying:
        return []
    settings = fit.observed.settings
    count = len(set(settings[x]))
    others = [name for name in fit.observed.varying if name != x]
    return [name for name in others if len(set(zip(settings[x], settings[name], strict=True))) == count]


def completed(fit: MachineFit, given: Columns, x: str | None, notes: list[Note]) -> Columns:
    """Return the points with a value for each column that the runs vary. One that followed x goes on doing so."""
    points = dict(given)
    size = len(next(iter(given.values())))
    for name in fit.observed.varying:
        if name in points:
            continue
        if x and x in given and name in followers(fit, x):
            points[name] = _following(fit, name, x, given[x], notes)
            continue
        setting = setting_of(fit, name)
        if setting is None:
            example = f"{name}={fit.observed.settings[name].max():.10g}"
            raise PamelaError(f"The runs have several values of {name}.", f"Say which you mean, as in {example}.")
        points[name] = whole_if_possible(np.full(size, setting))
    return points


def _following(fit: MachineFit, name: str, x: str, wanted: Array, notes: list[Note]) -> Array:
    """Return a follower's measured value where x was measured, and elsewhere that of the power law which it obeys."""
    measured = dict(zip(fit.observed.settings[x], fit.observed.settings[name], strict=True))
    if all(at in measured for at in wanted):
        return np.array([measured[at] for at in wanted])

    pairs = np.array(sorted(measured.items()), float)
    message = f"In the runs {name} changes together with {x}, but not as a power of it."
    no_law = PamelaError(message, f"Give a list of values for {name} too, with one for each {x}.")
    if not (pairs > 0).all():
        raise no_law
    log_x, log_values = np.log(pairs).T
    power, intercept = np.polyfit(log_x, log_values, 1)
    if np.abs(intercept + power * log_x - log_values).max() > _POWER_LAW_TOLERANCE:
        raise no_law
    values = math.exp(intercept) * wanted.astype(float) ** power
    if (pairs[:, 1] % 1 == 0).all():
        values = np.maximum(np.rint(values), 1)
    text = f"{name} is assumed to vary as {x}^{power:.2g}, as it does in the runs."
    notes.append(Note(DecisionNote.SIZE_FOLLOWS, text, about=[name]))
    return whole_if_possible(np.array([measured.get(at, value) for at, value in zip(wanted, values, strict=True)]))


def described(point: Mapping[str, float]) -> str:
    """Return a point in words, as in "P = 8, N = 100"."""
    return ", ".join(f"{name} = {value:.10g}" for name, value in point.items())
