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
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from numbers import Real
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias

import psutil

from pamelakit._util.paths import PathName
from pamelakit.errors import PamelaError, reason
from pamelakit.recording.scratch import temporary_file

Command: TypeAlias = Sequence[PathName | float]

# The seconds from the request to stop until the kill. This is a judgement: it is time for a launcher to pass the
# request on, and is short enough that an interrupt still feels prompt.
_GRACE = 1.0
_POLL_INTERVAL = 0.02  # The seconds between two looks at the processes that are being stopped.
_OUTPUT_TAIL = 2000  # The bytes at the end of a program's output that are kept for an error message.
# What batch systems send at a time limit, and a terminal when it closes. Windows has only the first.
_TERMINATING = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU")


class Outcome(NamedTuple):
    """How one run of a command went."""

    seconds: float
    status: int  # The exit status, or minus the number of the signal that ended it.
    timed_out: bool
    output: str  # The end of what it printed, if that was captured.

    @property
    def failure(self) -> str:
        """Words that follow "The program" and say how it failed, or an empty string if it ended well."""
        if self.timed_out:
            return "passed its time-out"
        if self.status < 0:
            return f"was ended by a signal ({signal.strsignal(-self.status)})"
        if self.status > 0:
            return f"exited with status {self.status}"
        return ""


def words_of(command: object) -> list[str]:
    """Return a command's words as strings, or refuse anything but a list of text, paths and numbers."""
    if isinstance(command, str):
        with suppress(ValueError):  # Text with an open quote cannot be split, and gets the general advice.
            remedy = f"Write {shlex.split(command)}."
            raise PamelaError("The command must be a list of words, since no shell reads it.", remedy)
    words = command if isinstance(command, list | tuple) else []
    if not words or not all(isinstance(word, str | os.PathLike | Real) for word in words):
        raise PamelaError("The command must be a list of words.", 'Write it like ["python", "app.py"].')
    return [os.fsdecode(word) if isinstance(word, os.PathLike) else str(word) for word in words]


def require_timeout(timeout: object) -> None:
    """Refuse a time-out that is neither None nor a positive number."""
    if timeout is not None and not (isinstance(timeout, Real) and float(timeout) > 0):
        raise PamelaError(f"A time-out cannot be {timeout!r}.", "Give a positive number of seconds, or None.")


def run(
    command: Command,
    *,
    environment: Mapping[str, str] | None = None,
    timeout: float | None = None,
    capture: bool = False,
) -> Outcome:
    """Run a command to its end or its time-out, and then stop every process that it started.

    `environment` adds to ours. The program shares our input and output, unless `capture` is true.
    """
    words = words_of(command)
    require_timeout(timeout)
    # Even a process that leaves its session and its parent inherits this variable, and so can be found.
    marker = f"PAMELAKIT_RUN_{uuid.uuid4().hex}"
    variables = {**os.environ, **(environment or {}), marker: "1"}
    expired = threading.Event()
    with temporary_file() as output, handling_termination(lambda number: sys.exit(128 + number)):
        start = time.perf_counter()
        process = _launch(words, variables, output if capture else None)
        root = psutil.Process(process.pid)

        def time_out() -> None:
            expired.set()
            _stop_all(root, marker)

        # Waiting with a time-out would poll, and so round the time up.
        timer = threading.Timer(min(float(timeout or math.inf), threading.TIMEOUT_MAX), time_out)
        try:
            timer.start()
            process.wait()
            seconds = time.perf_counter() - start
            timed_out = expired.is_set()
        finally:
            timer.cancel()
            _stop_all(root, marker)
            process.wait()
            if expired.is_set():
                timer.join()
        return Outcome(seconds, process.returncode, timed_out, _tail(output))


def _launch(words: list[str], variables: dict[str, str], output: IO[bytes] | None) -> "subprocess.Popen[bytes]":
    """Start a process that prints to `output`. With no `output`, it keeps our terminal."""
    try:
        if output is None:
            return subprocess.Popen(words, env=variables)
        return subprocess.Popen(
            words, env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    except (OSError, ValueError) as error:
        remedy = "Check the program's name and the PATH."
        raise PamelaError(f"Cannot run {words[0]!r}: {reason(error)}.", remedy) from None


def _tail(output: IO[bytes]) -> str:
    size = output.seek(0, os.SEEK_END)
    output.seek(max(0, size - _OUTPUT_TAIL))
    return output.read().decode(errors="replace").strip()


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


def _started_by(root: psutil.Process, marker: str) -> set[psutil.Process]:
    """Return the living processes of a run: its first, those of its session or with its marker, and their children."""
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            is_ours = process == root or os.getsid(process.pid) == root.pid or marker in process.environ()
            if is_ours and process.status() != psutil.STATUS_ZOMBIE:
                found.update([process, *process.children(recursive=True)])
    return found


def _stop_all(root: psutil.Process, marker: str) -> None:
    """Stop the processes of a run. They are asked before they are killed, so that a launcher can end remote ranks."""
    asked: set[psutil.Process] = set()
    segments: set[Path] = set()
    kill_time = time.monotonic() + _GRACE
    try:
        while time.monotonic() < kill_time + _GRACE:
            alive = _started_by(root, marker) | set(filter(_is_alive, asked))
            if not alive:
                break
            for process in alive - asked:
                segments |= _mpich_segments(process)
            if time.monotonic() < kill_time:
                _send(alive - asked, psutil.Process.terminate)
            else:
                _send(alive, psutil.Process.kill)
            asked |= alive
            time.sleep(_POLL_INTERVAL)
    except KeyboardInterrupt:  # After a second interrupt, the user will not wait.
        _send(asked | _started_by(root, marker), psutil.Process.kill)
        raise
    finally:
        for segment in segments:
            with suppress(OSError):
                segment.unlink()


def _send(processes: Iterable[psutil.Process], stop: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with suppress(psutil.Error):  # It may have ended meanwhile.
            stop(process)


def _mpich_segments(process: psutil.Process) -> set[Path]:
    """Return the files of shared memory that MPICH has mapped into a process.

    A job that is stopped leaves them behind, and the next launcher to get its process id then fails.
    """
    try:
        paths = [Path(area.path) for area in process.memory_maps()]
    except (psutil.Error, AttributeError):  # macOS has no memory_maps.
        return set()
    return {path for path in paths if path.match("/dev/shm/mpich_*")}


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
