"""The Curves tab: predicted beside measured, with a panel for each machine."""

import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import ipywidgets as widgets
import pandas as pd

from pamelakit.notebook import code_export
from pamelakit.notebook.background.tasks import Check, Task
from pamelakit.notebook.background.worker import Abandoned, Job, Worker
from pamelakit.notebook.charts import LiveChart
from pamelakit.notebook.controls import parts
from pamelakit.notebook.controls.machine_selection import MachineSelection
from pamelakit.notebook.curves import speedup
from pamelakit.notebook.curves.curve import Curve
from pamelakit.notebook.curves.fitted import PanelFit, Values, fit_panels, held_values
from pamelakit.notebook.curves.fitted_curve import FittedCurve
from pamelakit.notebook.curves.panel_data import PanelData
from pamelakit.notebook.curves.simulated import SimulatedPoints
from pamelakit.notebook.notes import ExplorerNote
from pamelakit.notebook.numerals import rounded_for_boxes
from pamelakit.notebook.panels.targets import Target, labelled_notes, labelled_problems
from pamelakit.notebook.panels.x_axis import AxisGrid, grids_of
from pamelakit.notebook.state import ExplorerState
from pamelakit.notebook.tabs.base import Memory, Tab
from pamelakit.notes import Note
from pamelakit.plots.curves import side_by_side
from pamelakit.plots.scales import LINEAR, scales_of
from pamelakit.symbolic.interruption import checking

Attempt = Callable[[parts.Action], bool]  # It takes a step, keeps any failure for showing, and says if all went well.

Y_SCALES = ("auto", "log", "linear")

_NOT_FITTED = Note(ExplorerNote.NOT_FITTED, "It has no runs, so Fit has found no values and no band for it.")

# The seconds for which a redraw waits for simulations. Only the first does, because its picture is saved with the
# notebook. Its wait is a judgement of how long a cell may take.
_FIRST_PATIENCE = 5.0
_PATIENCE = 0.0
_OVERRUN = 1.5  # A piece is broken off after this many times the wait. A random model's pieces can be far over cost.
_QUIET_SECONDS = 2  # after which the Fit button shows how long it has been at work


def _time_limit(seconds: float) -> Check:
    """Return a check that abandons work after so long. Its longest silence may be a compiler's, and is not counted."""
    moments = [time.monotonic()]

    def check() -> None:
        moments.append(time.monotonic())
        silences = [later - earlier for earlier, later in pairwise(moments)]
        if sum(silences) - max(silences) > seconds:
            raise Abandoned

    return check


class CurvesTab(Tab):
    """Its panels also give the readings beside the sliders, so they are kept up while another tab is open.

    Results are held by the position of their target.
    """

    def __init__(self, state: ExplorerState, x: str | None, worker: Worker) -> None:
        self.fitting: Task[dict[int, PanelFit]] = Task()
        self.problems: list[str] = []
        self._state = state
        self._worker = worker
        self._targets: list[Target] = []
        self._grids: list[AxisGrid] = []
        self._panels: dict[int, PanelData] = {}
        self._simulated: dict[int, SimulatedPoints] = {}
        self._fits: dict[int, PanelFit] = {}  # those that still hold
        self._fitted_positions: set[int] = set()  # all that the last fit covered
        self._sliders_seen: list[dict[str, float]] = []
        self._automatic_scale: tuple[object, bool] | None = None  # what it was chosen for, and if it is logarithmic

        names = list(state.parameters)
        self._x = state.x_dropdown
        parts.set_options(self._x, names, x or self._likely_x())
        self.metric = parts.labelled(widgets.Dropdown, "show", 140, options=speedup.METRICS, disabled=not names)
        self.y_scale = parts.labelled(widgets.Dropdown, "y axis", 110, options=Y_SCALES)
        self._simulate = parts.button("Simulate", "Add simulated points")
        self._fit = state.fit_button
        self._stop = parts.button("Stop", "Stop the fit or the simulations")
        self._selection = MachineSelection(state, lambda: self._x.value)
        self.chart = LiveChart()
        buttons = [self._simulate, self._fit, *self._selection.tools, self._stop]
        toolbar = parts.row([self._x, self.metric, self.y_scale, *buttons])
        self.children = [toolbar, *self._selection.children, self.chart]
        self.tasks = [self._selection.task, self.fitting]

        state.on_change(self._x)
        state.on_change(self.metric)
        state.on_change(self.y_scale)
        state.on_click(self._simulate, self.ask_for_simulations)
        state.on_click(self._fit, self.ask_for_a_fit)
        state.on_click(self._stop, self._stop_work)

    def _likely_x(self) -> str | None:
        """Return the parameter that the runs vary, or else P, or else one with no value, or else a count."""
        parameters = self._state.parameters

        def merit(name: str) -> tuple[bool, ...]:
            varies = any(len(target.measured_values(name)) > 1 for target in self._state.targets)
            return varies, name in ("P", "p"), parameters[name].value is None, parameters[name].count

        return max(parameters, key=merit, default=None)

    # Planning

    def plan(self, is_open: bool) -> None:
        """Bring each panel up to date with the sliders, as far as is quick."""
        self._selection.plan()
        patience = _PATIENCE if self._targets else _FIRST_PATIENCE
        if self._targets is not self._state.targets:
            self._start_afresh()
        if not self._grids or self._grids[0].name != self._x.value:
            self._grids = grids_of(self._targets, self._x.value)
        self._state.sliders.follow(self._grids)
        self._follow_the_fit()
        self._drop_stale_results()
        self._state.fits = self._fits
        self._state.panels = self._panels
        for position, values in enumerate(self._sliders_seen):
            self._panel_at(position, values).use_fit(self._fits.get(position))
        self._predict_for(patience)

    def _start_afresh(self) -> None:
        """Drop every result, since the targets are new."""
        self._targets = self._state.targets
        self._grids = []
        self._automatic_scale = None
        self._fits.clear()
        self._simulated.clear()
        self._panels.clear()
        if self.fitting.pending:
            self.ask_for_a_fit()
        else:
            self.fitting.forget()
        self._selection.offer_machines()
        names = list(self._state.parameters)
        x = self._x.value
        if x not in names:
            x = self._likely_x()
        parts.set_options(self._x, names, x)

    def _slider_values(self) -> list[dict[str, float]]:
        return [self._state.sliders.values(position) for position in range(len(self._targets))]

    def _drop_stale_results(self) -> None:
        """Drop the simulated points and the fits that the sliders or the x axis have left behind."""
        if any(points.data.x != self._x.value for points in self._simulated.values()):
            self._simulated.clear()
        sliders = self._slider_values()
        if sliders != self._sliders_seen:
            self._sliders_seen = sliders
            for position, values in enumerate(sliders):
                if position in self._simulated and not self._simulated[position].data.has_the_curve_of(values):
                    del self._simulated[position]
                if position in self._fits and not self._fits[position].holds_at(values):
                    del self._fits[position]
        self._state.rivals = {position: tuple(fit.own.rivals) for position, fit in self._fits.items()}

    def _panel_at(self, position: int, values: dict[str, float]) -> PanelData:
        """Return a panel's data at these values, which is made if it is not there already."""
        earlier = self._panels.get(position)
        if earlier is None or earlier.values != values or earlier.x != self._x.value:
            self._panels.pop(position, None)  # If the new one fails, no work may go on for the old.
            self._panels[position] = PanelData(self._grids[position], values, earlier)
        return self._panels[position]

    def _predict_for(self, seconds: float) -> None:
        """Work on the curves for about so long. What is left goes on in the background."""
        durations = [0.0]
        check = _time_limit(_OVERRUN * seconds)
        # The longest piece is not counted, because it may have had to load or compile the simulator.
        while sum(durations) - max(durations) < seconds:
            curve = self._next_curve()
            if curve is None or curve.next_piece_is_long:
                return
            start = time.monotonic()
            try:
                curve.advance(check)
            except Abandoned:
                return
            durations.append(time.monotonic() - start)

    def _next_curve(self) -> Curve | FittedCurve | None:
        """Return the curve to work on. Quick pieces of every panel come before any long one."""
        firsts = [curve for panel in self._panels.values() for curve in panel.pending[:1]]
        return min(firsts, key=lambda curve: curve.next_piece_is_long, default=None)

    def ask_for_simulations(self) -> None:
        """Start on simulated points for every panel."""
        panels = [self._panel_at(position, values) for position, values in enumerate(self._slider_values())]
        baseline = speedup.baseline_of([data.panel() for data in panels])
        for position, data in enumerate(panels):
            self._simulated[position] = SimulatedPoints(data, baseline)

    def _stop_work(self) -> None:
        """End the fit and the simulations under way. The points that are finished stay."""
        self.fitting.cancel()
        for points in self._simulated.values():
            points.stop()

    # Fitting

    def ask_for_a_fit(self) -> None:
        """Start a fit, even if the last one had the same sliders."""
        self.fitting.forget()
        self._want_a_fit()

    def _want_a_fit(self) -> None:
        held = held_values(self._targets, self._slider_values())
        self.fitting.want(held, partial(self._fit_panels, self._targets, held))

    def _fit_panels(self, targets: list[Target], held: list[Values], check: Check) -> dict[int, PanelFit]:
        """Fit in the background, and count the seconds on the button."""
        start = time.monotonic()

        def progress() -> None:
            check()
            seconds = int(time.monotonic() - start)
            if seconds >= _QUIET_SECONDS:
                self._fit.description = f"Fitting… {seconds} s"

        return fit_panels(targets, held, progress)

    def _follow_the_fit(self) -> None:
        """Move the sliders to a finished fit.

        If a slider that it holds has moved, a fit under way starts again, and an old failure is forgotten.
        """
        if self.fitting.pending or self.fitting.result:
            self._want_a_fit()
        elif self.fitting.problem and self._slider_values() != self._sliders_seen:
            self.fitting.forget()
        found = self.fitting.take()
        if not found:
            return
        self._fits = {position: fit._replace(values=rounded_for_boxes(fit.values)) for position, fit in found.items()}
        self._fitted_positions = set(found)
        self._automatic_scale = None
        for position, fit in self._fits.items():
            for name, value in fit.values.items():
                self._state.sliders.controls[position][name].show(value)

    # Showing

    def show(self, is_open: bool) -> None:
        """Show what `plan` has made. It does not read the sliders, whose stale results may not be dropped yet."""
        self.problems = []
        if self.fitting.problem:
            self.problems.append(self.fitting.problem)
        self.notes = self._state.notes
        self._show_buttons()
        self._selection.show()
        is_drawn = False
        try:
            if len(self._panels) == len(self._targets):  # If one is missing, a failure says why.
                self._show_panels(is_open)
                is_drawn = is_open
        finally:
            if not is_drawn:
                self.chart.fade()

    def _show_buttons(self) -> None:
        is_simulating = any(points.waiting for points in self._simulated.values())
        self._simulate.description = "Simulating…" if is_simulating else "Simulate"
        self._simulate.disabled = is_simulating
        parts.set_visible(self._stop, is_simulating or self.fitting.pending)
        self._fit.description = "Fitting…" if self.fitting.pending else "Fit"
        self._fit.disabled = self.fitting.pending or all(target.runs is None for target in self._targets)

    def _show_panels(self, is_open: bool) -> None:
        """Show the readings, the problems and the notes, and if the tab is open, the chart."""
        positions = range(len(self._targets))
        view = self._view()
        if is_open:  # It goes first, since the browser would draw a frame for the readings before it took the chart.
            self._show_chart(view)
        for position in positions:
            data = self._panels[position]
            reading = data.reading(view.label, view.at_cursors[position]) if view.at_cursors else data.reading()
            self._state.sliders.show_reading(position, reading)
        self.problems += labelled_problems(self._targets, [self._problems_of(position) for position in positions])
        notes = []
        for position in positions:
            on_chart = view.notes[position] + self._notes_on_curves(position) if is_open else []
            notes.append(on_chart + self._notes_on_fit(position))
        self.notes = [*self._state.notes, *labelled_notes(self._targets, notes)]

    def _show_chart(self, view: speedup.View) -> None:
        x = self._panels[0].x
        x_label = self._state.parameters[x].label if x else ""
        self.chart.show(side_by_side(view.panels, x_label, view.label, self._is_logarithmic(view), steady=True))

    def _is_logarithmic(self, view: speedup.View) -> bool:
        """Return whether the y axis is logarithmic.

        Unless the user has chosen, the curves decide when they first show, and again after a fit. A slider never
        changes the choice, because curves that jump from one scale to the other cannot be followed.
        """
        if self.y_scale.value != "auto":
            return bool(self.y_scale.value == "log")
        if self.metric.value == "efficiency":
            return False
        question = (self._x.value, self.metric.value)
        if self._automatic_scale is None or self._automatic_scale[0] != question:
            _, y_scale = scales_of(view.panels)
            self._automatic_scale = (question, y_scale.base != LINEAR)
        return self._automatic_scale[1]

    def _view(self) -> speedup.View:
        """Return the panels in the chosen metric."""
        panels = []
        for position in range(len(self._targets)):
            points = self._simulated.get(position)
            panels.append(self._panels[position].panel(points.spread if points else None))
        if self.metric.value == "time":
            return speedup.View(panels, "time (s)", [[] for _ in panels])
        timed = [self._panels[position].with_work(panel) for position, panel in enumerate(panels)]
        return speedup.view_of(timed, self.metric.value, self._x.value)

    def _problems_of(self, position: int) -> list[str]:
        sources = (self._panels[position], self._simulated.get(position))
        return [str(source.problem) for source in sources if source and source.problem]

    def _notes_on_curves(self, position: int) -> list[Note]:
        notes = self._panels[position].notes
        if position in self._simulated:
            notes += self._simulated[position].notes
        return notes

    def _notes_on_fit(self, position: int) -> list[Note]:
        if position in self._fits:
            return list(self._fits[position].notes)
        if self._fits and position not in self._fitted_positions:
            return [_NOT_FITTED]
        return []

    def table(self) -> pd.DataFrame | None:
        """Return the time, the limit and the method at each point of each panel."""
        if len(self._panels) != len(self._targets):
            return None
        tables = []
        for _, data in sorted(self._panels.items()):
            columns = data.x_axis.columns
            method = "method_" if "method" in columns else "method"  # A parameter may have that name.
            results = {"time": data.times, "limit": data.limits, method: data.methods}
            tables.append(pd.DataFrame({"machine": data.target.name, **columns, **results}))
        return pd.concat(tables, ignore_index=True)

    def code(self) -> list[str]:
        """Return lines that make a new explorer like this one.

        Fit and Simulate act on every panel, so what is left of either on only some cannot be made again.
        """
        unfitted = self._unfitted_models()
        models = "unfitted" if unfitted else "models"
        lines = [*unfitted, f"view = program.explore(runs, {models}, x={self._x.value!r})"]
        if self.metric.value != "time":
            lines.append(f"view.metric = {self.metric.value!r}")
        if self.y_scale.value != "auto":
            lines.append(f"view.y_scale = {self.y_scale.value!r}")
        if unfitted:
            lines.append("view.fit()")
        elif self._fits:
            lines.append("# The bands are left out: a new fit would find other values.")
        if any(points.was_stopped for points in self._simulated.values()):
            lines.append("# The simulations were stopped, so they are left out. view.simulate() would run them all.")
        elif len(self._simulated) == len(self._targets):
            lines.append("view.simulate()")
        elif self._simulated:
            lines.append("# Simulated points, on only some panels, are left out.")
        return [*lines, "table = view.table", "view"]

    def _unfitted_models(self) -> list[str]:
        """Return lines that define the models from before the fit, or none if the fit cannot be made again."""
        if not self._fits or self._fits.keys() != self._fitted_positions:
            return []
        unknowns: list[Values] = [{} for _ in self._targets]
        for position, fit in self._fits.items():
            unknowns[position] = fit.values
        return code_export.unfitted_models(self._state, unknowns)

    # From one run of the cell to the next

    def remember(self) -> Memory:
        """Return the choices of axis and metric, the runs and machines that were added, and whether there is a fit."""
        is_fitted = bool(self._fits) or self.fitting.pending
        choices = {"x": self._x.value, "metric": self.metric.value, "y_scale": self.y_scale.value, "fitted": is_fitted}
        return choices | self._selection.remember()

    def restore(self, memory: Memory) -> None:
        """Take in the runs, the machines and the choices. `fit_again` follows once the sliders are back."""
        self._selection.restore(memory)
        if memory.get("x") in self._state.parameters:
            parts.set_options(self._x, list(self._state.parameters), memory["x"])
        self.metric.value = memory["metric"]
        self.y_scale.value = memory["y_scale"]

    def fit_again(self, memory: Memory) -> None:
        """Start a fit if there was one. The old one cannot be kept, since the model may have changed."""
        if memory["fitted"] and self._state.runs is not None:
            self.ask_for_a_fit()

    # In the background

    def next_job(self, attempt: Attempt) -> Job | None:
        """Return the next piece of a curve, or else the next simulated point, or None if all is done."""
        curve = self._next_curve()
        if curve:
            return partial(self._predict_later, attempt, curve)
        unfinished = [points for points in self._simulated.values() if points.waiting]
        if not unfinished:
            return None
        points = min(unfinished, key=lambda each: each.waiting[0])  # The quick points of every panel come first.
        return partial(self._simulate_later, attempt, points, points.waiting[0])

    def _predict_later(self, attempt: Attempt, curve: Curve | FittedCurve) -> None:
        """Work out one piece of a curve, unless the sliders leave it meanwhile."""

        def is_wanted() -> bool:
            return any(curve in data.pending for data in list(self._panels.values()))

        def predict() -> None:
            with checking(self._worker.step_aside):
                curve.advance(partial(self._worker.check, is_wanted))

        if not attempt(predict):
            curve.give_up()

    def _simulate_later(self, attempt: Attempt, points: SimulatedPoints, row: int) -> None:
        """Simulate one point, unless the sliders leave it meanwhile."""
        check = partial(self._worker.check, lambda: row in points.waiting and points in list(self._simulated.values()))

        def simulate() -> None:
            outcome = points.run(row, check)
            check()
            with self._worker.lock:
                if row in points.waiting:  # Stop may have been pressed since the check.
                    points.add(row, outcome)

        if not attempt(simulate):
            with self._worker.lock:
                points.waiting.clear()
