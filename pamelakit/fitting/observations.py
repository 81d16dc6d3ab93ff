"""Measured runs, lined up with a model's parameters, and with their repeats averaged."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.fitting import ranks
from pamelakit.fitting.column_names import Role, counts_parallelism, role_of
from pamelakit.fitting.lurking import follows
from pamelakit.fitting.note_kinds import FitNote
from pamelakit.language.bound import BoundProgram
from pamelakit.measurements import as_runs
from pamelakit.measurements.reading import PlainRuns
from pamelakit.notes import Note, Notes
from pamelakit.prediction.points import Array

_NEVER_PARAMETERS = ("time", "machine")
_LIKELIEST_ROLES = (Role.SETTING, Role.UNKNOWN, Role.CIRCUMSTANCE, Role.RESULT, Role.COUNTER)


@dataclass(frozen=True)
class Observations:
    """An entry for each distinct setting of the parameters."""

    settings: dict[str, Array]
    time: Array  # the median of the setting's repeats, or their mean
    fastest: Array
    slowest: Array
    repeats: Array
    scatter: float  # the relative standard deviation among repeats, or 0 if there are none
    notes: Notes
    regions: tuple[str, ...] = ()  # those whose times were fitted together with these
    nodes: Array | None = None  # as `ranks.nodes_used` gives them

    @property
    def varying(self) -> list[str]:
        """The parameters that have more than one value."""
        return [name for name, column in self.settings.items() if len(set(column)) > 1]

    @property
    def spare_repeats(self) -> int:
        """The degrees of freedom of `scatter`."""
        return int((self.repeats - 1).sum())

    @property
    def variance_hidden_by_averaging(self) -> float:
        """By how much the relative variance of one run exceeds that of an average of repeats."""
        return float(self.scatter**2 * (1 - np.mean(1 / self.repeats)))


def as_list(given: Any) -> list[Any]:
    """Return an argument that may be one thing or several as a list. A string is one thing."""
    if np.iterable(given) and not isinstance(given, str):
        return list(given)
    return [given]


def aligned(measured: PlainRuns, parameters: Iterable[str], keep_regions: bool = False) -> pd.DataFrame:
    """Return the runs, in which each column that is a parameter is spelt as in the model and holds numbers."""
    runs = as_runs(measured, keep_regions)
    parameters = list(parameters)
    for name in parameters:
        spare = [column for column in runs if column not in (*parameters, *_NEVER_PARAMETERS)]
        columns_alike = [column for column in spare if str(column).lower() == name.lower()]
        parameters_alike = [other for other in parameters if other.lower() == name.lower()]
        if name not in runs and len(columns_alike) == 1 and len(parameters_alike) == 1:
            runs = runs.rename(columns={columns_alike[0]: name})
    for name in columns_of(runs, parameters):
        values = pd.to_numeric(runs[name], errors="coerce")
        is_valid = (values.ge(0) & np.isfinite(values)).fillna(False)
        if not is_valid.all():
            invalid = runs[~is_valid]
            message = f"In row {invalid.index[0]} of the runs, {name} is '{invalid[name].iloc[0]}'."
            raise PamelaError(message, "A parameter needs a non-negative number in every row.")
        runs[name] = np.array(values.tolist())  # This turns pandas' nullable types into NumPy's.
    return runs


def columns_of(runs: pd.DataFrame, parameters: Iterable[str]) -> list[str]:
    """Return the parameters for which the runs have a column."""
    return [name for name in parameters if name in runs and name not in _NEVER_PARAMETERS]


def require_a_column(runs: pd.DataFrame, parameters: Iterable[str], model: BoundProgram) -> None:
    """Refuse runs that have columns of numbers, of which none is a parameter. The advice names the likeliest."""
    parameters = list(parameters)
    others = [str(column) for column in runs.select_dtypes("number") if column not in _NEVER_PARAMETERS]
    if not others or not parameters or columns_of(runs, parameters):
        return
    message = f"No column of the runs ({', '.join(others)}) is a parameter of the model ({', '.join(parameters)})."

    parameter = ranks.process_parameter(model)
    counts = []
    if parameter:
        counts = ranks.process_counts(runs, ranks.counted_per_node(model, runs))
        if counts and counts[0].label not in others:
            raise ranks.CountError(message, parameter, counts[0])
    else:
        parameter = "P" if "P" in parameters else parameters[0]
        if counts_parallelism(parameter):
            # Here P need not count processes, so a plain column serves better than a product.
            counts = [count for count in ranks.process_counts(runs) if count.label in others]
    column = counts[0].label if counts else likeliest_first(runs, others)[0]
    raise PamelaError(message, f"Rename one, as in pk.read_measurements(path, columns={ {column: parameter} }).")


def likeliest_first(runs: pd.DataFrame, columns: Iterable[str]) -> list[str]:
    """Order columns by how likely each is to be a parameter: settings that vary come first, and counters last."""
    return sorted(columns, key=lambda column: (runs[column].nunique() < 2, _LIKELIEST_ROLES.index(role_of(column))))


def require_positive_times(runs: pd.DataFrame) -> None:
    """Refuse a time of 0."""
    zeros = runs[runs["time"] <= 0]
    if len(zeros):
        message = f"Row {zeros.index[0]} of the runs has a time of 0, which has no relative error."
        raise PamelaError(message, "Measure it with a finer clock, or leave it out: runs[runs.time > 0].")


def by_machine(runs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return each machine's runs. With no column `machine`, they are one group with the label ""."""
    if "machine" not in runs:
        return {"": runs}
    return {str(name): part for name, part in runs.groupby("machine", sort=False)}


def observe(runs: pd.DataFrame, columns: list[str], random: bool = False) -> Observations:
    """Return the runs with the repeats of each setting of the `columns` averaged.

    The average is the median, which withstands a disturbed run. But a `random` model predicts the mean, long runs
    included.
    """
    average = "mean" if random else "median"
    groups = runs.groupby(columns or np.zeros(len(runs)))
    nodes = ranks.nodes_used(runs)
    times = groups["time"].agg([average, "min", "max", "size"])
    scatter = 0.0
    spare_repeats = len(runs) - len(times)
    if spare_repeats:
        deviations = (runs["time"] / groups["time"].transform("mean") - 1).fillna(0)
        scatter = float(np.sqrt((deviations**2).sum() / spare_repeats))
    return Observations(
        settings={name: times.index.get_level_values(name).to_numpy() for name in columns},
        time=times[average].to_numpy(),
        fastest=times["min"].to_numpy(),
        slowest=times["max"].to_numpy(),
        repeats=times["size"].to_numpy(),
        scatter=scatter,
        notes=tuple(_notes_on_confounded_columns(runs, columns)),
        nodes=None if nodes is None else nodes.groupby(groups.ngroup().to_numpy()).median().to_numpy(float),
    )


def _notes_on_confounded_columns(runs: pd.DataFrame, columns: list[str]) -> Iterator[Note]:
    """Name the settings whose effect the runs cannot show, since they change only together with the parameters."""
    for column in runs:
        if column in (*columns, *_NEVER_PARAMETERS) or role_of(column) is not Role.SETTING:
            continue
        if counts_parallelism(column):
            continue  # Cores or nodes that follow from P are another way to state P.
        if follows(runs, column, columns) and not follows(runs, column, []):
            text = (
                f"{column} changes only together with {' and '.join(columns)}, so the runs cannot tell their effects "
                "apart. Forecasts hold only if they go on changing together."
            )
            yield Note(FitNote.CONFOUNDED, text, about=[str(column)])


def pooled(groups: list[Observations]) -> Observations:
    """Return the groups one after another, with the settings that they all have, and their pooled scatter."""
    names = [name for name in groups[0].settings if all(name in group.settings for group in groups)]
    squares = sum(group.scatter**2 * group.spare_repeats for group in groups)
    freedom = sum(group.spare_repeats for group in groups)
    return Observations(
        settings={name: np.concatenate([group.settings[name] for group in groups]) for name in names},
        time=np.concatenate([group.time for group in groups]),
        fastest=np.concatenate([group.fastest for group in groups]),
        slowest=np.concatenate([group.slowest for group in groups]),
        repeats=np.concatenate([group.repeats for group in groups]),
        scatter=float(np.sqrt(squares / max(1, freedom))),
        notes=(),
    )
