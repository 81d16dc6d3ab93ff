"""The quick checks of the recorder. test_recording.py has the thorough ones."""

import sys

import pytest

import pamelakit as pk
from tests.helpers.examples import refused

PROGRAM = """
from mpi4py import MPI
import pamelakit as pk

world = MPI.COMM_WORLD
for _ in range(300):
    with pk.region("step"):
        MPI.Request.Waitall([world.Irecv(bytearray(8), 0), world.Isend(b"abc", 0)])
world.Bcast(bytearray(24))
"""


def test_a_region_does_nothing_when_no_one_records():
    with pk.region("a") as value:
        assert value is None
    assert pk.region("a")(len) is len
    with pytest.raises(KeyError), pk.region("a"):
        raise KeyError
    with refused("name must be text"):
        pk.region(len)


def test_one_rank_s_regions_messages_and_collectives_are_recorded(monkeypatch):
    monkeypatch.setenv("UCX_TLS", "self,sm")
    trace = pk.record([sys.executable, "-c", PROGRAM], timeout=120)
    assert trace.profile().set_index("region").calls[["step", "MPI_Waitall"]].tolist() == [300, 300]
    assert trace.messages["bytes"].tolist() == [3] * 300
    assert trace.collectives["bytes"].tolist() == [24]
    assert trace.compensate().duration < trace.duration
