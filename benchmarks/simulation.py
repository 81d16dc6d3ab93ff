"""The compiled engine beside SimPy, SimGrid and C; its memory; interrupts; and two Dask workers.

Exits with 1 if a target is missed. SimGrid needs Debian's libsimgrid-dev. Rivals take turns, and the best time counts.
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import simpy
from distributed import Client, LocalCluster

import pamelakit as pk

PEERS = Path(__file__).with_name("peers")
SIZES = "numeric parameter P  numeric parameter N\n"
MODELS = {
    "repair": f"""{SIZES} resource server = fcfs(1)
        process main = par (p = 1, P) seq (i = 1, N) {{ delay(exponential(10)) ; use(server, exponential(0.1)) }}""",
    "ring": f"""{SIZES} channel inbox(p)
        process main = par (p = 0, P - 1) seq (i = 1, N) {{
            delay(exponential(1)) ; send(inbox((p + 1) mod P)) ; recv(inbox(p))
        }}""",
}
CASES = [("repair", 1000, 200), ("repair", 100_000, 5), ("ring", 1024, 100)]
held = []


def report(what: str, value: float, least: float = 0, most: float = np.inf) -> None:
    held.append(least <= value <= most)
    target = f"at least {least:g}" if least else f"at most {most:g}"
    print(f"{what}: {value:.3g} ({target}){'' if held[-1] else '  MISSED'}", flush=True)


def timed(work, *arguments, **keywords):
    start = time.perf_counter()
    return work(*arguments, **keywords), time.perf_counter() - start


def by_hand(name: str, size: int, rounds: int) -> float:
    env = simpy.Environment()
    server, inboxes = simpy.Resource(env), [simpy.Store(env) for _ in range(size * (name == "ring"))]

    def client(_):
        for _ in range(rounds):
            yield env.timeout(random.expovariate(0.1))
            with server.request() as request:
                yield request
                yield env.timeout(random.expovariate(10))

    def rank(p):
        for _ in range(rounds):
            yield env.timeout(random.expovariate(1))
            inboxes[(p + 1) % size].put(None)
            yield inboxes[p].get()

    for p in range(size):
        env.process((rank if name == "ring" else client)(p))
    env.run()
    return env.now


def printed(*words) -> tuple[float, ...]:
    return tuple(map(float, subprocess.check_output(list(map(str, words)), stderr=subprocess.DEVNULL).split()))


def race(folder: Path, name: str, size: int, rounds: int) -> None:
    model = pk.parse(MODELS[name]).bind(P=size, N=rounds)
    # A guard page for each of 100,000 stacks would pass the kernel's limit on mappings.
    options = ["--cfg=contexts/stack-size:32", "--cfg=contexts/guard-size:0"]
    rivals = {
        "SimPy": lambda: timed(by_hand, name, size, rounds),
        "SimGrid": lambda: printed(folder / "simgrid", name, size, rounds, *options),
        **(
            {"C": lambda: min((printed(folder / "c", size, rounds) for _ in range(3)), key=lambda run: run[1])}
            if name == "repair"
            else {}
        ),
    }
    own, runs = [], {rival: [] for rival in rivals}
    for rival in [*rivals] * 2:
        own += [timed(lambda: model.simulate(engine="compiled").time) for _ in range(3)]
        runs[rival].append(rivals[rival]())
    simulated, seconds = np.min(own, axis=0)
    print(f"{name}, P = {size:,}, N = {rounds}: {seconds * 1000:.0f} ms")
    for rival, (theirs, took) in ((rival, np.min(each, axis=0)) for rival, each in runs.items()):
        if abs(theirs / simulated - 1) > 0.1:
            sys.exit(f"{rival} simulates {theirs:g} s, and not about {simulated:g} s.")
        if rival == "C":
            report("  time over C's", seconds / took, most=3)
        else:
            report(f"  times as fast as {rival}", took / seconds, least=40 if rival == "SimPy" else 10)


def peak_megabytes(size: int, rounds: int) -> float:
    script = f"""
import re, pamelakit as pk
pk.parse({MODELS["repair"]!r}).bind(P={size}, N={rounds}).simulate(engine="compiled")
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])"""
    return printed(sys.executable, "-c", script)[0] / 1024


def seconds_to_stop() -> float:
    sent = []
    threading.Timer(1, lambda: (sent.append(time.perf_counter()), os.kill(os.getpid(), signal.SIGINT))).start()
    try:
        pk.parse(MODELS["repair"]).bind(P=10**6, N=1000).simulate(engine="compiled", progress=False)
    except KeyboardInterrupt:
        return time.perf_counter() - sent[0]
    return np.inf


def gain_of_two_workers() -> float:
    model, grid = pk.parse(MODELS["repair"]).bind(N=10_000), {"P": range(1000, 1008)}
    options = {"engine": "compiled", "progress": False}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        model.bind(N=1).sweep(grid, "simulation", client, **options)
        pairs = [
            [timed(model.sweep, grid, "simulation", each, **options)[1] for each in (None, client)] for _ in range(3)
        ]
    return float(np.divide(*np.min(pairs, axis=0)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["gcc", "-O2", PEERS / "repair.c", "-o", f"{scratch}/c", "-lm"], check=True)
        subprocess.run(["g++", "-O2", PEERS / "simgrid.cpp", "-o", f"{scratch}/simgrid", "-lsimgrid"], check=True)
        for case in CASES:
            race(Path(scratch), *case)
    report("Peak MB of the whole program, for a million processes", peak_megabytes(10**6, 2), most=1000)
    report("Peak memory for 100 times the rounds", peak_megabytes(1000, 20_000) / peak_megabytes(1000, 200), most=1.05)
    report("Seconds to stop after an interrupt", seconds_to_stop(), most=1)
    report("Two Dask workers, times as fast as none", gain_of_two_workers(), least=1.7)
    sys.exit(not all(held))
