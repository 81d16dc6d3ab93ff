"""Reads the OSU Micro-Benchmarks."""

import re
from collections.abc import Iterator
from dataclasses import replace

from pamelakit.builders.calibration.formats.rows import (
    EMPTY_TABLE,
    FAILED,
    PARTLY_ON_GPU,
    in_seconds,
    read_columns,
    sections,
)
from pamelakit.builders.calibration.notes import NoteCollector
from pamelakit.builders.calibration.results import COLLECTIVES, Collective, Messages, Result

# The titles of the tests that are used. A stream has the number of directions in which it runs.
_PING_PONG = "MPI Latency"
_STREAMS = {"MPI Bandwidth": 1, "MPI Bi-Directional Bandwidth": 2, "MPI Bidirectional Bandwidth": 2}
_COLLECTIVES = {f"MPI {name.title()} Latency": name for name in COLLECTIVES} | {
    "MPI All-to-All Personalized Exchange Latency": "alltoall",
    "MPI All-to-All Latency": "alltoall",
}

# Options add columns: -f the extremes and Iterations, -c Validation, -z the tails, and -D Transmit Size.
_COLUMN = re.compile(r"Transmit Size|(?:(?:Avg|Min|Max|P\d+ Tail) )?[\w-]+ ?\([^()]{1,10}\)|\S+")
_COLUMN_ENDINGS = ("(us)", "(MB/s)", "Size", "Iterations", "Validation")
_MEAN_TIME = re.compile(r"(?:Avg )?Lat(?:ency)? ?\(us\)")
_LONGEST_TIME = "Max Latency(us)"
_RATE = re.compile(r"(?:Avg |Bi-)?Bandwidth ?\(MB/s\)")


def read(file: str, text: str, notes: NoteCollector) -> Iterator[Result]:
    """Yield a curve for each table of a test that the machine has a use for."""
    for title, section in sections(r"^# ?OSU (.{1,80}?) Test\b.*", text):
        test = re.sub(r"^(?:MPI|[NRX]CCL)\S*", "MPI", title)  # On GPUs, titles are such as "MPI-CUDA Latency".
        buffers = _buffers(title, section)
        if test not in (_PING_PONG, *_STREAMS, *_COLLECTIVES):
            notes.ignore(f"OSU's {title} test, which calibration does not use", file)
        elif buffers not in ({"HOST"}, {"DEVICE"}):
            notes.ignore(f"OSU's {title} test, as {PARTLY_ON_GPU}", file)
        elif re.search(r"^\d.* Fail\b|DATA VALIDATION ERROR", section, re.MULTILINE):
            notes.ignore(FAILED, file)
        else:
            # Version 7 prints a table for each data type.
            tables = list(sections(r"^# ?((?:Size|Avg Latency).{0,600})$", section))
            if not tables:
                notes.ignore(EMPTY_TABLE, file)
            for header, table in tables:
                for curve in _read_table(file, test, _columns(header, table), table, notes):
                    yield replace(curve, on_gpu=buffers == {"DEVICE"}, by_nccl=not title.startswith("MPI"))


def _buffers(title: str, section: str) -> set[str]:
    """Return where the buffers were, in OSU's words: "HOST", "DEVICE" or "MANAGED"."""
    if buffers := re.search(r"^# Send Buffer on (\w+) .*Receive Buffer on (\w+)", section, re.MULTILINE):
        return set(buffers.groups())
    if "MANAGED" in title:
        return {"MANAGED"}
    return {"HOST"} if title.startswith("MPI ") else {"DEVICE"}


def _columns(header: str, table: str) -> list[str]:
    """Return the names of the columns, without any other output that landed at the end of the header's line."""
    columns = _COLUMN.findall(header)
    rows = re.findall(r"^[\d.]+(?: .*)?$", table, re.MULTILINE)
    width = max((len(row.split()) for row in rows), default=0)
    while len(columns) > width and not columns[-1].endswith(_COLUMN_ENDINGS):
        columns.pop()
    return columns


def _read_table(file: str, test: str, columns: list[str], table: str, notes: NoteCollector) -> Iterator[Result]:
    """Yield the curve in one table, if it has any rows."""
    collective = _COLLECTIVES.get(test)
    wanted = _RATE if test in _STREAMS else _MEAN_TIME
    value_column = next((name for name in columns if wanted.fullmatch(name)), None)
    size_column = None
    if collective != "barrier":
        # With a derived data type, Size is that of the buffer, of which only a part is sent.
        size_column = next((name for name in ("Transmit Size", "Size") if name in columns), None)
    if not value_column or not (size_column or collective == "barrier"):
        notes.ignore(EMPTY_TABLE, file)
        return
    if collective in ("broadcast", "reduce"):  # A tree's leaves return early.
        if _LONGEST_TIME in columns:
            value_column = _LONGEST_TIME
        else:
            notes.add(
                f"{collective} was timed as the mean over processes, which is too low. Run OSU with -f to get the "
                "slowest process's time.",
                file,
            )

    rows = read_columns(file, table, columns, size_column, value_column, notes)
    if size_column and test != _PING_PONG:
        rows.pop(0, None)  # An empty message has no rate, and a collective of nothing returns at once.
    if not rows:
        return
    sizes = tuple(rows)
    if collective:
        yield Collective(file=file, sizes=sizes, times=in_seconds(rows), name=collective)
    elif test == _PING_PONG:
        yield Messages(file=file, job=2, sizes=sizes, times=in_seconds(rows))
    else:
        directions = _STREAMS[test]
        times = tuple(directions * size / (megabytes * 1e6) for size, megabytes in rows.items())
        yield Messages(file=file, job=2, sizes=sizes, times=times, streamed=True, both_ways=directions > 1)
