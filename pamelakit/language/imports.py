"""Finds the texts that a model imports, and decides which declaration of each name holds."""

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lark import Token, Tree

from pamelakit import library
from pamelakit.errors import PamelaError, Span
from pamelakit.language import limits, sections
from pamelakit.language.files import read_text

_MOST_IMPORTS = 100  # files, for one model


@dataclass(eq=False)
class Unit:
    """One text of a model, as Lark parsed it, with the texts that it imports."""

    source: str
    origin: str | None  # what messages call it
    tree: Tree[Token]
    percent_comments: list[tuple[Any, Any]]  # each comment that starts with '%', with the token before it
    imports: list[tuple[Span, "Unit"]] = field(default_factory=list)

    def span(self, part: Any, until: Any = None) -> Span:
        """Return the place of a tree or a token, or of all from one to another."""
        first, last = (end.meta if isinstance(end, Tree) else end for end in (part, until or part))
        return Span(self.source, first.start_pos, last.end_pos, self.origin)

    def everything(self) -> list["Unit"]:
        """Return this text and each that it imports, directly or not."""
        found = [self]
        for unit in found:  # The list grows as it is read.
            found += [other for other in dict.fromkeys(other for _, other in unit.imports) if other not in found]
        return found


Declared = tuple[Unit, Tree[Token]]  # a declaration, and the text that it is in


class Importer:
    """Reads the imports of one model.

    A file is known by its path from `folder`, which holds the model. One that is in `bundled` is taken from there, and
    `files` ends up with the text of each.
    """

    def __init__(self, folder: Path, bundled: Mapping[str, str], read: Callable[[str, str | None], Unit]) -> None:
        self._folder = folder
        self._bundled = bundled
        self._read = read
        self._units: dict[str, Unit] = {}
        self._open: list[str] = []  # the chain of imports that is being read
        self._characters = 0
        self.files: dict[str, str] = {}

    def load(self, source: str, origin: str | None, path: str = "") -> Unit:
        """Parse a text and all that it imports."""
        unit = self._read(source, origin)
        for statement in unit.tree.children:
            if isinstance(statement, Token):
                place = unit.span(statement)
                unit.imports.append((place, self._imported(statement.split('"')[1], path, place)))
        return unit

    def _imported(self, wanted: str, importer: str, place: Span) -> Unit:
        in_library = library.file_of(wanted)
        if in_library:
            key = f"the library's {in_library.stem}"
        else:
            key = posixpath.normpath(posixpath.join(posixpath.dirname(importer), wanted))
        if key in self._open:
            cycle = " → ".join([*self._open[self._open.index(key) :], key])
            remedy = "Move the declarations that they share to a separate file, and import that from each."
            raise PamelaError(f"These files import each other in a cycle: {cycle}.", remedy, place)
        if key not in self._units:
            source = self._source(key, in_library, place)
            self._open.append(key)
            self._units[key] = self.load(source, in_library.name if in_library else key, key)
            self._open.pop()
        return self._units[key]

    def _source(self, key: str, in_library: Path | None, place: Span) -> str:
        try:
            if in_library:
                return read_text(in_library)
            source = self._bundled[key] if key in self._bundled else read_text(self._folder / Path(key).expanduser())
        except PamelaError as error:
            raise PamelaError(error.message, error.remedy, place) from None
        except RuntimeError:  # The path starts with the home of a user that does not exist.
            raise PamelaError(f"Cannot find '{key}'.", "Give the file's path.", place) from None
        self.files[key] = source
        self._characters += len(source)
        if len(self.files) > _MOST_IMPORTS or self._characters > limits.SOURCE_CHARACTERS:
            limit = f"{_MOST_IMPORTS} files and {limits.SOURCE_CHARACTERS:,} characters"
            raise PamelaError(
                f"The model imports more than the limit of {limit}.", "Import fewer or smaller files.", place
            )
        if sections.has_several(source):
            message = f"'{key}' has an 'on machine' or 'with file' section, so it cannot be imported."
            raise PamelaError(message, "Load it with pk.load, or save the part that you need on its own.", place)
        return source


def declarations(unit: Unit, known: dict[Unit, dict[str, Declared]] | None = None) -> dict[str, Declared]:
    """Return the declarations that hold for a text: its own, and then those imported ones that it does not replace."""
    known = {} if known is None else known
    if unit in known:
        return known[unit]
    found = _own_declarations(unit)
    own = set(found)
    for place, other in unit.imports:
        for name, declared in declarations(other, known).items():
            if name not in own:
                found[name] = _later_of(found.get(name, declared), declared, place)
    known[unit] = found
    return found


def name_of(declaration: Tree[Token]) -> Token:
    """Return the token that a declaration declares. A parameter's first child is the word before 'parameter'."""
    name = declaration.children[1 if declaration.data == "parameter" else 0]
    assert isinstance(name, Token)
    return name


def _own_declarations(unit: Unit) -> dict[str, Declared]:
    found: dict[str, Declared] = {}
    for tree in unit.tree.children:
        if isinstance(tree, Tree):
            name = name_of(tree)
            if name in found:
                message = f"'{name}' is already declared on line {unit.span(name_of(found[name][1])).line}."
                raise PamelaError(message, "Rename or remove one of them.", unit.span(name))
            found[str(name)] = unit, tree
    return found


def _later_of(one: Declared, other: Declared, place: Span) -> Declared:
    """Of two imported declarations of a name, return the one whose text imports the other's, and so replaces it."""
    if other[0] in one[0].everything():
        return one
    if one[0] in other[0].everything():
        return other
    message = f"'{name_of(one[1])}' is declared both in {one[0].origin} and in {other[0].origin}."
    raise PamelaError(message, "Rename it in one of those files, or declare it here to replace both.", place)
