import itertools
import math
from collections import Counter

import numpy as np
import pytest
import sympy

import pamelakit as pk
from tests.helpers.examples import REPAIR, model, refused

FAMILIES = """
resource cpu(p) = fcfs(1)   resource nic(p) = fcfs(p div C, 1)   resource bus = fcfs(1)   resource cell(a, b) = fcfs(1)
process main = """
ELIMINATION = "seq (k = 1, N - 1) par (j = k + 1, N) use(cpu(j mod P), 2 * (N - k))"


def reduced(body):
    return model(FAMILIES + body, "N P C t").reduce()


def test_the_repair_model_reads_as_a_person_would_write_it():
    reduction = pk.parse(REPAIR).reduce()
    N, P = sympy.symbols("N P")
    assert repr(reduction) == "time           max(10.1 N, 0.1 N P)\ncritical path  10.1 N\nfor whole P, N ≥ 1"
    assert reduction.time.expr == sympy.Max(101 * N / 10, N * P / 10)
    assert reduction.time._repr_latex_() == r"$\displaystyle \max\left(10.1\,N,\; 0.1\,N\,P\right)$"
    assert str(pk.parse(REPAIR).bind(N=10).reduce().time) == "max(101, P)"


@pytest.mark.parametrize(
    ("body", "formula"),
    [
        ("seq (i = 1, N) seq (j = 1, i) delay(t)", "N t (N + 1)/2"),
        ("seq (i = 1, N) seq (j = i, N) seq (k = 1, j) delay(1)", "N (N + 1) (2 N + 1)/6"),
        ("seq (i = 5, N) delay(1)", "max(0, N - 4)"),
        ("seq (i = 1, N) { delay(1) ; if (i mod C == 0) delay(t) }", "N + t floor(N/C)"),
        ("seq (i = 1, N) if (i <= C) delay(t)", "t min(C, N)"),
        ("par (i = 1, N) delay(i * (N - i))", "(N - ceil(N/2)) ceil(N/2)"),
        ("par (p = 0, P - 1) if (p == 0) delay(t) else delay(2)", "(if (P >= 2) max(2, t) else t)"),
        ("par (p = 1, P - 1) use(bus, t)", "t (P - 1)"),
        ("par (i = 1, N) use(cpu(i mod P), t)", "t ceil(N/P)"),
        ("par (i = 0, N - 1) use(cpu(i div ceil(N / P)), t)", "t ceil(N/P)"),
        ("par (i = 0, N - 1) use(cpu(i * C mod P), 1)", "ceil(N gcd(C, P)/P)"),
        ("par (p = 0, P - 1) { use(nic(p), t) ; use(nic((p + 1) mod P), t) }", "2 t min(C, P)"),
        ("par (p = 0, P - 1) { use(cpu(p), 1) ; use(cpu(0), t) }", "P t + 1"),
        ("par (i = 1, N) par (j = 1, N) use(cpu(i + j), t)", "N t"),
        ("par (i = 1, N) par (j = 1, N) use(cell(i mod P, j mod C), t)", "t ceil(N/C) ceil(N/P)"),
        ("delay(N / P * 2.5us + 1e7 * log2(P))", "2.5e-6 N/P + 1e7 log2(P)"),
        ("delay(P * (N^3 / P)^(2/3) + sqrt(N / P))", "N^2 P^(1/3) + sqrt(N/P)"),
        ("delay(N div 1MiB)", "floor(N/1048576)"),
        ("par (p = 0, P - 1) seq (i = p * N div P, (p + 1) * N div P - 1) delay(1)", "ceil(N/P)"),
        ("par (p = 0, P - 1) if (p div C != (p + 1) mod P div C) use(nic(p), t)", "(if (C >= P) 0 else t)"),
        (ELIMINATION, "2 sum (k = 1, N - 1) { (N - k) ceil((N - k)/P) }"),
    ],
)
def test_formulas(body, formula):
    assert str(reduced(body).time) == formula


def busiest(uses):
    demand = Counter()
    for member, amount in uses:
        demand[member] += amount
    return max(demand.values(), default=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "truth"),
    [
        ("seq (i = 1, N) delay(i mod C)", lambda N, P, C: sum(i % C for i in range(1, N + 1))),
        ("seq (i = 1, N) delay(i div C)", lambda N, P, C: sum(i // C for i in range(1, N + 1))),
        ("seq (i = P, N) delay(abs(i - C))", lambda N, P, C: sum(abs(i - C) for i in range(P, N + 1))),
        (
            "seq (i = 1, N) if (i mod 2) delay(i) else delay(C)",
            lambda N, P, C: sum(i if i % 2 else C for i in range(1, N + 1)),
        ),
        ("seq (k = 0, P mod 50) delay(N / 2^k)", lambda N, P, C: sum(N / 2**k for k in range(P + 1))),
        ("par (i = 1, N) delay((i + P) mod C)", lambda N, P, C: max((i + P) % C for i in range(1, N + 1))),
        (
            "seq (i = P, N) if (i div C != (i + 1) div C) delay(2)",
            lambda N, P, C: sum(2 * ((i + 1) % C == 0) for i in range(P, N + 1)),
        ),
        (
            "par (p = 0, N - 1) { to(p, (p + 1) mod N) ; to(p, (p - 1) mod N) }"
            " process to(p, q) = if (p div C != q div C) use(nic(p), 1)",
            lambda N, P, C: busiest((p // C, p // C != (p + d) % N // C) for p in range(N) for d in (-1, 1)),
        ),
        ("par (p = 1, P) use(nic(p), 1)", lambda N, P, C: busiest((p // C, 1) for p in range(1, P + 1))),
        ("par (i = 1, N) use(cpu(i mod P), i)", lambda N, P, C: busiest((i % P, i) for i in range(1, N + 1))),
        ("par (i = 0, N) use(cpu(i div C), i)", lambda N, P, C: busiest((i // C, i) for i in range(N + 1))),
        ("par (i = 0, N) use(cpu(i div C mod P), 1)", lambda N, P, C: busiest((i // C % P, 1) for i in range(N + 1))),
        ("par (i = 0, N) use(nic(i mod P), 1)", lambda N, P, C: busiest((i % P // C, 1) for i in range(N + 1))),
        (
            "par (i = 0, N) { use(cpu(i mod P), 1) || use(cpu((i + 1) mod P), 2) }",
            lambda N, P, C: busiest(((i + k) % P, 1 + k) for i in range(N + 1) for k in (0, 1)),
        ),
        (
            "par (i = 0, N - 1) par (j = 0, C - 1) use(cpu((i * C + j) mod P), 1)",
            lambda N, P, C: busiest((k % P, 1) for k in range(N * C)),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_closed_forms_match_enumeration_and_reach_a_billion(body, truth):
    time = reduced(body).time
    assert time.closed
    points = list(itertools.product((1, 2, 3, 7, 12, 25), range(1, 8), range(1, 6)))
    N, P, C = np.array(points).T
    assert time(N=N, P=P, C=C) == pytest.approx([truth(*point) for point in points], rel=1e-12)
    assert float(time.expr.subs({"N": 12, "P": 5, "C": 3})) == pytest.approx(truth(12, 5, 3))
    assert time(N=10**9, P=10**8, C=128) > 0


@pytest.mark.parametrize("bound_first", [False, True])
def test_huge_values_are_not_unrolled(bound_first):
    repair, values = pk.parse(REPAIR), {"P": 10**9, "N": 10**9}
    reduction, values = (repair.bind(**values).reduce(), {}) if bound_first else (repair.reduce(), values)
    assert (reduction.time(**values), reduction.bottleneck(**values)) == (1e17, "server")


def test_a_kept_sum_is_exact_and_vectorised():
    time = reduced(ELIMINATION).time
    assert not time.closed
    sizes = np.array([[1], [7], [10_000], [300_000]])
    expected = [[sum(2 * r * -(-r // P) for r in range(1, N)) for P in (3, 64)] for N in sizes[:, 0].tolist()]
    assert time(N=sizes, P=[3, 64]) == pytest.approx(np.array(expected, float), rel=1e-14)
    assert time.expr.subs({"N": 7, "P": 3}).doit() == expected[1][0]


def test_a_kept_maximum_can_be_shown_and_worked_out_by_sympy():
    source = (
        "process main = delay(if (max (i = 1, N) { i * i mod 7 } > 3) max(1, max (i = 1, N) { i^3 mod 11 }) else 0)"
    )
    free, bound = (built.reduce().time for built in (model(source, "N"), model(source, "N").bind(N=20)))
    assert "max (i = 1, 20) { mod(i^3, 11) }" in str(bound)
    assert r"\max_{1 \le i \le N}" in free._repr_latex_()
    assert int(free(N=20)) == free.expr.subs("N", 20).doit() == bound.expr.doit() == 10


def test_an_irregular_index_is_tallied():
    time = reduced("par (i = 1, N) use(cpu(i * i mod P), t)").time
    assert not time.closed
    assert time(N=200_000, P=1009, t=0.5) == busiest((i * i % 1009, 0.5) for i in range(1, 200_001))


@pytest.mark.parametrize("body", [ELIMINATION, "seq (i = 1, P) seq (j = 1, P) delay(sqrt(i + j))"])
def test_hopeless_evaluation_is_declined(body):
    with refused("no closed form"):
        reduced(body).time(N=10**12, P=10**6)


def test_recursion_with_resources():
    tree = model(
        """resource cpu(p) = fcfs(p mod P, 1)
        process split(first, n) = if (n == 1) use(cpu(first), 2)
            else { split(first, n div 2) || split(first + n div 2, n - n div 2) }
        process depth(n) = if (n > 1) { { depth(n div 2) || depth(n - n div 2) } ; delay(1) }
        process main = split(0, min(N, 100)) ; depth(N)""",
        "N P",
    ).reduce()
    assert tree.time(N=[1, 37, 10**9], P=4).tolist() == [2, 20 + 6, 50 + 30]
    assert tree.bottleneck(N=[1, 37], P=4).tolist() == ["critical path", "cpu"]


@pytest.mark.parametrize(
    ("expression", "N", "value"),
    [
        ("floor((N + 2) / 3)", 7, 3),
        ("ceil(log2(N))", 2**29, 29),
        ("ceil(log(N) / log(2))", 2**29, 29),
        ("ceil(log2(N))", 2**53 + 1, 54),
        ("ceil(N * 0.1 * 3)", 10, 3),
        ("ceil(N * 30)", 0.1, 3),
        ("floor(N^(1/3))", 64, 4),
        ("(2 * (N mod 3)) mod 5", 2, 4),
        ("N^3", 10**7, 1e21),
        ("N^3 mod 7", 10**9 + 1, (10**9 + 1) ** 3 % 7),
        ("(N - 10^9)^2", 10**9 + 3, 9),
        ("max(N - 1, 0)", 0, 0),
        ("if (N * 3 == 0.3) 1 else 2", 0.1, 1),
        ("if (N > 1) 1 / (N - 1) else 7", 1, 7),
        ("sum (i = 1, N / 2) { 1 }", 7, 3),
        ("sum (i = 1, N - 1) { 1 / (N - 1) }", 1, 0),
    ],
)
def test_arithmetic_that_floats_and_sympy_get_wrong(expression, N, value):
    time = model(f"process main = delay({expression})", "N").reduce().time
    assert time(N=N) == value
    assert time(N=np.array([N, N])).tolist() == [value, value]


def test_values_outside_the_stated_assumptions_are_right_too():
    time = pk.parse(REPAIR).reduce().time
    assert time(P=[0, 0.5, 1, 200.9, 200], N=[5, 5, 2.9, 1, 0]) == pytest.approx([0, 0, 20.2, 20, 0])


def test_calls_broadcast_and_use_defaults():
    time = pk.parse(REPAIR.replace("parameter N", "parameter N = 10")).reduce().time
    assert isinstance(time(P=1), float)
    assert time(P=[[1], [200]], N=[1, 2]) == pytest.approx(np.array([[10.1, 20.2], [20, 40]]))
    assert time(P=200) == 200
    assert time(P=[]).shape == (0,)
    with refused("shapes do not match"):
        time(P=[1, 2], N=[1, 2, 3])
    with refused("'N' was bound to 5"):
        pk.parse(REPAIR).bind(N=5).reduce().time(P=1, N=6)


def test_a_bound_value_may_be_given_again():
    time = model("process main = delay(t * N)", "t N").bind(t=0.1).reduce().time
    assert time(t=0.1, N=10) == 1
    assert time(t=[0.1, 0.1], N=10).tolist() == [1, 1]


def test_a_fault_names_the_point():
    with refused("This happens at N = 4"):
        model("process main = delay(N - 5)", "N").reduce().time(N=[6, 5, 4])


def test_the_bottleneck_is_what_sets_most_of_the_time():
    assert pk.parse(REPAIR).reduce().bottleneck(P=[1, 101, 102], N=3).tolist() == [
        "critical path",
        "critical path",
        "server",
    ]
    phases = reduced("delay(100) ; { par (p = 1, P) use(bus, 1) } ; par (i = 1, N) use(cpu(0), 1)")
    assert phases.bottleneck(P=[2, 200, 200], N=[2, 150, 250]).tolist() == ["critical path", "bus", "cpu"]
    hidden = reduced("delay(t) || par (p = 1, P) use(bus, 1)")
    assert hidden.bottleneck(P=10, t=[5, 50]).tolist() == ["bus", "critical path"]


def test_synchronisation_is_said_to_loosen_the_bound():
    assert "Simulate" in repr(model("condition c process main = { delay(1) ; signal(c) } || wait(c)").reduce())
    assert pk.parse(REPAIR).reduce().notes == ()


def test_sibling_calls_do_not_multiply_the_work():
    doubling = "".join(f"process p{k + 1} = p{k} ; p{k} " for k in range(60))
    assert (
        model(f"resource r = fcfs(1) process p0 = use(r, 1) {doubling} process main = p60 || p60").reduce().time()
        == 2**61
    )


class TestRandomValues:
    @pytest.mark.slow
    @pytest.mark.parametrize(
        ("body", "mean"),
        [
            ("delay(exponential(2) + uniform(1, 3) + lognormal(3, 1) + erlang(4, 5) + normal(9, 1))", 21),
            ("delay(exponential(2) * exponential(2))", 4),
            ("delay(square(exponential(2)))", 8),
            ("delay(uniform(0, 3)^2)", 3),
            ("delay(lognormal(2, 1)^2 + lognormal(0, 0)^2)", 5),
            ("delay(10 + normal(0, 1))", 10),
            ("delay(normal(-3, 2)^2)", 13),
            ("delay(10 - uniform(0, 4))", 8),
            ("delay(exponential(uniform(1, 3)))", 2),
            ("if (bernoulli(0.25)) delay(8) else delay(4)", 5),
            ("if (uniform(0, 2) < 0.5) delay(8)", 2),
            ("if (exponential(2) > 2) delay(1)", math.exp(-1)),
            ("twice(bernoulli(0.5))", 2.5),
            ("seq (i = 1, floor(uniform(0, 4))) delay(i)", 2.5),
            ("delay(sum (i = 1, 4) { exponential(i) })", 10),
            ("seq (i = 1, 5) using (bus) use(cpu(floor(uniform(0, 3))), exponential(1))", 5),
        ],
    )
    def test_means_that_can_be_known(self, body, mean):
        built = self.built(body)
        assert built.reduce().time() == pytest.approx(mean)
        assert len(built.reduce().notes) == 1
        low, high = built.simulate(replications=2000).interval
        assert abs((low + high) / 2 - mean) < high - low

    @pytest.mark.parametrize(
        "body",
        [
            "delay(sqrt(exponential(4)))",
            "delay(min(exponential(1), 1))",
            "delay(floor(exponential(1)))",
            "delay(log(1 + exponential(5)))",
            "delay(3 - min(3, square(uniform(0, 2))))",
            "twice(exponential(1) > 5)",
            "seq (i = 1, exponential(1)) delay(1)",
            "par (i = 1, 8) use(cpu(floor(exponential(20))), 1)",
            "delay(square(sum (i = 1, 10) { exponential(1) }))",
            "delay(20 - normal(0, 2))",
            "delay(max (i = 1, 5) { uniform(0, 1) })",
        ],
    )
    def test_otherwise_the_bound_stays_below_the_mean(self, body):
        built = self.built(body)
        low, high = built.simulate(replications=1000).interval
        assert built.reduce().critical_path() <= built.reduce().time() <= high + (high - low) / 2

    def test_a_guard_protects_a_draw_s_arguments(self):
        guarded = model("process main = delay(1 + if (P > 1) bernoulli(1 / (P - 1)) else 0)", "P")
        assert guarded.reduce().time(P=[1, 2, 5]).tolist() == [1, 2, 1.25]

    def test_a_choice_that_cannot_be_averaged_costs_its_cheaper_branch(self):
        assert self.built("if (normal(10, 1) > 12) delay(5) else delay(3)").reduce().time() == 3

    def test_what_cannot_be_proved_is_said(self):
        assert "line 4, reduction cannot safely replace a random value" in repr(
            self.built("delay(sqrt(exponential(4)))").reduce()
        )
        with refused("Simulate it"):
            model("process main = delay(1) ; if (bernoulli(0.5)) main").reduce().time()

    @staticmethod
    def built(body):
        return model(f"numeric C = 1 numeric square(x) = x * x\nprocess twice(b) = if (b) delay(5 * b){FAMILIES}{body}")
