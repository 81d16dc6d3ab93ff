"""The scales of axes that panels share. The thresholds here are judgements of what reads well."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pamelakit.plots.chart import Axis
from pamelakit.plots.series import Array, Panel, Spread

LINEAR = 0  # the `base` of a scale that is not logarithmic

# The ratio of the ends of a range at which its axis becomes logarithmic.
_LOGARITHMIC_X_RATIO = 16
_LOGARITHMIC_Y_RATIO = 8
_LOG_LOG_Y_RATIO = 4  # It is lower, because over a logarithmic x a linear y makes steady growth look explosive.
_LEAST_LOGARITHMIC_RATIO = 2  # A flat curve on a logarithmic axis gets this much room on either side.

_LARGEST_BINARY_X = 2**17  # Up to here, powers of 2 are short enough for the labels of ticks.
_UPPER_BOUND_RATIO = 3  # A looser upper bound leaves the picture, so that it does not squash the rest.
_X_PADDING = (0.04, 0.04)
_Y_PADDING = (0.14, 0.06)  # The strip of limits needs room below the curves.

# The round values at which a steady axis may end, as multiples of a power of 10.
_LINEAR_STEPS = (0.8, 1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 12)
_LOGARITHMIC_STEPS = (0.3, 1, 3, 10, 30)
_DECADE_STEPS = (0.1, 1, 10)
_DECADE_STEPS_RATIO = 2000  # Over a wider range, only whole decades are used.


class Scale(NamedTuple):
    """The values that an axis must show, and the shares of their range to leave below and above them."""

    low: float
    high: float
    base: int
    padding: tuple[float, float]

    @property
    def limits(self) -> tuple[float, float]:
        """The ends of the axis, with the padding."""
        below, above = self.padding
        if self.base == LINEAR:
            span = self.high - self.low or abs(self.high) or 1
            return self.low - span * below, self.high + span * above
        ratio = self.high / self.low
        return self.low / ratio**below, self.high * ratio**above

    def axis(self, label: str = "") -> Axis:
        """Return an axis on this scale. A label such as "time (s)" also gives its unit."""
        unit = re.search(r" \(([^()]+)\)$", label)
        return Axis(label, self.limits, self.base, unit[1] if unit else "", is_signed=self.low < 0, has_grid=True)


def is_wide(low: float, high: float) -> bool:
    """Return whether a range calls for a logarithmic scale."""
    return low > 0 and high >= _LOGARITHMIC_X_RATIO * low


def spaced(low: float, high: float, whole: bool, count: int = 60) -> Array:
    """Return up to `count` points that lie evenly along an axis from `low` to `high`."""
    if is_wide(low, high):
        values = np.geomspace(float(low), float(high), count)
    else:
        values = np.linspace(float(low), float(high), count)
    if whole:
        values = np.rint(values)
    return np.unique(values)


def scales_of(panels: Sequence[Panel], is_logarithmic: bool | None = None, steady: bool = False) -> tuple[Scale, Scale]:
    """Return the scales of x and y that hold all the panels.

    The data chooses the scale of y if `is_logarithmic` is None, and a linear one starts at zero.
    A `steady` y ends at round values, so that a small change moves the curves and not the axis.
    """
    spreads = [spread for panel in panels for spread in (panel.measured, panel.simulated) if spread]
    x_scale = _x_scale(np.concatenate([panel.x for panel in panels] + [spread.x for spread in spreads]))
    ys = _y_values(panels, spreads)
    if is_logarithmic is None:
        is_logarithmic = _suits_logarithms(ys, x_scale)
    if is_logarithmic:
        return x_scale, _logarithmic_y_scale(ys[ys > 0], steady)
    return x_scale, _linear_y_scale(ys, steady)


def _x_scale(xs: Array) -> Scale:
    left = float(xs.min())
    right = float(xs.max())
    if not is_wide(left, right):
        base = LINEAR
    elif left >= 1 and right < _LARGEST_BINARY_X:
        base = 2
    else:
        base = 10
    return Scale(left, right, base, _X_PADDING)


def _y_values(panels: Sequence[Panel], spreads: Sequence[Spread]) -> Array:
    """Return the finite values that the y axis must hold. There is always at least one."""
    parts = []
    for panel in panels:
        parts += [curve for curve in (panel.time, panel.path, panel.bound) if curve is not None]
        if panel.upper is not None and panel.bound is not None:
            parts.append(np.clip(panel.upper, panel.bound / _UPPER_BOUND_RATIO, panel.bound * _UPPER_BOUND_RATIO))
    for spread in spreads:
        parts += [spread.low, spread.high]
    ys: Array = np.concatenate(parts)
    ys = ys[np.isfinite(ys)]
    if not len(ys):
        return np.ones(1)
    return ys


def _suits_logarithms(ys: Array, x_scale: Scale) -> bool:
    if not (ys > 0).any():
        return False
    if x_scale.base == LINEAR:
        return bool(ys.min() > 0 and ys.max() > _LOGARITHMIC_Y_RATIO * ys.min())
    return bool(ys.max() > _LOG_LOG_Y_RATIO * ys[ys > 0].min())


def _linear_y_scale(ys: Array, steady: bool) -> Scale:
    bottom = min(0.0, float(ys.min()))
    top = max(0.0, float(ys.max()))
    if steady:
        top = _round_neighbours(top, _LINEAR_STEPS)[1]
    return Scale(bottom, top, LINEAR, _Y_PADDING)


def _logarithmic_y_scale(ys: Array, steady: bool) -> Scale:
    if not len(ys):
        ys = np.ones(1)
    bottom = float(ys.min())
    top = float(ys.max())
    if steady:
        steps = _DECADE_STEPS if top > _DECADE_STEPS_RATIO * bottom else _LOGARITHMIC_STEPS
        bottom = _round_neighbours(bottom, steps)[0]
        top = _round_neighbours(top, steps)[1]
    if top < _LEAST_LOGARITHMIC_RATIO * bottom:
        bottom /= _LEAST_LOGARITHMIC_RATIO
        top *= _LEAST_LOGARITHMIC_RATIO
    return Scale(bottom, top, 10, _Y_PADDING)


def _round_neighbours(value: float, steps: Sequence[float]) -> tuple[float, float]:
    """Return the nearest round values below and above. A value that is 0, negative or extreme stays as it is."""
    if not 1e-300 < value < 1e300:
        return value, value
    decade = 10.0 ** math.floor(math.log10(value))
    candidates = [step * decade for step in steps]
    slack = 1 + 1e-9  # An efficiency of 1 is often a rounding error more.
    below = max(candidate for candidate in candidates if candidate <= value * slack)
    above = min(candidate for candidate in candidates if candidate * slack >= value)
    return below, above
