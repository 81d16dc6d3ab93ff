"""Finds the flop rate of one core, from DGEMM or else from HPL. Neither shows for certain how many threads it had."""

import math
from collections.abc import Sequence
from dataclasses import replace

from pamelakit.builders.calibration import node
from pamelakit.builders.calibration.notes import NoteCollector, cite, cores_in_words
from pamelakit.builders.calibration.options import ask_for_ranks_per_node, ask_for_threads
from pamelakit.builders.calibration.results import FASTEST_CORE, Flops
from pamelakit.builders.calibration.values import ParameterValues
from pamelakit.errors import PamelaError

# These limits are judgements about today's hardware.
_SMALLEST_ORDER = 1000  # of one rank's matrix, below which it does not reach full speed
_SLOWEST_CORE = 2e9  # flops a second in HPL, which a Raspberry Pi 4 exceeds
_FAST_CORE = 80e9  # flops a second in HPL on a full node, which few cores exceed


def figures_of(runs: Sequence[Flops], cores: int, notes: NoteCollector) -> ParameterValues:
    """Return `flop_rate` from the runs with the most cores busy, or nothing if no run can be used."""
    usable = _usable(runs, cores, notes)
    if not usable:
        return {}
    busiest = node.busiest(usable, cores, notes)
    busy_cores = busiest[0].busy_cores
    benchmark = "HPL" if busiest[0].hpl else "matrix products"
    source = f"{benchmark} with {cores_in_words(busy_cores)} busy"
    figure = node.median_rate("flop_rate", source, busiest, lambda run: run.core_rate, notes)
    for run in usable:
        if run.busy_cores != busy_cores and node.is_far_out(run.core_rate / figure.value):
            node.note_far_out("flop_rate", run, run.core_rate / figure.value, notes)
    return {"flop_rate": figure}


def _usable(runs: Sequence[Flops], cores: int, notes: NoteCollector) -> list[Flops]:
    """Return the runs of DGEMM that are large enough, or else those of HPL, each with its threads."""
    dgemm = []
    hpl = []
    for run in runs:
        if _order_of_one_rank(run) < _SMALLEST_ORDER:
            notes.ignore("flop rates on matrices too small to reach full speed", run.file, about=["flop_rate"])
        elif run.hpl:
            hpl.append(run)
        else:
            dgemm.append(run)
    if dgemm:
        for run in hpl:
            notes.ignore("HPL, because DGEMM gives the flop rate", run.file)
        return _with_blas_threads(dgemm, cores, notes)
    # A file of several runs is a search for the best settings, so only its fastest counts.
    fastest = {run.file: run for run in sorted(hpl, key=lambda run: run.rate * (run.job or 1))}
    placed = [_placed_hpl(run, cores, notes) for run in fastest.values()]
    return [run for run in placed if run]


def _order_of_one_rank(run: Flops) -> float:
    if run.hpl:  # Its ranks share one matrix.
        return run.order / math.sqrt(run.job or 1)
    return run.order


def _with_blas_threads(runs: Sequence[Flops], cores: int, notes: NoteCollector) -> list[Flops]:
    """Return the runs of DGEMM with the threads that they must have had.

    HPCC prints its own threads, but its BLAS may have had more, which shows as a rate beyond any core's. Only the
    largest job of such a file is kept, since its ranks are the ones that shared out the node's cores.
    """
    too_fast = [run for run in runs if not run.threads_known and run.core_rate > FASTEST_CORE]
    largest_job = {run.file: run.job for run in sorted(too_fast, key=lambda run: run.job or 1)}
    usable = [run for run in runs if run.file not in largest_job]
    for run in too_fast:
        if run.job != largest_job[run.file]:
            continue
        threads = max(cores // (run.per_node or 1), 1)
        if run.rate / threads > FASTEST_CORE:
            raise PamelaError(
                f"Each rank in {cite([run.file])} is faster than {cores_in_words(threads)} can be, so it must have "
                "had more threads.",
                f"{ask_for_ranks_per_node(run.file)} Check cores too.",
            )
        notes.add(f"Assumed that each rank's DGEMM used {cores_in_words(threads)}. If not, give threads.", run.file)
        usable.append(replace(run, threads=threads))
    return usable


def _placed_hpl(run: Flops, cores: int, notes: NoteCollector) -> Flops | None:
    """Return the run with its threads and its ranks on a node, or None if no CPU can have been so fast."""
    job = run.job or 1
    run = _with_exported_threads(run, cores)
    if run.threads_known:
        return replace(run, per_node=run.per_node or min(job, max(cores // run.threads, 1)))

    per_node = run.per_node or min(job, cores)
    threads = max(cores // per_node, 1)  # if the ranks used all the cores
    threads = min(threads, run.cpus or threads)
    if run.rate > FASTEST_CORE:
        most_threads = threads if run.per_node else cores
        if run.rate / most_threads > FASTEST_CORE:
            notes.ignore(f"an HPL run too fast for nodes of {cores_in_words(cores)}", run.file)
            return None
        if not run.per_node:
            raise PamelaError(
                f"The {job} ranks of HPL in {cite([run.file])} are too fast for one core each, and the log does not "
                "show how many shared a node. The flop rate depends on that.",
                ask_for_ranks_per_node(run.file),
            )
    elif run.rate / threads < _SLOWEST_CORE:
        threads = 1
    elif doubt := _doubt_about_threads(run, threads, on_one_node=per_node == job):
        raise PamelaError(f"{doubt} The flop rate depends on that.", ask_for_threads(run.file))
    notes.add(f"HPL does not print its threads. Assumed that each rank used {cores_in_words(threads)}.", run.file)
    return replace(run, per_node=per_node, threads=threads)


def _with_exported_threads(run: Flops, cores: int) -> Flops:
    """Return the run with the threads in its environment, if the node and the rate allow them.

    The setting may be left over from another benchmark.
    """
    exported = run.exported_threads
    if run.threads_known or not exported:
        return run
    if (run.per_node or 1) * exported <= cores and _SLOWEST_CORE <= run.rate / exported <= _FAST_CORE:
        return replace(run, threads=exported, threads_known=True)
    return run


def _doubt_about_threads(run: Flops, threads: int, on_one_node: bool) -> str | None:
    """Return why a rank that is no faster than one core may not have had these threads, or None if it surely did."""
    file = cite([run.file])
    if threads > 1 and on_one_node:
        # A job is spread thinly over several nodes only to give its ranks threads. On one node it may have had none.
        return f"HPL does not print its threads, and each rank in {file} may have used one core or {threads}."
    if run.per_node:
        return None
    if run.cpus and run.cpus > 1:
        return (
            f"Each rank of HPL in {file} was given {run.cpus} CPUs, and the log does not show how many cores it used."
        )
    if run.rate > _FAST_CORE:
        return f"HPL does not print its threads, and each rank in {file} may have used one very fast core or several."
    return None
