"""The explorer's tabs: what is done in one shows in the others, and Python can have what they show."""

import ast
import tempfile
from pathlib import Path

import ipywidgets as widgets
import numpy as np
import pandas as pd
import pytest
from ipywidgets.widgets.widget import _instances

import pamelakit as pk
from pamelakit.notebook.charts.scripts import shared_scripts
from pamelakit.notebook.tabs import simulation as simulation_tab
from pamelakit.plots.colours import machine_colours
from tests.helpers.charts import all_shown, live_charts
from tests.helpers.examples import REPAIR, model, refused
from tests.helpers.explorers import (
    AMDAHL,
    RUNS,
    Gate,
    choose,
    click,
    parts,
    press,
    sliders,
    text_of,
    threads,
    turn,
    upload,
)
from tests.helpers.paths import STORED

SIMULATION, TRACE, SCREENING = 1, 2, 3
SIZED = "numeric parameter N = 10  numeric parameter idle = 1 process main = par (p = 1, P) delay(N / P + idle / 1e4)"


def trace_text(ranks):
    """Rank 0 works for 2 s and the rest for 1 s, each in ten visits. Rank 1 then waits in a barrier."""
    lines = ["rank,region,start,end"]
    for rank in range(ranks):
        step = 0.1 if rank else 0.2
        lines += [f"{rank},<i>solve$,{visit * step:.1f},{(visit + 1) * step:.1f}" for visit in range(10)]
        lines.append(f"{rank},MPI_Barrier,{10 * step},2.001")
    return "\n".join(lines)


def type_in(explorer, name, value, position=0):
    explorer._workbench.state.sliders.controls[position][name].children[1].value = str(value)


def marked(explorer, mark):
    return [box.slider.description for box in parts(explorer, widgets.HBox) if mark in box._dom_classes]


def reproduced(explorer):
    """Runs its code as a cell would, and compares."""
    *statements, last = ast.parse(explorer.code).body
    made = {}
    exec(compile(ast.Module(statements, []), "code", "exec"), made)  # noqa: S102
    made["shown"] = eval(compile(ast.Expression(last.value), "code", "eval"), made)  # noqa: S307
    assert made["model"] == explorer.model
    pd.testing.assert_frame_equal(made["table"], explorer.table)
    if explorer.runs is None:
        assert made["runs"] is None
    else:
        pd.testing.assert_frame_equal(made["runs"], explorer.runs)
    return made


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An empty working folder, and another for uploads."""
    for name in ("work", "temporary"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    return tmp_path / "work"


@pytest.mark.slow
def test_a_tab_costs_nothing_until_it_is_opened_or_after_it_is_left(gate):
    gate.open = True
    explorer = pk.parse(REPAIR).bind(N=2, P=3).explore()
    first, *later = parts(explorer, widgets.Tab)[0].children
    assert first.children and not any(page.children for page in later)
    assert not gate.runs
    turn(explorer, SIMULATION)
    turn(explorer, 0)
    gate.runs.clear()
    type_in(explorer, "N", 5)
    explorer._workbench.worker.wait()
    assert not gate.runs


@pytest.mark.slow
def test_the_simulation_follows_the_sliders_and_an_old_one_is_marked(gate):
    gate.open = True
    explorer = pk.parse(REPAIR).bind(N=2, P=3).explore()
    page = turn(explorer, SIMULATION)
    assert "Simulated time 20.4 s" in text_of(page)
    assert [live.chart.name for live in live_charts(page)] == ["utilisation", "timeline"]
    assert explorer.table.loc["server", "utilisation"] == pytest.approx(0.6 / 20.4)
    gate.open = False
    type_in(explorer, "N", 3)
    gate.await_call()
    type_in(explorer, "N", 4)
    assert "Simulated time" not in text_of(page)
    assert ["pamelakit-stale" in live._dom_classes for live in live_charts(page)] == [True, True]
    gate.let_through(for_good=True)
    assert reproduced(explorer)["simulation"].time == pytest.approx(40.6)
    assert "Simulated time 40.6 s" in text_of(page)
    assert not any("pamelakit-stale" in part._dom_classes for part in parts(page, widgets.DOMWidget))


@pytest.mark.slow
def test_a_run_too_long_to_trace_keeps_its_utilisation(monkeypatch):
    monkeypatch.setattr("pamelakit.notebook.tabs.simulation._STEPS_FOR_A_TIMELINE", 10)
    explorer = pk.parse(REPAIR).bind(N=20, P=3).explore()
    assert "too long to trace" in text_of(turn(explorer, SIMULATION))
    assert reproduced(explorer)["table"].loc["server", "visits"] == 60


def test_a_deadlock_shows_in_the_tab():
    explorer = model("channel c process main = delay(P) ; recv(c)", "P").explore()
    assert "Deadlock" in text_of(turn(explorer, SIMULATION))
    assert explorer.table is None


@pytest.mark.slow
def test_the_machine_is_chosen_once_for_every_tab():
    explorer = pk.parse(AMDAHL).explore(RUNS)
    press(explorer, "Fit")
    type_in(explorer, "P", 4)
    assert "Simulated time 18 s" in text_of(turn(explorer, SIMULATION))
    choose(explorer, "machine", "new", turn(explorer, SCREENING))
    assert "Simulated time 16.5 s" in text_of(turn(explorer, SIMULATION))
    assert explorer.model.reduce().time() == pytest.approx(16.5)


@pytest.mark.slow
def test_traces_become_points_and_compensating_moves_them(drawn, folder):
    (folder / "two.csv").write_text(trace_text(2))
    explorer = model(SIZED, "P").explore()
    page = turn(explorer, TRACE)
    assert parts(page, widgets.Dropdown, "trace")[0].options == ("two.csv",)
    choose(explorer, "trace", "two.csv")
    upload(explorer, "Upload trace", {"four.csv": trace_text(4)})
    turn(explorer, 0)
    assert (list(drawn[0].measured.x), list(drawn[0].measured.middle)) == ([2, 4], pytest.approx([2.001] * 2))

    choose(explorer, "compensate", True, turn(explorer, TRACE))
    assert "No overhead was recorded" in text_of(page)
    assert text_of(explorer).count("(as measured)") == 2
    choose(explorer, "overhead (µs)", "soon")
    assert "is not a number" in text_of(page)
    choose(explorer, "overhead (µs)", "10000")
    turn(explorer, 0)
    expected = pk.read_trace("two.csv").compensate(0.01).duration
    assert drawn[0].measured.middle[0] == expected < 1.9
    assert text_of(explorer).count("(compensated") == 2

    turn(explorer, TRACE)
    press(explorer, "Remove")
    choose(explorer, "compensate", False)
    assert explorer.runs.to_dict("list") == {"P": [2], "time": [pytest.approx(2.001)]}
    press(explorer, "Remove")
    assert explorer.runs is None


@pytest.mark.slow
def test_a_fit_to_a_trace_moves_the_slider_and_the_simulated_timeline():
    explorer = model("process main = par (p = 1, P) delay(work / P)", "P work").explore()
    turn(explorer, TRACE)
    Path("run.csv").write_text(trace_text(4))
    choose(explorer, "or path", "run.csv")
    turn(explorer, 0)
    press(explorer, "Fit")
    assert sliders(explorer, "work")[0].value == pytest.approx(8.004, rel=1e-4)
    type_in(explorer, "P", 100)
    turn(explorer, TRACE)
    simulated = reproduced(explorer)["simulated"]
    assert (len(simulated.locations), simulated.duration) == (4, pytest.approx(2.001, rel=1e-4))


@pytest.mark.slow
def test_a_trace_joins_its_machine_s_runs_and_says_what_is_assumed(drawn):
    runs = pd.DataFrame({"machine": ["a", "b"], "P": 1, "N": 30, "time": 9.0, "region": "all"})
    explorer = model(SIZED, "P").explore(runs, x="P")
    choose(explorer, "machine", "b", turn(explorer, TRACE))
    upload(explorer, "Upload trace", {"t.csv": trace_text(2)})
    turn(explorer, 0)
    assert [list(panel.measured.x) for panel in drawn] == [[1], [1, 2]]
    assert "on b at P = 2, and is taken to have the sliders&#x27; N = 30" in text_of(explorer)
    upload(explorer, "Upload timings", {"other.csv": "machine,P,time\nc,1,5"})
    assert "t.csv (uploaded) is not drawn" in text_of(explorer)
    assert list(explorer.runs["time"]) == [5]


@pytest.mark.slow
def test_a_trace_is_no_point_until_a_parameter_counts_its_ranks():
    explorer = model("process main = par (p = 1, workers) delay(t)", "t workers").explore()
    turn(explorer, TRACE)
    upload(explorer, "Upload trace", {"t.csv": trace_text(3)})
    assert explorer.runs is None
    assert "which parameter counts its ranks" in text_of(explorer)
    choose(explorer, "ranks are", "workers")
    assert list(explorer.runs["workers"]) == [3]


@pytest.mark.parametrize("kind", ["timeline", "profile", "messages", "diagnosis"])
@pytest.mark.slow
def test_each_view_of_a_trace_is_reproduced_and_names_stay_text(kind):
    name = 'it\'s "<b>"\nimport os.csv'
    Path(name).write_text(trace_text(2))
    explorer = model(SIZED, "P").explore()
    page = turn(explorer, TRACE)
    for description, value in (("trace", name), ("overhead (µs)", "100"), ("compensate", True), ("show", kind)):
        choose(explorer, description, value, page)
    assert reproduced(explorer)["trace"].duration == explorer.runs["time"][0] < 2
    assert live_charts(page)
    assert not any(tag in text_of(explorer) for tag in ("<b>", "<i>"))


@pytest.mark.slow
def test_a_trace_counts_once_whole_and_without_its_start_up():
    Path("run").mkdir()
    for rank in (0, 1):
        Path(f"run/out.{rank}.csv").write_text(f"rank,region,start,end\n{rank},MPI_Init,0,5\n{rank},solve,6,8\n")
    explorer = model(SIZED, "P").explore()
    page = turn(explorer, TRACE)
    assert parts(page, widgets.Dropdown, "trace")[0].options == ("run/",)
    choose(explorer, "or path", "run/out.0.csv")
    assert explorer.runs is None
    assert "only a part of a run" in explorer._workbench.messages.value
    for path in ("run", str(Path("run").resolve())):
        choose(explorer, "or path", path)
    assert explorer.runs.to_dict("list") == {"P": [2], "time": [3]}
    for window, time in (("whole", 8), ("solve", 2), ("7:", 1), ("solver", 3)):
        choose(explorer, "window", window)
        assert explorer.runs["time"].tolist() == [time]
    assert "The window is not used" in text_of(page)


@pytest.mark.slow
def test_doubts_about_a_trace_s_time_follow_it_to_the_curves():
    explorer = model(SIZED, "P").explore()
    whole = (STORED / "trace-1.json").read_text()
    # With a second rank named but absent, no window would make it a run.
    of_one_rank = [line for line in whole[: whole.index("pthread_join")].split("\n") if '"pid":2' not in line]
    cut = {"cut.json": "\n".join(of_one_rank)}
    upload(explorer, "Upload timings", cut)
    assert "Upload it in the Trace tab" in text_of(explorer)
    turn(explorer, TRACE)
    upload(explorer, "Upload trace", cut)
    assert "only a part of a run" in explorer._workbench.messages.value
    assert explorer.runs is None
    choose(explorer, "window", "whole")
    choose(explorer, "overhead (µs)", "15000")
    choose(explorer, "compensate", True)
    turn(explorer, 0)
    assert all(words in explorer._workbench.messages.value for words in ("truncated", "An error of 1% in the overhead"))
    choose(explorer, "overhead (µs)", "1e6")
    assert "Give a smaller overhead" in explorer._workbench.messages.value
    assert explorer.runs is None


def test_a_reader_s_warning_shows_in_the_widget():
    explorer = pk.parse(AMDAHL).explore()
    upload(explorer, "Upload timings", {"runs.csv": "P,time\n1,8\n#2,4\n4,2"})
    assert ">runs.csv: a comment that looks like a run" in text_of(explorer)


@pytest.mark.slow
def test_a_diagnosis_names_the_wait():
    explorer = model(SIZED, "P").explore()
    page = turn(explorer, TRACE)
    choose(explorer, "or path", str(STORED / "recording-1"))
    choose(explorer, "show", "diagnosis", page)
    assert "late_sender" in set(explorer.table["property"])
    assert "late_sender" in text_of(page)


@pytest.mark.slow
def test_an_uploaded_table_makes_panels_and_keeps_the_sliders(drawn):
    explorer = pk.parse(AMDAHL).explore()
    type_in(explorer, "serial", 3)
    assert parts(explorer, widgets.Button, "Fit")[0].disabled
    upload(explorer, "Upload timings", {"../../runs.csv": RUNS.to_csv(index=False)})
    assert [(panel.title, len(panel.measured.x)) for panel in drawn] == [("<b>$a_1$", 6), ("new", 6)]
    assert [slider.value for slider in sliders(explorer, "serial")] == pytest.approx([3, 3])
    assert "From runs.csv: 12 runs" in text_of(explorer)
    press(explorer, "Fit")
    assert [slider.value for slider in sliders(explorer, "serial")] == pytest.approx([2, 0.5])


@pytest.mark.slow
def test_library_machines_come_and_go_and_take_no_other_machine_s_runs(drawn):
    runs = pd.DataFrame({"P": [1, 2], "time": [4.0, 2.0]})
    explorer = model("process main = compute(0, 1e9 / P, 0)", "P").explore(runs)
    assert "a machine operation" in repr(explorer) and "This program needs a machine" in text_of(explorer)
    for name in ("archer2", "cirrus"):
        choose(explorer, "", name, parts(explorer, widgets.Tab)[0])
    assert [(panel.title, bool(panel.measured)) for panel in drawn] == [("archer2", True), ("cirrus", False)]
    assert drawn[1].time == pytest.approx(1e9 / drawn[1].x / float(pk.load("cirrus").parameters["flop_rate"].default))
    assert all_shown(reproduced(explorer)["shown"]) == all_shown(explorer)
    assert "remove archer2" not in parts(explorer, widgets.Dropdown, "")[0].options
    choose(explorer, "", "remove cirrus", parts(explorer, widgets.Tab)[0])
    assert repr(explorer) == "<Explorer of archer2>"


def test_it_asks_which_column_is_the_parameter(drawn):
    explorer = pk.parse(AMDAHL).explore()
    upload(explorer, "Upload timings", {"runs.csv": "job,boxes,time (ms)\n71,1,900\n72,2,500"})
    assert "Which one is P?" in text_of(explorer)
    assert drawn[0].measured is None
    choose(explorer, "column for P", "boxes")
    assert (list(drawn[0].measured.x), list(drawn[0].measured.middle)) == ([1, 2], [0.9, 0.5])
    assert "Which one" not in text_of(explorer)


@pytest.mark.slow
def test_it_asks_even_if_another_column_is_a_parameter(drawn):
    explorer = model(SIZED, "P").explore()
    table = {"runs.csv": "N,boxes,time\n10,1,10\n10,2,5"}
    upload(explorer, "Upload timings", table)
    assert "Which one is P?" in text_of(explorer)
    choose(explorer, "column for P", "boxes")
    assert list(drawn[0].measured.x) == [1, 2] and "Which one" not in text_of(explorer)
    upload(explorer, "Upload timings", table)
    choose(explorer, "x axis", "N")
    assert list(drawn[0].measured.x) == [10] and "Which one" not in text_of(explorer)


WORK = "numeric parameter P  numeric parameter w = 1  process main = par (p = 0, P - 1) compute(p, w / P, 0)"


@pytest.mark.slow
def test_an_added_machine_shares_a_fit_to_unlabelled_runs_and_moves_no_slider(drawn):
    explorer = pk.parse(WORK).explore(pd.DataFrame({"P": [1, 2, 4], "time": [8.0, 4.0, 2.0]}), ["archer"])
    type_in(explorer, "P", 10)
    choose(explorer, "", "cirrus", parts(explorer, widgets.Tab)[0])
    assert explorer.model.parameters["P"].value == 10
    explorer.fit()
    archer, cirrus = (float(pk.load(name).parameters["flop_rate"].default) for name in ("archer", "cirrus"))
    assert drawn[1].time[0] == pytest.approx(8 * archer / cirrus)


def test_runs_on_a_machine_that_the_library_lacks_get_a_note_and_no_panel():
    runs = pd.DataFrame({"machine": ["cirrus", "mine"], "P": 1, "time": 1.0})
    explorer = pk.parse(WORK).explore(runs)
    assert repr(explorer) == "<Explorer of cirrus>" and "mine. The library lacks" in text_of(explorer)


@pytest.mark.parametrize("x", ["idle", "t"])
@pytest.mark.slow
def test_a_fit_has_no_band_along_what_no_run_varies(drawn, x):
    source = "numeric parameter P  numeric parameter t  numeric parameter idle = 1  process main = delay(t / P + idle)"
    explorer = pk.parse(source).explore(pd.DataFrame({"P": [1, 2, 4], "time": [9.0, 5.0, 3.1]}))
    explorer.fit()
    choose(explorer, "x axis", x)
    assert repr(explorer) == "<Explorer>" and drawn[0].band is None and "band is not drawn" in text_of(explorer)
    choose(explorer, "x axis", "P")
    assert drawn[0].band


def test_a_picture_that_could_not_be_drawn_again_fades(monkeypatch):
    explorer = pk.parse(AMDAHL).explore()
    monkeypatch.setattr("pamelakit.notebook.tabs.curves.side_by_side", None)
    type_in(explorer, "work", 7)
    assert "pamelakit-stale" in explorer._workbench.curves.chart._dom_classes


def test_a_box_takes_units_and_says_what_it_cannot_take():
    explorer = pk.parse(AMDAHL).explore()
    type_in(explorer, "work", "5ms")
    type_in(explorer, "work", "0,5")
    assert float(explorer.model.parameters["work"].value) == 0.005 and "'0,5' is not a number" in repr(explorer)


@pytest.mark.slow
def test_uploaded_traces_of_one_name_are_all_kept_unless_they_are_the_same():
    explorer = pk.parse(AMDAHL).explore()
    turn(explorer, TRACE)
    for ranks in (2, 4, 4, 2):
        upload(explorer, "Upload trace", {"trace.csv": trace_text(ranks)})
    assert sorted(explorer.runs["P"]) == [2, 4]


@pytest.mark.slow
def test_many_cores_do_not_hide_the_disk(monkeypatch):
    shown, draw = [], simulation_tab.utilisation
    monkeypatch.setattr(simulation_tab, "utilisation", lambda *bars: shown.extend(bars[0]) or draw(*bars))
    source = """resource core(p) = fcfs(p, 1)  resource disk = fcfs(1)
    process main = par (p = 1, 9) { use(core(p), p) ; use(disk, 0.1) }"""
    turn(pk.parse(source).explore(), SIMULATION)
    assert shown == [*(f"core({p})" for p in (9, 8, 7, 6, 5)), "disk"]


@pytest.mark.parametrize("name", ["bad.csv", "..", "a\\..\\b\0", "é" * 400])
@pytest.mark.parametrize("button", ["Upload timings", "Upload trace"])
@pytest.mark.slow
def test_a_bad_upload_is_refused_and_changes_nothing(button, name):
    explorer = pk.parse(AMDAHL).explore(RUNS[:2])
    turn(explorer, TRACE * (button == "Upload trace"))
    upload(explorer, button, {name: "P,time\n1,fast"})
    assert "#d55e00" in text_of(explorer)
    assert not any(words in text_of(explorer) for words in (tempfile.gettempdir(), "itself failed"))
    assert len(explorer.runs) == 2


@pytest.mark.slow
def test_screening_highlights_the_sliders_that_matter_until_it_is_stale():
    explorer = model(SIZED, "P").explore()
    page = turn(explorer, SCREENING)
    assert explorer.table is None
    press(explorer, "Run")
    assert marked(explorer, "pamelakit-matters") == ["P", "N"]
    assert reproduced(explorer)["table"].loc["N", "sensitivity"] == pytest.approx(1, abs=0.01)
    turn(explorer, 0)
    type_in(explorer, "idle", 1e9)
    assert (marked(explorer, "pamelakit-matters"), marked(explorer, "pamelakit-mattered")) == ([], ["P", "N"])
    assert "out of date" in text_of(turn(explorer, SCREENING))
    assert explorer.table is None
    for name, value in (("P", False), ("method", "simulation"), ("change", 0.5)):
        choose(explorer, name, value, page)
    press(explorer, "Run")
    assert marked(explorer, "pamelakit-matters") == ["idle"]
    assert reproduced(explorer)["screening"].levels == {"N": (5, 15), "idle": (5e8, 1.5e9)}


def test_a_model_with_nothing_to_screen_says_so_in_that_tab_only():
    explorer = pk.parse("process main = delay(1)").explore()
    assert "nothing to screen" in text_of(turn(explorer, SCREENING))
    assert repr(explorer) == "<Explorer>"


def fitted_apart():
    explorer = pk.parse(AMDAHL + '\n# """ \\ \'', name="a'b").explore(RUNS)
    press(explorer, "Fit")
    explorer.metric = "efficiency"
    return explorer


def fitted_together_and_simulated():
    source = (
        "numeric parameter P = 2 in 1..16  numeric parameter w  process main = par (p = 0, P - 1) compute(p, w / P, 0)"
    )
    runs = pd.DataFrame({"machine": "cirrus", "P": [1, 2, 4], "time": [4.1, 2.0, 1.05]})
    explorer = pk.parse(source).explore(runs, ["cirrus", "archer2"])
    explorer.fit()
    explorer.simulate()
    return explorer


@pytest.mark.slow
def test_a_forecast_for_a_machine_with_no_runs_has_the_band_of_the_shared_fit(drawn):
    explorer = fitted_together_and_simulated()
    expected = explorer._workbench.state.model.fit(explorer.runs).predict(P=drawn[1].x, machine="archer2")
    assert np.allclose(drawn[1].band, expected[["low", "high"]].T, rtol=1e-3)
    assert "archer2: It has no runs" in text_of(explorer)


@pytest.mark.slow
def test_a_fit_leaves_the_sliders_live_and_follows_those_that_it_holds(monkeypatch):
    door, fit = Gate(), pk.Model.fit
    monkeypatch.setattr(pk.Model, "fit", lambda *arguments, **options: door.hold() or fit(*arguments, **options))
    source = (
        "numeric parameter P  numeric parameter N = 2  numeric parameter t  process main = seq (i = 1, N) delay(t / P)"
    )
    explorer = pk.parse(source).explore(pd.DataFrame({"P": [1, 2, 4], "time": [12, 6, 3]}))
    parts(explorer, widgets.Button, "Fit")[0].click()
    door.await_call()
    assert parts(explorer, widgets.Button, "Fitting…")[0].disabled
    type_in(explorer, "N", 4)
    door.let_through(for_good=True)
    assert explorer.model.parameters["t"].value == pytest.approx(3)


@pytest.mark.slow
def test_a_fit_that_fails_says_why_until_a_slider_moves():
    explorer = pk.parse(AMDAHL).explore(pd.DataFrame({"P": [1, 2, 4], "time": [12, 6, 0]}))
    with refused("time of 0"):
        explorer.fit()
    assert "time of 0" in repr(explorer)
    type_in(explorer, "work", 4)
    assert repr(explorer) == "<Explorer>"
    with refused("no runs"):
        pk.parse(AMDAHL).explore().fit()


@pytest.mark.slow
def test_a_machine_has_one_colour_wherever_it_stands():
    def colours(*names):
        runs = pd.concat(pd.DataFrame({"machine": name, "P": [1, 2, 4], "time": [5, 3, 2]}) for name in names)
        return {
            name: axes.lines[0].get_color()
            for name, axes in zip(names, pk.parse(AMDAHL).fit(runs).plot().axes, strict=True)
        }

    first = colours("mine", "Cirrus", "archer2")
    assert first == colours("archer2", "mine", "Cirrus")
    names = ["mine", *pk.library.machines()]
    assert len(set(machine_colours(names))) == len(names) == len(set(machine_colours(["bus"] * len(names))))
    explorer = pk.load("amdahl").explore(machines=["cirrus"])
    assert explorer._workbench.state.snapshot().colour == first["Cirrus"]


def fitted_apart_to_unlabelled_runs():
    explorer = pk.parse(WORK).explore(pd.DataFrame({"P": [1, 2, 4], "time": [4.1, 2.0, 1.05]}), ["cirrus", "archer"])
    explorer.fit()
    return explorer


def fitted_from_bound_values():
    source = "numeric parameter P  numeric parameter a  numeric parameter b = 0.5  process main = delay(a / P + b)"
    explorer = pk.parse(source).bind(a=3, b=0.7).explore(RUNS[:6].drop(columns="machine"))
    explorer.fit()
    return explorer


def with_a_column_that_one_machine_lacks():
    runs = pd.DataFrame({"machine": ["cirrus", "bus"], "P": 1, "cores_per_node": 8, "time": 1.0})
    return pk.parse(WORK).explore(runs)


@pytest.mark.parametrize(
    "make", [fitted_apart_to_unlabelled_runs, fitted_from_bound_values, with_a_column_that_one_machine_lacks]
)
@pytest.mark.slow
def test_its_code_gives_the_same_numbers_where_it_cannot_fit_again(make):
    explorer = make()
    assert "view.fit()" not in explorer.code
    reproduced(explorer)


@pytest.mark.slow
def test_panels_of_different_sizes_share_a_fit(drawn):
    program = pk.parse(f"numeric parameter N {WORK.replace('w = 1', 'w').replace('w / P', 'N * w / P')}")
    panels = ("a", "bus", 1, 1), ("b", "numa", 4, 2), ("c", "cirrus", 16, 4)
    models = {name: program.on(machine).bind(N=size, flop_rate=rate) for name, machine, size, rate in panels}
    runs = pd.DataFrame({"machine": ["a", "a", "b", "b"], "P": [1, 2, 1, 2], "time": [3, 1.5, 6, 3]})
    explorer = program.explore(runs, models)
    explorer.fit()
    assert [panel.time[0] for panel in drawn] == pytest.approx([3, 6, 12]) and all(panel.band for panel in drawn)
    type_in(explorer, "N", 5, position=2)
    assert "Fit has found no values" not in text_of(explorer)


def on_machines():
    explorer = pk.load("stencil").explore(machines=["archer2", pk.load("cirrus").bind(flop_rate=1e8), "archer2"])
    type_in(explorer, "N", 500)
    type_in(explorer, "flop_rate", 3e7, position=2)
    return explorer


def with_awkward_names():
    source = "numeric parameter lambda = 2 in 1..9  numeric parameter P = 2 in 1..8 process main = delay(lambda / P)"
    return pk.parse(source).explore(x="lambda")


def with_a_placement():
    wide = pk.load("cluster").bind(cores_per_node=128)
    return pk.parse(WORK).on(wide, ranks_per_node=16, threads=8).explore(machines=[wide, "archer2"])


def test_each_panel_keeps_the_placement(shell):
    cell = f"%%pamela placed --machine archer2 --machine cirrus --ranks-per-node 4 --threads 8\n{WORK}"
    for explorer, placement in ((with_a_placement(), (16, 8)), (shell.run_cell(cell).result, (4, 8))):
        assert [target.model.program.placement for target in explorer._workbench.state.targets] == [placement] * 2
        assert explorer.model.program.placement == placement


def test_its_code_holds_the_files_that_the_model_imports(tmp_path):
    (tmp_path / "work.pam").write_text(WORK)
    (tmp_path / "app.pam").write_text('import "work.pam"')
    explorer = pk.load(tmp_path / "app.pam").explore(machines=["bus"])
    made = {}
    exec(explorer.code, made)  # noqa: S102
    assert made["model"].reduce().time() == explorer.model.reduce().time()


@pytest.mark.parametrize(
    "make", [fitted_apart, fitted_together_and_simulated, on_machines, with_awkward_names, with_a_placement]
)
@pytest.mark.slow
def test_its_code_draws_the_same_curves(make):
    explorer = make()
    explorer._workbench.worker.wait()
    assert all_shown(reproduced(explorer)["shown"]) == all_shown(explorer)


def test_the_table_of_the_curves_is_the_bound():
    explorer = pk.parse(AMDAHL).bind(serial=2, work=64).explore()
    assert np.allclose(explorer.table["time"], 2 + 64 / explorer.table["P"])
    with refused("cannot show 'speed'"):
        explorer.metric = "speed"


@pytest.mark.slow
def test_rerunning_a_cell_leaves_no_widget_and_no_thread(shell):
    before = {shared_scripts().model_id, *_instances}
    for _ in range(2):
        explorer = shell.run_cell(f"%%pamela amdahl\n{AMDAHL}", cell_id="a").result
        upload(explorer, "Upload timings", {"runs.csv": RUNS.to_csv(index=False)})
        for page in (SIMULATION, TRACE, SCREENING):
            turn(explorer, page)
        upload(explorer, "Upload trace", {"t.csv": trace_text(3)})
        type_in(explorer, "serial", 0)  # which takes a factor off the list
        click(explorer, "Run")
    assert len(set(_instances) - before) > 100
    assert not shell.run_cell(f"%%pamela amdahl --x Q\n{AMDAHL}", cell_id="a").success
    assert (set(_instances) - before, threads()) == (set(), [])
    assert explorer.model.parameters["serial"].value == 0


@pytest.mark.slow
def test_closing_an_explorer_whose_tabs_were_never_opened_leaves_no_widget():
    before = {shared_scripts().model_id, *_instances}
    pk.load("stencil").explore(machines=["archer2", "cirrus"]).close()
    assert set(_instances) == before
