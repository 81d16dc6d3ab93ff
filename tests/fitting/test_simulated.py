"""Fits of models whose bound is not their run time. The runs are planted by closed forms or by long simulations."""

import numpy as np
import pandas as pd
import pytest

import pamelakit as pk
from pamelakit.prediction import means
from tests.helpers.examples import model, refused
from tests.helpers.explorers import press, text_of

P = 2 ** np.arange(6)
SIGNALS = "channel c(p)  condition go  resource r = fcfs(1)  "
CHAIN = SIGNALS + "process main = par (p = 1, P) { delay(s) ; if (p > 1) recv(c(p - 1)) ; delay(w) ; send(c(p)) }"
QUEUE = "process main = par (p = 1, P) seq (i = 1, 10) { delay(exponential(t)) ; use(r, exponential(s)) }"


def runs_of(times):
    return pd.DataFrame({"P": P, "time": times})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "planted", "truth"),
    [
        (CHAIN, {"s": 0.02, "w": 0.003}, lambda P: 0.02 + 0.003 * P),
        (
            SIGNALS + "process main = par (p = 1, P) seq (i = 1, 20) "
            "{ if (p > 1) recv(c(p - 1)) ; delay(w / P + 1e6 / rate) ; send(c(p)) }",
            {"w": 2, "rate": 2e7},
            lambda P: (19 + P) * (2 / P + 0.05),
        ),
        (
            SIGNALS
            + "process main = { delay(a) ; signal(go) } || par (p = 1, P) { delay(b / P) ; wait(go) ; delay(P * t) }",
            {"a": 6, "b": 30, "t": 0.1},
            lambda P: np.maximum(6, 30 / P) + 0.1 * P,
        ),
        # The bound hides the queue under a max, and would fit these runs fairly well without it.
        (
            SIGNALS + "process main = par (p = 1, P) { delay(w / P) ; use(r, s) }",
            {"w": 100, "s": 0.02},
            lambda P: 100 / P + 0.02 * P,
        ),
    ],
    ids=["chain", "wavefront", "condition", "burst"],
)
def test_planted_values_come_back_and_predict_far_beyond_the_runs(text, planted, truth):
    fit = model(text, " ".join(["P", *planted])).fit(runs_of(truth(P)), progress=False)
    assert fit.values == pytest.approx(planted, rel=0.01)
    assert (fit.method, fit.notes) == ("simulation", ()) and fit.error < 0.002
    assert "simulation, with 90% intervals" in repr(fit)
    (far,) = fit.predict(P=512).itertuples()
    assert far.low < truth(512) < far.high < 1.1 * far.low and far.method == "simulation"


@pytest.mark.slow
def test_a_queue_with_exponential_times_gives_its_true_service_time():
    queue, planted = model(SIGNALS + QUEUE, "P t s"), {"t": 0.1, "s": 0.01}
    runs = runs_of([queue.bind(P=count, **planted).simulate(7, 10_000, progress=False).time for count in P])
    fit = queue.fit(runs, progress=False)
    assert fit.values == pytest.approx(planted, rel=0.03)
    assert all(low < planted[name] < high for name, (low, high) in fit.intervals.items())
    by_bound = queue.fit(runs, method="bound")
    assert by_bound.values["t"] > 1.15 * planted["t"] and "The fit used the bound" in repr(by_bound)


@pytest.mark.slow
def test_a_number_of_servers_is_found():
    pool = model("resource r = fcfs(K)  process main = par (p = 1, P) { delay(t) ; use(r, 1) }", "P K t")
    fit = pool.fit(runs_of(2.5 + np.ceil(P / 3)), progress=False)
    assert fit.values == pytest.approx({"K": 3, "t": 2.5}, rel=1e-3) and fit.intervals["K"] == (3, 3)


def test_a_random_model_is_fitted_to_the_mean_of_its_repeats():
    quantiles = -np.log(1 - (np.arange(200) + 0.5) / 200)  # of an exponential time, whose median is 0.69
    runs = pd.DataFrame({"P": np.repeat([1, 2], 200), "time": np.outer([6, 3], quantiles).ravel()})
    assert model("process main = delay(exponential(t / P))", "P t").fit(runs).values["t"] == pytest.approx(6, rel=0.01)


def test_intervals_match_those_of_the_closed_form():
    runs = runs_of((0.02 + 0.003 * P) * (1 + 0.03 * np.random.default_rng(0).normal(size=len(P))))
    simulated = model(CHAIN, "P s w").fit(runs, progress=False)
    closed = model("process main = delay(s + w * P)", "P s w").fit(runs)
    for name in "sw":
        assert simulated.intervals[name] == pytest.approx(closed.intervals[name], rel=0.005)
    ends = ["low", "high"]
    assert simulated.predict(P=200)[ends].to_numpy() == pytest.approx(closed.predict(P=200)[ends].to_numpy(), rel=0.02)


@pytest.mark.slow
def test_factors_of_one_product_are_undetermined():
    fit = model(CHAIN.replace("delay(w)", "delay(a * b)"), "P s a b").bind(s=0).fit(runs_of(0.6 * P), progress=False)
    assert fit.intervals == {"a": (0, np.inf), "b": (0, np.inf)}
    assert fit.predict(P=100).loc[0, ["low", "high"]].tolist() == pytest.approx([60, 60], rel=0.02)


def test_a_model_that_deadlocks_is_refused():
    with refused("Deadlock"):
        model(SIGNALS + "process main = delay(t / P) ; wait(go)", "P t").fit(runs_of(1 / P))


@pytest.mark.slow
def test_a_long_fit_shows_progress(monkeypatch, capsys):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    monkeypatch.setattr("pamelakit._util.workers._QUIET", 0)
    monkeypatch.setattr("pamelakit._util.workers._PERIOD", 0)
    model(CHAIN, "P s w").fit(runs_of(1 + P))
    shown = capsys.readouterr()
    assert "Fitting" in shown.err + shown.out


@pytest.mark.slow
def test_one_press_of_fit_draws_the_run_time(drawn):
    explorer = pk.parse("numeric parameter P in 1..64  numeric parameter s  numeric parameter w " + CHAIN).explore(
        runs_of(2 + 0.5 * P)
    )
    press(explorer, "Fit")
    (panel,), table = drawn, explorer.table
    assert panel.time == pytest.approx(2 + 0.5 * panel.x, rel=1e-3) and table["time"].tolist() == panel.time.tolist()
    assert (panel.band[0] < panel.time).all() and (panel.time < panel.band[1]).all()
    assert panel.bound == pytest.approx(2.5, rel=1e-3)
    assert list(panel.limits[-5:]) == ["waiting"] * 5 and set(table["method"]) == {"simulation"}
    assert "predicted by simulation" in text_of(explorer)


def test_the_explorer_leaves_a_gap_where_the_time_is_unknown(drawn, monkeypatch):
    monkeypatch.setattr("pamelakit.prediction.predictor.LONGEST_RUN", 200)
    explorer = model(CHAIN, "P s w").bind(s=0, w=1).explore()
    table = explorer.table
    known = table["time"].notna()
    assert known[0] and not known.iloc[-1] and (table["time"] == table["P"])[known].all()
    assert "The curve has a gap" in text_of(explorer) and repr(explorer) == "<Explorer>"


@pytest.mark.slow
def test_runs_too_long_to_simulate_in_a_search_are_fitted_by_a_checked_estimate():
    text = """resource pair = fcfs(2)
    process main = par (p = 1, N) using (pair) { delay(exponential(1)) ; use(r, exponential(t)) }"""
    runs = pd.DataFrame({"N": [1e7, 2e7, 8e7]}).eval("time = 1.25 * N")
    assert model(SIGNALS + text, "N t").fit(runs, progress=False).values["t"] == pytest.approx(1, rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "closed"),
    [
        ("delay(w / P) ; use(r, s)", "w / P + s * P"),
        # The clients fall into turn, so the time is far below the upper bound, and that share moves with the unknowns.
        ("seq (i = 1, 4) { delay(w / P / 4) ; use(r, s / 4) }", "(w / P + s + (P - 1) * s / 4)"),
    ],
    ids=["burst", "turns"],
)
def test_a_model_between_its_bounds_has_the_intervals_of_its_closed_form_after_few_runs(steps, closed, monkeypatch):
    formula = model(f"process main = delay({closed})", "P w s")
    noise = 1 + 0.01 * np.random.default_rng(1).normal(size=len(P))
    runs = runs_of(formula.reduce().time(P=P, w=100, s=0.02) * noise)
    simulated = []
    replicate = means._replicate
    monkeypatch.setattr(means, "_replicate", lambda *arguments: simulated.append(1) or replicate(*arguments))
    fit = model(f"resource r = fcfs(1)  process main = par (p = 1, P) {{ {steps} }}", "P w s").fit(runs, progress=False)
    expected = formula.fit(runs)
    for name in "ws":
        low, high = expected.intervals[name]
        assert fit.intervals[name] == pytest.approx((low, high), abs=0.03 * (high - low))
    assert fit.method == "simulation" and 0 < len(simulated) <= 7 * len(P)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "planted", "noise", "seed"),
    [
        # The upper bound grows with a, but no run does until a is twice as large.
        ("{ use(pool, c * 8 / P) || use(pool, b) } || delay(a)", {"a": 1.862, "b": 2.602, "c": 0.898}, 0.01, 33),
        # The runs fit about as well if b and c trade their shares of the pool, which neither bound shows.
        ("{ use(pool, c) ; delay(a * 8 / P) } || use(pool, b)", {"a": 3.137, "b": 1.693, "c": 1.765}, 0.03, 211),
    ],
    ids=["hidden", "traded"],
)
def test_intervals_hold_the_planted_values_where_the_bounds_mislead(steps, planted, noise, seed):
    text = f"resource pool = fcfs(3)  process main = par (p = 0, P - 1) seq (i = 1, 2) {{ {steps} }}"
    pooled = model(text, "P a b c")
    runs = pooled.bind(**planted).sweep({"P": [1, 2, 3, 4, 6, 8, 12, 16]}, "simulation", progress=False)
    runs["time"] *= 1 + noise * np.random.default_rng(seed).normal(size=len(runs))
    intervals = pooled.fit(runs, progress=False).intervals
    for name, value in planted.items():
        low, high = intervals[name]
        assert low * 0.99 <= value <= high * 1.01  # The ends have about this precision.


@pytest.mark.slow
def test_an_interval_reaches_as_far_as_its_unknown_stays_hidden():
    steps = "use(pool, b * (1 + p / P)) || delay(a)"
    pooled = model(f"resource pool = fcfs(3)  process main = par (p = 0, P - 1) seq (i = 1, 2) {{ {steps} }}", "P a b")
    grid = {"P": [1, 2, 3, 4, 6, 8, 12, 16]}
    runs = pooled.bind(a=2.034, b=0.22).sweep(grid, "simulation", progress=False)
    assert runs["time"].tolist() == pytest.approx([2 * 2.034] * 8)
    runs["time"] *= 1 + 0.01 * np.random.default_rng(339).normal(size=len(runs))
    low, high = pooled.fit(runs, progress=False).intervals["b"]
    assert low == 0 and 0.22 < high < 0.35
