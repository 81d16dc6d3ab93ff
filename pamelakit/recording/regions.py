"""Marks regions of Python code."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Callable, Generator
from functools import lru_cache, partial, wraps
from itertools import count
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, TypeVar, cast

from pamelakit.recording import delays, stream
from pamelakit.recording.stream import clock, local
from pamelakit.recording.trials import Trial
from pamelakit.traces.formats import slots

Function = TypeVar("Function", bound=Callable[..., Any])

_ROUNDS = 50  # in one trial of the cost
_TRIAL = stream.name_id("trial") << 8
_GENERATOR, _COROUTINE, _ASYNC_GENERATOR = 0x20, 0x80, 0x200  # flags of a code object
_SUSPENDS = _GENERATOR | _ASYNC_GENERATOR
_WRAPPABLE = (FunctionType, BuiltinFunctionType, MethodType, partial)


class Region:
    """What `region` gives when no one records. Built-in methods are cheaper to call than empty ones."""

    __slots__ = ()
    __enter__: Any = staticmethod(type(None))
    __exit__: Any = staticmethod("".format)

    def __call__(self, function: Function) -> Function:
        return function


class _Marked(Region):
    __slots__ = ()

    def _around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def plain(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        return plain

    def __call__(self, function: Function) -> Function:
        """What a wrapper would change is left as it is, so that the program's results stay the same."""
        if isinstance(function, (staticmethod, classmethod)):
            return cast(Function, type(function)(self(function.__func__)))
        if isinstance(function, property):
            return function.getter(self(function.fget)) if function.fget else function
        flags, inner = (
            getattr(getattr(each, "__code__", None), "co_flags", 0)
            for each in (function, getattr(function, "__wrapped__", None))
        )
        if not isinstance(function, _WRAPPABLE) or flags & _ASYNC_GENERATOR or inner & _SUSPENDS & ~flags:
            what = getattr(function, "__qualname__", type(function).__name__)
            local.stream.note(f"The region around {what} is not recorded. Mark it with `with`, or just above its def.")
            return function

        def generator(*arguments: Any, **keywords: Any) -> Any:
            return (yield from _Stepped(self, function(*arguments, **keywords)).__await__())

        async def coroutine(*arguments: Any, **keywords: Any) -> Any:
            return await _Stepped(self, function(*arguments, **keywords))

        wrapper = generator if flags & _GENERATOR else coroutine if flags & _COROUTINE else self._around(function)
        return cast(Function, wraps(function)(wrapper))


class _Recorded(_Marked):
    __slots__ = ("_enter", "_leave", "_name")

    def __init__(self, name: int) -> None:
        self._name, self._enter, self._leave = name, name | slots.ENTER, name | slots.LEAVE

    def __enter__(self) -> None:
        """What `put` does is written out here, since calling it would add a third to the cost."""
        into = local.stream
        if (at := into.at) < into.limit:
            into.at, words = at + 2, into.words
            words[at + 1], words[at] = clock(), self._enter
        else:
            into.put(self._enter)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        into = local.stream
        if (at := into.at) < into.limit:
            into.at, words = at + 2, into.words
            words[at + 1], words[at] = clock(), self._leave
        else:
            into.put(self._leave)

    def _around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        enter, leave = self._name | slots.ENTER_FUNCTION, self._leave

        def plain(*arguments: Any, **keywords: Any) -> Any:
            local.stream.put(enter)
            try:
                return function(*arguments, **keywords)
            finally:
                local.stream.put(leave)

        return plain


class _Delayed(_Marked):
    """In a run of a screening."""

    __slots__ = ("_row",)

    def __init__(self, row: int | None) -> None:
        self._row = row

    def __enter__(self) -> None:
        delays.enter(self._row)

    def __exit__(self, *_: object) -> None:
        delays.leave()


class _Stepped:
    """A generator or a coroutine is in its region only while it runs."""

    def __init__(self, marked: Region, steps: Any) -> None:
        self._region, self._steps = marked, steps

    def __await__(self) -> Generator[Any, Any, Any]:
        resume, value = self._steps.send, None
        while True:
            try:
                with self._region:
                    item = resume(value)
            except StopIteration as stop:
                return stop.value
            try:
                resume, value = self._steps.send, (yield item)
            except BaseException as error:
                resume, value = self._steps.throw, error


_IDLE, _names = Region(), count()


@lru_cache(maxsize=2**14)
def region(name: str) -> Region:
    """Marks code to record or screen: `with pk.region("solve"):`, or `@pk.region("solve")` above a function."""
    if not isinstance(name, str):
        from pamelakit.errors import PamelaError

        raise PamelaError(f"A region's name is text, not {type(name).__name__}.", 'Write pk.region("solve").')
    if not stream.FOLDER:
        return _IDLE
    if delays.IS_ACTIVE:
        return _Delayed(delays.row_of(name))
    prepare()
    local.stream.reserve(stream.NAME_WORDS)
    start, marked = clock(), _Recorded(local.stream.define(name))
    if next(_names) >= stream.FEW:
        local.stream.flushed_since(start)
    return marked


@lru_cache(maxsize=1)
def prepare() -> None:
    """Once in each process, before its first event."""
    trials = [trial.store for trial in _trials()]
    stream.on_growth.extend(trials)

    def run_trials() -> None:
        local.stream.reserve(stream.TRIAL_WORDS)
        local.stream.run_trials(*trials, *trials)

    run_trials()
    atexit.register(run_trials)  # a short run has no others near its events
    _follow_threads()


def _trials() -> list[Trial]:
    """Of blocks and of decorated functions, each both empty and with a little varied work."""
    table: dict[str, int] = {}

    def empty_blocks(find: Callable[[str], Region]) -> None:
        for _ in range(_ROUNDS):
            with find("trial"):
                pass

    def busy_blocks(find: Callable[[str], Region]) -> None:
        for number in range(_ROUNDS):
            with find("trial"):
                table[str(number)] = sum(divmod(number * number, 7)) + max(number, 3)

    def calls(function: Callable[[int], None]) -> None:
        for number in range(_ROUNDS):
            function(number)

    def empty(number: int) -> None:
        pass

    def busy(number: int) -> None:
        table[str(number)] = sum(divmod(number * number, 7)) + max(number, 3)

    marked, events = _Recorded(_TRIAL), 2 * _ROUNDS
    find_marked, find_idle = lru_cache(lambda name: marked), lru_cache(lambda name: _IDLE)  # as `region` does
    return [
        Trial(slots.OF_EMPTY_BLOCK, empty_blocks, find_marked, find_idle, events),
        Trial(slots.OF_BLOCK, busy_blocks, find_marked, find_idle, events),
        Trial(slots.OF_EMPTY_FUNCTION, calls, marked(empty), empty, events),
        Trial(slots.OF_FUNCTION, calls, marked(busy), busy, events),
    ]


def _follow_threads() -> None:
    """So that a correction carries through the start of a thread and the wait for its end."""
    start, join, keys = threading.Thread.start, threading.Thread.join, count(1)
    waiting = _Recorded(local.stream.define("pthread_join"))

    @wraps(start)
    def traced_start(self: threading.Thread) -> None:
        key, run = vars(self).setdefault("_pamelakit_key", next(keys) << 8), self.run

        def traced_run() -> None:
            del self.run
            local.stream.put(key | slots.START)
            try:
                run()
            finally:
                local.stream.put(key | slots.FINISH)

        if self.ident is None and "run" not in vars(self):
            self.run = traced_run  # type: ignore[method-assign]
            local.stream.put(key | slots.FORK)
        start(self)

    @wraps(join)
    def traced_join(self: threading.Thread, timeout: float | None = None) -> None:
        if not (key := vars(self).get("_pamelakit_key")):
            return join(self, timeout)
        with waiting:
            join(self, timeout)
            if not self.is_alive():
                local.stream.put(key | slots.JOIN)
        return None

    threading.Thread.start, threading.Thread.join = traced_start, traced_join  # type: ignore[method-assign]
