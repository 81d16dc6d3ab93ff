"""A machine's roofline, and a profile's regions under it."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pamelakit._util.wording import counted
from pamelakit.errors import PamelaError
from pamelakit.language import loading
from pamelakit.language.model_notes import ModelNote
from pamelakit.notes import Notes, of_kind
from pamelakit.prediction.engines import formulas_of
from pamelakit.profiles.display import shortened
from pamelakit.profiles.metrics import ProfileTables

if TYPE_CHECKING:
    from pamelakit.plots.picture import Picture
    from pamelakit.plots.types import Axes

_PROBE = """
numeric parameter P  numeric parameter probe_flops  numeric parameter probe_bytes
process main = par (p = 0, P - 1) compute(p, probe_flops, probe_bytes)
"""
_PROBE_AMOUNT = 1e12  # so much work that a machine's start-up costs vanish
_FIGURES_OF_THE_ROOF = ("flop_rate", "memory_bandwidth")  # The names of a machine's parameters end in these.

# These keep the picture legible.
_MOST_MACHINES = 6
_MOST_POINTS = 10
_NEGLIGIBLE_SHARE = 0.01  # of the cost of all regions
_AXIS_MARGIN = 4  # the factor by which the axis reaches beyond the outermost point or ridge
_POINTS_ON_A_ROOF = 100


class Roof:
    """The most flops and bytes a second that some cores of a machine can do.

    It times the machine's own `compute`, so that it holds for any machine, whatever its parameters are called.
    `machine` is a BoundProgram, or a name or a path as the user gave it.
    """

    def __init__(self, machine: object, cores: int) -> None:
        loaded = loading.machine_from(machine)
        probe = loading.from_text(_PROBE).on(loaded).bind({"P": cores})
        self._cores = cores
        self._time = formulas_of(probe).time
        self.name = shortened(loaded.name or "the machine", 30)
        self.caveat = _caveat(self.name, loaded.notes)
        self.bandwidth = self._rate(self._time(probe_flops=0, probe_bytes=_PROBE_AMOUNT))
        self.peak = self._rate(self._time(probe_flops=_PROBE_AMOUNT, probe_bytes=0))
        if self.bandwidth == self.peak == math.inf:
            remedy = "Give a machine with a flop rate and a bandwidth."
            raise PamelaError(f"compute takes no time on {self.name}.", remedy)

    def _rate(self, seconds: float) -> float:
        return self._cores * _PROBE_AMOUNT / seconds if seconds else math.inf

    def flop_rates(self, intensities: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the height of the roof at each of these flops for a byte."""
        flops = _PROBE_AMOUNT * intensities
        return np.asarray(self._cores * flops / self._time(probe_flops=flops, probe_bytes=_PROBE_AMOUNT))


def _caveat(machine_name: str, notes: Notes) -> str:
    """Return the machine's first note that a figure of its roof is assumed, or an empty string."""
    for note in of_kind(notes, ModelNote.ASSUMED_FIGURE):
        if any(name.endswith(_FIGURES_OF_THE_ROOF) for name in note.about):
            return note.labelled(machine_name)
    return ""


def roofline(tables: ProfileTables, machines: Sequence[object], cores: int, ax: "Axes | None") -> "Picture | Axes":
    """Draw the costliest regions under the roof of each machine."""
    from pamelakit.plots import roofline as drawing  # matplotlib is slow to import

    if not 1 <= len(machines) <= _MOST_MACHINES:
        raise PamelaError(f"A roofline takes 1 to {_MOST_MACHINES} machines.", "Name one, such as 'archer2'.")
    shown = _regions_to_show(tables)
    roofs = [Roof(machine, cores) for machine in machines]
    intensities = _intensity_axis(list(shown["arithmetic_intensity"]), roofs)
    lines = [
        drawing.Roof(f"{roof.name}, {counted(cores, 'core')}", intensities, roof.flop_rates(intensities))
        for roof in roofs
    ]
    points = [
        drawing.Point(shortened(str(name), 32), row["arithmetic_intensity"], row["flop_rate"])
        for name, row in shown.iterrows()
    ]
    remarks = [roof.caveat for roof in roofs if roof.caveat]
    if tables.counts.bytes_from_misses:
        remarks.append("Bytes are estimated from cache misses.")
    hidden = len(tables.regions) - len(shown)
    if hidden:
        remarks.append(f"{counted(hidden, 'region', 'is', 'are')} not shown (too small, or with no flops or bytes).")
    return drawing.roofline(lines, points, remarks, ax)


def _regions_to_show(tables: ProfileTables) -> pd.DataFrame:
    """Return the costliest regions that have both flops and bytes, without the negligible ones unless all are."""
    regions = tables.regions[tables.regions["arithmetic_intensity"] > 0]
    if regions.empty:
        raise _nothing_to_show(tables.regions)
    cost = regions[tables.cost]
    is_negligible = cost < _NEGLIGIBLE_SHARE * cost.sum()
    if not is_negligible.all():
        regions = regions[~is_negligible]
    return regions[:_MOST_POINTS]


def _nothing_to_show(regions: pd.DataFrame) -> PamelaError:
    """Return the error for a profile in which no region has an arithmetic intensity."""
    if ((regions["flops"] > 0) & (regions["bytes"] == 0)).any():
        message = "The regions with flops moved no bytes to or from memory, so they have no place on a roofline."
        return PamelaError(message, "Profile a larger problem, or give Valgrind a smaller cache with --LL=.")
    lacking = " and ".join(name for name in ("flops", "bytes") if not (regions[name] > 0).any())
    return PamelaError(
        f"A roofline needs a region with both flops and bytes, and this profile has no {lacking or 'such region'}.",
        "Measure them with likwid-perfctr -g MEM_DP, or give them: profile.define(flops={'solve': 2e9}, bytes=…).",
    )


def _intensity_axis(of_regions: list[float], roofs: list[Roof]) -> NDArray[np.float64]:
    """Return the intensities at which to draw the roofs. Each ridge is among them, so that its corner is sharp."""
    ridges = [roof.peak / roof.bandwidth for roof in roofs]
    ridges = [ridge for ridge in ridges if 0 < ridge < math.inf]
    marks = of_regions + ridges
    return np.union1d(np.geomspace(min(marks) / _AXIS_MARGIN, max(marks) * _AXIS_MARGIN, _POINTS_ON_A_ROOF), ridges)
