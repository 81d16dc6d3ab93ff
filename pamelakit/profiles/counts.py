"""What every format hands over: the counts of each region on each location."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.language.parser import KEYWORDS

TIMES = ("calls", "time", "inclusive")
COUNTERS = (
    "cpu_time",
    "instructions",
    "cycles",
    "l1_accesses",
    "l1_misses",
    "llc_accesses",
    "llc_misses",
    "branches",
    "branch_misses",
    "flops",
    "bytes",
    "context_switches",
)
RATIOS = {
    "ipc": ("instructions", "cycles"),
    "l1_miss_ratio": ("l1_misses", "l1_accesses"),
    "llc_miss_ratio": ("llc_misses", "llc_accesses"),
    "branch_miss_ratio": ("branch_misses", "branches"),
    "memory_bandwidth": ("bytes", "elapsed"),
    "flop_rate": ("flops", "elapsed"),
    "arithmetic_intensity": ("flops", "bytes"),
    "cpu_utilisation": ("cpu_time", "elapsed"),
}
METRICS = (*RATIOS, "imbalance")
KEYS = ["region", "location"]
RESERVED = frozenset((*KEYS, *TIMES, "elapsed", *COUNTERS, *METRICS, *KEYWORDS, "main", "place"))
WHOLE_RUN = "whole run"


@dataclass(frozen=True, eq=False)
class Counts:
    """`table` is indexed by KEYS. Each count leaves out what the region calls, and NaN is one that was not measured."""

    tool: str
    table: pd.DataFrame
    notes: tuple[str, ...] = ()
    load: tuple[str, ...] = ("time",)  # the columns that could say how busy a location was, best first
    elapsed: float = math.nan  # if the tool timed the run, apart from its regions
    regions_ran_in_turn: bool = True  # if not, their times do not add up to an elapsed time
    locations_are_cores: bool = True
    bytes_from_misses: bool = False
    part: int | None = None  # of a process that wrote several files


def tabulate(own: pd.DataFrame, standard: Mapping[str, "pd.Series[float] | float"]) -> pd.DataFrame:
    """The standard columns, then the tool's `own` under names that a formula can use."""
    table = pd.DataFrame(dict(standard), own.index).reindex(columns=[*TIMES, *COUNTERS])
    names: dict[str, str] = {}
    for event in own.columns:
        name = re.sub(r"\W+", "_", event, flags=re.ASCII).strip("_")
        if name in table and table[name].equals(own[event].astype(float)):
            continue
        name = name if name[:1].isalpha() else f"event_{name}"
        while name in RESERVED or name in names:
            name += "_"
        names[name] = event
    table = pd.concat([table, own[list(names.values())].set_axis(list(names), axis=1)], axis=1)
    return table.astype(float).rename_axis(KEYS)


def by_region(rows: Mapping[str, Mapping[str, float]]) -> pd.DataFrame:
    """The table of a tool that sees one location, and counts only what is standard."""
    frame = pd.DataFrame(list(rows.values()), pd.MultiIndex.from_product([list(rows), [""]]))
    return tabulate(frame[[]], {name: frame[name] for name in frame.columns})


def standard_from(own: pd.DataFrame, recipes: Mapping[str, Iterable[str]]) -> dict[str, "pd.Series[float] | float"]:
    """For each name, the first of its recipes, such as "Dr + Dw", whose events were all measured."""
    measured = set(own.columns[own.notna().any()])
    found: dict[str, pd.Series[float] | float] = {}
    for name, choices in recipes.items():
        if events := next((each for each in (recipe.split(" + ") for recipe in choices) if measured >= set(each)), []):
            found[name] = own[events].sum(axis=1, skipna=False)
    return found


def decimal(text: str) -> float:
    """Tools print a decimal point or a comma, as the locale has it."""
    return float(text.replace(",", "."))


def truncated(source: str, expected: str) -> PamelaError:
    return PamelaError(
        f"{source} is truncated: expected {expected}.", "Copy the whole file, or profile again and let the run finish."
    )
