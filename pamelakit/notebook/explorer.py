"""The explorer widget: tabs that share one state, and are kept up to date with each other."""

import base64
import pkgutil
from functools import partial
from typing import Any, Literal

import ipywidgets as widgets
import pandas as pd

from pamelakit._util import markup
from pamelakit.api.measurements import Runs, plain_runs
from pamelakit.api.model import Model
from pamelakit.errors import PamelaError
from pamelakit.measurements import as_runs
from pamelakit.notebook import code_export
from pamelakit.notebook.background.cells import on_rerun
from pamelakit.notebook.background.tasks import error_text
from pamelakit.notebook.background.worker import Job, Worker
from pamelakit.notebook.controls import parts
from pamelakit.notebook.controls.formulas import assumptions_html, formula_widgets
from pamelakit.notebook.curves.speedup import METRICS
from pamelakit.notebook.panels.matching import Machines
from pamelakit.notebook.state import ExplorerState
from pamelakit.notebook.tabs import LATER_TABS
from pamelakit.notebook.tabs.base import Tab
from pamelakit.notebook.tabs.curves import CurvesTab
from pamelakit.notes import as_html

Metric = Literal["time", "speed-up", "efficiency"]


def _nothing() -> None:
    """Do nothing. It stands in where an update follows no action."""


class Explorer(widgets.VBox):  # type: ignore[misc]
    """A widget with a model's formula, its sliders, and tabs for curves, simulation, traces and screening.

    Make one with `Model.explore` or a `%%pamela` cell. It never changes the model that it was made from.

    Parameters
    ----------
    model : Model
        The program.
    measured : DataFrame, str, path, Trace or list, optional
        The measured runs, as for `Model.explore`.
    machines : Model, str, path, list or dict, optional
        The machines to compare, as for `Model.explore`.
    x : str, optional
        The parameter on the x axis.
    reduced : Model, optional
        A model that has its formulas already. It stands in for any panel's model that equals it.

    Attributes
    ----------
    model : Model
        The program on the chosen machine, with every slider's value bound.
    runs : pandas.DataFrame or None
        The measured runs of every panel.
    table : pandas.DataFrame or None
        The numbers in the open tab.
    code : str
        Python that makes those three and the open tab's view again.
    metric : {"time", "speed-up", "efficiency"}
        What the curves show. It can be set.
    """

    def __init__(
        self,
        model: Model,
        measured: Runs | None = None,
        machines: Machines = None,
        x: str | None = None,
        reduced: Model | None = None,
    ) -> None:
        runs = None if measured is None else as_runs(plain_runs(measured))
        self._state = ExplorerState(model, runs, machines, x, reduced, self._act)
        self._worker = Worker(self._next_job)
        self._curves = CurvesTab(self._state, x, self._worker)
        self._tabs: dict[int, Tab] = {0: self._curves}  # those that have been opened, by position
        self._open_position = 0
        self._updating = False
        self._closed = False
        self._state.tabs = self._tabs.values()
        self._failures: list[str] = []  # since the user's last action
        self._problems: list[str] = []  # all that are shown
        self._described: list[tuple[str, Model]] = []  # the panels whose formulas are shown

        pages = [widgets.VBox(self._curves.children), *(widgets.VBox() for _ in LATER_TABS)]
        self._pages = widgets.Tab(pages, titles=("Curves", *LATER_TABS), layout=widgets.Layout(margin="0"))
        self._pages.add_class("pamelakit-tabs")
        self._formulas = widgets.VBox()
        self._messages = widgets.HTML()
        self._assumptions = parts.prose()
        style = widgets.HTML(parts.STYLE, layout=widgets.Layout(display="none"))
        sliders = self._state.sliders.box
        super().__init__([style, self._formulas, self._pages, sliders, self._messages, self._assumptions])
        self._pages.observe(lambda _: self._act(self._open_selected_tab), "selected_index")
        self._act()
        on_rerun(self.close)

    # From Python

    @property
    def model(self) -> Model:
        """The program on the chosen machine, with every slider's value bound. It waits for a fit under way."""
        if self._curves.fitting.pending:
            self._worker.wait()
        with self._worker.lock:
            return self._state.snapshot().model

    @property
    def runs(self) -> pd.DataFrame | None:
        """The measured runs of every panel, with uploads and traces, or None. It waits for the background work."""
        self._worker.wait()
        with self._worker.lock:
            return self._state.runs

    @property
    def table(self) -> pd.DataFrame | None:
        """The numbers in the open tab, or None if it has no current result. It waits for the background work."""
        self._worker.wait()
        with self._worker.lock:
            return self._open_tab.table()

    @property
    def code(self) -> str:
        """Python that defines `model`, `runs` and `table` as they are now, and ends with the open tab's result."""
        self._worker.wait()
        with self._worker.lock:
            return "\n".join([*code_export.preamble(self._state), "", *self._open_tab.code(), ""])

    @property
    def metric(self) -> Metric:
        """What the curves show: "time", "speed-up" or "efficiency". It can be set."""
        metric: Metric = self._curves.metric.value
        return metric

    @metric.setter
    def metric(self, name: Metric) -> None:
        if name not in METRICS:
            raise PamelaError(f"The curves cannot show {name!r}.", f"Use one of {METRICS}.")
        self._curves.metric.value = name

    def fit(self) -> None:
        """Press Fit, and wait for it. The sliders move to the fitted values, which `model` then has.

        Raises
        ------
        PamelaError
            If there are no runs, or they cannot be fitted.

        Examples
        --------
        >>> model = pk.parse("numeric parameter P  numeric parameter work  process main = delay(work / P)")
        >>> explorer = model.explore(pd.DataFrame({"P": [1, 2, 4], "time": [8.0, 4.0, 2.0]}))
        >>> explorer.fit()
        >>> round(float(explorer.model.parameters["work"].value), 3)
        8.0
        """
        if self.runs is None:
            raise PamelaError("There are no runs to fit.", "Give some, as in model.explore(runs).")
        self._act(self._curves.ask_for_a_fit)
        self._worker.wait()
        if self._curves.fitting.error:
            raise self._curves.fitting.error

    def simulate(self) -> None:
        """Press Simulate, and wait until the simulated points are drawn. An error shows in the widget."""
        self._act(self._curves.ask_for_simulations)
        self._worker.wait()

    def close(self) -> None:
        """End the background work, and close every widget inside. Running the explorer's cell again does this too."""
        if not hasattr(self, "_pages") or self._closed:  # A widget is also closed if its making failed.
            return
        self._closed = True
        self._worker.stop()
        with self._worker.lock:
            super().close()
            parts.close_all([*self.children, self.layout, self._state.machine_dropdown])
            self._curves.release()

    # Keeping up to date

    @property
    def _open_tab(self) -> Tab:
        return self._tabs[self._open_position]

    def _open_selected_tab(self) -> None:
        position = self._pages.selected_index or 0
        if position not in self._tabs:
            tab_class = pkgutil.resolve_name(LATER_TABS[self._pages.titles[position]])
            self._tabs[position] = tab_class(self._state)
            self._pages.children[position].children = tuple(self._tabs[position].children)
        self._open_position = position

    def _act(self, action: parts.Action = _nothing) -> None:
        """Do what the user asked for, and redraw."""
        with self._worker.acting():
            if not self._updating:  # During an update, it is a tab that sets its own widgets.
                self._failures = []
                self._update(action)

    def _attempt(self, step: parts.Action) -> bool:
        """Take a step, and return whether it went well.

        An exception in a widget's callback or in a thread would show nowhere, so it is kept for showing.
        """
        try:
            step()
        except Exception as error:
            self._failures.append(error_text(error))
            return False
        return True

    def _update(self, action: parts.Action = _nothing) -> None:
        """Take the action, let every tab plan and show, and then show their problems and notes."""
        if self._closed:
            return
        self._updating = True
        try:
            self._attempt(action)
            self._plan()
            self._attempt(self._show_formulas)
            for tab in self._tabs.values():
                self._attempt(partial(tab.show, tab is self._open_tab))
        finally:
            self._updating = False
        self._problems = list(dict.fromkeys([*self._failures, *self._curves.problems]))
        notes = [note for tab in self._tabs.values() for note in tab.notes]
        self._messages.value = "".join(map(markup.problem, self._problems)) + as_html(notes)

    def _plan(self) -> None:
        """Let every tab plan. One may change the runs, and then all must look again."""
        targets = None
        while targets is not self._state.targets:
            targets = self._state.targets
            for tab in self._tabs.values():
                self._attempt(partial(tab.plan, tab is self._open_tab))

    def _show_formulas(self) -> None:
        targets = self._state.targets
        described = [(target.name, target.model) for target in targets]
        if described != self._described:
            self._described = described
            self._assumptions.value = assumptions_html(targets)
            parts.replace_children(self._formulas, formula_widgets(targets))

    def _next_job(self) -> Job | None:
        """Return the most urgent background work: the open tab's tasks, then the others', and then the curves."""
        if self._closed:
            return None
        for tab in (self._open_tab, *self._tabs.values()):
            for task in tab.tasks:
                if task.pending:
                    return partial(self._run_and_update, partial(task.run, self._worker))
        job = self._curves.next_job(self._attempt)
        if job is None:
            return None
        return partial(self._run_and_update, job)

    def _run_and_update(self, job: Job) -> None:
        job()
        with self._worker.lock:
            self._update()

    # Displays

    def __repr__(self) -> str:
        names = ", ".join(target.name for target in self._state.targets if target.name)
        title = f"<Explorer of {names}>" if names else "<Explorer>"
        return "\n".join([title, *self._problems])

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the widget, and a picture of its curves for viewers that have no kernel."""
        if self._open_tab is not self._curves:  # The curves are not drawn while their tab is closed.
            with self._worker.lock:
                self._attempt(partial(self._curves.show, is_open=True))
                self._update()
        data = {**super()._repr_mimebundle_(**options), "text/plain": repr(self)}
        metadata = {}
        image = self._curves.image
        if image.value:
            data["image/png"] = base64.b64encode(image.value).decode()
            metadata["image/png"] = {"width": int(image.width)}
        return data, metadata
