"""How large a model may be. docs/language.md lists the same figures."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pamelakit.errors import DeclinedError

SOURCE_CHARACTERS = 1_000_000
NESTING = 100  # within one declaration
DEFINITION_DEPTH = 500  # definitions that use one another, without recursion
RECURSION_DEPTH = 50_000
LARGEST_NUMBER = 10**300

_PYTHON_FRAMES = 12_000  # A walk of the tree takes some frames for each level of nesting, and for each definition.
_stack_in_use = threading.RLock()


@contextmanager
def deep_stack() -> Iterator[None]:
    """Give Python room to walk any tree within the limits above."""
    with _stack_in_use:
        before = sys.getrecursionlimit()
        sys.setrecursionlimit(max(before, _PYTHON_FRAMES))
        try:
            yield
        except RecursionError:
            raise DeclinedError(
                "The model is nested too deeply to analyse.", "Use fewer levels of nesting, or simulate the model."
            ) from None
        finally:
            sys.setrecursionlimit(before)
