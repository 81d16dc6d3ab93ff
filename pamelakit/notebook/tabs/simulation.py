"""The Simulation tab: one run at the sliders' values, with its timeline and its busiest resources."""

from functools import partial
from typing import NamedTuple

import pandas as pd

from pamelakit.api.model import Model
from pamelakit.api.simulation import Simulation, headline
from pamelakit.api.trace import Trace
from pamelakit.errors import DeclinedError
from pamelakit.notebook.background.tasks import Check, Task
from pamelakit.notebook.charts.pane import ChartPane
from pamelakit.notebook.controls import parts
from pamelakit.notebook.curves.simulated import REPLICATIONS, STEPS_FOR_A_POINT
from pamelakit.notebook.notes import ExplorerNote
from pamelakit.notebook.state import ExplorerState, Snapshot
from pamelakit.notebook.tabs.base import Exhibit, Tab
from pamelakit.notes import Note, as_html
from pamelakit.plots.chart import Chart
from pamelakit.plots.utilisation import utilisation
from pamelakit.traces.views.pictures import chart_of, titled

# These are judgements of how long a user will wait, and of what fits above the sliders.
_STEPS_FOR_A_TIMELINE = 500_000  # Only the slower engine traces.
_MOST_BARS = 6

NO_TIMELINE = Note(
    ExplorerNote.ABOUT_THE_VIEW,
    "The simulated timeline is left out: this run is too long to trace here. Lower a slider to see it.",
)
_NO_RESOURCES = Note(ExplorerNote.ABOUT_THE_VIEW, "The run uses no resources, so there is no utilisation to show.")


class _Usage(NamedTuple):
    simulation: Simulation
    notes: str  # as HTML
    chart: Chart | None


class _Timeline(NamedTuple):
    chart: Chart | None  # It is None if the run is too long to trace.
    notes: str = ""


class SimulationTab(Tab):
    """It simulates twice: first for the time and the utilisation, and then more slowly for the timeline."""

    def __init__(self, state: ExplorerState) -> None:
        self._state = state
        self._usage: Task[_Usage] = Task()
        self._timeline: Task[_Timeline] = Task()
        self._usage_pane = ChartPane()
        self._timeline_pane = ChartPane()
        toolbar = parts.row([state.machine_dropdown])
        self.children = [toolbar, *self._usage_pane.children, *self._timeline_pane.children]
        self.tasks = [self._usage, self._timeline]

    def plan(self, is_open: bool) -> None:
        """Ask for the simulations at the sliders' values, but only while the tab is open."""
        if not is_open:
            self._usage.cancel()
            self._timeline.cancel()
            return
        snapshot = self._state.snapshot()
        self._usage.want(snapshot, partial(_usage, snapshot))
        if self._usage.result:
            self._timeline.want(snapshot, partial(_timeline, snapshot))
        else:
            self._timeline.forget()

    def show(self, is_open: bool) -> None:
        """Show each result, or fade it while the next is on its way."""
        usage = self._usage.result
        if self._usage.pending or not is_open:
            self._usage_pane.fade("Simulating…")
        elif usage:
            self._usage_pane.show(headline(usage.simulation), usage.notes, chart=usage.chart)
        else:
            self._usage_pane.show("", "", [self._usage.problem])
        if self._usage.pending or self._timeline.pending or not is_open:
            self._timeline_pane.fade("Drawing the timeline…")
        elif self._timeline.result:
            chart, notes = self._timeline.result
            self._timeline_pane.show(self._timeline_status(chart), "", chart=chart, below=notes)
        else:
            self._timeline_pane.show("", "", [self._timeline.problem])

    def _timeline_status(self, chart: Chart | None) -> str:
        if chart is None:
            return NO_TIMELINE
        if self._usage.result and self._usage.result.simulation.is_random:
            return "The first replication:"
        return ""

    def table(self) -> pd.DataFrame | None:
        """Return the use of each resource."""
        if not self._usage.result:
            return None
        return self._usage.result.simulation.resources.copy()

    def code(self) -> list[str]:
        """Return lines that simulate again."""
        lines = [f"simulation = model.simulate(replications={REPLICATIONS})", "table = simulation.resources"]
        if self._timeline.result and self._timeline.result.chart:
            return [*lines, "model.simulate(trace=True).trace.plot()"]
        return [*lines, "simulation"]

    def exhibits(self) -> list[Exhibit]:
        """Offer a simulation at the present values."""
        model = self._state.snapshot().model
        simulate = partial(model.simulate, replications=REPLICATIONS, max_steps=STEPS_FOR_A_POINT, progress=False)
        return [Exhibit("simulation", "simulation", simulate, lambda: self.code()[:1])]


def simulated_trace(model: Model, check: Check) -> Trace | None:
    """Return the trace of one run, or None if that would take too long."""
    try:
        return model.simulate(trace=True, max_steps=_STEPS_FOR_A_TIMELINE, progress=check).trace
    except DeclinedError:
        return None


def _usage(snapshot: Snapshot, check: Check) -> _Usage:
    """Simulate, and draw the busiest resources."""
    try:
        simulation = snapshot.model.simulate(replications=REPLICATIONS, max_steps=STEPS_FOR_A_POINT, progress=check)
    except DeclinedError as error:
        raise DeclinedError(error.message, "Lower a slider, or run explorer.model.simulate() in a cell.") from None
    check()
    shares = simulation.resources["utilisation"]
    if shares.empty:
        return _Usage(simulation, as_html([*simulation.notes, _NO_RESOURCES]), None)
    busiest = _busiest_of_each_family(shares)
    caption = ""
    if len(busiest) < len(shares):
        caption = f"{len(busiest)} of {len(shares):,} resources: the busiest of each kind"
    chart = utilisation(list(busiest.index), busiest.tolist(), snapshot.colour, caption)
    return _Usage(simulation, as_html(simulation.notes), chart)


def _busiest_of_each_family(shares: "pd.Series[float]") -> "pd.Series[float]":
    """Return the busiest of each family, then the second busiest, and so on. Many cores would hide the one disk."""
    shares = shares.sort_values(ascending=False, kind="stable")
    families = shares.index.str.partition("(").get_level_values(0)
    rank_in_family = shares.groupby(families).cumcount()
    return shares[shares.index.isin(rank_in_family.nsmallest(_MOST_BARS).index)]


def _timeline(snapshot: Snapshot, check: Check) -> _Timeline:
    trace = simulated_trace(snapshot.model, check)
    if trace is None:
        return _Timeline(None)
    check()
    chart = chart_of(titled(trace.events, None), "timeline")
    return _Timeline(chart, parts.folded_notes("Notes on the timeline", trace.notes))
