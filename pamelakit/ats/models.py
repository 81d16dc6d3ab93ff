"""Writes a test as a PAMELA model.

Each rank's process runs its steps at their planned times. The calls that the steps make are fixed text, in
templates/operations.pam. Every process becomes a region of the simulated trace, as the real program's calls do.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import numpy as np

from pamelakit.ats.plans import Plan
from pamelakit.ats.steps import BYTES, LATENCY, Step
from pamelakit.builders.from_trace import piecewise
from pamelakit.builders.from_trace.support import collectives, collectives_for, declarations_for
from pamelakit.language import parser, trees
from pamelakit.language import syntax as ast
from pamelakit.language.printer import Comment, model_text
from pamelakit.language.trees import call
from pamelakit.traces.events.table import Array

_FIRST_TEAM = 1000  # A step's communicator has the step's number, and those of the ranks' teams of threads follow.
_DIGITS = 12  # Numbers are written with so many, which hides the rounding errors of the plan.
_LINEAR_TOLERANCE = 1e-14
_PAIR_CALLS = ("MPI_Recv", "MPI_Ssend")
_LATENCY = trees.parameter("latency", LATENCY)
_HEADING = "A synthetic program with known performance problems. The ranks are numbered by p, and their threads by t."
_CALLS_HEADING = (
    "A call takes `latency` once its waiting is over. A standard send takes no time, so its rank pauses after it."
)


def source(plan: Plan) -> str:
    """Return the text of a test's model."""
    writers = []
    uses: Counter[str] = Counter()
    for number, step in enumerate(plan.steps):
        uses[step.name] += 1
        writers.append(_StepWriter(step, number, _prefix(plan, step.name, uses[step.name])))

    schedules = [_schedule(plan, rank, uses) for rank in range(plan.ranks)]
    main = trees.loop("par", "p", 0, plan.ranks - 1, piecewise.choice(range(plan.ranks), schedules, _itself))
    processes = [trees.process("main", [], main)]
    for name in uses:
        processes.append(_process(name, [writer for writer in writers if writer.step.name == name]))
    tables = [table for writer in writers for table in writer.tables]
    parameters = [trees.parameter(writer.severity, _number(writer.step.severity)) for writer in writers]

    calls = declarations_for(_names_in(processes), _operations())
    return model_text(
        [Comment(_HEADING), *parameters, _LATENCY],
        [*processes, *tables],
        [Comment(_CALLS_HEADING), *calls],
        collectives_for(_names_in(calls)),
    )


@cache
def _operations() -> ast.Program:
    """Return the declarations of operations.pam. They can be parsed only together with the names that they use."""
    text = (files(__package__) / "templates/operations.pam").read_text("utf-8")
    program = parser.parse(text + model_text([_LATENCY, *collectives().values()]), "operations.pam")
    return {name: each for name, each in program.items() if name != _LATENCY.name and name not in collectives()}


def _names_in(declarations: Sequence[ast.Declaration]) -> set[str]:
    return {reference.name for declaration in declarations for reference in ast.references(declaration)}


def _itself(tree: ast.Node) -> ast.Node:
    return tree


def _number(value: float) -> ast.Node:
    return trees.node(float(f"{value:.{_DIGITS}g}"))


_ZERO = _number(0)
_ONE = _number(1)


def _prefix(plan: Plan, name: str, use: int) -> str:
    """Return what comes before the names of a step's parameter and tables, on the `use`-th use of its function."""
    if len(plan.steps) == 1:
        return ""
    if use == 1:
        return f"{name}_"
    return f"{name}_{use}_"


def _schedule(plan: Plan, rank: int, uses: Counter[str]) -> ast.Node:
    """Return a rank's steps in turn, with plain work wherever it has none."""
    parts = []
    now = 0.0
    for number, step in enumerate(plan.steps):
        if rank in step.ranks:
            parts.append(_filler(step.start - now))
            if uses[step.name] == 1:
                parts.append(call(step.name, "p"))
            else:
                parts.append(call(step.name, "p", number))
            now = step.start + step.length
    parts.append(_filler(plan.duration - now))
    return trees.sequence(parts)


def _filler(seconds: float) -> ast.Node:
    if round(seconds, 9) > 0:  # Less than a nanosecond is only rounding.
        return call("work", _number(seconds))
    return trees.NOTHING


def _process(name: str, writers: list["_StepWriter"]) -> ast.Process:
    """Return the one process of all the steps of a name, so that their region has that name."""
    if len(writers) == 1:
        return trees.process(name, ["p"], writers[0].body)
    numbers = [writer.number for writer in writers]
    bodies = [writer.body for writer in writers]
    return trees.process(name, ["p", "step"], piecewise.choice(numbers, bodies, _itself, "step"))


class _StepWriter:
    """Builds the `body` of one step on rank p, and the `tables` of its members' values that the body uses."""

    def __init__(self, step: Step, number: int, prefix: str) -> None:
        self.step = step
        self.number = number
        self.severity = f"{prefix}severity"
        self.tables: list[ast.Numeric] = []
        self._prefix = prefix
        self.body = self._of_threads() if step.pattern.threaded else self._of_ranks()

    def _table(self, name: str, values: Array, member: trees.Operand) -> ast.Node:
        """Return the value of `member`. Unless all are alike, that declares a function, a straight line if possible."""
        if (values == values[0]).all():
            return _number(values[0])
        if np.allclose(values, np.linspace(values[0], values[-1], len(values)), 0, _LINEAR_TOLERANCE):
            formula = _line(values[0], values[-1], len(values) - 1)
        else:
            formula = piecewise.choice(range(len(values)), [_number(value) for value in values], _itself)
        self.tables.append(trees.numeric(self._prefix + name, ["p"], formula))
        return call(self._prefix + name, member)

    def _seconds(self, part: str, member: trees.Operand) -> ast.Node:
        """Return a member's seconds of work "before", "within" or "after" the operation."""
        share = self._table(part, getattr(self.step.shares, part), member)
        terms: list[trees.Operand] = []
        if part == "before":
            terms.append(_number(self.step.work))
        if share == _ONE:
            terms.append(self.severity)
        elif share != _ZERO:
            terms.append(trees.multiply(self.severity, share))
        return trees.add(*terms) if terms else _ZERO

    def _rounds(self, body: ast.Node) -> ast.Node:
        return trees.loop("seq", "i", 1, self.step.repeats, body)

    def _of_ranks(self) -> ast.Node:
        """Return the rounds of a step that uses MPI."""
        step = self.step
        member = trees.subtract("p", step.ranks[0]) if step.ranks[0] else trees.node("p")
        before, within, after = (self._seconds(part, member) for part in ("before", "within", "after"))
        if step.pattern.call in _PAIR_CALLS:
            operation = self._in_pairs(within)
        else:
            size = self._table("bytes", np.array(step.sizes()), member)
            operation = call(step.pattern.call, self.number, member, len(step.ranks), size)
        return self._rounds(trees.sequence([call("work", before), operation, _work_if_any(after)]))

    def _in_pairs(self, within: ast.Node) -> ast.Node:
        """Return one round's messages. An odd rank out rests for as long as the others' calls take."""
        step = self.step
        is_sender = trees.operation("==", trees.operation("mod", "p", 2), step.ranks[0] % 2)
        operation = trees.choice(is_sender, *_sender_and_receiver(step.name, call("work", within)))
        if len(step.ranks) % 2 == 0:
            return operation
        rest = trees.delay(trees.multiply(step.pattern.calls_per_round, "latency"))
        return trees.choice(trees.operation("==", "p", step.ranks[-1]), rest, operation)

    def _of_threads(self) -> ast.Node:
        """Return the rounds of a step that uses OpenMP. Two functions start a new team in each round."""
        step = self.step

        def team(body: ast.Node) -> ast.Node:
            return trees.loop("par", "t", 0, step.threads - 1, body)

        work = call("work", self._seconds("before", "t"))
        if step.name == "imbalance_in_region":
            return self._rounds(team(work))
        if step.name == "serial_outside_region":
            alone = call("work", trees.multiply(self.severity, _number(step.shares.within[0])))
            return self._rounds(trees.sequence([alone, team(work)]))
        within = self._seconds("within", "t")
        middle = call("exclusive", "p", within) if step.pattern.lock else _work_if_any(within)
        barrier = call("barrier", trees.add(_FIRST_TEAM, "p"), "t", step.threads)
        return team(self._rounds(trees.sequence([work, middle, barrier])))


def _work_if_any(seconds: ast.Node) -> ast.Node:
    return trees.NOTHING if seconds == _ZERO else call("work", seconds)


def _line(first: float, last: float, steps: int) -> ast.Node:
    """Return the function of p that goes from `first` at 0 to `last` at `steps`."""
    rise = _number(abs(last - first))
    change = trees.divide("p" if rise == _ONE else trees.multiply(rise, "p"), steps)
    if last < first:
        return trees.subtract(_number(first), change)
    if first == 0:
        return change
    return trees.add(_number(first), change)


def _sender_and_receiver(name: str, work: ast.Node) -> tuple[ast.Node, ast.Node]:
    """Return what the two ranks of a pair do in one round. `work` lies between their messages, if they have two."""
    to_next = trees.add("p", 1)
    from_previous = trees.subtract("p", 1)

    def send(tag: int) -> ast.Node:
        return call("MPI_Send", "p", to_next, tag, BYTES)

    def receive(tag: int, synchronous: int = 0) -> ast.Node:
        return call("MPI_Recv", "p", from_previous, tag, synchronous)

    if name == "late_sender":
        return trees.sequence([send(0), trees.delay("latency")]), receive(0)
    if name == "late_receiver":
        return call("MPI_Ssend", "p", to_next, BYTES), receive(0, synchronous=1)
    sender = trees.sequence([send(0), work, send(1), trees.delay(trees.multiply(2, "latency"))])
    if name == "wrong_order":
        return sender, trees.sequence([receive(1), work, receive(0)])
    return sender, trees.sequence([receive(0), work, receive(1)])
