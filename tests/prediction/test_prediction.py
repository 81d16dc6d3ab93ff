"""The default prediction is the run time. The truth is a closed form, or a long simulation with another seed."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats

import pamelakit as pk
from pamelakit.prediction.shortening import shortened_form_of
from tests.helpers.examples import REPAIR, model, refused
from tests.helpers.random_models import random_model

CHAIN = "channel c(p)  process main = par (p = 1, P) { if (p > 1) recv(c(p - 1)) ; delay(w) ; send(c(p)) }"
QUEUES = "resource a = fcfs(1)  resource b = fcfs(1)  resource own(p) = fcfs(1)  resource node(p) = ps(p div 8, 1) "


def predicted(program, **values):
    (row,) = program.sweep(values, progress=False).itertuples()
    return row.time, row.method


def test_a_chain_of_messages_takes_as_long_as_all_its_links():
    table = model(CHAIN, "P w").sweep({"P": [1, 16, 1000], "w": [0.5]})
    assert table["time"].tolist() == [0.5, 8, 500]
    assert set(table["method"]) == {"simulation"}


def test_the_bound_is_still_there_on_request_and_says_what_it_leaves_out():
    table = model(CHAIN, "P w").sweep({"P": [16], "w": [0.5]}, "bound")
    assert (list(table), table["time"][0], table.attrs["method"]) == (["P", "w", "time"], 0.5, "bound")
    assert "ignore the time spent in wait and recv" in repr(table)


@pytest.mark.parametrize(
    ("main", "time"),
    [
        ("par (p = 1, P) delay(p)", 1e9),
        ("par (p = 1, P) { delay(5) || use(a, 2) }", 2e9),
        ("par (p = 1, P) { delay(5) ; use(a, 2) }", 2e9),  # within 1%, which the upper bound proves
        ("seq (i = 1, P) delay(exponential(3))", 3e9),
    ],
)
def test_a_bound_that_is_the_run_time_serves_at_any_size(main, time):
    assert predicted(model(f"{QUEUES} process main = {main}", "P"), P=10**9) == (time, "bound")


def test_a_small_queue_is_simulated_and_a_huge_one_is_estimated():
    assert predicted(pk.parse(REPAIR), P=101, N=1) == (pytest.approx(20.1), "simulation")
    assert predicted(pk.parse(REPAIR), P=101, N=10**9) == (pytest.approx(10.1e9 + 10, rel=0.01), "estimate")


@pytest.mark.slow
def test_a_random_model_gives_its_mean_and_the_same_one_each_time():
    slowest, counts = model("process main = par (p = 1, P) delay(exponential(1))", "P"), [1, 2, 10, 100]
    table = slowest.sweep({"P": counts})
    assert table["time"].tolist() == pytest.approx([sum(1 / np.arange(1, P + 1)) for P in counts], rel=0.03)
    assert table.equals(slowest.sweep({"P": counts}))


# Each is a shape on which the estimate is wrong, made too large for a quick simulation.
WEAKNESSES = {
    "few collisions": "seq (s = 1, 200000) "
    "{ { use(b, 1) ; use(b, 2) ; use(b, 1) } || { use(a, 3) ; use(b, 1) ; use(a, 2) } }",
    "convoy": "par (p = 1, 300) seq (k = 1, 60) seq (i = 1, 60) use(own(k), 1)",
    "convoy through blocks": "par (p = 1, 1500) "
    "{ seq (i = 0, 799) use(node(i), 0.4) ; use(node(p), 1.1) ; use(node(p), 0.5) }",
    "special rounds": "seq (i = 1, 1500000) if (i mod 250007 == 1234) par (p = 1, 99) { delay(1e5) ; use(a, 1e3) }",
}


@pytest.mark.parametrize("main", WEAKNESSES.values(), ids=WEAKNESSES)
def test_where_the_estimate_is_wrong_simulation_takes_over(main):
    program = pk.parse(f"{QUEUES} process main = {main}")
    truth = program.simulate(progress=False).time
    assert predicted(program) == (pytest.approx(truth), "simulation")
    assert program.reduce().estimate() != pytest.approx(truth, rel=0.1)
    assert "may be very inaccurate" in repr(program.sweep({}, "estimate"))


@pytest.mark.slow
def test_the_slowest_of_many_with_rare_pauses():
    paused = pk.parse("process main = par (p = 1, 64) seq (i = 1, 100) { delay(1) ; if (bernoulli(2e-4)) delay(200) }")
    most_pauses = sum(1 - stats.binom.cdf(np.arange(20), 100, 2e-4) ** 64)
    assert predicted(paused) == (pytest.approx(100 + 200 * most_pauses, rel=0.03), "simulation")


@pytest.mark.slow
def test_a_pause_too_rare_to_be_sampled_is_unknown_and_not_ignored():
    with refused("The time is unknown"):
        predicted(pk.parse("process main = par (p = 1, 1000) { delay(1) ; if (bernoulli(1e-11)) delay(1e11) }"))


def test_a_point_that_only_a_long_simulation_could_give_is_unknown_and_its_advice_works():
    chain = model(CHAIN, "P w").bind(w=1)
    with pytest.warns(UserWarning, match="1 of 2 points failed"):
        table = chain.sweep({"P": [4, 1000]}, max_steps=100)
    assert table["time"][0] == 4 and np.isnan(table["time"][1])
    assert "because processes wait on conditions or channels" in table["error"][1]
    assert chain.sweep({"P": [1000]}, max_steps=10**6)["time"][0] == 1000
    with refused("The time is unknown"):
        predicted(chain, P=10**9)


@pytest.mark.parametrize(
    "main", ["using (a) { delay(1) ; use(b, 1) } || using (b) { delay(1) ; use(a, 1) }", "using (a) use(a, 1)"]
)
def test_a_deadlock_is_reported_and_has_no_time(main):
    with refused("Deadlock"):
        predicted(pk.parse(f"{QUEUES} process main = {main}"))


def test_a_model_with_no_formula_is_simulated():
    retry = model("process attempt = delay(t) ; if (bernoulli(0.5)) attempt   process main = attempt", "t")
    assert predicted(retry, t=3) == (pytest.approx(6, rel=0.03), "simulation")


def test_a_billion_equal_rounds_cost_one():
    rounds = model("process main = seq (s = 1, N) par (p = 1, 10) if (bernoulli(0.1)) delay(5) else delay(1)", "N")
    assert predicted(rounds, N=10**9) == (pytest.approx(1e9 * (5 - 4 * 0.9**10), rel=0.03), "simulation")


@pytest.mark.slow
@settings(max_examples=60)
@given(st.randoms(use_true_random=True), st.integers(0, 5), st.integers(1, 5))
def test_shortening_and_the_default_prediction_keep_the_time_of_generated_models(random, N, P):
    source, unrolled = random_model(random, 2)
    assume(unrolled(N=N, P=P, t=1) is not None)
    source = source.replace("process main", "process step") + "\nprocess main = seq (again = 1, 4) step"
    program = pk.parse(source).bind(N=N, P=P, t=1)
    # Four is a power of two, so the scaling rounds nothing, and ties fall as in one round.
    truth = 4 * pk.parse(source.replace("1, 4) step", "1, 1) step")).bind(N=N, P=P, t=1).simulate().time
    assert pk.Model(shortened_form_of(program.program)).simulate().time == pytest.approx(truth)
    assert predicted(program)[0] == pytest.approx(program.simulate().time, rel=0.01)


def test_a_sweep_keeps_its_model_s_notes_and_names_a_parameter_that_is_never_used():
    noted = model("% Note: The <b>speed</b> is a guess.\nprocess main = delay(8 / P)", "P N")
    with pytest.warns(UserWarning, match="never uses N"):
        table = noted.sweep({"P": [1, 2], "N": [5]})
    assert "speed</b> is a guess" in repr(table) and "never uses N" in repr(table)
    assert [note.about for note in table.notes if note.kind == "unused-parameter"] == [("N",)]
    assert "&lt;b&gt;speed" in table._repr_html_()
    assert table.round(2).attrs["notes"] == table.attrs["notes"]


def test_one_run_of_a_random_model_is_called_so():
    assert "one run of a random model" in repr(
        model("process main = delay(exponential(t))", "t").sweep({"t": [1]}, "simulation")
    )


# The estimate is 15% to 38% out on each of these, and has none of the known weaknesses.
@pytest.mark.parametrize(
    ("main", "time"),
    [
        ("par (p = 1, 8) seq (i = 1, N) use(own(floor(uniform(0, 8))), 1)", 1.617),
        ("par (p = 1, 3) seq (i = 1, N) { use(a, 1) ; use(b, 2) ; delay(3) ; use(own(0), 1) ; use(b, 0.3) }", 8.6),
        # Two jobs circle between a delay and a queue, which is idle for a fifth of the time.
        ("par (p = 1, N) using (pair) { delay(exponential(1)) ; use(a, exponential(1)) }", 1.25),
    ],
)
def test_the_estimate_of_a_long_run_is_corrected_by_simulating_shorter_ones(main, time):
    program = model(f"{QUEUES} resource pair = fcfs(2)  process main = {main}", "N")
    assert program.reduce().estimate(N=10**9) != pytest.approx(time * 1e9, rel=0.1)
    assert predicted(program, N=10**9) == (pytest.approx(time * 1e9, rel=0.02), "estimate")
    assert predicted(program, N=100)[0] == pytest.approx(time * 100, rel=0.1)


@pytest.mark.slow
def test_too_few_replications_do_not_pass_for_a_mean():
    paused = pk.parse("process main = par (p = 1, 4) { delay(1) ; if (bernoulli(0.001)) delay(100) }")
    assert paused.sweep({}, replications=10, progress=False)["time"][0] == pytest.approx(1.4, rel=0.06)


def test_many_normal_durations_need_no_simulation():
    noisy = model("process main = seq (i = 1, 1000) par (p = 1, P) delay(normal(1, 0.1))", "P")
    assert predicted(noisy, P=10**6) == (pytest.approx(1000 * (1 + 0.1 * 4.863), rel=0.01), "estimate")


@pytest.mark.slow
def test_equal_rounds_of_a_model_that_queues_twice_are_simulated_once(monkeypatch):
    turns = "par (p = 1, P) seq (i = 1, 3) { delay(1000) ; use(a, 1) }"
    rounds = model(QUEUES + f"process main = seq (step = 1, N) {{ {turns} ; delay(1) }}", "N P")
    monkeypatch.delattr("pamelakit.prediction.predictor.Corrector")
    assert predicted(rounds, N=10**6, P=2000) == (pytest.approx(1e6 * (1000 + 3 * 2000 + 1)), "simulation")
