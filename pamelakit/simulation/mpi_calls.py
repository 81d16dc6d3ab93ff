"""Turns the tokens that a model passes inside processes named as MPI's calls into the records that a tracer writes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from pamelakit._util.wording import some
from pamelakit.notes import Note
from pamelakit.simulation.note_kinds import SimulationNote
from pamelakit.traces.events.calls import ALL_TO_ONE, ONE_TO_ALL, PREFIX, Operation, mpi_name
from pamelakit.traces.events.table import NONE, Array

Row = tuple[Any, ...]

_SENDS = ("send", "ssend", "rsend")


@dataclass(eq=False)
class Call:
    """One call of a process that is named as an MPI call. `entered` and `left` are events."""

    name: str
    arguments: dict[str, Any]
    entered: int
    left: int = NONE
    synchronises: bool = False  # whether it used a channel or a condition

    def whole(self, formal: str, otherwise: int) -> int:
        """Return an argument as a whole number, or `otherwise` if the process has no such argument or it is absurd."""
        value = self.arguments.get(formal, NONE)
        return round(value) if 0 <= value < 2**53 else otherwise


class Token(NamedTuple):
    """A token that passed through a channel, with the events and the calls at its two ends."""

    sent: int
    received: int
    posted: int
    channel: int
    sent_in: Call | None
    received_in: Call | None


def collectives(calls: list[Call], location: Array, time: Array, notes: list[Note]) -> dict[Call, Row]:
    """Return the calls that are collectives, as rows for a TraceBuilder. `location` and `time` are by event."""
    blocking = (call for call in calls if call.synchronises and not mpi_name(call.name).startswith("i"))
    named = [call for call in blocking if Operation.named(call.name)]
    rows = _members(named, location, time)
    if len(rows) < len(named):
        names = some(call.name for call in named)
        text = (
            f"Calls of {names} do not wait for each other as a collective's members do, so the trace shows their "
            "sends as separate messages."
        )
        notes.append(Note(SimulationNote.NOT_COLLECTIVES, text))
    return rows


def messages(tokens: list[Token], location: Array) -> Iterator[Row]:
    """Yield each message's events sent, received, posted and completed, its bytes and tag, and if it is synchronous."""
    replies = _replies(tokens, location)
    for token in set(tokens) - set(replies.values()):
        size = token.sent_in.whole("bytes", 0) if token.sent_in else 0
        if reply := replies.get(token):
            yield token.sent, token.received, reply.sent, reply.received, size, token.channel, True
        else:
            yield token.sent, token.received, token.posted, token.sent, size, token.channel, False


def _replies(tokens: list[Token], location: Array) -> dict[Token, Token]:
    """For each send that waits until its receive is posted, return the token that tells it so."""
    taken_in = {token.received_in: token for token in tokens if token.received_in}
    replies = {}
    for token in tokens:
        if not token.sent_in or mpi_name(token.sent_in.name) not in _SENDS:
            continue
        reply = taken_in.get(token.sent_in)
        if reply and location[reply.sent] == location[token.received] and reply.sent < token.received:
            replies[token] = reply
    return replies


def _members(calls: list[Call], location: Array, time: Array) -> dict[Call, Row]:
    """Return a row for each call, or none at all if any of them does not behave as its collective would."""
    rows: dict[Call, Row] = {}
    for communicator, members in _instances(calls, location):
        operations = {Operation.named(call.name) for call in members.values()}
        roots = {call.whole("root", 0) for call in members.values()}
        if len(operations) > 1 or len(roots) > 1:
            return {}
        operation = operations.pop()
        root = roots.pop()
        if operation not in (*ONE_TO_ALL, *ALL_TO_ONE):
            root = NONE
        elif root not in members:
            return {}
        if not _waits_as_it_should(operation, members, root, time):
            return {}
        for member, call in sorted(members.items()):
            size = call.whole("bytes", 0 if operation == Operation.BARRIER else NONE)
            rows[call] = call.entered, call.left, operation, communicator, member, root, size
    return rows


def _instances(calls: list[Call], location: Array) -> list[tuple[int, dict[int, Call]]]:
    """Group calls as MPI does: the n-th call of each member of a communicator belongs to its n-th collective."""
    calls_made: Counter[tuple[int, int]] = Counter()
    instances: dict[tuple[int, int], dict[int, Call]] = defaultdict(dict)
    for call in calls:
        communicator = call.whole("comm", 0)
        member = call.whole("member", int(location[call.entered]))
        calls_made[communicator, member] += 1
        instances[communicator, calls_made[communicator, member]][member] = call
    return [(communicator, members) for (communicator, _), members in instances.items()]


def _waits_as_it_should(operation: Operation | None, members: dict[int, Call], root: int, time: Array) -> bool:
    """Return whether no member leaves before those whose data it needs have entered."""
    last_entry = max(time[call.entered] for call in members.values())
    last_entry_so_far = 0.0
    for member, call in sorted(members.items()):
        last_entry_so_far = max(last_entry_so_far, time[call.entered])
        if operation in ALL_TO_ONE and member != root:
            continue
        if operation in ONE_TO_ALL:
            earliest_exit = time[members[root].entered]
        elif operation in PREFIX:
            earliest_exit = last_entry_so_far
        else:
            earliest_exit = last_entry
        if time[call.left] < earliest_exit:
            return False
    return True
