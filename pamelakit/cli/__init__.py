"""The `pamelakit` command.

Each module's `add_commands` declares some subcommands, and sets `run` to the function that carries each out. That
function returns the exit status, or None for success. Whatever needs pandas is imported inside it, so that the
other commands and `--help` start quickly.
"""

import argparse
import os
import sys
from collections.abc import Sequence

import pamelakit as pk
from pamelakit.cli import decisions, diagnosis, lab, models, profiles, running, studies
from pamelakit.errors import PamelaError

_EPILOG = "Run `pamelakit COMMAND --help` for the options of a command. To start with the lessons, run `pamelakit lab`."


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, or else with the process's own, and return its exit status."""
    if arguments is None:
        arguments = sys.argv[1:]
    options = _parsed(list(arguments))
    try:
        status = options.run(options) or 0
        sys.stdout.flush()
    except PamelaError as error:
        print(f"pamelakit: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # This happens after `| head`. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status


def make_parser() -> argparse.ArgumentParser:
    """Return the parser of the command line, from which the manual's reference is made too."""
    parser = argparse.ArgumentParser(prog="pamelakit", description=pk.__doc__, epilog=_EPILOG)
    parser.add_argument("--version", action="version", version=pk.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (lab, models, decisions, running, diagnosis, profiles, studies):
        module.add_commands(commands)
    return parser


def _parsed(words: list[str]) -> argparse.Namespace:
    """Return the options. Only `lab` takes unknown ones, which it passes to JupyterLab."""
    parser = make_parser()
    options, unknown = parser.parse_known_args(words)
    if "command" in options and "--" in words:  # argparse would drop a '--' of the user's own command.
        options.command = words[words.index("--") + 1 :]
    if unknown and options.run is not lab.open_lessons:
        parser.error(f"unrecognised arguments: {' '.join(unknown)}")
    options.jupyter = unknown
    return options
