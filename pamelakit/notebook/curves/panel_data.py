"""What one panel of the explorer shows, worked out from a target and the sliders' values."""

from collections.abc import Mapping

import numpy as np

from pamelakit._util.markup import rounded
from pamelakit.errors import PamelaError
from pamelakit.notebook.curves.curve import Curve
from pamelakit.notebook.curves.fitted import PanelFit
from pamelakit.notebook.curves.fitted_curve import FittedCurve
from pamelakit.notebook.curves.speedup import TimedPanel
from pamelakit.notebook.notes import ExplorerNote
from pamelakit.notebook.panels.x_axis import AxisGrid, XAxis
from pamelakit.notes import Note
from pamelakit.plots.series import Panel, Spread
from pamelakit.prediction.limits import UNKNOWN
from pamelakit.prediction.points import Array, Points
from pamelakit.prediction.settings import BOUND, in_words


class PanelData:
    """A panel's curve, its runs and the reading at the cursor, which is the sliders' own point.

    It takes over from the `earlier` data of the same panel whatever the sliders have not changed.
    """

    def __init__(self, grid: AxisGrid, values: Mapping[str, float], earlier: "PanelData | None" = None) -> None:
        self.target = grid.target
        self.values = values
        self.x = grid.name
        self.fitted: FittedCurve | None = None
        self._size = len(grid.xs)

        if earlier and earlier.x_axis.grid is grid and earlier.x_axis.is_same_at(values):
            self.x_axis: XAxis = earlier.x_axis
        else:
            self.x_axis = XAxis(grid, values)
            earlier = None

        columns = self.x_axis.columns
        is_cursor_on_axis = self.x is not None and self.x in columns and grid.xs[0] <= values[self.x] <= grid.xs[-1]
        self._cursor_row = 0
        if earlier and earlier.has_the_curve_of(values) and not earlier.curve.problem:
            self.curve: Curve = earlier.curve
            self.fitted = earlier.fitted
            self._cursor_curve = self._curve_for_cursor()
        elif is_cursor_on_axis:
            # The cursor rides as the curve's last point, which is not drawn: one more point costs far less than a call.
            extended = {name: np.append(column, values[name]) for name, column in columns.items()}
            self.curve = Curve(self.target.model, values, extended, self._size + 1)
            self._cursor_curve = self.curve
            self._cursor_row = self._size
        else:
            self.curve = Curve(self.target.model, values, columns, self._size)
            self._cursor_curve = self._curve_for_cursor()

    def _curve_for_cursor(self) -> Curve:
        """Return a curve whose first point is the cursor."""
        if not self.x_axis.columns:  # Nothing changes along the axis.
            return self.curve
        point = {name: np.array([self.values[name]]) for name in self.x_axis.columns}
        return Curve(self.target.model, self.values, point, 1)

    def has_the_curve_of(self, values: Mapping[str, float]) -> bool:
        """Return whether the sliders at these values give the same curve, with at most the cursor moved along it."""
        held = [name for name in values if name != self.x and name not in self.x_axis.followers]
        return all(values[name] == self.values[name] for name in held) and self.x_axis.is_same_at(values)

    def use_fit(self, fit: PanelFit | None) -> None:
        """Show this fit's band and limits, or those of none."""
        if fit is None:
            self.fitted = None
        elif not self.fitted or self.fitted.fit is not fit:
            points = Points({**self.values, **self.x_axis.columns}, self._size)
            self.fitted = FittedCurve(fit, self.curve, points, fit.has_band_along(self.x))

    @property
    def problem(self) -> PamelaError | None:
        """The model's fault at these values, if it has one."""
        return self.curve.problem or self._cursor_curve.problem

    @property
    def notes(self) -> list[Note]:
        """What a reader must know about the curve and the runs."""
        notes = [*self.x_axis.notes, *self.x_axis.notes_on_followers(self.values), *self.curve.notes]
        methods = set(self.methods) - {""}
        if methods - {BOUND}:
            notes.append(Note(ExplorerNote.METHOD, f"The curve is predicted by {in_words(methods)}."))
        unknown = self.curve.unknown
        gaps = [row for row in unknown if row < self._size]
        if gaps:
            row = min(gaps)
            where = f"At {self.x} = {rounded(self.x_axis.xs[row], 6)}: " if self.x else ""
            notes.append(Note(ExplorerNote.GAP, f"The curve has a gap. {where}{unknown[row].message}"))
        if self.fitted and not self.fitted.has_band:
            text = f"The fit's band is not drawn, since the runs have no column {self.x}."
            notes.append(Note(ExplorerNote.NO_BAND, text))
        return notes

    @property
    def pending(self) -> list[Curve | FittedCurve]:
        """What is still to be worked out, in the order in which that must be done."""
        parts = dict.fromkeys((self._cursor_curve, self.curve, self.fitted))
        return [part for part in parts if part and part.pending]

    @property
    def times(self) -> Array:
        """The predicted time at each x."""
        return self.curve.time[: self._size]

    @property
    def methods(self) -> Array:
        """How the time at each x was found."""
        return self.curve.methods[: self._size]

    @property
    def limits(self) -> Array:
        """What limits the time at each x."""
        if self.fitted:
            return self.fitted.limits
        return self.curve.limits[: self._size]

    @property
    def cursor_time(self) -> float:
        """The predicted time at the sliders' own point. It is NaN if that is unknown or still to be worked out."""
        return float(self._cursor_curve.time[self._cursor_row])

    def panel(self, simulated: Spread | None = None) -> Panel:
        """Return what to draw, as times. `speedup.view_of` makes the other metrics from them."""
        time = self.times.copy()
        bound, upper = self._bracket()
        return Panel(
            self.target.name,
            self.x_axis.xs,
            time,
            path=self.curve.path[: self._size],
            limits=list(self.limits),
            band=self.fitted.band if self.fitted else None,
            measured=self.x_axis.measured,
            simulated=simulated,
            errors=self._errors(time),
            cursor=self.values.get(self.x or ""),
            bound=bound,
            upper=upper,
        )

    def with_work(self, panel: Panel) -> TimedPanel:
        """Return its panel with what is needed to turn the times into speed-ups."""
        workload = self.x_axis.grid.workload
        followers = self.x_axis.followers
        at_cursor = {name: np.array([self.values[name]], float) for name in followers}
        cursor_work = workload.along(np.array([panel.cursor], float), at_cursor)[0]
        return TimedPanel(panel, workload, workload.along(panel.x, followers), self.cursor_time, cursor_work)

    def _bracket(self) -> tuple[Array | None, Array | None]:
        """Return the bounds to draw. If the lower one is the run time all along, the bracket is too thin to see."""
        bound = self.curve.bound[: self._size]
        upper = self.curve.upper[: self._size]
        if not (np.isfinite(bound) & (self.methods != BOUND)).any():
            return None, None
        if not np.isfinite(upper).any():
            return bound, None
        return bound, upper

    def _errors(self, time: Array) -> Array | None:
        """Return the relative error at each measured point, once the curve is complete."""
        measured = self.x_axis.measured
        if measured is None or self.curve.pending:
            return None
        with np.errstate(all="ignore"):
            errors: Array = time[np.searchsorted(self.x_axis.xs, measured.x)] / measured.middle - 1
        return errors

    def reading(self, metric: str = "time", value: float = np.nan) -> str:
        """Return the prediction at the cursor, how it was found, and what limits it.

        It is the time, or else the `value` of another metric.
        """
        if self.problem:
            return ""
        curve = self._cursor_curve
        row = self._cursor_row
        where = ""
        if self.x is not None and self.x in self.values:
            where = f"{self.x} = {rounded(curve.at(row)[self.x], 6)}: "
        if metric != "time":
            return where + self._reading_of(metric, value)
        if not np.isnan(curve.time[row]):
            method = in_words([curve.methods[row]])
            return f"{where}T = {rounded(curve.time[row])} s by {method}, limit: {self._limit_at_cursor()}"
        status = "being worked out" if curve.pending else "unknown"
        if np.isfinite(curve.bound[row]):
            status += f", at least {rounded(curve.bound[row])} s"
        return f"{where}T is {status}"

    def _reading_of(self, metric: str, value: float) -> str:
        if np.isnan(value):
            is_pending = self._cursor_curve.pending or self.curve.pending
            return f"the {metric} is {'being worked out' if is_pending else 'unknown'}"
        method = in_words([self._cursor_curve.methods[self._cursor_row]])
        return f"{metric} = {rounded(value)} by {method}, limit: {self._limit_at_cursor()}"

    def _limit_at_cursor(self) -> str:
        if self.fitted and self.fitted.pending:
            return "…"
        if self.fitted and self.fitted.limit_is_unknown_near(self.x_axis.xs, self.values.get(self.x or "", 1)):
            return UNKNOWN
        return str(self._cursor_curve.limits[self._cursor_row] or UNKNOWN)
