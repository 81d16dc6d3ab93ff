"""Forecasts a study's totals and regions at sizes that were not run, from a law for each region."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from pamelakit.studies.law_fitting import LawFit, fit_law
from pamelakit.studies.laws import Law, Term, as_columns
from pamelakit.studies.run import RANKS, TOTALS, Run, run_table, settings_of
from pamelakit.traces.events.table import Array

IDLE = "(idle at the end)"  # what a rank waits, on average, for the last one to finish
_LEAST_IDLE = 0.001  # of the run time. Less comes from the ranks' starting a moment apart, and is no region.
PASSING = "(regions that only one P has)"
# Time in MPI is mostly waiting, which moves between calls from run to run. This is a judgement of how much.
_NOISE_OF_WAITING = 0.15
_OVER_ALL_RANKS = ("messages", "bytes")
_RANGE = (0.1, 0.9)  # the quantiles of the likely laws' forecasts that a range spans
# A forecast is a guess if less than this share of the likely laws come within this factor of it. Both are judgements.
_LEAST_AGREEMENT = 0.75
_AGREEING = 2
_LEVELS = np.linspace(0.025, 0.975, 20).tolist()  # quantiles that each stand for an equal share of the likely laws


class Forecast:
    """The laws of some runs. Each is fitted when it is first needed.

    Attributes
    ----------
    settings : a row for each run, with its parameters.
    seconds : a row for each run, and a column for each region whose time was measured in all.
    is_mpi : for each of those regions, whether it lies outside the work.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = runs
        self._totals = run_table(runs)
        self.settings = settings_of(runs)
        self.seconds = self._by_region("time")
        self.is_mpi = pd.concat([run.regions["mpi"] for run in runs]).groupby(level=0).any()[self.seconds.columns]
        self._pool_passing_regions()
        idle = (self._totals["time"] - self.seconds.sum(axis=1)).clip(lower=0)
        if (idle > _LEAST_IDLE * self._totals["time"]).any():
            self.seconds = self.seconds.assign(**{IDLE: idle})
            self.is_mpi[IDLE] = True

    def _pool_passing_regions(self) -> None:
        """Add up the work of regions that are named anew in each run, as by an address. None of them has a law."""
        counts = (self.seconds > 0).groupby(self.settings[RANKS]).any()
        passing = counts.columns[(counts.sum() == 1) & ~self.is_mpi]
        if len(counts) > 1 and counts[passing].any(axis=1).all():
            self.seconds = self.seconds.drop(columns=passing).assign(**{PASSING: self.seconds[passing].sum(axis=1)})
            self.is_mpi = self.is_mpi.reindex(self.seconds.columns, fill_value=False)

    def _by_region(self, column: str) -> pd.DataFrame:
        """Return a column for each region that has no unknown value. A region that a run never entered has 0 there."""
        names = pd.Index(list(dict.fromkeys(name for run in self._runs for name in run.regions.index)))
        rows = [run.regions[column].reindex(names, fill_value=0.0).to_numpy() for run in self._runs]
        return pd.DataFrame(rows, columns=names).dropna(axis=1)

    @cached_property
    def regions(self) -> dict[str, LawFit]:
        """The law of each region's mean time."""
        fits = {}
        for name, values in self.seconds.items():
            if name in self._main_region:
                fits[str(name)] = self._main_region[str(name)]
            elif self.is_mpi[name]:
                fits[str(name)] = fit_law(self.settings, values, _NOISE_OF_WAITING, main=self.main_term)
            else:
                fits[str(name)] = fit_law(self.settings, values, is_work=True, main=self.main_term)
        return fits

    @cached_property
    def _main_region(self) -> dict[str, LawFit]:
        """The law of the region that has most work in the largest run. It is empty if there is no work."""
        names = self.seconds.loc[:, ~self.is_mpi].iloc[-1].nlargest(1).index
        return {str(name): fit_law(self.settings, self.seconds[name], is_work=True) for name in names}

    @cached_property
    def main_term(self) -> Term | None:
        """The term of that region's law which is largest in the largest run. Other regions seldom outgrow it."""
        largest = as_columns(self.settings.tail(1))
        shares = [
            (Law((term,), (coefficient,)).at(largest).item(), term)
            for fit in self._main_region.values()
            for term, coefficient in zip(fit.law.terms, fit.law.coefficients, strict=True)
        ]
        return max(shares, key=lambda share: share[0], default=(0, None))[1]

    @cached_property
    def calls(self) -> dict[str, LawFit]:
        """The law of a rank's mean calls of each region, where the runs count them."""
        counts = self._by_region("calls")
        fits: dict[bytes, LawFit] = {}  # Many regions are called equally often.
        for _, values in counts.items():
            if values.to_numpy().tobytes() not in fits:
                fits[values.to_numpy().tobytes()] = fit_law(self.settings, values)
        return {str(name): fits[values.to_numpy().tobytes()] for name, values in counts.items()}

    @cached_property
    def counts(self) -> dict[str, LawFit]:
        """The laws of a rank's messages, bytes and collectives, where the runs hold them."""
        fits = {}
        for name in (*_OVER_ALL_RANKS, "collectives"):
            values = self._totals[name]
            if name in _OVER_ALL_RANKS:
                values = values / self.settings[RANKS]
            if values.notna().all():
                fits[name] = fit_law(self.settings, values)
        return fits

    def holds(self, total: str) -> bool:
        """Return whether every run has this one of the totals."""
        return bool(self._totals[total].notna().all())

    @property
    def headline(self) -> str:
        """The total that users care most about: the run time if it was measured, and else the work."""
        return "time" if self.holds("time") else "work"

    def parts_of(self, total: str) -> list[LawFit]:
        """Return the laws that add up to the time or to the work."""
        return [fit for name, fit in self.regions.items() if total == "time" or not self.is_mpi[name]]

    def times(self, points: pd.DataFrame) -> pd.DataFrame:
        """Return the points with the time and the work, and with NaN for the other totals."""
        table = points.assign(**dict.fromkeys(TOTALS, math.nan))
        for name in filter(self.holds, ("time", "work")):
            table[name] = np.where(self._is_a_guess(name, points), math.nan, self._sum_of_laws(name, points))
        return table

    def totals(self, points: pd.DataFrame) -> pd.DataFrame:
        """Return the points with each of the totals, which is NaN if the runs do not hold it or leave it wide open."""
        columns = as_columns(points)
        table = self.times(points)
        for name, fit in self.counts.items():
            table[name] = fit.law.at(columns)
            if name in _OVER_ALL_RANKS:
                table[name] *= points[RANKS]
        return table

    def misses(self) -> "pd.Series[float]":
        """Return the laws' relative error in the headline of each run, or of the median of its repetitions."""
        measured = self._totals.groupby(list(self.settings.columns))[self.headline].transform("median")
        return measured.where(measured > 0).rdiv(self._sum_of_laws(self.headline, self.settings)) - 1

    def _sum_of_laws(self, total: str, points: pd.DataFrame) -> Array:
        columns = as_columns(points)
        return sum((fit.law.at(columns) for fit in self.parts_of(total)), np.zeros(len(points)))

    def _is_a_guess(self, total: str, points: pd.DataFrame) -> Array:
        """Return whether many of the likely laws are far from the chosen ones at each point. Regions err together."""
        chosen = self._sum_of_laws(total, points)
        likely = np.zeros((len(_LEVELS), len(points)))
        for fit in self.parts_of(total):
            likely += fit.quantiles_at(as_columns(points), _LEVELS)
        agrees = (likely <= _AGREEING * chosen) & (chosen <= _AGREEING * likely)
        is_a_guess: Array = agrees.mean(axis=0) < _LEAST_AGREEMENT
        return is_a_guess

    def headline_range(self, points: pd.DataFrame) -> tuple[Array, Array]:
        """Return the range of the likely laws' forecasts of the headline."""
        return self.range_of(self.headline, points)

    def range_of(self, total: str, points: pd.DataFrame) -> tuple[Array, Array]:
        """Return the range of the likely laws' time or work. Regions err together, so their ends are added."""
        ends = np.zeros((2, len(points)))
        for fit in self.parts_of(total):
            ends += fit.range_at(as_columns(points), *_RANGE)
        return ends[0], ends[1]

    def by_region(self, points: pd.DataFrame) -> pd.DataFrame:
        """Return a row for each region at each point, the costliest first, with its forecast and its laws."""
        columns = as_columns(points)
        tables = []
        for name, fit in self.regions.items():
            calls = self.calls.get(name)
            table = points.assign(region=name, time=fit.law.at(columns), share=math.nan)
            table["calls"] = calls.law.at(columns) if calls else math.nan
            tables.append(table.assign(mpi=bool(self.is_mpi[name]) and name != IDLE, law=str(fit.law)))
        if not tables:
            return pd.DataFrame(columns=[*points, "region", "time", "share", "calls", "mpi", "law"])
        table = pd.concat(tables).rename_axis("_point")
        table["share"] = table["time"] / table.groupby("_point")["time"].transform("sum")
        return table.sort_values(["_point", "time"], ascending=[True, False], kind="stable").reset_index(drop=True)
