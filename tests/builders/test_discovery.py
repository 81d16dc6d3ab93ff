import numpy as np
import pandas as pd
import pytest

import pamelakit as pk
from pamelakit.builders.discovery.mechanisms import catalogue, time_of
from pamelakit.builders.discovery.source import Names, SumOfTerms, source_text
from pamelakit.builders.discovery.variables import Variables, choose

P = np.array([2, 4, 8, 16, 32])
GRID_P, GRID_N = (axis.ravel() for axis in np.meshgrid(P, [100, 200, 400, 800]))
PLANTED = {
    "Amdahl": lambda P: 1 + 100 / P,
    "tree and linear": lambda P: 100 / P + 0.2 * np.log2(P) + 0.01 * P,
    "saturated": lambda P: np.maximum(100 / P, 5),
    "weak": lambda P: 10 + 0.5 * np.log2(P),
}


def table(P, time, **others):
    return pd.DataFrame({"P": P, "time": time, **others})


def note_on(fit, kind):
    """The fit's note of this kind, or "" if it has none."""
    return "".join(note for note in fit.notes if note.kind == kind)


@pytest.fixture(scope="module")
def planted():
    runs = pd.concat(table(P, curve(P), machine=name, cores=24 * P) for name, curve in PLANTED.items())
    return pk.discover(runs)


@pytest.mark.slow
@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_curve_is_recovered_and_its_text_predicts_the_same(planted, name):
    wanted = np.array([1, 3, 1024, 10**6])
    forecast = planted[name].predict(P=wanted)
    assert forecast["time"].to_numpy() == pytest.approx(PLANTED[name](wanted), rel=0.01)
    assert ((forecast["low"] <= forecast["time"]) & (forecast["time"] <= forecast["high"])).all()
    model = pk.parse(planted[name].model.source)
    assert model.reduce().time(P=wanted) == pytest.approx(forecast["time"].to_numpy())
    assert model.bind(P=64).simulate().time == pytest.approx(PLANTED[name](64), rel=0.01)
    assert (planted[name].predict(P=[0.01, 0.5])[["time", "low"]] > 0).all(axis=None)


def test_mechanisms_are_named_and_saturation_is_a_resource(planted):
    assert planted.values["Amdahl"] == {"serial": 1, "work": 100}
    assert planted.values["weak"] == {"local": 10, "tree": 0.5}
    assert planted["Amdahl"].notes == ()
    assert planted["weak"].model.source.startswith("% Weak scaling on weak")
    assert planted["saturated"].model.reduce().bottleneck(P=[4, 64]).tolist() == ["critical path", "shared"]
    assert note_on(planted["saturated"], "mechanisms-disagree")  # One run past the knee shows no level time.


def test_the_text_can_be_refitted(planted):
    refit = pk.parse(planted["Amdahl"].model.source).fit(table(P, 3 + 50 / P), free=["serial", "work"])
    assert refit.values == pytest.approx({"serial": 3, "work": 50})


def test_machines_with_different_mechanisms_show_together(planted):
    assert "saturated: time = max(work / P, demand)" in repr(planted)
    assert "time = local + tree * log2(P)" in planted._repr_html_()
    assert planted.predict(P=64)["machine"].tolist() == list(PLANTED)
    assert len(planted.plot().axes) == len(PLANTED)


def test_the_band_widens_with_distance_and_follows_a_what_if(planted):
    forecast = planted["Amdahl"].predict(P=[32, 64, 1024, 10**6])
    assert (np.diff(forecast["high"] / forecast["low"]) > 0).all()
    ((*_, time, low, high),) = planted["Amdahl"].predict(P=1024, serial=0).to_numpy()
    assert low < time == pytest.approx(100 / 1024)
    assert time < high < 2 * time


@pytest.mark.slow
def test_a_second_parameter_is_found_and_is_needed_to_predict():
    def curve(P, N):
        return 1e-9 * N**3 / P + 1e-7 * N**2 / np.sqrt(P) + 1e-3 * np.log2(P)

    fit = pk.discover(table(GRID_P, curve(GRID_P, GRID_N), N=GRID_N))
    assert fit.predict(P=1024, N=10_000)["time"][0] == pytest.approx(curve(1024, 10_000), rel=0.01)
    with pytest.raises(pk.PamelaError, match="'N' has no value"):
        fit.predict(P=1024)


@pytest.mark.slow
def test_noisy_power_laws_are_forecast_within_their_bands():
    random, counts = np.random.default_rng(0), 2.0 ** np.arange(2, 9)
    for curve in (lambda P: 3 + P**0.25, lambda P: 50 + P * np.log2(P), lambda P: P**-0.8):
        fit = pk.discover(table(counts, curve(counts) * random.lognormal(0, 0.02, len(counts))))
        ((_, time, low, high),) = fit.predict(P=1024).to_numpy()
        assert time == pytest.approx(curve(1024), rel=0.25)
        assert time / 3 < low < curve(1024) < high < 3 * time


@pytest.mark.slow
def test_many_noisy_runs_give_tight_intervals_round_the_truth():
    counts = np.arange(1, 301)
    fit = pk.discover(table(counts, (1 + 100 / counts) * np.random.default_rng(0).lognormal(0, 0.1, len(counts))))
    low, high = fit.intervals["work"]
    assert 85 < low < 100 < high < 115
    assert note_on(fit, "sampled-settings") and not note_on(fit, "superlinear")


@pytest.mark.slow
def test_the_order_of_rows_and_the_unit_of_time_do_not_matter(tmp_path):
    runs = table(P, [51.0, 26.9, 13.2, 7.4, 4.2])
    runs[::-1].assign(time=runs["time"] * 1e-6).to_csv(tmp_path / "runs.csv", index=False)
    ours, theirs = (pk.discover(source).predict(P=256).to_numpy()[0, 1:] for source in (runs, tmp_path / "runs.csv"))
    assert ours * 1e-6 == pytest.approx(theirs, rel=0.01)


@pytest.mark.slow
def test_a_disturbed_run_is_set_aside_and_named():
    counts = 2 ** np.arange(1, 8)
    fit = pk.discover(table(counts, (1 + 100 / counts) * np.where(counts == 8, 1.8, 1)))
    assert fit.values == {"serial": 1, "work": 100}
    assert "P = 8 is 1.8 times" in note_on(fit, "outlier") and not note_on(fit, "superlinear")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runs", "options", "kind", "words"),
    [
        (table(P, 100 / P**1.3), {}, "superlinear", "16 times the processes"),
        (table([1, 2], [10, 5.5]), {}, "too-few-values", "2 values of P"),
        (table(P, [1, 9, 0.5, 20, 2]), {}, "poor-fit", "does not fit well"),
        (table(P, 100 / P), {"scaling": "weak"}, "poor-fit", "does not fit well"),
        (table(P, np.array([1, 1.1, 1.19, 1.27, 1.38]) / P), {}, "biased", "above the runs"),
        (table(P, np.log2(P)), {}, "vanishing-time", "no time at P = 1"),
        (table(P, 5 + np.log2(P), N=100 * P), {}, "confounded", "N changes only together with P"),
    ],
)
def test_doubts_are_noted_in_the_fit_and_in_the_text(runs, options, kind, words):
    fit = pk.discover(runs, **options)
    assert words in note_on(fit, kind) and words in fit.model.source
    assert (fit.predict(P=[0.25, 1, 1e6]) >= 0).all(axis=None)


def test_users_text_stays_text():
    label = "<b>a</b>\nprocess main = delay(7)"
    fit = pk.discover(pd.DataFrame({"work": P / 8, "time": 1 + 100 / P, "machine": label, "Serial": 0}))
    assert fit.values == {"serial_2": 1, "work_2": 12.5}
    assert pk.parse(fit.model.source).reduce().time(work=0.25) == pytest.approx(51)
    assert "<b>" not in fit._repr_html_()


@pytest.mark.parametrize("strong", [True, False])
def test_every_term_is_written_as_it_is_weighed(strong):
    points = np.array([[1.0, 3, 64], [0.5, 7, 1000]])
    terms = catalogue(points, strong, may_fall=True)
    plain = [term for term in terms if not term.competing]
    # Each way of growing with P, and each with N, at least once.
    chosen = [*{t.in_processes: t for t in plain}.values(), *{t.in_size: t for t in plain}.values()]
    for model in (chosen, *([term.competing, term] for term in terms[len(plain) :: 12])):
        values = {term: float(f"{1 / term(points)[1]:.3g}") for term in model}
        variables = Variables("P", "N")
        text = source_text(variables, [SumOfTerms(values, variables, Names(["P", "N"]))], [], {}, [])
        assert pk.parse(text).reduce().time(P=points[0], N=points[1]) == pytest.approx(time_of(values, points))


@pytest.mark.parametrize(
    ("columns", "x", "expected"),
    [
        ({"P": GRID_P, "cores": 24 * GRID_P, "run": GRID_N // 100, "energy": np.arange(20) / 7}, None, ("P", None)),
        ({"cells": GRID_N**3, "ranks": GRID_P, "memory": GRID_N / GRID_P}, None, ("ranks", "cells")),
        ({"p": GRID_P, "steps": GRID_N}, None, ("p", "steps")),
        ({"P": 4, "N": GRID_N}, None, (None, "N")),
        ({"p": GRID_P, "n": GRID_N}, ("N", "P"), ("P", "N")),
    ],
)
def test_the_variables_are_those_that_a_user_would_expect(columns, x, expected):
    assert choose(pd.DataFrame({**columns, "time": 1.0}), x)[0] == Variables(*expected)


@pytest.mark.parametrize(
    ("runs", "options", "words"),
    [
        (table([4, 4], [1, 2]), {}, "too few"),
        (table([1, 2, 4], [3, 2, 1], machine=["a", "a", "b"]), {}, "on b are too few"),
        (table([0, 1], [1, 2]), {}, "P is 0"),
        (table([1, 2], [1, 0]), {}, "time of 0"),
        (table(P, 1.0), {"x": "Q"}, "no column 'Q'"),
        (table(P, 1.0), {"x": ["P", "P"]}, "one column or two"),
        (table(P, 1.0), {"scaling": "linear"}, "no scaling"),
        (table(GRID_P, (1 + GRID_N / 1e4) / GRID_P, N=GRID_N), {"x": "P"}, "depend on 'N'"),
        (table(P, 1.0, program=list("aabbb")), {}, "mix 2 values"),
        (table(GRID_P, 1.0, N=GRID_N // 400, threads=GRID_N), {}, "P, N, threads"),
        (pd.DataFrame({"time": [1.0, 2.0]}), {}, "Nothing varies"),
        *((pd.DataFrame({name: P, "time": 1.0}), {}, "cannot name") for name in ("MPI ranks", "par", "max", "low")),
    ],
)
def test_mistakes_are_explained(runs, options, words):
    with pytest.raises(pk.PamelaError, match=words) as caught:
        pk.discover(runs, **options)
    assert caught.value.remedy


@pytest.mark.slow
def test_a_real_weak_scaling_series_is_forecast(reference):
    runs = pk.read_measurements(reference / "data" / "scaling" / "runs.csv").query("program == 'lulesh_weak'")
    ((*_, time, low, high),) = pk.discover(runs[runs["P"] <= 216]).predict(P=512).to_numpy()
    measured = runs.loc[runs["P"] == 512, "time"].item()
    assert low < measured < high and time == pytest.approx(measured, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_knee_at_the_last_run_survives_slight_noise(seed):
    P = 2 ** np.arange(1, 6)
    time = np.maximum(100 / P, 5) * np.random.default_rng(seed).lognormal(0, 0.0003, len(P))
    assert pk.discover(pd.DataFrame({"P": P, "time": time})).predict(P=1024)["time"][0] == pytest.approx(5, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("last", [1, 30])
def test_a_jump_at_the_last_run_is_followed(last):
    time = [50, 25, 12.5, 6.25, last]
    forecast = pk.discover(table(P, time)).predict(P=[*P, 64])["time"].to_numpy()
    assert forecast[:-1] == pytest.approx(time, rel=0.05)
    assert last / 2.01 < forecast[-1] < last


def test_a_size_that_x_leaves_out_is_asked_for():
    with pytest.raises(pk.PamelaError, match=r"pass x=\['P', 'N'\]"):
        pk.discover(table(GRID_P, GRID_N / GRID_P, N=GRID_N), x="P")


def hybrid(time):
    rows = [(r, t, time(r, t)) for r in (1, 2, 4, 8, 16) for t in (1, 2, 4, 8, 16, 24)]
    return pd.DataFrame(rows, columns=["ranks", "threads", "time"])


@pytest.mark.slow
def test_ranks_and_threads_both_divide_the_work():
    fit = pk.discover(hybrid(lambda r, t: 0.5 + 4.5 / (r * t) + 0.001 * r * t))
    forecast = fit.predict(ranks=[1, 32], threads=[1, 24])["time"]
    assert forecast.tolist() == pytest.approx([5.001, 1.274], rel=0.01)
    assert pk.parse(fit.model.source).reduce().time(ranks=1, threads=1) == pytest.approx(forecast[0])


@pytest.mark.slow
def test_threads_may_divide_less_of_the_work_than_ranks_do():
    def curve(ranks, threads):
        return 0.5 + 10 / ranks + 90 / (ranks * threads)

    fit = pk.discover(hybrid(curve))
    wanted = {"ranks": np.array([1, 1, 64]), "threads": np.array([1, 64, 1])}
    assert fit.predict(**wanted)["time"].to_numpy() == pytest.approx(curve(**wanted), rel=0.01)
    assert pk.parse(fit.model.source).reduce().time(**wanted) == pytest.approx(curve(**wanted), rel=0.01)


@pytest.mark.slow
def test_the_product_of_ranks_and_threads_can_have_regimes():
    fit = pk.discover(hybrid(lambda r, t: (100 if r * t < 16 else 40) / (r * t)))
    assert fit.predict(ranks=[2, 1, 32], threads=[4, 16, 24])["time"].tolist() == pytest.approx([12.5, 2.5, 40 / 768])


@pytest.mark.slow
def test_a_second_variable_that_shortens_the_runs_and_is_no_count_is_fitted_apart():
    runs = hybrid(lambda r, t: (1 + 100 / r) / t**0.05).query("threads <= 2").rename(columns={"threads": "block_size"})
    with pytest.raises(pk.PamelaError, match="fall as block_size grows") as caught:
        pk.discover(runs)
    assert "x='ranks' and by=['block_size']" in caught.value.remedy
    fit = pk.discover(runs, x="ranks", by=["block_size"])
    assert fit["2"].predict(ranks=100)["time"][0] == pytest.approx(2 / 2**0.05, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "tolerance"), [(0, 0.01), (0.01, 0.1)])
def test_each_regime_gets_its_own_terms(noise, tolerance):
    def curve(P):
        return np.select([P < 16, P < 256], [900 / P, 400 / P], 2 + 400 / P)

    counts = 2 ** np.arange(1, 12)
    fit = pk.discover(table(counts, curve(counts) * np.random.default_rng(0).lognormal(0, noise, len(counts))))
    wanted = np.array([2, 32, 512, 8192])
    assert fit.predict(P=wanted)["time"].to_numpy() == pytest.approx(curve(wanted), rel=tolerance)
    assert pk.parse(fit.model.source).bind(P=4).simulate().time == pytest.approx(225, rel=tolerance)
    ((*_, low, high),) = fit.predict(P=12).to_numpy()
    assert low < 400 / 12 * 1.01 and high > 900 / 12 * 0.99  # the change may lie on either side


@pytest.mark.slow
def test_superlinear_runs_are_followed_but_their_gain_is_not_forecast():
    time = [100, 48, 20, 6, 2.6, 1.3]
    fit = pk.discover(table([1, *P], time))
    assert fit.predict(P=[1, *P])["time"].to_numpy() == pytest.approx(time, rel=0.05)
    first, second = fit.predict(P=[64, 128])["time"]
    assert (np.diff(fit.predict(P=range(1, 65))["time"]) < 0).all()  # no false best size between the runs
    assert 1.5 < first / second < 2.01 and first == pytest.approx(0.65, rel=0.1)


@pytest.mark.slow
def test_the_band_holds_a_run_that_was_set_aside():
    counts = 2 ** np.arange(1, 8)
    fit = pk.discover(table(counts, (1 + 100 / counts) * np.where(counts == 8, 1.8, 1)))
    assert fit.predict(P=8)["high"][0] == pytest.approx(1.8 * 13.5)


@pytest.mark.slow
def test_a_step_among_many_noisy_runs_is_found_at_its_place():
    counts = np.arange(1, 61)
    curve = (1 + 100 / counts) * np.where(counts > 24, 1.5, 1)
    fit = pk.discover(table(counts, curve * np.random.default_rng(0).lognormal(0, 0.03, len(counts))))
    assert "between 24 and 25," in note_on(fit, "regimes")
    assert fit.predict(P=counts)["time"].to_numpy() == pytest.approx(curve, rel=0.06)


@pytest.mark.slow
def test_many_early_runs_do_not_outweigh_a_few_late_ones():
    def curve(P):
        return np.hypot(100 / P, 1)  # a soft knee, which is no sum of mechanisms

    counts = np.array([*range(1, 25), 64, 128, 256])
    fit = pk.discover(table(counts, curve(counts) * np.random.default_rng(0).lognormal(0, 0.02, len(counts))))
    ((_, time, low, high),) = fit.predict(P=512).to_numpy()
    assert time == pytest.approx(curve(512), rel=0.15) and low < curve(512) < high


@pytest.mark.slow
def test_a_step_at_the_last_run_is_not_forecast_as_steep_growth():
    time = [10.1, 9.9, 10, 10.1, 10, 14]
    fit = pk.discover(table([1, *P], time))
    assert fit.predict(P=[1, *P])["time"].to_numpy() == pytest.approx(time, rel=0.03)
    (row,) = fit.predict(P=64).itertuples()
    assert row.time == pytest.approx(14, rel=0.3)
    assert row.low < 10 and row.high > 28  # It may also be a bad run, or a knee.


@pytest.mark.slow
@pytest.mark.parametrize("factor", [0.1, 2])
def test_the_band_allows_for_a_bad_last_run_until_a_repeat_confirms_it(factor):
    counts = 2 ** np.arange(7)
    runs = table(counts, (1 + 100 / counts) * np.where(counts == 64, factor, 1))
    fit = pk.discover(runs)
    assert fit.predict(P=counts)["time"].to_numpy() == pytest.approx(runs["time"], rel=0.05)
    (row,) = fit.predict(P=128).itertuples()
    assert row.low < 1 + 100 / 128 < row.high
    assert row.time == pytest.approx(factor * (1 + 100 / 128), rel=0.3)
    assert "P = 64" in note_on(fit, "last-jump")

    confirmed = pk.discover(pd.concat([runs, runs[-1:]]))
    (row,) = confirmed.predict(P=128).itertuples()
    assert not row.low < 1 + 100 / 128 < row.high
    assert not note_on(confirmed, "last-jump")


@pytest.mark.slow
def test_three_runs_that_fall_and_rise_are_followed():
    counts = np.array([4, 16, 64, 128])
    time = 100 / counts + 0.2 * counts
    forecast = pk.discover(table(counts[:3], time[:3] * [0.99, 1.01, 1])).predict(P=counts)
    assert forecast["time"].to_numpy() == pytest.approx(time, rel=0.05)
    assert forecast["low"][3] < time[2]  # Three runs do not prove that the rise goes on.


@pytest.mark.slow
def test_a_step_after_the_first_run_is_placed_there():
    fit = pk.discover(table([1, *P], [50, 50.2, 24.9, 12.6, 6.2, 3.13]))
    assert "between 1 and 2" in note_on(fit, "regimes")


@pytest.mark.slow
def test_the_band_holds_new_runs_where_ranks_and_threads_have_equal_products():
    exact = hybrid(lambda r, t: 0.5 + 100 / (r * t))
    is_inside = []
    for seed in range(1, 5):  # One set of runs may understate its noise by chance.
        first, *later = exact["time"].to_numpy() * np.random.default_rng(seed).lognormal(0, 0.03, (100, len(exact)))
        band = pk.discover(exact.assign(time=first)).predict(**exact[["ranks", "threads"]])
        is_inside.append((band["low"].to_numpy() < later) & (later < band["high"].to_numpy()))
    assert 0.85 < np.mean(is_inside) < 0.95
