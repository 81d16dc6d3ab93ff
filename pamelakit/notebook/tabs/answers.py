"""The layout of a tab that answers a question: the answer in words, then a chart, the tables and the notes."""

from collections.abc import Sequence
from typing import NamedTuple

import ipywidgets as widgets

from pamelakit._util import markup
from pamelakit.notebook.charts import LiveChart
from pamelakit.notebook.controls import parts
from pamelakit.notes import Note, Severity, as_html
from pamelakit.plots.chart import Chart


class Answer(NamedTuple):
    """A result as it is shown. The first sentence leads."""

    sentences: Sequence[str]
    chart: Chart | None = None
    tables: Sequence[markup.Titled] = ()
    notes: Sequence[Note] = ()
    listing: str = ""  # text to copy


class AnswerPane:
    """Shows an answer, or else what the user must do to get one. While the next is worked out, the last one fades.

    A pane that `is_steady` keeps its height as its answer changes, so that the sliders beneath stay under the pointer.
    """

    def __init__(self, is_steady: bool = False) -> None:
        self._is_steady = is_steady
        self._answer: Answer | None = None
        self._status = parts.prose()
        self._words = parts.prose()
        if is_steady:
            self._words.layout.min_height = "4.5em"  # three lines
        self._chart = LiveChart()
        self._details = parts.prose().add_class(parts.WIDE)
        self._body = widgets.VBox([self._words, self._chart, self._details])
        self.box = widgets.VBox([self._status, self._body])

    def show(self, answer: Answer, subject: object = None) -> None:
        """Show a current answer. The chart keeps its zoom while the `subject`, or else the answer, stays the same."""
        if answer is not self._answer:
            self._answer = answer
            warnings = [note for note in answer.notes if note.severity == Severity.WARNING]
            others = [note for note in answer.notes if note.severity != Severity.WARNING]
            tables = parts.folded_tables(answer.tables) if self._is_steady else markup.titled_tables(answer.tables)
            self._words.value = markup.sentences(answer.sentences) + as_html(warnings)
            self._chart.show(answer.chart, subject or object())
            self._details.value = tables + _listing(answer.listing) + _notes_html(others)
        self._set_status("")
        self._body.remove_class(parts.STALE)
        parts.set_visible(self._body, True)

    def fade(self, activity: str) -> None:
        """Say what is being done, and mark any answer as out of date."""
        self._body.add_class(parts.STALE)
        if self._answer and self._is_steady:
            return
        if self._answer:
            activity += " What is below is out of date."
        self._set_status(markup.text(activity))

    def advise(self, advice: str) -> None:
        """Show what the user must do, in place of an answer."""
        self._clear(markup.text(advice))

    def fail(self, problem: str) -> None:
        """Show an error, in place of an answer."""
        self._clear(markup.problem(problem))

    def hide(self) -> None:
        """Show nothing."""
        self._clear("")

    def _clear(self, status: str) -> None:
        self._answer = None
        self._set_status(status)
        self._words.value = ""
        self._chart.show(None)
        self._details.value = ""
        self._body.remove_class(parts.STALE)
        parts.set_visible(self._body, False)

    def _set_status(self, html: str) -> None:
        self._status.value = html
        parts.set_visible(self._status, bool(html))


def _listing(text: str) -> str:
    """Return text in fixed width. One click selects all of it."""
    if not text:
        return ""
    frame = "max-height: 24em; overflow: auto; padding: 6px; border: 1px solid #8884"
    return markup.text(text, f"white-space: pre; font-family: monospace; line-height: 1.3; user-select: all; {frame}")


def _notes_html(notes: Sequence[Note]) -> str:
    """Return the cautions, and in a fold the notes that only say what was done."""
    cautions = [note for note in notes if note.severity == Severity.CAUTION]
    remarks = [note for note in notes if note.severity == Severity.INFO]
    return as_html(cautions) + parts.folded_notes("Further notes", remarks)
