"""One run of a compiled model on SimPy's clock."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import simpy

from pamelakit.errors import DeclinedError, PamelaError, Span
from pamelakit.language import limits
from pamelakit.language import syntax as ast
from pamelakit.language.arithmetic import Value, settle
from pamelakit.language.faults import Fault, UndefinedError
from pamelakit.simulation import stations
from pamelakit.simulation.bytecode import Code, Instruction, Op
from pamelakit.simulation.streams import Stream, child_key

STEPS = 20_000_000
LIVE_PROCESSES = 2_000_000
_REMEMBERED_CALLS = 200_000
_WAITERS_SHOWN = 8
_SUSPECT_CROWD, _SUSPECT_DEPTH, _REHEARSED_STEPS = 30_000, 8, 400_000

# Looking a member up on the enumeration would cost more than most instructions do.
(CONSTANT, LOCAL, APPLY, DRAW, JUMP, JUMP_UNLESS, CALL, RETURN, RANGE, NEXT, CROWD, FORK_RANGE, FORK) = list(Op)[:13]
(END, MEMBER, SECONDS, DELAY, ACQUIRE, RELEASE, SHARE, SYNCHRONISE, MARK) = list(Op)[13:]


class Run:
    """A step is a round of a loop, a call, or a branch of '||'."""

    def __init__(self, code: Code, key: int, max_steps: int, tracer: object = None) -> None:
        self.code = code
        self.tracer = tracer
        self.clock = simpy.Environment(0.0)
        self.stations: dict[tuple[str, tuple[Value, ...]], Any] = {}
        self.results: dict[tuple[Any, ...], Any] = {}  # of pure calls
        self.max_steps = self.steps_left = max_steps
        self.live = 1
        self.draws = self.normal_draws = self.negative_normal_draws = 0
        self.time = math.nan
        self._key, self._rehearsed = key, False
        Process(self, 0, [], key, None).resume_after(0)
        self._run()

    def _run(self) -> None:
        self.clock.run()
        if math.isnan(self.time):
            raise self.deadlock()

    def schedule(self, delay: float, action: Callable[[object], None]) -> None:
        stations.after(self.clock, delay, action)

    def require_room(self, processes: int, span: Span) -> None:
        if self.live + processes > LIVE_PROCESSES:
            message = f"More than {LIVE_PROCESSES:,} processes would be alive at once, which is the limit."
            raise DeclinedError(message, "Use smaller values, or take the bound from reduce().", span)

    def rehearse(self) -> None:
        """A recursion that forks without end would fill the memory long before it got deep."""
        if not self._rehearsed:
            self._rehearsed = True
            with suppress(DeclinedError):
                _Rehearsal(self.code, self._key, _REHEARSED_STEPS)

    def spend(self, steps: int, span: Span, foreseen: int = 0) -> None:
        self.steps_left -= steps
        if self.steps_left < foreseen:
            message = f"The simulation would pass its limit of {self.max_steps:,} steps."
            raise DeclinedError(message, "Use smaller values, raise max_steps, or take the bound from reduce().", span)

    def member(self, declaration: ast.Declaration, index: tuple[Value, ...], servers: Value) -> stations.Station:
        if isinstance(declaration, ast.Resource) and (
            servers <= 0 or (declaration.discipline == "fcfs" and servers % 1)
        ):
            raise UndefinedError(Fault.SERVERS, servers)
        station: stations.Station | None = self.stations.get((declaration.name, index))
        if station is None:
            name = declaration.name + (f"({', '.join(map(_shown, index))})" if declaration.formals else "")
            if isinstance(declaration, ast.Resource):
                resource = stations.Queue if declaration.discipline == "fcfs" else stations.SharedServer
                station = resource(name, self.clock, float(servers))
            else:
                assert isinstance(declaration, ast.Signal)
                station = (stations.Condition if declaration.kind == "condition" else stations.Channel)(
                    name, self.clock
                )
            self.stations[declaration.name, index] = station
        elif isinstance(station, stations.Resource) and station.servers != float(servers):
            raise UndefinedError(Fault.SERVER_CONFLICT)
        return station

    def deadlock(self) -> PamelaError:
        stuck = [(process, station) for station in self.stations.values() for process in station.waiting]
        stuck.sort(key=lambda pair: pair[0].waits_at.span.start)
        # One from each place in the text comes first, so that a crowd at one place hides no other.
        places = {process.waits_at.span.start: (process, station) for process, station in reversed(stuck)}
        shown = list(dict.fromkeys([*reversed(places.values()), *stuck]))[:_WAITERS_SHOWN]
        lines = [
            f"  {process.describe()} waits for {_wanted(station)} on {process.waits_at.span.place}"
            for process, station in shown
        ]
        lines += [f"  and {len(stuck) - len(shown):,} more"] * (len(stuck) > len(shown))
        return PamelaError(
            "\n".join([f"Deadlock at {self.clock.now:.6g} s: no process can go on.", *lines]),
            "Give each wait a signal and each recv a send, and take nested resources in one order everywhere.",
            stuck[0][0].waits_at.span,
        )


class _Rehearsal(Run):
    """Runs depth first, and nothing waits. What a process does never depends on the time, so its faults are real."""

    def __init__(self, code: Code, key: int, max_steps: int) -> None:
        self._due: list[Callable[[object], None]] = []
        super().__init__(code, key, max_steps)

    def _run(self) -> None:
        while self._due:
            self._due.pop()(None)

    def schedule(self, delay: float, action: Callable[[object], None]) -> None:
        self._due.append(action)

    def member(self, declaration: ast.Declaration, index: tuple[Value, ...], servers: Value) -> stations.Station:
        return stations.Open("", self.clock)

    def rehearse(self) -> None:
        pass


def _shown(value: Value) -> str:
    return str(value) if isinstance(value, int) else f"{float(value):.15g}"


def _wanted(station: stations.Station) -> str:
    what = "a signal of" if isinstance(station, stations.Condition) else "a token from"
    return f"{'the resource' if isinstance(station, stations.Resource) else what} {station.name}"


class Process:
    __slots__ = ("born", "callers", "counter", "depth", "key", "locals", "parent", "run", "running", "stack", "stream")

    def __init__(self, run: Run, counter: int, local_values: list[Any], key: int, parent: "Process | None") -> None:
        self.run = run
        self.counter = counter
        self.locals = local_values
        self.key = key
        self.parent = parent
        self.depth: int = parent.depth + len(parent.callers) if parent else 0
        self.stack: list[Any] = []
        self.callers: list[tuple[int, list[Any], tuple[Any, ...] | None]] = []
        self.stream: Stream | None = None
        self.born = self.running = 0  # children

    def resume_after(self, delay: float) -> None:
        self.run.schedule(delay, self._resume)

    @property
    def waits_at(self) -> Instruction:
        return self.run.code.instructions[self.counter - 1]

    def describe(self) -> str:
        """Its innermost named process and the values there; for a helper with none, its callers' too."""
        words: list[str] = []
        process: Process | None = self
        while process and len(words) < 3:
            for counter, values, _ in [(process.counter, process.locals, None), *process.callers[::-1]][:3]:
                instruction = self.run.code.instructions[counter - 1]
                setting = ", ".join(f"{name} = {_shown(values[slot])}" for name, slot in instruction.slots.items())
                if setting or not words:
                    words.append(instruction.owner + (f" ({setting})" if setting else ""))
                if setting:
                    return " in ".join(words)
            process = process.parent if process.depth else None
        return " in ".join(words)

    def _resume(self, _: object) -> None:
        try:
            self._execute()
        except UndefinedError as error:
            raise error.at(self.waits_at.span) from None

    def _execute(self) -> None:
        """Runs until the process has to wait, or ends."""
        run, stack, instructions = self.run, self.stack, self.run.code.instructions
        while True:
            op, a, b, span, _, _ = instructions[self.counter]
            self.counter += 1
            if op is CONSTANT:
                stack.append(a)
            elif op is LOCAL:
                stack.append(self.locals[a])
            elif op is APPLY:
                stack[-b:] = [a(*stack[-b:])]
            elif op is CALL:
                self._call(a, self._popped(b), span)
            elif op is DELAY:
                return self.resume_after(stack.pop())
            elif op is NEXT:
                if self.locals[a] < self.locals[a + 1]:
                    self.locals[a] += 1
                else:
                    self.counter = b
            elif op is JUMP or (op is JUMP_UNLESS and not stack.pop()):
                self.counter = a
            elif op is ACQUIRE:
                if not stack[a].acquire(self):
                    return None
            elif op is RELEASE:
                stack.pop().release()
            elif op is SECONDS:
                if stack[-1] < 0:
                    raise UndefinedError(Fault.NEGATIVE_TIME, stack[-1])
                stack[-1] = float(stack[-1])
            elif op is DRAW:
                stack[-b:] = [self._draw(a, stack[-b], stack[-1], span)]
            elif op is RETURN:
                self.counter, self.locals, call = self.callers.pop()
                if call and len(run.results) < _REMEMBERED_CALLS:
                    run.results[call] = stack[-1]
            elif op is SYNCHRONISE:
                if not getattr(stack.pop(), a)(self):
                    return None
            elif op is SHARE:
                resource, seconds = self._popped(2)
                resource.share(self, seconds)
                return None
            elif op is MEMBER:
                servers = stack.pop() if isinstance(a, ast.Resource) else 0
                stack.append(run.member(a, self._popped(b), servers))
            elif op is RANGE:
                first, last = self._popped(2)
                before, last = self.locals[a : a + 2] = math.ceil(first) - 1, math.floor(last)
                rounds = max(0, last - before)
                run.spend(rounds, span, foreseen=rounds * (b - 1))
            elif op is CROWD:
                run.require_room(a, span)
            elif op is FORK_RANGE:
                before, last = self.locals[a : a + 2]
                copies = ([*self.locals[:a], index, *self.locals[a + 1 :]] for index in range(before + 1, last + 1))
                start, self.counter = self.counter, b
                if last > before:
                    return self._fork(((start, values) for values in copies), last - before, span)
            elif op is FORK:
                run.spend(len(a), span)
                self.counter = b
                return self._fork(((start, self.locals.copy()) for start in a), len(a), span)
            elif op is END:
                return self._end()
            elif op is MARK and run.tracer:
                getattr(run.tracer, a)(self, b)

    def _popped(self, count: int) -> tuple[Any, ...]:
        if not count:
            return ()
        values = tuple(self.stack[-count:])
        del self.stack[-count:]
        return values

    def _call(self, name: str, arguments: tuple[Any, ...], span: Span) -> None:
        entry, slots, pure, least_steps = self.run.code.routines[name]
        call = (name, *arguments) if pure else None
        if call in self.run.results:
            self.stack.append(self.run.results[call])
            return
        self.run.spend(1, span, foreseen=least_steps)
        if self.depth + len(self.callers) > limits.RECURSION_DEPTH:
            raise UndefinedError(Fault.RECURSION)
        self.callers.append((self.counter, self.locals, call))
        self.counter, self.locals = entry, [*arguments, *[0] * (slots - len(arguments))]

    def _draw(self, distribution: str, first: Value, last: Value, span: Span) -> Value:
        run = self.run
        if distribution == "erlang":
            run.spend(max(0, int(first) - 1), span)
        self.stream = self.stream or Stream(self.key)
        value = settle(self.stream.draw(distribution, first, last))
        run.draws += 1
        if distribution == "normal":
            run.normal_draws += 1
            run.negative_normal_draws += value < 0
            return max(0, value)
        return value

    def _fork(self, children: Iterable[tuple[int, list[Any]]], count: int, span: Span) -> None:
        self.run.require_room(count, span)
        self.run.live += count
        if self.run.live > _SUSPECT_CROWD and self.depth > _SUSPECT_DEPTH:
            self.run.rehearse()
        for number, (start, values) in enumerate(children, self.born):
            Process(self.run, start, values, child_key(self.key, number), self).resume_after(0)
        self.born += count
        self.running = count

    def _end(self) -> None:
        self.run.live -= 1
        if self.parent is None:
            self.run.time = self.run.clock.now
        else:
            self.parent.running -= 1
            if not self.parent.running:
                self.parent.resume_after(0)
