"""Records the lessons' data again, in notebooks/studies.

It needs two idle cores, gcc, patch, Valgrind and the mpi extra.

    python scripts/record_lessons.py [PART ...]

Then run refresh_lessons.py, and read the lessons: their prose and solutions quote the figures.
"""

import csv
import itertools
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pamelakit as pk

STUDIES = Path(__file__).resolve().parents[1] / "notebooks" / "studies"
LAUNCHER = Path(sys.executable).with_name("mpiexec.gforker")  # unlike mpiexec, it listens on no network
COMPILER = Path(sys.executable).with_name("mpicc")
UNDISTURBED, TRIES = 0.95, 200


def output(*command, cwd=STUDIES):
    return subprocess.run(list(map(str, command)), cwd=cwd, check=True, capture_output=True, text=True).stdout


def save(name, comment, header, rows):
    with (STUDIES / name).open("w", newline="") as file:
        file.write(f"# {comment}\n")
        csv.writer(file, lineterminator="\n").writerows([header, *sorted(rows)])


def shuffled(settings, repeats):
    """In random order, a slow spell falls on all settings."""
    runs = list(settings) * repeats
    return random.Random(0).sample(runs, len(runs))


def mpi(ranks, program, *arguments):
    return [str(word) for word in (LAUNCHER, "-n", ranks, sys.executable, STUDIES / program, *arguments)]


def await_lull():
    """Waits a few seconds at most for a moment at which no other process is running."""
    load = Path("/proc/loadavg")
    for _ in range(50):
        if not load.exists() or load.read_text().split()[3].startswith("1/"):
            return
        time.sleep(0.05)


def undisturbed(command, traced=False):
    """The time and the trace of the first run in which no rank lost its core for long."""
    for _ in range(TRIES):
        await_lull()
        with tempfile.TemporaryDirectory() as folder:
            recorder = [Path(sys.executable).with_name("pamelakit"), "record", "--output", f"{folder}/run", "--"]
            printed = output(*recorder * traced, *command)
            seconds, share = map(float, next(line for line in printed.splitlines() if line[:1].isdigit()).split())
            if share >= UNDISTURBED:
                return float(f"{seconds:.5g}"), pk.read_trace(f"{folder}/run") if traced else None
    sys.exit(f"Other work disturbed all {TRIES} runs of {' '.join(command)}. Try again on an idle computer.")


def compiled(name, folder, *flags):
    """Built from a copy, so that no path of this computer gets into the program."""
    shutil.copy(STUDIES / f"{name}.c", folder)
    output("gcc", "-O2", *flags, f"{name}.c", "-o", name, cwd=folder)
    return f"./{name}"


def named_times(program, folder):
    return [line.split() for _ in range(5) for line in output(program, cwd=folder).splitlines()]


def clients():
    def run(*setting):
        return round(float(output(sys.executable, "clients.py", *setting)), 4)

    sizes = (1, 2, 4, 6, 8, 11, 16, 24, 32)
    rows = [(*setting, run(*setting, "fixed")) for setting in shuffled([*((P, 1) for P in sizes), (32, 2)], 3)]
    save("clients.csv", "clients.py with fixed times.", ["P", "servers", "time (s)"], rows)
    rows = [(P, run(P, 1, "random")) for P in shuffled((1, 4, 11, 20, 32), 9)]
    save("clients-random.csv", "clients.py with random times and one server.", ["P", "time (s)"], rows)


def layouts():
    with tempfile.TemporaryDirectory() as folder:
        rows = named_times(compiled("layouts", folder), folder)
    save("layouts.csv", "CPU time of layouts.c on one core.", ["layout", "seconds"], rows)


def loops():
    with tempfile.TemporaryDirectory() as folder:
        program = compiled("loops", folder)
        save("loops.csv", "CPU time of loops.c on one core.", ["region", "seconds"], named_times(program, folder))
        caches = "--I1=32768,8,64", "--D1=32768,8,64", "--LL=33554432,16,64"
        options = "--tool=cachegrind", "--cache-sim=yes", "--branch-sim=yes", "--cachegrind-out-file=counts"
        output("valgrind", *options, *caches, program, cwd=folder)
        shutil.copyfile(Path(folder, "counts"), STUDIES / "loops.cachegrind")


def particles():
    command = mpi(2, "particles.py")
    pairs = [(undisturbed(command)[0], *undisturbed(command, traced=True)) for _ in range(5)]
    rows = [pair[:2] for pair in pairs]
    save("particles.csv", "Seconds for one step of particles.py, in pairs of runs.", ["untraced", "traced"], rows)
    sorted(pairs, key=lambda pair: pair[1])[2][2].write(STUDIES / "particles.json.gz")  # the median run


def waits():
    test = pk.ats.late_sender(0.02) + pk.ats.imbalance_at_barrier(0.03, "peak")
    run = test.run()
    run.trace.write(STUDIES / "waits.json.gz")


def heat():
    def run(P, N, traced=False):
        return undisturbed(mpi(P, "heat.py", N, max(1, min(50, 2**21 // N**2))), traced)

    run(2, 512, traced=True)[1].write(STUDIES / "heat.json.gz")
    for name, sizes in (("heat.csv", (128, 256, 512, 768)), ("heat-later.csv", (1024, 4096))):
        rows = [(P, N, run(P, N)[0]) for P, N in shuffled(itertools.product((1, 2), sizes), 3)]
        save(name, "Seconds for one step of heat.py.", ["P", "N", "time (s)"], rows)


def pingpong():
    rows = [(size, undisturbed(mpi(2, "pingpong.py", size))[0]) for size in shuffled((8, 1024, 4096, 8192, 32768), 3)]
    rows = [(size, f"{seconds / 200:.4g}") for size, seconds in rows]
    save("pingpong.csv", "Seconds for one message of pingpong.py.", ["bytes", "time (s)"], rows)


def plate():
    """Records CPU time, so other work may share the cores. The two versions of the program take turns."""

    def record(program, P, path, folder):
        recorder = [Path(sys.executable).with_name("pamelakit"), "record", "--cpu-time", "--output", path, "--"]
        output(*recorder, LAUNCHER, "-n", P, f"./{program}", cwd=folder)

    programs = ("plate", "plate2")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(STUDIES / "plate.c", folder)
        output("patch", "-o", "plate2.c", "plate.c", STUDIES / "plate.patch", cwd=folder)
        for program in programs:
            output(COMPILER, "-O2", "-I", pk.include_dir(), f"{program}.c", "-o", program, "-lm", cwd=folder)
            Path(folder, f"{program}-runs").mkdir()
        for repeat, P in shuffled(itertools.product((1, 2, 3), (2, 4, 8, 16)), 1):
            for program in programs:
                record(program, P, f"{program}-runs/p{P}.r{repeat}.json.gz", folder)

        # The traces of the large runs would double the size of the lessons, so only their totals are kept.
        rows = []
        for program in programs:
            record(program, 128, f"{program}-large", folder)
            run = pk.read_study([Path(folder, f"{program}-large")]).runs.iloc[0]
            rows.append((program, 128, f"{run['work']:.5g}", int(run["messages"]), int(run["bytes"])))
        for program in programs:
            shutil.copytree(Path(folder, f"{program}-runs"), STUDIES / f"{program}-runs", dirs_exist_ok=True)
    comment = "One run of each version of plate.c. The work is a rank's mean CPU seconds outside MPI."
    save("plate-later.csv", comment, ["program", "P", "work", "messages", "bytes"], rows)


def machine():
    await_lull()
    (STUDIES / "two-cores.pam").write_text(pk.calibrate(cores=2, name="two-cores").source)


if __name__ == "__main__":
    in_order = (clients, layouts, loops, particles, waits, heat, pingpong, plate, machine)
    parts = {part.__name__: part for part in in_order}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"There is no part {', '.join(sorted(unknown))}. Choose from {', '.join(parts)}.")
    os.environ.update(UCX_TLS="self,sm", OPENBLAS_NUM_THREADS="1", PYTHONDONTWRITEBYTECODE="1")
    for name in sys.argv[1:] or parts:
        print(name, flush=True)
        parts[name]()
