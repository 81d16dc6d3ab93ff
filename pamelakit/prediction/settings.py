"""The methods of prediction, and the settings of the simulations that they may run."""

from collections.abc import Collection
from typing import Any, NamedTuple

from pamelakit.errors import PamelaError

AUTO, BOUND, ESTIMATE, SIMULATION = METHODS = ("auto", "bound", "estimate", "simulation")


class Settings(NamedTuple):
    """If `replications` is None, a random model is replicated until its mean is known well enough."""

    seed: int = 0
    replications: int | None = None
    engine: str = "auto"
    max_steps: int | None = None
    executor: Any = None
    progress: Any = False


def require_method(method: object) -> None:
    if not isinstance(method, str) or method not in METHODS:
        raise PamelaError(f"There is no method {method!r}.", "Use 'auto', 'bound', 'estimate' or 'simulation'.")


def in_words(methods: Collection[str]) -> str:
    """Return, for example, "the bound and simulation"."""
    names = [method if method == SIMULATION else f"the {method}" for method in METHODS if method in methods]
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"
