"""How large a run may be, in either engine. A step is a round of a loop, a call, or a branch of '||'."""

from pamelakit.errors import DeclinedError, Span

STEPS, COMPILED_STEPS = 20_000_000, 5_000_000_000
LIVE_PROCESSES = 2_000_000
FEWEST_SERVERS = 1e-300
REMEMBERED_CALLS = 200_000
SUSPECT_CROWD, SUSPECT_DEPTH = 30_000, 8  # past both, a recursion may be forking without end


class StepsError(DeclinedError):
    """A run would take more steps than it may."""

    _needed = 0  # at least


class HugeIndexError(Exception):
    """A loop counts past what a word holds exactly, which only the SimPy engine can do."""


def too_long(max_steps: int, span: Span, needed: int = 0) -> StepsError:
    message = f"The simulation would pass its limit of {max_steps:,} steps."
    error = StepsError(message, "Use smaller values, raise max_steps, or take the bound from reduce().", span)
    error._needed = needed
    return error


def too_many(span: Span) -> DeclinedError:
    message = f"More than {LIVE_PROCESSES:,} processes would be alive at once, which is the limit."
    return DeclinedError(message, "Use smaller values, or take the bound from reduce().", span)
