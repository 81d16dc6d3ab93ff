"""A slider for a parameter, with a box for typing an exact value."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

import ipywidgets as widgets

from pamelakit._util.markup import rounded
from pamelakit.errors import PamelaError
from pamelakit.language import limits
from pamelakit.language.parameters import Parameter
from pamelakit.notebook.controls import parts
from pamelakit.notebook.numerals import in_full, typed_number
from pamelakit.notebook.panels.domains import Domain
from pamelakit.plots.scales import is_wide

_LARGEST = float(limits.LARGEST_NUMBER)
_LARGEST_EXACT_INTEGER = 2**53  # in a browser, whose numbers are all doubles
_ECHO_STEPS = 0.501  # A browser's rounding moves a value by up to half a step.

# The width of the box, for JupyterLab with a wide font such as DejaVu Sans.
_LEAST_BOX_PIXELS = 84
_PIXELS_PER_DIGIT = 8.3
_BOX_PADDING_PIXELS = 18

# A slider's width is its label's, and this much for a track of 100 px or more, a fitted value's box and the margins.
_PIXELS_BESIDE_LABEL = 245
_LABEL_LENGTHS = (5, 24)  # the least and the most, in characters

# These are judgements of what is comfortable to drag.
_LINEAR_STEPS = 200
_LOGARITHMIC_STEP = 0.01  # of a decade
_LONGEST_INTEGER_SLIDER = 128  # A wide range with more steps than this is logarithmic.
_HEADROOM = 2  # A range that grows to hold a value reaches this factor beyond it.
_SNAP_STEPS = 0.9  # A handle this near to a measured value takes that value.
_MOST_AWAITED_ECHOES = 64
_STARTING_COUNT = 16  # for a count with no value, range or runs


class SliderWithBox(widgets.HBox):  # type: ignore[misc]
    """`value` is the value in use, and the box always shows all of it. The slider shows it to the nearest step.

    A browser rounds any value that it is sent to the slider's step, and sends that back as if the user had dragged
    there. Such an echo must be ignored. When a slider's ends change, the browser also echoes the handle's old place,
    which cannot be told from a drag. So the ends never change, and a value beyond them gets a new slider.
    """

    def __init__(
        self, name: str, value: float, domain: Domain, measured: list[float], act: parts.Act, label_length: int = 0
    ) -> None:
        self.css_class: str | None = None  # of its highlight
        self._label_length = label_length or label_length_for([name])
        self.value = value
        self._name = name
        self._domain = domain
        self._measured = measured  # A drag snaps to these values, which it could otherwise never hit exactly.
        self._act = act
        self._showing = False
        self._sent: deque[float] = deque(maxlen=_MOST_AWAITED_ECHOES)  # values whose echoes may still come
        # A number box would spell 2e9 out, and cut off its last zeros.
        self._box = widgets.Text(continuous_update=False, layout=widgets.Layout(flex="0 0 auto"))
        self._make_slider()
        super().__init__([self.slider, self._box], layout=widgets.Layout(overflow="hidden"))
        self.show(value)
        self._box.observe(self._typed, "value")

    def show(self, value: float, on_slider: bool = True) -> None:
        """Set the value, without a redraw."""
        self.value = value
        self._showing = True
        try:
            self._box.value = in_full(value)
            pixels = round(len(self._box.value) * _PIXELS_PER_DIGIT + _BOX_PADDING_PIXELS)
            self._box.layout.width = f"{max(_LEAST_BOX_PIXELS, pixels)}px"
            if on_slider:
                self._move_handle()
        finally:
            self._showing = False

    def highlight(self, css_class: str | None) -> None:
        """Give it this class in place of any other, or none."""
        self.css_class = css_class
        self._dom_classes = (css_class,) if css_class else ()

    def _move_handle(self) -> None:
        """Put the handle at the value, on a new slider if the value lies beyond this one's ends."""
        low, high = self._ends
        if low <= self.value <= high or (self.value == 0 and self._is_logarithmic):
            self.slider.value = self.value
        else:
            old = self.slider
            old.unobserve(self._dragged, "value")
            self._make_slider()
            self.children = (self.slider, self._box)
            parts.close_all([old])
        self._sent.append(self.slider.value)

    def _make_slider(self) -> None:
        self._ends = _ends_for(self._domain, self.value)
        self.slider = _slider(self._name, self.value, *self._ends, self._domain.whole)
        self.slider.style.description_width = f"{self._label_length}ch"
        self._sent.clear()
        self.slider.observe(self._dragged, "value")

    @property
    def _is_logarithmic(self) -> bool:
        return isinstance(self.slider, widgets.FloatLogSlider)

    def _steps_between(self, first: float, second: float) -> float:
        if self._is_logarithmic:  # 0 lies at its left end.
            first = math.log10(max(first, self._ends[0]))
            second = math.log10(max(second, self._ends[0]))
        return float(abs(first - second) / self.slider.step)

    def _could_be_echo(self, received: float, sent: float) -> bool:
        return not isinstance(self.slider, widgets.IntSlider) and self._steps_between(received, sent) <= _ECHO_STEPS

    def _dragged(self, change: dict[str, Any]) -> None:
        """Take the handle's new place as the value, unless it is an echo."""
        if self._showing:
            return
        received = change["new"]
        is_current = self._could_be_echo(received, self.value)
        was_awaited = self._take_echo(received)
        if is_current:
            return
        if was_awaited:
            # A newer value has overtaken this echo, as happens when the slider follows another one's drag.
            self.show(self.value)
            return
        self._sent.clear()
        value = self._value_at(received)
        if value != self.value:
            self._act(lambda: self.show(value, on_slider=False))

    def _take_echo(self, received: float) -> bool:
        """Return whether this answers a value that was sent. Echoes keep their order, so earlier ones are dropped."""
        awaited = list(self._sent)
        for position, sent in enumerate(awaited):
            # A browser sends nothing back if rounding has changed nothing.
            if received != sent and self._could_be_echo(received, sent):
                self._sent = deque(awaited[position + 1 :], maxlen=_MOST_AWAITED_ECHOES)
                return True
        return False

    def _value_at(self, handle: float) -> float:
        """Return a measured value if one is within a step of the handle, and otherwise one with few digits."""
        nearest = min(self._measured, key=lambda value: self._steps_between(handle, value), default=None)
        if nearest is not None and self._steps_between(handle, nearest) <= _SNAP_STEPS:
            return nearest
        if self._is_logarithmic:
            value = float(rounded(handle, 4))
        else:
            value = round(handle, 2 - math.floor(math.log10(self.slider.step)))
        low, high = self._ends
        value = min(high, max(low, value))
        if self._domain.whole:
            return round(value)
        return value

    def _typed(self, change: dict[str, Any]) -> None:
        if not self._showing:
            self._act(lambda: self._take_text(change["new"]))

    def _take_text(self, text: str) -> None:
        """Use a typed value, or put the one in use back in the box and raise the reason."""
        try:
            self.show(self._checked(text))
        except PamelaError:
            self.show(self.value, on_slider=False)
            raise

    def _checked(self, text: str) -> float:
        """Return a typed value, or refuse one that the parameter cannot have."""
        value = typed_number(text)
        if not 0 <= value <= _LARGEST:
            raise PamelaError(f"{self._name} cannot be {text.strip()[:60]}.", "Type a number from 0 to 1e300.")
        if self._domain.strict and value % 1:
            raise PamelaError(
                f"{self._name} must be a whole number, so it cannot be {in_full(value)}.",
                f"Type {math.ceil(value)}, for example.",
            )
        return abs(value)  # This makes 0 of -0.


def label_length_for(names: Iterable[str]) -> int:
    """Return the characters of a label that has room for each of these names, unless one is very long."""
    least, most = _LABEL_LENGTHS
    return min(most, max([least, *(len(name) + 1 for name in names)]))


def slider_grid(controls: Sequence[SliderWithBox], label_length: int) -> widgets.GridBox:
    """Return sliders in as many columns as leave each of them a usable track."""
    columns = f"repeat(auto-fill, minmax(min(100%, {label_length}ch + {_PIXELS_BESIDE_LABEL}px), 1fr))"
    if len(controls) < 3:  # They may as well share the whole width.
        columns = columns.replace("auto-fill", "auto-fit")
    layout = widgets.Layout(grid_template_columns=columns, max_width="960px")
    return widgets.GridBox(controls, layout=layout).add_class(parts.SLIDERS)


def _ends_for(domain: Domain, value: float) -> tuple[float, float]:
    """Return the domain's ends, widened if they do not hold the value."""
    low = domain.low
    high = domain.high
    lies_at_left_end = value == 0 and _suits_logarithms(low, high, domain.whole)
    if value > high:
        high = min(value * _HEADROOM, _LARGEST)
    elif value < low and not lies_at_left_end:
        low = value / _HEADROOM
    if not domain.whole:
        return low, high
    if value >= 1 and domain.low >= 1:  # Widening must not bring 0 into a range that lacked it.
        low = max(low, 1)
    return max(math.floor(low), 0), math.ceil(high)


def _suits_logarithms(low: float, high: float, whole: bool) -> bool:
    return is_wide(low, high) and not (whole and high - low <= _LONGEST_INTEGER_SLIDER)


def _slider(name: str, value: float, low: float, high: float, whole: bool) -> widgets.Widget:
    """Return a logarithmic, whole or linear slider, whichever suits the range."""
    layout = widgets.Layout(flex="1 1 auto", width="auto", min_width="0")
    common = {"description": name, "readout": False, "tooltip": name, "layout": layout}
    if _suits_logarithms(low, high, whole):
        ends = {"min": math.log10(low), "max": math.log10(high)}
        return widgets.FloatLogSlider(value=float(max(value, low)), step=_LOGARITHMIC_STEP, **ends, **common)
    if whole and high <= _LARGEST_EXACT_INTEGER:
        return widgets.IntSlider(value=round(value), min=low, max=high, **common)
    return widgets.FloatSlider(value=value, min=low, max=high, step=(high - low) / _LINEAR_STEPS or 1, **common)


def starting_value(parameter: Parameter, domain: Domain, measured: list[float]) -> float:
    """Return where a slider starts: at the bound value, on the runs, at the default, or in the middle of its range."""
    if parameter.value is not None:
        return float(parameter.value)
    if parameter.default is not None and (not measured or parameter.default in measured):
        return float(parameter.default)
    if measured:
        return measured[0]
    if parameter.low is None or parameter.high is None:
        return _STARTING_COUNT if domain.whole else 1
    if is_wide(domain.low, domain.high):
        middle = math.sqrt(domain.low) * math.sqrt(domain.high)
    else:
        middle = (domain.low + domain.high) / 2
    if domain.whole:
        return round(middle)
    return min(domain.high, max(domain.low, float(rounded(middle))))
