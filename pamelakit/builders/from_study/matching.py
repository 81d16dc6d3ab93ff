"""Explains the messages of one stream, in all the runs at once, as a few patterns.

A pattern is present in a run if every one of its links carries messages. It then accounts for as many on each link as
its least busy link has. Patterns are peeled off in this way, the one that accounts for most first, and what none
accounts for is left over.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import null_space
from scipy.optimize import nnls

from pamelakit.builders.from_study.grids import Shape
from pamelakit.builders.from_study.laws import ENOUGH_SIZES, NNLS_ITERATIONS
from pamelakit.builders.from_study.links import Links
from pamelakit.builders.from_study.patterns import Pattern, patterns_for
from pamelakit.traces.events.table import Array

# A cost is minus the logarithm of the prior odds. These are judgements.
COST_OF_A_VOLUME = 4.0  # for leaving any messages over
COST_OF_ALL_UNEXPLAINED = 30.0  # and more, in proportion to their share
_COST_OF_UNEVEN_COUNTS = 1.5
_COST_OF_A_SPECIAL_CASE = 1.5
_MOSTLY_IRREGULAR = 0.4  # the share of a stream that is left over
_MOST_PATTERNS = 6


class Traffic:
    """The links that carry one stream's messages in one run, with the sums that `Tally.links` has for each."""

    def __init__(self, links: pd.DataFrame, ranks: int) -> None:
        keys = links["sender"] * ranks + links["receiver"]
        self.table = links.drop(columns=["site", "tag", "sender", "receiver", "start"]).groupby(keys).sum()
        self.table["start"] = links["start"].groupby(keys).min()
        self.keys: Array = self.table.index.to_numpy(int)
        self.messages: Array = self.table["messages"].to_numpy(float)
        self.total = float(self.messages.sum())
        self.is_to_other: Array = self.keys // ranks != self.keys % ranks

    def load(self, links: Links, shape: Shape) -> Array | None:
        """Return the messages on each link if one is sent over each of `links`, or None if some of those carry none."""
        if not self.total or links.number(shape) > self.total:
            return None
        keys, repeats = _keys(links, shape)
        positions = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        if (self.keys[positions] != keys).any():
            return None
        return np.bincount(positions, repeats, len(self.keys))


@lru_cache(maxsize=2048)
def _keys(links: Links, shape: Shape) -> tuple[Array, Array]:
    senders, receivers = links.pairs(shape)
    return np.unique(senders * shape.ranks + receivers, return_counts=True)


class Match(NamedTuple):
    """A pattern, and its figures in each run. They are NaN where a run does not show them."""

    pattern: Pattern
    counts: Array  # the messages on each link
    sizes: Array  # their mean bytes, with a row for each member


@dataclass(frozen=True)
class Explanation:
    """Patterns that account for a stream's messages, with a cost that grows with their number and with what is left."""

    traffic: Sequence[Traffic]
    shapes: Sequence[Shape]
    patterns: tuple[Pattern, ...]
    counts: Array  # shaped (patterns, runs)
    left_over: tuple[Array, ...]  # the messages on each link of each run
    has_volume: bool  # whether any are left over in a run that is no special case
    cost: float

    @property
    def is_irregular(self) -> bool:
        """Whether so much is left over that the patterns are probably there by chance, as some are in any mesh."""
        return bool(self.left_over[-1].sum() > _MOSTLY_IRREGULAR * self.traffic[-1].total)

    def measured(self) -> tuple[list[Match], Array, Array]:
        """Return the figures of each pattern, and then the messages and the bytes that are left over in each run."""
        runs = len(self.traffic)
        matches = [
            Match(each, np.full(runs, np.nan), np.full((len(each.members), runs), np.nan)) for each in self.patterns
        ]
        other_bytes = np.array([self._measure(run, matches) for run in range(runs)])
        return matches, np.array([each.sum() for each in self.left_over]), other_bytes

    def _measure(self, run: int, matches: list[Match]) -> float:
        """Fill in the figures of one run, and return its bytes that are left over."""
        traffic = self.traffic[run]
        shape = self.shapes[run]
        # Each column has the messages that one member of a pattern accounts for. The last has those left over.
        columns = []
        owners = []
        for match, count in zip(matches, self.counts[:, run], strict=True):
            is_special_case = traffic.total and _load(match.pattern, traffic, shape) is None
            if any(links.number(shape) for links in match.pattern.members) and not is_special_case:
                match.counts[run] = count
            for member, links in enumerate(match.pattern.members):
                load = traffic.load(links, shape)
                if count and load is not None and load.any():
                    columns.append(count * load)
                    owners.append(match.sizes[member])
        if not traffic.total:
            return 0.0
        messages = np.column_stack([*columns, self.left_over[run]])
        sizes = _sizes(messages, traffic.table["bytes"].to_numpy(float))
        for owner, size, is_known in zip(owners, sizes, _is_identifiable(messages), strict=False):
            if is_known:
                owner[run] = size

        loads = [_load(match.pattern, traffic, shape) for match in matches]
        present = [(match, load) for match, load in zip(matches, loads, strict=True) if load is not None]
        if present:
            are_known = _is_identifiable(np.column_stack([load for _, load in present]))
            for (match, _), is_known in zip(present, are_known, strict=True):
                if not is_known:
                    match.counts[run] = np.nan
                    match.sizes[:, run] = np.nan
        return float(sizes[-1] * self.left_over[run].sum())


def _sizes(messages: Array, link_bytes: Array) -> Array:
    """Return the mean size of each column's messages. A link that several share is split by their fitted sizes."""
    fitted, _ = nnls(messages, link_bytes, maxiter=NNLS_ITERATIONS)
    weights = messages * (fitted + 1e-9)  # The small term shares out links whose fitted sizes are all 0.
    shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    sizes: Array = link_bytes @ shares / np.maximum(messages.sum(axis=0), 1)
    return sizes


def _is_identifiable(columns: Array) -> Array:
    """Return whether each column is no combination of the others. On a small grid, different patterns coincide."""
    norms = np.maximum(np.linalg.norm(columns, axis=0), 1)
    kernel = null_space((columns / norms).T @ (columns / norms), rcond=1e-9)
    is_identifiable: Array = np.abs(kernel).sum(axis=1) < 1e-6
    return is_identifiable


def _load(pattern: Pattern, traffic: Traffic, shape: Shape) -> Array | None:
    total = np.zeros(len(traffic.keys))
    for links in pattern.members:
        load = traffic.load(links, shape)
        if load is None:
            return None
        total += load
    return total


def explanations(traffic: Sequence[Traffic], shapes: Sequence[Shape]) -> list[Explanation]:
    """Return some ways to explain a stream, the cheapest first. The runs are in order of their number of ranks.

    Peeling is greedy, so it is tried again without each pattern that it chose. That also finds the rivals.
    """
    peeler = _Peeler(traffic, shapes)
    first = peeler.peeled(banned=())
    others = [peeler.peeled(banned=[pattern]) for pattern in first.patterns if pattern.cost]
    offers = [*others, first]
    if first.is_irregular:
        offers = [each for each in others if not each.has_volume]
    if not offers:
        return [peeler.peeled(banned=patterns_for(len(shapes[0].sides)))]
    distinct = {frozenset(each.patterns): each for each in offers}
    return sorted(distinct.values(), key=lambda each: (round(each.cost, 9), each is not first))


class _Peeler:
    def __init__(self, traffic: Sequence[Traffic], shapes: Sequence[Shape]) -> None:
        self._traffic = traffic
        self._shapes = shapes
        ranks = np.array([shape.ranks for shape in shapes])
        totals = np.array([each.total for each in traffic])
        self._shown: list[int] = np.flatnonzero((totals > 0) & (ranks > 1)).tolist()
        # One message's share of the stream. Larger runs say more about the pattern, so they weigh more.
        self._weights = np.zeros(len(traffic))
        self._weights[self._shown] = ranks[self._shown] / ranks[self._shown].sum() / totals[self._shown]

        sizes = np.unique(ranks[self._shown])
        self._may_lack = ranks == 1
        if len(sizes) >= ENOUGH_SIZES:
            self._may_lack = ranks <= sizes[0]
        self._loads = {}
        for pattern in patterns_for(len(shapes[0].sides)):
            if self._shown and (loads := self._loads_of(pattern)):
                self._loads[pattern] = loads

    def _loads_of(self, pattern: Pattern) -> list[Array] | None:
        """Return a pattern's load in each run, or None if it is absent from a run that should have it."""
        loads = [np.zeros(len(each.keys)) for each in self._traffic]
        for run in self._shown[::-1]:
            load = _load(pattern, self._traffic[run], self._shapes[run])
            if load is not None:
                loads[run] = load
            elif not self._may_lack[run]:
                return None
        return loads

    def peeled(self, banned: Collection[Pattern]) -> Explanation:
        """Return the explanation that does without some patterns."""
        remaining = [each.messages for each in self._traffic]
        chosen: dict[Pattern, Array] = {}
        while len(chosen) < _MOST_PATTERNS:
            offers = {each: self._counts(each, remaining) for each in self._loads if each not in banned}
            gains = {each: self._gain(each, counts) for each, counts in offers.items()}
            best = max(gains, key=lambda each: (round(gains[each], 9), -each.cost), default=None)
            if best is None or not gains[best]:
                break
            chosen[best] = offers[best]
            remaining = [
                rest - count * load
                for rest, count, load in zip(remaining, chosen[best], self._loads[best], strict=True)
            ]

        # Whether a rank sends to itself often depends on the grid, and such a message never loads the network.
        remaining = [rest * each.is_to_other for rest, each in zip(remaining, self._traffic, strict=True)]
        cost = sum(pattern.cost for pattern in chosen)
        if self._share(remaining) and self._absorb(remaining, chosen):
            cost += _COST_OF_UNEVEN_COUNTS
        if share := self._share(remaining):
            cost += COST_OF_A_VOLUME + COST_OF_ALL_UNEXPLAINED * share
        elif any(rest.any() for rest in remaining):
            cost += _COST_OF_A_SPECIAL_CASE
        counts = np.array(list(chosen.values())).reshape(len(chosen), len(remaining))
        return Explanation(self._traffic, self._shapes, tuple(chosen), counts, tuple(remaining), share > 0, cost)

    def _counts(self, pattern: Pattern, remaining: list[Array]) -> Array:
        """Return how many messages a pattern can take from each of its links, in each run."""
        counts = np.zeros(len(remaining))
        for run in self._shown:
            load = self._loads[pattern][run]
            if load.any():
                counts[run] = math.floor((remaining[run][load > 0] / load[load > 0]).min())
        return counts

    def _gain(self, pattern: Pattern, counts: Array) -> float:
        """Return the share of the stream that a pattern accounts for. It is 0 if the largest run has none of it."""
        messages = counts * [load.sum() for load in self._loads[pattern]]
        if not messages[self._shown[-1]]:
            return 0.0
        return float(self._weights @ messages)

    def _share(self, remaining: list[Array]) -> float:
        """Return the share of the stream that is left, apart from runs that may be special cases."""
        return float((self._weights * ~self._may_lack) @ [rest.sum() for rest in remaining])

    def _absorb(self, remaining: list[Array], chosen: dict[Pattern, Array]) -> bool:
        """Give what is left to the patterns on whose links it lies, if that is all of it. Their counts become means."""
        loads = [sum(self._loads[pattern][run] for pattern in chosen) for run in range(len(remaining))]
        for run in self._shown:
            if not self._may_lack[run] and remaining[run][np.equal(loads[run], 0)].any():
                return False
        for pattern, counts in chosen.items():
            for run, load in enumerate(self._loads[pattern]):
                if load.any():
                    counts[run] += remaining[run][load > 0].sum() / load.sum()
                    remaining[run] = remaining[run] * (load == 0)
        return True
