"""All that a study's traces show of its program: the work, the communication and the main loop."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from pamelakit.builders.from_study.communication import Communication, communication_of
from pamelakit.builders.from_study.doubts import UNKNOWN, Doubt, Doubts, totals_of
from pamelakit.builders.from_study.main_loop import MainLoop, with_main_loop
from pamelakit.builders.from_study.part_fitting import PartFitter
from pamelakit.builders.from_study.parts import TOTALS
from pamelakit.builders.from_study.tally import Tally
from pamelakit.builders.from_study.work import Work, work_of
from pamelakit.studies.forecast import Forecast


class Structure:
    """The laws of some runs, each found when it is first needed. The runs are in order of their parameters, P first."""

    def __init__(self, settings: Sequence[Mapping[str, float]], tallies: Sequence[Tally], forecast: Forecast) -> None:
        self.forecast = forecast
        self.settings = settings
        self._tallies = tallies
        # Repeats of a run send the same messages, so they are no further evidence of a pattern.
        distinct = {tuple(setting.values()): (setting, tally) for setting, tally in zip(settings, tallies, strict=True)}
        self._distinct_settings = [setting for setting, _ in distinct.values()]
        self._distinct_tallies = [tally for _, tally in distinct.values()]

    @cached_property
    def work(self) -> Work:
        """The laws of the work."""
        serial = pd.DataFrame([tally.serial.to_dict() for tally in self._tallies]).fillna(0)
        waiting = pd.Series([tally.waiting for tally in self._tallies])
        busiest = pd.Series([tally.busiest for tally in self._tallies])
        return work_of(self.forecast, waiting, serial, busiest)

    @cached_property
    def _communication_and_loop(self) -> tuple[Communication, MainLoop | None]:
        found = communication_of(self._distinct_settings, self._distinct_tallies, self.work)
        return with_main_loop(found, self._tallies[-1], PartFitter(found.grid, found.vocabulary, self.work))

    @property
    def communication(self) -> Communication:
        """The parts of the communication."""
        return self._communication_and_loop[0]

    @property
    def loop(self) -> MainLoop | None:
        """The main loop, if there is one."""
        return self._communication_and_loop[1]

    @cached_property
    def doubts(self) -> Doubts:
        """What the runs leave open."""
        return Doubts(self.communication, self._distinct_settings)

    def totals(self, setting: Mapping[str, float]) -> tuple[dict[str, float], list[Doubt]]:
        """Return the messages, bytes and collectives at a setting, and the doubts on them.

        A total is NaN if an explanation that is as good as the chosen one would give a very different figure.
        """
        totals = totals_of(self.communication.parts, setting)
        doubts = self.doubts.at(setting)
        for doubt in doubts:
            totals[doubt.ratios > UNKNOWN] = np.nan
        return dict(zip(TOTALS, totals.tolist(), strict=True)), doubts
