"""A table of timings on its way from a file to the panels, with the questions that it has raised."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from pamelakit._util.wording import counted
from pamelakit.api.measurements import read_measurements
from pamelakit.errors import PamelaError
from pamelakit.measurements.regions import without_regions
from pamelakit.notebook.controls import previews
from pamelakit.notebook.controls.file_hints import FileHints
from pamelakit.notebook.controls.question_list import Asked
from pamelakit.notebook.controls.questions import Settled
from pamelakit.notebook.controls.uploads import Upload
from pamelakit.notebook.notes import ExplorerNote, warnings_as_notes
from pamelakit.notes import Note, Notes
from pamelakit.traces.reading import is_trace


@dataclass(frozen=True, eq=False)
class Timings:
    """An uploaded or borrowed table, or else the one that the explorer was given, which may be none.

    The reader's questions come first, and are in `hints`. Those on how the runs suit the model are in `settled`.
    """

    upload: Upload | None = None
    x: str | None = None  # the axis at the time of the upload, for which the table should have a column
    hints: FileHints = field(default_factory=FileHints)
    runs: pd.DataFrame | None = None  # as they were read
    notes: Notes = ()
    reading_problem: str = ""
    settled: Settled = field(default_factory=Settled)
    lender: str = ""  # what the runs are borrowed from, such as "the study runs"
    first_rows: str = ""  # in HTML. It is made only when there is a question.

    @property
    def title(self) -> str:
        """What a question calls it."""
        if self.upload is None:
            return self.lender or "the runs"
        return self.upload.title

    @property
    def is_unread(self) -> bool:
        """Whether there is a file that has given no runs yet."""
        return self.upload is not None and self.runs is None

    @property
    def asked(self) -> list[Asked]:
        """All the questions, in the order in which they arose."""
        return [*self.hints.asked, *self.settled.asked]

    @property
    def problem(self) -> str:
        """What goes wrong under the present answers, or an empty string."""
        return self.reading_problem or self.settled.problem

    def with_answer(self, position: int, answer: str) -> "Timings":
        """Return the table with one of `asked` answered. An answer to the reader leaves it to be read again."""
        count = len(self.hints.steps)
        if position < count:
            return replace(self, hints=self.hints.with_answer(position, answer), runs=None, first_rows="")
        return replace(self, settled=self.settled.with_answer(position - count, answer))

    def read(self) -> "Timings":
        """Return the table with its file read under the answers, or with what stands in the way of that."""
        assert self.upload is not None
        try:
            runs, notes = self.upload.read(partial(_read, arguments=self.hints.arguments))
        except PamelaError as error:
            hints, problem = self.hints.after(error)
            return replace(self, hints=hints, reading_problem=problem, settled=self.settled.without_outcome())
        return replace(self, runs=runs, notes=notes, reading_problem="")

    def with_first_rows(self) -> "Timings":
        """Return the table with the top of its file, if that is needed for a preview."""
        if self.upload is None or self.first_rows or not self.asked:
            return self
        return replace(self, first_rows=previews.first_rows(self.upload.paths, self.hints.arguments.get("sheet")))

    def preview(self, is_open: bool) -> str:
        """Return HTML of the file's first rows, and of the runs that they give under the answers."""
        blocks = self.first_rows
        runs = self.settled.runs
        if runs is not None:
            blocks += previews.as_read(f"Read as {counted(len(runs), 'run')}", runs, ["time"])
        return previews.side_by_side(blocks, is_open)


def _read(paths: list[Path], arguments: Mapping[str, Any]) -> tuple[pd.DataFrame, Notes]:
    """Return the runs in a file, and notes that hold the reader's warnings, which from a thread would show nowhere."""
    (path,) = paths
    if is_trace(path):  # Read as a run, it would bring none of its notes along.
        raise PamelaError(f"{path.name} is a trace.", "Upload it in the Trace tab.")
    with warnings_as_notes() as doubts:
        try:
            runs = without_regions(read_measurements(path, **arguments))
        except PamelaError:
            if is_trace(path, tables=True):
                raise PamelaError(f"{path.name} is a trace.", "Upload it in the Trace tab.") from None
            raise
    notes = [Note(ExplorerNote.RUNS_READ, f"From {path.name}: {counted(len(runs), 'run')}.")]
    notes += [note.reworded(note.replace(str(path), path.name)) for note in doubts]
    return runs, tuple(notes)
