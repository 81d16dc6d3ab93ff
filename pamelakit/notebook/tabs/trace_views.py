"""What the Trace tab can show of a trace."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import pandas as pd

from pamelakit._util import markup
from pamelakit.api.diagnosis import marked_timeline, short_tables, summary_lines
from pamelakit.api.trace import Trace
from pamelakit.errors import PamelaError
from pamelakit.notebook import code_export
from pamelakit.notebook.background.tasks import Check
from pamelakit.notebook.charts.pane import ChartPane
from pamelakit.notebook.controls import parts
from pamelakit.notebook.notes import ExplorerNote
from pamelakit.notebook.numerals import in_full
from pamelakit.notebook.panels.traced import TracedRun
from pamelakit.notebook.state import Snapshot
from pamelakit.notebook.tabs.simulation import NO_TIMELINE, simulated_trace
from pamelakit.notes import Note, as_html
from pamelakit.plots.chart import Chart
from pamelakit.traces.views.pictures import chart_of, titled

# Each name in the dropdown, and what Trace.plot calls it.
PLOT_KINDS: dict[str, Literal["timeline", "profile", "matrix"]] = {
    "timeline": "timeline",
    "profile": "profile",
    "messages": "matrix",
}
_DWARFING_RATIO = 20  # of two durations. It is a judgement of when the shorter is hard to see.
_DWARFED = Note(
    ExplorerNote.ABOUT_THE_VIEW,
    "The two share a scale, on which the shorter hardly shows. Move the sliders, or press Fit in the Curves tab.",
)


class TraceView(NamedTuple):
    """A chart between two texts, the numbers behind it, and the code that makes both from `trace` and `model`."""

    above: str
    chart: Chart
    below: str
    subject: tuple[str, str]  # the trace's label and the kind of chart, for which a zoom holds
    table: pd.DataFrame
    code: list[str]
    problem: str = ""

    def show_in(self, pane: ChartPane, headline: str, problems: Sequence[str]) -> None:
        """Show it under a headline, with its own problem after the others."""
        problems = [*problems, self.problem]
        pane.show(headline, self.above, problems, chart=self.chart, subject=self.subject, below=self.below)


def beside_the_model(
    run: TracedRun, snapshot: Snapshot, changed: Mapping[str, float], kind: str, check: Check
) -> TraceView:
    """Draw a trace beside the model's. `changed` has the values in `snapshot` that are the trace's own."""
    simulated = None
    problem = ""
    try:
        simulated = simulated_trace(snapshot.model, check)
    except PamelaError as error:
        problem = f"The model cannot be simulated beside it. {error}"
    check()

    notes = list(run.trace.notes)
    code = ["simulated = None"]
    if simulated:
        notes += _notes_on_comparison(run.trace, simulated, changed, shares_time_axis=kind != "messages")
        code = [f"simulated = model.bind({code_export.keyword_arguments(changed)}).simulate(trace=True).trace"]
    elif not problem:
        notes.append(NO_TIMELINE)
    code += ["table = trace.profile()", f"trace.plot(kind={PLOT_KINDS[kind]!r}, beside=simulated)"]
    beside = simulated or run.trace.raw
    chart = chart_of(titled(run.trace.events, beside.events if beside else None), PLOT_KINDS[kind])
    return TraceView("", chart, as_html(notes), (run.label, kind), run.trace.profile(), code, problem)


def _notes_on_comparison(
    measured: Trace, simulated: Trace, changed: Mapping[str, float], shares_time_axis: bool
) -> list[Note]:
    """Return notes on where the model was simulated, and on whether one run dwarfs the other."""
    text = "The model is simulated at the sliders' values"
    if changed:
        listed = ", ".join(f"{name} = {in_full(value)}" for name, value in changed.items())
        text += f", with {listed} as in the trace"
    notes = [Note(ExplorerNote.ABOUT_THE_VIEW, f"{text}.")]
    shorter, longer = sorted((simulated.duration, measured.duration))
    if shares_time_axis and longer > _DWARFING_RATIO * shorter:
        notes.append(_DWARFED)
    return notes


def diagnosed(run: TracedRun, check: Check) -> TraceView:
    """Diagnose a trace, and draw its waits."""
    diagnosis = run.trace.diagnose()
    check()
    above = markup.sentences(summary_lines(diagnosis)) + as_html(diagnosis.notes)
    below = parts.folded_tables(short_tables(diagnosis))
    code = ["diagnosis = trace.diagnose()", "table = diagnosis.findings", "diagnosis"]
    return TraceView(above, marked_timeline(diagnosis), below, (run.label, "diagnosis"), diagnosis.findings, code)
