"""Splits and joins a text that holds all the parts of a model.

The program comes first. A line `with file "grid.pam"` starts a file that it imports, and a line `on machine "archer2"`
starts its machine, whose own files and machine may follow.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from pamelakit._util.markup import one_line
from pamelakit.errors import PamelaError, Span
from pamelakit.language.placement import NO_PLACEMENT, Placement, checked_placement

# No declaration and no comment can start like this, so the line cannot be mistaken.
_DIVIDER = re.compile(
    r'^[ \t]*(?P<kind>on[ \t]+machine|with[ \t]+file)[ \t]*"(?P<name>[^"\n]*)"(?:[ \t]*\((?P<placement>[^)\n]*)\))?\n?',
    re.MULTILINE,
)
_SETTING = re.compile(r"\s*(ranks_per_node|threads)\s*=\s*([0-9]{1,9})\s*")
_MOST_MACHINES = 20  # that are laid one over another


class Section(NamedTuple):
    """A program or a machine. Its text starts with empty lines, so that errors give the lines of the whole text."""

    text: str
    name: str | None
    files: dict[str, str]  # those that it imports, by their paths
    placement: Placement = NO_PLACEMENT  # of the ranks that run on it


def has_several(text: str) -> bool:
    """Return whether the text has more than one section."""
    return _DIVIDER.search(text) is not None


def split(text: str, name: str | None, origin: str | None) -> list[Section]:
    """Return the model that the text starts with, and then each machine that the one before it is on."""
    dividers = list(_DIVIDER.finditer(text))
    ends = [*(divider.start() for divider in dividers), len(text)]
    sections = [Section(text[: ends[0]], name, {})]
    for divider, end in zip(dividers, ends[1:], strict=True):
        place = Span(text, *divider.span("kind"), origin)
        content = text[divider.end() : end]
        if divider["kind"].startswith("with"):
            sections[-1].files[divider["name"]] = content
        elif len(sections) > _MOST_MACHINES:
            message = f"The text has more than {_MOST_MACHINES} machines, which is the limit."
            raise PamelaError(message, "Merge some of them.", place)
        else:
            padding = "\n" * text.count("\n", 0, divider.end())
            sections.append(Section(padding + content, divider["name"] or None, {}, _placement(divider, place)))
    return sections


def _placement(divider: re.Match[str], place: Span) -> Placement:
    if not divider["placement"]:
        return NO_PLACEMENT
    settings = {}
    for words in divider["placement"].split(","):
        setting = _SETTING.fullmatch(words)
        if setting is None:
            raise PamelaError(
                "This is not a valid placement.", "Write it like (ranks_per_node = 16, threads = 8).", place
            )
        settings[setting[1]] = int(setting[2])
    return checked_placement(settings.get("ranks_per_node"), settings.get("threads"))


def with_files(text: str, files: Iterable[tuple[str, str]]) -> str:
    """Return the text, followed by the files that it imports."""
    for path, content in files:
        text = f'{text.rstrip()}\n\nwith file "{path}"\n{content}'
    return text


def on_machine(text: str, name: str | None, placement: Placement, machine: str) -> str:
    """Return the text, followed by that of its machine."""
    label = one_line(name or "", " ").replace('"', "'")
    divider = f'on machine "{label}"'
    if placement != NO_PLACEMENT:
        divider += f" ({placement.described()})"
    machine = machine.lstrip("\n")
    return f"{text.rstrip()}\n\n{divider}\n{machine}"
