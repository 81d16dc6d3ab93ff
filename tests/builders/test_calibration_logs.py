"""Benchmarks' options, placements and failures: each gives the planted figure, or an error whose advice leads to it."""

import math
import re
import shlex
from functools import partial

import numpy as np
import pytest

import pamelakit as pk
from pamelakit.builders.calibration import file_names, launchers, logs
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

FEW = SIZES[::2]
NETWORK = line(1.1e-6, 5e9, FEW)


@pytest.fixture
def calibrate(tmp_path):
    return partial(calibrate_texts, tmp_path)


def near(*values, rel=0.06):
    return pytest.approx(list(values), rel=rel)


def bandwidth_test(rate):
    return osu("MPI Bandwidth", line(1e-7, rate, FEW))


def osu_table(title, header, row):
    return f"# OSU {title} Test v7.4\n# Size {header}\n" + "".join(f"{size} {row(size)}\n" for size in FEW)


def microseconds(size):
    return f"{1.1 + size / 5e3:.2f}"


def allreduce(nodes, slowdown=1):
    steps = math.log2(nodes)
    return {size: slowdown * (2e-6 + size / 1e9 + steps * (2e-6 + size / 3e9)) for size in FEW[1:]}


def intel_hpl(rows, columns, per_node, rate_of_a_core, host="node{}".format):
    """On nodes of 32 cores. The rank that holds each block of the diagonal prints a line."""
    ranks = [block % rows * columns + block % columns for block in range(40)]
    progress = [f"{host(rank // per_node)} : Column={384 * n:06} Fraction=0.1\n" for n, rank in enumerate(ranks, 1)]
    return "".join(progress) + hpl(rate_of_a_core * 32 * rows * columns / per_node / 1e9, rows, columns)


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        osu_table("MPI Latency", "Avg Latency(us) Transmit Size", lambda s: f"{microseconds(s // 4)} {s // 4}"),
        osu_table("MPI Bandwidth", "Bandwidth (MB/s) Transmit Size", lambda s: f"5000.00 {s // 4}"),
        osu_table("MPI Bandwidth", "Bandwidth (MB/s) Validation P50 Tail BW(MB/s)", lambda s: "5000.00 Pass 9999.00"),
        osu_table("MPI Bandwidth", "Bandwidth (MB/s) [node7] a warning", lambda s: "5000.00"),
        "# OSU MPI Bandwidth Test\n# Size Bandwidth (MB/s) Transmit Size\n8 9.00 2\n4194304 5000.00 1048576",
        osu_table("MPI Bi-Directional Bandwidth", "Bi-Bandwidth (MB/s)", lambda s: "10000.00"),
        osu_table(
            "MPI Latency",
            "Avg Latency(us) Validation P50 Tail Lat(us) P99 Tail Lat(us) Transmit Size",
            lambda s: f"{microseconds(s // 2)} Pass 7.00 9.00 {s // 2}",
        ),
        "# Benchmarking PingPong\n# #processes = 2\nGroup #bytes #repetitions t[usec] Mbytes/sec defects\n"
        + "".join(f"0 {size} 10 {microseconds(size)} 1.00 0.00\n" for size in FEW),
        "# IMB-MPI1-GPU PingPong -mem_alloc_type cpu\n" + imb("PingPong", 2, NETWORK),
        "# Intel(R) MPI Benchmarks 2021.7, MPI-1 part (GPU)\n"
        + imb("PingPong", 2, line(14e-6, 19e9))
        + "# Intel(R) MPI Benchmarks 2021.7, MPI-1 part\n"
        + imb("PingPong", 2, NETWORK),
    ],
    ids=[
        "strided",
        "strided bw",
        "tails",
        "warning",
        "no line end",
        "old bibw",
        "all",
        "groups",
        "host buffers",
        "after a GPU",
    ],
)
def test_options_leave_the_bandwidth_alone(calibrate, text):
    assert figures(calibrate(text), "bandwidth") == near(5e9)


CHECKED = (
    "# Benchmarking PingPong\n# #processes = 2\n#bytes #repetitions t[usec] Mbytes/sec defects\n8 10 2.00 4.00 0.00\n"
)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            osu_table("MPI Latency", "Latency (us) Validation", lambda s: "2.00 " + ("Fail" if s > 99 else "Pass")),
            "failed",
        ),
        (osu("MPI Latency", NETWORK) + "DATA VALIDATION ERROR: osu_latency exited with status 1\n", "failed"),
        (CHECKED + "16 10 2.00 8.00 1.00\n", "failed"),
        (CHECKED + "1: Error PingPong,size = 16,sample #0\n", "failed"),
        (CHECKED + "!!!! 1 BENCHMARK FAILED !!!!\nPingPong : FAILED !!\n", "failed"),
        (hpcc().replace("Begin of Summary", "Node(s) with error 2\nBegin of Summary"), "failed"),
        (stream(9e9) + "Failed Validation on array a(), Process 3\n", "failed"),
        ("# Calling sequence was:\n# ./IMB-MPI1-GPU -mem_alloc_type shared\n" + imb("PingPong", 2, NETWORK), "GPU"),
        (
            osu("MPI Latency", NETWORK).replace(
                "# Size", "# Send Buffer on HOST (H) and Receive Buffer on DEVICE (D)\n# Size"
            ),
            "GPU",
        ),
        (hpl(900).replace("Gflops", "Gflops (   per GPU)"), "GPU"),
        ("srun -n 2 ./stream\n" + stream(4e9) + stream(4e9), "side by side"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_runs_that_must_not_be_used(calibrate, text, reason):
    with pytest.raises(pk.PamelaError, match=f"no results.*{reason}"):
        calibrate(text, cores=16)


@pytest.mark.parametrize(
    ("command", "ranks", "per_node"),
    [
        ("$ srun -N1 -n2 osu_bw", 2, 2),
        ("+ srun --nodes=4 --ntasks-per-node=8 -o stream.out ./osu_allreduce -n 7", 32, 8),
        ("srun -N 2 -n 2 --ntasks-per-node=8 osu_bw", 2, 1),
        ("/opt/bin/mpirun -np 8 -N 4 /x/IMB-MPI1 -npmin 2", 8, 4),
        ("mpirun -np 2 --host a,b osu_bw", 2, 1),
        ("mpirun -np 2 --host a:4,b:4 osu_bw", 2, None),
        ("mpiexec -n 2 -hosts a,b osu_bw", 2, None),
        ("mpiexec.hydra -n 2 -ppn 1 -hosts a,b osu_bw", 2, 1),
        ("mpirun -n 12 --map-by ppr:3:node xhpl", 12, 3),
        ("srun -N $NODES -n 4 osu_bcast", 4, None),
    ],
)
def test_launchers(command, ranks, per_node):
    launch = launchers.parse(command)
    assert (launch.ranks, launch.ranks_on_a_node(ranks)) == (ranks, per_node)


def test_a_command_goes_only_with_its_own_run():
    one, two, run = "srun -N1 osu_bw\n", "srun -N2 osu_bw\n", "# OSU MPI Bandwidth Test\n"

    def nodes(text):
        return [each.launch and each.launch.nodes for each in logs.split(text)]

    assert nodes(one + two + run + run) == [1, 2]
    assert nodes(one + run + run) == [1, None]
    assert nodes(one + two + run) == [None]
    assert nodes("srun -N1 ./xhpl\n" + run) == [None]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("2-nodes.log", {"nodes": 2}),
        ("hpl_4_nodes_2_ppn", {"nodes": 4, "ppn": 2}),
        ("np_64_nodes_2", {"ranks": 64, "nodes": 2}),
        ("run-3-nodes-16", {}),
        ("node1_node2", {}),
    ],
)
def test_hints_in_names(name, expected):
    assert file_names.hints(name) == expected


@pytest.mark.parametrize(
    ("commands", "local", "network"),
    [(("srun -N1 -n2 osu_bw\n", "srun -N2 -n2 osu_bw\n"), 8e9, 23e9), (("", ""), 49e9, 12e9), (("", ""), 9e9, 1e9)],
)
def test_one_log_holds_both_routes(calibrate, commands, local, network):
    machine = calibrate(commands[0] + bandwidth_test(local) + commands[1] + bandwidth_test(network))
    assert figures(machine, "local_bandwidth", "bandwidth") == near(local, network)


def test_a_stream_far_slower_than_a_node_is_the_network(calibrate):
    machine = calibrate(osu("MPI Latency", line(0.3e-6, 20e9, FEW)), bandwidth_test(3e9))
    assert figures(machine, "local_bandwidth", "bandwidth") == near(20e9, 3e9)


def mapped(table, members):
    return re.sub(r"(#processes = \d+) \n", rf"\1; rank order (rowwise):\n# {members}\n\n", table)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "keywords", "figure"),
    [
        (mapped(imb("PingPong", 2, NETWORK, 126), "0 64"), {}, "bandwidth"),
        (mapped(imb("PingPong", 2, NETWORK, 126), "0 64"), {"cores": 64}, "bandwidth"),
        (mapped(imb("PingPong", 2, NETWORK, 126), "0 64"), {"ranks_per_node": 128}, "local_bandwidth"),
        (mapped(imb("PingPong", 2, NETWORK, 126), "0 2"), {"cores": 64}, "local_bandwidth"),
        ("srun -N2 -n128 -m cyclic IMB-MPI1\n" + imb("PingPong", 2, NETWORK, 126), {}, "bandwidth"),
    ],
    ids=["no cores", "cores", "one node", "neighbours", "cyclic"],
)
def test_reordered_ranks(calibrate, text, keywords, figure):
    assert figures(calibrate(text, **keywords), figure) == near(5e9)


def test_collectives_are_placed_by_their_commands_and_members(calibrate):
    log = "".join(f"srun -N{n} -n{8 * n} osu_allreduce\n" + osu("MPI Allreduce Latency", allreduce(n)) for n in (2, 8))
    assert noted(calibrate(log, cores=16), "allreduce on 2 to 8 nodes of 8 ranks")
    spread = mapped(imb("Allreduce", 4, allreduce(2), 28), "0 16\n# 1 17")
    assert noted(calibrate(spread, cores=16), "allreduce on 2 nodes of 2 ranks")


@pytest.mark.slow
@pytest.mark.parametrize(("per_node", "nodes", "network"), [(2, 2, 0.2), (16, 2, 0.11), (16, 2, 6), (4, 8, 1)])
def test_hpcc_s_mean_is_one_of_rates(calibrate, per_node, nodes, network):
    share = (per_node - 1) / (per_node * nodes - 1)
    pairs = {
        "MinPingPongLatency_usec": 0.4,
        "AvgPingPongLatency_usec": share * 0.4 + (1 - share) * 5,
        "MaxPingPongLatency_usec": 6,
        "MinPingPongBandwidth_GBytes": 0.95 * network,
        "AvgPingPongBandwidth_GBytes": share * 11.9 + (1 - share) * network,
        "MaxPingPongBandwidth_GBytes": 12,
    }
    machine = calibrate(hpcc(CommWorldProcs=per_node * nodes, **pairs), cores=per_node, ranks_per_node=per_node)
    assert [times(machine, f"move(0, {per_node}, 2e6)")] == near(2e6 / (network * 1e9))


def test_hpcc_on_hardware_threads_has_no_network(calibrate):
    machine = calibrate(hpcc(), cores=8)
    assert re.search(r"parameter latency .*# assumed", machine.source)
    assert figures(machine, "memory_bandwidth") == [80e9]


def test_hpcc_s_blas_may_have_threads(calibrate):
    text = hpcc(CommWorldProcs=2, StarDGEMM_Gflops=400, SingleDGEMM_Gflops=450)
    assert figures(calibrate(text, cores=32), "flop_rate") == [25e9]


def test_large_messages_keep_their_times_when_the_latency_is_derived(calibrate):
    sizes = [2**power for power in range(25, 33)]
    ping_pong = line(400e-6, 300e9, sizes)
    files = {"intranode": osu("MPI Latency", ping_pong), "np8": osu("MPI Allreduce Latency", line(90e-6, 2e11, sizes))}
    assert list(times(calibrate(files, cores=8), "move(0, 1, size)", size=sizes)) == near(*ping_pong.values())


@pytest.mark.slow
def test_a_ping_pong_with_a_plateau_is_fitted_and_not_interpolated(reference):
    """Its times at 32, 64, 128 and 256 MiB are 0.42, 0.82, 0.83 and 0.90 ms, and no one line has them all."""
    folder = reference / "faults" / "large_messages_only"
    sizes, microseconds = np.loadtxt(folder / "lat_intranode.out").T
    errors = times(pk.calibrate(folder, cores=8), "move(0, 1, size)", size=sizes) / (microseconds * 1e-6) - 1
    assert abs(errors[0]) < 0.15 and np.median(np.abs(errors)) < 0.1


def test_stream_s_other_versions(calibrate):
    fortran = "Assuming 8 bytes per DOUBLE PRECISION word\nNumber of processors = 8\nArray size = 40000000\n"
    table = "Function Rate (MB/s) Avg time Min time Max time\nTriad: 96000.0 0.0805 0.0800 0.0810\n"
    assert figures(calibrate(fortran + table, cores=4), "memory_bandwidth") == [48e9]
    old = stream(50e9).replace("Function", "Printing one line per active thread....\n" * 4 + "Function")
    assert figures(calibrate(old), "cores_per_node", "memory_bandwidth") == [4, 50e9]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x", intel_hpl(4, 4, 1, 30e9)),
        ("x", intel_hpl(4, 4, 2, 30e9)),
        ("x", intel_hpl(1, 2, 1, 30e9)),
        ("x", intel_hpl(1, 2, 2, 30e9)),
        ("x", intel_hpl(4, 8, 8, 30e9)),
        ("2-nodes.log", hpl(30 * 64, 1, 2)),
        ("x", "mpirun -np 4 -ppn 2 ./xhpl\n" + hpl(30 * 64, 2, 2)),
        ("x", "OMP_NUM_THREADS=4 mpirun -np 4 ./xhpl\n" + hpl(30 * 16, 2, 2)),
    ],
    ids=lambda value: value[:12],
)
def test_hpl_s_threads(calibrate, name, text):
    assert figures(calibrate({name: text}, cores=32), "flop_rate") == [30e9]


SLOW_PAIRS = hpcc(CommWorldProcs=4, MaxPingPongLatency_usec=30, AvgPingPongLatency_usec=20.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "given", "answer", "figure", "expected"),
    [
        (imb("Allreduce", 64, allreduce(4)), [], 16, "cores_per_node", 16),
        (stream(9e9, 8) + imb("Allreduce", 64, allreduce(4)), [], 16, "cores_per_node", 16),
        (hpl(960), [], 32, "flop_rate", 30e9),
        (hpl(1920, 1, 2), ["--cores", "32"], 1, "flop_rate", 30e9),
        (intel_hpl(4, 4, 2, 30e9, lambda n: "abcdefgh"[n]), ["--cores", "32"], 2, "flop_rate", 30e9),
        (hpl(120), ["--cores", "4"], 4, "flop_rate", 30e9),
        (SLOW_PAIRS, ["--cores", "16"], 2, "latency", 30e-6),
        (osu("MPI Allreduce Latency", allreduce(4)), ["--cores", "16"], 64, "cores_per_node", 16),
    ],
    ids=["cores", "threads are no node", "HPL's cores", "ranks a node", "hosts", "threads", "HPCC", "ranks"],
)
def test_the_advice_leads_to_the_right_figure(tmp_path, capsys, text, given, answer, figure, expected):
    (log := tmp_path / "my job[1].out").write_text(text)
    assert main(["calibrate", str(log), *given]) == 1
    advice = re.search(r"or (--\S+ (?:'.*?=N'|N))", capsys.readouterr().err)[1]
    assert main(["calibrate", str(log), *given, *shlex.split(advice.replace("N", str(answer)))]) == 0
    assert figures(pk.parse(capsys.readouterr().out), figure) == near(expected)


def test_cores_that_decide_no_figure_are_left_to_be_bound(calibrate):
    program = pk.parse("process main = move(0, 40, 5GB)").on(calibrate(osu("MPI Latency", NETWORK)))
    with pytest.raises(pk.PamelaError, match="cores_per_node"):
        program.reduce().time()
    assert [program.bind(cores_per_node=16).reduce().time()] == near(1)


@pytest.mark.parametrize("rates", [(8e9, 23e9), (49e9,)])
def test_a_stream_that_could_be_either_is_asked_about(calibrate, rates):
    texts = [bandwidth_test(rate) for rate in rates]
    with pytest.raises(pk.PamelaError, match="between_nodes"):
        calibrate(*texts)
    machine = calibrate(*texts, within_node="*", between_nodes=f"{len(rates) - 1}.txt")
    assert figures(machine, "bandwidth") == near(rates[-1])


@pytest.mark.parametrize("odd", [line(30e-6, 5e9, FEW), line(2e-6, 1e9, FEW)], ids=["latency", "bandwidth"])
def test_runs_that_disagree_are_outvoted_or_refused(calibrate, odd):
    good, bad = osu("MPI Latency", line(2e-6, 5e9, FEW)), osu("MPI Latency", odd)
    with pytest.raises(pk.PamelaError, match=r"differ by a factor.*'0\.txt' and '1\.txt'"):
        calibrate(good, bad)
    machine = calibrate(good, bad, good)
    assert figures(machine, "latency", "bandwidth") == near(2e-6, 5e9)
    assert noted(machine, "Set aside")


def test_a_table_that_the_machine_misses_is_set_aside(calibrate):
    tables = [imb("Allreduce", 16 * n, allreduce(n, 20 if n == 4 else 1)) for n in (2, 4, 8, 16)]
    machine = calibrate(*tables, cores=16)
    assert noted(machine, "Set aside a run of allreduce on 64 ranks")
    assert [times(machine, "allreduce(64, size)", size=2**20)] == near(allreduce(4)[2**20], rel=0.3)
    with pytest.raises(pk.PamelaError, match="Too few other runs agree"):
        calibrate(tables[1], tables[2], cores=16)


def test_node_rates_that_are_far_out_are_set_aside(calibrate):
    machine = calibrate(stream(100e9, 16), stream(10e9, 16), hpl(480), hpl(1920 / 40, 4, 4), cores=16)
    assert figures(machine, "memory_bandwidth", "flop_rate") == [100e9, 30e9]
    assert figures(calibrate(stream(100e9, 8), stream(12e9, 16), cores=16), "memory_bandwidth") == [100e9]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "cores", "figure", "expected"),
    [
        ("hpcc_two_slow_linked_nodes.txt", 2, "bandwidth", 0.2e9),
        ("osu_bw_one_and_two_nodes.log", None, "bandwidth", 12e9),
        ("stream_fortran_mpi.txt", 4, "memory_bandwidth", 48e9),
        ("hpl_one_rank_a_node.out", 32, "flop_rate", 31.4e9),
        ("osu_latency_strided.txt", None, "bandwidth", 5e9),
        ("osu_bw_tails.txt", None, "bandwidth", 12e9),
        ("imb_map.txt", None, "latency", 1.1e-6),
    ],
)
def test_reference_logs(reference, file, cores, figure, expected):
    assert figures(pk.calibrate(reference / "faults" / file, cores=cores), figure) == near(expected)


@pytest.mark.parametrize(
    ("local", "remote"),
    [
        (bandwidth_test(18e9), bandwidth_test(11e9)),
        (osu("MPI Latency", line(1e-6, 6e9, FEW)), osu("MPI Latency", line(1.6e-6, 11e9, FEW))),
    ],
    ids=["streams", "ping-pongs"],
)
def test_runs_that_may_have_taken_either_route_are_not_merged(calibrate, local, remote):
    with pytest.raises(pk.PamelaError, match="one node or two"):
        calibrate(local + remote)
    assert figures(calibrate(local, remote, within_node="0.txt", between_nodes="1.txt"), "bandwidth") == near(11e9)


def test_a_slower_stream_in_both_directions_raises_no_doubt(calibrate):
    both_ways = osu("MPI Bi-Directional Bandwidth", line(1e-7, 8e9, FEW))
    assert figures(calibrate(bandwidth_test(11e9) + both_ways), "bandwidth") == near(11e9)


def test_hpl_asks_whether_very_fast_ranks_had_threads(calibrate):
    four_nodes = hpl(4 * 32 * 30, 4, 8)
    with pytest.raises(pk.PamelaError, match="threads="):
        calibrate(four_nodes, cores=32)
    assert figures(calibrate(four_nodes, cores=32, threads=4), "flop_rate") == near(30e9)


def test_hpcc_on_half_filled_nodes_is_not_taken_for_full_ones(calibrate):
    def run(per_node):
        share = (per_node - 1) / 31
        mean = share * 0.5 + (1 - share) * 25
        return hpcc(
            CommWorldProcs=32, MinPingPongLatency_usec=0.4, AvgPingPongLatency_usec=mean, MaxPingPongLatency_usec=27
        )

    with pytest.raises(pk.PamelaError, match="ranks_per_node"):
        calibrate(run(8), cores=16)
    assert figures(calibrate(run(8), cores=16, ranks_per_node={"0.txt": 8}), "memory_bandwidth") == [40e9]
    assert figures(calibrate(run(16), cores=16), "memory_bandwidth") == [80e9]


def hpcc_on_nodes(ranks, per_node, remote_share_of_worst):
    """On nodes of 16 cores whose memory gives 80 GB/s, however many ranks share it."""
    share = (per_node - 1) / (ranks - 1)
    return hpcc(
        CommWorldProcs=ranks,
        StarSTREAM_Triad=80 / per_node,
        MinPingPongLatency_usec=0.4,
        AvgPingPongLatency_usec=share * 0.5 + (1 - share) * remote_share_of_worst * 3,
        MaxPingPongLatency_usec=3,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ranks", "per_node", "remote"),
    [(32, 8, 0.78), (48, 8, 0.8), (64, 8, 0.6), (256, 8, 0.95), (4096, 8, 0.5), (4096, 12, 0.9), (4096, 16, 0.5)],
)
def test_a_large_hpcc_job_does_not_show_that_its_nodes_were_full(calibrate, ranks, per_node, remote):
    log = hpcc_on_nodes(ranks, per_node, remote)
    with pytest.raises(pk.PamelaError, match=r"(?s)memory bandwidth depends.*ranks_per_node=\{'0.txt': N\}"):
        calibrate(log, cores=16)
    assert figures(calibrate(log, cores=16, ranks_per_node={"0.txt": per_node}), "memory_bandwidth") == [80e9]


def test_hpcc_s_nodes_are_asked_about_only_if_the_bandwidth_rests_on_them(calibrate):
    log = hpcc_on_nodes(256, 8, 0.8)
    assert figures(calibrate(log, stream(80e9, 16), cores=16), "memory_bandwidth", "core_bandwidth") == [80e9, 14e9]
    assert figures(calibrate({"32nodes": log}, cores=16), "memory_bandwidth") == [80e9]
    assert figures(calibrate(log, cores=16, figures={"memory_bandwidth": 80e9}), "latency") == near(2.4e-6)


@pytest.mark.parametrize("arguments", ["-d cuda D D", "-d rocm H D", "MD MD"])
def test_a_gpu_run_that_only_its_command_shows_is_ignored(calibrate, arguments):
    log = f"+ srun -N2 -n2 ./osu_bw {arguments}\n" + osu("MPI Bandwidth", line(1e-7, 40e9, FEW))
    log += "+ srun -N2 -n2 ./osu_bw -d cuda H H\n" + osu("MPI Bandwidth", line(1e-7, 11e9, FEW))
    assert figures(calibrate(log), "bandwidth") == pytest.approx([11e9], rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("commands", "threads"),
    [
        ("+ export OMP_NUM_THREADS=2\n+ OMP_NUM_THREADS=2\n+ srun -n 32 ./xhpl\n", 2),
        ("+ OMP_NUM_THREADS=2\n+ mpirun -np 32 ./xhpl\n", 2),
        ("export MKL_NUM_THREADS=2\nexport OMP_NUM_THREADS=1\n", 2),
        ("+ export OMP_NUM_THREADS=1\n+ srun -n 32 -c 2 ./xhpl\n", 1),
        ("+ export OMP_NUM_THREADS=2\n+ unset OMP_NUM_THREADS\n", 1),
        ("+ OMP_NUM_THREADS=2\n+ ./stream\n" + stream(9e9, 2), 1),
        ("+ export OMP_NUM_THREADS=32\n" + stream(99e9, 32), 1),
    ],
)
def test_hpl_has_the_threads_that_the_log_exports(calibrate, commands, threads):
    assert figures(calibrate(commands + hpl(32 * threads * 30, 4, 8), cores=32), "flop_rate") == [30e9]


@pytest.mark.parametrize("command", ["srun -n 32 -c 2", "mpirun -np 32 --map-by socket:PE=2"])
def test_hpl_with_several_cpus_a_rank_asks_for_its_threads(calibrate, command):
    log = f"+ {command} ./xhpl\n" + hpl(64 * 30, 4, 8)
    with pytest.raises(pk.PamelaError, match="threads="):
        calibrate(log, cores=32)
    assert figures(calibrate(log, cores=32, threads={"0.txt": 2}), "flop_rate") == [30e9]


def test_many_serial_streams_may_have_run_side_by_side(calibrate):
    log = stream(3e9) * 16
    with pytest.raises(pk.PamelaError, match="ranks_per_node"):
        calibrate(log, cores=16)
    assert figures(calibrate(log, cores=16, ranks_per_node={"0.txt": 1}), "core_bandwidth") == [3e9]
    assert figures(calibrate(log, stream(12e9), cores=16, ranks_per_node={"0.txt": 16}), "core_bandwidth") == [12e9]


def interleaved(*texts):
    return "".join(
        row for rows in zip(*(text.splitlines(keepends=True) for text in texts), strict=True) for row in rows
    )


def labelled(label, text):
    return "".join(f"{label} {row}" for row in text.splitlines(keepends=True))


SHARING = stream(7e9)
HEADING, TABLE = SHARING[: SHARING.index("Function")], SHARING[SHARING.index("Function") :]
COPIES = {
    "line by line": interleaved(SHARING, SHARING),
    "headings first": HEADING * 3 + TABLE * 3,
    "staggered": HEADING * 2 + TABLE + HEADING + TABLE * 2,
    "srun's labels": labelled("0:", SHARING) + labelled("1:", SHARING),
    "mpirun's tags": labelled("[1,1]<stdout>:", SHARING) + labelled("[1,0]<stdout>:", SHARING),
    "a launcher with no count": "+ srun ./stream\n" + SHARING * 3,
    "a count for each node": "+ srun --ntasks-per-node=2 ./stream\n" + SHARING * 2,
    "commands first": "+ mpirun -np 2 ./stream\n+ mpirun -np 2 ./osu_bw\n" + SHARING * 2,
    "wait": "+ ./stream\n+ ./stream\n+ wait\n" + SHARING * 2,
    "steps in the background": "+ srun -n 1 ./stream\n+ srun -n 1 ./stream\n+ wait\n" + SHARING * 2,
    "a loop": "$ for i in 1 2 3; do ./stream & done\n" + SHARING * 3,
    "xargs": "+ xargs -P 2 -n 1 ./stream_c.exe\n" + SHARING * 2,
}


@pytest.mark.slow
@pytest.mark.parametrize("log", COPIES.values(), ids=COPIES)
def test_a_few_copies_of_stream_are_not_taken_for_repeats(calibrate, log):
    with pytest.raises(pk.PamelaError, match=r"(?s)side by side.*ranks_per_node=\{'0.txt': N\}"):
        calibrate(log, stream(12e9), cores=16)
    assert figures(calibrate(log, stream(12e9), cores=16, ranks_per_node={"0.txt": 2}), "core_bandwidth") == [12e9]
    assert figures(calibrate(log, cores=16, ranks_per_node={"0.txt": 1}), "core_bandwidth") == [7e9]


ALONE = stream(12e9)
REPEATS = {
    "plain": ALONE * 3,
    "after one that died": HEADING + ALONE * 2,
    "a command for each": ("+ srun ./stream\n" + ALONE) * 3,
    "one rank": "$ for i in 1 2; do srun -n 1 ./stream 2>&1 && sync; done\n" + ALONE * 2,
    "one label": labelled("0:", ALONE * 2),
    "after known copies": "+ srun -l -n 2 ./stream\n" + COPIES["srun's labels"] + "+ srun -n 1 ./stream\n" + ALONE,
}


@pytest.mark.parametrize("log", REPEATS.values(), ids=REPEATS)
def test_repeats_of_stream_raise_no_question(calibrate, log):
    assert figures(calibrate(log, cores=16), "core_bandwidth") == [12e9]


def test_only_the_interleaved_runs_of_a_log_are_left_out(calibrate):
    log = ALONE + interleaved(stream(40e9, 8), stream(40e9, 8)) + stream(60e9, 8)
    machine = calibrate(log, cores=8, ranks_per_node={"0.txt": 2})
    assert figures(machine, "core_bandwidth", "memory_bandwidth") == [12e9, 60e9]
