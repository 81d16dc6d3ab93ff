"""Where a panel's curve is worked out, and the measured runs that belong beside it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pamelakit.fitting import observations
from pamelakit.fitting.observations import Array
from pamelakit.markup import rounded
from pamelakit.notebook.targets import Target
from pamelakit.plots.scales import spaced
from pamelakit.plots.series import Spread


def extent(targets: list[Target], x: str) -> tuple[float, float]:
    """The declared range, or else one that reaches past the runs; always wide enough for the runs."""
    parameter = next(target.parameters[x] for target in targets if x in target.parameters)
    known = [value for target in targets for value in target.measured_values(x)]
    setting = float(parameter.setting or 1)
    if parameter.low is not None and parameter.high is not None:
        known += [float(parameter.low), float(parameter.high)]
    elif known:
        known.append(4 * max(known) or 1)
    else:
        known = [1, max(1024, 16 * setting)] if parameter.count else [setting / 100, setting * 100]
    return min(known), max(known)


class Abscissa:
    """`x` is None for a model with no parameters. `followed` has the parameters that the runs change along with it."""

    def __init__(self, target: Target, values: Mapping[str, float], x: str | None, span: tuple[float, float]) -> None:
        self.x = x
        self._used = x if x in target.parameters else None
        self.xs = spaced(*span, x in target.parameters and target.parameters[x].count) if x else np.ones(1)
        self.followed: dict[str, Array] = {}
        self.measured: Spread | None = None
        self.notes: list[str] = []
        self._chosen_by: dict[str, float] = {}
        if target.runs is not None and x and x not in target.columns:
            self.notes.append(f"The runs have no column {x}, so they are not drawn.")
        elif target.runs is not None:
            self._place(target.runs, [name for name in target.columns if name != x], values)

    def _place(self, runs: Any, others: list[str], values: Mapping[str, float]) -> None:
        x = self.x
        following = [name for name in others if runs[name].nunique() > 1 and runs.groupby(x)[name].nunique().max() == 1]
        self._chosen_by = {name: values[name] for name in others if name not in following}
        tests = [np.isclose(runs[name].to_numpy(), value, atol=0) for name, value in self._chosen_by.items()]
        matches = np.all([*tests, runs["time"].to_numpy() >= 0], axis=0)
        if not matches.all():
            measured_at = "; ".join(
                f"{name} = {', '.join(map(rounded, sorted(set(runs[name])), [6] * 8))}" for name in self._chosen_by
            )
            self.notes.append(
                f"{matches.sum()} of {len(runs)} runs match the sliders. There are runs at {measured_at}."
            )
        if not matches.any():
            return
        seen = observations.observe(runs[matches], [x, *following] if x else [])
        self.notes += seen.notes
        self.measured = Spread(seen.settings[x] if x else self.xs, seen.time, seen.fastest, seen.slowest)
        self.xs = np.union1d(self.xs, self.measured.x)
        if following:
            self.xs, self.followed = self.measured.x, {name: seen.settings[name] for name in following}
            self.notes.append(f"{', '.join(following)} changes with {x} in the runs, so the curve follows the runs.")

    def serves(self, values: Mapping[str, float], x: str | None) -> bool:
        return x == self.x and all(values[name] == value for name, value in self._chosen_by.items())

    @property
    def columns(self) -> dict[str, Array]:
        """The parameters that change along it."""
        return ({self._used: self.xs} if self._used else {}) | self.followed
