"""The steps from benchmarks to the text of a machine.

Throughout, `fixed` has the figures that the user gave. They override whatever the benchmarks show.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from pamelakit._util.paths import PathNames
from pamelakit._util.wording import listed
from pamelakit.builders.calibration import (
    agreement,
    collectives,
    files,
    flop_rate,
    gpu_machine,
    layout,
    memory,
    messages,
    quality,
    routes,
    template,
    this_computer,
)
from pamelakit.builders.calibration.notes import NoteCollector
from pamelakit.builders.calibration.options import Stated, require_figures_of
from pamelakit.builders.calibration.results import Collective, Curve, Flops, Messages, Result, Triad, route_parameter
from pamelakit.builders.calibration.template import CORES
from pamelakit.builders.calibration.values import Basis, ParameterValue, ParameterValues, numbers_of, rounded
from pamelakit.errors import PamelaError

# No benchmark that is read measures these. Each group has a note of its own, which only programs that use it show.
_CACHE = ("cache_size", "cache_bandwidth")
_FILES = ("file_bandwidth",)

Kind = TypeVar("Kind", bound=Result)


class _Fit(NamedTuple):
    """A machine's figures, the curves that they were fitted to, and all the notes so far."""

    figures: ParameterValues
    curves: list[Curve]
    notes: NoteCollector


def calibrated_text(
    paths: Sequence[PathNames], cores: int | None, stated: Stated, fixed: ParameterValues, family: str | None = None
) -> str:
    """Return a machine's text with the figures in these files, or with those of this computer if there are none."""
    notes = NoteCollector()
    results = files.read(paths, notes) if paths else []
    family = family or _family_of(results)
    require_figures_of(family, fixed)
    if paths:
        stated.require_matches(results)
        results = _of_family(family, results, notes)
    elif family == template.GPU_CLUSTER:
        raise PamelaError(
            "This computer's GPUs cannot be measured.", "Run nccl-tests, and calibrate from its output files."
        )
    if family == template.GPU_CLUSTER:
        return gpu_machine.calibrated_text(_only(Curve, results), cores, stated, fixed, notes)
    return _cluster_text(results, cores, stated, fixed, notes)


def _family_of(results: Sequence[Result]) -> str:
    """Return the family that the runs describe. MPI's benchmarks are often run on the hosts and on their GPUs alike."""
    if any(result.by_nccl for result in results) or (results and all(result.on_gpu for result in results)):
        return template.GPU_CLUSTER
    return template.CLUSTER


def _of_family(family: str, results: Sequence[Result], notes: NoteCollector) -> list[Result]:
    """Return the runs on GPUs or those on the hosts, and note the others."""
    on_gpu = family == template.GPU_CLUSTER
    other = template.CLUSTER if on_gpu else template.GPU_CLUSTER
    timed = "the hosts, and not their GPUs" if on_gpu else "a GPU or its buffers, and not the host"
    kept = [result for result in results if result.on_gpu == on_gpu]
    if not kept:
        raise PamelaError(f"Every run timed {timed}.", f"Leave out family, or give family={other!r}.")
    if left_out := [result.file for result in results if result.on_gpu != on_gpu]:
        notes.ignore(f"a run that timed {timed}. To use those instead, give family={other!r}", *left_out)
    return kept


def _cluster_text(
    results: list[Result], cores: int | None, stated: Stated, fixed: ParameterValues, notes: NoteCollector
) -> str:
    """Return a machine that imports the cluster, with the figures in these runs or else with this computer's."""
    results, node_size = _results_and_node_size(results, cores, stated, fixed, notes)
    figures = template.defaults()
    if node_size:
        figures[CORES] = node_size
        cores = int(node_size.value)
    results = layout.place(results, cores, stated, notes)

    # If the cores are not known, nothing depends on them, but a run on one core must not pass for a whole node.
    figures |= flop_rate.figures_of(_only(Flops, results), cores or 1, notes)
    figures |= memory.figures_of(_only(Triad, results), cores or 2, fixed, notes)
    figures |= fixed
    curves: list[Curve] = [*routes.decide(_only(Messages, results), stated.local), *_only(Collective, results)]
    figures, fitted, notes = _fit_and_check(curves, figures, fixed, notes)

    quality.note_reach(collectives.by_name(_only(Collective, fitted)), cores or 1, notes)
    quality.note_interfaces(figures, notes)
    errors = quality.judge(fitted, figures, notes)
    if not node_size:
        figures[CORES] = ParameterValue(math.nan, "not shown by the files")
    measured: dict[str, list[str]] = {}
    for result in [*curves, *_only(Flops, results), *_only(Triad, results)]:
        measured.setdefault(result.file, []).extend(quality.measured_by(result))
    lines = [*_notes_on_figures(figures), *notes.lines_for_machine(measured)]
    lines += _note_on_assumed(_CACHE, figures) + _note_on_assumed(_FILES, figures)
    heading = [f"Note: {line}" for line in lines]
    return template.render(figures, heading, errors)


def _results_and_node_size(
    results: list[Result], cores: int | None, stated: Stated, fixed: ParameterValues, notes: NoteCollector
) -> tuple[list[Result], ParameterValue | None]:
    """Measure this computer if there are no results. The size of a node is None if no figure depends on it."""
    if not results:
        if stated.patterns:
            raise PamelaError("There are no files for these keywords to describe.", "Name the benchmarks' files too.")
        needs_messages = "local_latency" not in fixed or "local_bandwidth" not in fixed
        return this_computer.measure(cores, needs_messages, notes)
    if "flop_rate" in fixed:  # Then nothing about HPL is worth asking.
        results = [result for result in results if not isinstance(result, Flops)]
    if cores:
        return results, ParameterValue(cores, "given")
    return results, layout.find_cores(results, stated)


def _only(kind: type[Kind], results: Sequence[Result]) -> list[Kind]:
    return [result for result in results if isinstance(result, kind)]


def _fit_and_check(
    curves: Sequence[Curve], figures: ParameterValues, fixed: ParameterValues, notes: NoteCollector
) -> _Fit:
    """Fit the curves, and again without those that the machine misses severalfold, until it misses none."""
    remaining = agreement.without_outliers(curves, notes)
    while True:
        # Only the last fit's notes describe the machine, so each fit adds to a copy.
        fit = _fit(remaining, figures, fixed, copy.deepcopy(notes))
        missed = agreement.worst_misses(fit.curves, fit.figures, fixed, notes)
        if not missed:
            break
        remaining = [curve for curve in remaining if curve not in missed]
        agreement.require_majority(curves, remaining, missed)
    agreement.note_unused(remaining, fit.curves, fit.figures, fit.notes)
    return fit


def _fit(curves: Sequence[Curve], start: ParameterValues, fixed: ParameterValues, notes: NoteCollector) -> _Fit:
    """Fit the figures of messages, and then those of the collectives, which are multiples of them."""
    figures = dict(start)
    groups = collectives.by_name(_only(Collective, curves))
    by_route = {}
    for local in (True, False):
        by_route[local] = messages.best_of([curve for curve in _only(Messages, curves) if curve.local == local], notes)
    for route in by_route.values():
        if route:
            figures |= messages.figures_of(route, figures, fixed, notes) | fixed

    from_messages = dict(figures)
    figures |= _made_consistent(figures)
    figures |= collectives.derive_routes(groups, figures, fixed)
    fitted: list[Curve] = []
    for local, route in by_route.items():
        latency = route_parameter("latency", local)
        ping_pongs = [curve for curve in route if not curve.streamed]
        if ping_pongs and figures[latency] != from_messages[latency]:
            # The handshake is counted in latencies, so it must be fitted again with the new one.
            fastest = min(min(curve.times) for curve in ping_pongs)
            figures[latency] = replace(figures[latency], value=min(figures[latency].value, fastest))
            figures |= messages.figures_of(route, figures, fixed, notes) | fixed
        fitted += ping_pongs

    figures |= collectives.factors_of(groups, figures, fixed, notes) | fixed
    for group in groups.values():
        fitted += group
    return _Fit(figures, fitted, notes)


def _made_consistent(figures: ParameterValues) -> ParameterValues:
    """Return new values for the typical figures that would contradict those which are known."""
    value = numbers_of(figures)
    cores = value[CORES]
    # Each figure has another that bounds it, and its least and its most.
    limits = {
        "memory_bandwidth": ("core_bandwidth", value["core_bandwidth"], cores * value["core_bandwidth"]),
        "core_bandwidth": ("memory_bandwidth", value["memory_bandwidth"] / cores, value["memory_bandwidth"]),
        "local_latency": ("latency", 0, value["latency"]),
        "latency": ("local_latency", value["local_latency"], math.inf),
        "bandwidth": ("local_bandwidth", 0, value["local_bandwidth"]),
    }
    untouched = {name for name, default in template.defaults().items() if figures[name] == default}
    moved = {}
    for name, (other, least, most) in limits.items():
        if name in untouched and other not in untouched and not least <= value[name] <= most:
            nearest = min(max(value[name], least), most)
            moved[name] = ParameterValue(rounded(nearest), f"assumed, in keeping with {other}", Basis.ASSUMED)
    return moved


def _note_on_assumed(names: Sequence[str], figures: ParameterValues) -> list[str]:
    assumed = [name for name in names if figures[name].is_assumed]
    return [f"The following are assumed, not measured: {listed(assumed)}."] if assumed else []


def _notes_on_figures(figures: ParameterValues) -> list[str]:
    """Return notes on the parameters that were not measured, or that cannot be right."""
    lines = []
    cores = figures[CORES]
    if math.isnan(cores.value):
        lines.append(
            f"The files do not show how many cores a node has, so {CORES} has no value. Give cores, or bind it."
        )
    elif cores.is_assumed:
        lines.append(f"{CORES} = {cores.value:.0f} is {cores.origin}. If not, give cores.")
    others = [name for name in template.parameters() if name != CORES]
    measurable = [name for name in others if name not in _CACHE + _FILES]
    lines += _note_on_assumed(measurable, figures)
    if odd := [name for name in others if not template.within_range(name, figures[name].value)]:
        lines.append(
            f"Check the files, because the following are outside the range of any real machine: {listed(odd)}."
        )
    if derived := [name for name in others if figures[name].basis is Basis.DERIVED]:
        lines.append(
            f"The following are derived roughly from the collectives, not measured by a ping-pong: {listed(derived)}."
        )
    return lines
