"""Runs the interpreter in slices, and does in Python what it hands back: hard arithmetic, and every error."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pamelakit.language.faults import Fault, UndefinedError
from pamelakit.simulation import bounds, engine
from pamelakit.simulation.bytecode import Code, Instruction
from pamelakit.simulation.compiled import interpreter, lowering
from pamelakit.simulation.compiled import layout as at
from pamelakit.simulation.compiled.arena import Arena, signed
from pamelakit.simulation.compiled.marks import Playback
from pamelakit.simulation.compiled.values import real
from pamelakit.simulation.deadlock import Frame, deadlock
from pamelakit.simulation.streams import Draws, Stream, steps_to_draw
from pamelakit.simulation.usage import Outcome, Usage, station_name

_FAULTS = {
    at.NEGATIVE_TIME: Fault.NEGATIVE_TIME,
    at.NEGATIVE_ON_AVERAGE: Fault.NEGATIVE_ON_AVERAGE,
    at.NEGATIVE_AMOUNT: Fault.NEGATIVE_AMOUNT,
    at.BAD_SERVERS: Fault.SERVERS,
    at.SERVER_CONFLICT: Fault.SERVER_CONFLICT,
    at.TOO_DEEP: Fault.RECURSION,
}


class Driver:
    def __init__(self, code: Code, tracer: object = None) -> None:
        self._arena = Arena(code, tracer is not None)
        self._playback = Playback(self._arena, tracer) if tracer else None

    def run(self, key: int, max_steps: int, tick: Callable[[float], None]) -> Outcome:
        arena, hard_draws = self._arena, Draws()
        arena.start(key, max_steps)
        while True:
            why, m = interpreter.run(arena.address), arena.words
            if self._playback:
                self._playback.drain()
            if why == at.DONE:
                break
            m[at.EVENTS] = 0
            tick(real(m[at.NOW]))
            if why == at.SHORT:
                arena.grow()
            elif why == at.SUSPECT:
                m[at.REHEARSED] = 1
                engine.rehearse(arena.code, key)
            elif why != at.PAUSED:
                instruction = arena.instruction(m[m[at.CURRENT] + at.COUNTER] - at.INSTRUCTION_WORDS)
                try:
                    self._step_in(why, m[at.CURRENT], instruction, max_steps, hard_draws)
                except UndefinedError as error:
                    raise error.at(instruction.span) from None
        if m[at.LIVE]:
            raise deadlock(list(self._stuck()), real(m[at.NOW]))
        draws = hard_draws + Draws(m[at.DRAWS], m[at.HELD], m[at.HELD_AT_ZERO])
        return Outcome(real(m[at.FINISHED]), draws, self._usage())

    def _step_in(self, why: int, process: int, instruction: Instruction, max_steps: int, draws: Draws) -> None:
        arena, m, (_, a, b, span, *_) = self._arena, self._arena.words, instruction
        top = m[process + at.SP]
        if why == at.HARD_APPLY:
            entry = m[top - 2]
            pair = arena.tickets.pair(a(*arena.values(entry + 1, b)))
            m[entry + 5], m[entry + 6] = m[top - 2], m[top - 1] = pair
            if arena.tickets.are_many:
                arena.sweep()
        elif why == at.HARD_DRAW:
            arguments, stream = arena.values(top - 2 * b, b), Stream(m[process + at.STREAM] % 2**64)
            m[at.STEPS_LEFT] -= min(steps_to_draw(a, arguments[0]), max_steps + 1)
            if m[at.STEPS_LEFT] < 0:
                raise bounds.too_long(max_steps, span)
            top = m[process + at.SP] = top - 2 * b + 2
            m[top - 2], m[top - 1] = arena.tickets.pair(stream.draw(a, arguments[0], arguments[-1], draws))
            m[process + at.STREAM] = signed(stream.state)
        elif why == at.WIDE_RANGE:
            first, last = arena.values(top, 2)
            first, last = math.ceil(first), math.floor(last)
            if (last - first + 1) * b > m[at.STEPS_LEFT]:
                raise bounds.too_long(max_steps, span)
            if first <= last and max(-first, last) >= at.SMALL - 1:
                raise bounds.HugeIndexError
            m[top], m[top + 1], m[top + 2], m[top + 3] = (first, 1, last, 1) if first <= last else (1, 1, 0, 1)
            m[process + at.SP], m[process + at.COUNTER] = top + 4, m[process + at.COUNTER] - at.INSTRUCTION_WORDS
        elif why in _FAULTS:
            has_value = why in (at.NEGATIVE_TIME, at.NEGATIVE_ON_AVERAGE, at.NEGATIVE_AMOUNT, at.BAD_SERVERS)
            raise UndefinedError(_FAULTS[why], arena.values(top - 2, 1)[0] if has_value else None)
        else:
            raise bounds.too_long(max_steps, span) if why == at.TOO_LONG else bounds.too_many(span)

    def _stuck(self) -> Iterator[tuple[Any, str, str]]:
        arena = self._arena
        for station in arena.members(at.STATIONS):
            if arena.words[station + at.WAITING]:
                declaration, index = arena.identity(station)
                kind, name = getattr(declaration, "kind", "resource"), station_name(declaration, index)
                yield from ((_Waiter(arena, process), kind, name) for process in arena.members(station + at.WAITING))

    def _usage(self) -> Usage:
        arena, words, reals = self._arena, self._arena.array, self._arena.array.view(float)
        stations = np.fromiter(arena.members(at.STATIONS), np.int64, words[at.RESOURCES])
        stations = stations[words[stations + at.SERVERS] != 0]
        entries = words[stations + at.ENTRY]
        arity = words[entries + at.ARITY]
        indices = np.zeros((len(stations), arena.code.longest_index))
        for place in range(arena.code.longest_index):
            value = entries[arity > place] + at.ENTRY_WORDS + 2 * place
            exact = words[value] / np.maximum(words[value + 1], 1)
            indices[arity > place, place] = np.where(words[value + 1] > 0, exact, reals[value])
        return Usage(
            maker=np.asarray(lowering.counter(words[entries + at.OWNER])),
            indices=indices,
            servers=reals[stations + at.SERVERS],
            visits=words[stations + at.VISITS],
            busy=reals[stations + at.BUSY],
            waited=reals[stations + at.WAITED],
        )


class _Waiter:
    def __init__(self, arena: Arena, process: int) -> None:
        self._arena, self._process = arena, process
        self.waits_at = arena.instruction(arena.words[process + at.COUNTER] - at.INSTRUCTION_WORDS)

    @property
    def parent(self) -> "_Waiter | None":
        return _Waiter(self._arena, parent) if (parent := self._arena.words[self._process + at.PARENT]) else None

    def frames(self) -> Iterator[Frame]:
        arena, m, parent = self._arena, self._arena.words, self._arena.words[self._process + at.PARENT]
        instruction, frame = self.waits_at, m[self._process + at.FP]
        for _ in range(m[self._process + at.DEPTH] - (parent and m[parent + at.DEPTH])):
            link = frame + 2 * (slots := arena.code.routines[instruction.owner].slots)
            yield instruction, arena.values(frame, slots)
            instruction, frame = arena.instruction(m[link] - at.INSTRUCTION_WORDS), frame - m[link + 1]
        yield instruction, arena.values(frame, max(instruction.slots.values(), default=-1) + 1)
