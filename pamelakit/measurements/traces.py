"""Runs from traces: a row for each, with its run time and the time in each region."""

import glob
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.measurements.regions import checked_metric, with_regions
from pamelakit.traces.draft import SeveralRunsError
from pamelakit.traces.formats.chrome import RANKS_BY_ORDER
from pamelakit.traces.reading import folders_of_traces, is_trace, read_trace, trace_files
from pamelakit.traces.trace import Trace

_INCOMPLETE = re.compile(
    r"truncated|incomplete|missing \(|stopped before|disk was full|ranks are here|duration is wrong|has no bound"
)


def doubts_on_time(trace: Trace) -> list[str]:
    """Those of its notes that put its run time in doubt."""
    return list(filter(_INCOMPLETE.search, trace.notes))


def are_traces(source: object) -> bool:
    """A lone CSV file is a table of runs."""
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, Trace) or (
            isinstance(source, Iterable) and not isinstance(source, bytes | Mapping | pd.DataFrame | pd.Series)
        )
    path = os.path.expanduser(source)
    return os.path.isdir(path) or is_trace(Path(path)) or (not os.path.lexists(path) and bool(_matches(path)))


def _matches(pattern: str) -> list[Path]:
    return (
        [Path(each) for each in sorted(glob.glob(pattern))]
        if "\0" not in pattern and glob.escape(pattern) != pattern
        else []
    )


def _traces(source: Any) -> Iterator[tuple[str, Trace]]:
    """One at a time, since they may be large."""
    is_lone = isinstance(source, str | os.PathLike | Trace)
    for number, item in enumerate([source] if is_lone else source, 1):
        if not isinstance(item, str | os.PathLike):
            yield f"Trace {number}", item if isinstance(item, Trace) else read_trace(item)
            continue
        path = Path(os.path.expanduser(item))
        matches = [] if os.path.lexists(path) else _matches(str(path))
        for each in [each for each in matches if each.is_dir() or is_trace(each, tables=True)] or [path]:
            if not each.is_dir():
                yield str(each), read_trace(each)
                continue
            if not (folders := folders_of_traces(each)):
                raise PamelaError(f"{each} is a folder that holds no traces.", "Name a file of runs, or traces.")
            for folder in folders:
                yield from _in_folder(folder, may_hold_runs=is_lone and folder == path)


def _in_folder(folder: Path, may_hold_runs: bool) -> Iterator[tuple[str, Trace]]:
    """A folder is one run, unless its files say otherwise. Where the one folder that was named does not say, ask."""
    try:
        trace = read_trace(folder)
    except SeveralRunsError:
        yield from ((str(file), read_trace(file)) for _, file in trace_files(folder))
        return
    if may_hold_runs and RANKS_BY_ORDER in trace.notes:
        raise PamelaError(
            f"The files in {folder} could be the ranks of one run, or a run each.",
            f"Pass [{str(folder)!r}] for the first, or the pattern {str(folder / '*')!r} for the second.",
        )
    yield str(folder), trace


def read(source: object, columns: Mapping[str, str], metric: str | None) -> pd.DataFrame:
    metric = checked_metric(metric)
    rows, regions = [], []
    for name, trace in _traces(source):
        for note in doubts_on_time(trace):
            warnings.warn(f"{name}: {note}", stacklevel=3)
        threads = trace.locations.groupby("rank").size()
        rows.append({"P": len(threads), "threads": threads.max(), "time": trace.duration})
        visits = trace.profile(by_location=True).join(trace.locations["rank"], on="location")
        busiest = visits.groupby(["region", "rank"])[metric].max()
        regions.append(busiest.groupby("region").sum() / len(threads))
    if not rows:
        raise PamelaError("The list of traces is empty.", "Give a path or a Trace for each run.")
    runs = pd.DataFrame(rows)
    if runs["threads"].nunique() == 1:
        runs = runs.drop(columns="threads")
    elif (runs["P"] == 1).all():
        runs = runs.drop(columns="P").rename(columns={"threads": "P"})
    return with_regions(runs, regions, columns)
