"""Calibration from nccl-tests and from MPI's benchmarks on GPUs, with logs printed from planted times."""

import math
import runpy

import numpy as np
import pandas as pd
import pytest

import pamelakit as pk
from pamelakit.builders.calibration import files
from pamelakit.builders.calibration.notes import NoteCollector
from tests.helpers.benchmark_logs import calibrate_texts, figures, imb, line, noted, osu, stream, times
from tests.helpers.examples import refused
from tests.helpers.paths import ROOT

SIZES = [8 * 4**power for power in range(3, 16)]
# Each test's operator and root, whether its buffer has a block for each rank, and its passes over the bus
TESTS = {
    "all_reduce": ("sum", -1, False, lambda P: 2 * (P - 1) / P),
    "all_gather": ("none", -1, True, lambda P: (P - 1) / P),
    "reduce_scatter": ("sum", -1, True, lambda P: (P - 1) / P),
    "alltoall": ("none", -1, True, lambda P: (P - 1) / P),
    "broadcast": ("none", 0, False, lambda P: 1),
    "reduce": ("sum", 0, False, lambda P: 1),
    "gather": ("none", 0, True, lambda P: (P - 1) / P),
    "scatter": ("none", 0, True, lambda P: (P - 1) / P),
    "sendrecv": ("sum", -1, False, lambda P: 1),
}


def nccl(test="all_reduce", nodes=2, per_node=4, curve=None, style="new", device="NVIDIA H100 80GB HBM3"):
    """Return a log. The "new" style has a title, "plain" has none, and "old" has only the columns that a test uses."""
    P = nodes * per_node
    operator, root, has_blocks, passes = TESTS[test]
    lines = [f"# Collective test starting: {test}_perf"] * (style == "new")
    lines += ["# nThread 1 nGpus 1 minBytes 8 maxBytes 8589934592 step: 2(factor) warmup iters: 5 iters: 20", "#"]
    lines.append("# Using devices")
    for rank in range(P):
        group = "" if style == "old" else "Group  0 "
        place = f"on  node{rank // per_node} device {rank % per_node:2} [0x{rank % per_node:02}]"
        lines.append(f"#  Rank {rank:2} {group}Pid {100 + rank:6} {place} {device}")
    middle = {"redop": operator, "root": root}
    check = "#wrong"
    if style == "old":
        middle = {name: cell for name, cell in middle.items() if cell not in ("none", -1)}
        check = "error"
    lines.append("#       size   count   type   " + "   ".join(middle) + f"   time   algbw   busbw {check}" * 2)
    lines.append("#        (B)    (elements)     (us)  (GB/s)  (GB/s)            (us)  (GB/s)  (GB/s)")
    for size, time in (curve or line(20e-6, 40e9, SIZES)).items():
        rates = f"{size / time / 1e9:7.2f} {size / time / 1e9 * passes(P):7.2f}"
        checks = ("2e-07", "2e-07") if style == "old" else ("0", "N/A" if test in ("alltoall", "sendrecv") else "0")
        count = size // 4 // (P if has_blocks else 1)
        start = f"{size:12} {count:13}     float " + " ".join(f"{cell:>7}" for cell in middle.values())
        lines.append(f"{start}  {time * 1e6:7.2f} {rates} {checks[0]:>6}  {time * 1.01e6:7.2f} {rates} {checks[1]:>6}")
    return "\n".join([*lines, "# Out of bounds values : 0 OK", "# Avg bus bandwidth    : 12.3 ", "#", ""])


@pytest.fixture
def read(tmp_path):
    def read(text, name="job.out"):
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return files.read([tmp_path / name], NoteCollector())

    return read


@pytest.fixture
def calibrate(tmp_path):
    return lambda *texts, **keywords: calibrate_texts(tmp_path, *texts, **keywords)


class TestReading:
    @pytest.mark.parametrize("style", ["new", "plain", "old"])
    @pytest.mark.parametrize("test", TESTS)
    def test_each_test_gives_the_size_that_its_operation_takes(self, read, test, style):
        (run,) = read(f"+ srun ./build/{test}_perf -b 8 -e 8G\n" + nccl(test, style=style))
        blocks = 8 if test in ("all_gather", "alltoall", "gather", "scatter") else 1
        assert getattr(run, "name", "sendrecv") == test.replace("all_", "all")
        assert (run.job, run.per_node, run.device) == (8, 4, "H100 80GB HBM3")
        assert list(run.sizes) == [size // blocks for size in SIZES]
        assert run.times == pytest.approx(list(line(20e-6, 40e9, SIZES).values()), rel=1e-3)

    def test_tables_without_names_are_told_by_their_columns(self, read):
        tests = [test for test in TESTS if test not in ("gather", "scatter")]
        runs = read("".join(nccl(test, style="plain") for test in tests))
        assert [getattr(run, "name", "sendrecv") for run in runs] == [test.replace("all_", "all") for test in tests]

    def test_a_table_that_may_be_of_two_tests_needs_a_name(self, read):
        with refused("may be gather or scatter. Put the test's name in the file's"):
            read(nccl("scatter", style="plain"))
        assert read(nccl("scatter", style="plain"), "scatter-2.log")[0].name == "scatter"

    def test_a_file_s_name_does_not_overrule_its_table(self, read):
        assert read(nccl("all_gather", style="plain"), "allreduce.log")[0].name == "allgather"

    @pytest.mark.parametrize(
        "change",
        [
            lambda text: text.replace("\n", "\r\n"),
            lambda text: "".join(f" 0: {row}\n" for row in text.splitlines()),
            lambda text: "".join(f"[1,0]<stdout>:{row}\n" for row in text.splitlines()),
            lambda text: text.replace("\n", "\nnode1:12:34 [2] NCCL INFO Channel 00/0 : 1[1] -> 2[2] via P2P\n"),
            lambda text: text.replace("\n ", "\nsrun: 2 tasks are waiting\n12 34\n "),
            lambda text: text.replace("     -1 ", "     -1node0:12:34 [0] NCCL INFO AllReduce: opCount 0\n"),
            lambda text: text.replace("node0 dev", "localhost dev").replace("node1 dev", "localhost dev"),
            lambda text: text.replace("#wrong\n", "#wrong timestamp\n").replace("  0\n", "  0  2026-01-02 10:00:00\n"),
            lambda text: text[: text.index("# Out of")] + "  34359738368  8589934592  float  sum  -1  8590",
            lambda text: text[: text.index("#       size")].replace("all_reduce", "broadcast") + "Killed\n" + text,
            lambda text: "rccl-tests: Version develop:1\n" + text.replace(" Group  0", "").replace("0x0", "0000:0"),
        ],
        ids=["crlf", "srun", "mpirun", "debug", "launcher", "split", "one name", "dated", "cut", "crash", "rccl"],
    )
    def test_a_log_as_sites_save_it_reads_like_a_clean_one(self, read, change):
        assert read(change(nccl())) == read(nccl())

    @pytest.mark.parametrize(
        "prefix",
        [
            "2026-07-19T10:11:{}.123456789Z ",
            "[pod/nccl-launcher-x7/launcher] ",
            "Fri Jul 19 10:11:{} 2026[1,0]<stdout>:",
            "x3001c0s1b0n0.hsn.cm.example.org 0: ",
            "(head, rank=0, pid=2808) ",
            "{:6}\t",
        ],
    )
    def test_what_stands_before_each_line_is_dropped(self, read, prefix):
        text = "".join(f"{prefix.format(number)}{row}\n" for number, row in enumerate(nccl().splitlines()))
        assert read(text) == read(nccl())

    @pytest.mark.parametrize("mark", ["[0] ", "[2026-01-02 10:00:00] "])
    def test_a_marked_debug_line_within_a_row_loses_nothing(self, read, mark):
        assert read(nccl().replace("     -1 ", f"     -1{mark}node0:12:34 [0] NCCL INFO x\n")) == read(nccl())

    def test_a_line_of_devices_that_other_output_spoilt_loses_nothing(self, read):
        text = nccl(nodes=4)
        assert read(text.replace("#  Rank  5 Group", "#  Rank  5node2:1:2 [0] NCCL INFO x\n")) == read(text)

    def test_a_run_that_failed_at_one_size_keeps_the_others(self, read):
        text = nccl().replace("  0\n", "  3.08036e+07\n", 1).replace("0 OK", "8 FAILED")
        assert read(text) == read(nccl(curve=line(20e-6, 40e9, SIZES[1:])))

    def test_debug_lines_do_not_count_towards_the_limit(self, read, monkeypatch):
        monkeypatch.setattr(files, "BYTE_LIMIT", 10_000)
        assert read(nccl() + "node0:1:1 [0] NCCL INFO Connected all rings\n" * 1000) == read(nccl())

    @pytest.mark.parametrize(
        ("change", "reason"),
        [
            (lambda text: text.replace("0 OK", "8 FAILED"), "failed its own check"),
            (lambda text: text.replace("  0\n", "  3\n", 2).partition("# Out of")[0], "failed its own check"),
            (lambda text: text.replace(" time ", " cputime "), "times the host"),
            (lambda text: text.replace("iters: 20", "iters: 20 agg iters: 10"), "share their start-up"),
            (lambda text: text.replace("Rank  7 Group  0", "Rank  7 Group  1"), "split into groups"),
            (lambda text: text.replace("#  Rank  3", "..."), "gaps or repeats"),
            (lambda text: "\n".join(row for row in text.split("\n") if "node1" not in row), "its number of ranks"),
            (lambda text: text.replace("all_reduce_perf", "hypercube_perf"), "none of the supported tests"),
            (lambda text: nccl(nodes=1, per_node=1), "one process"),
        ],
    )
    def test_runs_that_must_not_be_used(self, read, change, reason):
        with refused(reason):
            read(change(nccl()))


def planted(P, size):
    """Return the time of an allreduce on nodes of four by NCCL's own model, which has three protocols."""
    nodes = P // 4
    options = []
    for hop, local, share in ((4e-6, 0.6e-6, 0.25), (8e-6, 1.3e-6, 0.8), (25e-6, 4e-6, 1)):
        rate = share * 90e9
        options.append(8e-6 + 2 * (3 * local + math.log2(nodes) * hop) + 2 * size / (0.85 * rate))
        options.append(8e-6 + 2 * ((P - nodes) * local + (nodes - 1) * hop) + 2 * (P - 1) / P * size / rate)
    return min(options)


@pytest.mark.slow
class TestFitting:
    def test_four_node_counts_predict_sixteen_times_as_many(self, calibrate):
        logs = [nccl(nodes=n, curve={size: planted(4 * n, size) for size in SIZES}) for n in (2, 4, 8, 16)]
        machine = calibrate(*logs)
        predicted = times(machine, "allreduce(P, size)", P=1024, size=SIZES)
        assert np.median(np.abs(predicted / [planted(1024, size) for size in SIZES] - 1)) < 0.15
        assert figures(machine, "gpus_per_node", "tensor_rate") == [4, 989.4e12]

    def test_the_rails_show_in_runs_with_different_numbers_of_gpus(self, calibrate):
        logs = [nccl(nodes=4, per_node=gpus, curve=line(30e-6, min(gpus, 2) * 12e9, SIZES)) for gpus in (1, 8)]
        assert figures(calibrate(*logs), "interfaces") == [2]

    def test_an_unknown_gpu_s_figures_are_assumed_unless_they_are_given(self, calibrate):
        machine = calibrate(nccl(device="Imagined X1"), figures={"flop_rate": 600e12})
        assert noted(machine, "assumed to be an A100's") and not noted(machine, "outside the range")
        assert times(machine, "tensor(0, size, 0)", size=600e15) == pytest.approx(1000)

    @pytest.mark.parametrize(
        ("device", "peak", "gibibytes"),
        [("NVIDIA GH200 120GB", 989e12, 96), ("NVIDIA H200", 989e12, 141), ("AMD Instinct MI250X", 383e12 / 2, 64)],
    )
    def test_a_known_gpu_has_its_data_sheet_s_figures(self, calibrate, device, peak, gibibytes):
        machine = calibrate(nccl(device=device))
        assert figures(machine, "tensor_rate", "gpu_memory") == pytest.approx([peak, gibibytes * 2**30], rel=1e-3)

    def test_long_messages_alone_leave_the_latency_assumed(self, calibrate):
        machine = calibrate(nccl("sendrecv", curve=line(400e-6, 40e9, SIZES[-5:])))
        assert times(machine, "move(0, 4, size)", size=8) < 50e-6

    def test_osu_and_imb_on_gpus_make_the_same_family(self, calibrate):
        buffers = "# Send Buffer on DEVICE (D) and Receive Buffer on DEVICE (D)\n# Size"
        texts = {
            "internode.out": osu("MPI Latency", line(3e-6, 20e9)).replace("MPI", "MPI-CUDA").replace("# Size", buffers),
            "bw.out": "srun -N 1 -n 2 ./osu_bw D D\n" + osu("MPI Bandwidth", line(0, 80e9)),
            "imb.out": "# Calling sequence was:\n# IMB-MPI1-GPU\n" + imb("Allreduce", 8, line(30e-6, 10e9)),
        }
        machine = calibrate(texts, cores=4)
        assert 'import "gpu_cluster"' in machine.source
        assert times(machine, "move(0, 4, size)", size=[8, 4e6]) == pytest.approx([3e-6, 203e-6], rel=0.05)
        assert times(machine, "move(0, 1, size)", size=8e9) == pytest.approx(0.1, rel=0.05)
        assert times(machine, "allreduce(8, size)", size=[8, 4e6]) == pytest.approx([30e-6, 430e-6], rel=0.15)

    def test_the_family_chooses_between_hosts_and_gpus(self, calibrate):
        texts = nccl(), stream(9e9, threads=1)
        assert noted(calibrate(*texts), "family='cluster'")
        assert figures(calibrate(*texts, family="cluster"), "core_bandwidth") == [9e9]

    def test_polaris_at_540_nodes_follows_from_the_smaller_runs(self, reference, tmp_path):
        table = pd.read_csv(reference / "data/gpu/polaris_collectives.csv").query("collective == 'all_reduce'")
        script = runpy.run_path(str(ROOT / "scripts/named_gpu_machines.py"))
        script["write_polaris_logs"](table.query("nodes <= 8"), tmp_path)
        largest = table.query("nodes == 540")
        predicted = times(pk.calibrate(tmp_path), "allreduce(P, size)", P=2160, size=largest["bytes"])
        assert np.median(np.abs(predicted / (largest["time_us"] * 1e-6) - 1)) < 0.2


@pytest.mark.parametrize(
    ("texts", "keywords", "words"),
    [
        ([nccl(), nccl(device="NVIDIA A100-SXM4-80GB")], {}, "different GPUs"),
        ([nccl()], {"cores": 64}, "cores counts the GPUs"),
        ([nccl()], {"cores": 2}, "cores counts the GPUs"),
        ([nccl()], {"family": "cluster"}, "Every run timed a GPU"),
        ([nccl()], {"family": "gpu"}, "family cannot be"),
        ([nccl()], {"figures": {"cache_size": 1e6}}, "no figure 'cache_size'"),
        ([osu("MPI Latency", line(3e-6, 20e9)).replace("MPI", "MPI-CUDA")], {"cores": 4}, "within_node"),
    ],
)
def test_what_the_files_leave_open_or_contradict_is_refused(calibrate, texts, keywords, words):
    with refused(words):
        calibrate(*texts, **keywords)
