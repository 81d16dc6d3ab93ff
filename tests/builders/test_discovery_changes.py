"""Discovery in two parameters, for planted runs whose behaviour changes within their range."""

import numpy as np
import pandas as pd
import pytest

import pamelakit as pk
from pamelakit.builders.discovery.changes import with_changes
from pamelakit.builders.discovery.design import variance_of_the_unseen
from pamelakit.builders.discovery.drift import Drift
from pamelakit.builders.discovery.mechanisms import catalogue, time_of
from pamelakit.builders.discovery.source import Names, SumOfTerms, source_text
from pamelakit.builders.discovery.variables import Variables, choose

FIRST, SECOND = (axis.ravel() for axis in np.meshgrid([1, 2, 4, 8, 16], [1, 2, 4, 8, 16]))
BEYOND = (np.array([1, 16, 32, 32]), np.array([32, 32, 16, 1]))


def runs_of(curve, second="threads", noise=0.02):
    time = curve(FIRST, SECOND) * np.random.default_rng(0).lognormal(0, noise, len(FIRST))
    return pd.DataFrame({"P": FIRST, second: SECOND, "time": time})


def holds(forecast, truth):
    return ((forecast["low"] < truth) & (truth < forecast["high"])).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("second", "curve", "words"),
    [
        ("threads", lambda P, t: 0.5 + 100 / P / np.minimum(t, 6), "a plateau from about threads = 6"),
        ("threads", lambda P, t: 0.5 + 100 / P / t * np.maximum(1, t / 4) ** 1.25, "a knee in threads"),
        ("threads", lambda P, t: 0.5 + 100 / P / np.minimum(t, 3.2 + t / 5), "smaller gains from about threads = 4"),
        ("N", lambda P, N: 0.5 + 10 * N / P * np.where(N / P > 1, 2, 1), "a step between N / P = 1 and 2"),
        ("N", lambda P, N: N * (1 + np.minimum(P, 4) / 4), "a plateau from about P = 4"),
    ],
)
def test_a_change_within_the_runs_is_forecast_alike_by_the_fit_its_text_and_its_plan(second, curve, words):
    fit = pk.discover(runs_of(curve, second))
    wanted = dict(zip(["P", second], BEYOND, strict=True))
    forecast = fit.predict(**wanted)
    time = forecast["time"].to_numpy()
    assert time == pytest.approx(curve(*BEYOND), rel=0.06)
    assert holds(forecast, curve(*BEYOND)) and (forecast["high"] < 1.5 * forecast["low"]).all()
    assert any(words in note for note in fit.notes)

    model = pk.parse(fit.model.source)
    assert model.reduce().time(**wanted) == pytest.approx(time)
    assert model.bind(P=16, **{second: 32}).simulate().time == pytest.approx(time[1])
    assert fit.plan(P=[1, 16], **{second: 32}).table["time"].to_numpy() == pytest.approx(time[:2])


@pytest.mark.slow
@pytest.mark.parametrize(
    "curve",
    [
        lambda P, t: 0.5 + 100 / P / np.minimum(t, 14),  # Only their product seems to matter, but for the last threads.
        lambda P, t: (0.5 + 100 / P / t) * np.where(t > 8, 1.4, 1),
        lambda P, t: 0.5 + 100 / P / np.minimum(t, 8) * np.where(t > 8, 1.3, 1),
    ],
    ids=["plateau", "step", "slowdown"],
)
def test_the_band_leaves_open_a_change_that_only_the_last_value_shows(curve):
    forecast = pk.discover(runs_of(curve)).predict(P=BEYOND[0], threads=BEYOND[1])
    assert holds(forecast, curve(*BEYOND))


@pytest.mark.slow
def test_the_band_allows_for_a_bad_run_at_a_corner_until_a_repeat_confirms_it():
    runs = runs_of(lambda P, N: 0.5 + 10 * N / P * np.where(N / P > 10, 2, 1), "N")
    fit = pk.discover(runs)
    assert holds(fit.predict(P=1, N=32), 320.5) and holds(fit.predict(P=1, N=32), 640.5)
    assert any("The one run at P = 1, N = 16" in note for note in fit.notes)
    confirmed = pk.discover(pd.concat([runs, runs.query("P == 1 and N == 16")]))
    assert not any("The one run" in note for note in confirmed.notes)


@pytest.mark.slow
def test_the_band_spans_both_sides_of_a_step_between_two_runs():
    fit = pk.discover(runs_of(lambda P, N: 10 * N / P * np.where(N > 2, 2, 1), "N"))
    for size in (2.1, 3.9):
        forecast = fit.predict(P=1, N=size)
        assert holds(forecast, 10 * size) and holds(forecast, 20 * size)
    assert not holds(fit.predict(P=1, N=4), 40)


@pytest.mark.slow
@pytest.mark.parametrize("has_threads", [True, False])
def test_every_kind_of_change_is_written_as_it_is_weighed(has_threads):
    points = np.array([FIRST, SECOND], float)
    kinds = {}
    for term in with_changes(catalogue(points, True, may_fall=True, threads=has_threads), points, has_threads):
        if term.step:
            kinds[term.step.powers, term.step.is_above, bool(term.cap)] = [term]
        elif term.cap:
            kinds[term.cap.axis, term.cap.worth] = [term]
        elif term.name == "saturated":
            kinds["knee"] = [term.competing, term]
    assert len(kinds) > 6
    values = {term: 1.5 for terms in kinds.values() for term in terms}
    variables = Variables("P", "N")
    text = source_text(variables, [SumOfTerms(values, variables, Names(["P", "N"]))], [], {}, [])
    assert pk.parse(text).reduce().time(P=FIRST, N=SECOND) == pytest.approx(time_of(values, points))


def test_a_lasting_error_is_carried_forward_and_noise_is_not():
    points = np.array([FIRST, SECOND], float)
    wanted = np.array([[32.0, 128], [4, 4]])
    noise = np.random.default_rng(0).normal(0, 0.01, len(FIRST))
    errors = noise + np.where(FIRST > 4, 0.1, -0.05)
    weights, variance = Drift.of(points, errors).at(wanted)
    assert errors @ weights == pytest.approx([0.1, 0.1], abs=0.015)
    assert 0.03**2 < variance[0] < variance[1] / 2
    weights, variance = Drift.of(points, noise).at(wanted)
    assert noise @ weights == pytest.approx([0, 0], abs=0.01) and variance[0] < 0.01**2


def test_threads_are_the_second_parameter_in_whichever_order_they_are_named():
    runs = runs_of(lambda P, t: 100 / P / np.minimum(t, 4)).rename(columns={"P": "ranks"})
    assert choose(runs, ["threads", "ranks"])[0] == Variables("ranks", "threads", has_threads_apart=True)


@pytest.mark.slow
def test_real_runs_that_level_off_after_the_known_ones_are_mostly_in_the_band(reference):
    runs = pk.read_measurements(reference / "data" / "scaling" / "extrap" / "relearn_data.txt")
    runs = runs[runs["region"] == runs["region"].iloc[0]]
    later = runs[runs["p"] > 128].groupby(["p", "n"], as_index=False)["time"].median()
    forecast = pk.discover(runs[runs["p"] <= 128], ["p", "n"]).predict(**later[["p", "n"]])
    assert later["time"].between(forecast["low"], forecast["high"]).mean() >= 0.7


@pytest.mark.slow
def test_runs_that_change_both_parameters_together_leave_other_points_open():
    counts = 2 ** np.arange(5)
    fit = pk.discover(pd.DataFrame({"P": counts, "N": 100 * counts, "time": 101.0}), ["P", "N"])
    assert "The runs only change P and N together" in fit.model.source
    for ask in (lambda: fit.predict(P=1, N=1600), lambda: fit.what_if({"P": 2})):  # It may take 101 s, or 1,601 s.
        with pytest.raises(pk.PamelaError, match="only change P and N together"):
            ask()
    plan = fit.plan(P=[8, 16, 64], N=800, efficiency=0.5)
    assert plan.best == 8 and plan.ranges["meets"].tolist() == ["yes", "unknown", "unknown"]
    assert holds(fit.predict(P=1, N=120), 121)
    in_step = fit.predict(P=32, N=3200)
    assert holds(in_step, 101) and in_step["high"][0] < 2 * in_step["low"][0]


@pytest.mark.slow
@pytest.mark.parametrize("columns", [["ranks", "threads", "time"], ["threads", "ranks", "time"]])
def test_splits_of_one_node_into_ranks_and_threads_are_not_taken_for_a_scaling_of_the_ranks(columns):
    runs = pd.DataFrame({"ranks": [1, 2, 4, 8, 16], "threads": [16, 8, 4, 2, 1], "time": [15, 11, 10, 10.5, 12]})
    fit = pk.discover(runs[columns])
    assert "Weak scaling" not in fit.model.source
    plan = fit.plan(efficiency=0.7)
    table = plan.table.set_index("ranks")
    assert plan.best == 4
    assert table["efficiency"][16] / table["efficiency"][4] == pytest.approx(10 / 12)
    assert table["time"][~table["measured"]].isna().all()


def test_the_empty_corner_of_a_grid_is_beyond_the_runs():
    grid = np.array([FIRST, SECOND], float)
    wanted = np.array([[4.0, 16, 256, 256], [4, 16, 16, 256]])
    assert np.sqrt(variance_of_the_unseen(grid, wanted)) == pytest.approx([0, 0, 0.25, 0.5])
    triangle = grid[:, FIRST * SECOND <= 16]
    assert np.sqrt(variance_of_the_unseen(triangle, wanted)) == pytest.approx([0, 0.5, 0.75, 1])


@pytest.mark.slow
def test_a_measured_product_of_unmeasured_counts_has_a_wider_band():
    fit = pk.discover(runs_of(lambda P, t: 0.5 + 100 / (P * t), noise=0.001))
    forecast = fit.predict(P=[8, 1, 64], threads=[8, 64, 1])
    assert forecast["time"].to_numpy() == pytest.approx(0.5 + 100 / 64, rel=0.01)
    measured, *unmeasured = forecast["high"] / forecast["low"]
    assert measured < 1.02 and min(unmeasured) > 1.4


def test_threads_stay_apart_if_no_equal_product_tests_the_most_of_them():
    runs = runs_of(lambda P, t: 100 / (P * t), noise=0)
    assert choose(runs, None)[0].threads == "threads"
    assert choose(runs[(runs["threads"] < 16) | (runs["P"] == 16)], None)[0].has_threads_apart
