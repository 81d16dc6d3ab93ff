"""Decodes a Chrome trace in batches, so that memory stays small and a file that is cut short can still be read."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from pamelakit.errors import PamelaError
from pamelakit.traces.formats.files import contents

_BATCH = 2**17  # bytes
_LONGEST_EVENT = 2**28
_ARRAY = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[")
_EVENTS = re.compile(rb'"traceEvents"\s*:\s*\[')
_BETWEEN = re.compile(rb"\}\s*,\s*(?=\{)")
_SPACE = re.compile(r"[\s,]*")
_UNFINISHED = re.compile(r'[\w.+\\\s\0-]*|"(?:[^"\\]|\\.)*\\?')

Id = int | float | str | None


class Event(msgspec.Struct, gc=False):
    name: Id = None
    ph: str | None = None
    ts: float | None = None
    dur: float | None = None
    pid: Id = None
    tid: Id = None
    cat: Id = None
    id: Id = None
    id2: msgspec.Raw = msgspec.Raw()
    args: msgspec.Raw = msgspec.Raw()

    @property
    def arguments(self) -> dict[str, Any]:
        found = msgspec.json.decode(self.args) if len(self.args) else None
        return found if isinstance(found, dict) else {}


_DECODER = msgspec.json.Decoder(list[Event], strict=False)  # which takes a time in quotes
_LENIENT = json.JSONDecoder(parse_constant=lambda _: None, strict=False)


class Document:
    """`metadata` has the keys beside the events, and is complete once the batches have been read."""

    def __init__(self, path: Path) -> None:
        self.path, self.skipped = path, 0
        self._data, self.whole = contents(path)
        self._ended = False
        self.metadata: dict[str, msgspec.Raw] = {}
        start = _ARRAY.match(self._data)
        self._in_object = start is None
        if not (start := start or _EVENTS.search(self._data)):
            raise PamelaError(f"{path} has no list of traceEvents.", "Give a trace in Chrome's JSON format.")
        self._at = start.end()
        if self._in_object:
            self._add_metadata(self._data[self._data.find(b"{") : self._at] + b"]}")

    def _add_metadata(self, text: bytes | bytearray) -> bool:
        with suppress(msgspec.DecodeError, RecursionError):
            self.metadata |= msgspec.json.decode(text, type=dict[str, msgspec.Raw])
            return True
        return False

    def batches(self) -> Iterator[list[Event]]:
        while not self._ended:
            yield self._quickly() or self._one_by_one()
        rest, self._data = self._data[self._at :].lstrip(), b""
        if not self._in_object and rest:
            raise self._corrupt("more follows the list of events")
        if self._in_object and not self._add_metadata(b"{" + rest.removeprefix(b",")):
            self.whole &= rest.rstrip().endswith(b"}")

    def _quickly(self) -> list[Event]:
        """What lies between two braces decodes only if they really are the ends of events."""
        if end := _BETWEEN.search(self._data, self._at + _BATCH, self._at + 2 * _BATCH):
            with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                events = _DECODER.decode(b"[" + self._data[self._at : end.start() + 1] + b"]")
                self._at = end.end()
                return events
        return []

    def _one_by_one(self) -> list[Event]:
        """For the end of the list, and for what only Python's decoder takes, such as NaN."""
        size, found = _BATCH, []
        while not found and not self._ended:
            text, at = self._data[self._at : self._at + size].decode(errors="surrogateescape"), 0
            is_last = self._at + size >= len(self._data)
            try:
                while (at := _SPACE.match(text, at).end()) < len(text) and text[at] != "]":  # type: ignore[union-attr]
                    event, at = _LENIENT.raw_decode(text, at)
                    found.append(event)
            except json.JSONDecodeError as error:
                if size > _LONGEST_EVENT or not _UNFINISHED.fullmatch(text, error.pos):
                    place = self._at + len(text[: error.pos].encode(errors="surrogateescape"))
                    raise self._corrupt(f"{error.msg.lower()} at byte {place:,}") from None
                self.whole &= not is_last
                at = len(text) if is_last else at
            except (RecursionError, ValueError):
                raise self._corrupt("an event is nested too deeply, or has an endless number") from None
            closed = text[at : at + 1] == "]"
            self._at += len(text[: at + closed].encode(errors="surrogateescape"))
            self._ended, size = closed or is_last, 4 * size
            self.whole &= closed or not is_last
        return list(self._typed(found))

    def _typed(self, events: list[Any]) -> Iterator[Event]:
        for event in events:
            try:
                yield from _DECODER.decode(json.dumps([event], ensure_ascii=False).encode(errors="replace"))
            except (msgspec.DecodeError, RecursionError):
                self.skipped += 1

    def _corrupt(self, what: str) -> PamelaError:
        return PamelaError(f"{self.path} is not valid JSON: {what}.", "Copy the file again, or correct it there.")
