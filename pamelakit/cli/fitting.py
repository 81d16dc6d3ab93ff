"""The options of the `fit` command, and advice on its runs in terms of those options."""

import argparse
import ast
import re
import shlex
from collections.abc import Iterable
from typing import TYPE_CHECKING

import pamelakit as pk
from pamelakit.cli.options import (
    add_repeatable,
    any_name_and_text,
    name_and_text,
)
from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.prediction.settings import METHODS

if TYPE_CHECKING:
    import pandas as pd

    from pamelakit.api.fit import Fit
    from pamelakit.fitting.ranks import CountError
    from pamelakit.fitting.series import MixedRunsError

_READING_HINTS = {
    "unit": "the unit of the times, such as ms, if the file does not state it",
    "decimal": "the decimal mark, if a number such as 1,234 could be read either way",
    "sheet": "the sheet to read from a workbook",
    "metric": "the Extra-P metric to read",
    "rate": "a column of rates to use instead of times; the time is then that of one unit of work",
    "across": "what several columns of times stand for, such as machine",
    "failed": "give 'skip' to leave out the runs that failed, which are otherwise an error",
    "window": "the part of each trace to time: 'whole', a region's name, or START:END in seconds",
}


def add_options(command: argparse.ArgumentParser) -> None:
    """Add the options of `fit`."""
    command.add_argument("runs", help="a file of timed runs")
    command.add_argument(
        "--free",
        action="append",
        metavar="NAME",
        help="a parameter to fit (repeatable; default: all that have no value)",
    )
    command.add_argument(
        "--by", action="append", metavar="COLUMN", help="make a separate fit for each value of this column (repeatable)"
    )
    command.add_argument(
        "--processes", metavar="COUNT", help="the number of processes, as a column or a product such as 'nodes*128'"
    )
    command.add_argument(
        "--method", default="auto", choices=METHODS, help="how to predict the run time (default: auto)"
    )
    add_reading_options(command)


def add_reading_options(command: argparse.ArgumentParser) -> None:
    """Add the options that say how to read a file of runs, and which of them to keep."""
    add_repeatable(command, "--column", any_name_and_text, "OLD=NEW", "rename a column")
    add_repeatable(command, "--only", name_and_text, "COLUMN=VALUE", "keep only the runs with this value")
    add_repeatable(command, "--drop", str, "COLUMN", "ignore a column")
    for name, purpose in _READING_HINTS.items():
        command.add_argument(f"--{name}", help=purpose)


def fit(model: "pk.Model | None", options: argparse.Namespace) -> "Fit":
    """Return the model's fit to the runs that the options choose. With no model, one is discovered."""
    from pamelakit.fitting.ranks import CountError, process_parameter
    from pamelakit.fitting.series import MixedRunsError

    runs = chosen_runs(options.runs, options)
    if options.processes:
        runs[(model and process_parameter(model.program)) or "P"] = _process_count(runs, options.processes)
    runs = without_dropped(runs, options)
    try:
        if model is None:
            return pk.discover(runs, options.x, by=options.by, scaling=options.scaling)
        return model.fit(runs, options.free, by=options.by, method=options.method)
    except MixedRunsError as error:
        raise PamelaError(error.message, _advice_on_mixed_runs(error)) from None
    except CountError as error:
        raise PamelaError(error.message, _advice_on_counts(error)) from None


def chosen_runs(path: str, options: argparse.Namespace) -> "pd.DataFrame":
    """Return the runs in a file that --only keeps."""
    runs = _read(path, options)
    for name, value in options.only:
        runs = _only(runs, _column(runs, name), value)
    return runs


def without_dropped(runs: "pd.DataFrame", options: argparse.Namespace) -> "pd.DataFrame":
    """Return the runs without the columns that --drop names."""
    return runs.drop(columns=[_column(runs, name) for name in options.drop])


def _read(path: str, options: argparse.Namespace) -> "pd.DataFrame":
    """Return the runs. An error's advice names this command's options, in place of Python's arguments."""
    from pamelakit.measurements.arguments import ARGUMENT_NAMES, LITERAL
    from pamelakit.measurements.windows import typed_window

    hints = {name: getattr(options, name) for name in _READING_HINTS}
    hints["window"] = typed_window(options.window or "")
    try:
        return pk.read_measurements(path, dict(options.column), **hints)
    except PamelaError as error:
        argument = rf"(?P<comma>, )?\b(?P<name>{'|'.join(ARGUMENT_NAMES)})=(?P<value>{LITERAL})?"
        remedy = re.sub(argument, _as_options, error.remedy).replace("`columns`", "--column")
        raise PamelaError(error.message, remedy) from None


def _as_options(argument: re.Match[str]) -> str:
    """Return an argument of read_measurements, as a remedy gives it, as this command's options."""
    name = argument["name"]
    if argument["value"] is None:
        words = f"--{name}"
    elif name == "columns":
        renamings = ast.literal_eval(argument["value"])
        words = _repeated("--column", [f"{old}={new}" for old, new in renamings.items()])
    else:
        words = _repeated(f"--{name}", [ast.literal_eval(argument["value"])])
    if argument["comma"]:
        return f" {words}"
    return words


def _column(runs: "pd.DataFrame", name: str) -> str:
    """Return a column's name, which may be given in any letter case, since reading changes the case of names."""
    columns = [str(column) for column in runs if column != "time"]
    alike = [column for column in columns if column.lower() == name.lower()]
    if not alike:
        listing = f"Their columns other than the time are: {', '.join(columns) or 'none'}."
        raise PamelaError(f"The runs have no column {name!r}.", did_you_mean(name, columns, listing))
    if name in alike:
        return name
    return alike[0]


def _only(runs: "pd.DataFrame", column: str, value: str) -> "pd.DataFrame":
    """Return the runs in which a column has this value, as text or as a number."""
    texts = runs[column].map(str)
    kept = texts == value
    as_number = _number_or_none(value)
    if as_number is not None:
        kept |= runs[column] == as_number
    if not kept.any():
        values = texts.unique().tolist()
        raise PamelaError(f"No run has {column} = {value}.", did_you_mean(value, values, f"One value is {values[0]}."))
    return runs[kept].copy()


def _number_or_none(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _process_count(runs: "pd.DataFrame", text: str) -> "pd.Series[float] | float":
    """Return a product of columns and numbers, which may be divided by another, as in "nodes*128/threads"."""
    dividend, _, divisor = text.partition("/")
    return _product(runs, dividend) / _product(runs, divisor or "1")


def _product(runs: "pd.DataFrame", text: str) -> "pd.Series[float] | float":
    """Return the product of the columns and numbers that stand between asterisks."""
    result: pd.Series[float] | float = 1
    for factor in map(str.strip, text.split("*")):
        constant = _number_or_none(factor)
        if constant is not None:
            result = result * constant
            continue
        column = runs[_column(runs, factor)]
        if column.dtype.kind not in "iuf":
            raise PamelaError(
                f"The column {factor!r} does not hold numbers.", "Name a column that holds a count, such as the nodes."
            )
        result = result * column
    return result


def _repeated(option: str, values: Iterable[object]) -> str:
    return " ".join(f"{option} {shlex.quote(str(value))}" for value in values)


def _advice_on_mixed_runs(error: "MixedRunsError") -> str:
    """Return the options that would each settle runs of several kinds."""
    ways = []
    if error.parameter:
        renaming = _repeated("--column", [f"{error.columns[0]}={error.parameter}"])
        ways.append(f"If {error.columns[0]} is {error.parameter}, add {renaming}.")
    if error.apart:
        ways.append(f"To fit each apart, add {_repeated('--by', error.apart)}.")
    if error.example:
        pairs = [f"{column}={value}" for column, value in error.example.items()]
        ways.append(f"To choose one, add {_repeated('--only', pairs)}.")
    ways.append(f"If it makes no difference, add {_repeated('--drop', error.dropped)}.")
    return " ".join(ways)


def _advice_on_counts(error: "CountError") -> str:
    """Return the options that would count the processes rightly."""
    count = error.count.label.replace(" × ", "*").replace(" / ", "/")
    fix = _repeated("--processes", [count])
    if error.units:
        fix += " " + _repeated("--drop", error.units)
    if not error.evidence:
        return f"To count the processes, add {fix}."
    otherwise = _repeated("--drop", error.evidence)
    return f"To count the processes, add {fix}. If {error.parameter} does count them, add {otherwise}."
