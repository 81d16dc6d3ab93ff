"""Python that makes the explorer's models and runs again. Users' text appears only in string literals."""

import keyword
from collections.abc import Mapping

from pamelakit import library
from pamelakit.model import Model, load
from pamelakit.notebook.bench import Bench


def arguments(values: Mapping[str, float]) -> str:
    numbers = {name: int(v) if abs(v) < 1e6 and v == int(v) else float(v) for name, v in values.items()}
    if all(name.isascii() and name.isidentifier() and not keyword.iskeyword(name) for name in numbers):
        return ", ".join(f"{name}={value!r}" for name, value in numbers.items())
    return f"**{numbers!r}"


def _text(source: str) -> str:
    readable = source.replace("\n", "").isprintable() and not {"\\", '"'} & set(source)
    return f'"""{source}"""' if readable else repr(source)


def _declared(model: Model) -> str:
    if model.name in (*library.programs(), *library.machines()) and load(model.name).source == model.source:
        return f"pk.load({model.name!r})"
    return f"pk.parse({_text(model.source)}, name={model.name!r})"


def _placed(model: Model) -> str:
    return f".on({_declared(model.machine)}{_placed(model.machine)})" if model.machine else ""


def preamble(bench: Bench) -> list[str]:
    """It defines `models`, `model` and `runs`."""
    runs = bench.runs
    lines = [*["import pandas as pd"] * (runs is not None), "import pamelakit as pk", ""]
    lines += [f"program = {_declared(bench.program)}", "models = {"]
    for setting in map(bench.setting, range(len(bench.targets))):
        lines.append(f"    {setting.machine!r}: program{_placed(setting.model)}.bind({arguments(setting.values)}),")
    lines += ["}", f"model = models[{bench.setting().machine!r}]"]
    if runs is None:
        return [*lines, "runs = None"]
    columns = (f"    {name!r}: {column.tolist()!r}," for name, column in runs.items())
    return [*lines, "runs = pd.DataFrame({", *columns, "})"]
