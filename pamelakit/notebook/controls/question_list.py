"""Shows the questions about a file, each with a dropdown whose answer can be changed, above a preview."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import ipywidgets as widgets

from pamelakit._util import markup
from pamelakit.notebook.controls import parts


class Asked(NamedTuple):
    """A question as it is shown. Once it has an answer, its `label` is enough, and its `text` is only a tooltip."""

    label: str
    text: str
    choices: tuple[str, ...]
    answer: str | None


class QuestionList:
    """`on_answer` gets the position of a question, and the answer that the user has chosen."""

    def __init__(self, act: parts.Act, on_answer: Callable[[int, str], None]) -> None:
        self._act = act
        self._on_answer = on_answer
        self._rows: list[tuple[widgets.HTML, widgets.Dropdown]] = []  # Those beyond the last question are hidden.
        self._preview = parts.prose()
        self.box = widgets.VBox([self._preview]).add_class(parts.QUESTIONS)
        parts.set_visible(self.box, False)

    def show(self, questions: Sequence[Asked], preview: str, is_busy: bool) -> None:
        """Bring the widgets up to date. `preview` is HTML."""
        parts.set_visible(self.box, bool(questions))
        while len(self._rows) < len(questions):
            self._add_row()
        for position, (text, dropdown) in enumerate(self._rows):
            question = Asked("", "", (), "")
            if position < len(questions):
                question = questions[position]
            text.value = markup.text(question.text) if question.answer is None else ""
            parts.set_visible(text, bool(text.value))
            parts.set_visible(dropdown, bool(question.choices))
            dropdown.description = question.label
            dropdown.tooltip = question.text
            dropdown.disabled = is_busy  # A second request would drop the first.
            answer = question.answer or None
            if (dropdown.options, dropdown.value) != (question.choices, answer):
                parts.set_options(dropdown, question.choices, answer)
        self._preview.value = preview if questions else ""

    def _add_row(self) -> None:
        text = parts.prose()
        dropdown = parts.labelled(widgets.Dropdown, "", 560)
        take_answer = partial(self._take_answer, len(self._rows), dropdown)
        dropdown.observe(lambda _: self._act(take_answer), "value")
        self._rows.append((text, dropdown))
        self.box.children = (*self.box.children[:-1], text, dropdown, self._preview)

    def _take_answer(self, position: int, dropdown: widgets.Dropdown) -> None:
        if dropdown.value:
            self._on_answer(position, dropdown.value)
