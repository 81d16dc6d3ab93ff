"""Shows the progress of long work, and shares it out to an executor."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Any, Protocol, Self, TypeAlias

from pamelakit.errors import PamelaError

_QUIET = 2.0  # Work that takes fewer seconds than this shows no bar.
_PERIOD = 0.1  # the seconds between updates of a bar
_MOST_PENDING = 2_000  # tasks in an executor at once. This keeps its workers busy, and bounds the memory.


class DaskClient(Protocol):
    """The part of Dask's Client that is used here. Dask itself is optional."""

    def get_executor(self, *, pure: bool) -> Executor: ...


Pool: TypeAlias = Executor | DaskClient
ShowProgress: TypeAlias = bool | Callable[[], object]  # whether to show a bar, or a function to call now and then


_in_place_of_bars: ContextVar[Callable[[], object] | None] = ContextVar("in_place_of_bars", default=None)


@contextmanager
def watched_by(watch: Callable[[], object]) -> Iterator[None]:
    """Have this thread's long work call a function now and then, and show no bar, unless it has a function already."""
    token = _in_place_of_bars.set(watch)
    try:
        yield
    finally:
        _in_place_of_bars.reset(token)


class Watcher:
    """A function for `progress` that can also tell how far the work is. It passes those counts on to `report`."""

    def __init__(self, report: Callable[[int, int | None], object]) -> None:
        self.done = 0
        self.total: int | None = None
        self._report = report

    def __call__(self) -> None:
        self._report(self.done, self.total)


class Progress:
    """Counts finished work. `show` is whether a bar appears after a while, or a function to call, which may raise."""

    def __init__(self, show: ShowProgress, total: int | None, unit: str, doing: str = "Simulating") -> None:
        self._doing = doing
        self._show = show
        if not callable(show):
            self._show = _in_place_of_bars.get() or show
        self._total = total
        self._unit = unit
        self._done = 0
        self._start = self._last = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, count: int = 1) -> None:
        """Count finished pieces of work."""
        self._done += count
        self.tick()

    def tick(self, simulated: float | None = None) -> None:
        """Update the display, if it is time to. `simulated` is the time that a running simulation has reached."""
        if not self._show:
            return
        now = time.monotonic()
        if now < self._last + _PERIOD:
            return
        self._last = now
        if isinstance(self._show, Watcher):
            self._show.done = self._done
            self._show.total = self._total
        if callable(self._show):
            self._show()
        elif now > self._start + _QUIET and not os.environ.get("TQDM_DISABLE"):  # tqdm's notebook bar ignores that
            self._draw_bar(simulated)

    def _draw_bar(self, simulated: float | None) -> None:
        if self._bar is None:
            from tqdm.auto import tqdm

            self._bar = tqdm(None, self._doing, self._total, leave=False, unit=self._unit, initial=self._done)
        self._bar.n = self._done if self._total is None else min(self._done, self._total)
        self._bar.set_postfix_str("" if simulated is None else f"at {simulated:.4g} s")


def require_executor(executor: object) -> None:
    """Refuse anything but None or an executor. A class, such as ThreadPoolExecutor itself, is a common slip."""
    if isinstance(executor, type) or not (executor is None or callable(getattr(executor, "submit", None))):
        remedy = "Give a concurrent.futures.Executor or a Dask Client."
        raise PamelaError(f"An executor cannot be {repr(executor)[:60]}.", remedy)


def mapped(
    executor: Pool | None,
    work: Callable[..., Any],
    tasks: Iterable[tuple[Any, ...]],
    progress: Progress,
    keep_errors: bool = False,
) -> list[Any]:
    """Return `work(*task)` for each task, as `gathered` does. With no executor the tasks run here, in turn."""
    if executor is not None:
        return gathered(executor, work, tasks, progress, keep_errors=keep_errors)
    results = []
    for task in tasks:
        results.append(work(*task, progress=progress.tick))
        progress.advance()
    return results


def gathered(
    executor: Pool,
    work: Callable[..., Any],
    tasks: Iterable[tuple[Any, ...]],
    progress: Progress,
    weight: int = 1,
    keep_errors: bool = False,
) -> list[Any]:
    """Run the tasks on an executor, and return their results in order. Each counts `weight` in the progress.

    Unless errors are kept among the results, that of the first task to have one is raised, as in a serial run. On a
    thread, `work` also gets a `progress` that ends it once it is no longer wanted.
    """
    require_executor(executor)
    # Dask would otherwise take two equal tasks for one, and cancel both together.
    pool = executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
    numbered = enumerate(tasks)
    pending: dict[Future[Any], int] = {}
    results: dict[int, Any] = {}
    failed: int | None = None  # the first task that is known to have failed
    is_over = False

    def check() -> None:
        if is_over:
            raise CancelledError

    if isinstance(pool, ThreadPoolExecutor):
        work = partial(work, progress=check)
    try:
        while True:
            if failed is None:
                for number, task in islice(numbered, _MOST_PENDING - len(pending)):
                    pending[_submitted(pool, work, task)] = number
            if not pending or (failed is not None and failed < min(pending.values())):
                break
            wait(pending, _PERIOD, FIRST_COMPLETED)
            for future in [future for future in pending if future.done()]:  # wait() misses cancelled ones
                number = pending.pop(future)
                results[number] = _result(future)
                if isinstance(results[number], PamelaError) and not keep_errors:
                    failed = number if failed is None else min(failed, number)
                progress.advance(weight)
            progress.tick()
    finally:
        is_over = True
        for future in pending:
            future.cancel()
    if failed is not None:
        raise results[failed]
    return [results[number] for number in range(len(results))]


def _submitted(pool: Executor, work: Callable[..., Any], task: tuple[Any, ...]) -> "Future[Any]":
    try:
        return pool.submit(work, *task)
    except Exception as error:  # it is shut down, or broken
        future: Future[Any] = Future()
        future.set_exception(error)
        return future


def _result(future: "Future[Any]") -> Any:
    """Return a finished task's result, or its error as a PamelaError."""
    try:
        return future.result()
    except PamelaError as error:
        return error
    except Exception as error:
        said = f"{type(error).__name__}: {str(error)[:300]}"
        return PamelaError(
            f"A worker failed: {said}", "Each worker needs this version of pamelakit, and enough memory."
        )
