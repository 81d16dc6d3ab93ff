"""A model's time at every combination of some values. A point that fails does not lose the others."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pamelakit._util.workers import require_executor
from pamelakit.errors import PamelaError
from pamelakit.language.bound import BoundProgram
from pamelakit.language.parameters import require_known
from pamelakit.notes import Note, NoteKind, Notes, Severity, ranked
from pamelakit.prediction.engines import formulas_of
from pamelakit.prediction.outputs import outputs_of, unmet_requirements
from pamelakit.prediction.points import MOST_FAULTS, Array, Points
from pamelakit.prediction.predictor import Prediction, Predictor
from pamelakit.prediction.settings import AUTO, BOUND, ESTIMATE, SIMULATION, Settings, require_method

MOST_POINTS = 5_000_000  # A judgement, which keeps a mistyped range from filling the memory.
_USERS_CALL = 3  # the stack level of the line that called Model.sweep


class SweepNote(NoteKind):
    """The kinds of note on a sweep."""

    UNTRUSTED_ESTIMATE = "untrusted-estimate", Severity.WARNING
    UNUSED_PARAMETER = "unused-parameter", Severity.CAUTION
    SINGLE_RUNS = "single-runs", Severity.CAUTION


def sweep(
    model: BoundProgram, grid: Mapping[str, object], method: str, settings: Settings
) -> tuple[pd.DataFrame, Notes]:
    """Return a table with the time at each point of the grid, and its notes. `Model.sweep` describes the table."""
    require_method(method)
    require_executor(settings.executor)
    table = _combinations(model, grid)
    model.require_values(but=grid)
    notes = []
    for name in grid:
        if name not in model.used_parameters:
            text = f"The model never uses {name}, so its values change nothing."
            notes.append(Note(SweepNote.UNUSED_PARAMETER, text, about=[name]))
            warnings.warn(text, stacklevel=_USERS_CALL)
    if method == SIMULATION and settings.replications is None:
        settings = settings._replace(replications=1)

    points = Points({name: table[name].to_numpy() for name in grid}, len(table))
    predictor = Predictor(model.unbound(grid), method, settings)
    faults = unmet_requirements(predictor.model, points)
    rows = np.delete(np.arange(points.size), list(faults))
    if faults and not len(rows):
        raise faults[0]
    if faults:
        points = points.take(rows)
    prediction = predictor.predict(points)
    faults |= {int(rows[position]): error for position, error in prediction.faults.items()}
    if 0 < len(faults) == len(table) <= MOST_FAULTS:
        raise faults[0]

    columns = {"time": prediction.time}
    for name, formula in outputs_of(predictor.model).items():
        columns[_free_name(name, [*table, *columns])] = points.evaluate_or_nan(formula)
    if method == AUTO:
        columns[_free_name("method", [*table, *columns])] = prediction.method
    results = {name: pd.Series(column, rows) for name, column in columns.items()}
    if faults:
        column = _free_name("error", [*table, *columns])
        message = f"{len(faults):,} of {len(table):,} points failed. The column {column!r} says why."
        warnings.warn(message, stacklevel=_USERS_CALL)
        reasons = {error: _reason(error) for error in set(faults.values())}
        results[column] = pd.Series({row: reasons[error] for row, error in faults.items()})
    table = table.assign(**results)
    table.attrs["method"] = method
    return table, ranked([*notes, *_notes_on_method(predictor, points, prediction), *model.notes])


def _notes_on_method(predictor: Predictor, points: Points, prediction: Prediction) -> list[Note]:
    """Return notes on why a method that the user chose may not give the mean run time."""
    notes = []
    if np.isinf(prediction.standard_error).any():
        text = "Each time is one run of a random model. Ask for more replications to get their mean."
        notes.append(Note(SweepNote.SINGLE_RUNS, text))
    if predictor.method in (BOUND, ESTIMATE):
        notes += formulas_of(predictor.model).caveats
    if predictor.method == ESTIMATE and not prediction.faults:
        weaknesses = np.atleast_1d(formulas_of(predictor.model).weakness(points.values))
        for reason in sorted(set(weaknesses) - {""}):
            text = f"The estimate may be very inaccurate, because {reason}. Use method='auto'."
            notes.append(Note(SweepNote.UNTRUSTED_ESTIMATE, text))
    return notes


def _free_name(name: str, taken: Sequence[str]) -> str:
    """Return a name for a column of results that no other column has."""
    while name in taken:
        name += "_"
    return name


def _reason(error: PamelaError) -> str:
    if error.span is None:
        return error.message
    return f"{error.span.place}: {error.message}"


def _combinations(model: BoundProgram, grid: object) -> pd.DataFrame:
    """Return a row for each combination of the grid's values. The last parameter changes fastest."""
    if not isinstance(grid, Mapping):
        raise PamelaError("The grid must map parameters to their values.", 'Write model.sweep({"P": [1, 2, 4]}).')
    require_known(grid, model.parameters)
    if "time" in grid:
        raise PamelaError("A parameter called 'time' cannot be swept: that is the result's column.", "Rename it.")
    axes = [_as_axis(values) for values in grid.values()]
    # Without the slice, len() would overflow on a huge range.
    count = math.prod(len(axis[: MOST_POINTS + 1]) for axis in axes)
    if count > MOST_POINTS:
        raise PamelaError(f"The grid has more than {MOST_POINTS:,} points, which is the limit.", "Sweep it in parts.")
    if any(isinstance(axis, np.ndarray) and axis.ndim > 1 for axis in axes):
        raise PamelaError("A parameter's values must be a one-dimensional list or array.", "Flatten the array.")

    indices = np.indices([len(axis) for axis in axes], np.int32).reshape(len(axes), count)
    columns = {}
    for name, axis, index in zip(grid, axes, indices, strict=True):
        columns[name] = pd.Series(axis).to_numpy()[index]
        if columns[name].dtype.kind in "mM":  # durations and dates
            raise PamelaError(f"The values of {name!r} are not numbers.", "Give a time in seconds.")
    return pd.DataFrame(columns, pd.RangeIndex(count))


def _as_axis(values: Any) -> Sequence[Any] | Array:
    """Return one parameter's values as a sequence. A range is not expanded, since it may be too long."""
    if not np.iterable(values):
        return [values]
    if isinstance(values, range | np.ndarray):
        return values
    return list(values)
