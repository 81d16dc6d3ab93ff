"""Works out how each run was laid out on the nodes. Benchmarks seldom print that, so most of it is inferred.

What the user states of a file comes first, then what the file shows, what the user states of all files, and the file's
name. Failing all those, nodes are taken to have been filled in turn.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pamelakit.builders.calibration import pairs, stream_copies
from pamelakit.builders.calibration.file_names import hinted_per_node, hints
from pamelakit.builders.calibration.notes import NoteCollector, cite
from pamelakit.builders.calibration.options import ALL_FILES, Stated, ask, ask_for_ranks_per_node, stated_for
from pamelakit.builders.calibration.results import (
    FASTEST_CORE,
    FASTEST_NETWORK,
    Collective,
    Flops,
    Messages,
    Pairs,
    Result,
    Triad,
)
from pamelakit.builders.calibration.values import Basis, ParameterValue
from pamelakit.errors import PamelaError

_PING_PONG_RANKS = 2  # That so many shared a node says nothing about its size.


def find_cores(results: Sequence[Result], stated: Stated) -> ParameterValue | None:
    """Return the most cores that a run shows on one node, or None if no figure of the machine depends on them."""
    shown = [(count, "ranks_per_node") for count in stated.ranks_per_node.values()]
    unplaced = []
    for result in results:
        shown.append((result.threads, f"the threads in {cite([result.file])}"))
        if result.job == 1:
            continue
        if per_node := _per_node_without_cores(result, stated):
            shown.append((per_node * result.threads, f"the ranks on a node in {cite([result.file])}"))
        elif not isinstance(result, Messages):
            unplaced.append(result)
    cores, evidence = max(shown, key=lambda pair: pair[0], default=(0, ""))

    # A node may have more cores than any run shows. That would move the ranks of a larger job that is not placed, and
    # would change the rate of each core in an HPL run whose ranks had threads.
    all_fit = all(result.job and result.job * result.threads <= cores for result in unplaced)
    has_threaded_hpl = any(isinstance(run, Flops) and run.hpl and run.rate > FASTEST_CORE for run in results)
    threads_fill_node = any(result.threads == cores for result in results)
    if cores > _PING_PONG_RANKS and all_fit and (threads_fill_node or not has_threaded_hpl):
        return ParameterValue(cores, f"assumed from {evidence}", Basis.ASSUMED)
    if dependent := [result.file for result in results if _depends_on_cores(result)]:
        raise PamelaError(
            f"The files do not show how many cores a node has, which is needed to interpret {cite(dependent)}.",
            "Give the cores of one node, as cores=N or --cores N. Count a core with several hardware threads once.",
        )
    return None


def _per_node_without_cores(result: Result, stated: Stated) -> int | None:
    """Return the ranks on a node, if that can be told before the size of a node is known."""
    count = stated_for(result.file, stated.ranks_per_node) or result.per_node
    count = count or hinted_per_node(result.file, result.job)
    if not count and isinstance(result, Pairs) and pairs.on_one_node(result):
        return result.job
    return count


def _depends_on_cores(result: Result) -> bool:
    on_one_core = isinstance(result, Triad) and result.job == result.threads == 1
    return not (on_one_core or isinstance(result, Messages))


def place(results: Sequence[Result], cores: int | None, stated: Stated, notes: NoteCollector) -> list[Result]:
    """Return the results with their ranks and their processes on a node filled in, and HPCC's pairs as messages."""
    placed: list[Result] = []
    jobs_in_doubt = set()
    for result in stream_copies.without_copies(results, cores, stated, notes):
        result = _with_stated_counts(result, stated)
        per_node = _shown_per_node(result, cores, stated, notes)
        if isinstance(result, Flops) and result.hpl:
            # HPL's ranks may have had threads, so `flop_rate` places any others by their speed.
            placed.append(replace(result, per_node=per_node and min(per_node, result.job or 1)))
        elif isinstance(result, Messages):
            placed.append(_placed_pair(result, per_node, cores))
        elif per_node:
            placed += _placed_job(result, per_node, notes)
        else:
            full = _full_nodes(result, cores or 1, notes)
            placed += _placed_job(result, full, notes)
            if isinstance(result, Pairs) and pairs.may_be_half_filled(result, full):
                jobs_in_doubt.add((result.file, result.job))

    # Of HPCC's figures, only a node's memory bandwidth is in proportion to the ranks that it held.
    for index, result in enumerate(placed):
        if isinstance(result, Triad) and (result.file, result.job) in jobs_in_doubt:
            placed[index] = replace(result, per_node_in_doubt=True)
    return placed


def _with_stated_counts(result: Result, stated: Stated) -> Result:
    """Return the result with the threads or the ranks that its benchmark does not print, if the user gave them."""
    if isinstance(result, Flops):
        if threads := stated_for(result.file, stated.threads):
            return replace(result, threads=threads, threads_known=True)
    elif isinstance(result, Collective) and not result.ranks:
        ranks = stated_for(result.file, stated.ranks)
        if ranks and result.nodes:
            result = replace(result, per_node=math.ceil(ranks / result.nodes))
        return replace(result, ranks=ranks, job=ranks)
    return result


def _shown_per_node(result: Result, cores: int | None, stated: Stated, notes: NoteCollector) -> int | None:
    """Return the ranks on a node according to the user, the file or its name."""
    if result.job == 1:
        return 1
    by_name = {pattern: count for pattern, count in stated.ranks_per_node.items() if pattern != ALL_FILES}
    if count := stated_for(result.file, by_name):
        return count
    hinted = hinted_per_node(result.file, result.job)
    if result.per_node:
        if result.evidence and result.per_node not in (hinted, cores):
            ranks = "one rank" if result.per_node == 1 else f"{result.per_node} ranks"
            text = f"Assumed {ranks} on each node, {result.evidence}. If not, name the file in ranks_per_node."
            notes.add(text, result.file)
        return result.per_node
    if ALL_FILES in stated.ranks_per_node:
        return stated.ranks_per_node[ALL_FILES]
    if hinted is None:
        return None
    return _per_node_by_name(result, hinted, cores, notes)


def _per_node_by_name(result: Result, hinted: int, cores: int | None, notes: NoteCollector) -> int | None:
    """Return as much of the file name's count as can be believed."""
    if isinstance(result, Messages):
        # A ping-pong's file is often named after the whole allocation, which says little about its two ranks.
        if hinted == 1 or result.members:
            return hinted
        return None
    full = max((cores or 1) // result.threads, 1)
    if hinted > full:
        text = f"Assumed {full} ranks on a node, though the file's name suggests {hinted}. Check cores."
        notes.add(text, result.file)
        return full
    if hinted < min(full, result.job or full):
        notes.add(f"Assumed {hinted} ranks on a node, from the file's name. If not, give ranks_per_node.", result.file)
    return hinted


def _full_nodes(result: Result, cores: int, notes: NoteCollector) -> int:
    """Return the ranks that fill a node. Refuse if the run's own latencies contradict that."""
    full = max(cores // result.threads, 1)
    job = result.job or 0
    if isinstance(result, Pairs) and job <= full and pairs.spans_nodes(result):
        raise PamelaError(
            f"The {job} ranks of {cite([result.file])} would fit on one node, but their latencies are those of "
            "several nodes.",
            ask_for_ranks_per_node(result.file),
        )
    if isinstance(result, Pairs) and pairs.too_far_apart(result, full):
        raise PamelaError(
            f"The latencies in {cite([result.file])} suggest that fewer than {full} ranks shared a node. The memory "
            "bandwidth depends on how many did.",
            ask_for_ranks_per_node(result.file),
        )
    if isinstance(result, Collective) or job % full:
        notes.add(f"Assumed that ranks filled each node's {cores} cores in turn. If not, give ranks_per_node.")
    return full


def _placed_pair(pair: Messages, per_node: int | None, cores: int | None) -> Messages:
    """Return the ping-pong with its ranks on a node, and with its route if the ranks that IMB lists settle that."""
    if per_node and pair.members and pair.local is None and pair.latency >= FASTEST_NETWORK:
        first, second = pair.members
        pair = replace(pair, local=first // per_node == second // per_node)
    return replace(pair, per_node=min(per_node or cores or _PING_PONG_RANKS, pair.job or _PING_PONG_RANKS))


def _placed_job(result: Result, per_node: int, notes: NoteCollector) -> Sequence[Result]:
    """Return what a result becomes once nodes are known to hold up to `per_node` of its ranks."""
    if isinstance(result, Collective):
        return _placed_collective(result, per_node, notes)
    result = replace(result, per_node=min(per_node, result.job or per_node))
    if isinstance(result, Pairs):
        return pairs.as_messages(result)
    return [result]


def _placed_collective(curve: Collective, per_node: int, notes: NoteCollector) -> list[Collective]:
    """Return the curve with its ranks and those on its fullest node, or nothing if it had only one rank."""
    ranks = curve.ranks or _ranks_by_name(curve, per_node, notes)
    if ranks == 1:
        notes.ignore("collectives of one process", curve.file)
        return []
    job = curve.job or ranks
    per_node = min(per_node, job)
    if curve.members:
        per_node = max(Counter(rank // per_node for rank in curve.members).values())
    return [replace(curve, ranks=ranks, job=job, per_node=per_node)]


def _ranks_by_name(curve: Collective, per_node: int, notes: NoteCollector) -> int:
    """Return the ranks of one of OSU's collectives from its file's name, or ask for them."""
    hinted = hints(curve.file)
    ranks = hinted.get("ranks") or hinted.get("nodes", 0) * per_node
    tool = "The log" if curve.by_nccl else "OSU"
    if not ranks:
        raise PamelaError(
            f"{tool} does not print how many ranks ran {curve.name} in {cite([curve.file])}, and the fit needs that "
            "number.",
            ask("ranks", "the ranks of the whole job", curve.file)
            + " A single number, as in ranks=64, applies to all the files. If one log holds jobs of several sizes, "
            "save each as a file.",
        )
    text = f"{tool} does not print its ranks. Assumed {ranks}, from the file's name. If not, give ranks."
    notes.add(text, curve.file)
    return ranks
