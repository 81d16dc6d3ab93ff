"""Tells a widget when the cell that made it is run again, and hands what it leaves to the cell's next widgets."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary, WeakMethod

from IPython.core.getipython import get_ipython
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

Callback = Callable[[list[Any]], None]  # It may add to the cell's store, which it is given.


class _Cells:
    """The callbacks and the store of each cell of one shell. The callbacks are weak, so they keep no widget alive."""

    def __init__(self) -> None:
        self.new_callbacks: list[WeakMethod[Callback]] = []  # those of the running cell
        self.running: list[str] = []  # A magic such as %%capture runs one cell inside another.
        self.stores: dict[str, list[Any]] = {}
        self._callbacks: dict[str, list[WeakMethod[Callback]]] = {}

    def before_cell(self, cell: ExecutionInfo) -> None:
        identity = _identity(cell)
        self.running.append(identity)
        for reference in self._callbacks.pop(identity, []):
            callback = reference()
            if callback:
                callback(self.stores.setdefault(identity, []))

    def after_cell(self, result: ExecutionResult | None) -> None:
        if result is None or result.info is None:
            self.running.clear()
            return
        identity = _identity(result.info)
        if identity in self.running:
            self.running.remove(identity)
        if self.new_callbacks and not self.running:
            self._callbacks[identity] = self.new_callbacks
            self.new_callbacks = []


_shells: WeakKeyDictionary[InteractiveShell, _Cells] = WeakKeyDictionary()


def _identity(cell: ExecutionInfo) -> str:
    """Return the cell's id, or its text where a front end gives cells no ids."""
    return str(cell.cell_id or cell.raw_cell)


def _cells() -> _Cells:
    """Return the record of the present shell's cells. Outside IPython it is an empty one."""
    shell = get_ipython()
    if shell is None:
        return _Cells()
    if shell not in _shells:
        _shells[shell] = _Cells()
        shell.events.register("pre_run_cell", _shells[shell].before_cell)
        shell.events.register("post_run_cell", _shells[shell].after_cell)
    return _shells[shell]


def on_rerun(method: Callback) -> None:
    """Call a bound method when the present cell is about to run again."""
    _cells().new_callbacks.append(WeakMethod(method))


def is_from_running_cell(method: Callback) -> bool:
    """Return whether the cell that gave this method to `on_rerun` is still running."""
    return WeakMethod(method) in _cells().new_callbacks


def store() -> list[Any]:
    """Return what earlier runs of the present cell have left. An item stays until it is taken out."""
    cells = _cells()
    if not cells.running:
        return []
    return cells.stores.get(cells.running[0], [])
