"""Finds the runs in what a user names: folders, files, patterns, and traces or profiles that are in memory."""

import glob
import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pamelakit._util.paths import checked_path, checked_paths
from pamelakit._util.wording import natural_order, some
from pamelakit.errors import PamelaError, reason
from pamelakit.measurements.formats.cubes import is_named_like_a_run
from pamelakit.measurements.windows import Window
from pamelakit.profiles.counts import Counts
from pamelakit.profiles.reading import is_region_profile, read_counts
from pamelakit.studies.from_profile import run_of_profile
from pamelakit.studies.from_trace import run_of_trace
from pamelakit.studies.run import Held, Run
from pamelakit.traces.events.table import EventTable
from pamelakit.traces.formats import slots
from pamelakit.traces.reading import is_trace, read_events

_IN_A_RUN_S_FOLDER = ("profile.cubex", "traces.otf2")  # Score-P's names
_RULE = "A run is a Trace, a Profile or a path"
_LAYOUT = "Give a folder that has a file or a folder for each run, or a list of the runs."


class Found(NamedTuple):
    """A run, and what may give its other parameters: the name of its file or folder, and what its tool noted."""

    run: Run
    path: Path | None = None
    metadata: Mapping[str, object] = {}


def paths_of_runs(given: object) -> list[Path]:
    """Return a path for each run in a folder, or for each that a pattern matches."""
    path = checked_path(given, "A study is read from a folder, a pattern or a list of runs", _LAYOUT)
    try:
        if path.is_dir():
            candidates = list(path.iterdir())
        elif path.exists():
            raise PamelaError(f"{path} is one file, but a study needs several runs.", _LAYOUT)
        else:
            candidates = [Path(match) for match in glob.glob(str(path))]
            if not candidates:
                raise PamelaError(f"{path} does not exist.", f"Check the path. The working folder is {Path.cwd()}.")
        return _runs_among(path, candidates)
    except OSError as error:
        raise PamelaError(f"{path} cannot be read: {reason(error)}.", "Check the path and its permissions.") from None


def _runs_among(place: Path, candidates: list[Path]) -> list[Path]:
    """Return the files and folders that hold a run. Refuse one that looks like the others but does not."""
    visible = sorted(
        (each for each in candidates if not each.name.startswith(".")), key=lambda x: natural_order(str(x))
    )
    runs = [each for each in visible if _files_of(each, is_trace) or _files_of(each, is_region_profile)]
    runs = runs or [each for each in visible if _files_of(each, _is_any_trace)]
    if not runs:
        raise PamelaError(f"{place} holds no traces, and no Score-P or Caliper profiles.", _LAYOUT)
    if any(run.suffix == slots.SUFFIX or run.name in _IN_A_RUN_S_FOLDER for run in runs) and place.is_dir():
        raise PamelaError(f"{place} is the folder of one run, but a study needs several.", _LAYOUT)
    endings = {run.suffix for run in runs if run.is_file()} - {"", ".gz"}
    for each in visible:
        is_alike = is_named_like_a_run(each.name) if each.is_dir() else each.suffix in endings
        if is_alike and each not in runs:
            message = f"{each} is named like a run, but holds no trace or profile."
            raise PamelaError(message, "If it is not a run, or the run failed, move it out of the folder.")
    return runs


def _is_any_trace(file: Path) -> bool:
    """CSV's test is loose, so tables count as traces only where there is nothing else."""
    return is_trace(file, tables=True)


def _files_of(path: Path, is_wanted: Callable[[Path], bool]) -> list[Path]:
    """Return the wanted files in a folder, or the path itself if it is such a file."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [file for file in files if file.is_file() and not file.name.startswith(".") and is_wanted(file)]


def found_in(item: object, number: int, window: Window) -> Found:
    """Return the run in one item of a list. A path is read, and the result is not kept."""
    if isinstance(item, EventTable):
        return Found(run_of_trace(f"Run {number}", item, Held(item), window))
    if isinstance(item, Counts):
        return Found(run_of_profile(f"Run {number}", item, window), metadata=item.metadata)
    paths = checked_paths(item, _RULE, "Name a file or a folder.")
    name = str(paths[0]) if len(paths) == 1 else some(map(str, paths))
    if profiles := _profiles_in(paths):
        _, counts = read_counts(profiles)
        return Found(run_of_profile(name, counts, window), paths[0], counts.metadata)
    source = partial(read_events, [path.absolute() for path in paths])
    return Found(run_of_trace(name, read_events(paths), source, window), paths[0])


def _profiles_in(paths: Iterable[Path]) -> list[Path]:
    """Return the files of a run's profile, or none if it is a trace. Where Score-P wrote both, the trace is read."""
    profiles = []
    for path in paths:
        try:
            if not os.path.exists(path) or _files_of(path, is_trace):
                return []
            files = _files_of(path, is_region_profile)
        except OSError:  # The reader of traces says what is wrong.
            return []
        if path.is_dir() and any(file.suffix == ".cubex" for file in files):
            files = [path]  # Of the several that Scalasca leaves, the reader picks the profile.
        profiles += files
    return profiles
