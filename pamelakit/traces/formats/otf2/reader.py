"""Reads OTF2 archives, as Score-P and EZTrace write them."""

from collections import Counter
from pathlib import Path

import numpy as np

from pamelakit._util.wording import counted, some
from pamelakit.errors import PamelaError
from pamelakit.notes import Note
from pamelakit.traces.building.builder import TraceBuilder
from pamelakit.traces.events.calls import FLUSH, UNRECORDED
from pamelakit.traces.events.note_kinds import TraceNote
from pamelakit.traces.events.table import Location
from pamelakit.traces.formats.files import only_one
from pamelakit.traces.formats.otf2.definitions import Archive, is_anchor
from pamelakit.traces.formats.otf2.mpi import Traffic
from pamelakit.traces.formats.otf2.pauses import Pauses
from pamelakit.traces.formats.otf2.stream import AddedStream, Event, Stream
from pamelakit.traces.formats.otf2.threads import Threads

# The note for each group of records that is not read, and OTF2's numbers for their kinds.
_NOT_READ = {
    "One-sided communication is not read, so its waiting counts as work.": list(range(37, 53)),
    "Dependencies between tasks are not read.": [28, 29, 30, 59, 60, 61],
    "Samples are not read. The trace has only the instrumented regions.": [68],
    "Records from a later version of OTF2 were skipped.": list(range(max(Event) + 1, 256)),
}
_FILE_PROBLEMS = {
    TraceNote.TRUNCATED: "truncated, so only the events before the cut were read",
    TraceNote.FILES_MISSING: "missing",
    TraceNote.CORRUPT_TIME: "far longer than the archive says, so a time may be corrupt",
}


def recognises(path: Path, head: bytes) -> bool:
    """Return whether a file is an archive's anchor. One that only has its suffix counts, to get a fitting error."""
    return is_anchor(head) or path.suffix.lower() == ".otf2"


def read(paths: list[Path]) -> TraceBuilder:
    """Return the records of the archive with this anchor file."""
    return _Reader(Archive(only_one(paths))).read()


class _Reader:
    """Reads an archive's locations one at a time, so that each file can have the memory of the one before."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._builder = TraceBuilder()
        self._codes = {key: self._builder.name(name) for key, name in archive.region_names().items()}
        self._threads = Threads(self._builder, archive.thread_barriers())
        self._pauses = Pauses()
        self._origin: int | None = None  # the tick that is time 0
        self._counts = np.zeros(256, np.int64)  # of each kind of event
        self._faulty_files: dict[TraceNote, list[str]] = {kind: [] for kind in _FILE_PROBLEMS}
        self._left_out: Counter[str] = Counter()  # records, by the reason

    def read(self) -> TraceBuilder:
        """Return the records of all locations."""
        archive = self._archive
        files = {key: archive.folder / f"{key}.evt" for key in sorted(archive.locations)}
        if not any(file.is_file() for file in files.values()):
            message = f"{archive.folder} holds no files of events."
            raise PamelaError(message, f"Keep that folder beside {archive.anchor.name}.")
        for key, file in files.items():
            self._read_location(key, file)
        self._threads.finish()
        self._add_notes()
        return self._builder

    def _read_location(self, key: int, file: Path) -> None:
        """Add the location with this id in the archive, and its events if it has any."""
        archive = self._archive
        location = Location(archive.rank(key), key, archive.label(key))
        if not file.is_file():
            self._builder.location(location)
            if archive.declares_events(key):
                self._faulty_files[TraceNote.FILES_MISSING].append(file.name)
            return
        stream = Stream(archive, key)
        if stream.has_only_metrics:
            return
        number = self._builder.location(location)
        if not stream.whole:
            self._faulty_files[TraceNote.TRUNCATED].append(file.name)
        if not len(stream.ticks):
            return

        added = self._add_events(stream, number, location.rank)
        # Twice the stated length and a second more is a judgement, which leaves room for the clocks' offsets.
        stated_seconds = archive.length / archive.ticks_per_second
        if stated_seconds > 0 and added.time[-1] - added.time[0] > 2 * stated_seconds + 1:
            self._faulty_files[TraceNote.CORRUPT_TIME].append(file.name)
        Traffic(archive, added, self._builder, self._left_out).add()
        self._threads.add(added)
        self._counts += stream.counts

    def _add_events(self, stream: Stream, location: int, rank: int) -> AddedStream:
        """Add a stream's events, and the regions for the tracer's flushes and pauses."""
        builder = self._builder
        if self._origin is None:
            self._origin = stream.ticks[0]
        self._pauses.mark(stream, rank)
        time = stream.seconds(self._origin)
        step = stream.steps()
        name = stream.names(self._codes)
        if stream.counts[Event.PAUSE_BEGIN]:
            name[stream.where(Event.PAUSE_BEGIN, Event.PAUSE_END)] = builder.name(UNRECORDED)
        first = builder.append_events(location, time, step, name)
        if stream.counts[Event.BUFFER_FLUSH]:
            start, end = ((ticks - self._origin) / self._archive.ticks_per_second for ticks in stream.flushes())
            builder.intervals(location, builder.name(FLUSH), start, end)
        return AddedStream(stream, location, rank, first, time, step, name)

    def _add_notes(self) -> None:
        """Note the files that are faulty, and the records that were left out."""
        notes = self._builder.notes
        for kind, names in self._faulty_files.items():
            if names:
                text = f"{counted(len(names), 'event file', 'is', 'are')} {_FILE_PROBLEMS[kind]} ({some(names)})."
                notes.append(Note(kind, text, amount=len(names)))
        for reason, count in self._left_out.items():
            if count:
                text = f"Records that {reason} are left out ({count:,})."
                notes.append(Note(TraceNote.MALFORMED_RECORDS, text, amount=count))
        if self._counts[Event.MEASUREMENT_ON_OFF]:
            text = "Recording was switched off for part of the run, so records may be missing."
            if self._counts[Event.PAUSE_BEGIN]:
                text += f" That time is in '{UNRECORDED}'."
            notes.append(Note(TraceNote.RECORDING_PAUSED, text))
        for text, kinds in _NOT_READ.items():
            if self._counts[kinds].any():
                notes.append(Note(TraceNote.RECORDS_NOT_READ, text))
