"""Records a command at every setting of a grid, into a folder that a later call can go on with."""

import fcntl
import hashlib
import os
import re
import shutil
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from numbers import Integral
from pathlib import Path

from tqdm.auto import tqdm

from pamelakit._util import system_limits
from pamelakit._util.paths import PathName, checked_path
from pamelakit._util.wording import counted, some
from pamelakit.errors import PamelaError, reason
from pamelakit.recording.jobs import Job, jobs_of, local_workers, may_use_other_nodes
from pamelakit.recording.record import record_into
from pamelakit.recording.running import Command, require_timeout, words_of
from pamelakit.studies.manifest import FILE_NAME, VERSION, Manifest, PlannedRun, read_manifest
from pamelakit.studies.parameters import checked_name, checked_value, require_few
from pamelakit.studies.run import RANKS
from pamelakit.studies.sources import found_in

_UNFINISHED = ".unfinished"  # the folder of the run that is being recorded
_LARGEST_INPUT = 2**28  # bytes. A larger file would take seconds to check before and after each run.
# A launcher that is given these words stays on this computer, even with a list of hosts.
_STAYS_HERE = re.compile(r"localhost|127\.0\.0\.1|oversubscribe", re.IGNORECASE)
_NEW_FOLDER = "Name a new folder as the output, or undo the change."


def record_runs(
    command: Command,
    grid: object,
    output: PathName,
    *,
    repeats: int,
    cpu_time: bool | None,
    timeout: float | None,
    environment: object,
    progress: bool,
) -> None:
    """Record each run that the folder `output` lacks. The arguments are those of `pk.record_study`."""
    require_timeout(timeout)
    if not isinstance(repeats, Integral) or repeats < 1:
        raise PamelaError(f"repeats cannot be {repeats!r}.", "Give a whole number of at least 1.")
    words = words_of(command)
    jobs = _with_numbers(jobs_of(words, grid, environment, repeats))
    assert isinstance(environment, Mapping)
    wanted = Manifest(
        VERSION,
        command=words,
        environment={str(name): str(value) for name, value in environment.items()},
        grid=_axes(jobs),
        repeats=int(repeats),
        cpu_time=_needs_cpu_time(jobs, cpu_time),
        inputs={},
    )
    with _held(output) as folder:
        manifest = _continued(folder, wanted)
        try:
            _Session(folder, manifest, jobs, timeout).record_missing(progress)
        finally:
            shutil.rmtree(folder / _UNFINISHED, ignore_errors=True)
            if not _finished(folder, manifest):  # An empty folder serves for the corrected command.
                (folder / FILE_NAME).unlink(missing_ok=True)


def _with_numbers(jobs: list[Job]) -> list[Job]:
    """Return the jobs with their settings' values as numbers. Their words stay as they were filled in."""
    by_setting = {}
    for job in jobs:
        setting = {checked_name(name): checked_value(name, value) for name, value in job.setting.items()}
        if tuple(setting.values()) in by_setting:
            raise PamelaError(f"The grid has {job} twice.", "Give each value once, and use `repeats` to repeat runs.")
        by_setting[tuple(setting.values())] = job._replace(setting=setting)
    return list(by_setting.values())


def _axes(jobs: list[Job]) -> dict[str, list[float]]:
    """Return each parameter's values in rising order, so that the cheap runs come first."""
    axes = {name: sorted({job.setting[name] for job in jobs}) for name in jobs[0].setting}
    if not axes:
        raise PamelaError("The grid is empty.", 'Write {"P": [2, 4, 8]}, and put "{P}" in the command.')
    require_few(axes)
    return axes


def _is_local(job: Job) -> bool:
    return not may_use_other_nodes(job) or any(map(_STAYS_HERE.search, job.words))


def _needs_cpu_time(jobs: list[Job], asked: object) -> bool:
    """Return whether to record CPU time. If one run needs it, all get it, so that their work is alike."""
    if asked not in (None, True, False):
        raise PamelaError(f"cpu_time cannot be {asked!r}.", "Give True or False, or leave it out.")
    cores = system_limits.cores()
    crowded = [job for job in jobs if _is_local(job) and max(local_workers(job), job.setting.get(RANKS, 0)) > cores]
    if crowded and asked is False:
        raise _too_few_cores(crowded[0], "Leave out cpu_time, or run on more cores.")
    return bool(asked or crowded)


def _too_few_cores(job: Job, remedy: str) -> PamelaError:
    cores = counted(system_limits.cores(), "core")
    return PamelaError(f"The run with {job} needs more than the {cores} here, so its wall time would mislead.", remedy)


@contextmanager
def _held(output: PathName) -> Iterator[Path]:
    """Make the folder if need be, and keep any other recording out of it meanwhile."""
    folder = checked_path(output, "The output must be a path", "Name a folder.").absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise PamelaError(f"Cannot make the folder {folder}: {reason(error)}.", "Name another.") from None
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise PamelaError(f"Another process is recording into {folder}.", "Let it finish, or stop it.") from None
        except OSError:  # Some parallel file systems have no locks.
            pass
        yield folder
    finally:
        os.close(handle)


def _finished(folder: Path, manifest: Manifest) -> list[PlannedRun]:
    return [run for run in manifest.planned() if (folder / run.folder).is_dir()]


def _continued(folder: Path, wanted: Manifest) -> Manifest:
    """Return the manifest to go on with. Refuse a folder with any run that this call would not have made."""
    earlier = read_manifest(folder)
    if earlier is None:
        if any(folder.iterdir()):
            raise PamelaError(f"{folder} is not empty, and holds no study.", "Name a new folder.")
        return wanted
    finished = _finished(folder, earlier)
    if not finished:
        return wanted
    for what in ("command", "environment"):
        if getattr(earlier, what) != getattr(wanted, what):
            raise PamelaError(f"The runs in {folder} had another {what}: {getattr(earlier, what)}.", _NEW_FOLDER)
    planned = {run.folder for run in wanted.planned()}
    if others := [run.folder for run in finished if run.folder not in planned]:
        remedy = "Name a new folder as the output. To extend this study, keep its values and repeats, and add more."
        raise PamelaError(f"{folder} has runs that are not in this grid: {some(others)}.", remedy)
    if earlier.cpu_time != wanted.cpu_time:
        clocks = {True: "CPU time", False: "wall time"}
        message = f"The runs in {folder} were recorded with {clocks[earlier.cpu_time]}, and these would have "
        remedy = "Pass cpu_time=True." if earlier.cpu_time else "Name a new folder as the output."
        raise PamelaError(f"{message}{clocks[wanted.cpu_time]}.", remedy)
    wanted.inputs = earlier.inputs
    return wanted


def _digests(words: Sequence[str]) -> dict[str, str]:
    """Return the digest of each file that a word names, as a path or as a program on the PATH."""
    digests = {}
    for word in words:
        with suppress(OSError, ValueError):
            path = Path(word if os.path.isfile(word) else shutil.which(word) or word)
            if path.is_file() and path.stat().st_size <= _LARGEST_INPUT:
                with path.open("rb") as file:
                    digests[word] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests


class _Session:
    """One call's work on a study's folder."""

    def __init__(self, folder: Path, manifest: Manifest, jobs: list[Job], timeout: float | None) -> None:
        self._folder = folder
        self._manifest = manifest
        self._jobs = {frozenset(job.setting.items()): job for job in jobs}
        self._timeout = timeout

    def record_missing(self, progress: bool) -> None:
        """Record the runs that have no folder yet. One that fails is left out, and is tried again by the next call."""
        self._require_same_inputs()
        self._manifest.write(self._folder)
        missing = [run for run in self._manifest.planned() if not (self._folder / run.folder).is_dir()]
        failures = []
        try:
            for run in tqdm(missing, "Recording", unit="run", disable=not (progress and missing)):
                if failure := self._record(run):
                    failures.append(failure)
        except KeyboardInterrupt:
            if not _finished(self._folder, self._manifest):
                raise
            warnings.warn("Interrupted. The runs that had finished are kept.", stacklevel=4)
        if not failures:
            return
        first = failures[0]
        if not _finished(self._folder, self._manifest):
            raise PamelaError(f"No run finished. {first.message}", first.remedy)
        warnings.warn(f"{counted(len(failures), 'run')} failed. {first.message}", stacklevel=4)

    def _require_same_inputs(self) -> None:
        """Refuse to go on if the program was rebuilt or an input was edited."""
        inputs = self._manifest.inputs
        now = _digests(list(inputs))
        if changed := [word for word, digest in inputs.items() if now.get(word) != digest]:
            message = f"Since the runs in {self._folder} were recorded, {some(changed)} changed or went missing."
            raise PamelaError(message, _NEW_FOLDER)

    def _record(self, run: PlannedRun) -> PamelaError | None:
        """Record one run, and give its folder its name once it is whole. Return why it failed, if it did."""
        job = self._jobs[frozenset(run.setting.items())]
        self._require_same_inputs()
        before = _digests(job.words)
        unfinished = self._folder / _UNFINISHED
        shutil.rmtree(unfinished, ignore_errors=True)
        try:
            ranks = self._ranks_recorded(job, unfinished)
        except PamelaError as error:
            return PamelaError(f"With {job}: {error.message}", error.remedy)
        if not self._manifest.cpu_time and _is_local(job) and ranks > system_limits.cores():
            raise _too_few_cores(job, "Record the study into a new folder, with cpu_time=True.")

        # A file that the run changed is an output, such as a log.
        after = _digests(job.words)
        inputs = self._manifest.inputs | before
        self._manifest.inputs = {word: digest for word, digest in inputs.items() if after.get(word, digest) == digest}
        self._manifest.write(self._folder)
        try:
            unfinished.rename(self._folder / run.folder)
        except OSError as error:
            raise PamelaError(f"Cannot make {self._folder / run.folder}: {reason(error)}.", "Move it away.") from None
        return None

    def _ranks_recorded(self, job: Job, folder: Path) -> float:
        """Run a job, check that its recording is a whole run, and return how many ranks it had."""
        outcome = record_into(
            folder,
            job.words,
            self._timeout,
            environment=job.environment,
            capture=True,
            cpu_time=self._manifest.cpu_time,
        )
        if outcome and outcome.failure:
            said = f"\nIt said: {outcome.output}" if outcome.output else ""
            raise PamelaError(f"The program {outcome.failure}.{said}", "Try the command by itself first.")
        run = found_in(folder, 1, None).run
        ranks = run.parameters[RANKS]
        if job.setting.get(RANKS, ranks) != ranks and not (ranks == 1 and run.threads > 1):
            raise PamelaError(
                f"The recording has {counted(int(ranks), 'rank')}.",
                "In a study, P must be the number of ranks. Check that the launcher belongs to the program's own MPI.",
            )
        return ranks
