"""The `pamelakit` command."""

import argparse
import math
import os
import shutil
import subprocess
import sys
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pamelakit as pk
from pamelakit.errors import PamelaError

_READING_HINTS = {
    "unit": "the unit of times that state none",
    "decimal": "the decimal mark, where the file leaves it open",
    "sheet": "the sheet of a workbook",
    "metric": "the Extra-P metric to read",
}
_COUNTS = {"cores": "of a node", "ranks": "of OSU's collectives", "ranks_per_node": "of the jobs, if not all cores"}
_ROUTES = {"within_node": "a ping-pong that ran within a node", "between_nodes": "one that ran between nodes"}


def _lessons() -> list[Path]:
    """A wheel holds them in the package, and a checkout beside it."""
    package = Path(__file__).parent
    folder = package / "lessons" if (package / "lessons").is_dir() else package.parent / "notebooks"
    return sorted(path for path in folder.iterdir() if path.is_file())


def _lab(options: argparse.Namespace) -> int:
    folder, lessons = options.folder.expanduser(), _lessons()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for lesson in lessons:
            if not os.path.lexists(folder / lesson.name):
                shutil.copyfile(lesson, folder / lesson.name)
    except OSError as error:
        raise PamelaError(
            f"Cannot put the lessons in '{folder}': {error.strerror}.", "Choose another folder."
        ) from None
    first = next(lesson.name for lesson in lessons if lesson.suffix == ".ipynb")
    print(f"The lessons are in {folder}. Files that were there already are unchanged.", flush=True)
    if options.no_open:
        return 0
    command = [sys.executable, "-m", "jupyterlab", f"--LabApp.default_url=/lab/tree/{first}", *options.jupyter]
    with subprocess.Popen(command, cwd=folder) as server:
        while server.returncode is None:
            try:
                server.wait()
            except KeyboardInterrupt:  # JupyterLab gets it too, and asks before it stops
                continue
    return server.returncode


def _pair(word: str) -> tuple[str, str]:
    name, sign, value = word.partition("=")
    if not sign:
        raise argparse.ArgumentTypeError(f"'{word}' is not NAME=VALUE")
    return name, value


def _setting(word: str) -> tuple[str, float | int]:
    name, value = _pair(word)
    try:
        return name, int(value) if value.isdecimal() else float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{value}' is not a number") from None


def _model(options: argparse.Namespace) -> "pk.Model":
    model = pk.load(options.model)
    return (model.on(options.machine) if options.machine else model).bind(**dict(options.set))


def _reduce(options: argparse.Namespace) -> None:
    model = _model(options)
    reduction = model.reduce()
    print(reduction)
    if all(parameter.setting is not None for parameter in model._used_parameters().values()):
        print(f"At least {reduction.time():.6g} s. Bottleneck: {reduction.bottleneck()}")
        upper = f", and at most {reduction.upper():.6g} s" if reduction.upper else ""
        print(f"Estimate {reduction.estimate():.6g} s{upper}.")


def _simulate(options: argparse.Namespace) -> None:
    model = _model(options)
    simulation = model.simulate(options.seed, options.replications)
    print(simulation, *(f"Note: {note}" for note in model._assumed), sep="\n")
    if len(simulation.resources):
        print(simulation.resources.to_string(max_rows=40))


def _fit(options: argparse.Namespace) -> None:
    hints = {name: getattr(options, name) for name in _READING_HINTS}
    print(_model(options).fit(pk.read_measurements(options.runs, dict(options.column), **hints), options.free))


def _calibrate(options: argparse.Namespace) -> None:
    if (output := options.output) and os.path.lexists(output):
        raise PamelaError(f"'{output}' exists already.", "Choose another --output, or remove that file.")
    keywords = {name: getattr(options, name) for name in (*_COUNTS, *_ROUTES)}
    machine = pk.calibrate(*options.files, **keywords, figures=dict(options.set), name=output and output.stem)
    if not output:
        print(machine.source, end="")
        return
    try:
        with output.open("x", encoding="utf-8") as file:
            file.write(machine.source)
    except OSError as error:
        raise PamelaError(f"Cannot write '{output}': {error.strerror}.", "Choose another --output.") from None
    print(machine)


def _axis(word: str) -> tuple[str, list[str]]:
    """The values stay as typed, so that 3.10 does not become 3.1."""
    name, values = _pair(word)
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
    if is_file and os.path.lexists(output):
        raise PamelaError(f"'{output}' exists already.", "Choose another --output, or remove that file.")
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


def _add_running(commands: Any) -> None:
    measure = commands.add_parser("measure", help="time a command over a grid, and print the runs as CSV")
    measure.add_argument(
        "--grid", type=_axis, action="append", default=[], metavar="NAME=1,2,4", help="fills in {NAME}"
    )
    measure.add_argument("--env", type=_pair, action="append", default=[], metavar="NAME=VALUE", help="may hold {NAME}")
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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pamelakit", description=pk.__doc__)
    parser.add_argument("--version", action="version", version=version("pamelakit"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    lab = commands.add_parser("lab", help="copy the lessons to a folder, overwriting nothing, and open them")
    lab.add_argument("folder", type=Path, nargs="?", default=Path("pamelakit-lessons"))
    lab.add_argument("--no-open", action="store_true", help="only copy them; any other option goes to JupyterLab")
    lab.set_defaults(run=_lab)

    def on_model(name: str, run: Any, purpose: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=purpose)
        command.add_argument("model", help=f"a .pam file, or one of {', '.join(pk.library.programs())}")
        command.add_argument("--machine", help=f"a .pam file, or one of {', '.join(pk.library.machines())}")
        command.add_argument(
            "--set", type=_setting, action="append", default=[], metavar="NAME=VALUE", help="bind a parameter"
        )
        command.set_defaults(run=run)
        return command

    on_model("reduce", _reduce, "print a model's formulas")
    simulate = on_model("simulate", _simulate, "simulate a model")
    simulate.add_argument("--seed", type=int, default=0)
    simulate.add_argument("--replications", type=int, default=1)
    fit = on_model("fit", _fit, "fit a model to measured runs")
    fit.add_argument("runs", help="a file of measurements")
    fit.add_argument("--free", action="append", metavar="NAME", help="an unknown; by default, all with no value")
    fit.add_argument("--column", type=_pair, action="append", default=[], metavar="OLD=NEW", help="rename a column")
    for name, purpose in _READING_HINTS.items():
        fit.add_argument(f"--{name}", help=purpose)
    calibrate = commands.add_parser("calibrate", help="make a machine from benchmarks, or from this computer")
    calibrate.add_argument("files", nargs="*", help="output of OSU, IMB, STREAM, HPCC or HPL, or folders of it")
    calibrate.add_argument("--output", type=Path, metavar="FILE", help="a new .pam file; by default, print the text")
    for name, purpose in _COUNTS.items():
        calibrate.add_argument(f"--{name.replace('_', '-')}", type=int, metavar="N", help=purpose)
    for name, purpose in _ROUTES.items():
        calibrate.add_argument(f"--{name.replace('_', '-')}", action="append", default=[], metavar="FILE", help=purpose)
    calibrate.add_argument(
        "--set", type=_setting, action="append", default=[], metavar="NAME=VALUE", help="a figure known from elsewhere"
    )
    calibrate.set_defaults(run=_calibrate)
    _add_running(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    words = list(sys.argv[1:] if arguments is None else arguments)
    options, others = parser.parse_known_args(words)
    if "command" in options and "--" in words:  # argparse would drop a '--' of the command's own
        options.command = words[words.index("--") + 1 :]
    options.jupyter = others
    if options.jupyter and options.run is not _lab:
        parser.error(f"unrecognised arguments: {' '.join(options.jupyter)}")
    try:
        status = options.run(options) or 0
        sys.stdout.flush()
        return status
    except PamelaError as error:
        print(f"pamelakit: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as after `| head`; Python would fail again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
