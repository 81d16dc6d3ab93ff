"""The Screening tab: which factors the time depends on, near the sliders' values."""

import time
from functools import partial
from typing import Literal, NamedTuple

import ipywidgets as widgets
import pandas as pd

from pamelakit._util import markup
from pamelakit._util.wording import listed
from pamelakit._util.workers import Watcher
from pamelakit.api.screening import Screening, short_tables
from pamelakit.errors import PamelaError
from pamelakit.notebook.background.tasks import Check, Task
from pamelakit.notebook.charts.pane import ChartPane
from pamelakit.notebook.controls import parts
from pamelakit.notebook.notes import ExplorerNote
from pamelakit.notebook.state import ExplorerState, Snapshot
from pamelakit.notebook.tabs.base import Exhibit, Memory, Tab
from pamelakit.notes import Note, as_html
from pamelakit.plots.chart import Chart
from pamelakit.plots.effects import Effects, pareto
from pamelakit.prediction.settings import AUTO, METHODS
from pamelakit.screening.model_factors import levels_of

_CHANGES = [(f"±{change:.0%}", change) for change in (0.05, 0.1, 0.25, 0.5)]
_DEFAULT_CHANGE = 0.1
_MOST_BARS = 8  # so that the sliders stay in sight
_AXIS_LABEL = "change in the time for 1% more of the factor (%)"
_INVITATION = "Tick the factors and press Run. Each is moved down and up from its value, to find the ones that matter."


class _Request(NamedTuple):
    snapshot: Snapshot
    factors: list[str]
    method: Literal["auto", "bound", "estimate", "simulation"]
    change: float


class _Outcome(NamedTuple):
    request: _Request
    effects: pd.DataFrame
    html: str
    chart: Chart
    tables: str
    screening: Screening


class ScreeningTab(Tab):
    """It screens only when Run is pressed, and highlights the sliders that matter."""

    def __init__(self, state: ExplorerState) -> None:
        self._state = state
        self._task: Task[_Outcome] = Task()
        self._last: _Outcome | None = None  # It stays when a slider moves, for the highlights.
        self._factors_problem = ""
        self._checkboxes: dict[str, widgets.Checkbox] = {}
        self._ticks: dict[str, bool] = {}  # that the user has changed, by factor
        self._was_stopped = False
        self._method = parts.labelled(widgets.Dropdown, "method", options=METHODS)
        self._change = parts.labelled(widgets.Dropdown, "change", 140, options=_CHANGES, value=_DEFAULT_CHANGE)
        self._run = parts.button("Run", "Screen the ticked factors")
        self._stop = parts.button("Stop", "Stop the screening")
        self._progress = parts.prose()
        self._factors = parts.row([])
        self._pane = ChartPane()
        toolbar = parts.row([state.machine_dropdown, self._method, self._change, self._run, self._stop, self._progress])
        self.children = [toolbar, self._factors, *self._pane.children]
        self.tasks = [self._task]
        state.on_change(self._method)
        state.on_change(self._change)
        state.on_click(self._run, self._start)
        state.on_click(self._stop, self._stop_screening)

    def _ticked(self) -> list[str]:
        return [name for name, checkbox in self._checkboxes.items() if checkbox.value]

    def _request(self) -> _Request:
        return _Request(self._state.snapshot(), self._ticked(), self._method.value, self._change.value)

    def _start(self) -> None:
        request = self._request()
        self._task.forget()
        self._was_stopped = False
        self._progress.value = ""
        self._task.want(request, partial(self._screen_with_progress, request))

    def _stop_screening(self) -> None:
        self._was_stopped = self._task.pending
        self._task.cancel()

    def _screen_with_progress(self, request: _Request, check: Check) -> _Outcome:
        """Screen in the background, and say beside the buttons how far that is."""
        start = time.monotonic()

        def report(done: int, total: int | None) -> None:
            check()
            bar = "<progress></progress>"
            text = f"{int(time.monotonic() - start)} s"
            if total and total > 1:  # A single run is the last check, at the centre of the design.
                bar = f'<progress value="{done}" max="{total}"></progress>'
                text = f"{done} of {total} runs are done, after {text}."
            self._progress.value = bar + markup.text(text, "display: inline; line-height: 28px; margin-left: 6px")

        return _screen(request, Watcher(report))

    @property
    def _current(self) -> _Outcome | None:
        """The last screening, if it is that of the present sliders and choices."""
        if self._last and self._last.request == self._request() and not self._task.pending:
            return self._last
        return None

    def remember(self) -> Memory:
        """Return the choices, and the last screening."""
        has_defaults = (self._method.value, self._change.value) == (AUTO, _DEFAULT_CHANGE)
        if has_defaults and not self._last and not self._ticks:
            return {}
        return {"method": self._method.value, "change": self._change.value, "ticks": self._ticks, "last": self._last}

    def restore(self, memory: Memory) -> None:
        """Take in the choices. The screening is kept only if the model is unchanged."""
        if not memory:
            return
        self._method.value = memory["method"]
        self._change.value = memory["change"]
        self._ticks = dict(memory["ticks"])
        last = memory["last"]
        if last and any(target.program == last.request.snapshot.program for target in self._state.targets):
            self._last = last

    def plan(self, is_open: bool) -> None:
        """Drop a screening whose sliders or choices have changed, and list the factors."""
        self._last = self._task.take() or self._last
        if self._task.key != self._request():
            self._task.forget()
        if is_open or (self._last and not self._checkboxes):
            self._offer_factors()

    def _offer_factors(self) -> None:
        """Make a checkbox for each factor. Processes and resources have no slider, and start unticked."""
        snapshot = self._state.snapshot()
        try:
            names = list(levels_of(snapshot.model.program, None, self._change.value, []))
        except PamelaError as error:
            self._factors_problem = str(error)
            return
        self._factors_problem = ""
        if names == list(self._checkboxes):
            return
        ticked = {name: name in snapshot.values or not snapshot.values for name in names}
        ticked |= self._ticks
        self._checkboxes = {}
        for name in names:
            tooltip = "a parameter" if name in snapshot.values else "the time of a process or a resource"
            layout = widgets.Layout(width="auto", height="22px", margin="0 14px 0 2px")
            checkbox = widgets.Checkbox(ticked[name], description=name, indent=False, tooltip=tooltip, layout=layout)
            self._state.on_change(checkbox, partial(self._note_tick, name))
            self._checkboxes[name] = checkbox
        parts.replace_children(self._factors, list(self._checkboxes.values()))

    def _note_tick(self, name: str) -> None:
        self._ticks[name] = self._checkboxes[name].value

    def show(self, is_open: bool) -> None:
        """Show the result, or say how to get one."""
        if self._last:
            self._highlight(self._last)
        self._run.disabled = self._task.pending or not self._ticked()
        parts.set_visible(self._stop, self._task.pending)
        parts.set_visible(self._progress, self._task.pending)
        problem = self._task.problem or self._factors_problem
        outcome = self._current
        if self._task.pending:
            self._pane.fade("Screening…")
        elif outcome:
            self._pane.show("", outcome.html, chart=outcome.chart, below=outcome.tables)
        elif self._was_stopped and not problem:
            self._pane.fade("The screening was stopped. Press Run to start again, perhaps with fewer factors.")
        elif self._last and not problem:
            self._pane.fade("The sliders or the choices have changed, so press Run again.")
        else:
            self._pane.show(_INVITATION, "", [problem])

    def _highlight(self, outcome: _Outcome) -> None:
        """Mark the sliders that matter. A mark stays, more faintly, when one moves, as that is the next thing to do."""
        snapshot = outcome.request.snapshot
        effects = outcome.effects
        names = [name for name in effects.index[effects["matters"]] if name in snapshot.values]
        where = ""
        if len(self._state.targets) > 1:
            where = f" on {snapshot.machine}"
        if snapshot == self._state.snapshot():
            css_class = parts.MATTERS
            text = f"The highlighted sliders matter{where}: {listed(names)}."
        else:
            css_class = parts.MATTERED
            text = f"The sliders with a dashed outline mattered{where} in a screening that is now out of date: "
            text += f"{listed(names)}."
        self._state.sliders.highlight(snapshot.machine, names, css_class)
        self.notes = [Note(ExplorerNote.HIGHLIGHT, text)] if names else []

    def table(self) -> pd.DataFrame | None:
        """Return the effects."""
        if not self._current:
            return None
        return self._current.effects.copy()

    def code(self) -> list[str]:
        """Return lines that screen again."""
        if not self._current:
            return ["table = None"]
        request = self._current.request
        call = f"screening = model.screen({request.factors!r}, {request.method!r}, change={request.change!r})"
        return [call, "table = screening.effects", "screening"]

    def exhibits(self) -> list[Exhibit]:
        """Offer the screening, while it is that of the present sliders."""
        outcome = self._current
        if outcome is None:
            return []
        return [Exhibit("screening", "screening", lambda: outcome.screening, lambda: self.code()[:1])]


def _screen(request: _Request, check: Check) -> _Outcome:
    """Screen the model, and draw the result."""
    model = request.snapshot.model
    screening = model.screen(request.factors, request.method, change=request.change, progress=check)
    check()
    notes = [note for note in screening.notes if note not in model.program.machine_notes]  # Those have a fold.
    chart = pareto(_sensitivities(screening.effects), "the time", _AXIS_LABEL)
    html = markup.sentences(screening.summary.split("\n")) + as_html(notes)
    return _Outcome(request, screening.effects, html, chart, parts.folded_tables(short_tables(screening)), screening)


def _sensitivities(effects: pd.DataFrame) -> Effects:
    """Return the largest effects, scaled to the change in time for 1% more of each factor.

    A count cannot change by just the share that was asked for, which would swell its raw effect.
    """
    top = effects.dropna(subset="sensitivity").head(_MOST_BARS)
    scale = (top["sensitivity"] / top["effect"]).fillna(0)
    return Effects(
        names=list(top.index),
        effect=top["sensitivity"].to_numpy(),
        margin=(top["margin"] * scale).to_numpy(),
        significant=top["significant"].to_numpy(),
        stderr=(top["stderr"] * scale).to_numpy(),
    )
