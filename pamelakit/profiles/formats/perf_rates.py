"""The counts that follow from perf's printed ratios.

Recent versions of `perf stat -d` count both events of a ratio, but print only one of them beside it.
"""

import math
from dataclasses import replace

from pamelakit.profiles.formats.perf_events import parts
from pamelakit.profiles.formats.perf_lines import Count, Report

# For each of perf's metrics: the spellings of its numerator and of its denominator, and what 1 as printed stands for.
_RATIOS = {
    "l1d_miss_rate": (("L1-dcache-load-misses",), ("L1-dcache-loads",), 0.01),
    "llc_miss_rate": (("LLC-load-misses",), ("LLC-loads",), 0.01),
    "branch_miss_rate": (("branch-misses",), ("branches", "branch-instructions"), 0.01),
    "insn_per_cycle": (("instructions",), ("cpu-cycles", "cycles"), 1),
}


def add_implied_counts(report: Report, notes: list[str]) -> None:
    """Add each count that the report lacks, if a ratio and the other count give it."""
    measured = {parts(count.event) for count in report.counts if not math.isnan(count.value)}
    implied = [each for count in report.counts if (each := _partner(count, measured))]
    # An event that is unknown in one interval or on one CPU has no total.
    unknown = {count.event for count in implied if math.isnan(count.value)}
    implied = [count for count in implied if count.event not in unknown]
    if events := dict.fromkeys(count.event for count in implied):
        report.counts = [count for count in report.counts if count.event not in events] + implied
        notes.append(f"Perf did not print {', '.join(events)}. Such counts are worked out from its rounded ratios.")


def _partner(count: Count, measured: set[tuple[str, str, str]]) -> Count | None:
    """Return the other count of the ratio that is printed beside this one, unless the report has it."""
    if not count.rate or count.rate[0] not in _RATIOS or math.isnan(count.value):
        return None
    above, below, scale = _RATIOS[count.rate[0]]
    ratio = count.rate[1] * scale
    unit, name, levels = parts(count.event)
    if name in map(str.lower, above):
        others, value = below, count.value / ratio if ratio else math.nan
    elif name in map(str.lower, below):
        others, value = above, count.value * ratio if ratio else math.nan  # a ratio of 0.0 is rounded, and not none
    else:
        return None
    if any((unit, other.lower(), levels) in measured for other in others):
        return None
    event = f"{unit}/{others[0]}/{levels}" if unit else f"{others[0]}:{levels}".removesuffix(":")
    return replace(count, event=event, value=value if count.value else 0.0, rate=None)
