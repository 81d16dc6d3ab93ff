import os
import re
from functools import partial

import numpy as np
import pytest

import pamelakit as pk
from pamelakit.builders.calibration import files, template
from pamelakit.builders.calibration.values import numbers_of
from pamelakit.cli import main
from tests.helpers.benchmark_logs import (
    SIZES,
    calibrate_texts,
    figures,
    hpcc,
    hpl,
    imb,
    line,
    noted,
    osu,
    stream,
    times,
)

LOCAL, NETWORK = line(0.3e-6, 9e9), line(2.5e-6, 5e9)


@pytest.fixture
def calibrate(tmp_path):
    return partial(calibrate_texts, tmp_path)


def error(machine, call, curve, **values):
    return np.median(np.abs(times(machine, call, size=list(curve), **values) / list(curve.values()) - 1))


def hierarchical_allreduce(nodes):
    """A tree or a ring, whichever is faster, on 16 cores and then between nodes. It is not the cluster's formula."""
    steps, share = np.log2(nodes), 2 * (nodes - 1) / nodes
    return {
        size: min(4 * (0.4e-6 + size / 3e9), 30 * 0.4e-6 + size / 1e9)
        + min(steps * (3e-6 + size / 2e9), 2 * (nodes - 1) * 3e-6 + share * size / 3e9)
        for size in SIZES[2:]
    }


@pytest.mark.slow
@pytest.mark.parametrize(("latency", "bandwidth"), [(1.1e-6, 24e9), (2.5e-6, 5e9), (60e-6, 110e6), (0.02, 5e5)])
def test_a_straight_line_is_recovered(calibrate, latency, bandwidth):
    machine = calibrate(osu("MPI Latency", line(latency, bandwidth)), imb("PingPong", 2, LOCAL, 30), cores=16)
    found = figures(machine, "latency", "bandwidth", "local_latency", "local_bandwidth")
    assert found == pytest.approx([latency, bandwidth, 0.3e-6, 9e9], rel=0.05)
    assert error(machine, "move(0, 16, size)", line(latency, bandwidth)) < 0.02
    assert error(machine, "move(0, 1, size)", LOCAL) < 0.02


def test_a_rendezvous_and_noise_are_survived(calibrate):
    truth = {size: time + 6e-6 * (size > 8192) for size, time in NETWORK.items()}
    noise = np.random.default_rng(0).lognormal(0, 0.05, len(SIZES)) * [
        30 if size in (4, 2**22) else 1 for size in SIZES
    ]
    machine = calibrate(osu("MPI Latency", dict(zip(SIZES, noise * list(truth.values()), strict=True))), cores=16)
    assert error(machine, "move(0, 16, size)", truth) < 0.06
    assert noted(machine, "misses 2 of the timings")


@pytest.mark.slow
@pytest.mark.parametrize("given", [(1, 2, 4), (2, 16), (4,)])
def test_allreduce_holds_at_other_node_counts(calibrate, given):
    tables = "".join(imb("Allreduce", 16 * nodes, hierarchical_allreduce(nodes)) for nodes in given)
    machine = calibrate(tables, osu("MPI Latency", NETWORK), imb("PingPong", 2, LOCAL, 30), cores=16)
    for nodes in (1, 2, 8, 64):
        assert error(machine, "allreduce(P, size)", hierarchical_allreduce(nodes), P=16 * nodes) < 0.3
    assert noted(machine, "one number of ranks") == (len(given) == 1)


@pytest.mark.slow
@pytest.mark.parametrize(("version", "full"), [("(Version 2.3)", False), ("v7.4", True)])
def test_every_collective_of_osu_and_imb_is_read(calibrate, version, full):
    curve = line(20e-6, 1e9, SIZES[:18])
    titles = {"allreduce": "Allreduce", "broadcast": "Broadcast", "alltoall": "All-to-All Personalized Exchange"}
    log = "".join(osu(f"MPI {title} Latency", curve, version, full) for title in (*titles.values(), "Barrier"))
    log += imb("Reduce", 48, curve) + imb("Allgather", 48, curve) + imb("Sendrecv", 48, curve)
    machine = calibrate(log, cores=32, ranks=48, ranks_per_node=24)
    assert noted(machine, "Run OSU with -f") != full
    assert noted(machine, "IMB's Sendrecv")
    assert noted(machine, "the collectives ran with 24")
    placed = machine.bind(cores_per_node=24)
    for name in (*titles, "reduce", "allgather"):
        slowest = 2 if name == "reduce" or (name == "broadcast" and full) else 1
        assert error(placed, f"{name}(48, size)", {size: slowest * time for size, time in curve.items()}) < 0.15
    assert times(placed, "barrier(48)") == pytest.approx(20e-6, rel=0.1)


def test_imb_s_barrier_is_read_and_a_slow_network_is_derived(calibrate):
    machine = calibrate("".join(imb("Barrier", 8 * 2**n, {0: (2 + 50 * n) * 1e-6}) for n in range(4)), cores=8)
    assert times(machine, "barrier(256)") == pytest.approx(252e-6, rel=0.2)
    assert 25e-6 < figures(machine, "latency")[0] < 100e-6
    assert noted(machine, "derived roughly")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text", "keywords", "local"),
    [
        ("PingPong_2nodes", imb("PingPong", 2, LOCAL), {}, True),
        ("internode", osu("MPI Latency", LOCAL), {}, True),
        ("PingPong_4nodes", imb("PingPong", 2, line(1.1e-6, 5e9), 62), {}, True),
        ("PingPong_4nodes", imb("PingPong", 2, line(1.1e-6, 5e9), 2), {}, False),
        ("x", imb("PingPong", 2, line(1.1e-6, 5e9)), {}, False),
        ("x", imb("PingPong", 2, line(1.1e-6, 40e9)), {}, True),
        ("x", imb("PingPong", 2, line(25e-6, 1e9), 62), {}, False),
        ("x", imb("PingPong", 2, line(1.1e-6, 5e9), 6), {"ranks_per_node": 1}, False),
        ("intranode", osu("MPI Latency", NETWORK), {}, True),
        ("x", osu("MPI Latency", LOCAL), {"between_nodes": "x"}, False),
        ("x", osu("MPI Latency", NETWORK), {"within_node": ["*"]}, True),
    ],
    ids=lambda value: "" if len(str(value)) > 30 else str(value),
)
def test_a_ping_pong_s_route(calibrate, name, text, keywords, local):
    machine = calibrate({name: text}, cores=16, **keywords)
    fitted = re.findall(r"parameter (\w*latency) .*# fitted", machine.source)
    assert fitted == ["local_latency" if local else "latency"]
    assert noted(machine, "Assumed that messages ran") != bool(keywords.keys() - {"ranks_per_node"})


@pytest.mark.parametrize("title", ["MPI Bandwidth", "MPI Bi-Directional Bandwidth"])
def test_streams_give_the_bandwidth_where_ping_pongs_stop_short(calibrate, title):
    machine = calibrate(osu(title, line(1e-7, 3e9)), osu("MPI Latency", line(4e-6, 3e9, SIZES[:9])))
    assert figures(machine, "latency", "bandwidth") == pytest.approx([4e-6, 3e9], rel=0.03)


@pytest.mark.parametrize("given", [{"latency": 0.25e-6}, {"bandwidth": 50e9}])
def test_the_handshake_does_not_undo_a_given_figure(calibrate, given):
    machine = calibrate(osu("MPI Latency", NETWORK), cores=16, figures=given)
    expected = line(*({"latency": 2.5e-6, "bandwidth": 5e9} | given).values())
    assert times(machine, "move(0, 16, size)", size=SIZES) == pytest.approx(list(expected.values()), rel=0.3)
    assert noted(machine, "ping-pong between nodes misses")


def test_short_messages_alone_leave_the_bandwidth_assumed(calibrate):
    machine = calibrate(osu("MPI Latency", line(4e-6, 3e9, SIZES[:9])))
    assert re.search(r"parameter bandwidth .*# assumed", machine.source)


def test_osu_s_ranks_are_given_or_taken_from_a_name(calibrate):
    two, eight = (osu("MPI Allreduce Latency", hierarchical_allreduce(nodes)) for nodes in (2, 8))
    by_name = calibrate({"a_np32": two, "b_8nodes": eight}, cores=16)
    by_keyword = calibrate(two, eight, cores=16, ranks={"*": 32, "1.*": 128})
    assert noted(by_name, "Assumed 128, from the file's name")
    assert not noted(by_keyword, "OSU does not")
    for machine in (by_name, by_keyword):
        assert error(machine, "allreduce(128, size)", hierarchical_allreduce(8)) < 0.1


NODE = ("cores_per_node", "flop_rate", "core_bandwidth", "memory_bandwidth")


def test_hpcc_gives_a_node_and_a_network(calibrate):
    in_cache = {"STREAM_VectorSize": 80_000, "StarSTREAM_Triad": 40, "SingleSTREAM_Triad": 41, "DGEMM_N": 200}
    apart = {f"{kind}PingPongLatency_usec": 2 for kind in ("Min", "Avg", "Max")} | {"AvgPingPongBandwidth_GBytes": 4}
    machine = calibrate(hpcc() + hpcc(CommWorldProcs=4, **in_cache, **apart), hpcc(Success=0, StarDGEMM_Gflops=1))
    assert figures(machine, *NODE) == [16, 25e9, 14e9, 80e9]
    assert times(machine, "move(0, 16, size)", size=[8, 2e6]) == pytest.approx([2e-6, 2e6 / 4e9], rel=0.01)
    assert times(machine, "move(0, 1, size)", size=[8, 2e6]) == pytest.approx([0.5e-6, 2e6 / 9e9], rel=0.01)
    assert all(noted(machine, words) for words in ("fit in cache", "too small", "failed its own check"))


def test_hpcc_on_several_nodes_counts_one_node_s_ranks(calibrate):
    # 15 of each rank's 31 partners are near, at 0.3 µs, and the others are at 3 µs.
    mixed = hpcc(CommWorldProcs=32, AvgPingPongLatency_usec=(15 * 0.3 + 16 * 3) / 31, MaxPingPongLatency_usec=3.5)
    machine = calibrate(mixed, cores=16)
    assert figures(machine, "memory_bandwidth", "latency") == pytest.approx([80e9, 3e-6], rel=0.01)


@pytest.mark.slow
def test_more_threads_than_cores_do_not_set_the_bandwidth(calibrate):
    machine = calibrate(stream(300e9, 64), stream(170e9, 128), cores=64)
    assert figures(machine, "memory_bandwidth") == [300e9]
    assert noted(machine, "more threads than a node has cores")
    assert noted(calibrate(stream(170e9, 128), cores=64), "128 threads on 64 cores")


def test_an_impossible_figure_is_noted(calibrate):
    assert noted(calibrate(osu("MPI Latency", line(2e-6, 1e15))), "any real machine: bandwidth")


def test_stream_and_hpl(calibrate):
    sweep = stream(11e9) + stream(60e9, 8) + stream(150e9, 32) + stream(900e9, 32, elements=2_000_000)
    machine = calibrate(sweep, hpl(1200) + hpl(1600) + hpl(9999, verdict="FAILED"))
    assert figures(machine, *NODE) == [32, 50e9, 11e9, 150e9]
    assert figures(calibrate(hpl(1280, 8, 8), cores=32), "flop_rate") == [20e9]
    assert noted(calibrate(stream(60e9, 8), cores=64), "only 8 of a node's 64 cores")
    assert noted(calibrate(stream(90e9, 8), stream(50e9, 8)), "runs that disagree")
    spread = stream(400e9).replace("Function", "Data is distributed across 64 MPI ranks\nFunction")
    assert figures(calibrate(spread, cores=16), "memory_bandwidth") == [100e9]


@pytest.mark.slow
def test_logs_as_jobs_leave_them(calibrate):
    clean = imb("PingPong", 2, NETWORK)
    expected = figures(calibrate(clean), "latency", "bandwidth")
    for text in (
        clean.replace("\n", "\r\n").encode("utf-16"),
        "".join(f" 0: \x1b[32m{row}\x1b[0m\n" for row in clean.splitlines()),
        clean.replace("Mbytes/sec\n", "Mbytes/sec\n[node7:123] warning\n") + "  8388608 out-of-mem.; needed X= 1 GB\n",
        clean + "      8388608           10        16",
    ):
        assert figures(calibrate(text), "latency", "bandwidth") == expected
    cut = calibrate(osu("MPI Latency", NETWORK) + "8388608    16", hpcc()[:300], b"\x00\xff\x81", "")
    assert figures(cut, "latency", "bandwidth") == pytest.approx(expected, rel=0.01)
    assert all(noted(cut, words) for words in ("cut short", "before its summary", "'2.txt' and '3.txt'"))


def test_the_source_stands_alone_whatever_the_files_are_called(calibrate, tmp_path):
    name = "a\nnumeric parameter evil = 1\r% Note: {b} \\1 \u2028"
    machine = calibrate({name: osu("MPI Latency", NETWORK)}, figures={"flop_rate": (7e9, "a data\nsheet")}, cores=5000)
    assert list(machine.parameters) == list(pk.load("cluster").parameters)
    assert "flop_rate = 7e9 in 1e6..1e12  # a data?sheet" in machine.source
    assert noted(machine, "assumed, not measured: core_bandwidth, memory_bandwidth")
    (tmp_path / "saved.pam").write_text(machine.source, encoding="utf-8")
    assert pk.load(tmp_path / "saved.pam") == machine


@pytest.mark.slow
def test_the_order_and_the_form_of_the_paths_do_not_matter(tmp_path):
    paths = [tmp_path / name for name in ("a.out", "b.out", "c.out")]
    for path, text in zip(paths, (hpcc(), osu("MPI Latency", NETWORK), stream(9e9)), strict=True):
        path.write_text(text)
    expected = pk.calibrate(tmp_path)
    assert pk.calibrate(*paths[::-1]) == pk.calibrate(map(str, paths), paths[0]) == expected
    assert pk.calibrate(f"{tmp_path}/*.out") == expected


@pytest.mark.parametrize(
    ("text", "keywords", "words"),
    [
        ("P,time\n1,2\n", {}, "no results"),
        (osu("MPI-CUDA Latency", NETWORK), {}, "how many GPUs"),
        (osu("MPI Latency", NETWORK).replace(".", ","), {}, "not numbers"),
        (imb("Multi-PingPong", 2, NETWORK), {}, "Multi-PingPong"),
        ("x" * (files.BYTE_LIMIT + 1), {}, "10 MB"),
        (stream(9e9) * (files.TABLE_LIMIT + 1), {}, "2,000 tables"),
        ("# OSU MPI Latency Test\n" * 20_001, {}, "20,000 commands"),
        (stream(9e9), {"cores": 2.5}, "cores cannot be"),
        (stream(9e9), {"ranks": "64"}, "ranks cannot be"),
        (stream(9e9), {"ranks": {"other": 4}}, "matches 'other'"),
        (stream(9e9), {"within_node": 3}, "names files"),
        (stream(9e9), {"figures": {"floprate": 1}}, "flop_rate"),
        (stream(9e9), {"figures": {"latency": float("nan")}}, "latency cannot be"),
    ],
    ids=lambda value: "" if len(str(value)) > 30 else str(value),
)
def test_bad_input(calibrate, text, keywords, words):
    with pytest.raises(pk.PamelaError, match=words):
        calibrate(text, **keywords)


def test_bad_paths_never_fall_back_on_this_computer(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for argument in ([], tmp_path, tmp_path / "absent", tmp_path / "pipe", "", "\0", None, 128, [[]]):
        with pytest.raises(pk.PamelaError):
            pk.calibrate(argument)


def test_the_fit_s_times_are_those_of_reduction():
    values = numbers_of(template.defaults()) | {"cores_per_node": 49}
    P, size = np.array([[2], [49], [50], [98], [49 * 1024]]), np.array([0, 8, 5000, 1e7])
    cluster = pk.load("cluster").bind(cores_per_node=49)
    for name in ("broadcast", "reduce", "allreduce", "allgather", "alltoall"):
        assert template.time(name, (P, size), values) == pytest.approx(
            times(cluster, f"{name}(P, size)", P=P, size=size)
        )


@pytest.mark.slow
def test_the_command_overwrites_nothing(tmp_path, capsys):
    (log := tmp_path / "log").write_text(osu("MPI Latency", LOCAL))
    words = ["calibrate", str(log), "--cores", "8", "--between-nodes", "log", "--set", "flop_rate=3e9"]
    assert main(words) == 0
    printed = pk.parse(capsys.readouterr().out)
    assert figures(printed, "cores_per_node", "flop_rate", "latency") == pytest.approx([8, 3e9, 0.3e-6], rel=0.03)
    assert main([*words, "--output", str(tmp_path / "mine.pam")]) == 0
    assert "Note: The following are assumed, not measured" in capsys.readouterr().out
    assert pk.load(tmp_path / "mine.pam") == printed
    assert main([*words, "--output", str(log)]) == main([*words, "--output", str(log / "x")]) == 1
    assert log.read_text().startswith("\n# OSU")
