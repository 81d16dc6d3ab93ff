"""Which columns of a table give the time, and what to advise where that is not clear.

Advice names a column only on the evidence of its name and values, and never for its place in the table.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from pamelakit.errors import PamelaError
from pamelakit.tables import durations, rates
from pamelakit.tables.names import column_named, is_repeat, is_time, stem_and_unit
from pamelakit.tables.numbers import Notation, is_number
from pamelakit.tables.rates import spaced
from pamelakit.tables.table import GAPS, Options, Table, listed, quote
from pamelakit.tables.units import SECONDS, is_unit, unit_within

_TIMED = re.compile(r"time|elapsed|duration|latency|wall|\b(?:seconds|secs?|makespan)\b")
_WALL_CLOCK = re.compile(r"elapsed|wall|clock|run ?time|\b(?:real|total|overall|makespan)\b")
_USED = re.compile(r"\bused\b")  # PBS has the walltime that was asked for, and the one that was used.
_OTHER_CLOCK = re.compile(r"wall ?clock|\bused wall|wall ?time used")
_MAIN_PART = re.compile(r"wall|elapsed|\bsolver?\b")
_OVERHEAD = re.compile(r"\b(?:setup|init|comm|communication|mpi|io|read|write|halo)\b")
_TIME_OF_DAY = re.compile(r"(?:[01]?\d|2[0-3]):[0-5]\d:[0-5]\d(?:[.,]\d+)?")
_COUNT_OF_WORKERS = re.compile(r"\d+ ?(?:node|core|cpu)s?\b")
_TIME_STAMPS = (1.2e9, 2.2e9)  # seconds since 1970, from 2008 to 2039
_TYPICAL = re.compile(r"\b(?:mean|median|avg|average)\b")
_NO_RUN_TIME = re.compile(
    r"cpu|limit|stamp|timeout|time ?steps?|\b(?:user|sys|system|[us]time|core|node|start|end|begin|submit|date|queue"
    r"|wait|requested|sim|simulated|simulation|physical|dt|delta|interval|std|stdev|stddev|sd|err|error|ci|var)\b"
)
_PHASE = re.compile(r"\b(?:setup|init|solver?|compute|comp|comm|communication|mpi|io|read|write|assembly|halo)\b")
_SOMETHING_ELSE = re.compile(
    r"\b(?:[pn]|np|n?(?:rank|task|proc|core|cpu|node|thread|worker|gpu)s?|processe?s?|processors?|size|steps?|iter\w*"
    r"|id|run|rep|seed|row|efficiency|energy|power|mem|memory|\w*rss|bytes|count|cost|score|loss|accuracy|residual"
    r"|version|year|ratio|relative|cycles|flops|min|max)\b"
)
_NUMBER_IN_NAME = re.compile(r"(\D*)(\d{1,18}(?:\.\d{1,9})?)(\D*)")
# Runs that are stopped by the clock end within a few percent of each other, and a rate that matters varies by more.
_SAME_TIME, _SAME_TIME_FOR_COUNTS, _OTHER_RATE = 1.05, 1.01, 1.15
_LENIENT = Notation(None, {}, set(), point_is_decimal=True, counts=False)


@dataclass(frozen=True)
class Choice:
    """The `columns` that give the time. If they are rates, the time is that of one unit of work."""

    columns: list[int]
    are_rates: bool = False
    duration: int | None = None  # the run's length, where the "rate" only counts the work that was done in it


def choose(table: Table, targets: Mapping[int, str], options: Options) -> Choice:
    return _Chooser(table, targets, options).choose()


def labels_across(names: Sequence[str], across: str) -> list[str] | list[int] | list[float]:
    """Return what tells columns of times apart: 'a' and 'b' for 'time_a' and 'time_b', or 2 and 4 for 'P=2', 'P=4'."""
    bare = [re.sub(r"\s*[(\[][^()\[\]]*[)\]]$", "", name) or name for name in names]
    # Words that all the names share say nothing of a column, unless they are part of a machine's name.
    words = [re.split(r"(?<=[ _])", name) for name in bare]
    start = _shared_words(words)
    if across != "machine" or is_time("".join(words[0][:start]).strip(" _")):
        bare = ["".join(each[start:]) for each in words]
    words = [re.split(r"(?=[ _])", name) for name in bare]
    end = _shared_words([each[::-1] for each in words])
    ending = "".join(words[0][len(words[0]) - end :]).strip(" _")
    if is_time(ending) or is_unit(ending.lower()):
        bare = ["".join(each[: len(each) - end]) for each in words]
    if len(set(bare)) < len(bare):
        return list(names)
    found = [match for name in bare if (match := _NUMBER_IN_NAME.fullmatch(name))]
    if (
        across in ("machine", "region")
        or len(found) < len(bare)
        or len({(m[1], m[3].removesuffix("s")) for m in found}) > 1
    ):
        return bare
    return [int(m[2]) for m in found] if all(m[2].isdigit() for m in found) else [float(m[2]) for m in found]


def _shared_words(names: list[list[str]]) -> int:
    """Count the words that all the names start with, short of any name's last."""
    count = 0
    while count + 1 < min(map(len, names)) and len({words[count] for words in names}) == 1:
        count += 1
    return count


class _Chooser:
    """Sorts the columns of one table by what they may hold. Those that the caller renamed are not `free`."""

    def __init__(self, table: Table, targets: Mapping[int, str], options: Options) -> None:
        self.table, self.options, self.header = table, options, table.header
        self.chosen = sorted(i for i, target in targets.items() if target == "time")
        self.free = [i for i in range(len(table.header)) if i not in targets]
        self._values: dict[int, list[float]] = {}

    def choose(self) -> Choice:
        if self.options.rate is not None:
            return self._named_rate(self.options.rate)
        if self.chosen:
            self._refuse_a_rate_as_time()
            return Choice(self.chosen)
        if self.options.across is not None:
            return self._across()
        repeats = [i for i in self.free if is_repeat(self.header[i])]
        times = self.named_times
        if repeats and not times:
            return Choice(repeats)
        if len(times) == 1 and not repeats:
            if not self.options.response:
                self._refuse_a_fixed_time(times[0])
                self._refuse_another_clock(times[0])
            return Choice(times)
        if times:
            raise self._several(times, repeats)
        stated = [i for i in self.rates if rates.period(self.header[i])]
        if len(stated) == 1 and not self.timed and not self.options.response:
            self._refuse_a_rate_per_worker(stated[0])
            return Choice(stated, are_rates=True)
        raise self._no_time()

    def values(self, index: int) -> list[float]:
        """Return a column's numbers, which serve only to compare its rows. Empty if any cell holds something else."""
        if index not in self._values:
            cells = [cell for cell in self.table.column(index) if str(cell).lower() not in GAPS]
            try:
                self._values[index] = [_roughly(cell) for cell in cells]
            except PamelaError:
                self._values[index] = []
        return self._values[index]

    def _varies(self, index: int) -> bool:
        return len(set(self.table.column(index))) > 1

    def _looks_like_a_setting(self, index: int) -> bool:
        """Counts and sizes are whole, and rise down the table or are powers of two. Times tend to fall."""
        values = self.values(index)
        if not values or not all(value.is_integer() for value in values):
            return False
        are_powers = all(int(value).bit_count() == 1 for value in values) and values != sorted(values, reverse=True)
        return len(values) > 1 and (values == sorted(values) or are_powers)

    @cached_property
    def named_times(self) -> list[int]:
        """The columns that are called a time. Beside a better one, T counts threads or steps."""
        times = [i for i in self.free if is_time(self.header[i])]
        letters = [i for i in times if stem_and_unit(self.header[i]) == ("t", "")]
        better = [i for i in times if stem_and_unit(self.header[i])[0] != "t"]
        if better:
            return better
        if letters and self._looks_like_a_setting(letters[0]) and (self.rates or self.timed):
            return [i for i in times if i not in letters]
        return times

    @cached_property
    def rates(self) -> list[int]:
        named = [i for i in self.free if rates.may_be_a_rate(self.header[i]) and not is_time(self.header[i])]
        named = [i for i in named if rates.shows_progress(self.header[i])]
        return [i for i in named if not is_unit(stem_and_unit(self.header[i])[1]) or rates.period(self.header[i])]

    @cached_property
    def timed(self) -> list[int]:
        """The columns whose name or cells show a time that may be the run's."""
        found = []
        has_gpu = self.options.across and any("gpu" in spaced(name).split() for name in self.header)
        for i in self.free:
            name = self.header[i]
            # Beside a GPU's times, 'cpu' names a machine.
            if i in self.rates or _is_no_run_time(re.sub("(?i)cpu", "", name) if has_gpu else name):
                continue
            has_unit = is_unit(stem_and_unit(name)[1]) or bool(unit_within(name))
            if spaced(name) in ("min", "h"):  # a minimum, and the width of a mesh
                has_unit = False
            if has_unit or _TIMED.search(spaced(name)) or durations.has_own_unit(self.table.rows[0][i]):
                found += [i] if self.values(i) else []
        return found

    @cached_property
    def unknown(self) -> list[int]:
        """The columns of numbers that nothing shows to be something else than times."""
        found = []
        for i in self.free:
            name = spaced(self.header[i])
            is_numbered = bool(re.search(r"\d", name))
            if i in self.rates or stem_and_unit(self.header[i])[1] or _is_no_run_time(self.header[i]):
                continue
            if not is_numbered and (_SOMETHING_ELSE.search(name) or self._looks_like_a_setting(i)):
                continue
            if self.values(i) and (self._varies(i) or len(self.table.rows) == 1):
                found.append(i)
        return found

    def _named_rate(self, name: str) -> Choice:
        if self.chosen and not rates.counts_work(name):
            raise PamelaError("`rate` and `columns` each name the time.", "Keep one of the two.")
        index = column_named(self.table, name)
        lengths = [i for i in self.chosen or self.named_times if i != index]
        if rates.counts_work(self.header[index]) and len(lengths) == 1:
            return Choice([index], are_rates=True, duration=lengths[0])
        if rates.counts_work(self.header[index]) and lengths:
            raise self._several(lengths, [])
        return Choice([index], are_rates=True)

    def _across(self) -> Choice:
        if len(self.timed) > 1:
            return Choice(self.timed)
        if len(self.rates) > 1:
            return Choice(self.rates, are_rates=True)
        if len(self.unknown) > 1 and not self._may_have_more_times():
            return Choice(self.unknown)
        message = f"{self.table.source} does not show which of {listed(self.header)} hold times."
        raise PamelaError(message, "Rename each of them to 'time' with `columns`, or leave out across=.")

    def _may_have_more_times(self) -> bool:
        """Whole times that rise down the table look like a setting. Past the first column, they may be either."""
        later = [i for i in self.free if i > 0 and i not in self.unknown and i not in self.rates]
        return any(
            self._looks_like_a_setting(i)
            and not _SOMETHING_ELSE.search(spaced(self.header[i]))
            and not _is_no_run_time(self.header[i])
            for i in later
        )

    def _refuse_a_rate_per_worker(self, index: int) -> None:
        name = self.header[index]
        if rates.is_per_worker(name):
            raise PamelaError(
                f"{self.table.source}: {quote(name)} is the rate of one worker, and not of the whole run.",
                "If the workers share a fixed job, multiply it by their number, and name the column for the whole "
                f"run's rate. If each has a fixed share, as in weak scaling, pass rate={name!r}.",
            )

    def _refuse_another_clock(self, index: int) -> None:
        """A column that is called the time may say when the run began, or how long it was allowed."""
        others = [i for i in self.timed if i != index]
        values, (earliest, latest) = self.values(index), _TIME_STAMPS
        has_unit = self.options.unit or stem_and_unit(self.header[index])[1]
        if values and not has_unit and earliest < min(values) and max(values) < min(latest, _SAME_TIME * min(values)):
            message = f"{self.table.source}: {quote(self.header[index])} looks like dates, in seconds since 1970."
            way = f"Choose the run time, as with {self._as_time(self._likeliest(others)[:1])}. " if others else ""
            raise PamelaError(message, f"{way}If these are run times, state their unit with unit=.")
        clocks = [i for i in others if _OTHER_CLOCK.search(spaced(self.header[i]))]
        if clocks := [i for i in clocks if not _PHASE.search(spaced(self.header[i]))]:
            raise self._several([index, *clocks], [])
        if stem_and_unit(self.header[index])[0] not in ("time", "t"):
            return
        if others and self._may_be_times_of_day(index, others):
            raise self._rival(index, others, "may be the time of day")
        if rivals := [i for i in others if self._cannot_be_part_of(index, i)]:
            raise self._rival(index, rivals, "may be a simulated time, as another time does not fit within it")

    def _may_be_times_of_day(self, index: int, others: list[int]) -> bool:
        """Those rise down a table in the order of its runs. In another order, few are just after midnight."""
        if not all(_TIME_OF_DAY.fullmatch(str(cell)) for cell in self.table.column(index)):
            return False
        values = self.values(index)
        are_phases = all(_PHASE.search(spaced(self.header[i])) for i in others)
        return values == sorted(values) or (max(values) >= SECONDS["h"] and not are_phases)

    def _cannot_be_part_of(self, whole: int, part: int) -> bool:
        """The main part of a run is no longer than the run, and does not shrink while the run grows."""
        name = spaced(self.header[part])
        wholes, parts = self._in_seconds(whole), self._in_seconds(part)
        if not _MAIN_PART.search(name) or not len(wholes) == len(parts) == len(self.table.rows):
            return False
        runs = sorted(zip(parts, wholes, strict=True))
        if any(inner > _SAME_TIME * outer for inner, outer in runs):
            return True
        (shortest, around_shortest), (longest, around_longest) = runs[0], runs[-1]
        return not _OVERHEAD.search(name) and longest > _OTHER_RATE * shortest and around_longest <= around_shortest

    def _in_seconds(self, index: int) -> list[float]:
        name = self.header[index]
        unit = unit_within(name) or stem_and_unit(name)[1] or self.options.unit or "s"
        scale = float(SECONDS.get(unit, 1)) if is_number(self.table.rows[0][index]) else 1
        return [value * scale for value in self.values(index)]

    def _rival(self, index: int, others: list[int], doubt: str) -> PamelaError:
        name, other = quote(self.header[index]), self._likeliest(others)[0]
        return PamelaError(
            f"{self.table.source}: {name} {doubt}.",
            f"If {quote(self.header[other])} is the run time, pass {self._as_time([other])}. "
            f"If {name} is, pass {self._as_time([index])}.",
        )

    def _refuse_a_rate_as_time(self) -> None:
        for i in self.chosen:
            if rates.period(self.header[i]) and not is_time(self.header[i]):
                raise PamelaError(
                    f"{self.table.source}: {quote(self.header[i])} is a rate, which falls as the time rises.",
                    f"Leave it out of `columns`, and pass rate={self.header[i]!r} for the time of one unit.",
                )

    def _refuse_a_fixed_time(self, index: int) -> None:
        """Runs that the clock stopped all take as long, and their result is in another column."""
        name, count = quote(self.header[index]), len(self.table.rows)
        counts = [i for i in self.free if rates.counts_work(self.header[i])]
        if count < 2:
            return
        for i in [*sorted(self.rates, key=lambda i: not rates.period(self.header[i])), *counts]:
            tolerance = _SAME_TIME_FOR_COUNTS if i in counts else _SAME_TIME
            if len(self.values(index)) == len(self.values(i)) == count and self._is_fixed(index, i, tolerance):
                raise PamelaError(
                    f"{self.table.source}: {name} hardly changes from run to run, but {quote(self.header[i])} does.",
                    f"If the runs were stopped after a fixed time, pass rate={self.header[i]!r} for the time of one "
                    f"unit. If each ran to its end, as in weak scaling, pass {self._as_time([index])}.",
                )
        if not self._varies(index) and (others := [i for i in self.timed if self._varies(i)]):
            raise self._several([index, *others], [])

    def _is_fixed(self, time: int, rate: int, tolerance: float) -> bool:
        times = self.values(time)
        is_one_length = max(times) <= tolerance * min(times)
        by_length = defaultdict(list)  # Some runs may have been given longer than others.
        for seconds, value in zip(times, self.values(rate), strict=True):
            by_length[0 if is_one_length else seconds].append(value)
        explained = sum(len(group) for group in by_length.values() if max(group) > _OTHER_RATE * min(group))
        return 2 * explained > len(times)

    def _as_time(self, indices: Sequence[int]) -> str:
        """Return the arguments that choose these columns, with the caller's other new names."""
        columns = {name: target for name, target in self.options.columns.items() if target != "time"}
        columns |= {self.header[i]: "time" for i in indices}
        name = self.header[indices[0]]
        stated = stem_and_unit(name)[1]
        if not is_unit(stated) and (unit := unit_within(name)) and not self.options.unit:
            return f"columns={columns!r}, unit={unit!r}"
        return f"columns={columns!r}"

    def _likeliest(self, indices: list[int]) -> list[int]:
        """Prefer a time that varies to one that is a setting, the wall clock to any other, and a mean to an extreme."""
        indices = [i for i in indices if self._varies(i)] or indices
        for pattern in (_WALL_CLOCK, _USED, _TYPICAL):
            indices = [i for i in indices if pattern.search(spaced(self.header[i]))] or indices
        return indices

    def _several(self, times: list[int], repeats: list[int]) -> PamelaError:
        names = [self.header[i] for i in times + repeats]
        message = f"{self.table.source} has several columns that could be the time: {listed(names)}."
        if len(set(names)) < len(names):
            remedy = "If they are repeats, call them run1, run2 and so on. Tables side by side need the same columns."
            return PamelaError(message, remedy)
        if repeats:
            return PamelaError(message, f"To read the repeats, pass {self._as_time(repeats)}.")
        ways = " or ".join(self._as_time([i]) for i in self._likeliest(times))
        return PamelaError(message, f"Choose the time that passed on the clock, as with {ways}.")

    def _no_time(self) -> PamelaError:
        message = f"{self.table.source} has no time column among {listed(self.header)}."
        for i in self.timed:
            suffix = re.fullmatch(r"(?:run|wall)?time[ _](\w+)", self.header[i], re.IGNORECASE)
            if suffix and len(self.timed) == 1:
                message += f" {quote(suffix[1])} is not a known unit."
        return PamelaError(message, self._advice())

    def _advice(self) -> str:
        candidates = self.timed or ([] if self.rates else self.unknown)
        likeliest = self._likeliest(candidates)
        # Of two machines, one may happen to take equal times.
        if len(candidates) > 1 and not any(
            pattern.search(spaced(self.header[likeliest[0]])) for pattern in (_WALL_CLOCK, _TYPICAL)
        ):
            return self._advice_across(candidates)
        ways = []
        if candidates:
            name = self.header[likeliest[0]]
            unit = "" if is_unit(stem_and_unit(name)[1]) or unit_within(name) else " in seconds"
            ways.append(f"If {quote(name)} is the run time{unit}, pass {self._as_time(likeliest[:1])}.")
        if self.rates:
            name = self.header[min(self.rates, key=lambda i: not rates.period(self.header[i]))]
            if "speed up" in spaced(name).replace("speedup", "speed up"):
                ways.append(f"For times as shares of the baseline's, pass rate={name!r}.")
            elif len(self.rates) > 1 and len({stem_and_unit(self.header[i])[1] for i in self.rates} - {""}) == 1:
                ways.append("If each rate is a machine's, pass across='machine'. To read one, name it with rate=.")
            else:
                period = "" if rates.period(name) else " If it is not a rate per second, add its period as unit=."
                ways.append(f"For the time of one unit of {quote(name)}, pass rate={name!r}.{period}")
        return " ".join(ways) or (
            "Add a column 'time', with the time that passed on the clock. If one of these holds that, rename it to "
            "'time' with `columns`."
        )

    def _advice_across(self, indices: list[int]) -> str:
        names = [self.header[i] for i in indices]
        if any(_PHASE.search(spaced(name)) for name in names):
            kind, across = "a phase", "region"
        elif not isinstance(labels_across(names, "P")[0], str):
            has_processes = "P" in map(str.upper, self.header)
            kind, across = ("a size", "N") if has_processes else ("a number of processes", "P")
        else:
            kind, across = "a machine", "machine"
        if not self.timed and self._may_have_more_times():
            return (
                f"If each of {listed(names)} has the times of {kind}, pass across={across!r} and "
                f"{self._as_time(indices)}. Add any other column of times to `columns`."
            )
        return (
            f"If each of {listed(names)} has the times of {kind}, pass across={across!r}, which stacks them with a "
            f"{across!r} column. Any other name serves too. If only one is the run time, rename it to 'time' with "
            "`columns`."
        )


def _is_no_run_time(name: str) -> bool:
    """'node hours' is no run time, but '1 node' may head the times on one node. Nor is any rate one."""
    is_a_rate = rates.period(name) is not None and not is_time(name)
    return is_a_rate or bool(_NO_RUN_TIME.search(_COUNT_OF_WORKERS.sub("", spaced(name))))


def _roughly(cell: object) -> float:
    """Read a cell without asking about its decimal mark or its clock's unit."""
    if isinstance(cell, str) and "," in cell and is_number(cell):
        is_grouped = ("." in cell and cell.rindex(".") > cell.rindex(",")) or cell.count(",") > 1
        return float(Notation("." if is_grouped else ",", {}, set(), True, False).read(cell))
    return durations.seconds(cell, "m:ss" if str(cell).count(":") == 1 else "", _LENIENT)
