"""Makes the runs of a plan that its log still lacks."""

import math
import random
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from pamelakit.recording.delays import Delay
from pamelakit.recording.measuring import Job
from pamelakit.screening import placement, planning
from pamelakit.screening.journal import Journal, Run
from pamelakit.screening.launching import Launcher
from pamelakit.screening.ranking import Ranking, ranking
from pamelakit.screening.report import causes

MOST_REPEATS = 1000
_FEWEST_RUNS, _FEWEST_PLACEMENTS = 16, 3
_DISTURBED, _RECENT = 1.5, 9  # times the median of so many runs


class Experiment:
    """Each replicate is a block, in a random order of its own, so that a slow spell falls on all settings."""

    def __init__(
        self,
        journal: Journal,
        launcher: Launcher,
        jobs: list[Job],
        bar: Any,
        repeats: int | None,
        deadline: float,
        alpha: float,
    ) -> None:
        self._journal, self._plan, self._launcher, self._jobs, self._bar = journal, journal.plan, launcher, jobs, bar
        self._repeats, self._deadline, self._alpha = repeats, deadline, alpha
        self._times = [list(pilot.times) for pilot in journal.plan.pilots]

    def _blocks(self, title: str, fewest: int, size: int, is_settled: Callable[[], bool]) -> Iterator[int]:
        self._bar.set_description(title)
        self._bar.reset(size * (self._repeats or fewest))
        for block in range(self._repeats or MOST_REPEATS):
            if not self._repeats and block >= fewest and (time.monotonic() > self._deadline or is_settled()):
                return
            self._bar.total = max(self._bar.total, size * (block + 1))
            yield block

    def _run_block(self, block: int, wanted: list[Run]) -> None:
        done = {(run.row, run.region, run.place) for run in self._journal.runs if run.block == block}
        for run in random.Random(f"{self._plan.seed} {block}").sample(wanted, len(wanted)):
            if (run.row, run.region, run.place) not in done:
                if run.row is None:
                    size, signs = -1, [1 if name == run.region else -1 for name in self._plan.delays]
                else:
                    signs = self._plan.design[run.row]
                    size = -1 if signs[-1] > 0 else 0
                delays = planning.delays_for(self._plan, size, signs, run.place)
                made = self._undisturbed(size, delays)
                self._journal.add(replace(made, block=block, row=run.row, region=run.region, place=run.place))
            self._bar.update()

    def _undisturbed(self, size: int, delays: list[Delay]) -> Run:
        """One run that takes far longer than any delay could make it would hide every effect, so it is made again."""
        pilot, recent = self._plan.pilots[size], self._times[size]
        attempt = partial(self._launcher.delayed, self._jobs[size], self._plan.spins, delays, pilot.ranks)
        made, usual = attempt(), float(np.median(recent[-_RECENT:]))
        recent.append(seconds := made.time - made.outside)
        is_usual = seconds <= _DISTURBED * usual + sum(made.injected) + 5 * pilot.noise
        return made if is_usual else replace(attempt(), discarded=made.time)

    def rank(self) -> None:
        wanted = [Run(0, 0, [], row) for row in range(len(self._plan.design))]
        fewest = max(2, math.ceil(_FEWEST_RUNS / len(wanted)))
        for block in self._blocks("Screening", fewest, len(wanted), lambda: self._ranking().blur <= 1):
            self._run_block(block, wanted)

    def _ranking(self) -> Ranking:
        return ranking(self._plan, self._journal.runs, self._alpha)

    def explain(self) -> None:
        plan, chief = self._plan, self._ranking().chief

        def open_regions() -> list[str]:
            return [
                name for name, cause in causes(plan, self._journal.runs, chief, self._alpha).items() if cause.blur > 1
            ]

        def runs_for(regions: Iterable[str]) -> list[Run]:
            return [Run(0, 0, [], None, name, place) for name in regions for place in placement.places(plan, name)]

        first = runs_for(causes(plan, [], chief, self._alpha))
        for block in (
            self._blocks("Placing delays", _FEWEST_PLACEMENTS, len(first), lambda: not open_regions()) if first else ()
        ):
            self._run_block(block, first if self._repeats or block < _FEWEST_PLACEMENTS else runs_for(open_regions()))
