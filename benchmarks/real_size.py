"""How long answers take for models of real applications on archer2, in CPU time. Exits with 1 if a target is missed.

With no arguments it measures the library's application programs. Otherwise each argument is a program or a file. For a
model whose ranks are not P, name the parameter that sets them and its largest value, as in cube.pam:Q=46.
"""

import gc
import platform
import statistics
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import pamelakit as pk

PROGRAMS = ("lulesh", "multigrid", "wavefront", "md")
MACHINE = "archer2"
MOST_RANKS = 100_000
POINTS_OF_A_CURVE = 17
RUNS = 6
LARGEST_RUN = 4096  # ranks
UNKNOWNS = {"memory_bandwidth": 200e9, "bandwidth": 6e9}  # with the values that the made-up runs have
SLIDER_STEPS = 10
FIRST_CURVE_TARGET = 1.0
FIT_TARGET = 3.0
SLIDER_TARGET = 2.0  # times a step of `stencil`


class Case(NamedTuple):
    """A model, the parameter that sets its ranks, and that parameter's value at about MOST_RANKS."""

    name: str
    x: str = "P"
    most: int = MOST_RANKS

    @staticmethod
    def of(argument: str) -> "Case":
        name, _, setting = argument.partition(":")
        x, _, most = setting.partition("=")
        return Case(name, x, int(most)) if setting else Case(name)

    def sizes(self, least_ranks: int, most_ranks: int, count: int) -> np.ndarray:
        """Values of x whose ranks are spread geometrically, if the ranks are a power of x."""
        ranks = np.geomspace(least_ranks, most_ranks, count)
        return np.unique(np.rint(self.most ** (np.log(ranks) / np.log(MOST_RANKS))).astype(int))

    def model(self) -> pk.Model:
        return pk.load(self.name).on(MACHINE)


def seconds(work: Callable[[], object]) -> float:
    gc.collect()  # This also drops what was kept for the last model's formulas.
    start = time.process_time()
    work()
    return time.process_time() - start


def first_curve(case: Case) -> float:
    def work() -> None:
        sizes = {case.x: case.sizes(1, MOST_RANKS, POINTS_OF_A_CURVE)}
        reduction = case.model().reduce()
        reduction.time(**sizes)
        reduction.bottleneck(**sizes)

    return seconds(work)


def fit(case: Case) -> float:
    """The runs are the bound at other values of the unknowns, plus 2% and noise of 1%."""
    sizes = case.sizes(128, LARGEST_RUN, RUNS)
    times = case.model().reduce().time(**{case.x: sizes}, **UNKNOWNS)
    runs = pd.DataFrame({case.x: sizes, "time": times * np.random.default_rng(0).normal(1.02, 0.01, len(sizes))})
    return seconds(lambda: case.model().fit(runs, list(UNKNOWNS)))


def slider_step(case: Case) -> float:
    """The median time from a step of the slider for the problem's size to its image."""
    explorer = case.model().explore(x=case.x)
    controls = explorer._workbench.state.sliders.controls[0]
    slider = controls["N" if "N" in controls else next(name for name in controls if name != case.x)].slider
    delays = []
    for _ in range(SLIDER_STEPS):
        value = max(slider.value * 1.02, slider.value + 1)
        start = time.thread_time()  # A curve that needs simulation follows in another thread.
        slider.value = value
        delays.append(time.thread_time() - start)
    explorer.close()
    return statistics.median(delays)


if __name__ == "__main__":
    print(f"CPU time on {MACHINE}; Python {platform.python_version()}")
    # These load the grammar, the machine, the fitting code and the compiled engine, which a notebook does only once.
    fit(Case("triad"))
    pk.load("triad").on(MACHINE).simulate(engine="compiled")
    peer = slider_step(Case("stencil"))
    print(f"stencil: a slider's step {peer * 1000:.0f} ms", flush=True)
    missed = False
    for case in map(Case.of, sys.argv[1:] or PROGRAMS):
        curve = first_curve(case)
        print(f"{case.name}: first curve and bottleneck {curve:.2f} s (target {FIRST_CURVE_TARGET})", flush=True)
        step = slider_step(case)
        print(f"  a slider's step {step * 1000:.0f} ms, {step / peer:.1f} of stencil's ({SLIDER_TARGET})", flush=True)
        fitting = fit(case)
        print(f"  a fit of {len(UNKNOWNS)} unknowns {fitting:.1f} s ({FIT_TARGET})", flush=True)
        missed |= curve > FIRST_CURVE_TARGET or fitting > FIT_TARGET or step > SLIDER_TARGET * peer
    sys.exit(missed)
