"""The command that records or reads a study."""

import argparse
import sys
import warnings
from pathlib import Path

import pamelakit as pk
from pamelakit.cli.options import (
    Commands,
    add_command,
    add_repeatable,
    name_and_list,
    name_and_number,
    name_and_text,
    print_csv,
    print_report,
    print_warning,
    require_new,
    write_new,
    write_picture,
)
from pamelakit.errors import PamelaError

_TABLES = ("runs", "regions", "efficiency", "laws", "self_test")


def add_commands(commands: Commands) -> None:
    """Add `study`."""
    study = add_command(
        commands,
        "study",
        "record or read one program at several sizes, and show how it scales",
        "To record, give --output, --grid and a command after --. The exit status is 1 if any run is missing.",
    )
    study.usage = "%(prog)s RUNS... [options]\n       %(prog)s --output FOLDER --grid NAME=1,2... [options] -- COMMAND"
    study.add_argument(
        "words", nargs="*", metavar="RUNS", help="a folder of runs, or a trace or a profile for each run"
    )
    study.add_argument(
        "--output",
        "-o",
        type=Path,
        metavar="FOLDER",
        help="save each run in this folder, and resume from the runs that it has",
    )
    add_repeatable(study, "--grid", name_and_list, "NAME=1,2", "the values that replace {NAME} in the command")
    add_repeatable(
        study,
        "--env",
        name_and_text,
        "NAME=VALUE",
        "set an environment variable, whose value may contain a {NAME} of the grid",
    )
    study.add_argument(
        "--repeats", type=int, default=1, metavar="N", help="the number of runs at each setting (default: 1)"
    )
    study.add_argument("--timeout", type=float, metavar="SECONDS", help="stop a run after this long")
    study.add_argument(
        "--cpu-time",
        action=argparse.BooleanOptionalAction,
        help="whether to measure work as CPU time (default: only if a run has more ranks than cores)",
    )
    add_repeatable(
        study,
        "--parameter",
        name_and_list,
        "NAME=1,2",
        "when reading runs, a parameter's value in each of them, or what the files call it",
    )
    study.add_argument(
        "--scaling", choices=["strong", "weak"], help="the kind of scaling (default: inferred from the runs)"
    )
    add_repeatable(study, "--predict", name_and_number, "NAME=VALUE", "forecast the run with this value")
    study.add_argument("--csv", choices=_TABLES, help="print this table as CSV")
    study.add_argument(
        "--plot", type=Path, metavar="FILE", help="write a plot of the regions' scaling laws to a new PNG file"
    )
    study.add_argument("--model", type=Path, metavar="FILE", help="write the program's model to a new .pam file")
    study.set_defaults(run=_study, command=[])


def _study(options: argparse.Namespace) -> int:
    """Print a study, after recording it if there is a command. The status is 1 if any run is missing."""
    from pamelakit.api.study import short_tables
    from pamelakit.notes import of_kind
    from pamelakit.studies.display import totals
    from pamelakit.studies.note_kinds import StudyNote

    require_new(options.plot, options.model)
    study = _recorded(options) if options.command or options.grid or options.output else _read(options)
    point = dict(options.predict)
    if options.csv:
        print(study, file=sys.stderr)
        print_csv(getattr(study, options.csv))
    elif point:
        print_report(study, [*short_tables(study, point), totals(study.predict(**point), "Forecast")])
    else:
        print_report(study, short_tables(study))
    if options.plot:
        write_picture(options.plot, study.plot(**point))
    if options.model:
        write_new(options.model, study.to_model().source.encode())
    return 1 if of_kind(study.notes, StudyNote.RUNS_MISSING) else 0


def _recorded(options: argparse.Namespace) -> "pk.Study":
    if (
        not (options.command and options.grid and options.output)
        or options.parameter
        or options.words != options.command
    ):
        remedy = "Write: pamelakit study --output runs --grid P=2,4,8 -- mpiexec -n {P} ./app"
        raise PamelaError("To record a study, give --output, --grid and a command after --, and no other runs.", remedy)
    keywords = {name: getattr(options, name) for name in ("repeats", "cpu_time", "timeout", "scaling")}
    with warnings.catch_warnings():
        warnings.showwarning = print_warning
        return pk.record_study(
            options.command, dict(options.grid), options.output, environment=dict(options.env), **keywords
        )


def _read(options: argparse.Namespace) -> "pk.Study":
    from pamelakit.tables.numbers import is_number

    if not options.words:
        raise PamelaError("There is no study to show.", "Name a folder of runs, or give a command after --.")
    parameters = {}
    for name, values in options.parameter:
        parameters[name] = values
        if len(values) == 1:
            parameters[name] = float(values[0]) if is_number(values[0]) else values[0]
    runs = options.words[0] if len(options.words) == 1 else options.words
    return pk.read_study(runs, parameters or None, scaling=options.scaling)
