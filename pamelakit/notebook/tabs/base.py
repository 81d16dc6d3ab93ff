"""What the explorer asks of a tab."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ipywidgets as widgets
import pandas as pd

from pamelakit._util import markup
from pamelakit.notebook.background.tasks import Task
from pamelakit.notebook.controls import parts
from pamelakit.notes import Note

Memory = dict[str, Any]


class Exhibit(NamedTuple):
    """A result that a tab offers for the report."""

    title: str  # such as "plan"
    variable: str  # its name in the code
    make: Callable[[], object]  # It is called in the background, so it must not read any widget.
    code: Callable[[], list[str]]  # the statements that define the variable
    measured: object = None  # the result itself, if it is a trace or a study, which can be one side of a comparison

    @classmethod
    def of_measured(cls, title: str, variable: str, result: object, code: Callable[[], list[str]]) -> "Exhibit":
        """Return the exhibit of a trace or a study."""
        return cls(title, variable, lambda: result, code, result)


class Tab(ABC):
    """One page of the explorer.

    After each action of the user's and each finished job, the explorer calls `plan` on every tab that has been opened,
    and then `show`. Both are called under the worker's lock and must be quick, so slow work goes in a task.
    """

    children: Sequence[widgets.Widget]
    tasks: Sequence[Task[Any]] = ()  # The explorer runs those that are pending, in this order.
    notes: Sequence[Note] = ()  # They show under the sliders, whichever tab is open.

    @abstractmethod
    def plan(self, is_open: bool) -> None:
        """Take in finished work, drop what is stale, and ask for what is now wanted."""

    @abstractmethod
    def show(self, is_open: bool) -> None:
        """Bring the widgets up to date. A closed tab may fade them, as the browser opens it before the kernel knows."""

    @abstractmethod
    def table(self) -> pd.DataFrame | None:
        """Return the numbers behind the picture, or None if there is no current result."""

    @abstractmethod
    def code(self) -> list[str]:
        """Return lines of Python that make `table` and the picture from `program`, `model`, `models` and `runs`."""

    def exhibits(self) -> list[Exhibit]:
        """Return what the tab can add to a report, as it is at the present values. The tab may be closed."""
        return []

    def remember(self) -> Memory:
        """Return the loaded data and the settings that must outlive a new run of the cell. They hold no widgets."""
        return {}

    def restore(self, memory: Memory) -> None:  # noqa: B027
        """Take in what `remember` gave in an earlier explorer, and pass over what does not suit the present model.

        It is called once, under the worker's lock, and `plan` follows. Curves is restored before the other tabs.
        """


class ResultPane:
    """A result, under a line of status. While the next is worked out it fades, so that the sliders do not jump."""

    def __init__(self) -> None:
        self._status = parts.prose()
        self._body = parts.prose()
        self.children = [self._status, self._body]

    def show(self, headline: str, html: str, problems: Sequence[str] = ()) -> None:
        """Show a current result. Empty problems are passed over."""
        errors = "".join(markup.problem(problem) for problem in problems if problem)
        self._status.value = errors + markup.text(headline, "min-height: 1.5em")
        self._body.value = html
        self._body.remove_class(parts.STALE)

    def fade(self, status: str) -> None:
        """Mark the result as out of date."""
        if self._body.value:
            status += " What is below is out of date."
        self._status.value = markup.text(status)
        self._body.add_class(parts.STALE)
