"""Each process's own stream of random values.

The generator is SplitMix64, and every distribution is a short formula over it, so that another engine can draw the
same values without NumPy's or Python's generators. The formulas below must not change, since users rely on a seed to
repeat a run. Arithmetic on keys is modulo 2^64, `mix` is SplitMix64's output function, and g is its increment.

- A key is derived as child(key, n) = mix(mix(key) xor (n + 1) g). Replication n starts from child(seed, n). A
  process's n-th child, counted from 0 over all its forks, gets child(the process's key, n).
- A stream is SplitMix64 with the key as its state. Each output gives u = ((output >> 12) + 0.5) / 2^52.
- A distribution's arguments are rounded to floats first.
- `uniform` is a + (b - a) u, and `bernoulli` is 1 if u < p.
- `exponential` is -mean ln u, and `erlang` is -mean (ln u1 + … + ln uk) / k.
- `normal` is mean + sd z, where z = sqrt(-2 ln u1) cos(2 pi u2).
- `lognormal` is mean exp(s z - s^2 / 2), where s^2 = ln(1 + (sd / mean)^2). A mean of 0 needs an sd of 0.
"""

import math
from dataclasses import dataclass

from pamelakit.language.arithmetic import Value, settle
from pamelakit.language.faults import Fault, UndefinedError

_WIDEST = 1e150  # a lognormal's deviation over its mean, whose square must not overflow
_MASK = 2**64 - 1
_GOLDEN = 0x9E3779B97F4A7C15  # This constant and those in `_mix` are SplitMix64's.


def _mix(bits: int) -> int:
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9 & _MASK
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB & _MASK
    return bits ^ (bits >> 31)


def child_key(key: int, number: int) -> int:
    """Return the key of a seed's replication, or of a process's child, counted from 0."""
    return _mix(_mix(key) ^ ((number + 1) * _GOLDEN & _MASK))


@dataclass(slots=True)
class Draws:
    """How many values were drawn, how many times and amounts came from normal draws, and how many were negative."""

    total: int = 0
    held: int = 0
    negative: int = 0

    def __add__(self, other: "Draws") -> "Draws":
        return Draws(self.total + other.total, self.held + other.held, self.negative + other.negative)


def steps_to_draw(distribution: str, first: Value) -> int:
    """Return the steps that a draw costs. Each stage of an erlang but the first is one, and other draws are free."""
    return max(0, int(first) - 1) if distribution == "erlang" else 0


class Stream:
    """The random values of one process."""

    def __init__(self, key: int) -> None:
        self.state = key

    def bits(self) -> int:
        """Return the next 64 random bits."""
        self.state = (self.state + _GOLDEN) & _MASK
        return _mix(self.state)

    def _unit(self) -> float:
        """Return a uniform value strictly between 0 and 1, so that its logarithm exists."""
        return ((self.bits() >> 12) + 0.5) / 2**52

    def _gauss(self) -> float:
        """Return a standard normal value, by the Box-Muller transform."""
        return math.sqrt(-2 * math.log(self._unit())) * math.cos(2 * math.pi * self._unit())

    def draw(self, distribution: str, first: Value, last: Value, draws: Draws) -> Value:
        """Return a value, given the first and the last argument of its distribution, and count it in `draws`."""
        value = settle(self._value(distribution, float(first), float(last)))
        draws.total += 1
        return value

    def _value(self, distribution: str, first: float, last: float) -> Value:
        """Check the arguments and draw. compiled/draws.py has the same formulas, which must round in the same way."""
        if distribution == "uniform":
            if last < first:
                raise UndefinedError(Fault.UNIFORM)
            return first + (last - first) * self._unit()
        if distribution == "bernoulli":
            if not 0 <= first <= 1:
                raise UndefinedError(Fault.PROBABILITY, first)
            return int(self._unit() < first)
        if distribution == "erlang" and (first < 1 or first % 1):
            raise UndefinedError(Fault.STAGES, first)
        least = last if distribution == "normal" else min(first, last)  # only a normal's mean may be negative
        if least < 0:
            raise UndefinedError(Fault.NEGATIVE_SHAPE, least)
        match distribution:
            case "exponential":
                return -first * math.log(self._unit())
            case "erlang":
                total = 0.0
                for _ in range(int(first)):  # sum() rounds differently from Python 3.12 on
                    total += math.log(self._unit())
                return -last * total / first
            case "normal":
                return first + last * self._gauss()
        return self._lognormal(first, last)

    def _lognormal(self, mean: float, deviation: float) -> float:
        """The arguments describe the value, so those of its logarithm are worked out from them."""
        if deviation and not mean:
            raise UndefinedError(Fault.LOGNORMAL)
        ratio = min(deviation / mean, _WIDEST) if mean else 0.0
        sigma = math.sqrt(math.log1p(ratio * ratio))
        return mean * math.exp(sigma * self._gauss() - sigma * sigma / 2)
