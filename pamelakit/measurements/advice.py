"""What to tell the user where it is not clear which column is the time.

Advice names a column only on the evidence of its name and values, and never for its place in the table.
"""

import re
from collections.abc import Sequence

from pamelakit.errors import PamelaError
from pamelakit.measurements.across import labels_across
from pamelakit.measurements.candidates import PHASE, Candidates, states_a_unit
from pamelakit.tables import rates
from pamelakit.tables.names import unit_of
from pamelakit.tables.table import ColumnChoiceError, listed, quote
from pamelakit.tables.units import is_unit, unit_within

_WALL_CLOCK = re.compile(r"elapsed|wall|clock|run ?time|\b(?:real|total|overall|makespan)\b")
_USED = re.compile(r"\bused\b")  # PBS has the walltime that was asked for, and the one that was used.
_TYPICAL = re.compile(r"\b(?:mean|median|avg|average)\b")


def arguments_for(columns: Candidates, indices: Sequence[int]) -> str:
    """Return the arguments that choose these columns as the time, and keep the caller's other new names."""
    renames = {name: target for name, target in columns.options.columns.items() if target != "time"}
    renames |= {columns.header[i]: "time" for i in indices}
    arguments = f"columns={renames!r}"
    name = columns.header[indices[0]]
    if unit_within(name) and not is_unit(unit_of(name)) and not columns.options.unit:
        arguments += f", unit={unit_within(name)!r}"
    return arguments


def likeliest(columns: Candidates, indices: list[int]) -> list[int]:
    """Prefer a time that varies to one that is a setting, the wall clock to any other, and a mean to an extreme."""
    indices = [i for i in indices if columns.varies(i)] or indices
    for pattern in (_WALL_CLOCK, _USED, _TYPICAL):
        indices = [i for i in indices if pattern.search(columns.words(i))] or indices
    return indices


def several_times(columns: Candidates, times: list[int], repeats: Sequence[int] = ()) -> PamelaError:
    """Return the error for a table in which each of these columns could be the time."""
    names = [columns.header[i] for i in [*times, *repeats]]
    message = f"{columns.table.source} has several columns that could be the time: {listed(names)}."
    if len(set(names)) < len(names):
        remedy = "If they are repeats, call them run1, run2 and so on. Tables side by side need the same columns."
        return PamelaError(message, remedy)
    if repeats:
        return ColumnChoiceError(message, f"To read the repeats, pass {arguments_for(columns, repeats)}.")
    ways = " or ".join(arguments_for(columns, [i]) for i in likeliest(columns, times))
    return ColumnChoiceError(message, f"Choose the wall-clock time, as with {ways}.")


def doubtful_time(columns: Candidates, index: int, others: list[int], doubt: str) -> PamelaError:
    """Return the error for a column that is called the time, where one of the `others` may be the run's."""
    name = quote(columns.header[index])
    other = likeliest(columns, others)[0]
    return ColumnChoiceError(
        f"{columns.table.source}: {name} {doubt}.",
        f"If {quote(columns.header[other])} is the run time, pass {arguments_for(columns, [other])}. "
        f"If {name} is, pass {arguments_for(columns, [index])}.",
    )


def no_time(columns: Candidates) -> PamelaError:
    """Return the error for a table in which no column is called a time."""
    message = f"{columns.table.source} has no time column among {listed(columns.header)}."
    if len(columns.likely_times) == 1:
        name = columns.header[columns.likely_times[0]]
        if suffix := re.fullmatch(r"(?:run|wall)?time[ _](\w+)", name, re.IGNORECASE):
            message += f" {quote(suffix[1])} is not a known unit."
    return ColumnChoiceError(message, _ways_to_a_time(columns))


def _ways_to_a_time(columns: Candidates) -> str:
    """Return the arguments that would give a time, from the likeliest column of times and the likeliest rate."""
    possible = columns.likely_times
    if not possible and not columns.rates:
        possible = columns.unexplained
    ways = []
    if possible:
        best = likeliest(columns, possible)[0]
        # That only one column varies does not single it out: of two machines, one may happen to take equal times.
        stands_out = _WALL_CLOCK.search(columns.words(best)) or _TYPICAL.search(columns.words(best))
        if len(possible) > 1 and not stands_out:
            return _way_across(columns, possible)
        name = columns.header[best]
        meaning = "the run time" if states_a_unit(name) else "the run time in seconds"
        ways.append(f"If {quote(name)} is {meaning}, pass {arguments_for(columns, [best])}.")
    if columns.rates:
        ways.append(_way_by_a_rate(columns))
    return " ".join(ways) or (
        "Add a column 'time', with the wall-clock time. If one of these columns holds it, rename it to "
        "'time' with `columns`."
    )


def _way_by_a_rate(columns: Candidates) -> str:
    """Return the advice for a table with rates. One whose name states its period is preferred."""
    index = (columns.rates_with_periods or columns.rates)[0]
    name = columns.header[index]
    if re.search("speed ?up", columns.words(index)):
        return f"To get times relative to the baseline run, pass rate={name!r}."
    units = {unit_of(columns.header[i]) for i in columns.rates} - {""}
    if len(columns.rates) > 1 and len(units) == 1:
        return "If each column has one machine's rates, pass across='machine'. To read just one, name it with rate=."
    way = f"For the time of one unit of {quote(name)}, pass rate={name!r}."
    if not rates.period(name):
        way += " If it is not a rate per second, add its period as unit=."
    return way


def _way_across(columns: Candidates, indices: list[int]) -> str:
    """Return the advice for a table that seems to have a column of times for each phase, size, count or machine."""
    names = [columns.header[i] for i in indices]
    kind, across = _what_differs(columns, indices)
    start = f"If each of {listed(names)} has the times of {kind}, pass across={across!r}"
    if not columns.likely_times and columns.may_have_more_times():
        return f"{start} and {arguments_for(columns, indices)}. Add any other column of times to `columns`."
    return (
        f"{start}, which stacks them with a {across!r} column. Any other name serves too. If only one is the run time, "
        "rename it to 'time' with `columns`."
    )


def _what_differs(columns: Candidates, indices: list[int]) -> tuple[str, str]:
    """Return what seems to tell these columns apart, in words and as a value of `across`."""
    if any(PHASE.search(columns.words(i)) for i in indices):
        return "a phase", "region"
    labels = labels_across([columns.header[i] for i in indices], "P")
    if isinstance(labels[0], str):
        return "a machine", "machine"
    if "P" in map(str.upper, columns.header):
        return "a size", "N"
    return "a number of processes", "P"
