"""The tables that hyperfine exports: CSV, Markdown, AsciiDoc and Org. Each has a command's mean in a row."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from pamelakit.errors import PamelaError
from pamelakit.measurements.runs import SUMMARY
from pamelakit.tables import delimited, durations
from pamelakit.tables.numbers import Notation, marks_shown
from pamelakit.tables.table import Table
from pamelakit.tables.units import SECONDS, fold

_CSV_HEADER = re.compile(r'^"?command\W+mean\W+stddev\W+median\W+user\W+system\W+min\W+max\b', re.MULTILINE | re.I)
_MARKUP_HEADER = re.compile(r"\| *Command\s*\| *Mean \[(\w+)\]\s*\| *Min \[\w+\]\s*\| *Max \[\w+\]\s*\| *Relative")
_FIGURE = r"\s*\| *[\d.]+\s*"
_MARKUP_ROW = re.compile(
    rf"^\| *[`=](?P<command>.*)[`=]\s*\| *(?P<mean>\d+(?:\.\d+)?)(?: ± [\d.]+)?{_FIGURE}\| *[\d.]+\s*\|", re.MULTILINE
)
_NUMBER_IN_COMMAND = re.compile(r"((?:(?<![\w.])|(?<=\s-[a-zA-Z]))\d{1,18}(?:\.\d{1,18})?(?![\w.]))")
_PARAMETER = re.compile(r"^parameter[_ ]", re.IGNORECASE)


class Mean(NamedTuple):
    """A command's mean time at one value of each parameter."""

    command: str
    seconds: float
    parameters: dict[str, str]


def recognises(text: str) -> bool:
    """Return whether the text has the header of one of the tables."""
    return bool(_CSV_HEADER.search(text) or _MARKUP_HEADER.search(text))


def means(source: str, text: str) -> list[Mean]:
    """Return the rows of a text that `recognises` accepts."""
    if _CSV_HEADER.search(text):
        return list(_in_csv(delimited.table(source, text, {"mean": "time"})))
    return _in_markup(source, text)


def _in_markup(source: str, text: str) -> list[Mean]:
    """Return the rows of Markdown, AsciiDoc or Org."""
    found: list[Mean] = []
    _, *sections = _MARKUP_HEADER.split(text)  # Each of several joined tables has its own unit.
    for unit, section in zip(sections[::2], sections[1::2], strict=True):
        rows = list(_MARKUP_ROW.finditer(section))
        if fold(unit) not in SECONDS or len(rows) != len(re.findall(r"^\| *[`=](?!==)", section, re.MULTILINE)):
            raise PamelaError(
                f"{source} does not have the format that hyperfine writes.", "Export it again, with --export-json."
            )
        for row in rows:
            seconds = float(row["mean"]) * float(SECONDS[fold(unit)])
            found.append(Mean(row["command"].replace("\\|", "|"), seconds, {}))
    _recover_parameters(found)
    return found


def _in_csv(table: Table) -> Iterator[Mean]:
    """Yield the rows of CSV, which a spreadsheet may have saved again."""
    names = [fold(name) for name in table.header]
    command = names.index("command")
    mean = names.index("mean")
    end_of_figures = names.index("max") + 1
    shown = marks_shown(cell for row in table.rows for cell in row[mean:end_of_figures])
    mark = "," if set(shown) == {","} else None
    notation = Notation(mark, shown, set(shown), point_is_decimal=True, counts=False)
    # A column that the user has added, such as the machine, is kept like a parameter.
    extra = range(end_of_figures, len(names))
    for number, row in enumerate(table.rows):
        if SUMMARY.fullmatch(fold(str(row[command]))) or row[command] == "":
            raise table.error(number, "this row looks like a summary of other rows.", "Remove it.")
        try:
            seconds = durations.seconds(row[mean], "s", notation)
        except PamelaError as error:
            raise table.error(number, error.message, "Export it again.") from None
        parameters = {_PARAMETER.sub("", table.header[i]): str(row[i]) for i in extra if row[i] != ""}
        yield Mean(str(row[command]), seconds, parameters)


def _recover_parameters(found: list[Mean]) -> None:
    """Make parameters arg1, arg2 and so on of the numbers in which like commands differ. Markup states none."""
    alike = defaultdict(list)
    for each in found:
        pieces = _NUMBER_IN_COMMAND.split(each.command)
        alike[tuple(pieces[::2])].append((each, pieces[1::2]))
    for members in alike.values():
        # A parameter that is used twice in the command counts once.
        columns = dict.fromkeys(zip(*(numbers for _, numbers in members), strict=True))
        varying = [values for values in columns if len(set(values)) > 1]
        for position, values in enumerate(varying, 1):
            for (each, _), value in zip(members, values, strict=True):
                each.parameters[f"arg{position}"] = value
