"""The messages and collectives of one OTF2 location."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pamelakit.notes import Note
from pamelakit.traces.building.builder import CALL_END, TraceBuilder
from pamelakit.traces.events.arrays import preceding
from pamelakit.traces.events.calls import Operation
from pamelakit.traces.events.note_kinds import TraceNote
from pamelakit.traces.events.table import NONE, Array, rows
from pamelakit.traces.formats.otf2.definitions import Archive, Peers
from pamelakit.traces.formats.otf2.sizes import Calls, score_p_sizes, settled
from pamelakit.traces.formats.otf2.stream import AddedStream, Event

# In the order of OTF2's numbers for them. The higher numbers make and free communicators and the like.
_OPERATION_NAMES = (
    "barrier bcast gather gatherv scatter scatterv allgather allgatherv alltoall alltoallv alltoallw allreduce reduce "
    "reduce_scatter scan exscan reduce_scatter_block"
)
_OPERATIONS = np.array([*map(Operation.named, _OPERATION_NAMES.split()), *[Operation.OTHER] * 256])
_IN_PLACE_NOTE = Note(
    TraceNote.SIZES_UNKNOWN,
    "The sizes of some reductions are unknown, because Score-P does not say whether they used MPI_IN_PLACE.",
)


class _Ends(NamedTuple):
    """Sends or receives, with the fields of their records."""

    event: Array
    peer: Array  # its number in the communicator
    communicator: Array
    tag: Array
    bytes: Array
    other_event: Array  # where a send completes or a receive is posted, or else NONE or CALL_END


class _CollectiveEnds(NamedTuple):
    """The ends of collective calls, with the fields of their records."""

    event: Array
    operation: Array
    communicator: Array
    root: Array
    bytes_sent: Array
    bytes_received: Array


class _Batch(NamedTuple):
    """One rank's collective calls on one communicator, in the builder's terms."""

    entered: Array
    left: Array
    communicator: int
    member: int
    root: Array
    calls: Calls


class Traffic:
    """Adds a stream's MPI records to the builder. `left_out` counts those that cannot be used, by the reason."""

    def __init__(self, archive: Archive, added: AddedStream, builder: TraceBuilder, left_out: Counter[str]) -> None:
        self._archive = archive
        self._stream = added.stream
        self._rank = added.rank
        self._first = added.first
        self._builder = builder
        self._left_out = left_out

    def add(self) -> None:
        """Add the sends, the receives and the collectives."""
        for sends in (self._blocking(Event.SEND, CALL_END), self._non_blocking_sends()):
            for ends in self._addressed(sends):
                self._builder.sends(*ends)
        for receives in (self._blocking(Event.RECV, NONE), self._non_blocking_receives(), self._matching_probes()):
            for ends in self._addressed(receives):
                self._builder.receives(*ends)
        self._add_collectives()

    def _blocking(self, kind: Event, other_event: int) -> _Ends:
        event, peer, communicator, tag, size = self._stream.take(kind, layout="_iiii")
        return _Ends(event, peer, communicator, tag, size, np.full(len(event), other_event))

    def _non_blocking_sends(self) -> _Ends:
        """Return those that were not cancelled, each with the event that completes it, or NONE."""
        stream = self._stream
        sent, peer, communicator, tag, size, request = stream.take(Event.ISEND, layout="_iiiii")
        # These two have a last row more, which takes whatever belongs to no send.
        completed = np.full(len(sent) + 1, NONE)
        is_cancelled = np.zeros(len(sent) + 1, bool)
        events, requests = stream.take(Event.ISEND_COMPLETE, layout="i")
        completed[preceding(sent, request, events, requests)] = events
        events, requests = stream.take(Event.REQUEST_CANCELLED, layout="i")
        row = preceding(sent, request, events, requests)
        is_cancelled[row[completed[row] == NONE]] = True  # The id of a completed send has passed to a receive.
        return rows(_Ends(sent, peer, communicator, tag, size, completed[:-1]), ~is_cancelled[:-1])

    def _non_blocking_receives(self) -> _Ends:
        """Return them, each with the event that posted it, or NONE."""
        received, peer, communicator, tag, size, request = self._stream.take(Event.IRECV, layout="_iiiii")
        events, requests = self._stream.take(Event.IRECV_REQUEST, layout="i")
        posted = np.append(events, NONE)[preceding(events, requests, received, request)]
        return _Ends(received, peer, communicator, tag, size, posted)

    def _matching_probes(self) -> _Ends:
        """Return them as receives. The message arrives at such a probe, and the call that follows only copies it."""
        event, peer, communicator, tag, message = self._stream.take(Event.PROBE, layout="_iiii")
        unknown = np.full(len(event), NONE)
        return rows(_Ends(event, peer, communicator, tag, unknown, unknown), message != NONE)

    def _addressed(self, ends: _Ends) -> Iterator[tuple[Array, Array, int, Array, Array, Array]]:
        """Yield the ends of each communicator, as the first six arguments of the builder's `sends` or `receives`."""
        for peers, chosen in self._by_communicator(ends.communicator):
            own = ends
            # Usually all have one communicator and a real peer, and then nothing is copied.
            if len(chosen) < len(ends.peer) or ends.peer.min() < 0 or ends.peer.max() >= len(peers.ranks):
                peer = ends.peer[chosen]
                chosen = chosen[(peer >= 0) & (peer < 2**31)]  # MPI_PROC_NULL is negative as a 32-bit integer.
                is_known = ends.peer[chosen] < len(peers.ranks)
                self._left_out["name a peer outside their communicator"] += int((~is_known).sum())
                own = rows(ends, chosen[is_known])
            other_event = np.where(own.other_event < 0, own.other_event, own.other_event + self._first)
            yield own.event + self._first, peers.ranks.take(own.peer), peers.id, own.tag, own.bytes, other_event

    def _by_communicator(self, ids: Array) -> Iterator[tuple[Peers, Array]]:
        """Yield each communicator that these records name, with their rows."""
        ids = self._stream.communicators(ids)
        distinct = ids[:1]
        if len(ids) and ids.min() != ids.max():
            distinct = np.unique(ids)
        for key in distinct.tolist():
            chosen = np.flatnonzero(ids == key)
            if peers := self._archive.peers(key, self._rank):
                yield peers, chosen
            else:
                self._left_out["name a communicator that the archive does not define"] += len(chosen)

    def _add_collectives(self) -> None:
        """Add the blocking and the non-blocking collectives. The sizes of some can be told only from the others."""
        stream = self._stream
        blocking = _CollectiveEnds(*stream.take(Event.COLLECTIVE_END, layout="_biiii"))
        begins = stream.where(Event.COLLECTIVE_BEGIN)
        batches = list(self._batches(blocking, np.append(begins, NONE)[np.searchsorted(begins, blocking.event) - 1]))

        *fields, request = stream.take(Event.ICOLLECTIVE_COMPLETE, layout="_biiiii")
        non_blocking = _CollectiveEnds(*fields)
        begins, requests = stream.take(Event.ICOLLECTIVE_REQUEST, layout="_i")
        begun = np.append(begins, NONE)[preceding(begins, requests, non_blocking.event, request)]
        batches += self._batches(non_blocking, begun)

        for batch, sizes in zip(batches, settled([batch.calls for batch in batches]), strict=True):
            if self._archive.sums_over_members and (sizes == NONE).any():
                self._builder.notes.append(_IN_PLACE_NOTE)
            self._builder.collectives(
                batch.entered, batch.left, batch.calls.operations, batch.communicator, batch.member, batch.root, sizes
            )

    def _batches(self, ends: _CollectiveEnds, begun: Array) -> Iterator[_Batch]:
        """Yield the calls on each communicator. `begun` has the event at which each began, or NONE."""
        entered = np.where(begun == NONE, ends.event, begun) + self._first
        for peers, chosen in self._by_communicator(ends.communicator):
            if peers.members is None or self._rank not in peers.members:
                self._left_out["are of collectives between two groups, or outside their group"] += len(chosen)
                continue
            own = rows(ends, chosen)
            count = len(peers.members)
            # Members go by their place, as a scan needs, but a record may name the root by its rank in the world.
            place_of_rank = np.full(max(peers.ranks.max(), peers.members.max()) + 2, NONE)
            place_of_rank[peers.members] = np.arange(count)
            member = place_of_rank[self._rank]
            root = np.append(place_of_rank[peers.ranks], NONE)[np.clip(own.root, NONE, len(peers.ranks))]
            operations = _OPERATIONS[own.operation]
            recorded = np.maximum(own.bytes_sent, own.bytes_received)
            sizes = recorded
            if self._archive.sums_over_members:
                sizes = score_p_sizes(operations, own.bytes_sent, own.bytes_received, member, root == member, count)
            calls = Calls(operations, sizes, recorded, count)
            yield _Batch(entered[chosen], own.event + self._first, peers.id, member, root, calls)
