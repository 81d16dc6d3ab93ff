"""The choice of a reader for a file, and the joining of several ranks' files."""

import os
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pamelakit._util.paths import PathNames, checked_paths
from pamelakit.errors import DeclinedError, PamelaError
from pamelakit.notes import Note, ranked
from pamelakit.profiles.counts import KEYS, Counts, truncation_error
from pamelakit.profiles.formats import caliper, cprofile, cube, gprof, likwid, perf, valgrind
from pamelakit.profiles.note_kinds import ProfileNote
from pamelakit.tables.delimited import decoded
from pamelakit.traces.formats.files import Source

MOST_BYTES = 200 * 10**6  # A file is held in memory several times over, as bytes, as text and as lines.
_TAR_HEADER = 512  # bytes
_SEARCHED_FOR_A_NEAR_MISS = 10_000  # characters
_EXPECTED = (
    "Expected the output of perf stat (text, -x or -j), a Callgrind or Cachegrind file, gprof's report, "
    "a cProfile file, LIKWID's CSV, a .cubex file, or Caliper's .cali or JSON."
)
_NEAR_MISSES = {
    r"\Agmon": "This is gprof's raw data. Read the report of: gprof PROGRAM gmon.out > gprof.txt",
    r"\APERFILE2": "This is from perf record. Read the output of: perf stat -o perf.txt PROGRAM",
    r"function calls.* in [\d.]+ seconds": "This is cProfile's printed table. Write a file: python -m cProfile -o FILE",
    r"\| +Event +\| +Counter": "These are LIKWID's text tables. Add -O to likwid-perfctr for CSV.",
    r"==\d+== |PROGRAM TOTALS": "This is Valgrind's log or report. Read callgrind.out.PID or cachegrind.out.PID.",
    r"task-clock|cpu-clock": "If this is from perf stat, give it as perf wrote it. A spreadsheet changes its numbers.",
    r"<cube version": "This is CUBE's XML. Read the .cubex archive, or convert a CUBE 3 file with cube3to4.",
    r'"results"\s*:|"benchmarks"\s*:|"host_name"\s*:': "These are timed runs. Read them with pk.read_measurements.",
    r'"traceEvents"|\A#Paraver': "This is a trace. Read it with pk.read_trace.",
}


def read_counts(given: PathNames) -> tuple[str, Counts]:
    """Return a name for the profile in a file, or in a file for each rank, and its counts."""
    paths = checked_paths(given, "A profile is read from a path, or from a list of paths", "Name a file.")
    paths = [path for path in paths if not _is_placeholder(path, paths)]
    parts = [_counts_in(path) for path in paths]
    if len(paths) == 1:
        return paths[0].name, parts[0]
    return f"{paths[0].name} and {len(paths) - 1} more", _joined(paths, parts)


def is_region_profile(file: Path) -> bool:
    """Return whether a file is Score-P's or Caliper's, as far as its name and its start show."""
    if file.suffix.lower() in (".cubex", ".cali"):
        return True
    source = Source(file)
    source.fill(_SEARCHED_FOR_A_NEAR_MISS)
    return caliper.recognises(decoded(bytes(source.data[:_SEARCHED_FOR_A_NEAR_MISS])))


def _is_placeholder(path: Path, paths: list[Path]) -> bool:
    """Return whether this is the empty file that Callgrind leaves beside its file for each thread."""
    is_empty = os.path.isfile(path) and not os.path.getsize(path)
    return is_empty and Path(f"{path}-01") in paths


def _counts_in(path: Path) -> Counts:
    """Read a file, or the CUBE profile in a folder."""
    try:
        if path.is_dir():
            file = cube.file_in(path)
            if file is None:
                message = f"{path} is a folder with no .cubex file."
                raise PamelaError(message, "Name a file, or a list with one for each rank.")
            path = file
        if not path.is_file():
            problem = "is not an ordinary file" if path.exists() else "does not exist"
            raise PamelaError(f"{path} {problem}.", f"Check the path. The working folder is {Path.cwd()}.")
        return _read(path)
    except OSError as error:
        raise PamelaError(f"{path} cannot be read: {error}.", "Check the path and its permissions.") from None


def _read(path: Path) -> Counts:
    """Read a file, which may be gzipped, with the reader that recognises its contents."""
    source = str(path)
    file = Source(path)
    file.fill(_TAR_HEADER)
    if cube.recognises(bytes(file.data[:_TAR_HEADER])):
        return cube.read(path)
    if path.stat().st_size > MOST_BYTES or file.fill(MOST_BYTES + 1):
        message = f"{source} holds more than {MOST_BYTES // 10**6} MB, which is the limit."
        raise DeclinedError(message, "Collect less detail. For example, run Callgrind without --dump-instr.")
    if not file.whole:
        raise truncation_error(source, "the end of its gzip stream")
    data = bytes(file.data)
    if cprofile.recognises(data):
        return cprofile.read(source, data)
    text = decoded(data)
    for reader in (caliper, valgrind, gprof, likwid, perf):
        if reader.recognises(text):
            counts: Counts = reader.read(source, text)
            return counts
    raise _unknown_format(source, text)


def _unknown_format(source: str, text: str) -> PamelaError:
    """Return the error for a file that no reader knows, with advice if it is another product of a known tool."""
    if not text.strip():
        remedy = "Perf writes to standard error, so use perf stat -o FILE."
        return PamelaError(f"{source} is empty. {_EXPECTED}", remedy)
    message = f"{source} is not a known kind of profile. {_EXPECTED}"
    for sign, remedy in _NEAR_MISSES.items():
        if re.search(sign, text[:_SEARCHED_FOR_A_NEAR_MISS]):
            return PamelaError(message, remedy)
    remedy = "Check that it is complete, and run the tool with LC_ALL=C if its headings are translated."
    return PamelaError(message, remedy)


def _joined(paths: list[Path], parts: list[Counts]) -> Counts:
    """Return the counts of one run from those of its files."""
    _require_one_run(paths, parts)
    table = pd.concat(_with_distinct_locations(paths, parts)).groupby(KEYS, sort=False).sum(min_count=1)
    notes = [note for part in parts for note in part.notes]
    everywhere = set.intersection(*(set(_measured(part.table)) for part in parts))
    partial = [name for name in _measured(table) if name not in everywhere]
    if partial:
        table[partial] = np.nan
        text = f"Only some of the files have {', '.join(partial)}, which therefore count as not measured."
        notes.append(Note(ProfileNote.NOT_MEASURED, text, about=partial))
    return replace(
        parts[0],
        table=table,
        notes=ranked(notes),
        elapsed=float(np.max([part.elapsed for part in parts])),
        regions_ran_in_turn=all(part.regions_ran_in_turn for part in parts),
        bytes_from_misses=any(part.bytes_from_misses for part in parts),
    )


def _require_one_run(paths: list[Path], parts: list[Counts]) -> None:
    for path, part in zip(paths, parts, strict=True):
        if part.tool != parts[0].tool:
            message = f"{paths[0]} is from {parts[0].tool}, but {path} is from {part.tool}."
            raise PamelaError(
                message, "A list of files is read as the ranks of one run. Read each tool's profile by itself."
            )
    if len({path.resolve() for path in paths}) < len(paths):
        raise PamelaError("The list names one file twice.", "Name each rank's file once.")


def _with_distinct_locations(paths: list[Path], parts: list[Counts]) -> list[pd.DataFrame]:
    """Return each file's table with locations of its own. Only the dumps of one Callgrind process share theirs."""
    names = [path.name for path in paths]
    if len(set(names)) < len(names):
        names = [str(path) for path in paths]
    tables = []
    dumps_seen: Counter[tuple[str, int]] = Counter()
    for name, part in zip(names, parts, strict=True):
        table = part.table.reset_index()
        if part.part is None:
            table["location"] = (f"{name} " + table["location"]).str.strip()
        else:
            dump = (table["location"].iloc[0], part.part)
            dumps_seen[dump] += 1
            if dumps_seen[dump] > 1:  # Processes on different nodes may have one id.
                table["location"] += f" ({dumps_seen[dump]})"
        tables.append(table)
    return tables


def _measured(table: pd.DataFrame) -> list[str]:
    return list(table.dropna(axis=1, how="all").columns)
