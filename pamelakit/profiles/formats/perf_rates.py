"""The counts that follow from perf's printed ratios.

Recent versions of `perf stat -d` count both events of a ratio, but print only one of them beside it.
"""

import math
from dataclasses import replace

from pamelakit.notes import Note
from pamelakit.profiles.formats.perf_events import EventName, parse_event
from pamelakit.profiles.formats.perf_reports import Count, Report
from pamelakit.profiles.note_kinds import ProfileNote

# For each of perf's metrics: the spellings of its numerator and of its denominator, and what 1 as printed stands for.
_RATIOS = {
    "l1d_miss_rate": (("L1-dcache-load-misses",), ("L1-dcache-loads",), 0.01),
    "llc_miss_rate": (("LLC-load-misses",), ("LLC-loads",), 0.01),
    "branch_miss_rate": (("branch-misses",), ("branches", "branch-instructions"), 0.01),
    "insn_per_cycle": (("instructions",), ("cpu-cycles", "cycles"), 1),
}


def add_implied_counts(report: Report, notes: list[Note]) -> None:
    """Add each count that the report lacks, if a ratio and the other count give it."""
    measured = {parse_event(count.event) for count in report.counts if count.was_counted}
    partners = [_partner(count, measured) for count in report.counts]
    implied = [count for count in partners if count is not None]
    # An event that is unknown in one interval or on one CPU has no total.
    unknown = {count.event for count in implied if not count.was_counted}
    implied = [count for count in implied if count.event not in unknown]
    events = dict.fromkeys(count.event for count in implied)
    if events:
        report.counts = [count for count in report.counts if count.event not in events] + implied
        text = f"Perf did not print {', '.join(events)}. The missing counts are computed from its rounded ratios."
        notes.append(Note(ProfileNote.FROM_RATIO, text, about=events))


def _partner(count: Count, measured: set[EventName]) -> Count | None:
    """Return the other count of the ratio that is printed beside this one, unless the report has it."""
    if not count.ratio or not count.was_counted:
        return None
    metric, printed = count.ratio
    if metric not in _RATIOS:
        return None
    numerators, denominators, scale = _RATIOS[metric]
    ratio = printed * scale or math.nan  # A ratio of 0.0 has been rounded, and says nothing of the other count.
    event = parse_event(count.event)
    if event.name in map(str.lower, numerators):
        spellings = denominators
        value = count.value / ratio
    elif event.name in map(str.lower, denominators):
        spellings = numerators
        value = count.value * ratio
    else:
        return None
    if any(event._replace(name=spelling.lower()) in measured for spelling in spellings):
        return None
    if count.value == 0:
        value = 0.0
    return replace(count, event=event._replace(name=spellings[0]).spelt(), value=value, ratio=None)
