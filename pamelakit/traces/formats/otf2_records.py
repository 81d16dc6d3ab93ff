"""OTF2's encoding: files of chunks, each a run of records whose integers are led by their size.

The C library is not used. It can end the process on a corrupt file, and has no wheels for recent Pythons.
"""

import struct
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from pamelakit.errors import PamelaError
from pamelakit.traces.log import NONE, Array

TIMESTAMP, ATTRIBUTES, FIRST_EVENT = 5, 6, 10
_END_OF_CHUNK, _END_OF_FILE, _CHUNK, _HEADER, _UNDEFINED = 0, 2, 3, 18, 0xFF
_WHOLE, _CUT, _CORRUPT = 0, 1, 2
_PADDING = 128  # so that no field of a corrupt record lies outside the array
_WORTH_COMPILING = 2**24  # bytes
_MASKS = np.array([2 ** (8 * size) - 1 for size in range(9)] + [0] * 247, np.uint64)
# The oldest records of one integer have no length, since the integer's size serves.
_BARE_EVENTS = np.isin(np.arange(256), (12, 13, 16, 17, 20, 21, 24, 28, 29, 30)).astype(np.uint8)


def corrupt(file: Path, what: str) -> PamelaError:
    return PamelaError(f"{file} is corrupt: {what}.", "Copy the whole archive again, or trace the run again.")


def _scan(data: Any, end: int, chunk: int, bare: Any, timed: bool, starts: Any) -> int:
    """Marks where each record starts. This loop is all that cannot be done with arrays, and Numba can compile it."""
    for base in range(0, end, chunk):
        at, limit = base + _HEADER, min(base + chunk, end)
        if at > end:
            return _CUT
        if data[base] != _CHUNK:
            return _CORRUPT
        while at < limit and data[at] != _END_OF_CHUNK:
            kind, size = int(data[at]), int(data[at + 1])
            if kind == _END_OF_FILE:
                return _WHOLE if at + 2 >= end or size == 1 else _CORRUPT
            if kind < TIMESTAMP:
                return _CORRUPT
            if timed and kind == TIMESTAMP:
                size = 7
            elif size == _UNDEFINED and bare[kind]:
                size = 0
            elif size == _UNDEFINED:
                size = 8
                for byte in range(7):
                    size += int(data[at + 2 + byte]) << 8 * byte
            if at + 2 + size > limit:
                return _CUT if limit == end and size < chunk else _CORRUPT
            starts[at] = 1
            at += 2 + size
    return _CUT


@cache
def _compiled() -> Callable[..., int] | None:
    try:
        import numba

        return numba.njit(cache=True)(_scan)  # type: ignore[no-any-return]
    except (ImportError, RuntimeError):  # the second is for want of a folder to cache in
        return None


class Records:
    """One file. `at` is where each record starts, and `whole` is false if the file was cut short."""

    def __init__(self, file: Path, chunk: int, timed: bool = False, archive_bytes: int = 0) -> None:
        self.file, self._chunk = file, chunk
        raw = bytearray(file.stat().st_size + _PADDING)
        with file.open("rb") as stream:
            self._end = stream.readinto(memoryview(raw)[:-_PADDING])
        self._raw, self.data = raw, np.frombuffer(raw, np.uint8)
        self._words = np.ndarray(len(raw) - 7, "<u8", raw, strides=(1,))
        starts, bare = bytearray(len(raw)), _BARE_EVENTS * timed
        if archive_bytes > _WORTH_COMPILING and (compiled := _compiled()):
            state = compiled(self.data, self._end, chunk, bare, timed, np.frombuffer(starts, np.uint8))
        else:
            state = _scan(raw, self._end, chunk, bare.tolist(), timed, starts)
        if state == _CORRUPT:
            raise corrupt(file, "its records do not follow each other")
        self.at, self.whole = np.flatnonzero(np.frombuffer(starts, bool)), state == _WHOLE
        self.kind = self.data[self.at]

    def require_count(self, events: Array) -> None:
        """Each chunk's header numbers its first and last event."""
        bases = np.arange(0, self._end - _HEADER, self._chunk)
        stated = (self._words[bases + 10] - self._words[bases + 2] + 1).astype(np.int64)
        found = np.diff(np.searchsorted(events, np.append(bases, self._end)))
        if (found != stated)[: None if self.whole else -1].any() or (found > stated).any():
            raise corrupt(self.file, "it does not hold the number of events that it states")

    def fixed(self, at: Array) -> Array:
        return self._words[at].view(np.int64)  # type: ignore[no-any-return]

    def fields(self, at: Array, layout: str) -> list[Array]:
        """Of the records that start there: 'b' is a byte, 'i' an integer, and '_' the record's length. Undefined is NONE."""
        columns, at = [], at + 1
        for position, code in enumerate(layout, 1):
            size = self.data[at]
            if code == "i":
                value = (self._words[at + 1] & _MASKS[size]).view(np.int64)
                if len(size) and size.max() > 8:
                    if (size[size > 8] != _UNDEFINED).any():
                        raise corrupt(self.file, "an integer has an impossible size")
                    value[size > 8], size = NONE, np.where(size > 8, 0, size)
                columns.append(value)
            elif code == "b":
                columns.append(size.astype(np.int64))
            if position < len(layout):
                at += size + 1 if code == "i" else 1
        return columns

    def definitions(self) -> Iterator[tuple[int, "Cursor"]]:
        for at in self.at.tolist():
            long = self._raw[at + 1] == _UNDEFINED
            size = int(self._words[at + 2]) if long else self._raw[at + 1]
            start = at + (10 if long else 2)
            yield self._raw[at], Cursor(self.file, bytes(self._raw[start : start + size]))


class Cursor:
    """Reads one definition. Later versions of the format add fields at the end, so a missing one is NONE."""

    def __init__(self, file: Path, data: bytes) -> None:
        self._file, self._data, self._at = file, data, 0

    def take(self, layout: str) -> list[int]:
        return [self._one(code) for code in layout]

    def many(self, count: int) -> list[int]:
        if not 0 <= count <= len(self._data) - self._at:
            raise corrupt(self._file, "a list is longer than its record")
        return self.take("i" * count)

    def text(self) -> str:
        return self._data[self._at :].partition(b"\0")[0].decode(errors="replace")

    def _one(self, code: str) -> int:
        if self._at >= len(self._data):
            return NONE
        size = 8 if code == "f" else self._data[self._at]
        self._at += code != "f"
        if code == "b":
            return size
        if size == _UNDEFINED:
            return NONE
        if size > min(8, len(self._data) - self._at):
            raise corrupt(self._file, "an integer has an impossible size")
        self._at += size
        return int(struct.unpack("<q", self._data[self._at - size : self._at].ljust(8, b"\0"))[0])
