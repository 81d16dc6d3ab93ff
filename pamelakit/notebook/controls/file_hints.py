"""The questions that a reader has asked about one file, and the user's answers."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from pamelakit.errors import PamelaError
from pamelakit.notebook.controls.question_list import Asked
from pamelakit.tables.hints import Choice, Hint, HintError


class _Step(NamedTuple):
    hint: Hint
    reason: str  # what the reader found, if it was an error that raised the question
    choice: Choice | None


@dataclass(frozen=True)
class FileHints:
    """A file may need several hints, which its errors ask for in turn. So each question depends on those before it."""

    steps: tuple[_Step, ...] = ()

    @property
    def arguments(self) -> dict[str, Any]:
        """The reader's arguments that the answers stand for."""
        arguments: dict[str, Any] = {}
        for step in self.steps:
            if step.choice:
                arguments |= step.choice.arguments
        return arguments

    @property
    def asked(self) -> list[Asked]:
        """The questions, for showing."""
        questions = []
        for hint, reason, choice in self.steps:
            text = " ".join(filter(None, [reason, hint.question, hint.otherwise]))
            labels = tuple(each.label for each in hint.choices)
            questions.append(Asked(hint.topic, text, labels, choice.label if choice else None))
        return questions

    def with_answer(self, position: int, label: str) -> "FileHints":
        """Return the hints with this answer, and without the later questions, which may no longer arise."""
        step = self.steps[position]
        choice = next(each for each in step.hint.choices if each.label == label)
        steps = [*self.steps[:position], step._replace(choice=choice)]
        if choice.follow_up:
            steps.append(_Step(choice.follow_up, "", choice.follow_up.choices[0]))
        return FileHints(tuple(steps))

    def after(self, error: PamelaError) -> tuple["FileHints", str]:
        """Return the hints with the question that an error raises, or else the problem that the answers lead to.

        If there is no question at all, the error is raised again, without any advice to pass an argument.
        """
        hint = error.hint if isinstance(error, HintError) else None
        if hint and hint.choices:
            on_topic = [step for step in self.steps if step.hint.topic == hint.topic]
            # An answer that was only assumed gives way. To ask again what the user has answered would never end.
            if not any(step.choice and step.choice.arguments for step in on_topic):
                others = [step for step in self.steps if step not in on_topic]
                return FileHints((*others, _Step(hint, error.message, None))), ""
        remedy = error.remedy
        if isinstance(error, HintError):
            remedy = (hint and hint.otherwise) or "Correct the file, and load it again."
            if hint and not hint.choices:
                remedy = "Add a column called 'time' to the file, with the time that passed on the clock."
        if not self.steps:
            raise PamelaError(error.message, remedy, error.span) from None
        return self, f"{error.message}\n{remedy} You can also change an answer below."
