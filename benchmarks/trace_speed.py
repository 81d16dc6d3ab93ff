"""Reading and drawing large traces, as ratios to a peer in the same run. Exits with 1 if a target is missed.

Each figure comes from a process of its own, after its imports. An argument changes the number of events.
"""

import json
import multiprocessing
import platform
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import otf2
from matplotlib.figure import Figure

import pamelakit as pk

RANKS = 4
read_trace = pk.read_trace


def write_otf2(folder: Path, events: int) -> None:
    """A ring of ranks. Each round has three regions of work, a send and a receive: 12 events, 2 of them messages."""
    with otf2.writer.open(str(folder), timer_resolution=10**9) as archive:
        define = archive.definitions
        node = define.system_tree_node("node")
        processes = [define.location_group(f"rank {rank}", system_tree_parent=node) for rank in range(RANKS)]
        threads = [define.location("thread", group=process) for process in processes]
        define.group("all", group_type=otf2.GroupType.COMM_LOCATIONS, paradigm=otf2.Paradigm.MPI, members=threads)
        group = define.group("world", group_type=otf2.GroupType.COMM_GROUP, paradigm=otf2.Paradigm.MPI, members=threads)
        world = define.comm("world", group)
        step, pack, solve, send, receive = map(define.region, ("step", "pack", "solve", "MPI_Send", "MPI_Recv"))
        for rank, thread in enumerate(threads):
            writer = archive.event_writer_from_location(thread)
            for now in range(0, 1200 * (events // 12 // RANKS), 1200):
                writer.enter(now, step)
                for region, start in ((pack, now + 100), (solve, now + 300), (send, now + 500), (receive, now + 800)):
                    writer.enter(start, region)
                    if region is send:
                        writer.mpi_send(start + 50, (rank + 1) % RANKS, world, 7, 4096)
                    elif region is receive:
                        writer.mpi_recv(start + 50, (rank - 1) % RANKS, world, 7, 4096)
                    writer.leave(start + 100, region)
                writer.leave(now + 1100, step)


def write_chrome(path: Path, events: int, phases: str) -> None:
    """Nested slices, each written as it ends, or as it begins and ends."""
    slices = (("pack", 1.25, 2.5), ("solve", 4.125, 3.0), ("exchange", 7.125, 1.5), ("step", 0.0, 9.5))
    marks = sorted(
        (start + length * (phase == "E"), phase != "E", phase, name) for name, start, length in slices for phase in "BE"
    )
    with path.open("w") as file:
        file.write('{"traceEvents": [')
        for number in range(events // (4 * len(phases))):
            place, now = {"pid": number % RANKS, "tid": 1}, 1000 + 10.001 * (number // RANKS)
            if phases == "X":
                batch = [
                    {"name": name, "ph": "X", "ts": round(now + start, 3), "dur": length}
                    for name, start, length in slices
                ]
            else:
                batch = [{"name": name, "ph": phase, "ts": round(now + moment, 3)} for moment, _, phase, name in marks]
            file.write(",\n" * bool(number) + json.dumps([event | place for event in batch])[1:-1])
        file.write("]}")


def rewrite(source: Path, target: Path, kind: str) -> None:
    """As we write it, or else with only its slices and flows."""
    read_trace(source).write(target)
    if kind == "flows":
        target.write_bytes(target.read_bytes().partition(b',\n"pamelakit":')[0] + b"}")


def tables(path: Path) -> object:
    trace = read_trace(path)
    return trace.regions, trace.messages


def iterate(folder: Path) -> None:
    with otf2.reader.open(str(folder / "traces.otf2")) as reader:
        for _ in reader.events:
            pass


def load(path: Path) -> object:
    with path.open() as file:
        return json.load(file)


def _memory(name: str) -> int:
    return 1024 * int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _timed(work, *arguments) -> tuple[float, int]:
    before, start = _memory("VmRSS"), time.perf_counter()
    result = work(*arguments)  # noqa: F841  (freeing it is not part of the time)
    return time.perf_counter() - start, _memory("VmHWM") - before


def cost(work, *arguments, repeats: int = 1) -> np.ndarray:
    """The least seconds and peak bytes."""
    costs = []
    for _ in range(repeats):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            costs.append(pool.submit(_timed, work, *arguments).result())
    return np.min(costs, axis=0)


def drawing(path: Path) -> tuple[float, float]:
    trace = read_trace(path)
    trace.plot(end=1e-6).png()
    start = time.perf_counter()
    trace.plot().png()
    middle = time.perf_counter()
    axes = Figure(figsize=(10, 3), dpi=144).subplots()
    for location, visits in trace.regions.groupby("location"):
        axes.broken_barh(np.column_stack([visits.start, visits.end - visits.start]), (location, 0.8))
    axes.figure.savefig(path.with_suffix(".png"))
    return middle - start, time.perf_counter() - middle


def main(events: int, folder: Path) -> bool:
    print(f"{events:,} events; Python {platform.python_version()} on {platform.machine()}")
    held = []

    def report(what: str, figure: float, most: float, detail: str) -> None:
        held.append(figure <= most)
        print(f"{what}: {figure:.3g} (target: at most {most:.3g}); {detail}", flush=True)

    def growth(what: str, large: np.ndarray, small: np.ndarray) -> None:
        report(
            f"{what}, time and memory over those of a tenth", max(large / small), 13, f"{np.round(large / small, 1)}"
        )

    for name, count in (("large", events), ("tenth", events // 10), ("fifth", events // 5)):
        write_otf2(folder / name, count)
    own, peer = cost(tables, folder / "large", repeats=3), cost(iterate, folder / "large")
    report(
        "OTF2, time over otf2's reader",
        own[0] / peer[0],
        1 / 30,
        f"{own[0]:.2f} s, {peer[0] / own[0]:.0f} times as fast",
    )
    report("OTF2, peak bytes an event", own[1] / events, 150, f"{own[1] / 1e6:.0f} MB")
    growth("OTF2", own, cost(tables, folder / "tenth", repeats=3))
    own, peer = drawing(folder / "fifth")
    report(f"Timeline of {events // 5:,} events, time over broken_barh", own / peer, 0.5, f"{own:.2f} s")

    file = folder / "trace.json"
    for kind in ("X", "BE", "flows", "written"):
        costs = []
        for count, archive in ((events // 10, "tenth"), (events, "large")):
            write_chrome(file, count, kind) if kind.isupper() else cost(rewrite, folder / archive, file, kind)
            costs.append(cost(tables, file, repeats=2))
        own, peer = costs[1], cost(load, file, repeats=2)
        report(f"Chrome {kind}, time over json.load", own[0] / peer[0], 1, f"{own[0]:.2f} s")
        report(f"Chrome {kind}, memory over json.load", own[1] / peer[1], 1, f"{own[1] / 1e6:.0f} MB")
        growth(f"Chrome {kind}", own, costs[0])
    return all(held)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 5_000_000, Path(scratch)))
