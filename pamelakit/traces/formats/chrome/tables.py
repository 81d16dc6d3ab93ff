"""The tables that `Trace.write` stores beside the Chrome events. docs/trace-formats.md describes them."""

import math
from enum import Enum, auto
from typing import TypeVar

import msgspec
import numpy as np

from pamelakit.errors import PamelaError
from pamelakit.notes import Note
from pamelakit.traces.building.builder import TraceBuilder
from pamelakit.traces.events.calls import Link, Operation
from pamelakit.traces.events.table import NONE, Array, EventTable, Location
from pamelakit.traces.formats.chrome import stored_notes
from pamelakit.traces.formats.chrome.columns import COMPLETE, MICROSECONDS, Columns
from pamelakit.traces.formats.files import too_new

KEY = "pamelakit"
VERSION = 2  # Version 1 differs only in its notes, which are plain strings.

# A slice still agrees with its region if it has moved by at most a nanosecond, or by the rounding of a long time.
_ABSOLUTE_TOLERANCE = 1e-3  # microseconds
_RELATIVE_TOLERANCE = 1e-12

_T = TypeVar("_T")


class _Holds(Enum):
    """What a column's integers stand for, which says what range they must lie in."""

    EVENT = auto()
    EVENT_OR_NONE = auto()
    LOCATION = auto()
    NAME = auto()
    OPERATION = auto()
    LINK_KIND = auto()
    ANYTHING = auto()


# Each table's columns are in the order of the arguments of the builder's method for it.
_TABLES = {
    "regions": {"enter": _Holds.EVENT, "leave": _Holds.EVENT, "name": _Holds.NAME},
    "messages": {
        "sent": _Holds.EVENT,
        "received": _Holds.EVENT,
        "bytes": _Holds.ANYTHING,
        "tag": _Holds.ANYTHING,
        "communicator": _Holds.ANYTHING,
        "posted": _Holds.EVENT,
        "completed": _Holds.EVENT_OR_NONE,
        "synchronous": _Holds.ANYTHING,
        "sender": _Holds.LOCATION,
        "receiver": _Holds.LOCATION,
    },
    "collectives": {
        "entered": _Holds.EVENT,
        "left": _Holds.EVENT,
        "operation": _Holds.OPERATION,
        "communicator": _Holds.ANYTHING,
        "member": _Holds.ANYTHING,
        "root": _Holds.ANYTHING,
        "bytes": _Holds.ANYTHING,
        "instance": _Holds.EVENT,  # It is no event, but there are fewer instances than events.
    },
    "locks": {"requested": _Holds.EVENT, "acquired": _Holds.EVENT, "released": _Holds.EVENT, "lock": _Holds.NAME},
    "links": {"source": _Holds.EVENT, "target": _Holds.EVENT, "kind": _Holds.LINK_KIND},
    "paces": {"event": _Holds.EVENT, "thousandths": _Holds.ANYTHING},
}


class _Version(msgspec.Struct):
    """The one key that every version has."""

    version: int


class _StoredLocation(msgspec.Struct):
    """The fields of a `Location`, and the times of its events."""

    rank: int
    thread: int
    name: str
    overhead: float
    call_overhead: float
    clock_shift: float
    clock_uncertainty: float
    times: msgspec.Raw
    overhead_uncertainty: float = math.nan


class _Stored(msgspec.Struct):
    """All that is stored. The long lists stay raw, so that only one of them at a time becomes Python's objects."""

    version: int
    notes: msgspec.Raw
    interval: tuple[float, float] | None
    simulated: bool
    names: list[str]
    locations: list[_StoredLocation]
    tables: dict[str, dict[str, msgspec.Raw]]
    replayed: bool = False


def encoded(events: EventTable) -> bytes:
    """Return the JSON that goes under KEY."""
    tables = {}
    for name, columns in _TABLES.items():
        table = getattr(events, name)
        tables[name] = {column: _raw(getattr(table, column).astype(np.int64)) for column in columns}
    stored = {
        "version": VERSION,
        "notes": [stored_notes.to_stored(note) for note in events.notes],
        "interval": events.interval,
        "simulated": events.simulated,
        "replayed": events.replayed,
        "names": events.names,
        "locations": [_stored_location(events, number) for number in range(len(events.locations))],
        "tables": tables,
    }
    return msgspec.json.encode(stored, enc_hook=np.generic.item)


def _raw(column: Array) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(column.tolist()))


def _stored_location(events: EventTable, number: int) -> dict[str, object]:
    """Return a location's fields and times. JSON has no NaN and no infinity, so those go in quotes."""
    fields: dict[str, object] = events.locations[number]._asdict()
    for key, value in fields.items():
        if isinstance(value, float) and not math.isfinite(value):
            fields[key] = str(value)
    fields["times"] = _raw(events.time[events.bounds[number] : events.bounds[number + 1]])
    return fields


def read(file: Columns) -> TraceBuilder | None:
    """Return the stored trace, or None if the slices no longer agree with it, so that edits to them count."""
    try:
        version = _decoded(file.metadata[KEY], _Version).version
        if version > VERSION:
            raise too_new(file.path, version, VERSION)
        stored = _decoded(file.metadata[KEY], _Stored)
        notes = _notes(stored)
        times = [_floats(location.times) for location in stored.locations]
        tables = {
            table: [_integers(stored.tables[table][column]) for column in columns] for table, columns in _TABLES.items()
        }
    except (msgspec.DecodeError, KeyError, OverflowError, RecursionError):
        raise _corrupt(file) from None
    time = np.concatenate([[], *times])
    if not _fits_together(stored, tables, len(time)):
        raise _corrupt(file)
    if not _agrees(file, time, stored.names, *tables["regions"]):
        return None

    builder = TraceBuilder()
    builder.notes = notes
    builder.reviewed = True
    builder.interval = stored.interval
    builder.simulated = stored.simulated
    builder.replayed = stored.replayed
    for name in stored.names:
        builder.name(name)
    for location in stored.locations:
        builder.location(Location(*(getattr(location, field) for field in Location._fields)))
    builder.events(np.repeat(np.arange(len(times), dtype=np.int32), list(map(len, times))), time)
    for table, columns in tables.items():
        getattr(builder, table)(*columns)
    return builder


def stored_rank_count(file: Columns) -> int:
    """Return how many ranks had events when pamelakit wrote the file, or 0 if it did not. Call `read` first."""
    if KEY not in file.metadata:
        return 0
    locations = _decoded(file.metadata[KEY], _Stored).locations
    return len({location.rank for location in locations if len(_floats(location.times))})


def _decoded(raw: msgspec.Raw, as_type: type[_T]) -> _T:
    return msgspec.json.decode(raw, type=as_type, strict=False)


def _floats(raw: msgspec.Raw) -> Array:
    values = _decoded(raw, list[float])
    return np.fromiter(values, float, len(values))


def _integers(raw: msgspec.Raw) -> Array:
    values = _decoded(raw, list[int])
    return np.fromiter(values, np.int64, len(values))


def _notes(stored: _Stored) -> list[Note]:
    if stored.version == 1:
        return [stored_notes.from_version_1(text) for text in _decoded(stored.notes, list[str])]
    return [stored_notes.from_stored(note) for note in _decoded(stored.notes, list[stored_notes.StoredNote])]


def _fits_together(stored: _Stored, tables: dict[str, list[Array]], event_count: int) -> bool:
    """Return whether each table's columns have one length, and refer only to things that exist."""
    allowed = {
        _Holds.EVENT: range(event_count),
        _Holds.EVENT_OR_NONE: range(NONE, event_count),
        _Holds.LOCATION: range(len(stored.locations)),
        _Holds.NAME: range(len(stored.names)),
        _Holds.OPERATION: range(len(Operation)),
        _Holds.LINK_KIND: range(len(Link)),
    }
    for table, columns in tables.items():
        for column, holds in zip(columns, _TABLES[table].values(), strict=True):
            if len(column) != len(columns[0]):
                return False
            if holds in allowed and ((column < allowed[holds].start) | (column >= allowed[holds].stop)).any():
                return False
    has_distinct_names = len(set(stored.names)) == len(stored.names)
    return has_distinct_names and all(0 <= location.rank < 2**31 for location in stored.locations)


def _agrees(file: Columns, time: Array, names: list[str], enter: Array, leave: Array, name: Array) -> bool:
    """Return whether the file's slices are the stored regions, in the same order."""
    rows = file.having(COMPLETE)
    if len(rows) != len(enter):
        return False
    codes = {text: code for code, text in enumerate(names)}
    stored_code = np.array([codes.get(text or "", NONE) for text in file.names], int)
    return (
        np.array_equal(stored_code[file.name[rows]], name)
        and _are_close(file.ts[rows], time[enter])
        and _are_close(file.dur[rows], time[leave] - time[enter])
    )


def _are_close(microseconds: Array, seconds: Array) -> bool:
    return np.allclose(microseconds, seconds * MICROSECONDS, _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE)


def _corrupt(file: Columns) -> PamelaError:
    return PamelaError(f"{file.path} is corrupt: its pamelakit tables are inconsistent.", "Copy the file again.")
