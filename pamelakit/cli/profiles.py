"""The command that reads another tool's profile."""

import argparse
import sys
import textwrap
from pathlib import Path

import pamelakit as pk
from pamelakit.cli.options import (
    Commands,
    add_command,
    add_repeatable,
    name_and_text,
    print_csv,
    print_report,
    require_new,
    write_new,
    write_picture,
)
from pamelakit.errors import PamelaError


def add_commands(commands: Commands) -> None:
    """Add `profile`."""
    profile = add_command(
        commands,
        "profile",
        "find the bottlenecks in a profiler's output",
        "It reads perf stat, Callgrind, Cachegrind, gprof, cProfile, LIKWID, Score-P and Caliper.",
    )
    profile.add_argument("profile", nargs="+", help="the profile: a file, or a file for each rank")
    profile.add_argument("--machine", help="the machine that the program ran on: a .pam file or a name in the library")
    profile.add_argument("--cores", type=int, metavar="N", help="the number of cores that the run was given")
    add_repeatable(profile, "--define", name_and_text, "NAME=FORMULA", "add a metric, such as cpi=cycles/instructions")
    profile.add_argument("--csv", action="store_true", help="print all the regions as CSV")
    profile.add_argument(
        "--roofline", type=Path, metavar="FILE", help="write the roofline to a new PNG file; this needs --machine"
    )
    profile.add_argument("--model", type=Path, metavar="FILE", help="write a model of the work to a new .pam file")
    profile.set_defaults(run=_profile)


def _profile(options: argparse.Namespace) -> None:
    """Print a profile's regions and patterns, and write the files that were asked for."""
    from pamelakit.profiles import display

    if options.roofline and not options.machine:
        raise PamelaError("A roofline needs a machine.", "Add --machine, with a name from the library or a .pam file.")
    require_new(options.roofline, options.model)
    profile = pk.read_profile(options.profile).define(**dict(options.define))
    patterns = profile.patterns(options.machine, cores=options.cores)
    if options.csv:
        print(profile, file=sys.stderr)
        print_csv(profile.regions)
    else:
        print_report(profile, [display.regions(profile.tables)])
        _, _, rows = display.patterns(patterns)
        for name, verdict, *sentences in rows:
            print(f"\n{name}: {verdict}")
            print(textwrap.indent("\n".join(sentence for sentence in sentences if sentence), "  "))
    if options.roofline:
        write_picture(options.roofline, profile.roofline(options.machine, cores=options.cores))
    if options.model:
        write_new(options.model, profile.to_model().source.encode())
