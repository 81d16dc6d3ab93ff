"""What all readers need for their files: the bytes of one that may be packed, and the usual complaints."""

import gzip
import math
import zlib
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path

from pamelakit._util.wording import some
from pamelakit.errors import DeclinedError, PamelaError
from pamelakit.notes import Note
from pamelakit.traces.events.note_kinds import TraceNote

GZIP_MAGIC = b"\x1f\x8b"
HEAD_BYTES = 2**16  # A reader is shown so much of a file, to recognise it.
_BLOCK = 2**18  # bytes that are read at once

# These limits are judgements. They keep a damaged file from filling the memory, and lie far from what tracers write.
MOST_BYTES = 8 * 10**9
_MOST_BLANKS = 2**24  # bytes of white space on end
_MOST_PACKING = 200  # Real traces pack by a factor of 10 to 50. Only one repeated pattern packs this well.
_ALWAYS_UNPACKED = 2**28  # bytes, below which the factor does not matter


class Source:
    """A file's bytes, unpacked if it is a gzip file, and read only as far as they are asked for.

    `data` has what was read, and the caller may delete from its start. A gzip file that is cut short gives what it
    can, and is then not `whole`.
    """

    def __init__(self, path: Path, limit: int = MOST_BYTES) -> None:
        self.data = bytearray()
        self.whole = True
        self._path = path
        self._limit = limit
        self._require_within_limit(path.stat().st_size)
        self._blocks = self._read()

    def fill(self, size: float = math.inf) -> bool:
        """Read until `data` has `size` bytes or the file ends, and return whether it has them."""
        while len(self.data) < size:
            block = next(self._blocks, None)
            if block is None:
                return False
            self.data += block
        return True

    def _read(self) -> Iterator[bytes]:
        """Yield the unpacked bytes in blocks."""
        with self._path.open("rb") as file:
            stream: BufferedIOBase = file
            if file.peek(2).startswith(GZIP_MAGIC):
                stream = gzip.GzipFile(fileobj=file)
            blanks = 0
            try:
                while block := stream.read1(_BLOCK):
                    self._require_within_limit(stream.tell())
                    if block.isspace():
                        blanks += len(block)
                    else:
                        blanks = 0
                    self._require_content(blanks, stream.tell(), file.tell())
                    yield block
            except EOFError:
                self.whole = False
            except (gzip.BadGzipFile, zlib.error) as error:
                raise PamelaError(f"{self._path} is a corrupt gzip file: {error}.", "Copy it again.") from None

    def _require_within_limit(self, size: int) -> None:
        if size > self._limit:
            message = f"{self._path} holds more than {self._limit / 1e9:g} GB, which is the limit."
            raise DeclinedError(message, "Trace a shorter run.")

    def _require_content(self, blanks: int, unpacked: int, packed: int) -> None:
        """Refuse a file that only repeats itself, before it fills the memory."""
        if blanks > _MOST_BLANKS:
            problem = f"has more than {_MOST_BLANKS // 2**20} MiB of nothing but white space"
        elif unpacked > max(_ALWAYS_UNPACKED, _MOST_PACKING * packed):
            problem = f"unpacks to more than {_MOST_PACKING} times its size"
        else:
            return
        message = f"{self._path} {problem}, which is the limit."
        raise DeclinedError(message, "No tracer writes such a file. Copy the original again, or record the run again.")


def contents(path: Path, limit: int = MOST_BYTES) -> tuple[bytearray, bool]:
    """Return all of a file's unpacked bytes, and whether it is whole."""
    source = Source(path, limit)
    source.fill()
    return source.data, source.whole


def truncated_note(path: Path) -> Note:
    """Return the note on a file that is cut short."""
    text = f"{path.name} is truncated. It was read up to the cut, so the run may have been longer."
    return Note(TraceNote.TRUNCATED, text)


def ranks_missing_note(present: int, stated: int) -> Note:
    """Return the note on a trace that holds fewer ranks than its run had."""
    return Note(TraceNote.RANKS_MISSING, f"Only {present:,} of {stated} ranks are here.", amount=stated - present)


def too_new(path: Path, version: int, known: int) -> PamelaError:
    """Return the error for a file that a later release wrote."""
    message = f"{path} has version {version} of its format, and this release reads {known}."
    return PamelaError(message, "Upgrade pamelakit.")


class SeveralRunsError(PamelaError):
    """Files that were given as one trace are of different runs."""


def several_runs(paths: list[Path]) -> SeveralRunsError:
    """Return the error for files that are of different runs."""
    message = f"These are traces of different runs: {some(path.name for path in paths)}."
    return SeveralRunsError(message, "Read one of them at a time. To compare their times, use pk.read_measurements.")


def only_one(paths: list[Path]) -> Path:
    """Return the only path, for a format in which one file stands for a whole run."""
    if len(paths) > 1:
        raise several_runs(paths)
    return paths[0]
