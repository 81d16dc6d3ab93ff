"""The header and the records of a .prv file.

A record is a line of integers between colons. The first says what it is, and the next four say where: a processor, an
application, a task and a thread, each counted from 1. The processor is not used.

    1:where:start:end:state
    2:where:time:type:value, and perhaps more pairs of a type and a value
    3:where:logical send:physical send:where:logical receive:physical receive:size:tag
"""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pamelakit._util import warning_state
from pamelakit.errors import PamelaError
from pamelakit.traces.events.table import Array
from pamelakit.traces.formats.files import contents
from pamelakit.traces.formats.paraver import extrae

_HEADER = re.compile(
    rb"\s*(?:\xef\xbb\xbf)?#Paraver *\([^)]*\):(?P<duration>\d{1,19})(?:_(?P<unit>\w+))?:[^:]*:\d+:(?P<tasks>[^\r\n]*)",
    re.IGNORECASE,
)
_TICKS_PER_SECOND = {b"ns": 1e9, b"us": 1e6, b"ms": 1e3, b"s": 1.0}
_NOT_A_RECORD = re.compile(rb"\n(?![123]:)[^\n]*")
_COMMUNICATOR = re.compile(rb"\n[cC]((?::\d{1,18}){3,})\s*")
_HARMLESS = re.compile(rb"\s*($|#|[iI]:|4:)")  # a blank, a comment, an intercommunicator or an old collective
_BLOCK = 2**24  # bytes that are parsed at once. This is a judgement, which bounds the temporary arrays.

_STATE, _EVENT, _MESSAGE = range(1, 4)
_STATE_FIELDS = 8
_MESSAGE_FIELDS = 15
_EVENT_FIELDS_BEFORE_PAIRS = 6
_THREAD = np.arange(2, 5)  # the fields of the application, the task and the thread
_RECEIVING_THREAD = np.arange(8, 11)


class States(NamedTuple):
    """A row for each state of a thread. Here and below, a thread is a row of its application, task and thread."""

    thread: Array
    start: Array
    end: Array
    state: Array


class Events(NamedTuple):
    """A row for each pair of a type and a value."""

    thread: Array
    time: Array
    type: Array
    value: Array


class Messages(NamedTuple):
    """A row for each message. The logical times are where the calls start."""

    sender: Array
    receiver: Array
    logical_send: Array
    logical_receive: Array
    physical_receive: Array  # where the data are there
    bytes: Array
    tag: Array


class Records:
    """One file, with the events of the wanted `types` alone. Times are in ticks.

    Attributes
    ----------
    duration : the ticks that the header states.
    thread_counts : for each application, the number of threads of each task.
    communicators : the tasks of each, by its application and its id.
    user_types : the types of the program's own events, wanted or not.
    whole : false if the file ends in the middle of a line.
    """

    def __init__(self, path: Path, types: Array) -> None:
        self.path = path
        self._types = types
        self.user_types: set[int] = set()
        self.communicators: dict[tuple[int, int], list[int]] = {}
        data, self.whole = contents(path)
        start = self._read_header(data)
        end = max(start, data.rfind(b"\n"))
        if data[end:].strip():
            self.whole = False
        blocks = [self._parsed(b"")]  # This gives the columns their shapes, even if there are no records.
        while start < end:
            stop = data.find(b"\n", min(start + _BLOCK, end))
            blocks.append(self._parsed(bytes(data[start:stop]).replace(b"\r", b"")))
            start = stop
        states, events, messages = zip(*blocks, strict=True)
        self.states = States(*map(np.concatenate, zip(*states, strict=True)))
        self.events = Events(*map(np.concatenate, zip(*events, strict=True)))
        self.messages = Messages(*map(np.concatenate, zip(*messages, strict=True)))

    def _read_header(self, data: bytearray) -> int:
        """Keep what the header states, and return the byte at which it ends."""
        header = _HEADER.match(data)
        unit = b"us"
        if header and header["unit"]:
            unit = bytes(header["unit"]).lower()
        if not header or unit not in _TICKS_PER_SECOND:
            raise PamelaError(f"{self.path} has no Paraver header that can be read.", "Copy the file again.")
        self.duration = int(header["duration"])
        self.ticks_per_second = _TICKS_PER_SECOND[unit]
        # An application is written as 2(4:1,4:2), for two tasks of four threads on the nodes 1 and 2.
        self.thread_counts = []
        for tasks in re.findall(rb"\d+\(([^)]*)\)", header["tasks"]):
            self.thread_counts.append([int(count) for count in re.findall(rb"(\d{1,4}):\d+", tasks)])
        if not self.thread_counts or not all(self.thread_counts):
            raise PamelaError(f"The header of {self.path} lists no tasks.", "Copy the file again.")
        return header.end()

    def _parsed(self, block: bytes) -> tuple[States, Events, Messages]:
        """Return the records in a block of lines, each of which follows a line break."""
        for line in _NOT_A_RECORD.findall(block):
            if found := _COMMUNICATOR.fullmatch(line):
                application, key, _count, *tasks = map(int, found[1].split(b":")[1:])
                self.communicators[application, key] = tasks
            elif not _HARMLESS.match(line):
                raise self._corrupt(line)
        block = _NOT_A_RECORD.sub(b"", block)
        numbers, first, width = self._numbers(block)
        kind = numbers[first]
        has_pairs = (width > _EVENT_FIELDS_BEFORE_PAIRS) & (width % 2 == 0)
        is_sound = np.select(
            [kind == _STATE, kind == _EVENT], [width == _STATE_FIELDS, has_pairs], width == _MESSAGE_FIELDS
        )
        if not is_sound.all():
            raise self._corrupt(block.split(b"\n")[1 + is_sound.argmin()])

        at = first[kind == _STATE]
        states = States(
            numbers[at[:, None] + _THREAD], start=numbers[at + 5], end=numbers[at + 6], state=numbers[at + 7]
        )
        at = first[kind == _MESSAGE]
        messages = Messages(
            sender=numbers[at[:, None] + _THREAD],
            receiver=numbers[at[:, None] + _RECEIVING_THREAD],
            logical_send=numbers[at + 5],
            logical_receive=numbers[at + 11],
            physical_receive=numbers[at + 12],
            bytes=numbers[at + 13],
            tag=numbers[at + 14],
        )
        return states, self._events(numbers, first[kind == _EVENT], width[kind == _EVENT]), messages

    def _numbers(self, block: bytes) -> tuple[Array, Array, Array]:
        """Return the numbers of all records end to end, where each record's start among them, and how many it has."""
        text = np.frombuffer(block, np.uint8)
        separators = text[(text == ord(":")) | (text == ord("\n"))]  # One comes before each number.
        first = np.flatnonzero(separators == ord("\n"))
        width = np.diff(first, append=len(separators))
        try:
            with warning_state.filtered("error"):  # Some versions of NumPy only warn of text that is no number.
                numbers = np.fromstring(block.replace(b":", b" "), np.int64, sep=" ")
        except (ValueError, DeprecationWarning):
            numbers = np.zeros(0, np.int64)
        if len(numbers) != len(separators):
            faulty = (line for line in block.split(b"\n")[1:] if not re.fullmatch(rb"[123](:-?\d+)+\s*", line))
            raise self._corrupt(next(faulty, b""))
        return numbers, first, width

    def _events(self, numbers: Array, first: Array, width: Array) -> Events:
        """Return the wanted pairs of the records of events, which start at `first` and have `width` numbers."""
        pair_counts = (width - _EVENT_FIELDS_BEFORE_PAIRS) // 2
        record = np.repeat(first, pair_counts)
        pair_in_record = np.arange(len(record)) - np.repeat(np.cumsum(pair_counts) - pair_counts, pair_counts)
        at = record + _EVENT_FIELDS_BEFORE_PAIRS + 2 * pair_in_record
        types = numbers[at]
        self.user_types.update(np.unique(types[types < extrae.FIRST_TYPE]).tolist())
        is_wanted = np.isin(types, self._types)
        record = record[is_wanted]
        at = at[is_wanted]
        return Events(
            numbers[record[:, None] + _THREAD], time=numbers[record + 5], type=numbers[at], value=numbers[at + 1]
        )

    def _corrupt(self, line: bytes) -> PamelaError:
        shown = line.strip()[:80].decode(errors="replace")
        return PamelaError(f"{self.path} has a line that is not a Paraver record: {shown!r}.", "Copy the file again.")
