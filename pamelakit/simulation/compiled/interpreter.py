"""Runs lowered instructions, until the run ends, a slice of it is over, or Python must step in."""

import math
import zlib
from collections.abc import Callable
from pathlib import Path

import numba

from pamelakit.language.limits import RECURSION_DEPTH
from pamelakit.simulation import bounds
from pamelakit.simulation.bytecode import Op
from pamelakit.simulation.compiled import layout as at
from pamelakit.simulation.compiled import memory, numbers, processes, table, waiting
from pamelakit.simulation.compiled.draws import drawn
from pamelakit.simulation.compiled.memory import Words, append, bits, inlined, is_short, native, real
from pamelakit.simulation.compiled.numbers import HARD, as_float

(CONSTANT, LOCAL, APPLY, DRAW, JUMP, JUMP_UNLESS, CALL, RETURN, RANGE, NEXT, CROWD, FORK_RANGE, FORK) = map(
    int, list(Op)[:13]
)
(END, MEMBER, SECONDS, DELAY, ACQUIRE, RELEASE, SHARE, _, MARK, HOLD, AMOUNT) = map(int, list(Op)[13:])
_SLICE = 2**18  # events, rounds and calls
_GO_ON = -1


@inlined
def _is_negative(m: Words, value: int) -> bool:
    """The float -0.0 has its sign bit set, but is not negative."""
    return m[value] < 0 and (m[value + 1] != at.FLOAT or real(m[value]) < 0)  # type: ignore[no-any-return]


@native
def _hold(m: Words, value: int) -> int:
    """Put 0 in place of a negative value, unless its centre, which lies on top of it, is negative too."""
    m[at.HELD] += 1
    if _is_negative(m, value):
        if _is_negative(m, value + 2):
            return at.NEGATIVE_ON_AVERAGE
        m[at.HELD_AT_ZERO] += 1
        m[value], m[value + 1] = 0, 1
    return _GO_ON


@native
def _range(m: Words, values: int, slot: int, least: int) -> int:
    first, last = as_float(m[values], m[values + 1]), as_float(m[values + 2], m[values + 3])
    if min(m[values + 1], m[values + 3]) < at.FLOAT or max(abs(first), abs(last)) >= at.SMALL - 1:
        return at.WIDE_RANGE
    before = (-(-m[values] // m[values + 1]) if m[values + 1] else math.ceil(first)) - 1
    until = m[values + 2] // m[values + 3] if m[values + 3] else math.floor(last)
    m[slot], m[slot + 1], m[slot + 2], m[slot + 3] = before, 1, until, 1
    rounds = max(0, until - before)
    m[at.STEPS_LEFT] -= rounds
    return at.TOO_LONG if float(rounds) * least > 2.0**62 or m[at.STEPS_LEFT] < rounds * (least - 1) else _GO_ON


@native
def _fork(m: Words, process: int, frame: int, instruction: int) -> int:
    is_range, a, routine = m[instruction] == FORK_RANGE, m[instruction + 1], m[instruction + 3]
    count = m[frame + a + 2] - m[frame + a] if is_range else m[a]
    if count <= 0:
        return _GO_ON
    if not is_range and m[at.STEPS_LEFT] < count:
        return at.TOO_LONG
    if m[at.LIVE] + count > bounds.LIVE_PROCESSES:
        return at.TOO_MANY
    words = count * 2 * (at.PROCESS_WORDS + m[routine + at.FRAME_WORDS])
    if is_short(m, words):
        return at.SHORT
    m[at.STEPS_LEFT] -= 0 if is_range else count
    m[at.EVENTS] += count
    for number in range(1, count + 1):
        start = instruction + at.INSTRUCTION_WORDS if is_range else m[a + number]
        own = processes.spawn(m, process, frame, routine, start)
        if is_range:
            m[own + a] += number
    parent = m[process + at.PARENT]
    is_suspect = m[at.LIVE] > bounds.SUSPECT_CROWD and parent > 0 and m[parent + at.DEPTH] > bounds.SUSPECT_DEPTH
    return at.SUSPECT if is_suspect and not m[at.REHEARSED] else at.BLOCKED


@native
def _member(m: Words, values: int, instruction: int) -> int:
    """Puts the station in place of its index."""
    count, kind = m[instruction + 2], m[instruction + 3]
    servers = 0.0 if kind == at.SIGNAL else as_float(m[values + 2 * count], m[values + 2 * count + 1])
    if kind != at.SIGNAL and (servers < bounds.FEWEST_SERVERS or (kind == at.QUEUE and servers % 1 > 0)):
        return at.BAD_SERVERS
    station = table.find(m, instruction, values, count)
    if not station:
        station = table.insert(m, instruction, values, count, at.SHARED_WORDS if kind == at.SHARED else at.SIGNAL_WORDS)
        m[station + at.SERVERS], m[station + at.ENTRY] = bits(servers), station - 2 * count - at.ENTRY_WORDS
        m[at.RESOURCES] += 1
        append(m, at.STATIONS, station)
    elif real(m[station + at.SERVERS]) != servers:
        return at.SERVER_CONFLICT
    m[values], m[values + 1] = station, at.THING
    return _GO_ON


@native
def _mark(m: Words, process: int, instruction: int, values: int) -> None:
    record, words = m[at.MARKS], m[instruction + 1]
    m[record], m[record + 1], m[record + 2], m[record + 3] = instruction, process, m[process + at.PARENT], m[at.NOW]
    memory.copy(m, values, record + at.MARK_WORDS, words)
    m[at.MARKS] = record + at.MARK_WORDS + words


@inlined
def _execute(m: Words, process: int) -> int:
    """Runs a process until it stops, and says why. `here` is the instruction at hand, and `pc` the next."""
    pc, sp, fp = m[process + at.COUNTER], m[process + at.SP], m[process + at.FP]
    why = _GO_ON
    while why == _GO_ON:
        here, op, a, pc = pc, m[pc], m[pc + 1], pc + at.INSTRUCTION_WORDS
        if op == CONSTANT:
            m[sp], m[sp + 1], sp = a, m[here + 2], sp + 2
        elif op == LOCAL:
            m[sp], m[sp + 1], sp = m[fp + a], m[fp + a + 1], sp + 2
        elif op == APPLY:
            first = sp - m[here + 2]
            n, d = 0, HARD
            if m[first + 1] == 1 and m[sp - 1] == 1:
                n, d = numbers.of_integers(a, m[first], m[sp - 2])
            if d == HARD:
                n, d = numbers.applied(m, a, m[first], m[first + 1], m[sp - 2], m[sp - 1])
            m[first], m[first + 1], sp = n, d, first + 2
            why = at.HARD_APPLY if d == HARD else _GO_ON
        elif op == DRAW:
            first = sp - m[here + 2]
            n, d = drawn(m, process, a, as_float(m[first], m[first + 1]), as_float(m[sp - 2], m[sp - 1]))
            if d == HARD:
                why = at.HARD_DRAW
            else:
                m[first], m[first + 1], sp = n, d, first + 2
        elif op == SECONDS:
            if _is_negative(m, sp - 2):
                why = at.NEGATIVE_TIME
            elif m[sp - 1] != at.FLOAT:
                m[sp - 2], m[sp - 1] = bits(as_float(m[sp - 2], m[sp - 1])), at.FLOAT
        elif op == DELAY:
            sp, why = sp - 2, at.BLOCKED
            waiting.schedule(m, process, real(m[sp]))
        elif op == JUMP:
            pc = a
        elif op == JUMP_UNLESS:
            sp -= 2
            if (m[sp] == 0 and m[sp + 1] > 0) or (m[sp + 1] == at.FLOAT and real(m[sp]) == 0):
                pc = a
        elif op == NEXT:
            if m[fp + a] < m[fp + a + 2]:
                m[fp + a] += 1
                m[at.EVENTS] += 1
                why = at.PAUSED if m[at.EVENTS] > _SLICE else _GO_ON
            else:
                pc = m[here + 2]
        elif op == CALL:
            count = m[a + at.ARGUMENTS]
            frame = sp - 2 * count
            known = table.find(m, a, frame, count) if m[a + at.IS_PURE] else 0
            if known:
                m[frame], m[frame + 1], sp = m[known], m[known + 1], frame + 2
            elif is_short(m, 4 * m[a + at.FRAME_WORDS]):
                why = at.SHORT
            elif m[at.STEPS_LEFT] <= m[a + at.LEAST_STEPS]:
                why = at.TOO_LONG
            elif m[process + at.DEPTH] > RECURSION_DEPTH:
                why = at.TOO_DEEP
            else:
                if frame + m[a + at.FRAME_WORDS] > m[process + at.LIMIT]:
                    moved = processes.move_stack(m, process, sp, m[a + at.FRAME_WORDS] - 2 * count)
                    sp, fp, frame = sp + moved, fp + moved, frame + moved
                link = frame + m[a + at.LOCAL_WORDS]
                while sp < link:
                    m[sp], m[sp + 1], sp = 0, 1, sp + 2
                m[link], m[link + 1] = pc, frame - fp
                pc, sp, fp = m[a + at.START], link + 2, frame
                m[at.STEPS_LEFT] -= 1
                m[process + at.DEPTH] += 1
                m[at.EVENTS] += 1
                why = at.PAUSED if m[at.EVENTS] > _SLICE else _GO_ON
        elif op == RETURN:
            remembers = m[a + at.IS_PURE] and m[at.REMEMBERED] < bounds.REMEMBERED_CALLS
            if remembers and is_short(m, 4 * m[a + at.FRAME_WORDS]):
                why = at.SHORT
            else:
                if remembers:
                    memory.copy(m, sp - 2, table.insert(m, a, fp, m[a + at.ARGUMENTS], 2), 2)
                    m[at.REMEMBERED] += 1
                link = fp + m[a + at.LOCAL_WORDS]
                pc, caller = m[link], fp - m[link + 1]
                m[fp], m[fp + 1] = m[sp - 2], m[sp - 1]
                sp, fp = fp + (sp - link - 2), caller
                m[process + at.DEPTH] -= 1
        elif op == ACQUIRE:
            station = m[sp + a]
            waiting.advance(m, station)
            m[station + at.VISITS] += 1
            m[station + at.USERS] += 1
            if m[station + at.USERS] > real(m[station + at.SERVERS]):
                append(m, station + at.WAITING, process)
                why = at.BLOCKED
        elif op == RELEASE:
            sp, station = sp - 2, m[sp - 2]
            waiting.advance(m, station)
            m[station + at.USERS] -= 1
            waiting.wake_one(m, station)
        elif op == SHARE:
            sp, why = sp - 4, at.BLOCKED
            waiting.share(m, m[sp], process, real(m[sp + 2]))
        elif op == at.SEND:
            sp, station = sp - 2, m[sp - 2]
            m[station + at.USERS] += not waiting.wake_one(m, station)
        elif op == at.RECV or op == at.WAIT:
            sp, station = sp - 2, m[sp - 2]
            if m[station + at.USERS]:
                m[station + at.USERS] -= op == at.RECV
            else:
                append(m, station + at.WAITING, process)
                why = at.BLOCKED
        elif op == at.RAISE:
            sp, station = sp - 2, m[sp - 2]
            m[station + at.USERS] = 1
            while waiting.wake_one(m, station):
                pass
        elif op == RANGE:
            sp -= 4
            why = _range(m, sp, fp + a, m[here + 2])
        elif op == CROWD:
            why = at.TOO_MANY if m[at.LIVE] + a > bounds.LIVE_PROCESSES else _GO_ON
        elif op == FORK_RANGE or op == FORK:
            why = _fork(m, process, fp, here)
            pc = m[here + 2] if why == _GO_ON or why == at.BLOCKED or why == at.SUSPECT else pc
        elif op == END:
            processes.end(m, process)
            return at.ENDED
        elif op == MEMBER:
            first = sp - 2 * (m[here + 2] + (m[here + 3] != at.SIGNAL))
            why = at.SHORT if is_short(m, 4 * m[here + 2]) else _member(m, first, here)
            sp = first + 2 if why == _GO_ON else sp
        elif op == HOLD:
            why = _hold(m, sp - 4)
            if why == _GO_ON:
                sp -= 2
        elif op == AMOUNT:
            if _is_negative(m, sp - 2):
                why = at.NEGATIVE_AMOUNT
        elif op == MARK:
            _mark(m, process, here, sp - a if m[here + 2] < 0 else fp + m[here + 2])
            why = at.PAUSED if m[at.MARKS] > m[at.MARKS_END] else _GO_ON
    m[process + at.COUNTER] = pc - at.INSTRUCTION_WORDS * (why == at.SHORT)
    m[process + at.SP], m[process + at.FP] = sp, fp
    return why


@native
def _run(m: Words) -> int:
    process, m[at.CURRENT] = m[at.CURRENT], 0
    while True:
        while not process:
            m[at.EVENTS] += 1
            if is_short(m, 0):
                return at.SHORT
            if m[at.EVENTS] > _SLICE:
                return at.PAUSED
            process = waiting.next_due(m)
            if not process:
                return at.DONE
            if not m[process + at.COUNTER]:
                waiting.ring(m, process)
                process = 0
        why = _execute(m, process)
        if why != at.BLOCKED and why != at.ENDED:
            m[at.CURRENT] = 0 if why == at.SUSPECT else process
            return why
        process = 0


def _compiled() -> Callable[[int], int]:
    """Numba's cache watches only this file, but its key has a function's free variables, so one stands for the rest."""
    package = Path(__file__).parents[2]
    sources = [*sorted((package / "simulation").rglob("*.py")), package / "language" / "limits.py"]
    version = zlib.crc32(b"".join(path.read_bytes() for path in sources))

    def run(address: int) -> int:
        return _run(memory.pointer(address)) if version >= 0 else at.DONE

    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise ImportError("Numba is switched off.")
    try:
        return numba.njit("int64(int64)", cache=True, nogil=True)(run)
    except RuntimeError:  # there is no folder to keep it in
        return numba.njit("int64(int64)", nogil=True)(run)


run = _compiled()
