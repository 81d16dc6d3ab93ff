"""Times part of an MPI program from the inside, which leaves out the start of Python and of MPI."""

import os
import time

from mpi4py import MPI

import pamelakit as pk

UNDISTURBED = 0.95  # the share of the time for which each rank must have had its core


def stopwatch(step, steps):
    """Prints the seconds for one step, and that share. A disturbed run is made again, unless it is being traced."""
    world = MPI.COMM_WORLD
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, [cores[world.rank % len(cores)]])
    for _ in range(1 if "PAMELAKIT_RECORDING" in os.environ else 100):
        time.sleep(0.02)
        for _ in range(2):  # the first steps are slower
            step()
            world.Barrier()
        with pk.region("timed"):
            start, busy = time.perf_counter(), time.thread_time()
            for _ in range(steps):
                step()
            busy, seconds = time.thread_time() - busy, time.perf_counter() - start
        share = world.allreduce(busy / seconds, MPI.MIN)
        if share >= UNDISTURBED:
            break
    if world.rank == 0:
        print(seconds / steps, share)
