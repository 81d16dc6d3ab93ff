"""The Trace tab: loads traces, compensates and diagnoses them, and shows each beside the model's."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import ipywidgets as widgets
import pandas as pd

from pamelakit._util.paths import checked_path
from pamelakit._util.wording import some
from pamelakit.api.trace import Trace, headline, read_trace
from pamelakit.errors import PamelaError
from pamelakit.measurements import whole_runs
from pamelakit.measurements.windows import checked_window, timing, typed_window
from pamelakit.notebook.background.tasks import Check, Task
from pamelakit.notebook.charts.pane import ChartPane
from pamelakit.notebook.controls import parts
from pamelakit.notebook.controls.uploads import Upload, UploadButton
from pamelakit.notebook.panels.traced import TracedRun
from pamelakit.notebook.state import ExplorerState
from pamelakit.notebook.tabs.base import Exhibit, Tab
from pamelakit.notebook.tabs.trace_search import traces_nearby
from pamelakit.notebook.tabs.trace_views import PLOT_KINDS, TraceView, beside_the_model, diagnosed

_INVITATION = "Pick a trace, type its path, or upload its files or its folder. Each trace becomes a measured run."
_USUAL_RANK_COUNTS = ("P", "p")


class TraceTab(Tab):
    """A trace is read, then timed with the chosen window and overhead, and then viewed. Each stage is a task."""

    def __init__(self, state: ExplorerState) -> None:
        self._state = state
        self._loaded: dict[str, TracedRun] = {}  # by label, as they were read
        self._runs: dict[str, TracedRun] = {}  # as the other tabs have them, which may be compensated
        self._upload_hashes: dict[str, str] = {}
        self._reading: Task[TracedRun] = Task()
        self._retiming: Task[dict[str, TracedRun]] = Task()
        self._view: Task[TraceView] = Task()
        self._search: Task[list[str]] = Task()
        self.tasks = [self._reading, self._retiming, self._view, self._search]
        self._search.start(traces_nearby)

        self._choice = parts.labelled(widgets.Dropdown, "trace", 300)
        self._path = parts.text_box("or path", 230, "file or folder")
        self._upload = UploadButton("Upload trace", "Choose the files of one run.", self._on_upload, multiple=True)
        tooltip = "Choose the folder of one run, such as an OTF2 archive."
        self._upload_folder = UploadButton("Upload folder", tooltip, self._on_upload, folder=True)
        self._remove = parts.button("Remove", "Take this trace out of the measured runs")
        self._kind = parts.labelled(widgets.Dropdown, "show", 150, options=[*PLOT_KINDS, "diagnosis"])
        self._ranks = parts.labelled(widgets.Dropdown, "ranks are", 160, tooltip="The parameter that counts ranks")
        tooltip = "What counts as the run time: whole, a region's name, or seconds such as 0.5:2"
        self._window = parts.text_box("window", 270, "no start-up or shut-down", tooltip)
        tooltip = "Take the cost of tracing out of every loaded trace"
        self._compensate = parts.labelled(widgets.Checkbox, "compensate", 110, indent=False, tooltip=tooltip)
        self._overhead = parts.text_box(
            "overhead (µs)", 200, "as recorded", "What each entry to a region, or exit, cost"
        )
        self._options = parts.row([self._kind, self._ranks, self._window, self._compensate, self._overhead])
        self._pane = ChartPane()
        files = parts.row([self._choice, self._path, self._upload, self._upload_folder, self._remove])
        self.children = [files, parts.row([state.machine_dropdown, self._options]), *self._pane.children]

        state.on_change(self._choice, lambda: self._open(self._choice.value))
        state.on_change(self._path, lambda: self._open(self._path.value.strip(), afresh=True))
        state.on_click(self._remove, self._unload)
        for widget in self._options.children:
            state.on_change(widget)

    # Loading

    def _open(self, path: str | None, afresh: bool = False) -> None:
        self._reading.forget()
        if path and (afresh or path not in self._loaded):
            self._load(path, (path,), partial(read_trace, path), uploaded=False)

    def _on_upload(self, upload: Upload) -> None:
        def load() -> None:
            self._load(self._label_for(upload), upload.names, partial(upload.read, read_trace), uploaded=True)

        self._state.act(load)

    def _label_for(self, upload: Upload) -> str:
        """Return a label for an upload. Different runs often have files of one name, so those are numbered."""
        name = upload.title
        contents = upload.digest
        label = f"{name} (uploaded)"
        for number in count(2):
            if label not in self._loaded or self._upload_hashes[label] == contents:
                break
            label = f"{name} (uploaded, {number})"
        self._upload_hashes[label] = contents
        return label

    def _load(self, label: str, paths: tuple[str, ...], read: Callable[[], Trace], uploaded: bool) -> None:
        """Start reading a trace, which belongs to the machine and the sliders of this moment."""
        snapshot = self._state.snapshot()

        def load(check: Check) -> TracedRun:
            trace = read()
            check()
            run = TracedRun(
                label,
                paths,
                uploaded,
                trace,
                snapshot.machine,
                snapshot.values,
                timing(trace.events),
                whole_runs.fingerprint(trace.events),
            )
            if uploaded:
                return run
            return replace(run, other_files=_other_files(run))

        self._reading.start(load)

    def _unload(self) -> None:
        self._reading.forget()
        self._loaded.pop(self._choice.value, None)
        self._choice.value = next(reversed(self._loaded), None)

    # Planning

    def plan(self, is_open: bool) -> None:
        """Give the other tabs the loaded traces as runs, and ask for the view of the chosen one."""
        self._take_in_trace()
        self._offer_rank_counts()
        self._share_runs()
        run = self._runs.get(self._choice.value)
        if not is_open:
            self._view.cancel()
        elif run is None or self._reading.pending or self._retiming.pending:
            self._view.forget()
        elif self._kind.value == "diagnosis":
            self._view.want(run.trace, partial(diagnosed, run))
        else:
            changed = self._state.values_for(run)
            snapshot = self._state.snapshot()
            snapshot = snapshot._replace(values={**snapshot.values, **changed})
            kind = self._kind.value
            self._view.want((run, snapshot, kind), partial(beside_the_model, run, snapshot, changed, kind))

    def _take_in_trace(self) -> None:
        """Keep a trace that has just been read, and list it with those that were found."""
        arrived = self._reading.take()
        chosen = self._choice.value
        if arrived:
            # One run counts once, by whichever paths it was opened.
            for label, run in list(self._loaded.items()):
                if label != arrived.label and _is_same_run(run, arrived):
                    del self._loaded[label]
            self._loaded[arrived.label] = arrived
            self._path.value = ""
            chosen = arrived.label
        options = tuple(dict.fromkeys([*self._loaded, *(self._search.result or ())]))
        # A dropdown is set only when it must be, or a choice that the user is making could be undone.
        if arrived or options != self._choice.options:
            parts.set_options(self._choice, options, chosen if chosen in options else None)

    def _offer_rank_counts(self) -> None:
        """List the parameters that could count a trace's ranks: the whole ones, or else all."""
        parameters = tuple(self._state.parameters)
        likely = {*self._state.sliders.whole_names(), *_USUAL_RANK_COUNTS}
        names = tuple(name for name in parameters if name in likely) or parameters
        if names != self._ranks.options:
            preferred = [name for name in (self._ranks.value, *_USUAL_RANK_COUNTS) if name in names]
            parts.set_options(self._ranks, names, next(iter(preferred), None))

    def _share_runs(self) -> None:
        """Hand the traces to the state. Until their retiming is done, they count as they were read."""
        loaded = dict(self._loaded)
        if loaded and (self._compensate.value or self._window.value.strip()):
            key = (loaded, self._compensate.value, self._overhead.value, self._window.value)
            self._retiming.want(key, partial(self._retime_all, loaded))
        else:
            self._retiming.forget()
        runs = self._retiming.result or loaded
        self._runs = {label: replace(runs[label], parameter=self._ranks.value) for label in loaded}
        self._state.use_traces(list(self._runs.values()))

    def _retime_all(self, loaded: dict[str, TracedRun], check: Check) -> dict[str, TracedRun]:
        """Return the runs with the chosen window and overhead. If one fails all do, so that the points are alike."""
        window = checked_window(typed_window(self._window.value))
        runs = {}
        for label, run in loaded.items():
            check()
            trace = self._compensated(run) if self._compensate.value else run.trace
            try:
                runs[label] = replace(run, trace=trace, timing=timing(trace.events, window), window=window)
            except PamelaError as error:
                remedy = "In the window box, type 'whole', a region that every trace has, or seconds such as 0.5:2."
                raise PamelaError(f"The window is not used. {label}: {error.message}", remedy) from None
        return runs

    def _compensated(self, run: TracedRun) -> Trace:
        overhead = self._overhead_seconds()
        try:
            return run.trace.compensate(overhead)
        except PamelaError as error:
            remedy = "In the overhead box, give the microseconds that each entry to a region or exit cost."
            raise PamelaError(f"Nothing is compensated. {run.label}: {error.message}", remedy) from None

    def _overhead_seconds(self) -> float | None:
        """Return the typed overhead, or None for the one that the trace records."""
        text = self._overhead.value
        if not text.strip():
            return None
        try:
            return float(text) / 1e6
        except ValueError:
            raise PamelaError(f"'{text}' is not a number.", "Give microseconds, as in 0.2.") from None

    # Showing

    def show(self, is_open: bool) -> None:
        """Show the chosen trace, or what is being done."""
        if not is_open:
            self._pane.fade("Working…")
            return
        for widget in (self._upload, self._upload_folder, self._path):
            widget.disabled = self._reading.pending  # A second trace would drop the first.
        self._remove.disabled = self._choice.value not in self._loaded
        parts.set_visible(self._options, bool(self._loaded))
        parts.set_visible(self._overhead, self._compensate.value)
        problems = [task.problem for task in self.tasks]
        view = self._view.result
        if self._reading.pending:
            self._pane.fade("Reading the trace…")
        elif self._retiming.pending:
            self._pane.fade("Timing the traces…")
        elif self._view.pending:
            self._pane.fade("Working…")
        elif view:
            label = self._choice.value
            view.show_in(self._pane, f"{label}: {headline(self._runs[label].trace)}", problems)
        else:
            self._pane.show(_INVITATION, "", problems)

    def table(self) -> pd.DataFrame | None:
        """Return the chosen trace's profile, or its findings."""
        if not self._view.result:
            return None
        return self._view.result.table.copy()

    def code(self) -> list[str]:
        """Return lines that read the chosen trace and show it again."""
        if not self._view.result:
            return ["table = None"]
        return [*self._reading_code(self._runs[self._choice.value], "trace"), *self._view.result.code]

    def _reading_code(self, run: TracedRun, variable: str) -> list[str]:
        paths = run.paths[0] if len(run.paths) == 1 else list(run.paths)
        lines = [f"{variable} = pk.read_trace({paths!r})"]
        if run.uploaded:
            lines[0] += "  # uploaded, so put a copy here first"
        if run.trace is not self._loaded[run.label].trace:
            lines.append(f"{variable} = {variable}.compensate(overhead={self._overhead_seconds()!r})")
        return lines

    def exhibits(self) -> list[Exhibit]:
        """Offer each loaded trace."""
        exhibits = []
        for number, (label, run) in enumerate(self._runs.items(), 1):
            code = partial(self._reading_code, run, f"trace_{number}")
            exhibits.append(Exhibit.of_measured(f"trace {label}", f"trace_{number}", run.trace, code))
        return exhibits


def _path_of(run: TracedRun) -> Path:
    return checked_path(run.paths[0], "A trace is read from a path", "Name a file or a folder.")


def _other_files(run: TracedRun) -> str:
    """Return the names of the run's other files, if the trace is one file of several, and otherwise ""."""
    path = _path_of(run)
    if not path.is_file():
        return ""
    return some(file.name for file in whole_runs.files_of_run(path, run.trace.events) if file != path)


def _is_same_run(one: TracedRun, other: TracedRun) -> bool:
    """Return whether one replaces the other. A file that was written again has other times, but still does."""
    if one.fingerprint == other.fingerprint:
        return True
    if one.uploaded or other.uploaded:
        return False
    return os.path.realpath(_path_of(one)) == os.path.realpath(_path_of(other))
