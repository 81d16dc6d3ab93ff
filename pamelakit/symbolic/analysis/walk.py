"""Serialization analysis: one walk of the syntax tree that gives each process its time, path and demands.

Times, paths and demands add up in sequence. A fork takes as long as its longest branch, or as its busiest resource if
that is longer. No schedule can beat either, so the time is a lower bound. docs/reduction.md has the rules.

The walk evaluates nothing. It translates each number into a term, and takes both sides of any choice that the facts
cannot decide. Calls are opened in place, but for recursive ones, which become a `Definition` for evaluation to follow.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from pamelakit.errors import DeclinedError, Span
from pamelakit.language import limits
from pamelakit.language import syntax as ast
from pamelakit.language.faults import Fault, UndefinedError
from pamelakit.language.holding import with_holds, written_name
from pamelakit.symbolic.algebra import build
from pamelakit.symbolic.algebra.facts import Facts
from pamelakit.symbolic.algebra.terms import ONE, VALUE, ZERO, Atom, Poly
from pamelakit.symbolic.analysis import expectation, outline, requirements
from pamelakit.symbolic.analysis.costs import PATH, TIME, Cost, combined, longest, longest_round, with_contention
from pamelakit.symbolic.analysis.demands import CHECKS, LOADS, Check, Definition, Demands, Draw, Load, merged
from pamelakit.symbolic.analysis.peaks import covered_peak, peak
from pamelakit.symbolic.closed_forms.maxima import largest
from pamelakit.symbolic.closed_forms.ranges import Range
from pamelakit.symbolic.closed_forms.sums import total
from pamelakit.symbolic.interruption import checkpoint

_STEPS_FOR_A_CALL = 4  # This rough weight makes the budget stop definitions that each use the next one several times.


@dataclass(frozen=True)
class _Place:
    """Where the walk stands: the local names, what is known there, and where demands and parts are collected."""

    names: Mapping[str, Poly]
    facts: Facts
    demands: Demands = field(default_factory=Demands)
    parts: list[outline.Part] = field(default_factory=list)
    in_fork: bool = False  # whether only calls and choices lie between here and a fork

    @property
    def starts_branches(self) -> bool:
        """Whether a fork counts the loads of a process that starts here just as that process does."""
        return self.in_fork and not self.demands.draws

    def nested(self, facts: Facts, new_names: Mapping[str, Poly] | None = None) -> "_Place":
        """Return the place inside a branch or a loop. It has demands of its own, but adds its parts to these."""
        return _Place({**self.names, **(new_names or {})}, facts, parts=self.parts, in_fork=self.starts_branches)

    def require(self, span: Span, needs: Iterable[requirements.Requirement]) -> None:
        """Record a check for each requirement that is not proved to be met."""
        self.demands.checks += [Check(fault, span, violated, culprit) for fault, violated, culprit in needs if violated]


class Analysis:
    """The result of walking a model, given a term for each of its parameters.

    Attributes
    ----------
    cost : Cost
        The cost of `main`.
    checks : list of Check
        The faults that some values could meet, in the order in which a run would meet them.
    outline : Part
        The structure of `main`.
    bodies : dict
        The outline of each recursive process.
    unaveraged : list of Span
        The places where a crude bound stands in for the mean of a random value.
    """

    def __init__(self, program: ast.Program, parameters: Mapping[str, Poly]) -> None:
        self._program = program = with_holds(program)
        self._parameters = parameters
        self._root = Facts()
        self._recursive = ast.recursive_names(program)
        self._random = ast.random_names(program)
        self._calls: dict[tuple[str, str, tuple[Poly, ...], Facts, bool], tuple[Cost, _Place]] = {}
        self._definitions: dict[tuple[str, tuple[bool, ...]], Definition] = {}
        self._indices: dict[tuple[int, Poly, Poly, Facts], Atom] = {}
        self._depth = 0
        self.unaveraged: list[Span] = []
        self.bodies: dict[Definition, outline.Part] = {}
        main = program["main"]
        place = _Place({}, self._root)
        with limits.deep_stack():
            self.cost = self._cost(ast.Reference(main.span, "main", ()), place)
        self.outline = place.parts[0]
        self.checks = list(dict.fromkeys(place.demands.checks))

    # Processes

    def _cost(self, node: ast.Node, outside: _Place) -> Cost:
        """Return a process's cost, averaged over its own draws, and pass its demands and its part to `outside`."""
        checkpoint()
        is_fork = isinstance(node, ast.Parallel) or (isinstance(node, ast.Loop) and node.kind == "par")
        in_fork = is_fork or (outside.starts_branches and isinstance(node, ast.If | ast.Reference))
        place = _Place(outside.names, outside.facts, in_fork=in_fork)
        cost, form = self._process(node, place, outside.starts_branches)
        part = _part(form, place.parts, cost, place)
        for draw in reversed(place.demands.draws):
            cost = self._averaged(cost, expectation.Averager(draw), node, place)
        if place.demands.draws:
            part = _part(outline.RandomDraws(tuple(place.demands.draws)), [part], cost, place)
        outside.demands.absorb(replace(place.demands, draws=[]), place.facts)
        outside.parts.append(part)
        return cost

    def _averaged(self, cost: Cost, averager: expectation.Averager, node: ast.Node, place: _Place) -> Cost:
        """Return the cost averaged over one draw, and average the place's loads and checks too."""
        demands = place.demands
        facts = place.facts
        cost = {key: averager.time(value, facts) for key, value in cost.items()}
        demands.loads = [case for load in merged(demands.loads) for case in averager.loads(load, facts)]
        demands.checks = [averager.check(check, facts) for check in demands.checks]
        if averager.lost:
            self.unaveraged.append(node.span)
            # The time may have lost more than the path did, and the path is a lower bound too.
            cost[TIME] = build.maximum((cost.get(TIME, ZERO), cost.get(PATH, ZERO)), facts)
        return cost

    def _process(self, node: ast.Node, place: _Place, is_branch: bool) -> tuple[Cost, outline.Form]:
        """Return a process's cost and its form in the outline. Its children's parts are left in the place."""
        match node:
            case ast.Delay() | ast.Use():
                return self._step(node, place)
            case ast.Using():
                member = self._member(node.resource, place)
                cost = self._cost(node.body, place)
                place.demands.loads.append(replace(member, amount=member.amount * cost.get(TIME, ZERO)))
                return cost, outline.Hold(member)
            case ast.Synchronise():  # Leaving a wait out can only shorten the run, so the bound stays true.
                self._numbers(node.target.arguments, place)
                return {}, outline.Series()
            case ast.Sequence():
                return combined([self._cost(step, place) for step in node.steps], Poly.sum), outline.Series()
            case ast.Parallel():
                branches = [self._branch(branch, place) for branch in node.branches]
                return self._contended(longest(branches, place.facts), None, place, is_branch)
            case ast.If():
                cost, condition = self._choice(node, place, self._cost)
                if len(place.parts) == 1:  # The facts decided the test.
                    return cost, outline.Series()
                return cost, outline.Choice(condition)
            case ast.Loop():
                return self._loop(node, place, is_branch)
        assert isinstance(node, ast.Reference)
        cost = self._call(node, place)
        if node.name in self._recursive:
            call = cost[TIME].atoms[0]
            return cost, outline.Recursion(call.detail[0], call.arguments)
        return cost, outline.Series()

    def _step(self, node: ast.Delay | ast.Use, place: _Place) -> tuple[Cost, outline.Form]:
        """Return the cost and the form of a delay or a use."""
        member = None
        if isinstance(node, ast.Use):
            member = self._member(node.resource, place)
        time = self._number(node.time, place)
        place.require(node.time.span, [(Fault.NEGATIVE_TIME, requirements.negative(time, place.facts), time)])
        if member:
            place.demands.loads.append(replace(member, amount=member.amount * time))
        return {TIME: time, PATH: time}, outline.Step(time, member)

    def _loop(self, node: ast.Loop, place: _Place, is_branch: bool) -> tuple[Cost, outline.Form]:
        """Return the cost and the form of a `seq` or a `par`. The body is walked once, with the index as a variable."""
        facts = place.facts
        loop, inner = self._enter(node, place)
        if inner is None:
            return {}, outline.Series()
        body = self._cost(node.body, inner) if node.kind == "seq" else self._branch(node.body, inner)
        place.demands.absorb(inner.demands, facts, loop)
        if node.kind == "seq":
            return combined([body], lambda values: total(values[0], loop, facts)), outline.Series(loop)
        return self._contended(longest_round(body, loop, facts), loop, place, is_branch)

    def _branch(self, node: ast.Node, place: _Place) -> Cost:
        """Return the cost of a fork's branch, without the peaks that the fork's own will cover."""
        cost = self._cost(node, place)
        return {**cost, TIME: outline.time_as_a_branch(place.parts[-1])}

    def _contended(self, cost: Cost, loop: Range | None, place: _Place, is_branch: bool) -> tuple[Cost, outline.Fork]:
        """Return a fork's cost and form, from the cost of its longest branch and the loads in the place."""
        families: dict[str, list[Load]] = {}
        for load in merged(place.demands.loads):
            families.setdefault(load.resource, []).append(load)
        is_covered = is_branch and not place.demands.draws
        find = covered_peak if is_covered else peak
        peaks = {name: find(loads, self._program[name].span, place.facts) for name, loads in families.items()}
        return with_contention(cost, peaks, place.facts), outline.Fork(loop, peaks, cost.get(TIME, ZERO))

    def _member(self, use: ast.Reference, place: _Place) -> Load:
        """Return the load of one second on a resource."""
        resource = self._program[use.name]
        assert isinstance(resource, ast.Resource)
        _require_consistent_servers(resource)
        arguments = self._numbers(use.arguments, place)
        inside = replace(place, names=dict(zip(resource.formals, arguments, strict=True)))
        index = self._numbers(resource.index, inside)
        servers = self._number(resource.servers, inside)
        place.require(resource.servers.span, requirements.of_servers(resource.discipline, servers, place.facts))
        return Load(use.name, tuple(index), build.invert(servers))

    # Constructs that processes and numbers share. A number's cost has the one key VALUE.

    def _choice(self, node: ast.If, place: _Place, walk: Callable[[ast.Node, _Place], Cost]) -> tuple[Cost, Poly]:
        """Return the cost of an `if`, and its condition. `walk` gives the cost of a branch."""
        facts = place.facts
        condition = self._number(node.condition, place)
        is_zero = build.decide(condition, "==", facts)
        if is_zero is not None:
            return walk(node.otherwise if is_zero else node.then, place), condition
        costs = []
        for branch, relation in ((node.then, "!="), (node.otherwise, "==")):
            inner = place.nested(facts.given(condition, relation))
            costs.append(walk(branch, inner))
            place.demands.absorb(inner.demands, facts, build.compare(relation, condition, ZERO, facts))
        return combined(costs, lambda values: build.when(condition, values[0], values[1], facts)), condition

    def _enter(self, node: ast.Loop, place: _Place) -> tuple[Range, _Place | None]:
        """Return the loop's range, and the place inside it, which is None if the loop is surely empty."""
        facts = place.facts
        first, last = self._numbers((node.first, node.last), place)
        first = build.ceiling(first, facts)
        last = build.floor(last, facts)
        loop = Range(self._index(node, first, last, place), first, last)
        if loop.is_empty(facts):
            return loop, None
        return loop, place.nested(loop.inside(facts), {node.index: loop.index.poly})

    def _index(self, node: ast.Loop, first: Poly, last: Poly, place: _Place) -> Atom:
        """Return a loop's index. Walks of one `seq` or `par` over one range share it, and with it their proofs.

        A sum's value can be passed back into the same sum, so there each walk has an index of its own.
        """
        if node.kind not in ("seq", "par"):
            return place.facts.fresh(node.index)
        key = (id(node), first, last, place.facts)
        index = self._indices.get(key)
        outer = (variable for value in place.names.values() for variable in value.free)
        if index is None or any(variable.detail.serial > index.detail.serial for variable in outer):
            index = self._indices[key] = place.facts.fresh(node.index)
        return index

    def _call(self, node: ast.Reference, place: _Place) -> Cost:
        """Return the cost of a call. Equal calls under the same facts are walked once."""
        arguments = tuple(self._numbers(node.arguments, place))
        for position, value in enumerate(arguments):
            if node.is_amount(position):
                violated = requirements.negative(value, place.facts)
                place.require(node.arguments[position].span, [(Fault.NEGATIVE_AMOUNT, violated, value)])
        if node.name in self._recursive:
            return self._recursive_call(node, arguments, place)
        facts = place.facts
        if node.operation:  # The loops round an operation seldom tell anything about it, and keep equal calls apart.
            facts = facts.about(frozenset().union(*(value.free for value in arguments)))
        key = (
            node.name,
            node.operation,
            arguments,
            facts,
            place.starts_branches and isinstance(self._program[node.name], ast.Process),
        )
        cost, inner = self._calls.get(key) or self._body(node, arguments, facts, place.starts_branches)
        if not inner.demands.draws:  # Each call draws afresh, so a random body is never shared.
            self._calls[key] = cost, inner
        place.demands.absorb(inner.demands, place.facts)
        place.parts.extend(inner.parts)
        return cost

    def _body(
        self, node: ast.Reference, arguments: Iterable[Poly], facts: Facts, in_fork: bool = False
    ) -> tuple[Cost, _Place]:
        """Walk a definition's body with these arguments, and return its cost and the place that holds its demands."""
        declaration = self._program[node.name]
        assert isinstance(declaration, ast.Process | ast.Numeric)
        self._depth += 1
        if self._depth > limits.DEFINITION_DEPTH:
            message = f"Definitions use one another more than {limits.DEFINITION_DEPTH} deep."
            raise DeclinedError(message, "Write the chain as a loop or a recursion, or simulate it.", node.span)
        facts.budget.spend(_STEPS_FOR_A_CALL)
        inner = _Place(dict(zip(declaration.formals, arguments, strict=True)), facts, in_fork=in_fork)
        if isinstance(declaration, ast.Process):
            cost = self._cost(declaration.body, inner)
            call = outline.Call(node.operation or written_name(node.name), bool(node.operation), declaration.is_part)
            inner.parts[0] = replace(inner.parts[0], calls=(call, *inner.parts[0].calls))
        else:
            cost = self._value(declaration.body, inner)
        self._depth -= 1
        return cost, inner

    def _recursive_call(self, node: ast.Reference, arguments: tuple[Poly, ...], place: _Place) -> Cost:
        """Return a cost in which each term is a call of the recursion's `Definition`."""
        declaration = self._program[node.name]
        is_function = isinstance(declaration, ast.Numeric)
        if is_function and node.name in self._random:
            raise DeclinedError("A recursive function with random values cannot be reduced.", "Simulate it.", node.span)
        used = [self._program[name] for name in ast.reachable(self._program, declaration)]
        resources = [part.name for part in used if isinstance(part, ast.Resource)]
        # The parameters that it reads are passed as further arguments, so that a call's result depends on nothing else.
        parameters = [atom for part in used for atom in self._parameters.get(part.name, ZERO).atoms]
        definition = self._definition(node, tuple(map(place.facts.whole, arguments)), parameters)
        arguments += tuple(atom.poly for atom in parameters)
        place.require(node.span, [(Fault.RECURSION, definition.call(CHECKS, arguments), None)])
        for name in resources:
            place.demands.loads.append(Load(name, (definition.call(LOADS, arguments),), ONE, recursive=True))
        keys = [VALUE] if is_function else [TIME, PATH]
        return {key: definition.call(key, arguments) for key in keys}

    def _definition(self, node: ast.Reference, are_whole: tuple[bool, ...], parameters: list[Atom]) -> Definition:
        """Return the definition of a recursion. Its body is walked once for each pattern of whole arguments."""
        key = (node.name, are_whole)
        if key in self._definitions:
            definition = self._definitions[key]
            if not definition.values:  # Its body is being walked, so this is the call to point at if it never ends.
                definition.span = node.span
            return definition
        declaration = self._program[node.name]
        formals = list(map(self._root.fresh, declaration.formals, are_whole))
        serial = len(self._definitions)
        random = node.name in self._random
        definition = Definition(written_name(node.name), serial, (*formals, *parameters), node.span, random=random)
        self._definitions[key] = definition
        definition.values, inner = self._body(node, (formal.poly for formal in formals), self._root)
        definition.demands = inner.demands
        if isinstance(declaration, ast.Process):
            self.bodies[definition] = inner.parts[0]
        return definition

    # Numbers

    def _numbers(self, nodes: Iterable[ast.Node], place: _Place) -> list[Poly]:
        return [self._number(node, place) for node in nodes]

    def _value(self, node: ast.Node, place: _Place) -> Cost:
        return {VALUE: self._number(node, place)}

    def _number(self, node: ast.Node, place: _Place) -> Poly:
        """Return the term for an expression, and record its checks and draws in the place."""
        match node:
            case ast.Number():
                return Poly.of(node.value)
            case ast.Local():
                return place.names[node.name]
            case ast.Reference() if node.name in self._parameters:
                return self._parameters[node.name]
            case ast.Reference():
                return self._call(node, place)[VALUE]
            case ast.If():
                cost, _ = self._choice(node, place, self._value)
                return cost[VALUE]
            case ast.Loop():
                return self._fold(node, place)
            case ast.Held():
                value, centre = self._numbers((node.value, node.centre), place)
                place.require(
                    node.span, [(Fault.NEGATIVE_ON_AVERAGE, requirements.negative(centre, place.facts), centre)]
                )
                return build.positive_part(value, place.facts)
            case ast.Draw():
                return self._draw(node, place)
        assert isinstance(node, ast.Operation)
        return self._operation(node, place)

    def _draw(self, node: ast.Draw, place: _Place) -> Poly:
        """Return a fresh variable for a random value."""
        facts = place.facts
        distribution = node.distribution
        arguments = self._numbers(node.arguments, place)
        place.require(node.span, requirements.of_draw(distribution, arguments, facts))
        sign = ">="
        if distribution == "normal" or (distribution == "uniform" and not facts.nonnegative(arguments[0])):
            sign = ""
        variable = facts.fresh(distribution, whole=distribution == "bernoulli", sign=sign)
        place.demands.draws.append(Draw(variable, distribution, tuple(arguments)))
        return variable.poly

    def _operation(self, node: ast.Operation, place: _Place) -> Poly:
        """Return the term for an operator or a function."""
        draws = place.demands.draws
        facts = place.facts
        drawn_before = len(draws)
        operands = self._numbers(node.operands, place)
        place.require(node.span, requirements.of_operation(node.operator, operands, facts))
        if node.operator in ("sqrt", "^") and any(atom.detail.name == "normal" for atom in operands[0].free):
            # The estimate samples far into a normal's tail, where a run hardly ever goes, and needs a root there.
            is_root = ONE if node.operator == "sqrt" else requirements.fractional(operands[1], facts)
            operands[0] = build.when(is_root, build.positive_part(operands[0], facts), operands[0], facts)
        try:
            value = build.apply(node.operator, operands, facts)
        except UndefinedError:  # The result is too large, which is a fault only if this place is reached.
            place.require(node.span, [(Fault.TOO_LARGE, ONE, None)])
            return ZERO
        if len(draws) > drawn_before:  # The latest draw was made in an operand, so nothing else can use it.
            discrete = expectation.as_discrete(value, draws[-1], facts)
            if discrete:
                draw, value = discrete
                draws.append(draw)
        return value

    def _fold(self, node: ast.Loop, place: _Place) -> Poly:
        """Return the term for a `sum` or a `max` over a range."""
        facts = place.facts
        loop, inner = self._enter(node, place)
        if inner is None:
            return ZERO
        body = self._number(node.body, inner)
        means = self._bounds_on_mean(body, node, inner)
        place.demands.absorb(replace(inner.demands, draws=[]), facts, loop)
        fold = total if node.kind == "sum" else largest
        if not inner.demands.draws:
            return fold(body, loop, facts)
        # Each round draws afresh, so the result is a new random value, of which we know bounds on the mean.
        result = facts.fresh(node.kind, facts.whole(body), ">=" if inner.facts.nonnegative(body) else "")
        folded_means = tuple(fold(mean, loop, facts) if mean else mean for mean in means)
        place.demands.draws.append(Draw(result, "folded", folded_means))
        return result.poly

    def _bounds_on_mean(self, body: Poly, node: ast.Loop, inner: _Place) -> tuple[Poly | None, Poly | None]:
        """Return a lower and an upper bound on the mean of a fold's body, and average the checks inside the fold."""
        lower: Poly | None = body
        upper = body if node.kind == "sum" else None  # The mean of a max can be far above the max of the means.
        for draw in reversed(inner.demands.draws):
            averager = expectation.Averager(draw)
            if lower is not None:
                lower = averager.bound(lower, expectation.LOWER, inner.facts)
            if upper is not None:
                upper = averager.bound(upper, expectation.UPPER, inner.facts)
            inner.demands.checks = [averager.check(check, inner.facts) for check in inner.demands.checks]
            if averager.lost:
                self.unaveraged.append(node.span)
        return lower, upper


def _part(form: outline.Form, children: list[outline.Part], cost: Cost, place: _Place) -> outline.Part:
    """Return a part of the outline. A series of one child is just that child."""
    if form == outline.Series() and len(children) == 1:
        return children[0]
    loads = tuple(merged(place.demands.loads))
    return outline.Part(form, tuple(children), cost.get(TIME, ZERO), cost.get(PATH, ZERO), loads, place.facts)


def _require_consistent_servers(resource: ast.Resource) -> None:
    """Decline a resource unless equal indices surely have equal servers, as they do if those follow from the index."""

    def bypasses_index(node: ast.Node) -> bool:
        if node in resource.index:
            return False
        if isinstance(node, ast.Local) and node.name in resource.formals:
            return True
        return any(map(bypasses_index, node.children()))

    if bypasses_index(resource.servers):
        message = (
            "Reduction cannot prove that all uses of this resource with the same index have the same number of servers."
        )
        remedy = "Write the number of servers in terms of the index, as in fcfs(p div 8, 1 + p div 8), or simulate."
        raise DeclinedError(message, remedy, resource.servers.span)
