"""The steps under each lesson's "Try it", taken in the browser, with checks of what the lesson says will be seen."""

import os
import re

import numpy as np
from playwright.sync_api import expect
from pytest import approx

MEASURED = "measured, with range"
MS = 1e-3


def height(panel, x, line="predicted"):
    """Return the height of one of an explorer's lines at any x, as read from logarithmic axes."""
    mark = panel.marks[line]
    return np.exp(np.interp(np.log(x), np.log(mark["x"]), np.log(mark["y"])))


def errors(panel, points=MEASURED, line="predicted"):
    """Return the relative distance of a line from each of some points, by x."""
    mark = panel.marks[points]
    return {x: height(panel, x, line) / y - 1 for x, y in zip(mark["x"], mark["y"], strict=True)}


def worst(distances):
    return max(map(abs, distances.values()))


def bend(panel):
    """Return the x at which the strip's first limit ends."""
    return panel.marks["limit"]["pieces"][0]["right"]


def marked(plot, label):
    """Return the mark with this label, in the summary of a plot."""
    (mark,) = (mark for mark in plot["marks"] if mark["label"] == label)
    return mark


def words(plot):
    return " | ".join(plot["words"])


def predicted_beside_measured(lesson):
    explorer = lesson.explorer()
    start = explorer.wait_until(lambda panel: True)
    cirrus = [panel.title for panel in start].index("cirrus")
    lesson.says("Point at a curve to read its values.")
    assert "10" in " ".join(explorer.chart.hover(1, start[0].value(MEASURED, 1)))

    lesson.step("Drag `t_point` for `cirrus`")
    lesson.says("meets the circles on the left when `t_point` is about 6e-8")
    explorer.drag("t_point", 6e-8, (1e-8, 2e-7), cirrus)
    explorer.wait_until(lambda panel: all(abs(errors(panel)[P]) < 0.15 for P in (1, 2, 4, 8)), cirrus)

    lesson.step("Drag `t_halo` for `cirrus`")
    lesson.says("`t_halo` is about 1e-7, and then it bends between 16 and 32 nodes. The other three panels do not")
    explorer.drag("t_halo", 1e-7, (1e-9, 1e-6), cirrus)
    panels = explorer.wait_until(lambda panel: worst(errors(panel)) < 0.15, cirrus)
    assert 16 < bend(panels[cirrus]) < 32
    for before, after in zip(start, panels, strict=True):
        assert (errors(after) == errors(before)) == (after.title != "cirrus")

    lesson.step("Press **Fit**")
    lesson.says("a `t_point` of 6.1e-8 and a `t_halo` of 1.07e-7")
    explorer.press("Fit")
    explorer.chart.wait_until(lambda chart: all("90% band" in panel.marks for panel in chart.panels))
    assert explorer.value("t_point", cirrus) == approx(6.1e-8, rel=0.005)
    assert explorer.value("t_halo", cirrus) == approx(1.07e-7, rel=0.005)

    lesson.step("Press **Simulate**")
    lesson.says("The crosses lie on the bold lines.")
    for panel in simulated(explorer):
        assert worst(errors(panel, "simulated")) < 0.02
    explorer.shows("archer: The data cannot determine t_halo")  # Simulating has kept the fit.
    if path := os.environ.get("PAMELAKIT_SCREENSHOT"):  # the README's picture
        expect(explorer.tab.get_by_role("button", name="Simulate")).to_be_enabled()
        page = explorer.cell.page
        laptop = page.viewport_size
        page.set_viewport_size({"width": 1460, "height": 1400})  # The whole cell must be on the screen.
        page.locator(".jp-CodeCell", has_text="%%pamela sbli").first.screenshot(path=path)
        page.set_viewport_size(laptop)

    lesson.step("choose **efficiency**")
    lesson.says("efficiency of Cirrus is under 50%, and that of the other machines is about 80% or more")
    explorer.dropdown("show").select_option(label="efficiency")
    panels = explorer.wait_until(lambda panel: "efficiency" in panel.y.label)
    efficiency = {panel.title: panel.value(MEASURED, 32) / panel.value(MEASURED, 1) for panel in panels}
    assert efficiency.pop("cirrus") < 0.5
    assert min(efficiency.values()) > 0.78


def simulated(explorer):
    """Press Simulate, and return the panels once each has crosses out to the end of its line."""

    def is_done(panel):
        return "simulated" in panel.marks and max(panel.marks["simulated"]["x"]) == max(panel.marks["predicted"]["x"])

    explorer.press("Simulate")
    return explorer.chart.wait_until(lambda chart: all(map(is_done, chart.panels))).panels


def contention(lesson):
    explorer = lesson.explorer()

    def wait_for_bound(left, right):
        ends = approx([left, right])
        return explorer.wait_until(lambda panel: [height(panel, P, "lower bound") for P in (1, 64)] == ends)[0]

    lesson.says("The bound is flat up to 11 clients, and from there it rises in proportion to P.")
    panel = wait_for_bound(1.1, 6.4)
    assert height(panel, np.array([11, 16, 32]), "lower bound") == approx([1.1, 1.6, 3.2])
    assert {"without contention", "upper bound"} < panel.marks.keys()
    assert worst(errors(panel)) < 0.05

    lesson.step("Halve `think`")
    lesson.says("drops from 1.1 s to 0.6 s, and the right side stays where it was")
    explorer.enter("think", "50ms")
    wait_for_bound(0.6, 6.4)

    lesson.step("Put `think` back to `100ms`, and halve `service`")
    lesson.says("drops by half, and the left side drops only to 1.05 s. The bend moves from 11 clients to 21.")
    explorer.enter("think", "100ms")
    explorer.enter("service", "5ms")
    assert bend(wait_for_bound(1.05, 3.2)) == approx(21, abs=1)


def bounds_estimates_simulation(lesson):
    explorer = lesson.explorer()

    def gap(panel):
        return height(panel, 11) - height(panel, 11, "lower bound")

    lesson.step("Press **Simulate**")
    lesson.says("The crosses follow the bold line, and lie well above the bound near the bend.")
    (panel,) = simulated(explorer)
    assert np.median(np.abs(list(errors(panel, "simulated").values()))) < 0.1
    assert height(panel, 11, "simulated") > 1.3 * height(panel, 11, "lower bound")

    lesson.step("Drag `chance` down to 0")
    lesson.says("the gap at P = 11 shrinks from more than 0.5 s to 0.1 s")
    assert gap(panel) > 0.5
    explorer.drag("chance", 0, (0, 1))
    explorer.wait_until(lambda panel: gap(panel) == approx(0.1, abs=0.01))


def machines_and_layouts(lesson):
    explorer = lesson.explorer()
    bus, cluster, _ = explorer.wait_until(lambda panel: True, 2)
    lesson.says("Its curve is almost flat from 16 to 32 processors")
    assert height(cluster, 32) == approx(height(cluster, 16), rel=0.1)
    explorer.shows("P = 16: T = 0.134 s")

    def set_stride(stride, time):
        explorer.enter("stride", str(stride))
        explorer.shows(f"P = 16: T = {time} s")
        # The curve need not have a point at P = 16, and between its points it is straight.
        panels = explorer.wait_until(lambda panel: height(panel, 16) == approx(time, rel=0.1), 2)
        assert [height(panel, 16) for panel in panels[:2]] == [height(bus, 16), height(cluster, 16)]

    lesson.step("Set `stride` to 513")
    lesson.says("Only the vector machine's panel changes.")
    lesson.says("That time falls from 0.134 s to 0.0021 s")
    set_stride(513, 0.0021)

    lesson.step("Set `stride` to 514, and then to 516")
    lesson.says("It doubles at 514, and doubles again at 516.")
    set_stride(514, 0.00419)
    set_stride(516, 0.00839)


def forecasting(lesson):
    sliders = lesson.sliders()
    lesson.step("Drag `largest` to the right")
    plots = {8: sliders.plot()}
    for largest in (11, 16, 24):
        plots[largest] = sliders.drag("largest", largest)
    fastest, slowest = marked(plots[8], "hidden")["right"]
    bands = {largest: marked(plot, "90% band")["right"] for largest, plot in plots.items()}

    lesson.says("With runs up to 8 or 11 clients, the forecast is nearly flat, and the band is far below the runs")
    for largest in (8, 11):
        line = marked(plots[largest], "forecast")
        assert line["right"][0] < 1.4 * line["left"][0]
        assert bands[largest][1] < 0.75 * fastest

    lesson.says("Its band now holds those runs, but only because it is very wide. At 24, the band is narrow and still")
    for largest in (16, 24):
        assert bands[largest][0] < fastest < slowest < bands[largest][1]
    assert bands[16][1] > 2 * bands[16][0]
    assert bands[24][1] < 1.25 * bands[24][0]
    sliders.wait_until_saved()


def traces(lesson):
    sliders = lesson.sliders()

    def waits(plot):
        return {int(rank): int(share) for rank, share in re.findall(r"rank (\d) waits for (\d+)%", words(plot))}

    lesson.step("Drag `multiple` down to 0")
    lesson.says("At 0.9, both ranks wait for only 2% to 3% of the time. At 0.75 and below, only rank 1 waits.")
    assert list(waits(sliders.plot())) == [0]
    assert waits(sliders.drag("multiple", 0.9)) == {0: 2, 1: 3}
    for multiple in (0.75, 0.5, 0.25, 0):
        assert list(waits(sliders.drag("multiple", multiple))) == [1]


def wait_states(lesson):
    sliders = lesson.sliders()
    lesson.step("Drag `rank` to each of its values")
    lesson.says("gains nothing on ranks 0 and 1. It gains 30 ms on rank 2, and 80 ms on rank 3.")
    for rank, gain in enumerate([0, 0, 30, 80]):
        assert f"the run gains {gain} ms" in words(sliders.drag("rank", rank))

    lesson.step("drag `factor` to 0.25 and then to 0")
    lesson.says("Rank 3 gains 119 ms at both 0.25 and 0.")
    for factor in (0.25, 0):
        assert "the run gains 119 ms" in words(sliders.drag("factor", factor))


def screening(lesson):
    explorer = lesson.explorer()

    def slope(panel):
        line = panel.marks["predicted"]
        before, after = np.interp([0.98 * MS, 1.02 * MS], line["x"], line["y"])
        return (after - before) / (0.04 * MS)

    lesson.says("The vertical line marks the present time of `label`, which is 1 ms for each frame.")
    (panel,) = explorer.wait_until(lambda panel: slope(panel) == approx(0))
    assert panel.marks["slider's value"]["value"] == approx(1 * MS)

    lesson.step("Drag `smooth` down")
    lesson.says("below 0.3 ms. The curve then rises at that line, and the run takes 0.06 s however much further")
    for smooth in (0.2 * MS, 0):
        explorer.drag("smooth", smooth, (0, 2 * MS))
        flat_part = approx(60 * (smooth + 0.7 * MS), rel=0.05)
        (panel,) = explorer.wait_until(lambda panel, flat_part=flat_part: panel.value("predicted", 0) == flat_part)
        assert slope(panel) == approx(60)
        explorer.shows("T = 0.06 s")


def roofline(lesson):
    sliders = lesson.sliders()

    def roof(plot):
        """Return the slope's flops for each unit of intensity, and the height of the flat top."""
        line = plot["marks"][0]
        return np.array([line["left"][0] / line["x"][0], line["right"][0]])

    start = sliders.plot()
    lesson.says("The dots stay where they were measured.")
    lesson.step("Drag `memory` to 2")
    lesson.says("Twice the bandwidth doubles the roof over `by_rows` and `by_columns`")
    plot = sliders.drag("memory", 2)
    assert roof(plot) / roof(start) == approx([2, 1], rel=0.01)
    assert plot["marks"][-1] == start["marks"][-1]

    lesson.step("Put `memory` back to 1, and drag `arithmetic` to 2")
    lesson.says("Twice the flop rate doubles it only over `polynomial`")
    sliders.drag("memory", 1)
    plot = sliders.drag("arithmetic", 2)
    assert roof(plot) / roof(start) == approx([1, 2], rel=0.01)
    slope, top = roof(plot)
    assert 0.125 < top / slope < 4.125  # The corner is still between the intensities of by_rows and polynomial.


def a_whole_study(lesson):
    explorer = lesson.explorer()
    lesson.says("it is within 30% of every circle. But most circles lie *below* the line")
    (panel,) = explorer.wait_until(lambda panel: worst(errors(panel)) < 0.3)
    assert np.median(list(errors(panel).values())) > 0

    lesson.step("Drag `P` to 1")
    lesson.says("On one rank the line is further off, by up to about 50%.")
    explorer.drag("P", 1, (1, 2))
    explorer.wait_until(lambda panel: 0.45 < worst(errors(panel)) < 0.55)

    lesson.step("Put `P` back to 2. Then lower `traffic`")
    lesson.says("it meets those circles when `traffic` is about 70 bytes")
    explorer.drag("P", 2, (1, 2))
    explorer.wait_until(lambda panel: worst(errors(panel)) < 0.3)
    explorer.drag("traffic", 70, (10, 200))
    explorer.wait_until(lambda panel: all(abs(errors(panel)[N]) < 0.05 for N in (256, 512)))
    assert explorer.value("traffic") == approx(70, rel=0.05)

    lesson.step("Drag `cache` to each of its values")
    lesson.says("Both 12 MB and 16 MB do so.")
    sliders = lesson.sliders()
    largest_of_the_rest = 16 * 768**2 / 1e6
    separating = []
    for cache in sliders.choices["cache"]:
        plot = sliders.drag("cache", cache)
        line = marked(plot, f"a cache of {cache} MB")["x"][0]
        if max(largest_of_the_rest, marked(plot, "P = 2")["x"][-1]) < line < marked(plot, "P = 1")["x"][-1]:
            separating.append(cache)
    assert separating == [12, 16]


def bar_lengths(plot, names):
    return {name: mark["x"][-1] for name, mark in zip(names, plot["marks"], strict=True)}


def from_small_runs_to_a_plan(lesson):
    sliders = lesson.sliders()
    regions = ["set_up", "heaters", "spread"]
    lesson.step("Drag it to 16")
    lesson.says("starts at 2, where `heaters` has about 3% of the work")
    assert bar_lengths(sliders.plot(), regions)["heaters"] == approx(3, abs=0.5)
    lesson.says("where `heaters` has about 14%")
    assert bar_lengths(sliders.drag("P", 16), regions)["heaters"] == approx(14, abs=0.5)
    lesson.says('The title says "1024 ranks", and `heaters` now has by far the longest bar.')
    plot = sliders.drag("P", 1024)
    shares = bar_lengths(plot, regions)
    assert "1024 ranks" in plot["words"]
    assert shares.pop("heaters") > 3 * max(shares.values())

    lesson.step("Double-click `plate-report.html`")
    lesson.says('under the heading "Nodes for the heated plate"')
    lesson.page.locator(".jp-DirListing-item", has_text="plate-report.html").dblclick()
    report = lesson.page.frame_locator(".jp-HTMLViewer iframe")
    expect(report.get_by_role("heading", name="Nodes for the heated plate")).to_be_visible()


def training_on_gpus(lesson):
    sliders = lesson.sliders()
    parts = ["layer_compute", "logits", "bubble", "tensor_parallel", "other"]
    lesson.says("the title says that a step takes 100 s and 26 GB")
    start = sliders.plot()
    assert "A step takes 100 s and 26 GB, which fits." in start["words"]

    lesson.step("Drag `pp` to 24. The memory falls to 17 GB, but `logits` and `bubble` grow, and the step takes 121 s.")
    deeper = sliders.drag("pp", 24)
    assert "A step takes 121 s and 17 GB, which fits." in deeper["words"]
    for part in ("logits", "bubble"):
        assert bar_lengths(deeper, parts)[part] > bar_lengths(start, parts)[part]

    lesson.step("drag `micro_batch` to 16")
    lesson.says("`bubble` grows again. They also have more activations, and the title says that the layout does not")
    larger = sliders.drag("micro_batch", 16)
    assert bar_lengths(larger, parts)["bubble"] > bar_lengths(deeper, parts)["bubble"]
    assert "does not fit" in words(larger)


STEPS = {
    1: predicted_beside_measured,
    2: contention,
    3: bounds_estimates_simulation,
    4: machines_and_layouts,
    5: forecasting,
    6: traces,
    7: wait_states,
    8: screening,
    9: roofline,
    10: a_whole_study,
    11: from_small_runs_to_a_plan,
    12: training_on_gpus,
}
