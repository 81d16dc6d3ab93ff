import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pamelakit as pk
from tests.helpers.examples import REPAIR, model, refused


def both_engines(built):
    return built.reduce().time(), built.simulate().time


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1 + 2 * 3 - 4 / 8", 6.5),
        ("10 - 3 - 2", 5),
        ("24 / 4 / 2", 3),
        ("2^3^2", 512),
        ("10 + -2^2", 6),
        ("2^-1", 0.5),
        ("2 * 7 div 4 * 3", 9),
        ("10 + -7 div 2", 6),
        ("-7 mod 3", 2),
        ("5 + 7 mod -3", 3),
        ("7.5 mod 2", 1.5),
        ("(1 < 2) + (2 <= 2) + (3 > 4) + (1 != 1) + (0.1 + 0.2 == 0.3)", 3),
        ("1 or 1 and 0", 1),
        ("not 1 < 2 or 5", 1),
        ("0 and 1 / 0", 0),
        ("1 + if (0) 1 / 0 else 2 + 3", 6),
        ("min(3, 1, 2) + max(3, 7, 2) + abs(-2) + gcd(12, 18)", 16),
        ("floor(2.5) + ceil(2.5) + sqrt(16) + log2(8) + log(exp(2))", 14),
        ("sqrt(2)", math.sqrt(2)),
        ("sum (i = 1, 4) { i^2 } + max (i = 0, 5) { i * (5 - i) }", 36),
        ("sum (i = 5, 2) { i } + max (i = 5, 2) { i }", 0),
        ("10 + max (i = 1, 3) { -i }", 9),
        ("sum (i = 0.5, 3.5) { i }", 6),
        ("1s + 2ms + 3us + 4ns", 1.002003004),
        ("1kB + 1MB + 1GB + 1KiB + 1MiB + 1GiB", 1001001000 + 2**10 + 2**20 + 2**30),
        ("1.5e3 + .5 + 2. + 1E-1ms", 1502.5001),
        ("ceil(10 * 0.1 * 3)", 3),
        ("ceil(log(2^29) / log(2))", 29),
        ("floor(64^(1/3)) + floor(sqrt(2) * sqrt(2))", 6),
        ("ceil(log2(2^60 + 1))", 61),
        ("(10^18 + 1) mod 10", 1),
        ("(1 + 1 / 10^9)^(10^9)", math.e - 1.359e-9),
    ],
)
def test_numbers(expression, value):
    assert both_engines(pk.parse(f"process main = delay({expression})")) == pytest.approx((value, value), rel=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "time"),
    [
        ("process main = work(3) process work(n) = delay(square(n)) numeric square(n) = n^2", 9),
        ("process\nmain\n=\ndelay\n(\n1\n)\n;", 1),
        ("process main = seq (i = 1, 3) delay(1) ; delay(10)", 13),
        ("process main = { delay(1) || delay(2) ; } ; delay(4)", 6),
        ("process main = if (1) if (0) delay(1) else delay(2)", 2),
        ("numeric max(a, b) = a + b process main = delay(max(2, 3))", 5),
        ("numeric log = 7 process main = delay(log)", 7),
        ("numeric delay = 2 process main = delay(delay)", 2),
        ("process send(n) = delay(n) process main = send(4)", 4),
        ("numeric i = 100 process main = seq (i = 1, 2) seq (i = i, 3) delay(i) ; delay(i)", 111),
        ("numeric λ = 2 numeric __import__ = 3 process main = delay(λ * __import__)", 6),
        ("numeric f(n) = if (n < 2) n else f(n - 1) + f(n - 2) process main = delay(f(80))", 23416728348467685),
        ("process down(n) = if (n > 0) { delay(1) ; down(n - 1) } process main = down(5000)", 5000),
        ("numeric t = 2 % seconds for each step\nprocess main = delay(t) % t\n# 3", 2),
        ("numeric t = 2\n% 2026\nprocess main = delay(t)", 2),
        ("% pamela-version: 1\r\nprocess main = delay(1)\r\n", 1),
        ("process main = delay(" + " + ".join(["1"] * 5000) + ")", 5000),
        ("process main = " + "seq (i = 1, 1) { " * 90 + "delay(1)" + "}" * 90, 1),
        (
            "numeric c0 = 1 "
            + "".join(f"numeric c{k + 1} = c{k} + c{k} " for k in range(200))
            + "process main = delay(c200)",
            2**200,
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_programs(source, time):
    assert both_engines(pk.parse(source)) == pytest.approx((time, time))


# '»' marks where the caret must point.
@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("process main = delay»(1", "never closed"),
        ("process main = »{ delay(1)\nnumeric t = 1", "Add its '}'"),
        ("process main = delay(1)\n  »delay(2)", "Expected ';' or '||'"),
        ("process main »=", "A process belongs here"),
        ("process main = delay(1 + »)", "A number, a name"),
        ("process main = delay(1) ; delay(2) »|| delay(3)", "mixed without braces"),
        ("process main = if (1) delay(1) ; »else delay(2)", "Remove the ';'"),
        ("process main = if (1 »= 2) delay(1)", "'=='"),
        ("process main = if (1 < 2 »< 3) delay(1)", "chained"),
        ("process main = delay(2 *»* 3)", "'^'"),
        ("process main = delay(10 »ms)", "10ms"),
        ("numeric N = 1 process main = delay(»2N)", "2 * N"),
        ("process main = delay(»$x)", "no meaning"),
        ("»proces main = delay(1)", "Did you mean 'process'?"),
        ("numeric parameter »in", "reserved word"),
        ("numeric t = 1»;", "Remove the ';'"),
        ("numeric total = 1\nprocess main = delay(»totl)", "Did you mean 'total'?"),
        ("process main = »dealy(1)", "Did you mean 'delay'?"),
        ("process main = seq (i = 1, 2) delay(1) ; delay(»i)", "Unknown name 'i'"),
        ("process main = use(»bus, 1)", "resource bus = fcfs(1)"),
        ("process main = »delay(1, 2)", "takes 1 argument, not 2"),
        ("resource cpu(p) = fcfs(1) process main = use(»cpu, 1)", "Write cpu(p)"),
        ("process main = »compute(0, 1)", "compute(p, flops, bytes)"),
        ("process main = delay(»max(1))", "2 or more"),
        ("resource r = fcfs(1) process main = delay(»r)", "is a resource, but a number"),
        ("channel c process main = wait(»c)", "is a channel, but a condition"),
        ("numeric t = 1 process main = »t", "delay(t)"),
        ("process main = use(»1, 1)", "a resource belongs here"),
        ("resource r = »fifo(1)", "fcfs(servers)"),
        ("resource r = ps(1) process main = using (»r) delay(1)", "processor-sharing (ps)"),
        ("resource »r = fcfs(1 + bernoulli(0.5))", "random"),
        ("process main = delay(»min (i = 1, 2) { i })", "Only sum and max"),
        ("numeric a = 1\nprocess »a = delay(1)", "already declared on line 1"),
        ("numeric f(x, »x) = x", "two arguments"),
        ("process »main(n) = delay(n)", "no arguments"),
        ("numeric a = »b + 1 numeric b = a", "a → b → a"),
        ("process main = delay(1) ; »main", "Endless recursion"),
        ("numeric parameter P = »-1", "cannot be negative"),
        ("numeric parameter P in »8..1", "empty"),
        ("numeric parameter P = »9 in 1..8", "outside the range"),
        ("numeric parameter N numeric parameter B = »N", "plain numbers"),
        ("numeric r(p) = p »% 2", "'mod'"),
        ("numeric r(p) = p »% 2;", "'mod'"),
        ("numeric r(p) = p »% 2 process main = delay(r(1))", "'mod'"),
        ("numeric r(p) = if (p) p »% 2 else 0\nprocess main = delay(1)", "'mod'"),
        ("numeric parameter P numeric r(p) = (p + 1) »% (P - 1) # ring", "'mod'"),
        ("numeric r(p) = p\n    »% 2", "'mod'"),
        ("process main = seq (i = 1, 3) delay(i »% 2)\n", "'mod'"),
        ("process main = seq (i = 1, 3) if (i »% 2 == 0) delay(1)", "'mod'"),
        ("process main = delay(»1e999999999)", "too many digits"),
        ("% pamela-version: »4\nprocess main = delay(1)", "Upgrade"),
        ("process main = " + "{" * 100 + "»" + "{" * 100_000, "nested more than 100"),
        ("process main = " + "if (1) " * 99 + "if (1) »if (1) delay(1)", "nested more than 100"),
        ("»" + "# comment\n" * 100_001, "limit of 1,000,000"),
    ],
    ids=lambda value: value[:40],
)
def test_mistakes_in_the_text(marked, words):
    with refused(words) as caught:
        pk.parse(marked.replace("»", ""))
    assert_points_at(caught.value, marked)


def assert_points_at(error, marked):
    before = marked[: marked.index("»")].split("\n")
    assert (error.line, error.column) == (len(before), len(before[-1]) + 1)
    assert error.remedy
    assert f"line {error.line}, column {error.column}" in str(error)
    shown, carets = error.span.excerpt().split("\n")
    assert shown[carets.index("^")] == marked[marked.index("»") + 1]


each_engine = pytest.mark.parametrize(
    "engine", [lambda m: m.reduce().time(), lambda m: m.simulate()], ids=["reduce", "simulate"]
)


@pytest.mark.slow
@each_engine
@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("process main = delay(»N - 5)", "Negative time. The value is -2."),
        ("process main = seq (i = 1, N) delay(»2 - i) ; delay(100)", "Negative time"),
        ("resource r = fcfs(»N - 3) process main = use(r, 1)", "zero servers"),
        ("resource r = fcfs(»N / 2) process main = use(r, 1)", "The value is 1.5"),
        ("resource r(i) = ps(»i) process main = par (i = 0, N) use(r(i), 1)", "zero servers"),
        ("process main = delay(0 * (1 »/ (N - 3)))", "Division by zero"),
        ("process main = delay((N - 3) »/ (N - 3))", "Division by zero"),
        ("process main = par (i = 0, N) delay(N »mod i)", "Division by zero"),
        ("condition c(i) process main = signal(c(1 »div (N - 3)))", "Division by zero"),
        ("process main = delay(»(N - 3)^-1)", "Division by zero"),
        ("process main = delay(»log(N - 3))", "logarithm"),
        ("process main = delay(»sqrt(2 - N))", "root"),
        ("process main = delay(»gcd(N / 2, 2))", "not whole"),
        ("process main = delay(9^»9^9^3)", "too large"),
        ("process main = delay(»exponential(2 - N))", "negative mean"),
        ("process main = if (»bernoulli(N)) delay(1)", "probability"),
        ("process f(n) = if (n > 0) »f(n + 1) process main = f(N)", "Endless recursion"),
        ("numeric f(n) = if (n > 0) »f(n) else 1 process main = delay(0 * f(N))", "Endless recursion"),
        ("process f(n) = if (n > 0) f(n - 1) else delay(»n - 1) process main = f(N)", "Negative time"),
        ("numeric parameter »M process main = delay(M)", "'M' has no value"),
        ("process main = »barrier(N)", "a machine operation"),
        ("process »mian = delay(N)", "no process called 'main'"),
    ],
    ids=lambda value: value[:40],
)
@pytest.mark.parametrize("declared", ["numeric parameter N = 3", "numeric N = 3"])
def test_mistakes_in_the_values(marked, words, engine, declared):
    with refused(words) as caught:
        engine(pk.parse(marked.replace("»", "") + "\n" + declared))
    assert_points_at(caught.value, marked)


@pytest.mark.slow
@each_engine
def test_a_recursion_that_forks_without_end(engine):
    marked = "process f(n) = if (n) { f(n - 2) || »f(n - 2) } process main = f(N) numeric parameter N = 3"
    with refused("Endless recursion") as caught:
        engine(pk.parse(marked.replace("»", "")))
    assert_points_at(caught.value, marked)


@pytest.mark.slow
@settings(max_examples=300)
@given(st.integers(0, len(REPAIR)), st.integers(0, 12), st.text("(){};|,=%#.^-1e Nif\n\x00²", max_size=4))
def test_damaged_text_gives_a_model_or_a_located_error(start, length, noise):
    try:
        outcome = pk.parse(REPAIR[:start] + noise + REPAIR[start + length :])
    except pk.PamelaError as error:
        outcome = error
    assert isinstance(outcome, pk.Model) or (outcome.line and outcome.remedy and "$END" not in outcome.remedy)


def test_parameters_keep_default_range_and_value():
    parameters = (
        pk.parse("numeric K = 2^10 numeric parameter P = 8 in 1..K numeric parameter t in 1us..0.5")
        .bind(t=0.1)
        .parameters
    )
    assert [(p.default, p.low, p.high, p.value) for p in parameters.values()] == [
        (8, 1, 1024, None),
        (None, Fraction(1, 10**6), Fraction(1, 2), Fraction(1, 10)),
    ]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"p": 1}, "Did you mean 'P'?"),
        ({"P": -1}, "cannot be -1"),
        ({"P": math.nan}, "cannot be nan"),
        ({"P": "4"}, "needs a number"),
    ],
)
def test_bad_values_are_refused_everywhere(values, words):
    repair = pk.parse(REPAIR).bind(N=1)
    for use in (
        repair.bind,
        repair.reduce().time,
        lambda **v: repair.sweep({name: [value] for name, value in v.items()}),
    ):
        with refused(words):
            use(**values)


def test_counts_are_told_from_rates():
    source = """numeric parameter share = 0.5   resource cpu(p) = fcfs(p div C, K)   resource link = ps(width)
    process down(n, t) = if (n > 0) { use(link, t) ; down(n - 1, t) }
    process work(n) = seq (i = 1, n * share) if (i < edge) use(cpu(i), rate)
    process main = work(N) ; down(depth, rate)"""
    parameters = model(source, "N C K width depth edge rate").parameters
    assert [name for name, parameter in parameters.items() if parameter.count] == ["N", "C", "K", "depth", "edge"]


def test_a_model_is_immutable_and_can_be_pickled():
    repair = pk.parse(REPAIR)
    bound = repair.bind(P=np.int32(200), N=10)
    assert repair.parameters["P"].value is None
    assert str(bound.reduce().time) == "200"
    assert pickle.loads(pickle.dumps(bound)).reduce().time() == 200
    assert pickle.loads(pickle.dumps(bound.reduce().time))() == 200
    with pytest.raises(AttributeError):
        repair.source = ""


def test_sweep_gives_every_combination():
    repair = pk.parse(REPAIR).bind(P=7)
    grid = {"P": [1, 200], "N": range(1, 3)}
    assert repair.sweep(grid, "bound").to_dict("list") == {
        "P": [1, 1, 200, 200],
        "N": [1, 2, 1, 2],
        "time": pytest.approx([10.1, 20.2, 20, 40]),
    }
    for method in ("auto", "simulation"):
        assert repair.sweep(grid, method)["time"].tolist() == pytest.approx([10.1, 20.2, 30, 50])


class TestMachines:
    PROGRAM = """
    numeric parameter P = 4   numeric scale = 2   resource bus = fcfs(1)
    process main = { par (p = 0, P - 1) { compute(p, scale * 10, 1) || use(bus, 6) } } ; barrier(P)
    """
    MACHINE = """
    numeric parameter P = 100   numeric parameter rate = 10   numeric scale = 7   resource bus = fcfs(1)
    process compute(p, flops, bytes) = delay(flops / rate) || use(bus, scale * bytes)
    process barrier(n) = delay(P / 4)
    """

    def test_parameters_are_shared_and_other_names_stay_apart(self):
        joined = pk.parse(self.PROGRAM).on(pk.parse(self.MACHINE))
        assert both_engines(joined) == (4 * 7 + 1, 4 * 7 + 1)
        assert both_engines(joined.bind(rate=0.5, P=2)) == (40.5, 40.5)
        assert joined.reduce().bottleneck() == "machine.bus"

    def test_a_later_machine_replaces_the_earlier_one_and_its_values(self, tmp_path):
        (tmp_path / "slow.pam").write_text("\ufeff" + self.MACHINE.replace("rate = 10", "rate = 0.1"), encoding="utf-8")
        joined = pk.parse(self.PROGRAM).on(pk.parse(self.MACHINE)).bind(rate=5, P=8).on(tmp_path / "slow.pam")
        assert both_engines(joined) == (202, 202)

    def test_a_program_s_constant_does_not_capture_the_machine_s_parameter(self):
        program = pk.parse("numeric rate = 3 process main = compute(0, 100 * rate, 0)")
        assert both_engines(program.on(pk.parse(self.MACHINE).bind(rate=2))) == (150, 150)

    def test_mismatches_are_named(self):
        with refused("process barrier(P)"):
            pk.parse(self.PROGRAM).on(pk.parse("process barrier = delay(1)"))
        with refused("'compute' is a machine operation"):
            pk.parse(self.PROGRAM).on(model("process barrier(n) = delay(1)")).reduce()


def test_loading_explains_a_bad_file(tmp_path):
    (tmp_path / "stencil.pam").write_text("process main = oops", encoding="utf-8")
    (tmp_path / "wide.pam").write_text("process main = delay(1)", encoding="utf-16")
    for name, words in (
        ("stencl.pam", "stencil.pam'?"),
        ("stencil.pam", "stencil.pam, line 1"),
        ("wide.pam", "UTF-8"),
        ("", "Cannot read"),
    ):
        with refused(words):
            pk.load(tmp_path / name)
