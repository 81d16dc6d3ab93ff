"""The values in a table's columns: labels, numbers, and times in seconds."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import pandas as pd

from pamelakit._util.markup import from_spreadsheet
from pamelakit.errors import PamelaError
from pamelakit.measurements.time_columns import TimeColumns
from pamelakit.tables import durations, hints, rates
from pamelakit.tables.names import LABELS, final_names, time_unit
from pamelakit.tables.numbers import Notation, is_number, marks_shown
from pamelakit.tables.table import GAPS, OptionError, Options, Table, in_context, quote
from pamelakit.tables.units import SECONDS, fold

NOT_A_RUN = "Correct the row, or remove it if it is not a run."

_T = TypeVar("_T")
_PROSE = re.compile(r"notes?|comments?|remarks?|version|commit|date")  # These are text, even where they look numeric.
_INT64_LIMIT = 2**63
_LONGEST_TIME = 1e300  # seconds, which leaves room for arithmetic below the largest float


class CellReader:
    """Interprets the columns of one table, once it is known which of them give the time.

    `names` has the final name of each column. `times` and `others` are positions, and leave out a column of units.
    """

    def __init__(
        self, table: Table, targets: Mapping[int, str], options: Options, choice: TimeColumns, keep_case: bool
    ) -> None:
        self.table = table
        self.options = options
        self.choice = choice
        targets = {i: target for i, target in targets.items() if i != choice.duration}
        targets |= dict.fromkeys(choice.columns, "time")
        self.names = final_names(table, targets, keep_case)
        positions = range(len(self.names))
        self.times = [i for i in positions if self.names[i] == "time"]
        self._units = next((i for i in positions if i not in targets and self._holds_units(i)), None)
        self.others = [i for i in positions if i not in self.times and i != self._units]
        self._marks = {i: marks_shown(self._numerals(i)) for i in [*self.times, *self.others] if not self._is_text(i)}

    def column(self, index: int) -> "pd.Series[Any]":
        """Return a column that is not a time: as numbers if at least half of its values are, and else as text."""
        name = self.names[index]
        cells = self.table.column(index)
        texts = [str(cell) for cell in cells]
        if name in LABELS and "" in texts:
            raise self.table.error(texts.index(""), f"the {name} is missing.", f"Name the {name} in every row.")
        if name == "machine":
            return pd.Series(_machine_labels(texts))
        if not self._is_text(index):
            numbers = [cell for cell in cells if is_number(cell)]
            values = [text for text in texts if text.lower() not in GAPS]
            if numbers and 2 * len(numbers) >= len(values):
                return self._numbers(index)
        return pd.Series([from_spreadsheet(text) for text in texts])

    def seconds(self, index: int) -> list[float | None]:
        """Return the time that a column gives for each row. It is None where one of several columns has none."""
        if self.choice.are_rates and index in self.times:
            return self._seconds_for_one_unit(index)
        if self._units is not None:
            return self._seconds_in_units_of_rows(index, self._units)
        cells = self.table.column(index)
        notation = self._notation(index)
        unit = ""
        if any(is_number(cell) or ":" in str(cell) for cell in cells):
            unit = time_unit(self.table, index, self.options.unit)
        in_other_unit = None if unit else _first_in_another_unit(cells)

        def read(row: int) -> float | None:
            cell = cells[row]
            if len(self.times) > 1 and (cell == "" or (self.options.across and str(cell).lower() in GAPS)):
                return None  # One setting may have fewer repeats than another.
            if in_other_unit and is_number(cell):
                message = (
                    f"the time {quote(cell)} has no unit, but other times have one, such as {quote(in_other_unit)}."
                )
                raise OptionError(message, "Add its unit, or pass unit=.", hint=hints.UNIT)
            return durations.seconds(cell, unit, notation)

        return self._each_row(read)

    def _numbers(self, index: int) -> "pd.Series[float]":
        """Return a column of numbers, as integers if all are whole."""
        name = quote(self.table.header[index])
        cells = self.table.column(index)
        notation = self._notation(index)

        def read(row: int) -> int | float:
            """Return one row's number, or NaN for a gap."""
            cell = cells[row]
            if is_number(cell):
                value = notation.read(cell)
                if math.isfinite(value):
                    is_whole = abs(value) < _INT64_LIMIT and value == int(value)
                    return int(value) if is_whole else float(value)
            if str(cell).lower() in GAPS:
                return math.nan
            raise PamelaError(f"{quote(cell)} is not a number, unlike the rest of {name}.", NOT_A_RUN)

        values = self._each_row(read)
        gaps = [row for row, value in enumerate(values) if math.isnan(value)]
        # Whole numbers are settings, which every run has. Fractions, such as a speedup, may be left out.
        if gaps and all(isinstance(value, int) or math.isnan(value) for value in values):
            raise self.table.error(gaps[0], f"{name} is missing.", "Fill it in, or remove the row if it is not a run.")
        return pd.Series(values)

    def _seconds_for_one_unit(self, index: int) -> list[float | None]:
        """Return the inverse of a rate, or a run's length over the work that it did."""
        name = self.table.header[index]
        cells = self.table.column(index)
        notation = self._notation(index)
        if self.choice.duration is None:
            periods = [self._period(name)] * len(cells)
        else:
            periods = [seconds or 0.0 for seconds in self.seconds(self.choice.duration)]

        def read(row: int) -> float | None:
            cell = cells[row]
            if cell == "" and len(self.times) > 1:
                return None
            if is_number(cell):
                rate = float(notation.read(cell))
                if 0 < rate < math.inf and periods[row] / rate <= _LONGEST_TIME:
                    return periods[row] / rate
            raise PamelaError(f"{quote(cell)} in {quote(name)} is not a rate above 0.", NOT_A_RUN)

        return self._each_row(read)

    def _period(self, name: str) -> float:
        """Return the seconds that a rate is counted over: by its name or by `unit`, which must agree, or else 1."""
        stated = rates.period(name)
        given = self.options.unit
        if given is None:
            return float(stated or 1)
        if given not in SECONDS or stated not in (None, SECONDS[given]):
            raise OptionError(f"{self.table.source}: {quote(name)} is not a rate per {given}.", "Leave out unit=.")
        return float(SECONDS[given])

    def _seconds_in_units_of_rows(self, index: int, units: int) -> list[float | None]:
        """Return times whose units stand in a column of their own."""
        notation = self._notation(index)
        stated = time_unit(self.table, index, self.options.unit)

        def read(row: int) -> float | None:
            cells = self.table.rows[row]
            unit = fold(str(cells[units]))
            if unit not in SECONDS:
                raise PamelaError(f"the unit {quote(cells[units])} is not a known unit of time.", "Correct it.")
            if stated and SECONDS[unit] != SECONDS.get(stated):
                raise PamelaError(f"the unit {quote(cells[units])} contradicts {quote(stated)}.", "Correct it.")
            return durations.seconds(cells[index], unit, notation)

        return self._each_row(read)

    def _each_row(self, read: Callable[[int], _T]) -> list[_T]:
        """Read a value from each row, and put the row's place on any error."""
        values = []
        for row in range(len(self.table.rows)):
            try:
                values.append(read(row))
            except PamelaError as error:
                raise in_context(error, self.table.place(row)) from None
        return values

    def _holds_units(self, index: int) -> bool:
        named = re.fullmatch(r"(?:time[ _]?)?units?", fold(self.names[index]))
        return bool(named) and any(fold(str(cell)) in SECONDS for cell in self.table.column(index))

    def _is_text(self, index: int) -> bool:
        return self.names[index] in LABELS or bool(_PROSE.fullmatch(self.names[index]))

    def _numerals(self, index: int) -> list[object]:
        """Return a column's cells, and the numbers within times such as '12,5 ms'."""
        cells = self.table.column(index)
        return cells + [number for cell in cells if index in self.times for number, _ in durations.terms(cell)]

    def _notation(self, index: int) -> Notation:
        in_any_column = {mark for shown in self._marks.values() for mark in shown}
        counts = index not in self.times or self.choice.duration is not None
        return Notation(self.options.decimal, self._marks[index], in_any_column, self.table.point_is_decimal, counts)


def _machine_labels(cells: list[str]) -> list[str]:
    """Return the machines' names. ARCHER2 and archer2 are one machine, which is spelt as it first was."""
    spellings: dict[str, str] = {}
    labels = [unicodedata.normalize("NFC", from_spreadsheet(cell)) for cell in cells]
    return [spellings.setdefault(label.casefold(), label) for label in labels]


def _first_in_another_unit(cells: list[object]) -> object | None:
    """Return the first time, such as '900 ms', that is not in seconds. A bare number beside it may not be either."""
    for cell in cells:
        if any(SECONDS.get(word) != 1 for _, word in durations.terms(cell)):
            return cell if durations.has_own_unit(cell) else None
    return None
