"""Times a command over a grid of settings."""

import csv
import random
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from numbers import Integral
from typing import NamedTuple

import pandas as pd
from tqdm.auto import tqdm

from pamelakit._util import system_limits
from pamelakit._util.markup import for_spreadsheet
from pamelakit._util.paths import PathName, checked_path
from pamelakit.errors import PamelaError, reason
from pamelakit.recording.jobs import Job, jobs_of, local_workers
from pamelakit.recording.running import Command, require_timeout, run, words_of
from pamelakit.tables.numbers import is_number

_FAILURES_SHOWN = 10


class _Failure(NamedTuple):
    """Which setting failed and how, and the end of what it printed."""

    what: str
    output: str


def measure(
    command: Command,
    grid: Mapping[str, object] | None = None,
    repeats: int = 5,
    *,
    timeout: float | None = None,
    environment: Mapping[str, object] | None = None,
    output: PathName | None = None,
    seed: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Run a command at every setting of a grid, several times and in random order, and return the wall times.

    Parameters
    ----------
    command : list of str, path or number
        The words of the command. No shell reads them. A name in braces, such as "{P}", is filled in from the grid.
    grid : mapping of str to list, optional
        The values of each name. Every combination is run.
    repeats : int, default 5
        How often each setting is run.
    timeout : float, optional
        The seconds after which one run is stopped and left out.
    environment : mapping of str to str, optional
        Variables to add to the command's environment. Their values are filled in like its words.
    output : str or path, optional
        A new CSV file, which gets each run as it ends.
    seed : int, optional
        The seed of the order of the runs.
    progress : bool, default True
        Whether to show a progress bar.

    Returns
    -------
    DataFrame
        A row for each run that finished, with a column for each name of the grid, and its `time` in seconds. After an
        interrupt, it has the runs so far.

    Raises
    ------
    PamelaError
        If an argument is wrong, `output` cannot be made, or every run fails.

    Warns
    -----
    UserWarning
        If some runs fail, if it is interrupted, or if a setting seems to need more cores than there are.

    Examples
    --------
    >>> runs = pk.measure(["sleep", "{T}"], {"T": [0.01, 0.02]}, repeats=2, progress=False)
    >>> runs["T"].tolist(), list(runs.columns)
    ([0.01, 0.01, 0.02, 0.02], ['T', 'time'])
    """
    require_timeout(timeout)
    if not isinstance(repeats, Integral) or repeats < 1:
        raise PamelaError(f"repeats cannot be {repeats!r}.", "Give a whole number of at least 1.")
    jobs = jobs_of(words_of(command), {} if grid is None else grid, environment or {}, repeats)
    _warn_of_oversubscription(jobs)
    order = list(range(len(jobs))) * repeats
    # In a random order, a slow spell of the machine falls on all settings alike.
    random.Random(None if seed is None else str(seed)).shuffle(order)

    columns = [*jobs[0].setting, "time"]
    finished: list[tuple[int, float]] = []
    failures: list[_Failure] = []
    with _saving(output, columns) as save, tqdm(order, "Measuring", unit="run", disable=not progress) as bar:
        try:
            for number in bar:
                result = _attempt(jobs[number], timeout)
                if isinstance(result, _Failure):
                    failures.append(result)
                else:
                    finished.append((number, result))
                    save([*jobs[number].setting.values(), result])
        except KeyboardInterrupt:
            warnings.warn(f"Interrupted after {len(finished)} of {len(order)} runs, which are kept.", stacklevel=2)
    if failures:
        report = _report(failures, repeats)
        if not finished:
            raise PamelaError(f"No run finished:\n{report}", "Try the command by itself first.")
        warnings.warn(f"Runs that failed are left out:\n{report}", stacklevel=2)
    finished.sort(key=lambda each: each[0])
    return pd.DataFrame([[*jobs[number].setting.values(), time] for number, time in finished], columns=columns)


def _attempt(job: Job, timeout: float | None) -> float | _Failure:
    """Run a job once, and return its seconds or its failure."""
    try:
        outcome = run(job.words, environment=job.environment, timeout=timeout, capture=True)
    except PamelaError as error:  # The program's name may come from the grid, so other settings may still run.
        return _Failure(f"{job} did not start", error.message)
    if outcome.failure:
        return _Failure(f"{job} {outcome.failure}", outcome.output)
    return outcome.seconds


def _report(failures: list[_Failure], repeats: int) -> str:
    """Return a line for each way in which a setting failed, and the first output that any failure left."""
    counts = Counter(failure.what for failure in failures)
    lines = [f"  {what}, in {count} of {repeats} runs" for what, count in counts.items()]
    if len(lines) > _FAILURES_SHOWN:
        lines[_FAILURES_SHOWN:] = ["  and more"]
    outputs = [failure.output for failure in failures if failure.output]
    if outputs:
        lines.append(f"It said: {outputs[0]}")
    return "\n".join(lines)


def _warn_of_oversubscription(jobs: list[Job]) -> None:
    """Warn if the largest job seems to need more cores than this process may use."""
    cores = system_limits.cores()
    largest = max(jobs, key=local_workers)
    workers = local_workers(largest)
    if workers > cores:
        warnings.warn(
            f"Oversubscription: {largest} seems to use {workers} processes or threads, on {cores} cores. "
            "Such times do not show how the program scales.",
            stacklevel=3,
        )


def csv_cell(value: object) -> str:
    """Return text that a spreadsheet will not run as a formula. A number such as -1 stays a number."""
    text = "" if value is None else str(value)
    if is_number(text):
        return text
    return str(for_spreadsheet(text))


@contextmanager
def _saving(path: PathName | None, header: Sequence[str]) -> Iterator[Callable[[Sequence[object]], None]]:
    """Yield a function that adds a row to a new CSV file at once. A full disk ends the file, but not the measuring."""
    if path is None:
        yield lambda row: None
        return
    remedy = "Name a new file."
    try:
        file = checked_path(path, "The output must be a path", remedy).open(
            "x", encoding="utf-8", newline="", buffering=1
        )
    except (OSError, ValueError) as error:
        raise PamelaError(f"Cannot make {path}: {reason(error)}.", remedy) from None

    def save(row: Sequence[object]) -> None:
        try:
            if not file.closed:
                csv.writer(file).writerow(map(csv_cell, row))
        except OSError as error:
            warnings.warn(f"No more runs can be written to {path}: {error.strerror}.", stacklevel=4)
            close()

    def close() -> None:
        with suppress(OSError):
            file.close()

    try:
        save(header)
        yield save
    finally:
        close()
