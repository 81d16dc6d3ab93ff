"""Plans, against closed forms."""

import re
from datetime import timedelta
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import pamelakit as pk
from pamelakit.fitting.decisions.limits import checked_limits
from tests.helpers.examples import model, refused

AMDAHL = model("process main = delay(serial + work / P)", "P serial work")
SIZES = np.array([1, 2, 4, 8, 16, 32, 64])


def amdahl(P):
    return 1800 + 36000 / np.asarray(P)


@cache
def fitted():
    return AMDAHL.fit(pd.DataFrame({"P": SIZES[:4], "time": amdahl(SIZES[:4])}))


def test_the_table_is_amdahl_s_law():
    table = fitted().plan(P=SIZES, per_node=4, runs=10).table
    assert list(table) == ["P", "nodes", "time", "low", "high", "speedup", "efficiency", "node_hours", "measured"]
    assert table["nodes"].tolist() == [1, 1, 1, 2, 4, 8, 16]
    assert table["measured"].tolist() == [True] * 4 + [False] * 3
    np.testing.assert_allclose(table["time"], 10 * amdahl(SIZES), rtol=1e-4)
    np.testing.assert_allclose(table["efficiency"], amdahl(1) / amdahl(SIZES) / SIZES, rtol=1e-4)
    np.testing.assert_allclose(table["node_hours"], table["nodes"] * 10 * amdahl(SIZES) / 3600, rtol=1e-4)


@pytest.mark.parametrize(
    ("limits", "best"),
    [
        ({}, 64),
        ({"efficiency": 0.7}, 8),  # 75%, and 58% at 16
        ({"efficiency": "75%"}, 8),
        ({"deadline": "2h"}, 8),  # 1.75 h, and 3 h at 4
        ({"deadline": "1:10:00"}, 16),
        ({"deadline": timedelta(hours=2), "prefer": "fastest", "efficiency": 0.5}, 16),
        ({"budget": 20}, 16),  # 18, and 26 at 32
        ({"budget": 200, "runs": 12}, 8),
        ({"deadline": "1h", "efficiency": 0.7}, None),
        ({"deadline": 1800}, None),
        ({"efficiency": 0.7, "baseline": 8}, 16),
    ],
)
def test_the_best_size(limits, best):
    assert fitted().plan(P=SIZES, **limits).best == best


@pytest.mark.parametrize(
    ("deadline", "hours"),
    [
        ("2 days", 48),
        ("1 day, 6 hours", 30),
        ("1.5 weeks", 252),
        ("2-12", 60),
        ("2-12:30", 60.5),
        ("1 day, 2:00:00", 26),
        (np.timedelta64(90, "m"), 1.5),
    ],
)
def test_deadlines_as_people_type_them(deadline, hours):
    assert checked_limits(None, deadline, None).deadline == hours * 3600


@pytest.mark.parametrize("budget", ["1500", "1,500", "1.5k", "1.5e3", "1500 node-hours", "1.5k node hours"])
def test_budgets_as_people_type_them(budget):
    assert checked_limits(None, None, budget).budget == 1500


def test_noise_does_not_choose_among_sizes_that_cost_the_same():
    runs = pd.DataFrame({"P": [1, 2, 4, 8], "time": [80.0, 40.2, 19.9, 9.95]})
    assert model("process main = delay(work / P)", "P work").fit(runs).plan(deadline=50).best == 2


def test_a_plan_with_no_answer_says_how_near_it_comes():
    summary = fitted().plan(P=SIZES, deadline="1h", efficiency=0.7).summary
    assert "No size meets" in summary
    assert "the shortest time is 1.75 h, at P = 8" in summary
    assert "the highest efficiency is 40%, at P = 32" in summary


def test_a_measurement_overrules_the_curve_there_and_nearby():
    runs = pd.DataFrame({"P": [1, 2, 4, 8, 16], "time": [100, 50, 25, 12.5, 9.6]})  # 65% on 16
    fit = model("process main = delay(work / P)", "P work").fit(runs)  # whose curve has one efficiency everywhere
    plan = fit.plan(P=[8, 10, 15, 16, 17, 64], efficiency=0.7)
    assert plan.table["efficiency"][3] == pytest.approx(100 / 9.6 / 16)
    assert plan.best == 10
    assert fit.plan(P=[64], efficiency=0.7).best is None  # The largest run counts even if it is not asked about.
    assert fit.plan(P=[0.5, 1], baseline=0.5).table["efficiency"][1] == pytest.approx(1)


def test_a_forecast_is_not_cheaper_than_the_largest_run():
    runs = pd.DataFrame({"P": [1, 2, 4, 8], "time": [80.0, 40, 20, 11]})
    assert model("process main = delay(work / P)", "P work").fit(runs).plan(deadline=15).best == 8


@pytest.mark.slow
def test_gromacs_should_run_on_8_nodes(reference):
    runs = pd.read_csv(reference / "data/scaling/runs.csv").query("program == 'gromacs_large'")
    plan = pk.discover(runs).plan(P=[2, 4, 8, 16, 32], efficiency=0.7)
    assert (plan.best, round(plan.table["efficiency"][3], 2)) == (8, 0.65)


def test_the_next_run_is_the_one_that_could_change_the_choice():
    noise = np.exp(np.random.default_rng(1).normal(0, 0.02, 4))
    fit = AMDAHL.fit(pd.DataFrame({"P": SIZES[:4], "time": amdahl(SIZES[:4]) * noise}))
    plan = fit.plan(P=SIZES, efficiency=0.4)  # The truth at 32 is 40.4%.
    assert plan.next_run == 32
    assert plan.ranges["meets"][[3, 6]].tolist() == ["yes", "no"]
    assert fit.plan(P=SIZES).next_run == 64
    assert fit.plan(P=[1, 2]).next_run is None


def test_a_run_with_no_bearing_on_the_choice_is_never_advised():
    forecast = fitted().plan(P=[8, 12, 16, 64], deadline=5500)  # The truth is 6,300 s at 8, and 4,800 s at 12.
    assert (forecast.best, forecast.next_run) == (12, 12)
    assert "A run at P = 12 would confirm the choice" in forecast.summary
    measured = fitted().plan(P=SIZES, efficiency=0.8)  # The truth is 87% at 4, and 75% at 8.
    assert (measured.best, measured.next_run) == (4, None)
    assert fitted().plan(P=SIZES, deadline=60).next_run is None


def test_the_cheapest_size_counts_the_threads_too():
    hybrid = model("process main = delay(1 + 100 / ranks / min(threads, 8))", "ranks threads")
    plan = hybrid.plan(ranks=[1, 2], threads=[16, 4], deadline=20)  # Both take 13.5 s, on 16 cores and on 8.
    assert plan.best == 2


def test_a_forecast_that_may_be_faster_than_the_measured_choice_is_advised():
    noise = np.exp(np.random.default_rng(1).normal(0, 0.03, 5))
    runs = pd.DataFrame({"P": SIZES[:5], "time": (100 / SIZES[:5] + 0.24 * SIZES[:5]) * noise})  # It is least at 20.
    plan = model("process main = delay(work / P + link * P)", "P work link").fit(runs).plan(P=[8, 16, 28, 256])
    assert (plan.best, plan.next_run) == (16, 28)
    assert "could change the choice" in plan.summary


@pytest.mark.parametrize("deadline", [None, 1, 4000])
def test_a_table_gives_all_its_times_in_one_unit(deadline):
    plan = fitted().plan(P=SIZES, deadline=deadline)  # The times run from 10.5 h to 39 min.
    gains = fitted().what_if({"serial": 0.01, "work": 0.01}, P=SIZES)
    for result in (plan, gains):
        rows = [line for line in repr(result).splitlines() if re.match(r"\d+  ", line)]
        assert len(rows) == len(SIZES)
        assert len(set(re.findall(r"\d (s|min|h)\b", " ".join(rows)))) == 1
    assert "630 min" in repr(fitted().plan(P=SIZES))


@pytest.mark.slow
def test_the_ranges_hold_the_truth():
    random = np.random.default_rng(0)
    truth = amdahl(1) / amdahl([4, 32]) / [4, 32]
    inside = []
    for _ in range(12):
        counts = SIZES[:5].repeat(3)
        fit = AMDAHL.fit(pd.DataFrame({"P": counts, "time": amdahl(counts) * np.exp(random.normal(0, 0.03, 15))}))
        ranges = fit.plan(P=[4, 32]).ranges
        inside += list((ranges["efficiency_low"] < truth) & (truth < ranges["efficiency_high"]))
        assert (ranges["efficiency_high"] < 1.5 * ranges["efficiency_low"]).all()
    assert np.mean(inside) >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("found", [False, True])
def test_two_forecasts_share_their_error(found):
    noise = np.exp(np.random.default_rng(1).normal(0, 0.02, 5))
    runs = pd.DataFrame({"P": SIZES[:5], "time": amdahl(SIZES[:5]) * noise})
    fit = pk.discover(runs) if found else AMDAHL.fit(runs)
    plan = fit.plan(P=[256, 320], baseline=256)
    ranges = plan.ranges.iloc[1]
    assert ranges["speedup_low"] < amdahl(256) / amdahl(320) < ranges["speedup_high"]
    assert ranges["speedup_high"] / ranges["speedup_low"] < (plan.table["high"] / plan.table["low"]).min()


def weak_runs():
    return pd.DataFrame({"P": [1, 4, 16, 64], "time": 10 + np.log2([1, 4, 16, 64])})


@pytest.mark.parametrize("found", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_weak_scaling_compares_times_and_takes_the_largest(found):
    weak = model("process main = delay(own + level * log2(P))", "P own level")
    fit = pk.discover(weak_runs()) if found else weak.fit(weak_runs())
    plan = fit.plan(P=[1, 4, 16, 64], efficiency=0.7)
    assert (plan.scaling, plan.best) == ("weak", 16)
    np.testing.assert_allclose(plan.table["efficiency"], 10 / weak_runs()["time"])
    assert fit.plan(P=[1, 4], scaling="strong").table["efficiency"][1] == pytest.approx(10 / 12 / 4)


@pytest.mark.slow
def test_discover_passes_on_the_scaling_that_it_was_told():
    assert pk.discover(weak_runs(), scaling="strong").plan().scaling == "strong"


def test_a_program_that_does_not_scale_is_not_called_efficient():
    fit = AMDAHL.fit(pd.DataFrame({"P": [1, 2, 4, 8], "time": [10.0, 10.2, 9.9, 10.1]}))
    with refused("Pass scaling='strong'"):
        fit.plan(efficiency=0.7)
    assert fit.plan(efficiency=0.7, scaling="strong").best == 1


@pytest.mark.slow
def test_times_that_fall_slowly_are_not_weak_scaling():
    plan = pk.discover(pd.DataFrame({"P": [2, 4, 8, 16], "time": [53.0, 51, 49, 47]})).plan(efficiency=0.7)
    assert (plan.scaling, plan.best) == ("strong", 2)


def test_a_problem_that_grew_with_the_runs_goes_on_growing():
    square = model("process main = delay(cell * N^2 / P + level * log2(P))", "P N cell level")
    fit = square.fit(weak_runs().assign(N=[100, 200, 400, 800]))
    plan = fit.plan(P=[4, 256])
    assert (plan.scaling, plan.table["N"].tolist()) == ("weak", [200, 1600])
    np.testing.assert_allclose(plan.table["efficiency"], [10 / 12, 10 / 18], rtol=1e-4)

    fixed = fit.plan(P=[1, 4], N=200)
    assert (fixed.scaling, fixed.table["measured"].tolist()) == ("strong", [False, True])
    assert fixed.table["speedup"][1] == pytest.approx(40 / 12, rel=1e-4)

    steep = fit.plan(P=[1, 4], N=[100, 400])  # 16 times the work on 4 times the processors
    assert (steep.scaling, steep.table["efficiency"][1]) == ("scaled", pytest.approx(40 / 42, rel=1e-4))


def test_a_size_that_was_varied_by_itself_must_be_named():
    runs = pd.DataFrame({"P": [1, 2, 1, 2], "N": [1, 1, 2, 2], "time": [8, 4, 16, 8]})
    fit = model("process main = delay(work * N / P)", "P N work").fit(runs)
    with refused("as in N=2"):
        fit.plan(P=[1, 2])
    assert fit.plan(P=[1, 2], N=2).table["time"].tolist() == [16, 8]


def test_each_machine_gets_its_own_plan():
    counts = SIZES[:4]
    times = {"old": amdahl(counts), "new": 100 + 36000 / counts}
    fit = AMDAHL.fit(pd.concat(pd.DataFrame({"machine": name, "P": counts, "time": times[name]}) for name in times))
    plan = fit.plan(P=SIZES, efficiency=0.7, per_node={"old": 2, "new": 8})
    assert plan.best == {"old": 8, "new": 64}
    assert plan.table.query("P == 64")["nodes"].tolist() == [32, 8]
    assert plan["new"].best == fit.plan(P=SIZES, efficiency=0.7, machine="new").best == 64


@pytest.mark.slow
def test_ranks_fill_the_nodes_of_the_machine():
    program = model("process main = par (p = 0, P - 1) compute(p, work / P, 0)", "P work")
    runs = pd.DataFrame({"P": [32, 64, 128], "time": [8.0, 4.0, 2.0]})
    fit = program.on("archer2").fit(runs)
    assert fit.plan(P=[64, 129]).table["nodes"].tolist() == [1, 2]
    for used, nodes in (([1, 1, 1], [1, 8]), ([1, 2, 4], [2, 32])):
        assert program.on("archer2").fit(runs.assign(nodes=used)).plan(P=[64, 1024]).table["nodes"].tolist() == nodes
    assert program.on("archer2", threads=4).fit(runs).plan(P=[64, 129]).table["nodes"].tolist() == [2, 5]
    assert program.on("dgx-a100").fit(runs).plan(P=[64, 65]).table["nodes"].tolist() == [8, 9]
    # The doubt about that machine's speed cancels in its efficiency.
    assert 0.7 < fit.plan(P=[36, 72], machine="cirrus").ranges["efficiency_low"][1] < 0.9
    elsewhere = fit.plan(P=[64, 129], machine="cirrus").table
    assert (elsewhere["nodes"].tolist(), elsewhere["measured"].any()) == ([2, 4], False)


@pytest.mark.parametrize(
    ("columns", "nodes"),
    [
        ({"nodes": [1, 1, 2, 4]}, [1, 2, 4, 16]),
        ({"nodes": 1}, [1, 1, 1, np.nan]),
        ({"nodes": [2, 2, 2, 2]}, [2, 2, 2, 8]),
        ({"ranks_per_node": 8}, [1, 3, 8, 32]),
        ({"P_unit": "ranks"}, [np.nan] * 4),
        ({"ranks": [8, 16, 32, 64]}, [np.nan] * 4),
        ({"P_unit": "nodes"}, [8, 20, 64, 256]),
        ({"cores": [192, 384, 768, 1536]}, [8, 20, 64, 256]),
    ],
)
def test_the_runs_own_columns_give_the_nodes(columns, nodes):
    fit = AMDAHL.fit(pd.DataFrame({"P": SIZES[3:], "time": amdahl(SIZES[3:]), **columns}))
    np.testing.assert_array_equal(fit.plan(P=[8, 20, 64, 256]).table["nodes"], nodes)


def test_a_cost_states_what_it_assumes():
    assert "14 node-hours if P counts nodes" in fitted().plan(P=[8]).summary


def test_ranks_and_threads_count_together():
    runs = pd.DataFrame({"ranks": [2, 2, 4, 4], "threads": [1, 4, 1, 4], "time": [41, 11, 21, 6]})
    fit = model("process main = delay(serial + work / ranks / threads)", "ranks threads serial work").fit(runs)
    assert fit.plan(ranks=[2, 4], threads=[1, 4]).table["efficiency"][1] == pytest.approx(41 / 6 / 8)
    assert fit.plan(ranks=4, threads=[1, 4], per_node=8).table["nodes"].tolist() == [1, 2]
    assert fit.plan(threads=4, efficiency=0.9).table["ranks"].tolist() == [2, 4, 8, 16, 32]
    with refused("for each value of threads"):
        fit.plan(ranks=[2, 4], threads=[1, 4], per_node=8)


def test_a_count_of_ranks_has_no_cost_until_a_node_has_a_size():
    fit = model("process main = delay(work / ranks)", "ranks work").fit(pd.DataFrame({"ranks": [1, 2], "time": [8, 4]}))
    assert fit.plan().table["node_hours"].isna().all()
    with refused("per_node"):
        fit.plan(budget=1)


@pytest.mark.slow
def test_a_simulated_model_is_planned_by_simulation():
    queue = model("resource r = fcfs(1) process main = par (p = 1, P) { delay(work / P) ; use(r, 1) }", "P work")
    fit = queue.fit(pd.DataFrame({"P": [1, 2, 4], "time": [101.0, 52.0, 29.0]}), method="simulation")
    plan = fit.plan(P=[2, 5, 10, 20, 50])
    assert plan.best == 10  # 100 / P + P is least there, though the bound is 11
    assert plan.table["time"][2] == pytest.approx(20, rel=0.01)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"efficiency": 70}, "such as 0.7"),
        ({"deadline": "12:00"}, "ambiguous"),
        ({"deadline": "soon"}, "is not a time"),
        ({"budget": -1}, "budget cannot be"),
        ({"budget": "5000 core-hours"}, "Divide core-hours"),
        ({"budget": "1,5"}, "budget cannot be"),
        ({"runs": float("nan")}, "runs cannot be"),
        ({"per_node": 0}, "per_node cannot be"),
        ({"P": []}, "is empty"),
        ({"P": [0, 1]}, "more than P = 0"),
        ({"P": ["4"]}, "needs a number"),
        ({"P": range(10**12)}, "which is the limit"),
        ({"nodes": [1]}, "no parameter 'nodes'"),
        ({"prefer": "best"}, "prefer cannot be"),
        ({"scaling": "both"}, "no scaling"),
    ],
)
def test_mistakes_are_refused(arguments, words):
    with refused(words):
        fitted().plan(**arguments)


def test_the_plot_marks_the_limit_and_the_choice():
    axes = Figure().subplots()
    assert fitted().plan(P=SIZES, efficiency=0.7).plot(axes) is axes
    *_, best, limit = axes.lines
    assert (list(best.get_xdata()), list(limit.get_ydata())) == ([8], [0.7, 0.7])


@pytest.mark.parametrize(
    ("options", "truth"),
    [
        ({"metric": "speedup"}, lambda P: amdahl(1) / amdahl(P)),
        ({"metric": "efficiency"}, lambda P: amdahl(1) / amdahl(P) / P),
        ({"metric": "cost", "per_node": 2}, lambda P: amdahl(P) * np.maximum(P / 2, 1) / 3600),
        ({"metric": "rate"}, lambda P: 3600 / amdahl(P)),
        ({"metric": "rate", "work": "2 * P"}, lambda P: 2 * P / amdahl(P)),
    ],
)
def test_a_fit_s_plot_shows_other_metrics(options, truth):
    axes = fitted().plot(Figure().subplots(), **options)
    curve, runs = axes.lines[0], axes.lines[-1]
    for line in (curve, runs):
        np.testing.assert_allclose(line.get_ydata(), truth(np.asarray(line.get_xdata())), rtol=1e-4)
    assert list(runs.get_xdata()) == [1, 2, 4, 8]
