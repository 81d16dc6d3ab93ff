"""The tabs for the breakdown, the plan and the report, with no browser."""

import html
import re
from pathlib import Path

import ipywidgets as widgets
import numpy as np
import pandas as pd
import pytest

import pamelakit as pk
from pamelakit.notebook.controls.settings import typed_sizes
from tests.helpers.charts import chart_data
from tests.helpers.explorers import AMDAHL, box_of, choose, made_by_code, parts, press
from tests.helpers.workbench import assert_code_gives_the_table, shown, turn_to

pytestmark = pytest.mark.slow

PHASES = """numeric parameter P = 30 in 1..64   numeric parameter write = 1 in 0.1..10
resource disk = fcfs(1)
process solve = par (p = 1, P) delay(600 / P)
process save = par (p = 1, P) use(disk, write)
process main = solve ; save"""
SIZES = np.array([128, 256, 512, 1024])
RUNS = pd.DataFrame({"P": SIZES, "time": [10650, 5430, 3040, 1740]})
KERNEL = """numeric parameter P  numeric parameter flops  numeric parameter steps = 10
process main = seq (s = 1, steps) par (p = 0, P - 1) compute(p, flops / P, 0)"""


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def slide(explorer, name, value, position=0):
    box_of(explorer, name, position).value = str(value)
    explorer._workbench.worker.wait()


def planning(model, runs, **options):
    explorer = model.explore(runs, **options)
    page = turn_to(explorer, "Plan")
    press(explorer, "Fit")
    return explorer, page


def test_the_breakdown_follows_the_sliders():
    explorer = pk.parse(PHASES).explore()
    page = turn_to(explorer, "Breakdown")
    assert "At P = 30, save takes most: 60% of 50 s. It is limited by disk." in shown(page)
    slide(explorer, "write", 0.1)
    assert "At P = 30, solve takes most: 87% of 23 s." in shown(page)
    shares = chart_data(page).panels[1]
    assert shares.marks["slider"]["value"] == 30
    np.testing.assert_allclose(shares.marks["solve"]["low"], 1 / (1 + 6000 / shares.marks["solve"]["x"] ** 2))
    times = explorer.table.pivot_table("time", "P", "part")
    np.testing.assert_allclose(times["solve"], 600 / times.index)
    np.testing.assert_allclose(times["save"], 0.1 * times.index)
    assert_code_gives_the_table(explorer)


def test_a_breakdown_of_a_loose_bound_says_what_it_leaves_out():
    # The last of the four gets the disk at 10 + 3 s, while the bound is the critical path of 11 s.
    text = """numeric parameter P = 4 in 1..4  resource disk = fcfs(1)
    process think = delay(10)  process main = par (p = 1, P) { think ; use(disk, 1) }"""
    words = shown(turn_to(pk.parse(text).explore(), "Breakdown"))
    assert "91% of the lower bound of 11 s" in words
    assert "The predicted time is 14 s. The further 3 s is waiting" in words


def test_a_breakdown_that_the_runs_leave_open_says_so():
    text = """numeric parameter P  numeric parameter a  numeric parameter b
    process one = delay(a / P)  process other = delay(b / P)  process main = one ; other"""
    explorer = pk.parse(text).explore(pd.DataFrame({"P": [1, 2, 4, 8], "time": [8.1, 3.9, 2.02, 1]}))
    explorer.fit()
    assert "the runs do not settle the split" in shown(turn_to(explorer, "Breakdown"))
    turn_to(explorer, "Report")
    choose(explorer, "fit", False)
    press(explorer, "Save")
    assert '<p class="warning">At P = ' in Path("report.html").read_text("utf-8")


def test_each_tab_says_what_it_lacks():
    explorer = pk.parse(KERNEL).explore()
    assert "needs a machine" in shown(turn_to(explorer, "Breakdown"))
    assert "needs a machine" in shown(turn_to(explorer, "Plan"))
    assert explorer.table is None
    assert made_by_code(explorer)["table"] is None


def test_the_plan_is_the_library_s_and_goes_when_the_fit_is_stale():
    model = pk.parse(AMDAHL)
    explorer = model.explore(RUNS)
    page = turn_to(explorer, "Plan")
    assert shown(page).startswith("Press Fit.")
    press(explorer, "Fit")
    for name, text in {"sizes": "256..4096", "least efficiency": "65%", "per node": "128"}.items():
        choose(explorer, name, text)
    plan = model.fit(RUNS).plan(P=[256, 512, 1024, 2048, 4096], efficiency=0.65, per_node=128)
    pd.testing.assert_frame_equal(explorer.table, plan.table)
    assert shown(page).startswith("Choose P = 1024,")
    assert_code_gives_the_table(explorer)

    choose(explorer, "deadline", "soon")
    assert shown(explorer).count("In the deadline") == 1
    assert explorer.table is None
    choose(explorer, "deadline", "")
    assert "In the deadline" not in shown(explorer)

    choose(explorer, "what if", "work")
    choose(explorer, "is multiplied by", "0.5")
    gains = model.fit(RUNS).what_if({"work": 0.5}, P=plan.table["P"])
    assert gains.summary.split("\n")[0] in shown(page)
    assert made_by_code(explorer)["gains"].summary == gains.summary

    slide(explorer, "P", 300)
    assert "Choose P = 1024," in shown(page)
    slide(explorer, "serial", 5)
    assert shown(page).endswith("Press Fit again.")
    assert explorer.table is None


def test_the_plan_counts_nodes_as_the_runs_do():
    model = pk.parse(AMDAHL)
    runs = RUNS.assign(nodes=SIZES // 64)
    explorer, _ = planning(model, runs)
    pd.testing.assert_frame_equal(explorer.table, model.fit(runs).plan().table)
    assert_code_gives_the_table(explorer)
    _, page = planning(model, RUNS.assign(nodes=[2, 4, 4, 8]))
    assert "different numbers of P on a node" in shown(page)


def test_advice_on_a_plan_names_its_control():
    explorer, page = planning(pk.parse(AMDAHL), pd.DataFrame({"P": [1, 2, 4, 8], "time": [10, 10.1, 9.9, 10]}))
    assert 'set "scaling" to strong' in shown(page)
    choose(explorer, "scaling", "strong")
    assert explorer.table["efficiency"].iloc[3] == pytest.approx(1 / 8)


def test_closing_leaves_no_widget_of_these_tabs():
    pk.parse(AMDAHL).explore().close()  # The first chart makes a widget that all explorers share.
    before = set(widgets.widget._instances)
    explorer, _ = planning(pk.parse(AMDAHL), RUNS)
    for title in ("Breakdown", "Study", "Compare", "Report"):
        turn_to(explorer, title)
    explorer.close()
    assert set(widgets.widget._instances) <= before


def test_the_plan_is_for_the_size_on_the_slider():
    model = pk.parse("numeric parameter P  numeric parameter N  numeric parameter t  process main = delay(t * N / P)")
    runs = pd.DataFrame([(P, N, 2 * N / P) for P in (1, 2, 4) for N in (10, 20)], columns=["P", "N", "time"])
    explorer, _ = planning(model, runs, x="P")
    slide(explorer, "N", 80)
    np.testing.assert_allclose(explorer.table["time"], 160 / explorer.table["P"], rtol=1e-3)
    assert_code_gives_the_table(explorer)


def test_machines_that_share_a_fit_have_plans_until_one_of_them_changes():
    model = pk.parse(KERNEL)
    runs = pd.DataFrame({"P": [128, 256, 512] * 2, "machine": ["archer2"] * 3 + ["cirrus"] * 3})
    runs["time"] = [2.8, 1.37, 0.7, 2.5, 1.2, 0.63]
    explorer, page = planning(model, runs, machines=["archer2", "cirrus", "isambard"])
    fit = model.fit(runs, machines=["archer2", "cirrus"], shared=True)
    for machine in ("cirrus", "isambard"):
        choose(explorer, "machine", machine, page)
        pd.testing.assert_frame_equal(explorer.table, fit.plan(machine=machine).table, rtol=1e-6)
        assert_code_gives_the_table(explorer)
    slide(explorer, "flop_rate", 1e9)  # This is archer2's.
    assert explorer.table is None


@pytest.mark.parametrize(("text", "sizes"), [("1,2; 4 8", [1, 2, 4, 8]), ("3 .. 20, 1e3", [3, 6, 12, 20, 1000])])
def test_typed_sizes(text, sizes):
    assert typed_sizes(text, "sizes") == sizes


@pytest.mark.parametrize("text", ["4,096", "8..2", "0..4", "many", ",", "1..inf", "nan"])
def test_sizes_that_cannot_be_meant_are_refused(text):
    with pytest.raises(pk.PamelaError, match='box "sizes"'):
        typed_sizes(text, "sizes")


def test_a_report_holds_the_present_results_and_replaces_only_when_told():
    explorer, _ = planning(pk.parse(AMDAHL), RUNS)
    choose(explorer, "least efficiency", "85%")
    turn_to(explorer, "Breakdown")
    page = turn_to(explorer, "Report")
    assert [box.description for box in parts(page, widgets.Checkbox)] == ["fit", "plan", "breakdown"]
    choose(explorer, "title", "<i>Case</i>")
    press(explorer, "Save")
    first = Path("report.html").read_text("utf-8")
    assert all(words in first for words in ("Choose P = 512,", html.escape("<i>Case</i>"), "<h3>Breakdown</h3>"))

    choose(explorer, "plan", False)
    choose(explorer, "fit", False)
    press(explorer, "Save")
    assert "exists already" in shown(page)
    assert Path("report.html").read_text("utf-8") == first
    press(explorer, "Replace")
    second = Path("report.html").read_text("utf-8")
    assert "Choose P" not in second

    Path("notes.html").write_text("mine")
    choose(explorer, "file", "notes")
    press(explorer, "Replace")
    assert "is not a report" in shown(page)
    assert Path("notes.html").read_text() == "mine"

    choose(explorer, "file", "by code")
    made_by_code(explorer)
    answers = [re.findall('<p class="lead">.*', text) for text in (second, Path("by code.html").read_text("utf-8"))]
    assert answers[0] == answers[1] != []


def test_a_report_takes_a_simulation_and_only_a_current_screening():
    explorer = pk.parse(PHASES).explore()
    turn_to(explorer, "Simulation")
    turn_to(explorer, "Screening")
    press(explorer, "Run")
    page = turn_to(explorer, "Report")
    made = made_by_code(explorer)
    assert (made["simulation"].time, made["screening"].effects.index[0]) == (pytest.approx(50), "write")
    slide(explorer, "write", 2)
    press(explorer, "Save")
    press(explorer, "Replace")
    assert [box.description for box in parts(page, widgets.Checkbox)] == ["model", "simulation"]
    assert "80 s" in Path("report.html").read_text("utf-8")


def test_a_model_with_no_runs_is_planned_at_its_sliders():
    explorer = pk.parse(PHASES).explore()
    page = turn_to(explorer, "Plan")
    assert list(explorer.table["P"]) == [1, 2, 4, 8, 16, 32, 64]
    slide(explorer, "write", 2)
    sizes = explorer.table["P"]
    np.testing.assert_allclose(explorer.table["time"], 600 / sizes + 2 * sizes)
    choose(explorer, "least efficiency", "80%", page)
    assert "Choose P = 8," in shown(page)  # The efficiency is 83% there, and 54% at 16.
    assert_code_gives_the_table(explorer)


def test_no_plan_rests_on_a_slider_that_started_at_a_guess():
    explorer = pk.parse("numeric parameter P  numeric parameter work  process main = delay(work / P)").explore()
    assert "A plan needs a value for work." in shown(turn_to(explorer, "Plan"))
    assert explorer.table is None


def test_a_saved_view_names_its_tab_and_does_not_hold_the_report():
    explorer = pk.parse(PHASES).explore()
    turn_to(explorer, "Report")
    press(explorer, "Save")
    saved = explorer._workbench.whole_view().data["text/html"]
    assert ">Report<" in saved and "The report is saved as" in saved
    assert "base64" not in saved
