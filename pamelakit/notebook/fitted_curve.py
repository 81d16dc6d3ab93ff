"""What a fit adds to a panel's curve: its band, and what limits the time as far as the runs can tell."""

from collections.abc import Callable

import numpy as np

from pamelakit.notebook.curve import Curve
from pamelakit.notebook.fitted import Fitted
from pamelakit.prediction.limits import UNKNOWN
from pamelakit.prediction.points import Array, Points


class FittedCurve:
    """It may need simulations, so it is worked out after the `curve`, and until then it names no limit."""

    next_piece_is_long = False

    def __init__(self, fit: Fitted, curve: Curve, points: Points, has_band: bool) -> None:
        self.fit, self._curve, self._points, self._has_band = fit, curve, points, has_band
        self.band: tuple[Array, Array] | None = None
        self.limits = np.full(points.size, "", dtype=object)
        self.pending = True

    def advance(self, check: Callable[[], None]) -> None:
        size = self._points.size
        low, high = np.full((2, size), np.nan)
        limits, known = self.limits.copy(), np.flatnonzero(np.isfinite(self._curve.time[:size]))
        if not self._has_band:  # the fit says nothing along this axis, except whether it had rivals
            limits[known] = UNKNOWN if self.fit.own.rivals else self._curve.limits[known]
        elif len(known):
            values = dict(self._points.take(known).values)
            limits[known] = self.fit.bottleneck(values, check)
            low[known], high[known] = self.fit.forecast(values, check)[1:3]
            self.band = low, high
        self.limits, self.pending = limits, False

    def give_up(self) -> None:
        self.pending = False

    def doubts(self, xs: Array, x: float) -> bool:
        """Whether the limit is unknown at x, or on either side of it."""
        after = int(np.searchsorted(xs, x))
        nearby = self.limits[[after]] if x in xs else self.limits[np.clip([after - 1, after], 0, len(xs) - 1)]
        return UNKNOWN in nearby
