"""Says how well a machine reproduces the runs that it was made from, and how far those reach."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from pamelakit._util import markup
from pamelakit._util.wording import listed
from pamelakit.builders.calibration import memory, routes
from pamelakit.builders.calibration.collectives import CurvesByName
from pamelakit.builders.calibration.notes import NoteCollector, Weight, quoted
from pamelakit.builders.calibration.regression import SMALLEST_RATIO, relative_errors
from pamelakit.builders.calibration.results import (
    SEVERALFOLD,
    Collective,
    Curve,
    Flops,
    Messages,
    Result,
    Triad,
    route_parameter,
)
from pamelakit.builders.calibration.values import ParameterValues

# The median errors over a curve's sizes that docs/calibration.md sets as targets.
_MESSAGE_TOLERANCE = 0.15
_COLLECTIVE_TOLERANCE = 0.30

# These values are judgements.
_SEVERAL_INTERFACES = 0.65  # Alltoall's factor is about 1 with one interface, and about 0.5 with two.
_FULL_SPAN = (64, 2**18)  # bytes. Sizes that cover this span show both of a collective's algorithms.


class _Stray(NamedTuple):
    """One timing that the machine misses severalfold."""

    ratio: float  # of the model's time to the measured one
    size: int
    curve: Curve


def judge(curves: Sequence[Curve], figures: ParameterValues, notes: NoteCollector) -> list[str]:
    """Note the poor fits and the stray timings, and return lines with the error on each curve."""
    lines = []
    poor: dict[str, list[tuple[float, Curve]]] = defaultdict(list)
    strays: dict[str, list[_Stray]] = defaultdict(list)
    for curve in curves:
        subject = subject_of(curve)
        errors = relative_errors(curve, figures)
        error = float(np.median(np.abs(errors)))
        lines.append(f"{error:5.0%}  {subject}{on_ranks(curve)}, {quoted(curve.file)}")
        tolerance = _MESSAGE_TOLERANCE if isinstance(curve, Messages) else _COLLECTIVE_TOLERANCE
        if error > tolerance:
            poor[subject].append((error, curve))
        for ratio, size in zip(errors + 1, curve.sizes, strict=True):
            if not 1 / SEVERALFOLD < ratio < SEVERALFOLD:
                strays[subject].append(_Stray(max(ratio, SMALLEST_RATIO), size, curve))

    for subject, misfits in poor.items():
        _note_poor_fit(subject, misfits, len([curve for curve in curves if subject_of(curve) == subject]), notes)
    for subject, timings in strays.items():
        _note_strays(subject, timings, notes)
    if lines:
        lines.insert(0, "These are the model's errors on the fitted runs. Each is the median over the message sizes.")
    return lines


def _note_poor_fit(subject: str, misfits: list[tuple[float, Curve]], runs: int, notes: NoteCollector) -> None:
    error, worst = max(misfits, key=lambda misfit: misfit[0])
    if runs > 1:
        text = f"The model fits {subject} poorly in {len(misfits)} of {runs} runs. The worst median error is"
    else:
        text = f"The model fits {subject} poorly. The median error is"
    text += f" {error:.0%}{on_ranks(worst)}."
    notes.add(text, worst.file, about=measured_by(worst), weight=Weight.POOR_FIT)


def _note_strays(subject: str, strays: list[_Stray], notes: NoteCollector) -> None:
    ratio, size, curve = max(strays, key=lambda stray: abs(math.log(stray.ratio)))
    notes.add(
        f"The model of {subject} misses {len(strays)} of the timings by a factor of over {SEVERALFOLD}. "
        f"At {size:,} bytes{on_ranks(curve)} the run took {markup.rounded(1 / ratio, 2)} times the model's time.",
        curve.file,
        about=measured_by(curve),
        weight=Weight.SEVERALFOLD_MISS,
    )


def note_reach(curves: CurvesByName, cores: int, notes: NoteCollector) -> None:
    """Note where the collectives were measured, since anything else is extrapolated."""
    names_by_reach = defaultdict(list)
    for name, group in curves.items():
        names_by_reach[_reach(name, group)].append(name)
    if names_by_reach:
        measured = "; ".join(f"{listed(names)} on {reach}" for reach, names in names_by_reach.items())
        notes.add(f"The benchmarks measured {measured}. Other sizes are extrapolated.", about=curves)
    per_node = {curve.per_node or 1 for group in curves.values() for curve in group if curve.spans_nodes}
    if per_node and max(per_node) < cores:
        notes.add(
            f"The model puts {cores} processes on a node, but the collectives ran with {_span(per_node)}. To predict "
            "such runs, pass that number to on() as ranks_per_node.",
            about=curves,
        )
    if lone := [name for name, group in curves.items() if len({curve.ranks for curve in group}) == 1]:
        notes.add(f"The following ran on only one number of ranks, so their scaling is assumed: {listed(lone)}.")


def _reach(name: str, curves: Sequence[Collective]) -> str:
    """Return a phrase such as "2 to 8 nodes of 32 ranks", with the sizes of the messages if they span little."""
    nodes = [math.ceil((curve.ranks or 1) / (curve.per_node or 1)) for curve in curves]
    noun = "nodes" if max(nodes) > 1 else "node"
    reach = f"{_span(nodes)} {noun} of {_span([curve.per_node or 1 for curve in curves])} ranks"
    sizes = [size for curve in curves for size in curve.sizes]
    shortest, longest = _FULL_SPAN
    if name != "barrier" and (min(sizes) > shortest or max(sizes) < longest):
        reach += f", at {_span(sizes)} bytes"
    return reach


def note_interfaces(figures: ParameterValues, notes: NoteCollector) -> None:
    """Note it if alltoall moves more through a node than its interfaces could."""
    factor = figures["alltoall_network_long"].value
    interfaces = figures["interfaces"].value
    if factor < _SEVERAL_INTERFACES and not figures["bandwidth"].is_assumed:
        notes.add(
            f"In alltoall a node carries {markup.rounded(interfaces / factor, 2)} times the bandwidth of one message, "
            f"so it may have more interfaces than the model's {interfaces:.0f}, which would overstate the time of many "
            "moves at once. If so, give their number, as in figures={'interfaces': 2}.",
            about=["move"],
        )


def _span(counts: Collection[int]) -> str:
    if min(counts) == max(counts):
        return f"{min(counts):,}"
    return f"{min(counts):,} to {max(counts):,}"


def subject_of(curve: Curve) -> str:
    """Return what the curve measures, such as "allreduce" or "ping-pong between nodes"."""
    if isinstance(curve, Messages):
        return f"{'sendrecv' if curve.by_nccl else 'ping-pong'} {routes.in_words(curve)}"
    assert isinstance(curve, Collective)
    return curve.name


def measured_by(result: Result) -> list[str]:
    """Return the cluster's names for the figures or the operation that a result measures."""
    match result:
        case Collective():
            return [result.name]
        case Messages(on_gpu=True):
            return ["move"]
        case Flops():
            return ["flop_rate"]
        case Triad():
            return list(memory.FIGURES)
        case Messages(local=bool(local)):
            return [route_parameter("latency", local), route_parameter("bandwidth", local)]
    return ["local_latency", "local_bandwidth", "latency", "bandwidth"]


def on_ranks(curve: Curve) -> str:
    """Return the words that follow a collective's name to give its size. A ping-pong has none."""
    if isinstance(curve, Collective):
        return f" on {curve.ranks:,} ranks"
    return ""
