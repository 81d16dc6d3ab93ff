"""What an explorer keeps when its cell is edited and run again."""

import ipywidgets as widgets
import pytest

from tests.helpers.explorers import AMDAHL, RUNS, box_of, choose, click, parts, press, text_of, turn, upload

DEFAULTS = """numeric parameter P = 4 in 1..64
numeric parameter serial = 1 in 0.1..10
numeric parameter work = 64 in 1..1000
process main = delay(serial) ; par (p = 1, P) delay(work / P)"""
SLOWER = DEFAULTS.replace("delay(serial)", "delay(2 * serial)")


@pytest.fixture
def run(shell):
    """Runs a cell, which is the same one each time unless it is given another id."""
    shell.user_ns["runs"] = RUNS[RUNS["machine"] == "new"].drop(columns="machine")
    explorers = []

    def run(text, line="amdahl", cell_id="a"):
        explorer = shell.run_cell(f"%%pamela {line}\n{text}", cell_id=cell_id).result
        if explorer is not None:
            explorers.append(explorer)
            explorer._workbench.worker.wait()
        return explorer

    yield run
    for explorer in explorers:
        explorer.close()


def values(explorer):
    return {name: float(parameter.value) for name, parameter in explorer.model.parameters.items()}


def type_in(explorer, **typed):
    for name, value in typed.items():
        box_of(explorer, name).value = str(value)


def test_moved_sliders_and_the_choices_outlive_an_edit_and_another(run):
    first = run(DEFAULTS)
    type_in(first, serial=3, P=8)
    choose(first, "x axis", "work")
    first.metric = "speed-up"
    for text in (SLOWER, DEFAULTS):
        explorer = run(text)
        assert values(explorer) == {"P": 8, "serial": 3, "work": 64}
        assert (explorer.metric, parts(explorer, widgets.Dropdown, "x axis")[0].value) == ("speed-up", "work")
        assert "your values of P and serial" in text_of(explorer)


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        ("serial = 2 in 0.1..10", 2),  # The user has typed a new value.
        ("serial = 1 in 0.1..2", 1),  # The old value is out of range.
        ("serial = 1 in 0.1..100", 3),
    ],
)
def test_an_edited_declaration_wins_over_the_slider(run, declaration, expected):
    type_in(run(DEFAULTS), serial=3, work=100)
    explorer = run(DEFAULTS.replace("serial = 1 in 0.1..10", declaration))
    assert values(explorer) == {"P": 4, "serial": expected, "work": 100}


def test_a_fraction_is_dropped_when_its_parameter_becomes_whole(run):
    type_in(run(DEFAULTS), serial=2.5)
    text = DEFAULTS.replace("0.1..10", "1..10").replace("delay(serial)", "seq (i = 1, serial) delay(1)")
    assert values(run(text))["serial"] == 1


def test_an_edited_axis_wins_over_the_chosen_one(run):
    choose(run(DEFAULTS, "amdahl --x P"), "x axis", "work")
    assert "serial" in run(DEFAULTS, "amdahl --x serial").table


def test_the_fit_is_made_again_for_the_edited_model(run):
    first = run(AMDAHL, "amdahl --measured runs")
    press(first, "Fit")
    assert values(first)["serial"] == pytest.approx(0.5)
    explorer = run(AMDAHL.replace("delay(serial)", "delay(2 * serial)"), "amdahl --measured runs")
    assert values(explorer)["serial"] == pytest.approx(0.25)
    assert "view.fit()" in explorer.code


def test_a_run_that_fails_or_shows_nothing_loses_nothing(run):
    type_in(run(DEFAULTS), serial=3)
    assert run(DEFAULTS + " ; ;") is None
    assert run(DEFAULTS, "amdahl --quiet") is None
    assert run(DEFAULTS, "amdahl --x nothing") is None
    assert values(run(SLOWER))["serial"] == 3


def test_another_cell_or_another_program_starts_afresh(run):
    type_in(run(DEFAULTS), serial=3)
    assert values(run(DEFAULTS, cell_id="b"))["serial"] == 1
    assert values(run(SLOWER, "other"))["serial"] == 1
    assert values(run(DEFAULTS, "renamed"))["serial"] == 3


def test_what_the_cells_own_code_did_is_not_kept(shell):
    shell.user_ns["text"] = DEFAULTS
    make = "import pamelakit as pk; explorer = pk.parse(text).explore()"
    shell.run_cell(make + "; explorer.metric = 'efficiency'", cell_id="a")
    shell.run_cell(make, cell_id="a")
    assert shell.user_ns["explorer"].metric == "time"
    assert "has kept" not in text_of(shell.user_ns["explorer"])
    shell.user_ns["explorer"].close()


@pytest.mark.slow
def test_a_machines_slider_stays_with_its_machine(run):
    text = "numeric parameter P = 4  numeric parameter N = 1e9  process main = par (p = 0, P - 1) compute(p, N / P, 0)"
    type_in(run(text, "app --machine cluster"), N=5e9, flop_rate=7e9)
    explorer = run(text, "app --machine bus --machine cluster")
    by_machine = {
        target.name: explorer._workbench.state.sliders.values(n)
        for n, target in enumerate(explorer._workbench.state.targets)
    }
    assert [each["N"] for each in by_machine.values()] == [5e9, 5e9]
    assert by_machine["cluster"]["flop_rate"] == 7e9
    assert 7e9 not in by_machine["bus"].values()


@pytest.mark.slow
def test_the_open_tab_stays_open(run):
    title = "Simulation"
    first = run(DEFAULTS)
    turn(first, parts(first, widgets.Tab)[0].titles.index(title))
    assert "Simulated time 18 s" in text_of(run(SLOWER))


def test_a_fresh_start_shows_only_the_cell_and_can_be_undone(run):
    type_in(run(DEFAULTS), serial=3)
    explorer = run(SLOWER)
    click(explorer, "Start afresh")
    assert values(explorer)["serial"] == 1
    click(explorer, "Undo")
    assert values(explorer)["serial"] == 3
    click(explorer, "Start afresh")
    assert values(run(SLOWER))["serial"] == 1


def test_a_button_shows_the_code_for_the_present_view(run):
    explorer = run(DEFAULTS + "  % <b>")
    press(explorer, "Show code")
    type_in(explorer, serial=3)
    assert "serial=3" in text_of(explorer)
    assert "% &lt;b&gt;" in text_of(explorer)
    press(explorer, "Hide code")
    assert "serial=3" not in text_of(explorer)


def test_an_upload_is_kept_until_the_cell_names_other_runs(run):
    first = run(AMDAHL)
    upload(first, "Upload timings", {"runs.csv": "P,time\n1,9\n2,5\n4,3\n"})
    assert run(AMDAHL + "  # edited").runs["time"].tolist() == [9, 5, 3]
    assert run(AMDAHL, "amdahl --measured runs").runs["time"].tolist()[:2] == [64.5, 32.5]


def test_one_panels_own_slider_does_not_spread_to_the_others(run, shell):
    shell.user_ns["both"] = RUNS
    box_of(run(AMDAHL, "amdahl --measured both"), "serial", position=0).value = "3"
    sliders = run(AMDAHL, "amdahl --measured both")._workbench.state.sliders
    assert [sliders.values(position)["serial"] for position in range(2)] == [3, 1]
