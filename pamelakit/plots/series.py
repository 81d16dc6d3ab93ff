"""What a panel of curves shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

Array = NDArray[Any]


class Spread(NamedTuple):
    """Points with error bars."""

    x: Array
    middle: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class Panel:
    """One machine's curves and points. Each curve has a value at each `x`, which is NaN where it is unknown."""

    title: str
    x: Array
    time: Array  # the prediction
    path: Array | None = None  # the critical path, which is the time without contention
    limits: Sequence[str] = ()  # the name of what limits the time at each x
    band: tuple[Array, Array] | None = None  # the low and high ends of a fit's interval
    measured: Spread | None = None
    simulated: Spread | None = None
    errors: Array | None = None  # predicted over measured time, less 1
    cursor: float | None = None  # an x to mark
    bound: Array | None = None  # the lower bound
    upper: Array | None = None  # the upper bound
    ideal: Array | None = None  # the speed-up or the efficiency of perfect scaling
    is_rate: bool = False  # whether the curves are speed-ups or the like, which fall as the time rises
