"""A tab's boxes and dropdowns as one group, and the lists of sizes that users type in them."""

import re
from collections.abc import Mapping
from typing import Any

import ipywidgets as widgets

from pamelakit.errors import PamelaError
from pamelakit.notebook.controls import parts
from pamelakit.notebook.numerals import typed_number
from pamelakit.notebook.state import ExplorerState

_LARGEST_SIZE = 1e15  # A float holds every whole number below this.
_SIZES_REMEDY = "Type numbers with commas between them, such as 64, 128, 512. For doublings, type 64..4096."


class Settings:
    """Controls by name. A change in any of them updates the explorer."""

    def __init__(self, state: ExplorerState, **controls: widgets.Widget) -> None:
        self._controls = controls
        self._defaults = self.values
        for control in controls.values():
            state.on_change(control)

    @property
    def values(self) -> dict[str, Any]:
        """What each control holds, without the spaces around any text."""
        values = {}
        for name, control in self._controls.items():
            values[name] = control.value.strip() if isinstance(control, widgets.Text) else control.value
        return values

    @property
    def changed(self) -> dict[str, Any]:
        """The values that are not the ones that the controls started with."""
        return {name: value for name, value in self.values.items() if value != self._defaults[name]}

    def restore(self, values: Mapping[str, Any]) -> None:
        """Set the controls that `values` names. Anything else in it is passed over."""
        for name, control in self._controls.items():
            if name in values:
                control.value = values[name]

    def row(self, *names: str) -> widgets.HBox:
        """Return a row of these controls."""
        return parts.row([self._controls[name] for name in names])


def more_button() -> widgets.ToggleButton:
    """Return a button that shows and hides the settings that few users need."""
    layout = widgets.Layout(width="110px")
    return widgets.ToggleButton(description="More options", layout=layout)


def automatic_or(*names: str) -> list[tuple[str, str]]:
    """Return the options of a dropdown whose first choice, with the value "", leaves it to the library."""
    return [("automatic", ""), *((name, name) for name in names)]


def with_remedy(error: PamelaError, remedies: Mapping[str, str]) -> PamelaError:
    """Return the error with advice that names a control. Each key is how the library's advice names the argument."""
    for argument, remedy in remedies.items():
        if argument in error.remedy:
            return PamelaError(error.message, remedy, error.span)
    return error


def typed_sizes(text: str, label: str) -> list[float]:
    """Read a list such as "1, 2, 8..64", in which a range stands for doublings. `label` names the box."""
    sizes: list[float] = []
    for word in re.findall(r"[^,;\s]+", re.sub(r"\s*\.\.\s*", "..", text)):
        first, is_range, last = word.partition("..")
        size = _size(first, label)
        sizes.append(size)
        if not is_range:
            continue
        end = _size(last, label)
        if end < size:
            raise PamelaError(f'In the box "{label}", the range {word} goes downwards.', _SIZES_REMEDY)
        while size < end:
            size = min(2 * size, end)
            sizes.append(size)
    if not sizes:
        raise PamelaError(f'The box "{label}" holds no number.', _SIZES_REMEDY)
    return sizes


def _size(word: str, label: str) -> float:
    if re.fullmatch(r"0\d\d", word):  # as in 4,096, which would be read as 4 and 96
        raise PamelaError(f'In the box "{label}", a comma separates two values.', "Type 4096, and not 4,096.")
    try:
        size = typed_number(word)
    except PamelaError as error:
        raise PamelaError(f'In the box "{label}", {error.message}', _SIZES_REMEDY) from None
    if not 1 / _LARGEST_SIZE < size < _LARGEST_SIZE:
        raise PamelaError(f'In the box "{label}", {word[:60]} is no size.', "Type a positive number below 1e15.")
    if size.is_integer():
        return int(size)
    return size


def number_in(text: str, label: str) -> float:
    """Read the one number in a box, which `label` names."""
    try:
        return typed_number(text)
    except PamelaError as error:
        raise PamelaError(f'In the box "{label}", {error.message}', "Type one number.") from None
