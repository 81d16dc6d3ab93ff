"""Finds the loops in which a program waits by asking again and again."""

from dataclasses import replace

import numpy as np

from pamelakit.traces.activity import covered, entry, named
from pamelakit.traces.arrays import starts
from pamelakit.traces.calls import FLUSH, is_polling
from pamelakit.traces.log import NONE, Array, Log
from pamelakit.traces.wording import seconds

_FEWEST_POLLS = 2
_LONGEST_NAP = 2e-3  # on average; more is taken for work


class Polls:
    """In `log` the polls that found nothing take no time, so the call that ends a loop holds all of its waiting."""

    def __init__(self, log: Log) -> None:
        regions, messages = log.regions, log.messages
        self._measured, self.log = log.time, log
        self._first = self._end = np.zeros(0, int)
        polls, flushes = named(log, is_polling)[:-1], named(log, FLUSH.__eq__)[:-1]
        if not polls.any():
            return
        empty = (polls | flushes) & (regions.leave == regions.enter + 1)
        first, last = regions.enter[empty], regions.leave[empty]
        begins = starts(log.location[first]) | (first != np.roll(last, 1) + 1)
        count = np.bincount(np.cumsum(begins) - 1, polls[empty])
        first, following = first[begins], last[np.roll(begins, -1)] + 1
        arrivals = np.concatenate([messages.received, messages.completed, log.collectives.left])
        waits = np.isin(following, entry(log, arrivals[arrivals != NONE])) & (count >= _FEWEST_POLLS)
        first, following, count = first[waits], following[waits], count[waits]
        naps = log.time[following] - log.time[first] <= _LONGEST_NAP * count
        naps &= log.location[first] == log.location[following]
        self._first, self._end = first[naps], following[naps] + 1
        self.log = replace(log, time=self._spread(log.time, 0))

    def _spread(self, time: Array, weight: float) -> Array:
        polled = np.flatnonzero(covered(len(time), self._first, self._end - 1))
        loop = np.searchsorted(self._first, polled) - 1
        first, end, measured = self._first[loop], self._end[loop], self._measured
        share = weight * (measured[polled] - measured[first]) / np.maximum(measured[end] - measured[first], 1e-300)
        time = time.copy()
        time[polled] = np.minimum(time[first] + share * (time[end] - time[first]), time[end])
        return time

    def restored(self, time: Array) -> Array:
        """New times for `log`, with the polls spread over their waits as they were."""
        return self._spread(time, 1) if len(self._first) else time

    def notes(self, least: float) -> list[str]:
        lengths = self._measured[self._end] - self._measured[self._first]
        most = np.bincount(self.log.location[self._first], lengths).max(initial=0)
        return [
            f"Up to {seconds(most)} of polling counts as waiting. If the program works between its polls, mark that "
            "work as a region."
        ] * bool(most > least)
