"""What traces and CUBE profiles share: a row for each run, with a column for the time in each region."""

from collections.abc import Mapping, Sequence

import pandas as pd

from pamelakit.errors import PamelaError, did_you_mean

_PREFIX = "time: "


def checked_metric(metric: str | None) -> str:
    if metric not in (None, "inclusive", "exclusive"):
        raise PamelaError(f"Traces and profiles have no metric {metric!r}.", "Use 'inclusive' or 'exclusive'.")
    return metric or "inclusive"


def with_regions(runs: pd.DataFrame, regions: Sequence["pd.Series[float]"], columns: Mapping[str, str]) -> pd.DataFrame:
    """The runs in order of their parameters, which come before their `time`, and then the dearest regions first."""
    times = pd.DataFrame(regions).fillna(0.0).reset_index(drop=True)
    times = times[times.sum().sort_values(ascending=False, kind="stable").index].add_prefix(_PREFIX)
    runs = pd.concat([runs, times], axis=1).sort_values(list(runs.columns[:-1]), kind="stable", ignore_index=True)
    return _renamed(runs.rename_axis(columns=None), columns)


def without_regions(runs: pd.DataFrame) -> pd.DataFrame:
    return runs.loc[:, [not str(name).startswith(_PREFIX) for name in runs]] if len(runs.columns) else runs


def _renamed(runs: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    """A region that is called `time` takes the place of the run's."""
    known = {name.removeprefix(_PREFIX): name for name in runs.columns} | {name: name for name in runs.columns}
    for name in columns.keys() - known.keys():
        raise PamelaError(f"The runs have no column or region {name!r}.", did_you_mean(name, known, "Check its name."))
    renames = {known[name]: target for name, target in columns.items()}
    if "time" in renames.values():
        renames.setdefault("time", f"{_PREFIX}whole run")
    runs = runs.rename(columns=renames)
    if runs.columns.has_duplicates or "time" not in runs:
        raise PamelaError("`columns` gives two columns one name, or leaves no 'time'.", "Rename only one to 'time'.")
    return runs
