"""A proven upper bound for deterministic fork-join models.

In short, a branch waits at a resource only while all its servers work for others. So it cannot wait for longer than the
others' demand on the members that it uses. The proof follows. It never uses the order of service.

A member of a resource family is *full* while it has no server to spare. It then does m seconds of work each second,
where m is its number of servers. Below, every demand is divided by m.

Claim: whatever else is running, a process X ends within U(X) + E. Here E is the demand of other processes that is
served, while X runs, at the members that X uses. For `main` there are no other processes, so U(main) bounds the run.

- For `delay(t)`, U is t.
- For `use(r, t)`, U is t max(1, 1/m). X is held back only while r is full, and all the work that r then does for
  others is part of E.
- For a sequence, U is the sum over its steps. They do not overlap in time, so no work is in the E of two of them.
- For a fork, U is the largest U(branch) + W. To see this, apply the claim to the branch that ends last. E covers its
  waits for processes outside the fork, and W covers its waits for the other branches.

For each family, W counts the fork's demand on the members that the branch uses, less the branch's own demand. If the
branch uses k members, that is at most k times the largest demand on one member, and at most the family's total. A use
of 0 seconds still counts as a use, since it waits its turn. W leaves out a family whose indices show that no two
branches meet. It also leaves out a `ps` family if the fork never makes more visits to it at once than a member has
servers. Only outsiders can then slow a visit, and by no more than their demand. The same is not true of a queue.

A tighter rule applies to a fork in which every chain of steps makes at most one visit to a shared member. The member
is never idle while a visit waits, so the visit ends within the member's whole demand plus 1 - 1/m of its own time. U is
that time, plus the longest that a chain spends before and after its visit. This rule also covers forks within the fork,
as when a halo exchange overlaps with computation.

`using (r) X` counts as a use of r if X uses no resource. Otherwise the holder passes its own waits on to the processes
behind it, so a fork that contains it gets a looser rule: U is its critical path, plus the total demand on all members
of all families. To see this, follow the chain of steps that ends last. At each instant it either advances or waits at a
full member. That member is working with all its servers, or has a holder that waits at another member, and so on. This
ends at a working member, provided that no holder of a family can ask for that family again, directly or through other
families. If one can, the model might deadlock and has no upper bound.
"""

from collections.abc import Callable, Mapping
from functools import cache
from graphlib import CycleError, TopologicalSorter

from pamelakit.language import syntax as ast
from pamelakit.symbolic.algebra import build
from pamelakit.symbolic.algebra.facts import Facts
from pamelakit.symbolic.algebra.terms import ONE, ZERO, Atom, Poly
from pamelakit.symbolic.analysis.costs import UPPER, WORK
from pamelakit.symbolic.analysis.demands import Definition, Load, fold_over_frames
from pamelakit.symbolic.analysis.outline import (
    Choice,
    Fork,
    Hold,
    Part,
    Recursion,
    Series,
    Step,
    every_part,
    may_share,
    shared_resources,
)
from pamelakit.symbolic.analysis.peaks import tallied_total
from pamelakit.symbolic.closed_forms.maxima import largest
from pamelakit.symbolic.closed_forms.ranges import Range
from pamelakit.symbolic.closed_forms.sums import total


def has_upper_bound(program: ast.Program) -> bool:
    """Return False if the model waits for signals or tokens, is random, or may deadlock."""
    nodes = ast.reachable_nodes(program, program["main"])
    return not any(isinstance(node, ast.Synchronise | ast.Draw) for node in nodes) and not may_deadlock(program)


def may_deadlock(program: ast.Program) -> bool:
    """Return whether the holder of a resource may come to wait for it, directly or through other resources."""
    nodes = ast.reachable_nodes(program, program["main"])
    asked_for: dict[str, set[str]] = {}
    for hold in (node for node in nodes if isinstance(node, ast.Using)):
        inside = ast.reachable_nodes(program, hold.body)
        asked_for.setdefault(hold.resource.name, set()).update(
            node.resource.name for node in inside if isinstance(node, ast.Use | ast.Using)
        )
    try:
        TopologicalSorter(asked_for).prepare()
    except CycleError:
        return True
    return False


class UpperBound:
    """Works out the upper bound of each part of an outline. `bodies` outlines each recursive definition."""

    def __init__(self, program: ast.Program, bodies: Mapping[Definition, Part]) -> None:
        self._bodies = bodies
        resources = [part for part in program.values() if isinstance(part, ast.Resource)]
        self._time_shared = {resource.name for resource in resources if resource.discipline == "ps"}
        self._occupancy = cache(self._occupancy_of)
        self._known: dict[tuple[Part, str], Poly] = {}
        self._opened: set[tuple[Definition, str]] = set()
        self._tallied_work = cache(_tallied_work)

    def time(self, part: Part) -> Poly:
        """Return a term that the part's time cannot exceed, apart from what processes outside it make it wait."""
        return self._remembered(part, UPPER)

    def _work(self, part: Part, resource: str) -> Poly:
        """Return the part's demand for each server, summed over the family's members."""
        if resource not in part.resources:
            return ZERO
        return self._remembered(part, WORK + resource)

    def _remembered(self, part: Part, key: str) -> Poly:
        """Return the part's time for the key UPPER, or its work for a key that starts with WORK."""
        if (part, key) not in self._known:
            if key == UPPER:
                self._known[part, key] = self._time_afresh(part)
            else:
                self._known[part, key] = self._work_afresh(part, key.removeprefix(WORK))
        return self._known[part, key]

    def _time_afresh(self, part: Part) -> Poly:
        """Return the part's upper bound. Where nothing can wait, that is the very term of its lower bound."""
        if not part.visits:
            return part.time
        match part.form:
            case Step(time, Load() as member):  # A fraction of a shared server is slow even for one user.
                return time * build.maximum((ONE, member.amount), part.facts)
            case Fork() if self._asks_while_holding(part):
                return self._under_locks(part)
            case Fork() as fork:
                return self._with_waits(part, fork)
        if part.children and self._children_never_wait(part):
            return part.time
        return self._added(part, UPPER, self.time)

    def _children_never_wait(self, part: Part) -> bool:
        return all(self.time(child) == child.time for child in part.children)

    def _work_afresh(self, part: Part, resource: str) -> Poly:
        below = self._added(part, WORK + resource, lambda child: self._work(child, resource))
        match part.form:
            case Step(_, Load() as member) | Hold(member) if member.resource == resource:
                return below + member.amount * part.time
        return below

    def _added(self, part: Part, key: str, of: Callable[[Part], Poly]) -> Poly:
        """Return the sum of `of` over the children and the rounds that run. A recursion is called for `key`."""
        values = list(map(of, part.children))
        match part.form:
            case Choice(condition):
                return build.when(condition, values[0], values[1], part.facts)
            case Series(Range() as loop) | Fork(Range() as loop):
                return total(values[0], loop, part.facts)
            case Recursion(definition, arguments):
                if (definition, key) not in self._opened:
                    self._opened.add((definition, key))
                    definition.values[key] = self._remembered(self._bodies[definition], key)
                return definition.call(key, arguments)
        return Poly.sum(values)

    def _asks_while_holding(self, part: Part) -> bool:
        """Return whether anything in the part may ask for a resource while it holds one."""
        parts = part.walk()
        if any(isinstance(inner.form, Recursion) for inner in parts):
            parts = every_part(part, self._bodies)
        return any(isinstance(inner.form, Hold) and inner.children[0].visits for inner in parts)

    def _under_locks(self, part: Part) -> Poly:
        """Return the critical path plus all the work on all resources.

        A holder passes its own waits on to those behind it, so any member of any family may hold a branch up. But
        with no deadlock, at each instant the last chain of steps advances, or some member works with all its servers.
        """
        return part.path + Poly.sum(self._work(part, resource) for resource in part.resources)

    def _with_waits(self, part: Part, fork: Fork) -> Poly:
        """Return the upper bound of a fork in which no holder asks for more."""
        shared = [resource for resource in fork.peaks if self._may_crowd(part, resource)]
        if not shared and self._children_never_wait(part):
            return part.time
        if shared:
            around = self._around_one_visit(part, shared)
            if around is None:  # A branch may share other families within itself, as messages beside computing do.
                around = self._around_one_visit(part, _shared_at_any_depth(part))
            if around is not None:
                # With nothing around its visit, a chain ends within the peak, which the lower bound covers already.
                ends = [time + fork.peaks.get(resource, ZERO) for resource, time in around.items() if time]
                return build.maximum([part.time, *ends], part.facts)
        return build.maximum([self._latest_end(part, branch, shared) for branch in part.children], part.facts)

    def _may_crowd(self, fork: Part, resource: str) -> bool:
        """Return False if the branches never meet at the family, or if it is `ps` and has a server for each visit.

        That would not do for a queue, where one outsider can hold a visit up for longer than its demand on each server.
        """
        if not may_share(fork, resource):
            return False
        occupancy = self._occupancy(fork, resource) if resource in self._time_shared else None
        return occupancy is None or not fork.facts.nonnegative(ONE - occupancy)

    def _occupancy_of(self, part: Part, resource: str) -> Poly | None:
        """Return at least the share of a member's servers that the part asks for at once, or None if unknown."""
        if resource not in part.resources:
            return ZERO
        found = [self._occupancy(child, resource) for child in part.children]
        below = [share for share in found if share is not None]
        if len(below) < len(found) or (part.loop and part.loop.index in below[0].free):
            return None
        match part.form:
            case Step(_, Load() as member):
                return member.amount
            case Fork(Range() as loop):
                return below[0] * build.positive_part(loop.count, part.facts)
            case Fork():
                return Poly.sum(below)
            case Series() | Choice():
                return build.maximum(below, part.facts)
        return None

    def _around_one_visit(self, part: Part, shared: list[str]) -> dict[str, Poly] | None:
        """Return, for each shared family, the longest that a chain of steps spends before and after its visit there.

        A member never idles while a visit waits, so the visit ends within the member's whole demand, and a chain with
        one visit ends within the sum of the two. The result is None if a chain may make several visits, or may be held
        up in some other way.
        """
        facts = part.facts
        if set(shared).isdisjoint(part.resources):
            if self.time(part) != part.time:
                return None
            return {}
        if isinstance(part.form, Step) and part.form.member:
            # With m servers, the demand for each server counts only 1/m of the visit's own time.
            uncounted = build.positive_part(ONE - part.form.member.amount, facts)
            return {part.form.member.resource: part.form.time * uncounted}
        found = [self._around_one_visit(child, shared) for child in part.children]
        by_child = [around for around in found if around is not None]
        if len(by_child) < len(found):
            return None
        families = dict.fromkeys(name for around in by_child for name in around)
        by_family = {name: [around.get(name, ZERO) for around in by_child] for name in families}
        match part.form:
            case Series(None):
                others = [child for child, around in zip(part.children, by_child, strict=True) if not around]
                if len(others) == len(part.children) - 1:  # Just one step of the sequence makes a visit.
                    rest = Poly.sum(child.time for child in others)
                    return {name: Poly.sum(times) + rest for name, times in by_family.items()}
            case Choice(condition):
                return {name: build.when(condition, times[0], times[1], facts) for name, times in by_family.items()}
            case Fork(loop) if not any(may_share(part, name) for name in part.resources if name not in shared):
                longest = {name: build.maximum(times, facts) for name, times in by_family.items()}
                if loop is None:
                    return longest
                return {name: largest(time, loop, facts) for name, time in longest.items()}
        return None

    def _latest_end(self, fork: Part, branch: Part, shared: list[str]) -> Poly:
        """Return the latest that this branch can end, in any round of the fork's loop.

        That is its own upper bound, plus the fork's demand on the members that it uses, less its own part of that.
        """
        loop = fork.loop
        used = {name: _members_used(branch, name) for name in shared if name in branch.resources}
        end = self.time(branch)
        waits = []
        for name, members in used.items():
            wait = _tallied_wait(fork, branch, name, members)
            if wait is None:
                wait = self._demand_on_members(fork, name, members, branch.facts) - self._work(branch, name)
            waits.append(wait)
        end += Poly.sum(waits)
        if loop is None:
            return end
        end = largest(end, loop, fork.facts)
        if end.closed:
            return end
        # A search over the rounds is slow. Each term's own largest is looser, but often has a closed form.
        end = largest(self.time(branch), loop, fork.facts)
        for name, members in used.items():
            if members is not None:
                members = largest(members, loop, fork.facts)
            own = self._work(branch, name)
            wait = self._demand_on_members(fork, name, members, fork.facts)
            if loop.index not in own.free:
                wait -= own
            end += loop.if_entered(wait, fork.facts)
        return end

    def _demand_on_members(self, fork: Part, resource: str, members: Poly | None, facts: Facts) -> Poly:
        """Return at least the fork's demand on so many members. That many peaks cover it, and so does all its work."""
        assert isinstance(fork.form, Fork)
        peak = fork.form.peaks[resource]
        if members == ONE:
            return peak
        # Where a closed form for the work exists beside a tally, it is long, and its terms cancel.
        if members is not None and (tallied := self._tallied_work(fork, resource)):
            return build.minimum((_as_one_factor(members) * peak, tallied), facts)
        work = self._work(fork, resource)
        if members is None:
            return work
        if work.closed:
            return build.minimum((members * peak, work), facts)
        return members * peak


def _tallied_work(fork: Part, resource: str) -> Poly | None:
    assert isinstance(fork.form, Fork)
    loads = [load for load in fork.loads if load.resource == resource]
    return tallied_total(loads, fork.form.peaks[resource], fork.facts) if loads else None


def _tallied_wait(fork: Part, branch: Part, resource: str, members: Poly | None) -> Poly | None:
    """Return at least the siblings' demand on the branch's members, if the peak of a fork with no loop is a tally.

    The siblings are tallied by themselves, since all the work less the branch's own would be lost in rounding.
    """
    assert isinstance(fork.form, Fork)
    if fork.loop or members is None or members == ONE:
        return None
    siblings = list(fork.children)
    siblings.remove(branch)
    loads = [load for sibling in siblings for load in sibling.loads if load.resource == resource]
    peak = fork.form.peaks[resource]
    work = tallied_total(loads, peak, fork.facts) if loads else None
    return None if work is None else build.minimum((_as_one_factor(members) * peak, work), fork.facts)


def _as_one_factor(count: Poly) -> Poly:
    """Return a count that will not be multiplied out. Its terms then cancel as whole numbers, with no rounding."""
    return Atom("group", count).poly if len(count.terms) > 1 else count


def _shared_at_any_depth(fork: Part) -> list[str]:
    """Return the families at which the branches of this fork, or of one inside it, may meet."""
    forks = [part for part in fork.walk() if isinstance(part.form, Fork)]
    return list(dict.fromkeys(resource for part in forks for resource in shared_resources(part)))


def _members_used(branch: Part, resource: str) -> Poly | None:
    """Return at least the number of members that the branch goes to, or None if a recursion hides them."""
    visits = branch.visits_to(resource)
    if any(visit.recursive for visit in visits):
        return None
    return Poly.sum(fold_over_frames(total, ONE, visit.frames, branch.facts) for visit in visits)
