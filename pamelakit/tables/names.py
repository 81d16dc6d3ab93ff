"""What the names in a header mean: which columns hold times, in what unit, and what the others are called."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.tables import hints
from pamelakit.tables.table import ColumnChoiceError, OptionError, Table, listed, quote
from pamelakit.tables.units import (
    CLOCKS,
    KNOWN_UNITS,
    SECONDS,
    UNIT,
    fold,
    is_unit,
    split_unit,
    unit_mentioned,
    unit_within,
)

LABELS = ("machine", "region")
QUALIFIER = r"run|wall|wall[ _-]?clock|elapsed|exec|execution|total|real|mean|median|avg|average"
_TIME = re.compile(
    rf"(?:(?:{QUALIFIER})[ _.-]?)?times?|elapsed|duration|wall(?:[ _-]?clock)?|real|t"
    r"|(?:milli|micro|nano)?seconds|secs?|ms|minutes|hours"
)
_JOINED_UNIT = re.compile(rf"((?:{QUALIFIER})?time|elapsed|duration)({UNIT})")
_REPEAT = re.compile(r"(?:run|rep|repeat|repetition|trial)[ _#.-]*\d+")


def stem_and_unit(name: str) -> tuple[str, str]:
    """Split a name as `split_unit` does, and also find the unit in 'TimeMs' and in 'seconds'."""
    stem, unit = split_unit(name)
    if unit:
        if "/" in name and stem in SECONDS and unit in SECONDS and SECONDS[stem] > SECONDS[unit]:
            return stem, stem  # GROMACS's 'hours/ns' is the hours that one simulated nanosecond takes.
        return stem, unit
    joined = _JOINED_UNIT.fullmatch(stem)
    if joined and stem != "times":
        return joined[1], joined[2]
    if is_unit(stem) and _TIME.fullmatch(stem):
        return stem, stem
    return stem, ""


def unit_of(name: str) -> str:
    """Return what a name gives as its unit, which need not be one of time. It is empty if there is none."""
    return stem_and_unit(name)[1]


def stem_of(name: str) -> str:
    """Return a name folded, and without its unit."""
    return stem_and_unit(name)[0]


def is_time(name: str) -> bool:
    """Return whether this is one of the usual names of a run time."""
    return bool(_TIME.fullmatch(stem_of(name)))


def is_repeat(name: str) -> bool:
    """Return whether a name such as 'run 2' heads one of several repeats that stand side by side."""
    return bool(_REPEAT.fullmatch(stem_of(name)))


def _matches(key: str, header: Sequence[str]) -> list[int]:
    """Return the columns that a key names: as spelled, or else in any letter case, or else without their unit."""
    return (
        [i for i, name in enumerate(header) if name == key]
        or [i for i, name in enumerate(header) if fold(name) == fold(key)]
        or [i for i, name in enumerate(header) if stem_of(name) == fold(key)]
    )


def names_a_time(header: Sequence[str], columns: Mapping[str, str]) -> bool:
    """Return whether some name is that of a time or of a repeat, or is renamed to "time" by `columns`."""
    chosen = any(_matches(key, header) for key, target in columns.items() if target == "time")
    return chosen or any(is_time(name) or is_repeat(name) for name in header)


def column_named(table: Table, key: str) -> int:
    """Return the position of the one column that the caller means."""
    found = _matches(key, table.header)
    if not found:
        message = f"{table.source} has no column {quote(key)}. It has {listed(table.header)}."
        known = [*table.header, *(stem_of(name) for name in table.header if unit_of(name))]
        if suggestion := did_you_mean(key, known):
            raise PamelaError(message, suggestion)
        raise ColumnChoiceError(
            message,
            "Use the file's name for it. In `columns`, the file's name is the key and the new name is the value.",
        )
    if len(found) > 1:
        raise PamelaError(
            f"{table.source}: {quote(key)} could be any of {listed([table.header[i] for i in found])}.",
            "Give each column a name of its own, and spell it exactly as the file does.",
        )
    return found[0]


def renames(table: Table, columns: Mapping[str, str]) -> dict[int, str]:
    """Return the caller's new names, by the position of their columns."""
    targets: dict[int, str] = {}
    for key, target in columns.items():
        index = column_named(table, key)
        if targets.setdefault(index, target) != target:
            raise PamelaError(f"`columns` renames {quote(table.header[index])} twice.", "Keep one of the two.")
    return targets


def time_unit(table: Table, index: int, given: str | None) -> str:
    """Return the unit of the bare numbers in a column of times. It is empty if nothing states or hints at one."""
    name = table.header[index]
    unit = unit_of(name)
    if is_unit(unit) and not _may_be_a_minimum(name, table.header):
        if given and (SECONDS.get(given), CLOCKS.get(given)) != (SECONDS.get(unit), CLOCKS.get(unit)):
            raise OptionError(f"{table.source}: {quote(name)} contradicts the unit {given!r}.", "Leave out unit=.")
        return unit
    if given:
        return given
    if doubt := _doubt_on_seconds(table, name):
        hint = hints.CLOCK if any(":" in str(cell) for cell in table.column(index)) else hints.UNIT
        remedy = f"State the unit with unit=, which takes {KNOWN_UNITS}."
        raise OptionError(f"{table.source}: {doubt}.", remedy, hint=hint)
    return ""


def _may_be_a_minimum(name: str, header: Sequence[str]) -> bool:
    """Return whether this is a name such as 'time_min' beside one with 'max'. In brackets, 'min' is a unit."""
    if unit_of(name) != "min" or fold(name).endswith((")", "]")):
        return False
    return any(re.search(r"(?<![a-z])max(?![a-z])", fold(other)) for other in header)


def _doubt_on_seconds(table: Table, name: str) -> str:
    """Return why a column that states no clear unit may not be in seconds, or an empty string."""
    if _may_be_a_minimum(name, table.header):
        return f"'min' in {quote(name)} could mean minutes or minimum"
    if unit := unit_of(name):
        return f"{quote(unit)} in {quote(name)} is not a known unit of time"
    if unit := unit_within(name):
        return f"{quote(name)} may or may not be in {unit}"
    if unit := unit_mentioned(table.remarks):
        return f"{quote(name)} has no unit, but a title or comment mentions {quote(unit)}"
    return ""


def final_names(table: Table, targets: Mapping[int, str], keep_case: bool) -> list[str]:
    """Return every column's name in the result. Only the columns of times may share one.

    A name takes its usual letter case, unless it would then collide with another.
    """
    usual = [_in_usual_case(name, keep_case) for name in table.header]
    uses = Counter([*usual, *(set(targets.values()) - {"time"})])
    has_chosen_time = "time" in targets.values()
    names = []
    for i, name in enumerate(table.header):
        if i in targets:
            names.append(targets[i])
        elif has_chosen_time and name.lower() == "time":  # Such a column, which may be a simulated time, gives way.
            names.append("time_")
        elif uses[usual[i]] == 1:
            names.append(usual[i])
        else:
            names.append(name)
    uses = Counter(names)
    for i, name in enumerate(names):
        if uses[name] > 1 and targets.get(i) != "time":
            raise ColumnChoiceError(
                f"{table.source} would have more than one column called {quote(name)}.",
                "Rename one of them, in the file or with `columns`.",
            )
    return names


def _in_usual_case(name: str, keep_case: bool) -> str:
    """Return one letter as a capital and a word in lower case. With `keep_case`, only the labels' names change."""
    if keep_case:
        return fold(name) if fold(name) in LABELS else name
    if len(name) == 1:
        return name.upper()
    return name.lower()
