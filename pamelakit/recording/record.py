"""Runs a program under the recorder, and leaves its recording in a folder."""

import errno
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pamelakit._util.paths import PathName, checked_path
from pamelakit.errors import PamelaError, reason
from pamelakit.recording.compiled import preloading
from pamelakit.recording.cpu_time import cpu_time_variables
from pamelakit.recording.running import Command, Outcome, require_timeout, run, words_of
from pamelakit.recording.scratch import MAKE_ROOM, no_room
from pamelakit.recording.stream import VARIABLE
from pamelakit.traces.formats import slots

_UNFINISHED = "The recording was stopped before the program ended."
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def include_dir() -> str:
    """Return the folder that holds pamelakit.h, the header that marks regions in C and C++.

    Returns
    -------
    str
        The path to give to a compiler's ``-I`` option.
    """
    return str(Path(__file__).with_name("include"))


def record_into(
    output: PathName,
    command: Command,
    timeout: float | None,
    *,
    interruptible: bool = False,
    is_temporary: bool = False,
    environment: Mapping[str, str] | None = None,
    capture: bool = False,
    cpu_time: bool = False,
) -> Outcome | None:
    """Run the command, leave its recording in the folder `output`, and return how it ended.

    If it is `interruptible`, an interrupt returns None and leaves what was recorded until then. `is_temporary` says
    that the user did not choose the folder, which changes the advice for a full disk. `environment` adds to ours. With
    `cpu_time`, events have their threads' CPU times and waiting ranks sleep.
    """
    words = words_of(command)
    require_timeout(timeout)
    if cpu_time not in (True, False):
        raise PamelaError(f"cpu_time cannot be {cpu_time!r}.", "Give True or False.")
    folder = empty_folder(output)
    inherited = {**os.environ, **(environment or {})}
    preload = preloading.prepare(words, inherited, is_needed=cpu_time)
    variables = {**(environment or {}), **_recorder_variables(folder, inherited), **preload.variables}
    if cpu_time:
        variables |= cpu_time_variables(inherited)
    ending = folder / slots.ENDING
    make_room = MAKE_ROOM if is_temporary else "Make room there, or name a new output on another disk."
    outcome = None
    try:
        ending.write_text(_UNFINISHED, encoding="utf-8")  # This stands if we are killed.
        outcome = run(words, environment=variables, timeout=timeout, capture=capture)
    except KeyboardInterrupt:
        if not interruptible or not any(folder.glob(f"*{slots.SUFFIX}")):
            raise
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise no_room(folder, make_room) from None
        raise PamelaError(f"Cannot write in {folder}: {error.strerror}.", "Choose another folder.") from None
    finally:
        refusal = preloading.take_refusal(folder)
        files = list(folder.glob(f"*{slots.SUFFIX}"))
        # A thread that had no room even to start leaves an empty file.
        empty_files = [file for file in files if not file.stat().st_size]
        holds_nothing = len(empty_files) == len(files) or bool(refusal and refusal.has_stopped)
        if holds_nothing:  # Empty the folder, so that it can be used again.
            for file in (ending, *files):
                file.unlink(missing_ok=True)
    if refusal and refusal.has_stopped:
        raise refusal.error
    if not files:
        raise _nothing_recorded(outcome, preload.obstacle)
    if holds_nothing:
        raise no_room(folder, make_room)
    missed = refusal.error if refusal else preload.missed
    _write_ending(ending, outcome, threads_lost=bool(empty_files), missed=missed)
    return outcome


def _recorder_variables(folder: Path, inherited: Mapping[str, str]) -> dict[str, str]:
    """Return the environment variables that make a program record into `folder`."""
    search_path = str(Path(__file__).with_name("boot"))
    if inherited.get("PYTHONPATH"):
        search_path += os.pathsep + inherited["PYTHONPATH"]
    return {VARIABLE: str(folder), "PYTHONPATH": search_path}


def _nothing_recorded(outcome: Outcome | None, obstacle: PamelaError | None) -> PamelaError:
    """Return the error for a program that left no file. `obstacle` is what kept the library from being preloaded."""
    ending = outcome.failure if outcome and outcome.failure else "ended normally"
    message = f"Nothing was recorded. The program {ending}."
    if outcome and outcome.output:
        message += f"\nIt said: {outcome.output}"
    if obstacle:
        return PamelaError(f"{message} {obstacle.message}", obstacle.remedy)
    return PamelaError(
        message,
        "The program must call MPI through a shared library, or mark regions with pk.region or pamelakit.h. A script "
        "that starts it must keep LD_PRELOAD. On a cluster, give a folder that all nodes share as the output.",
    )


def _write_ending(path: Path, outcome: Outcome | None, threads_lost: bool, missed: PamelaError | None) -> None:
    """Say why the recording is incomplete, or nothing if it is whole. `missed` is why it lacks compiled calls."""
    sentences = []
    if outcome is None:
        sentences.append(_UNFINISHED)
    elif outcome.failure:
        sentences.append(f"The program {outcome.failure}, so the trace may be incomplete.")
    if threads_lost:
        sentences.append(slots.THREADS_LOST)
    text = " ".join(sentences)
    if missed:
        text += f"\nThe MPI calls of compiled code are missing. {missed.message} {missed.remedy}"
    # Writing over the old text needs no new block of a full disk. If even that fails, the old text still warns.
    with suppress(OSError), path.open("r+", encoding="utf-8") as file:
        file.write(text)
        file.truncate()


def empty_folder(path: PathName) -> Path:
    """Return the absolute path of a folder that holds nothing, and make it if need be."""
    remedy = "Name a new folder."
    folder = checked_path(path, "The output must be a path", remedy)
    try:
        folder = folder.absolute()
        folder.mkdir(parents=True, exist_ok=True)
        is_used = any(folder.iterdir())
    except (OSError, ValueError) as error:
        raise PamelaError(f"Cannot make the folder {path}: {reason(error)}.", remedy) from None
    if is_used:
        raise PamelaError(f"{folder} is not empty.", remedy)
    return folder
