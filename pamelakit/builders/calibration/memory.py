"""Finds the memory bandwidths of one core and of a whole node, from STREAM."""

from collections.abc import Sequence

from pamelakit._util import markup
from pamelakit.builders.calibration import node
from pamelakit.builders.calibration.notes import NoteCollector, cite, cores_in_words
from pamelakit.builders.calibration.options import ask_for_ranks_per_node
from pamelakit.builders.calibration.results import SEVERALFOLD, Triad
from pamelakit.builders.calibration.values import Basis, ParameterValue, ParameterValues, rounded
from pamelakit.errors import PamelaError

FIGURES = ("core_bandwidth", "memory_bandwidth")

# These limits are judgements about today's hardware. Arrays up to either size on a node are taken to fit in cache.
_CACHE_BYTES = 100e6
CACHE_BYTES_PER_CORE = 8e6
_AMPLE_ARRAYS = 3  # times that size, from which even a large cache helps little
_WIDEST_CORE = 70e9  # bytes a second
_SOCKETS = 2


def figures_of(runs: Sequence[Triad], cores: int, fixed: ParameterValues, notes: NoteCollector) -> ParameterValues:
    """Return those of `core_bandwidth` and `memory_bandwidth` that the runs show."""
    usable = []
    for run in runs:
        if _times_cache(run) > 1:
            usable.append(run)
        else:
            notes.ignore("STREAM rates on arrays that may fit in cache", run.file, about=FIGURES)
    usable = _without_collapses(_surely_placed(usable, cores, fixed, notes), notes)

    figures: ParameterValues = {}
    if alone := [run for run in usable if run.busy_cores == 1]:
        figures["core_bandwidth"] = _bandwidth("core_bandwidth", alone, notes)
        if figures["core_bandwidth"].value > _WIDEST_CORE:
            text = "core_bandwidth is very high for one core. Did the run have threads?"
            notes.add(text, *(run.file for run in alone))
    if shared := [run for run in usable if run.busy_cores >= min(cores, 2)]:
        of_node = _node_bandwidth(shared, cores, notes)
        of_core = figures.get("core_bandwidth")
        if of_core and of_node.value < of_core.value:
            of_node = ParameterValue(of_core.value, f"as core_bandwidth, which was above the rate {of_node.origin}")
        figures["memory_bandwidth"] = of_node
    return figures


def _surely_placed(runs: Sequence[Triad], cores: int, fixed: ParameterValues, notes: NoteCollector) -> list[Triad]:
    """Return the runs whose ranks on a node are not in doubt. Ask about the others if the bandwidth rests on them."""
    placed = [run for run in runs if not run.per_node_in_doubt]
    is_settled = "memory_bandwidth" in fixed or any(run.busy_cores >= cores for run in placed)
    for run in runs:
        if not run.per_node_in_doubt:
            continue
        if not is_settled:
            raise PamelaError(
                f"The {run.job} ranks of {cite([run.file])} may have filled their nodes or only part of each. The "
                "memory bandwidth depends on which they did.",
                ask_for_ranks_per_node(run.file),
            )
        notes.ignore("STREAM in an HPCC job that does not show how many ranks shared a node", run.file, about=FIGURES)
    return placed


def _node_bandwidth(runs: Sequence[Triad], cores: int, notes: NoteCollector) -> ParameterValue:
    """Return the bandwidth of the runs with the most cores busy, raised if they left most of the node idle."""
    busiest = node.busiest(runs, cores, notes)
    busy = busiest[0].busy_cores
    measured = _bandwidth("memory_bandwidth", busiest, notes)
    if busy < cores:
        text = f"memory_bandwidth may be very inaccurate, because STREAM used only {busy} of a node's {cores} cores."
        notes.add(text, *(run.file for run in busiest))
    if _SOCKETS * busy >= cores:
        return measured
    # So few cores may all have been on one socket.
    origin = f"assumed, {_SOCKETS} times the {markup.rounded(measured.value / 1e9)} GB/s {measured.origin}"
    return ParameterValue(rounded(_SOCKETS * measured.value), origin, Basis.ASSUMED)


def _without_collapses(runs: Sequence[Triad], notes: NoteCollector) -> list[Triad]:
    """Set aside the runs that are severalfold slower than one on fewer cores. Their threads were bound to a few."""
    best_by_cores = {run.busy_cores: run.node_rate for run in sorted(runs, key=lambda run: run.node_rate)}
    kept = []
    for run in runs:
        with_fewer = max((rate for busy, rate in best_by_cores.items() if busy < run.busy_cores), default=0)
        if with_fewer > SEVERALFOLD * run.node_rate:
            notes.add(
                f"Set aside STREAM on {run.busy_cores} cores, because a run on fewer cores was far faster.", run.file
            )
        else:
            kept.append(run)
    return kept


def _times_cache(run: Triad) -> float:
    """Return the size of the arrays on one node, as a multiple of what its caches may hold."""
    return run.footprint * (run.per_node or 1) / max(_CACHE_BYTES, CACHE_BYTES_PER_CORE * run.busy_cores)


def _bandwidth(name: str, runs: Sequence[Triad], notes: NoteCollector) -> ParameterValue:
    """Return the figure from runs on one number of cores. Those with ample arrays are preferred."""
    ample = [run for run in runs if _times_cache(run) >= _AMPLE_ARRAYS]
    if not ample:
        text = f"{name} may be too high, because a large cache would hold much of STREAM's arrays."
        notes.add(text, *(run.file for run in runs))
    source = f"streaming with {cores_in_words(runs[0].busy_cores)} busy"
    return node.median_rate(name, source, ample or runs, lambda run: run.node_rate, notes)
