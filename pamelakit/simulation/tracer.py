"""Writes down a run. docs/simulation.md says how processes become locations."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pamelakit._util.wording import counted
from pamelakit.errors import DeclinedError
from pamelakit.notes import Note
from pamelakit.simulation.engine import Process
from pamelakit.simulation.lanes import Lanes, Position, only_forks_again
from pamelakit.simulation.marks import Branch
from pamelakit.simulation.mpi_calls import Call, Token, collectives, messages
from pamelakit.simulation.note_kinds import SimulationNote
from pamelakit.simulation.stations import Station
from pamelakit.traces.building.assembly import assemble
from pamelakit.traces.building.builder import ENTER, LEAVE, TraceBuilder
from pamelakit.traces.events.calls import SHARED_LOCK, Link
from pamelakit.traces.events.table import NONE, Array, EventTable, Location

MOST_EVENTS = 10_000_000


@dataclass
class _State:
    """What the tracer remembers of one live process."""

    position: Position
    stands_for: "_State | None" = None  # A branch that only forks again adds its branches to this process's fork.
    fork: int = NONE  # the event of its latest fork
    ends: list[int] = field(default_factory=list)  # the events at which that fork's branches ended
    unfinished: list[Any] = field(default_factory=list)  # a stack of what one mark leaves for a later one
    call: Call | None = None  # the outermost MPI call that it is in
    calls_open: int = 0


@dataclass
class _Receive:
    call: Call | None
    posted: int
    received: int = NONE


class Tracer:
    """Collects the events of one run. Each public method but `trace` is a mark that the compiler sets."""

    def __init__(self) -> None:
        self._builder = TraceBuilder()
        self._lanes = Lanes()
        self._states: dict[Process, _State] = {}
        self._events: list[tuple[int, float, int, int]] = []  # lane, time, ENTER or LEAVE or 0, and name
        self._links: list[tuple[int, int, int]] = []  # source, target and kind
        self._locks: list[tuple[int, int, int, int]] = []  # requested, acquired, released and name
        self._moves: list[tuple[int, int, int, int, int]] = []  # start, end, sender, receiver and bytes
        self._sends: dict[Station, list[tuple[int, Call | None]]] = defaultdict(list)
        self._receives: dict[Station, list[_Receive]] = defaultdict(list)
        self._calls: list[Call] = []
        self._events_in_calls: dict[Call, list[int]] = defaultdict(list)
        self._first_signals: dict[Station, int] = {}
        self._freed_servers: dict[Station, deque[int]] = defaultdict(deque)
        self._servers_used: dict[Station, int] = defaultdict(int)
        self._has_sharing = False

    def _state(self, process: Process) -> _State:
        """Only the root has had no `begin`, which makes the others' states."""
        return self._states.get(process) or self._states.setdefault(process, _State(Position(self._lanes.root)))

    def _event(self, process: Process, step: int = 0, name: str | None = None) -> int:
        """Add an event at the process's present lane and time, and return its number."""
        number = len(self._events)
        if number >= MOST_EVENTS:
            message = f"The trace would have more than {MOST_EVENTS:,} events, which is the limit for a simulation."
            raise DeclinedError(message, "Trace a smaller run, or leave out trace=True.")
        code = NONE if name is None else self._builder.name(name)
        state = self._state(process)
        if state.call:
            self._events_in_calls[state.call].append(number)
        self._events.append((state.position.place.lane, process.now, step, code))
        return number

    def _link(self, source: int, target: int, kind: Link) -> None:
        if self._events[source][0] != self._events[target][0]:
            self._links.append((source, target, kind))

    def enter(self, process: Process, name: str) -> int:
        return NONE if self._state(process).call else self._event(process, ENTER, name)

    def leave(self, process: Process, name: str) -> int:
        return NONE if self._state(process).call else self._event(process, LEAVE, name)

    def enter_call(self, process: Process, signature: tuple[str, tuple[str, ...]]) -> None:
        """A process that is named as MPI's calls are is one region, with no others inside."""
        name, formals = signature
        state = self._state(process)
        if not state.call:
            arguments = dict(zip(reversed(formals), reversed(process.stack), strict=False))
            state.call = Call(name, arguments, self.enter(process, name))
            self._calls.append(state.call)
        state.calls_open += 1

    def leave_call(self, process: Process, _: object) -> None:
        state = self._state(process)
        state.calls_open -= 1
        call = state.call
        if call and not state.calls_open:
            state.call = None
            call.left = self.leave(process, call.name)

    def enter_move(self, process: Process, name: str) -> None:
        self._state(process).unfinished.append((self.enter(process, name), *process.stack[-3:]))

    def leave_move(self, process: Process, name: str) -> None:
        start, sender, receiver, size = self._state(process).unfinished.pop()
        end = self.leave(process, name)
        if all(0 <= value < 2**53 for value in (start, sender, receiver, size)):
            self._moves.append((start, end, int(sender), int(receiver), round(size)))

    def fork(self, process: Process, _: None) -> None:
        state = self._state(process)
        if not state.stands_for:
            state.fork = self._event(process)
            state.position.start_fork()

    def begin(self, process: Process, branch: Branch) -> None:
        """Give a new process its lane."""
        assert process.parent
        parent = self._state(process.parent)
        forker = parent.stands_for or parent
        in_par = parent.position.in_par or branch.of_loop
        is_thread = forker.position.in_rank
        if only_forks_again(branch, is_thread, in_par):
            self._states[process] = _State(Position(forker.position.place, in_par), stands_for=forker)
            return
        processor = None
        if branch.processor_slot is not None and not is_thread:
            processor = process.locals[branch.processor_slot]
        number = forker.position.take_number(processor)
        place = self._lanes.branch_of(forker.position.place, is_thread, number)
        self._states[process] = _State(Position(place, in_par, in_rank=is_thread or in_par))
        if number:
            self._link(forker.fork, self._event(process), Link.FORK)

    def end(self, process: Process, _: None) -> None:
        assert process.parent
        parent = self._state(process.parent)
        forker = parent.stands_for or parent
        # A branch on its parent's lane needs this event too, or its last delay would pass for waiting.
        if not self._state(process).stands_for:
            forker.ends.append(self._event(process))
        del self._states[process]

    def join(self, process: Process, _: None) -> None:
        if ends := self._state(process).ends:
            joined = self._event(process)
            while ends:
                self._link(ends.pop(), joined, Link.JOIN)

    def before(self, process: Process, action: str) -> None:
        """Note a send, a recv, a signal or a wait, just before the process makes it."""
        station = process.stack[-1]
        event = self._event(process)
        state = self._state(process)
        if state.call:
            state.call.synchronises = True
        if action == "send":
            self._sends[station].append((event, state.call))
        elif action == "signal":
            self._first_signals.setdefault(station, event)
        elif action == "recv":
            receive = _Receive(state.call, posted=event)
            self._receives[station].append(receive)
            state.unfinished.append(receive)
        else:
            state.unfinished.append(station)

    def after(self, process: Process, action: str) -> None:
        if action == "recv":
            self._state(process).unfinished.pop().received = self._event(process)
        elif action == "wait":
            condition = self._state(process).unfinished.pop()
            self._link(self._first_signals[condition], self._event(process), Link.SIGNAL)

    def request(self, process: Process, _: None) -> None:
        self._state(process).unfinished.append(self._event(process))

    def acquire(self, process: Process, depth: int) -> None:
        """Each server is a lock. The one that has been free longest is taken, since that binds the holder least."""
        station = process.stack[depth]
        if self._servers_used[station] < station.servers:
            self._servers_used[station] += 1
            server = self._servers_used[station]
        else:
            server = self._freed_servers[station].popleft()
        unfinished = self._state(process).unfinished
        requested = unfinished.pop()
        unfinished.append((requested, self._event(process), server))

    def release(self, process: Process, _: None) -> None:
        station = process.stack[-1]
        requested, acquired, server = self._state(process).unfinished.pop()
        self._freed_servers[station].append(server)
        name = SHARED_LOCK + station.name
        if station.servers > 1:
            name += f" #{server}"
        self._locks.append((requested, acquired, self._event(process), self._builder.name(name)))

    def share(self, process: Process, _: None) -> None:
        self._has_sharing = True

    def trace(self, is_random: bool) -> EventTable:
        """Return the events of the finished run."""
        builder = self._builder
        location_of_lane, location_of_rank = self._add_locations()
        lane, time, step, name = np.array(self._events).T
        location = location_of_lane[lane.astype(int)]
        members = collectives(self._calls, location, time, builder.notes)

        # The tokens by which a model makes a collective are its workings, and are left out.
        shown = np.ones(len(lane), bool)
        shown[[event for call in members for event in self._events_in_calls[call]]] = False
        new_number = np.full(len(shown), NONE)
        new_number[shown] = builder.events(location[shown], time[shown], step[shown], name[shown])

        def columns(records: Iterable[tuple[Any, ...]], width: int, events: int) -> Any:
            """Renumber the first `events` fields of each record, and drop a record if one of them was left out."""
            table = np.array(list(records), np.int64).reshape(-1, width)
            table[:, :events] = new_number[table[:, :events]]
            return table[(table[:, :events] != NONE).all(axis=1)].T

        builder.links(*columns(self._links, width=3, events=2))
        builder.locks(*columns(self._locks, width=4, events=3))
        builder.collectives(*columns(members.values(), width=7, events=2))
        tokens = self._tokens()
        sent, received, posted, completed, size, tag, is_sync = columns(messages(tokens, location), width=7, events=4)
        builder.messages(sent, received, size, tag, 0, posted, completed, is_sync)
        self._add_moves(columns(self._moves, width=5, events=2), location_of_rank)
        builder.notes += self._notes(is_random, received_tokens=len(tokens))
        builder.simulated = builder.reviewed = True
        return assemble(builder)

    def _add_locations(self) -> tuple[Array, dict[int, int]]:
        """Return the location of each lane, and that of each rank's first thread."""
        of_lane = np.full(self._lanes.count, NONE)
        of_rank: dict[int, int] = {}
        for lane, rank in self._lanes.ranks():
            of_lane[lane] = self._builder.location(_location(rank))
            of_rank.setdefault(rank, int(of_lane[lane]))
        return of_lane, of_rank

    def _tokens(self) -> list[Token]:
        """Pair each channel's sends with its receives, which get their tokens in order of arrival."""
        tokens = []
        for tag, (channel, sends) in enumerate(self._sends.items()):
            for (sent, call), receive in zip(sends, self._receives[channel], strict=False):
                tokens.append(Token(sent, receive.received, receive.posted, tag, call, receive.call))
        return tokens

    def _add_moves(self, moves: Array, location_of_rank: dict[int, int]) -> None:
        """A move may name ranks on which nothing ran. Those get an empty location."""
        start, end, senders, receivers, size = moves
        for rank in sorted({*senders.tolist(), *receivers.tolist()} - location_of_rank.keys()):
            location_of_rank[rank] = self._builder.location(_location(rank))
        sender = np.array([location_of_rank[rank] for rank in senders.tolist()], int)
        receiver = np.array([location_of_rank[rank] for rank in receivers.tolist()], int)
        self._builder.messages(start, end, size, posted=start, completed=end, sender=sender, receiver=receiver)

    def _notes(self, is_random: bool, received_tokens: int) -> list[Note]:
        notes = []
        if is_random:
            notes.append(Note(SimulationNote.FIRST_REPLICATION, "This is the first replication of a random model."))
        if unreceived := sum(map(len, self._sends.values())) - received_tokens:
            text = f"{counted(unreceived, 'token', 'was', 'were')} sent and never received."
            notes.append(Note(SimulationNote.UNRECEIVED_TOKENS, text, amount=unreceived))
        if self._has_sharing:
            text = "The trace shows the time lost to other users of a ps resource as work, not as waiting."
            notes.append(Note(SimulationNote.SHARING_AS_WORK, text))
        return notes


def _location(rank: int) -> Location:
    return Location(rank, overhead=0.0, clock_uncertainty=0.0)
