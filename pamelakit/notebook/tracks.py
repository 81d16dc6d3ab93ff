"""Parameters that the runs change along with the x axis, as the problem size does in weak scaling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pamelakit.notebook.domains import Domains
from pamelakit.notebook.targets import Target
from pamelakit.plots.series import Array

_DIGITS = 10  # of a value that no run has; more would show the rounding errors of the logarithms


@dataclass(frozen=True)
class Track:
    """One parameter as a function of x: its `values` in the runs at `xs`, which are in rising order."""

    xs: tuple[float, ...]
    values: tuple[float, ...]
    whole: bool

    def at(self, xs: ArrayLike) -> Array:
        """Return the runs' own values at their x, and a power law through the nearest two runs elsewhere."""
        xs = np.atleast_1d(np.asarray(xs, float))
        values = self._tidied(self._interpolated(xs))
        for x, value in zip(self.xs, self.values, strict=True):
            values[xs == x] = value
        return values

    def through(self, x: float, value: float, xs: ArrayLike) -> Array:
        """Return the values at `xs` of this track, scaled so that it has `value` at `x`."""
        if value == self.at(x)[0]:
            return self.at(xs)
        xs = np.atleast_1d(np.asarray(xs, float))
        here = self._interpolated(np.array([x], float))[0]
        along = self._interpolated(xs)
        moved = along * (value / here) if here > 0 else along + value  # no factor leads away from 0
        return np.where(xs == x, value, self._tidied(moved))

    def _interpolated(self, xs: Array) -> Array:
        if min(self.xs) <= 0 or min(self.values) <= 0:
            return np.asarray(np.interp(xs, self.xs, self.values))
        known_x, known = np.log(self.xs), np.log(self.values)
        wanted = np.log(np.where(xs > 0, xs, self.xs[0]))
        logs = np.interp(wanted, known_x, known)
        slopes = np.diff(known) / np.diff(known_x)
        # Values that go up and down, such as tuned block sizes, have no trend to continue.
        if (slopes >= 0).all() or (slopes <= 0).all():
            logs += slopes[0] * np.minimum(0, wanted - known_x[0]) + slopes[-1] * np.maximum(0, wanted - known_x[-1])
        return np.asarray(np.exp(np.minimum(logs, np.log(1e300))))

    def _tidied(self, values: Array) -> Array:
        if self.whole:
            return np.where(values > 0, np.maximum(np.rint(values), min(1, *self.values)), 0.0)
        return np.array([float(f"{value:.{_DIGITS}g}") for value in values])


def tracks_of(targets: Sequence[Target], x: str | None) -> list[dict[str, Track]]:
    """Return, for each target, the track of each parameter that moves with `x`.

    Targets whose runs agree get equal tracks. One with runs at a single x, or with none, borrows another's, so that
    its curve is a forecast of the same experiment.
    """
    found: list[dict[str, Track]] = [{} for _ in targets]
    names = dict.fromkeys(name for target in targets for name in target.columns if name != x)
    if x is None or not names:
        return found
    domains = Domains(targets)
    for name in names:
        whole = domains.of(name).whole
        own = [_measured_track(target, x, name, whole) for target in targets]
        lender = next((track for track in own if track), None)
        if lender is None:
            continue
        tracks = [track or _borrowed(lender, target, x, name) for target, track in zip(targets, own, strict=True)]
        common = _merged([track for track in tracks if track])
        for position, track in enumerate(tracks):
            if track:
                found[position][name] = common or track
    return found


def carried_to(
    targets: Sequence[Target], position: int, values: Mapping[str, float], x: str, to: float
) -> dict[str, float]:
    """Return the values that x and its followers would have in one target, were x's slider moved from `values`."""
    tracks = tracks_of(targets, x)[position]
    return {x: to} | {name: float(track.through(values[x], values[name], to)[0]) for name, track in tracks.items()}


def values_by_x(runs: pd.DataFrame, x: str, name: str) -> "pd.Series[float] | None":
    """Return the column's value at each x, or None unless it changes, and only when x does."""
    groups = runs.groupby(x)[name]
    if runs[name].nunique() < 2 or groups.nunique().max() > 1:
        return None
    return groups.first().astype(float)


def _measured_track(target: Target, x: str, name: str, whole: bool) -> Track | None:
    if target.runs is None or not {x, name} <= set(target.columns):
        return None
    values = values_by_x(target.runs, x, name)
    if values is None:
        return None
    return Track(tuple(map(float, values.index)), tuple(values), whole)


def _borrowed(track: Track, target: Target, x: str, name: str) -> Track | None:
    if not {x, name} <= target.parameters.keys() or target.belongs_to_machine(name):
        return None
    if target.runs is None:
        return track
    xs, values = target.measured_values(x), target.measured_values(name)
    if len(xs) != 1 or len(values) != 1:
        return None
    points = np.union1d(track.xs, xs)
    return replace(track, xs=tuple(points.tolist()), values=tuple(track.through(xs[0], values[0], points).tolist()))


def _merged(tracks: list[Track]) -> Track | None:
    """Return one track through the points of all, or None if they differ anywhere."""
    xs = sorted({x for track in tracks for x in track.xs})
    values = tracks[0].at(xs)
    if all(np.array_equal(track.at(xs), values) for track in tracks):
        return replace(tracks[0], xs=tuple(xs), values=tuple(values.tolist()))
    return None
