"""What the tabs share: the program, its machines, the measured runs and the sliders."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple, Protocol

import ipywidgets as widgets
import pandas as pd

from pamelakit.api.model import Model
from pamelakit.language.bound import BoundProgram
from pamelakit.language.parameters import Parameter, require_known
from pamelakit.notebook.controls import parts
from pamelakit.notebook.controls.slider_panel import SliderPanel
from pamelakit.notebook.curves.fitted import PanelFit
from pamelakit.notebook.curves.panel_data import PanelData
from pamelakit.notebook.numerals import in_full
from pamelakit.notebook.panels.matching import Machines, targets_of
from pamelakit.notebook.panels.targets import Target
from pamelakit.notebook.panels.traced import TracedRun, with_traces
from pamelakit.notebook.panels.tracks import values_after_moving
from pamelakit.notebook.panels.workload import unmodelled_sizes
from pamelakit.notebook.tabs.base import Tab
from pamelakit.notes import Note, Notes

Rivals = tuple[Mapping[str, float], ...]  # other values of a fit's unknowns that the runs allow as well


class Inputs(NamedTuple):
    """The table of runs, notes on its reading, the machines added from the library, and those removed."""

    runs: pd.DataFrame | None
    notes: Notes = ()
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


class Matched(NamedTuple):
    """The targets that some inputs give, before any trace joins their runs."""

    inputs: Inputs
    targets: list[Target]
    notes: list[Note]


class Snapshot(NamedTuple):
    """A machine and its sliders at one moment, which work in the background can keep."""

    machine: str
    colour: str
    program: BoundProgram  # with nothing bound
    values: Mapping[str, float]
    rivals: Rivals

    @property
    def model(self) -> Model:
        """The program on the machine, with the sliders' values bound."""
        return Model(self.program.fitted(self.values, self.rivals))


class Borrower(Protocol):
    """The keeper of the table of runs, as a tab that lends it runs sees it. `MachineSelection` describes each part."""

    @property
    def lender(self) -> str:
        """What the present runs are borrowed from."""

    @property
    def obstacle(self) -> str:
        """What keeps borrowed runs out of the panels."""

    def borrow(self, runs: pd.DataFrame, notes: Notes, lender: str) -> None:
        """Show these runs in place of the present table."""

    def put_back(self) -> None:
        """Show the earlier table again."""


class ExplorerState:
    """What the tabs share. It must be changed only under the worker's lock.

    `targets` is replaced, and never changed in place, so a tab can tell by its identity that the panels are new.
    """

    borrower: Borrower  # The Curves tab sets it, and is made before any other.

    def __init__(
        self,
        model: Model,
        runs: pd.DataFrame | None,
        machines: Machines,
        x: str | None,
        reduced: Model | None,
        act: parts.Act,
    ) -> None:
        self.model = model
        self.act = act
        self._machines = machines
        self._reduced = [reduced] if reduced else []  # models that have their formulas already
        self._traced: list[TracedRun] = []
        self._matched = self.match(Inputs(runs))
        self.targets = self._matched.targets
        self.notes = self._matched.notes
        if x is not None:
            require_known([x], self.parameters)  # This comes before there is a widget to leave open.

        self.rivals: dict[int, Rivals] = {}  # by position, for the panels whose fits hold
        # The Curves tab keeps these up to date for the other tabs. The dicts are by position.
        self.fits: Mapping[int, PanelFit] = {}  # only those that still hold
        self.panels: Mapping[int, PanelData] = {}
        self.x_dropdown = parts.labelled(widgets.Dropdown, "x axis", 160)
        self.fit_button = parts.button("Fit", "Move the sliders to match the runs")
        self.tabs: Iterable[Tab] = ()  # those that have been opened
        self.sliders = SliderPanel(act)
        self.machine_dropdown = parts.labelled(widgets.Dropdown, "machine", 220)
        self._arrange()
        self.on_change(self.machine_dropdown)

    def on_change(self, widget: widgets.Widget, action: parts.Action = lambda: None) -> None:
        """Take this action and update every tab, whenever the user changes the widget's value."""
        widget.observe(lambda _: self.act(action), "value")

    def on_click(self, button: widgets.Button, action: parts.Action) -> None:
        """Take this action and update every tab, whenever the user presses the button."""
        button.on_click(lambda _: self.act(action))

    @property
    def parameters(self) -> dict[str, Parameter]:
        """The parameters of all targets. Where several have one, it is the first target's."""
        parameters: dict[str, Parameter] = {}
        for target in reversed(self.targets):
            parameters |= target.parameters
        return parameters

    @property
    def inputs(self) -> Inputs:
        """What the present targets were made from."""
        return self._matched.inputs

    @property
    def runs(self) -> pd.DataFrame | None:
        """The runs of all targets, from which a new explorer would make the same panels."""
        tables = [_exported_runs(target, target.runs) for target in self.targets if target.runs is not None]
        if not tables:
            return None
        return pd.concat(tables, ignore_index=True)

    @property
    def chosen_position(self) -> int:
        """The position of the chosen machine among the targets."""
        return self.machine_dropdown.index or 0

    def snapshot(self, position: int | None = None) -> Snapshot:
        """Return the present values of one target, which by default is the chosen machine's."""
        if position is None:
            position = self.chosen_position
        target = self.targets[position]
        colour = self.sliders.colours[position]
        return Snapshot(
            target.name, colour, target.program, self.sliders.values(position), self.rivals.get(position, ())
        )

    def described_values(self) -> list[str]:
        """Return a line for each panel, with the program's values and those of the machine's that have been changed."""
        lines = []
        for position, target in enumerate(self.targets):
            values = []
            for name, value in self.sliders.values(position).items():
                setting = target.parameters[name].setting
                if not target.belongs_to_machine(name) or setting is None or value != float(setting):
                    values.append(f"{name} = {in_full(value)}")
            label = f"{target.name}: " if target.name else ""
            lines.append(label + ", ".join(values))
        return lines

    def values_for(self, run: TracedRun) -> dict[str, float]:
        """Return what the chosen machine's sliders must change to, for the model to have a trace's number of ranks."""
        if run.parameter is None:
            return {}
        position = self.chosen_position
        return values_after_moving(self.targets, position, self.sliders.values(position), run.parameter, run.size)

    def match(self, inputs: Inputs) -> Matched:
        """Return the targets for these inputs. This changes nothing, so it needs no lock."""
        targets, notes = targets_of(self.model, inputs.runs, self._machines, inputs.added, inputs.removed)
        return Matched(inputs, [self._with_known_formulas(target) for target in targets], [*inputs.notes, *notes])

    def _with_known_formulas(self, target: Target) -> Target:
        """Return the target with an equal model that has been reduced already, if there is one."""
        for model in self._reduced:
            if model == target.model:
                return replace(target, model=model)
        return target

    def use_matched(self, matched: Matched) -> None:
        """Replace the panels."""
        self._matched = matched
        self._arrange()

    def use_traces(self, traced: list[TracedRun]) -> None:
        """Replace the traces that count as runs."""
        if traced != self._traced:
            self._traced = traced
            self._arrange(go_to_new_runs=False)

    def _arrange(self, go_to_new_runs: bool = True) -> None:
        """Add the traces to the runs, and bring the sliders and the choice of machine up to date."""
        targets, notes = with_traces(self._matched.targets, self._traced)
        self.sliders.arrange(targets, go_to_new_runs)
        self.targets = targets
        self.notes = [*self._matched.notes, *notes]
        self._reduced = [target.model for target in targets]
        names = [target.name for target in targets]
        chosen = self.machine_dropdown.value
        if chosen not in names:
            chosen = names[0]
        parts.set_options(self.machine_dropdown, names, chosen)
        parts.set_visible(self.machine_dropdown, len(names) > 1)


def _exported_runs(target: Target, runs: pd.DataFrame) -> pd.DataFrame:
    """Return a target's runs with its name, and any size that the model lacks, which tells weak scaling from strong."""
    table = runs[[*target.columns, "time"]]
    sizes = list(dict.fromkeys(size for x in target.columns for size in unmodelled_sizes(target, x)))
    if sizes and target.table is not None:
        keys = [name for name in target.columns if name in target.table]
        known = target.table[[*keys, *sizes]].drop_duplicates(keys)
        table = table.merge(known, how="left", on=keys)[[*target.columns, *sizes, "time"]]
    if target.name:
        table = table.assign(machine=target.name)
    return table
