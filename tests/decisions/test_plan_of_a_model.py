"""Plans from a model that no run has tested, against closed forms."""

import numpy as np
import pandas as pd
import pytest

import pamelakit as pk
from tests.helpers.examples import refused

AMDAHL = pk.parse("numeric parameter P  numeric parameter work = 1000  process main = delay(50 + work / P)")
SIZES = np.array([2, 4, 8, 16])
TIMES = 50 + 1000 / SIZES


def test_the_figures_are_the_model_s_and_have_no_ranges():
    plan = AMDAHL.plan(P=SIZES, efficiency=0.7, per_node=4)
    table = plan.table
    assert table["time"].tolist() == pytest.approx(TIMES)
    assert table["efficiency"].tolist() == pytest.approx(2 * TIMES[0] / (SIZES * TIMES))
    assert table["node_hours"].tolist() == pytest.approx(np.ceil(SIZES / 4) * TIMES / 3600)
    assert table[["low", "high"]].isna().all(axis=None) and not table["measured"].any()
    assert plan.ranges.drop(columns=["P", "meets"]).isna().all(axis=None)
    assert plan.ranges["meets"].tolist() == ["yes", "yes", "yes", "no"]
    assert (plan.best, plan.next_run, plan.baseline, plan.scaling) == (8, 8, 2, "strong")
    assert "their error is unknown" in plan.summary
    assert "90%" not in repr(plan) and "nan" not in repr(plan)


def test_limits_other_parameters_and_bound_values_count():
    assert AMDAHL.plan(P=SIZES, deadline=300).best == 4
    assert AMDAHL.bind(P=1, work=2000).plan(P=SIZES, deadline=300).best == 8
    assert AMDAHL.plan(P=SIZES, deadline=300, work=4000).best == 16
    assert AMDAHL.plan(P=SIZES, efficiency=0.8, baseline=1).best == 4
    impossible = AMDAHL.plan(P=SIZES, deadline=50)
    assert (impossible.best, impossible.next_run) == (None, None)
    assert "their error is unknown" in impossible.summary


def test_weak_scaling_is_read_from_the_model():
    plan = pk.parse("numeric parameter P  process main = delay(100 + P)").plan(P=[1, 10, 100], efficiency=0.9)
    assert (plan.scaling, plan.best) == ("weak", 10)


def test_a_size_that_cannot_run_is_never_chosen():
    model = pk.parse("numeric parameter P  numeric required even = P mod 2 == 0  process main = delay(100 / P)")
    plan = model.plan(P=[2, 4, 5])
    assert plan.best == 4
    assert plan.ranges["meets"].tolist() == ["yes", "yes", "unknown"]


def test_what_is_missing_or_unknown_is_refused():
    with refused("no runs to take the sizes from"):
        AMDAHL.bind(P=4).plan()
    with refused("has no value"):
        pk.parse("numeric parameter P  numeric parameter work  process main = delay(work / P)").plan(P=[1, 2])
    with refused("machine"):
        AMDAHL.plan(P=[1, 2], machine="archer2")


@pytest.mark.slow
def test_the_model_of_a_study_is_planned_on_a_machine_and_reported(tmp_path):
    program = pk.parse("""numeric parameter P
        process main = seq (step = 1, 5) { par (p = 0, P - 1) delay(1 + 512 / P) ; allreduce(P, 8) }""")
    study = pk.read_study([program.on("cluster").bind(P=P).simulate(trace=True).trace for P in (2, 4, 8, 16)])
    plan = study.to_model().on("archer2").plan(P=[128, 256, 512], efficiency=0.8)
    assert plan.table["nodes"].tolist() == [1, 2, 4]
    assert plan.table["time"].tolist() == pytest.approx([25, 15, 10], rel=0.01)
    assert plan.best == 256
    (legend,) = plan.plot().legends
    assert [text.get_text() for text in legend.get_texts()] == ["forecast", "best"]
    pk.report(plan, path=tmp_path / "plan.html")
    page = (tmp_path / "plan.html").read_text("utf-8")
    assert "None was measured" in page and "nine of ten" not in page


def test_repeats_of_one_size_give_no_range_at_other_sizes():
    """The repeats agree within 1%, but they cannot show whether the model scales as the program does."""
    fit = AMDAHL.fit(pd.DataFrame({"P": 2, "time": [548, 550, 552]}), free=["work"])
    at_the_runs, beyond = fit.predict(P=[2, 32]).itertuples()
    assert 500 < at_the_runs.low < at_the_runs.high < 600
    assert (beyond.low, beyond.high) == (0, np.inf)
    for baseline in (2, 4):
        assert fit.plan(P=[4, 32], baseline=baseline).ranges["speedup_high"].iloc[-1] == np.inf
