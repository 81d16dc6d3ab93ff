"""Keeps apart the runs that one model cannot describe together. A series is the runs that get one fit."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.fitting import column_names as names
from pamelakit.fitting import observations
from pamelakit.fitting.lurking import codes, follows, lurking_columns, machine_column
from pamelakit.fitting.ranks import process_counts, require_ranks
from pamelakit.language.arithmetic import Exact
from pamelakit.language.bound import BoundProgram
from pamelakit.measurements.regions import without_regions

_SERIES_NAMES = ("region", "program", "metric")
# With fewer runs than this for each value, a fit of each is no use.
_FEWEST_RUNS_APART = 2
# A share of a problem is rounded to whole cells, so the shares add up to the total only to about this precision.
_ROUNDING_OF_SHARES = 0.01


class MixedRunsError(PamelaError):
    """The runs differ in `columns`, which the model lacks. Its fields let each interface word its own advice."""

    columns: list[Hashable]
    apart: list[Hashable]  # what to fit apart by, or nothing if that would leave too few runs in each series
    parameter: str | None  # the one that the first column seems to stand for
    example: dict[Hashable, object]  # the values of one series
    dropped: list[Hashable]  # the columns, and any others that would be blamed in their place

    def advice(self, can_fit_apart: bool = True, variables: Sequence[str] | None = None) -> str:
        """Return the ways out, in Python. `variables` are those of a model that is being discovered."""
        column = self.columns[0]
        ways = []
        if self.parameter:
            ways.append(f"If {column} is {self.parameter}, use runs.rename(columns={ {column: self.parameter} }).")
        if self.apart and can_fit_apart:
            by = self.apart[0] if len(self.apart) == 1 else self.apart
            ways.append(f"To fit each value separately, pass by={by!r}.")
        if self.example:
            ways.append(f"To choose one, use runs[{_selection(self.example)}].")
        if not self.parameter and _could_be_a_parameter(column, self.example.get(column)):
            if variables is None:
                ways.append(f"To model its effect, give the model a parameter {column}.")
            elif len(variables) == 1:  # A discovered model has room for two.
                ways.append(f"To model its effect, pass x={[variables[0], column]!r}.")
        ways.append(f"If it makes no difference, use runs.drop(columns={self.dropped!r}).")
        return " ".join(ways)


def _selection(values: Mapping[Hashable, object]) -> str:
    """Return Python for the mask of the runs that have these values."""
    tests = []
    for column, value in values.items():
        if isinstance(value, str | int | float):
            tests.append(f"runs[{column!r}] == {value!r}")
        else:
            tests.append(f"runs[{column!r}].map(str) == {str(value)!r}")
    if len(tests) == 1:
        return tests[0]
    return " & ".join(f"({test})" for test in tests)


def _could_be_a_parameter(column: Hashable, value: object) -> bool:
    is_an_amount = type(value) in (int, float) and not names.names_a_variant(column)
    return is_an_amount and str(column).isidentifier() and names.role_of(column) is not names.Role.CIRCUMSTANCE


def _mixed_runs_error(
    message: str,
    runs: pd.DataFrame,
    columns: Sequence[Hashable],
    parameters: Sequence[str],
    by: Sequence[Hashable],
    parameter: str | None = None,
) -> MixedRunsError:
    """Return the error for runs that differ in these columns, with the ways out that would work."""
    error = MixedRunsError(message)
    error.columns = list(columns)
    error.parameter = parameter
    error.dropped = list(columns)
    while True:
        blamed_instead = lurking_columns(runs.drop(columns=error.dropped), parameters, by)
        if not blamed_instead:
            break
        error.dropped += blamed_instead

    error.apart = []
    settings = pd.Series(codes(runs, parameters)).groupby(codes(runs, [*by, *columns])).nunique()
    if not parameters or settings.median() >= _FEWEST_RUNS_APART:
        error.apart = [*by, *columns]

    error.example = {}
    complete = runs[list(columns)].dropna()
    if len(complete):
        groups = codes(complete, columns)
        commonest = complete[groups == np.bincount(groups).argmax()]
        error.example = {column: commonest[column].tolist()[0] for column in columns}
    error.remedy = error.advice()
    return error


def checked_by(runs: pd.DataFrame, by: str | Iterable[str] | None) -> list[Hashable]:
    """Return the columns that the argument `by` names, in any letter case."""
    if by is None:
        return []
    columns: list[Hashable] = []
    for name in observations.as_list(by):
        alike = [column for column in runs if str(column).lower() == str(name).lower() and column != "time"]
        if not alike:
            others = [str(column) for column in runs if column != "time"]
            remedy = did_you_mean(str(name), others, f"Besides the time, they have: {', '.join(others) or 'none'}.")
            raise PamelaError(f"The runs have no column {name!r}, which `by` names.", remedy)
        columns.append(name if name in alike else alike[0])
    return list(dict.fromkeys(columns))


def split(runs: pd.DataFrame, columns: Sequence[Hashable], named: bool = False) -> dict[str, pd.DataFrame]:
    """Return the runs for each combination of the columns, by a label such as "a", or "commit = a" if `named`."""
    parts: dict[str, pd.DataFrame] = {}
    for _, part in runs.groupby(codes(runs, columns), sort=False):
        values = [_shown(part[column].iloc[0]) for column in columns]
        if named:
            values = [f"{column} = {value}" for column, value in zip(columns, values, strict=True)]
        label = ", ".join(values)
        if label in parts:  # Values that hold commas, or that differ only in their type, can read alike.
            label = f"{label} ({len(parts) + 1})"
        parts[label] = part
    return parts


def _shown(value: Any) -> str:
    if pd.isna(value) is True or not str(value):
        return "none"
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return str(value)


def split_machines(groups: Mapping[str, pd.DataFrame], by: Sequence[Hashable]) -> dict[str, tuple[str, pd.DataFrame]]:
    """Split each machine's runs, and return each series' machine and runs by its label.

    A label names the machine only if there are several.
    """
    by = [column for column in by if column != "machine"]
    if not by:
        return {machine: (machine, runs) for machine, runs in groups.items()}
    series = {}
    for machine, runs in groups.items():
        for label, part in split(runs, by).items():
            if len(groups) > 1:
                label = f"{machine}, {label}"
            series[label] = (machine, part)
    return series


def to_fit(
    groups: Mapping[str, pd.DataFrame], models: Mapping[str, BoundProgram], by: str | Iterable[str] | None, shared: bool
) -> tuple[dict[str, pd.DataFrame], dict[str, BoundProgram]]:
    """Check each machine's runs against its model, and return the runs and the model of each series, by its label."""
    with_regions = {
        machine: observations.aligned(groups[machine], model.parameters, keep_regions=True)
        for machine, model in models.items()
    }
    tables = {machine: without_regions(table) for machine, table in with_regions.items()}
    runs = pd.concat(tables.values(), ignore_index=True)
    apart = checked_by(runs, by)
    if apart and shared:
        message = f"Runs that are fitted separately for each {apart[0]!r} cannot also share their unknowns."
        raise PamelaError(message, f"Leave out shared=True, or fit the runs of one {apart[0]} at a time.")
    parameters = parameters_in(tables.values(), models.values())
    for machine, model in models.items():
        used = {**model.used_parameters, **model.without_machine().parameters}
        observations.require_a_column(tables[machine], used, model)
        require_ranks(tables[machine], model)
    model = next(iter(models.values()))
    require_one_series(runs, parameters, apart, model)
    fitted_together = [runs] if shared else list(tables.values())
    for together in fitted_together:
        require_steady_parameters(together, [name for name in parameters if name in together], apart, model)
    series = split_machines(with_regions, apart)
    runs_by_label = {label: part for label, (_, part) in series.items()}
    models_by_label = {label: models[machine] for label, (machine, _) in series.items()}
    return runs_by_label, models_by_label


def parameters_in(tables: Iterable[pd.DataFrame], models: Iterable[BoundProgram]) -> list[str]:
    """Return the columns that are parameters of any of the machines' models."""
    columns = []
    for runs, model in zip(tables, models, strict=True):
        columns += observations.columns_of(runs, model.parameters)
    return list(dict.fromkeys(columns))


def named_series(runs: pd.DataFrame, parameters: Iterable[str]) -> list[Hashable]:
    """Return the columns, such as `region`, whose values are different things to model whatever their times are."""
    parameters = list(parameters)
    columns = [column for column in runs if str(column).lower() in _SERIES_NAMES and column not in parameters]
    return [column for column in columns if runs[column].nunique() > 1]


def require_one_program(runs: pd.DataFrame, parameters: Sequence[str], by: Sequence[Hashable] = ()) -> None:
    """Refuse runs of several programs, regions or metrics, unless those are fitted apart `by` their column."""
    for column in named_series(runs, parameters):
        if not follows(runs, column, by):
            message = f"The runs mix {runs[column].nunique()} values of '{column}', but a model can describe only one."
            raise _mixed_runs_error(message, runs, [column], parameters, by)


def require_one_series(
    runs: pd.DataFrame, parameters: Sequence[str], by: Sequence[Hashable] = (), model: BoundProgram | None = None
) -> None:
    """Refuse runs whose times depend on a column that is neither among the `parameters` nor fitted apart `by`."""
    require_one_program(runs, parameters, by)
    columns = lurking_columns(runs, parameters, by)
    if not columns:
        return
    listing = " and ".join(repr(column) for column in columns)
    message = f"The times depend on {listing}, which the model lacks, so these runs are not repeats of each other."
    parameter = _stands_for(runs, columns[0], model) if model else None
    raise _mixed_runs_error(message, runs, columns, parameters, by, parameter)


def _stands_for(runs: pd.DataFrame, column: Hashable, model: BoundProgram) -> str | None:
    """Return the program's parameter that has no column, and whose name means what this column's does."""
    if not pd.api.types.is_numeric_dtype(runs[column]) or runs[column].isna().any():
        return None
    lacking = [name for name in model.without_machine().parameters if name not in runs]
    for pattern in (names.PROBLEM_SIZE, names.STEPS):
        if names.matches(pattern, column):
            return next((name for name in lacking if names.matches(pattern, name)), None)
    counts = process_counts(runs)
    if "P" in lacking and counts and counts[0].label == column:
        return "P"
    return None


def require_steady_parameters(
    runs: pd.DataFrame, parameters: Sequence[str], by: Sequence[Hashable], model: BoundProgram
) -> None:
    """Refuse to hold a parameter at one value while a column that seems to stand for it changes with the others.

    No test can show such a column's effect, since it never changes alone. This is the usual layout of weak scaling.
    """
    keys = [*parameters, *by, *machine_column(runs)]
    for column in runs:
        if column in keys:
            continue
        parameter = _stands_for(runs, column, model)
        if parameter is None or follows(runs, column, by) or not follows(runs, column, keys):
            continue
        if _restates(runs[column], runs[list(parameters)], model.parameters[parameter].setting):
            continue
        message = f"{column!r} changes from run to run, but the model would hold {parameter} at one value."
        error = _mixed_runs_error(message, runs, [column], parameters, by, parameter)
        # Each of its values has runs at only one setting, so there are no series to choose among.
        error.apart = []
        error.example = {}
        error.remedy = error.advice()
        raise error


def _restates(values: "pd.Series[float]", parameters: pd.DataFrame, held: Exact | None) -> bool:
    """Tell whether the values are a parameter again, as MPI's `size` is, or a share or a multiple of the held value."""
    for _, count in parameters.items():
        if (values == count).all() or np.allclose(values * count, (values * count).iloc[0], rtol=_ROUNDING_OF_SHARES):
            return True
        if held is not None and np.allclose(values, float(held) * count):
            return True
    return False
