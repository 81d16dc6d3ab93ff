"""Times the recorder's own events, by running a loop with and without them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

from pamelakit.recording.stream import Stream, clock, local
from pamelakit.traces.formats import slots

STAMP = slots.COST | slots.BOOKKEEPING_BEGAN << 8
_REPEATS = 3  # of which the median counts, so that an interrupted one does not
_FIRST_WORD = 1000  # Python has no need to allocate the smallest integers, which would make events too cheap


class Trial:
    """`loop` makes so many `events` if it is given `traced`, and none if it is given `plain`."""

    def __init__(self, use: int, loop: Callable[[Any], None], traced: object, plain: object, events: int) -> None:
        self._use, self._events = use, events
        self._traced, self._plain = partial(_copy(loop), traced), partial(_copy(loop), plain)

    def store(self, into: Stream) -> None:
        """Store the picoseconds that an event adds beyond its stamped bookkeeping, and those of the loop alone."""
        kept, added, untraced = local.stream, [], []
        scratch = local.stream = Stream(None)
        try:
            for _ in range(1 + _REPEATS):
                scratch.at = _FIRST_WORD
                start = clock()
                self._traced()
                traced = clock() - start - _bookkeeping(scratch)
                self._plain()  # an untraced program would find its code in the caches
                start = clock()
                self._plain()
                untraced.append(clock() - start)
                added.append(traced - untraced[-1])
        finally:
            local.stream = kept
        for use, times in ((self._use, added), (self._use + slots.UNTRACED, untraced)):
            median = sorted(times[1:])[_REPEATS // 2]  # the first warms the caches
            into.add(slots.COST | use << 8, max(0, 1000 * median // self._events))


def _copy(function: Any) -> Callable[[Any], None]:
    """Python specialises code for the objects that it meets, so the two loops must not share theirs."""
    return FunctionType(function.__code__.replace(), function.__globals__, closure=function.__closure__)


def _bookkeeping(stream: Stream) -> int:
    """The nanoseconds from each stamp to the event that follows it."""
    words = stream.words
    return sum(words[at + 3] - words[at + 1] for at in range(_FIRST_WORD, stream.at, 2) if words[at] == STAMP)
