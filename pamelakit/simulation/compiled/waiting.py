"""The clock and the stations, with the same rules and the same roundings as simulation/stations.py."""

from pamelakit.simulation.compiled import layout as at
from pamelakit.simulation.compiled import memory
from pamelakit.simulation.compiled.memory import Words, append, bits, earliest, inlined, native, real, take_first

_FEWEST_DROPPED = 64


@inlined
def schedule(m: Words, process: int, delay: float) -> None:
    """What is due at once passes the heap by. It comes after all that is there for now, which was scheduled earlier."""
    time = real(m[at.NOW]) + delay
    if time == real(m[at.NOW]):
        append(m, at.READY, process)
    else:
        m[at.SCHEDULED] += 1
        memory.push(m, at.AGENDA, time, m[at.SCHEDULED], process)


@inlined
def next_due(m: Words) -> int:
    is_timed = m[at.AGENDA + at.COUNT] > 0
    if m[at.READY] and not (is_timed and m[m[at.AGENDA + at.ITEMS]] == m[at.NOW]):
        return take_first(m, at.READY)
    if not is_timed:
        return 0
    m[at.NOW] = m[m[at.AGENDA + at.ITEMS]]
    return memory.pop(m, at.AGENDA)


@inlined
def wake_one(m: Words, station: int) -> bool:
    if not m[station + at.WAITING]:
        return False
    append(m, at.READY, take_first(m, station + at.WAITING))
    return True


@inlined
def advance(m: Words, station: int) -> float:
    elapsed: float = real(m[at.NOW]) - real(m[station + at.UNTIL])
    users, servers = float(m[station + at.USERS]), real(m[station + at.SERVERS])
    m[station + at.UNTIL] = m[at.NOW]
    m[station + at.BUSY] = bits(real(m[station + at.BUSY]) + elapsed * min(users, servers))
    m[station + at.WAITED] = bits(real(m[station + at.WAITED]) + elapsed * max(0.0, users - servers))
    return elapsed


@inlined
def _rate(m: Words, station: int) -> float:
    return min(1.0, real(m[station + at.SERVERS]) / m[station + at.USERS])


@native
def _drop_stale_timers(m: Words) -> None:
    """Beside one long job, each short one would leave a timer behind until that ends."""
    items, count = m[at.AGENDA + at.ITEMS], m[at.AGENDA + at.COUNT]
    m[at.AGENDA + at.COUNT] = 0
    for item in range(items, items + 3 * count, 3):
        due = m[item + 2]
        if m[due + at.COUNTER] or m[m[due + at.TIMER_OF] + at.TIMER] == due:
            memory.push(m, at.AGENDA, real(m[item]), m[item + 1], due)
        else:
            memory.release(m, due, at.TIMER_WORDS)
    m[at.STALE] = 0


@native
def _set_timer(m: Words, station: int) -> None:
    m[at.STALE] += m[station + at.TIMER] != 0
    if m[at.STALE] > _FEWEST_DROPPED + m[at.AGENDA + at.COUNT] // 2:
        _drop_stale_timers(m)
    timer = m[station + at.TIMER] = memory.allocate(m, at.TIMER_WORDS)
    m[timer + at.COUNTER], m[timer + at.TIMER_OF] = 0, station
    schedule(m, timer, max(0.0, earliest(m, station + at.ENDS) - real(m[station + at.SERVICE])) / _rate(m, station))


@native
def share(m: Words, station: int, process: int, seconds: float) -> None:
    elapsed = advance(m, station)
    service = real(m[station + at.SERVICE]) + elapsed * _rate(m, station) if m[station + at.USERS] else 0.0
    m[station + at.SERVICE] = bits(service)
    m[station + at.VISITS] += 1
    m[station + at.USERS] += 1
    memory.push(m, station + at.ENDS, service + seconds, m[station + at.VISITS], process)
    _set_timer(m, station)


@native
def ring(m: Words, timer: int) -> None:
    station = m[timer + at.TIMER_OF]
    memory.release(m, timer, at.TIMER_WORDS)
    if m[station + at.TIMER] != timer:
        return
    advance(m, station)
    service = earliest(m, station + at.ENDS)
    m[station + at.SERVICE], m[station + at.TIMER] = bits(service), 0
    while m[station + at.USERS] and earliest(m, station + at.ENDS) <= service:
        m[station + at.USERS] -= 1
        append(m, at.READY, memory.pop(m, station + at.ENDS))
    if m[station + at.USERS]:
        _set_timer(m, station)
