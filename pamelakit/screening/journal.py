"""The log of an experiment: a line of JSON for its plan, and then one for each run as it ends."""

import os
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from pamelakit.errors import PamelaError
from pamelakit.screening.pilot import Pilot
from pamelakit.traces.formats.files import too_new

VERSION = 1
_KEY = "pamelakit-experiment"
_LARGEST = 200_000_000  # bytes
_NEW = "Name a new log."


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    """`sizes` are the values of the `setting` in a scaling test, each with its pilot. `delays` are over all threads."""

    version: int = msgspec.field(name=_KEY, default=VERSION)
    command: list[str]
    environment: dict[str, str]
    fingerprint: str
    asked: list[str] | None
    setting: str | None
    sizes: list[float]
    pilots: list[Pilot]
    delays: dict[str, float]
    spins: bool
    design: list[list[int]]  # a sign for each of the delays, and then for any setting
    seed: int
    notes: list[str]
    delay: float | None = None  # as it was asked for


class Run(msgspec.Struct, frozen=True, omit_defaults=True):
    """A `row` of the design, or else one `place` of one `region`.

    `injected` has the seconds of each delay, and `stalled` those for which a spinning one had no core. `discarded` is
    the time of a first try that was far too slow.
    """

    block: int
    time: float
    injected: list[float]
    row: int | None = None
    region: str | None = None
    place: str | None = None
    stalled: float = 0.0
    discarded: float | None = None
    outside: float = 0.0  # of the time: before the first mark, and after the last of MPI's ranks


def steadied(runs: list[Run]) -> list[float]:
    """Their times if all had the same time outside, which no delay can affect."""
    usual = statistics.median([run.outside for run in runs] or [0])
    return [run.time - run.outside + usual for run in runs]


class _Version(msgspec.Struct):
    version: int = msgspec.field(name=_KEY)


def is_log(path: "str | os.PathLike[str]") -> bool:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            return _KEY.encode() in file.read(64)
    except (OSError, ValueError):
        return False


@dataclass
class Journal:
    path: Path
    plan: Plan
    runs: list[Run]
    _tail: bytes = b""  # what the next line must follow
    _length: int = 0  # of the whole lines

    @classmethod
    def read(cls, name: "str | os.PathLike[str]") -> "Journal":
        """A last line that a crash cut short is passed over."""
        path = Path(name).expanduser()
        if not is_log(path) or path.stat().st_size > _LARGEST:
            raise PamelaError(f"{path} is not the log of an experiment.", _NEW)
        data = path.read_bytes()
        (_, first), *lines = [
            pair for pair in enumerate(data.removeprefix(b"\xef\xbb\xbf").split(b"\n"), 1) if pair[1].strip()
        ]
        if (version := _decoded(path, 1, first, _Version).version) > VERSION:
            raise too_new(path, version, VERSION)
        if lines and not data.endswith(b"\n") and not lines[-1][1].rstrip().endswith(b"}"):
            data = data.removesuffix(lines.pop()[1])
        plan = _decoded(path, 1, first, Plan)
        journal = cls(
            path, plan, [_decoded(path, *line, Run) for line in lines], b"\n" * (not data.endswith(b"\n")), len(data)
        )
        if not journal._fits():
            raise PamelaError(f"{path} is corrupt: its runs do not fit its plan.", _NEW)
        return journal

    def _fits(self) -> bool:
        plan = self.plan
        return (
            len(plan.pilots) == 1 + bool(plan.setting) == max(1, len(plan.sizes))
            and bool(plan.design and plan.delays)
            and all(len(row) == len(plan.delays) + bool(plan.setting) and set(row) <= {-1, 1} for row in plan.design)
            and all(delay > 0 and name in plan.pilots[-1].segments for name, delay in plan.delays.items())
            and all(each.peak > 0 < each.lanes for pilot in plan.pilots for each in pilot.segments.values())
            and all(len(run.injected) == len(plan.delays) for run in self.runs)
            and all(
                run.row in range(len(plan.design)) if run.place is None else run.region in plan.delays
                for run in self.runs
            )
        )

    @classmethod
    def start(cls, path: Path, plan: Plan) -> "Journal":
        journal = cls(path, plan, [])
        journal._append(plan)
        return journal

    def add(self, run: Run) -> None:
        self.runs.append(run)
        self._append(run)

    def _append(self, entry: Plan | Run) -> None:
        line = self._tail + msgspec.json.encode(entry) + b"\n"
        try:
            with self.path.open("ab") as file:
                file.truncate(self._length)
                file.write(line)
        except OSError as error:
            raise PamelaError(
                f"Cannot write {self.path}: {error.strerror}.", "Make room, and resume with that log."
            ) from None
        self._tail, self._length = b"", self._length + len(line)


def _decoded(path: Path, number: int, line: bytes, kind: Any) -> Any:
    try:
        return msgspec.json.decode(line, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise PamelaError(f"{path}, line {number} is corrupt: {error}.", "Remove the line if it is a run.") from None
