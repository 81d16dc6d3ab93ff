"""The largest demand on any one member of a resource family."""

from collections.abc import Sequence
from typing import TypeVar

from pamelakit.errors import Span
from pamelakit.symbolic import algebra, ranges
from pamelakit.symbolic.effects import Definition, Effects, Frame, Load, entered
from pamelakit.symbolic.facts import Facts
from pamelakit.symbolic.maxima import closed_maximum, largest, never_falls
from pamelakit.symbolic.ranges import Range
from pamelakit.symbolic.sums import closed_sum, total
from pamelakit.symbolic.terms import ZERO, Poly

_MOST_OVERLAID = 10
_AnyFrame = TypeVar("_AnyFrame", bound=Frame)


def peak(loads: list[Load], span: Span, facts: Facts) -> Poly:
    """`loads` are merged, and all on one family."""
    if not any(load.recursive for load in loads):
        if all(not load.frames and all(term.constant is not None for term in load.index) for load in loads):
            return algebra.maximum((load.amount for load in loads), facts)
        for rule in (_one_to_one, _dealt) if len(loads) == 1 else ():
            if (found := rule(loads[0], facts)) is not None:
                return found
        with facts.effort.search():
            if len(loads) <= _MOST_OVERLAID and (found := _overlaid(loads, facts)) is not None:
                return found
    formals = tuple(sorted(frozenset().union(*(load.free for load in loads)), key=lambda atom: atom.rank))
    tally = Definition(loads[0].resource, facts.fresh("").detail.serial, formals, span, effects=Effects(loads))
    return tally.call("peak", (formal.poly for formal in formals))


def _one_to_one(load: Load, facts: Facts) -> Poly | None:
    """No two rounds use the same member."""
    levels = entered(load.frames, facts)
    unknown = {frame.index for frame in load.frames if isinstance(frame, Range)}
    for term in load.index * len(load.index):
        if len(moving := unknown & term.free) == 1:
            line = ranges.affine(term, *moving)
            unknown -= moving if line and levels[-1].nonzero(line[0]) else set()
    if unknown:
        return None
    return _largest_over(load.amount, load.frames, facts)


def _outwards(frames: Sequence[_AnyFrame], facts: Facts) -> list[tuple[_AnyFrame, Facts]]:
    """Each frame with the facts just outside it, innermost first."""
    return list(zip(frames, entered(frames, facts), strict=False))[::-1]


def _largest_over(value: Poly, frames: Sequence[Frame], facts: Facts) -> Poly:
    for frame, known in _outwards(frames, facts):
        value = largest(value, frame, known) if isinstance(frame, Range) else algebra.when(frame, value, ZERO, known)
    return value


def _dealt(load: Load, facts: Facts) -> Poly | None:
    """Independent loops, each dealing its rounds along one axis of the index, in turn (mod) or in blocks (div)."""
    loops = [frame for frame in load.frames if isinstance(frame, Range)]
    indices = {loop.index for loop in loops}
    if (
        len(loops) < len(load.frames)
        or any(indices & (loop.first.free | loop.last.free) for loop in loops)
        or any(len(indices & term.free) > 1 for term in (*load.index, load.amount))
    ):
        return None
    levels = [facts]
    for loop in loops:
        levels.append(levels[-1].given(loop.count - 1))
    value, known = load.amount, levels[-1]
    for loop in sorted(loops, key=lambda loop: loop.index not in load.amount.free):
        moving = [term for term in load.index if loop.index in term.free]
        found = ranges.sole_dependence(moving[0], loop.index) if len(moving) == 1 else None
        if not found or not known.nonzero(found[1]):
            return None
        if found[0] is loop.index:
            dealt: Poly | None = largest(value, loop, known)
        elif cycle := ranges.as_cycle(found[0], loop.index, known):
            dealt = (_in_turn if cycle.atom.kind == "mod" else _in_blocks)(value, cycle, loop, known)
        else:
            return None
        if dealt is None:
            return None
        value = dealt
    for loop, outside in reversed(list(zip(loops, levels, strict=False))):
        value = algebra.choose(loop.count - 1, ">=", value, ZERO, outside)
    return value


def _in_turn(amount: Poly, cycle: ranges.Cycle, loop: Range, facts: Facts) -> Poly | None:
    """If the amounts only rise, no member gets more than the one that gets the last; and the other way round."""
    spacing = cycle.period * algebra.invert(algebra.gcd(cycle.stride, cycle.period))
    turns = Range(facts.fresh("k"), ZERO, algebra.ceiling(loop.count * algebra.invert(spacing), facts) - 1)
    for side, end in ((1, loop.last), (-1, loop.first)):
        if never_falls(amount * side, loop, facts):
            known = facts.given(turns.last)
            return total(loop.at(amount, end - turns.index.poly * spacing * side, turns.inside(known)), turns, known)
    return None


def _in_blocks(amount: Poly, cycle: ranges.Cycle, loop: Range, facts: Facts) -> Poly | None:
    """With equal amounts, the fullest block is the first, which may start late, or the second."""
    if loop.index in amount.free or cycle.stride.constant not in (1, -1):
        return None
    late = algebra.modulo(cycle.span(loop)[0], cycle.period, facts)
    first = algebra.minimum((loop.count, cycle.period - late), facts)
    second = algebra.minimum((loop.count - cycle.period + late, cycle.period), facts)
    return amount * algebra.maximum((first, second) if late else (first,), facts)


def _overlaid(loads: list[Load], facts: Facts) -> Poly | None:
    """Writes the demand on a member as a function of its index, and takes the largest over the members in use."""
    peaks = []
    seen = set()
    for load in loads:
        if not (members := _members(load, facts)):
            return None
        index, loops = members
        variables = {loop.index.poly: (loop.first, loop.last) for loop in loops}
        shape = tuple(variables.get(term, term) for term in index)
        if shape in seen:
            continue
        seen.add(shape)
        levels = entered(loops, facts)
        demand = ZERO
        for other in loads:
            if (share := _demand_on(index, other.substituted({}, levels[-1]), levels[-1])) is None:
                return None
            demand += share
        peaks.append((demand, loops))
    return algebra.maximum([_largest_over(demand, loops, facts) for demand, loops in peaks], facts)


def _members(load: Load, facts: Facts) -> tuple[list[Poly], list[Range]] | None:
    """An index and independent loops that visit at least every member that the load uses."""
    own = {frame.index for frame in load.frames if isinstance(frame, Range)}
    index, loops = [], []
    for term in load.index:
        moving = own & term.free
        if moving:
            subject = next(iter(moving)).poly if len(moving) == 1 and ranges.affine(term, *moving) else term
            if not facts.whole(subject) or not (ends := _extent(subject, load, facts)):
                return None
            loops.append(Range(facts.fresh("r"), *ends))
            member = loops[-1].index.poly
            term = member if subject == term else term.replaced(subject.atoms[0], member)
        index.append(term)
    bounds = [end for loop in loops for end in (loop.first, loop.last)]
    return (index, loops) if all(map(facts.defined, [*index, *bounds])) else None


def _extent(value: Poly, load: Load, facts: Facts) -> tuple[Poly, Poly] | None:
    loops = [frame for frame in load.frames if isinstance(frame, Range)]
    if (atom := value.atom) and atom.kind == "mod" and facts.positive(modulus := atom.arguments[1]):
        return None if any(loop.index in modulus.free for loop in loops) else (ZERO, modulus - 1)
    ends = []
    for side in (-1, 1):
        end: Poly | None = value * side
        for loop, known in _outwards(loops, facts):
            end = end and closed_maximum(end, loop, known.given(loop.count - 1))
        if end is None or not facts.whole(end):
            return None
        ends.append(end * side)
    return ends[0], ends[1]


def _demand_on(member: list[Poly], load: Load, facts: Facts) -> Poly | None:
    levels = entered(load.frames, facts)
    demand: Poly | None = load.amount
    for term, wanted in zip(load.index, member, strict=True):
        demand = demand and algebra.choose(term - wanted, "==", demand, ZERO, levels[-1])
    for frame, known in _outwards(load.frames, facts):
        if demand is not None:
            demand = (
                closed_sum(demand, frame, known)
                if isinstance(frame, Range)
                else algebra.when(frame, demand, ZERO, known)
            )
    return demand
