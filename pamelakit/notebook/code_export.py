"""Python that makes the explorer's models and runs again. Users' text appears only in string literals."""

import keyword
import math
import textwrap
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from numbers import Real

import pandas as pd

from pamelakit import library
from pamelakit.api.model import Model, load
from pamelakit.language import sections
from pamelakit.language.placement import CORES, NO_PLACEMENT
from pamelakit.notebook.numerals import in_full
from pamelakit.notebook.panels.matching import targets_of
from pamelakit.notebook.panels.targets import Target, share_unknowns, unbound
from pamelakit.notebook.state import ExplorerState, Snapshot

_WIDTH = 90  # of a line of arguments, in characters


def preamble(state: ExplorerState) -> list[str]:
    """Return lines that define `program`, `models`, `model` and `runs`."""
    runs = state.runs
    lines = []
    if runs is not None:
        lines.append("import pandas as pd")
    lines += ["import pamelakit as pk", "", f"program = {_model_expression(state.model)}"]
    lines += _models_by_machine("models", state, [() for _ in state.targets])
    lines.append(f"model = models[{state.snapshot().machine!r}]")
    return lines + _runs_definition(runs)


def unfitted_models(state: ExplorerState, unknowns: Sequence[Collection[str]]) -> list[str]:
    """Return lines that define `unfitted`, which is `models` without each one's unknowns.

    There are none if Fit would do something else with those models than it did here.
    """
    models = {}
    for position, names in enumerate(unknowns):
        snapshot = state.snapshot(position)
        models[snapshot.machine] = unbound(snapshot.model, names)
    targets, _ = targets_of(state.model, state.runs, models)
    if _what_fit_does(targets) != _what_fit_does(state.targets):
        return []
    return _models_by_machine("unfitted", state, unknowns)


def call(function: str, expressions: Sequence[str], keywords: Mapping[str, object]) -> str:
    """Return a call with these expressions as its first arguments, and then any keyword arguments."""
    arguments = list(expressions)
    if keywords:
        arguments.append(keyword_arguments(keywords))
    return f"{function}({', '.join(arguments)})"


def keyword_arguments(values: Mapping[str, object]) -> str:
    """Return literals as the arguments of a call. A PAMELA name need not be allowed as a Python keyword argument."""
    if all(name.isascii() and name.isidentifier() and not keyword.iskeyword(name) for name in values):
        return ", ".join(f"{name}={_literal(value)}" for name, value in values.items())
    items = ", ".join(f"{name!r}: {_literal(value)}" for name, value in values.items())
    return f"**{{{items}}}"


def _literal(value: object) -> str:
    if isinstance(value, Real):
        return in_full(float(value))
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return repr(value)


def bound_program(snapshot: Snapshot, values: Mapping[str, float]) -> str:
    """Return an expression for `program` on a panel's machine, with only these values bound."""
    placed = f"program{_placement(snapshot.model, snapshot.values)}"
    if not values:
        return placed
    return f"{placed}.bind({keyword_arguments(values)})"


def _what_fit_does(targets: list[Target]) -> tuple[bool, list[list[str]]]:
    return share_unknowns(targets), [target.unknowns for target in targets if target.runs is not None]


def _models_by_machine(variable: str, state: ExplorerState, left_free: Sequence[Collection[str]]) -> list[str]:
    """Return lines that define a dict of each panel's model, with its sliders bound but for those `left_free`."""
    lines = [f"{variable} = {{"]
    for position, free in enumerate(left_free):
        snapshot = state.snapshot(position)
        arguments = keyword_arguments({name: value for name, value in snapshot.values.items() if name not in free})
        lines.append(f"    {snapshot.machine!r}: program{_placement(snapshot.model, snapshot.values)}.bind(")
        for line in textwrap.wrap(arguments, _WIDTH, break_long_words=False, break_on_hyphens=False):
            lines.append(f"        {line}")
        lines.append("    ),")
    lines.append("}")
    return lines


def _model_expression(model: Model) -> str:
    """Return an expression for the model's own text, without its machine or its values."""
    text = model.program.text
    if model.name in (*library.programs(), *library.machines()) and load(model.name).program.text == text:
        return f"pk.load({model.name!r})"
    return f"pk.parse({_string_literal(sections.with_files(text, model.program.files))}, name={model.name!r})"


def _placement(model: Model, values: Mapping[str, float]) -> str:
    """Return the call of `on` that puts a model on its machine, or "" if it has none. `values` are the sliders'."""
    if not model.machine:
        return ""
    machine = _model_expression(model.machine) + _placement(model.machine, {})
    if model.program.placement == NO_PLACEMENT:
        return f".on({machine})"
    if cores := model.machine.parameters.get(CORES):
        # `on` checks that the placement fits, so the size of a node must be bound before it.
        size = values.get(CORES, model.parameters[CORES].setting)
        if size is not None and size != cores.default:
            machine += f".bind({keyword_arguments({CORES: float(size)})})"
    return f".on({machine}, {model.program.placement.described()})"


def _string_literal(text: str) -> str:
    """Return a literal in triple quotes, which keeps the lines readable, unless the text could break out of one."""
    if text.replace("\n", "").isprintable() and "\\" not in text and '"' not in text:
        return f'"""{text}"""'
    return repr(text)


def _runs_definition(runs: pd.DataFrame | None) -> list[str]:
    if runs is None:
        return ["runs = None"]
    return f"runs = {table_expression(runs)}".split("\n")


def table_expression(table: pd.DataFrame) -> str:
    """Return an expression for a table, with a line for each column."""
    cells = table.astype(object).where(table.notna(), None)  # A column may be a parameter of only some machines.
    columns = [f"    {name!r}: [{', '.join(map(_cell_literal, column))}]," for name, column in cells.items()]
    return "\n".join(["pd.DataFrame({", *columns, "})"])


def _cell_literal(cell: object) -> str:
    if isinstance(cell, date):
        return f"pd.Timestamp({cell.isoformat()!r})"
    if isinstance(cell, float) and math.isinf(cell):
        return f"float({str(cell)!r})"
    if isinstance(cell, int | float | None):
        return repr(cell)
    return repr(str(cell))
