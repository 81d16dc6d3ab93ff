"""Where a trace in the Trace tab comes from, and what its reader had to be told."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pamelakit._util.paths import checked_path
from pamelakit._util.wording import counted, some
from pamelakit.api.trace import Trace, read_trace
from pamelakit.errors import PamelaError
from pamelakit.measurements import whole_runs
from pamelakit.measurements.windows import timing
from pamelakit.notebook.background.tasks import Check
from pamelakit.notebook.controls import previews
from pamelakit.notebook.controls.file_hints import FileHints
from pamelakit.notebook.controls.uploads import Upload
from pamelakit.notebook.panels.traced import TracedRun
from pamelakit.traces.formats.files import SeveralRunsError
from pamelakit.traces.reading import trace_files


@dataclass(frozen=True, eq=False)
class TraceSource:
    """An upload, or else the path in `label`. It belongs to the machine and the sliders of the moment it was chosen."""

    label: str
    machine: str
    sliders: dict[str, float]
    upload: Upload | None = None
    hints: FileHints = field(default_factory=FileHints)
    problem: str = ""  # that the answers lead to
    preview: str = ""  # blocks of HTML, which are made only if there is a question

    def load(self, check: Check) -> "Loaded":
        """Read the trace under the answers so far. An error that raises no question, and follows none, is raised."""
        try:
            trace = self._read()
        except PamelaError as error:
            hints, problem = self.hints.after(error)
            return Loaded(replace(self, hints=hints, problem=problem, preview=self._first_rows()), None)
        check()
        run = TracedRun(
            self.label,
            self.upload.names if self.upload else (self.label,),
            self.upload is not None,
            trace,
            self.machine,
            self.sliders,
            timing(trace.events),
            whole_runs.fingerprint(trace.events),
        )
        if not self.upload:
            run = replace(run, other_files=_other_files(run))
        preview = ""
        if self.hints.steps:
            preview = self._first_rows() + _regions_as_read(trace)
        return Loaded(replace(self, problem="", preview=preview), run)

    def _read(self) -> Trace:
        arguments = self.hints.arguments
        read = partial(read_trace, unit=arguments.get("unit"), decimal=arguments.get("decimal"))
        try:
            if self.upload:
                return self.upload.read(read)
            return read(self.label)
        except SeveralRunsError as error:
            raise PamelaError(error.message, "Load them one at a time, and each becomes a measured run.") from None

    def _first_rows(self) -> str:
        paths = self.upload.paths if self.upload else [_as_path(self.label)]
        return previews.first_rows([file.path for path in paths for file in trace_files(path)])


class Loaded(NamedTuple):
    """A source with its latest questions, and its run unless one of those is open or has a wrong answer."""

    source: TraceSource
    run: TracedRun | None


def _regions_as_read(trace: Trace) -> str:
    regions = trace.regions[["location", "region", "start", "end"]]
    return previews.as_read(f"Read as {counted(len(regions), 'region')}", regions, ["start", "end"])


def _as_path(text: str) -> Path:
    return checked_path(text, "A trace is read from a path", "Name a file or a folder.")


def _other_files(run: TracedRun) -> str:
    """Return the names of the run's other files, if the trace is one file of several, and otherwise ""."""
    path = _as_path(run.paths[0])
    if not path.is_file():
        return ""
    return some(file.name for file in whole_runs.files_of_run(path, run.trace.events) if file != path)


def is_same_run(one: TracedRun, other: TracedRun) -> bool:
    """Return whether one replaces the other. A file that was written again has other times, but still does."""
    if one.fingerprint == other.fingerprint:
        return True
    if one.uploaded or other.uploaded:
        return False
    return _as_path(one.paths[0]).resolve() == _as_path(other.paths[0]).resolve()
