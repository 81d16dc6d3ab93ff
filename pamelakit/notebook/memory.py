"""What an explorer leaves for the next run of its cell, and which of its sliders' values still apply then."""

from typing import NamedTuple

import pandas as pd

from pamelakit._util.wording import listed
from pamelakit.api.model import Model
from pamelakit.language.parameters import Parameter
from pamelakit.notebook.panels.matching import Machines
from pamelakit.notebook.state import ExplorerState
from pamelakit.notebook.tabs import FIRST_TAB
from pamelakit.notebook.tabs.base import Memory

SliderValues = dict[tuple[str, str], float]  # by the names of the panel and the parameter


class Request(NamedTuple):
    """What the cell's text asks for. Where an edit changes this, the edit wins over what was done in the widget."""

    model: Model
    runs: pd.DataFrame | None
    machines: Machines
    x: str | None
    reduced: Model | None  # a model that has its formulas already

    def has_the_runs_of(self, other: "Request") -> bool:
        """Return whether both were given the same runs, or none."""
        if self.runs is None or other.runs is None:
            return self.runs is other.runs
        return self.runs.equals(other.runs)


class MovedSlider(NamedTuple):
    """A slider that is not where the cell put it."""

    panel: str
    parameter: Parameter  # as it was declared then
    value: float
    is_of_machine: bool
    is_everywhere: bool  # whether every panel with this parameter had this value


class ExplorerMemory(NamedTuple):
    """All that the user did in an explorer. It holds no widgets."""

    request: Request
    sliders: list[MovedSlider]
    tabs: dict[str, Memory]  # of those that were opened, by title
    open_tab: str
    chosen_machine: str


def take_memory(store: list[ExplorerMemory], model: Model) -> ExplorerMemory | None:
    """Remove from a cell's store the memory of this program, which is known by its name or else by its text."""
    same_name = [index for index, memory in enumerate(store) if memory.request.model.name == model.name]
    same_text = [index for index, memory in enumerate(store) if memory.request.model.program.text == model.program.text]
    both = [index for index in same_name if index in same_text]
    candidates = both or same_name or same_text
    if not candidates:
        return None
    return store.pop(candidates[0])


def without_edited(earlier: ExplorerMemory, request: Request) -> ExplorerMemory:
    """Return the memory without what the edited cell now says in another way."""
    curves = dict(earlier.tabs[FIRST_TAB])
    sliders = earlier.sliders
    if request.x != earlier.request.x:
        curves.pop("x", None)
    if request.runs is not None and not request.has_the_runs_of(earlier.request):
        curves.pop("upload", None)
        sliders = [slider for slider in sliders if slider.parameter.name not in request.runs]
    return earlier._replace(tabs=earlier.tabs | {FIRST_TAB: curves}, sliders=sliders)


def summary(earlier: ExplorerMemory, parameter_names: list[str], is_fitting: bool) -> str:
    """Return sentences that say what has been kept. They stay on the screen, so they must stay true."""
    kept = []
    if earlier.tabs[FIRST_TAB].get("upload"):
        kept.append("the uploaded timings")
    if parameter_names:
        kept.append(f"your values of {listed(parameter_names)}")
    titles = [title for title, contents in earlier.tabs.items() if contents and title != FIRST_TAB]
    if titles:
        kept.append(f"what you chose under {listed(titles)}")
    text = f"The explorer has kept {listed(kept or ['its settings'])}."
    if is_fitting:
        text += " It started a new fit when the cell ran."
    return text


def slider_values(state: ExplorerState) -> SliderValues:
    """Return the value of every slider."""
    values = {}
    for position, target in enumerate(state.targets):
        for name, value in state.sliders.values(position).items():
            values[target.name, name] = value
    return values


def moved_sliders(state: ExplorerState, starts: SliderValues) -> list[MovedSlider]:
    """Return the sliders that have left their starting values. One that came later started at its declared value."""
    moved = []
    present = slider_values(state)
    for position, target in enumerate(state.targets):
        for name, value in state.sliders.values(position).items():
            parameter = target.parameters[name]
            start = starts.get((target.name, name))
            if start is None and parameter.setting is not None:
                start = float(parameter.setting)
            if value != start:
                is_everywhere = all(other == value for (_, each), other in present.items() if each == name)
                moved.append(MovedSlider(target.name, parameter, value, target.belongs_to_machine(name), is_everywhere))
    return moved


def restore_sliders(state: ExplorerState, moved: list[MovedSlider]) -> list[str]:
    """Move back each slider whose value still applies, and return the names of their parameters."""
    whole_names = state.sliders.whole_names()
    restored = []
    for position, target in enumerate(state.targets):
        for name, parameter in target.parameters.items():
            earlier = _earlier_slider(moved, target.name, name, target.belongs_to_machine(name))
            if earlier and _still_applies(earlier, parameter, name in whole_names):
                state.sliders.controls[position][name].show(earlier.value)
                restored.append(name)
    return list(dict.fromkeys(restored))


def _earlier_slider(moved: list[MovedSlider], panel: str, name: str, is_of_machine: bool) -> MovedSlider | None:
    """Return the panel's own slider. A new panel takes the program's value, if all the old panels agreed on it."""
    namesakes = [each for each in moved if each.parameter.name == name and each.is_of_machine == is_of_machine]
    for slider in namesakes:
        if slider.panel == panel:
            return slider
    if namesakes and namesakes[0].is_everywhere and not is_of_machine:
        return namesakes[0]
    return None


def _still_applies(slider: MovedSlider, parameter: Parameter, is_whole: bool) -> bool:
    """Return whether a value suits the parameter as it is declared now."""
    before = slider.parameter
    if parameter.setting != before.setting or parameter.is_time != before.is_time:
        return False  # The user has typed a new value in the cell, and expects to see that.
    if is_whole and slider.value % 1:
        return False
    if (parameter.low, parameter.high) == (before.low, before.high):
        return True  # A typed or fitted value may lie beyond the range.
    if parameter.low is None or parameter.high is None:
        return True
    return parameter.low <= slider.value <= parameter.high
