import os
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pamelakit as pk
from pamelakit.ats.distributions import DISTRIBUTIONS, weights
from pamelakit.ats.patterns import PATTERNS
from pamelakit.cli import main
from tests.helpers.examples import refused

ats = pk.ats
diagnosed = cache(pk.Trace.diagnose)
PROPERTIES = sorted({name for test in ats.suite().values() for name in test.expected.property})


def expected(test):
    table = test.expected.pivot_table("time", "property", "location", "sum")
    locations = range(test.plan.first_locations[-1])
    return {name: row.reindex(locations).fillna(0).round(9).tolist() for name, row in table.iterrows()}


@pytest.fixture(scope="module")
def runs():
    return {name: test.simulate() for name, test in ats.suite().items()}


def test_distributions():
    assert {name: weights(name, 6, "").tolist() for name in DISTRIBUTIONS} == {
        "same": [1, 1, 1, 1, 1, 1],
        "cyclic2": [0, 1, 0, 1, 0, 1],
        "cyclic3": [0, 0.5, 1, 0, 0.5, 1],
        "block2": [0, 0, 0, 1, 1, 1],
        "block3": [0, 0, 0.5, 0.5, 1, 1],
        "linear": [0, 0.2, 0.4, 0.6, 0.8, 1],
        "peak": [0, 0, 0, 0, 0, 1],
    }


@pytest.mark.parametrize(
    ("name", "distribution", "waits"),
    [
        ("late_sender", [1, 0.5], {"late_sender": [0, 6, 0, 3]}),
        ("late_receiver", None, {"late_receiver": [6, 0, 6, 0]}),
        ("wrong_order", None, {"late_sender": [0, 6, 0, 6], "wrong_order": [0, 6, 0, 6]}),
        ("right_order", None, {}),
        ("imbalance_at_barrier", None, {"wait_at_barrier": [6, 4, 2, 0]}),
        ("imbalance_at_alltoall", "peak", {"wait_at_nxn": [6, 6, 6, 0]}),
        ("late_scatterv", "linear", {"late_broadcast": [0, 0, 3, 6]}),
        ("early_gather", "linear", {"early_reduce": [6, 0, 0, 0]}),
        ("early_scan", None, {"early_scan": [0, 2, 4, 6]}),
        ("imbalance_in_sections", lambda i, n: i == 1, {"wait_at_barrier": [6, 0, 6, 6]}),
        ("serial_in_master", None, {"wait_at_barrier": [0, 6, 6, 6]}),
        ("serial_outside_region", None, {"idle_threads": [0, 6, 6, 6]}),
        ("lock_contention", None, {"lock_contention": [0, 6, 12, 18], "wait_at_barrier": [18, 12, 6, 0]}),
    ],
)
def test_expected_waits_have_their_closed_forms(name, distribution, waits):
    assert expected(getattr(ats, name)(2, distribution, repeats=3)) == waits


@pytest.mark.slow
@pytest.mark.parametrize(
    "sizes",
    [
        {},
        {"ranks": 2, "threads": 2},
        {"ranks": 7, "threads": 5, "distribution": "cyclic3"},
        {"ranks": 256, "repeats": 2},
    ],
)
def test_ours_scores_in_full_on_simulated_runs(sizes):
    card = ats.scorecard(tests=ats.suite(**sizes))
    assert card.passed, card
    assert card.table.error.max() < 1e-6


def test_ours_scores_in_full_on_a_hybrid_test():
    card = ats.scorecard(tests=ats.suite(ranks=2, threads=2, repeats=2)["hybrid_contention"])
    assert card.passed, card


@pytest.mark.slow
def test_the_cause_is_the_work(runs):
    assert {cause for run in runs.values() for cause in diagnosed(run.trace).findings.cause_region} <= {
        "work",
        "MPI_Alltoall",
    }
    assert runs["imbalance_at_barrier"].trace.diagnose().critical_path.iloc[0, [0, 3]].tolist() == ["work", 3]
    assert runs["imbalance_at_barrier"].trace.replay({("work", 3): 0.5}).duration == pytest.approx(4 * 0.0305)
    assert set(runs["imbalance_at_barrier"].trace.diagnose().findings.cause) == {"work on rank 3"}
    assert runs["late_receiver"].trace.diagnose().findings.cause.tolist() == ["work on rank 1", "work on rank 3"]


def one_test(name, severity, distribution, ranks):
    sizes = {"threads": 3, "ranks": ranks % 3 or None} if PATTERNS[name].threaded else {"ranks": ranks}
    return getattr(ats, name)(severity, distribution, repeats=2, **sizes)


SINGLE = st.builds(
    one_test,
    st.sampled_from(list(PATTERNS)),
    st.sampled_from([0, 0.02, 0.05]),
    st.sampled_from(list(DISTRIBUTIONS)),
    st.integers(2, 5),
)


def composed(parts):
    return st.builds(lambda a, b, side: a | b if side else a + b, parts, parts, st.booleans())


@pytest.mark.slow
@settings(max_examples=60)
@given(st.recursive(SINGLE, composed, max_leaves=5))
def test_any_composition_is_scored_in_full(test):
    run = test.simulate()
    assert run.trace.duration == pytest.approx(test.duration)
    card = ats.scorecard(lambda trace: trace.diagnose(1e-9), run)
    assert card.passed, card


def everything(trace):
    return [(name, location, trace.duration / 2) for name in PROPERTIES for location in trace.locations.index]


def altered(**changes):
    return lambda trace: diagnosed(trace).findings.assign(**changes)


@pytest.mark.slow
def test_the_scorecard_fails_wrong_analysers(runs):
    controls = {name for name, run in runs.items() if run.test.expected.empty}
    assert controls == {"right_order", "balanced_messages", "balanced_collectives", "balanced_threads"}

    def passes(analyser):
        return set(ats.scorecard(analyser, runs).table.query("passed").test)

    def also_a_little_of_everything(trace):
        return [*diagnosed(trace).findings.to_dict("records"), {"property": "early_scan", "location": 0, "time": 1e-5}]

    assert passes(lambda trace: []) == passes(altered(time=lambda f: 1.02 * f.time)) == controls
    assert passes(altered(location=lambda f: f.location + 1)) == passes(altered(time=float("nan"))) == controls
    assert passes(altered(region="work")) == controls | {"serial_outside_region"}
    assert passes(everything) == passes(also_a_little_of_everything) == set()
    assert passes(lambda trace: diagnosed(trace).findings[["property", "location", "time"]].to_numpy().tolist()) == set(
        runs
    )
    card = ats.scorecard(lambda trace: 1 / 0, runs["late_sender"])
    assert repr(card) == "<Failed 1 of 1 test>\nlate_sender: the analyser raised ZeroDivisionError: division by zero"
    with refused("findings cannot be read"):
        ats.scorecard(lambda trace: pd.DataFrame({"what": ["x"]}), runs)


def test_the_scorecard_fails_a_bad_recording():
    run = ats.late_sender().simulate()
    log = run.trace.events
    resized = pk.Trace(replace(log, messages=log.messages._replace(bytes=log.messages.bytes + 1)))
    for check, changes in (
        ("results", {"results_unchanged": False}),
        ("timing", {"distortion": 0.2}),
        ("data", {"trace": resized}),
    ):
        row = ats.scorecard(tests=replace(run, **changes)).table.iloc[0]
        assert [name for name in ("results", "timing", "data", "found", "nothing_else") if not row[name]] == [check]


def test_a_test_s_table_is_its_user_s_own():
    test = ats.late_sender()
    table = test.expected
    table["time"] = 0.0
    assert test.expected.time.tolist() == pytest.approx([0.12, 0.12])


def test_bad_tests_are_refused():
    for make, words in (
        (lambda: ats.late_sender(-1), "severity cannot be -1"),
        (lambda: ats.late_sender(ranks=1), "ranks cannot be 1"),
        (lambda: ats.late_sender(1, "linaer"), "Did you mean 'linear'?"),
        (lambda: ats.late_sender(1, [1, 1, 1]), "3 weights for 2 pairs"),
        (lambda: ats.lock_contention(1, [2, 1, 1, 1]), "from 0 to 1"),
        (lambda: ats.lock_contention() + ats.lock_contention(threads=2), "same number of threads"),
        (lambda: ats.late_sender(ranks=256).run(), "A real run may have"),
        (lambda: ats.scorecard(ats.late_sender()), "write tests="),
        (lambda: ats.scorecard(tests=[]), "no tests or runs"),
    ):
        with refused(words):
            make()


@pytest.mark.slow
def test_written_programs_run_on_their_own(tmp_path):
    tools = tmp_path / "bin"
    tools.mkdir()
    (tools / "mpiexec").write_text(f'#!/bin/sh\nexec "{Path(sys.executable).with_name("mpiexec.gforker")}" "$@"\n')
    (tools / "mpiexec").chmod(0o755)
    path = os.pathsep.join([str(tools), str(Path(sys.executable).parent), os.environ["PATH"]])
    for name in ("serial_in_ordered", "hybrid_imbalance"):
        test = ats.suite(ranks=2, threads=2, repeats=1)[name]
        folder = test.write(tmp_path / name)
        subprocess.run(
            [folder / "run.sh"], env={**os.environ, "PATH": path, "UCX_TLS": "self,sm"}, check=True, timeout=120
        )
        assert pk.load(folder / "model.pam").simulate().time == pytest.approx(test.duration)
        assert pd.read_csv(folder / "expected.csv").time.sum() == pytest.approx(test.expected.time.sum())
        with refused("not empty"):
            test.write(folder)


def test_the_command(tmp_path, capsys, monkeypatch):
    assert main(["ats", "late_sender+serial_in_single", "right_order", "--ranks", "6", "--severity", "0.5"]) == 0
    assert capsys.readouterr().out.endswith("Passed 2 of 2 tests\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("blind_tool.py").write_text("def analyse(trace): return []")
    assert main(["ats", "late_sender", "--analyser", "blind_tool:analyse"]) == 1
    assert "late_sender on location 1 should be 120 ms, not 0 s" in capsys.readouterr().out
    assert main(["ats", "--list"]) == main(["ats", "early_reduce", "--write", "out"]) == 0
    assert Path("out/early_reduce/mpi.py").is_file()
    assert main(["ats", "late_sneder"]) == main(["ats", "--analyser", "no_tool:analyse"]) == 1
