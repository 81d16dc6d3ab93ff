"""The test for each common bottleneck.

The thresholds are rules of thumb, and not measurements. A lower one would find milder cases, and would blame more
programs that are healthy. docs/profiles.md lists the same figures, and the kernels that they were checked on.
"""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from pamelakit._util.markup import rounded
from pamelakit._util.wording import counted, percent, seconds
from pamelakit.profiles.counts import RATIOS
from pamelakit.profiles.display import formatted
from pamelakit.profiles.metrics import ProfileTables, Role
from pamelakit.tables.table import quote

SATURATED_SHARE = 0.8  # of the machine's memory bandwidth
_IMPOSSIBLE_SHARE = 1.5  # of it, past which the run cannot have been on that machine
_SIGNIFICANT_TIME = 0.1  # of the run's, for a region's traffic to count

L1_MISS_RATIO = 0.3  # A plain sweep over doubles misses once in a 64-byte line, which is 12.5%.
LLC_MISS_RATIO = 0.3
BRANCH_MISS_RATIO = 0.05
_LLC_MISSES_PER_INSTRUCTION = 0.005
# With fewer misses than either of these, a region loses too little to matter.
_FEWEST_MISSES = 10_000
_LEAST_SHARE_OF_ACCESSES = 0.025  # of the whole run's accesses or branches
_VECTOR_SWEEP_MISS_RATIO = 0.51  # A sweep with 32-byte vectors misses at every second access.
_MISSES_PER_BRANCH = 0.9  # A loop branches once a turn, so this is a miss at about every turn.

IMBALANCE = 0.1  # of the mean load
BUSY_SHARE = 0.7  # of the cores, below which the run is serial or waits
ONE_CPU = 1.1  # busy CPUs, which allows for a helper thread
SWITCHES_PER_CPU_SECOND = 100
FULL_SHARE = 0.9  # of the cores
_SHORTEST_CPU_TIME = 0.1  # seconds. In a shorter run, the context switches of start-up dominate.
COMMUNICATION_SHARE = 0.2  # of the time

CACHEGRIND_COMMAND = "valgrind --tool=cachegrind --cache-sim=yes --branch-sim=yes ./program"
PERF_COMMAND = "perf stat -o perf.txt ./program"

_COPIES = re.compile(r"_*(?:mem(?:cpy|set|move|pcpy)|bzero)")  # so wide that they miss at almost every access


@dataclass(frozen=True)
class RunContext:
    """What the caller knows of the run, and the profile does not."""

    cores: int | None = None
    bandwidth: float | None = None  # the most that the machine gives those cores
    machine: str = ""
    caveat: str = ""  # on that bandwidth


class Verdict(NamedTuple):
    """Whether a pattern was found, and why."""

    found: bool | None  # None if it cannot be told
    evidence: str
    next_step: str = ""  # in place of the pattern's command


def bandwidth_saturation(tables: ProfileTables, context: RunContext) -> Verdict:
    """Compare the fastest traffic of any significant region with what the machine can give."""
    times = tables.regions["time"]
    is_significant = times >= min(_SIGNIFICANT_TIME * times.sum(), times.max())
    rates = tables.regions["memory_bandwidth"][is_significant]
    if rates.isna().all():
        return Verdict(None, "Memory traffic and time were not both measured.")
    evidence = f"{_subject(tables, rates.idxmax())} moves {formatted('memory_bandwidth', rates.max())}"
    if context.bandwidth is None:
        step = "On the computer that ran the program, call profile.patterns(machine=pk.calibrate())."
        return Verdict(None, f"{evidence}, but the machine's limit is not known.", step)
    share = rates.max() / context.bandwidth
    limit = formatted("memory_bandwidth", context.bandwidth)
    cores = counted(context.cores or tables.cores, "core")
    evidence += f", {percent(share)} of the {limit} that {context.machine} gives {cores}."
    if share > _IMPOSSIBLE_SHARE:
        step = "Give the machine that it ran on, and the number of cores with cores=."
        return Verdict(None, f"{evidence} So the program cannot have run on those cores.", step)
    if share < SATURATED_SHARE and tables.counts.bytes_from_misses:
        return Verdict(None, f"{evidence} But cache misses show only a part of the traffic.")
    if share < SATURATED_SHARE and rates.isna().any():
        return Verdict(None, f"{evidence} But the traffic of {quote(rates.index[rates.isna()][0])} was not measured.")
    return Verdict(share >= SATURATED_SHARE, f"{evidence} {context.caveat}".strip())


def poor_locality(tables: ProfileTables, context: RunContext) -> Verdict:
    """Judge by the misses of the first-level cache, or else by those of the last level."""
    regions = tables.regions[[not _COPIES.match(name) for name in tables.regions.index]]
    if tables.regions["l1_miss_ratio"].notna().any():
        return _first_level_locality(tables, regions)
    if tables.regions["llc_miss_ratio"].isna().all():
        return Verdict(None, "Cache accesses and misses were not measured.")
    # A region whose instructions were not counted stays in, since a comparison with NaN is false.
    misses_rarely = regions["llc_misses"] < _LLC_MISSES_PER_INSTRUCTION * regions["instructions"]
    verdict, _ = _judge_misses(tables, regions[~misses_rarely], "llc_miss_ratio", LLC_MISS_RATIO, "last-level accesses")
    caveat = "so a plain sweep over a large array looks the same" if verdict.found else "so it may still miss often"
    return Verdict(verdict.found, f"{verdict.evidence} The first level was not measured, {caveat}.")


def _first_level_locality(tables: ProfileTables, regions: pd.DataFrame) -> Verdict:
    """Judge the first level's misses, with the two cases in which their ratio misleads."""
    verdict, region = _judge_misses(tables, regions, "l1_miss_ratio", L1_MISS_RATIO, "first-level data accesses")
    if region is None:
        return verdict
    if verdict.found and regions["l1_miss_ratio"][region] < _VECTOR_SWEEP_MISS_RATIO:
        return Verdict(True, f"{verdict.evidence} A plain sweep with 32-byte vectors can miss as often.")
    if not verdict.found and regions["l1_misses"][region] >= _MISSES_PER_BRANCH * regions["branches"][region]:
        doubt = (
            "But it misses about once in each iteration of its loop. The loop may be unrolled, "
            "or accesses to the stack may hide a strided access."
        )
        step = f"Build with -O2 -fno-unroll-loops, then run: {CACHEGRIND_COMMAND}"
        return Verdict(None, f"{verdict.evidence} {doubt}", step)
    return verdict


def branch_misprediction(tables: ProfileTables, context: RunContext) -> Verdict:
    """Judge by the share of each region's branches that miss."""
    if tables.regions["branch_miss_ratio"].isna().all():
        return Verdict(None, "Branches and their misses were not measured.")
    verdict, _ = _judge_misses(tables, tables.regions, "branch_miss_ratio", BRANCH_MISS_RATIO, "branches")
    return verdict


def _judge_misses(
    tables: ProfileTables, regions: pd.DataFrame, ratio: str, limit: float, noun: str
) -> tuple[Verdict, str | None]:
    """Return a verdict on a ratio of misses, and the region that it names.

    That is the region with most misses among those past the limit, or else among all that miss enough to matter.
    """
    misses, accesses = RATIOS[ratio]
    all_accesses = tables.regions[accesses].sum()
    enough = max(_FEWEST_MISSES, _LEAST_SHARE_OF_ACCESSES * all_accesses)
    candidates = regions[regions[misses] >= enough].dropna(subset=ratio)
    if candidates.empty:
        all_misses = tables.regions[misses].sum()
        share = percent(all_misses / all_accesses)
        evidence = f"The run has {all_misses:,.0f} misses in {all_accesses:,.0f} {noun} ({share})"
        return Verdict(False, f"{evidence}, but too few in any one region to matter."), None
    is_past_limit = candidates[ratio] >= limit
    found = bool(is_past_limit.any())
    if found:
        candidates = candidates[is_past_limit]
    region = str(candidates[misses].idxmax())
    counts = f"{candidates[misses][region]:,.0f} misses in {candidates[accesses][region]:,.0f} {noun}"
    evidence = f"{_subject(tables, region)} has {counts} ({percent(candidates[ratio][region])})."
    return Verdict(found, evidence), region


def load_imbalance(tables: ProfileTables, context: RunContext) -> Verdict:
    """Compare the busiest location with the mean, over the whole run and in each region."""
    overall = tables.run["imbalance"]
    if math.isnan(overall):
        return Verdict(None, "The profile does not show the work of separate ranks or threads.")
    loads = tables.useful_loads
    totals = loads.sum()
    measure = str(tables.load).replace("cpu_time", "CPU time")
    evidence = (
        f"The busiest of {len(totals):,} locations, {totals.idxmax()}, "
        f"is {percent(overall)} above the mean in {measure}."
    )
    # Phases can each be uneven, and still add up evenly.
    excess = (loads.max(axis=1) - loads.mean(axis=1)) / totals.mean()
    if len(loads) > 1:
        evidence += f" The most uneven region, {quote(excess.idxmax())}, adds {percent(excess.max())} to the mean."
    found = max(overall, excess.max()) >= IMBALANCE
    sets_waiting_apart = _is_instrumented(tables) or (tables.counts.tool == "LIKWID" and tables.load == "time")
    if not found and not sets_waiting_apart:
        evidence += " Busy-waiting looks like work to this tool, and could hide an imbalance."
    return Verdict(found, evidence)


def serial_or_waiting(tables: ProfileTables, context: RunContext) -> Verdict:
    """Judge by the number of busy CPUs, or else by the time in regions that wait."""
    if not math.isnan(tables.run["cpu_utilisation"]):
        return _judge_busy_cpus(tables.run, context.cores)
    if tables.run["elapsed"] > 0 and tables.counts.tool in ("CUBE", "cProfile"):
        idle, evidence = _idle_share(tables, context.cores)
        if idle > 1 - BUSY_SHARE:
            return Verdict(True, evidence)
        if _is_instrumented(tables):
            if len(tables.locations) == 1 and not context.cores:
                return Verdict(True, "The run has one thread, so it is serial.")
            return Verdict(False, evidence)
    return Verdict(None, "CPU time and elapsed time were not both measured.")


def _judge_busy_cpus(run: "pd.Series[float]", cores: int | None) -> Verdict:
    """Compare the busy CPUs with the cores, or with one CPU if the cores are not known."""
    busy = run["cpu_utilisation"]
    evidence = f"{seconds(run['cpu_time'])} of CPU time in {seconds(run['elapsed'])} means {rounded(busy)} busy CPUs"
    if cores:
        return Verdict(busy < BUSY_SHARE * cores, f"{evidence}, out of {cores}.")
    if busy < BUSY_SHARE:
        return Verdict(True, f"{evidence}, so the run often waits.")
    if busy < ONE_CPU:
        return Verdict(True, f"{evidence}, so the run is serial.")
    return Verdict(False, f"{evidence}. Pass cores= to compare that with the cores that the run had.")


def _idle_share(tables: ProfileTables, cores: int | None) -> tuple[float, str]:
    """Return the share of the threads' time that is outside any region or in one that waits, and a sentence on it."""
    threads = max(cores or 0, len(tables.locations))
    waits = _times_of(tables, Role.WAITING)
    idle = max(0, 1 - (tables.run["time"] - waits.sum()) / (threads * tables.run["elapsed"]))
    evidence = f"{percent(round(idle, 6))} of the time of {counted(threads, 'thread')} is idle or at locks and barriers"
    if waits.any():
        evidence += f", with {seconds(waits.max())} in {quote(waits.idxmax())}"
    return idle, f"{evidence}."


def oversubscription(tables: ProfileTables, context: RunContext) -> Verdict:
    """Compare the threads with the cores, or else judge by the context switches."""
    cores = context.cores
    threads = len(tables.locations)
    if cores and tables.counts.locations_are_cores and threads > cores:
        return Verdict(True, f"{threads:,} ranks or threads shared {counted(cores, 'core')}.")
    if tables.run[["context_switches", "cpu_utilisation"]].notna().all():
        return _judge_context_switches(tables.run, cores)
    if cores and _is_instrumented(tables):
        return Verdict(False, f"{counted(threads, 'thread')} had {counted(cores, 'core')}.")
    return Verdict(None, "Context switches, CPU time and elapsed time were not all measured.")


def _judge_context_switches(run: "pd.Series[float]", cores: int | None) -> Verdict:
    """Threads that share cores are switched often, while the cores stay busy. Threads that block leave them idle."""
    switches = run["context_switches"]
    busy = run["cpu_utilisation"]
    evidence = (
        f"{switches:,.0f} context switches in {seconds(run['cpu_time'])} of CPU time, with {rounded(busy)} CPUs busy."
    )
    if switches < SWITCHES_PER_CPU_SECOND * run["cpu_time"] or busy < 1 - FULL_SHARE:
        return Verdict(False, evidence)
    if run["cpu_time"] < _SHORTEST_CPU_TIME:
        return Verdict(None, f"{evidence} That is too short to tell.", f"Profile a longer run: {PERF_COMMAND}")
    available = cores or 1
    if busy < FULL_SHARE * available:
        step = "See whether the switches are involuntary: /usr/bin/time -v ./program"
        return Verdict(None, f"{evidence} Either the program blocks often, or other programs took its cores.", step)
    if not cores:
        evidence += " Threads that often block look the same. Pass cores= to tell the two apart."
    return Verdict(True, evidence)


def communication_overhead(tables: ProfileTables, context: RunContext) -> Verdict:
    """Judge by the share of the time in MPI or SHMEM. Only a tool that sees every call can rule the pattern out."""
    calls = _times_of(tables, Role.COMMUNICATION)
    total = tables.run["time"] - _times_of(tables, Role.SETUP).sum()
    if calls.any() and total > 0:
        share = calls.sum() / total
        evidence = (
            f"Communication and its waiting take {percent(share)} of the time. "
            f"The largest part is in {quote(calls.idxmax())}."
        )
        if share >= COMMUNICATION_SHARE or _is_instrumented(tables):
            return Verdict(share >= COMMUNICATION_SHARE, evidence)
    processes = {location.partition(" thread")[0] for location in tables.locations}
    if _is_instrumented(tables) and len(processes) == 1:
        return Verdict(False, "The run is one process, with no time in communication.")
    return Verdict(None, "The time in communication was not measured.")


def _is_instrumented(tables: ProfileTables) -> bool:
    """Return whether the tool saw every thread and every call to MPI and OpenMP, as only Score-P does."""
    return tables.counts.tool == "CUBE"


def _times_of(tables: ProfileTables, role: Role) -> "pd.Series[float]":
    return tables.regions["time"].loc[tables.regions_with(role)]


def _subject(tables: ProfileTables, region: object) -> str:
    return quote(region) if len(tables.regions) > 1 else "The run"
