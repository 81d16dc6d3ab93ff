"""SimPy's clock, with timers that can be cancelled."""

import heapq
from collections.abc import Callable

import simpy

_FEWEST_DROPPED = 64


class Clock(simpy.Environment):
    def __init__(self) -> None:
        super().__init__(0.0)
        self._cancelled = 0

    def after(self, delay: float, action: Callable[[object], None]) -> simpy.Event:
        """Every event is a plain timeout, so simultaneous ones run in the order in which they were scheduled."""
        timer = simpy.Timeout(self, delay)
        timer.callbacks.append(action)
        return timer

    def cancel(self, timer: simpy.Event) -> None:
        """SimPy keeps a timer until it is due, so beside one long job on a ps resource each short one leaves one."""
        timer.callbacks.clear()
        self._cancelled += 1
        if self._cancelled > _FEWEST_DROPPED + len(self._queue) // 2:
            self._queue[:] = [entry for entry in self._queue if entry[-1].callbacks]
            heapq.heapify(self._queue)
            self._cancelled = 0
