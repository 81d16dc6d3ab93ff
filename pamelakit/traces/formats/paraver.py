"""Paraver traces, as Extrae writes them."""

from pathlib import Path

import numpy as np

from pamelakit.errors import PamelaError
from pamelakit.traces import nesting
from pamelakit.traces.arrays import combined, paired, starts, translated
from pamelakit.traces.calls import FLUSH, Link, Operation, mpi_name
from pamelakit.traces.draft import Draft, only_one
from pamelakit.traces.formats.files import truncated_note
from pamelakit.traces.formats.paraver_files import STATE, Paraver
from pamelakit.traces.formats.threads import Teams, add_locks
from pamelakit.traces.log import NONE, Array, Location
from pamelakit.traces.ordering import unclosed_note, unopened_note
from pamelakit.wording import some

# Extrae's types of event.
_FLUSH, _PARALLEL, _BARRIER, _OUTLINED = 40000003, 60000001, 60000005, 60000018
_GIVEN, _GOT, _ROOT, _COMMUNICATOR = range(50100001, 50100005)
_NAMED, _UNNAMED, _LOCK_NAME = 60000006, 60000007, 60000032
_LOCKS = (_NAMED, _UNNAMED)
_REQUESTED, _RELEASING, _HELD = 3, 5, 6  # values of a lock's event
_FIXED_NAMES = {_FLUSH: FLUSH, _PARALLEL: "OpenMP parallel", _BARRIER: "OpenMP barrier"}
_CALLS = dict.fromkeys(range(50000001, 50000006), "MPI_call") | {
    40000004: "I/O",
    _OUTLINED: "parallel function",
    60000019: "function",
    60000023: "task",
    61000000: "pthread call",
    63000001: "CUDA call",
}
_TYPES = np.array([*_FIXED_NAMES, *_CALLS, _GIVEN, _GOT, _ROOT, _COMMUNICATOR, *_LOCKS, _LOCK_NAME])
_IDLE, _RUNNING, _NOT_CREATED = range(3)


def recognises(path: Path, head: bytes) -> bool:
    return b"#paraver" in head[:32].lower()


def read(paths: list[Path]) -> Draft:
    return _Reader(Paraver(only_one(paths), _TYPES)).draft


class _Reader:
    def __init__(self, file: Paraver) -> None:
        self.file, self.draft = file, Draft()
        draft, labels = self.draft, file.labels()
        self.labels = labels or {(STATE, _RUNNING): "Running"}
        self.threads = np.array([count for tasks in file.threads for count in tasks])
        self.first_rank = np.cumsum([0, *map(len, file.threads)])
        for rank, count in enumerate(self.threads.tolist()):
            for thread in range(count):
                draft.location(Location(rank, thread))
        self.rank = np.repeat(np.arange(len(self.threads)), self.threads)

        location = self.locations(file.events)
        order = np.lexsort((file.events[:, 3], location))
        self.location, (self.ticks, self.type, self.value) = location[order], file.events[order, 3:].T
        last = max(file.states[:, 4].max(initial=0), self.ticks.max(initial=0))
        # Extrae writes in order of time, so a cut at the end of a line shows only in what the header promises.
        whole = file.whole and last >= 0.99 * file.duration
        draft.notes += [truncated_note(file.path)] * (not whole)
        if labels is None:
            draft.notes.append("There is no .pcf file, so calls have numbers for names, and collectives are unknown.")
        if types := some(map(str, sorted(file.user_types))):
            draft.notes.append(f"The program's own events are not read (types {types}).")
        if last:
            draft.instants(0, np.array([0, max(last, file.duration) if whole else last]) / file.per_second)
        rows, names, end = self.calls(last)
        waits = self.locks()
        self.states(*map(np.append, (self.location[rows], self.ticks[rows], end), waits))
        self.messages()
        self.collectives(rows, names, end)
        self.teams(rows, end)

    def locations(self, records: Array) -> Array:
        application, task, thread = records[:, :3].T - 1
        known = (application >= 0) & (application < len(self.file.threads)) & (task >= 0) & (thread >= 0)
        if known.all():
            rank = self.first_rank[application] + task
            if (rank < self.first_rank[application + 1]).all() and (thread < self.threads[rank]).all():
                return (np.cumsum(self.threads) - self.threads)[rank] + thread  # type: ignore[no-any-return]
        raise PamelaError(f"{self.file.path} names a thread that its header does not have.", "Copy the file again.")

    def add_regions(self, location: Array, name: Array | int, start: Array, end: Array) -> None:
        self.draft.intervals(location, name, start / self.file.per_second, end / self.file.per_second)

    def instants(self, location: Array, ticks: Array, arriving: bool = False) -> Array:
        return self.draft.instants(location, ticks / self.file.per_second, arriving)

    def name(self, kind: int, value: int) -> str:
        return _FIXED_NAMES.get(kind) or self.labels.get((kind, value)) or f"{_CALLS.get(kind, 'state')} {value}"

    def calls(self, last: int) -> tuple[Array, Array, Array]:
        """A value starts one, and 0 ends the innermost of its type. Gives their starts' rows, names and ends."""
        rows = np.flatnonzero(np.isin(self.type, [*_FIXED_NAMES, *_CALLS]))
        step = np.where(self.value[rows] != 0, 1, -1).astype(np.int8)
        enter, leave = nesting.pair(self.location[rows], step, self.type[rows])
        end = np.full(len(rows), NONE)
        end[enter], end[leave] = self.ticks[rows[leave]], 0
        if len(stray := rows[(step < 0) & (end == NONE)]):
            self.draft.notes.append(
                unopened_note([_FIXED_NAMES.get(kind) or _CALLS[kind] for kind in self.type[stray]])
            )
        rows, end = rows[step > 0], end[step > 0]
        _, firsts, sort = np.unique(combined(self.type[rows], self.value[rows]), return_index=True, return_inverse=True)
        codes = [self.draft.name(self.name(self.type[row], self.value[row])) for row in rows[firsts]]
        names = np.array(codes, int)[sort]
        if (end == NONE).any():
            self.draft.notes.append(unclosed_note([list(self.draft.names)[code] for code in names[end == NONE]]))
            end[end == NONE] = last
        self.add_regions(self.location[rows], names, self.ticks[rows], end)
        return rows, names, end

    def states(self, location: Array, start: Array, end: Array) -> None:
        """A state is a region only outside these calls, so that no time counts twice."""
        states = self.file.states[~np.isin(self.file.states[:, 5], (_IDLE, _NOT_CREATED))]
        opens, closes = (paired(self.locations(states), states[:, column]) for column in (3, 4))
        order = np.argsort(opens + 0.5j * (opens != closes), kind="stable")
        opens, closes, state = opens[order], closes[order], states[order, 5]
        entries, exits = np.sort(paired(location, start)), np.sort(paired(location, end))
        cuts = np.unique(np.concatenate([opens, closes, entries, exits]))
        row = np.searchsorted(opens, cuts[:-1], "right") - 1
        free = np.searchsorted(entries, cuts[:-1], "right") == np.searchsorted(exits, cuts[:-1], "right")
        piece = np.flatnonzero(free & (row >= 0))
        piece = piece[cuts[piece] < closes[row[piece]]]
        codes = {value: self.draft.name(self.name(STATE, value)) for value in np.unique(state).tolist()}
        self.add_regions(
            cuts[piece].real.astype(int), translated(state[row[piece]], codes), cuts[piece].imag, cuts[piece + 1].imag
        )

    def messages(self) -> None:
        """The logical times are where the calls start, and the physical receive is where the data are there."""
        records = self.file.messages
        sender, receiver = self.locations(records), self.locations(records[:, 5:])
        posted = self.instants(receiver, np.minimum(records[:, 8], records[:, 9]))
        sent, received = self.instants(sender, records[:, 3]), self.instants(receiver, records[:, 9], True)
        self.draft.messages(sent, received, records[:, 10], records[:, 11], posted=posted)

    def beside(self, kind: int, location: Array, *moments: Array) -> Array:
        """The value of such an event at the first of these times that has one, or NONE."""
        rows, values = np.flatnonzero(self.type == kind), np.full(len(location), NONE)
        known = np.append(paired(self.location[rows], self.ticks[rows]), np.inf)
        for ticks in reversed(moments):
            place = np.searchsorted(known, wanted := paired(location, ticks))
            values[known[place] == wanted] = self.value[rows[place[known[place] == wanted]]]
        return values

    def collectives(self, rows: Array, names: Array, end: Array) -> None:
        """Extrae does not tie a non-blocking one to its completion, so those are left out."""
        members = Operation.__members__
        operation = np.array([members.get(mpi_name(name).upper(), NONE) for name in self.draft.names], int)[names]
        rows, end, operation = (column[operation != NONE] for column in (rows, end, operation))
        location, start = self.location[rows], self.ticks[rows]
        given, got, root, key = (
            self.beside(kind, location, start, end) for kind in (_GIVEN, _GOT, _ROOT, _COMMUNICATOR)
        )
        rank = self.rank[location]
        application = np.searchsorted(self.first_rank, rank, "right")
        places = {
            (owner, name, int(self.first_rank[owner - 1]) + task - 1): place
            for (owner, name), tasks in self.file.communicators.items()
            for place, task in enumerate(tasks)
            if 0 < owner < len(self.first_rank)
        }
        member = np.array(
            [places.get(each, each[2]) for each in zip(application.tolist(), key.tolist(), rank.tolist(), strict=True)],
            int,
        )
        entered, left = self.instants(location, start), self.instants(location, end, True)
        communicator = np.maximum(key, 0) + (application - 1 << 32)
        self.draft.collectives(
            entered, left, operation, communicator, member, np.where(root > 0, member, NONE), np.maximum(given, got)
        )

    def locks(self) -> tuple[Array, Array, Array]:
        """Gives the locations, starts and ends of the waits for them."""
        rows = np.flatnonzero(np.isin(self.type, _LOCKS) & np.isin(self.value, (_REQUESTED, _HELD, _RELEASING)))
        location, ticks, value = self.location[rows], self.ticks[rows], self.value[rows]
        address = np.where(self.type[rows] == _UNNAMED, NONE, self.beside(_LOCK_NAME, location, ticks))
        waited = np.flatnonzero((value == _HELD) & (np.roll(value, 1) == _REQUESTED) & ~starts(location))
        address[waited] = np.maximum(address[waited], address[waited - 1])
        for row in np.flatnonzero((value == _RELEASING) & (address == NONE) & (np.roll(value, 1) == _HELD)):
            address[row] = address[row - 1]
        self.add_regions(location[waited], self.draft.name("OpenMP critical"), ticks[waited - 1], ticks[waited])
        codes = {key: self.draft.name("critical" + f" {key:#x}" * (key != NONE)) for key in np.unique(address).tolist()}
        for own in np.unique(location):
            held = np.flatnonzero((location == own) & (value != _REQUESTED))
            events = self.draft.instants(own, ticks[held] / self.file.per_second, value[held] == _HELD)
            add_locks(self.draft, events, np.where(value[held] == _HELD, 1, -1), translated(address[held], codes))
        return location[waited], ticks[waited - 1], ticks[waited]

    def teams(self, rows: Array, end: Array) -> None:
        """A worker's outlined function belongs to the parallel region that its rank has open."""
        teams, location, start = Teams(self.draft), self.location[rows], self.ticks[rows]
        waits, forks, works = (np.flatnonzero(self.type[rows] == kind) for kind in (_BARRIER, _PARALLEL, _OUTLINED))
        entered, left = self.instants(location[waits], start[waits]), self.instants(location[waits], end[waits], True)
        for row, *events in zip(waits.tolist(), entered.tolist(), left.tolist(), strict=True):
            teams.meeting(self.rank[location[row]], location[row], events[0], events[1], start[row], end[row])
        teams.finish()
        if len(forks):
            moment = paired(self.rank[location], start)
            forks = forks[np.argsort(moment[forks])]
            fork = forks[np.searchsorted(moment[forks], moment[works], "right") - 1]
            own = (moment[fork].real == moment[works].real) & (start[fork] <= start[works]) & (start[works] < end[fork])
            fork, works = (column[own & (location[fork] != location[works])] for column in (fork, works))
            forked, joined = np.full((2, len(rows)), NONE)
            forked[forks] = self.instants(location[forks], start[forks])
            joined[forks] = self.instants(location[forks], end[forks], True)
            started, finished = (
                self.instants(location[works], start[works], True),
                self.instants(location[works], end[works]),
            )
            self.draft.links(np.append(forked[fork], forked[forks]), np.append(started, forked[forks]), Link.FORK)
            self.draft.links(finished, joined[fork], Link.JOIN)
