"""One machine's sliders, which are folded so that the program's stand out."""

from collections.abc import Mapping

import ipywidgets as widgets

from pamelakit._util.wording import counted
from pamelakit.notebook.controls import parts
from pamelakit.notebook.controls.sliders import SliderWithBox, slider_grid
from pamelakit.notebook.panels.targets import Target


class MachineFold:
    """The fold hides only the sliders that stand at the machine's own values, and that nothing else points to.

    So one that Fit has moved, that a screening highlights, that lacks a value or that is the x axis is always in sight.
    """

    def __init__(self, controls: Mapping[str, SliderWithBox], label_length: int, act: parts.Act, is_open: bool) -> None:
        self.is_open = is_open
        self.box = slider_grid(list(controls.values()), label_length)
        self.button = widgets.Button(layout=widgets.Layout(width="auto", height="24px", margin="4px 2px 0"))
        self.button.add_class(parts.FOLD_BUTTON)
        self.button.on_click(lambda _: act(self._toggle))
        self._controls = controls
        # A slider that has come out stays out, or it would vanish under a drag that passes its first value.
        self._unfolded: set[str] = set()

    def _toggle(self) -> None:
        self.is_open = not self.is_open
        self._unfolded = set()

    def show(self, target: Target, x: str | None) -> None:
        """Bring the widgets up to date."""
        wanted = set()
        for name, control in self._controls.items():
            setting = target.parameters[name].setting
            is_changed = setting is None or control.value != float(setting)
            if is_changed or control.css_class or name == x or name in target.columns:
                wanted.add(name)
        if not self.is_open:
            self._unfolded |= wanted
        for name, control in self._controls.items():
            parts.set_visible(control, self.is_open or name in self._unfolded)

        hidden = len(self._controls) - len(self._unfolded)
        parts.set_visible(self.button, hidden > 0)
        if self.is_open:
            self.button.description = "Fold the machine's sliders"
        elif self._unfolded:
            self.button.description = f"Show {counted(hidden, 'more machine slider')}"
        else:
            self.button.description = f"Show {counted(hidden, 'machine slider')}"
        self.button.icon = "caret-down" if self.is_open else "caret-right"
