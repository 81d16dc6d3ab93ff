"""Finds the studies and the tables of runs near the working folder, for the Study and Compare tabs to offer."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pamelakit.errors import PamelaError
from pamelakit.measurements.whole_runs import files_of_run
from pamelakit.notebook.background.tasks import Check
from pamelakit.profiles.reading import is_region_profile
from pamelakit.studies.manifest import FILE_NAME
from pamelakit.traces.reading import is_trace

# These are judgements, which keep the search short in a large tree. What lies beyond them can be typed as a path.
_MOST_FOLDERS = 60
_MOST_FILES = 40  # in each folder
_MOST_GROUPS = 3  # of entries that are named alike. A Paraver trace has three files.
_DEEPEST = 3
_TABLE_ENDINGS = (".csv", ".tsv", ".xlsx")


def studies_nearby(check: Check) -> list[str]:
    """Return the paths of the folders that seem to hold studies."""
    return [str(folder) for folder, _, is_study in _folders(check) if is_study]


def runs_nearby(check: Check) -> list[str]:
    """Return the paths of the studies, and of the files that are named as tables are."""
    found = []
    for folder, names, is_study in _folders(check):
        if is_study:
            found.append(str(folder))
        else:
            tables = [name for name in sorted(names) if name.lower().endswith(_TABLE_ENDINGS)]
            found += [str(folder / name) for name in tables[:_MOST_FILES]]
    return found


def _folders(check: Check) -> Iterator[tuple[Path, list[str], bool]]:
    """Yield each folder that is near enough and not hidden, the names of its files, and whether it is a study."""
    for name, subfolders, files in islice(os.walk("."), _MOST_FOLDERS):
        check()
        folder = Path(name)
        is_study = FILE_NAME in files
        if folder.parts and not is_study:
            is_study = _holds_runs(folder, [*subfolders, *files])
        if is_study or len(folder.parts) >= _DEEPEST:
            subfolders.clear()
        subfolders[:] = sorted(each for each in subfolders if not each.startswith((".", "__")))
        yield folder, files, is_study


def _holds_runs(folder: Path, names: list[str]) -> bool:
    """Return whether several of a folder's entries differ only in their numbers, and the first of those is a run."""
    alike = defaultdict(list)
    for name in sorted(names):
        if not name.startswith("."):
            alike[re.sub(r"\d+[A-Za-z]*", "", name)].append(folder / name)  # The letters may be "core" or "cores".
    groups = sorted((group for group in alike.values() if len(group) > 1), key=len, reverse=True)
    return any(_is_one_run(group[0]) for group in groups[:_MOST_GROUPS])


def _is_one_run(path: Path) -> bool:
    try:
        if path.is_dir():
            inside = sorted(file.name for file in path.iterdir() if file.is_file())[:_MOST_FILES]
            is_a_study_itself = (path / FILE_NAME).exists() or _holds_runs(path, inside)
            return not is_a_study_itself and any(_is_trace_or_profile(path / name) for name in inside)
        return _is_trace_or_profile(path) and len(files_of_run(path)) == 1  # The files may be the ranks of one run.
    except (OSError, PamelaError):
        return False


def _is_trace_or_profile(file: Path) -> bool:
    return file.is_file() and (is_trace(file) or is_region_profile(file))
