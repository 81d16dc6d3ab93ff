"""The language's arithmetic where machine words give just what language/arithmetic.py does.

Python works out the rest, and a cache keeps its answers. A value is a pair, as layout.py describes.
"""

import math

from pamelakit.simulation.compiled import layout as at
from pamelakit.simulation.compiled.memory import Words, bits, inlined, native, plus, real, shifted, times

Pair = tuple[int, int]

HARD = -(2**62)  # in place of a denominator
SAFE = 1e299  # well inside the language's largest number
_WIDE, _APART, _STIR = 2.0**61, 1e-9, 0x2545F4914F6CDD1D


@inlined
def as_float(n: int, d: int) -> float:
    if d == 1:
        return float(n)
    return n / d if d > 0 else real(n)


@inlined
def of_float(value: float) -> Pair:
    return bits(value), at.FLOAT if abs(value) < SAFE else HARD


@inlined
def _whole(n: int) -> Pair:
    return n, 1 if abs(n) < at.SMALL else HARD


@inlined
def _fits(left: int, right: int) -> bool:
    return abs(float(left) * right) < _WIDE


@native
def _reduced(n: int, d: int) -> Pair:
    common = math.gcd(n, d)
    n, d = n // common, d // common
    return n, d if max(abs(n), d) < at.SMALL else HARD


@inlined
def stirred(code: int, n: int, d: int) -> int:
    code = times(plus(code ^ n, times(d, _STIR)), _STIR)
    return code ^ shifted(code, 29)  # type: ignore[no-any-return]


@inlined
def as_key(n: int, d: int) -> Pair:
    """A float and an exact number that are equal are the same index, or argument."""
    if d == 1:
        return n, d
    if d == at.FLOAT:
        return (int(real(n)), 1) if abs(real(n)) < at.SMALL and real(n) == math.floor(real(n)) else (n, d)
    if d > 1 and not d & d - 1:
        return bits(n / d), at.FLOAT
    return n, at.FLOAT if d < 0 and not d & 1 else d


@inlined
def _compared(function: int, difference: float) -> Pair:
    outcome = 1 if difference < 0 else 2 if difference == 0 else 4
    return int(0b110_100_011_001_101_010 >> 3 * (function - at.EQ) & outcome != 0), 1


@inlined
def of_integers(function: int, left: int, right: int) -> Pair:
    if function == at.ADD:
        return _whole(left + right)
    if function == at.MULTIPLY and _fits(left, right):
        return _whole(left * right)
    if function == at.MOD and right:
        return left if 0 <= left < right else left % right, 1
    if function == at.DIV and right:
        return left // right, 1
    if at.EQ <= function <= at.GE:
        return _compared(function, float(left - right))
    if function == at.NEGATE:
        return -left, 1
    return 0, HARD


@native
def _inexactly(function: int, n: int, d: int, k: int, e: int) -> Pair:
    """What needs no more than the nearest floats. A function of one value gets it twice."""
    if function == at.LARGER and d == at.THING:
        return k, e
    if function == at.OR_ZERO:
        return (0, 1) if d == at.THING or (d == at.FLOAT and real(n) == 0) else (n, d)
    x, y, is_float = as_float(n, d), as_float(k, e), d == at.FLOAT or e == at.FLOAT
    if at.MIN <= function <= at.LARGER and (x != y or (n == k and d == e)):
        return (k, e) if (y < x) == (function == at.MIN) else (n, d)
    is_plain = is_float or abs(x - y) > _APART * abs(x) or (n == k and d == e)
    if at.EQ <= function <= at.GE and is_plain and abs(x - y) < SAFE:
        return _compared(function, x - y)
    if is_float and function <= at.MULTIPLY:
        return of_float(x + y if function == at.ADD else x * y)
    if d != at.FLOAT:
        return 0, HARD
    if function == at.NEGATE or function == at.ABS:
        return of_float(-x if function == at.NEGATE else abs(x))
    if function == at.INVERT:
        return of_float(1 / x)
    if (function == at.FLOOR or function == at.CEIL) and abs(x) < at.SMALL:
        return _whole(math.floor(x) if function == at.FLOOR else math.ceil(x))
    if function == at.EXP and abs(x) < 600:
        return of_float(math.exp(x))
    if function == at.SQRT and x >= 0:
        return of_float(math.sqrt(x))
    if function == at.LOG and x > 0:
        return of_float(math.log(x))
    if function == at.POWER and x > 0 and abs(y * math.log(x)) < 600:
        return of_float(math.exp(y * math.log(x)))
    return 0, HARD


@native
def _of_fractions(function: int, n: int, d: int, k: int, e: int) -> Pair:
    if function == at.NEGATE or function == at.ABS:
        return -n if function == at.NEGATE else abs(n), d
    if function == at.FLOOR or function == at.CEIL:
        return n // d if function == at.FLOOR else -(-n // d), 1
    if function == at.INVERT and n:
        return d if n > 0 else -d, abs(n)
    if function == at.GCD and d == 1 and e == 1:
        return math.gcd(n, k), 1
    if function == at.POWER and e == 1 and 0 <= k < 64:
        top, bottom = 1, 1
        for _ in range(k):
            if not (_fits(top, n) and _fits(bottom, d)):
                return 0, HARD
            top, bottom = top * n, bottom * d
        return _reduced(top, bottom)
    if function == at.MULTIPLY:
        one, other = math.gcd(n, e), math.gcd(k, d)
        n, e, k, d = n // one, e // one, k // other, d // other
        return _reduced(n * k, d * e) if _fits(n, k) and _fits(d, e) else (0, HARD)
    common = math.gcd(d, e)
    if function <= at.MOD and _fits(n, e // common) and _fits(k, d // common) and _fits(d, e // common):
        left, right, bottom = n * (e // common), k * (d // common), d * (e // common)
        if function == at.ADD:
            return _reduced(left + right, bottom)
        if right:
            return _whole(left // right) if function == at.DIV else _reduced(left % right, bottom)
    return 0, HARD


@inlined
def _cache_entry(m: Words, function: int, n: int, d: int, k: int, e: int) -> int:
    """It has the function, both values, and then the answer."""
    return m[at.CACHE] + at.CACHE_WORDS * (stirred(stirred(function, n, d), k, e) & at.CACHE_ENTRIES - 1)  # type: ignore[no-any-return]


@native
def applied(m: Words, function: int, n: int, d: int, k: int, e: int) -> Pair:
    """If it is HARD, the first word is the cache's entry, which then lacks only the answer."""
    if d == at.FLOAT or e == at.FLOAT or at.EQ <= function <= at.LARGER or function == at.OR_ZERO:
        top, bottom = _inexactly(function, n, d, k, e)
        if bottom != HARD:
            return top, bottom
    entry = _cache_entry(m, function, n, d, k, e)
    is_known = m[entry] == function and m[entry + 1] == n and m[entry + 2] == d and m[entry + 3] == k
    if not (is_known and m[entry + 4] == e):
        m[entry], m[entry + 1], m[entry + 2], m[entry + 3], m[entry + 4] = function, n, d, k, e
        m[entry + 5], m[entry + 6] = _of_fractions(function, n, d, k, e) if min(d, e) > 0 else (0, HARD)
    return (entry, HARD) if m[entry + 6] == HARD else (m[entry + 5], m[entry + 6])
