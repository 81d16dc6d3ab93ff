"""What perf's events mean: from its names, modifiers and kinds of core to the standard counters."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import pandas as pd

from pamelakit.notes import Note
from pamelakit.profiles.counts import RATIOS, StandardColumns, standard_from
from pamelakit.profiles.note_kinds import ProfileNote

CACHE_LINE = 64  # bytes
CLOCKS = ("task-clock", "cpu-clock")
_MOST_SHARES = 101  # per cent. The rounded shares of kinds of core that took turns add up to less than this.
_NAME = re.compile(r"(?:(?P<pmu>[\w.-]+)/(?P<inner>[^/]*)/|(?P<plain>[^:]*):?)(?P<modifiers>[ukhIGHpPSDWeb]*)")
_CORE_PMU = re.compile(r"cpu(?:_\w+)?|armv\d\w*|apple_\w+")
_EVENT_SUMS = {
    "cpu_time": ["task-clock", "cpu-clock", "user_time + system_time"],
    "instructions": ["instructions", "inst_retired.any", "inst_retired"],
    "cycles": ["cycles", "cpu-cycles", "cpu_cycles", "cpu_clk_unhalted.thread"],
    "branches": ["branches", "branch-instructions", "br_inst_retired.all_branches"],
    "branch_misses": ["branch-misses", "br_misp_retired.all_branches"],
    "context_switches": ["context-switches", "cs"],
    "flops": ["fp_ret_sse_avx_ops.all"],
    "bytes": [
        "cas_count_read + cas_count_write",
        "unc_m_cas_count.rd + unc_m_cas_count.wr",
        "data_reads + data_writes",
        "data_read + data_write",
    ],
}
# Misses and accesses must be of one kind, so they are chosen as a pair.
_CACHES = {
    "l1": [("l1-dcache-load-misses", "l1-dcache-loads"), ("l1d_cache_refill", "l1d_cache")],
    "llc": [
        ("cache-misses", "cache-references"),
        ("llc-load-misses + llc-store-misses", "llc-loads + llc-stores"),
        ("llc-load-misses", "llc-loads"),
    ],
}
# The events of a ratio, which must come from the same kinds of core.
_PAIRS = [
    *((misses, accesses) for pairs in _CACHES.values() for misses, accesses in pairs if " + " not in misses),
    ("llc-store-misses", "llc-stores"),
    *product(_EVENT_SUMS["instructions"], _EVENT_SUMS["cycles"]),
    *product(_EVENT_SUMS["branch_misses"], _EVENT_SUMS["branches"]),
]
_FLOPS = re.compile(r"fp_arith_inst_retired\.(?:scalar(?:_single|_double)?|(\d{3})b_packed_(single|double))")


class EventName(NamedTuple):
    """The parts of a name such as 'cpu_core/cycles/u'."""

    pmu: str  # the unit that counts it, if the name gives one
    name: str
    levels: str  # "u" or "k" if it is confined to user or kernel mode

    def spelt(self) -> str:
        """Return the name as perf would print it."""
        if self.pmu:
            return f"{self.pmu}/{self.name}/{self.levels}"
        return f"{self.name}:{self.levels}".removesuffix(":")


@dataclass
class Interpretation:
    """The standard counters that a report's events give."""

    standard: StandardColumns = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    bytes_from_misses: bool = False


def parse_event(event: str) -> EventName:
    """Take an event's name apart. The plain name is in lower case."""
    match = _NAME.fullmatch(event)
    if not match:
        return EventName("", event.lower(), "")
    name, _, inner_modifiers = (match["inner"] or match["plain"] or "").partition(":")
    levels = "".join(level for level in "uk" if level in inner_modifiers + match["modifiers"])
    if levels == "uk":
        levels = ""
    return EventName(match["pmu"] or "", name.lower(), levels)


def interpret(values: pd.DataFrame, shares: pd.DataFrame, whole_cpus: bool) -> Interpretation:
    """Return the standard counters.

    Both tables have a column for each event. `whole_cpus` says that perf watched CPUs, and not a program.
    """
    result = Interpretation()
    events, levels = _EventMerger(values, shares, whole_cpus, result.notes).merged()
    for name in _EVENT_SUMS["context_switches"]:
        if levels.get(name) == "u":
            del events[name]
            text = "Context switches happen in the kernel, which perf was not allowed to count."
            result.notes.append(Note(ProfileNote.NOT_MEASURED, text, about=["context_switches"]))
    standard = result.standard
    standard |= standard_from(events, _EVENT_SUMS)
    for cache in _CACHES:
        standard |= _cache_counters(events, cache)
    if whole_cpus:
        standard.pop("cpu_time", None)
        text = "Perf watched whole CPUs, so other programs are counted too, and CPU time is not known."
        result.notes.append(Note(ProfileNote.WHOLE_CPUS, text))
    if "flops" not in standard:
        _add_intel_flops(events, result)
    if "bytes" not in standard and "llc_misses" in standard:
        standard["bytes"] = CACHE_LINE * standard["llc_misses"]
        result.bytes_from_misses = True
        text = (
            f"Bytes are estimated as {CACHE_LINE} for each last-level miss. "
            "That may leave out prefetches and write-backs."
        )
        result.notes.append(Note(ProfileNote.ESTIMATED_BYTES, text, about=["bytes"]))
    result.notes += _unlike_counts_notes(levels)
    return result


def _cache_counters(events: pd.DataFrame, cache: str) -> StandardColumns:
    """Return a cache's misses and accesses from the first whole pair, or else its misses, or else its accesses."""
    misses = f"{cache}_misses"
    accesses = f"{cache}_accesses"
    choices = [standard_from(events, {misses: [pair[0]], accesses: [pair[1]]}) for pair in _CACHES[cache]]
    return max(choices, key=lambda found: (len(found), misses in found))


def _unlike_counts_notes(levels: dict[str, str]) -> list[Note]:
    """Return a note for each ratio whose two counts cover different privilege levels."""

    def levels_of(counter: str) -> str | None:
        return next((levels[name] for name in _EVENT_SUMS.get(counter, ()) if name in levels), None)

    notes = []
    for metric, counters in RATIOS.items():
        seen = {levels_of(counter) for counter in counters}
        if None not in seen and len(seen) > 1:
            text = (
                f"The two counts in {metric} have different modifiers, such as :u and :k, so they are not comparable."
            )
            notes.append(Note(ProfileNote.UNLIKE_COUNTS, text, about=[metric]))
    return notes


class _EventMerger:
    """Adds up the spellings of each event: over user and kernel mode, and over the PMUs that count it."""

    def __init__(self, values: pd.DataFrame, shares: pd.DataFrame, whole_cpus: bool, notes: list[Note]) -> None:
        self.values = values
        self.shares = shares
        self.whole_cpus = whole_cpus
        self.notes = notes
        # This holds the column of each event by its plain name, then by its levels, and then by its PMU.
        self.columns: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
        for column in values.columns[values.notna().any()]:
            event = parse_event(column)
            self.columns[event.name][event.levels].setdefault(event.pmu, column)

    def merged(self) -> tuple[pd.DataFrame, dict[str, str]]:
        """Return a column for each event's plain name, and the levels that each is confined to."""
        totals = {name: self._total(name) for name in self.columns}
        for pair in _PAIRS:
            if all(name in totals for name in pair):
                self._reconcile(pair, totals)
        levels = {}
        for name in totals:
            added = self._levels_to_add(name)
            levels[name] = added[0] if len(added) == 1 else ""
        return pd.DataFrame(totals, self.values.index), levels

    def _reconcile(self, pair: tuple[str, str], totals: StandardColumns) -> None:
        """Mend the two totals of a ratio if different kinds of core counted them.

        The event that fewer kinds counted is scaled so that the pair has the ratio that it has on the kinds that
        counted both. If there are none, that event is dropped.
        """
        pmus = {name: self._pmus(name) for name in pair}
        first, second = pmus.values()
        if first == second or not all(map(_CORE_PMU.fullmatch, first | second)):
            return
        fewer, more = sorted(pair, key=lambda name: len(pmus[name]))
        common = first & second
        if common:
            totals[fewer] = totals[more] * _ratio(self._total(fewer, common), self._total(more, common))
            text = (
                f"Only {' and '.join(sorted(common))} counted both {fewer} and {more}. "
                "The ratio on those cores is used for the whole run."
            )
            self.notes.append(Note(ProfileNote.FROM_RATIO, text, about=[fewer]))
        else:
            del totals[fewer]
            text = f"Different kinds of core counted {fewer} and {more}, so they have no ratio."
            self.notes.append(Note(ProfileNote.NOT_MEASURED, text, about=[fewer]))

    def _levels_to_add(self, name: str) -> list[str]:
        """Return the levels whose counts add up to the event's total."""
        levels = list(self.columns[name])
        if "" in levels:
            return [""]
        if name in CLOCKS:  # A clock runs at every level, whatever its modifier says.
            return levels[:1]
        return levels

    def _pmus(self, name: str) -> set[str]:
        return {pmu for level in self._levels_to_add(name) for pmu in self.columns[name][level]}

    def _total(self, name: str, only_pmus: set[str] | None = None) -> "pd.Series[float]":
        """Return an event's count over its levels, on all PMUs or only on some."""
        parts = []
        for level in self._levels_to_add(name):
            by_pmu = self.columns[name][level]
            if only_pmus:
                by_pmu = {pmu: column for pmu, column in by_pmu.items() if pmu in only_pmus}
            if by_pmu:
                parts.append(self._over_pmus(by_pmu))
        return pd.concat(parts, axis=1).sum(axis=1, min_count=1)

    def _over_pmus(self, by_pmu: dict[str, str]) -> "pd.Series[float]":
        """Return the sum of these columns. One that names no PMU is the sum already."""
        columns = [by_pmu[""]] if "" in by_pmu else list(by_pmu.values())
        values = self.values[columns]
        total = values.sum(axis=1, min_count=1)
        if len(columns) == 1 or self.whole_cpus or not all(map(_CORE_PMU.fullmatch, by_pmu)):
            return total
        # Perf scales each kind of core up to the whole run, so a plain sum would count the run twice.
        text = "The counts of different kinds of core are combined, weighted by the time on each kind."
        self.notes.append(Note(ProfileNote.COMBINED, text))
        weights = self.shares[columns].where(values.notna(), 0)
        all_weights = weights.sum(axis=1)
        took_turns = (all_weights > 0) & (all_weights < _MOST_SHARES)
        return ((values * weights).sum(axis=1) / all_weights).where(took_turns, total)


def _ratio(numerator: "pd.Series[float]", denominator: "pd.Series[float]") -> "pd.Series[float]":
    """Return the ratio on each location. One that lacks the counts gets that of its region."""
    overall = numerator.groupby(level=0).transform("sum") / denominator.groupby(level=0).transform("sum")
    return (numerator / denominator.where(denominator > 0)).fillna(overall.where(overall < math.inf))


def _add_intel_flops(events: pd.DataFrame, result: Interpretation) -> None:
    """Add the flops from Intel's events, which count instructions by their width, and a fused multiply-add twice."""
    names = [name for name in events.columns if _FLOPS.fullmatch(name)]
    if "fp_arith_inst_retired.scalar" in names:  # That is the sum of the two scalar precisions.
        names = [name for name in names if ".scalar_" not in name]
    if not names:
        return
    result.standard["flops"] = (events[names] * [_lanes(name) for name in names]).sum(axis=1, min_count=1)
    kinds = ", ".join(name.partition(".")[2] for name in names)
    text = f"Flops cover only the kinds of instruction that were counted: {kinds}."
    result.notes.append(Note(ProfileNote.PARTIAL_FLOPS, text, about=["flops"]))


def _lanes(event: str) -> int:
    """Return the flops in one instruction of the kind that this event counts."""
    bits, precision = _FLOPS.findall(event)[0]
    if not bits:
        return 1
    return int(bits) // {"single": 32, "double": 64}[precision]
