"""Numbers as people write them, with a decimal point or comma and perhaps with thousands marked."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real

from pamelakit.errors import PamelaError
from pamelakit.tables.table import quote


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{other}'’\s]\d{{3}})+|\d{{1,99}}"
    return re.compile(rf"[-+−]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,3}})?")


_OTHER = {".": ",", ",": "."}
_WRITTEN_WITH = {mark: _pattern(mark, other) for mark, other in _OTHER.items()}


def _marks(text: str) -> list[str]:
    """The decimal marks under which the text is a number."""
    return [mark for mark, pattern in _WRITTEN_WITH.items() if len(text) < 200 and pattern.fullmatch(text)]


def _value(text: str, mark: str) -> Decimal:
    return Decimal(re.sub(rf"[{_OTHER[mark]}'’\s]", "", text).replace(mark, ".").replace("−", "-"))


def is_number(cell: object) -> bool:
    if isinstance(cell, str):
        return bool(_marks(cell))
    return isinstance(cell, Real | Decimal) and not isinstance(cell, bool)


def marks_shown(cells: Iterable[object]) -> dict[str, bool]:
    """The decimal marks that some cell proves, each with whether thousands are also marked there."""
    shown: dict[str, bool] = {}
    for cell in {cell for cell in cells if isinstance(cell, str)}:
        if len(marks := _marks(cell)) == 1:
            shown[marks[0]] = shown.get(marks[0], False) or _OTHER[marks[0]] in cell
    return shown


@dataclass(frozen=True)
class Notation:
    """How one column's numbers are read. Only those like 1.234 or 1,234 need more than their own text."""

    given: str | None  # by the caller
    own: dict[str, bool]  # `marks_shown` by this column
    others: set[str]  # and by the whole table
    point_is_decimal: bool
    counts: bool  # whether 1,024 is a likely way to write this column's values

    def read(self, cell: object) -> Decimal:
        """The value of a cell that `is_number`."""
        if not isinstance(cell, str):
            return Decimal(str(cell if isinstance(cell, int | Decimal) else float(cell)))  # type: ignore[arg-type]
        marks = _marks(cell)
        if self.given and self.given not in marks:
            raise PamelaError(f"{quote(cell)} is not a number with decimal={self.given!r}.", "Correct one of them.")
        if self.given or len(marks) == 1 or not set(cell) & set(_OTHER):
            return _value(cell, self.given or marks[0])
        return _value(cell, self._settle(cell))

    def _settle(self, text: str) -> str:
        mark = "." if "." in text else ","
        other = _OTHER[mark]
        shown = set(self.own) or self.others or ({"."} if self.point_is_decimal and mark == "." else set())
        if shown == {mark}:
            return mark
        # A factor of 1000 needs better evidence: the other mark may come from a slip, or from a version number.
        if shown == {other} and self.own.get(other, self.counts):
            return other
        raise PamelaError(
            f"{quote(text)} is ambiguous: it could be {_value(text, mark)} or {_value(text, other)}.",
            f"Pass decimal={mark!r} for the first, or decimal={other!r} for the second.",
        )
