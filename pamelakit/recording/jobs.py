"""Fills a grid's values into a command, which gives one job for each setting."""

import math
import os
import re
from collections.abc import Mapping
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from pamelakit.errors import PamelaError, did_you_mean

_MAX_RUNS = 100_000  # This is a judgement. At a second each, they would take more than a day.
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
# What a command or a grid may show of the processes and threads that it uses.
_RANKS = re.compile(r"\bmpi(?:exec|run)\b.*? --?np?[ =](\d{1,9})\b")
_THREADS = re.compile(r"\bOMP_NUM_THREADS=(\d{1,9})\b")
_COUNTS_WORKERS = re.compile(r"p|np|(n|n_|num_)?(ranks|procs|processes|threads|workers|cores|jobs)", re.IGNORECASE)
_OTHER_NODES = re.compile(r"(.*/)?(srun|aprun|jsrun|ssh)|--?(hosts?|hostfile|machinefile|H)(=.*)?")


class Job(NamedTuple):
    """One setting of a grid, with the command and the added environment that it gives."""

    setting: dict[str, Any]
    words: list[str]
    environment: dict[str, str]

    def __str__(self) -> str:
        return ", ".join(f"{name} = {value}" for name, value in self.setting.items()) or "the command"


def jobs_of(words: list[str], grid: object, environment: object, repeats: int) -> list[Job]:
    """Return a job for every combination of the grid's values. `repeats` counts only towards the limit on runs."""
    if not isinstance(grid, Mapping) or not all(isinstance(name, str) and name != "time" for name in grid):
        raise PamelaError("The grid must map names, other than 'time', to their values.", 'Write {"P": [1, 2, 4]}.')
    if not isinstance(environment, Mapping):
        raise PamelaError("The environment must map names to values.", 'Write {"OMP_NUM_THREADS": "{P}"}.')
    axes = {name: _axis(values) for name, values in grid.items()}
    runs = math.prod(map(len, axes.values())) * repeats
    if not 0 < runs <= _MAX_RUNS:
        raise PamelaError(
            f"The grid has {'too many' if runs else 'no'} runs.",
            f"Choose values and repeats that make from 1 to {_MAX_RUNS:,} runs.",
        )
    variables = {str(name): str(value) for name, value in environment.items()}
    used = {name for text in (*words, *variables.values()) for name in _PLACEHOLDER.findall(text)}
    for name in axes:
        if name not in used:
            message = f"The command has no {{{name}}}, so every value of {name} would run the same thing."
            remedy = "Put it in a word of the command, or in `environment`."
            raise PamelaError(message, did_you_mean(name, used, remedy))

    jobs = []
    for values in product(*axes.values()):
        setting = dict(zip(axes, values, strict=True))
        filled_variables = {name: _filled(text, setting) for name, text in variables.items()}
        jobs.append(Job(setting, [_filled(word, setting) for word in words], filled_variables))
    return jobs


def _axis(values: object) -> list[object]:
    """Return one name's values as a list, which is cut short if it is too long anyway."""
    if isinstance(values, str) or not np.iterable(values):
        return [values]
    return list(islice(values, _MAX_RUNS + 1))


def _filled(text: str, setting: dict[str, Any]) -> str:
    """Return text with the setting's values in place of their names. Any other braces stay as they are."""
    return _PLACEHOLDER.sub(lambda found: _word(setting.get(found[1], found[0])), text)


def _word(value: object) -> str:
    """Return a value as text. A whole number has no decimals, since a program that wants a count would refuse 4.0."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return str(int(value))
    return str(value)


def may_use_other_nodes(job: Job) -> bool:
    """Return whether a job's launcher, or the batch job around it, may start ranks on other computers."""
    return any(map(_OTHER_NODES.fullmatch, job.words)) or os.environ.get("SLURM_JOB_NUM_NODES", "1") != "1"


def local_workers(job: Job) -> int:
    """Return a job's ranks times threads, as far as it shows them, or 0 if they may run on other nodes."""
    if may_use_other_nodes(job):
        return 0
    line = " ".join([*(f"{name}={value}" for name, value in job.environment.items()), *job.words])
    stated = [found for found in (_RANKS.search(line), _THREADS.search(line)) if found]
    if stated:
        return math.prod(int(found[1]) for found in stated)
    counts = [_word(value) for name, value in job.setting.items() if _COUNTS_WORKERS.fullmatch(name)]
    return max((int(count) for count in counts if re.fullmatch(r"[0-9]{1,9}", count)), default=0)
