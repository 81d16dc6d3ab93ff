"""What the names in a header mean: which columns hold times, in what unit, and what the others are called."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.tables.table import Table, listed, quote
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
    """As `split_unit`, and also for 'TimeMs' and 'seconds'."""
    stem, unit = split_unit(name)
    if not unit and stem != "times" and (joined := _JOINED_UNIT.fullmatch(stem)):
        return joined[1], joined[2]
    if stem in SECONDS and unit in SECONDS and "/" in name and SECONDS[stem] > SECONDS[unit]:
        return stem, stem  # GROMACS's 'hours/ns' is the hours that one simulated nanosecond takes.
    return stem, unit or (stem if is_unit(stem) and _TIME.fullmatch(stem) else "")


def is_time(name: str) -> bool:
    return bool(_TIME.fullmatch(stem_and_unit(name)[0]))


def is_repeat(name: str) -> bool:
    return bool(_REPEAT.fullmatch(stem_and_unit(name)[0]))


def _matches(key: str, header: Sequence[str]) -> list[int]:
    """The columns that a key names: as spelled, or else in any letter case, or else without their unit."""
    return (
        [i for i, name in enumerate(header) if name == key]
        or [i for i, name in enumerate(header) if fold(name) == fold(key)]
        or [i for i, name in enumerate(header) if stem_and_unit(name)[0] == fold(key)]
    )


def names_a_time(header: Sequence[str], columns: Mapping[str, str]) -> bool:
    chosen = any(_matches(key, header) for key, target in columns.items() if target == "time")
    return chosen or any(is_time(name) or is_repeat(name) for name in header)


def column_named(table: Table, key: str) -> int:
    """Return the position of the one column that the caller means."""
    found = _matches(key, table.header)
    if not found:
        known = [*table.header, *(stem_and_unit(name)[0] for name in table.header if stem_and_unit(name)[1])]
        raise PamelaError(
            f"{table.source} has no column {quote(key)}. It has {listed(table.header)}.",
            did_you_mean(key, known, "Use the file's name for it. In `columns`, that comes before the new name."),
        )
    if len(found) > 1:
        raise PamelaError(
            f"{table.source}: {quote(key)} could be any of {listed([table.header[i] for i in found])}.",
            "Give each column a name of its own, and spell it exactly as the file does.",
        )
    return found[0]


def renames(table: Table, columns: Mapping[str, str]) -> dict[int, str]:
    """The caller's names, by position."""
    targets: dict[int, str] = {}
    for key, target in columns.items():
        index = column_named(table, key)
        if targets.setdefault(index, target) != target:
            raise PamelaError(f"`columns` renames {quote(table.header[index])} twice.", "Keep one of the two.")
    return targets


def time_unit(table: Table, index: int, given: str | None) -> str:
    """The unit of the bare numbers in a column of times, or "" if nothing states one."""
    name = table.header[index]
    unit = stem_and_unit(name)[1]
    beside_maximum = any(re.search(r"(?<![a-z])max(?![a-z])", fold(other)) for other in table.header)
    if unit == "min" and beside_maximum and fold(name)[-1] not in ")]":
        doubt = f"'min' in {quote(name)} could mean minutes or minimum"
    elif is_unit(unit):
        if given and (SECONDS.get(given), CLOCKS.get(given)) != (SECONDS.get(unit), CLOCKS.get(unit)):
            raise PamelaError(f"{table.source}: {quote(name)} contradicts unit={given!r}.", "Leave out unit=.")
        return unit
    elif unit:
        doubt = f"{quote(unit)} in {quote(name)} is not a known unit of time"
    elif hint := unit_within(name):
        doubt = f"{quote(name)} may or may not be in {hint}"
    elif hint := unit_mentioned(table.remarks):
        doubt = f"{quote(name)} has no unit, but a title or comment mentions {quote(hint)}"
    else:
        return given or ""
    if given:
        return given
    raise PamelaError(f"{table.source}: {doubt}.", f"State the unit with unit=, which takes {KNOWN_UNITS}.")


def final_names(table: Table, targets: Mapping[int, str], keep_case: bool) -> list[str]:
    """Every column's name in the result. Only the columns of times may share one."""

    def usual(name: str) -> str:
        if keep_case:
            return fold(name) if fold(name) in LABELS else name
        return name.upper() if len(name) == 1 else name.lower()

    claims = Counter([*map(usual, table.header), *(set(targets.values()) - {"time"})])
    names = [targets.get(i, usual(name) if claims[usual(name)] == 1 else name) for i, name in enumerate(table.header)]
    if "time" in targets.values():  # Another column of that name, such as a simulated time, gives way.
        names = ["time_" if i not in targets and name.lower() == "time" else name for i, name in enumerate(names)]
    counts = Counter(names)
    for i, name in enumerate(names):
        if counts[name] > 1 and targets.get(i) != "time":
            raise PamelaError(
                f"{table.source} would have more than one column called {quote(name)}.",
                "Rename one of them, in the file or with `columns`.",
            )
    return names
