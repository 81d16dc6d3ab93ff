"""Heat flow on an N x N grid, by Jacobi's method. Each rank has a strip of rows. Prints the seconds for one step.

mpiexec -n 2 python heat.py N STEPS
"""

import sys

import numpy as np
from mpi4py import MPI
from stopwatch import stopwatch

import pamelakit as pk

world = MPI.COMM_WORLD
N, steps = int(sys.argv[1]), int(sys.argv[2])
above = world.rank - 1 if world.rank > 0 else MPI.PROC_NULL
below = world.rank + 1 if world.rank < world.size - 1 else MPI.PROC_NULL
grid = np.ones((N // world.size + 2, N + 2))
grid[:, 0] = 100
total = np.ones_like(grid[1:-1, 1:-1])


@pk.region("halo")
def halo():
    world.Sendrecv(grid[1], above, recvbuf=grid[-1], source=below)
    world.Sendrecv(grid[-2], below, recvbuf=grid[0], source=above)


@pk.region("update")
def update():
    np.add(grid[:-2, 1:-1], grid[2:, 1:-1], out=total)
    np.add(total, grid[1:-1, :-2], out=total)
    np.add(total, grid[1:-1, 2:], out=total)
    np.multiply(total, 0.25, out=grid[1:-1, 1:-1])


def step():
    halo()
    update()


stopwatch(step, steps)
