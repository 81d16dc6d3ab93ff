"""The files of Callgrind and Cachegrind. The first format extends the second."""

import re
from collections import Counter
from dataclasses import dataclass, field

import pandas as pd

from pamelakit.errors import DeclinedError, PamelaError
from pamelakit.profiles.counts import Counts, standard_from, tabulate, truncated
from pamelakit.tables.table import quote

_RECIPES = {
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


def recognises(text: str) -> bool:
    def has(start: str) -> bool:
        return bool(re.search(f"^(?:{start})", text[: 2**20], re.M))

    return has("# callgrind format|creator: callgrind|desc: I1 cache") or (has("events:") and has("f[ln]=|cmd:"))


def read(source: str, text: str) -> Counts:
    reader = _Reader(source)
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        try:
            reader.take(line.strip())
        except ValueError as error:
            if number == len(lines):
                raise truncated(source, f"line {number} to end") from None
            expected = error if isinstance(error, _UnexpectedError) else "whole numbers"
            message = f"{source}, line {number}: expected {expected}, not {quote(line)}."
            raise PamelaError(message, "Give the file as Valgrind wrote it.") from None
    reader.end_part()
    return reader.counts()


class _UnexpectedError(ValueError):
    """Its text says what was expected."""


@dataclass
class _Part:
    """One dump of one thread."""

    events: list[str] = field(default_factory=list)
    costs: dict[str, list[int]] = field(default_factory=dict)
    calls: Counter[str] = field(default_factory=Counter)
    stated: dict[str, list[int]] = field(default_factory=dict)  # its summary and its totals


def _whole(word: str) -> int:
    value = 0 if word == "." else int(word, 16 if word.startswith("0x") else 10)
    if not 0 <= value < 2**64:
        raise _UnexpectedError("counts from 0 to 2^64 (a difference of two profiles is not read)")
    return value


class _Reader:
    def __init__(self, source: str) -> None:
        self.source = source
        self.header: dict[str, str] = {}
        self.part = _Part()
        self.frames: list[pd.DataFrame] = []
        self.names: dict[str, str] = {}
        self.positions = 1
        self.function = self.callee = "???"
        self.after_call = self.has_calls = False
        self.cache: tuple[int, int] | None = None
        self.notes: list[str] = []

    @property
    def tool(self) -> str:
        return (
            "Callgrind" if self.has_calls or self.header.keys() & {"creator", "version", "positions"} else "Cachegrind"
        )

    def take(self, line: str) -> None:
        if not line or line[0] == "#":
            return
        if line[0] in _COST_STARTS:
            self._add_cost(line.split()[self.positions :])
        elif match := _SPECIFICATION.fullmatch(line):
            (self._specify if match[2] == "=" else self._describe)(match[1], match[3])
        elif self.part.events:  # what comes before them may be a title
            raise _UnexpectedError("a line of counts, or one like fn=NAME")

    def _add_cost(self, words: list[str]) -> None:
        part = self.part
        if self.after_call:  # the callee's cost, which it lists again as its own
            self.after_call = False
        elif part.events:
            if len(words) > len(part.events):
                raise _UnexpectedError(f"at most {len(part.events)} counts, one for each event")
            if (costs := part.costs.get(self.function)) is None:
                costs = part.costs[self.function] = [0] * len(part.events)
            for index, word in enumerate(words):
                if word != "0":
                    costs[index] += _whole(word)

    def _specify(self, key: str, value: str) -> None:
        if not self.part.events:
            raise _UnexpectedError("the line 'events:' first")
        if key == "fn":
            self.function = self._name(value)
        elif key == "cfn":
            self.callee = self._name(value)
        elif key == "jfn":
            self._name(value)
        elif key == "calls":
            self.part.calls[self.callee] += _whole((value.split() or [""])[0])
            self.after_call = self.has_calls = True

    def _name(self, value: str) -> str:
        if not (match := _COMPRESSED.fullmatch(value)):
            return value
        if match[2]:
            self.names[match[1]] = match[2]
        if match[1] not in self.names:
            raise _UnexpectedError("a function that an earlier line has named")
        return self.names[match[1]]

    def _describe(self, key: str, value: str) -> None:
        if key in ("summary", "totals"):
            self.part.stated[key] = list(map(_whole, value.split()))
            return
        if self.part.events and (self.part.costs or self.part.stated) and key in ("part", "thread", "pid", "events"):
            self.end_part()
        self.header[key] = value
        if key == "events":
            self.part.events = events = value.split()
            if len(set(events)) < len(events):
                raise _UnexpectedError("each event once")
            if len(events) > _MOST_EVENTS:
                raise DeclinedError(f"{self.source} has more than {_MOST_EVENTS} events.", "Collect fewer.")
        elif key == "positions":
            self.positions = len(value.split())
        elif key == "desc" and (cache := _CACHE.match(value)):
            self.cache = int(cache[1]), int(cache[2])

    def end_part(self) -> None:
        part, self.part = self.part, _Part()
        if not part.events:
            raise truncated(self.source, "the line 'events:'")
        self._check(part)
        names = list(dict.fromkeys([*part.costs, *part.calls]))
        place = " ".join(f"{key} {self.header[key]}" for key in ("pid", "thread") if key in self.header)
        rows = [[*part.costs.get(name, [0] * len(part.events)), part.calls[name]] for name in names]
        if rows:
            index = pd.MultiIndex.from_product([names, [place]])
            self.frames.append(pd.DataFrame(rows, index, [*part.events, "calls to"], dtype=float))

    def _check(self, part: _Part) -> None:
        """Callgrind's summary may rightly exceed the sum of its lines. Its totals and Cachegrind's summary may not."""
        key = "totals" if self.tool == "Callgrind" else "summary"
        if key not in part.stated:
            by_valgrind = (
                self.header.get("creator", "").startswith("callgrind") if key == "totals" else "cmd" in self.header
            )
            if by_valgrind or self.after_call:
                raise truncated(self.source, f"{self.tool}'s last line, '{key}:'")
            self.notes.append("The file does not end with its totals, so it could not be checked for completeness.")
            return
        stated = part.stated[key] + [0] * len(part.events)
        for index, event in enumerate(part.events):
            if (total := sum(costs[index] for costs in part.costs.values())) != stated[index]:
                raise PamelaError(
                    f"{self.source} is truncated or damaged: expected {quote(event)} to add up to {stated[index]:,}, "
                    f"as its line '{key}:' says, but it adds up to {total:,}.",
                    "Copy the whole file, or profile again.",
                )

    def counts(self) -> Counts:
        if not self.frames:
            raise PamelaError(f"{self.source} has no costs.", "Check that collection was switched on.")
        own = pd.concat(self.frames).groupby(level=[0, 1], sort=False).sum(min_count=1)
        calls = own.pop("calls to")
        standard = standard_from(own, _RECIPES) | ({"calls": calls} if self.has_calls else {})
        if "llc_misses" in standard and self.cache:
            size, line = self.cache
            has_write_backs = set(_WRITE_BACKS) <= set(own.columns)
            standard["bytes"] = line * (
                standard["llc_misses"] + (own[_WRITE_BACKS].sum(axis=1) if has_write_backs else 0)
            )
            self.notes.append(
                f"The caches are simulated. Bytes are the misses of a {size / 2**20:g} MiB last level, at {line} each, "
                f"{'with' if has_write_backs else 'without'} write-backs."
            )
        if "branches" in standard:
            self.notes.append("The simulated branch predictor is simpler than a real one, so it misses more often.")
        part = self.header.get("part", "")
        return Counts(
            self.tool,
            tabulate(own, standard),
            tuple(dict.fromkeys(self.notes)),
            load=("instructions",),
            bytes_from_misses="bytes" in standard,
            part=int(part) if "pid" in self.header and re.fullmatch(r"[0-9]{1,9}", part) else None,
        )
