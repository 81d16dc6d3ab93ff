"""Tells a widget when the cell that made it is run again."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary, WeakMethod

from IPython.core.getipython import get_ipython

_Action = WeakMethod[Callable[[], None]]


class _Cells:
    def __init__(self) -> None:
        self.running: list[_Action] = []
        self._finished: dict[str, list[_Action]] = {}

    def before(self, cell: Any) -> None:
        for reference in self._finished.pop(_identity(cell), []):
            if action := reference():
                action()

    def after(self, result: Any) -> None:
        if self.running and result is not None:
            self._finished[_identity(result.info)], self.running = self.running, []


_of_shell: WeakKeyDictionary[Any, _Cells] = WeakKeyDictionary()


def _identity(cell: Any) -> str:
    """Its text stands in where a front end gives cells no ids."""
    return str(cell.cell_id or cell.raw_cell)


def on_rerun(method: Callable[[], None]) -> None:
    """Outside IPython, nothing happens."""
    if (shell := get_ipython()) is None:
        return
    if shell not in _of_shell:
        cells = _of_shell[shell] = _Cells()
        shell.events.register("pre_run_cell", cells.before)
        shell.events.register("post_run_cell", cells.after)
    _of_shell[shell].running.append(WeakMethod(method))
