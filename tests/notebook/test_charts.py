"""What the live charts are told to show, with no browser."""

import json

import numpy as np
import pytest
from matplotlib.colors import to_hex

import pamelakit as pk
from pamelakit.api.diagnosis import marked_timeline
from pamelakit.notebook.charts import LiveChart
from pamelakit.plots.chart import PAPER
from pamelakit.plots.timelines import WAITING
from pamelakit.traces.views.pictures import chart_of, titled
from tests.helpers.charts import chart_data, live_charts
from tests.helpers.examples import REPAIR, model
from tests.helpers.explorers import AMDAHL, RUNS, box_of, choose, press, text_of
from tests.traces.test_pictures import periodic

pytestmark = pytest.mark.usefixtures("predictions_come_at_once")


def shown(trace, kind="timeline"):
    live = LiveChart()
    live.show(chart_of(titled(trace.events, None), kind))
    return live


def colours_along(live, place):
    """Return the colour of each column of pixels, half way down a location's band."""
    image = chart_data(live).panels[0].marks["regions"]
    top, bottom = image["y"]
    row = int((place - top) / (bottom - top) * len(image["pixels"]))
    return np.array(image["palette"])[image["pixels"][row]]


def test_a_slider_never_changes_the_scale_but_the_user_can():
    explorer = pk.parse(AMDAHL).bind(serial=0.1, work=64).explore()
    assert chart_data(explorer).panels[0].y.base == 10
    for serial in ("10", "1000"):  # The curve ends almost flat, which a new explorer would draw on a linear axis.
        box_of(explorer, "serial").value = serial
        assert chart_data(explorer).panels[0].y.base == 10
    assert chart_data(explorer.model.explore()).panels[0].y.base == 0
    choose(explorer, "y axis", "linear")
    assert chart_data(explorer).panels[0].y.base == 0
    assert "view.y_scale = 'linear'" in explorer.code


def test_a_zoom_outlasts_a_step_but_not_another_axis():
    explorer = pk.parse(AMDAHL).bind(serial=1, work=64).explore()
    (live,) = live_charts(explorer)
    live.zoom = {"x": [2, 16], "y": [3, 40]}
    box_of(explorer, "work").value = "128"
    (axes,) = live.picture().axes
    assert (axes.get_xlim(), axes.get_ylim()) == ((2, 16), (3, 40))
    curve = axes.lines[0]
    assert curve.get_ydata() == pytest.approx(1 + 128 / curve.get_xdata())
    explorer.metric = "speed-up"
    assert live.zoom == {}


def test_a_step_is_one_message_to_the_chart(monkeypatch):
    explorer = pk.parse(AMDAHL).explore(RUNS)
    (live,) = live_charts(explorer)
    messages = []
    monkeypatch.setattr(live.comm, "send", lambda data, buffers: messages.append(data), raising=False)
    monkeypatch.setattr(live.comm, "kernel", True, raising=False)
    box_of(explorer, "work").value = "77"
    assert [list(message["state"]) for message in messages] == [["chart_json"]]


@pytest.mark.slow
def test_in_speed_up_the_bounds_change_places_and_the_reading_follows():
    explorer = pk.parse(REPAIR).bind(N=10, P=21).explore()
    times = chart_data(explorer).panels[0]
    explorer.metric = "speed-up"
    marks = chart_data(explorer).panels[0].marks
    assert marks["upper bound"]["y"] == pytest.approx(101 / times.marks["lower bound"]["y"])
    assert (marks["lower bound"]["y"] <= marks["predicted"]["y"] * (1 + 1e-9)).all()
    assert (marks["predicted"]["y"] <= marks["upper bound"]["y"] * (1 + 1e-9)).all()
    assert "T =" not in text_of(explorer)


@pytest.mark.parametrize(("metric", "value"), [("speed-up", "7.74"), ("efficiency", "0.967")])
def test_the_reading_is_in_the_chosen_metric(metric, value):
    explorer = pk.parse(AMDAHL).bind(serial=1, work=207, P=8).explore(x="P")  # The times are 208 s and 26.875 s.
    explorer.metric = metric
    assert f"P = 8: {metric} = {value} by the bound" in text_of(explorer)


@pytest.mark.slow
def test_the_picture_has_the_live_chart_s_marks_in_their_order():
    explorer = pk.parse(AMDAHL).bind(serial=2, work=64).explore(RUNS)
    press(explorer, "Simulate")
    (live,) = live_charts(explorer)
    sent = json.loads(live.chart_json)
    picture = live.picture()
    legend = [text.get_text() for text in picture.legends[0].get_texts()]
    assert legend == [key["name"] for key in sent["legend"]]
    assert "slider's value" in legend
    for axes, plot in zip(picture.axes, sent["plots"], strict=True):
        ring, cross = (mark for mark in plot["marks"] if mark["kind"] == "points")
        assert (ring["name"], cross["name"]) == ("measured, with range", "simulated")
        for line, mark in zip(sorted(axes.lines, key=lambda line: line.zorder)[-2:], (ring, cross), strict=True):
            assert (list(line.get_ydata()), to_hex(line.get_color())) == (mark["y"], mark["style"]["colour"])


def test_idle_time_is_blank_and_queueing_is_not():
    # Each rank has the disk for a second in turn. So rank 0 is idle for two seconds, and rank 2 queues for two.
    source = "resource disk = fcfs(1)  process main = par (p = 1, 3) use(disk, 1)"
    live = shown(model(source, "").simulate(trace=True).trace)
    for rank, (queueing, idle) in enumerate([(0, 2), (1, 1), (2, 0)]):
        colours = colours_along(live, rank)
        assert [3 * np.mean(colours == each) for each in (WAITING, PAPER)] == pytest.approx([queueing, idle], abs=0.01)
    assert live.chart.describe(0, 1.5, 0) == ["rank 0: idle"]
    assert live.chart.describe(0, 1.5, 2) == ["rank 2: queueing for disk, in main", "2 s, from 0 to 2 s"]


@pytest.mark.slow
def test_a_million_events_gain_detail_in_a_zoom():
    trace = periodic(5, 50_000)
    assert len(trace.events.time) > 1_000_000
    live = shown(trace)
    assert len(live.chart_json) < 100_000
    colours = {key.name: key.style.colour for key in live.chart.legend}
    live.columns = 800
    live.zoom = {"x": [31_000, 31_004]}
    is_call = colours_along(live, 3) == colours["MPI_Sendrecv"]
    assert is_call.tolist() == ([False] * 150 + [True] * 50) * 4
    assert chart_data(live).panels[0].marks["messages"]["x"].tolist()[-4:] == [31_000.75 + step for step in range(4)]
    assert live.chart.describe(0, 31_001.8, 3) == ["rank 3: MPI_Sendrecv", "250 ms, from 31001.75 to 31002 s"]


@pytest.mark.slow
def test_ranks_that_share_a_row_get_their_own_in_a_zoom():
    live = shown(periodic(1000, 2))
    assert chart_data(live).panels[0].caption == "about 7.8 locations a row"
    live.zoom = {"y0": [503.4, 499.6]}
    (panel,) = chart_data(live).panels
    assert (panel.caption, panel.y.names) == ("", [f"rank {rank}" for rank in range(500, 504)])
    assert [label.get_text() for label in live.picture().axes[0].get_yticklabels()] == panel.y.names


@pytest.mark.parametrize("zoom", [{"x": [-9, -5]}, {"x": [1, 1]}, {"x": [1e9, 2e9], "y0": [90, 80]}])
def test_a_zoom_may_leave_the_trace(zoom):
    live = shown(periodic(2, 3))
    live.zoom = zoom
    assert json.loads(live.chart_json)["plots"][0]["y"]["names"]
    assert live.chart.describe(0, zoom["x"][0], 85) == []


def test_a_matrix_and_a_diagnosis_tell_what_is_under_the_pointer():
    assert shown(periodic(3, 4), "matrix").chart.describe(0, 2.2, -0.3) == ["from rank 0 to rank 2", "bytes: 32"]
    late = pk.parse("channel c  process main = { recv(c) ; delay(1) } || { delay(3) ; send(c) }").simulate(trace=True)
    lines = marked_timeline(late.trace.diagnose()).describe(0, 1, 0)
    assert lines == [
        "rank 0: waiting for a message, in main",
        "3 s, from 0 to 3 s",
        "late sender: 3 s, from 0 to 3 s",
    ]
