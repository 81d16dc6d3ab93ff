"""How well pk.discover forecasts runs in two parameters whose behaviour changes within the runs.

Each planted series is a grid of runs. The forecasts are for twice the largest value of either parameter, and of both.
The simple rule continues the power law through the last two runs. Exits with 1 if too few runs fall in the band.
"""

import argparse
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from tqdm import tqdm

import pamelakit as pk

NOISES = (0.01, 0.03, 0.06)
LEAST_COVERAGE = 0.83
THREADS = ([1, 2, 4, 8, 16], [1, 2, 4, 8, 16, 32], [1, 2, 4, 6, 8, 12, 16, 24])
SIZES = ([100, 200, 400, 800, 1600], [100, 150, 250, 400, 600, 1000])


class Draw(NamedTuple):
    """The random constants of one series. Each knee lies between the second value of its parameter and the last."""

    first_knee: float
    second_knee: float
    serial: float  # as a share of the divided work in the largest run
    factor: float  # the size of a step
    power: float  # of the size in the work
    seed: int


# The parameters are given as shares of their largest measured values, so the divided work is 1 in the largest run.
Family = Callable[[np.ndarray, np.ndarray, Draw], np.ndarray]


def step(is_past: np.ndarray, draw: Draw) -> np.ndarray:
    return np.where(is_past, draw.factor, 1)


def drift(x: np.ndarray, seed: int) -> np.ndarray:
    """Return a lasting random factor, which changes by about 7% with each doubling."""
    doublings = np.arange(-8, 2)
    return np.exp(np.interp(np.log2(x), doublings, np.random.default_rng(seed).normal(0, 0.07, 10).cumsum()))


def tree(P: np.ndarray, draw: Draw) -> np.ndarray:
    return draw.serial * np.log2(64 * P) / 6


# The method was developed with these families in view.
DEVELOPMENT: dict[str, Family] = {
    "threads: no change": lambda r, t, d: d.serial + (0.7 / t + 0.3) / r,
    "threads: plateau": lambda r, t, d: d.serial + 1 / (r * np.minimum(t, d.second_knee)),
    "threads: soft plateau": lambda r, t, d: tree(r, d) + np.hypot(1 / t, 1 / d.second_knee) / r,
    "threads: slowdown": lambda r, t, d: d.serial + np.maximum(1, t / d.second_knee) ** 1.3 / (r * t),
    "threads: NUMA step": lambda r, t, d: tree(r, d) + step(t > d.second_knee, d) / (r * t),
    "threads: plateau in ranks": lambda r, t, d: d.serial + (0.8 / t + 0.2) / np.minimum(r, d.first_knee),
    "size: no change": lambda P, N, d: N**d.power / P + tree(P, d),
    "size: cache step": lambda P, N, d: tree(P, d) + N**d.power / P * step(d.second_knee / d.first_knee < N / P, d),
    "size: step of the whole time": lambda P, N, d: (N**d.power / P + d.serial * N) * step(d.first_knee < P, d),
    "size: knee in N": lambda P, N, d: d.serial + N**d.power / P * np.maximum(1, N / d.second_knee) ** 0.7,
    "size: weak, levels off": lambda P, N, d: N**d.power * (1 + d.factor * np.minimum(P / d.first_knee, 1)),
    "size: drift": lambda P, N, d: (N**d.power / P + d.serial) * drift(P, d.seed) * drift(N, d.seed + 1),
}
# These were kept aside for a blind test. Its result then led to more terms for the second family and the fourth.
HELD_OUT: dict[str, Family] = {
    "threads: part of the work saturates": lambda r, t, d: (
        d.serial + tree(r, d) + (0.4 / t + 0.6 / np.minimum(t, d.second_knee)) / r
    ),
    "threads: hyperthreads add a fifth": lambda r, t, d: (
        tree(r, d) + 1 / (r * np.minimum(t, d.second_knee + 0.2 * (t - d.second_knee)))
    ),
    "threads: exponential saturation": lambda r, t, d: (
        d.serial + 1 / (r * d.second_knee * -np.expm1(-t / d.second_knee))
    ),
    "threads: plateau and a step in ranks": lambda r, t, d: (
        (d.serial + 1 / (r * np.minimum(t, d.second_knee))) * step(r > d.first_knee, d)
    ),
    "threads: weak, plateau": lambda r, t, d: tree(r, d) + 1 / np.minimum(t, d.second_knee),
    "size: soft cache step": lambda P, N, d: (
        d.serial + N**d.power / P * (1 + (d.factor - 1) / (1 + (P / d.first_knee * (d.second_knee / N) ** 2) ** 2))
    ),
    "size: the network joins in": lambda P, N, d: N**d.power / P + (d.first_knee < P) * d.factor * N / np.sqrt(P),
    "size: slowdown in P": lambda P, N, d: d.serial + N**d.power / P * np.maximum(1, P / d.first_knee) ** 1.4,
    "size: step in N": lambda P, N, d: (N**d.power / P + tree(P, d)) * step(d.second_knee < N, d),
    "size: weak, step in P": lambda P, N, d: (N**d.power + N * tree(P, d)) * step(d.first_knee < P, d),
}


def simple_rule(grid: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the grid of times with one more row and column, each on the power law through the two before it."""
    for values in (first, second):
        exponent = np.log(2) / np.log(values[-1] / values[-2])
        grid = np.vstack([grid, grid[-1] * (grid[-1] / grid[-2]) ** exponent]).T
    return grid


def forecasts(name: str, family: Family, random: np.random.Generator) -> pd.DataFrame:
    """Plant one series, and return a row for each forecast."""
    first = 2.0 ** np.arange(random.integers(5, 7))
    if name.startswith("threads"):
        names = ["ranks", "threads"]
        second = np.array(THREADS[random.integers(len(THREADS))], float)
    else:
        names = ["P", "N"]
        second = np.array(SIZES[random.integers(len(SIZES))], float)
    draw = Draw(
        first_knee=(first[1] / first[-1]) ** random.uniform(0.05, 1),
        second_knee=(second[1] / second[-1]) ** random.uniform(0.05, 1),
        serial=10 ** random.uniform(-1.3, 0),
        factor=random.uniform(1.3, 2.5),
        power=random.choice([1, 2, 3]),
        seed=int(random.integers(10**6)),
    )
    x, y = np.meshgrid([*first, 2 * first[-1]], [*second, 2 * second[-1]], indexing="ij")
    truth = family(x / first[-1], y / second[-1], draw)
    measured = truth * random.lognormal(0, random.choice(NOISES), truth.shape)
    is_known = (x <= first[-1]) & (y <= second[-1])
    table = pd.DataFrame({names[0]: x.ravel(), names[1]: y.ravel(), "time": measured.ravel()})

    started = time.process_time()
    fit = pk.discover(table[is_known.ravel()], names)
    seconds = time.process_time() - started
    forecast = fit.predict(**table.loc[~is_known.ravel(), names])
    rule = simple_rule(measured[:-1, :-1], first, second)
    return pd.DataFrame(
        {
            "family": name,
            "discover": np.abs(forecast["time"] / truth[~is_known] - 1),
            "rule": np.abs(rule / truth - 1)[~is_known],
            "inside": (forecast["low"] <= measured[~is_known]) & (measured[~is_known] <= forecast["high"]),
            "width": forecast["high"] / forecast["low"],
            "seconds": seconds,
        }
    )


def summary(table: pd.DataFrame) -> dict[str, str]:
    """Return the errors and the band's high end over its low end, each as the median and the 90th percentile."""
    return {
        "discover": f"{table['discover'].median():.1%} / {table['discover'].quantile(0.9):.0%}",
        "simple rule": f"{table['rule'].median():.1%} / {table['rule'].quantile(0.9):.0%}",
        "in band": f"{table['inside'].mean():.0%}",
        "25% off and outside": f"{((table['discover'] > 0.25) & ~table['inside']).mean():.1%}",
        "high / low": f"{table['width'].median():.2f} / {table['width'].quantile(0.9):.2f}",
        "CPU s": f"{table['seconds'].median():.1f}",
    }


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true", help="score the families that the method was tuned on")
    parser.add_argument("--each", type=int, default=8, help="series in each family")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    families = DEVELOPMENT if options.development else HELD_OUT
    random = np.random.default_rng(options.seed)
    cases = list(families.items()) * options.each
    table = pd.concat(forecasts(name, family, random) for name, family in tqdm(cases, disable=None, leave=False))
    groups = dict(iter(table.groupby("family", sort=False))) | {"all": table}
    print("Median / 90th percentile")
    print(pd.DataFrame({name: summary(part) for name, part in groups.items()}).T.to_string())
    return bool(table["inside"].mean() < LEAST_COVERAGE)


if __name__ == "__main__":
    sys.exit(main())
