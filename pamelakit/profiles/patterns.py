"""The common bottlenecks, each with its test, its remedy and the command that collects what the test needs."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from pamelakit.profiles import verdicts
from pamelakit.profiles.metrics import ProfileTables
from pamelakit.profiles.verdicts import RunContext, Verdict

_SCOREP_COMMAND = "scorep mpicc -O2 program.c -o program && mpiexec -n 4 ./program"


class Pattern(NamedTuple):
    """One kind of bottleneck. `threshold` says in words when it is found."""

    judge: Callable[[ProfileTables, RunContext], Verdict]
    threshold: str
    remedy: str
    command: str


PATTERNS = {
    "bandwidth_saturation": Pattern(
        verdicts.bandwidth_saturation,
        f"{verdicts.SATURATED_SHARE:.0%} of the machine's memory bandwidth for those cores",
        "Move fewer bytes: fuse loops, block for the cache or use smaller types. Or spread over more memory domains.",
        "likwid-perfctr -C 0-3 -g MEM_DP -O -o likwid.csv ./program",
    ),
    "poor_locality": Pattern(
        verdicts.poor_locality,
        f"{verdicts.L1_MISS_RATIO:.0%} of first-level data accesses miss, "
        f"or else {verdicts.LLC_MISS_RATIO:.0%} of last-level ones",
        "Walk arrays in the order in which they are stored: swap or block the loops, or change the layout.",
        verdicts.CACHEGRIND_COMMAND,
    ),
    "branch_misprediction": Pattern(
        verdicts.branch_misprediction,
        f"{verdicts.BRANCH_MISS_RATIO:.0%} of branches are mispredicted",
        "Sort or group the data that decides the branch, or replace it with arithmetic or a conditional move.",
        verdicts.CACHEGRIND_COMMAND,
    ),
    "load_imbalance": Pattern(
        verdicts.load_imbalance,
        f"the busiest rank or thread is {verdicts.IMBALANCE:.0%} above the mean",
        "Share the work more evenly, or hand it out in smaller pieces as workers become free.",
        _SCOREP_COMMAND,
    ),
    "serial_or_waiting": Pattern(
        verdicts.serial_or_waiting,
        f"under {verdicts.BUSY_SHARE:.0%} of the cores are busy, "
        f"or under {verdicts.ONE_CPU} CPUs if cores= is not given",
        "Check the number of threads and their pinning, then look for serial phases, locks and I/O in a trace.",
        verdicts.PERF_COMMAND,
    ),
    "oversubscription": Pattern(
        verdicts.oversubscription,
        f"more threads than cores, or {verdicts.SWITCHES_PER_CPU_SECOND} context switches a CPU second "
        f"with the cores {verdicts.FULL_SHARE:.0%} busy",
        "Use at most one thread for each core, counting all ranks and any libraries' threads, and pin the threads.",
        "perf stat -e task-clock,context-switches,duration_time -o perf.txt ./program",
    ),
    "communication_overhead": Pattern(
        verdicts.communication_overhead,
        f"{verdicts.COMMUNICATION_SHARE:.0%} of the time is in communication",
        "Send fewer, larger messages and overlap them with work. To separate waiting from transfer, diagnose a trace.",
        _SCOREP_COMMAND,
    ),
}


def judge(tables: ProfileTables, context: RunContext) -> pd.DataFrame:
    """Return a row for each pattern. Where the profile cannot tell, the remedy is the way to find out."""
    rows = []
    for name, pattern in PATTERNS.items():
        verdict = pattern.judge(tables, context)
        remedy = pattern.remedy
        if verdict.found is None:
            remedy = verdict.next_step or f"Collect it with: {pattern.command}"
        rows.append((name, verdict.found, verdict.evidence, remedy, pattern.threshold))
    table = pd.DataFrame(rows, columns=["pattern", "found", "evidence", "remedy", "threshold"])
    return table.astype({"found": "boolean"})
