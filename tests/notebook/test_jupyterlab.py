"""The explorer's tabs, as a user meets them.

PAMELAKIT_SCREENSHOTS names a folder to keep pictures of them in.
"""

import re

import pytest
from playwright.sync_api import expect

import pamelakit as pk
from pamelakit import library
from tests.helpers.browser import BrowserExplorer, run_notebook
from tests.helpers.charts import BrowserChart
from tests.helpers.paths import STORED

pytestmark = pytest.mark.slow

RING = """%%pamela ring --x P
numeric parameter P = 4 in 1..64
numeric parameter work in 0.01..10        % seconds in one step
numeric parameter write = 2ms in 0.1ms..1
numeric parameter setup = 0.1ms in 1us..1
resource disk = fcfs(1)
process solve = delay(work / P)
process save = use(disk, write)
process main = delay(setup) ; seq (step = 1, 3) par (p = 1, P) { solve ; save }"""
PLACED = """%%pamela placed --machine archer2
numeric parameter P = 4 in 1..512
process main = par (p = 0, P - 1) compute(p, 1e9 / P, 1e9 / P)"""
TIMINGS = "machine,boxes,time\n" + "".join(
    f"{name},{P},{3 * (work / P + 0.002 * P) * 1.02}\n"
    for name, work in (("old", 0.12), ("new", 0.05))
    for P in (2, 4, 16)
)


def drive_the_curves(explorer, timings):
    explorer.shows("T =", "first")
    rates = timings.with_name("rates.csv")
    rates.write_text("P,speedup\n2,5\n4,9\n")
    explorer.upload("Upload timings", rates)
    explorer.shows("Which column gives the run time?", "hint")
    explorer.dropdown("run time").select_option(index=0)
    explorer.shows("From rates.csv: 2 runs", "rates")
    explorer.upload("Upload timings", timings)
    explorer.shows("Which one is P?", "question")
    explorer.dropdown("column for P").select_option(label="boxes")
    explorer.shows("From timings.csv: 6 runs")
    explorer.tab.get_by_role("button", name="Fit").click()
    expect(explorer.cell.locator(".widget-hbox > .widget-text input").last).not_to_have_value("0.316")
    for name in explorer.each_value("x axis"):
        explorer.shows(re.compile(rf"{name} = [\d.e-]+: T ="))
    for metric in explorer.each_value("show"):
        if metric != "time":
            explorer.shows(f"The {metric} is relative to P = 2")
    explorer.lacks("is relative to")
    explorer.shows("P = 4", "curves")


def drive_the_simulation(explorer):
    explorer.turn("Simulation")
    headline = explorer.tab.get_by_text("Simulated time")
    before = headline.inner_text()
    for _ in explorer.each_value("machine"):
        expect(headline).not_to_have_text(before)
        before = headline.inner_text()
    assert "solve" in BrowserChart(explorer.tab, "timeline").data().legend
    explorer.shows("Simulated time", "simulation")


def drive_the_traces(explorer):
    explorer.turn("Trace")
    explorer.shows("Pick a trace", "no-trace")
    explorer.dropdown("trace").select_option(label="four.csv")
    assert len(BrowserChart(explorer.tab, "timeline").data().panels) == 2
    explorer.shows("The trace four.csv counts as a run", "trace")
    explorer.upload("Upload trace", sorted(STORED.glob("recording-1/*.pkt")))
    explorer.shows("(uploaded): Measured trace of 82.28 ms")
    for kind in explorer.each_value("show"):
        assert BrowserChart(explorer.tab, kind).data().panels
        explorer.shows("Measured trace", kind)
    for name in explorer.each_value("ranks are"):
        explorer.shows(f"with {name} = 2 as in the trace")
    explorer.tab.get_by_label("compensate").check()
    explorer.shows("No overhead was recorded", "no-overhead")
    explorer.tab.get_by_placeholder("as recorded").fill("100")
    explorer.tab.get_by_placeholder("as recorded").press("Enter")
    explorer.shows("(uploaded): Compensated trace", "compensated")
    explorer.tab.get_by_role("button", name="Remove").click()
    explorer.shows("four.csv: ")
    explorer.lacks("(uploaded)")


def drive_the_screening(explorer):
    explorer.turn("Screening")
    explorer.shows("Tick the factors", "no-screening")
    explorer.tab.get_by_label("disk").check()
    run = explorer.tab.get_by_role("button", name="Run")
    run.click()
    explorer.shows("factors matter", "screening")
    for name in ("method", "change"):
        for _ in explorer.each_value(name):
            expect(explorer.tab).to_contain_text("press Run again")
            run.click()
            explorer.shows("1% more of")
    explorer.turn("Curves")
    expect(explorer.cell.locator(".pamelakit-matters", has_text="work")).to_have_count(1)
    expect(explorer.cell.locator(".pamelakit-matters", has_text="setup")).to_have_count(0)
    explorer.shows("(compensated", "highlighted")


def drive_the_library(explorer):
    machines = explorer.tab.locator("select", has_text="add a machine")
    for name in sorted(set(library.machines()) - {"archer2"}):
        machines.select_option(label=name)
        explorer.shows(f"remove {name}", "library")
        machines.select_option(index=machines.locator("option").count() - 1)
        explorer.lacks("remove")


def test_every_tab_and_every_dropdown_value(page, lab, tmp_path):
    (folder := tmp_path / "lessons" / "tabs").mkdir()
    uneven = pk.parse(RING.partition("\n")[2].replace("work / P", "uniform(0.8, 1.3) * work / P")).bind(work=0.13)
    visits = uneven.simulate(trace=True).trace.regions.rename(columns={"location": "rank"})
    visits[visits["region"] != "main"].drop(columns="depth").to_csv(folder / "four.csv", index=False)
    (timings := tmp_path / "timings.csv").write_text(TIMINGS)
    run_notebook(page, lab, folder, RING, PLACED)

    explorer = BrowserExplorer(page, "ring")
    drive_the_curves(explorer, timings)
    drive_the_simulation(explorer)
    drive_the_traces(explorer)
    drive_the_screening(explorer)
    drive_the_library(BrowserExplorer(page, "placed"))
    assert page.locator(".jp-OutputArea [data-mime-type='application/vnd.jupyter.stderr']").count() == 0
