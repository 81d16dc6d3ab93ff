"""Joins a program and a machine into one model."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from pamelakit.errors import PamelaError
from pamelakit.language import limits
from pamelakit.language import syntax as ast


def join(program: ast.Program, machine: ast.Program) -> ast.Program:
    """Parameters keep their names and are shared. Any other name that both use gets its owner as a prefix."""
    _check_interface(machine)
    in_program: dict[str, str] = {}
    in_machine: dict[str, str] = {}
    for name, declaration in machine.items():
        if isinstance(declaration, ast.Parameter):
            if name in program and not isinstance(program[name], ast.Parameter):
                in_program[name] = f"program.{name}"
        elif name in program or name == "main":
            in_machine[name] = f"machine.{name}"
    with limits.deep_stack():
        joined = {part.name: part for part in _renamed(tuple(program.values()), in_program)}
        for part in _renamed(tuple(machine.values()), in_machine):
            joined.setdefault(part.name, part)
    for declaration in program.values():
        for use in ast.references(declaration):
            if use.name not in program and use.name in joined and not isinstance(joined[use.name], ast.Process):
                message = f"The machine declares '{use.name}', but not as a process."
                raise PamelaError(message, "Give it another name in the machine.", joined[use.name].span)
    return joined


def _check_interface(machine: ast.Program) -> None:
    for name, formals in ast.MACHINE_INTERFACE.items():
        process = machine.get(name)
        if isinstance(process, ast.Process) and len(process.formals) != len(formals):
            message = f"Programs call '{name}' with {len(formals)} arguments, not {len(process.formals)}."
            raise PamelaError(message, f"Declare it as 'process {name}({', '.join(formals)})'.", process.span)


def _renamed(part: Any, names: Mapping[str, str]) -> Any:
    if names and isinstance(part, tuple):
        return tuple(_renamed(item, names) for item in part)
    if not names or not isinstance(part, ast.Node):
        return part
    changes = {field.name: _renamed(getattr(part, field.name), names) for field in fields(part)}
    if isinstance(part, ast.Reference | ast.Declaration):
        changes["name"] = names.get(part.name, part.name)
    return replace(part, **changes)
