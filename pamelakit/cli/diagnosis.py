"""The commands that diagnose a trace, and that test a diagnosis."""

import argparse
import operator
import os
import pkgutil
import shlex
import sys
from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING

import pamelakit as pk
from pamelakit.cli.options import (
    Commands,
    add_command,
    add_repeatable,
    any_name_and_text,
    number,
    print_csv,
    print_report,
    print_table,
    require_new,
    write_new,
    write_picture,
)
from pamelakit.errors import PamelaError, did_you_mean

if TYPE_CHECKING:
    import pandas as pd

    from pamelakit.ats import Test

# The arguments of `ats.suite`, with the type of each and the help on it.
_SUITE_OPTIONS = {
    "severity": (float, "the seconds that the problem lasts in each round"),
    "distribution": (str, "how the problem is spread: same, cyclic2, cyclic3, block2, block3, linear or peak"),
    "ranks": (int, "the number of ranks in the MPI tests"),
    "threads": (int, "the number of threads in the OpenMP tests"),
    "repeats": (int, "the number of rounds"),
    "work": (float, "the seconds of ordinary work in each round"),
}


def _region_and_factor(word: str) -> tuple[str, float]:
    name, value = any_name_and_text(word)
    return name, number(value)


def _diagnose(options: argparse.Namespace) -> None:
    """Print a trace's diagnosis, and write the files that were asked for."""
    from pamelakit.api.diagnosis import short_tables

    require_new(options.plot, options.model)
    paths = options.trace
    trace = pk.read_trace(paths[0] if len(paths) == 1 else paths)
    if options.compensate:
        trace = trace.compensate()
    trace = trace.replay(dict(options.scale), options.machine, ranks_per_node=options.ranks_per_node)
    diagnosis = trace.diagnose(options.threshold, start=options.start, end=options.end)
    if options.csv:
        print_csv(diagnosis.findings)
        print(diagnosis, file=sys.stderr)
    else:
        print_report(diagnosis, short_tables(diagnosis))
    if options.plot:
        write_picture(options.plot, diagnosis.plot())
    if options.model:
        write_new(options.model, trace.to_model().source.encode())


def _ats(options: argparse.Namespace) -> int:
    """List, write or score the chosen tests. The status is 1 if a diagnosis fails any."""
    from pamelakit.ats.scoring import cells, headline

    tests = _chosen_tests(options)
    if options.list:
        rows = [[name, ", ".join(test.expected["property"].unique()) or "nothing"] for name, test in tests.items()]
        print_table(["test", "plants"], rows)
        return 0
    if options.write:
        for name, test in tests.items():
            print(test.write(options.write / name, language=options.language))
        return 0
    launcher = None
    if options.launcher:
        launcher = shlex.split(options.launcher)
    card = pk.ats.scorecard(
        _analyser(options.analyser), tests, real=options.real, launcher=launcher, language=options.language
    )
    print_table(*cells(card.table))
    print(headline(card.table))
    return 0 if card.passed else 1


def _chosen_tests(options: argparse.Namespace) -> "Mapping[str, Test]":
    """Return the named tests, or else the whole suite. Names that are joined by + make one test."""
    given = {name: getattr(options, name) for name in _SUITE_OPTIONS}
    suite = pk.ats.suite(**{name: value for name, value in given.items() if value is not None})
    if not options.tests:
        return suite
    tests = {}
    for word in options.tests:
        parts = []
        for name in word.split("+"):
            if name not in suite:
                raise PamelaError(f"There is no test {name!r}.", did_you_mean(name, suite, "See pamelakit ats --list."))
            parts.append(suite[name])
        tests[word] = reduce(operator.add, parts)
    return tests


def _analyser(name: str | None) -> "Callable[[pk.Trace], pd.DataFrame] | None":
    """Return the function that module:function names. The module may be in the working folder."""
    if not name:
        return None
    sys.path.append(os.getcwd())
    try:
        analyser: Callable[[pk.Trace], pd.DataFrame] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise PamelaError(f"Cannot find the analyser {name!r}: {error}.", "Name it as module:function.") from None
    return analyser


def add_commands(commands: Commands) -> None:
    """Add `diagnose` and `ats`."""
    diagnose = add_command(
        commands,
        "diagnose",
        "find which ranks wait in a trace, where, and for what",
        "It also prints the critical path and the parallel efficiency.",
    )
    diagnose.add_argument("trace", nargs="+", help="the trace: a file, a folder, or a file for each rank")
    diagnose.add_argument(
        "--threshold",
        type=float,
        default=0.01,
        metavar="SHARE",
        help="report waits that take this share of the run (default: 0.01)",
    )
    diagnose.add_argument("--start", type=float, metavar="SECONDS", help="ignore the trace before this time")
    diagnose.add_argument("--end", type=float, metavar="SECONDS", help="ignore the trace after this time")
    diagnose.add_argument("--compensate", action="store_true", help="first take out the recorder's overhead")
    add_repeatable(
        diagnose,
        "--scale",
        _region_and_factor,
        "REGION=FACTOR",
        "first replay the run with this region's time multiplied by the factor",
    )
    diagnose.add_argument("--machine", help="first replay the run on this machine's network")
    diagnose.add_argument(
        "--ranks-per-node",
        type=int,
        metavar="N",
        help="the ranks on each node of that machine (default: one for each core)",
    )
    diagnose.add_argument("--csv", action="store_true", help="print all the findings as CSV")
    diagnose.add_argument("--plot", type=Path, metavar="FILE", help="write the timeline to a new PNG file")
    diagnose.add_argument("--model", type=Path, metavar="FILE", help="write a model of the run to a new .pam file")
    diagnose.set_defaults(run=_diagnose)

    ats = add_command(
        commands,
        "ats",
        "score an analyser on programs with known performance problems",
        "The exit status is 1 if any test fails.",
    )
    ats.add_argument(
        "tests",
        nargs="*",
        metavar="TEST",
        help="a test's name, or several joined by + to make one test (default: the whole suite)",
    )
    for name, (kind, purpose) in _SUITE_OPTIONS.items():
        ats.add_argument(f"--{name}", type=kind, help=purpose)
    action = ats.add_mutually_exclusive_group()
    action.add_argument("--list", action="store_true", help="list the tests without running them")
    action.add_argument(
        "--write", type=Path, metavar="DIR", help="write each test's programs under this folder without running them"
    )
    action.add_argument("--real", action="store_true", help="run the real programs instead of simulating their models")
    ats.add_argument(
        "--analyser",
        metavar="MODULE:FUNCTION",
        help="a function that takes a Trace and returns findings (default: pamelakit's diagnosis)",
    )
    ats.add_argument("--launcher", metavar="WORDS", help="the command that starts MPI programs (default: mpiexec)")
    ats.add_argument(
        "--language",
        choices=["python", "c"],
        default="python",
        help="the language of the MPI programs (default: python)",
    )
    ats.set_defaults(run=_ats)
