"""Questions about a file that can be read in several ways, in plain words and with their possible answers.

An error's remedy tells a programmer which argument to pass. Its `Hint` lets the explorer ask the same thing of a user.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pamelakit.errors import PamelaError, Span


class Choice(NamedTuple):
    """One answer, and the reader's arguments that it stands for. `follow_up` is a question that it leaves open."""

    label: str
    arguments: Mapping[str, Any]
    follow_up: "Hint | None" = None


class Hint(NamedTuple):
    """A question, with the likeliest answer first. If the first needs no arguments, it holds until another is given."""

    topic: str  # a word or two, such as "decimal mark"
    question: str
    choices: tuple[Choice, ...]
    otherwise: str = ""  # what to do if no answer is right


class HintError(PamelaError):
    """An error that an argument of the reader would settle. `hint` is None where only a change to the file helps."""

    def __init__(self, message: str, remedy: str = "", span: Span | None = None, hint: Hint | None = None) -> None:
        super().__init__(message, remedy, span)
        self.hint = hint


_UNIT_NAMES = {
    "s": "seconds",
    "ms": "milliseconds",
    "us": "microseconds",
    "ns": "nanoseconds",
    "min": "minutes",
    "h": "hours",
}
_MARK_NAMES = {".": "point", ",": "comma"}

UNIT = Hint(
    "unit",
    "What is the unit of the times that state none?",
    tuple(Choice(name, {"unit": unit}) for unit, name in _UNIT_NAMES.items()),
)
ASSUMED_UNIT = UNIT._replace(choices=(Choice("seconds, unless the file says otherwise", {}), *UNIT.choices[1:]))
CLOCK = Hint(
    "unit",
    "What do the two numbers in such a time count?",
    (Choice("minutes and seconds", {"unit": "m:ss"}), Choice("hours and minutes", {"unit": "h:mm"})),
    "If that differs from row to row, write every time as h:mm:ss.",
)
FAILED = Hint(
    "failed runs",
    "Should the runs that failed be left out?",
    (Choice("leave them out", {"failed": "skip"}),),
    "If they did not fail, correct the file.",
)


def decimal_mark(number: str, readings: Mapping[str, object]) -> Hint:
    """Ask for the decimal mark. `readings` has the value of the number under each mark."""
    choices = []
    for mark, value in readings.items():
        choices.append(Choice(f"a {_MARK_NAMES[mark]}, so {number} is {value}", {"decimal": mark}))
    return Hint("decimal mark", "Which decimal mark does the file use?", tuple(choices))


def one_of(argument: str, question: str, names: Iterable[str]) -> Hint:
    """Ask for one of several names, such as a workbook's sheets."""
    return Hint(argument, question, tuple(Choice(name, {argument: name}) for name in names))
