"""What every format hands over: named cells that are not yet interpreted, and where each row came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from pamelakit.errors import PamelaError
from pamelakit.tables.hints import HintError

GAPS = {"", "-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none"}  # how a cell says that it has no value
# Cells are read one at a time in Python. This is a judgement of how long a user will wait for that.
SIZE_LIMIT = 20_000_000
SIZE_REMEDY = f"The limit is {SIZE_LIMIT // 10**6} MB. Load larger data with pandas, and pass the DataFrame."

_LONGEST_QUOTED = 60  # characters
_MOST_LISTED = 12


class OptionError(HintError):
    """An error whose remedy names an argument of `read_measurements`. A caller that has no such argument says so."""


class ColumnChoiceError(OptionError):
    """An error whose remedy is to name columns, with `columns`, `rate` or `across`."""


@dataclass(frozen=True)
class Options:
    """What the caller said about the file. `pk.read_measurements` describes all but the last field."""

    columns: Mapping[str, str] = field(default_factory=dict)
    unit: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    metric: str | None = None
    rate: str | None = None
    across: str | None = None
    failed: str | None = None
    response: str | None = None  # for an experiment, whose response need not be a time and whose names keep their case

    @property
    def skips_failed(self) -> bool:
        """Whether runs that failed are left out, and not refused."""
        return self.failed == "skip"


@dataclass(frozen=True)
class Table:
    """A header and its rows. A cell is stripped text ("" if empty), or a value that the format has already typed."""

    source: str
    header: list[str]
    rows: Sequence[Sequence[object]]
    places: Sequence[str]  # such as "line 7", one for each row
    remarks: str = ""  # the title and comments, which may mention a unit
    point_is_decimal: bool = False  # the format itself says that 1.234 is not 1234

    def column(self, index: int) -> list[object]:
        """Return the cells of one column."""
        return [row[index] for row in self.rows]

    def with_rows(self, kept: Sequence[int]) -> "Table":
        """Return the table with only these rows."""
        return replace(self, rows=[self.rows[i] for i in kept], places=[self.places[i] for i in kept])

    def with_columns(self, kept: Sequence[int]) -> "Table":
        """Return the table with only these columns."""
        rows = [[row[i] for i in kept] for row in self.rows]
        return replace(self, header=[self.header[i] for i in kept], rows=rows)

    def place(self, row: int) -> str:
        """Return where a row is, as in "runs.csv, line 7"."""
        return f"{self.source}, {self.places[row]}"

    def error(self, row: int, message: str, remedy: str = "") -> PamelaError:
        """Return an error that starts with the row's place."""
        return PamelaError(f"{self.place(row)}: {message}", remedy)


def in_context(error: PamelaError, place: str) -> PamelaError:
    """Return an error of the same class, with a place in front of its message."""
    if isinstance(error, HintError):
        return type(error)(f"{place}: {error.message}", error.remedy, hint=error.hint)
    return type(error)(f"{place}: {error.message}", error.remedy)


def quote(value: object) -> str:
    """Return a value in quotes for a message, cut short if it is long."""
    text = str(value)
    if len(text) > _LONGEST_QUOTED:
        text = text[: _LONGEST_QUOTED - 3] + "..."
    return repr(text)


def listed(values: Sequence[object]) -> str:
    """Return the first values in quotes for a message, and dots for any more."""
    shown = [quote(value) for value in values[:_MOST_LISTED]]
    if len(values) > _MOST_LISTED:
        shown.append("...")
    return ", ".join(shown)
