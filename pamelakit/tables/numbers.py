"""Numbers as people write them, with a decimal point or comma and perhaps with thousands marked."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real

from pamelakit.errors import PamelaError
from pamelakit.tables import hints
from pamelakit.tables.table import OptionError, quote

_OTHER_MARK = {".": ",", ",": "."}
_LONGEST_NUMBER = 200  # characters


def _pattern(mark: str) -> re.Pattern[str]:
    """Return the pattern of a number with this decimal mark. The other mark, ' or a space may group thousands."""
    whole = rf"[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]}'’\s]\d{{3}})+|\d{{1,99}}"
    return re.compile(rf"[-+−]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,3}})?")


_WRITTEN_WITH = {mark: _pattern(mark) for mark in _OTHER_MARK}


def _possible_marks(text: str) -> list[str]:
    """Return the decimal marks under which the text is a number."""
    if len(text) >= _LONGEST_NUMBER:
        return []
    return [mark for mark, pattern in _WRITTEN_WITH.items() if pattern.fullmatch(text)]


def value_with_mark(text: str, mark: str) -> Decimal:
    """Return the value of a number whose decimal mark is known."""
    ungrouped = re.sub(rf"[{_OTHER_MARK[mark]}'’\s]", "", text)
    return Decimal(ungrouped.replace(mark, ".").replace("−", "-"))


def is_number(cell: object) -> bool:
    """Return whether a cell is a number, or text that is one under either decimal mark."""
    if isinstance(cell, str):
        return bool(_possible_marks(cell))
    return isinstance(cell, Real | Decimal) and not isinstance(cell, bool)


def marks_shown(cells: Iterable[object]) -> dict[str, bool]:
    """Return the decimal marks that some cell proves, each with whether such a cell also marks its thousands."""
    shown: dict[str, bool] = {}
    for cell in {cell for cell in cells if isinstance(cell, str)}:
        marks = _possible_marks(cell)
        if len(marks) == 1:
            mark = marks[0]
            shown[mark] = shown.get(mark, False) or _OTHER_MARK[mark] in cell
    return shown


@dataclass(frozen=True)
class Notation:
    """How one column's numbers are read. Only those like 1.234 or 1,234 need more than their own text."""

    given: str | None  # the decimal mark, if the caller stated it
    own: dict[str, bool]  # `marks_shown` by this column
    others: set[str]  # and by the whole table
    point_is_decimal: bool  # by the format, where no cell shows otherwise
    counts: bool  # whether 1,024 is a likely way to write this column's values

    def read(self, cell: object) -> Decimal:
        """Return the value of a cell that `is_number`."""
        if isinstance(cell, int | Decimal):
            return Decimal(str(cell))
        if not isinstance(cell, str):
            return Decimal(str(float(cell)))  # type: ignore[arg-type]
        marks = _possible_marks(cell)
        if self.given:
            if self.given not in marks:
                message = f"{quote(cell)} is not a number if the decimal mark is {self.given!r}."
                raise PamelaError(message, "Correct the number, or choose the other mark.")
            return value_with_mark(cell, self.given)
        if len(marks) == 1 or ("." not in cell and "," not in cell):
            return value_with_mark(cell, marks[0])
        return value_with_mark(cell, self._mark_of_ambiguous(cell))

    def _mark_of_ambiguous(self, text: str) -> str:
        """Return the decimal mark of a number such as 1,234, from this column, the table or the format, in turn."""
        written = "." if "." in text else ","
        other = _OTHER_MARK[written]
        shown = set(self.own) or self.others
        if shown == {written} or (not shown and written == "." and self.point_is_decimal):
            return written
        # A factor of 1000 needs better evidence: the other mark may come from a slip, or from a version number.
        if shown == {other} and self.own.get(other, self.counts):
            return other
        readings = {mark: value_with_mark(text, mark) for mark in (written, other)}
        raise OptionError(
            f"{quote(text)} is ambiguous: it could be {readings[written]} or {readings[other]}.",
            f"Pass decimal={written!r} for the first, or decimal={other!r} for the second.",
            hint=hints.decimal_mark(text, readings),
        )
