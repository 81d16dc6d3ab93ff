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


def _parts(name: str) -> tuple[str, str]:
    """As `split_unit`, and also for 'TimeMs' and 'seconds'."""
    stem, unit = split_unit(name)
    if not unit and stem != "times" and (joined := _JOINED_UNIT.fullmatch(stem)):
        return joined[1], joined[2]
    return stem, unit or (stem if is_unit(stem) and _TIME.fullmatch(stem) else "")


def is_time(name: str) -> bool:
    return bool(_TIME.fullmatch(_parts(name)[0]))


def _is_repeat(name: str) -> bool:
    return bool(_REPEAT.fullmatch(_parts(name)[0]))


def _matches(key: str, header: Sequence[str]) -> list[int]:
    """The columns that a key names: as spelled, or else in any letter case, or else without their unit."""
    return (
        [i for i, name in enumerate(header) if name == key]
        or [i for i, name in enumerate(header) if fold(name) == fold(key)]
        or [i for i, name in enumerate(header) if _parts(name)[0] == fold(key)]
    )


def names_a_time(header: Sequence[str], columns: Mapping[str, str]) -> bool:
    chosen = any(_matches(key, header) for key, target in columns.items() if target == "time")
    return chosen or any(is_time(name) or _is_repeat(name) for name in header)


def renames(table: Table, columns: Mapping[str, str]) -> dict[int, str]:
    """The caller's names, by position."""
    targets: dict[int, str] = {}
    for key, target in columns.items():
        found = _matches(key, table.header)
        if not found:
            known = [*table.header, *(_parts(name)[0] for name in table.header if _parts(name)[1])]
            raise PamelaError(
                f"{table.source} has no column {quote(key)}. It has {listed(table.header)}.",
                did_you_mean(key, known, "In `columns`, the file's name comes first and the new name second."),
            )
        if len(found) > 1:
            raise PamelaError(
                f"{table.source}: {quote(key)} could be any of {listed([table.header[i] for i in found])}.",
                "Give each column a name of its own, and spell it in `columns` exactly as the file does.",
            )
        if targets.setdefault(found[0], target) != target:
            raise PamelaError(f"`columns` renames {quote(table.header[found[0]])} twice.", "Keep one of the two.")
    return targets


def time_columns(table: Table, targets: Mapping[int, str]) -> list[int]:
    """The one column of times, or several that hold repeats side by side."""
    if chosen := sorted(i for i, target in targets.items() if target == "time"):
        return chosen
    free = {i: name for i, name in enumerate(table.header) if i not in targets}
    repeats = [i for i, name in free.items() if _is_repeat(name)]
    times = [i for i, name in free.items() if is_time(name)]
    # Beside a better name, T counts threads or steps.
    times = [i for i in times if _parts(free[i])[0] != "t"] or times
    if len(times) == 1 and not repeats:
        return times
    if repeats and not times:
        return repeats
    if times:
        raise PamelaError(
            f"{table.source} has several columns that could be the time: {listed([free[i] for i in times + repeats])}.",
            f"Choose with columns={{{free[times[0]]!r}: 'time'}}. Columns that are all named 'time' there are repeats.",
        )
    likely = next((name for name in free.values() if "time" in fold(name)), None)
    suffix = re.fullmatch(r"(?:run|wall)?time[ _](\w+)", fold(likely or ""))
    raise PamelaError(
        f"{table.source} has no time column among {listed(table.header)}."
        + (f" {quote(suffix[1])} is not a known unit." if suffix else ""),
        f"Name it with columns={{{likely or table.header[-1]!r}: 'time'}}, and add unit= unless it is in seconds. "
        "If each machine or size has a column of times, stack them: one row for each run, with a 'machine' column.",
    )


def time_unit(table: Table, index: int, given: str | None) -> str:
    """The unit of the bare numbers in a column of times, or "" if nothing states one."""
    name = table.header[index]
    unit = _parts(name)[1]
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
    counts = Counter(names)
    for i, name in enumerate(names):
        if counts[name] > 1 and targets.get(i) != "time":
            raise PamelaError(
                f"{table.source} would have more than one column called {quote(name)}.",
                "Rename one of them, in the file or with `columns`.",
            )
    return names
