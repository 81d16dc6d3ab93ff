"""Studies of planted profiles and simulated traces, whose figures have closed forms, and of real runs."""

import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest

import pamelakit as pk
from pamelakit.cli import main
from tests.helpers.examples import refused
from tests.helpers.paths import ROOT
from tests.helpers.profile_files import write_cube

MARKUP = "<b>$solve$</b>"


def planted(P, N, slowdown=1.0):
    """Rank 0 solves twice as long as the others, who wait for it. A gather grows with P."""
    solve = slowdown * N**2 / P * np.array([2] + [1] * (P - 1)) * P / (P + 1)
    times = {
        "main": [0.5] * P,
        MARKUP: solve,
        "MPI_Init": [9] * P,
        "MPI_Barrier": solve[0] - solve,
        "MPI_Gather": [0.01 * P] * P,
        "MPI_Isend": [0] * P,
    }
    counters = {
        "visits": {"MPI_Barrier": [N] * P, "MPI_Gather": [1] * P, "MPI_Isend": [2 * N] * P, MARKUP: [N] * P},
        "bytes_sent": {"MPI_Isend": [16 * N**2] * P, "MPI_Gather": [8] * P},
        "PAPI_TOT_INS": {MARKUP: [1e9 * N**2 / P] * P},
        "PAPI_TOT_CYC": {MARKUP: [1e8 * N**2 * math.log2(2 * P) / P] * P},
    }
    return times, counters


def write_runs(folder, settings, slowdown=lambda repetition: 1.0, repetitions=1):
    for P, N in settings:
        for repetition in range(1, repetitions + 1):
            times, counters = planted(P, N, slowdown(repetition))
            write_cube(folder / f"app.p{P}.N{N}.r{repetition}" / "profile.cubex", times, **counters)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_runs(tmp_path_factory.mktemp("runs"), [(P, N) for P in (2, 4, 8, 16) for N in (10, 20, 30)])


@pytest.fixture(scope="module")
def study(folder):
    return pk.read_study(folder)


def test_runs_and_regions_have_the_planted_figures(study):
    assert list(study.runs) == ["P", "N", "time", "work", "messages", "bytes", "collectives"]
    run = study.runs.set_index(["P", "N"]).loc[4, 10]
    assert run.tolist() == pytest.approx([0.5 + 40 + 0.04, 25.5, 80, 6400, 11])
    regions = study.regions.query("P == 4 and N == 10").set_index("region")
    assert regions.loc[MARKUP, ["time", "slowest", "calls"]].tolist() == pytest.approx([25, 40, 10])
    assert sorted(regions.index[regions["mpi"]]) == ["MPI_Barrier", "MPI_Gather", "MPI_Isend"]


@pytest.mark.slow
def test_forecasts_follow_the_closed_forms(study):
    forecast = study.predict(P=[16, 4096], N=50)
    assert list(forecast) == list(study.runs)
    assert forecast["time"].tolist() == pytest.approx([0.5 + 5000 / 17 + 0.16, 0.5 + 5000 / 4097 + 40.96], rel=0.05)
    far = forecast.iloc[1]
    assert far["work":].tolist() == pytest.approx([0.5 + 2500 / 4096, 409600, 40000 * 4096, 51], rel=1e-4)
    assert study.breakdown(P=16, N=30)["region"][0] == MARKUP
    assert study.breakdown(P=4096, N=30).loc[0, ["region", "law"]].tolist() == ["MPI_Gather", "0.01 * P"]
    assert study.laws.set_index("region").loc["MPI_Isend", "calls"] == "2 * N"


def test_pop_s_table_for_strong_scaling(study):
    row = study.efficiency.set_index(["P", "N"]).loc[4, 10]
    assert study.scaling == "strong"
    assert row["load_balance"] == pytest.approx(25.5 / 40.5)
    assert row["communication"] == pytest.approx(40.5 / 40.54)
    assert row["computation_scaling"] == pytest.approx(101 / 102)
    assert row[["instruction_scaling", "ipc_scaling"]].tolist() == pytest.approx([1, 2 / 3])
    assert row["global"] == pytest.approx(101 / (4 * 40.54))
    assert row[["serialization", "transfer"]].isna().all()


@pytest.mark.slow
def test_a_size_that_grows_with_the_ranks_is_weak_scaling_and_has_no_law_of_its_own(tmp_path):
    study = pk.read_study(write_runs(tmp_path, [(1, 10), (4, 20), (16, 40)]))
    assert study.scaling == "weak"
    assert study.efficiency["computation_scaling"].tolist() == pytest.approx([1, 1, 1])
    assert study.predict(P=256).loc[0, ["N", "work"]].tolist() == pytest.approx([160, 100.5])
    with refused("cannot be told apart"):
        study.predict(P=256, N=40)


@pytest.mark.slow
def test_repetitions_count_as_their_median(tmp_path):
    write_runs(tmp_path, [(2, 10), (4, 10), (8, 10)], lambda repetition: 5 if repetition == 2 else 1, repetitions=3)
    study = pk.read_study(tmp_path)
    assert (len(study.runs), len(study.efficiency)) == (9, 3)
    assert study.predict(P=64)["work"][0] == pytest.approx(0.5 + 100 / 64, rel=1e-4)
    with refused("Every run has N = 10"):
        study.predict(P=64, N=20)


def traces_of(seconds, ranks=(2, 4, 8, 16)):
    text = f"numeric parameter P  process solve(p) = delay({seconds})  process main = par (p = 1, P) solve(p)"
    return [pk.parse(text).bind(P=P).simulate(trace=True).trace for P in ranks]


@pytest.mark.slow
def test_the_self_test_does_not_see_the_run_that_it_predicts():
    study = pk.read_study(traces_of("if (P < 16) 64 / P else 8"))
    row = study.self_test.set_index("quantity").loc["time"]
    assert row[["P", "measured", "predicted", "error"]].tolist() == pytest.approx([16, 8, 4, -0.5])
    assert "time 50%" in repr(study)
    assert study.predict(P=64).notes[0].kind == "poor-self-test"


@pytest.mark.slow
def test_the_next_run_is_named_only_where_laws_disagree():
    assert pk.read_study(traces_of("64 / P + 1")).next_run is None
    assert pk.read_study(traces_of("64 / P + 1", ranks=(8, 27))).next_run in ({"P": 64}, {"P": 125})


@pytest.mark.slow
def test_runs_that_no_law_follows_are_named():
    notes = pk.read_study(traces_of("if (P == 4) 100 else 64 / P", ranks=(2, 4, 8, 16, 32))).notes
    assert [note.kind for note in notes if "at P = 4 by" in note] == ["poor-fit"]


@pytest.mark.slow
def test_ranks_that_end_early_still_count_towards_the_time():
    study = pk.read_study(traces_of("if (p == 1) 10 else 1"))
    assert study.predict(P=64).loc[0, ["time", "work"]].tolist() == pytest.approx([10, 1 + 9 / 64], rel=1e-3)


@pytest.mark.slow
def test_a_study_serves_as_runs(study):
    amdahl = pk.parse("""numeric parameter P  numeric parameter N  numeric parameter work
        process main = delay(0.5 + 0.01 * P + work * N^2 / (P + 1))""")
    assert amdahl.fit(study).values["work"] == pytest.approx(2)
    assert pk.discover(pk.read_study(traces_of("100 / P + 1"))).predict(P=100)["time"][0] == pytest.approx(2, rel=0.01)
    assert pk.read_measurements(study)["time"].tolist() == study.runs["time"].tolist()


@pytest.mark.slow
def test_displays_keep_names_as_text_and_a_study_can_be_pickled(study):
    assert MARKUP not in study._repr_html_()
    assert "&lt;b&gt;$solve$" in study._repr_html_()
    assert MARKUP in [text.get_text() for text in study.plot(P=512, N=20).legends[0].get_texts()]
    assert study.plot(kind="efficiency", N=10).png()
    assert pickle.loads(pickle.dumps(study)).runs.equals(study.runs)


@pytest.mark.slow
def test_the_command_prints_a_forecast_and_tables(folder, capsys):
    assert main(["study", str(folder), "--predict", "P=4096", "--predict", "N=50"]) == 0
    assert "409,600" in capsys.readouterr().out
    assert main(["study", str(folder), "--parameter", "size=N", "--csv", "runs"]) == 0
    assert capsys.readouterr().out.startswith("P,size,time,work")


def test_a_free_name_gives_a_size_but_not_a_job_s_number(tmp_path):
    for job, (P, N) in enumerate([(2, 10), (2, 20), (4, 10), (4, 20)]):
        write_cube(tmp_path / f"job{job + 1}_np{P}_n{N}" / "profile.cubex", planted(P, N)[0])
    runs = pk.read_study(tmp_path).runs
    assert (list(runs)[:3], runs["n"].tolist()) == (["P", "n", "time"], [10, 20, 10, 20])


@pytest.mark.slow
def test_a_machine_s_halo_is_not_taken_for_no_messages():
    model = pk.load("stencil3d").on("cluster").bind(P=8, N=100, steps=1)
    trace = model.simulate(trace=True).trace
    run = pk.read_study([trace]).runs.iloc[0]
    assert run[["messages", "bytes"]].isna().all()
    assert run["work"] == pytest.approx(trace.profile().set_index("region").loc["compute", "inclusive"] / 8)


def test_real_traces_agree_with_independent_counts_and_their_regions_fill_the_run(reference):
    truth = json.loads((reference / "data" / "truth.json").read_text())
    for name in ("traces/scorep_pingpong", "traces/scorep_subcommunicators"):
        study = pk.read_study([reference / "data" / name])
        run = study.runs.iloc[0]
        assert run[["messages", "bytes"]].tolist() == [truth[name]["sends"], truth[name]["bytes_sent"]]
        assert study.regions["time"].sum() == pytest.approx(run["time"], rel=0.02)


def test_parameters_may_be_given_for_a_list_in_any_order(folder):
    runs = [pk.read_profile(folder / "app.p4.N20.r1"), folder / "app.p2.N10.r1"]
    study = pk.read_study(runs, parameters={"size": [2, 1], "steps": 7})
    assert study.runs[["P", "size", "steps", "work"]].to_numpy().tolist() == [[2, 1, 7, 50.5], [4, 2, 7, 100.5]]


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        (None, "differ too much"),
        ({"N": [1]}, "N has 1 value, and the study has 2 runs"),
        ({"N": [1, 0]}, "positive numbers"),
        ({"N": "size"}, "no number called 'size'"),
        ({"time": [1, 2]}, "cannot be called 'time'"),
        ({"P": [2, 4]}, "has 2 ranks, but its P is given as 4"),
        ([1, 2], "must map names"),
    ],
)
def test_parameters_that_do_not_fit_the_runs_are_refused(folder, parameters, words):
    runs = [pk.read_profile(folder / f"app.p2.N{N}.r1") for N in (10, 20)]
    with refused(words):
        pk.read_study(runs, parameters)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"P": 64}, "N has no value"),
        ({"p": 64, "N": 10}, "Did you mean 'P'?"),
        ({"P": 2.5, "N": 10}, "counts ranks"),
        ({"P": 64, "N": "large"}, "N cannot be"),
        ({"P": [1, 2], "N": [1, 2, 3]}, "differ in length"),
    ],
)
def test_a_faulty_point_is_refused(study, values, words):
    with refused(words):
        study.predict(**values)


def test_a_folder_with_a_failed_run_or_with_none_is_refused(tmp_path):
    with refused("holds no traces"):
        pk.read_study(tmp_path)
    write_runs(tmp_path, [(2, 10)])
    (tmp_path / "app.p4.N10.r1").mkdir()
    with refused("named like a run"):
        pk.read_study(tmp_path)
    with refused("the folder of one run"):
        pk.read_study(tmp_path / "app.p2.N10.r1")
    with refused("twice"):
        pk.read_study([tmp_path / "app.p2.N10.r1"] * 2)


def test_what_a_profile_may_have_filtered_out_is_unknown(tmp_path):
    run = pk.read_study([write_cube(tmp_path / "profile.cubex", {"main": [1, 2]})]).runs.iloc[0]
    assert run["time"] == 2
    assert run["work":].isna().all()


@pytest.mark.slow
def test_epoch_s_table_agrees_with_bsc_s_tools(reference):
    data = reference / "data"
    theirs = pd.read_csv(data / "studies" / "epoch_efficiencies.csv", sep=";", index_col=0)
    ours = pk.read_study(data / "traces" / "extrae_epoch").efficiency
    shares = ["parallel", "load_balance", "communication", "serialization", "transfer", "computation_scaling", "global"]
    shares += ["ipc_scaling", "instruction_scaling", "frequency_scaling"]
    assert ours["P"].tolist() == [1, 2, 4, 8]
    assert 100 * ours[shares].T.to_numpy() == pytest.approx(theirs[:10].to_numpy(), abs=0.1)
    assert ours[["speedup", "ipc", "ghz"]].T.to_numpy() == pytest.approx(theirs[10:].to_numpy(), abs=0.001)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lulesh_cube", "lulesh_caliper_json"])
def test_lulesh_on_216_ranks_is_predicted_from_smaller_runs(reference, name):
    test = pk.read_study(reference / "data" / "studies" / name).self_test.query("quantity == 'time'")
    assert set(test["P"]) == {216}
    assert test["error"].abs().median() < 0.05


@pytest.mark.slow
def test_an_efficiency_is_not_indented_under_rows_that_cpu_time_cannot_give():
    html = pk.read_study(ROOT / "notebooks/studies/plate-runs")._repr_html_()
    assert "<td>Load balance</td>" in html
