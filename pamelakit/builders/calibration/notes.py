"""Collects what the user must be told about a calibration.

The notes are text here, since they are written into the machine as `% Note:` lines. The language gives each its kind
when it reads them back, so a machine has the same notes whether it was just calibrated or loaded from a file.
"""

from collections.abc import Iterable, Mapping
from enum import IntEnum

from pamelakit._util.wording import listed

THIS_COMPUTER = "the measurement of this computer"  # in place of a file's name
_LONGEST_NAME = 120  # characters


class Weight(IntEnum):
    """How much a note says about a prediction. A result shows only the first note that affects its program."""

    IGNORED_INPUT = 0
    USUAL = 1
    POOR_FIT = 2
    SEVERALFOLD_MISS = 3


class NoteCollector:
    """Keeps each note once, with all the files that it concerns."""

    def __init__(self) -> None:
        self._files_by_text: dict[str, set[str]] = {}
        self._subjects: dict[str, list[str]] = {}
        self._weights: dict[str, Weight] = {}

    def add(self, text: str, *files: str, about: Iterable[str] = (), weight: Weight = Weight.USUAL) -> None:
        """Keep a note. `about` has the figures or operations that it affects, if not all that its files measure."""
        self._files_by_text.setdefault(text, set()).update(files)
        self._subjects.setdefault(text, []).extend(about)
        self._weights[text] = weight

    def ignore(self, what: str, *files: str, about: Iterable[str] = ()) -> None:
        """Note that something in these files was not used."""
        self.add(f"Ignored {what}.", *files, about=about, weight=Weight.IGNORED_INPUT)

    def mentions(self, file: str) -> bool:
        return any(file in files for files in self._files_by_text.values())

    def lines(self) -> list[str]:
        """Return the notes in the order in which they were first made."""
        return [self._with_files(text) for text in self._files_by_text]

    def lines_for_machine(self, measured: Mapping[str, Iterable[str]]) -> list[str]:
        """Return the notes, the weightiest first, each with the ending by which a program can leave it out.

        `measured` has the figures and operations that each file measures.
        """
        lines = []
        for text in sorted(self._files_by_text, key=lambda text: -self._weights[text]):
            of_files = [name for file in sorted(self._files_by_text[text]) for name in measured.get(file, ())]
            subjects = list(dict.fromkeys(self._subjects[text] or of_files))
            ending = f" It affects: {listed(subjects, most=len(subjects))}." if subjects else ""
            lines.append(self._with_files(text) + ending)
        return lines

    def _with_files(self, text: str) -> str:
        files = self._files_by_text[text]
        return f"{text} This concerns {cite(files)}." if files else text


def quoted(file: str) -> str:
    """Return a file's name for a sentence. A long one loses its start."""
    if file == THIS_COMPUTER:
        return file
    if len(file) > _LONGEST_NAME:
        return f"'…{file[-_LONGEST_NAME:]}'"
    return f"'{file}'"


def cite(files: Iterable[str]) -> str:
    """Return the names of one or two files, or the first name and a count of the others."""
    return listed(map(quoted, sorted(set(files))), most=2)


def cores_in_words(count: int) -> str:
    return "one core" if count == 1 else f"{count} cores"
