"""Finds the files of a trace, and the reader for them."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, Protocol, cast

from pamelakit._util.paths import PathNames, checked_paths
from pamelakit._util.wording import natural_order, some
from pamelakit.errors import DeclinedError, PamelaError, reason
from pamelakit.notes import Note
from pamelakit.traces.absent_ranks import signs_of_absent_ranks
from pamelakit.traces.building.assembly import assemble
from pamelakit.traces.building.builder import TraceBuilder
from pamelakit.traces.events.note_kinds import TraceNote
from pamelakit.traces.events.table import EventTable
from pamelakit.traces.formats.files import GZIP_MAGIC, HEAD_BYTES

# The packages in `formats`, in the order in which they are asked. CSV's test is the loosest, so it comes last.
_FORMATS = ("recorded", "otf2", "paraver", "chrome", "csv")
_WITHOUT_RANK_COUNT = ("chrome", "csv")  # These need not say how many ranks the run had.

# Files that come with a trace, and which its reader finds for itself if it needs them.
_BESIDE_PARAVER = (".pcf", ".row")
_BESIDE_OTF2 = (".def", ".marker")
_BESIDE_SCORE_P = ("scorep.cfg", "scorep.filter", "MANIFEST.md", "profile.cubex")

_EXPECTED = (
    "pamelakit reads OTF2, Chrome trace JSON, Paraver, its own recordings, and CSV with a header such as "
    "location,region,start,end."
)


class _Reader(Protocol):
    """The module `reader` of a format's package."""

    def recognises(self, path: Path, head: bytes) -> bool:
        """Return whether a file that starts with these unpacked bytes is in this format."""

    def read(self, paths: list[Path]) -> TraceBuilder:
        """Return the records in the files of one run."""


class TraceFile(NamedTuple):
    """A file that a reader recognised, with the name of that reader's format."""

    format: str
    path: Path


def read_events(path: PathNames, **hints: str | None) -> EventTable:
    """Return the trace in a file, a folder, or a list of files with one for each rank. `hints` go to CSV's reader."""
    paths = checked_paths(path, "A trace is read from a path, or from a list of paths", "Name a file or a folder.")
    paths = [each for each in paths if each.suffix.lower() not in _BESIDE_PARAVER] or paths
    format_name, files = _files_of_one_format(paths)
    given = {name: value for name, value in hints.items() if value is not None}
    if given and format_name != "csv":
        message = f"{paths[0]} is not CSV, and only a CSV trace can be given a unit or a decimal mark."
        raise PamelaError(message, f"Leave out `{min(given)}`.")
    try:
        builder = _reader(format_name).read(files, **given)
        builder.notes += _passed_over(paths, files)
        events = replace(assemble(builder), format=format_name)
    except OSError as error:
        raise _unreadable(error.filename or paths[0], error) from None
    except MemoryError:
        message = f"{paths[0]} is too large for the memory that is free."
        raise DeclinedError(message, "Trace a shorter run, or filter out its smallest regions.") from None
    if not len(events.time):
        raise PamelaError(" ".join([f"{paths[0]} holds no events.", *events.notes]), "Check that the run was traced.")
    if format_name in _WITHOUT_RANK_COUNT and not builder.reviewed:
        events = replace(events, notes=(*events.notes, *signs_of_absent_ranks(events)))
    return events


def trace_files(path: Path) -> list[TraceFile]:
    """Return the file at a path, or the traces in a folder. There, rank-2 comes before rank-10."""
    try:
        if path.is_dir():
            found = list(_recognised(_inside(path, Path.is_file)))
            problem = "holds no trace"
        elif path.is_file():
            found = list(_recognised([path]))
            problem = "is not a trace" if path.stat().st_size else "is empty"
        else:
            problem = "is not an ordinary file" if path.exists() else "does not exist"
            raise PamelaError(f"{path} {problem}.", f"Check the path. The working folder is {Path.cwd()}.")
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None
    if not found:
        raise PamelaError(f"{path} {problem}.", _EXPECTED)
    return found


def is_trace(file: Path, tables: bool = False) -> bool:
    """Return whether a reader recognises the file. CSV counts only with `tables`."""
    try:
        return file.is_file() and any(tables or found.format != "csv" for found in _recognised([file]))
    except (OSError, ValueError):
        return False


def folders_of_traces(path: Path) -> list[Path]:
    """Return those that hold a trace among a folder and the folders in it."""
    try:
        folders = [path, *_inside(path, Path.is_dir)]
        return [folder for folder in folders if any(is_trace(file, tables=True) for file in folder.iterdir())]
    except OSError as error:
        raise _unreadable(path, error) from None


def _files_of_one_format(paths: list[Path]) -> tuple[str, list[Path]]:
    """Return the format of the traces at these paths, and their files. Refuse a mixture, or a file named twice."""
    found = [file for path in paths for file in trace_files(path)]
    examples = {file.format: file.path.name for file in found}
    if len(examples) > 1:
        message = f"These files are in different formats: {some(examples.values())}."
        raise PamelaError(message, "Name the files of one trace.")
    files = [file.path for file in found]
    if len({file.resolve() for file in files}) < len(files):
        raise PamelaError("The list names a file twice.", "Name each rank's file once.")
    return found[0].format, files


def _passed_over(paths: list[Path], files: list[Path]) -> list[Note]:
    """Return a note if a folder has other files with the suffix of a trace. Each may be a rank's that was cut short."""
    suffixes = {file.suffix.lower() for file in files} - {"", ".gz"}
    if all(file.suffix == ".gz" for file in files):
        suffixes.add(".gz")
    read = set(files)
    others: list[str] = []
    for folder in filter(Path.is_dir, paths):
        others += [
            file.name for file in sorted(folder.iterdir()) if file.suffix.lower() in suffixes and file not in read
        ]
    if not others:
        return []
    text = (
        f"Files that are not traces were skipped ({some(others)}). If they belong to this run, the trace is incomplete."
    )
    return [Note(TraceNote.FILES_PASSED_OVER, text, amount=len(others))]


def _recognised(files: list[Path]) -> Iterator[TraceFile]:
    """Yield those of the files that a reader recognises."""
    # Trying every reader on an OTF2 archive's other files would import them all, which takes longer than most reading.
    anchors = {file.stem for file in files if file.suffix == ".otf2"}
    for file in files:
        if anchors and file.name in _BESIDE_SCORE_P:
            continue
        if file.stem in anchors and file.suffix in _BESIDE_OTF2:
            continue
        head = _head(file)
        for format_name in _FORMATS:
            if _reader(format_name).recognises(file, head):
                yield TraceFile(format_name, file)
                break


def _reader(format_name: str) -> _Reader:
    return cast(_Reader, import_module(f"pamelakit.traces.formats.{format_name}.reader"))


def _head(file: Path) -> bytes:
    """Return a file's first bytes, unpacked."""
    with file.open("rb") as stream:
        head = stream.read(HEAD_BYTES)
    if not head.startswith(GZIP_MAGIC):
        return head
    try:
        # This takes a stream that is cut short, which the gzip module does not. The 16 asks for a gzip header.
        return zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head, HEAD_BYTES)
    except zlib.error as error:
        raise gzip.BadGzipFile(f"the gzip data of {file.name} are corrupt") from error


def _inside(folder: Path, wanted: Callable[[Path], bool]) -> list[Path]:
    return sorted(filter(wanted, folder.iterdir()), key=lambda path: natural_order(path.name))


def _unreadable(path: object, error: Exception) -> PamelaError:
    message = f"{path} cannot be read: {reason(error)}."
    return PamelaError(message, "Check the path and its permissions, and that the file is complete.")
