"""Carries a fit to another machine."""

from dataclasses import replace

from pamelakit.errors import PamelaError
from pamelakit.fitting.fit_set import FitSet
from pamelakit.fitting.least_squares import LeastSquaresFit
from pamelakit.fitting.machine_fit import MachineFit
from pamelakit.fitting.machines import SharedFit


def moved(fits: FitSet, label: str, machine: object) -> tuple[str, FitSet, MachineFit]:
    """Return the other machine's name, the set that forecasts on it, and the fit there. `label` says which to move."""
    fit = fits.by_label[label]
    model = fit.unfitted
    fits = fits.whole or fits  # The runs on the other machine count, also when the move starts from `fit[label]`.
    if machine in fits.labels or (fits.shared and model.needs_a_machine):
        name, target = fits.on(machine)
        return name or _name_of(target), fits, target
    if model.machine is None or not model.needs_a_machine or not isinstance(fit, LeastSquaresFit):
        remedy = "Fit a program that is on a machine, as in model.on('archer2').fit(runs), or runs from both machines."
        if len(fits.labels) > 1:
            remedy = f"Choose one that has runs: {', '.join(fits.labels)}."
        raise PamelaError("The fitted model does not describe hardware, so it cannot move to another machine.", remedy)
    for name in fit.values:
        if not model.declares_parameter(name):
            message = f"'{name}' was fitted, and it belongs to the machine, so the fit cannot move to another machine."
            raise PamelaError(message, f"Fit only the program's parameters, or scale this one, as in { {name: 2} }.")
    alone = replace(fits, by_label={label: fit}, shared=SharedFit(model.without_machine(), (fit,)))
    name, target = alone.on(machine)
    return name or _name_of(target), alone, target


def _name_of(fit: MachineFit) -> str:
    """Return the name of a fit's own machine, for runs that have no label."""
    machine = fit.unfitted.machine
    if machine is None or not machine.name:
        return "the same machine"
    return machine.name
