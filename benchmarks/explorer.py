"""The explorer's and the import's delays, as ratios to a peer in the same run. Exits with 1 if a target is missed.

The explorer is timed in Chromium, from a slider's step to the frame that shows it. Its peer is the released explorer,
which drew PNG images in the kernel, and is taken from git.
"""

import io
import statistics
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

import nbformat
from playwright.sync_api import Locator, Page
from reduction import REPAIR

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT))
from tests.helpers.browser import PATIENCE, opened_page, run_all, started_lab  # noqa: E402

RELEASED = "f997108"
SHARE_OF_THE_RELEASED = 1.0
SHARE_OF_THE_IMPORTS = 0.5
ROUNDS = 3
STEPS = 12  # in a round. Each is a hundredth of the slider.

AMDAHL = """numeric parameter P   numeric parameter serial = 1 in 0.01..100   numeric parameter work = 64
process main = delay(serial) ; par (p = 1, P) delay(work / P)"""
RANDOM_REPAIR = REPAIR.replace("delay(10)", "delay(exponential(10))")
SETUP = """
import numpy as np, pandas as pd, pamelakit as pk, pamelakit.library
assert pk.__file__.startswith(sys.path[0])

def with_runs(model, machines):
    # These made-up timings lie a little above the bound, with three at each size.
    P = np.repeat(4 ** np.arange(6), 3)
    noise = np.random.default_rng(0).uniform(1.05, 1.3, len(P))
    tables = []
    for name in machines:
        there = model.on(name) if name in pk.library.machines() else model
        tables.append(pd.DataFrame({"machine": name, "P": P, "time": there.reduce().time(P=P) * noise}))
    return model.explore(pd.concat(tables))
"""
# What is shown, the cell that shows it, and the sliders to drag.
CASES = [
    ("repair", f"pk.parse({REPAIR!r}).explore()", ["N"]),
    ("random repair", f"pk.parse({RANDOM_REPAIR!r}).bind(N=200).explore()", ["N"]),
    ("Amdahl, 2 panels with runs", f"with_runs(pk.parse({AMDAHL!r}), ['old', 'new'])", ["serial"]),
    ("stencil, 3 panels with runs", "with_runs(pk.load('stencil'), ['archer2', 'cirrus', 'archer'])", ["N", "P"]),
]

# A step has reached the screen at the end of the frame that draws it, which is when a message posted in it arrives.
DRAG = """async (output, [name, steps]) => {
  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const endOfFrame = () => new Promise((resolve) => {
    const channel = new MessageChannel();
    channel.port1.onmessage = () => resolve(performance.now());
    channel.port2.postMessage(null);
  });

  async function imageShown() {
    const image = output.querySelector("img.widget-image");
    await new Promise((resolve) => image.addEventListener("load", resolve, { once: true }));
    await image.decode().catch(() => {}); // It fails if the next image has come already.
    await new Promise(requestAnimationFrame);
    return endOfFrame();
  }

  // The panels may be drawn in different frames, and the last one counts.
  async function chartShown() {
    const view = output.querySelector(".pamelakit-chart").chartView;
    const before = view.text;
    const { stroke } = CanvasRenderingContext2D.prototype;
    let first, shown, drawnAt, isInFrame;
    CanvasRenderingContext2D.prototype.stroke = function (...path) {
      if (view.text !== before && view.text === (first ??= view.text) && !isInFrame) {
        isInFrame = true;
        drawnAt = performance.now();
        shown = endOfFrame().finally(() => (isInFrame = false));
      }
      stroke.apply(this, path);
    };
    while (!shown || performance.now() < drawnAt + 60) await pause(20);
    CanvasRenderingContext2D.prototype.stroke = stroke;
    return shown;
  }

  const row = [...output.querySelectorAll(".widget-slider")].find((each) => each.firstChild.textContent === name);
  const slider = row.querySelector(".noUi-target").noUiSlider;
  const { min, max } = slider.options.range;
  const direction = Number(slider.get()) < (min + max) / 2 ? 1 : -1;
  const isLive = output.querySelector(".pamelakit-chart") !== null;
  const delays = [];
  for (let step = 0; step < steps; step++) {
    await pause((isLive ? 0 : 60) + ((7 * step) % 17)); // A step may come at any moment of a frame.
    const shown = isLive ? chartShown() : imageShown();
    const start = performance.now();
    slider.set(Number(slider.get()) + (direction * (max - min)) / 100);
    const end = await Promise.race([shown, pause(20000)]);
    if (!end) throw new Error(`A step of ${name} changed nothing.`);
    delays.push(end - start);
  }
  return delays;
}"""


def unpack_the_release(folder: Path) -> None:
    archive = subprocess.run(["git", "archive", RELEASED, "pamelakit"], cwd=ROOT, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")


def open_explorers(page: Page, lab: str, notebook: Path, package: Path) -> list[Locator]:
    """Run a notebook of the cases with the package in this folder, and return their outputs."""
    sources = [f"import sys; sys.path.insert(0, {str(package)!r})" + SETUP, *(cell for _, cell, _ in CASES)]
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), notebook)
    page.goto(lab.replace("/?", f"/lab/workspaces/{notebook.stem}/tree/{notebook.name}?"))
    run_all(page)
    outputs = [page.locator(".jp-CodeCell .jp-OutputArea").nth(1 + number) for number in range(len(CASES))]
    outputs[-1].locator(".widget-slider").first.wait_for()
    return outputs


def drag(output: Locator, name: str) -> list[float]:
    """Return the milliseconds from each step of a drag to the screen."""
    output.locator("img.widget-image, .pamelakit-canvas").first.scroll_into_view_if_needed()
    delays: list[float] = output.evaluate(DRAG, [name, STEPS])
    output.page.wait_for_timeout(1500)  # What follows a drag in the background must not slow the other explorer.
    return delays


def slider_rows() -> Iterator[tuple[str, float, float]]:
    with tempfile.TemporaryDirectory() as name, started_lab(Path(name)) as lab, opened_page() as page:
        folder = Path(name)
        unpack_the_release(folder / "released")
        other_page = page.context.browser.new_page(viewport=page.viewport_size)
        other_page.set_default_timeout(PATIENCE)
        ours = open_explorers(page, lab, folder / "lessons" / "ours.ipynb", ROOT)
        theirs = open_explorers(other_page, lab, folder / "lessons" / "released.ipynb", folder / "released")
        for (title, _, sliders), our_output, their_output in zip(CASES, ours, theirs, strict=True):
            for slider in sliders:
                our_delays = []
                their_delays = []
                for _ in range(ROUNDS):
                    our_delays += drag(our_output, slider)
                    their_delays += drag(their_output, slider)
                our_mean = statistics.mean(our_delays)
                their_mean = statistics.mean(their_delays)
                medians = f"medians {statistics.median(our_delays):.0f} and {statistics.median(their_delays):.0f}"
                words = f"{title}, dragging {slider}: {our_mean:.0f} ms a step, against {their_mean:.0f} ({medians})"
                yield words, our_mean / their_mean, SHARE_OF_THE_RELEASED


def cold(code: str, setup: str = "pass") -> float:
    script = f"import time; {setup}; start = time.perf_counter(); {code}; print(time.perf_counter() - start)"
    runs = (subprocess.run([sys.executable, "-c", script], capture_output=True, check=True) for _ in range(3))
    return min(float(run.stdout) for run in runs)


def import_rows() -> Iterator[tuple[str, float, float]]:
    peer = cold("import sympy, pandas, matplotlib.pyplot")
    shell = "from IPython.core.interactiveshell import InteractiveShell; shell = InteractiveShell.instance()"
    for title, seconds in (
        ("import pamelakit", cold("import pamelakit")),
        ("that and pk.parse", cold(f"import pamelakit; pamelakit.parse({REPAIR!r})")),
        ("%load_ext pamelakit", cold("shell.run_line_magic('load_ext', 'pamelakit')", shell)),
    ):
        words = f"{seconds * 1000:.0f} ms, against {peer * 1000:.0f} for SymPy, pandas and pyplot"
        yield f"{title}: {words}", seconds / peer, SHARE_OF_THE_IMPORTS


if __name__ == "__main__":
    print(
        f"The mean of {ROUNDS * STEPS} steps of a slider, changes of axis included, against the explorer of {RELEASED}"
    )
    missed = False
    for rows in (slider_rows, import_rows):
        for words, ratio, target in rows():
            missed |= ratio > target
            print(f"{words}; ratio {ratio:.2f} (target: at most {target})", flush=True)
    sys.exit(missed)
