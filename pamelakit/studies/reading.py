"""Reads the runs of a study. This does `pk.read_study`'s work."""

import os
from collections.abc import Iterable
from pathlib import Path

from pamelakit._util.paths import checked_path
from pamelakit._util.wording import some
from pamelakit.errors import PamelaError
from pamelakit.measurements.formats.traces import is_collection
from pamelakit.measurements.windows import Window, checked_window
from pamelakit.notes import Note, Notes, ranked
from pamelakit.studies.manifest import Manifest, read_manifest
from pamelakit.studies.note_kinds import StudyNote
from pamelakit.studies.parameters import with_parameters
from pamelakit.studies.run import Run, described
from pamelakit.studies.sources import Found, found_in, paths_of_runs


def read_runs(source: object, parameters: object, window: Window) -> tuple[tuple[Run, ...], Notes]:
    """Return the runs in order of their parameters, and the notes on the study as a whole."""
    window = checked_window(window)
    if is_collection(source):
        return _with_notes(_in_order(_each_once(source, window), parameters))
    folder = checked_path(source, "A study is read from a folder, a pattern or a list of runs", "Name a folder.")
    manifest = read_manifest(folder)
    if manifest is None:
        return _with_notes(_in_order(_each_once(paths_of_runs(folder), window), parameters))
    if parameters is not None:
        raise PamelaError(f"{folder} was recorded with its parameters.", "Leave out `parameters`.")
    return _recorded(folder, manifest, window)


def _each_once(items: Iterable[object], window: Window) -> list[Found]:
    """Read the runs one at a time, since they may be large. A run that is named twice would pass for a repetition."""
    found = []
    seen = set()
    for number, item in enumerate(items, 1):
        if isinstance(item, str | os.PathLike):
            place = os.path.realpath(checked_path(item, "A run is a path", "Name a file or a folder."))
            if place in seen:
                raise PamelaError(f"The list names {item} twice.", "Name each run once.")
            seen.add(place)
        found.append(found_in(item, number, window))
    if not found:
        raise PamelaError("The list of runs is empty.", "Give a Trace, a Profile or a path for each run.")
    return found


def _in_order(found: list[Found], parameters: object) -> tuple[Run, ...]:
    runs = with_parameters(found, parameters)
    _require_one_clock(runs)
    return tuple(sorted(runs, key=lambda run: tuple(run.parameters.values())))


def _with_notes(runs: tuple[Run, ...], *others: Note) -> tuple[tuple[Run, ...], Notes]:
    """Return the runs, and their notes after the others. A note that not all the runs have names its run."""
    notes = list(others)
    for run in runs:
        for note in run.notes:
            is_shared = all(note in each.notes for each in runs)
            notes.append(note if is_shared else note.labelled(described(run.parameters)))
    return runs, ranked(notes)


def _require_one_clock(runs: list[Run]) -> None:
    """Refuse a mixture of CPU time and wall time, since a law would take the difference for scaling."""
    by_clock = {run.is_cpu_time: run for run in runs}
    if len(by_clock) > 1:
        message = f"{by_clock[True].name} was recorded with CPU time, but {by_clock[False].name} was not."
        raise PamelaError(message, "Record all the runs in the same way, as pk.record_study does.")


def _recorded(folder: Path, manifest: Manifest, window: Window) -> tuple[tuple[Run, ...], Notes]:
    """Return the runs that have finished in a recorded study, and a note on any others."""
    planned = list(manifest.planned())
    finished = [run for run in planned if (folder / run.folder).is_dir()]
    again = "To record them, call pk.record_study again with the same arguments."
    if not finished:
        raise PamelaError(f"None of the runs in {folder} has finished.", again)
    found = [Found(each.run) for each in _each_once([folder / run.folder for run in finished], window)]
    runs = _in_order(found, {name: [run.setting[name] for run in finished] for name in manifest.grid})
    missing = [described(run.setting) for run in planned if not (folder / run.folder).is_dir()]
    if not missing:
        return _with_notes(runs)
    text = f"Of the {len(planned):,} runs, {len(missing):,} failed or did not finish ({some(missing)}). {again}"
    return _with_notes(runs, Note(StudyNote.RUNS_MISSING, text, amount=len(missing)))
