"""What each column of a table may hold, by its name and its values: a time, a rate or something else."""

import re
from collections.abc import Mapping
from functools import cached_property

from pamelakit.errors import PamelaError
from pamelakit.tables import durations, rates
from pamelakit.tables.names import is_time, stem_and_unit, stem_of, unit_of
from pamelakit.tables.numbers import Notation, is_number, value_with_mark
from pamelakit.tables.table import GAPS, Options, Table
from pamelakit.tables.units import SECONDS, is_unit, spaced, unit_within

# These match names, as lower-case words.
PHASE = re.compile(r"\b(?:setup|init|solver?|compute|comp|comm|communication|mpi|io|read|write|assembly|halo)\b")
_TIMED = re.compile(r"time|elapsed|duration|latency|wall|\b(?:seconds|secs?|makespan)\b")
_NO_RUN_TIME = re.compile(
    r"cpu|limit|stamp|timeout|time ?steps?|\b(?:user|sys|system|[us]time|core|node|start|end|begin|submit|date|queue"
    r"|wait|requested|sim|simulated|simulation|physical|dt|delta|interval|std|stdev|stddev|sd|err|error|ci|var)\b"
)
_COUNT_OF_WORKERS = re.compile(r"\d+ ?(?:node|core|cpu)s?\b")
_SOMETHING_ELSE = re.compile(
    r"\b(?:[pn]|np|n?(?:rank|task|proc|core|cpu|node|thread|worker|gpu)s?|processe?s?|processors?|size|steps?|iter\w*"
    r"|id|run|rep|seed|row|efficiency|energy|power|mem|memory|\w*rss|bytes|count|cost|score|loss|accuracy|residual"
    r"|version|year|ratio|relative|cycles|flops|min|max)\b"
)
_MOMENT = re.compile(
    r"(?:(?:job|run|time) )?(?:start(?:ed)?|end(?:ed)?|begin|began|finish(?:ed)?|stop(?:ped)?|submit(?:ted)?)"
    r"(?: time| at)?|.*stamp|time of day"
)

_TIME_OF_DAY = re.compile(r"(?:[01]?\d|2[0-3]):[0-5]\d:[0-5]\d(?:[.,]\d+)?")
_LENIENT = Notation(None, {}, set(), point_is_decimal=True, counts=False)


class Candidates:
    """The columns of one table, sorted by what they may hold. Each is given by its position."""

    def __init__(self, table: Table, targets: Mapping[int, str], options: Options) -> None:
        self.table = table
        self.header = table.header
        self.options = options
        self.chosen = sorted(i for i, target in targets.items() if target == "time")  # by the caller
        self.free = [i for i in range(len(table.header)) if i not in targets]  # not renamed by the caller
        self._values: dict[int, list[float]] = {}

    def words(self, index: int) -> str:
        """Return a column's name as lower-case words."""
        return spaced(self.header[index])

    def values(self, index: int) -> list[float]:
        """Return a column's numbers, which serve only to compare its rows. There are none if any cell has text."""
        if index not in self._values:
            cells = [cell for cell in self.table.column(index) if str(cell).lower() not in GAPS]
            try:
                self._values[index] = [_rough_value(cell) for cell in cells]
            except PamelaError:
                self._values[index] = []
        return self._values[index]

    def in_seconds(self, index: int) -> list[float]:
        """Return `values`, scaled by any unit that the name or the caller gives to bare numbers."""
        if not is_number(self.table.rows[0][index]):
            return self.values(index)
        name = self.header[index]
        unit = unit_within(name) or unit_of(name) or self.options.unit or "s"
        return [value * float(SECONDS.get(unit, 1)) for value in self.values(index)]

    def varies(self, index: int) -> bool:
        """Return whether a column has more than one value."""
        return len(set(self.table.column(index))) > 1

    def fits_in_a_day(self, index: int) -> bool:
        """Return whether every cell is a reading such as 14:03:27, which could be a time of day or a duration."""
        return all(_TIME_OF_DAY.fullmatch(str(cell)) for cell in self.table.column(index))

    def is_a_moment(self, index: int) -> bool:
        """Return whether a column of such readings has a name, such as 'start', that makes them times of day."""
        return bool(_MOMENT.fullmatch(self.words(index))) and self.fits_in_a_day(index)

    @cached_property
    def named_times(self) -> list[int]:
        """The columns that are called a time. Beside a better one, T counts threads or steps."""
        times = [i for i in self.free if is_time(self.header[i])]
        better = [i for i in times if stem_of(self.header[i]) != "t"]
        if better:
            return better
        letters = [i for i in times if stem_and_unit(self.header[i]) == ("t", "")]
        if letters and self._looks_like_a_setting(letters[0]) and (self.rates or self.likely_times):
            return [i for i in times if i not in letters]
        return times

    @cached_property
    def rates(self) -> list[int]:
        """The columns whose names suggest a rate at which the work was done."""
        return [i for i in self.free if _suggests_a_rate(self.header[i])]

    @cached_property
    def rates_with_periods(self) -> list[int]:
        """Those of the `rates` whose names state what they are counted over, as 'GB/s' does."""
        return [i for i in self.rates if rates.period(self.header[i])]

    @cached_property
    def likely_times(self) -> list[int]:
        """The columns whose name or cells show a time that may be the run's."""
        compares_with_gpu = self.options.across and any("gpu" in spaced(name).split() for name in self.header)
        found = []
        for i in self.free:
            name = self.header[i]
            if compares_with_gpu:  # Beside a GPU's times, 'cpu' names a machine.
                name = re.sub("(?i)cpu", "", name)
            if i in self.rates or _is_no_run_time(name) or self.is_a_moment(i):
                continue
            if self._shows_a_time(i) and self.values(i):
                found.append(i)
        return found

    @cached_property
    def unexplained(self) -> list[int]:
        """The columns of numbers that nothing shows to be something else than times."""
        found = []
        for i in self.free:
            if i in self.rates or unit_of(self.header[i]) or _is_no_run_time(self.header[i]) or self.is_a_moment(i):
                continue
            is_numbered = bool(re.search(r"\d", self.words(i)))  # as '4 threads', which may head times
            if not is_numbered and (_SOMETHING_ELSE.search(self.words(i)) or self._looks_like_a_setting(i)):
                continue
            if self.values(i) and (self.varies(i) or len(self.table.rows) == 1):
                found.append(i)
        return found

    def is_a_setting(self, index: int) -> bool:
        """Return whether both the name and the values of a column are those of a setting, as with 'nodes'."""
        return bool(_SOMETHING_ELSE.fullmatch(self.words(index))) and self._looks_like_a_setting(index)

    def may_have_more_times(self) -> bool:
        """Return whether a column past the first looks like a setting only by its values, and so may hold times."""
        later = [i for i in self.free if i > 0 and i not in self.unexplained and i not in self.rates]
        return any(
            self._looks_like_a_setting(i)
            and not _SOMETHING_ELSE.search(self.words(i))
            and not _is_no_run_time(self.header[i])
            for i in later
        )

    def _shows_a_time(self, index: int) -> bool:
        """Return whether a column has a unit of time or a word for time in its name, or a unit in its first cell."""
        words = self.words(index)
        has_unit = states_a_unit(self.header[index]) and words not in ("min", "h")  # a minimum, and a mesh's width
        return has_unit or bool(_TIMED.search(words)) or durations.has_own_unit(self.table.rows[0][index])

    def _looks_like_a_setting(self, index: int) -> bool:
        """Return whether the values are whole, and rise down the table or are powers of two. Times tend to fall."""
        values = self.values(index)
        if len(values) < 2 or not all(value.is_integer() for value in values):
            return False
        if values == sorted(values):
            return True
        return all(int(value).bit_count() == 1 for value in values) and values != sorted(values, reverse=True)


def states_a_unit(name: str) -> bool:
    """Return whether a name has a unit of time anywhere in it."""
    return is_unit(unit_of(name)) or bool(unit_within(name))


def _suggests_a_rate(name: str) -> bool:
    if is_time(name) or not rates.may_be_a_rate(name) or not rates.shows_progress(name):
        return False
    return not is_unit(unit_of(name)) or rates.period(name) is not None


def _is_no_run_time(name: str) -> bool:
    """Return whether a name is that of a rate or of another time. 'node hours' is, but '1 node' may head run times."""
    is_a_rate = rates.period(name) is not None and not is_time(name)
    return is_a_rate or bool(_NO_RUN_TIME.search(_COUNT_OF_WORKERS.sub("", spaced(name))))


def _rough_value(cell: object) -> float:
    """Read a cell without asking about its decimal mark or its clock's unit."""
    if isinstance(cell, str) and "," in cell and is_number(cell):
        commas_mark_thousands = cell.rfind(".") > cell.rfind(",") or cell.count(",") > 1
        return float(value_with_mark(cell, "." if commas_mark_thousands else ","))
    unit = "m:ss" if str(cell).count(":") == 1 else ""
    return durations.seconds(cell, unit, _LENIENT)
