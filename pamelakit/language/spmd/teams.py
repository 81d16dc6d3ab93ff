"""Finds the `par` loops that have collectives inside, and checks that all their branches make the same calls."""

import random
from dataclasses import replace

from pamelakit.errors import PamelaError
from pamelakit.language import syntax as ast
from pamelakit.language import trees
from pamelakit.language.evaluation import Evaluator, NoValueError
from pamelakit.language.faults import UndefinedError
from pamelakit.language.operations import MACHINE_OPERATIONS
from pamelakit.language.substitution import free_locals, substituted, with_index_apart

_MOST_CALLS = 2_000  # of processes with collectives that are followed for one `par`, which bounds the rewritten tree

# Two counts are taken to be the same if they agree at this many random values of all that they depend on. The values
# run from 1 to a million, evenly in their logarithm, so that a `min` or a rounding shows in some of them.
_TRIALS = 24
_DECADES = 6

_SPELLINGS = (
    "Write par (p = 0, P - 1) { … ; allreduce(P, 8) ; … }, where every branch makes the same call. For several "
    "collectives at once, as on the rows of a grid, write one call with groups: allreduce(P, bytes, stride, groups)."
)


def is_for_all(node: ast.Node) -> bool:
    """Return whether the node calls a machine operation that stands for many ranks: a collective or a halo."""
    return isinstance(node, ast.Reference) and bool(node.operation) and MACHINE_OPERATIONS[node.operation].is_for_all


class Collectives:
    """Knows which parts of a program lead to a collective. What a machine does inside an operation is not searched."""

    def __init__(self, tree: ast.Program) -> None:
        self.tree = tree
        self.random = ast.random_names(tree)
        self.own = self._own_processes()
        own_tree = {name: tree[name] for name in self.own}
        direct = {name for name, part in own_tree.items() if any(map(is_for_all, part.descendants))}
        self._with_collectives = ast.with_users(own_tree, direct)

    def _own_processes(self) -> list[str]:
        found = ["main"]
        for name in found:  # The list grows as it is read.
            for use in ast.references(self.tree[name]):
                if not use.operation and isinstance(self.tree.get(use.name), ast.Process) and use.name not in found:
                    found.append(use.name)
        return found

    def are_in(self, node: ast.Node) -> bool:
        """Return whether running the node may reach a collective."""
        return any(is_for_all(use) or use.name in self._with_collectives for use in ast.references(node))

    def is_random(self, node: ast.Node) -> bool:
        """Return whether evaluating a number draws a value."""
        return any(
            isinstance(part, ast.Draw) or (isinstance(part, ast.Reference) and part.name in self.random)
            for part in node.descendants
        )

    def inlined(self, call: ast.Reference) -> ast.Node:
        """Return the body of the process that is called, with the call's arguments in it."""
        process = self.tree[call.name]
        assert isinstance(process, ast.Process)
        return substituted(process.body, dict(zip(process.formals, call.arguments, strict=True)))


class Team:
    """The branches of a `par`, or of several that lie directly inside each other, as the ranks of an MPI program."""

    def __init__(self, outermost: ast.Loop, collectives: Collectives) -> None:
        self.collectives = collectives
        self.loops = [outermost]
        while isinstance(inner := self.loops[-1].body, ast.Loop) and inner.kind == "par":
            self.loops.append(inner)
        self.body = self.loops[-1].body
        self.indices = [loop.index for loop in self.loops]
        self.size = trees.multiply(*(trees.add(trees.subtract(loop.last, loop.first), 1) for loop in self.loops))
        self._calls_followed = 0

    def each_runs(self, process: ast.Node) -> ast.Node:
        """Return the `par` with another body."""
        if process == trees.NOTHING:
            return process
        for loop in reversed(self.loops):
            process = replace(loop, body=process)
        return process

    def check(self) -> None:
        """Refuse the `par` unless all its branches plainly meet in each of its collectives."""
        self._check(self.body, inside=(), obstacle=self._obstacle_in_ranges())

    def _obstacle_in_ranges(self) -> str:
        # The outermost range cannot use an index, though it may use an outer name that an index then hides.
        inner_ends = [end for loop in self.loops[1:] for end in (loop.first, loop.last)]
        if any(map(self._varies, inner_ends)) or self.collectives.is_random(self.size):
            return "the number of branches is random, or an inner par's range depends on an outer index"
        if set(free_locals(self.size)) & set(self.indices) or len(set(self.indices)) < len(self.indices):
            return "an index of the par hides a name that its ranges use"
        return ""

    def _varies(self, number: ast.Node) -> bool:
        """Return whether a number may differ from one branch to another."""
        return self.collectives.is_random(number) or not set(free_locals(number)).isdisjoint(self.indices)

    def _check(self, node: ast.Node, inside: tuple[str, ...], obstacle: str) -> None:
        """`obstacle` says why the branches could not meet here, if there is a reason."""
        if not self.collectives.are_in(node):
            return
        match node:
            case ast.Reference() if is_for_all(node):
                self._check_call(node, obstacle)
            case ast.Reference():
                self._calls_followed += 1
                if node.name in inside or self._calls_followed > _MOST_CALLS:
                    message = f"'{node.name}' leads to a collective through recursion or too many calls, inside a par."
                    raise PamelaError(message, "Use a seq loop, or call the collective outside the par.", node.span)
                self._check(self.collectives.inlined(node), (*inside, node.name), obstacle)
            case ast.If():
                if self._varies(node.condition):
                    obstacle = obstacle or "only some of the branches may reach it"
                self._check(node.then, inside, obstacle)
                self._check(node.otherwise, inside, obstacle)
            case ast.Loop():
                if node.kind == "par":
                    obstacle = obstacle or "each branch would call it from a par of its own"
                elif self._varies(node.first) or self._varies(node.last):
                    obstacle = obstacle or "the branches may call it different numbers of times"
                self._check(with_index_apart(node, self.indices + free_locals(self.size)).body, inside, obstacle)
            case ast.Using():
                self._check(node.body, inside, obstacle or "a branch would hold a resource while it waits")
            case _:
                for child in node.children():
                    self._check(child, inside, obstacle)

    def _check_call(self, call: ast.Reference, obstacle: str) -> None:
        operation = MACHINE_OPERATIONS[call.operation]
        if not operation.is_collective:
            message = (
                f"'{call.operation}' covers all the ranks in one call, but here each branch of a par would call it."
            )
            raise PamelaError(message, "Call it once, between one par and the next.", call.span)
        arguments = dict(zip(operation.formals + operation.optional, call.arguments, strict=False))
        members = trees.multiply(arguments["P"], arguments.get("groups", 1))
        if not obstacle and not set(free_locals(call)).isdisjoint(self.indices):
            obstacle = "its arguments differ from branch to branch"
        if not obstacle and not _are_equal(members, self.size, self.collectives.tree):
            obstacle = "the par does not have as many branches as the collective has members"
        if obstacle:
            message = f"The branches of the par on {self.loops[0].span.place} cannot join this {call.operation}"
            raise PamelaError(f"{message}, because {obstacle}.", _SPELLINGS, call.span)


def _are_equal(one: ast.Node, other: ast.Node, tree: ast.Program) -> bool:
    """Return whether two counts are the same, whatever whole values the parameters and the locals have."""
    chance = random.Random(0)
    parameters = [name for name, part in tree.items() if isinstance(part, ast.Parameter)]
    local_names = list(dict.fromkeys([*free_locals(one), *free_locals(other)]))
    compared = False
    for _ in range(_TRIALS):
        evaluator = Evaluator(tree, {name: round(10 ** chance.uniform(0, _DECADES)) for name in parameters})
        scope = {name: round(10 ** chance.uniform(0, _DECADES)) for name in local_names}
        try:
            difference = evaluator.value(trees.operation("!=", one, other), scope)
        except (UndefinedError, RecursionError):
            continue  # The model has no value here.
        except NoValueError:
            break
        if difference:
            return False
        compared = True
    return compared
