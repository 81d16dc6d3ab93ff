"""The commands that run a user's program."""

import argparse
import math
import os
import shutil
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import pamelakit as pk
from pamelakit.cli.options import pair, require_new


def _axis(word: str) -> tuple[str, list[str]]:
    """The values stay as typed, so that 3.10 does not become 3.1."""
    name, values = pair(word)
    return name, values.split(",")


def _measure(options: argparse.Namespace) -> int:
    keywords = {"timeout": options.timeout, "environment": dict(options.env), "output": options.output}
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"pamelakit: {message}", file=sys.stderr)
        runs = pk.measure(options.command, dict(options.grid), options.repeats, **keywords, seed=options.seed)
    print(runs.to_csv(index=False), end="")
    return int(len(runs) < options.repeats * math.prod(map(len, dict(options.grid).values())))


def _record(options: argparse.Namespace) -> int:
    from pamelakit.recording.record import record_into

    output = options.output or Path(time.strftime(f"pamelakit-%Y%m%d-%H%M%S-{os.getpid()}"))
    is_file = output.name.lower().endswith((".json", ".json.gz"))
    require_new(output if is_file else None)
    folder = output.with_name(f"{output.name}.{os.getpid()}.recording") if is_file else output
    existed = folder.exists()
    try:
        trace, outcome = record_into(folder, options.command, options.timeout, interruptible=True)
    finally:
        if not existed:
            with suppress(OSError):
                folder.rmdir()  # if nothing was recorded
    if is_file:
        trace.write(output)
        shutil.rmtree(folder)
    print(trace, f"Saved in {output}", sep="\n", file=sys.stderr)
    return 0 if outcome and not outcome.failure else outcome.status if outcome and outcome.status > 0 else 1


def add(commands: Any) -> None:
    measure = commands.add_parser("measure", help="time a command over a grid, and print the runs as CSV")
    measure.add_argument(
        "--grid", type=_axis, action="append", default=[], metavar="NAME=1,2,4", help="fills in {NAME}"
    )
    measure.add_argument("--env", type=pair, action="append", default=[], metavar="NAME=VALUE", help="may hold {NAME}")
    measure.add_argument("--repeats", type=int, default=5)
    measure.add_argument("--seed", type=int, help="of the order of the runs")
    measure.add_argument(
        "--output", "-o", type=Path, metavar="FILE", help="a new CSV file, which gets each run as it ends"
    )
    record = commands.add_parser("record", help="trace a program's mpi4py calls and marked regions")
    record.add_argument("--output", "-o", type=Path, metavar="PATH", help="a new folder, or a .json or .json.gz file")
    for command, run in ((measure, _measure), (record, _record)):
        command.add_argument("--timeout", type=float, metavar="SECONDS")
        command.add_argument("command", nargs="+", metavar="WORD", help="the command, after --")
        command.set_defaults(run=run)
