"""The notes that a model carries: those written in its text, and those on how it fits its machine."""

import re
from collections.abc import Collection

from pamelakit.language import syntax as ast
from pamelakit.notes import Note, NoteKind, Notes, Severity, of_kind


class ModelNote(NoteKind):
    """The kinds of note on a model."""

    COMMENT = "model-comment", Severity.CAUTION
    ASSUMED_FIGURE = "assumed-figure", Severity.CAUTION
    DEFAULT_OPERATION = "default-operation", Severity.CAUTION
    UNSHARED_PARAMETER = "unshared-parameter", Severity.WARNING
    IDLE_MACHINE = "idle-machine", Severity.WARNING


_NOTE_LINE = re.compile(r"^[ \t]*[%#] *Note: *(.*\S)", re.MULTILINE)
# A .pam file has no field for a note's kind. By docs/language.md, this word marks a figure that was not measured.
_MARK_OF_AN_ASSUMPTION = "assumed"


def notes_in_comments(text: str, declarations: ast.Program) -> list[Note]:
    """Return a note for each `% Note:` line."""
    notes = []
    for sentence in _NOTE_LINE.findall(text):
        kind = ModelNote.ASSUMED_FIGURE if _MARK_OF_AN_ASSUMPTION in sentence else ModelNote.COMMENT
        notes.append(Note(kind, sentence, about=_listed_names(sentence, declarations)))
    return notes


def _listed_names(sentence: str, declarations: ast.Program) -> list[str]:
    """Return the declarations in a note that ends like "…: latency and bandwidth.", or nothing for any other note.

    A name elsewhere in a sentence says too little, since `core` or `reduce` may be an ordinary word there.
    """
    _, colon, ending = sentence.rpartition(": ")
    names = re.split(r", and |, | and ", ending.removesuffix("."))
    if colon and all(name in declarations for name in names):
        return names
    return []


def bearing_on(notes: Notes, used: Collection[str]) -> Notes:
    """Leave out the notes that are only about declarations which are not among those used."""
    return tuple(note for note in notes if not note.about or any(name in used for name in note.about))


def chief_note(machine_name: str | None, notes: Notes) -> Notes:
    """Return a machine's first assumed figure, or else its first note, with a count of the others."""
    if not notes:
        return ()
    chief = (of_kind(notes, ModelNote.ASSUMED_FIGURE) or notes)[0].labelled(machine_name or "The machine")
    if len(notes) > 1:
        chief = chief.reworded(f"{chief} See the machine's notes for {len(notes) - 1} more.")
    return (chief,)
