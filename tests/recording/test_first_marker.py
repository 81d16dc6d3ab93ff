"""The first marker of an MPI program opens a file, which takes milliseconds that are not the program's work."""

import pytest

import pamelakit as pk
from tests.helpers.mpis import ENVIRONMENT, WHEEL


@pytest.mark.slow
def test_opening_the_file_of_the_markers_is_a_flush_and_no_region_of_a_study(tmp_path, monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    program = WHEEL.build("planted.c", tmp_path, f"-I{pk.include_dir()}")
    trace = pk.record(WHEEL.command(2, program, "marked"), timeout=300, cpu_time=True)
    for _, regions in trace.regions.groupby("location"):
        names = regions["region"].tolist()
        assert names.count("trace buffer flush") == 1
        assert names.index("trace buffer flush") > names.index("MPI_Init")
    assert "trace buffer flush" not in set(pk.read_study([trace]).regions["region"])
