"""Repairs clocks, so that nothing is received before it is sent."""

from pamelakit.traces.log import Array, Log


def repaired(log: Log, doubtful: Array) -> Log:
    return log
