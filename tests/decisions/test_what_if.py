"""What-if of a fit, against models whose true values are known."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import pamelakit as pk
from tests.helpers.examples import model, refused

AMDAHL = model("process main = delay(serial + work / P)", "P serial work")
KERNEL = model("process main = par (p = 0, P - 1) compute(p, flops / P, bytes / P)", "P flops bytes")


def amdahl_runs(noise=0.01):
    counts = 2 ** np.arange(6)
    return pd.DataFrame(
        {"P": counts, "time": (4 + 100 / counts) * np.exp(np.random.default_rng(0).normal(0, noise, 6))}
    )


@cache
def memory_bound_fit(counts):
    """The truth is bound by memory. On whole nodes of ARCHER2, flops alone would explain it as well."""
    runs = KERNEL.on("archer2").bind(flops=1e10, bytes=1e12).sweep({"P": counts})[["P", "time"]]
    runs["time"] *= np.exp(np.random.default_rng(0).normal(0, 0.01, len(runs)))
    return KERNEL.on("archer2").fit(runs)


@pytest.mark.parametrize("found", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_interval_holds_the_true_gain(found):
    fit = pk.discover(amdahl_runs()) if found else AMDAHL.fit(amdahl_runs())
    gains = fit.what_if({"serial": 0.5}, P=[4, 64])
    truth = np.array([29 / 27, 5.5625 / 3.5625])
    assert isinstance(gains, pd.DataFrame)
    assert ((gains["low"] < truth) & (truth < gains["high"]) & (gains["high"] < 1.5 * gains["low"])).all()
    np.testing.assert_allclose(gains["speedup"], truth, rtol=0.04)


def test_a_bound_value_and_a_column_can_change_too():
    fit = AMDAHL.bind(serial=4).fit(amdahl_runs(0))
    assert fit.what_if({"serial": 0}, P=25)["speedup"][0] == pytest.approx(2, rel=1e-4)
    assert fit.what_if({"P": 2}, P=25)["speedup"][0] == pytest.approx(8 / 6, rel=1e-4)
    assert fit.what_if({"P": 2})["P"].tolist() == [1, 2, 4, 8, 16, 32]


@pytest.mark.slow
def test_runs_that_cannot_tell_flops_from_bytes_give_a_range_and_the_run_that_decides():
    gains = memory_bound_fit((128, 256, 512, 1024)).what_if({"memory_bandwidth": 2}, P=[4096])
    assert "is 1× to 2×." in gains.summary
    assert "One run at P = 1 would decide" in gains.summary
    assert "1× to 2×" in gains._repr_html_()

    # The time on one core is open too: it is 83 s if memory is the limit, and 8 min if flops are.
    alone = str(memory_bound_fit((128, 256, 512, 1024)).what_if({"flop_rate": 1}, P=1))
    assert "1.39 min to " in alone

    decided = memory_bound_fit((1, 128, 256, 512, 1024)).what_if({"memory_bandwidth": 2}, P=[4096])
    assert (decided["low"][0], decided["high"][0]) == pytest.approx((2, 2), rel=0.01)


def test_with_no_spare_runs_the_gain_is_left_open():
    gains = AMDAHL.fit(pd.DataFrame({"P": [4], "time": [29.0]})).what_if({"serial": 0.5}, P=4)
    assert (gains["low"][0], gains["high"][0]) == pytest.approx((1, 2), rel=1e-3)


@pytest.mark.slow
def test_another_machine_s_range_holds_its_true_time():
    fit = memory_bound_fit((1, 128, 256, 512, 1024))
    old, new = (
        KERNEL.on(name).bind(flops=1e10, bytes=1e12).sweep({"P": 1152})["time"][0] for name in ("archer2", "cirrus")
    )
    gains = fit.what_if("cirrus", P=1152)
    assert gains["low"][0] < old / new < gains["high"][0]
    assert "no-runs-there" in [note.kind for note in gains.notes]

    faster = pk.load("archer2").bind(memory_bandwidth=1.5 * 266e9)
    assert fit.what_if(machine=faster, P=1024)["high"][0] == pytest.approx(1.5, rel=0.01)


def test_machines_that_were_fitted_apart_are_compared_by_their_runs():
    runs = amdahl_runs()
    fit = AMDAHL.fit(pd.concat([runs.assign(machine="old"), runs.assign(machine="new", time=runs["time"] / 3)]))
    gains = fit.what_if("new", P=[8, 64])
    assert gains["machine"].tolist() == ["old", "old"]
    np.testing.assert_allclose(gains["speedup"], 3, rtol=1e-3)
    assert len(fit.what_if({"work": 0.5}, P=[8, 64])) == 4


@pytest.mark.slow
def test_a_simulated_model_s_gain_is_not_that_of_its_bound():
    queue = model("resource r = fcfs(1) process main = par (p = 1, P) { delay(work / P) ; use(r, t) }", "P work t")
    fit = queue.fit(pd.DataFrame({"P": [1, 2, 4, 8], "time": [101.0, 52.0, 29.0, 20.5]}))
    gains = fit.what_if({"t": 0.5}, P=10)
    assert gains["speedup"][0] == pytest.approx(20 / 15, rel=0.01)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "Nothing is changed"),
        ({"serail": 2}, "Did you mean 'serial'?"),
        ({"serial": -1}, "such as 2"),
        ({"serial": "2"}, "such as 2"),
        ("archer2", "hardware"),
    ],
)
def test_mistakes_are_refused(changes, words):
    with refused(words):
        AMDAHL.bind(serial=4).fit(amdahl_runs()).what_if(changes, P=4)


def test_a_change_from_one_run_to_another_is_the_measured_one():
    fit = AMDAHL.fit(pd.DataFrame({"P": [1, 2, 4, 8], "time": [104, 54, 35, 16.5]}))
    gains = fit.what_if({"P": 2}, P=[2, 4])
    np.testing.assert_allclose(gains["new_time"], [35, 16.5])


def test_a_move_from_one_label_uses_the_other_label_s_runs():
    old = amdahl_runs().assign(machine="old")
    fit = AMDAHL.fit(pd.concat([old, old.assign(machine="new", time=old["time"] / 3)]))
    assert fit["old"].what_if("new", P=8)["speedup"].tolist() == [pytest.approx(3)]
    assert fit["old"].plan(P=[8], machine="new").table["measured"].all()
