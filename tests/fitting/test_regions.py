import numpy as np
import pandas as pd
import pytest

import pamelakit as pk

pytestmark = pytest.mark.slow

P = np.array([1, 2, 4, 8, 16])
HEADER = "numeric parameter P  numeric parameter a  numeric parameter b  resource bus = fcfs(1)\n"
# The totals depend only on a + b.
NESTED = pk.parse(f"""{HEADER}
    process inner = par (p = 1, P) delay(b / P)
    process outer = par (p = 1, P) delay(a / P) ; inner
    process main = outer ; delay(1)
""")


def runs_with(**regions):
    return pd.DataFrame({"P": P, "time": 100 / P + 1} | {f"time: {name}": time for name, time in regions.items()})


def left_out(fit):
    return {name: str(note) for note in fit.notes if note.kind == "region-left-out" for name in note.about}


def test_regions_determine_what_totals_cannot(tmp_path):
    runs = runs_with(outer=100 / P, Inner=30 / P, unmodelled=0.5)
    alone = NESTED.fit(runs, regions=False)
    assert (alone.undetermined, alone.regions) == (("a", "b"), ())
    runs.to_csv(tmp_path / "runs.csv", index=False)
    for given in (runs, tmp_path / "runs.csv"):
        fit = NESTED.fit(given)
        assert fit.values == pytest.approx({"a": 70, "b": 30}, rel=1e-4)
        assert fit.undetermined == () and len(fit.regions) == 2
    assert "The inclusive times of 'outer', 'inner' were fitted too." in repr(fit)


def test_exclusive_times_must_be_declared():
    runs = runs_with(outer=70 / P, inner=30 / P, main=1.0)
    with pytest.raises(pk.PamelaError, match="regions='exclusive'"):
        NESTED.fit(runs)
    assert NESTED.fit(runs, regions="exclusive").values == pytest.approx({"a": 70, "b": 30}, rel=1e-4)


def test_an_exclusive_time_may_lack_a_region_that_the_model_lacks():
    fit = NESTED.fit(runs_with(outer=70 / P, inner=10 / P, dgemm=20 / P), regions="exclusive")
    assert fit.regions == () and "dgemm" in left_out(fit)["inner"]


def test_gaps_repeats_and_series():
    old, new = runs_with(inner=30 / P).assign(commit="old"), runs_with(inner=60 / P).assign(commit="new")
    old.loc[:1, "time: inner"] = [np.nan, 0]
    fit = NESTED.fit(pd.concat([old, new, new]), by="commit")
    assert [values["b"] for values in fit.values.values()] == pytest.approx([30, 60], rel=1e-4)


@pytest.mark.parametrize(
    ("main", "reason"),
    [
        ("{ delay(100 / P) || part(b / P) } ; delay(a)", "in parallel with other work"),
        ("par (p = 1, 2) if (p == 1) delay(100 / P) else part(b / P) ; delay(a)", "other work changes"),
        ("part(b / P) ; signal(done) ; wait(done) ; delay(a)", "conditions or channels"),
        ("delay(b / P) ; part(a)", "misses its time"),
    ],
)
def test_an_ambiguous_region_is_left_out(main, reason):
    model = pk.parse(f"{HEADER} condition done  process part(t) = delay(t)  process main = {main}")
    fit = model.fit(runs_with(part=30 / P))
    assert fit.regions == () and reason in left_out(fit)["part"]
    assert fit.values["a"] == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize(("cell", "regions"), [("slow", None), (-1, None), (1, "both")])
def test_bad_input_is_refused(cell, regions):
    with pytest.raises(pk.PamelaError, match=r"time: inner|`regions`"):
        NESTED.fit(runs_with(inner=cell), regions=regions)


RANKS = """
    numeric parameter P  numeric parameter a  numeric parameter b
    process force(p) = compute(p, a / P, 0)
    process update(p) = compute(p, {}, 0)
    process step(p) = force(p) ; update(p) ; allreduce(P, 8)
    process main = par (p = 0, P - 1) seq (t = 1, 3) step(p)
"""


def traces_of(model):
    return [model.bind(P=P, a=7e10, b=3e10).simulate(trace=True).trace for P in (2, 4, 8)]


def test_the_regions_of_traces():
    model = pk.parse(RANKS.format("b / P")).on("cluster")
    traces = traces_of(model)
    fit = model.fit(traces)
    assert fit.regions == ("step", "force", "update")
    assert fit.values == pytest.approx({"a": 7e10, "b": 3e10}, rel=0.01)
    with pytest.raises(pk.PamelaError, match="read as exclusive"):
        model.fit(pk.read_measurements(traces, metric="exclusive"), regions="inclusive")


def test_an_exclusive_time_leaves_out_communication():
    machine = pk.parse("process move(from, to, bytes) = delay(bytes)")
    program = pk.parse(f"{HEADER} process solve = delay(a / P) ; move(0, 1, b / P)  process main = solve ; delay(1)")
    runs = runs_with(solve=70 / P, MPI_Send=30 / P)
    assert program.on(machine).fit(runs, regions="exclusive").values == pytest.approx({"a": 70, "b": 30}, rel=1e-4)


def test_a_mean_over_unequal_ranks_is_not_a_duration():
    model = pk.parse(RANKS.format("if (p == 0) b else 0")).on("cluster")
    fit = model.fit(traces_of(model))
    assert "unequal" in left_out(fit)["update"]
    assert fit.values == pytest.approx({"a": 7e10, "b": 3e10}, rel=0.01)


def test_a_placement_tells_nodes_from_ranks_and_outlasts_a_shared_fit():
    program = pk.parse(
        "numeric parameter P  numeric parameter a  process main = par (p = 0, P - 1) compute(p, a / P, 0)"
    )
    model = program.on("cluster", ranks_per_node=4, threads=2)
    runs = pd.DataFrame({"P": [1, 2, 4], "nodes": [1, 2, 4], "time": [4.0, 2.0, 1.0]})
    with pytest.raises(pk.PamelaError, match=r"runs\['P'\] \* 4"):
        model.fit(runs)
    runs = runs.assign(P=runs["P"] * 4)
    both = pd.concat([runs.assign(machine="one"), runs.assign(machine="two")])
    fit = model.fit(both, machines={"one": "cluster", "two": "cluster"})
    assert fit.values["a"] == pytest.approx(4.0 * 4 * 2 * 20e9)
    assert any("ranks_per_node=4, threads=2" in note for note in fit.notes)


def test_an_empty_cell_does_not_make_exclusive_times_pass_for_inclusive():
    model = pk.parse("""
        numeric parameter P  numeric parameter f  numeric parameter g
        process inner = delay(g / P)
        process force = delay(f / P) ; inner
        process main = force
    """)
    runs = pd.DataFrame(
        {"P": [1, 2, 4], "time": [80, 40, 20], "time: force": [70, 35, 17.5], "time: inner": [None, 5, 2.5]}
    )
    with pytest.raises(pk.PamelaError, match="do not say"):
        model.fit(runs)
    assert model.fit(runs, regions="exclusive").values == pytest.approx({"f": 70, "g": 10})


def test_a_region_that_may_lack_the_time_of_an_unknown_one_is_left_out():
    model = pk.parse("""
        numeric parameter P  numeric parameter f  numeric parameter g
        process force = delay(f / P)
        process main = force ; delay(g / P)
    """)
    runs = pd.DataFrame(
        {"P": [1, 2, 4], "time": [100, 50, 25], "time: force": [40, 20, 10], "time: pair": [30, 15, 7.5]}
    )
    fit = model.fit(runs)
    assert not fit.regions
    assert any("regions='inclusive'" in note for note in fit.notes)
    assert model.fit(runs, regions="inclusive").values == pytest.approx({"f": 40, "g": 60})
