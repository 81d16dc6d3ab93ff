"""Colours that colour-blind readers can tell apart, and the one that each machine has."""

from collections.abc import Iterable
from functools import cache

from pamelakit import library

_OKABE_ITO = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_TOL = ("#332288", "#999933", "#882255", "#44aa99", "#777777", "#117733", "#aa4499", "#661100", "#6699cc")
PALETTE = _OKABE_ITO + _TOL

# Each library machine's index in the palette. Index 0 is left for a user's own machine.
_LIBRARY_INDICES = {
    "archer2": 1,
    "cirrus": 2,
    "isambard": 3,
    "csd3-cclake-ib": 4,
    "csd3-cclake-roce": 5,
    "bus": 6,
    "archer": 7,
    "numa": 8,
    "vector": 9,
    "cluster": 10,
    "mesh": 11,
    "dgx-a100": 12,
    "dgx-h100": 13,
    "polaris": 14,
    "gpu_cluster": 15,
}


@cache  # Looking in the library would take a third of a slider's step.
def _library_index(name: str) -> int | None:
    return _LIBRARY_INDICES.get(library.machine_called(name) or "")


def machine_colours(names: Iterable[str]) -> list[str]:
    """Return a colour for each machine.

    A library machine has the same colour in every picture. The others take the free colours in order.
    """
    preferred = [_library_index(name) for name in names]
    free = [index for index in range(len(PALETTE) + len(preferred)) if index not in preferred]
    chosen: list[int] = []
    for index in preferred:
        if index is None or index in chosen:
            index = free.pop(0)
        chosen.append(index)
    return [PALETTE[index % len(PALETTE)] for index in chosen]
