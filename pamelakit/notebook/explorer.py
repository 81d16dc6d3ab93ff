"""The explorer widget: tabs that share one state, and are kept up to date with each other."""

import pkgutil
import threading
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import ipywidgets as widgets
import pandas as pd

from pamelakit._util import markup
from pamelakit.api.measurements import Runs, plain_runs
from pamelakit.api.model import Model
from pamelakit.errors import PamelaError
from pamelakit.measurements import as_runs
from pamelakit.notebook import code_export, memory, saved_view
from pamelakit.notebook.background import cells
from pamelakit.notebook.background.tasks import error_text
from pamelakit.notebook.background.worker import Job, Worker
from pamelakit.notebook.charts import on_zoom
from pamelakit.notebook.controls import parts
from pamelakit.notebook.controls.footer import Footer
from pamelakit.notebook.controls.formulas import assumptions_html, formula_widgets
from pamelakit.notebook.curves.speedup import METRICS
from pamelakit.notebook.memory import ExplorerMemory, Request
from pamelakit.notebook.panels.matching import Machines
from pamelakit.notebook.state import ExplorerState
from pamelakit.notebook.tabs import LATER_TABS
from pamelakit.notebook.tabs.base import Tab
from pamelakit.notebook.tabs.curves import Y_SCALES, CurvesTab
from pamelakit.notes import as_html

Metric = Literal["time", "speed-up", "efficiency"]

_CURVES = "Curves"


def _nothing() -> None:
    """Do nothing. It stands in where an update follows no action."""


class Explorer(widgets.VBox):  # type: ignore[misc]
    """A widget with a model's formula, its sliders, and tabs that range from curves to plans and reports.

    Make one with `Model.explore` or a `%%pamela` cell. It never changes the model that it was made from. When
    its cell runs again, the new explorer takes over the loaded data and the values that still apply.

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
    y_scale : {"auto", "log", "linear"}
        The scale of their y axis. It can be set.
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
        if isinstance(machines, Iterator):  # They are needed again for each new table, and for a fresh start.
            machines = list(machines)
        self._request = Request(model, runs, x)
        self._new_state = partial(ExplorerState, model, runs, machines, x, reduced, self._act)
        self._state = self._new_state()  # This refuses bad arguments before there is a widget to leave open.
        super().__init__()
        self._closed = False
        self._cell_thread = threading.current_thread()
        self._saver: saved_view.ViewSaver | None = None  # There is none until a notebook shows the explorer.
        self._dropped: ExplorerMemory | None = None  # by a fresh start, which can be undone
        self._footer = Footer(self._redraw, self._start_afresh_or_undo)
        cells.on_rerun(self._hand_over)
        self._build(memory.take_memory(cells.store(), model))

    def _build(self, earlier: ExplorerMemory | None) -> None:
        """Make the widgets for a new state, and take in what an earlier explorer has left."""
        self._worker = Worker(self._next_job)
        self._curves = CurvesTab(self._state, self._request.x, self._worker)
        on_zoom(self._curves.children, self._save_view)
        self._tabs: dict[str, Tab] = {_CURVES: self._curves}  # those that have been opened, by title
        self._state.tabs = self._tabs.values()
        self._open_title = _CURVES
        self._updating = False
        self._failures: list[str] = []  # since the user's last action
        self._problems: list[str] = []  # all that are shown
        self._described: list[tuple[str, Model]] = []  # the panels whose formulas are shown

        pages = [widgets.VBox(self._curves.children), *(widgets.VBox() for _ in LATER_TABS)]
        self._pages = widgets.Tab(pages, titles=(_CURVES, *LATER_TABS), layout=widgets.Layout(margin="0"))
        self._pages.add_class("pamelakit-tabs")
        self._formulas = widgets.VBox()
        self._messages = widgets.HTML()
        self._assumptions = parts.prose()
        style = widgets.HTML(parts.STYLE, layout=widgets.Layout(display="none"))
        sliders = self._state.sliders.box
        self.children = [
            style,
            self._formulas,
            self._pages,
            sliders,
            self._messages,
            self._assumptions,
            self._footer.box,
        ]
        self._pages.observe(lambda _: self._act(self._open_selected_tab), "selected_index")

        if earlier:
            self._restore(earlier)
        else:
            self._redraw()
            self._starts = memory.slider_values(self._state)
        self._has_users_work = earlier is not None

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
            return self._code()

    def _code(self) -> str:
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

    @property
    def y_scale(self) -> str:
        """The scale of the curves' y axis: "auto", "log" or "linear". It can be set."""
        return str(self._curves.y_scale.value)

    @y_scale.setter
    def y_scale(self, name: str) -> None:
        if name not in Y_SCALES:
            raise PamelaError(f"The y axis has no scale {name!r}.", f"Use one of {Y_SCALES}.")
        self._curves.y_scale.value = name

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
        if self._saver:
            self._saver.cancel()
        self._take_down()
        super().close()
        parts.close_all([self._footer.box, self.layout])

    def _take_down(self) -> None:
        """End the background work, and close what `_build` has made."""
        self._worker.stop()
        with self._worker.lock:
            built = [child for child in self.children if child is not self._footer.box]
            parts.close_all([*built, self._state.machine_dropdown])

    # From one run of the cell to the next

    def _hand_over(self, store: list[ExplorerMemory]) -> None:
        """Leave the user's work in the cell's store, and close."""
        if self._has_users_work and not self._closed:
            store.append(self._remember())
        self.close()

    def _remember(self) -> ExplorerMemory:
        self._worker.stop()
        with self._worker.lock:
            return ExplorerMemory(
                self._request,
                memory.moved_sliders(self._state, self._starts),
                {title: tab.remember() for title, tab in self._tabs.items()},
                self._open_title,
                self._state.machine_dropdown.value,
            )

    def _restore(self, earlier: ExplorerMemory) -> None:
        """Take in the data, then the values, and then the fit, since each depends on those before it."""
        earlier = memory.without_edited(earlier, self._request)
        self._starts = memory.slider_values(self._state)
        kept_names: list[str] = []

        def take_data() -> None:
            for title, contents in earlier.tabs.items():
                self._attempt(partial(self._tab_called(title).restore, contents))
            memory.restore_sliders(self._state, earlier.sliders)  # The first curves are then worked out only once.

        def take_values() -> None:
            kept_names.extend(memory.restore_sliders(self._state, earlier.sliders))
            if earlier.chosen_machine in self._state.machine_dropdown.options:
                self._state.machine_dropdown.value = earlier.chosen_machine
            self._pages.selected_index = self._pages.titles.index(earlier.open_tab)
            self._open_title = earlier.open_tab
            self._curves.fit_again(earlier.tabs[_CURVES])

        with self._worker.lock:
            self._update(take_data)
            self._update(take_values)
            self._footer.offer_fresh_start(memory.summary(earlier, kept_names, self._curves.fitting.pending))
        self._redraw()

    def _start_afresh_or_undo(self) -> None:
        """Build the explorer again, with none of the user's work or with all that was dropped."""
        earlier = self._dropped
        self._dropped = None if earlier else self._remember()
        self._take_down()
        self._state = self._new_state()
        self._build(earlier)
        if self._dropped:
            self._footer.offer_undo()

    # Keeping up to date

    @property
    def _open_tab(self) -> Tab:
        return self._tabs[self._open_title]

    def _tab_called(self, title: str) -> Tab:
        """Return a tab, which is made on first use."""
        if title not in self._tabs:
            tab: Tab = pkgutil.resolve_name(LATER_TABS[title])(self._state)
            self._tabs[title] = tab
            on_zoom(tab.children, self._save_view)
            self._pages.children[self._pages.titles.index(title)].children = tuple(tab.children)
        return self._tabs[title]

    def _open_selected_tab(self) -> None:
        title = self._pages.titles[self._pages.selected_index or 0]
        self._tab_called(title)
        self._open_title = title

    def _act(self, action: parts.Action = _nothing) -> None:
        """Do what the user asked for, and redraw."""
        with self._worker.acting():
            if self._updating:  # During an update, it is a tab that sets its own widgets.
                return
            # What the cell's own code does, it will do again, unless the user has taken that code out.
            if threading.current_thread() is not self._cell_thread or not cells.is_from_running_cell(self._hand_over):
                self._note_users_work()
            self._failures = []
            for tab in self._tabs.values():
                for task in tab.tasks:
                    task.dismiss_failure()
            self._update(action)

    def _note_users_work(self) -> None:
        self._has_users_work = True
        if self._dropped:  # To undo the fresh start would now lose this work.
            self._dropped = None
            self._footer.offer_fresh_start("")

    def _redraw(self) -> None:
        """Bring everything up to date, and start any background work."""
        with self._worker.acting():
            self._update()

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
            self._attempt(self._state.sliders.show)
        finally:
            self._updating = False
        self._attempt(self._show_code)
        self._show_messages()
        self._save_view()

    def _save_view(self) -> None:
        if self._saver:
            self._saver.changed()

    def _show_code(self) -> None:
        if not self._footer.wants_code:
            return
        if self._next_job():
            self._footer.show_waiting()
        else:
            self._footer.show_code(self._code())

    def _show_messages(self) -> None:
        """Show the problems and the notes under the sliders, but for those that the open tab shows itself."""
        self._problems = list(dict.fromkeys([*self._failures, *self._curves.problems]))
        in_tab = saved_view.visible_text(self._pages)
        problems = [markup.problem(problem) for problem in self._problems]
        notes = [note for tab in self._tabs.values() for note in tab.notes]
        self._messages.value = "".join(problem for problem in problems if problem not in in_tab) + as_html(notes)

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
        """Return the widget, and a picture for viewers that have no kernel. From now on, later views are saved too."""
        with self._worker.lock:
            view = saved_view.first_view([self._pages], repr(self))
            if self._saver is None and not self._closed:
                self._saver = saved_view.ViewSaver(self, self._whole_view)
                if self._has_users_work:
                    self._saver.changed()
        return {**super()._repr_mimebundle_(**options), **view.data}, view.metadata

    def _whole_view(self) -> saved_view.View:
        """Return the formulas, the open tab, the sliders' values and the notes, with no controls."""
        with self._worker.lock:
            values = markup.remarks(self._state.described_values())
            below = values + self._messages.value + self._assumptions.value
            text = repr(self)
        return saved_view.whole_view([self._formulas, self._pages], below, text)
