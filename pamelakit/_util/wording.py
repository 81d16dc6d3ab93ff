"""Counts, names and times, as people read them."""

import re
from collections.abc import Callable, Iterable

from pamelakit._util.markup import rounded

_NAMES_SHOWN = 3
_LONGEST_NAME = 60  # characters
_SECONDS_IN = {"days": 86400, "h": 3600, "min": 60, "s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}


def counted(count: int, noun: str, one: str = "", many: str = "") -> str:
    """Return a count with its noun and verb: counted(n, "region", "was", "were") may give "2 regions were"."""
    if count == 1:
        return f"1 {noun} {one}".rstrip()
    return f"{count:,} {noun}s {many or one}".rstrip()


def some(names: Iterable[str]) -> str:
    """Return the first few distinct names in quotes, and how many more there are."""
    distinct = list(dict.fromkeys(names))
    shown = ", ".join(repr(_shortened(name)) for name in distinct[:_NAMES_SHOWN])
    if len(distinct) > _NAMES_SHOWN:
        shown += f" and {len(distinct) - _NAMES_SHOWN:,} more"
    return shown


def listed(words: Iterable[str], most: int = 12) -> str:
    """Return the words as in "a, b and c". If there are over `most`, a count replaces the last ones."""
    shown = list(words)
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1} more"]
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} and {shown[-1]}"


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def natural_order(name: str) -> list[str | int]:
    """Return a key for sorting by which rank-2 comes before rank-10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]{1,30})", name))]


def seconds(value: float, digits: int = 3) -> str:
    """Return a time in the largest unit in which it is at least 1, such as "12.5 ms"."""
    for unit in ("s", "ms", "µs", "ns"):
        if abs(value) >= _SECONDS_IN[unit]:
            return f"{rounded(value / _SECONDS_IN[unit], digits)} {unit}"
    return f"{rounded(value, digits)} s"


def duration(value: float) -> str:
    """Return a time as `seconds` does, but a long one in minutes, hours or days."""
    for unit, least in (("days", 3), ("h", 1), ("min", 5)):
        if value >= least * _SECONDS_IN[unit]:
            return f"{rounded(value / _SECONDS_IN[unit])} {unit}"
    return seconds(value)


def durations_like(typical: float) -> Callable[[float], str]:
    """Return a function that gives any time in the unit that `duration` picks for a typical one, as a table needs."""
    unit = duration(typical).split()[-1]
    return lambda value: f"{figure(value / _SECONDS_IN[unit])} {unit}"


def figure(value: float) -> str:
    """Return a number to three digits, with commas and no exponent up to a million million, such as "1,230,000"."""
    if 1000 <= abs(value) < 1e12:
        return f"{float(f'{value:.3g}'):,.0f}"
    return rounded(value)


def percent(share: float) -> str:
    """Return a share as a percentage, which is whole from 10% up and has two digits below that."""
    return f"{100 * share:.0f}%" if share >= 0.0995 else f"{rounded(100 * share, 2)}%"


def factor_range(low: float, high: float) -> str:
    """Return a range of factors such as "1× to 2×", or one factor if both ends read alike."""
    return " to ".join(dict.fromkeys(f"{rounded(end)}×" for end in (low, high)))
