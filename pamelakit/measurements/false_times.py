"""The ways in which a column that is called the time may not be the run's. Where one applies, the user is asked."""

import re
from collections import defaultdict
from itertools import pairwise

from pamelakit.measurements import advice
from pamelakit.measurements.candidates import PHASE, Candidates
from pamelakit.tables import hints, rates
from pamelakit.tables.names import stem_of, unit_of
from pamelakit.tables.table import ColumnChoiceError, OptionError, quote
from pamelakit.tables.units import SECONDS

_OTHER_CLOCK = re.compile(r"wall ?clock|\bused wall|wall ?time used")
_MAIN_PART = re.compile(r"wall|elapsed|\bsolver?\b")
_OVERHEAD = re.compile(r"\b(?:setup|init|comm|communication|mpi|io|read|write|halo)\b")
_VAGUE_NAMES = ("time", "t")  # Unlike "elapsed", these do not say that the column is a duration.
_EARLIEST_DATE = 1.2e9  # 2008, in seconds since 1970
_LATEST_DATE = 2.2e9  # 2039

# Runs that the clock stops end within a few percent of each other, and a rate that matters varies by more. These
# factors are judgements: wider ones would catch more such tables, and would question more tables of weak scaling.
_SAME_TIME = 1.05
_SAME_TIME_BESIDE_A_COUNT = 1.01  # A count that grows is usual in weak scaling, so it is weaker evidence than a rate.
_CLEARLY_MORE = 1.15

_HOUR = 3600
_DAY = 24 * _HOUR
# A reading that falls may have passed midnight. This is a judgement: with more, the times of a long run and of one on
# more processes, such as 20:00:00 and 05:00:00, would be questioned too.
_LONGEST_PAUSE_OVER_MIDNIGHT = 6 * _HOUR

_ARE_DURATIONS = hints.Hint(
    "unit",
    "Are they run times all the same?",
    (hints.Choice("yes, in hours, minutes and seconds", {"unit": "h:mm:ss"}),),
    "If not, put each run's duration in their place.",
)


def refuse_a_false_time(columns: Candidates, index: int) -> None:
    """Raise an error if there is reason to doubt that this column holds the run time."""
    others = [i for i in columns.likely_times if i != index]
    _refuse_a_fixed_time(columns, index)
    _refuse_dates(columns, index, others)
    clocks = [i for i in others if _OTHER_CLOCK.search(columns.words(i)) and not PHASE.search(columns.words(i))]
    if clocks:  # This one may then be the time that the run was allowed.
        raise advice.several_times(columns, [index, *clocks])
    if stem_of(columns.header[index]) not in _VAGUE_NAMES:
        return
    if others and _may_be_times_of_day(columns, index, others):
        raise advice.doubtful_time(columns, index, others, "may be the time of day")
    misfits = [i for i in others if _cannot_be_part_of(columns, index, i)]
    if misfits:
        doubt = "may be a simulated time, because another column's time cannot be a part of it"
        raise advice.doubtful_time(columns, index, misfits, doubt)


def refuse_times_of_day(columns: Candidates, index: int) -> None:
    """Refuse readings such as 14:03:27 that seem to say when the runs were, by their name or by their order.

    A stated `unit` overrules both signs. Choosing the column with `columns` overrules only the order.
    """
    name = columns.header[index]
    if columns.options.unit or unit_of(name) in SECONDS or not columns.fits_in_a_day(index):
        return
    is_vague = stem_of(name) in _VAGUE_NAMES and "time" not in columns.options.columns.values()
    if columns.is_a_moment(index) or (is_vague and _advance_like_a_clock(columns.values(index))):
        raise OptionError(
            f"{columns.table.source}: {quote(name)} looks like times of day, and not like run times.",
            "If they are run times, pass unit='h:mm:ss'. Otherwise put each run's duration in their place.",
            hint=_ARE_DURATIONS,
        )


def _advance_like_a_clock(seconds: list[float]) -> bool:
    """Return whether readings start after 1:00:00 and keep rising, perhaps past midnight.

    Durations rise too, with the size of the problem. But they mostly start below an hour, and few working days do.
    """
    if len(set(seconds)) < 2 or seconds[0] < _HOUR:
        return False
    return all(
        later >= earlier or later + _DAY - earlier < _LONGEST_PAUSE_OVER_MIDNIGHT
        for earlier, later in pairwise(seconds)
    )


def _refuse_a_fixed_time(columns: Candidates, index: int) -> None:
    """Refuse runs that the clock seems to have stopped. They all take as long, and their result is elsewhere."""
    if len(columns.table.rows) < 2:
        return
    counts = [i for i in columns.free if rates.counts_work(columns.header[i])]
    for result in dict.fromkeys([*columns.rates_with_periods, *columns.rates, *counts]):
        tolerance = _SAME_TIME_BESIDE_A_COUNT if result in counts else _SAME_TIME
        if _varies_at_a_fixed_time(columns, index, result, tolerance):
            name = columns.header[result]
            raise ColumnChoiceError(
                f"{columns.table.source}: {quote(columns.header[index])} hardly changes from run to run, "
                f"but {quote(name)} does.",
                f"If the runs were stopped after a fixed time, pass rate={name!r} for the time of one unit. "
                f"If each ran to its end, as in weak scaling, pass {advice.arguments_for(columns, [index])}.",
            )
    if not columns.varies(index):
        varying = [i for i in columns.likely_times if columns.varies(i)]
        if varying:
            raise advice.several_times(columns, [index, *varying])


def _varies_at_a_fixed_time(columns: Candidates, time: int, result: int, tolerance: float) -> bool:
    """Return whether most runs are in a group that has one length, and in which the result clearly varies."""
    times = columns.values(time)
    results = columns.values(result)
    if not len(times) == len(results) == len(columns.table.rows):
        return False
    groups = [results]
    if max(times) > tolerance * min(times):  # Some runs may have been given longer than others.
        by_length = defaultdict(list)
        for seconds, value in zip(times, results, strict=True):
            by_length[seconds].append(value)
        groups = list(by_length.values())
    explained = sum(len(group) for group in groups if max(group) > _CLEARLY_MORE * min(group))
    return 2 * explained > len(times)


def _refuse_dates(columns: Candidates, index: int, others: list[int]) -> None:
    """Refuse bare numbers that lie close together, in the range of recent Unix time stamps."""
    name = columns.header[index]
    values = columns.values(index)
    if not values or columns.options.unit or unit_of(name):
        return
    if min(values) <= _EARLIEST_DATE or max(values) >= min(_LATEST_DATE, _SAME_TIME * min(values)):
        return
    message = f"{columns.table.source}: {quote(name)} looks like dates, in seconds since 1970."
    remedy = "If these are run times, state their unit with unit=."
    if not others:
        hint = hints.UNIT._replace(otherwise="If they are dates, put each run's duration in their place.")
        raise OptionError(message, remedy, hint=hint)
    arguments = advice.arguments_for(columns, advice.likeliest(columns, others)[:1])
    raise ColumnChoiceError(message, f"Choose the run time, as with {arguments}. {remedy}")


def _may_be_times_of_day(columns: Candidates, index: int, others: list[int]) -> bool:
    """Return whether clock readings may say when the runs were, given other columns that could be their lengths.

    Times of day rise down a table that is in the order of its runs. In another order, few are just after midnight.
    """
    if not columns.fits_in_a_day(index):
        return False
    values = columns.values(index)
    are_phases = all(PHASE.search(columns.words(i)) for i in others)
    return values == sorted(values) or (max(values) >= _HOUR and not are_phases)


def _cannot_be_part_of(columns: Candidates, whole: int, part: int) -> bool:
    """Return whether a column that is named as the run's main part exceeds the whole, or grows while that does not."""
    name = columns.words(part)
    wholes = columns.in_seconds(whole)
    parts = columns.in_seconds(part)
    if not _MAIN_PART.search(name) or not len(wholes) == len(parts) == len(columns.table.rows):
        return False
    runs = sorted(zip(parts, wholes, strict=True))
    if any(inner > _SAME_TIME * outer for inner, outer in runs):
        return True
    if _OVERHEAD.search(name):  # That may well grow while the run shrinks.
        return False
    shortest, around_shortest = runs[0]
    longest, around_longest = runs[-1]
    return longest > _CLEARLY_MORE * shortest and around_longest <= around_shortest
