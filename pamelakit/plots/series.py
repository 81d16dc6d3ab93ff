"""What a panel of curves shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

Array = NDArray[Any]


class Spread(NamedTuple):
    x: Array
    middle: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class Panel:
    """`time` is the prediction. `limits` names what limits the time at each x, and `cursor` marks one x."""

    title: str
    x: Array
    time: Array
    path: Array | None = None
    limits: Sequence[str] = ()
    band: tuple[Array, Array] | None = None
    measured: Spread | None = None
    simulated: Spread | None = None
    errors: Array | None = None  # predicted over measured time, less 1
    cursor: float | None = None
    bound: Array | None = None
    upper: Array | None = None
