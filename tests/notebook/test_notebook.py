import base64

import ipywidgets as widgets
import numpy as np
import pandas as pd
import pytest

import pamelakit as pk
from tests.helpers.charts import chart_data
from tests.helpers.examples import REPAIR, model, refused
from tests.helpers.explorers import AMDAHL, RUNS, P, box_of, parts, press, sliders, text_of

pytestmark = pytest.mark.usefixtures("predictions_come_at_once")


def test_a_slider_moves_the_curve_and_the_picture(drawn):
    explorer = pk.parse(REPAIR).explore()
    (slider,) = sliders(explorer, "N")
    slider.value = 99.7
    (panel,) = drawn
    assert chart_data(explorer).panels[0].marks["without contention"]["y"] == pytest.approx(1010)
    assert panel.bound == pytest.approx(np.maximum(1010, 10 * panel.x))
    assert panel.path == pytest.approx(1010)
    assert list(panel.limits) == ["server" if x > 101 else "critical path" for x in panel.x]
    assert r"\max" in parts(explorer, widgets.HTMLMath)[0].value


@pytest.mark.slow
def test_the_bracket_is_drawn_and_read_out(drawn):
    explorer = pk.parse(REPAIR).bind(N=10, P=21).explore()
    (panel,) = drawn
    assert panel.upper == pytest.approx(100 + panel.x)
    assert panel.time == pytest.approx(np.maximum(100.9 + panel.x / 10, 10 + panel.x), rel=0.01)
    assert "P = 21: T = 103 s by simulation, limit: critical path" in text_of(explorer)
    parts(explorer, widgets.Dropdown, "show")[0].value = "speed-up"
    assert drawn[0].upper == pytest.approx(101 / (100 + panel.x))


@pytest.mark.slow
def test_a_random_model_has_its_mean_but_no_upper_bound(drawn):
    model("process main = par (p = 1, P) delay(exponential(1))", "P").explore()
    (panel,) = drawn
    assert panel.upper is None
    assert panel.time == pytest.approx([sum(1 / np.arange(1, count + 1)) for count in panel.x], rel=0.03)


@pytest.mark.parametrize("machines", [None, ["archer2", "Cirrus"]])
@pytest.mark.slow
def test_measured_machines_are_found_in_the_library(drawn, machines):
    program = model("process main = compute(0, 1e9 / P, 0)", "P")
    runs = pd.DataFrame({"machine": ["ARCHER2", "cirrus"], "P": 4, "time": [1.0, 2.0]})
    program.explore(runs, machines)
    for panel, name, time in zip(drawn, ("archer2", "cirrus"), runs["time"], strict=True):
        assert panel.time == pytest.approx(1e9 / panel.x / float(pk.load(name).parameters["flop_rate"].default))
        assert panel.measured.middle == [time]


@pytest.mark.slow
def test_one_fit_moves_the_panel_of_a_machine_with_no_runs(drawn):
    text = "numeric parameter rate = {}  process compute(p, flops, bytes) = delay(flops / rate)"
    machines = {name: pk.parse(text.format(rate)) for name, rate in (("a", 1), ("b", 4), ("new", 10))}
    runs = pd.DataFrame({"machine": ["a", "a", "b", "b"], "P": [1, 2, 1, 2], "time": [80, 40, 10, 5]})
    explorer = model("process main = compute(0, work / P, 0)", "P work").explore(runs, machines)
    assert (len(sliders(explorer, "work")), len(sliders(explorer, "rate"))) == (1, 3)
    box_of(explorer, "rate", 1).value = "8"  # b's rate, which the fit must hold
    press(explorer, "Fit")
    assert drawn[2].time == pytest.approx(8 / drawn[2].x, rel=1e-4)
    assert (drawn[2].band[1] > 1.5 * drawn[2].time).all() and (drawn[0].band[1] < 1.01 * drawn[0].time).all()


@pytest.mark.slow
def test_a_fit_does_not_repeat_what_a_machine_assumes():
    machine = pk.parse("% Note: Its speed is assumed.\nprocess barrier(P) = delay(P)", name="box")
    runs = pd.DataFrame({"P": [1, 2, 4], "time": [3, 4, 6]})
    explorer = model("process main = delay(t) ; barrier(P)", "P t").explore(runs, [machine])
    press(explorer, "Fit")
    assert text_of(explorer).count("Its speed is assumed.") == 1


def test_sliders_suit_their_parameters():
    source = """numeric parameter P = 4 in 1..64   numeric parameter N = 100 in 1..1e6
    numeric parameter f = 0.5 in 0..1   numeric parameter t in 1us..1s
    process main = par (p = 1, P) seq (i = 1, N) delay(f * t)"""
    explorer = pk.parse(source).explore()
    found = [(type(slider).__name__, slider.value) for name in "PNft" for slider in sliders(explorer, name)]
    assert found == [
        ("IntSlider", 4),
        ("FloatLogSlider", 100),
        ("FloatSlider", 0.5),
        ("FloatLogSlider", pytest.approx(1e-3)),
    ]


def test_a_box_shows_a_large_value_whole_and_takes_a_typed_one(drawn):
    explorer = model("numeric parameter rate = 2e9 process main = seq (i = 1, P) delay(1 / rate)", "P").explore()
    box = box_of(explorer, "rate")
    assert box.value == "2e9"
    box.value = "fast"
    assert box.value == "2e9"
    box.value = "4e12"
    assert (drawn[0].time[0], sliders(explorer, "rate")[0].value) == pytest.approx((2.5e-13, 4e12), rel=1e-9, abs=0)


@pytest.mark.slow
def test_fit_moves_each_machine_s_sliders(drawn):
    explorer = pk.parse(AMDAHL).explore(RUNS)
    assert np.abs(drawn[0].errors).max() > 0.5
    press(explorer, "Fit")
    assert [slider.value for name in ("serial", "work") for slider in sliders(explorer, name)] == pytest.approx(
        [2, 0.5, 64, 64]
    )
    assert all(np.abs(panel.errors).max() < 1e-6 and panel.band for panel in drawn)
    sliders(explorer, "work")[0].value = 10**1.81  # 64, as a browser rounds it and sends it back
    assert np.abs(drawn[0].errors).max() < 1e-6
    sliders(explorer, "work")[0].value = 1
    assert [panel.band is None for panel in drawn] == [True, False]


@pytest.mark.slow
def test_fit_finds_a_count_with_no_value_and_leaves_a_bound_value_alone():
    def fitted(built, times, names):
        explorer = built.explore(pd.DataFrame({"P": P, "time": times}))
        press(explorer, "Fit")
        return [sliders(explorer, name)[0].value for name in names]

    pool = model("resource r = fcfs(K) process main = par (p = 1, P) use(r, w / P)", "P K w")
    assert fitted(pool, 100 / np.minimum(P, 4), "Kw") == pytest.approx([4, 100])
    sized = model("numeric parameter t = 1 process main = delay(t * N / P)", "P N").bind(N=50)
    assert fitted(sized, 100 / P, "Nt") == pytest.approx([50, 2])


@pytest.mark.slow
def test_speed_up_and_efficiency(drawn):
    explorer = pk.parse(AMDAHL).bind(serial=2, work=64).explore(RUNS)
    for metric, divisor in (("speed-up", 1), ("efficiency", P)):
        parts(explorer, widgets.Dropdown, "show")[0].value = metric
        truth = 66 / (2 + 64 / P) / divisor
        assert drawn[0].measured.middle == pytest.approx(truth)
        assert drawn[0].time[np.isin(drawn[0].x, P)] == pytest.approx(truth)


def test_simulated_points_come_on_request_and_go_when_stale(drawn):
    explorer = pk.parse(REPAIR).bind(N=2).explore()
    assert drawn[0].simulated is None
    press(explorer, "Simulate")
    points = drawn[0].simulated
    assert points.middle == pytest.approx(np.maximum(20.2 + 0.1 * (points.x - 1), 10 + 0.2 * points.x))
    parts(explorer, widgets.Dropdown, "x axis")[0].value = "N"
    assert drawn[0].simulated is None
    assert drawn[0].time == pytest.approx(10.1 * drawn[0].x + 1.5)


def test_machines_get_a_panel_each_and_their_own_runs(drawn):
    program = model("process main = par (p = 1, P) compute(p, 64 / P, 0)", "P")
    source = "numeric parameter rate = {} process compute(p, flops, bytes) = delay(flops / rate)"
    explorer = program.explore(
        RUNS, [pk.parse(source.format(rate), name=name) for name, rate in (("NEW", 1), ("next", 4))]
    )
    assert [(panel.title, panel.time[0], bool(panel.measured)) for panel in drawn] == [
        ("NEW", 64, True),
        ("next", 16, False),
    ]
    assert len(sliders(explorer, "rate")) == 2
    assert "No panel has the name" in text_of(explorer)


def test_runs_at_other_sizes_are_filtered_or_followed_and_never_pooled(drawn):
    sized = model("process main = delay(N / P)", "P N")
    grid = pd.DataFrame(
        [(p, n, n / p * spread) for p in P for n in (10, 20) for spread in (0.9, 1, 1.3)], columns=["P", "N", "time"]
    )
    assert "18 of 36 runs match" in text_of(sized.explore(grid))
    assert np.array(drawn[0].measured[1:]) == pytest.approx(np.outer([1, 0.9, 1.3], 10 / P))
    weak = sized.explore(pd.DataFrame({"P": P, "N": 5 * P, "time": 5.0}))
    sliders(weak, "P")[0].value = 8
    assert "follows the runs" in text_of(weak)
    assert "P = 8: T = 5 s" in text_of(weak)
    assert drawn[0].time == pytest.approx(5)


@pytest.mark.slow
def test_errors_show_inside_the_widget_and_go_away():
    explorer = model(
        "numeric parameter t = 1 in 0..9 channel c process main = delay(P * (5 - t)) ; recv(c)", "P"
    ).explore()
    sliders(explorer, "t")[0].value = 6
    assert "Negative time" in text_of(explorer)
    sliders(explorer, "t")[0].value = 2
    assert "Negative time" not in text_of(explorer)
    press(explorer, "Simulate")
    assert "Deadlock" in text_of(explorer)


@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    ["process main = delay(1)", "process main = delay(0)", "numeric parameter t = 0 in 0..0 process main = delay(t)"],
)
def test_degenerate_models_still_draw(source):
    explorer = pk.parse(source).explore()
    press(explorer, "Simulate")
    assert repr(explorer) == "<Explorer>"


def test_labels_stay_text_and_the_output_carries_a_picture():
    explorer = pk.parse(AMDAHL).explore(RUNS.replace("new", r"$\frac{$ & %"))
    assert "&lt;b&gt;$a_1$" in text_of(explorer)
    assert "<b>" not in text_of(explorer)
    bundle, _ = explorer._repr_mimebundle_()
    assert base64.b64decode(bundle["image/png"]).startswith(b"\x89PNG")
    assert "application/vnd.jupyter.widget-view+json" in bundle
    assert "failed" not in bundle["text/plain"]


class TestMagic:
    @pytest.mark.slow
    def test_it_stores_the_model_and_shows_the_explorer(self, shell, tmp_path):
        RUNS.to_csv(tmp_path / "my {runs}.csv", index=False)
        shell.user_ns["runs"] = RUNS
        for measured in ("runs", f'"{tmp_path}/my {{runs}}.csv"'):
            assert (
                repr(shell.run_cell_magic("pamela", f"amdahl --measured {measured} --x P", AMDAHL))
                == "<Explorer of <b>$a_1$, new>"
            )
        assert shell.user_ns["amdahl"].source == AMDAHL
        assert shell.run_cell_magic("pamela", "amdahl --quiet", AMDAHL) is None

    def test_a_library_machine_is_joined_and_says_what_it_assumes(self, shell):
        shell.user_ns["runs"] = pd.DataFrame({"machine": "archer2", "P": [128, 256], "time": [1e-5, 2e-5]})
        cell = "numeric parameter P  process main = allreduce(P, 8)"
        explorer = shell.run_cell_magic("pamela", "job --machine archer2 --measured runs", cell)
        assert shell.user_ns["job"].machine.name == "archer2"
        assert repr(explorer) == "<Explorer of archer2>"
        assert pk.load("archer2").notes[0] in text_of(explorer)

    def test_a_cell_with_no_main_is_a_machine(self, shell):
        shown = shell.run_cell_magic("pamela", "box", "numeric parameter gap = 3 process barrier(P) = delay(gap * P)")
        assert "<td>gap</td><td>3</td>" in shown._repr_html_()
        assert (
            repr(shell.run_cell_magic("pamela", "job --machine box", "process main = barrier(2)"))
            == "<Explorer of box>"
        )
        assert shell.user_ns["job"].reduce().time() == 6
        assert "a machine operation" in repr(shell.run_cell_magic("pamela", "job", "process main = barrier(2)"))

    @pytest.mark.parametrize(
        ("body", "words"), [("delay(oops)", "Unknown name 'oops'"), ("delay(1 / 0)", "Division by zero")]
    )
    def test_a_mistake_fails_the_cell_with_no_traceback(self, shell, capsys, body, words):
        assert not shell.run_cell(f"%%pamela broken\nprocess main = {body}").success
        shown = capsys.readouterr().out
        assert words in shown
        assert "^" in shown
        assert "Traceback" not in shown

    @pytest.mark.parametrize(
        ("line", "words"), [("a --colour", "--colour"), ("1st", "Python variable"), ("a --x Q", "no parameter 'Q'")]
    )
    def test_bad_options(self, shell, line, words):
        with refused(words):
            shell.run_cell_magic("pamela", line, AMDAHL)


def test_fit_raises_the_error_itself_with_its_place_and_its_remedy():
    model = pk.parse("numeric parameter P\nnumeric parameter work in 1..2\nprocess main = delay(work / P)")
    runs = pd.DataFrame({"P": [1, 2, 4], "time": [800.0, 400.0, 200.0]})
    explorer = model.explore(runs)
    with pytest.raises(pk.PamelaError) as raised:
        explorer.fit()
    assert raised.value.remedy and raised.value.remedy not in raised.value.message
    explorer.close()
