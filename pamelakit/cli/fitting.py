"""The options of the `fit` command, and advice on its runs in terms of those options."""

import argparse
import shlex
from collections.abc import Iterable
from typing import TYPE_CHECKING

import pamelakit as pk
from pamelakit.cli.options import pair
from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.prediction.settings import METHODS

if TYPE_CHECKING:
    import pandas as pd

    from pamelakit.fitting.fit import Fit
    from pamelakit.fitting.ranks import CountError
    from pamelakit.fitting.series import MixedRunsError

_READING_HINTS = {
    "unit": "the unit of times that state none",
    "decimal": "the decimal mark, where the file leaves it open",
    "sheet": "the sheet of a workbook",
    "metric": "the Extra-P metric to read",
}


def add_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("runs", help="a file of measurements")
    command.add_argument("--free", action="append", metavar="NAME", help="an unknown; by default, all with no value")
    command.add_argument("--column", type=pair, action="append", default=[], metavar="OLD=NEW", help="rename a column")
    command.add_argument("--by", action="append", metavar="COLUMN", help="fit each of its values apart")
    command.add_argument(
        "--only", type=pair, action="append", default=[], metavar="COLUMN=VALUE", help="keep the runs with this value"
    )
    command.add_argument("--drop", action="append", default=[], metavar="COLUMN", help="leave a column out")
    command.add_argument(
        "--processes", metavar="COUNT", help="what counts the processes: a column, or a product such as 'nodes*128'"
    )
    command.add_argument("--method", default="auto", choices=METHODS, help="how the run time is predicted")
    for name, purpose in _READING_HINTS.items():
        command.add_argument(f"--{name}", help=purpose)


def fit(model: "pk.Model", options: argparse.Namespace) -> "Fit":
    # These imports bring in pandas, which the other commands do not all need.
    from pamelakit.fitting.ranks import CountError, process_parameter
    from pamelakit.fitting.series import MixedRunsError

    hints = {name: getattr(options, name) for name in _READING_HINTS}
    runs = pk.read_measurements(options.runs, dict(options.column), **hints)
    for name, value in options.only:
        runs = _only(runs, _column(runs, name), value)
    if options.processes:
        runs[process_parameter(model) or "P"] = _count(runs, options.processes)
    runs = runs.drop(columns=[_column(runs, name) for name in options.drop])
    try:
        return model.fit(runs, options.free, by=options.by, method=options.method)
    except MixedRunsError as error:
        raise PamelaError(error.message, _advice_on_mixed_runs(error)) from None
    except CountError as error:
        raise PamelaError(error.message, _advice_on_counts(error)) from None


def _column(runs: "pd.DataFrame", name: str) -> str:
    """Find a column in any letter case, since reading changes the case of names."""
    columns = [str(column) for column in runs if column != "time"]
    alike = [column for column in columns if column.lower() == name.lower()]
    if not alike:
        listing = f"Beside the time, they have: {', '.join(columns) or 'none'}."
        raise PamelaError(f"The runs have no column {name!r}.", did_you_mean(name, columns, listing))
    return name if name in alike else alike[0]


def _only(runs: "pd.DataFrame", column: str, value: str) -> "pd.DataFrame":
    texts = runs[column].map(str)
    kept = texts == value
    if (number := _number(value)) is not None:
        kept |= runs[column] == number
    if not kept.any():
        values = texts.unique().tolist()
        raise PamelaError(f"No run has {column} = {value}.", did_you_mean(value, values, f"One value is {values[0]}."))
    return runs[kept].copy()


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _count(runs: "pd.DataFrame", text: str) -> "pd.Series[float] | float":
    """Work out a product of columns and numbers, which may be divided by another."""

    def product(factors: str) -> "pd.Series[float] | float":
        result: pd.Series[float] | float = 1
        for factor in map(str.strip, factors.split("*")):
            if (number := _number(factor)) is not None:
                result = result * number
            elif (values := runs[_column(runs, factor)]).dtype.kind in "iuf":
                result = result * values
            else:
                raise PamelaError(f"The column {factor!r} does not hold numbers.", "Name one that counts something.")
        return result

    dividend, _, divisor = text.partition("/")
    return product(dividend) / (product(divisor) if divisor else 1)


def _repeated(option: str, values: Iterable[object]) -> str:
    return " ".join(f"{option} {shlex.quote(str(value))}" for value in values)


def _advice_on_mixed_runs(error: "MixedRunsError") -> str:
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
    count = error.count.label.replace(" × ", "*").replace(" / ", "/")
    fix = " ".join(filter(None, [_repeated("--processes", [count]), _repeated("--drop", error.units)]))
    if not error.evidence:
        return f"To count the processes, add {fix}."
    otherwise = _repeated("--drop", error.evidence)
    return f"To count the processes, add {fix}. If {error.parameter} does count them, add {otherwise}."
