import numpy as np
import pandas as pd
import pytest

import pamelakit as pk
from tests.helpers.examples import model, refused

PROGRAM = model("process main = par (p = 0, P - 1) compute(p, work / P, 0) ; allreduce(P, size)", "P work size")
RATES = {"slow": (1e9, 1e8), "quick": (8e9, 2e8), "wide": (2e9, 5e9), "new": (3e10, 1e9)}
MACHINES = {
    name: pk.parse(
        f"""numeric parameter rate = {rate}   numeric parameter link = {link}
        process compute(p, flops, bytes) = delay(flops / rate)
        process allreduce(P, bytes) = delay(log2(P) * bytes / link)""",
        name=name,
    )
    for name, (rate, link) in RATES.items()
}
P = 2 ** np.arange(7)


def truth(name, P):
    return 1e11 / P / RATES[name][0] + np.log2(P) * 4e7 / RATES[name][1]


def runs(**factors):
    return pd.concat(pd.DataFrame({"machine": n, "P": P, "time": truth(n, P) * f}) for n, f in factors.items())


def test_machines_share_the_unknowns_and_predict_another():
    fit = PROGRAM.fit(runs(slow=1, quick=1), machines=MACHINES)
    assert fit.values == pytest.approx({"work": 1e11, "size": 4e7}, rel=1e-5)
    assert fit.error == pytest.approx({"slow": 0, "quick": 0}, abs=1e-5)
    assert fit.model.machine is None
    assert fit.model.on(MACHINES["new"]).reduce().time(P=1024) == pytest.approx(truth("new", 1024), rel=1e-5)
    (row,) = fit.predict(P=1024, machine=MACHINES["new"]).itertuples()
    assert (row.machine, row.time) == ("new", pytest.approx(truth("new", 1024), rel=1e-5))
    assert list(fit.predict(P=4)["time"]) == pytest.approx([truth("slow", 4), truth("quick", 4)], rel=1e-5)
    assert fit["quick"].model.reduce().time(P=4) == pytest.approx(truth("quick", 4), rel=1e-5)
    assert fit.predict(P=4, machine=MACHINES["slow"]).equals(fit.predict(P=4, machine="slow"))
    assert "share the unknowns" in repr(fit)
    assert len(fit.plot().axes) == 2


@pytest.mark.slow
def test_together_they_settle_what_neither_can_alone():
    one_each = runs(slow=1, quick=1, wide=1).query("P == 16")
    assert PROGRAM.fit(one_each, machines=MACHINES).values == pytest.approx({"work": 1e11, "size": 4e7}, rel=1e-4)
    apart = PROGRAM.fit(one_each, machines=list(MACHINES.values()), shared=False)
    assert apart.undetermined["slow"] == ("work", "size")


@pytest.mark.slow
def test_the_band_for_a_new_machine_covers_how_the_others_differ():
    def width(**factors):
        (row,) = PROGRAM.fit(runs(**factors), machines=MACHINES).predict(P=8, machine=MACHINES["new"]).itertuples()
        return row.low / row.time, row.high / row.time

    # Student's t with 4 degrees of freedom, on half the prior's variance of 0.25², for a fourth machine.
    reach = 2.1318 * 0.25 * np.sqrt(1 / 2 * 4 / 3)
    assert width(slow=1, quick=1, wide=1) == pytest.approx(np.exp([-reach, reach]), rel=1e-3)
    assert width(slow=1, quick=1, wide=1)[1] < width(slow=0.7, quick=1.4, wide=1)[1] < width(slow=1)[1] < 3


@pytest.mark.slow
def test_names_in_the_runs_are_looked_up_in_the_library():
    program = pk.load("stencil").bind(N=20000)
    planted = program.bind(bytes_per_cell=100)
    grid = {"P": [24, 96, 768]}
    table = pd.concat(planted.on(name).sweep(grid).assign(machine=name.upper()) for name in ("archer", "cirrus"))
    fit = program.fit(table.assign(cores=table["P"]), free="bytes_per_cell")
    assert fit.values == pytest.approx({"bytes_per_cell": 100}, rel=1e-4)
    expected = planted.on("isambard").reduce().time(P=128)
    assert fit.predict(P=128, machine="isambard")["time"][0] == pytest.approx(expected, rel=1e-4)
    assert "archer2: The following are assumed, not measured: flop_rate" in program.on("archer2").reduce().notes[0]
    assert any(note.startswith("archer: ") and note.kind == "assumed-figure" for note in fit.notes)
    with refused("some runs were made on CIRRUS"):
        program.on("archer").fit(table, free="bytes_per_cell")
    assert program.on("archer").fit(table, free="memory_bandwidth").machines == ("ARCHER", "CIRRUS")


def test_a_model_with_no_machine_can_pool_its_runs():
    table = pd.DataFrame({"machine": ["a", "b"], "speed": [1, 4], "time": [8, 2]})
    fit = model("process main = delay(work / speed)", "work speed").fit(table, shared=True)
    assert fit.model.reduce().time(speed=2) == pytest.approx(4)
    with refused("no machine 'c'"):
        fit.predict(machine="c")
    with refused("given by its label"):
        fit.predict(machine=MACHINES["new"])


def test_what_cannot_be_shared_or_found_is_refused():
    with refused("name the machine 'slow'"):
        PROGRAM.fit(runs(slow=1))
    with refused("'link' belongs to a machine"):
        PROGRAM.fit(runs(slow=1, quick=1), ["work", "size", "link"], machines=MACHINES)
    with refused("no column 'machine'"):
        PROGRAM.fit(runs(slow=1).drop(columns="machine"), machines=MACHINES)
    with refused("is a program, not a machine"):
        PROGRAM.on("stencil")


@pytest.mark.slow
def test_one_machine_may_fit_its_own_figures():
    fit = PROGRAM.bind(work=1e11, size=4e7).fit(runs(slow=2), ["rate", "link"], machines=MACHINES)
    assert fit.values == pytest.approx({"rate": 5e8, "link": 5e7}, rel=1e-5)


def with_a_step(name, P):
    """Times that the program cannot give: on every machine they are 60% longer from 16 processes on."""
    return 1e11 / P / RATES[name][0] * np.where(P >= 16, 1.6, 1)


@pytest.fixture(scope="module")
def stepped():
    tables = [
        pd.DataFrame({"machine": name, "P": P, "time": with_a_step(name, P)}) for name in ("slow", "quick", "wide")
    ]
    return pd.concat(tables)


@pytest.mark.slow
def test_a_new_machine_borrows_what_the_model_misses(stepped):
    fit = PROGRAM.bind(size=0).fit(stepped, machines=MACHINES)
    wanted = np.array([1, 8, 16, 24, 4096])
    forecast = fit.predict(P=wanted, machine=MACHINES["new"])
    assert forecast["time"].to_numpy() == pytest.approx(with_a_step("new", wanted), rel=0.01)
    assert (forecast["low"] < forecast["time"]).all() and (forecast["time"] < forecast["high"]).all()
    assert fit.predict(P=16, machine="slow")["time"][0] == pytest.approx(fit["slow"].model.reduce().time(P=16))


@pytest.mark.slow
def test_one_small_run_sets_a_machines_level(stepped):
    one = pd.DataFrame({"machine": "new", "P": [2], "time": 1.5 * with_a_step("new", np.array([2]))})
    fit = PROGRAM.bind(size=0).fit(pd.concat([stepped, one]), machines=MACHINES)
    wanted = np.array([2, 8, 64])
    expected = 1.5 * with_a_step("new", wanted)
    assert fit["new"].predict(P=wanted)["time"].to_numpy() == pytest.approx(expected, rel=0.01)


@pytest.mark.slow
def test_a_difference_that_the_runs_do_not_show_is_not_believed():
    """The model has one machine twice as fast as the other, and the runs have them alike."""
    table = pd.concat(pd.DataFrame({"machine": name, "P": P, "time": 70 / P}) for name in ("slow", "wide"))
    fit = PROGRAM.bind(size=0).fit(table, machines=MACHINES)
    between = MACHINES["new"].bind(rate=1.8e9)
    assert fit.predict(P=10, machine=between)["time"][0] == pytest.approx(7, rel=0.01)
    assert fit.model.on(between).reduce().time(P=10) < 5


@pytest.mark.slow
def test_a_model_that_fits_well_is_believed_on_a_far_faster_machine():
    table = runs(slow=np.random.default_rng(0).lognormal(0, 0.01, len(P)))
    fit = PROGRAM.fit(table, machines=MACHINES)
    assert fit.predict(P=4, machine=MACHINES["new"])["time"][0] == pytest.approx(truth("new", 4), rel=0.1)


@pytest.mark.slow
def test_a_measured_machine_with_other_figures_gets_the_models_own_gain(stepped):
    fit = PROGRAM.bind(size=0).fit(stepped, machines=MACHINES)
    doubled = MACHINES["slow"].bind(rate=2e9)
    before, after = (fit.predict(P=128, machine=machine)["time"][0] for machine in ("slow", doubled))
    assert before / after == pytest.approx(2)
    assert fit["slow"].what_if(machine=doubled, P=128)["speedup"][0] == pytest.approx(2)


@pytest.mark.slow
def test_what_if_and_predict_agree_on_another_machine_from_the_same_template(stepped):
    machines = {name: MACHINES["slow"].bind(rate=rate) for name, (rate, _) in RATES.items()}
    fit = PROGRAM.bind(size=0).fit(stepped, machines=machines)
    gains = fit.what_if(machine=machines["new"], P=16)
    predicted = fit.predict(P=16, machine=machines["new"])["time"][0]
    assert gains["new_time"].to_numpy() == pytest.approx(predicted)
    assert predicted == pytest.approx(with_a_step("new", 16), rel=0.01)
