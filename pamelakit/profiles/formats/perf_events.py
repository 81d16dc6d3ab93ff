"""What perf's events mean: from its names, modifiers and kinds of core to the standard counters."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import product

import pandas as pd

from pamelakit.profiles.counts import RATIOS, standard_from

LINE, CLOCKS = 64, ("task-clock", "cpu-clock")
_NAME = re.compile(r"(?:(?P<unit>[\w.-]+)/(?P<inner>[^/]*)/|(?P<plain>[^:]*):?)(?P<modifiers>[ukhIGHpPSDWeb]*)")
_CORES = re.compile(r"cpu(?:_\w+)?|armv\d\w*|apple_\w+")
_RECIPES = {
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
    *product(_RECIPES["instructions"], _RECIPES["cycles"]),
    *product(_RECIPES["branch_misses"], _RECIPES["branches"]),
]
_FLOPS = re.compile(r"fp_arith_inst_retired\.(?:scalar(?:_single|_double)?|(\d{3})b_packed_(single|double))")


@dataclass
class Meaning:
    standard: dict[str, "pd.Series[float] | float"] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    bytes_from_misses: bool = False


def parts(event: str) -> tuple[str, str, str]:
    """'cpu_core/cycles/u' as the unit that counts it, its name, and the privilege levels that it is confined to."""
    match = _NAME.fullmatch(event)
    if not match:
        return "", event.lower(), ""
    name, _, inside = (match["inner"] or match["plain"] or "").partition(":")
    levels = "".join(level for level in "uk" if level in inside + match["modifiers"])
    return match["unit"] or "", name.lower(), "" if levels == "uk" else levels


def interpret(values: pd.DataFrame, shares: pd.DataFrame, whole_cpus: bool) -> Meaning:
    """Both tables have a column for each event. `whole_cpus` says that perf watched CPUs, and not a program."""
    meaning = Meaning()
    events, levels = _merged(values, shares, whole_cpus, meaning.notes)
    for name in ("context-switches", "cs"):
        if levels.get(name) == "u":
            del events[name]
            meaning.notes.append("Context switches happen in the kernel, which perf was not allowed to count.")
    meaning.standard = standard = standard_from(events, _RECIPES)
    for cache, pairs in _CACHES.items():
        found = [standard_from(events, {f"{cache}_misses": [a], f"{cache}_accesses": [b]}) for a, b in pairs]
        standard |= max(found, key=lambda each: (len(each), f"{cache}_misses" in each))
    if whole_cpus:
        standard.pop("cpu_time", None)
        meaning.notes.append("Perf watched whole CPUs, so other programs are counted too, and CPU time is not known.")
    if "flops" not in standard:
        _add_flops(events, meaning)
    if "bytes" not in standard and "llc_misses" in standard:
        standard["bytes"], meaning.bytes_from_misses = LINE * standard["llc_misses"], True
        meaning.notes.append(
            f"Bytes are estimated as {LINE} for each last-level miss. That may leave out prefetches and write-backs."
        )
    for metric, (above, below) in RATIOS.items():
        seen = {
            next((levels[name] for name in _RECIPES.get(counter, ()) if name in levels), None)
            for counter in (above, below)
        }
        if None not in seen and len(seen) > 1:
            meaning.notes.append(f"The two counts in {metric} have different modifiers, so it compares unlike things.")
    return meaning


def _merged(
    values: pd.DataFrame, shares: pd.DataFrame, whole_cpus: bool, notes: list[str]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """A column for each event's plain name, over all the units that count it, and the levels that it covers."""
    spellings: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for event in values.columns[values.notna().any()]:
        unit, name, level = parts(event)
        spellings[name][level].setdefault(unit, event)

    def over_units(by_unit: dict[str, str]) -> "pd.Series[float]":
        columns = [by_unit[""]] if "" in by_unit else list(by_unit.values())
        total = values[columns].sum(axis=1, min_count=1)
        if len(columns) == 1 or whole_cpus or not all(map(_CORES.fullmatch, by_unit)):
            return total
        # Perf scales each kind of core up to the whole run, so a plain sum would count the run twice.
        weights = shares[columns].where(values[columns].notna(), 0)
        notes.append("The counts of different kinds of core are combined, each by the time that it ran.")
        time = weights.sum(axis=1)
        return ((values[columns] * weights).sum(axis=1) / time).where((time > 0) & (time < 101), total)

    def total(name: str, units: set[str] | None = None) -> "pd.Series[float]":
        by_level = [spellings[name][level] for level in chosen[name]]
        if units:
            by_level = [{unit: event for unit, event in each.items() if unit in units} for each in by_level]
        return pd.concat([over_units(each) for each in by_level if each], axis=1).sum(axis=1, min_count=1)

    chosen, levels, cores = {}, {}, {}
    for name, by_level in spellings.items():
        chosen[name] = [""] if "" in by_level else list(by_level)[: 1 if name in CLOCKS else None]  # no levels
        levels[name] = chosen[name][0] if len(chosen[name]) == 1 else ""
        units = {unit for level in chosen[name] for unit in by_level[level]}
        if all(map(_CORES.fullmatch, units)):
            cores[name] = units
    merged = {name: total(name) for name in spellings}

    for pair in _PAIRS:
        if not all(name in cores and name in merged for name in pair) or cores[pair[0]] == cores[pair[1]]:
            continue
        fewer, more = sorted(pair, key=lambda name: len(cores[name]))
        if common := cores[fewer] & cores[more]:
            merged[fewer] = merged[more] * _ratio(total(fewer, common), total(more, common))
            notes.append(
                f"Only {' and '.join(sorted(common))} counted both {fewer} and {more}. "
                "Their ratio there is taken for the whole run."
            )
        else:
            del merged[fewer], levels[fewer]
            notes.append(f"Different kinds of core counted {fewer} and {more}, so they have no ratio.")
    return pd.DataFrame(merged, values.index), levels


def _ratio(above: "pd.Series[float]", below: "pd.Series[float]") -> "pd.Series[float]":
    """Return it on each location. One that lacks the counts gets that of its region."""
    overall = above.groupby(level=0).transform("sum") / below.groupby(level=0).transform("sum")
    return (above / below.where(below > 0)).fillna(overall.where(overall < float("inf")))


def _add_flops(events: pd.DataFrame, meaning: Meaning) -> None:
    """Intel counts instructions by their width, and a fused multiply-add twice."""
    names = [name for name in events.columns if _FLOPS.fullmatch(name)]
    if "fp_arith_inst_retired.scalar" in names:
        names = [name for name in names if ".scalar_" not in name]
    if names:
        shapes = (_FLOPS.findall(name)[0] for name in names)
        lanes = [int(bits) // (64 if precision == "double" else 32) if bits else 1 for bits, precision in shapes]
        meaning.standard["flops"] = (events[names] * lanes).sum(axis=1, min_count=1)
        kinds = ", ".join(name.partition(".")[2] for name in names)
        meaning.notes.append(f"Flops cover only the kinds of instruction that were counted: {kinds}.")
