"""One cell of a time column, in seconds: 12.5, 12 ms, 1m23.4s or 1:02:03."""

import math
import re
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.tables.numbers import Notation, is_number
from pamelakit.tables.table import quote
from pamelakit.tables.units import CLOCKS, KNOWN_UNITS, SECONDS, fold

_IN_CELLS = SECONDS | {"m": Decimal(60), "d": Decimal(86400)}
_TERM = re.compile(r"([-+]?[\d.,][\d.,'’ ]*?(?:e[-+]?\d+)?) ?([^\W\d_]+)(?![^\W\d_]|[-+]) ?")
_CLOCK = re.compile(r"(?:(\d+)(?:-| days?,? ))?(?:(\d+):(?=\d\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)")  # days as Slurm's
_LONGEST = 60


def terms(cell: object) -> list[tuple[str, str]]:
    """'1m23.4s' as its numbers, each with the word after it. Empty if the cell has another form."""
    if not isinstance(cell, str) or len(cell) > _LONGEST or not cell[-1:].isalpha():
        return []
    found = _TERM.findall(text := fold(cell))
    return found if not _TERM.sub("", text) and all(is_number(number) for number, _ in found) else []


def has_own_unit(cell: object) -> bool:
    if isinstance(cell, str) and ":" in cell:
        return len(cell) <= _LONGEST and bool(_CLOCK.fullmatch(cell))
    return isinstance(cell, timedelta) or (bool(found := terms(cell)) and all(word in _IN_CELLS for _, word in found))


def is_quantity(cell: object) -> bool:
    return is_number(cell) or has_own_unit(cell)


def seconds(cell: object, unit: str, notation: Notation) -> float:
    """Decimal arithmetic makes 12.3 ms the very same float as 0.0123 s."""
    if isinstance(cell, timedelta):
        value = cell / pd.Timedelta(seconds=1) if isinstance(cell, pd.Timedelta) else cell.total_seconds()
    elif is_number(cell):
        if unit in CLOCKS:
            raise PamelaError(f"the time {quote(cell)} is not written as {unit}.", "Write it like the others.")
        value = float(notation.read(cell) * SECONDS[unit or "s"])
    elif found := terms(cell):
        if unknown := [word for _, word in found if word not in _IN_CELLS]:
            message = f"{quote(unknown[0])} in the time {quote(cell)} is not a known unit."
            raise PamelaError(message, f"Use one of {KNOWN_UNITS}.")
        if len(found) > 1:  # nobody marks thousands in 1m23.456s
            notation = replace(notation, given="," if "," in str(cell) else ".")
        parts = [notation.read(number) * _IN_CELLS[word] for number, word in found]
        value = -1.0 if any(part.is_signed() for part in parts) else float(sum(parts))
    elif has_own_unit(cell):
        value = float(_clock(str(cell), unit))
    else:
        raise PamelaError(
            "the time is missing." if cell == "" else f"{quote(cell)} is not a time.",
            "Give the time that was measured, or remove the row if the run failed or it is not a run.",
        )
    if not 0 <= value < math.inf:
        raise PamelaError(f"the time {quote(cell)} is {'negative' if value < 0 else 'not finite'}.", "Correct the row.")
    return value


def _clock(text: str, unit: str) -> Decimal:
    days, hours, middle, last = _CLOCK.findall(text)[0]
    reading = (int(hours or 0) * 60 + int(middle)) * 60 + Decimal(last.replace(",", "."))
    if not hours:
        # A fraction, as in GNU time's 1:23.45, can only belong to seconds.
        if days or (last.isdigit() and unit not in CLOCKS) or unit.count(":") == 2:
            raise PamelaError(
                f"the time {quote(text)} is ambiguous: it could be minutes and seconds, or hours and minutes.",
                "Write it as h:mm:ss, or pass unit='m:ss' or unit='h:mm'.",
            )
        reading *= CLOCKS.get(unit, 1)
    return int(days or 0) * 86400 + reading
