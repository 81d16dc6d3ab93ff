"""Pairs entries with exits, and finds what lies inside what."""

import numpy as np

from pamelakit.traces.arrays import last_where, stable_order, whole_runs
from pamelakit.traces.log import NONE, Array

_PART = 2**17


def pair(location: Array, step: Array, name: Array) -> tuple[Array, Array]:
    """The rows of each entry (step 1) and of the exit (step -1) that closes it, as brackets of that name pair.

    The rows are in order of location and of time. Entries and exits with no partner are left out.
    """
    parts = [(part.start, *_pair(location[part], step[part], name[part])) for part in whole_runs(location, _PART)]
    enter, leave = (np.concatenate([np.zeros(0, int), *(part[0] + part[side] for part in parts)]) for side in (1, 2))
    return enter, leave


def _pair(location: Array, step: Array, name: Array) -> tuple[Array, Array]:
    order = np.flatnonzero(step)
    order = order.take(stable_order(name.take(order)))
    steps = step.take(order)
    level = np.cumsum(steps, dtype=np.int32) + (steps < 0)
    by_level = stable_order(level)
    order, steps, level = order.take(by_level), steps.take(by_level), level.take(by_level)
    del by_level
    found = np.flatnonzero((steps[:-1] > 0) & (steps[1:] < 0) & (level[:-1] == level[1:]))
    enter, leave = order[found], order[found + 1]
    same = (location[enter] == location[leave]) & (name[enter] == name[leave])
    return enter[same], leave[same]


def nest(location: Array, enter: Array, leave: Array) -> tuple[Array, Array, Array]:
    """Each region's depth, the innermost region after each event, and the regions that outlast one around them.

    The regions are in order of entry. Where they overlap, the innermost is the last to be entered.
    """
    step = np.zeros(len(location), np.int8)
    step[enter], step[leave] = 1, -1
    level = np.cumsum(step, dtype=np.int32)
    depth = level[enter] - 1
    inside = np.full(len(location), NONE, np.int32)
    inside[enter] = np.arange(len(enter), dtype=np.int32)
    for part in whole_runs(location, _PART):
        order = stable_order(level[part])
        entered = inside[part][order]
        inside[part][order] = entered[last_where(entered != NONE)]
    inside[level == 0] = NONE
    outlasting: list[int] = []
    for tangled in np.unique(location[enter[level[leave] != depth]]):
        first, end = np.searchsorted(location, np.array([tangled, tangled + 1], location.dtype))
        outlasting += _nest_overlapping(slice(first, end), enter, leave, depth, inside)
    return depth, inside, np.array(outlasting, np.int64)


def _nest_overlapping(events: slice, enter: Array, leave: Array, depth: Array, inside: Array) -> list[int]:
    first, end = np.searchsorted(enter, [events.start, events.stop])
    entered = dict(zip(enter[first:end].tolist(), range(first, end), strict=True))
    leaves = dict(zip(range(first, end), leave[first:end].tolist(), strict=True))
    stack: list[tuple[int, int]] = []
    innermost, depths, outlasting = [], [], []
    for event in range(events.start, events.stop):
        while stack and leaves[stack[-1][0]] <= event:
            stack.pop()
        if (region := entered.get(event)) is not None:
            if stack and leaves[stack[-1][0]] < leaves[region]:
                outlasting.append(region)
            depths.append(stack[-1][1] + 1 if stack else 0)
            stack.append((region, depths[-1]))
        innermost.append(stack[-1][0] if stack else NONE)
    inside[events], depth[first:end] = innermost, depths
    return outlasting
