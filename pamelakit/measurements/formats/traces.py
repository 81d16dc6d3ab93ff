"""Runs from traces: a row for each, with its run time and the time in each region."""

import glob
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeGuard

import pandas as pd

from pamelakit._util.wording import some
from pamelakit.errors import PamelaError
from pamelakit.measurements import whole_runs
from pamelakit.measurements.regions import checked_metric, over_ranks, with_regions
from pamelakit.measurements.windows import WHOLE, Timing, Window, timing
from pamelakit.tables.table import OptionError, Options, in_context
from pamelakit.traces.events.table import EventTable
from pamelakit.traces.formats.files import SeveralRunsError
from pamelakit.traces.reading import folders_of_traces, is_trace, read_events, trace_files

_NamedTraces = Iterator[tuple[str, EventTable]]


class NoRunTimeError(PamelaError):
    """The runs were recorded with CPU time, so they hold their work but no run time."""


def is_collection(source: object) -> TypeGuard[Iterable[Any]]:
    """Return whether this lists several runs, as a list or a generator does and a path or a table does not."""
    return isinstance(source, Iterable) and not isinstance(source, str | bytes | Mapping | pd.DataFrame | pd.Series)


def are_traces(source: object) -> bool:
    """Return whether the source is a trace, or a list, a folder or a pattern of them. A lone CSV file is not."""
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, EventTable) or is_collection(source)
    path = os.path.expanduser(source)
    return os.path.isdir(path) or is_trace(Path(path)) or bool(_glob_matches(path))


def read(source: object, options: Options, window: Window) -> pd.DataFrame:
    """Return a row for each whole run among the traces."""
    metric = checked_metric(options.metric)
    rows = []
    regions = []
    for name, events in _whole_runs(source, window, options.skips_failed):
        for note in whole_runs.doubts_on_time(events):
            warnings.warn(f"{name}: {note}", stacklevel=4)
        timed = _timing(name, events, window)
        ranks = pd.Series(events.ranks, name="rank")
        threads = ranks.value_counts()
        rows.append({"P": len(threads), "threads": threads.max(), "time": timed.time})
        visits = timed.profile().join(ranks, on="location")
        busiest_thread = visits.groupby(["region", "rank"])[metric].max()
        regions.append(over_ranks(busiest_thread, len(threads)))
    if not rows:
        raise PamelaError(
            "None of the traces is a complete run.", "Trace a run to its end, and keep every rank's files."
        )
    runs = pd.DataFrame(rows)
    if runs["threads"].nunique() == 1:
        runs = runs.drop(columns="threads")
    elif (runs["P"] == 1).all():
        runs = runs.drop(columns="P").rename(columns={"threads": "P"})
    return with_regions(runs, regions, options.columns, metric)


def _timing(name: str, events: EventTable, window: Window) -> Timing:
    """Time one trace, and name it in any error."""
    try:
        timed = timing(events, window)
    except PamelaError as error:
        raise in_context(error, name) from None
    if window is None and timed.time <= 0 < events.duration:
        message = f"{name} has nothing but start-up, shut-down and overhead."
        raise OptionError(message, f"To count those, pass window={WHOLE!r}.")
    return timed


def _whole_runs(source: object, window: Window, skip_failed: bool) -> _NamedTraces:
    """Yield each run once, and no part of a run."""
    seen: set[bytes] = set()
    is_empty = True
    for name, events in named_traces(source):
        is_empty = False
        if events.cpu_time:
            raise NoRunTimeError(
                f"{name} was recorded with CPU time, so it has no measured run time.",
                "Record without cpu_time, with a core for each rank. Or read such runs with read_study.",
            )
        if not events.simulated:  # Two simulations may well agree in every time.
            fingerprint = whole_runs.fingerprint(events)
            if fingerprint in seen:
                continue
            seen.add(fingerprint)
        gap = whole_runs.gap_in(events, window)
        if gap is None:
            whole_runs.require_own_cores(name, events)
            yield name, events
        elif skip_failed:
            warnings.warn(f"{name} is left out, since it is only a part of a run. {gap.reason}", stacklevel=5)
        else:
            remedy = "Give all the ranks' files from a run that finished, or leave this run out with failed='skip'."
            if not gap.is_certain:
                remedy += f" If the run is in fact complete, pass window={WHOLE!r}."
            raise OptionError(f"{name} is only a part of a run. {gap.reason}", remedy)
    if is_empty:
        raise PamelaError("The list of traces is empty.", "Give a path or a Trace for each run.")


def named_traces(source: object) -> _NamedTraces:
    """Yield each trace with a name for messages. They are read one at a time, since they may be large."""
    is_lone = not is_collection(source)
    items: Iterable[Any] = source if is_collection(source) else [source]
    files: list[Path] = []
    for number, item in enumerate(items, 1):
        if isinstance(item, EventTable):
            yield f"Trace {number}", item
        elif isinstance(item, str | os.PathLike):
            named = Path(os.path.expanduser(item))
            for path in _expanded(named):
                if path.is_dir():
                    yield from _under_folder(path, may_hold_runs=is_lone and path == named)
                else:
                    files.append(path)
        else:
            yield f"Trace {number}", read_events(item)
    yield from _in_files(files)


def _glob_matches(pattern: str) -> list[Path]:
    """Return what a pattern matches. A name that exists, or that has no wildcard, is not a pattern."""
    if "\0" in pattern or os.path.lexists(pattern) or glob.escape(pattern) == pattern:
        return []
    return [Path(match) for match in sorted(glob.glob(pattern))]


def _expanded(path: Path) -> list[Path]:
    """Return the folders and traces that a pattern matches, or else the path itself."""
    matches = [match for match in _glob_matches(str(path)) if match.is_dir() or is_trace(match, tables=True)]
    return matches or [path]


def _under_folder(top: Path, may_hold_runs: bool) -> _NamedTraces:
    """Yield the traces in a folder and in the folders directly inside it."""
    folders = folders_of_traces(top)
    if not folders:
        raise PamelaError(f"{top} is a folder that holds no traces.", "Name a file of runs, or traces.")
    for folder in folders:
        yield from _in_folder(folder, may_hold_runs and folder == top)


def _in_folder(folder: Path, may_hold_runs: bool) -> _NamedTraces:
    """Yield a folder as one run, unless its files show that they are several.

    Where the user named only this folder, it `may_hold_runs`. If its files then show neither, the user is asked.
    """
    files = [file for _, file in trace_files(folder)]
    try:
        events = read_events(folder)
    except SeveralRunsError:
        yield from _in_files(files)
        return
    if may_hold_runs and whole_runs.has_guessed_ranks(events) and len(whole_runs.files_of_run(files[0])) < len(files):
        raise PamelaError(
            f"The files in {folder} could be the ranks of one run, or a run each.",
            f"Pass [{str(folder)!r}] for the first, or the pattern {str(folder / '*')!r} for the second.",
        )
    yield str(folder), events


def _in_files(files: list[Path]) -> _NamedTraces:
    """Yield each file as a run, but read the files of one run's ranks together."""
    named = {os.path.realpath(file) for file in files}
    done: set[str] = set()
    for file in files:
        if os.path.realpath(file) in done:
            continue
        events = read_events(file)
        together = whole_runs.files_of_run(file, events)
        left_out = [each.name for each in together if os.path.realpath(each) not in named]
        if left_out:
            raise _part_of_a_run(file, together, left_out)
        done.update(map(os.path.realpath, together))
        if len(together) > 1:
            events = read_events(together)
        yield str(file), events


def _part_of_a_run(file: Path, together: list[Path], left_out: list[str]) -> PamelaError:
    """Return the error for a file that was named without the other files of its run."""
    whole = [str(each) for each in together]
    if len(trace_files(file.parent)) == len(together):
        whole = [str(file.parent)]
    message = f"{file} is only a part of a run, which also has {some(left_out)}."
    return PamelaError(message, f"Pass {whole!r} for the whole run.")
