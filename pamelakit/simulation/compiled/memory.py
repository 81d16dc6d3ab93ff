"""Words through a bare pointer, which costs no reference counts; and blocks, lists and heaps of them."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from pamelakit.simulation.compiled import layout as at

Words = Any
Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_GRAINED = 256  # words, up to which blocks come in multiples of four


def native(function: Function) -> Function:
    return numba.njit(**_OPTIONS)(function)  # type: ignore[no-any-return]


def inlined(function: Function) -> Function:
    return numba.njit(**_OPTIONS, forceinline=True)(function)  # type: ignore[no-any-return]


def _primitive(result: Any, arguments: tuple[Any, ...], build: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return build(builder, *values)

    def unary(typing: Any, value: Any) -> Any:
        return result(*arguments), generate

    def binary(typing: Any, left: Any, right: Any) -> Any:
        return result(*arguments), generate

    return intrinsic(unary if len(arguments) == 1 else binary)


_WORD, _PAIR = ir.IntType(64), (types.int64, types.int64)
_POINTER = types.CPointer(types.int64)  # type: ignore[no-untyped-call]
pointer = _primitive(_POINTER, (types.int64,), lambda do, word: do.inttoptr(word, _WORD.as_pointer()))
real = _primitive(types.float64, (types.int64,), lambda do, word: do.bitcast(word, ir.DoubleType()))
bits = _primitive(types.int64, (types.float64,), lambda do, value: do.bitcast(value, _WORD))
# Modulo 2**64, where Numba's own operators may take overflow to be impossible.
plus = _primitive(types.int64, _PAIR, lambda do, left, right: do.add(left, right))
times = _primitive(types.int64, _PAIR, lambda do, left, right: do.mul(left, right))
shifted = _primitive(types.int64, _PAIR, lambda do, word, places: do.lshr(word, places))


@inlined
def is_short(m: Words, words: int) -> bool:
    """Whether the array must grow before an instruction may take these words, and double any block."""
    return bool(m[at.TOP] + m[at.ROOM] + words > m[at.SIZE])


@inlined
def _size_class(words: int) -> tuple[int, int]:
    if words <= _GRAINED:
        return at.FREE + (words + 3 >> 2), words + 3 & ~3
    free, size = at.FREE + _GRAINED // 4, _GRAINED
    while size < words:
        free, size = free + 1, 2 * size
    return free, size


@inlined
def allocate(m: Words, words: int) -> int:
    free, size = _size_class(words)
    block: int = m[free]
    if block:
        m[free] = m[block]
    else:
        block = m[at.TOP]
        m[at.TOP], m[at.ROOM] = block + size, max(m[at.ROOM], 8 * size)
    return block


@inlined
def release(m: Words, block: int, words: int) -> None:
    free = _size_class(words)[0]
    m[block], m[free] = m[free], block


@inlined
def copy(m: Words, source: int, target: int, words: int) -> None:
    for word in range(words):
        m[target + word] = m[source + word]


@inlined
def append(m: Words, members: int, member: int) -> None:
    m[member + at.NEXT] = 0
    m[m[members + at.LAST] + at.NEXT if m[members + at.FIRST] else members + at.FIRST] = member
    m[members + at.LAST] = member


@inlined
def take_first(m: Words, members: int) -> int:
    member: int = m[members + at.FIRST]
    m[members + at.FIRST] = m[member + at.NEXT]
    return member


@native
def _widen(m: Words, heap: int) -> None:
    old, count = m[heap + at.ITEMS], m[heap + at.COUNT]
    capacity = max(2 * count, 5)
    m[heap + at.ITEMS], m[heap + at.CAPACITY] = allocate(m, 3 * capacity), capacity
    if count:
        copy(m, old, m[heap + at.ITEMS], 3 * count)
        release(m, old, 3 * count)


@inlined
def _rise(m: Words, items: int, place: int, time: int, order: int, process: int) -> None:
    while place:
        above = items + 3 * (place - 1 >> 1)
        if m[above] < time or (m[above] == time and m[above + 1] < order):
            break
        here, place = items + 3 * place, place - 1 >> 1
        m[here], m[here + 1], m[here + 2] = m[above], m[above + 1], m[above + 2]
    here = items + 3 * place
    m[here], m[here + 1], m[here + 2] = time, order, process


@inlined
def push(m: Words, heap: int, time: float, order: int, process: int) -> None:
    """Times are never negative, so their bits are in the same order as they are."""
    count = m[heap + at.COUNT]
    if count == m[heap + at.CAPACITY]:
        _widen(m, heap)
    m[heap + at.COUNT] = count + 1
    _rise(m, m[heap + at.ITEMS], count, bits(time), order, process)


@inlined
def earliest(m: Words, heap: int) -> float:
    return real(m[m[heap + at.ITEMS]])  # type: ignore[no-any-return]


@inlined
def pop(m: Words, heap: int) -> int:
    """The hole sinks to the bottom with no branch to mispredict, and the last item rises from there."""
    items, count = m[heap + at.ITEMS], m[heap + at.COUNT] - 1
    process: int = m[items + 2]
    m[heap + at.COUNT], place, child = count, 0, 1
    while child < count:
        left = items + 3 * child
        child += m[left + 3] - (m[left + 4] < m[left + 1]) < m[left]
        here, below = items + 3 * place, items + 3 * child
        m[here], m[here + 1], m[here + 2] = m[below], m[below + 1], m[below + 2]
        place, child = child, 2 * child + 1
    last = items + 3 * count
    if place < count:
        _rise(m, items, place, m[last], m[last + 1], m[last + 2])
    return process
