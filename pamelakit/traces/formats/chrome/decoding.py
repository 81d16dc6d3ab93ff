"""Decodes a Chrome trace in batches, so that memory stays small and a file that is cut short can still be read.

msgspec decodes a batch at once. What it refuses goes to Python's own decoder, which is slower and more forgiving.
"""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import msgspec
import numpy as np

from pamelakit.errors import PamelaError
from pamelakit.traces.events.table import Array
from pamelakit.traces.formats.chrome.windows_paths import with_paths_escaped
from pamelakit.traces.formats.files import Source

# These are judgements. A larger batch takes fewer calls, and a smaller one keeps its objects in the cache.
_BATCH = 2**17  # bytes
_GROWTH = 4  # the factor by which a window grows when it was too small
_LONGEST_EVENT = 2**28  # bytes
_SAMPLES = 8  # events of a batch that are looked at for long times

_BARE_LIST = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[")
_KEYED_LIST = re.compile(rb'"traceEvents"\s*:\s*\[')
_BETWEEN_EVENTS = re.compile(rb"\}\s*,\s*(?=\{)")
_TRAILING_COMMA = re.compile(rb",(?=\s*[}\]])")
_NEXT_VALUE = re.compile(r"[^\s,]|\Z")
_UNFINISHED_VALUE = re.compile(r'[\w.+\\\s\0-]*|"(?:[^"\\]|\\.)*\\?')

# A time is long if a float cannot hold its nanoseconds, as with microseconds since 1970.
_LONG_FROM = 1e12
_LONG_NUMBER = re.compile(r"\d{13,20}\.\d+|[\d.]{16,}[eE][-+]?\d{1,2}")
_LONG_TIME = re.compile(rb'"ts"\s*:\s*"?(?:\d{13,20}\.|[\d.]+[eE])')

Id = int | float | str | None


class Event(msgspec.Struct, gc=False):
    """An event, with the format's own names for its fields. `ph` is its phase, and `ts` and `dur` are microseconds."""

    name: Id = None
    ph: str | None = None
    ts: float | None = math.nan
    dur: float | None = math.nan
    pid: Id = None
    tid: Id = None
    cat: Id = None
    id: Id = None
    id2: msgspec.Raw = msgspec.Raw()
    args: msgspec.Raw = msgspec.Raw()


class _ExactTime(msgspec.Struct, gc=False):
    """An event's time with all the digits that were written."""

    ts: Decimal | None = None


def arguments_of(text: bytes) -> dict[str, object]:
    """Return the object that an event has as its `args`, or an empty one if it has anything else."""
    with suppress(ValueError, RecursionError):
        found = json.loads(text.decode(errors="replace"))
        if isinstance(found, dict):
            return found
    return {}


def _float_or_digits(text: str) -> float | str:
    """Return a number of JSON as a float, or as text if a float would lose some of its digits."""
    if _LONG_NUMBER.fullmatch(text) and float(text) >= _LONG_FROM:
        return text
    return float(text)


_EVENT_DECODER = msgspec.json.Decoder(list[Event], strict=False)  # It takes a time in quotes too.
_TIME_DECODER = msgspec.json.Decoder(list[_ExactTime])
_FORGIVING_DECODER = json.JSONDecoder(parse_float=_float_or_digits, parse_constant=lambda _: None, strict=False)


class Document:
    """A file that is being decoded. Its attributes are complete once all its `batches` have been read.

    Attributes
    ----------
    metadata : the keys beside the list of events.
    whole : false if the file is cut short.
    skipped : how many items of the list are no events.
    has_bound_flows : whether any event has a `bind_id`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.metadata: dict[str, msgspec.Raw] = {}
        self.whole = True
        self.skipped = 0
        self.has_bound_flows = False
        self._source = Source(path)
        self._data = self._source.data  # the bytes that have been read and not yet decoded
        self._bytes_decoded = 0
        self._events_decoded = 0
        self._list_ended = False
        self._remainders: list[tuple[int, Array]] = []  # for batches with long times, with their first event's number
        self._has_finer_times = False
        self._source.fill(_BATCH)
        bare_list = _BARE_LIST.match(self._data)
        self._is_object = bare_list is None
        if bare_list:
            self._advance(bare_list.end())
        else:
            self._read_up_to_list()

    def batches(self) -> Iterator[list[Event]]:
        """Yield the events in order, and then read what follows them."""
        while not self._list_ended:
            yield self._decode_batch() or self._decode_one_by_one()
        self._source.fill()
        self.whole &= self._source.whole
        self._advance(len(self._data) - len(self._data.lstrip(b", \t\n\r\f\v")))
        if not self._is_object:
            if self._data:
                raise self._corrupt("there is more text after the list of events")
            return
        self._data[:0] = b"{"
        if not self._add_metadata(self._data):
            self.whole &= self._data.rstrip().endswith(b"}")

    def remainders(self) -> Array | None:
        """Return what each event's `ts` lacks of the time that was written, or None if no time is finer than a float.

        In that case the file's writer had floats too, and its last digits are only rounding.
        """
        if not self._has_finer_times:
            return None
        remainders = np.zeros(self._events_decoded)
        for first, batch in self._remainders:
            remainders[first : first + len(batch)] = batch
        return remainders

    def _read_up_to_list(self) -> None:
        """Find the list of events in an object, and keep the keys before it."""
        has_more = True
        while (start := _KEYED_LIST.search(self._data)) is None:
            if not has_more:
                raise PamelaError(f"{self.path} has no list of traceEvents.", "Give a trace in Chrome's JSON format.")
            has_more = self._source.fill(_GROWTH * len(self._data) + 1)
        self._add_metadata(self._data[self._data.find(b"{") : start.end()] + b"]}")
        self._advance(start.end())

    def _advance(self, size: int) -> None:
        """Let go of the first bytes, which have been decoded."""
        self.has_bound_flows |= self._data.find(b'"bind_id"', 0, size) >= 0
        del self._data[:size]
        self._bytes_decoded += size

    def _add_metadata(self, text: bytes | bytearray) -> bool:
        """Keep the keys of an object, and return whether it could be decoded."""
        with suppress(msgspec.DecodeError, RecursionError):
            self.metadata |= msgspec.json.decode(text, type=dict[str, msgspec.Raw])
            return True
        # These keys state ranks, clocks and lost events, so they are forgiven the same faults as the list of events.
        mended = _TRAILING_COMMA.sub(b"", with_paths_escaped(text))
        with suppress(msgspec.DecodeError, RecursionError):
            self.metadata |= msgspec.json.decode(mended, type=dict[str, msgspec.Raw])
            return True
        return False

    def _decode_batch(self) -> list[Event]:
        """Return the next batch of events, or none if it cannot be decoded at once.

        The batch is cut where one event seems to end and the next to begin. That may be inside a string or an event,
        but the text before such a cut is not valid JSON. So whatever decodes is right.
        """
        self._source.fill(2 * _BATCH)
        if cut := _BETWEEN_EVENTS.search(self._data, _BATCH, 2 * _BATCH):
            with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                events = self._decode(with_paths_escaped(b"[" + self._data[: cut.start() + 1] + b"]"))
                self._advance(cut.end())
                return events
        return []

    def _decode(self, text: bytes) -> list[Event]:
        """Return the events in a list, and keep what floats lose of any long times."""
        events = _EVENT_DECODER.decode(text)
        samples = events[:: len(events) // _SAMPLES + 1]
        if any((event.ts or 0) > _LONG_FROM for event in samples) and _LONG_TIME.search(text):
            self._keep_remainders(events, _TIME_DECODER.decode(text))
        self._events_decoded += len(events)
        return events

    def _keep_remainders(self, events: list[Event], exact_times: list[_ExactTime]) -> None:
        """Keep the difference between each time as it was written and as a float."""
        remainders = np.zeros(len(events))
        for row, (event, exact) in enumerate(zip(events, exact_times, strict=True)):
            if not exact.ts or not event.ts or not math.isfinite(event.ts):
                continue
            remainder = exact.ts - Decimal(event.ts)
            remainders[row] = remainder
            if not self._has_finer_times:
                # A float that is printed is out by at most half of the last digit.
                last_digit = Decimal(1).scaleb(int(exact.ts.as_tuple().exponent))
                self._has_finer_times = 2 * abs(remainder) > last_digit
        self._remainders.append((self._events_decoded, remainders))

    def _decode_one_by_one(self) -> list[Event]:
        """Return the next events by Python's decoder. That serves for the list's end, and for values such as NaN."""
        size = _BATCH
        values: list[object] = []
        while not values and not self._list_ended:
            is_last = not self._source.fill(size + 1)
            size = self._escape_paths(size)
            values = self._values_in_window(size, is_last)
            size *= _GROWTH
        events = []
        for value in values:
            try:
                events += self._decode(json.dumps([value], ensure_ascii=False).encode(errors="replace"))
            except (msgspec.DecodeError, RecursionError):
                self.skipped += 1
        return events

    def _escape_paths(self, size: int) -> int:
        """Mend the first `size` bytes in place, and return how many they have become."""
        escaped = with_paths_escaped(self._data[:size])
        growth = len(escaped) - min(size, len(self._data))
        self._data[:size] = escaped
        self._bytes_decoded -= growth  # An error then gives its place in the file as it is.
        return size + growth

    def _values_in_window(self, size: int, is_last: bool) -> list[object]:
        """Return the list's items that lie wholly in the first `size` bytes, which end the file if `is_last`."""
        text = self._data[:size].decode(errors="surrogateescape")
        values: list[object] = []
        at = _next_value(text, 0)
        try:
            while at < len(text) and text[at] != "]":
                value, end = _FORGIVING_DECODER.raw_decode(text, at)
                values.append(value)
                at = _next_value(text, end)
        except json.JSONDecodeError as error:
            # An event that the window cuts is tried again, whole, in the next window.
            may_be_cut = (values and not is_last) or _UNFINISHED_VALUE.fullmatch(text, error.pos)
            if size > _LONGEST_EVENT or not may_be_cut:
                place = self._bytes_decoded + _byte_count(text[: error.pos])
                raise self._corrupt(f"{error.msg.lower()} at byte {place:,}") from None
            if is_last:
                at = len(text)
        except (RecursionError, ValueError):
            raise self._corrupt("an event is nested too deeply, or has a number that is too long") from None
        if text.startswith("]", at):
            self._list_ended = True
            at += 1
        elif is_last:
            self._list_ended = True
            self.whole = False
        self._advance(_byte_count(text[:at]))
        return values

    def _corrupt(self, what: str) -> PamelaError:
        return PamelaError(
            f"{self.path} is not valid JSON: {what}.", "Copy the file again, or correct that fault in it."
        )


def _next_value(text: str, at: int) -> int:
    """Return the first place from `at` on that has no white space and no comma, or the text's length."""
    return next(_NEXT_VALUE.finditer(text, at)).start()


def _byte_count(text: str) -> int:
    return len(text.encode(errors="surrogateescape"))
