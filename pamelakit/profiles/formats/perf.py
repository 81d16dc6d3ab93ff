"""The reports of `perf stat`. Each is one region, with a location for each CPU or thread that it lists."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import pairwise

import pandas as pd

from pamelakit._util.wording import percent, some
from pamelakit.errors import DeclinedError, PamelaError
from pamelakit.notes import Note, ranked
from pamelakit.profiles.counts import KEYS, WHOLE_RUN, Counts, parse_decimal, tabulate
from pamelakit.profiles.formats import perf_events, perf_lines
from pamelakit.profiles.formats.perf_events import CACHE_LINE, CLOCKS
from pamelakit.profiles.formats.perf_lines import recognises
from pamelakit.profiles.formats.perf_rates import add_implied_counts
from pamelakit.profiles.formats.perf_reports import Count, Report
from pamelakit.profiles.note_kinds import ProfileNote
from pamelakit.tables.table import quote
from pamelakit.tables.units import SECONDS

__all__ = ["read", "recognises"]

_UNITS = {name: float(size) for name, size in SECONDS.items()}
_UNITS |= {"kib": 2**10, "mib": 2**20, "gib": 2**30, "kb": 1e3, "mb": 1e6, "gb": 1e9}
_TIMERS = ("duration_time", "user_time", "system_time")  # which perf keeps itself, in nanoseconds
_STAMP_STEP = 1  # second, to which perf states when a report started
_MOST_EVENTS = 2000

# These decide only whether there is a note. Each is a judgement of when a doubt is worth the reader's attention.
_SHORT_RUN = 0.005  # seconds. Perf may start its clock after the program.
_NOISY_SPREAD = 5  # per cent
_FULL_SHARE = 99.5  # per cent of the time, from which a count was hardly scaled up
_ROUGH_ELAPSED_TIME = 0.01  # the relative error that rounding may have caused
_NEAR_WHOLE_CPUS = 0.003  # A clock that counts idle time too gives a whole number of CPUs, to within this share.
_SEVERAL_CPUS = 1.5  # A serial program that never waits also gives a whole number, which is 1.


def read(source: str, text: str) -> Counts:
    """Return the counts of all the reports in a file."""
    reports = perf_lines.reports(source, text)
    if not reports or not all(report.counts for report in reports):
        message = f"{source} has a report of perf stat with no counts."
        raise PamelaError(message, "Run it without --metric-only or --null.")
    _require_units_of_time(source, reports)
    notes: list[Note] = []
    times = [_elapsed(report, notes) for report in reports]
    whole_cpus = any(map(_watched_cpus, reports))
    for report in reports:
        summary = [count for count in report.counts if count.interval is None]  # --summary adds up the intervals
        report.counts = summary or report.counts
        add_implied_counts(report, notes)
    if any(time < _SHORT_RUN for time in times):
        remark = "The run is so short that perf's elapsed time, and every rate, may be inaccurate."
        notes.append(Note(ProfileNote.SHORT_RUN, remark))
    elapsed = _arrange(reports, times, notes)
    values, shares = _tables(source, reports, notes)
    interpreted = perf_events.interpret(values, shares, whole_cpus)
    standard = interpreted.standard
    standard["time"] = _by_location(reports, times, values.index)
    if "cpu_time" not in standard and not whole_cpus and len(values) == len(reports):
        used = [report.seconds.get("user", math.nan) + report.seconds.get("sys", math.nan) for report in reports]
        standard["cpu_time"] = _by_location(reports, used, values.index)
    return Counts(
        "perf stat",
        tabulate(values, standard),
        ranked([*notes, *_notes_on_counts(reports, values), *interpreted.notes]),
        load=("cpu_time", "cycles", "instructions"),
        elapsed=elapsed,
        regions_ran_in_turn=not math.isnan(elapsed),
        locations_are_cores=False,
        bytes_from_misses=interpreted.bytes_from_misses,
    )


def _by_location(reports: list[Report], figures: list[float], index: "pd.Index[str]") -> "pd.Series[float]":
    """Return a column in which each location has the figure of its report."""
    figure_at: dict[object, float] = {}
    for report, figure in zip(reports, figures, strict=True):
        for count in report.counts:
            figure_at[report.title, count.place] = figure
    return pd.Series([figure_at[key] for key in index], index)


def _arrange(reports: list[Report], times: list[float], notes: list[Note]) -> float:
    """Make several reports the locations of one region if they ran together, and else a region each.

    Return the elapsed time of them all, which is NaN unless their starts show how they ran.
    """
    if len(reports) == 1:
        return times[0]
    spans = _spans(reports, times)
    if spans and _ran_together(spans):
        _make_locations(reports)
        text = f"The file's {len(reports)} reports ran at the same time, so each is a location."
        notes.append(Note(ProfileNote.COMBINED, text))
        # Starts that differ by one step may be a moment apart.
        return max(start + time if start > _STAMP_STEP else time for start, time in spans)

    for number, report in enumerate(reports, 1):
        report.title += f" (report {number})"
    if spans and _ran_in_turn(spans):
        text = f"The file's {len(reports)} reports ran in turn. Each is a region, and they are added up."
        notes.append(Note(ProfileNote.COMBINED, text))
        return sum(times)
    text = (
        f"The file holds {len(reports)} reports, and does not show whether they ran in turn or together. Each is a "
        "region, and the whole has no elapsed time or rates. If they are ranks, pass a list with a file for each."
    )
    notes.append(Note(ProfileNote.NOT_MEASURED, text, about=["elapsed"]))
    return math.nan


def _spans(reports: list[Report], times: list[float]) -> list[tuple[float, float]]:
    """Return each report's start after the first's and its length, in order. It is empty unless all are known."""
    starts = [report.started for report in reports if report.started]
    if len(starts) < len(reports) or any(map(math.isnan, times)):
        return []
    first = min(starts)
    return sorted(((start - first).total_seconds(), time) for start, time in zip(starts, times, strict=True))


def _ran_together(spans: list[tuple[float, float]]) -> bool:
    """Return whether every report was surely still running when the last one started."""
    last_start, _ = spans[-1]
    return all(last_start + _STAMP_STEP < start + time for start, time in spans)


def _ran_in_turn(spans: list[tuple[float, float]]) -> bool:
    """Return whether each report started clearly after the one before, which may have ended by then."""
    return all(later - start > max(_STAMP_STEP, time - _STAMP_STEP) for (start, time), (later, _) in pairwise(spans))


def _make_locations(reports: list[Report]) -> None:
    """Give the reports one title, and each its own places."""
    title = reports[0].title
    if any(report.title != title for report in reports):
        title = WHOLE_RUN
    for number, report in enumerate(reports, 1):
        report.title = title
        for count in report.counts:
            count.place = f"report {number} {count.place}".strip()


def _plain_name(count: Count) -> str:
    return perf_events.parse_event(count.event).name


def _watched_cpus(report: Report) -> bool:
    """Return whether perf counted everything on some CPUs, as with -a or -C, and not one program."""
    first = report.counts[0]
    return not first.is_thread and bool(first.place or re.match(r"system wide|CPU\(s\) ", report.title))


def _require_units_of_time(source: str, reports: list[Report]) -> None:
    for report in reports:
        for count in report.counts:
            if count.unit and count.unit.lower() not in SECONDS and _plain_name(count) in (*CLOCKS, *_TIMERS):
                message = f"{source}: expected a unit of time for {quote(count.event)}, not {quote(count.unit)}."
                raise PamelaError(message, "Give the file as perf wrote it.")


def _in_base_units(count: Count) -> float:
    """Return a count's value, with times in seconds and sizes in bytes."""
    if count.unit:
        return count.value * _UNITS.get(count.unit.lower(), 1)
    name = _plain_name(count)
    if name in CLOCKS:  # Old versions mean milliseconds, and some new ones nanoseconds.
        return count.value * (1e-9 if count.is_whole else 1e-3)
    if name in _TIMERS:
        return count.value * 1e-9
    if name.startswith(("cas_count", "unc_m_cas_count")):
        return count.value * CACHE_LINE
    return count.value


def _tables(source: str, reports: list[Report], notes: list[Note]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the values, added over intervals, and the share of the time for which each was counted.

    Both have a row for each location of each region, and a column for each event.
    """
    rows = pd.DataFrame(
        [
            (report.title, count.place, count.event, count.interval or 0, _in_base_units(count), count.share)
            for report in reports
            for count in report.counts
        ],
        columns=[*KEYS, "event", "interval", "value", "share"],
    )
    if rows["event"].nunique() > _MOST_EVENTS:
        raise DeclinedError(f"{source} has more than {_MOST_EVENTS:,} events, which is the limit.", "Count fewer.")
    moments = [*KEYS, "event", "interval"]
    repeated = rows["event"][rows.duplicated(moments)].unique()
    if len(repeated):
        text = f"Events that are listed more than once were averaged: {some(repeated)}."
        notes.append(Note(ProfileNote.COMBINED, text, about=repeated))
    rows["counted"] = rows["value"] * rows["share"]
    groups = rows.groupby(moments, sort=False).mean().groupby([*KEYS, "event"], sort=False)
    values = groups["value"].sum(min_count=1)
    shares = (groups["counted"].sum() / values).fillna(groups["share"].mean())
    order = {"index": pd.MultiIndex.from_frame(rows[KEYS].drop_duplicates()), "columns": rows["event"].unique()}
    return values.unstack().reindex(**order), shares.unstack().reindex(**order)


def _elapsed(report: Report, notes: list[Note]) -> float:
    """Return a report's elapsed time from the most exact figure that it has, or NaN."""
    if "time elapsed" in report.seconds:
        return report.seconds["time elapsed"]
    stamps = [count.interval for count in report.counts if count.interval]
    if stamps:
        return max(stamps)
    for count in report.counts:
        if _plain_name(count) == "duration_time" and count.value > 0:
            return _in_base_units(count)
    return _elapsed_from_utilisation(report, notes)


def _elapsed_from_utilisation(report: Report, notes: list[Note]) -> float:
    """Return the CPU time over perf's "CPUs utilized", or NaN if the report lacks those."""
    clocks = [count for count in report.counts if count.utilised and _plain_name(count) in CLOCKS and count.value > 0]
    clock = max(clocks, key=lambda count: count.value, default=None)
    if not clock or not parse_decimal(clock.utilised):
        text = "The report has no elapsed time. Add the event duration_time."
        notes.append(Note(ProfileNote.NOT_MEASURED, text, about=["elapsed"]))
        return math.nan
    utilised = parse_decimal(clock.utilised)
    last_digit = 10.0 ** int(Decimal(clock.utilised.replace(",", ".")).as_tuple().exponent)
    relative_error = 0.5 * last_digit / utilised
    if relative_error > _ROUGH_ELAPSED_TIME:
        text = (
            f"The elapsed time comes from perf's rounded 'CPUs utilized', so it may be {percent(relative_error)} out. "
            "Add the event duration_time."
        )
        notes.append(Note(ProfileNote.FROM_RATIO, text, about=["elapsed"]))
    return _in_base_units(clock) / utilised


def _notes_on_counts(reports: list[Report], values: pd.DataFrame) -> Iterator[Note]:
    """Yield notes on the events that were not counted, were multiplexed, or varied between repeats."""
    absent = values.columns[values.isna().all()]
    if len(absent):
        yield Note(ProfileNote.NOT_MEASURED, f"Perf could not count {some(absent)}.", about=absent)
    counts = [count for report in reports for count in report.counts if count.was_counted]
    multiplexed = [count for count in counts if count.share < _FULL_SHARE]
    if multiplexed:
        events = dict.fromkeys(count.event for count in multiplexed)
        least = percent(min(count.share for count in multiplexed) / 100)
        text = (
            f"Perf counted {some(events)} for as little as {least} of the run, and scaled the counts up. "
            "Count fewer events at once for exact figures."
        )
        yield Note(ProfileNote.MULTIPLEXED, text, about=events)
    noisy = [count for count in counts if count.spread > _NOISY_SPREAD]
    if noisy:
        events = dict.fromkeys(count.event for count in noisy)
        most = percent(max(count.spread for count in noisy) / 100)
        yield Note(
            ProfileNote.NOISY_COUNTS,
            f"The repeated runs differ, so the counts of {some(events)} are uncertain by up to {most}.",
            about=events,
        )
    if not reports[0].seconds and _may_include_idle_time(counts):
        text = "This output format does not say whether perf ran with -a or -C. If it did, CPU time includes idle time."
        yield Note(ProfileNote.WHOLE_CPUS, text, about=["cpu_time"])


def _may_include_idle_time(counts: list[Count]) -> bool:
    """Return whether the clock is the one that -a uses, or shows a whole number of CPUs as it would with -a."""
    clocks = {_plain_name(count) for count in counts if not count.place} & set(CLOCKS)
    if clocks == {"cpu-clock"}:
        return True
    busy = [parse_decimal(count.utilised) for count in counts if count.utilised and _plain_name(count) in clocks]
    return any(cpus > _SEVERAL_CPUS and abs(cpus - round(cpus)) < _NEAR_WHOLE_CPUS * cpus for cpus in busy)
