"""What an OTF2 archive defines: its clock, locations, regions and communicators. The numbers here are the format's."""

import struct
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pamelakit.errors import PamelaError
from pamelakit.traces.events.table import NONE, Array
from pamelakit.traces.formats.otf2.records import Cursor, Records, corrupt

_ANCHOR = struct.Struct("<2s5sBBBBBQQBB")
_ANCHOR_HEAD = 1024  # bytes, which hold the name of the archive's creator too
_LITTLE_ENDIAN = b"\x03B"
_NEWEST_ENCODING = 2
_POSIX_FILES = 1
_NO_COMPRESSION = 1

_MPI_PARADIGM = 4
_METRIC_LOCATION = 3
_BARRIER_ROLES = (15, 16)  # explicit and implicit
_GLOBAL_MEMBERS_FLAG = 1


class _Global(IntEnum):
    """The kinds of global definition that are read."""

    CLOCK_PROPERTIES = 5
    STRING = 10
    LOCATION_GROUP = 13  # a process, or a device
    LOCATION = 14
    REGION = 15
    GROUP = 18
    COMM = 22
    CALLING_CONTEXT = 34
    INTER_COMM = 43


class _Local(IntEnum):
    """The kinds of definition that are read from a location's own file."""

    MAPPING_TABLE = 5
    CLOCK_OFFSET = 6


class _GroupKind(IntEnum):
    """The kinds of group that make up communicators."""

    COMM_LOCATIONS = 4  # All locations of a paradigm, such as MPI's ranks in order.
    COMM_GROUP = 5  # Its members are places in that list.
    COMM_SELF = 6


class Mapped(IntEnum):
    """The kinds of id that a location may number in its own way."""

    REGIONS = 3
    COMMUNICATORS = 6
    CALLING_CONTEXTS = 10


class _Location(NamedTuple):
    name: int
    kind: int
    event_count: int
    location_group: int


class _Region(NamedTuple):
    name: int
    role: int
    paradigm: int


class _Group(NamedTuple):
    kind: int
    paradigm: int
    has_world_ranks: bool  # If so, records name a peer by its place among all the paradigm's locations.
    members: list[int]


class Peers(NamedTuple):
    """A communicator as one rank sees it."""

    id: int
    ranks: Array  # the rank of each peer that a record can name
    members: Array | None  # the rank of each member, or None for a communicator between two groups


class LocalDefinitions(NamedTuple):
    """What one location defines for itself."""

    mappings: dict[int, dict[int, int]]  # from its own ids to the archive's, for each kind in `Mapped`
    clock_offsets: Array  # a row for each measurement, with its ticks and the offset then


class Archive:
    """An archive's anchor file and global definitions. Locations, regions and communicators go by their ids in it."""

    def __init__(self, anchor: Path) -> None:
        self.anchor = anchor
        self.folder = anchor.with_suffix("")
        with anchor.open("rb") as file:
            head = file.read(_ANCHOR_HEAD)
        self.event_chunk_size, self._definition_chunk_size = _chunk_sizes(anchor, head)
        self.sums_over_members = b"Score-P" in head  # See `sizes` for what Score-P does to the bytes of a collective.
        self.ticks_per_second = NONE
        self.length = NONE  # in ticks
        self.contexts: dict[int, int] = {}  # the region of each calling context
        self._strings: dict[int, str] = {}
        self._creators: dict[int, int] = {}  # the location group that made each location group, or NONE
        self._locations: dict[int, _Location] = {}
        self._regions: dict[int, _Region] = {}
        self._groups: dict[int, _Group] = {}
        self._locations_by_paradigm: dict[int, list[int]] = {}
        self._communicators: dict[int, list[int]] = {}  # the group of each, or its two groups
        self._group_ranks: dict[tuple[int, bool], Array] = {}
        self._read(anchor.with_suffix(".def"))
        self._ranks = self._ranks_of_processes()

    @property
    def locations(self) -> list[int]:
        """The locations, but for those that hold only metrics."""
        return [key for key, location in self._locations.items() if location.kind != _METRIC_LOCATION]

    def rank(self, location: int) -> int:
        """Return a location's rank, or NONE if the archive does not define it."""
        if location not in self._locations:
            return NONE
        return self._ranks.get(self._process(location), NONE)

    def label(self, location: int) -> str:
        """Return a location's name."""
        return self._strings.get(self._locations[location].name, "")

    def declares_events(self, location: int) -> bool:
        """Return whether the archive says that a location has events."""
        return self._locations[location].event_count != 0

    def region_names(self) -> dict[int, str]:
        """Return the name of each region."""
        return {key: self._strings.get(region.name, f"region {key}") for key, region in self._regions.items()}

    def thread_barriers(self) -> set[str]:
        """Return the names of the regions whose role is that of a barrier, but for MPI's."""
        names = self.region_names()
        return {
            names[key]
            for key, region in self._regions.items()
            if region.role in _BARRIER_ROLES and region.paradigm != _MPI_PARADIGM
        }

    def peers(self, communicator: int, rank: int) -> Peers | None:
        """Return a communicator as this rank sees it, or None if the archive does not define it."""
        groups = self._communicators.get(communicator, [NONE])
        if not all(group in self._groups for group in groups):
            return None
        if self._groups[groups[0]].kind == _GroupKind.COMM_SELF:
            # One definition stands for a different communicator on each rank.
            own_id = communicator + ((rank + 1) << 32)
            return Peers(own_id, np.array([rank]), np.array([rank]))
        members = self._ranks_in(groups[0], as_named=False)
        if len(groups) == 1:
            return Peers(communicator, self._ranks_in(groups[0], as_named=True), members)
        remote_group = groups[1] if rank in members else groups[0]
        return Peers(communicator, self._ranks_in(remote_group, as_named=True), None)

    def local(self, location: int) -> LocalDefinitions:
        """Return a location's own definitions. An archive has a file of them for every location, or for none."""
        file = self.folder / f"{location}.def"
        mappings = {}
        offsets = []
        if file.is_file():
            for kind, cursor in self._whole_records(file).definitions():
                if kind == _Local.MAPPING_TABLE:
                    mapped, count, is_sparse = cursor.take("bib")
                    if is_sparse:
                        pairs = cursor.many(2 * count)
                        mappings[mapped] = dict(zip(pairs[::2], pairs[1::2], strict=True))
                    else:
                        mappings[mapped] = dict(enumerate(cursor.many(count)))
                elif kind == _Local.CLOCK_OFFSET:
                    offsets.append(cursor.take("fi"))
        elif any(self.folder.glob("*.def")):
            message = f"{file} is missing, so its events cannot be understood."
            raise PamelaError(message, "Copy the whole archive again.")
        return LocalDefinitions(mappings, np.array(offsets, np.int64).reshape(-1, 2))

    def _whole_records(self, file: Path) -> Records:
        records = Records(file, self._definition_chunk_size)
        if not records.whole:
            raise corrupt(file, "it is cut short")
        return records

    def _read(self, file: Path) -> None:
        """Read the global definitions."""
        if not file.is_file():
            raise PamelaError(f"{file} is missing.", f"Keep {self.anchor.name} with that file and its folder.")
        kinds_read = set(_Global)
        for kind, cursor in self._whole_records(file).definitions():
            if kind == _Global.CLOCK_PROPERTIES:
                self.ticks_per_second, _offset, self.length = cursor.take("iii")
            elif kind in kinds_read:
                (key,) = cursor.take("i")
                self._define(kind, key, cursor)
        if self.ticks_per_second <= 0:
            raise corrupt(file, "it defines no clock")

    def _define(self, kind: int, key: int, cursor: Cursor) -> None:
        """Keep the definition with the id `key`. The cursor is at the field after that id."""
        if kind == _Global.STRING:
            self._strings[key] = cursor.text()
        elif kind == _Global.LOCATION_GROUP:
            _name, _kind, _node, self._creators[key] = cursor.take("ibii")
        elif kind == _Global.LOCATION:
            self._locations[key] = _Location(*cursor.take("ibii"))
        elif kind == _Global.REGION:
            name, *_, role, paradigm = cursor.take("iibiiiibb")
            self._regions[key] = _Region(name, role, paradigm)
        elif kind == _Global.GROUP:
            _name, _old_kind, count = cursor.take("ibi")
            members = cursor.many(count)
            group_kind, paradigm, flags = cursor.take("bbi")
            # EZTrace defines two groups with one id, so the list of all locations is kept apart from the groups.
            self._groups[key] = _Group(group_kind, paradigm, flags == _GLOBAL_MEMBERS_FLAG, members)
            if group_kind == _GroupKind.COMM_LOCATIONS:
                self._locations_by_paradigm.setdefault(paradigm, members)
        elif kind == _Global.COMM:
            _name, *self._communicators[key] = cursor.take("ii")
        elif kind == _Global.INTER_COMM:
            _name, *self._communicators[key] = cursor.take("iii")
        elif kind == _Global.CALLING_CONTEXT:
            (self.contexts[key],) = cursor.take("i")

    def _ranks_of_processes(self) -> dict[int, int]:
        """Return the rank of each process. MPI's come first in their own order, and any others follow."""
        mpi_locations = [each for each in self._locations_by_paradigm.get(_MPI_PARADIGM, ()) if each in self._locations]
        processes = [self._process(location) for location in (*mpi_locations, *sorted(self.locations))]
        return {process: rank for rank, process in enumerate(dict.fromkeys(processes))}

    def _process(self, location: int) -> int:
        """Return a location's process. A device belongs to the process that made it."""
        location_group = self._locations[location].location_group
        creator = self._creators.get(location_group, NONE)
        if creator == NONE:
            return location_group
        return creator

    def _ranks_in(self, key: int, as_named: bool) -> Array:
        """Return the ranks of a group's members, or with `as_named` the rank for each number that records use."""
        if (key, as_named) not in self._group_ranks:
            locations = self._locations_in(self._groups[key], as_named)
            self._group_ranks[key, as_named] = np.array(list(map(self.rank, locations)), int)
        return self._group_ranks[key, as_named]

    def _locations_in(self, group: _Group, as_named: bool) -> list[int]:
        """Return the locations for `_ranks_in`, with NONE for a member that does not exist."""
        if group.kind != _GroupKind.COMM_GROUP:
            return group.members
        everyone = self._locations_by_paradigm.get(group.paradigm) or sorted(self.locations)
        if as_named and group.has_world_ranks:
            return everyone
        return [everyone[place] if 0 <= place < len(everyone) else NONE for place in group.members]


def _chunk_sizes(anchor: Path, head: bytes) -> tuple[int, int]:
    """Return the sizes of the chunks of events and of definitions, or refuse an archive that cannot be read."""
    if len(head) < _ANCHOR.size or not is_anchor(head):
        raise corrupt(anchor, "it is not a complete OTF2 anchor file")
    byte_order, _, _, encoding, _, _, _, events, definitions, substrate, compression = _ANCHOR.unpack_from(head)
    problem = ""
    if byte_order != _LITTLE_ENDIAN:
        problem = "was written on a big-endian machine"
    elif encoding > _NEWEST_ENCODING:
        problem = f"has version {encoding} of the encoding"
    elif substrate != _POSIX_FILES or compression != _NO_COMPRESSION:
        problem = "is compressed or stored with SIONlib"
    if problem:
        raise PamelaError(f"{anchor} {problem}, which pamelakit cannot read.", "Write it again, or convert it.")
    if not all(2**10 <= size <= 2**30 for size in (events, definitions)):
        raise corrupt(anchor, "its chunk sizes are impossible")
    return events, definitions


def is_anchor(head: bytes) -> bool:
    """Return whether a file starts as an anchor file does."""
    return head[2:7] == b"OTF2\0"
