import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

import pamelakit as pk
from pamelakit.api.trace import Trace
from pamelakit.plots import timelines
from pamelakit.traces.building.assembly import assemble
from pamelakit.traces.building.builder import TraceBuilder
from pamelakit.traces.events.table import Location
from tests.helpers.examples import refused
from tests.helpers.planted_runs import Run, random_programs


def periodic(locations, periods, work="work"):
    """Each period of 1 s is a quarter communication, and one of the locations' messages."""
    draft, start = TraceBuilder(), np.arange(periods, dtype=float)
    for rank in range(locations):
        location = draft.location(Location(rank))
        draft.intervals(location, draft.name(work), start, start + 0.75)
        draft.intervals(location, draft.name("MPI_Sendrecv"), start + 0.75, start + 1)
    draft.messages(draft.instants(0, start + 0.75), draft.instants(locations - 1, start + 1, True), 8)
    return Trace(assemble(draft))


def painted(axes, colour):
    return (np.abs(axes.images[0].get_array() - to_rgb(colour)).max(axis=2) < 1 / 255).sum(axis=0)


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


@pytest.mark.slow
@pytest.mark.parametrize(("locations", "periods"), [(2, timelines.COLUMNS * 10), (1000, 20)])
def test_colours_have_their_true_shares_however_fine_the_regions(locations, periods):
    figure = periodic(locations, periods).plot()
    work, calls = (painted(figure.axes[0], colour).sum() for colour in (timelines.WORK[0], timelines.CALLS[0]))
    assert calls / (work + calls) == pytest.approx(0.25, abs=0.01)
    assert legend(figure) == ["work", "MPI_Sendrecv"]
    assert figure.axes[0].get_title("right") == (
        "100 of 11,000 messages shown" if locations == 2 else "about 7.8 locations a row"
    )
    assert figure.png().startswith(b"\x89PNG")


def test_a_window_shows_its_own_regions_and_messages():
    axes = Figure().subplots()
    assert periodic(3, 9).plot(axes, start=4.5, end=5, locations=[0, 2]) is axes
    assert np.flatnonzero(painted(axes, timelines.CALLS[0])).tolist() == list(
        range(timelines.COLUMNS // 2, timelines.COLUMNS)
    )
    (arrows,) = axes.collections
    assert [arrows.X[0], arrows.Y[0], arrows.U[0], arrows.V[0]] == [4.75, 0, 0.25, 1]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["rank 0", "rank 2"]


def test_raw_and_compensated_share_a_scale_and_a_simulation_shows_its_waits():
    compensated = Run(random_programs(1), 1e-3).trace().compensate()
    raw, own = compensated.plot().axes
    assert raw.get_xlim() == own.get_xlim() == (0, compensated.raw.duration)
    assert [axes.get_title("left").split(":")[0] for axes in (raw, own)] == ["Measured", "Compensated"]
    assert np.flatnonzero(sum(painted(own, colour) for colour in timelines.WORK))[
        -1
    ] / timelines.COLUMNS == pytest.approx(compensated.duration / compensated.raw.duration, abs=0.01)
    trace = (
        pk.parse("channel c  process main = { recv(c) ; delay(1) } || { delay(3) ; send(c) }")
        .simulate(trace=True)
        .trace
    )
    assert painted(trace.plot().axes[0], timelines.WAITING).astype(bool).mean() == pytest.approx(0.75)


def test_the_profile_and_the_matrix():
    trace = periodic(3, 4)
    assert [bar.get_width() for bar in trace.plot(kind="profile").axes[0].patches] == [9, 3]
    assert trace.matrix().to_numpy().tolist() == [[0, 0, 32], [0, 0, 0], [0, 0, 0]]
    assert trace.matrix("messages").loc[0, 2] == 4
    assert (
        trace.plot(kind="matrix").axes[0].images[0].get_array().filled(0).tolist() == trace.matrix().to_numpy().tolist()
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["timeline", "profile", "matrix"])
def test_odd_traces_and_names_are_drawn_as_they_are(kind):
    name = r"_$\frac{<script>$"
    instant = pk.parse("process main = delay(0)").simulate(trace=True).trace
    for ax in (None, Figure().subplots()):
        drawn = periodic(1, 1, name).plot(ax, kind=kind, beside=instant)
        (ax.figure if ax else drawn).draw_without_rendering()
    assert instant.plot(kind=kind).png()
    assert legend(periodic(1, 1, name).plot())[0] == name
    assert "&lt;script&gt;" in periodic(1, 1, name)._repr_html_()


def test_bad_calls():
    for keywords, words in (
        ({"kind": "matrx"}, "Did you mean 'matrix'"),
        ({"start": 9, "end": 1}, "no time from"),
        ({"locations": [7]}, "0 to 1"),
        ({"kind": "profile", "end": 1}, "whole trace"),
        ({"beside": 3}, "takes a Trace"),
        ({"ax": 3}, "matplotlib axes"),
    ):
        with refused(words):
            periodic(2, 2).plot(**keywords)


def test_a_simulated_branch_with_no_name_is_drawn_as_the_process_that_forked_it():
    source = """resource disk = fcfs(1)
    process step = par (p = 1, 2) { delay(2) ; use(disk, 1) }
    process main = step ; delay(6)"""
    figure = pk.parse(source).simulate(trace=True).trace.plot()
    assert legend(figure) == ["main", "step", "waiting"]
    pixels = figure.axes[0].images[0].get_array()
    second_rank = pixels[3 * len(pixels) // 4]
    shares = [
        np.mean(np.abs(second_rank - to_rgb(colour)).max(axis=1) < 1 / 255)
        for colour in (timelines.WORK[1], timelines.WAITING, "white")
    ]
    assert shares == pytest.approx([0.3, 0.1, 0.6], abs=0.005)
