"""Models of scripted programs. The truth is counted by going through every rank's part at a larger size."""

import math
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

import pamelakit as pk
from pamelakit.builders.from_study.study_model import StudyModel
from tests.helpers import scripted_programs as programs
from tests.helpers.scripted_mpi import totals_of, traced

pytestmark = pytest.mark.slow

DOUBLINGS = (2, 4, 8, 16)
# Messages take no time on this machine, as in the scripted runs.
IDEAL = pk.parse("""
    process move(from, to, bytes) = delay(0)
    process barrier(P) = delay(0)
    process broadcast(P, bytes) = delay(0)
    process allreduce(P, bytes) = delay(0)
    process alltoall(P, bytes) = delay(0)
    process scatter(P, bytes) = delay(0)
""")


@cache
def study_of(program, sizes, ranks=DOUBLINGS, noise=0.01, name="N"):
    settings = [(P, N) for P in ranks for N in sizes]
    traces = [traced(program, P, N, noise=noise) for P, N in settings]
    return pk.read_study(traces, {name: [N for _, N in settings]})


@cache
def model_for(study):
    return StudyModel(study.data, study.forecast)


def model_of(study):
    """Return the model without the self-test, which takes as long again."""
    return pk.Model(model_for(study).program([], ()))


def time_of(model, **values):
    return model.on(IDEAL).bind(**values).simulate().time


@pytest.mark.parametrize(
    ("program", "sizes", "described"),
    [
        (programs.halo, (500, 1001), "a halo in 2 dimensions"),
        (programs.torus, (64, 128), "a periodic halo in 3 dimensions"),
        (programs.channel, (512, 1024), "periodic in y"),
        (programs.ring, (4096, 8192), "a shift in a ring"),
        (programs.transpose, (1024, 2048), "a transpose"),
        (programs.pencils, (64, 128), "alltoall along y"),
        (programs.halving, (4096, 8192), "a butterfly"),
        (programs.wavefront, (256, 512), "a pipeline that fills"),
        (programs.scatter_solve_gather, (512, 1024), "a star to rank 0"),
        (programs.farm, (100, 200), "the tasks of a farm"),
        (programs.multigrid, (256, 512), "a periodic halo in 2 dimensions"),
        (programs.random_partners, (4096, 8192), "fit no pattern"),
    ],
)
def test_small_runs_give_the_messages_of_a_large_one(program, sizes, described):
    study = study_of(program, sizes)
    size = 2 * sizes[-1]
    truth = totals_of(program, 128, size)
    forecast, _ = model_for(study).totals(pd.DataFrame({"P": [128], "N": [size]}))
    assert forecast.iloc[0][list(truth)].to_dict() == pytest.approx(truth, rel=0.03)
    assert described in model_of(study).source


@pytest.mark.parametrize(
    ("program", "ranks"),
    [
        (programs.half_ring, DOUBLINGS),
        (programs.managed_strips, (3, 5, 9, 16)),
        (programs.summa, (4, 9, 16)),
        (programs.cannon, (4, 9, 16)),
        (programs.tree_sum, DOUBLINGS),
    ],
)
def test_a_grid_of_more_dimensions_or_a_volume_does_not_stand_in_for_a_plain_program(program, ranks):
    truth = totals_of(program, 144 if 9 in ranks else 128, 2880)
    point = pd.DataFrame({"P": [144 if 9 in ranks else 128], "N": [2880]})
    forecast, _ = model_for(study_of(program, (2880,), ranks)).totals(point)
    assert forecast.iloc[0][list(truth)].to_dict() == pytest.approx(truth, rel=0.01)


def test_messages_whose_count_falls_below_one_on_each_link_stay_in_the_model():
    def elimination(mpi, n):
        for row in range(n):
            if row % mpi.size == mpi.rank:
                for other in set(range(mpi.size)) - {mpi.rank}:
                    mpi.send(other, 800)
            else:
                mpi.recv(row % mpi.size)
            mpi.work(1e-4)

    model = model_of(study_of(elimination, (24, 48), ranks=(2, 4, 8)))
    machine = pk.parse("resource meter = fcfs(1)  process move(from, to, bytes) = use(meter, bytes)")
    seconds = model.on(machine).bind(P=32, N=64, work_scale=0).simulate().time
    assert seconds == totals_of(elimination, 32, 64)["bytes"]


def test_a_step_that_exchanges_several_fields_is_one_step():
    def three_fields(mpi, n):
        for _ in range(5):
            for _ in range(3):
                mpi.sendrecv((mpi.rank + 1) % mpi.size, n, (mpi.rank - 1) % mpi.size)
                mpi.work(1e-6)
            mpi.work(1e-3)

    model = model_of(study_of(three_fields, (100,), ranks=(3, 5)))
    assert model.parameters["steps"].default == 5
    assert time_of(model, steps=100) == pytest.approx(0.1, rel=0.03)


@pytest.mark.parametrize("by_hand", [False, True])
def test_what_the_root_does_before_a_scatter_is_serial_work(by_hand):
    def inlined(mpi, n):
        mpi.work(2e-6 * n * (mpi.rank == 0))
        if not by_hand:
            mpi.collective("Scatter", 8 * n)
        elif mpi.rank:
            mpi.recv(0)
        else:
            for other in range(1, mpi.size):
                mpi.send(other, 8)
        mpi.work(1e-4 * n / mpi.size)

    model = model_of(study_of(inlined, (1000,)))
    assert "process serial" in model.source
    assert time_of(model, P=512) == pytest.approx(2e-3 + 0.1 / 512, rel=0.05)


def test_one_slow_rank_in_the_largest_run_is_no_growing_imbalance():
    def disturbed(mpi, n):
        mpi.work(0.1 * (1.15 if mpi.rank == 11 else 1))
        mpi.collective("Barrier")

    assert time_of(model_of(study_of(disturbed, (1,))), P=1024) < 0.15


def test_three_cubes_give_a_halo_with_edges_and_corners():
    study = study_of(programs.full_halo, (10, 20), ranks=(1, 8, 27))
    truth = totals_of(programs.full_halo, 216, 30)
    assert study.predict(P=216, N=30).iloc[0][list(truth)].to_dict() == pytest.approx(truth)
    meter = pk.parse("resource meter = fcfs(1)  process move(from, to, bytes) = use(meter, bytes)")
    seconds = study.to_model().on(meter).bind(P=36, N=30, work_scale=0).simulate().time
    assert seconds == totals_of(programs.full_halo, 36, 30)["bytes"]


@pytest.mark.parametrize(
    ("program", "sizes"),
    [
        (programs.halo, (500, 1001)),
        (programs.wavefront, (256, 512)),  # The pipeline's filling takes most of the time.
        (programs.scatter_solve_gather, (512, 1024)),  # The serial set-up takes a sixth.
        (programs.ring, (4096, 8192)),
    ],
)
def test_the_model_takes_as_long_as_the_program_on_an_ideal_network(program, sizes):
    size = 8 * sizes[-1]
    model = model_of(study_of(program, sizes))
    assert time_of(model, P=64, N=size) == pytest.approx(traced(program, 64, size).duration, rel=0.06)


def test_uneven_work_lengthens_the_model():
    def lopsided(mpi, n):
        for _ in range(4):
            mpi.work(1e-5 * n / mpi.size * (1.5 if mpi.rank % 2 else 0.5))
            mpi.collective("Allreduce", 8)

    study = study_of(lopsided, (1000, 2000))
    assert study.predict(P=64, N=2000)["work"][0] == pytest.approx(4 * 0.02 / 64, rel=0.02)
    assert time_of(study.to_model(), P=64, N=2000) == pytest.approx(1.5 * 4 * 0.02 / 64, rel=0.1)


def test_work_that_hides_messages_in_the_program_hides_them_in_the_model():
    slow = pk.parse("process move(from, to, bytes) = delay(60us)")
    for overlap, each_step in ((False, 80e-6 + 60e-6), (True, 2 * 80e-6)):
        model = study_of(partial(programs.full_halo, overlap=overlap), (10, 20), ranks=(8, 27), noise=0).to_model()
        assert model.on(slow).bind(P=64, N=20).simulate().time == pytest.approx(programs.STEPS * each_step, rel=0.02)


def test_more_steps_repeat_the_loop_and_not_the_set_up():
    model = model_of(study_of(programs.scatter_solve_gather, (512, 1024)))
    assert model.parameters["steps"].default == programs.STEPS
    one_step = (time_of(model, P=16, N=1024, steps=104) - time_of(model, P=16, N=1024)) / 100
    assert one_step == pytest.approx(1e-7 * 1024**2 / 16, rel=0.03)


def test_iterations_that_depend_on_the_size_are_one_law_for_all_the_parts():
    row = study_of(programs.solver, (128, 256, 512)).predict(P=64, N=512).iloc[0]
    assert row["messages"] / (row["collectives"] - 1) == 4 * 8 * 7


def test_one_run_on_another_machine_sets_the_scale_of_the_work():
    model = model_of(study_of(programs.pencils, (64, 128))).on("archer2")
    run = pd.DataFrame({"P": [16], "N": [256], "time": [model.bind(work_scale=0.4).reduce().time(P=16, N=256)]})
    assert model.fit(run, free=["work_scale"]).model.parameters["work_scale"].value == pytest.approx(0.4, rel=0.01)


def test_runs_that_cannot_tell_a_torus_from_a_cube_say_so_and_name_the_run_that_can():
    study = study_of(programs.torus, (64, 128), ranks=(2, 4, 8))
    forecast = study.predict(P=4096, N=128)
    assert math.isnan(forecast["messages"][0])
    assert forecast["collectives"][0] == 1 + programs.STEPS
    assert study.next_run == {"P": 16, "N": 128}
    assert any("A run at P = 16" in note for note in forecast.notes)
    assert any("do not determine" in note for note in study.to_model().notes)


def test_the_self_test_is_of_the_patterns_and_is_in_the_model():
    study = study_of(programs.halo, (500, 1001), ranks=(2, 4, 6, 9, 16))
    errors = study.self_test.set_index("quantity")["error"]
    assert errors[["messages", "bytes", "collectives"]].abs().max() < 1e-6
    assert "P = 16" in study.to_model().source.split("numeric")[0]


def test_the_self_test_shows_a_total_that_the_smaller_runs_leave_open():
    def ring_of_pairs(mpi, n):
        mpi.work(1e-3)
        mpi.sendrecv((mpi.rank + 1) % mpi.size, 8, (mpi.rank - 1) % mpi.size)

    # Two ranks cannot tell a ring from a swap with the other half, or from a transpose.
    study = study_of(ring_of_pairs, (1,), ranks=(1, 2, 16))
    assert math.isnan(study.self_test.set_index("quantity")["predicted"]["messages"])
    assert "messages unknown" in study.summary


def test_a_forecast_of_work_that_the_runs_leave_wide_open_is_unknown_and_has_its_own_note():
    def erratic(mpi, n):
        mpi.work(1e-3 * {4: 1.0, 8: 1.3}[mpi.size])
        mpi.collective("Barrier")

    forecast = study_of(erratic, (1,), ranks=(4, 8)).predict(P=[8, 10**6])
    assert forecast["work"][0] == pytest.approx(1.3e-3, rel=0.05)
    assert math.isnan(forecast["work"][1])
    assert any("at P = 1000000" in note for note in forecast.notes)


def test_a_grid_whose_sides_come_in_any_order_is_found():
    def shuffled(mpi, n):
        sides = {4: (2, 2), 6: (2, 3), 12: (4, 3), 20: (4, 5), 256: (16, 16)}[mpi.size]
        programs.halo(mpi, n, sides=sides)

    forecast = study_of(shuffled, (600, 1200), ranks=(4, 6, 12, 20)).predict(P=256, N=1200).iloc[0]
    assert forecast["bytes"] == pytest.approx(totals_of(shuffled, 256, 1200)["bytes"])


def test_a_size_that_was_not_recorded_is_unknown_and_not_zero():
    def pickling(mpi, n):
        mpi.work(1e-5 * n)
        mpi.collective("Bcast", -1)

    model = study_of(pickling, (10, 20)).to_model()
    assert model.parameters["broadcast_all_bytes"].setting is None


@pytest.mark.parametrize("name", ["shift", "px", "steps", "work_scale", "halo", "exchange", "step", "seconds", "side"])
def test_a_parameter_keeps_its_name_whatever_the_model_would_use_it_for(name):
    model = model_of(study_of(programs.halo, (500, 1000), ranks=(9,), noise=0, name=name))
    assert time_of(model, **{name: 2000}) == pytest.approx(programs.STEPS * 1e-8 * 2000**2 / 9, rel=0.01)


def test_a_region_s_name_stays_text():
    def hostile(mpi, n):
        with mpi.region("a\nprocess main = delay(99) % Note: b"):
            mpi.work(1e-3 * n)
            mpi.collective("Barrier")

    assert time_of(study_of(hostile, (1, 2)).to_model(), P=4, N=3) == pytest.approx(3e-3, rel=0.05)


def test_a_size_that_never_varied_or_only_followed_p_is_no_parameter():
    assert "N" not in study_of(programs.ring, (4096,)).to_model().parameters
    traces = [traced(programs.ring, P, 1024 * P) for P in DOUBLINGS]
    model = pk.read_study(traces, {"N": [1024 * P for P in DOUBLINGS]}).to_model()
    assert "N" not in model.parameters
    assert time_of(model, P=64) == pytest.approx(programs.STEPS * 63 * 1e-9 * 1024**2, rel=0.01)


def test_a_study_with_no_messages_is_its_regions():
    program = pk.parse("""numeric parameter P
        process solve = delay(64 / P)  process output = delay(0.01 * P)
        process main = par (p = 1, P) { solve ; output }""")
    study = pk.read_study([program.bind(P=P).simulate(trace=True).trace for P in DOUBLINGS])
    assert study.to_model().reduce().time(P=256) == pytest.approx(64 / 256 + 2.56, rel=1e-3)


def test_a_study_of_profiles_gives_the_times_that_it_predicts(reference):
    study = pk.read_study(reference / "data/studies/lulesh_cube")
    model = study.to_model()
    assert model.reduce().time(P=512, size=45) == pytest.approx(study.predict(P=512, size=45)["time"][0], rel=0.02)
    assert any("no machine changes it" in note for note in model.notes)


def test_a_chain_that_happens_to_lie_in_an_irregular_mesh_is_no_pattern():
    def mesh(mpi, n):
        random = np.random.default_rng(mpi.size)
        links = random.integers(1, 100, (mpi.size, mpi.size)) * (random.random((mpi.size, mpi.size)) < 4 / mpi.size)
        links = np.triu(links, 2) + np.diag(random.integers(1, 100, mpi.size - 1), 1)
        links += links.T
        for _ in range(4):
            mpi.work(1e-5 * n / mpi.size)
            for other in np.flatnonzero(links[mpi.rank]):
                mpi.send(other, n * links[mpi.rank, other])
            for other in np.flatnonzero(links[mpi.rank]):
                mpi.recv(other)

    study = study_of(mesh, (100,), ranks=(8, 16, 32))
    assert any("100% of the messages fit no pattern" in note for note in study.notes)


def test_a_loop_of_the_set_up_is_not_taken_for_the_steps():
    def slow_to_start(mpi, n):
        for _ in range(5):
            with mpi.region("read"):
                mpi.work(1e-3)
                mpi.collective("Bcast", 100)
        for _ in range(12):
            mpi.sendrecv((mpi.rank + 1) % mpi.size, n, (mpi.rank - 1) % mpi.size)
            mpi.work(1e-5)

    assert study_of(slow_to_start, (100,), ranks=(4, 8)).to_model().parameters["steps"].default == 12
