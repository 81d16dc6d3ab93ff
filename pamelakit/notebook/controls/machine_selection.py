"""Changes which panels there are: by a table of timings from the browser, or by a machine from the library."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial

import ipywidgets as widgets

from pamelakit import library
from pamelakit._util import markup
from pamelakit.errors import PamelaError
from pamelakit.fitting import observations
from pamelakit.fitting.ranks import CountError
from pamelakit.fitting.series import MixedRunsError
from pamelakit.notebook.background.tasks import Check, Task
from pamelakit.notebook.controls import parts, questions
from pamelakit.notebook.controls.questions import Question
from pamelakit.notebook.controls.timings import ReadingArguments, parsed_arguments, read_timings
from pamelakit.notebook.controls.uploads import Upload, UploadButton
from pamelakit.notebook.state import ExplorerState, Inputs, Matched
from pamelakit.tables.table import SIZE_LIMIT

_PROMPT = "add a machine…"
_NO_MACHINE = f"This program needs a machine. Choose one from '{_PROMPT}' above."

_Outcome = Matched | Question | PamelaError  # new panels, what must be asked first, or why the file cannot be read


class MachineSelection:
    """The upload button and the dropdown of machines, with the questions that an uploaded table raises.

    Each request is worked out in the background, and `plan` takes in its outcome. `x` gives the present x axis.
    """

    def __init__(self, state: ExplorerState, x: Callable[[], str], lock: AbstractContextManager[bool]) -> None:
        self.task: Task[_Outcome] = Task()
        self._state = state
        self._x = x
        self._lock = lock
        self._file: Upload | None = None  # the latest upload, which is read again if it is given other arguments
        self._activity = ""
        self._reading_problem = ""
        self._question: Question | None = None
        self._wanted_column = ""  # the x axis at the time of the upload, until the table is known to have it

        tooltip = "A table of measured runs: CSV, xlsx and others. It replaces the present one."
        advice = "Keep only the rows and columns that you need, or load the table with pandas."
        self._upload = UploadButton("Upload timings", tooltip, self._on_upload, most_bytes=SIZE_LIMIT, advice=advice)
        self._machines = parts.labelled(widgets.Dropdown, "", 160, tooltip="Compare a machine from the library")
        parts.set_visible(self._machines, state.model.program.needs_a_machine)
        self._status = parts.prose()
        self._arguments = ReadingArguments(state, self._start_reading)
        self._answers = parts.labelled(widgets.Dropdown, "column", 220)
        self.tools = [self._upload, self._machines]  # for the toolbar
        self.children = [self._status, self._arguments.row, self._answers]  # for beneath it
        state.on_change(self._answers, self._take_answer)
        state.on_change(self._machines, self._add_or_remove_machine)

    @property
    def _file_name(self) -> str:
        if self._file is None:
            return ""
        return self._file.title

    # What the user asks for

    def _on_upload(self, upload: Upload) -> None:
        def take() -> None:
            self._file = upload
            self._arguments.reset()
            self._start_reading()

        self._state.act(take)

    def _start_reading(self) -> None:
        assert self._file is not None
        self._question = None
        self._wanted_column = self._x()
        self._arguments.withdraw_suggestions()
        read = partial(self._read, self._file, self._arguments.text, self._state.inputs.added, self._x())
        self._start(f"Reading {self._file_name}…", read)

    def _take_answer(self) -> None:
        question = self._question
        if question and self._answers.value:
            runs = question.answers[self._answers.value]()
            self._start_matching(Inputs(runs, question.inputs.notes, self._state.inputs.added))
            if not question.stays:
                self._drop_question()

    def _add_or_remove_machine(self) -> None:
        choice = self._machines.value
        self._machines.value = _PROMPT
        if choice == _PROMPT:
            return
        name = choice.split()[-1]
        inputs = self._state.inputs
        if name in inputs.added:
            added = tuple(other for other in inputs.added if other != name)
        else:
            added = (*inputs.added, name)
        self._start_matching(inputs._replace(added=added))

    def _start_matching(self, inputs: Inputs) -> None:
        self._start("Working out the formulas…", lambda _: self._match(inputs))

    def _start(self, activity: str, work: Callable[[Check], _Outcome]) -> None:
        self._activity = activity
        self._reading_problem = ""
        self.task.start(work)

    # In the background

    def _read(self, upload: Upload, arguments: str, added: tuple[str, ...], x: str, _check: Check) -> _Outcome:
        """Read an uploaded table, and return its panels or what stands in their way."""
        read = partial(read_timings, arguments=parsed_arguments(arguments))
        try:
            with self._lock:  # Drawing also changes how warnings are handled, which all threads share.
                runs, notes = upload.read(read)
        except PamelaError as error:
            return error
        parameters = self._state.parameters
        runs = observations.aligned(runs, parameters)
        inputs = Inputs(runs, notes, added)
        if parameters and not observations.columns_of(runs, parameters):
            return questions.which_column(self._state, inputs, self._file_name, x) or self._match(inputs)
        return self._match(inputs)

    def _match(self, inputs: Inputs) -> Matched | Question:
        """Return the panels for these inputs, with their formulas worked out, or what must be asked first."""
        try:
            matched = self._state.match(inputs)
        except MixedRunsError as error:
            return questions.about_mixed_runs(inputs, error)
        except CountError as error:
            if error.evidence:
                return questions.about_counts(self._state, inputs, error)
            question = questions.which_column(self._state, inputs, self._file_name, error.parameter)
            if question is None:
                raise
            return question
        for target in matched.targets:
            with suppress(PamelaError):  # Drawing meets the same error, and shows it.
                target.model.reduce()
        return matched

    # Showing

    def plan(self) -> None:
        """Take in the outcome of a finished request."""
        outcome = self.task.take()
        if isinstance(outcome, PamelaError):
            self._reading_problem = self._arguments.offer_for(outcome)
        elif isinstance(outcome, Question):
            self._ask(outcome)
        elif outcome:
            self._state.use_matched(outcome)
            runs = outcome.inputs.runs
            if self._wanted_column and runs is not None and self._wanted_column not in runs:
                self._ask(questions.which_column(self._state, outcome.inputs, self._file_name, self._wanted_column))
        if self._problem:
            self._wanted_column = ""
        # A question about the table that is in use already only asks for the x axis, so another axis settles it.
        is_about_the_axis = self._question is not None and self._question.inputs is self._state.inputs
        if is_about_the_axis and self._x() != self._wanted_column:
            self._drop_question()

    @property
    def _problem(self) -> str:
        return self.task.problem or self._reading_problem

    def _ask(self, question: Question | None) -> None:
        if question:
            self._question = question
            self._answers.description = question.label
            parts.set_options(self._answers, list(question.answers), None)

    def _drop_question(self) -> None:
        self._question = None
        self._wanted_column = ""

    def show(self) -> None:
        """Bring the widgets up to date."""
        self._status.value = self._status_html()
        parts.set_visible(self._status, bool(self._status.value))
        parts.set_visible(self._answers, self._question is not None)
        # A second request would drop the first.
        self._arguments.show(is_busy=self.task.pending)
        for widget in (self._machines, self._upload, self._answers):
            widget.disabled = self.task.pending

    def _status_html(self) -> str:
        """Return the most urgent thing to tell the user, or ""."""
        if self._problem:
            return markup.problem(self._problem)
        if self.task.pending:
            return markup.text(self._activity)
        if self._question and not self._answers.value:
            return markup.text(self._question.text)
        if self._state.model.program.needs_a_machine and not self._state.targets[0].model.machine:
            return markup.text(_NO_MACHINE)
        return ""

    def offer_machines(self) -> None:
        """List the machines that can be added or removed.

        One that has runs stays while there are others, or its runs would pass for the next one's.
        """
        targets = self._state.targets
        shown = {target.machine_name.casefold() for target in targets}
        staying = set()
        if len(shown) > 1:
            staying = {target.machine_name for target in targets if target.runs is not None}
        additions = [name for name in library.machines() if name not in shown]
        removals = [f"remove {name}" for name in self._state.inputs.added if name not in staying]
        parts.set_options(self._machines, [_PROMPT, *additions, *removals], _PROMPT)
