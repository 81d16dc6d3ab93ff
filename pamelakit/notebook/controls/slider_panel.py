"""The one set of sliders: the program's, and then each machine's, which are folded."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import ipywidgets as widgets

from pamelakit._util import markup
from pamelakit.notebook.controls import parts
from pamelakit.notebook.controls.followers import Followers, followers_apart
from pamelakit.notebook.controls.machine_fold import MachineFold
from pamelakit.notebook.controls.sliders import SliderWithBox, label_length_for, slider_grid, starting_value
from pamelakit.notebook.panels.domains import Domain, Domains
from pamelakit.notebook.panels.targets import Target, share_unknowns
from pamelakit.notebook.panels.x_axis import AxisGrid
from pamelakit.plots.colours import machine_colours

_READING_STYLE = "font-size: 85%; line-height: 14px; padding-top: 7px"


class _SliderSpec(NamedTuple):
    """What a parameter's slider must be like for one target."""

    is_own: bool  # False if the targets share it
    domain: Domain
    measured: list[float]


_Layout = list[tuple[str, dict[str, _SliderSpec]]]  # each target's name, and its sliders by parameter


class SliderPanel:
    """The sliders, and beside each machine's the reading at their values. A shared one is in every `controls`."""

    def __init__(self, act: parts.Act) -> None:
        self.box = widgets.VBox()
        self.controls: list[dict[str, SliderWithBox]] = []
        self.colours: list[str] = []
        self._act = act
        self._readings: list[widgets.HTML] = []
        self._folds: list[MachineFold] = []
        self._targets: list[Target] = []
        self._layout: _Layout = []
        self._followers_apart: set[str] = set()  # parameters that move with x, but not alike on every machine
        self._followers: Followers | None = None

    def values(self, position: int) -> dict[str, float]:
        """Return the values of one target's sliders."""
        return {name: control.value for name, control in self.controls[position].items()}

    def whole_names(self) -> set[str]:
        """Return the parameters that step through whole numbers."""
        return {name for _, specs in self._layout for name, spec in specs.items() if spec.domain.whole}

    def show_reading(self, position: int, text: str) -> None:
        """Put text beside one target's sliders."""
        self._readings[position].value = markup.text(text, _READING_STYLE)

    def arrange(self, targets: list[Target], go_to_new_runs: bool = True) -> None:
        """Make the sliders for these targets. They keep their values, unless they are to go to any new runs."""
        layout = _layout_for(targets, self._followers_apart)
        if layout == self._layout:
            self._targets = targets
            return
        starts = self._starting_values(targets, layout, go_to_new_runs)
        opened = {target.name for target, fold in zip(self._targets, self._folds, strict=True) if fold.is_open}
        self._targets = targets
        self._layout = layout
        self.colours = machine_colours(target.name for target in targets)
        self.controls = []
        self._readings = []
        self._folds = []

        of_machine = [{name for name in target.parameters if target.belongs_to_machine(name)} for target in targets]
        names = [target.parameters.keys() - own for target, own in zip(targets, of_machine, strict=True)]
        program_label = label_length_for(set().union(*names))
        machine_label = label_length_for(set().union(*of_machine))
        shared: dict[str, SliderWithBox] = {}
        rows = []
        for position, (title, specs) in enumerate(layout):
            own: dict[str, SliderWithBox] = {}
            folded: dict[str, SliderWithBox] = {}
            for name, spec in specs.items():
                group = own if spec.is_own else shared
                label_length = program_label
                if name in of_machine[position]:
                    group = folded
                    label_length = machine_label
                if name not in group:
                    value = starts[position][name]
                    group[name] = SliderWithBox(name, value, spec.domain, spec.measured, self._act, label_length)
            self.controls.append({name: (shared | own | folded)[name] for name in specs})
            fold = MachineFold(folded, machine_label, self._act, is_open=title in opened)
            reading = widgets.HTML(layout=widgets.Layout(flex="1 1 300px"))
            self._folds.append(fold)
            self._readings.append(reading)
            header = [reading, fold.button]
            if len(targets) > 1:
                header.insert(0, _heading(title, self.colours[position]))
            rows += [parts.row(header), slider_grid(list(own.values()), program_label), fold.box]
        parts.replace_children(self.box, [slider_grid(list(shared.values()), program_label), *rows])

    def show(self) -> None:
        """Fold away the machines' sliders that nothing calls attention to."""
        x = self._followers.grids[0].name if self._followers else None
        for target, fold in zip(self._targets, self._folds, strict=True):
            fold.show(target, x)

    def _starting_values(self, targets: list[Target], layout: _Layout, go_to_new_runs: bool) -> list[dict[str, float]]:
        """Return the value for each slider of a new layout, given the present ones."""
        present = {target.name: self.values(position) for position, target in enumerate(self._targets)}
        known = {(name, value) for _, specs in self._layout for name, spec in specs.items() for value in spec.measured}
        starts = []
        for target, (_, specs) in zip(targets, layout, strict=True):
            values = {}
            for name, spec in specs.items():
                value = _inherited_value(present, target, name)
                has_new_runs = any((name, measured) not in known for measured in spec.measured)
                if value is None:
                    value = starting_value(target.parameters[name], spec.domain, spec.measured)
                elif go_to_new_runs and has_new_runs and value not in spec.measured:
                    value = spec.measured[0]
                values[name] = value
            starts.append(values)
        return starts

    def follow(self, grids: list[AxisGrid]) -> None:
        """Move the sliders of parameters that the runs change with x, so that they keep up with x's own slider."""
        if self._followers is None or self._followers.grids is not grids:
            targets = [grid.target for grid in grids]
            x = grids[0].name or ""
            x_has_own_sliders = any(x in each.parameters and _needs_own_slider(targets, each, x) for each in targets)
            self._followers_apart = followers_apart(grids, x_has_own_sliders)
            self.arrange(targets)
            self._followers = Followers(grids, self.controls, self._followers)
        self._followers.keep_up(self.controls)

    def highlight(self, machine: str, names: Collection[str], css_class: str) -> None:
        """Give the class to that machine's sliders with these names, and take any class from the rest."""
        chosen = []
        for target, controls in zip(self._targets, self.controls, strict=True):
            if target.name == machine:
                chosen += [control for name, control in controls.items() if name in names]
        for controls in self.controls:
            for control in controls.values():
                control.highlight(css_class if control in chosen else None)


def _inherited_value(present: Mapping[str, Mapping[str, float]], target: Target, name: str) -> float | None:
    """Return the value that a slider has had. A new panel takes the program's values from the first panel."""
    if target.name in present:
        return present[target.name].get(name)
    if not present or target.belongs_to_machine(name):
        return None
    return next(iter(present.values())).get(name)


def _heading(name: str, colour: str) -> widgets.HTML:
    colour = colour.replace("#000000", "currentColor")  # Black would not show in the dark theme.
    style = f"font-weight: bold; padding-left: 5px; border-left: 5px solid {colour}"
    return widgets.HTML(
        markup.text(name, style), layout=widgets.Layout(flex="0 1 auto", min_width="110px", overflow="hidden")
    )


def _layout_for(targets: list[Target], apart: Collection[str]) -> _Layout:
    """Return the sliders that the targets need. The parameters in `apart` are never shared."""
    domains = Domains(targets)
    layout = []
    for position, target in enumerate(targets):
        specs = {}
        for name in target.parameters:
            if name in apart or _needs_own_slider(targets, target, name):
                specs[name] = _SliderSpec(True, domains.of(name, position), target.measured_values(name))
            else:
                measured = [value for other in targets for value in other.measured_values(name)]
                specs[name] = _SliderSpec(False, domains.of(name), measured)
        layout.append((target.name, specs))
    return layout


def _needs_own_slider(targets: list[Target], target: Target, name: str) -> bool:
    """Return whether a parameter may have another value in each target."""
    if len(targets) == 1:
        return False
    if target.belongs_to_machine(name):
        return True
    is_unknown = any(other.runs is not None and name in other.unknowns for other in targets)
    if is_unknown and not share_unknowns(targets):
        return True
    measured = [other.measured_values(name) for other in targets]
    constant_in_runs = {values[0] for values in measured if len(values) == 1}
    bound = {other.parameters[name].value for other in targets if name in other.parameters}
    return len(constant_in_runs) > 1 or len(bound) > 1
