"""What one panel of the explorer shows, worked out from a target and the sliders' values."""

from collections.abc import Mapping

import numpy as np

from pamelakit.errors import PamelaError
from pamelakit.fitting.observations import Array
from pamelakit.markup import rounded
from pamelakit.notebook.abscissa import Abscissa, Axis
from pamelakit.notebook.fitted import Fitted
from pamelakit.notebook.prediction import Prediction
from pamelakit.notebook.speedup import Timed
from pamelakit.plots.series import Panel, Spread

_VISIBLE = 0.001


class Scene:
    """It takes over from an `earlier` scene of the same target whatever the sliders have not changed."""

    def __init__(self, axis: Axis, values: Mapping[str, float], earlier: "Scene | None" = None) -> None:
        target, x = axis.target, axis.name
        self.target, self.values, self.x = target, values, x
        kept = earlier if earlier and earlier.abscissa.axis is axis and earlier.abscissa.serves(values) else None
        self.abscissa: Abscissa = kept.abscissa if kept else Abscissa(axis, values)
        xs, columns = self.abscissa.xs, self.abscissa.columns
        self._band: tuple[Fitted, tuple[Array, Array]] | None = None
        self._estimate_was_seen: bool = earlier is not None and earlier._estimate() is not None
        self._remarks: list[str] = []
        # The sliders' own point is the curve's last, and is not drawn: one more point costs far less than a call.
        riding = bool(x and x in columns and xs[0] <= values[x] <= xs[-1])
        if kept and kept.has_the_curve_of(values) and not kept.curve.problem:
            self.curve: Prediction = kept.curve
            self._band, riding = kept._band, False
        else:
            along = {name: np.append(column, values[name]) if riding else column for name, column in columns.items()}
            self.curve = Prediction(target.model, values, along, len(xs) + riding)
        self._own, self._own_row = self.curve, len(xs)
        if not columns:
            self._own_row = 0
        elif not riding:
            self._own = Prediction(target.model, values, {name: np.array([values[name]]) for name in columns}, 1)
            self._own_row = 0

    def has_the_curve_of(self, values: Mapping[str, float]) -> bool:
        held = [name for name in values if name != self.x and name not in self.abscissa.followed]
        return all(values[name] == self.values[name] for name in held) and self.abscissa.serves(values)

    @property
    def problem(self) -> PamelaError | None:
        return self.curve.problem or self._own.problem

    @property
    def notes(self) -> list[str]:
        """Those of the latest panel."""
        return [*self.abscissa.notes, *self.abscissa.ways_back(self.values), *self.curve.notes, *self._remarks]

    @property
    def lacking_estimates(self) -> list[Prediction]:
        return [part for part in dict.fromkeys((self.curve, self._own)) if part.estimate is None]

    def _above_bound(self, curve: Array) -> Array | None:
        drawn = slice(len(self.abscissa.xs))
        return curve[drawn] if (curve > self.curve.bound * (1 + _VISIBLE))[drawn].any() else None

    def _estimate(self) -> Array | None:
        if self.curve.estimate is None:  # no line yet, but it keeps its place in the key
            return np.full(len(self.abscissa.xs), np.nan) if self._estimate_was_seen else None
        return self._above_bound(self.curve.estimate)

    def _band_of(self, fit: Fitted) -> tuple[Array, Array]:
        if not self._band or self._band[0] is not fit:
            point = {**self.values, **self.abscissa.columns}
            prediction = fit.predict(**{name: value for name, value in point.items() if name not in fit.values})
            self._band = fit, (prediction["low"].to_numpy(), prediction["high"].to_numpy())
        return self._band[1]

    def timed(self, panel: Panel) -> Timed:
        """Its panel, with what is needed to turn the times into speed-ups."""
        workload = self.abscissa.axis.workload
        return Timed(panel, workload, workload.along(panel.x, self.abscissa.followed))

    def panel(self, simulated: Spread | None, fit: Fitted | None) -> Panel:
        """The times. `speedup.view_of` makes the other metrics from them."""
        xs, curve = self.abscissa.xs, self.curve
        bound = curve.bound[: len(xs)]
        self._remarks = []
        if fit and not fit.spans(self.x):
            fit = None
            self._remarks.append(f"The fit's band is not drawn, since the runs have no column {self.x}.")
        return Panel(
            self.target.name,
            xs,
            bound,
            curve.path[: len(xs)],
            list(curve.limits[: len(xs)]),
            self._band_of(fit) if fit and np.isfinite(bound).all() else None,
            self.abscissa.measured,
            simulated,
            self._errors(bound),
            self.values.get(self.x or ""),
            self._estimate(),
            self._above_bound(curve.upper),
        )

    def _errors(self, bound: Array) -> Array | None:
        xs, measured = self.abscissa.xs, self.abscissa.measured
        with np.errstate(all="ignore"):
            return bound[np.searchsorted(xs, measured.x)] / measured.middle - 1 if measured else None

    def reading(self) -> str:
        """The bound at the sliders' own point."""
        if self.problem:
            return ""
        own, row, x = self._own, self._own_row, self.x or ""
        time = rounded(own.bound[row])
        where = f"{x} = {rounded(own.at(row)[x], 6)}: " if x in self.values else ""
        beyond = ", estimate …" * (own.estimate is None and self._estimate() is not None)
        for words, values in (("estimate", own.estimate), ("at most", own.upper)):
            if values is not None and np.isfinite(values[row]) and (value := rounded(values[row])) != time:
                beyond += f", {words} {value} s"
        return f"{where}T ≥ {time} s{beyond}, limit: {own.limits[row]}"
