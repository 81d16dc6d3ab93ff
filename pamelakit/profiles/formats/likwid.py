"""The CSV of likwid-perfctr: for each region and group, a table of events and one of metrics."""

import math
import re

import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.notes import Note
from pamelakit.profiles.counts import WHOLE_RUN, Counts, standard_from, tabulate, truncation_error
from pamelakit.profiles.formats import likwid_metrics, likwid_tables
from pamelakit.profiles.formats.likwid_tables import LikwidTable, recognises
from pamelakit.profiles.note_kinds import ProfileNote
from pamelakit.tables.table import quote

__all__ = ["read", "recognises"]

_RUNTIME = re.compile(r"runtime(?: \((?:rdtsc|gettimeofday)\))?(?: \[s\])?|rdtsc runtime \[s\]")
_PROCESSOR = re.compile(r"^\W?CPU (?:name|type):.*", re.M | re.I)
_EVENT_SUMS = {
    "instructions": [
        "INSTR_RETIRED_ANY",
        "RETIRED_INSTRUCTIONS",
        "INST_RETIRED",
        "INSTRUCTIONS_RETIRED",
        "PM_RUN_INST_CMPL",
    ],
    "cycles": ["CPU_CLK_UNHALTED_CORE", "CPU_CLOCKS_UNHALTED", "ACTUAL_CPU_CLOCK", "CPU_CYCLES", "PM_RUN_CYC"],
    "branches": ["BR_INST_RETIRED_ALL_BRANCHES", "RETIRED_BRANCH_INSTR", "BR_RETIRED", "BR_PRED"],
    "branch_misses": [
        "BR_MISP_RETIRED_ALL_BRANCHES",
        "RETIRED_MISP_BRANCH_INSTR",
        "RETIRED_MISPREDICTED_BRANCH_INSTR",
        "BR_MIS_PRED_RETIRED",
        "BR_MIS_PRED",
    ],
    "l1_accesses": [
        "MEM_INST_RETIRED_ALL_LOADS + MEM_INST_RETIRED_ALL_STORES",
        "MEM_UOPS_RETIRED_LOADS + MEM_UOPS_RETIRED_STORES",
        "DATA_CACHE_ACCESSES",
        "L1D_CACHE",
    ],
    "l1_misses": ["L1D_REPLACEMENT", "DATA_CACHE_REFILLS_ALL", "L1D_CACHE_REFILL"],
    "llc_accesses": [
        "MEM_LOAD_UOPS_RETIRED_L3_ALL",
        "MEM_LOAD_RETIRED_L3_HIT + MEM_LOAD_RETIRED_L3_MISS",
        "L3_CACHE_REQ",
    ],
    "llc_misses": ["MEM_LOAD_UOPS_RETIRED_L3_MISS", "MEM_LOAD_RETIRED_L3_MISS", "L3_CACHE_REQ_MISS"],
}
_FROM_METRICS = ["time", "calls", "flops", "bytes"]  # These are in lower case, and events in capitals.
_SHORT_RUN = 0.01  # seconds, which LIKWID rounds to four decimals


def read(source: str, text: str) -> Counts:
    """Return each region's events, time, flops and bytes on each thread."""
    tables = likwid_tables.parse(source, text)
    if not tables:
        raise truncation_error(source, "LIKWID's tables of events")
    processor = " ".join(_PROCESSOR.findall(text))
    events = pd.concat([_group_columns(source, group, processor) for group in _groups(source, tables)])
    notes = []
    if events.index.has_duplicates:
        events = _scaled_to_all_groups(events)
        remark = "The event groups took turns, so each group's counts are scaled up to the whole time."
        notes.append(Note(ProfileNote.MULTIPLEXED, remark))
    events = likwid_metrics.with_totals(events, notes)
    notes += _notes(tables, events)
    standard = standard_from(events, _EVENT_SUMS)
    for name in _FROM_METRICS:
        standard[name] = events.pop(name)
    # Without markers the threads share one timer, so their times say nothing of their loads.
    load = ("time",) if _has_markers(tables) else ("cycles", "instructions")
    return Counts("LIKWID", tabulate(events, standard), tuple(notes), load)


def _has_markers(tables: list[LikwidTable]) -> bool:
    return any(table.region != WHOLE_RUN for table in tables)


def _notes(tables: list[LikwidTable], events: pd.DataFrame) -> list[Note]:
    """Return the notes on flops that could not be worked out, and on what the totals cover."""
    notes = []
    mentions_flops = any("flop" in label.lower() for table in tables for label, _ in table.rows)
    if mentions_flops and events["flops"].isna().all():
        text = (
            "The group counts only some of the flops, or they depend on a vector width that the file does not give. "
            "Compute them from its events with profile.define(flops=...)."
        )
        notes.append(Note(ProfileNote.NOT_MEASURED, text, about=["flops"]))
    if len({table.region for table in tables}) > 1:
        text = "LIKWID does not say whether regions nest. If they do, the totals count the inner ones twice."
        notes.append(Note(ProfileNote.NESTED_REGIONS, text))
    if _has_markers(tables):
        notes.append(Note(ProfileNote.PARTIAL_COVERAGE, "The totals cover only the marked regions."))
    elif events["time"].max() < _SHORT_RUN:
        text = "The time is so short that LIKWID's rounding makes the flops and rates rough."
        notes.append(Note(ProfileNote.SHORT_RUN, text))
    return notes


def _groups(source: str, tables: list[LikwidTable]) -> list[dict[str, LikwidTable]]:
    """Return the tables of each group in each region, by their kind."""
    groups: dict[tuple[str, str], dict[str, LikwidTable]] = {}
    for table in tables:
        group = groups.setdefault((table.region, table.group), {})
        if table.kind in group:
            message = f"{source} has group {table.group} of {quote(table.region)} twice, so it holds several runs."
            raise PamelaError(
                message, "Save each run or rank in its own file. A list of files is read as the ranks of one run."
            )
        group[table.kind] = table
    return list(groups.values())


def _group_columns(source: str, group: dict[str, LikwidTable], processor: str) -> pd.DataFrame:
    """Return one group's events on each thread, with its time, calls, flops and bytes.

    LIKWID's other metrics are rates, which do not add up.
    """
    first = next(iter(group.values()))
    if "raw" not in group or ("metric" not in group and first.group_name != "CUSTOM"):
        raise truncation_error(source, f"LIKWID's table of events and its table of metrics for {quote(first.region)}")
    if any(len(figures) != len(first.threads) for table in group.values() for _, figures in table.rows):
        raise PamelaError(f"{source}: the tables of {quote(first.region)} list different threads.", "Write it again.")
    index = pd.MultiIndex.from_product([[first.region], first.threads])
    events = [label.upper() for label, _ in group["raw"].rows]
    columns: dict[str, pd.Series[float]] = {}

    def add(name: str, values: "pd.Series[float]") -> None:
        """Add to a column. An event that several units count, such as memory channels, has a row for each."""
        if name in columns:
            values = values.add(columns[name], fill_value=0)
        columns[name] = values

    for table in group.values():
        for label, figures in table.rows:
            metric = label.lower()
            values = pd.Series(figures, index)
            if _RUNTIME.fullmatch(metric):
                columns.setdefault("time", values)  # A region's own line comes first, and has more digits.
            elif metric == "call count":
                add("calls", values)
            elif name := likwid_metrics.flops_column(metric, first.group_name, processor, events):
                add(name, 1e6 * values * columns.get("time", math.nan))
            elif name := likwid_metrics.bytes_column(metric):
                add(name, 1e9 * values)
            elif table.kind == "raw":
                add(label.upper(), values)
    if any(values.isna().all() for name, values in columns.items() if name.isupper()):
        # LIKWID works its metrics out as if an event that it could not count were 0.
        columns = {name: values for name, values in columns.items() if name.isupper() or values.any()}
    return pd.DataFrame(dict.fromkeys(_FROM_METRICS, math.nan) | columns, index)


def _scaled_to_all_groups(events: pd.DataFrame) -> pd.DataFrame:
    """Add up the groups, and scale each count from the time for which it was counted to the time of them all."""

    def added(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.groupby(level=[0, 1], sort=False).sum(min_count=1)

    totals = added(events)
    counted_for = added(events.notna().mul(events["time"], axis=0))
    return totals * counted_for.rdiv(totals["time"], axis=0).where(counted_for > 0, 1)
