"""The log of an experiment: a line of JSON for its plan, and then one for each run as it ends."""

import os
import statistics
from codecs import BOM_UTF8
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from pamelakit._util.paths import PathName, checked_path
from pamelakit.errors import PamelaError
from pamelakit.screening.pilot import Pilot
from pamelakit.traces.formats.files import too_new

VERSION = 1
_VERSION_KEY = "pamelakit-experiment"
_KEY_WITHIN = 64  # bytes from the start
_MOST_BYTES = 200_000_000  # A log is read whole.
_NAME_A_NEW_LOG = "Name a new log."

Entry = TypeVar("Entry")


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    """Everything that is decided before the first run of the design."""

    version: int = msgspec.field(name=_VERSION_KEY, default=VERSION)
    command: list[str]
    environment: dict[str, str]
    fingerprint: str  # of the program's files
    asked: list[str] | None  # the regions that the user named
    setting: str | None  # what a scaling test varies, such as "P"
    sizes: list[float]  # its two values, the smaller first
    pilots: list[Pilot]  # one for each size
    delays: dict[str, float]  # each factor's seconds in a run, over all threads
    spins: bool  # whether a delay works or sleeps
    design: list[list[int]]  # in each row, a sign for each of the delays, and then one for any setting
    seed: int  # of the order of the runs
    notes: list[str]  # on the pilot
    delay: float | None = None  # as the user asked for it

    @property
    def pilot(self) -> Pilot:
        """The pilot at the larger size of a scaling test, or the only one."""
        return self.pilots[-1]

    def delay_of_one_thread(self, region: str) -> float:
        """Return the seconds of the region's delay that its busiest thread gets."""
        return self.delays[region] * self.pilot.segments[region].peak_share


class Run(msgspec.Struct, frozen=True, omit_defaults=True):
    """One run: of a `row` of the design, or else with the delay of one `region` at one `place`."""

    block: int
    time: float
    injected: list[float]  # the seconds of each factor's delay
    row: int | None = None
    region: str | None = None
    place: str | None = None
    stalled: float = 0.0  # the seconds for which a spinning delay had no core
    discarded: float | None = None  # the time of a first try that was far too slow
    outside: float = 0.0  # the part of the time before the first mark, and after the last of MPI's ranks

    @property
    def inside(self) -> float:
        """The part of the time that a delay can affect."""
        return self.time - self.outside


def steadied_times(runs: list[Run]) -> list[float]:
    """Return the runs' times. Start-up and shut-down only add noise, so each run's are replaced by their median."""
    if not runs:
        return []
    usual = statistics.median(run.outside for run in runs)
    return [run.inside + usual for run in runs]


class _Version(msgspec.Struct):
    """The part of a plan that every version of the format has."""

    version: int = msgspec.field(name=_VERSION_KEY)


def is_log(path: PathName) -> bool:
    """Return whether the file can be read, and starts as a log does."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            return _VERSION_KEY.encode() in file.read(_KEY_WITHIN)
    except (OSError, ValueError):
        return False


@dataclass
class ExperimentLog:
    """A log's file, and what it holds so far."""

    path: Path
    plan: Plan
    runs: list[Run]
    _sound_bytes: int = 0  # Anything beyond these is a line that was cut short.
    _lacks_line_end: bool = False

    @classmethod
    def start(cls, path: Path, plan: Plan) -> "ExperimentLog":
        """Write the plan to an empty file, and return its log."""
        log = cls(path, plan, [])
        log._append(plan)
        return log

    @classmethod
    def read(cls, name: PathName) -> "ExperimentLog":
        """Return the log in a file. A last line that a crash cut short is passed over."""
        path = checked_path(name, "A log is read from a path", _NAME_A_NEW_LOG)
        if not is_log(path) or path.stat().st_size > _MOST_BYTES:
            raise PamelaError(f"{path} is not the log of an experiment.", _NAME_A_NEW_LOG)
        data = path.read_bytes()
        numbered = enumerate(data.removeprefix(BOM_UTF8).split(b"\n"), 1)
        (_, first_line), *run_lines = [(number, line) for number, line in numbered if line.strip()]
        version = _decoded(path, 1, first_line, _Version).version
        if version > VERSION:
            raise too_new(path, version, VERSION)
        if run_lines and not data.endswith(b"\n") and not data.rstrip().endswith(b"}"):
            _, cut_short = run_lines.pop()
            data = data.removesuffix(cut_short)

        plan = _decoded(path, 1, first_line, Plan)
        runs = [_decoded(path, number, line, Run) for number, line in run_lines]
        if not _is_sound(plan) or not all(_belongs_to(run, plan) for run in runs):
            raise PamelaError(f"{path} is corrupt: its runs do not fit its plan.", _NAME_A_NEW_LOG)
        return cls(path, plan, runs, len(data), not data.endswith(b"\n"))

    def add(self, run: Run) -> None:
        """Keep the run, and write it at once."""
        self.runs.append(run)
        self._append(run)

    def _append(self, entry: Plan | Run) -> None:
        """Write one line, in place of any that was cut short."""
        line = msgspec.json.encode(entry) + b"\n"
        if self._lacks_line_end:
            line = b"\n" + line
        try:
            with self.path.open("ab") as file:
                file.truncate(self._sound_bytes)
                file.write(line)
        except OSError as error:
            message = f"Cannot write {self.path}: {error.strerror}."
            raise PamelaError(message, "Make room, and resume with that log.") from None
        self._lacks_line_end = False
        self._sound_bytes += len(line)


def _decoded(path: Path, number: int, line: bytes, kind: type[Entry]) -> Entry:
    try:
        return msgspec.json.decode(line, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise PamelaError(
            f"{path}, line {number} is corrupt: {error}.", "If that line is a run and not the plan, remove it."
        ) from None


def _is_sound(plan: Plan) -> bool:
    """Return whether the parts of a plan agree, as the analysis assumes."""
    sizes = 1
    factors = len(plan.delays)
    if plan.setting:
        sizes = 2
        factors += 1
    segments = [segment for pilot in plan.pilots for segment in pilot.segments.values()]
    return (
        len(plan.pilots) == sizes == max(1, len(plan.sizes))
        and bool(plan.design and plan.delays)
        and all(len(row) == factors and set(row) <= {-1, 1} for row in plan.design)
        and all(delay > 0 and name in plan.pilot.segments for name, delay in plan.delays.items())
        and all(segment.peak_share > 0 and segment.threads > 0 for segment in segments)
    )


def _belongs_to(run: Run, plan: Plan) -> bool:
    if len(run.injected) != len(plan.delays):
        return False
    if run.place is None:
        return run.row in range(len(plan.design))
    return run.region in plan.delays
