"""Decides which rank and thread each track of some Chrome traces is."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pamelakit.notes import Note
from pamelakit.traces.building.builder import TraceBuilder
from pamelakit.traces.events.calls import mpi_name
from pamelakit.traces.events.note_kinds import TraceNote
from pamelakit.traces.events.table import NONE, Array, Location
from pamelakit.traces.formats import stated_ranks
from pamelakit.traces.formats.chrome import tables
from pamelakit.traces.formats.chrome.columns import FLOWS, SLICES, Columns, Track
from pamelakit.traces.formats.files import several_runs

_BULKY_KEYS = ("stackFrames", "samples", "file_info")  # These hold stacks and source code, and say nothing of ranks.
_DEEPEST_METADATA = 3  # PyTorch has a group's size that far inside `distributedInfo`.


class _Process(NamedTuple):
    """What becomes one rank: a pid of a file, or the whole file if `pid` is None."""

    file: Columns
    pid: int | str | None

    @classmethod
    def of(cls, file: Columns, track: int) -> "_Process":
        """Return the process that a track belongs to."""
        if file.is_one_process:
            return cls(file, None)
        return cls(file, file.tracks[track].pid)

    def stated_rank(self) -> int | None:
        """Return the rank that the file gives it, if any."""
        if self.pid is None:
            return self.file.stated_rank
        return self.file.named_rank(self.pid)


def add_locations(builder: TraceBuilder, files: list[Columns]) -> list[Array]:
    """Add a location for each track that has slices or flows. Return, for each file, each track's location or NONE."""
    tracks = {file: _tracks_in_use(file) for file in files}
    processes = list(dict.fromkeys(_Process.of(file, track) for file in files for track in tracks[file]))
    ranks = _ranks(processes, files, builder.notes)
    builder.notes += _notes_on_missing_ranks(files, ranks)
    locations = []
    for file in files:
        location_of = np.full(len(file.tracks), NONE, np.int32)
        for track in tracks[file]:
            rank = ranks[_Process.of(file, track)]
            thread = len(builder.locations)  # Only the order of threads counts.
            location_of[track] = builder.location(Location(rank, thread, _label(file, file.tracks[track])))
        locations.append(location_of)
    return locations


def _tracks_in_use(file: Columns) -> list[int]:
    """Return the tracks with slices or flows. Numbers precede names, hosts devices, and main threads the others."""

    def order(track: int) -> tuple[bool | int | str, ...]:
        pid, tid = file.tracks[track]
        is_device = file.is_one_process and (pid in file.devices or "GPU" in file.process_labels.get(pid, ""))
        return isinstance(pid, str), is_device, pid, tid != pid, isinstance(tid, str), tid

    event_counts = np.bincount(file.track[file.having(SLICES + FLOWS)])
    return sorted(np.flatnonzero(event_counts).tolist(), key=order)


def _label(file: Columns, track: Track) -> str:
    """Return a track's name, or else words such as "thread 7", or "GPU 0 7" in the file of one process."""
    if label := file.thread_labels.get(track):
        return label
    process = file.process_labels.get(track.pid, "").strip()
    if file.is_one_process and process:
        return f"{process} {track.tid}"
    return f"thread {track.tid}"


def _ranks(processes: list[_Process], files: list[Columns], notes: list[Note]) -> dict[_Process, int]:
    """Return the ranks that the files state, if each process has one of its own, or else ranks in order."""
    stated = {process: rank for process in processes if (rank := process.stated_rank()) is not None}
    if len(set(stated.values())) == len(processes):
        return stated
    if len(files) > 1:
        if len(stated) == len(processes):  # Two of them state the same rank.
            raise several_runs([file.path for file in files])
        text = "The files state no ranks, so they are numbered in order as the ranks of one run."
        notes.append(Note(TraceNote.RANKS_BY_ORDER, text))
    return {process: rank for rank, process in enumerate(processes)}


def _notes_on_missing_ranks(files: list[Columns], ranks: dict[_Process, int]) -> list[Note]:
    """Return a note if labels, metadata or the arguments of calls show more ranks than have events."""
    named = {file.named_rank(pid) for file in files for pid in file.process_labels if not file.is_one_process}
    sizes = {len(named - {None})}
    for file in files:
        sizes |= file.stated_sizes
        sizes.add(stated_ranks.size_in_text("\n".join(file.process_labels.values())))
        sizes.add(tables.stored_rank_count(file))
        for key in file.metadata.keys() - {tables.KEY, *_BULKY_KEYS}:
            sizes.update(_sizes_under(key, file.value(key), _DEEPEST_METADATA))
    labels = {*ranks.values(), *(process.pid for process in ranks)}
    peers = set()
    if any(mpi_name(name or "") for file in files for name in file.names):  # In other flows a "source" may be anything.
        peers = {peer for file in files for peer in file.stated_peers}
    return stated_ranks.notes_on_ranks(len(ranks), labels, sizes, peers)


def _sizes_under(key: str, value: object, depth: int) -> Iterator[int]:
    """Yield the numbers of ranks that a key of the metadata states, or that keys up to `depth` levels inside it do."""
    if stated_ranks.names_a_size(key):
        yield from stated_ranks.whole_numbers([value])
    if depth and isinstance(value, dict):
        for inner_key, inner_value in value.items():
            yield from _sizes_under(inner_key, inner_value, depth - 1)
    elif depth and isinstance(value, list):
        for item in value:
            yield from _sizes_under("", item, depth - 1)
