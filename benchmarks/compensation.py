"""Compensation on real programs that tracing slows. Exits with 1 if the result is not within 10% of the untraced time.

Each program times its own loop. Traced and untraced runs alternate, and their medians are compared.
"""

import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

import pamelakit as pk

PAIRS = 41
# The ranks take turns to run many small regions, so each one's overhead is waiting on the other.
MPI_PROGRAM = """
import sys, time
from array import array
from mpi4py import MPI
import pamelakit as pk

comm = MPI.COMM_WORLD
rank, out, into = comm.Get_rank(), array("d", [0] * 64), array("d", [0] * 64)

def fine(count):
    total = 0
    for i in range(count):
        with pk.region("cell"):
            total += CELL

@pk.region("coarse")
def coarse(count):
    total = 0
    for i in range(count):
        total += i * i % 7

comm.Barrier()
with pk.region("loop"):
    start = time.perf_counter()
    for step in range(200):
        fine(1500) if step % 2 == rank else coarse(6000)
        comm.Sendrecv(out, 1 - rank, recvbuf=into, source=1 - rank)
        if step % 10 == 0:
            comm.Allreduce(out, into)
    comm.Barrier()
    seconds = time.perf_counter() - start
if rank == 0:
    open(sys.argv[1], "w").write(repr(seconds))
"""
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


def loop_times(trace: pk.Trace) -> tuple[float, float]:
    """As compensated, and with only each location's own overhead and flushes subtracted."""
    loops = [each.regions.query("region == 'loop'").set_index("location") for each in (trace.compensate(), trace)]
    compensated, measured = (loop.end - loop.start for loop in loops)
    inner = trace.regions.query("depth > 0").eval("length = end - start")
    flushes = inner.query("region == 'trace buffer flush'").groupby("location").length.sum()
    own = 2 * inner.groupby("location").size() * trace.locations.overhead + flushes
    return compensated[0], (measured - own).max()


def compare(name: str, command: list[object], result: Path) -> bool:
    runs = []
    for _ in range(PAIRS):
        subprocess.run([*command, result], check=True)
        untraced = float(result.read_text())
        trace = pk.record([*command, result])
        runs.append((untraced, float(result.read_text()), *loop_times(trace)))
    low, middle, high = np.percentile(runs, (25, 50, 75), axis=0) / np.median(runs, axis=0)[0]
    untraced, overhead = np.median(runs, axis=0)[0], trace.locations.overhead[0]
    print(f"{name}: untraced {untraced * 1000:.0f} ms; an event costs {overhead * 1e9:.0f} ns")
    for column, label in enumerate(("untraced", "traced", "compensated", "own overhead subtracted")):
        print(
            f"  {label}: {middle[column]:.2f} of the untraced time (quartiles {low[column]:.2f} to {high[column]:.2f})"
        )
    return middle[1] >= 2 and abs(middle[2] - 1) <= 0.1


if __name__ == "__main__":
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
        for name, cell in (
            ("mpi4py, 2 ranks", "sum(divmod(i * i, 7)) + max(i, step)"),
            ("Smaller regions (no target)", "i * i % 7"),
        ):
            command = [launcher, "-n", "2", sys.executable, "-c", MPI_PROGRAM.replace("CELL", cell)]
            held.append(compare(name, command, folder / "time"))
        compare("C and OpenMP, 2 threads (no target)", [folder / "team"], folder / "time")
    sys.exit(not held[0])
