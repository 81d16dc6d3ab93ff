"""The Breakdown tab: which parts of the program take the time, at the sliders' values and along the x axis."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pamelakit._util.markup import rounded
from pamelakit._util.wording import percent, seconds
from pamelakit.api import breakdown
from pamelakit.errors import PamelaError
from pamelakit.notebook import code_export
from pamelakit.notebook.background.tasks import Task
from pamelakit.notebook.controls import parts
from pamelakit.notebook.curves.panel_data import PanelData
from pamelakit.notebook.notes import ExplorerNote
from pamelakit.notebook.panels.targets import Target
from pamelakit.notebook.state import ExplorerState, Rivals
from pamelakit.notebook.tabs.answers import Answer, AnswerPane
from pamelakit.notebook.tabs.base import Exhibit, Tab
from pamelakit.notes import Note
from pamelakit.plots.chart import Chart

# These are judgements.
_NOTABLE_GAP = 0.005  # A predicted time that exceeds the bound by a smaller share has the same three digits, or nearly.
_OPEN_SHARE = 0.1  # A part's share is open if the fits that the runs allow disagree on it by more.
_QUICK_SECONDS = 0.1  # A breakdown that takes less is worked out in each step of a drag, and not after the drag.

_NO_MACHINE = "This program needs a machine. Choose one in the Curves tab."
_FAULT = "There is no breakdown while the model has a fault, which the message under the sliders describes."
_ONE_PART = "To split it further, give each phase of the program a process of its own."


class _Split(NamedTuple):
    """The breakdown at the sliders' values, and that along the axis."""

    here: pd.DataFrame
    along: pd.DataFrame
    doubt: str  # a sentence on what the fit leaves open here, or ""
    doubt_at_the_end: str  # the same for the far end of the axis, where the runs say least
    chart: Chart | None
    duration: float  # the seconds that it took to work out


class BreakdownTab(Tab):
    """It splits the lower bound, and takes the axis and the predicted time from the Curves tab's panel."""

    def __init__(self, state: ExplorerState) -> None:
        self._state = state
        self._task: Task[_Split] = Task()
        self._quick_target: Target | None = None  # the one whose last breakdown was quick
        self._pane = AnswerPane(is_steady=True)
        self._answer: Answer | None = None
        self.children = [parts.row([state.x_dropdown, state.machine_dropdown]), self._pane.box]
        self.tasks = [self._task]

    @property
    def _panel(self) -> PanelData | None:
        """The chosen machine's panel, unless its model has a fault."""
        panel = self._state.panels.get(self._state.chosen_position)
        if panel is None or panel.problem:
            return None
        return panel

    def plan(self, is_open: bool) -> None:
        """Ask for the breakdown at the sliders' values, but only while the tab is open."""
        panel = self._panel
        if panel is None:
            self._task.forget()
        elif is_open:
            self._work_out(panel, self._state.snapshot().rivals)
        else:
            self._task.cancel()

    def _work_out(self, panel: PanelData, rivals: Rivals) -> None:
        """The first breakdown of a model needs its formulas, which may be slow. Later ones only evaluate them."""
        key = (panel, rivals)
        if key != self._task.key and panel.target is self._quick_target:
            with suppress(PamelaError):  # The task meets the same error, and keeps it.
                self._task.settle(key, _split(panel, rivals))
        self._task.want(key, lambda _: _split(panel, rivals))
        if self._task.result:
            self._quick_target = panel.target if self._task.result.duration < _QUICK_SECONDS else None

    def show(self, is_open: bool) -> None:
        """Show the breakdown, or why there is none."""
        panel = self._panel
        split = self._task.result
        if self._state.snapshot().program.needs_a_machine and not self._state.snapshot().program.machine:
            self._pane.advise(_NO_MACHINE)
        elif panel is None:
            self._pane.advise(_FAULT)
        elif self._task.pending or not is_open:
            self._pane.fade("Working…")
        elif split:
            sentences = _sentences(split, panel)
            if not self._answer or self._answer.chart is not split.chart or self._answer.sentences != sentences:
                self._answer = Answer(sentences, split.chart, breakdown.short_tables(split.here))
            self._pane.show(self._answer, subject=panel.x_axis.grid)
        else:
            self._pane.fail(self._task.problem)

    def table(self) -> pd.DataFrame | None:
        """Return each part's time at each point of the axis."""
        if not self._task.result:
            return None
        return self._task.result.along.copy()

    def code(self) -> list[str]:
        """Return lines that make the breakdown along the axis."""
        panel = self._panel
        if panel is None or not self._task.result:
            return ["table = None"]
        return [self._definition("table", panel), "table" if self._task.result.along.empty else "table.plot()"]

    def _definition(self, variable: str, panel: PanelData) -> str:
        columns = _defined_columns(panel)
        held = {name: value for name, value in panel.values.items() if name not in columns}
        model = code_export.bound_program(self._state.snapshot(), held)
        return f"{variable} = {model}.reduce().breakdown({code_export.keyword_arguments(columns)})"

    def exhibits(self) -> list[Exhibit]:
        """Offer the breakdown along the axis."""
        panel = self._panel
        if panel is None:
            return []
        make = partial(_for_the_report, panel, self._state.snapshot().rivals)
        return [Exhibit("breakdown", "parts", make, lambda: [self._definition("parts", panel)])]


def _defined_columns(panel: PanelData) -> dict[str, list[float]]:
    """Return the values of what changes along the axis, at the points where the model has a bound."""
    is_defined = np.isfinite(panel.curve.bound[: len(panel.times)])
    return {name: column[is_defined].tolist() for name, column in panel.x_axis.columns.items()}


def _along_axis(panel: PanelData) -> pd.DataFrame:
    values: dict[str, Any] = {**panel.values, **_defined_columns(panel)}
    return panel.target.model.reduce().breakdown(**values)


def _for_the_report(panel: PanelData, rivals: Rivals) -> pd.DataFrame:
    """Return the breakdown along the axis, with a warning if the fit leaves it open where the report sums it up."""
    table = _along_axis(panel)
    if doubt := _doubt_at_the_end(panel, rivals):
        table.attrs["notes"] = (Note(ExplorerNote.OPEN_SPLIT, doubt),)
    return table


def _split(panel: PanelData, rivals: Rivals) -> _Split:
    try:
        reduction = panel.target.model.reduce()
        here = reduction.breakdown(**panel.values)
        start = time.thread_time()  # The formulas are there now.
        along = _along_axis(panel)
    except PamelaError as error:
        remedy = "The Simulation tab shows which resources are busiest."
        raise PamelaError(f"The time cannot be split by part. {error.message}", remedy) from None
    chart = None if along.empty else breakdown.chart(along, panel.values.get(panel.x or ""))
    doubt = _doubt(panel, panel.values, rivals)
    return _Split(here, along, doubt, _doubt_at_the_end(panel, rivals), chart, time.thread_time() - start)


def _place(panel: PanelData, values: Mapping[str, float]) -> str:
    if panel.x is None or panel.x not in values:
        return "these values"
    return f"{panel.x} = {rounded(values[panel.x], 6)}"


def _doubt_at_the_end(panel: PanelData, rivals: Rivals) -> str:
    end = {name: column[-1] for name, column in _defined_columns(panel).items()}
    return _doubt(panel, {**panel.values, **end}, rivals)


def _doubt(panel: PanelData, values: Mapping[str, float], rivals: Rivals) -> str:
    """Return a sentence on the part whose share the runs leave most open, or "" if they settle every share."""
    if not rivals:
        return ""
    reduction = panel.target.model.reduce()
    tables = [reduction.breakdown(**values)]
    if tables[0].empty:
        return ""
    for rival in rivals:
        with suppress(PamelaError):  # It may have a fault away from the runs.
            tables.append(reduction.breakdown(**{**values, **rival}))
    shares = pd.concat([table.groupby("part")["share"].sum() for table in tables], axis="columns").fillna(0)
    least = shares.min(axis="columns")
    most = shares.max(axis="columns")
    part = str((most - least).idxmax())
    if most[part] - least[part] <= _OPEN_SHARE:
        return ""
    ends = f"{percent(round(least[part], 3))} to {percent(most[part])}"
    return f"At {_place(panel, values)}, the runs do not settle the split: `{part}` may take {ends} of the time."


def _sentences(split: _Split, panel: PanelData) -> list[str]:
    """Return the part that takes most, and how the bound that was split differs from the predicted time."""
    place = _place(panel, panel.values)
    if split.here.empty:
        return [f"At {place}, no part takes any time."]

    bound = split.here["time"].sum()
    predicted = panel.cursor_time
    is_bound_the_time = predicted <= bound * (1 + _NOTABLE_GAP)  # It is false for NaN.
    whole = seconds(bound) if is_bound_the_time else f"the lower bound of {seconds(bound)}"
    largest = breakdown.largest_part(split.here, whole)
    if split.doubt:
        sentences = [split.doubt, f"With the sliders' values, which are one fit of many, {largest}"]
    else:
        sentences = [f"At {place}, {largest}"]
        if split.doubt_at_the_end:
            sentences.append(split.doubt_at_the_end)

    if math.isnan(predicted):
        status = "is still being worked out" if panel.pending else "is unknown"
        sentences.append(f"The predicted time {status}, and may be longer than the bound.")
    elif not is_bound_the_time:
        sentences.append(
            f"The predicted time is {seconds(predicted)}. The further {seconds(predicted - bound)} is waiting that the "
            "bound leaves out, and it is not split by part."
        )
    elif _is_loose_elsewhere(panel):
        sentences.append("The chart splits the lower bound. Elsewhere on the axis, the predicted time may be longer.")
    if split.along["part"].nunique() == 1:
        sentences.append(_ONE_PART)
    return sentences


def _is_loose_elsewhere(panel: PanelData) -> bool:
    bound = panel.curve.bound[: len(panel.times)]
    return not (panel.times <= bound * (1 + _NOTABLE_GAP)).all()
