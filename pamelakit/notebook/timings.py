"""Takes a table of timings from the browser."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import ipywidgets as widgets
import pandas as pd

from pamelakit import markup
from pamelakit.errors import PamelaError
from pamelakit.fitting import observations
from pamelakit.measurements import as_runs
from pamelakit.notebook import parts
from pamelakit.notebook.bench import Bench, Tabled
from pamelakit.notebook.tasks import Check, Task
from pamelakit.notebook.uploads import Files, read_uploaded, upload_button


class Timings:
    """If no column is named like a parameter, it asks which one is the `x` axis."""

    def __init__(self, bench: Bench, x: Callable[[], str]) -> None:
        self._bench, self._x = bench, x
        self.task: Task[Tabled | pd.DataFrame] = Task()
        self._name = ""
        self._unnamed: pd.DataFrame | None = None
        tooltip = "A table of measured runs: CSV, xlsx and others. It replaces the present one."
        self.button = upload_button("Upload timings", tooltip, False, lambda f: bench.act(partial(self._arrived, f)))
        self._column = parts.labelled(widgets.Dropdown, "column", 220)
        self._status = parts.prose()
        self.children = [self._status, self._column]
        bench.on_change(self._column, self._named)

    def _arrived(self, files: Files) -> None:
        parameters = self._bench.parameters

        def read(_: Check) -> Tabled | pd.DataFrame:
            runs = observations.aligned(read_uploaded(files, lambda paths: as_runs(paths[0])), parameters)
            lacking = parameters and not observations.columns_of(runs, parameters) and _numeric(runs)
            return runs if lacking else self._tabled(runs)

        self._name, self._unnamed = files[0][0], None
        self.task.start(read)

    def _named(self) -> None:
        if self._unnamed is not None and self._column.value:
            runs, self._unnamed = self._unnamed.rename(columns={self._column.value: self._x()}), None
            self.task.start(lambda _: self._tabled(runs))

    def _tabled(self, runs: pd.DataFrame) -> Tabled:
        targets, notes = self._bench.tabled(runs)
        for target in targets:
            with suppress(PamelaError):  # drawing meets the same error, and shows it
                target.model.reduce()  # here, where it holds up no slider
        return targets, [f"{len(runs):,} runs were read from {self._name}.", *notes]

    def plan(self) -> None:
        if isinstance(read := self.task.take(), pd.DataFrame):
            self._unnamed = read
            parts.offer(self._column, _numeric(read), None)
        elif read:
            self._bench.use_table(read)

    def show(self) -> None:
        asking = self._unnamed is not None
        question = f"No column of {self._name} is named like a parameter. Which one is {self._x()}?"
        words = f"Reading {self._name}…" if self.task.pending else question * asking
        self._status.value = markup.problem(self.task.problem) if self.task.problem else words and markup.text(words)
        parts.reveal(self._status, bool(self._status.value))
        parts.reveal(self._column, asking)


def _numeric(runs: pd.DataFrame) -> list[str]:
    return [str(name) for name in runs.select_dtypes("number") if name != "time"]
