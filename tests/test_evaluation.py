"""The short cuts of evaluation, each against exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
from examples import model, refused

import pamelakit as pk
from pamelakit.symbolic import reducer

POWERS = [2**k + d for k in range(1, 62) for d in (-1, 0, 1)]
SQUARES = [k * k + d for k in (2, 3, 1000, 2**25 - 1, 2**26 + 1, 3 * 10**9) for d in (-1, 0, 1)]


def formula(expression, names="P"):
    return model(f"process main = delay({expression})", names).reduce().time


@pytest.mark.parametrize("largest", [2**49, 2**63])
@pytest.mark.parametrize(
    ("expression", "truth"),
    [
        ("ceil(log2(P))", lambda n: (n - 1).bit_length()),
        ("floor(log2(P))", lambda n: n.bit_length() - 1),
        ("floor(sqrt(P))", math.isqrt),
        ("ceil(sqrt(P))", lambda n: math.isqrt(n - 1) + 1),
        ("ceil(log2(max(1, P / 3)))", lambda n: (-(-n // 3) - 1).bit_length()),
    ],
)
def test_rounded_roots_and_logarithms(expression, truth, largest):
    counts = [n for n in (*POWERS, *SQUARES, 6, 12, 13, 3 * 2**29) if n < largest]
    assert formula(expression)(P=np.array(counts)).tolist() == list(map(truth, counts))


def test_stretches_join_up_across_cases_faults_and_doubts(monkeypatch):
    monkeypatch.setattr(reducer, "_POINTS_AT_ONCE", 7)
    time = model("process main = seq (i = 1, P) delay(floor(N * 0.1) + 5 - P / 4)", "P N").reduce().time
    P, N = np.arange(0, 50, 0.5), np.arange(100) % 31

    def truth(p, n):
        each = n // 10 + 5 - Fraction(p) / 4
        return math.nan if each < 0 and p >= 1 else float(math.floor(p) * each)

    assert time._or_nan({"P": P, "N": N}) == pytest.approx(list(map(truth, P, N.tolist())), nan_ok=True)
    with refused("Negative time"):
        time(P=P, N=N)


@pytest.mark.parametrize("size", [5, 1000])
def test_a_branch_may_have_no_value_where_it_is_not_taken(size):
    time = formula("if (P > 2) 1 / (P - 2) + log(P - 2) else 7")
    assert time(P=np.arange(1, size)) == pytest.approx([7, 7, *(1 / k + math.log(k) for k in range(1, size - 2))])


def test_kept_coefficients_follow_the_constants_and_the_columns():
    time, counts = formula("ceil(N / P) * t + N", "P N t"), np.array([3, 7])
    for n, t in [(10, 0.5), (10, 1), (21, 1), (10, 0.5), *((k, 2) for k in range(60))]:
        assert time(P=counts, N=n, t=t).tolist() == [-(-n // p) * t + n for p in counts]
        assert time(P=3, N=counts, t=t).tolist() == [t + 3, 3 * t + 7]


def test_a_result_is_its_own_array_and_has_no_negative_zero():
    counts = np.array([1.0, 2.0])
    formula("P")(P=counts)[:] = 9
    assert counts.tolist() == [1, 2]
    assert not np.signbit(formula("ceil(log2(P))")(P=counts)).any()


@pytest.mark.parametrize("between", [" ; ", " || "])
def test_the_busiest_of_many_resources(between):
    demands = [(i + 1, 900 - i * i) for i in range(30)]
    lines = [f"resource r{i} = fcfs(1)" for i in range(30)]
    uses = between.join(f"use(r{i}, {a} * N + {b})" for i, (a, b) in enumerate(demands))
    source = f"numeric parameter P numeric parameter N {' '.join(lines)} process main = par (p = 1, P) {{ {uses} }}"
    reduction = pk.parse(source).reduce()
    for N in (0, 10, 34, 100):
        each = [a * N + b for a, b in demands]
        assert reduction.time(P=100, N=N) == 100 * max(each)
        assert reduction.bottleneck(P=100, N=N) == f"r{np.argmax(each)}"


def test_the_longest_of_many_branches_takes_the_blame():
    lines = " ".join(f"resource r{i} = fcfs(1)" for i in range(20))
    branches = " || ".join(f"{{ par (p = 1, P) use(r{i}, {i + 1} * N + {400 - i * i}) }}" for i in range(20))
    reduction = model(f"{lines} process main = {branches}", "P N").reduce()
    assert list(reduction.bottleneck(P=[3, 3, 3, 1], N=[0, 10, 100, 10])) == ["r0", "r5", "r19", "critical path"]
