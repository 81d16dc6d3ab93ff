"""Says who waits for what, when no process can go on."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Protocol

from pamelakit.errors import PamelaError
from pamelakit.language.holding import is_written, written_name
from pamelakit.simulation.bytecode import Instruction
from pamelakit.simulation.usage import shown

Frame = tuple[Instruction, Sequence[Any]]  # where a routine is, and its locals

_WAITERS_SHOWN = 8
_WANTED = {"condition": "a signal of", "channel": "a token from", "resource": "the resource"}


class Stuck(Protocol):
    @property
    def waits_at(self) -> Instruction: ...
    @property
    def parent(self) -> "Stuck | None": ...
    def frames(self) -> Iterator[Frame]:
        """From the innermost."""


def deadlock(stuck: list[tuple[Any, str, str]], time: float) -> PamelaError:
    """Each Stuck process comes with the kind and the name of its station."""
    stuck.sort(key=lambda each: each[0].waits_at.span.start)
    # One from each place in the text comes first, so that a crowd at one place hides no other.
    places = {each[0].waits_at.span.start: each for each in reversed(stuck)}
    named = list(dict.fromkeys([*reversed(places.values()), *stuck[:_WAITERS_SHOWN]]))[:_WAITERS_SHOWN]
    lines = [
        f"  {_described(process)} waits for {_WANTED[kind]} {name} on {process.waits_at.span.place}"
        for process, kind, name in named
    ]
    lines += [f"  and {len(stuck) - len(named):,} more"] * (len(stuck) > len(named))
    return PamelaError(
        "\n".join([f"Deadlock at {time:.6g} s: no process can go on.", *lines]),
        "Give each wait a signal and each recv a send, and take nested resources in one order everywhere.",
        stuck[0][0].waits_at.span,
    )


def _described(process: Stuck | None) -> str:
    """Its innermost named process and the values there; for a helper with none, its callers' too."""
    words: list[str] = []
    while process:
        for instruction, values in islice(process.frames(), 3):
            slots = {name: slot for name, slot in instruction.slots.items() if is_written(name)}
            setting = ", ".join(f"{name} = {shown(values[slot])}" for name, slot in slots.items())
            if setting or not words:
                words.append(written_name(instruction.owner) + (f" ({setting})" if setting else ""))
            if setting:
                return " in ".join(words)
        process = process.parent
    return " in ".join(words)
