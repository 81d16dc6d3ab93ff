"""Picks the declarations that a generated model needs from a file of helpers, such as collectives.pam."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from pamelakit.language import parser
from pamelakit.language import syntax as ast
from pamelakit.language.printer import Comment, Item

_HEADING = "These collectives take no time of their own. The members of a communicator are numbered from 0."


@cache
def collectives() -> ast.Program:
    """Return the declarations of collectives.pam, whose processes make collectives out of tokens in channels."""
    return parser.parse((files(__package__) / "collectives.pam").read_text("utf-8"), "collectives.pam")


def declarations_for(names: Iterable[str], library: ast.Program) -> list[ast.Declaration]:
    """Return the library's declarations of any of these names, and all that those use, in the library's order."""
    needed = set(names) & library.keys()
    for name in list(needed):
        needed.update(ast.reachable(library, library[name]))
    return [declaration for name, declaration in library.items() if name in needed]


def collectives_for(names: Iterable[str]) -> list[Item]:
    """Return the paragraph that declares the collectives among these names. It is empty if there are none."""
    declarations = declarations_for(names, collectives())
    if not declarations:
        return []
    return [Comment(_HEADING), *declarations]
