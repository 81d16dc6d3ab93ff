"""What each kind of MPI call leaves in the trace.

The public methods of Records are the hooks that `mpi_methods` chooses from. They run after the call has succeeded,
unless they say otherwise. A call that starts a request returns a Completion, which is kept until a wait or a test
finds that request done.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from pamelakit.recording.mpi_buffers import UNKNOWN_SIZE, collective_size
from pamelakit.recording.mpi_loader import shared_communicator_id
from pamelakit.recording.stream import Stream
from pamelakit.traces.events.calls import Operation
from pamelakit.traces.formats import slots
from pamelakit.traces.formats.slots import DATA

_NO_SLOT = 0  # A slot of another thread's file cannot be referred to.
_NO_ROOT = -1
_WORLD = 0  # the id of that communicator


class Call:
    """What the wrapper knows of one call."""

    __slots__ = ("end", "given", "handles", "last_status", "result", "slot", "start", "stream")
    stream: Stream
    given: dict[str, Any]  # The arguments by name.
    result: Any
    slot: int  # The number of the slot of its entry.
    start: int
    end: int
    handles: list[int]  # Those that its requests had before it.
    last_status: Any  # The status of a finished request that it frees, or None.


class _Communicator(NamedTuple):
    id: int
    peers: list[int]  # The world's rank of each process that can be sent to. One outside the world is negative.
    member: int | None  # This process's rank in it, or None if it lies between two groups.


Completion: TypeAlias = Callable[[Call, Any], None]  # It takes the call that found the request done, and its status.
Start: TypeAlias = Callable[[Call], Completion | None]  # It records one start of a persistent request.


class Records:
    """Writes the messages and collectives of calls, and keeps track of communicators and requests for that."""

    def __init__(self, mpi: Any) -> None:
        self._mpi = mpi
        self._communicators: dict[int, _Communicator] = {}
        self._shared_id = shared_communicator_id()
        self._made: Counter[str] = Counter()
        # By handle, so that a copy of a request finds it too. MPI may give one handle to all requests that are done
        # at once, and those are told apart by the address of the Python object.
        self._pending: dict[int, dict[int, Completion | None]] = {}
        self._persistent: dict[int, Start] = {}
        self._get_status = mpi.Request.Get_status  # This is taken before it is wrapped.

    # Communicators

    def created(self, call: Call) -> None:
        """Learn a new communicator, unless the preloaded library has."""
        if self._shared_id:
            return
        made = like = call.result
        if isinstance(made, tuple):  # It comes with a request, and cannot be asked for its group until that is done.
            made = made[0]
            like = call.given["self"]
        if made != self._mpi.COMM_NULL:
            self._learn(made, like, is_new=True)

    def created_collectively(self, call: Call) -> None:
        """Learn a new communicator, for which all members of the old one waited."""
        self.created(call)
        self.collective(call, Operation.OTHER)

    def _communicator(self, comm: Any) -> _Communicator:
        handle = comm.py2f()
        known = self._communicators.get(handle)
        if self._shared_id and (known is None or known.id != _WORLD):
            # The library also sees the communicators that compiled code makes, one of which may have this handle now.
            identity = self._shared_id(handle)
            if known is None or known.id != identity:
                known = self._communicators[handle] = self._learn(comm, comm, is_new=False)._replace(id=identity)
        return known or self._learn(comm, comm, is_new=False)

    def _learn(self, comm: Any, like: Any, is_new: bool) -> _Communicator:
        """Describe a communicator whose groups are those of `like`.

        Its id is a hash of its members and of how many communicators they have made with each other. All members
        count those alike, so they agree on the id without a message.
        """
        peers = self._world_ranks(like.Get_group())
        groups = [peers]
        member = like.Get_rank()
        if like.Is_inter():
            peers = self._world_ranks(like.Get_remote_group())
            groups.append(peers)
            member = None
        key = str(sorted(groups))
        serial = 0
        if is_new:
            self._made[key] += 1
            serial = self._made[key]
        identity = _WORLD if comm == self._mpi.COMM_WORLD else slots.name_id(f"{key} {serial}".encode())
        described = self._communicators[comm.py2f()] = _Communicator(identity, peers, member)
        return described

    def _world_ranks(self, group: Any) -> list[int]:
        """Return the world's rank of each member of a group, and free the group."""
        world = self._mpi.COMM_WORLD.Get_group()
        ranks: list[int] = self._mpi.Group.Translate_ranks(group, range(group.Get_size()), world)
        world.Free()
        group.Free()
        return ranks

    # Messages

    def send(self, call: Call, flags: int = 0) -> None:
        """Record a send, whether it blocks or not."""
        complete = self._send(call, call.given, flags)
        if flags & slots.NON_BLOCKING:
            self._remember(call.result, complete)

    def receive(self, call: Call) -> None:
        """Record a blocking receive."""
        given = call.given
        comm = given["comm"] if "comm" in given else given["self"]
        self._receive(call, self._communicator(comm), given["status"], call.slot)

    def probed(self, call: Call) -> None:
        """Record a matching probe, which is where its message arrives."""
        if call.result is not None:
            self.receive(call)

    def exchange(self, call: Call) -> None:
        """Record a blocking send and receive."""
        self.send(call)
        self.receive(call)

    def post(self, call: Call) -> None:
        """Record the start of a non-blocking receive."""
        self._remember(call.result, self._post(call, call.given))

    def post_exchange(self, call: Call) -> None:
        """Record the start of a non-blocking send and receive.

        MPICH does not fill in such a request's status, so the source and the tag are those that were asked for.
        """
        given = call.given
        stream = call.stream
        comm = self._communicator(given["self"])
        source = int(given["source"])
        tag = int(given["recvtag"])
        complete_send = self._send(call, given, slots.NON_BLOCKING)
        posted = stream.add(slots.MARK, call.start)
        is_wildcard = source == self._mpi.ANY_SOURCE or tag == self._mpi.ANY_TAG
        if is_wildcard:
            stream.note_once(
                "Messages that MPI_Isendrecv receives with MPI_ANY_SOURCE or MPI_ANY_TAG are not recorded."
            )

        def complete(ending: Call, _: Any) -> None:
            if complete_send:
                complete_send(ending, self._mpi.Status())
            if not is_wildcard and source >= 0 and comm.peers[source] >= 0:
                first = slots.RECEIVE | comm.peers[source] << 8
                entry = posted if ending.stream is stream else _NO_SLOT
                ending.stream.add_several(first, ending.end, DATA | tag << 8, comm.id, DATA | entry << 8, UNKNOWN_SIZE)

        self._remember(call.result, complete)

    def _send(self, call: Call, given: dict[str, Any], flags: int) -> Completion | None:
        """Write a send's record, unless it goes to no one, or outside the world."""
        comm = self._communicator(given["self"])
        stream = call.stream
        destination = int(given["dest"])
        if destination < 0 or comm.peers[destination] < 0:
            return None
        tag = int(given["sendtag"] if "sendtag" in given else given["tag"])
        first = slots.SEND | (comm.peers[destination] << 2 | flags) << 8
        slot = stream.add_several(first, call.start, DATA | tag << 8, comm.id)

        def complete(ending: Call, status: Any) -> None:
            if ending.stream is stream:
                kind = slots.CANCEL if status.Is_cancelled() else slots.COMPLETE
                stream.add(kind | slot << 8, ending.end)

        return complete

    def _receive(self, call: Call, comm: _Communicator, status: Any, posted: int) -> None:
        """Write the record of a message that arrived in `call`, and was asked for at the slot `posted`."""
        source = status.Get_source()
        if source >= 0 and comm.peers[source] >= 0:
            first = slots.RECEIVE | comm.peers[source] << 8
            size = status.Get_elements(self._mpi.BYTE)
            call.stream.add_several(first, call.end, DATA | status.Get_tag() << 8, comm.id, DATA | posted << 8, size)

    def _post(self, call: Call, given: dict[str, Any]) -> Completion | None:
        """Mark where a receive was posted, unless it is from no one."""
        comm = self._communicator(given["self"])
        stream = call.stream
        if given["source"] == self._mpi.PROC_NULL:
            return None
        slot = stream.add(slots.MARK, call.start)

        def complete(ending: Call, status: Any) -> None:
            if not status.Is_cancelled():
                self._receive(ending, comm, status, slot if ending.stream is stream else _NO_SLOT)

        return complete

    # Collectives

    def collective(self, call: Call, operation: int, blocking: bool = True) -> None:
        """Record a collective, or the start of one that does not block."""
        complete = self._enter_collective(call, operation, *self._describe(call.given, operation))
        if blocking:
            complete(call, None)
        else:
            self._remember(call.result, complete)

    def _describe(self, given: dict[str, Any], operation: int) -> tuple[_Communicator, int, int]:
        """Return a collective's communicator, root and bytes."""
        comm = self._communicator(given["self"])
        root = int(given.get("root", _NO_ROOT))
        return comm, root, collective_size(self._mpi, given, operation, len(comm.peers), comm.member == root)

    def _enter_collective(self, call: Call, operation: int, comm: _Communicator, root: int, size: int) -> Completion:
        """Return what writes the record of a collective that `call` entered. One between two groups has none."""
        stream = call.stream
        entered = call.slot

        def complete(ending: Call, _: Any) -> None:
            if comm.member is not None:
                first = slots.COLLECTIVE | (operation | comm.member << 8) << 8
                entry = entered if ending.stream is stream else ending.slot
                ending.stream.add_several(first, ending.end, DATA | root << 8, comm.id, DATA | entry << 8, size)

        return complete

    # Persistent requests

    def persistent_send(self, call: Call, flags: int) -> None:
        """Remember what a persistent send will record at each start."""
        given = {name: call.given[name] for name in ("self", "dest", "tag")}
        self._persistent[call.result.handle] = lambda start: self._send(start, given, flags)

    def persistent_receive(self, call: Call) -> None:
        """Remember what a persistent receive will record at each start."""
        given = {name: call.given[name] for name in ("self", "source")}
        self._persistent[call.result.handle] = lambda start: self._post(start, given)

    def persistent_collective(self, call: Call, operation: int) -> None:
        """Remember what a persistent collective will record at each start.

        Members may start these in any order, so each is matched as if it had a communicator of its own.
        """
        comm, root, size = self._describe(call.given, operation)
        key = f"persistent on {comm.id}"
        self._made[key] += 1
        own = comm._replace(id=slots.name_id(f"{key} {self._made[key]}".encode()))
        self._persistent[call.result.handle] = lambda start: self._enter_collective(start, operation, own, root, size)

    def started(self, call: Call) -> None:
        """Record the start of one or several persistent requests."""
        given = call.given
        requests = given["requests"] if "requests" in given else [given["self"]]
        for request in requests:
            start = self._persistent.get(request.handle)
            if start:
                self._remember(request, start(call))

    # The ends of requests

    def completing(self, call: Call) -> None:
        """Note the handles before a wait or a test, which takes that of a finished request away."""
        given = call.given
        if "requests" in given:
            call.handles = [request.handle for request in given["requests"]]
        else:
            call.handles = [given["self"].handle]

    def completed(self, call: Call, finished: Callable[[Any, int], Sequence[int]]) -> None:
        """Record the requests that a wait or a test found done. `finished` reads their indices from its result."""
        given = call.given
        requests = given["requests"] if "requests" in given else [given["self"]]
        statuses = given["statuses"] if "statuses" in given else [given["status"]]
        for position, index in enumerate(finished(call.result, len(requests))):
            if index >= 0:
                complete = self._take(requests[index], call.handles[index])
                if complete:
                    complete(call, statuses[position])

    def freeing(self, call: Call) -> None:
        """Ask for a request's status before it is freed, which is the last chance to learn what it received."""
        request = call.given["self"]
        call.handles = [request.handle]
        call.last_status = None
        status = self._mpi.Status()
        if self._pending.get(request.handle) and self._get_status(request, status):
            call.last_status = status

    def freed(self, call: Call) -> None:
        """Forget a request, and record its end if it was done."""
        self._persistent.pop(call.handles[0], None)
        complete = self._take(call.given["self"], call.handles[0])
        if complete and call.last_status is not None:
            complete(call, call.last_status)

    def _remember(self, request: Any, complete: Completion | None) -> None:
        self._pending.setdefault(request.handle, {})[id(request)] = complete

    def _take(self, request: Any, handle: int) -> Completion | None:
        """Forget a request, and return what records its completion."""
        sharing = self._pending.get(handle)
        if not sharing:
            return None
        if id(request) in sharing or len(sharing) > 1:
            return sharing.pop(id(request), None)
        return sharing.popitem()[1]  # It is a copy of the only request that has this handle.
