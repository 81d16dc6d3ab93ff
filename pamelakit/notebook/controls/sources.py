"""Chooses where some runs come from: a list of what is at hand, a typed path, or an upload."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import ipywidgets as widgets

from pamelakit.notebook.controls import parts
from pamelakit.notebook.controls.uploads import Upload, UploadButton
from pamelakit.notebook.state import ExplorerState

_T = TypeVar("_T")
_PROMPT = "choose…"


@dataclass(frozen=True, eq=False)
class Source:
    """A path, an upload or data that is loaded already. It equals only itself, so a new one is read anew."""

    label: str
    path: str = ""
    upload: Upload | None = None
    loaded: object = None
    code: Callable[[], tuple[list[str], str]] | None = None  # for loaded data, some statements and an expression

    def read(self, reader: Callable[[str | list[str]], _T]) -> _T:
        """Return what `reader` makes of its path, or of the paths of several uploaded files."""
        if self.upload is None:
            return reader(self.path)
        return self.upload.read(lambda paths: reader(_one_or_list([str(path) for path in paths])))

    @property
    def names(self) -> str | list[str]:
        """What code passes to a reader. For an upload, that works once the files are in the working folder."""
        if self.upload is None:
            return self.path
        return _one_or_list(list(self.upload.names))

    @property
    def comment(self) -> str:
        """What follows the statement that reads it."""
        if self.upload is None:
            return ""
        return "  # It was uploaded, so put a copy here first."

    def plain(self, message: str) -> str:
        """Return a message without the temporary folder of an upload."""
        if self.upload is None:
            return message
        return self.upload.without_folder(message)


def _one_or_list(names: list[str]) -> str | list[str]:
    if len(names) == 1:
        return names[0]
    return names


class SourcePicker:
    """A row of controls that sets `chosen`. Whatever was typed or uploaded stays in its list."""

    def __init__(self, state: ExplorerState, label: str) -> None:
        self.chosen: Source | None = None
        self._state = state
        self._shown = _PROMPT  # the label that the list was last given
        self._own: dict[str, Source] = {}
        self._offered: dict[str, Source] = {}
        self._list = parts.labelled(widgets.Dropdown, label, 270, options=[_PROMPT])
        self._path = parts.text_box("or path", 220, "file, folder or pattern")
        files = UploadButton("Upload files", "A table of runs, or a file for each run.", self._upload, multiple=True)
        folder = UploadButton("Upload folder", "A folder of runs.", self._upload, folder=True)
        self._reload = parts.button("Reload", "Read the files again")
        self.row = parts.row([self._list, self._path, files, folder, self._reload])
        state.on_change(self._list, self._take_choice)
        state.on_change(self._path, self._take_path)
        state.on_click(self._reload, self._read_again)
        self._refresh()

    def choose(self, source: Source) -> None:
        """Make this the chosen source."""
        self.chosen = source
        if source.loaded is None:
            self._own[source.label] = source
        self._refresh()

    def offer(self, sources: Sequence[Source]) -> None:
        """List what is loaded or was found nearby. A choice of loaded data follows that data, and goes with it."""
        earlier = self._offered
        self._offered = {}
        for source in sources:
            is_known = source.label in earlier and earlier[source.label].loaded is source.loaded
            self._offered[source.label] = earlier[source.label] if is_known else source
        if self.chosen and self.chosen.loaded is not None:
            self.chosen = self._offered.get(self.chosen.label)
        self._refresh()

    def _refresh(self) -> None:
        options = (_PROMPT, *(self._offered | self._own))
        value = self.chosen.label if self.chosen else _PROMPT
        # A dropdown is set only when it must be, or a choice that the user is making could be undone.
        if options != self._list.options or value != self._shown:
            self._shown = value
            parts.set_options(self._list, options, value)
        parts.set_visible(self._reload, bool(self.chosen and self.chosen.path))

    def _take_choice(self) -> None:
        self.chosen = (self._offered | self._own).get(self._list.value)
        self._path.value = ""
        self._refresh()

    def _take_path(self) -> None:
        path = self._path.value.strip()
        if path:
            self.choose(Source(path, path))

    def _upload(self, upload: Upload) -> None:
        def take() -> None:
            self._path.value = ""
            self.choose(Source(f"{upload.title} (uploaded)", upload=upload))

        self._state.act(take)

    def _read_again(self) -> None:
        if self.chosen:
            self.choose(replace(self.chosen))
