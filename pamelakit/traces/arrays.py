"""Grouping in sorted arrays."""

from collections.abc import Mapping

import numpy as np

from pamelakit.traces.log import Array


def stable_order(keys: Array) -> Array:
    """Integers that fit 16 bits get NumPy's radix sort, which is linear."""
    if len(keys) and int(keys.max()) - int(keys.min()) < 2**16:
        keys = (keys - keys.min()).astype(np.uint16)
    return np.argsort(keys, kind="stable")


def starts(*keys: Array) -> Array:
    """Whether each row begins a run of equal keys."""
    first = np.zeros(len(keys[0]), bool)
    first[:1] = True
    for key in keys:
        first[1:] |= key[1:] != key[:-1]
    return first


def last_where(flags: Array) -> Array:
    """For each row, the nearest flagged row at or before it, or -1."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1))


def next_where(flags: Array) -> Array:
    """For each row, the nearest flagged row at or after it, or the number of rows."""
    return len(flags) - 1 - last_where(flags[::-1])[::-1]


def position_in_run(*keys: Array) -> Array:
    return np.arange(len(keys[0])) - last_where(starts(*keys))


def combined(*keys: Array) -> Array:
    """One integer for each row, which sorts as the keys do."""
    total, size = np.zeros(len(keys[0]), np.int64), 1
    for key in keys if len(total) else ():
        low = int(key.min())
        span = int(key.max()) - low + 1
        if span > len(key):
            values, key = np.unique(key, return_inverse=True)
            low, span = 0, len(values)
        if size * span >= 2**62:
            values, total = np.unique(total, return_inverse=True)
            size = len(values)
        total, size = total * span + (key - low), size * span
    return total


def paired(major: Array, minor: Array) -> Array:
    """Complex numbers compare as pairs do, so these can be sorted, searched and accumulated."""
    pairs = np.empty(len(major), complex)
    pairs.real, pairs.imag = major, minor
    return pairs


def running_max(group: Array, values: Array) -> Array:
    """It starts again with each of the ascending groups."""
    return np.maximum.accumulate(paired(group, values)).imag.copy()


def preceding(events: Array, keys: Array, later_events: Array, later_keys: Array) -> Array:
    """For each of the later events, the row of the last one before it that has its key, or -1."""
    if not len(events) or not len(later_events):
        return np.full(len(later_events), -1)
    both = combined(np.append(keys, later_keys), np.append(events, later_events))
    order = np.argsort(both[: len(events)], kind="stable")
    place = np.searchsorted(both[order], both[len(events) :]) - 1
    return np.where((place >= 0) & (keys[order[place]] == later_keys), order[place], -1)


def translated(ids: Array, mapping: Mapping[int, int], otherwise: int | None = None) -> Array:
    """An id that is not in the mapping stays as it is, or becomes `otherwise`."""
    if not len(ids):
        return ids
    low, high = int(ids.min()), int(ids.max())
    distinct, places = (
        (np.arange(low, high + 1), ids - low) if high - low < len(ids) else np.unique(ids, return_inverse=True)
    )
    values = [mapping.get(key, key if otherwise is None else otherwise) for key in distinct.tolist()]
    return np.array(values, np.int64)[places]
