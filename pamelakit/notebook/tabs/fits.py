"""The Curves tab's fit as the library's `Fit`, and the Python that makes it again."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from pamelakit.api.fit import Fit
from pamelakit.api.model import Model
from pamelakit.notebook import code_export
from pamelakit.notebook.curves.fitted import PanelFit, bound_machine, values_of_program
from pamelakit.notebook.state import ExplorerState
from pamelakit.notebook.tabs.base import Exhibit


class CurrentFit(NamedTuple):
    """One panel's fit, which holds at the sliders' values."""

    position: int
    found: PanelFit
    machine: Model | None  # for a panel with no runs, the machine that the fit is carried to

    @property
    def fit(self) -> Fit:
        """The fit as the library gives it."""
        return Fit(self.found.fits)


def current_fit(state: ExplorerState, position: int) -> CurrentFit | None:
    """Return a panel's fit, or None if it has none or a slider that it depends on has moved since."""
    found = state.fits.get(position)
    if found is None:
        return None
    if found.fits.shared and not all(each in state.fits for each in _measured_positions(state)):
        return None  # The values were found from every machine's runs, so each machine's sliders count.
    target = state.targets[position]
    if target.runs is None:
        return CurrentFit(position, found, bound_machine(target, found.held))
    return CurrentFit(position, found, None)


def fit_code(state: ExplorerState, current: CurrentFit) -> tuple[str, str]:
    """Return a statement that fits again, and an expression for the panel's own part of its result."""
    target = state.targets[current.position]
    if not current.found.fits.shared:
        return _separate_fit_code(state, current), _variable(state, current)
    if current.machine:
        return _shared_fit_code(state), "fit"
    return _shared_fit_code(state), f"fit[{target.name!r}]"


def machine_code(state: ExplorerState, position: int) -> str:
    """Return an expression for a panel's machine, with the values that the fit held."""
    target = state.targets[position]
    values = {name: value for name, value in state.fits[position].held.items() if target.belongs_to_machine(name)}
    return f"models[{target.name!r}].machine.bind({code_export.keyword_arguments(values)})"


def fit_exhibits(state: ExplorerState) -> list[Exhibit]:
    """Return the fit that the machines share, or else each machine's own."""
    exhibits = []
    for position in _measured_positions(state):
        current = current_fit(state, position)
        if current is None:
            continue
        fits = current.found.fits
        if fits.shared:
            return [Exhibit("fit", "fit", partial(Fit, fits.whole or fits), lambda: [_shared_fit_code(state)])]
        title = "fit"
        if len(state.targets) > 1:
            name = state.targets[position].name
            title = f"fit of {name}"
            fits = replace(fits, by_label={name: fits.first})  # Its runs may not name the panel.
        code = partial(_separate_fit_statements, state, current)
        exhibits.append(Exhibit(title, _variable(state, current), partial(Fit, fits), code))
    return exhibits


def _measured_positions(state: ExplorerState) -> list[int]:
    return [position for position, target in enumerate(state.targets) if target.runs is not None]


def _variable(state: ExplorerState, current: CurrentFit) -> str:
    if len(state.targets) == 1:
        return "fit"
    return f"fit_{current.position + 1}"


def _separate_fit_statements(state: ExplorerState, current: CurrentFit) -> list[str]:
    return [_separate_fit_code(state, current)]


def _separate_fit_code(state: ExplorerState, current: CurrentFit) -> str:
    target = state.targets[current.position]
    runs = f"runs[{[*target.columns, 'time']!r}]"
    if len(state.targets) > 1:
        runs = f"runs.loc[runs['machine'] == {target.name!r}, {[*target.columns, 'time']!r}]"
    model = code_export.bound_program(state.snapshot(current.position), current.found.held)
    return f"{_variable(state, current)} = {model}.fit({runs}, free={target.unknowns!r})"


def _shared_fit_code(state: ExplorerState) -> str:
    """Return the statement for what `fitted.fit_panels` does when the machines share their unknowns."""
    positions = _measured_positions(state)
    held = [state.fits[position].held if position in state.fits else {} for position in range(len(state.targets))]
    common, own = values_of_program(state.targets, held)
    columns = dict.fromkeys(name for position in positions for name in state.targets[position].columns)
    lines = [f"fitted_runs = runs[{['machine', *columns, 'time']!r}].copy()"]
    for name in own[positions[0]]:
        by_machine = {state.targets[position].name: own[position][name] for position in positions}
        lines.append(f"fitted_runs[{name!r}] = runs['machine'].map({by_machine!r})")
    lines.append("machines = {")
    lines += [f"    {state.targets[position].name!r}: {machine_code(state, position)}," for position in positions]
    model = code_export.bound_program(state.snapshot(positions[-1]), common)
    unknowns = state.targets[positions[-1]].unknowns
    lines += ["}", f"fit = {model}.fit(fitted_runs, free={unknowns!r}, machines=machines, shared=True)"]
    return "\n".join(lines)
