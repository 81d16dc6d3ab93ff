"""Prints the seconds for 200 messages, back and forth between two ranks.

mpiexec -n 2 python pingpong.py BYTES
"""

import sys

from mpi4py import MPI
from stopwatch import stopwatch

world, message = MPI.COMM_WORLD, bytearray(int(sys.argv[1]))
calls = (world.Send, world.Recv) if world.rank == 0 else (world.Recv, world.Send)


def bounce():
    for _ in range(100):
        for call in calls:
            call(message, 1 - world.rank)


stopwatch(bounce, 5)
