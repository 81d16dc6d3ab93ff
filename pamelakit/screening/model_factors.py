"""Chooses the factors of a model, and the two levels of each."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import TypeAlias

import numpy as np

from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.language import checks
from pamelakit.language import syntax as ast
from pamelakit.language.bound import BoundProgram
from pamelakit.language.holding import written_name
from pamelakit.language.operations import MACHINE_OPERATIONS
from pamelakit.language.parameters import Parameter, missing_value
from pamelakit.notes import Note
from pamelakit.screening.note_kinds import ScreeningNote
from pamelakit.tables.table import listed

Factors: TypeAlias = str | Iterable[str] | Mapping[str, tuple[float, float] | None]
Levels: TypeAlias = dict[str, tuple[float, float]]  # each factor's low and high


def levels_of(model: BoundProgram, factors: Factors | None, change: float, notes: list[Note]) -> Levels:
    """Return the levels of the factors that were named, or else of all. A process's or a resource's multiply its time.

    Where no levels are given, they lie the share `change` below and above the model's own value.
    """
    parameters = model.used_parameters
    timed = _processes_and_resources(model.tree)
    known = [*parameters, *timed]
    if factors is None:
        names = [*parameters, *(name for name in timed if _is_screened_by_default(model, name))]
    elif isinstance(factors, str):
        names = [factors]
    elif isinstance(factors, Iterable):
        names = list(factors)
    else:
        raise PamelaError(f"The factors cannot be {repr(factors)[:60]}.", "Give names, or map each to (low, high).")

    levels: Levels = {}
    for name in names:
        _require_known(name, known, model.tree)
        if isinstance(factors, Mapping) and factors[name] is not None:
            levels[name] = _given_levels(name, factors[name])
        elif name in parameters:
            levels[name] = _levels_around(parameters[name], change)
        else:
            levels[name] = (1 - change, 1 + change)

    fixed = [name for name, (low, high) in levels.items() if low == high]
    if fixed and factors is not None:
        raise PamelaError(
            f"The two levels of {listed(fixed)} are the same.", "Give two different levels, as in {'a': (0, 1)}."
        )
    if fixed:
        text = (
            "These are left out, because a value of 0 or a range of one value cannot change by a percentage: "
            f"{listed(fixed)}."
        )
        notes.append(Note(ScreeningNote.FIXED_FACTORS, text, about=fixed))
    model.require_values(but=levels)
    if len(fixed) == len(levels):
        raise PamelaError("The model has nothing to screen.", "Give it parameters, named processes or resources.")
    return {name: pair for name, pair in levels.items() if name not in fixed}


def _processes_and_resources(tree: ast.Program) -> list[str]:
    """Return those that `main` can reach, in the order of their declarations."""
    used = ast.reachable(tree, checks.require_main(tree))
    # A long form of an operation counts as the operation, and a part of a process as the process.
    names = [
        used[name].operation or written_name(name)
        for name, part in tree.items()
        if name in used and isinstance(part, ast.Process | ast.Resource)
    ]
    return list(dict.fromkeys(names))


def _is_screened_by_default(model: BoundProgram, name: str) -> bool:
    """Return False for `main`, and for a machine's inner processes, which the program's author never sees."""
    if name == "main":
        return False
    return (
        isinstance(model.tree.get(name), ast.Resource) or name in model.own_declarations or name in MACHINE_OPERATIONS
    )


def _require_known(name: object, known: list[str], tree: ast.Program) -> None:
    if isinstance(name, str) and name in known:
        return
    remedy = did_you_mean(str(name), known, f"It has {listed(known)}.")
    if isinstance(name, str) and name in tree:
        raise PamelaError(f"The model never uses {name!r}.", remedy)
    raise PamelaError(f"The model has no parameter, process or resource {name!r}.", remedy)


def _given_levels(name: str, given: object) -> tuple[float, float]:
    values = list(given) if np.iterable(given) else []
    if len(values) != 2 or not all(isinstance(value, Real) and 0 <= float(value) < math.inf for value in values):
        raise PamelaError(f"The levels of {name!r} cannot be {repr(given)[:60]}.", "Give two numbers, from 0 up.")
    return min(values), max(values)


def _levels_around(parameter: Parameter, change: float) -> tuple[float, float]:
    """Return levels on both sides of the parameter's value, within its range. With no value, they span that range."""
    if parameter.setting is None:
        if parameter.low is None or parameter.high is None:
            raise missing_value([parameter])
        return float(parameter.low), float(parameter.high)

    value = float(parameter.setting)
    low: float
    high: float
    if parameter.count:
        count = round(value)
        step = max(1, round(value * change))
        low = max(count - step, min(1, count))
        high = count + step
    else:
        # Rounding shows 1.1 times 3 as 3.3, without the error of the arithmetic.
        low = float(f"{value * (1 - change):.12g}")
        high = float(f"{value * (1 + change):.12g}")
    if parameter.low is not None and parameter.high is not None and parameter.low <= value <= parameter.high:
        number = int if parameter.count else float
        low = max(low, number(parameter.low))
        high = min(high, number(parameter.high))
    return low, high
