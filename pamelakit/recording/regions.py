"""Marks regions of Python code.

`region` gives one of three things: a Region that does nothing, one that records, or one that injects a screening's
delays. The environment says which, so the choice is made once for each name and not at each visit.
"""

from __future__ import annotations

import atexit
import threading
from collections.abc import Callable, Generator
from functools import lru_cache, partial, wraps
from itertools import count
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, TypeVar, cast

from pamelakit.recording import delays, stream
from pamelakit.recording.machine import clock
from pamelakit.recording.stream import local
from pamelakit.recording.trials import Trial, store_interruptions
from pamelakit.traces.formats import slots

Function = TypeVar("Function", bound=Callable[..., Any])

# The visits in one pass of a trial. This is a judgement: more would steady it, but be interrupted more often.
_TRIAL_ROUNDS = 50
_TRIAL_NAME = stream.name_id("trial") << 8
_NAMES_CACHED = 2**14  # A program may make a new name at every step, and the cache must not grow without end.
# These are flags of a code object. The module `inspect` has them too, but is slow to import.
_GENERATOR = 0x20
_COROUTINE = 0x80
_ASYNC_GENERATOR = 0x200
_WRAPPABLE = (FunctionType, BuiltinFunctionType, MethodType, partial)


class Region:
    """What `region` gives when no one records. It is a context manager and a decorator, and does nothing."""

    __slots__ = ()
    # Built-in functions are cheaper to call than empty methods. The first returns None, and the second takes any
    # arguments and returns an empty string, which lets an exception pass.
    __enter__: Any = staticmethod(type(None))
    __exit__: Any = staticmethod("".format)

    def __call__(self, function: Function) -> Function:
        return function


class _Active(Region):
    """A region that does something on entry and exit, and so must wrap a function that it decorates."""

    __slots__ = ()

    def __call__(self, function: Function) -> Function:
        if isinstance(function, (staticmethod, classmethod)):
            return cast(Function, type(function)(self(function.__func__)))
        if isinstance(function, property):
            return function.getter(self(function.fget)) if function.fget else function
        if not _can_wrap(function):
            what = getattr(function, "__qualname__", type(function).__name__)
            local.stream.note(
                f"The region around {what} is not recorded. Use a `with` block, "
                "or put pk.region directly above the def."
            )
            return function
        return cast(Function, wraps(function)(self._wrapper(function)))

    def _wrapper(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return a function of the same kind as the one that it calls: a generator, a coroutine or a plain one."""

        def generator(*arguments: Any, **keywords: Any) -> Any:
            return (yield from _Stepped(self, function(*arguments, **keywords)).__await__())

        async def coroutine(*arguments: Any, **keywords: Any) -> Any:
            return await _Stepped(self, function(*arguments, **keywords))

        if _flags(function) & _GENERATOR:
            return generator
        if _flags(function) & _COROUTINE:
            return coroutine
        return self._plain_wrapper(function)

    def _plain_wrapper(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def plain(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        return plain


def _flags(function: object) -> int:
    return getattr(getattr(function, "__code__", None), "co_flags", 0)


def _can_wrap(function: object) -> bool:
    """Return whether a wrapper would time a function's work, and leave the program's results the same.

    It would hide the attributes of a callable object. And where a decorator such as `contextmanager` has hidden a
    generator, the call ends before the work begins.
    """
    flags = _flags(function)
    if not isinstance(function, _WRAPPABLE) or flags & _ASYNC_GENERATOR:
        return False
    hidden_flags = _flags(getattr(function, "__wrapped__", None)) & ~flags
    return not hidden_flags & (_GENERATOR | _ASYNC_GENERATOR)


class _Recorded(_Active):
    """A region whose entries and exits go into the thread's stream."""

    __slots__ = ("_enter", "_leave", "_name")

    def __init__(self, name: int) -> None:
        self._name = name
        self._enter = name | slots.ENTER
        self._leave = name | slots.LEAVE

    # What `Stream.put` does is written out in these two, since calling it would add a third to the cost.

    def __enter__(self) -> None:
        into = local.stream
        at = into.at
        if at < into.limit:
            into.at = at + 2
            words = into.words
            words[at + 1] = clock()
            words[at] = self._enter
        else:
            into.put(self._enter)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        into = local.stream
        at = into.at
        if at < into.limit:
            into.at = at + 2
            words = into.words
            words[at + 1] = clock()
            words[at] = self._leave
        else:
            into.put(self._leave)

    def _plain_wrapper(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return a wrapper whose entries are of a kind of their own, since they cost more than those of a block."""
        enter = self._name | slots.ENTER_FUNCTION
        leave = self._leave

        def plain(*arguments: Any, **keywords: Any) -> Any:
            local.stream.put(enter)
            try:
                return function(*arguments, **keywords)
            finally:
                local.stream.put(leave)

        return plain


class _Delayed(_Active):
    """A region in a run of a screening. `factor` is the number of the delay that is for it, if one is."""

    __slots__ = ("_factor",)

    def __init__(self, factor: int | None) -> None:
        self._factor = factor

    def __enter__(self) -> None:
        delays.enter(self._factor)

    def __exit__(self, *_: object) -> None:
        delays.leave()


class _Stepped:
    """Drives a generator or a coroutine, so that it is in its region only while it runs."""

    def __init__(self, marked: Region, steps: Any) -> None:
        self._region = marked
        self._steps = steps

    def __await__(self) -> Generator[Any, Any, Any]:
        resume = self._steps.send
        value = None
        while True:
            try:
                with self._region:
                    item = resume(value)
            except StopIteration as stop:
                return stop.value
            try:
                value = yield item
                resume = self._steps.send
            except BaseException as error:
                value = error
                resume = self._steps.throw


_IDLE = Region()
_name_numbers = count()


@lru_cache(maxsize=_NAMES_CACHED)
def region(name: str) -> Region:
    """Mark a block or a function, so that `record` traces it and `screen` can delay it.

    When neither of them runs the program, a region does nothing, and a decorated function is left as it is.

    Parameters
    ----------
    name : str
        What the region is called in a trace.

    Returns
    -------
    Region
        A context manager, which is also a decorator. A generator or a coroutine is in its region only while it runs.

    Raises
    ------
    PamelaError
        If the name is not text.

    Examples
    --------
    >>> @pk.region("solve")
    ... def solve(n):
    ...     with pk.region("sum"):
    ...         return sum(range(n))
    >>> solve(5)
    10
    """
    if not isinstance(name, str):
        from pamelakit.errors import PamelaError

        raise PamelaError(f"A region's name must be text, not {type(name).__name__}.", 'Write pk.region("solve").')
    if not stream.FOLDER:
        return _IDLE
    if delays.IS_ACTIVE:
        return _Delayed(delays.factor_of(name))
    prepare()
    local.stream.reserve(stream.NAME_WORDS)  # Any flush for room must not fall within the one below.
    start = clock()
    marked = _Recorded(local.stream.define(name))
    if next(_name_numbers) >= stream.FEW:
        local.stream.flushed_since(start)
    return marked


@lru_cache(maxsize=1)
def prepare() -> None:
    """Measure the cost of regions, and start to follow threads. This happens once, before a process's first event."""
    trials = [store_interruptions, *(trial.store for trial in _region_trials())]
    stream.usual_trials.extend(trials)

    def run_trials() -> None:
        local.stream.reserve(stream.TRIAL_WORDS)
        local.stream.run_trials(*trials, *trials)

    run_trials()
    atexit.register(run_trials)  # A short run has no other trials near its events.
    _follow_threads()


def _region_trials() -> list[Trial]:
    """Return the trials of blocks and of decorated functions, each both empty and with a little varied work."""
    table: dict[str, int] = {}

    def empty_blocks(find: Callable[[str], Region]) -> None:
        for _ in range(_TRIAL_ROUNDS):
            with find("trial"):
                pass

    def busy_blocks(find: Callable[[str], Region]) -> None:
        for number in range(_TRIAL_ROUNDS):
            with find("trial"):
                table[str(number)] = sum(divmod(number * number, 7)) + max(number, 3)

    def calls(function: Callable[[int], None]) -> None:
        for number in range(_TRIAL_ROUNDS):
            function(number)

    def empty(number: int) -> None:
        pass

    def busy(number: int) -> None:
        for step in range(4):  # A function's body tends to have a loop, which disturbs less than varied code.
            number += step * step % 7
        table[str(number % 64)] = number

    marked = _Recorded(_TRIAL_NAME)
    # A program finds its regions in the cache of `region`, so the trials use such caches too.
    find_marked: Callable[[str], Region] = lru_cache(lambda name: marked)
    find_idle: Callable[[str], Region] = lru_cache(lambda name: _IDLE)
    events = 2 * _TRIAL_ROUNDS
    return [
        Trial(slots.OF_EMPTY_BLOCK, empty_blocks, find_marked, find_idle, events),
        Trial(slots.OF_BLOCK, busy_blocks, find_marked, find_idle, events),
        Trial(slots.OF_EMPTY_FUNCTION, calls, marked(empty), empty, events),
        Trial(slots.OF_FUNCTION, calls, marked(busy), busy, events),
    ]


def _follow_threads() -> None:
    """Record each start of a thread and each wait for its end, so that a retiming carries through them."""
    start = threading.Thread.start
    join = threading.Thread.join
    keys = count(1)
    joining = _Recorded(local.stream.define("pthread_join"))

    @wraps(start)
    def traced_start(self: threading.Thread) -> None:
        key = vars(self).setdefault("_pamelakit_key", next(keys) << 8)
        run = self.run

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
        key = vars(self).get("_pamelakit_key")
        if not key:  # It was started before the recording.
            join(self, timeout)
            return
        with joining:
            join(self, timeout)
            if not self.is_alive():
                local.stream.put(key | slots.JOIN)

    threading.Thread.start = traced_start  # type: ignore[method-assign]
    threading.Thread.join = traced_join  # type: ignore[method-assign]
