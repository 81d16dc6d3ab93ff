"""How well a study forecasts work far beyond its runs, on scripted programs with planted laws. It takes a minute.

Each program has a main region that the ranks divide, and one to six tiny regions whose times are ragged overhead. Most
have a planted region too, which is 1% to 15% of the largest run's work. With `--unmarked` that work lies in
the main region, whose noise may hide it. The simple rule is a power law through the largest runs. Exits with 1 if
the target is missed.
"""

import argparse
import itertools
import math
import sys

import numpy as np
import pandas as pd
from study_models import power_law

import pamelakit as pk
from pamelakit.studies.run import Run

RANKS = [(2, 4, 9), (2, 4, 8, 16), (4, 8, 16, 32)]
SIZES = [(300, 600), (300, 450, 600), (600,)]
FAR = {"P": 4096, "N": 12_000}
RIGHT = 1.5  # A forecast within this factor of the truth counts as right,
WRONG = 3  # and one beyond this factor as wrong.
TARGET = 0.05  # the most wrong forecasts, where the planted work has a region of its own
PLANTED = {  # in the ranks, the size and the number of dimensions
    "nothing": lambda p, n, d: 0,
    "a surface": lambda p, n, d: (n**d / p) ** (1 - 1 / d),
    "a constant": lambda p, n, d: 1,
    "a repeated side": lambda p, n, d: n,
    "a repeated whole": lambda p, n, d: n**d,
    "a loop over ranks": lambda p, n, d: p,
}


def scripted(planted: str, unmarked: bool, random: np.random.Generator) -> tuple[pk.Study, dict[str, int], float]:
    """Return a study, a far point and the true work there."""
    ranks = RANKS[random.integers(len(RANKS))]
    sizes = SIZES[random.integers(len(SIZES))]
    dimensions = int(random.integers(2, 4))
    noise = random.uniform(0.01, 0.05)
    share = math.exp(random.uniform(math.log(0.01), math.log(0.15)))
    overheads = np.exp(random.uniform(math.log(0.0005), math.log(0.01), random.integers(1, 7)))
    raggedness = random.uniform(0.1, 0.5, len(overheads))
    # Overhead rises in small runs, as caches go cold and more ranks share a core, and then it levels off.
    drifts = random.uniform(0, 0.4, (len(overheads), 2))
    law = PLANTED[planted]

    def seconds(p: int, n: int) -> dict[str, float]:
        times = {"main": (n / sizes[-1]) ** dimensions * ranks[-1] / p}
        if law(p, n, dimensions):
            times["planted"] = share * law(p, n, dimensions) / law(ranks[-1], sizes[-1], dimensions)
        if unmarked:
            times = {"main": sum(times.values())}
        tiny = overheads * (np.minimum([p / ranks[-1], n / sizes[-1]], 1) ** drifts).prod(axis=1)
        return times | {f"tiny {number}": time for number, time in enumerate(tiny)}

    runs = []
    for p, n in itertools.product(ranks, sizes):
        times = pd.Series(seconds(p, n))
        times *= random.lognormal(0, [*[noise] * (len(times) - len(overheads)), *raggedness])
        regions = pd.DataFrame({"time": times, "slowest": times, "calls": 1.0, "bytes": 0.0, "mpi": False})
        runs.append(Run("", {"P": p, "N": n}, math.nan, times.sum(), 0, 0, 0, regions))
    point = FAR if len(sizes) > 1 else {"P": FAR["P"], "N": sizes[0]}
    return pk.Study(tuple(runs)), point, sum(seconds(point["P"], point["N"]).values())


def outcome(planted: str, unmarked: bool, random: np.random.Generator) -> dict[str, bool]:
    """Return how the forecasts for one scripted study fare."""
    study, point, truth = scripted(planted, unmarked, random)
    points = pd.DataFrame([point])
    laws = abs(math.log(study.forecast.by_region(points)["time"].sum() / truth))
    is_unknown = math.isnan(study.forecast.times(points)["work"][0])
    low, high = study.forecast.headline_range(points)
    varied = {name: value for name, value in point.items() if study.runs[name].nunique() > 1}
    return {
        "laws right": laws < math.log(RIGHT),
        "laws wrong": laws > math.log(WRONG),
        "unknown": is_unknown,
        "predict wrong": laws > math.log(WRONG) and not is_unknown,
        "in range": low[0] / RIGHT < truth < high[0] * RIGHT,
        "simple rule right": abs(math.log(power_law(study, "work", varied) / truth)) < math.log(RIGHT),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--studies", type=int, default=30, help="for each planted law")
    parser.add_argument("--unmarked", action="store_true", help="put the planted work in the main region")
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    rows = {}
    for name in PLANTED:
        rows[name] = pd.DataFrame([outcome(name, options.unmarked, random) for _ in range(options.studies)]).mean()
    table = pd.DataFrame(rows).T
    table.loc["all"] = table.mean()
    print(table.to_string(float_format="{:.0%}".format))
    return int(not options.unmarked and table["predict wrong"]["all"] > TARGET)


if __name__ == "__main__":
    sys.exit(main())
