"""Tells strong scaling from weak, by how much the work grows along the x axis."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from pamelakit.builders.discovery.variables import sizes_in_step
from pamelakit.errors import PamelaError
from pamelakit.fitting.column_names import names_hardware
from pamelakit.fitting.decisions.scaling import CLEAR_FALL, GREATEST_WEAK_POWER, LEAST_WEAK_POWER, PROBES, power_of_size
from pamelakit.language import limits, roles
from pamelakit.notebook.panels.domains import process_counts
from pamelakit.notebook.panels.targets import Target
from pamelakit.notebook.panels.tracks import Track
from pamelakit.plots.series import Array


@dataclass(frozen=True)
class Workload:
    """How the work depends on the problem sizes that move with x. With none, the scaling is strong.

    The work is proportional to each size to its power in `powers`, which is NaN if the model does not tell.
    """

    powers: Mapping[str, float] = field(default_factory=dict)
    is_weak: bool = False  # whether the work grows in proportion to x
    has_efficiency: bool = True  # False if x is nothing like a number of processors

    def along(self, xs: Array, columns: Mapping[str, Array]) -> Array:
        """Return the work at each point, in arbitrary units."""
        if self.is_weak:
            return xs
        work = np.ones(len(xs))
        for name, power in self.powers.items():
            if math.isnan(power):
                return np.full(len(xs), math.nan)
            work = work * columns[name] ** power
        return work


def workload_of(target: Target, x: str | None, tracks: Mapping[str, Track]) -> Workload:
    """Return how the work grows along x.

    It does not depend on the sliders, so that a drag never changes what the measured points mean.
    """
    if x is None:
        return Workload()
    return replace(_modelled_workload(target, x, tracks), has_efficiency=_adds_resources(target, x))


def _modelled_workload(target: Target, x: str, tracks: Mapping[str, Track]) -> Workload:
    """Return the workload that follows from the model's problem sizes, or else from those that only the runs have."""
    powers = {}
    for name in tracks:
        if not target.belongs_to_machine(name) and not names_hardware(name):
            power = _power_in_work(target, x, name, tracks)
            if power != 0:
                powers[name] = power
    if not powers:
        return _unmodelled_workload(target, x)
    measured = next(iter(tracks.values())).xs
    ends = np.array([min(value for value in measured if value > 0), measured[-1]])
    work = Workload(powers).along(ends, {name: tracks[name].at(ends) for name in powers})
    growth = _power_between(ends, work)
    if abs(growth) < 1e-9:  # One size falls as another rises.
        return Workload()
    if growth < 0 and _time_falls(target, x):  # It is each process's share of a fixed problem.
        return Workload()
    return Workload(powers, _is_weak(growth))


def _is_weak(growth: float) -> bool:
    return LEAST_WEAK_POWER <= growth <= GREATEST_WEAK_POWER


def _power_between(xs: Array, values: Array) -> float:
    """Return the exponent of the power law through two points."""
    with np.errstate(all="ignore"):
        return float(np.log(values[1] / values[0]) / np.log(xs[1] / xs[0]))


def _unmodelled_workload(target: Target, x: str) -> Workload:
    """Return the workload that the runs' own sizes show. A model of one process's share has no such parameter."""
    sizes = unmodelled_sizes(target, x)
    if not sizes or _time_falls(target, x):
        return Workload()
    assert target.table is not None
    sizes_by_x = target.table[target.table[x] > 0].groupby(x)[sizes].first()
    ends = sizes_by_x.iloc[[0, -1]]
    growth = _power_between(ends.index.to_numpy(float), ends.to_numpy(float).prod(axis=1))
    if math.isnan(growth) or growth <= 0:
        return Workload()
    # The size may be the side of a square or a cube.
    is_weak = any(_is_weak(growth * dimensions) for dimensions in (1, 2, 3))
    return Workload(dict.fromkeys(sizes, math.nan), is_weak)


def unmodelled_sizes(target: Target, x: str) -> list[str]:
    """Return the columns that are named like a problem size and change with x, but are not parameters."""
    if target.table is None or x not in target.columns or x not in target.table:
        return []
    numeric = target.table.select_dtypes("number")
    return [name for name in sizes_in_step(target.table, x) if name in numeric and name not in target.parameters]


def _adds_resources(target: Target, x: str) -> bool:
    """Return whether more of x could share out the work: it counts processes, widens a `par`, or divides."""
    if x not in target.parameters or target.parameters[x].divisor or x in process_counts(target):
        return True
    with limits.deep_stack():
        return x in roles.widths(target.program.tree)


def _power_in_work(target: Target, x: str, name: str, tracks: Mapping[str, Track]) -> float:
    """Return the power of `name` in the model's time on one processor, to the nearest half.

    It is 0 if `name` is no problem size, and NaN if the model cannot be evaluated.
    """
    track = tracks[name]
    for fewest in (1, track.xs[0]):  # A model may be undefined on one processor.
        try:
            added = _added_times(target, x, fewest, name, tracks)
            added_on_most = _added_times(target, x, track.xs[-1], name, tracks)
        except PamelaError:
            continue
        if np.allclose(added, added_on_most, rtol=1e-6, atol=0) and _time_falls(target, x):
            return 0  # Processors do not share this cost, so it is an overhead.
        return power_of_size(added)
    return math.nan


def _added_times(target: Target, x: str, at: float, name: str, tracks: Mapping[str, Track]) -> Array:
    """Return the time that each of two doublings of `name` adds, with x held."""
    point: dict[str, float | Array] = {}
    for other, parameter in target.parameters.items():
        measured = target.measured_values(other)
        if other in tracks:
            point[other] = tracks[other].values[0]
        elif measured:
            point[other] = measured[0]
        else:
            point[other] = float(parameter.default or parameter.low or 1)
    point[x] = at
    point[name] = max(tracks[name].values) * PROBES
    return np.diff(np.broadcast_to(target.model.reduce().time(**point), PROBES.shape))


def _time_falls(target: Target, x: str) -> bool:
    """Return whether more processors ever take clearly less time than the fewest. With no runs to ask, they do."""
    if target.runs is None or len(target.measured_values(x)) < 2:
        return True
    times = target.runs.groupby(x)["time"].median()
    return bool(times.min() < CLEAR_FALL * times.iloc[0])
