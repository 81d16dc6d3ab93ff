"""POP's whole table of efficiencies, over the number of ranks. docs/studies.md has the definitions."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.studies.coverage import free_parameters
from pamelakit.studies.from_trace import useful_of_trace
from pamelakit.studies.run import RANKS, Run, run_table, settings_of

Scaling = Literal["strong", "weak"]

# In weak scaling a rank's work never falls by much. Scaling counts as strong if it falls faster than this power of P,
# which is a judgement: it is 10% for each doubling.
_STRONG_SLOPE = -0.15


def scaling_of(runs: Sequence[Run]) -> Scaling:
    """Return "strong" if a rank's work falls as ranks are added, with the other parameters fixed, and else "weak"."""
    table = run_table(runs)
    seconds = table["work"] if table["work"].notna().all() else table["time"]
    logs = pd.DataFrame({"ranks": np.log(table[RANKS]), "seconds": np.log(seconds.where(seconds > 0))}).dropna()
    centred = logs - logs.groupby(_series_of(settings_of(runs))).transform("mean")
    covariance = (centred["ranks"] * centred["seconds"]).sum()
    if covariance < _STRONG_SLOPE * (centred["ranks"] ** 2).sum():
        return "strong"
    return "weak"


def _series_of(settings: pd.DataFrame) -> "pd.Series[int]":
    """Number the sets of runs that differ only in P, or also in a size that was made to grow with it."""
    others = [name for name in free_parameters(settings) if name != RANKS]
    if not others:
        return pd.Series(0, settings.index)
    return settings.groupby(others).ngroup()


def efficiency_table(runs: Sequence[Run], scaling: Scaling) -> pd.DataFrame:
    """Return a row for each setting. Each is compared with the run on the fewest ranks that is otherwise alike."""
    settings = settings_of(runs)
    names = list(settings.columns)
    measured = pd.DataFrame([run.useful or useful_of_trace(run) for run in runs]).assign(
        time=[run.time for run in runs]
    )
    # The mean of repetitions keeps each efficiency the product of its factors.
    means = measured.groupby([settings[name] for name in names]).mean()
    table = means.index.to_frame(index=False)
    run = means.reset_index(drop=True)
    series = _series_of(table)
    first = series.index.to_series().groupby(series).transform("first")
    reference = run.loc[first].reset_index(drop=True)

    # In weak scaling the problem grows with the ranks, so the reference's totals are scaled up with it.
    growth = pd.Series(1.0, table.index)
    if scaling == "weak":
        growth = table[RANKS] / table[RANKS][first].to_numpy()
    parallel = _share(run["mean"], run["time"])
    computation = _ratio(reference["total"] * growth, run["total"])
    ipc = _ratio(run["instructions"], run["cycles"])
    frequency = _ratio(run["cycles"], run["total"])
    columns = {
        "global": parallel * computation,
        "parallel": parallel,
        "load_balance": _share(run["mean"], run["most"]),
        "communication": _share(run["most"], run["time"]),
        "serialization": _share(run["most"], run["ideal"]),
        "transfer": _share(run["ideal"], run["time"]),
        "computation_scaling": computation,
        "ipc_scaling": ipc / ipc[first].to_numpy(),
        "instruction_scaling": _ratio(reference["instructions"] * growth, run["instructions"]),
        "frequency_scaling": frequency / frequency[first].to_numpy(),
        "speedup": _ratio(reference["time"] * growth, run["time"]),
        "ipc": ipc,
        "ghz": frequency / 1e9,
    }
    return pd.concat([table, pd.DataFrame(columns)], axis=1)


def series_at(table: pd.DataFrame, names: list[str], values: Mapping[str, float]) -> pd.DataFrame:
    """Return the rows of POP's table that differ only in P. The other parameters are these, or the largest run's."""
    others = [name for name in free_parameters(table[names]) if name != RANKS]
    for name in values:
        if name not in names[1:]:
            raise PamelaError(f"{name!r} is not a parameter that selects runs.", "Leave it out.")
    fixed = {name: table[name].iloc[-1] for name in others} | dict(values)
    for name, value in fixed.items():
        if not np.isscalar(value) or not (table[name] == value).any():
            raise PamelaError(
                f"No run has {name} = {value!r:.40}.", "Efficiencies are not forecast, so choose a value that was run."
            )
        table = table[table[name] == value]
    return table


def _ratio(numerator: "pd.Series[float]", denominator: "pd.Series[float]") -> "pd.Series[float]":
    return numerator / denominator.where(denominator > 0, math.nan)


def _share(part: "pd.Series[float]", whole: "pd.Series[float]") -> "pd.Series[float]":
    return _ratio(part, whole).clip(upper=1)
