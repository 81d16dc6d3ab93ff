"""The random streams of simulation/streams.py, in machine words."""

import math

from pamelakit.simulation.compiled import layout as at
from pamelakit.simulation.compiled.memory import Words, inlined, native, plus, shifted, times
from pamelakit.simulation.compiled.numbers import HARD, Pair, of_float

_GOLDEN, _FIRST, _SECOND = (word - 2**64 for word in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_MOST_STAGES = 10**6  # Python draws more, since it can be interrupted


@inlined
def _mix(word: int) -> int:
    word = times(word ^ shifted(word, 30), _FIRST)
    word = times(word ^ shifted(word, 27), _SECOND)
    return word ^ shifted(word, 31)  # type: ignore[no-any-return]


@inlined
def child_key(key: int, number: int) -> int:
    return _mix(_mix(key) ^ times(number + 1, _GOLDEN))


@inlined
def _unit(m: Words, process: int) -> float:
    m[process + at.STREAM] = state = plus(m[process + at.STREAM], _GOLDEN)
    return (shifted(_mix(state), 12) + 0.5) / 2**52  # type: ignore[no-any-return]


@inlined
def _gauss(m: Words, process: int) -> float:
    return math.sqrt(-2 * math.log(_unit(m, process))) * math.cos(2 * math.pi * _unit(m, process))


@inlined
def drawn(m: Words, process: int, distribution: int, first: float, last: float) -> Pair:
    """One that is HARD leaves the stream as it was."""
    state = m[process + at.STREAM]
    if distribution == at.EXPONENTIAL and first >= 0:
        n, d = of_float(-first * math.log(_unit(m, process)))
    else:
        n, d = _other(m, process, distribution, first, last)
    if d == HARD:
        m[process + at.STREAM] = state
    else:
        m[at.DRAWS] += 1
    return n, d


@native
def _other(m: Words, process: int, distribution: int, first: float, last: float) -> Pair:
    if distribution == at.UNIFORM:
        return of_float(first + (last - first) * _unit(m, process)) if first <= last else (0, HARD)
    if distribution == at.NORMAL and last >= 0:
        return of_float(first + last * _gauss(m, process))
    if min(first, last) < 0 or max(first, last) > 1e290:
        return 0, HARD
    if distribution == at.BERNOULLI:
        return (int(_unit(m, process) < first), 1) if first <= 1 else (0, HARD)
    if distribution == at.ERLANG:
        if not 1 <= first <= min(_MOST_STAGES, m[at.STEPS_LEFT]) or first % 1:
            return 0, HARD
        m[at.STEPS_LEFT], total = m[at.STEPS_LEFT] - int(first) + 1, 0.0
        for _ in range(int(first)):
            total += math.log(_unit(m, process))
        m[at.EVENTS] += int(first) >> 3
        return of_float(-last * total / first)
    if last > 0 and first == 0:  # a fault, which Python reports
        return 0, HARD
    ratio = last / first if first else 0.0
    if ratio > 1e100:
        return 0, HARD
    spread = math.sqrt(math.log1p(ratio * ratio))
    return of_float(first * math.exp(spread * _gauss(m, process) - spread * spread / 2))
