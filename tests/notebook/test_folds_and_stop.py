"""A machine's sliders are folded until something points to them, and slow work can be stopped."""

import ipywidgets as widgets
import pandas as pd
import pytest

import pamelakit as pk
from pamelakit.notebook.controls.sliders import SliderWithBox
from pamelakit.notebook.saved_view import visible_text, visible_widgets
from pamelakit.prediction import replicates
from tests.helpers.explorers import AMDAHL, RUNS, Gate, box_of, choose, click, parts, press, text_of
from tests.helpers.workbench import turn_to

pytestmark = pytest.mark.slow

MACHINE = """numeric parameter rate = 10  numeric parameter lag = 1ms  numeric parameter gap{}
process compute(p, flops, bytes) = delay(flops / rate + lag + gap)"""
PROGRAM = "numeric parameter P = 4  process main = par (p = 0, P - 1) compute(p, 80 / P, 0)"


def explored(gap=" = 1ms", runs=None):
    return pk.parse(PROGRAM).explore(runs, [pk.parse(MACHINE.format(gap), name="mine")])


def in_sight(explorer):
    return [each.slider.description for each in visible_widgets([explorer]) if isinstance(each, SliderWithBox)]


def test_a_machine_s_sliders_unfold_and_a_moved_one_stays_out():
    explorer = explored()
    assert in_sight(explorer) == ["P"]
    press(explorer, "Show 3 machine sliders")
    assert in_sight(explorer) == ["P", "rate", "lag", "gap"]
    box_of(explorer, "lag").value = "2ms"
    press(explorer, "Fold the machine's sliders")
    assert in_sight(explorer) == ["P", "lag"]
    box_of(explorer, "lag").value = "1ms"
    choose(explorer, "x axis", "gap")
    assert in_sight(explorer) == ["P", "lag", "gap"]
    assert parts(explorer, widgets.Button, "Show 1 more machine slider")


def test_an_unknown_of_the_machine_is_never_folded():
    assert in_sight(explored(gap="")) == ["P", "gap"]


def test_what_a_fit_moves_comes_out():
    explorer = explored(runs=pd.DataFrame({"P": [1, 2, 4, 8], "time": [4.002, 2.002, 1.002, 0.502]}))
    explorer.fit()
    assert float(explorer.model.parameters["rate"].value) == pytest.approx(20, rel=1e-3)
    assert "rate" in in_sight(explorer)


def test_what_a_screening_highlights_comes_out():
    explorer = explored()
    turn_to(explorer, "Screening")
    press(explorer, "Run")
    assert in_sight(explorer) == ["P", "rate"]
    assert "2 of 4 factors matter" in text_of(explorer)


def test_a_screening_by_simulation_counts_its_runs_and_can_be_stopped(monkeypatch):
    gate = Gate()
    calls = []
    times = replicates._times

    def held(*arguments, **options):
        calls.append(None)
        if len(calls) == 4:
            gate.hold()
        return times(*arguments, **options)

    monkeypatch.setattr(replicates, "_times", held)
    monkeypatch.setattr("pamelakit._util.workers._PERIOD", 0)
    explorer = explored()
    page = turn_to(explorer, "Screening")
    choose(explorer, "method", "simulation", page)
    click(page, "Run")
    gate.await_call()
    assert "3 of 16 runs are done" in visible_text(page)
    click(page, "Stop")
    gate.let_through()
    assert explorer.table is None
    assert len(calls) == 4
    assert "was stopped" in visible_text(page)
    press(explorer, "Run")
    assert explorer.table["sensitivity"]["rate"] == pytest.approx(-1, abs=0.02)


def test_simulations_stop_and_keep_their_finished_points(gate):
    explorer = pk.parse(AMDAHL).explore(RUNS[:6])
    click(explorer, "Simulate")
    gate.await_call()
    gate.let_through()
    gate.await_call()
    click(explorer, "Stop")
    gate.let_through(for_good=True)
    explorer._workbench.worker.wait()
    assert len(gate.runs) == 2
    assert len(explorer._workbench.curves._simulated[0].spread.x) == 1
    assert not parts(explorer, widgets.Button, "Simulate")[0].disabled
    assert "view.simulate()" not in explorer.code.split("\n")
    press(explorer, "Simulate")
    assert "view.simulate()" in explorer.code.split("\n")


def test_a_stopped_fit_moves_no_slider():
    explorer = pk.parse(AMDAHL).explore(RUNS[:6])
    before = explorer.model
    with explorer._workbench.worker.lock:  # The fit cannot end meanwhile.
        click(explorer, "Fit")
        click(explorer, "Stop")
    assert explorer.model == before
    assert not parts(explorer, widgets.Button, "Fit")[0].disabled


def test_a_screening_outlasts_a_rerun_only_of_the_same_model(shell):
    def run_cell(source):
        return shell.run_cell(f"%%pamela kept\n{source}", cell_id="a").result

    explorer = run_cell(AMDAHL)
    page = turn_to(explorer, "Screening")
    choose(explorer, "serial", False, page)
    choose(explorer, "change", 0.25, page)
    press(explorer, "Run")
    before = explorer.table
    pd.testing.assert_frame_equal(run_cell(AMDAHL).table, before)
    explorer = run_cell(AMDAHL.replace("work / P", "2 * work / P"))
    assert explorer.table is None
    assert "kept what you chose under Screening." in visible_text(explorer)
    press(explorer, "Run")
    assert "model.screen(['P', 'work'], 'auto', change=0.25)" in explorer.code
    explorer.close()
