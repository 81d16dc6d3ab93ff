"""The steps from benchmarks on GPUs to the text of a gpu_cluster. `fixed` has the figures that the user gave."""

from collections.abc import Sequence
from dataclasses import replace

from pamelakit._util.wording import listed
from pamelakit.builders.calibration import agreement, gpu_devices, gpu_figures, layout, quality, routes, template
from pamelakit.builders.calibration.file_names import hinted_local, hinted_per_node
from pamelakit.builders.calibration.notes import NoteCollector, cite
from pamelakit.builders.calibration.options import Stated, stated_for
from pamelakit.builders.calibration.results import Collective, Curve, Messages
from pamelakit.builders.calibration.template import GPU_CLUSTER, GPUS
from pamelakit.builders.calibration.values import Basis, ParameterValue, ParameterValues
from pamelakit.errors import PamelaError

_OF_THE_LINKS = ("local_latency", "local_bandwidth", "latency", "bandwidth", "interfaces")

# These are judgements about today's hardware.
_MOST_GPUS = 16  # on a node. A larger number that no log shows is that of the host's cores.
_FASTEST_RAIL = 110e9  # bytes a second. Faster messages stayed within their node.


def calibrated_text(
    runs: Sequence[Curve], gpus: int | None, stated: Stated, fixed: ParameterValues, notes: NoteCollector
) -> str:
    """Return a machine that imports gpu_cluster, with the figures in these runs."""
    runs = _of_one_library(runs, notes)
    node_size = _node_size(runs, gpus, stated, fixed)
    gpus = int(node_size.value)
    placed = layout.place(runs, gpus, stated, notes)
    messages = [_with_route(run, stated) for run in placed if isinstance(run, Messages)]
    collectives = [run for run in placed if isinstance(run, Collective)]
    streams = [run for run in messages if run.streamed]
    curves = agreement.without_outliers([*collectives, *(run for run in messages if not run.streamed)], notes)

    figures = template.defaults(GPU_CLUSTER) | _device_figures(runs) | {GPUS: node_size}
    figures["interfaces"] = gpu_figures.interfaces_of(curves, figures, gpus)
    known = gpu_figures.bandwidths_of(streams) | fixed
    figures, curves = _fit_and_check(curves, figures | known, known, notes)

    measured: dict[str, list[Collective]] = {}
    for curve in curves:
        if isinstance(curve, Collective):
            measured.setdefault(curve.name, []).append(curve)
    quality.note_reach(measured, gpus, notes)
    errors = quality.judge(curves, figures, notes)
    by_file: dict[str, list[str]] = {}
    for run in [*collectives, *messages]:
        by_file.setdefault(run.file, []).extend(quality.measured_by(run))
    lines = [*_notes_on_figures(figures, curves), *notes.lines_for_machine(by_file)]
    return template.render(figures, [f"Note: {line}" for line in lines], errors, GPU_CLUSTER)


def _of_one_library(runs: Sequence[Curve], notes: NoteCollector) -> Sequence[Curve]:
    """Leave out MPI's runs of an operation that NCCL ran too. The two differ severalfold, and the model is NCCL's."""
    of_nccl = {gpu_figures.operation_of(run) for run in runs if run.by_nccl}
    kept = []
    for run in runs:
        if run.by_nccl or gpu_figures.operation_of(run) not in of_nccl:
            kept.append(run)
        else:
            notes.ignore("MPI's runs of operations that were also run with NCCL", run.file)
    return kept


def _node_size(runs: Sequence[Curve], given: int | None, stated: Stated, fixed: ParameterValues) -> ParameterValue:
    """Return the GPUs of a node, which are the most that a run shows unless the user says otherwise."""
    shown = []
    for run in runs:
        count = stated_for(run.file, stated.ranks_per_node) or run.per_node or hinted_per_node(run.file, run.job)
        if count and (run.by_nccl or isinstance(run, Collective)):
            shown.append((count, run.file))
    most, file = max(shown, default=(0, ""))
    if GPUS in fixed:
        given = int(fixed[GPUS].value)
    remedy = "Give the GPUs of one node, as cores=N or --cores N."
    if given and (given < most or given > max(most, _MOST_GPUS)):
        message = f"These runs timed GPUs, so cores counts the GPUs of a node, and they cannot be {given}."
        raise PamelaError(f"{message} {cite([file])} has {most}." if most else message, remedy)
    if given:
        return ParameterValue(given, "given")
    if not most:
        raise PamelaError("The files do not show how many GPUs a node has.", remedy)
    return ParameterValue(most, f"assumed from the ranks on a node in {cite([file])}", Basis.ASSUMED)


def _with_route(run: Messages, stated: Stated) -> Messages:
    """Return the messages with their route. Latency does not tell it, as a GPU's is much the same on both."""
    for local in (stated_for(run.file, stated.local), run.local, hinted_local(run.file)):
        if local is not None:
            return replace(run, local=local)
    if run.peak_bandwidth > _FASTEST_RAIL:
        return replace(run, local=True)
    raise PamelaError(f"{cite([run.file])} does not show whether its GPUs were on one node.", routes.ADVICE)


def _device_figures(runs: Sequence[Curve]) -> ParameterValues:
    """Return what the library knows of the GPU that the logs name. Refuse logs of different GPUs."""
    files = {run.device: run.file for run in runs if run.device}
    if len(files) > 1:
        kinds = listed(f"{device} in {cite([file])}" for device, file in files.items())
        raise PamelaError(f"The runs are of different GPUs: {kinds}.", "Calibrate each machine from its own files.")
    return gpu_devices.figures_of(next(iter(files), ""))


def _fit_and_check(
    curves: list[Curve], start: ParameterValues, fixed: ParameterValues, notes: NoteCollector
) -> tuple[ParameterValues, list[Curve]]:
    """Fit the curves, and again without those that the machine misses severalfold, until it misses none."""
    remaining = curves
    while remaining:
        figures = gpu_figures.figures_of(remaining, start, fixed)
        missed = agreement.worst_misses(remaining, figures, fixed, notes)
        if not missed:
            return figures, remaining
        remaining = [curve for curve in remaining if curve not in missed]
        agreement.require_majority(curves, remaining, missed)
    return start, []


def _notes_on_figures(figures: ParameterValues, curves: Sequence[Curve]) -> list[str]:
    """Return notes on what was not measured, or cannot be right."""
    lines = []
    if of_device := [name for name in gpu_devices.FIGURES if figures[name].origin == "assumed"]:
        lines.append(
            "Some values are assumed to be an A100's, not measured. For another GPU, give these in figures: "
            f"{listed(of_device)}."
        )
    if figures[GPUS].is_assumed:
        lines.append(f"{GPUS} = {figures[GPUS].value:.0f} is {figures[GPUS].origin}. If not, give cores.")
    if assumed := [name for name in _OF_THE_LINKS if figures[name].is_assumed]:
        lines.append(f"The following are assumed, not measured: {listed(assumed)}.")
    timed = set(map(gpu_figures.operation_of, curves))
    missing = [name for group in gpu_figures.OPERATIONS.values() if timed.isdisjoint(group) for name in group]
    if missing:
        lines.append(
            "The following are assumed to be typical, not measured, and may be wrong by a factor of 2: "
            f"{listed(missing)}."
        )
    names = template.parameters(GPU_CLUSTER)
    if odd := [name for name in names if not template.within_range(name, figures[name].value, GPU_CLUSTER)]:
        lines.append(
            f"Check the files, because the following are outside the range of any real machine: {listed(odd)}."
        )
    return lines
