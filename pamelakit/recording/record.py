"""Runs a program under the recorder."""

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pamelakit.errors import PamelaError, reason
from pamelakit.recording.running import Outcome, require_timeout, run, words_of
from pamelakit.recording.stream import VARIABLE
from pamelakit.traces.formats import slots

if TYPE_CHECKING:
    from pamelakit.traces.trace import Trace

_UNFINISHED = "The recording was stopped before the program ended."


def include_dir() -> str:
    """The folder of pamelakit.h, for a compiler's -I."""
    return str(Path(__file__).with_name("include"))


def record(
    command: list[Any], output: "str | os.PathLike[str] | None" = None, *, timeout: float | None = None
) -> "Trace":
    """The trace of a program's mpi4py calls and marked regions. If it fails, the trace's notes say so.

    `output` names a new or empty folder that keeps the recording, which `read_trace` opens.
    """
    if output is not None:
        return record_into(output, command, timeout)[0]
    with tempfile.TemporaryDirectory(prefix="pamelakit-", ignore_cleanup_errors=True) as folder:
        return record_into(folder, command, timeout, interruptible=True)[0]


def record_into(
    output: "str | os.PathLike[str]",
    command: list[Any],
    timeout: float | None,
    interruptible: bool = False,
    environment: dict[str, str] | None = None,
    capture: bool = False,
) -> "tuple[Trace, Outcome | None]":
    """If it is `interruptible`, an interrupt gives the trace so far, which would otherwise be lost with its folder."""
    from pamelakit.traces.reading import read_trace

    words = words_of(command)
    require_timeout(timeout)
    folder, outcome = empty_folder(output), None
    ending = folder / slots.ENDING
    paths = [str(Path(__file__).with_name("boot")), *filter(None, [os.environ.get("PYTHONPATH")])]
    try:
        ending.write_text(_UNFINISHED, encoding="utf-8")
        recording = {VARIABLE: str(folder), "PYTHONPATH": os.pathsep.join(paths)}
        outcome = run(words, environment=(environment or {}) | recording, timeout=timeout, capture=capture)
        ending.write_text(
            f"The program {outcome.failure}, so the trace may be incomplete." * bool(outcome.failure), "utf-8"
        )
    except KeyboardInterrupt:
        if not interruptible or not any(folder.glob(f"*{slots.SUFFIX}")):
            raise
    except OSError as error:
        raise PamelaError(f"Cannot write in {folder}: {error.strerror}.", "Choose another folder.") from None
    finally:
        if empty := not any(folder.glob(f"*{slots.SUFFIX}")):
            ending.unlink(missing_ok=True)
    if empty:
        raise PamelaError(
            f"Nothing was recorded. The program {(outcome and outcome.failure) or 'ended well'}."
            + (f"\nIt said: {outcome.output}" if outcome and outcome.output else ""),
            "It must import mpi4py.MPI, or mark regions with pk.region or pamelakit.h. Python's -E, -I and -S hide "
            "mpi4py from the recorder. On a cluster, give a folder that all nodes share as the output.",
        )
    return read_trace(folder), outcome


def empty_folder(path: "str | os.PathLike[str]") -> Path:
    try:
        folder = Path(os.path.expanduser(path)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise PamelaError(f"{folder} is not empty.", "Name a new folder.")
    except (OSError, TypeError, ValueError) as error:
        raise PamelaError(f"Cannot make the folder {path}: {reason(error)}.", "Name a new folder.") from None
    return folder
