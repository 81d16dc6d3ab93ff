"""Finds the shapes of model on which the estimate can be far out. docs/estimates.md describes each."""

from collections.abc import Iterator, Mapping
from enum import StrEnum

from pamelakit.language import syntax as ast
from pamelakit.symbolic.algebra import build
from pamelakit.symbolic.algebra.terms import ONE, ZERO, Poly
from pamelakit.symbolic.analysis.demands import Definition, Draw
from pamelakit.symbolic.analysis.outline import (
    Choice,
    Fork,
    Hold,
    Part,
    RandomDraws,
    Recursion,
    Series,
    Step,
    every_part,
    shared_resources,
)
from pamelakit.symbolic.analysis.step_count import StepCount
from pamelakit.symbolic.analysis.upper import may_deadlock
from pamelakit.symbolic.closed_forms.ranges import Range, affine

# These are judgements, which trade needless simulations against estimates that are trusted and are wrong.
_FEW_STEPS = 5000  # Below so many steps in a fork, the order of single collisions shows in its time.
_SMALL_PART = 50  # A part whose bound is less than one in so many of the whole can be far out and do no harm.
_NARROW_LOGNORMAL = 4  # With a mean of so many deviations, a lognormal's tail is still like a gamma's.

_MOST_TESTED_ROUNDS = 1000  # The estimator sorts about this many rounds of a loop by their tests.


class Weakness(StrEnum):
    """Each value completes the sentence "The estimate cannot be trusted, because …"."""

    SYNCHRONISATION = "processes wait on conditions or channels"
    DEADLOCK = "processes that hold one resource ask for another, and might deadlock"
    RECURSION = "a recursion forks, queues or draws random values"
    RANDOM_FOLD = "a sum or a max over a range is random"
    FEW_COLLISIONS = "a few branches compete only a few times, so the time depends on their exact order"
    CONVOY = "branches make several visits to one resource, and then move on together to the next"
    SPECIAL_ROUNDS = "a few iterations of a long loop may differ from the others"
    UNUSUAL_TAIL = "rare random events may decide which branch is slowest"


def weaknesses(program: ast.Program, root: Part, bodies: Mapping[Definition, Part]) -> dict[Weakness, Poly]:
    """Return, for each weakness that the model may have, a term in its parameters that is not 0 wherever it does.

    A term may have no value at some points, as inside a loop with no rounds. There it counts as not 0.
    """
    search = _Search(root, bodies)
    found = dict.fromkeys(search.of_the_whole(program), ONE)
    for weakness, where in search.within(root).items():
        found.setdefault(weakness, where)
    return found


def has_approximate_queues(root: Part, bodies: Mapping[Definition, Part]) -> bool:
    """Return whether branches queue several times or at random times, for which the estimate's rules are inexact."""
    for part in every_part(root, bodies):
        if not isinstance(part.form, Fork):
            continue
        visits = _most_visits_in_turn(part, set(shared_resources(part)))
        if visits > 1 or (visits and any(isinstance(inner.form, RandomDraws) for inner in part.walk())):
            return True
    return False


class _Search:
    """Looks for weaknesses in each part of an outline. A part's terms are never negative, so they can be added."""

    def __init__(self, root: Part, bodies: Mapping[Definition, Part]) -> None:
        self._root = root
        self._bodies = bodies
        self._steps = StepCount(bodies)
        parts = every_part(root, bodies)
        self._has_forks = any(isinstance(part.form, Fork) for part in parts)
        loops = [part for part in parts if part.loop]
        self._repeated = {part for loop in loops for part in loop.children[0].walk()}
        self._known: dict[Part, dict[Weakness, Poly]] = {}

    def of_the_whole(self, program: ast.Program) -> Iterator[Weakness]:
        """Yield the weaknesses that apply whatever the values are."""
        if ast.synchronises(program):
            yield Weakness.SYNCHRONISATION
        if may_deadlock(program):
            yield Weakness.DEADLOCK
        if any(definition.random or (self._has_forks and body.visits) for definition, body in self._bodies.items()):
            yield Weakness.RECURSION

    def within(self, part: Part) -> dict[Weakness, Poly]:
        """Return the weaknesses of a part and of everything below it."""
        if part not in self._known:
            terms: dict[Weakness, Poly] = {}
            for weakness, where in (*self._from_below(part), *self._of_its_own(part)):
                if not where.free <= part.free | self._root.free:
                    where = ONE  # It depends on a loop's index or on a draw, so assume the worst.
                terms[weakness] = terms.get(weakness, ZERO) + where
            self._known[part] = {weakness: where for weakness, where in terms.items() if where}
        return self._known[part]

    def _from_below(self, part: Part) -> Iterator[tuple[Weakness, Poly]]:
        """Yield the children's weaknesses. Those in a branch apply only where it is taken."""
        below = [self.within(child) for child in part.children]
        # A branch that a loop's index or a draw picks is taken to be reached.
        if isinstance(part.form, Choice) and part.form.condition.free <= self._root.free:
            for weakness in below[0] | below[1]:
                then, otherwise = (found.get(weakness, ZERO) for found in below)
                yield weakness, build.when(part.form.condition, then, otherwise, part.facts)
        else:
            for found in below:
                yield from found.items()

    def _of_its_own(self, part: Part) -> Iterator[tuple[Weakness, Poly]]:
        """Yield the weaknesses that come from the part's own form."""
        match part.form:
            case RandomDraws(draws) if any(draw.distribution == "folded" for draw in draws):
                yield Weakness.RANDOM_FOLD, ONE
            case Series(Range() as loop) if self._has_forks:
                yield Weakness.SPECIAL_ROUNDS, _has_unseen_rounds(part, loop)
            case Fork():
                yield from self._of_fork(part)

    def _of_fork(self, fork: Part) -> Iterator[tuple[Weakness, Poly]]:
        """Yield the weaknesses in how a fork's branches queue, and in which of them is the slowest."""
        shared = set(shared_resources(fork))
        visits = _most_visits_in_turn(fork, shared)
        if visits > 1:
            is_small = build.compare("<", self._steps.of(fork), Poly.of(_FEW_STEPS), fork.facts)
            yield Weakness.FEW_COLLISIONS, is_small * self._matters(fork)
        for part in fork.walk():
            if isinstance(part.form, Series) and _is_convoy(part, shared):
                yield Weakness.CONVOY, ONE
            if isinstance(part.form, RandomDraws):
                for draw in part.form.draws:
                    yield Weakness.UNUSUAL_TAIL, _has_unusual_tail(part, draw)
                    # The fullest of many members that are picked at random is a matter of rare luck too.
                    indices = (term for visit in part.children[0].visits for term in visit.index)
                    if visits == 1 and any(draw.variable in term.free for term in indices):
                        yield Weakness.UNUSUAL_TAIL, ONE

    def _matters(self, fork: Part) -> Poly:
        """Return 0 where the fork runs once and is a small part of the whole, as a last short round of tasks is."""
        if fork in self._repeated:
            return ONE
        return build.compare(">", fork.time * _SMALL_PART, self._root.time, fork.facts)


def _most_visits_in_turn(part: Part, resources: set[str]) -> int:
    """Count the visits that one chain of steps can make to these resources. Only 0, 1 and "more" are told apart."""
    if resources.isdisjoint(part.resources):
        return 0
    below = [_most_visits_in_turn(child, resources) for child in part.children]
    match part.form:
        case Step():
            return 1
        case Hold(member) if member.resource in resources:
            return below[0] + 1
        case Recursion():
            return 2
        case Series(None):
            return sum(below)
        case Series():
            return 2 * sum(below)
    return max(below)


def _is_convoy(series: Part, shared: set[str]) -> bool:
    """Return whether the rounds or steps go to different members of a family, and make several visits to one."""
    assert isinstance(series.form, Series)
    loop = series.form.loop
    for family in shared:
        stays = [child for child in series.children if _most_visits_in_turn(child, {family}) > 1]
        if loop is None:
            if len({frozenset(visit.index for visit in child.visits_to(family)) for child in stays}) > 1:
                return True
            continue
        indices = [term for visit in series.children[0].visits_to(family) for term in visit.index]
        moving = [term for term in indices if loop.index in term.free]
        # An index such as i div 8 stays at one member for several rounds.
        lingers = any(atom.kind == "floor" and loop.index in atom.free for term in moving for atom in term.walk())
        if moving and (stays or lingers):
            return True
    return False


def _has_unseen_rounds(series: Part, loop: Range) -> Poly:
    """Return 1 where a test on the index picks out rounds, and there are too many for the estimate to try each."""
    inside = series.children[0].walk()
    tests = [part.form.condition for part in inside if isinstance(part.form, Choice)]
    for term in (term for part in inside for term in part.terms):
        tests += [atom.arguments[0] for atom in term.walk() if atom.kind == "if"]
    if not any(loop.index in test.free for test in tests):
        return ZERO
    return build.compare(">", loop.count, Poly.of(_MOST_TESTED_ROUNDS), series.facts)


def _has_unusual_tail(drawing: Part, draw: Draw) -> Poly:
    """Return 0 only where the draw gives durations whose tail a gamma distribution follows well."""
    inside = drawing.children[0].walk()
    decides_a_branch = any(
        draw.variable in term.free for part in inside if not isinstance(part.form, Step) for term in part.terms
    )
    durations = [part.form.time for part in inside if isinstance(part.form, Step)]
    if draw.distribution == "normal":  # Such a duration is held at 0, which does not change its upper tail.
        durations = [term for duration in durations for term in _alternatives(duration)]
    is_linear = all(affine(duration, draw.variable) for duration in durations)
    if draw.distribution == "bernoulli" or decides_a_branch or not is_linear:
        return ONE
    if draw.distribution == "lognormal":
        mean, deviation = (argument or ZERO for argument in draw.arguments)
        return build.compare(">", deviation * _NARROW_LOGNORMAL, mean, drawing.facts)
    return ZERO


def _alternatives(duration: Poly) -> Iterator[Poly]:
    """Yield each atom of the term, but in place of a max its arguments, in the same way."""
    for atom in duration.atoms:
        if atom.kind == "max":
            for argument in atom.arguments:
                yield from _alternatives(argument)
        else:
            yield atom.poly
