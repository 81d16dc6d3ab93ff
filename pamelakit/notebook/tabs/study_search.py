"""Finds the studies and the tables of runs near the working folder, for the Study and Compare tabs to offer."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pamelakit.errors import PamelaError
from pamelakit.measurements.whole_runs import files_of_run
from pamelakit.notebook.background.tasks import Check
from pamelakit.studies.manifest import FILE_NAME
from pamelakit.studies.sources import paths_of_runs

# These are judgements, which keep the search short in a large tree. What lies beyond them can be typed as a path.
_MOST_FOLDERS = 60
_MOST_ENTRIES = 200  # in a folder that is examined for runs
_MOST_TABLES = 40  # in each folder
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
            found += [str(folder / name) for name in tables[:_MOST_TABLES]]
    return found


def _folders(check: Check) -> Iterator[tuple[Path, list[str], bool]]:
    """Yield each folder that is near enough and not hidden, the names of its files, and whether it is a study."""
    for name, subfolders, files in islice(os.walk("."), _MOST_FOLDERS):
        check()
        folder = Path(name)
        is_study = FILE_NAME in files
        if folder.parts and not is_study and len(subfolders) + len(files) <= _MOST_ENTRIES:
            is_study = _holds_runs(folder)
        if is_study or len(folder.parts) >= _DEEPEST:
            subfolders.clear()
        subfolders[:] = sorted(each for each in subfolders if not each.startswith((".", "__")))
        yield folder, files, is_study


def _holds_runs(folder: Path) -> bool:
    """Return whether a folder has several runs whose names differ only in their numbers."""
    try:
        runs = paths_of_runs(folder)
        stems = {re.sub(r"\d+", "", run.name) for run in runs}
        if len(runs) < 2 or len(stems) > 1 or runs[0].suffix.lower() in _TABLE_ENDINGS:
            return False
        return runs[0].is_dir() or len(files_of_run(runs[0])) == 1  # The files may be the ranks of one run.
    except PamelaError:
        return False
