"""`model.source` and `model.write` hold all that decides the model's times."""

from fractions import Fraction

import pandas as pd
import pytest

import pamelakit as pk
from tests.helpers.examples import refused
from tests.helpers.paths import STORED

AMDAHL = """% Amdahl's law.
numeric parameter P = 1 in 1..64
numeric parameter serial = 100ms   % not shared out
numeric parameter work = 1 in 0..10
process main = delay(serial + work / P)
"""


def test_a_fit_survives_its_text(tmp_path):
    runs = pd.DataFrame({"P": [1, 2, 4, 8], "time": [20 + 180 / p for p in (1, 2, 4, 8)]})
    fitted = pk.parse(AMDAHL.replace(" in 0..10", "")).fit(runs, free=["serial", "work"]).model
    fitted.write(tmp_path / "fitted.pam")
    for again in (pk.parse(fitted.source), pk.load(tmp_path / "fitted.pam")):
        assert again.reduce().time(P=1) == fitted.reduce().time(P=1) == pytest.approx(200)


def test_only_the_bound_parameters_are_rewritten():
    model = pk.parse(AMDAHL)
    assert model.source == model.bind(P=1).source == AMDAHL
    expected = AMDAHL.replace("100ms   %", "0.25s   #").replace("1 in 0..10", "100 / 3 in 0..100 / 3")
    assert model.bind(serial=0.25, work=Fraction(100, 3)).source == expected


@pytest.mark.parametrize("comment", ["%", "% 2", "% P", "% in 1..4", "\n  % P", "\n % 2 * P"])
def test_a_comment_after_a_new_number_is_no_percent_sign(comment):
    model = pk.parse(f"numeric parameter P numeric parameter t {comment}\nprocess main = delay(t)").bind(t=5)
    assert pk.parse(model.source).simulate().time == 5


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["bus", "mesh", "numa", "vector", "archer2"])
@pytest.mark.parametrize("program", ["stencil", "master_worker", "fft"])
def test_the_machine_is_in_the_text(program, machine):
    model = pk.load(program).on(pk.load(machine).bind(flop_rate=3e9)).bind(P=4)
    again = pk.parse(model.source)
    assert again.simulate().time == model.simulate().time
    assert again.notes == model.notes


MACHINE = """
numeric parameter P
numeric parameter rate = scale in 1..10 * scale  numeric parameter size = 2
numeric scale = 4
numeric floor(x) = 1000
resource link = fcfs(1)
process helper(machine_helper) = use(link, machine_helper / rate + floor(0))
process compute(p, flops, bytes) = helper(flops * size * P)
process main = delay(99)
"""
PROGRAM = """
numeric parameter P = 3
numeric shared parameter rate
numeric size = 5  numeric scale = 7
resource link = fcfs(2)
process helper = use(link, floor(scale / 2))
process main = par (p = 1, P) { helper ; compute(p, size, 0) }
"""


@pytest.mark.parametrize("values", [{}, {"rate": 1000, "size": 3, "P": 2}])
def test_names_that_both_use_stay_apart(values):
    model = pk.parse(PROGRAM).on(pk.parse(MACHINE)).bind(**values)
    again = pk.parse(model.source)
    assert again.simulate().time == model.simulate().time
    assert {n: p.setting for n, p in again.parameters.items()} == {n: p.setting for n, p in model.parameters.items()}


def test_a_machine_that_is_laid_over_another():
    upper = pk.parse("numeric parameter t = 1 process barrier(P) = delay(t)").on("bus").bind(t=3, flop_rate=1)
    model = pk.parse("process main = barrier(2) ; compute(0, 2, 0)").on(upper)
    assert pk.parse(model.source).simulate().time == 5


def test_a_saved_program_can_move_to_another_machine():
    stencil = pk.load("stencil").bind(P=4, N=100)
    again = pk.parse(stencil.on("bus").source)
    assert again.machine.name == "bus"
    assert again.on("mesh").simulate().time == stencil.on("mesh").simulate().time
    assert again.source == stencil.on("bus").source


@pytest.mark.parametrize("declared", ["parameter t = 7", "shared parameter t", "shared parameter t = 2"])
@pytest.mark.parametrize(("in_machine", "in_both"), [({}, {}), ({"t": 3}, {}), ({}, {"t": 4}), ({"t": 3}, {"t": 7})])
def test_a_parameter_of_both_stays_one(declared, in_machine, in_both):
    machine = pk.parse("numeric parameter t = 7  process barrier(P) = delay(t)").bind(**in_machine)
    model = pk.parse(f"numeric {declared}  process main = barrier(2) ; delay(10 * t)").on(machine).bind(**in_both)
    assert pk.parse(model.source).simulate().time == model.simulate().time


def test_an_error_in_the_machine_has_the_line_of_the_whole_text():
    with refused("line 4, column 28: Unknown name"):
        pk.parse('process main = barrier(2)\n\non machine "m"\nprocess barrier(P) = delay(t)')


def test_the_stored_file_of_version_2_opens():
    model = pk.load(STORED / "program-2.pam")
    assert (model.machine.name, model.reduce().time()) == ("wire", 7)


def test_a_failed_write_loses_nothing(tmp_path):
    model = pk.parse(AMDAHL)
    with refused("Cannot write"):
        model.write(tmp_path / "missing" / "a.pam")
    with refused("not an ordinary file"):
        model.write(tmp_path)
    with refused("written to a path"):
        model.write(3)
    assert list(tmp_path.iterdir()) == []


def test_a_program_carries_only_the_machine_s_notes_that_bear_on_it():
    machine = pk.parse("""
        % Note: Each core was timed alone.
        % Note: Not measured, so assumed: latency and barrier.
        numeric parameter latency = 1  resource core = fcfs(1)
        process compute(p, flops, bytes) = use(core, flops)
        process move(from, to, bytes) = delay(latency)
        process barrier(P) = delay(0)
    """)
    timed, assumed = machine.notes
    assert (timed.kind, assumed.kind, assumed.about) == ("model-comment", "assumed-figure", ("latency", "barrier"))
    computing, sending = (pk.parse(f"process main = {call}(0, 1, 8)").on(machine) for call in ("compute", "move"))
    assert computing.notes == (timed,)
    assert sending.notes == (timed, assumed)
    assert sending.reduce().notes == (f"The machine: {assumed} See the machine's notes for 1 more.",)
