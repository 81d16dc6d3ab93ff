"""A thread for slow work, which gives way to the user and lives only while there is work."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

Job = Callable[[], None]

_PAUSE = 0.08  # seconds with no action before work starts, so that it does not start between the steps of a drag
_LONGEST_YIELD = 0.25  # in case a job holds a lock that the user's action needs


class Abandoned(BaseException):
    """Ends a job whose result is not wanted now. No handler of errors should catch it."""


class Worker:
    """`next_job` is asked, under `lock`, for what is most wanted now. So there is no queue to go stale."""

    def __init__(self, next_job: Callable[[], Job | None]) -> None:
        self.lock = threading.RLock()
        self._next_job = next_job
        self._thread: threading.Thread | None = None
        self._working = False
        self._actions: list[None] = []  # one for each thread that is acting, or waiting to
        self._last_action = 0.0
        self.stopped = False

    def step_aside(self) -> None:
        """For work on formulas, which cannot wait, because evaluations take turns. If still wanted, it starts again."""
        if self._actions or self.stopped:
            raise Abandoned

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Holds the lock for a user's action, and afterwards starts on any work that it has left."""
        self._actions.append(None)
        try:
            with self.lock:
                self.stopped = False
                yield
                if not self._working and self._next_job():
                    self._working = True
                    self._thread = threading.Thread(target=self._work, name="pamelakit explorer", daemon=True)
                    self._thread.start()
        finally:
            self._last_action = time.monotonic()
            self._actions.pop()

    def give_way(self, longest: float = _LONGEST_YIELD) -> None:
        """Two threads of Python would share one processor, so a job waits here while the user acts."""
        end = time.monotonic() + longest
        while not self.stopped and (now := time.monotonic()) < end:
            if not self._actions and now > self._last_action + _PAUSE:
                return
            time.sleep(_PAUSE / 4)

    def _work(self) -> None:
        try:
            while True:
                self.give_way(longest=float("inf"))
                with self.lock:
                    if (job := None if self.stopped else self._next_job()) is None:
                        self._working = False
                        return
                with suppress(Abandoned):
                    job()
        except BaseException:
            self._working = False
            raise

    def wait(self) -> None:
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join()

    def stop(self) -> None:
        """Until the user next acts."""
        self.stopped = True
        self.wait()
