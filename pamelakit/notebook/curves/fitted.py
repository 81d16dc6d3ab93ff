"""What the Fit button finds for each panel."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from pamelakit.api.model import Model
from pamelakit.fitting.fit_set import FitSet
from pamelakit.fitting.machine_fit import Forecast, MachineFit
from pamelakit.notebook.background.tasks import Check
from pamelakit.notebook.notes import ExplorerNote
from pamelakit.notebook.panels.targets import Target, share_unknowns
from pamelakit.notes import Note, Notes
from pamelakit.prediction.points import Array

Values = Mapping[str, float]

_FORECAST = Note(
    ExplorerNote.FORECAST,
    "It has no runs, so its curve is a forecast from the other machines, and its band allows for that.",
)


class PanelFit(NamedTuple):
    """One panel's fit. It holds while the sliders stay at the `values` that it found and at those that were `held`."""

    values: Values
    held: Values
    notes: Notes  # without those on the machine, which have a fold of their own
    fits: FitSet
    own: MachineFit  # the part of `fits` that is for this panel's machine

    def forecast(self, sliders: dict[str, Any], check: Check) -> Forecast:
        """Return the predicted times and their band."""
        return self.fits.forecast(self.own, self._without_unknowns(sliders), check)

    def bottleneck(self, sliders: dict[str, Any], check: Check) -> Array:
        """Return what limits the time, as far as the runs can tell."""
        return self.own.bottleneck(self._without_unknowns(sliders), check)

    def _without_unknowns(self, sliders: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in sliders.items() if name not in self.values}

    def holds_at(self, sliders: Values) -> bool:
        """Return whether it is still the fit at these values."""
        return all(sliders[name] == value for name, value in {**self.held, **self.values}.items())

    def has_band_along(self, x: str | None) -> bool:
        """Return whether it has a band along this axis. Of a parameter that no run varies it knows one value only."""
        return x not in self.held and x not in self.values


def held_values(targets: list[Target], sliders: list[dict[str, float]]) -> list[Values]:
    """Return, for each target, the sliders that a fit leaves as they are."""
    first_measured = next((target for target in targets if target.runs is not None), targets[0])
    held: list[Values] = []
    for target, values in zip(targets, sliders, strict=True):
        if target.runs is None:
            target = first_measured
        free = {*target.unknowns, *target.columns}
        held.append({name: value for name, value in values.items() if name not in free})
    return held


def fit_panels(targets: list[Target], held: list[Values], check: Check) -> dict[int, PanelFit]:
    """Return the fits by position. A panel with no runs has one only if the machines share their unknowns."""
    shared = None
    if share_unknowns(targets):
        shared = _shared_fit(targets, held, check)
    found = {}
    for position, (target, values) in enumerate(zip(targets, held, strict=True)):
        if target.runs is not None:
            if shared:
                fits = shared.only(target.name)
            else:
                fits = target.model.bind(**values).fit(target.runs, target.unknowns, progress=check).fits
            found[position] = PanelFit(fits.first.values, values, tuple(fits.own_notes), fits, fits.first)
        elif shared and target.program.needs_a_machine and "machine" not in target.parameters:
            _, forecast = shared.on(bound_machine(target, values).program)
            found[position] = PanelFit(forecast.values, values, (_FORECAST,), shared, forecast)
    return found


def bound_machine(target: Target, held: Values) -> Model:
    """Return the target's machine at its sliders' values."""
    assert target.model.machine
    return target.model.machine.bind(**{name: value for name, value in held.items() if target.belongs_to_machine(name)})


def values_of_program(targets: list[Target], held: list[Values]) -> tuple[Values, list[dict[str, float]]]:
    """Return the program's held values on which all panels agree, and each panel's others."""
    of_program = []
    for target, values in zip(targets, held, strict=True):
        of_program.append({name: value for name, value in values.items() if not target.belongs_to_machine(name)})
    common = {}
    for name, value in of_program[0].items():
        if all(values.get(name) == value for values in of_program):
            common[name] = value
    return common, [{name: value for name, value in values.items() if name not in common} for values in of_program]


def _shared_fit(targets: list[Target], held: list[Values], check: Check) -> FitSet:
    """Fit all the runs at once. A parameter of the program that panels hold at different values becomes a column."""
    common, own = values_of_program(targets, held)
    tables = []
    machines = {}
    for position, target in enumerate(targets):
        if target.runs is not None:
            machines[target.name] = bound_machine(target, held[position])
            tables.append(target.runs.assign(**own[position] | {"machine": target.name}))
    # The measured targets have the same program and the same unknowns, so any of them will do.
    measured = [target for target in targets if target.runs is not None][-1]
    model = measured.model.bind(**common)
    return model.fit(pd.concat(tables), measured.unknowns, machines=machines, shared=True, progress=check).fits
