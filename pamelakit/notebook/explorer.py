"""The explorer: the widget that users hold, with its place in a notebook's cell."""

import threading
from collections.abc import Iterator
from typing import Any, Literal

import ipywidgets as widgets
import pandas as pd

from pamelakit.api.measurements import Runs, plain_runs
from pamelakit.api.model import Model
from pamelakit.errors import PamelaError
from pamelakit.measurements import as_runs
from pamelakit.notebook import memory, saved_view
from pamelakit.notebook.background import cells
from pamelakit.notebook.controls import parts
from pamelakit.notebook.curves.speedup import METRICS
from pamelakit.notebook.memory import ExplorerMemory, Request
from pamelakit.notebook.panels.matching import Machines
from pamelakit.notebook.tabs.curves import Y_SCALES
from pamelakit.notebook.workbench import Workbench

Metric = Literal["time", "speed-up", "efficiency"]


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
        self._request = Request(model, runs, machines, x, reduced)
        self._cell_thread = threading.current_thread()
        self._saver = saved_view.ViewSaver(self, lambda: self._workbench.whole_view())
        self._is_displayed = False
        self._dropped: ExplorerMemory | None = None  # by a fresh start, which can be undone
        self._workbench = Workbench(self._request, self._note_users_work, self._save_view)
        super().__init__()
        cells.on_rerun(self._hand_over)
        self._start(memory.take_memory(cells.store(), model))

    def _start(self, earlier: ExplorerMemory | None) -> None:
        self._has_users_work = earlier is not None
        self.children = self._workbench.children
        self._workbench.footer.on_reset(self._start_afresh_or_undo)
        self._workbench.start(earlier)

    # From Python

    @property
    def model(self) -> Model:
        """The program on the chosen machine, with every slider's value bound. It waits for a fit under way."""
        if self._workbench.curves.fitting.pending:
            self._workbench.worker.wait()
        with self._workbench.worker.lock:
            return self._workbench.state.snapshot().model

    @property
    def runs(self) -> pd.DataFrame | None:
        """The measured runs of every panel, with uploads and traces, or None. It waits for the background work."""
        self._workbench.worker.wait()
        with self._workbench.worker.lock:
            return self._workbench.state.runs

    @property
    def table(self) -> pd.DataFrame | None:
        """The numbers in the open tab, or None if it has no current result. It waits for the background work."""
        self._workbench.worker.wait()
        with self._workbench.worker.lock:
            return self._workbench.open_tab.table()

    @property
    def code(self) -> str:
        """Python that defines `model`, `runs` and `table` as they are now, and ends with the open tab's result."""
        self._workbench.worker.wait()
        with self._workbench.worker.lock:
            return self._workbench.code()

    @property
    def metric(self) -> Metric:
        """What the curves show: "time", "speed-up" or "efficiency". It can be set."""
        metric: Metric = self._workbench.curves.metric.value
        return metric

    @metric.setter
    def metric(self, name: Metric) -> None:
        if name not in METRICS:
            raise PamelaError(f"The curves cannot show {name!r}.", f"Use one of {METRICS}.")
        self._workbench.curves.metric.value = name

    @property
    def y_scale(self) -> str:
        """The scale of the curves' y axis: "auto", "log" or "linear". It can be set."""
        return str(self._workbench.curves.y_scale.value)

    @y_scale.setter
    def y_scale(self, name: str) -> None:
        if name not in Y_SCALES:
            raise PamelaError(f"The y axis has no scale {name!r}.", f"Use one of {Y_SCALES}.")
        self._workbench.curves.y_scale.value = name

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
        self._workbench.act(self._workbench.curves.ask_for_a_fit)
        self._workbench.worker.wait()
        if self._workbench.curves.fitting.error:
            raise self._workbench.curves.fitting.error

    def simulate(self) -> None:
        """Press Simulate, and wait until the simulated points are drawn. An error shows in the widget."""
        self._workbench.act(self._workbench.curves.ask_for_simulations)
        self._workbench.worker.wait()

    def close(self) -> None:
        """End the background work, and close every widget inside. Running the explorer's cell again does this too."""
        if not hasattr(self, "_workbench") or self.comm is None:  # A widget is also closed if its making failed.
            return
        self._saver.stop()
        super().close()
        self._workbench.close()
        parts.close_all([self.layout])

    # From one run of the cell to the next

    def _note_users_work(self) -> None:
        """Note that there is something to keep. What the cell's own code does needs no keeping, as it is run again."""
        if threading.current_thread() is self._cell_thread and cells.is_from_running_cell(self._hand_over):
            return
        self._has_users_work = True
        if self._dropped:  # To undo the fresh start would now lose this work.
            self._dropped = None
            self._workbench.footer.offer_fresh_start("")

    def _hand_over(self, store: list[ExplorerMemory]) -> None:
        """Leave the user's work in the cell's store, and close."""
        if self._has_users_work and self.comm is not None:
            store.append(self._workbench.remember())
        self.close()

    def _start_afresh_or_undo(self) -> None:
        """Build the inside again, with none of the user's work or with all that was dropped."""
        earlier = self._dropped
        self._dropped = None if earlier else self._workbench.remember()
        self._workbench.close()
        self._workbench = Workbench(self._request, self._note_users_work, self._save_view)
        self._start(earlier)
        if self._dropped:
            self._workbench.footer.offer_undo()

    # Displays

    def _save_view(self) -> None:
        if self._is_displayed:
            self._saver.changed()

    def __repr__(self) -> str:
        return self._workbench.summary()

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the widget, and a picture for viewers that have no kernel. From now on, later views are saved too."""
        view = self._workbench.first_view()
        self._is_displayed = True
        if self._has_users_work:
            self._saver.changed()
        return {**super()._repr_mimebundle_(**options), **view.data}, view.metadata
