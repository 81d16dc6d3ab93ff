"""The Report tab: saves what the explorer holds as one HTML file, and offers that for download."""

import base64
import html
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import ipywidgets as widgets

from pamelakit._util import markup
from pamelakit._util.paths import checked_path
from pamelakit.api.report import report, require_replaceable
from pamelakit.errors import PamelaError
from pamelakit.notebook.background.tasks import Check, Task
from pamelakit.notebook.controls import parts
from pamelakit.notebook.controls.settings import Settings
from pamelakit.notebook.state import ExplorerState
from pamelakit.notebook.tabs.base import Exhibit, Memory, Tab
from pamelakit.notebook.tabs.fits import fit_exhibits

_USUAL_NAME = "report.html"
# Jupyter's connection is slow with larger messages. The limit is a judgement.
_LARGEST_LINK = 5_000_000  # bytes
_HOW_TO_ADD = "Another tab's result joins this list once you have made it."


class _Saved(NamedTuple):
    path: Path
    link: str  # as HTML


class ReportTab(Tab):
    """It writes only when Save is pressed, and replaces an earlier report only when Replace is."""

    def __init__(self, state: ExplorerState) -> None:
        self._state = state
        self._task: Task[_Saved | Path] = Task()  # A path is that of an earlier report, which is in the way.
        self._left_out: set[str] = set()
        self._checkboxes: dict[str, widgets.Checkbox] = {}
        self.tasks = [self._task]

        words = parts.labelled(widgets.Textarea, "your words", 620, placeholder="a paragraph for the top", rows=2)
        words.continuous_update = False
        self._settings = Settings(
            state,
            title=parts.text_box("title", 340, "Performance report"),
            words=words,
            file=parts.text_box("file", 270, _USUAL_NAME),
        )
        self._save = parts.button("Save", "Write the report")
        self._replace = parts.button("Replace", "Write the report in place of the earlier one")
        self._choices = parts.row([])
        self._heading = parts.prose().add_class(parts.LIVE_ONLY)
        self._status = parts.prose()
        self._link = parts.prose().add_class(parts.LIVE_ONLY)  # It holds the whole report.
        buttons = self._settings.row("file")
        buttons.children += (self._save, self._replace)
        self.children = [
            self._heading,
            self._choices,
            self._settings.row("title"),
            self._settings.row("words"),
            buttons,
            self._status,
            self._link,
        ]
        state.on_click(self._save, partial(self._start, may_replace=False))
        state.on_click(self._replace, partial(self._start, may_replace=True))

    def _offered(self) -> list[Exhibit]:
        """Return all that the explorer holds. A fit brings the model's text with it."""
        exhibits = fit_exhibits(self._state)
        if not exhibits:
            snapshot = self._state.snapshot()
            exhibits = [Exhibit("model", "model", lambda: snapshot.model, list)]
        for tab in self._state.tabs:
            exhibits += tab.exhibits()
        return exhibits

    def _chosen(self) -> list[Exhibit]:
        return [exhibit for exhibit in self._offered() if exhibit.title not in self._left_out]

    def _request(self) -> object:
        return self._settings.values, [exhibit.title for exhibit in self._chosen()]

    def _start(self, may_replace: bool) -> None:
        # Replace counts only for the file that the user was asked about, and the name may have changed since.
        may_replace = may_replace and isinstance(self._task.result, Path)
        self._task.forget()
        self._task.want(self._request(), partial(_save, self._chosen(), self._settings.values, may_replace))

    def plan(self, is_open: bool) -> None:
        """List what can be saved, and drop the message on a report that is no longer the one asked for."""
        for title, checkbox in self._checkboxes.items():
            if checkbox.value:
                self._left_out.discard(title)
            else:
                self._left_out.add(title)
        if not self._task.pending and (not is_open or self._task.key != self._request()):
            self._task.forget()
        titles = [exhibit.title for exhibit in self._offered()] if is_open else list(self._checkboxes)
        if titles == list(self._checkboxes):
            return
        self._checkboxes = {}
        for title in titles:
            layout = widgets.Layout(width="auto", margin="0 14px 0 2px")
            checkbox = widgets.Checkbox(title not in self._left_out, description=title, indent=False, layout=layout)
            self._state.on_change(checkbox)
            self._checkboxes[title] = checkbox
        parts.replace_children(self._choices, list(self._checkboxes.values()))

    def show(self, is_open: bool) -> None:
        """Show what will be saved, and what came of the last try."""
        outcome = self._task.result
        titles = [title for title, checkbox in self._checkboxes.items() if checkbox.value]
        lead = "Tick what the report should hold."
        if titles:
            lead = "Save writes the ticked results as one HTML file, which needs no network and no Jupyter."
        self._heading.value = markup.sentences([lead]) + markup.remarks([_HOW_TO_ADD])
        self._save.disabled = self._task.pending or not titles
        parts.set_visible(self._replace, isinstance(outcome, Path))
        self._link.value = outcome.link if isinstance(outcome, _Saved) else ""
        if self._task.pending:
            self._status.value = markup.text("Writing the report…")
        elif isinstance(outcome, Path):
            self._status.value = markup.text(f"{outcome} exists already. Press Replace, or type another name.")
        elif outcome:
            self._status.value = markup.text(f"The report is saved as {outcome.path}.")
        elif self._task.problem:
            self._status.value = markup.problem(self._task.problem)
        else:
            self._status.value = ""

    def table(self) -> None:
        """Return None, since a report has no numbers of its own."""

    def code(self) -> list[str]:
        """Return lines that make each result again, and write the report."""
        exhibits = self._chosen()
        if not exhibits:
            return ["table = None"]
        typed = self._settings.values
        try:
            statements = dict.fromkeys(statement for exhibit in exhibits for statement in exhibit.code())
            path = _path(typed)
        except PamelaError as error:
            return [f"# There is no report: {markup.one_line(error.message, ' ')}", "table = None"]
        arguments = [exhibit.variable for exhibit in exhibits]
        if typed["words"].strip():
            arguments.insert(0, repr(typed["words"]))
        arguments.append(f"path={str(path)!r}")
        if typed["title"]:
            arguments.append(f"title={typed['title']!r}")
        return [*statements, "table = None", f"pk.report({', '.join(arguments)})  # It replaces an earlier report."]

    def remember(self) -> Memory:
        """Return what the user has typed and unticked."""
        memory = self._settings.changed
        if self._left_out:
            memory["left_out"] = set(self._left_out)
        return memory

    def restore(self, memory: Memory) -> None:
        """Take in what the user had typed and unticked."""
        self._settings.restore(memory)
        self._left_out = set(memory.get("left_out", ()))


def _path(typed: Mapping[str, Any]) -> Path:
    """Return the file to write. A browser goes by the ending, so a name that lacks it gets one."""
    name = typed["file"] or _USUAL_NAME
    path = checked_path(name, "A report is written to a path", f"Type a name such as {_USUAL_NAME}.")
    if name.endswith(os.sep) or os.path.isdir(path):
        raise PamelaError(f"{name} is a folder.", f"Type the name of a file, such as {path / _USUAL_NAME}.")
    if not name.lower().endswith((".html", ".htm")):
        return path.with_name(f"{path.name}.html")
    return path


def _save(exhibits: list[Exhibit], typed: Mapping[str, Any], may_replace: bool, check: Check) -> _Saved | Path:
    path = _path(typed)
    require_replaceable(path)
    results: list[object] = []
    if typed["words"].strip():
        results.append(typed["words"].strip() + "\n")  # The line's end keeps a word like "a.html" from being a path.
    for exhibit in exhibits:
        results.append(_made(exhibit))
        check()
    if os.path.lexists(path) and not may_replace:
        return path
    report(*results, path=path, title=typed["title"])
    return _Saved(path.absolute(), _download_link(path))


def _made(exhibit: Exhibit) -> object:
    try:
        return exhibit.make()
    except PamelaError as error:
        message = f"The {exhibit.title} cannot be made. {error.message}"
        raise PamelaError(message, "Mend it in its own tab, or untick it here.") from None


def _download_link(path: Path) -> str:
    """Return a link that holds the whole file, so that it works wherever Jupyter runs and wherever the file is."""
    if path.stat().st_size > _LARGEST_LINK:
        return markup.text("To download it, right-click it in Jupyter's file browser.")
    address = "data:text/html;base64," + base64.b64encode(path.read_bytes()).decode()
    style = "color: var(--jp-content-link-color, #1976d2); text-decoration: underline"
    return f'<a download="{html.escape(path.name)}" href="{address}" style="{style}">Download it</a>'
