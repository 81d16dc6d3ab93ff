"""The `pamelakit` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

import pamelakit as pk
from pamelakit.cli import diagnosis, lab, models, profiles, running
from pamelakit.errors import PamelaError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pamelakit", description=pk.__doc__)
    parser.add_argument("--version", action="version", version=version("pamelakit"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (lab, models, running, diagnosis, profiles):
        module.add(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    words = list(sys.argv[1:] if arguments is None else arguments)
    options, others = parser.parse_known_args(words)
    if "command" in options and "--" in words:  # argparse would drop a '--' of the command's own
        options.command = words[words.index("--") + 1 :]
    options.jupyter = others
    if options.jupyter and options.run is not lab.lab:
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
