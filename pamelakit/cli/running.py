"""The commands that run a user's program."""

import argparse
import math
import os
import shutil
import signal
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path

import pamelakit as pk
from pamelakit.cli.options import (
    Commands,
    add_command,
    add_repeatable,
    name_and_list,
    name_and_text,
    print_report,
    print_warning,
    require_new,
    write_picture,
)
from pamelakit.errors import PamelaError

_SIGNAL_STATUS = 128  # A shell reports a process that a signal has ended with this plus the signal's number.


def _new_name() -> Path:
    return Path(time.strftime(f"pamelakit-%Y%m%d-%H%M%S-{os.getpid()}"))


def _measure(options: argparse.Namespace) -> int:
    """Print the timed runs as CSV. The status is 1 if any run failed."""
    from pamelakit.recording.measuring import csv_cell

    grid = dict(options.grid)
    keywords = {"timeout": options.timeout, "environment": dict(options.env), "output": options.output}
    with warnings.catch_warnings():
        warnings.showwarning = print_warning
        runs = pk.measure(options.command, grid, options.repeats, **keywords, seed=options.seed)
    print(runs.map(csv_cell).rename(columns=csv_cell).to_csv(index=False), end="")
    planned = options.repeats * math.prod(len(values) for values in grid.values())
    if len(runs) < planned:
        return 1
    return 0


class _Termination:
    """Lets a signal such as SIGTERM stop the program, but not the saving of its trace.

    A batch system signals every process of a job, so ours may come before the program has ended or after.
    """

    def __init__(self) -> None:
        self.signal = 0
        self.is_saving = False

    def __call__(self, number: int) -> None:
        is_first = not self.signal
        self.signal = number
        if is_first and not self.is_saving:
            raise KeyboardInterrupt


def _record(options: argparse.Namespace) -> int:
    """Record a program, save whatever it has traced, and return its exit status."""
    from pamelakit.recording.record import record_into
    from pamelakit.recording.running import handling_termination

    output = options.output or _new_name()
    is_file = output.name.lower().endswith((".json", ".json.gz"))
    folder = output
    if is_file:
        require_new(output)
        folder = output.with_name(f"{output.name}.{os.getpid()}.recording")
    existed = folder.exists()
    termination = _Termination()
    outcome = None
    with handling_termination(termination):
        try:
            outcome = record_into(
                folder, options.command, options.timeout, interruptible=True, cpu_time=options.cpu_time
            )
            termination.is_saving = True
        except KeyboardInterrupt:
            if not any(folder.glob("*")):
                print("pamelakit: The program was stopped before it had recorded anything.", file=sys.stderr)
                return _SIGNAL_STATUS + (termination.signal or signal.SIGINT)
        finally:
            if not existed:
                with suppress(OSError):
                    folder.rmdir()  # This succeeds only if nothing was recorded.
        trace = pk.read_trace(folder)
        if is_file:
            _convert(trace, folder, output)
        print(trace, f"Saved in {output}", sep="\n", file=sys.stderr)
    if termination.signal:
        return _SIGNAL_STATUS + termination.signal
    if outcome and not outcome.failure:
        return 0
    if outcome and outcome.status > 0:
        return outcome.status
    return 1


def _convert(trace: "pk.Trace", folder: Path, output: Path) -> None:
    """Replace the recorder's folder by one file. If that cannot be written, the folder stays."""
    try:
        trace.write(output)
    except PamelaError as error:
        raise PamelaError(error.message, f"The recording is kept in {folder}, which opens as a trace.") from None
    shutil.rmtree(folder)


def _screen(options: argparse.Namespace) -> int:
    """Screen a program, or read the log of an earlier screening, and print the effects."""
    from pamelakit.api.screening import short_tables

    require_new(options.plot)
    if not options.command and not options.log:
        raise PamelaError("There is nothing to screen.", "Give a command after --, or a --log to read.")
    if options.command:
        log = options.log or _new_name().with_suffix(".jsonl")
        keywords = {
            name: getattr(options, name)
            for name in ("repeats", "budget", "delay", "spin", "explain", "timeout", "seed")
        }
        screening = pk.screen(
            options.command, options.factor, grid=dict(options.grid), environment=dict(options.env), log=log, **keywords
        )
        print(f"The runs are in {log}", file=sys.stderr)
    else:
        screening = pk.effects(options.log)
    print_report(screening, short_tables(screening))
    if options.plot:
        write_picture(options.plot, screening.plot())
    return 0


def add_commands(commands: Commands) -> None:
    """Add `measure`, `record` and `screen`."""
    measure = add_command(
        commands,
        "measure",
        "time a command at several settings, and print the runs as CSV",
        "The runs are made in random order. The exit status is 1 if any run fails.",
    )
    measure.add_argument(
        "--repeats", type=int, default=5, metavar="N", help="the number of runs at each setting (default: 5)"
    )
    measure.add_argument(
        "--output", "-o", type=Path, metavar="FILE", help="also save each run in a new CSV file as soon as it ends"
    )
    record = add_command(
        commands,
        "record",
        "trace a program's MPI calls and marked regions",
        "The program needs no change. The exit status is the program's own.",
    )
    record.add_argument(
        "--output",
        "-o",
        type=Path,
        metavar="PATH",
        help="where to save the trace: a new folder, or a new .json or .json.gz file (default: a new folder here)",
    )
    record.add_argument(
        "--cpu-time", action="store_true", help="measure work as CPU time, so that there can be more ranks than cores"
    )
    screen = add_command(
        commands,
        "screen",
        "find which regions of a program are worth optimising",
        "It runs the program many times with small delays in its regions, and ranks them by their effect.",
    )
    screen.add_argument(
        "--factor",
        action="append",
        metavar="REGION",
        help="a region to delay (repeatable; default: the longest regions)",
    )
    screen.add_argument(
        "--repeats",
        type=int,
        metavar="N",
        help="how often to run the whole design (default: until the result is conclusive)",
    )
    screen.add_argument(
        "--budget",
        type=float,
        default=120,
        metavar="SECONDS",
        help="stop repeating after this long, unless --repeats is given (default: 120)",
    )
    screen.add_argument(
        "--log",
        type=Path,
        metavar="FILE",
        help="save each run in this file, and resume from it; with no command, only read it",
    )
    screen.add_argument(
        "--delay",
        type=float,
        metavar="SHARE",
        help="the delay in a region, as a share of the run (default: chosen from the noise)",
    )
    screen.add_argument(
        "--spin",
        action=argparse.BooleanOptionalAction,
        help="whether a delay keeps a core busy or sleeps (default: as the program does)",
    )
    screen.add_argument(
        "--no-explain", action="store_false", dest="explain", help="rank the regions without looking for causes"
    )
    screen.add_argument("--plot", type=Path, metavar="FILE", help="write the Pareto plot to a new PNG file")
    for command in (measure, screen):
        add_repeatable(command, "--grid", name_and_list, "NAME=1,2", "the values that replace {NAME} in the command")
        add_repeatable(
            command,
            "--env",
            name_and_text,
            "NAME=VALUE",
            "set an environment variable, whose value may contain a {NAME} of the grid",
        )
        command.add_argument("--seed", type=int, help="the seed for the order of the runs")
    for command, run in ((measure, _measure), (record, _record), (screen, _screen)):
        command.add_argument("--timeout", type=float, metavar="SECONDS", help="stop a run after this long")
        word_count = "*" if run is _screen else "+"  # With a log to read, `screen` needs no command.
        command.add_argument("command", nargs=word_count, metavar="WORD", help="the command to run, written after --")
        command.set_defaults(run=run)
