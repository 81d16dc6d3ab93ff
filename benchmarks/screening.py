"""Checks screening's advice on the image pipeline, by really speeding up its first choice and the profile's.

With --keep, it also renews the logs of both case studies. Exits with 1 if the advice is not the better one.
"""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import pamelakit as pk

STUDIES = Path(__file__).resolve().parents[1] / "notebooks" / "studies"
REPEATS = 21


def profile(faster: str):
    profiles = [pk.record(["./pipeline", faster]).profile() for _ in range(5)]
    return pd.concat(profiles).groupby("region")["exclusive"].median()


def confirmed() -> bool:
    screening = pk.screen(["./pipeline"], log="pipeline.jsonl", progress=False)
    effects, plain = screening.effects, profile("")
    choices = {"screening": effects.index[0], "the profile": plain[plain.index.isin(effects.index)].idxmax()}
    print(screening)
    runs = pk.measure(["./pipeline", "{faster}"], {"faster": ["", *choices.values()]}, REPEATS, progress=False)
    times = runs.groupby("faster")["time"].median()
    for adviser, region in choices.items():
        share = profile(region)[region] / plain[region]
        print(
            f"First by {adviser}: {region}. At {share:.2f} of its time, the run takes {times[region] / times['']:.2f} "
            f"of {times['']:.3f} s."
        )
    return bool(times[choices["screening"]] < 0.9 * times[choices["the profile"]])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in ("pipeline", "quicksort"):
            command = ["gcc", "-O2", "-pthread", f"-I{pk.include_dir()}", STUDIES / f"{name}.c", "-o", name, "-lm"]
            subprocess.run(command, check=True)
        held = confirmed()
        print(pk.screen(["./quicksort", "{P}"], grid={"P": [1, 2]}, log="quicksort.jsonl", progress=False))
        for log in Path().glob("*.jsonl") if "--keep" in sys.argv else ():
            (STUDIES / log.name).write_bytes(log.read_bytes())
    sys.exit(not held)
