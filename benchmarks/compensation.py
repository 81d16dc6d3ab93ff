"""Compensation on real programs that tracing slows. Exits with 1 if the result is not within 10% of the untraced time.

Each program times its own loop. Traced and untraced runs alternate, and their medians are compared.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

import pamelakit as pk

MPI_PROGRAM = """
import sys, time
from array import array
from mpi4py import MPI
import pamelakit as pk

comm = MPI.COMM_WORLD
rank, out, into = comm.Get_rank(), array("d", [0] * 64), array("d", [0] * 64)
other = comm.Get_size() - 1 - rank

def fine(count):
    total = 0
    for i in range(count):
        with pk.region("cell"):
            total += sum(divmod(i * i, 7)) + max(i, count)

def tiny(count):
    total = 0
    for i in range(count):
        with pk.region("cell"):
            total += i * i % 7

def work(count):
    total = 0
    for i in range(count):
        total += i * i % 7

marked_work = pk.region("work")(work)

def exchange(count):
    requests = [comm.Irecv(into, other), comm.Isend(out, other)]
    work(count)
    MPI.Request.Waitall(requests)

def run():
    for step in range(100):
        STEP

comm.Barrier()
with pk.region("loop"):
    start = time.perf_counter()
    run()
    comm.Barrier()
    seconds = time.perf_counter() - start
if rank == 0:
    open(sys.argv[1], "w").write(repr(seconds))
"""
SWAP = "comm.Sendrecv(out, other, recvbuf=into, source=other)"
STEPS = {
    # Each rank's overhead is waiting on the other.
    "regions in turn": f"fine(1500) if step % 2 == rank else marked_work(6000); {SWAP}",
    "regions on both ranks": "fine(1000); comm.Allreduce(out, into)",
    "decorated functions": f"[marked_work(8) for _ in range(1000)]; {SWAP}",
    "regions of one line": "tiny(1500); comm.Allreduce(out, into)",
    "non-blocking calls around work": "for _ in range(50): exchange(150)",
    "non-blocking calls alone": "for _ in range(100): exchange(0)",
    "blocking calls around work": f"for _ in range(100): work(60); {SWAP}",
}
OPENMP_PROGRAM = r"""
#include "pamelakit.h"
#include <omp.h>

static void work(int count) { for (volatile int i = 0; i < count; i++) {} }

int main(int count, char **words) {
    pk_team team = pk_fork();
#pragma omp parallel num_threads(2)
    {
        pk_start(team);
        PK_BARRIER();
        pk_begin("loop");
        double start = omp_get_wtime();
        for (int step = 0; step < 400; step++) {
            if (step % 2 == omp_get_thread_num())
                for (int i = 0; i < 3000; i++) { pk_begin("cell"); work(30); pk_end("cell"); }
            else
                work(100000);
            PK_BARRIER();
        }
        double seconds = omp_get_wtime() - start;
        pk_end("loop");
        if (!omp_get_thread_num()) fprintf(fopen(words[1], "w"), "%.9f", seconds);
        pk_finish(team);
    }
    pk_join(team);
}
"""


def loop_times(trace: pk.Trace) -> list[float]:
    """The loop's compensated time, and the ends of its interval. Nearly all of the overhead is in the loop."""
    compensated = trace.compensate()
    loop = compensated.regions.query("region == 'loop' and location == 0").eval("end - start").item()
    return [loop, *(loop + end - compensated.duration for end in compensated.interval)]


def compare(name: str, command: list[object], result: Path, pairs: int) -> bool:
    runs = []
    for _ in range(pairs):
        subprocess.run([*command, result], check=True)
        untraced = float(result.read_text())
        trace = pk.record([*command, result])
        runs.append((untraced, float(result.read_text()), *loop_times(trace)))
    untraced = np.median(runs, axis=0)[0]
    plain, traced, compensated, low, high = np.transpose(runs) / untraced

    def summary(ratios: np.ndarray) -> str:
        return "{1:.2f} (quartiles {0:.2f} to {2:.2f})".format(*np.percentile(ratios, (25, 50, 75)))

    print(f"{name}: untraced {untraced * 1000:.0f} ms, and as shares of that")
    print(f"  untraced {summary(plain)}; traced {summary(traced)}; compensated {summary(compensated)}")
    covered = ((low <= 1) & (high >= 1)).sum()
    print(f"  interval {np.median(low):.2f} to {np.median(high):.2f}, which holds 1 in {covered} of {pairs} runs")
    return abs(np.median(compensated) - 1) <= 0.1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=15, help="of an untraced and a traced run, for each program")
    parser.add_argument("--ranks", choices=["1", "2"], default="2", help="each needs a core of its own")
    options = parser.parse_args()
    os.environ["UCX_TLS"] = "self,sm"
    idle = min(timeit.repeat("with pk.region('a'): pass", globals={"pk": pk}, number=10**5)) / 10**5
    peer = min(timeit.repeat("with contextlib.nullcontext(): pass", "import contextlib", number=10**5)) / 10**5
    print(f"A region that no one records: {idle * 1e9:.0f} ns, {idle / peer:.2f} times contextlib.nullcontext")
    with tempfile.TemporaryDirectory() as scratch:
        folder, launcher = Path(scratch), Path(sys.executable).with_name("mpiexec.gforker")
        (folder / "team.c").write_text(OPENMP_PROGRAM)
        subprocess.run(
            ["gcc", "-O2", "-fopenmp", "-I", pk.include_dir(), "team.c", "-o", "team"], cwd=folder, check=True
        )
        held = []
        for name, step in STEPS.items():
            command = [launcher, "-n", options.ranks, sys.executable, "-c", MPI_PROGRAM.replace("STEP", step)]
            held.append(compare(f"mpi4py, {name}", command, folder / "time", options.pairs))
        compare("C and OpenMP, 2 threads (no target)", [folder / "team"], folder / "time", options.pairs)
    sys.exit(not all(held))
