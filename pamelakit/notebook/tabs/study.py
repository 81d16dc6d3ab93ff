"""The Study tab: loads one program's runs at several sizes, and shows its forecasts, efficiencies and model."""

import math
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import ipywidgets as widgets
import pandas as pd

from pamelakit._util.wording import counted, listed
from pamelakit.api.measurements import plain_runs
from pamelakit.api.study import Study, read_study
from pamelakit.errors import PamelaError
from pamelakit.measurements import as_runs
from pamelakit.measurements.windows import typed_window
from pamelakit.notebook import code_export
from pamelakit.notebook.background.tasks import Check, Task
from pamelakit.notebook.controls import parts
from pamelakit.notebook.controls.settings import Settings, automatic_or, more_button, typed_sizes, with_remedy
from pamelakit.notebook.controls.sources import Source, SourcePicker
from pamelakit.notebook.notes import ExplorerNote
from pamelakit.notebook.numerals import in_full
from pamelakit.notebook.state import ExplorerState
from pamelakit.notebook.tabs.answers import AnswerPane
from pamelakit.notebook.tabs.base import Exhibit, Memory, Tab
from pamelakit.notebook.tabs.study_search import studies_nearby
from pamelakit.notebook.tabs.study_views import VIEWS, StudyView, Typed
from pamelakit.notes import Note
from pamelakit.studies.coverage import free_parameters
from pamelakit.studies.points import point_ahead
from pamelakit.studies.run import settings_of

_INVITATION = (
    "A study is one program's traces or profiles at several sizes, from which it forecasts larger runs. Choose its "
    'folder, type its path, or upload it. The command "pamelakit study" records one.'
)
_USUAL_VIEW = "forecast"
_EXAMPLE = "N=20,30,20,30"
_NAME_AND_VALUES = re.compile(r"[,;\s]*(\w+)\s*=\s*([^=;]+?)(?=[,;\s]+\w+\s*=|[,;\s]*$)")
# The library's advice names arguments. Here the same advice names their controls.
_REMEDIES = {
    "pass window=": 'If nothing of the run is missing, type whole in the box "window", under More options.',
    "window=": 'Empty the box "window", under More options.',
    "Leave out `parameters`": 'Empty the box "parameters", under More options.',
    "parameters=": f'Under More options, type a value for each run in the box "parameters", as in {_EXAMPLE}. '
    "If nothing differs among the runs but their ranks, type N=1.",
}


class StudyTab(Tab):
    """A study does not depend on the sliders, so its work goes on while the tab is closed."""

    def __init__(self, state: ExplorerState) -> None:
        self._state = state
        self._reading: Task[Study] = Task()
        self._view: Task[StudyView] = Task()
        self._search: Task[list[str]] = Task()
        self.tasks = [self._reading, self._view, self._search]
        self._search.start(studies_nearby)
        self._study: Study | None = None  # the one that the boxes are for
        self._boxes: dict[str, widgets.Text] = {}
        self._typed: dict[str, str] = {}  # what the user has put in them, for this study or an earlier one

        self._picker = SourcePicker(state, "study")
        self._settings = Settings(
            state,
            parameters=parts.text_box("parameters", 330, f"such as {_EXAMPLE}", "A value for each run, in order"),
            window=parts.text_box("window", 240, "no start-up or shut-down", "whole, a region, or seconds as in 0.5:2"),
            scaling=parts.labelled(widgets.Dropdown, "scaling", 170, options=automatic_or("strong", "weak")),
        )
        self._kind = parts.labelled(widgets.Dropdown, "show", 160, options=list(VIEWS))
        self._sizes = parts.row([])
        self._use = parts.button("Use as runs", "Show and fit the study's run times, in place of the present table")
        self._use.layout.width = "130px"
        self._more = more_button()
        self._toolbar = parts.row([self._kind, self._sizes, self._use, self._more])
        self._rare = self._settings.row("parameters", "window", "scaling")
        self._runs_pane = AnswerPane()
        self._pane = AnswerPane()
        self.children = [self._picker.row, self._toolbar, self._rare, self._runs_pane.box, self._pane.box]
        state.on_change(self._kind)
        state.on_change(self._more)
        state.on_click(self._use, self._use_or_put_back)

    # The study's runs as the explorer's

    @property
    def _title(self) -> str:
        return f"the study {self._picker.chosen.label}" if self._picker.chosen else ""

    @property
    def _offers_to_put_back(self) -> bool:
        """Whether the button undoes a loan. If another study is loaded by now, it lends that one instead."""
        lender = self._state.borrower.lender
        return bool(lender) and (lender == self._title or not self._has_times)

    @property
    def _has_times(self) -> bool:
        return self._study is not None and not any(math.isnan(run.time) for run in self._study.data)

    def _use_or_put_back(self) -> None:
        if self._offers_to_put_back:
            self._state.borrower.put_back()
        elif self._study:
            runs = as_runs(plain_runs(self._study))  # This refuses a study whose ranks shared cores.
            origin = Note(ExplorerNote.RUNS_READ, f"From {self._title}: {counted(len(runs), 'run')}.")
            self._state.borrower.borrow(runs, (origin, *self._study.reading_notes), self._title)

    # Planning

    def plan(self, is_open: bool) -> None:
        """Read the chosen study, and ask for its view."""
        self._picker.offer([Source(path, path) for path in self._search.result or ()])
        source = self._picker.chosen
        settings = self._settings.values
        if source:
            self._reading.want((source, settings), partial(_read, source, settings))
        else:
            self._reading.forget()
        study = self._reading.result
        if study is not self._study:
            self._study = study
            self._make_boxes()
        if study is None:
            self._view.forget()
            return
        kind = self._kind.value
        typed = {}
        if kind == _USUAL_VIEW:
            typed = {name: box.value.strip() or box.placeholder for name, box in self._boxes.items()}
        self._view.want((study, kind, typed), partial(_view, study, kind, typed))

    def _make_boxes(self) -> None:
        """Make a box for each parameter that the runs vary. An empty one means the size that a study looks ahead to."""
        self._typed = self._typed_sizes()
        self._boxes = {}
        if self._study:
            settings = settings_of(self._study.data)
            ahead = point_ahead(settings)
            for name in free_parameters(settings):
                box = parts.text_box(f"at {name} =", 170, in_full(ahead[name].iloc[0]), "One size, or several")
                box.value = self._typed.get(name, "")
                self._state.on_change(box)
                self._boxes[name] = box
        parts.replace_children(self._sizes, list(self._boxes.values()))

    def _typed_sizes(self) -> dict[str, str]:
        typed = self._typed | {name: box.value for name, box in self._boxes.items()}
        return {name: text for name, text in typed.items() if text}

    # Showing

    def show(self, is_open: bool) -> None:
        """Show the chosen view, or what is being done."""
        study = self._study
        borrower = self._state.borrower
        parts.set_visible(self._more, self._picker.chosen is not None)
        parts.set_visible(self._rare, self._picker.chosen is not None and self._more.value)
        parts.set_visible(self._kind, study is not None)
        parts.set_visible(self._sizes, self._kind.value == _USUAL_VIEW)
        parts.set_visible(self._use, self._has_times or self._offers_to_put_back)
        self._use.description = "Put runs back" if self._offers_to_put_back else "Use as runs"
        if borrower.obstacle:
            self._runs_pane.fail(f"The runs are not in use. {borrower.obstacle}")
        elif borrower.lender:
            self._runs_pane.advise(self._loan_in_words())
        else:
            self._runs_pane.hide()

        if self._reading.pending:
            self._pane.fade("Reading the study…")
        elif self._view.pending:
            self._pane.fade("Working…")
        elif self._view.result:
            self._pane.show(self._view.result.answer)
        elif self._picker.chosen:
            self._pane.fail(self._picker.chosen.plain(self._reading.problem or self._view.problem))
        else:
            self._pane.advise(_INVITATION)

    def _loan_in_words(self) -> str:
        words = f"The measured runs are now those of {self._state.borrower.lender}. The Curves tab shows them."
        machines = [target.name for target in self._state.targets if target.model.machine and target.runs is not None]
        if machines:
            words += f" They count as timings of {listed(machines)}, so put them back if they were made elsewhere."
        return words

    def table(self) -> pd.DataFrame | None:
        """Return the chosen view's table."""
        if not self._view.result:
            return None
        return self._view.result.table.copy()

    def code(self) -> list[str]:
        """Return lines that read the study, and make the chosen view's table."""
        if not self._view.result:
            return ["table = None"]
        return [*self._reading_code(), *self._view.result.code]

    def _reading_code(self) -> list[str]:
        source = self._picker.chosen
        assert source
        call = code_export.call("pk.read_study", [repr(source.names)], _arguments(self._settings.values))
        return [f"study = {call}{source.comment}"]

    def exhibits(self) -> list[Exhibit]:
        """Offer the study, and the forecast at any sizes that the user has typed."""
        study = self._study
        if study is None:
            return []
        exhibits = [Exhibit.of_measured("study", "study", study, self._reading_code)]
        view = self._view.result
        if view and self._kind.value == _USUAL_VIEW and any(box.value.strip() for box in self._boxes.values()):
            code = [*self._reading_code(), view.code[0].replace("table", "forecast", 1)]
            exhibits.append(Exhibit("study's forecast", "forecast", view.table.copy, code.copy))
        return exhibits

    def remember(self) -> Memory:
        """Return the study, and how it is viewed."""
        if self._picker.chosen is None:
            return {}
        return {
            **self._settings.changed,
            "source": self._picker.chosen,
            "study": self._study,
            "view": self._kind.value,
            "sizes": self._typed_sizes(),
        }

    def restore(self, memory: Memory) -> None:
        """Take in the study, which is not read again."""
        if not memory:
            return
        self._settings.restore(memory)
        self._more.value = bool(self._settings.changed)
        self._picker.choose(memory["source"])
        self._kind.value = memory["view"]
        self._typed = dict(memory["sizes"])
        if memory["study"]:
            self._reading.want((memory["source"], self._settings.values), lambda _: memory["study"])


def _arguments(settings: Mapping[str, str]) -> dict[str, Any]:
    """Return the arguments of `read_study` that the user has given."""
    arguments: dict[str, Any] = {}
    if settings["parameters"]:
        arguments["parameters"] = _typed_parameters(settings["parameters"])
    if settings["window"]:
        arguments["window"] = typed_window(settings["window"])
    if settings["scaling"]:
        arguments["scaling"] = settings["scaling"]
    return arguments


def _typed_parameters(text: str) -> dict[str, object]:
    """Read text such as "N=20,30 steps=5". In place of numbers, a name says what the files call the parameter."""
    if _NAME_AND_VALUES.sub("", text).strip(",; "):
        raise PamelaError('The box "parameters" cannot be read.', f"Type a name and its values, as in {_EXAMPLE}.")
    parameters: dict[str, object] = {}
    for name, values in _NAME_AND_VALUES.findall(text):
        if values.strip().isidentifier():
            parameters[name] = values.strip()
        else:
            sizes = typed_sizes(values, "parameters")
            parameters[name] = sizes[0] if len(sizes) == 1 else sizes
    return parameters


def _read(source: Source, settings: Mapping[str, str], _check: Check) -> Study:
    try:
        return source.read(partial(read_study, **_arguments(settings)))
    except PamelaError as error:
        raise with_remedy(error, _REMEDIES) from None


def _view(study: Study, kind: str, typed: Typed, _check: Check) -> StudyView:
    return VIEWS[kind](study, typed)
