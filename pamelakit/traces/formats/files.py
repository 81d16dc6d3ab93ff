"""The bytes of a file that may be packed."""

import gzip
import zlib
from pathlib import Path

from pamelakit.errors import DeclinedError, PamelaError

MOST_BYTES = 8 * 10**9
_BLOCK = 2**16


def contents(path: Path, limit: int = MOST_BYTES) -> tuple[bytes | bytearray, bool]:
    """And whether they are whole. Of a gzip file that is cut short, they are what could be unpacked."""
    too_large = DeclinedError(f"{path} holds more than {limit / 1e9:g} GB, which is the limit.", "Trace a shorter run.")
    if path.stat().st_size > limit:
        raise too_large
    with path.open("rb") as stream:
        if not stream.peek(2).startswith(b"\x1f\x8b"):
            return stream.read(), True
        data, unpacked = bytearray(), gzip.GzipFile(fileobj=stream)
        try:
            while block := unpacked.read1(_BLOCK):
                data += block
                if len(data) > limit:
                    raise too_large
        except EOFError:
            return data, False
        except (gzip.BadGzipFile, zlib.error) as error:
            raise PamelaError(f"{path} is a corrupt gzip file: {error}.", "Copy it again.") from None
        return data, True


def truncated_note(path: Path) -> str:
    return f"{path.name} is truncated. It was read up to the cut, so the run may have been longer."
