"""The output of Slurm's sacct: a row for each job, and below it one for each of its steps."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.measurements.failures import is_bad_exit_code, is_bad_status
from pamelakit.measurements.runs import from_cells
from pamelakit.tables import delimited
from pamelakit.tables.headers import HEADER_WITHIN
from pamelakit.tables.names import names_a_time, renames
from pamelakit.tables.table import Options, Table, listed, quote

_IDS = ("JobID", "JobIDRaw")
_TIMES = ("Elapsed", "ElapsedRaw")
_COUNTS = ("NNodes", "NCPUS", "NTasks", "AllocCPUS", "AllocNodes", "ReqCPUS", "ReqNodes")
_FIELDS = {*_IDS, *_COUNTS, "JobName", "ElapsedRaw", "ExitCode", "CPUTime", "TotalCPU", "MaxRSS"}
# What a job used is no setting. sacct gives most of these only for steps, and in units that change from row to row.
_USAGE = re.compile(
    r"(?:(?:Max|Ave|Min)(?:RSS|VMSize|Pages|Disk|CPU)|TRESUsage|ConsumedEnergy|CPUTime|Elapsed)\w*"
    r"|(?:Total|User|System)CPU|Suspended"
)
_STEP = re.compile(r"[\d_+]+\.(?:batch|extern|\d+)")
_RULE = re.compile(r" *-+(?: -+)* *")
_COMMAND = "sacct -P --format=JobID,JobName,NNodes,NCPUS,Elapsed,State,ExitCode"

_Record: TypeAlias = dict[str, str]  # a job's or a step's fields, by name


def is_header(names: Sequence[str]) -> bool:
    """Return whether these are sacct's fields, as it spells them. A user's own table with a JobID has another time."""
    fields = _FIELDS & set(names)
    if any(name in names for name in _TIMES):
        return bool(fields - {"ExitCode"})
    return bool(fields & set(_IDS)) and len(fields) > 2 and not names_a_time(names, {})


def recognises(text: str) -> bool:
    """Return whether one of the first lines may be sacct's header."""
    lines = text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN]
    return any(is_header(re.split(r'[\s|,;"]+', line)) for line in lines if "=" not in line)


def read(source: str, text: str, options: Options) -> pd.DataFrame:
    """Return the jobs in fixed or delimited columns, or an ordinary table's runs if the header is not sacct's."""
    table = _in_fixed_columns(source, text.split("\n")) or delimited.table(source, text, options.columns)
    if is_header(table.header):
        return from_table(table, options)
    return from_cells(table, options)


def _in_fixed_columns(source: str, lines: list[str]) -> Table | None:
    """Return sacct's default table, or None. A field may be empty or hold spaces, so only the dashes show its place."""
    start = next((i for i, line in enumerate(lines[1:HEADER_WITHIN]) if _RULE.fullmatch(line)), None)
    if start is None:
        return None
    spans = [match.span() for match in re.finditer("-+", lines[start + 1])]
    header = [lines[start][first:last].strip() for first, last in spans]
    if header != lines[start].split():
        return None
    rows = []
    places = []
    for number, line in enumerate(lines[start + 2 :], start + 3):
        if not line.strip() or line.lstrip().startswith("#") or _RULE.fullmatch(line) or line.split() == header:
            continue
        if any(line[last : last + 1].strip() for _, last in spans) or line[spans[-1][1] :].strip():
            raise PamelaError(
                f"{source}, line {number} does not line up with the columns of the header.",
                f"Start any other line with #, or list the jobs again with {_COMMAND}.",
            )
        rows.append([line[first:last].strip() for first, last in spans])
        places.append(f"line {number}")
    if not rows:
        raise PamelaError(f"{source} lists no jobs.", "Give sacct the day to start from, with -S.")
    return Table(source, header, rows, places, point_is_decimal=True)


def from_table(table: Table, options: Options) -> pd.DataFrame:
    """Return a run for each job that finished."""
    targets = renames(table, options.columns)
    time = next((name for name in _TIMES if name in table.header), None)
    if time is None and "time" not in targets.values():
        message = f"{table.source} has no 'Elapsed' field, which is the time that a job ran for."
        raise PamelaError(message, f"List the jobs again with {_COMMAND}.")
    table = _finished_jobs(table)
    columns = dict(options.columns)
    if time == "ElapsedRaw" and "time" not in targets.values():
        columns[time] = "time"
    kept = []
    for i, name in enumerate(table.header):
        if i in targets or name == time or _is_a_setting(name, table.column(i)):
            kept.append(i)
    return from_cells(table.with_columns(kept), replace(options, columns=columns))


def _is_a_setting(name: str, cells: list[object]) -> bool:
    """Return whether a field describes the jobs. The number of tasks does so only if it is known for every job."""
    if name == "NTasks":
        return "" not in cells
    return not _USAGE.fullmatch(name) and any(cell != "" for cell in cells)


def without_steps(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the jobs that finished, if pandas has loaded sacct's jobs with their steps. Otherwise change nothing."""
    header = [str(name) for name in frame.columns]
    ids = [cell for i, name in enumerate(header) if name in _IDS for cell in frame.iloc[:, i]]
    if not any(isinstance(cell, str) and _STEP.fullmatch(cell) for cell in ids):
        return frame
    cells = frame.astype(object).where(frame.notna(), "").astype(str).to_numpy().tolist()
    positions = {f"row {number}": number for number in range(len(frame))}
    jobs = _finished_jobs(Table("The DataFrame", header, cells, list(positions)))
    return frame.iloc[[positions[place] for place in jobs.places]]


def _finished_jobs(table: Table) -> Table:
    """Return the table with only the jobs that finished, and warn of the others."""
    records = [dict(zip(table.header, map(str, row), strict=True)) for row in table.rows]
    jobs, steps = _jobs_and_steps(table, records)
    kept = []
    rows = []
    failed = []
    for row, job in jobs:
        # A script goes on after its srun has failed, and the job then counts as completed.
        if any(map(_has_failed, [records[row], *steps[job]])):
            failed.append(job)
            continue
        _refuse_a_sweep(table, row, steps[job])
        kept.append(row)
        rows.append(_job_cells(table, row, records[row], steps[job]))
    if not kept:
        raise PamelaError(f"{table.source} has no job that finished.", "List jobs whose State is COMPLETED.")
    if failed:
        message = f"{table.source}: jobs that failed or have not ended are left out: {listed(failed)}."
        warnings.warn(message, stacklevel=7)
    return replace(table.with_rows(kept), rows=rows)


def _job_cells(table: Table, row: int, record: _Record, steps: list[_Record]) -> list[object]:
    """Return a job's cells with its counts written out. Only steps have tasks, so it takes theirs if they agree."""
    if record.get("NTasks") == "":
        tasks = {step["NTasks"] for step in steps if _is_numbered_step(step)}
        if len(tasks) == 1:
            record = record | {"NTasks": tasks.pop()}
    cells = list(table.rows[row])
    for i, name in enumerate(table.header):
        if name in _COUNTS:
            cells[i] = _count(table, row, record[name])
    return cells


def _refuse_a_sweep(table: Table, row: int, steps: list[_Record]) -> None:
    """Refuse a job that ran one program at several sizes. It has the sum of their times, and its allocation's size."""
    sizes = defaultdict(set)
    for step in steps:
        if _is_numbered_step(step) and step.get("JobName"):
            sizes[step["JobName"]].add(tuple(step.get(name) for name in _COUNTS))
    swept = [name for name, found in sizes.items() if len(found) > 1]
    if swept:
        raise table.error(
            row,
            f"this job ran {quote(swept[0])} at several sizes, so its time is not that of one run.",
            "To read each step as a run, keep only the header and that program's steps. For whole jobs, use sacct -X.",
        )


def _jobs_and_steps(table: Table, records: list[_Record]) -> tuple[list[tuple[int, str]], dict[str, list[_Record]]]:
    """Return the row and the id of each job, and the steps of each by that id."""
    jobs: list[tuple[int, str]] = []
    steps: dict[str, list[_Record]] = defaultdict(list)
    remedy = f"List the jobs again with {_COMMAND}."
    for row, record in enumerate(records):
        name = _id(record)
        job, dot, _ = name.partition(".")
        if not name and record.get("JobName") in ("batch", "extern"):
            raise table.error(
                row, "this is a step of a job, and without JobID the steps cannot be told from the jobs.", remedy
            )
        if job.endswith("+"):
            raise table.error(row, f"the id {quote(name)} is cut short, so it may be a job's or a step's.", remedy)
        if "+" in job:
            message = f"{quote(name)} is one part of a heterogeneous job, whose parts run together."
            raise table.error(row, message, "Write one row for that job, with all of its nodes and a plain id.")
        if not dot:
            jobs.append((row, job or table.places[row]))
        elif not _step_name(record).startswith("e"):  # The extern step only holds the allocation.
            steps[job].append(record)
    if not jobs:  # Somebody picked out the steps that ran the program.
        jobs = [(row, _id(record)) for row, record in enumerate(records) if _is_numbered_step(record)]
    return jobs, steps


def _id(record: _Record) -> str:
    return next((record[name] for name in _IDS if name in record), "")


def _step_name(record: _Record) -> str:
    return _id(record).partition(".")[2]


def _is_numbered_step(record: _Record) -> bool:
    """Return whether this is a step that srun started, and not the batch script or a job."""
    return _step_name(record).isdigit()


def _has_failed(record: _Record) -> bool:
    codes = (record.get(name, "") for name in ("ExitCode", "DerivedExitCode"))
    return is_bad_status(record.get("State", "")) or any(map(is_bad_exit_code, codes))


def _count(table: Table, row: int, text: str) -> str:
    """Return a count in full. sacct writes 1024 as 1K and 1536 as 1.50K, and rounds what is no multiple of 512."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d\d)?)K", text)
    if not match:
        return text
    if not (2 * float(match[1])).is_integer():
        raise table.error(row, f"the count {quote(text)} is rounded.", "List the jobs again with sacct --noconvert.")
    return str(int(float(match[1]) * 1024))
