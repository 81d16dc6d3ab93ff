"""Times the wrappers of MPI calls around real ones, in which a rank sends to itself on a communicator of its own.

A stand-in would miss much of the cost: mpi4py fills in the statuses that the recorder asks for, and MPI's code has
left the caches by the time that it is called.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pamelakit.recording.stream import Stream
from pamelakit.recording.trials import Trial
from pamelakit.traces.formats import slots

_ROUNDS = 8  # in one trial
_OF_COMM, _OF_REQUEST = ("Irecv", "Isend", "Sendrecv", "Allgather"), ("Wait", "Waitall")


class CallTrials:
    """Make this before mpi4py's methods are replaced. `wrap` takes a method's owner, its name and the method."""

    def __init__(self, mpi: Any, wrap: Callable[[type, str, Any], Any]) -> None:
        self._mpi, self._split = mpi, mpi.Comm.Split
        owners = dict.fromkeys(_OF_COMM, mpi.Comm) | dict.fromkeys(_OF_REQUEST, mpi.Request)
        plain = {name: vars(owner)[name] for name, owner in owners.items()}
        traced = {name: wrap(owners[name], name, method) for name, method in plain.items()}
        # Classes, so that the loops call methods in the way that programs do.
        self._classes = [
            type("Comm", (mpi.Comm,), {"__slots__": (), **{name: methods[name] for name in _OF_COMM}})
            for methods in (traced, plain)
        ]
        self._waits = [
            (methods["Wait"], type("Request", (mpi.Request,), {"Waitall": methods["Waitall"]}))
            for methods in (traced, plain)
        ]
        self._trials: list[Trial] = []

    def store(self, into: Stream) -> None:
        """Call this only beside a call of the program's own, where any level of thread support allows MPI calls."""
        mpi = self._mpi
        if not mpi.Is_initialized() or mpi.Is_finalized():
            return
        if threading.active_count() > 1:  # each call gives up Python's global lock, and might wait long to get it back
            return
        with suppress(mpi.Exception):  # the program must not fail for the recorder's sake
            if not self._trials:
                self._trials = self._make_trials()
            for trial in self._trials:
                trial.store(into)

    def _make_trials(self) -> list[Trial]:
        own = self._split(self._mpi.COMM_SELF)
        inbox, outbox = bytearray(8), bytearray(8)

        def single_calls(calls: tuple[Any, Any, Any]) -> None:
            comm, wait, _ = calls
            for _ in range(_ROUNDS):
                receiving = comm.Irecv(inbox, 0, 1)
                sending = comm.Isend(outbox, dest=0, tag=1)
                wait(receiving)
                wait(sending)
                comm.Sendrecv(outbox, 0, 1, inbox, 0)

        def exchanges(calls: tuple[Any, Any, Any]) -> None:
            comm, _, request = calls
            for _ in range(_ROUNDS):
                request.Waitall([comm.Irecv(inbox, 0, 1), comm.Isend(outbox, 0, 1)])

        def collectives(calls: tuple[Any, Any, Any]) -> None:
            comm = calls[0]
            for _ in range(_ROUNDS):
                comm.Allgather(outbox, inbox)

        traced, plain = ((kind(own), *waits) for kind, waits in zip(self._classes, self._waits, strict=True))
        return [
            Trial(slots.OF_CALL, single_calls, traced, plain, events=10 * _ROUNDS),
            Trial(slots.OF_EXCHANGE, exchanges, traced, plain, events=6 * _ROUNDS),
            Trial(slots.OF_COLLECTIVE, collectives, traced, plain, events=2 * _ROUNDS),
        ]
