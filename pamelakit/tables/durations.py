"""One cell of a time column, in seconds: 12.5, 12 ms, 1m23.4s or 1:02:03."""

import math
import re
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.tables import hints
from pamelakit.tables.numbers import Notation, is_number
from pamelakit.tables.table import OptionError, quote
from pamelakit.tables.units import CLOCKS, KNOWN_UNITS, SECONDS, fold

_SECONDS_IN_A_DAY = 86400
_IN_CELLS = SECONDS | {"m": Decimal(60), "d": Decimal(_SECONDS_IN_A_DAY)}
_TERM = re.compile(r"([-+]?[\d.,][\d.,'’ ]*?(?:e[-+]?\d+)?) ?([^\W\d_]+)(?![^\W\d_]|[-+]) ?")
_CLOCK = re.compile(r"(?:(\d+)(?:-| days?,? ))?(?:(\d+):(?=\d\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)")  # days as Slurm's
_LONGEST = 60  # characters


def terms(cell: object) -> list[tuple[str, str]]:
    """Split '1m23.4s' into its numbers, each with the word after it. A cell of another form has none."""
    if not isinstance(cell, str) or len(cell) > _LONGEST or not cell[-1:].isalpha():
        return []
    text = fold(cell)
    found = _TERM.findall(text)
    if _TERM.sub("", text) or not all(is_number(number) for number, _ in found):
        return []
    return found


def has_own_unit(cell: object) -> bool:
    """Return whether a cell is a time by its form alone, as 12 ms and 1:02:03 are."""
    if isinstance(cell, timedelta):
        return True
    if isinstance(cell, str) and ":" in cell:
        return len(cell) <= _LONGEST and bool(_CLOCK.fullmatch(cell))
    found = terms(cell)
    return bool(found) and all(word in _IN_CELLS for _, word in found)


def is_quantity(cell: object) -> bool:
    """Return whether a cell is a number or a time."""
    return is_number(cell) or has_own_unit(cell)


def seconds(cell: object, unit: str, notation: Notation) -> float:
    """Return a cell's time, where `unit` is that of a bare number.

    The arithmetic is decimal, which makes 12.3 ms the very same float as 0.0123 s.
    """
    if isinstance(cell, pd.Timedelta):  # Its total_seconds would drop the nanoseconds.
        value = cell / pd.Timedelta(seconds=1)
    elif isinstance(cell, timedelta):
        value = cell.total_seconds()
    elif is_number(cell):
        if unit in CLOCKS:
            raise PamelaError(f"the time {quote(cell)} is not written as {unit}.", "Write it like the others.")
        value = float(notation.read(cell) * SECONDS[unit or "s"])
    elif found := terms(cell):
        value = _sum_of_terms(str(cell), found, notation)
    elif has_own_unit(cell):
        value = float(_clock_reading(str(cell), unit))
    else:
        raise PamelaError(
            "the time is missing." if cell == "" else f"{quote(cell)} is not a time.",
            "Give the time that was measured, or remove the row if the run failed or it is not a run.",
        )
    if value < 0:
        raise _faulty_time(cell, "negative")
    if not math.isfinite(value):
        raise _faulty_time(cell, "not finite")
    return value


def _faulty_time(cell: object, fault: str) -> PamelaError:
    return PamelaError(f"the time {quote(cell)} is {fault}.", "Correct the row.")


def _sum_of_terms(cell: str, found: list[tuple[str, str]], notation: Notation) -> float:
    """Return the seconds in a time such as 1m23.4s."""
    for _, word in found:
        if word not in _IN_CELLS:
            message = f"{quote(word)} in the time {quote(cell)} is not a known unit."
            raise PamelaError(message, f"Use one of {KNOWN_UNITS}.")
    if len(found) > 1:  # Nobody marks thousands in 1m23.456s.
        notation = replace(notation, given="," if "," in cell else ".")
    parts = [notation.read(number) * _IN_CELLS[word] for number, word in found]
    if any(part.is_signed() for part in parts):
        raise _faulty_time(cell, "negative")
    return float(sum(parts))


def _clock_reading(text: str, unit: str) -> Decimal:
    """Return the seconds in a time such as 1:02:03. One with only two fields needs `unit`, or a fraction."""
    days, hours, middle, last = _CLOCK.findall(text)[0]
    reading = (int(hours or 0) * 60 + int(middle)) * 60 + Decimal(last.replace(",", "."))
    if not hours:
        # A fraction, as in GNU time's 1:23.45, can only belong to seconds.
        if days or (last.isdigit() and unit not in CLOCKS) or unit.count(":") == 2:
            raise OptionError(
                f"the time {quote(text)} is ambiguous: it could be minutes and seconds, or hours and minutes.",
                "Write it as h:mm:ss, or pass unit='m:ss' or unit='h:mm'.",
                hint=hints.CLOCK,
            )
        reading *= CLOCKS.get(unit, 1)
    return int(days or 0) * _SECONDS_IN_A_DAY + reading
