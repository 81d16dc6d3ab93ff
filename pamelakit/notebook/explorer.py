"""The explorer widget."""

import base64
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import ipywidgets as widgets

from pamelakit import markup
from pamelakit.errors import PamelaError
from pamelakit.fitting.fit import Fit
from pamelakit.language.parameters import Parameter, require_known
from pamelakit.model import Model
from pamelakit.notebook.abscissa import extent
from pamelakit.notebook.cells import on_rerun
from pamelakit.notebook.prediction import Prediction
from pamelakit.notebook.scene import METRICS, Scene
from pamelakit.notebook.simulated import Simulated
from pamelakit.notebook.sliders import Control, starting_value
from pamelakit.notebook.targets import Target, fit_shared, share_unknowns, targets_of
from pamelakit.notebook.worker import Abandoned, Job, Worker
from pamelakit.plots.live import LivePicture
from pamelakit.symbolic.interruption import checking

_LONGEST_UNFOLDED = 2500  # characters of LaTeX
_LONGEST_ESTIMATES = 0.008  # seconds; slower ones follow the rest of the picture


def _row(parts: list[Any]) -> widgets.Widget:
    return widgets.HBox(parts, layout=widgets.Layout(flex_flow="row wrap", max_width="960px"))


class Explorer(widgets.VBox):  # type: ignore[misc]
    """The formula, the sliders, and a panel for each machine."""

    def __init__(
        self,
        model: Model,
        measured: Any = None,
        machines: Any = None,
        x: str | None = None,
        reduced: Model | None = None,
    ) -> None:
        """`reduced` has its formulas already, and stands in for any panel's model that equals it."""
        targets, self._standing_notes = targets_of(model, measured, machines)
        self._targets = [replace(t, model=reduced) if reduced and t.model == reduced else t for t in targets]
        parameters = {name: p for target in reversed(self._targets) for name, p in target.parameters.items()}
        require_known([] if x is None else [x], parameters)
        self._shared = share_unknowns(self._targets)
        self._fits: dict[int, Fit] = {}
        self._simulated: dict[int, Simulated] = {}
        self._scenes: dict[int, Scene] = {}
        self._extents = {name: extent(self._targets, name) for name in parameters}
        self._estimate_seconds = [0.0 for _ in self._targets]
        self._failures: list[str] = []
        self._picture = LivePicture()
        self._worker = Worker(self._next_job)
        self._controls: list[dict[str, Control]] = [{} for _ in self._targets]
        self._readings = [widgets.HTML(layout=widgets.Layout(flex="1 0 310px")) for _ in self._targets]

        narrow = {"layout": widgets.Layout(width="170px"), "style": {"description_width": "initial"}}
        self._x = widgets.Dropdown(
            options=list(parameters), value=x or self._likely_x(parameters), description="x axis", **narrow
        )
        self._metric = widgets.Dropdown(options=list(METRICS), description="show", disabled=not parameters, **narrow)
        self._simulate = widgets.Button(description="Simulate", tooltip="Add simulated points")
        self._fit = widgets.Button(
            description="Fit", tooltip="Move the sliders to match the runs", disabled=measured is None
        )
        self._image = widgets.Image(format="png", layout=widgets.Layout(max_width="100%", height="auto", margin="0"))
        self._messages = widgets.HTML()
        toolbar = _row([self._x, self._metric, self._simulate, self._fit])
        super().__init__([*self._formulas(), toolbar, self._image, *self._sliders(), self._messages, *self._caveats()])

        self._x.observe(lambda _: self._guarded(self._simulated.clear), "value")
        self._metric.observe(lambda _: self._guarded(), "value")
        self._simulate.on_click(lambda _: self._guarded(self._ask_for_simulations))
        self._fit.on_click(lambda button: self._busy(button, self._run_fits))
        self._guarded(self._update_scenes)
        on_rerun(self._stop)

    # Building

    def _likely_x(self, parameters: dict[str, Parameter]) -> str | None:
        def merit(name: str) -> tuple[bool, ...]:
            varies = any(len(target.measured_values(name)) > 1 for target in self._targets)
            return varies, name in ("P", "p"), parameters[name].value is None, parameters[name].count

        return max(parameters, key=merit, default=None)

    def _formulas(self) -> list[widgets.Widget]:
        machines: dict[str, list[str]] = {}
        for target in self._targets:
            try:
                machines.setdefault(target.model.reduce()._repr_html_(), []).append(target.name)
            except PamelaError:
                continue  # drawing meets the same error, and shows it
        parts = []
        for formula, names in machines.items():
            shown = widgets.HTMLMath(formula, layout=widgets.Layout(overflow="auto hidden"))
            if len(formula) > _LONGEST_UNFOLDED:  # it would push the plot out of sight
                parts.append(widgets.Accordion([shown], titles=[f"Formula for {', '.join(names) or 'the model'}"]))
            else:
                parts += [widgets.HTML(markup.text(", ".join(names), "font-weight: bold"))] * (len(machines) > 1)
                parts.append(shown)
        return parts

    def _caveats(self) -> list[widgets.Widget]:
        noted = (target for target in self._targets if target.model.notes)
        return [widgets.HTML(markup.folded(f"What {t.name or 'the model'} assumes", t.model.notes)) for t in noted]

    def _is_own(self, target: Target, name: str) -> bool:
        """Whether each machine has a slider of its own for this parameter."""
        measured = {
            tuple(other.measured_values(name)[:1]) for other in self._targets if len(other.measured_values(name)) == 1
        }
        fitted = not self._shared and any(t.runs is not None and name in t.unknowns for t in self._targets)
        return len(self._targets) > 1 and (target.belongs_to_machine(name) or fitted or len(measured) > 1)

    def _sliders(self) -> list[widgets.Widget]:
        shared: dict[str, Control] = {}
        rows = []
        for target, controls, reading in zip(self._targets, self._controls, self._readings, strict=True):
            for name, parameter in target.parameters.items():
                own = self._is_own(target, name)
                if not own and name in shared:
                    controls[name] = shared[name]
                    continue
                among = [target] if own else self._targets
                stops = [seen for other in among for seen in other.measured_values(name)]
                value = starting_value(parameter, stops)
                controls[name] = Control(parameter, value, extent(among, name), stops, self._slider_moved)
                if not own:
                    shared[name] = controls[name]
            own_controls = [control for name, control in controls.items() if name not in shared]
            name_layout = widgets.Layout(flex="0 0 110px", overflow="hidden")
            heading = widgets.HTML(markup.text(target.name, "font-weight: bold"), layout=name_layout)
            rows.append(_row([heading, *own_controls, reading] if len(self._targets) > 1 else [reading]))
        return [_row(list(shared.values())), *rows]

    # Acting

    def _scene(self, position: int) -> Scene:
        values = {name: control.value for name, control in self._controls[position].items()}
        x, scene = self._x.value, self._scenes.get(position)
        if scene is None or (scene.values, scene.x) != (values, x):
            self._scenes.pop(position, None)  # if the new one fails, no work may go on for the old
            scene = self._scenes[position] = Scene(
                self._targets[position], values, x, self._extents.get(x, (1, 1)), scene
            )
        return scene

    def _update_scenes(self, within: float = math.inf) -> None:
        """With their estimates, unless those are known to take more seconds than that."""
        scenes = map(self._scene, range(len(self._targets)))
        lacking = [(position, part) for position, scene in enumerate(scenes) for part in scene.lacking_estimates]
        if sum(self._estimate_seconds[position] for position, _ in lacking) <= within:
            for position, part in lacking:
                self._estimate_seconds[position] = part.work_out_estimate()

    def _slider_moved(self) -> None:
        def drop_stale_results() -> None:
            for position, controls in enumerate(self._controls):
                now = {name: control.value for name, control in controls.items()}
                if position in self._simulated and not self._simulated[position].scene.has_the_curve_of(now):
                    del self._simulated[position]
                if position in self._fits:
                    fitted = self._fits[position].model.parameters
                    if any(
                        fitted[name].value is not None and float(fitted[name].value or 0) != now[name] for name in now
                    ):
                        del self._fits[position]

        self._guarded(drop_stale_results)

    def _ask_for_simulations(self) -> None:
        self._simulated = {position: Simulated(self._scene(position)) for position in range(len(self._targets))}

    def _run_fits(self) -> None:
        self._simulated.clear()
        measured = {position: target for position, target in enumerate(self._targets) if target.runs is not None}
        held = {}
        for position, target in measured.items():
            loose = (*target.unknowns, *target.columns)
            held[position] = {name: c.value for name, c in self._controls[position].items() if name not in loose}
        together = fit_shared(measured, held) if self._shared else None
        for position, target in measured.items():
            fit = (
                together[target.name]
                if together
                else target.model.bind(**held[position]).fit(target.runs, target.unknowns)
            )
            self._fits[position] = fit
            for name, value in fit.values.items():
                self._controls[position][name].show(value)

    def _busy(self, button: widgets.Button, action: Callable[[], None]) -> None:
        button.disabled = True
        try:
            self._guarded(action)
        finally:
            button.disabled = False

    def _guarded(self, action: Callable[[], None] = lambda: None) -> None:
        """Does what the user asked for, and redraws."""
        with self._worker.acting():
            if self.comm is None:  # closed
                self._worker.stopped = True
                return
            self._failures = []
            self._attempt(action)
            self._attempt(partial(self._update_scenes, within=_LONGEST_ESTIMATES))
            self._refresh()

    def _attempt(self, step: Callable[[], None]) -> bool:
        """An exception in a widget's callback or in a thread would show nowhere, so each is kept for showing."""
        try:
            step()
        except PamelaError as error:
            self._failures.append(str(error))
        except Exception as error:
            self._failures.append(f"pamelakit itself failed, so the plot may be out of date. {error!r}")
        else:
            return True
        return False

    def _refresh(self) -> None:
        if self.comm is None:  # closed
            return
        self._problems: list[str] = []
        self._notes: list[str] = []
        self._attempt(self._draw)
        self._problems = list(dict.fromkeys([*self._failures, *self._problems]))
        self._messages.value = "".join(map(markup.problem, self._problems)) + markup.remarks(self._notes)
        running = any(simulated.waiting for simulated in self._simulated.values())
        self._simulate.description, self._simulate.disabled = "Simulating…" if running else "Simulate", running

    def _draw(self) -> None:
        """From the scenes, and not the sliders: one may have moved, with its stale results not yet dropped."""
        if len(self._scenes) < len(self._targets):
            return  # a failure says why
        panels, metric = [], self._metric.value
        notes: dict[str, list[str]] = {}
        for position, target in enumerate(self._targets):
            scene, fit, simulated = self._scenes[position], self._fits.get(position), self._simulated.get(position)
            panels.append(scene.panel(metric, simulated.spread if simulated else None, fit))
            self._readings[position].value = markup.text(
                scene.reading(), "font-size: 85%; line-height: 14px; padding-top: 7px"
            )
            self._problems += [str(part.problem) for part in (scene, simulated) if part and part.problem]
            of_fit = [note for note in fit.notes if note not in fit.model._assumed] if fit else []  # those have a fold
            for note in dict.fromkeys([*scene.notes, *(simulated.notes if simulated else ()), *of_fit]):
                notes.setdefault(note, []).append(target.name)
        lines = [note if len(names) == len(panels) else f"{', '.join(names)}: {note}" for note, names in notes.items()]
        self._notes = [*self._standing_notes, *lines]
        self._image.value, self._image.width = self._picture.draw(
            panels, scene.x or "", METRICS[metric], metric == "efficiency"
        )

    # In the background

    def _next_job(self) -> Job | None:
        for position, scene in self._scenes.items():
            for prediction in scene.lacking_estimates:
                return partial(self._estimate_later, position, prediction)
        waiting = [simulated for simulated in self._simulated.values() if simulated.waiting]
        if not waiting:
            return None
        simulated = min(waiting, key=lambda simulated: simulated.waiting[0])  # the quick points of every panel first
        return partial(self._simulate_later, simulated, simulated.waiting[0])

    def _estimate_later(self, position: int, prediction: Prediction) -> None:
        def check() -> None:
            # It cannot wait, because evaluations take turns. If it is still wanted, it starts again.
            if self._worker.user_is_acting or self._worker.stopped:
                raise Abandoned

        def estimate() -> None:
            with checking(check):
                self._estimate_seconds[position] = prediction.work_out_estimate()

        if not self._attempt(estimate):
            prediction.estimate = prediction.bound * math.nan
        with self._worker.lock:
            self._refresh()

    def _simulate_later(self, simulated: Simulated, row: int) -> None:
        def check() -> None:
            self._worker.give_way()
            if self._worker.stopped or simulated not in list(self._simulated.values()):
                raise Abandoned

        def simulate() -> None:
            outcome = simulated.run(row, check)
            check()
            with self._worker.lock:
                simulated.add(row, outcome)

        succeeded = self._attempt(simulate)
        with self._worker.lock:
            if not succeeded:
                simulated.waiting.clear()
            self._refresh()

    def _stop(self) -> None:
        """Ends the background work, and its thread. Simulated points that have arrived stay."""
        self._worker.stop()
        with self._worker.lock:
            unfinished = [simulated for simulated in self._simulated.values() if simulated.waiting]
            for simulated in unfinished:
                simulated.waiting.clear()
            if unfinished:
                self._refresh()

    def close(self) -> None:
        super().close()
        if hasattr(self, "_worker"):  # a widget is also closed if its making failed
            self._stop()
            self._picture = LivePicture()

    # Showing

    def __repr__(self) -> str:
        names = ", ".join(filter(None, (target.name for target in self._targets)))
        return "\n".join([f"<Explorer{f' of {names}' if names else ''}>", *self._problems])

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """The widget, and a picture of it for viewers that have no kernel."""
        bundle = {**super()._repr_mimebundle_(**options), "text/plain": repr(self)}
        if not self._image.value:
            return bundle, {}
        return bundle | {"image/png": base64.b64encode(self._image.value).decode()}, {
            "image/png": {"width": int(self._image.width)}
        }
