"""Gives a trace's messages and collectives the times that a machine's model says."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from pamelakit._util.wording import counted, some
from pamelakit.errors import DeclinedError
from pamelakit.language.operations import MACHINE_OPERATIONS, stand_in_for
from pamelakit.notes import Note
from pamelakit.traces.events.arrays import starts
from pamelakit.traces.events.calls import ALL_TO_ONE, ONE_TO_ALL, Operation
from pamelakit.traces.events.table import NONE, Array, EventTable, rows
from pamelakit.traces.retiming.activity import call_entry, communicating
from pamelakit.traces.retiming.costs import Costs
from pamelakit.traces.retiming.dataflow import Dataflow
from pamelakit.traces.retiming.dependencies import Dependencies, Kind
from pamelakit.traces.retiming.graph import Graph
from pamelakit.traces.retiming.note_kinds import RetimingNote

MOST_MESSAGES = 1_000_000  # Each is simulated in Python, so more would take minutes.
# A longer message keeps its sender until it has crossed. The size, in bytes, is a judgement: it is the geometric mean
# of the sizes that are surely eager and surely not.
_BUFFERED = 2**14
_OF_MESSAGES = (Kind.MESSAGE, Kind.HANDSHAKE, Kind.POSSIBLE_HANDSHAKE, Kind.PROBE)


class Service(Protocol):
    """A machine at work, on which calls that overlap compete."""

    def start(self, time: float, process: str, arguments: Sequence[int], done: Callable[[float], None]) -> None:
        """Call a process at this time. `done` gets the time at which it ends, and may start more."""

    def finish(self) -> None:
        """Run until every call has ended."""


class Network(Protocol):
    """What a replay needs of a machine. The simulator lies in a higher layer, so `prediction` supplies it."""

    @property
    def notes(self) -> Sequence[Note]:
        """What a result must say about the machine."""

    def has(self, process: str) -> bool:
        """Return whether the machine defines this operation."""

    def service(self) -> Service:
        """Return the machine, idle at time 0."""


class Rewiring:
    """A trace whose transfers are a machine's. `factor` multiplies what ends at each event.

    Each message gets two hubs, for the start and the end of its transfer, and the machine fills in the time between.
    A collective is timed alone. What the machine cannot time keeps its measured costs.
    """

    def __init__(self, events: EventTable, edges: Dependencies, network: Network, factor: Array) -> None:
        self._events = events
        self._edges = edges
        self._network = network
        self._factor = factor
        self.notes = list(network.notes)
        self._unsized = 0

        offered = _messages_to_carry(events)
        self._carried = self._carriable(offered)
        self._collective_time = self._collective_times()
        self._keeps_some = len(self._carried) < len(offered) or np.isnan(self._collective_time).any()
        self._is_replaced = self._replaced_gaps()
        self._note_what_stays()

    def times(self, best: Costs, bounds: Sequence[Costs]) -> list[Array]:
        """Return the best guess at the times, and then the times under each doubt.

        The doubts are whether more sends wait, and the `bounds` on the transfers that keep their measured times.
        """
        times = [self._retimed(best, [Kind.HANDSHAKE])]
        if Kind.POSSIBLE_HANDSHAKE in self._edges.kind:
            times.append(self._retimed(best, [Kind.HANDSHAKE, Kind.POSSIBLE_HANDSHAKE]))
        if self._keeps_some:
            times += [self._retimed(costs, [Kind.HANDSHAKE]) for costs in bounds]
        return times

    def _note_kept(self, text: str) -> None:
        self.notes.append(Note(RetimingNote.KEPT_TIMES, text))

    def _carriable(self, offered: Array) -> Array:
        """Return the rows of the offered messages that the machine can time."""
        if len(offered) and not self._network.has("move"):
            self._note_kept("The machine has no `move`, so messages keep their measured times.")
            return offered[:0]
        is_sized = self._events.messages.bytes[offered] != NONE
        self._unsized += int((~is_sized).sum())
        sized: Array = offered[is_sized]
        return sized

    def _collective_times(self) -> Array:
        """Return the machine's time for each member of each collective, or NaN where the measured time stays."""
        events = self._events
        calls = events.collectives
        first = np.flatnonzero(starts(calls.instance))
        if not len(first):
            return np.zeros(0)
        members = np.bincount(calls.instance)
        rank = events.ranks[events.location[calls.entered]]
        is_of_threads = (np.minimum.reduceat(rank, first) == np.maximum.reduceat(rank, first)) & (members > 1)

        # A root's buffer may hold a block for each member, so the size is the mean of the others'.
        is_root = (calls.member == calls.root) & (members[calls.instance] > 1)
        tells_size = ~is_root & (calls.bytes != NONE)
        telling = np.add.reduceat(tells_size, first, dtype=int)
        size = np.add.reduceat(np.where(tells_size, calls.bytes, 0), first) // telling.clip(1)
        has_data = ~np.isin(calls.operation[first], (Operation.BARRIER, Operation.OTHER))
        is_unsized = has_data & (telling == 0) & ~is_of_threads
        self._unsized += int(is_unsized.sum())

        is_timed = ~is_of_threads & ~is_unsized
        times = np.full(len(first), np.nan)
        times[is_timed] = self._simulated(np.column_stack([calls.operation[first], members, size])[is_timed])
        return times[calls.instance]

    def _simulated(self, collectives: Array) -> Array:
        """Return the time of each row's operation, members and bytes, or NaN if the machine lacks the operation."""
        cases, case = np.unique(collectives, axis=0, return_inverse=True)
        times = np.full(len(cases), np.nan)
        lacking = []
        for number, (operation, members, size) in enumerate(cases.tolist()):
            process, has_blocks = stand_in_for(Operation(operation).name)
            if not self._network.has(process):
                lacking.append(process)
                continue
            values = {"P": members, "bytes": size // members if has_blocks else size}
            arguments = [values[formal] for formal in MACHINE_OPERATIONS[process].formals]
            service = self._network.service()
            service.start(0, process, arguments, partial(times.put, number))
            service.finish()
        if lacking:
            self._note_kept(
                f"The machine does not define {some(lacking)}, so those collectives keep their measured times."
            )
        return times[case.ravel()]

    def _replaced_gaps(self) -> Array:
        """Return whether each gap's time goes. All of a call's does, if the machine times something in it."""
        events = self._events
        messages = rows(events.messages, self._carried)
        calls = rows(events.collectives, ~np.isnan(self._collective_time))
        ends = np.concatenate([messages.received, messages.completed, calls.left])
        beginnings = np.concatenate([messages.sent, messages.posted, calls.entered])
        is_touched = np.zeros(len(events.regions.enter) + 1, bool)
        is_touched[events.around[ends[ends != NONE]]] = True
        is_touched[events.inside[call_entry(events, beginnings)]] = True
        is_replaced: Array = (is_touched & communicating(events))[events.around]
        is_replaced[messages.received[messages.posted == messages.received - 1]] = True
        return is_replaced

    def _note_what_stays(self) -> None:
        """Add notes on the transfers that have no size, or on a trace that has none at all."""
        events = self._events
        if self._unsized:
            self._note_kept(
                f"{counted(self._unsized, 'transfer', 'has', 'have')} no recorded size, and so cannot be put on the "
                "machine. The measured time is kept."
            )
        is_kept = (communicating(events) & ~events.calls)[events.around] & ~self._is_replaced
        if is_kept.any():
            names = some(events.names[code] for code in events.regions.name[events.around[is_kept]])
            self._note_kept(f"Calls of {names} have no sizes in a simulated trace, and keep their times.")
        if not self._is_replaced.any() and not self._unsized:
            text = "The trace has no messages or collectives, so the machine changes nothing."
            self.notes.append(Note(RetimingNote.NOTHING_TO_TRANSFER, text))

    def _retimed(self, costs: Costs, handshakes: list[Kind]) -> Array:
        """Return the events' times. A transfer awaits its receive if it has an edge of one of these kinds."""
        events = self._events
        messages = rows(events.messages, self._carried)
        count = len(self._carried)
        awaits_receive = np.isin(self._carried, self._edges.row[np.isin(self._edges.kind, handshakes)])
        holds_sender = awaits_receive | (messages.bytes > _BUFFERED)
        holds_sender &= (messages.completed != NONE) & (messages.completed != messages.sent)
        graph, weight = self._rewired(costs, awaits_receive, holds_sender)

        service = self._network.service()
        moves = np.column_stack([events.ranks[messages.sender], events.ranks[messages.receiver], messages.bytes])
        arguments = moves.tolist()

        def begin(edge: int, time: float, done: Callable[[float], None]) -> None:
            service.start(time, "move", arguments[edge], done)

        step = np.where(self._is_replaced, 0, costs.step)
        transfer_time = Dataflow(graph, step, weight, count).run(begin, service.finish)
        senders_factor = np.where(holds_sender, self._factor[messages.completed], 0)
        weight[:count] = transfer_time * np.maximum(self._factor[messages.received], senders_factor)
        return graph.settled(graph.retimed(step, weight))

    def _rewired(self, costs: Costs, awaits_receive: Array, holds_sender: Array) -> tuple[Graph, Array]:
        """Return the graph on the machine, and its weights. Its first edges are the transfers, with no time yet."""
        events = self._events
        old = self._edges
        calls = events.collectives
        messages = rows(events.messages, self._carried)
        start = len(events.time) + len(old.hubs) + np.arange(len(self._carried))
        end = start + len(self._carried)
        hubs = np.concatenate([old.hubs, events.time[messages.sent], events.time[messages.received]])

        collective_time = self._collective_time * self._factor[calls.left]
        is_busy = ~np.isnan(collective_time) & (calls.entered != calls.left)
        is_busy &= (calls.member == calls.root) | ~np.isin(calls.operation, (*ONE_TO_ALL, *ALL_TO_ONE))
        parts: list[tuple[Array, Array, Array | float]] = [
            (start, end, 0.0),
            (calls.entered[is_busy], calls.left[is_busy], collective_time[is_busy]),
            (old.source, old.target, self._old_weights(costs, collective_time)),
            (messages.sent, start, 0.0),
            (messages.posted[awaits_receive], start[awaits_receive], 0.0),
            (end, messages.received, 0.0),
            (end[holds_sender], messages.completed[holds_sender], 0.0),
        ]
        source = np.concatenate([sources for sources, _, _ in parts])
        target = np.concatenate([targets for _, targets, _ in parts])
        weight = np.concatenate([np.broadcast_to(weights, len(sources)) for sources, _, weights in parts])
        binds = np.isfinite(weight)
        unused = source[:0]  # A graph needs neither kinds nor rows.
        return Graph(events, Dependencies(source[binds], target[binds], unused, unused, hubs)), weight[binds]

    def _old_weights(self, costs: Costs, collective_time: Array) -> Array:
        """Return the weights of the trace's own edges. Those of a carried message give way to its transfer's."""
        old = self._edges
        weight = costs.edge.copy()
        is_carried = np.isin(old.kind, _OF_MESSAGES)
        is_carried[is_carried] = np.isin(old.row[is_carried], self._carried)
        weight[is_carried] = np.where(old.kind[is_carried] == Kind.PROBE, 0, -np.inf)
        timed = np.flatnonzero(np.isin(old.kind, (Kind.COLLECTIVE, Kind.BROADCAST)))
        timed = timed[~np.isnan(collective_time[old.row[timed]])]
        weight[timed] = collective_time[old.row[timed]]
        return weight


def _messages_to_carry(events: EventTable) -> Array:
    """Return the rows of the messages. In a simulation with moves, the others are only tokens in channels."""
    is_move = events.messages.are_moves & events.simulated
    offered = np.flatnonzero(is_move) if is_move.any() else np.arange(len(is_move))
    if len(offered) > MOST_MESSAGES:
        message = f"The trace has more than {MOST_MESSAGES:,} messages, which is the limit for a replay on a machine."
        raise DeclinedError(message, "Trace a shorter run.")
    return offered
