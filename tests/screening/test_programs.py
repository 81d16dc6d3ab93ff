"""Real programs, which work by sleeping, so that what each region costs is known on any number of cores."""

import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

import pamelakit as pk
from pamelakit.cli import main
from tests.helpers.paths import PROGRAMS, ROOT

pytestmark = pytest.mark.slow

STUDIES = ROOT / "notebooks" / "studies"
HEAD = """
import sys, threading, time
import pamelakit as pk
def nap(name, ms):
    with pk.region(name): time.sleep(ms / 1e3)
"""


def compiled(source, folder):
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-pthread", f"-I{pk.include_dir()}"]
    subprocess.run(["gcc", *flags, source, "-o", folder / source.stem, "-lm"], check=True)
    return folder / source.stem


@pytest.fixture(scope="module")
def causes(tmp_path_factory):
    return compiled(PROGRAMS / "causes.c", tmp_path_factory.mktemp("causes"))


def python(text):
    return [sys.executable, "-c", HEAD + dedent(text)]


def screen(*arguments, **keywords):
    """Screen with a time-out, since the other ranks of an MPI program wait for good if one fails."""
    usual = {"progress": False, "seed": 0, "delay": 0.4, "budget": 30, "timeout": 120}
    return pk.screen(*arguments, **usual | keywords)


@pytest.mark.parametrize(
    ("problem", "cause", "worth"),
    [
        ("lock", "contention", 0.064),
        ("serial", "too little parallelism", 0.064),
        ("uneven", "load imbalance", 0.064),
        ("turns", "synchronisation", 0.064),
        ("steps", "parallel work", 0.064),
    ],
)
def test_causes_are_told_apart(causes, problem, cause, worth):
    screening = screen([causes, problem], delay=0.2, budget=60)
    assert screening.conclusive and screening.causes.loc["work", "cause"] == cause, screening.causes.to_dict()
    row = screening.effects.loc["work"]
    assert row["worth"] == pytest.approx(worth, rel=0.3 + row["margin"] / row["effect"])
    if problem == "serial":  # `aside` has the most time, all of it on threads that then wait
        assert screening.effects["time"].idxmax() == "aside" and screening.effects.index[0] == "work"
        assert abs(screening.effects.loc["aside", "per_second"]) < 0.15


def test_the_time_that_a_launcher_takes_is_no_noise(causes):
    launcher = "import random, subprocess, sys, time; subprocess.run(sys.argv[1:]); time.sleep(random.random() / 4)"
    screening = screen(
        [sys.executable, "-c", launcher, causes, "none"], environment={"PMI_RANK": 0}, repeats=4, explain=False
    )
    assert screening.effects["stderr"]["work"] < 0.02


def test_the_scaling_test_names_the_serial_region(causes):
    screening = screen([causes, "scaling", "{P}"], grid={"P": [4, 1]}, explain=False, delay=2.5, repeats=3)
    assert screening.scaling["stops_scaling"].to_dict() == {"shared": False, "alone": True}
    assert screening.effects.loc["shared:P", "effect"] < 0 and screening.effects.loc["shared:P", "significant"]
    assert screening.levels["P"] == (1, 4) and "from P = 1 to 4: `alone`." in screening.summary


def test_a_python_region_wins_neither_by_its_time_nor_by_its_calls():
    command = python("""
        def helper():
            for _ in range(50): nap("often", 1)
        threads = [threading.Thread(target=helper) for _ in range(4)]
        for thread in threads: thread.start()
        pk.region("once")(time.sleep)(0.12)
        for thread in threads: thread.join()
    """)
    screening = screen(command, ["often", "once", "never"], explain=False)
    effects = screening.effects
    assert (effects.index[0], effects["time"].idxmax()) == ("once", "often")
    assert effects["per_second"]["once"] == pytest.approx(1, abs=0.5) and abs(effects["per_second"]["often"]) < 0.15
    assert effects.loc["never"].isna()["effect"] and "'never' never ran" in repr(screening)
    assert "A profile would put `often` first" in screening.summary


TEAM = """
def team(*works, kind=threading.Thread):
    members = [kind(target=nap, args=work, name="worker") for work in works]
    for member in members: member.start()
    for member in members: member.join()
"""


@pytest.mark.parametrize("kind", ["threading.Thread", "__import__('multiprocessing').get_context('fork').Process"])
def test_workers_that_cannot_be_told_apart_are_still_uneven(kind):
    screening = screen(
        python(f"{TEAM}nap('setup', 50); team(('work', 10), ('work', 10), ('work', 130), kind={kind})"), budget=60
    )
    assert screening.effects["worth"]["work"] == pytest.approx(0.13, rel=0.5) and screening.effects.index[0] == "work"
    assert screening.causes["cause"]["work"] == "load imbalance"


def test_one_long_visit_counts_for_more_than_many_hidden_ones():
    command = python("""
        nap("read", 120)
        (thread := threading.Thread(target=nap, args=("compute", 50))).start()
        for _ in range(20): nap("read", 0.1)
        thread.join()
    """)
    assert screen(command, explain=False).effects["worth"]["read"] == pytest.approx(0.12, rel=0.5)


def test_a_region_that_waits_for_a_team_is_not_serial_work():
    screening = screen(python(f"{TEAM}with pk.region('all'): team(('work', 150), ('work', 150))"), explain=False)
    assert screening.effects.index[0] == "work" and screening.effects["worth"]["all"] < 0.09


def test_an_unmarked_lock_inside_a_region_is_suspected():
    command = python("""
        lock = threading.Lock()
        def work():
            for _ in range(8):
                with pk.region("update"), lock: time.sleep(0.005)
        for thread in (threads := [threading.Thread(target=work) for _ in range(4)]): thread.start()
        for thread in threads: thread.join()
    """)
    assert "`update` takes much of the run, but its delays do not explain" in screen(command, explain=False).summary


def test_a_region_of_some_runs_is_screened_and_unmarked_time_counts(tmp_path):
    command = python(f"""
        with open({str(tmp_path / "runs")!r}, "a") as file:
            time.sleep(0.1), nap("always", 5), file.tell() % 3 and nap("checkpoint", 20), file.write(".")
    """)
    screening = screen(command, repeats=1, explain=False)
    assert screening.effects["time"]["checkpoint"] == pytest.approx(0.02 * 2 / 3, rel=0.5)
    assert "Only some of the pilot's runs had 'checkpoint'" in repr(screening) and "span only" in repr(screening)


def test_only_a_late_rank_counts(monkeypatch):
    monkeypatch.setenv("UCX_TLS", "self,sm")
    command = python("""
        from mpi4py import MPI
        for step in range(4):
            nap("solve", 60 if MPI.COMM_WORLD.rank else 5)
            request = MPI.COMM_WORLD.Ibarrier()
            while not request.Test(): time.sleep(0.001)
    """)
    screening = screen(
        [Path(sys.executable).with_name("mpiexec.gforker"), "-n", "2", *command], repeats=2, delay=1, explain=False
    )
    assert screening.effects["worth"]["solve"] == pytest.approx(0.24, rel=0.5)


@pytest.mark.parametrize("spin", [True, False])
@pytest.mark.parametrize("language", ["c", "python"])
def test_the_delay_that_was_planned_is_injected(causes, language, spin):
    command = [causes, "none"] if language == "c" else python("for _ in range(10): nap('work', 5)")
    screening = screen(command, repeats=2, spin=spin, delay=1, explain=False)
    assert 0.5 < screening.effects["delay"]["work"] / screening.levels["work"][1] < 2.5


def test_noise_gives_the_runs_that_would_settle_it():
    command = python("import random; nap('work', 10); time.sleep(random.uniform(0, 0.05))")
    screening = screen(command, repeats=5, delay=0.02)
    assert not screening.conclusive and screening.runs_needed > 100
    assert f"{screening.runs_needed:,} would settle it" in screening.summary


@pytest.mark.parametrize(
    ("room", "when"),
    [(100_000, "True"), (1_100_000, "True"), (0, "'PAMELAKIT_DELAYS' in os.environ")],
    ids=["from the start", "during the pilot", "in a delayed run"],
)
def test_a_full_disk_is_named(room, when):
    command = python(f"""
        import os, resource
        if {when}: resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
        for _ in range(40_000):
            with pk.region("work"): pass
    """)
    with pytest.raises(pk.PamelaError, match=r"(?s)disk is full.*TMPDIR"):
        screen(command)


def test_a_rebuilt_program_is_not_resumed(tmp_path):
    (script := tmp_path / "app.py").write_text(HEAD + "nap('work', 1)")
    screen([sys.executable, script], repeats=1, log=tmp_path / "log")
    script.write_text(HEAD + "nap('work', 2)")
    with pytest.raises(pk.PamelaError, match="another build"):
        screen([sys.executable, script], log=tmp_path / "log")


@pytest.mark.parametrize(
    ("command", "keywords", "message"),
    [
        (python("pass"), {}, "Nothing was recorded"),
        (python("nap('work', 0); sys.exit('no input')"), {}, "It said: no input"),
        (python("nap('work', 0)"), {"factors": ["wrok"]}, "Did you mean 'work'"),
        (python("nap('barrier', 0); nap('work', 0)"), {"factors": ["barrier"]}, "counts as waiting"),
        ("./app 4", {}, "list of words"),
        (["true", "{P}"], {"grid": {"P": [1, 2, 4]}}, "two different positive values"),
        (["true"], {"factors": {"P": [1, 2]}}, "grid="),
        (["true"], {"repeats": 0}, "repeats"),
        (["true"], {"log": "/no/such/folder/log"}, "Cannot write"),
    ],
)
def test_bad_requests_are_refused(command, keywords, message):
    with pytest.raises(pk.PamelaError, match=message):
        screen(command, **keywords)


def test_the_command_screens_and_reads_its_log(causes, tmp_path, capsys):
    log, picture = str(tmp_path / "log.jsonl"), tmp_path / "effects.png"
    assert main(["screen", "--log", log, "--repeats", "2", "--no-explain", "--", str(causes), "serial"]) == 0
    first = capsys.readouterr()
    assert "per_second" in first.out and "Screening" in first.err
    assert main(["screen", "--log", log, "--plot", str(picture)]) == 0
    assert capsys.readouterr().out == first.out and picture.read_bytes().startswith(b"\x89PNG")


def test_the_case_studies_are_right_and_their_logs_say_what_the_manual_does(tmp_path):
    quicksort, pipeline = (compiled(STUDIES / f"{name}.c", tmp_path) for name in ("quicksort", "pipeline"))
    assert subprocess.check_output([quicksort, "3", "100000", "5"]) == b"sorted\n"
    assert len({subprocess.check_output([pipeline, *faster]) for faster in ([], ["smooth"], ["label"])}) == 1
    effects = pk.effects(STUDIES / "pipeline.jsonl").effects
    assert (effects.index[0], effects["time"].idxmax()) == ("smooth", "label")
    screening = pk.effects(STUDIES / "quicksort.jsonl")
    assert screening.causes["cause"]["lock stack"] == "contention"
    assert [bar.get_width() for bar in screening.plot().axes[0].patches] == screening.effects["worth"].dropna().tolist()
    assert set(screening.scaling.query("stops_scaling").index) == {"lock stack", "generate"}
