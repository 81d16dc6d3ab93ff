"""The commands that use or make a model."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pamelakit as pk
from pamelakit.cli import fitting
from pamelakit.cli.options import (
    Commands,
    add_command,
    add_repeatable,
    name_and_number,
    require_new,
    write_new,
)
from pamelakit.errors import DeclinedError, PamelaError
from pamelakit.language.loading import machine_from
from pamelakit.language.placement import CORES
from pamelakit.notes import as_lines
from pamelakit.prediction.settings import in_words

_MOST_RESOURCES = 40  # so that the table fits a terminal

# Arguments of `calibrate`, and the help on each.
_COUNTS = {
    "ranks": "the number of ranks in OSU's collective benchmarks, for all files or for those that match FILE",
    "ranks_per_node": "the ranks on each node, if the jobs did not fill their nodes",
    "threads": "the threads of each rank of HPL",
}
_ROUTES = {
    "within_node": "a file whose ping-pong ran within a node",
    "between_nodes": "a file whose ping-pong ran between nodes",
}


def chosen_model(options: argparse.Namespace) -> "pk.Model":
    """Return the model on its machine, with the values from --set."""
    model = pk.load(options.model)
    values = dict(options.set)
    has_placement = options.ranks_per_node is not None or options.threads != 1
    if options.machine:
        machine = pk.Model(machine_from(options.machine))
        if has_placement and CORES in values and CORES in machine.parameters:
            machine = machine.bind(**{CORES: values[CORES]})  # The placement must fit when it is made.
        model = model.on(machine, ranks_per_node=options.ranks_per_node, threads=options.threads)
    elif has_placement:
        raise PamelaError(
            "--ranks-per-node and --threads need a machine.",
            "Add --machine, with a name from the library or a .pam file.",
        )
    return model.bind(**values)


def _reduce(options: argparse.Namespace) -> None:
    """Print the formulas, and if every parameter has a value, the bounds and the prediction."""
    model = chosen_model(options)
    reduction = model.reduce()
    print(reduction)
    if any(parameter.setting is None for parameter in model.program.used_parameters.values()):
        return
    print(f"At least {reduction.time():.6g} s. Bottleneck: {reduction.bottleneck()}")
    if reduction.upper:
        print(f"At most {reduction.upper():.6g} s.")
    for name, formula in reduction.outputs.items():
        print(f"{name} = {formula():.6g}")
    try:
        (predicted,) = model.sweep({}).itertuples()
    except DeclinedError as error:  # The formulas above are still of use.
        print(error.message)
    else:
        print(f"Predicted {predicted.time:.6g} s, by {in_words([str(predicted.method)])}.")


def _simulate(options: argparse.Namespace) -> None:
    """Print the simulated time, the notes on it and on the machine, and the use of each resource."""
    from pamelakit.api.simulation import headline

    model = chosen_model(options)
    simulation = model.simulate(options.seed, options.replications, options.engine, max_steps=options.max_steps)
    print(headline(simulation), *as_lines(simulation.notes), sep="\n")
    if len(simulation.resources):
        print(simulation.resources.to_string(max_rows=_MOST_RESOURCES))


def _fit(options: argparse.Namespace) -> None:
    print(fitting.fit(chosen_model(options), options))


def _count_for_files(word: str) -> tuple[str, int]:
    """Return the pattern of file names and the count in 'PATTERN=N'. A bare count is for all files."""
    pattern, _, count = word.rpartition("=")
    if not count.isdecimal():
        raise argparse.ArgumentTypeError(f"'{count}' is not a whole number")
    return pattern or "*", int(count)


def _calibrate(options: argparse.Namespace) -> None:
    """Write the machine to a new file and describe it, or else print its text."""
    output = options.output
    require_new(output)
    keywords: dict[str, Any] = {name: getattr(options, name) for name in ("cores", "family", *_ROUTES)}
    keywords |= {name: dict(getattr(options, name)) for name in _COUNTS}
    if output:
        keywords["name"] = output.stem
    machine = pk.calibrate(*options.files, **keywords, figures=dict(options.set))
    if output:
        write_new(output, machine.source.encode())
        print(machine)
    else:
        print(machine.source, end="")


def _add_model_command(
    commands: Commands, name: str, run: Callable[[argparse.Namespace], None], summary: str, details: str
) -> argparse.ArgumentParser:
    """Add a command that takes a model, its machine and its values."""
    command = add_command(commands, name, summary, details)
    command.add_argument("model", help=f"the program: a .pam file, or one of {', '.join(pk.library.programs())}")
    add_model_options(command)
    command.set_defaults(run=run)
    return command


def add_model_options(command: argparse.ArgumentParser) -> None:
    """Add the options that put a model on a machine and bind its values."""
    command.add_argument("--machine", help=f"the machine: a .pam file, or one of {', '.join(pk.library.machines())}")
    command.add_argument(
        "--ranks-per-node", type=int, metavar="N", help="the ranks on each node (default: as many as fit)"
    )
    command.add_argument("--threads", type=int, default=1, metavar="N", help="the threads of each rank (default: 1)")
    add_repeatable(command, "--set", name_and_number, "NAME=VALUE", "give a parameter a value")


def _option(argument: str) -> str:
    return "--" + argument.replace("_", "-")


def add_commands(commands: Commands) -> None:
    """Add `reduce`, `simulate`, `fit` and `calibrate`."""
    _add_model_command(
        commands,
        "reduce",
        _reduce,
        "print the formulas for a model's run time",
        "If every parameter has a value, it also prints the bounds, the bottleneck and the predicted time.",
    )
    simulate = _add_model_command(
        commands, "simulate", _simulate, "simulate a model", "It prints the run time and the use of each resource."
    )
    simulate.add_argument("--seed", type=int, default=0, help="the seed of the random values (default: 0)")
    simulate.add_argument(
        "--replications", type=int, default=1, metavar="N", help="the number of runs of a random model (default: 1)"
    )
    simulate.add_argument(
        "--engine",
        default="auto",
        choices=("auto", "simpy", "compiled"),
        help="the simulator (default: the compiled one for long runs, if Numba is installed)",
    )
    simulate.add_argument("--max-steps", type=int, metavar="N", help="the most steps that one run may take")
    fitting.add_options(
        _add_model_command(
            commands, "fit", _fit, "fit a model to timed runs", "It prints each unknown with its 90% interval."
        )
    )

    calibrate = add_command(
        commands, "calibrate", "describe a machine from benchmark output", "With no files, it measures this computer."
    )
    calibrate.add_argument(
        "files", nargs="*", help="files or folders with the output of OSU, IMB, STREAM, HPCC, HPL or nccl-tests"
    )
    calibrate.add_argument(
        "--output", type=Path, metavar="FILE", help="write the machine to a new .pam file instead of printing it"
    )
    calibrate.add_argument(
        "--cores", type=int, metavar="N", help="the cores of one node, or its GPUs for a GPU cluster"
    )
    calibrate.add_argument(
        "--family",
        choices=("cluster", "gpu_cluster"),
        help="whether to describe the hosts or their GPUs (default: what the benchmarks measured)",
    )
    for name, purpose in _COUNTS.items():
        add_repeatable(calibrate, _option(name), _count_for_files, "[FILE=]N", purpose)
    for name, purpose in _ROUTES.items():
        add_repeatable(calibrate, _option(name), str, "FILE", purpose)
    add_repeatable(
        calibrate,
        "--set",
        name_and_number,
        "NAME=VALUE",
        "set a figure that you know from elsewhere, such as latency=2e-6",
    )
    calibrate.set_defaults(run=_calibrate)
