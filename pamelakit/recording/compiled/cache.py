"""The folder that keeps the built libraries. Programs load code from it, so no one else may write there."""

import hashlib
import os
import platform
import stat
from functools import cache
from pathlib import Path

from pamelakit.errors import PamelaError, reason

SOURCES = Path(__file__).parent
_REMEDY = "Set XDG_CACHE_HOME to a folder of your own, whose path has no spaces or colons."


def cache_folder() -> Path:
    """Return the folder for the libraries that these sources give on this kind of system, and make it if need be."""
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    if not base.is_absolute():
        base = Path(os.path.expanduser("~/.cache"))
    top = base / "pamelakit"
    if any(separator in str(top) for separator in " :"):  # LD_PRELOAD has no way to quote them.
        raise PamelaError(
            f"A library cannot be preloaded from {top}, because the path has a space or a colon.", _REMEDY
        )
    folder = top / _fingerprint()
    for each in (top, folder):
        _make_private(each)
    return folder


def _make_private(folder: Path) -> None:
    try:
        folder.mkdir(mode=stat.S_IRWXU, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError as error:
        raise PamelaError(f"Cannot make the folder {folder}: {reason(error)}.", _REMEDY) from None
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        message = f"Other users can write in {folder}, so the libraries there cannot be trusted."
        raise PamelaError(message, f"Remove that folder, or use another. {_REMEDY}")


@cache
def _fingerprint() -> str:
    """Return a hash of the sources and the system, since the nodes that share a home folder may differ."""
    digest = hashlib.sha256(f"{platform.machine()} {os.confstr('CS_GNU_LIBC_VERSION')}".encode())
    for path in sorted([*SOURCES.rglob("*.[ch]"), *SOURCES.with_name("include").glob("*.h")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
