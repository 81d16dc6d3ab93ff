"""Evaluates a term at one point, in exact arithmetic.

This defines a term's value. It also follows recursions, and settles the points that `vectorised` finds in doubt.
"""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from pamelakit.errors import DeclinedError, PamelaError
from pamelakit.language import arithmetic, limits
from pamelakit.language.arithmetic import OPERATIONS, Value
from pamelakit.language.faults import Fault
from pamelakit.symbolic.algebra.terms import LOOP_KINDS, Atom, Poly
from pamelakit.symbolic.analysis.demands import CHECKS, LOADS, PEAK, Check, Definition, Frame
from pamelakit.symbolic.closed_forms.ranges import Range
from pamelakit.symbolic.interruption import checkpoint

Point = dict[Atom, Value]  # the variables' values, to which every atom is added once it is evaluated
MemberDemands = dict[tuple[str, tuple[Value, ...]], Value]  # by resource and index

# These are judgements, which trade the largest model that can be evaluated against waiting time and memory.
STEPS = 2_000_000
_STEPS_BETWEEN_CHECKPOINTS = 2_000
_RESULTS_KEPT = 300_000  # for each definition
_MEMBERS_IN_A_STEP = 4
_CALLS_ON_PYTHONS_STACK = 8  # Each call of a model's recursion takes many of Python's frames.

# Within these limits, `language.arithmetic` neither rounds a fraction nor refuses it, so integers give the same result.
_PLAIN_POWER = 4
_PLAIN_SIZE = 10**45
_PLAIN_DENOMINATOR = 10**25


class _Call(NamedTuple):
    definition: Definition
    wanted: str
    arguments: tuple[Value, ...]


def forget_if_full(cache: dict[Any, Any], most: int) -> None:
    """Empty a cache that has grown past its limit. That is quicker than keeping track of its oldest entries."""
    if len(cache) > most:
        cache.clear()


def too_much_work(limit: int) -> DeclinedError:
    """Return the error for an evaluation that would pass a limit on its steps."""
    message = f"This formula has no closed form, and evaluating it here would exceed the limit of {limit:,} steps."
    return DeclinedError(message, "Use smaller values, or simplify the part of the model that depends on a loop index.")


class _TooDeep(Exception):
    """Asks the outermost call to work out a deeper one first, so that recursion needs no deep Python stack."""


class ExactEvaluator:
    """Evaluates terms with fractions. If it is `limited`, it declines after STEPS steps in all."""

    def __init__(self, limited: bool = True) -> None:
        self._limited = limited
        self._steps = 0
        self._next_checkpoint = _STEPS_BETWEEN_CHECKPOINTS
        self._depth = 0  # the calls of definitions that are on Python's stack

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > STEPS and self._limited:
            raise too_much_work(STEPS)
        if self._steps > self._next_checkpoint:
            self._next_checkpoint = self._steps + _STEPS_BETWEEN_CHECKPOINTS
            checkpoint()

    def value(self, term: Poly, point: Point) -> Value:
        """Return the term's value. Its atoms' values are added to the point, for other terms to use."""
        self._spend(1)
        plain = self._plain_value(term, point)
        if plain is not None:
            return plain
        products = []
        for monomial, coefficient in term.terms.items():
            product: Value = coefficient
            for atom, power in monomial:
                factor = self.atom(atom, point)
                if power != 1:
                    factor = arithmetic.power(factor, power)
                product *= factor
            products.append(product)
        return arithmetic.add(*products)

    def _plain_value(self, term: Poly, point: Point) -> Value | None:
        """Return the value by way of integers, which are far quicker than fractions as they are reduced only once.

        Return None for a division by 0 or for large numbers, to which the language's own rules must apply.
        """
        numerator = 0
        denominator = 1
        for monomial, coefficient in term.terms.items():
            above, below = coefficient.as_integer_ratio()
            for atom, power in monomial:
                factor = self.atom(atom, point)
                if not above or abs(power) > _PLAIN_POWER:
                    return None
                factor_above, factor_below = factor.as_integer_ratio()
                if power == 1:
                    above *= factor_above
                    below *= factor_below
                elif power > 0:
                    above *= factor_above**power
                    below *= factor_below**power
                else:
                    above *= factor_below**-power
                    below *= factor_above**-power
                if not (abs(above) < _PLAIN_SIZE and 0 < abs(below) < _PLAIN_SIZE):
                    return None
            if below == denominator:
                numerator += above
            else:
                numerator = numerator * below + above * denominator
                denominator *= below
            if abs(numerator) + abs(denominator) > _PLAIN_SIZE**2:
                return None
        if numerator % denominator == 0:
            return numerator // denominator
        result = Fraction(numerator, denominator)
        if result.denominator >= _PLAIN_DENOMINATOR:
            return None
        return result

    def atom(self, atom: Atom, point: Point) -> Value:
        """Return the atom's value, which is worked out once for each point."""
        if atom not in point:
            point[atom] = self._compute(atom, point)
        return point[atom]

    def _compute(self, atom: Atom, point: Point) -> Any:
        """Work out an atom. The result is a number, except that a call for LOADS gives the demand on each member."""
        if atom.kind == "if":
            test, then, otherwise = atom.arguments
            chosen = then if atom.takes_first_branch(self.value(test, point)) else otherwise
            return self.value(chosen, point)
        if atom.kind in LOOP_KINDS:
            body = atom.arguments[2]
            values = [self.value(body, inner) for inner in self._rounds((Range.of(atom),), point)]
            if atom.kind == "max_over":
                return max(values, default=0)
            total: Value = 0
            for value in values:  # Each addition rounds a huge denominator off, which one `sum` would let grow.
                total = arithmetic.add(total, value)
            return total
        operands = [self.value(part, point) for part in atom.arguments]
        if atom.kind == "call":
            definition, wanted = atom.detail
            return self._call(definition, wanted, tuple(operands))
        if atom.kind == "group":
            return operands[0]
        return OPERATIONS[atom.kind](*operands)

    def _rounds(self, frames: tuple[Frame, ...], point: Point) -> Iterator[Point]:
        """Yield a point for each round of some nested loops and conditions."""
        if not frames:
            yield point
            return
        frame = frames[0]
        if isinstance(frame, Range):
            indices = range(int(self.value(frame.first, point)), int(self.value(frame.last, point)) + 1)
            self._spend(max(0, indices.stop - indices.start))
            unchanged = {atom: value for atom, value in point.items() if frame.index not in atom.free}
            for index in indices:
                yield from self._rounds(frames[1:], {**unchanged, frame.index: index})
        elif self.value(frame, point):
            yield from self._rounds(frames[1:], point)

    def _verify(self, check: Check, point: Point) -> None:
        """Raise the check's error if it fails at this point."""
        if self.value(check.violated, point) <= 0:
            return
        if check.culprit is None:
            raise check.fault.error(check.span, None)
        raise check.fault.error(check.span, self.value(check.culprit, point))

    def _call(self, definition: Definition, wanted: str, arguments: tuple[Value, ...]) -> Any:
        """Return the result of a call, which is worked out once and kept with its definition."""
        if (wanted, arguments) not in definition.results:
            call = _Call(definition, wanted, arguments)
            if self._depth == 0:
                forget_if_full(definition.results, _RESULTS_KEPT)
                self._work_out(call)
            elif self._depth >= _CALLS_ON_PYTHONS_STACK:
                raise _TooDeep(call)
            else:
                self._enter(call)
        return definition.results[wanted, arguments]

    def _work_out(self, call: _Call) -> None:
        """Work out an outermost call, with a stack of our own.

        A call that goes too deep is abandoned, and the deeper call is worked out first. The abandoned one then starts
        again, and finds that result kept. A call that is needed while it waits can never end.
        """
        waiting = {call: None}
        while waiting:
            try:
                self._enter(next(reversed(waiting)))
                waiting.popitem()
            except _TooDeep as deeper:
                needed: _Call = deeper.args[0]
                if needed in waiting or len(waiting) * _CALLS_ON_PYTHONS_STACK > limits.RECURSION_DEPTH:
                    raise _endless(needed.definition) from None
                waiting[needed] = None

    def _enter(self, call: _Call) -> None:
        """Work out one call, and keep its result."""
        definition, wanted, arguments = call
        point: Point = dict(zip(definition.formals, arguments, strict=True))
        self._depth += 1
        try:
            definition.results[wanted, arguments] = self._result(definition, wanted, point)
        finally:
            self._depth -= 1

    def _result(self, definition: Definition, wanted: str, point: Point) -> Value | MemberDemands:
        """Return what a call asks for, at a point that holds the definition's formals."""
        if wanted == LOADS:
            return self._member_demands(definition, point)
        if wanted == PEAK:
            return max(self._member_demands(definition, point).values(), default=0)
        if wanted == CHECKS:
            for check in definition.demands.checks:
                self._verify(check, point)
        if wanted in definition.values:
            return self.value(definition.values[wanted], point)
        return 0

    def _member_demands(self, definition: Definition, point: Point) -> MemberDemands:
        """Add up the definition's loads, member by member."""
        demands: MemberDemands = {}
        for load in definition.demands.loads:
            for inner in self._rounds(load.frames, point):
                amount = self.value(load.amount, inner)
                if not amount:
                    continue
                if load.recursive:
                    called: MemberDemands = self._compute(load.index[0].atoms[0], inner)
                    self._spend(len(called) // _MEMBERS_IN_A_STEP)
                    shares = {member: share for member, share in called.items() if member[0] == load.resource}
                else:
                    index = tuple(self.value(term, inner) for term in load.index)
                    shares = {(load.resource, index): 1}
                for member, share in shares.items():
                    demands[member] = arithmetic.settle(demands.get(member, 0) + amount * share)
        return demands


def _endless(definition: Definition) -> PamelaError:
    """Return the error for a recursion that does not end. A random one might end, so it is only declined."""
    if definition.random:
        message = (
            f"'{definition.name}' recurses without end, or until a random value stops it, so it cannot be reduced."
        )
        return DeclinedError(message, "Simulate it, or give the recursion a fixed depth.", definition.span)
    return Fault.RECURSION.error(definition.span)
