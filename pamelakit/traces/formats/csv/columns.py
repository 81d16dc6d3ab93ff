"""One table of a CSV trace: what it is of, and its columns as numbers."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

import numpy as np

from pamelakit.errors import PamelaError
from pamelakit.tables import delimited, durations, hints
from pamelakit.tables.hints import HintError
from pamelakit.tables.numbers import Notation, is_number, marks_shown
from pamelakit.tables.table import OptionError, Options, quote
from pamelakit.tables.units import SECONDS, fold, split_unit, unit_mentioned
from pamelakit.traces.events.table import NONE, Array
from pamelakit.traces.formats.files import contents, too_new

VERSION = 1
_VERSION_LINE = re.compile(r"pamelakit-trace-version:\s*(\d{1,9})")
# These are judgements. Cells are read one at a time in Python, so a larger file would take too long.
MOST_BYTES = 200 * 10**6
_VERSION_WITHIN = 1000  # characters from the top
_SAMPLED_CELLS = 2000  # of a column, to find its decimal mark

# The meaning of a column, and the other names for it. Spaces, hyphens and underscores in a name do not count.
_SPELLINGS = {
    "rank": "process proc pid",
    "thread": "tid",
    "region": "name function",
    "start": "begin enter starttime begintime",
    "end": "stop leave exit finish endtime stoptime",
    "duration": "dur",
    "time": "timestamp ts",
    "event": "eventtype type",
    "sender": "source src from",
    "receiver": "destination dest dst to",
    "bytes": "size",
    "sent": "send sendtime",
    "received": "receive recv recvtime receivetime",
    "communicator": "comm",
    "unit": "units timeunit",
    **dict.fromkeys(("location", "tag", "posted", "completed", "operation", "instance", "isroot"), ""),
    **dict.fromkeys(("lock", "requested", "acquired", "released"), ""),
}
_MEANINGS = {spelling: name for name, others in _SPELLINGS.items() for spelling in (name, *others.split())}
# The kinds of table, each with the columns that it needs. A rank or a thread serves as the location.
_KINDS = (
    ("messages", {"sender", "receiver", "sent", "received"}),
    ("locks", {"lock", "acquired", "released", "location"}),
    ("collectives", {"operation", "start", "end", "location"}),
    ("regions", {"region", "start", "end", "location"}),
    ("regions", {"region", "start", "duration", "location"}),
    ("events", {"region", "time", "event", "location"}),
)
_FIRST_TIMES = ("start", "time", "sent", "acquired")  # Each kind of table has one of these.
_TIMES = (*_FIRST_TIMES, "end", "duration", "received", "released")
_GAPS = ("", "-", "na", "n/a", "nan")

_T = TypeVar("_T")


def _meaning(name: str) -> str | None:
    return _MEANINGS.get(re.sub(r"[ _-]", "", split_unit(name)[0]))


def _kind(header: list[str]) -> str | None:
    """Return the kind of table that has these names, if there is one."""
    meanings = set(map(_meaning, header))
    if meanings & {"rank", "thread"}:
        meanings.add("location")
    return next((kind for kind, needs in _KINDS if needs <= meanings), None)


def trace_header(text: str) -> list[str]:
    """Return the first names near the top of a text that head a table of a trace, or an empty list."""
    return next(filter(_kind, delimited.possible_headers(text)), [])


class Sheet:
    """One file. Its columns go by their meanings, such as "rank" for one that is headed "pid".

    The reader sets `units` and `origin` to those of all the trace's files before it asks for any `seconds`.
    """

    def __init__(self, path: Path, options: Options) -> None:
        self.path = path
        self._options = options
        data, self.whole = contents(path, MOST_BYTES)
        text = delimited.decoded(bytes(data))
        if not self.whole:
            text = text.rpartition("\n")[0]
        stated = _VERSION_LINE.search(text, 0, _VERSION_WITHIN)
        if stated and int(stated[1]) > VERSION:
            raise too_new(path, int(stated[1]), VERSION)
        times = {name: "time" for name in trace_header(text) if _meaning(name) in _FIRST_TIMES}
        self.table = delimited.table(str(path), text, times, may_be_empty=True)
        self._columns = self._columns_by_meaning()
        kind = _kind(self.table.header)
        if kind is None:
            message = f"{path} has no header that names the columns of a trace."
            raise PamelaError(message, "Add one above the rows, such as location,region,start,end.")
        self.kind = kind

        timed = [name for name in _TIMES if name in self]
        self.units = {split_unit(self._heading(name))[1] for name in timed} - {""}
        if "unit" in self:
            self.units |= set(map(fold, self.text("unit"))) & SECONDS.keys()
        self.origin = Decimal(0)  # It is taken off before rounding, since a float cannot hold nanoseconds since 1970.
        self._decimal_marks = {mark for name in timed for mark in marks_shown(self._numerals(name))}

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def __len__(self) -> int:
        return len(self.table.rows)

    def text(self, name: str) -> list[str]:
        """Return a column's cells."""
        return cast(list[str], self.table.column(self._columns[name]))

    def each(self, name: str, read: Callable[[str], _T]) -> list[_T]:
        """Return what `read` makes of each cell of a column. An error that it raises gets the cell's line."""
        read = cache(read)
        values: list[_T] = []
        try:
            for cell in self.text(name):
                values.append(read(cell))
        except OptionError as error:  # Its advice is for `read_measurements`.
            message = f"{self.table.place(len(values))}: {error.message}"
            if error.hint is hints.CLOCK:
                raise PamelaError(message, "Write it as h:mm:ss, or in seconds.") from None
            remedy = "Save it with commas between cells and no marks for thousands, or give pk.read_trace `decimal`."
            raise HintError(message, remedy, hint=error.hint) from None
        except PamelaError as error:
            raise self.table.error(len(values), error.message, error.remedy) from None
        return values

    def first_second(self) -> Decimal:
        """Return the whole seconds of the first row's time, which can serve as an origin."""
        name = next(name for name in _FIRST_TIMES if name in self)
        try:
            return Decimal(int(self._time_reader(name, optional=False)(self.text(name)[0])))
        except PamelaError:  # It is reported with its line when the column is read.
            return Decimal(0)

    def seconds(self, name: str, optional: bool = False) -> Array:
        """Return a column of times since the origin, or of durations. An optional one is NaN where it is missing."""
        if name not in self:
            return np.full(len(self), np.nan)
        return np.array(self.each(name, self._time_reader(name, optional)), float)

    def whole_numbers(self, name: str, otherwise: int = NONE) -> Array:
        """Return a column of counts, with `otherwise` where one is missing."""
        if name not in self:
            return np.full(len(self), otherwise)
        notation = self._notation(name, counts=True)

        def read(cell: str) -> int:
            if fold(cell) in _GAPS:
                return otherwise
            if is_number(cell):
                value = notation.read(cell)
                if 0 <= value < 2**63 and value == int(value):
                    return int(value)
            raise PamelaError(f"{quote(cell)} is not a whole number, as '{name}' needs.", "Correct it.")

        return np.array(self.each(name, read), np.int64)

    def require(self, holds: Array, message: str) -> None:
        """Refuse the first row for which a condition does not hold."""
        if not holds.all():
            raise self.table.error(int(holds.argmin()), message, "Correct the row.")

    def _columns_by_meaning(self) -> dict[str, int]:
        """Return the index of each column that has a meaning, or refuse two with the same."""
        header = self.table.header
        columns: dict[str, int] = {}
        for index, meaning in enumerate(map(_meaning, header)):
            if meaning is None:
                continue
            if meaning in columns:
                both = f"{quote(header[columns[meaning]])} and {quote(header[index])}"
                raise PamelaError(f"{self.path}: {both} could each be the {meaning}.", "Rename one of them.")
            columns[meaning] = index
        return columns

    def _heading(self, name: str) -> str:
        return self.table.header[self._columns[name]]

    def _numerals(self, name: str) -> list[str]:
        """Return some of a column's cells, and the numbers in those that have units."""
        cells = self.text(name)[:_SAMPLED_CELLS]
        return cells + [number for cell in cells for number, _ in durations.terms(cell)]

    def _notation(self, name: str, counts: bool) -> Notation:
        own_marks = marks_shown(self._numerals(name))
        return Notation(self._options.decimal, own_marks, self._decimal_marks, self.table.point_is_decimal, counts)

    def _unit(self, name: str) -> str:
        """Return the unit in a column's heading. Failing that it is the caller's, or seconds if none is mentioned."""
        heading = self._heading(name)
        unit = split_unit(heading)[1]
        if unit in SECONDS:
            return unit
        if self._options.unit:
            return self._options.unit
        remedy = f"Write it like '{name} (ms)', or give pk.read_trace `unit`."
        if unit:
            message = f"{self.path}: {quote(heading)} has the unknown unit {quote(unit)}."
            raise HintError(message, remedy, hint=hints.UNIT)
        others = sorted(each for each in self.units if SECONDS.get(each) != 1)
        mentioned = others[0] if others else unit_mentioned(self.table.remarks)
        if mentioned and any(map(is_number, self.text(name))):
            message = f"{self.path}: {quote(heading)} has no unit, though {quote(mentioned)} is mentioned."
            raise HintError(message, remedy, hint=hints.UNIT)
        return unit

    def _time_reader(self, name: str, optional: bool) -> Callable[[str], float]:
        """Return a function that gives the seconds in a cell of this column."""
        origin = Decimal(0) if name == "duration" else self.origin
        unit = self._unit(name)
        notation = self._notation(name, counts=False)

        def read(cell: str) -> float:
            if optional and fold(cell) in _GAPS:
                return np.nan
            if is_number(cell):  # It may be negative, unlike a run's time.
                return float(notation.read(cell) * SECONDS[unit or "s"] - origin)
            if not durations.has_own_unit(cell):
                message = f"{quote(cell)} is not a time, as {quote(self._heading(name))} needs."
                raise PamelaError(message, "Write a number.")
            return durations.seconds(cell, unit, notation) - float(origin)

        return read
