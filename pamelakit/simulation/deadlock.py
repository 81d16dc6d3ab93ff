"""Says who waits for what, when no process can go on."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, Protocol

from pamelakit.errors import PamelaError
from pamelakit.language.holding import is_written, written_name
from pamelakit.simulation.bytecode import Instruction
from pamelakit.simulation.usage import shown

Frame = tuple[Instruction, Sequence[Any]]  # where a routine is, and its locals

_WAITERS_SHOWN = 8
_FRAMES_SEARCHED = 3  # in each process, for one with values to show
_WANTED = {"condition": "a signal of", "channel": "a token from", "resource": "the resource"}


class Stuck(Protocol):
    """A process of either engine that cannot go on."""

    @property
    def waits_at(self) -> Instruction: ...
    @property
    def parent(self) -> "Stuck | None": ...
    def frames(self) -> Iterator[Frame]:
        """Yield the routines that it is in, from the innermost."""


class Blocked(NamedTuple):
    """A process, and the station at which it waits."""

    process: Stuck
    kind: str
    station: str

    @property
    def position(self) -> int:
        """Where it waits, in the model's text."""
        return self.process.waits_at.span.start


def deadlock(blocked: list[Blocked], time: float) -> PamelaError:
    """Return the error that lists some of the processes, and what each waits for."""
    blocked = sorted(blocked, key=lambda each: each.position)
    # One from each place in the text comes first, so that a crowd at one place hides no other.
    first_at: dict[int, Blocked] = {}
    for each in blocked:
        first_at.setdefault(each.position, each)
    named = list(dict.fromkeys([*first_at.values(), *blocked[:_WAITERS_SHOWN]]))[:_WAITERS_SHOWN]
    lines = [f"Deadlock at {time:.6g} s: no process can go on."]
    for process, kind, station in named:
        lines.append(f"  {_described(process)} waits for {_WANTED[kind]} {station} on {process.waits_at.span.place}")
    if len(blocked) > len(named):
        lines.append(f"  and {len(blocked) - len(named):,} more")
    remedy = (
        "Check that each wait has a signal and each recv has a send, and that nested 'using' blocks always take "
        "their resources in the same order."
    )
    return PamelaError("\n".join(lines), remedy, blocked[0].process.waits_at.span)


def _described(process: Stuck | None) -> str:
    """Name the innermost process with its local values. If it has none, add the nearest caller that has some."""
    words: list[str] = []
    while process:
        for instruction, values in islice(process.frames(), _FRAMES_SEARCHED):
            owner = written_name(instruction.owner)
            slots = {name: slot for name, slot in instruction.slots.items() if is_written(name)}
            if slots:
                setting = ", ".join(f"{name} = {shown(values[slot])}" for name, slot in slots.items())
                return " in ".join([*words, f"{owner} ({setting})"])
            if not words:
                words.append(owner)
        process = process.parent
    return " in ".join(words)
