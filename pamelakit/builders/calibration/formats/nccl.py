"""Reads nccl-tests and rccl-tests, from version 2 on.

A row's `size` is the larger of a rank's two buffers. So for all_gather, reduce_scatter, alltoall, gather and scatter it
holds a block for each rank, and its `count` is the elements of one block. For the other tests both are of one vector.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median, mode
from typing import NamedTuple

from pamelakit._util.wording import listed
from pamelakit.builders.calibration.formats.rows import BROKEN_ROWS, EMPTY_TABLE, FAILED, NUMBER
from pamelakit.builders.calibration.notes import NoteCollector
from pamelakit.builders.calibration.results import Collective, Curve, Messages, Result


class _Test(NamedTuple):
    """What the rows of one test look like."""

    has_blocks: bool
    has_root: bool
    reduces: bool


_TESTS = {
    "allreduce": _Test(has_blocks=False, has_root=False, reduces=True),
    "sendrecv": _Test(has_blocks=False, has_root=False, reduces=True),  # It prints "sum", though it adds nothing.
    "broadcast": _Test(has_blocks=False, has_root=True, reduces=False),
    "reduce": _Test(has_blocks=False, has_root=True, reduces=True),
    "allgather": _Test(has_blocks=True, has_root=False, reduces=False),
    "alltoall": _Test(has_blocks=True, has_root=False, reduces=False),
    "reduce_scatter": _Test(has_blocks=True, has_root=False, reduces=True),
    "gather": _Test(has_blocks=True, has_root=True, reduces=False),
    "scatter": _Test(has_blocks=True, has_root=True, reduces=False),
}
_UNCHECKED_IN_PLACE = ("alltoall", "sendrecv")  # These print N/A for the wrong elements of their in-place runs.
_NAMES = {name.replace("_", ""): name for name in _TESTS}
_NAME = re.compile(
    r"(?<![a-z])(all[-_ ]?(?:reduce|gather|to[-_ ]?all)v?|reduce[-_ ]?scatter|send[-_ ]?recv|broadcast|reduce|gather"
    r"|scatter|hypercube)(?![a-z])"
)
_BYTES_OF_TYPE = {"char": 1, "half": 2, "int": 4, "float": 4, "double": 8}  # The other types' names have their bits.

_HEADER = re.compile(r"^#? ?(size count type .{0,400})$", re.MULTILINE)
_PREFIXED_HEADER = re.compile(r"^([^#\n]{1,200}?) ?# size count type ", re.MULTILINE)
_TITLE = re.compile(r"Collective test starting: (\S+)")
_RANK = re.compile(
    r"\bRank (?P<rank>\d{1,7}) (?:Group (?P<group>\d+) )?Pid \d+ on (?P<host>\S+) "
    r"device (?P<slot>\d+(?: \[\S*\])?) ?(?P<device>.{0,100})"
)
_END = re.compile(r"^#? ?(?:Out of bounds values|Using devices|nThread \d|Collective test \w+:).*", re.MULTILINE)
_FOOTER = re.compile(r"^#? ?(?:Avg bus bandwidth|Collective test concluded|\d+ \d+ [a-z]\w* ).*", re.MULTILINE)
_DEBUG = re.compile(r":\d+:\d+ \[\d+\] (?:\S+ )?NCCL [A-Z]+\b")  # It follows the name of a host.
_ROW_START = re.compile(r"\d{1,15} \d{1,15} [a-z]\w*(?: |$)")
_CELL = re.compile(rf"{NUMBER}|N/A")
_LEAST_SHARE_LISTED = 0.9  # of the ranks. A list with more gaps was shortened, and may not show a whole node.
_LEAST_BUS_RATE = 2.0  # GB/s. Two decimals of a lower rate say too little about the test.
_BUS_TOLERANCE = 0.02
# Each size is checked apart, and large machines often fail at one. A judgement: past this share, no row is trusted.
_MOST_WRONG_SHARE = 0.1
_MOST_PREFIXES = 100  # in one log. Each costs a pass over its text.
_LONGEST_NAME_SEARCH = 20_000  # characters before a run's heading


class _Row(NamedTuple):
    """One size. The time and the bus rate are those of the first columns, which are out of place if there are both."""

    size: int
    vector: int  # the bytes of `count` elements
    reduces: bool
    has_root: bool
    time: float
    bus_rate: float
    wrong: tuple[str, ...]


class _Job(NamedTuple):
    """What a run's list of devices shows. The counts are None if the log has no list."""

    ranks: int | None = None
    per_node: int | None = None
    device: str = ""


def read(file: str, text: str, notes: NoteCollector) -> Iterator[Result]:
    """Yield a curve for each table in a whole log, since what says which test ran may come long before the table."""
    parts = _HEADER.split(_without_prefixes(text))
    for before, header, after in zip(parts[:-1:2], parts[1::2], parts[2::2], strict=True):
        heading = _FOOTER.split(before)[-1]
        end = _END.search(after)
        table = after[: end.start()] if end else after
        devices = list(_RANK.finditer(heading.rpartition("Using devices")[2]))
        rows = _rows(file, table, header.split(), {device["host"] for device in devices}, notes)
        right = [row for row in rows if not _has_wrong_elements(row)]
        wrong_rows = len(rows) - len(right)
        if reason := _why_unusable(heading, header, devices):
            notes.ignore(reason, file)
        elif wrong_rows > _MOST_WRONG_SHARE * len(rows) or (end and "FAILED" in end[0] and not wrong_rows):
            notes.ignore(FAILED, file)
        elif not rows:
            notes.ignore(EMPTY_TABLE, file)
        else:
            if wrong_rows:
                notes.ignore("the sizes at which a run of nccl-tests failed its own check", file)
            yield from _curve(file, heading, _job(devices), right, notes)


def _without_prefixes(text: str) -> str:
    """Remove what a launcher or a log's collector put before each line, such as the time or the name of a pod.

    It is whatever stands before a table's header, with any other digits in the place of its own.
    """
    prefixes = {r"\d+".join(map(re.escape, re.split(r"\d+", prefix))) for prefix in _PREFIXED_HEADER.findall(text)}
    for prefix in sorted(prefixes)[:_MOST_PREFIXES]:
        text = re.sub(rf"^{prefix} ?", "", text, flags=re.MULTILINE)
    return text


def _why_unusable(heading: str, header: str, devices: Sequence[re.Match[str]]) -> str:
    """Return what makes a run's times other than those of one collective on evenly filled nodes, or else ""."""
    if "cputime" in header:
        return "a run of nccl-tests with -C, which times the host"
    if re.findall(r"agg iters: (\d+)", heading)[-1:] not in ([], ["1"]):
        return "a run of nccl-tests with -m, whose calls share their start-up"
    if len({device["group"] for device in devices}) > 1:
        return "a run of nccl-tests that was split into groups"
    if not devices:
        return ""
    ranks = {int(device["rank"]) for device in devices}
    if len(ranks) < len(devices) or len(ranks) < _LEAST_SHARE_LISTED * (max(ranks) + 1):
        return "a run of nccl-tests whose list of ranks has gaps or repeats"
    on_hosts = Counter(device["host"] for device in devices)
    if len(on_hosts) != math.ceil(len(devices) / max(on_hosts.values())):
        return "a run of nccl-tests whose nodes had different numbers of ranks"
    return ""


def _job(devices: Sequence[re.Match[str]]) -> _Job:
    if not devices:
        return _Job()
    on_hosts = Counter(device["host"] for device in devices)
    per_node = max(on_hosts.values())
    slots = len({device["slot"] for device in devices})
    if len(on_hosts) == 1 < slots:
        per_node = slots  # Containers on several nodes may share a name, but two ranks cannot share a GPU.
    # Another process's output may spoil a few lines.
    name = mode(device["device"] for device in devices)
    ranks = max(int(device["rank"]) for device in devices) + 1
    return _Job(ranks, per_node, name.removeprefix("NVIDIA "))


def _rows(file: str, table: str, columns: list[str], hosts: set[str], notes: NoteCollector) -> list[_Row]:
    """Return the rows that have a size. A row is printed in three pieces, and NCCL's messages may land between them."""
    if "time" not in columns:
        return []
    lines: list[list[str]] = []
    is_interrupted = False
    for line in table.split("\n"):
        start, *message = _DEBUG.split(line, maxsplit=1)
        cells = _without_host(start, hosts).split() if message else start.split()
        if _ROW_START.match(" ".join(cells)):
            lines.append(cells)
            is_interrupted = bool(message)
        elif is_interrupted and cells and all(map(_CELL.fullmatch, cells)):
            lines[-1] += cells
            is_interrupted = bool(message)
    rows = [_row(cells, columns) for cells in lines]
    if None in rows:
        notes.ignore(BROKEN_ROWS, file)
    return [row for row in rows if row and row.size and row.vector]


def _without_host(start: str, hosts: set[str]) -> str:
    """Remove the host's name from the end of a line. It may touch the cell before it, and has lost its domain."""
    if "[" in start:  # A rank's label or NCCL's own time stamp comes before the name.
        return start.partition("[")[0]
    cells, _, last = start.rpartition(" ")
    for length in range(min(len(last), len("-1.0e+00"))):
        if last[length:] in hosts:
            return f"{cells} {last[:length]}"
    return cells


def _row(cells: list[str], columns: list[str]) -> _Row | None:
    """Return one row, or None if it is not whole."""
    size, count, type_name, *rest = cells
    # Old versions leave out the columns that a test has no use for, or only their cells.
    operator = rest.pop(0) if rest and rest[0].isalpha() else "none"
    root = rest.pop(0) if rest and "root" in columns else "-1"
    named = list(zip(columns[columns.index("time") :], rest, strict=False))
    first = dict(reversed(named))
    bits = re.search(r"\d{1,2}", type_name)
    element = int(bits[0]) // 8 if bits else _BYTES_OF_TYPE.get(type_name)
    if not element or not all(re.fullmatch(NUMBER, first.get(name, "")) for name in ("time", "algbw", "busbw")):
        return None
    if not float(first["time"]) or len(named) <= len(("time", "algbw", "busbw")):
        return None
    return _Row(
        size=int(size),
        vector=int(count) * element,
        reduces=operator != "none",
        has_root=root != "-1",
        time=float(first["time"]) * 1e-6,
        bus_rate=float(first["busbw"]),
        wrong=tuple(cell for name, cell in named if name == "#wrong"),
    )


def _has_wrong_elements(row: _Row) -> bool:
    return any(re.fullmatch(NUMBER, cell) and float(cell) for cell in row.wrong)


def _curve(file: str, heading: str, job: _Job, rows: list[_Row], notes: NoteCollector) -> Iterator[Result]:
    """Yield the curve in one table, with the sizes that the machine's operation takes."""
    if job.ranks == 1:
        notes.ignore("collectives of one process", file)
        return
    longest = max(rows)
    names = _possible_tests(file, heading, longest, job.ranks)
    if len(names) != 1:
        advice = "Put the test's name in the file's name, or echo its command in the log"
        if names:
            notes.ignore(f"a table of nccl-tests that may be {listed(names).replace(' and ', ' or ')}. {advice}", file)
        else:
            notes.ignore("a table of nccl-tests that matches none of the supported tests for its number of ranks", file)
        return
    (name,) = names
    ranks = job.ranks
    if _TESTS[name].has_blocks:
        ranks = ranks or longest.size // longest.vector

    # Several types, operators and cycles give each size more than once.
    repeats = defaultdict(list)
    for row in rows:
        size = row.size
        if _TESTS[name].has_blocks and name != "reduce_scatter":  # The machine's reduce_scatter takes the whole vector.
            size = max(1, size // (ranks or 1))
        repeats[size].append(row.time)
    sizes = tuple(sorted(repeats))
    times = tuple(median(repeats[size]) for size in sizes)
    curve: Curve = Collective(file=file, sizes=sizes, times=times, name=name, ranks=ranks)
    if name == "sendrecv":
        # Each rank sends to the next at once, so the time is that of the slowest route.
        local = job.ranks == job.per_node if job.ranks else None
        curve = Messages(file=file, sizes=sizes, times=times, local=local)
    yield replace(curve, job=ranks, per_node=job.per_node, on_gpu=True, by_nccl=True, device=job.device)


def _possible_tests(file: str, heading: str, row: _Row, ranks: int | None) -> list[str]:
    """Return the tests that a table may be of. Only recent versions print a title."""
    if titles := _TITLE.findall(heading):
        return [name for name in _named_in(titles[-1]) if name in _TESTS and _has_its_bus_rate(name, row, ranks)]
    by_rate = [name for name in _TESTS if _has_its_bus_rate(name, row, ranks)]
    names = [name for name in by_rate if _looks_like(name, row, ranks)]
    command = re.split(r"nThread \d|Using devices", heading)[0][-_LONGEST_NAME_SEARCH:]
    for hint in (command, file):
        named = _named_in(hint)
        if len(named) == 1 and named[0] not in _TESTS:
            return []  # Such as hypercube and alltoallv, whose rows look like those of other tests.
        # Some forks give another count, so that their rows look like no test's.
        if len(agreed := [name for name in names or by_rate if name in named]) == 1:
            return agreed
    if len(names) > 1 and len(row.wrong) == 2 and row.wrong[0] != "N/A":
        return [name for name in names if (name in _UNCHECKED_IN_PLACE) == (row.wrong[1] == "N/A")]
    return names


def _named_in(text: str) -> list[str]:
    words = {re.sub(r"[-_ ]", "", word) for word in _NAME.findall(text.lower())}
    return sorted(_NAMES.get(word, word) for word in words)


def _looks_like(name: str, row: _Row, ranks: int | None) -> bool:
    test = _TESTS[name]
    if test.has_blocks != (row.size > row.vector) or test.has_root != row.has_root:
        return False
    if test.has_blocks and ranks not in (None, row.size // row.vector):
        return False
    return test.reduces == row.reduces or name == "sendrecv"  # Its operator was once left blank.


def _has_its_bus_rate(name: str, row: _Row, ranks: int | None) -> bool:
    """Return whether `busbw` is what the test works out for so many ranks. It is not if the list of them was cut."""
    if row.bus_rate < _LEAST_BUS_RATE:
        return True
    factor = row.bus_rate * 1e9 * row.time / row.size
    if ranks is None:
        return name != "sendrecv" or math.isclose(factor, 1, rel_tol=_BUS_TOLERANCE)
    expected = 1.0
    if name == "allreduce":
        expected = 2 * (ranks - 1) / ranks
    elif _TESTS[name].has_blocks:
        expected = (ranks - 1) / ranks
    return math.isclose(factor, expected, rel_tol=_BUS_TOLERANCE)
