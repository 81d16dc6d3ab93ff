"""The Trace tab: loads traces, compensates and diagnoses them, and shows each beside the model's."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import ipywidgets as widgets
import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.notebook import parts
from pamelakit.notebook.bench import Bench
from pamelakit.notebook.tab import Pane, Tab
from pamelakit.notebook.tasks import Check, Task
from pamelakit.notebook.trace_views import KINDS, View, beside_the_model, diagnosed, traces_nearby
from pamelakit.notebook.traced import TracedRun
from pamelakit.notebook.uploads import Files, read_uploaded, upload_button
from pamelakit.traces.reading import read_trace
from pamelakit.traces.trace import Trace

_INVITATION = (
    "Pick a trace, type its path, or upload its files. Each one that you load becomes a measured run. "
    "Jupyter drops an upload of over 10 MB with no message: copy that in with its file browser, and type the path."
)


class TraceTab(Tab):
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._loaded: dict[str, TracedRun] = {}
        self._runs: dict[str, TracedRun] = {}  # as the other tabs have them: perhaps compensated
        self._digests: dict[str, int] = {}  # of uploaded files
        self._reading: Task[TracedRun] = Task()
        self._nearby: Task[list[str]] = Task()
        self._compensated: Task[dict[str, Trace]] = Task()
        self._view: Task[View] = Task()
        self.tasks = [self._reading, self._compensated, self._view, self._nearby]
        self._nearby.start(traces_nearby)

        self._choice = parts.labelled(widgets.Dropdown, "trace", 300)
        self._path = parts.labelled(widgets.Text, "or path", 230, continuous_update=False, placeholder="file or folder")
        tooltip = "The files of one run, up to 10 MB in all. For more, or for OTF2, give a path."
        self._upload = upload_button("trace", tooltip, True, lambda files: bench.act(partial(self._uploaded, files)))
        self._remove = parts.button("Remove", "Take this trace out of the measured runs")
        self._kind = parts.labelled(widgets.Dropdown, "show", 150, options=[*KINDS, "diagnosis"])
        self._counted = parts.labelled(widgets.Dropdown, "ranks are", 160, tooltip="The parameter that counts ranks")
        tooltip = "Take the cost of tracing out of every loaded trace"
        self._compensate = parts.labelled(widgets.Checkbox, "compensate", 110, indent=False, tooltip=tooltip)
        self._overhead = parts.labelled(
            widgets.Text, "overhead (µs)", 200, continuous_update=False, placeholder="as recorded"
        )
        self._overhead.tooltip = "What each entry to a region, or exit, cost"
        self._options = parts.row([self._kind, self._counted, self._compensate, self._overhead])
        self._pane = Pane()
        files = parts.row([self._choice, self._path, self._upload, self._remove])
        self.children = [files, parts.row([bench.machine, self._options]), *self._pane.children]

        bench.on_change(self._choice, lambda: self._open(self._choice.value))
        bench.on_change(self._path, lambda: self._open(self._path.value.strip(), afresh=True))
        self._remove.on_click(lambda _: bench.act(self._unload))
        for widget in (self._kind, self._counted, self._compensate, self._overhead):
            bench.on_change(widget)

    def _open(self, path: str | None, afresh: bool = False) -> None:
        self._reading.forget()
        if path and (afresh or path not in self._loaded):
            self._load(path, (path,), False, partial(read_trace, path))

    def _uploaded(self, files: Files) -> None:
        names = tuple(name for name, _ in files)
        stem = f"{names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)}"
        # Runs in different folders often have files of one name, so only the same files replace each other.
        digest, number = hash(tuple(files)), 1
        while (label := f"{stem} (uploaded{f', {number}' * (number > 1)})") in self._loaded and (
            self._digests[label] != digest
        ):
            number += 1
        self._digests[label] = digest
        self._load(label, names, True, partial(read_uploaded, files, read_trace))

    def _load(self, label: str, paths: tuple[str, ...], uploaded: bool, read: Callable[[], Trace]) -> None:
        setting = self._bench.setting()
        self._reading.start(lambda _: TracedRun(label, paths, uploaded, read(), setting.machine, setting.values))

    def _unload(self) -> None:
        self._reading.forget()
        self._loaded.pop(self._choice.value, None)
        self._choice.value = next(reversed(self._loaded), None)

    def _seconds(self) -> float | None:
        try:
            return float(self._overhead.value) / 1e6 if self._overhead.value.strip() else None
        except ValueError:
            raise PamelaError(f"'{self._overhead.value}' is not a number.", "Give microseconds, as in 0.2.") from None

    def _take_in(self) -> None:
        """A dropdown is set only when it must be, or a choice that the user is making could be undone."""
        if arrived := self._reading.take():
            self._loaded[arrived.label], self._path.value = arrived, ""
        options = tuple(dict.fromkeys([*self._loaded, *(self._nearby.result or ())]))
        if arrived or options != self._choice.options:
            chosen = arrived.label if arrived else self._choice.value
            parts.offer(self._choice, options, chosen if chosen in options else None)
        parameters = self._bench.parameters
        whole = self._bench.board.whole_names()
        names = tuple(name for name in parameters if name in whole or name in ("P", "p"))
        if (names := names or tuple(parameters)) != self._counted.options:
            parts.offer(self._counted, names, next((n for n in (self._counted.value, "P", "p") if n in names), None))

    def plan(self, is_open: bool) -> None:
        self._take_in()
        self._share_runs()
        run, setting = self._runs.get(self._choice.value), self._bench.setting()
        if not is_open:
            self._view.cancel()
        elif run is None or self._reading.pending or self._compensated.pending:
            self._view.forget()
        elif self._kind.value == "diagnosis":
            self._view.want(run.trace, partial(diagnosed, run))
        else:
            changed = self._bench.values_for(run)
            setting = setting._replace(values={**setting.values, **changed})
            key = run, setting, self._kind.value
            self._view.want(key, partial(beside_the_model, run, setting, changed, self._kind.value))

    def _share_runs(self) -> None:
        raw = {label: run.trace for label, run in self._loaded.items()}
        if self._compensate.value and raw:
            self._compensated.want((raw, self._overhead.value), partial(self._compensate_all, raw))
        else:
            self._compensated.forget()
        traces = self._compensated.result or raw
        self._runs = {
            label: replace(run, trace=traces[label], parameter=self._counted.value)
            for label, run in self._loaded.items()
        }
        self._bench.use_traces(list(self._runs.values()))

    def _compensate_all(self, raw: dict[str, Trace], check: Check) -> dict[str, Trace]:
        """All or none, so that the points on a curve are alike."""
        compensated, overhead = {}, self._seconds()
        for label, trace in raw.items():
            check()
            try:
                compensated[label] = trace.compensate(overhead)
            except PamelaError as error:
                remedy = "In the overhead box, give the microseconds that each entry to a region or exit cost."
                raise PamelaError(f"Nothing is compensated. {label}: {error.message}", remedy) from None
        return compensated

    def show(self, is_open: bool) -> None:
        if not is_open:
            self._pane.fade("Working…")
            return
        self._upload.disabled = self._path.disabled = self._reading.pending  # a second one would drop the first
        self._remove.disabled = self._choice.value not in self._loaded
        parts.reveal(self._options, bool(self._loaded))
        parts.reveal(self._overhead, self._compensate.value)
        doing = zip(self.tasks, ("Reading the trace…", "Compensating…", "Working…"), strict=False)
        if status := next((words for task, words in doing if task.pending), None):
            self._pane.fade(status)
            return
        problems, view = [task.problem for task in self.tasks], self._view.result
        if view:
            headline = f"{self._choice.value}: {self._runs[self._choice.value].trace._headline()}"
            self._pane.show(headline, view.html, [*problems, view.problem])
        else:
            self._pane.show(_INVITATION, "", problems)

    def table(self) -> pd.DataFrame | None:
        return self._view.result.table.copy() if self._view.result else None

    def code(self) -> list[str]:
        if not self._view.result:
            return ["table = None"]
        run = self._runs[self._choice.value]
        paths = run.paths[0] if len(run.paths) == 1 else list(run.paths)
        lines = [f"trace = pk.read_trace({paths!r})" + "  # uploaded, so put a copy here first" * run.uploaded]
        if self._compensated.result:
            lines.append(f"trace = trace.compensate(overhead={self._seconds()!r})")
        return [*lines, *self._view.result.code]
