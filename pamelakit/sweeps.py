"""A model's time at many points. One that fails does not lose the others."""

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.language.parameters import require_known
from pamelakit.simulation.replications import Job
from pamelakit.simulation.simulation import checked, simulate
from pamelakit.workers import Progress, gathered, require_executor

if TYPE_CHECKING:
    from pamelakit.model import Model

MOST_POINTS, _MOST_FAULTS = 5_000_000, 1000


class Settings(NamedTuple):
    seed: int
    replications: int
    engine: str
    max_steps: int | None
    executor: Any
    progress: Any


def sweep(model: "Model", grid: Any, method: str, settings: Settings) -> pd.DataFrame:
    if method not in ("bound", "estimate", "simulation"):
        raise PamelaError(f"There is no method {method!r}.", "Use 'bound', 'estimate' or 'simulation'.")
    require_executor(settings.executor)
    table, errors = _points(model, grid), dict[int, PamelaError]()
    model._require_values(but=grid)
    times = np.full(len(table), np.nan)
    if method == "simulation":
        points: Any = table.to_dict("records") if grid else [{}]
        for row, result in enumerate(simulated(model, points, settings, keep_errors=True)):
            if isinstance(result, PamelaError):
                errors[row] = result
            else:
                times[row] = result[0] if (result == result[0]).all() else result.mean()
    else:
        reduction = model._unbound(grid).reduce()
        _evaluate(reduction.time if method == "bound" else reduction.estimate, table, times, errors)
    if not errors:
        return table.assign(time=times)
    if len(errors) == len(table) <= _MOST_FAULTS:
        raise errors[0]
    column = "error" + "_" * ("error" in table)
    warnings.warn(f"{len(errors):,} of {len(table):,} points failed. The column {column!r} says why.", stacklevel=3)
    reasons = pd.Series({row: _reason(error) for row, error in errors.items()})
    return table.assign(time=times, **{column: reasons})


def _reason(error: PamelaError) -> str:
    return f"{error.span.place}: {error.message}" if error.span else error.message


def _points(model: "Model", grid: Any) -> pd.DataFrame:
    """The last parameter changes fastest."""
    if not isinstance(grid, Mapping):
        raise PamelaError("The grid must map parameters to their values.", 'Write model.sweep({"P": [1, 2, 4]}).')
    require_known(grid, model.parameters)
    if "time" in grid:
        raise PamelaError("A parameter called 'time' cannot be swept: that is the result's column.", "Rename it.")
    axes = [
        [axis] if not np.iterable(axis) else axis if isinstance(axis, range | np.ndarray) else list(axis)
        for axis in grid.values()
    ]
    if (count := math.prod(len(axis[: MOST_POINTS + 1]) for axis in axes)) > MOST_POINTS:
        raise PamelaError(f"The grid has more than {MOST_POINTS:,} points, which is the limit.", "Sweep it in parts.")
    if any(getattr(axis, "ndim", 1) > 1 for axis in axes):
        raise PamelaError("A parameter's values must be in one row.", "Flatten the array.")
    places = np.indices([len(axis) for axis in axes], np.int32).reshape(len(axes), count)
    columns = {name: pd.Series(axis).to_numpy()[place] for name, axis, place in zip(grid, axes, places, strict=True)}
    if dates := [name for name, column in columns.items() if column.dtype.kind in "mM"]:
        raise PamelaError(f"The values of {dates[0]!r} are not numbers.", "Give a time in seconds.")
    return pd.DataFrame(columns, pd.RangeIndex(count))


def _evaluate(formula: Any, rows: pd.DataFrame, times: Any, errors: dict[int, PamelaError]) -> None:
    """Halves the rows until it has found those at fault."""
    first = rows.index.start  # type: ignore[attr-defined]
    try:
        times[first : first + len(rows)] = formula(**{name: rows[name] for name in rows.columns})
    except PamelaError as error:
        if rows.empty and len(rows.columns):
            raise
        if len(rows) == 1 or len(errors) >= _MOST_FAULTS:
            given_up = PamelaError(f"Not worked out, since a point near it and {_MOST_FAULTS:,} before it failed.")
            errors |= dict.fromkeys(range(first, first + len(rows)), error if len(rows) == 1 else given_up)
            return
        _evaluate(formula, rows.iloc[: len(rows) // 2], times, errors)
        _evaluate(formula, rows.iloc[len(rows) // 2 :], times, errors)


def _times(job: Job | PamelaError, replications: int, progress: Any = False) -> Any:
    try:
        return job if isinstance(job, PamelaError) else simulate(job, replications, None, progress).times
    except PamelaError as error:
        return error


def simulated(model: "Model", points: list[dict[str, Any]], settings: Settings, keep_errors: bool = False) -> list[Any]:
    """Each point's replications, or its error if those are kept. Every point has the same seed."""
    seed, replications, engine, max_steps, executor, progress = settings
    checked(Job(model._program, {}, seed, engine, max_steps, None), replications)

    def tasks() -> Iterator[tuple[Job | PamelaError, int]]:
        for point in points:
            try:
                yield replace(model.bind(**point)._job(seed, engine, max_steps), runs=len(points)), replications
            except PamelaError as error:
                yield error, replications

    with Progress(progress, len(points), "point") as shown:
        if executor is not None:
            return gathered(executor, _times, tasks(), shown, keep_errors=keep_errors)
        results = []
        for task in tasks():
            results.append(result := _times(*task, shown.tick))
            if isinstance(result, PamelaError) and not keep_errors:
                raise result
            shown.advance()
        return results
