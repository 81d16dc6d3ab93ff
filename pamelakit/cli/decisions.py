"""The commands that lead to a decision: `plan`, `what-if`, `compare` and `report`."""

import argparse
import glob
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pamelakit as pk
from pamelakit.cli import fitting, models
from pamelakit.cli.options import (
    Commands,
    add_command,
    add_repeatable,
    name_and_list,
    name_and_number,
    number,
    print_csv,
    print_report,
    require_new,
    write_picture,
)
from pamelakit.errors import PamelaError

if TYPE_CHECKING:
    import pandas as pd

    from pamelakit.api.comparison import Measured

# As for diff, a difference gives 1 and trouble gives 2.
_SLOWER = 1
_NO_SIZE = 1
_TROUBLE = 2
_PLAN_ARGUMENTS = ("efficiency", "deadline", "budget", "per_node", "scaling", "baseline", "prefer")


def _share(word: str) -> float:
    """Return a share that is written as 0.7 or as 70%."""
    if word.endswith("%"):
        return number(word.removesuffix("%")) / 100
    return number(word)


def _name_and_numbers(word: str) -> tuple[str, list[float]]:
    name, values = name_and_list(word)
    return name, [number(value) for value in values]


def _fit(options: argparse.Namespace) -> "pk.Fit":
    """Return the fit of the model to the runs, or with no model a discovered one."""
    if options.model:
        return fitting.fit(models.chosen_model(options), options)
    if options.machine or options.set or options.free or options.ranks_per_node or options.threads != 1:
        raise PamelaError(
            "--machine, --ranks-per-node, --threads, --set and --free need a model.",
            "Name a model before the file of runs.",
        )
    return fitting.fit(None, options)


def _planned(fit: "pk.Fit", options: argparse.Namespace) -> "pk.Plan":
    arguments = {name: getattr(options, name) for name in _PLAN_ARGUMENTS}
    try:
        return fit.plan(**(dict(options.at) | arguments | {"runs": options.campaign}))
    except PamelaError as error:
        remedy = re.sub(r"\b(per_node|scaling|baseline)='?(\w*)'?", r"--\1 \2", error.remedy)
        remedy = re.sub(r"as in (\w+=)", r"as in --at \1", remedy)
        raise PamelaError(error.message, re.sub("(--)?per_node", "--per-node", remedy), error.span) from None


def _gains(fit: "pk.Fit", options: argparse.Namespace) -> "pd.DataFrame":
    if not options.scale and not options.to:
        raise PamelaError("No change was given.", "Add --scale NAME=FACTOR, or --to MACHINE.")
    return fit.what_if(dict(options.scale), **(dict(options.at) | {"machine": options.to}))


def _write_files(options: argparse.Namespace, result: Any, *evidence: object) -> None:
    if options.plot:
        write_picture(options.plot, result.plot())
    if options.report:
        pk.report(result, *evidence, path=options.report)


def _print(options: argparse.Namespace, result: object, table: "pd.DataFrame") -> None:
    """Print a result. With --csv its table goes to standard output, and the rest to standard error."""
    if options.csv:
        print_csv(table)
        print(result, file=sys.stderr)
    else:
        print(result)


def _plan(options: argparse.Namespace) -> int:
    """Print a plan. The status is 1 if no size meets the limits on any machine, and 2 after an error."""
    try:
        require_new(options.plot, options.report)
        fit = _fit(options)
        plan = _planned(fit, options)
        _print(options, plan, plan.table.join(plan.ranges.drop(columns=plan.table.columns, errors="ignore")))
        _write_files(options, plan, fit)
    except PamelaError as error:
        print(f"pamelakit: {error}", file=sys.stderr)
        return _TROUBLE
    if all(each.best is None for each in plan.by_label.values()):
        return _NO_SIZE
    return 0


def _what_if(options: argparse.Namespace) -> None:
    require_new(options.plot, options.report)
    fit = _fit(options)
    gains = _gains(fit, options)
    _print(options, gains, gains)
    _write_files(options, gains, fit)


def _side(path: str, options: argparse.Namespace) -> "Measured":
    from pamelakit.measurements.formats.traces import are_traces

    if options.profiles:
        return [pk.read_profile(each) for each in sorted(glob.glob(path)) or [path]]
    is_adjusted = options.column or options.only or options.drop or options.metric or options.window or options.failed
    if are_traces(path) and not is_adjusted:
        return path  # It may be a study, or have only work.
    return fitting.without_dropped(fitting.chosen_runs(path, options), options)


def _compare(options: argparse.Namespace) -> int:
    """Print a comparison, and return the status for a CI job."""
    from pamelakit.fitting.comparison.text import tables

    try:
        require_new(options.plot, options.report)
        sides = [_side(path, options) for path in (options.before, options.after)]
        on = None if options.on is None else [name for name in options.on.split(",") if name]
        comparison = pk.compare(
            *sides, on=on, confidence=options.confidence, tolerance=options.tolerance, noise=options.noise
        )
        _write_files(options, comparison)
    except PamelaError as error:
        error.remedy = re.sub(r"on=\[(.*?)\]", _as_on_option, error.remedy)
        print(f"pamelakit: {error}", file=sys.stderr)
        return _TROUBLE
    if options.csv:
        _print(options, comparison, comparison.table)
    else:
        print_report(comparison, tables(comparison.findings))
    # A size that is missing afterwards may be one at which the program now fails.
    is_cleared = comparison.interval[1] <= options.tolerance and not comparison.findings.lacks_sizes
    if comparison.regressed or (options.strict and not is_cleared):
        return _SLOWER
    return 0


def _as_on_option(argument: re.Match[str]) -> str:
    names = re.findall("'(.*?)'", argument[1])
    return f"--on {','.join(names)!r}"


def _report(options: argparse.Namespace) -> None:
    """Write the fit, a plan, and whatever else the options name."""
    require_new(options.output)
    fit = _fit(options)
    results: list[object] = [_planned(fit, options), fit]
    if options.scale or options.to:
        results.append(_gains(fit, options))
    results += [pk.read_study(path) for path in options.study]
    results += [pk.read_trace(path) for path in options.trace]
    results += [pk.read_profile(path) for path in options.profile]
    print(pk.report(*options.text, *results, path=options.output, title=options.title))


def _add_fit_command(commands: Commands, name: str, summary: str, details: str) -> argparse.ArgumentParser:
    """Add a command that starts from a fit."""
    command = add_command(commands, name, summary, details)
    command.add_argument(
        "model", nargs="?", help="a .pam file or a program in the library (default: discover a model from the runs)"
    )
    models.add_model_options(command)
    fitting.add_options(command)
    add_repeatable(
        command, "--at", _name_and_numbers, "NAME=1,2,4", "the sizes to predict, or the value of another parameter"
    )
    command.add_argument(
        "--x", action="append", metavar="COLUMN", help="a column that the discovered model depends on (repeatable)"
    )
    command.add_argument(
        "--scaling",
        choices=("strong", "weak"),
        help="the kind of scaling (default: inferred from the runs and the model)",
    )
    return command


def _add_limits(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--efficiency", type=_share, metavar="SHARE", help="the minimum parallel efficiency, such as 0.7 or 70%%"
    )
    command.add_argument(
        "--deadline", metavar="TIME", help="the longest time allowed, such as 90min, 12h, 2days or 1-12:00:00"
    )
    command.add_argument("--budget", metavar="NODE_HOURS", help="the most node-hours to spend, such as 5000 or 5k")
    command.add_argument("--per-node", type=number, metavar="N", help="the number of processes that fit on a node")
    command.add_argument(
        "--campaign",
        type=number,
        default=1,
        metavar="RUNS",
        help="plan for this many runs, one after another (default: 1)",
    )
    command.add_argument(
        "--baseline",
        type=number,
        metavar="P",
        help="the size that speed-up and efficiency are relative to (default: the smallest measured)",
    )
    command.add_argument(
        "--prefer",
        choices=("fastest", "cheapest", "largest"),
        help="which size to choose of those that meet the limits "
        "(default: the largest in weak scaling, the cheapest with a deadline, and otherwise the fastest)",
    )


def _add_changes(command: argparse.ArgumentParser) -> None:
    add_repeatable(command, "--scale", name_and_number, "NAME=FACTOR", "multiply a parameter by this factor")
    command.add_argument("--to", metavar="MACHINE", help="predict the gain from moving to this machine")


def _add_outputs(command: argparse.ArgumentParser) -> None:
    command.add_argument("--csv", action="store_true", help="print the table as CSV")
    command.add_argument("--plot", type=Path, metavar="FILE", help="write the plot to a new PNG file")
    command.add_argument("--report", type=Path, metavar="FILE", help="write a report to a new HTML file")


def add_commands(commands: Commands) -> None:
    """Add `plan`, `what-if`, `compare` and `report`."""
    plan = _add_fit_command(
        commands,
        "plan",
        "choose how many nodes to use, and say what they cost",
        "The exit status is 1 if no size meets the limits, and 2 after an error.",
    )
    _add_limits(plan)
    _add_outputs(plan)
    plan.set_defaults(run=_plan)

    what_if = _add_fit_command(
        commands,
        "what-if",
        "predict the gain from changed parameters or another machine",
        "The range of the gain covers all the fits that the runs allow.",
    )
    _add_changes(what_if)
    _add_outputs(what_if)
    what_if.set_defaults(run=_what_if)

    compare = add_command(
        commands,
        "compare",
        "tell whether a program got slower or faster",
        "The exit status is 1 if it is surely slower, 2 after an error, and otherwise 0.",
    )
    compare.add_argument(
        "before", help="the old runs: a file of timings, a study, or a folder or quoted pattern of traces"
    )
    compare.add_argument("after", help="the new runs, in the same form")
    compare.add_argument(
        "--profiles", action="store_true", help="read each side as a profile, or as a quoted pattern of profiles"
    )
    compare.add_argument(
        "--on", metavar="P,N", help="compare runs that agree in these columns (default: all the settings)"
    )
    compare.add_argument(
        "--confidence",
        type=_share,
        default=0.99,
        metavar="SHARE",
        help="the confidence level of the intervals (default: 99%%)",
    )
    compare.add_argument(
        "--tolerance", type=_share, default=0, metavar="SHARE", help="the largest change to ignore, such as 2%%"
    )
    compare.add_argument(
        "--noise",
        type=_share,
        metavar="SHARE",
        help="the relative standard deviation of one run, such as 3%%, if you know it",
    )
    compare.add_argument(
        "--strict", action="store_true", help="also fail if a slowdown beyond the tolerance cannot be ruled out"
    )
    fitting.add_reading_options(compare)
    _add_outputs(compare)
    compare.set_defaults(run=_compare)

    report = _add_fit_command(
        commands,
        "report",
        "write a fit, a plan and other results as one HTML file",
        "The file needs no network and no Jupyter.",
    )
    _add_limits(report)
    _add_changes(report)
    add_repeatable(report, "--study", str, "FOLDER", "add a study")
    add_repeatable(report, "--trace", str, "PATH", "add a trace and its diagnosis")
    add_repeatable(report, "--profile", str, "PATH", "add a profile")
    add_repeatable(report, "--text", str, "WORDS", "add a paragraph of your own")
    report.add_argument("--title", help="the heading of the page")
    report.add_argument(
        "--output",
        type=Path,
        default=Path("report.html"),
        metavar="FILE",
        help="the new file to write (default: %(default)s)",
    )
    report.set_defaults(run=_report)
