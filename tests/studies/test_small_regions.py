"""Growth that the runs do not establish drives no forecast, and growth that they establish is kept."""

import itertools
import math

import pandas as pd
import pytest

import pamelakit as pk
from pamelakit.studies.law_fitting import fit_law
from tests.helpers.scripted_mpi import traced

pytestmark = pytest.mark.slow

SETTINGS = list(itertools.product([2, 4, 9], [300, 600]))
FAR = {"P": 8192, "N": 20_000}
STEPS = 4
# The milliseconds in `exchange` at those settings, in recordings of jacobi.c. They are overhead, and level off.
RAGGED = [
    [0.142, 0.105, 0.126, 0.173, 0.057, 0.184],
    [0.158, 0.059, 0.120, 0.210, 0.060, 0.187],
    [0.165, 0.079, 0.085, 0.167, 0.069, 0.182],
]


def divided(P, N):
    return 2.78e-7 * N**2 / P


def study_with(small, noise=0.01):
    """Return a study of divided work, beside a small region whose seconds are a function of P and N."""

    def program(mpi, n):
        for _ in range(STEPS):
            with mpi.region("solve"):
                mpi.work(divided(mpi.size, n) / STEPS)
            with mpi.region("small"):
                mpi.work(small(mpi.size, n) / STEPS)
            mpi.collective("Allreduce", 8)

    return pk.read_study([traced(program, P, N, noise=noise) for P, N in SETTINGS], {"N": [N for _, N in SETTINGS]})


def ragged_study(milliseconds):
    return study_with(lambda P, N: milliseconds[SETTINGS.index((P, N))] / 1000, noise=0)


def on_an_ideal_network(study):
    return study.to_model().on(pk.parse("process allreduce(ranks, bytes) = delay(0)"))


@pytest.mark.parametrize("milliseconds", RAGGED)
def test_the_overhead_in_a_tiny_region_does_not_take_over_far_away(milliseconds):
    study = ragged_study(milliseconds)
    assert study.predict(**FAR)["work"][0] == pytest.approx(divided(**FAR), rel=0.05)
    assert on_an_ideal_network(study).reduce().time(**FAR) == pytest.approx(divided(**FAR), rel=0.05)


@pytest.mark.parametrize("small", [lambda P, N: 5e-10 * N**2, lambda P, N: 2e-5 * P], ids=["repeated", "each rank"])
def test_a_region_as_tiny_that_follows_a_law_does_take_over(small):
    study = study_with(small, noise=0.05)
    truth = divided(**FAR) + small(**FAR)
    assert study.predict(**FAR)["work"][0] == pytest.approx(truth, rel=0.1)
    parts = on_an_ideal_network(study).reduce().breakdown(**FAR).set_index("part")["time"]
    assert parts["solve"] == pytest.approx(divided(**FAR), rel=0.1)
    assert parts["small"] == pytest.approx(small(**FAR), rel=0.1)


def test_work_that_falls_a_little_too_slowly_is_not_taken_to_grow():
    # These are the milliseconds in `heaters` of lesson 11's mended program.
    law = fit_law(pd.DataFrame({"P": [2, 4, 8, 16]}), [7.732, 3.904, 2.026, 1.170], is_work=True).law
    assert law.at({"P": 8192}) <= law.at({"P": 128})


def test_a_dip_at_three_numbers_of_ranks_is_no_growth():
    study = study_with(lambda P, N: 1e-3 * {2: 1.0, 4: 0.8, 9: 1.1}[P])
    assert study.breakdown(**FAR)["time"].sum() == pytest.approx(divided(**FAR) + 1e-3, rel=0.1)


def test_a_model_gives_the_range_of_rival_laws_at_the_point_that_is_asked_for():
    study = study_with(lambda P, N: 1e-3 * {2: 1.0, 4: 1.3, 9: 2.2}[P])
    assert math.isnan(study.predict(**FAR)["work"][0])
    assert any("at P = 8192" in note for note in study.breakdown(**FAR).notes)

    model = on_an_ideal_network(study)
    near = model.sweep({"P": 9, "N": 600}).iloc[0]
    assert [near["work_low"], near["work_high"]] == pytest.approx([study.runs["work"].iloc[-1]] * 2, rel=0.1)
    far = model.sweep(FAR).iloc[0]
    assert far["work_high"] > 2 * far["work_low"]
    assert 0.9 * far["work_low"] < far["time"] < 1.1 * far["work_high"]
    longer = model.sweep(FAR | {"steps": 10 * STEPS, "work_scale": 2}).iloc[0]
    assert longer["work_high"] == pytest.approx(20 * far["work_high"])


def test_a_model_whose_laws_agree_has_no_range():
    model = on_an_ideal_network(study_with(lambda P, N: 1e-3, noise=0))
    assert list(model.sweep(FAR)) == ["P", "N", "time", "method"]


def test_the_range_holds_a_run_on_one_rank_that_has_a_law_of_its_own():
    def program(mpi):
        mpi.work({1: 5.0, 2: 1.0, 4: 1.17, 8: 1.22}[mpi.size])
        mpi.collective("Allreduce", 8)

    study = pk.read_study([traced(program, P) for P in (1, 2, 4, 8)])
    alone = on_an_ideal_network(study).sweep({"P": 1}).iloc[0]
    assert [alone["work_low"], alone["work_high"]] == pytest.approx([5, 5], rel=0.01)
