"""The files of Callgrind and Cachegrind. The first format extends the second."""

import re
from collections import Counter
from dataclasses import dataclass, field

import pandas as pd

from pamelakit.errors import DeclinedError, PamelaError
from pamelakit.notes import Note, ranked
from pamelakit.profiles.counts import Counts, StandardColumns, standard_from, tabulate, truncation_error
from pamelakit.profiles.note_kinds import ProfileNote
from pamelakit.tables.table import quote

_EVENT_SUMS = {
    "instructions": ["Ir", "Instructions"],
    "cycles": ["Cycles"],
    "flops": ["Flops"],
    "l1_accesses": ["Dr + Dw"],
    "l1_misses": ["D1mr + D1mw"],
    "llc_accesses": ["I1mr + D1mr + D1mw"],
    "llc_misses": ["ILmr + DLmr + DLmw", "I2mr + D2mr + D2mw"],
    "branches": ["Bc + Bi"],
    "branch_misses": ["Bcm + Bim"],
}
_WRITE_BACKS = ["ILdmr", "DLdmr", "DLdmw"]
_COST_STARTS = frozenset("0123456789+-*")
_SPECIFICATION = re.compile(r"(\w+)([=:])\s*(.*)")
_COMPRESSED = re.compile(r"\((\d+)\)\s*(.*)")
_CACHE = re.compile(r"L[L2] cache:\s*(\d{1,15}) B, (\d{1,6}) B")
_MOST_EVENTS = 200
_SEARCHED_FOR_A_HEADER = 2**20  # characters
_CALLGRIND_KEYS = {"creator", "version", "positions"}
_KEYS_THAT_START_A_PART = ("part", "thread", "pid", "events")
_CALLS = "calls to"  # No event has a space in its name.


def recognises(text: str) -> bool:
    """Return whether the text has the header lines of either tool."""
    head = text[:_SEARCHED_FOR_A_HEADER]

    def has_line(start: str) -> bool:
        return bool(re.search(f"^(?:{start})", head, re.M))

    names_its_tool = has_line("# callgrind format|creator: callgrind|desc: I1 cache")
    return names_its_tool or (has_line("events:") and has_line("f[ln]=|cmd:"))


def read(source: str, text: str) -> Counts:
    """Return each function's own costs on each thread, checked against the file's totals."""
    reader = _Reader(source)
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        try:
            reader.read_line(line.strip())
        except ValueError as error:
            if number == len(lines):
                raise truncation_error(source, f"line {number} to end") from None
            expected = error if isinstance(error, _UnexpectedError) else "whole numbers"
            message = f"{source}, line {number}: expected {expected}, not {quote(line)}."
            raise PamelaError(message, "Give the file as Valgrind wrote it.") from None
    reader.end_part()
    return reader.counts()


class _UnexpectedError(ValueError):
    """A line that breaks the format. Its text says what was expected."""


@dataclass
class _Part:
    """One dump of one thread."""

    events: list[str] = field(default_factory=list)
    costs: dict[str, list[int]] = field(default_factory=dict)  # by function, with a count for each event
    calls: Counter[str] = field(default_factory=Counter)
    stated: dict[str, list[int]] = field(default_factory=dict)  # its summary and its totals


def _count(word: str) -> int:
    """Return a count, which may be hexadecimal, or a dot for zero."""
    if word == ".":
        return 0
    value = int(word, 16 if word.startswith("0x") else 10)
    if not 0 <= value < 2**64:
        raise _UnexpectedError("counts from 0 to 2^64 (a difference of two profiles is not read)")
    return value


class _Reader:
    """The state of the file's reading. A line of costs belongs to the function that was last named."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.header: dict[str, str] = {}
        self.part = _Part()
        self.finished_parts: list[pd.DataFrame] = []
        self.name_of_id: dict[str, str] = {}
        self.positions = 1  # the words before the counts in a line of costs
        self.function = "???"
        self.callee = "???"
        self.after_call = False
        self.has_calls = False
        self.last_level_cache: tuple[int, int] | None = None  # its size and that of a line, in bytes
        self.notes: list[Note] = []

    @property
    def tool(self) -> str:
        """The tool that wrote the file, as far as it has been read."""
        if self.has_calls or self.header.keys() & _CALLGRIND_KEYS:
            return "Callgrind"
        return "Cachegrind"

    def read_line(self, line: str) -> None:
        """Take in a line of costs, a specification such as fn=main, or a line of the header such as events: Ir."""
        if not line or line[0] == "#":
            return
        if line[0] in _COST_STARTS:
            self._add_costs(line.split()[self.positions :])
        elif match := _SPECIFICATION.fullmatch(line):
            key, sign, value = match.groups()
            if sign == "=":
                self._read_specification(key, value)
            else:
                self._read_header(key, value)
        elif self.part.events:  # What comes before them may be a title.
            raise _UnexpectedError("a line of counts, or one like fn=NAME")

    def _add_costs(self, words: list[str]) -> None:
        """Add a line's counts to the present function's."""
        part = self.part
        if self.after_call:  # This is the callee's cost, which it lists again as its own.
            self.after_call = False
        elif part.events:
            if len(words) > len(part.events):
                raise _UnexpectedError(f"at most {len(part.events)} counts, one for each event")
            costs = part.costs.get(self.function)
            if costs is None:
                costs = part.costs[self.function] = [0] * len(part.events)
            for index, word in enumerate(words):
                if word != "0":
                    costs[index] += _count(word)

    def _read_specification(self, key: str, value: str) -> None:
        """Take in the name of a function or a count of calls. Those of files and objects are passed over."""
        if not self.part.events:
            raise _UnexpectedError("the line 'events:' first")
        if key == "fn":
            self.function = self._function_name(value)
        elif key == "cfn":
            self.callee = self._function_name(value)
        elif key == "jfn":  # The target of a jump has no costs here, but this may be where its id is defined.
            self._function_name(value)
        elif key == "calls":
            words = value.split() or [""]
            self.part.calls[self.callee] += _count(words[0])
            self.after_call = True
            self.has_calls = True

    def _function_name(self, value: str) -> str:
        """Return a function's name. Callgrind writes '(7) main' the first time, and only '(7)' after that."""
        match = _COMPRESSED.fullmatch(value)
        if not match:
            return value
        number, name = match.groups()
        if name:
            self.name_of_id[number] = name
        if number not in self.name_of_id:
            raise _UnexpectedError("a function that an earlier line has named")
        return self.name_of_id[number]

    def _read_header(self, key: str, value: str) -> None:
        """Take in a line of a part's header, or its totals."""
        if key in ("summary", "totals"):
            self.part.stated[key] = [_count(word) for word in value.split()]
            return
        has_body = self.part.events and (self.part.costs or self.part.stated)
        if has_body and key in _KEYS_THAT_START_A_PART:
            self.end_part()
        self.header[key] = value
        if key == "events":
            events = value.split()
            if len(set(events)) < len(events):
                raise _UnexpectedError("each event once")
            if len(events) > _MOST_EVENTS:
                raise DeclinedError(f"{self.source} has more than {_MOST_EVENTS} events.", "Collect fewer.")
            self.part.events = events
        elif key == "positions":
            self.positions = len(value.split())
        elif key == "desc" and (cache := _CACHE.match(value)):
            self.last_level_cache = int(cache[1]), int(cache[2])

    def end_part(self) -> None:
        """Check the present part, keep its table, and start another."""
        part = self.part
        self.part = _Part()
        if not part.events:
            raise truncation_error(self.source, "the line 'events:'")
        self._check_totals(part)
        names = list(dict.fromkeys([*part.costs, *part.calls]))
        location = " ".join(f"{key} {self.header[key]}" for key in ("pid", "thread") if key in self.header)
        no_costs = [0] * len(part.events)
        rows = [[*part.costs.get(name, no_costs), part.calls[name]] for name in names]
        if rows:
            index = pd.MultiIndex.from_product([names, [location]])
            self.finished_parts.append(pd.DataFrame(rows, index, [*part.events, _CALLS], dtype=float))

    def _check_totals(self, part: _Part) -> None:
        """Refuse a part whose lines do not add up to what it states.

        Callgrind's summary may rightly exceed the sum of its lines. Its totals and Cachegrind's summary may not.
        """
        if self.tool == "Callgrind":
            key = "totals"
            is_by_valgrind = self.header.get("creator", "").startswith("callgrind")
        else:
            key = "summary"
            is_by_valgrind = "cmd" in self.header
        if key not in part.stated:
            if is_by_valgrind or self.after_call:
                raise truncation_error(self.source, f"{self.tool}'s last line, '{key}:'")
            text = "The file does not end with its totals, so it could not be checked for completeness."
            self.notes.append(Note(ProfileNote.UNCHECKED_TOTALS, text))
            return
        stated = part.stated[key] + [0] * len(part.events)  # Zeros at the end may be left out.
        for index, event in enumerate(part.events):
            total = sum(costs[index] for costs in part.costs.values())
            if total != stated[index]:
                raise PamelaError(
                    f"{self.source} is truncated or damaged: expected {quote(event)} to add up to {stated[index]:,}, "
                    f"as its line '{key}:' says, but it adds up to {total:,}.",
                    "Copy the whole file, or profile again.",
                )

    def counts(self) -> Counts:
        """Return the sum of all the parts."""
        if not self.finished_parts:
            raise PamelaError(f"{self.source} has no costs.", "Check that collection was switched on.")
        events = pd.concat(self.finished_parts).groupby(level=[0, 1], sort=False).sum(min_count=1)
        calls = events.pop(_CALLS)
        standard = standard_from(events, _EVENT_SUMS)
        if self.has_calls:
            standard["calls"] = calls
        self._add_bytes(events, standard)
        if "branches" in standard:
            text = "The simulated branch predictor is simpler than a real one, so it misses more often."
            self.notes.append(Note(ProfileNote.SIMULATED_HARDWARE, text, about=["branch_misses"]))
        part = None
        if "pid" in self.header and re.fullmatch(r"[0-9]{1,9}", self.header.get("part", "")):
            part = int(self.header["part"])
        return Counts(
            self.tool,
            tabulate(events, standard),
            ranked(self.notes),
            load=("instructions",),
            bytes_from_misses="bytes" in standard,
            part=part,
        )

    def _add_bytes(self, events: pd.DataFrame, standard: StandardColumns) -> None:
        """Add the traffic to memory, if the caches were simulated: a line for each miss and each write-back."""
        if "llc_misses" not in standard or not self.last_level_cache:
            return
        size, line_size = self.last_level_cache
        lines = standard["llc_misses"]
        write_backs = "without write-backs"
        if set(_WRITE_BACKS) <= set(events.columns):
            lines = lines + events[_WRITE_BACKS].sum(axis=1)
            write_backs = "with write-backs"
        standard["bytes"] = line_size * lines
        text = (
            f"The caches are simulated. Bytes are the misses of a {size / 2**20:g} MiB last-level cache, "
            f"at {line_size} bytes each, {write_backs}."
        )
        self.notes.append(Note(ProfileNote.SIMULATED_HARDWARE, text, about=["l1_misses", "llc_misses", "bytes"]))
