"""The keywords of `calibrate`: what the user states about the runs, and how an error asks for that."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from numbers import Real
from pathlib import PurePath
from typing import TypeVar

from pamelakit.builders.calibration import template
from pamelakit.builders.calibration.notes import cite
from pamelakit.builders.calibration.results import Result
from pamelakit.builders.calibration.values import Basis, ParameterValue, ParameterValues
from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.language import operations

ALL_FILES = "*"
# These limits lie far beyond any machine, and only catch mistakes.
_LARGEST_COUNT = 100_000_000
_SMALLEST_FIGURE = 1e-15
_LARGEST_FIGURE = 1e18

Statement = TypeVar("Statement")


@dataclass(frozen=True)
class Stated:
    """What the user says of the runs, by patterns of file names. The most particular pattern comes first."""

    ranks: Mapping[str, int]
    ranks_per_node: Mapping[str, int]
    threads: Mapping[str, int]
    local: Mapping[str, bool]  # whether ping-pongs ran within a node

    @property
    def patterns(self) -> list[str]:
        return [*self.ranks, *self.ranks_per_node, *self.threads, *self.local]

    def require_matches(self, results: Sequence[Result]) -> None:
        """Refuse a pattern that matches no file with results, since it would silently do nothing."""
        files = {result.file for result in results}
        for pattern in self.patterns:
            if not any(_matches(file, pattern) for file in files):
                remedy = f"Give a file's name, or a pattern such as '*allreduce*'. The files are {cite(files)}."
                raise PamelaError(f"No file with results matches {pattern!r}.", remedy)


def _matches(file: str, pattern: str) -> bool:
    """Return whether the pattern is a path to the file, or matches its relative path or its name."""
    is_its_path = f"/{PurePath(pattern).as_posix()}".endswith(f"/{file}")
    return is_its_path or fnmatchcase(file, pattern) or fnmatchcase(PurePath(file).name, pattern)


def stated_for(file: str, by_pattern: Mapping[str, Statement]) -> Statement | None:
    """Return what the first pattern that matches the file states, or None."""
    return next((value for pattern, value in by_pattern.items() if _matches(file, pattern)), None)


def ask(keyword: str, meaning: str, file: str) -> str:
    """Return the advice to give a count for one file, in Python and to the command."""
    option = keyword.replace("_", "-")
    return f"Give {meaning}, as {keyword}={{{file!r}: N}} or --{option} {shlex.quote(f'{file}=N')}."


def ask_for_ranks_per_node(file: str) -> str:
    return ask("ranks_per_node", "the ranks on each node", file)


def ask_for_threads(file: str) -> str:
    return ask("threads", "the threads of each rank", file)


def checked_count(name: str, value: object) -> int:
    """Return the value of the keyword as a whole number, or refuse it."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 1 <= float(value) <= _LARGEST_COUNT or value % 1:
        remedy = f"Give a whole number from 1 to {_LARGEST_COUNT:,}."
        raise PamelaError(f"{name} cannot be {repr(value)[:80]}.", remedy)
    return int(float(value))


def checked_statements(
    ranks: object, ranks_per_node: object, threads: object, within_node: object, between_nodes: object
) -> Stated:
    """Return the keywords that describe the files, or refuse one that is not valid."""
    within = _patterns("within_node", within_node)
    between = _patterns("between_nodes", between_nodes)
    if both := set(within) & set(between):
        raise PamelaError(f"{min(both)!r} is in both within_node and between_nodes.", "Remove it from one of them.")
    return Stated(
        ranks=_counts("ranks", ranks),
        ranks_per_node=_counts("ranks_per_node", ranks_per_node),
        threads=_counts("threads", threads),
        local={pattern: pattern in within for pattern in _most_particular_first([*within, *between])},
    )


def _most_particular_first(patterns: Iterable[str]) -> list[str]:
    return sorted(patterns, key=len, reverse=True)


def _counts(name: str, given: object) -> dict[str, int]:
    """Return a count for each pattern. A lone number is for all files."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        return {ALL_FILES: checked_count(name, given)}
    counts = dict(zip(_patterns(name, given), given.values(), strict=True))
    return {pattern: checked_count(name, counts[pattern]) for pattern in _most_particular_first(counts)}


def _patterns(name: str, given: object) -> list[str]:
    if isinstance(given, str | os.PathLike):
        return [os.fsdecode(given)]
    if isinstance(given, Iterable):
        patterns = list(given)
        if all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
            return [os.fsdecode(pattern) for pattern in patterns]
    raise PamelaError(f"{name} names files.", "Give their names, or patterns such as '*internode*'.")


def checked_figures(given: object) -> ParameterValues:
    """Return the figures that the user knows, each given as a value or as a value and its source."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise PamelaError("figures must map names to values.", "Write it like figures={'flop_rate': 30e9}.")
    figures = {}
    for name, entry in given.items():
        figures[name] = _checked_figure(name, entry)
        if name in ("interfaces", template.GPUS):
            checked_count(name, figures[name].value)
    return figures


def require_figures_of(family: str, figures: ParameterValues) -> None:
    """Refuse a figure that machines of this family do not have."""
    known = [name for name in template.defaults(family) if name != template.CORES]
    for name in figures:
        if name == template.CORES:
            raise PamelaError(f"There is no figure {name!r} to give.", "Give it as cores=.")
        if name not in known:
            main = [figure for figure in known if figure.partition("_")[0] not in operations.COMMUNICATIONS]
            advice = f"Use one of {', '.join(main)}, or a factor of a collective. The cores go in cores=."
            raise PamelaError(f"There is no figure {name!r} to give.", did_you_mean(str(name), known, advice))


def checked_family(given: object) -> str | None:
    """Return the family that the user asked for, if any, or refuse one that cannot be calibrated."""
    if given is None or (isinstance(given, str) and given in template.FAMILIES):
        return given
    raise PamelaError(f"family cannot be {repr(given)[:80]}.", f"Give {' or '.join(map(repr, template.FAMILIES))}.")


def _checked_figure(name: str, entry: object) -> ParameterValue:
    """Return one figure. By docs/calibration.md, a source that starts with "assumed" marks it as not measured."""
    value = entry
    source = "given"
    if isinstance(entry, tuple) and len(entry) == 2:
        value = entry[0]
        source = str(entry[1])
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not _SMALLEST_FIGURE <= float(value) <= _LARGEST_FIGURE
    ):
        remedy = "Give a positive number in seconds, bytes and flops, or a pair of one and its source."
        raise PamelaError(f"{name} cannot be {repr(value)[:80]}.", remedy)
    if source.startswith("assumed"):
        return ParameterValue(float(value), source, Basis.ASSUMED)
    return ParameterValue(float(value), source)
