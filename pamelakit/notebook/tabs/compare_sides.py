"""One side of a comparison: where its runs come from, and the questions that its file has raised."""

import glob
import os
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pamelakit._util.wording import counted
from pamelakit.api.measurements import read_measurements
from pamelakit.api.profile import Profile, read_profile
from pamelakit.errors import PamelaError
from pamelakit.measurements.formats.traces import are_traces
from pamelakit.notebook import code_export
from pamelakit.notebook.background.tasks import Check, Task
from pamelakit.notebook.controls import previews
from pamelakit.notebook.controls.file_hints import FileHints
from pamelakit.notebook.controls.question_list import QuestionList
from pamelakit.notebook.controls.sources import Source, SourcePicker
from pamelakit.notebook.notes import warnings_as_notes
from pamelakit.notebook.state import ExplorerState
from pamelakit.notes import Note
from pamelakit.traces.reading import is_trace


class Reading(NamedTuple):
    """What came of reading a side. `data` is None while a question is open, or if its answer leads to a `problem`."""

    data: Any = None  # as `compare` takes it
    expression: str = ""  # the same in Python
    warnings: tuple[Note, ...] = ()
    hints: FileHints = FileHints()
    problem: str = ""
    preview: str = ""  # in HTML


class Side:
    """The controls of the runs before or after. `name` is their label, and their variable in the code."""

    def __init__(self, state: ExplorerState, name: str) -> None:
        self.name = name
        self.task: Task[Reading] = Task()
        self.picker = SourcePicker(state, name)
        self._questions = QuestionList(state.act, self._take_answer)
        self._hints = FileHints()
        self._hinted: Source | None = None  # the source that those are for
        self._shown = Reading()  # The questions stay on the screen while the file is read again.
        self._awaited = ""  # the label of loaded data that an earlier explorer compared
        self.children = [self.picker.row, self._questions.box]

    def _take_answer(self, position: int, answer: str) -> None:
        self._hints = self._shown.hints.with_answer(position, answer)
        self._shown = self._shown._replace(hints=self._hints)

    def plan(self, offered: list[Source]) -> None:
        """List what is at hand, and read the chosen source."""
        self.picker.offer(offered)
        for source in offered:
            if self.picker.chosen is None and source.label == self._awaited:
                self.picker.choose(source)
        chosen = self.picker.chosen
        if chosen is not self._hinted:
            self._hinted = chosen
            self._hints = FileHints()
            self._shown = Reading()
        if chosen is None:
            self.task.forget()
            return
        self._awaited = ""
        self.task.want((chosen, self._hints), partial(_read, chosen, self._hints))
        self._shown = self.task.result or self._shown

    @property
    def problem(self) -> str:
        """What keeps the side from being read, or an empty string."""
        problem = self.task.problem or (self.task.result.problem if self.task.result else "")
        if not problem:
            return ""
        return f"{self.name.capitalize()}: {problem}"

    def show(self) -> None:
        """Bring the questions up to date."""
        preview = previews.side_by_side(self._shown.preview, is_open=self._shown.data is None)
        self._questions.show(self._shown.hints.asked, preview, self.task.pending)

    def code(self) -> list[str]:
        """Return the statements that define the side's variable."""
        source = self.picker.chosen
        assert source and self.task.result
        if source.code:
            statements, expression = source.code()
            return [*statements, f"{self.name} = {expression}"]
        return [f"{self.name} = {self.task.result.expression}{source.comment}"]

    def remember(self) -> tuple[Source, FileHints] | None:
        """Return the chosen source and the answers about it."""
        if self.picker.chosen is None:
            return None
        return self.picker.chosen, self._hints

    def restore(self, source: Source, hints: FileHints) -> None:
        """Take in what `remember` gave. Loaded data is chosen again once this explorer has it."""
        if source.loaded is not None:
            self._awaited = source.label
            return
        self.picker.choose(source)
        self._hinted = source
        self._hints = hints


def _read(source: Source, hints: FileHints, _check: Check) -> Reading:
    if source.loaded is not None:
        return Reading(source.loaded)
    return source.read(partial(_read_paths, source, hints))


def _read_paths(source: Source, hints: FileHints, paths: str | list[str]) -> Reading:
    if profiles := _profiles_in(paths):
        return Reading(profiles, f"[pk.read_profile(path) for path in {_matches(source.names)!r}]")
    if are_traces(paths):  # `compare` reads these itself, since they may be a study or have only work.
        return Reading(paths, repr(source.names))
    assert isinstance(paths, str)
    first_rows = partial(previews.first_rows, [Path(os.path.expanduser(paths))], hints.arguments.get("sheet"))
    try:
        with warnings_as_notes() as doubts:
            runs = read_measurements(paths, **hints.arguments)
    except PamelaError as error:
        error.message = source.plain(error.message)
        hints, problem = hints.after(error)
        return Reading(hints=hints, problem=problem, preview=first_rows())
    preview = ""
    if hints.asked:
        preview = first_rows() + previews.as_read(f"Read as {counted(len(runs), 'run')}", runs, ["time"])
    expression = code_export.call("pk.read_measurements", [repr(source.names)], hints.arguments)
    return Reading(runs, expression, tuple(doubts), hints, preview=preview)


def _matches(paths: str | list[str]) -> list[str]:
    if isinstance(paths, list):
        return paths
    return sorted(glob.glob(os.path.expanduser(paths))) or [paths]


def _profiles_in(paths: str | list[str]) -> list[Profile]:
    """Return the profile in each file, or none if the first file is no profile. Several files are repeats."""
    first, *others = _matches(paths)
    if not os.path.isfile(first) or is_trace(Path(first)):
        return []
    try:
        profile = read_profile(first)
    except PamelaError:  # It is a table of runs, or else that reader says what is wrong.
        return []
    return [profile, *map(read_profile, others)]
