"""The Screening tab: which factors the time depends on, near the sliders' values."""

from functools import partial
from typing import Literal, NamedTuple

import ipywidgets as widgets
import pandas as pd

from pamelakit._util import markup
from pamelakit.api.screening import Screening, short_tables
from pamelakit.errors import PamelaError
from pamelakit.notebook.background.tasks import Check, Task
from pamelakit.notebook.charts.pane import ChartPane
from pamelakit.notebook.controls import parts
from pamelakit.notebook.notes import ExplorerNote
from pamelakit.notebook.state import ExplorerState, Snapshot
from pamelakit.notebook.tabs.base import Exhibit, Tab
from pamelakit.notes import Note, as_html
from pamelakit.plots.chart import Chart
from pamelakit.plots.effects import Effects, pareto
from pamelakit.prediction.settings import METHODS
from pamelakit.screening.model_factors import levels_of

_CHANGES = [(f"±{change:.0%}", change) for change in (0.05, 0.1, 0.25, 0.5)]
# With no noise, even the slightest effect is significant. So a highlight also needs a size, which is a judgement.
_LEAST_SENSITIVITY = 0.05
_MOST_BARS = 8  # so that the sliders stay in sight
_AXIS_LABEL = "change in the time for 1% more of the factor (%)"
_INVITATION = "Tick the factors and press Run. Each goes down and up from its slider, to find which ones matter."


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
        self._last: _Outcome | None = None  # It outlasts the task's result, which goes when a slider moves.
        self._factors_problem = ""
        self._checkboxes: dict[str, widgets.Checkbox] = {}
        self._method = parts.labelled(widgets.Dropdown, "method", options=METHODS)
        self._change = parts.labelled(widgets.Dropdown, "change", 140, options=_CHANGES, value=0.1)
        self._run = parts.button("Run", "Screen the ticked factors")
        self._factors = parts.row([])
        self._pane = ChartPane()
        toolbar = parts.row([state.machine_dropdown, self._method, self._change, self._run])
        self.children = [toolbar, self._factors, *self._pane.children]
        self.tasks = [self._task]
        state.on_change(self._method)
        state.on_change(self._change)
        state.on_click(self._run, self._start)

    def _ticked(self) -> list[str]:
        return [name for name, checkbox in self._checkboxes.items() if checkbox.value]

    def _request(self) -> _Request:
        return _Request(self._state.snapshot(), self._ticked(), self._method.value, self._change.value)

    def _start(self) -> None:
        request = self._request()
        self._task.forget()
        self._task.want(request, partial(_screen, request))

    def plan(self, is_open: bool) -> None:
        """Drop a screening whose sliders or choices have changed, and list the factors."""
        self._last = self._task.result or self._last
        if self._task.key != self._request():
            self._task.forget()
        if is_open:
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
        ticked |= {name: checkbox.value for name, checkbox in self._checkboxes.items()}
        self._checkboxes = {}
        for name in names:
            tooltip = "a parameter" if name in snapshot.values else "the time of a process or a resource"
            layout = widgets.Layout(width="auto", height="22px", margin="0 14px 0 2px")
            checkbox = widgets.Checkbox(ticked[name], description=name, indent=False, tooltip=tooltip, layout=layout)
            self._state.on_change(checkbox)
            self._checkboxes[name] = checkbox
        parts.replace_children(self._factors, list(self._checkboxes.values()))

    def show(self, is_open: bool) -> None:
        """Show the result, or say how to get one."""
        if self._last:
            self._highlight(self._last)
        self._run.disabled = self._task.pending or not self._ticked()
        problem = self._task.problem or self._factors_problem
        if self._task.pending:
            self._pane.fade("Screening…")
        elif self._task.result:
            outcome = self._task.result
            self._pane.show("", outcome.html, chart=outcome.chart, below=outcome.tables)
        elif self._last and not problem:
            self._pane.fade("The sliders or the choices have changed, so press Run again.")
        else:
            self._pane.show(_INVITATION, "", [problem])

    def _highlight(self, outcome: _Outcome) -> None:
        """Mark the sliders that matter. A mark stays, more faintly, when one moves, as that is the next thing to do."""
        snapshot = outcome.request.snapshot
        effects = outcome.effects
        matters = effects["significant"] & (effects["sensitivity"].abs() >= _LEAST_SENSITIVITY)
        names = [name for name in effects.index[matters] if name in snapshot.values]
        where = ""
        if len(self._state.targets) > 1:
            where = f" on {snapshot.machine}"
        if snapshot == self._state.snapshot():
            css_class = parts.MATTERS
            rule = f"1% changes the time by {_LEAST_SENSITIVITY}% or more"
            text = f"Highlighted: the screened sliders that matter{where}, where {rule}"
        else:
            css_class = parts.MATTERED
            text = f"Dashed: the sliders that mattered{where} when last screened, which is now out of date"
        self._state.sliders.highlight(snapshot.machine, names, css_class)
        self.notes = [Note(ExplorerNote.HIGHLIGHT, f"{text} ({', '.join(names) or 'none'}).")]

    def table(self) -> pd.DataFrame | None:
        """Return the effects."""
        if not self._task.result:
            return None
        return self._task.result.effects.copy()

    def code(self) -> list[str]:
        """Return lines that screen again."""
        if not self._task.result:
            return ["table = None"]
        request = self._task.result.request
        call = f"screening = model.screen({request.factors!r}, {request.method!r}, change={request.change!r})"
        return [call, "table = screening.effects", "screening"]

    def exhibits(self) -> list[Exhibit]:
        """Offer the screening, while it is that of the present sliders."""
        outcome = self._task.result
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
