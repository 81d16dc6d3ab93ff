"""Rank 0 moves particles, one small call each, while rank 1 updates a field in one large call.

mpiexec -n 2 python particles.py
"""

from mpi4py import MPI
from stopwatch import stopwatch

import pamelakit as pk


@pk.region("push")
def push(x):
    for _ in range(4):
        x = 3.9 * x * (1.0 - x)
    return x


@pk.region("particles")
def particles():
    x = 0.3
    for _ in range(1000):
        x = push(x)


@pk.region("field")
def field():
    x = 0.3
    for _ in range(13000):
        x = 3.9 * x * (1.0 - x)


def step():
    (particles if MPI.COMM_WORLD.rank == 0 else field)()
    MPI.COMM_WORLD.Barrier()


stopwatch(step, 3)
