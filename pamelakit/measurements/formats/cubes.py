"""Runs from a folder of CUBE profiles, each in a folder whose name gives its parameters as Extra-P expects."""

import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.measurements.regions import checked_metric, over_ranks, with_regions
from pamelakit.measurements.windows import WHOLE, Window
from pamelakit.profiles.formats import cube
from pamelakit.tables.table import ColumnChoiceError
from pamelakit.traces.events.calls import set_up_step
from pamelakit.traces.reading import folders_of_traces

_PAIR = r"([^\W\d]+)(\d{1,18}(?:[.,]\d{1,18})?)"
_NAME = re.compile(rf"(?:[^.]*\.)?(?P<pairs>(?:{_PAIR}\.?)+?)(?:(?<=\.)r\d+)?")
_REMEDY = "Name each folder like app.p64.n1000.r1: a prefix, each parameter with its value, and the repetition."


def are_cubes(path: Path) -> bool:
    """Return whether this is a folder of CUBE profiles. Where Score-P wrote traces too, those are read instead."""
    return path.is_dir() and (any(path.glob("*/*.cubex")) or any(path.glob("*.cubex"))) and not folders_of_traces(path)


def read(path: Path, columns: Mapping[str, str], metric: str | None, window: Window) -> pd.DataFrame:
    """Return a row for each folder in `path` that holds a profile."""
    if window not in (None, WHOLE):
        remedy = f"Use window={WHOLE!r} or none. For a region's time, rename the region to 'time' with `columns`."
        raise ColumnChoiceError("A profile has only totals, so it cannot be cut to a window.", remedy)
    column = "time" if checked_metric(metric) == "exclusive" else "inclusive"
    files = _profiles_in(path)
    has_prefix = _have_a_prefix(path, [file.parent.name for file in files])
    rows: list[dict[str, float]] = []
    regions = []
    for file in files:
        point = _point(file.parent, has_prefix)
        if rows and point.keys() != rows[0].keys() - {"time"}:
            raise PamelaError(
                f"{file.parent} has different parameters in its name from the folders before it.", _REMEDY
            )
        table = cube.read(file).table
        rows.append(point | {"time": _run_time(table["time"], window)})
        regions.append(_over_ranks(table[column]))
    return with_regions(pd.DataFrame(rows), regions, columns, checked_metric(metric))


def is_named_like_a_run(name: str) -> bool:
    """Return whether a name follows Extra-P's convention."""
    return "." in name and bool(_NAME.fullmatch(name))


def parameters_in(names: list[str]) -> list[dict[str, float]]:
    """Return the parameters in each run's name, or nothing unless all follow Extra-P's convention and differ."""
    if len(set(names)) < len(names) or not all(map(is_named_like_a_run, names)):
        return []
    has_prefix = _have_a_prefix(Path("The study"), names)
    if all(re.fullmatch(r"[^.]*\.(r|rep|run)\d+", name) for name in names):  # They number only repetitions.
        return []
    points = [_point(Path(name), has_prefix) for name in names]
    for name, point in zip(names, points, strict=True):
        if point.keys() != points[0].keys():
            raise PamelaError(f"{name} has different parameters in its name from {names[0]}.", _REMEDY)
    return points


def _profiles_in(path: Path) -> list[Path]:
    """Return the profile in each run's folder. A folder with none is passed over, unless it is named like a run."""
    folders = sorted(each for each in path.iterdir() if each.is_dir() and not each.name.startswith("."))
    files = {folder: cube.file_in(folder) for folder in folders}
    if not any(files.values()):
        raise PamelaError(f"The CUBE profiles in {path} are not in a folder for each run.", _REMEDY)
    for folder, file in files.items():
        if file is None and is_named_like_a_run(folder.name):
            raise PamelaError(f"{folder} is named like a run, but has no .cubex file.", "Remove it if the run failed.")
    return [file for file in files.values() if file]


def _have_a_prefix(path: Path, names: list[str]) -> bool:
    """Return whether the folders' names start with a prefix. If their first parts differ, those must be parameters."""
    starts = sorted({name.split(".")[0] for name in names if "." in name})
    if len(starts) < 2:
        return True
    if all(re.fullmatch(f"(?:{_PAIR})+", start) for start in starts):
        return False
    raise PamelaError(f"{path} mixes the runs of {starts[0]!r} and {starts[1]!r}.", "Give each its own folder.")


def _run_time(times: "pd.Series[float]", window: Window) -> float:
    """Return the time of the slowest location, by default without MPI's start-up and shut-down."""
    if window != WHOLE:
        regions = times.index.get_level_values("region")
        setup = [name for name in regions.unique() if set_up_step(name)]
        times = times[~regions.isin(setup)]
    return float(times.groupby(level="location").sum().max())


def _point(folder: Path, has_prefix: bool) -> dict[str, float]:
    """Return the parameters in a folder's name, without its repetition."""
    full_name = folder.name if has_prefix else f".{folder.name}"
    pairs = []
    if match := _NAME.fullmatch(full_name):
        pairs = re.findall(_PAIR, match["pairs"])
    point = {name: _number(value) for name, value in pairs}
    if not point or len(point) < len(pairs) or "time" in point or list(point) == ["r"]:
        raise PamelaError(f"The name of {folder} does not give its parameters.", _REMEDY)
    return point


def _number(text: str) -> float:
    if text.isdecimal():
        return int(text)
    return float(text.replace(",", "."))


def _over_ranks(times: "pd.Series[float]") -> pd.DataFrame:
    """Return the ranks' times in each region, where a rank's is that of its busiest thread, as for traces."""
    ranks = times.index.get_level_values("location").str.replace(r" thread.*", "", regex=True)
    return over_ranks(times.groupby([times.index.get_level_values("region"), ranks]).max(), ranks.nunique())
