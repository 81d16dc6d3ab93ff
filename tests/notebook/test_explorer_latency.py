"""What makes the explorer quick must not make it wrong: reused curves and background work."""

import threading

import ipywidgets as widgets
import numpy as np
import pytest

import pamelakit as pk
from pamelakit.notebook.curves.curve import Curve
from pamelakit.notebook.tabs import curves as curves_tab
from pamelakit.plots.scales import scales_of
from pamelakit.plots.series import Panel
from pamelakit.symbolic import reducer
from pamelakit.symbolic.interruption import checkpoint
from tests.helpers.charts import all_shown
from tests.helpers.examples import REPAIR, model
from tests.helpers.explorers import AMDAHL, PATIENCE, RUNS, Gate, click, parts, press, sliders, text_of, threads

X = 2.0 ** np.arange(8)


@pytest.fixture(autouse=True)
def no_thread_is_left(monkeypatch):
    monkeypatch.setattr(curves_tab, "_PATIENCE", np.inf)
    for thread in threads():
        thread.join()
    yield
    assert not threads()


@pytest.mark.parametrize("size", [1e-9, 0.3, 1, 7e5])
@pytest.mark.parametrize("curve", [1 / X, 1 + 1 / X])
def test_the_axis_holds_the_curve_and_does_not_dwarf_it(curve, size):
    scale = scales_of([Panel("", X, size * curve)], steady=True)[1]
    (bottom, top), low, high = scale.limits, size * curve.min(), size * curve.max()
    assert bottom < low < high < top
    assert top / bottom < 40 * high / low if scale.base else top < 1.5 * high


@pytest.mark.slow
def test_a_dragged_explorer_ends_as_a_new_one_would_start():
    def explore(**values):
        return pk.load("stencil").bind(**values).explore(machines=["archer2", "cirrus"])

    dragged = explore()
    boxes = {
        control.slider.description: control.children[1]
        for control in dragged._workbench.state.sliders.controls[0].values()
    }
    for name, value in (("N", "1e5"), ("P", "300"), ("N", "64"), ("P", "5000"), ("steps", "3"), ("P", "200")):
        boxes[name].value = value
    fresh = explore(N=64, P=200, steps=3)
    assert all_shown(dragged) == all_shown(fresh)
    assert text_of(dragged) == text_of(fresh)


@pytest.mark.parametrize("name", ["stencil", "cg", "sample_sort", "master_worker"])
@pytest.mark.slow
def test_curves_worked_out_together_are_those_of_the_formulas(name):
    program, P = pk.load(name).on("archer2"), np.arange(2.0, 600, 7)
    reduction, curve = program.reduce(), Curve(program, {}, {"P": P}, len(P))
    assert curve.bound == pytest.approx([reduction.time(P=count) for count in P], rel=1e-10)
    assert curve.path == pytest.approx(reduction.critical_path(P=P), rel=1e-10)
    assert list(curve.limits) == list(reduction.bottleneck(P=P))


@pytest.mark.slow
def test_points_arrive_one_by_one_and_sliders_move_meanwhile(drawn, gate):
    explorer = pk.parse(REPAIR).bind(N=2).explore()
    click(explorer, "Simulate")
    gate.await_call()
    gate.let_through()
    gate.await_call()
    sliders(explorer, "P")[0].value = 100
    assert (drawn[0].cursor, list(drawn[0].simulated.x)) == (100, [1])
    assert parts(explorer, widgets.Button, "Simulating…")[0].disabled
    gate.let_through(for_good=True)
    explorer._workbench.worker.wait()
    assert len(drawn[0].simulated.x) == 7
    assert not parts(explorer, widgets.Button, "Simulate")[0].disabled


@pytest.mark.slow
def test_a_stale_point_is_never_drawn_and_the_rest_are_not_run(drawn, gate):
    explorer = pk.parse(REPAIR).bind(N=2).explore()
    click(explorer, "Simulate")
    gate.await_call()
    sliders(explorer, "N")[0].value = 4
    click(explorer, "Simulate")
    gate.let_through(for_good=True)
    explorer._workbench.worker.wait()
    assert [run.parameters["N"].value for run in gate.runs] == [2] + [4] * 7
    assert drawn[0].simulated.middle[0] == pytest.approx(40.4)


@pytest.mark.slow
def test_a_failure_in_the_background_shows_in_the_widget(monkeypatch):
    explorer = pk.parse(REPAIR).explore()
    monkeypatch.setattr(pk.Model, "simulate", lambda *_, **__: 1 / 0)
    press(explorer, "Simulate")
    assert "ZeroDivisionError" in text_of(explorer)
    assert not parts(explorer, widgets.Button, "Simulate")[0].disabled


@pytest.mark.slow
def test_a_slow_curve_follows_and_an_old_one_is_never_shown(drawn, monkeypatch):
    explorer = model("process main = par (p = 1, P) delay(exponential(t))", "P t").bind(t=1).explore()
    gate, work_out = Gate(), Curve.advance

    def held(self, check):
        gate.hold()
        return work_out(self, check)

    monkeypatch.setattr(curves_tab, "_PATIENCE", -1)
    monkeypatch.setattr(Curve, "advance", held)
    sliders(explorer, "t")[0].value = 10
    gate.await_call()
    sliders(explorer, "t")[0].value = 100
    assert drawn[0].bound == pytest.approx(100)
    assert np.isnan(drawn[0].time).all()
    assert "T is being worked out, at least 100 s" in text_of(explorer)
    gate.let_through(for_good=True)
    explorer._workbench.worker.wait()
    assert drawn[0].time[:2] == pytest.approx([100, 150], rel=0.03)
    assert "being worked out" not in text_of(explorer)


def test_closing_abandons_a_curve_under_way(monkeypatch):
    explorer, started = pk.parse(REPAIR).explore(), threading.Event()

    def endless(*_):
        started.set()
        while True:
            checkpoint()

    monkeypatch.setattr(curves_tab, "_PATIENCE", -1)
    monkeypatch.setattr(Curve, "advance", endless)
    sliders(explorer, "N")[0].value = 100
    assert started.wait(PATIENCE)
    explorer.close()
    assert not threads()


def test_rerunning_its_cell_ends_the_simulation_and_another_cell_does_not(shell, gate):
    explorer = shell.run_cell(f"%%pamela repair\n{REPAIR}", cell_id="a").result
    click(explorer, "Simulate")
    gate.await_call()
    shell.run_cell("1 + 1", cell_id="b")
    assert not explorer._workbench.worker.stopped
    wait = explorer._workbench.worker.wait
    explorer._workbench.worker.wait = lambda: (gate.let_through(for_good=True), wait())
    shell.run_cell("2 + 2", cell_id="a")
    assert (threads(), len(gate.runs), explorer.comm) == ([], 1, None)


def test_a_cell_with_one_machine_is_reduced_once(shell, monkeypatch):
    calls, verify = [], reducer.Reducer.verify
    monkeypatch.setattr(reducer.Reducer, "verify", lambda self: calls.append(verify(self)))
    shell.run_cell_magic("pamela", "job --machine archer2", "numeric parameter P  process main = allreduce(P, 8)")
    assert len(calls) == 1


def test_runs_are_chosen_again_when_their_slider_moves(drawn):
    runs = RUNS[RUNS["machine"] == "new"].drop(columns="machine")
    both = runs.merge(runs[:2].assign(serial=[1, 10])["serial"], how="cross").eval("time = time * serial")
    explorer = pk.parse(AMDAHL).bind(serial=1).explore(both, x="P")
    before = drawn[0].measured.middle
    explorer._workbench.state.sliders.controls[0]["serial"].children[1].value = "10"
    assert drawn[0].measured.middle == pytest.approx(10 * before)
