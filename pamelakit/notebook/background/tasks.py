"""A result that is worked out in the background, and is only ever that of the latest request."""

from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

from pamelakit._util.workers import watched_by
from pamelakit.errors import PamelaError
from pamelakit.notebook.background.worker import Worker
from pamelakit.symbolic.interruption import checking

_T = TypeVar("_T")
Check = Callable[[], None]  # It raises Abandoned if the work is no longer wanted.


def error_text(error: Exception) -> str:
    """Return what the explorer shows for an exception."""
    if isinstance(error, PamelaError):
        return str(error)
    return f"pamelakit itself failed, so the view may be out of date. {error!r}"


class _OneOff:
    """The key of a request that equals no other."""


class Task(Generic[_T]):
    """One request at a time, which ends in a `result` or an `error`.

    Every method but `run` must be called under the worker's lock.
    """

    def __init__(self) -> None:
        self.key: object = None
        self.result: _T | None = None
        self.error: Exception | None = None
        self._work: Callable[[Check], _T] | None = None

    @property
    def pending(self) -> bool:
        """Whether the latest request is still to be worked out."""
        return self._work is not None

    @property
    def problem(self) -> str:
        """What the explorer shows for the error, or an empty string."""
        if self.error is None:
            return ""
        return error_text(self.error)

    def want(self, key: object, work: Callable[[Check], _T]) -> None:
        """Ask for a result. `key` holds all that it depends on, so nothing is done again while the key is the same."""
        if key != self.key:
            self._replace_request(key, work)

    def start(self, work: Callable[[Check], _T]) -> None:
        """Ask for a result, whatever was asked for before."""
        self._replace_request(_OneOff(), work)

    def dismiss_failure(self) -> None:
        """Drop the error of a request that `start` made, as the user has moved on. One from `want` still holds."""
        if self.error and isinstance(self.key, _OneOff):
            self.forget()

    def settle(self, key: object, result: _T) -> None:
        """Take a result that was quick enough to work out at once."""
        self._replace_request(key, None)
        self.result = result

    def forget(self) -> None:
        """Drop the request, with its result or its problem."""
        self._replace_request(None, None)

    def cancel(self) -> None:
        """Drop the request if it is unfinished."""
        if self.pending:
            self.forget()

    def _replace_request(self, key: object, work: Callable[[Check], _T] | None) -> None:
        self.key = key
        self._work = work
        self.result = None
        self.error = None

    def take(self) -> _T | None:
        """Return the result, if there is one that has not been taken before."""
        result = self.result
        self.result = None
        return result

    def run(self, worker: Worker) -> None:
        """Do the work, and keep its outcome unless another request has come meanwhile."""
        work = self._work
        if work is None:
            return
        result = None
        failure = None
        check = partial(worker.check, lambda: self._work is work)
        try:
            # A call such as `plan` may simulate for minutes, and takes no function for its progress.
            with checking(worker.step_aside), watched_by(check):
                result = work(check)
        except Exception as error:
            failure = error
        with worker.lock:
            if self._work is work:
                self.result = result
                self.error = failure
                self._work = None
