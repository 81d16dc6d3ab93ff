"""Files from the browser, which arrive in chunks and then go through the ordinary readers."""

import hashlib
import os
import shutil
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import traitlets

from pamelakit._util import markup
from pamelakit.errors import PamelaError, reason
from pamelakit.notebook.controls.scripted import ScriptedWidget, script

_T = TypeVar("_T")

# Jupyter's server closes the connection at a message of over 10 MiB, and the page then ignores every widget.
CHUNK_BYTES = 4_000_000
MOST_FILES = 10_000  # Their names go in one message, which must stay under that size too.
MOST_BYTES = 1_000_000_000  # It is a judgement: half of the memory that Binder gives.

_LONGEST_NAME_BYTES = 255  # which file systems allow
_SHORTENED_NAME = 60  # characters, of up to 4 bytes each


class Upload:
    """Files from the browser. They lie in a temporary folder, which is deleted when nothing refers to this any more.

    `files` has the name and the size of each. A name has slashes if its file lies in an uploaded folder.
    """

    def __init__(self, files: Sequence[tuple[str, int]]) -> None:
        relative = [_safe_path(name) for name, _ in files]
        if len(set(relative)) < len(relative):
            raise PamelaError("Two of the files have the same name.", "Rename one, or upload the folder that has them.")
        self.names = tuple(dict.fromkeys(path.parts[0] for path in relative))  # of the files, or of the one folder
        self.size = sum(size for _, size in files)
        self.received = 0
        self._hash = hashlib.sha256(repr(files).encode())
        self._folder = Path(tempfile.mkdtemp(prefix="pamelakit-upload-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._awaited: deque[tuple[Path, int]] = deque()  # each unfinished file, and the bytes that it lacks
        for path, (_, size) in zip(relative, files, strict=True):
            file = self._folder / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
            self._awaited.append((file, size))

    @property
    def paths(self) -> list[Path]:
        """Where the uploaded files are, or the one uploaded folder."""
        return [self._folder / name for name in self.names]

    @property
    def title(self) -> str:
        """What to call it, such as "runs.csv" or "rank-0.json and 3 more"."""
        if len(self.names) == 1:
            return self.names[0]
        return f"{self.names[0]} and {len(self.names) - 1} more"

    @property
    def digest(self) -> str:
        """A checksum of the names and the contents."""
        return self._hash.hexdigest()

    def append(self, chunk: bytes | memoryview) -> None:
        """Write the next bytes. The files come one after another, so a chunk may hold parts of several."""
        self._hash.update(chunk)
        self.received += len(chunk)
        rest = memoryview(chunk)
        while rest:
            file, lacking = self._awaited.popleft()
            with file.open("ab") as stream:
                stream.write(rest[:lacking])
            if lacking > len(rest):
                self._awaited.appendleft((file, lacking - len(rest)))
            rest = rest[lacking:]

    def read(self, reader: Callable[[list[Path]], _T]) -> _T:
        """Return what `reader` makes of `paths`. Its errors do not name the temporary folder."""
        try:
            return reader(self.paths)
        except PamelaError as error:
            error.message = self.without_folder(error.message)
            error.remedy = self.without_folder(error.remedy)
            raise

    def without_folder(self, text: str) -> str:
        """Return a message in which the files have the names that the user knows."""
        return text.replace(f"{self._folder}{os.sep}", "")


def _safe_path(name: str) -> Path:
    """Return a relative path that cannot lead out of its folder."""
    words = markup.one_line(name, "_").replace("\\", "/").split("/")
    kept = [_shortened(word) for word in words if word.strip(".")]
    if ".." in words:  # No browser sends this for a folder's files.
        kept = kept[-1:]
    return Path(*kept or ["upload"])


def _shortened(name: str) -> str:
    """Return a name that a file can have. The end is kept, since readers go by it."""
    if len(name.encode()) <= _LONGEST_NAME_BYTES:
        return name
    return name[-_SHORTENED_NAME:]


class UploadButton(ScriptedWidget):
    """A button that takes one file, several files (`multiple`) or a whole `folder`, and shows its progress.

    `on_upload` is called once all has arrived. `advice` ends the message that refuses an upload over the limits.

    The browser sends "begin", with the files' names and sizes. The kernel asks for each chunk with "next", so only one
    is ever on its way, and it ends with "end", which holds any problem. The browser may send "cancel" at any time.
    """

    _esm = script(Path(__file__).with_suffix(".js"))
    _css = Path(__file__).with_suffix(".css")

    description = traitlets.Unicode().tag(sync=True)
    disabled = traitlets.Bool().tag(sync=True)
    multiple = traitlets.Bool().tag(sync=True)
    folder = traitlets.Bool().tag(sync=True)
    advice = traitlets.Unicode().tag(sync=True)
    most_bytes = traitlets.Int(MOST_BYTES).tag(sync=True)
    most_files = traitlets.Int(MOST_FILES).tag(sync=True)

    def __init__(
        self,
        description: str,
        tooltip: str,
        on_upload: Callable[[Upload], None],
        *,
        multiple: bool = False,
        folder: bool = False,
        most_bytes: int = MOST_BYTES,
        advice: str = "Copy it to the computer that runs Jupyter, and read it by its path.",
    ) -> None:
        tooltip += f" An upload can have up to {most_bytes // 1_000_000:,} MB."
        super().__init__(description=description, tooltip=tooltip, multiple=multiple, folder=folder, advice=advice)
        self.most_bytes = most_bytes
        self._on_upload = on_upload
        self._arriving: dict[str, Upload] = {}  # by the browser's id for it
        self.on_msg(lambda _, message, buffers: self.receive(message, buffers))

    def receive(self, message: dict[str, Any], buffers: Sequence[bytes | memoryview] = ()) -> None:
        """Take in a message from the browser, and answer it."""
        key = message["id"]
        # It is put back only if it goes on, so one that is cancelled or fails is deleted.
        upload = self._arriving.pop(key, None)
        try:
            if message["kind"] == "begin":
                upload = Upload([(file["name"], file["size"]) for file in message["files"]])
            elif message["kind"] == "chunk" and upload:
                upload.append(buffers[0])
            else:
                return
        except PamelaError as error:
            self.send({"kind": "end", "id": key, "problem": f"{error.message} {error.remedy}"})
            return
        except OSError as error:
            problem = f"The upload could not be kept in {tempfile.gettempdir()}: {reason(error)}. {self.advice}"
            self.send({"kind": "end", "id": key, "problem": problem})
            return
        if upload.received < upload.size:
            self._arriving[key] = upload
            self.send({"kind": "next", "id": key, "start": upload.received, "end": upload.received + CHUNK_BYTES})
        else:
            self.send({"kind": "end", "id": key, "problem": ""})
            self._on_upload(upload)

    def close(self) -> None:
        """Close the widget, and delete what has arrived of any unfinished upload."""
        self._arriving = {}
        super().close()
