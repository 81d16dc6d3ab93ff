"""How large a run may be, in either engine. A step is a round of a loop, a call, or a branch of '||'."""

from pamelakit.errors import DeclinedError, Span

# The default limits on steps differ as the engines' speeds do. docs/simulation.md lists them.
STEPS = 20_000_000
COMPILED_STEPS = 5_000_000_000

# These two limit the memory that a run can take.
LIVE_PROCESSES = 2_000_000
REMEMBERED_CALLS = 200_000

FEWEST_SERVERS = 1e-300  # The language may take a smaller number for 0.
STALE_TIMERS = 64  # Cancelled timers are dropped once they are this many more than half of all events.

# Past both of these, a recursion may be forking without end, and the run is rehearsed to find out. They are a
# judgement: few ordinary models have so many processes at such a depth, and a needless rehearsal costs only time.
SUSPECT_CROWD = 30_000
SUSPECT_DEPTH = 8


class StepsError(DeclinedError):
    """A run would take more steps than it may."""

    needed = 0  # the least number that it would take, if that is known


class HugeIndexError(Exception):
    """A loop counts past what a word holds exactly, which only the SimPy engine can do."""


def too_long(max_steps: int, span: Span, needed: int = 0) -> StepsError:
    """Return the error for a run that would pass its limit of steps at this place."""
    message = f"The simulation would exceed its limit of {max_steps:,} steps."
    error = StepsError(message, "Use smaller values, raise max_steps, or take the bound from reduce().", span)
    error.needed = needed
    return error


def too_many(span: Span) -> DeclinedError:
    """Return the error for a fork that would start too many processes."""
    message = f"More than {LIVE_PROCESSES:,} processes would be alive at once, which is the limit."
    return DeclinedError(message, "Use smaller values, or take the bound from reduce().", span)
