"""A normal draw may be negative. A duration that it makes negative counts as 0, and any other is a mistake."""

import numpy as np
import pytest
from scipy import stats

import pamelakit as pk
from tests.helpers.examples import refused

HEADER = """
resource r = fcfs(1)  resource link(i) = fcfs(1)  channel c
numeric noise = normal(0, 1)
numeric jitter(x) = x + noise
numeric first(x, y) = x
numeric walk(n) = if (n) noise + walk(n - 1) else 0
process work(t) = delay(t)
process outer(t, u) = work(2 * t) ; work(u)
process repeat(n, t) = if (n) { delay(t) ; repeat(n - 1, t) }
"""
RUNS = 2000


def built(body):
    return pk.parse(f"{HEADER}process main = {body}")


def held_mean(mean, sd):
    """E max(0, X) for a normal X."""
    return mean * stats.norm.cdf(mean / sd) + sd * stats.norm.pdf(mean / sd)


def simulated(model, replications=RUNS):
    """Run both engines, which must agree."""
    run, compiled = (model.simulate(replications=replications, engine=engine) for engine in ("simpy", "compiled"))
    assert (run.times.tolist(), run.notes) == (compiled.times.tolist(), compiled.notes)
    return run


def assert_mean(run, truth):
    assert abs(run.time - truth) < 4 * run.times.std() / np.sqrt(len(run.times))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "bound", "mean"),
    [
        ("delay(10 + normal(0, 1))", 10, 10),
        ("delay(10 + normal(-1, 1))", 9, 9),
        ("delay(10 - noise)", 10, 10),
        ("delay(normal(10, 1))", 10, 10),
        ("delay(noise^2)", 1, 1),
        ("delay(noise)", 0, held_mean(0, 1)),
        ("use(r, jitter(1))", 1, held_mean(1, 1)),
        ("using (r) work(normal(1, 2))", 1, held_mean(1, 2)),
        ("outer(jitter(0.5), 3)", 4, 3 + held_mean(1, 2)),
        ("repeat(3, jitter(1))", 0, 3 * held_mean(1, 1)),
        ("seq (i = 1, 2) work(i - 1 + noise)", 1, held_mean(0, 1) + held_mean(1, 1)),
        ("delay(1 + sum (i = 1, 4) { noise })", 1, None),
        ("seq (i = 1, normal(0, 7)) delay(1)", 0, stats.norm(0, 7).sf(np.arange(1, 99)).sum()),
    ],
)
def test_the_simulation_the_bound_and_the_estimate_agree_with_the_closed_form(body, bound, mean):
    model = built(body)
    assert model.reduce().time() == pytest.approx(bound)
    assert_mean(simulated(model), mean or held_mean(1, 2))
    if mean:
        assert model.reduce().estimate() == pytest.approx(mean, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "least"),
    [
        ("delay(5 + min(normal(3, 1), 4))", 7.5),
        ("delay(min(normal(1, 3), 1))", 0),
        ("delay(9 - max(noise, 0))", 8.5),
        ("delay(1 + 8 / normal(10, 1))", 1),
        ("delay(sqrt(normal(10, 2)))", 0),
        ("delay(normal(10, 2)^1.5)", 0),
        ("delay(noise * noise)", 0),
        ("delay(2 + noise^3)", 2),
        ("seq (i = floor(normal(0, 2)), 3) delay(i)", 0),
    ],
)
def test_the_bound_stays_below_the_mean(body, least):
    model = built(body)
    run = simulated(model)
    assert least <= model.reduce().time() <= run.interval[1]
    assert model.reduce().estimate() == pytest.approx(run.time, rel=0.15)


def test_the_note_counts_the_durations_that_were_held():
    run = simulated(built("work(noise) ; delay(0)"))
    assert run.notes[0].startswith(f"{(run.times == 0).sum():,} of 2,000 times or amounts of work drawn from a normal")
    assert simulated(built("delay(10 + noise)"), 100).notes == ()


def test_a_recursive_function_passes_its_draws_on():
    assert_mean(simulated(built("delay(walk(4))")), held_mean(0, 2))


def test_a_negative_draw_is_an_index_like_any_other():
    run = simulated(built("use(link(floor(noise)), 1)"), 50)
    assert {"link(-1)", "link(0)"} <= set(run.resources.index)


@pytest.mark.parametrize(
    "body",
    [
        "delay(noise) ; delay(-1)",
        "work(noise) ; work(-1)",
        "outer(noise, -1)",
        "work(noise) ; work(uniform(-2, -1))",
        "delay(first(-1, noise))",
        "delay(if (noise > 100) 1 else -1)",
        "delay(noise - 50)",
        "delay(normal(-50, 1))",
        "outer(jitter(-50), 1)",
        "repeat(2, noise - 50)",
        "seq (i = 0, 1) delay(jitter(1) - 50 * i)",
        "compute(0, normal(1, 1) - 50, 0)",
    ],
)
def test_a_duration_that_is_negative_for_another_reason_is_a_mistake(body):
    model = built(body).on("bus")
    for action in (
        lambda: model.reduce().time(),
        lambda: model.simulate(engine="simpy"),
        lambda: model.simulate(engine="compiled"),
    ):
        with refused("Negative time"):
            action()


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["bus", "numa", "mesh", "vector", "cluster"])
@pytest.mark.parametrize(
    "call",
    ["compute(0, {}, 0)", "compute(0, 0, {})", "move(0, 64, {})", "vector(0, floor({}), 2, 1)", "allreduce(4, {})"],
)
def test_a_machine_gets_no_negative_amounts(machine, call):
    held, by_hand = (
        pk.parse(f"process main = {call.format(amount)}").on(machine)
        for amount in ("normal(1e4, 2e4)", "max(0, normal(1e4, 2e4))")
    )
    run = simulated(held, 40)
    assert run.times.tolist() == by_hand.simulate(replications=40).times.tolist()
    assert "were negative" in run.notes[0]


@pytest.mark.slow
def test_random_flops_take_their_closed_form():
    model = pk.parse("process main = compute(0, normal(1e9, 5e8), 0)").on("cluster")
    assert model.reduce().time() == pytest.approx(1e9 / 20e9)
    assert model.reduce().estimate() == pytest.approx(held_mean(1e9, 5e8) / 20e9, rel=0.01)
    assert_mean(simulated(model), held_mean(1e9, 5e8) / 20e9)
    assert model.screen(progress=False)


def test_traces_and_deadlocks_show_the_names_as_they_were_written():
    for engine in ("simpy", "compiled"):
        trace = built("outer(jitter(9), 1)").simulate(trace=True, engine=engine).trace
        assert set(trace.regions["region"]) == {"main", "outer", "work"}
        with pytest.raises(pk.PamelaError, match=r"stuck \(t = [0-9.]+\) waits"):
            built("stuck(jitter(9))  process stuck(t) = recv(c)").simulate(engine=engine)


def test_a_lognormal_with_no_mean_is_refused_and_the_advice_works():
    model = pk.parse("numeric parameter m  process main = delay(lognormal(m, 1))")
    for action in (
        lambda: model.reduce().time(m=0),
        lambda: model.bind(m=0).reduce(),
        lambda: model.bind(m=0).simulate(engine="simpy"),
        lambda: model.bind(m=0).simulate(engine="compiled"),
    ):
        with refused("write exp(normal(mu, sigma))"):
            action()
    assert stats.kstest(simulated(built("delay(exp(normal(0, 1)))")).times, stats.lognorm(1).cdf).pvalue > 0.001
    assert built("delay(exp(normal(0, 1)))").reduce().estimate() == pytest.approx(np.exp(0.5), rel=0.01)
    assert simulated(built("delay(lognormal(0, 0))"), 2).time == 0
