"""Turns the language's values into pairs of words and back, and keeps the numbers that words cannot hold."""

import struct
from fractions import Fraction
from typing import Any

import numpy as np

from pamelakit.language.arithmetic import Exact, Value
from pamelakit.simulation.compiled import layout as at

_FLOAT, _WORD = struct.Struct("d"), struct.Struct("q")
_FEWEST_SWEPT = 50_000


def real(word: int) -> float:
    return _FLOAT.unpack(_WORD.pack(word))[0]  # type: ignore[no-any-return]


def bits(value: float) -> int:
    return _WORD.unpack(_FLOAT.pack(value))[0]  # type: ignore[no-any-return]


class Tickets:
    """Equal numbers get the same ticket, so the interpreter can tell keys apart."""

    def __init__(self) -> None:
        self._numbers: dict[int, Exact] = {}
        self._pairs: dict[Exact, tuple[int, int]] = {}
        self._next, self._sweep_at = at.FIRST_TICKET, _FEWEST_SWEPT

    def pair(self, value: Value | None) -> tuple[int, int]:
        if value is None or isinstance(value, float):
            return (0, at.THING) if value is None else (bits(value), at.FLOAT)
        if abs(value.numerator) < at.SMALL > value.denominator:
            return value.numerator, value.denominator
        if (pair := self._pairs.get(value)) is None:
            pair = self._pairs[value] = bits(float(value)), self._next - (float(value) != value)
            self._numbers[pair[1]] = value
            self._next -= 2
        return pair

    def value(self, first: int, second: int) -> Any:
        if second > 0:
            return first if second == 1 else Fraction(first, second)
        return real(first) if second == at.FLOAT else None if second == at.THING else self._numbers[second]

    @property
    def are_many(self) -> bool:
        return len(self._numbers) > self._sweep_at

    def sweep(self, words: Any) -> None:
        """Forgets the numbers whose ticket is none of these words."""
        held = set(np.unique(words[(words <= at.FIRST_TICKET) & (words > self._next)]).tolist())
        self._numbers = {ticket: number for ticket, number in self._numbers.items() if ticket in held}
        self._pairs = {number: pair for number, pair in self._pairs.items() if pair[1] in held}
        self._sweep_at = max(2 * len(self._numbers), _FEWEST_SWEPT, len(words) // 1000)
