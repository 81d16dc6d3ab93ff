"""The tabs for a study and a comparison, with no browser."""

import html
import re
import zipfile
from pathlib import Path

import ipywidgets as widgets
import pandas as pd
import pytest

import pamelakit as pk
from tests.helpers.explorers import AMDAHL, choose, parts, press, upload
from tests.helpers.paths import STORED
from tests.helpers.workbench import AFTER, BEFORE, assert_code_gives_the_table, shown, turn_to, write_study

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_study_that_is_found_nearby_forecasts_and_gives_its_model():
    write_study(Path("runs"))
    explorer = pk.parse(AMDAHL).explore()
    page = turn_to(explorer, "Study")
    assert "Choose its folder" in shown(page)
    choose(explorer, "study", "runs")
    choose(explorer, "at P =", "64, 1024")
    assert shown(page).startswith("At P = 1024, the forecast of the run time is 10.3 s.")  # 64 / P + 0.01 P
    pd.testing.assert_frame_equal(explorer.table, pk.read_study("runs").predict(P=[64, 1024]))
    assert_code_gives_the_table(explorer)
    choose(explorer, "at P =", "2.5")
    assert shown(explorer).count("cannot be") == 1

    expected = {
        "runs": "Study of 4 runs",
        "regions": "solve took most: 96% of the time",  # 4 s of 4.16 s
        "efficiencies": "the global efficiency is 96%",  # 2 x 32.02 s over 16 x 4.16 s
        "self-test": "errors at P = 16",
        "model": "%%pamela program",
    }
    for view, words in expected.items():
        choose(explorer, "show", view, page)
        assert words in shown(page)
        assert "cannot be" not in shown(page)
        assert_code_gives_the_table(explorer)
    listing = next(each.value for each in parts(page, widgets.HTML) if "%%pamela" in each.value)
    _, text = html.unescape(re.sub("<[^>]*>", "", listing)).split("\n", 1)
    assert pk.parse(text).reduce().time(P=1024) == pytest.approx(10.3025, rel=1e-3)


def test_an_uploaded_study_lends_its_runs_and_the_old_ones_come_back():
    write_study(Path("elsewhere/runs"))
    files = {f"runs/{file.name}": file.read_bytes() for file in Path("elsewhere/runs").iterdir()}
    explorer = pk.parse(AMDAHL).explore(pd.concat([BEFORE.assign(machine="a"), AFTER.assign(machine="b")]))
    page = turn_to(explorer, "Study")
    upload(explorer, "Upload folder", files)
    press(explorer, "Use as runs")
    assert explorer.runs["time"].tolist() == pytest.approx([32.02, 16.04, 8.08, 4.16])
    press(explorer, "Put runs back")
    assert explorer.runs["time"].tolist() == [*BEFORE["time"], *AFTER["time"]]

    upload(explorer, "Upload folder", {"runs/notes.txt": "nothing"})
    assert "runs holds no traces" in shown(page)
    assert "pamelakit-upload" not in shown(page)


def test_a_study_s_runs_stay_when_a_machine_is_added():
    write_study(Path("runs"))
    explorer = pk.parse("numeric parameter P  process main = par (p = 0, P - 1) compute(p, 1e9 / P, 0)").explore()
    turn_to(explorer, "Study")
    choose(explorer, "study", "runs")
    press(explorer, "Use as runs")
    choose(explorer, "", "bus")
    assert explorer.model.machine.name == "bus"
    assert explorer.runs["P"].tolist() == [2, 4, 8, 16]


def test_a_study_of_ranks_that_shared_cores_gives_no_runs():
    zipfile.ZipFile(STORED / "study-1.zip").extractall("recorded")
    assert pk.read_study("recorded").runs["time"].isna().all()
    explorer = pk.parse(AMDAHL).explore()
    page = turn_to(explorer, "Study")
    choose(explorer, "study", "recorded")
    assert "no run times" in shown(page)
    assert parts(page, widgets.Button, "Use as runs")[0].layout.display == "none"
    press(explorer, "Use as runs")
    assert explorer.runs is None


def test_a_path_that_failed_can_be_read_again_with_its_parameters():
    explorer = pk.parse(AMDAHL).explore()
    page = turn_to(explorer, "Study")
    choose(explorer, "or path", "later", page)
    assert "later does not exist" in shown(page)
    write_study(Path("later"))
    press(explorer, "Reload")
    choose(explorer, "parameters", "N = 5, 10, 20, 40 steps=3")
    choose(explorer, "show", "runs", page)
    assert explorer.table[["N", "steps"]].to_numpy().tolist() == [[5, 3], [10, 3], [20, 3], [40, 3]]
    assert_code_gives_the_table(explorer)


def test_a_comparison_of_the_loaded_runs_with_a_file_is_the_library_s():
    AFTER.to_csv("after.csv", index=False)
    explorer = pk.parse(AMDAHL).explore(BEFORE)
    page = turn_to(explorer, "Compare")
    choose(explorer, "before", "the loaded runs")
    assert shown(page) == "Now choose the runs from after the change."
    choose(explorer, "after", "after.csv")
    assert shown(page).startswith("Slower: the run time changed by +9.0%")
    choose(explorer, "tolerance", "25%")
    pd.testing.assert_frame_equal(explorer.table, pk.compare(BEFORE, AFTER, tolerance=0.25).table)
    assert not shown(page).startswith("Slower")
    assert_code_gives_the_table(explorer)

    choose(explorer, "or path", "missing.csv", page)
    assert shown(explorer).count("Before: ") == 1
    assert explorer.table is None
    upload(explorer, "Upload files", {"old.csv": BEFORE.to_csv(index=False)})
    assert "Before: " not in shown(explorer)
    assert "uploaded, so put a copy" in explorer.code


def test_a_side_that_needs_a_hint_asks_for_it():
    Path("old.csv").write_text("P;time\n1;1,200\n1;1,210\n1;1,190\n")
    Path("new.csv").write_text("P,time\n1,2.40\n1,2.42\n1,2.38\n")
    explorer = pk.parse(AMDAHL).explore()
    page = turn_to(explorer, "Compare")
    choose(explorer, "before", "old.csv")
    choose(explorer, "after", "new.csv")
    assert "Answer the question above" in shown(page)
    answers = parts(page, widgets.Dropdown)[1]
    times = []
    for answer in answers.options:
        choose(explorer, answers.description, answer, page)
        times += explorer.table["before"].tolist()
        assert_code_gives_the_table(explorer)
    assert sorted(times) == pytest.approx([1.2, 1200], rel=1e-3)


def test_profiles_are_compared_as_profiles():
    for name, count in (("old", 1000), ("new", 1500)):
        Path(f"{name}.out").write_text(f"cmd: app\nevents: Ir\nfl=a.c\nfn=solve\n1 {count}\nsummary: {count}\n")
    explorer = pk.parse(AMDAHL).explore()
    page = turn_to(explorer, "Compare")
    for box, path in zip(parts(page, widgets.Text, "or path"), ("old.out", "new.out"), strict=True):
        box.value = path
    assert explorer.table["change"].iloc[0] == pytest.approx(0.5)
    assert_code_gives_the_table(explorer)


def test_two_panels_can_be_compared():
    runs = pd.concat([BEFORE.assign(machine="old"), AFTER.assign(machine="new")])
    explorer = pk.parse(AMDAHL).explore(runs.assign(date=pd.Timestamp("2024-05-01")))
    page = turn_to(explorer, "Compare")
    choose(explorer, "before", "the runs of new")
    choose(explorer, "after", "the runs of old")
    assert shown(page).startswith("Faster")
    assert_code_gives_the_table(explorer)


def test_advice_on_pairing_names_its_box():
    BEFORE.assign(N=1).to_csv("a.csv", index=False)
    AFTER.assign(N=2).to_csv("b.csv", index=False)
    explorer = pk.parse(AMDAHL).explore()
    page = turn_to(explorer, "Compare")
    choose(explorer, "before", "a.csv")
    choose(explorer, "after", "b.csv")
    assert 'type P in the box "pair by"' in shown(page)
    choose(explorer, "pair by", "P")
    assert shown(page).startswith("Slower")


def test_what_is_loaded_goes_into_the_report_and_outlasts_a_rerun(shell):
    write_study(Path("old"))
    write_study(Path("new"), work=96)
    explorer = shell.run_cell(f"%%pamela amdahl\n{AMDAHL}", cell_id="a").result
    turn_to(explorer, "Compare")
    turn_to(explorer, "Study")
    choose(explorer, "study", "old")
    choose(explorer, "at P =", "256")
    press(explorer, "Use as runs")
    choose(explorer, "before", "the loaded study")
    choose(explorer, "after", "new")
    turn_to(explorer, "Plan")
    press(explorer, "Fit")
    choose(explorer, "least efficiency", "90%")
    choose(explorer, "what if", "work")
    turn_to(explorer, "Report")
    choose(explorer, "fit", False)
    choose(explorer, "title", "Kept")

    explorer = shell.run_cell(f"%%pamela amdahl\n{AMDAHL}\n% edited", cell_id="a").result
    explorer._workbench.worker.wait()
    assert shown(turn_to(explorer, "Plan")).startswith("Choose P = ")
    choose(explorer, "or path", "old/run_p4.json", turn_to(explorer, "Trace"))
    press(explorer, "Fit")  # The trace is a further run.
    turn_to(explorer, "Report")
    press(explorer, "Save")
    report = Path("report.html").read_text("utf-8")
    assert sorted(re.findall("<h3>(.*?)</h3>", report)) == ["Comparison", "Plan", "Study", "Trace", "What-if"]
    assert all(words in report for words in ("<h1>Kept</h1>", "at least 90%", "<td>256</td>"))
    code = explorer.code
    made = {}
    exec(code[: code.index("pk.report(")], made)  # noqa: S102
    assert all(made[name].summary.split("\n")[0] in html.unescape(report) for name in ("plan", "gains", "comparison"))
    explorer.close()
