import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import pamelakit as pk
from tests.helpers.examples import model, refused

RANDOM = model(
    """resource server(p) = fcfs(1)
    process main = par (p = 1, P) seq (i = 1, N)
        { delay(exponential(10)) ; use(server(bernoulli(0.5)), 1 / (P - 3)^2) }""",
    "P N",
)
GRID = {"P": [1, 2, 3, 4, -1], "N": [5, 20]}


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, worker_dashboard_address=None
    )
    with cluster, Client(cluster) as connected:
        yield connected


@pytest.fixture(scope="module", params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("client")
        return
    spawning = multiprocessing.get_context("spawn")
    with ThreadPoolExecutor(2) if request.param == "threads" else ProcessPoolExecutor(2, spawning) as pool:
        yield pool


def swept(**options):
    with pytest.warns(UserWarning, match="4 of 10 points failed"):
        return RANDOM.sweep(GRID, **{"method": "simulation", "seed": 3, "replications": 3} | options)


@pytest.mark.parametrize("method", ["bound", "estimate", "simulation"])
def test_a_failing_point_is_reported_in_its_row(method):
    built = model("process main = delay(N / (P - 3)^2)", "P N")
    with pytest.warns(UserWarning, match="4 of 10 points failed"):
        table = built.sweep(GRID, method)
    np.testing.assert_allclose(table["time"], [1.25, 5, 5, 20, np.nan, np.nan, 5, 20, np.nan, np.nan])
    assert table["error"].isna().tolist() == table["time"].notna().tolist()
    assert table["error"][4].startswith("line 3: Division by zero.") and "-1" in table["error"][8]
    with refused("Division by zero"):
        built.sweep({"P": [3], "N": [1, 2]}, method)


@pytest.mark.slow
def test_a_sweep_is_its_points_wherever_it_runs(executor):
    serial = swept()
    assert serial["time"][7] == RANDOM.bind(P=4, N=20).simulate(3, 3).time
    pd.testing.assert_frame_equal(swept(executor=executor), serial, check_exact=True)


@pytest.mark.slow
@pytest.mark.parametrize("replications", [1, 150])
def test_replications_are_the_same_wherever_they_run(executor, replications):
    built = RANDOM.bind(P=4, N=5)
    serial, shared = (built.simulate(1, replications, trace=True, executor=each) for each in (None, executor))
    assert shared.times.tolist() == serial.times.tolist() and repr(shared) == repr(serial)
    pd.testing.assert_frame_equal(shared.resources, serial.resources, check_exact=True)
    pd.testing.assert_frame_equal(shared.trace.locks, serial.trace.locks)


@pytest.mark.slow
def test_an_error_in_a_replication_is_the_first_one(executor):
    built, errors = pk.parse("process main = delay(uniform(-1, 9))"), set()
    for each in (None, executor):
        with pytest.raises(pk.PamelaError, match="Negative time") as raised:
            built.simulate(replications=200, executor=each)
        errors.add(str(raised.value))
    assert len(errors) == 1


@pytest.mark.slow
def test_screening_is_the_same_wherever_it_runs(executor):
    serial, shared = (RANDOM.bind(P=8, N=10).screen(method="simulation", executor=each) for each in (None, executor))
    pd.testing.assert_frame_equal(shared.effects, serial.effects, check_exact=True)


@pytest.mark.slow
def test_a_killed_worker_loses_nothing(client):
    victim, grid, killed = next(iter(client.run(os.getpid).values())), {"P": range(20, 36)}, threading.Event()

    def kill_once():
        if not killed.is_set() and all(client.processing().values()):
            os.kill(victim, signal.SIGKILL)
            killed.set()

    built = RANDOM.bind(N=600)
    table = built.sweep(grid, "simulation", client, engine="simpy", progress=kill_once)
    assert killed.is_set() and victim not in client.run(os.getpid).values()
    pd.testing.assert_frame_equal(table, built.sweep(grid, "simulation"), check_exact=True)


def test_an_executor_that_cannot_work_is_named():
    (pool := ThreadPoolExecutor(1)).shutdown()
    for executor, words in (
        (pool, "after shutdown"),
        (4, "An executor cannot be 4"),
        (ThreadPoolExecutor, "cannot be"),
    ):
        with refused(words):
            RANDOM.sweep({"P": [1], "N": [1]}, "simulation", executor)


@pytest.mark.slow
def test_cancelled_points_are_reported_and_an_interrupt_ends_the_threads():
    def interrupt():
        raise KeyboardInterrupt

    options = {"engine": "simpy", "max_steps": 10**15}
    with ThreadPoolExecutor(1) as pool, pytest.warns(UserWarning, match="2 of 3 points failed"):
        cancel = partial(pool.shutdown, wait=False, cancel_futures=True)
        RANDOM.sweep({"P": [5, 6, 7], "N": [20_000]}, "simulation", pool, progress=cancel, **options)
    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        RANDOM.sweep({"P": [5], "N": [10**12]}, "simulation", pool, progress=interrupt, **options)


@pytest.mark.slow
def test_a_formula_keeps_its_points_among_many_faults():
    with pytest.warns(UserWarning, match="1 of 3"):
        table = model("process main = seq (i = 1, N) delay(gcd(i, N))", "N").sweep({"N": [1, 2, 10**12]})
    assert table["time"][:2].tolist() == [1, 3]
    with pytest.warns(UserWarning, match="points failed"):
        table = model("process main = delay(1 / (N mod 2))", "N").sweep({"N": range(1, 2100)})
    assert table["time"].sum() >= 1000 and "was skipped" in table["error"].iloc[-2]


@pytest.mark.slow
def test_a_model_that_was_used_can_be_sent_to_a_worker():
    built = pk.load("stencil").on("cluster")
    time = built.reduce().time()
    assert pickle.loads(pickle.dumps(built)).reduce().time() == time
