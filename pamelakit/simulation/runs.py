"""Runs a job's replications, and gathers what they gave."""

import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pamelakit._util.workers import Pool, Progress, ShowProgress, gathered
from pamelakit.errors import PamelaError
from pamelakit.language import syntax as ast
from pamelakit.notes import Note, Notes
from pamelakit.simulation import replications as replicating
from pamelakit.simulation.note_kinds import SimulationNote
from pamelakit.simulation.replications import Job
from pamelakit.simulation.streams import Draws
from pamelakit.simulation.usage import Usage, summed

if TYPE_CHECKING:
    from pamelakit.traces.events.table import EventTable

REPLICATIONS = 1_000_000  # the most that one call may ask for
_BATCHES = 64  # enough to keep a pool of workers busy, and few enough that sending them costs little


@dataclass(frozen=True, eq=False, repr=False)
class Runs:
    """What the replications of one job gave."""

    times: NDArray[np.float64]
    notes: Notes
    is_random: bool  # whether any value was drawn
    usage: Usage  # of a mean run
    makers: dict[int, ast.Resource]
    events: "EventTable | None"  # of the first run, if it was traced


def _whole(name: str, value: Any, least: int, most: float) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise PamelaError(f"{name} cannot be {value!r}.", f"Give a whole number from {least} to {most:,}.")
    return int(value)


def checked(job: Job, replications: Any) -> tuple[Job, int]:
    """Return the job and the number of replications, once the user's settings in them are known to be sound."""
    if job.engine not in replicating.ENGINES:
        raise PamelaError(f"There is no engine {job.engine!r}.", "Use 'auto', 'simpy' or 'compiled'.")
    max_steps = None if job.max_steps is None else _whole("max_steps", job.max_steps, 1, 10**18)
    job = replace(job, seed=_whole("seed", job.seed, 0, 2**64 - 1), max_steps=max_steps)
    return job, _whole("replications", replications, 1, REPLICATIONS)


def simulate(job: Job, replications: int, executor: Pool | None = None, progress: ShowProgress = False) -> Runs:
    """Make a job's replications. They are cut into the same batches wherever they run, so that sums round alike."""
    job, replications = checked(job, replications)
    count = replications if job.is_random else 1
    size = math.ceil(count / _BATCHES)
    job = replace(job, runs=job.runs * count)
    parts = [range(first, min(first + size, count)) for first in range(0, count, size)]
    with Progress(progress, count, "run") as shown:
        if executor is None:
            runner = replicating.Runner(job, shown)
            batches = [runner.batch(parts[0])]
            if batches[0].draws.total:
                batches += map(runner.batch, parts[1:])
        else:
            batches = gathered(executor, replicating.batch, [(job, numbers) for numbers in parts], shown, size)
    draws = sum((batch.draws for batch in batches), Draws())
    if not draws.total:
        batches = batches[:1]  # With no draw, every replication is the same.
    times = np.concatenate([batch.times for batch in batches])
    usage = summed([batch.usage for batch in batches]).mean_of(len(times))
    times = np.resize(times, replications)
    times.flags.writeable = False
    return Runs(times, _notes(draws, replications), bool(draws.total), usage, batches[0].makers, batches[0].trace)


def _notes(draws: Draws, replications: int) -> Notes:
    notes = []
    if draws.total and replications == 1:
        text = "This is one run of a random model. Ask for more replications to get an interval."
        notes.append(Note(SimulationNote.ONE_RANDOM_RUN, text))
    if draws.negative:
        text = (
            f"{draws.negative:,} of {draws.held:,} times or amounts of work drawn from a normal distribution were "
            "negative. They were counted as 0, which raises the mean."
        )
        notes.append(Note(SimulationNote.NEGATIVE_DRAWS, text, amount=draws.negative))
    return tuple(notes)
