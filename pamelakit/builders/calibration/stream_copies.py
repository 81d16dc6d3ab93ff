"""Tells repeats of STREAM from copies that ran side by side.

Without MPI, STREAM prints the same whether it ran alone or beside copies of itself, which share the memory. Only the
rest of the log can show the difference, and even then the copies may have had a node each, so the user is asked.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pamelakit.builders.calibration.formats import stream
from pamelakit.builders.calibration.logs import RANK_LABEL, Run
from pamelakit.builders.calibration.notes import NoteCollector, cite
from pamelakit.builders.calibration.options import Stated, ask, stated_for
from pamelakit.builders.calibration.results import Result, Triad
from pamelakit.errors import PamelaError

_MANY_RUNS = 4  # of serial STREAM in one file. It is a judgement that fewer are repeats, as people often make three.
_TRIAD = re.compile(r"^Triad ?:", re.MULTILINE)
_LABELLED_TRIAD = re.compile(rf"^({RANK_LABEL}) ?Triad ?:", re.MULTILINE)
# `set -x` does not echo an "&", but it does echo the `wait` that follows.
_WAIT = re.compile(r"^(?:\++|\S{0,100}\$) wait(?: [\d%].*)?$", re.MULTILINE)
_STARTS_IN_PARALLEL = re.compile(r"(?<![&>])&(?: done\b|$)|\bxargs .{0,100}(?:-P|--max-procs)|(?:^|[+$|] )parallel ")


def signs_of_copies(text: str, runs: Sequence[Run]) -> list[str]:
    """Return, for each run in a log, what suggests that it is one of several copies of STREAM, or else ""."""
    streams = [run for run in runs if run.tool == "stream"]
    if len(streams) < 2:
        return [""] * len(runs)
    interleaved = _starts_of_interleaved(streams)
    in_background = _has_background_jobs(text)
    has_several_ranks = len(set(_LABELLED_TRIAD.findall(text))) > 1

    def sign(run: Run) -> str:
        if run.tool != "stream":
            return ""
        if run.start in interleaved:
            return "their lines are interleaved"
        if in_background:
            return "the log starts jobs in the background"
        if run.launch and run.launch.ranks:
            return ""  # Its command settles the matter.
        if run.may_share_a_command:
            return "they outnumber the launcher's commands"
        if has_several_ranks:
            return "their lines are labelled with different ranks"
        return ""

    return [sign(run) for run in runs]


def _starts_of_interleaved(streams: Sequence[Run]) -> set[int]:
    """Return the places of the runs that overlap another.

    A run's text reaches from its heading to the next heading. If it holds more than one Triad, the others belong to
    the runs before it, as far back as it takes to find a heading for each. A run that merely died owes none.
    """
    starts = set()
    unclaimed = 0
    for run in reversed(streams):
        triads = unclaimed + len(_TRIAD.findall(run.text))
        if unclaimed or triads > 1:
            starts.add(run.start)
        unclaimed = max(triads - 1, 0)
    return starts


def _has_background_jobs(text: str) -> bool:
    """Return whether the log echoes a `wait`, or a command that starts STREAM without waiting for it."""
    naming_stream = (line for line in text.split("\n") if "stream" in line.lower())
    return bool(_WAIT.search(text)) or any(_STARTS_IN_PARALLEL.search(line) for line in naming_stream)


def without_copies(results: Sequence[Result], cores: int | None, stated: Stated, notes: NoteCollector) -> list[Result]:
    """Return the results without the runs that shared a node's memory with copies. Ask where that is in doubt."""
    kept = []
    for result in _with_many_runs_marked(results, cores):
        if isinstance(result, Triad) and result.sign_of_copies and _copies_at_once(result, stated) > 1:
            notes.ignore(stream.COPIES, result.file)
        else:
            kept.append(result)
    return kept


def _with_many_runs_marked(results: Sequence[Result], cores: int | None) -> list[Result]:
    """Take it for a sign of copies if a file has only serial runs, and many of one size or one for each core."""
    triads = [result for result in results if isinstance(result, Triad)]
    sweeps = {run.file for run in triads if run.threads > 1 or run.job != 1}
    alike = Counter((run.file, run.footprint) for run in triads if run.file not in sweeps)
    many = {file: count for (file, _), count in alike.items() if count >= _MANY_RUNS or 1 < count == cores}
    marked = []
    for result in results:
        if isinstance(result, Triad) and result.file in many:
            result = replace(result, sign_of_copies=f"{many[result.file]} of them are alike")
        marked.append(result)
    return marked


def _copies_at_once(run: Triad, stated: Stated) -> int:
    """Return how many copies the user says shared a node, or ask."""
    at_once = stated_for(run.file, stated.ranks_per_node)
    if not at_once:
        raise PamelaError(
            f"The runs of STREAM in {cite([run.file])} may have run side by side, since {run.sign_of_copies}. If so, "
            "they shared the node's memory bandwidth.",
            ask("ranks_per_node", "the copies that ran at once on a node, which is 1 for repeats", run.file)
            + " That count holds for the whole file, so first move any other benchmarks to a file of their own.",
        )
    return at_once
