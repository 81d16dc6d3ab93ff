"""Each event was held up by one other: the one before it, or a later cause. So the events form a tree.

The critical path leads from the last event to the root. A wait is the difference between two paths from the root.
"""

from collections.abc import Iterator

import numpy as np

from pamelakit.traces.activity import Visits, labels
from pamelakit.traces.arrays import last_where, starts
from pamelakit.traces.dependencies import Dependencies, Kind
from pamelakit.traces.log import NONE, Array, Log
from pamelakit.traces.places import LATE_START

_ALIKE = 0.9


class Paths:
    """`own` is the seconds from each event's parent to it, and `label` the name of the region that they count for."""

    def __init__(self, log: Log, edges: Dependencies, cyclic: Array, visits: Visits) -> None:
        count, first = len(log.time), starts(log.location)
        self.cause = _last_causes(log, edges, ~cyclic & (edges.kind != Kind.POSSIBLE_HANDSHAKE))
        self.waited = (self.cause != NONE) & (first | (log.time[self.cause] > np.roll(log.time, 1)))
        self.parent = np.where(self.waited, self.cause, np.where(first, NONE, np.arange(count) - 1))
        self._last = int(log.time.argmax()) if count else NONE
        self.measure_in(log)
        self.label = np.where(self.parent == NONE, LATE_START, labels(log, visits))
        self._begins = first | self.waited  # a stretch of events that follow each other

    def measure_in(self, log: Log) -> None:
        """Keeps the tree, and takes its lengths from these times."""
        self.log, self.own = log, log.time - np.where(self.parent == NONE, 0, log.time[self.parent])

    def critical(self) -> Array:
        """Its events, from the first."""
        begin, event, stretches = last_where(self._begins), self._last, []
        while event != NONE:
            stretches.append(np.arange(begin[event], event + 1))
            event = self.parent[begin[event]]
        return np.concatenate([np.zeros(0, int), *reversed(stretches)])

    def excesses(self, longer: Array, shorter: Array, choices: list[Array]) -> Iterator[Array]:
        """For each choice of events, how much more of their time lies on the path to `longer` than to `shorter`."""
        begin, stretch = np.flatnonzero(self._begins), np.cumsum(self._begins) - 1
        parent = self.parent[begin]
        ladder = _ladder(np.where(parent == NONE, len(begin), stretch[parent]))
        for chosen in choices:
            total = np.append(np.cumsum(self.own * chosen), 0)  # the last entry answers for NONE
            base = _sums(ladder, total[parent] - total[begin - 1])
            yield total[longer] + base[stretch[longer]] - total[shorter] - base[stretch[shorter]]

    def longest_stays(self, longer: Array, shorter: Array, label: Array) -> Array:
        """The location that spends longest in that region at one go, on the path to `longer` since the two parted.

        A stay as long on the other path cancels it, and then the longest that reaches into the wait counts.
        """
        is_node = np.append(self._begins[1:], True)
        is_node[np.concatenate([longer, shorter, self.parent[self.waited]])] = True
        nodes, number = np.flatnonzero(is_node), np.cumsum(is_node) - 1
        before = np.append(NONE, nodes[:-1])
        parent = self.parent[before + 1]
        ladder = _ladder(np.where(parent == NONE, len(nodes), number[parent]))
        depth = _sums(ladder, np.ones(len(nodes), int))
        end, start = number[longer], number[shorter]
        parted = depth[_common_ancestors(ladder, depth, end, start)]
        steps = depth[end] - parted
        recent = np.minimum(steps, _steps_after(ladder, self.log.time[nodes], end, self.log.time[shorter]))
        found = longer.copy()
        for name in np.unique(label):
            total = np.append(np.cumsum(self.own * (self.label == name)), 0)
            rows, stays = np.flatnonzero(label == name), total[nodes] - total[before]
            longest = _largest(ladder, stays, end[rows], steps[rows])
            latest = _largest(ladder, stays, end[rows], recent[rows])
            matching = _largest(ladder, stays, start[rows], (depth[start] - parted)[rows])
            cancels = (depth[start] > parted)[rows] & (stays[matching] >= _ALIKE * stays[longest]) & (stays[latest] > 0)
            cancels &= self.log.location[nodes[matching]] != self.log.location[nodes[latest]]  # else it is a relay
            found[rows] = nodes[np.where(cancels, latest, longest)]
        return self.log.location[found]


def _last_causes(log: Log, edges: Dependencies, counted: Array) -> Array:
    """For each event, the latest on another location that it depends on, or NONE."""
    count, time = len(log.time), np.append(log.time, edges.hubs)
    source, target = edges.source[counted], edges.target[counted]
    latest = np.full(len(time), NONE)
    decides = (target >= count) & (source < count) & (time[source] == time[target])
    latest[target[decides]] = source[decides]
    of_hub = latest[count:][last_where(latest[count:] != NONE)]  # in a scan's chain it may be an earlier hub's
    source, target = np.append(np.arange(count), of_hub)[source[target < count]], target[target < count]
    order = np.flatnonzero((source != NONE) & (log.location[source] != log.location[target]))
    order = order[np.lexsort((time[source[order]], target[order]))]
    order = order[np.roll(starts(target[order]), -1)]
    causes = np.full(count, NONE)
    causes[target[order]] = source[order]
    return causes


def _ladder(parent: Array) -> list[Array]:
    """Each node's ancestors 1, 2, 4, … steps up. The root is one more node, and its own parent."""
    root = len(parent)
    ladder = [np.append(parent, root).astype(np.int32)]
    while (ladder[-1] != root).any():
        ladder.append(ladder[-1].take(ladder[-1]))
    return ladder


def _sums(ladder: list[Array], values: Array) -> Array:
    """Over each node and its ancestors."""
    sums = np.append(values, 0)
    for up in ladder:
        sums += sums.take(up)
    return sums


def _common_ancestors(ladder: list[Array], depth: Array, one: Array, other: Array) -> Array:
    deeper = depth[one] >= depth[other]
    one, other = np.where(deeper, one, other), np.where(deeper, other, one)
    steps = depth[one] - depth[other]
    for bit, up in enumerate(ladder):
        one = np.where(steps >> bit & 1, up[one], one)
    for up in reversed(ladder):
        apart = up[one] != up[other]
        one, other = np.where(apart, up[one], one), np.where(apart, up[other], other)
    return np.where(one == other, one, ladder[0][one])


def _steps_after(ladder: list[Array], time: Array, node: Array, since: Array) -> Array:
    """How many nodes, from each `node` upwards, come later than `since`."""
    time, steps = np.append(time, -np.inf), np.ones(len(node), int)
    for bit, up in reversed(list(enumerate(ladder))):
        climbs = time[up[node]] > since
        node, steps = np.where(climbs, up[node], node), steps + (climbs.astype(int) << bit)
    return steps


def _largest(ladder: list[Array], values: Array, node: Array, steps: Array) -> Array:
    """The one with the largest value among the `steps` nodes from each `node` upwards."""
    values = np.append(values, -np.inf)
    best, among = node, np.arange(len(values))
    for bit, up in enumerate(ladder[: int(steps.max(initial=0)).bit_length()]):
        climbs = (steps >> bit & 1) > 0
        best = np.where(climbs & (values[among[node]] > values[best]), among[node], best)
        node, above = np.where(climbs, up[node], node), among[up]
        among = np.where(values[above] > values[among], above, among)
    return best
