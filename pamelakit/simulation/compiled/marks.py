"""Plays the marks that the interpreter has written back to the tracer, as if a run on SimPy made them."""

from dataclasses import dataclass, field
from typing import Any

from pamelakit.simulation.compiled import layout as at
from pamelakit.simulation.compiled.arena import Arena
from pamelakit.simulation.compiled.values import real
from pamelakit.simulation.usage import station_name


@dataclass(eq=False)
class _Station:
    name: str
    servers: float


@dataclass(eq=False, slots=True)
class _Process:
    now: float = 0.0
    parent: "_Process | None" = None
    stack: list[Any] = field(default_factory=list)
    locals: dict[int, Any] = field(default_factory=dict)


class Playback:
    """An address may be used again, but only after the tracer has seen its process end."""

    def __init__(self, arena: Arena, tracer: object) -> None:
        self._arena, self._tracer = arena, tracer
        self._processes: dict[int, _Process] = {}
        self._stations: dict[int, _Station] = {}

    def _value(self, first: int, second: int) -> Any:
        if second != at.THING:
            return self._arena.tickets.value(first, second)
        if first not in self._stations:
            name, servers = station_name(*self._arena.identity(first)), real(self._arena.words[first + at.SERVERS])
            self._stations[first] = _Station(name, servers)
        return self._stations[first]

    def drain(self) -> None:
        arena, m, record = self._arena, self._arena.words, self._arena.marks
        while record < m[at.MARKS]:
            address, own, parent, time = m[record : record + at.MARK_WORDS]
            first = record + at.MARK_WORDS
            record = first + m[address + 1]
            process = self._processes.get(own) or self._processes.setdefault(own, _Process())
            process.now, process.parent = real(time), self._processes.get(parent)
            process.stack = [self._value(m[word], m[word + 1]) for word in range(first, record, 2)]
            if m[address + 2] >= 0:
                process.locals = {m[address + 2] // 2: process.stack[0]}
            mark = arena.instruction(address)
            getattr(self._tracer, mark.a)(process, mark.b)
        m[at.MARKS] = arena.marks
