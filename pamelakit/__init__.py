"""Predict how a parallel program scales on a machine, and what holds it back."""

from typing import TYPE_CHECKING, Any

from pamelakit.errors import PamelaError
from pamelakit.model import Model, load, parse

if TYPE_CHECKING:
    from pamelakit.measurements import read_measurements

__all__ = ["Model", "PamelaError", "load", "parse", "read_measurements"]


def __getattr__(name: str) -> Any:
    """pandas is slow to import, so it waits until a table is read."""
    if name == "read_measurements":
        from pamelakit.measurements import read_measurements

        return read_measurements
    raise AttributeError(f"module 'pamelakit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    """Called by `%load_ext pamelakit`."""
    from pamelakit.notebook.magic import PamelaMagics

    shell.register_magics(PamelaMagics)
