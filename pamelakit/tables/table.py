"""What every format hands over: named cells that are not yet interpreted, and where each row came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from pamelakit.errors import PamelaError

GAPS = {"", "-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none"}  # how a cell says that it has no value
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
    rate: str | None = None  # the column whose inverse is the time
    across: str | None = None  # what differs between several columns of times
    failed: str | None = None
    response: str | None = None  # for an experiment, whose response need not be a time and whose names keep their case

    @property
    def skips_failed(self) -> bool:
        return self.failed == "skip"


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

    def with_rows(self, kept: Sequence[int]) -> "Table":
        return replace(self, rows=[self.rows[i] for i in kept], places=[self.places[i] for i in kept])

    def with_columns(self, kept: Sequence[int]) -> "Table":
        rows = [[row[i] for i in kept] for row in self.rows]
        return replace(self, header=[self.header[i] for i in kept], rows=rows)

    def error(self, row: int, message: str, remedy: str = "") -> PamelaError:
        return PamelaError(f"{self.source}, {self.places[row]}: {message}", remedy)


def quote(value: object) -> str:
    """A value for a message, cut short if it is long."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Sequence[object]) -> str:
    return ", ".join(map(quote, values[:12])) + (", ..." if len(values) > 12 else "")
