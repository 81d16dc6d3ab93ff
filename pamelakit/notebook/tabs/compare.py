"""The Compare tab: whether the program got faster or slower from one set of runs to another."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from pamelakit.api.comparison import Comparison, chart, compare
from pamelakit.errors import PamelaError
from pamelakit.fitting.comparison import text
from pamelakit.notebook import code_export
from pamelakit.notebook.background.tasks import Check, Task
from pamelakit.notebook.controls import parts
from pamelakit.notebook.controls.settings import Settings, more_button, number_in
from pamelakit.notebook.controls.sources import Source
from pamelakit.notebook.notes import warnings_as_notes
from pamelakit.notebook.panels.targets import Target
from pamelakit.notebook.state import ExplorerState
from pamelakit.notebook.tabs.answers import Answer, AnswerPane
from pamelakit.notebook.tabs.base import Exhibit, Memory, Tab
from pamelakit.notebook.tabs.compare_sides import Reading, Side
from pamelakit.notebook.tabs.study_search import runs_nearby
from pamelakit.notes import ranked

_INVITATION = (
    "Choose the runs from before a change and those from after it, to learn whether the program got faster or slower. "
    "Each side is a table of timings, a study, traces or profiles."
)
_NO_COLUMNS = "none"
_ON_ARGUMENT = re.compile(r"pass on=\[(.*?)\]")


class _Compared(NamedTuple):
    comparison: Comparison
    answer: Answer


class CompareTab(Tab):
    """A comparison does not depend on the sliders, so its work goes on while the tab is closed."""

    def __init__(self, state: ExplorerState) -> None:
        self._state = state
        self._task: Task[_Compared] = Task()
        self._search: Task[list[str]] = Task()
        self._sides = [Side(state, "before"), Side(state, "after")]
        self.tasks = [*(side.task for side in self._sides), self._task, self._search]
        self._search.start(runs_nearby)
        self._targets: list[Target] = []
        self._tables: list[Source] = []  # the runs of those targets

        self._settings = Settings(
            state,
            tolerance=parts.text_box("tolerance", 150, "0%", "A change that does not matter, such as 2%"),
            noise=parts.text_box("noise", 170, "from the repeats", "One run's standard deviation, such as 3%"),
            confidence=parts.text_box("confidence", 150, "99%"),
            on=parts.text_box("pair by", 200, "every setting", "The columns in which two runs must agree, as in P, N"),
        )
        self._more = more_button()
        self._rare = self._settings.row("tolerance", "noise", "confidence", "on")
        self._pane = AnswerPane()
        rows = [child for side in self._sides for child in side.children]
        self.children = [*rows, self._more, self._rare, self._pane.box]
        state.on_change(self._more)

    def plan(self, is_open: bool) -> None:
        """List what can be compared, and compare once both sides are read."""
        offered = [*self._loaded_sources(), *(Source(path, path) for path in self._search.result or ())]
        sources = []
        readings = []
        for side in self._sides:
            side.plan(offered)
            if side.picker.chosen and side.task.result and side.task.result.data is not None:
                sources.append(side.picker.chosen)
                readings.append(side.task.result)
        if len(readings) < len(self._sides):
            self._task.forget()
            return
        settings = self._settings.values
        key = ([side.task.key for side in self._sides], settings)
        self._task.want(key, partial(_compared, sources, readings, settings))

    def _loaded_sources(self) -> list[Source]:
        """Return the explorer's table of runs, each panel's part of it, and the other tabs' traces and study."""
        if self._targets is not self._state.targets:
            self._targets = self._state.targets
            self._tables = _tables_of(self._state)
        sources = list(self._tables)
        for tab in self._state.tabs:
            for exhibit in tab.exhibits():
                if exhibit.measured is not None:
                    code = partial(_exhibit_code, exhibit)
                    sources.append(Source(f"the loaded {exhibit.title}", loaded=exhibit.measured, code=code))
        return sources

    def show(self, is_open: bool) -> None:
        """Show the comparison, or what it needs."""
        for side in self._sides:
            side.show()
        missing = [side.name for side in self._sides if side.picker.chosen is None]
        problems = [side.problem for side in self._sides if side.problem]
        parts.set_visible(self._more, not missing)
        parts.set_visible(self._rare, not missing and self._more.value)
        if len(missing) == len(self._sides):
            self._pane.advise(_INVITATION)
        elif problems:
            self._pane.fail("\n".join(problems))
        elif any(side.task.pending for side in self._sides):
            self._pane.fade("Reading…")
        elif any(side.task.result and side.task.result.data is None for side in self._sides):
            self._pane.advise("Answer the question above, so that the file can be read.")
        elif missing:
            self._pane.advise(f"Now choose the runs from {missing[0]} the change.")
        elif self._task.pending:
            self._pane.fade("Comparing…")
        elif self._task.result:
            self._pane.show(self._task.result.answer)
        else:
            self._pane.fail(self._task.problem)

    def table(self) -> pd.DataFrame | None:
        """Return the change at each size."""
        if not self._task.result:
            return None
        return self._task.result.comparison.table

    def code(self) -> list[str]:
        """Return lines that read both sides and compare them."""
        if not self._task.result:
            return ["table = None"]
        return [*self._comparison_code(), "table = comparison.table", "comparison"]

    def _comparison_code(self) -> list[str]:
        statements = [statement for side in self._sides for statement in side.code()]
        call = code_export.call("pk.compare", ["before", "after"], _arguments(self._settings.values))
        return [*statements, f"comparison = {call}"]

    def exhibits(self) -> list[Exhibit]:
        """Offer the comparison."""
        result = self._task.result
        if result is None:
            return []
        return [Exhibit("comparison", "comparison", lambda: result.comparison, self._comparison_code)]

    def remember(self) -> Memory:
        """Return both sides and the options."""
        memory = self._settings.changed
        for side in self._sides:
            if remembered := side.remember():
                memory[side.name] = remembered
        return memory

    def restore(self, memory: Memory) -> None:
        """Take in both sides and the options."""
        self._settings.restore(memory)
        self._more.value = bool(self._settings.changed)
        for side in self._sides:
            if side.name in memory:
                side.restore(*memory[side.name])


def _tables_of(state: ExplorerState) -> list[Source]:
    """Return the explorer's table of runs, and each panel's part of it if there are several."""
    tables = {}
    if state.inputs.runs is not None:
        tables["the loaded runs"] = state.inputs.runs
    parts_by_name = {target.name: target.table for target in state.targets if target.table is not None}
    if any(len(table) < len(tables["the loaded runs"]) for table in parts_by_name.values()):
        for name, table in parts_by_name.items():
            tables[f"the runs of {name}"] = table.drop(columns="machine", errors="ignore")
    return [Source(label, loaded=table, code=partial(_table_code, table)) for label, table in tables.items()]


def _table_code(table: pd.DataFrame) -> tuple[list[str], str]:
    return [], code_export.table_expression(table)


def _exhibit_code(exhibit: Exhibit) -> tuple[list[str], str]:
    return exhibit.code(), exhibit.variable


def _arguments(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `compare` that the user has given."""
    arguments: dict[str, Any] = {}
    for name in ("tolerance", "noise", "confidence"):
        if settings[name]:
            arguments[name] = number_in(settings[name], name)
    if settings["on"] == _NO_COLUMNS:
        arguments["on"] = []
    elif settings["on"]:
        arguments["on"] = [name.strip() for name in settings["on"].split(",") if name.strip()]
    return arguments


def _compared(sources: list[Source], readings: list[Reading], settings: Mapping[str, Any], check: Check) -> _Compared:
    def plain(message: str) -> str:
        return sources[0].plain(sources[1].plain(message))

    before, after = readings
    try:
        with warnings_as_notes() as doubts:
            comparison = compare(before.data, after.data, **_arguments(settings))
    except PamelaError as error:
        raise PamelaError(plain(error.message), plain(_ON_ARGUMENT.sub(_as_advice, error.remedy))) from None
    check()
    notes = [note.reworded(plain(note)) for note in (*before.warnings, *after.warnings, *doubts, *comparison.notes)]
    # What a reader has left out must reach the report too.
    comparison = Comparison(replace(comparison.findings, notes=ranked(notes)))
    answer = Answer(comparison.summary.split("\n"), chart(comparison), text.tables(comparison.findings), notes)
    return _Compared(comparison, answer)


def _as_advice(argument: re.Match[str]) -> str:
    names = ", ".join(re.findall("'(.*?)'", argument[1])) or _NO_COLUMNS
    return f'type {names} in the box "pair by", under More options'
