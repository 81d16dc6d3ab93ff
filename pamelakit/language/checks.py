"""Checks that need the whole model."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from graphlib import CycleError, TopologicalSorter

from pamelakit.errors import PamelaError
from pamelakit.language import syntax as ast
from pamelakit.language.operations import BASIC_OPERATIONS, SIGNATURES

# By difflib's measure, four letters with one wrong or two swapped are this much alike.
_NEARLY_MAIN = 0.75
_LONGEST_CYCLE_SHOWN = 8


def check(program: ast.Program) -> None:
    """Refuse endless definitions, random resources, outputs and requirements, and `using` on a shared resource."""
    _refuse_cycles(program)
    random = ast.random_names(program)
    for declaration in program.values():
        if isinstance(declaration, ast.Resource) and declaration.name in random:
            message = f"The declaration of the resource '{declaration.name}' depends on a random value."
            raise PamelaError(message, "To pick one at random, draw its argument where it is used.", declaration.span)
        if isinstance(declaration, ast.Numeric) and declaration.role and declaration.name in random:
            message = f"'{declaration.name}' is declared as {declaration.role}, but depends on a random value."
            raise PamelaError(message, "Write it in terms of the model's parameters.", declaration.span)
        for node in declaration.descendants:
            if isinstance(node, ast.Using) and getattr(program[node.resource.name], "discipline", None) == "ps":
                message = (
                    f"'using' holds a server, and '{node.resource.name}' is a processor-sharing (ps) resource, which "
                    "has no server to hold."
                )
                raise PamelaError(message, "Declare it with fcfs, or write use(resource, time).", node.resource.span)


def _certain_references(node: ast.Node) -> Iterator[ast.Reference]:
    """Yield the uses that are followed whatever the values are."""
    if isinstance(node, ast.Reference):
        yield node
    match node:
        case ast.If():
            parts = [node.condition]
        case ast.Loop():
            parts = [node.first, node.last]
        case _:
            parts = node.children()
    for part in parts:
        yield from _certain_references(part)


def _refuse_cycles(program: ast.Program) -> None:
    """Refuse a cycle of uses that no `if` or empty loop can break."""
    needs = {name: {use.name: use for use in _certain_references(part)} for name, part in program.items()}
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        first = program[cycle[0]]
        shown = cycle if len(cycle) <= _LONGEST_CYCLE_SHOWN else [*cycle[:4], "…", *cycle[-2:]]
        path = " → ".join(shown)
        if first.formals or isinstance(first, ast.Process):
            message = f"Endless recursion: '{first.name}' always calls itself, in the cycle {path}."
            remedy = "Put the call under an 'if' that stops it, or use a loop."
        else:
            message = f"Cyclic definition: '{first.name}' is defined in terms of itself ({path})."
            remedy = "Give one of them a value that does not depend on the others."
        raise PamelaError(message, remedy, needs[cycle[0]][cycle[1]].span) from None


def require_main(program: ast.Program) -> ast.Process:
    """Return the process to start from, once everything that it calls is known to be defined."""
    main = program.get("main")
    if not isinstance(main, ast.Process):
        raise _no_main(program)
    for name, use in ast.reachable(program, main).items():
        if name not in program:
            remedy = f"Run the program on a machine that defines it, with .on(machine), or declare 'process {name}'."
            name = name.removeprefix("machine.")
            raise PamelaError(
                f"'{name}' is a machine operation, and the model has no machine that defines it.", remedy, use.span
            )
    return main


def require_program_or_machine(program: ast.Program) -> None:
    """Refuse a model that would pass for a machine only because its `main` is misspelt or has another name."""
    if "main" in program:
        return
    processes = {name for name, part in program.items() if isinstance(part, ast.Process)}
    if _misspelt_main(program) or (processes and processes.isdisjoint(SIGNATURES)):
        raise _no_main(program)


def _misspelt_main(program: ast.Program) -> ast.Process | None:
    """Return the process whose name is nearest to `main`, if it is near and no other process calls it."""

    def likeness(process: ast.Process) -> float:
        return SequenceMatcher(None, process.name.lower(), "main").ratio()

    users = ast.users_of(program)
    uncalled = [
        part for name, part in program.items() if isinstance(part, ast.Process) and users.get(name, set()) <= {name}
    ]
    nearest = max(uncalled, key=likeness, default=None)
    return nearest if nearest and likeness(nearest) >= _NEARLY_MAIN else None


def _no_main(program: ast.Program) -> PamelaError:
    """Return the error for a model with no `main`, with advice that fits what it has."""
    message = "The model has no process called 'main'."
    if misspelt := _misspelt_main(program):
        remedy = f"Did you mean 'main' for '{misspelt.name}'? A program starts at 'process main = …'."
        return PamelaError(message, remedy, misspelt.span)
    if program.keys().isdisjoint(BASIC_OPERATIONS):
        remedy = f"Add 'process main = …'. If this is a machine, define some of {', '.join(BASIC_OPERATIONS)}."
    else:
        remedy = "Add 'process main = …'. If this is a machine, run a program on it with program.on(machine)."
    span = next((part.span for part in reversed(list(program.values())) if isinstance(part, ast.Process)), None)
    return PamelaError(message, remedy, span)
