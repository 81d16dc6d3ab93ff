"""Turns paths into results: finds the files, splits each into runs, and gives each run to its format's reader."""

import glob
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path

from pamelakit._util.paths import PathNames, checked_path
from pamelakit.builders.calibration import logs, stream_copies
from pamelakit.builders.calibration.formats import hpcc, hpl, imb, nccl, osu, stream
from pamelakit.builders.calibration.formats.rows import PARTLY_ON_GPU
from pamelakit.builders.calibration.launchers import Launch
from pamelakit.builders.calibration.notes import NoteCollector
from pamelakit.builders.calibration.results import Collective, Curve, Flops, Messages, Result, Triad
from pamelakit.errors import PamelaError
from pamelakit.tables.delimited import decoded

# These limits are judgements. They lie far above a real set of benchmarks, and stop a wrong folder from taking hours.
FILE_LIMIT = 1000
BYTE_LIMIT = 10_000_000
BYTE_LIMIT_WITH_DEBUG_LINES = 300_000_000  # NCCL_DEBUG=INFO prints tens of kB for each rank.
TABLE_LIMIT = 2000
TIMING_LIMIT = 50_000

_NOTES_IN_AN_ERROR = 5
_FORMATS = "Give the output of the OSU or Intel MPI Benchmarks, STREAM, HPCC, HPL or nccl-tests, as they printed it."
_READERS = {"hpcc": hpcc.read, "hpl": hpl.read, "imb": imb.read, "osu": osu.read, "stream": stream.read}
# The line break before a line of NCCL's own and that line, but for the break after it
_DEBUG_LINE = re.compile(rb"\n(?: *\d+: )?[^\s:]{1,100}:\d+:\d+ \[\d+\] NCCL [^\n]*")
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")


def read(arguments: Iterable[PathNames], notes: NoteCollector) -> list[Result]:
    """Return the results in these files, folders and patterns. A file is known by its path from their common folder."""
    try:
        paths = _paths(arguments)
        root = os.path.commonpath([path.parent for path in paths])
        contents = {path.relative_to(root).as_posix(): _DEBUG_LINE.sub(b"", path.read_bytes()) for path in paths}
    except (OSError, ValueError) as error:
        raise PamelaError(f"Cannot read the benchmarks: {error}.", "Check the paths and their permissions.") from None
    _require_size({file: len(data) for file, data in contents.items()}, BYTE_LIMIT)
    results = [result for file, data in contents.items() for result in _results(file, _plain_text(data), notes)]
    if not results:
        reasons = notes.lines()[:_NOTES_IN_AN_ERROR]
        raise PamelaError(" ".join(["There are no results to calibrate from.", *reasons]), _FORMATS)
    timings = sum(len(result.sizes) for result in results if isinstance(result, Curve))
    if len(results) > TABLE_LIMIT or timings > TIMING_LIMIT:
        message = f"The files hold more than {TABLE_LIMIT:,} tables or {TIMING_LIMIT:,} timings, which are the limits."
        raise PamelaError(message, "Leave out repeated runs.")
    return results


def _paths(arguments: Iterable[PathNames]) -> list[Path]:
    """Return each file once, in an order that does not depend on the caller's."""
    found = (path for pattern in _patterns(arguments) for path in _files_at(pattern))
    paths = list(islice(found, FILE_LIMIT + 1))
    if not paths:
        raise PamelaError(
            "There are no files to calibrate from.",
            f"{_FORMATS} To measure this computer, call calibrate with no files.",
        )
    if len(paths) > FILE_LIMIT:
        raise PamelaError(f"There are more than {FILE_LIMIT:,} files, which is the limit.", "Name fewer.")
    _require_size({str(path): path.stat().st_size for path in paths}, BYTE_LIMIT_WITH_DEBUG_LINES)
    return sorted(set(paths))


def _require_size(sizes: Mapping[str, int], limit: int) -> None:
    if sum(sizes.values()) > limit:
        largest = max(sizes, key=sizes.__getitem__)
        raise PamelaError(
            f"The files hold more than {limit // 10**6} MB, which is the limit. The largest is '{largest}'.",
            "Name only the benchmarks' output, as in 'results/*.out'.",
        )


def _patterns(arguments: Iterable[PathNames]) -> Iterator[str]:
    """Yield each path or pattern, whether it was given alone or in a list. One of several lists may be empty."""
    for argument in arguments:
        names: Iterable[object] = [argument]
        if isinstance(argument, Iterable) and not isinstance(argument, str | bytes | os.PathLike):
            names = argument
        for name in names:
            remedy = "Name files or folders. Options go by name, as in cores=128."
            path = checked_path(name, "Benchmarks are read from paths", remedy)
            if name == "":  # As a Path it would be the working folder, which an unset variable must not read.
                raise PamelaError("A path cannot be empty.", remedy)
            if str(name).endswith("/"):  # Such a pattern matches only folders, and a Path drops the slash.
                yield os.path.join(path, "")
            else:
                yield str(path)


def _files_at(pattern: str) -> Iterator[Path]:
    """Yield the file of this name, or those in the folder, or else those that the pattern matches."""
    matches = [pattern]
    if not os.path.exists(pattern):
        matches = list(islice(glob.iglob(pattern, recursive=True), FILE_LIMIT + 1))
    if not matches:
        raise PamelaError(f"'{pattern[:200]}' does not exist.", f"Check the path. The working folder is {Path.cwd()}.")
    for match in map(os.path.abspath, matches):
        if os.path.isdir(match):
            yield from _visible_files(match)
        elif os.path.isfile(match):
            yield Path(match)
        else:
            raise PamelaError(f"'{match}' is not an ordinary file.", "Save the benchmark's output, and name that.")


def _visible_files(top: str) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        for name in names:
            path = Path(folder, name)
            if not name.startswith(".") and path.is_file():
                yield path


def _plain_text(data: bytes) -> str:
    """Return the text without colours, with single spaces, and with none at the ends of a line."""
    lines = _COLOUR.sub("", decoded(data)).split("\n")
    return "\n".join(" ".join(line.split()) for line in lines)


def _results(file: str, text: str, notes: NoteCollector) -> list[Result]:
    """Return the results of all the runs in one file, each with what the log shows about its launch."""
    unlabelled = logs.without_rank_labels(text)
    results = list(nccl.read(file, unlabelled, notes))
    runs = logs.split(unlabelled)
    for run, sign_of_copies in zip(runs, stream_copies.signs_of_copies(text, runs), strict=True):
        launch = run.launch
        for result in _READERS[run.tool](file, run.text, notes):
            if isinstance(result, Flops):
                result = replace(result, exported_threads=run.threads)
            elif isinstance(result, Triad) and result.job == 1:
                result = replace(result, sign_of_copies=sign_of_copies)
            if launch is None:
                results.append(result)
            elif launch.buffers == "mixed":
                notes.ignore(PARTLY_ON_GPU, file)
            elif run.tool == "stream" and result.job == 1 and (launch.ranks or 1) > 1:
                notes.ignore(stream.COPIES, file)
            else:
                results.append(_as_launched(result, launch))
    if not results and not notes.mentions(file):
        notes.ignore("files that hold no results of OSU, IMB, STREAM, HPCC, HPL or nccl-tests", file)
    return results


def _as_launched(result: Result, launch: Launch) -> Result:
    """Return the result with what its command shows. A command for another number of ranks is not its own."""
    if launch.buffers == "device":
        result = replace(result, on_gpu=True)
    if isinstance(result, Flops):
        result = replace(result, cpus=launch.cpus)
    if isinstance(result, Collective) and not result.ranks:
        result = replace(result, ranks=launch.ranks, job=launch.ranks, per_node=launch.per_node, nodes=launch.nodes)
    job = result.job
    if not job or launch.ranks not in (None, job):
        return result
    if isinstance(result, Flops) and launch.threads:
        result = replace(result, threads=launch.threads, threads_known=True)
    per_node = launch.ranks_on_a_node(job)
    if not per_node:
        return result

    result = replace(result, per_node=per_node, evidence="")
    if isinstance(result, Messages) and per_node in (1, job):
        return replace(result, local=per_node == job)
    # IMB also times the job's first few ranks. If ranks are dealt out to the nodes in turn, those have a node each.
    if isinstance(result, Messages) and launch.cyclic and not result.members:
        return replace(result, local=False)
    if isinstance(result, Collective) and launch.cyclic and not result.members:
        assert result.ranks
        nodes = math.ceil(job / per_node)
        return replace(result, per_node=math.ceil(result.ranks / nodes))
    return result
