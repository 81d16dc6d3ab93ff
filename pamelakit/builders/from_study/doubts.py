"""Says what a study's runs leave open, and which further run would settle it."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pamelakit.builders.from_study.communication import Communication, Rival
from pamelakit.builders.from_study.parts import TOTALS, Part
from pamelakit.profiles.counts import NO_REGION
from pamelakit.studies.points import larger_rank_counts
from pamelakit.studies.run import RANKS, described
from pamelakit.traces.events.places import quoted
from pamelakit.traces.events.table import Array

Setting = Mapping[str, float]

# These are judgements. A ratio is that of the larger of two forecasts to the smaller.
WORTH_A_NOTE = 1.1
UNKNOWN = 1.5  # Past this, a forecast would be a guess.
_VISIBLE = 1.05  # for a run to tell two explanations apart
_FAR = 64  # Forecasts are compared on at least this many times the ranks of the largest run,
_LARGER_PROBLEM = 4  # and at this many times each other parameter.


class Doubt(NamedTuple):
    """A rival, the ratios by which it changes each of the TOTALS at a setting, and a run that would decide."""

    question: str
    setting: Setting
    ratios: Array
    next_run: Setting

    def __str__(self) -> str:
        worst = int(np.argmax(self.ratios))
        effect = f"by a factor of {self.ratios[worst]:.2g}" if math.isfinite(self.ratios[worst]) else "entirely"
        return (
            f"The runs do not determine {self.question}. At {described(self.setting)}, the {TOTALS[worst]} "
            f"may be wrong {effect}. A run at {described(self.next_run)} would decide."
        )


def totals_of(parts: Sequence[Part], setting: Setting) -> Array:
    """Return the messages, bytes and collectives of some parts."""
    return sum((part.totals(setting) for part in parts), np.zeros(len(TOTALS)))


class Doubts:
    """The rivals of a study's explanation. `settings` are those of its runs, the largest last."""

    def __init__(self, communication: Communication, settings: Sequence[Setting]) -> None:
        self._parts = communication.parts
        self._settings = settings
        self._rivals = list(communication.rivals)
        for part in communication.parts:
            site = "" if part.stream[0] == NO_REGION else f" in {quoted(part.stream[0])}"
            for what, other in part.with_rival_laws():
                self._rivals.append(Rival(f"the law of the {what} for {part.description}{site}", (part,), (other,)))

    def at(self, setting: Setting) -> list[Doubt]:
        """Return the doubts that bear on a forecast, the largest first and one for each question."""
        whole = totals_of(self._parts, setting)
        doubts: dict[str, tuple[Rival, Array]] = {}
        for rival in self._rivals:
            ratios = _ratios(whole, whole - totals_of(rival.chosen, setting) + totals_of(rival.others, setting))
            _, known = doubts.get(rival.question, (rival, np.full(len(TOTALS), WORTH_A_NOTE)))
            if ratios.max() > known.max():
                doubts[rival.question] = (rival, ratios)
        found = [
            Doubt(each.question, setting, ratios, self._decisive(each, setting)) for each, ratios in doubts.values()
        ]
        return sorted(found, key=lambda doubt: -doubt.ratios.max())

    def far_beyond(self) -> list[Doubt]:
        """Return the doubts on forecasts for many more ranks, and else for a larger problem."""
        largest = self._settings[-1]
        many = next(ranks for ranks in self._likely_ranks() if ranks >= _FAR * largest[RANKS])
        probes = [{**largest, RANKS: many}, *self._larger_problems(_LARGER_PROBLEM)]
        doubts = {doubt.question: doubt for probe in reversed(probes) for doubt in self.at(probe)}
        return sorted(doubts.values(), key=lambda doubt: -doubt.ratios.max())

    def _decisive(self, rival: Rival, otherwise: Setting) -> Setting:
        """Return the run on the fewest ranks in which a rival's own figures would be visibly different."""
        largest = self._settings[-1]
        ranks = itertools.takewhile(lambda each: each < otherwise[RANKS], self._likely_ranks())
        untried = [*self._larger_problems(2), *({**largest, RANKS: each} for each in ranks)]
        for setting in sorted(untried, key=lambda each: each[RANKS]):
            ratios = _ratios(totals_of(rival.chosen, setting), totals_of(rival.others, setting))
            if setting not in self._settings and setting[RANKS] >= largest[RANKS] and ratios.max() > _VISIBLE:
                return setting
        return otherwise

    def _larger_problems(self, factor: float) -> Iterator[Setting]:
        largest = self._settings[-1]
        for name in largest:
            if name != RANKS and len({setting[name] for setting in self._settings}) > 1:
                yield {**largest, name: factor * largest[name]}

    def _likely_ranks(self) -> Iterator[int]:
        return larger_rank_counts(setting[RANKS] for setting in self._settings)


def _ratios(first: Array, second: Array) -> Array:
    """Return the ratio of the larger of each pair to the smaller. It is 1 where they are unknown."""
    with np.errstate(all="ignore"):
        ratios = np.maximum(first, second) / np.maximum(np.minimum(first, second), 0)
    return np.where(np.isnan(ratios), 1, ratios)
