import os
import re

import pytest

import pamelakit as pk
from pamelakit._util import system_limits
from pamelakit.builders.calibration import probe, this_computer


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(this_computer, "SAMPLE_SECONDS", 0.002)
    monkeypatch.setattr(this_computer, "FOOTPRINT", 1.1e8)


@pytest.mark.slow
def test_this_computer_is_measured(capsys):
    machine = pk.calibrate(cores=min(system_limits.cores(), 2))
    measured = re.findall(r"parameter (\w+) .*# (?!assumed).*this computer", machine.source)
    assert measured == ["flop_rate", "core_bandwidth", "memory_bandwidth", "local_latency", "local_bandwidth"]
    assert 1e7 < machine.parameters["flop_rate"].setting < 1e12
    assert 1e7 < machine.parameters["core_bandwidth"].setting <= machine.parameters["memory_bandwidth"].setting < 1e12
    assert "Measuring this computer" in capsys.readouterr().err


def test_given_messages_owe_nothing_to_the_pipes(monkeypatch):
    def samples(cores, footprint, sizes):
        yield from [("flops", 1, 30e9, 1), ("memory", 1, 10e9, 1)]
        yield from (("message", size, 13e-6 + size / 0.8e9, 1) for size in sizes)

    monkeypatch.setattr(this_computer, "_samples", samples)
    given = {"local_latency": 0.3e-6, "local_bandwidth": 8e9}
    machine = pk.calibrate(cores=1, figures=given)
    message = pk.parse("process main = move(0, 0, 65536)")
    assert (
        message.on(machine).reduce().time()
        == message.on("cluster").bind(**given, memory_bandwidth=10e9).reduce().time()
    )
    assert "numeric local_handshake = 2  # assumed" in machine.source
    assert not any("pipes" in note or "poorly" in note for note in machine.notes)


@pytest.mark.slow
def test_failures_are_explained(monkeypatch, tmp_path):
    with pytest.raises(pk.PamelaError, match="may use only"):
        pk.calibrate(cores=100_000)
    with pytest.raises(pk.PamelaError, match="no files"):
        pk.calibrate(ranks=4)
    (tmp_path / "probe.py").write_text("raise MemoryError('no room')")
    monkeypatch.setattr(probe, "__file__", str(tmp_path / "probe.py"))
    with pytest.raises(pk.PamelaError, match="no room"):
        pk.calibrate()
    monkeypatch.setattr(system_limits, "free_memory", lambda: 1e6)
    with pytest.raises(pk.PamelaError, match="Too little memory"):
        pk.calibrate()


@pytest.mark.parametrize(
    ("contents", "cores", "memory"),
    [
        ({}, 8, 64 * 2**30),
        ({f"sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list": f"{n % 4}" for n in range(8)}, 4, 64 * 2**30),
        (
            {
                "proc/self/cgroup": "0::/pod/job",
                "sys/fs/cgroup/pod/job/cpu.max": "max 100000",
                "sys/fs/cgroup/pod/job/memory.max": "max",
                "sys/fs/cgroup/pod/cpu.max": "50000 100000",
                "sys/fs/cgroup/pod/memory.max": "2000000000",
                "sys/fs/cgroup/pod/memory.stat": "anon 300000000\nfile 900000000",
            },
            1,
            1.7e9,
        ),
        (
            {
                "proc/self/cgroup": "4:memory:/docker/x\n2:cpu,cpuacct:/docker/x",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "250000",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000000000",
            },
            2,
            1e9,
        ),
    ],
    ids=["bare", "hardware threads", "cgroup 2", "cgroup 1"],
)
def test_the_allowance(tmp_path, monkeypatch, contents, cores, memory):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    for name, text in ({"proc/meminfo": f"MemAvailable:   {64 * 2**20} kB"} | contents).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (system_limits.cores(tmp_path), system_limits.free_memory(tmp_path)) == (cores, memory)
