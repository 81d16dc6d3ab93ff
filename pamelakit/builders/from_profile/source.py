"""A profile's work, written as a model of `compute` calls."""

import math
import re
from collections.abc import Collection, Iterator

import pandas as pd

from pamelakit._util.wording import percent, seconds, some
from pamelakit.errors import PamelaError
from pamelakit.language import loading, trees
from pamelakit.language import syntax as ast
from pamelakit.language.bound import BoundProgram
from pamelakit.language.printer import Comment, Entry, model_text
from pamelakit.notes import of_kind
from pamelakit.profiles.display import shortened
from pamelakit.profiles.metrics import ProfileTables, Role
from pamelakit.profiles.note_kinds import ProfileNote
from pamelakit.profiles.verdicts import IMBALANCE

# These keep the text readable.
_MOST_PROCESSES = 20
_LONGEST_LABEL = 100
_LONGEST_NAME = 40
_LONGEST_NOTE = 300

# The range of P reaches to the larger of these, so that a slider goes well past the run that was profiled.
_LEAST_TOP_OF_P = 1024
_TOP_OF_P_PER_CORE = 16

_UNIT_OF_SCALE = {"instructions": "instruction", "time": "second", "cycles": "cycle"}  # best first
_NOTES_ON_WORK = (ProfileNote.PARTIAL_FLOPS, ProfileNote.NESTED_REGIONS, ProfileNote.MULTIPLEXED)


def to_program(tables: ProfileTables, name: str) -> BoundProgram:
    """Return a program in which P processes share each region's work evenly, one region after another.

    A count that was not measured becomes a parameter with no value, so that it cannot pass for zero.
    """
    unknowns: list[str] = []
    processes: dict[str, list[Comment | ast.Process]] = {}
    for label, rows in _parts(tables):
        flops = trees.divide(_amount(rows, "flops", unknowns), "P")
        traffic = trees.divide(_amount(rows, "bytes", unknowns), "P")
        body = trees.loop("par", "p", 0, trees.subtract("P", 1), trees.call("compute", "p", flops, traffic))
        process = _process_name(label, processes)
        processes[process] = [Comment(f"Region: {label}"), trees.process(process, (), body)]
    heading = [Comment(f"The work in {shortened(name)}, as {tables.counts.tool} measured it.")]
    heading += [Comment(f"Note: {shortened(note, _LONGEST_NOTE)}") for note in _notes(tables, unknowns)]
    top = max(_LEAST_TOP_OF_P, _TOP_OF_P_PER_CORE * tables.cores)
    parameters = [trees.parameter("P", tables.cores, (1, top)), *map(trees.parameter, unknowns)]
    main = trees.process("main", (), trees.sequence(map(trees.call, processes)))
    text = model_text(heading, parameters, *processes.values(), [Entry(main, expanded=True)])
    return loading.from_text(text, shortened(name))


def _parts(tables: ProfileTables) -> list[tuple[str, pd.DataFrame]]:
    """Return a label and the rows for each process: one for each of the costliest regions, and one for the rest."""
    work = tables.regions[tables.regions.index.isin(tables.regions_with(Role.WORK))]
    if work.empty:
        raise PamelaError("The profile has no region that computes.", "Profile the program's own functions too.")
    parts = [(shortened(str(region), _LONGEST_LABEL), work.loc[[region]]) for region in work.index[:_MOST_PROCESSES]]
    rest = work.iloc[_MOST_PROCESSES:]
    if len(rest):
        parts.append((f"the other {len(rest):,}", rest))
    return parts


def _process_name(label: str, taken: Collection[str]) -> str:
    name = "work_" + re.sub(r"[^A-Za-z0-9]+", "_", label).strip("_")[:_LONGEST_NAME]
    while name in taken:
        name += "_"
    return name


def _amount(rows: pd.DataFrame, counter: str, unknowns: list[str]) -> ast.Node:
    """Return the total of a counter. For regions that lack it, that is an unknown, which is added to `unknowns`.

    The unknown is a rate, such as flops for each instruction, so that one value serves every region.
    """
    missing = rows[rows[counter].isna()]
    terms: list[ast.Node] = []
    if len(missing) < len(rows):
        terms.append(_literal(counter, rows[counter].sum()))
    if len(missing):
        scale = next((column for column in _UNIT_OF_SCALE if missing[column].notna().all()), None)
        if scale is None:
            raise PamelaError(
                f"The profile has no {counter}, and no instructions or time to estimate them from.",
                f"Give them with profile.define({counter}=…).",
            )
        unknown = f"{counter}_per_{_UNIT_OF_SCALE[scale]}"
        if unknown not in unknowns:
            unknowns.append(unknown)
        terms.append(trees.multiply(_literal(scale, max(0, missing[scale].sum())), unknown))
    return trees.add(*terms)


def _literal(column: str, total: float) -> ast.Number:
    """Return a column's total to 12 digits, which drops the noise of adding floats."""
    if not 0 <= total < math.inf:
        raise PamelaError(f"The profile's {column} add up to {total:g}.", "A count must be finite, and 0 or more.")
    return trees.literal(f"{total:.12g}")


def _notes(tables: ProfileTables, unknowns: list[str]) -> Iterator[str]:
    """Yield what the model leaves out, and those of the profile's own notes that bear on the amount of work."""
    yield "Each region is shared evenly and runs at the machine's roofline, so real runs take longer."
    if unknowns:
        yield f"Bind or fit these parameters, which the profile did not measure: {', '.join(unknowns)}."
    if tables.counts.bytes_from_misses:
        yield "Bytes are estimated from cache misses, and change with the size of the cache."
    others = tables.regions.loc[tables.regions_with(Role.SETUP, Role.COMMUNICATION, Role.WAITING)]
    if len(others):
        left_out = "Communication and waiting are left out"
        if others["time"].any():
            left_out += f", which took {seconds(others['time'].sum())} in all"
        yield f"{left_out}: {some(others.sort_values('time', ascending=False).index)}."
    if tables.run["imbalance"] >= IMBALANCE:
        yield f"The profile's imbalance of {percent(tables.run['imbalance'])} is left out."
    yield from of_kind(tables.counts.notes, *_NOTES_ON_WORK)
