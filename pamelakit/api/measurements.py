"""Timed runs as users give them: `read_measurements`, and the step from Traces to plain data."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, TypeAlias

import pandas as pd

from pamelakit._util.paths import PathName
from pamelakit.api.study import Study
from pamelakit.api.trace import Trace
from pamelakit.measurements import reading
from pamelakit.measurements.formats.traces import is_collection
from pamelakit.measurements.windows import Window
from pamelakit.studies.timed_runs import timed_runs

Runs: TypeAlias = pd.DataFrame | PathName | Trace | Study | Sequence[PathName | Trace]


def plain_runs(runs: Runs) -> reading.PlainRuns:
    """Return the runs with each Trace replaced by its EventTable, a Study by a table, and anything else as it is.

    Every function in `api` that takes runs passes them through this before it hands them to `fitting`, `screening`
    or `builders`. Those call `pamelakit.measurements.as_runs`, which reads and checks plain data, and which refuses
    whatever is not runs.
    """
    if isinstance(runs, Trace):
        return runs.events
    if isinstance(runs, Study):
        return timed_runs(runs.data)
    if isinstance(runs, list | tuple):
        return [run.events if isinstance(run, Trace) else run for run in runs]
    return runs  # type: ignore[return-value]


def read_measurements(
    path: PathName | pd.DataFrame | Trace | Study | Iterable[PathName | Trace | Iterable[PathName]],
    columns: Mapping[str, str] | None = None,
    *,
    unit: str | None = None,
    decimal: Literal[".", ","] | None = None,
    sheet: str | None = None,
    metric: str | None = None,
    rate: str | None = None,
    across: str | None = None,
    failed: Literal["skip"] | None = None,
    window: Window = None,
) -> pd.DataFrame:
    """Read timed runs from a table, a benchmarking tool's output, traces or CUBE profiles.

    The format is told from the contents: CSV, TSV, columns of text, Markdown, xlsx, one of Extra-P's formats, or the
    output of sacct, hyperfine or Google Benchmark.

    Parameters
    ----------
    path : str, path, DataFrame, Trace, Study or list
        A file of runs, a DataFrame, or a folder of CUBE profiles. Traces are given as a folder, a pattern such as
        ``runs/*.prv``, or a list with a Trace or a path for each run.
    columns : mapping of str to str, optional
        New names for the file's columns, as in `{"nodes": "P", "solve": "time"}`.
    unit : str, optional
        The unit of the times, if the file has none: "ns", "us", "ms", "s", "min", "h", "m:ss" or "h:mm".
    decimal : {".", ","}, optional
        The decimal mark, where a number such as 1,234 could be read either way.
    sheet : str, optional
        The sheet to read, where a workbook has several tables.
    metric : str, optional
        The Extra-P metric to read as the time. For traces and CUBE profiles, "inclusive" (the default) or "exclusive".
    rate : str, optional
        A column of rates. The time is then that of one unit of work.
    across : str, optional
        What differs between several columns of times, such as "machine". They are stacked, with a column of this name.
    failed : {"skip"}, optional
        Leave out the runs that failed, with a warning. They are otherwise an error.
    window : str or (float, float), optional
        The part of a trace to time: "whole", a region's name, or a start and an end in seconds. Either may be None.
        By default it is all but start-up, shut-down and the recorded overhead.

    Returns
    -------
    pandas.DataFrame
        A row for each run: its parameters, `time` in seconds, and any `machine` and `region`. Traces and CUBE profiles
        also give a column for each region, such as `time: solve`.

    Raises
    ------
    PamelaError
        If the file is faulty or ambiguous, or holds a run that failed. The error names the place and the fix.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("runs.csv").write_text("Nodes;Time (ms)\\n1;8012,5\\n2;4100,0\\n")
    >>> pk.read_measurements("runs.csv", columns={"nodes": "P"})
       P    time
    0  1  8.0125
    1  2  4.1000
    """
    options = reading.checked_options(
        columns, unit=unit, decimal=decimal, sheet=sheet, metric=metric, rate=rate, across=across, failed=failed
    )
    source: object = path
    if isinstance(path, Trace):
        source = path.events
    elif isinstance(path, Study):
        source = timed_runs(path.data)
    elif is_collection(path):
        # This stays lazy, so that a generator's traces are in memory one at a time.
        source = (run.events if isinstance(run, Trace) else run for run in path)
    return reading.read_runs(source, options, window)
