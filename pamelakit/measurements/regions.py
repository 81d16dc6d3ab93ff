"""What traces and CUBE profiles share: a row for each run, with a column for the time in each region."""

from collections.abc import Mapping, Sequence

import pandas as pd

from pamelakit.errors import PamelaError, did_you_mean

INCLUSIVE = "inclusive"
EXCLUSIVE = "exclusive"

_PREFIX = "time: "
# These are keys of a DataFrame's `attrs`.
_METRIC = "region_metric"
_UNEVEN = "uneven_regions"
MOST_IMBALANCE = (
    0.1  # A judgement: if a rank is further than this from the mean, the mean is not the region's duration.
)


def checked_metric(metric: str | None) -> str:
    """Return which of a region's times the user asked for, "inclusive" or "exclusive"."""
    if metric not in (None, INCLUSIVE, EXCLUSIVE):
        raise PamelaError(f"Traces and profiles have no metric {metric!r}.", "Use 'inclusive' or 'exclusive'.")
    return metric or INCLUSIVE


def with_regions(
    runs: pd.DataFrame, regions: Sequence[pd.DataFrame], columns: Mapping[str, str], metric: str
) -> pd.DataFrame:
    """Return the runs in order of their parameters, with a column for each region, the costliest first.

    The last column of `runs` is the time. `regions` has a table for each of its rows, as `over_ranks` gives it.
    """
    parameters = list(runs.columns[:-1])
    times = pd.DataFrame([each["mean"] for each in regions]).fillna(0.0).reset_index(drop=True)
    costliest_first = times.sum().sort_values(ascending=False, kind="stable").index
    runs = pd.concat([runs, times[costliest_first].add_prefix(_PREFIX)], axis=1)
    runs = runs.sort_values(parameters, kind="stable", ignore_index=True)
    runs = _renamed(runs.rename_axis(columns=None), columns)
    uneven = {str(name) for each in regions for name in each.index[each["is_uneven"]]}
    runs.attrs = {_METRIC: metric, _UNEVEN: sorted(uneven)}
    return runs


def over_ranks(times: "pd.Series[float]", ranks: int) -> pd.DataFrame:
    """Return each region's `mean` over all the ranks, and whether it `is_uneven`. `times` is by region and rank."""
    each = times.groupby(level=0).agg(["sum", "min", "max", "size"])
    mean = each["sum"] / ranks
    least = each["min"].where(each["size"] == ranks, 0)
    is_uneven = (each["max"] > mean * (1 + MOST_IMBALANCE)) | (least < mean * (1 - MOST_IMBALANCE))
    return pd.DataFrame({"mean": mean, "is_uneven": is_uneven})


def stated_metric(runs: pd.DataFrame) -> str | None:
    """Return whether the regions' times were read as INCLUSIVE or as EXCLUSIVE, or None if the table does not say."""
    return runs.attrs.get(_METRIC)


def uneven_regions(runs: pd.DataFrame) -> frozenset[str]:
    """Return the regions in which the ranks of some run were seen to spend unequal times."""
    return frozenset(runs.attrs.get(_UNEVEN, ()))


def region_times(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the regions' columns, by the regions' names. A time that was not measured is NaN."""
    columns = runs.loc[:, [str(name).startswith(_PREFIX) for name in runs]]
    if columns.columns.has_duplicates:
        twice = columns.columns[columns.columns.duplicated()][0]
        raise PamelaError(f"The runs have more than one column called {twice!r}.", "Rename or drop one of them.")
    times = {}
    for name, cells in columns.items():
        values = pd.to_numeric(cells.dt.total_seconds() if cells.dtype.kind == "m" else cells, errors="coerce")
        is_valid = (values.between(0, float("inf"), inclusive="left") | cells.isna() | (cells == "")).fillna(True)
        if not is_valid.all():
            invalid = cells[~is_valid.to_numpy(bool)]
            message = f"In row {invalid.index[0]} of the runs, {name!r} is '{invalid.iloc[0]}'."
            raise PamelaError(message, "A region's time must be a number of seconds, or empty.")
        times[str(name).removeprefix(_PREFIX)] = values.to_numpy(float, na_value=float("nan"))
    return pd.DataFrame(times, index=runs.index)


def without_regions(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the runs without the columns that `with_regions` adds."""
    if runs.columns.empty:
        return runs
    return runs.loc[:, [not str(name).startswith(_PREFIX) for name in runs]]


def _renamed(runs: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    """Apply the caller's new names. A region that is renamed to `time` takes the place of the run's."""
    known = {name.removeprefix(_PREFIX): name for name in runs.columns} | {name: name for name in runs.columns}
    renames = {}
    for name, target in columns.items():
        if name not in known:
            remedy = did_you_mean(name, known, "Check its name.")
            raise PamelaError(f"The runs have no column or region {name!r}.", remedy)
        renames[known[name]] = target
    if "time" in renames.values():
        renames.setdefault("time", f"{_PREFIX}whole run")
    runs = runs.rename(columns=renames)
    if runs.columns.has_duplicates or "time" not in runs:
        raise PamelaError(
            "`columns` gives two columns the same name, or leaves no 'time'.", "Rename only one to 'time'."
        )
    return runs
