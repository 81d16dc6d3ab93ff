"""Runs one command, and leaves none of its processes behind."""

import math
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from numbers import Real
from pathlib import Path
from typing import NamedTuple

import psutil

from pamelakit.errors import PamelaError, reason
from pamelakit.recording.scratch import temporary_file

_GRACE = 1.0  # seconds from the request to stop until the kill
_TAIL = 2000  # bytes
# What batch systems send at a time limit, and a terminal when it closes. Windows has only the first.
_TERMINATING = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU")


class Outcome(NamedTuple):
    seconds: float
    status: int
    timed_out: bool
    output: str  # its end, if it was captured

    @property
    def failure(self) -> str:
        """How it ended, or nothing if it ended well."""
        if self.timed_out:
            return "passed its time-out"
        if self.status < 0:
            return f"was ended by a signal ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}" if self.status else ""


def words_of(command: object) -> list[str]:
    if isinstance(command, str):
        with suppress(ValueError):
            raise PamelaError(
                "A command is a list of words, since no shell reads it.", f"Write {shlex.split(command)}."
            )
    if (
        not isinstance(command, list | tuple)
        or not command
        or not all(isinstance(word, str | os.PathLike | Real) for word in command)
    ):
        raise PamelaError("A command is a list of words.", 'Write it like ["python", "app.py"].')
    return [os.fsdecode(word) if isinstance(word, os.PathLike) else str(word) for word in command]


def require_timeout(timeout: object) -> None:
    if timeout is not None and not (isinstance(timeout, Real) and float(timeout) > 0):
        raise PamelaError(f"A time-out cannot be {timeout!r}.", "Give a positive number of seconds, or None.")


def run(
    command: object,
    *,
    environment: Mapping[str, str] | None = None,
    timeout: float | None = None,
    capture: bool = False,
) -> Outcome:
    """`environment` adds to ours. Output goes to ours too, unless it is captured."""
    words, late = words_of(command), threading.Event()
    require_timeout(timeout)
    mark = f"PAMELAKIT_RUN_{uuid.uuid4().hex}"  # inherited even by a process that leaves its session and its parent
    with temporary_file() as output, handling_termination(lambda number: sys.exit(128 + number)):
        start = time.perf_counter()
        try:
            process = subprocess.Popen(
                words,
                env={**os.environ, **(environment or {}), mark: "1"},
                stdin=subprocess.DEVNULL if capture else None,
                stdout=output if capture else None,
                stderr=output if capture else None,
                start_new_session=capture,  # else it keeps the terminal
            )
        except (OSError, ValueError) as error:
            raise PamelaError(
                f"Cannot run {words[0]!r}: {reason(error)}.", "Check the program's name and the PATH."
            ) from None

        root = psutil.Process(process.pid)

        def time_out() -> None:
            late.set()
            _end_all(root, mark)

        # Waiting with a time-out would poll, and so round the time up.
        timer = threading.Timer(min(float(timeout or math.inf), threading.TIMEOUT_MAX), time_out)
        try:
            timer.start()
            process.wait()
            seconds, timed_out = time.perf_counter() - start, late.is_set()
        finally:
            timer.cancel()
            _end_all(root, mark)
            process.wait()
            if late.is_set():
                timer.join()
        output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL))
        return Outcome(seconds, process.returncode, timed_out, output.read().decode(errors="replace").strip())


@contextmanager
def handling_termination(handler: Callable[[int], None]) -> Iterator[None]:
    """Call `handler` with the number of a signal that would otherwise end Python with no clean-up.

    Only the main thread can catch signals. One that is already handled or ignored is left as it is.
    """
    caught = []
    if threading.current_thread() is threading.main_thread():
        numbers = [number for number in signal.Signals if number.name in _TERMINATING]
        caught = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, lambda number, _: handler(number))
    try:
        yield
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


def _started(root: psutil.Process, mark: str) -> set[psutil.Process]:
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if (
                process == root or os.getsid(process.pid) == root.pid or mark in process.environ()
            ) and process.status() != "zombie":
                found |= {process, *process.children(recursive=True)}
    return found


def _end_all(root: psutil.Process, mark: str) -> None:
    """Asks first, so that a launcher can end its ranks on other nodes."""
    asked: set[psutil.Process] = set()
    segments: set[Path] = set()
    deadline = time.monotonic() + _GRACE
    try:
        while (alive := _started(root, mark) | set(filter(_lives, asked))) and time.monotonic() < deadline + _GRACE:
            segments.update(*map(_mpich_segments, alive - asked))
            for process in alive - asked if time.monotonic() < deadline else alive:
                with suppress(psutil.Error):
                    process.terminate() if time.monotonic() < deadline else process.kill()
            asked |= alive
            time.sleep(0.02)
    except KeyboardInterrupt:  # a second one
        for process in asked | _started(root, mark):
            with suppress(psutil.Error):
                process.kill()
        raise
    finally:
        for segment in segments:
            with suppress(OSError):
                segment.unlink()


def _mpich_segments(process: psutil.Process) -> set[Path]:
    """An MPICH job that is ended leaves these, and the next launcher to get its process id fails on them."""
    with suppress(psutil.Error, AttributeError):  # macOS has no memory_maps
        return {path for area in process.memory_maps() if (path := Path(area.path)).match("/dev/shm/mpich_*")}
    return set()


def _lives(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != "zombie"
    except psutil.Error:
        return False
