"""Injects the delays of a screening into a Python program. pamelakit.h does the same for C.

The plan is whole numbers in the environment: whether to spin, and then Delays, in the order of their factors. For
each factor a thread follows the last Delay that is for it.
"""

from __future__ import annotations

import atexit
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
_SHORTEST_SPIN, _SHORTEST_SLEEP = 2_000, 200_000  # ns. Shorter delays are saved up.
_PREEMPTED = 100_000  # ns between two readings of the clock


class Delay(NamedTuple):
    """At each `kind` of event with that name, on one thread or ANY. The threads may take `turns`, so many to a rank.

    With a `longest` visit in nanoseconds, it is instead for each microsecond of a visit's own time, and at its end.
    """

    factor: int
    kind: int
    name: int
    picoseconds: int = 0
    rank: int = ANY
    number: int = ANY  # of a thread in C
    label: int = ANY  # of one in Python
    turns: int = 1
    threads: int = 1
    longest: int = 0


def encoded(spins: bool, delays: list[Delay]) -> str:
    return " ".join(map(str, [int(spins), *(value for delay in delays for value in delay)]))


_words = list(map(int, os.environ.get(VARIABLE, "").split()))
_width = len(Delay._fields)
IS_ACTIVE = bool(_words)
_PLAN = [Delay(*_words[at : at + _width]) for at in range(1, len(_words), _width)]
_arrivals = {delay.factor: count() for delay in _PLAN}


class _Account:
    """What one thread owes for one delay. Its file has the nanoseconds that it has paid, and then those stalled."""

    __slots__ = ("at", "debt", "each", "longest", "turn", "turns", "words")

    def __init__(self, row: int) -> None:
        rank, label = stream.launched_rank() or 0, stream.name_id(threading.current_thread().name)
        mine = (delay for delay in reversed(_PLAN) if (delay.rank, delay.label) in ((ANY, ANY), (rank, label)))
        delay = next(delay for delay in mine if delay.factor == row)
        self.each, self.debt, self.longest = delay.picoseconds / 1000 * delay.turns, 0.0, delay.longest
        self.turn, self.turns = next(_arrivals[row]) + rank * delay.threads, delay.turns
        local.stream.reserve(4)
        local.stream.add(slots.DELAYED | row << 8, 0)
        local.stream.add(slots.DELAYED | slots.STALLED << 8, 0)
        self.words, self.at = local.stream.words, local.stream.at - 3


class _Accounts(threading.local):
    def __init__(self) -> None:
        self.of: dict[int, _Account] = {}
        self.open: list[_Account | None] = [None]  # for each region that the thread is in, if that is timed
        self.since = 0


_accounts = _Accounts()
os.register_at_fork(after_in_child=_accounts.__init__)  # type: ignore[misc]


def _stamp(what: int) -> None:
    local.stream.reserve(2)
    local.stream.add(slots.DELAYED | what << 8, clock())


if IS_ACTIVE and stream.launched_rank() is not None:
    atexit.register(_stamp, slots.ENDED)


def row_of(name: str) -> int | None:
    wanted = slots.ENTER, stream.name_id(name)
    return next((delay.factor for delay in _PLAN if (delay.kind, delay.name) == wanted), None)


def enter(row: int | None) -> None:
    if not _accounts.since:
        _stamp(slots.BEGUN)
    _charge(_accounts.open[-1])
    account = None if row is None else _accounts.of.get(row) or _accounts.of.setdefault(row, _Account(row))
    if account and not account.longest:
        account.turn += 1
        account.debt += account.each * (account.turn % account.turns == 0)
        _pay(account)
    _accounts.open.append(account if account and account.longest else None)
    _accounts.since = clock()


def leave() -> None:
    if len(_accounts.open) > 1 and (account := _accounts.open.pop()):  # a forked process has not entered it
        _charge(account)
        _pay(account)
    _accounts.since = clock()


def _charge(account: _Account | None) -> None:
    if account:
        account.debt += min(clock() - _accounts.since, account.longest) * account.each / 1000


def _pay(account: _Account) -> None:
    if account.debt < (_SHORTEST_SPIN if _words[0] else _SHORTEST_SLEEP):
        return
    paid, start = 0, (last := clock())
    if _words[0]:
        while paid < account.debt:  # time that the thread was not running is no work
            step, last = (now := clock()) - last, now
            paid += step * (step < _PREEMPTED)
        account.words[account.at + 2] += last - start - paid
    else:
        time.sleep(account.debt / 1e9)
        paid = clock() - last
    account.debt -= paid
    account.words[account.at] += paid
