"""Injects the delays of a screening into a Python program. pamelakit.h does the same for C.

The plan is whole numbers in the environment: whether to spin, and then a Delay for each factor.
"""

from __future__ import annotations

import os
import threading
import time
from itertools import count
from typing import NamedTuple

from pamelakit.recording import stream
from pamelakit.recording.stream import clock, local
from pamelakit.traces.formats import slots

VARIABLE = "PAMELAKIT_DELAYS"
ANY = -1
MOST = 64
_SHORTEST_SPIN, _SHORTEST_SLEEP = 2_000, 200_000  # ns. Shorter delays are saved up.
_PREEMPTED = 100_000  # ns between two readings of the clock


class Delay(NamedTuple):
    """At each `kind` of event with that name, on one thread or ANY. The threads may take `turns`, so many to a rank."""

    kind: int
    name: int
    picoseconds: int
    rank: int = ANY
    number: int = ANY  # of a thread in C
    label: int = ANY  # of one in Python
    turns: int = 1
    threads: int = 1


def encoded(spins: bool, delays: list[Delay]) -> str:
    return " ".join(map(str, [int(spins), *(value for delay in delays for value in delay)]))


_words = list(map(int, os.environ.get(VARIABLE, "").split()))
_width = len(Delay._fields)
IS_ACTIVE = bool(_words)
PLAN = [Delay(*_words[at : at + _width]) for at in range(1, len(_words), _width)]
_arrivals = [count() for _ in PLAN]


class _Account:
    """What one thread owes for one delay. The nanoseconds that it has paid are in its file."""

    __slots__ = ("at", "debt", "each", "turn", "turns", "words")

    def __init__(self, row: int) -> None:
        delay, rank = PLAN[row], stream.launched_rank() or 0
        label = stream.tag(0, threading.current_thread().name) >> 8
        is_mine = delay.rank == ANY or (delay.rank, delay.label) == (rank, label)
        self.each, self.debt = delay.picoseconds / 1000 * is_mine * delay.turns, 0.0
        self.turn, self.turns = next(_arrivals[row]) + rank * delay.threads, delay.turns
        local.stream.reserve(2)
        local.stream.add(slots.DELAYED | row << 8, 0)
        self.words, self.at = local.stream.words, local.stream.at - 1


class _Accounts(threading.local):
    def __init__(self) -> None:
        self.of: dict[int, _Account] = {}


_accounts = _Accounts()
os.register_at_fork(after_in_child=_accounts.__init__)  # type: ignore[misc]


def row_of(name: str) -> int | None:
    wanted = slots.ENTER, stream.tag(0, name) >> 8
    return next((row for row, delay in enumerate(PLAN) if delay[:2] == wanted), None)


def pay(row: int) -> None:
    account = _accounts.of.get(row) or _accounts.of.setdefault(row, _Account(row))
    account.turn += 1
    if account.turn % account.turns:
        return
    account.debt += account.each
    if account.debt < (_SHORTEST_SPIN if _words[0] else _SHORTEST_SLEEP):
        return
    paid, last = 0, clock()
    if _words[0]:
        while paid < account.debt:  # time that the thread was not running is no work
            step, last = (now := clock()) - last, now
            paid += step * (step < _PREEMPTED)
    else:
        time.sleep(account.debt / 1e9)
        paid = clock() - last
    account.debt -= paid
    account.words[account.at] += paid
