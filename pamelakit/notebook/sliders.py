"""A slider for a parameter, with a box for typing an exact value."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ipywidgets as widgets

from pamelakit.errors import PamelaError
from pamelakit.language.parameters import Parameter
from pamelakit.markup import rounded
from pamelakit.model import parse
from pamelakit.plots.scales import is_wide

Act = Callable[[Callable[[], object]], None]  # does what the user asked for, and brings every tab up to date
_LONGEST_INTEGER_SLIDER = 128


class Control(widgets.HBox):  # type: ignore[misc]
    """`value` is the truth, since a logarithmic slider cannot show 0, nor the box every digit."""

    def __init__(
        self,
        parameter: Parameter,
        value: float,
        span: tuple[float, float],
        stops: list[float],
        act: Act,
    ) -> None:
        self.value = value
        self._count = parameter.count
        self._stops = stops  # the measured values, which a drag could otherwise never hit exactly
        self._act = act
        self._showing = False
        low, high = span
        layout = widgets.Layout(flex="1 1 auto", width="auto", min_width="0")
        common = {"description": parameter.name, "readout": False, "tooltip": parameter.name, "layout": layout}
        if is_wide(low, high) and not (self._count and high - low <= _LONGEST_INTEGER_SLIDER):
            self.slider = widgets.FloatLogSlider(
                value=low, min=math.log10(low), max=math.log10(high), step=0.01, **common
            )
        elif self._count:
            self.slider = widgets.IntSlider(min=int(low), max=int(high), **common)
        else:
            self.slider = widgets.FloatSlider(min=low, max=high, step=(high - low) / 200 or 1, **common)
        self.slider.style.description_width = f"{min(17, max(5, len(parameter.name) + 1))}ch"
        # A number box would spell 2e9 out, and cut off its last zeros.
        self._box = widgets.Text(continuous_update=False, layout=widgets.Layout(flex="0 0 84px", width="84px"))
        super().__init__([self.slider, self._box], layout=widgets.Layout(flex="1 1 260px", overflow="hidden"))
        self.show(value)
        self.slider.observe(self._dragged, "value")
        self._box.observe(self._typed, "value")

    def _position(self, value: float) -> float:
        if isinstance(self.slider, widgets.FloatLogSlider):
            return math.log10(value) if value > 0 else float(self.slider.min)
        return value

    def _dragged(self, change: dict[str, Any]) -> None:
        def near(value: float, steps: float) -> bool:
            return bool(abs(self._position(change["new"]) - self._position(value)) <= steps * self.slider.step)

        # The browser rounds a value that we set to the slider's step and sends it back, which would undo a fit.
        if not near(self.value, 0.501):
            digits = 4 if isinstance(self.slider, widgets.FloatLogSlider) else 6
            plain = round(change["new"]) if self._count else float(rounded(change["new"], digits))
            value = next((stop for stop in self._stops if near(stop, 0.9)), plain)
            if not self._showing and value != self.value:
                self.show(value, on_slider=False)
                self._act(lambda: None)

    def _typed(self, change: dict[str, Any]) -> None:
        def take() -> None:
            try:
                self.show(_number(change["new"]))
            except PamelaError:
                self.show(self.value)
                raise

        if not self._showing:
            self._act(take)

    def show(self, value: float, on_slider: bool = True) -> None:
        """Sets the value without a redraw. The slider's range grows to hold it."""
        self.value, self._showing = value, True
        try:
            self._box.value = rounded(value, 6 if self._count else 4)
            if on_slider and 0 <= value < math.inf:
                slider, position = self.slider, self._position(value)
                slider.max, slider.min = max(slider.max, position), min(slider.min, position)
                slider.value = value
        finally:
            self._showing = False


def _number(text: str) -> float:
    """As Python or a model would write it."""
    with suppress(ValueError):
        return float(text)
    with suppress(PamelaError):
        return float(parse(f"numeric parameter x = {text}").parameters["x"].default or 0)
    raise PamelaError(f"{text[:60]!r} is not a number.", "Write it like 0.5, 2e9, 5ms or 4GB.")


def starting_value(parameter: Parameter, measured: list[float]) -> float:
    if parameter.value is not None or (parameter.default is not None and not measured):
        return float(parameter.setting or 0)
    if measured:
        return float(parameter.default or 0) if parameter.default in measured else measured[0]
    if parameter.low is None or parameter.high is None:
        return 16 if parameter.count else 1
    low, high = float(parameter.low), float(parameter.high)
    middle = math.sqrt(low) * math.sqrt(high) if is_wide(low, high) else (low + high) / 2
    return round(middle) if parameter.count else min(high, max(low, float(rounded(middle))))
