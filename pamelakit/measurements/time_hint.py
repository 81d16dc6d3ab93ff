"""The question of which column gives the time, with every answer that the table allows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pamelakit._util.wording import some
from pamelakit.measurements import advice
from pamelakit.measurements.across import labels_across
from pamelakit.measurements.candidates import Candidates, states_a_unit
from pamelakit.tables import rates
from pamelakit.tables.hints import ASSUMED_UNIT, Choice, Hint
from pamelakit.tables.names import is_repeat, unit_of
from pamelakit.tables.numbers import is_number
from pamelakit.tables.table import quote

# What may differ between columns of times, as values of `across` and in words.
_NAMED_KINDS = {"machine": "a machine", "region": "a phase"}
_NUMBERED_KINDS = {"P": "a number of processes, P", "N": "a size, N"}
_PERIOD = Hint(
    "period",
    "Over what time is the rate counted?",
    (Choice("a second", {}), Choice("a minute", {"unit": "min"}), Choice("an hour", {"unit": "h"})),
)


def time_hint(columns: Candidates) -> Hint:
    """Return the question. Columns that look like times or rates come first, and any other numbers last."""
    likely = list(dict.fromkeys([*columns.named_times, *columns.likely_times])) or columns.unexplained
    # A column with a faulty cell is offered too, and choosing it leads to the error that names the cell.
    numbers = [i for i in columns.free if columns.values(i) or any(map(is_number, columns.table.column(i)))]
    repeats = [i for i in numbers if is_repeat(columns.header[i])]
    results = [i for i in numbers if i in columns.rates or rates.counts_work(columns.header[i])]

    choices = []
    if len(repeats) > 1:
        choices.append(_as_times(columns, repeats, f"{_named(columns, repeats)} are repeats of a run"))
    choices += [_as_time(columns, i) for i in [*advice.likeliest(columns, likely), *likely]]
    choices += [_as_rate(columns, i) for i in results]
    choices += _side_by_side(columns, numbers)
    choices += [_as_time(columns, i) for i in numbers if i not in columns.rates and not columns.is_a_setting(i)]
    distinct = {choice.label: choice for choice in choices}
    otherwise = "If none does, add a column called 'time' to the file."
    return Hint("run time", "Which column gives the run time?", tuple(distinct.values()), otherwise)


def _named(columns: Candidates, indices: Sequence[int]) -> str:
    return some(columns.header[i] for i in indices)


def _as_time(columns: Candidates, index: int) -> Choice:
    return _as_times(columns, [index], f"{quote(columns.header[index])} is the run time")


def _as_times(columns: Candidates, indices: Sequence[int], label: str, **arguments: str) -> Choice:
    """Return the answer that these columns hold times. If they are bare numbers, their unit can then be given."""
    names = [columns.header[i] for i in indices]
    follow_up = None
    if is_number(columns.table.rows[0][indices[0]]) and not any(map(states_a_unit, names)):
        follow_up = ASSUMED_UNIT
    return Choice(label, {"columns": dict.fromkeys(names, "time"), **arguments}, follow_up)


def _as_rate(columns: Candidates, index: int) -> Choice:
    """Return the answer that the time is the inverse of this column, with what that would mean."""
    name = columns.header[index]
    follow_up = None
    if re.search("speed ?up", columns.words(index)):
        meaning = "is a speed-up: use times relative to the baseline run"
    elif rates.is_per_worker(name):
        meaning = "is the rate of one worker, which has a fixed share of the work"
    elif rates.counts_work(name) and columns.named_times:
        meaning = "counts the work done: use the time for one unit of it"
    else:
        meaning = "is a rate: use the time for one unit of work"
        if not rates.period(name):
            follow_up = _PERIOD
    return Choice(f"{quote(name)} {meaning}", {"rate": name}, follow_up)


def _side_by_side(columns: Candidates, numbers: list[int]) -> Iterator[Choice]:
    """Yield the answers that several columns hold times or rates, one for each machine, phase or count."""
    # Between columns that are compared, 'cpu' may name a machine, so they are judged again.
    compared = Candidates(columns.table, {}, replace(columns.options, across="machine"))
    groups = [compared.likely_times or compared.unexplained]
    if not compared.likely_times and compared.may_have_more_times():
        groups.append([i for i in numbers if i > 0])
    for group in groups:
        if len(group) < 2:
            continue
        kinds = _NAMED_KINDS
        if not isinstance(labels_across([columns.header[i] for i in group], "P")[0], str):
            kinds = _NUMBERED_KINDS | kinds
        for across, words in kinds.items():
            if across.lower() not in map(str.lower, columns.header):
                label = f"{_named(columns, group)} each have the times of {words}"
                yield _as_times(columns, group, label, across=across)
    have_one_unit = len({unit_of(columns.header[i]) for i in columns.rates}) == 1
    if len(columns.rates) > 1 and have_one_unit and len(compared.likely_times) < 2:
        yield Choice(f"{_named(columns, columns.rates)} each have the rates of a machine", {"across": "machine"})
