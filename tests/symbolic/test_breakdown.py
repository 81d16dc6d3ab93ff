import pickle
import random

import numpy as np
import pytest

import pamelakit as pk
from tests.helpers.random_models import random_model

PATH = "critical path"
HEADER = """
    numeric parameter P = 8  numeric parameter N = 10
    resource disk(d) = fcfs(1)  resource bus = fcfs(1)
"""
PHASES = """
    numeric parameter P = 64 in 1..4096  numeric parameter N = 1e9
    process stream = par (p = 0, P - 1) compute(p, 0, N / P)
    process kernel = par (p = 0, P - 1) compute(p, N / P, 0)
    process shift = par (p = 0, P - 1) move(p, (p + 1) mod P, 1e6)
    process total = allreduce(P, 8)
"""


def reduced(text):
    return pk.parse(HEADER + text).reduce()


def parts(reduction, **values):
    table = reduction.breakdown(**values)
    assert table["time"].sum() == pytest.approx(reduction.time(**values), rel=1e-8)
    assert table["time"].is_monotonic_decreasing
    return {(row.part, row.limit): row.time for row in table.itertuples()}


def test_time_goes_to_the_innermost_process():
    reduction = reduced("""
        process inner = delay(3)
        process outer = delay(1) ; inner ; inner
        process main = seq (i = 1, N) outer ; inner ; delay(0.5)
    """)
    assert parts(reduction) == {("inner", PATH): 63, ("outer", PATH): 10, ("main", PATH): 0.5}
    table = reduction.breakdown()
    assert list(table) == ["part", "limit", "time", "share"] and table["share"].sum() == pytest.approx(1)


def test_a_fork_counts_as_its_slowest_branch_and_a_tie_as_the_first():
    reduction = reduced("process a = delay(N)  process b = delay(5)  process main = a || b")
    assert [parts(reduction, N=N) for N in (4, 5, 6)] == [{("b", PATH): 5}, {("a", PATH): 5}, {("a", PATH): 6}]


def test_a_limited_fork_is_shared_by_the_demands_on_the_busiest_member():
    reduction = reduced("""
        process log = use(disk(0), 1)
        process save = use(disk(0), 3)
        process aside = use(disk(1), 3.5)
        process main = par (p = 1, P) { delay(1) ; log ; save ; aside }
    """)
    assert parts(reduction, P=100) == pytest.approx({("save", "disk"): 300, ("log", "disk"): 100})


def test_a_holder_owns_the_time_for_which_it_holds():
    reduction = reduced("""
        process work = delay(2)
        process locked = using (bus) work
        process main = par (p = 1, P) { locked ; use(bus, 1) }
    """)
    assert parts(reduction) == pytest.approx({("locked", "bus"): 16, ("main", "bus"): 8})


@pytest.mark.parametrize("N", [30, 10**12])
def test_a_long_loop_is_not_visited(N):
    reduction = reduced("""
        process work = delay(1)
        process save(i) = par (p = 1, P) { delay(70) ; use(bus, i) }
        process main = seq (i = 1, N) { work ; if (i mod 5 == 0) delay(2) ; save(i) }
    """)
    # Up to i = 10, 70 + i is at least 8 i.
    truth = {("work", PATH): N, ("main", PATH): 2 * N / 5, ("save", PATH): 755, ("save", "bus"): 4 * N * (N + 1) - 440}
    assert parts(reduction, N=N) == pytest.approx(truth, rel=1e-12)
    assert reduction.bottleneck(N=[12, N]).tolist() == [PATH, "bus"]


@pytest.mark.parametrize(
    ("special", "seconds"),
    [
        ("if (p mod 1000 == 999) odd(5)", 5),
        ("if (p == P div 3) odd(5)", 5),
        ("odd(p * (P - p) / P)", 2.5e11),
        ("odd(p)", 1e12),
    ],
)
def test_the_slowest_of_very_many_ranks_is_found(special, seconds):
    reduction = reduced(f"process odd(t) = delay(t)  process main = par (p = 1, P) {{ delay(1) ; {special} }}")
    assert parts(reduction, P=10**12) == pytest.approx({("odd", PATH): seconds, ("main", PATH): 1})


def test_random_branches_count_by_their_chances():
    reduction = reduced("""
        process rare = delay(exponential(10))
        process pick(k) = if (k == 0) rare else delay(k)
        process main = { if (bernoulli(0.25)) rare else delay(2) } ; pick(floor(uniform(0, 4)))
    """)
    assert parts(reduction) == pytest.approx({("rare", PATH): 5, ("main", PATH): 1.5, ("pick", PATH): 1.5})


def test_a_recursion_is_followed():
    reduction = reduced("""
        process leaf = par (p = 1, 2) use(bus, 1)
        process chain(n) = if (n == 0) leaf else { delay(1) ; chain(n - 1) }
        process tree(n) = if (n <= 1) leaf else { tree(n - 1) ; tree(n - 2) }
        process main = chain(10 * N) ; tree(N)
    """)
    assert parts(reduction, N=30) == {("leaf", "bus"): 2 * (1 + 1346269), ("chain", PATH): 300}


@pytest.mark.slow
def test_each_part_takes_what_it_does_alone():
    def on_cluster(main):
        return pk.parse(f"{PHASES} process main = {main}").on("cluster").reduce()

    sizes = [1, 16, 200]
    table = on_cluster("seq (t = 1, 7) { stream ; kernel ; shift ; total }").breakdown(P=sizes)
    assert list(table) == ["P", "part", "limit", "time", "share"]
    times = table.groupby(["P", "part"])["time"].sum().unstack(fill_value=0)
    for process, part in {"stream": "stream", "kernel": "kernel", "shift": "move", "total": "allreduce"}.items():
        assert times[part].to_numpy() == pytest.approx(7 * on_cluster(process).time(P=sizes))
    assert table[table["part"] == "stream"]["limit"].tolist() == [PATH, PATH, "memory"]


@pytest.mark.slow
def test_a_process_that_is_cut_at_its_collective_keeps_its_name():
    model = pk.parse("""
        process step(p) = compute(p, 20e9, 0) ; barrier(4) ; compute(p, 40e9, 0)
        process main = par (p = 0, 3) step(p)
    """)
    found = parts(model.on("cluster").reduce())
    assert list(found) == [("step", PATH), ("barrier", PATH)] and found["step", PATH] == pytest.approx(3)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_parts_and_the_dominant_terms_of_random_models_give_the_true_time(seed):
    chance = random.Random(seed)
    for _ in range(8):
        source, unrolled = random_model(chance, 2)
        point = {"N": chance.randint(1, 8), "P": chance.randint(1, 6), "t": 2.5}
        if (truth := unrolled(**point)) is not None:
            reduction = pk.parse(source).reduce()
            assert sum(parts(reduction, **point).values()) == pytest.approx(float(truth.time))
            assert reduction.dominant(**point)() == pytest.approx(float(truth.time), rel=0.05)


def test_a_list_of_whole_numbers_and_fractions_gives_a_column_of_floats():
    assert reduced("process main = delay(N)").breakdown(N=[1, 1.1])["N"].tolist() == [1.0, 1.1]


@pytest.mark.slow
def test_the_areas_are_stacked_up_to_the_time():
    reduction = reduced("process a = delay(100 / P)  process main = a ; par (p = 1, P) use(bus, N)")
    table = reduction.breakdown(P=[64, 1, 8])
    seconds, _ = table.plot().axes
    top = seconds.collections[-1].get_paths()[0].vertices
    assert [top[top[:, 0] == P, 1].max() for P in (1, 8, 64)] == pytest.approx(reduction.time(P=[1, 8, 64]))
    assert table.plot(ax=seconds) is seconds
    assert [bar.get_width() for bar in reduction.breakdown().plot().axes[0].patches] == [80, 12.5]
    seconds.clear()
    assert table.plot.bar(x="part", y="time", ax=seconds) is seconds
    with pytest.raises(pk.PamelaError, match="only one of P, N"):
        reduction.breakdown(P=[[1], [2]], N=[1, 2]).plot()


def test_a_parameter_that_is_named_like_a_column_gets_an_underscore():
    table = pk.parse("numeric parameter share  process main = delay(share)").reduce().breakdown(share=[0, 2])
    assert table.to_dict("list") == {"share_": [2], "part": ["main"], "limit": [PATH], "time": [2], "share": [1]}


@pytest.mark.slow
def test_dominant_terms_change_with_the_point():
    reduction = reduced(
        "process main = delay(1e6 * N / P) ; par (p = 1, P) { delay(9) ; use(bus, 2) } ; delay(log2(P))"
    )
    assert str(reduction.dominant(P=10).expr) == "1000000*N/P"
    assert str(reduction.dominant(P=10**6).expr) == "2*P"
    assert str(reduction.dominant(P=2000).expr) == "1000000*N/P + 2*P"
    close = reduction.dominant(0.001, P=2000)
    assert close() == pytest.approx(reduction.time(P=2000), rel=0.001) and close.parameters == ("P", "N")
    assert pickle.loads(pickle.dumps(close))(P=2100) == close(P=2100)


def test_dominant_terms_claim_only_the_values_at_which_they_hold():
    terms = reduced("process main = if (P <= 100) delay(P) else delay(5 * P)").dominant(P=100)
    assert terms.validity == "within 5% at P = 100, and also at P = 50, 90"


def test_a_kept_sum_grows_as_it_should():
    terms = reduced("process main = seq (i = 1, N) delay(sqrt(i) / P)").dominant(N=10_000)
    assert terms(N=10**6, P=2) == pytest.approx(1e9 / 3, rel=0.01)


@pytest.mark.parametrize(("tolerance", "P"), [(0.05, [1, 2]), (0, 1), ("1%", 1)])
def test_dominant_refuses_arrays_and_bad_tolerances(tolerance, P):
    with pytest.raises(pk.PamelaError, match=r"several values|tolerance"):
        reduced("process main = delay(P)").dominant(tolerance, P=P)


@pytest.mark.slow
def test_a_long_formula_shows_as_its_dominant_terms():
    model = pk.parse("""
        numeric parameter P = 512  numeric parameter N = 1000
        process main = halo(dims(P, 2, 0), dims(P, 2, 1), 1, N, N, 0, 0) ; allreduce(P, 8) ;
            par (p = 0, P - 1) compute(p, 1000 * N^3 / P, 0)
    """)
    reduction = model.on("cluster").reduce()
    assert repr(reduction).startswith("time           1000 N^3/(P flop_rate)  (within 5% at P = 512")
    page = reduction._repr_html_()
    assert r"\approx" in page and "within 5% at P = 512" in page and "demand_" not in page
    assert reduction.dominant(P=512)(P=np.array([256, 600])) == pytest.approx(reduction.time(P=[256, 600]), rel=0.05)
