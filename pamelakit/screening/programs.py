"""Screens a real program: a factorial design switches small delays in its marked regions on and off."""

import math
import os
import random
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import NamedTuple

from tqdm.auto import tqdm

from pamelakit._util import system_limits
from pamelakit._util.paths import PathName, checked_path
from pamelakit._util.wording import counted
from pamelakit.errors import PamelaError, reason
from pamelakit.notes import Note
from pamelakit.recording.jobs import Job, jobs_of
from pamelakit.recording.running import require_timeout, words_of
from pamelakit.recording.scratch import MAKE_ROOM
from pamelakit.screening import planning
from pamelakit.screening.estimation import require_alpha
from pamelakit.screening.experiment import MOST_REPEATS, Experiment, Stopping
from pamelakit.screening.experiment_log import ExperimentLog, Plan
from pamelakit.screening.findings import Findings
from pamelakit.screening.launching import Launcher, fingerprint
from pamelakit.screening.note_kinds import ScreeningNote
from pamelakit.screening.report import report

_LONGEST_DELAY = 10  # runs. A larger share was probably meant as seconds or as a percentage.
_FULL_LOAD = 0.8  # of the cores. It is a judgement: threads that use less of them do not often wait for one.


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `pk.screen`, which describes them."""

    command: Sequence[object]
    factors: Iterable[str] | None
    grid: Mapping[str, Iterable[float]] | None
    environment: Mapping[str, object] | None
    repeats: int | None
    budget: float
    log: PathName | None
    delay: float | None
    spin: bool | None
    explain: bool
    timeout: float | None
    seed: int | None
    alpha: float
    progress: bool


class _Identity(NamedTuple):
    """The fields of a plan that say which experiment it is. A log is resumed only if they are the same."""

    command: list[str]
    environment: dict[str, str]
    asked: list[str] | None
    setting: str | None
    sizes: list[float]
    fingerprint: str


_FIELDS_IN_WORDS = {
    "asked": "factors",
    "setting": "grid",
    "sizes": "grid",
    "fingerprint": "build of the program",
    "spins": "choice of spin",
}


def screen_program(request: Request) -> Findings:
    """Start the experiment or resume it, and return its findings. An interrupt gives those so far."""
    require_timeout(request.timeout)
    alpha = require_alpha(request.alpha)
    words = words_of(request.command)
    asked = _region_names(request.factors)
    _require_amounts(request)
    jobs = _jobs(words, request.grid, request.environment)
    identity = _identity(words, request.environment, asked, jobs)
    stopping = Stopping(request.repeats, time.monotonic() + float(request.budget), alpha)
    launcher = Launcher(request.timeout)
    path = _writable_log(request.log)

    notes = []
    with tqdm(desc="Pilot", unit="run", disable=not request.progress) as bar:
        if path.stat().st_size:
            log = _resumed(path, identity, request)
        else:
            try:
                log = ExperimentLog.start(path, _plan(launcher, jobs, identity, request))
            except BaseException:
                path.unlink(missing_ok=True)
                raise
        experiment = Experiment(log, launcher, jobs, stopping, bar)
        try:
            experiment.rank()
            if request.explain:
                experiment.explain()
        except KeyboardInterrupt:
            text = f"Interrupted after {counted(len(log.runs), 'run')}. To resume, pass log={str(path)!r}."
            notes.append(Note(ScreeningNote.INTERRUPTED, text))
        except PamelaError as error:
            raise PamelaError(error.message, f"{error.remedy} The runs so far are in {path}.") from None
    if failures := launcher.failures:
        text = f"{counted(len(failures), 'run', 'was', 'were')} repeated, because the program {failures[0]}."
        notes.append(Note(ScreeningNote.FAILED_RUNS, text, amount=len(failures)))
    return report(log, alpha, notes)


def _require_amounts(request: Request) -> None:
    """Refuse repeats, a budget or a delay that is out of range."""
    repeats = request.repeats
    if repeats is not None and not (isinstance(repeats, Integral) and 1 <= repeats <= MOST_REPEATS):
        raise PamelaError(f"repeats cannot be {repeats!r}.", f"Give a whole number from 1 to {MOST_REPEATS:,}.")
    if not isinstance(request.budget, Real) or not request.budget >= 0:
        raise PamelaError(f"A budget cannot be {request.budget!r}.", "Give seconds.")
    delay = request.delay
    if delay is not None and not (isinstance(delay, Real) and 0 < delay <= _LONGEST_DELAY):
        raise PamelaError(f"A delay cannot be {delay!r}.", "Give a share of the run, such as 0.05.")


def _region_names(factors: object) -> list[str] | None:
    """Return the regions that the user named, each once, or None if the choice is ours."""
    if factors is None:
        return None
    if isinstance(factors, str):
        return [factors]
    if isinstance(factors, Iterable) and not isinstance(factors, Mapping):
        names = list(factors)
        if 0 < len(names) <= planning.MOST_FACTORS and all(isinstance(name, str) for name in names):
            return list(dict.fromkeys(names))
    remedy = "For a scaling test, write grid={'P': [1, 4]}."
    raise PamelaError(f"The factors must be the names of 1 to {planning.MOST_FACTORS} regions.", remedy)


def _jobs(words: list[str], grid: object, environment: object) -> list[Job]:
    """Return the one command to run, or the two of a scaling test with the smaller first."""
    if grid is None:
        grid = {}
    jobs = jobs_of(words, grid, environment or {}, 1)
    if not grid:
        return jobs
    try:
        sizes = [float(size) for job in jobs for size in job.setting.values()]
    except (TypeError, ValueError):
        sizes = []
    if len(jobs) != 2 or len(sizes) != 2 or not 0 < min(sizes) < max(sizes) < math.inf:
        raise PamelaError(
            "A scaling test needs one setting with two different positive values.", "Write grid={'P': [1, 4]}."
        )
    if sizes[0] > sizes[1]:
        jobs.reverse()
    return jobs


def _identity(
    words: list[str], environment: Mapping[str, object] | None, asked: list[str] | None, jobs: list[Job]
) -> _Identity:
    return _Identity(
        command=words,
        environment={str(name): str(value) for name, value in (environment or {}).items()},
        asked=asked,
        setting=next(iter(jobs[0].setting), None),
        sizes=[float(size) for job in jobs for size in job.setting.values()],
        fingerprint=fingerprint(jobs),
    )


def _writable_log(given: PathName | None) -> Path:
    """Return the path of the log, whose file then exists. A path that cannot be written fails before any run."""
    if given is None:
        try:
            descriptor, name = tempfile.mkstemp(".jsonl", "pamelakit-")
        except OSError as error:
            raise PamelaError(f"Cannot make a temporary log: {reason(error)}.", MAKE_ROOM) from None
        os.close(descriptor)
        return Path(name)
    path = checked_path(given, "A log is written to a path", "Name a file, as in log='runs.jsonl'.")
    try:
        path.open("ab").close()
    except (OSError, ValueError) as error:
        raise PamelaError(f"Cannot write the log {given}: {reason(error)}.", "Name another.") from None
    return path


def _resumed(path: Path, identity: _Identity, request: Request) -> ExperimentLog:
    """Return the log in the file, or refuse that of another experiment."""
    log = ExperimentLog.read(path)
    expected = identity._asdict()
    if request.delay is not None:
        expected["delay"] = request.delay
    if request.spin is not None:
        expected["spins"] = request.spin
    for field, value in expected.items():
        if getattr(log.plan, field) != value:
            message = f"{path} is the log of an experiment with another {_FIELDS_IN_WORDS.get(field, field)}."
            raise PamelaError(message, "Name a new log. To see the old log's result, use pk.effects.")
    return log


def _plan(launcher: Launcher, jobs: list[Job], identity: _Identity, request: Request) -> Plan:
    """Run a pilot at each size, and plan the experiment by that at the larger one."""
    pilots = [launcher.pilot(job) for job in jobs]
    pilot = pilots[-1]
    notes: list[str] = []
    regions = planning.chosen_regions(pilot, identity.asked, notes)
    if identity.setting in regions:
        raise PamelaError(f"A region is called {identity.setting!r} too.", "Give the grid another name.")
    cores = system_limits.cores()
    if pilot.threads > cores and pilot.load > _FULL_LOAD * cores:
        notes.append(f"{pilot.threads} threads or ranks shared {cores} cores, so the result may not hold with more.")

    spins = request.spin
    if spins is None:
        spins = planning.should_spin(pilot)
    generator = random.Random()
    if request.seed is not None:
        generator.seed(str(request.seed))
    design = planning.design_rows(len(regions), is_scaling_test=len(jobs) > 1)
    share = request.delay and float(request.delay)
    return Plan(
        **identity._asdict(),
        pilots=pilots,
        delays=planning.delay_sizes(pilot, regions, len(design) // len(jobs), share),
        spins=bool(spins),
        design=design,
        seed=generator.getrandbits(32),
        notes=notes,
        delay=share,
    )
