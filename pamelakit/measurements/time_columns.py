"""Which columns of a table give the time."""

from collections.abc import Mapping
from dataclasses import dataclass

from pamelakit.errors import PamelaError
from pamelakit.measurements import advice
from pamelakit.measurements.candidates import Candidates
from pamelakit.measurements.false_times import refuse_a_false_time, refuse_times_of_day
from pamelakit.measurements.time_hint import time_hint
from pamelakit.tables import rates
from pamelakit.tables.names import column_named, is_repeat, is_time
from pamelakit.tables.table import ColumnChoiceError, Options, Table, listed, quote


@dataclass(frozen=True)
class TimeColumns:
    """The `columns` that give the time. If they are rates, the time is that of one unit of work."""

    columns: list[int]
    are_rates: bool = False
    duration: int | None = None  # the run's length, where the "rate" only counts the work that was done in it


def choose(table: Table, targets: Mapping[int, str], options: Options) -> TimeColumns:
    """Return the columns that the caller chose, or else those that are clearly the time. Otherwise ask."""
    columns = Candidates(table, targets, options)
    try:
        return _choose(columns)
    except ColumnChoiceError as error:
        error.hint = time_hint(columns)
        raise


def _choose(columns: Candidates) -> TimeColumns:
    options = columns.options
    if options.rate is not None:
        return _named_rate(columns, options.rate)
    if columns.chosen:
        _refuse_a_rate_as_time(columns)
        for index in columns.chosen:
            refuse_times_of_day(columns, index)
        return TimeColumns(columns.chosen)
    if options.across is not None:
        return _across(columns)
    return _by_their_names(columns)


def _by_their_names(columns: Candidates) -> TimeColumns:
    """Return the one column that is called a time, or the repeats, or else the one rate."""
    is_experiment = bool(columns.options.response)
    times = columns.named_times
    repeats = [i for i in columns.free if is_repeat(columns.header[i])]
    if len(times) > 1 or (times and repeats):
        raise advice.several_times(columns, times, repeats)
    if repeats:
        return TimeColumns(repeats)
    if times:
        if not is_experiment:
            refuse_a_false_time(columns, times[0])
        refuse_times_of_day(columns, times[0])
        return TimeColumns(times)
    if len(columns.rates_with_periods) == 1 and not columns.likely_times and not is_experiment:
        _refuse_a_rate_per_worker(columns.table, columns.rates_with_periods[0])
        return TimeColumns(columns.rates_with_periods, are_rates=True)
    raise advice.no_time(columns)


def _named_rate(columns: Candidates, name: str) -> TimeColumns:
    """Return the column that `rate` names. If that counts work, it is divided into the run's length."""
    if columns.chosen and not rates.counts_work(name):
        raise PamelaError("`rate` and `columns` each name the time.", "Keep one of the two.")
    index = column_named(columns.table, name)
    lengths = [i for i in columns.chosen or columns.named_times if i != index]
    if not lengths or not rates.counts_work(columns.header[index]):
        return TimeColumns([index], are_rates=True)
    if len(lengths) > 1:
        raise advice.several_times(columns, lengths)
    return TimeColumns([index], are_rates=True, duration=lengths[0])


def _across(columns: Candidates) -> TimeColumns:
    """Return the several columns that `across` stacks."""
    if len(columns.likely_times) > 1:
        return TimeColumns(columns.likely_times)
    if len(columns.rates) > 1:
        return TimeColumns(columns.rates, are_rates=True)
    if len(columns.unexplained) > 1 and not columns.may_have_more_times():
        return TimeColumns(columns.unexplained)
    message = f"{columns.table.source} does not show which of {listed(columns.header)} hold times."
    raise ColumnChoiceError(message, "Rename each of them to 'time' with `columns`, or leave out across=.")


def _refuse_a_rate_as_time(columns: Candidates) -> None:
    for index in columns.chosen:
        name = columns.header[index]
        if rates.period(name) and not is_time(name):
            raise ColumnChoiceError(
                f"{columns.table.source}: {quote(name)} is a rate, which falls as the time rises.",
                f"Leave it out of `columns`, and pass rate={name!r} for the time of one unit.",
            )


def _refuse_a_rate_per_worker(table: Table, index: int) -> None:
    name = table.header[index]
    if rates.is_per_worker(name):
        raise ColumnChoiceError(
            f"{table.source}: {quote(name)} is the rate of one worker, and not of the whole run.",
            "If the workers share a fixed job, multiply it by their number, and name the column for the whole "
            f"run's rate. If each has a fixed share, as in weak scaling, pass rate={name!r}.",
        )
