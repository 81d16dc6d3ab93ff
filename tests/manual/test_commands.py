"""The manual's examples that name a user's files, run among files with those names."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pamelakit as pk
from pamelakit.cli import main
from tests.helpers.benchmark_logs import line, osu
from tests.helpers.likwid_output import MEM_DP, likwid
from tests.helpers.mpis import WHEEL
from tests.helpers.paths import OTHER_PAGES, ROOT

pytestmark = pytest.mark.slow

LEFT_OUT = (
    "SLURMCluster",  # needs a cluster
    "pamelakit ats --real",  # test_ats_real runs the same programs
    "pamelakit lab",  # test_jupyterlab starts it
)
AMDAHL = """numeric parameter P  numeric parameter work
process solve = delay(work / P)  process main = par (p = 1, P) solve"""
PIPELINE = """#include "pamelakit.h"
int main(void) { struct timespec length = {0, 10000000}; PK_REGION("smooth"); return nanosleep(&length, NULL); }"""
FILES = {
    "app": "#!/bin/sh\n",
    "app.py": """import time, pamelakit as pk
from mpi4py import MPI
with pk.region("solve"): time.sleep(0.05 if MPI.COMM_WORLD.rank == 3 else 0.01)
MPI.COMM_WORLD.Barrier()""",
    "bin/mpiexec": f'#!/bin/sh\nexec "{Path(sys.executable).with_name("mpiexec.gforker")}" "$@"\n',
    "my_tool.py": "def analyse(trace): return trace.diagnose().findings",
    "pipeline.c": PIPELINE,
    "runs.csv": "Nodes;Machine;Time (ms)\n1;archer2;8012,5\n2;archer2;4100,0\n",
    "experiment.txt": "PARAMETER p\nPOINTS 1 2\nREGION main->solve\nMETRIC time\nDATA 4\nDATA 2\n",
    "likwid.csv": likwid(**MEM_DP),
    "results/job.out": osu("MPI Latency", line(2e-6, 1e10)),
}


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)
    return [block for block in found if ">>>" not in block]


def wanted(examples):
    return [example for example in examples if not any(words in example for words in LEFT_OUT)]


def commands(page):
    return wanted(each for block in blocks(page, "sh") for each in block.splitlines() if each.startswith("pamelakit "))


@pytest.fixture(autouse=True)
def a_user_s_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path / "bin"), str(Path(sys.executable).parent), os.defpath]))
    monkeypatch.setenv("UCX_TLS", "self,sm")
    monkeypatch.setattr("pamelakit.screening.experiment.MOST_REPEATS", 8)  # or a busy machine would need minutes
    for name, text in FILES.items():
        (file := Path(name)).parent.mkdir(exist_ok=True)
        file.write_text(text)
        file.chmod(0o755)
    subprocess.run(["gcc", "-pthread", f"-I{pk.include_dir()}", "pipeline.c", "-o", "pipeline"], check=True)
    shutil.copy(ROOT / "notebooks" / "studies" / "loops.cachegrind", "cachegrind.out.1234")
    Path("traces").mkdir()
    for count in (1, 2):
        pk.parse(AMDAHL).bind(P=count, work=4).simulate(trace=True).trace.write(f"traces/{count}.json")


@pytest.mark.parametrize(
    "page", [page for page in OTHER_PAGES if wanted(blocks(page, "python"))], ids=lambda page: page.name
)
def test_the_python_runs(page):
    names = {"pk": pk, "model": pk.parse(AMDAHL)}
    if "./jacobi" in page.read_text("utf-8"):
        WHEEL.build("jacobi.c", Path.cwd())
    for block in wanted(blocks(page, "python")):
        exec(block, names)  # noqa: S102
    assert all(len(names[table]) for table in ("runs", "solver") if table in names)
    if "./jacobi" in page.read_text("utf-8"):
        forecast = names["study"].predict(P=4096, N=6400).iloc[0]
        assert (forecast["messages"], forecast["bytes"]) == pytest.approx((20 * 4 * 64 * 63, 20 * 4 * 63 * 8 * 6400))
    assert "trace" not in names or "solve" in set(names["trace"].regions["region"])


@pytest.mark.parametrize("page", [page for page in OTHER_PAGES if commands(page)], ids=lambda page: page.name)
def test_the_commands_succeed(page):
    Path("runs.csv").unlink()  # one of them writes it
    assert [command for command in commands(page) if main(shlex.split(command, comments=True)[1:])] == []
