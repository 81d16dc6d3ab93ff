"""The CSV of likwid-perfctr: for each region and group, a table of events and one of metrics."""

import csv
import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field

import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.profiles.counts import WHOLE_RUN, Counts, decimal, standard_from, tabulate, truncated
from pamelakit.profiles.formats import likwid_metrics
from pamelakit.tables.table import quote

_START = re.compile(r'^"?(?:STRUCT"?([,;\t]) ?"?Info|TABLE"?([,;\t]) ?"?(?:Region|Group) )', re.M | re.I)
_TITLE = re.compile(r"table,(?:region (.*),)?group (\d+) (raw|metric)( stat)?,([^,]*),(\d{1,9})", re.I)
_RUNTIME = re.compile(r"runtime(?: \((?:rdtsc|gettimeofday)\))?(?: \[s\])?|rdtsc runtime \[s\]")
_PROCESSOR = re.compile(r"^\W?CPU (?:name|type):.*", re.M | re.I)
_RECIPES = {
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
_EDITED = "The file is truncated or was edited. Write it again with likwid-perfctr -O -o FILE."
_OURS = ["time", "calls", "flops", "bytes"]
_SHORT = 0.01  # seconds, which LIKWID rounds to four decimals


@dataclass
class _Table:
    region: str
    group: str
    kind: str
    is_summary: bool
    name: str  # of the group, such as MEM_DP
    expected: int
    places: list[str] = field(default_factory=list)
    labels: int = 1  # the cells before the figures
    remaining: int | None = None  # None until its header
    rows: list[tuple[str, list[float]]] = field(default_factory=list)


def recognises(text: str) -> bool:
    return bool(_START.search(text))


def read(source: str, text: str) -> Counts:
    tables = [table for table in _tables(source, text) if not table.is_summary]
    if not tables:
        raise truncated(source, "LIKWID's tables of events")
    groups: dict[tuple[str, str], dict[str, _Table]] = {}
    for table in tables:
        if groups.setdefault((table.region, table.group), {}).setdefault(table.kind, table) is not table:
            message = f"{source} has group {table.group} of {quote(table.region)} twice, so it holds several runs."
            raise PamelaError(message, "Give each run or rank a file. A list of files is read as the ranks of one run.")
    processor = " ".join(_PROCESSOR.findall(text))
    frames = [_group(source, parts, processor) for parts in groups.values()]
    own, notes = pd.concat(frames), []
    if own.index.has_duplicates:
        own = _over_groups(own)
        notes.append("The groups took turns, so each one's counts are scaled up to the time of them all.")
    own = likwid_metrics.with_totals(own, notes)
    if own["flops"].isna().all() and any("flop" in label.lower() for table in tables for label, _ in table.rows):
        notes.append(
            "The group's flops are partial, or depend on a width of vectors that the file does not give. "
            "Work them out from its events, with profile.define(flops=...)."
        )
    regions = {table.region for table in tables}
    if len(regions) > 1:
        notes.append("LIKWID does not say whether regions nest. If they do, the totals count the inner ones twice.")
    if regions != {WHOLE_RUN}:
        notes.append("The totals cover only the marked regions.")
    elif own["time"].max() < _SHORT:
        notes.append("LIKWID rounds so short a time coarsely, which makes flops and rates rough.")
    standard = standard_from(own, _RECIPES) | {name: own.pop(name) for name in _OURS}
    load = ("cycles", "instructions") if regions == {WHOLE_RUN} else ("time",)  # unmarked threads share one timer
    return Counts("LIKWID", tabulate(own, standard), tuple(notes), load)


def _tables(source: str, text: str) -> Iterator[_Table]:
    separator = "".join(_START.findall(text)[0])
    lines = unicodedata.normalize("NFKC", text).split("\n")
    table, expects_table = None, False
    for number, line in enumerate(lines, 1):
        cells = [cell.strip() for cell in next(csv.reader([line[:100_000].replace("\0", "")], delimiter=separator))]
        while cells and not cells[-1]:
            cells.pop()
        if title := _TITLE.fullmatch(",".join(cells)):
            _require_whole(source, table)
            region, group, kind, stat, name, rows = title.groups()
            table = _Table(region or WHOLE_RUN, group, kind.lower(), bool(stat), name.upper(), int(rows))
            expects_table = False
            yield table
        elif cells and cells[0].upper() == "TABLE":
            raise PamelaError(
                f"{source}, line {number}: expected a title like 'TABLE,Group 1 Raw,MEM,12', not {quote(line)}.",
                _EDITED,
            )
        elif cells and cells[0].upper() == "STRUCT":
            _require_whole(source, table)
            table, expects_table = None, True
        elif table and cells and table.remaining != 0:
            _add_row(table, cells, f"{source}, line {number}")
    _require_whole(source, table)
    if expects_table:
        raise truncated(source, "a table after the description of the CPU")


def _require_whole(source: str, table: _Table | None) -> None:
    if table and table.remaining != 0:
        raise truncated(source, f"{table.expected} rows in LIKWID's {table.kind} table of {quote(table.region)}")


def _add_row(table: _Table, cells: list[str], place: str) -> None:
    name = cells[0].lower()
    if name in ("region info", "event", "metric"):
        table.labels = 2 if name == "event" else 1
        table.places = cells[table.labels :]
        table.remaining = None if name == "region info" else table.expected
        return
    if table.remaining:
        table.remaining -= 1
    if not table.is_summary:
        try:
            figures = [math.nan if cell == "-" else decimal(cell) for cell in cells[table.labels :]]
        except ValueError:
            figures = []
        if not figures or len(figures) != len(table.places):
            raise PamelaError(
                f"{place}: expected a number for each of {len(table.places)} threads, not {quote(','.join(cells))}.",
                _EDITED,
            )
        table.rows.append((cells[0], [figure if math.isfinite(figure) else math.nan for figure in figures]))


def _group(source: str, parts: dict[str, _Table], processor: str) -> pd.DataFrame:
    """One group's events on each thread, with `_OURS`. LIKWID's other metrics are rates, which do not add up."""
    first = next(iter(parts.values()))
    if "raw" not in parts or ("metric" not in parts and first.name != "CUSTOM"):
        raise truncated(source, f"LIKWID's table of events and its table of metrics for {quote(first.region)}")
    if any(len(figures) != len(first.places) for table in parts.values() for _, figures in table.rows):
        raise PamelaError(f"{source}: the tables of {quote(first.region)} list different threads.", "Write it again.")
    index = pd.MultiIndex.from_product([[first.region], first.places])
    columns: dict[str, pd.Series[float]] = {}
    events = [label.upper() for label, _ in parts["raw"].rows]
    for table in parts.values():
        for label, figures in table.rows:
            name, values = label.lower(), pd.Series(figures, index)
            if _RUNTIME.fullmatch(name):
                columns.setdefault("time", values)  # a region's own line comes first, and has more digits
                continue
            if name == "call count":
                name = "calls"
            elif column := likwid_metrics.flops_column(name, first.name, processor, events):
                name, values = column, 1e6 * values * columns.get("time", math.nan)
            elif column := likwid_metrics.bytes_column(name):
                name, values = column, 1e9 * values
            elif table.kind == "raw":
                name = label.upper()
            else:
                continue
            # An event that several units count, such as memory channels, has a row for each.
            columns[name] = values.add(columns[name], fill_value=0) if name in columns else values
    if any(values.isna().all() for name, values in columns.items() if name.isupper()):
        # LIKWID works its metrics out as if an event that it could not count were 0.
        columns = {name: values for name, values in columns.items() if name.isupper() or values.any()}
    return pd.DataFrame(dict.fromkeys(_OURS, math.nan) | columns, index)


def _over_groups(own: pd.DataFrame) -> pd.DataFrame:
    def added(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.groupby(level=[0, 1], sort=False).sum(min_count=1)

    totals, counted_for = added(own), added(own.notna().mul(own["time"], axis=0))
    return totals * counted_for.rdiv(totals["time"], axis=0).where(counted_for > 0, 1)
