"""The Trace tab: loads traces, compensates and diagnoses them, and shows each beside the model's."""

from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import ipywidgets as widgets
import pandas as pd

from pamelakit.api.trace import Trace, headline
from pamelakit.errors import PamelaError
from pamelakit.measurements.windows import checked_window, timing, typed_window
from pamelakit.notebook.background.tasks import Check, Task
from pamelakit.notebook.charts.pane import ChartPane
from pamelakit.notebook.controls import parts, previews
from pamelakit.notebook.controls.question_list import QuestionList
from pamelakit.notebook.controls.uploads import Upload, UploadButton
from pamelakit.notebook.panels.traced import TracedRun
from pamelakit.notebook.state import ExplorerState
from pamelakit.notebook.tabs.base import Exhibit, Memory, Tab
from pamelakit.notebook.tabs.trace_search import traces_nearby
from pamelakit.notebook.tabs.trace_sources import Loaded, TraceSource, is_same_run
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
        self._questioned: dict[str, TraceSource] = {}  # Only these keep their uploads, to be read in another way.
        self._last_path = ""
        self._reading: Task[Loaded] = Task()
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
        self._retry = parts.button("Try again", "Read that path again")
        self._questions = QuestionList(state.act, self._take_answer)
        self._kind = parts.labelled(widgets.Dropdown, "show", 150, options=[*PLOT_KINDS, "diagnosis"])
        self._ranks = parts.labelled(widgets.Dropdown, "ranks are", 160, tooltip="The parameter that counts ranks")
        tooltip = "What counts as the run time: whole, a region's name, or seconds such as 0.5:2"
        self._window = parts.text_box("window", 270, "no start-up or shut-down", tooltip)
        tooltip = "Take the cost of tracing out of every loaded trace"
        self._compensate = parts.labelled(widgets.Checkbox, "compensate", 110, indent=False, tooltip=tooltip)
        self._overhead = parts.text_box(
            "overhead (µs)", 200, "as recorded", "The cost of recording one entry to a region, or one exit"
        )
        self._options = parts.row([self._kind, self._ranks, self._window, self._compensate, self._overhead])
        self._pane = ChartPane()
        files = parts.row([self._choice, self._path, self._upload, self._upload_folder, self._remove, self._retry])
        options = parts.row([state.machine_dropdown, self._options])
        self.children = [files, self._questions.box, options, *self._pane.children]

        state.on_change(self._choice, lambda: self._open(self._choice.value))
        state.on_change(self._path, lambda: self._open(self._path.value.strip(), afresh=True))
        self._path.on_msg(lambda _, message, __: self._on_enter(message))
        state.on_click(self._retry, lambda: self._open(self._last_path, afresh=True))
        state.on_click(self._remove, self._unload)
        for widget in self._options.children:
            state.on_change(widget)

    # Loading

    def _open(self, path: str | None, afresh: bool = False) -> None:
        self._reading.forget()
        if path and (afresh or path not in self._labels):
            self._load(path)

    def _on_enter(self, message: dict[str, Any]) -> None:
        """Try a path again when Enter is pressed on it. The box reports no change then, since its text is the same."""
        if message.get("event") == "submit" and self._last_path and self._path.value.strip() == self._last_path:
            self._state.act(lambda: self._open(self._last_path, afresh=True))

    @property
    def _labels(self) -> list[str]:
        """Those of the traces that are loaded, or are waiting for an answer."""
        return list(self._loaded | self._questioned)

    def _on_upload(self, upload: Upload) -> None:
        self._state.act(lambda: self._load(self._label_for(upload), upload))

    def _label_for(self, upload: Upload) -> str:
        """Return a label for an upload. Different runs often have files of one name, so those are numbered."""
        name = upload.title
        contents = upload.digest
        label = f"{name} (uploaded)"
        for number in count(2):
            if label not in self._labels or self._upload_hashes[label] == contents:
                break
            label = f"{name} (uploaded, {number})"
        self._upload_hashes[label] = contents
        return label

    def _load(self, label: str, upload: Upload | None = None) -> None:
        """Start reading a trace, which belongs to the machine and the sliders of this moment."""
        snapshot = self._state.snapshot()
        self._last_path = "" if upload else label
        self._reading.start(TraceSource(label, snapshot.machine, dict(snapshot.values), upload).load)

    def _take_answer(self, position: int, answer: str) -> None:
        """Read the chosen trace again, under this answer."""
        source = self._questioned[self._choice.value]
        source = replace(source, hints=source.hints.with_answer(position, answer))
        self._questioned[source.label] = source
        self._reading.start(source.load)

    def _unload(self) -> None:
        self._reading.forget()
        self._drop(self._choice.value)
        self._choice.value = next(reversed(self._labels), None)

    def _drop(self, label: str) -> None:
        self._loaded.pop(label, None)
        self._questioned.pop(label, None)

    # From one run of the cell to the next

    def remember(self) -> Memory:
        """Return the traces as they were read and retimed, the answers about them, and the settings."""
        if not self._labels:
            return {}
        return {
            "loaded": dict(self._loaded),
            "questioned": dict(self._questioned),
            "upload_hashes": dict(self._upload_hashes),
            "retimed": (self._retiming.key, self._retiming.result),
            "chosen": self._choice.value,
            "ranks": self._ranks.value,
            "settings": [widget.value for widget in self._settings],
        }

    def restore(self, memory: Memory) -> None:
        """Take in the traces, with no reading. One whose machine has gone stays loaded, and a note says so."""
        if not memory:
            return
        self._loaded = dict(memory["loaded"])
        self._questioned = dict(memory["questioned"])
        self._upload_hashes = dict(memory["upload_hashes"])
        key, retimed = memory["retimed"]
        if retimed:
            self._retiming.key = key
            self._retiming.result = retimed
        chosen = memory["chosen"]
        parts.set_options(self._choice, self._labels, chosen if chosen in self._labels else self._labels[-1])
        if memory["ranks"] in self._state.parameters:
            parts.set_options(self._ranks, [memory["ranks"]], memory["ranks"])
        for widget, value in zip(self._settings, memory["settings"], strict=True):
            widget.value = value

    @property
    def _settings(self) -> list[widgets.Widget]:
        return [self._kind, self._window, self._compensate, self._overhead]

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
            self._keep(*arrived)
            self._path.value = ""
            chosen = arrived.source.label
        elif self._reading.error and chosen not in self._labels:
            chosen = next(reversed(self._labels), None)  # To pick the one that failed again is then a change.
        options = tuple(dict.fromkeys([*self._labels, *(self._search.result or ())]))
        # A dropdown is set only when it must be, or a choice that the user is making could be undone.
        if (options, chosen) != (self._choice.options, self._choice.value):
            parts.set_options(self._choice, options, chosen if chosen in options else None)

    def _keep(self, source: TraceSource, run: TracedRun | None) -> None:
        """Put a trace in place of any earlier reading of it. One run counts once, by whichever paths it was opened."""
        self._questioned.pop(source.label, None)
        if source.hints.steps:
            self._questioned[source.label] = source
        if run is None:
            self._loaded.pop(source.label, None)
            return
        for label, other in list(self._loaded.items()):
            if label != run.label and is_same_run(other, run):
                self._drop(label)
        self._loaded[run.label] = run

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
            remedy = "In the overhead box, type the cost of recording one event, in microseconds."
            raise PamelaError(f"Nothing is compensated. {run.label}: {error.message}", remedy) from None

    def _overhead_seconds(self) -> float | None:
        """Return the typed overhead, or None for the one that the trace records."""
        text = self._overhead.value
        if not text.strip():
            return None
        try:
            return float(text) / 1e6
        except ValueError:
            raise PamelaError(f"'{text}' is not a number.", "Type the overhead in microseconds, such as 0.2.") from None

    # Showing

    def show(self, is_open: bool) -> None:
        """Show the chosen trace, or what is being done."""
        if not is_open:
            self._pane.fade("Working…")
            return
        for widget in (self._upload, self._upload_folder, self._path):
            widget.disabled = self._reading.pending  # A second trace would drop the first.
        self._remove.disabled = self._choice.value not in self._labels
        parts.set_visible(self._retry, bool(self._reading.error and self._last_path))
        source = self._questioned.get(self._choice.value)
        if source:
            self._questions.show(source.hints.asked, previews.side_by_side(source.preview, True), self._reading.pending)
        else:
            self._questions.show([], "", False)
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
        elif source:
            self._pane.show("", "", [*problems, source.problem])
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
        arguments = [repr(paths)]
        if run.label in self._questioned:
            arguments += [f"{name}={value!r}" for name, value in self._questioned[run.label].hints.arguments.items()]
        lines = [f"{variable} = pk.read_trace({', '.join(arguments)})"]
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
