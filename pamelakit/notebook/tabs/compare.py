"""The Compare tab: whether the program got faster or slower from one set of runs to another."""

import glob
import os
import re
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import ipywidgets as widgets
import pandas as pd

from pamelakit.api.comparison import Comparison, chart, compare
from pamelakit.api.measurements import read_measurements
from pamelakit.api.profile import read_profile
from pamelakit.errors import PamelaError
from pamelakit.fitting.comparison import text
from pamelakit.measurements.formats.traces import are_traces
from pamelakit.notebook import code_export
from pamelakit.notebook.background.tasks import Check, Task
from pamelakit.notebook.controls import parts
from pamelakit.notebook.controls.settings import Settings, more_button, number_in
from pamelakit.notebook.controls.sources import Source, SourcePicker
from pamelakit.notebook.notes import ExplorerNote
from pamelakit.notebook.panels.targets import Target
from pamelakit.notebook.state import ExplorerState
from pamelakit.notebook.tabs.answers import Answer, AnswerPane
from pamelakit.notebook.tabs.base import Exhibit, Memory, Tab
from pamelakit.notebook.tabs.study_search import runs_nearby
from pamelakit.notes import Note

_SIDES = ("before", "after")
_INVITATION = (
    "Choose the runs from before a change and those from after it, to learn whether the program got faster or slower. "
    "Each side is a table of timings, a study, or traces."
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
        self.tasks = [self._task, self._search]
        self._search.start(runs_nearby)
        self._targets: list[Target] = []
        self._tables: list[Source] = []  # the runs of those targets
        self._awaited: dict[str, str] = {}  # by side, the label of loaded data that an earlier explorer compared

        self._pickers = {side: SourcePicker(state, side) for side in _SIDES}
        tooltip = "Each side is a counter profile, such as perf's or Cachegrind's, or a pattern of several"
        self._settings = Settings(
            state,
            tolerance=parts.text_box("tolerance", 150, "0%", "A change that does not matter, such as 2%"),
            noise=parts.text_box("noise", 170, "from the repeats", "One run's standard deviation, such as 3%"),
            confidence=parts.text_box("confidence", 150, "99%"),
            on=parts.text_box("pair by", 200, "every setting", "The columns in which two runs must agree, as in P, N"),
            profiles=parts.labelled(widgets.Checkbox, "profiles", 90, indent=False, tooltip=tooltip),
        )
        self._more = more_button()
        self._rare = self._settings.row("tolerance", "noise", "confidence", "on", "profiles")
        self._pane = AnswerPane()
        rows = [picker.row for picker in self._pickers.values()]
        self.children = [*rows, self._more, self._rare, self._pane.box]
        state.on_change(self._more)

    def _sources(self) -> list[Source]:
        return [picker.chosen for picker in self._pickers.values() if picker.chosen]

    def plan(self, is_open: bool) -> None:
        """List what can be compared, and compare once both sides are chosen."""
        offered = [*self._loaded_sources(), *(Source(path, path) for path in self._search.result or ())]
        for side, picker in self._pickers.items():
            picker.offer(offered)
            for source in offered:
                if picker.chosen is None and source.label == self._awaited.get(side):
                    picker.choose(source)
            if picker.chosen:
                self._awaited.pop(side, None)
        sources = self._sources()
        if len(sources) < len(_SIDES):
            self._task.forget()
        else:
            settings = self._settings.values
            self._task.want((sources, settings), partial(_compared, sources, settings))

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
        parts.set_visible(self._more, bool(self._sources()))
        parts.set_visible(self._rare, bool(self._sources()) and self._more.value)
        missing = [side for side, picker in self._pickers.items() if picker.chosen is None]
        if len(missing) == len(_SIDES):
            self._pane.advise(_INVITATION)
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
        settings = self._settings.values
        statements = []
        for side, source in zip(_SIDES, self._sources(), strict=True):
            statements += _side_code(side, source, settings)
        arguments = [*_SIDES, code_export.keyword_arguments(_arguments(settings))]
        return [*statements, f"comparison = pk.compare({', '.join(filter(None, arguments))})"]

    def exhibits(self) -> list[Exhibit]:
        """Offer the comparison."""
        result = self._task.result
        if result is None:
            return []
        return [Exhibit("comparison", "comparison", lambda: result.comparison, self._comparison_code)]

    def remember(self) -> Memory:
        """Return both sides and the options."""
        memory = self._settings.changed
        for side, picker in self._pickers.items():
            if picker.chosen:
                memory[side] = picker.chosen
        return memory

    def restore(self, memory: Memory) -> None:
        """Take in both sides. Loaded data is chosen again once this explorer has it."""
        self._settings.restore(memory)
        self._more.value = bool(self._settings.changed)
        for side, picker in self._pickers.items():
            source = memory.get(side)
            if source and source.loaded is None:
                picker.choose(source)
            elif source:
                self._awaited[side] = source.label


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


def _profile_paths(names: str | list[str]) -> list[str]:
    """Return a path for each of a side's profiles, which are repeats."""
    if isinstance(names, list):
        return names
    return sorted(glob.glob(os.path.expanduser(names))) or [names]


def _read_side(names: str | list[str], are_profiles: bool) -> Any:
    """Return a side as `compare` takes it. That reads traces itself, since they may be a study or have only work."""
    if are_profiles:
        return [read_profile(path) for path in _profile_paths(names)]
    if are_traces(names):
        return names
    return read_measurements(names)


def _side_code(side: str, source: Source, settings: Mapping[str, Any]) -> list[str]:
    if source.code:
        statements, expression = source.code()
        return [*statements, f"{side} = {expression}"]
    if settings["profiles"]:
        return [f"{side} = [pk.read_profile(path) for path in {_profile_paths(source.names)!r}]{source.comment}"]
    return [f"{side} = {source.names!r}{source.comment}"]


def _compared(sources: list[Source], settings: Mapping[str, Any], check: Check) -> _Compared:
    def plain(message: str) -> str:
        return sources[0].plain(sources[1].plain(message))

    arguments = _arguments(settings)
    with warnings.catch_warnings(record=True) as caught:  # From a thread, a reader's warnings would show nowhere.
        warnings.simplefilter("always", UserWarning)
        sides = [_side(side, source, settings) for side, source in zip(_SIDES, sources, strict=True)]
        try:
            comparison = compare(*sides, **arguments)
        except PamelaError as error:
            raise PamelaError(plain(error.message), plain(_ON_ARGUMENT.sub(_as_advice, error.remedy))) from None
    check()
    messages = [str(warning.message) for warning in caught if warning.category is UserWarning]
    doubts = [Note(ExplorerNote.READER_WARNING, plain(message)) for message in messages]
    notes = [*doubts, *(note.reworded(plain(note)) for note in comparison.notes)]
    answer = Answer(comparison.summary.split("\n"), chart(comparison), text.tables(comparison.findings), notes)
    return _Compared(comparison, answer)


def _side(side: str, source: Source, settings: Mapping[str, Any]) -> Any:
    if source.loaded is not None:
        return source.loaded
    try:
        return source.read(partial(_read_side, are_profiles=settings["profiles"]))
    except PamelaError as error:
        raise PamelaError(f"{side.capitalize()}: {error.message}", error.remedy) from None


def _as_advice(argument: re.Match[str]) -> str:
    names = ", ".join(re.findall("'(.*?)'", argument[1])) or _NO_COLUMNS
    return f'type {names} in the box "pair by", under More options'
