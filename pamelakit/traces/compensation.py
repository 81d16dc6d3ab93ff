"""Approximates a run as it would have been without instrumentation."""

from collections.abc import Iterable, Mapping

from pamelakit.traces.log import Log

Overhead = float | Iterable[float] | Mapping[int, float] | None


def compensated(log: Log, overhead: Overhead) -> Log:
    raise NotImplementedError
