"""A collective inside a `par`, against a clock for each rank that is kept by hand."""

import random

import pytest

import pamelakit as pk
from tests.helpers.examples import refused

MACHINE = pk.parse("process barrier(P) = delay(0)  process allreduce(P, bytes) = delay(bytes)")
HEADER = "numeric parameter P = 4  numeric parameter N = 3\n"


class Program:
    """A random program, as text and as a function that advances the ranks' clocks."""

    def __init__(self, seed, plain):
        self.chance = random.Random(seed)
        self.plain = plain  # If so, it has nothing that needs a rendezvous.
        self.processes = []
        body, self.run = self.sequence(3, [])
        self.text = "\n".join([HEADER, *self.processes, f"process main = par (p = 0, P - 1) {body}"])

    def sequence(self, depth, loops):
        parts = [self.step(depth, loops) for _ in range(self.chance.randint(1, 3))]

        def run(clocks, values):
            for _, part in parts:
                part(clocks, values)

        return "{ " + " ; ".join(text for text, _ in parts) + " }", run

    def step(self, depth, loops):
        kinds = ["work", "work", "collective"] + (["loop", "choice", "call"] if depth else [])
        return getattr(self, self.chance.choice(kinds))(depth, loops)

    def work(self, depth, loops):
        index = self.chance.choice([*loops, "N"])
        a, b = self.chance.randint(1, 4), self.chance.randint(2, 5)

        def run(clocks, values):
            clocks[:] = [clock + (a * p + values[index]) % b for p, clock in enumerate(clocks)]

        return f"delay(({a} * p + {index}) mod {b})", run

    def collective(self, depth, loops):
        index = self.chance.choice([*loops, "N"])

        def run(clocks, values):
            clocks[:] = [max(clocks) + values[index]] * len(clocks)

        return f"allreduce(P, {index})", run

    def loop(self, depth, loops):
        index = f"t{depth}"
        first = self.chance.randint(0, 2)
        last = "N" if self.plain else self.chance.choice([*loops, "N"])
        body, inner = self.sequence(depth - 1, [*loops, index])

        def run(clocks, values):
            for value in range(first, values[last] + 1):
                inner(clocks, {**values, index: value})

        return f"seq ({index} = {first}, {last}) {body}", run

    def choice(self, depth, loops):
        index = "N" if self.plain else self.chance.choice([*loops, "N"])
        (then, one), (otherwise, other) = self.sequence(depth - 1, loops), self.sequence(depth - 1, loops)

        def run(clocks, values):
            (one if values[index] % 2 else other)(clocks, values)

        return f"if ({index} mod 2) {then} else {otherwise}", run

    def call(self, depth, loops):
        body, run = self.sequence(depth - 1, loops)
        call = f"part{len(self.processes)}({', '.join(['p', *loops])})"
        self.processes.append(f"process {call} = {body}")
        return call, run

    def time(self, **values):
        clocks = [0] * values["P"]
        self.run(clocks, values)
        return max(clocks)


@pytest.mark.parametrize("seed", range(60))
def test_simulation_gives_the_time_of_the_last_rank(seed):
    program = Program(seed, plain=seed % 2)
    model = pk.parse(program.text).on(MACHINE)
    for values in ({"P": 4, "N": 3}, {"P": 3, "N": 0}, {"P": 1, "N": 2}):
        assert model.bind(**values).simulate(engine="simpy").time == program.time(**values)


@pytest.mark.parametrize("seed", range(12))
def test_without_contention_the_bound_is_that_time_too(seed):
    program = Program(seed, plain=True)
    reduction = pk.parse(program.text).on(MACHINE).bind(N=3).reduce()
    assert reduction.time(P=5) == reduction.upper(P=5) == program.time(P=5, N=3)


def on_machine(text):
    return pk.parse(HEADER + text).on(MACHINE)


def test_the_usual_loop_has_a_closed_form():
    model = on_machine("process main = par (p = 1, P) seq (t = 1, N) { delay(p) ; allreduce(P, 8) }")
    assert model.reduce().time.closed
    assert model.reduce().time(P=10**6, N=10**6) == 10**6 * (10**6 + 8)


def test_a_grid_of_loops_is_one_team():
    text = (
        "numeric Q = N^2 process main = par (x = 1, N) par (y = 0, N - 1) { delay(x + y) ; barrier(Q) ; delay(N - x) }"
    )
    assert on_machine(text).simulate().time == on_machine(text).reduce().time() == 5 + 2


def test_work_beside_a_collective_starts_before_the_others_arrive():
    model = on_machine("process main = par (p = 0, P - 1) { delay(p) ; { allreduce(P, 2) || delay(10 - 3 * p) } }")
    assert model.simulate().time == model.sweep({"P": [4]})["time"][0] == 10


def test_an_argument_is_drawn_once():
    text = "process f(t) = delay(t) ; barrier(P) ; delay(1 - t)  process main = par (p = 1, P) f(uniform(0, 1))"
    assert on_machine(text).bind(P=1).simulate(replications=5).times == pytest.approx([1] * 5)


def test_a_process_keeps_its_name_in_a_trace():
    model = on_machine("process step(p) = delay(p) ; barrier(P) ; delay(1)  process main = par (p = 1, P) step(p)")
    assert set(model.simulate(trace=True).trace.regions["region"]) == {"main", "step", "barrier"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("par (g = 1, 64) allreduce(1024, 8)", "as many branches as the collective has members"),
        ("par (p = 0, min(P, N) - 1) barrier(P)", "as many branches as the collective has members"),
        ("par (x = 1, N) par (y = 1, P) barrier(P)", "as many branches as the collective has members"),
        ("par (p = 1, P) if (p == 1) barrier(P)", "only some of the branches"),
        ("par (p = 1, P) if (bernoulli(0.5)) barrier(P)", "only some of the branches"),
        ("par (p = 1, P) seq (i = 1, p) barrier(P)", "different numbers of times"),
        ("par (p = 1, P) allreduce(P, p)", "differ from branch to branch"),
        ("par (p = 1, P) { delay(1) ; par (t = 1, 2) barrier(P) }", "a par of its own"),
        ("par (p = 1, P) halo(P, 1, 1, 8, 0, 0, 0)", "Call it once"),
        ("par (p = 1, P) f(N)  process f(n) = if (n) { barrier(P) ; f(n - 1) }", "recursion"),
    ],
)
def test_what_is_not_plain_is_refused(text, words):
    program = pk.parse(f"{HEADER}process main = {text}")
    with refused(words):
        program.on(MACHINE)
