"""Changes how warnings are handled, which Python keeps in one place for all threads."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

_lock = threading.RLock()


@contextmanager
def filtered(action: Literal["ignore", "error"], message: str = "") -> Iterator[None]:
    """Ignore the warnings whose text starts with this pattern, or raise them as errors."""
    # Without the lock, a thread that left first would put back the handling that another had just replaced.
    with _lock, warnings.catch_warnings():
        warnings.filterwarnings(action, message)
        yield


@contextmanager
def collected() -> Iterator[list[str]]:
    """Give a list that ends up with the text of each UserWarning, which is not shown."""
    messages: list[str] = []
    with _lock, warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        yield messages
    messages += [str(each.message) for each in caught if each.category is UserWarning]
