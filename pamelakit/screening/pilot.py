"""What recorded runs say of a program's segments: how often each runs, where, and for how long."""

import msgspec
import numpy as np

LOCK = "lock "
_MUCH_WAITING = 0.2  # of a segment's time


class Thread(msgspec.Struct, frozen=True):
    """Its visits to one segment. `number` is that of a thread in C, and `name` that of one in Python."""

    rank: int
    number: int
    name: str
    visits: int
    time: float


class Segment(msgspec.Struct, frozen=True):
    """A region, or the inside of a lock. `time` is exclusive, over all threads; `lanes` run it at the same time."""

    time: float
    visits: int
    lanes: int
    peak: float  # the largest share of a delay that one thread, or one lane, gets
    waiting: float  # just after its visits
    is_lock: bool
    is_locked: bool  # mostly inside one
    busiest: Thread
    idlest: Thread
    slowest: list[Thread]  # if visits are not timed, and are longer on some threads than on others
    longest: float = 0.0  # visit, if a delay can go by each visit's own time, and else 0
    encloses: dict[str, float] = {}  # with one lane: the shares of regions that others run within its visits

    @property
    def ends_in_waiting(self) -> bool:
        return self.lanes > 1 and self.waiting > _MUCH_WAITING * self.time


class Pilot(msgspec.Struct, frozen=True):
    """`times` are those of runs with no recorder. `load` is the number of cores that the traced part kept busy."""

    duration: float
    times: list[float]
    load: float
    lanes: int
    ranks: int
    python_threads: bool
    marks_waits: bool
    segments: dict[str, Segment]
    irregular: list[str] = []  # segments that some recordings lack

    @property
    def wall(self) -> float:
        """A whole run, where `duration` is only from its first mark to its last."""
        return max(self.duration, float(np.median(self.times)))

    @property
    def noise(self) -> float:
        """Of one run. Successive differences pass over a slow drift, and their median over a single slow run."""
        return float(np.median(np.abs(np.diff(self.times)))) / 0.954
