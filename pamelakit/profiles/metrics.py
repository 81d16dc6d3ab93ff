"""From counts to metrics, for each region and for the whole run."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pamelakit.profiles.counts import COUNTERS, METRICS, RATIOS, TIMES, WHOLE_RUN, Counts
from pamelakit.profiles.formulas import Formula

_ROLES = {
    "setup": re.compile(r"P?MPI_(?:Init|Init_thread|Finalize)$"),
    "communication": re.compile(r"P?MPI_(?!File_)[A-Z][a-z0-9_]*$|shmem_[a-z]\w*$|\{method '\w+' of 'mpi4py\."),
    "waiting": re.compile(
        r"!\$omp (?:implicit barrier|i?barrier|taskwait|critical(?! sblock))|omp_set_(?:nest_)?lock"
        r"|pthread_(?:join|cond_\w*wait|barrier_wait|mutex_lock)|gomp_\w*wait|do_(?:spin|wait)$|__kmp_\w*(?:wait|barrier)"
        r"|\{built-in method (?:time\.sleep|select\.select|posix\.waitpid)\}"
        r"|\{method '(?:acquire|poll|join)' of '(?:_thread|select)\."
    ),
}


@dataclass(frozen=True, eq=False)
class Tables:
    counts: Counts
    formulas: Mapping[str, Formula]

    def _with_metrics(self, table: pd.DataFrame, elapsed: object, imbalance: object) -> pd.DataFrame:
        table = table.assign(elapsed=elapsed, imbalance=imbalance)  # type: ignore[arg-type]
        for name, (above, below) in RATIOS.items():
            table[name] = table[above] / table[below].where(table[below] > 0)
        for name, formula in self.formulas.items():
            table[name] = formula.over(table)
        standard = [*TIMES, "elapsed", *METRICS, *self.formulas, *COUNTERS]
        return table[[*standard, *(name for name in table.columns if name not in standard)]]

    @cached_property
    def rows(self) -> pd.DataFrame:
        return self._with_metrics(self.counts.table, self.counts.table["time"], math.nan)

    @cached_property
    def _sums(self) -> pd.DataFrame:
        return self.counts.table.groupby(level="region", sort=False).sum(min_count=1)

    @cached_property
    def regions(self) -> pd.DataFrame:
        """With the dearest first."""
        elapsed = self.counts.table["time"].groupby(level="region").max()
        table = self._with_metrics(self._sums, elapsed, _imbalance(self.loads))
        return table.sort_values(self.cost, ascending=False, kind="stable")

    @cached_property
    def run(self) -> "pd.Series[float]":
        """A counter that any region lacks has no total."""
        total = self._sums.sum(skipna=False).to_frame(WHOLE_RUN).T
        total["inclusive"] = total["time"]
        elapsed = self.counts.elapsed
        if math.isnan(elapsed) and self.counts.regions_ran_in_turn:
            elapsed = self.counts.table["time"].groupby(level="location").sum(min_count=1).max()
        return self._with_metrics(total, elapsed, _imbalance(self.useful.sum().to_frame().T).iloc[0]).iloc[0]

    @cached_property
    def locations(self) -> list[str]:
        return list(self.counts.table.index.unique("location"))

    @cached_property
    def cost(self) -> str:
        """The column that ranks the regions."""
        measured = self._sums.columns[self._sums.notna().any()]
        others = measured.drop("calls", errors="ignore")
        return next((name for name in ("time", "instructions", *others) if name in measured), "calls")

    @cached_property
    def load(self) -> str | None:
        """The column that says how busy a location was."""
        return next((name for name in self.counts.load if self._sums[name].notna().any()), None)

    @cached_property
    def loads(self) -> pd.DataFrame:
        """A row for each region and a column for each location, with 0 where it never ran."""
        if not self.load:
            return pd.DataFrame(np.nan, self._sums.index, self.locations[:1])
        return self.counts.table[self.load].unstack().fillna(0)

    @cached_property
    def roles(self) -> "pd.Series[str]":
        """One of `_ROLES` for each region, or "work"."""
        names = self._sums.index
        found = (next((role for role, pattern in _ROLES.items() if pattern.match(name)), "work") for name in names)
        return pd.Series(found, names)

    @property
    def useful(self) -> pd.DataFrame:
        """`loads` without the regions that wait, since waiting evens out any imbalance."""
        return self.loads.loc[self.roles.index[self.roles == "work"]]

    @property
    def cores(self) -> int:
        """How many the run kept busy, as far as the profile shows."""
        if self.counts.locations_are_cores or math.isnan(busy := self.run["cpu_utilisation"]):
            return len(self.locations)
        return max(1, math.ceil(busy - 0.1))


def _imbalance(loads: pd.DataFrame) -> "pd.Series[float]":
    mean = loads.mean(axis=1)
    return (loads.max(axis=1) / mean.where((mean > 0) & (len(loads.columns) > 1)) - 1).clip(lower=0)
