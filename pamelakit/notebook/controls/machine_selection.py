"""Changes which panels there are: by a table of timings from the browser, or by adding or removing a machine."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import ipywidgets as widgets
import pandas as pd

from pamelakit import library
from pamelakit._util import markup
from pamelakit.errors import PamelaError
from pamelakit.notebook.background.tasks import Check, Task
from pamelakit.notebook.controls import parts, questions
from pamelakit.notebook.controls.question_list import Asked, QuestionList
from pamelakit.notebook.controls.timings import Timings
from pamelakit.notebook.controls.uploads import Upload, UploadButton
from pamelakit.notebook.notes import ExplorerNote
from pamelakit.notebook.state import ExplorerState, Inputs, Matched
from pamelakit.notes import Notes
from pamelakit.tables.table import SIZE_LIMIT

_ADD_PROMPT = "add a machine…"
_REMOVE_PROMPT = "remove a machine…"  # for a program that needs none from the library
_NO_MACHINE = f"This program needs a machine. Choose one from '{_ADD_PROMPT}' above."
_EARLIER_RUNS = "Meanwhile the plot keeps the runs that it had."


class _Machines(NamedTuple):
    """The machines that the user has added from the library, and the panels that the user has removed."""

    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


class _Outcome(NamedTuple):
    timings: Timings
    machines: _Machines
    matched: Matched | None  # the new panels, unless the present ones stay
    has_new_runs: bool  # False if `timings` cannot be used yet, so that the panels keep their runs


class MachineSelection:
    """The upload button and the dropdown of machines, with the questions that an uploaded table raises.

    Each request is worked out in the background, and `plan` takes in its outcome. `x` gives the present x axis.
    """

    def __init__(self, state: ExplorerState, x: Callable[[], str]) -> None:
        self.task: Task[_Outcome] = Task()
        self._state = state
        self._x = x
        self._timings = Timings(runs=state.inputs.runs)
        self._own_timings = self._timings  # what a borrowed table has replaced
        self._is_in_use = True  # whether the panels have the runs of `_timings`
        self._shows_an_upload = False
        self._machines = _Machines()  # A question that a new machine raises may keep it out of the panels for now.
        self._offers: dict[str, _Machines] = {}  # by their labels in the dropdown
        self._activity = ""
        self._is_preview_open = True

        tooltip = "Choose a table of measured runs, such as CSV or xlsx. It replaces the present one."
        advice = "Keep only the rows and columns that you need, or load the table with pandas."
        self._upload = UploadButton("Upload timings", tooltip, self._on_upload, most_bytes=SIZE_LIMIT, advice=advice)
        self._dropdown = parts.labelled(widgets.Dropdown, "", 170, tooltip="Add or remove a machine's panel")
        self._status = parts.prose()
        self._questions = QuestionList(state.act, self._take_answer)
        self.tools = [self._upload, self._dropdown]  # for the toolbar
        self.children = [self._status, self._questions.box]  # for beneath it
        state.on_change(self._dropdown, self._change_machines)
        state.borrower = self

    # What the user asks for

    def _on_upload(self, upload: Upload) -> None:
        self._state.act(lambda: self._start(Timings(upload, self._x()), self._machines))

    def _take_answer(self, position: int, answer: str) -> None:
        self._timings = self._timings.with_answer(position, answer)
        self._start(self._timings, self._machines)

    def _change_machines(self) -> None:
        machines = self._offers.get(self._dropdown.value)
        self._dropdown.index = 0
        if machines is not None:
            self._activity = "Working out the formulas…"
            self.task.start(lambda _: self._settle(self._timings, machines, self._state.inputs))

    def borrow(self, runs: pd.DataFrame, notes: Notes, lender: str) -> None:
        """Show another tab's runs in place of the present table, until `put_back` or the next upload."""
        if not self.lender:
            self._own_timings = self._timings
        self._start(Timings(x=self._x(), runs=runs, notes=notes, lender=lender), self._machines)

    def put_back(self) -> None:
        """Show the table that was there before `borrow`."""
        self._start(self._own_timings, self._machines)

    @property
    def lender(self) -> str:
        """What the present runs are borrowed from, or an empty string."""
        return self._timings.lender

    @property
    def obstacle(self) -> str:
        """What keeps borrowed runs out of the panels, or an empty string."""
        if self.lender and not self._is_in_use:
            return self._timings.problem or "The Curves tab has a question about them."
        return self.task.problem

    def _start(self, timings: Timings, machines: _Machines) -> None:
        self._is_preview_open = True
        self._activity = f"Reading {timings.title}…" if timings.is_unread else "Working out the formulas…"
        self.task.start(partial(self._read_and_settle, timings, machines, self._state.inputs))

    # In the background

    def _read_and_settle(self, timings: Timings, machines: _Machines, present: Inputs, _check: Check) -> _Outcome:
        if timings.is_unread:
            timings = timings.read()
        outcome = self._settle(timings, machines, present)
        return outcome._replace(timings=outcome.timings.with_first_rows())

    def _settle(self, timings: Timings, machines: _Machines, present: Inputs) -> _Outcome:
        """Return the panels for a table on these machines. While it has an open question, they keep the runs."""
        matched = None
        if not timings.is_unread:
            inputs = Inputs(timings.runs, timings.notes, *machines)
            settled, matched = questions.settle(self._state, inputs, timings.title, timings.x, timings.settled.answers)
            timings = replace(timings, settled=settled)
        has_new_runs = matched is not None
        if matched is None and machines != (present.added, present.removed):
            with suppress(*questions.ERRORS_WITH_QUESTIONS):
                matched = self._state.match(Inputs(present.runs, present.notes, *machines))
        if matched:
            for target in matched.targets:
                with suppress(PamelaError):  # Drawing meets the same error, and shows it.
                    target.model.reduce()
        return _Outcome(timings, machines, matched, has_new_runs)

    # From one run of the cell to the next

    def remember(self) -> dict[str, Any]:
        """Return the changes to the machines, and under "upload" any uploaded table with its answers."""
        memory: dict[str, Any] = {"machines": self._machines}
        if self.lender and self._own_timings.upload is not None:
            memory["own_timings"] = self._own_timings
        if self._timings.upload is not None or self.lender:
            in_use = self._state.inputs if self._shows_an_upload else None
            memory["upload"] = (self._timings, in_use)
        return memory

    def restore(self, memory: Mapping[str, Any]) -> None:
        """Make the panels that `remember` describes, with no reading. Any that do not suit the model are left out."""
        machines = memory["machines"]
        if not self._state.model.program.needs_a_machine:
            machines = machines._replace(added=())
        if machines != self._machines:
            with suppress(PamelaError):
                self._take_in(self._settle(self._timings, machines, self._state.inputs))
        if "upload" not in memory:
            return
        timings, in_use = memory["upload"]
        self._own_timings = memory.get("own_timings", self._own_timings)
        self._is_preview_open = False
        if timings.x not in self._state.parameters:
            timings = replace(timings, x=self._x())
        try:
            outcome = self._settle(timings, self._machines, self._state.inputs)
        except PamelaError as error:  # The file is kept, since the next edit may suit it again.
            settled = timings.settled.without_outcome(f"{timings.title} is not drawn. {error}")
            outcome = _Outcome(replace(timings, settled=settled), self._machines, None, False)
        self._take_in(outcome._replace(timings=outcome.timings.with_first_rows()))
        if in_use and not outcome.has_new_runs:
            with suppress(PamelaError):
                self._state.use_matched(self._state.match(Inputs(in_use.runs, in_use.notes, *self._machines)))
                self._shows_an_upload = True

    # Showing

    def plan(self) -> None:
        """Take in the outcome of a finished request."""
        outcome = self.task.take()
        if outcome:
            self._take_in(outcome)

    def _take_in(self, outcome: _Outcome) -> None:
        self._timings = outcome.timings
        self._machines = outcome.machines
        self._is_in_use = outcome.has_new_runs
        if outcome.has_new_runs:
            self._shows_an_upload = outcome.timings.upload is not None or bool(self.lender)
        if outcome.matched:
            self._state.use_matched(outcome.matched)

    def show(self) -> None:
        """Bring the widgets up to date."""
        self._status.value = self._status_html()
        parts.set_visible(self._status, bool(self._status.value))
        asked = self._asked()
        preview = ""
        if asked:
            preview = self._timings.preview(self._is_preview_open or asked[-1].answer is None)
            if not self._is_in_use and self._state.inputs.runs is not None:
                preview += markup.remarks([_EARLIER_RUNS])
        self._questions.show(asked, preview, self.task.pending)
        for widget in self.tools:
            widget.disabled = self.task.pending  # A second request would drop the first.

    def _asked(self) -> list[Asked]:
        """Return the questions. An open one about a table that is in use only asks for x, so another axis ends it."""
        asked = self._timings.asked
        if self._is_in_use and self._x() != self._timings.x:
            return [question for question in asked if question.answer is not None]
        return asked

    def _status_html(self) -> str:
        """Return the most urgent thing to tell the user, or ""."""
        if self.task.pending:
            return markup.text(self._activity)
        if problem := self.task.problem or self._timings.problem:
            return markup.problem(problem)
        if self._state.model.program.needs_a_machine and not self._state.targets[0].model.machine:
            return markup.text(_NO_MACHINE)
        return ""

    def offer_machines(self) -> None:
        """List the machines that can be added, put back or removed."""
        inputs = self._state.inputs
        shown = list(dict.fromkeys(target.machine_name for target in self._state.targets))
        removed = [name for note in self._state.notes if note.kind == ExplorerNote.REMOVED for name in note.about]
        needs_a_machine = self._state.model.program.needs_a_machine
        self._offers = {}
        for name in removed:
            self._offers[f"put back {name}"] = _Machines(inputs.added, _without(inputs.removed, name))
        if needs_a_machine:
            known = {name.casefold() for name in (*shown, *removed)}
            for name in library.machines():
                if name not in known:
                    self._offers[name] = _Machines((*inputs.added, name), _without(inputs.removed, name))
        for name in self._removable(shown, bool(removed)):
            if name in inputs.added:
                self._offers[f"remove {name}"] = _Machines(_without(inputs.added, name), inputs.removed)
            else:
                self._offers[f"remove {name}"] = _Machines(inputs.added, (*inputs.removed, name))
        prompt = _ADD_PROMPT if needs_a_machine else _REMOVE_PROMPT
        parts.set_options(self._dropdown, [prompt, *self._offers], prompt)
        parts.set_visible(self._dropdown, bool(self._offers))

    def _removable(self, shown: list[str], are_some_removed: bool) -> list[str]:
        """Return the machines that may go. The last one stays, unless it was added to a program that had none."""
        added = self._state.inputs.added
        if len(shown) == 1:
            return [name for name in shown if name in added and not are_some_removed]
        # An added machine that has runs stays while there are others, or its runs would pass for the next one's.
        measured = {target.machine_name for target in self._state.targets if target.runs is not None}
        return [name for name in shown if name not in added or name not in measured]


def _without(names: tuple[str, ...], name: str) -> tuple[str, ...]:
    return tuple(other for other in names if other != name)
