"""The files of Python's cProfile and profile."""

import math
import re
import struct
from collections import Counter

from pamelakit.errors import PamelaError
from pamelakit.profiles.counts import Counts, by_region, truncated

_DEEPEST = 4  # the functions, one's figures, its callers, and theirs
_LONGEST_NAME = 1000
_REMEMBER = 0x80
_NOTE = "cProfile slows every Python call, so small functions look dearer than they are."


def recognises(head: bytes) -> bool:
    """A dictionary whose first key is a tuple of three."""
    return bool(re.match(rb"[{\xfb](?:[)\xa9]\x03|[(\xa8]\x03\0\0\0)", head))


def read(source: str, data: bytes) -> Counts:
    stream = _Unmarshaller(data)
    try:
        functions = stream.value(0)
        if stream.position < len(data) or not isinstance(functions, list):
            raise ValueError
        entries = list(map(_entry, functions))
    except EOFError:
        raise truncated(source, "the rest of cProfile's table of functions") from None
    except (ValueError, IndexError):
        raise PamelaError(
            f"{source} is damaged: expected cProfile's table of functions, each with its calls and times.",
            "Write it again with python -m cProfile -o FILE.",
        ) from None
    claims = Counter(short for short, _, _ in entries)
    rows: dict[str, dict[str, float]] = {}
    for short, full, figures in entries:
        row = rows.setdefault(short if claims[short] == 1 else full, {})
        row.update({name: row.get(name, 0) + value for name, value in figures.items()})
    return Counts("cProfile", by_region(rows), (_NOTE,))


def _entry(pair: object) -> tuple[str, str, dict[str, float]]:
    """A function's name as pstats prints it, without and with its folder, and its figures."""
    match pair:
        case (str(file), int(line), str(name)), (
            int(),
            int(calls),
            float() | int() as own,
            float() | int() as total,
            _,
        ):
            if calls < 0 or not math.isfinite(own + total) or min(own, total) < -1e-3:
                raise ValueError
            figures = {"calls": calls, "time": own, "inclusive": total}
            if (file, line) == ("~", 0):
                name = f"{{{name[1:-1]}}}" if name.startswith("<") and name.endswith(">") else name
                return name, name, figures
            base = re.split(r"[/\\]", file)[-1]
            return f"{base}:{line}({name})", f"{file}:{line}({name})", figures
    raise ValueError


class _Unmarshaller:
    """The few types that profiles hold. `marshal` itself can crash, or fill the memory, on a damaged file.

    A dictionary becomes a list of pairs, because hashing tuples that share their parts can take for ever.
    """

    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0
        self.remembered: list[object] = []
        self.interned: list[str] = []  # Python 2's way of sharing

    def _take(self, size: int) -> bytes:
        start, self.position = self.position, self.position + size
        if self.position > len(self.data):
            raise EOFError
        return self.data[start : self.position]

    def _size(self, width: int) -> int:
        return int.from_bytes(self._take(width), "little")

    def value(self, depth: int) -> object:
        code = self._size(1)
        if not code & _REMEMBER:
            return self._of_kind(chr(code), depth)
        slot = len(self.remembered)
        self.remembered.append(None)
        self.remembered[slot] = self._of_kind(chr(code - _REMEMBER), depth)
        return self.remembered[slot]

    def _of_kind(self, kind: str, depth: int) -> object:
        if kind in "rR":
            return (self.remembered if kind == "r" else self.interned)[self._size(4)]
        if kind == "i":
            return int.from_bytes(self._take(4), "little", signed=True)
        if kind == "g":
            return struct.unpack("<d", self._take(8))[0]
        if kind in "zZaAust":
            text = self._take(self._size(1 if kind in "zZ" else 4))[:_LONGEST_NAME].decode(errors="replace")
            self.interned += [text] * (kind == "t")
            return text
        if kind in ")(" and depth < _DEEPEST and (length := self._size(1 if kind == ")" else 4)) <= 5:
            return tuple(self.value(depth + 1) for _ in range(length))
        if kind == "{" and depth < _DEEPEST:
            pairs = []
            while self.data[self.position : self.position + 1] != b"0":
                pairs.append((self.value(depth + 1), self.value(depth + 1)))
            self.position += 1
            return pairs
        if kind == "l" and (digits := self._size(4)) <= 5:
            return sum(self._size(2) << 15 * place for place in range(digits))
        if kind == "I":
            return self._size(8)
        if kind == "f":
            return float(self._take(self._size(1)))
        raise ValueError
