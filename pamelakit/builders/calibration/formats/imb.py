"""Reads the Intel MPI Benchmarks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pamelakit._util.wording import listed
from pamelakit.builders.calibration.formats.rows import (
    EMPTY_TABLE,
    FAILED,
    NUMBER,
    PARTLY_ON_GPU,
    in_seconds,
    number_after,
    read_columns,
    sections,
)
from pamelakit.builders.calibration.notes import NoteCollector
from pamelakit.builders.calibration.results import COLLECTIVES, Collective, Messages, Result

_COLLECTIVES_BY_TITLE = {name: name for name in COLLECTIVES} | {"bcast": "broadcast"}
_PING_PONGS = ("pingpong", "pingponganysource", "pingpongspecificsource")
_HEADER = re.compile(r"^(?:Group )?(?:#bytes )?(?:\S+ )?#repetitions .*", re.MULTILINE)


def read(file: str, text: str, notes: NoteCollector) -> Iterator[Result]:
    """Yield a curve for each table of a ping-pong, or of a collective that machines have."""
    heading = re.split(r"# ?Benchmarking ", text, maxsplit=1)[0]
    memory = _memory(heading)
    if memory not in ("cpu", "host", "device"):
        notes.ignore(PARTLY_ON_GPU, file)
        return
    failed = re.findall(r"^(\w+) ?: FAILED", text, re.MULTILINE)  # A build that checks its data ends with this list.
    unused = set()
    for title, section in sections(r"^# ?Benchmarking ([\w-]{1,40})$", text):
        ranks = int(number_after("#processes =", section) or 0)
        collective = _COLLECTIVES_BY_TITLE.get(title.lower())
        is_ping_pong = title.lower() in _PING_PONGS and ranks == 2
        if not collective and not is_ping_pong:
            unused.add(title)
        elif title in failed:
            notes.ignore(FAILED, file)
        else:
            for curve in _read_table(file, collective, ranks, section, notes):
                yield replace(curve, on_gpu=memory == "device")
    if unused:
        notes.ignore(f"IMB's {listed(sorted(unused))}, which calibration does not use", file)


def _memory(heading: str) -> str:
    """Return where the buffers were. IMB-MPI1-GPU puts them on the device unless it is told otherwise."""
    if memory := re.search(r"-mem_alloc_type[\s#]+(\w+)", heading):
        return memory[1]
    return "device" if re.search(r"IMB-\w+-GPU|MPI Benchmarks.*\(GPU\)", heading) else "cpu"


def _read_table(file: str, collective: str | None, ranks: int, section: str, notes: NoteCollector) -> Iterator[Result]:
    """Yield the curve in a collective's table, or in a ping-pong's if `collective` is None."""
    header = _HEADER.search(section)
    if not header:
        notes.ignore(EMPTY_TABLE, file)
        return
    columns = header[0].split()
    time_column = _time_column(collective, columns)
    size_column = "#bytes" if "#bytes" in columns else None
    if not (time_column and ranks and (size_column or collective == "barrier")):
        notes.ignore(EMPTY_TABLE, file)
        return
    table = section[header.end() :].partition("# All processes entering")[0]
    if _has_defects(table, columns):
        notes.ignore(FAILED, file)
        return
    if "defects" in columns:
        notes.add("IMB was built to check its data, which makes its times too long.", file)

    rows = read_columns(file, table, columns, size_column, time_column, notes)
    if collective and size_column:
        rows.pop(0, None)  # A collective of nothing returns at once.
    if not rows:
        return
    job = ranks + int(number_after(r"# ?\((?= ?\d+ additional process)", section) or 0)
    members = _members(section[: header.start()], ranks)
    sizes = tuple(rows)
    times = in_seconds(rows)
    if collective:
        yield Collective(file=file, job=job, members=members, sizes=sizes, times=times, name=collective, ranks=ranks)
    else:
        yield Messages(file=file, job=job, members=members, sizes=sizes, times=times)


def _time_column(collective: str | None, columns: Sequence[str]) -> str | None:
    preferred = "t_avg[usec]"
    if collective in ("broadcast", "reduce"):
        preferred = "t_max[usec]"  # A tree's leaves return early, so the mean understates the time.
    return next((name for name in (preferred, "t[usec]") if name in columns), None)


def _has_defects(table: str, columns: Sequence[str]) -> bool:
    """Return whether a build that checks its data found any to be wrong."""
    if re.search(r"\bError \w+, ?size ?=", table):
        return True
    if "defects" not in columns:
        return False
    rows = [line.split() for line in re.findall(rf"^\d+ {NUMBER} .*", table, re.MULTILINE)]
    defects = [row[columns.index("defects")] for row in rows if len(row) == len(columns)]
    return any(not re.fullmatch(r"0(?:\.0*)?", defect) for defect in defects)


def _members(heading: str, ranks: int) -> tuple[int, ...]:
    """Return the job's ranks that took part, which IMB lists if -map has reordered them."""
    lines = re.findall(r"^#((?: \d{1,8})+)$", heading.partition("rank order")[2], re.MULTILINE)
    members = tuple(int(rank) for line in lines for rank in line.split())
    if len(members) != ranks:
        return ()
    return members
