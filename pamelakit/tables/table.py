"""What every format hands over: named cells that are not yet interpreted, and where each row came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pamelakit.errors import PamelaError

SIZE_LIMIT = 20_000_000
SIZE_REMEDY = f"The limit is {SIZE_LIMIT // 10**6} MB. Load larger data with pandas, and pass the DataFrame."


@dataclass(frozen=True)
class Options:
    """What the caller said about the file."""

    columns: Mapping[str, str] = field(default_factory=dict)
    unit: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    metric: str | None = None
    response: str | None = None  # for an experiment, whose response need not be a time and whose names keep their case


@dataclass(frozen=True)
class Table:
    """A cell is stripped text ("" if empty), or a value that the format has already typed."""

    source: str
    header: list[str]
    rows: Sequence[Sequence[object]]
    places: Sequence[str]  # such as "line 7", one for each row
    remarks: str = ""  # the title and comments, which may mention a unit
    point_is_decimal: bool = False  # the format itself says that 1.234 is not 1234

    def column(self, index: int) -> list[object]:
        return [row[index] for row in self.rows]

    def error(self, row: int, message: str, remedy: str = "") -> PamelaError:
        return PamelaError(f"{self.source}, {self.places[row]}: {message}", remedy)


def quote(value: object) -> str:
    """A value for a message, cut short if it is long."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Sequence[object]) -> str:
    return ", ".join(map(quote, values[:12])) + (", ..." if len(values) > 12 else "")
