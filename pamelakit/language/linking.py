"""Binds each call of a machine operation to its definition: the machine's own, or else the one in defaults.pam."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from pamelakit.language import limits, parser, trees
from pamelakit.language import syntax as ast
from pamelakit.language.model_notes import ModelNote
from pamelakit.language.operations import BASIC_OPERATIONS, COLLECTIVES, MACHINE_OPERATIONS, SIGNATURES
from pamelakit.notes import Note, Notes

# What a result must say if it rests on one of these default declarations
_NOTES = {
    "file_system": Note(
        ModelNote.DEFAULT_OPERATION,
        "The machine does not define read and write, so all ranks are assumed to share one file_bandwidth.",
    ),
    "cached_compute": Note(
        ModelNote.DEFAULT_OPERATION, "The machine has no cache, so the working sets given to compute are ignored."
    ),
    "pass": Note(
        ModelNote.DEFAULT_OPERATION,
        "The machine does not define some collectives for these ranks, so they are modelled as point-to-point "
        "messages, by textbook algorithms.",
    ),
}


class Linked(NamedTuple):
    """A program in which every operation that can be defined is, and the notes on the defaults that it uses."""

    tree: ast.Program
    notes: Notes = ()


@cache
def _defaults() -> ast.Program:
    text = (files(__package__) / "defaults.pam").read_text("utf-8")
    return parser.parse(text, "the default definitions")


def without_namesakes(machine: ast.Program) -> ast.Program:
    """Rename the machine's declarations that only happen to have the name of a newer operation."""
    namesakes = {name: f"machine.{name}" for name in machine if name in SIGNATURES and not defines(machine, name)}
    for name in BASIC_OPERATIONS:
        namesakes.pop(name, None)  # With these names, anything else is a mistake, which the join reports.
    namesakes = {old: new for old, new in namesakes.items() if not isinstance(machine[old], ast.Parameter)}
    return _with_names(machine, namesakes)


def without_stale_long_forms(tree: ast.Program) -> ast.Program:
    """Set aside each imported long form whose short form the importer has replaced.

    A model that imports the cluster and declares `compute` means its own to hold with a working set too.
    """
    stale = {}
    for name, operation in MACHINE_OPERATIONS.items():
        if name in tree and operation.long_name in tree and defines(tree, name):
            text = tree[operation.long_name].span.source
            if text != tree[name].span.source and re.search(rf"^[^%#\n]*\bprocess\s+{name}\b", text, re.MULTILINE):
                stale[operation.long_name] = f"imported.{operation.long_name}"
    return _with_names(tree, stale)


def _with_names(tree: ast.Program, new_names: Mapping[str, str]) -> ast.Program:
    if not new_names:
        return tree
    with limits.deep_stack():
        return {new_names.get(name, name): ast.renamed(part, new_names) for name, part in tree.items()}


def defines(tree: ast.Program, name: str) -> bool:
    """Return whether the declaration of this name is the machine operation, and not something of the model's own.

    A newer name is the model's own if the model calls it and gives its arguments other names than the table does.
    """
    declaration = tree.get(name)
    formals = SIGNATURES[name].formals
    if not isinstance(declaration, ast.Process) or len(declaration.formals) != len(formals):
        return False
    return name in BASIC_OPERATIONS or declaration.formals == formals or name not in ast.users_of(tree)


def linked(tree: ast.Program, provided: Mapping[str, str]) -> Linked:
    """Complete a joined program. `provided` has the name in `tree` of each process that defines an operation."""
    uses = [use for part in tree.values() for use in ast.references(part)]
    if all(_needs_no_linking(use, tree) for use in uses):
        return Linked(tree)
    with limits.deep_stack():
        return _Linker(tree, provided).linked()


def _needs_no_linking(use: ast.Reference, tree: ast.Program) -> bool:
    is_defined = use.name in tree or use.name in BASIC_OPERATIONS
    return is_defined and _target(use) == use.name and _with_checked_sides(use, tree) == use


def _with_checked_sides(call: ast.Reference, tree: ast.Program) -> ast.Reference:
    """Return the call with each side x of its grid as dims(x, 1, 0), which is x if that is whole and else an error."""
    if not call.operation:
        return call
    arguments = list(call.arguments)
    for position, side in enumerate(call.arguments):
        if position in MACHINE_OPERATIONS[call.operation].sides and not _is_plainly_a_side(side, tree):
            arguments[position] = ast.Operation(side.span, "dims", (side, trees.node(1), trees.node(0)))
    return replace(call, arguments=tuple(arguments))


def _is_plainly_a_side(number: ast.Node, tree: ast.Program) -> bool:
    if isinstance(number, ast.Reference) and isinstance(named := tree.get(number.name), ast.Numeric):
        number = named.body
    if isinstance(number, ast.Number):
        return number.value >= 1 and number.value % 1 == 0
    return isinstance(number, ast.Operation) and number.operator == "dims"


def _target(call: ast.Reference) -> str:
    """Return the name of the process that a call needs, which is the long form if it has optional arguments."""
    operation = MACHINE_OPERATIONS.get(call.operation)
    if operation and len(call.arguments) > len(operation.formals):
        return operation.long_name
    return call.name


class _Linker:
    def __init__(self, tree: ast.Program, provided: Mapping[str, str]) -> None:
        self._tree = tree
        self._names = dict(provided)  # in the result, of operations and of default declarations
        self._lacking = set(BASIC_OPERATIONS) - set(provided)
        self._added: dict[str, ast.Declaration] = {}
        self._pending: list[str] = []

    def linked(self) -> Linked:
        result = {name: ast.map_children(part, self._in_model) for name, part in self._tree.items()}
        while self._pending:
            name = self._pending.pop()
            declaration = ast.map_children(_defaults()[name], self._in_default)
            self._added[name] = replace(declaration, name=self._names[name])
        result |= {part.name: part for part in self._added.values()}
        reached = ast.reachable(result, result["main"])
        notes = [note for name, note in _NOTES.items() if name in self._added and self._names[name] in reached]
        return Linked(result, tuple(notes))

    def _in_model(self, node: ast.Node) -> ast.Node:
        node = ast.map_children(node, self._in_model)
        if not isinstance(node, ast.Reference):
            return node
        node = _with_checked_sides(node, self._tree)
        if _target(node) != node.name or node.name not in self._tree:
            return self._bound(node)
        return node

    def _in_default(self, node: ast.Node) -> ast.Node:
        node = ast.map_children(node, self._in_default)
        if not isinstance(node, ast.Reference):
            return node
        if node.name in COLLECTIVES and _target(node) == node.name and node.name in self._lacking:
            # A default may need a collective that the program never asked the machine for.
            arguments = (*node.arguments, *map(trees.node, MACHINE_OPERATIONS[node.name].defaults))
            node = replace(node, name=f"{node.name}_by_moves", arguments=arguments, operation="")
        return self._bound(node)

    def _bound(self, call: ast.Reference) -> ast.Reference:
        """Return the call with the name of its definition, and with the optional arguments that it left out."""
        target = _target(call)
        arguments = call.arguments
        if target != call.name:
            operation = MACHINE_OPERATIONS[call.operation]
            arguments += tuple(map(trees.node, operation.defaults[len(arguments) - len(operation.formals) :]))
        if target not in self._names:
            self._names[target] = self._adopt(target)
        return replace(call, name=self._names[target], arguments=arguments)

    def _adopt(self, name: str) -> str:
        """Return the name under which a default declaration joins the model."""
        default = _defaults().get(name)
        if isinstance(default, ast.Parameter) and isinstance(self._tree.get(name), ast.Parameter):
            return name  # The model gives the figure itself.
        if default is not None:
            self._pending.append(name)
        # A basic operation has no default. It stays undefined, which is reported if a run can reach it.
        return f"machine.{name}" if name in self._tree else name
