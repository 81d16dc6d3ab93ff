"""Which machine each run was made on, and what a fit that several machines share can say of another."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from pamelakit import library
from pamelakit.errors import PamelaError
from pamelakit.fitting.borrowing import borrowing, donors_among
from pamelakit.fitting.least_squares import LeastSquaresFit
from pamelakit.fitting.machine_fit import Forecast, with_steady_columns
from pamelakit.fitting.observations import as_list, pooled
from pamelakit.fitting.uncertainty import LEVEL
from pamelakit.language.bound import BoundProgram
from pamelakit.language.loading import machine_from

# A few machines can agree by luck, so a prior counts as this many more machines, each with this error in log time.
# The error was chosen with the results of benchmarks/transfer.py in view, which docs/fitting.md gives.
_PRIOR_MACHINES = 2
_PRIOR_ERROR = 0.25


def on_each_machine(model: BoundProgram, labels: Sequence[str], machines: object) -> dict[str, BoundProgram] | None:
    """Return the program on the machine of each label, or None if the model is to be fitted as it stands.

    `machines` is None, one machine, several, or a mapping from labels to machines. The library supplies the rest.
    """
    runs_name_machines = list(labels) != [""]
    if machines is None and (model.machine or not model.needs_a_machine or not runs_name_machines):
        return None
    if not runs_name_machines:
        message = "The runs have no column 'machine', so they cannot be matched with machines."
        raise PamelaError(message, "Add one, or put the program on its machine first: model.on(machine).fit(runs).")

    given = _by_label(model, machines)
    for label in labels:
        if label.casefold() not in given and library.machine_called(label) is None:
            raise PamelaError(
                f"The runs name the machine '{label}', and the library has only {', '.join(library.machines())}.",
                f"Give it, as in model.fit(runs, machines={{{label!r}: machine}}), or drop its runs.",
            )
    return {label: model.moved_to(machine_from(given.get(label.casefold(), label))) for label in labels}


def _by_label(model: BoundProgram, machines: object) -> dict[str, object]:
    """Return the machines by their case-folded labels. A machine that is given no label goes by its name."""
    if machines is None:
        return {}
    if isinstance(machines, Mapping):
        return {str(label).casefold(): machine for label, machine in machines.items()}
    named: dict[str, object] = {}
    for given in as_list(machines):
        machine = machine_from(given)
        model.moved_to(machine)  # One that does not suit the program is refused, even if no run names it.
        named[str(machine.name).casefold()] = machine
    return named


def require_own_machine(model: BoundProgram, labels: Iterable[str], unknowns: Iterable[str]) -> None:
    """Refuse to find a program's unknowns on one of the library's machines from runs that were made on another.

    A machine may still serve as a template for another, if some of its own figures are among the unknowns.
    """
    if model.machine is None:
        return
    own = library.machine_called(model.machine.name)
    if not own:
        return
    others = [label for label in labels if library.machine_called(label) not in (None, own)]
    if others and all(name in model.own_declarations for name in unknowns):
        raise PamelaError(
            f"The model is on {own}, and some runs were made on {', '.join(others)}.",
            "Fit the program without `on`, so that each run uses its own machine, or leave those runs out.",
        )


def have_one_text(first: BoundProgram, second: BoundProgram) -> bool:
    """Tell whether two programs are on machines that differ at most in the values of their parameters."""
    return bool(first.machine and second.machine and first.machine.text == second.machine.text)


@dataclass(frozen=True)
class SharedFit:
    """One set of values for a program's unknowns, found from its runs on all the machines together."""

    program: BoundProgram  # without the machines that the runs name, and with the unknowns unbound
    fits: tuple[LeastSquaresFit, ...]  # one for each machine, all with the same values

    @property
    def model(self) -> BoundProgram:
        """The program with the unknowns bound, ready to be put on a machine."""
        observed = pooled([fit.observed for fit in self.fits])
        first = self.fits[0]
        return with_steady_columns(self.program, observed.settings).fitted(first.values, first.rivals)

    def moved_to(self, model: BoundProgram) -> LeastSquaresFit:
        """Return the fit for `model`, which is the program on a machine that has no runs."""
        observed = pooled([fit.observed for fit in self.fits])
        settings = {name: column for name, column in observed.settings.items() if name in self.program.parameters}
        moved = replace(
            self.fits[0], unfitted=with_steady_columns(model, settings), observed=replace(observed, settings=settings)
        )
        donors = donors_among(self.fits)
        if self._is_one_machine_changed(model, donors):
            return moved
        return borrowing(moved, donors, has_runs=False)

    def _is_one_machine_changed(self, model: BoundProgram, donors: Sequence[LeastSquaresFit]) -> bool:
        """Tell whether the model is on one well measured machine with other figures, so that the others say little.

        If several measured machines have its text, that text is a template, and this is one more machine.
        """
        alike = [fit for fit in self.fits if have_one_text(fit.unfitted, model)]
        return len(alike) == 1 and any(alike[0] is donor for donor in donors)

    def on_measured_machines(self) -> list[LeastSquaresFit]:
        """Return `fits`, in which each machine with few runs borrows from those that have more."""
        donors = donors_among(self.fits)
        fits = []
        for fit in self.fits:
            is_donor = any(fit is donor for donor in donors)
            fits.append(fit if is_donor else borrowing(fit, donors, has_runs=True))
        return fits

    def widened(self, forecast: Forecast) -> Forecast:
        """Return a forecast for a machine with no runs, whose band also covers the error of a whole machine."""
        margin = self._margin_for_a_new_machine()
        time = forecast.time
        with np.errstate(all="ignore"):
            below = np.hypot(np.nan_to_num(np.log(forecast.low / time)), margin)
            above = np.hypot(np.nan_to_num(np.log(forecast.high / time)), margin)
            low = time * np.exp(-below)
            high = np.where(time > 0, time * np.exp(above), forecast.high)
        return forecast._replace(low=low, high=high)

    def _margin_for_a_new_machine(self) -> float:
        """Return half of Student's prediction interval for one more machine's mean error in log time."""
        mean_errors = [np.log1p(fit.errors).mean() for fit in self.fits]
        count = len(self.fits)
        freedom = count - 1 + _PRIOR_MACHINES
        variance = (np.var(mean_errors) * count + _PRIOR_MACHINES * _PRIOR_ERROR**2) / freedom
        return float(np.sqrt(variance * (1 + 1 / count)) * stdtrit(freedom, (1 + LEVEL) / 2))
