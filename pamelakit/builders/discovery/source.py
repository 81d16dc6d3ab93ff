"""Builds the syntax tree of a discovered model, and prints it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from fractions import Fraction

from pamelakit._util.markup import rounded
from pamelakit.builders.discovery.mechanisms import Cap, Growth, Step, Term
from pamelakit.builders.discovery.variables import Variables
from pamelakit.language import syntax as ast
from pamelakit.language import trees
from pamelakit.language.printer import Comment, Entry, Item, expression_text, model_text

_DIGITS = 6  # More than a summary's coefficients have, so the text loses nothing.
_RESOURCE_MEANING = "what saturates: memory, a link, a disk or a master"


class Names:
    """Hands out names that differ from each other and from the runs' columns, which a refit would take for values."""

    def __init__(self, columns: Iterable[object]) -> None:
        self._taken = {str(column).lower() for column in columns}

    def fresh(self, stem: str) -> str:
        """Return the stem, with a number after it if that is needed."""
        name = stem
        number = 1
        while name in self._taken:
            number += 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name


class SumOfTerms:
    """The trees for one regime. `values` has its coefficients, and `guesses` the terms that most likely models lack."""

    def __init__(
        self, values: Mapping[Term, float], variables: Variables, names: Names, guesses: Collection[Term] = ()
    ) -> None:
        self._values = values
        self._guesses = guesses
        self._variables = variables
        self._workers = _product_of(variables.processes, variables.threads)
        self._size = _product_of(variables.size)
        self.names = {term: names.fresh(term.name) for term in values}
        self._plain = list(values)
        self._demand = next((term for term in values if term.competing), None)
        if self._demand:
            self._plain = [term for term in values if term not in (self._demand, self._demand.competing)]
        self._is_shared = any(term.is_shared for term in values)
        if self._is_shared:
            self._resource = names.fresh("shared")
            self._index = names.fresh("rank")

    def declarations(self) -> list[Entry]:
        """Return the declarations of the coefficients and of any resource, each with its meaning."""
        entries = []
        for term, name in self.names.items():
            meaning = f"a guess: {term.meaning}" if term in self._guesses else term.meaning
            default = trees.literal(rounded(self._values[term], _DIGITS))
            entries.append(Entry(trees.parameter(name, default), meaning))
        if self._is_shared:
            entries.append(Entry(trees.resource(self._resource), _RESOURCE_MEANING))
        return entries

    def process(self) -> ast.Node:
        """Return the process that takes this time: a delay for each term, and then any use of the resource."""
        steps: list[ast.Node] = [self._delay(term) for term in self._plain]
        if self._demand and not self._is_shared:
            steps.append(trees.delay(self._larger_of_the_two(self._demand, guarded=True)))
        elif self._demand and self._demand.competing and self._workers:
            count = trees.operation("ceil", self._workers)  # A loop from 1 to a half would do nothing.
            request = _grown(trees.call(self.names[self._demand]), self._demand.in_size, self._size, guarded=True)
            if not self._demand.in_processes.power:
                request = trees.divide(request, count)  # The processes share a demand that does not grow.
            path = trees.delay(self._time(self._demand.competing))
            body = trees.parallel([path, trees.use(trees.call(self._resource), request)])
            steps.append(trees.loop("par", self._index, 1, count, body))
        return trees.sequence(steps)

    def formula(self) -> ast.Node:
        """Return the time as one expression, for people to read."""
        parts = []
        for term in self._plain:
            time = self._time(term, guarded=False)
            if term.step:
                time = trees.choice(self._condition(term.step), time, 0)
            parts.append(time)
        if self._demand:
            parts.append(self._larger_of_the_two(self._demand, guarded=False))
        return trees.add(*parts)

    def _delay(self, term: Term) -> ast.Node:
        delay = trees.delay(self._time(term))
        if term.step:
            return trees.choice(self._condition(term.step), delay)
        return delay

    def _larger_of_the_two(self, demand: Term, guarded: bool) -> ast.Node:
        """Return the time of a demand or of the path that competes with it, whichever is larger."""
        assert demand.competing
        return trees.operation("max", self._time(demand.competing, guarded), self._time(demand, guarded))

    def _condition(self, step: Step) -> ast.Node:
        """Return the test for the side of a step on which its term counts."""
        return trees.operation(">=" if step.is_above else "<", _stepping(step, self._variables), _literal(step.at))

    def _time(self, term: Term, guarded: bool = True) -> ast.Node:
        variables = [self._workers, self._size]
        if term.cap and (capped := variables[term.cap.axis]):
            variables[term.cap.axis] = _capped(capped, term.cap)
        time = _grown(trees.call(self.names[term]), term.in_size, variables[1], guarded)
        return _grown(time, term.in_processes, variables[0], guarded)


def _capped(variable: ast.Node, cap: Cap) -> ast.Node:
    """Return the value that a variable counts as under a cap."""
    limit: ast.Node = _literal(cap.at)
    if cap.worth:
        limit = trees.add(limit, trees.multiply(_literal(cap.worth), trees.subtract(variable, limit)))
    return trees.operation("min", variable, limit)


def _stepping(step: Step, variables: Variables) -> ast.Node:
    """Return the quantity on which a step has its threshold, such as N / P."""
    assert variables.processes and variables.size
    of_processes, of_size = step.powers
    factors: list[ast.Node] = []
    if of_processes > 0:
        factors.append(trees.call(variables.processes))
    if of_size:
        factors.append(trees.power(variables.size, of_size))
    if of_processes < 0:
        return trees.divide(trees.multiply(*factors), variables.processes)
    return trees.multiply(*factors)


def step_text(step: Step, variables: Variables) -> str:
    """Return the quantity on which a step has its threshold, as PAMELA."""
    return expression_text(_stepping(step, variables))


def _product_of(*names: str | None) -> ast.Node | None:
    factors = [name for name in names if name]
    if not factors:
        return None
    return trees.multiply(*factors)


def _grown(time: ast.Node, growth: Growth, variable: ast.Node | None, guarded: bool) -> ast.Node:
    """Return the time multiplied by its growth in a variable. A `guarded` logarithm stops at 0, as Growth's does."""
    if variable is None:
        return time
    if growth.power > 0:
        time = trees.multiply(time, trees.power(variable, growth.power))
    if growth.logs:
        argument = trees.operation("max", variable, 1) if guarded else variable
        time = trees.multiply(time, trees.power(trees.operation("log2", argument), Fraction(growth.logs)))
    if growth.power < 0:
        time = trees.divide(time, trees.power(variable, -growth.power))
    return time


def formula_text(variables: Variables, sums: Sequence[SumOfTerms], starts: Sequence[float]) -> str:
    """Return the time as one line of PAMELA. `starts` has the value at which each sum but the first takes over."""
    return expression_text(_piecewise([each.formula() for each in sums], variables, starts))


def source_text(
    variables: Variables,
    sums: Sequence[SumOfTerms],
    starts: Sequence[float],
    defaults: Mapping[str, float],
    comments: Iterable[str],
) -> str:
    """Return the text of the model. `starts` is as for `formula_text`, and `defaults` are those of the variables."""
    head: list[Item] = [Comment(comment) for comment in comments]
    for name in variables.names:
        head.append(trees.parameter(name, _literal(defaults[name]) if name in defaults else None))
    for each in sums:
        head += each.declarations()
    body = _piecewise([each.process() for each in sums], variables, starts)
    return model_text(head, [Entry(trees.process("main", [], body), expanded=True)])


def _piecewise(pieces: Sequence[ast.Node], variables: Variables, starts: Sequence[float]) -> ast.Node:
    """Return a chain of choices, in which each piece holds until the first variable reaches the next one's start."""
    if not starts:
        return pieces[0]
    axis = _product_of(variables.processes, variables.threads) or variables.names[0]
    is_before = trees.operation("<", axis, _literal(starts[0]))
    return trees.choice(is_before, pieces[0], _piecewise(pieces[1:], variables, starts[1:]))


def _literal(value: float) -> ast.Number:
    return trees.literal(f"{value:.15g}")  # A float has so many digits that are free of binary rounding.
